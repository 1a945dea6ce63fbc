//! `warehouse-admin`: looks after what the other tools keep under `--home`.
//!
//! `graph` knows the jobs and what joins them. Each subcommand stands on it, in a module of its own.

mod drop;
mod expire;
mod folders;
mod forget;
mod graph;
mod manual;
mod report;
mod rewind;
mod rows;
mod status;

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use rtdw::cli::{self, Outcome};
use rtdw::io::StdoutClosed;

/// Shows, replays, expires, drops and reports on a warehouse
#[derive(clap::Parser)]
#[command(name = "warehouse-admin")]
enum Args {
    /// Show each job's position, backlog, pace and last error, and each stream's and table's size
    Status(status::Args),
    /// Take back what a job and those behind it wrote from a day on, so that their next runs replay it
    Rewind(rewind::Args),
    /// Drop old records, archives, versions and visitors
    Expire(expire::Args),
    /// Remove jobs, streams or tables that nothing reads
    Drop(drop::Args),
    /// Remove a person's rows from all that the home holds
    Forget(forget::Args),
    /// Write one page with the marts' charts, the jobs, their freshness and the last checks
    Report(report::Args),
    /// Print a shell's completions for every binary
    Completions(manual::Completions),
    /// Print or install manual pages
    Man(manual::Man),
}

const EXAMPLES: &str = "\
Examples:
  Fail if a job has not succeeded for ten minutes:
    warehouse-admin status --max-age 10m
  See what a replay would touch, and then start it:
    warehouse-admin rewind ods --from 2026-01-01 --dry-run
    warehouse-admin rewind ods --from 2026-01-01
  Keep a week of streams and a year of archives:
    warehouse-admin expire --streams 7d --archives 365d
  See what would go with a person, or with a job and its stream:
    warehouse-admin forget --where email=ann@example.com --dry-run
    warehouse-admin drop ods stream:ods --dry-run
  A page for people:
    warehouse-admin report --html report.html
";

fn main() -> ExitCode {
    cli::main(EXAMPLES, run)
}

fn run(args: Args) -> Result<Outcome> {
    match args {
        Args::Status(args) => status::run(args),
        Args::Rewind(args) => rewind::run(args),
        Args::Expire(args) => expire::run(args),
        Args::Drop(args) => drop::run(args),
        Args::Forget(args) => forget::run(args),
        Args::Report(args) => report::run(args),
        Args::Completions(args) => manual::completions(args),
        Args::Man(args) => manual::man(args),
    }
}

/// A reader that has gone must neither stop the work nor hide the exit code.
fn print(text: impl AsRef<[u8]>) -> Result<()> {
    match std::io::stdout().write_all(text.as_ref()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

fn unless_closed(result: Result<()>) -> Result<()> {
    result.or_else(|error| if error.is::<StdoutClosed>() { Ok(()) } else { Err(error) })
}
