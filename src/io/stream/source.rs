//! Reads a stream's segments in order. Records that expired unread stop the job: none is skipped in silence.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};

use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::schemas::KnownSchemas;
use super::{Head, SEGMENT, Segment, Stream, segment_key};
use crate::format::{Chunk, Splitter};
use crate::io::{
    Address, Place, Reading, Settings, Sign, Source, Step, Watcher, expired_since, expired_start,
};
use crate::notice;
use crate::record::schema::Schemas;
use crate::record::time::Millis;
use crate::state::durable::At;
use crate::state::{Store, View};

#[derive(Clone, Serialize, Deserialize)]
struct Position {
    stream_id: String,
    segment: u64,
    offset: u64,
    line: u64,
    /// The number and append time of the last segment that was read from. A stream that was restored
    /// from a backup gives that number to other records.
    last_read: Option<(u64, Millis)>,
    /// After a rewind: the segment and offset up to which the job had read.
    #[serde(skip_serializing_if = "Option::is_none")]
    seen: Option<(u64, u64)>,
}

impl Position {
    fn start_of(stream_id: &str, segment: u64) -> Position {
        Position { stream_id: stream_id.to_owned(), segment, offset: 0, line: 1, last_read: None, seen: None }
    }
}

/// The first segment that a reader has not finished. One without a position needs them all.
pub(super) fn next_segment(saved: Option<&serde_json::Value>) -> Result<u64> {
    Ok(saved.map(Position::deserialize).transpose()?.map_or(0, |position| position.segment))
}

/// The position behind all that the stream holds now.
pub fn end_position(address: &Address, settings: &Settings) -> Result<serde_json::Value> {
    let Place::Stream(name) = &address.place else { bail!("{address} is not a stream") };
    let Some((_, head)) = Stream::new(name, address, settings)?.open()? else {
        bail!("{address} does not exist")
    };
    Ok(serde_json::to_value(Position::start_of(&head.id, head.next))?)
}

pub struct StreamSource {
    stream: Stream,
    skip_expired: bool,
    chunk_bytes: usize,
    /// `None` while a run with `--follow` waits for the stream to be created.
    manifest: Option<Store>,
    position: Option<Position>,
    /// The first segment that `refresh` did not see.
    end: u64,
    open: Option<Open>,
    known_schemas: KnownSchemas,
}

/// The part of a segment that is being read.
struct Open {
    segment: Segment,
    splitter: Splitter,
    /// The offset at which the part ends.
    end: u64,
    schemas: Schemas,
}

impl StreamSource {
    pub fn open(
        name: &str,
        address: &Address,
        saved: Option<&serde_json::Value>,
        reading: &Reading,
        settings: &Settings,
    ) -> Result<StreamSource> {
        let stream = Stream::new(name, address, settings)?;
        let head = stream.open()?.map(|(_, head)| head);
        ensure!(
            !reading.needs_start || head.as_ref().is_none_or(|head| head.first == 1),
            "{}",
            expired_start(address)
        );
        let lost_until = head.as_ref().and_then(Head::lost_until);
        let has_gap = lost_until.zip(reading.needs_since).is_some_and(|(lost, since)| lost >= since);
        ensure!(!has_gap || saved.is_some(), expired_since(address));
        if head.is_none() {
            let missing = format!("{} does not exist in {}", stream.name, settings.home.display());
            ensure!(
                reading.follows,
                "{missing}; check its name and --home, or run the job that writes it first"
            );
            notice::warn(format_args!("{missing}; waiting for it"));
        }
        let position = saved.map(Position::deserialize).transpose()?;
        let skip_expired = address.skip_expired;
        let chunk_bytes = settings.chunk_bytes();
        Ok(StreamSource {
            stream,
            skip_expired,
            chunk_bytes,
            manifest: None,
            position,
            end: 0,
            open: None,
            known_schemas: KnownSchemas::default(),
        })
    }

    /// Checks the position against what the stream still holds.
    fn place_in(&mut self, manifest: &impl View) -> Result<()> {
        let head = Head::of(manifest)?;
        let name = &self.stream.name;
        let start = Position::start_of(&head.id, head.first);
        let position = self.position.get_or_insert_with(|| start.clone());
        let is_rewritten = match position.last_read {
            Some((number, then)) if number >= head.first => {
                manifest.json::<Segment>(&segment_key(number))?.is_none_or(|now| now.appended_ms != then)
            }
            _ => false,
        };
        let lost = if position.stream_id != head.id {
            format!("{name} was removed and created again since this job last read it")
        } else if position.segment < head.first {
            format!(
                "records that this job had not read have expired from {name} (segments {} to {})",
                position.segment,
                head.first - 1
            )
        } else if is_rewritten {
            bail!(
                "this job has read records that {name} no longer holds; if the stream was restored from a backup, restore the job from the same one"
            );
        } else {
            return Ok(());
        };
        ensure!(
            self.skip_expired,
            "{lost}; to accept the loss and go on, run once with '{name}?expired=skip'"
        );
        notice::warn(format_args!("{lost}; going on from its oldest record"));
        *position = Position { seen: position.seen.filter(|_| position.stream_id == head.id), ..start };
        Ok(())
    }

    fn open_segment(&mut self) -> Result<()> {
        let (Some(manifest), Some(position)) = (&self.manifest, &mut self.position) else { return Ok(()) };
        let path = self.stream.segment_path(position.segment);
        // Looked at before the manifest is asked, so that expiry cannot come in between.
        let file = File::open(&path);
        let snapshot = manifest.read()?;
        if position.segment < Head::of(&snapshot)?.first {
            return self.place_in(&snapshot);
        }
        let segment = Segment::listed(&snapshot, position.segment)?;
        let is_whole =
            file.as_ref().is_ok_and(|file| file.metadata().is_ok_and(|file| file.len() == segment.bytes));
        if !is_whole && let Some(damage) = self.stream.damage_of(position.segment, &segment)? {
            return self.pass_over(&damage);
        }
        let mut file = file.at("open", &path)?;
        file.seek(SeekFrom::Start(position.offset))?;
        let mut splitter =
            Splitter::new(Box::new(std::io::empty()), path.display().to_string(), Vec::new(), true);
        // No chunk may hold both records that were seen and records that were not.
        position.seen.take_if(|seen| *seen <= (position.segment, position.offset));
        let end =
            position.seen.filter(|seen| seen.0 == position.segment).map_or(segment.bytes, |seen| seen.1);
        // Nor may one reach across a change of schema.
        let (schemas, next_span) = self.known_schemas.at(position.offset, &segment.spans, &snapshot)?;
        let end = end.min(next_span.unwrap_or(u64::MAX));
        splitter.resume(Box::new(file.take(end - position.offset)), position.offset, position.line);
        position.last_read = Some((position.segment, segment.appended_ms));
        self.open = Some(Open { segment, splitter, end, schemas });
        Ok(())
    }

    /// Leaves out the rest of a damaged segment, if that loss was accepted.
    fn pass_over(&mut self, damage: &str) -> Result<()> {
        ensure!(self.skip_expired, self.stream.with_cure(damage));
        notice::warn(format_args!("{damage}; its unread records are lost, and the next segment follows"));
        self.start_next_segment();
        Ok(())
    }

    fn start_next_segment(&mut self) {
        if let Some(position) = &mut self.position {
            position.segment += 1;
            position.offset = 0;
            position.line = 1;
        }
        self.open = None;
    }
}

impl Source for StreamSource {
    fn refresh(&mut self) -> Result<()> {
        if self.manifest.is_none() {
            self.manifest = self.stream.open()?.map(|(manifest, _)| manifest);
        }
        let Some(manifest) = &self.manifest else { return Ok(()) };
        let snapshot = manifest.read()?;
        self.end = Head::of(&snapshot)?.next;
        self.place_in(&snapshot)
    }

    fn fill(&mut self, chunk: &mut Chunk) -> Result<Step> {
        while let Some(position) = self.position.as_mut().filter(|position| position.segment < self.end) {
            let Some(Open { segment, splitter, end, schemas }) = &mut self.open else {
                self.open_segment()?;
                continue;
            };
            let filled = splitter.next(chunk, self.chunk_bytes)?;
            let start = position.offset;
            (position.offset, position.line) = splitter.place();
            // The splitter leaves out zeros at the start of a line, as a log that was truncated has them.
            let has_hole = position.offset - start > chunk.bytes().len() as u64;
            let is_wiped = match segment.has_nul {
                Some(true) => false,
                Some(false) => has_hole || memchr::memchr(0, chunk.bytes()).is_some(),
                None => has_hole,
            };
            let is_at_end = position.offset == *end;
            let is_cut = !filled && !is_at_end && position.offset < segment.bytes;
            if is_wiped || is_cut {
                let path = self.stream.segment_path(position.segment);
                self.pass_over(&format!("{} was changed after it was written", path.display()))?;
                continue;
            }
            chunk.source_schemas = schemas.clone();
            chunk.is_reread = position.seen.is_some();
            if is_at_end && position.offset < segment.bytes {
                self.open = None;
            } else if !filled || position.offset == segment.bytes {
                self.start_next_segment();
            }
            if filled {
                return Ok(Step::Chunk);
            }
        }
        Ok(Step::CaughtUp)
    }

    fn watch(&self, watcher: &mut Watcher) {
        // A writer removes its staged file once the manifest lists the segment.
        watcher.watch(&self.stream.staging_dir(), Sign::Removal);
    }

    fn position(&self) -> Result<Option<serde_json::Value>> {
        Ok(self.position.as_ref().map(serde_json::to_value).transpose()?)
    }

    fn describe_position(&self) -> Option<String> {
        self.position.as_ref().map(|position| format!("segment {}, line {}", position.segment, position.line))
    }

    fn reread(&mut self) -> Result<Option<Millis>> {
        let (Some(manifest), Some(position)) = (&self.manifest, &mut self.position) else { return Ok(None) };
        let head = Head::of(&manifest.read()?)?;
        let seen = position.seen.max(Some((position.segment, position.offset)));
        *position = Position { seen, ..Position::start_of(&head.id, head.first) };
        self.open = None;
        Ok(head.lost_until())
    }

    fn backlog_bytes(&self) -> Option<u64> {
        let snapshot = self.manifest.as_ref()?.read().ok()?;
        let position = self.position.as_ref()?;
        let segments = snapshot.scan(&[SEGMENT], &segment_key(position.segment)).ok()?;
        let bytes: Option<u64> =
            segments.map(|pair| Some(serde_json::from_slice::<Segment>(pair.ok()?.1).ok()?.bytes)).sum();
        bytes?.checked_sub(position.offset)
    }
}
