//! Rows that an operator puts off until the next flush, when its `shards` take them side by side.
//!
//! An operator takes rows as they come for as long as its table is small enough to stay in the processor's cache.
//! After that, only the rows of keys that the table holds go on that way, and those tend to be the hot ones. All
//! others wait here, sorted by the hash of their key and on disk if need be. Each key's rows keep their order.
//!
//! So large state is read and written once for each commit, in sequence, however little memory there is.

use anyhow::Result;

use super::rows::Rows;
use super::state::{Keyed, State, Stored};
use crate::sql::value::{Datum, codec};
use crate::state::keyed::hash_of;
use crate::state::{HashSorter, Piece, Pieces, frame};

/// How many keys may change, and how much memory their new rows may take, before others have to wait.
const MANY_KEYS: usize = 1 << 15;
const MANY_BYTES: usize = 16 << 20;
/// Fewer keys than this cannot be shared among threads.
const FEW_KEYS: usize = 64;

pub struct Inbox {
    memory_bytes: usize,
    sorter: Option<HashSorter>,
    frame: Vec<u8>,
}

impl Inbox {
    pub fn new(memory_bytes: usize) -> Inbox {
        Inbox { memory_bytes, sorter: None, frame: Vec::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.sorter.is_none()
    }

    pub fn clear(&mut self) {
        self.sorter = None;
    }

    /// Whether a row of `key` must wait. Once one has, `table` must gain no key until the inbox is emptied.
    #[inline]
    pub fn takes(&self, table: &mut Keyed<impl Stored>, key: &[u8]) -> Result<bool> {
        if table.changed_bytes() > MANY_BYTES && table.changed_keys() > FEW_KEYS {
            table.evict()?;
        }
        let is_open = !self.is_empty() || table.has_evicted() || table.changed_keys() >= MANY_KEYS;
        Ok(is_open && !table.holds(key))
    }

    /// Adds a value that `fill` appends, to be sorted by `number`.
    #[inline]
    pub fn push(&mut self, number: u32, fill: impl FnOnce(&mut Vec<u8>)) -> Result<()> {
        self.frame.clear();
        frame::write(&mut self.frame, &number.to_be_bytes(), fill);
        self.sorter.get_or_insert_with(|| HashSorter::new(self.memory_bytes)).push(&self.frame)
    }

    /// A join's right side comes first, so that a row on the left is not first given alone and then taken back.
    #[inline]
    pub fn push_row(&mut self, key: &[u8], port: usize, row: &[Datum], weight: i64) -> Result<()> {
        self.push(hash_of(key) & !1 | u32::from(port == 0), |value| {
            codec::encode_int(weight, value);
            codec::encode_all(row, value);
        })
    }

    /// Empties it, unless it is empty.
    pub fn take(&mut self, memory_bytes: usize) -> Option<Pieces> {
        self.sorter.take().map(|sorter| Pieces::new(sorter, memory_bytes))
    }
}

/// Gives a piece's rows in batches, each with its port. `rows` is room for them.
pub fn for_each_batch(
    piece: &Piece,
    ports: usize,
    rows: &mut Rows,
    mut each: impl FnMut(usize, &Rows) -> Result<()>,
) -> Result<()> {
    const BATCH_ROWS: usize = 256;
    for port in (0..ports).rev() {
        rows.clear();
        for (_, mut value) in piece.frames().filter(|(number, _)| (number & 1 == 1) == (port == 0)) {
            rows.weights.push(codec::decode_int(&mut value)?);
            codec::decode_all(value, &mut rows.values)?;
            if rows.weights.len() == BATCH_ROWS {
                each(port, rows)?;
                rows.clear();
            }
        }
        if !rows.weights.is_empty() {
            each(port, rows)?;
        }
    }
    Ok(())
}
