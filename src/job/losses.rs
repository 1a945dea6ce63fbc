//! Notices an output that is not as the job left it, and a job that has lost what it knew of an output.
//!
//! An output that keeps the job's commit number tells for sure, and a mismatch stops the job. A file keeps
//! none, and people may take it away on purpose, so there the job warns.

use anyhow::{Result, bail, ensure};

use super::checkpoint::Written;
use super::outbox::{MAIN, Outbox};
use crate::io::rules::Engine;
use crate::io::{Address, Epoch, Place, Target};
use crate::notice;

impl Outbox {
    /// Stops a job whose output has other commits than the job remembers.
    pub(super) fn check_epoch(&mut self, number: usize) -> Result<()> {
        let Some((name, restart_advice)) = &self.job else { return Ok(()) };
        let Some(theirs) = self.sink(number).last_epoch()? else { return Ok(()) };
        let address = self.address(number);
        let ours = self.last_commit_to(number);
        if theirs > ours && number == MAIN && self.checkpoint.is_shared {
            // It keeps the offsets too, so the job's folder has lost nothing that matters.
            self.checkpoint.epoch = self.checkpoint.epoch.max(theirs);
            return Ok(());
        }
        if theirs > ours {
            return self.catch_up_with(number, theirs);
        }
        if theirs < ours {
            let lack =
                format!("{address} lacks what job {name} wrote to it (it has commit {theirs} of {ours})");
            match self.sink(number).advice_on_lost_commits() {
                Some(advice) => bail!("{lack}: {advice}, and {restart_advice}"),
                None => bail!("{lack}; restore it, or {restart_advice}"),
            }
        }
        Ok(())
    }

    /// Deals with an output that has commits which the job does not remember, up to `theirs`.
    ///
    /// The job will write again what those did. A table that keeps each key's last row ends up as before.
    fn catch_up_with(&mut self, number: usize, theirs: Epoch) -> Result<()> {
        let Some((name, _)) = &self.job else { return Ok(()) };
        let Target { address, rules, .. } = self.target(number).clone();
        let ahead = format!(
            "{address} is ahead of job {name}: it has commit {theirs}, and the job remembers {}",
            self.last_commit_to(number)
        );
        let was_emptied = self.checkpoint.fresh_replay().is_some_and(|replay| replay.from.is_none());
        let adds_up = rules.engine == Engine::Aggregation && (!was_emptied || self.restore.needs_rewrite);
        let rewrites = self.restore.needs_rewrite && address.is_table();
        let cure = if !self.restore.is_offered || (adds_up && rewrites) {
            "start the job afresh with a new output".to_owned()
        } else if adds_up {
            format!(
                "count again with warehouse-admin rewind {name} --from start --allow-truncate, and then run once with --restored"
            )
        } else if rewrites {
            "run once with --restored --allow-truncate, which empties it and writes the whole result"
                .to_owned()
        } else if address.is_table() {
            "run once with --restored, which writes the changes since then again".to_owned()
        } else {
            "run once with --restored, after which it has the records since then twice".to_owned()
        };
        ensure!(
            self.restore.is_asked_for && !adds_up,
            "{ahead}; if the job was restored from a backup, restore {address} from the same one, or {cure}"
        );
        if !address.is_table() {
            notice::warn(format_args!("{ahead}; the records since then are written to it a second time"));
        }
        self.checkpoint.epoch = self.checkpoint.epoch.max(theirs);
        let written =
            Written { address: address.saved(), epoch: theirs, is_ahead: rewrites, ..Written::default() };
        self.checkpoint.outputs.insert(address.id(), written);
        self.is_stale = true;
        Ok(())
    }

    fn last_commit_to(&self, number: usize) -> u64 {
        self.checkpoint.outputs.get(&self.address(number).id()).map_or(0, |written| written.epoch)
    }

    /// Warns if a file or folder that the job wrote is now gone or empty.
    pub(super) fn warn_if_emptied(&mut self, number: usize) -> Result<()> {
        let Some((name, restart_advice)) = &self.job else { return Ok(()) };
        let address = self.address(number).clone();
        let is_known_whole =
            self.checkpoint.outputs.get(&address.id()).is_some_and(|written| !written.is_lost);
        // A rewind empties its outputs itself.
        if !address.is_files() || !is_known_whole || self.checkpoint.replay.is_some() {
            return Ok(());
        }
        if self.last_commit_to(number) == 0 || !self.sink(number).is_unwritten()? || was_rotated(&address) {
            return Ok(());
        }
        notice::warn(format_args!(
            "{address} lacks what job {name} wrote to it, and gets only new records; if they were not taken away on purpose, restore them, or {restart_advice}"
        ));
        if let Some(written) = self.checkpoint.outputs.get_mut(&address.id()) {
            written.is_lost = true;
        }
        self.is_stale = true;
        Ok(())
    }

    /// Warns a job that starts from nothing, over an output that holds an earlier start's records.
    ///
    /// Removing a job's folder is also the way to start it afresh, so this cannot be a stop.
    pub(super) fn warn_if_starting_again(&mut self, number: usize) -> Result<()> {
        let Some((name, _)) = self.job.clone() else { return Ok(()) };
        // Copies of a job share its name, and each has a folder of its own.
        if !self.may_have_lost_state || self.checkpoint.is_shared || self.last_commit_to(number) > 0 {
            return Ok(());
        }
        let address = self.address(number).clone();
        let found = if self.sink_mut(number).has_namesake_commits()? {
            "the commits of an earlier job of that name"
        } else if address.is_files() && !address.is_template() && !self.sink(number).is_unwritten()? {
            "records"
        } else {
            return Ok(());
        };
        self.may_have_lost_state = false;
        notice::warn(format_args!(
            "job {name} has no saved state and starts from the beginning, but {address} already holds {found}, which may now be doubled; if its state was lost, check --home, and restore the job and its output from a backup"
        ));
        Ok(())
    }
}

/// Whether a file has a sibling such as `out.jsonl.1`, as logrotate leaves.
fn was_rotated(address: &Address) -> bool {
    let Place::Path(path) = &address.place else { return false };
    let pattern = format!("{}[.-][0-9]*", glob::Pattern::escape(&path.to_string_lossy()));
    path.is_file() && glob::glob(&pattern).is_ok_and(|mut siblings| siblings.next().is_some())
}
