//! Notices a lookup or a temporal join that finds nothing. Its rows go out without their columns, or not at all,
//! and a row that the table gains later does not put them right.

use std::collections::BTreeSet;

use anyhow::Result;

use crate::format::Chunk;
use crate::io::{Address, Inputs, Reading, Settings, Step};
use crate::job::grouped;
use crate::notice;
use crate::sql::syntax::At;

/// A join that has matched before may well miss a few rows in a run, but hardly this many and no other.
const MANY_ROWS: u64 = 1000;

/// How one join has fared in this run.
pub struct Matches {
    at: At,
    table: String,
    /// The table's address if it is embedded, and so cheap to look into.
    embedded: Option<Address>,
    rows: u64,
    has_matched: bool,
    is_reported: bool,
}

impl Matches {
    pub fn new(at: At, table: &str, embedded: Option<Address>) -> Matches {
        Matches { at, table: table.to_owned(), embedded, rows: 0, has_matched: false, is_reported: false }
    }

    #[inline]
    pub fn count(&mut self, is_found: bool) {
        self.rows += 1;
        self.has_matched |= is_found;
    }

    /// For another thread.
    pub fn copy(&self) -> Matches {
        Matches::new(self.at, &self.table, None)
    }

    pub fn take_over(&mut self, copy: &mut Matches) {
        self.rows += std::mem::take(&mut copy.rows);
        self.has_matched |= copy.has_matched;
    }

    /// Warns once in a run. `matched` has the tables in which the job has ever found a row.
    pub fn report(&mut self, matched: &mut BTreeSet<String>, settings: &Settings) -> Result<()> {
        if self.has_matched {
            matched.insert(self.table.clone());
        }
        if self.has_matched || self.is_reported || self.rows == 0 {
            return Ok(());
        }
        let advice = if self.is_table_empty(settings)? {
            "it is empty, so load it first"
        } else if self.rows >= MANY_ROWS || !matched.contains(&self.table) {
            "check that it is loaded, and that ON equates the right columns"
        } else {
            return Ok(());
        };
        self.is_reported = true;
        notice::warn(format_args!(
            "{}: none of {} rows found a match in {}; {advice}. In a job, --full then joins them again",
            self.at,
            grouped(self.rows),
            self.table
        ));
        Ok(())
    }

    fn is_table_empty(&self, settings: &Settings) -> Result<bool> {
        let Some(address) = &self.embedded else { return Ok(false) };
        let mut rows = Inputs::open(std::slice::from_ref(address), &Reading::default(), settings)?;
        let mut chunk = Chunk::default();
        Ok(rows.fill(&mut chunk)? != Step::Chunk || chunk.bytes().is_empty())
    }
}
