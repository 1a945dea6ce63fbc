//! What a value needs of its table: the items that the runs have of its key, and a way to save its own.

use std::cell::{Cell, OnceCell, RefCell};

use anyhow::Result;
use smallvec::SmallVec;

use super::run::{Cursor, Layer, Lookup, RecordBuilder, RunWriter};
use crate::record::time::Millis;

/// As many as fit where a longer key has its pointer and sizes.
const INLINE_BYTES: usize = 23;

pub type Key = SmallVec<[u8; INLINE_BYTES]>;

/// What a [`Key`] of these bytes allocates.
#[inline]
pub(super) fn heap_bytes(key: &[u8]) -> usize {
    if key.len() > INLINE_BYTES { key.len() + 16 } else { 0 }
}

/// What all keys of a table share.
#[derive(Default)]
pub(super) struct Common {
    pub lookup: RefCell<Lookup>,
    /// Roughly the memory that stays after a save, and that which a save frees.
    pub held_bytes: Cell<usize>,
    pub changed_bytes: Cell<usize>,
}

/// Stands in for a table, for values that live only in memory.
#[derive(Default)]
pub(crate) struct Scratch(Common);

impl Scratch {
    pub fn region(&self) -> Region<'_> {
        Region { common: &self.0, stored: None, part: 0 }
    }
}

/// The stored parts of one key.
pub(super) struct Layers {
    layers: Vec<Layer>,
    /// For some parts, an item before which all have been removed. Where a part serves as a queue, each scan
    /// would otherwise pass them again, until their runs are merged.
    floors: RefCell<Vec<(u16, Key)>>,
}

#[derive(Clone, Copy)]
pub(super) struct StoredKey<'a> {
    pub hash: u32,
    pub key: &'a [u8],
    /// They are read on first use, since adding an item needs none.
    pub layers: &'a OnceCell<Box<Layers>>,
}

/// One part of one key.
#[derive(Clone, Copy)]
pub struct Region<'a> {
    pub(super) common: &'a Common,
    /// Unless the runs have no item of the key.
    pub(super) stored: Option<StoredKey<'a>>,
    pub(super) part: u16,
}

impl<'a> Region<'a> {
    /// Parts are numbered from 1.
    #[inline]
    pub fn part(self, part: usize) -> Self {
        Region { part: part as u16, ..self }
    }

    #[inline]
    pub fn next_part(self) -> Self {
        Region { part: self.part + 1, ..self }
    }

    /// Counts memory that the value keeps, and that its [`heap_bytes`](super::Stored::heap_bytes) includes.
    #[inline]
    pub fn resize(self, before: usize, after: usize) {
        let held = &self.common.held_bytes;
        held.set((held.get() + after).saturating_sub(before));
    }

    /// Counts memory that the next save frees.
    #[inline]
    pub(super) fn resize_changes(self, before: usize, after: usize) {
        let changed = &self.common.changed_bytes;
        changed.set((changed.get() + after).saturating_sub(before));
    }

    #[inline]
    pub(super) fn layers(self) -> Result<Option<&'a Layers>> {
        let Some(StoredKey { hash, key, layers }) = self.stored else { return Ok(None) };
        if let Some(layers) = layers.get() {
            return Ok(Some(layers));
        }
        let found = self.common.lookup.borrow_mut().layers(hash, key)?;
        self.resize_changes(0, size_of::<Layers>() + found.iter().map(Layer::memory_bytes).sum::<usize>());
        Ok(Some(layers.get_or_init(|| Box::new(Layers { layers: found, floors: RefCell::default() }))))
    }

    /// One for each run that has items of the part.
    #[inline]
    pub(super) fn cursors(self) -> Result<SmallVec<[Cursor<'a>; 2]>> {
        let mut cursors = SmallVec::new();
        for layer in self.layers()?.iter().flat_map(|layers| &layers.layers) {
            if let Some(cursor) = layer.cursor(self.part)? {
                cursors.push(cursor);
            }
        }
        Ok(cursors)
    }

    /// The stored count of one item.
    #[inline]
    pub(super) fn count(self, item: &[u8]) -> Result<i64> {
        if self.stored.is_none() {
            return Ok(0);
        }
        self.cursors()?.iter_mut().map(|cursor| cursor.count_of(item)).sum()
    }

    #[inline]
    fn floors(self) -> Option<&'a RefCell<Vec<(u16, Key)>>> {
        Some(&self.stored?.layers.get()?.floors)
    }

    #[inline]
    pub(super) fn floor(self) -> Option<Key> {
        let floors = self.floors()?.borrow();
        floors.iter().find(|(part, _)| *part == self.part).map(|(_, floor)| floor.clone())
    }

    pub(super) fn set_floor(self, item: &[u8]) {
        if let Some(floors) = self.floors() {
            let mut floors = floors.borrow_mut();
            floors.retain(|(part, _)| *part != self.part);
            floors.push((self.part, Key::from_slice(item)));
        }
    }
}

/// Takes one key's head and parts. The parts must come in the order of their numbers.
pub struct Saving<'a> {
    pub head: &'a mut Vec<u8>,
    pub region: Region<'a>,
    /// Or 0 for never.
    pub expires: Millis,
    pub(super) builder: &'a mut RecordBuilder,
    /// A shard has none.
    pub(super) run: Option<&'a mut RunWriter>,
}

impl Saving<'_> {
    /// Writes by how much the counts of a part's items have changed. The items must be in order.
    #[inline]
    pub(super) fn items<'i>(
        &mut self,
        part: usize,
        items: impl Iterator<Item = (&'i [u8], i64)>,
    ) -> Result<()> {
        for (item, count) in items {
            self.builder.push(item, count, self.run.as_deref_mut())?;
        }
        self.builder.end_part(part as u16, self.run.as_deref_mut())
    }
}
