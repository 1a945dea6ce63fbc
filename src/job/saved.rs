//! Jobs as others see them: what their folders say, and the few changes that upkeep makes there.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::checkpoint::{Checkpoint, JobFolder};
use super::health::Unreadable;
use super::outbox::Outbox;
use super::{AlreadyRunning, Health, Recipe, Replay, Signature, Totals};
use crate::io::{Address, Offsets, Positions, Settings, Target};
use crate::notice;
use crate::record::time::{self, Millis};
use crate::state::clock::is_ahead;
use crate::state::{Store, View, durable};

/// In a job's store: the time before which its days are to be dropped.
const EXPIRED_BEFORE: &[u8] = b"\0expired-before";

pub struct SavedJob {
    pub name: String,
    pub id: String,
    /// `None` until a run has got as far as opening its inputs.
    pub recipe: Option<Recipe>,
    pub positions: Positions,
    /// The addresses that it has written to.
    pub written: Vec<String>,
    /// Whether its output keeps its offsets, for its copies to share.
    pub is_shared: bool,
    pub replay: Option<Replay>,
    pub totals: Totals,
    pub signature: Signature,
    pub(crate) moves: BTreeMap<String, String>,
    /// Without the times that are still to come.
    pub health: Health,
    /// The latest of those times.
    pub ahead_ms: Option<Millis>,
    /// Why its health is not known.
    pub health_error: Option<String>,
    /// Why its store cannot be read. It then has no positions, and a recipe only if its health has a copy.
    pub store_error: Option<String>,
    pub dir: PathBuf,
}

impl SavedJob {
    /// Every job under `--home`, by name. Running ones are read as of their last commit.
    pub fn all(settings: &Settings) -> Result<Vec<SavedJob>> {
        let jobs = settings.home.join("jobs");
        let names = durable::folders_in(&jobs)?;
        Ok(names.into_iter().map(|name| SavedJob::read(jobs.join(&name), name)).collect())
    }

    pub(crate) fn named(name: &str, settings: &Settings) -> Result<SavedJob> {
        Ok(SavedJob::read(JobFolder::path(name, settings)?, name.to_owned()))
    }

    fn read(dir: PathBuf, name: String) -> SavedJob {
        let (mut health, health_error) = match Health::read(&dir) {
            Ok(health) => (health, None),
            Err(Unreadable::Damaged(error) | Unreadable::Newer(error)) => {
                (Health::default(), Some(format!("{error:#}")))
            }
        };
        let ahead_ms = health.forget_times_ahead(time::now());
        let (saved, store_error) = match last_checkpoint(&dir) {
            Ok(saved) => (saved, None),
            Err(error) => {
                let known = Checkpoint { recipe: health.recipe.take(), ..Checkpoint::default() };
                (known, Some(format!("{error:#}")))
            }
        };
        let Checkpoint {
            id,
            tool,
            recipe,
            positions,
            outputs,
            is_shared,
            replay,
            totals,
            signature,
            moves,
            ..
        } = saved;
        if !tool.is_empty() {
            health.tool = tool;
        }
        let written = outputs.into_values().filter(|written| written.epoch > 0);
        let written = written.map(|written| written.address).collect();
        SavedJob {
            name,
            id,
            recipe,
            positions,
            written,
            is_shared,
            replay,
            totals,
            signature,
            moves,
            health,
            ahead_ms,
            health_error,
            store_error,
            dir,
        }
    }

    /// Has the job drop its days before `time` at its next commit. It may be running.
    pub fn expire_before(&self, time: Millis) -> Result<()> {
        Store::open(&self.dir)?.context("the job has never run")?.update(|txn| {
            let earlier = expired_before(txn)?;
            txn.put_json(EXPIRED_BEFORE, &time.max(earlier.unwrap_or(time)))
        })
    }

    /// Keeps the job from running, even if its store is damaged. What its last run left is published if it can be.
    pub fn lock(&self, settings: &Settings) -> Result<File> {
        if self.store_error.is_none()
            && !self.id.is_empty()
            && let Err(error) = self.hold(settings)
        {
            if error.is::<AlreadyRunning>() {
                return Err(error);
            }
            notice::warn(format_args!("job {} leaves its last commit unfinished: {error:#}", self.name));
        }
        JobFolder::take_lock(&self.name, &self.dir)
    }

    /// Keeps the job from running, and publishes what its last run left.
    pub fn hold(&self, settings: &Settings) -> Result<HeldJob> {
        let folder = JobFolder::lock(&self.name, settings)?;
        let saved = Checkpoint::load(&folder.store)?.context("the job has never run")?;
        let mut outbox = Outbox::of_job(&folder, saved);
        outbox.open(&[], settings).and_then(|()| outbox.close())?;
        Ok(HeldJob { checkpoint: outbox.checkpoint, folder })
    }
}

fn last_checkpoint(dir: &Path) -> Result<Checkpoint> {
    let Some(store) = Store::open(dir)? else { return Ok(Checkpoint::default()) };
    Ok(Checkpoint::load(&store)?.unwrap_or_default())
}

/// What [`SavedJob::expire_before`] has asked of the job whose state this is.
/// A time that is still to come was worked out from a wrong clock, and does not count.
pub fn expired_before(state: &impl View) -> Result<Option<Millis>> {
    Ok(state.json(EXPIRED_BEFORE)?.filter(|&time| !is_ahead(time, time::now())))
}

pub struct HeldJob {
    folder: JobFolder,
    checkpoint: Checkpoint,
}

impl HeldJob {
    pub fn store(&self) -> &Store {
        &self.folder.store
    }

    /// For a job whose `output` keeps its offsets.
    pub fn move_offsets(&mut self, output: &Address, to: Offsets, settings: &Settings) -> Result<()> {
        let mut outbox = Outbox::of_job(&self.folder, self.checkpoint.clone());
        outbox.open(&[Target::from(output.clone())], settings)?;
        outbox.move_offsets(&self.folder.name, to)?;
        self.checkpoint = outbox.checkpoint;
        Ok(())
    }

    /// Forgets its commits to an output that is being dropped, so that its next run begins that anew.
    pub fn disown(&mut self, output: &Address) -> Result<()> {
        self.checkpoint.outputs.remove(&output.id());
        self.checkpoint.first_loads.remove(&output.id());
        self.folder.store.update(|txn| self.checkpoint.save(txn))
    }

    /// Saves what the job is to replay, and from where.
    pub fn rewind(&mut self, replay: Replay, positions: &Positions) -> Result<()> {
        let checkpoint = &mut self.checkpoint;
        self.folder.store.update(|txn| {
            if let Some(expired) = expired_before(txn)? {
                txn.put_json(EXPIRED_BEFORE, &replay.from.map_or(0, |from| from.min(expired)))?;
            }
            checkpoint.replay = Some(replay);
            checkpoint.positions = positions.clone();
            checkpoint.save(txn)
        })
    }
}
