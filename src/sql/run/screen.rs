//! Looks at a table's rows in input order, before any operator does, for those that would spoil the result unseen.
//!
//! - An update without its earlier row would be counted beside that row.
//! - A delete that has only its key would take back a row of NULLs, and leave the real one in every sum.
//! - A time far in the future would move the watermark there, and make every later row late.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::Reloaded;
use super::bare::{self, blank};
use super::decode::{Decoded, Decoder};
use super::reads::{Read, TimeUse};
use crate::format::{self, Chunk, Format, Piece};
use crate::job::{Emitted, MergedTables, Ruling};
use crate::notice;
use crate::record::time::Zone;
use crate::record::{Op, Record, excerpt, field};
use crate::sql::connect::{Flow, Input};
use crate::sql::plan::catalog::Table;
use crate::sql::syntax::ast::ColumnSource;
use crate::sql::value::Datum;
use crate::sql::value::read::ValueReader;
use crate::sql::value::time::MILLI;

/// What a job keeps of the rows that it has seen.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Seen {
    /// The `-U` rows whose `+U` has not come.
    pub open_updates: u64,
    /// The columns in which a row that was added had a NULL, and those in which one had a zero or empty text.
    blank_columns: [BTreeSet<String>; 2],
    bare_rows: bare::Tally,
    /// Whether those are of all the rows that the job has read. Format 1 did not note them.
    pub is_complete: bool,
    merged_tables: MergedTables,
    /// While a table is read from its start: the TRUNCATEs that are still to come. The rows before them do not count.
    pub truncates_ahead: u64,
}

impl Seen {
    /// For a table of which nothing has been read.
    pub fn begin(&mut self) {
        self.is_complete = true;
        self.merged_tables = MergedTables::none();
    }
}

/// A column that the queries use, and whether an added row has had each kind of [`bare::Blank`] in it.
struct Watched {
    at: usize,
    has_had: [bool; 2],
}

enum Verdict {
    Keep,
    /// The record is bad.
    Reject(String),
    SetAside(String),
}

pub struct Screen {
    table: Arc<Table>,
    seen: Seen,
    flow: Flow,
    has_rows: bool,
    is_upsert: bool,
    is_lenient: bool,
    /// Whether its records are messages of Canal, Debezium or Maxwell.
    has_messages: bool,
    /// Whether those list only the earlier values that differ, as Canal's and Maxwell's do.
    lists_differences: bool,
    watched: Vec<Watched>,
    reader: ValueReader,
    time: Option<usize>,
    /// The zone that tells which times are far ahead, unless its times are not to be doubted.
    clock: Option<Zone>,
    /// Whether such a time's row can be set aside: only windows would get it, and it is not half of a change.
    sets_aside: bool,
    has_timed_reader: bool,
    /// Each kind of warning is given once in a run.
    warned: BTreeSet<&'static str>,
    records: format::Decoder,
}

impl Screen {
    pub fn new(
        read: &Read,
        decoder: &Decoder,
        seen: Seen,
        has_rows: bool,
        is_bounded: bool,
    ) -> Result<Screen> {
        let table = &read.table;
        let source = table.source(&read.settings)?;
        let watch = |at: usize| Watched {
            at,
            has_had: seen.blank_columns.each_ref().map(|columns| columns.contains(&table.fields[at].name)),
        };
        let may_retract = source.flow != Flow::Inserts && !source.is_upsert;
        let columns =
            decoder.stored_columns().into_iter().filter(|at| may_retract && !table.key.contains(at));
        let has_real_times = table.watermark.is_some() && !matches!(source.input, Input::Generated(_));
        Ok(Screen {
            table: table.clone(),
            flow: source.flow,
            is_upsert: source.is_upsert,
            is_lenient: source.rules.is_lenient,
            has_messages: source.input.has_messages(),
            lists_differences: matches!(source.format, Some(Format::CanalJson | Format::MaxwellJson)),
            watched: columns.map(watch).collect(),
            reader: ValueReader::new(source.rules.clone(), &read.settings.zone)?,
            time: decoder.time,
            clock: has_real_times.then(|| read.settings.run_zone.clone()),
            // A run with an end closes the row's window like any other.
            sets_aside: !is_bounded
                && source.flow != Flow::Updates
                && read.time_uses.iter().all(|&time_use| time_use == TimeUse::Window),
            has_timed_reader: read.time_uses.iter().any(|&time_use| time_use != TimeUse::None),
            warned: BTreeSet::new(),
            records: format::Decoder::default(),
            seen,
            has_rows,
        })
    }

    pub fn seen(&self) -> Seen {
        let mut seen = self.seen.clone();
        for Watched { at, has_had } in &self.watched {
            for kind in (0..2).filter(|&kind| has_had[kind]) {
                seen.blank_columns[kind].insert(self.table.fields[*at].name.clone());
            }
        }
        seen
    }

    /// Hears that there are no more rows for now.
    pub fn catch_up(&self) -> Result<()> {
        ensure!(
            self.seen.truncates_ahead == 0,
            "a TRUNCATE has left {} since this run counted them; run with --full again",
            self.table.name
        );
        Ok(())
    }

    /// Whether a watermark, in microseconds, is too far ahead to be believed.
    #[inline]
    pub fn is_far_ahead(&self, watermark: i64) -> bool {
        self.clock.as_ref().is_some_and(|zone| zone.is_far_ahead(watermark / MILLI))
    }

    /// Takes the rows that must not go on out of `part`.
    pub fn check(&mut self, chunk: &Chunk, part: &mut Decoded, out: &mut Emitted) -> Result<()> {
        let mut dropped = Vec::new();
        let rulings = self.seen.merged_tables.judge(&part.sightings);
        for (at, ((row, _), (op, piece))) in part.rows.all().iter().zip(&part.origins).enumerate() {
            if (*op == Op::Truncate || self.seen.truncates_ahead > 0)
                && !self.passes_truncate(*op, &rulings, chunk, piece, out)?
            {
                dropped.push(at);
                continue;
            }
            self.has_rows |= op.is_row();
            let mut verdict = self.check_change(*op, row, chunk, piece)?;
            if let (Verdict::Keep, Some(watermark)) = (&verdict, part.watermarks.get_mut(at))
                && self.is_far_ahead(*watermark)
            {
                verdict = self.check_future(row, chunk, piece);
                *watermark = i64::MIN;
            }
            if self.lists_differences && at > 0 {
                self.check_difference(part, at, chunk)?;
            }
            match verdict {
                Verdict::Keep => continue,
                Verdict::Reject(cause) if !self.is_lenient => out.reject(piece.clone(), cause),
                Verdict::Reject(cause) | Verdict::SetAside(cause) => out.set_aside(piece.clone(), cause),
            }
            dropped.push(at);
        }
        if !dropped.is_empty() {
            remove_rows(part, &dropped);
        }
        Ok(())
    }

    /// Whether a TRUNCATE goes on, or a row that comes before one which is known to follow.
    #[cold]
    fn passes_truncate(
        &mut self,
        op: Op,
        rulings: &[(usize, Ruling)],
        chunk: &Chunk,
        piece: &Piece,
        out: &mut Emitted,
    ) -> Result<bool> {
        if self.seen.truncates_ahead > 0 {
            self.seen.truncates_ahead -= u64::from(op == Op::Truncate);
            return Ok(false);
        }
        match rulings.iter().find(|(index, _)| *index == piece.index) {
            Some((_, Ruling::Refused(cause))) => out.reject(piece.clone(), cause.clone()),
            Some((_, Ruling::Foreign)) => {}
            None if self.is_upsert || !self.has_rows => return Ok(true),
            None => {
                let record = self.records.decode(chunk, None, piece)?;
                let cause = record.and_then(|record| record.metadata(field::CAUSE)?.text());
                bail!(Reloaded {
                    table: self.table.name.clone(),
                    cause: cause.map(|cause| excerpt(&*cause)),
                    place: format!("{}:{}", chunk.origin.name, piece.line),
                });
            }
        }
        Ok(false)
    }

    #[inline]
    fn check_change(&mut self, op: Op, row: &[Datum], chunk: &Chunk, piece: &Piece) -> Result<Verdict> {
        if self.is_upsert || !op.is_row() {
            return Ok(Verdict::Keep);
        }
        if op.is_retraction() {
            let verdict = self.check_retraction(op, row, chunk, piece)?;
            if op == Op::UpdateBefore && matches!(verdict, Verdict::Keep) {
                self.seen.open_updates += 1;
            }
            return Ok(verdict);
        }
        if op == Op::UpdateAfter {
            if self.seen.open_updates > 0 {
                self.seen.open_updates -= 1;
            } else if let Some(cause) = self.check_lone_update(chunk, piece)? {
                return Ok(Verdict::Reject(cause));
            }
        }
        for Watched { at, has_had } in &mut self.watched {
            if let Some(kind) = blank(&row[*at]) {
                has_had[kind as usize] = true;
            }
        }
        if let Some(digest) = self.digest_if_bare(row, chunk, piece)? {
            self.seen.bare_rows.add(digest);
        }
        Ok(Verdict::Keep)
    }

    /// The record is looked at again only if all that the queries use of it is blank.
    #[inline]
    fn digest_if_bare(&mut self, row: &[Datum], chunk: &Chunk, piece: &Piece) -> Result<Option<u64>> {
        let has_value = |column: &Watched| blank(&row[column.at]).is_none();
        if self.flow != Flow::Updates || self.watched.is_empty() || self.watched.iter().any(has_value) {
            return Ok(None);
        }
        let record = self.records.decode(chunk, None, piece)?;
        Ok(record.and_then(|record| bare::digest(&record, &self.table, &self.reader)))
    }

    /// MySQL logs no update that changes nothing. So a message that lists no difference has lost its earlier
    /// values, or was made from an upsert, and its two halves cancel where they should replace a row.
    fn check_difference(&mut self, part: &Decoded, at: usize, chunk: &Chunk) -> Result<()> {
        let [(Op::UpdateBefore, earlier), (Op::UpdateAfter, piece)] = &part.origins[at - 1..=at] else {
            return Ok(());
        };
        let width = self.table.fields.len();
        let (earlier_row, row) = part.rows.values[(at - 1) * width..][..2 * width].split_at(width);
        if self.watched.is_empty() || earlier_row != row {
            return Ok(());
        }
        if self.digest_of_fields(chunk, earlier)? == self.digest_of_fields(chunk, piece)? {
            let message = format!(
                "an update names no column that has changed, and so has no effect; if it is to replace its key's row, {}",
                self.cure()
            );
            self.warn("no difference", chunk, piece, &message);
        }
        Ok(())
    }

    /// Of all the record's values but its kind of change.
    fn digest_of_fields(&mut self, chunk: &Chunk, piece: &Piece) -> Result<u64> {
        let record = self.records.decode(chunk, None, piece)?;
        let mut digest = 0;
        for (_, value) in record.iter().flat_map(Record::own_fields).filter(|(name, _)| *name != field::OP) {
            digest = match value.text() {
                Some(text) => xxh3_64_with_seed(text.as_bytes(), digest),
                None => digest.wrapping_add(1),
            };
        }
        Ok(digest)
    }

    /// In a stream of retractions, a `+U` may be alone because a filter has dropped its `-U`. It then adds a row.
    #[cold]
    fn check_lone_update(&mut self, chunk: &Chunk, piece: &Piece) -> Result<Option<String>> {
        let record = self.records.decode(chunk, None, piece)?;
        let is_captured =
            |record: Record| [field::KEY, "_table", "_ts"].iter().any(|name| record.metadata(name).is_some());
        let name = &self.table.name;
        if self.flow != Flow::Updates {
            return Ok(Some(format!(
                "the record is an upsert, without its earlier row; give {name} a PRIMARY KEY, and the connector rtdw or upsert-kafka"
            )));
        }
        if self.has_messages || record.is_some_and(is_captured) {
            return Ok(Some(format!(
                "the record is an upsert, an update without its earlier row; {}",
                self.cure()
            )));
        }
        let message =
            format!("a +U has no -U before it, and adds a row; if it is to replace one, {}", self.cure());
        self.warn("lone update", chunk, piece, &message);
        Ok(None)
    }

    /// A row that has a blank where no added row had one cannot have been added.
    #[inline]
    fn check_retraction(&mut self, op: Op, row: &[Datum], chunk: &Chunk, piece: &Piece) -> Result<Verdict> {
        let is_unseen =
            |column: &&Watched| blank(&row[column.at]).is_some_and(|kind| !column.has_had[kind as usize]);
        let Some(at) = self.watched.iter().find(is_unseen).map(|column| column.at) else {
            if let Some(digest) = self.digest_if_bare(row, chunk, piece)?
                && !self.seen.bare_rows.take_back(digest)
                && self.seen.is_complete
            {
                let message = format!(
                    "a row is taken back with nothing but its key, and was not added so; if the source sends only a part of the earlier row, {}",
                    self.cure()
                );
                self.warn("partial row", chunk, piece, &message);
            }
            return Ok(Verdict::Keep);
        };
        let column = &self.table.fields[at].name;
        let record = self.records.decode(chunk, None, piece)?;
        let is_partial = record.is_some_and(|record| {
            record.get(column).is_none() || (op == Op::Delete && has_only_key(&record, &self.table))
        });
        if is_partial && self.seen.is_complete {
            return Ok(Verdict::Reject(format!(
                "the change has only a part of its earlier row, without \"{column}\", so that cannot be taken back; {}",
                self.cure()
            )));
        }
        // The row may also be whole, and have been added before the job began to read.
        if is_partial || self.seen.is_complete {
            let message = format!(
                "a row is taken back with a blank \"{column}\", and none was seen to be added so; if the source sends only a part of the earlier row, {}",
                self.cure()
            );
            self.warn("partial row", chunk, piece, &message);
        }
        Ok(Verdict::Keep)
    }

    #[cold]
    fn check_future(&mut self, row: &[Datum], chunk: &Chunk, piece: &Piece) -> Verdict {
        let (Some(zone), Some(time)) = (&self.clock, self.time) else { return Verdict::Keep };
        let cause = zone.far_ahead_cause(&self.table.fields[time].name, row[time].int() / MILLI);
        if self.sets_aside {
            return Verdict::SetAside(cause);
        }
        if self.has_timed_reader {
            self.warn(
                "far ahead",
                chunk,
                piece,
                &format!("the row counts, but does not move the watermark: {cause}"),
            );
        }
        Verdict::Keep
    }

    fn cure(&self) -> String {
        let key = if self.table.key.is_empty() {
            format!("give {} a PRIMARY KEY and ", self.table.name)
        } else {
            String::new()
        };
        format!(
            "have the source send whole earlier rows, or {key}SET 'table.exec.source.cdc-events-duplicate' = 'true', which keeps each key's row and in a job needs --full"
        )
    }

    fn warn(&mut self, kind: &'static str, chunk: &Chunk, piece: &Piece, message: &str) {
        if self.warned.insert(kind) {
            let line = if chunk.origin.is_unnumbered { String::new() } else { format!(":{}", piece.line) };
            notice::warn(format_args!("{}{line}: {message}", chunk.origin.name));
        }
    }
}

/// Without a PRIMARY KEY, a single column with a value is taken for the key.
fn has_only_key(record: &Record, table: &Table) -> bool {
    let columns = table.declared.columns.iter().enumerate();
    let others = columns.filter(|(at, column)| {
        matches!(column.source, ColumnSource::Physical(_))
            && !table.key.contains(at)
            && record.get(&column.name).is_some_and(|value| !value.is_null())
    });
    others.count() <= usize::from(table.key.is_empty())
}

/// `dropped` has their numbers, in order.
fn remove_rows(part: &mut Decoded, dropped: &[usize]) {
    fn remove<T>(items: &mut Vec<T>, per_row: usize, dropped: &[usize]) {
        let mut at = 0;
        items.retain(|_| {
            at += 1;
            dropped.binary_search(&((at - 1) / per_row)).is_err()
        });
    }
    let count = part.rows.weights.len();
    let width = part.rows.values.len() / count;
    remove(&mut part.rows.values, width, dropped);
    remove(&mut part.rows.weights, 1, dropped);
    remove(&mut part.watermarks, 1, dropped);
    remove(&mut part.origins, 1, dropped);
    part.ends_midway = part.origins.last().is_some_and(|(op, _)| *op == Op::UpdateBefore);
}
