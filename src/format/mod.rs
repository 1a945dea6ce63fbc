//! How records are spelt in bytes. Where the bytes come from or go to is the business of `io`.
//!
//! Reading: a [`Splitter`] cuts a byte stream into [`Chunk`]s of whole records, which threads decode
//! apart. Writing: tools fill [`Batch`]es, and an [`Encoder`] turns those into a file's bytes.

pub(crate) mod avro;
pub mod cdc;
mod explained;
pub mod html;
#[cfg(feature = "kafka")]
pub(crate) mod message;
mod parts;
mod raw;
mod read;
mod retype;
pub(crate) mod times;
mod wanted;
mod write;

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use clap::ValueEnum;
pub(crate) use parts::MessageParts;
pub(crate) use raw::{Charset, RawColumn};
#[cfg(feature = "columnar")]
pub(crate) use read::block;
pub(crate) use read::explain_read_error;
pub(crate) use read::{Block, Stored, StoredColumn};
pub use read::{
    Chunk, Decoder, Details, Dialect, Layout, Origin, Partition, Piece, Splitter, columnar, container,
    decode_text, header,
};
pub use retype::{Retyper, Retyping, TypesOption};
pub use wanted::{Filter, Test, Wanted};
pub use write::{Batch, Encoder, Shape, Spool, Spooled, parquet};

use crate::record::time::Zone;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum Format {
    #[default]
    #[value(aliases = ["json", "ndjson"])]
    Jsonl,
    Csv,
    Tsv,
    Hive,
    Parquet,
    Orc,
    Avro,
    AvroConfluent,
    CanalJson,
    DebeziumJson,
    DebeziumAvroConfluent,
    MaxwellJson,
    OggJson,
    Print,
    Table,
    Excel,
    /// Lines that are not parsed.
    #[value(skip)]
    Raw,
    /// Flink's `raw`: a line or a message is the value of one column.
    #[value(skip)]
    RawValue,
}

impl Format {
    /// The format that an extension names. `orders.csv.1.gz` is CSV.
    pub fn of_path(path: &Path) -> Option<Format> {
        let name = path.file_name()?.to_string_lossy().to_lowercase();
        name.rsplit_once('.')?;
        let extensions: Vec<_> = name.split('.').skip(1).collect();
        extensions.iter().rev().find_map(|extension| match extension.split('-').next()? {
            "jsonl" | "json" | "ndjson" => Some(Format::Jsonl),
            "csv" => Some(Format::Csv),
            "tsv" | "tab" => Some(Format::Tsv),
            "hive" => Some(Format::Hive),
            "parquet" | "parq" => Some(Format::Parquet),
            "orc" => Some(Format::Orc),
            "avro" => Some(Format::Avro),
            _ => None,
        })
    }

    pub fn extension(self) -> &'static str {
        match self {
            Format::Jsonl
            | Format::CanalJson
            | Format::DebeziumJson
            | Format::MaxwellJson
            | Format::OggJson => "jsonl",
            Format::Avro | Format::AvroConfluent | Format::DebeziumAvroConfluent => "avro",
            Format::Csv | Format::Excel => "csv",
            Format::Tsv => "tsv",
            Format::Hive => "hive",
            Format::Parquet => "parquet",
            Format::Orc => "orc",
            Format::Print | Format::Table | Format::RawValue => "txt",
            Format::Raw => "log",
        }
    }

    /// Whether each line is a message about changes to a table, rather than a record.
    pub fn is_changes(self) -> bool {
        matches!(
            self,
            Format::CanalJson
                | Format::DebeziumJson
                | Format::DebeziumAvroConfluent
                | Format::MaxwellJson
                | Format::OggJson
        )
    }

    /// Whether a message names its schema by an id in a schema registry.
    pub(crate) fn has_registry(self) -> bool {
        matches!(self, Format::AvroConfluent | Format::DebeziumAvroConfluent)
    }

    /// Whether a file is written in one go, with its own schema and compression.
    pub(crate) fn is_binary_file(self) -> bool {
        matches!(self, Format::Parquet | Format::Orc | Format::Avro)
    }

    pub fn is_delimited(self) -> bool {
        matches!(self, Format::Csv | Format::Tsv | Format::Hive | Format::Excel)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Compression {
    None,
    #[value(alias = "gzip")]
    Gz,
    #[value(alias = "zstd")]
    Zst,
}

impl Compression {
    pub fn of_path(path: &Path) -> Compression {
        let extension = path.extension().and_then(|extension| extension.to_str());
        extension
            .and_then(|extension| Compression::from_str(extension, true).ok())
            .unwrap_or(Compression::None)
    }

    pub fn suffix(self) -> &'static str {
        ["", ".gz", ".zst"][self as usize]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum DecimalMark {
    Point,
    Comma,
}

/// How a Parquet or ORC file counts the days before 1582-10-15.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Calendar {
    Gregorian,
    /// Julian until then.
    Hybrid,
}

/// What an address or a flag says about a format. Whatever is `None` is worked out from the file.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub format: Option<Format>,
    pub compression: Option<Compression>,
    /// Reading: the columns of input without a header. Writing: the columns to write.
    pub columns: Option<Vec<String>>,
    pub encoding: Option<&'static encoding_rs::Encoding>,
    pub delimiter: Option<u8>,
    pub unquoted: bool,
    /// What stands around a cell in place of `"`.
    pub quote: Option<u8>,
    /// What makes the next character of a cell plain text.
    pub escape: Option<u8>,
    /// The cell that is NULL, in place of an empty one and `\N`.
    pub null: Option<String>,
    pub decimal: Option<DecimalMark>,
    /// How many lines stand above the header.
    pub skip_lines: Option<usize>,
    /// Reading: a row with too few cells has NULL for the rest.
    pub short_rows: bool,
    /// Reading: the cells of a row that has too many are dropped.
    pub long_rows: bool,
    /// Reading: white space around a cell is no part of it.
    pub padded: bool,
    /// Reading: an empty cell is NULL, beside that of `null`.
    pub empty_is_null: bool,
    /// Reading: a row of only empty cells is a record.
    pub empty_rows: bool,
    /// Reading: the lines are a container's envelopes, and the parts of a long one must stay together.
    pub has_envelopes: bool,
    pub calendar: Option<Calendar>,
    /// The zone of times that name none, where a file's types make that matter.
    pub zone: Option<Zone>,
    /// Reading: the file lies in a folder of one of Hive's transactional tables.
    pub is_transactional: bool,
    /// There is no header, and none is written.
    pub headerless: bool,
    pub changes: cdc::Options,
    pub types: TypesOption,
    /// Reading: what the tool will use.
    pub wanted: Wanted,
    /// Writing: a folder of Parquet files takes columns that its older files lack.
    pub adds_columns: bool,
    /// Writing: the compression inside an Avro or Parquet file.
    pub codec: Option<avro::Codec>,
    pub avro: avro::Options,
    /// The column of [`Format::RawValue`].
    pub raw: Option<RawColumn>,
    pub parts: MessageParts,
}

impl Options {
    pub const NAMES: &str = "format, compression, columns, encoding, delimiter, quote, null, decimal, skip, header, \
        calendar, types, new-columns, tables, dialect, schema, snapshot, placeholder, unavailable, avro-schema, codec, \
        registry, subject";

    /// Takes one `name=value` of an address. False if the name is not a format's option.
    pub fn set(&mut self, name: &str, value: &str) -> Result<bool> {
        match name {
            "format" => self.format = Some(choice(value)?),
            "compression" => self.compression = Some(choice(value)?),
            "codec" => self.codec = Some(choice(value)?),
            "decimal" => self.decimal = Some(choice(value)?),
            "calendar" => self.calendar = Some(choice(value)?),
            "columns" => self.columns = Some(value.split(',').map(|name| name.trim().to_owned()).collect()),
            "encoding" => self.encoding = Some(encoding(value)?),
            "skip" => self.skip_lines = Some(value.parse().context("expected a number of lines")?),
            "null" => self.null = Some(value.to_owned()),
            "types" => {
                self.types = TypesOption::parse(value)?;
                self.changes.encodings = self.types.encodings();
            }
            "new-columns" => {
                ensure!(value == "add", "expected new-columns=add");
                self.adds_columns = true;
            }
            "quote" => {
                ensure!(value == "none", "expected quote=none");
                self.unquoted = true;
            }
            "header" => {
                ensure!(value == "none", "expected header=none");
                self.headerless = true;
            }
            "delimiter" => match value.as_bytes() {
                b"tab" | b"\\t" => self.delimiter = Some(b'\t'),
                &[byte] if !b"\"\r\n".contains(&byte) => self.delimiter = Some(byte),
                _ => bail!("expected one ASCII character, or tab"),
            },
            _ => return Ok(self.avro.set(name, value)? || self.changes.set(name, value)?),
        }
        Ok(true)
    }

    /// These options, with `defaults` for whatever flags can also say.
    pub fn or(&self, defaults: &Options) -> Options {
        let is_raw = defaults.format == Some(Format::Raw);
        Options {
            format: if is_raw { defaults.format } else { self.format.or(defaults.format) },
            columns: self.columns.clone().or_else(|| defaults.columns.clone()),
            encoding: self.encoding.or(defaults.encoding),
            ..self.clone()
        }
    }

    /// These options, with the format and compression of `path` where they name none.
    pub fn for_path(&self, path: &Path) -> Options {
        Options {
            format: self.format.or_else(|| Format::of_path(path)),
            compression: self.compression.or(Some(Compression::of_path(path))),
            ..self.clone()
        }
    }

    /// Refuses what is only for a topic, or for writing.
    pub(crate) fn check_readable_as_file(&self) -> Result<()> {
        ensure!(self.codec.is_none(), "?codec= is for writing an Avro or Parquet file");
        self.avro.check_for_file(self.format, false)
    }

    /// Whether this is CSV, where an empty cell is NULL.
    pub fn conflates_empty(&self) -> bool {
        self.null.as_ref().is_none_or(String::is_empty)
            && self
                .format
                .map_or(self.columns.is_some(), |format| format.is_delimited() && format != Format::Hive)
    }

    pub fn is_compressed(&self) -> bool {
        self.compression.is_some_and(|compression| compression != Compression::None)
    }
}

pub fn encoding(label: &str) -> Result<&'static encoding_rs::Encoding> {
    encoding_rs::Encoding::for_label(label.as_bytes()).with_context(|| {
        format!("unknown encoding \"{label}\"; try gbk, big5, shift_jis, latin1 or utf-16le")
    })
}

/// One of an option's named values.
pub fn choice<T: ValueEnum>(value: &str) -> Result<T> {
    T::from_str(value, true).ok().with_context(|| {
        let names = T::value_variants()
            .iter()
            .filter_map(|variant| Some(variant.to_possible_value()?.get_name().to_owned()));
        format!("\"{value}\" is not one of {}", names.collect::<Vec<_>>().join(", "))
    })
}
