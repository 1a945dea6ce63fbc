//! Matches a script's queries with those that a job has state for.
//!
//! A query carries on wherever it stands in the script, as long as its identity is the same. A new one can join
//! them if it reads only tables that they do not, since the job has one position in each table. Any other edit
//! needs `--full`. That includes a removal: a script that is cut short by mistake must not cost its job the state.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::{Result, bail};
use xxhash_rust::xxh3::xxh3_64;

use super::manifest::Manifest;
use super::mode::Mode;
use super::{format_1, reads};
use crate::notice;
use crate::sql::plan::catalog::Table;
use crate::sql::plan::identity::Identities;
use crate::sql::plan::lineage::{Lineages, ReadColumns};
use crate::sql::plan::refresh::Refresh;
use crate::sql::syntax::refuse;

pub const RECOMPUTE: &str = "run once with --full to compute the result again";

pub struct Query<'a> {
    pub refresh: &'a Refresh,
    pub identities: Identities,
    pub lineages: Lineages,
    pub is_final: bool,
    /// Whether an earlier run has given it its constants, and has left its state.
    pub has_run: bool,
}

impl Query<'_> {
    /// Whether it gets all its rows again, its constants too, if those tables are `reread`.
    pub fn starts_afresh(&self, reread: &BTreeSet<String>) -> bool {
        self.refresh.sources().iter().all(|table| reread.contains(&table.name))
    }

    /// Whether it only inserts constants, and keeps nothing.
    pub fn is_insert(&self) -> bool {
        self.refresh.is_one_off() && !self.is_final
    }
}

/// How a script may differ from the one that the state is for.
pub enum Edit<'a> {
    Refused {
        can_recompute: bool,
    },
    /// A rewind has taken the records of a view without state back.
    OfMappings,
    /// `--migrate` has found a way, on which these tables are read again.
    Migrated(&'a BTreeSet<String>),
}

/// Whether the job has state for other queries than these.
pub fn is_edited(queries: &[Query], manifest: &Manifest) -> bool {
    let lasting = queries.iter().filter(|query| !query.is_insert());
    let identities: Vec<_> = lasting.map(|query| query.identities.query.to_string()).collect();
    let is_same = identities.len() == manifest.queries.len()
        && identities.iter().all(|identity| manifest.queries.contains(identity));
    manifest.has_run() && !is_same
}

/// In the script's order, and as if none had run.
pub fn of<'a>(refreshes: &[&'a Refresh], mode: Mode) -> Result<Vec<Query<'a>>> {
    let mut read = ReadColumns::new();
    for table in reads::of(refreshes.iter().copied())? {
        read.insert(table.table.name.clone(), table.decoder()?.read_columns());
    }
    let mut queries = Vec::new();
    for (at, &refresh) in refreshes.iter().enumerate() {
        let is_final = mode.final_query == Some(at);
        let identities = Identities::of(refresh, is_final);
        let lineages = Lineages::of(&refresh.plan, &identities, &read);
        queries.push(Query { refresh, identities, lineages, is_final, has_run: false });
    }
    Ok(queries)
}

/// The number of each one's sink, which follows from the place that it writes. `moves` leads from an output that
/// was filled to the one that it came from.
pub fn sink_numbers(queries: &[&Query], manifest: &Manifest, moves: &BTreeMap<String, String>) -> Vec<u32> {
    let numbers_of = |Query { refresh, is_final, .. }: &Query| {
        let place = refresh.sink.target.as_ref().map_or(String::new(), |target| target.address.id());
        let rest = format!("{} {is_final}", moves.get(&place).unwrap_or(&place));
        (0..).map(move |occurrence| xxh3_64(format!("{occurrence} {rest}").as_bytes()) as u32 | 1 << 31)
    };
    let earlier = manifest.layout.as_ref().map_or(&[][..], |layout| &layout.queries);
    // Of several that write one place, each keeps the number that it had.
    let mut taken = BTreeSet::new();
    let mut kept = Vec::new();
    for query in queries {
        let identity = query.identities.query.to_string();
        let mut own = earlier.iter().filter(|old| old.identity == identity).map(|old| old.sink);
        let is_possible =
            |number: &u32| numbers_of(query).take(2 * earlier.len() + 64).any(|own| own == *number);
        kept.push(own.find(|number| is_possible(number) && taken.insert(*number)));
    }
    let number = |(query, kept): (&&Query, Option<u32>)| {
        kept.unwrap_or_else(|| {
            numbers_of(query).find(|number| taken.insert(*number)).expect("there are enough")
        })
    };
    queries.iter().zip(kept).map(number).collect()
}

/// The queries in the order in which they are to be built. `manifest` then stands for them.
///
/// The INSERTs of constants come last, so that adding one leaves the queries' sinks their numbers.
pub fn admit<'a>(
    queries: Vec<Query<'a>>,
    mode: Mode,
    edit: &Edit,
    manifest: &mut Manifest,
) -> Result<Vec<Query<'a>>> {
    let refreshes = &Vec::from_iter(queries.iter().map(|query| query.refresh));
    let (mut inserts, mut queries): (Vec<_>, Vec<_>) = queries.into_iter().partition(Query::is_insert);
    note_inserts(&mut inserts, manifest);
    let fingerprint = manifest.fingerprint_of_format_1().map(str::to_owned);
    if mode.restarts {
        manifest.restart();
    } else if let Edit::Migrated(reread) = edit {
        manifest.migrate(reread);
        for query in &mut queries {
            query.has_run = !query.starts_afresh(reread);
        }
    } else if let Edit::OfMappings = edit {
        for query in &mut queries {
            if !query.refresh.only_maps() {
                refuse!(
                    query.refresh.plan.at,
                    "the job was rewound as one that only filters and projects, and this query does more; {RECOMPUTE}"
                );
            }
            query.has_run = true;
        }
    } else if let Some(fingerprint) = &fingerprint {
        if !mode.is_unedited && *fingerprint != format_1::fingerprint(refreshes, mode.final_query.is_some()) {
            bail!(
                "the queries have been edited since the job's last run, and its state is for the old ones; run it once with the script as it was, or {RECOMPUTE}. If it is as it was, this rtdw has mended one of its constants, and --unedited carries on from the old results"
            );
        }
        migrate(&mut queries, manifest);
    } else {
        queries = in_saved_order(queries, manifest, matches!(edit, Edit::Refused { can_recompute: true }))?;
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

fn in_saved_order<'a>(
    mut new: Vec<Query<'a>>,
    manifest: &Manifest,
    can_recompute: bool,
) -> Result<Vec<Query<'a>>> {
    let mut known = Vec::new();
    let migrate = "run once with --migrate to keep what can be kept";
    let cures = match (manifest.layout.is_some(), can_recompute) {
        (true, true) => format!("{migrate}, or {RECOMPUTE}"),
        (true, false) => format!("or {migrate}"),
        (false, _) => format!("or {RECOMPUTE}"),
    };
    for saved in &manifest.queries {
        if let Some(at) = new.iter().position(|query| query.identities.query.to_string() == *saved) {
            known.push(Query { has_run: true, ..new.remove(at) });
        }
    }
    if known.len() < manifest.queries.len() {
        let Some(edited) = new.first() else {
            bail!(
                "the script has been edited since the job's last run, and lacks a query; put it back, {cures}"
            )
        };
        refuse!(
            edited.refresh.plan.at,
            "the query has been edited since the job's last run, or its time zone or --final has changed, and the state is for the old one; change it back, {cures}"
        );
    }
    for query in &new {
        if let Some(table) =
            query.refresh.sources().iter().find(|table| manifest.tables.contains_key(&table.name))
        {
            refuse!(
                query.refresh.plan.at,
                "the script has been edited since the job's last run, and this new query would miss what the job has read of {}; give it a job of its own, {cures}",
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
