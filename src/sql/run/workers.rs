//! What each thread does with a chunk before its turn to fold: it decodes the rows, and takes them as far as it can
//! without any state.

use std::collections::HashMap;

use anyhow::Result;

use super::decode::{Decoded, Decoder};
use super::passage::Passage;
use super::rows::Rows;
use super::subtotals::Subtotals;
use crate::format::Chunk;
use crate::job::{Emitted, Map, Needs};
use crate::record::Op;
use crate::record::schema::Schema;

/// Each has one item for each source, in the order of the chunks' tags.
#[derive(Default)]
pub struct Workers {
    pub decoders: Vec<Decoder>,
    pub subtotals: Vec<Option<Subtotals>>,
}

/// One thread's.
#[derive(Default)]
pub struct Part {
    pub decoded: Decoded,
    /// If set, these stand for all the chunk's rows.
    pub subtotals: Option<Rows>,
    /// For each tag, a passage for each reader that has one.
    pub passages: HashMap<usize, Vec<Option<Passage>>>,
}

impl Workers {
    /// Says how much `ignore-parse-errors` has passed over.
    pub fn report(&self) {
        self.decoders.iter().for_each(Decoder::report);
    }
}

impl Map for Workers {
    type Part = Part;

    fn map(&self, chunk: &Chunk, part: &mut Part, out: &mut Emitted) -> Result<()> {
        let decoded = &mut part.decoded;
        decoded.clear();
        part.subtotals = None;
        let Some(decoder) = self.decoders.get(chunk.tag) else { return Ok(()) };
        let subtotals = self.subtotals[chunk.tag].as_ref();
        if let Some(rows) = subtotals.and_then(|subtotals| subtotals.sum_up_columns(chunk, decoder)) {
            out.count_read(rows.weights.iter().sum::<i64>() as usize);
            part.subtotals = Some(rows);
            return Ok(());
        }
        decoder.decode(chunk, decoded, out)?;

        let only_inserts =
            !decoded.rows.weights.is_empty() && decoded.origins.iter().all(|(op, _)| *op == Op::Insert);
        for passage in part.passages.get_mut(&chunk.tag).into_iter().flatten() {
            let Some(own) = passage else { continue };
            // One that is still written has the rows of a chunk that was never folded.
            if own.is_written || (only_inserts && own.write(&decoded.rows).is_err()) {
                *passage = None;
            }
        }
        if let Some(subtotals) = subtotals.filter(|_| only_inserts) {
            part.subtotals = subtotals.sum_up(&decoded.rows);
            if part.subtotals.is_some() {
                decoded.clear();
            }
        }
        Ok(())
    }

    fn table_of(&self, chunk: &Chunk) -> Option<&str> {
        Some(&self.decoders.get(chunk.tag)?.table.name)
    }

    fn key_of(&self, chunk: &Chunk) -> Vec<String> {
        let Some(table) = self.decoders.get(chunk.tag).map(|decoder| &decoder.table) else {
            return Vec::new();
        };
        table.key.iter().map(|&at| table.fields[at].name.clone()).collect()
    }

    fn needs(&self, chunk: &Chunk, schema: &Schema) -> Option<Needs> {
        self.decoders.get(chunk.tag)?.needs(schema)
    }
}
