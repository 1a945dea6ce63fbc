//! Where a run's bytes are: blocks that each end in a checksum.
//!
//! A job keeps a small run in its store, where it costs no sync of its own, and a large one in a file of its
//! folder `state`. Without a job, they are in memory and in nameless files.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};

use anyhow::{Context, Error, Result, anyhow, ensure};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::home::{Allowance, Home};
use crate::state::durable::{self, At};
use crate::state::{Txn, View, crash, random_id};

const HEADER: &[u8] = b"rtdw run, format 1\n";
/// Starts the key of a small run in the store.
const SMALL_RUN: u8 = b'r';
const CHECKSUM_BYTES: usize = 4;

/// A block's place in its run, checksum included.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Place {
    pub offset: u64,
    pub len: u32,
}

enum Content {
    Memory(Vec<u8>),
    File(File),
}

impl Content {
    /// What it takes of which allowance.
    fn cost<'h>(&self, home: &'h Home) -> (&'h Allowance, usize) {
        match self {
            Content::Memory(bytes) => (&home.small_runs, bytes.len()),
            Content::File(_) => (&home.open_files, 1),
        }
    }
}

pub struct RunFile {
    pub home: Arc<Home>,
    pub id: u64,
    pub is_small: bool,
    /// Kept while the home has room, and for as long as nothing else has the bytes.
    content: Mutex<Option<Arc<Content>>>,
    /// Unless a commit may have listed it, its file goes when it does.
    is_listed: AtomicBool,
}

/// The seed also gives away a block that is whole but in the wrong place.
fn checksum(block: &[u8], id: u64, offset: u64) -> [u8; CHECKSUM_BYTES] {
    (xxh3_64_with_seed(block, id ^ offset) as u32).to_le_bytes()
}

impl RunFile {
    /// A run that the store lists. Its file must be there and whole, though this run of the job may never read it.
    pub fn listed(home: &Arc<Home>, id: u64, is_small: bool, bytes: u64) -> Result<RunFile> {
        let is_listed = AtomicBool::new(true);
        let run = RunFile { home: home.clone(), id, is_small, content: Mutex::default(), is_listed };
        if let Some(path) = run.path() {
            let found = durable::if_found(path.metadata()).at("look at", &path)?;
            let found = found.ok_or_else(|| run.damaged("it is missing"))?;
            ensure!(found.len() == bytes, run.damaged("it has not the length that it was written with"));
        }
        Ok(run)
    }

    pub fn name(&self) -> String {
        format!("{:016x}.run", self.id)
    }

    fn path(&self) -> Option<PathBuf> {
        self.home.dir.as_ref().filter(|_| !self.is_small).map(|dir| dir.join(self.name()))
    }

    fn key(&self) -> Vec<u8> {
        [&[SMALL_RUN][..], &self.id.to_be_bytes()].concat()
    }

    #[cold]
    pub fn damaged(&self, how: &str) -> Error {
        let Some(dir) = &self.home.dir else {
            return anyhow!("a file of state in {} is damaged: {how}", std::env::temp_dir().display());
        };
        let path = self.path().unwrap_or_else(|| dir.with_file_name("data.mdb"));
        anyhow!("{} is damaged: {how}; {}", path.display(), self.home.store.cure())
    }

    fn kept(&self) -> MutexGuard<'_, Option<Arc<Content>>> {
        self.content.lock().expect("a panic ends the process")
    }

    fn keep(&self, content: &Arc<Content>) {
        let mut kept = self.kept();
        if kept.is_none() {
            let (allowance, amount) = content.cost(&self.home);
            allowance.take(amount);
            *kept = Some(content.clone());
        }
    }

    /// Frees its memory or its descriptor. A commit must have listed it.
    pub fn close(&self) {
        if let Some(content) = self.kept().take() {
            let (allowance, amount) = content.cost(&self.home);
            allowance.give_back(amount);
        }
    }

    /// `None` for a small run that has to be read where it lies in the store.
    fn content(&self) -> Result<Option<Arc<Content>>> {
        if let Some(content) = &*self.kept() {
            return Ok(Some(content.clone()));
        }
        let content = Arc::new(match self.path() {
            Some(path) => Content::File(File::open(&path).at("open", &path)?),
            None if self.home.small_runs.has_room() => {
                Content::Memory(self.in_store(|bytes| Ok(bytes.to_vec()))?)
            }
            None => return Ok(None),
        });
        if content.cost(&self.home).0.has_room() {
            self.keep(&content);
        }
        Ok(Some(content))
    }

    fn in_store<T>(&self, read: impl FnOnce(&[u8]) -> Result<T>) -> Result<T> {
        let snapshot = self.home.store.read()?;
        read(snapshot.get(&self.key())?.ok_or_else(|| self.damaged("a part of the state is missing"))?)
    }

    /// Replaces `block` with the one at `place`, less its checksum.
    pub fn read(&self, place: Place, block: &mut Vec<u8>) -> Result<()> {
        let len = place.len as usize;
        let mut copy_from = |bytes: &[u8]| {
            let found = bytes.get(place.offset as usize..).and_then(|rest| rest.get(..len));
            found.ok_or_else(|| self.damaged("it is cut short"))?.clone_into(block);
            Ok(())
        };
        match self.content()?.as_deref() {
            None => self.in_store(copy_from)?,
            Some(Content::Memory(bytes)) => copy_from(bytes)?,
            Some(Content::File(file)) => {
                block.resize(len, 0);
                match file.read_exact_at(block, place.offset) {
                    Err(error) if error.kind() == ErrorKind::UnexpectedEof => {
                        return Err(self.damaged("it is cut short"));
                    }
                    read => read.at("read", &self.path().unwrap_or_else(std::env::temp_dir))?,
                }
            }
        }
        match block.split_last_chunk() {
            Some((content, found)) if *found == checksum(content, self.id, place.offset) => {
                block.truncate(len - CHECKSUM_BYTES);
                Ok(())
            }
            _ => Err(self.damaged("a block does not match its checksum")),
        }
    }

    /// Asks Linux to fetch a block that will soon be read. If that fails, the read does all the work.
    pub fn prefetch(&self, _place: Place) {
        #[cfg(target_os = "linux")]
        if let Some(Content::File(file)) = self.content().ok().flatten().as_deref() {
            let descriptor = std::os::fd::AsRawFd::as_raw_fd(file);
            // SAFETY: the descriptor is open, and advice changes no content.
            unsafe {
                libc::posix_fadvise(
                    descriptor,
                    _place.offset as _,
                    _place.len.into(),
                    libc::POSIX_FADV_WILLNEED,
                )
            };
        }
    }

    /// Makes it as durable as `txn` will be, once its folder is synced too.
    pub fn list(&self, txn: &mut Txn) -> Result<()> {
        self.is_listed.store(true, Relaxed);
        match &*self.content()?.expect("a small run stays in memory until it is listed") {
            Content::Memory(bytes) => txn.put(&self.key(), bytes),
            Content::File(file) => file.sync_data().at("write", &self.path().unwrap_or_default()),
        }
    }

    pub fn unlist(&self, txn: &mut Txn) -> Result<()> {
        if self.is_small { txn.delete(&self.key()) } else { Ok(()) }
    }

    /// Hears that the last commit does not list it.
    pub fn release(&self) {
        self.is_listed.store(false, Relaxed);
    }
}

impl Drop for RunFile {
    fn drop(&mut self) {
        self.close();
        if !self.is_listed.load(Relaxed)
            && let Some(path) = self.path()
        {
            // What is left, the job's next start removes.
            drop(durable::remove(&path));
        }
    }
}

pub struct FileWriter {
    run: RunFile,
    file: Option<File>,
    buffer: Vec<u8>,
    written_bytes: u64,
}

impl FileWriter {
    pub fn new(home: &Arc<Home>) -> FileWriter {
        let id = u64::from_str_radix(&random_id(), 16).expect("an id is 64 bits in hex");
        let is_listed = AtomicBool::new(false);
        let run = RunFile { home: home.clone(), id, is_small: true, content: Mutex::default(), is_listed };
        FileWriter { run, file: None, buffer: HEADER.to_vec(), written_bytes: 0 }
    }

    pub fn append(&mut self, block: &[u8]) -> Result<Place> {
        let offset = self.written_bytes + self.buffer.len() as u64;
        let len =
            u32::try_from(block.len() + CHECKSUM_BYTES).context("a key's state has a value of over 4 GiB")?;
        self.buffer.extend_from_slice(block);
        self.buffer.extend(checksum(block, self.run.id, offset));
        if self.buffer.len() > self.run.home.small_bytes {
            self.write_buffer()?;
        }
        Ok(Place { offset, len })
    }

    fn write_buffer(&mut self) -> Result<()> {
        self.run.is_small = false;
        let path = self.run.path();
        let file = match (&mut self.file, &path) {
            (Some(file), _) => file,
            (slot, None) => slot.insert(durable::spill_file()?),
            (slot, Some(path)) => {
                durable::create_dir(durable::parent(path))?;
                slot.insert(File::create_new(path).at("create", path)?)
            }
        };
        let steps_before = self.written_bytes / durable::WRITEBACK_BYTES;
        self.written_bytes += self.buffer.len() as u64;
        match &path {
            None => file.write_all(&self.buffer).with_context(durable::spill_advice)?,
            Some(path) => {
                file.write_all(&self.buffer).at("write", path)?;
                if self.written_bytes / durable::WRITEBACK_BYTES > steps_before {
                    durable::start_writeback(file);
                }
            }
        }
        self.buffer.clear();
        Ok(())
    }

    /// The run, and its length.
    pub fn finish(mut self) -> Result<(RunFile, u64)> {
        let bytes = self.written_bytes + self.buffer.len() as u64;
        if self.file.is_some() || !self.run.home.small_runs.has_room() {
            self.write_buffer()?;
        }
        self.buffer.shrink_to_fit();
        let content = self.file.map_or(Content::Memory(self.buffer), Content::File);
        if self.run.path().is_none() || self.run.home.open_files.has_room() {
            self.run.keep(&Arc::new(content));
        }
        crash::point("run-written");
        Ok((self.run, bytes))
    }
}
