//! Paimon and Iceberg tables. What they share with every other table is tested in `tables`.

mod columns;
mod conformance;
mod following;
mod model;
mod others;
mod refusals;
mod upkeep;
mod views;

use std::collections::BTreeMap;

use serde_json::Value;

use crate::support::Dir;
use crate::tables::plain;

/// Applies a true changelog, in which each retraction repeats a row that was given.
#[track_caller]
fn replay(changelog: impl IntoIterator<Item = Value>) -> Vec<Value> {
    let mut counts = BTreeMap::<String, (Value, usize)>::new();
    for change in changelog {
        let is_retraction = change["_op"].as_str().is_some_and(|op| op.starts_with('-'));
        let row = plain([change]).remove(0);
        let (row, count) = counts.entry(row.to_string()).or_insert((row, 0));
        assert!(!is_retraction || *count > 0, "{row} is taken back, and was not there");
        *count = if is_retraction { *count - 1 } else { *count + 1 };
    }
    counts.into_values().flat_map(|(row, count)| vec![row; count]).collect()
}

/// The paths that match below `dir`, in order.
fn files(dir: &Dir, pattern: &str) -> Vec<std::path::PathBuf> {
    let root = glob::Pattern::escape(dir.path("").to_str().unwrap());
    glob::glob(&format!("{root}{pattern}"))
        .unwrap()
        .map(Result::unwrap)
        .filter(|path| path.is_file())
        .collect()
}

/// The latest schema of the table in `folder`.
fn schema(dir: &Dir, folder: &str) -> Value {
    let count = files(dir, &format!("{folder}/schema/schema-*")).len();
    dir.json(&format!("{folder}/schema/schema-{}", count - 1))
}

/// As in `id BIGINT NOT NULL`.
fn columns_of(dir: &Dir, folder: &str) -> Vec<String> {
    let spell = |field: &Value| {
        format!("{} {}", field["name"].as_str().unwrap(), field["type"].as_str().unwrap_or("…"))
    };
    schema(dir, folder)["fields"].as_array().unwrap().iter().map(spell).collect()
}
