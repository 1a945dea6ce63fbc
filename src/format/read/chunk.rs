//! A run of whole records, as they were read, and their decoding.

use std::sync::{Arc, OnceLock};

use anyhow::Result;

use super::block::Block;
use super::delimited::{Dialect, Row};
use super::messages::Unpacked;
use super::piece::{Piece, unreadable, utf8};
use crate::bad;
use crate::format::{Format, Options, RawColumn, Retyper, Retyping, cdc};
use crate::record::schema::Schemas;
use crate::record::time::{Millis, Period};
use crate::record::{Folder, MAX_RECORD_BYTES, Record, Renamer, Renaming, Scanner};

#[derive(Debug, Default)]
pub enum Layout {
    /// One JSON object a line, or lines that the tool parses itself.
    #[default]
    Lines,
    Delimited(Dialect),
    /// One change message a line, which holds any number of records.
    Messages(Format, cdc::Options),
    /// Each line is the value of one column, even an empty one.
    Values(RawColumn),
    /// No lines at all: the rows are in the chunk's block.
    Columns,
}

impl Layout {
    /// The layout of a format that has no header.
    pub fn of_lines(options: &Options) -> Result<Layout> {
        options.changes.check(options.format)?;
        anyhow::ensure!(!options.adds_columns, "?new-columns= is for writing a folder of Parquet files");
        options.check_readable_as_file()?;
        if let Some(column) = &options.raw {
            return Ok(Layout::Values(column.clone()));
        }
        if let Some(format) = options.format.filter(|format| format.is_changes()) {
            return Ok(Layout::Messages(format, options.changes.clone()));
        }
        Ok(Layout::Lines)
    }

    #[inline]
    pub(super) fn terminator(&self) -> u8 {
        match self {
            Layout::Delimited(dialect) => dialect.terminator,
            _ => b'\n',
        }
    }
}

/// What all chunks of one file share.
#[derive(Debug, Default)]
pub struct Origin {
    /// The file or address, for messages.
    pub name: String,
    pub layout: Layout,
    pub folders: Vec<Folder>,
    pub schemas: Schemas,
    /// Whether its records were never lines, so that a line's number would mean nothing.
    pub is_unnumbered: bool,
}

#[derive(Default)]
pub struct Chunk {
    pub origin: Arc<Origin>,
    /// The number of the first line, counting from 1.
    pub first_line: u64,
    /// Set if the lines are messages of one partition. Their numbers are then offsets.
    pub partition: Option<Partition>,
    /// Set if the records are a file's: its size, and when it was modified, in epoch milliseconds.
    pub(crate) file: Option<(u64, i64)>,
    /// For a source that joins several others, and must tell their chunks apart.
    pub tag: usize,
    /// Whether the job had read these records before it was rewound.
    pub is_reread: bool,
    /// The schemas of its records, as far as the source knows. See [`Chunk::schemas`].
    pub source_schemas: Schemas,
    /// The input's `?types=`.
    pub retyping: Option<Arc<Retyping>>,
    pub renaming: Option<Arc<Renaming>>,
    /// Only the records that fall into all of these count.
    pub periods: Vec<Arc<Period>>,
    pub(super) block: Option<Block>,
    /// Only the first `len` bytes count. The rest stay, so that a refill need not zero them again.
    pub(super) buffer: Vec<u8>,
    pub(super) len: usize,
    /// Filled by the first thread that asks for the records of change messages.
    pub(super) unpacked: OnceLock<Unpacked>,
    pub(super) overlong: Option<Overlong>,
}

/// A line past the limit is never in memory as a whole. It comes in several chunks, which hold nothing else.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Overlong {
    /// The chunk's one piece, which is a bad record.
    Start,
    /// More of that line. The chunk has no pieces.
    Rest,
}

pub struct Partition {
    pub name: String,
    /// The offset behind the chunk's last message. That message may have several lines.
    pub end: u64,
    pub number: i32,
    /// Each message's offset and time, in epoch milliseconds.
    pub times: Vec<(u64, i64)>,
    pub topic: String,
    /// One for each of `times`, if the reader has asked for them.
    pub details: Vec<Details>,
}

/// What a message has beside its value and its time.
pub struct Details {
    /// Its key as a JSON object, or else why that cannot be read.
    pub key: Option<Result<String, String>>,
    pub headers: Vec<(String, Option<Vec<u8>>)>,
    /// As Kafka names it: `CreateTime`, `LogAppendTime` or `NoTimestampType`.
    pub time_type: &'static str,
    pub leader_epoch: Option<i32>,
}

impl Chunk {
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.buffer[..self.len]
    }

    /// Replaces the content with the lines that `fill` appends.
    pub fn refill<T>(
        &mut self,
        origin: &Arc<Origin>,
        first_line: u64,
        fill: impl FnOnce(&mut Vec<u8>) -> T,
    ) -> T {
        self.buffer.clear();
        self.begin(origin);
        let result = fill(&mut self.buffer);
        self.first_line = first_line;
        self.len = self.buffer.len();
        result
    }

    /// Replaces the content with rows that are not spelt yet.
    #[cfg(feature = "columnar")]
    pub(crate) fn refill_with_rows(
        &mut self,
        origin: &Arc<Origin>,
        first_row: u64,
        rows: Box<dyn super::block::Columns>,
    ) {
        self.refill(origin, first_row, |_| ());
        self.block = Some(Block::new(rows));
    }

    /// Forgets all that was known of the last content.
    pub(super) fn begin(&mut self, origin: &Arc<Origin>) {
        self.unpacked.take();
        self.partition = None;
        self.file = None;
        self.overlong = None;
        self.block = None;
        self.retyping = None;
        self.renaming = None;
        self.periods.clear();
        self.source_schemas = origin.schemas.clone();
        self.origin = origin.clone();
    }

    /// The schemas that its records have once they are decoded.
    pub fn schemas(&self) -> Schemas {
        let given = self.given_schemas();
        let typed = self.retyping.as_ref().map_or_else(|| given.clone(), |retyping| retyping.apply_to(given));
        match &self.renaming {
            Some(renaming) => typed.map(|schema| renaming.apply_to(schema)),
            None => typed,
        }
    }

    /// Whether `record`, which stands at `piece` or was made of it, falls into the chunk's periods.
    #[inline(never)]
    pub fn counts(&self, record: &Record, piece: &Piece) -> Result<bool> {
        for period in &self.periods {
            if !period.holds(record, || self.message_time(piece))? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn message_time(&self, piece: &Piece) -> Option<Millis> {
        let times = &self.partition.as_ref()?.times;
        let behind = times.partition_point(|(offset, _)| *offset <= piece.line);
        Some(times.get(behind.checked_sub(1)?)?.1)
    }

    /// The namespaces that the tables of its change messages are in, once its records have been read.
    pub fn namespaces(&self) -> Option<&cdc::Namespaces> {
        self.unpacked.get().map(|unpacked| &unpacked.namespaces)
    }

    fn given_schemas(&self) -> &Schemas {
        match self.unpacked() {
            Some(unpacked) if self.source_schemas.is_empty() => &unpacked.schemas,
            _ => &self.source_schemas,
        }
    }

    /// Its rows, if they are columnar and their records would be just those rows.
    pub(crate) fn plain_block(&self) -> Option<&Block> {
        let is_as_read = self.retyping.is_none() && self.renaming.is_none() && self.periods.is_empty();
        self.block.as_ref().filter(|block| is_as_read && block.is_plain())
    }

    /// Bytes that change whenever its records do.
    pub fn content(&self) -> Result<&[u8]> {
        self.block.as_ref().map_or(Ok(self.bytes()), |block| Ok(block.cells()?.text.as_bytes()))
    }

    /// Fails, as for a bad record, if the chunk's one piece is the start of a line past the limit.
    #[inline]
    pub fn check_length(&self) -> Result<()> {
        if self.overlong.is_some() { Err(too_long()) } else { Ok(()) }
    }

    /// More of a line whose start was rejected as too long, and the cause. It is no record of its own.
    pub fn rest_of_rejected(&self) -> Option<(&[u8], String)> {
        if self.overlong != Some(Overlong::Rest) {
            return None;
        }
        let rest = self.bytes().strip_suffix(&[self.origin.layout.terminator()]).unwrap_or(self.bytes());
        Some((without_returns(rest), too_long().to_string()))
    }

    /// The whole chunk as text, unless some record in it is not UTF-8.
    pub fn text(&self) -> Option<&str> {
        simdutf8::basic::from_utf8(self.bytes()).ok()
    }

    /// The records' places, without their line ends. The records of a change message share its place.
    #[inline]
    pub fn pieces(&self) -> impl Iterator<Item = Piece> {
        Pieces(self.rows(), self.unpacked().map(Unpacked::pieces))
    }

    /// The text to keep of a rejected record. Of a sound change message, that is the one record alone.
    pub fn rejected_bytes(&self, piece: &Piece) -> Result<&[u8]> {
        if let Some(block) = &self.block {
            return block.whole_row(piece.index);
        }
        let record = self.unpacked().and_then(|unpacked| unpacked.json(piece).ok());
        Ok(record.unwrap_or(&self.bytes()[piece.range.clone()]))
    }

    #[inline]
    fn unpacked(&self) -> Option<&Unpacked> {
        let Layout::Messages(format, options) = &self.origin.layout else { return None };
        if self.overlong.is_some() {
            return None;
        }
        let unpack = || Unpacked::new(self.bytes(), self.rows(), cdc::MessageReader::new(*format, options));
        Some(self.unpacked.get_or_init(unpack))
    }

    #[inline]
    fn rows(&self) -> Rows<'_> {
        let dialect = if let Layout::Delimited(dialect) = &self.origin.layout { Some(dialect) } else { None };
        Rows {
            name: &self.origin.name,
            bytes: if self.overlong == Some(Overlong::Rest) { &[] } else { self.bytes() },
            terminator: self.origin.layout.terminator(),
            quoting: dialect.filter(|dialect| dialect.has_quotes(self.bytes())),
            is_raw: matches!(self.origin.layout, Layout::Values(_)),
            start: 0,
            line: self.first_line,
            index: 0,
            block_rows: self.block.as_ref().map_or(0, Block::row_count),
        }
    }
}

/// The rows of a chunk. Blank lines are passed over.
struct Rows<'a> {
    name: &'a str,
    bytes: &'a [u8],
    terminator: u8,
    /// Set if a row may have several lines.
    quoting: Option<&'a Dialect>,
    /// Whether every line is a value, with all but one return at its end.
    is_raw: bool,
    start: usize,
    line: u64,
    index: usize,
    /// How many rows the chunk has in a block, which take no bytes.
    block_rows: usize,
}

impl Iterator for Rows<'_> {
    type Item = Piece;

    #[inline(always)]
    fn next(&mut self) -> Option<Piece> {
        loop {
            let Some(rest) = self.bytes.get(self.start..).filter(|rest| !rest.is_empty()) else {
                let index = self.index;
                self.index += 1;
                return (index < self.block_rows).then_some(Piece {
                    line: self.line + index as u64,
                    range: 0..0,
                    index,
                });
            };
            let (len, lines) = match self.quoting {
                Some(dialect) => {
                    let (len, lines) = dialect.first_row(rest);
                    if lines > 1 {
                        dialect.warn_if_rows_were_joined(&rest[..len], self.name, self.line);
                    }
                    (len, lines)
                }
                None => (memchr::memchr(self.terminator, rest).unwrap_or(rest.len()), 1),
            };
            let mut record = without_returns(&rest[..len]);
            if self.is_raw {
                record = rest[..len].strip_suffix(b"\r").unwrap_or(&rest[..len]);
            }
            let start = self.start;
            let line = self.line;
            self.start = start + len + 1;
            self.line = line + lines;
            if !record.trim_ascii_start().is_empty() || self.is_raw {
                self.index += 1;
                return Some(Piece { line, range: start..start + record.len(), index: self.index - 1 });
            }
        }
    }
}

/// A chunk's rows, or else the records of its change messages.
struct Pieces<'a, I>(Rows<'a>, Option<I>);

impl<I: Iterator<Item = Piece>> Iterator for Pieces<'_, I> {
    type Item = Piece;

    #[inline(always)]
    fn next(&mut self) -> Option<Piece> {
        match &mut self.1 {
            Some(records) => records.next(),
            None => self.0.next(),
        }
    }
}

/// One thread's reusable space for decoding.
#[derive(Default)]
pub struct Decoder {
    scanner: Scanner,
    row: Row,
    retyper: Retyper,
    renamer: Renamer,
}

impl Decoder {
    /// The record at `piece`, or `None` for a row with nothing in it or outside the chunk's periods.
    /// `text` is `chunk.text()`.
    #[inline(always)]
    pub fn decode<'a>(
        &'a mut self,
        chunk: &'a Chunk,
        text: Option<&'a str>,
        piece: &Piece,
    ) -> Result<Option<Record<'a>>> {
        let folders = &chunk.origin.folders;
        let mut record = match &chunk.block {
            Some(block) => block.record(piece.index)?.below(folders),
            None => match decode_line(chunk, text, piece, &mut self.scanner, &mut self.row)? {
                Some(record) => record.below(folders),
                None => return Ok(None),
            },
        };
        if let Some(retyping) = &chunk.retyping {
            // It gets a copy, and gives one, so that the usual record can stay in registers.
            record =
                self.retyper.retype(&record.below(folders), retyping, chunk.given_schemas())?.below(folders);
        }
        if !chunk.periods.is_empty() && !chunk.counts(&record.below(folders), piece)? {
            return Ok(None);
        }
        if let Some(renaming) = &chunk.renaming {
            record = self.renamer.rename(record, renaming);
        }
        Ok(Some(record))
    }
}

#[inline(always)]
fn decode_line<'a>(
    chunk: &'a Chunk,
    text: Option<&'a str>,
    piece: &Piece,
    scanner: &'a mut Scanner,
    row: &'a mut Row,
) -> Result<Option<Record<'a>>> {
    chunk.check_length()?;
    if let Layout::Values(column) = &chunk.origin.layout {
        return decode_value(column, &chunk.bytes()[piece.range.clone()], scanner, &mut row.json).map(Some);
    }
    let whole = |bytes| utf8(bytes).map(|text| (text, text.len()));
    let (onward, len) = match (chunk.unpacked(), text) {
        (Some(unpacked), _) => whole(unpacked.json(piece)?)?,
        (None, Some(text)) => (&text[piece.range.start..], piece.range.len()),
        (None, None) => whole(&chunk.bytes()[piece.range.clone()])?,
    };
    match &chunk.origin.layout {
        Layout::Delimited(dialect) => dialect.decode(onward, len, row),
        _ => Ok(Some(scanner.scan_start(onward, len).map_err(|error| advise(error, &onward[..len]))?)),
    }
}

#[inline(never)]
fn decode_value<'a>(
    column: &RawColumn,
    line: &[u8],
    scanner: &'a mut Scanner,
    json: &'a mut Vec<u8>,
) -> Result<Record<'a>> {
    json.clear();
    column.decode(Some(line), json)?;
    scanner.scan_bytes(json)
}

#[cold]
pub(super) fn too_long() -> anyhow::Error {
    bad!("the record is longer than the limit of {} MiB; check the format", MAX_RECORD_BYTES >> 20)
}

/// A program that writes CRLF in text mode on Windows ends its lines with two returns.
#[inline]
pub(super) fn without_returns(mut line: &[u8]) -> &[u8] {
    while let [rest @ .., b'\r'] = line {
        line = rest;
    }
    line
}

/// Adds the likely cure to the error for a line that is not a JSON object.
#[cold]
fn advise(error: anyhow::Error, line: &str) -> anyhow::Error {
    if let Some(cause) = unreadable(line.as_bytes()) {
        return cause;
    }
    let advice = match line.trim_ascii().as_bytes() {
        [b'[', ..] | b"{" => "JSON Lines has one whole object a line; convert with jq -c '.[]' or jq -c .",
        [b'{', ..] => return error,
        bytes if bytes.contains(&1) => "for Hive text, add ?format=hive&columns=a,b to the address",
        _ => "for another format, add --input-format csv or ?format=csv; for an access log, use log-parse",
    };
    bad!("{error}; {advice}")
}
