//! Picks the folders that count in Hive's transactional tables.
//!
//! Each insert adds a `delta_` folder to the table or partition. A compaction copies several folders into
//! one, an overwrite starts a new `base_`, and either leaves the old folders until Hive's cleaner comes.
//!
//! Invariant: a job reads each write from one folder only. It remembers the folders that it has taken,
//! passes over a compaction of those, and stops where it can no longer tell the new rows from the old.

mod folder;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use folder::{Kind, ORIGINALS, WriteFolder};
use serde::{Deserialize, Serialize};

use super::bookmark::Bookmark;
use super::listing::{Listed, Listing};
use crate::io::volume::{Entries, Location, file_name, whole_path};

const RESTART: &str = "start the job afresh, or read the table without --job";

pub fn is_write_folder(name: &str) -> bool {
    name != ORIGINALS && WriteFolder::parse(name).is_some()
}

/// Impala does not pad its numbers, so nothing tells its `base_2` from a folder that a user has named.
pub fn warn_of_short_bases(dir: &Path, entries: &Entries) -> Option<String> {
    let folders = entries.found.iter().filter(|(_, status)| status.is_dir);
    let names: Vec<_> = folders.map(|(path, _)| file_name(path)).collect();
    let bases: Vec<_> = names.iter().filter_map(|name| folder::short_base(name)).collect();
    let newest = bases.iter().max()?;
    // `base_2025` and `base_2026` alone are more likely years.
    let has_older_base = bases.len() > 1 && *newest < 1000;
    let has_older_write =
        names.iter().filter_map(|name| WriteFolder::parse(name)).any(|folder| folder.last <= *newest);
    (has_older_base || has_older_write).then(|| {
        format!(
            "{} looks like a transactional table that Impala has overwritten, and the rows from before base_{newest} come too; if so, name only that folder and the later ones",
            dir.display()
        )
    })
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum State {
    Reading,
    Read,
    /// A compaction, whose rows come from other folders.
    PassedOver,
}

/// The folders that a job knows in one table or partition, by name.
type Known = BTreeMap<String, State>;

/// By the path of the table or partition.
#[derive(Default, Serialize, Deserialize)]
pub struct Tables(BTreeMap<String, Known>);

/// One table or partition, as it was listed.
struct Table {
    location: Location,
    folders: Vec<WriteFolder>,
    with_files: HashSet<String>,
}

impl Tables {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Hears that every listed file has been read.
    pub fn finish_reading(&mut self) {
        for state in self.0.values_mut().flat_map(Known::values_mut).filter(|state| **state == State::Reading)
        {
            *state = State::Read;
        }
    }

    /// Drops the files of the folders that do not count.
    pub fn select(&mut self, listing: &mut Listing, bookmarks: &[Bookmark]) -> Result<()> {
        note_folders_of_named_files(listing);
        if listing.write_folders.is_empty() && self.is_empty() {
            return Ok(());
        }
        let mut tables = tables_in(listing);
        let places: Vec<_> = listing.files.iter().map(|file| place_of(file, &tables)).collect();
        for (dir, name) in places.iter().flatten() {
            let table = tables.get_mut(dir).expect("the place is in a table");
            if table.with_files.insert(name.clone()) && name == ORIGINALS {
                table.folders.extend(WriteFolder::parse(ORIGINALS));
            }
        }

        let mut bookmarked = folders_with_bookmarks(bookmarks);
        let mut earlier = std::mem::take(&mut self.0);
        let mut taken = HashSet::new();
        for (dir, table) in &tables {
            let id = whole_path(&*table.location.volume, dir);
            // Bookmarks tell what was read before the table was transactional, or by a job of format 1.
            let mut known = earlier.remove(&id).or_else(|| bookmarked.remove(&id)).unwrap_or_default();
            table.update(&mut known)?;
            listing.warnings.extend(table.warn_of_empty_base());
            let read = known.iter().filter(|(_, state)| **state != State::PassedOver);
            taken.extend(read.map(|(name, _)| (dir.clone(), name.clone())));
            self.0.insert(id, known);
        }
        // A table that is out of sight is remembered as long as its files are.
        self.0.extend(earlier.into_iter().filter(|(id, _)| bookmarked.contains_key(id)));

        for (mut file, place) in std::mem::take(&mut listing.files).into_iter().zip(places) {
            if place.is_some() {
                Arc::make_mut(&mut file.options).is_transactional = true;
            }
            if place.is_none_or(|place| taken.contains(&place)) {
                ensure!(
                    !file.options.is_transactional || !file.name.ends_with("_flush_length"),
                    "{}: a stream is still writing to this transactional table; read it when that has ended",
                    file.path.display()
                );
                listing.files.push(file);
            }
        }
        Ok(())
    }
}

/// A shell turns `sales/*/*` into the files themselves, so no listing has passed through their folders.
fn note_folders_of_named_files(listing: &mut Listing) {
    let noted: HashSet<_> = listing.write_folders.iter().map(|folder| folder.path.as_path()).collect();
    let mut unnoted = BTreeMap::new();
    for file in listing.files.iter().filter(|file| file.is_named) {
        let Some(dir) = file.path.parent() else { continue };
        if !noted.contains(dir) && is_write_folder(&file_name(dir)) {
            unnoted.insert(dir, Location { volume: file.volume.clone(), path: dir.to_owned() });
        }
    }
    // The files of a single folder are read as they are.
    if noted.len() + unnoted.len() > 1 {
        listing.write_folders.extend(unnoted.into_values());
    }
}

fn tables_in(listing: &Listing) -> BTreeMap<PathBuf, Table> {
    let mut tables = BTreeMap::new();
    for Location { volume, path } in &listing.write_folders {
        let dir = path.parent().unwrap_or(Path::new(""));
        let table = tables.entry(dir.to_owned()).or_insert_with(|| Table {
            location: Location { volume: volume.clone(), path: dir.to_owned() },
            folders: Vec::new(),
            with_files: HashSet::new(),
        });
        table.folders.extend(WriteFolder::parse(&file_name(path)));
    }
    tables
}

/// The table that `file` is in, and the name of its folder there.
fn place_of(file: &Listed, tables: &BTreeMap<PathBuf, Table>) -> Option<(PathBuf, String)> {
    let dir = file.path.parent()?;
    if tables.contains_key(dir) {
        return Some((dir.to_owned(), ORIGINALS.to_owned()));
    }
    // A UNION writes one more level of folders.
    let folder = dir.ancestors().find(|folder| is_write_folder(&file_name(folder)))?;
    let table = folder.parent()?;
    let name = file_name(folder);
    let is_listed = tables.get(table)?.folders.iter().any(|folder| folder.name == name);
    is_listed.then(|| (table.to_owned(), name.into_owned()))
}

fn folders_with_bookmarks(bookmarks: &[Bookmark]) -> HashMap<String, Known> {
    let mut tables: HashMap<_, Known> = HashMap::new();
    for bookmark in bookmarks {
        let Some(dir) = Path::new(&bookmark.path).parent() else { continue };
        let (table, name) = match dir.ancestors().find(|folder| is_write_folder(&file_name(folder))) {
            Some(folder) => (folder.parent().unwrap_or(dir), file_name(folder).into_owned()),
            None => (dir, ORIGINALS.to_owned()),
        };
        let state = tables.entry(table.display().to_string()).or_default().entry(name).or_insert(State::Read);
        if bookmark.drained.is_none() {
            *state = State::Reading;
        }
    }
    tables
}

impl Table {
    fn has(&self, name: &str) -> bool {
        self.folders.iter().any(|folder| folder.name == name)
    }

    fn path_of(&self, name: &str) -> String {
        self.location.path.join(name).display().to_string()
    }

    /// Adds the folders that are new to `known`, and drops those that are gone.
    fn update(&self, known: &mut Known) -> Result<()> {
        let mut seen: Vec<_> = known.keys().filter_map(|name| WriteFolder::parse(name)).collect();
        let newest_seen = seen.iter().map(|folder| folder.last).max();
        if self
            .folders
            .iter()
            .all(|folder| Some(folder.last) < newest_seen && !known.contains_key(&folder.name))
        {
            // The table was dropped and made again, and counts its writes from the start.
            seen.clear();
            known.clear();
        }
        if let Some((name, _)) =
            known.iter().find(|(name, state)| **state == State::Reading && !self.has(name))
        {
            bail!(
                "{} was removed from its transactional table before it was read to its end; {RESTART}",
                self.path_of(name)
            );
        }
        let mut unread = Vec::new();
        for folder in self.folders.iter().filter(|folder| folder.kind != Kind::Deletes) {
            if known.contains_key(&folder.name) || seen.iter().any(|old| old.supersedes(folder)) {
                continue;
            }
            if seen.iter().any(|old| old.overlaps(folder)) {
                self.check_compaction(folder, &seen)?;
                known.insert(folder.name.clone(), State::PassedOver);
            } else {
                unread.push(folder.clone());
            }
        }
        for folder in self.current(unread)? {
            known.insert(folder.name, State::Reading);
        }
        self.refuse_deletes(known)?;
        known.retain(|name, _| self.has(name));
        Ok(())
    }

    /// Those of `folders` that no other supersedes.
    fn current(&self, mut folders: Vec<WriteFolder>) -> Result<Vec<WriteFolder>> {
        folders.sort_by_key(WriteFolder::precedence);
        let mut current: Vec<WriteFolder> = Vec::new();
        for folder in folders {
            match current.last() {
                Some(last) if last.supersedes(&folder) => {}
                Some(last) if last.overlaps(&folder) => bail!(
                    "{} and {} share some writes of their transactional table; run a major compaction",
                    self.path_of(&last.name),
                    folder.name
                ),
                _ => current.push(folder),
            }
        }
        Ok(current)
    }

    /// Fails unless all rows of `folder`, which replaces some that were `seen`, can be had from other folders.
    fn check_compaction(&self, folder: &WriteFolder, seen: &[WriteFolder]) -> Result<()> {
        if seen.iter().any(|old| old.last >= folder.last) {
            return Ok(());
        }
        let path = self.path_of(&folder.name);
        ensure!(
            folder.kind != Kind::Base || self.is_compacted_base(folder)?,
            "{path} overwrites rows of its transactional table that this job has read; {RESTART}"
        );
        // While the folders that were seen are there, the cleaner has not taken the newer ones either.
        let replaced = self.current(seen.to_vec())?;
        ensure!(
            replaced.iter().filter(|old| old.overlaps(folder)).all(|old| self.has(&old.name)),
            "{path} is a compaction of its transactional table that may hold new rows among those that this job has read; {RESTART}"
        );
        Ok(())
    }

    /// Hive 4 marks a compaction in the folder's name, and Hive 3 in a file.
    fn is_compacted_base(&self, base: &WriteFolder) -> Result<bool> {
        if base.visible_from.is_some() {
            return Ok(true);
        }
        let Location { volume, path } = &self.location;
        let path = path.join(&base.name).join("_metadata_acid");
        let Some(status) = volume.status(&path)? else { return Ok(false) };
        let Some(file) = volume.open(&path, status.inode, status.stamp.size)? else { return Ok(false) };
        let mut text = String::new();
        file.bytes(0..status.stamp.size.min(4096)).read_to_string(&mut text)?;
        Ok(text.contains("compacted"))
    }

    fn refuse_deletes(&self, known: &Known) -> Result<()> {
        let is_read =
            |folder: &&WriteFolder| known.get(&folder.name).is_some_and(|state| *state != State::PassedOver);
        let base = self.folders.iter().filter(|folder| folder.kind == Kind::Base).filter(is_read);
        let applied = base.map(|base| base.last).max().unwrap_or(0);
        for folder in self.folders.iter().filter(|folder| folder.kind == Kind::Deletes) {
            ensure!(
                folder.last <= applied || !self.with_files.contains(&folder.name),
                "{} updates or deletes rows of a transactional (ACID) table, which is not supported; run ALTER TABLE ... COMPACT 'major' and read the table anew",
                self.path_of(&folder.name)
            );
        }
        Ok(())
    }

    /// Only Hive's metastore knows whether a write has been committed.
    fn warn_of_empty_base(&self) -> Option<String> {
        let base = self
            .folders
            .iter()
            .filter(|folder| folder.kind == Kind::Base)
            .min_by_key(|base| base.precedence())?;
        let hides_rows =
            self.folders.iter().any(|old| base.supersedes(old) && self.with_files.contains(&old.name));
        (hides_rows && !self.with_files.contains(&base.name)).then(|| {
            format!(
                "{} is empty, so the earlier rows of its transactional table are left out; if that overwrite is running or has failed, read the table after Hive has cleaned it",
                self.path_of(&base.name)
            )
        })
    }
}
