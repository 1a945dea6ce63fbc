//! Turns records into messages, each kept as a frame: its key, then a byte of [`flag`]s and its value.

use std::sync::Arc;

use anyhow::{Result, ensure};

use super::flag;
use super::placement::Placer;
use crate::bad;
use crate::format::message::{PartEncoder, Registry};
use crate::format::{Batch, Format, Options, Shape};
use crate::io::{Address, Server, Target};
use crate::record::key::DeclaredKey;
use crate::record::schema::Schemas;
use crate::record::{Column, Object, Op, Record, Scanner, Value, field, number};
use crate::state::frame;
use crate::systems::kafka::client::headers::{self, TableHeaders};
use crate::systems::kafka::client::{key, registry};
use crate::systems::kafka::{Partitioner, selection};

/// What a record batch adds to a lone message, and some room to spare.
const OVERHEAD_BYTES: usize = 128;

#[derive(Clone, Copy)]
pub struct SizeLimit(pub usize);

impl SizeLimit {
    pub fn check(self, key: &[u8], value: &[u8]) -> Result<()> {
        match key.len() + value.len() + OVERHEAD_BYTES {
            bytes if bytes > self.0 => Err(bad!(
                "the message would have {bytes} bytes, past the limit of {}; raise the topic's max.message.bytes, and -X message.max.bytes to match",
                self.0
            )),
            _ => Ok(()),
        }
    }
}

pub fn push(out: &mut Vec<u8>, key: &[u8], flags: u8, value: &[u8]) {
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
    if let Some(server) = address.server() {
        let has_column = server.option("topic-column").is_some();
        ensure!(
            has_column || !selection::is_plural(server),
            "to write to several topics, name the column that chooses one with ?topic-column=NAME"
        );
        ensure!(
            format != Format::Raw || (!has_column && server.option("key-format").is_none()),
            "raw lines have no columns for a topic or a key"
        );
    }
    ensure!(
        !matches!(format, Format::Parquet | Format::Table | Format::Excel) && !options.is_compressed(),
        "a topic takes one record a message, as jsonl, csv, tsv, hive, Avro or a change format; -X compression.type compresses it"
    );
    ensure!(
        !format.is_delimited() || options.columns.is_some(),
        "a topic has no header, so add ?columns=a,b to its address"
    );
    Ok(())
}

/// What the messages of all threads are made with.
pub struct Formats {
    value_registry: Option<Arc<dyn Registry>>,
    /// Unless the key is in JSON.
    key: Option<Options>,
    key_registry: Option<Arc<dyn Registry>>,
}

impl Formats {
    pub fn new(options: &Options, server: &Server) -> Result<Formats> {
        let key = key::format_of(server, options)?;
        Ok(Formats {
            value_registry: registry::open(options, server)?,
            key_registry: key.as_ref().map_or(Ok(None), |key| registry::open(key, server))?,
            key,
        })
    }
}

pub struct Messages {
    format: Format,
    value_encoder: PartEncoder,
    /// The columns that the value leaves out.
    omitted: Vec<String>,
    /// Whether a value is the JSON of all its columns.
    is_plain_json: bool,
    key_encoder: Option<PartEncoder>,
    /// From `?key=`. Otherwise each record names its own.
    columns: Vec<Column>,
    /// How much of each column's name the key leaves out.
    prefix_len: usize,
    declared: DeclaredKey,
    placer: Option<Placer>,
    /// Unless the address asks for none.
    headers: Option<TableHeaders>,
    /// Whether a message is a bare row or a tombstone, as Flink's upsert-kafka has them.
    is_upsert: bool,
    limit: SizeLimit,
    /// The parts of the message that is being made.
    topic: String,
    key: Vec<u8>,
    frame_key: Vec<u8>,
    value: Vec<u8>,
    /// Room for a record with only some of its fields.
    cut: Vec<u8>,
    scanner: Scanner,
}

impl Messages {
    pub fn batch(target: &Target, server: &Server, formats: &Formats, limit: SizeLimit) -> Result<Batch> {
        let options = &target.address.format;
        let format = options.format.unwrap_or_default();
        if format == Format::Raw {
            return Ok(Batch::default());
        }
        let parts = &options.parts;
        let mut columns = target.rules.key.clone();
        let mut key_encoder = None;
        if let Some(key) = &formats.key {
            key_encoder = Some(PartEncoder::new(key, formats.key_registry.clone(), true)?);
            if let Some(names) = key.columns.as_ref().filter(|_| parts.key.is_some()) {
                let column = |name| Column::new("'key.fields'", &format!("{}{name}", parts.key_prefix));
                columns = names.iter().map(column).collect();
            }
        }
        // The schema would name columns that the value lacks.
        let has_header =
            server.option("headers").is_none() && parts.omitted.is_empty() && options.raw.is_none();
        Ok(Batch::shaped(Messages {
            format,
            value_encoder: PartEncoder::new(options, formats.value_registry.clone(), false)?,
            omitted: parts.omitted.clone(),
            is_plain_json: format == Format::Jsonl && options.columns.is_none(),
            key_encoder,
            columns,
            prefix_len: parts.key_prefix.len(),
            declared: DeclaredKey::default(),
            placer: Placer::new(target, server)?,
            headers: has_header.then(TableHeaders::default),
            is_upsert: server.option("changes").is_some(),
            limit,
            topic: server.path(),
            key: Vec::new(),
            frame_key: Vec::new(),
            value: Vec::new(),
            cut: Vec::new(),
            scanner: Scanner::default(),
        }))
    }

    /// A `-U` is left to the `+U` that follows it.
    fn shape_upsert(&mut self, record: &Record, op: Op, prefix_flags: u8, out: &mut Vec<u8>) -> Result<()> {
        let has_value = !op.is_retraction() && self.write_value(record)?;
        self.limit.check(&self.frame_key, &self.value)?;
        let flags = flag::UPSERT | prefix_flags | (flag::TOMBSTONE * u8::from(!has_value));
        if op != Op::UpdateBefore {
            push(out, &self.frame_key, flags, &self.value);
        }
        Ok(())
    }

    /// False if the message has no value.
    #[inline]
    fn write_value(&mut self, record: &Record) -> Result<bool> {
        if !self.is_upsert && self.omitted.is_empty() {
            return self.value_encoder.encode(record, record, &self.topic, &mut self.value);
        }
        let is_kept = |name: &str| {
            let is_ours = self.is_upsert && field::is_metadata(name);
            !is_ours && !self.omitted.iter().any(|own| own == name)
        };
        if self.is_plain_json {
            Object::write(&mut self.value, |row| row.record_where(record, is_kept));
            return Ok(true);
        }
        self.cut.clear();
        Object::write(&mut self.cut, |row| row.record_where(record, is_kept));
        self.value_encoder.encode(&self.scanner.scan_bytes(&self.cut)?, record, &self.topic, &mut self.value)
    }

    /// False if the message has no key.
    fn write_key(&mut self, record: &Record) -> Result<bool> {
        let has_format = self.key_encoder.is_some();
        let write = |key: &mut Object, name: &str, value: Value| {
            if has_format { key.value(&name[self.prefix_len..], value) } else { write_part(key, name, value) }
        };
        self.cut.clear();
        let json = if has_format { &mut self.cut } else { &mut self.key };
        if !self.columns.is_empty() {
            Object::write(json, |key| {
                for column in &self.columns {
                    write(key, column.name(), column.of(record));
                }
            });
        } else if let Some(names) = self.declared.of(record)? {
            Object::write(json, |key| {
                for name in names {
                    write(key, name, record.get(name).unwrap_or(Value::NULL));
                }
            });
        } else {
            return Ok(false);
        }
        match &mut self.key_encoder {
            Some(encoder) => {
                encoder.encode(&self.scanner.scan_bytes(&self.cut)?, record, &self.topic, &mut self.key)
            }
            None => Ok(true),
        }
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
        self.value_encoder.begin(schemas);
        if let Some(encoder) = &mut self.key_encoder {
            encoder.begin(schemas);
        }
    }

    fn shape(&mut self, record: &Record, out: &mut Vec<u8>) -> Result<()> {
        let op = Op::of(record)?;
        if op == Op::Ddl && (self.format == Format::Avro || self.format.has_registry()) {
            return Ok(());
        }
        self.key.clear();
        self.frame_key.clear();
        self.value.clear();
        if let Some(placer) = &mut self.placer {
            placer.choose_topic(record, &mut self.topic)?;
        }
        let is_keyed = op.is_row() && self.write_key(record)?;
        let mut prefix_flags = 0;
        if let Some((id, _)) = self.headers.as_ref().and_then(|headers| headers.of(record)) {
            self.frame_key.extend_from_slice(&id.to_le_bytes());
            prefix_flags |= flag::TYPED;
        }
        if let Some(placer) = &mut self.placer {
            placer.write(record, op, &self.topic, is_keyed && self.key.is_empty(), &mut self.frame_key)?;
            prefix_flags |= flag::PLACED;
        }
        self.frame_key.extend_from_slice(&self.key);
        if self.is_upsert {
            if !is_keyed {
                return Err(bad!("a topic of upserts takes only rows that have a key"));
            }
            return self.shape_upsert(record, op, prefix_flags, out);
        }
        let has_value = self.write_value(record)?;
        // Readers of Debezium's messages need every one, and each is a change.
        let has_envelope = self.format == Format::DebeziumAvroConfluent;
        let has = |name| record.metadata(name).is_some();
        let facts = [
            (flag::ORDERED, !is_keyed && (has(field::OP) || has_envelope)),
            (flag::TOMBSTONE, !has_value),
            (flag::BARRIER, op == Op::Truncate),
            (flag::BEFORE, op == Op::UpdateBefore),
            (flag::UPSERT, op == Op::UpdateAfter || has(field::FLAG)),
            (
                flag::NOT_COMPACTABLE,
                !is_keyed
                    || has_envelope
                    || op == Op::UpdateBefore
                    || has("_table")
                    || has(field::EFFECTIVE_FROM),
            ),
        ];
        let flags =
            facts.into_iter().fold(prefix_flags, |flags, (flag, holds)| flags | (flag * u8::from(holds)));
        self.limit.check(&self.frame_key, &self.value)?;
        push(out, &self.frame_key, flags, &self.value);
        Ok(())
    }
}
