//! Writes a Hive directory: each commit adds one new file to every folder that it has records for.
//!
//! Files are published by rename, one after another.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::listing::is_hidden;
use super::parquet_folder::ParquetFolder;
use super::placing::Placing;
use super::receipt::Receipt;
use crate::format::{Batch, Encoder, Format, Options};
use crate::io::staging::{Staged, Staging};
use crate::io::volume::{Location, Volume};
use crate::io::{Epoch, Pending, Settings, Sink, Target, Writer};
use crate::record::schema::{MergedSchema, Schemas};
use crate::state::durable::At;
use crate::state::{crash, frame, random_id};

pub struct DirectorySink {
    dir: Location,
    options: Options,
    placing: Option<Placing>,
    overwrites: bool,
    emptied: Option<String>,
    markers: Vec<PathBuf>,
    parquet: Option<Arc<ParquetFolder>>,
    /// Of the records since the last commit.
    schema: MergedSchema,
    staging: Staging,
    receipt: Receipt,
    folders: BTreeMap<Vec<u8>, Folder>,
    held_bytes: usize,
    max_held_bytes: usize,
}

/// A sealed file's name, the path that it is published under, and its size, which format 1 did not save.
#[derive(Serialize, Deserialize)]
struct Rename(String, PathBuf, #[serde(default)] Option<u64>);

/// What a commit does, if that is more than its renames. Otherwise it is saved as just those.
#[derive(Default, Serialize, Deserialize)]
struct Changes {
    format: u32,
    renames: Vec<Rename>,
    /// The files that are overwritten. They go only once the new ones are there, so a kill loses no row.
    removed: Vec<PathBuf>,
    markers: Vec<PathBuf>,
}

const FORMAT: u32 = 2;

/// The records for one folder, since the last commit.
#[derive(Default)]
struct Folder {
    held: Vec<u8>,
    staged: Option<Staged>,
}

/// A name for a new file. It holds the time, so that a folder's files sort in the order they were written.
pub fn part_name(options: &Options) -> String {
    let written = jiff::Timestamp::now().strftime("%Y%m%dT%H%M%S%6f");
    let extension = options.format.unwrap_or_default().extension();
    let suffix = options.compression.map_or("", |kind| kind.suffix());
    format!("part-{written}-{}.{extension}{suffix}", &random_id()[..8])
}

impl DirectorySink {
    pub fn open(
        dir: Location,
        target: &Target,
        writer: &Writer,
        settings: &Settings,
    ) -> Result<DirectorySink> {
        let options = target.address.format.clone();
        ensure!(
            options.format != Some(Format::Hive) || options.columns.is_some(),
            "{}: Hive text has no header, so add ?columns=a,b to keep every file alike",
            dir.path.display()
        );
        ensure!(
            options.format != Some(Format::Parquet) || !options.is_compressed(),
            "Parquet compresses itself; leave out ?compression="
        );
        options.check_writable_as_file()?;
        Ok(DirectorySink {
            staging: dir.volume.staging(&dir.path, writer)?,
            receipt: Receipt::of(&target.address, writer),
            parquet: (options.format == Some(Format::Parquet))
                .then(|| ParquetFolder::new(&dir, &options, &settings.zone)),
            schema: MergedSchema::default(),
            dir,
            options,
            placing: Placing::of(target, &settings.zone),
            overwrites: target.layout.overwrites,
            emptied: target.layout.emptied.clone(),
            markers: Vec::new(),
            folders: BTreeMap::new(),
            held_bytes: 0,
            max_held_bytes: (settings.memory_bytes / 16).min(4 << 20),
        })
    }

    fn hold(&mut self, folder: &[u8], bytes: &[u8]) {
        match self.folders.get_mut(folder) {
            Some(folder) => folder.held.extend_from_slice(bytes),
            None => drop(self.folders.insert(folder.to_vec(), Folder { held: bytes.to_vec(), staged: None })),
        }
        self.held_bytes += bytes.len();
    }

    fn write_held(&mut self) -> Result<()> {
        for folder in self.folders.values_mut().filter(|folder| !folder.held.is_empty()) {
            let staged = self.staging.in_slot(&mut folder.staged)?;
            staged.append(&std::mem::take(&mut folder.held))?;
            staged.close();
        }
        self.held_bytes = 0;
        Ok(())
    }

    fn seal_files(&mut self) -> Result<Vec<Rename>> {
        self.write_held()?;
        let name = part_name(&self.options);
        let (folders, staged): (Vec<_>, Vec<_>) = std::mem::take(&mut self.folders).into_iter().unzip();
        let batches = staged.into_iter().map(|folder| folder.staged.expect("everything held was written"));
        let files = self
            .encode(batches.collect())
            .with_context(|| format!("cannot write to {}", self.dir.path.display()))?;
        let mut places = Vec::new();
        for (folder, file) in folders.into_iter().zip(&files) {
            let size = file.path().metadata().at("open", file.path())?.len();
            places.push((Path::new(&String::from_utf8(folder)?).join(&name), size));
        }
        let sealed = self.dir.volume.seal(&self.staging, &self.dir.path, files)?;
        let renames =
            sealed.into_iter().zip(places).map(|(name, (path, size))| Rename(name, path, Some(size)));
        Ok(renames.collect())
    }

    /// The files that this commit replaces.
    fn overwritten(&mut self) -> Result<Vec<PathBuf>> {
        let written = self
            .folders
            .keys()
            .filter(|_| self.overwrites)
            .map(|folder| String::from_utf8_lossy(folder).into_owned());
        let mut files = Vec::new();
        for folder in written.chain(self.emptied.take()).collect::<BTreeSet<_>>() {
            let path = self.dir.path.join(&folder);
            if self.dir.volume.status(&path)?.is_some() {
                let children = self.dir.volume.children(&path, &|name| !is_hidden(name))?;
                let own = children.iter().filter(|(_, status)| !status.is_dir);
                files.extend(own.filter_map(|(path, _)| Some(Path::new(&folder).join(path.file_name()?))));
            }
        }
        Ok(files)
    }

    /// Turns each folder's batches into the file that readers will see.
    fn encode(&mut self, batches: Vec<Staged>) -> Result<Vec<Staged>> {
        if let Some(parquet) = &self.parquet {
            return parquet.encode(batches, std::mem::take(&mut self.schema).get(), &self.staging);
        }
        if self.options.is_verbatim() {
            return Ok(batches);
        }
        let schemas = std::mem::take(&mut self.schema).get().cloned().map(Schemas::from).unwrap_or_default();
        let mut files = Vec::new();
        for staged in batches {
            let mut encoder = Encoder::new(self.staging.create()?, &self.options, None)?;
            encoder.describe(&schemas);
            let (mut encoded, _) = staged.encode(encoder)?;
            encoded.close();
            files.push(encoded);
        }
        Ok(files)
    }
}

/// Whether a file that readers would see lies anywhere below `dir`.
fn holds_a_file(volume: &dyn Volume, dir: &Path) -> Result<bool> {
    for (path, status) in volume.children(dir, &|name| !is_hidden(name))? {
        if !status.is_dir || holds_a_file(volume, &path)? {
            return Ok(true);
        }
    }
    Ok(false)
}

impl Sink for DirectorySink {
    fn batch(&self) -> Batch {
        let inner = self.parquet.as_ref().map_or_else(|| self.options.batch(), ParquetFolder::batch);
        match &self.placing {
            Some(placing) => placing.batch(inner),
            None => inner,
        }
    }

    fn stage(&mut self, batch: &Batch) -> Result<()> {
        if self.options.format.is_some_and(Format::is_binary_file) {
            match &self.placing {
                Some(placing) => self.schema.add(&placing.stored(batch.schemas())),
                None => self.schema.add(batch.schemas()),
            }
        }
        match self.placing {
            Some(_) => {
                for (folder, bytes) in frame::iter(batch.bytes()) {
                    self.hold(folder, bytes);
                }
            }
            None => self.hold(b"", batch.bytes()),
        }
        if self.held_bytes > self.max_held_bytes { self.write_held() } else { Ok(()) }
    }

    fn mark(&mut self, folder: &str, name: &str) {
        self.markers.push(Path::new(folder).join(name));
    }

    fn seal(&mut self) -> Result<Option<Pending>> {
        let removed = self.overwritten()?;
        let renames = if self.folders.is_empty() { Vec::new() } else { self.seal_files()? };
        let markers = std::mem::take(&mut self.markers);
        if removed.is_empty() && markers.is_empty() {
            return Ok(if renames.is_empty() { None } else { Some(serde_json::to_value(renames)?) });
        }
        Ok(Some(serde_json::to_value(Changes { format: FORMAT, renames, removed, markers })?))
    }

    fn publish(&mut self, epoch: Epoch, pending: &Pending) -> Result<()> {
        let Location { volume, path: dir } = &self.dir;
        let changes = if pending.is_array() {
            Changes { renames: Vec::deserialize(pending)?, ..Changes::default() }
        } else {
            Changes::deserialize(pending)?
        };
        ensure!(changes.format <= FORMAT, "the job's last commit is from a newer rtdw; upgrade this one");
        for Rename(name, path, size) in changes.renames {
            let sealed = dir.join(name);
            let path = dir.join(path);
            match volume.status(&sealed)? {
                Some(status) if size.is_some_and(|size| size != status.stamp.size) => {
                    self.receipt.report_loss(epoch, &sealed, "is cut short")?;
                }
                Some(_) => volume.publish(&sealed, &path)?,
                None if volume.status(&path)?.is_some() || self.receipt.covers(epoch)? => {}
                None => self.receipt.report_loss(epoch, &sealed, "is gone")?,
            }
            crash::point("directory-renamed");
        }
        for path in changes.removed {
            volume.remove(&dir.join(path))?;
        }
        for path in changes.markers {
            volume.replace(&dir.join(path), b"")?;
        }
        self.receipt.write(epoch)
    }

    fn is_unwritten(&self) -> Result<bool> {
        Ok(!holds_a_file(&*self.dir.volume, &self.dir.path)?)
    }

    fn sweep(&mut self) -> Result<()> {
        self.dir.volume.sweep(&self.staging, &self.dir.path)
    }
}
