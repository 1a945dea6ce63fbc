//! A file's text, whatever compression, encoding or binary format it is kept in.
//!
//! Offsets count bytes of that text, so a position still holds after the file is gzipped.

use std::cell::OnceCell;
use std::io::{self, ErrorKind, Read};
use std::sync::Arc;

use anyhow::{Result, bail, ensure};

use super::listing::Listed;
use crate::format::columnar::{self, ColumnarFile};
use crate::format::{self, Format, Options, avro};
use crate::io::volume::Opened;
use crate::record::schema::{Schema, Type};
use crate::state::durable::{self, At};

/// How much of a file's start identifies it.
pub const HEAD_BYTES: usize = 4096;

/// The extensions of what logrotate and Hadoop can be set to write, and rtdw cannot read.
const OTHER_COMPRESSIONS: [&str; 9] =
    ["bz2", "xz", "lzma", "lz4", "zip", "snappy", "deflate", "lzo", "lzo_deflate"];

pub struct Content {
    file: Box<dyn Opened>,
    size: u64,
    raw_head: Vec<u8>,
    pub name: String,
    pub options: Options,
    columnar: Option<Format>,
    is_avro: bool,
    opened: OnceCell<Arc<ColumnarFile>>,
}

impl Content {
    /// Opens the file up to the size that it was listed with. `None` if it has been moved since.
    pub fn open(listed: &Listed) -> Result<Option<Content>> {
        let size = listed.stamp.size;
        let mut options = Options::clone(&listed.options);
        let Some(file) = listed.volume.open(&listed.path, listed.inode, size)? else { return Ok(None) };
        let raw_head = take(file.bytes(0..size), HEAD_BYTES).at("read", &listed.path)?;
        let columnar = options.format.filter(|format| matches!(format, Format::Parquet | Format::Orc));
        let columnar =
            columnar.or_else(|| columnar::format_of(&raw_head).filter(|_| options.format.is_none()));
        let is_avro = match options.format {
            Some(format) => format == Format::Avro,
            None => raw_head.starts_with(avro::container::MAGIC),
        };
        if columnar.is_some() || is_avro {
            options.format = Some(Format::Jsonl);
        }
        Ok(Some(Content {
            file,
            size,
            raw_head,
            name: listed.path.display().to_string(),
            options,
            columnar,
            is_avro,
            opened: OnceCell::new(),
        }))
    }

    pub fn check_compression(&self) -> Result<()> {
        match self.name.rsplit_once('.') {
            Some((_, kind)) if OTHER_COMPRESSIONS.contains(&kind) && !self.is_sealed() => bail!(
                "{}: only .gz and .zst are unpacked; unpack this file, or leave it out of the input",
                self.name
            ),
            _ => Ok(()),
        }
    }

    /// The cause of an error in reading the text: the volume's own, if it has one.
    pub fn explain(&self, error: anyhow::Error) -> anyhow::Error {
        self.file.take_failure().unwrap_or(error)
    }

    fn unreadable(&self, error: io::Error) -> anyhow::Error {
        self.explain(format::explain_read_error(&self.name, &error))
    }

    /// See [`durable::start_writeback`]. Only for a file on a local disk.
    pub fn start_writeback(&self) {
        if let Ok(file) = self.file.local() {
            durable::start_writeback(&file);
        }
    }

    /// Whether it is Parquet, ORC or Avro.
    pub fn is_binary(&self) -> bool {
        self.columnar.is_some() || self.is_avro
    }

    /// The columns of an Avro file. A table that declares its own takes those that a file lacks as NULL.
    pub fn avro_columns(&self) -> Result<Option<Schema>> {
        if !self.is_avro || self.options.avro.is_of_table {
            return Ok(None);
        }
        Ok(avro::file::columns(self.avro_bytes()?))
    }

    fn avro_bytes(&self) -> Result<Box<dyn Read + Send>> {
        ensure!(
            !self.options.is_compressed(),
            "{} is Avro with a compression around the whole of it, which is not supported; unpack it",
            self.name
        );
        Ok(self.file.bytes(0..self.size))
    }

    /// The file as Parquet or ORC, if it is one.
    pub fn columnar(&self) -> Result<Option<Arc<ColumnarFile>>> {
        let Some(format) = self.columnar else { return Ok(None) };
        if self.opened.get().is_none() {
            let file = self.file.local().map_err(|error| self.explain(error))?;
            let opened = ColumnarFile::open(file, format, &self.name, &self.options)?;
            self.opened.get_or_init(|| opened);
        }
        Ok(self.opened.get().cloned())
    }

    /// A hash of the row with this number, counting from 1. `None` unless it is a columnar file that has one.
    pub fn hash_of_row(&self, number: u64) -> Result<Option<u64>> {
        let Some(file) = self.columnar()?.filter(|_| number > 0) else { return Ok(None) };
        Ok(file.whole_rows(number - 1..number)?.first().map(|row| xxhash_rust::xxh3::xxh3_64(row)))
    }

    /// Whether the file was written in one go, so that it cannot end in half a record.
    pub fn is_sealed(&self) -> bool {
        self.columnar.is_some() || self.is_avro || self.options.is_compressed()
    }

    /// Whether the file still starts as it did when it was opened. If not, it was truncated since.
    pub fn is_intact(&self) -> Result<bool> {
        Ok(take(self.file.bytes(0..self.size), HEAD_BYTES)? == self.raw_head)
    }

    pub fn text_from(&self, offset: u64) -> Result<Box<dyn Read + Send>> {
        let raw = |offset| self.file.bytes(offset..self.size);
        let is_text = self.options.raw.as_ref().is_none_or(|column| column.ty == Type::Text);
        let byte_order_mark = encoding_rs::Encoding::for_bom(&self.raw_head).filter(|_| is_text);
        let encoding = byte_order_mark.map(|(encoding, _)| encoding).or(self.options.encoding);
        let mut text = match self.columnar()? {
            Some(file) => file.text(),
            None if self.is_avro => Box::new(avro::file::Lines::new(self.avro_bytes()?, &self.name)),
            None if self.options.is_compressed()
                || encoding.is_some_and(|encoding| encoding != encoding_rs::UTF_8) =>
            {
                format::decode_text(raw(0), &self.options)?
            }
            None => return Ok(raw(offset + byte_order_mark.map_or(0, |(_, len)| len as u64))),
        };
        match io::copy(&mut text.by_ref().take(offset), &mut io::sink()) {
            Err(error) if error.kind() != ErrorKind::UnexpectedEof => Err(self.unreadable(error)),
            _ => Ok(text),
        }
    }

    /// Up to `len` bytes of the text at `offset`.
    pub fn sample(&self, offset: u64, len: usize) -> Result<Vec<u8>> {
        take(self.text_from(offset)?, len).map_err(|error| self.unreadable(error))
    }

    /// Whether all of this file's text is the start of `other`'s.
    pub fn is_start_of(&self, other: &Content) -> Result<bool> {
        let mut own = self.text_from(0)?;
        let mut others = other.text_from(0)?;
        loop {
            let block = take(&mut own, 16 * HEAD_BYTES).map_err(|error| self.unreadable(error))?;
            if block.is_empty()
                || take(&mut others, block.len()).map_err(|error| other.unreadable(error))? != block
            {
                return Ok(block.is_empty());
            }
        }
    }
}

/// Reads up to `len` bytes. A compressed file that is still being written gives what it has.
fn take(text: impl Read, len: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(len);
    match text.take(len as u64).read_to_end(&mut bytes) {
        Err(error) if error.kind() != ErrorKind::UnexpectedEof => Err(error),
        _ => Ok(bytes),
    }
}
