//! `dim-join`: adds a dimension's columns to each record.
//!
//! An order with `item_id` 7 comes in. `join` looks 7 up in the `dimension`, and writes the order with that row's
//! columns behind its own. `waiting` counts the result, or under `--wait` holds a miss back. If nothing ever
//! matches, `unmatched` says why.

mod dimension;
mod join;
mod joined;
mod unmatched;
mod waiting;

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use dimension::{DEFAULT_TTL, Dimension};
use join::Join;
use rtdw::cli::{self, Outcome, StreamingFlags};
use rtdw::io::Address;
use rtdw::io::table::Caching;
use rtdw::job::{Job, Plan, Recipe};
use rtdw::notice;
use rtdw::record::time::{self, Millis};
use rtdw::record::{Column, Selection};
use unmatched::{Policy, Unmatched};
use waiting::Waiting;

/// Adds a dimension's columns to each record, in input order
#[derive(clap::Parser)]
#[command(name = "dim-join")]
struct Args {
    /// The dimension: table:NAME, a table on a server, a file or a directory
    #[arg(long, value_name = "ADDRESS")]
    dim: String,

    /// The record's fields, and the dimension's columns where their names differ
    #[arg(long, value_name = "FIELD[=DIM_COLUMN]", value_delimiter = ',', required = true)]
    on: Vec<Selection>,

    /// The dimension's columns to add; NEW=OLD renames one [default: all that the record lacks]
    #[arg(long, value_name = "a,b=c", value_delimiter = ',')]
    select: Vec<Selection>,

    /// Drop records that have no row in the dimension
    #[arg(long)]
    inner: bool,

    /// Go on without a word if the dimension is empty, or no record matches
    #[arg(long)]
    allow_unmatched: bool,

    /// Take the version that was in force at the time in this field [default: now]
    #[arg(long, value_name = "FIELD", value_parser = cli::column_name)]
    as_of: Option<String>,

    /// Hold a record that has no row for this long, in case the row is late
    #[arg(long, value_name = "D", value_parser = time::parse_duration)]
    wait: Option<Millis>,

    /// Cache up to this many rows of a table on a server [default: none; 100000 with --cache-ttl]
    #[arg(long, value_name = "N")]
    cache_rows: Option<usize>,

    /// Use a cached row for this long [default: 1m]
    #[arg(long, value_name = "D", value_parser = time::parse_duration)]
    cache_ttl: Option<Millis>,

    /// What joins the key's values in a Redis or HBase table that rtdw did not write [default: 0x01]
    #[arg(long, value_name = "TEXT")]
    rowkey_separator: Option<String>,

    #[command(flatten)]
    flags: StreamingFlags,
}

const EXAMPLES: &str = "\
Examples:
  Add each item's category from a file:
    log-parse access.log --params | dim-join --dim items.csv --on item_id --select category
  From cron, join the version that was in force when the page was viewed:
    dim-join stream:ods --dim table:items --on item_id --as-of nginx_ts --job dwd --to stream:dwd

A record without a row gets NULLs, and is counted as missed. With --job, a run joins only what is new.
";

fn main() -> ExitCode {
    cli::main(EXAMPLES, run)
}

fn run(args: Args) -> Result<Outcome> {
    Selection::check_distinct(&args.select)?;
    // Held records live under --home, where no other copy could find them.
    let plan = Plan { is_shareable: args.wait.is_none(), ..args.flags.plan()? };
    let caching = (args.cache_rows.is_some() || args.cache_ttl.is_some()).then(|| Caching {
        rows: args.cache_rows.unwrap_or(100_000),
        ttl: args.cache_ttl.map_or(DEFAULT_TTL, |ttl| Duration::from_millis(ttl.unsigned_abs())),
        bytes: plan.settings.budget().dimension_rows(),
    });
    let address = Address::parse(&args.dim)?;
    let separator = args.rowkey_separator.as_deref();
    if separator.is_some() && !address.abilities().finds_rows_by_rowkey {
        notice::warn(format_args!("--rowkey-separator has no effect: {address} is not in Redis or HBase"));
    }
    let caching = caching.filter(|caching| caching.rows > 0);
    let dimension =
        Dimension::open(address.clone(), &args.on, args.as_of.is_some(), separator, caching, &plan)?;
    let as_of = args.as_of.as_deref().map(|name| Column::new("--as-of", name));
    let join =
        Join::new(dimension, &args.on, args.select, args.inner, args.wait.is_some(), as_of, &plan.settings);
    let recipe = match args.wait {
        Some(_) => {
            Recipe::never("it may hold records for --wait; run it with --wait 0s, and then without the flag")
        }
        None => Recipe::default(),
    };

    let plan = Plan { recipe: recipe.with_lookup(&address), ..plan };
    let mut job = Job::open(plan.clone(), vec![args.flags.output.address()?.into()])?;
    let policy = if args.allow_unmatched {
        Policy::Allow
    } else if plan.job.is_some() && args.wait.is_none() {
        Policy::Stop
    } else {
        // A single run can be done again, and `--wait` says how long rows may be missing.
        Policy::Warn
    };
    let unmatched = Unmatched::new(&join.dimension, policy, job.saved_state().as_ref())?;
    let mut waiting = Waiting::new(&join, args.wait, unmatched, job.saved_state(), &plan)?;
    let mut inputs = job.inputs(&args.flags.input.addresses()?)?;
    job.run(&mut inputs, &join, &mut waiting)?;
    job.finish()?;
    Ok(Outcome::Done)
}
