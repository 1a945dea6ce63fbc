//! The driver's two ways to commit.
//!
//! In a `local` commit, the job's own store has the last word. In a `shared` commit, which copies of a job
//! need, the main output has. Both seal and publish through the outbox.

mod local;
mod shared;

use anyhow::Result;

use super::open::Job;
use super::outbox::MAIN;
use super::pipeline::Pipeline;
use super::{Fold, Map, Replay, Stage, Stats};
use crate::io::{Inputs, Positions, Writer};
use crate::notice;

/// How far a run's commits have got.
#[derive(Default)]
pub(super) struct Committed {
    /// The run's counts at its last commit.
    pub counts: Stats,
    /// Whether there was one since health was last noted.
    pub is_recent: bool,
}

impl Job {
    /// Commits what the pipeline has done. True if the run must go round again before it may end.
    pub(super) fn commit_round<M: Map, F: Fold<M::Part>>(
        &mut self,
        inputs: &mut Inputs,
        pipeline: &mut Pipeline<M, F>,
        committed: &mut Committed,
    ) -> Result<bool> {
        if inputs.shared().is_some() {
            return self.commit_shared(inputs, pipeline, committed);
        }
        self.commit_local(inputs, pipeline, committed)?;
        Ok(false)
    }

    /// The job's positions after all that has been read.
    fn positions_now(&self, inputs: &Inputs) -> Result<Positions> {
        let mut positions = self.outbox.checkpoint.positions.clone();
        positions.extend(inputs.positions()?);
        Ok(positions)
    }

    /// Whether a commit is needed although no position has moved.
    fn has_work<P>(&self, fold: &impl Fold<P>, committed: &Committed) -> bool {
        let has_records =
            (self.stats.read, self.stats.written) != (committed.counts.read, committed.counts.written);
        !self.commits_as_it_goes() || has_records || fold.is_due() || self.outbox.checkpoint.replay.is_some()
    }

    /// Takes the place of a commit that has nothing to commit.
    fn pass_idly(&mut self) -> Result<()> {
        if self.has_caught_up && self.outbox.end_first_loads() {
            self.outbox.save()?;
        }
        Ok(())
    }

    /// Stages the results that waited for this commit, and moves the checkpoint in memory to `positions`.
    fn prepare_commit<M: Map, F: Fold<M::Part>>(
        &mut self,
        positions: Positions,
        pipeline: &mut Pipeline<M, F>,
    ) -> Result<()> {
        self.outbox.checkpoint.positions = positions;
        self.outbox.checkpoint.seen_columns.extend(pipeline.columns.seen());
        self.write(MAIN, |out| pipeline.fold.emit(out))?;
        pipeline.fold.report(&mut self.stats);
        // Without a job the commit saves nothing, and the fold's memory must still be freed.
        if self.outbox.writer == Writer::Following {
            self.state()?.update(|txn| pipeline.fold.save(txn))?;
        }
        Ok(())
    }

    /// Notes in the checkpoint what a later run compares itself with.
    fn sign_checkpoint(&mut self) {
        let checkpoint = &mut self.outbox.checkpoint;
        checkpoint.tool = notice::tool().to_owned();
        checkpoint.signature = self.plan.signature.clone();
        checkpoint.zone = self.plan.settings.zone.describe();
        checkpoint.recipe = Some(self.plan.recipe.clone());
        checkpoint.totals = self.earlier_totals.with(&self.stats);
        let replay = checkpoint.replay.take().filter(|_| !self.has_caught_up);
        checkpoint.replay = replay.map(|replay| Replay { stage: Stage::Begun, ..replay });
    }

    /// Tells all who wait for a commit that it has happened.
    fn conclude_commit<P>(&mut self, inputs: &mut Inputs, fold: &mut impl Fold<P>) -> Result<()> {
        fold.report(&mut self.stats);
        inputs.committed()?;
        fold.committed()
    }
}
