//! Holds the frames that are bound for a server or a table in a folder, from staging until they are published.
//!
//! A job's frames lie under `--home` and outlast a crash. Any other run's lie in a nameless file.

use std::fs::File;
use std::io::Write;
use std::sync::Arc;

use anyhow::{Context, Result};
use xxhash_rust::xxh3::xxh3_64;

use super::staging::{Staged, Staging};
use super::{Server, Settings, Writer};
use crate::state::durable::{self, At};
use crate::state::frame;

const READ_BYTES: usize = 256 << 10;

pub struct Spool {
    place: Place,
    staged_bytes: usize,
}

enum Place {
    Home { staging: Staging, staged: Option<Staged> },
    Nameless { staged: Option<File>, sealed: Option<Arc<File>> },
}

impl Spool {
    pub fn new(server: &Server, writer: &Writer, settings: &Settings) -> Result<Spool> {
        // The hosts are left out, since they may change between a crash and the next run.
        Spool::named(&server.hostless(), writer, settings)
    }

    pub fn named(output: &str, writer: &Writer, settings: &Settings) -> Result<Spool> {
        let folder = format!("{:016x}", xxh3_64(output.as_bytes()));
        let place = match writer {
            Writer::Job { .. } => {
                let staging = Staging::in_home(&settings.home.join("staging").join(folder), writer)?;
                Place::Home { staging, staged: None }
            }
            _ => Place::Nameless { staged: None, sealed: None },
        };
        Ok(Spool { place, staged_bytes: 0 })
    }

    pub fn append(&mut self, frames: &[u8]) -> Result<()> {
        self.staged_bytes += frames.len();
        match &mut self.place {
            Place::Home { staging, staged } => staging.in_slot(staged)?.append(frames),
            Place::Nameless { staged, .. } => {
                let dir = std::env::temp_dir();
                let file = match staged {
                    Some(file) => file,
                    None => staged.insert(tempfile::tempfile().at("create a file in", &dir)?),
                };
                file.write_all(frames).at("write in", &dir)
            }
        }
    }

    /// How much was appended since the last seal.
    pub fn staged_bytes(&self) -> usize {
        self.staged_bytes
    }

    /// Ends the current file, if anything was appended, and gives its name, which is random for a job.
    /// Behind a colon, a job's name also has the file's length, so that a file that was cut is noticed.
    pub fn seal(&mut self) -> Result<Option<String>> {
        self.staged_bytes = 0;
        match &mut self.place {
            Place::Home { staging, staged } => {
                let Some(staged) = staged.take() else { return Ok(None) };
                let bytes = staged.written_bytes();
                let [file] = staging.seal([staged])?;
                Ok(Some(format!("{file}:{bytes}")))
            }
            Place::Nameless { staged, sealed } => {
                *sealed = staged.take().map(Arc::new);
                Ok(sealed.as_ref().map(|_| String::new()))
            }
        }
    }

    /// The frames of a sealed file, from the one that starts at byte `from`.
    pub fn read(&self, name: &str, from: u64) -> Result<frame::Reader> {
        let file = match &self.place {
            Place::Home { staging, .. } => {
                let (file, bytes) = split_name(name);
                Arc::new(staging.open_sealed(file, bytes)?.0)
            }
            Place::Nameless { sealed, .. } => sealed.clone().context("nothing is sealed")?,
        };
        let len = file.metadata()?.len();
        Ok(frame::Reader::new(file, from..len, READ_BYTES))
    }

    /// Drops a sealed file once it is published. It may be gone already.
    pub fn remove(&mut self, name: &str) -> Result<()> {
        match &mut self.place {
            Place::Home { staging, .. } => durable::remove(&staging.path(split_name(name).0))?,
            Place::Nameless { sealed, .. } => *sealed = None,
        }
        Ok(())
    }

    /// Removes every file of this writer's.
    pub fn sweep(&self) -> Result<()> {
        match &self.place {
            Place::Home { staging, .. } => staging.sweep(),
            Place::Nameless { .. } => Ok(()),
        }
    }
}

/// The file and its length. A name from an earlier release has no length.
fn split_name(name: &str) -> (&str, Option<u64>) {
    match name.split_once(':') {
        Some((file, bytes)) => (file, bytes.parse().ok()),
        None => (name, None),
    }
}
