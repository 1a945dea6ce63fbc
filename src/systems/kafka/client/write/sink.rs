//! Stages messages for one address, and creates a topic to suit the first of them.

use std::cell::OnceCell;
use std::ffi::CString;

use anyhow::{Context, Result};
use hashbrown::HashMap;
use serde::Deserialize;

use super::finisher::Finisher;
use super::flag;
use super::link::{Link, Sealed};
use super::message::{self, Formats, Messages, SizeLimit};
use super::placement::Placement;
use crate::format::Batch;
use crate::io::spool::Spool;
use crate::io::{Claim, Epoch, Offsets, Pending, Server, Settings, Sink, Target, Writer};
use crate::notice;
use crate::record::time::DAY;
use crate::state::frame;
use crate::systems::kafka::client::cluster::{Cluster, Topic};
use crate::systems::kafka::client::headers::{HeaderTexts, TableHeaders};

/// What one transaction should hold when it cannot be split.
const FULL_BYTES: usize = 32 << 20;

pub struct KafkaSink {
    cluster: Cluster,
    target: Target,
    writer: Writer,
    limit: SizeLimit,
    formats: Formats,
    finisher: Finisher,
    spool: Spool,
    frames: Vec<u8>,
    last_headers: TableHeaders,
    /// Those of the messages since the last commit.
    staged_headers: HeaderTexts,
    /// The flags of all messages so far.
    flags: u8,
    has_keyless_insert: bool,
    has_warned: bool,
    /// The topics of a template that messages have named, each with whether it is known to exist.
    topics: HashMap<Vec<u8>, bool>,
    /// Opened on first use, because that fences whoever else writes under this job's id.
    link: OnceCell<Link>,
}

impl KafkaSink {
    pub fn open(target: &Target, server: &Server, writer: &Writer, settings: &Settings) -> Result<KafkaSink> {
        message::check_format(&target.address).with_context(|| server.to_string())?;
        let sample = target.address.for_table("db", "table");
        let cluster = Cluster::reach(sample.server().unwrap_or(server), settings)?;
        let cluster = cluster.renamed(server);
        let limit = cluster.config.get("message.max.bytes").map_or(Ok(1_000_000), str::parse);
        let limit = SizeLimit(limit.context("message.max.bytes takes a number")?);
        let formats = Formats::new(&target.address.format, server).with_context(|| server.to_string())?;
        Messages::batch(target, server, &formats, limit).with_context(|| server.to_string())?;
        Ok(KafkaSink {
            limit,
            formats,
            finisher: Finisher::new(&target.address),
            spool: Spool::new(server, writer, settings)?,
            cluster,
            target: target.clone(),
            writer: writer.clone(),
            frames: Vec::new(),
            last_headers: TableHeaders::default(),
            staged_headers: HeaderTexts::new(),
            flags: 0,
            has_keyless_insert: false,
            has_warned: false,
            topics: HashMap::new(),
            link: OnceCell::new(),
        })
    }

    /// The link, unless the topic does not exist.
    fn link(&self) -> Result<Option<&Link>> {
        if let Some(link) = self.link.get() {
            return Ok(Some(link));
        }
        let name = self.cluster.server.path();
        let is_routed =
            self.target.address.is_template() || self.cluster.server.option("topic-column").is_some();
        let topic = if is_routed { Some(self.cluster.family(&name)) } else { self.cluster.topic(&name)? };
        topic.map(|topic| self.open_link(topic)).transpose()
    }

    fn open_link(&self, topic: Topic) -> Result<&Link> {
        let link = Link::open(&self.cluster, topic, &self.writer, self.target.address.skip_expired)
            .with_context(|| format!("cannot start writing to {}", self.cluster.server))?;
        Ok(self.link.get_or_init(|| link))
    }

    /// The link, to a topic that is created if need be.
    fn prepare(&self) -> Result<&Link> {
        match self.link()? {
            Some(link) => Ok(link),
            None => self.open_link(self.create(&self.cluster.server.path())?),
        }
    }

    fn create(&self, name: &str) -> Result<Topic> {
        let keep = self.target.address.keep;
        let retention = CString::new(keep.unwrap_or(3 * DAY).to_string())?;
        let policy = match self.flags & (flag::UPSERT | flag::NOT_COMPACTABLE) {
            flag::UPSERT if keep.is_none() => (c"cleanup.policy", c"compact"),
            _ => (c"retention.ms", retention.as_c_str()),
        };
        let limit = CString::new(self.limit.0.max(1 << 20).to_string())?;
        let config = [policy, (c"max.message.bytes", &limit)];
        let server = &self.cluster.server;
        self.cluster.create(name, server.number("partitions")?, server.number("replicas")?, &config)
    }
}

impl Sink for KafkaSink {
    fn batch(&self) -> Batch {
        Messages::batch(&self.target, &self.cluster.server, &self.formats, self.limit)
            .expect("one was made when the sink was opened")
    }

    fn stage(&mut self, batch: &Batch) -> Result<()> {
        self.frames.clear();
        self.last_headers.update(batch.schemas());
        for (id, text) in self.last_headers.all() {
            self.staged_headers.entry(*id).or_insert_with(|| text.clone());
        }
        let frames = self.finisher.frames(batch, self.limit, &mut self.frames)?;
        let mut has_keyless_change = false;
        for (key, value) in frame::iter(frames) {
            let (flags, _) = message::split(value);
            let Placement { topic, key, .. } = Placement::of(key, flags);
            if !topic.is_empty() {
                self.topics.entry_ref(topic).or_insert(false);
            }
            self.flags |= flags;
            self.has_keyless_insert |= key.is_empty() && flags & flag::ORDERED == 0;
            has_keyless_change |= flags & (flag::ORDERED | flag::BARRIER) == flag::ORDERED;
        }
        if has_keyless_change && self.has_keyless_insert && !std::mem::replace(&mut self.has_warned, true) {
            notice::warn(format_args!(
                "{}: these changes have no _key, so the topic does not keep their order; add ?key=a,b to its address",
                self.cluster.server
            ));
        }
        self.spool.append(frames)
    }

    fn seal(&mut self) -> Result<Option<Pending>> {
        self.frames.clear();
        self.finisher.flush(&mut self.frames)?;
        if !self.frames.is_empty() {
            self.spool.append(&self.frames)?;
        }
        for (name, _) in self.topics.iter().filter(|(_, exists)| !**exists) {
            let name = String::from_utf8_lossy(name);
            self.cluster.topic(&name)?.map_or_else(|| self.create(&name), Ok)?;
        }
        for exists in self.topics.values_mut() {
            *exists = true;
        }
        let Some(file) = self.spool.seal()? else {
            // What reads the output of a single run should find it empty, not missing.
            return if self.writer == Writer::Once { self.prepare().map(|_| None) } else { Ok(None) };
        };
        let headers = std::mem::take(&mut self.staged_headers);
        Ok(Some(serde_json::to_value(self.prepare()?.seal(file, headers))?))
    }

    fn publish(&mut self, epoch: Epoch, pending: &Pending) -> Result<()> {
        let sealed = Sealed::deserialize(pending)?;
        self.prepare()?;
        self.link.get_mut().expect("it is prepared").publish(&self.cluster, &self.spool, epoch, &sealed)?;
        self.spool.remove(&sealed.file)
    }

    fn last_epoch(&self) -> Result<Option<Epoch>> {
        if self.writer.job_id().is_none() {
            return Ok(None);
        }
        Ok(Some(self.link()?.map_or(0, Link::epoch)))
    }

    fn advice_on_lost_commits(&self) -> Option<&'static str> {
        Some(
            "the topic was deleted, or its marks in _rtdw_commits were lost. A new job sends its whole input again, so give it a new or empty topic",
        )
    }

    fn has_namesake_commits(&mut self) -> Result<bool> {
        self.link()?.map_or(Ok(false), Link::has_namesake_commits)
    }

    fn sweep(&mut self) -> Result<()> {
        self.spool.sweep()
    }

    fn keeps_offsets(&self) -> bool {
        true
    }

    fn is_full(&self) -> bool {
        self.spool.staged_bytes() >= FULL_BYTES
    }

    fn offsets(&mut self, group: &str, partitions: &[String]) -> Result<Offsets> {
        self.link()?;
        self.link.get_mut().map_or(Ok(Offsets::new()), |link| link.offsets(&self.cluster, group, partitions))
    }

    fn publish_claimed(&mut self, epoch: Epoch, pending: Option<&Pending>, claim: &Claim) -> Result<()> {
        let sealed = pending.map(Sealed::deserialize).transpose()?;
        self.prepare()?;
        let link = self.link.get_mut().expect("it is prepared");
        let result = link.publish_claimed(&self.cluster, &self.spool, sealed.as_ref(), epoch, claim);
        sealed.iter().try_for_each(|sealed| self.spool.remove(&sealed.file)).and(result)
    }
}
