//! Takes a person's rows out of a view's state, by its `layout` alone.
//!
//! A row goes if it has the value in a column that comes from the named one. A total stays, and the job's next run
//! computes it again where the rows that are left allow that.

use anyhow::{Context, Result};

use super::layout::{Column, Kind, Layout, OperatorLayout, doubt};
use super::manifest::Manifest;
use super::state::{Spaces, generation_of, space_id};
use crate::io::Settings;
use crate::record::{Person, Scanner};
use crate::sql::value::{Datum, codec};
use crate::state::Store;
use crate::state::keyed::Eraser;

/// Each aggregate of a group has so many parts.
const PARTS: usize = 4;

#[derive(Default)]
pub struct Erased {
    /// The rows, groups and values that went.
    pub count: u64,
    /// Whether a value is still there, in state that cannot be edited.
    pub has_traces: bool,
}

/// The job must be held. `None` unless it is a view.
pub fn forget(
    store: &Store,
    person: &Person,
    is_dry_run: bool,
    settings: &Settings,
) -> Result<Option<Erased>> {
    let mut manifest = Manifest::load(store)?;
    if !manifest.has_run() {
        return Ok(None);
    }
    let memory_bytes = settings.budget().keyed_state();
    let spaces =
        if is_dry_run { Spaces::look_at(store, memory_bytes)? } else { Spaces::open(store, memory_bytes)? };
    let mut layout = manifest.layout.clone().unwrap_or_default();
    let mut erased = Erased { count: 0, has_traces: manifest.needs_import() };
    for id in spaces.ids() {
        let is_current = generation_of(id) == manifest.generation;
        let has = |number: &u32| is_current && space_id(manifest.generation, *number) == id;
        let operator = layout.operators.values().find(|operator| operator.spaces.iter().any(has)).cloned();
        let mut eraser = SpaceEraser {
            person,
            needles: person.values().flat_map(needles).collect(),
            operator: operator.as_ref(),
            renames: renames(&layout, id as u32),
            is_result: manifest.sinks.contains_key(&(id as u32)),
            erased: &mut erased,
            removed: Vec::new(),
            hashes: Vec::new(),
            lost_slots: Vec::new(),
            doubts: Vec::new(),
        };
        spaces.space(id, None).erase(&mut eraser)?;
        layout.doubts.extend(eraser.doubts);
    }
    if !is_dry_run {
        manifest.has_forgotten |= erased.count > 0;
        if erased.count > 0 {
            manifest.tables.values_mut().for_each(|progress| progress.doubt_what_was_seen());
        }
        manifest.layout = manifest.layout.and(Some(layout));
        store.update(|txn| {
            spaces.commit(txn)?;
            // Saving would call the state of an early format the current one.
            if manifest.needs_import() { Ok(()) } else { manifest.save(txn) }
        })?;
        spaces.committed();
    }
    Ok(Some(erased))
}

/// The columns of a sink that have another name than the column that they come from, each with that name.
fn renames(layout: &Layout, sink: u32) -> Vec<(String, String)> {
    let columns = layout.queries.iter().filter(|query| query.sink == sink).flat_map(|query| &query.columns);
    columns.filter_map(|(name, column)| Some((name.clone(), column.source.clone()?))).collect()
}

/// How a text stands in state, in rising and in falling order.
fn needles(value: &str) -> [Vec<u8>; 2] {
    let rising = codec::encoded(&Datum::Text(value.into()));
    let mut falling = rising.clone();
    codec::invert(&mut falling);
    [rising, falling]
}

struct SpaceEraser<'a> {
    person: &'a Person,
    needles: Vec<Vec<u8>>,
    operator: Option<&'a OperatorLayout>,
    renames: Vec<(String, String)>,
    /// Whether the space has the rows that a sink was given.
    is_result: bool,
    erased: &'a mut Erased,
    /// Of the key at hand: each item that went, by its part and count, and the digests of a rank's rows among them.
    removed: Vec<(usize, i64)>,
    hashes: Vec<Vec<u8>>,
    /// The aggregates of the group at hand whose result is or holds the value.
    lost_slots: Vec<usize>,
    doubts: Vec<String>,
}

impl SpaceEraser<'_> {
    fn is_own(&self, column: &Column, value: &Datum) -> bool {
        let text = match value {
            Datum::Text(text) => text.to_string(),
            Datum::Int(number) => number.to_string(),
            _ => return false,
        };
        column.source.as_ref().is_some_and(|source| self.person.has(source, &text))
    }

    /// A long key is cut short, so its values may end before its columns do.
    fn is_own_row(&self, columns: &[Column], mut row: &[u8]) -> bool {
        columns
            .iter()
            .map_while(|column| Some(self.is_own(column, &codec::decode(&mut row).ok()?)))
            .any(|is_own| is_own)
    }

    fn note_traces(&mut self, bytes: &[u8]) {
        let is_named = |operator: &OperatorLayout| {
            let mut columns = operator.stored.iter().flatten().chain(operator.slots.iter().flatten());
            columns.any(|column| column.source.as_ref().is_some_and(|source| self.person.names(source)))
        };
        if self.operator.is_none_or(is_named) {
            self.erased.has_traces |=
                self.needles.iter().any(|needle| memchr::memmem::find(bytes, needle).is_some());
        }
    }

    fn is_own_result(&self, mut head: &[u8]) -> Result<bool> {
        codec::decode_int(&mut head)?;
        let object = [b"{", head.get(1..).unwrap_or_default(), b"}"].concat();
        let mut scanner = Scanner::default();
        let row = scanner.scan_bytes(&object)?;
        let is_renamed = |(name, source): &(String, String)| {
            row.exact(name).and_then(|value| value.text()).is_some_and(|text| self.person.has(source, &text))
        };
        Ok(self.person.owns(&row) || self.renames.iter().any(is_renamed))
    }

    /// A group's head is its count of rows, and then two counts and a value for each aggregate.
    fn find_lost_slots(&mut self, operator: &OperatorLayout, head: &[u8]) -> Result<()> {
        let mut values = Vec::new();
        codec::decode_all(head, &mut values)?;
        for (at, [.., value]) in values[1..].as_chunks::<3>().0.iter().enumerate() {
            let holds = |column: &Column| {
                let is_listed = |source| self.person.values_of(source).any(|own| value.text().contains(own));
                self.is_own(column, value) || column.source.as_deref().is_some_and(is_listed)
            };
            if operator.slots.get(at).and_then(Option::as_ref).is_some_and(holds) {
                self.lost_slots.push(at);
            }
        }
        Ok(())
    }

    fn is_own_item(&mut self, operator: &OperatorLayout, part: usize, item: &[u8]) -> Result<bool> {
        Ok(match operator.kind {
            Kind::Join => self.is_own_row(&operator.stored[part - 1], item),
            Kind::TopN if part == 2 => self.hashes.iter().any(|hash| item.starts_with(hash)),
            Kind::TopN => {
                let row = super::state::row_in_item(item)?;
                let is_own = self.is_own_row(&operator.stored[0], row);
                self.hashes.extend(is_own.then(|| super::state::hash_of_row(row)));
                is_own
            }
            Kind::Groups => {
                let slot = (part - 1) / PARTS;
                let Some(column) = operator.slots.get(slot).and_then(Option::as_ref) else { return Ok(true) };
                let is_distinct_value = (part - 1).is_multiple_of(PARTS);
                if is_distinct_value {
                    // It stays counted.
                    return Ok(self.is_own_row(std::slice::from_ref(column), item));
                }
                let is_named = column.source.as_ref().is_some_and(|source| self.person.names(source));
                if is_named && self.needles.iter().any(|needle| memchr::memmem::find(item, needle).is_some())
                {
                    self.lost_slots.push(slot);
                }
                self.lost_slots.contains(&slot)
            }
            _ => false,
        })
    }
}

impl Eraser for SpaceEraser<'_> {
    fn keeps_key(&mut self, key: &[u8], mut head: &[u8]) -> Result<bool> {
        self.removed.clear();
        self.hashes.clear();
        self.lost_slots.clear();
        let is_own = match self.operator {
            _ if self.is_result => self.is_own_result(head)?,
            Some(operator) if operator.kind == Kind::Latest => {
                let order_len = codec::decode_int(&mut head)? as usize;
                self.is_own_row(
                    &operator.stored[0],
                    head.get(order_len..).context("the stored state is damaged")?,
                )
            }
            Some(operator) if operator.kind == Kind::Groups => {
                self.find_lost_slots(operator, head)?;
                self.is_own_row(&operator.stored[0], key.strip_prefix(&[0xff]).unwrap_or(key))
            }
            // Their keys go with their last rows.
            Some(operator) if matches!(operator.kind, Kind::Join | Kind::TopN) => false,
            _ => {
                self.note_traces(&[key, head].concat());
                false
            }
        };
        self.erased.count += u64::from(is_own);
        Ok(!is_own)
    }

    fn keeps_item(&mut self, part: usize, item: &[u8], count: i64) -> Result<bool> {
        let is_own = self.operator.map_or(Ok(false), |operator| self.is_own_item(operator, part, item))?;
        if is_own {
            self.removed.push((part, count));
        } else {
            self.note_traces(item);
        }
        Ok(!is_own)
    }

    fn mend_head(&mut self, head: &mut Vec<u8>) -> Result<bool> {
        let Some(operator) =
            self.operator.filter(|_| !self.removed.is_empty() || !self.lost_slots.is_empty())
        else {
            return Ok(true);
        };
        self.erased.count += 1;
        let mut values = Vec::new();
        codec::decode_all(head, &mut values)?;
        // The head of a join starts with each side's count of rows, and that of a rank with its one.
        let counts = match operator.kind {
            Kind::Join => 2,
            Kind::TopN => 1,
            _ => 0,
        };
        for &(part, count) in self.removed.iter().filter(|(part, _)| *part <= counts) {
            values[part - 1] = Datum::Int(values[part - 1].int() - count);
        }
        for &slot in &self.lost_slots {
            values[3 * slot + 3] = Datum::Unknown;
            self.doubts.extend(operator.slots[slot].iter().map(|column| doubt(&operator.rows, &column.id)));
        }
        head.clear();
        codec::encode_all(&values, head);
        Ok(counts == 0 || values[..counts].iter().any(|count| count.int() > 0))
    }
}
