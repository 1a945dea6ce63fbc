//! A run: the keys of one space that changed in some span of time, in the order of their hashes.
//!
//! Its `file` is a row of blocks. A `tree` leads to the block that has a key's `record`, and its filters spare
//! most look-ups of keys that are not there. A part with many `items` has a tree of its own in the same file.
//! The `writer` makes runs, `lookup` finds keys in them, and `merge` makes one of several.

mod erase;
mod file;
mod home;
mod items;
mod lookup;
mod merge;
mod record;
mod tree;
mod writer;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use anyhow::Result;
pub use erase::{Eraser, erase};
use file::Place;
pub use file::RunFile;
pub use home::Home;
pub use items::{Cursor, for_each_item};
pub use lookup::{Layer, Lookup};
pub use merge::{for_each_key, merge};
pub use record::{Record, push_item, split_item};
use serde::{Deserialize, Serialize};
use tree::Tree;
pub use writer::{RecordBuilder, RunWriter};

use crate::record::time::Millis;

/// What a job's store says of a run.
#[derive(Clone, Serialize, Deserialize)]
pub struct Listing {
    pub id: u64,
    pub bytes: u64,
    /// Whether its bytes are in the store too, and not in a file.
    pub is_small: bool,
    root: Place,
    pub keys: u64,
    /// How many of its keys expire, and when the first and the last of them do.
    expiring: Option<(u64, Millis, Millis)>,
}

impl Listing {
    /// About how many of its keys have expired.
    pub fn expired_keys(&self, now: Millis) -> u64 {
        match self.expiring {
            Some((count, _, last)) if last <= now => count,
            Some((count, first, last)) if first <= now => {
                (count as f64 * (now - first + 1) as f64 / (last - first + 1) as f64).ceil() as u64
            }
            _ => 0,
        }
    }
}

pub struct Run {
    pub listing: Listing,
    pub file: Arc<RunFile>,
    /// Those that have been read, by their offsets.
    trees: Mutex<HashMap<u64, Arc<Tree>>>,
}

impl Run {
    pub fn new(listing: Listing, file: RunFile) -> Arc<Run> {
        Arc::new(Run { listing, file: Arc::new(file), trees: Mutex::default() })
    }

    fn tree(&self, root: Place) -> Result<Arc<Tree>> {
        let mut trees = self.trees.lock().expect("a panic ends the process");
        if let Some(tree) = trees.get(&root.offset) {
            return Ok(tree.clone());
        }
        let tree = Arc::new(Tree::open(&self.file, root)?);
        if tree.may_be_kept() {
            trees.insert(root.offset, tree.clone());
        }
        Ok(tree)
    }

    pub fn forget_indexes(&self) {
        self.trees.lock().expect("a panic ends the process").clear();
    }
}
