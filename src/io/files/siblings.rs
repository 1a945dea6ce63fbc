//! Finds the generations of a job's files that no address stands for.
//!
//! A job that is given `access.log`, `'*.log'` or a link to a log still gets the lines that were rotated
//! away between its runs. It finishes any generation that it had begun, and begins those that were written
//! since its first run.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;

use super::bookmark::Bookmark;
use super::generations::{live_names, numbered_from};
use super::links::Links;
use super::listing::{Listed, Lister};
use super::local::Local;
use crate::format::Format;
use crate::io::volume::{Status, Volume, file_name};
use crate::state::durable::{self, At};

/// With more addresses than this, the shell has expanded a glob.
const MAX_PATHS: usize = 16;

/// For each address: when the generations that were there at the job's first run were last written, in
/// nanoseconds. Those are history that the job was not asked to read.
pub type Horizons = BTreeMap<String, i64>;

/// A name that a log is written under.
struct Live<'a> {
    lister: &'a Lister,
    path: PathBuf,
    /// The listed file that leads there. An address that names nothing at the moment has none.
    listed: Option<&'a Listed>,
    is_behind_link: bool,
    due: Due,
}

/// Which of a log's generations are begun.
enum Due {
    /// Those that are newer than the horizon of this name.
    After(String),
    None,
    /// Its link has left it. Only the file itself is begun, unless it was already.
    Left {
        is_begun: bool,
    },
}

pub struct Search<'a> {
    lives: Vec<Live<'a>>,
    bookmarks: &'a [Bookmark],
    is_expanded: bool,
    pub warnings: Vec<String>,
}

impl<'a> Search<'a> {
    pub fn new(addresses: usize, bookmarks: &'a [Bookmark]) -> Search<'a> {
        Search { lives: Vec::new(), bookmarks, is_expanded: addresses > MAX_PATHS, warnings: Vec::new() }
    }

    /// Takes an address, and the files that it stands for. `exists` is false if it matches nothing.
    pub fn add(
        &mut self,
        lister: &'a Lister,
        exists: bool,
        files: &'a [Listed],
        links: &mut Links,
    ) -> Result<()> {
        let path = &lister.location.path;
        let horizon = if self.is_expanded { "*".to_owned() } else { lister.address.id() };
        let is_one_file =
            !self.is_expanded && (!exists || files.first().is_some_and(|file| file.path == *path));
        if is_one_file {
            let due = Due::After(horizon.clone());
            self.lives.push(Live {
                lister,
                path: path.clone(),
                listed: files.first(),
                is_behind_link: false,
                due,
            });
        }
        let may_grow = |file: &&Listed| {
            !file.options.is_compressed() && !file.options.format.is_some_and(Format::is_binary_file)
        };
        let mut begun = None;
        for file in files.iter().filter(may_grow) {
            if file.is_named && !is_one_file {
                // `orders.csv.1` is more likely a copy, which `'*.csv'` is meant to leave out.
                let due = if file.name.ends_with("log") { Due::After(horizon.clone()) } else { Due::None };
                self.lives.push(Live {
                    lister,
                    path: file.path.clone(),
                    listed: Some(file),
                    is_behind_link: false,
                    due,
                });
            }
            if !file.is_link {
                continue;
            }
            let Some(path) = durable::if_found(file.path.canonicalize()).at("follow", &file.path)? else {
                continue;
            };
            // Only text can be saved.
            if path.to_str().is_none() {
                continue;
            }
            let begun = begun.get_or_insert_with(|| self.bookmarks.iter().map(|known| known.inode).collect());
            for target in links.follow(file, path, begun, &mut self.warnings) {
                let due = match target.left_ms {
                    None => Due::After(format!("links of {horizon}")),
                    Some(_) => Due::Left { is_begun: target.is_begun },
                };
                self.lives.push(Live {
                    lister,
                    path: target.path.clone(),
                    listed: Some(file),
                    is_behind_link: true,
                    due,
                });
            }
        }
        Ok(())
    }

    /// The generations that are not among `listed`.
    pub fn finish(&mut self, listed: &[Listed], horizons: &mut Horizons) -> Result<Vec<Listed>> {
        let found = self.find(listed)?;
        let mut first_seen = Horizons::new();
        for (live, generations) in self.lives.iter().zip(&found) {
            let (Due::After(name), Some(generations)) = (&live.due, generations) else { continue };
            let numbered = generations.iter().filter(|file| live.is_numbered(file));
            let newest = numbered.map(|file| file.stamp.modified_ns).max();
            // A path that names nothing yet may be a glob.
            if !horizons.contains_key(name) && (newest.is_some() || live.listed.is_some()) {
                let horizon = first_seen.entry(name.clone()).or_default();
                *horizon = newest.unwrap_or(0).max(*horizon);
            }
        }
        horizons.append(&mut first_seen);

        let mut siblings = Vec::new();
        for (live, generations) in self.lives.iter().zip(found) {
            for file in generations.into_iter().flatten() {
                let may_begin = match &live.due {
                    Due::After(name) => {
                        live.is_numbered(&file)
                            && horizons.get(name).is_some_and(|&at| file.stamp.modified_ns > at)
                    }
                    Due::None => false,
                    // The link's new file may be a longer copy of this one, and then needs its bookmark.
                    Due::Left { .. } if self.is_drained(&file) => continue,
                    Due::Left { is_begun } => !is_begun && file.name == file_name(&live.path),
                };
                siblings.push(live.beside_link(Listed { may_begin, ..file }));
            }
        }
        // A file that two searches found is kept once, as the first of them.
        siblings.sort_by_key(|file| !file.may_begin);
        Ok(siblings)
    }

    fn is_drained(&self, file: &Listed) -> bool {
        self.bookmarks.iter().any(|known| known.inode == file.inode && known.drained == Some(file.stamp))
    }

    /// Each live name's generations, with one listing for each folder. `None` if that may not be listed.
    fn find(&mut self, listed: &[Listed]) -> Result<Vec<Option<Vec<Listed>>>> {
        let mut by_dir: HashMap<&Path, HashMap<String, Vec<usize>>> = HashMap::new();
        for (number, live) in self.lives.iter().enumerate() {
            let dir = live.path.parent().unwrap_or(Path::new(""));
            by_dir
                .entry(dir)
                .or_default()
                .entry(file_name(&live.path).into_owned())
                .or_default()
                .push(number);
        }
        let mut found: Vec<_> = self.lives.iter().map(|_| Some(Vec::new())).collect();
        if by_dir.is_empty() {
            return Ok(found);
        }
        let listed: HashSet<&Path> = listed.iter().map(|file| file.path.as_path()).collect();
        for (dir, by_name) in by_dir {
            let lives_of = |name: &str| -> Vec<usize> {
                let left = by_name.get(name).into_iter().flatten().filter(|&&at| self.lives[at].was_left());
                left.chain(live_names(name).filter_map(|live| by_name.get(&live)).flatten())
                    .copied()
                    .collect()
            };
            let is_wanted = |name: &str| !listed.contains(&*dir.join(name)) && !lives_of(name).is_empty();
            let Some(children) = list_if_allowed(dir, &is_wanted)? else {
                self.warnings.push(format!(
                    "{} may not be listed, so lines that are rotated away there are missed; grant the right to read it",
                    if dir == Path::new("") { Path::new(".") } else { dir }.display()
                ));
                for &at in by_name.values().flatten() {
                    found[at] = None;
                }
                continue;
            };
            for (path, status) in children.into_iter().filter(|(_, status)| !status.is_dir) {
                for at in lives_of(&file_name(&path)) {
                    found[at].get_or_insert_default().push(self.lives[at].generation(path.clone(), status));
                }
            }
        }
        Ok(found)
    }
}

/// A folder may let its files be read, and not be listed.
fn list_if_allowed(dir: &Path, is_wanted: &dyn Fn(&str) -> bool) -> Result<Option<Vec<(PathBuf, Status)>>> {
    let is_denied = |error: &io::Error| error.kind() == ErrorKind::PermissionDenied;
    match Local.children(dir, is_wanted) {
        Err(error) if error.downcast_ref().is_some_and(is_denied) => Ok(None),
        children => children.map(Some),
    }
}

impl Live<'_> {
    fn was_left(&self) -> bool {
        matches!(self.due, Due::Left { .. })
    }

    fn is_numbered(&self, file: &Listed) -> bool {
        numbered_from(&file.name) == Some(&*file_name(&self.path))
    }

    fn generation(&self, path: PathBuf, status: Status) -> Listed {
        let mut file = self.lister.file(path, status, self.listed.map_or(&[], |listed| &listed.folders));
        if let Some(link) = self.listed.filter(|_| self.is_behind_link) {
            Arc::make_mut(&mut file.options).format = link.options.format;
        }
        file
    }

    /// The job knows the log by its link. So with `web.log` a link to `0.log`, `0.log.1` counts as `web.log.1`.
    fn beside_link(&self, file: Listed) -> Listed {
        let Some(link) = self.listed.filter(|_| self.is_behind_link) else { return file };
        let ending = file.name.strip_prefix(&*file_name(&self.path)).filter(|ending| !ending.is_empty());
        let name = format!("{}{}", link.name, ending.unwrap_or(".1"));
        Listed { name, link_dir: Some(link.log_dir().to_owned()), ..file }
    }
}
