//! Some rows, each with its key and with what a merge needs to know of it.

use crate::record::Op;

#[derive(Clone, Copy)]
pub struct Entry<'a> {
    /// Empty where nothing is merged.
    pub key: &'a [u8],
    pub row: &'a [u8],
    pub op: Op,
    /// Orders the changes to one key.
    pub sequence: i64,
    /// Its file's level, and its number in that file.
    pub level: i32,
    pub position: u64,
}

impl Entry<'_> {
    pub const BLANK: Entry<'static> =
        Entry { key: &[], row: &[], op: Op::Insert, sequence: 0, level: 0, position: 0 };
}

#[derive(Default)]
pub struct Page {
    bytes: Vec<u8>,
    slots: Vec<Slot>,
}

struct Slot {
    start: usize,
    key_bytes: u32,
    row_bytes: u32,
    sequence: i64,
    position: u64,
    level: i32,
    op: Op,
}

impl Page {
    /// An empty one with room for what `full` holds.
    pub fn like(full: &Page) -> Page {
        Page::with_room(full.len() + full.len() / 8, full.bytes.len() + full.bytes.len() / 8)
    }

    pub fn with_room(rows: usize, bytes: usize) -> Page {
        Page { bytes: Vec::with_capacity(bytes), slots: Vec::with_capacity(rows) }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.slots.len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    #[inline]
    pub fn memory_bytes(&self) -> usize {
        self.bytes.len() + self.slots.len() * size_of::<Slot>()
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.slots.clear();
    }

    #[inline]
    pub fn push(&mut self, entry: Entry) {
        self.push_written(
            entry,
            |out| out.extend_from_slice(entry.key),
            |out| out.extend_from_slice(entry.row),
        );
    }

    #[inline]
    pub fn push_row(&mut self, op: Op, row: &[u8]) {
        self.push(Entry { op, row, ..Entry::BLANK });
    }

    /// Adds `entry`, with the key and the row that the two functions append.
    #[inline(always)]
    pub fn push_written(
        &mut self,
        entry: Entry,
        key: impl FnOnce(&mut Vec<u8>),
        row: impl FnOnce(&mut Vec<u8>),
    ) {
        let Entry { op, sequence, level, position, .. } = entry;
        let start = self.bytes.len();
        key(&mut self.bytes);
        let key_end = self.bytes.len();
        row(&mut self.bytes);
        let key_bytes = (key_end - start) as u32;
        let row_bytes = (self.bytes.len() - key_end) as u32;
        self.slots.push(Slot { start, key_bytes, row_bytes, sequence, position, level, op });
    }

    #[inline(always)]
    pub fn key(&self, at: usize) -> &[u8] {
        let slot = &self.slots[at];
        &self.bytes[slot.start..][..slot.key_bytes as usize]
    }

    #[inline(always)]
    pub fn get(&self, at: usize) -> Entry<'_> {
        let Slot { start, key_bytes, row_bytes, sequence, position, level, op } = self.slots[at];
        let (key, rest) = self.bytes[start..].split_at(key_bytes as usize);
        Entry { key, row: &rest[..row_bytes as usize], op, sequence, level, position }
    }

    pub fn pop(&mut self) {
        if let Some(slot) = self.slots.pop() {
            self.bytes.truncate(slot.start);
        }
    }

    pub fn last(&self) -> Option<Entry<'_>> {
        Some(self.get(self.len().checked_sub(1)?))
    }

    pub fn entries(&self) -> impl Iterator<Item = Entry<'_>> {
        (0..self.len()).map(|at| self.get(at))
    }

    /// The ranges of entries that have one key.
    pub fn groups(&self) -> impl Iterator<Item = std::ops::Range<usize>> {
        let mut end = 0;
        std::iter::from_fn(move || {
            let start = end;
            end +=
                (start..self.len()).take_while(|&at| at == start || self.key(at) == self.key(start)).count();
            (start < end).then_some(start..end)
        })
    }
}
