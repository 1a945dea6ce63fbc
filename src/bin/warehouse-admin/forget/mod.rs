//! `forget`: removes a person's rows from all that the home holds, and says where else they may be.
//!
//! It goes through the `streams`, the tables, and each job's `state` and `rejects`. Every store is written anew, since
//! a row that was deleted long ago may still lie in a free page. Last it searches the files for `traces`.
//! Every step is safe to repeat, so a command that was interrupted is finished by giving it again.

mod rejects;
mod state;
mod streams;
mod traces;

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail};
use rtdw::cli::{CommonFlags, Outcome};
use rtdw::io::table::Table;
use rtdw::io::{Address, Place, Refusal};
use rtdw::job::grouped;
use rtdw::notice;
use rtdw::record::Person;

use crate::graph::Graph;

#[derive(clap::Args)]
pub struct Args {
    /// A row is the person's if it has this value in this column. Repeat it for each of the person's identifiers
    #[arg(long = "where", value_name = "COLUMN=VALUE", required = true)]
    conditions: Vec<String>,
    /// Only say what it would touch
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    common: CommonFlags,
}

pub fn run(args: Args) -> Result<Outcome> {
    let settings = args.common.plan()?.settings;
    let person = Person::new(&args.conditions)?;
    let mut graph = Graph::load(&settings)?;
    if let Some(error) = graph.jobs.iter().find_map(|job| job.saved.store_error.as_ref()) {
        bail!(Refusal(format!("a job cannot be searched: {error}")));
    }
    let mut held = Vec::new();
    for job in graph.jobs.iter().filter(|job| !args.dry_run && !job.saved.id.is_empty()) {
        held.push(
            job.saved
                .hold(&settings)
                .context("nothing was changed; stop the jobs that follow, and try again")?,
        );
    }
    // They may have committed in between.
    graph = Graph::load(&settings)?;

    let mut found = Vec::new();
    let mut streams = Vec::new();
    for name in graph.stream_names()? {
        if let Some(finding) = streams::Finding::in_stream(&name, &person, &graph)? {
            found.push((format!("stream:{name}"), finding.count(), "records"));
            streams.push(finding);
        }
    }
    let mut tables = Vec::new();
    for name in graph.table_names()? {
        let Some(table) = Table::find(&name, &settings)? else { continue };
        let finding = table.find_rows_of(&person)?;
        found.push((table.name.clone(), finding.rows, "rows and versions"));
        tables.push((table, finding));
    }
    let rejects = rejects::files_of(&graph);
    for path in &rejects {
        found.push((path.display().to_string(), rejects::forget(path, &person, true)?, "rejects"));
    }
    let mut stuck = Vec::new();
    for job in &graph.jobs {
        let erased = state::forget(job, &person, true, &settings)?;
        found.push((format!("job {}", job.name()), erased.count, "rows and values of its state"));
        stuck.extend(erased.has_traces.then(|| job.name()));
    }
    crate::print(describe(&found, &graph))?;
    if args.dry_run {
        return Ok(Outcome::Done);
    }

    streams.iter().try_for_each(streams::Finding::forget)?;
    for (table, finding) in tables {
        table.forget(&finding, &person)?;
    }
    for path in &rejects {
        rejects::forget(path, &person, false)?;
    }
    for job in &graph.jobs {
        state::forget(job, &person, false, &settings)?;
    }
    state::forget_in_queues(&person, &settings)?;
    let traces = traces::sweep(&person, &settings.home)?;
    for job in &stuck {
        notice::warn(format_args!(
            "job {job} still holds the value, in state that cannot be edited; run it and then this command again, or drop it"
        ));
    }
    for trace in &traces {
        notice::warn(trace);
    }
    Ok(if traces.is_empty() && stuck.is_empty() { Outcome::Done } else { Outcome::Differences })
}

fn describe(found: &[(String, u64, &str)], graph: &Graph) -> String {
    let mut text = String::new();
    for (place, count, unit) in found.iter().filter(|(_, count, _)| *count > 0) {
        text += &format!("{place} loses {} {unit}\n", grouped(*count));
    }
    if text.is_empty() {
        text +=
            "No row in the home has that value in that column. Its stores are written anew all the same.\n";
    }
    let outside = places_outside(graph);
    if !outside.is_empty() {
        text += "Jobs also read or write these places, which it cannot reach:\n";
    }
    for place in outside {
        text += &format!("  {place}\n");
    }
    text + "Nor can it reach backups, or what runs without --job have written elsewhere.\n"
}

fn places_outside(graph: &Graph) -> BTreeSet<String> {
    let is_outside =
        |address: &&Address| !matches!(address.place, Place::Stream(_) | Place::Table(_) | Place::Stdio);
    let rejects = rejects::files_of(graph);
    let is_reject_file =
        |address: &&Address| matches!(&address.place, Place::Path(path) if rejects.contains(path));
    let mut places = BTreeSet::new();
    for job in &graph.jobs {
        let read = job.inputs.iter().flat_map(|(_, addresses)| addresses).chain(&job.lookups);
        let written =
            job.outputs.iter().map(|(_, address)| address).chain(&job.changelogs).chain(&job.written);
        places.extend(
            read.chain(written)
                .filter(is_outside)
                .filter(|address| !is_reject_file(address))
                .map(Address::to_string),
        );
        places.extend(
            job.inputs.iter().filter(|(link, _)| link.is_log).flat_map(|(link, _)| link.addresses.clone()),
        );
    }
    places
}
