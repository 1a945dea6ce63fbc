//! What reading Parquet and ORC share. Both are decoded into Arrow's arrays, one row group after another.
//!
//! The `file` says which `types` its columns have, and its `statistics` which groups can be skipped. The
//! `splitter` decodes the others side by side, and each `batch` of theirs becomes a chunk. Nested values, and
//! whole rows where they are needed as text, are spelt as `json`.
//!
//! A file is called damaged only if its end is missing. When a decoder fails on a file that looks whole,
//! the fault may as well be the decoder's.

mod batch;
mod calendar;
mod file;
mod java_zone;
mod json;
mod orc;
mod parquet;
mod splitter;
mod statistics;
mod types;
mod whole_rows;

use std::fmt::Display;

use anyhow::{Result, anyhow};
use arrow_array::{Array, RecordBatch};
use arrow_schema::Fields;
pub use file::ColumnarFile;
use json::Binary;
pub use json::Corrected;
pub use parquet::{bounds_of as parquet_bounds, map_leaves};
pub use splitter::RowSplitter;
pub use statistics::{Bounds, Range, rules_out};

use super::{DECODING, cannot_decode};
use crate::format::Format;

/// An open file of either format. Its columns are numbered as `fields` has them.
trait Decoder: Send + Sync {
    fn fields(&self) -> &Fields;

    fn binary(&self) -> Binary;

    /// An entry of the footer's own metadata.
    fn property(&self, key: &str) -> Option<&str>;

    /// The library that wrote it, if the footer says.
    fn writer(&self) -> Option<&str> {
        None
    }

    /// How many rows each row group has.
    fn group_rows(&self) -> Vec<u64>;

    /// What the statistics say of a column in one row group, if they can be trusted.
    fn bounds(&self, group: usize, column: usize) -> Option<Bounds>;

    /// Whether it can leave columns out.
    fn can_project(&self) -> bool {
        true
    }

    /// Starts on some `columns` of one row group, at its row `skip` or before that. Tells at which.
    fn open_group(
        &self,
        group: usize,
        columns: &[usize],
        skip: usize,
        batch_rows: usize,
    ) -> Result<(Box<dyn Batches>, usize)>;
}

/// The rows of one row group.
pub trait Batches: Send {
    fn next_batch(&mut self) -> Result<Option<RecordBatch>>;

    /// The true values of a column of dates or times in the last batch. `leaf` counts the innermost columns.
    fn correct(&mut self, leaf: usize, stored: &dyn Array) -> Result<Option<Corrected>>;
}

/// Runs a decoder. Whether it fails or panics, the message names the file.
pub fn decoding<T>(name: &str, decode: impl FnOnce() -> Result<T>) -> Result<T> {
    DECODING.set(Some(name.to_owned()));
    let result = decode();
    DECODING.set(None);
    result.map_err(|error| match error.downcast_ref::<Fault>() {
        Some(fault) => anyhow!("{name} {fault}"),
        None => anyhow!(cannot_decode(name, error)),
    })
}

/// A fault whose cause is certain.
#[derive(Debug)]
enum Fault {
    CutShort(Format),
    /// What the file has, and what to do about it.
    Unsupported(String, &'static str),
}

impl Display for Fault {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Fault::CutShort(format) => {
                write!(f, "is cut short, damaged or not {format:?}; fetch or write it again")
            }
            Fault::Unsupported(what, cure) => write!(f, "has {what}, which is not supported; {cure}"),
        }
    }
}

impl std::error::Error for Fault {}
