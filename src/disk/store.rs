//! An ordered, transactional map of bytes on LMDB, which other processes may read while one writes.
//!
//! Each job, table and stream has its own store, since LMDB allows one writer at a time.
//! The key `\0format` holds the format version of everything in the store and its folder.

use std::io::ErrorKind;
use std::ops::Bound;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Context, Result, bail};
use heed::types::Bytes;
use heed::{CommitOrAbort, Env, EnvFlags, EnvOpenOptions, PutFlags, RoTxn, RwTxn, WithoutTls};
use md5::{Digest, Md5};
use serde::{Serialize, de::DeserializeOwned};

use super::durable::{self, At};

const FORMAT_KEY: &[u8] = b"\0format";
const FORMAT: u32 = 1;

/// Address space, not memory or disk. Reserving it all at once spares every process a remap.
const MAP_BYTES: usize = 1 << 40;
/// A process has room for only so many of those. Further stores get room to double, and this much more.
const FULL_MAPS: usize = 32;
const GROWTH_BYTES: usize = 1 << 35;

/// LMDB refuses keys past 511 bytes, and callers add a few of their own.
const MAX_KEY_BYTES: usize = 400;

type Database = heed::Database<'static, Bytes, Bytes>;
type Pair<'t> = (&'t [u8], &'t [u8]);

/// LMDB's locks break if a process opens one store twice.
static OPEN: Mutex<Vec<(PathBuf, Store)>> = Mutex::new(Vec::new());

#[derive(Clone)]
pub struct Store {
    env: Env<WithoutTls>,
    db: Database,
}

impl Store {
    /// Opens the store in `dir`, creating it if need be.
    pub fn create(dir: &Path) -> Result<Store> {
        durable::create_dir(dir)?;
        let dir = &dir.canonicalize().at("open", dir)?;
        let mut open = OPEN.lock().expect("no panic while opening");
        if let Some((_, store)) = open.iter().find(|(known, _)| known == dir) {
            return Ok(store.clone());
        }
        let stored_bytes = dir.join("data.mdb").metadata().map_or(0, |file| file.len() as usize);
        let map_bytes = if open.len() < FULL_MAPS {
            MAP_BYTES
        } else {
            (2 * stored_bytes + 1).next_multiple_of(GROWTH_BYTES) + GROWTH_BYTES
        };
        let store = Store::map(dir, map_bytes, EnvFlags::empty()).at("open", dir)?;
        store.env.clear_stale_readers()?;
        let format = store.read()?.json::<u32>(FORMAT_KEY)?;
        match format {
            Some(FORMAT) => {}
            Some(other) => bail!(
                "{} has format version {other}, and this rtdw reads {FORMAT}; upgrade rtdw",
                dir.display()
            ),
            None => {
                store.update(|txn| txn.put_json(FORMAT_KEY, &FORMAT))?;
                durable::sync_dir(dir)?;
            }
        }
        open.push((dir.clone(), store.clone()));
        Ok(store)
    }

    /// Opens the store in `dir` if there is one.
    pub fn open(dir: &Path) -> Result<Option<Store>> {
        dir.join("data.mdb").try_exists().at("open", dir)?.then(|| Store::create(dir)).transpose()
    }

    /// A store in `$TMPDIR` whose files are unlinked at once, so that nothing is left behind.
    pub fn scratch() -> Result<Store> {
        let dir = tempfile::tempdir().with_context(durable::spill_advice)?;
        Store::map(dir.path(), MAP_BYTES, EnvFlags::NO_SYNC).with_context(durable::spill_advice)
    }

    fn map(dir: &Path, mut map_bytes: usize, flags: EnvFlags) -> Result<Store> {
        let mut options = EnvOpenOptions::new().read_txn_without_tls();
        options.max_readers(1024);
        let env = loop {
            // SAFETY: only LMDB changes these files, and `OPEN` keeps this process to one handle.
            // NO_SYNC is used only for scratch stores, which no later run reads.
            match unsafe { options.map_size(map_bytes).flags(flags).open(dir) } {
                // `ulimit -v` may forbid the whole reservation.
                Err(heed::Error::Io(error))
                    if matches!(error.kind(), ErrorKind::OutOfMemory | ErrorKind::InvalidInput)
                        && map_bytes > 1 << 26 =>
                {
                    map_bytes /= 4
                }
                result => break result?,
            }
        };
        let opened = env.open_databases_and_commit(env.read_txn()?, |opener, txn| {
            opener.open_database::<Bytes, Bytes>(txn, None).map(CommitOrAbort::<_, ()>::Commit)
        })?;
        let db = opened.unwrap_commit().context("the store has no main database")?;
        Ok(Store { env, db })
    }

    /// The store as it is now. Later commits do not show in it.
    pub fn read(&self) -> Result<Snapshot> {
        Ok(Snapshot { txn: self.env.clone().static_read_txn().at("read", self.env.path())?, db: self.db })
    }

    /// Runs `change` as one durable transaction, after any other writer's has ended.
    pub fn update<T>(&self, change: impl FnOnce(&mut Txn) -> Result<T>) -> Result<T> {
        let mut txn = Txn { txn: None, store: self };
        txn.begin()?;
        let result = change(&mut txn)?;
        txn.commit().map(|()| result)
    }

    pub fn size_bytes(&self) -> Result<u64> {
        Ok(self.env.real_disk_size()?)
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

/// Reading, from a snapshot or inside a write.
pub trait View {
    fn parts(&self) -> (&RoTxn<'_>, Database);

    #[inline]
    fn get(&self, key: &[u8]) -> Result<Option<&[u8]>> {
        let (txn, db) = self.parts();
        Ok(db.get(txn, key)?)
    }

    fn json<T: DeserializeOwned>(&self, key: &[u8]) -> Result<Option<T>> {
        self.get(key)?.map(serde_json::from_slice).transpose().context("the stored state is damaged")
    }

    /// The last pair whose key is at most `key`.
    #[inline]
    fn floor(&self, key: &[u8]) -> Result<Option<Pair<'_>>> {
        let (txn, db) = self.parts();
        Ok(db.get_lower_than_or_equal_to(txn, key)?)
    }

    /// The pairs whose keys start with `prefix`, in order, beginning at `from`.
    fn scan<'t>(
        &'t self,
        prefix: &'t [u8],
        from: &[u8],
    ) -> Result<impl Iterator<Item = Result<Pair<'t>>> + use<'t, Self>> {
        let (txn, db) = self.parts();
        let pairs = db.range(txn, &(Bound::Included(from.max(prefix)), Bound::Unbounded))?;
        Ok(pairs
            .map(|pair| Ok(pair?))
            .take_while(move |pair| pair.as_ref().map_or(true, |(key, _)| key.starts_with(prefix))))
    }

    /// The first pair whose key starts with `prefix`, copied so that the caller may go on to write.
    fn first(&self, prefix: &[u8], from: &[u8]) -> Result<Option<(Vec<u8>, Vec<u8>)>> {
        Ok(self.scan(prefix, from)?.next().transpose()?.map(|(key, value)| (key.to_vec(), value.to_vec())))
    }
}

pub struct Snapshot {
    txn: RoTxn<'static, WithoutTls>,
    db: Database,
}

impl Snapshot {
    /// A number that changes whenever the store does.
    pub fn version(&self) -> usize {
        self.txn.id()
    }
}

impl View for Snapshot {
    fn parts(&self) -> (&RoTxn<'_>, Database) {
        (&self.txn, self.db)
    }
}

pub struct Txn<'s> {
    txn: Option<RwTxn<'s>>,
    store: &'s Store,
}

const IS_OPEN: &str = "a failed commit ends the change";

impl<'s> Txn<'s> {
    fn begin(&mut self) -> Result<()> {
        self.txn = Some(self.store.env.write_txn().at("write to", self.store.env.path())?);
        Ok(())
    }

    fn commit(&mut self) -> Result<()> {
        self.txn.take().expect(IS_OPEN).commit().at("write to", self.store.env.path())
    }

    /// Frees the memory of the changed pages. The change is then no longer all or nothing.
    pub fn commit_so_far(&mut self) -> Result<()> {
        self.commit().and_then(|()| self.begin())
    }

    #[inline]
    fn open(&mut self) -> &mut RwTxn<'s> {
        self.txn.as_mut().expect(IS_OPEN)
    }

    #[inline]
    pub fn put(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        Ok(self.store.db.put(self.open(), key, value)?)
    }

    /// Puts a key that is greater than every other, without a search.
    #[inline]
    pub(crate) fn append(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        Ok(self.store.db.put_with_flags(self.open(), PutFlags::APPEND, key, value)?)
    }

    pub(crate) fn last_key(&self) -> Result<Vec<u8>> {
        let (txn, db) = self.parts();
        Ok(db.last(txn)?.map(|(key, _)| key.to_vec()).unwrap_or_default())
    }

    pub fn put_json(&mut self, key: &[u8], value: &impl Serialize) -> Result<()> {
        self.put(key, &serde_json::to_vec(value)?)
    }

    pub fn delete(&mut self, key: &[u8]) -> Result<()> {
        self.store.db.delete(self.open(), key)?;
        Ok(())
    }

    /// Deletes the keys in `[from, until)`.
    pub fn delete_range(&mut self, from: &[u8], until: &[u8]) -> Result<()> {
        self.store.db.delete_range(self.open(), &(Bound::Included(from), Bound::Excluded(until)))?;
        Ok(())
    }
}

impl View for Txn<'_> {
    fn parts(&self) -> (&RoTxn<'_>, Database) {
        (self.txn.as_ref().expect(IS_OPEN), self.store.db)
    }
}
