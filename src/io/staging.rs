//! Hidden files that hold output until it is committed.
//!
//! A staged file is named after its writer, so that a job removes only its own leftovers. It lies on
//! the same file system as its destination, so that publishing is a rename or a link, or else in `$TMPDIR`.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use anyhow::{Result, bail, ensure};

use super::Writer;
use crate::format::Encoder;
use crate::record::Names;
use crate::state::durable::{self, At, WRITEBACK_BYTES};
use crate::state::random_id;

const STAGED: &str = ".rtdw-";
const ANONYMOUS: &str = ".rtdw-run-";
/// A run without `--job` that was killed has no later run to tidy up, so anyone does, after this long.
const ABANDONED_AFTER: Duration = Duration::from_secs(24 * 3600);

/// A writer may stage thousands of files at once. Those beyond this many are opened for each append.
const MAX_KEPT_OPEN: usize = 128;

/// The path of each file, by its name.
static UNSEALED: Mutex<BTreeMap<String, PathBuf>> = Mutex::new(BTreeMap::new());

/// Removes the files that no commit refers to. None can be created or sealed while `die` runs.
pub fn remove_unsealed_then(die: impl FnOnce()) {
    let paths = UNSEALED.lock();
    for path in paths.iter().flat_map(|paths| paths.values()) {
        drop(fs::remove_file(path));
    }
    die();
}

pub struct Staging {
    dir: PathBuf,
    prefix: String,
    mode: u32,
    /// Whether its files are sure to be synced where they lie.
    syncs: bool,
}

impl Staging {
    /// What the name of every staged file starts with.
    pub const START: &str = STAGED;

    pub fn new(dir: &Path, writer: &Writer) -> Result<Staging> {
        durable::create_dir(dir)?;
        let prefix = writer.job_id().map_or(ANONYMOUS.to_owned(), |id| format!("{STAGED}{id}-"));
        Ok(Staging { dir: dir.to_owned(), prefix, mode: 0o666, syncs: writer.job_id().is_some() })
    }

    /// For a folder under `--home`.
    pub(crate) fn in_home(dir: &Path, writer: &Writer) -> Result<Staging> {
        durable::create_dir_in_home(dir)?;
        Staging::new(dir, writer)
    }

    /// For output that goes to another machine. It waits in `$TMPDIR`, where other users may look.
    pub fn private(writer: &Writer) -> Result<Staging> {
        Ok(Staging { mode: 0o600, syncs: false, ..Staging::new(&std::env::temp_dir(), writer)? })
    }

    pub fn new_name(&self) -> String {
        format!("{}{}", self.prefix, random_id())
    }

    pub fn is_staged(name: &str) -> bool {
        name.starts_with(STAGED)
    }

    /// Whether a run without a job has staged it.
    pub fn is_anonymous(path: &Path) -> bool {
        path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(ANONYMOUS))
    }

    pub fn create(&self) -> Result<Staged> {
        let name = self.new_name();
        let path = self.path(&name);
        let mut unsealed = UNSEALED.lock().expect("no panic while it is held");
        unsealed.insert(name.clone(), path.clone());
        let stays_open = unsealed.len() <= MAX_KEPT_OPEN;
        drop(unsealed);
        let file = File::options().write(true).create_new(true).mode(self.mode).open(&path);
        let file = file.at("create a file in", &self.dir)?;
        let next_writeback = if self.syncs { WRITEBACK_BYTES } else { u64::MAX };
        Ok(Staged {
            name,
            path,
            file: Some(file),
            stays_open,
            written_bytes: 0,
            next_writeback,
            is_kept: false,
        })
    }

    /// The staged file in `slot`, which is created on first use.
    pub fn in_slot<'s>(&self, slot: &'s mut Option<Staged>) -> Result<&'s mut Staged> {
        match slot {
            Some(staged) => Ok(staged),
            None => Ok(slot.insert(self.create()?)),
        }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.join(name)
    }

    /// Makes `files` durable and keeps them past this run. Returns their names.
    pub fn seal<const N: usize>(&self, files: [Staged; N]) -> Result<[String; N]> {
        Ok(self.seal_all(files.into())?.try_into().expect("one name for each file"))
    }

    pub fn seal_all(&self, mut files: Vec<Staged>) -> Result<Vec<String>> {
        for staged in &mut files {
            staged.file().and_then(|file| file.sync_data()).at("write", &staged.path)?;
            staged.close();
        }
        durable::sync_dir(&self.dir)?;
        Ok(files.into_iter().map(Staged::keep).collect())
    }

    /// Opens a file that a commit has yet to publish, and gives its length. That must be `sealed_bytes`, if known.
    pub(crate) fn open_sealed(&self, name: &str, sealed_bytes: Option<u64>) -> Result<(File, u64)> {
        const CURE: &str = "put it back, restore the home from a backup, or start its job afresh";
        let path = self.path(name);
        let Some(file) = durable::if_found(File::open(&path)).at("open", &path)? else {
            bail!(
                "{} holds committed records that are not yet published, and it is missing; {CURE}",
                path.display()
            );
        };
        let bytes = file.metadata().at("read", &path)?.len();
        ensure!(
            sealed_bytes.is_none_or(|sealed| sealed == bytes),
            "{} holds committed records that are not yet published, and it was cut or changed; {CURE}",
            path.display()
        );
        Ok((file, bytes))
    }

    pub fn sweep(&self) -> Result<()> {
        for entry in fs::read_dir(&self.dir).at("list", &self.dir)? {
            let entry = entry.at("list", &self.dir)?;
            let name = entry.file_name();
            let name = name.to_string_lossy();
            // Another output of this run may be staging in the same folder.
            let is_in_use = || UNSEALED.lock().expect("no panic while it is held").contains_key(&*name);
            if Staging::is_staged(&name) && !is_in_use() {
                let modified = entry.metadata().and_then(|metadata| metadata.modified()).ok();
                let age = modified.and_then(|time| time.elapsed().ok()).unwrap_or_default();
                self.sweep_file(&name, age, || durable::remove(&entry.path()))?;
            }
        }
        Ok(())
    }

    /// Calls `remove` if the staged file `name` is left over from this job, or was abandoned.
    pub fn sweep_file(&self, name: &str, age: Duration, remove: impl FnOnce() -> Result<()>) -> Result<()> {
        if !name.starts_with(ANONYMOUS) {
            return if name.starts_with(&self.prefix) { remove() } else { Ok(()) };
        }
        if age > ABANDONED_AFTER {
            // It may be another user's.
            drop(remove());
        }
        Ok(())
    }
}

/// A file that is removed when dropped, unless it was sealed or kept.
pub struct Staged {
    name: String,
    path: PathBuf,
    file: Option<File>,
    stays_open: bool,
    written_bytes: u64,
    /// The length at which the disk is next given work, so that it writes while we compute.
    next_writeback: u64,
    is_kept: bool,
}

impl Staged {
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.write_all(bytes).at("write in", durable::parent(&self.path))?;
        self.rest();
        Ok(())
    }

    /// Follows a write. Gives up the descriptor if too many files are open.
    pub(crate) fn rest(&mut self) {
        if !self.stays_open {
            self.close();
        }
    }

    pub(crate) fn written_bytes(&self) -> u64 {
        self.written_bytes
    }

    /// Puts the batches that this file holds through `encoder`, and finishes it.
    pub fn encode<W: Write + Send>(&self, mut encoder: Encoder<W>) -> Result<(W, Option<Names>)> {
        let mut file = File::open(&self.path)?;
        let mut block = vec![0; 256 << 10];
        while let len @ 1.. = file.read(&mut block)? {
            encoder.write(&block[..len])?;
        }
        encoder.finish()
    }

    /// Gives up the descriptor until the next write, since a writer may stage thousands of files.
    pub fn close(&mut self) {
        self.file = None;
    }

    /// Keeps the file without syncing it. Returns its name.
    pub fn keep(mut self) -> String {
        self.is_kept = true;
        self.name.clone()
    }

    fn file(&mut self) -> io::Result<&mut File> {
        if self.file.is_none() {
            self.file = Some(File::options().append(true).open(&self.path)?);
        }
        Ok(self.file.as_mut().expect("it was just opened"))
    }
}

impl Write for Staged {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.file()?.write(bytes)?;
        self.written_bytes += written as u64;
        if self.written_bytes >= self.next_writeback {
            self.next_writeback = self.written_bytes + WRITEBACK_BYTES;
            durable::start_writeback(self.file()?);
        }
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        if !self.is_kept {
            drop(fs::remove_file(&self.path));
        }
        UNSEALED.lock().expect("no panic while it is held").remove(&self.name);
    }
}
