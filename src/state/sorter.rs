//! Sorts pairs of key and value in bounded memory.
//!
//! The sort is stable, so its output never depends on the memory or the threads that it had.

use std::fs::File;
use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::merge::merge;
use super::pages::{Page, Paged};
use super::{FrameBatch, durable, frame};

pub struct Sorter {
    memory_bytes: usize,
    held: FrameBatch,
    spill: Option<Arc<File>>,
    runs: Vec<Range<u64>>,
}

impl Sorter {
    pub fn new(memory_bytes: usize) -> Sorter {
        Sorter { memory_bytes, held: FrameBatch::default(), spill: None, runs: Vec::new() }
    }

    #[inline]
    pub fn push(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        self.held.write(key, self.memory_bytes, |out| out.extend_from_slice(value));
        if self.held.memory_bytes() > self.memory_bytes {
            self.spill()?;
        }
        Ok(())
    }

    /// Adds the whole [`frame`]s that `bytes` starts with, and returns their length.
    pub fn extend(&mut self, bytes: &[u8]) -> Result<usize> {
        frame::iter(bytes).try_fold(0, |len, (key, value)| {
            self.push(key, value).map(|()| len + frame::HEADER_BYTES + key.len() + value.len())
        })
    }

    pub fn finish(mut self) -> Result<Sorted> {
        if self.spill.is_none() {
            self.held.sort();
            return Ok(Sorted(Order::Held { held: self.held, passed: 0 }));
        }
        self.spill()?;
        let file = self.spill.expect("a run was spilled");
        Ok(Sorted::of_runs(Vec::new(), &file, &self.runs, self.memory_bytes / 2))
    }

    fn spill(&mut self) -> Result<()> {
        let file = match &self.spill {
            Some(file) => file,
            None => self.spill.insert(Arc::new(durable::spill_file()?)),
        };
        let run_bytes = self.held.drain_sorted(&**file).with_context(durable::spill_advice)?;
        let start = self.runs.last().map_or(0, |run| run.end);
        self.runs.push(start..start + run_bytes);
        Ok(())
    }
}

/// A cursor over sorted pairs. It starts before the first.
pub struct Sorted(Order);

enum Order {
    Held { held: FrameBatch, passed: usize },
    Page { page: Page, passed: usize },
    Paged(Paged),
}

impl Default for Sorted {
    fn default() -> Sorted {
        Sorted::of_page(Page::default())
    }
}

impl Sorted {
    /// Merges the sorted frames in `first` with the sorted `runs` of a file. Of equal keys, the earlier run's
    /// comes first.
    pub fn of_runs(first: Vec<u8>, file: &Arc<File>, runs: &[Range<u64>], memory_bytes: usize) -> Sorted {
        let buffer_bytes = (memory_bytes / runs.len().max(1)).clamp(1 << 10, 256 << 10);
        let reader = |run: Range<u64>| frame::Reader::new(file.clone(), run, buffer_bytes);
        let mut readers = vec![reader(0..0).behind(first)];
        readers.extend(runs.iter().cloned().map(reader));
        Sorted::paged(merge(readers, buffer_bytes))
    }

    pub(super) fn paged(paged: Paged) -> Sorted {
        Sorted(Order::Paged(paged))
    }

    pub(super) fn of_page(page: Page) -> Sorted {
        Sorted(Order::Page { page, passed: 0 })
    }

    /// Its memory, to be used again.
    pub(super) fn into_page(self) -> Page {
        if let Order::Page { page, .. } = self.0 { page } else { Page::default() }
    }

    /// Moves to the next pair and returns it.
    #[inline]
    pub fn advance(&mut self) -> Result<Option<(&[u8], &[u8])>> {
        match &mut self.0 {
            Order::Held { held, passed } => {
                held.prefetch_after(*passed);
                *passed += 1;
            }
            Order::Page { page, passed } => {
                page.prefetch_after(*passed);
                *passed += 1;
            }
            Order::Paged(paged) => paged.advance()?,
        }
        Ok(self.current())
    }

    /// The pair that `advance` last returned.
    #[inline(always)]
    pub fn current(&self) -> Option<(&[u8], &[u8])> {
        match &self.0 {
            Order::Held { held, passed } => held.pair(passed.checked_sub(1)?),
            Order::Page { page, passed } => {
                let at = passed.checked_sub(1).filter(|&at| at < page.starts.len())?;
                Some(page.frame(at))
            }
            Order::Paged(paged) => paged.current(),
        }
    }
}
