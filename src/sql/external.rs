//! A function that a program computes.
//!
//! The program is started at its first call, and gets one line for each batch: a JSON array that has an array of
//! arguments for each call. It answers with one line, an array of as many results. So a stray line or a lost result
//! is noticed, and never shifts the answers to other rows.

use std::cell::Cell;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{fmt, thread};

use anyhow::{Context, Result, anyhow, bail, ensure};
use hashbrown::{HashMap, HashSet};

use crate::record::time::Zone;
use crate::record::{Scanner, Value, excerpt};
use crate::sql::syntax;
use crate::sql::value::read::{Rules, ValueReader};
use crate::sql::value::{Datum, Type, json};

const MAX_LINE_BYTES: u64 = 256 << 20;
/// The answers are forgotten once they and their calls take this much.
const MAX_KEPT_BYTES: usize = 8 << 20;

thread_local! {
    /// Whether a call that has no answer yet is only noted.
    static IS_COLLECTING: Cell<bool> = const { Cell::new(false) };
}

/// The program is at fault, and not a row, so no row may be set aside for it.
#[derive(Debug)]
pub struct ProgramFailure(String);

impl fmt::Display for ProgramFailure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "the program of the function {} has failed", self.0)
    }
}

pub struct External {
    pub name: String,
    pub ty: Type,
    command: String,
    timeout: Duration,
    calls: Mutex<Calls>,
}

/// Each call is known by the JSON of its arguments.
#[derive(Default)]
struct Calls {
    process: Option<Process>,
    wanted: HashSet<Vec<u8>>,
    answers: HashMap<Vec<u8>, String>,
    kept_bytes: usize,
}

/// A thread tends each pipe, so that a program that hangs cannot hold up the run.
struct Process {
    child: Child,
    requests: Sender<Vec<u8>>,
    lines: Receiver<Vec<u8>>,
}

impl Process {
    fn start(command: &str) -> Result<Process> {
        // In a group of its own it outlives a Ctrl-C, after which the run still finishes its batch.
        let mut shell = Command::new("sh");
        shell.args(["-c", command]).stdin(Stdio::piped()).stdout(Stdio::piped()).process_group(0);
        let mut child = shell.spawn().context("cannot start sh")?;
        let mut stdin = child.stdin.take().expect("it is piped");
        let mut stdout = BufReader::new(child.stdout.take().expect("it is piped"));
        let (requests, to_write) = channel::<Vec<u8>>();
        let (read, lines) = channel();
        thread::spawn(move || to_write.iter().try_for_each(|request| stdin.write_all(&request)));
        thread::spawn(move || {
            let mut line = Vec::new();
            while (&mut stdout).take(MAX_LINE_BYTES).read_until(b'\n', &mut line).is_ok_and(|len| len > 0) {
                if read.send(std::mem::take(&mut line)).is_err() {
                    break;
                }
            }
        });
        Ok(Process { child, requests, lines })
    }

    fn exchange(&mut self, request: Vec<u8>, timeout: Duration) -> Result<Vec<u8>> {
        ensure!(
            self.lines.try_recv().is_err(),
            "it has printed a line that was not asked for; log to stderr"
        );
        // If it has gone, the lack of an answer tells.
        _ = self.requests.send(request);
        match self.lines.recv_timeout(timeout) {
            Ok(line) => Ok(line),
            Err(RecvTimeoutError::Timeout) => bail!(
                "it gave no answer within {timeout:?}; have it flush its output after each line, or raise --function-timeout"
            ),
            Err(RecvTimeoutError::Disconnected) => {
                thread::sleep(Duration::from_millis(50));
                let status =
                    self.child.try_wait()?.map_or("closed its output".into(), |it| format!("ended ({it})"));
                bail!("it has {status} without an answer")
            }
        }
    }

    fn kill(mut self) {
        // SAFETY: this only sends a signal, to the group that our own child leads.
        unsafe { libc::kill(-(self.child.id() as i32), libc::SIGKILL) };
        _ = self.child.wait();
    }
}

impl External {
    /// `binding` is `NAME TYPE=COMMAND`. Without a type, it gives a STRING.
    pub fn new(binding: &str, timeout: Duration) -> Result<External> {
        let Some((signature, command)) =
            binding.split_once('=').filter(|(_, command)| !command.trim().is_empty())
        else {
            bail!("--function takes NAME TYPE=COMMAND, as in 'area DOUBLE=python3 area.py'")
        };
        let (name, ty) = syntax::parse_signature("--function", signature)?;
        let ty = ty.unwrap_or(Type::Text);
        Ok(External { name, ty, command: command.to_owned(), timeout, calls: Mutex::default() })
    }

    /// What reads its answers.
    pub fn reader(zone: &Zone) -> Result<ValueReader> {
        ValueReader::new(Rules::default(), zone)
    }

    fn calls(&self) -> MutexGuard<'_, Calls> {
        self.calls.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn call(&self, args: &[Datum], types: &[Type], reader: &ValueReader) -> Result<Datum> {
        let mut call = vec![b'['];
        for (at, (value, ty)) in args.iter().zip(types).enumerate() {
            if at > 0 {
                call.push(b',');
            }
            json::write(value, ty, &mut call);
        }
        call.push(b']');

        let mut calls = self.calls();
        if !calls.answers.contains_key(&call) {
            calls.wanted.insert(call.clone());
            ensure!(!IS_COLLECTING.get(), "the answer is yet to come");
            calls.make_room();
            self.ask(&mut calls)?;
        }
        let answer = &calls.answers[&call];
        reader.read(Value::of_json(answer), &self.ty).ok_or_else(|| {
            let call = excerpt(&*String::from_utf8_lossy(&call));
            anyhow!("it has answered {call} with {}, which does not fit {}", excerpt(answer), self.ty)
                .context(ProgramFailure(self.name.clone()))
        })
    }

    fn ask(&self, calls: &mut Calls) -> Result<()> {
        let asked = self.exchange(calls);
        if let Some(process) = calls.process.take_if(|_| asked.is_err()) {
            process.kill();
        }
        asked.context(ProgramFailure(self.name.clone()))
    }

    fn exchange(&self, calls: &mut Calls) -> Result<()> {
        let wanted: Vec<_> = calls.wanted.drain().collect();
        let process = match &mut calls.process {
            Some(process) => process,
            none => none.insert(Process::start(&self.command)?),
        };
        let line = process.exchange([b"[", &wanted.join(&b',')[..], b"]\n"].concat(), self.timeout)?;
        let line = String::from_utf8(line).context("its answer is not UTF-8")?;
        let answers = Scanner::elements(line.trim()).ok().filter(|answers| answers.len() == wanted.len());
        let Some(answers) = answers else {
            bail!("its answer is not a JSON array of {} results: {}", wanted.len(), excerpt(line.trim()))
        };
        for (call, answer) in wanted.into_iter().zip(answers) {
            calls.kept_bytes += call.len() + answer.len() + 64;
            calls.answers.insert(call, answer.trim().to_owned());
        }
        Ok(())
    }
}

impl Calls {
    fn make_room(&mut self) {
        if self.kept_bytes > MAX_KEPT_BYTES {
            self.answers.clear();
            self.kept_bytes = 0;
        }
    }
}

/// Gets the answers to all the calls that `work` makes, in few requests. A call may need the answer to another, so
/// `work` is repeated until it lacks none.
pub fn prefetch(programs: &[Arc<External>], work: impl Fn()) -> Result<()> {
    /// Arguments such as `RAND()` would be new each time.
    const MOST_ROUNDS: usize = 8;
    for program in programs {
        program.calls().make_room();
    }
    for _ in 0..MOST_ROUNDS.min(programs.len()) {
        IS_COLLECTING.set(true);
        work();
        IS_COLLECTING.set(false);
        let mut has_asked = false;
        for program in programs {
            let mut calls = program.calls();
            if !calls.wanted.is_empty() {
                program.ask(&mut calls)?;
                has_asked = true;
            }
        }
        if !has_asked {
            break;
        }
    }
    Ok(())
}
