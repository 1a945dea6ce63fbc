//! A multiset without order, as one part of a key. It is quicker to count in than a bag.

use anyhow::Result;
use hashbrown::HashMap;
use hashbrown::hash_map::EntryRef;

use super::region::{Key, Region, Saving, heap_bytes};

struct Count {
    now: i64,
    stored: i64,
}

/// Memory has the items that were counted since the last save.
#[derive(Default)]
pub struct Counts(HashMap<Key, Count>);

impl Counts {
    /// Gives 1 if the item has come, -1 if it has gone, and otherwise 0.
    #[inline]
    pub fn add(&mut self, region: Region, item: &[u8], weight: i64) -> Result<i64> {
        let count = match self.0.entry_ref(item) {
            EntryRef::Occupied(known) => known.into_mut(),
            EntryRef::Vacant(new) => {
                // A table doubles as it grows, and is then half empty.
                region.resize_changes(0, 2 * size_of::<(Key, Count)>() + heap_bytes(item));
                let stored = region.count(item)?;
                new.insert_with_key(Key::from_slice(item), Count { now: stored, stored })
            }
        };
        let before = count.now;
        count.now = (before + weight).max(0);
        Ok(count.now.min(1) - before.min(1))
    }

    pub fn save_as(&mut self, part: usize, to: &mut Saving) -> Result<()> {
        let counts = std::mem::take(&mut self.0);
        let changes = counts.iter().map(|(item, count)| (&item[..], count.now - count.stored));
        let mut changes: Vec<_> = changes.filter(|(_, change)| *change != 0).collect();
        changes.sort_unstable();
        to.items(part, changes.into_iter())
    }
}
