//! Rewrites a space's runs without some of their keys and items.

use std::sync::Arc;

use anyhow::Result;

use super::Run;
use super::items::{Cursor, for_each_item};
use super::merge::for_each_key;
use super::record::{Record, parts_in};
use super::writer::{RecordBuilder, RunWriter};

/// Sees each key's head, then its items in order, and then its head again.
pub trait Eraser {
    fn keeps_key(&mut self, key: &[u8], head: &[u8]) -> Result<bool>;

    fn keeps_item(&mut self, _part: usize, _item: &[u8], _count: i64) -> Result<bool> {
        Ok(true)
    }

    /// Brings the head in line with the items that are left. False if nothing is left of the key.
    fn mend_head(&mut self, _head: &mut Vec<u8>) -> Result<bool> {
        Ok(true)
    }
}

/// `runs` are all that their space has.
pub fn erase(runs: &[Arc<Run>], eraser: &mut impl Eraser, out: &mut RunWriter) -> Result<()> {
    let mut builder = RecordBuilder::default();
    for_each_key(runs, |records| {
        let newest = records[0].0;
        if newest.is_gone || !eraser.keeps_key(newest.key, newest.head)? {
            return Ok(());
        }
        let mut parts = Vec::new();
        for (record, run) in records {
            parts.extend(parts_in(record.parts).map(|(number, items)| (number, items, *run)));
        }
        parts.sort_by_key(|(number, ..)| *number);
        builder.parts.clear();
        for layers in parts.chunk_by(|a, b| a.0 == b.0) {
            let part = layers[0].0;
            let cursors = layers.iter().map(|(_, items, run)| Cursor::new(run, *items));
            for_each_item(&mut cursors.collect::<Result<Vec<_>>>()?, b"", |item, count| {
                if count != 0 && eraser.keeps_item(part.into(), item, count)? {
                    builder.push(item, count, Some(out))?;
                }
                Ok(true)
            })?;
            builder.end_part(part, Some(out))?;
        }
        let mut head = newest.head.to_vec();
        if !eraser.mend_head(&mut head)? {
            return Ok(());
        }
        out.push(&Record { is_fresh: true, head: &head, parts: &builder.parts, ..newest })
    })
}
