//! Places rows whose key does not tell their partition. Each key is looked for in every partition that may have
//! it, and a row that has moved is deleted from where it was.

use std::collections::BTreeMap;

use anyhow::Result;

use super::places::{PartitionNumber, Places, entry_of, write_value};
use crate::record::Op;
use crate::state::{Budget, Sorter};
use crate::systems::lake::paimon::meta::Contents;
use crate::systems::lake::paimon::read::find;
use crate::systems::lake::paimon::write::files::Attempt;
use crate::systems::lake::rows::{Cell, Entry, Page, cell};

const PAGE_BYTES: usize = 8 << 20;

pub struct Mover<'a> {
    attempt: &'a Attempt,
    base: &'a Contents,
    /// The places, among the partition's columns, of those that the primary key has.
    shared: Vec<usize>,
    /// By those columns, and then by the key.
    sorter: Sorter,
    /// For each partition, the bucket that new keys go to, and its rows.
    open_buckets: BTreeMap<PartitionNumber, (i32, i64)>,
    /// The last key that was placed, and where it is.
    last: (Vec<u8>, Option<(PartitionNumber, i32)>),
}

impl<'a> Mover<'a> {
    pub fn new(attempt: &'a Attempt, base: &'a Contents, budget: Budget) -> Mover<'a> {
        let definition = &attempt.definition;
        let shared = (0..definition.partition.len())
            .filter(|&at| definition.primary_key.contains(&definition.partition[at]));
        let sorter = Sorter::new(budget.table_runs());
        Mover {
            attempt,
            base,
            shared: shared.collect(),
            sorter,
            open_buckets: BTreeMap::new(),
            last: Default::default(),
        }
    }

    fn partition_of(&self, row: &[u8]) -> Vec<u8> {
        cell::row_of(self.attempt.definition.partition.iter().map(|&column| cell::at(row, column)))
    }

    /// What the primary key has of a partition's `values`, as a key.
    fn shared_of(&self, values: &[u8]) -> Vec<u8> {
        cell::key_of(self.shared.iter().map(|&at| cell::at(values, at)))
    }

    pub fn push(&mut self, entry: Entry) -> Result<()> {
        let mut key = self.shared_of(&self.partition_of(entry.row));
        key.extend_from_slice(entry.key);
        let mut value = Vec::new();
        write_value(entry, &mut value);
        self.sorter.push(&key, &value)
    }

    pub fn finish(mut self, places: &mut Places) -> Result<()> {
        let mut sorted = std::mem::replace(&mut self.sorter, Sorter::new(0)).finish()?;
        let mut page = Page::default();
        let mut shared = Vec::new();
        while let Some((key, value)) = sorted.advance()? {
            let entry = entry_of(key, value);
            let own = self.shared_of(&self.partition_of(entry.row));
            if own != shared || page.memory_bytes() > PAGE_BYTES {
                self.place(&page, &shared, places)?;
                page.clear();
                shared = own;
            }
            page.push(entry);
        }
        self.place(&page, &shared, places)
    }

    /// All keys of `page` start with `shared`.
    fn place(&mut self, page: &Page, shared: &[u8], places: &mut Places) -> Result<()> {
        let groups: Vec<_> = page.groups().collect();
        let keys: Vec<_> = groups.iter().map(|group| &page.key(group.start)[shared.len()..]).collect();
        let homes = self.homes_of(&keys, shared, places)?;
        for ((group, key), mut home) in groups.into_iter().zip(keys).zip(homes) {
            let whole_key = page.key(group.start);
            if whole_key == self.last.0 {
                home = self.last.1;
            }
            for entry in group.map(|at| Entry { key, ..page.get(at) }) {
                let partition = places.partition_number(self.partition_of(entry.row));
                if let Some((old, bucket)) = home.filter(|(old, _)| *old != partition) {
                    let row = self.moved(entry.row, &places.partition(old).values);
                    places.push(old, bucket, Entry { op: Op::Delete, row: &row, ..entry })?;
                    home = None;
                }
                if home.is_none() && !entry.op.is_retraction() {
                    home = Some((partition, self.open_bucket(partition, places)));
                }
                if let Some((partition, bucket)) = home {
                    places.push(partition, bucket, entry)?;
                }
            }
            self.last = (whole_key.to_vec(), home);
        }
        Ok(())
    }

    /// Where each key has a row now.
    fn homes_of(
        &self,
        keys: &[&[u8]],
        shared: &[u8],
        places: &mut Places,
    ) -> Result<Vec<Option<(PartitionNumber, i32)>>> {
        let reader = self.attempt.reader.of_keys()?;
        let mut merger = reader.merger()?;
        let mut homes = vec![None; keys.len()];
        for (place, bucket) in self.base.buckets.iter().filter(|_| !keys.is_empty()) {
            if self.shared_of(&place.partition.values) != shared {
                continue;
            }
            let found = find(&reader, &reader.parts(bucket, 0)?, keys)?;
            let partition = places.partition_number(place.partition.values.clone());
            for (key, home) in homes.iter_mut().enumerate() {
                if found.row(key, &mut merger)?.is_some() {
                    *home = Some((partition, place.bucket));
                }
            }
        }
        Ok(homes)
    }

    /// `row` with a partition's `values`.
    fn moved(&self, row: &[u8], values: &[u8]) -> Vec<u8> {
        let mut cells: Vec<Cell> = cell::all(row).collect();
        for (&column, value) in self.attempt.definition.partition.iter().zip(cell::all(values)) {
            cells[column] = value;
        }
        cell::row_of(cells)
    }

    /// The bucket for one more key.
    fn open_bucket(&mut self, partition: PartitionNumber, places: &Places) -> i32 {
        let (bucket, rows) = self.open_buckets.entry(partition).or_insert_with(|| {
            let last = self.base.buckets_of(places.partition(partition)).last();
            last.map_or((0, 0), |(place, bucket)| {
                (place.bucket, bucket.files.iter().map(|file| file.rows as i64).sum())
            })
        });
        let tuning = &self.attempt.tuning;
        if *rows >= tuning.bucket_rows && tuning.most_buckets.is_none_or(|most| *bucket + 1 < most) {
            *bucket += 1;
            *rows = 0;
        }
        *rows += 1;
        *bucket
    }
}
