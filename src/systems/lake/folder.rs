//! A table's folder, and the files in it by their names there.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;

use crate::format::Format;
use crate::io::Address;
use crate::io::volume::Volume;

#[derive(Clone)]
pub struct Folder {
    pub volume: Arc<dyn Volume>,
    pub path: PathBuf,
}

/// A file that the table's metadata names is not there.
#[derive(Debug)]
pub struct Gone(pub PathBuf);

impl std::fmt::Display for Gone {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(
            f,
            "{} is missing; if its snapshot expired during this run, run again, and otherwise restore the file",
            self.0.display()
        )
    }
}

impl std::error::Error for Gone {}

/// The options that an address gives its table.
pub fn options_of(address: &Address) -> &BTreeMap<String, String> {
    &address.folder().expect("the system owns no other address").options
}

impl Folder {
    pub fn of(address: &Address) -> Result<Folder> {
        ensure!(address.format.format != Some(Format::Raw), "{address} holds rows, and no lines of text");
        let files = address.folder().expect("the system owns no other address").address();
        let location = files.system().locate(&files)?;
        Ok(Folder { volume: location.volume, path: location.path })
    }

    pub fn path_of(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }

    pub fn find(&self, name: &str) -> Result<Option<Vec<u8>>> {
        self.volume.read(&self.path_of(name), None)
    }

    pub fn find_json<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let Some(bytes) = self.find(name)? else { return Ok(None) };
        serde_json::from_slice(&bytes).map(Some).with_context(|| damaged(&self.path_of(name)))
    }

    pub fn read(&self, name: &str) -> Result<Vec<u8>> {
        self.read_at(&self.path_of(name))
    }

    pub fn read_at(&self, path: &Path) -> Result<Vec<u8>> {
        self.volume.read(path, None)?.ok_or_else(|| Gone(path.to_owned()).into())
    }

    /// The names in a folder, in no order.
    pub fn names_in(&self, dir: &str) -> Result<Vec<String>> {
        Ok(self.volume.entries(&self.path_of(dir), &|_| false)?.unwanted)
    }

    /// The numbers of the files in `dir` that are named `start` and a number, in order.
    pub fn numbers_in(&self, dir: &str, start: &str) -> Result<Vec<i64>> {
        let names = self.names_in(dir)?;
        let mut numbers: Vec<_> =
            names.iter().filter_map(|name| name.strip_prefix(start)?.parse().ok()).collect();
        numbers.sort_unstable();
        Ok(numbers)
    }

    pub fn replace(&self, name: &str, bytes: &[u8]) -> Result<()> {
        self.volume.replace(&self.path_of(name), bytes)
    }

    /// Tells whether this writer was the one to create the file. No other may write the same `bytes`.
    pub fn create(&self, name: &str, bytes: &[u8]) -> Result<bool> {
        Ok(self.volume.create(&self.path_of(name), bytes)? || self.find(name)?.as_deref() == Some(bytes))
    }

    pub fn remove(&self, name: &str) -> Result<()> {
        self.volume.remove(&self.path_of(name))
    }
}

pub fn damaged(path: &Path) -> String {
    format!("{} is damaged, or of a newer format; restore it, or upgrade rtdw", path.display())
}

/// A random one, as both formats name their files and snapshots.
pub fn new_uuid() -> String {
    let bits = u128::from_str_radix(&(crate::state::random_id() + &crate::state::random_id()), 16);
    crate::record::spell::uuid(&bits.expect("an id is 16 hex digits").to_be_bytes())
}
