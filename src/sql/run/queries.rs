//! Matches a script's queries with those that a job has state for.
//!
//! A query carries on wherever it stands in the script, as long as its identity is the same. A new one can join
//! them if it reads only tables that they do not, since the job has one position in each table. Any other edit
//! needs `--full`. That includes a removal: a script that is cut short by mistake must not cost its job the state.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Result, bail};

use super::format_1;
use super::manifest::Manifest;
use super::mode::Mode;
use crate::notice;
use crate::sql::plan::catalog::Table;
use crate::sql::plan::identity::Identities;
use crate::sql::plan::refresh::Refresh;
use crate::sql::syntax::refuse;

pub const RECOMPUTE: &str = "run once with --full to compute the result again";

pub struct Query<'a> {
    pub refresh: &'a Refresh,
    pub identities: Identities,
    pub is_final: bool,
    /// Whether an earlier run has given it its constants, and has left its state.
    pub has_run: bool,
}

impl Query<'_> {
    /// Whether it only inserts constants, and keeps nothing.
    pub fn is_insert(&self) -> bool {
        self.refresh.is_one_off() && !self.is_final
    }
}

/// The queries in the order in which they are to be built. `manifest` then stands for them.
///
/// The INSERTs of constants come last, so that adding one leaves the queries' sinks their numbers.
pub fn admit<'a>(refreshes: &[&'a Refresh], mode: Mode, manifest: &mut Manifest) -> Result<Vec<Query<'a>>> {
    let mut queries = Vec::new();
    for (at, &refresh) in refreshes.iter().enumerate() {
        let is_final = mode.final_query == Some(at);
        queries.push(Query {
            refresh,
            identities: Identities::of(refresh, is_final),
            is_final,
            has_run: false,
        });
    }
    let (mut inserts, mut queries): (Vec<_>, Vec<_>) = queries.into_iter().partition(Query::is_insert);
    note_inserts(&mut inserts, manifest);
    let fingerprint = manifest.fingerprint_of_format_1().map(str::to_owned);
    if mode.restarts {
        manifest.restart();
    } else if let Some(fingerprint) = &fingerprint {
        if !mode.is_unedited && *fingerprint != format_1::fingerprint(refreshes, mode.final_query.is_some()) {
            bail!(
                "the queries have been edited since the job's last run, and its state is for the old ones; run it once with the script as it was, or {RECOMPUTE}. If it is as it was, this rtdw has mended one of its constants, and --unedited carries on from the old results"
            );
        }
        migrate(&mut queries, manifest);
    } else {
        queries = in_saved_order(queries, manifest)?;
    }
    if fingerprint.is_some() {
        warn_of_unknown_inserts(&inserts, manifest);
    }
    note_discarded(&queries, manifest);
    manifest.queries = queries.iter().map(|query| query.identities.query.to_string()).collect();
    if let Some(refresh) = refreshes.first() {
        manifest.plan_version = Some(refresh.settings.plan_version);
    }
    queries.extend(inserts);
    Ok(queries)
}

/// The driver warns where one output has replaced another, but to it a `blackhole` is none.
fn note_discarded(queries: &[Query], manifest: &mut Manifest) {
    let before = std::mem::take(&mut manifest.discarded);
    for Query { refresh, identities, has_run, .. } in queries {
        let identity = identities.query.to_string();
        if refresh.sink.target.is_none() {
            manifest.discarded.insert(identity);
        } else if *has_run && before.contains(&identity) {
            notice::warn(format_args!(
                "{}: the query wrote to a blackhole before, so {} gets only what changes from now on; for all of it, {RECOMPUTE}",
                refresh.plan.at, refresh.name
            ));
        }
    }
}

/// A statement that stands in the script twice runs twice.
fn note_inserts(inserts: &mut [Query], manifest: &mut Manifest) {
    let mut counts = HashMap::new();
    let mut of_format_1 = format_1::Inserts::default();
    for insert in inserts {
        let identity = insert.identities.query;
        let count = counts.entry(identity).or_insert(0);
        let is_noted = !manifest.inserted.insert(format!("{identity}-{count}"));
        insert.has_run = of_format_1.take(insert.refresh, &mut manifest.inserted_by_format_1) || is_noted;
        *count += 1;
    }
}

fn migrate(queries: &mut [Query], manifest: &mut Manifest) {
    for query in queries {
        query.has_run = !query.refresh.is_one_off()
            || format_1::Inserts::default().take(query.refresh, &mut manifest.inserted_by_format_1);
        for caveat in format_1::caveats(query.refresh) {
            notice::warn(format_args!("{}: {caveat}; {RECOMPUTE}", query.refresh.plan.at));
        }
    }
}

/// Format 1 knew a statement by its values, so it does not know one whose values have been mended since.
fn warn_of_unknown_inserts(inserts: &[Query], manifest: &mut Manifest) {
    // The constants within a query need no name any more.
    manifest.inserted_by_format_1.retain(|name| !name.starts_with("query-"));
    if let Some(new) = inserts.iter().find(|insert| !insert.has_run)
        && !manifest.inserted_by_format_1.is_empty()
    {
        notice::warn(format_args!(
            "{}: the INSERT runs as a new one, and one that the job ran before is not in the script; if they are the same, its rows are written twice",
            new.refresh.plan.at
        ));
    }
}

fn in_saved_order<'a>(mut new: Vec<Query<'a>>, manifest: &Manifest) -> Result<Vec<Query<'a>>> {
    let mut known = Vec::new();
    for saved in &manifest.queries {
        if let Some(at) = new.iter().position(|query| query.identities.query.to_string() == *saved) {
            known.push(Query { has_run: true, ..new.remove(at) });
        }
    }
    if known.len() < manifest.queries.len() {
        let Some(edited) = new.first() else {
            bail!(
                "the script has been edited since the job's last run, and lacks a query; put it back, or {RECOMPUTE}"
            )
        };
        refuse!(
            edited.refresh.plan.at,
            "the query has been edited since the job's last run, or its time zone or --final has changed, and the state is for the old one; change it back, or {RECOMPUTE}"
        );
    }
    for query in &new {
        if let Some(table) =
            query.refresh.sources().iter().find(|table| manifest.tables.contains_key(&table.name))
        {
            refuse!(
                query.refresh.plan.at,
                "the script has been edited since the job's last run, and this new query would miss what the job has read of {}; give it a job of its own, or {RECOMPUTE}",
                table.name
            );
        }
    }
    known.extend(new);
    Ok(known)
}

/// The options that choose a table's rows, or say how they are read. None of them can hold a password.
fn options_of(table: &Table) -> BTreeMap<String, String> {
    let bears_on_rows = |key: &str| {
        ["format", ".include", "database-name", "table-name", "time-zone", "timestamp-format.standard"]
            .iter()
            .any(|end| key.ends_with(end))
            || (key.contains("csv.") && !key.ends_with("ignore-parse-errors"))
    };
    let options = table.declared.options.iter().filter(|option| bears_on_rows(&option.key));
    options.map(|option| (option.key.clone(), option.value.clone())).collect()
}

/// Such a change may be right, as when a producer has switched formats, so the job goes on. The driver warns of a
/// changed address. Tells whether `manifest` has changed.
pub fn note_options(queries: &[Query], manifest: &mut Manifest) -> Result<bool> {
    let mut tables = BTreeMap::new();
    for Query { refresh, .. } in queries {
        for table in refresh.sources() {
            tables.entry(table.name.clone()).or_insert_with(BTreeMap::new).extend(options_of(table));
        }
        for table in refresh.looked_up() {
            let options = tables.entry(table.name.clone()).or_default();
            options.insert("address".to_owned(), table.lookup(&refresh.settings)?.0.id());
        }
    }
    for (table, now) in &tables {
        let Some(before) = manifest.options.get(table) else { continue };
        if let Some(key) = now.keys().chain(before.keys()).find(|key| now.get(*key) != before.get(*key)) {
            notice::warn(format_args!(
                "the '{key}' of the input {table} has been edited since the job's last run, which applies to new rows only; to apply it to all, {RECOMPUTE}"
            ));
        }
    }
    let has_changed = manifest.options != tables;
    manifest.options = tables;
    Ok(has_changed)
}
