//! One typed value, in a row and in a key.
//!
//! Equal values have equal bytes in both. A key's bytes also sort as Paimon sorts its values. Neither is ever stored.

use std::cmp::Ordering;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cell<'a> {
    Null,
    /// A truth, an integer, a decimal without its point, days since 1970, or nanoseconds since 1970 or midnight.
    Count(i128),
    Float(f64),
    /// Text too.
    Bytes(&'a [u8]),
    /// The cells of an array's elements, of a row's fields, or of a map's keys and values in turn.
    List(&'a [u8]),
}

const NULL: u8 = 0;
const NARROW: u8 = 1;
const WIDE: u8 = 2;
const FLOAT: u8 = 3;
const BYTES: u8 = 4;
const LIST: u8 = 5;

/// No cell of a key starts with this, so it sorts behind all keys that go on.
pub const PAST_KEYS: u8 = 0xff;

impl<'a> Cell<'a> {
    #[inline(always)]
    pub fn is_null(self) -> bool {
        matches!(self, Cell::Null)
    }

    /// Zero for anything else.
    #[inline(always)]
    pub fn count(self) -> i128 {
        if let Cell::Count(count) = self { count } else { 0 }
    }

    /// Empty for anything else.
    #[inline(always)]
    pub fn bytes(self) -> &'a [u8] {
        if let Cell::Bytes(bytes) | Cell::List(bytes) = self { bytes } else { &[] }
    }

    #[inline(always)]
    pub fn write(self, out: &mut Vec<u8>) {
        match self {
            Cell::Null => out.push(NULL),
            Cell::Count(count) => match i64::try_from(count) {
                Ok(narrow) => out.extend_from_slice(&tagged::<8, 9>(NARROW, narrow.to_le_bytes())),
                Err(_) => out.extend_from_slice(&tagged::<16, 17>(WIDE, count.to_le_bytes())),
            },
            Cell::Float(number) => {
                out.extend_from_slice(&tagged::<8, 9>(FLOAT, one_nan(number).to_le_bytes()))
            }
            Cell::Bytes(bytes) => {
                out.extend_from_slice(&tagged::<4, 5>(BYTES, (bytes.len() as u32).to_le_bytes()));
                out.extend_from_slice(bytes);
            }
            Cell::List(items) => write_list(out, |out| out.extend_from_slice(items)),
        }
    }

    #[inline(always)]
    pub fn write_key(self, out: &mut Vec<u8>) {
        match self {
            Cell::Null => out.push(NULL),
            Cell::Count(count) => {
                // The first byte has the sign, and how many bytes follow.
                let magnitude = if count < 0 { !count } else { count };
                let len = 16 - magnitude.leading_zeros() as usize / 8;
                out.push(if count < 0 { 0x1f - len as u8 } else { 0x20 + len as u8 });
                let end = out.len() + len;
                out.extend_from_slice(&count.unbounded_shl(128 - 8 * len as u32).to_be_bytes());
                out.truncate(end);
            }
            Cell::Float(number) => {
                let bits = one_nan(number).to_bits();
                out.push(0x40);
                out.extend_from_slice(&(if bits >> 63 == 0 { bits | 1 << 63 } else { !bits }).to_be_bytes());
            }
            Cell::Bytes(bytes) | Cell::List(bytes) => {
                out.push(0x41);
                let mut rest = bytes;
                while let Some(zero) = memchr::memchr(0, rest) {
                    out.extend_from_slice(&rest[..=zero]);
                    out.push(PAST_KEYS);
                    rest = &rest[zero + 1..];
                }
                out.extend_from_slice(rest);
                out.push(0);
            }
        }
    }

    /// For two values of one type. NULL is the least.
    pub fn compare(self, other: Cell) -> Ordering {
        match (self, other) {
            (Cell::Count(own), Cell::Count(others)) => own.cmp(&others),
            (Cell::Float(own), Cell::Float(others)) => own.total_cmp(&others),
            _ => other.is_null().cmp(&self.is_null()).then_with(|| self.bytes().cmp(other.bytes())),
        }
    }
}

fn one_nan(number: f64) -> f64 {
    if number.is_nan() { f64::NAN } else { number }
}

#[inline(always)]
fn tagged<const N: usize, const WITH_TAG: usize>(tag: u8, bytes: [u8; N]) -> [u8; WITH_TAG] {
    let mut all = [tag; WITH_TAG];
    all[1..].copy_from_slice(&bytes);
    all
}

/// Appends a list whose cells `fill` appends.
pub fn write_list<T>(out: &mut Vec<u8>, fill: impl FnOnce(&mut Vec<u8>) -> T) -> T {
    out.extend_from_slice(&[LIST, 0, 0, 0, 0]);
    let start = out.len();
    let result = fill(out);
    let len = (out.len() - start) as u32;
    out[start - 4..start].copy_from_slice(&len.to_le_bytes());
    result
}

/// The cells of a row or a list.
#[inline(always)]
pub fn all(row: &[u8]) -> Cells<'_> {
    Cells(row)
}

/// The cell of one column.
pub fn at(row: &[u8], column: usize) -> Cell<'_> {
    all(row).nth(column).unwrap_or(Cell::Null)
}

/// A row of these cells.
pub fn row_of<'a>(cells: impl IntoIterator<Item = Cell<'a>>) -> Vec<u8> {
    let mut row = Vec::new();
    for cell in cells {
        cell.write(&mut row);
    }
    row
}

/// A key of these cells.
pub fn key_of<'a>(cells: impl IntoIterator<Item = Cell<'a>>) -> Vec<u8> {
    let mut key = Vec::new();
    for cell in cells {
        cell.write_key(&mut key);
    }
    key
}

pub struct Cells<'a>(&'a [u8]);

impl<'a> Cells<'a> {
    #[inline(always)]
    fn take<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (bytes, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(*bytes)
    }

    #[inline(always)]
    fn take_sized(&mut self) -> Option<&'a [u8]> {
        let len = u32::from_le_bytes(self.take()?);
        self.0.split_off(..len as usize)
    }
}

impl<'a> Iterator for Cells<'a> {
    type Item = Cell<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Cell<'a>> {
        Some(match self.take()? {
            [NARROW] => Cell::Count(i64::from_le_bytes(self.take()?).into()),
            [BYTES] => Cell::Bytes(self.take_sized()?),
            [WIDE] => Cell::Count(i128::from_le_bytes(self.take()?)),
            [FLOAT] => Cell::Float(f64::from_le_bytes(self.take()?)),
            [LIST] => Cell::List(self.take_sized()?),
            _ => Cell::Null,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_sort_as_their_values_do_and_rows_give_them_back() {
        let mut rng = fastrand::Rng::with_seed(1);
        let texts: Vec<Vec<u8>> = (0..60)
            .map(|_| (0..rng.usize(..4)).map(|_| [0, 1, b'a', 0xff][rng.usize(..4)]).collect())
            .collect();
        let floats = [f64::NEG_INFINITY, -1.5, -0.0, 0.0, 1e-300, 2.0, f64::INFINITY];
        for _ in 0..20_000 {
            let kinds = [rng.u8(..3), rng.u8(..3)];
            let mut cell = |kind| match kind {
                _ if rng.u8(..20) == 0 => Cell::Null,
                0 => Cell::Count(rng.i128(..) >> rng.u32(..128)),
                1 => Cell::Float(floats[rng.usize(..floats.len())]),
                _ => Cell::Bytes(&texts[rng.usize(..texts.len())]),
            };
            let a = kinds.map(&mut cell);
            let b = kinds.map(&mut cell);
            assert_eq!(key_of(a).cmp(&key_of(b)), a[0].compare(b[0]).then(a[1].compare(b[1])), "{a:?} {b:?}");
            assert!(all(&row_of(a)).eq(a));
        }
    }
}
