//! `warehouse-admin`: looks after what the other tools keep under `--home`.
//!
//! `graph` knows the jobs and what joins them. Each subcommand stands on it, in a module of its own.

mod drop;
mod expire;
mod folders;
mod forget;
mod graph;
mod init;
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

/// Sets up, shows, replays, expires, drops and reports on a warehouse
#[derive(clap::Parser)]
#[command(name = "warehouse-admin")]
#[command(mut_subcommands = |command| command.mut_args(cli::hide("max_future rejects allow_missing stats")))]
enum Args {
    /// Check your own MySQL server and access log, and write a small warehouse for them
    #[command(mut_args = cli::hide("date_order memory threads allow_truncate kafka_properties kafka_config"))]
    Init(Box<init::Args>),
    /// Show each job's position, backlog, pace and last error, and each stream's and table's size
    #[command(mut_args = cli::hide("date_order memory threads allow_truncate"))]
    Status(status::Args),
    /// Take back what a job and those behind it wrote from a day on, so that their next runs replay it
    Rewind(rewind::Args),
    /// Drop old records, archives, versions and visitors
    #[command(mut_args = cli::hide("date_order memory threads allow_truncate"))]
    Expire(expire::Args),
    /// Remove jobs, streams or tables that nothing reads
    #[command(mut_args = cli::hide("tz date_order memory threads allow_truncate kafka_properties kafka_config"))]
    Drop(drop::Args),
    /// Remove a person's rows from all that the home holds
    #[command(mut_args = cli::hide("tz date_order threads allow_truncate kafka_properties kafka_config"))]
    Forget(forget::Args),
    /// Write one page with the marts' charts, the jobs, their freshness and the last checks
    #[command(mut_args = cli::hide("allow_truncate"))]
    Report(report::Args),
    /// Print a shell's completions for every binary
    Completions(manual::Completions),
    /// Print or install manual pages
    Man(manual::Man),
}

const EXAMPLES: &str = "\
Examples:
  Write a warehouse for your own sources, into the folder mine:
    warehouse-admin init mine --mysql mysql://cdc@db --tables 'shop.*' --log '/var/log/nginx/access.log*'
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
        Args::Init(args) => init::run(*args),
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
