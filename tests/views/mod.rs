//! `view-refresh`.

mod ad_hoc;
mod changes;
mod conformance;
mod connectors;
mod edits;
mod examples;
mod filters;
mod flink;
mod folders;
mod functions;
mod future;
mod incremental;
mod lookups;
mod migrations;
mod overflow;
mod plans;
mod random;
mod scripts;
mod settings;
mod statements;
mod stored;
mod suites;
mod timed;

use std::collections::BTreeMap;

use serde_json::Value;

fn spell(mut row: Value) -> String {
    row.sort_all_objects();
    row.to_string()
}

/// Rows in an order of their own, and each with its fields in order, for comparing as multisets.
fn sorted(rows: impl IntoIterator<Item = Value>) -> Vec<String> {
    let mut rows: Vec<_> = rows.into_iter().map(spell).collect();
    rows.sort();
    rows
}

/// The rows that a changelog leaves. It fails if a row is taken back that is not there.
fn replayed(changes: Vec<Value>) -> Vec<String> {
    let mut counts = BTreeMap::<String, usize>::new();
    for mut change in changes {
        let adds = change["_op"].as_str().is_none_or(|op| op.starts_with('+'));
        change.as_object_mut().unwrap().retain(|name, _| !name.starts_with('_'));
        let count = counts.entry(spell(change.clone())).or_default();
        assert!(adds || *count > 0, "{change} was taken back, and never written");
        *count = if adds { *count + 1 } else { *count - 1 };
    }
    counts.into_iter().flat_map(|(row, count)| vec![row; count]).collect()
}
