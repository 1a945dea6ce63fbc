//! Tables, and the tools that read and write them. One suite runs against every backend.

mod histories;
mod join;
mod merging;
mod query;
mod rows;
mod stored;
mod unmatched;
pub mod uv;
mod versions;
mod waiting;

use serde_json::Value;

use crate::support::Dir;
use crate::support::servers::{address_on, unique};

/// A new table on `backend`.
pub fn table_on(backend: &str) -> String {
    match (backend, backend.strip_prefix("paimon_")) {
        ("embedded", _) => format!("table:{}", unique()),
        ("paimon", _) => format!("paimon:lake/{}", unique()),
        (_, Some(volume)) => format!("paimon:{}", address_on(volume)),
        _ => address_on(backend),
    }
}

/// Without the tools' own fields or NULLs, which some servers do not store, and in a fixed order.
pub fn plain(records: impl IntoIterator<Item = Value>) -> Vec<Value> {
    let mut records: Vec<_> = records.into_iter().collect();
    for record in &mut records {
        let fields = record.as_object_mut().unwrap();
        fields.retain(|name, value| (!name.starts_with('_') || name == "_by") && !value.is_null());
        fields.sort_keys();
    }
    records.sort_by_key(Value::to_string);
    records
}

/// The rows that `table-query` prints for `arguments`.
#[track_caller]
pub fn rows(dir: &Dir, arguments: &str) -> Vec<Value> {
    plain(dir.run(&format!("table-query {arguments}")).records())
}

/// Runs `table-sync` on `records`.
#[track_caller]
pub fn sync(dir: &Dir, records: &[Value], flags: &str) {
    dir.command(&format!("table-sync {flags}")).stdin(crate::support::samples::lines(records)).run().exits(0);
}
