//! Appends to a stream. The manifest's write lock puts concurrent writers in order.

use std::fs;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::schemas::{Span, StagedSpans};
use super::{DEFAULT_KEEP, HEAD, Head, Segment, Stock, Stream, retention, segment_key, writer_key};
use crate::format::{Batch, Options};
use crate::io::staging::{Staged, Staging};
use crate::io::{Address, Epoch, Pending, Settings, Sink, Writer};
use crate::record::time;
use crate::state::clock::Clock;
use crate::state::durable::{self, At};
use crate::state::{Store, Txn, Upkeep, View, crash, random_id};

pub struct StreamSink {
    stock: Stock,
    options: Options,
    writer: Writer,
    staging: Staging,
    staged: Option<Staged>,
    staged_rows: u64,
    staged_has_nul: bool,
    staged_spans: StagedSpans,
    upkeep: Upkeep,
}

#[derive(Serialize, Deserialize)]
struct Sealed {
    file: String,
    rows: u64,
    #[serde(default)]
    bytes: Option<u64>,
    #[serde(default)]
    has_nul: Option<bool>,
    #[serde(default)]
    spans: Vec<Span>,
}

impl StreamSink {
    pub fn open(name: &str, address: &Address, writer: &Writer, settings: &Settings) -> Result<StreamSink> {
        let stream = Stream::new(name, address, settings)?;
        let manifest = Store::create(&stream.manifest_dir())?;
        let head: Option<Head> = manifest.read()?.json(HEAD)?;
        if head.is_none_or(|head| address.keep.is_some_and(|keep| keep != head.keep_ms)) {
            manifest.update(|txn| {
                let head = txn.json(HEAD)?.unwrap_or(Head {
                    id: random_id(),
                    first: 1,
                    next: 1,
                    keep_ms: DEFAULT_KEEP,
                    expired_ms: None,
                    clock: Clock::default().after(time::now()),
                });
                txn.put_json(HEAD, &Head { keep_ms: address.keep.unwrap_or(head.keep_ms), ..head })
            })?;
        }
        Ok(StreamSink {
            staging: Staging::in_home(&stream.staging_dir(), writer)?,
            stock: Stock { stream, manifest },
            options: address.format.clone(),
            writer: writer.clone(),
            staged: None,
            staged_rows: 0,
            staged_has_nul: false,
            staged_spans: StagedSpans::default(),
            upkeep: Upkeep::default(),
        })
    }

    fn append(&self, txn: &mut Txn, epoch: Epoch, sealed: &Sealed) -> Result<()> {
        if let Some(key) = self.writer.job_id().map(writer_key) {
            if txn.json(&key)? >= Some(epoch) {
                return Ok(());
            }
            txn.put_json(&key, &epoch)?;
        }
        let stream = &self.stock.stream;
        let now = time::now();
        let mut head = retention::review(txn, &stream.name, now)?;
        let (_, bytes) = self.staging.open_sealed(&sealed.file, sealed.bytes)?;
        // A link keeps the staged name, so a writer that dies before the commit below can start over.
        // Such a writer may have left its own link under this number.
        let path = stream.segment_path(head.next);
        durable::remove(&path)?;
        fs::hard_link(self.staging.path(&sealed.file), &path).at("create", &path)?;
        durable::sync_dir(&stream.dir)?;
        crash::point("stream-linked");

        let (job, job_id) = match self.writer.clone() {
            Writer::Job { name, id, .. } => (Some(name), Some(id)),
            _ => (None, None),
        };
        let segment = Segment {
            job,
            job_id,
            epoch,
            appended_ms: now,
            redated_ms: None,
            rows: sealed.rows,
            bytes,
            has_nul: sealed.has_nul,
            spans: sealed.spans.clone(),
        };
        txn.put_json(&segment_key(head.next), &segment)?;
        head.next += 1;
        txn.put_json(HEAD, &head)
    }
}

impl Sink for StreamSink {
    fn batch(&self) -> Batch {
        self.options.batch()
    }

    fn stage(&mut self, batch: &Batch) -> Result<()> {
        self.staged_rows += batch.rows();
        self.staged_has_nul |= memchr::memchr(0, batch.bytes()).is_some();
        let staged = self.staging.in_slot(&mut self.staged)?;
        self.staged_spans.note(staged.written_bytes(), batch.schemas());
        staged.append(batch.bytes())
    }

    fn seal(&mut self) -> Result<Option<Pending>> {
        let Some(staged) = self.staged.take() else { return Ok(None) };
        let bytes = Some(staged.written_bytes());
        let [file] = self.staging.seal([staged])?;
        let rows = std::mem::take(&mut self.staged_rows);
        let has_nul = Some(std::mem::take(&mut self.staged_has_nul));
        let spans = std::mem::take(&mut self.staged_spans).seal(&self.stock.manifest)?;
        Ok(Some(serde_json::to_value(Sealed { file, rows, bytes, has_nul, spans })?))
    }

    fn publish(&mut self, epoch: Epoch, pending: &Pending) -> Result<()> {
        let sealed = Sealed::deserialize(pending)?;
        self.stock.manifest.update(|txn| self.append(txn, epoch, &sealed))?;
        crash::point("stream-listed");
        durable::remove(&self.staging.path(&sealed.file))
    }

    fn maintain(&mut self) -> Result<()> {
        self.stock.manifest.check_in_place()?;
        if self.upkeep.is_due() {
            self.upkeep = Upkeep::resting_until(self.stock.expire()?);
        }
        Ok(())
    }

    fn last_epoch(&self) -> Result<Option<Epoch>> {
        let snapshot = self.stock.manifest.read()?;
        self.writer.job_id().map(|id| Ok(snapshot.json(&writer_key(id))?.unwrap_or(0))).transpose()
    }

    fn has_namesake_commits(&mut self) -> Result<bool> {
        let Writer::Job { name, id, .. } = &self.writer else { return Ok(false) };
        let is_namesake =
            |segment: &Segment| segment.job.as_ref() == Some(name) && segment.job_id.as_ref() != Some(id);
        Ok(self.stock.segments()?.iter().any(|dated| is_namesake(&dated.segment)))
    }

    fn sweep(&mut self) -> Result<()> {
        self.staging.sweep()
    }
}
