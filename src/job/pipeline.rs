//! What becomes of each chunk that the pump has mapped: it is folded, staged and counted, and its bad
//! records stop the run or are set aside.

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, anyhow};

use super::checkpoint::Checkpoint;
use super::columns::NamedColumns;
use super::needs::NeededColumns;
use super::open::Job;
use super::outbox::MAIN;
use super::pump::{Pause, Worker, pump};
use super::rejects::Rejected;
use super::{Emitted, Fold, Map};
use crate::io::{Inputs, Target};
use crate::notice;
use crate::record::{Column, same_name};

/// A tool's map and fold, with the buffers that they run in.
pub(super) struct Pipeline<'a, M: Map, F> {
    map: &'a M,
    pub fold: &'a mut F,
    workers: Vec<Worker<M::Part>>,
    pub columns: NamedColumns,
    needed: NeededColumns,
}

impl<M: Map, F: Fold<M::Part>> Pipeline<'_, M, F> {
    pub fn verify(&self, checkpoint: &Checkpoint) -> Result<()> {
        self.fold.verify()?;
        self.columns.verify()?;
        self.needed.verify(&checkpoint.had_columns)
    }

    /// Whether a commit would be right now. If it `can_wait`, what is still to be read may put it right.
    pub fn may_commit(&self, checkpoint: &Checkpoint, can_wait: bool) -> Result<bool> {
        match self.verify(checkpoint) {
            Err(_) if can_wait => Ok(false),
            verified => verified.map(|()| true),
        }
    }
}

impl Job {
    pub(super) fn pipeline<'a, M: Map, F>(
        &self,
        map: &'a M,
        fold: &'a mut F,
        mut columns: Vec<Column>,
    ) -> Pipeline<'a, M, F> {
        let stops_at_bad_record = self.plan.rejects.is_none() && !self.plan.tolerates_bad_records;
        let batch = || if self.targets.is_empty() { Default::default() } else { self.outbox.batch(MAIN) };
        let only = self.outbox.checkpoint.replay.as_ref().and_then(|replay| replay.only.as_ref());
        let replayed = only.map(|since| Arc::new(since.period(&self.plan.settings.zone)));
        let notes_tables = self.merges_tables();
        let worker = |_| Worker {
            chunk: Default::default(),
            part: Default::default(),
            schemas: Default::default(),
            out: Emitted::new(batch(), stops_at_bad_record, notes_tables),
            replayed: replayed.clone(),
        };
        let allowed = &self.plan.settings.allows_missing;
        let keyed = self
            .targets
            .iter()
            .filter(|target| target.rules.replaces_rows())
            .flat_map(|target| &target.rules.key);
        let needed = NeededColumns::new(
            columns.clone(),
            keyed.map(|column| column.name().to_owned()).collect(),
            allowed,
        );
        columns.extend(map.columns());
        columns.retain(|column| !allowed.iter().any(|name| same_name(name, column.name())));
        let columns = NamedColumns::new(columns, &self.outbox.checkpoint.seen_columns);
        Pipeline {
            map,
            fold,
            workers: (0..self.plan.settings.threads).map(worker).collect(),
            columns,
            needed,
        }
    }

    /// Whether the rows of several tables may end up in one that a TRUNCATE would empty as a whole.
    pub(super) fn merges_tables(&self) -> bool {
        let is_one_table = |main: &Target| main.address.is_table() && !main.address.is_template();
        self.targets.first().is_some_and(is_one_table) && !self.outbox.sink(MAIN).truncates_by_table()
    }

    pub(super) fn pump<M: Map, F: Fold<M::Part>>(
        &mut self,
        inputs: &mut Inputs,
        pipeline: &mut Pipeline<M, F>,
        deadline: Option<Instant>,
    ) -> Result<Pause> {
        let Pipeline { map, fold, workers, columns, needed } = pipeline;
        let pause = pump(inputs, workers, *map, deadline, |worker| {
            if let Some(sightings) = &worker.out.sightings {
                let rulings = self.outbox.checkpoint.merged_tables.judge(sightings);
                if sightings.has_truncate() {
                    worker.out.rulings = Some(rulings);
                    worker.map(*map)?;
                }
            }
            let Worker { chunk, part, out, schemas, .. } = worker;
            columns.inspect(chunk, *map)?;
            needed.inspect(chunk, *map, &mut self.outbox.checkpoint.had_columns)?;
            needed.warn_of_new_keys(chunk, *map, &mut self.outbox.checkpoint.had_keys);
            if let Some(namespaces) = chunk.namespaces() {
                self.outbox.checkpoint.namespaces.add(namespaces)?;
            }
            self.outbox.expect(schemas);
            fold.fold(chunk, part, out)?;
            let refused = self.outbox.stage_accepted(MAIN, &out.batch)?;
            self.stats.read += out.read;
            self.stats.written += out.batch.rows() - refused.len() as u64;
            let unrouted =
                refused.iter().map(|refused| Rejected::refused(refused, self.plan.rejects.is_none()));
            let mut rejects =
                out.rejects.iter().map(|reject| Rejected::of(reject, chunk)).collect::<Result<Vec<_>>>()?;
            rejects.extend(unrouted);
            self.stats.rejected += rejects.len() as u64;
            if let Some(reject) = rejects.iter().find(|reject| reject.stops_run) {
                let cause = columns.explain(reject.cause).unwrap_or_else(|| {
                    anyhow!(
                        "{} (--rejects FILE sets such records aside); {}",
                        reject.cause,
                        reject.show(map.table_of(chunk))
                    )
                });
                return Err(cause.context(reject.place(&chunk.origin.name)));
            }
            if !rejects.is_empty() {
                self.rejects.keep(&chunk.origin.name, &rejects, &mut self.outbox, &self.plan.settings)?;
            }
            self.rejects.keep_rest(chunk, &mut self.outbox, &self.plan.settings)?;
            if fold.has_many_outputs() {
                self.write(MAIN, |out| fold.write_outputs(chunk, part, out))?;
            }
            notice::advance_progress(chunk.bytes().len());
            Ok(fold.is_full() || (self.outbox.checkpoint.is_shared && self.outbox.sink(MAIN).is_full()))
        });
        fold.report(&mut self.stats);
        pause
    }
}
