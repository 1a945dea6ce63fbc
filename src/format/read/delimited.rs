//! The cells of CSV, TSV and Hive text.
//!
//! Quoting follows RFC 4180. A quote counts only at the start of a cell, so `5" disk` is plain text.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use anyhow::Result;

use super::comma_number::{CommaNumber, GROUPING};
use crate::bad;
use crate::format::DecimalMark;
use crate::record::{Cell, Kind, MAX_FIELDS, Record, Span, excerpt, simd};

#[derive(Clone, Debug)]
pub struct Dialect {
    pub delimiter: u8,
    pub(super) terminator: u8,
    pub(super) quoted: bool,
    pub(super) quote: u8,
    /// Makes the next character plain text, inside quotes and outside.
    pub(super) escape: Option<u8>,
    /// Spaces around cells are layout, as in `a, b, c`.
    pub(super) padded: bool,
    /// An empty cell is empty text.
    pub(super) hive: bool,
    /// A row with too few cells has NULL for the rest.
    pub(super) short_rows: bool,
    /// The cells of a row that has too many are dropped.
    pub(super) long_rows: bool,
    /// An empty cell is NULL, beside that of `null`.
    pub(super) empty_is_null: bool,
    /// Tabs are layout too, where spaces are.
    pub(super) tabs_pad: bool,
    /// A row of only empty cells is a record.
    pub(super) empty_rows: bool,
    pub(super) null: Option<String>,
    /// `None` where a comma may be either a decimal comma or a thousands separator.
    pub(super) decimal: Option<DecimalMark>,
    /// Whether `1.234` is known to be a whole number with a thousands separator.
    pub(super) points_group: bool,
    /// The header row as it was written, to pass over where joined files repeat it.
    pub(super) header_row: String,
    pub(super) header: String,
    pub(super) names: Vec<Span>,
    /// Whether a column's name starts with `_`.
    pub(super) has_marks: bool,
    /// Whether the user has been told that a quote in this file may be plain text.
    pub(super) has_warned: Arc<AtomicBool>,
}

/// Reusable space for one row.
#[derive(Default)]
pub struct Row {
    spans: Vec<Span>,
    cells: Vec<Cell>,
    /// The cells, when they are not plain slices of the row.
    rewritten: String,
    /// The record of a line that is one raw value.
    pub(super) json: Vec<u8>,
}

impl Dialect {
    pub(super) fn new(delimiter: u8, terminator: u8, quoted: bool) -> Dialect {
        let (header_row, header, names) = Default::default();
        let decimal = Some(DecimalMark::Point);
        Dialect {
            delimiter,
            terminator,
            quoted,
            quote: b'"',
            escape: None,
            padded: false,
            hive: false,
            short_rows: false,
            long_rows: false,
            empty_is_null: false,
            tabs_pad: false,
            empty_rows: false,
            has_warned: Arc::default(),
            null: None,
            points_group: false,
            has_marks: false,
            decimal,
            header_row,
            header,
            names,
        }
    }

    pub(super) fn set_columns(&mut self, names: &[String]) {
        for name in names {
            self.names.push(Span::new(self.header.len(), self.header.len() + name.len()));
            self.header.push_str(name);
            self.has_marks |= name.starts_with('_');
        }
    }

    pub fn columns(&self) -> impl Iterator<Item = &str> {
        self.names.iter().map(|name| &self.header[name.range()])
    }

    /// The cells of a row as text, for finding the header.
    pub(super) fn texts(&self, text: &str) -> Result<Vec<String>> {
        let mut row = Row::default();
        self.rewrite(text, &mut row)?;
        Ok(row.spans.iter().map(|span| row.rewritten[span.range()].to_owned()).collect())
    }

    /// The row that is the first `len` bytes of `onward`.
    #[inline(always)]
    pub(super) fn decode<'a>(
        &'a self,
        onward: &'a str,
        len: usize,
        row: &'a mut Row,
    ) -> Result<Option<Record<'a>>> {
        if len == self.header_row.len() && onward.starts_with(&self.header_row) {
            return Ok(None);
        }
        let values = if self.split_plain(onward.as_bytes(), len, &mut row.cells).is_some() {
            onward
        } else if self.split_any(&onward[..len], row)? {
            &row.rewritten
        } else {
            return Ok(None);
        };
        Ok(Some(Record::from_row(values, &self.header, &row.cells, self.has_marks)))
    }

    /// Appends a message that is one row as a JSON object, unless there is nothing in it.
    #[cfg(feature = "kafka")]
    pub(in crate::format) fn write_json(&self, message: &[u8], out: &mut Vec<u8>) -> Result<()> {
        let text = super::piece::utf8(message)?;
        let text = text.strip_suffix('\n').unwrap_or(text).trim_end_matches('\r');
        if self.first_row(text.as_bytes()).0 < text.len() {
            return Err(bad!("the message is not one row: {}", excerpt(text)));
        }
        if let Some(record) = self.decode(text, text.len(), &mut Row::default())? {
            crate::record::Object::write(out, |object| object.record(&record));
        }
        Ok(())
    }

    #[inline(never)]
    fn kind(&self, cell: &[u8]) -> Kind {
        let is_null = match &self.null {
            Some(null) => null.as_bytes() == cell || (cell.is_empty() && self.empty_is_null),
            None => cell == b"\\N" || (cell.is_empty() && !self.hive),
        };
        if is_null { Kind::Null } else { Kind::Text }
    }

    /// Finds the cells of a usual row: it has something in it, one cell for each column, and no quoted one.
    fn split_plain(&self, onward: &[u8], len: usize, cells: &mut Vec<Cell>) -> Option<()> {
        if self.padded || self.decimal != Some(DecimalMark::Point) || len < self.names.len() {
            return None;
        }
        if self.escape.is_some_and(|escape| onward[..len].contains(&escape)) {
            return None;
        }
        if cells.len() != self.names.len() {
            cells.resize(self.names.len(), Cell::default());
        }
        // A cell that is not empty can be NULL only if it starts with this.
        let null_start = self.null.as_ref().map_or(Some(b'\\'), |null| null.bytes().next());
        let mut delimiters = simd::Places::new(onward, self.delimiter);
        let mut start = 0;
        for (cell, &name) in cells.iter_mut().zip(&self.names) {
            let end = delimiters.next_before(len);
            let text = onward.get(start..end)?;
            let kind = match text {
                [first, ..] if *first == self.quote && self.quoted => return None,
                [first, ..] if Some(*first) != null_start => Kind::Text,
                _ => self.kind(text),
            };
            *cell = Cell { name, value: Span::new(start, end), kind, named_apart: true };
            start = end + 1;
        }
        (start > len).then_some(())
    }

    /// Finds the cells of any row, in `row.rewritten`. False if there is nothing in it.
    fn split_any(&self, text: &str, row: &mut Row) -> Result<bool> {
        self.rewrite(text, row)?;
        if !self.empty_rows && row.spans.iter().all(|span| span.range().is_empty()) {
            return Ok(false);
        }
        if row.spans.len() != self.names.len() {
            self.fit(text, &row.spans)?;
        }
        row.cells.clear();
        row.cells.extend(self.names.iter().enumerate().map(|(i, &name)| {
            let value = row.spans.get(i).copied();
            let kind = value.map_or(Kind::Null, |span| self.kind(&row.rewritten.as_bytes()[span.range()]));
            Cell { name, value: value.unwrap_or_default(), kind, named_apart: true }
        }));
        Ok(true)
    }

    /// Copies the cells into `row.rewritten` without quotes, padding or decimal commas.
    fn rewrite(&self, text: &str, row: &mut Row) -> Result<()> {
        row.spans.clear();
        row.rewritten.clear();
        let is_padding = |c| u8::try_from(c).is_ok_and(|byte| self.is_padding(byte));
        let unpad = |text| if self.padded { str::trim_matches(text, is_padding) } else { text };
        let mut rest = Some(text);
        while let Some(text) = rest.map(unpad) {
            if row.spans.len() > MAX_FIELDS {
                return Err(bad!("the row has more than the limit of {MAX_FIELDS} fields"));
            }
            let start = row.rewritten.len();
            let quoted = self.quoted && text.starts_with(char::from(self.quote));
            let after_quote = if quoted { self.unquote(text, &mut row.rewritten)? } else { text };
            let end = self.find_unescaped(after_quote.as_bytes(), 0, self.delimiter);
            if !quoted {
                self.unescape(unpad(&after_quote[..end]), false, &mut row.rewritten);
            } else if !after_quote[..end].trim_ascii().is_empty() {
                return Err(bad!(
                    "text follows a closing quote; if quotes are plain text here, add ?quote=none to the address: {}",
                    excerpt(text)
                ));
            }
            if self.decimal != Some(DecimalMark::Point) {
                self.use_decimal_point(&mut row.rewritten, start)?;
            }
            row.spans.push(Span::new(start, row.rewritten.len()));
            rest = after_quote.get(end + 1..);
        }
        Ok(())
    }

    /// Respells the cell at `start` if it is a number such as `12,50` or `1.234,50`.
    fn use_decimal_point(&self, cells: &mut String, start: usize) -> Result<()> {
        let cell = &cells[start..];
        match CommaNumber::classify(cell) {
            CommaNumber::Grouped if !self.points_group && self.decimal.is_some() => {
                return Err(bad!(
                    "\"{cell}\" is ambiguous: other cells have a decimal comma, so its point may be a thousands separator; add ?decimal=comma or ?decimal=point to the address"
                ));
            }
            CommaNumber::No => {}
            CommaNumber::Grouped if !self.points_group => {}
            CommaNumber::Ambiguous if self.decimal.is_none() => {
                return Err(bad!(
                    "\"{cell}\" is ambiguous: it may have a decimal comma or a thousands separator; add ?decimal=comma or ?decimal=point to the address"
                ));
            }
            _ => {
                let respelt = cell.replace(GROUPING, "").replace(',', ".");
                cells.replace_range(start.., &respelt);
            }
        }
        Ok(())
    }

    /// Accepts a row of another length only where no value is lost or shifted.
    #[cold]
    fn fit(&self, text: &str, spans: &[Span]) -> Result<()> {
        let found = spans.len();
        let wanted = self.names.len();
        match spans.get(wanted..) {
            None if self.short_rows => Ok(()),
            Some(_) if self.long_rows => Ok(()),
            Some(extra) if extra.iter().all(|span| span.range().is_empty()) => Ok(()),
            _ => {
                let columns = excerpt(self.columns().collect::<Vec<_>>().join(", "));
                let advice = if self.hive {
                    "name every column in ?columns="
                } else if found < wanted && self.has_quotes(text.as_bytes()) {
                    "if quotes are plain text here, add ?quote=none to the address"
                } else {
                    "quote cells that hold the separator, or add ?delimiter=X or ?skip=LINES to the address"
                };
                Err(bad!(
                    "the row has {found} fields for {wanted} columns ({columns}); {advice}: {}",
                    excerpt(text)
                ))
            }
        }
    }

    /// Appends the inside of the quoted cell that `text` starts with, and returns what follows it.
    fn unquote<'a>(&self, text: &'a str, out: &mut String) -> Result<&'a str> {
        let Some(close) = self.closing_quote(text.as_bytes(), 1) else {
            return Err(bad!(
                "a quote never closes; the file may be cut short, or need ?quote=none: {}",
                excerpt(text)
            ));
        };
        self.unescape(&text[1..close], true, out);
        Ok(&text[close + 1..])
    }

    /// Appends a cell without its escapes, which are those of Flink's CSV library. Inside quotes, a quote is doubled.
    #[inline]
    fn unescape(&self, mut cell: &str, is_quoted: bool, out: &mut String) {
        let quote = Some(self.quote).filter(|_| is_quoted);
        if let (Some(one), Some(other)) = (quote.or(self.escape), self.escape.or(quote)) {
            while let Some(at) = memchr::memchr2(one, other, cell.as_bytes()) {
                let Some(next) = cell[at + 1..].chars().next() else { break };
                out.push_str(&cell[..at]);
                out.push(match next {
                    '0' => '\0',
                    'n' => '\n',
                    'r' => '\r',
                    't' => '\t',
                    plain => plain,
                });
                cell = &cell[at + 1 + next.len_utf8()..];
            }
        }
        out.push_str(cell);
    }
}
