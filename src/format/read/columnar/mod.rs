//! Reads Parquet and ORC files.
//!
//! A [`ColumnarFile`] is cut into chunks by a [`RowSplitter`]. All that needs Arrow is in the folder `arrow`, and
//! a build without the feature `columnar` has in its place a stand-in that says so.

#[cfg(feature = "columnar")]
mod arrow;
#[cfg(not(feature = "columnar"))]
mod missing;

use std::cell::RefCell;
use std::fmt::Display;

#[cfg(feature = "columnar")]
pub(crate) use arrow::{Batches, Bounds, Corrected, Range, decoding, map_leaves, parquet_bounds, rules_out};
#[cfg(feature = "columnar")]
pub use arrow::{ColumnarFile, RowSplitter};
#[cfg(not(feature = "columnar"))]
pub use missing::{ColumnarFile, RowSplitter};

use crate::format::Format;

/// The keys of what our Parquet files have in their footers: their schema, and whether their folder takes new
/// columns.
pub const SCHEMA_KEY: &str = "rtdw.schema";
pub const GROWS_KEY: &str = "rtdw.grows";
/// The columns that are text only because the folder has had no value in them, as a JSON array.
pub const UNSET_KEY: &str = "rtdw.unset";

thread_local! {
    static DECODING: RefCell<Option<String>> = const { RefCell::new(None) };
}

/// The file that this thread is decoding. The decoders panic on some files, and the message for that
/// should name the file.
pub fn file_being_decoded() -> Option<String> {
    DECODING.take()
}

/// What to say of a file that its decoder has failed on.
pub fn cannot_decode(name: &str, cause: impl Display) -> String {
    format!(
        "cannot decode {name} ({cause}); if another reader opens it, it uses something that is not supported, so write it again with default settings; if none does, fetch it again"
    )
}

/// The format of a file that starts with `head`. Hive gives its files no extension.
pub fn format_of(head: &[u8]) -> Option<Format> {
    match head {
        [b'P', b'A', b'R', b'1', 0x15, ..] => Some(Format::Parquet),
        [b'P', b'A', b'R', b'E', rest @ ..] if is_binary(rest) => Some(Format::Parquet),
        [b'O', b'R', b'C', rest @ ..] if is_binary(rest) => Some(Format::Orc),
        _ => None,
    }
}

fn is_binary(bytes: &[u8]) -> bool {
    bytes.iter().any(|&byte| byte == 0 || byte > 0x7f)
}
