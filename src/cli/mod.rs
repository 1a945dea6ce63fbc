//! What every binary's `main` shares: flags, error text and exit codes.
//!
//! `main` registers the `systems`, parses the tool's flags and the shared `flags`, and calls the tool. It is the
//! one place where a result becomes an exit code, and an error a line on stderr.

mod flags;
mod manual;
mod systems;
mod units;

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
pub use flags::{
    CommonFlags, FormatFlags, InputFlags, JobFlags, OutputFlags, StreamingFlags, WindowFlags, hide,
};
pub use manual::DESCRIBE;
pub use systems::register_systems;
pub use units::{Limit, column_name};

use crate::format::columnar;
pub use crate::io::Refusal;
use crate::io::{StdoutClosed, alias, staging};
use crate::job::{AlreadyRunning, health, signals};
use crate::notice;

const FOUND: u8 = 1;
const TROUBLE: u8 = 2;
const ALREADY_RUNNING: u8 = 75;

/// The end of every `--help`.
pub const EXIT_CODES: &str = "\
Addresses:
  -  FILE  'GLOB'  DIRECTORY  webhdfs://HOST:PORT/PATH  s3://BUCKET/PATH
  stream:NAME  kafka://BROKERS/TOPIC  binlog://USER@HOST:PORT
  table:NAME  mysql://USER@HOST:PORT/DB/TABLE  redis://HOST:PORT/NAME  hbase://HOST:PORT/TABLE
  paimon:DIRECTORY  iceberg:DIRECTORY
  Each may take options, as in 'data.txt?format=hive&columns=a,b'.

Exit codes:
  0 done; 1 a check found differences or a guard refused; 2 trouble; 75 the job is already running.";

/// How a run that met no trouble ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    Done,
    Differences,
}

/// Parses the flags, runs the tool, and turns its result into a message and an exit code.
/// `examples` opens the text that `--help` adds to `-h`.
pub fn main<Args: clap::Parser>(examples: &str, run: fn(Args) -> Result<Outcome>) -> ExitCode {
    let command = Args::command().version(env!("CARGO_PKG_VERSION")).max_term_width(110);
    let notes = format!("{examples}\n{EXIT_CODES}");
    register_systems();
    raise_limit_of_open_files();
    notice::set_tool(command.get_name());
    std::panic::set_hook(Box::new(exit_on_panic));
    let result = if let Ok(kind) = std::env::var(DESCRIBE) {
        manual::describe(command.after_long_help(notes), &kind).map(|()| Outcome::Done)
    } else {
        let parsed = command
            .after_long_help("")
            .try_get_matches()
            .inspect(|matches| alias::look_in(&flags::home_in(matches)))
            .and_then(|matches| Args::from_arg_matches(&matches));
        let args = parsed.unwrap_or_else(|error| exit_on_usage(error, &notes));
        signals::watch().and_then(|()| run(args))
    };
    notice::hide_progress();
    ExitCode::from(match result {
        Ok(Outcome::Done) => 0,
        Ok(Outcome::Differences) => FOUND,
        Err(error) if error.is::<StdoutClosed>() => 0,
        Err(error) => {
            notice::warn(format_args!("{error:#}"));
            if error.is::<AlreadyRunning>() {
                return ALREADY_RUNNING.into();
            }
            health::note_error(&format!("{error:#}"));
            if error.is::<Refusal>() { FOUND } else { TROUBLE }
        }
    })
}

/// Each output may keep a file or a connection open, and so may each run of state. The usual soft limit is 1,024.
fn raise_limit_of_open_files() {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: both calls only use the struct that they are given.
    unsafe {
        if libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) == 0 {
            libc::setrlimit(libc::RLIMIT_NOFILE, &libc::rlimit { rlim_cur: limit.rlim_max, ..limit });
        }
    }
}

/// Clap quotes what it refuses, which may be a misplaced address or `-X` with a password in it.
fn exit_on_usage(mut error: clap::Error, notes: &str) -> ! {
    use clap::error::{ContextKind, ContextValue, ErrorKind};
    // Clap would wrap the examples' lines, and they could no longer be pasted.
    if error.kind() == ErrorKind::DisplayHelp && std::env::args_os().any(|argument| argument == "--help") {
        drop(error.print().and_then(|()| writeln!(std::io::stdout(), "\n{notes}")));
        std::process::exit(0);
    }
    let may_hold_secret =
        |text: &str| text.contains('@') || text.contains("password") || text.contains("secret");
    for kind in [ContextKind::InvalidArg, ContextKind::InvalidValue] {
        if matches!(error.get(kind), Some(ContextValue::String(text)) if may_hold_secret(text)) {
            let flag = error.get(ContextKind::InvalidArg).filter(|_| kind == ContextKind::InvalidValue);
            let place = flag.map_or("is not expected".to_owned(), |flag| format!("is no value for {flag}"));
            error = clap::Error::raw(
                error.kind(),
                format!("an argument that may hold a password {place}; try --help\n"),
            );
        }
    }
    error.exit()
}

/// Ends the process at once: other threads may be waiting for the one that panicked.
fn exit_on_panic(panic: &std::panic::PanicHookInfo) {
    notice::hide_progress();
    match columnar::file_being_decoded() {
        Some(file) => notice::warn(columnar::cannot_decode(&file, "the decoder failed")),
        None => notice::warn(format_args!("internal error, please report it: {panic}")),
    }
    staging::remove_unsealed_then(|| std::process::exit(TROUBLE.into()));
}
