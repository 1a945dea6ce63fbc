//! Finds the fields of one JSON object without decoding or copying them.
//!
//! The whole object is validated, nested values included, because its bytes are passed on as they are.

use std::ops::Range;

use anyhow::Result;

use super::{Cell, Kind, MAX_DEPTH, MAX_FIELDS, Record, Span, excerpt, simd, value::unescape};
use crate::bad;

/// Reusable space for the fields of one record at a time.
#[derive(Default)]
pub struct Scanner {
    cells: Vec<Cell>,
    unescaped_names: String,
    labels: Vec<Label>,
    /// How many fields the last record had.
    width: usize,
    layout_id: u64,
    /// How many records in a row have had their names in another order than the one before.
    disordered: u32,
}

/// After so many records in a changing order, labels are of no use. They are tried again after the second number.
const DISORDERED: Range<u32> = 4..256;

#[derive(Clone, Copy)]
enum Flaw {
    Syntax(usize),
    TooDeep,
    TooWide,
}

/// The position after what was scanned.
type Scanned<T = usize> = Result<T, Flaw>;

impl Scanner {
    #[inline]
    pub fn scan<'a>(&'a mut self, line: &'a str) -> Result<Record<'a>> {
        self.scan_start(line, line.len())
    }

    /// Scans the first `len` bytes of `onward`. The rest only spares searches from slowing down near the end.
    #[inline(always)]
    pub fn scan_start<'a>(&'a mut self, onward: &'a str, len: usize) -> Result<Record<'a>> {
        let end = onward.as_bytes()[..len].trim_ascii_end().len();
        let len = onward.as_bytes()[..end].trim_ascii_start().len();
        let text = &onward[end - len..];
        let scanned = if DISORDERED.contains(&self.disordered) {
            self.object_in_any_order(text, len)
        } else {
            self.object(text, len)
        };
        let may_be_marked = match scanned {
            Ok(may_be_marked) => may_be_marked,
            Err(_) => self.object(&text[..len], len).map_err(|flaw| explain(flaw, &text[..len]))?,
        };
        let names = &self.unescaped_names;
        let cells = &self.cells;
        let layout_id = self.layout_id;
        Ok(Record { text, names, cells, folders: &[], json_len: Some(len as u32), may_be_marked, layout_id })
    }

    /// Scans bytes that are not yet known to be UTF-8.
    #[inline]
    pub fn scan_bytes<'a>(&'a mut self, line: &'a [u8]) -> Result<Record<'a>> {
        self.scan(simdutf8::basic::from_utf8(line).map_err(|_| bad!("the text is not UTF-8"))?)
    }

    /// The elements of a JSON array, each as its own text.
    pub fn elements(array: &str) -> Result<Vec<&str>> {
        let text = array.trim_ascii();
        let bytes = text.as_bytes();
        let mut elements = Vec::new();
        let end = expect(bytes, 0, b'[').and_then(|inside| {
            items(bytes, inside, b']', |start| {
                let end = value(bytes, start, 1)?.1;
                elements.push(&text[start..end]);
                Ok(end)
            })
        });
        end.and_then(|end| at_end(bytes, end)).map_err(|flaw| explain(flaw, text))?;
        Ok(elements)
    }

    /// Fills `cells` from the object that is the first `len` bytes of `text`. Tells whether a name may start with `_`.
    fn object(&mut self, text: &str, len: usize) -> Scanned<bool> {
        let bytes = text.as_bytes();
        self.cells.clear();
        self.unescaped_names.clear();
        let mut at = 0;
        let mut marked = false;
        let layout_id = self.layout_id;
        loop {
            let known = self.labels.get(self.cells.len()).filter(|label| label.is_at(bytes, at));
            let (name, named_apart, start) = match known {
                Some(label) => {
                    marked |= label.is_marked;
                    (label.name_from(at), false, at + usize::from(label.len))
                }
                None if at + 1 == len && bytes[at] == b'}' && at > 0 => break,
                None => {
                    let Some((name, named_apart, start)) = self.learn_label(text, at, len)? else { break };
                    marked |= named_apart || bytes[name.range().start] == b'_';
                    (name, named_apart, start)
                }
            };
            let start = spaces(bytes, start);
            if start >= len {
                return Err(Flaw::Syntax(start));
            }
            let kind;
            (kind, at) = value(bytes, start, 1)?;
            let quote = usize::from(matches!(kind, Kind::Quoted | Kind::Escaped));
            self.cells.push(Cell { name, value: Span::new(start + quote, at - quote), kind, named_apart });
        }
        let is_disordered = 2 * (self.layout_id - layout_id) as usize > self.cells.len();
        self.disordered = if is_disordered { self.disordered % DISORDERED.end + 1 } else { 0 };
        if self.cells.len() != self.width {
            self.width = self.cells.len();
            self.layout_id += 1;
        }
        Ok(marked)
    }

    /// As `object`, without labels. It leaves a flaw, and a name with escapes, to that.
    #[inline(never)]
    fn object_in_any_order(&mut self, text: &str, len: usize) -> Scanned<bool> {
        let bytes = text.as_bytes();
        self.cells.clear();
        self.disordered += 1;
        // The labels no longer tell what the last record was like.
        self.layout_id += 1;
        self.width = usize::MAX;
        let mut marked = false;
        let end = items(bytes, expect(bytes, 0, b'{')?, b'}', |at| {
            let name_start = expect(bytes, at, b'"')?;
            let name_end = simd::find_special(bytes, name_start);
            let start = colon(bytes, expect(bytes, name_end, b'"')?)?;
            if start >= len || self.cells.len() == MAX_FIELDS {
                return Err(Flaw::Syntax(start));
            }
            marked |= bytes[name_start] == b'_';
            let (kind, end) = value(bytes, start, 1)?;
            let quote = usize::from(matches!(kind, Kind::Quoted | Kind::Escaped));
            let name = Span::new(name_start, name_end);
            self.cells.push(Cell {
                name,
                value: Span::new(start + quote, end - quote),
                kind,
                named_apart: false,
            });
            Ok(end)
        })?;
        if end == len { Ok(marked) } else { Err(Flaw::Syntax(end)) }
    }

    /// Scans from the start, or from the end of a value, to the next value. Gives the name, whether that is in
    /// `unescaped_names`, and the value's place; or `None` at the object's end.
    #[inline(never)]
    fn learn_label(&mut self, text: &str, from: usize, len: usize) -> Scanned<Option<(Span, bool, usize)>> {
        let bytes = &text.as_bytes()[..len];
        let number = self.cells.len();
        let mut at = spaces(bytes, if number == 0 { expect(bytes, 0, b'{')? } else { from });
        if bytes.get(at) == Some(&b'}') {
            return at_end(bytes, at + 1).map(|()| None);
        } else if number > 0 {
            at = spaces(bytes, expect(bytes, at, b',')?);
        }
        let (kind, end) = string(bytes, expect(bytes, at, b'"')?)?;
        let mut name = Span::new(at + 1, end - 1);
        let start = colon(bytes, end)?;
        if number == MAX_FIELDS {
            return Err(Flaw::TooWide);
        }
        let label = if kind == Kind::Escaped {
            let before = self.unescaped_names.len();
            self.unescaped_names.push_str(&unescape(&text[name.range()]));
            name = Span::new(before, self.unescaped_names.len());
            Label::NONE
        } else {
            Label::new(&text.as_bytes()[from..], start - from, at + 1 - from..end - 1 - from)
        };
        match self.labels.get_mut(number) {
            Some(old) => *old = label,
            None => self.labels.push(label),
        }
        self.layout_id += 1;
        Ok(Some((name, kind == Kind::Escaped, start)))
    }
}

/// The valid text before a value, such as `,"name":`. Records mostly repeat their names in order, and where
/// one has the same bytes before the same field as the last did, they need no second look.
#[derive(Clone, Copy)]
struct Label {
    bytes: [u8; 32],
    len: u8,
    name: (u8, u8),
    is_marked: bool,
}

impl Label {
    /// Longer than any that could match.
    const NONE: Label = Label { bytes: [0; 32], len: u8::MAX, name: (0, 0), is_marked: false };

    fn new(onward: &[u8], len: usize, name: Range<usize>) -> Label {
        if len > 32 {
            return Label::NONE;
        }
        let padded = || std::array::from_fn(|at| if at < len { onward[at] } else { 0 });
        let bytes = onward.first_chunk().copied().unwrap_or_else(padded);
        let is_marked = onward[name.start] == b'_';
        Label { bytes, len: len as u8, name: (name.start as u8, name.end as u8), is_marked }
    }

    #[inline(always)]
    fn is_at(&self, bytes: &[u8], at: usize) -> bool {
        let rest = bytes.get(at..).unwrap_or_default();
        let len = usize::from(self.len);
        match rest.first_chunk() {
            Some(block) => simd::common_start(block, &self.bytes) >= len,
            None => rest.get(..len).is_some_and(|rest| simd::same_bytes(rest, &self.bytes[..len])),
        }
    }

    #[inline(always)]
    fn name_from(&self, at: usize) -> Span {
        Span::new(at + usize::from(self.name.0), at + usize::from(self.name.1))
    }
}

/// Calls `item` at the start of each comma-separated item, up to `close`.
#[inline(always)]
fn items(bytes: &[u8], inside: usize, close: u8, mut item: impl FnMut(usize) -> Scanned) -> Scanned {
    let mut at = spaces(bytes, inside);
    if bytes.get(at) == Some(&close) {
        return Ok(at + 1);
    }
    loop {
        at = spaces(bytes, item(at)?);
        match bytes.get(at) {
            Some(b',') => at = spaces(bytes, at + 1),
            _ => return expect(bytes, at, close),
        }
    }
}

#[inline(always)]
fn value(bytes: &[u8], at: usize, depth: usize) -> Scanned<(Kind, usize)> {
    let word = |word: &[u8], kind| {
        if bytes[at..].starts_with(word) { Ok((kind, at + word.len())) } else { Err(Flaw::Syntax(at)) }
    };
    match bytes.get(at) {
        Some(b'"') => string(bytes, at + 1),
        Some(b'n') => word(b"null", Kind::Null),
        Some(b't') => word(b"true", Kind::Bool),
        Some(b'f') => word(b"false", Kind::Bool),
        Some(b'{' | b'[') => Ok((Kind::Nested, nested(bytes, at, depth + 1)?)),
        _ => Ok((Kind::Number, number_end(bytes, at).ok_or(Flaw::Syntax(at))?)),
    }
}

#[inline(never)]
fn nested(bytes: &[u8], at: usize, depth: usize) -> Scanned {
    if depth > MAX_DEPTH {
        return Err(Flaw::TooDeep);
    }
    if bytes[at] == b'[' {
        return items(bytes, at + 1, b']', |start| Ok(value(bytes, start, depth)?.1));
    }
    items(bytes, at + 1, b'}', |start| {
        let name_end = string(bytes, expect(bytes, start, b'"')?)?.1;
        Ok(value(bytes, colon(bytes, name_end)?, depth)?.1)
    })
}

/// Scans from just inside a string to just past its closing quote.
#[inline(always)]
fn string(bytes: &[u8], inside: usize) -> Scanned<(Kind, usize)> {
    let at = simd::find_special(bytes, inside);
    if bytes.get(at) == Some(&b'"') { Ok((Kind::Quoted, at + 1)) } else { escaped_string(bytes, at) }
}

#[inline(never)]
fn escaped_string(bytes: &[u8], mut at: usize) -> Scanned<(Kind, usize)> {
    loop {
        at += match &bytes[at..] {
            [b'"', ..] => return Ok((Kind::Escaped, at + 1)),
            [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => 2,
            [b'\\', b'u', hex @ ..] if hex.len() >= 4 && hex[..4].iter().all(u8::is_ascii_hexdigit) => 6,
            _ => return Err(Flaw::Syntax(at)),
        };
        at = simd::find_special(bytes, at);
    }
}

/// The end of the JSON number that starts at `at`.
#[inline(always)]
pub(super) fn number_end(bytes: &[u8], mut at: usize) -> Option<usize> {
    #[inline(always)]
    fn digits(bytes: &[u8], from: usize) -> Option<usize> {
        bytes.get(from)?;
        Some(simd::find_non_digit(bytes, from)).filter(|&end| end > from)
    }
    at += usize::from(bytes.get(at) == Some(&b'-'));
    at = if bytes.get(at) == Some(&b'0') { at + 1 } else { digits(bytes, at)? };
    if bytes.get(at) == Some(&b'.') {
        at = digits(bytes, at + 1)?;
    }
    if matches!(bytes.get(at), Some(b'e' | b'E')) {
        at = digits(bytes, at + 1 + usize::from(matches!(bytes.get(at + 1), Some(b'+' | b'-'))))?;
    }
    Some(at)
}

#[inline(always)]
fn colon(bytes: &[u8], at: usize) -> Scanned {
    Ok(spaces(bytes, expect(bytes, spaces(bytes, at), b':')?))
}

#[inline(always)]
fn spaces(bytes: &[u8], mut at: usize) -> usize {
    while matches!(bytes.get(at), Some(b' ' | b'\t' | b'\r' | b'\n')) {
        at += 1;
    }
    at
}

#[inline(always)]
fn expect(bytes: &[u8], at: usize, wanted: u8) -> Scanned {
    if bytes.get(at) == Some(&wanted) { Ok(at + 1) } else { Err(Flaw::Syntax(at)) }
}

fn at_end(bytes: &[u8], at: usize) -> Scanned<()> {
    if at == bytes.len() { Ok(()) } else { Err(Flaw::Syntax(at)) }
}

#[cold]
fn explain(flaw: Flaw, text: &str) -> anyhow::Error {
    match flaw {
        Flaw::TooDeep => bad!("JSON is nested deeper than the limit of {MAX_DEPTH} levels"),
        Flaw::TooWide => bad!("the record has more than the limit of {MAX_FIELDS} fields"),
        Flaw::Syntax(0) => bad!("not a JSON object: {}", excerpt(text)),
        Flaw::Syntax(at) if at >= text.len() => bad!("the JSON is cut short: {}", excerpt(text)),
        Flaw::Syntax(at) => bad!("invalid JSON at byte {}: {}", at + 1, excerpt(&text.as_bytes()[at..])),
    }
}
