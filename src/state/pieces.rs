//! Cuts what a [`HashSorter`] has sorted into pieces that threads can work on side by side.
//!
//! Each frame's key starts with 32 bits. The first 31 are a hash, and the last orders the frames that share it.
//! A piece has all frames of its hashes, unless one hash has more than a piece may hold. Where the cuts fall
//! does not depend on the number of threads.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;
use rayon::prelude::*;

use super::buckets::Buckets;
use super::pages::Page;
use super::{HashSorter, Sorted, frame};

/// Small enough that a piece and what is made of it stay in one core's cache.
const PIECE_BYTES: usize = 96 << 10;
/// Smaller buckets are sorted together.
const LEAST_PAGE_BYTES: usize = 256 << 10;

pub struct Piece {
    page: Arc<Page>,
    range: Range<usize>,
    /// Whether its first hash has frames in the piece before, and whether its last has any in the next.
    pub starts_midway: bool,
    pub ends_midway: bool,
}

fn number_of(key: &[u8]) -> u32 {
    key.first_chunk().map_or(0, |start| u32::from_be_bytes(*start))
}

impl Piece {
    pub fn is_whole(&self) -> bool {
        !self.starts_midway && !self.ends_midway
    }

    /// The 32 bits that each frame's key starts with, and its value.
    #[inline]
    pub fn frames(&self) -> impl Iterator<Item = (u32, &[u8])> {
        self.range.clone().map(|at| {
            self.page.prefetch_after(at);
            let (key, value) = self.page.frame(at);
            (number_of(key), value)
        })
    }
}

pub struct Pieces {
    buckets: Buckets,
    next_bucket: usize,
    /// The most that is sorted in one go.
    page_bytes: usize,
    /// Sorted pages, each with whether its last hash goes on in the next.
    pages: VecDeque<(Arc<Page>, bool)>,
    /// How many frames of the first have been given out.
    given: usize,
    is_midway: bool,
    /// The rest of a bucket that is too large for a page.
    large: Option<Sorted>,
    /// Fresh memory costs more than filling it, so a page is used again once its last piece is dropped.
    used: Vec<Arc<Page>>,
}

impl Pieces {
    pub fn new(sorter: HashSorter, memory_bytes: usize) -> Pieces {
        Pieces {
            buckets: sorter.into_buckets(),
            next_bucket: 0,
            page_bytes: (memory_bytes / 4).min(u32::MAX as usize),
            pages: VecDeque::new(),
            given: 0,
            is_midway: false,
            large: None,
            used: Vec::new(),
        }
    }

    pub fn take(&mut self) -> Result<Option<Piece>> {
        while self.pages.is_empty() {
            if self.large.is_some() {
                self.read_large()?;
            } else if self.next_bucket < self.buckets.count() {
                self.sort_more()?;
            } else {
                return Ok(None);
            }
        }
        let (page, goes_on) = self.pages[0].clone();
        let count = page.starts.len();
        let frames_in = |bytes: usize| (bytes / page.frames.len().div_ceil(count)).max(1);
        let start = self.given;
        let cut = count.min(start + frames_in(PIECE_BYTES.min(self.most_piece_bytes())));
        let hash_at = |start: &u32| page.key_at(*start).map_or(0, |key| number_of(key) >> 1);
        let last_hash = hash_at(&page.starts[cut - 1]);
        let hash_end = cut + page.starts[cut..].partition_point(|start| hash_at(start) == last_hash);
        let end = if hash_end - cut <= frames_in(self.most_piece_bytes()) { hash_end } else { cut };

        let ends_midway = end < hash_end || (end == count && goes_on);
        let starts_midway = std::mem::replace(&mut self.is_midway, ends_midway);
        self.given = end;
        if end == count {
            self.pages.pop_front();
            self.used.push(page.clone());
            self.given = 0;
        }
        Ok(Some(Piece { page, range: start..end, starts_midway, ends_midway }))
    }

    fn most_piece_bytes(&self) -> usize {
        self.page_bytes / 8
    }

    fn empty_page(&mut self) -> Page {
        let free = self.used.iter().position(|page| Arc::strong_count(page) == 1);
        let mut page = free.and_then(|at| Arc::into_inner(self.used.swap_remove(at))).unwrap_or_default();
        page.clear();
        page
    }

    /// Sorts a page for each thread, as far as memory allows. The others would only wait for it meanwhile.
    fn sort_more(&mut self) -> Result<()> {
        let mut tasks = Vec::new();
        let mut total_bytes = 0;
        while tasks.len() < rayon::current_num_threads() && total_bytes <= self.page_bytes {
            let first = self.next_bucket;
            let mut bytes = 0;
            while self.next_bucket < self.buckets.count()
                && bytes < LEAST_PAGE_BYTES
                && bytes + self.buckets.bytes(self.next_bucket) <= self.page_bytes
            {
                bytes += self.buckets.bytes(self.next_bucket);
                self.next_bucket += 1;
            }
            if self.next_bucket == first {
                break;
            }
            tasks.push((first..self.next_bucket, self.empty_page()));
            total_bytes += bytes;
        }
        if tasks.is_empty() {
            self.used.clear();
            let mut sorted = self.buckets.sort_large(self.next_bucket, 2 * self.page_bytes)?;
            sorted.advance()?;
            self.large = Some(sorted);
            self.next_bucket += 1;
            return Ok(());
        }
        let buckets = &self.buckets;
        match &mut tasks[..] {
            [(numbers, page)] => buckets.sort(numbers.clone(), page)?,
            tasks => {
                tasks.par_iter_mut().try_for_each(|(numbers, page)| buckets.sort(numbers.clone(), page))?
            }
        }
        for (_, page) in tasks {
            if !page.starts.is_empty() {
                self.pages.push_back((Arc::new(page), false));
            }
        }
        Ok(())
    }

    fn read_large(&mut self) -> Result<()> {
        let Some(mut sorted) = self.large.take() else { return Ok(()) };
        let mut page = self.empty_page();
        let mut last_hash = None;
        let mut goes_on = false;
        while let Some((key, value)) = sorted.current() {
            let is_same_hash = last_hash == Some(number_of(key) >> 1);
            let most_bytes = self.most_piece_bytes();
            if page.frames.len() > if is_same_hash { most_bytes } else { most_bytes.min(PIECE_BYTES) } {
                goes_on = is_same_hash;
                break;
            }
            last_hash = Some(number_of(key) >> 1);
            page.starts.push(page.frames.len() as u32);
            frame::push(&mut page.frames, key, value);
            sorted.advance()?;
        }
        self.pages.push_back((Arc::new(page), goes_on));
        if sorted.current().is_some() {
            self.large = Some(sorted);
        }
        Ok(())
    }
}
