//! Finds each key's dynamic bucket. A bucket's index is a file of its keys' hashes, and a new key gets the first
//! bucket that has room.
//!
//! The indexes are far larger than most commits. So rows wait on a tape while their hashes are gathered, and the
//! indexes are then read past those.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use hashbrown::HashMap;
use rayon::prelude::*;

use super::places::{PartitionNumber, Places, entry_of, write_value};
use crate::state::{Budget, Tape};
use crate::systems::lake::paimon::meta::index::HASHES;
use crate::systems::lake::paimon::meta::{Contents, IndexFile, Partition, Place, binary_row};
use crate::systems::lake::paimon::write::commit::Edits;
use crate::systems::lake::paimon::write::files::Attempt;
use crate::systems::lake::rows::Entry;

const TAPE_BYTES: usize = 4 << 20;
/// What one gathered hash takes, while its map grows.
const BYTES_PER_HASH: usize = 28;
const UNKNOWN: i32 = -1;

pub struct Assigner<'a> {
    attempt: &'a Attempt,
    base: &'a Contents,
    /// By their numbers.
    partitions: Vec<PartitionIndex>,
    tape: Tape,
    gathered: usize,
    most_gathered: usize,
}

struct PartitionIndex {
    partition: Partition,
    buckets: BTreeMap<i32, BucketIndex>,
    /// No bucket before this one has room.
    first_open: i32,
    /// The bucket of each hash on the tape.
    sought: HashMap<i32, i32>,
}

#[derive(Default)]
struct BucketIndex {
    file: Option<Arc<IndexFile>>,
    /// The hashes that its file lacks.
    added: Vec<u8>,
    count: i64,
    is_changed: bool,
}

impl<'a> Assigner<'a> {
    pub fn new(attempt: &'a Attempt, base: &'a Contents, budget: Budget) -> Assigner<'a> {
        let most_gathered = budget.table_runs() / BYTES_PER_HASH;
        Assigner {
            attempt,
            base,
            partitions: Vec::new(),
            tape: Tape::new(TAPE_BYTES),
            gathered: 0,
            most_gathered,
        }
    }

    #[inline]
    pub fn push(
        &mut self,
        places: &mut Places,
        partition: PartitionNumber,
        hash: i32,
        entry: Entry,
    ) -> Result<()> {
        while self.partitions.len() <= partition as usize {
            self.partitions
                .push(PartitionIndex::of(places.partition(self.partitions.len() as u32), self.base));
        }
        self.gathered +=
            usize::from(self.partitions[partition as usize].sought.insert(hash, UNKNOWN).is_none());
        self.tape.write(entry.key, |out| {
            out.extend_from_slice(&partition.to_le_bytes());
            out.extend_from_slice(&hash.to_le_bytes());
            write_value(entry, out);
        })?;
        if self.gathered > self.most_gathered { self.assign(places) } else { Ok(()) }
    }

    /// Gives the rows on the tape their places.
    fn assign(&mut self, places: &mut Places) -> Result<()> {
        let attempt = self.attempt;
        self.partitions.iter_mut().try_for_each(|index| index.search(attempt))?;
        let mut rows = std::mem::replace(&mut self.tape, Tape::new(TAPE_BYTES)).play();
        while let Some((key, value)) = rows.advance()? {
            let ([partition, hash, ..], _) = value.as_chunks() else { unreachable!("both were written") };
            let partition = PartitionNumber::from_le_bytes(*partition);
            let bucket = self.partitions[partition as usize].bucket_of(i32::from_le_bytes(*hash), attempt);
            places.push(partition, bucket, entry_of(key, &value[8..]))?;
        }
        self.gathered = 0;
        for index in &mut self.partitions {
            index.sought = HashMap::new();
            // Without a limit on their number, a full bucket gets no more keys.
            let full = if attempt.tuning.most_buckets.is_none() { index.first_open } else { 0 };
            index.save(full, attempt)?;
        }
        Ok(())
    }

    pub fn finish(mut self, places: &mut Places, edits: &mut Edits) -> Result<()> {
        self.assign(places)?;
        for mut index in self.partitions {
            index.save(i32::MAX, self.attempt)?;
            for (bucket, BucketIndex { file, .. }) in
                index.buckets.into_iter().filter(|(_, bucket)| bucket.is_changed)
            {
                edits
                    .entry(Place { partition: index.partition.clone(), bucket })
                    .or_default()
                    .indexes
                    .insert(HASHES, file);
            }
        }
        Ok(())
    }
}

impl BucketIndex {
    fn stored_hashes(&self, attempt: &Attempt) -> Result<Vec<u8>> {
        self.file.as_ref().map_or(Ok(Vec::new()), |file| attempt.table.index_bytes(file, &attempt.definition))
    }
}

impl PartitionIndex {
    fn of(partition: &Partition, base: &Contents) -> PartitionIndex {
        let mut buckets = BTreeMap::new();
        for file in base.buckets_of(partition).flat_map(|(_, bucket)| bucket.indexes_of(HASHES)) {
            buckets.insert(
                file.place.bucket,
                BucketIndex { file: Some(file.clone()), count: file.count, ..BucketIndex::default() },
            );
        }
        PartitionIndex { partition: partition.clone(), buckets, first_open: 0, sought: HashMap::new() }
    }

    /// Notes the bucket of each sought hash that has one.
    fn search(&mut self, attempt: &Attempt) -> Result<()> {
        if self.sought.is_empty() {
            return Ok(());
        }
        let search = |(&number, bucket): (&i32, &BucketIndex)| {
            let stored = bucket.stored_hashes(attempt)?;
            let hashes = stored
                .as_chunks()
                .0
                .iter()
                .chain(bucket.added.as_chunks().0)
                .map(|hash| i32::from_be_bytes(*hash));
            Ok((number, hashes.filter(|hash| self.sought.contains_key(hash)).collect()))
        };
        let found: Vec<(i32, Vec<i32>)> = self.buckets.par_iter().map(search).collect::<Result<_>>()?;
        for (bucket, hashes) in found {
            self.sought.extend(hashes.into_iter().map(|hash| (hash, bucket)));
        }
        Ok(())
    }

    #[inline]
    fn bucket_of(&mut self, hash: i32, attempt: &Attempt) -> i32 {
        let known = self.sought.get_mut(&hash).expect("each hash on the tape is sought");
        if *known == UNKNOWN {
            while self
                .buckets
                .get(&self.first_open)
                .is_some_and(|bucket| bucket.count >= attempt.tuning.bucket_rows)
            {
                self.first_open += 1;
            }
            *known = match attempt.tuning.most_buckets {
                Some(most) if self.first_open >= most => binary_row::bucket_of(hash, most),
                _ => self.first_open,
            };
            let bucket = self.buckets.entry(*known).or_default();
            bucket.added.extend_from_slice(&hash.to_be_bytes());
            bucket.count += 1;
        }
        *known
    }

    /// Writes the index of each bucket before `end` that has new keys.
    fn save(&mut self, end: i32, attempt: &Attempt) -> Result<()> {
        for (&number, bucket) in self.buckets.range_mut(..end).filter(|(_, bucket)| !bucket.added.is_empty())
        {
            let mut hashes = bucket.stored_hashes(attempt)?;
            hashes.append(&mut std::mem::take(&mut bucket.added));
            let place = Place { partition: self.partition.clone(), bucket: number };
            bucket.file = Some(Arc::new(attempt.write_index(&place, HASHES, &hashes, hashes.len() / 4)?));
            bucket.is_changed = true;
        }
        Ok(())
    }
}
