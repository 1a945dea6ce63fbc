//! Removes the files that a job wrote for a snapshot, and was killed before it could commit.
//!
//! The job's folder has a journal for each open attempt, which lists a file before that is made. It is not synced,
//! since the worst that its loss can do is leave a file that nothing names.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;
use xxhash_rust::xxh3::xxh3_64;

use crate::io::volume::whole_path;
use crate::state::durable::{self, At};
use crate::systems::lake::paimon::table::Table;

/// The first line is this and the number of the snapshot that the attempt began from.
const FORMAT: &str = "rtdw-litter-1 ";
const FILE: &str = "file ";
const TRY: &str = "try ";

pub struct Journal {
    path: PathBuf,
    base: i64,
    file: Option<File>,
}

/// What the names of a table's journals start with. An attempt's uuid follows.
fn start_of(table: &Table) -> String {
    format!("litter-{:016x}-", xxh3_64(whole_path(&*table.folder.volume, &table.folder.path).as_bytes()))
}

impl Journal {
    pub fn new(job_dir: &Path, table: &Table, uuid: &str, base: i64) -> Journal {
        Journal { path: job_dir.join(format!("{}{uuid}", start_of(table))), base, file: None }
    }

    pub fn note_file(&mut self, path: &str) -> Result<()> {
        self.append(&format!("{FILE}{path}\n"))
    }

    pub fn note_try(&mut self, snapshot: i64) -> Result<()> {
        self.append(&format!("{TRY}{snapshot}\n"))
    }

    fn append(&mut self, line: &str) -> Result<()> {
        let start = if self.file.is_none() { format!("{FORMAT}{}\n", self.base) } else { String::new() };
        let file = match &mut self.file {
            Some(file) => file,
            None => self.file.insert(durable::open_or_create(&self.path)?),
        };
        file.write_all((start + line).as_bytes()).at("write", &self.path)
    }

    pub fn remove(self) {
        if self.file.is_some() {
            // If it stays, it is judged later.
            drop(durable::remove(&self.path));
        }
    }
}

/// No attempt of this job's on the table may be open.
pub fn sweep(job_dir: &Path, table: &Table) -> Result<()> {
    let start = start_of(table);
    for entry in fs::read_dir(job_dir).at("list", job_dir)? {
        let entry = entry.at("list", job_dir)?;
        if let Some(uuid) = entry.file_name().to_string_lossy().strip_prefix(&start) {
            let path = entry.path();
            let journal = String::from_utf8_lossy(&fs::read(&path).at("read", &path)?).into_owned();
            if settle(&journal, uuid, table)? {
                durable::remove(&path)?;
            }
        }
    }
    Ok(())
}

/// False if it is too early to tell whether the attempt was committed.
fn settle(journal: &str, uuid: &str, table: &Table) -> Result<bool> {
    let numbers = |start: &'static str| {
        journal.lines().filter_map(move |line| line.strip_prefix(start)?.parse::<i64>().ok())
    };
    let Some(base) = numbers(FORMAT).next() else { return Ok(true) };
    let latest = table.latest_id()?;
    // The request that would create its snapshot may still be on its way.
    if numbers(TRY).any(|tried| tried > latest) {
        return Ok(false);
    }
    for id in base + 1..=latest {
        // One that has expired may have been its own.
        if table.snapshot(id)?.is_none_or(|snapshot| snapshot.delta_manifest_list.contains(uuid)) {
            return Ok(true);
        }
    }
    for path in journal.lines().filter_map(|line| line.strip_prefix(FILE)).filter(|path| path.contains(uuid))
    {
        table.folder.remove(path)?;
    }
    Ok(true)
}
