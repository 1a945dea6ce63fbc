//! `data-gen`: seeded sample data for a shop.

mod shop;
mod traffic;
mod workload;

use std::num::NonZeroU64;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::Result;
use rayon::prelude::*;
use rtdw::cli::{self, CommonFlags, Outcome, OutputFlags};
use rtdw::format::Format;
use rtdw::io::{Address, Place};
use rtdw::job::{Job, Plan, signals};
use rtdw::record::time::{self, DAY, Millis};
use shop::Shop;

/// Writes seeded sample data: a shop's traffic, items and orders, which refer to each other
#[derive(clap::Parser)]
#[command(name = "data-gen", mut_args = cli::hide("rejects allow_missing allow_truncate max_future"))]
struct Args {
    kind: Kind,

    /// How many rows [default: 1000, or --items for items, or no end with --rate]
    #[arg(long, value_name = "N")]
    rows: Option<u64>,

    /// Write this many rows a second, stamped with the present time unless --start is given
    #[arg(long, value_name = "N")]
    rate: Option<NonZeroU64>,

    /// The same seed gives the same rows
    #[arg(long, value_name = "N", default_value = "1")]
    seed: u64,

    /// How many visitors there are [default: a fifth of --rows]
    #[arg(long, value_name = "N")]
    users: Option<NonZeroU64>,

    /// How many items there are, for traffic and orders to refer to
    #[arg(long, value_name = "N", default_value = "1000")]
    items: NonZeroU64,

    /// How many campaigns there are; traffic names one in a fifth of its visits
    #[arg(long, value_name = "N", default_value = "0")]
    campaigns: u64,

    /// The time of the first row [default: 2026-01-01]
    #[arg(long, value_name = "TIME")]
    start: Option<String>,

    /// How many days the rows are spread over
    #[arg(long, value_name = "N", default_value = "1")]
    days: u16,

    /// Items as they are after this many nights, each of which changes about 1.3% of them
    #[arg(long, value_name = "N", default_value = "0")]
    night: u16,

    /// Write items in a scrambled order
    #[arg(long)]
    shuffle: bool,

    #[command(flatten)]
    output: OutputFlags,
    #[command(flatten)]
    common: CommonFlags,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Kind {
    /// An nginx combined log; with a format such as jsonl, its events as records
    Traffic,
    /// A snapshot of the item dimension
    Items,
    Orders,
    /// Rows of id and name, counting from 1
    Sequence,
    /// SQL that fills the MySQL database shop with users, coupons and --rows orders, and changes them
    Workload,
}

const EXAMPLES: &str = "\
Examples:
  Two days of access log, and the items that it refers to:
    data-gen traffic --rows 2000 --days 2 --to sample.log
    data-gen items --to sample-items.csv
  A steady feed:
    data-gen sequence --rate 100 --rows 10
";

/// Rows that one thread makes at a time.
const BLOCK_ROWS: u64 = 512;
const TICK: Duration = Duration::from_millis(10);
const COMMIT_EVERY: Duration = Duration::from_millis(500);

fn main() -> ExitCode {
    cli::main(EXAMPLES, run)
}

fn run(args: Args) -> Result<Outcome> {
    let plan = Plan { follow: args.rate.is_some(), ..args.common.plan()? };
    let mut address = args.output.address()?;
    let is_log = choose_format(args.kind, &mut address);
    let rows = args.rows.unwrap_or(match args.kind {
        Kind::Items => args.items.get(),
        _ if args.rate.is_some() => u64::MAX,
        _ => 1000,
    });
    let shop = shop(&args, rows, &plan)?;
    let total = if args.kind == Kind::Items { shop.item_slots() } else { rows };
    if args.kind == Kind::Workload {
        anyhow::ensure!(args.rate.is_none(), "a workload has no --rate; spread it with --start and --days");
        let mut job = Job::open(plan, vec![address.into()])?;
        job.write(0, |out| workload::write(&shop, &mut |line| out.push_line(line.as_bytes())))?;
        job.commit(|_| Ok(()))?;
        return job.finish().map(|()| Outcome::Done);
    }
    let write_row = |row: u64, out: &mut Vec<u8>| match args.kind {
        Kind::Traffic if is_log => traffic::write_line(&shop, row, out),
        Kind::Traffic => traffic::write_event(&shop, row, out),
        Kind::Items => shop.write_item(row, out),
        Kind::Orders => shop.write_order(row, out),
        Kind::Sequence | Kind::Workload => shop::write_sequence(row, out),
    };

    let mut job = Job::open(plan, vec![address.into()])?;
    if args.rate.is_some() {
        signals::commit_before_exit();
    }
    let started = Instant::now();
    let mut committed = Instant::now();
    let mut done = 0;
    while done < total && !signals::stop_requested() {
        let due =
            args.rate.map_or(total, |rate| (started.elapsed().as_secs_f64() * rate.get() as f64) as u64 + 1);
        let end = total.min(due).min(done + 32 * BLOCK_ROWS);
        let starts: Vec<_> = (done..end).step_by(BLOCK_ROWS as usize).collect();
        let block = |start: u64| {
            (start..end.min(start + BLOCK_ROWS))
                .fold(Vec::new(), |mut lines, row| (write_row(row, &mut lines), lines).1)
        };
        let blocks: Vec<_> = starts.into_par_iter().map(block).collect();
        let mut lines = blocks
            .iter()
            .flat_map(|block| block.split(|&byte| byte == b'\n'))
            .filter(|line| !line.is_empty());
        job.write(0, |out| lines.try_for_each(|line| out.push_line(line)))?;
        if args.rate.is_some() && committed.elapsed() > COMMIT_EVERY {
            job.commit(|_| Ok(()))?;
            committed = Instant::now();
        }
        if end == due && end < total {
            std::thread::sleep(TICK);
        }
        done = end;
    }
    job.commit(|_| Ok(()))?;
    job.finish()?;
    Ok(Outcome::Done)
}

/// Settles the output's format and columns. True if it is to be log lines rather than records.
fn choose_format(kind: Kind, address: &mut Address) -> bool {
    if kind == Kind::Workload {
        address.format.format = Some(Format::Raw);
        return true;
    }
    let named = match &address.place {
        Place::Path(path) => address.format.for_path(path).format,
        Place::Server(server) if address.is_files() => address.format.for_path(server.path().as_ref()).format,
        _ => address.format.format,
    };
    if named.is_some_and(Format::is_delimited) && address.format.columns.is_none() {
        let columns = [traffic::COLUMNS, shop::ITEM_COLUMNS, shop::ORDER_COLUMNS, shop::SEQUENCE_COLUMNS]
            [kind as usize];
        address.format.columns = Some(columns.iter().map(|&name| name.to_owned()).collect());
    }
    let is_log = kind == Kind::Traffic && named.is_none();
    if is_log {
        address.format.format = Some(Format::Raw);
    }
    is_log
}

fn shop(args: &Args, rows: u64, plan: &Plan) -> Result<Shop> {
    let zone = plan.settings.zone.clone();
    let default_start = Some("2026-01-01").filter(|_| args.rate.is_none());
    let start: Millis =
        zone.flag("--start", args.start.as_deref().or(default_start))?.unwrap_or_else(time::now);
    Ok(Shop {
        seed: args.seed,
        rows,
        users: args.users.map_or(args.rows.unwrap_or(500_000).div_ceil(5).max(1), NonZeroU64::get),
        items: args.items.get(),
        campaigns: args.campaigns,
        start,
        span: Millis::from(args.days) * DAY,
        rate: args.rate,
        night: args.night.into(),
        shuffle: args.shuffle,
        zone,
    })
}
