//! `realtime-vs-offline-check`: compares two sets of rows by what they mean.
//!
//! It works as `dim-sync-diff` does. A first pass reduces each `side`'s rows to a `digest` of their `meaning`, and
//! `pair` counts those that have an equal. Only the rest does a second pass `fetch` whole. `compare` walks those in
//! step, `group` by group, and fills the `report` and any `repair`. Live tables may get a `recheck`.

mod compare;
mod digest;
mod fetch;
mod group;
mod html;
mod mapping;
mod meaning;
mod pair;
mod read;
mod read_as;
mod recheck;
mod repair;
mod report;
mod row;
mod side;
mod tally;
mod text;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, ensure};
use compare::Comparer;
use digest::Guess;
use meaning::{Meaning, Tolerance};
use read::Scope;
use read_as::ReadAs;
use recheck::Round;
use repair::Repair;
use rtdw::cli::{self, CommonFlags, FormatFlags, Limit, Outcome, WindowFlags};
use rtdw::format::Wanted;
use rtdw::io::rules::Engine;
use rtdw::io::{Address, Inputs, Place, Reading, Target};
use rtdw::job::{Job, Plan, Verdict, Verdicts};
use rtdw::record::time::{self, Millis, Window};
use rtdw::record::{Column, Renaming, same_name};
use rtdw::sql::Condition;
use rtdw::state::durable::At;
use side::Side;

/// Compares real-time data with offline data, and says where they differ
#[derive(clap::Parser)]
#[command(name = "realtime-vs-offline-check", mut_args = cli::hide("max_future allow_truncate"))]
struct Args {
    /// The real-time side
    #[arg(long, value_name = "ADDRESS", allow_hyphen_values = true)]
    realtime: String,

    /// The offline side, which is taken to be right
    #[arg(long, value_name = "ADDRESS", allow_hyphen_values = true)]
    offline: String,

    /// The columns that identify a row [default: compare whole rows, as multisets]
    #[arg(long, value_name = "a,b", value_delimiter = ',', value_parser = cli::column_name)]
    key: Vec<String>,

    /// The field that holds a row's event time [default: nginx_ts]
    #[arg(long, value_name = "FIELD", value_parser = cli::column_name)]
    time: Option<String>,

    #[command(flatten)]
    window: WindowFlags,

    /// Also read time folders this far outside the window, for rows that were filed by load time
    #[arg(long, value_name = "D", default_value = "2h", value_parser = time::parse_duration)]
    slack: Millis,

    /// Compare a column of the real-time side with one of another name on the offline side
    #[arg(long, value_name = "a=b", value_delimiter = ',', value_parser = mapping::pair)]
    map: Vec<(String, String)>,
    /// Compare only the rows for which this SQL condition holds, on both sides
    #[arg(long, value_name = "EXPR", allow_hyphen_values = true)]
    filter: Option<String>,
    /// If the sides differ, wait this long, read them again, and report only what stays different
    #[arg(long, value_name = "D", value_parser = time::parse_duration)]
    recheck: Option<Millis>,
    /// Do not compare these columns
    #[arg(long, value_name = "a,b", value_delimiter = ',', value_parser = cli::column_name)]
    ignore: Vec<String>,

    /// Let a column's numbers differ by this much, or by this share of the offline value
    #[arg(long, value_name = "COL=0.01|COL=1%", value_delimiter = ',', requires = "key")]
    tolerance: Vec<Tolerance>,

    /// Report each side's total of these columns
    #[arg(long, value_name = "a,b", value_delimiter = ',', value_parser = cli::column_name)]
    sum: Vec<String>,

    /// How many rows to show of each kind of difference
    #[arg(long, value_name = "N", default_value = "5")]
    samples: usize,

    /// Let two empty sides match
    #[arg(long)]
    allow_empty: bool,

    /// Print the report as one JSON object
    #[arg(long)]
    json: bool,

    /// Also write the report as one self-contained page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,

    /// Keep the result under this name in --home, for warehouse-admin report
    #[arg(long, value_name = "NAME")]
    record: Option<String>,

    /// Write the changelog that makes the real-time side equal the offline side
    #[arg(long, value_name = "ADDRESS", allow_hyphen_values = true)]
    repair: Option<String>,

    /// Do not repair a row that has a higher value in this column than the offline side's
    #[arg(long, value_name = "FIELD", value_parser = cli::column_name, requires_all = ["repair", "key"])]
    sequence: Option<String>,
    /// Only say what --repair would write
    #[arg(long, requires = "repair")]
    dry_run: bool,
    /// Refuse a repair that deletes more rows than this [default: 10% and more than 1,000]
    #[arg(long, value_name = "N|N%", requires = "repair")]
    max_deletes: Option<Limit>,

    /// Give repairs a _rowkey whose values are joined by this, in place of 0x01
    #[arg(long, value_name = "TEXT", requires_all = ["repair", "key"])]
    rowkey_separator: Option<String>,

    #[command(flatten)]
    format: FormatFlags,
    #[command(flatten)]
    common: CommonFlags,
}

const EXAMPLES: &str = "\
Examples:
  Check a table against the file that it should equal:
    realtime-vs-offline-check --realtime table:items --offline items.csv --key item_id --sum price
  Check a mirror that is being written, and mend what stays different:
    realtime-vs-offline-check --realtime table:orders --offline mysql://etl@db/shop/orders --key id --recheck 30s --repair table:orders
  Check one hour of a stream against its archive, and keep a page to look at:
    realtime-vs-offline-check --realtime stream:ods --offline archive/ods --from '2026-01-01 13:00' --until '2026-01-01 14:00' --html check.html

The report goes to stdout. The exit code is 1 if the sides differ, even when --repair has mended them.
";

fn main() -> ExitCode {
    cli::main(EXAMPLES, run)
}

fn run(args: Args) -> Result<Outcome> {
    let plan = args.common.plan()?;
    let settings = plan.settings.clone();
    let window = args.window.window(&settings.zone)?;
    let mut addresses = [args.format.address(&args.realtime)?, args.format.address(&args.offline)?];
    let time = args.time.as_deref().unwrap_or(read::DEFAULT_TIME);
    // Which side has the time under which name is not known before they are open.
    if args.map.iter().all(|(a, b)| !same_name(a, time) && !same_name(b, time)) {
        for address in &mut addresses {
            address.format.wanted = Wanted::window(time, window, &settings.zone);
        }
    }
    let repair_to = args.repair.as_deref().map(Address::parse).transpose()?;
    check_addresses(&addresses, repair_to.as_ref())?;
    let verdicts = args.record.as_deref().map(|name| Verdicts::named(name, &settings)).transpose()?;

    // Files are read a second time, unless they have changed by then. The check then starts again and keeps their
    // rows instead. A pipe could not start again, so beside one that is done at once.
    let is_pipe =
        |address: &Address| address.place == Place::Stdio || (address.is_files() && !address.can_be_reread());
    let has_pipe = addresses.iter().any(is_pipe);
    ensure!(
        args.recheck.is_none() || !has_pipe,
        "--recheck reads both sides twice, which a pipe does not allow"
    );
    let attempt = |round: &mut Round, may_reread| {
        check(&args, &plan, &addresses, window, repair_to.as_ref(), round, may_reread)
    };
    let compare = |round: &mut Round| match attempt(round, !has_pipe) {
        Err(error) if error.is::<fetch::Changed>() => attempt(round, false),
        checked => checked,
    };
    // A side that jobs write may be moving, so a repair takes only what two readings agree on.
    let repairs_live_side = repair_to.is_some() && !has_pipe && !addresses[0].is_files();
    let mut round = if args.recheck.is_some() || repairs_live_side { Round::first() } else { Round::Only };
    let mut checked = compare(&mut round)?;
    if let Some(mut second) = round.second(args.recheck.is_some())? {
        drop(checked);
        std::thread::sleep(Duration::from_millis(args.recheck.unwrap_or(0).unsigned_abs()));
        checked = compare(&mut second)?;
    }
    let (mut job, mut report, repair, doubt) = checked;
    report.conclude(args.allow_empty, doubt, &mut job.stats);
    if let Some(path) = &args.html {
        std::fs::write(path, html::page(&report)).at("write", path)?;
    }
    if let Some(verdicts) = &verdicts {
        verdicts.add(verdict(&report))?;
    }
    let printed =
        if args.json { format!("{}\n", serde_json::to_string(&report)?) } else { text::render(&report) };
    print(&printed, repair_to.is_some_and(|address| address.place == Place::Stdio))?;
    if let Some(repair) = repair {
        repair.write(&mut job, &report, args.max_deletes.unwrap_or(Limit::DELETES), args.dry_run)?;
    }
    match job.commit(|_| Ok(())) {
        Err(error) if !error.is::<rtdw::io::StdoutClosed>() => return Err(error),
        _ => job.finish()?,
    }
    if rtdw::io::table::repair_was_overtaken() {
        rtdw::notice::warn(
            "the repair leaves some rows alone, which changed just before it came; run it again later",
        );
    }
    Ok(if report.is_match { Outcome::Done } else { Outcome::Differences })
}

fn check(
    args: &Args,
    plan: &Plan,
    addresses: &[Address; 2],
    window: Window,
    repair_to: Option<&Address>,
    round: &mut Round,
    may_reread: bool,
) -> Result<(Job, report::Report, Option<Repair>, Option<&'static str>)> {
    let settings = &plan.settings;
    let reading = Reading { window: window.widened(args.slack), ..Reading::default() };
    let open = |address| Inputs::open(std::slice::from_ref(address), &reading, settings);
    let mut inputs = [open(&addresses[0])?, open(&addresses[1])?];
    let renaming = mapping::renaming(&args.map, &mut inputs)?;
    inputs[1].rename(&renaming);
    let meaning = Meaning::new(settings.zone.clone(), inputs.iter().any(Inputs::conflates_empty));
    let guess = guess(args, &mut inputs, addresses)?;
    let mut scope =
        Scope::new(&args.key, args.time.as_deref(), window, &args.sum, meaning, guess, &mut inputs)?;
    scope.filter =
        args.filter.as_deref().map(|text| Condition::new("--filter", text, &settings.zone)).transpose()?;
    // A table in a lake has no way to make a commit hang on its rows.
    let is_in_place = |to: &Address| to.is_table() && to.folder().is_none() && to.id() == addresses[0].id();
    let target = repair_to.filter(|_| !args.dry_run).map(|to| {
        let engine = if is_in_place(to) { Engine::Mend } else { Engine::Deduplicate };
        let mut target = Target::from(to.clone());
        target.rules.engine = engine;
        target
    });
    let mut job = Job::open(plan.clone(), target.into_iter().collect())?;
    let mut read = |side: usize| {
        let address = &addresses[side];
        let is_reread = may_reread && address.can_be_reread() && address.server().is_none();
        Side::read(&mut job, &mut inputs[side], address, !is_reread, &scope)
    };
    let (realtime, realtime_digests, realtime_rows) = read(0)?;
    let (offline, offline_digests, offline_rows) = read(1)?;
    let sides = [&realtime, &offline];
    let comparer = Comparer::new(&scope, sides, &args.ignore, &args.tolerance, args.samples)?;
    let (mut tally, [ours, theirs]) =
        pair::run(&comparer, sides, [realtime_digests, offline_digests], settings)?;

    let ours = fetch::run(&mut job, &realtime, realtime_rows, ours, &scope, &Renaming::default(), &reading)?;
    let theirs = fetch::run(&mut job, &offline, offline_rows, theirs, &scope, &renaming, &reading)?;
    let is_in_key = |column: &Column| args.key.iter().any(|name| same_name(name, column.name()));
    let terms = |to| repair::Terms {
        rowkey_separator: args.rowkey_separator.clone(),
        shows_earlier_rows: is_in_place(to),
        sequence: args.sequence.clone(),
        spares_extra_rows: args.max_deletes.is_none()
            && !scope.filter.iter().flat_map(Condition::columns).all(is_in_key),
    };
    let mut repair = repair_to.map(|to| Repair::new(&comparer, sides, terms(to), settings)).transpose()?;
    comparer.run([ours, theirs], &mut tally, repair.as_mut(), round, settings)?;
    Ok((job, comparer.report(tally, sides), repair, scope.meaning.doubt()))
}

fn guess(args: &Args, inputs: &mut [Inputs; 2], addresses: &[Address; 2]) -> Result<Guess> {
    let mut guess = Guess::new(inputs, addresses)?;
    let time = args.time.as_deref().unwrap_or(read::DEFAULT_TIME);
    let numbers = args.sum.iter().chain(args.tolerance.iter().map(|tolerance| &tolerance.column));
    for (name, read_as) in numbers.map(|name| (name.as_str(), ReadAs::Anything)).chain([(time, ReadAs::Time)])
    {
        if guess.of(name).is_some() {
            guess.set(name, Some(read_as));
        }
    }
    for name in args.key.iter().chain(&args.ignore) {
        guess.set(name, None);
    }
    Ok(guess)
}

fn verdict(report: &report::Report) -> Verdict {
    Verdict {
        checked_ms: time::now(),
        is_match: report.is_match,
        from: report.from.clone(),
        until: report.until.clone(),
        realtime_rows: report.counts.realtime_rows,
        offline_rows: report.counts.offline_rows,
        differences: report.counts.differences(),
    }
}

fn check_addresses([realtime, offline]: &[Address; 2], repair: Option<&Address>) -> Result<()> {
    ensure!(realtime.place != Place::Stdio || offline.place != Place::Stdio, "only one side can be stdin");
    if let Some(repair) = repair.filter(|repair| repair.place != Place::Stdio) {
        ensure!(repair.id() != offline.id(), "--repair must not be the offline side");
        let replaces_file =
            repair.is_files() && repair.id() == realtime.id() && Path::new(&repair.id()).is_file();
        ensure!(
            !replaces_file,
            "--repair would replace {realtime} with the changelog; write it to another file"
        );
    }
    Ok(())
}

/// The report gives way to a repair on stdout. A closed pipe must not hide the exit code.
fn print(report: &str, stdout_is_taken: bool) -> Result<()> {
    rtdw::notice::hide_progress();
    let written = if stdout_is_taken {
        std::io::stderr().write_all(report.as_bytes())
    } else {
        std::io::stdout().write_all(report.as_bytes())
    };
    match written {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => {
            Err(anyhow::Error::new(error).context("cannot write the report"))
        }
        _ => Ok(()),
    }
}
