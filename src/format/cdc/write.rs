//! What writing the formats shares: a `-U` and its `+U` become one message.

use std::borrow::Cow;

use anyhow::Result;

use super::declared::{Declarations, TableTypes};
use super::read::text;
use super::{DB, POS, TABLE, TS, canal, debezium, is_envelope, maxwell, ogg};
use crate::bad;
use crate::format::{Format, Options, Shape};
use crate::record::key::{self, DeclaredKey};
use crate::record::time::{self, Millis};
use crate::record::{Object, Op, Record, Scanner, Value, field};

#[derive(Clone, Copy)]
pub(super) enum Action<'a> {
    Insert,
    /// With the earlier row, unless it is an upsert.
    Update(Option<&'a Record<'a>>),
    Delete,
    Truncate,
    Ddl,
}

/// What one message is to say.
pub(super) struct Change<'a> {
    pub action: Action<'a>,
    pub row: &'a Record<'a>,
    pub db: Cow<'a, str>,
    pub table: Cow<'a, str>,
    pub time: Millis,
    /// The key's columns, as JSON.
    pub key: Option<String>,
    pub types: &'a TableTypes,
}

pub(super) fn columns<'a>(row: &Record<'a>) -> impl Iterator<Item = (&'a str, Value<'a>)> + use<'a> {
    row.fields().filter(|(name, _)| !is_envelope(name))
}

/// Writes the fields `before` and `after`, each a whole row or null.
pub(super) fn write_rows(change: &Change, message: &mut Object) {
    let (before, after) = match change.action {
        Action::Insert => (None, Some(change.row)),
        // Flink refuses an update without its earlier row.
        Action::Update(before) => (before.or(Some(change.row)), Some(change.row)),
        Action::Delete => (Some(change.row), None),
        Action::Truncate | Action::Ddl => (None, None),
    };
    for (name, row) in [("before", before), ("after", after)] {
        match row {
            Some(row) => Object::write(message.named(name), |object| {
                for (name, value) in columns(row) {
                    object.value(name, value);
                }
            }),
            None => message.json(name, "null"),
        }
    }
}

impl<'a> Change<'a> {
    /// The earlier values of the columns that an update changed.
    pub fn old_values(&self) -> Vec<(&'a str, Value<'a>)> {
        let Action::Update(Some(before)) = self.action else { return Vec::new() };
        let is_changed =
            |(name, old): &(&str, Value)| self.row.get(name).is_none_or(|new| new.text() != old.text());
        let added = columns(self.row).filter(|(name, _)| before.get(name).is_none());
        columns(before).chain(added.map(|(name, _)| (name, Value::NULL))).filter(is_changed).collect()
    }
}

/// Whose key a message has: that of the line just given, or of the `-U` that was held.
#[derive(Clone, Copy)]
pub enum Origin {
    Line,
    Held,
}

/// Turns records into messages, in order.
pub struct Writer {
    speller: Speller,
    /// A `-U` as JSON, while it waits for its `+U`.
    held: Vec<u8>,
    scanner: Scanner,
}

struct Speller {
    format: Format,
    declared: DeclaredKey,
    types: Declarations,
    message: Vec<u8>,
}

impl Writer {
    /// `None` unless `format` is one of change messages in JSON.
    pub fn new(format: Format) -> Option<Writer> {
        let speller = Speller::new(format);
        (format.is_changes() && !format.has_registry()).then(|| Writer {
            speller,
            held: Vec::new(),
            scanner: Scanner::default(),
        })
    }

    /// Takes the next line that [`Checked`] has made, and gives `send` each message that is now whole, without a
    /// line end. That is two messages where a held `-U` turns out to be a delete. `scanner` is room to read in.
    pub fn write(
        &mut self,
        line: &[u8],
        scanner: &mut Scanner,
        mut send: impl FnMut(&[u8], Origin) -> Result<()>,
    ) -> Result<()> {
        if let Some(message) = line.strip_prefix(&[SPELT]) {
            self.flush(|message| send(message, Origin::Held))?;
            return send(message, Origin::Line);
        }
        let record = &scanner.scan_bytes(line)?;
        let op = writable_op(self.speller.format, record)?;
        if op == Op::UpdateAfter && self.is_holding() {
            let before = self.scanner.scan_bytes(&self.held)?;
            if self.speller.is_same_row(&before, record)? {
                send(self.speller.spell(Action::Update(Some(&before)), record)?, Origin::Line)?;
                self.held.clear();
                return Ok(());
            }
        }
        self.flush(|message| send(message, Origin::Held))?;
        let action = match op {
            Op::Insert => Action::Insert,
            Op::UpdateBefore => {
                Object::write(&mut self.held, |held| held.record(record));
                return Ok(());
            }
            Op::UpdateAfter => Action::Update(None),
            Op::Delete => Action::Delete,
            Op::Truncate => Action::Truncate,
            Op::Ddl if self.speller.format == Format::CanalJson => Action::Ddl,
            Op::Ddl => return Ok(()),
        };
        send(self.speller.spell(action, record)?, Origin::Line)
    }

    /// Whether a `-U` is waiting for its `+U`.
    pub fn is_holding(&self) -> bool {
        !self.held.is_empty()
    }

    /// Sends a waiting `-U` as a delete. Its `+U` will then be an upsert, which folds to the same rows.
    pub fn flush(&mut self, send: impl FnOnce(&[u8]) -> Result<()>) -> Result<()> {
        if self.is_holding() {
            let before = self.scanner.scan_bytes(&self.held)?;
            send(self.speller.spell(Action::Delete, &before)?)?;
            self.held.clear();
        }
        Ok(())
    }
}

impl Speller {
    fn new(format: Format) -> Speller {
        Speller {
            format,
            declared: DeclaredKey::default(),
            types: Declarations::default(),
            message: Vec::new(),
        }
    }

    /// An update that moves a row to another key belongs in two partitions.
    fn is_same_row(&mut self, before: &Record, after: &Record) -> Result<bool> {
        let is_same =
            |name: &str| before.get(name).and_then(Value::text) == after.get(name).and_then(Value::text);
        let key = self.declared.of(after)?.unwrap_or_default();
        Ok([DB, TABLE, field::KEY].into_iter().chain(key.iter().map(String::as_str)).all(is_same))
    }

    fn spell(&mut self, action: Action, row: &Record) -> Result<&[u8]> {
        let types = self.types.of(row);
        let change = Change {
            types: &types,
            action,
            row,
            db: text(row, DB),
            table: text(row, TABLE),
            time: text(row, TS).parse().unwrap_or_else(|_| time::now()),
            key: self.declared.of(row)?.map(key::names_json),
        };
        self.message.clear();
        Object::write(&mut self.message, |message| {
            match self.format {
                Format::CanalJson => canal::write(&change, message),
                Format::DebeziumJson => debezium::write(&change, message),
                Format::OggJson => ogg::write(&change, message),
                _ => maxwell::write(&change, message),
            }
            if let Action::Update(None) = action {
                message.text(field::OP, Op::UpdateAfter.as_str());
            }
            if let Some(position) = row.metadata(POS) {
                message.value(POS, position);
            }
        });
        Ok(&self.message)
    }
}

fn writable_op(format: Format, record: &Record) -> Result<Op> {
    match Op::of(record)? {
        Op::Truncate if format == Format::MaxwellJson => {
            Err(bad!("maxwell-json has no message for a TRUNCATE; write canal-json or debezium-json"))
        }
        op => Ok(op),
    }
}

/// Starts a line that is a whole message already.
const SPELT: u8 = b'=';

/// JSON Lines that a [`Writer`] is sure to take, with only the chosen columns.
///
/// A message that hangs on no other record is spelt here, where threads work side by side.
pub struct Checked {
    columns: Option<Vec<String>>,
    speller: Speller,
}

impl Checked {
    pub fn new(format: Format, options: &Options) -> Checked {
        Checked { columns: options.columns.clone(), speller: Speller::new(format) }
    }
}

impl Shape for Checked {
    fn shape(&mut self, record: &Record, out: &mut Vec<u8>) -> Result<()> {
        let op = writable_op(self.speller.format, record)?;
        if matches!(op, Op::Insert | Op::Delete) && self.columns.is_none() {
            let action = if op == Op::Insert { Action::Insert } else { Action::Delete };
            let message = self.speller.spell(action, record)?;
            out.push(SPELT);
            out.extend_from_slice(message);
            out.push(b'\n');
            return Ok(());
        }
        self.speller.declared.of(record)?;
        Object::write(out, |object| match self.columns.as_ref().filter(|_| op.is_row()) {
            None => object.record(record),
            Some(columns) => {
                object.record_where(record, is_envelope);
                for name in columns {
                    object.value(name, record.get(name).unwrap_or(Value::NULL));
                }
            }
        });
        out.push(b'\n');
        Ok(())
    }
}
