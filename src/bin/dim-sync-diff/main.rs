//! `dim-sync-diff`: writes only the rows of a snapshot that differ from the last one.
//!
//! The snapshot is read twice. The first pass sorts each row's key and fingerprint, and `compare`
//! merges them with the `earlier` ones, bucket by bucket on all threads. Only when the guards have passed does the second pass write
//! the rows that were marked, so no row is ever sorted or held.

mod compare;
mod earlier;
mod emit;
mod fingerprint;
mod saved;
mod snapshot;

use std::process::ExitCode;

use anyhow::{Result, bail, ensure};
use compare::Comparison;
use earlier::Earlier;
use emit::Emitter;
use fingerprint::Scope;
use rtdw::cli::{self, CommonFlags, FormatFlags, Limit, Outcome, OutputFlags, Refusal};
use rtdw::io::{Address, Place, files};
use rtdw::job::{Job, Plan, Recipe, Signature, grouped};
use rtdw::notice;
use rtdw::record::time::{self, Millis};
use rtdw::record::{Names, key};
use saved::Saved;
use snapshot::Snapshot;

/// Writes only the rows of a snapshot that are new, changed or deleted
#[derive(clap::Parser)]
#[command(name = "dim-sync-diff", mut_args = cli::hide("allow_truncate"))]
#[command(group = clap::ArgGroup::new("against").required(true))]
struct Args {
    /// The whole dimension as it is now, in any row order
    #[arg(value_name = "SNAPSHOT")]
    snapshot: String,

    /// The columns that identify a row
    #[arg(long, value_name = "a,b", value_delimiter = ',', value_parser = cli::column_name, required = true)]
    key: Vec<String>,

    /// Compare with this snapshot
    #[arg(long, value_name = "SNAPSHOT", group = "against")]
    previous: Option<String>,

    /// Compare with the fingerprints that this job kept from its last run
    #[arg(long, value_name = "NAME", group = "against")]
    job: Option<String>,

    /// Write these columns, but let no change in them count
    #[arg(long, value_name = "a,b", value_delimiter = ',', value_parser = cli::column_name)]
    ignore: Vec<String>,

    /// Compare and write only the key and these columns
    #[arg(long, value_name = "a,b", value_delimiter = ',', value_parser = cli::column_name)]
    select: Vec<String>,

    /// Also write unchanged rows, with _flag 0
    #[arg(long)]
    all: bool,

    /// Make the changes versions that take effect at this time
    #[arg(long, value_name = "TIME")]
    effective_from: Option<String>,

    /// Refuse to delete more rows than this [default: 10% and more than 1,000]
    #[arg(long, value_name = "N|N%")]
    max_deletes: Option<Limit>,

    /// Refuse a snapshot without Hive's _SUCCESS file
    #[arg(long)]
    require_success: bool,

    /// Keep the fingerprints and write nothing, for a table that is already loaded
    #[arg(long, conflicts_with_all = ["previous", "all"])]
    baseline: bool,

    /// Only count: write nothing, and keep no fingerprints
    #[arg(long)]
    dry_run: bool,

    /// What joins the values of _rowkey and _md5 [default: 0x01]
    #[arg(long, value_name = "TEXT")]
    rowkey_separator: Option<String>,

    #[command(flatten)]
    format: FormatFlags,
    #[command(flatten)]
    output: OutputFlags,
    #[command(flatten)]
    common: CommonFlags,
}

const EXAMPLES: &str = "\
Examples:
  What changed between two files:
    dim-sync-diff items-next.csv --previous items.csv --key item_id
  Each night, load only the changes, to take effect at midnight:
    dim-sync-diff items-next.csv --key item_id --job items --effective-from 2026-12-26 --to table:item_versions

A job's fingerprints move only together with its changes, so after a failure, run it again.
";

fn main() -> ExitCode {
    cli::main(EXAMPLES, run)
}

fn run(args: Args) -> Result<Outcome> {
    let scope = Scope::new(&args.key, &args.select, &args.ignore)?;
    let mut plan = Plan { signature: signature(&args), ..args.common.plan()? }
        .of_job(args.job.as_deref().filter(|_| !args.dry_run))?;
    plan.job.clone_from(&args.job);
    let effective = plan.settings.zone.flag("--effective-from", args.effective_from.as_deref())?;
    let address = args.format.address(&args.snapshot)?;
    let previous = args.previous.as_deref().map(|text| args.format.address(text)).transpose()?;
    let target = args.output.address()?;
    let writes = !args.baseline && !args.dry_run;
    check_addresses(&address, previous.as_ref(), &target)?;
    let recipe =
        Recipe::never("it keeps only the last snapshot's fingerprints; load a mended snapshot instead");
    plan.recipe = Recipe { writes_versions: effective.is_some(), ..recipe.with_lookup(&address) };
    let mut job = Job::open(plan, if writes { vec![target.into()] } else { Vec::new() })?;
    let saved = Saved::load(&job)?;
    check_effective(effective, saved.as_ref().filter(|_| !args.baseline), &job)?;
    check_success(&args, &address, &job)?;

    let mut snapshot = Snapshot::read(&mut job, &address, &scope, true)?;
    if snapshot.rows == 0 {
        bail!(Refusal(format!("{address} is empty, and loading it would delete every row")));
    }
    let (earlier, earlier_columns) = match (&previous, &saved) {
        (Some(previous), _) => {
            let previous = Snapshot::read(&mut job, previous, &scope, false)?;
            (Earlier::Snapshot(previous.keys), previous.columns)
        }
        (None, Some(saved)) if !args.baseline => (saved.open(&job)?, saved.columns.iter().collect()),
        _ => (Earlier::None, Names::default()),
    };
    let mut kept = job.dir().filter(|_| !args.dry_run).map(saved::Writer::create).transpose()?;
    let comparison = Comparison::run(&snapshot, earlier, kept.as_mut(), args.all, job.settings())?;
    comparison.report(&mut job.stats);
    check_changes(&args, &comparison, saved.as_ref().filter(|_| !args.baseline))?;
    warn_of_columns(&snapshot.columns, &earlier_columns, &scope);

    if args.dry_run {
        notice::warn(format_args!("dry run: {}", comparison.describe()));
        return job.finish().map(|()| Outcome::Done);
    }
    if writes {
        let separator = args.rowkey_separator.as_deref().unwrap_or(key::SEPARATOR);
        Emitter::new(&scope, &snapshot.columns, separator, effective).emit(
            &mut job,
            &mut snapshot,
            comparison,
        )?;
    }
    // Among versions, a change that names no time takes effect at once.
    let latest = effective.or_else(|| saved.filter(|_| !args.baseline)?.effective_ms.map(|_| time::now()));
    let now_saved = kept.map(|writer| writer.finish(&snapshot.columns, latest)).transpose()?;
    job.commit(|txn| now_saved.iter().try_for_each(|saved| saved.save(txn)))?;
    if let Some(saved) = &now_saved {
        saved.remove_others(&job)?;
    }
    job.finish()?;
    Ok(Outcome::Done)
}

fn signature(args: &Args) -> Signature {
    let sorted = |names: &[String]| {
        names
            .iter()
            .map(|name| name.to_lowercase())
            .collect::<std::collections::BTreeSet<_>>()
            .into_iter()
            .collect::<Vec<_>>()
            .join(",")
    };
    let separator = args.rowkey_separator.as_ref().map(|separator| format!("{separator:?}"));
    let flags = [
        ("--key", args.key.join(",")),
        ("--select", sorted(&args.select)),
        ("--ignore", sorted(&args.ignore)),
        ("--rowkey-separator", separator.unwrap_or_default()),
    ];
    flags.into_iter().collect()
}

fn check_addresses(snapshot: &Address, previous: Option<&Address>, target: &Address) -> Result<()> {
    let is_stdin = |address: &Address| address.place == Place::Stdio;
    ensure!(!is_stdin(snapshot) || !previous.is_some_and(is_stdin), "only one snapshot can be stdin");
    // A table may well be both the previous snapshot and the output.
    for input in [snapshot].into_iter().chain(previous.filter(|previous| !previous.is_table())) {
        ensure!(
            is_stdin(input) || input.id() != target.id(),
            "{input} is a snapshot, and --to would write the changes into it; give them a place of their own"
        );
    }
    Ok(())
}

/// The fingerprints describe the latest version, so a change must not be filed under an earlier one.
fn check_effective(effective: Option<Millis>, saved: Option<&Saved>, job: &Job) -> Result<()> {
    const MISTAKE: &str = ", or if that time is a mistake, load a new table under a new --job";
    let zone = &job.settings().zone;
    if let Some(last) = saved.and_then(|saved| saved.effective_ms)
        && effective.unwrap_or_else(time::now) < last
    {
        let mistake = if zone.is_far_ahead(last) { MISTAKE } else { "" };
        bail!(
            "this job's last load takes effect at {}, which would hide an earlier one; give --effective-from that time or later{mistake}",
            zone.show(last)
        );
    }
    if let Some(time) = effective.filter(|&time| zone.is_far_ahead(time)) {
        notice::warn(format_args!(
            "--effective-from {} is far in the future, and no earlier load can follow it; raise --max-future{MISTAKE}",
            zone.show(time)
        ));
    }
    Ok(())
}

fn check_success(args: &Args, address: &Address, job: &Job) -> Result<()> {
    if args.require_success {
        ensure!(address.is_files(), "--require-success needs a file or directory, not {address}");
        if !files::has_success_marker(address, &job.settings().zone)? {
            bail!(Refusal(format!("{address} has no _SUCCESS file, so it may not be whole yet")));
        }
    }
    Ok(())
}

fn check_changes(args: &Args, comparison: &Comparison, saved: Option<&Saved>) -> Result<()> {
    if let Some(duplicates) = comparison.duplicates() {
        bail!(Refusal(format!("{duplicates}; check that --key {} identifies a row", args.key.join(","))));
    }
    let deleted = comparison.counts.deleted;
    let before = comparison.counts.earlier_rows;
    let limit = args.max_deletes.unwrap_or(Limit::DELETES);
    ensure!(
        saved.is_none_or(|saved| saved.rows == before),
        "the job's fingerprints are cut short; restore the job, or adopt the table again with --baseline"
    );
    if limit.is_exceeded(deleted, before) {
        let deleted = grouped(deleted);
        let before = grouped(before);
        bail!(Refusal(format!(
            "{deleted} of {before} rows would be deleted, which is past --max-deletes {limit}; if the snapshot is whole, raise it"
        )));
    }
    if comparison.counts.spared > 0 {
        notice::warn(format_args!(
            "{} rows that the snapshot lacks are not deleted, since they may be among its rejected records",
            grouped(comparison.counts.spared)
        ));
    }
    Ok(())
}

fn warn_of_columns(now: &Names, before: &Names, scope: &Scope) {
    for (names, others, verb) in [(now, before, "added"), (before, now, "dropped")] {
        let differing: Vec<_> = names
            .iter()
            .filter(|name| scope.role(name).is_compared && others.find(name, 0).is_none())
            .map(rtdw::record::excerpt)
            .collect();
        if !differing.is_empty() && !before.is_empty() {
            notice::warn(format_args!(
                "the snapshot has {verb} the column {}; rows where it is not NULL count as changed",
                differing.join(", ")
            ));
        }
    }
}
