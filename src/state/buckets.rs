//! Sorts frames whose keys start with a hash, in bounded memory.
//!
//! The order is that of [`Sorter`], for any keys. But frames are first dealt into buckets by their keys' first
//! bits, and a hash makes the buckets so even that each is sorted in the processor's cache, with no merge.

use std::fs::File;
use std::io::Write;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use anyhow::{Context, Result};

use super::memory::reserve_huge;
use super::merge::prefix;
use super::pages::{Page, Paged};
use super::{Sorted, Sorter, durable, frame};
use crate::record::simd;

const MAX_BUCKET_BITS: u32 = 8;
/// With smaller blocks, the calls to read and write them would cost more than fewer buckets do.
const LEAST_BLOCK_BYTES: usize = 2 << 10;
const MAX_BLOCK_BYTES: usize = 32 << 10;

pub struct HashSorter {
    buckets: Buckets,
    /// A bucket with more bytes than this, as under a hot key, goes through a [`Sorter`].
    page_bytes: usize,
}

/// The frames of each range of hashes, from the lowest to the highest. Threads may sort them side by side.
pub struct Buckets {
    buckets: Vec<Bucket>,
    blocks: Blocks,
}

/// Frames in order of arrival, cut into blocks without regard for where they end.
#[derive(Clone, Default)]
struct Bucket {
    blocks: Vec<u32>,
    tail: Vec<u8>,
}

/// Numbered blocks of one size. The first are in memory, and the rest in a file.
struct Blocks {
    block_bytes: usize,
    count: usize,
    held: Vec<u8>,
    held_count: usize,
    file: Option<File>,
}

impl Blocks {
    fn add(&mut self, block: &[u8]) -> Result<u32> {
        if self.count < self.held_count {
            if self.count == 0 {
                reserve_huge(&mut self.held, self.held_count * self.block_bytes);
            }
            self.held.extend_from_slice(block);
        } else {
            let file = match &mut self.file {
                Some(file) => file,
                None => self.file.insert(durable::spill_file()?),
            };
            file.write_all(block).with_context(durable::spill_advice)?;
        }
        self.count += 1;
        u32::try_from(self.count - 1).context("there is too much to sort; raise --memory")
    }

    fn append_to(&self, number: u32, out: &mut Vec<u8>) -> Result<()> {
        let start = number as usize * self.block_bytes;
        let end = out.len();
        match self.file.as_ref().filter(|_| start >= self.held.len()) {
            None => out.extend_from_slice(&self.held[start..][..self.block_bytes]),
            Some(file) => {
                out.resize(end + self.block_bytes, 0);
                file.read_exact_at(&mut out[end..], (start - self.held.len()) as u64)?;
            }
        }
        Ok(())
    }
}

impl HashSorter {
    /// Half the memory holds blocks. The rest is for the buckets' tails, and later for the pages being read.
    pub fn new(memory_bytes: usize) -> HashSorter {
        let bits = (memory_bytes / 3 / LEAST_BLOCK_BYTES).max(1).ilog2().min(MAX_BUCKET_BITS);
        let block_bytes = ((memory_bytes / 3) >> bits).clamp(16, MAX_BLOCK_BYTES);
        let held_count = memory_bytes / 2 / block_bytes;
        let blocks = Blocks { block_bytes, count: 0, held: Vec::new(), held_count, file: None };
        HashSorter {
            buckets: Buckets { buckets: vec![Bucket::default(); 1 << bits], blocks },
            page_bytes: (memory_bytes / 3 / Paged::PAGES).min(u32::MAX as usize),
        }
    }

    /// Adds one whole [`frame`].
    #[inline]
    pub fn push(&mut self, mut frame: &[u8]) -> Result<()> {
        let number = self.buckets.number_of(frame::split(frame).map_or(&[], |(key, ..)| key));
        let Buckets { buckets, blocks } = &mut self.buckets;
        let bucket = &mut buckets[number];
        while let Some((end, rest)) = frame.split_at_checked(blocks.block_bytes - bucket.tail.len()) {
            bucket.tail.reserve_exact(end.len());
            bucket.tail.extend_from_slice(end);
            bucket.blocks.push(blocks.add(&bucket.tail)?);
            bucket.tail.clear();
            frame = rest;
        }
        bucket.tail.extend_from_slice(frame);
        // The tails do not all fit in the cache, so the room for this one's next frame is fetched now.
        let end = bucket.tail.as_ptr_range().end;
        for line in 0..=frame.len().min(256) / 64 {
            simd::prefetch(end.wrapping_add(64 * line + 63));
        }
        Ok(())
    }

    pub fn into_buckets(self) -> Buckets {
        self.buckets
    }

    pub fn finish(self) -> Sorted {
        let HashSorter { buckets, page_bytes } = self;
        Sorted::paged(Paged::spawn(move |pages| {
            for number in 0..buckets.count() {
                if buckets.bytes(number) > page_bytes {
                    let mut sorted = buckets.sort_large(number, page_bytes)?;
                    while let Some((key, value)) = sorted.advance()? {
                        pages.push(key, value, page_bytes.min(256 << 10))?;
                    }
                } else {
                    buckets.sort(number..number + 1, &mut pages.page)?;
                }
                pages.pass()?;
            }
            Ok(())
        }))
    }
}

impl Buckets {
    pub fn count(&self) -> usize {
        self.buckets.len()
    }

    pub(super) fn bytes(&self, number: usize) -> usize {
        let Bucket { blocks, tail } = &self.buckets[number];
        blocks.len() * self.blocks.block_bytes + tail.len()
    }

    /// The bucket that a key falls in.
    #[inline]
    pub fn number_of(&self, key: &[u8]) -> usize {
        (key.first().map_or(0, |&byte| usize::from(byte)) * self.buckets.len()) >> 8
    }

    /// Replaces `sorted` with one bucket's frames, and moves to the first.
    pub fn open(&self, number: usize, memory_bytes: usize, sorted: &mut Sorted) -> Result<()> {
        let mut page = std::mem::take(sorted).into_page();
        if self.bytes(number) > (memory_bytes / 2).min(u32::MAX as usize) {
            drop(page);
            *sorted = self.sort_large(number, memory_bytes)?;
        } else {
            self.sort(number..number + 1, &mut page)?;
            *sorted = Sorted::of_page(page);
        }
        sorted.advance().map(drop)
    }

    /// Replaces `page` with the frames of some buckets, which must be less than 4 GiB.
    pub(super) fn sort(&self, numbers: Range<usize>, page: &mut Page) -> Result<()> {
        page.clear();
        page.frames.reserve_exact(numbers.clone().map(|number| self.bytes(number)).sum());
        for Bucket { blocks, tail } in &self.buckets[numbers] {
            for &block in blocks {
                self.blocks.append_to(block, &mut page.frames)?;
            }
            page.frames.extend_from_slice(tail);
        }
        sort_page(page);
        Ok(())
    }

    /// Sorts a bucket that does not fit in `memory_bytes`.
    pub(super) fn sort_large(&self, number: usize, memory_bytes: usize) -> Result<Sorted> {
        let Bucket { blocks, tail } = &self.buckets[number];
        let mut sorter = Sorter::new(memory_bytes);
        let mut unread = Vec::new();
        for &block in blocks {
            self.blocks.append_to(block, &mut unread)?;
            let used = sorter.extend(&unread)?;
            unread.drain(..used);
        }
        unread.extend_from_slice(tail);
        sorter.extend(&unread)?;
        sorter.finish()
    }
}

/// Sorts plain numbers, each the start of a key above its frame's place, and then settles the few ties.
fn sort_page(page: &mut Page) {
    let mut index = Vec::new();
    let mut has_only_starts = true;
    let mut rest = &page.frames[..];
    while let Some((key, _, after)) = frame::split(rest) {
        let start = key
            .first_chunk()
            .map_or_else(|| (prefix(key)[0] >> 32) as u32, |start| u32::from_be_bytes(*start));
        index.push(u64::from(start) << 32 | (page.frames.len() - rest.len()) as u64);
        has_only_starts &= key.len() == size_of::<u32>();
        rest = after;
    }
    sort_by_high_half(&mut index);
    if !has_only_starts {
        for ties in index.chunk_by_mut(|a, b| a >> 32 == b >> 32).filter(|ties| ties.len() > 1) {
            ties.sort_by_key(|&entry| page.key_at(entry as u32));
        }
    }
    page.starts.extend(index.iter().map(|&entry| entry as u32));
}

/// Numbers whose low halves ascend end up in order. A radix sort does that in half the time of any other.
fn sort_by_high_half(numbers: &mut Vec<u64>) {
    const DIGIT_BITS: u32 = 8;
    if numbers.len() < 1024 {
        numbers.sort_unstable();
        return;
    }
    let digit = |number: u64, place: usize| (number >> (32 + DIGIT_BITS * place as u32)) as u8 as usize;
    let mut counts = [[0_u32; 1 << DIGIT_BITS]; 4];
    for &number in numbers.iter() {
        for (place, counts) in counts.iter_mut().enumerate().take(3) {
            counts[digit(number, place)] += 1;
        }
    }
    // Within one bucket the highest digit is always the same, and needs no pass.
    let highest = digit(numbers[0], 3);
    let places = if numbers.iter().all(|&number| digit(number, 3) == highest) { 3 } else { 4 };
    if places == 4 {
        for &number in numbers.iter() {
            counts[3][digit(number, 3)] += 1;
        }
    }
    let mut moved = vec![0; numbers.len()];
    for (place, counts) in counts.iter_mut().enumerate().take(places) {
        let mut start = 0;
        for count in counts.iter_mut() {
            start += std::mem::replace(count, start);
        }
        for &number in numbers.iter() {
            let next = &mut counts[digit(number, place)];
            moved[*next as usize] = number;
            *next += 1;
        }
        std::mem::swap(numbers, &mut moved);
    }
}
