//! Where the rows of delimited text end, given that a quoted cell may have several lines.
//!
//! Rows are cut here rather than by the `csv` crate because a chunk must end between rows before any
//! thread decodes it, and because that crate accepts a quote that never closes.
//!
//! A row whose quote does not close properly ends with its first line. That line alone is then a bad
//! record, and the rows behind it are read.

use std::sync::atomic::Ordering::Relaxed;

use super::Dialect;
use crate::notice;
use crate::record::simd;

enum RowEnd {
    /// The index of the line end that closes the row, and how many lines the row has.
    At(usize, u64),
    /// The text ends inside a quoted cell.
    InQuote,
    /// The text ends elsewhere in the row.
    Missing,
}

impl Dialect {
    pub(super) fn has_quotes(&self, bytes: &[u8]) -> bool {
        let has = |byte| memchr::memchr(byte, bytes).is_some();
        // An escape, too, may hide a line end.
        (self.quoted && has(self.quote)) || self.escape.is_some_and(has)
    }

    /// The length of the first row without its line end, and its number of lines. Nothing follows `bytes`.
    #[inline]
    pub(super) fn first_row(&self, bytes: &[u8]) -> (usize, u64) {
        match self.row_end(bytes) {
            RowEnd::At(end, lines) => (end, lines),
            RowEnd::InQuote => (self.first_line(bytes).len(), 1),
            RowEnd::Missing => (bytes.len(), 1),
        }
    }

    /// The length of the whole rows that `bytes` starts with.
    pub(super) fn whole_rows(&self, bytes: &[u8]) -> usize {
        if !self.has_quotes(bytes) {
            return memchr::memrchr(self.terminator, bytes).map_or(0, |end| end + 1);
        }
        let mut len = 0;
        while let RowEnd::At(end, _) = self.row_end(&bytes[len..]) {
            len += end + 1;
        }
        len
    }

    pub(super) fn ends_in_quote(&self, bytes: &[u8]) -> bool {
        matches!(self.row_end(bytes), RowEnd::InQuote)
    }

    /// Whether the open quote in `bytes` is a mistake rather than a cell that is still being written:
    /// below its line stand several more, and each is a whole row.
    pub(super) fn has_abandoned_quote(&self, bytes: &[u8]) -> bool {
        let Some(lines) = bytes.strip_suffix(&[self.terminator]) else { return false };
        let mut below = lines.split(|&byte| byte == self.terminator).skip(1);
        self.names.len() > 1 && below.clone().count() > 1 && below.all(|line| self.could_be_row(line))
    }

    /// `mysql -B` and `hive -e` quote nothing, so a cell that starts with a quote and a later one that ends
    /// in inches make one valid row of all the rows between them.
    #[inline(never)]
    pub(super) fn warn_if_rows_were_joined(&self, row: &[u8], file: &str, line: u64) {
        if self.could_be_rows(row) && !self.has_warned.swap(true, Relaxed) {
            notice::warn(format_args!(
                "{file}:{line}: quotes make one record of several lines, each of which looks like a row; if quotes are plain text here, add ?quote=none to the address"
            ));
        }
    }

    /// Whether the lines of one record look more like rows than like the lines of a cell.
    fn could_be_rows(&self, record: &[u8]) -> bool {
        let lines =
            record.split(|&byte| byte == self.terminator).filter(|line| !matches!(line, [] | [b'\r']));
        let rows = lines.clone().filter(|line| self.could_be_row(line)).count();
        let others = lines.clone().count() - rows;
        if matches!(self.delimiter, b'\t' | b'|') && self.names.len() > 1 {
            // Prose seldom has such a separator, so a few ragged rows change nothing.
            return rows > 1 && rows > others;
        }
        // With two columns, any cell of two lines with one comma in it would look like rows.
        let starts_with_id = |line: &[u8]| {
            let digits = line.iter().take_while(|byte| byte.is_ascii_digit()).count();
            digits > 0 && line.get(digits) == Some(&self.delimiter)
        };
        let is_telling = self.delimiter == b'\t' || self.names.len() > 2 || lines.clone().all(starts_with_id);
        is_telling && others == 0
    }

    /// Whether `line` has one cell for each column, if its quotes are plain text.
    fn could_be_row(&self, line: &[u8]) -> bool {
        memchr::memchr_iter(self.delimiter, line).count() + 1 == self.names.len()
    }

    fn first_line<'a>(&self, bytes: &'a [u8]) -> &'a [u8] {
        &bytes[..memchr::memchr(self.terminator, bytes).unwrap_or(bytes.len())]
    }

    #[inline]
    fn row_end(&self, bytes: &[u8]) -> RowEnd {
        let quote = if self.quoted { self.quote } else { self.terminator };
        let escape = self.escape.unwrap_or(self.terminator);
        // Behind the last character that was escaped. Such a one is no separator.
        let mut behind_escape = usize::MAX;
        let mut at = 0;
        let mut lines = 1;
        while let Some(ahead) = memchr::memchr3(self.terminator, quote, escape, &bytes[at..]) {
            at += ahead;
            if bytes[at] == self.terminator {
                return RowEnd::At(at, lines);
            }
            if bytes[at] == escape {
                lines += u64::from(bytes.get(at + 1) == Some(&self.terminator));
                at = bytes.len().min(at + 2);
                behind_escape = at;
                continue;
            }
            let before = bytes[..at].iter().rfind(|&&byte| !self.is_padding(byte));
            if at != behind_escape && before.is_none_or(|&byte| byte == self.delimiter) {
                let Some(close) = self.closing_quote(bytes, at + 1) else { return RowEnd::InQuote };
                lines += bytes[at..close].iter().filter(|&&byte| byte == self.terminator).count() as u64;
                if lines > 1 && self.starts_with_text(&bytes[close + 1..]) {
                    // This quote belongs to a later row.
                    return RowEnd::At(self.first_line(bytes).len(), 1);
                }
                at = close;
            }
            at += 1;
        }
        RowEnd::Missing
    }

    #[inline]
    pub(super) fn is_padding(&self, byte: u8) -> bool {
        self.padded && (byte == b' ' || (self.tabs_pad && byte == b'\t'))
    }

    /// Whether more than white space comes before the cell's end.
    fn starts_with_text(&self, bytes: &[u8]) -> bool {
        let mut cell = bytes.iter().take_while(|&&byte| byte != self.delimiter && byte != self.terminator);
        cell.any(|byte| !byte.is_ascii_whitespace())
    }

    #[inline]
    pub(super) fn closing_quote(&self, bytes: &[u8], mut at: usize) -> Option<usize> {
        loop {
            at = self.find_unescaped(bytes, at, self.quote);
            bytes.get(at)?;
            if bytes.get(at + 1) != Some(&self.quote) {
                return Some(at);
            }
            at += 2;
        }
    }

    /// The first place from `at` on that has `byte` with no escape before it, or else the end.
    #[inline]
    pub(super) fn find_unescaped(&self, bytes: &[u8], mut at: usize, byte: u8) -> usize {
        let Some(escape) = self.escape else { return simd::find_byte(bytes, at, byte) };
        while at < bytes.len() && bytes[at] != byte {
            at += if bytes[at] == escape { 2 } else { 1 };
        }
        at.min(bytes.len())
    }
}
