//! Merges a bucket's files into fewer. It changes no row.

use std::sync::Arc;

use anyhow::Result;

use super::iceberg::is_unreadable;
use super::policy::{Pick, pick_all, pick_runs, pick_small};
use crate::systems::lake::paimon::meta::index::VECTORS;
use crate::systems::lake::paimon::meta::{Bucket, FileMeta, Place};
use crate::systems::lake::paimon::read::{Kept, Pages, Part, Purpose, for_each_key, sections};
use crate::systems::lake::paimon::write::commit::{Edit, Edits};
use crate::systems::lake::paimon::write::files::{Attempt, FileWriter, Use, Written};
use crate::systems::lake::paimon::write::publish::{BucketWriter, Refusals, with_tombstones};
use crate::systems::lake::rows::Entry;

/// In a table that looks rows up, each commit needs a free level above 0.
const LOWEST_SETTLED: i32 = 2;

/// Whether a commit can be added to every bucket.
pub fn is_ready(attempt: &Attempt) -> bool {
    !attempt.looks_up()
        || attempt.base.files().all(|file| file.level >= LOWEST_SETTLED || file.place.bucket < 0)
}

/// One step towards [`is_ready`]. A bucket gets a free level first, and then its level 0 is looked up.
pub fn making_ready(attempt: &Arc<Attempt>, refusals: &mut Refusals) -> Result<Edits> {
    let mut edits = Edits::new();
    for (place, bucket) in attempt.base.buckets.iter().filter(|(place, _)| place.bucket >= 0) {
        let (unmerged, settled): (Vec<_>, Vec<_>) =
            bucket.files.iter().cloned().partition(|file| file.level == 0);
        if settled.iter().any(|file| file.level < LOWEST_SETTLED) {
            let pick = pick_runs(&settled, LOWEST_SETTLED, &attempt.tuning).expect("a run is in the way");
            edits.insert(place.clone(), merge_runs(attempt, place, bucket, pick)?);
        } else if !unmerged.is_empty() {
            let mut writer = BucketWriter::lifting(attempt, place, bucket, refusals)?;
            for_each_key(&attempt.reader, unmerged.iter().map(Part::whole).collect(), |entries| {
                let mut entries = entries.to_vec();
                entries.sort_by_key(|entry| entry.sequence);
                entries.into_iter().try_for_each(|entry| writer.push(entry))
            })?;
            let mut edit = Edit { removed: unmerged, ..Edit::default() };
            writer.finish(&mut edit)?;
            edits.insert(place.clone(), edit);
        }
    }
    Ok(edits)
}

/// Compacts each bucket that is due.
pub fn compaction(attempt: &Arc<Attempt>) -> Result<Edits> {
    let tuning = &attempt.tuning;
    let mut edits = Edits::new();
    for (place, bucket) in attempt.base.buckets.iter().filter(|(place, _)| place.bucket >= 0) {
        let mut unreadable = Vec::new();
        for file in &bucket.files {
            unreadable.extend(is_unreadable(attempt, bucket, file)?.then(|| file.clone()));
        }
        if !attempt.definition.is_keyed() {
            let files = if unreadable.is_empty() { pick_small(bucket, tuning) } else { unreadable };
            if !files.is_empty() {
                edits.insert(place.clone(), join_files(attempt, place, bucket, files)?);
            }
            continue;
        }
        let lowest_level = if attempt.looks_up() { LOWEST_SETTLED } else { 1 };
        let files: Vec<_> =
            bucket.files.iter().filter(|file| file.level >= lowest_level - 1).cloned().collect();
        let pick = if unreadable.is_empty() {
            pick_runs(&files, lowest_level, tuning)
        } else {
            Some(pick_all(&files, tuning))
        };
        if let Some(pick) = pick {
            edits.insert(place.clone(), merge_runs(attempt, place, bucket, pick)?);
        }
    }
    Ok(edits)
}

fn parts_of(attempt: &Attempt, bucket: &Bucket, files: Vec<Arc<FileMeta>>) -> Result<Vec<Part>> {
    attempt.reader.parts(&Bucket { files, indexes: bucket.indexes.clone() }, 0)
}

fn join_files(
    attempt: &Arc<Attempt>,
    place: &Place,
    bucket: &Bucket,
    files: Vec<Arc<FileMeta>>,
) -> Result<Edit> {
    // Paimon reads a bucket's files in the order of these numbers.
    let mut sequences = files.iter().map(|file| file.sequences[0]).min().unwrap_or_default()..;
    let mut writer = FileWriter::new(attempt, place, Use::Compacted(0));
    Pages::start(&attempt.reader, parts_of(attempt, bucket, files.clone())?, Purpose::Copy)
        .for_each(|entry| writer.push(Entry { sequence: sequences.next().unwrap_or_default(), ..entry }))?;
    replacing(attempt, place, bucket, files, writer.finish()?)
}

fn merge_runs(attempt: &Arc<Attempt>, place: &Place, bucket: &Bucket, pick: Pick) -> Result<Edit> {
    let mut merger = attempt.reader.merger()?;
    let drops_deletes = pick.is_whole && !merger.has_sequence();
    let mut writer = FileWriter::new(attempt, place, Use::Compacted(pick.level));
    let mut written = Vec::new();
    let mut rewritten = Vec::new();
    let mut raised = Vec::new();
    for section in sections(with_tombstones(attempt, parts_of(attempt, bucket, pick.files)?)?) {
        if let [Part { file, kept }] = &section[..] {
            // A large file that shares no key with another only changes its level.
            let is_live = !matches!(kept, Kept::Except(hidden) if hidden.len() > file.rows / 4);
            let is_clean = is_live
                && (!drops_deletes || file.deletes == Some(0))
                && !is_unreadable(attempt, bucket, file)?;
            if is_clean && file.size >= attempt.tuning.file_bytes / 8 {
                written.extend(writer.finish()?);
                raised.extend((file.level != pick.level).then(|| file.clone()));
                continue;
            }
        }
        rewritten.extend(section.iter().map(|part| part.file.clone()));
        for_each_key(&attempt.reader, section, |entries| match merger.merge(entries)? {
            Some(entry) if !drops_deletes || !entry.op.is_retraction() => writer.push(entry),
            _ => Ok(()),
        })?;
    }
    written.extend(writer.finish()?);
    let mut edit = replacing(attempt, place, bucket, rewritten, written)?;
    edit.added
        .extend(raised.iter().map(|file| Arc::new(FileMeta { level: pick.level, ..FileMeta::clone(file) })));
    edit.removed.extend(raised);
    Ok(edit)
}

/// The edit that puts `written` in place of the `removed` files, and of their deletion vectors.
fn replacing(
    attempt: &Attempt,
    place: &Place,
    bucket: &Bucket,
    removed: Vec<Arc<FileMeta>>,
    written: Vec<Written>,
) -> Result<Edit> {
    let mut edit = Edit::default();
    let mut vectors = attempt.table.vectors(bucket, &attempt.definition)?;
    let mut is_changed = false;
    for file in &removed {
        is_changed |= vectors.remove(&file.name).is_some();
    }
    for Written { file, retractions } in written {
        if attempt.definition.has_vectors() && !retractions.is_empty() {
            vectors.insert(file.name.clone(), Arc::new(retractions));
            is_changed = true;
        }
        edit.added.push(file);
    }
    if is_changed {
        edit.indexes.insert(VECTORS, attempt.write_vectors(place, &vectors)?);
    }
    Ok(Edit { removed, ..edit })
}
