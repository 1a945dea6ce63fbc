//! A multiset of byte strings in order, as one part of a key.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ops::{Bound, Range};

use anyhow::Result;

use super::region::{Key, Region, Saving, heap_bytes};
use super::run::{for_each_item, push_item, split_item};

const MAX_FEW_BYTES: usize = 1024;
/// The memory of one item's change, where a tree's nodes are a third empty.
const CHANGE_BYTES: usize = 3 * size_of::<(Key, i64)>() / 2;
/// A scan that has passed this many removed items notes where the others begin.
const MANY_REMOVED: usize = 16;

/// Memory has only the changes to its counts since the last save, so adding reads nothing.
pub enum Bag {
    /// In order, and encoded as a run has them.
    Few(Vec<u8>),
    Many(BTreeMap<Key, i64>),
}

impl Default for Bag {
    fn default() -> Bag {
        Bag::Few(Vec::new())
    }
}

#[inline]
fn items_in(mut bytes: &[u8]) -> impl Iterator<Item = (&[u8], i64)> {
    std::iter::from_fn(move || {
        let (item, count, rest) = split_item(bytes)?;
        bytes = rest;
        Some((item, count))
    })
}

/// The bytes that `item` takes among a few, or an empty range where it belongs, and its count.
#[inline]
fn place_in(bytes: &[u8], item: &[u8]) -> (Range<usize>, i64) {
    let mut start = 0;
    while let Some((own, count, rest)) = split_item(&bytes[start..]) {
        match own.cmp(item) {
            std::cmp::Ordering::Less => start = bytes.len() - rest.len(),
            std::cmp::Ordering::Equal => return (start..bytes.len() - rest.len(), count),
            std::cmp::Ordering::Greater => break,
        }
    }
    (start..start, 0)
}

impl Bag {
    #[inline]
    pub fn add(&mut self, region: Region, item: &[u8], count: i64) {
        if count > 0 && region.floor().is_some_and(|floor| *item < *floor) {
            region.set_floor(item);
        }
        match self {
            Bag::Few(bytes) if bytes.len() <= MAX_FEW_BYTES => {
                let capacity = bytes.capacity();
                let (place, before) = place_in(bytes, item);
                if !place.is_empty() {
                    bytes.drain(place.clone());
                }
                if before + count != 0 {
                    let len = bytes.len();
                    bytes.reserve(item.len() + 4);
                    push_item(item, before + count, bytes);
                    if place.start < len {
                        bytes[place.start..].rotate_left(len - place.start);
                    }
                }
                region.resize_changes(capacity, bytes.capacity());
            }
            _ => self.add_to_many(region, item, count),
        }
    }

    fn add_to_many(&mut self, region: Region, item: &[u8], count: i64) {
        match self {
            Bag::Few(bytes) => {
                let few = std::mem::take(bytes);
                region.resize_changes(few.capacity(), 0);
                *self = Bag::Many(BTreeMap::new());
                for (item, count) in items_in(&few).chain([(item, count)]) {
                    self.add_to_many(region, item, count);
                }
            }
            Bag::Many(changes) => match changes.entry(Key::from_slice(item)) {
                Entry::Occupied(change) if change.get() + count == 0 => {
                    change.remove();
                    region.resize_changes(CHANGE_BYTES + heap_bytes(item), 0);
                }
                Entry::Occupied(mut change) => *change.get_mut() += count,
                Entry::Vacant(new) => {
                    new.insert(count);
                    region.resize_changes(0, CHANGE_BYTES + heap_bytes(item));
                }
            },
        }
    }

    /// Takes out up to `most` of an item, and says how many that were.
    #[inline]
    pub fn remove(&mut self, region: Region, item: &[u8], most: i64) -> Result<i64> {
        let changed = match self {
            Bag::Few(bytes) => place_in(bytes, item).1,
            Bag::Many(changes) => changes.get(item).copied().unwrap_or(0),
        };
        let count = if changed >= most { most } else { most.min(changed + region.count(item)?) };
        if count > 0 {
            self.add(region, item, -count);
        }
        Ok(count)
    }

    #[inline]
    fn changes<'a>(&'a self, from: &[u8]) -> impl Iterator<Item = (&'a [u8], i64)> + use<'a> {
        let (few, mut many) = match self {
            Bag::Few(bytes) if from.is_empty() => (&bytes[..], None),
            Bag::Few(bytes) => (&bytes[place_in(bytes, from).0.start..], None),
            Bag::Many(changes) => {
                (&[][..], Some(changes.range::<[u8], _>((Bound::Included(from), Bound::Unbounded))))
            }
        };
        let mut few = items_in(few);
        std::iter::from_fn(move || match &mut many {
            Some(many) => many.next().map(|(item, count)| (&item[..], *count)),
            None => few.next(),
        })
    }

    /// Gives the items from `from` on in order, with their counts, until `each` returns false.
    #[inline]
    pub fn scan(
        &self,
        region: Region,
        from: &[u8],
        mut each: impl FnMut(&[u8], i64) -> Result<bool>,
    ) -> Result<()> {
        if region.stored.is_some() {
            return self.scan_with_stored(region, from, &mut each);
        }
        for (item, count) in self.changes(from) {
            if count > 0 && !each(item, count)? {
                break;
            }
        }
        Ok(())
    }

    fn scan_with_stored(
        &self,
        region: Region,
        from: &[u8],
        each: &mut dyn FnMut(&[u8], i64) -> Result<bool>,
    ) -> Result<()> {
        let mut cursors = region.cursors()?;
        let floor = region.floor().unwrap_or_default();
        // How many removed items it has passed, for as long as it has seen all that come before and none is left.
        let mut removed = (*from <= *floor).then_some(0);
        let from = from.max(&floor);
        let mut give = |item: &[u8], count: i64| {
            if let Some(passed) = removed {
                if passed >= MANY_REMOVED {
                    region.set_floor(item);
                }
                removed = (count <= 0).then_some(passed + 1);
            }
            if count > 0 { each(item, count) } else { Ok(true) }
        };
        let mut changes = self.changes(from).peekable();
        let is_at_end = for_each_item(&mut cursors, from, |item, count| {
            while let Some((earlier, count)) = changes.next_if(|change| change.0 < item) {
                if !give(earlier, count)? {
                    return Ok(false);
                }
            }
            give(item, count + changes.next_if(|change| change.0 == item).map_or(0, |change| change.1))
        })?;
        if is_at_end {
            for (item, count) in changes {
                if !give(item, count)? {
                    break;
                }
            }
        }
        Ok(())
    }

    /// The first item from `from` on.
    pub fn first(&self, region: Region, from: &[u8]) -> Result<Option<Key>> {
        let mut first = None;
        self.scan(region, from, |item, _| {
            first = Some(Key::from_slice(item));
            Ok(false)
        })?;
        Ok(first)
    }

    /// Takes out the items from `from` on, for as long as `takes` accepts them.
    pub fn take_while(
        &mut self,
        region: Region,
        from: &[u8],
        mut takes: impl FnMut(&[u8]) -> Result<bool>,
    ) -> Result<Vec<(Key, i64)>> {
        let mut taken = Vec::new();
        self.scan(region, from, |item, count| {
            let is_taken = takes(item)?;
            if is_taken {
                taken.push((Key::from_slice(item), count));
            }
            Ok(is_taken)
        })?;
        for (item, count) in &taken {
            self.add(region, item, -count);
        }
        Ok(taken)
    }

    #[inline]
    pub fn save_as(&mut self, part: usize, to: &mut Saving) -> Result<()> {
        match std::mem::take(self) {
            Bag::Few(bytes) => to.builder.copy_part(part as u16, &bytes, to.run.as_deref_mut()),
            Bag::Many(changes) => to.items(part, changes.iter().map(|(item, count)| (&item[..], *count))),
        }
    }
}
