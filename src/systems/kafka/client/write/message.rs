//! Turns records into messages, each kept as a frame: its key, then a byte of [`flag`]s and its value.

use anyhow::{Result, ensure};

use super::flag;
use super::placement::{Placement, Placer};
use crate::bad;
use crate::format::{Batch, Format, Shape, cdc};
use crate::io::{Address, Target, refusals};
use crate::record::key::DeclaredKey;
use crate::record::schema::Schemas;
use crate::record::{Column, Object, Op, Record, Scanner, Value, field, number};
use crate::state::frame;
use crate::systems::kafka::Partitioner;
use crate::systems::kafka::client::headers::{self, TableHeaders};

/// What a record batch adds to a lone message, and some room to spare.
const OVERHEAD_BYTES: usize = 128;

#[derive(Clone, Copy)]
pub struct SizeLimit(pub usize);

impl SizeLimit {
    fn check(self, key: &[u8], value: &[u8]) -> Result<()> {
        match key.len() + value.len() + OVERHEAD_BYTES {
            bytes if bytes > self.0 => Err(bad!(
                "the message would have {bytes} bytes, past the limit of {}; raise the topic's max.message.bytes, and -X message.max.bytes to match",
                self.0
            )),
            _ => Ok(()),
        }
    }
}

fn push(out: &mut Vec<u8>, key: &[u8], flags: u8, value: &[u8]) {
    frame::write(out, key, |out| {
        out.push(flags);
        out.extend_from_slice(value);
    });
}

/// A frame's flags, and the message's value.
#[inline]
pub fn split(value: &[u8]) -> (u8, &[u8]) {
    value.split_first().map_or((0, value), |(flags, value)| (*flags, value))
}

pub fn check_format(address: &Address) -> Result<()> {
    let options = &address.format;
    let format = address.format.format.unwrap_or_default();
    let changes = address.server().and_then(|server| server.option("changes"));
    ensure!(
        changes.is_none_or(|changes| changes == "upserts" && !format.is_changes()),
        "expected changes=upserts, with a format of plain rows"
    );
    Partitioner::of(address)?;
    address.server().map(headers::are_wanted).transpose()?;
    ensure!(format != Format::Raw || !address.is_template(), "raw lines name no table");
    ensure!(
        !matches!(format, Format::Parquet | Format::Table | Format::Excel) && !options.is_compressed(),
        "a topic takes one record a message, as jsonl, csv, tsv, hive or a change format; -X compression.type compresses it"
    );
    ensure!(
        !format.is_delimited() || options.columns.is_some(),
        "a topic has no header, so add ?columns=a,b to its address"
    );
    Ok(())
}

pub struct Messages {
    value: Batch,
    /// From `?key=`. Otherwise each record names its own.
    columns: Vec<Column>,
    declared: DeclaredKey,
    placer: Option<Placer>,
    /// Unless the address asks for none.
    headers: Option<TableHeaders>,
    /// Whether a message is a bare row or a tombstone, as Flink's upsert-kafka has them.
    is_upsert: bool,
    key: Vec<u8>,
    limit: SizeLimit,
}

impl Messages {
    pub fn batch(target: &Target, limit: SizeLimit) -> Batch {
        let options = &target.address.format;
        if options.format == Some(Format::Raw) {
            return Batch::default();
        }
        let value = options.batch();
        let columns = target.rules.key.clone();
        let placer = Placer::new(target);
        let (declared, key) = Default::default();
        let is_upsert = target.address.server().is_some_and(|server| server.option("changes").is_some());
        let headers = target
            .address
            .server()
            .filter(|server| server.option("headers").is_none())
            .map(|_| TableHeaders::default());
        Batch::shaped(Messages { value, columns, declared, placer, headers, is_upsert, key, limit })
    }

    /// A `-U` is left to the `+U` that follows it.
    fn shape_upsert(
        &mut self,
        record: &Record,
        op: Op,
        prefix_flags: u8,
        prefix_bytes: usize,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        if self.key.len() == prefix_bytes {
            return Err(bad!("a topic of upserts takes only rows that have a key"));
        }
        self.value.clear();
        if !op.is_retraction() {
            self.value.push(|row| {
                row.record_where(record, |name| !field::is_metadata(name));
                Ok(())
            })?;
        }
        let value = self.value.bytes().strip_suffix(b"\n").unwrap_or_default();
        self.limit.check(&self.key, value)?;
        let flags = flag::UPSERT | prefix_flags | (flag::TOMBSTONE * u8::from(op == Op::Delete));
        if op != Op::UpdateBefore {
            push(out, &self.key, flags, value);
        }
        Ok(())
    }

    fn write_key(&mut self, record: &Record) -> Result<()> {
        if !self.columns.is_empty() {
            Object::write(&mut self.key, |key| {
                for column in &self.columns {
                    write_part(key, column.name(), column.of(record));
                }
            });
        } else if let Some(names) = self.declared.of(record)? {
            Object::write(&mut self.key, |key| {
                for name in names {
                    write_part(key, name, record.get(name).unwrap_or(Value::NULL));
                }
            });
        }
        Ok(())
    }
}

/// `7` and `"7"` are one key, so they must be the same bytes to reach the same partition.
fn write_part(key: &mut Object, name: &str, value: Value) {
    match value.text() {
        None => key.value(name, value),
        Some(text) if number::is_number(&text) => key.json(name, &*text),
        Some(text) => key.text(name, &text),
    }
}

impl Shape for Messages {
    fn begin(&mut self, schemas: &Schemas) {
        if let Some(headers) = &mut self.headers {
            headers.update(schemas);
        }
    }

    fn shape(&mut self, record: &Record, out: &mut Vec<u8>) -> Result<()> {
        let op = Op::of(record)?;
        self.key.clear();
        let mut prefix_flags = 0;
        if let Some((id, _)) = self.headers.as_ref().and_then(|headers| headers.of(record)) {
            self.key.extend_from_slice(&id.to_le_bytes());
            prefix_flags |= flag::TYPED;
        }
        if let Some(placer) = &mut self.placer {
            placer.write(record, op, &mut self.key)?;
            prefix_flags |= flag::PLACED;
        }
        let prefix_bytes = self.key.len();
        if op.is_row() {
            self.write_key(record)?;
        }
        if self.is_upsert {
            return self.shape_upsert(record, op, prefix_flags, prefix_bytes, out);
        }
        let is_keyed = self.key.len() > prefix_bytes;
        let has = |name| record.metadata(name).is_some();
        let facts = [
            (flag::ORDERED, !is_keyed && has(field::OP)),
            (flag::BARRIER, op == Op::Truncate),
            (flag::BEFORE, op == Op::UpdateBefore),
            (flag::UPSERT, op == Op::UpdateAfter || has(field::FLAG)),
            (
                flag::NOT_COMPACTABLE,
                !is_keyed || op == Op::UpdateBefore || has("_table") || has(field::EFFECTIVE_FROM),
            ),
        ];
        let flags =
            facts.into_iter().fold(prefix_flags, |flags, (flag, holds)| flags | (flag * u8::from(holds)));
        self.value.clear();
        self.value.push_record(record)?;
        let value = self.value.bytes();
        let value = value.strip_suffix(b"\n").unwrap_or(value);
        self.limit.check(&self.key, value)?;
        push(out, &self.key, flags, value);
        Ok(())
    }
}

/// Does what needs the messages in order, or cannot be a [`Shape`].
pub struct Finisher {
    output: String,
    work: Work,
}

enum Work {
    Done,
    Lines,
    /// With the key and flags of the `-U` that it may hold.
    Changes(Box<cdc::Writer>, Vec<u8>, u8),
}

impl Finisher {
    pub fn new(address: &Address) -> Finisher {
        let format = address.format.format.unwrap_or_default();
        let work = match cdc::Writer::new(format) {
            Some(writer) => Work::Changes(writer.into(), Vec::new(), 0),
            None if format == Format::Raw => Work::Lines,
            None => Work::Done,
        };
        Finisher { output: address.to_string(), work }
    }

    /// The frames of `batch`, which may be put in `out`.
    pub fn frames<'a>(
        &mut self,
        batch: &'a Batch,
        limit: SizeLimit,
        out: &'a mut Vec<u8>,
    ) -> Result<&'a [u8]> {
        let mut add = |key: &[u8], flags: u8, value: &[u8]| {
            if let Err(cause) = limit.check(key, value) {
                return refusals::before_commit(&self.output, value, &cause.to_string());
            }
            push(out, key, flags, value);
            Ok(())
        };
        match &mut self.work {
            Work::Done => return Ok(batch.bytes()),
            Work::Lines => {
                let mut lines = batch.bytes();
                while let Some(end) = memchr::memchr(b'\n', lines) {
                    add(b"", flag::NOT_COMPACTABLE, &lines[..end])?;
                    lines = &lines[end + 1..];
                }
            }
            Work::Changes(writer, held_key, held_flags) => {
                let mut scanner = Scanner::default();
                for (key, value) in frame::iter(batch.bytes()) {
                    let (flags, value) = split(value);
                    // Readers of these formats need every message, and each of their keyless ones is a change.
                    let flags = (flags & !flag::BEFORE)
                        | flag::NOT_COMPACTABLE
                        | (flag::ORDERED * u8::from(Placement::of(key, flags).key.is_empty()));
                    writer.write(value, &mut scanner, |message, origin| match origin {
                        cdc::Origin::Held => add(held_key, *held_flags, message),
                        cdc::Origin::Line => add(key, flags, message),
                    })?;
                    if writer.is_holding() {
                        *held_key = key.to_vec();
                        *held_flags = flags;
                    }
                }
            }
        }
        Ok(out)
    }

    /// Adds the frame of a `-U` whose `+U` has not come.
    pub fn flush(&mut self, out: &mut Vec<u8>) -> Result<()> {
        let Work::Changes(writer, key, flags) = &mut self.work else { return Ok(()) };
        writer.flush(|message| {
            push(out, key, *flags, message);
            Ok(())
        })
    }
}
