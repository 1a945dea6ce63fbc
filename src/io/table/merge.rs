//! The merge engines: what one change makes of one entry. Nothing here knows how entries are stored.
//!
//! Invariant: with distinct sequences, the final row does not depend on the order of arrival.
//! Of equal sequences, the later arrival wins.

use std::borrow::Cow;
use std::sync::Once;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Result, bail};

use super::change::{ALWAYS, Change};
use super::entry::{Entry, Order, State};
use super::rules::{Engine, Merging, time_of_number};
use super::timing::{InForce, Timing};
use crate::io::rules::{Aggregate, Arrival, Owned};
use crate::record::key::DeclaredKey;
use crate::record::time::{Millis, Zone};
use crate::record::{
    MAX_FIELDS, MAX_RECORD_BYTES, Names, Object, Op, Scanner, Value, excerpt, field, number, same_name,
};
use crate::{bad, notice};

fn is_before(sequence: Option<&str>, other: Option<&String>) -> bool {
    sequence.zip(other).is_some_and(|(sequence, other)| number::compare(sequence, other).is_lt())
}

/// The higher of two sequences.
fn latest(held: Option<String>, sequence: Option<&str>) -> Option<String> {
    if sequence.is_none() || is_before(sequence, held.as_ref()) { held } else { sequence.map(str::to_owned) }
}

/// What a change makes of its key's entries.
pub struct Revision<'a> {
    /// The time of the entry.
    pub effective: Millis,
    pub old_row: Option<&'a [u8]>,
    pub new: Entry<'a>,
    /// Whether it ends an earlier version, rather than replace an entry.
    pub has_forerunner: bool,
    /// The time of another entry, which is to be removed.
    pub withdrawn: Option<Millis>,
}

impl Merging {
    /// `effective` is the time that the change names, or in a table with versions else `now`.
    /// `None` if nothing is to be stored. Fails with [`Bad`](crate::record::Bad) if the row cannot take it.
    pub fn revise<'a>(
        &self,
        in_force: InForce<'_, 'a>,
        effective: Millis,
        now: Millis,
        before: Option<Change<'a>>,
        change: Change<'a>,
    ) -> Result<Option<Revision<'a>>> {
        let Some(timing) = self.time(in_force, effective, now, change)? else { return Ok(None) };
        let Timing { effective, found, withdrawn, .. } = timing;
        if found.is_some_and(|(_, stored)| stored.state == State::Expired) {
            // The versions around it are gone, so nobody could tell for how long it held.
            return Ok(None);
        }
        let has_forerunner = found.is_some_and(|(time, _)| time < effective);
        let old_row = found.filter(|(_, stored)| stored.state == State::Live).map(|(_, stored)| stored.row);
        let old = found.map(|(_, stored)| stored.entry()).transpose()?;
        let old_order = old.as_ref().map(|old| old.order.clone()).unwrap_or_default();
        let is_version = change.effective != ALWAYS;
        // A version that names its own time is not in a race with the one before it.
        let mut rival = old.filter(|_| !is_version || !has_forerunner);
        if let Some(rival) = &mut rival
            && is_before(change.sequence, rival.order.row.as_ref())
        {
            self.forget_future_sequences(&mut rival.order);
            if is_version && is_before(change.sequence, rival.order.row.as_ref()) {
                return Ok(None);
            }
        }
        let Some(mut new) = self.apply(rival, before, change)? else { return Ok(None) };
        if !is_version && old_row == new.live_row() && old_order.has_same_sequences(&new.order) {
            return Ok(None);
        }
        new.order.happened = timing.happened;
        new.order.is_guessed = timing.is_guessed;
        new.order.is_first_load = match found {
            None => is_version && self.is_first_load(change)?,
            Some(_) => old_order.is_first_load && !has_forerunner,
        };
        // The guessed tombstone has told the changelog that the row is gone.
        let old_row = old_row.filter(|_| withdrawn.is_none());
        Ok(Some(Revision { effective, old_row, new, has_forerunner, withdrawn }))
    }

    /// Drops the sequences that a wrong clock has left, since each would hide every change until its time.
    fn forget_future_sequences(&self, order: &mut Order) {
        let Some(latest) = self.latest_time.filter(|_| self.engine != Engine::FirstRow) else { return };
        let is_ahead = |sequence: &String| self.time_of_sequence(sequence).is_some_and(|time| time > latest);
        if order.row.take_if(|row| is_ahead(row)).is_none() {
            return;
        }
        order.deleted.take_if(|deleted| is_ahead(deleted));
        order.columns.retain(|_, sequence| !is_ahead(sequence));
        static WARNED: Once = Once::new();
        WARNED.call_once(|| {
            notice::warn(
                "a stored row has a --sequence far in the future, so an earlier change replaces it; if such times are true, raise --max-future",
            );
        });
    }

    fn time_of_sequence(&self, sequence: &str) -> Option<Millis> {
        match sequence.split_once('.') {
            // This is how a written time is stored.
            Some((millis, nanos)) if nanos.len() == 6 && millis.len() >= 13 => millis.parse().ok(),
            _ if self.sequence_is_epoch_time => {
                time_of_number(sequence, &Zone::new(Some("+00:00"), None).ok()?)
            }
            _ => None,
        }
    }

    /// The entry after a change. `before` is the `-U` that came right before it under the same key.
    fn apply<'a>(
        &self,
        held: Option<Entry<'a>>,
        before: Option<Change<'a>>,
        change: Change<'a>,
    ) -> Result<Option<Entry<'a>>> {
        let order = Order { row: change.sequence.map(str::to_owned), ..Order::default() };
        let is_late = held.as_ref().is_some_and(|held| is_before(change.sequence, held.order.row.as_ref()));
        let held_row = held.as_ref().and_then(Entry::live_row);
        match (self.engine, change.op) {
            (Engine::Aggregation, _) => {
                let held = match before {
                    Some(before) => self.combine(held, before)?,
                    None => held,
                };
                self.combine(held, change)
            }
            (Engine::PartialUpdate, Op::UpdateBefore) => Ok(held),
            (Engine::PartialUpdate, Op::Delete) => delete_columns(held, change),
            (Engine::PartialUpdate, _) => self.combine(held, change),
            (Engine::FirstRow, op) if op.is_retraction() || (held_row.is_some() && !is_late) => Ok(held),
            (Engine::Mend, op) if !is_as_expected(held_row, op, before.unwrap_or(change))? => {
                WAS_OVERTAKEN.store(true, Relaxed);
                Ok(None)
            }
            (Engine::Deduplicate, _) if is_late => Ok(held),
            (Engine::Unique, Op::Insert) if held_row.is_some_and(|row| row != change.row) => {
                bail!(
                    "two rows have the same key: {} and {}",
                    excerpt(held_row.unwrap_or_default()),
                    excerpt(change.row)
                )
            }
            (_, op) if op.is_retraction() => Ok(Some(Entry::without_row(State::Deleted, order))),
            _ => Ok(Some(Entry { state: State::Live, order, row: Cow::Borrowed(change.row) })),
        }
    }

    /// Merges column by column. Each column remembers the sequence of the change that set it.
    fn combine<'a>(&self, held: Option<Entry<'a>>, change: Change) -> Result<Option<Entry<'a>>> {
        if held.as_ref().is_some_and(|held| is_before(change.sequence, held.order.deleted.as_ref())) {
            return Ok(held);
        }
        let mut row = Row::of(held.as_ref().and_then(Entry::live_row))?;
        let is_new = row.names.is_empty();
        let mut order = held.map(|held| held.order).unwrap_or_default();
        let mut scanner = Scanner::default();
        let record = scanner.scan_bytes(change.row)?;
        let mut declared = DeclaredKey::default();
        let key = declared.of(&record)?.unwrap_or_default();
        for (guess, (name, value)) in record.fields().enumerate() {
            let known = row.names.len();
            let at = row.names.add_similar(name, guess);
            row.values.resize(row.names.len(), Owned::of(Value::NULL));
            let is_identity = field::is_metadata(name) || key.iter().any(|column| same_name(column, name));
            let arrival = if change.op.is_retraction() && !(is_new && is_identity) {
                Arrival::Retracted
            } else if at >= known {
                Arrival::First
            } else if is_before(change.sequence, order.columns.get(&row.names[at])) {
                Arrival::Earlier
            } else {
                Arrival::Later
            };
            let function = self.aggregates.iter().find(|(column, _)| same_name(column, name));
            let function = function.map_or(Aggregate::LastNonNullValue, |(_, function)| *function);
            if let Some(combined) = function.combine(name, row.values[at].value(), value, arrival)? {
                row.values[at] = combined;
                if let Some(sequence) = change.sequence.filter(|_| !is_identity) {
                    order.columns.insert(row.names[at].clone(), sequence.to_owned());
                }
            }
        }
        order.row = latest(order.row, change.sequence);
        // Each change is within the limits, but the row gathers all of them, and must stay readable.
        if row.names.len() > MAX_FIELDS {
            return Err(bad!("the merged row would have more than the limit of {MAX_FIELDS} fields"));
        }
        let merged = row.into_entry(order);
        if merged.row.len() > MAX_RECORD_BYTES {
            return Err(bad!(
                "the merged row would be longer than the limit of {} MiB",
                MAX_RECORD_BYTES >> 20
            ));
        }
        Ok(Some(merged))
    }
}

static WAS_OVERTAKEN: AtomicBool = AtomicBool::new(false);

/// Whether a repair of this process has left a row alone, because that had changed since it was read.
pub fn repair_was_overtaken() -> bool {
    WAS_OVERTAKEN.load(Relaxed)
}

/// Whether the row that is `held` is the one that a repair has seen, which `earlier` takes back.
fn is_as_expected(held: Option<&[u8]>, op: Op, earlier: Change) -> Result<bool> {
    let Some(held) = held else { return Ok(op == Op::Insert) };
    let held = Row::of(Some(held))?;
    let mut scanner = Scanner::default();
    let is_same = |(name, seen): (&str, Value)| {
        let now = held.names.find(name, 0).and_then(|at| held.values[at].value().text());
        field::is_metadata(name) || now == seen.text()
    };
    Ok(op != Op::Insert && scanner.scan_bytes(earlier.row)?.fields().all(is_same))
}

/// A delete under partial update takes the columns that are not newer than it, and the row if none is.
fn delete_columns<'a>(held: Option<Entry<'a>>, change: Change) -> Result<Option<Entry<'a>>> {
    let mut row = Row::of(held.as_ref().and_then(Entry::live_row))?;
    let mut order = held.map(|held| held.order).unwrap_or_default();
    order.deleted = latest(order.deleted, change.sequence);
    if row.names.is_empty() || !is_before(change.sequence, order.row.as_ref()) {
        let tombstone = Order { row: order.deleted.clone(), deleted: order.deleted, ..Order::default() };
        return Ok(Some(Entry::without_row(State::Deleted, tombstone)));
    }
    for (name, value) in row.names.iter().zip(&mut row.values) {
        if order.columns.get(name).is_some_and(|set| !is_before(change.sequence, Some(set))) {
            order.columns.remove(name);
            *value = Owned::of(Value::NULL);
        }
    }
    Ok(Some(row.into_entry(order)))
}

#[derive(Default)]
struct Row {
    names: Names,
    values: Vec<Owned>,
}

impl Row {
    fn of(json: Option<&[u8]>) -> Result<Row> {
        let mut row = Row::default();
        let mut scanner = Scanner::default();
        for (name, value) in scanner.scan_bytes(json.unwrap_or(b"{}"))?.fields() {
            if name != field::EFFECTIVE_FROM && row.names.add(name, row.values.len()) == row.values.len() {
                row.values.push(Owned::of(value));
            }
        }
        Ok(row)
    }

    fn into_entry<'a>(self, order: Order) -> Entry<'a> {
        let mut row = Vec::new();
        Object::write(&mut row, |object| {
            for marks in [false, true] {
                let fields =
                    self.names.iter().zip(&self.values).filter(|(name, _)| field::is_metadata(name) == marks);
                for (name, value) in fields {
                    object.value(name, value.value());
                }
            }
        });
        Entry { state: State::Live, order, row: Cow::Owned(row) }
    }
}
