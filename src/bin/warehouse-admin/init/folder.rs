//! Puts the files into the user's folder, and leaves alone each one that is not as it was written.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Result, ensure};
use rtdw::state::durable::{self, At};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

const LIST: &str = ".written.json";
const FORMAT: u32 = 1;

pub struct File {
    name: String,
    text: String,
}

impl File {
    pub fn new(name: &str, text: impl Into<String>) -> File {
        File { name: name.to_owned(), text: text.into() }
    }

    fn write_to(&self, path: &Path) -> Result<()> {
        durable::create_dir(durable::parent(path))?;
        durable::replace(path, self.text.as_bytes())?;
        if self.text.starts_with("#!") {
            // Whoever may read it may run it.
            let mode = path.metadata().at("read", path)?.permissions().mode();
            fs::set_permissions(path, Permissions::from_mode(mode | (mode & 0o444) >> 2))
                .at("write", path)?;
        }
        Ok(())
    }
}

/// A digest of each file, as `init` last made it.
#[derive(Default, Serialize, Deserialize)]
struct Written {
    format: u32,
    digests: BTreeMap<String, String>,
}

fn digest(bytes: &[u8]) -> String {
    format!("{:032x}", xxh3_128(bytes))
}

fn read(path: &Path) -> Result<Option<Vec<u8>>> {
    durable::if_found(fs::read(path)).at("read", path)
}

/// Gives a sentence for each file that the user should know about.
pub fn write(dir: &Path, files: &[File]) -> Result<Vec<String>> {
    let list = dir.join(LIST);
    let before: Written = read(&list)?
        .map_or(Ok(Written::default()), |json| serde_json::from_slice(&json))
        .at("read", &list)?;
    ensure!(
        before.format <= FORMAT,
        "{} has the format {}, which only a later release reads",
        list.display(),
        before.format
    );
    let mut now = Written { format: FORMAT, digests: BTreeMap::new() };
    let mut notes = Vec::new();
    for file in files {
        let name = &file.name;
        let path = dir.join(name);
        let new = digest(file.text.as_bytes());
        let earlier = before.digests.get(name);
        let found = read(&path)?.map(|bytes| digest(&bytes));
        // A job may have state for the query that a view has now.
        let is_replaceable = found.as_ref() == earlier && !name.ends_with(".sql");
        if is_replaceable || found.is_none_or(|found| found == new) {
            file.write_to(&path)?;
        } else if earlier == Some(&new) {
            notes.push(format!("{name} stays as it is."));
        } else {
            let beside = unused_name(dir, name)?;
            file.write_to(&dir.join(&beside))?;
            notes.push(format!("{name} stays as it is; take what you need from {beside}."));
        }
        now.digests.insert(name.clone(), new);
    }
    // A step that is left behind would miss its settings.
    for (name, earlier) in before.digests.iter().filter(|(name, _)| !now.digests.contains_key(*name)) {
        match read(&dir.join(name))? {
            Some(bytes) if digest(&bytes) == *earlier => {
                durable::remove(&dir.join(name))?;
                notes.push(format!("{name} is removed, since these sources do not need it."));
            }
            Some(_) => notes.push(format!("{name} keeps your edits, though these sources do not need it.")),
            None => {}
        }
    }
    durable::replace(&list, &serde_json::to_vec_pretty(&now)?)?;
    Ok(notes)
}

fn unused_name(dir: &Path, name: &str) -> Result<String> {
    let mut beside = format!("{name}.new");
    while durable::exists(&dir.join(&beside))? {
        beside += ".new";
    }
    Ok(beside)
}
