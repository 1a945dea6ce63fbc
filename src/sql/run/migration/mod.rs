//! `--migrate`: finds a way from a job's state to that of an edited script.
//!
//! Each of the `operators` keeps its state, or is filled from the rows that it or one below it has stored, or from
//! `inputs` that can still be read from their start. What none of those can tell is an unknown value, which no total
//! takes for a part of itself. The `sinks` then get what differs. Nothing is changed here: the `seeds` do that, and
//! the first commit makes it count.

pub mod inputs;
mod operators;
mod past;
pub mod seeds;
mod sinks;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail, ensure};
pub use operators::{Action, Decisions, Take};
use operators::{Effort, Planner};
pub use sinks::SinkAction;

use super::layout::Layout;
use super::manifest::Manifest;
use super::queries::{self, Query};
use super::state::{Spaces, space_id};

pub struct Migration {
    /// The tables that are read from their start.
    pub reread: BTreeSet<String>,
    pub decisions: Decisions,
    /// By the sink's number.
    pub sinks: BTreeMap<u32, SinkAction>,
    /// The generation that has the old state.
    pub generation: u8,
}

/// What a migration starts from.
pub struct Saved<'a> {
    pub manifest: &'a Manifest,
    pub spaces: &'a Spaces,
    pub moves: &'a BTreeMap<String, String>,
    /// Whether a table can still be read from its start.
    pub is_whole: &'a dyn Fn(&str) -> Result<bool>,
}

impl Migration {
    /// `None` if the script's queries are those that the state is for.
    pub fn of_edit(queries: &[Query], saved: &Saved) -> Result<Option<Migration>> {
        let manifest = saved.manifest;
        if !queries::is_edited(queries, manifest) {
            return Ok(None);
        }
        let queries: Vec<_> = queries.iter().filter(|query| !query.is_insert()).collect();
        let is_edited = |query: &&&Query| !manifest.queries.contains(&query.identities.query.to_string());
        let Some(layout) = &manifest.layout else {
            bail!(
                "an earlier rtdw stored this job, and did not note what its state holds; run it once with the script as it was, and then with the edit and --migrate"
            );
        };
        ensure!(
            is_at_rest(manifest),
            "the job is in the middle of an update, or of computing its result again; run it once with the script as it was, and then with the edit and --migrate"
        );
        let mut whole = BTreeSet::new();
        let mut expired = BTreeSet::new();
        let mut best = None;
        let mut refusal = None;
        for effort in [Effort::Least, Effort::FromState, Effort::FromInput] {
            if effort == Effort::FromInput {
                for table in queries.iter().filter(is_edited).flat_map(|query| query.refresh.sources()) {
                    let set = if (saved.is_whole)(&table.name)? { &mut whole } else { &mut expired };
                    set.insert(table.name.clone());
                }
            }
            match attempt(&queries, layout, saved, effort, &whole) {
                Ok(migration) if migration.decisions.losses == 0 => return Ok(Some(migration)),
                Ok(migration) => {
                    if best
                        .as_ref()
                        .is_none_or(|best: &Migration| migration.decisions.losses < best.decisions.losses)
                    {
                        best = Some(migration);
                    }
                }
                Err(error) => refusal = Some(error),
            }
        }
        match (best, refusal) {
            (None, Some(refusal)) if !expired.is_empty() => bail!(
                "cannot migrate: {refusal:#}. The start of {} has expired, so it cannot be computed again either; change the edit, give the query a new --job and a new output, or have the source sent again, as binlog-to-kafka --resnapshot does",
                Vec::from_iter(expired).join(" and of ")
            ),
            (None, Some(refusal)) => bail!("cannot migrate: {refusal:#}"),
            (best, _) => Ok(best),
        }
    }

    /// Computes again whatever the stored rows allow, once `forget` has taken some away. `None` if that cannot be done.
    pub fn after_forgetting(queries: &[Query], saved: &Saved) -> Option<Migration> {
        let is_unedited = !queries::is_edited(queries, saved.manifest);
        let queries: Vec<_> = queries.iter().filter(|query| !query.is_insert()).collect();
        let layout = saved.manifest.layout.as_ref().filter(|_| is_unedited && is_at_rest(saved.manifest))?;
        attempt(&queries, layout, saved, Effort::Everything, &BTreeSet::new()).ok()
    }

    /// What it keeps, rebuilds and cannot know, a line for each.
    pub fn describe(&self) -> String {
        let reread = self.reread.iter().map(|table| format!("reads {table} from its start"));
        let mut lines: Vec<_> = reread.chain(self.decisions.notes.iter().cloned()).collect();
        lines.dedup();
        lines.iter().map(|line| format!("--migrate {line}\n")).collect()
    }
}

/// Whether the sinks have the results that the state gives.
fn is_at_rest(manifest: &Manifest) -> bool {
    manifest.replaced.is_none() && !manifest.tables.values().any(|progress| progress.is_within_update())
}

fn attempt(
    queries: &[&Query],
    layout: &Layout,
    saved: &Saved,
    effort: Effort,
    whole: &BTreeSet<String>,
) -> Result<Migration> {
    let manifest = saved.manifest;
    let tables = queries.iter().flat_map(|query| query.refresh.sources()).map(|table| &table.name);
    let reread = tables
        .filter(|name| whole.contains(*name) || !manifest.tables.contains_key(*name))
        .cloned()
        .collect();
    let has_long_key =
        |number| saved.spaces.space(space_id(manifest.generation, number), None).has_long_key();
    let mut planner = Planner {
        layout,
        reread: &reread,
        effort,
        has_long_key: &has_long_key,
        decisions: Decisions::default(),
    };
    let numbers = queries::sink_numbers(queries, manifest, saved.moves);
    let sinks = sinks::decide(queries, &numbers, manifest, &mut planner)?;
    let decisions = planner.decisions;
    Ok(Migration { reread, decisions, sinks, generation: manifest.generation })
}
