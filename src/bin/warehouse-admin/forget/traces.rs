//! Searches the home's files for what is left of a person, as `grep` would.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::Result;
use rtdw::record::Person;
use rtdw::state::durable::{self, At};

use crate::folders;

const BLOCK_BYTES: u64 = 1 << 20;
/// A value may lie across two blocks.
const OVERLAP_BYTES: usize = 4096;

fn has_trace(path: &Path, person: &Person) -> Result<bool> {
    let mut file = File::open(path).at("open", path)?;
    let mut block = Vec::new();
    while (&mut file).take(BLOCK_BYTES).read_to_end(&mut block).at("read", path)? > 0 {
        if person.shows_in(&block) {
            return Ok(true);
        }
        block.drain(..block.len().saturating_sub(OVERLAP_BYTES));
    }
    Ok(false)
}

/// Removes what killed runs have staged of the person and never committed. Gives a message for each other file.
pub fn sweep(person: &Person, home: &Path) -> Result<Vec<String>> {
    let mut traces = Vec::new();
    for (path, _) in folders::files_in(home)? {
        if !has_trace(&path, person)? {
            continue;
        }
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        if name.starts_with(".rtdw-") || name == "_blanking" || path.starts_with(home.join(".dropped")) {
            durable::remove(&path)?;
        } else {
            traces.push(format!(
                "{} still has the value; if it is in another column, name that in one more --where",
                path.display()
            ));
        }
    }
    Ok(traces)
}
