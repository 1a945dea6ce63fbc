//! Applies a sealed file of changes to a table on a server, a step at a time, in order of arrival.
//!
//! Invariant: each step commits together with the writer's progress mark, and only if that mark is as
//! it was read. So after a crash, a lost answer or a lost race, the mark alone says where to go on.
//!
//! A step that the server refuses is halved until it holds one record, which is then set aside.

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use super::changelog::Relay;
use super::rewrite::{TURN, commit_merged, give_way};
use super::step::Step;
use super::table::Remote;
use super::truncate::truncate;
use super::witness::{self, EMPTIED};
use super::{Commit, Mark, merger};
use crate::io::Epoch;
use crate::io::rules::{Engine, Merging};
use crate::io::spool::Spool;
use crate::io::table::changelog::TRUNCATE_LINE;
use crate::record::Bad;
use crate::state::crash;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Progress {
    pub epoch: Epoch,
    /// Tells this epoch's changes from those of a copy of the job's folder.
    pub token: String,
    /// Where the next change starts in the sealed file, unless all are in.
    pub offset: Option<u64>,
    /// A job's last change, if it is a `-U`.
    pub held: Vec<u8>,
    /// The table's generation at the time.
    #[serde(default)]
    pub generation: String,
}

impl Progress {
    pub fn of(mark: &Mark) -> Result<Progress> {
        Ok(mark.as_deref().map(serde_json::from_slice).transpose()?.unwrap_or_default())
    }
}

pub struct Publication<'a> {
    pub remote: &'a mut Remote,
    pub spool: &'a Spool,
    pub file: Option<&'a str>,
    pub merging: &'a Merging,
    pub relay: Option<&'a Relay>,
    /// The name of the writer's progress mark.
    pub writer: &'a str,
    /// For a job, the mark that tells which id its name has.
    pub job: Option<(String, Mark)>,
    pub epoch: Epoch,
}

impl Publication<'_> {
    /// `previous` is the writer's last epoch that the table must have.
    pub fn run(&mut self, previous: Epoch, batch_bytes: usize) -> Result<()> {
        // The progress of a writer that leaves no marks.
        let mut unsaved = None;
        let mut limit = batch_bytes;
        let mut losses = 0;
        loop {
            let marks = self.remote.load(&[self.writer.to_owned(), TURN.to_owned()])?;
            let mark = &marks[0];
            let turn = &marks[1];
            let progress = Progress::of(&mark.clone().or(unsaved.clone()))?;
            let Some(offset) = self.next_offset(&progress, previous)? else { break };
            let mut step = self.read_step(offset, progress.held, limit)?;
            if self.job.is_some() {
                step.hold_open_update()?;
            }
            let next = self.progress_after(&step)?;
            let guard = self.guard(mark, &next);
            let is_in = match self.apply(&step, turn, guard.clone()) {
                Err(refusal) if refusal.is::<Bad>() && step.units.len() > 1 => {
                    limit = (limit.min(step.frames.len()) / 2).max(1);
                    continue;
                }
                Err(refusal) if refusal.is::<Bad>() && step.units.len() == 1 => {
                    step.set_aside(0, &self.remote.name, self.epoch, &refusal)?;
                    self.apply(&step, turn, guard)?
                }
                applied => applied?,
            };
            if !is_in {
                give_way(&mut losses);
                continue;
            }
            unsaved = next.filter(|_| !self.remote.has_marks());
            limit = batch_bytes.min(2 * limit);
            losses = 0;
        }
        while self.job.is_none() && self.remote.has_marks() && !self.forget()? {
            self.remote.load(&[])?;
        }
        self.relay.map_or(Ok(()), |relay| relay.deliver(self.remote))
    }

    fn token(&self) -> &str {
        self.file.unwrap_or_default()
    }

    /// Where the next step starts in the file, or `None` if all are in.
    fn next_offset(&self, progress: &Progress, previous: Epoch) -> Result<Option<u64>> {
        if progress.epoch == previous && progress.offset.is_none() {
            return Ok(Some(0));
        }
        if progress.epoch == self.epoch && progress.token == self.token() {
            return Ok(progress.offset);
        }
        if progress.epoch < self.epoch {
            bail!(
                "it has lost commit {previous} of this job; restore it, or start afresh under a new --job name"
            );
        }
        bail!(
            "it is ahead of this job, with another commit {}; stop any copy of the job's folder, or restore both from the same backup",
            progress.epoch
        )
    }

    fn progress_after(&self, step: &Step) -> Result<Mark> {
        let progress = Progress {
            epoch: self.epoch,
            token: self.token().to_owned(),
            offset: step.end,
            held: step.held.clone(),
            generation: self.remote.watch.generation(),
        };
        Ok(Some(serde_json::to_vec(&progress)?))
    }

    /// The part of a commit that moves the writer's progress.
    fn guard(&self, progress: &Mark, next: &Mark) -> Commit<'static> {
        let mut guard = Commit::default();
        if self.remote.has_marks() {
            guard.expected.push((self.writer.to_owned(), progress.clone()));
            guard.marks.push((self.writer.to_owned(), next.clone()));
            guard.marks.extend(self.job.clone());
        }
        guard
    }

    fn forget(&mut self) -> Result<bool> {
        self.remote.commit(Commit { marks: vec![(self.writer.to_owned(), None)], ..Commit::default() })
    }

    pub(super) fn read_step(&self, offset: u64, held: Vec<u8>, limit: usize) -> Result<Step> {
        match self.file {
            Some(file) => Step::read(self.spool, file, offset, held, limit),
            None => Ok(Step::default()),
        }
    }

    /// Commits `step` with the marks of `guard`. False if it must be tried again.
    pub(super) fn apply(&mut self, step: &Step, turn: &Mark, guard: Commit) -> Result<bool> {
        let relayed = self.relay.map(|relay| relay.catch_up(self.remote)).transpose()?;
        let takes_turns = self.remote.meta.is_merged || self.remote.meta.is_mending;
        let merges = (takes_turns || self.merging.engine == Engine::Mend) && step.truncate.is_none();
        let mut lines = Vec::new();
        let mut commit = Commit::default();
        if let Some(effective) = step.truncate {
            if !truncate(self.remote, effective, &guard.expected)? {
                return Ok(false);
            }
            lines.extend_from_slice(TRUNCATE_LINE);
            if self.remote.has_marks() {
                // Rows that were lost before would be gone by now anyway.
                commit.marks.push((EMPTIED.to_owned(), None));
                commit.marks.push(witness::unknown());
            }
        } else if merges {
            let changelog = self.relay.map(|_| &mut lines);
            commit =
                merger::merge(self.remote, Some(self.merging), &merger::group(&step.frames)?, changelog)?;
        } else {
            commit = merger::overwrite(&step.frames)?;
        }
        commit.expected.extend(guard.expected);
        commit.marks.extend(guard.marks);
        commit.is_trial = guard.is_trial;
        if let Some((relay, mark)) = self.relay.zip(relayed) {
            relay.attach(mark, lines, &mut commit)?;
        }
        let is_in = if merges && takes_turns {
            commit_merged(self.remote, turn, commit)?
        } else {
            self.remote.commit(commit)?
        };
        if is_in && !guard.is_trial {
            crash::point("remote-merged");
            self.remote.watch.rely_on(self.remote.watch.generation());
        }
        Ok(is_in)
    }
}
