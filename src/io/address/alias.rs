//! Lets `table:NAME` stand for a table that a script has put in a folder outside the home.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Context, Result};

use super::Address;
use crate::state::durable::{self, At};

const HEADER: &str = "rtdw table address, format 1\n";

static HOME: OnceLock<PathBuf> = OnceLock::new();

/// From now on, `table:NAME` is looked up in this home when it is parsed.
pub fn look_in(home: &Path) {
    HOME.get_or_init(|| home.to_owned());
}

fn path(home: &Path, name: &str) -> PathBuf {
    home.join("catalog").join(format!("{name}.address"))
}

/// The address that `name` stands for in `home`. An embedded table of that name comes first.
pub fn load(home: &Path, name: &str) -> Result<Option<String>> {
    let path = path(home, name);
    // Whoever opens the table reports a home that cannot be read.
    if !path.exists() || is_embedded(home, name)? {
        return Ok(None);
    }
    let text = std::fs::read_to_string(&path).at("read", &path)?;
    let address = text.strip_prefix(HEADER);
    let address =
        address.with_context(|| format!("{} is from a newer rtdw; upgrade this one", path.display()))?;
    Ok(Some(address.trim_end_matches('\n').to_owned()))
}

pub fn is_embedded(home: &Path, name: &str) -> Result<bool> {
    durable::exists(&home.join("tables").join(name))
}

pub(super) fn find(name: &str) -> Result<Option<String>> {
    HOME.get().map_or(Ok(None), |home| load(home, name))
}

pub fn save(home: &Path, name: &str, address: &Address) -> Result<()> {
    let saved = address.saved();
    if load(home, name)?.as_ref() == Some(&saved) {
        return Ok(());
    }
    durable::replace(&path(home, name), format!("{HEADER}{saved}\n").as_bytes())
}
