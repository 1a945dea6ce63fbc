//! Looks each record up. One chunk sees one snapshot of the dimension, so a row is never half-updated.

use std::ops::Range;

use anyhow::{Context, Result};
use hashbrown::HashMap;
use rtdw::format::{Batch, Chunk, Decoder, Piece};
use rtdw::io::{Settings, refusals};
use rtdw::job::{self, Emitted, Map};
use rtdw::record::key::{self, DeclaredKey};
use rtdw::record::schema::{Field, Schema, Schemas};
use rtdw::record::time::{self, Millis, Zone};
use rtdw::record::{
    Bad, Column, Finder, Names, Op, Record, Scanner, Selection, SpeltFields, Value, field, same_name,
};

use crate::dimension::{Dimension, Lookup};
use crate::joined::{Counts, Joined, Match, Order};
use crate::unmatched::Key;

/// How many keys of a chunk's misses are kept, to tell why nothing matches.
const SAMPLED_KEYS: usize = 20;

pub struct Join {
    pub dimension: Dimension,
    on: Vec<Column>,
    select: Vec<Selection>,
    inner: bool,
    pub waits: bool,
    as_of: Option<Column>,
    zone: Zone,
    cache_bytes: usize,
    /// From `--allow-missing`.
    allows_missing: Vec<String>,
}

/// One thread's view of the dimension, and its counts for the chunk.
#[derive(Default)]
pub struct Joiner {
    /// The table and its version, which everything below was worked out for.
    version: Option<(String, usize)>,
    /// The columns that may be added: their names in the output and in the dimension.
    outputs: Names,
    sources: Vec<String>,
    /// The last record's fields, and which of the outputs it already had.
    shape: Vec<String>,
    present: Vec<bool>,
    /// Where the columns of `--on` are, and then that of `--as-of`.
    finder: Finder,
    cache: HashMap<Vec<u8>, Answer>,
    cached_bytes: usize,
    key: Vec<u8>,
    scratch: Vec<u8>,
    scanner: Scanner,
    declared: DeclaredKey,
    pub counts: Counts,
    pub missed_keys: Vec<Key>,
    /// Under `--wait`, each record's result takes the place of the counts.
    pub joined: Vec<Joined>,
    pub pieces: Vec<Piece>,
}

/// What the dimension has for one key.
struct Answer {
    added: SpeltFields,
    is_match: bool,
    /// The times for which it holds.
    times: Range<Millis>,
}

impl Join {
    pub fn new(
        dimension: Dimension,
        on: &[Selection],
        select: Vec<Selection>,
        inner: bool,
        waits: bool,
        as_of: Option<Column>,
        settings: &Settings,
    ) -> Join {
        let on = on.iter().map(|item| Column::new("--on", &item.name)).collect();
        let cache_bytes = (settings.budget().side_list() / settings.threads).min(32 << 20);
        let allows_missing = settings.allows_missing.clone();
        Join {
            dimension,
            on,
            select,
            inner,
            waits,
            as_of,
            zone: settings.zone.clone(),
            cache_bytes,
            allows_missing,
        }
    }

    fn prepare(&self, lookup: &Lookup, joiner: &mut Joiner) -> Result<()> {
        if lookup.version.is_some() && joiner.version == lookup.version {
            return Ok(());
        }
        let version = lookup.version.clone();
        let known: Names = lookup.columns.iter().collect();
        let is_unknown = |item: &&Selection| {
            let is_allowed = self.allows_missing.iter().any(|name| same_name(name, &item.source));
            !known.is_empty()
                && !is_allowed
                && !field::is_metadata(&item.source)
                && known.find(&item.source, 0).is_none()
        };
        if let Some(item) = self.select.iter().find(is_unknown) {
            return Err(Column::new("--select", &item.source).missing(&lookup.columns))
                .context("the dimension");
        }
        let (outputs, sources) = match &self.select[..] {
            [] => (known, lookup.columns.clone()),
            select => (
                select.iter().map(|item| &item.name).collect(),
                select.iter().map(|item| item.source.clone()).collect(),
            ),
        };
        *joiner =
            Joiner { version, present: vec![false; outputs.len()], outputs, sources, ..Joiner::default() };
        Ok(())
    }

    #[inline]
    fn join(
        &self,
        record: &Record,
        lookup: &Lookup,
        now: Millis,
        joiner: &mut Joiner,
        batch: &mut Batch,
    ) -> Result<Match> {
        if !Op::of(record)?.is_row() {
            return batch.push_record(record).map(|()| Match::NotARow);
        }
        let columns = || self.on.iter().chain(&self.as_of).map(|column| column.place_in(record));
        if joiner.finder.follow(record, columns) {
            joiner.note_shape(record);
        }
        if joiner.cached_bytes > self.cache_bytes {
            joiner.cache.clear();
            joiner.cached_bytes = 0;
        }
        let value = |place| joiner.finder.value(place, record);
        let has_null = !encode_key(lookup.key_order.iter().map(|&place| value(place)), &mut joiner.key);
        let time = match &self.as_of {
            Some(column) => self.time_in(column, value(self.on.len()))?,
            None => now,
        };
        let Answer { added, is_match, .. } = match joiner.cache.get(&joiner.key) {
            Some(answer) if answer.times.contains(&time) => answer,
            _ => {
                let answer = self.look_up(record, lookup, Some(time).filter(|_| !has_null), joiner)?;
                joiner.cached_bytes += 128 + joiner.key.len() + answer.added.size_bytes();
                &*joiner.cache.entry(joiner.key.clone()).insert(answer).into_mut()
            }
        };
        if *is_match || !self.inner {
            batch.push(|object| {
                // A column that --select names replaces the record's own.
                if self.select.is_empty() || !joiner.present.contains(&true) {
                    object.record(record)
                } else {
                    object.record_where(record, |name| joiner.outputs.find(name, 0).is_none())
                }
                object.spelt(added);
                Ok(())
            })?;
        }
        Ok(match (*is_match, has_null) {
            (true, _) => Match::Found,
            (false, false) => Match::Missing,
            (false, true) => Match::Never,
        })
    }

    /// Asks for the key that `joiner` holds. A key with a NULL has no `time`, and no row.
    fn look_up(
        &self,
        record: &Record,
        lookup: &Lookup,
        time: Option<Millis>,
        joiner: &mut Joiner,
    ) -> Result<Answer> {
        let Some(time) = time else {
            return Ok(Answer {
                added: self.render(None, joiner)?,
                is_match: false,
                times: Millis::MIN..Millis::MAX,
            });
        };
        let row = if self.as_of.is_some() {
            lookup.get_as_of(&joiner.key, time, &mut joiner.scratch)?
        } else {
            lookup.get(&joiner.key, time, &mut joiner.scratch)?
        };
        if row.is_none() && joiner.missed_keys.len() < SAMPLED_KEYS {
            let text = |column: &Column| column.of(record).text().unwrap_or_default().into_owned();
            joiner.missed_keys.push(self.on.iter().map(text).collect());
        }
        let recurs = joiner.cache.contains_key(&joiner.key);
        let times = lookup.steady_times(&joiner.key, time, recurs, &mut joiner.scratch)?;
        Ok(Answer { added: self.render(row, joiner)?, is_match: row.is_some(), times })
    }

    /// The time in the column of `--as-of`. Nobody can know yet what will be in force far in the future.
    #[inline]
    fn time_in(&self, column: &Column, value: Value) -> Result<Millis> {
        let time = self.zone.time_in(column.name(), value)?;
        self.zone.require_near(column.name(), time)?;
        Ok(time)
    }

    fn key_of(&self, record: &Record, order: &[usize]) -> Option<Vec<u8>> {
        let mut key = Vec::new();
        encode_key(order.iter().map(|&place| self.on[place].of(record)), &mut key).then_some(key)
    }

    fn join_noting(
        &self,
        record: &Record,
        lookup: &Lookup,
        now: Millis,
        joiner: &mut Joiner,
        batch: &mut Batch,
    ) -> Result<Joined> {
        let start = batch.bytes().len();
        let order = Order::of(record, &mut joiner.declared)?;
        let found = self.join(record, lookup, now, joiner, batch)?;
        Ok(Joined { found, order, op: Op::of(record)?, bytes: start..batch.bytes().len() })
    }

    /// Joins records that were held, as JSON.
    pub fn again<'a>(
        &self,
        records: impl Iterator<Item = &'a [u8]> + Clone,
        batch: &mut Batch,
    ) -> Result<Vec<Joined>> {
        let mut scanner = Scanner::default();
        let mut joiner = Joiner::default();
        let lookup = self.dimension.lookup(|order| {
            records.clone().filter_map(|json| self.key_of(&scanner.scan_bytes(json).ok()?, order)).collect()
        })?;
        self.prepare(&lookup, &mut joiner)?;
        let now = time::now();
        let mut results = Vec::new();
        for json in records {
            let savepoint = batch.savepoint();
            match self.join_noting(&scanner.scan_bytes(json)?, &lookup, now, &mut joiner, batch) {
                Ok(joined) => results.push(joined),
                Err(error) => {
                    batch.rewind(savepoint);
                    refuse_held(json, error)?;
                    results.push(Joined {
                        found: Match::SetAside,
                        order: Order::Free,
                        op: Op::Insert,
                        bytes: 0..0,
                    });
                }
            }
        }
        Ok(results)
    }

    fn joined_schema(&self, fact: &Schema, dimension: &Schema) -> Schema {
        let mut joined = fact.clone();
        for item in &self.select {
            joined.fields.retain(|field| !same_name(&field.name, &item.name));
            joined
                .fields
                .push(Field { name: item.name.clone(), ty: dimension.type_of(&item.source).cloned() });
        }
        if self.select.is_empty() {
            // A record's own column wins, so a type holds only where the record is known to lack that column.
            joined.fields.extend(dimension.fields.iter().filter(|field| fact.lacks(&field.name)).cloned());
            joined.is_complete &= dimension.is_complete;
        }
        joined
    }

    fn render(&self, row: Option<&[u8]>, joiner: &mut Joiner) -> Result<SpeltFields> {
        let row = row.map(|row| joiner.scanner.scan_bytes(row)).transpose()?;
        let added = SpeltFields::new(|object| {
            for at in (0..joiner.sources.len()).filter(|&at| !self.select.is_empty() || !joiner.present[at]) {
                object.value(
                    &joiner.outputs[at],
                    row.and_then(|row| row.get(&joiner.sources[at])).unwrap_or(Value::NULL),
                );
            }
        });
        Ok(added)
    }
}

/// False if a part of the key is NULL.
#[inline]
fn encode_key<'a>(parts: impl Iterator<Item = Value<'a>>, key: &mut Vec<u8>) -> bool {
    key.clear();
    parts.fold(true, |is_whole, value| {
        key::encode(value, key);
        is_whole && !value.is_null()
    })
}

/// Sets a held record aside, whose file and line are long forgotten. Any other error is passed on.
pub fn refuse_held(json: &[u8], error: anyhow::Error) -> Result<()> {
    const PLACE: &str = "a record held by --wait";
    let Bad(cause) = error.downcast()?;
    refusals::before_commit(PLACE, json, &cause).context(PLACE)
}

impl Joiner {
    #[inline]
    fn note_shape(&mut self, record: &Record) {
        if record.fields().map(|(name, _)| name).eq(self.shape.iter().map(String::as_str)) {
            return;
        }
        let mut present = vec![false; self.outputs.len()];
        let mut count = 0;
        for (name, _) in record.fields() {
            if let Some(at) = self.outputs.find(name, 0) {
                present[at] = true;
            }
            match self.shape.get_mut(count) {
                Some(known) => name.clone_into(known),
                None => self.shape.push(name.to_owned()),
            }
            count += 1;
        }
        self.shape.truncate(count);
        if present != self.present {
            self.present = present;
            self.cached_bytes = usize::MAX;
        }
    }
}

impl Map for Join {
    type Part = Joiner;

    fn map(&self, chunk: &Chunk, joiner: &mut Joiner, out: &mut Emitted) -> Result<()> {
        let lookup = self.dimension.lookup(|order| {
            let mut decoder = Decoder::default();
            let text = chunk.text();
            chunk
                .pieces()
                .filter_map(|piece| self.key_of(&decoder.decode(chunk, text, &piece).ok()??, order))
                .collect()
        })?;
        self.prepare(&lookup, joiner)?;
        joiner.finder.reset();
        let now = time::now();
        out.for_records(chunk, |record, piece, batch| {
            if self.waits {
                let joined = self.join_noting(record, &lookup, now, joiner, batch)?;
                joiner.joined.push(joined);
                joiner.pieces.push(piece.clone());
                return Ok(());
            }
            let found = self.join(record, &lookup, now, joiner, batch)?;
            joiner.counts.count(found);
            Ok(())
        })
    }

    fn columns(&self) -> Vec<Column> {
        self.on.iter().chain(&self.as_of).cloned().collect()
    }

    fn schemas(&self, facts: Schemas) -> Result<Schemas> {
        let dimension = self.dimension.schema()?.unwrap_or_default();
        for item in &self.select {
            let column = Column::new("--select", &item.source);
            job::require_column(&dimension, &column, &self.allows_missing).context("the dimension")?;
        }
        let facts = if facts.is_empty() { Schema::default().into() } else { facts };
        Ok(facts.map(|fact| self.joined_schema(fact, &dimension)))
    }
}
