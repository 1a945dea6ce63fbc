//! From bytes to records.
//!
//! Reading has two halves, so that the slow one can run on every core. One thread at a time has `split` cut the
//! input into a `chunk` of whole records, without looking inside them. Each worker then decodes its own chunk: as
//! JSON, as `delimited` cells under a `header`, as change `messages`, or from a `block` of `columnar` values. A
//! record borrows from its chunk, so nothing is copied.

pub(crate) mod block;
mod chunk;
pub mod columnar;
mod comma_number;
pub mod container;
mod delimited;
pub mod header;
mod messages;
mod piece;
mod row_end;
mod split;

use std::io::{self, Read};

use anyhow::{Result, anyhow};
pub(crate) use block::{Block, Stored, StoredColumn};
pub use chunk::{Chunk, Decoder, Details, Layout, Origin, Partition};
pub use delimited::Dialect;
pub use piece::Piece;
#[cfg(feature = "kafka")]
pub(super) use piece::{UNREADABLE, unreadable};
pub use split::Splitter;

use super::explained::Explained;
use super::{Compression, Options};

/// Decompresses `bytes` and turns them into UTF-8 without a byte-order mark.
pub fn decode_text(bytes: impl Read + Send + 'static, options: &Options) -> Result<Box<dyn Read + Send>> {
    let bytes: Box<dyn Read + Send> = match options.compression {
        Some(Compression::Gz) => Box::new(flate2::read::MultiGzDecoder::new(bytes)),
        Some(Compression::Zst) => Box::new(zstd::Decoder::new(bytes)?),
        _ => Box::new(bytes),
    };
    let mut text = encoding_rs_io::DecodeReaderBytesBuilder::new();
    Ok(Box::new(
        text.encoding(options.encoding).bom_override(true).utf8_passthru(true).strip_bom(true).build(bytes),
    ))
}

/// Says why the text of the file `name` could not be read.
pub(crate) fn explain_read_error(name: &str, error: &io::Error) -> anyhow::Error {
    let cause = error.to_string();
    if error.get_ref().is_some_and(|inner| inner.is::<Explained>()) {
        anyhow!(cause)
    } else if error.raw_os_error().is_some() {
        anyhow!("cannot read {name}: {cause}")
    } else if cause.contains("requires too much memory") {
        anyhow!(
            "{name} has a zstd window of over 128 MiB, which is not supported; unpack it with zstd -d --long=31"
        )
    } else if cause.contains("Dictionary mismatch") {
        anyhow!("{name} needs a zstd dictionary, which is not supported; unpack it with zstd -d -D")
    } else {
        anyhow!("{name} is cut short or damaged ({cause}); fetch or write it again")
    }
}
