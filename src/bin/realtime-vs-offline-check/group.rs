//! A side's fetched rows in sort order, with any changelog folded into the rows that each key is left with.

use anyhow::Result;
use rtdw::record::Op;
use rtdw::record::time::Window;
use rtdw::state::{HashSorter, Sorted, Sorter, frame};

use crate::read::write_sort_key;
use crate::row::Row;

/// How many rows of one key are compared. Any more only count towards the totals.
const MAX_HELD_ROWS: usize = 32;
const SURPLUS_MEMORY_BYTES: usize = 1 << 20;

/// Buffers are kept from one key to the next.
#[derive(Default)]
pub struct Group {
    pub key: Vec<u8>,
    rows: Vec<(Vec<u8>, i64)>,
    len: usize,
    /// The rows past `MAX_HELD_ROWS`. Under a wrong `--key` that may be most of a side.
    surplus: Option<Sorter>,
}

impl Group {
    /// Each held row, and how many times it stands there.
    pub fn rows(&self) -> impl Iterator<Item = (Row<'_>, u64)> {
        self.signed_rows().filter(|(_, copies)| *copies > 0).map(|(row, copies)| (row, copies as u64))
    }

    /// Also the retractions that have found nothing to take back, with negative counts.
    pub fn signed_rows(&self) -> impl Iterator<Item = (Row<'_>, i64)> {
        self.rows[..self.len].iter().map(|(row, copies)| (Row(row), *copies))
    }

    pub fn count(&self) -> u64 {
        self.rows().map(|(_, copies)| copies).sum()
    }

    #[inline]
    pub fn clear(&mut self) {
        self.len = 0;
        self.surplus = None;
    }

    #[inline]
    pub fn push(&mut self, row: Row, copies: i64) -> Result<()> {
        if self.len == MAX_HELD_ROWS {
            return self.surplus.get_or_insert_with(|| Sorter::new(SURPLUS_MEMORY_BYTES)).push(b"", row.0);
        }
        if self.len == self.rows.len() {
            self.rows.push(Default::default());
        }
        row.0.clone_into(&mut self.rows[self.len].0);
        self.rows[self.len].1 = copies;
        self.len += 1;
        Ok(())
    }

    /// Counts more or fewer copies of the one row that the group holds. The input's first copy stands for all.
    #[inline]
    pub fn add_copies(&mut self, row: Row, copies: i64) -> Result<()> {
        match self.rows[..self.len].first_mut() {
            Some((first, held)) => {
                *held += copies;
                if row.place() < Row(first).place() {
                    row.0.clone_into(first);
                }
            }
            None => self.push(row, copies)?,
        }
        Ok(())
    }

    /// Gives away the rows that are not held.
    #[inline]
    pub fn drain_surplus(&mut self, mut each: impl FnMut(Row) -> Result<()>) -> Result<()> {
        let Some(surplus) = self.surplus.take() else { return Ok(()) };
        let mut rows = surplus.finish()?;
        while let Some((_, row)) = rows.advance()? {
            each(Row(row))?;
        }
        Ok(())
    }
}

pub struct Groups {
    sorted: Sorted,
    window: Window,
    /// Whether `sorted` is by whole rows, whose retractions each take back one copy.
    is_multiset: bool,
}

impl Groups {
    pub fn new(sorter: HashSorter, window: Window) -> Result<Groups> {
        let mut sorted = sorter.finish();
        sorted.advance()?;
        Ok(Groups { sorted, window, is_multiset: false })
    }

    /// Sorts the folded rows again, by what `encode` makes of each whole row.
    pub fn into_multiset(
        mut self,
        memory_bytes: usize,
        encode: impl Fn(Row, &mut Vec<u8>),
    ) -> Result<Groups> {
        let mut sorter = HashSorter::new(memory_bytes);
        let mut group = Group::default();
        let mut key = Vec::new();
        let mut frame = Vec::new();
        while self.next_key().is_some() {
            self.take_group(&mut group, |_, _| {})?;
            let mut push = |row: Row| {
                write_sort_key(&mut key, |out| encode(row, out));
                frame.clear();
                frame::push(&mut frame, &key, row.0);
                sorter.push(&frame)
            };
            for (row, _) in group.signed_rows() {
                push(row)?;
            }
            group.drain_surplus(push)?;
        }
        Ok(Groups { is_multiset: true, ..Groups::new(sorter, self.window)? })
    }

    #[inline]
    pub fn next_key(&self) -> Option<&[u8]> {
        self.sorted.current().map(|(key, _)| key)
    }

    /// Folds all changes under the next key, in their input order. Rows outside the window are left out.
    /// In a multiset, `each_copy` hears of each row that comes or goes, since copies may differ where they are not compared.
    #[inline]
    pub fn take_group(&mut self, group: &mut Group, mut each_copy: impl FnMut(Row, i64)) -> Result<()> {
        group.clear();
        self.next_key().unwrap_or_default().clone_into(&mut group.key);
        while let Some((_, row)) = self.sorted.current().filter(|(key, _)| *key == group.key) {
            self.apply(Row(row), group, &mut each_copy)?;
            self.sorted.advance()?;
        }
        Ok(())
    }

    #[inline]
    fn apply(&self, row: Row, group: &mut Group, mut each_copy: impl FnMut(Row, i64)) -> Result<()> {
        let copies = if row.op().is_retraction() { -1 } else { 1 };
        let folds_by_key = row.is_keyed() && !self.is_multiset;
        if folds_by_key && row.op() != Op::Insert {
            group.clear();
        }
        if !row.is_within(self.window) || (folds_by_key && copies < 0) {
            Ok(())
        } else if self.is_multiset {
            each_copy(row, copies);
            group.add_copies(row, copies)
        } else {
            group.push(row, copies)
        }
    }
}
