//! Finds a key in the runs of its space, from the newest to the oldest.

use std::sync::Arc;

use anyhow::Result;
use rayon::prelude::*;

use super::Run;
use super::items::Cursor;
use super::record::{Record, parts_in};
use super::tree::{Spot, Tree};

/// What one run has of a key's parts.
pub struct Layer {
    run: Arc<Run>,
    parts: smallvec::SmallVec<[u8; 64]>,
}

impl Layer {
    pub fn memory_bytes(&self) -> usize {
        size_of::<Layer>() + if self.parts.spilled() { self.parts.len() } else { 0 }
    }

    #[inline]
    pub fn cursor(&self, part: u16) -> Result<Option<Cursor<'_>>> {
        let found = parts_in(&self.parts).find(|(number, _)| *number == part);
        found.map(|(_, items)| Cursor::new(&self.run, items)).transpose()
    }
}

/// Looks into one run. It keeps its place, so keys that come in the order of their hashes read each block once.
struct Probe {
    run: Arc<Run>,
    tree: Option<Arc<Tree>>,
    spot: Option<Spot>,
    block: Vec<u8>,
    block_offset: Option<u64>,
    /// The last hash that was sought in the block, and where the first record that is not below it starts.
    last_hash: u32,
    at: usize,
}

/// A smaller run is soon in the system's cache as a whole.
const LARGE_RUN_BYTES: u64 = 4 << 20;

/// How many keys one thread has the disk fetch at once.
const PREFETCH_KEYS: usize = 128;

fn prefetch(run: &Run, hashes: &[u32]) -> Result<()> {
    let tree = run.tree(run.listing.root)?;
    for hash in hashes {
        tree.prefetch_page(&hash.to_be_bytes());
    }
    let mut spot = None;
    for &hash in hashes {
        let spot = tree.locate(&hash.to_be_bytes(), &mut spot)?;
        if spot.may_have(hash) {
            run.file.prefetch(spot.place());
        }
    }
    Ok(())
}

impl Probe {
    #[inline]
    fn find(&mut self, hash: u32, key: &[u8]) -> Result<Option<Record<'_>>> {
        let tree = match &mut self.tree {
            Some(tree) => tree,
            tree => tree.insert(self.run.tree(self.run.listing.root)?),
        };
        let spot = tree.locate(&hash.to_be_bytes(), &mut self.spot)?;
        if !spot.may_have(hash) {
            return Ok(None);
        }
        let place = spot.place();
        if self.block_offset != Some(place.offset) {
            self.block_offset = None;
            self.run.file.read(place, &mut self.block)?;
            self.block_offset = Some(place.offset);
            self.at = 0;
        } else if hash < self.last_hash {
            self.at = 0;
        }
        let mut rest = &self.block[self.at..];
        while let Some((_, after)) = Record::skip(rest).filter(|(found, _)| *found < hash) {
            rest = after;
        }
        self.last_hash = hash;
        self.at = self.block.len() - rest.len();
        while let Some((record, after)) = Record::split(rest).filter(|(record, _)| record.hash == hash) {
            if record.key == key {
                return Ok(Some(record));
            }
            rest = after;
        }
        Ok(None)
    }
}

#[derive(Default)]
pub struct Lookup {
    /// The newest run's comes first.
    probes: Vec<Probe>,
}

impl Lookup {
    /// The oldest of `runs` comes first.
    pub fn new(runs: Vec<Arc<Run>>) -> Lookup {
        let probe = |run| Probe {
            run,
            tree: None,
            spot: None,
            block: Vec::new(),
            block_offset: None,
            last_hash: 0,
            at: 0,
        };
        Lookup { probes: runs.into_iter().rev().map(probe).collect() }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.probes.is_empty()
    }

    fn large_runs(&self) -> impl Iterator<Item = &Run> {
        self.probes.iter().map(|probe| &*probe.run).filter(|run| run.listing.bytes >= LARGE_RUN_BYTES)
    }

    pub fn has_large_run(&self) -> bool {
        self.large_runs().next().is_some()
    }

    /// Has the disk fetch the blocks of many keys at once. One by one, each would wait for the last. Asking for
    /// them is most of a small refresh's work, so all threads share it.
    pub fn prefetch(&self, hashes: &[u32]) -> Result<()> {
        let part_len = hashes.len().div_ceil(rayon::current_num_threads()).clamp(8, PREFETCH_KEYS);
        for run in self.large_runs() {
            hashes.par_chunks(part_len).try_for_each(|part| prefetch(run, part))?;
        }
        Ok(())
    }

    /// What `read` makes of the key's newest record, unless it has none or is gone.
    #[inline]
    pub fn newest<T>(
        &mut self,
        hash: u32,
        key: &[u8],
        read: impl FnOnce(Record) -> Result<T>,
    ) -> Result<Option<T>> {
        for probe in &mut self.probes {
            if let Some(record) = probe.find(hash, key)? {
                return if record.is_gone { Ok(None) } else { read(record).map(Some) };
            }
        }
        Ok(None)
    }

    /// All of the key's parts that still count.
    pub fn layers(&mut self, hash: u32, key: &[u8]) -> Result<Vec<Layer>> {
        let mut layers = Vec::new();
        for probe in &mut self.probes {
            let Some(record) = probe.find(hash, key)? else { continue };
            let is_fresh = record.is_fresh;
            if !record.parts.is_empty() {
                let parts = smallvec::SmallVec::from_slice(record.parts);
                layers.reserve_exact(usize::from(layers.is_empty()));
                layers.push(Layer { run: probe.run.clone(), parts });
            }
            if is_fresh {
                break;
            }
        }
        Ok(layers)
    }
}
