//! Sorts a commit's rows by their bucket and their key. Those of one key stay in their order.

use anyhow::Result;
use hashbrown::HashMap;

use crate::record::Op;
use crate::state::{Sorted, Sorter};
use crate::systems::lake::paimon::meta::{Partition, Place};
use crate::systems::lake::rows::Entry;

/// Counts the commit's partitions as they come.
pub type PartitionNumber = u32;

/// A sorted key starts with the number of its place.
const NUMBER_BYTES: usize = 4;

pub struct Places {
    partitions: Vec<Partition>,
    partition_numbers: HashMap<Vec<u8>, PartitionNumber>,
    places: Vec<Place>,
    place_numbers: HashMap<(PartitionNumber, i32), u32>,
    sorter: Sorter,
    key: Vec<u8>,
    value: Vec<u8>,
}

/// An entry's kind and row as one value.
#[inline]
pub fn write_value(entry: Entry, out: &mut Vec<u8>) {
    out.push(entry.op as u8);
    out.extend_from_slice(entry.row);
}

#[inline]
pub fn entry_of<'a>(key: &'a [u8], value: &'a [u8]) -> Entry<'a> {
    Entry { key, op: Op::ALL[usize::from(value[0])], row: &value[1..], ..Entry::BLANK }
}

impl Places {
    pub fn new(memory_bytes: usize) -> Places {
        Places {
            partitions: Vec::new(),
            partition_numbers: HashMap::new(),
            places: Vec::new(),
            place_numbers: HashMap::new(),
            sorter: Sorter::new(memory_bytes),
            key: Vec::new(),
            value: Vec::new(),
        }
    }

    pub fn partition_number(&mut self, values: Vec<u8>) -> PartitionNumber {
        *self.partition_numbers.entry(values).or_insert_with_key(|values| {
            self.partitions.push(Partition::of(values.clone()));
            self.partitions.len() as PartitionNumber - 1
        })
    }

    pub fn partition(&self, number: PartitionNumber) -> &Partition {
        &self.partitions[number as usize]
    }

    #[inline]
    pub fn push(&mut self, partition: PartitionNumber, bucket: i32, entry: Entry) -> Result<()> {
        let number = *self.place_numbers.entry((partition, bucket)).or_insert_with(|| {
            self.places.push(Place { partition: self.partitions[partition as usize].clone(), bucket });
            self.places.len() as u32 - 1
        });
        self.key.clear();
        self.key.extend_from_slice(&number.to_be_bytes());
        self.key.extend_from_slice(entry.key);
        self.value.clear();
        write_value(entry, &mut self.value);
        self.sorter.push(&self.key, &self.value)
    }

    pub fn into_sorted(self) -> Result<SortedRows> {
        let mut sorted = self.sorter.finish()?;
        sorted.advance()?;
        Ok(SortedRows { places: self.places, sorted })
    }
}

pub struct SortedRows {
    places: Vec<Place>,
    sorted: Sorted,
}

impl SortedRows {
    fn number(&self) -> Option<[u8; NUMBER_BYTES]> {
        self.sorted.current()?.0.first_chunk().copied()
    }

    /// That of the next row.
    pub fn place(&self) -> Option<Place> {
        Some(self.places[u32::from_be_bytes(self.number()?) as usize].clone())
    }

    #[inline]
    pub fn for_each_in_place(&mut self, mut each: impl FnMut(Entry) -> Result<()>) -> Result<()> {
        let number = self.number().unwrap_or_default();
        while let Some((key, value)) = self.sorted.current().filter(|(key, _)| key[..NUMBER_BYTES] == number)
        {
            each(entry_of(&key[NUMBER_BYTES..], value))?;
            self.sorted.advance()?;
        }
        Ok(())
    }
}
