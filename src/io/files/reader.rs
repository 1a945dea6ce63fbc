//! Cuts one open file into chunks, from the place that its bookmark has.
//!
//! Text is cut by bytes. Parquet and ORC are cut by rows, which can be skipped without being decoded.

use std::io::Read;

use anyhow::Result;

use super::bookmark::Bookmark;
use super::content::{Content, HEAD_BYTES};
use super::listing::Listed;
use crate::format::columnar::RowSplitter;
use crate::format::{Chunk, Splitter};
use crate::io::Settings;

pub struct FileReader {
    pub content: Content,
    /// The start of its text.
    head: Vec<u8>,
    cutter: Cutter,
    chunk_bytes: usize,
    /// Its size, and when it was modified.
    stamp: (u64, i64),
}

enum Cutter {
    Text { splitter: Splitter, has_header: bool },
    Rows(RowSplitter),
}

/// Where a reader starts.
pub enum Start<'a> {
    Beginning,
    Behind(&'a Bookmark),
    /// At the bookmark's place for a replay, and only up to the bookmark.
    Before(&'a Bookmark),
}

impl FileReader {
    /// `is_finished` says that a last line without its end is whole.
    pub fn new(
        file: &Listed,
        content: Content,
        head: Vec<u8>,
        start: Start,
        is_finished: bool,
        settings: &Settings,
    ) -> Result<FileReader> {
        let chunk_bytes = settings.chunk_bytes();
        let stamp = (file.stamp.size, file.stamp.modified_ns.div_euclid(1_000_000));
        if let Some(columnar) = content.columnar()? {
            // Whichever release made the bookmark, its line is the number of the next row.
            let rows = match start {
                Start::Beginning => 0..u64::MAX,
                Start::Behind(bookmark) => bookmark.line - 1..u64::MAX,
                Start::Before(bookmark) => bookmark.reread.map_or(0, |(_, line)| line - 1)..bookmark.line - 1,
            };
            content.options.changes.check(None)?;
            content.options.check_readable_as_file()?;
            let splitter = RowSplitter::new(
                columnar,
                rows,
                &content.options,
                &file.folders,
                chunk_bytes,
                settings.threads,
            );
            return Ok(FileReader { content, head, cutter: Cutter::Rows(splitter), chunk_bytes, stamp });
        }
        let mut splitter =
            Splitter::new(content.text_from(0)?, content.name.clone(), file.folders.clone(), is_finished);
        let has_header = splitter.read_header(&content.options).map_err(|error| content.explain(error))?;
        if let Some(columns) = content.avro_columns()? {
            splitter.describe(columns);
        }
        let resumed = match start {
            Start::Beginning => None,
            Start::Behind(bookmark) => {
                Some(((bookmark.offset, bookmark.line), u64::MAX, bookmark.is_in_long_line))
            }
            Start::Before(bookmark) => {
                let place = bookmark
                    .reread
                    .map_or((bookmark.offset, bookmark.line), |place| place.max(splitter.place()));
                Some((place, bookmark.offset.saturating_sub(place.0), bookmark.rereads_long_line))
            }
        };
        if let Some(((offset, line), len, is_in_long_line)) = resumed {
            splitter.resume(Box::new(content.text_from(offset)?.take(len)), offset, line);
            if is_in_long_line {
                splitter.resume_long_line();
            }
        }
        Ok(FileReader { content, head, cutter: Cutter::Text { splitter, has_header }, chunk_bytes, stamp })
    }

    /// False if there is no whole record to give.
    pub fn next(&mut self, chunk: &mut Chunk) -> Result<bool> {
        let filled = match &mut self.cutter {
            Cutter::Text { has_header: false, .. } => Ok(false),
            Cutter::Text { splitter, .. } => splitter.next(chunk, self.chunk_bytes),
            Cutter::Rows(splitter) => splitter.next(chunk),
        };
        chunk.file = Some(self.stamp);
        filled.map_err(|error| self.content.explain(error))
    }

    /// Moves `bookmark` past the `chunk` that it has just given.
    pub fn advance(&self, bookmark: &mut Bookmark, chunk: &Chunk) {
        match &self.cutter {
            Cutter::Text { splitter, .. } if chunk.is_reread => {
                bookmark.reread = Some(splitter.place());
                bookmark.rereads_long_line = splitter.is_in_long_line();
            }
            Cutter::Text { splitter, .. } => {
                bookmark.advance(&self.head, chunk.bytes(), splitter.place());
                bookmark.is_in_long_line = splitter.is_in_long_line();
            }
            Cutter::Rows(splitter) if chunk.is_reread => bookmark.reread = Some((0, splitter.next_row() + 1)),
            Cutter::Rows(splitter) => bookmark.advance_by_rows(&self.head, splitter.next_row()),
        }
    }

    /// The line of a last record that is not whole yet, and why it is not. `resumes` says that a later run goes on.
    pub fn waiting_record(&self, resumes: bool) -> Option<(u64, &'static str)> {
        let Cutter::Text { splitter, has_header } = &self.cutter else { return None };
        if *has_header {
            return splitter.why_waiting().map(|why| (splitter.place().1, why));
        }
        let lines = memchr::memchr_iter(b'\n', &self.head).count() as u64;
        let is_waiting = resumes && lines > 0 && self.head.len() < HEAD_BYTES && !self.head.ends_with(b"\n");
        is_waiting.then_some((lines + 1, Splitter::NO_LINE_END))
    }
}
