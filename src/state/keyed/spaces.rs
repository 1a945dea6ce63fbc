//! The runs of each space: which there are, when they are merged, and how a commit lists them.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::run::{self, Eraser, Home, Listing, Run, RunFile, RunWriter};
use super::share::Pool;
use crate::record::time::{self, Millis};
use crate::state::durable::{self, At};
use crate::state::{Store, Txn, View};

/// Starts the key of a space's runs in the store.
const SPACE: u8 = b'k';
/// The format of that list, and of the runs in it.
const FORMAT: u32 = 1;

/// Once the memory for indexes is full, it is emptied this often, for those that are in use by then.
const INDEX_LIFE: Duration = Duration::from_secs(60);

const NOT_READ: Millis = 0;

#[derive(Serialize, Deserialize)]
struct SavedSpace {
    format: u32,
    runs: Vec<Listing>,
}

/// The oldest comes first.
type Runs = Vec<Arc<Run>>;

struct Lists {
    current: BTreeMap<u64, Runs>,
    /// As of the last commit.
    listed: BTreeMap<u64, Runs>,
    /// Those that the commit under way no longer lists.
    dropped: Runs,
    indexes_since: Instant,
}

/// All keyed state of a job, or of a run without one.
#[derive(Clone)]
pub struct Spaces {
    home: Arc<Home>,
    pub(super) pool: Arc<Pool>,
    lists: Arc<Mutex<Lists>>,
    /// See [`Spaces::expiry_time`].
    clock: Arc<AtomicI64>,
}

fn key_of(space: u64) -> Vec<u8> {
    [&[SPACE][..], &space.to_be_bytes()].concat()
}

fn has(runs: &Runs, run: &Arc<Run>) -> bool {
    runs.iter().any(|own| Arc::ptr_eq(own, run))
}

impl Spaces {
    /// Also removes the runs that no commit has listed. It reads no run.
    pub fn open(store: &Store, memory_bytes: usize) -> Result<Spaces> {
        let spaces = Spaces::look_at(store, memory_bytes)?;
        sweep(&spaces.home, &spaces.lists().listed)?;
        Ok(spaces)
    }

    /// For reading the state of a job that may be running.
    pub fn look_at(store: &Store, memory_bytes: usize) -> Result<Spaces> {
        let home_bytes = memory_bytes / 4;
        let home = Arc::new(Home::new(store, home_bytes));
        let mut listed = BTreeMap::new();
        // Two spaces may list one run, which must not go when only one of them is done with it.
        let mut opened = BTreeMap::new();
        let snapshot = store.read()?;
        for pair in snapshot.scan(&[SPACE], b"")? {
            let (key, value) = pair?;
            let unreadable = || snapshot.damaged(&"the list of its state cannot be read");
            let id = u64::from_be_bytes(*key.last_chunk().ok_or_else(unreadable)?);
            let saved: serde_json::Value = serde_json::from_slice(value).map_err(|_| unreadable())?;
            let format = saved["format"].as_u64().ok_or_else(unreadable)?;
            ensure!(
                format <= FORMAT.into(),
                "the job's state has format {format}, and this rtdw reads up to {FORMAT}; upgrade rtdw"
            );
            let mut runs = Vec::new();
            for listing in SavedSpace::deserialize(saved).map_err(|_| unreadable())?.runs {
                let run = match opened.entry(listing.id) {
                    Entry::Occupied(known) => known.into_mut(),
                    Entry::Vacant(new) => {
                        let file = RunFile::listed(&home, listing.id, listing.is_small, listing.bytes)?;
                        new.insert(Run::new(listing, file))
                    }
                };
                runs.push(Arc::clone(run));
            }
            listed.insert(id, runs);
        }

        let lists =
            Lists { current: listed.clone(), listed, dropped: Vec::new(), indexes_since: Instant::now() };
        let pool = Arc::new(Pool::new(memory_bytes - home_bytes));
        Ok(Spaces { home, pool, lists: Arc::new(Mutex::new(lists)), clock: Arc::new(NOT_READ.into()) })
    }

    fn lists(&self) -> MutexGuard<'_, Lists> {
        self.lists.lock().expect("a panic ends the process")
    }

    /// The time by which keys count as expired. It stands still from its first use until the next commit. Otherwise
    /// a key could expire between its eviction and the flush that has yet to give its change.
    pub(super) fn expiry_time(&self) -> Millis {
        match self.clock.load(Relaxed) {
            NOT_READ => {
                let now = time::now();
                self.clock.compare_exchange(NOT_READ, now, Relaxed, Relaxed).map_or_else(|set| set, |_| now)
            }
            time => time,
        }
    }

    /// Only one table may use a space, together with its shards.
    pub fn space(&self, id: u64, ttl: Option<Millis>) -> Space {
        Space { spaces: self.clone(), id, ttl }
    }

    pub fn ids(&self) -> Vec<u64> {
        self.lists().current.keys().copied().collect()
    }

    /// Drops each space whose id it does not `keep`. Its table must not be used again.
    pub fn retain(&self, keep: impl Fn(u64) -> bool) {
        self.lists().current.retain(|&id, _| keep(id));
    }

    /// Whether it is time to [`relieve`](super::relieve) the tables.
    pub fn is_nearly_full(&self) -> bool {
        self.pool.used_bytes() > self.pool.limit_bytes() / 8 * 7
    }

    /// Makes the runs that the tables have saved durable, and lists them in `txn`.
    pub fn commit(&self, txn: &mut Txn) -> Result<()> {
        let Lists { current, listed, dropped, .. } = &mut *self.lists();
        let Some(dir) = &self.home.dir else { return Ok(()) };
        let none = Runs::new();
        let mut gone = BTreeMap::new();
        let mut new = BTreeMap::new();
        for id in current.keys().chain(listed.keys()).collect::<BTreeSet<_>>() {
            let now = current.get(id).unwrap_or(&none);
            let before = listed.get(id).unwrap_or(&none);
            if now.len() == before.len() && now.iter().all(|run| has(before, run)) {
                continue;
            }
            gone.extend(before.iter().filter(|run| !has(now, run)).map(|run| (run.listing.id, run)));
            new.extend(now.iter().filter(|run| !has(before, run)).map(|run| (run.listing.id, run)));
            if now.is_empty() {
                txn.delete(&key_of(*id))?;
            } else {
                let runs = now.iter().map(|run| run.listing.clone()).collect();
                txn.put_json(&key_of(*id), &SavedSpace { format: FORMAT, runs })?;
            }
        }
        for run in current.values().flatten() {
            gone.remove(&run.listing.id);
        }
        for run in listed.values().flatten() {
            new.remove(&run.listing.id);
        }
        for run in gone.into_values() {
            run.file.unlist(txn)?;
            dropped.push(run.clone());
        }
        let mut has_new_file = false;
        for run in new.into_values() {
            run.file.list(txn)?;
            has_new_file |= !run.listing.is_small;
        }
        listed.clone_from(current);
        if has_new_file { durable::sync_dir(dir) } else { Ok(()) }
    }

    /// Hears that the transaction of [`Spaces::commit`] is durable, and lets go of the runs that it dropped.
    pub fn committed(&self) {
        let mut lists = self.lists();
        for run in lists.dropped.drain(..) {
            run.file.release();
        }
        self.clock.store(NOT_READ, Relaxed);
        // The runs that are still in use come back by themselves.
        if self.home.small_runs.is_half_used() || self.home.open_files.is_half_used() {
            for run in lists.listed.values().flatten() {
                run.file.close();
            }
        }
        if !self.home.indexes.has_room() && lists.indexes_since.elapsed() > INDEX_LIFE {
            for run in lists.current.values().flatten() {
                run.forget_indexes();
            }
            lists.indexes_since = Instant::now();
        }
    }
}

fn sweep(home: &Home, listed: &BTreeMap<u64, Runs>) -> Result<()> {
    let Some(dir) = &home.dir else { return Ok(()) };
    let names: BTreeSet<_> = listed.values().flatten().map(|run| run.file.name()).collect();
    for entry in durable::if_found(std::fs::read_dir(dir)).at("list", dir)?.into_iter().flatten() {
        let entry = entry.at("list", dir)?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if name.ends_with(".run") && !names.contains(&name) {
            durable::remove(&entry.path())?;
        }
    }
    Ok(())
}

/// One user's keys.
#[derive(Clone)]
pub struct Space {
    pub(super) spaces: Spaces,
    id: u64,
    /// How long a key lasts after the last commit that used it.
    pub(super) ttl: Option<Millis>,
}

impl Space {
    /// Makes it hold what `other` does, at no cost. It must have no table yet.
    pub fn copy_from(&self, other: &Space) {
        self.set_runs(other.runs());
    }

    /// It must have no table yet.
    pub fn clear(&self) {
        self.set_runs(Vec::new());
    }

    /// Whether it has a key of which only the start and a digest are stored.
    pub fn has_long_key(&self) -> Result<bool> {
        let mut is_found = false;
        run::for_each_key(&self.runs(), |records| {
            is_found |= !records[0].0.is_gone && records[0].0.key.starts_with(&[0xff]);
            Ok(())
        })?;
        Ok(is_found)
    }

    /// Writes it anew as one run, without what has been replaced or removed, and without what `eraser` takes out.
    pub fn erase(&self, eraser: &mut impl Eraser) -> Result<()> {
        let mut rewritten = self.writer();
        run::erase(&self.runs(), eraser, &mut rewritten)?;
        self.set_runs(rewritten.finish()?.into_iter().collect());
        Ok(())
    }

    pub fn without_ttl(self) -> Space {
        Space { ttl: None, ..self }
    }

    /// What its user may keep in memory beside the table, such as a list of the keys that have changed.
    pub fn spare_bytes(&self) -> usize {
        self.spaces.pool.even_share() / 8
    }

    pub fn writer(&self) -> RunWriter {
        RunWriter::new(&self.spaces.home)
    }

    pub(super) fn runs(&self) -> Runs {
        self.spaces.lists().current.get(&self.id).cloned().unwrap_or_default()
    }

    pub(super) fn set_runs(&self, runs: Runs) {
        self.spaces.lists().current.insert(self.id, runs);
    }

    /// Adds the newest run, and merges what is then due.
    pub(super) fn add(&self, writer: RunWriter) -> Result<()> {
        let Some(run) = writer.finish()? else { return Ok(()) };
        let mut runs = self.runs();
        runs.push(run);
        let sizes: Vec<_> = runs.iter().map(|run| run.listing.bytes).collect();
        if let Some(first) = first_to_merge(&sizes) {
            let mut merged = self.writer();
            run::merge(&runs[first..], first == 0, None, &mut merged)?;
            runs.truncate(first);
            runs.extend(merged.finish()?);
        }
        self.set_runs(runs);
        Ok(())
    }

    /// Frees the disk of expired keys, once they are a quarter of all. Says how many it has dropped.
    pub(super) fn expire(&self, now: Millis) -> Result<u64> {
        let runs = self.runs();
        let expired: u64 = runs.iter().map(|run| run.listing.expired_keys(now)).sum();
        if expired == 0 || expired < runs.iter().map(|run| run.listing.keys).sum::<u64>() / 4 {
            return Ok(0);
        }
        let mut merged = self.writer();
        let count = run::merge(&runs, true, Some(now), &mut merged)?;
        self.set_runs(merged.finish()?.into_iter().collect());
        Ok(count)
    }
}

/// Where the longest stretch of newest runs begins in which none has more than two fifths of the bytes.
///
/// So a key is only ever written again into a run that is two and a half times as large, and a large run
/// is never rewritten for the sake of a small one.
fn first_to_merge(sizes: &[u64]) -> Option<usize> {
    let mut total = 0;
    let mut largest = 0;
    let mut first = None;
    for (at, &size) in sizes.iter().enumerate().rev() {
        total += size;
        largest = size.max(largest);
        if 5 * largest <= 2 * total {
            first = Some(at);
        }
    }
    first
}
