//! Writes to an embedded table. Changes wait in a staged file until they are published.

use std::fs::File;
use std::sync::Arc;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::change::{Change, Changes, TableKey, require_key, source_of};
use super::changelog::Changelog;
use super::embedded::{Meta, prefix};
use super::publish::{Progress, Publication, job_key};
use super::rules::Merging;
use super::runs::{NamedChanges, RunWriter, Runs, UNKNOWN_NAMES};
use super::schemas::StagedSchemas;
use super::{Rules, Table, expiry, schemas};
use crate::format::Batch;
use crate::io::staging::Staging;
use crate::io::{Address, Epoch, Pending, Place, Settings, Sink, Stock, Writer};
use crate::record::{Op, Scanner};
use crate::state::durable::{self, At};
use crate::state::{Upkeep, View, frame};

pub struct TableSink {
    table: Table,
    rules: Rules,
    key: TableKey,
    writer: Writer,
    settings: Settings,
    staging: Staging,
    staged: Option<RunWriter>,
    staged_schemas: StagedSchemas,
    upkeep: Upkeep,
}

#[derive(Serialize, Deserialize)]
struct Sealed {
    /// Under its new name, so that a release which knows no runs does not take them for changes.
    #[serde(rename = "runs_file", alias = "file")]
    file: String,
    #[serde(default)]
    bytes: Option<u64>,
    /// `None` for a file of format 1, which holds the changes as they came.
    #[serde(default)]
    run_ends: Option<Vec<u64>>,
    merging: Merging,
    changelog: Option<String>,
}

impl TableSink {
    pub fn open(table: Table, rules: Rules, writer: &Writer, settings: &Settings) -> Result<TableSink> {
        let key = TableKey::default();
        let flagged: Vec<_> = rules.key.iter().map(|column| column.name().to_owned()).collect();
        if let Some(stored) = Meta::of(&table.store.read()?)?.key {
            require_key(&table.name, &stored, &flagged)?;
            key.get_or_init(|| stored);
        }
        if let Some(address) = &rules.changelog {
            ensure!(address.id() != table.name, "--changelog-to must be another address than --to");
            Changelog::new(&table, address, writer)?.check(settings)?;
        }
        let staging = Staging::new(&table.dir, writer)?;
        Ok(TableSink {
            table,
            rules,
            key,
            writer: writer.clone(),
            settings: settings.clone(),
            staging,
            staged: None,
            staged_schemas: StagedSchemas::default(),
            upkeep: Upkeep::default(),
        })
    }

    fn new_runs(&self) -> Result<RunWriter> {
        let is_job = self.writer.job_id().is_some();
        Ok(RunWriter::new(self.staging.create()?, is_job, self.settings.budget().table_runs()))
    }

    fn staged(&mut self) -> Result<&mut RunWriter> {
        let runs = match self.staged.take() {
            Some(runs) => runs,
            None => self.new_runs()?,
        };
        Ok(self.staged.insert(runs))
    }

    fn open_runs(&self, sealed: &Sealed) -> Result<Runs> {
        let (file, bytes) = self.staging.open_sealed(&sealed.file, sealed.bytes)?;
        if self.writer.job_id().is_none() {
            durable::remove(&self.staging.path(&sealed.file))?;
        }
        if let Some(ends) = sealed.run_ends.clone() {
            return Ok(Runs { file, bytes, ends });
        }
        let mut unsorted = frame::Reader::new(Arc::new(file), 0..bytes, self.settings.chunk_bytes());
        let mut runs = self.new_runs()?;
        while unsorted.advance()? {
            Change::decode(unsorted.value())?;
            runs.push(unsorted.key(), unsorted.value(), UNKNOWN_NAMES);
            runs.relieve()?;
        }
        let (staged, ends) = runs.finish()?;
        let file = File::open(staged.path()).at("open", staged.path())?;
        Ok(Runs { file, bytes: staged.written_bytes(), ends })
    }

    /// The first writer to get this far decides the table's key. A job also leaves its id under its name.
    fn sign_in(&self) -> Result<()> {
        let Some(key) = self.key.get() else { return Ok(()) };
        let job = match &self.writer {
            Writer::Job { name, id, .. } => Some((job_key(prefix::JOB, name), id)),
            _ => None,
        };
        let snapshot = self.table.store.read()?;
        let is_known = match &job {
            Some((name_key, id)) => snapshot.json::<String>(name_key)?.as_ref() == Some(id),
            None => true,
        };
        let stored = Meta::of(&snapshot)?.key;
        drop(snapshot);
        if is_known && let Some(stored) = stored {
            return require_key(&self.table.name, &stored, key);
        }
        self.table.store.update(|txn| {
            let mut meta = Meta::of(txn)?;
            require_key(&self.table.name, meta.key.get_or_insert_with(|| key.clone()), key)?;
            if let Some((name_key, id)) = &job {
                txn.put_json(name_key, id)?;
            }
            txn.put_json(&[prefix::META], &meta)
        })
    }

    /// The embedded streams that get the table's changes.
    fn changelog_streams(&self) -> Result<Vec<Stock>> {
        let keeps_own = Meta::of(&self.table.store.read()?)?.keeps_changelog;
        let own = keeps_own.then(|| self.table.changelog_address());
        let mut stocks = Vec::new();
        for address in self.rules.changelog.iter().chain(&own) {
            if let Place::Stream(name) = &address.place {
                stocks.extend(Stock::open(name, &self.settings)?);
            }
        }
        Ok(stocks)
    }
}

fn last_epoch_of(job_id: &str, table: &impl View) -> Result<Epoch> {
    Ok(table.json::<Progress>(&job_key(prefix::PROGRESS, job_id))?.unwrap_or_default().epoch)
}

impl Sink for TableSink {
    fn batch(&self) -> Batch {
        Batch::shaped(NamedChanges(Changes::new(
            &self.rules,
            &self.settings.zone,
            &self.table.name,
            &self.key,
        )))
    }

    fn stage(&mut self, batch: &Batch) -> Result<()> {
        let mut truncated = Vec::new();
        for (_, named) in frame::iter(batch.bytes()).filter(|(_, change)| change[0] == Op::Truncate as u8) {
            let change = Change::decode(&named[..named.len() - size_of_val(&UNKNOWN_NAMES)])?;
            truncated.push(source_of(change.row, &mut Scanner::default())?);
        }
        let schemas = self.rules.merged_schemas(batch.schemas());
        self.staged_schemas.note(&schemas, &truncated, self.rules.replaces_rows());
        self.staged()?.extend(batch.bytes())
    }

    fn seal(&mut self) -> Result<Option<Pending>> {
        // A single run replaces its changelog file even when nothing changed.
        if self.writer == Writer::Once && self.rules.changelog.is_some() {
            self.staged()?;
        }
        let Some(runs) = self.staged.take() else { return Ok(None) };
        let (staged, run_ends) = runs.finish()?;
        self.sign_in()?;
        std::mem::take(&mut self.staged_schemas).save(&self.table, self.rules.replaces_rows())?;
        let bytes = Some(staged.written_bytes());
        let [file] =
            if self.writer.job_id().is_some() { self.staging.seal([staged])? } else { [staged.keep()] };
        let changelog = self.rules.changelog.as_ref().map(Address::saved);
        let sealed =
            Sealed { file, bytes, run_ends: Some(run_ends), merging: self.rules.merging(), changelog };
        Ok(Some(serde_json::to_value(sealed)?))
    }

    fn publish(&mut self, epoch: Epoch, pending: &Pending) -> Result<()> {
        let sealed = Sealed::deserialize(pending)?;
        let path = self.staging.path(&sealed.file);
        let to = self.rules.changelog_saved_as(sealed.changelog.as_deref())?;
        let changelog = to.map(|to| Changelog::new(&self.table, &to, &self.writer)).transpose()?;
        let own_changelog = self.table.own_changelog()?;
        expiry::review_clock(&self.table)?;
        self.upkeep = Upkeep::default();
        let publication = Publication {
            own_changelog: &own_changelog,
            table: &self.table,
            merging: &sealed.merging,
            changelog: changelog.as_ref(),
            job_id: self.writer.job_id(),
            epoch,
            budget: self.settings.budget(),
        };
        publication.run(|| self.open_runs(&sealed))?;
        durable::remove(&path)?;
        let keeps_own = Meta::of(&self.table.store.read()?)?.keeps_changelog;
        changelog.iter().chain(keeps_own.then_some(&own_changelog)).try_for_each(|changelog| {
            changelog.deliver(&self.table, &self.settings).map_err(|error| {
                error.context(format!("cannot write the changelog to {}", changelog.address()))
            })
        })
    }

    fn last_epoch(&self) -> Result<Option<Epoch>> {
        let snapshot = self.table.store.read()?;
        self.writer.job_id().map(|id| last_epoch_of(id, &snapshot)).transpose()
    }

    fn has_namesake_commits(&mut self) -> Result<bool> {
        let Writer::Job { name, id, .. } = &self.writer else { return Ok(false) };
        let snapshot = self.table.store.read()?;
        match snapshot.json::<String>(&job_key(prefix::JOB, name))? {
            Some(other) if other != *id => Ok(last_epoch_of(&other, &snapshot)? > 0),
            _ => Ok(false),
        }
    }

    fn truncates_by_table(&self) -> bool {
        self.rules.replaces_rows()
    }

    fn source_tables(&self) -> Result<Vec<String>> {
        let named = schemas::all_stored(&self.table.store.read()?)?
            .into_iter()
            .filter(|schema| !schema.table.is_empty());
        Ok(named.map(|schema| format!("{}.{}", schema.db, schema.table)).collect())
    }

    fn is_loading(&self) -> bool {
        self.staged.as_ref().is_some_and(RunWriter::is_large)
    }

    fn is_unwritten(&self) -> Result<bool> {
        Ok(Meta::of(&self.table.store.read()?)?.key.is_none())
    }

    fn sweep(&mut self) -> Result<()> {
        self.staging.sweep()
    }

    fn maintain(&mut self) -> Result<()> {
        if !self.upkeep.is_due() {
            return Ok(());
        }
        let mut next_due = expiry::run(&self.table, self.settings.budget().table_pages())?;
        for stream in self.changelog_streams()? {
            next_due = next_due.min(stream.expire()?);
        }
        self.upkeep = Upkeep::resting_until(next_due);
        Ok(())
    }
}
