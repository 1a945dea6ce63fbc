//! Holds records on disk for the formats that must know every column before their first byte.
//!
//! A record is kept as a frame of its fields' kinds and lengths, and then their names and values. So reading it
//! back takes no parsing. A spool never outlives its process, and has no format version.

use std::fs::File;
use std::io::Write;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::Shape;
use crate::record::{Cell, Kind, MAX_FIELDS, Names, Record, Span, Value};
use crate::state::{durable, frame};

/// A field's kind, and the lengths of its name and its value.
const ENTRY_BYTES: usize = 9;

const KINDS: [Kind; 7] =
    [Kind::Null, Kind::Bool, Kind::Number, Kind::Nested, Kind::Text, Kind::Quoted, Kind::Escaped];

/// The shape of the batches that go into a [`Spool`].
#[derive(Default)]
pub struct Spooled {
    entries: Vec<u8>,
}

impl Shape for Spooled {
    fn shape(&mut self, record: &Record, out: &mut Vec<u8>) -> Result<()> {
        self.entries.clear();
        for (name, value) in record.fields() {
            self.entries.push(value.kind() as u8);
            self.entries.extend_from_slice(&(name.len() as u32).to_le_bytes());
            self.entries.extend_from_slice(&(value.raw().len() as u32).to_le_bytes());
        }
        frame::write(out, &self.entries, |out| {
            for (name, value) in record.fields() {
                out.extend_from_slice(name.as_bytes());
                out.extend_from_slice(value.raw().as_bytes());
            }
        });
        Ok(())
    }
}

pub struct Spool(Arc<File>);

impl Spool {
    pub fn new() -> Result<Spool> {
        durable::spill_file().map(Spool::of)
    }

    /// A file that holds batches of the shape [`Spooled`].
    pub fn of(file: File) -> Spool {
        Spool(Arc::new(file))
    }

    pub fn append(&mut self, batches: &[u8]) -> Result<()> {
        (&*self.0).write_all(batches).with_context(durable::spill_advice)
    }

    pub fn for_each(&self, mut each: impl FnMut(&Record) -> Result<()>) -> Result<()> {
        let mut frames = frame::Reader::new(self.0.clone(), 0..self.0.metadata()?.len(), 256 << 10);
        let mut cells = Vec::new();
        while frames.advance()? {
            let text = simdutf8::basic::from_utf8(frames.value())?;
            let mut start = 0;
            cells.clear();
            for &[kind, a, b, c, d, e, f, g, h] in frames.key().as_chunks::<ENTRY_BYTES>().0 {
                let name_end = start + u32::from_le_bytes([a, b, c, d]) as usize;
                let end = name_end + u32::from_le_bytes([e, f, g, h]) as usize;
                cells.push(Cell {
                    name: Span::new(start, name_end),
                    value: Span::new(name_end, end),
                    kind: KINDS[usize::from(kind)],
                    named_apart: false,
                });
                start = end;
            }
            each(&Record::from_row(text, "", &cells, true))?;
        }
        Ok(())
    }

    /// For a spool whose frames hold other bytes than records.
    pub(super) fn for_each_value(&self, mut each: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let mut frames = frame::Reader::new(self.0.clone(), 0..self.0.metadata()?.len(), 256 << 10);
        while frames.advance()? {
            each(frames.value())?;
        }
        Ok(())
    }

    /// Every field's name, in order of first appearance.
    pub fn columns(&self) -> Result<Names> {
        let mut columns = Names::default();
        self.for_each(|record| {
            let mut guess = 0;
            for (name, _) in record.fields() {
                guess = columns.add(name, guess) + 1;
            }
            require_few(&columns)
        })?;
        Ok(columns)
    }
}

pub fn require_few(columns: &Names) -> Result<()> {
    ensure!(
        columns.len() <= MAX_FIELDS,
        "the records have more than the limit of {MAX_FIELDS} columns in all; choose some with ?columns=a,b"
    );
    Ok(())
}

/// The record's value for each of `columns`.
pub fn place<'a>(record: &Record<'a>, columns: &Names) -> Vec<Value<'a>> {
    let mut values = vec![Value::NULL; columns.len()];
    let mut guess = 0;
    for (name, value) in record.fields() {
        // Another spelling of a column stands in for it only where the record lacks the exact one.
        let is_its_own = |&at: &usize| columns[at] == name || record.exact(&columns[at]).is_none();
        if let Some(at) = columns.find(name, guess).filter(is_its_own) {
            values[at] = value;
            guess = at + 1;
        }
    }
    values
}
