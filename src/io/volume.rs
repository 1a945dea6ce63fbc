//! The little that reading and writing files need from a file system, whether local or on a server.
//!
//! A path on a server is spelt as its whole address, so that it can be shown and saved as it is.

use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::io::Writer;
use crate::io::staging::{Staged, Staging};

/// A file as the file system knows it. Inodes are reused, so this alone never proves a match.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Inode {
    pub device: u64,
    pub number: u64,
    /// Zero where the file system does not record it.
    pub created_ns: i64,
}

/// Changes whenever a file's content does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Stamp {
    pub size: u64,
    pub modified_ns: i64,
    pub changed_ns: i64,
}

/// What stands at a path. To a volume, anything but a file or a folder is not there.
#[derive(Clone, Copy, Debug)]
pub struct Status {
    pub is_dir: bool,
    /// The rest then describes what the link leads to.
    pub is_link: bool,
    pub inode: Inode,
    pub stamp: Stamp,
}

/// What a folder holds, in no order.
#[derive(Default)]
pub struct Entries {
    pub found: Vec<(PathBuf, Status)>,
    /// Wanted names with no file or folder behind them.
    pub missing: Vec<PathBuf>,
    pub unwanted: Vec<String>,
}

pub trait Volume: Send + Sync {
    fn is_remote(&self) -> bool;

    fn status(&self, path: &Path) -> Result<Option<Status>>;

    /// A folder that is gone has no entries.
    fn entries(&self, dir: &Path, is_wanted: &dyn Fn(&str) -> bool) -> Result<Entries>;

    /// The files and folders in `dir` whose names are wanted.
    fn children(&self, dir: &Path, is_wanted: &dyn Fn(&str) -> bool) -> Result<Vec<(PathBuf, Status)>> {
        Ok(self.entries(dir, is_wanted)?.found)
    }

    /// What `path` points to, if it is a symbolic link that leads nowhere.
    fn broken_link(&self, _path: &Path) -> Option<PathBuf> {
        None
    }

    /// `None` if the file at `path` is no longer `inode`.
    fn open(&self, path: &Path, inode: Inode, size: u64) -> Result<Option<Box<dyn Opened>>>;

    /// Makes `dir` ready for output. Returns where that output is gathered until it is sealed.
    fn staging(&self, dir: &Path, writer: &Writer) -> Result<Staging>;

    /// Makes `files` durable in `dir`, under hidden names, and returns those.
    fn seal(&self, staging: &Staging, dir: &Path, files: Vec<Staged>) -> Result<Vec<String>>;

    /// Renames a sealed file to `path`, and makes the folders above that.
    fn publish(&self, sealed: &Path, path: &Path) -> Result<()>;

    /// Removes a folder with all that is in it, durably.
    fn remove_dir(&self, dir: &Path) -> Result<()>;

    /// Tells whether it was empty.
    fn remove_if_empty(&self, dir: &Path) -> Result<bool>;

    /// Removes what was staged or sealed for `dir` and never committed.
    fn sweep(&self, staging: &Staging, dir: &Path) -> Result<()>;

    /// A file that never changes, or is only ever replaced whole. `None` if it is not there.
    fn read(&self, path: &Path, part: Option<Range<u64>>) -> Result<Option<Vec<u8>>>;

    /// Puts a small file in place, whole and durably. Like the next two, it makes the folders above it.
    fn replace(&self, path: &Path, bytes: &[u8]) -> Result<()>;

    /// The same, unless there is a file already: of writers that race, exactly one succeeds. False may also mean
    /// that an attempt succeeded whose answer was lost.
    fn create(&self, path: &Path, bytes: &[u8]) -> Result<bool>;

    /// Copies all of `file` durably to a new name, which nobody reads until they are told of it.
    fn upload(&self, path: &Path, file: &File) -> Result<()>;

    /// Removes a file if it is there.
    fn remove(&self, path: &Path) -> Result<()>;
}

/// An open file.
pub trait Opened: Send {
    fn bytes(&self, range: Range<u64>) -> Box<dyn Read + Send>;

    /// The file on a local disk, for a format that is read out of order.
    fn local(&self) -> Result<File>;

    /// Why a read failed, if the fault was not in the file. Decoders would blame the file.
    fn take_failure(&self) -> Option<anyhow::Error> {
        None
    }
}

/// A path, and the volume that it is on.
#[derive(Clone)]
pub struct Location {
    pub volume: Arc<dyn Volume>,
    pub path: PathBuf,
}

pub fn file_name(path: &Path) -> std::borrow::Cow<'_, str> {
    path.file_name().unwrap_or_default().to_string_lossy()
}

/// The path, whatever the working directory is.
pub fn whole_path(volume: &dyn Volume, path: &Path) -> String {
    let absolute = std::path::absolute(path).ok().filter(|_| !volume.is_remote());
    absolute.as_deref().unwrap_or(path).display().to_string()
}
