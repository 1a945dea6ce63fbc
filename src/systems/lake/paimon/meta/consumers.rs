//! A consumer is a file that keeps a snapshot, and all later ones, from expiring. Every engine honours it.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::record::time::{self, Millis};
use crate::systems::lake::folder::Folder;

/// Starts the id of a consumer that a writer has for the moment of its commit.
pub const OF_WRITER: &str = "rtdw-writing-";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Consumer {
    next_snapshot: i64,
}

fn path(id: &str) -> String {
    format!("consumer/consumer-{id}")
}

pub fn hold(folder: &Folder, id: &str, next_snapshot: i64) -> Result<()> {
    folder.replace(&path(id), &serde_json::to_vec(&Consumer { next_snapshot })?)
}

pub fn held_by(folder: &Folder, id: &str) -> Result<Option<i64>> {
    Ok(folder.find_json::<Consumer>(&path(id))?.map(|consumer| consumer.next_snapshot))
}

pub fn release(folder: &Folder, id: &str) -> Result<()> {
    folder.remove(&path(id))
}

/// The oldest snapshot that any consumer holds. Readers that have not moved within their `lifetime` are removed.
pub fn oldest_held(folder: &Folder, lifetime: Option<Millis>) -> Result<Option<i64>> {
    let mut oldest = None;
    for (path, status) in
        folder.volume.children(&folder.path_of("consumer"), &|name| name.starts_with("consumer-"))?
    {
        let name = crate::io::volume::file_name(&path);
        let id = &name["consumer-".len()..];
        let age = time::now() - status.stamp.modified_ns / 1_000_000;
        if lifetime.is_some_and(|lifetime| age > lifetime) && !id.starts_with(OF_WRITER) {
            release(folder, id)?;
        } else {
            oldest = held_by(folder, id)?.into_iter().chain(oldest).min();
        }
    }
    Ok(oldest)
}
