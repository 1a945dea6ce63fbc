//! Takes stock of the inputs' files as they stand at one moment, though they may be rotating.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use super::bookmark::Bookmark;
use super::generations;
use super::lake;
use super::links::Links;
use super::listing::{Listed, Lister, Listing};
use super::rotation::{self, KnownCopies, Role};
use super::siblings::{Horizons, Search};
use super::transactional::Tables;
use crate::io::volume::{Location, file_name};
use crate::io::{Address, Reading, Settings, Sign, Watcher};
use crate::notice;
use crate::state::durable;

pub const MAX_ATTEMPTS: usize = 100;

/// What a job remembers of earlier listings. It is saved beside the bookmarks.
#[derive(Default, Serialize, Deserialize)]
pub struct Memory {
    horizons: Horizons,
    #[serde(default, skip_serializing_if = "Links::is_empty")]
    links: Links,
    #[serde(default, skip_serializing_if = "Tables::is_empty")]
    pub tables: Tables,
}

pub struct Surveyor {
    listers: Vec<Lister>,
    pub memory: Memory,
    resumes: bool,
    follows: bool,
    has_sought_lake_tables: bool,
    copies: KnownCopies,
    /// For a follower: the folders in which its files lie, newest first.
    folders: Vec<PathBuf>,
    warned: HashSet<String>,
}

impl Surveyor {
    pub fn new(
        addresses: &[Address],
        memory: Memory,
        reading: &Reading,
        settings: &Settings,
    ) -> Result<Surveyor> {
        let lister = |address| Lister::new(address, reading.window, &settings.zone);
        Ok(Surveyor {
            listers: addresses.iter().map(lister).collect::<Result<_>>()?,
            memory,
            resumes: reading.resume.is_some(),
            follows: reading.follows,
            has_sought_lake_tables: false,
            copies: KnownCopies::new(),
            folders: Vec::new(),
            warned: HashSet::new(),
        })
    }

    pub fn locations(&self) -> impl Iterator<Item = &Location> {
        self.listers.iter().map(|lister| &lister.location)
    }

    pub fn watch(&self, watcher: &mut Watcher) {
        if self.folders.is_empty() || self.locations().any(|at| at.volume.is_remote()) {
            return watcher.poll();
        }
        for folder in &self.folders {
            watcher.watch(folder, Sign::Write);
        }
    }

    pub fn warn_once(&mut self, message: String) {
        if self.warned.insert(message.clone()) {
            notice::warn(message);
        }
    }

    pub fn give_up<T>(&self) -> Result<T> {
        bail!("the files of {} keep changing while they are read; try again", self.listers[0].address)
    }

    /// The files, oldest first, and their roles.
    pub fn survey(&mut self, bookmarks: &[Bookmark]) -> Result<(Vec<Listed>, Vec<Role>)> {
        for _ in 0..MAX_ATTEMPTS {
            let files = self.list(bookmarks)?;
            let Some(roles) = rotation::plan(&files, bookmarks, &mut self.copies)? else { continue };
            let is_idle = |(file, role): (&Listed, &Role)| {
                matches!(role, Role::Done(_)) || (*role == Role::New && !file.may_begin)
            };
            // A listing is not taken in one instant, so a rotation may have passed through it.
            if files.iter().zip(&roles).all(is_idle) || is_steady(&files, &self.list(bookmarks)?) {
                if self.follows {
                    self.folders = folders_of(&files);
                }
                return Ok((files, roles));
            }
        }
        self.give_up()
    }

    fn list(&mut self, bookmarks: &[Bookmark]) -> Result<Vec<Listed>> {
        // In the middle of a rotation, a file that was there before is briefly not.
        let may_wait = self.follows || !bookmarks.is_empty() || !self.memory.horizons.is_empty();
        let mut listing = Listing::default();
        let mut matches = Vec::new();
        for lister in &self.listers {
            let start = listing.files.len();
            let exists = lister.list(&mut listing)?;
            if !exists && !may_wait {
                for warning in &listing.warnings {
                    notice::warn(warning);
                }
                bail!("cannot open {}: no such file or directory", lister.address);
            }
            matches.push((lister, exists, start..listing.files.len()));
        }

        let mut search = Search::new(self.listers.len(), bookmarks);
        for (lister, exists, range) in &matches {
            if !lister.location.volume.is_remote() && (self.resumes || !bookmarks.is_empty()) {
                search.add(lister, *exists, &listing.files[range.clone()], &mut self.memory.links)?;
            }
        }
        self.memory.links.forget_removed(bookmarks, &listing.files, &mut search.warnings);
        let mut siblings = search.finish(&listing.files, &mut self.memory.horizons)?;
        let mut warnings = search.warnings;
        for (lister, ..) in matches.iter().filter(|(_, exists, _)| !exists) {
            let live = file_name(&lister.location.path);
            if !siblings
                .iter()
                .chain(&listing.files)
                .any(|file| generations::is_rotated_from(&file.name, &live))
            {
                warnings.push(format!("no file matches {}", lister.address));
            }
        }
        // A job sees folders whose first file is still being written.
        if !self.resumes || (listing.files.is_empty() && !self.follows) {
            warnings.append(&mut listing.only_hidden);
        }
        if !self.has_sought_lake_tables && !listing.files.is_empty() {
            self.has_sought_lake_tables = true;
            warnings.extend(lake::tables_above(&listing.files));
        }
        self.memory.tables.select(&mut listing, bookmarks)?;
        for warning in warnings.into_iter().chain(listing.warnings) {
            self.warn_once(warning);
        }

        let mut files = listing.files;
        files.append(&mut siblings);
        // Behind one address, a federation of NameNodes may give two files one number.
        let identity = |file: &Listed| file.volume.is_remote().then(|| file.path.clone());
        let mut seen = HashSet::new();
        files.retain(|file| seen.insert((file.inode, file.partition(), identity(file))));
        generations::sort(&mut files);
        Ok(files)
    }
}

fn folders_of(files: &[Listed]) -> Vec<PathBuf> {
    let mut folders = Vec::new();
    let mut seen = HashSet::new();
    for file in files.iter().rev() {
        // A write through a link shows in the folder of the file that it leads to.
        let target = file.is_link.then(|| file.path.canonicalize().ok()).flatten();
        let folder = durable::parent(&file.path);
        if seen.insert(folder) {
            folders.push(folder.to_owned());
        }
        folders.extend(target.map(|target| durable::parent(&target).to_owned()));
    }
    folders
}

/// Whether `files` are still what they were in a `later` listing, with no new generation among them.
fn is_steady(files: &[Listed], later: &[Listed]) -> bool {
    let mut later: HashMap<_, _> = later.iter().map(|file| (&file.path, file)).collect();
    let has_stayed = |file: &Listed| {
        later.get(&file.path).is_some_and(|now| now.inode == file.inode && now.stamp.size >= file.stamp.size)
    };
    if !files.iter().all(has_stayed) {
        return false;
    }
    for file in files {
        _ = later.remove(&file.path);
    }
    let names: HashSet<_> = files.iter().map(|file| file.name.as_str()).collect();
    !later.keys().any(|path| generations::live_names(&file_name(path)).any(|live| names.contains(&*live)))
}
