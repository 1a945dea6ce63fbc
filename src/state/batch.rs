//! Frames that gather in memory, to be put in order of their keys.

use std::io::{self, Write};

use rayon::slice::ParallelSliceMut;

use super::frame;
use super::memory::reserve_huge;
use super::merge::prefix;

/// Its sort is stable.
#[derive(Default)]
pub struct FrameBatch {
    frames: Vec<u8>,
    index: Vec<Entry>,
}

/// The first 16 bytes of a key settle nearly every comparison without a visit to the frame.
#[derive(Clone, Copy)]
struct Entry {
    prefix: [u64; 2],
    offset: usize,
}

#[inline]
fn pair_at(frames: &[u8], offset: usize) -> (&[u8], &[u8]) {
    let (key, value, _) = frame::split(&frames[offset..]).expect("only whole frames are indexed");
    (key, value)
}

impl FrameBatch {
    /// A batch with this many frames is likely to fill its memory.
    const LARGE: usize = 1 << 16;

    /// Adds a frame whose value `fill` appends. The batch will be emptied at about `most_bytes`.
    #[inline]
    pub fn write(&mut self, key: &[u8], most_bytes: usize, fill: impl FnOnce(&mut Vec<u8>)) {
        if self.index.len() == FrameBatch::LARGE && self.frames.capacity() < most_bytes {
            reserve_huge(&mut self.frames, most_bytes + (1 << 20));
            reserve_huge(&mut self.index, most_bytes / (size_of::<Entry>() + frame::HEADER_BYTES));
        }
        self.index.push(Entry { prefix: prefix(key), offset: self.frames.len() });
        frame::write(&mut self.frames, key, fill);
    }

    pub fn is_empty(&self) -> bool {
        self.index.is_empty()
    }

    #[inline]
    pub fn memory_bytes(&self) -> usize {
        self.frames.len() + self.index.len() * size_of::<Entry>()
    }

    pub(super) fn sort(&mut self) {
        let key = |entry: &Entry| pair_at(&self.frames, entry.offset).0;
        self.index.par_sort_unstable_by(|a, b| {
            a.prefix.cmp(&b.prefix).then_with(|| key(a).cmp(key(b)).then(a.offset.cmp(&b.offset)))
        });
    }

    /// The key and value that come `at`th.
    #[inline]
    pub(super) fn pair(&self, at: usize) -> Option<(&[u8], &[u8])> {
        Some(pair_at(&self.frames, self.index.get(at)?.offset))
    }

    #[inline]
    pub(super) fn prefetch_after(&self, at: usize) {
        if let Some(entry) = self.index.get(at + frame::LOOK_AHEAD) {
            frame::prefetch(&self.frames[entry.offset..]);
        }
    }

    /// Writes the frames as one sorted run and forgets them. Returns the run's length.
    pub fn drain_sorted(&mut self, out: impl Write) -> io::Result<u64> {
        self.sort();
        let run_bytes = self.frames.len();
        let mut out = io::BufWriter::with_capacity(run_bytes.min(256 << 10), out);
        for (at, entry) in self.index.iter().enumerate() {
            self.prefetch_after(at);
            let (key, value) = pair_at(&self.frames, entry.offset);
            out.write_all(&self.frames[entry.offset..][..frame::HEADER_BYTES + key.len() + value.len()])?;
        }
        out.flush()?;
        self.frames.clear();
        self.index.clear();
        Ok(run_bytes as u64)
    }
}
