//! Turns batches into the bytes of a file, compressed if asked.
//!
//! A format with a header must name every column before its first row, and a later record may bring
//! a new one. So unless the columns are given, its records wait in a spool until `finish`.

use std::io::{self, BufWriter, Write};

use anyhow::{Context, Result, bail, ensure};

use super::parquet::Survey;
use super::rows::{Chosen, Delimited, Print};
use super::spool::{Spool, Spooled};
use super::{Batch, Shape, aligned, parquet};
use crate::format::avro::file::GivenSchema;
use crate::format::{Compression, Format, Options, avro, cdc};
use crate::record::schema::{MergedSchema, Schemas};
use crate::record::{Names, Scanner, field};

pub struct Encoder<W: Write> {
    options: Options,
    out: BufWriter<Compressor<W>>,
    spool: Option<Spool>,
    messages: Option<cdc::Writer>,
    /// What `messages` has yet to be given: a record whose end has not come.
    pending: Vec<u8>,
    /// The header of the text that is being appended to.
    header: Option<Names>,
    described: MergedSchema,
}

impl Options {
    /// Refuses a format that cannot be written.
    pub fn check_writable(&self) -> Result<()> {
        ensure!(
            self.format != Some(Format::Orc),
            "ORC can only be read; write Parquet, which Hive reads too"
        );
        if self.format == Some(Format::Parquet) && !cfg!(feature = "columnar") {
            return Err(crate::notice::missing_feature("Parquet", "columnar"));
        }
        ensure!(
            !self.adds_columns || self.format == Some(Format::Parquet),
            "?new-columns= is for a folder of Parquet files"
        );
        ensure!(self.encoding.is_none(), "output is always UTF-8; for a spreadsheet, use the format excel");
        ensure!(
            !self.headerless || self.columns.is_some(),
            "without a header, add ?columns=a,b to keep every row alike"
        );
        ensure!(self.changes.is_empty(), "?tables= and the like are for reading change messages");
        Ok(())
    }

    /// Refuses what only a topic takes.
    pub(crate) fn check_writable_as_file(&self) -> Result<()> {
        ensure!(
            self.format != Some(Format::Avro) || !self.is_compressed(),
            "Avro compresses itself; choose how with ?codec=, and leave out ?compression= or the .gz"
        );
        ensure!(
            self.codec.is_none() || self.format.is_some_and(Format::is_binary_file),
            "?codec= is for Avro and Parquet; text takes ?compression="
        );
        self.avro.check_for_file(self.format, true)
    }

    pub fn written_delimiter(&self) -> u8 {
        self.delimiter.unwrap_or(match self.format {
            Some(Format::Tsv) => b'\t',
            Some(Format::Hive) => 1,
            _ => b',',
        })
    }

    /// An empty batch for an [`Encoder`] with these options.
    pub fn batch(&self) -> Batch {
        if let Some(column) = &self.raw {
            return Batch::shaped(column.clone());
        }
        if let Some(given) = GivenSchema::of(self) {
            return Batch::shaped(given);
        }
        match (self.format.unwrap_or_default(), &self.columns) {
            (Format::Print, _) => Batch::shaped(Print),
            (format, _) if format.is_changes() => Batch::shaped(cdc::Checked::new(format, self)),
            (Format::Jsonl, Some(columns)) => Batch::shaped(Chosen(columns.clone())),
            (format, Some(columns)) if format.is_delimited() => {
                Batch::shaped(Delimited::new(self, columns.iter().collect()))
            }
            (Format::Jsonl | Format::Raw, _) => Batch::default(),
            _ => Batch::shaped(Spooled::default()),
        }
    }

    /// Whether the batches' bytes, one after another, are already the file.
    pub fn is_verbatim(&self) -> bool {
        matches!(
            self.format.unwrap_or_default(),
            Format::Jsonl | Format::Print | Format::Raw | Format::RawValue
        ) && !self.is_compressed()
    }
}

impl<W: Write + Send> Encoder<W> {
    /// `header` is that of the text which `out` continues, if it continues one.
    pub fn new(out: W, options: &Options, header: Option<Names>) -> Result<Encoder<W>> {
        let out = BufWriter::with_capacity(64 << 10, Compressor::new(out, options.compression)?);
        let messages = options.format.and_then(cdc::Writer::new);
        let mut encoder = Encoder {
            options: options.clone(),
            out,
            spool: None,
            messages,
            pending: Vec::new(),
            header,
            described: MergedSchema::default(),
        };
        match (options.format.unwrap_or_default(), &options.columns) {
            (Format::Jsonl | Format::Print | Format::Raw | Format::RawValue, _) => {}
            (format, _) if format.is_changes() => {}
            (format, Some(columns)) if format.is_delimited() => {
                drop(encoder.start_rows(columns.iter().collect())?)
            }
            _ => encoder.spool = Some(Spool::new()?),
        }
        Ok(encoder)
    }

    /// Hears the schemas of records that it is given.
    pub fn describe(&mut self, schemas: &Schemas) {
        if self.options.format.is_some_and(Format::is_binary_file) {
            self.described.add(schemas);
        }
    }

    /// Takes the bytes of batches from [`Options::batch`], which may be cut anywhere.
    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        match (&mut self.spool, &mut self.messages) {
            (Some(spool), _) => spool.append(bytes),
            (_, Some(messages)) => {
                let mut scanner = Scanner::default();
                let mut start = 0;
                for end in memchr::memchr_iter(b'\n', bytes) {
                    let mut line = &bytes[start..end];
                    if !self.pending.is_empty() {
                        self.pending.extend_from_slice(line);
                        line = &self.pending;
                    }
                    messages.write(line, &mut scanner, |message, _| write_line(message, &mut self.out))?;
                    self.pending.clear();
                    start = end + 1;
                }
                self.pending.extend_from_slice(&bytes[start..]);
                Ok(())
            }
            _ => Ok(self.out.write_all(bytes)?),
        }
    }

    /// Passes on whatever need not wait for `finish`.
    pub fn flush(&mut self) -> Result<()> {
        Ok(self.out.flush()?)
    }

    /// Ends the text. Returns the writer, and the header that any continuation must keep to.
    pub fn finish(mut self) -> Result<(W, Option<Names>)> {
        if let Some(spool) = self.spool.take() {
            self.write_spooled(&spool)?;
        }
        if let Some(messages) = &mut self.messages {
            messages.flush(|message| write_line(message, &mut self.out))?;
        }
        Ok((self.out.into_inner().map_err(|error| error.into_error())?.finish()?, self.header))
    }

    fn write_spooled(&mut self, spool: &Spool) -> Result<()> {
        if let Some(schema) = &self.options.avro.schema {
            let mut blocks = avro::file::start(&mut self.out, schema, &self.options)?;
            spool.for_each_value(|datum| blocks.push(|out| Ok(out.write_all(datum)?)))?;
            return blocks.finish().map(drop);
        }
        if self.options.format.is_some_and(Format::is_binary_file) {
            let zone = self.options.zone.as_ref().context("an output's zone is set when it is opened")?;
            let mut survey = Survey::new(&self.options, zone, self.described.get(), None);
            survey.read(spool)?;
            let schema = survey.finish()?;
            schema.warn_of_choices();
            if self.options.format == Some(Format::Parquet) {
                return parquet::write(spool, &schema, zone, &mut self.out);
            }
            let schema = avro::file::schema_for(&schema.schema)?;
            let mut blocks = avro::file::start(&mut self.out, &schema, &self.options)?;
            spool.for_each(|record| blocks.push(|out| schema.encode(record, zone, out)))?;
            return blocks.finish().map(drop);
        }
        let columns = match &self.options.columns {
            Some(columns) => columns.iter().collect(),
            None => spool.columns()?,
        };
        match self.options.format {
            _ if columns.is_empty() => Ok(()),
            Some(Format::Table) => {
                let is_clutter = |name: &str| {
                    self.options.columns.is_none() && [field::KEY, field::ROWKEY, field::MD5].contains(&name)
                };
                aligned::write(
                    spool,
                    &columns.iter().filter(|name| !is_clutter(name)).collect(),
                    &mut self.out,
                )
            }
            _ => {
                let mut shape = self.start_rows(columns)?;
                let mut row = Vec::new();
                spool.for_each(|record| {
                    row.clear();
                    shape.shape(record, &mut row)?;
                    Ok(self.out.write_all(&row)?)
                })
            }
        }
    }

    /// Writes the header, or checks `columns` against the one that is there.
    fn start_rows(&mut self, columns: Names) -> Result<Delimited> {
        let Some(header) = &self.header else {
            let shape = Delimited::new(&self.options, self.header.insert(columns).clone());
            self.out.write_all(&shape.header()?)?;
            return Ok(shape);
        };
        let is_placed = |(i, name): (usize, &String)| {
            header.find(name, i).is_some_and(|at| at == i || self.options.columns.is_none())
        };
        if let Some((_, name)) = columns.iter().enumerate().find(|&column| !is_placed(column)) {
            bail!(
                "the header that is already written ({}) has no place for \"{name}\"; write to a new file, choose the columns with ?columns=a,b, or use JSON Lines",
                header.join(", ")
            );
        }
        ensure!(
            self.options.columns.is_none() || columns.len() == header.len(),
            "?columns= must match the header that is already written ({})",
            header.join(", ")
        );
        Ok(Delimited::new(&self.options, header.clone()))
    }
}

fn write_line(line: &[u8], out: &mut impl Write) -> Result<()> {
    Ok(out.write_all(line).and_then(|()| out.write_all(b"\n"))?)
}

enum Compressor<W: Write> {
    None(W),
    Gz(flate2::write::GzEncoder<W>),
    Zst(zstd::Encoder<'static, W>),
}

impl<W: Write> Compressor<W> {
    fn new(out: W, compression: Option<Compression>) -> io::Result<Self> {
        Ok(match compression {
            Some(Compression::Gz) => {
                Compressor::Gz(flate2::write::GzEncoder::new(out, flate2::Compression::new(3)))
            }
            Some(Compression::Zst) => {
                let mut encoder = zstd::Encoder::new(out, 1)?;
                encoder.include_checksum(true)?;
                Compressor::Zst(encoder)
            }
            _ => Compressor::None(out),
        })
    }

    fn writer(&mut self) -> &mut dyn Write {
        match self {
            Compressor::None(out) => out,
            Compressor::Gz(out) => out,
            Compressor::Zst(out) => out,
        }
    }

    fn finish(self) -> io::Result<W> {
        match self {
            Compressor::None(out) => Ok(out),
            Compressor::Gz(out) => out.finish(),
            Compressor::Zst(out) => out.finish(),
        }
    }
}

impl<W: Write> Write for Compressor<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.writer().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer().flush()
    }
}
