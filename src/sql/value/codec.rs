//! Values as bytes that sort as the values do, and of which none is the start of another.
//!
//! Jobs store these bytes: the encoding must never change.

use anyhow::{Context, Result};
use compact_str::CompactString;

use super::Datum;
use crate::record::simd;

const END: u8 = 0;
const NULL: u8 = 1;
const FALSE: u8 = 2;
const TRUE: u8 = 3;
const FLOAT: u8 = 4;
const TEXT: u8 = 5;
const LIST: u8 = 6;
const UNKNOWN: u8 = 7;
/// A number's tag is so far from these as it has bytes, and below them if it is negative.
const INT: u8 = 0x20;
const DECIMAL: u8 = 0x50;

/// An integer's encoding is so many of these bytes. They are made and stored as one word, since reading several
/// small stores back at once stalls the processor.
#[inline(always)]
pub fn int_block(number: i64) -> ([u8; 16], usize) {
    let len = 8 - (number ^ (number >> 63)).leading_zeros() as usize / 8;
    let tag = if number < 0 { INT - 1 - len as u8 } else { INT + len as u8 };
    let digits = (number as u64).rotate_right(8 * len as u32).swap_bytes();
    ((u128::from(digits) << 8 | u128::from(tag)).to_le_bytes(), 1 + len)
}

#[inline(always)]
pub fn encode_int(number: i64, out: &mut Vec<u8>) {
    let (block, len) = int_block(number);
    let end = out.len() + len;
    out.extend_from_slice(&block);
    out.truncate(end);
}

#[inline]
pub fn encode_ints(numbers: &[i64], out: &mut Vec<u8>) {
    for &number in numbers {
        encode_int(number, out);
    }
}

const ONES: u64 = 0x0101_0101_0101_0101;

/// Appends `bytes`, which `shift` changes eight at a time.
#[inline(always)]
fn shift_bytes(bytes: &[u8], shift: impl Fn(u64) -> u64, out: &mut Vec<u8>) {
    let end = out.len() + bytes.len();
    let (words, rest) = bytes.as_chunks();
    out.extend(words.iter().flat_map(|word| shift(u64::from_le_bytes(*word)).to_le_bytes()));
    out.extend_from_slice(&shift(simd::word_of(rest)).to_le_bytes());
    out.truncate(end);
}

/// The commonest values are encoded in line, since the call would cost more than the work.
#[inline(always)]
pub fn encode(value: &Datum, out: &mut Vec<u8>) {
    match value {
        Datum::Null => out.push(NULL),
        Datum::Int(number) => encode_int(*number, out),
        _ => encode_any(value, out),
    }
}

#[inline(never)]
fn encode_any(value: &Datum, out: &mut Vec<u8>) {
    match value {
        Datum::Null => out.push(NULL),
        Datum::Unknown => out.push(UNKNOWN),
        Datum::Bool(truth) => out.push(FALSE + u8::from(*truth)),
        Datum::Int(number) => encode_int(*number, out),
        &Datum::Decimal(number) => {
            let len = 16 - (number ^ (number >> 127)).leading_zeros() as usize / 8;
            out.push(if number < 0 { DECIMAL - 1 - len as u8 } else { DECIMAL + len as u8 });
            out.extend_from_slice(&number.to_be_bytes()[16 - len..]);
        }
        Datum::Float(number) => {
            let bits = if number.is_nan() { f64::NAN } else { number + 0.0 }.to_bits();
            out.push(FLOAT);
            out.extend_from_slice(&(if bits >> 63 == 1 { !bits } else { bits | 1 << 63 }).to_be_bytes());
        }
        // UTF-8 has no byte above 0xf4, so each can be moved up past the end mark.
        Datum::Text(text) => {
            out.push(TEXT);
            shift_bytes(text.as_bytes(), |word| word + ONES, out);
            out.push(END);
        }
        Datum::List(items) => {
            out.push(LIST);
            encode_all(items, out);
            out.push(END);
        }
    }
}

#[inline]
pub fn encode_all(values: &[Datum], out: &mut Vec<u8>) {
    for value in values {
        encode(value, out);
    }
}

pub fn encoded(value: &Datum) -> Vec<u8> {
    let mut bytes = Vec::new();
    encode(value, &mut bytes);
    bytes
}

/// Makes encoded bytes sort the other way round, or undoes that.
#[inline]
pub fn invert(bytes: &mut [u8]) {
    for byte in bytes.iter_mut() {
        *byte = !*byte;
    }
}

#[inline]
fn number(tag: u8, zero: u8, bytes: &mut &[u8]) -> Option<i128> {
    let (len, start) = if tag < zero { (zero - 1 - tag, -1) } else { (tag - zero, 0) };
    Some(
        bytes
            .split_off(..usize::from(len))?
            .iter()
            .fold(start, |number, &byte| number << 8 | i128::from(byte)),
    )
}

/// Takes an integer that is not negative, if one comes next.
#[inline(always)]
fn natural(bytes: &mut &[u8]) -> Option<i64> {
    let (&tag, rest) = bytes.split_first()?;
    let len = usize::from(tag.wrapping_sub(INT));
    if len > rest.len().min(8) {
        return None;
    }
    let number = match rest.first_chunk() {
        Some(block) => u64::from_be_bytes(*block).unbounded_shr(64 - 8 * len as u32),
        None => rest[..len].iter().fold(0, |number, &byte| number << 8 | u64::from(byte)),
    };
    *bytes = &rest[len..];
    Some(number as i64)
}

#[inline]
fn text(bytes: &mut &[u8]) -> Option<CompactString> {
    let len = simd::find_byte(bytes, 0, END);
    let moved = &bytes.split_off(..=len)?[..len];
    // No byte before the end mark is zero, so none borrows from its neighbour.
    let shift = |word: u64| word.wrapping_sub(ONES);
    if len <= 16 {
        let (low, high) = moved.split_at(len.min(8));
        let short = [low, high].map(|half| shift(simd::word_of(half)).to_le_bytes());
        return CompactString::from_utf8(&short.as_flattened()[..len]).ok();
    }
    let mut long = Vec::with_capacity(len + 8);
    shift_bytes(moved, shift, &mut long);
    String::from_utf8(long).ok().map(CompactString::from)
}

#[inline(never)]
fn next(bytes: &mut &[u8]) -> Option<Datum> {
    Some(match *bytes.split_off_first()? {
        NULL => Datum::Null,
        UNKNOWN => Datum::Unknown,
        tag @ (FALSE | TRUE) => Datum::Bool(tag == TRUE),
        FLOAT => {
            let bits = u64::from_be_bytes(bytes.split_off(..8)?.try_into().ok()?);
            Datum::Float(f64::from_bits(if bits >> 63 == 1 { bits & !(1 << 63) } else { !bits }))
        }
        TEXT => Datum::Text(text(bytes)?),
        LIST => {
            let items = std::iter::from_fn(|| (bytes.first()? != &END).then(|| next(bytes)))
                .collect::<Option<_>>()?;
            bytes.split_off_first().map(|_| Datum::List(items))?
        }
        tag @ ..0x30 => Datum::Int(number(tag, INT, bytes)? as i64),
        tag => Datum::Decimal(number(tag, DECIMAL, bytes)?),
    })
}

/// Takes one value off the front of `bytes`.
#[inline]
pub fn decode(bytes: &mut &[u8]) -> Result<Datum> {
    next(bytes).context("the stored state is damaged")
}

#[inline]
pub fn decode_int(bytes: &mut &[u8]) -> Result<i64> {
    match natural(bytes) {
        Some(number) => Ok(number),
        None => Ok(decode(bytes)?.int()),
    }
}

/// Appends all the values in `bytes`.
#[inline]
pub fn decode_all(mut bytes: &[u8], out: &mut Vec<Datum>) -> Result<()> {
    while !bytes.is_empty() {
        match natural(&mut bytes) {
            Some(number) => out.push(Datum::Int(number)),
            None if bytes[0] == NULL => {
                bytes = &bytes[1..];
                out.push(Datum::Null);
            }
            None => out.push(decode(&mut bytes)?),
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn random_value(random: &mut fastrand::Rng) -> Datum {
        match random.u8(..5) {
            0 => Datum::Null,
            1 | 2 => Datum::Int(random.i64(..) >> random.u32(..64)),
            _ => Datum::of_text(
                (0..random.usize(..30))
                    .map(|_| random.choice(['\0', 'a', '~', 'é', '\u{10ffff}']).unwrap())
                    .collect::<String>(),
            ),
        }
    }

    #[test]
    fn rows_come_back_as_they_were_and_text_is_moved_byte_by_byte() {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..20_000 {
            let row: Vec<_> = (0..random.usize(1..5)).map(|_| random_value(&mut random)).collect();
            let mut bytes = Vec::new();
            encode_all(&row, &mut bytes);
            let mut decoded = Vec::new();
            decode_all(&bytes, &mut decoded).unwrap();
            assert_eq!(decoded, row);
            if let [Datum::Text(text)] = &row[..] {
                let moved: Vec<_> = text.bytes().map(|byte| byte + 1).collect();
                assert_eq!(bytes, [&[TEXT], &moved[..], &[END]].concat());
            }
        }
    }
}
