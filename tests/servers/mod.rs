//! What is particular to each real server, and to copies of a job that share a topic.

mod addresses;
mod copies;
mod emptied;
mod fences;
pub mod hbase;
mod hdfs;
mod kafka;
pub mod mysql;
mod outages;
mod proxy;
mod redis;
mod refusals;
mod s3;
mod settings;
mod stored;
mod streams;

use std::ops::Range;

use serde_json::json;

use crate::support::Dir;
use crate::support::samples::lines;

fn numbered(ids: Range<u64>) -> String {
    lines(&ids.map(|id| json!({"id": id})).collect::<Vec<_>>())
}

#[track_caller]
fn send(dir: &Dir, text: &str, to: &str) {
    dir.command(&format!("stream-copy --to '{to}'")).stdin(text).run().exits(0);
}

/// The ids at an address, sorted. One that does not exist yet has none.
fn ids_at(dir: &Dir, address: &str) -> Vec<u64> {
    let records = dir.command(&format!("stream-copy '{address}'")).run().records();
    let mut ids: Vec<_> = records.iter().map(|record| record["id"].as_u64().unwrap()).collect();
    ids.sort_unstable();
    ids
}

fn all(ids: Range<u64>) -> Vec<u64> {
    ids.collect()
}
