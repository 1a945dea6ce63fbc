//! For a tool that reads an input twice: first to judge each record by a fingerprint, and then to fetch the few
//! that it needs whole. So no record is ever sorted or held.
//!
//! A record is known by its place: a number that grows through the input, one for each record.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use anyhow::Result;

use crate::format::Chunk;

/// Tells whether a chunk that is read again has changed.
pub fn checksum(chunk: &Chunk) -> Result<u32> {
    Ok(crc32fast::hash(chunk.content()?))
}

/// The places of each chunk's records, so that the second pass can tell that it reads what the first did.
#[derive(Default)]
pub struct Chunks {
    /// By file, first line and checksum.
    places: HashMap<(String, u64, u32), Range<u64>>,
    pub count: usize,
    /// The place of the next chunk's first record.
    pub end: u64,
}

impl Chunks {
    /// Notes the first pass's next chunk, which has so many `places`.
    pub fn add(&mut self, chunk: &Chunk, checksum: u32, places: u64) {
        self.places
            .insert((chunk.origin.name.clone(), chunk.first_line, checksum), self.end..self.end + places);
        self.count += 1;
        self.end += places;
    }

    /// `None` if the first pass had no such chunk.
    pub fn places(&self, chunk: &Chunk) -> Result<Option<Range<u64>>> {
        Ok(self.places.get(&(chunk.origin.name.clone(), chunk.first_line, checksum(chunk)?)).cloned())
    }
}

/// A number from 0 to 3 for each place, which threads may set side by side. It starts as 0.
pub struct Marks(Vec<AtomicU8>);

impl Marks {
    pub fn new(chunks: &Chunks) -> Marks {
        Marks((0..chunks.end.div_ceil(4)).map(|_| AtomicU8::new(0)).collect())
    }

    /// A place is marked at most once.
    #[inline]
    pub fn set(&self, place: u64, mark: u8) {
        self.0[place as usize / 4].fetch_or(mark << (place % 4 * 2), Relaxed);
    }

    #[inline]
    pub fn get(&self, place: u64) -> u8 {
        self.0[place as usize / 4].load(Relaxed) >> (place % 4 * 2) & 3
    }

    /// The marks of a chunk's records, as far as any is set: the first is that of `places.start`.
    pub fn of(&self, places: Range<u64>) -> impl Iterator<Item = u8> {
        let end =
            places.clone().rev().find(|&place| self.get(place) > 0).map_or(places.start, |last| last + 1);
        (places.start..end).map(|place| self.get(place))
    }
}
