//! Finds how a dimension's nightly snapshots are named, and tries its key on the newest.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use glob::Pattern;
use regex::Regex;
use rtdw::io::{Address, Place};

use super::sibling::Siblings;
use super::text;

const SUCCESS: &str = "_SUCCESS";

/// `2026-12-25`, `20261225`, `2026/12/25` or `2026/month=12/day=25`. As text, each sorts by its day.
static DAY: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"20\d\d\D{0,7}(0[1-9]|1[0-2])\D{0,7}[0-3]\d").expect("it is valid"));

#[derive(clap::Args)]
#[group(id = "dimension_flags")]
#[command(next_help_heading = "Nightly dimensions")]
pub struct Flags {
    /// Sync table:dim_NAME each night from a file, a table, or a folder that gets a snapshot for each day
    #[arg(long, value_name = "NAME=ADDRESS")]
    dimension: Vec<String>,
    /// The key of each --dimension, in their order
    #[arg(long, value_name = "a,b")]
    key: Vec<String>,
}

impl Flags {
    pub fn pairs(&self) -> Result<impl Iterator<Item = (&String, &String)>> {
        ensure!(self.dimension.len() == self.key.len(), "give one --key for each --dimension");
        let names: BTreeSet<_> = self.dimension.iter().map(|given| given.split('=').next()).collect();
        ensure!(names.len() == self.dimension.len(), "give each --dimension a name of its own");
        Ok(self.dimension.iter().zip(&self.key))
    }
}

pub struct Dimension {
    pub name: String,
    pub key: String,
    /// A word of the shell that gives tonight's address.
    pub snapshot: String,
    found: String,
}

/// A folder's snapshots.
struct Days {
    folder: String,
    /// Below the folder, with `?` for each digit of the day.
    pattern: String,
    newest: String,
}

impl Dimension {
    pub fn survey(given: &str, key: &str, siblings: &Siblings) -> Result<Dimension> {
        let parts =
            given.split_once('=').filter(|(name, _)| Address::parse(&format!("table:dim_{name}")).is_ok());
        let parts = parts.filter(|(name, _)| !name.is_empty() && !name.contains(['?', '{']));
        let (name, address) =
            parts.context("--dimension takes NAME=ADDRESS, with letters, digits and _ in the name")?;
        Dimension::read(name, address, key, siblings).with_context(|| format!("--dimension {name}"))
    }

    fn read(name: &str, given: &str, key: &str, siblings: &Siblings) -> Result<Dimension> {
        let address = Address::parse(given)?;
        let saved = address.saved();
        let days = match &address.place {
            Place::Path(path) => Days::find(&std::path::absolute(path)?)?,
            _ => {
                let is_dated = address.is_files() && DAY.is_match(&address.name());
                ensure!(
                    !is_dated,
                    "days are found only in local folders; name a place that always has the newest snapshot"
                );
                None
            }
        };
        let (newest, snapshot, found) = match days {
            Some(Days { folder, pattern, newest }) => {
                let options = saved.strip_prefix(&address.id()).unwrap_or_default();
                let suffix = if options.is_empty() { String::new() } else { text::shell(options) };
                let call = format!(
                    "$(newest {} {} {}){suffix}",
                    text::shell(name),
                    text::shell(&folder),
                    text::shell(&pattern)
                );
                (format!("{newest}{options}"), call, format!("the newest {pattern} in {folder}"))
            }
            None => (saved.clone(), text::shell(&saved), address.to_string()),
        };
        siblings.run("dim-sync-diff", &[&newest, "--key", key, "--job", "trial", "--dry-run"])?;
        Ok(Dimension { name: name.to_owned(), key: key.to_owned(), snapshot, found })
    }

    pub fn describe(&self) -> String {
        format!("table:dim_{} follows {} each night.", self.name, self.found)
    }
}

/// `None` if `name` has no day in it.
fn pattern_of(name: &str) -> Option<String> {
    let day = DAY.find(name)?;
    let any_day = day.as_str().replace(|c: char| c.is_ascii_digit(), "?");
    Some(Pattern::escape(&name[..day.start()]) + &any_day + &Pattern::escape(&name[day.end()..]))
}

/// The paths that match `pattern` below `folder`, in order.
fn below(folder: &str, pattern: &str) -> Result<Vec<PathBuf>> {
    Ok(glob::glob(&format!("{}/{pattern}", Pattern::escape(folder)))?.collect::<Result<_, _>>()?)
}

impl Days {
    /// `path` is the folder of the snapshots, or one of them.
    fn find(path: &Path) -> Result<Option<Days>> {
        let own_name = path.file_name().unwrap_or_default().to_string_lossy();
        if let Some((parent, pattern)) = path.parent().zip(pattern_of(&own_name).filter(|_| path.exists())) {
            return Days::of(text::full_path(parent)?, pattern).map(Some);
        }
        let folder = text::full_path(path)?;
        for depth in ["*", "*/*/*"] {
            let mut examples = BTreeMap::new();
            for found in below(&folder, depth)? {
                let name = found.strip_prefix(&folder)?.to_string_lossy().into_owned();
                examples.extend(
                    pattern_of(&name)
                        .filter(|_| !name.starts_with(['.', '_']))
                        .map(|pattern| (pattern, name)),
                );
            }
            let names: Vec<_> = examples.values().take(3).map(String::as_str).collect();
            ensure!(
                examples.len() < 2,
                "{folder} has snapshots of several kinds, such as {}; name one of them",
                names.join(" and ")
            );
            if let Some((pattern, _)) = examples.pop_first() {
                return Days::of(folder, pattern).map(Some);
            }
        }
        Ok(None)
    }

    /// Where the exporter marks its finished snapshots, only those count.
    fn of(folder: String, pattern: String) -> Result<Days> {
        let marked = format!("{pattern}/{SUCCESS}");
        let pattern = if below(&folder, &marked)?.is_empty() { pattern } else { marked };
        let newest = below(&folder, &pattern)?.pop().with_context(|| format!("{folder} has no {pattern}"))?;
        let newest = text::full_path(&newest)?.trim_end_matches(&format!("/{SUCCESS}")).to_owned();
        Ok(Days { folder, pattern, newest })
    }
}
