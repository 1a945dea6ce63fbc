//! File operations that survive a loss of power: a name is durable only once its folder is synced.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, fchown, lchown};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::sync::mpsc::{SyncSender, sync_channel};

use anyhow::{Context, Error, Result, bail};

/// Adds what was being done, and to which path, to an error.
pub trait At<T> {
    fn at(self, doing: &str, path: &Path) -> Result<T>;
}

impl<T, E: Into<anyhow::Error>> At<T> for Result<T, E> {
    fn at(self, doing: &str, path: &Path) -> Result<T> {
        self.map_err(|error| failure(doing, path, error.into()))
    }
}

#[cold]
pub(super) fn failure(doing: &str, path: &Path, mut cause: Error) -> Error {
    // Only the system's own error has a number, so the advice is added once.
    if cause.chain().len() == 1
        && let Some(error) = cause.downcast_ref::<io::Error>()
        && error.raw_os_error().is_some()
        && is_lack_of_room(error)
    {
        let advice = format!("{error}; the disk is full, so make room there and run again");
        cause = io::Error::new(error.kind(), advice).into();
    }
    cause.context(format!("cannot {doing} {}", path.display()))
}

pub(super) fn is_lack_of_room(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded)
}

/// Whether a full disk is the cause of `error`.
pub fn is_disk_full(error: &Error) -> bool {
    error.chain().any(|cause| cause.downcast_ref().is_some_and(is_lack_of_room))
}

/// `None` only if the system says that there is no such file. Any other failure stays one.
pub fn if_found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

/// Unlike `Path::exists`, this does not take a file that cannot be seen for one that is not there.
pub fn exists(path: &Path) -> Result<bool> {
    path.try_exists().at("look at", path)
}

/// Fails if `path` is missing because a link on the way leads nowhere, as when a disk is not mounted.
pub(crate) fn refuse_broken_link(path: &Path) -> Result<()> {
    for ancestor in path.ancestors() {
        if exists(ancestor)? {
            break;
        }
        if let Ok(target) = fs::read_link(ancestor) {
            bail!(
                "{} leads to {}, which is missing; is its disk mounted?",
                ancestor.display(),
                target.display()
            );
        }
    }
    Ok(())
}

/// The folder that holds `path`.
pub fn parent(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

pub fn sync_dir(dir: &Path) -> Result<()> {
    File::open(dir).and_then(|dir| dir.sync_all()).at("sync", dir)
}

/// Asks Linux to begin writing a file's changed pages to disk, so that a later sync has little left to wait for.
/// Asking takes a while, so another thread does it. Whatever fails here, the sync does all the work.
pub fn start_writeback(file: &File) {
    static QUEUE: LazyLock<SyncSender<File>> = LazyLock::new(|| {
        let (queue, files) = sync_channel::<File>(4);
        std::thread::spawn(move || {
            for _file in files {
                #[cfg(target_os = "linux")]
                // SAFETY: the descriptor is open, and the call changes no content.
                unsafe {
                    libc::sync_file_range(_file.as_raw_fd(), 0, 0, libc::SYNC_FILE_RANGE_WRITE);
                }
            }
        });
        queue
    });
    if let Ok(file) = file.try_clone() {
        drop(QUEUE.try_send(file));
    }
}

/// How much a file that is going to be synced may grow between two calls of [`start_writeback`].
pub const WRITEBACK_BYTES: u64 = 4 << 20;

pub fn create_dir(dir: &Path) -> Result<()> {
    if dir.is_dir() {
        return Ok(());
    }
    create_dir(parent(dir))?;
    match fs::create_dir(dir) {
        Err(error) if !dir.is_dir() => Err(error).at("create the folder", dir),
        _ => sync_dir(parent(dir)),
    }
}

/// As [`create_dir`], but what root makes in a user's home becomes that user's, whose jobs must write there.
pub(crate) fn create_dir_in_home(dir: &Path) -> Result<()> {
    if dir.is_dir() {
        return Ok(());
    }
    create_dir_in_home(parent(dir))?;
    create_dir(dir)?;
    if let Some((user, group)) = owner_to_give(dir) {
        drop(lchown(dir, Some(user), Some(group)));
    }
    Ok(())
}

/// The owner of the folder above `path`, if we are root. Giving a file to them may fail, as it does in a
/// container that does not know that user, and is then left undone.
fn owner_to_give(path: &Path) -> Option<(u32, u32)> {
    // SAFETY: the call takes nothing, and cannot fail.
    if unsafe { libc::geteuid() } != 0 {
        return None;
    }
    let folder = parent(path).metadata().ok()?;
    (folder.uid() != 0).then(|| (folder.uid(), folder.gid()))
}

pub fn rename(from: &Path, to: &Path) -> Result<()> {
    fs::rename(from, to).at("create", to)?;
    sync_dir(parent(to))
}

/// Puts a small file in place whole.
pub fn replace(path: &Path, bytes: &[u8]) -> Result<()> {
    let staged = stage(path, bytes)?;
    rename(&staged, path).inspect_err(|_| drop(remove(&staged)))
}

/// The same, unless there is a file already. Tells whether there was none.
pub fn create(path: &Path, bytes: &[u8]) -> Result<bool> {
    let staged = stage(path, bytes)?;
    let linked = fs::hard_link(&staged, path);
    remove(&staged)?;
    match linked {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
        linked => linked.at("create", path).and_then(|()| sync_dir(parent(path))).map(|()| true),
    }
}

/// Writes `bytes` durably under a hidden name beside `path`.
fn stage(path: &Path, bytes: &[u8]) -> Result<PathBuf> {
    create_dir(parent(path))?;
    let staged = parent(path).join(format!(".rtdw-run-{}.tmp", super::random_id()));
    let written =
        File::create_new(&staged).and_then(|mut file| file.write_all(bytes).and_then(|()| file.sync_data()));
    written.at("write", path).inspect_err(|_| drop(remove(&staged)))?;
    Ok(staged)
}

/// Removes a file if it is there. The removal is not synced.
pub fn remove(path: &Path) -> Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(error).at("remove", path),
        _ => Ok(()),
    }
}

/// The names of the folders in `dir`, in order, and of whatever cannot be told from one.
/// A `dir` that is missing has none.
pub fn folders_in(dir: &Path) -> Result<Vec<String>> {
    let Some(entries) = if_found(fs::read_dir(dir)).at("list", dir)? else {
        refuse_broken_link(dir)?;
        return Ok(Vec::new());
    };
    let mut names = Vec::new();
    for entry in entries {
        let entry = entry.at("list", dir)?;
        let is_file = entry.path().metadata().is_ok_and(|metadata| !metadata.is_dir());
        // All names that we give are text.
        if !is_file && let Ok(name) = entry.file_name().into_string() {
            names.push(name);
        }
    }
    names.sort();
    Ok(names)
}

/// Opens a file for appending and reading, creating it if need be. It may serve as a lock.
pub fn open_or_create(path: &Path) -> Result<File> {
    File::options().read(true).append(true).create(true).open(path).at("open", path)
}

/// Opens a file for reading and writing. If root has to create it in a user's home, it becomes that user's.
pub(crate) fn open_or_create_in_home(path: &Path) -> Result<File> {
    let mut options = File::options();
    options.read(true).write(true);
    match options.clone().create_new(true).open(path) {
        Ok(file) => {
            if let Some((user, group)) = owner_to_give(path) {
                drop(fchown(&file, Some(user), Some(group)));
            }
            Ok(file)
        }
        Err(error) if error.kind() == ErrorKind::AlreadyExists => options.open(path).at("open", path),
        Err(error) => Err(error).at("open", path),
    }
}

/// A file without a name in `$TMPDIR`, which is gone when the process ends, however it ends.
pub fn spill_file() -> Result<File> {
    tempfile::tempfile().with_context(spill_advice)
}

pub fn spill_advice() -> String {
    format!("cannot spill to {}; set TMPDIR to a folder with more room", std::env::temp_dir().display())
}
