//! Turns a record into the key or the value of a message.
//!
//! Invariant: a record's bytes depend only on the record and its schema, and not on what this thread saw before.
//! So one key is always the same bytes, and reaches the same partition.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::Registry;
use crate::bad;
use crate::format::avro::file::GivenSchema;
use crate::format::avro::types::{Column, Timestamps};
use crate::format::{Batch, Format, Options, RawColumn, avro, cdc};
use crate::record::schema::{Schema, Schemas, Type};
use crate::record::time::Zone;
use crate::record::{self, Object, Op, Record, Scanner, Value, excerpt, field};

/// Records whose fields keep changing would otherwise fill the registry.
const MAX_SCHEMAS: usize = 1000;

pub struct PartEncoder(Kind);

enum Kind {
    Line(Box<Batch>),
    Raw(RawColumn),
    Avro(Box<AvroEncoder>),
}

struct AvroEncoder {
    registry: Option<Arc<dyn Registry>>,
    subject: Option<String>,
    is_key: bool,
    /// Whether a record goes inside one of Debezium's messages.
    has_envelope: bool,
    given: Option<GivenSchema>,
    chosen: Option<Vec<String>>,
    zone: Zone,
    schemas: Schemas,
    /// The schemas that records have needed, by their `layout`.
    derived: HashMap<Vec<u8>, Arc<Derived>>,
    layout: Vec<u8>,
    /// By a schema's place in memory, and the topic.
    ids: HashMap<(usize, String), u32>,
    envelope: Vec<u8>,
    scanner: Scanner,
}

struct Derived {
    schema: Arc<avro::Schema>,
    /// The columns that are text only because nothing gives them a type.
    untyped: Vec<String>,
}

impl PartEncoder {
    /// `registry` is the one that `options` name.
    pub fn new(options: &Options, registry: Option<Arc<dyn Registry>>, is_key: bool) -> Result<PartEncoder> {
        super::check(options)?;
        let format = options.format.unwrap_or_default();
        if let Some(column) = &options.raw {
            return Ok(PartEncoder(Kind::Raw(column.clone())));
        }
        if format != Format::Avro && !format.has_registry() {
            return Ok(PartEncoder(Kind::Line(Box::new(options.batch()))));
        }
        Ok(PartEncoder(Kind::Avro(Box::new(AvroEncoder {
            registry: registry.filter(|_| format.has_registry()),
            subject: options.avro.subject.clone(),
            is_key,
            has_envelope: format.is_changes(),
            given: GivenSchema::of(options),
            chosen: options.columns.clone(),
            zone: options.zone.clone().context("an output's zone is set when it is opened")?,
            schemas: Schemas::default(),
            derived: HashMap::new(),
            layout: Vec::new(),
            ids: HashMap::new(),
            envelope: Vec::new(),
            scanner: Scanner::default(),
        }))))
    }

    /// Comes before each chunk's records, with their schemas.
    pub fn begin(&mut self, schemas: &Schemas) {
        if let Kind::Avro(encoder) = &mut self.0
            && encoder.schemas != *schemas
        {
            encoder.schemas = schemas.clone();
            encoder.derived.clear();
            encoder.ids.clear();
        }
    }

    /// Appends the bytes of `record` for `topic`. `original` is the record that it was cut from, and tells its table.
    /// False if the message is to have no such part at all, as for a raw NULL.
    #[inline]
    pub fn encode(
        &mut self,
        record: &Record,
        original: &Record,
        topic: &str,
        out: &mut Vec<u8>,
    ) -> Result<bool> {
        match &mut self.0 {
            Kind::Line(batch) => {
                batch.clear();
                batch.push_record(record)?;
                out.extend_from_slice(batch.bytes().strip_suffix(b"\n").unwrap_or(batch.bytes()));
            }
            Kind::Raw(column) => {
                let Some(text) = record.get(&column.name).and_then(Value::text) else { return Ok(false) };
                column.encode(&text, out)?;
            }
            Kind::Avro(encoder) => encoder.encode(record, original, topic, out)?,
        }
        Ok(true)
    }
}

impl AvroEncoder {
    fn encode(&mut self, record: &Record, original: &Record, topic: &str, out: &mut Vec<u8>) -> Result<()> {
        let schema = match &self.given {
            Some(given) => given.schema.clone(),
            None => self.schema_for(record, original)?,
        };
        if let Some(id) = self.id_of(&schema, topic)? {
            out.push(0);
            out.extend_from_slice(&id.to_be_bytes());
        }
        let mut record = *record;
        if self.has_envelope {
            self.envelope.clear();
            write_envelope(&record, &schema, self.chosen.as_deref(), &mut self.envelope)?;
            record = self.scanner.scan_bytes(&self.envelope)?;
        }
        match &self.given {
            Some(given) => given.encode(&record, out),
            None => schema.encode(&record, &self.zone, out),
        }
    }

    fn id_of(&mut self, schema: &Arc<avro::Schema>, topic: &str) -> Result<Option<u32>> {
        let Some(registry) = &self.registry else { return Ok(None) };
        let key = (Arc::as_ptr(schema).addr(), topic.to_owned());
        if let Some(&id) = self.ids.get(&key) {
            return Ok(Some(id));
        }
        let part = if self.is_key { "key" } else { "value" };
        let subject = self.subject.clone().unwrap_or_else(|| format!("{topic}-{part}"));
        let id = registry.register(&subject, schema)?;
        self.ids.insert(key, id);
        Ok(Some(id))
    }

    fn schema_for(&mut self, record: &Record, original: &Record) -> Result<Arc<avro::Schema>> {
        let versions = self.schemas.of_record(original);
        self.layout.clear();
        self.layout.extend(versions.first().map_or(0, |first| Arc::as_ptr(first).addr()).to_le_bytes());
        for (name, _) in record.fields() {
            self.layout.extend_from_slice(name.as_bytes());
            self.layout.push(0);
        }
        if !self.derived.contains_key(&self.layout) {
            if self.derived.len() >= MAX_SCHEMAS {
                return Err(bad!(
                    "the records have more than the limit of {MAX_SCHEMAS} sets of fields; choose the columns with ?columns=a,b"
                ));
            }
            let derived = self.derive(record, versions).map_err(|cause| bad!("{cause:#}"))?;
            self.derived.insert(self.layout.clone(), Arc::new(derived));
        }
        let derived = &self.derived[&self.layout];
        for name in &derived.untyped {
            // Once it is registered as text, no later schema could make it a number.
            if record.get(name).is_some_and(|value| !value.is_null() && !value.is_text()) {
                return Err(bad!(
                    "Avro needs a type for \"{}\"; add ?types={0}:TYPE or ?avro-schema=FILE to the output's address",
                    excerpt(name)
                ));
            }
        }
        Ok(derived.schema.clone())
    }

    /// The schema for records with the fields of `record`. `versions` are the schemas of its table.
    #[cold]
    fn derive(&self, record: &Record, versions: &[Arc<Schema>]) -> Result<Derived> {
        let mut table = versions.last().map(|latest| Schema::clone(latest)).unwrap_or_default();
        for earlier in versions {
            table.widen(earlier);
        }
        let mut names: Vec<&str> = match &self.chosen {
            Some(chosen) => chosen.iter().map(String::as_str).collect(),
            None if self.is_key => Vec::new(),
            None => table.names().collect(),
        };
        for (name, _) in record.fields() {
            let is_wanted = if self.has_envelope {
                self.chosen.is_none() && !cdc::is_envelope(name)
            } else {
                name == field::OP || (self.chosen.is_none() && name != cdc::TYPES)
            };
            let stands_for_it =
                |own: &&str| *own == name || (record::same_name(own, name) && record.exact(own).is_none());
            if is_wanted && !names.iter().any(stands_for_it) {
                names.push(name);
            }
        }
        let mut columns = Vec::new();
        let mut untyped = Vec::new();
        for name in names {
            let ty = match table.type_of(name) {
                Some(ty) => ty.ty.clone(),
                None if matches!(name, cdc::TS | field::EFFECTIVE_FROM) => Type::BIGINT,
                None if field::is_metadata(name) => Type::Text,
                None => {
                    untyped.push(name.to_owned());
                    Type::Text
                }
            };
            columns.push(Column::nullable(name, ty));
        }
        let schema = if self.has_envelope {
            let source = [("db", Type::Text), ("table", Type::Text), ("ts_ms", Type::BIGINT)];
            let source = Type::Row(source.map(|(name, ty)| (name.to_owned(), ty)).into());
            let others = [("source", source), (field::OP, Type::Text), (cdc::POS, Type::Text)];
            let others = others.map(|(name, ty)| Column::nullable(name, ty));
            avro::Schema::of_changes(&columns, &others, Timestamps::Local)?
        } else {
            avro::Schema::of_rows(&columns, Timestamps::Local)?
        };
        Ok(Derived { schema: Arc::new(schema), untyped })
    }
}

/// Spells a record as Debezium's message, with those of our own fields that `schema` has.
///
/// As in Flink, an update is a delete and an insert. `_op` tells our own readers that the insert replaces a row.
fn write_envelope(
    record: &Record,
    schema: &avro::Schema,
    chosen: Option<&[String]>,
    out: &mut Vec<u8>,
) -> Result<()> {
    let op = Op::of(record)?;
    let has = |name: &str| schema.field_names().any(|own| own == name);
    let is_column = |name: &str| match chosen {
        Some(chosen) => chosen.iter().any(|own| record::same_name(own, name)),
        None => !cdc::is_envelope(name),
    };
    Object::write(out, |message| {
        let (code, row_field) = match op {
            Op::Insert if record.is_snapshot_row() => ("r", Some("after")),
            Op::Insert | Op::UpdateAfter => ("c", Some("after")),
            Op::UpdateBefore | Op::Delete => ("d", Some("before")),
            Op::Truncate | Op::Ddl => ("t", None),
        };
        if let Some(name) = row_field {
            Object::write(message.named(name), |row| row.record_where(record, is_column));
        }
        message.text("op", code);
        if has("source") {
            Object::write(message.named("source"), |source| {
                for (name, own) in [("db", field::DB), ("table", field::TABLE), ("ts_ms", cdc::TS)] {
                    if let Some(value) = record.metadata(own) {
                        source.value(name, value);
                    }
                }
            });
        }
        if op == Op::UpdateAfter && has(field::OP) {
            message.text(field::OP, op.as_str());
        }
        if let Some(position) = record.metadata(cdc::POS).filter(|_| has(cdc::POS)) {
            message.value(cdc::POS, position);
        }
    });
    Ok(())
}
