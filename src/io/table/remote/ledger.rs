//! A tool's own state on a server: marks, and small entries that may expire, committed together.

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::table::open_backend;
use super::{Access, Backend, Commit, META, Mark, Meta};
use crate::io::backend::HistoryChange;
use crate::io::{Address, Settings};
use crate::record::time::Millis;

/// Never changes. It holds the format's version, and what the entries mean.
const OWNER: &str = "ledger";
const FORMAT: u32 = 1;
const EXPIRE_ENTRIES: usize = 2000;

pub struct Ledger {
    backend: Box<dyn Backend>,
    pub name: String,
    owner: Vec<u8>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Entry {
    /// Decides when it expires. It must be the same each time that an id is written.
    pub time: Option<Millis>,
    pub text: String,
}

impl Ledger {
    /// `owner` says, for people, who writes the ledger and how. It must be the same for every writer.
    pub fn open(address: &Address, owner: &str, settings: &Settings) -> Result<Ledger> {
        ensure!(
            address.is_table() && address.server().is_some(),
            "it is not a table on a server; those are at {}",
            crate::io::address::list_schemes(|scheme| scheme.abilities.holds == crate::io::Holds::Table
                && !scheme.abilities.lies_in_folder)
        );
        let mut backend = open_backend(address, Access::Write, settings)?;
        let layout = backend.inspect()?;
        let owner = format!("format {FORMAT} of {owner}").into_bytes();
        let marks = backend.marks(&[META.to_owned(), OWNER.to_owned()])?;
        ensure!(
            marks[0].is_none() && !layout.is_foreign,
            "it is a table of rows; give the store a name of its own"
        );
        backend.prepare(&Meta::default(), true)?;
        let mut ledger = Ledger { backend, name: address.to_string(), owner };
        ledger.is_claimed().map(|_| ledger)
    }

    /// Whether anything was ever committed.
    pub fn is_claimed(&mut self) -> Result<bool> {
        let Some(found) = self.marks(&[OWNER.to_owned()])?.remove(0) else { return Ok(false) };
        let [found_text, own] = [&found, &self.owner].map(|owner| String::from_utf8_lossy(owner));
        let version = found_text.split(' ').nth(1).and_then(|word| word.parse().ok()).unwrap_or(FORMAT);
        ensure!(
            version <= FORMAT,
            "{} has format version {version}, and this rtdw reads up to {FORMAT}; upgrade rtdw",
            self.name
        );
        ensure!(
            found == self.owner,
            "{} holds {found_text}, and this is {own}; give the store a new name",
            self.name
        );
        Ok(true)
    }

    /// Must come before the first commit.
    pub fn claim(&mut self) -> Result<()> {
        while !self.is_claimed()? {
            let expected = vec![(OWNER.to_owned(), None)];
            let marks = vec![(OWNER.to_owned(), Some(self.owner.clone()))];
            self.backend.commit(&Meta::default(), &Commit { expected, marks, ..Commit::default() })?;
        }
        Ok(())
    }

    pub fn marks(&mut self, names: &[String]) -> Result<Vec<Mark>> {
        self.backend.marks(names).with_context(|| format!("cannot read {}", self.name))
    }

    /// An id is 32 hex digits.
    pub fn get(&mut self, ids: &[String]) -> Result<Vec<Option<Entry>>> {
        let found = self.backend.histories(ids).with_context(|| format!("cannot read {}", self.name))?;
        let decode = |bytes: Vec<u8>| serde_json::from_slice(&bytes).map(|(time, text)| Entry { time, text });
        Ok(found.into_iter().map(|bytes| bytes.map(decode).transpose()).collect::<Result<_, _>>()?)
    }

    /// All or nothing. False if a mark is not as expected, which may be because this very commit went in
    /// and its answer was lost.
    pub fn commit<'a>(
        &mut self,
        expected: Vec<(String, Mark)>,
        marks: Vec<(String, Mark)>,
        entries: impl IntoIterator<Item = (&'a String, &'a Entry)>,
    ) -> Result<bool> {
        let change = |(id, entry): (&String, &Entry)| {
            let bytes = Some(serde_json::to_vec(&(entry.time, &entry.text))?);
            Ok(HistoryChange { id: id.clone(), bytes, due: entry.time, was_due: None })
        };
        let histories = entries.into_iter().map(change).collect::<Result<_>>()?;
        self.write(Commit { expected, marks, histories, ..Commit::default() })
    }

    fn write(&mut self, mut commit: Commit) -> Result<bool> {
        commit.expected.push((OWNER.to_owned(), Some(self.owner.clone())));
        let is_in = self
            .backend
            .commit(&Meta::default(), &commit)
            .with_context(|| format!("cannot write to {}", self.name))?;
        ensure!(is_in || self.is_claimed()?, "{} was emptied since this run began", self.name);
        Ok(is_in)
    }

    /// Removes the entries whose time is before `time`.
    pub fn expire(&mut self, time: Millis) -> Result<()> {
        loop {
            let ids = self.backend.due(time - 1, EXPIRE_ENTRIES)?;
            let gone = ids.iter().zip(self.get(&ids)?).filter_map(|(id, entry)| {
                Some(HistoryChange { id: id.clone(), bytes: None, due: None, was_due: entry?.time })
            });
            let histories: Vec<_> = gone.collect();
            if histories.is_empty() {
                return Ok(());
            }
            self.write(Commit { histories, ..Commit::default() })?;
        }
    }
}
