//! Notices the tables of Delta Lake, Hudi, Iceberg and Paimon.
//!
//! Such a table keeps the files that an update has replaced, and only its log says which of them count.
//! That log is not read, so its rows would be doubled or revived with no other sign.

use std::collections::BTreeMap;
use std::path::Path;

use super::listing::Listed;
use crate::io::volume::{Entries, Volume, file_name};

const HIDDEN_LOGS: [(&str, &str); 2] = [("_delta_log", "a Delta Lake"), (".hoodie", "a Hudi")];
/// Each folder costs a few requests, and the first ones are enough to tell a lake from plain files.
const MAX_FOLDERS: usize = 8;

fn warning(dir: &Path, kind: &str) -> String {
    let shown = if dir == Path::new("") { Path::new(".") } else { dir };
    let shown = shown.display();
    let cure = match kind.split(' ').nth(1) {
        Some(format @ ("Paimon" | "Iceberg")) => format!("read {}:{shown}", format.to_lowercase()),
        _ => "export the table to plain files".to_owned(),
    };
    format!("{shown} is {kind} table, and its log is not read, so updated and deleted rows come too; {cure}")
}

/// For a folder that is being listed anyway.
pub fn table_at(dir: &Path, entries: &Entries) -> Option<String> {
    let (_, kind) = HIDDEN_LOGS.iter().find(|(log, _)| entries.unwanted.iter().any(|name| name == log))?;
    Some(warning(dir, kind))
}

/// For files that were reached by a glob or through a partition's folder, so that no listing met the log.
pub fn tables_above(files: &[Listed]) -> Vec<String> {
    // One file cannot hold two versions of a row.
    if files.len() < 2 {
        return Vec::new();
    }
    let mut folders = BTreeMap::new();
    for file in files {
        for dir in file.path.ancestors().skip(1) {
            let name = file_name(dir);
            if name.contains('=') || name.starts_with("bucket-") {
                continue;
            }
            folders.insert(dir, &*file.volume);
            // Iceberg's `data` stands beside its `metadata`.
            if name != "data" {
                break;
            }
        }
        if folders.len() >= MAX_FOLDERS {
            break;
        }
    }
    folders.into_iter().filter_map(|(dir, volume)| Some(warning(dir, kind_of(volume, dir)?))).collect()
}

/// A folder that may not be looked into shows no log.
fn kind_of(volume: &dyn Volume, dir: &Path) -> Option<&'static str> {
    let has = |name: &str| matches!(volume.status(&dir.join(name)), Ok(Some(status)) if status.is_dir);
    if let Some((_, kind)) = HIDDEN_LOGS.iter().find(|(log, _)| has(log)) {
        return Some(kind);
    }
    if has("manifest") && has("snapshot") && has("schema") {
        return Some("a Paimon");
    }
    if !has("metadata") {
        return None;
    }
    let versions = volume.children(&dir.join("metadata"), &|name| name.ends_with(".metadata.json")).ok()?;
    (!versions.is_empty()).then_some("an Iceberg")
}
