//! One record's place in a chunk, and its bytes as text.

use std::ops::Range;

use anyhow::Result;

use crate::bad;
use crate::record::excerpt;

/// Where one record lies in its chunk.
#[derive(Clone, Debug)]
pub struct Piece {
    pub line: u64,
    pub range: Range<usize>,
    /// Its number among the chunk's pieces.
    pub index: usize,
}

/// Starts a line that stands for a message which could not be decoded. The cause, a tab and its bytes follow.
pub const UNREADABLE: &str = "unreadable message: ";

/// The error for such a line, if `line` is one.
pub fn unreadable(line: &[u8]) -> Option<anyhow::Error> {
    let rest = str::from_utf8(line.strip_prefix(UNREADABLE.as_bytes())?).ok()?;
    Some(bad!("{}", rest.split_once('\t')?.0))
}

pub(super) fn utf8(bytes: &[u8]) -> Result<&str> {
    std::str::from_utf8(bytes).map_err(|_| match bytes {
        [0x1f, 0x8b, ..] => {
            bad!("this is gzip data; name the file .gz, or add ?compression=gz to its address")
        }
        [0x28, 0xb5, 0x2f, 0xfd, ..] => {
            bad!("this is zstd data; name the file .zst, or add ?compression=zst to its address")
        }
        [b'P', b'K', 3, 4, ..] | [0xd0, 0xcf, 0x11, 0xe0, ..] => {
            bad!("this is a workbook or a zip archive; save the sheet as CSV, or unpack it")
        }
        [b'B', b'Z', b'h', ..] | [0xfd, b'7', b'z', ..] | [0x78, 0x9c, ..] => {
            bad!("this is compressed, and only gzip and zstd can be read; unpack it first")
        }
        [b'O', b'b', b'j', 1, ..] => bad!("this is an Avro file; name it .avro, or add ?format=avro to its address"),
        [0, 0, ..] => bad!("this is binary; for Confluent's Avro, add ?format=avro-confluent&registry=URL to the address"),
        [b'S', b'E', b'Q', 4..=6, ..] | [b'R', b'C', b'F', 1, ..] => {
            bad!("this is a SequenceFile or an RCFile, which are not supported; export it as ORC, Parquet or text")
        }
        _ => bad!("the text is not UTF-8; name its encoding, as in --encoding gbk, or ?encoding=gbk on its address: {}", excerpt(bytes)),
    })
}
