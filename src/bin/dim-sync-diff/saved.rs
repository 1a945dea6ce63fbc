//! A job's fingerprints: one flat file of sorted frames, written once and read in order.
//!
//! Invariant: the job's state names the file, and is committed together with the changes that lead
//! to it. Any other such file is left from a failed or an earlier night.

use std::fs::File;
use std::io::{BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rtdw::job::Job;
use rtdw::record::Names;
use rtdw::record::time::Millis;
use rtdw::state::durable::{self, At};
use rtdw::state::{Txn, View, random_id};
use serde::{Deserialize, Serialize};

use crate::earlier::Earlier;

const STATE_KEY: &[u8] = b"fingerprints";
const FILE_PREFIX: &str = "fingerprints-";
const FORMAT: &[u8; 8] = b"rtdw-f1\n";
const BUFFER_BYTES: usize = 256 << 10;

#[derive(Serialize, Deserialize)]
pub struct Saved {
    file: String,
    pub rows: u64,
    pub columns: Vec<String>,
    pub effective_ms: Option<Millis>,
}

impl Saved {
    pub fn load(job: &Job) -> Result<Option<Saved>> {
        let Some(store) = job.saved_state() else { return Ok(None) };
        let saved: Option<Saved> = store.read()?.json(STATE_KEY)?;
        remove_all_but(saved.as_ref().map(|saved| saved.file.as_str()), job).map(|()| saved)
    }

    pub fn open(&self, job: &Job) -> Result<Earlier> {
        let path = job.dir().context("only a job has fingerprints")?.join(&self.file);
        let lost =
            "the job's fingerprints are lost; restore the job, or adopt the table again with --baseline";
        let mut file = File::open(&path).at("open", &path).context(lost)?;
        let mut format = [0; FORMAT.len()];
        file.read_exact(&mut format).at("read", &path).context(lost)?;
        ensure!(format == *FORMAT, "{} has an unknown format version; upgrade rtdw", path.display());
        let frames = FORMAT.len() as u64..file.metadata()?.len();
        Ok(Earlier::Saved(file.into(), frames))
    }

    pub fn save(&self, txn: &mut Txn) -> Result<()> {
        txn.put_json(STATE_KEY, self)
    }

    pub fn remove_others(&self, job: &Job) -> Result<()> {
        remove_all_but(Some(&self.file), job)
    }
}

fn remove_all_but(kept: Option<&str>, job: &Job) -> Result<()> {
    for entry in job.dir().map(std::fs::read_dir).transpose()?.into_iter().flatten() {
        let entry = entry?;
        if entry.file_name().to_str().is_some_and(|name| name.starts_with(FILE_PREFIX) && Some(name) != kept)
        {
            durable::remove(&entry.path())?;
        }
    }
    Ok(())
}

pub struct Writer {
    name: String,
    path: PathBuf,
    out: BufWriter<File>,
    rows: u64,
}

impl Writer {
    pub fn create(dir: &Path) -> Result<Writer> {
        let name = format!("{FILE_PREFIX}{}", random_id());
        let path = dir.join(&name);
        let mut out = BufWriter::with_capacity(BUFFER_BYTES, File::create_new(&path).at("create", &path)?);
        out.write_all(FORMAT)?;
        Ok(Writer { name, path, out, rows: 0 })
    }

    /// Appends the frames of so many `rows`.
    pub fn extend(&mut self, frames: &[u8], rows: u64) -> Result<()> {
        self.rows += rows;
        self.out.write_all(frames).at("write", &self.path)
    }

    pub fn finish(mut self, columns: &Names, effective_ms: Option<Millis>) -> Result<Saved> {
        self.out.flush().and_then(|()| self.out.get_ref().sync_data()).at("write", &self.path)?;
        durable::sync_dir(durable::parent(&self.path))?;
        Ok(Saved {
            file: std::mem::take(&mut self.name),
            rows: self.rows,
            columns: columns.to_vec(),
            effective_ms,
        })
    }
}

impl Drop for Writer {
    /// A night that is refused or fails leaves no file behind, since it may be gigabytes long.
    fn drop(&mut self) {
        if !self.name.is_empty() {
            drop(durable::remove(&self.path));
        }
    }
}
