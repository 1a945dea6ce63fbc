//! Keeps one table's TRUNCATE from emptying an output that holds the rows of others too.
//!
//! Shards that are captured into one stream and merged further down each have a `_table` of their own. So a job notes
//! the tables whose rows it has passed on, and judges each TRUNCATE by them.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::record::{Record, Value, excerpt, field};

/// A job saves the names with each commit.
const MOST_NAMES: usize = 4096;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct MergedTables {
    names: BTreeSet<String>,
    /// Whether no other table has rows there. An earlier release did not note them.
    is_complete: bool,
}

#[derive(Clone)]
pub enum Ruling {
    /// The output has none of that table's rows, so the TRUNCATE is passed over.
    Foreign,
    /// The TRUNCATE is a bad record, for this reason.
    Refused(String),
}

/// The tables of a chunk's records, in order.
#[derive(Default)]
pub struct Sightings {
    /// Each change of table, and each TRUNCATE with the index of its piece.
    seen: Vec<(String, Option<usize>)>,
}

impl Sightings {
    pub fn clear(&mut self) {
        self.seen.clear();
    }

    pub fn has_truncate(&self) -> bool {
        self.seen.iter().any(|(_, truncate)| truncate.is_some())
    }

    /// `truncate` is the index of the record's piece, if it is one.
    #[inline]
    pub fn note(&mut self, record: &Record, truncate: Option<usize>) {
        let table = record.metadata(field::TABLE);
        if table.is_none() && truncate.is_none() {
            return;
        }
        let table = table.and_then(Value::text).unwrap_or_default();
        let db = record.metadata(field::DB).and_then(Value::text).unwrap_or_default();
        let is_same =
            |name: &str| name.strip_prefix(&*db).and_then(|rest| rest.strip_prefix('.')) == Some(&table);
        if truncate.is_some() || !self.seen.last().is_some_and(|(name, last)| last.is_none() && is_same(name))
        {
            self.seen
                .push((if table.is_empty() { String::new() } else { format!("{db}.{table}") }, truncate));
        }
    }
}

impl MergedTables {
    /// For an output that has had no row.
    pub fn none() -> MergedTables {
        MergedTables { names: BTreeSet::new(), is_complete: true }
    }

    pub fn add(&mut self, name: &str) {
        if self.names.contains(name) {
            return;
        }
        if self.names.len() < MOST_NAMES {
            self.names.insert(name.to_owned());
        } else {
            self.is_complete = false;
        }
    }

    /// Takes a chunk's tables in. Gives the TRUNCATEs that must not go on, each by the index of its piece.
    pub fn judge(&mut self, sightings: &Sightings) -> Vec<(usize, Ruling)> {
        let mut rulings = Vec::new();
        for (name, truncate) in &sightings.seen {
            let Some(index) = *truncate else {
                self.add(name);
                continue;
            };
            match self.names.iter().find(|other| *other != name).filter(|_| !name.is_empty()) {
                None => *self = MergedTables::none(),
                Some(_) if self.is_complete && !self.names.contains(name) => rulings.push((index, Ruling::Foreign)),
                Some(other) => rulings.push((
                    index,
                    Ruling::Refused(format!(
                        "{} was emptied or dropped, and its rows cannot be told from those of {} here; if they are shards, capture them with binlog-to-kafka --route into a new output",
                        excerpt(name),
                        excerpt(other)
                    )),
                )),
            }
        }
        rulings
    }
}
