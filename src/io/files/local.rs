//! The volume of this machine's own files.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Read, Seek};
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::Result;

use crate::io::Writer;
use crate::io::staging::{Staged, Staging};
use crate::io::volume::{Entries, Inode, Opened, Stamp, Status, Volume};
use crate::state::durable::{self, At};

pub struct Local;

fn status_of(metadata: &Metadata) -> Status {
    let nanos = |seconds: i64, nanos| seconds.saturating_mul(1_000_000_000).saturating_add(nanos);
    let created = metadata.created().ok().and_then(|time| time.duration_since(SystemTime::UNIX_EPOCH).ok());
    Status {
        is_dir: metadata.is_dir(),
        is_link: false,
        inode: Inode {
            device: metadata.dev(),
            number: metadata.ino(),
            created_ns: created.map_or(0, |since| since.as_nanos() as i64),
        },
        stamp: Stamp {
            size: metadata.len(),
            modified_ns: nanos(metadata.mtime(), metadata.mtime_nsec()),
            changed_ns: nanos(metadata.ctime(), metadata.ctime_nsec()),
        },
    }
}

fn unless_gone<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        result => result.map(Some),
    }
}

impl Volume for Local {
    fn is_remote(&self) -> bool {
        false
    }

    fn status(&self, path: &Path) -> Result<Option<Status>> {
        let mut metadata = unless_gone(fs::symlink_metadata(path)).at("open", path)?;
        let is_link = metadata.as_ref().is_some_and(Metadata::is_symlink);
        if is_link {
            metadata = unless_gone(fs::metadata(path)).at("open", path)?;
        }
        let metadata = metadata.filter(|metadata| metadata.is_file() || metadata.is_dir());
        Ok(metadata.map(|metadata| Status { is_link, ..status_of(&metadata) }))
    }

    fn entries(&self, dir: &Path, is_wanted: &dyn Fn(&str) -> bool) -> Result<Entries> {
        let opened = if dir == Path::new("") { Path::new(".") } else { dir };
        let mut entries = Entries::default();
        for entry in unless_gone(fs::read_dir(opened)).at("list", opened)?.into_iter().flatten() {
            let name = entry.at("list", opened)?.file_name();
            if !is_wanted(&name.to_string_lossy()) {
                entries.unwanted.push(name.to_string_lossy().into_owned());
                continue;
            }
            let path = dir.join(name);
            match self.status(&path)? {
                Some(status) => entries.found.push((path, status)),
                None => entries.missing.push(path),
            }
        }
        Ok(entries)
    }

    fn broken_link(&self, path: &Path) -> Option<PathBuf> {
        fs::read_link(path).ok().filter(|_| !path.exists())
    }

    fn open(&self, path: &Path, inode: Inode, _: u64) -> Result<Option<Box<dyn Opened>>> {
        let Some(file) = unless_gone(File::open(path)).at("open", path)? else { return Ok(None) };
        Ok((status_of(&file.metadata()?).inode == inode).then(|| Box::new(Arc::new(file)) as _))
    }

    fn staging(&self, dir: &Path, writer: &Writer) -> Result<Staging> {
        Staging::new(dir, writer)
    }

    fn seal(&self, staging: &Staging, _: &Path, files: Vec<Staged>) -> Result<Vec<String>> {
        staging.seal_all(files)
    }

    fn publish(&self, sealed: &Path, path: &Path) -> Result<()> {
        durable::create_dir(durable::parent(path))?;
        durable::rename(sealed, path)?;
        durable::sync_dir(durable::parent(sealed))
    }

    fn remove_dir(&self, dir: &Path) -> Result<()> {
        fs::remove_dir_all(dir).at("remove", dir)?;
        durable::sync_dir(durable::parent(dir))
    }

    fn remove_if_empty(&self, dir: &Path) -> Result<bool> {
        match fs::remove_dir(dir) {
            Err(error) if error.kind() == ErrorKind::DirectoryNotEmpty => Ok(false),
            removed => removed.at("remove", dir).map(|()| true),
        }
    }

    fn sweep(&self, staging: &Staging, _: &Path) -> Result<()> {
        staging.sweep()
    }

    fn read(&self, path: &Path, part: Option<Range<u64>>) -> Result<Option<Vec<u8>>> {
        let Some(file) = unless_gone(File::open(path)).at("open", path)? else { return Ok(None) };
        let mut bytes = Vec::new();
        Part(Arc::new(file), part.unwrap_or(0..u64::MAX)).read_to_end(&mut bytes).at("read", path)?;
        Ok(Some(bytes))
    }

    fn replace(&self, path: &Path, bytes: &[u8]) -> Result<()> {
        durable::replace(path, bytes)
    }

    fn create(&self, path: &Path, bytes: &[u8]) -> Result<bool> {
        durable::create(path, bytes)
    }

    fn upload(&self, path: &Path, mut file: &File) -> Result<()> {
        durable::create_dir(durable::parent(path))?;
        let mut copy = File::create_new(path).at("create", path)?;
        file.rewind()
            .and_then(|()| io::copy(&mut file, &mut copy))
            .and_then(|_| copy.sync_data())
            .at("write", path)?;
        durable::sync_dir(durable::parent(path))
    }

    fn remove(&self, path: &Path) -> Result<()> {
        durable::remove(path)
    }
}

impl Opened for Arc<File> {
    fn bytes(&self, range: Range<u64>) -> Box<dyn Read + Send> {
        Box::new(Part(self.clone(), range))
    }

    fn local(&self) -> Result<File> {
        Ok(self.try_clone()?)
    }
}

/// Reads a range of a file without moving its cursor.
struct Part(Arc<File>, Range<u64>);

impl Read for Part {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Part(file, unread) = self;
        let wanted = unread.end.saturating_sub(unread.start).min(buffer.len() as u64) as usize;
        let count = file.read_at(&mut buffer[..wanted], unread.start)?;
        unread.start += count as u64;
        Ok(count)
    }
}
