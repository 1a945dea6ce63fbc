//! Avro's binary encoding of numbers, bytes and the blocks of a list.

use anyhow::Result;

use crate::bad;

/// The bytes that are still to be read.
pub struct Input<'a>(pub &'a [u8]);

impl<'a> Input<'a> {
    #[inline]
    pub fn take(&mut self, len: usize) -> Result<&'a [u8]> {
        let Some((taken, rest)) = self.0.split_at_checked(len) else {
            return Err(bad!("it ends in the middle of a value"));
        };
        self.0 = rest;
        Ok(taken)
    }

    #[inline]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        Ok(self.take(N)?.try_into()?)
    }

    #[inline]
    pub fn long(&mut self) -> Result<i64> {
        read_long(|| Ok(self.take(1)?[0]))
    }

    #[inline]
    pub fn int(&mut self) -> Result<i32> {
        let number = self.long()?;
        number.try_into().map_err(|_| bad!("{number} is too large for an int"))
    }

    pub fn boolean(&mut self) -> Result<bool> {
        match self.take(1)?[0] {
            0 => Ok(false),
            1 => Ok(true),
            other => Err(bad!("{other} is not a boolean")),
        }
    }

    #[inline]
    pub fn bytes(&mut self) -> Result<&'a [u8]> {
        let len = self.long()?;
        self.take(len.try_into().map_err(|_| bad!("a value has the length {len}"))?)
    }

    #[inline]
    pub fn text(&mut self) -> Result<&'a str> {
        utf8(self.bytes()?)
    }

    /// One of a union's branches or an enum's symbols.
    #[inline]
    pub fn choice<'c, T>(&mut self, choices: &'c [T]) -> Result<&'c T> {
        let index = self.long()?;
        let chosen = usize::try_from(index).ok().and_then(|index| choices.get(index));
        chosen.ok_or_else(|| bad!("it names choice {index} of a union or an enum that has {}", choices.len()))
    }

    /// How many items the next block of an array or a map has. The last has none.
    pub fn block_len(&mut self) -> Result<u64> {
        let count = self.long()?;
        if count < 0 {
            // The block's size in bytes follows, for readers that skip it.
            self.long()?;
        }
        Ok(count.unsigned_abs())
    }
}

#[inline]
pub fn utf8(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes).map_err(|_| bad!("a string is not UTF-8"))
}

/// A long is zigzag-coded, and then stored in groups of seven bits, the lowest first.
#[inline]
pub fn read_long(mut next_byte: impl FnMut() -> Result<u8>) -> Result<i64> {
    let mut zigzag = 0_u64;
    for shift in (0..64).step_by(7) {
        let byte = next_byte()?;
        if shift == 63 && byte > 1 {
            break;
        }
        zigzag |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64));
        }
    }
    Err(bad!("a number has more than 64 bits"))
}

#[inline]
pub fn write_long(number: i64, out: &mut Vec<u8>) {
    let mut zigzag = ((number << 1) ^ (number >> 63)) as u64;
    while zigzag >= 0x80 {
        out.push(zigzag as u8 | 0x80);
        zigzag >>= 7;
    }
    out.push(zigzag as u8);
}

#[inline]
pub fn write_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    write_long(bytes.len() as i64, out);
    out.extend_from_slice(bytes);
}

/// Writes an array or a map as one block, unless it is empty, and then its end.
pub fn write_items<T>(
    items: impl ExactSizeIterator<Item = T>,
    out: &mut Vec<u8>,
    mut write: impl FnMut(T, &mut Vec<u8>) -> Result<()>,
) -> Result<()> {
    if items.len() > 0 {
        write_long(items.len() as i64, out);
    }
    for item in items {
        write(item, out)?;
    }
    write_long(0, out);
    Ok(())
}
