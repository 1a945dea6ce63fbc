//! Finds the files that paths, globs and directories stand for.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, ensure};

use super::{lake, locate, passed_over, transactional};
use crate::format::{Compression, Options};
use crate::io::Address;
use crate::io::partitions::parse_folder;
use crate::io::volume::{Entries, Inode, Location, Stamp, Status, Volume, file_name, whole_path};
use crate::record::Folder;
use crate::record::time::{Window, Zone};
use crate::state::durable::{self, At};

/// Stops a loop of symbolic links.
const MAX_DEPTH: usize = 32;

#[derive(Clone)]
pub struct Listed {
    pub volume: Arc<dyn Volume>,
    pub path: PathBuf,
    /// The file's name without `.gz` or `.zst`.
    pub name: String,
    /// Shared, since a folder may hold very many files.
    pub options: Arc<Options>,
    pub folders: Vec<Folder>,
    pub inode: Inode,
    pub stamp: Stamp,
    /// False for a file that no address stands for. It is only ever finished, never begun.
    pub may_begin: bool,
    pub is_link: bool,
    /// Whether a path or a glob names the file itself, and not a folder above it.
    pub is_named: bool,
    /// For a generation of a log behind a link: the link's folder. Its `name` then follows the link's too.
    pub link_dir: Option<PathBuf>,
}

/// What addresses stand for.
#[derive(Default)]
pub struct Listing {
    pub files: Vec<Listed>,
    /// The `base_` and `delta_` folders of Hive's transactional tables, even those without files.
    pub write_folders: Vec<Location>,
    pub warnings: Vec<String>,
    /// Warnings about folders that hold nothing but hidden files.
    pub only_hidden: Vec<String>,
}

impl Listed {
    /// The partition columns as one text.
    pub fn partition(&self) -> String {
        self.folders
            .iter()
            .map(|folder| format!("{}={}/", folder.name, folder.value.as_deref().unwrap_or("\\N")))
            .collect()
    }

    /// The path, whatever the working directory is.
    pub fn whole_path(&self) -> String {
        whole_path(&*self.volume, &self.path)
    }

    /// The folder in which it counts as a generation of some log.
    pub fn log_dir(&self) -> &Path {
        self.link_dir.as_deref().unwrap_or(durable::parent(&self.path))
    }

    /// Whether a `_SUCCESS` file stands beside it.
    pub fn is_marked_whole(&self) -> Result<bool> {
        is_marked(&*self.volume, durable::parent(&self.path))
    }
}

fn is_marked(volume: &dyn Volume, dir: &Path) -> Result<bool> {
    Ok(volume.status(&dir.join("_SUCCESS"))?.is_some())
}

/// What Hive passes over, and what `hdfs dfs -put` has not finished.
pub fn is_hidden(name: &str) -> bool {
    name.starts_with(['_', '.']) || name.ends_with("._COPYING_")
}

fn is_wild(part: &str) -> bool {
    part.contains(['*', '?', '['])
}

/// Lists one address.
pub struct Lister {
    pub address: Address,
    pub location: Location,
    window: Window,
    zone: Zone,
    /// One for each format and compression that a file's name has shown.
    options: RefCell<Vec<Arc<Options>>>,
}

impl Lister {
    /// Time folders outside `window` are not opened.
    pub fn new(address: &Address, window: Window, zone: &Zone) -> Result<Lister> {
        let location = locate(address)?;
        Ok(Lister {
            address: address.clone(),
            location,
            window,
            zone: zone.clone(),
            options: RefCell::default(),
        })
    }

    /// Adds the address's files to `listing`. False if the address stands for nothing at all.
    pub fn list(&self, listing: &mut Listing) -> Result<bool> {
        let Location { volume, path } = &self.location;
        if let Some(status) = volume.status(path)? {
            self.take(path.clone(), status, &[], 0, listing)?;
            return Ok(true);
        }
        self.note_if_broken(path, listing);
        let is_literal = |dir: &&Path| {
            // The brackets around a server's IPv6 address are no wildcard.
            !dir.iter()
                .skip(if volume.is_remote() { 2 } else { 0 })
                .any(|part| is_wild(&part.to_string_lossy()))
        };
        let base = path.ancestors().find(is_literal).unwrap_or(Path::new(""));
        let parts: Vec<_> = path.strip_prefix(base)?.iter().map(|part| part.to_string_lossy()).collect();
        self.expand(base, &parts.iter().map(|part| &**part).collect::<Vec<_>>(), &[], 0, listing)
    }

    /// Adds what the parts of a glob match below `dir`. False if they match nothing.
    fn expand(
        &self,
        dir: &Path,
        parts: &[&str],
        folders: &[Folder],
        depth: usize,
        listing: &mut Listing,
    ) -> Result<bool> {
        let [part, rest @ ..] = parts else { return Ok(false) };
        let is_deep = *part == "**" && !rest.is_empty();
        let mut has_matched = is_deep && self.expand(dir, rest, folders, depth, listing)?;
        let rest = if is_deep { parts } else { rest };
        let children = if is_wild(part) {
            let pattern = glob::Pattern::new(part).at("expand", &self.location.path)?;
            let asks_for_hidden = is_hidden(part);
            let is_wanted = |name: &str| pattern.matches(name) && (asks_for_hidden || !is_hidden(name));
            self.entries(dir, depth, &is_wanted, listing)?.found
        } else {
            let path = dir.join(part);
            self.note_if_broken(&path, listing);
            self.location.volume.status(&path)?.map(|status| (path, status)).into_iter().collect()
        };
        for (path, status) in children {
            let folders = with_folder(folders, &path, status);
            if rest.is_empty() || (status.is_dir && self.is_outside_window(&folders)) {
                self.take(path, status, &folders, depth + 1, listing)?;
                has_matched = true;
            } else if status.is_dir {
                self.note_if_write_folder(&path, listing);
                has_matched |= self.expand(&path, rest, &folders, depth + 1, listing)?;
            }
        }
        Ok(has_matched)
    }

    /// Adds the file or folder that a path or glob names.
    fn take(
        &self,
        path: PathBuf,
        status: Status,
        folders: &[Folder],
        depth: usize,
        listing: &mut Listing,
    ) -> Result<()> {
        if status.is_dir {
            return self.visit(&path, folders, depth, listing);
        }
        listing.files.push(Listed { is_named: true, ..self.file(path, status, folders) });
        Ok(())
    }

    /// Adds every file below a folder.
    fn visit(&self, dir: &Path, folders: &[Folder], depth: usize, listing: &mut Listing) -> Result<()> {
        if self.is_outside_window(folders) {
            return Ok(());
        }
        self.note_if_write_folder(dir, listing);
        let entries = self.entries(dir, depth, &|name| !is_hidden(name), listing)?;
        listing.warnings.extend(lake::table_at(dir, &entries));
        listing.warnings.extend(transactional::warn_of_short_bases(dir, &entries));
        listing.only_hidden.extend(passed_over::only_hidden(dir, &entries));
        for (path, status) in entries.found {
            if status.is_dir {
                self.visit(&path, &with_folder(folders, &path, status), depth + 1, listing)?;
            } else {
                listing.files.push(self.file(path, status, folders));
            }
        }
        Ok(())
    }

    fn note_if_write_folder(&self, dir: &Path, listing: &mut Listing) {
        if transactional::is_write_folder(&file_name(dir)) {
            listing
                .write_folders
                .push(Location { volume: self.location.volume.clone(), path: dir.to_owned() });
        }
    }

    fn note_if_broken(&self, path: &Path, listing: &mut Listing) {
        if let Some(target) = self.location.volume.broken_link(path) {
            listing.warnings.push(format!(
                "{} is not read, since it is a link to {}, which is missing; mount or restore that, or remove the link",
                path.display(),
                target.display()
            ));
        }
    }

    fn is_outside_window(&self, folders: &[Folder]) -> bool {
        let stretch = || self.address.partitions.stretch(folders, &self.zone);
        !self.window.is_unbounded() && stretch().is_some_and(|(start, end)| !self.window.overlaps(start, end))
    }

    fn entries(
        &self,
        dir: &Path,
        depth: usize,
        is_wanted: &dyn Fn(&str) -> bool,
        listing: &mut Listing,
    ) -> Result<Entries> {
        ensure!(
            depth < MAX_DEPTH,
            "{} is more than {MAX_DEPTH} folders deep; do its links form a loop?",
            dir.display()
        );
        let mut entries = self.location.volume.entries(dir, is_wanted)?;
        entries.found.sort_by_cached_key(|(path, _)| natural_order(&file_name(path)));
        for path in &entries.missing {
            self.note_if_broken(path, listing);
        }
        Ok(entries)
    }

    fn options_for(&self, path: &Path) -> Arc<Options> {
        let options = Options { zone: Some(self.zone.clone()), ..self.address.format.for_path(path) };
        let mut known = self.options.borrow_mut();
        let is_same = |known: &&Arc<Options>| {
            known.format == options.format && known.compression == options.compression
        };
        if let Some(same) = known.iter().find(is_same) {
            return same.clone();
        }
        let options = Arc::new(options);
        known.push(options.clone());
        options
    }

    pub fn file(
        &self,
        path: PathBuf,
        Status { inode, stamp, is_link, .. }: Status,
        folders: &[Folder],
    ) -> Listed {
        let options = self.options_for(&path);
        let is_suffixed = Compression::of_path(&path) != Compression::None;
        let name = if is_suffixed { path.file_stem() } else { path.file_name() };
        Listed {
            volume: self.location.volume.clone(),
            name: name.unwrap_or_default().to_string_lossy().into_owned(),
            // A rename counts as a change too, and checking a compressed file again means reading all of it.
            stamp: if options.is_compressed() { Stamp { changed_ns: 0, ..stamp } } else { stamp },
            folders: folders.to_vec(),
            path,
            options,
            inode,
            may_begin: true,
            is_link,
            is_named: false,
            link_dir: None,
        }
    }

    fn list_existing(&self) -> Result<Vec<Listed>> {
        let mut listing = Listing::default();
        ensure!(self.list(&mut listing)?, "cannot open {}: no such file or directory", self.address);
        Ok(listing.files)
    }
}

/// `folders`, and the column that `path` gives if it is a `name=value` folder.
fn with_folder(folders: &[Folder], path: &Path, status: Status) -> Vec<Folder> {
    folders.iter().cloned().chain(parse_folder(&file_name(path)).filter(|_| status.is_dir)).collect()
}

/// A key that puts `part-2` before `part-10`.
pub fn natural_order(name: &str) -> Vec<u8> {
    let runs = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    let padding = |run: &[u8]| if run[0].is_ascii_digit() { 20_usize.saturating_sub(run.len()) } else { 0 };
    runs.flat_map(|run| std::iter::repeat_n(b'0', padding(run)).chain(run.iter().copied())).collect()
}

/// A number that changes when any file of `address` does.
pub fn fingerprint(address: &Address, zone: &Zone) -> Result<u64> {
    use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
    let files = Lister::new(address, Window::default(), zone)?.list_existing()?;
    let files: Vec<_> = files.into_iter().map(|file| (file.path, file.inode, file.stamp)).collect();
    Ok(BuildHasherDefault::<DefaultHasher>::new().hash_one(files))
}

/// Whether a `_SUCCESS` file stands in the directory, or else beside every one of the address's files.
pub fn has_success_marker(address: &Address, zone: &Zone) -> Result<bool> {
    let lister = Lister::new(address, Window::default(), zone)?;
    let Location { volume, path } = &lister.location;
    if volume.status(path)?.is_some_and(|status| status.is_dir) && is_marked(&**volume, path)? {
        return Ok(true);
    }
    let files = lister.list_existing()?;
    for neighbours in files.chunk_by(|a, b| a.path.parent() == b.path.parent()) {
        if !neighbours[0].is_marked_whole()? {
            return Ok(false);
        }
    }
    Ok(!files.is_empty())
}
