//! A table's staged file: runs of changes, each in the order in which they are merged.
//!
//! A change's sort key is how many TRUNCATEs came before it, then its row's key. Its value ends with a hash of
//! its columns' names, and its place among the commit's changes. The runs are sorted while the input is read, so publishing only merges them.
//!
//! If a job's last change is a `-U`, it stands behind the runs as it came, and waits for the next commit.
//! Applied without the `+U` that follows, it would show readers a missing row.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread::JoinHandle;

use anyhow::{Context, Result};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::change::{Change, Changes};
use crate::format::Shape;
use crate::io::staging::Staged;
use crate::record::{Op, Record};
use crate::state::durable::{self, At};
use crate::state::{FrameBatch, Sorted, frame};

/// A larger run sorts more slowly, since it outgrows the processor's cache.
const LARGEST_RUN_BYTES: usize = 24 << 20;
/// However many tables a job writes, each may gather this much.
const SMALLEST_RUN_BYTES: usize = 32 << 10;

/// What all tables of this process have gathered.
static GATHERED_BYTES: AtomicUsize = AtomicUsize::new(0);

const TRUNCATES_BYTES: usize = 4;

pub struct RunWriter {
    /// `None` while another thread writes a run.
    file: Option<RunFile>,
    writing: Option<JoinHandle<Result<(RunFile, Gathered)>>>,
    gathered: Gathered,
    memory_bytes: usize,
    taken_bytes: usize,
    truncates: u32,
    /// Place 0 is that of a `-U` which has waited since the last commit.
    place: u64,
    sort_key: Vec<u8>,
    holds_back: bool,
    held: Vec<u8>,
}

/// The changes of the next run, counted in `GATHERED_BYTES`.
#[derive(Default)]
struct Gathered {
    changes: FrameBatch,
    counted_bytes: usize,
}

impl Gathered {
    /// Returns what all tables have gathered.
    fn count(&mut self) -> usize {
        GATHERED_BYTES.fetch_sub(self.counted_bytes, Relaxed);
        self.counted_bytes = self.changes.memory_bytes();
        GATHERED_BYTES.fetch_add(self.counted_bytes, Relaxed) + self.counted_bytes
    }
}

impl Drop for Gathered {
    fn drop(&mut self) {
        GATHERED_BYTES.fetch_sub(self.counted_bytes, Relaxed);
    }
}

struct RunFile {
    staged: Staged,
    ends: Vec<u64>,
}

impl RunFile {
    fn add(&mut self, changes: &mut FrameBatch) -> Result<()> {
        if !changes.is_empty() {
            changes.drain_sorted(&mut self.staged).at("write in", durable::parent(self.staged.path()))?;
            self.staged.rest();
            self.ends.push(self.staged.written_bytes());
        }
        Ok(())
    }
}

impl Drop for RunWriter {
    /// The thread must be done before the process may end, or its file would be left behind.
    fn drop(&mut self) {
        drop(self.writing.take().map(JoinHandle::join));
    }
}

impl RunWriter {
    /// `memory_bytes` is for all tables together. Only a job `holds_back` a last `-U`.
    pub fn new(mut staged: Staged, holds_back: bool, memory_bytes: usize) -> RunWriter {
        staged.rest();
        RunWriter {
            file: Some(RunFile { staged, ends: Vec::new() }),
            writing: None,
            gathered: Gathered::default(),
            memory_bytes,
            taken_bytes: 0,
            truncates: 0,
            place: 0,
            sort_key: Vec::new(),
            holds_back,
            held: Vec::new(),
        }
    }

    /// Takes the frames that [`NamedChanges`] has made.
    pub fn extend(&mut self, frames: &[u8]) -> Result<()> {
        for (key, value) in frame::iter(frames) {
            let (change, names) = value.split_last_chunk().expect("the shape has added the names");
            self.push(key, change, u64::from_le_bytes(*names));
        }
        self.relieve()
    }

    #[inline]
    pub fn push(&mut self, key: &[u8], change: &[u8], names: u64) {
        if !self.held.is_empty() {
            let mut held = std::mem::take(&mut self.held);
            for (key, change) in frame::iter(&held) {
                self.gather(key, change, UNKNOWN_NAMES);
            }
            held.clear();
            self.held = held;
        }
        if self.holds_back && change[0] == Op::UpdateBefore as u8 {
            frame::push(&mut self.held, key, change);
        } else {
            self.gather(key, change, names);
        }
    }

    #[inline]
    fn gather(&mut self, key: &[u8], change: &[u8], names: u64) {
        self.truncates += u32::from(change[0] == Op::Truncate as u8);
        self.place += 1;
        self.taken_bytes += change.len();
        set_sort_key(&mut self.sort_key, self.truncates, key);
        let run_bytes = self.run_bytes();
        self.gathered
            .changes
            .write(&self.sort_key, run_bytes, |out| write_placed(change, names, self.place, out));
    }

    fn run_bytes(&self) -> usize {
        (self.memory_bytes / 3).clamp(SMALLEST_RUN_BYTES, LARGEST_RUN_BYTES)
    }

    pub fn is_large(&self) -> bool {
        self.taken_bytes > LARGEST_RUN_BYTES
    }

    /// Tables that have gone idle may hold all the memory. A busy one must not then write ever more small runs.
    fn least_run_bytes(&self) -> usize {
        (self.taken_bytes / 1024).clamp(SMALLEST_RUN_BYTES, self.run_bytes())
    }

    /// Writes a run if enough has gathered. A table that gets much of the input has another thread do that.
    pub fn relieve(&mut self) -> Result<()> {
        let all_bytes = self.gathered.count();
        let own_bytes = self.gathered.counted_bytes;
        if own_bytes > self.run_bytes() && own_bytes > all_bytes / 3 {
            let (mut file, spare) = self.take_file()?;
            let mut full = std::mem::replace(&mut self.gathered, spare);
            self.writing =
                Some(std::thread::spawn(move || file.add(&mut full.changes).map(|()| (file, full))));
        } else if all_bytes > self.memory_bytes && own_bytes > self.least_run_bytes() {
            let (mut file, _) = self.take_file()?;
            // The other tables need this memory.
            file.add(&mut std::mem::take(&mut self.gathered).changes)?;
            self.file = Some(file);
        }
        Ok(())
    }

    /// Waits for the last run to be written. Also gives the memory that it had.
    fn take_file(&mut self) -> Result<(RunFile, Gathered)> {
        match self.writing.take() {
            Some(writing) => writing.join().expect("a panic ends the process"),
            None => Ok((self.file.take().context("an earlier run was not written")?, Gathered::default())),
        }
    }

    /// The file, and the offset at which each of its runs ends.
    pub fn finish(mut self) -> Result<(Staged, Vec<u64>)> {
        let (mut file, _) = self.take_file()?;
        file.add(&mut self.gathered.changes)?;
        file.staged.append(&self.held)?;
        Ok((file.staged, file.ends))
    }
}

#[inline]
fn set_sort_key(sort_key: &mut Vec<u8>, truncates: u32, key: &[u8]) {
    sort_key.clear();
    sort_key.extend_from_slice(&truncates.to_be_bytes());
    sort_key.extend_from_slice(key);
}

#[inline]
fn write_placed(change: &[u8], names: u64, place: u64, out: &mut Vec<u8>) {
    out.extend_from_slice(change);
    out.extend_from_slice(&names.to_le_bytes());
    out.extend_from_slice(&place.to_le_bytes());
}

/// The row's key in a sort key.
#[inline]
pub fn row_key(sort_key: &[u8]) -> &[u8] {
    &sort_key[TRUNCATES_BYTES..]
}

/// A change as a run has it.
#[derive(Clone, Copy)]
pub struct Placed<'a> {
    pub change: Change<'a>,
    /// Rows that have the same have the same columns, unless it is [`UNKNOWN_NAMES`].
    pub names: u64,
    pub place: u64,
}

pub const UNKNOWN_NAMES: u64 = 0;

impl Placed<'_> {
    #[inline]
    pub fn decode(value: &[u8]) -> Result<Placed<'_>> {
        let (change, numbers) = value.split_last_chunk::<16>().unwrap_or((&[], &[0; 16]));
        let [names, place] = [0, 1].map(|at| u64::from_le_bytes(numbers.as_chunks().0[at]));
        Ok(Placed { change: Change::decode(change)?, names, place })
    }
}

/// Stages each change with a hash of its columns' names behind it. Merging then need not read every row to learn them.
pub struct NamedChanges(pub Changes);

impl Shape for NamedChanges {
    fn shape(&mut self, record: &Record, out: &mut Vec<u8>) -> Result<()> {
        let start = out.len();
        self.0.shape(record, out)?;
        if out.len() > start {
            let mut names = UNKNOWN_NAMES;
            for (name, _) in record.fields() {
                names = xxh3_64_with_seed(name.as_bytes(), names);
            }
            frame::extend_last(out, start, &names.to_le_bytes());
        }
        Ok(())
    }
}

/// A staged file that was sealed.
pub struct Runs {
    pub file: File,
    pub bytes: u64,
    pub ends: Vec<u64>,
}

impl Runs {
    /// All changes in order. `held` is the `-U` that has waited, and becomes the one that waits now.
    pub fn merge(self, held: &mut Vec<u8>, memory_bytes: usize) -> Result<Sorted> {
        let mut first = Vec::new();
        if self.bytes > 0 {
            for (key, change) in frame::iter(held) {
                let mut sort_key = Vec::new();
                set_sort_key(&mut sort_key, 0, key);
                frame::write(&mut first, &sort_key, |out| write_placed(change, UNKNOWN_NAMES, 0, out));
            }
            let last_end = self.ends.last().copied().unwrap_or(0);
            held.resize((self.bytes - last_end) as usize, 0);
            self.file.read_exact_at(held, last_end)?;
        }
        let starts = [0].into_iter().chain(self.ends.iter().copied());
        let runs: Vec<_> = starts.zip(&self.ends).map(|(start, &end)| start..end).collect();
        Ok(Sorted::of_runs(first, &Arc::new(self.file), &runs, memory_bytes))
    }
}
