//! Removes old snapshots, and the files that only they need.
//!
//! A snapshot's own file goes last. So after a kill, the next run finds it again and removes what is left.

use std::collections::HashSet;

use anyhow::Result;

use crate::record::time;
use crate::state::crash;
use crate::systems::lake::folder::Gone;
use crate::systems::lake::iceberg::export;
use crate::systems::lake::paimon::meta::{Contents, FileMeta, Snapshot, consumers};
use crate::systems::lake::paimon::write::files::Attempt;

pub fn expire(attempt: &Attempt) -> Result<()> {
    let table = &attempt.table;
    let Some((first, end)) = due(attempt)? else { return Ok(()) };
    let Some(first_kept) = table.snapshot(end)? else { return Ok(()) };
    let mut kept = HashSet::new();
    kept.extend(data_paths(attempt, &attempt.base)?);
    // A rollback may have made an old snapshot's files the latest again.
    for snapshot in attempt.base.snapshot.iter().chain([&first_kept]) {
        kept.extend(metadata_paths(attempt, snapshot)?.concat());
    }
    for name in table.folder.names_in("tag")?.iter().filter(|name| name.starts_with("tag-")) {
        if let Some(tagged) = table.snapshot_in(&format!("tag/{name}"))? {
            kept.extend(metadata_paths(attempt, &tagged)?.concat());
            kept.extend(data_paths(attempt, &table.contents(Some(tagged), &attempt.definition)?)?);
        }
    }
    table.folder.replace("snapshot/EARLIEST", end.to_string().as_bytes())?;

    let mut remove = |paths: Vec<String>| {
        // A path that has been removed need not be asked for again.
        paths
            .into_iter()
            .filter(|path| kept.insert(path.clone()))
            .try_for_each(|path| table.folder.remove(&path))
    };
    for id in first..end {
        let Some(snapshot) = table.snapshot(id)? else { continue };
        if let Some(next) = table.snapshot(id + 1)? {
            remove(unless_gone(removed_by(attempt, &next))?)?;
        }
        if let Some(list) = &snapshot.changelog_manifest_list {
            let entries = unless_gone(table.entries(list, &attempt.definition))?;
            remove(paths_of(attempt, entries.iter().map(|entry| &*entry.file))?)?;
        }
        crash::point("lake-expiring");
        metadata_paths(attempt, &snapshot)?.into_iter().try_for_each(&mut remove)?;
        table.folder.remove(&Snapshot::path(id))?;
    }
    if attempt.definition.keeps_iceberg() {
        export::expire(&table.folder, end, || table.folder.names_in("index"))?;
    }
    Ok(())
}

/// The first snapshot to expire, and the first to stay. The rules are Paimon's.
fn due(attempt: &Attempt) -> Result<Option<(i64, i64)>> {
    let Attempt { table, tuning, base, .. } = attempt;
    let mut limit = base.id() - tuning.least_snapshots + 1;
    if limit <= 1 {
        return Ok(None);
    }
    let Some(&first) = table.snapshot_ids()?.first() else { return Ok(None) };
    limit = limit.min(first.saturating_add(tuning.most_expired_at_once));
    let mut end = (base.id() - tuning.most_snapshots + 1).max(first).min(limit);
    // A snapshot was the table's latest until the next came.
    let oldest_time = time::now().saturating_sub(tuning.snapshot_lifetime);
    while end < limit && table.snapshot(end + 1)?.is_some_and(|next| next.time_millis < oldest_time) {
        end += 1;
    }
    if end > first {
        end = end.min(consumers::oldest_held(&table.folder, tuning.consumer_lifetime)?.unwrap_or(end));
    }
    if end > first && attempt.definition.keeps_iceberg() {
        end = end.min(export::exported(&table.folder)?.unwrap_or(end));
    }
    Ok((end > first).then_some((first, end)))
}

/// What a run that was killed, or another writer, has already removed names nothing.
fn unless_gone<T: Default>(result: Result<T>) -> Result<T> {
    match result {
        Err(error) if error.is::<Gone>() => Ok(T::default()),
        result => result,
    }
}

fn paths_of<'f>(attempt: &Attempt, files: impl Iterator<Item = &'f FileMeta>) -> Result<Vec<String>> {
    let mut paths = Vec::new();
    for file in files {
        let folder = file.place.folder(&attempt.definition)?;
        paths.extend(file.extra_files.iter().chain([&file.name]).map(|name| format!("{folder}/{name}")));
    }
    Ok(paths)
}

fn data_paths(attempt: &Attempt, contents: &Contents) -> Result<Vec<String>> {
    paths_of(attempt, contents.files().map(|file| &**file))
}

/// The data files that the snapshot before this one was the last to have.
fn removed_by(attempt: &Attempt, snapshot: &Snapshot) -> Result<Vec<String>> {
    let entries = attempt.table.entries(&snapshot.delta_manifest_list, &attempt.definition)?;
    // A file that changes its level is removed and added.
    let added: HashSet<_> =
        entries.iter().filter(|entry| entry.is_added).map(|entry| &entry.file.name).collect();
    paths_of(attempt, entries.iter().map(|entry| &*entry.file).filter(|file| !added.contains(&file.name)))
}

/// Everything else that a snapshot names: first the files that name no more of these, and then those that do.
fn metadata_paths(attempt: &Attempt, snapshot: &Snapshot) -> Result<[Vec<String>; 2]> {
    let Attempt { table, definition, .. } = attempt;
    let mut leaves: Vec<_> = snapshot
        .statistics
        .iter()
        .filter(|name| !name.contains('/'))
        .map(|name| format!("statistics/{name}"))
        .collect();
    for list in snapshot.lists() {
        leaves.extend(
            unless_gone(table.manifest_list(list))?
                .iter()
                .map(|manifest| format!("manifest/{}", manifest.name)),
        );
    }
    for index in unless_gone(table.index_files(snapshot, definition))? {
        leaves.push(definition.index_path(&index.place.folder(definition)?, &index.name));
    }
    Ok([
        leaves,
        snapshot.lists().chain(&snapshot.index_manifest).map(|name| format!("manifest/{name}")).collect(),
    ])
}
