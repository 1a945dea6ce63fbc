//! The embedded stream: a folder of numbered JSON Lines segments, and a manifest that lists them.
//!
//! Invariant: a segment is listed only once it is whole and durable, and in the same transaction as
//! its writer's epoch. Readers go by the manifest, so they see committed records only, each once.

mod retention;
mod schemas;
mod sink;
mod source;
mod stock;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
pub use source::end_position;
pub use stock::{Line, Stock};

use super::{Address, Epoch, NamedSource, Place, Reading, Settings, Sink, System, Target, Writer};
use crate::format::Format;
use crate::record::time::{DAY, Millis};
use crate::state::clock::Clock;
use crate::state::durable::{self, At};
use crate::state::{Store, View};

const DEFAULT_KEEP: Millis = 3 * DAY;

/// Keys of the manifest.
const HEAD: &[u8] = b"head";
const SEGMENT: u8 = b's';
const WRITER: u8 = b'w';

/// The streams under `--home`.
pub struct Streams;

impl System for Streams {
    fn owns(&self, address: &Address) -> bool {
        matches!(address.place, Place::Stream(_))
    }

    fn open_source(
        &self,
        addresses: &[Address],
        reading: &Reading,
        settings: &Settings,
    ) -> Result<NamedSource> {
        let address = &addresses[0];
        let id = address.id();
        let source =
            source::StreamSource::open(&address.name(), address, reading.saved(&id), reading, settings)?;
        Ok((id, Box::new(source)))
    }

    fn open_sink(&self, target: &Target, writer: &Writer, settings: &Settings) -> Result<Box<dyn Sink>> {
        let address = &target.address;
        ensure!(
            matches!(address.format.format.unwrap_or_default(), Format::Jsonl | Format::Raw),
            "{address} holds JSON Lines and takes no other format"
        );
        Ok(Box::new(sink::StreamSink::open(&address.name(), address, writer, settings)?))
    }
}

#[derive(Clone, Serialize, Deserialize)]
struct Head {
    /// Random, so that a reader notices when the stream was removed and made again.
    id: String,
    /// The segments in `first..next` exist.
    first: u64,
    next: u64,
    keep_ms: Millis,
    /// When the newest of the segments before `first` was appended.
    expired_ms: Option<Millis>,
    #[serde(default)]
    clock: Clock,
}

impl Head {
    fn of(manifest: &impl View) -> Result<Head> {
        manifest.json(HEAD)?.ok_or_else(|| manifest.damaged(&"it has no head"))
    }

    fn lost_until(&self) -> Option<Millis> {
        self.expired_ms.or((self.first > 1).then_some(Millis::MAX))
    }
}

#[derive(Serialize, Deserialize)]
struct Segment {
    job: Option<String>,
    job_id: Option<String>,
    epoch: Epoch,
    appended_ms: Millis,
    /// The time that its age counts from, if a clock that was ahead gave `appended_ms`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    redated_ms: Option<Millis>,
    rows: u64,
    bytes: u64,
    /// Whether it was written with a zero byte, if that is known. If not, one shows that a part was wiped.
    #[serde(default)]
    has_nul: Option<bool>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    spans: Vec<schemas::Span>,
}

impl Segment {
    /// A segment that the head counts.
    fn listed(manifest: &impl View, number: u64) -> Result<Segment> {
        let segment = manifest.json(&segment_key(number))?;
        segment.ok_or_else(|| manifest.damaged(&format_args!("it has lost segment {number}")))
    }
}

struct Stream {
    name: String,
    dir: PathBuf,
}

impl Stream {
    fn new(name: &str, address: &Address, settings: &Settings) -> Result<Stream> {
        ensure!(!address.format.is_compressed(), "{address} holds plain lines; leave out ?compression=");
        let dir = settings.home.join("streams").join(name);
        Ok(Stream { name: address.to_string(), dir })
    }

    fn manifest_dir(&self) -> PathBuf {
        self.dir.join("_manifest")
    }

    fn staging_dir(&self) -> PathBuf {
        self.dir.join("_staging")
    }

    fn segment_path(&self, number: u64) -> PathBuf {
        self.dir.join(format!("{number:012}.jsonl"))
    }

    /// What is wrong with the file of a listed segment, as far as its size tells.
    fn damage_of(&self, number: u64, segment: &Segment) -> Result<Option<String>> {
        let path = self.segment_path(number);
        Ok(match durable::if_found(path.metadata()).at("look at", &path)? {
            None => Some(format!("{} is missing", path.display())),
            Some(file) if file.len() != segment.bytes => Some(format!(
                "{} was changed after it was written: it has {} bytes of {}",
                path.display(),
                file.len(),
                segment.bytes
            )),
            Some(_) => None,
        })
    }

    fn with_cure(&self, damage: &str) -> String {
        format!(
            "{damage}; restore it from a backup, or to accept the loss, run each reader once with '{}?expired=skip'",
            self.name
        )
    }

    /// The manifest and its head, if the stream exists.
    fn open(&self) -> Result<Option<(Store, Head)>> {
        let Some(manifest) = Store::open(&self.manifest_dir())? else { return Ok(None) };
        let head = manifest.read()?.json(HEAD)?;
        Ok(head.map(|head| (manifest, head)))
    }
}

fn segment_key(number: u64) -> Vec<u8> {
    [&[SEGMENT][..], &number.to_be_bytes()].concat()
}

fn writer_key(id: &str) -> Vec<u8> {
    [&[WRITER], id.as_bytes()].concat()
}
