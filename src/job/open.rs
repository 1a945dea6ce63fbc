//! A job that is open: its lock, its state, its outputs, and inputs that start where it stopped.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Instant;

use anyhow::Result;

use super::checkpoint::JobFolder;
use super::health::Pace;
use super::merged::MergedTables;
use super::outbox::{MAIN, Outbox, Restore};
use super::output::Output;
use super::rejects::{Rejected, Rejects};
use super::stats::Totals;
use super::{Plan, Replay, Stats, Undo, fill};
use crate::io::{Address, Inputs, Link, Place, Reading, Settings, Target, Writer, refusals};
use crate::notice;
use crate::state::Store;

pub struct Job {
    pub(super) plan: Plan,
    pub(super) folder: Option<JobFolder>,
    pub(super) outbox: Outbox,
    pub(super) targets: Vec<Target>,
    pub(super) rejects: Rejects,
    /// The state of a run without a job, once it has outgrown memory.
    scratch: Option<Store>,
    pub stats: Stats,
    /// Those of the job's earlier runs.
    pub(super) earlier_totals: Totals,
    pub(super) pace: Pace,
    pub(super) started: Instant,
    pub(super) has_begun: bool,
    pub(super) is_finished: bool,
    /// Whether the pump last paused at the end of the input.
    pub(super) has_caught_up: bool,
}

impl Job {
    /// Takes the job's lock, opens `targets`, and finishes whatever the last run left unpublished.
    pub fn open(mut plan: Plan, targets: Vec<Target>) -> Result<Job> {
        plan.recipe.add_outputs(&targets);
        let settings = &plan.settings;
        let all: Vec<_> = targets.iter().cloned().chain(plan.rejects.clone().map(Target::from)).collect();
        for target in &all {
            for to in target.rules.changelog.iter().chain([&target.address]) {
                plan.require_home_for(to)?;
            }
        }
        let folder = plan.job.as_deref().map(|name| JobFolder::lock(name, settings)).transpose()?;
        let mut outbox = match &folder {
            Some(folder) => {
                Outbox::of_job(folder, fill::new_outputs(folder, folder.resume(&plan)?, &plan, &targets)?)
            }
            None => Outbox::without_job(if plan.follow { Writer::Following } else { Writer::Once }),
        };
        outbox.restore = Restore {
            is_offered: plan.cures.is_some(),
            is_asked_for: plan.cures.is_some_and(|cures| cures.is_restored),
            needs_rewrite: plan.recipe.undo == Undo::Rebuild,
        };
        if plan.rejects.is_some() {
            refusals::allow(folder.as_ref().map(|folder| folder.store.clone()));
        }
        outbox.open(&all, settings)?;
        let own_file =
            folder.as_ref().map(|folder| Address::of(Place::Path(folder.dir.join("rejects.jsonl"))));
        let rejects = Rejects {
            address: plan.rejects.clone().or(own_file),
            output: plan.rejects.as_ref().map(|_| targets.len()),
            count: 0,
        };
        let mut job = Job {
            earlier_totals: outbox.checkpoint.totals.clone(),
            pace: Pace::new(plan.follow),
            plan,
            folder,
            outbox,
            targets,
            rejects,
            scratch: None,
            stats: Stats::default(),
            started: Instant::now(),
            has_begun: false,
            is_finished: false,
            has_caught_up: true,
        };
        if job.outbox.checkpoint.epoch == 0 || job.fresh_replay().is_some_and(|replay| replay.from.is_none())
        {
            job.outbox.checkpoint.merged_tables = MergedTables::none();
        }
        if job.merges_tables() {
            for name in job.outbox.sink(MAIN).source_tables()? {
                job.outbox.checkpoint.merged_tables.add(&name);
            }
        }
        if job.folder.is_some() {
            job.set_refused_aside()?;
        }
        Ok(job)
    }

    pub fn settings(&self) -> &Settings {
        &self.plan.settings
    }

    /// The job's folder, for state that is kept in files of its own.
    pub fn dir(&self) -> Option<&Path> {
        self.folder.as_ref().map(|folder| folder.dir.as_path())
    }

    /// The job's store, if this run is a job.
    pub fn saved_state(&self) -> Option<Store> {
        self.folder.as_ref().map(|folder| folder.store.clone())
    }

    /// Where a fold's state is saved: the job's store, or else one that lasts for this run.
    pub fn state(&mut self) -> Result<Store> {
        match (&self.folder, &self.scratch) {
            (Some(JobFolder { store, .. }), _) | (None, Some(store)) => Ok(store.clone()),
            (None, None) => Ok(self.scratch.insert(Store::scratch()?).clone()),
        }
    }

    /// The rewind since which the job has not committed. The tool must then drop the state that it concerns.
    pub fn fresh_replay(&self) -> Option<&Replay> {
        self.outbox.checkpoint.fresh_replay()
    }

    /// For each output that was filled from another, by id, the id of the first of that line.
    pub(crate) fn moves(&self) -> &BTreeMap<String, String> {
        &self.outbox.checkpoint.moves
    }

    /// Whether one of the targets holds commits that the job has forgotten, and must be written anew.
    pub(crate) fn is_ahead(&self, target: usize) -> bool {
        self.outbox
            .checkpoint
            .outputs
            .get(&self.targets[target].address.id())
            .is_some_and(|written| written.is_ahead)
    }

    pub fn commits_as_it_goes(&self) -> bool {
        self.outbox.writer != Writer::Once
    }

    /// Opens inputs where the job stopped.
    pub fn inputs(&mut self, addresses: &[Address]) -> Result<Inputs> {
        Inputs::open(addresses, &self.reading(addresses)?, self.settings())
    }

    /// How `addresses`, or a source that no address names, are to be read.
    pub fn reading(&mut self, addresses: &[Address]) -> Result<Reading> {
        let resumes = self.commits_as_it_goes();
        self.plan.recipe.inputs.extend(Link::all_of(addresses));
        let outputs = self.targets.iter().cloned().chain(self.rejects.address.clone().map(Target::from));
        for output in outputs.filter(|_| resumes) {
            for address in addresses {
                output.check_apart_from(address)?;
            }
        }
        Ok(Reading {
            resume: resumes.then(|| self.outbox.checkpoint.positions.clone()),
            follows: self.plan.follow,
            seek: self.plan.seek,
            job: self.reader(addresses)?,
            copied_to: self
                .targets
                .first()
                .filter(|_| self.plan.copies_records)
                .map(|main| main.address.clone()),
            is_merged: self
                .targets
                .iter()
                .any(|Target { rules, .. }| !rules.replaces_rows() || !rules.key.is_empty()),
            ..Reading::default()
        })
    }

    /// Warns a job whose totals would be wrong if stdin brought a record twice, or not at all.
    pub fn warn_if_counting_stdin(&self, addresses: &[Address]) {
        if self.folder.is_some() && addresses.iter().any(|address| address.place == Place::Stdio) {
            notice::warn(
                "stdin has no position, so a record that is sent again is counted again; chain jobs through stream:NAME",
            );
        }
    }

    /// Writes records to one of the targets.
    pub fn write(&mut self, target: usize, write: impl FnOnce(&mut Output) -> Result<()>) -> Result<()> {
        self.stats.written +=
            Output::with(&mut self.outbox, target, self.plan.settings.chunk_bytes(), write)?;
        Ok(())
    }

    /// Moves the records that outputs have refused to the rejects, in a commit of that output alone.
    pub(super) fn set_refused_aside(&mut self) -> Result<()> {
        if self.rejects.address.is_none() {
            return Ok(());
        }
        let mut count = 0;
        for store in self.saved_state().into_iter().chain(refusals::take_unsaved()) {
            count += refusals::for_each(&store, |refused| {
                // It was counted as written when it was staged.
                if self.outbox.has_output(refused.output) {
                    self.stats.written = self.stats.written.saturating_sub(1);
                }
                let rejected =
                    Rejected { line: None, bytes: refused.record, cause: refused.cause, stops_run: false };
                self.rejects.keep(refused.output, &[rejected], &mut self.outbox, &self.plan.settings)
            })?;
        }
        self.stats.rejected += count;
        if count == 0 && self.outbox.writer != Writer::Once {
            return Ok(());
        }
        self.outbox.checkpoint.totals.rejected = self.earlier_totals.rejected + self.stats.rejected;
        let includes = |number| Some(number) == self.rejects.output;
        self.outbox.commit(&includes, false, refusals::forget)
    }
}

impl Drop for Job {
    /// A run that failed or was refused still leaves its counts.
    fn drop(&mut self) {
        if let Some(path) = self.plan.stats.as_ref().filter(|_| !self.is_finished)
            && let Err(error) = self.stats.write(path)
        {
            notice::warn(format_args!("{error:#}"));
        }
    }
}
