//! Works out a delimited file's separator and header from its first rows.
//!
//! People save CSV with semicolons, a `sep=` line, a title above the header, empty rows and padded
//! cells. Each guess here can be overruled in the address.

use std::collections::HashSet;

use anyhow::{Result, bail, ensure};

use super::chunk::without_returns;
use super::comma_number::CommaNumber;
use super::delimited::Dialect;
use super::piece::utf8;
use crate::format::{DecimalMark, Format, Options};
use crate::record::{MAX_FIELDS, fold_name, number};

/// How many rows are looked at.
pub(super) const SAMPLE_ROWS: usize = 50;

pub struct Header {
    pub dialect: Dialect,
    /// The length of the header and of everything above it.
    pub len: usize,
}

struct SampleRow<'a> {
    text: &'a [u8],
    end: usize,
    cells: Vec<String>,
}

impl SampleRow<'_> {
    fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.trim().is_empty()).count()
    }
}

/// Reads the header of a file that starts with `head`. `None` if it has no rows at all.
pub fn find(head: &[u8], format: Format, options: &Options) -> Result<Option<Header>> {
    let terminator = terminator(head);
    let line_ends = memchr::memchr_iter(terminator, head).map(|end| end + 1);
    let mut start =
        [0].into_iter().chain(line_ends).nth(options.skip_lines.unwrap_or(0)).unwrap_or(head.len());

    if format == Format::Hive {
        let Some(columns) = &options.columns else {
            bail!("Hive text has no header; add ?columns=a,b to the address")
        };
        let mut dialect = Dialect::new(options.delimiter.unwrap_or(1), b'\n', false);
        dialect.hive = true;
        dialect.short_rows = true;
        dialect.empty_rows = true;
        dialect.null = options.null.clone();
        dialect.set_columns(&distinct(columns.clone())?);
        return Ok(Some(Header { dialect, len: start }));
    }

    ensure!(!options.headerless || options.columns.is_some(), "?header=none needs ?columns=a,b");
    let mut delimiters = options
        .delimiter
        .map_or(if format == Format::Tsv { *b"\t,;|" } else { *b",;\t|" }.to_vec(), |given| vec![given]);
    if let [b's', b'e', b'p', b'=', given, b'\r' | b'\n', ..] = head[start..]
        && given.is_ascii()
    {
        delimiters = vec![given];
        start += 6;
    }
    let candidates = delimiters.into_iter().map(|delimiter| {
        let mut dialect = Dialect::new(delimiter, terminator, !options.unquoted);
        dialect.quote = options.quote.unwrap_or(dialect.quote);
        dialect.escape = options.escape;
        let rows = sample(&Dialect { padded: true, ..dialect.clone() }, head, start);
        (dialect, rows)
    });
    // `max_by_key` takes the last of equals, and the first is the format's own separator.
    let (mut dialect, rows) =
        candidates.rev().max_by_key(|(_, rows)| fitness(rows, options)).expect("there is a candidate");

    let mut body = &rows[..];
    let mut len = start;
    if let Some(columns) = &options.columns {
        dialect.set_columns(&distinct(columns.clone())?);
        // A file that has this very header gives no row for it.
        if let Some(first) = rows.first().filter(|row| {
            !options.headerless
                && row.cells.iter().map(|cell| fold_name(cell)).eq(columns.iter().map(|name| fold_name(name)))
        }) {
            len = first.end;
        }
    } else {
        let at = if options.skip_lines.is_some() {
            rows.iter().position(|row| row.filled() > 0)
        } else {
            header_index(&rows)
        };
        let Some(at) = at else {
            ensure!(
                head[start..].trim_ascii().iter().all(|byte| b",;\t|\" \r\n".contains(byte)),
                "no header in the first rows; add ?skip=LINES or ?columns=a,b to the address"
            );
            return Ok(None);
        };
        let text = utf8(rows[at].text)?;
        let padding = format!("{} ", dialect.delimiter as char);
        dialect.padded = text.split('"').step_by(2).any(|unquoted| unquoted.contains(&padding));
        let names = names(dialect.texts(text)?)?;
        if names.len() > 1 {
            dialect.header_row = text.to_owned();
        }
        dialect.set_columns(&names);
        body = &rows[at + 1..];
        len = rows[at].end;
    }
    dialect.null = options.null.clone();
    dialect.short_rows = options.short_rows;
    dialect.long_rows = options.long_rows;
    dialect.empty_is_null = options.empty_is_null;
    dialect.padded |= options.padded;
    dialect.tabs_pad = options.padded && dialect.delimiter != b'\t';
    dialect.empty_rows = options.empty_rows;
    dialect.points_group = options.decimal == Some(DecimalMark::Comma);
    dialect.decimal = options.decimal.or_else(|| decimal_mark(dialect.delimiter, body));
    Ok(Some(Header { dialect, len }))
}

/// Rows end in a line feed, unless outside quotes there are only returns, as Excel for Mac saves them.
fn terminator(head: &[u8]) -> u8 {
    let unquoted = || without_returns(head).split(|&byte| byte == b'"').step_by(2);
    let has = |end| unquoted().any(|text| text.contains(&end));
    if !head.ends_with(b"\n") && has(b'\r') && !has(b'\n') { b'\r' } else { b'\n' }
}

fn sample<'a>(dialect: &Dialect, head: &'a [u8], mut start: usize) -> Vec<SampleRow<'a>> {
    let mut rows = Vec::new();
    while start < head.len() && rows.len() < SAMPLE_ROWS {
        let (len, _) = dialect.first_row(&head[start..]);
        let text = without_returns(&head[start..start + len]);
        start = head.len().min(start + len + 1);
        let lossy = String::from_utf8_lossy(text);
        let cells = dialect.texts(&lossy).unwrap_or_else(|_| vec![lossy.into_owned()]);
        rows.push(SampleRow { text, end: start, cells });
    }
    rows
}

/// The number of cells that most rows have, the greater of equals.
fn usual_width(rows: &[SampleRow]) -> usize {
    let widths: Vec<_> = rows.iter().filter(|row| row.filled() > 0).map(|row| row.cells.len()).collect();
    widths
        .iter()
        .copied()
        .max_by_key(|&width| (widths.iter().filter(|&&other| other == width).count(), width))
        .unwrap_or(0)
}

/// How well a separator fits: the rows that have as many cells as the header, if that has several.
fn fitness(rows: &[SampleRow], options: &Options) -> usize {
    let width =
        options.columns.as_ref().map(Vec::len).or_else(|| Some(rows[header_index(rows)?].cells.len()));
    rows.iter().filter(|row| Some(row.cells.len()) == width && row.cells.len() > 1).count()
}

/// The first row that is not empty or a title.
fn header_index(rows: &[SampleRow]) -> Option<usize> {
    let width = usual_width(rows);
    let fullest = rows.iter().map(SampleRow::filled).max()?;
    let is_title = |at: usize| {
        let row = &rows[at];
        // pandas leaves the name of its index column empty, as in `,price`.
        let names_an_index = row.cells.len() == 2 && row.cells[0].is_empty();
        let is_set_off =
            rows.get(at + 1).is_some_and(|next| next.filled() == 0) && 2 * row.filled() <= fullest;
        width > 1 && fullest > 1 && !names_an_index && (row.filled() == 1 || is_set_off)
    };
    let first = (0..rows.len()).find(|&at| rows[at].filled() > 0)?;
    let below_titles = (first..rows.len()).find(|&at| rows[at].filled() > 0 && !is_title(at));
    // A row with a number in it is data, so what looked like a title was the header.
    let is_header = |at: &usize| !rows[*at].cells.iter().any(|cell| number::is_number(cell));
    Some(below_titles.filter(is_header).unwrap_or(first))
}

fn names(mut cells: Vec<String>) -> Result<Vec<String>> {
    while cells.last().is_some_and(|cell| cell.trim().is_empty()) {
        cells.pop();
    }
    let name = |(i, cell): (usize, &String)| match cell.trim() {
        "" => format!("column{}", i + 1),
        name => name.to_owned(),
    };
    distinct(cells.iter().enumerate().map(name).collect())
}

fn distinct(names: Vec<String>) -> Result<Vec<String>> {
    ensure!(names.len() <= MAX_FIELDS, "the header has more than the limit of {MAX_FIELDS} columns");
    let mut seen = HashSet::new();
    if let Some(name) = names.iter().find(|name| !seen.insert(name.as_str())) {
        bail!(
            "two columns are named \"{}\"; rename one, or add ?columns=a,b to the address",
            crate::record::excerpt(name)
        );
    }
    Ok(names)
}

/// Semicolons separate cells where the comma is the decimal mark. The rows may settle whether it is.
fn decimal_mark(delimiter: u8, rows: &[SampleRow]) -> Option<DecimalMark> {
    let cells = || rows.iter().flat_map(|row| &row.cells);
    if delimiter != b';'
        || cells().any(|cell| {
            cell.contains('.') && number::is_number(cell) && cell.find('.') != cell.len().checked_sub(4)
        })
    {
        return Some(DecimalMark::Point);
    }
    cells().any(|cell| CommaNumber::classify(cell) == CommaNumber::Yes).then_some(DecimalMark::Comma)
}
