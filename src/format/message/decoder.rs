//! Turns the key or the value of a message into a JSON object.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};

use super::Registry;
use crate::bad;
use crate::format::read::{Dialect, UNREADABLE, header, unreadable};
use crate::format::{Format, Options, RawColumn, avro};
use crate::record::{Object, Scanner, excerpt};

pub struct PartDecoder {
    kind: Kind,
    /// The schema that Avro is read as.
    reader: Option<Arc<avro::Schema>>,
    /// What an Avro datum that is no record becomes.
    bare_column: String,
    /// The field of a change message that holds the row.
    row_field: Option<&'static str>,
    /// Whether the reader is told the columns of each message. A table has declared its own.
    describes: bool,
    /// The writers' schemas by id, each with the encoded schema of its records.
    known: HashMap<u32, (Arc<avro::Schema>, Option<String>)>,
}

enum Kind {
    Json(Scanner),
    Cells(Box<Dialect>),
    Raw(RawColumn),
    /// Without a registry, the writer's schema is the reader's.
    Avro(Option<Arc<dyn Registry>>),
}

impl PartDecoder {
    /// `registry` is the one that `options` name.
    pub fn new(options: &Options, registry: Option<Arc<dyn Registry>>) -> Result<PartDecoder> {
        super::check(options)?;
        let format = options.format.unwrap_or_default();
        let kind = match (format, &options.raw) {
            (Format::RawValue, Some(column)) => Kind::Raw(column.clone()),
            (Format::Avro, _) => Kind::Avro(None),
            _ if format.has_registry() => Kind::Avro(registry),
            _ if format.is_delimited() => {
                let header = header::find(b"", format, options)?.context("a topic has no header")?;
                Kind::Cells(Box::new(header.dialect))
            }
            _ => Kind::Json(Scanner::default()),
        };
        let bare_column = match options.columns.as_deref() {
            Some([only]) => only.clone(),
            _ => "value".to_owned(),
        };
        Ok(PartDecoder {
            kind,
            reader: options.avro.schema.clone(),
            bare_column,
            row_field: format.is_changes().then_some("after"),
            describes: !options.avro.is_of_table,
            known: HashMap::new(),
        })
    }

    /// Appends one object, or nothing for a row with nothing in it. Returns the encoded schema of its columns, if the
    /// message tells that.
    pub fn decode(&mut self, bytes: &[u8], out: &mut Vec<u8>) -> Result<Option<&str>> {
        match &mut self.kind {
            Kind::Json(scanner) => {
                let record = scanner.scan_bytes(bytes)?;
                Object::write(out, |object| object.record(&record));
            }
            Kind::Cells(dialect) => dialect.write_json(bytes, out)?,
            Kind::Raw(column) => column.decode(Some(bytes), out)?,
            Kind::Avro(_) => return self.decode_avro(bytes, out),
        }
        Ok(None)
    }

    /// Appends the row of a message that has no value, if the format has one for it.
    pub fn decode_absent(&self, out: &mut Vec<u8>) -> Result<()> {
        match &self.kind {
            Kind::Raw(column) => column.decode(None, out),
            _ => Ok(()),
        }
    }

    fn decode_avro(&mut self, bytes: &[u8], out: &mut Vec<u8>) -> Result<Option<&str>> {
        let (id, datum, cure) = match (&self.kind, bytes) {
            (Kind::Avro(None), _) => {
                (0, bytes, "the columns must be the writer's in order, type and NOT NULL")
            }
            (_, &[0, a, b, c, d, ref datum @ ..]) => {
                (u32::from_be_bytes([a, b, c, d]), datum, "check that this registry is the writer's")
            }
            _ => return Err(bad!("this is not Confluent's Avro; check the format: {}", excerpt(bytes))),
        };
        if !self.known.contains_key(&id) {
            self.learn(id)?;
        }
        let (writer, columns) = &self.known[&id];
        let reader = self.reader.as_deref().filter(|&reader| !std::ptr::eq(reader, &**writer));
        match writer.decode_record(datum, reader, &self.bare_column, out) {
            Ok([]) => Ok(columns.as_deref()),
            Ok(rest) => {
                Err(bad!("the message has {} bytes more than its Avro schema takes; {cure}", rest.len()))
            }
            Err(cause) => Err(bad!("the message does not fit its Avro schema: {cause}; {cure}")),
        }
    }

    #[cold]
    fn learn(&mut self, id: u32) -> Result<()> {
        let writer = match &self.kind {
            Kind::Avro(Some(registry)) => registry.schema(id)?,
            _ => self.reader.clone().context("Avro without a registry has been given a schema")?,
        };
        let mut columns = None;
        if self.describes {
            columns = self.reader.as_ref().unwrap_or(&writer).columns(self.row_field);
        }
        if let Some(columns) = &mut columns {
            // Beside a reader's own fields, those of the writer come through too.
            columns.is_complete = self.reader.as_ref().is_none_or(|reader| Arc::ptr_eq(reader, &writer));
        }
        self.known.insert(id, (writer, columns.map(|columns| columns.encode())));
        Ok(())
    }
}

/// The cause, if `line` is one that [`write_unreadable`] has made.
pub fn unreadable_cause(line: &[u8]) -> Option<String> {
    unreadable(line).map(|cause| cause.to_string())
}

/// Appends the line that stands for bytes which cannot be decoded. It is a bad record for that cause, and whoever
/// keeps it keeps the bytes.
pub fn write_unreadable(cause: &anyhow::Error, bytes: &[u8], out: &mut Vec<u8>) {
    let cause = cause.to_string().replace(|c: char| c.is_control(), " ");
    out.extend_from_slice(format!("{UNREADABLE}{cause}\t{}", BASE64_STANDARD.encode(bytes)).as_bytes());
}
