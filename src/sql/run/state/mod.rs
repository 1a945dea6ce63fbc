//! What operators build on the job's [keyed state](crate::state::keyed).
//!
//! Each has one or more spaces of keys. A key's head is a few encoded values, and its parts hold encoded rows.

mod import;
mod sequence;
mod timers;

use anyhow::Result;
pub use import::{delete_imported, import};
pub use sequence::{Arrivals, Removal, Sequence, hash_of_row, row_in_item};
pub use timers::Timers;

use crate::sql::value::codec;
pub(crate) use crate::state::keyed::Scratch;
pub use crate::state::keyed::{
    Bag, Counts, Key, Keyed, Members, Region, Saving, Space, Spaces, State, Stored,
};

/// The id of a space. `--full` starts another generation.
pub fn space_id(generation: u8, number: u32) -> u64 {
    u64::from(generation) << 32 | u64::from(number)
}

pub fn generation_of(space_id: u64) -> u8 {
    (space_id >> 32) as u8
}

/// A bag that is a key's whole value, as its part 1, with the number of its items.
#[derive(Default)]
pub struct Counted {
    pub bag: Bag,
    pub count: i64,
}

impl Stored for Counted {
    fn load(mut head: &[u8]) -> Result<Counted> {
        Ok(Counted { bag: Bag::default(), count: codec::decode_int(&mut head)? })
    }

    fn save(&mut self, to: &mut Saving) -> Result<()> {
        codec::encode_int(self.count, to.head);
        self.bag.save_as(1, to)
    }

    fn is_empty(&self) -> bool {
        self.count == 0
    }
}

/// A count and a flag as one number, which is the count itself unless the flag is set.
///
/// An operator flags a key that has changed, until it gives that change. The flag must outlast an eviction, but
/// no commit ever has one.
#[inline]
pub fn flagged(count: i64, is_flagged: bool) -> i64 {
    if is_flagged { !count } else { count }
}

#[inline]
pub fn unflagged(number: i64) -> (i64, bool) {
    (flagged(number, number < 0), number < 0)
}
