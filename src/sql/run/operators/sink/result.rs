//! The rows that a sink has been given and still has, as JSON fields, so that they outlast an edit of the query.

use anyhow::Result;

use super::writer::{Outlet, Writer};
use crate::job::Output;
use crate::record::time::Period;
use crate::record::{Op, Record, Scanner};
use crate::sql::run::state::{Keyed, Saving, Space, State, Stored};
use crate::sql::value::{Datum, codec};

#[derive(Clone, Default)]
struct Row {
    copies: i64,
    fields: Vec<u8>,
}

impl Row {
    fn object(&self) -> Vec<u8> {
        [b"{", self.fields.get(1..).unwrap_or_default(), b"}"].concat()
    }
}

impl Stored for Row {
    fn load(mut head: &[u8]) -> Result<Row> {
        Ok(Row { copies: codec::decode_int(&mut head)?, fields: head.to_vec() })
    }

    fn save(&mut self, to: &mut Saving) -> Result<()> {
        codec::encode_int(self.copies, to.head);
        to.head.extend_from_slice(&self.fields);
        Ok(())
    }

    fn is_empty(&self) -> bool {
        self.copies == 0
    }

    fn heap_bytes(&self) -> usize {
        self.fields.capacity()
    }
}

pub struct Kept {
    rows: Keyed<Row>,
    /// Without one, equal rows are counted.
    key: Option<Vec<usize>>,
    encoded: Vec<u8>,
}

impl Kept {
    pub fn new(space: Space, key: Option<Vec<usize>>) -> Kept {
        Kept { rows: Keyed::new(space), key, encoded: Vec::new() }
    }

    pub fn shard(&self) -> Kept {
        Kept { rows: self.rows.shard(), key: self.key.clone(), encoded: Vec::new() }
    }

    pub fn table(&mut self) -> &mut dyn State {
        &mut self.rows
    }

    /// Gives the number of the copy that has come or gone.
    pub fn change(&mut self, row: &[Datum], fields: &[u8], is_added: bool) -> Result<i64> {
        self.encoded.clear();
        match &self.key {
            Some(key) => {
                for &at in key {
                    codec::encode(&row[at], &mut self.encoded);
                }
            }
            None => codec::encode_all(row, &mut self.encoded),
        }
        let (kept, region) = if self.key.is_some() {
            self.rows.entry_to_replace(&self.encoded)?
        } else {
            self.rows.entry(&self.encoded)?
        };
        let before = if self.key.is_some() { i64::from(!is_added) } else { kept.copies };
        kept.copies = (before + if is_added { 1 } else { -1 }).max(0);
        let capacity = kept.fields.capacity();
        fields.clone_into(&mut kept.fields);
        region.resize(capacity, kept.fields.capacity());
        Ok(before.max(kept.copies))
    }

    /// Fills it with the rows of `old`, which has the same keys, as `respell` makes them.
    pub fn take_over(&mut self, old: &mut Kept, respell: impl Fn(&Record, &mut Vec<u8>)) -> Result<()> {
        let mut scanner = Scanner::default();
        old.rows.for_each(|place, row| {
            let (kept, region) = self.rows.entry_to_replace(place)?;
            kept.copies = row.copies;
            respell(&scanner.scan_bytes(&row.object())?, &mut kept.fields);
            region.resize(0, kept.fields.capacity());
            Ok(())
        })
    }

    /// Forgets the rows in `period`, or all.
    pub fn forget(&mut self, period: Option<&Period>) -> Result<()> {
        let Some(period) = period else {
            self.rows.clear();
            return Ok(());
        };
        let mut scanner = Scanner::default();
        let mut keys = self.rows.keys()?;
        while let Some((key, _)) = keys.advance()? {
            if period.holds(&scanner.scan_bytes(&self.rows.peek(key, Row::object)?)?, || None)? {
                self.rows.entry(key)?;
                self.rows.remove_last();
            }
        }
        Ok(())
    }

    /// Writes each row as an insert.
    pub fn write_again(&mut self, writer: &mut Writer, output: &mut Outlet) -> Result<()> {
        let key = writer.key_json.clone();
        self.rows.for_each(|_, row| {
            (1..=row.copies)
                .try_for_each(|copy| writer.write_fields(Op::Insert, &row.fields, &key, Some(copy), output))
        })
    }

    pub fn write_rows(&mut self, output: &mut Output) -> Result<()> {
        self.rows.for_each(|_, row| {
            (0..row.copies).try_for_each(|_| {
                output.push(|object| {
                    object.raw_fields(&row.fields, &[]);
                    Ok(())
                })
            })
        })
    }

    /// What is gone comes first, since it may have a new row's key in another spelling.
    pub fn write_difference(
        &mut self,
        (old, old_key): (&mut Kept, &str),
        writer: &mut Writer,
        output: &mut Outlet,
    ) -> Result<()> {
        let key = writer.key_json.clone();
        let is_keyed = self.key.is_some() && old_key == writer.key_json;
        let shared = |a: &Row, b: &Row| {
            if a.fields == b.fields && old_key == key { a.copies.min(b.copies) } else { 0 }
        };
        old.rows.for_each(|place, before| match self.rows.peek(place, Row::clone)? {
            after if is_keyed && after.copies > 0 => Ok(()),
            after => (shared(before, &after)..before.copies).try_for_each(|copy| {
                writer.write_fields(Op::Delete, &before.fields, old_key, Some(copy + 1), output)
            }),
        })?;
        self.rows.for_each(|place, after| match old.rows.peek(place, Row::clone)? {
            before if is_keyed && before.copies > 0 && before.fields != after.fields => {
                writer.write_fields(Op::UpdateBefore, &before.fields, &key, None, output)?;
                writer.write_fields(Op::UpdateAfter, &after.fields, &key, None, output)
            }
            before => (shared(&before, after)..after.copies).try_for_each(|copy| {
                writer.write_fields(Op::Insert, &after.fields, &key, Some(copy + 1), output)
            }),
        })
    }
}
