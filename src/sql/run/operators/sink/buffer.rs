//! Changes that wait to be netted.

use anyhow::Result;
use rayon::slice::ParallelSliceMut;

use crate::sql::run::inbox::Inbox;
use crate::sql::value::{Datum, codec};
use crate::state::Piece;
use crate::state::keyed::hash_of;

/// Fewer are sorted sooner than other threads wake.
const MANY_TO_SORT: usize = 1 << 14;

/// A change's place in the buffer: its key, and then its row.
#[derive(Clone, Copy)]
pub struct Change {
    /// What decides most comparisons: the first bytes, or for a change from the inbox the key's hash.
    start: u64,
    at: usize,
    key_len: u32,
    len: u32,
    pub weight: i64,
}

#[derive(Default)]
pub struct Buffer {
    bytes: Vec<u8>,
    changes: Vec<Change>,
    /// Otherwise they stay in the order of their arrival.
    pub needs_sorting: bool,
}

impl Change {
    #[inline]
    fn whole<'b>(&self, bytes: &'b [u8]) -> &'b [u8] {
        &bytes[self.at..][..self.len as usize]
    }

    #[inline]
    fn key<'b>(&self, bytes: &'b [u8]) -> &'b [u8] {
        &bytes[self.at..][..self.key_len as usize]
    }
}

impl Buffer {
    pub fn len(&self) -> usize {
        self.changes.len()
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.changes.clear();
        self.needs_sorting = false;
    }

    #[inline]
    pub fn memory_bytes(&self) -> usize {
        self.bytes.len() + self.changes.len() * size_of::<Change>()
    }

    #[inline]
    pub fn push(&mut self, key: &[usize], row: &[Datum], weight: i64) {
        let at = self.bytes.len();
        for &column in key {
            codec::encode(&row[column], &mut self.bytes);
        }
        let key_len = (self.bytes.len() - at) as u32;
        codec::encode_all(row, &mut self.bytes);
        let whole = &self.bytes[at..];
        let padded = || std::array::from_fn(|at| whole.get(at).copied().unwrap_or(0));
        let start = u64::from_be_bytes(whole.first_chunk().copied().unwrap_or_else(padded));
        self.changes.push(Change { start, at, key_len, len: whole.len() as u32, weight });
        self.needs_sorting |= weight < 0;
    }

    /// Empties it into `inbox`. Unless it `is_keyed`, a change is its own key there.
    pub fn move_to(&mut self, inbox: &mut Inbox, is_keyed: bool) -> Result<()> {
        for change in &self.changes {
            let whole = change.whole(&self.bytes);
            inbox.push(hash_of(if is_keyed { change.key(&self.bytes) } else { whole }), |value| {
                codec::encode_int(change.weight, value);
                codec::encode_int(change.key_len.into(), value);
                value.extend_from_slice(whole);
            })?;
        }
        self.clear();
        Ok(())
    }

    /// Adds changes that [`Buffer::move_to`] has put in an inbox.
    pub fn extend(&mut self, piece: &Piece) -> Result<()> {
        for (hash, mut value) in piece.frames() {
            let weight = codec::decode_int(&mut value)?;
            let key_len = codec::decode_int(&mut value)? as u32;
            let at = self.bytes.len();
            self.changes.push(Change { start: hash.into(), at, key_len, len: value.len() as u32, weight });
            self.bytes.extend_from_slice(value);
        }
        self.needs_sorting = true;
        Ok(())
    }

    /// Sorts the changes, and lets equal rows cancel. One that stays has the place of its last addition.
    fn net(&mut self) {
        let bytes = &self.bytes;
        let order =
            |a: &Change, b: &Change| a.start.cmp(&b.start).then_with(|| a.whole(bytes).cmp(b.whole(bytes)));
        if self.changes.is_sorted_by_key(|change| change.start) {
            for ties in self.changes.chunk_by_mut(|a, b| a.start == b.start) {
                ties.sort_unstable_by(order);
            }
        } else if self.changes.len() < MANY_TO_SORT {
            self.changes.sort_unstable_by(order);
        } else {
            self.changes.par_sort_unstable_by(order);
        }
        let mut kept = 0;
        let mut start = 0;
        while let Some(&first) = self.changes.get(start) {
            let mut net = Change { weight: 0, ..first };
            let mut last_added = None;
            while let Some(equal) = self.changes.get(start).filter(|other| order(other, &first).is_eq()) {
                net.weight += equal.weight;
                last_added = last_added.max((equal.weight > 0).then_some(equal.at));
                start += 1;
            }
            if net.weight != 0 {
                self.changes[kept] = Change { at: last_added.unwrap_or(net.at), ..net };
                kept += 1;
            }
        }
        self.changes.truncate(kept);
    }

    /// Nets it, and frees the bytes of what has cancelled.
    pub fn compact(&mut self) {
        self.net();
        self.changes.sort_unstable_by_key(|change| change.at);
        let mut end = 0;
        for change in &mut self.changes {
            self.bytes.copy_within(change.at..change.at + change.len as usize, end);
            change.at = end;
            end += change.len as usize;
        }
        self.bytes.truncate(end);
    }

    /// Gives the net changes. Where they need sorting, those of one key come together.
    pub fn for_each_key(&mut self, mut each: impl FnMut(&Buffer, &[Change]) -> Result<()>) -> Result<()> {
        if !self.needs_sorting {
            return self.changes.chunks(1).try_for_each(|one| each(self, one));
        }
        self.net();
        let mut changes = std::mem::take(&mut self.changes);
        for same in changes.chunk_by_mut(|a, b| a.key(&self.bytes) == b.key(&self.bytes)) {
            // Of several rows with one key, the sink keeps the last.
            if same[0].key_len > 0 && same.iter().filter(|change| change.weight > 0).count() > 1 {
                same.sort_unstable_by_key(|change| change.at);
            }
            each(self, same)?;
        }
        self.changes = changes;
        Ok(())
    }

    /// Replaces `row` with a change's.
    #[inline]
    pub fn row(&self, change: &Change, row: &mut Vec<Datum>) -> Result<()> {
        row.clear();
        codec::decode_all(&change.whole(&self.bytes)[change.key_len as usize..], row)
    }
}
