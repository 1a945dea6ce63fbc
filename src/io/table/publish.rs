//! Merges staged changes into an embedded table.
//!
//! Changes come sorted by key, so that each page is written once, and merged in transactions that
//! fit in `--memory`. Invariant: each transaction also records how many of the sorted changes are in,
//! and the sort is stable. So a publish that is repeated after a crash goes on exactly where it was.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::change::{ALWAYS, Change, source_of};
use super::changelog::{Changelog, TRUNCATE_LINE, write_difference};
use super::embedded::{Meta, decode, in_force, ordered_time, prefix, split_version_key, version_key};
use super::entry::{Entry, Order, State, Stored};
use super::merge::Revision;
use super::rules::Merging;
use super::runs::{Placed, Runs, UNKNOWN_NAMES, row_key};
use super::{Table, expiry, timing};
use crate::io::{Epoch, refusals};
use crate::record::time::{self, Millis};
use crate::record::{Bad, Names, Op, Scanner, field};
use crate::state::{Budget, Sorted, Txn, View, crash};

pub const PAGE_BYTES: usize = 4096;

/// How far a job's changes have been merged.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Progress {
    pub epoch: Epoch,
    /// How many of that epoch's changes are in, unless all are.
    pub partly: Option<u64>,
}

pub fn job_key(prefix: u8, job_id: &str) -> Vec<u8> {
    [&[prefix], job_id.as_bytes()].concat()
}

pub struct Publication<'a> {
    pub table: &'a Table,
    pub merging: &'a Merging,
    pub changelog: Option<&'a Changelog>,
    /// It counts once the table says so.
    pub own_changelog: &'a Changelog,
    pub job_id: Option<&'a str>,
    pub epoch: Epoch,
    pub budget: Budget,
}

impl Publication<'_> {
    /// `open` gives the staged changes. It is not called if they were all merged before.
    pub fn run(&self, open: impl FnOnce() -> Result<Runs>) -> Result<()> {
        let store = &self.table.store;
        let mut merged = 0;
        let mut held = Vec::new();
        if let Some(id) = self.job_id {
            let snapshot = store.read()?;
            let progress: Progress = snapshot.json(&job_key(prefix::PROGRESS, id))?.unwrap_or_default();
            if progress.epoch >= self.epoch {
                let Some(partly) = progress.partly.filter(|_| progress.epoch == self.epoch) else {
                    return Ok(());
                };
                merged = partly;
            }
            held = snapshot.get(&job_key(prefix::HELD, id))?.unwrap_or_default().to_vec();
        }
        let mut changes = open()?.merge(&mut held, self.budget.table_runs())?;
        for _ in 0..=merged {
            changes.advance()?;
        }
        let old_bytes = store.size_bytes()? as usize;
        loop {
            store.update(|txn| {
                merged += Merger::new(self, txn)?.merge_some(txn, &mut changes, old_bytes)?;
                let Some(id) = self.job_id else { return Ok(()) };
                let partly = changes.current().map(|_| merged);
                if partly.is_none() {
                    txn.put(&job_key(prefix::HELD, id), &held)?;
                }
                txn.put_json(&job_key(prefix::PROGRESS, id), &Progress { epoch: self.epoch, partly })
            })?;
            crash::point("table-merged");
            if changes.current().is_none() {
                return Ok(());
            }
        }
    }
}

/// One transaction of a publication.
struct Merger<'a> {
    publication: &'a Publication<'a>,
    meta: Meta,
    changelogs: Vec<&'a Changelog>,
    columns: Names,
    now: Millis,
    scanner: Scanner,
    /// The layout id of the last row whose columns were noted, and the hash of their names.
    layout_id: Option<u64>,
    noted_names: u64,
    /// No row's key in the store is greater, so what lies beyond it is new.
    last_key: Vec<u8>,
    version_key: Vec<u8>,
    encoded: Vec<u8>,
}

#[inline]
fn set_version_time(version_key: &mut [u8], time: Millis) {
    *version_key.last_chunk_mut().expect("the time comes last") = ordered_time(time);
}

impl<'a> Merger<'a> {
    fn new(publication: &'a Publication<'a>, txn: &Txn) -> Result<Merger<'a>> {
        let mut meta = Meta::of(txn)?;
        meta.merges += 1;
        let columns = meta.columns.iter().collect();
        let (scanner, layout_id, version_key, encoded) = Default::default();
        let changelogs = publication
            .changelog
            .into_iter()
            .chain(meta.keeps_changelog.then_some(publication.own_changelog))
            .collect();
        let now = time::now();
        let last_key = txn.last_key()?;
        Ok(Merger {
            publication,
            meta,
            changelogs,
            columns,
            now,
            scanner,
            layout_id,
            noted_names: UNKNOWN_NAMES,
            last_key,
            version_key,
            encoded,
        })
    }

    /// Merges changes until the pages that they dirty fill their share of the memory. Returns how many.
    fn merge_some(mut self, txn: &mut Txn, changes: &mut Sorted, old_bytes: usize) -> Result<u64> {
        let mut count = 0;
        let mut new_bytes = 0;
        let mut key = Vec::new();
        let mut first = Vec::new();
        while let Some((sort_key, value)) = changes.current()
            && (count == 0
                || 4 * new_bytes + old_bytes.min(count * PAGE_BYTES) < self.publication.budget.table_pages())
        {
            sort_key.clone_into(&mut key);
            value.clone_into(&mut first);
            let placed = Placed::decode(&first)?;
            let Placed { change, place, .. } = placed;
            let next =
                changes.advance()?.filter(|(next_key, _)| change.op == Op::UpdateBefore && *next_key == key);
            let after = next
                .map(|(_, value)| Placed::decode(value))
                .transpose()?
                .filter(|after| !after.change.op.is_retraction());
            count += 1;
            new_bytes += first.len();
            match after {
                Some(after) => {
                    self.merge(txn, row_key(&key), Some(change), after)?;
                    changes.advance()?;
                    count += 1;
                }
                None if change.op == Op::Truncate => self.truncate(txn, change, place)?,
                None => self.merge(txn, row_key(&key), None, placed)?,
            }
        }
        self.meta.columns = self.columns.to_vec();
        txn.put_json(&[prefix::META], &self.meta)?;
        Ok(count as u64)
    }

    /// In a table with versions, a change that names no time takes effect at once.
    fn effective(&mut self, named: Millis) -> Millis {
        self.meta.versioned |= named != ALWAYS;
        if named == ALWAYS && self.meta.versioned { self.now } else { named }
    }

    fn merge(
        &mut self,
        txn: &mut Txn,
        key: &[u8],
        before: Option<Change>,
        Placed { change, names, place }: Placed,
    ) -> Result<()> {
        let effective = self.effective(change.effective);
        version_key(key, effective, &mut self.version_key);
        let is_new = *split_version_key(&self.version_key).0 > *self.last_key;
        let view = &*txn;
        let looked_up = &mut self.version_key;
        let mut find = |time| {
            if is_new {
                return Ok(None);
            }
            set_version_time(looked_up, time);
            in_force(view, looked_up)
        };
        let revision = match self.publication.merging.revise(&mut find, effective, self.now, before, change) {
            Ok(revision) => revision,
            Err(error) => return self.refuse(error, before, change, place),
        };
        let Some(Revision { effective, old_row, new, has_forerunner, withdrawn }) = revision else {
            return Ok(());
        };
        let new_row = new.live_row();
        if let Some(row) = new_row {
            let is_as_staged = std::ptr::eq(row, change.row);
            self.note_columns(row, if is_as_staged { names } else { UNKNOWN_NAMES })?;
        }
        self.encoded.clear();
        new.encode(self.now, &mut self.encoded)?;
        let is_needless = new_row.is_none() && effective == ALWAYS && new.order.is_blank();
        let will_expire = has_forerunner || (new_row.is_none() && !is_needless);
        if !self.changelogs.is_empty() && old_row != new_row {
            let mut lines = Vec::new();
            write_difference(old_row, new_row, &mut lines);
            for changelog in &self.changelogs {
                changelog.queue(txn, &[self.meta.merges, place], &lines)?;
            }
        }
        if let Some(withdrawn) = withdrawn {
            set_version_time(&mut self.version_key, withdrawn);
            txn.delete(&self.version_key)?;
        }
        set_version_time(&mut self.version_key, effective);
        if will_expire {
            expiry::schedule(txn, &self.version_key, self.now.max(effective))?;
        }
        if is_needless { txn.delete(&self.version_key) } else { self.put(txn) }
    }

    #[inline]
    fn note_columns(&mut self, row: &[u8], names: u64) -> Result<()> {
        if names != UNKNOWN_NAMES && names == self.noted_names {
            return Ok(());
        }
        self.noted_names = names;
        let record = self.scanner.scan_bytes(row)?;
        if self.layout_id.replace(record.layout_id()) != self.layout_id {
            let fields = record.own_fields().filter(|(name, _)| !field::is_metadata(name));
            fields.fold(0, |guess, (name, _)| self.columns.add_similar(name, guess) + 1);
        }
        Ok(())
    }

    /// Sets aside a change that cannot be merged into its row, together with its `-U`.
    #[cold]
    fn refuse(&self, error: anyhow::Error, before: Option<Change>, change: Change, place: u64) -> Result<()> {
        let Bad(cause) = error.downcast()?;
        let Publication { table, epoch, .. } = self.publication;
        if let Some(before) = before {
            refusals::after_commit(&table.name, [*epoch, 2 * place - 1], &before.to_record(), &cause)?;
        }
        refusals::after_commit(&table.name, [*epoch, 2 * place], &change.to_record(), &cause)
    }

    /// Stores `encoded` under `version_key`.
    #[inline]
    fn put(&mut self, txn: &mut Txn) -> Result<()> {
        if self.version_key <= self.last_key {
            return txn.put(&self.version_key, &self.encoded);
        }
        self.last_key.clone_from(&self.version_key);
        txn.append(&self.version_key, &self.encoded)
    }

    /// Whether the table has a row of another source table than `source`.
    fn has_other_source(&mut self, txn: &Txn, source: &[String; 2]) -> Result<bool> {
        for pair in txn.scan(&[prefix::ROW], b"")? {
            let own = source_of(decode(txn, pair?.1)?.row, &mut self.scanner)?;
            if !own[1].is_empty() && own != *source {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Empties the table, or takes out one source's rows where it has others too. One with versions keeps its past,
    /// and has the rows deleted from then on.
    fn truncate(&mut self, txn: &mut Txn, change: Change, place: u64) -> Result<()> {
        let source = source_of(change.row, &mut self.scanner)?;
        let is_partial = !source[1].is_empty() && self.has_other_source(txn, &source)?;
        for changelog in self.changelogs.iter().filter(|_| !is_partial) {
            changelog.queue(txn, &[self.meta.merges, place], TRUNCATE_LINE)?;
        }
        let effective = self.effective(change.effective);
        if effective == ALWAYS && !is_partial {
            return txn.delete_range(&[prefix::ROW], &[prefix::ROW + 1]);
        }
        self.encoded.clear();
        let happened = (effective != ALWAYS).then(|| timing::start_of_second(effective));
        let order = Order { happened, ..Order::default() };
        Entry::without_row(State::Deleted, order).encode(self.now, &mut self.encoded)?;
        let mut from = Vec::new();
        let mut count = 0;
        while let Some((key, _)) = txn.first(&[prefix::ROW], &from)? {
            let row_key = split_version_key(&key).0;
            from = [row_key, &[0xff; 9]].concat();
            self.version_key = [row_key, &ordered_time(effective)].concat();
            let live = in_force(txn, &self.version_key)?.filter(|(_, stored)| stored.state == State::Live);
            let Some((_, Stored { row, .. })) = live else { continue };
            if is_partial {
                if source_of(row, &mut self.scanner)? != source {
                    continue;
                }
                let mut line = Vec::new();
                write_difference(Some(row), None, &mut line);
                count += 1;
                for changelog in &self.changelogs {
                    changelog.queue(txn, &[self.meta.merges, place, count], &line)?;
                }
            }
            if effective == ALWAYS {
                txn.delete(&self.version_key)?;
            } else {
                self.put(txn)?;
                expiry::schedule(txn, &self.version_key, self.now.max(effective))?;
            }
        }
        Ok(())
    }
}
