//! Formats that write each record as one row of text.

use std::borrow::Cow;

use anyhow::Result;

use super::Shape;
use super::spool::place;
use crate::bad;
use crate::format::avro::file::GivenSchema;
use crate::format::{Format, Options, RawColumn};
use crate::record::{Names, Object, Op, Record, Value, excerpt, field, number};
use crate::state::frame;

/// `+I(1,bj)`, as Flink's print sink writes a change.
pub struct Print;

impl Shape for Print {
    fn shape(&mut self, record: &Record, out: &mut Vec<u8>) -> Result<()> {
        out.extend_from_slice(Op::of(record)?.as_str().as_bytes());
        out.push(b'(');
        for (i, (_, value)) in record.fields().filter(|(name, _)| !field::is_metadata(name)).enumerate() {
            if i > 0 {
                out.push(b',');
            }
            out.extend_from_slice(value.text().as_deref().unwrap_or("null").as_bytes());
        }
        out.extend_from_slice(b")\n");
        Ok(())
    }
}

/// JSON Lines with only the chosen columns.
pub struct Chosen(pub Vec<String>);

impl Shape for Chosen {
    fn shape(&mut self, record: &Record, out: &mut Vec<u8>) -> Result<()> {
        Object::write(out, |object| {
            for name in &self.0 {
                object.value(name, record.get(name).unwrap_or(Value::NULL));
            }
        });
        out.push(b'\n');
        Ok(())
    }
}

impl Shape for RawColumn {
    fn shape(&mut self, record: &Record, out: &mut Vec<u8>) -> Result<()> {
        let Some(text) = record.get(&self.name).and_then(Value::text) else {
            return Err(bad!(
                "\"{}\" is NULL, which a raw line cannot be; filter it, or use COALESCE",
                self.name
            ));
        };
        self.encode(&text, out)?;
        out.push(b'\n');
        Ok(())
    }
}

/// Each datum goes in a frame, to wait in a spool.
impl Shape for GivenSchema {
    fn shape(&mut self, record: &Record, out: &mut Vec<u8>) -> Result<()> {
        frame::write(out, b"", |out| self.encode(record, out))
    }
}

/// CSV, TSV, Hive text, and CSV for Excel.
pub struct Delimited {
    format: Format,
    delimiter: u8,
    columns: Names,
    null: String,
    is_unquoted: bool,
    quote: char,
    escape: Option<char>,
    has_header: bool,
}

impl Delimited {
    pub fn new(options: &Options, columns: Names) -> Delimited {
        let format = options.format.unwrap_or(Format::Csv);
        let is_hive = format == Format::Hive;
        Delimited {
            format,
            delimiter: options.written_delimiter(),
            columns,
            null: options.null.clone().unwrap_or(if is_hive { "\\N" } else { "" }.to_owned()),
            is_unquoted: is_hive || options.unquoted,
            quote: options.quote.map_or('"', char::from),
            escape: options.escape.map(char::from),
            has_header: !is_hive && !options.headerless,
        }
    }

    /// What stands at the start of a file.
    pub fn header(&self) -> Result<Vec<u8>> {
        let mut header = if self.format == Format::Excel { "\u{feff}".into() } else { Vec::new() };
        if self.has_header {
            let terminator = if self.format == Format::Excel {
                csv::Terminator::CRLF
            } else {
                csv::Terminator::Any(b'\n')
            };
            let mut writer = csv::WriterBuilder::new()
                .delimiter(self.delimiter)
                .terminator(terminator)
                .quote(self.quote as u8)
                .from_writer(&mut header);
            writer.write_record(self.columns.iter().map(|name| self.inert(name.into()).into_owned()))?;
            writer.flush()?;
        }
        Ok(header)
    }

    fn push_empty_text(&self, out: &mut Vec<u8>) {
        if !self.is_unquoted {
            out.extend_from_slice(&[self.quote as u8; 2]);
        }
    }

    /// Keeps a spreadsheet from running text as a formula.
    fn inert<'a>(&self, text: Cow<'a, str>) -> Cow<'a, str> {
        let is_formula = self.format == Format::Excel
            && (text.trim_start().starts_with(['=', '+', '-', '@']) || text.starts_with(['\t', '\r']))
            && !number::is_number(&text);
        if is_formula { format!("'{text}").into() } else { text }
    }

    fn cell(&self, name: &str, value: Value, out: &mut Vec<u8>) -> Result<()> {
        let Some(mut text) = value.text().map(|text| self.inert(text)) else {
            out.extend_from_slice(self.null.as_bytes());
            return Ok(());
        };
        if let Some(escape) = self.escape.filter(|&escape| text.contains(escape)) {
            text = text.replace(escape, &format!("{escape}{escape}")).into();
        }
        let breaks_row = memchr::memchr3(self.delimiter, b'\n', b'\r', text.as_bytes()).is_some();
        if self.is_unquoted && breaks_row {
            let advice = match self.format {
                Format::Hive => "which Hive text cannot; write Parquet or CSV",
                _ => "which a cell without quotes cannot; allow quotes, or choose another separator",
            };
            return Err(bad!("\"{name}\" holds a line end or the separator, {advice}: {}", excerpt(&*text)));
        }
        // Excel in many countries splits at semicolons, and what follows one could start a formula.
        // A file of one column has no separator of its own, so a reader would take any other for it.
        let may_be_split = self.format == Format::Excel || self.columns.len() == 1;
        let needs_quotes = breaks_row
            || text.contains(self.quote)
            || (may_be_split && text.contains([',', ';', '\t', '|']))
            || (!text.is_empty() && text.trim_ascii_start().is_empty());
        if needs_quotes && !self.is_unquoted {
            let quote = self.quote;
            let inside = text.replace(quote, &format!("{quote}{quote}"));
            out.extend_from_slice(format!("{quote}{inside}{quote}").as_bytes());
        } else {
            out.extend_from_slice(text.as_bytes());
        }
        Ok(())
    }
}

impl Shape for Delimited {
    fn shape(&mut self, record: &Record, out: &mut Vec<u8>) -> Result<()> {
        let start = out.len();
        for (i, value) in place(record, &self.columns).into_iter().enumerate() {
            if i > 0 {
                out.push(self.delimiter);
            }
            self.cell(&self.columns[i], value, out)?;
        }
        let len = out.len() - start;
        if self.has_header && len < self.columns.len() {
            // Those who read what people save pass over a row with nothing in it.
            if self.null.is_empty() {
                out.extend_from_slice(b"\\N");
            } else {
                self.push_empty_text(out);
            }
        } else if len == 0 && self.format != Format::Hive {
            // And every reader passes over an empty line.
            self.push_empty_text(out);
        }
        out.extend_from_slice(if self.format == Format::Excel { b"\r\n" } else { b"\n" });
        Ok(())
    }
}
