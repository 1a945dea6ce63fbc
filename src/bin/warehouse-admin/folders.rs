//! The files below a folder of the home.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use rtdw::state::durable::{self, At};

/// Links are not followed. A running job may remove a file at any moment, and that is left out.
pub fn files_in(dir: &Path) -> Result<Vec<(PathBuf, fs::Metadata)>> {
    let mut files = Vec::new();
    for entry in durable::if_found(fs::read_dir(dir)).at("list", dir)?.into_iter().flatten() {
        let path = entry.at("list", dir)?.path();
        match durable::if_found(path.symlink_metadata()).at("look at", &path)? {
            Some(metadata) if metadata.is_dir() => files.extend(files_in(&path)?),
            Some(metadata) if metadata.is_file() => files.push((path, metadata)),
            _ => {}
        }
    }
    files.sort_by(|a, b| a.0.cmp(&b.0));
    Ok(files)
}

/// What they take on disk.
pub fn bytes_in(dir: &Path) -> Result<u64> {
    Ok(files_in(dir)?.iter().map(|(_, metadata)| metadata.blocks() * 512).sum())
}
