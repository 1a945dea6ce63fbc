//! Paimon's BinaryRow, which spells keys, partitions and statistics in manifests, and whose hash chooses a bucket.
//!
//! It has a byte for its kind and a bit for each NULL, padded to 8 bytes, then a slot of 8 bytes for each value, and
//! then a tail for the values that do not fit their slot.

use anyhow::{Context, Result};

use crate::record::schema::Type;
use crate::systems::lake::rows::Cell;

const NANOS_PER_MILLI: i128 = 1_000_000;

fn header_bytes(count: usize) -> usize {
    (count + 8).div_ceil(64) * 8
}

/// Replaces `out` with the row of these values.
#[inline]
pub fn write<'a>(values: impl ExactSizeIterator<Item = (Cell<'a>, &'a Type)>, out: &mut Vec<u8>) {
    let header = header_bytes(values.len());
    out.clear();
    out.resize(header + 8 * values.len(), 0);
    for (at, (cell, ty)) in values.enumerate() {
        if cell.is_null() {
            out[1 + at / 8] |= 1 << (at % 8);
            continue;
        }
        let slot = slot_of(cell, ty, out);
        out[header + 8 * at..][..8].copy_from_slice(&slot.to_le_bytes());
    }
}

/// Appends to the tail whatever the slot has no room for.
#[inline]
fn slot_of(cell: Cell, ty: &Type, out: &mut Vec<u8>) -> u64 {
    let count = cell.count();
    let mut in_tail = |bytes: &[u8], room: usize, low_half: u64| {
        let offset = out.len();
        out.extend_from_slice(bytes);
        out.resize(offset + room, 0);
        (offset as u64) << 32 | low_half
    };
    match (cell, ty) {
        (Cell::Float(number), Type::Float) => (number as f32).to_bits().into(),
        (Cell::Float(number), _) => number.to_bits(),
        (Cell::Bytes(bytes), _) if bytes.len() < 8 => {
            let mut slot = [0; 8];
            slot[..bytes.len()].copy_from_slice(bytes);
            slot[7] = 0x80 | bytes.len() as u8;
            u64::from_le_bytes(slot)
        }
        (Cell::Bytes(bytes), _) => in_tail(bytes, bytes.len().next_multiple_of(8), bytes.len() as u64),
        (_, &Type::Int(bits)) => count as u64 & (u64::MAX >> (64 - bits)),
        (_, Type::Boolean | Type::Date) => (count as u32).into(),
        (_, Type::Time(_)) => (count / NANOS_PER_MILLI) as u64,
        (_, Type::Decimal(19.., _)) => {
            let magnitude = if count < 0 { !count } else { count };
            let len = (128 - magnitude.leading_zeros() as usize) / 8 + 1;
            in_tail(&count.to_be_bytes()[16 - len..], 16, len as u64)
        }
        (_, Type::Timestamp(..=3) | Type::Instant(..=3)) => count.div_euclid(NANOS_PER_MILLI) as u64,
        (_, Type::Timestamp(_) | Type::Instant(_)) => {
            let millis = count.div_euclid(NANOS_PER_MILLI) as i64;
            in_tail(&millis.to_le_bytes(), 8, count.rem_euclid(NANOS_PER_MILLI) as u64)
        }
        _ => count as u64,
    }
}

/// A row as a manifest holds it, behind the number of its values.
pub fn stored<'a>(cells: impl IntoIterator<Item = Cell<'a>>, types: &[&'a Type]) -> Vec<u8> {
    let cells: Vec<_> = cells.into_iter().collect();
    let mut row = Vec::new();
    write(cells.into_iter().zip(types.iter().copied()), &mut row);
    [&(types.len() as u32).to_be_bytes()[..], &row].concat()
}

/// The values of a stored row.
pub fn read<'a>(stored: &'a [u8], types: &[&Type]) -> Result<Vec<Cell<'a>>> {
    let cells = types.iter().enumerate().map(|(at, ty)| read_one(stored, at, ty));
    cells.collect::<Option<_>>().context("a key or a partition in it is damaged")
}

/// One value of a stored row. `None` if the row has none there.
pub fn read_one<'a>(stored: &'a [u8], at: usize, ty: &Type) -> Option<Cell<'a>> {
    let (count, row) = stored.split_first_chunk()?;
    let count = Some(u32::from_be_bytes(*count) as usize).filter(|&count| at < count)?;
    if row.get(1 + at / 8)? >> (at % 8) & 1 == 1 {
        return Some(Cell::Null);
    }
    let bytes: &[u8; 8] = row.get(header_bytes(count) + 8 * at..)?.first_chunk()?;
    let slot = i64::from_le_bytes(*bytes);
    let low_half = slot as u32 as usize;
    let in_tail = |len: usize| row.get((slot as u64 >> 32) as usize..)?.get(..len);
    Some(match *ty {
        Type::Float => Cell::Float(f32::from_bits(slot as u32).into()),
        Type::Double => Cell::Float(f64::from_bits(slot as u64)),
        Type::Text | Type::Binary if slot < 0 => Cell::Bytes(bytes.get(..usize::from(bytes[7] & 0x7f))?),
        Type::Text | Type::Binary => Cell::Bytes(in_tail(low_half)?),
        Type::Int(bits) => Cell::Count((slot << (64 - bits) >> (64 - bits)).into()),
        Type::Boolean => Cell::Count((bytes[0] != 0).into()),
        Type::Date => Cell::Count((slot as i32).into()),
        Type::Time(_) => Cell::Count(i128::from(slot as i32) * NANOS_PER_MILLI),
        Type::Decimal(19.., _) => {
            let (&first, rest) = in_tail(low_half)?.split_first()?;
            Cell::Count(
                rest.iter().fold(i128::from(first as i8), |count, &byte| count << 8 | i128::from(byte)),
            )
        }
        Type::Decimal(..) => Cell::Count(slot.into()),
        Type::Timestamp(..=3) | Type::Instant(..=3) => Cell::Count(i128::from(slot) * NANOS_PER_MILLI),
        Type::Timestamp(_) | Type::Instant(_) => {
            let millis = i64::from_le_bytes(in_tail(8)?.try_into().ok()?);
            Cell::Count(i128::from(millis) * NANOS_PER_MILLI + low_half as i128)
        }
        _ => return None,
    })
}

/// MurmurHash3 x86 32 with the seed 42. A row is always whole words.
#[inline]
pub fn hash(row: &[u8]) -> i32 {
    let mut hash = 42_u32;
    for word in row.as_chunks().0 {
        hash ^= u32::from_le_bytes(*word).wrapping_mul(0xcc9e_2d51).rotate_left(15).wrapping_mul(0x1b87_3593);
        hash = hash.rotate_left(13).wrapping_mul(5).wrapping_add(0xe654_6b64);
    }
    hash ^= row.len() as u32;
    hash = (hash ^ hash >> 16).wrapping_mul(0x85eb_ca6b);
    hash = (hash ^ hash >> 13).wrapping_mul(0xc2b2_ae35);
    (hash ^ hash >> 16) as i32
}

pub fn bucket_of(hash: i32, buckets: i32) -> i32 {
    (hash % buckets).abs()
}
