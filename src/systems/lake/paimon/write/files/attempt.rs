//! One try at a snapshot: what it is written with, and the files that it has made so far.

use std::fs::File;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};

use anyhow::Result;

use super::litter::Journal;
use crate::systems::lake::folder::new_uuid;
use crate::systems::lake::paimon::meta::index::{self, VECTORS, Vectors};
use crate::systems::lake::paimon::meta::{Bucket, Contents, Definition, IndexFile, Place};
use crate::systems::lake::paimon::read::Reader;
use crate::systems::lake::paimon::table::Table;
use crate::systems::lake::paimon::write::tuning::Tuning;

pub struct Attempt {
    pub table: Arc<Table>,
    pub definition: Arc<Definition>,
    /// Of all columns.
    pub reader: Reader,
    pub tuning: Tuning,
    /// What the table held when it began.
    pub base: Contents,
    /// Part of the name of each of its files.
    uuid: String,
    made: Mutex<Made>,
}

struct Made {
    /// Paths in the table's folder.
    files: Vec<String>,
    count: usize,
    journal: Option<Journal>,
    /// Whether a snapshot names the files, or may do.
    outcome: Outcome,
}

#[derive(PartialEq)]
enum Outcome {
    Open,
    InDoubt,
    Committed,
}

impl Attempt {
    /// `job_dir` is where a job keeps its journal.
    pub fn begin(table: &Arc<Table>, job_dir: Option<&Path>) -> Result<Arc<Attempt>> {
        // The snapshot comes first, so that no file of it is newer than the definition.
        let latest = table.latest()?;
        let definition = table.latest_definition()?;
        let base = table.contents(latest, &definition)?;
        let uuid = new_uuid();
        let journal = job_dir.map(|dir| Journal::new(dir, table, &uuid, base.id()));
        Ok(Arc::new(Attempt {
            table: table.clone(),
            reader: Reader::of_all_columns(table, &definition)?,
            tuning: Tuning::new(&table.given, Some(&definition))?,
            definition,
            base,
            uuid,
            made: Mutex::new(Made { files: Vec::new(), count: 0, journal, outcome: Outcome::Open }),
        }))
    }

    fn made(&self) -> MutexGuard<'_, Made> {
        self.made.lock().expect("a panic ends the process")
    }

    /// Whether each change meets its whole row now. Otherwise it goes to level 0, for readers to merge.
    pub fn looks_up(&self) -> bool {
        self.definition.uses_lookup() && !self.tuning.is_write_only
    }

    /// Names a new file in `folder`, between `start` and `end`.
    fn name(&self, folder: &str, start: &str, end: &str) -> Result<(String, String)> {
        let mut made = self.made();
        let name = format!("{start}{}-{}{end}", self.uuid, made.count);
        let path = format!("{folder}/{name}");
        if let Some(journal) = &mut made.journal {
            journal.note_file(&path)?;
        }
        made.count += 1;
        made.files.push(path.clone());
        Ok((name, path))
    }

    /// Gives the new file's name.
    pub fn upload(&self, place: &Place, start: &str, content: &File) -> Result<String> {
        let (name, path) = self.name(&place.folder(&self.definition)?, start, ".parquet")?;
        self.table.folder.volume.upload(&self.table.folder.path_of(&path), content).map(|()| name)
    }

    /// Writes the file of the folder `manifest` that `make` makes, given its name.
    pub fn write_manifest<T>(
        &self,
        start: &str,
        make: impl FnOnce(&str) -> Result<(Vec<u8>, T)>,
    ) -> Result<(String, T)> {
        let (name, path) = self.name("manifest", start, "")?;
        let (bytes, result) = make(&name)?;
        self.table.folder.replace(&path, &bytes).map(|()| (name, result))
    }

    pub fn write_index(&self, place: &Place, kind: &str, bytes: &[u8], count: usize) -> Result<IndexFile> {
        let folder = self.definition.index_path(&place.folder(&self.definition)?, "");
        let (name, path) = self.name(folder.trim_end_matches('/'), "index-", "")?;
        self.table.folder.replace(&path, bytes)?;
        Ok(IndexFile {
            place: place.clone(),
            stored_partition: self.stored_partition(place),
            kind: kind.to_owned(),
            name,
            size: bytes.len() as i64,
            count: count as i64,
            ranges: Vec::new(),
        })
    }

    /// `None` if no row is deleted.
    pub fn write_vectors(&self, place: &Place, vectors: &Vectors) -> Result<Option<Arc<IndexFile>>> {
        if vectors.is_empty() {
            return Ok(None);
        }
        let (bytes, ranges) =
            index::write_vectors(vectors, self.definition.options.is_on("deletion-vectors.bitmap64"))?;
        Ok(Some(Arc::new(IndexFile { ranges, ..self.write_index(place, VECTORS, &bytes, vectors.len())? })))
    }

    /// Paimon tells partitions apart by these bytes, so they are those of the partition's other files.
    pub fn stored_partition(&self, place: &Place) -> Vec<u8> {
        let known =
            self.base.buckets_of(&place.partition).find_map(|(_, bucket): (_, &Bucket)| bucket.files.first());
        known.map_or_else(|| place.partition.stored(&self.definition), |file| file.stored_partition.clone())
    }

    pub fn file_count(&self) -> usize {
        self.made().files.len()
    }

    /// Removes the files behind the first `count`.
    pub fn remove_from(&self, count: usize) -> Result<()> {
        let files = self.made().files.split_off(count);
        files.iter().try_for_each(|path| self.table.folder.remove(path))
    }

    /// Runs `create`, which tells whether the snapshot `id` is now this attempt's.
    pub fn decide(&self, id: i64, create: impl FnOnce() -> Result<bool>) -> Result<bool> {
        let mut made = self.made();
        if let Some(journal) = &mut made.journal {
            journal.note_try(id)?;
        }
        made.outcome = Outcome::InDoubt;
        let is_won = create()?;
        made.outcome = if is_won { Outcome::Committed } else { Outcome::Open };
        Ok(is_won)
    }
}

impl Drop for Attempt {
    /// Whatever cannot be removed now stays in the journal.
    fn drop(&mut self) {
        let is_open = self.made().outcome == Outcome::Open;
        if (is_open && self.remove_from(0).is_ok()) || self.made().outcome == Outcome::Committed {
            let journal = self.made().journal.take();
            if let Some(journal) = journal {
                journal.remove();
            }
        }
    }
}
