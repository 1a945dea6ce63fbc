//! Captures the changes of a MySQL server, from its binlog or from copies of its files.
//!
//! A `log` gives whole transactions and a position. The `source` passes each to the `translator`, which
//! turns rows into `records`, and has the `ledger` `follow` its `statements`. Between transactions, the
//! `snapshot` adds the rows that were there before, or gives them new `shapes` after DDL. `hiding` leaves columns out.
//! All that a later run needs is `saved` with the position, and `terms` holds it to the same flags.
//!
//! Invariant: at every commit, the records so far fold to the captured tables as of the position, cut down
//! to the keys that the snapshot has reached.

mod address;
mod backlog;
mod begin;
mod definitions;
mod fields;
mod follow;
mod hiding;
mod ledger;
mod log;
mod order;
mod preflight;
mod primary;
mod programs;
mod queries;
mod records;
mod saved;
mod selection;
mod shapes;
mod snapshot;
mod source;
mod start;
mod statements;
mod terms;
mod translator;

use std::path::PathBuf;

pub use address::Binlog;
pub use hiding::Hiding;
pub use selection::{Routes, Selection};
pub use source::{Capture, Report};
pub use start::Start;

use crate::format::Format;
use crate::io::{Address, Link, Server};

pub enum Origin {
    Server(Box<Server>),
    /// Files, globs or folders.
    Files(Vec<String>),
}

impl Origin {
    /// What a job lists it under.
    pub fn link(&self) -> Link {
        let absolute =
            |path: &String| std::path::absolute(path).map_or(path.clone(), |path| path.display().to_string());
        match self {
            Origin::Server(server) => Link::of_log(vec![server.to_string()], vec![server.saved_whole()]),
            Origin::Files(paths) => Link::of_log(paths.clone(), paths.iter().map(absolute).collect()),
        }
    }
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum OnDdl {
    /// Read the table again
    Reload,
    /// Leave the records that are out as they are
    Ignore,
    /// Commit all that came before the statement, and stop
    Stop,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum SnapshotMode {
    /// Read each table's rows once, then its changes
    Initial,
    /// Read changes only
    Never,
    /// Stop as soon as every table's rows are read
    Only,
    /// Like initial, and read the rows again whenever the binlog cannot tell what changed
    WhenNeeded,
}

pub struct Options {
    pub origin: Origin,
    pub tables: Selection,
    /// Without one, tables are snapshotted unless the capture begins with them at `start`.
    pub snapshot: Option<SnapshotMode>,
    pub start: Option<Start>,
    pub server_id: Option<u32>,
    pub schemas: Vec<PathBuf>,
    pub emits_ddl: bool,
    /// Without one, a table is read again, unless that would need a TRUNCATE among change messages.
    pub on_ddl: Option<OnDdl>,
    /// Whether rows are taken without a definition, or without all their columns.
    pub takes_as_logged: bool,
    /// Where the records go.
    pub destination: Address,
}

/// The binlog cannot tell what changed since the position.
#[derive(Debug)]
struct Lost(String);

impl std::fmt::Display for Lost {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Lost {}

impl Options {
    /// Refuses what only a server could do.
    pub fn check(&self) -> anyhow::Result<()> {
        let needs_rows = !matches!(self.snapshot, None | Some(SnapshotMode::Never | SnapshotMode::Initial));
        anyhow::ensure!(
            self.is_live() || (!needs_rows && self.on_ddl != Some(OnDdl::Reload)),
            "only a server has rows to read; name it as mysql://USER@HOST:PORT"
        );
        Ok(())
    }

    /// Whether a table is to be read again after DDL has changed its rows.
    fn reloads(&self) -> bool {
        self.on_ddl.map_or(!self.writes_messages(), |action| action == OnDdl::Reload)
    }

    /// Flink passes over a TRUNCATE among those, and would count the rows behind it twice.
    fn writes_messages(&self) -> bool {
        self.destination.format.format.is_some_and(Format::is_changes)
    }

    fn is_live(&self) -> bool {
        matches!(self.origin, Origin::Server(_))
    }

    fn snapshots(&self) -> bool {
        self.is_live() && self.snapshot != Some(SnapshotMode::Never)
    }

    fn can_reload(&self) -> bool {
        self.reloads() && self.snapshots()
    }
}
