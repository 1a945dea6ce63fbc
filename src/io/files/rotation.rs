//! Decides, for the files as they are now, which bookmark each one continues.
//!
//! Invariant: a bookmark belongs to at most one file, and text that stands in two files at once,
//! as it does in the middle of gzip or copytruncate, is read from only one of them.

use std::cmp::Reverse;
use std::path::Path;

use anyhow::{Result, ensure};
use hashbrown::{HashMap, HashSet};

use super::bookmark::{Bookmark, Fit};
use super::content::{Content, HEAD_BYTES};
use super::generations::{is_rotated_from, live_names};
use super::listing::Listed;
use crate::io::volume::{Inode, Stamp};
use crate::state::durable::parent;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    New,
    /// Read on from this bookmark.
    Continues(usize),
    /// All of it was read under this bookmark.
    Done(usize),
    /// Its text stands in this other file too.
    CopyOf(usize),
}

impl Role {
    pub fn bookmark(self) -> Option<usize> {
        match self {
            Role::Continues(bookmark) | Role::Done(bookmark) => Some(bookmark),
            _ => None,
        }
    }
}

/// Pairs of files that were found to be copy and original, so that a poll need not compare them again.
pub type KnownCopies = HashSet<(Inode, Stamp, Inode, Vec<u8>)>;

struct Planner<'a> {
    files: &'a [Listed],
    bookmarks: &'a [Bookmark],
    roles: Vec<Role>,
    claimed: Vec<bool>,
    /// Files that were told apart by their text, with the start of that text.
    sampled: HashMap<usize, Vec<u8>>,
    disturbed: bool,
}

/// Each file's role, or `None` if a file was moved or truncated meanwhile.
pub fn plan(files: &[Listed], bookmarks: &[Bookmark], copies: &mut KnownCopies) -> Result<Option<Vec<Role>>> {
    let roles = vec![Role::New; files.len()];
    let claimed = vec![false; bookmarks.len()];
    let mut planner = Planner { files, bookmarks, roles, claimed, sampled: HashMap::new(), disturbed: false };
    planner.match_by_inode()?;
    planner.match_by_text(Fit::Continues)?;
    planner.match_by_text(Fit::Shorter)?;
    planner.match_respelt()?;
    planner.find_copies(copies)?;
    for file in planner.sampled.keys().copied().collect::<Vec<_>>() {
        planner.open(file)?;
    }
    Ok((!planner.disturbed).then_some(planner.roles))
}

impl Planner<'_> {
    fn open(&mut self, file: usize) -> Result<Option<(Content, Vec<u8>)>> {
        let Some(content) = Content::open(&self.files[file])? else {
            self.disturbed = true;
            return Ok(None);
        };
        let head = content.sample(0, HEAD_BYTES)?;
        self.disturbed |=
            self.sampled.insert(file, head.clone()).is_some_and(|earlier| !head.starts_with(&earlier));
        Ok(Some((content, head)))
    }

    fn claim(&mut self, file: usize, role: Role) {
        self.roles[file] = role;
        self.claimed[role.bookmark().expect("only these roles claim")] = true;
    }

    /// Gives `file` the first of `candidates` that its text fits as `wanted`.
    fn try_candidates(&mut self, file: usize, candidates: &[usize], wanted: Fit) -> Result<()> {
        if !candidates.is_empty()
            && let Some((content, head)) = self.open(file)?
        {
            for &bookmark in candidates {
                if !self.claimed[bookmark] && self.bookmarks[bookmark].fit(&content, &head)? == wanted {
                    self.claim(
                        file,
                        if wanted == Fit::Continues {
                            Role::Continues(bookmark)
                        } else {
                            Role::Done(bookmark)
                        },
                    );
                    break;
                }
            }
        }
        Ok(())
    }

    fn match_by_inode(&mut self) -> Result<()> {
        let mut by_inode: HashMap<_, Vec<_>> = HashMap::new();
        for (number, bookmark) in self.bookmarks.iter().enumerate().rev() {
            by_inode.entry((bookmark.inode, bookmark.partition.clone())).or_default().push(number);
        }
        for (file, listed) in self.files.iter().enumerate() {
            let Some(candidates) = by_inode.get(&(listed.inode, listed.partition())) else { continue };
            match candidates.iter().find(|&&bookmark| self.bookmarks[bookmark].drained == Some(listed.stamp))
            {
                Some(&bookmark) => self.claim(file, Role::Done(bookmark)),
                None => self.try_candidates(file, candidates, Fit::Continues)?,
            }
        }
        Ok(())
    }

    /// Finds the bookmarks of files that were copied, compressed or written anew.
    fn match_by_text(&mut self, wanted: Fit) -> Result<()> {
        let mut unclaimed: Vec<_> =
            (0..self.bookmarks.len()).filter(|&bookmark| !self.claimed[bookmark]).collect();
        unclaimed.sort_by_key(|&bookmark| {
            Reverse((self.bookmarks[bookmark].offset, self.bookmarks[bookmark].line))
        });
        let is_new = |&file: &usize| self.roles[file] == Role::New && self.files[file].stamp.size > 0;
        let mut new: Vec<_> = (0..self.files.len()).filter(is_new).collect();
        // A compressed file beside its original may be half-written.
        new.sort_by_key(|&file| self.files[file].options.is_compressed());
        for file in new {
            let listed = &self.files[file];
            let partition = self.files[file].partition();
            let may_be = |bookmark: &Bookmark| match wanted {
                // Two inserts into a table may well be equal.
                _ if listed.options.is_transactional => {
                    wanted == Fit::Continues && last_two(Path::new(&bookmark.path)).eq(last_two(&listed.path))
                }
                // Lines that were read between the copy and the truncation are in no file any more.
                Fit::Shorter => is_rotated_from(&listed.name, &bookmark.first_name),
                // A few equal lines in a file of an unrelated name are a coincidence.
                _ => {
                    bookmark.offset >= HEAD_BYTES as u64
                        || listed.options.is_compressed()
                        || shares_stem(&listed.name, &bookmark.first_name)
                }
            };
            let mut candidates = unclaimed.clone();
            candidates.retain(|&at| {
                !self.claimed[at] && self.bookmarks[at].partition == partition && may_be(&self.bookmarks[at])
            });
            candidates.sort_by_key(|&at| self.bookmarks[at].first_name != listed.name);
            self.try_candidates(file, &candidates, wanted)?;
        }
        Ok(())
    }

    /// The text of a Parquet or ORC file changes without the file, under `?columns=` or when a release
    /// corrects a value. Such a file must not pass for a new one.
    fn match_respelt(&mut self) -> Result<()> {
        let unclaimed = self.bookmarks.iter().enumerate().filter(|&(at, _)| !self.claimed[at]);
        let by_path: HashMap<_, _> =
            unclaimed.map(|(at, bookmark)| (&bookmark.path, (at, bookmark))).collect();
        for (file, listed) in self.files.iter().enumerate() {
            if by_path.is_empty() || self.roles[file] != Role::New || listed.stamp.size == 0 {
                continue;
            }
            let Some(&(at, bookmark)) = by_path.get(&listed.whole_path()) else { continue };
            if !Content::open(listed)?.is_some_and(|content| content.is_binary()) {
                continue;
            }
            match bookmark.drained {
                Some(stamp)
                    if (stamp.size, stamp.modified_ns) == (listed.stamp.size, listed.stamp.modified_ns) =>
                {
                    self.claim(file, Role::Done(at));
                }
                Some(_) => {}
                None => ensure!(
                    bookmark.inode != listed.inode,
                    "{} now gives other rows than the {} that this job has read of it; finish it with the options and the release that began it, or start the job afresh",
                    listed.path.display(),
                    bookmark.line - 1
                ),
            }
        }
        Ok(())
    }

    fn find_copies(&mut self, known: &mut KnownCopies) -> Result<()> {
        let files = self.files;
        let bookmarks = self.bookmarks;
        let mut by_name: HashMap<_, Vec<_>> = HashMap::new();
        for (file, listed) in files.iter().enumerate() {
            let first_name = self.roles[file]
                .bookmark()
                .map(|at| &bookmarks[at].first_name)
                .filter(|name| **name != listed.name);
            for name in first_name.into_iter().chain([&listed.name]) {
                by_name.entry((name.clone(), listed.partition())).or_default().push(file);
            }
        }
        for (file, listed) in files.iter().enumerate() {
            if self.roles[file] != Role::New || !listed.may_begin || listed.stamp.size == 0 {
                continue;
            }
            let names = live_names(&listed.name).chain([listed.name.clone()]);
            for &original in names.filter_map(|name| by_name.get(&(name, listed.partition()))).flatten() {
                if self.may_be_copy(file, original) && self.is_copy(file, original, known)? {
                    self.roles[file] = Role::CopyOf(original);
                    break;
                }
            }
        }
        Ok(())
    }

    fn may_be_copy(&self, file: usize, original: usize) -> bool {
        let copy = &self.files[file];
        let other = &self.files[original];
        let bookmark = self.roles[original].bookmark().map(|at| &self.bookmarks[at]);
        if file == original
            || matches!(self.roles[original], Role::CopyOf(_))
            || (!other.may_begin && bookmark.is_none())
        {
            return false;
        }
        if copy.name == other.name {
            let is_compressed = copy.options.is_compressed();
            let is_sibling =
                parent(&copy.path) == parent(&other.path) && is_compressed != other.options.is_compressed();
            return is_sibling && (is_compressed || bookmark.is_some());
        }
        // An earlier generation may begin like the live file, but a copy is younger than its original.
        let (name, created_ns) = bookmark.map_or((&other.name, other.inode.created_ns), |known| {
            (&known.first_name, known.first_created_ns)
        });
        (is_rotated_from(&copy.name, name) || is_rotated_from(&copy.name, &other.name))
            && copy.inode.created_ns.min(copy.stamp.modified_ns) >= created_ns
    }

    fn is_copy(&mut self, file: usize, original: usize, known: &mut KnownCopies) -> Result<bool> {
        let (Some((copy, _)), Some((other, head))) = (self.open(file)?, self.open(original)?) else {
            return Ok(false);
        };
        let pair = (self.files[file].inode, self.files[file].stamp, self.files[original].inode, head);
        if !known.contains(&pair) && !copy.is_start_of(&other)? {
            return Ok(false);
        }
        known.insert(pair);
        Ok(true)
    }
}

/// The names of a file and of its folder.
fn last_two(path: &Path) -> impl Iterator<Item = &std::ffi::OsStr> {
    path.iter().rev().take(2)
}

fn shares_stem(name: &str, other: &str) -> bool {
    let stem = other.split('.').next().unwrap_or(other);
    name.strip_prefix(stem).is_some_and(|rest| !rest.starts_with(char::is_alphanumeric))
}
