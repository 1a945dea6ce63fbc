//! Turns the records of one commit into the edits of one snapshot.
//!
//! The staged records become typed `rows`. Each gets one of the `places`: by its hash, by a `dynamic` bucket's index,
//! or by where its key is if rows are `moving` between partitions. Sorted by place and key, they are then written
//! to each `bucket` in turn.

mod bucket;
mod dynamic;
mod moving;
mod places;
mod rows;

use std::sync::Arc;

use anyhow::{Result, ensure};
pub use bucket::{BucketWriter, Refusals, with_tombstones};
use dynamic::Assigner;
use moving::Mover;
use places::Places;
pub use rows::{Conversion, Records, require_defaults};

use super::commit::{Edit, Edits};
use super::files::{Attempt, FileWriter, Use};
use crate::record::Op;
use crate::state::Budget;
use crate::systems::lake::paimon::meta::index::{HASHES, VECTORS};
use crate::systems::lake::paimon::meta::{Buckets, Contents, Definition, FileMeta, Producer, binary_row};
use crate::systems::lake::paimon::read::{followed_level, scan_bucket};
use crate::systems::lake::rows::Entry;

/// `empties` says that a TRUNCATE came before the records.
pub fn edits(
    attempt: &Arc<Attempt>,
    conversion: Conversion,
    records: Records,
    empties: bool,
    budget: Budget,
    refusals: &mut Refusals,
) -> Result<Edits> {
    let nothing = Contents::default();
    let base = if empties { &nothing } else { &attempt.base };
    let mut edits = if empties { emptying(attempt)? } else { Edits::new() };
    let mut places = Places::new(budget.table_runs());
    let mut rows = rows::Reader::new(conversion, records);
    match attempt.definition.buckets {
        Buckets::Fixed(_) | Buckets::Unaware => {
            let count = if let Buckets::Fixed(count) = attempt.definition.buckets { count } else { 1 };
            while let Some(block) = rows.next(refusals)? {
                block.for_each(&mut places, |places, partition, hash, entry| {
                    places.push(partition, binary_row::bucket_of(hash, count), entry)
                })?;
            }
        }
        Buckets::Dynamic => {
            let mut assigner = Assigner::new(attempt, base, budget);
            while let Some(block) = rows.next(refusals)? {
                block.for_each(&mut places, |places, partition, hash, entry| {
                    assigner.push(places, partition, hash, entry)
                })?;
            }
            assigner.finish(&mut places, &mut edits)?;
        }
        Buckets::AcrossPartitions => {
            let mut mover = Mover::new(attempt, base, budget);
            while let Some(block) = rows.next(refusals)? {
                block.for_each(&mut places, |_, _, _, entry| mover.push(entry))?;
            }
            mover.finish(&mut places)?;
        }
    }

    let mut sorted = places.into_sorted()?;
    while let Some(place) = sorted.place() {
        require_same_buckets(
            &attempt.definition,
            base.buckets_of(&place.partition).flat_map(|(_, bucket)| &bucket.files),
        )?;
        let bucket = base.bucket(&place);
        let mut sequences = bucket.next_sequence()..;
        let mut writer = BucketWriter::appending(attempt, &place, bucket, refusals)?;
        sorted.for_each_in_place(|entry| {
            writer.push(Entry { sequence: sequences.next().unwrap_or_default(), ..entry })
        })?;
        writer.finish(edits.entry(place).or_default())?;
    }
    Ok(edits)
}

/// A key in the wrong bucket would be there twice.
pub fn require_same_buckets<'a>(
    definition: &Definition,
    mut files: impl Iterator<Item = &'a Arc<FileMeta>>,
) -> Result<()> {
    let Buckets::Fixed(count) = definition.buckets else { return Ok(()) };
    let other = files.find(|file| file.total_buckets != count).map(|file| file.total_buckets);
    ensure!(
        other.is_none(),
        "its option bucket is {count}, and some of its files were written with {}; rescale it with INSERT OVERWRITE in Flink or Spark",
        other.unwrap_or_default()
    );
    Ok(())
}

/// Removes every file. A table with a changelog also gets a delete for each row.
fn emptying(attempt: &Arc<Attempt>) -> Result<Edits> {
    let mut edits = Edits::new();
    for (place, bucket) in &attempt.base.buckets {
        let mut edit = Edit { removed: bucket.files.clone(), ..Edit::default() };
        for kind in [HASHES, VECTORS] {
            if bucket.indexes_of(kind).next().is_some() {
                edit.indexes.insert(kind, None);
            }
        }
        if attempt.definition.producer != Producer::None && attempt.definition.is_keyed() {
            let mut changelog = FileWriter::new(attempt, place, Use::Changelog);
            let delete = |entry: Entry| changelog.push(Entry { op: Op::Delete, ..entry });
            scan_bucket(&attempt.reader, bucket, followed_level(&attempt.reader), delete)?;
            edit.changelog = changelog.finish_files()?;
        }
        edits.insert(place.clone(), edit);
    }
    Ok(edits)
}
