//! One writer's commits to a table: each job's commit becomes one snapshot, exactly once, and upkeep follows it.

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use super::commit::{Outcome, Signature, commit};
use super::files::{Attempt, litter};
use super::publish::{Conversion, Records, Refusals, edits};
use super::receipt::{Receipt, Receipts};
use super::stage::{FormerNames, Head};
use super::upkeep;
use crate::io::{Epoch, Settings, Writer};
use crate::notice;
use crate::record::Op;
use crate::state::durable::At;
use crate::state::{crash, frame, random_id};
use crate::systems::lake::folder::Gone;
use crate::systems::lake::paimon::meta::{CommitKind, Snapshot};
use crate::systems::lake::paimon::table::Table;

/// How often a writer that has nothing to commit looks whether snapshots have become old.
const IDLE_LOOK: Duration = Duration::from_secs(60);
const MOST_ATTEMPTS: u32 = 200;

/// What is to be made of a sealed file.
#[derive(Serialize, Deserialize)]
pub struct Publication {
    /// The schema that its records were checked against, and old names that they may have for its columns.
    pub schema_id: i64,
    pub former_names: FormerNames,
    /// Where the records start that follow its last TRUNCATE.
    pub truncated_at: Option<u64>,
    /// Where they end. A `-U` behind them is `held` for the next commit.
    pub end: u64,
    pub held: Option<String>,
}

pub struct Author {
    table: Arc<Table>,
    settings: Settings,
    signature: Signature,
    job: Option<Job>,
    maintained: Option<Instant>,
}

struct Job {
    dir: PathBuf,
    receipts: Receipts,
    last: Receipt,
}

impl Author {
    pub fn new(table: &Arc<Table>, writer: &Writer, settings: &Settings) -> Result<Author> {
        let mut job = None;
        if let Writer::Job { name, id, dir } = writer {
            let receipts = Receipts::new(name, id);
            job = Some(Job { dir: dir.clone(), last: receipts.read(table)?, receipts });
        }
        let user = job.as_ref().map_or_else(|| format!("rtdw-{}", random_id()), |job| job.receipts.user());
        let signature = Signature { user, identifier: job.as_ref().map_or(0, |job| job.last.epoch as i64) };
        Ok(Author { table: table.clone(), settings: settings.clone(), signature, job, maintained: None })
    }

    pub fn last_epoch(&self) -> Result<Option<Epoch>> {
        let Some(Job { last, .. }) = &self.job else { return Ok(None) };
        Ok(Some(if last.stands(&self.table)? { last.epoch } else { 0 }))
    }

    pub fn has_namesakes(&self) -> Result<bool> {
        self.job.as_ref().map_or(Ok(false), |job| job.receipts.has_namesakes(&self.table))
    }

    /// Writers on one machine take turns, so that none has to do its work twice. Nothing depends on it.
    fn take_turn(&self) -> Result<Option<File>> {
        let folder = &self.table.folder;
        if folder.volume.is_remote() {
            return Ok(None);
        }
        let dir = File::open(&folder.path).at("open", &folder.path)?;
        Ok(dir.lock().is_ok().then_some(dir))
    }

    fn begin(&self) -> Result<Arc<Attempt>> {
        Attempt::begin(&self.table, self.job.as_ref().map(|job| &*job.dir))
    }

    fn refusals(&self) -> Refusals {
        Refusals { output: self.table.name.clone(), epoch: self.signature.identifier as Epoch, count: 0 }
    }

    /// `read` gives the sealed file from an offset.
    pub fn publish(
        &mut self,
        epoch: Epoch,
        publication: &Publication,
        read: impl Fn(u64) -> Result<frame::Reader>,
    ) -> Result<()> {
        if let Some(job) = self.job.as_ref().filter(|job| job.last.epoch >= epoch) {
            return job.receipts.end(&self.table);
        }
        let _turn = self.take_turn()?;
        self.signature.identifier = epoch as i64;
        let first = match &self.job {
            Some(job) => job.receipts.begin(&self.table)?,
            None => self.table.latest_id()? + 1,
        };
        let snapshot = self.add_snapshot(first, publication, read)?;
        if let Some(job) = &mut self.job {
            job.last = Receipt::new(epoch, snapshot.as_ref(), publication.held.clone());
            job.receipts.write(&self.table, &job.last)?;
            crash::point("lake-receipt");
            job.receipts.end(&self.table)?;
        }
        self.keep_up()
    }

    /// Adds the snapshot, unless one from `first` on is this commit's.
    fn add_snapshot(
        &self,
        first: i64,
        publication: &Publication,
        read: impl Fn(u64) -> Result<frame::Reader>,
    ) -> Result<Option<Snapshot>> {
        for count in 1..=MOST_ATTEMPTS {
            let before = self.table.latest()?;
            if let Some(own) = self.signature.find(&self.table, first)? {
                return Ok(Some(own));
            }
            match self.try_snapshot(&before, publication, &read) {
                Ok(Outcome::Committed(snapshot)) => return Ok(snapshot.map(|boxed| *boxed)),
                Ok(Outcome::Conflict) => {}
                // Another writer has compacted a file away, and expired it.
                Err(error) if error.is::<Gone>() && self.table.latest()? != before => {}
                Err(error) => return Err(error),
            }
            std::thread::sleep(Duration::from_millis(fastrand::u64(..10 * u64::from(count))));
        }
        bail!(
            "other writers changed the same buckets during each of {MOST_ATTEMPTS} tries; nothing is lost, so run again when they are less busy"
        )
    }

    /// `checked` is the last snapshot that is known not to be this commit's.
    fn try_snapshot(
        &self,
        checked: &Option<Snapshot>,
        publication: &Publication,
        read: impl Fn(u64) -> Result<frame::Reader>,
    ) -> Result<Outcome> {
        let empties = publication.truncated_at.is_some();
        let mut attempt = self.begin()?;
        while !empties && !upkeep::is_ready(&attempt) {
            let edits = upkeep::making_ready(&attempt, &mut self.refusals())?;
            if let Outcome::Conflict = commit(&attempt, CommitKind::Compact, edits, &self.signature)? {
                return Ok(Outcome::Conflict);
            }
            attempt = self.begin()?;
        }
        let unchecked = checked.as_ref().map_or(1, |checked| checked.id + 1);
        if attempt.base.id() >= unchecked && self.signature.find(&self.table, unchecked)?.is_some() {
            return Ok(Outcome::Conflict);
        }
        let mut first = Vec::new();
        if let Some(held) = self.job.as_ref().and_then(|job| job.last.held.as_ref()).filter(|_| !empties) {
            Head::write_frame(Op::UpdateBefore, held.as_bytes(), &mut first);
        }
        let records =
            Records { first, file: read(publication.truncated_at.unwrap_or(0))?, end: publication.end };
        let sealed = self.table.definition(publication.schema_id)?;
        let conversion =
            Conversion::new(&attempt.definition, &sealed, &publication.former_names, &self.settings.zone)?;
        let edits =
            edits(&attempt, conversion, records, empties, self.settings.budget(), &mut self.refusals())?;
        let kind = if empties && attempt.base.files().next().is_some() {
            CommitKind::Overwrite
        } else {
            CommitKind::Append
        };
        commit(&attempt, kind, edits, &self.signature)
    }

    pub fn maintain(&mut self) -> Result<()> {
        if self.maintained.is_some_and(|time| time.elapsed() < IDLE_LOOK) {
            return Ok(());
        }
        self.maintained = Some(Instant::now());
        if self.table.latest()?.is_none() {
            return Ok(());
        }
        let _turn = self.take_turn()?;
        self.keep_up()
    }

    /// The rows are committed by now, so only a failure that readers would notice stops the run.
    fn keep_up(&mut self) -> Result<()> {
        self.maintained = Some(Instant::now());
        let warn = |doing: &str, result: Result<()>| {
            // Another writer's expiry may take a file away meanwhile, and that writer has then done the work.
            if let Some(error) = result.err().filter(|error| !error.is::<Gone>()) {
                notice::warn_once(format_args!(
                    "{} has its rows, but {doing} failed: {error:#}",
                    self.table.name
                ));
            }
        };
        if let Some(job) = &self.job {
            warn("removing the files of a killed run", litter::sweep(&job.dir, &self.table));
        }
        let mut attempt = self.begin()?;
        if attempt.tuning.is_write_only {
            return Ok(());
        }
        warn("compacting it", self.compact(&attempt));
        if self.table.latest()? != attempt.base.snapshot {
            attempt = self.begin()?;
        }
        if attempt.definition.keeps_iceberg() && !upkeep::export(&attempt)? {
            notice::warn_once(format_args!(
                "Iceberg's readers see an older state of {} until it has been compacted",
                self.table.name
            ));
        }
        warn("expiring its snapshots", upkeep::expire(&attempt));
        Ok(())
    }

    /// If another writer gets in the way, it is left to the next commit.
    fn compact(&self, attempt: &Arc<Attempt>) -> Result<()> {
        commit(attempt, CommitKind::Compact, upkeep::compaction(attempt)?, &self.signature).map(drop)
    }
}
