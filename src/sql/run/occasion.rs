//! What has happened to a job since its last run, beyond new input.

use std::collections::{BTreeMap, BTreeSet};

use super::migration::Migration;
use crate::record::time::Period;

#[derive(Default)]
pub struct Occasion {
    pub migration: Option<Migration>,
    /// Set if the script is edited, and an input no longer has its start.
    pub is_cut_short: bool,
    /// Set if a rewind has taken the view's records back: those of a period, or all.
    pub rewound: Option<Option<Period>>,
    /// For each output that was filled from another, by id, the id of the first of that line.
    pub moves: BTreeMap<String, String>,
    /// The numbers of the outputs that have commits which the job has forgotten.
    pub ahead: BTreeSet<usize>,
    /// For each output that is a stream which another job writes too, by number, that job.
    pub other_writers: BTreeMap<usize, String>,
    /// For the tables that are read from their start, how many TRUNCATEs come before the rows that count.
    pub truncates: BTreeMap<String, u64>,
}

impl Occasion {
    pub fn rereads(&self, table: &str) -> bool {
        self.migration.as_ref().is_some_and(|migration| migration.reread.contains(table))
    }
}
