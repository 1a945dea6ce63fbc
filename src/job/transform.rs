//! What a tool supplies to the driver.

use anyhow::Result;

use super::merged::{Ruling, Sightings};
use super::{Needs, Output, Stats};
use crate::bad;
use crate::format::{Batch, Chunk, Decoder, Piece};
use crate::record::schema::{Schema, Schemas};
use crate::record::time::FarAhead;
use crate::record::{Bad, Column, Op, Record, Scanner};
use crate::state::Txn;

/// The part of a tool that works on chunks side by side. It must not depend on their order.
pub trait Map: Sync {
    /// One thread's result for a chunk, and its reusable space.
    type Part: Default + Send;

    fn map(&self, chunk: &Chunk, part: &mut Self::Part, out: &mut Emitted) -> Result<()>;

    /// The columns that flags name. The driver refuses to commit until some record has had each.
    fn columns(&self) -> Vec<Column> {
        Vec::new()
    }

    /// What it needs of those of a chunk's records that have `schema`, unless it passes them over.
    fn needs(&self, _chunk: &Chunk, _schema: &Schema) -> Option<Needs> {
        Some(Needs { input: String::new(), columns: self.columns() })
    }

    /// For a tool that reads several tables: the name of the one that a chunk is of.
    fn table_of(&self, _chunk: &Chunk) -> Option<&str> {
        None
    }

    /// The columns by which it keeps one row of a chunk's table for each key, if it does.
    fn key_of(&self, _chunk: &Chunk) -> Vec<String> {
        Vec::new()
    }

    /// The schemas of what it makes of records that have `input`. Without any, the sinks go by the values.
    fn schemas(&self, _input: Schemas) -> Result<Schemas> {
        Ok(Schemas::default())
    }

    /// The columns of a chunk's first rows, to list when a named one is missing.
    fn columns_found(&self, chunk: &Chunk) -> Vec<String> {
        let mut decoder = Decoder::default();
        let mut found = Vec::new();
        // The records may have only the columns that the tool wants.
        for schema in chunk.schemas().iter().filter(|schema| schema.is_complete) {
            found.extend(schema.names().filter(|_| chunk.pieces().next().is_some()).map(str::to_owned));
        }
        for piece in chunk.pieces().take(20) {
            if let Ok(Some(record)) = decoder.decode(chunk, None, &piece)
                && Op::of(&record).is_ok_and(Op::is_row)
            {
                found.extend(record.fields().map(|(name, _)| name.to_owned()));
            }
        }
        found
    }
}

/// The part of a tool that sees chunks in input order, and holds its state.
pub trait Fold<Part>: Send {
    fn fold(&mut self, chunk: &Chunk, part: &mut Part, out: &mut Emitted) -> Result<()>;

    /// For a tool that writes to several outputs: takes the chunk that `fold` has just seen.
    fn write_outputs(&mut self, _chunk: &Chunk, _part: &mut Part, _out: &mut Output) -> Result<()> {
        Ok(())
    }

    /// Whether `write_outputs` is to be called.
    fn has_many_outputs(&self) -> bool {
        false
    }

    /// Whether the next commit rewrites much of the state, and would cost little more if it came later.
    fn is_loading(&self) -> bool {
        false
    }

    /// Whether the state in memory must be saved before the next chunk.
    fn is_full(&self) -> bool {
        false
    }

    /// Refuses a commit. While input remains, the driver reads on and asks again later.
    fn verify(&self) -> Result<()> {
        Ok(())
    }

    /// Whether it needs a commit although no input has come since the last.
    fn is_due(&self) -> bool {
        false
    }

    /// Writes whatever it still holds back, since the run is ending and no job will keep it.
    fn drain(&mut self, _out: &mut Output) -> Result<()> {
        Ok(())
    }

    /// Writes the results that wait for a commit.
    fn emit(&mut self, _out: &mut Output) -> Result<()> {
        Ok(())
    }

    /// Writes what changed in the state, in the same transaction as the input's position.
    /// Keys that start with a zero byte are the driver's.
    fn save(&mut self, _txn: &mut Txn) -> Result<()> {
        Ok(())
    }

    /// Hears that what it emitted and saved is committed.
    fn committed(&mut self) -> Result<()> {
        Ok(())
    }

    /// Forgets all that is not committed. This copy of the job reads `partitions` from now on.
    /// `has_offsets` says that some copy has committed work on them.
    fn take_over(&mut self, _partitions: &[String], _has_offsets: bool) -> Result<()> {
        Ok(())
    }

    /// Adds the tool's own counts.
    fn report(&self, _stats: &mut Stats) {}
}

/// The fold of a tool whose map does everything.
pub struct Stateless;

impl<Part> Fold<Part> for Stateless {
    fn fold(&mut self, _: &Chunk, _: &mut Part, _: &mut Emitted) -> Result<()> {
        Ok(())
    }
}

/// What came of one chunk.
pub struct Emitted {
    pub batch: Batch,
    pub(super) read: u64,
    pub(super) rejects: Vec<Reject>,
    stops_at_bad_record: bool,
    decoder: Decoder,
    /// The tables of the records that were written, if the output cannot tell their rows apart.
    pub(super) sightings: Option<Sightings>,
    /// A chunk with a TRUNCATE is then mapped twice: first without it, and then as these say.
    pub(super) rulings: Option<Vec<(usize, Ruling)>>,
}

pub(super) struct Reject {
    pub piece: Piece,
    pub cause: String,
    pub stops_run: bool,
}

impl Emitted {
    pub(super) fn new(batch: Batch, stops_at_bad_record: bool, notes_tables: bool) -> Emitted {
        Emitted {
            batch,
            read: 0,
            rejects: Vec::new(),
            stops_at_bad_record,
            decoder: Decoder::default(),
            sightings: notes_tables.then(Sightings::default),
            rulings: None,
        }
    }

    pub(crate) fn clear(&mut self) {
        self.batch.clear();
        self.rejects.clear();
        self.read = 0;
        if let Some(sightings) = &mut self.sightings {
            sightings.clear();
        }
    }

    /// Calls `each` for every record of `chunk`. If it fails with [`Bad`], whatever it wrote for that
    /// record is taken back, and the record is rejected.
    #[inline]
    pub fn for_records(
        &mut self,
        chunk: &Chunk,
        mut each: impl FnMut(&Record, &Piece, &mut Batch) -> Result<()>,
    ) -> Result<()> {
        let text = chunk.text();
        let mut decoder = std::mem::take(&mut self.decoder);
        let mut passed_over = 0;
        let mut sightings = self.sightings.take();
        let is_judged = self.rulings.is_some();
        let rulings = self.rulings.take().unwrap_or_default();
        let result = self.for_pieces(chunk, |piece, batch| {
            let Some(record) = decoder.decode(chunk, text, piece)? else {
                passed_over += 1;
                return Ok(());
            };
            let Some(sightings) = &mut sightings else { return each(&record, piece, batch) };
            match rulings.iter().find(|(index, _)| *index == piece.index) {
                Some((_, Ruling::Foreign)) => return Ok(()),
                Some((_, Ruling::Refused(cause))) => return Err(bad!("{cause}")),
                None => {}
            }
            let op = Op::of(&record)?;
            if op == Op::Truncate && !is_judged {
                sightings.note(&record, Some(piece.index));
                return Ok(());
            }
            let rows = batch.rows();
            each(&record, piece, batch)?;
            if op.is_row() && batch.rows() > rows {
                sightings.note(&record, None);
            }
            Ok(())
        });
        self.sightings = sightings;
        self.read -= passed_over;
        self.decoder = decoder;
        result
    }

    /// Like [`Emitted::for_records`], for a tool that parses lines itself.
    #[inline]
    pub fn for_lines(
        &mut self,
        chunk: &Chunk,
        mut each: impl FnMut(&Piece, &mut Batch) -> Result<()>,
    ) -> Result<()> {
        if chunk.periods.is_empty() {
            return self.for_pieces(chunk, each);
        }
        // A line's time shows only in the records that are made of it.
        let mut made = Batch::default();
        let mut scanner = Scanner::default();
        self.for_pieces(chunk, |piece, batch| {
            made.clear();
            each(piece, &mut made)?;
            made.bytes().split(|&byte| byte == b'\n').filter(|line| !line.is_empty()).try_for_each(|line| {
                // A raw line is no record, and has only the time of its message.
                let record = scanner.scan_bytes(line).unwrap_or(Record::from_row("", "", &[], false));
                if chunk.counts(&record, piece)? { batch.push_line(line) } else { Ok(()) }
            })
        })
    }

    #[inline]
    fn for_pieces(
        &mut self,
        chunk: &Chunk,
        mut each: impl FnMut(&Piece, &mut Batch) -> Result<()>,
    ) -> Result<()> {
        for piece in chunk.pieces() {
            self.read += 1;
            let savepoint = self.batch.savepoint();
            if let Err(error) = chunk.check_length().and_then(|()| each(&piece, &mut self.batch)) {
                self.batch.rewind(savepoint);
                let stops_run = self.stops_at_bad_record && !error.is::<FarAhead>();
                let Bad(cause) = error.downcast()?;
                self.rejects.push(Reject { piece, cause, stops_run });
                if stops_run {
                    break;
                }
            }
        }
        Ok(())
    }

    /// For records that a tool has taken as a whole.
    pub(crate) fn count_read(&mut self, count: usize) {
        self.read += count as u64;
    }

    /// Writes what one record gives. If that fails with [`Bad`], it is taken back and the record is rejected.
    pub fn write_for(&mut self, piece: &Piece, write: impl FnOnce(&mut Batch) -> Result<()>) -> Result<()> {
        let savepoint = self.batch.savepoint();
        if let Err(error) = write(&mut self.batch) {
            self.batch.rewind(savepoint);
            let Bad(cause) = error.downcast()?;
            self.reject(piece.clone(), cause);
        }
        Ok(())
    }

    /// Rejects a record as a [`Bad`] from the map would: it stops the run unless `--rejects` is given.
    pub fn reject(&mut self, piece: Piece, cause: String) {
        self.rejects.push(Reject { piece, cause, stops_run: self.stops_at_bad_record });
    }

    /// Rejects a record without stopping the run.
    pub fn set_aside(&mut self, piece: Piece, cause: String) {
        self.rejects.push(Reject { piece, cause, stops_run: false });
    }

    /// How many records were read, and how many of them rejected.
    pub fn counts(&self) -> (u64, u64) {
        (self.read, self.rejects.len() as u64)
    }

    /// The first rejected record.
    pub fn first_reject(&self) -> Option<(&Piece, &str)> {
        self.rejects.first().map(|reject| (&reject.piece, reject.cause.as_str()))
    }
}
