//! Reads several runs as one, and writes that as a new run.

use std::sync::Arc;

use anyhow::Result;
use smallvec::SmallVec;

use super::Run;
use super::items::{Cursor, for_each_item};
use super::record::{Items, Record, parts_in};
use super::tree::{Spot, Tree};
use super::writer::{RecordBuilder, RunWriter};
use crate::record::time::Millis;

/// Goes through one run's records.
struct Scan<'a> {
    run: &'a Run,
    tree: Arc<Tree>,
    spot: Option<Spot>,
    block: Vec<u8>,
    at: usize,
    /// The hash of the record at `at`, or above all hashes at the end.
    hash: u64,
}

impl Scan<'_> {
    #[inline]
    fn move_to(&mut self, at: usize) -> Result<()> {
        self.at = at;
        if at == self.block.len()
            && let Some(place) = self.tree.advance(&mut self.spot)?
        {
            self.run.file.read(place, &mut self.block)?;
            self.at = 0;
        }
        self.hash =
            self.block[self.at..].first_chunk().map_or(u64::MAX, |hash| u32::from_be_bytes(*hash).into());
        Ok(())
    }
}

/// Gives the records that still count of each key, the newest first. The oldest of `runs` comes first.
pub fn for_each_key(runs: &[Arc<Run>], mut each: impl FnMut(&[(Record, &Run)]) -> Result<()>) -> Result<()> {
    let mut scans = Vec::new();
    for run in runs.iter().rev() {
        let tree = run.tree(run.listing.root)?;
        let mut scan = Scan { run, tree, spot: None, block: Vec::new(), at: 0, hash: 0 };
        scan.move_to(0)?;
        scans.push(scan);
    }
    // The scans that are at the key at hand, and where their next records start.
    let mut moves = Vec::new();
    while let Some(hash) = scans.iter().map(|scan| scan.hash).min().filter(|&hash| hash < u64::MAX) {
        let mut records = SmallVec::<[(Record, &Run); 4]>::new();
        for (number, scan) in scans.iter().enumerate().filter(|(_, scan)| scan.hash == hash) {
            let (record, rest) = Record::split(&scan.block[scan.at..])
                .ok_or_else(|| scan.run.file.damaged("a record is cut short"))?;
            let order = records.first().map(|(least, _)| record.key.cmp(least.key));
            if order.is_some_and(|order| order.is_gt()) {
                continue;
            }
            if order.is_none_or(|order| order.is_lt()) {
                records.clear();
                moves.clear();
            }
            if records.last().is_none_or(|(newer, _)| !newer.is_fresh) {
                records.push((record, scan.run));
            }
            moves.push((number, scan.block.len() - rest.len()));
        }
        each(&records)?;
        drop(records);
        for &(number, at) in &moves {
            scans[number].move_to(at)?;
        }
    }
    Ok(())
}

/// Writes what `runs` amount to. If they `are_all` that their space has, no trace stays of removed keys, nor of
/// those that have expired by `expiry`. Says how many had.
pub fn merge(runs: &[Arc<Run>], are_all: bool, expiry: Option<Millis>, out: &mut RunWriter) -> Result<u64> {
    let mut expired = 0;
    let mut builder = RecordBuilder::default();
    for_each_key(runs, |records| {
        let newest = records[0].0;
        if are_all && newest.is_gone {
            return Ok(());
        }
        if are_all && expiry.is_some_and(|now| newest.has_expired(|| now)) {
            expired += 1;
            return Ok(());
        }
        let is_fresh = are_all || records[records.len() - 1].0.is_fresh;
        let has_tree = || parts_in(newest.parts).any(|(_, items)| matches!(items, Items::Tree(_)));
        if records.len() == 1 && !has_tree() {
            return out.push(&Record { is_fresh, ..newest });
        }
        builder.parts.clear();
        merge_parts(records, &mut builder, out)?;
        out.push(&Record { is_fresh, parts: &builder.parts, ..newest })
    })?;
    Ok(expired)
}

fn merge_parts(records: &[(Record, &Run)], builder: &mut RecordBuilder, out: &mut RunWriter) -> Result<()> {
    let mut parts = SmallVec::<[(u16, Items, &Run); 4]>::new();
    for (record, run) in records {
        parts.extend(parts_in(record.parts).map(|(number, items)| (number, items, *run)));
    }
    parts.sort_by_key(|(number, ..)| *number);
    for layers in parts.chunk_by(|a, b| a.0 == b.0) {
        if let [(number, Items::Here(items), _)] = layers {
            builder.copy_part(*number, items, Some(out))?;
            continue;
        }
        let cursors = layers.iter().map(|(_, items, run)| Cursor::new(run, *items));
        let mut cursors = cursors.collect::<Result<SmallVec<[_; 4]>>>()?;
        for_each_item(&mut cursors, b"", |item, count| {
            if count != 0 {
                builder.push(item, count, Some(out))?;
            }
            Ok(true)
        })?;
        builder.end_part(layers[0].0, Some(out))?;
    }
    Ok(())
}
