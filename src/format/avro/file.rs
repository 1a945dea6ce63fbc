//! A container file as JSON Lines, and records as a container file.
//!
//! Invariant: a file's lines depend on nothing but the file, since a job's position counts their bytes.

use std::io::{self, BufReader, Cursor, ErrorKind, Read, Write};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::Schema;
use super::container::{Block, BlockReader, BlockWriter};
use super::types::{Column, Timestamps};
use crate::format::Options;
use crate::format::explained::Explained;
use crate::record::time::Zone;
use crate::record::{Record, schema};

/// About so much text is spelt at a time.
const LINES_BYTES: usize = 64 << 10;

/// The text of a file. Nothing is read before it is asked for.
pub struct Lines {
    name: String,
    unopened: Option<Box<dyn Read + Send>>,
    blocks: Option<BlockReader<BufReader<Box<dyn Read + Send>>>>,
    /// What is left of it starts at `next`.
    block: Block,
    next: usize,
    lines: Cursor<Vec<u8>>,
}

/// The columns of a file, unless it has no whole header. Its lines then tell what is wrong.
pub fn columns(bytes: Box<dyn Read + Send>) -> Option<schema::Schema> {
    BlockReader::open(BufReader::new(bytes)).ok()?.schema.columns(None)
}

impl Lines {
    pub fn new(bytes: Box<dyn Read + Send>, name: &str) -> Lines {
        Lines {
            name: name.to_owned(),
            unopened: Some(bytes),
            blocks: None,
            block: Block::default(),
            next: 0,
            lines: Cursor::default(),
        }
    }

    /// Replaces `lines` with the next few. False at the end of the file.
    fn refill(&mut self) -> Result<bool> {
        if let Some(bytes) = self.unopened.take() {
            let mut bytes = BufReader::with_capacity(64 << 10, bytes);
            // Hive writes empty files for the buckets that have no rows.
            if !io::BufRead::fill_buf(&mut bytes)?.is_empty() {
                self.blocks = Some(BlockReader::open(bytes)?);
            }
        }
        let Some(blocks) = &mut self.blocks else { return Ok(false) };
        while self.block.count == 0 {
            ensure!(self.next == self.block.data.len(), "a block is longer than its records");
            let Some(block) = blocks.next_block()? else { return Ok(false) };
            self.block = block;
            self.next = 0;
        }
        let mut lines = Vec::new();
        let mut rest = &self.block.data[self.next..];
        while self.block.count > 0 && lines.len() < LINES_BYTES {
            rest = blocks.schema.decode_record(rest, None, "value", &mut lines)?;
            lines.push(b'\n');
            self.block.count -= 1;
        }
        self.next = self.block.data.len() - rest.len();
        self.lines = Cursor::new(lines);
        Ok(true)
    }

    fn explain(&self, error: anyhow::Error) -> io::Error {
        match error.downcast::<io::Error>() {
            Ok(error) if error.kind() == ErrorKind::UnexpectedEof => {
                io::Error::new(ErrorKind::UnexpectedEof, "it ends inside an Avro block or header")
            }
            Ok(error) => error,
            Err(cause) => io::Error::other(Explained(format!(
                "cannot read {} as Avro ({cause:#}); check its format, or fetch or write it again",
                self.name
            ))),
        }
    }
}

impl Read for Lines {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.lines.position() == self.lines.get_ref().len() as u64 {
            if !self.refill().map_err(|error| self.explain(error))? {
                return Ok(0);
            }
        }
        self.lines.read(buffer)
    }
}

impl Schema {
    /// Like `decode`, but a datum that is no record becomes one, with a column named `column`.
    pub(crate) fn decode_record<'b>(
        &self,
        bytes: &'b [u8],
        reader: Option<&Schema>,
        column: &str,
        out: &mut Vec<u8>,
    ) -> Result<&'b [u8]> {
        if self.is_record() {
            return self.decode(bytes, reader, out);
        }
        crate::record::Object::write(out, |record| self.decode(bytes, None, record.named(column)))
    }
}

/// Writes records with a schema that the user has given.
pub struct GivenSchema {
    pub schema: Arc<Schema>,
    zone: Zone,
    /// Whether other columns are to be left out: `?columns=` says so, and a table's folders hold some of its own.
    has_chosen_columns: bool,
}

impl GivenSchema {
    /// `None` if the options give no schema.
    pub fn of(options: &Options) -> Option<GivenSchema> {
        let zone = options.zone.clone().filter(|_| !options.avro.is_of_table);
        Some(GivenSchema {
            schema: options.avro.schema.clone()?,
            zone: zone.unwrap_or_else(|| Zone::new(Some("+00:00"), None).expect("an offset is a zone")),
            has_chosen_columns: options.columns.is_some() || options.avro.is_of_table,
        })
    }

    pub fn encode(&self, record: &Record, out: &mut Vec<u8>) -> Result<()> {
        if !self.has_chosen_columns {
            self.schema.require_room_for(record)?;
        }
        self.schema.encode(record, &self.zone, out)
    }
}

/// The schema for a file of these columns. One without a type is text.
pub fn schema_for(columns: &schema::Schema) -> Result<Schema> {
    let column = |field: &schema::Field| Column::nullable(&field.name, field.type_or_text().clone());
    let columns: Vec<_> = columns.fields.iter().map(column).collect();
    Schema::of_rows(&columns, Timestamps::Local).context("cannot write Avro")
}

pub fn start<W: Write>(out: W, schema: &Schema, options: &Options) -> Result<BlockWriter<W>> {
    BlockWriter::start(out, schema, options.codec.unwrap_or_default(), &[])
}
