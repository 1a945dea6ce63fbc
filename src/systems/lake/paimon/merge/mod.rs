//! Paimon's merge engines: what the entries of one key come to.
//!
//! The rules are Paimon's to the letter, since every engine must read the same row. They differ in places from
//! those of our own tables. `partial` updates and each column's `aggregate` have their own files.

mod aggregate;
mod held;
mod partial;

use std::cmp::Ordering;

use aggregate::Aggregate;
use anyhow::Result;
use partial::PartialUpdate;
use smallvec::SmallVec;

use super::meta::{Definition, Engine, Options};
use crate::systems::lake::rows::{Entry, cell};

pub struct Merger {
    rule: Rule,
    /// The columns that order a key's entries before their sequence numbers do.
    sequence: Vec<usize>,
    is_descending: bool,
    ignores_deletes: bool,
    /// Whether an entry above level 0 is a whole row, which hides those of higher levels.
    has_whole_rows: bool,
    /// Each column's cell so far, and then the merged row.
    held: Vec<Vec<u8>>,
    row: Vec<u8>,
}

enum Rule {
    Last,
    First,
    Partial(PartialUpdate),
    Aggregation { columns: Vec<Aggregate>, deletes_rows: bool },
}

/// The columns that a merge needs besides those that are wanted.
pub fn ordering_columns(definition: &Definition) -> Result<Vec<usize>> {
    let mut columns = definition.columns_of("sequence.field")?;
    for (list, _) in definition.options.columns_with("sequence-group") {
        columns.extend(definition.columns_in(list, "a sequence group")?);
    }
    Ok(columns)
}

/// Why a table with these options cannot take a `-U` or a `-D`, if it cannot.
pub fn refusal_of_retractions(options: &Options) -> Result<Option<String>> {
    let has_groups = options.columns_with("sequence-group").next().is_some();
    let cure = "its options would need ignore-delete=true";
    Ok(match options.engine()? {
        Engine::Deduplicate => None,
        Engine::FirstRow => Some(format!("the table's merge engine is first-row, and {cure}")),
        Engine::PartialUpdate if options.is_on("partial-update.remove-record-on-delete") => None,
        Engine::PartialUpdate if !has_groups => Some(format!(
            "the table's merge engine is partial-update, and {cure} or partial-update.remove-record-on-delete=true"
        )),
        _ => aggregate::first_without_retraction(options).map(|(column, function)| {
            format!("the function {function} of \"{column}\" cannot; only sum and the last values can, unless fields.{column}.ignore-retract=true")
        }),
    })
}

impl Merger {
    /// Columns that are not `needed` are NULL in every entry.
    pub fn new(definition: &Definition, needed: &[bool]) -> Result<Merger> {
        let options = &definition.options;
        let sequence = definition.columns_of("sequence.field")?;
        let rule = match definition.engine {
            Engine::Deduplicate => Rule::Last,
            Engine::FirstRow => Rule::First,
            Engine::PartialUpdate => Rule::Partial(PartialUpdate::new(definition, needed)?),
            Engine::Aggregation => {
                let aggregate = |column: usize| {
                    let function = match aggregate::function_of(definition, column) {
                        _ if sequence.contains(&column) => "last_value",
                        _ if definition.primary_key.contains(&column) || !needed[column] => "primary-key",
                        named => named.unwrap_or("last_non_null_value"),
                    };
                    Aggregate::new(function, &definition.fields[column], options)
                };
                Rule::Aggregation {
                    columns: (0..needed.len()).map(aggregate).collect::<Result<_>>()?,
                    deletes_rows: options.is_on("aggregation.remove-record-on-delete"),
                }
            }
        };
        Ok(Merger {
            has_whole_rows: definition.uses_lookup() && !matches!(rule, Rule::First),
            rule,
            sequence,
            is_descending: options.is_set_to("sequence.field.sort-order", "descending"),
            ignores_deletes: options.ignores_deletes(),
            held: vec![Vec::new(); needed.len()],
            row: Vec::new(),
        })
    }

    pub fn has_sequence(&self) -> bool {
        !self.sequence.is_empty()
    }

    /// What a reader or a compaction makes of a key's entries in some files. It may be a delete.
    #[inline]
    pub fn merge<'a>(&'a mut self, entries: &[Entry<'a>]) -> Result<Option<Entry<'a>>> {
        if let [only] = entries {
            return Ok(Some(*only));
        }
        let whole =
            entries.iter().map(|entry| entry.level).filter(|&level| level > 0 && self.has_whole_rows).min();
        let counts = |entry: &&Entry| whole.is_none_or(|whole| entry.level <= whole);
        self.combine(entries.iter().filter(counts).copied())
    }

    /// Puts all of `entries` through the engine, even a single one.
    pub fn combine<'a>(&'a mut self, entries: impl Iterator<Item = Entry<'a>>) -> Result<Option<Entry<'a>>> {
        let is_ignored = |entry: &Entry| {
            self.ignores_deletes && entry.op.is_retraction() && !matches!(self.rule, Rule::Aggregation { .. })
        };
        let mut entries: SmallVec<[Entry; 4]> = entries.filter(|entry| !is_ignored(entry)).collect();
        entries.sort_by(|a, b| self.compare_sequences(a.row, b.row).then(a.sequence.cmp(&b.sequence)));
        let Some(&last) = entries.last() else { return Ok(None) };
        let op = match &mut self.rule {
            Rule::Last => return Ok(Some(last)),
            Rule::First => return Ok(entries.iter().find(|entry| !entry.op.is_retraction()).copied()),
            Rule::Partial(partial) => partial.merge(&entries, &mut self.held)?,
            Rule::Aggregation { columns, deletes_rows } => {
                aggregate::merge(&entries, columns, *deletes_rows, &mut self.held)?
            }
        };
        self.row.clear();
        for cell in &self.held {
            self.row.extend_from_slice(cell);
        }
        Ok(Some(Entry { op, row: &self.row, ..last }))
    }

    /// NULL comes first in either order.
    fn compare_sequences(&self, a: &[u8], b: &[u8]) -> Ordering {
        let compare = |&column: &usize| match (cell::at(a, column), cell::at(b, column)) {
            (a, b) if self.is_descending && !a.is_null() && !b.is_null() => b.compare(a),
            (a, b) => a.compare(b),
        };
        self.sequence.iter().map(compare).find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
    }
}
