//! Makes an attempt's files a snapshot.
//!
//! Of writers that race for a snapshot's number, one wins. Another tries the next number if its files are as right
//! after the winner's as before, and must otherwise make them again.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;

use super::files::Attempt;
use crate::record::time;
use crate::state::crash;
use crate::systems::lake::folder::new_uuid;
use crate::systems::lake::paimon::meta::index::{self, HASHES, VECTORS};
use crate::systems::lake::paimon::meta::{
    Bucket, Buckets, CommitKind, Contents, FileMeta, IndexFile, Listed, ManifestMeta, Place, Snapshot,
    manifest,
};
use crate::systems::lake::paimon::table::Table;

const ENTRIES_PER_MANIFEST: usize = 20_000;

/// What a snapshot does to one bucket.
#[derive(Default)]
pub struct Edit {
    pub removed: Vec<Arc<FileMeta>>,
    pub added: Vec<Arc<FileMeta>>,
    pub changelog: Vec<Arc<FileMeta>>,
    /// For each kind of index that it replaces, the new file, if there is one.
    pub indexes: BTreeMap<&'static str, Option<Arc<IndexFile>>>,
}

pub type Edits = BTreeMap<Place, Edit>;

/// Who commits, and which of its commits this is.
pub struct Signature {
    pub user: String,
    pub identifier: i64,
}

pub enum Outcome {
    /// With the snapshot that has the edits. That is the latest if there were none.
    Committed(Option<Box<Snapshot>>),
    /// Another writer has changed what they were made from.
    Conflict,
}

impl Edit {
    fn is_empty(&self) -> bool {
        self.removed.is_empty()
            && self.added.is_empty()
            && self.changelog.is_empty()
            && self.indexes.is_empty()
    }
}

impl Signature {
    /// The snapshot, from `first` on, that holds this commit's rows.
    pub fn find(&self, table: &Table, first: i64) -> Result<Option<Snapshot>> {
        for id in first..=table.latest_id()? {
            let is_own = |snapshot: &Snapshot| {
                snapshot.commit_user == self.user
                    && snapshot.commit_identifier == self.identifier
                    && snapshot.commit_kind != CommitKind::Compact
            };
            if let Some(own) = table.snapshot(id)?.filter(is_own) {
                return Ok(Some(own));
            }
        }
        Ok(None)
    }
}

pub fn commit(
    attempt: &Attempt,
    kind: CommitKind,
    mut edits: Edits,
    signature: &Signature,
) -> Result<Outcome> {
    let Attempt { table, definition, base, .. } = attempt;
    edits.retain(|_, edit| !edit.is_empty());
    if edits.is_empty() {
        return Ok(Outcome::Committed(base.snapshot.clone().map(Box::new)));
    }
    let listed = |is_added, files: fn(&Edit) -> &[Arc<FileMeta>]| -> Vec<Listed> {
        edits.values().flat_map(files).map(|file| Listed { is_added, file: file.clone() }).collect()
    };
    let delta = [listed(false, |edit| &edit.removed), listed(true, |edit| &edit.added)].concat();
    let changelog = listed(true, |edit| &edit.changelog);
    let write_all = |entries| write_list(attempt, &write_manifests(attempt, entries)?);
    let delta_list = write_all(&delta)?;
    let changelog_list = (!changelog.is_empty()).then(|| write_all(&changelog)).transpose()?;
    let count = |entries: &[Listed]| -> i64 {
        entries.iter().map(|entry| if entry.is_added { 1 } else { -1 } * entry.file.rows as i64).sum()
    };
    let file_count = attempt.file_count();
    loop {
        let latest = table.latest()?;
        let newer = (latest != base.snapshot).then(|| table.contents(latest, definition)).transpose()?;
        let now = newer.as_ref().unwrap_or(base);
        if newer.is_some() && !(now.id() > base.id() && still_hold(attempt, kind, &edits, now)) {
            return Ok(Outcome::Conflict);
        }
        // A request of a run that was killed may have come late.
        if kind != CommitKind::Compact && newer.is_some() && signature.find(table, base.id() + 1)?.is_some() {
            return Ok(Outcome::Conflict);
        }
        let previous = now.snapshot.as_ref();
        let snapshot = Snapshot {
            version: Some(Snapshot::VERSION),
            uuid: Some(new_uuid()),
            id: now.id() + 1,
            schema_id: definition.id.max(previous.map_or(0, |previous| previous.schema_id)),
            base_manifest_list: write_base(attempt, now)?,
            delta_manifest_list: delta_list.clone(),
            changelog_manifest_list: changelog_list.clone(),
            index_manifest: write_indexes(attempt, &edits, now)?,
            commit_user: signature.user.clone(),
            commit_identifier: signature.identifier,
            commit_kind: kind,
            time_millis: time::now(),
            total_record_count: Some(now.files().map(|file| file.rows as i64).sum::<i64>() + count(&delta)),
            delta_record_count: Some(count(&delta)),
            changelog_record_count: changelog_list.as_ref().map(|_| count(&changelog)),
            watermark: previous.and_then(|previous| previous.watermark),
            statistics: previous
                .filter(|old| old.schema_id >= definition.id)
                .and_then(|old| old.statistics.clone()),
            next_row_id: previous.and_then(|previous| previous.next_row_id),
        };
        crash::point("lake-manifests");
        // After a long stall, the next number may be free again because its snapshot has expired.
        let is_current = table.snapshot(now.id())?.as_ref() == previous
            && (previous.is_some() || table.latest()?.is_none());
        let bytes = serde_json::to_vec_pretty(&snapshot)?;
        if is_current
            && attempt.decide(snapshot.id, || table.folder.create(&Snapshot::path(snapshot.id), &bytes))?
        {
            crash::point("lake-snapshot");
            table.folder.replace("snapshot/LATEST", snapshot.id.to_string().as_bytes())?;
            return Ok(Outcome::Committed(Some(Box::new(snapshot))));
        }
        attempt.remove_from(file_count)?;
    }
}

/// Whether edits that were made from the attempt's base are right for the table as it is `now`.
fn still_hold(attempt: &Attempt, kind: CommitKind, edits: &Edits, now: &Contents) -> bool {
    let Attempt { definition, base, .. } = attempt;
    let is_append = kind == CommitKind::Append;
    if kind == CommitKind::Overwrite || (is_append && definition.buckets == Buckets::AcrossPartitions) {
        return base.buckets == now.buckets;
    }
    let hashes = |contents: &Contents, place: &Place| -> Vec<_> {
        let indexes = contents.buckets_of(&place.partition).flat_map(|(_, bucket)| bucket.indexes_of(HASHES));
        indexes.map(|index| index.name.clone()).collect()
    };
    edits.iter().all(|(place, edit)| {
        let old = base.bucket(place);
        let new = now.bucket(place);
        if !is_append {
            return only_gained_level_0(old, new, &edit.removed);
        }
        let is_in_order = match definition.buckets {
            Buckets::Unaware => true,
            _ if attempt.looks_up() => old == new,
            _ => {
                new.next_sequence() <= old.next_sequence()
                    && new.files.iter().all(|file| has_same_bucket_count(old, file))
            }
        };
        is_in_order && hashes(base, place) == hashes(now, place)
    })
}

/// Whether the bucket's partition has as many buckets as it had.
fn has_same_bucket_count(old: &Bucket, file: &FileMeta) -> bool {
    old.files.first().is_none_or(|first| first.total_buckets == file.total_buckets)
}

fn only_gained_level_0(old: &Bucket, new: &Bucket, compacted: &[Arc<FileMeta>]) -> bool {
    compacted.iter().all(|file| new.files.contains(file))
        && new.files.iter().all(|file| file.level == 0 || old.files.contains(file))
        && old.indexes_of(VECTORS).eq(new.indexes_of(VECTORS))
}

fn write_manifests(attempt: &Attempt, entries: &[Listed]) -> Result<Vec<ManifestMeta>> {
    let write = |entries| {
        attempt.write_manifest("manifest-", |name| manifest::write(name, entries, &attempt.definition))
    };
    entries.chunks(ENTRIES_PER_MANIFEST).map(|entries| Ok(write(entries)?.1)).collect()
}

fn write_list(attempt: &Attempt, manifests: &[ManifestMeta]) -> Result<String> {
    Ok(attempt.write_manifest("manifest-list-", |_| Ok((manifest::write_list(manifests)?, ())))?.0)
}

/// Lists what the table holds. Once that takes many manifests, they are replaced by ones without the removed files.
fn write_base(attempt: &Attempt, now: &Contents) -> Result<String> {
    if now.manifests.len() < attempt.tuning.most_manifests + now.files().count() / ENTRIES_PER_MANIFEST {
        return write_list(attempt, &now.manifests);
    }
    let live: Vec<_> = now.files().map(|file| Listed { is_added: true, file: file.clone() }).collect();
    write_list(attempt, &write_manifests(attempt, &live)?)
}

fn write_indexes(attempt: &Attempt, edits: &Edits, now: &Contents) -> Result<Option<String>> {
    if edits.values().all(|edit| edit.indexes.is_empty()) {
        return Ok(now.snapshot.as_ref().and_then(|previous| previous.index_manifest.clone()));
    }
    let is_replaced = |index: &IndexFile| {
        edits.get(&index.place).is_some_and(|edit| edit.indexes.contains_key(&*index.kind))
    };
    let kept = now.indexes().filter(|index| !is_replaced(index));
    let new = edits.values().flat_map(|edit| edit.indexes.values().flatten());
    let bytes = index::write_manifest(kept.chain(new))?;
    Ok(Some(attempt.write_manifest("index-manifest-", |_| Ok((bytes, ())))?.0))
}
