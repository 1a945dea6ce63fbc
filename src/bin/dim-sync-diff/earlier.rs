//! The fingerprints to compare against, a bucket at a time.

use std::fs::File;
use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;
use rtdw::state::{Buckets, Sorted, frame};

use crate::fingerprint::PLACE_BYTES;

const BUFFER_BYTES: usize = 64 << 10;

pub enum Earlier {
    None,
    Snapshot(Buckets),
    /// A job's file of sorted frames, and where they are in it.
    Saved(Arc<File>, Range<u64>),
}

impl Earlier {
    pub fn scout(&self) -> Result<Scout> {
        let Earlier::Saved(file, frames) = self else { return Ok(Scout(None)) };
        let mut reader = frame::Reader::new(file.clone(), frames.clone(), BUFFER_BYTES);
        let has_frame = reader.advance()?;
        Ok(Scout(Some((reader, has_frame))))
    }

    /// Moves `cursor` to the first frame of a bucket. `frames` is what the scout has found for it.
    pub fn open(
        &self,
        number: usize,
        frames: Range<u64>,
        memory_bytes: usize,
        cursor: &mut Cursor,
    ) -> Result<()> {
        match self {
            Earlier::None => Ok(()),
            Earlier::Snapshot(buckets) => buckets.open(number, memory_bytes, &mut cursor.sorted),
            Earlier::Saved(file, _) => {
                cursor.saved = Some(frame::Reader::new(file.clone(), frames, BUFFER_BYTES));
                cursor.advance()
            }
        }
    }
}

/// Reads ahead through a job's file, to find where each bucket's frames are. It has whether it stands on a frame.
pub struct Scout(Option<(frame::Reader, bool)>);

impl Scout {
    /// It must be asked for each of `buckets` in turn.
    pub fn find(&mut self, number: usize, buckets: &Buckets) -> Result<Range<u64>> {
        let Some((reader, has_frame)) = &mut self.0 else { return Ok(0..0) };
        let start = reader.offset(*has_frame);
        while *has_frame && buckets.number_of(reader.key()) <= number {
            *has_frame = reader.advance()?;
        }
        Ok(start..reader.offset(*has_frame))
    }
}

#[derive(Default)]
pub struct Cursor {
    sorted: Sorted,
    /// While it stands on a frame of a job's file.
    saved: Option<frame::Reader>,
}

impl Cursor {
    #[inline]
    pub fn advance(&mut self) -> Result<()> {
        let Some(reader) = &mut self.saved else { return self.sorted.advance().map(drop) };
        if !reader.advance()? {
            self.saved = None;
        }
        Ok(())
    }

    /// The sort key, then the fingerprint with the key's types.
    #[inline]
    pub fn current(&self) -> Option<(&[u8], &[u8])> {
        match &self.saved {
            Some(reader) => Some((reader.key(), reader.value())),
            None => self.sorted.current().map(|(key, value)| (key, &value[..value.len() - PLACE_BYTES])),
        }
    }
}
