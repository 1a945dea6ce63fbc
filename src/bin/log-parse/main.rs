//! `log-parse`: nginx and Apache access logs to records.
//!
//! `conf` finds the `log_format`, and a `template` splits each line at its variables. `line` writes those as
//! fields, with what `request` derives from them. `lifted` adds the visitor's own, of which `params` finds the
//! selected ones. A line that does not match is set aside, and the `guard` stops a run that has too many.

mod conf;
mod escape;
mod guard;
mod json_log;
mod lifted;
mod line;
mod params;
mod parser;
mod request;
mod template;
mod variable;
mod wrapper;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use escape::Escape;
use guard::Guard;
use json_log::JsonLog;
use lifted::Lifting;
use parser::{LogFormat, Parser};
use request::Timing;
use rtdw::cli::{self, Limit, Outcome, StreamingFlags};
use rtdw::job::{Job, Plan};
use rtdw::record::Selection;
use rtdw::record::time::Zone;
use template::Template;

/// Turns nginx and Apache access logs into records
#[derive(clap::Parser)]
#[command(name = "log-parse", mut_args = cli::hide("columns allow_missing allow_truncate"))]
struct Args {
    /// combined, common, main, json, or the text of an nginx log_format [default: combined]
    #[arg(long, value_name = "FORMAT", conflicts_with = "nginx_conf")]
    log_format: Option<String>,

    /// The escape= mode of a --log-format [default: default]
    #[arg(long, value_name = "MODE", conflicts_with = "nginx_conf")]
    escape: Option<Escape>,

    /// Take the format from this nginx configuration
    #[arg(long, value_name = "FILE")]
    nginx_conf: Option<PathBuf>,

    /// The name of the log_format in --nginx-conf [default: the only one]
    #[arg(long, value_name = "NAME", requires = "nginx_conf")]
    log_name: Option<String>,

    /// Each line is wrapped in this field of a JSON object: log for Docker and Kubernetes, message for Filebeat
    #[arg(long, value_name = "FIELD")]
    line_field: Option<String>,

    /// The field that holds the time, or two as in date,time [default: msec, time_iso8601, time_local, ...]
    #[arg(long, value_name = "FIELD")]
    time: Option<String>,

    /// The zone of the log's times, if they have no offset [default: --tz]
    #[arg(long, value_name = "ZONE")]
    log_tz: Option<String>,

    /// Lift decoded query parameters to fields
    #[arg(long)]
    params: bool,

    /// Merge in the JSON that this field holds; an array gives one record per element
    #[arg(long, value_name = "FIELD")]
    payload: Option<String>,

    /// Keep only these fields; NEW=OLD renames one
    #[arg(long, value_name = "a,b=c", value_delimiter = ',')]
    select: Vec<Selection>,

    /// Stop before committing when more lines than this do not match [default: 5% and more than 100]
    #[arg(long, value_name = "N|N%")]
    max_rejects: Option<Limit>,

    #[command(flatten)]
    flags: StreamingFlags,
}

const EXAMPLES: &str = "\
Examples:
  See what a log holds:
    log-parse access.log --select stat_date,remote_addr,path,status --output-format table
  Feed a stream from cron, through any rotation:
    log-parse 'access.log*' --params --job ods --to stream:ods

A line that does not match is reported, and the run goes on. With --job, a run reads only what is
new, and after a kill it goes on from its last commit.
";

fn main() -> ExitCode {
    cli::main(EXAMPLES, run)
}

fn run(args: Args) -> Result<Outcome> {
    let plan = Plan { tolerates_bad_records: true, is_shareable: true, ..args.flags.plan()? };
    let format = log_format(&args)?;
    let described = format.describe();
    let lifting = Lifting::new(args.params, args.payload.as_deref());
    let log_zone = args.log_tz.as_deref().map(|name| Zone::new(Some(name), None)).transpose()?;
    let timing = Timing::new(args.time.as_deref(), log_zone, &plan.settings.zone);
    let parser = Parser::new(format, args.line_field.clone(), lifting, &args.select, timing)?;
    let mut addresses = args.flags.input.raw_addresses()?;
    for address in &mut addresses {
        address.format.has_envelopes = args.line_field.is_some();
    }

    let mut job = Job::open(plan, vec![args.flags.output.address()?.into()])?;
    let mut inputs = job.inputs(&addresses)?;
    let mut guard = Guard::new(described, args.line_field.clone(), args.max_rejects, job.saved_state())?;
    job.run(&mut inputs, &parser, &mut guard)?;
    job.finish()?;
    Ok(Outcome::Done)
}

fn log_format(args: &Args) -> Result<LogFormat> {
    let (text, escape) = match (&args.nginx_conf, args.log_format.as_deref().unwrap_or("combined")) {
        (Some(path), _) => conf::log_format(path, args.log_name.as_deref())?,
        (None, "json") => return Ok(LogFormat::Json(JsonLog::default())),
        (None, text) => conf::from_flag(text, args.escape)?,
    };
    Template::compile(&text, escape).map(LogFormat::Text)
}
