//! The loop of a run: it pumps the input, and decides when to commit.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::cadence::Cadence;
use super::commit::Committed;
use super::open::Job;
use super::outbox::MAIN;
use super::pump::Pause;
use super::{Fold, Map, health, signals};
use crate::io::{Inputs, Target, Watcher, refusals};
use crate::notice;

const MAINTENANCE: Duration = Duration::from_secs(1);

impl Job {
    /// Reads `inputs` to their end, or with `--follow` until a signal, and commits on the way.
    pub fn run<M: Map>(&mut self, inputs: &mut Inputs, map: &M, fold: &mut impl Fold<M::Part>) -> Result<()> {
        if self.commits_as_it_goes() {
            signals::commit_before_exit();
        }
        self.begin(inputs)?;
        self.outbox.declare(&self.plan.recipe)?;
        // A fold with many outputs gives each its own columns, which the input need not have.
        let columns = if fold.has_many_outputs() {
            Vec::new()
        } else {
            self.targets.iter().flat_map(Target::columns).collect()
        };
        let mut pipeline = self.pipeline(map, fold, columns);
        notice::show_progress(inputs.backlog_bytes().filter(|_| !self.plan.follow));
        let mut cadence = Cadence::new(self.plan.checkpoint_interval);
        let mut watcher = Watcher::default();
        let mut maintained = Instant::now();
        let mut committed = Committed { counts: self.stats.clone(), is_recent: false };
        loop {
            let deadline = cadence.begin_round();
            let read_before = self.stats.read;
            let pause = self.pump(inputs, &mut pipeline, self.commits_as_it_goes().then_some(deadline))?;
            if self.stats.read > read_before {
                cadence.note_records();
            }
            let is_rebalancing = inputs.shared().is_some_and(|shared| shared.is_rebalancing());
            self.has_caught_up = matches!(pause, Pause::CaughtUp | Pause::Closed) && !is_rebalancing;
            let mut is_last = match pause {
                Pause::Due => false,
                Pause::CaughtUp => !self.plan.follow && !is_rebalancing,
                Pause::Closed | Pause::Signalled => true,
            };
            if is_last && self.folder.is_none() {
                self.write(MAIN, |out| pipeline.fold.drain(out))?;
            }

            if !self.commits_as_it_goes() && !is_last {
                // The fold has asked for this pause, to move its state out of memory.
                self.state()?.update(|txn| pipeline.fold.save(txn))?;
            } else if is_last || is_rebalancing || pause == Pause::Due || cadence.is_due() {
                let can_wait = pause == Pause::Due && !is_rebalancing && !pipeline.fold.is_full();
                let is_loading = pipeline.fold.is_loading() || self.outbox.is_loading();
                if can_wait && is_loading && self.plan.may_put_off_commits && cadence.put_off() {
                    continue;
                }
                if pipeline.may_commit(&self.outbox.checkpoint, can_wait)? {
                    let goes_round_again = self.commit_round(inputs, &mut pipeline, &mut committed)?;
                    is_last &= !goes_round_again || pause == Pause::Signalled;
                }
                cadence.note_commit();
            }

            if maintained.elapsed() >= MAINTENANCE {
                self.maintain(&mut committed)?;
                maintained = Instant::now();
            }
            if is_last {
                return Ok(());
            }
            if is_rebalancing {
                self.rebalance(inputs, pipeline.fold)?;
            } else if pause == Pause::CaughtUp {
                inputs.watch(&mut watcher);
                cadence.wait(&mut watcher);
                inputs.refresh()?;
            }
        }
    }

    /// Does what time alone has made due, and tells `status` that the job is well.
    fn maintain(&mut self, committed: &mut Committed) -> Result<()> {
        self.outbox.maintain()?;
        // What was read and not yet committed is no progress.
        let is_idle = self.has_caught_up && committed.counts.read == self.stats.read;
        if committed.is_recent || is_idle {
            health::note_success(self.has_caught_up, &mut self.pace, self.stats.read);
        }
        committed.is_recent = false;
        Ok(())
    }

    /// Reads `inputs` to their end without committing, for a tool that needs all of them first.
    pub fn scan<M: Map>(
        &mut self,
        inputs: &mut Inputs,
        map: &M,
        fold: &mut impl Fold<M::Part>,
    ) -> Result<()> {
        self.begin(inputs)?;
        let mut pipeline = self.pipeline(map, fold, Vec::new());
        notice::show_progress(inputs.backlog_bytes());
        self.pump(inputs, &mut pipeline, None)?;
        pipeline.verify(&self.outbox.checkpoint)
    }

    /// Ends a run that went well, and reports on it.
    pub fn finish(mut self) -> Result<()> {
        if refusals::has_unsaved() {
            self.set_refused_aside()?;
        }
        self.outbox.close()?;
        self.outbox.maintain()?;
        self.is_finished = true;
        if self.folder.is_some() {
            health::note_success(self.has_caught_up, &mut self.pace, self.stats.read);
        }
        self.rejects.report(self.stats.read);
        notice::summarize(format_args!(
            "{} in {:.2} s",
            self.stats.summary(),
            self.started.elapsed().as_secs_f64()
        ));
        self.plan.stats.iter().try_for_each(|path| self.stats.write(path))
    }
}
