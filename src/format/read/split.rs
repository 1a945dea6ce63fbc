//! Cuts a stream of text into chunks of whole records.
//!
//! Invariant: `offset` and `line` stand between two records, so reading can resume there. The one
//! exception is a line past the limit, which is given in parts: see `is_in_long_line`.

use std::io::{ErrorKind, Read};
use std::sync::Arc;

use anyhow::{Context, Result, bail};

use super::chunk::{Overlong, too_long};
use super::header::{self, SAMPLE_ROWS};
use super::{Chunk, Layout, Origin, container, explain_read_error};
use crate::format::{Format, Options};
use crate::record::schema::{Field, Schema, Schemas};
use crate::record::{Folder, MAX_RECORD_BYTES, Names};

pub struct Splitter {
    text: Box<dyn Read + Send>,
    origin: Arc<Origin>,
    /// Bytes that were read and are not yet in a chunk.
    carried: Vec<u8>,
    offset: u64,
    line: u64,
    at_end: bool,
    /// Whether the text is finished, so that a last record without its line end is whole.
    finished: bool,
    has_envelopes: bool,
    is_in_long_line: bool,
}

impl Splitter {
    pub const NO_LINE_END: &str =
        "the last record has no line end, so it waits; if it is whole, append a newline";

    /// A `text` that has nothing yet may fail with `WouldBlock`, and is then asked again later.
    pub fn new(text: Box<dyn Read + Send>, name: String, folders: Vec<Folder>, finished: bool) -> Splitter {
        let origin = Arc::new(Origin { name, folders, ..Origin::default() });
        Splitter {
            text,
            origin,
            carried: Vec::new(),
            offset: 0,
            line: 1,
            at_end: false,
            finished,
            has_envelopes: false,
            is_in_long_line: false,
        }
    }

    /// Reads the header, if the format has one. False if too little of the text is there yet.
    pub fn read_header(&mut self, options: &Options) -> Result<bool> {
        self.has_envelopes = options.has_envelopes;
        let lines = Layout::of_lines(options).with_context(|| self.origin.name.clone())?;
        if options.format.map_or(options.columns.is_none(), |format| !format.is_delimited()) {
            self.set_layout(lines);
            return Ok(true);
        }
        let mut head = std::mem::take(&mut self.carried);
        let mut len = head.len();
        let lines = |head: &[u8]| memchr::memchr2_iter(b'\n', b'\r', head).count();
        while !self.at_end && lines(&head[..len]) <= 2 * SAMPLE_ROWS && len <= MAX_RECORD_BYTES {
            let wanted = (2 * len).clamp(16 << 10, MAX_RECORD_BYTES + 1);
            len = self.fill(&mut head, len, wanted)?;
            if len < wanted {
                break;
            }
        }
        head.truncate(len);
        let is_whole = self.at_end && self.finished;
        let whole_lines =
            if is_whole { len } else { memchr::memrchr2(b'\n', b'\r', &head).map_or(0, |end| end + 1) };
        let is_full = len > MAX_RECORD_BYTES;
        if is_full && whole_lines == 0 && options.columns.is_none() {
            bail!("{}:1: {}", self.origin.name, too_long());
        }
        let format = options.format.unwrap_or(if head.contains(&1) { Format::Hive } else { Format::Csv });
        let header =
            header::find(&head[..whole_lines], format, options).with_context(|| self.origin.name.clone());
        self.carried = head;
        // Until a row stands below it, the header of a growing text may yet turn out to be a title.
        let Some(header) = header?.filter(|header| is_whole || is_full || header.len < whole_lines) else {
            return Ok(false);
        };
        self.set_layout(Layout::Delimited(header.dialect));
        let above: Vec<_> = self.carried.drain(..header.len).collect();
        self.pass(&above);
        Ok(true)
    }

    /// Says which columns the records have, where the file tells that outside its text.
    pub(crate) fn describe(&mut self, mut schema: Schema) {
        let Origin { name, folders, .. } = &*self.origin;
        for folder in folders {
            if schema.field(&folder.name).is_none() {
                schema.fields.push(Field::untyped(&folder.name));
            }
        }
        let origin = Origin { name: name.clone(), folders: folders.clone(), ..Origin::default() };
        self.origin = Arc::new(Origin { schemas: schema.into(), ..origin });
    }

    fn set_layout(&mut self, layout: Layout) {
        let Origin { name, folders, .. } = &*self.origin;
        let mut schemas = Schemas::default();
        if let Layout::Delimited(dialect) = &layout {
            let names = dialect.columns().chain(folders.iter().map(|folder| folder.name.as_str()));
            schemas =
                Schema::complete(names.collect::<Names>().iter().map(|name| Field::untyped(name))).into();
        }
        self.origin = Arc::new(Origin {
            name: name.clone(),
            layout,
            folders: folders.clone(),
            schemas,
            is_unnumbered: false,
        });
    }

    /// Goes on from a place that an earlier splitter reached. `text` starts there.
    pub fn resume(&mut self, text: Box<dyn Read + Send>, offset: u64, line: u64) {
        self.text = text;
        self.offset = offset;
        self.line = line;
        self.at_end = false;
        self.carried.clear();
    }

    /// Whether the place is inside a line past the limit, whose start has been given.
    pub fn is_in_long_line(&self) -> bool {
        self.is_in_long_line
    }

    /// Follows `resume` if the earlier splitter was inside a line past the limit.
    pub fn resume_long_line(&mut self) {
        self.is_in_long_line = true;
    }

    pub fn origin(&self) -> &Arc<Origin> {
        &self.origin
    }

    /// The bytes before the next record, and the number of its line.
    pub fn place(&self) -> (u64, u64) {
        (self.offset, self.line)
    }

    pub fn at_end(&self) -> bool {
        self.at_end
    }

    /// What the last record is waiting for, if it is not whole, and what to do if it never comes.
    pub fn why_waiting(&self) -> Option<&'static str> {
        if self.carried.trim_ascii().is_empty() {
            return None;
        }
        Some(match &self.origin.layout {
            Layout::Delimited(dialect) if dialect.ends_in_quote(&self.carried) => {
                "a quote has not closed, so this line and all below it wait; close it, or add ?quote=none to the address"
            }
            _ if self.has_envelopes && self.carried.ends_with(b"\n") => {
                "the last part of this long line has not come, so the line waits"
            }
            _ => Splitter::NO_LINE_END,
        })
    }

    /// Fills `chunk` with about `wanted` bytes. False if there is no whole record to give.
    pub fn next(&mut self, chunk: &mut Chunk, mut wanted: usize) -> Result<bool> {
        chunk.begin(&self.origin);
        let buffer = &mut chunk.buffer;
        let mut len = self.carried.len();
        buffer.resize(buffer.len().max(len), 0);
        buffer[..len].copy_from_slice(&self.carried);
        let whole = loop {
            len = self.fill(buffer, len, wanted)?;
            if self.is_in_long_line {
                chunk.overlong = Some(Overlong::Rest);
                let end = memchr::memchr(self.origin.layout.terminator(), &buffer[..len]);
                self.is_in_long_line = end.is_none();
                break end.map_or(len, |end| end + 1);
            }
            let hole = self.skip_hole(&mut buffer[..len]);
            len -= hole;
            let whole = self.whole_records(&buffer[..len]);
            if whole > 0 || self.at_end || len + hole < wanted {
                break whole;
            }
            if len > MAX_RECORD_BYTES {
                // A quote or a part has kept the record open for too long, so its first line goes alone.
                if let Some(end) = memchr::memchr(self.origin.layout.terminator(), &buffer[..len]) {
                    break end + 1;
                }
                chunk.overlong = Some(Overlong::Start);
                self.is_in_long_line = true;
                break len;
            }
            wanted = wanted.max(2 * len).min(MAX_RECORD_BYTES + 1);
        };
        self.carried.clear();
        self.carried.extend_from_slice(&buffer[whole..len]);
        chunk.first_line = self.line;
        chunk.len = whole;
        self.pass(chunk.bytes());
        Ok(whole > 0)
    }

    /// The length of the whole records that `bytes` starts with.
    fn whole_records(&self, bytes: &[u8]) -> usize {
        if self.at_end && self.finished {
            return bytes.len();
        }
        let Layout::Delimited(dialect) = &self.origin.layout else {
            let lines = memchr::memrchr(b'\n', bytes).map_or(0, |end| end + 1);
            return if self.has_envelopes { container::whole_lines(&bytes[..lines]) } else { lines };
        };
        match dialect.whole_rows(bytes) {
            0 if self.at_end && dialect.has_abandoned_quote(bytes) => dialect.first_row(bytes).0 + 1,
            whole => whole,
        }
    }

    /// Reads until `buffer` has `wanted` bytes or the text has no more for now. Returns the new length.
    fn fill(&mut self, buffer: &mut Vec<u8>, mut len: usize, wanted: usize) -> Result<usize> {
        buffer.resize(buffer.len().max(wanted), 0);
        while len < wanted && !self.at_end {
            match self.text.read(&mut buffer[len..wanted]) {
                Ok(0) => self.at_end = true,
                Ok(count) => len += count,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                Err(error) => return Err(explain_read_error(&self.origin.name, &error)),
            }
        }
        Ok(len)
    }

    /// A writer that does not append leaves zeros up to its old offset after copytruncate.
    fn skip_hole(&mut self, bytes: &mut [u8]) -> usize {
        let may_have_hole = self.line == 1 && !matches!(self.origin.layout, Layout::Values(_));
        let zeros = if may_have_hole { bytes.iter().take_while(|&&byte| byte == 0).count() } else { 0 };
        if zeros > 0 {
            bytes.copy_within(zeros.., 0);
            self.offset += zeros as u64;
        }
        zeros
    }

    fn pass(&mut self, bytes: &[u8]) {
        self.offset += bytes.len() as u64;
        self.line += memchr::memchr_iter(self.origin.layout.terminator(), bytes).count() as u64;
    }
}
