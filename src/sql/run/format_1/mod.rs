//! Recognises the queries of a job that format 1 stored.
//!
//! That format kept only digests of each plan's `text`, and numbered the spaces of state from 1 in the order in
//! which the operators were made. Such a job is planned by version 1, which gives the same operators in the same
//! order. So if the digest matches, each operator's identity is given the number that it had, and no state moves.
//! The migration is thus a new manifest alone, which is saved in a commit like any other.

mod text;

use std::collections::{BTreeSet, HashMap};

use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use crate::sql::plan::catalog::Table;
use crate::sql::plan::expr::{Expr, Kind};
use crate::sql::plan::refresh::Refresh;
use crate::sql::plan::{Op, Plan};
use crate::sql::settings::{PLAN_VERSION, PLAN_VERSION_WITHOUT_LENGTHS, Settings};

/// What the manifest of a job with these queries has as its fingerprint.
pub fn fingerprint(refreshes: &[&Refresh], is_final: bool) -> String {
    let mut queries = String::new();
    for refresh in refreshes.iter().filter(|refresh| !refresh.is_one_off()) {
        queries += &format!("{} {}", text::of(refresh), refresh.settings.zone.describe());
    }
    format!("{:032x} {is_final}", xxh3_128(queries.as_bytes()))
}

/// Finds the script's INSERTs of constants among the names under which format 1 noted them.
///
/// A name is the digest of a statement's text and a number, which counts the VALUES in the statements of that text.
#[derive(Default)]
pub struct Inserts {
    counts: HashMap<u64, usize>,
}

impl Inserts {
    /// Takes the names of the script's next such statement out of `names`. Tells whether it has run.
    pub fn take(&mut self, refresh: &Refresh, names: &mut BTreeSet<String>) -> bool {
        if names.is_empty() {
            return false;
        }
        let digest = xxh3_64(text::of(refresh).as_bytes());
        let count = self.counts.entry(digest).or_default();
        let mut has_run = false;
        for _ in refresh.plan.nodes().iter().filter(|plan| matches!(plan.op, Op::Values(_))) {
            has_run |= names.remove(&format!("{digest:016x}-{count}"));
            *count += 1;
        }
        has_run
    }
}

/// How the state that format 1 left for this query may differ from what a new job would have.
pub fn caveats(refresh: &Refresh) -> Vec<&'static str> {
    let mut caveats = Vec::new();
    if refresh.settings.is_batch && refresh.plan.nodes().into_iter().any(aggregates_all) {
        caveats
            .push("the job keeps its plan for streaming mode, in which an aggregate of no rows gives no row");
    }
    if refresh.settings.plan_version == PLAN_VERSION_WITHOUT_LENGTHS {
        caveats.push("the job keeps a plan in which CAST does not cut or pad text to its length");
    }
    if refresh.settings.has_late_zone {
        caveats.push("the job keeps a plan in which 'table.local-time-zone' does not apply to the views and computed columns above it");
    }
    if refresh
        .sources()
        .into_iter()
        .chain(refresh.looked_up())
        .any(|table| has_other_zone(table, &refresh.settings))
    {
        caveats.push("the job goes on reading MySQL's TIMESTAMP columns by the session's zone, and not by 'server-time-zone' or --tz");
    }
    let mut values =
        refresh.plan.nodes().into_iter().flat_map(|plan| plan.op.expressions()).map(|(_, value)| value);
    let mut computed = refresh.sources().into_iter().flat_map(|table| table.computed.iter().flatten());
    if values.any(is_mended) || computed.any(is_mended) {
        caveats.push("the job's earlier rows were computed without the length of a CAST, a NULL ON NULL, or the UTC of TO_TIMESTAMP_LTZ");
    }
    caveats
}

/// Whether a new job would read the table's times by another clock.
fn has_other_zone(table: &Table, settings: &Settings) -> bool {
    let source = table.source(&Settings { plan_version: PLAN_VERSION, ..settings.clone() });
    let zone = source.ok().and_then(|source| source.rules.zone);
    zone.is_some_and(|zone| zone.describe() != settings.zone.describe())
        && table.fields.iter().any(|field| field.ty.is_moment())
}

/// TRIM's name has gained its side, but it has always done the same.
fn is_mended(value: &Expr) -> bool {
    value.has(&|kind| {
        matches!(kind, Kind::Call(callee) if callee.name_in_format_1().is_none_or(|old| old != callee.name && old != "TRIM"))
    })
}

fn aggregates_all(plan: &Plan) -> bool {
    matches!(&plan.op, Op::Aggregate(aggregation) if aggregation.keys.is_empty())
}
