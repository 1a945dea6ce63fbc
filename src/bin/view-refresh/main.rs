//! `view-refresh`: runs Flink SQL incrementally. The engine itself is `rtdw::sql`.

mod allocator;
mod defines;
mod schedule;

use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, ensure};
use rtdw::cli::{self, CommonFlags, JobFlags, Outcome, OutputFlags};
use rtdw::record::time;
use rtdw::sql::{Functions, Options, Program};
use rtdw::state::durable::At;
use rtdw::{format, notice};

/// Runs Flink SQL incrementally, from cron or continuously
#[derive(clap::Parser)]
#[command(name = "view-refresh")]
struct Args {
    /// The script
    #[arg(value_name = "JOB.sql")]
    script: PathBuf,

    /// Write the result's rows, in place of its changes
    #[arg(long = "final")]
    is_final: bool,

    /// Discard the job's state, and compute the result again
    #[arg(long)]
    full: bool,

    /// Carry the job's state over to the edited script, and say what that keeps, rebuilds and cannot know
    #[arg(long, requires = "job", conflicts_with_all = ["full", "unedited"])]
    migrate: bool,
    /// Vouch that the script is the one that an older rtdw last ran this job with
    #[arg(long, requires = "job", conflicts_with = "full")]
    unedited: bool,

    /// Create new paimon tables as Paimon's own files, which Flink and Spark can read
    #[arg(long, env = "RTDW_LAKE", value_parser = clap::builder::FalseyValueParser::new())]
    lake: bool,

    /// Put this value where the script has the string '${NAME}'
    #[arg(long = "define", value_name = "NAME=VALUE")]
    defines: Vec<String>,

    /// Compute a function of the script's by this shell command, as in 'area DOUBLE=python3 area.py'
    #[arg(long = "function", value_name = "NAME TYPE=COMMAND")]
    functions: Vec<String>,

    /// Stop if such a command takes longer than this to answer
    #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = time::parse_duration, requires = "functions")]
    function_timeout: time::Millis,

    /// Print the plan, the state that it keeps and the line for a crontab, and run nothing
    #[arg(long)]
    explain: bool,

    #[command(flatten)]
    output: OutputFlags,
    #[command(flatten)]
    job: JobFlags,
    #[command(flatten)]
    common: CommonFlags,
}

const EXAMPLES: &str = "\
Examples:
  Apply what has changed since the last run, from cron:
    view-refresh sales.sql --job sales
  See the result in place of the script's sink:
    view-refresh sales.sql --final --output-format table
  After editing the query, see what can be kept, and keep it:
    view-refresh sales.sql --job sales --migrate --explain
    view-refresh sales.sql --job sales --migrate
  Or compute it all again:
    view-refresh sales.sql --job sales --full

With --job, the sinks get each change exactly once, wherever a run is killed.
";

const MAX_SCRIPT_BYTES: u64 = 16 << 20;

fn main() -> ExitCode {
    cli::main(EXAMPLES, run)
}

fn run(args: Args) -> Result<Outcome> {
    let plan = args.job.plan(&args.common)?;
    allocator::keep_within(plan.settings.memory_bytes);
    let mut options = Options {
        to: None,
        is_final: args.is_final,
        is_full: args.full,
        is_unedited: args.unedited,
        is_migrating: args.migrate,
        creates_in_lake: args.lake,
    };
    if args.output.is_given() || args.is_final {
        options.to = Some(args.output.address()?);
    }
    let name = args.script.display().to_string();
    let functions =
        Functions::new(&args.functions, Duration::from_millis(args.function_timeout.unsigned_abs()))?;
    let script = defines::apply(&args.defines, &name, &read(&args.script)?)?;
    let program = Program::with_functions(&name, &script, options, &functions, plan.clone())?;
    for warning in program.warnings() {
        notice::warn(warning);
    }

    if args.explain && args.migrate {
        _ = std::io::stdout().write_all(program.explain_migration()?.as_bytes());
        return Ok(Outcome::Done);
    }
    let mut explanation = program.explained();
    if args.explain {
        explanation += &program.explain()?;
        explanation += &schedule::crontab(&args.script, &plan, program.freshness())?;
    }
    // A reader that has gone wanted no more.
    _ = std::io::stdout().write_all(explanation.as_bytes());
    if !args.explain {
        let interval = args.job.interval(program.usual_interval());
        program.run(interval)?;
    }
    Ok(Outcome::Done)
}

fn read(path: &Path) -> Result<String> {
    let file = std::fs::File::open(path).at("open", path)?;
    let mut text = String::new();
    format::decode_text(file, &format::Options::default())?
        .take(MAX_SCRIPT_BYTES)
        .read_to_string(&mut text)
        .at("read", path)?;
    ensure!(
        (text.len() as u64) < MAX_SCRIPT_BYTES,
        "{} is longer than the limit of {} MiB; keep rows in a file of their own",
        path.display(),
        MAX_SCRIPT_BYTES >> 20
    );
    Ok(text)
}
