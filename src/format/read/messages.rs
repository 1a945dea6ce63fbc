//! The records that a chunk of change messages holds.

use std::ops::Range;

use anyhow::Result;

use super::piece::{Piece, unreadable, utf8};
use crate::bad;
use crate::format::cdc;
use crate::record::schema::Schemas;

#[derive(Default)]
pub struct Unpacked {
    lines: Vec<u8>,
    /// For each record its message, and its place in `lines`. A bad message has one entry, with the cause.
    records: Vec<(Piece, Result<Range<usize>, String>)>,
    pub schemas: Schemas,
    pub namespaces: cdc::Namespaces,
}

impl Unpacked {
    pub fn new(
        bytes: &[u8],
        messages: impl Iterator<Item = Piece>,
        mut reader: cdc::MessageReader,
    ) -> Unpacked {
        let mut lines = Vec::with_capacity(bytes.len());
        let mut records = Vec::new();
        for message in messages {
            let mut start = lines.len();
            let read = utf8(&bytes[message.range.clone()]).and_then(|text| reader.read(text, &mut lines));
            let mut add = |record| records.push((Piece { index: records.len(), ..message.clone() }, record));
            if let Err(error) = read {
                add(Err(unreadable(&bytes[message.range.clone()]).unwrap_or(error).to_string()));
            }
            while let Some(len) = memchr::memchr(b'\n', &lines[start..]) {
                add(Ok(start..start + len));
                start += len + 1;
            }
        }
        let (schemas, namespaces) = reader.finish();
        Unpacked { lines, records, schemas, namespaces }
    }

    pub fn pieces(&self) -> impl Iterator<Item = Piece> {
        self.records.iter().map(|(piece, _)| piece.clone())
    }

    /// The record as a JSON object.
    pub fn json(&self, piece: &Piece) -> Result<&[u8]> {
        match &self.records[piece.index].1 {
            Ok(range) => Ok(&self.lines[range.clone()]),
            Err(cause) => Err(bad!("{cause}")),
        }
    }
}
