//! What a job keeps between runs.
//!
//! The ledger and prepared transactions can be large and change seldom, so they lie in files that the
//! position names. A file is durable before a commit names it, and is removed once none does.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::ledger::{self, Ledger, Progress};
use super::log::Position;
use super::records::Stamp;
use crate::state::durable::{self, At};
use crate::state::{Tape, random_id};

#[derive(Serialize, Deserialize)]
pub struct Saved {
    pub position: Position,
    pub stamp: Stamp,
    pub progress: Option<Progress>,
    pub ledger: String,
    /// The file of each XA id.
    pub prepared: BTreeMap<String, String>,
}

/// The XA transactions that wait for their outcome, each with the name of its file.
#[derive(Default)]
pub struct Prepared(pub BTreeMap<String, (String, Tape)>);

impl Prepared {
    pub fn hold(&mut self, xid: String, items: Tape) {
        self.0.insert(xid, (random_id(), items));
    }

    pub fn release(&mut self, xid: &str) -> Option<Tape> {
        self.0.remove(xid).map(|(_, items)| items)
    }

    pub fn files(&self) -> BTreeMap<String, String> {
        self.0.iter().map(|(xid, (file, _))| (xid.clone(), file.clone())).collect()
    }
}

pub struct Folder(pub PathBuf);

impl Folder {
    pub fn load(&self, saved: &Saved) -> Result<(Ledger, Prepared)> {
        let path = self.0.join(&saved.ledger);
        let ledger: Ledger =
            serde_json::from_slice(&fs::read(&path).at("read", &path)?).with_context(|| {
                format!(
                    "{} is damaged; restore the job's folder, or start a job under a new name",
                    path.display()
                )
            })?;
        ensure!(
            ledger.version <= ledger::VERSION,
            "{} has the format {}, which only a later release reads; upgrade rtdw",
            path.display(),
            ledger.version
        );
        let mut prepared = Prepared::default();
        for (xid, name) in &saved.prepared {
            let path = self.0.join(name);
            prepared
                .0
                .insert(xid.clone(), (name.clone(), Tape::of_file(File::open(&path).at("open", &path)?)?));
        }
        Ok((Ledger { progress: saved.progress.clone(), ..ledger }, prepared))
    }

    /// Names are random, so a file that an interrupted run left half-written is never named again.
    fn write_once(&self, name: &str, fill: impl FnOnce(&mut BufWriter<File>) -> Result<()>) -> Result<()> {
        let path = self.0.join(name);
        if path.exists() {
            return Ok(());
        }
        durable::create_dir(&self.0)?;
        let mut out = BufWriter::new(File::create(&path).at("create", &path)?);
        fill(&mut out)
            .and_then(|()| Ok(out.flush().and_then(|()| out.get_ref().sync_data())?))
            .at("write", &path)?;
        durable::sync_dir(&self.0)
    }

    pub fn save(&self, name: &str, ledger: &Ledger, prepared: &Prepared) -> Result<()> {
        self.write_once(name, |out| Ok(serde_json::to_writer(out, ledger)?))?;
        prepared.0.values().try_for_each(|(name, items)| self.write_once(name, |out| items.copy_to(out)))
    }

    pub fn remove_all_but(&self, ledger: &str, prepared: &Prepared) -> Result<()> {
        let kept: BTreeSet<_> = prepared.0.values().map(|(name, _)| name.as_str()).chain([ledger]).collect();
        for entry in fs::read_dir(&self.0).at("list", &self.0)? {
            let entry = entry.at("list", &self.0)?;
            if !kept.contains(&*entry.file_name().to_string_lossy()) {
                durable::remove(&entry.path())?;
            }
        }
        Ok(())
    }
}
