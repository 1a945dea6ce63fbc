//! `table-sync`: merges a changelog into a keyed table. The merging itself is the table's.

mod blank_deletes;
mod pass;

use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use blank_deletes::BlankDeletes;
use clap::ValueEnum;
use pass::{LoneUpdates, Pass};
use rtdw::cli::{self, Outcome, StreamingFlags};
use rtdw::format;
use rtdw::io::rules::{Aggregate, Engine, Rules};
use rtdw::io::{Address, Target};
use rtdw::job::{Job, Plan, Recipe, Signature, Undo};
use rtdw::record::{Column, same_name};

/// Merges a changelog into a keyed table
#[derive(clap::Parser)]
#[command(name = "table-sync")]
struct Args {
    /// The table's key [default: each record's _key]
    #[arg(long, value_name = "a,b", value_delimiter = ',', value_parser = cli::column_name)]
    key: Vec<String>,

    /// How a change meets the stored row
    #[arg(long, default_value = "deduplicate", value_name = "ENGINE")]
    merge: Engine,

    /// How --merge aggregation combines a column: sum, count, min, max, first_value, first_non_null_value,
    /// last_value, last_non_null_value (the default), bool_and, bool_or or listagg
    #[arg(long, value_name = "COL=FUNCTION", value_delimiter = ',', value_parser = aggregate)]
    agg: Vec<(String, Aggregate)>,

    /// Order one key's changes by this field, so that a late older one neither overwrites nor revives
    #[arg(long, value_name = "FIELD", value_parser = cli::column_name)]
    sequence: Option<String>,

    /// Keep each change as a version that takes effect at the time in this field
    #[arg(long, value_name = "FIELD", value_parser = cli::column_name)]
    history: Option<String>,

    /// Also write the table's own complete changelog here
    #[arg(long, value_name = "ADDRESS", allow_hyphen_values = true)]
    changelog_to: Option<String>,

    /// What joins the values of _rowkey [default: 0x01]
    #[arg(long, value_name = "TEXT")]
    rowkey_separator: Option<String>,

    #[command(flatten)]
    flags: StreamingFlags,
}

const EXAMPLES: &str = "\
Examples:
  Keep the latest row of each order, whatever order the changes come in:
    table-sync orders.jsonl --key order_id --sequence updated_at --job orders --to table:orders
  Keep a running total for each item, and pass on what changed:
    table-sync orders.jsonl --key item_id --merge aggregation --agg amount=sum --to table:sales --changelog-to stream:sales

With --job, each change is merged exactly once, wherever a run is killed.
";

fn main() -> ExitCode {
    cli::main(EXAMPLES, run)
}

fn run(args: Args) -> Result<Outcome> {
    let address = args.flags.output.address()?;
    ensure!(address.is_table(), "table-sync needs a table as --to, such as table:NAME");
    let target = Target { rules: rules(&args)?, ..address.into() };
    let plan = Plan {
        signature: signature(&args),
        recipe: recipe(&args),
        is_shareable: true,
        copies_records: true,
        ..args.flags.plan()?
    };

    let mut job = Job::open(plan, vec![target])?;
    let mut addresses = args.flags.input.addresses()?;
    if args.history.is_some() {
        // The rows of a producer's snapshot are the table's first load.
        for address in &mut addresses {
            address.format.changes.need_snapshot_marks();
        }
    }
    if args.merge == Engine::Aggregation {
        job.warn_if_counting_stdin(&addresses);
    }
    let mut inputs = job.inputs(&addresses)?;
    let mut lone_updates = LoneUpdates::new(&args, &job)?;
    job.run(&mut inputs, &Pass { blank_deletes: BlankDeletes::new(&args) }, &mut lone_updates)?;
    job.finish()?;
    Ok(Outcome::Done)
}

fn adds_up(function: Aggregate) -> bool {
    matches!(function, Aggregate::Sum | Aggregate::Count | Aggregate::Listagg)
}

fn aggregate(item: &str) -> Result<(String, Aggregate)> {
    let (column, function) = item.split_once('=').context("expected COLUMN=FUNCTION, such as amount=sum")?;
    Ok((cli::column_name(column)?, format::choice(&function.trim().replace('-', "_"))?))
}

fn rules(args: &Args) -> Result<Rules> {
    ensure!(args.agg.is_empty() || args.merge == Engine::Aggregation, "--agg needs --merge aggregation");
    ensure!(
        args.history.is_none() || args.merge == Engine::Deduplicate,
        "--history keeps whole rows, so it needs --merge deduplicate"
    );
    for (i, (column, _)) in args.agg.iter().enumerate() {
        let others = args.key.iter().chain(args.agg[..i].iter().map(|(earlier, _)| earlier));
        ensure!(
            !{ others }.any(|other| same_name(other, column)),
            "--agg names \"{column}\", which is in --key or already has a function"
        );
    }
    Ok(Rules {
        key: Column::list("--key", &args.key),
        needs_key: true,
        rowkey_separator: args.rowkey_separator.clone(),
        engine: args.merge,
        aggregates: args
            .agg
            .iter()
            .map(|(column, function)| (Column::new("--agg", column), *function))
            .collect(),
        sequence: args.sequence.as_deref().map(|name| Column::new("--sequence", name)),
        history: args.history.as_deref().map(|name| Column::new("--history", name)),
        changelog: args.changelog_to.as_deref().map(Address::parse).transpose()?,
        ..Rules::default()
    })
}

fn recipe(args: &Args) -> Recipe {
    match args.merge {
        _ if args.history.is_some() => Recipe::never("a table's versions stay; load a new table instead"),
        Engine::Deduplicate | Engine::FirstRow if args.sequence.is_none() => Recipe::default(),
        _ => Recipe::of(Undo::Whole),
    }
}

fn signature(args: &Args) -> Signature {
    fn name(value: &impl ValueEnum) -> String {
        value.to_possible_value().map_or(String::new(), |value| value.get_name().to_owned())
    }
    let mut aggregates: Vec<_> =
        args.agg.iter().map(|(column, function)| format!("{column}={}", name(function))).collect();
    aggregates.sort();
    let flags = [
        ("--key", args.key.join(",")),
        ("--merge", name(&args.merge)),
        ("--agg", aggregates.join(",")),
        ("--sequence", args.sequence.clone().unwrap_or_default()),
        ("--history", args.history.clone().unwrap_or_default()),
    ];
    flags.into_iter().collect()
}
