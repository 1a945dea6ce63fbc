//! An ordered, transactional map of bytes on LMDB, which other processes may read while one writes.
//!
//! Each job, table and stream has its own store, since LMDB allows one writer at a time.
//! The key `\0format` holds the format version of everything in the store and its folder.
//!
//! A [`Store`] only names its `folder`. The `cache` opens its `files` when they are needed, `locks` keeps
//! readers and writers apart, and `txn` reads and changes keys.

mod cache;
mod files;
mod folder;
mod kind;
mod layout;
mod locks;
mod map;
mod rewrite;
#[cfg(test)]
mod tests;
mod txn;

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use files::Files;
use folder::{FileId, Folder};
use kind::{Kind, Step};
use md5::{Digest, Md5};
pub use txn::{Snapshot, Txn, View};

use super::durable::{self, At};
use super::{Format, crash};

const FORMAT_KEY: &[u8] = b"\0format";

/// LMDB refuses keys past 511 bytes, and callers add a few of their own.
const MAX_KEY_BYTES: usize = 400;

/// Checking every page of a store of this size takes about a millisecond, so each run does.
const MAX_CHECKED_BYTES: u64 = 4 << 20;

#[derive(Clone)]
pub struct Store {
    folder: Arc<Folder>,
    id: FileId,
    format: &'static Format<Step>,
    /// Whether a release that only knows LMDB's list of readers had it open.
    has_older_user: bool,
    /// The files of a scratch store or of the running job, which stay open.
    kept: Option<Arc<Files>>,
}

impl Store {
    /// Opens the store in `dir` for writing, creating it if there has never been one.
    pub fn create(dir: &Path) -> Result<Store> {
        let folder = Folder::new(dir)?;
        folder.create_store()?;
        // This finds out early if we may not write. In a container's image, it also moves the file to
        // the layer where it will stay.
        File::options().write(true).open(folder.data_path()).at("write to", &folder.data_path())?;
        folder.note_created();
        let format = folder.kind.format();
        let is_own = folder.kind == Kind::Job;
        Store::open_existing(folder, format, is_own)
    }

    /// Opens the store in `dir` if there has ever been one. Reading it needs no right to write.
    pub fn open(dir: &Path) -> Result<Option<Store>> {
        let folder = Folder::new(dir)?;
        if !folder.has_store()? {
            durable::refuse_broken_link(dir)?;
            return Ok(None);
        }
        let format = folder.kind.format();
        Store::open_existing(folder, format, false).map(Some)
    }

    /// A store in `$TMPDIR` whose files are unlinked at once, so that nothing is left behind.
    pub fn scratch() -> Result<Store> {
        let dir = tempfile::tempdir().with_context(durable::spill_advice)?;
        let folder = Folder { dir: dir.path().to_owned(), kind: Kind::Other };
        let files = Files::scratch(&folder, cache::MAP_BYTES).with_context(durable::spill_advice)?;
        Ok(Store {
            format: folder.kind.format(),
            folder: Arc::new(folder),
            id: FileId::default(),
            has_older_user: false,
            kept: Some(Arc::new(files)),
        })
    }

    /// A job reads and writes its own store all the time, so one map serves both, with LMDB's list of readers.
    fn open_existing(folder: Folder, format: &'static Format<Step>, is_own: bool) -> Result<Store> {
        let id = FileId::of(&folder.data_path().metadata().at("open", &folder.data_path())?);
        let mut store = Store { folder: Arc::new(folder), id, format, has_older_user: false, kept: None };
        let mut has_older_user = false;
        let files = cache::get(&store.folder, id, |map_bytes| {
            store.verify_up_to(MAX_CHECKED_BYTES)?;
            // A job's store always has its job on the list, and others read only a moment of it.
            has_older_user = store.folder.kind != Kind::Job && store.has_listed_process();
            Files::open(&store.folder, id, map_bytes, is_own || has_older_user)
        })?;
        store.has_older_user = has_older_user;
        store.migrate(&files)?;
        store.kept = is_own.then_some(files);
        Ok(store)
    }

    /// A user who may not read the lock file could not join its list either.
    fn has_listed_process(&self) -> bool {
        let lock_file = File::open(self.folder.lock_path());
        lock_file.and_then(|file| locks::has_listed_process(&file)).unwrap_or(false)
    }

    fn files(&self) -> Result<Arc<Files>> {
        if let Some(files) = &self.kept {
            return Ok(files.clone());
        }
        cache::get(&self.folder, self.id, |map_bytes| {
            self.verify_up_to(0)?;
            Files::open(&self.folder, self.id, map_bytes, self.has_older_user)
        })
    }

    fn steps_left(&self, view: &impl View) -> Result<&'static [Step]> {
        let found = view.json(FORMAT_KEY)?.ok_or_else(|| view.damaged(&"it has no format version"))?;
        self.format.steps_from(found, &self.folder.dir)
    }

    /// Takes all steps in one transaction, so a kill leaves either the old format or the current one.
    fn migrate(&self, files: &Arc<Files>) -> Result<()> {
        if self.steps_left(&Snapshot::of(files.clone())?)?.is_empty() {
            return Ok(());
        }
        let take_steps = || {
            ensure!(!self.has_older_user, "an earlier release has it open; restart the jobs that follow");
            let mut txn = Txn::begin(files)?;
            // Another process may have been quicker.
            for step in self.steps_left(&txn)? {
                step(&mut txn)?;
                crash::point("store-migrating");
            }
            txn.put_json(FORMAT_KEY, &self.format.version())?;
            txn.commit()
        };
        take_steps().with_context(|| {
            format!("cannot bring {} to format version {}", self.folder.dir.display(), self.format.version())
        })
    }

    /// The store as it is now. Later commits do not show in it.
    pub fn read(&self) -> Result<Snapshot> {
        let snapshot = Snapshot::of(self.files()?)?;
        self.check_format(&snapshot)?;
        Ok(snapshot)
    }

    /// Runs `change` as one durable transaction, after any other writer's has ended.
    pub fn update<T>(&self, change: impl FnOnce(&mut Txn) -> Result<T>) -> Result<T> {
        let files = self.files()?;
        let mut txn = Txn::begin(&files)?;
        self.check_format(&txn)?;
        let result = change(&mut txn)?;
        txn.commit()?;
        Ok(result)
    }

    /// A later release may have migrated the store during this run.
    fn check_format(&self, view: &impl View) -> Result<()> {
        match view.json(FORMAT_KEY)? {
            Some(found) => self.format.steps_from(found, &self.folder.dir).map(drop),
            None => Ok(()),
        }
    }

    /// Its folder, unless it is a scratch store.
    pub(super) fn dir(&self) -> Option<&Path> {
        (self.id != FileId::default()).then_some(&self.folder.dir)
    }

    /// What to do if it, or a file that belongs to it, is damaged.
    pub(super) fn cure(&self) -> String {
        self.folder.kind.cure(&self.folder.dir)
    }

    pub fn size_bytes(&self) -> Result<u64> {
        self.files()?.size_bytes()
    }

    /// Stops a run whose store was removed or restored under it. A scratch store has no place to check.
    pub(crate) fn check_in_place(&self) -> Result<()> {
        self.folder.open_data(self.id, false).map(drop)
    }

    /// Checks that the file is whole, and if it has up to `max_bytes`, that no page was overwritten.
    pub(crate) fn verify_up_to(&self, max_bytes: u64) -> Result<()> {
        match layout::verify(&self.folder.open_data(self.id, false)?, max_bytes) {
            Err(error) if layout::is_damage(&error) => Err(self.folder.damaged(error)),
            result => result.at("read", &self.folder.data_path()),
        }
    }
}

/// Fits `key` within LMDB's limit by putting a digest of the whole in place of its end.
#[inline]
pub fn shorten_key(key: &mut Vec<u8>) {
    if key.len() >= MAX_KEY_BYTES {
        let digest = Md5::digest(&*key);
        key.truncate(MAX_KEY_BYTES - digest.len());
        key.extend_from_slice(&digest);
    }
}
