//! What holds for all inputs and outputs of a run.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::record::time::Zone;
use crate::state::Budget;
use crate::state::durable::At;

/// What the flags that every tool shares have settled.
#[derive(Clone, Debug)]
pub struct Settings {
    pub home: PathBuf,
    pub zone: Zone,
    pub memory_bytes: usize,
    pub threads: usize,
    /// Whether a TRUNCATE may empty a table on a server.
    pub allows_truncate: bool,
    /// The columns that may be missing from an input's schema, and are then NULL.
    pub allows_missing: Vec<String>,
    pub client_properties: Properties,
}

/// A guard stopped the run before it wrote anything.
#[derive(Debug)]
pub struct Refusal(pub String);

impl std::fmt::Display for Refusal {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "refused, and nothing was written: {}", self.0)
    }
}

impl std::error::Error for Refusal {}

impl Settings {
    pub fn budget(&self) -> Budget {
        Budget::new(self.memory_bytes)
    }

    /// Small enough that a chunk and what is made of it stay in one core's cache.
    pub fn chunk_bytes(&self) -> usize {
        (self.memory_bytes / self.threads / 32).clamp(1 << 10, 256 << 10)
    }
}

/// A setting of a server's client library. Its value may be a password, so no message repeats one.
#[derive(Clone)]
pub struct Property {
    pub name: String,
    pub value: String,
}

impl std::fmt::Debug for Property {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.name)
    }
}

impl Property {
    /// Reads `NAME=VALUE`.
    pub fn parse(text: &str) -> Option<Property> {
        let (name, value) = text.split_once('=')?;
        let name = name.trim();
        let is_name = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "._".contains(c));
        is_name.then(|| Property { name: name.to_owned(), value: value.trim().to_owned() })
    }

    /// Reads a file with one on each line.
    pub fn read_all(path: &Path) -> Result<Vec<Property>> {
        let text = std::fs::read_to_string(path).at("read", path)?;
        let mut properties = Vec::new();
        for (number, line) in (1..).zip(text.trim_start_matches('\u{feff}').lines().map(str::trim)) {
            if !line.is_empty() && !line.starts_with('#') {
                let malformed = || format!("{}:{number}: expected NAME=VALUE", path.display());
                properties.push(Property::parse(line).with_context(malformed)?);
            }
        }
        Ok(properties)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Properties {
    pub from_file: Vec<Property>,
    /// These override the file's.
    pub from_flags: Vec<Property>,
}

impl Properties {
    /// Reads the file of `-F`, and the values of `-X`.
    pub fn new(file: Option<&Path>, flags: &[String]) -> Result<Properties> {
        let mut properties = Properties::default();
        if let Some(path) = file {
            properties.from_file = Property::read_all(path)?;
        }
        for flag in flags {
            let property =
                Property::parse(flag).context("-X takes NAME=VALUE, as in -X security.protocol=ssl")?;
            properties.from_flags.push(property);
        }
        Ok(properties)
    }
}
