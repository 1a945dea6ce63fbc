//! What all runs of a job share: their store and folder, and the memory and descriptors that they may hold.

use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::state::Store;

const MAX_SMALL_BYTES: usize = 256 << 10;
/// The files beyond these are opened for each read.
const MAX_OPEN_FILES: usize = 200;

/// How much of something is held, and may be.
pub struct Allowance {
    held: AtomicUsize,
    most: usize,
}

impl Allowance {
    fn new(most: usize) -> Allowance {
        Allowance { held: AtomicUsize::new(0), most }
    }

    pub fn has_room(&self) -> bool {
        self.held.load(Relaxed) < self.most
    }

    pub fn is_half_used(&self) -> bool {
        self.held.load(Relaxed) > self.most / 2
    }

    pub fn take(&self, amount: usize) {
        self.held.fetch_add(amount, Relaxed);
    }

    pub fn give_back(&self, amount: usize) {
        self.held.fetch_sub(amount, Relaxed);
    }
}

pub struct Home {
    pub store: Store,
    /// Unless there is no job.
    pub dir: Option<PathBuf>,
    /// A larger run has a file.
    pub small_bytes: usize,
    /// The bytes of the indexes, and of the small runs, that are kept in memory.
    pub indexes: Allowance,
    pub small_runs: Allowance,
    pub open_files: Allowance,
}

impl Home {
    pub fn new(store: &Store, memory_bytes: usize) -> Home {
        Home {
            store: store.clone(),
            dir: store.dir().map(|dir| dir.join("state")),
            small_bytes: MAX_SMALL_BYTES.min(memory_bytes / 4),
            indexes: Allowance::new(memory_bytes / 3 * 2),
            small_runs: Allowance::new(memory_bytes / 3),
            open_files: Allowance::new(MAX_OPEN_FILES),
        }
    }
}
