//! Writes a run from its first key to its last.

use std::sync::Arc;

use anyhow::Result;

use super::file::FileWriter;
use super::home::Home;
use super::items::hash_of_item;
use super::record::{Items, Record, parts_in, push_item, split_item};
use super::tree::{BLOCK_BYTES, TreeWriter};
use super::{Listing, Run};
use crate::record::time::Millis;

/// Gathers the parts of one record. Without a run to write to, it keeps all their items in the record.
#[derive(Default)]
pub struct RecordBuilder {
    pub parts: Vec<u8>,
    items: TreeWriter,
}

impl RecordBuilder {
    /// Adds the next item of the part at hand.
    #[inline]
    pub fn push(&mut self, item: &[u8], count: i64, run: Option<&mut RunWriter>) -> Result<()> {
        if self.items.block.len() >= BLOCK_BYTES
            && let Some(run) = run
        {
            let shared = self.note_block().iter().zip(item).take_while(|(a, b)| a == b).count();
            self.items.cut(&item[..=shared], &mut run.file)?;
        }
        push_item(item, count, &mut self.items.block);
        Ok(())
    }

    /// Notes the block's items for the filter, and gives the last.
    fn note_block(&mut self) -> &[u8] {
        let mut last = &[][..];
        let mut rest = &self.items.block[..];
        while let Some((item, _, after)) = split_item(rest) {
            self.items.hashes.push(hash_of_item(item));
            last = item;
            rest = after;
        }
        last
    }

    #[inline]
    pub fn end_part(&mut self, part: u16, run: Option<&mut RunWriter>) -> Result<()> {
        if self.items.has_cut()
            && let Some(run) = run
        {
            self.note_block();
            Items::Tree(self.items.finish(&mut run.file)?).write(part, &mut self.parts);
        } else if !self.items.block.is_empty() {
            Items::Here(&self.items.block).write(part, &mut self.parts);
            self.items.block.clear();
        }
        Ok(())
    }

    /// Adds a whole part, whose items are encoded already.
    #[inline]
    pub fn copy_part(&mut self, part: u16, mut items: &[u8], mut run: Option<&mut RunWriter>) -> Result<()> {
        if items.len() <= BLOCK_BYTES {
            if !items.is_empty() {
                Items::Here(items).write(part, &mut self.parts);
            }
            return Ok(());
        }
        while let Some((item, count, rest)) = split_item(items) {
            self.push(item, count, run.as_deref_mut())?;
            items = rest;
        }
        self.end_part(part, run)
    }
}

pub struct RunWriter {
    file: FileWriter,
    records: TreeWriter,
    last_hash: u32,
    keys: u64,
    expiring: Option<(u64, Millis, Millis)>,
}

impl RunWriter {
    pub(in crate::state::keyed) fn new(home: &Arc<Home>) -> RunWriter {
        RunWriter {
            file: FileWriter::new(home),
            records: TreeWriter::default(),
            last_hash: 0,
            keys: 0,
            expiring: None,
        }
    }

    /// Makes room for the next record. Those of one hash share a block, so a hash alone leads to it.
    #[inline]
    fn begin(&mut self, record: &Record) -> Result<()> {
        debug_assert!(record.hash >= self.last_hash, "records come in the order of their hashes");
        if self.records.block.len() >= BLOCK_BYTES && record.hash != self.last_hash {
            self.records.cut(&record.hash.to_be_bytes(), &mut self.file)?;
        }
        self.records.hashes.push(record.hash);
        self.last_hash = record.hash;
        self.keys += 1;
        if record.expires > 0 {
            let (count, first, last) = self.expiring.unwrap_or((0, Millis::MAX, 0));
            self.expiring = Some((count + 1, first.min(record.expires), last.max(record.expires)));
        }
        Ok(())
    }

    /// Any trees that the record names must be in this run.
    #[inline]
    pub(in crate::state::keyed) fn push(&mut self, record: &Record) -> Result<()> {
        self.begin(record)?;
        record.write(&mut self.records.block);
        Ok(())
    }

    /// Adds records that a shard has written, with all their items in them.
    pub fn extend(&mut self, mut records: &[u8]) -> Result<()> {
        while let Some((record, rest)) = Record::split(records) {
            if record.parts.len() <= BLOCK_BYTES {
                self.begin(&record)?;
                self.records.block.extend_from_slice(&records[..records.len() - rest.len()]);
            } else {
                let mut builder = RecordBuilder::default();
                for (part, items) in parts_in(record.parts) {
                    if let Items::Here(items) = items {
                        builder.copy_part(part, items, Some(self))?;
                    }
                }
                self.push(&Record { parts: &builder.parts, ..record })?;
            }
            records = rest;
        }
        Ok(())
    }

    /// `None` if it has no key.
    pub(in crate::state::keyed) fn finish(mut self) -> Result<Option<Arc<Run>>> {
        if self.keys == 0 {
            return Ok(None);
        }
        let root = self.records.finish(&mut self.file)?;
        let (file, bytes) = self.file.finish()?;
        let listing = Listing {
            id: file.id,
            bytes,
            is_small: file.is_small,
            root,
            keys: self.keys,
            expiring: self.expiring,
        };
        Ok(Some(Run::new(listing, file)))
    }
}
