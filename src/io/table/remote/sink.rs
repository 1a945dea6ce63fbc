//! Writes to a table on a server. Changes wait in a spool until they are published.
//!
//! Sealing makes the table ready for them, so whatever is wrong with it shows before the job commits.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::admit::{Needs, admit_one_by_one};
use super::changelog::Relay;
use super::claimed::{generation_name, offset_name};
use super::publish::{Progress, Publication};
use super::shape::{RemoteShape, Separator};
use super::table::Remote;
use super::{Access, Mark, rewrite};
use crate::format::{Batch, Retyping};
use crate::io::rules::{Engine, Merging, Rules};
use crate::io::spool::Spool;
use crate::io::table::change::{Changes, TableKey, require_key, table_key_of};
use crate::io::{Address, Claim, Epoch, Offsets, Pending, Settings, Sink, Target, Writer};
use crate::record::Bad;
use crate::state::random_id;

/// How often an idle writer looks at a table in which time changes nothing. A mirror has thousands of them.
const IDLE_LOOK: Duration = Duration::from_secs(30);

/// What one transaction should hold when it cannot be split.
const FULL_BYTES: usize = 4 << 20;

pub struct RemoteSink {
    remote: Remote,
    address: Address,
    rules: Rules,
    writer: Writer,
    settings: Settings,
    key: TableKey,
    separator: Separator,
    spool: Spool,
    staged: Needs,
    /// The name of this writer's progress mark, and for a job its last epoch there.
    mark: String,
    epoch: Epoch,
    maintained: Instant,
}

#[derive(Default, Serialize, Deserialize)]
struct Sealed {
    file: String,
    previous: Epoch,
    merging: Merging,
    changelog: Option<String>,
}

impl RemoteSink {
    pub fn open(target: &Target, writer: &Writer, settings: &Settings) -> Result<RemoteSink> {
        let address = &target.address;
        let rules = &target.rules;
        let mut remote = Remote::open(address, Access::Write, settings)?;
        let flagged: Vec<_> = rules.key.iter().map(|column| column.name().to_owned()).collect();
        let key = TableKey::default();
        let separator = Separator::default();
        if let Some(stored) = &remote.meta.key {
            require_key(&remote.name, key.get_or_init(|| stored.clone()), &flagged)?;
        }
        if let Some(chosen) = rules.rowkey_separator.as_ref().or(remote.meta.separator.as_ref()) {
            require_separator(
                &remote.name,
                &remote.meta.separator,
                separator.get_or_init(|| chosen.clone()),
            )?;
        }
        if let Some(to) = &rules.changelog {
            ensure!(to.id() != address.id(), "--changelog-to must be another address than --to");
            Relay::open(address, to, writer, settings)?.check()?;
        }
        let mark = match (writer.job_id(), &remote.layout.alias) {
            (None, _) => format!("run:{}", random_id()),
            (Some(id), None) => format!("job:{id}"),
            // To a job, each spelling is an output of its own.
            (Some(id), Some(alias)) => format!("job:{id}:{alias}"),
        };
        let progress = Progress::of(&remote.load(std::slice::from_ref(&mark))?[0])?;
        if progress.epoch > 0 {
            remote.watch.rely_on(progress.generation);
        }
        remote.require_rows().with_context(|| format!("cannot write to {address}"))?;
        let mut sink = RemoteSink {
            remote,
            address: address.clone(),
            rules: rules.clone(),
            writer: writer.clone(),
            settings: settings.clone(),
            key,
            separator,
            spool: Spool::new(address.server().context("the table is not on a server")?, writer, settings)?,
            staged: Needs::default(),
            mark,
            epoch: progress.epoch,
            maintained: Instant::now(),
        };
        if !sink.remote.layout.is_missing {
            let kept_before = sink.remote.meta.keep_ms;
            sink.amend()?;
            // Each history was given its time to expire by the `keep` of then.
            if sink.remote.meta.is_merged && sink.remote.meta.keep_ms < kept_before {
                rewrite::rewrite_histories(&mut sink.remote, None, &[])?;
            }
        }
        Ok(sink)
    }

    fn amend(&mut self) -> Result<()> {
        let rules = &self.rules;
        let staged = &self.staged;
        let name = self.remote.name.clone();
        let is_merged = !matches!(rules.engine, Engine::Deduplicate | Engine::Mend)
            || rules.sequence.is_some()
            || rules.changelog.is_some();
        let amended = self.remote.amend(self.writer.job_id().is_some(), |meta| {
            if let Some(key) = self.key.get() {
                require_key(&name, meta.key.get_or_insert_with(|| key.clone()), key)?;
            }
            if let Some(separator) = self.separator.get() {
                require_separator(&name, &meta.separator, separator)?;
                meta.separator = Some(separator.clone());
            }
            staged.add_to(meta);
            meta.is_merged |= is_merged;
            meta.keep_ms = self.address.keep.unwrap_or(meta.keep_ms);
            Ok(())
        });
        amended.with_context(|| format!("cannot write to {name}"))
    }

    fn set_mending(&mut self, is_mending: bool) -> Result<()> {
        self.remote.amend(false, |meta| {
            meta.is_mending = is_mending;
            Ok(())
        })
    }

    fn publication<'a>(
        &'a mut self,
        epoch: Epoch,
        file: Option<&'a str>,
        merging: &'a Merging,
    ) -> Publication<'a> {
        let job = self.name_mark();
        Publication {
            remote: &mut self.remote,
            spool: &self.spool,
            file,
            merging,
            relay: None,
            writer: &self.mark,
            job,
            epoch,
        }
    }

    /// The mark that tells which job last wrote under this one's name.
    fn name_mark(&self) -> Option<(String, Mark)> {
        let Writer::Job { name, id, .. } = &self.writer else { return None };
        Some((format!("name:{name}"), Some(id.clone().into_bytes())))
    }

    /// A run without a job removes its mark after each commit.
    fn published(&mut self, epoch: Epoch) -> Result<()> {
        self.epoch = if self.writer.job_id().is_some() { epoch } else { 0 };
        self.remote.renew_witnesses()
    }
}

fn require_separator(table: &str, stored: &Option<String>, wanted: &str) -> Result<()> {
    let stored = stored.as_deref().unwrap_or(wanted);
    ensure!(
        stored == wanted,
        "the rowkeys of {table} are joined by {stored:?}, not by {wanted:?}; check --rowkey-separator"
    );
    Ok(())
}

impl Sink for RemoteSink {
    fn batch(&self) -> Batch {
        let rules = &self.rules;
        let name = &self.remote.name;
        let default_key = self.remote.layout.key.as_deref().filter(|_| rules.key.is_empty());
        Batch::shaped(RemoteShape {
            changes: Changes::new(rules, &self.settings.zone, name, &self.key),
            table_name: name.clone(),
            table_key: self.key.clone(),
            default_key: default_key.map(|key| table_key_of(key).to_vec()),
            separator: self.separator.clone(),
            check: self.remote.backend.check(rules.replaces_rows()),
            allows_truncate: self.settings.allows_truncate,
            decoding: Retyping::of_table(&self.remote.schema(), &self.settings.zone),
            schemas: Default::default(),
            retyper: Default::default(),
        })
    }

    fn stage(&mut self, batch: &Batch) -> Result<()> {
        let key_columns = self.key.get().map_or(&[][..], Vec::as_slice);
        self.staged.expect(batch.schemas(), &self.rules);
        self.staged.note(batch.bytes(), key_columns, &self.rules, &self.remote.meta, &self.settings.zone)?;
        self.spool.append(batch.bytes())
    }

    fn seal(&mut self) -> Result<Option<Pending>> {
        // A single run replaces its changelog file even when nothing changed.
        if self.writer == Writer::Once && self.rules.changelog.is_some() {
            self.spool.append(b"")?;
        }
        let Some(mut file) = self.spool.seal()? else { return Ok(None) };
        match self.amend() {
            Err(refusal) if refusal.is::<Bad>() => {
                let schemas = std::mem::take(&mut self.staged).schemas;
                self.amend()?;
                file = admit_one_by_one(
                    &mut self.remote,
                    &mut self.spool,
                    &file,
                    &schemas,
                    &self.rules,
                    &self.settings.zone,
                )
                .with_context(|| format!("cannot write to {}", self.address))?;
            }
            amended => amended?,
        }
        let changelog = self.rules.changelog.as_ref().map(Address::saved);
        let sealed = Sealed { file, previous: self.epoch, merging: self.rules.merging(), changelog };
        Ok(Some(serde_json::to_value(sealed)?))
    }

    fn publish(&mut self, epoch: Epoch, pending: &Pending) -> Result<()> {
        let sealed = Sealed::deserialize(pending)?;
        let to = self.rules.changelog_saved_as(sealed.changelog.as_deref())?;
        let relay = to.map(|to| Relay::open(&self.address, &to, &self.writer, &self.settings)).transpose()?;
        if let Some(relay) = &relay {
            relay.describe(self.remote.schema())?;
        }
        let batch_bytes = 4 * self.settings.chunk_bytes();
        // All writers then take turns, so none can change a row between the repair's look at it and its commit.
        let takes_turns =
            sealed.merging.engine == Engine::Mend && self.remote.has_marks() && !self.remote.meta.is_merged;
        if takes_turns {
            self.set_mending(true)?;
        }
        let publication = self.publication(epoch, Some(&sealed.file), &sealed.merging);
        Publication { relay: relay.as_ref(), ..publication }.run(sealed.previous, batch_bytes)?;
        if takes_turns {
            self.set_mending(false)?;
        }
        self.published(epoch)?;
        self.spool.remove(&sealed.file)
    }

    fn last_epoch(&self) -> Result<Option<Epoch>> {
        Ok(self.writer.job_id().map(|_| self.epoch))
    }

    fn has_namesake_commits(&mut self) -> Result<bool> {
        let Some((name, own)) = self.name_mark() else { return Ok(false) };
        let found = self.remote.load(&[name])?.remove(0);
        Ok(found.is_some() && found != own)
    }

    fn is_unwritten(&self) -> Result<bool> {
        Ok(self.remote.meta.columns.is_empty())
    }

    fn sweep(&mut self) -> Result<()> {
        self.spool.sweep()
    }

    fn maintain(&mut self) -> Result<()> {
        if !self.remote.meta.is_merged && self.maintained.elapsed() < IDLE_LOOK {
            return Ok(());
        }
        self.maintained = Instant::now();
        rewrite::maintain(&mut self.remote)
    }

    fn keeps_offsets(&self) -> bool {
        self.rules.changelog.is_none()
    }

    fn is_full(&self) -> bool {
        self.spool.staged_bytes() >= FULL_BYTES
    }

    fn offsets(&mut self, group: &str, partitions: &[String]) -> Result<Offsets> {
        let mut names: Vec<_> = partitions.iter().map(|partition| offset_name(group, partition)).collect();
        names.push(generation_name(group));
        let mut marks = self.remote.load(&names)?;
        let generation = marks.pop().flatten().unwrap_or_default();
        let mut offsets = Offsets::new();
        for (partition, mark) in partitions.iter().zip(marks) {
            if let Some(mark) = mark {
                offsets.insert(partition.clone(), serde_json::from_slice(&mark)?);
            }
        }
        // A new copy answers for the rows that the others wrote.
        if !offsets.is_empty() {
            self.remote.watch.rely_on(String::from_utf8(generation)?);
            self.remote.load(&[]).with_context(|| format!("cannot write to {}", self.address))?;
        }
        Ok(offsets)
    }

    fn publish_claimed(&mut self, epoch: Epoch, pending: Option<&Pending>, claim: &Claim) -> Result<()> {
        let sealed = pending.map(Sealed::deserialize).transpose()?;
        let (file, merging) = sealed.map(|sealed| (sealed.file, sealed.merging)).unzip();
        self.remote.amend(true, |_| Ok(()))?;
        let result =
            self.publication(epoch, file.as_deref(), &merging.unwrap_or_default()).run_claimed(claim);
        if let Some(file) = &file {
            self.spool.remove(file)?;
        }
        result.and_then(|()| self.published(epoch))
    }
}
