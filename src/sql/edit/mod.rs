//! Filters and rewrites records by SQL expressions, one by one and without any state.
//!
//! Invariant: a changelog stays true. An update of which only one half passes the filter becomes a delete or an
//! insert, and an upsert that does not pass deletes its key, whose earlier row may have passed.

mod formula;

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use formula::{Bindings, Formula};
pub use formula::{Condition, ConditionState};

use super::settings::Settings;
use super::value::json;
use crate::bad;
use crate::format::{Batch, Chunk};
use crate::job::{Emitted, Fold, Map};
use crate::record::key::DeclaredKey;
use crate::record::schema::{Field, Schemas};
use crate::record::time::Zone;
use crate::record::{Column, Object, Op, Record, Scanner, field, same_name};

type Test = Box<dyn Fn(&Record) -> Result<bool> + Sync>;

/// The map of a job that edits records. Its fold is [`Editor::fold`].
pub struct Editor {
    /// Records that it does not accept are passed over, before all else.
    is_wanted: Test,
    /// The columns that this needs.
    tested: Vec<Column>,
    filter: Option<Formula>,
    sets: Vec<(String, Formula)>,
    drops: Vec<Column>,
}

#[derive(Default)]
pub struct Edited {
    /// The filter's, and then one for each column that is set.
    bindings: Vec<Bindings>,
    /// The values of those columns, as JSON.
    values: Vec<Vec<u8>>,
    key: DeclaredKey,
    /// What the last row was, if it was a `-U`.
    open: Option<Half>,
    has_rows: bool,
    /// If the chunk starts with a `+U`, whether that was taken for the end of an update.
    guess: Option<bool>,
}

enum Half {
    /// It has passed, and this is its record, which waits for the next.
    Held(Vec<u8>),
    /// It has not passed, or is in the chunk before.
    Gone,
}

impl Editor {
    /// Each of `sets` is `NAME=EXPRESSION`. All expressions see a record as it comes.
    pub fn new(
        filter: Option<&str>,
        sets: &[String],
        drops: &[String],
        zone: &Zone,
        tested: Vec<Column>,
        is_wanted: impl Fn(&Record) -> Result<bool> + Sync + 'static,
    ) -> Result<Editor> {
        let settings = Settings::new(zone.clone());
        let filter = filter.map(|text| Formula::new("--filter", text, true, &settings)).transpose()?;
        let mut editor = Editor {
            is_wanted: Box::new(is_wanted),
            tested,
            filter,
            sets: Vec::new(),
            drops: Column::list("--drop", drops),
        };
        for set in sets {
            let parts = set.split_once('=').filter(|(name, _)| !name.trim().is_empty());
            let (name, text) = parts.context("--set takes NAME=EXPRESSION, as in 'total=price * count'")?;
            let name = name.trim();
            ensure!(
                editor.place_of(name).is_none() && !editor.drops(name),
                "--set and --drop name {name} twice"
            );
            editor.sets.push((name.to_owned(), Formula::new("--set", text, false, &settings)?));
        }
        for name in [field::OP, field::KEY] {
            ensure!(
                editor.place_of(name).is_none() && !editor.drops(name),
                "{name} says what a change does, and must stay"
            );
        }
        Ok(editor)
    }

    pub fn fold(&self) -> impl Fold<Edited> {
        Seams { editor: self, ends_midway: HashMap::new() }
    }

    fn place_of(&self, name: &str) -> Option<usize> {
        self.sets.iter().position(|(own, _)| same_name(own, name))
    }

    fn drops(&self, name: &str) -> bool {
        self.drops.iter().any(|column| same_name(column.name(), name))
    }

    fn formulas(&self) -> impl Iterator<Item = (usize, &Formula)> {
        let sets = self.sets.iter().enumerate().map(|(at, (_, formula))| (at + 1, formula));
        self.filter.iter().map(|filter| (0, filter)).chain(sets)
    }

    fn begin(&self, chunk: &Chunk, part: &mut Edited, starts_midway: bool) {
        let schema = chunk.schemas().merged();
        part.bindings.resize_with(1 + self.sets.len(), Bindings::default);
        part.values.resize_with(self.sets.len(), Vec::new);
        for (at, formula) in self.formulas() {
            formula.begin(schema.as_ref(), &mut part.bindings[at]);
        }
        part.open = starts_midway.then_some(Half::Gone);
        part.has_rows = false;
        part.guess = None;
    }

    /// Tells whether the row passes the filter. If it is to be written all the same, `part` gets its new values.
    fn evaluate(&self, record: &Record, op: Op, is_upsert: bool, part: &mut Edited) -> Result<bool> {
        let key = part.key.of(record)?.unwrap_or_default();
        if let Some(name) = key.iter().find(|name| self.drops(name)) {
            return Err(bad!(
                "--drop names \"{name}\", which is in the record's key; mask it with --set instead"
            ));
        }
        for column in &self.drops {
            column.place_in(record);
        }
        let is_keyed_delete = op == Op::Delete && !key.is_empty();
        let mut passes = true;
        for (at, formula) in self.formulas() {
            // A delete may have nothing but its key, and must not be lost for that.
            if at == 0
                && is_keyed_delete
                && formula.columns.iter().any(|column| column.place_in(record).is_none())
            {
                continue;
            }
            let (value, expr) = formula.value(record, &mut part.bindings[at])?;
            if op.is_retraction() && expr.is_volatile() {
                return Err(bad!(
                    "the record takes a row back, and a function such as NOW() would give it another value"
                ));
            }
            if let Some(set) = at.checked_sub(1) {
                part.values[set].clear();
                json::write(&value, &expr.ty, &mut part.values[set]);
            } else {
                passes = value.is_true();
                if !passes && !is_upsert {
                    break;
                }
            }
        }
        Ok(passes)
    }

    fn spell(&self, record: &Record, op: Op, values: &[Vec<u8>], object: &mut Object) {
        let mut is_written = smallvec::SmallVec::<[bool; 16]>::from_elem(false, self.sets.len());
        for (name, value) in record.fields().filter(|(name, _)| !self.drops(name)) {
            match self.place_of(name) {
                Some(set) => {
                    object.json(name, &values[set]);
                    is_written[set] = true;
                }
                None if name == field::OP => object.text(name, op.as_str()),
                None => object.value(name, value),
            }
        }
        for (set, (name, _)) in self.sets.iter().enumerate().filter(|(set, _)| !is_written[*set]) {
            object.json(name, &values[set]);
        }
    }

    fn edit(&self, record: &Record, part: &mut Edited, batch: &mut Batch) -> Result<()> {
        let given = Op::of(record)?;
        if !given.is_row() {
            close(part.open.take(), Op::Delete, batch)?;
            return batch.push_record(record);
        }
        if !(self.is_wanted)(record)? {
            return Ok(());
        }
        let ends_update = given == Op::UpdateAfter && part.open.is_some();
        if !std::mem::replace(&mut part.has_rows, true) && given == Op::UpdateAfter {
            part.guess = Some(ends_update);
        }
        let is_upsert = given == Op::UpdateAfter && !ends_update && record.metadata(field::KEY).is_some();
        let passes = self.evaluate(record, given, is_upsert, part)?;

        let half = part.open.take();
        let op = match (&half, passes) {
            (_, false) if is_upsert => Some(Op::Delete),
            (_, false) => None,
            (Some(Half::Gone), true) if ends_update => Some(Op::Insert),
            _ => Some(given),
        };
        close(half, if ends_update && passes { Op::UpdateBefore } else { Op::Delete }, batch)?;
        match op {
            // Without a filter both halves always pass.
            Some(Op::UpdateBefore) if self.filter.is_some() => {
                let mut held = Vec::new();
                Object::write(&mut held, |object| self.spell(record, Op::UpdateBefore, &part.values, object));
                part.open = Some(Half::Held(held));
                Ok(())
            }
            Some(op) if op == given && self.sets.is_empty() && self.drops.is_empty() => {
                batch.push_record(record)
            }
            Some(op) => batch.push(|object| {
                self.spell(record, op, &part.values, object);
                Ok(())
            }),
            None => {
                part.open = (given == Op::UpdateBefore).then_some(Half::Gone);
                Ok(())
            }
        }
    }

    /// A `-U` at the chunk's end cannot wait for its other half.
    fn end(&self, chunk: &Chunk, part: &mut Edited, out: &mut Emitted) -> Result<()> {
        let Some(Half::Held(held)) = &mut part.open else { return Ok(()) };
        let held = Some(Half::Held(std::mem::take(held)));
        let last = chunk.pieces().last().expect("a record of it is held");
        out.write_for(&last, |batch| close(held, Op::Delete, batch))
    }
}

/// Writes the `-U` that has been held, if any, as `op`.
fn close(half: Option<Half>, op: Op, batch: &mut Batch) -> Result<()> {
    let Some(Half::Held(line)) = half else { return Ok(()) };
    let mut scanner = Scanner::default();
    let record = scanner.scan_bytes(&line)?;
    batch.push(|object| {
        object.text(field::OP, op.as_str());
        object.record_where(&record, |name| name != field::OP);
        Ok(())
    })
}

impl Map for Editor {
    type Part = Edited;

    fn map(&self, chunk: &Chunk, part: &mut Edited, out: &mut Emitted) -> Result<()> {
        // Only the fold knows whether the chunk before ended within an update. Upserts have no `-U` at all.
        let has_halves = self.filter.is_some() && memchr::memmem::find(chunk.bytes(), b"\"-U\"").is_some();
        self.begin(chunk, part, has_halves);
        out.for_records(chunk, |record, _, batch| self.edit(record, part, batch))?;
        self.end(chunk, part, out)
    }

    fn columns(&self) -> Vec<Column> {
        self.formulas()
            .flat_map(|(_, formula)| &formula.columns)
            .chain(&self.drops)
            .chain(&self.tested)
            .cloned()
            .collect()
    }

    fn schemas(&self, input: Schemas) -> Result<Schemas> {
        Ok(input.map(|schema| {
            let mut edited = schema.clone();
            edited.fields.retain(|field| !self.drops(&field.name));
            for (name, formula) in &self.sets {
                edited.set(Field { name: name.clone(), ty: formula.ty(schema).map(Into::into) });
            }
            edited
        }))
    }
}

/// Edits a chunk again if the map has guessed wrongly what its first `+U` is.
struct Seams<'a> {
    editor: &'a Editor,
    /// For each partition, whether its last row was a `-U`.
    ends_midway: HashMap<String, bool>,
}

impl Fold<Edited> for Seams<'_> {
    fn fold(&mut self, chunk: &Chunk, part: &mut Edited, out: &mut Emitted) -> Result<()> {
        if !part.has_rows || self.editor.filter.is_none() {
            return Ok(());
        }
        let partition = chunk.partition.as_ref().map_or(String::new(), |partition| partition.name.clone());
        let before = self.ends_midway.insert(partition, part.open.is_some());
        let Some(starts_midway) = before.filter(|&known| part.guess == Some(!known)) else { return Ok(()) };
        out.clear();
        self.editor.begin(chunk, part, starts_midway);
        out.for_records(chunk, |record, _, batch| self.editor.edit(record, part, batch))?;
        self.editor.end(chunk, part, out)
    }
}
