//! Turns a chunk's records into rows of the table that they belong to. Threads do this side by side.
//!
//! Only the columns that some query uses are read. The rest are NULL in every row. A row's weight is 1 for an
//! insert and -1 for a retraction.

mod origin;
mod stored;
mod unreadable;

use std::sync::{Arc, Once};

use anyhow::Result;
use origin::{Origin, details_of};
pub use stored::stored_value;
use unreadable::Unreadable;

use super::rows::Rows;
use crate::format::{self, Chunk, Filter, Format, Piece, Wanted};
use crate::job::{Emitted, Needs, Sightings};
use crate::record::schema::Schema;
use crate::record::time::Millis;
use crate::record::{Bad, Column, Finder, Op, Record, Scanner, Value, excerpt, field};
use crate::sql::connect::{Flow, TableFilter};
use crate::sql::external::ProgramFailure;
use crate::sql::plan::Role;
use crate::sql::plan::catalog::Table;
use crate::sql::settings::Settings;
use crate::sql::syntax::ast::ColumnSource;
use crate::sql::value::read::ValueReader;
use crate::sql::value::{Datum, Type};
use crate::{bad, notice};

pub struct Decoder {
    pub table: Arc<Table>,
    /// Those of the query that reads the table.
    pub settings: Settings,
    origins: Vec<Origin>,
    /// The needed columns that stand in the records.
    columns: Vec<Column>,
    pub filters: Vec<Filter>,
    /// The computed columns that are needed.
    computed: Vec<usize>,
    pub reader: ValueReader,
    /// For the columns that stand in a message's key alone.
    key_reader: ValueReader,
    reads_key: bool,
    pub time: Option<usize>,
    pub idle_timeout: Option<Millis>,
    pub flow: Flow,
    pub is_upsert: bool,
    /// Set for a table that has one of Flink's formats.
    format: Option<Format>,
    has_comments: bool,
    tables: Option<TableFilter>,
    unreadable: Unreadable,
    op_warning: Once,
}

#[derive(Default)]
pub struct Decoded {
    /// A TRUNCATE is a row of weight 0.
    pub rows: Rows,
    /// Each row's kind of change, and where its record is.
    pub origins: Vec<(Op, Piece)>,
    /// What each row makes of the watermark, if the table has one.
    pub watermarks: Vec<i64>,
    /// Whether the last row is a `-U`.
    pub ends_midway: bool,
    pub sightings: Sightings,
    decoder: format::Decoder,
    finder: Finder,
}

impl Decoded {
    pub fn clear(&mut self) {
        self.truncate(0, 0);
        self.sightings.clear();
    }

    /// Keeps the first `count` rows, each of `width` values.
    fn truncate(&mut self, count: usize, width: usize) {
        self.rows.values.truncate(count * width);
        self.rows.weights.truncate(count);
        self.origins.truncate(count);
        self.watermarks.truncate(count);
    }
}

impl Decoder {
    pub fn new(table: &Arc<Table>, mut needed: Vec<bool>, settings: &Settings) -> Result<Decoder> {
        let source = table.source(settings)?;
        let time = table.fields.iter().position(|field| field.role == Role::Event);
        if let Some(time) = time {
            needed[time] = true;
        }
        if let Some(watermark) = &table.watermark {
            watermark.mark_columns(&mut needed);
        }
        let computed: Vec<_> =
            (0..needed.len()).filter(|&at| needed[at] && table.computed[at].is_some()).collect();
        for value in computed.iter().flat_map(|&at| &table.computed[at]) {
            value.mark_columns(&mut needed);
        }
        let mut origins = Vec::new();
        for (column, is_needed) in table.declared.columns.iter().zip(needed) {
            origins.push(if is_needed { Origin::of(column, &source)? } else { Origin::Unneeded });
        }
        let mut decoder = Decoder {
            columns: Vec::new(),
            filters: Vec::new(),
            table: table.clone(),
            settings: settings.clone(),
            reads_key: origins.iter().any(|origin| matches!(origin, Origin::Key(_))),
            origins,
            computed,
            reader: ValueReader::new(source.rules, &settings.zone)?,
            key_reader: ValueReader::new(source.key_rules, &settings.zone)?,
            time,
            idle_timeout: source.idle_timeout,
            flow: source.flow,
            is_upsert: source.is_upsert,
            format: source.format,
            has_comments: source.has_comments,
            tables: source.tables,
            unreadable: Unreadable::default(),
            op_warning: Once::new(),
        };
        let column = |at: usize| Column::new("the table's declaration", &table.fields[at].name);
        decoder.columns = decoder.stored_columns().into_iter().map(column).collect();
        Ok(decoder)
    }

    /// What the table's input may leave out.
    pub fn wanted(&self) -> Wanted {
        Wanted {
            filters: self.filters.clone().into(),
            ..Wanted::columns(self.columns.iter().map(Column::name))
        }
    }

    /// For each column, whether its rows have values there.
    pub fn read_columns(&self) -> Vec<bool> {
        let is_read = |(at, origin): (usize, &Origin)| {
            !matches!(origin, Origin::Unneeded) || self.computed.contains(&at)
        };
        self.origins.iter().enumerate().map(is_read).collect()
    }

    /// What a record does to the table, unless it belongs to another.
    #[inline]
    pub fn op_in_table(&self, record: &Record) -> Result<Option<Op>> {
        if self.tables.as_ref().is_some_and(|tables| !tables.has(record)) {
            return Ok(None);
        }
        self.op(record).map(Some)
    }

    /// The needed columns that stand in the records.
    pub fn stored_columns(&self) -> Vec<usize> {
        let columns = &self.table.declared.columns;
        let is_stored = |&at: &usize| {
            matches!((&self.origins[at], &columns[at].source), (Origin::Field(_), ColumnSource::Physical(_)))
        };
        (0..columns.len()).filter(is_stored).collect()
    }

    #[inline(never)]
    fn field(
        &self,
        reader: &ValueReader,
        value: Option<Value>,
        name: &str,
        ty: &Type,
        place: Option<(&Chunk, &Piece)>,
    ) -> Result<Datum> {
        let rules = &reader.rules;
        let Some(value) = value else {
            if rules.needs_all_fields {
                return Err(bad!("the record has no field \"{name}\""));
            }
            return Ok(Datum::Null);
        };
        if let Some(value) = reader.read(value, ty) {
            return Ok(value);
        }
        let misfit = || {
            let text = excerpt(&*value.text().unwrap_or_default());
            bad!("\"{name}\" holds \"{text}\", which does not fit {ty}")
        };
        if !rules.is_lenient {
            return Err(misfit());
        }
        self.unreadable.note_value(place, misfit);
        Ok(reader.salvage(value, ty))
    }

    /// A field of the key of the message at `place`. A message without a key has NULL there.
    #[inline(never)]
    fn key_field(&self, name: &str, ty: &Type, place: Option<(&Chunk, &Piece)>) -> Result<Datum> {
        let Some(Ok(json)) = details_of(place).and_then(|details| details.key.as_ref()) else {
            return Ok(Datum::Null);
        };
        let mut scanner = Scanner::default();
        let key = scanner.scan(json)?;
        let value = self.key_reader.place(&key, name).map(|at| key.at(at));
        self.field(&self.key_reader, value, name, ty, place)
    }

    /// Appends one row. `place` is where the record is, unless it is a lookup's.
    #[inline]
    pub fn row(
        &self,
        record: &Record,
        place: Option<(&Chunk, &Piece)>,
        finder: &mut Finder,
        out: &mut Vec<Datum>,
    ) -> Result<()> {
        let find = |origin: &Origin| match origin {
            Origin::Field(name) => self.reader.place(record, name),
            _ => None,
        };
        if finder.follow(record, || self.origins.iter().map(find)) {
            for column in self.columns.iter().filter(|column| !column.was_seen()) {
                column.place_in(record);
            }
        }
        let start = out.len();
        for (number, (origin, field)) in self.origins.iter().zip(&self.table.fields).enumerate() {
            let is_pushed = |place| ValueReader::push_if_usual(record, place, &field.ty, out);
            match origin {
                Origin::Unneeded => out.push(Datum::Null),
                Origin::Field(_) if finder.place(number).is_some_and(is_pushed) => {}
                Origin::Field(name) => {
                    out.push(self.field(&self.reader, finder.get(number, record), name, &field.ty, place)?)
                }
                Origin::Key(name) => out.push(self.key_field(name, &field.ty, place)?),
                Origin::Metadata(metadata) => {
                    out.push(metadata.value(record, place, &field.ty, &self.reader)?)
                }
            }
        }
        self.compute(&mut out[start..])
    }

    #[inline]
    fn compute(&self, row: &mut [Datum]) -> Result<()> {
        for &at in &self.computed {
            let Some(computed) = &self.table.computed[at] else { continue };
            let value = computed
                .value(row)
                .map_err(|error| if error.is::<ProgramFailure>() { error } else { bad!("{error:#}") })?;
            row[at] = value.into_owned();
        }
        Ok(())
    }

    #[inline]
    fn op(&self, record: &Record) -> Result<Op> {
        match record.metadata(field::OP) {
            None => Ok(Op::Insert),
            Some(_) if self.format.is_some_and(|format| !format.is_changes()) => {
                Ok(self.op_of_plain_row(record))
            }
            Some(_) => Op::of(record),
        }
    }

    /// Flink's formats of plain rows know nothing of `_op`. There it is a field like any other.
    fn op_of_plain_row(&self, record: &Record) -> Op {
        let is_declared = |name: &str| self.table.fields.iter().any(|field| field.name == name);
        let op = Op::of(record).unwrap_or(Op::Insert);
        // This is how a tombstone comes.
        if self.is_upsert || op == Op::Insert {
            return op;
        }
        if is_declared(field::OP) {
            return Op::Insert;
        }
        if !op.is_row() && !record.own_fields().any(|(name, _)| is_declared(name)) {
            return op;
        }
        self.op_warning.call_once(|| {
            notice::warn(format_args!(
                "a record of {} has \"_op\":\"{}\", and counts as one more row, as in Flink; to apply it as a change, use the connector rtdw",
                self.table.name,
                op.as_str()
            ))
        });
        Op::Insert
    }

    /// Adds the row of one record, if it has one. After an error, there may be a part of it.
    #[inline]
    fn record(&self, record: &Record, place: (&Chunk, &Piece), part: &mut Decoded) -> Result<()> {
        let Some(op) = self.op_in_table(record)? else { return Ok(()) };
        if self.flow != Flow::Inserts && op != Op::Ddl {
            part.sightings.note(record, (op == Op::Truncate).then_some(place.1.index));
        }
        let values = &mut part.rows.values;
        let start = values.len();
        let weight = match op {
            Op::Ddl => return Ok(()),
            Op::Truncate => 0,
            Op::Insert | Op::UpdateAfter => 1,
            Op::UpdateBefore | Op::Delete if self.flow == Flow::Inserts => {
                return Err(bad!(
                    "the record takes a row back, and {} has only inserts; use the connector rtdw with 'changelog-mode' = 'retract'",
                    self.table.name
                ));
            }
            Op::UpdateBefore | Op::Delete => -1,
        };
        if self.reads_key
            && op.is_row()
            && let Some(Err(cause)) = details_of(Some(place)).and_then(|details| details.key.as_ref())
        {
            let error = bad!("the message's key cannot be read: {cause}");
            if !self.key_reader.rules.is_lenient {
                return Err(error);
            }
            self.unreadable.note_record(place, &error);
            return Ok(());
        }
        if op == Op::Truncate {
            values.resize(start + self.origins.len(), Datum::Null);
        } else {
            self.row(record, Some(place), &mut part.finder, values)?;
        }
        if let Some((watermark, time)) = self.table.watermark.as_ref().zip(self.time) {
            if weight > 0 && values[start + time].is_null() {
                values.truncate(start);
                let name = &self.table.fields[time].name;
                return self
                    .pass_over(place, bad!("\"{name}\" is NULL, and a WATERMARK needs a time in every row"));
            }
            part.watermarks.push(match *watermark.value(&values[start..])? {
                Datum::Int(time) => time,
                _ => i64::MIN,
            });
        }
        part.rows.weights.push(weight);
        part.origins.push((op, place.1.clone()));
        Ok(())
    }

    /// Passes `error` on, unless `ignore-parse-errors` is set. As in Flink, that covers only what cannot be
    /// parsed, and not a computed column that fails.
    #[cold]
    fn pass_over(&self, place: (&Chunk, &Piece), error: anyhow::Error) -> Result<()> {
        if !self.reader.rules.is_lenient || !error.is::<Bad>() {
            return Err(error);
        }
        self.unreadable.note_record(place, &error);
        Ok(())
    }

    /// For a line that is no record. In Flink's `json`, an array of objects is as many rows.
    #[cold]
    fn other_line(&self, place: (&Chunk, &Piece), error: anyhow::Error, part: &mut Decoded) -> Result<()> {
        let (chunk, piece) = place;
        let line = str::from_utf8(&chunk.bytes()[piece.range.clone()]).unwrap_or_default();
        let elements = Scanner::elements(line).ok().filter(|_| self.reader.rules.is_plain_json);
        let Some(elements) = elements else { return self.pass_over(place, error) };
        let mut scanner = Scanner::default();
        for element in elements {
            let added = match scanner.scan(element) {
                Ok(record) => {
                    // What the finder has learnt holds for the records of one scanner.
                    part.finder.reset();
                    self.record(&record.below(&chunk.origin.folders), place, part)
                }
                Err(error) => self.pass_over(place, error),
            };
            part.finder.reset();
            added?;
        }
        Ok(())
    }

    /// Fills an empty `part`.
    pub fn decode(&self, chunk: &Chunk, part: &mut Decoded, out: &mut Emitted) -> Result<()> {
        if self.stored_rows(chunk, part).is_some() {
            out.count_read(part.rows.weights.len());
        } else {
            part.clear();
            self.records(chunk, part, out)?;
        }
        part.ends_midway = part.origins.last().is_some_and(|(op, _)| *op == Op::UpdateBefore);
        Ok(())
    }

    pub fn needs(&self, schema: &Schema) -> Option<Needs> {
        if self.tables.as_ref().is_some_and(|tables| !tables.has_table(&schema.db, &schema.table)) {
            return None;
        }
        Some(Needs { input: self.table.name.clone(), columns: self.columns.clone() })
    }

    pub fn report(&self) {
        self.unreadable.report(&self.table.name);
    }

    fn records(&self, chunk: &Chunk, part: &mut Decoded, out: &mut Emitted) -> Result<()> {
        part.finder.reset();
        let text = chunk.text();
        // A record borrows from it, while its row is added to the rest of `part`.
        let mut records = std::mem::take(&mut part.decoder);
        out.for_lines(chunk, |piece, _| {
            if self.has_comments && self.is_comment(&chunk.bytes()[piece.range.clone()])? {
                return Ok(());
            }
            let count = part.rows.weights.len();
            let added = match records.decode(chunk, text, piece) {
                Ok(Some(record)) => self.record(&record, (chunk, piece), part),
                Ok(None) => Ok(()),
                Err(error) => self.other_line((chunk, piece), error, part),
            };
            if added.is_err() {
                part.truncate(count, self.origins.len());
            }
            added
        })?;
        part.decoder = records;
        Ok(())
    }

    /// Whether the line is one that `csv.allow-comments` passes over.
    fn is_comment(&self, line: &[u8]) -> Result<bool> {
        let is_comment = line.trim_ascii_start().starts_with(b"#");
        if is_comment && line.contains(&b'\n') {
            return Err(bad!("a quote opens in this comment, and hides the rows below it; remove the quote"));
        }
        Ok(is_comment)
    }
}
