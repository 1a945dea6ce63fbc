//! A deletion vector: the numbers of a data file's deleted rows, as a Roaring bitmap.
//!
//! It is framed by its length and its CRC-32. Paimon's wide form is also Iceberg's.

use anyhow::Result;
use roaring::{RoaringBitmap, RoaringTreemap};

const NARROW: [u8; 4] = [0x5e, 0x43, 0xf2, 0xd0];
const WIDE: [u8; 4] = [0xd1, 0xd3, 0x39, 0x64];

pub const FRAME_BYTES: usize = 8;

/// The vector that `bytes` start with. `None` if it is damaged.
pub fn read(bytes: &[u8]) -> Option<RoaringTreemap> {
    let (len, rest) = bytes.split_first_chunk()?;
    let (body, rest) = rest.split_at_checked(u32::from_be_bytes(*len) as usize)?;
    if *rest.first_chunk()? != crc32fast::hash(body).to_be_bytes() {
        return None;
    }
    match body.split_first_chunk()? {
        (&NARROW, bitmap) => {
            Some(RoaringTreemap::from_bitmaps([(0, RoaringBitmap::deserialize_from(bitmap).ok()?)]))
        }
        (&WIDE, bitmap) => RoaringTreemap::deserialize_from(bitmap).ok(),
        _ => None,
    }
}

pub fn write_narrow(deleted: &RoaringBitmap, out: &mut Vec<u8>) -> Result<()> {
    let mut body = NARROW.to_vec();
    deleted.serialize_into(&mut body)?;
    frame(&body, out)
}

pub fn write_wide(deleted: &RoaringTreemap, out: &mut Vec<u8>) -> Result<()> {
    let mut body = WIDE.to_vec();
    deleted.serialize_into(&mut body)?;
    frame(&body, out)
}

fn frame(body: &[u8], out: &mut Vec<u8>) -> Result<()> {
    out.extend_from_slice(&u32::try_from(body.len())?.to_be_bytes());
    out.extend_from_slice(body);
    out.extend_from_slice(&crc32fast::hash(body).to_be_bytes());
    Ok(())
}
