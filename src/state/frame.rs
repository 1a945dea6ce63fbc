//! Length-prefixed pairs of key and value, in memory and in files.
//!
//! A frame is the two lengths as little-endian `u32`, then the key, then the value.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use anyhow::{Result, ensure};

use crate::record::simd;

pub const HEADER_BYTES: usize = 8;

/// Sorted order jumps about in memory, so a frame is fetched this many turns before its own.
pub(super) const LOOK_AHEAD: usize = 12;

#[inline]
pub(super) fn prefetch(frame: &[u8]) {
    for line in 0..4 {
        simd::prefetch(frame.as_ptr().wrapping_add(64 * line));
    }
}

#[inline]
pub fn push(out: &mut Vec<u8>, key: &[u8], value: &[u8]) {
    write(out, key, |out| out.extend_from_slice(value));
}

/// Appends a frame whose value `fill` appends.
#[inline]
pub fn write<T>(out: &mut Vec<u8>, key: &[u8], fill: impl FnOnce(&mut Vec<u8>) -> T) -> T {
    let start = out.len();
    out.extend_from_slice(&(key.len() as u64).to_le_bytes());
    out.extend_from_slice(key);
    let result = fill(out);
    let value_bytes = out.len() - start - HEADER_BYTES - key.len();
    out[start + 4..start + HEADER_BYTES].copy_from_slice(&(value_bytes as u32).to_le_bytes());
    result
}

/// Adds `bytes` to the value of the last frame in `out`, which begins at `start`.
#[inline]
pub fn extend_last(out: &mut Vec<u8>, start: usize, bytes: &[u8]) {
    out.extend_from_slice(bytes);
    let value_bytes = out[start + 4..].first_chunk_mut().expect("a frame has a header");
    *value_bytes = (u32::from_le_bytes(*value_bytes) + bytes.len() as u32).to_le_bytes();
}

/// The lengths of the key and of the whole frame that `bytes` starts with.
#[inline]
fn lengths(bytes: &[u8]) -> Option<(usize, usize)> {
    let header = u64::from_le_bytes(*bytes.first_chunk()?);
    let key_bytes = header as u32 as usize;
    Some((key_bytes, HEADER_BYTES + key_bytes + (header >> 32) as usize))
}

/// The key and value of the frame that `bytes` starts with, and what follows it.
#[inline]
pub fn split(bytes: &[u8]) -> Option<(&[u8], &[u8], &[u8])> {
    let (key_bytes, frame_bytes) = lengths(bytes)?;
    let (frame, rest) = bytes.split_at_checked(frame_bytes)?;
    let (key, value) = frame[HEADER_BYTES..].split_at(key_bytes);
    Some((key, value, rest))
}

#[inline]
pub fn iter(mut bytes: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    std::iter::from_fn(move || {
        let (key, value, rest) = split(bytes)?;
        bytes = rest;
        Some((key, value))
    })
}

/// Each whole frame, to be changed in place.
#[inline]
pub fn iter_mut(mut bytes: &mut [u8]) -> impl Iterator<Item = &mut [u8]> {
    std::iter::from_fn(move || bytes.split_off_mut(..lengths(bytes)?.1))
}

/// Reads the frames in one range of a file. Several readers may share the file.
pub struct Reader {
    file: Arc<File>,
    unread: Range<u64>,
    buffer: Vec<u8>,
    buffer_bytes: usize,
    current: Range<usize>,
    key_bytes: usize,
}

impl Reader {
    pub fn new(file: Arc<File>, range: Range<u64>, buffer_bytes: usize) -> Reader {
        Reader { file, unread: range, buffer: Vec::new(), buffer_bytes, current: 0..0, key_bytes: 0 }
    }

    /// Gives `frames` before those of the file.
    pub(super) fn behind(self, frames: Vec<u8>) -> Reader {
        Reader { buffer: frames, ..self }
    }

    /// Moves to the next frame, if there is one.
    #[inline]
    pub fn advance(&mut self) -> Result<bool> {
        loop {
            let start = self.current.end;
            match lengths(&self.buffer[start..]) {
                Some((key_bytes, frame_bytes)) if start + frame_bytes <= self.buffer.len() => {
                    self.current = start..start + frame_bytes;
                    self.key_bytes = key_bytes;
                    return Ok(true);
                }
                _ if self.unread.is_empty() => {
                    ensure!(start == self.buffer.len(), "a stored file is cut short or damaged");
                    return Ok(false);
                }
                _ => self.refill()?,
            }
        }
    }

    #[inline]
    pub fn key(&self) -> &[u8] {
        &self.buffer[self.current.start + HEADER_BYTES..][..self.key_bytes]
    }

    #[inline]
    pub fn value(&self) -> &[u8] {
        &self.buffer[self.current.start + HEADER_BYTES + self.key_bytes..self.current.end]
    }

    /// Where the current frame starts in the file, or after the last where they end.
    pub fn offset(&self, has_frame: bool) -> u64 {
        let at = if has_frame { self.current.start } else { self.current.end };
        self.unread.start - (self.buffer.len() - at) as u64
    }

    fn refill(&mut self) -> Result<()> {
        let kept = self.buffer.len() - self.current.end;
        self.buffer.copy_within(self.current.end.., 0);
        self.current = 0..0;
        let room = self.buffer_bytes.max(2 * kept) - kept;
        let wanted = (self.unread.end - self.unread.start).min(room as u64);
        self.buffer.resize(kept + wanted as usize, 0);
        self.file.read_exact_at(&mut self.buffer[kept..], self.unread.start)?;
        self.unread.start += wanted;
        Ok(())
    }
}
