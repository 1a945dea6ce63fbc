//! What a capture knows of each table: its definition, and whether its rows are still to be read.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::order::Order;
use super::shapes::Shapes;
use super::{Options, Origin, hiding};
use crate::systems::mysql::binlog::schema::{Catalog, Entry, Name};

/// How far a table is read.
#[derive(Clone, Serialize, Deserialize)]
pub struct Progress {
    pub name: Name,
    /// A table without one is read as a single piece.
    pub order: Option<Order>,
    /// The last key that is out.
    pub after: Option<Vec<u8>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    /// Its changes are all that the output lacks.
    Streaming,
    /// The output has none of its rows yet.
    Load,
    /// The output has rows that a TRUNCATE must first remove.
    Reload,
    /// The output has the right keys, and each row is sent again: as an update if it has [`Shapes`], else as an upsert.
    Refresh,
    /// The output has rows of it, and gets no more changes.
    Left,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Ledger {
    #[serde(default)]
    pub version: u32,
    pub catalog: Catalog,
    pub stages: BTreeMap<Name, Stage>,
    /// The `--tables` for which the server was last asked.
    pub listed_for: String,
    /// Whether the user's privileges may have hidden some of those tables then.
    #[serde(default)]
    pub may_miss_tables: bool,
    /// The tables whose statement-logged changes have had their warning.
    #[serde(default)]
    pub written_unseen: BTreeSet<Name>,
    #[serde(default)]
    pub shapes: BTreeMap<Name, Shapes>,
    /// Why a table is to start with a TRUNCATE.
    #[serde(default)]
    pub causes: BTreeMap<Name, String>,
    /// The columns that have left a table, and that the output's rows still have.
    #[serde(default)]
    pub dropped: BTreeMap<Name, Vec<String>>,
    /// The flags that the records have been written under.
    #[serde(default)]
    pub routes: Vec<String>,
    #[serde(default)]
    pub hiding: hiding::Saved,
    /// Whether the destination keeps each captured key's last row, so that it needs no `-U`.
    #[serde(skip)]
    pub is_for_mirror: bool,
    /// The table that is being read. It changes too often to be stored with the rest.
    #[serde(skip)]
    pub progress: Option<Progress>,
}

/// Version 1 has no `version`, and its definitions lack NOT NULL, AUTO_INCREMENT, generated columns and unique keys.
/// Version 2 has no `shapes`, and none of the fields behind that.
pub const VERSION: u32 = 3;

impl Ledger {
    /// The next table whose rows are to be read.
    pub fn waiting(&self) -> Option<(&Name, Stage)> {
        let current = self.progress.iter().filter_map(|progress| self.stages.get_key_value(&progress.name));
        let mut stages = current.chain(&self.stages).map(|(name, stage)| (name, *stage));
        stages.find(|(_, stage)| !matches!(stage, Stage::Streaming | Stage::Left))
    }

    /// Sets a table's stage, and forgets how far it was read.
    pub fn set(&mut self, name: &Name, stage: Option<Stage>) {
        self.progress.take_if(|progress| progress.name == *name);
        self.shapes.remove(name);
        if stage != Some(Stage::Reload) {
            self.causes.remove(name);
        }
        if !matches!(stage, Some(Stage::Streaming | Stage::Refresh)) {
            self.dropped.remove(name);
        }
        match stage {
            Some(stage) => self.stages.insert(name.clone(), stage),
            None => self.stages.remove(name),
        };
    }

    /// Hears that a table has been read to its end. DDL may have come meanwhile that needs another reading.
    pub fn end_reading(&mut self, name: &Name) {
        let unsent = self.shapes.remove(name).and_then(|shapes| shapes.sent);
        self.set(name, Some(if unsent.is_some() { Stage::Refresh } else { Stage::Streaming }));
        if unsent.is_some() {
            self.shapes.insert(name.clone(), Shapes { unsent, sent: None });
        }
    }

    /// Whether a reading has sent some of the table's keys.
    pub fn is_begun(&self, name: &Name) -> bool {
        self.progress.as_ref().is_some_and(|progress| progress.name == *name && progress.after.is_some())
    }

    pub fn is_being_read(&self, name: &Name) -> bool {
        self.progress.as_ref().is_some_and(|progress| progress.name == *name)
    }

    pub fn has_output(&self, name: &Name) -> bool {
        self.is_begun(name) || self.stages.get(name).is_some_and(|stage| *stage != Stage::Load)
    }

    /// Has the table read from its start, in place of whatever the output has of it.
    pub fn reload(&mut self, name: &Name) {
        self.set(name, Some(if self.has_output(name) { Stage::Reload } else { Stage::Load }));
    }

    /// Follows `--tables`, which may have changed since the last run.
    pub fn select(&mut self, options: &Options, loads: bool) -> Result<()> {
        for name in self.stages.keys().filter(|name| !options.tables.has(name)).cloned().collect::<Vec<_>>() {
            self.set(&name, self.has_output(&name).then_some(Stage::Left));
        }
        let is_captured = |(name, entry): &(&Name, &Entry)| entry.is_table() && options.tables.has(name);
        for name in
            self.catalog.tables.iter().filter(is_captured).map(|(name, _)| name.clone()).collect::<Vec<_>>()
        {
            match self.stages.get(&name) {
                None | Some(Stage::Left) if loads => self.reload(&name),
                None | Some(Stage::Left) => self.set(&name, Some(Stage::Streaming)),
                Some(_) if options.is_live() && !options.snapshots() => {
                    self.set(&name, Some(Stage::Streaming))
                }
                Some(_) => {}
            }
        }
        self.check_destinations(options)
    }

    /// Two tables in one mirror would overwrite each other's rows, and a captured mirror would feed itself.
    pub fn check_destinations(&self, options: &Options) -> Result<()> {
        let mut owners = BTreeMap::new();
        for name in self
            .stages
            .iter()
            .filter(|(_, stage)| **stage != Stage::Left && options.destination.is_table())
            .map(|(name, _)| name)
        {
            let [_, name] = options.tables.names_of(name);
            let mirror = options.destination.for_table(&name.db, &name.table);
            if let Some(other) = owners.insert(mirror.id(), name).filter(|other| *other != name) {
                bail!(
                    "{other} and {name} would share {mirror}; put {{db}} and {{table}} in --to, or narrow --tables, or merge them with binlog-to-kafka --route"
                );
            }
            if let (Origin::Server(source), Some(target)) = (&options.origin, mirror.server()) {
                let path = target.path();
                let is_captured =
                    path.split_once('/').is_some_and(|(db, table)| options.tables.has(&Name::new(db, table)));
                ensure!(
                    !is_captured || source.hosts != target.hosts,
                    "{mirror} is itself among the captured tables; narrow --tables"
                );
            }
        }
        Ok(())
    }
}
