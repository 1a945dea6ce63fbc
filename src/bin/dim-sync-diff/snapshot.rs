//! The first pass over a snapshot, and what the second needs to find its rows again.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{Read, Seek, Write};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use rtdw::format::{Chunk, Origin, Retyping};
use rtdw::io::{Address, Inputs, Reading, Settings, Source, Step};
use rtdw::job::two_passes::Chunks;
use rtdw::job::{Emitted, Fold, Job};
use rtdw::record::schema::Schemas;
use rtdw::record::{MAX_FIELDS, Names};
use rtdw::state::{Buckets, HashSorter, durable, frame};

use crate::fingerprint::{Fingerprinter, Fingerprints, Scope};

pub struct Snapshot {
    pub address: Address,
    pub keys: Buckets,
    pub rows: u64,
    pub has_rejects: bool,
    /// In order of first appearance.
    pub columns: Names,
    pub chunks: Chunks,
    spool: Option<Spool>,
}

struct Collector {
    sorter: HashSorter,
    rows: u64,
    columns: Names,
    chunks: Chunks,
    spool: Option<Spool>,
}

impl Snapshot {
    pub fn read(job: &mut Job, address: &Address, scope: &Scope, is_current: bool) -> Result<Snapshot> {
        let mut inputs = Inputs::open(std::slice::from_ref(address), &Reading::default(), job.settings())?;
        // A table in a folder gives the same chunks until its next commit, which the second pass would notice.
        let needs_spool = is_current && !address.can_be_reread() && !address.abilities().lies_in_folder;
        let spool = needs_spool
            .then(durable::spill_file)
            .transpose()?
            .map(|file| Spool { file, chunks: VecDeque::new() });
        let sorter = HashSorter::new(job.settings().budget().fingerprints());
        let (columns, chunks) = Default::default();
        let mut collector = Collector { sorter, rows: 0, columns, chunks, spool };
        let read = job.stats.read;
        let rejected = job.stats.rejected;
        job.scan(&mut inputs, &Fingerprinter::new(scope, is_current), &mut collector)?;
        if !is_current {
            job.stats.read = read;
        }
        let Collector { sorter, rows, columns, chunks, spool } = collector;
        let has_rejects = job.stats.rejected > rejected;
        Ok(Snapshot {
            address: address.clone(),
            keys: sorter.into_buckets(),
            rows,
            has_rejects,
            columns,
            chunks,
            spool,
        })
    }

    pub fn reopen(&mut self, settings: &Settings) -> Result<Inputs> {
        match self.spool.take() {
            Some(spool) => Inputs::of("spool", spool),
            None => Inputs::open(std::slice::from_ref(&self.address), &Reading::default(), settings),
        }
    }
}

impl Fold<Fingerprints> for Collector {
    fn fold(&mut self, chunk: &Chunk, part: &mut Fingerprints, _: &mut Emitted) -> Result<()> {
        for frame in frame::iter_mut(&mut part.frames) {
            let index = frame.last_chunk_mut().expect("the index comes last");
            *index = (self.chunks.end + u64::from_le_bytes(*index)).to_le_bytes();
            self.sorter.push(frame)?;
            self.rows += 1;
        }
        part.new_names().fold(0, |guess, name| self.columns.add_similar(name, guess) + 1);
        ensure!(
            self.columns.len() <= MAX_FIELDS,
            "{}: the snapshot has more than the limit of {MAX_FIELDS} columns in all",
            chunk.origin.name
        );
        self.chunks.add(chunk, part.checksum, part.places);
        if let Some(spool) = &mut self.spool {
            spool.file.write_all(chunk.bytes()).with_context(durable::spill_advice)?;
            spool.chunks.push_back(Spooled {
                origin: chunk.origin.clone(),
                first_line: chunk.first_line,
                len: chunk.bytes().len(),
                schemas: chunk.source_schemas.clone(),
                retyping: chunk.retyping.clone(),
            });
        }
        Ok(())
    }
}

/// The chunks of an input that could not be read twice alike, such as a pipe or a live table.
struct Spool {
    file: File,
    chunks: VecDeque<Spooled>,
}

/// All of a chunk but its bytes.
struct Spooled {
    origin: Arc<Origin>,
    first_line: u64,
    len: usize,
    schemas: Schemas,
    retyping: Option<Arc<Retyping>>,
}

impl Source for Spool {
    fn refresh(&mut self) -> Result<()> {
        Ok(self.file.rewind()?)
    }

    fn fill(&mut self, chunk: &mut Chunk) -> Result<Step> {
        let Some(Spooled { origin, first_line, len, schemas, retyping }) = self.chunks.pop_front() else {
            return Ok(Step::Closed);
        };
        chunk.refill(&origin, first_line, |bytes| (&self.file).take(len as u64).read_to_end(bytes))?;
        chunk.source_schemas = schemas;
        chunk.retyping = retyping;
        Ok(Step::Chunk)
    }
}
