//! The first pass over one side: its digests, and what it shows of its columns.

use anyhow::{Context, Result};
use rtdw::format::Chunk;
use rtdw::io::{Address, Inputs};
use rtdw::job::two_passes::Chunks;
use rtdw::job::{Emitted, Fold, Job};
use rtdw::record::schema::{MergedSchema, Schema};
use rtdw::state::{Buckets, HashSorter, Tape, frame};

use crate::digest;
use crate::read::{Makes, Rows, Scope, SideReader, Usage, set_place};
use crate::read_as::{Evidence, marks_strings};

const TAPE_MEMORY_BYTES: usize = 1 << 20;

pub struct Side {
    pub address: Address,
    /// By column number.
    usage: Vec<Usage>,
    /// The numbers of its columns, in order of first appearance.
    pub columns: Vec<usize>,
    pub has_rejects: bool,
    /// Whether it has a row that is no insert.
    pub has_changes: bool,
    pub schema: Option<Schema>,
    /// Whether some of it is in a format that has only text, such as CSV.
    has_bare_text: bool,
    pub chunks: Chunks,
    /// Rows before this place were removed by a TRUNCATE.
    pub first_live_place: u64,
}

struct Collector {
    side: Side,
    schema: MergedSchema,
    digests: HashSorter,
    kept: Option<Tape>,
}

impl Fold<Rows> for Collector {
    fn fold(&mut self, chunk: &Chunk, rows: &mut Rows, _: &mut Emitted) -> Result<()> {
        let side = &mut self.side;
        let first_place = side.chunks.end;
        side.chunks.add(chunk, rows.checksum, rows.places);
        side.has_bare_text |= !marks_strings(chunk);
        side.has_changes |= rows.has_changes;
        if let Some(truncated) = rows.truncated {
            side.first_live_place = first_place + truncated;
        }
        self.schema.add(&chunk.schemas());
        for frame in frame::iter_mut(&mut rows.digests) {
            digest::add_to_place(frame, first_place);
            self.digests.push(frame)?;
        }
        if let Some(kept) = &mut self.kept {
            for frame in frame::iter_mut(&mut rows.frames) {
                set_place(frame, first_place);
            }
            kept.extend(&rows.frames)?;
        }
        for (column, usage) in rows.columns.iter().filter_map(|(column, usage)| Some(((*column)?, *usage))) {
            side.usage.resize(side.usage.len().max(column + 1), Usage::default());
            if !side.usage[column].is_present() && usage.is_present() {
                side.columns.push(column);
            }
            side.usage[column].add(usage);
        }
        Ok(())
    }
}

impl Side {
    /// Also gives its digests. If it `keeps_rows`, it gives those too, for an input that is not to be read again.
    pub fn read(
        job: &mut Job,
        inputs: &mut Inputs,
        address: &Address,
        keeps_rows: bool,
        scope: &Scope,
    ) -> Result<(Side, Buckets, Option<Tape>)> {
        let side = Side {
            address: address.clone(),
            usage: Vec::new(),
            columns: Vec::new(),
            has_rejects: false,
            has_changes: false,
            schema: None,
            has_bare_text: false,
            chunks: Chunks::default(),
            first_live_place: 0,
        };
        let mut collector = Collector {
            side,
            schema: MergedSchema::default(),
            digests: HashSorter::new(job.settings().budget().fingerprints()),
            kept: keeps_rows.then(|| Tape::new(TAPE_MEMORY_BYTES)),
        };
        let rejected = job.stats.rejected;
        let reader = SideReader::new(scope, if keeps_rows { Makes::Both } else { Makes::Digests });
        job.scan(inputs, &reader, &mut collector).with_context(|| format!("reading {address}"))?;
        let Collector { side, schema, digests, kept } = collector;
        let side = Side { has_rejects: job.stats.rejected > rejected, schema: schema.get().cloned(), ..side };
        Ok((side, digests.into_buckets(), kept))
    }

    pub fn usage(&self, column: usize) -> Usage {
        self.usage.get(column).copied().unwrap_or_default()
    }

    pub fn evidence(&self, column: usize, name: &str) -> Evidence {
        let usage = self.usage(column);
        Evidence {
            ty: self.schema.as_ref().and_then(|schema| schema.type_of(name).cloned()),
            has_numbers: usage.has_numbers,
            has_strings: usage.has_others && !usage.in_folders && !self.has_bare_text,
        }
    }

    pub fn has_columns(&self) -> bool {
        self.usage.iter().any(|usage| usage.is_present())
    }
}
