//! The embedded table: its layout in the store, and reading it.
//!
//! Rows are ordered by encoded key and then by effective time, so the version in force is the last
//! one at or before the time asked for. `_rowkey` is only a value: random keys would rewrite the tree.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow};
use serde::{Deserialize, Serialize};

use super::change::ALWAYS;
use super::entry::{State, Stored};
use crate::io::Settings;
use crate::io::backend::DEFAULT_KEEP;
use crate::record::key;
use crate::record::time::{self, DAY, Millis};
use crate::state::clock::Clock;
use crate::state::{Snapshot, Store, View, random_id, shorten_key};

/// The first byte of each kind of key. Rows come last, so that a load in key order appends.
pub(super) mod prefix {
    pub const CHANGELOG: u8 = b'c';
    pub const DELIVERY: u8 = b'd';
    pub const EXPIRY: u8 = b'e';
    pub const SCHEMA: u8 = b'f';
    pub const HELD: u8 = b'h';
    /// The id of the last job with each name.
    pub const JOB: u8 = b'j';
    pub const CLOCK: u8 = b'k';
    pub const META: u8 = b'm';
    pub const PROGRESS: u8 = b'p';
    pub const ROW: u8 = b'r';
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Meta {
    pub id: String,
    /// `None` until the first row.
    pub key: Option<Vec<String>>,
    /// Every column that a row has had.
    pub columns: Vec<String>,
    /// Whether any change has named its effective time.
    pub versioned: bool,
    pub keep_ms: Millis,
    /// Counts the transactions that merged changes.
    pub merges: u64,
    /// Whether every writer writes the table's own changelog.
    #[serde(default)]
    pub keeps_changelog: bool,
}

impl Meta {
    pub(super) fn of(view: &impl View) -> Result<Meta> {
        view.json(&[prefix::META])?.ok_or_else(|| view.damaged(&"it has lost the description of its table"))
    }
}

#[derive(Clone)]
pub struct Table {
    pub name: String,
    pub(super) dir: PathBuf,
    pub(super) store: Store,
}

impl Table {
    pub fn create(name: &str, keep: Option<Millis>, settings: &Settings) -> Result<Table> {
        Table::create_in(settings.home.join("tables").join(name), format!("table:{name}"), keep)
    }

    pub(super) fn create_in(dir: PathBuf, name: String, keep: Option<Millis>) -> Result<Table> {
        Table { name, store: Store::create(&dir)?, dir }.initialized(keep)
    }

    /// A table that lasts for this run only.
    pub fn scratch(name: String) -> Result<Table> {
        Table { name, dir: std::env::temp_dir(), store: Store::scratch()? }.initialized(None)
    }

    pub fn find(name: &str, settings: &Settings) -> Result<Option<Table>> {
        let dir = settings.home.join("tables").join(name);
        let Some(store) = Store::open(&dir)? else { return Ok(None) };
        let exists = store.read()?.get(&[prefix::META])?.is_some();
        Ok(exists.then(|| Table { name: format!("table:{name}"), dir, store }))
    }

    pub fn open(name: &str, settings: &Settings) -> Result<Table> {
        Table::find(name, settings)?.with_context(|| {
            format!(
                "table:{name} does not exist in {}; check its name and --home, or run the job that writes it first",
                settings.home.display()
            )
        })
    }

    pub fn size_bytes(&self) -> Result<u64> {
        self.store.size_bytes()
    }

    /// Reads every page, and fails if one was overwritten.
    pub fn verify(&self) -> Result<()> {
        self.store.verify_up_to(u64::MAX)
    }

    fn initialized(self, keep: Option<Millis>) -> Result<Table> {
        let meta: Option<Meta> = self.store.read()?.json(&[prefix::META])?;
        if meta.is_none_or(|meta| keep.is_some_and(|keep| keep != meta.keep_ms)) {
            self.store.update(|txn| {
                let new = Meta {
                    id: random_id(),
                    key: None,
                    columns: Vec::new(),
                    versioned: false,
                    keep_ms: DEFAULT_KEEP,
                    merges: 0,
                    keeps_changelog: false,
                };
                if txn.get(&[prefix::META])?.is_none() {
                    txn.put_json(&[prefix::CLOCK], &Clock::default().after(time::now()))?;
                }
                let meta = txn.json(&[prefix::META])?.unwrap_or(new);
                txn.put_json(&[prefix::META], &Meta { keep_ms: keep.unwrap_or(meta.keep_ms), ..meta })
            })?;
        }
        Ok(self)
    }

    /// The table as it is now. Later commits do not show in it.
    pub fn read(&self) -> Result<TableSnapshot> {
        let snapshot = self.store.read()?;
        Ok(TableSnapshot { name: self.name.clone(), meta: Meta::of(&snapshot)?, snapshot })
    }
}

/// Fills `out` with the store's key for one version of the row with the encoded `key`.
#[inline]
pub(super) fn version_key(key: &[u8], effective: Millis, out: &mut Vec<u8>) {
    out.clear();
    out.push(prefix::ROW);
    out.extend_from_slice(key);
    shorten_key(out);
    out.extend_from_slice(&ordered_time(effective));
}

pub(super) fn ordered_time(time: Millis) -> [u8; 8] {
    (time ^ Millis::MIN).to_be_bytes()
}

/// The part of a version's key that all versions of the row share, and its effective time.
#[inline]
pub(super) fn split_version_key(key: &[u8]) -> (&[u8], Millis) {
    let (row, time) = key.split_last_chunk().unwrap_or((key, &[0; 8]));
    (row, Millis::from_be_bytes(*time) ^ Millis::MIN)
}

/// The latest version at or before the one that `version_key` names, and its effective time.
#[inline]
pub(super) fn in_force<'t>(view: &'t impl View, version_key: &[u8]) -> Result<Option<(Millis, Stored<'t>)>> {
    let (row, time) = split_version_key(version_key);
    let found = match time {
        ALWAYS => view.get(version_key)?.map(|entry| (ALWAYS, entry)),
        _ => view.floor(version_key)?.and_then(|(key, entry)| {
            Some(split_version_key(key)).filter(|found| found.0 == row).map(|found| (found.1, entry))
        }),
    };
    found.map(|(time, entry)| Ok((time, decode(view, entry)?))).transpose()
}

/// An entry that `view` gave.
#[inline]
pub(super) fn decode<'t>(view: &impl View, entry: &'t [u8]) -> Result<Stored<'t>> {
    Stored::decode(entry).map_err(|_| view.damaged(&"a row cannot be read"))
}

#[inline]
pub(super) fn row_unless_expired<'t>(
    stored: Stored<'t>,
    table_name: &str,
    keep_ms: Millis,
    describe: impl FnOnce() -> String,
) -> Result<Option<&'t [u8]>> {
    if stored.state == State::Expired {
        return Err(crate::bad!(
            "the version of {} that was in force then has expired from {table_name}, which keeps old versions for {:.1} days; its writer can set ?keep= on the address",
            describe(),
            keep_ms as f64 / DAY as f64
        ));
    }
    Ok((stored.state == State::Live).then_some(stored.row))
}

pub(super) fn no_versions(table_name: &str) -> anyhow::Error {
    anyhow!(
        "{table_name} keeps no versions for --as-of; load it with dim-sync-diff --effective-from or table-sync --history"
    )
}

/// While it lasts, the table grows with every commit. Do not keep one while idle.
pub struct TableSnapshot {
    pub(super) name: String,
    pub meta: Meta,
    pub(super) snapshot: Snapshot,
}

impl TableSnapshot {
    /// A number that changes whenever the table does.
    pub fn version(&self) -> usize {
        self.snapshot.version()
    }

    /// The row with the encoded `key` that is in force at `time`. `scratch` is reusable space.
    #[inline]
    pub fn get(&self, key: &[u8], time: Millis, scratch: &mut Vec<u8>) -> Result<Option<&[u8]>> {
        version_key(key, if self.meta.versioned { time } else { ALWAYS }, scratch);
        match in_force(&self.snapshot, scratch)? {
            Some((_, stored)) => self.row_of(stored, || key::describe(key)),
            None => Ok(None),
        }
    }

    /// The time of the next version of the row with the encoded `key`. What holds at `time` holds until then.
    pub fn next_change(&self, key: &[u8], time: Millis, scratch: &mut Vec<u8>) -> Result<Millis> {
        version_key(key, time.saturating_add(1), scratch);
        let next = self.snapshot.scan(split_version_key(scratch).0, scratch)?.next().transpose()?;
        Ok(next.map_or(Millis::MAX, |(key, _)| split_version_key(key).1))
    }

    fn row_of<'t>(&self, stored: Stored<'t>, describe: impl FnOnce() -> String) -> Result<Option<&'t [u8]>> {
        row_unless_expired(stored, &self.name, self.meta.keep_ms, describe)
    }

    /// Gives `each` the rows in force at `time` whose encoded keys start with `start`, from `resume` on.
    /// When `each` returns false, this returns the place to resume at.
    pub(super) fn scan(
        &self,
        start: &[u8],
        resume: &[u8],
        time: Millis,
        mut each: impl FnMut(&[u8]) -> bool,
    ) -> Result<Option<Vec<u8>>> {
        let mut prefix = [&[prefix::ROW], start].concat();
        shorten_key(&mut prefix);
        let mut versions = self.snapshot.scan(&prefix, resume)?.peekable();
        let mut in_force = None;
        while let Some((key, entry)) = versions.next().transpose()? {
            let (row_key, effective) = split_version_key(key);
            if effective <= time {
                in_force = Some(entry);
            }
            let next = versions.peek().and_then(|next| next.as_ref().ok()).map(|(key, _)| *key);
            if next.is_none_or(|next| split_version_key(next).0 != row_key)
                && let Some(entry) = in_force.take()
                && let Some(row) = self.row_of(decode(&self.snapshot, entry)?, || "a row".to_owned())?
                && !each(row)
                && next.is_some()
            {
                return Ok(next.map(<[u8]>::to_vec));
            }
        }
        Ok(None)
    }

    /// Refuses to look into the past of a table that does not keep it.
    pub fn require_versions(&self) -> Result<()> {
        if self.meta.versioned || self.meta.key.is_none() { Ok(()) } else { Err(no_versions(&self.name)) }
    }
}
