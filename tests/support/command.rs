//! Runs one of the real executables. A failure prints the command, its stdout and its stderr.

use std::fs::File;
use std::io::{Seek, Write};
use std::os::unix::fs::FileExt;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ExitStatus};
use std::time::{Duration, Instant, SystemTime};

use serde_json::Value;

/// Only there to end a test that hangs; no test measures time. A slow machine can give more seconds
/// in `RTDW_TEST_PATIENCE`.
fn patience() -> Duration {
    match std::env::var("RTDW_TEST_PATIENCE") {
        Ok(seconds) => Duration::from_secs(seconds.parse().expect("RTDW_TEST_PATIENCE is in seconds")),
        Err(_) => Duration::from_secs(120),
    }
}

/// Waits for something that a running process is to bring about.
#[track_caller]
pub fn wait_until(what: &str, is_so: impl FnMut() -> bool) {
    wait_within(patience(), what, is_so);
}

#[track_caller]
fn wait_within(patience: Duration, what: &str, mut is_so: impl FnMut() -> bool) {
    let started = Instant::now();
    let mut pause = Duration::from_millis(1);
    while !is_so() {
        assert!(started.elapsed() < patience, "gave up waiting until {what}");
        std::thread::sleep(pause);
        // A pause in proportion to the wait so far adds little to a short command, and polls a long one rarely.
        pause = (started.elapsed() / 16).clamp(Duration::from_millis(1), Duration::from_millis(100));
    }
}

/// Waits until the clock has moved on by `span`, for a test of what is kept for that long.
pub fn wait_for_clock(span: Duration) {
    let then = SystemTime::now() + span;
    wait_until("the clock has moved on", || SystemTime::now() > then);
}

/// The folder of the executables under test. `RTDW_TEST_BIN` can name another build, such as the release's.
pub fn binaries() -> PathBuf {
    match std::env::var_os("RTDW_TEST_BIN") {
        Some(folder) => std::fs::canonicalize(folder).expect("RTDW_TEST_BIN is a folder"),
        None => Path::new(env!("CARGO_BIN_EXE_log-parse")).parent().unwrap().to_owned(),
    }
}

pub struct Command {
    line: String,
    command: std::process::Command,
}

impl Command {
    pub(super) fn new(line: &str, dir: &Path) -> Command {
        let words = shlex::split(line).unwrap_or_else(|| panic!("unbalanced quotes in {line}"));
        let path = format!("{}:{}", binaries().display(), std::env::var("PATH").unwrap_or_default());
        let mut command = std::process::Command::new(&words[0]);
        command.args(&words[1..]).current_dir(dir).stdin(std::process::Stdio::null());
        command.env("PATH", path).env("RTDW_HOME", dir.join("warehouse")).env("RTDW_TZ", "UTC");
        // No test may reach Amazon, or use a developer's keys.
        let endpoint = std::env::var("RTDW_TEST_S3_ENDPOINT").unwrap_or("http://127.0.0.1:9".to_owned());
        command.env("AWS_ENDPOINT_URL_S3", endpoint).env("AWS_EC2_METADATA_DISABLED", "true");
        command.env("AWS_ACCESS_KEY_ID", "testkey").env("AWS_SECRET_ACCESS_KEY", "testsecret");
        command.env("AWS_CONFIG_FILE", dir.join(".aws/config"));
        command.env("AWS_SHARED_CREDENTIALS_FILE", dir.join(".aws/credentials"));
        command.env_remove("AWS_PROFILE").env_remove("AWS_SESSION_TOKEN").env_remove("RTDW_LAKE");
        Command { line: line.to_owned(), command }
    }

    pub fn env(mut self, name: &str, value: &str) -> Command {
        self.command.env(name, value);
        self
    }

    pub fn stdin(mut self, bytes: impl AsRef<[u8]>) -> Command {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(bytes.as_ref()).and_then(|()| file.rewind()).unwrap();
        self.command.stdin(file);
        self
    }

    pub fn spawn(mut self) -> Running {
        let [stdout, stderr] = [(); 2].map(|()| tempfile::tempfile().unwrap());
        self.command.stdout(stdout.try_clone().unwrap()).stderr(stderr.try_clone().unwrap());
        let child = self.command.spawn().unwrap_or_else(|error| panic!("cannot run {}: {error}", self.line));
        Running { line: self.line, child, stdout, stderr }
    }

    pub fn run(self) -> Ran {
        self.spawn().wait()
    }

    /// Runs until the process kills itself at `point`, and fails if it never gets there.
    #[track_caller]
    pub fn crash_at(self, point: &str) -> Ran {
        let ran = self.env("RTDW_CRASH_AT", point).run();
        assert!(ran.was_killed(), "expected a kill at {point} of\n{ran}");
        ran
    }
}

/// A process that is killed when the test drops it.
pub struct Running {
    line: String,
    child: Child,
    stdout: File,
    stderr: File,
}

fn contents(file: &File) -> Vec<u8> {
    let mut bytes = vec![0; file.metadata().unwrap().len() as usize];
    file.read_exact_at(&mut bytes, 0).unwrap();
    bytes
}

impl Running {
    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    /// Whether its main thread is waiting for a time to pass.
    pub fn is_asleep(&self) -> bool {
        let place = std::fs::read_to_string(format!("/proc/{}/wchan", self.child.id()));
        place.is_ok_and(|place| place.contains("nanosleep"))
    }

    /// What it has said so far.
    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&contents(&self.stderr)).into_owned()
    }

    pub fn signal(&mut self, signal: libc::c_int) {
        if !self.has_ended() {
            // SAFETY: the child has not been waited for, so the id is still its own.
            unsafe { libc::kill(self.child.id() as libc::pid_t, signal) };
        }
    }

    pub fn stop(mut self, signal: libc::c_int) -> Ran {
        self.signal(signal);
        self.wait()
    }

    pub fn wait(self) -> Ran {
        self.wait_for_many(1)
    }

    /// For a script that is worth `count` commands, any of which may be slow.
    pub fn wait_for_many(mut self, count: u32) -> Ran {
        wait_within(count * patience(), &format!("this ends: {}", self.line), || self.has_ended());
        let stdout = String::from_utf8_lossy(&contents(&self.stdout)).into_owned();
        Ran { line: self.line.clone(), status: self.child.wait().unwrap(), stdout, stderr: self.stderr() }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.signal(libc::SIGKILL);
        self.child.wait().unwrap();
        if std::thread::panicking() {
            eprintln!("$ {}\n{}", self.line, self.stderr());
        }
    }
}

pub struct Ran {
    line: String,
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    #[track_caller]
    pub fn exits(self, code: i32) -> Ran {
        assert!(self.status.code() == Some(code), "expected exit {code} of\n{self}");
        self
    }

    #[track_caller]
    pub fn says(self, message: &str) -> Ran {
        assert!(self.stderr.contains(message), "expected {message:?} on stderr of\n{self}");
        self
    }

    pub fn was_killed(&self) -> bool {
        self.status.signal() == Some(libc::SIGKILL)
    }

    pub fn records(&self) -> Vec<Value> {
        super::records(&self.stdout)
    }
}

impl std::fmt::Display for Ran {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(
            f,
            "$ {}\n{}\nstdout: {:.2000}\nstderr: {:.4000}",
            self.line, self.status, self.stdout, self.stderr
        )
    }
}
