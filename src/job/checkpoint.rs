//! A job's folder: its lock, and the checkpoint that says where it stopped.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{File, TryLockError};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use super::merged::MergedTables;
use super::stats::Totals;
use super::{Health, Plan, Recipe, Replay, Stage};
use crate::io::{Epoch, Pending, Positions, Settings, check_name};
use crate::notice;
use crate::record::time::Millis;
use crate::state::durable::{self, At};
use crate::state::{Store, Txn, View, random_id};

const CHECKPOINT: &[u8] = b"\0checkpoint";

/// The flags that a job's state depends on, with their values.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Signature(BTreeMap<String, String>);

impl Signature {
    pub fn get(&self, flag: &str) -> Option<&str> {
        self.0.get(flag).map(String::as_str)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl<'a> FromIterator<(&'a str, String)> for Signature {
    /// An empty value stands for a flag that is not given.
    fn from_iter<I: IntoIterator<Item = (&'a str, String)>>(flags: I) -> Signature {
        Signature(
            flags
                .into_iter()
                .filter(|(_, value)| !value.is_empty())
                .map(|(flag, value)| (flag.to_owned(), value))
                .collect(),
        )
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Checkpoint {
    pub id: String,
    pub tool: String,
    pub signature: Signature,
    pub zone: String,
    /// The number of commits so far.
    pub epoch: Epoch,
    pub positions: Positions,
    /// The columns, of those that flags name, that some record has had.
    pub seen_columns: BTreeSet<String>,
    #[serde(default)]
    pub had_columns: super::needs::HadColumns,
    /// By the address's id.
    pub outputs: BTreeMap<String, Written>,
    /// Whether the main output keeps the job's offsets.
    pub is_shared: bool,
    /// Set while that output may still refuse this commit: its id, and the checkpoint that then holds.
    pub in_doubt: Option<(String, Box<Checkpoint>)>,
    pub recipe: Option<Recipe>,
    /// Set from a rewind until the job has caught up again.
    pub replay: Option<Replay>,
    /// The tables that are getting their first load, by id, with the latest version that belongs to it.
    #[serde(default)]
    pub first_loads: BTreeMap<String, Millis>,
    /// The schema of each table that Debezium's messages have named.
    #[serde(default, rename = "schemas")]
    pub namespaces: crate::format::cdc::Namespaces,
    /// The primary key that each table of the input last had.
    #[serde(default)]
    pub had_keys: BTreeMap<String, Vec<String>>,
    #[serde(default)]
    pub merged_tables: MergedTables,
    /// For each output that was filled from another, by id, the id of the first of that line.
    #[serde(default)]
    pub moves: BTreeMap<String, String>,
    #[serde(default)]
    pub totals: Totals,
}

/// The last commit that had something for one output.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Written {
    pub address: String,
    pub epoch: Epoch,
    /// Set until the job knows that this commit was published.
    pub pending: Option<Pending>,
    /// Whether the job has said that the output no longer holds this commit.
    #[serde(default)]
    pub is_lost: bool,
    /// Whether the output also has commits that the job has forgotten, and that only a rewrite takes back.
    #[serde(default)]
    pub is_ahead: bool,
}

impl Checkpoint {
    pub fn load(store: &Store) -> Result<Option<Checkpoint>> {
        store.read()?.json(CHECKPOINT)
    }

    /// The rewind since which the job has not committed, if there was one.
    pub fn fresh_replay(&self) -> Option<&Replay> {
        self.replay.as_ref().filter(|replay| replay.stage == Stage::Fresh)
    }

    pub fn save(&self, txn: &mut Txn) -> Result<()> {
        txn.put_json(CHECKPOINT, self)
    }
}

#[derive(Debug)]
pub struct AlreadyRunning(String);

impl std::fmt::Display for AlreadyRunning {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "job {} is already running", self.0)
    }
}

impl std::error::Error for AlreadyRunning {}

pub struct JobFolder {
    pub name: String,
    pub dir: PathBuf,
    pub store: Store,
    /// The system releases it when the process ends, however it ends. Once the job has a checkpoint, the
    /// file holds the job's id, as a witness outside the store.
    lock: File,
}

impl JobFolder {
    pub fn path(name: &str, settings: &Settings) -> Result<PathBuf> {
        Ok(settings.home.join("jobs").join(check_name("job", name)?))
    }

    pub fn lock(name: &str, settings: &Settings) -> Result<JobFolder> {
        let dir = JobFolder::path(name, settings)?;
        durable::create_dir(&dir)?;
        let lock = JobFolder::take_lock(name, &dir)?;
        Ok(JobFolder { name: name.to_owned(), store: Store::create(&dir)?, dir, lock })
    }

    pub fn take_lock(name: &str, dir: &Path) -> Result<File> {
        let lock = durable::open_or_create(&dir.join("lock"))?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => bail!(AlreadyRunning(name.to_owned())),
            locked => locked.at("lock", dir).map(|()| lock),
        }
    }

    /// The last checkpoint, if this run may go on from it.
    pub fn resume(&self, plan: &Plan) -> Result<Checkpoint> {
        let Some(saved) = Checkpoint::load(&self.store)? else {
            return self.start();
        };
        self.witness(&saved.id)?;
        if saved.replay.as_ref().is_some_and(|replay| replay.stage == Stage::Cutting) {
            bail!(
                "a rewind of job {} was interrupted; give warehouse-admin the same command again",
                self.name
            );
        }
        // A rewind commits too, and the job may never have done so itself.
        if saved.epoch > 0 && !saved.tool.is_empty() {
            self.check_unchanged(&saved, plan)?;
            let zone = plan.settings.zone.describe();
            if saved.zone != zone {
                notice::warn(format_args!(
                    "job {} last ran in the zone {}, and now in {zone}; set --tz or RTDW_TZ",
                    self.name, saved.zone
                ));
            }
        }
        Ok(saved)
    }

    /// The first checkpoint. Its id is saved before anything is staged under it.
    fn start(&self) -> Result<Checkpoint> {
        if self.has_witness()? || Health::of(&self.dir).success_ms.is_some() {
            bail!(
                "job {} has run before, but its state in {} is lost, so it would write everything again; restore that folder from a backup, or {}, with an empty output",
                self.name,
                self.dir.join("data.mdb").display(),
                self.restart_advice()
            );
        }
        let new = Checkpoint { id: random_id(), ..Checkpoint::default() };
        self.store.update(|txn| new.save(txn))?;
        self.witness(&new.id)?;
        Ok(new)
    }

    fn has_witness(&self) -> Result<bool> {
        Ok(self.lock.metadata().at("read the lock in", &self.dir)?.len() > 0)
    }

    fn witness(&self, id: &str) -> Result<()> {
        if self.has_witness()? {
            return Ok(());
        }
        writeln!(&self.lock, "{id}").and_then(|()| self.lock.sync_data()).at("write the lock in", &self.dir)
    }

    fn check_unchanged(&self, saved: &Checkpoint, plan: &Plan) -> Result<()> {
        let signature = &plan.signature;
        let name = &self.name;
        let restart = self.restart_advice();
        if saved.tool != notice::tool() {
            bail!("job {name} belongs to {}; choose another name for --job", saved.tool);
        }
        let show = |flag: &str, value: Option<&String>| {
            value.map_or(format!("no {flag}"), |value| format!("{flag} {value}"))
        };
        // The days that a rewind leaves keep their state, which must still be laid out alike.
        let may_change = |flag: &str| {
            saved
                .fresh_replay()
                .is_some_and(|replay| replay.from.is_none() || plan.free_in_replay.contains(&flag))
        };
        for flag in saved.signature.0.keys().chain(signature.0.keys()).filter(|flag| !may_change(flag)) {
            let then = saved.signature.0.get(flag);
            let now = signature.0.get(flag);
            if then.map(|value| value.to_lowercase()) != now.map(|value| value.to_lowercase()) {
                let replay = advice_to_replay(name, saved.recipe.as_ref())
                    .map_or(String::new(), |advice| advice + ", ");
                bail!(
                    "job {name} has state for {}, and its flags have changed to {}; change them back, {replay}or {restart}",
                    show(flag, then),
                    show(flag, now)
                );
            }
        }
        Ok(())
    }

    pub fn restart_advice(&self) -> String {
        format!("start afresh under a new --job name or after removing {}", self.dir.display())
    }
}

/// `None` for a job whose rewind would be refused.
pub fn advice_to_replay(name: &str, recipe: Option<&Recipe>) -> Option<String> {
    if recipe.is_some_and(Recipe::may_be_rewound) {
        Some(format!("replay it with warehouse-admin rewind {name} --from start"))
    } else {
        None
    }
}
