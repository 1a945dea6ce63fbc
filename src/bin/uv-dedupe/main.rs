//! `uv-dedupe`: exact page views and unique visitors per group.
//!
//! Threads reduce each chunk to `events`: a user, and a group under each `grouping`. The `counter` takes them in
//! input order, and counts a user whom that `group` has not had, among the `days` that the job keeps. With `--store`, the `store` does
//! that on a server.
//!
//! Invariant: a user is committed as seen only together with the total that counted them.

mod counter;
mod days;
mod events;
mod group;
mod grouping;
mod import;
mod recent;
mod state;
mod store;

use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use counter::Counter;
use events::Extractor;
use grouping::Grouping;
use rtdw::cli::{self, Outcome, StreamingFlags};
use rtdw::format::Wanted;
use rtdw::io::Address;
use rtdw::io::table::Ledger;
use rtdw::job::{Job, Map, Plan, Recipe, Undo};
use rtdw::notice;
use rtdw::record::time::{self, Millis};
use rtdw::record::{Column, key};
use state::Expiry;
use store::{Copies, Single, Tally};

const DEFAULT_DAY: &str = "stat_date";

/// Counts page views and unique visitors per group, exactly
#[derive(clap::Parser)]
#[command(name = "uv-dedupe", mut_args = cli::hide("allow_truncate"))]
struct Args {
    /// The field that tells visitors apart; a NULL counts for PV only
    #[arg(long, value_name = "FIELD", value_parser = cli::column_name)]
    user: String,

    /// The columns of a grouping; repeat it to count several in one pass
    #[arg(long, value_name = "a,b", default_value = DEFAULT_DAY)]
    by: Vec<String>,

    /// What to write
    #[arg(long, default_value = "counts")]
    emit: Emit,

    /// Keep the visitors in Redis, HBase or MySQL, so that copies of the job can share a topic
    #[arg(long, value_name = "ADDRESS", requires = "job")]
    store: Option<String>,

    /// Expire days this long before the newest event's [default: never]
    #[arg(long, value_name = "D", value_parser = time::parse_duration)]
    keep: Option<Millis>,

    /// The column of --by that holds the day, for --keep
    #[arg(long, value_name = "FIELD", default_value = DEFAULT_DAY)]
    day: String,

    /// What joins the values of _rowkey [default: 0x01]
    #[arg(long, value_name = "TEXT")]
    rowkey_separator: Option<String>,

    #[command(flatten)]
    flags: StreamingFlags,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
enum Emit {
    /// The totals of each group that changed
    Counts,
    /// Each visitor's first record in each group
    FirstSeen,
}

const EXAMPLES: &str = "\
Examples:
  PV and UV per day:
    log-parse access.log | uv-dedupe --user remote_addr --output-format table
  Keep a table fresh from cron, per day and per day and page:
    uv-dedupe stream:ods --user remote_addr --by stat_date --by stat_date,path --keep 7d --job dm --to table:traffic

With --job, the visitors seen so far are saved with the input's position, so a run that is killed
counts nothing twice.
";

fn main() -> ExitCode {
    cli::main(EXAMPLES, run)
}

fn run(args: Args) -> Result<Outcome> {
    let separator = args.rowkey_separator.as_deref().unwrap_or(key::SEPARATOR);
    let groupings = Grouping::parse_all(&args.by, &args.day, separator)?;
    ensure!(
        args.keep.is_none() || groupings.iter().any(Grouping::has_day),
        "--keep expires days, and no --by has the column {}; add it, or name the day's column with --day",
        args.day
    );
    if args.day != DEFAULT_DAY && !groupings.iter().any(Grouping::has_day) {
        notice::warn(format_args!("--day has no effect, since no --by has the column {}", args.day));
    }
    if args.rowkey_separator.is_some() && args.emit == Emit::FirstSeen {
        notice::warn("--rowkey-separator has no effect, since --emit first-seen writes records as they came");
    }
    let signature = [
        ("--user", args.user.clone()),
        ("--by", groupings.iter().map(Grouping::name).collect::<Vec<_>>().join(" --by ")),
        ("--emit", if args.emit == Emit::Counts { "counts" } else { "first-seen" }.to_owned()),
        ("--day", args.day.clone()),
        ("--rowkey-separator", format!("{separator:?}")),
    ];
    let store = args.store.as_deref().map(Address::parse).transpose()?;
    let to = args.flags.output.address()?;
    ensure!(
        store.as_ref().is_none_or(|store| store.id() != to.id()),
        "--store and --to need different names"
    );
    let stored = store.iter().filter_map(Address::server).map(|server| ("--store", server.hostless()));
    let undo = match store {
        Some(_) => {
            Undo::Never("its visitors are on a server; count into a new --store under a new --job".into())
        }
        None if groupings.iter().all(Grouping::has_day) => Undo::Days(args.day.clone()),
        None => Undo::Whole,
    };
    let plan = Plan {
        recipe: Recipe { needs_inserts: true, ..Recipe::of(undo) },
        signature: signature.iter().cloned().chain(stored).collect(),
        free_in_replay: &["--user"],
        is_shareable: store.is_some(),
        ..args.flags.plan()?
    };
    if let Some(store) = &store {
        plan.require_home_for(store)?;
    }
    let name = plan.job.clone().unwrap_or_default();

    let mut job = Job::open(plan, vec![to.into()])?;
    let settings = job.settings().clone();
    let expiry = Expiry::new(args.keep);
    let user = Column::new("--user", &args.user);
    let extractor = Extractor::new(user, &groupings, args.emit, args.keep.is_some(), &settings.zone);
    let mut addresses = args.flags.input.addresses()?;
    if args.emit == Emit::Counts {
        for address in &mut addresses {
            address.format.wanted = Wanted::columns(extractor.columns().iter().map(Column::name));
        }
    }
    job.warn_if_counting_stdin(&addresses);
    let mut inputs = job.inputs(&addresses)?;
    let Some(store) = store else {
        let mut counter = Counter::new(&groupings, args.emit, expiry, &mut job)?;
        job.run(&mut inputs, &extractor, &mut counter)?;
        return job.finish().map(|()| Outcome::Done);
    };

    let is_shared = inputs.shared().is_some();
    let flags = signature.map(|(flag, value)| format!("{flag} {value}")).join(" ");
    let owner = format!("uv-dedupe --job {name} {flags}{}", if is_shared { ", with copies" } else { "" });
    let ledger =
        Ledger::open(&store, &owner, &settings).with_context(|| format!("cannot open --store {store}"))?;
    let tally = Tally::new(ledger, &groupings, args.emit, expiry, &settings.zone);
    if is_shared {
        job.run(&mut inputs, &extractor, &mut Copies::new(tally))?;
    } else {
        let mut single = Single::new(tally, &job.state()?)?;
        job.run(&mut inputs, &extractor, &mut single)?;
    }
    job.finish().map(|()| Outcome::Done)
}
