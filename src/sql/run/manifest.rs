//! What a job remembers beside its operators' state.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::feed::Progress;
use super::layout::Layout;
use crate::sql::settings::PLAN_VERSION;
use crate::state::{Store, Txn, View};

/// The format of the manifest, of the identities in it, and of the operators' state.
const FORMAT: u32 = 4;
const KEY: &[u8] = b"m";

/// Format 1 has no such field.
#[derive(Deserialize)]
struct Header {
    format: Option<u32>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Manifest {
    format: Option<u32>,
    /// In format 1, a digest of the queries. Since then it is a text that no digest equals, so that the release of
    /// format 1, which knows no `format`, refuses the state.
    fingerprint: Option<String>,
    pub plan_version: Option<u32>,
    /// The identities of the queries that the state belongs to, in the order in which they are built.
    pub queries: Vec<String>,
    /// The number of each space of state, by its operator's identity and a count of those with that identity.
    pub spaces: BTreeMap<String, u32>,
    pub generation: u8,
    /// The generation whose results the sinks still have, while new ones are computed.
    pub replaced: Option<u8>,
    /// The INSERTs of constants that have run, each by its identity and a count of those with that identity.
    pub inserted: BTreeSet<String>,
    /// Those that format 1 ran, and that no script has had since.
    #[serde(rename = "given")]
    pub inserted_by_format_1: BTreeSet<String>,
    pub tables: BTreeMap<String, Progress>,
    /// For each table that is read or looked up, the options that decide which rows it has.
    pub options: BTreeMap<String, BTreeMap<String, String>>,
    /// The tables in which a lookup or a temporal join has ever found a row.
    pub matched: BTreeSet<String>,
    /// The identities of the queries whose rows go to a `blackhole`.
    pub discarded: BTreeSet<String>,
    /// Each sink that has been written to, with its `_key` if its result is kept.
    pub sinks: BTreeMap<u32, Option<String>>,
    /// Formats before 4 have none.
    pub layout: Option<Layout>,
    /// Whether `forget` has taken rows out of the state, so that what was computed from them is to be computed again.
    pub has_forgotten: bool,
}

impl Manifest {
    pub fn load(store: &Store) -> Result<Manifest> {
        let Some(Header { format }) = store.read()?.json(KEY)? else {
            return Ok(Manifest::default());
        };
        let format = format.unwrap_or(1);
        ensure!(
            format <= FORMAT,
            "the view's state has format {format}, and this rtdw reads up to {FORMAT}; upgrade rtdw"
        );
        let mut manifest: Manifest = store.read()?.json(KEY)?.unwrap_or_default();
        let version = *manifest.plan_version.get_or_insert(1);
        ensure!(version <= PLAN_VERSION, "the view's state was planned by a newer rtdw; upgrade this one");
        Ok(manifest)
    }

    /// The digest of the queries, if format 1 wrote this manifest.
    pub fn fingerprint_of_format_1(&self) -> Option<&str> {
        if self.format.is_none() { self.fingerprint.as_deref() } else { None }
    }

    /// Gives up the operators' state. The sinks' results stay until new ones have replaced them.
    pub fn restart(&mut self) {
        if self.fingerprint.is_none() {
            return;
        }
        let replaced = *self.replaced.get_or_insert(self.generation);
        self.generation =
            (0..3).find(|&free| free != replaced && free != self.generation).expect("two are in use");
        self.queries.clear();
        self.spaces.clear();
        self.tables.clear();
        self.options.clear();
    }

    /// The same, but it goes on in all tables but those that are `reread`. The operators are to take over their state.
    pub fn migrate(&mut self, reread: &BTreeSet<String>) {
        let mut tables = std::mem::take(&mut self.tables);
        let mut options = std::mem::take(&mut self.options);
        tables.retain(|name, _| !reread.contains(name));
        options.retain(|name, _| !reread.contains(name));
        self.restart();
        self.tables = tables;
        self.options = options;
    }

    pub fn has_run(&self) -> bool {
        self.fingerprint.is_some()
    }

    /// Whether the operators' state may still be in the store itself, where formats 1 and 2 had it.
    pub fn needs_import(&self) -> bool {
        self.format.is_none_or(|format| format < 3)
    }

    /// Whether anything of the state of a generation is still needed.
    pub fn uses(&self, generation: u8) -> bool {
        generation == self.generation || Some(generation) == self.replaced
    }

    pub fn save(&mut self, txn: &mut Txn) -> Result<()> {
        self.format = Some(FORMAT);
        self.fingerprint = Some("none since format 2".to_owned());
        txn.put_json(KEY, self)
    }
}
