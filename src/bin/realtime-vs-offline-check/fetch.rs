//! The second pass: gets a side's unpaired rows whole, and sorts them by key.

use anyhow::{Context, Result, bail, ensure};
use rtdw::format::{Chunk, Decoder};
use rtdw::io::{Inputs, Reading};
use rtdw::job::two_passes::{Chunks, Marks};
use rtdw::job::{Emitted, Fold, Job, Map};
use rtdw::record::Renaming;
use rtdw::state::{HashSorter, Tape, frame};

use crate::group::Groups;
use crate::pair::Unpaired;
use crate::read::{Makes, Rows, Scope, SideReader, set_place};
use crate::row::Row;
use crate::side::Side;

/// A side's files are no longer what the first pass read.
#[derive(Debug)]
pub struct Changed;

impl std::fmt::Display for Changed {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("it changed while it was read")
    }
}

impl std::error::Error for Changed {}

/// `kept` has all the side's rows, unless its files are to be read again as `reading` says.
pub fn run(
    job: &mut Job,
    side: &Side,
    kept: Option<Tape>,
    unpaired: Unpaired,
    scope: &Scope,
    renaming: &Renaming,
    reading: &Reading,
) -> Result<Groups> {
    let mut sorter = HashSorter::new(job.settings().budget().unpaired_rows());
    let Unpaired { marks, has_any } = unpaired;
    match kept {
        _ if !has_any.into_inner() => {}
        Some(kept) => {
            let mut rows = kept.play();
            let mut whole = Vec::new();
            while let Some((key, row)) = rows.advance()? {
                if marks.get(Row(row).place()) > 0 {
                    whole.clear();
                    frame::push(&mut whole, key, row);
                    sorter.push(&whole)?;
                }
            }
        }
        None => {
            let address = std::slice::from_ref(&side.address);
            let mut inputs = Inputs::open(address, reading, job.settings()).context(Changed)?;
            inputs.rename(renaming);
            let pass =
                Pass { reader: SideReader::new(scope, Makes::Rows), chunks: &side.chunks, marks: &marks };
            let mut collector = Collector { sorter: &mut sorter, chunks: 0 };
            job.scan(&mut inputs, &pass, &mut collector)?;
            ensure!(collector.chunks == side.chunks.count, Changed);
        }
    }
    Groups::new(sorter, scope.window)
}

struct Pass<'a> {
    reader: SideReader<'a>,
    chunks: &'a Chunks,
    marks: &'a Marks,
}

impl Map for Pass<'_> {
    type Part = (Rows, Decoder);

    fn map(&self, chunk: &Chunk, (rows, decoder): &mut (Rows, Decoder), _: &mut Emitted) -> Result<()> {
        let Some(places) = self.chunks.places(chunk)? else { bail!(Changed) };
        rows.begin(chunk, self.reader.scope);
        for (mark, piece) in self.marks.of(places.clone()).zip(chunk.pieces()) {
            if mark > 0
                && let Some(record) = decoder.decode(chunk, None, &piece)?
            {
                self.reader.add(&record, piece.index as u64, rows)?;
            }
        }
        for frame in frame::iter_mut(&mut rows.frames) {
            set_place(frame, places.start);
        }
        Ok(())
    }
}

struct Collector<'a> {
    sorter: &'a mut HashSorter,
    chunks: usize,
}

impl Fold<(Rows, Decoder)> for Collector<'_> {
    fn fold(&mut self, _: &Chunk, (rows, _): &mut (Rows, Decoder), _: &mut Emitted) -> Result<()> {
        self.chunks += 1;
        frame::iter_mut(&mut rows.frames).try_for_each(|frame| self.sorter.push(frame))
    }
}
