//! The snapshot that an address asks for: by its number, by a time or by a tag, and otherwise the latest.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};

use crate::record::time::{Millis, Zone};
use crate::systems::lake::paimon::meta::{Definition, Snapshot};
use crate::systems::lake::paimon::table::Table;

const CHOICES: [&str; 4] = ["snapshot", "scan.snapshot-id", "scan.timestamp-millis", "scan.tag-name"];

pub fn is_pinned(table: &Table) -> bool {
    CHOICES.iter().any(|key| table.given.text(key).is_some())
}

/// With the columns that the table had then. A table has no snapshot before its first commit.
pub fn chosen(table: &Table, zone: &Zone) -> Result<(Option<Snapshot>, Arc<Definition>)> {
    let given = &table.given;
    let count = CHOICES.iter().filter(|key| given.text(key).is_some()).count();
    ensure!(count <= 1, "--as-of, ?snapshot= and the scan options each choose a snapshot; give only one");
    // The snapshot comes first, so that no file of it is newer than the definition.
    let latest = table.latest()?;
    let definition = table.latest_definition()?;
    let snapshot = if let Some(id) = given.number("snapshot")?.or(given.number("scan.snapshot-id")?) {
        match table.snapshot(id)? {
            Some(snapshot) => snapshot,
            None => bail!("it has no snapshot {id}; {}", what_it_has(table, zone)?),
        }
    } else if let Some(time) = given.number("scan.timestamp-millis")? {
        match last_until(table, time)? {
            Some(snapshot) => snapshot,
            None => {
                bail!("it has no snapshot from {} or before; {}", zone.show(time), what_it_has(table, zone)?)
            }
        }
    } else if let Some(tag) = given.text("scan.tag-name") {
        ensure!(!tag.contains('/'), "a tag's name has no /");
        table.snapshot_in(&format!("tag/tag-{tag}"))?.with_context(|| format!("it has no tag {tag}"))?
    } else {
        return Ok((latest, definition));
    };
    let definition = table.definition(snapshot.schema_id)?;
    Ok((Some(snapshot), definition))
}

fn last_until(table: &Table, time: Millis) -> Result<Option<Snapshot>> {
    let mut ids = &table.snapshot_ids()?[..];
    let mut found = None;
    while !ids.is_empty() {
        let middle = ids.len() / 2;
        match table.snapshot(ids[middle])? {
            Some(snapshot) if snapshot.time_millis > time => ids = &ids[..middle],
            // If it has just expired, so have all before it.
            snapshot => {
                found = snapshot;
                ids = &ids[middle + 1..];
            }
        }
    }
    Ok(found)
}

fn what_it_has(table: &Table, zone: &Zone) -> Result<String> {
    let earliest = table.earliest_id()?.map(|id| table.snapshot(id)).transpose()?.flatten();
    let Some((earliest, latest)) = earliest.zip(table.latest()?) else {
        return Ok("it has none yet".to_owned());
    };
    let expiry = if earliest.id > 1 { ", and the older ones have expired" } else { "" };
    Ok(format!(
        "it has {} to {}, from {} on{expiry}",
        earliest.id,
        latest.id,
        zone.show(earliest.time_millis)
    ))
}
