//! Joins many short pieces faster than a `Vec` can.
//!
//! A record is some thirty pieces of a few bytes. A `Vec` calls `memcpy` for each and keeps its length
//! in memory; a writer copies a fixed size inline, however short the piece, and keeps its place in a register.

const BLOCK_BYTES: usize = 32;

/// The first `len` bytes of `onward`. What follows them is there only to make a whole block.
#[derive(Clone, Copy)]
pub struct Padded<'a> {
    pub onward: &'a [u8],
    pub len: usize,
}

impl<'a> Padded<'a> {
    #[inline(always)]
    pub fn exactly(bytes: &'a [u8]) -> Padded<'a> {
        Padded { onward: bytes, len: bytes.len() }
    }

    /// `part`, padded by what follows it if it lies within `whole`.
    #[inline(always)]
    pub fn within(whole: &'a [u8], part: &'a [u8]) -> Padded<'a> {
        let start = part.as_ptr().addr().wrapping_sub(whole.as_ptr().addr());
        Padded {
            onward: whole.get(start..).filter(|onward| onward.len() >= part.len()).unwrap_or(part),
            len: part.len(),
        }
    }

    #[inline(always)]
    pub fn bytes(self) -> &'a [u8] {
        &self.onward[..self.len]
    }

    /// The number, if it is one to sixteen digits and a whole block follows. Otherwise the text must be parsed.
    #[inline(always)]
    pub fn small_number(self) -> Option<i64> {
        if self.len <= 8 {
            return Some(super::simd::digits_in(self.onward.first_chunk()?, self.len)? as i64);
        }
        let high = super::simd::digits_in(self.onward.first_chunk()?, self.len - 8)?;
        let low = super::simd::digits_in(self.bytes().last_chunk()?, 8)?;
        Some((high * 100_000_000 + low) as i64)
    }
}

/// Bytes that are written many times.
#[derive(Default)]
pub struct Snippet {
    padded: Vec<u8>,
    len: usize,
}

impl Snippet {
    pub fn new(bytes: &[u8]) -> Snippet {
        let mut snippet = Snippet::default();
        snippet.set(bytes);
        snippet
    }

    pub fn set(&mut self, bytes: &[u8]) {
        bytes.clone_into(&mut self.padded);
        self.padded.resize(bytes.len().max(BLOCK_BYTES), 0);
        self.len = bytes.len();
    }

    #[inline(always)]
    pub fn get(&self) -> Padded<'_> {
        Padded { onward: &self.padded, len: self.len }
    }
}

/// It counts what does not fit on its page, and writes none of that.
pub struct BlockWriter<'p> {
    page: &'p mut [u8],
    at: usize,
}

impl BlockWriter<'_> {
    /// What `fill` writes. If `page` turns out too small, it grows and `fill` is called again.
    #[inline(always)]
    pub fn write(page: &mut Vec<u8>, mut fill: impl FnMut(&mut BlockWriter)) -> &[u8] {
        loop {
            let mut writer = BlockWriter { page, at: 0 };
            fill(&mut writer);
            let len = writer.at;
            if len + BLOCK_BYTES <= page.len() {
                return &page[..len];
            }
            page.resize(len + len / 2 + BLOCK_BYTES, 0);
        }
    }

    /// How many bytes it has been given.
    #[inline(always)]
    pub fn position(&self) -> usize {
        self.at
    }

    #[inline(always)]
    pub fn bytes(&mut self, bytes: &[u8]) {
        if let Some(room) = self.page.get_mut(self.at..self.at + bytes.len()) {
            room.copy_from_slice(bytes);
        }
        self.at += bytes.len();
    }

    #[inline(always)]
    pub fn padded(&mut self, piece: Padded) {
        match piece.onward.first_chunk::<BLOCK_BYTES>() {
            Some(block) if piece.len <= BLOCK_BYTES => {
                self.bytes(block);
                self.at -= BLOCK_BYTES - piece.len;
            }
            _ => self.bytes(piece.bytes()),
        }
    }
}
