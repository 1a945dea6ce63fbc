//! Files, globs and Hive directories, on a local disk or on any other volume.
//!
//! Reading goes: `listing` finds the files, `transactional` drops those that Hive has superseded,
//! `siblings` adds those that were rotated out of sight, `generations` puts them in order, and `rotation`
//! says which of them are already known. `survey` does all that until it is undisturbed, and `source` reads
//! each file's `content` from its `bookmark`. Writing goes to a `single` file or to a `directory`.

mod append;
mod archive;
mod bookmark;
mod content;
mod directory;
mod generations;
mod lake;
mod links;
mod listing;
mod local;
mod overlap;
mod parquet_folder;
mod parquet_footers;
mod passed_over;
mod placing;
mod position;
mod reader;
mod receipt;
mod rotation;
mod siblings;
mod single;
mod source;
mod survey;
mod trace;
mod transactional;
mod vanished;

use std::sync::Arc;

use anyhow::{Result, ensure};
pub use archive::{Archive, TimeFolder};
pub use listing::{fingerprint, has_success_marker};

use super::volume::Location;
use super::{Address, NamedSource, Place, Reading, Settings, Sink, System, Target, Writer};
use crate::format::{Compression, Format};

/// All files share one position, since the shell expands a glob differently in each run.
const FILES: &str = "files";

/// The files of this machine.
pub struct LocalFiles;

impl System for LocalFiles {
    fn owns(&self, address: &Address) -> bool {
        matches!(address.place, Place::Path(_))
    }

    fn open_source(
        &self,
        addresses: &[Address],
        reading: &Reading,
        settings: &Settings,
    ) -> Result<NamedSource> {
        open_source(addresses, reading, settings)
    }

    fn open_sink(&self, target: &Target, writer: &Writer, settings: &Settings) -> Result<Box<dyn Sink>> {
        open_sink(target, writer, settings)
    }

    fn locate(&self, address: &Address) -> Result<Location> {
        let Place::Path(path) = &address.place else { unreachable!("it owns only paths") };
        Ok(Location { volume: Arc::new(local::Local), path: path.clone() })
    }
}

fn locate(address: &Address) -> Result<Location> {
    address.system().locate(address)
}

/// Reads files, whichever volumes they are on.
pub fn open_source(addresses: &[Address], reading: &Reading, settings: &Settings) -> Result<NamedSource> {
    let source = source::FileSource::open(addresses, reading.saved(FILES), reading, settings)?;
    Ok((FILES.to_owned(), Box::new(source)))
}

/// A new path is a file on a local disk, and on a server a directory unless it is named like a file.
fn is_directory(target: &Target, Location { volume, path }: &Location) -> Result<bool> {
    let is_named_as_file = Format::of_path(path).is_some() || Compression::of_path(path) != Compression::None;
    Ok(target.partition_by.is_some()
        || !target.layout.columns.is_empty()
        || path.as_os_str().as_encoded_bytes().ends_with(b"/")
        || volume.status(path)?.map_or(volume.is_remote() && !is_named_as_file, |status| status.is_dir))
}

/// Writes a file or a directory, whichever volume it is on.
pub fn open_sink(target: &Target, writer: &Writer, settings: &Settings) -> Result<Box<dyn Sink>> {
    let address = &target.address;
    let location = locate(address)?;
    let is_remote = location.volume.is_remote();
    let path = &location.path;
    if is_directory(target, &location)? {
        return Ok(Box::new(directory::DirectorySink::open(location, target, writer, settings)?));
    }
    let options = address.format.for_path(path);
    options.check_writable()?;
    ensure!(
        !is_remote || *writer == Writer::Once,
        "{address}: a file on a server is not appended to; with --job or --follow, write to a directory"
    );
    let receipt = receipt::Receipt::of(address, writer);
    Ok(Box::new(single::FileSink::open(location, options, receipt, writer)?))
}
