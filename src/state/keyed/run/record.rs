//! The bytes of one key in a run. Jobs store them: the layout must never change.
//!
//! | Of | Layout |
//! |---|---|
//! | A record | Its key's hash in 4 bytes, the length of the rest, flags, the key, the expiry if flagged, the head, the parts |
//! | A part | Twice its number, and one more if it has a tree; then its items, or the place of the tree's root |
//! | An item | Its bytes, and then by how much its count changes, in zigzag form |
//!
//! Numbers are LEB128. A key, a head, a part's content and an item each start with their length.

use super::file::Place;
use crate::record::time::Millis;

const IS_FRESH: u8 = 1;
const IS_GONE: u8 = 2;
const EXPIRES: u8 = 4;

#[inline]
fn push_number(mut number: u64, out: &mut Vec<u8>) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

#[inline]
fn number_bytes(number: u64) -> usize {
    (64 - (number | 1).leading_zeros()).div_ceil(7) as usize
}

#[inline]
fn take_number(bytes: &mut &[u8]) -> Option<u64> {
    let mut number = 0;
    for shift in (0..64).step_by(7) {
        let byte = *bytes.split_off_first()?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(number);
        }
    }
    None
}

#[inline]
fn push_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    push_number(bytes.len() as u64, out);
    out.extend_from_slice(bytes);
}

#[inline]
fn take_bytes<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let len = take_number(bytes)?;
    bytes.split_off(..len as usize)
}

#[inline]
pub fn push_item(item: &[u8], count: i64, out: &mut Vec<u8>) {
    push_bytes(item, out);
    push_number(((count << 1) ^ (count >> 63)) as u64, out);
}

/// The item that `bytes` starts with, its count, and what follows it.
#[inline]
pub fn split_item(mut bytes: &[u8]) -> Option<(&[u8], i64, &[u8])> {
    let item = take_bytes(&mut bytes)?;
    let zigzag = take_number(&mut bytes)?;
    Some((item, (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64), bytes))
}

/// Where a part's items are.
#[derive(Clone, Copy)]
pub enum Items<'a> {
    Here(&'a [u8]),
    Tree(Place),
}

impl Items<'_> {
    #[inline]
    pub fn write(self, part: u16, out: &mut Vec<u8>) {
        match self {
            Items::Here(items) => {
                push_number(2 * u64::from(part), out);
                push_bytes(items, out);
            }
            Items::Tree(root) => {
                push_number(2 * u64::from(part) + 1, out);
                push_number(root.offset, out);
                push_number(root.len.into(), out);
            }
        }
    }
}

/// Each part's number and items, in the order of their numbers.
#[inline]
pub fn parts_in(mut bytes: &[u8]) -> impl Iterator<Item = (u16, Items<'_>)> {
    std::iter::from_fn(move || {
        let number = take_number(&mut bytes)?;
        let items = if number % 2 == 0 {
            Items::Here(take_bytes(&mut bytes)?)
        } else {
            Items::Tree(Place { offset: take_number(&mut bytes)?, len: take_number(&mut bytes)? as u32 })
        };
        Some(((number / 2) as u16, items))
    })
}

#[derive(Clone, Copy, Default)]
pub struct Record<'a> {
    pub hash: u32,
    pub key: &'a [u8],
    /// Whether the key's items in older runs no longer count.
    pub is_fresh: bool,
    /// Whether the key has been removed. It is then fresh too.
    pub is_gone: bool,
    /// Or 0 for never.
    pub expires: Millis,
    pub head: &'a [u8],
    pub parts: &'a [u8],
}

impl<'a> Record<'a> {
    #[inline]
    pub fn write(&self, out: &mut Vec<u8>) {
        let expires = self.expires as u64;
        let expiry_bytes = if expires > 0 { number_bytes(expires) } else { 0 };
        let with_length = |bytes: &[u8]| number_bytes(bytes.len() as u64) + bytes.len();
        let len = 1 + with_length(self.key) + expiry_bytes + with_length(self.head) + self.parts.len();
        out.extend(self.hash.to_be_bytes());
        push_number(len as u64, out);
        let flag = |flag: u8, is_set: bool| if is_set { flag } else { 0 };
        out.push(flag(IS_FRESH, self.is_fresh) | flag(IS_GONE, self.is_gone) | flag(EXPIRES, expires > 0));
        push_bytes(self.key, out);
        if expires > 0 {
            push_number(expires, out);
        }
        push_bytes(self.head, out);
        out.extend_from_slice(self.parts);
    }

    /// The hash of the record that `bytes` starts with, and what follows that record.
    #[inline]
    pub fn skip(bytes: &[u8]) -> Option<(u32, &[u8])> {
        let (hash, mut rest) = bytes.split_first_chunk()?;
        take_bytes(&mut rest)?;
        Some((u32::from_be_bytes(*hash), rest))
    }

    /// The record that `bytes` starts with, and what follows it.
    #[inline]
    pub fn split(bytes: &'a [u8]) -> Option<(Record<'a>, &'a [u8])> {
        let (hash, mut rest) = bytes.split_first_chunk()?;
        let mut body = take_bytes(&mut rest)?;
        let flags = *body.split_off_first()?;
        let record = Record {
            hash: u32::from_be_bytes(*hash),
            is_fresh: flags & IS_FRESH != 0,
            is_gone: flags & IS_GONE != 0,
            key: take_bytes(&mut body)?,
            expires: if flags & EXPIRES != 0 { take_number(&mut body)? as Millis } else { 0 },
            head: take_bytes(&mut body)?,
            parts: body,
        };
        Some((record, rest))
    }

    #[inline]
    pub fn has_expired(&self, now: impl FnOnce() -> Millis) -> bool {
        self.expires > 0 && self.expires <= now()
    }
}
