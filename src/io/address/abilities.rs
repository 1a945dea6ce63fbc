//! What the place behind an address can do. Callers ask this, and never which system it belongs to.

use std::path::Path;

use super::{Address, Place};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Holds {
    /// Bytes that pass once, with no position.
    Nothing,
    /// Files, which can be read again.
    Files,
    /// Records in order, which a job can follow.
    Stream,
    /// Rows by key, which can be upserted and looked up.
    Table,
    /// The changes to a database's tables. They can be followed, and not written.
    Log,
}

#[derive(Clone, Copy, Debug)]
pub struct Abilities {
    pub holds: Holds,
    /// Whether one sink serves every `{table}` of a template, so that one transaction covers them all.
    pub routes_tables: bool,
    /// Whether the names that fill a template must be ASCII.
    pub needs_ascii_names: bool,
    /// The most bytes of a table's or file's name, if a longer one is not refused before the commit anyway.
    pub longest_name: Option<usize>,
    /// Whether a reader can start at a time.
    pub seeks_by_time: bool,
    /// Whether copies of a job can split it. Its position then holds whichever hosts lead to it.
    pub has_partitions: bool,
    /// Whether a rewind can take records back out of it.
    pub takes_records_back: bool,
    /// Whether rows are found by the hash of their key alone.
    pub finds_rows_by_rowkey: bool,
    /// Whether it stores instants, which come as the clock of `--tz` showed them.
    pub gives_local_times: bool,
    /// Whether it is a table of files in a folder. Each commit is then a snapshot, which can be read again.
    pub lies_in_folder: bool,
    /// Whether a job can read the table's rows, and then its changes.
    pub has_changelog: bool,
    /// Whether the table's rows can be fetched by key, without reading the others.
    pub has_lookups: bool,
}

impl Abilities {
    /// Those that most places of this kind have.
    pub const fn of(holds: Holds) -> Abilities {
        Abilities {
            holds,
            routes_tables: false,
            needs_ascii_names: false,
            // File systems allow 255 bytes, and an append adds `.` and `.appending` to the name.
            longest_name: if matches!(holds, Holds::Files) { Some(244) } else { None },
            seeks_by_time: false,
            has_partitions: false,
            takes_records_back: true,
            finds_rows_by_rowkey: false,
            gives_local_times: false,
            lies_in_folder: false,
            has_changelog: false,
            has_lookups: matches!(holds, Holds::Table),
        }
    }
}

impl Address {
    pub fn abilities(&self) -> Abilities {
        let in_home = |holds| Abilities { longest_name: Some(super::MAX_NAME_BYTES), ..Abilities::of(holds) };
        match &self.place {
            Place::Path(path) if !is_pipe(path) => Abilities::of(Holds::Files),
            Place::Path(_) | Place::Stdio => Abilities::of(Holds::Nothing),
            Place::Stream(_) => in_home(Holds::Stream),
            Place::Table(_) => in_home(Holds::Table),
            Place::Server(server) => server.scheme.abilities,
            Place::Folder(folder) => folder.scheme.abilities,
        }
    }

    pub fn is_files(&self) -> bool {
        self.abilities().holds == Holds::Files
    }

    /// Whether it is files that a second reading finds again, as it does not those of a named pipe.
    pub fn can_be_reread(&self) -> bool {
        let is_pipe =
            |path: &std::path::Path| path.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir());
        self.is_files() && !matches!(&self.place, Place::Path(path) if is_pipe(path))
    }

    pub fn is_stream(&self) -> bool {
        !matches!(self.place, Place::Path(_)) && self.abilities().holds == Holds::Stream
    }

    pub fn is_table(&self) -> bool {
        !matches!(self.place, Place::Path(_)) && self.abilities().holds == Holds::Table
    }
}

fn is_pipe(path: &Path) -> bool {
    // `/dev/stdout` is the pipe even when the shell has pointed it at a file.
    let names_a_descriptor = path.starts_with("/dev/fd")
        || ["/dev/stdin", "/dev/stdout", "/dev/stderr"].iter().any(|name| path == Path::new(name));
    names_a_descriptor || path.metadata().is_ok_and(|metadata| !metadata.is_file() && !metadata.is_dir())
}
