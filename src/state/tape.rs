//! Frames that are written once and then read once, in memory until they outgrow it.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::{durable, frame};

pub struct Tape {
    /// The file that holds the start, and how much of it counts.
    spilled: Option<(File, u64)>,
    tail: Vec<u8>,
    memory_bytes: usize,
}

impl Tape {
    pub fn new(memory_bytes: usize) -> Tape {
        Tape { spilled: None, tail: Vec::new(), memory_bytes }
    }

    /// The frames of a file, to be read but not added to.
    pub fn of_file(file: File) -> Result<Tape> {
        let len = file.metadata()?.len();
        Ok(Tape { spilled: Some((file, len)), ..Tape::new(0) })
    }

    /// In bytes.
    pub fn len(&self) -> u64 {
        self.spilled.as_ref().map_or(0, |(_, len)| *len) + self.tail.len() as u64
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Appends a frame whose value `fill` appends.
    #[inline]
    pub fn write<T>(&mut self, key: &[u8], fill: impl FnOnce(&mut Vec<u8>) -> T) -> Result<T> {
        let result = frame::write(&mut self.tail, key, fill);
        if self.tail.len() > self.memory_bytes {
            self.spill()?;
        }
        Ok(result)
    }

    /// Appends whole frames.
    pub fn extend(&mut self, frames: &[u8]) -> Result<()> {
        self.tail.extend_from_slice(frames);
        if self.tail.len() > self.memory_bytes { self.spill() } else { Ok(()) }
    }

    fn spill(&mut self) -> Result<()> {
        let (file, len) = match &mut self.spilled {
            Some(spilled) => spilled,
            None => self.spilled.insert((durable::spill_file()?, 0)),
        };
        file.write_all_at(&self.tail, *len).with_context(durable::spill_advice)?;
        *len += self.tail.len() as u64;
        self.tail.clear();
        Ok(())
    }

    /// Drops what was written since [`Tape::len`] gave `len`.
    pub fn truncate(&mut self, len: u64) {
        let spilled = self.spilled.as_mut().map_or(0, |(_, spilled)| {
            *spilled = len.min(*spilled);
            *spilled
        });
        self.tail.truncate((len - spilled) as usize);
    }

    pub fn copy_to(&self, out: &mut impl Write) -> Result<()> {
        if let Some((file, len)) = &self.spilled {
            let mut block = vec![0; READ_BYTES];
            for start in (0..*len).step_by(READ_BYTES) {
                let block = &mut block[..READ_BYTES.min((len - start) as usize)];
                file.read_exact_at(block, start)?;
                out.write_all(block)?;
            }
        }
        Ok(out.write_all(&self.tail)?)
    }

    pub fn play(self) -> Player {
        let start = self.spilled.map(|(file, len)| frame::Reader::new(Arc::new(file), 0..len, READ_BYTES));
        Player { start, tail: self.tail, at: 0 }
    }
}

const READ_BYTES: usize = 256 << 10;

pub struct Player {
    start: Option<frame::Reader>,
    tail: Vec<u8>,
    at: usize,
}

impl Player {
    /// The next frame's key and value.
    #[inline]
    pub fn advance(&mut self) -> Result<Option<(&[u8], &[u8])>> {
        if let Some(start) = &mut self.start
            && start.advance()?
        {
            return Ok(Some((start.key(), start.value())));
        }
        let Some((key, value, rest)) = frame::split(&self.tail[self.at..]) else { return Ok(None) };
        self.at = self.tail.len() - rest.len();
        Ok(Some((key, value)))
    }
}
