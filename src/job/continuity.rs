//! Tells a job's user when this run does not carry on from the last one.
//!
//! A position belongs to one input, and a commit to one output. So a job that is pointed at a copy of its
//! input counts everything again, and one that is pointed at a new output leaves the old records out. Either
//! may be meant, as in a move to another cluster, so these are warnings, and each is given once.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;

use super::Recipe;
use super::checkpoint::{Checkpoint, advice_to_replay};
use super::open::Job;
use crate::io::{Address, Inputs, Place, Positions, TABLES};
use crate::notice;

impl Job {
    /// Says all that differs from the last run. Only now that the inputs are open is that known.
    pub(super) fn begin(&mut self, inputs: &Inputs) -> Result<()> {
        if std::mem::replace(&mut self.has_begun, true) {
            return Ok(());
        }
        self.warn_of_swapped_inputs(inputs)?;
        self.warn_of_swapped_outputs();
        for number in 0..self.targets.len() {
            self.outbox.warn_if_emptied(number)?;
            self.outbox.warn_if_starting_again(number)?;
        }
        Ok(())
    }

    /// Compares what this run reads with what the last one did.
    fn warn_of_swapped_inputs(&self, inputs: &Inputs) -> Result<()> {
        let checkpoint = &self.outbox.checkpoint;
        let (Some(folder), Some(last)) = (&self.folder, last_recipe(checkpoint)) else { return Ok(()) };
        if last.inputs == self.plan.recipe.inputs {
            return Ok(());
        }
        let has_new_position = !input_ids(&inputs.positions()?).is_subset(&input_ids(&checkpoint.positions));
        let is_successor = |old: &Address, new: &Address| match (old.server(), new.server()) {
            // A topic's position is filed under its cluster's id, whichever brokers lead there.
            (Some(old), Some(new)) if old.scheme.abilities.has_partitions => {
                old.hostless() == new.hostless() && !has_new_position
            }
            _ => is_next_file(old, new),
        };
        let before = inputs_of(last);
        for new in inputs_of(&self.plan.recipe) {
            if before.iter().any(|old| old.id() == new.id() && old.period != new.period) {
                notice::warn(format_args!(
                    "the ?from= or ?until= of {new} has changed, which does nothing to the records that job {} has passed",
                    folder.name
                ));
            }
        }
        if let Some((old, new)) = find_swap(&before, &inputs_of(&self.plan.recipe), is_successor) {
            let name = &folder.name;
            notice::warn(format_args!(
                "the input of job {name} has changed from {} to {}, so a record that is in both may count twice; if that is not meant, {}start a new --job with a new output",
                show(&old, "stdin"),
                show(&new, "stdin"),
                advice_to_replay(name, Some(last)).map_or(String::new(), |advice| advice + ", or ")
            ));
        }
        Ok(())
    }

    /// Compares what this run writes with what the last one did.
    fn warn_of_swapped_outputs(&self) {
        let checkpoint = &self.outbox.checkpoint;
        let (Some(folder), Some(last)) = (&self.folder, last_recipe(checkpoint)) else { return };
        // An output that never got a record is no loss, and one that has moved is now listed under its new id.
        let mut before = outputs_of(last);
        before.retain(|old| is_pipe(old) || checkpoint.outputs.contains_key(&old.id()));
        before.extend(changelogs_of(last));
        let mut now = outputs_of(&self.plan.recipe);
        now.extend(changelogs_of(&self.plan.recipe));
        let is_successor = |old: &Address, new: &Address| is_dated_alike(old, new) || has_moved(old, new);
        if let Some((old, new)) = find_swap(&before, &now, is_successor) {
            notice::warn(format_args!(
                "job {} wrote elsewhere before, to {}, so {} gets only what changes from now on; for all of it, {}; a first run with --fill copies an old output's content",
                folder.name,
                show(&old, "stdout"),
                show(&new, "stdout"),
                folder.restart_advice()
            ));
        }
    }
}

/// What the job last ran with, if it has committed anything that a rewind has not taken back.
fn last_recipe(checkpoint: &Checkpoint) -> Option<&Recipe> {
    let starts_over = checkpoint.fresh_replay().is_some_and(|replay| replay.from.is_none());
    checkpoint.recipe.as_ref().filter(|_| checkpoint.epoch > 0 && !starts_over)
}

/// A capture is left out, since it knows its server by the binlog and not by the address.
fn inputs_of(recipe: &Recipe) -> Vec<Address> {
    let links = recipe.inputs.iter().filter(|link| !link.is_log);
    parse_all(links.flat_map(|link| &link.addresses))
}

fn outputs_of(recipe: &Recipe) -> Vec<Address> {
    parse_all(recipe.outputs.iter().map(|product| &product.address))
}

fn changelogs_of(recipe: &Recipe) -> Vec<Address> {
    parse_all(recipe.outputs.iter().flat_map(|product| &product.changelog))
}

fn parse_all<'a>(saved: impl Iterator<Item = &'a String>) -> Vec<Address> {
    saved.filter_map(|text| Address::parse(text).ok()).collect()
}

/// The ids of the inputs that have a position, those of a view's tables included.
fn input_ids(positions: &Positions) -> BTreeSet<String> {
    let mut ids: BTreeSet<_> = positions.keys().cloned().collect();
    let tables = positions.get(TABLES).and_then(|tables| tables.as_object());
    for table in tables.into_iter().flat_map(|tables| tables.values()) {
        ids.extend(table.as_object().into_iter().flat_map(|own| own.keys().cloned()));
    }
    ids
}

/// An address that was dropped and has no successor, and one that was added.
fn find_swap(
    before: &[Address],
    now: &[Address],
    is_successor: impl Fn(&Address, &Address) -> bool,
) -> Option<(Address, Address)> {
    let ids_before: BTreeSet<_> = before.iter().map(Address::id).collect();
    let ids_now: BTreeSet<_> = now.iter().map(Address::id).collect();
    let added: Vec<_> = now.iter().filter(|new| !ids_before.contains(&new.id())).collect();
    let first_added = *added.first()?;
    // All pipes are alike, since a shell names them as it likes.
    let carries_on = |old: &Address, new: &Address| (is_pipe(old) && is_pipe(new)) || is_successor(old, new);
    let mut dropped = before.iter().filter(|old| !ids_now.contains(&old.id()));
    let old = dropped.find(|old| !now.iter().any(|new| carries_on(old, new)))?;
    Some((old.clone(), first_added.clone()))
}

fn is_pipe(address: &Address) -> bool {
    match &address.place {
        Place::Stdio => true,
        Place::Path(path) => path.starts_with("/dev") || path.starts_with("/proc") || !address.is_files(),
        _ => false,
    }
}

fn show(address: &Address, stdio: &str) -> String {
    if address.place == Place::Stdio { stdio.to_owned() } else { address.to_string() }
}

/// Whether `new` reads on where `old` left off: it covers `old`, or is the next of a series.
fn is_next_file(old: &Address, new: &Address) -> bool {
    if !old.is_files() || !new.is_files() {
        return false;
    }
    let old_id = old.id();
    let new_id = new.id();
    let old_path = Path::new(&old_id);
    let new_path = Path::new(&new_id);
    let matches =
        |pattern: &str, path: &str| glob::Pattern::new(pattern).is_ok_and(|glob| glob.matches(path));
    let overlaps = old_path.starts_with(new_path)
        || new_path.starts_with(old_path)
        || matches(&new_id, &old_id)
        || matches(&old_id, &new_id);
    // A glob that the shell expands no longer names the files that were rotated away or consumed.
    let is_consumed = old_path.parent() == new_path.parent() && is_gone(old);
    overlaps || is_consumed || has_moved(old, new) || is_dated_alike(old, new)
}

/// Whether a local path, or a glob, no longer leads to anything.
fn is_gone(address: &Address) -> bool {
    let Place::Path(path) = &address.place else { return false };
    let has_match = glob::glob(&path.to_string_lossy()).is_ok_and(|mut paths| paths.next().is_some());
    !has_match && !path.exists()
}

/// Whether `old` is gone, and `new` has its name in another folder.
fn has_moved(old: &Address, new: &Address) -> bool {
    match (&old.place, &new.place) {
        (Place::Path(from), Place::Path(to)) => from.file_name() == to.file_name() && is_gone(old),
        _ => false,
    }
}

/// Whether two paths differ only in a date, as `access-20261225.log` and `access-20261226.log` do.
fn is_dated_alike(old: &Address, new: &Address) -> bool {
    let old_id = old.id();
    let new_id = new.id();
    if !old.is_files() || !new.is_files() || old_id.len() != new_id.len() {
        return false;
    }
    let is_in_date = |byte: &&u8| byte.is_ascii_digit() || b"-_/=".contains(byte);
    let old_id = old_id.as_bytes();
    let new_id = new_id.as_bytes();
    let mut differences = (0..old_id.len()).filter(|&at| old_id[at] != new_id[at]).peekable();
    let Some(&first) = differences.peek() else { return true };
    let before = old_id[..first].iter().rev().take_while(is_in_date).count();
    let mut around =
        old_id[first - before..].iter().take_while(is_in_date).filter(|byte| byte.is_ascii_digit());
    // A year and a month are the least that makes a date. `part1` and `part2` are different files.
    around.nth(5).is_some()
        && differences.all(|at| old_id[at].is_ascii_digit() && new_id[at].is_ascii_digit())
}
