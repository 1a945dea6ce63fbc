//! Decides which partitions are read, and from where to where.
//!
//! Invariant: no commit holds a message of another topic than its position names. librdkafka knows a topic by its
//! name alone, so the topic's id is checked between reading and committing. Offsets that are gone stop the job.

mod copies;
mod ordering;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;

use super::bounds::Bounds;
use super::cursors::{Cursors, ENDLESS, Stop};
use super::group::Group;
use super::position::{Position, REMADE, cut_back, input_id, may_have_lost};
use super::run::Run;
use super::translate::Translator;
use super::truncate::Spotter;
use crate::format::{Chunk, Options, Origin, Partition, Splitter};
use crate::io::{
    Address, Offsets, Reading, Server, Settings, Shared, Source, Step, expired_since, expired_start,
};
use crate::notice;
use crate::record::time::Zone;
use crate::systems::kafka::client::admin::Point;
use crate::systems::kafka::client::cluster::{Cluster, Places, Topic};
use crate::systems::kafka::client::headers::{self, SCHEMA_HEADER};
use crate::systems::kafka::client::poller::Poller;

/// How long a run's start waits for other writers' open transactions.
const SETTLING: Duration = Duration::from_secs(1);
/// How long a follower reads one topic before other inputs get their turn.
const TURN: Duration = Duration::from_secs(1);
/// How often a follower looks for new partitions.
const SURVEY: Duration = Duration::from_secs(10);

pub struct KafkaSource {
    cluster: Cluster,
    topic: Topic,
    /// Those that hold once messages are translated.
    options: Options,
    conflates_empty: bool,
    zone: Zone,
    skip_expired: bool,
    reads_headers: bool,
    chunk_bytes: usize,
    bounds: Bounds,
    /// Where a partition starts that the job has never read, unless at its oldest message.
    first: Places,
    /// Where this folder's last run stopped. What a shared sink says overrules it.
    saved: Places,
    /// Where the run stops, unless it follows without an `?end=`.
    ends: Option<Places>,
    /// Whether the run would follow, but for its `?end=`.
    closes: bool,
    group: Option<Group>,
    /// The partitions that this copy reads, in order.
    held: Vec<i32>,
    /// For a member: what the sink holds for them, and where they stood at the last commit.
    in_sink: Offsets,
    committed: Places,
    cursors: Cursors,
    /// Where they stood when the topic was last seen to be the same.
    verified: Places,
    spotter: Spotter,
    /// While a TRUNCATE is next: how far each partition is read before it.
    truncate_ends: Option<Places>,
    run: Run,
    origins: BTreeMap<i32, Arc<Origin>>,
    last_heard: Instant,
    turn_started: Instant,
    surveyed: Instant,
}

impl KafkaSource {
    /// Returns the source with its id. `is_new` says that the topic came after the job had begun.
    pub fn open(
        address: &Address,
        server: &Server,
        reading: &Reading,
        is_new: bool,
        settings: &Settings,
    ) -> Result<(String, KafkaSource)> {
        let named = || server.to_string();
        let (options, translator) = Translator::new(&address.format, server).with_context(named)?;
        let run = Run::new(&options, server.option("tombstones")).with_context(named)?;
        let bounds = Bounds::new(server, reading, is_new, &settings.zone).with_context(named)?;
        let sees_uncommitted = match server.option("isolation") {
            None | Some("read_committed") => false,
            Some("read_uncommitted") => true,
            Some(_) => bail!("{server}: ?isolation= takes read_committed or read_uncommitted"),
        };
        let cluster = Cluster::reach(server, settings)?;
        let topic = find_topic(&cluster, reading.follows)?;
        let id = input_id(&cluster);
        if reading.needs_start && bounds.starts_at_oldest() {
            let oldest = cluster.offsets(&topic, &topic.all_partitions(), Point::Oldest)?;
            ensure!(oldest.values().all(|&oldest| oldest == 0), expired_start(address));
        }
        let mut ends = None;
        if !reading.follows || bounds.has_end() {
            let visible = visible_ends(&cluster, &topic, reading, sees_uncommitted)?;
            ends = Some(bounds.last_offsets(&cluster, &topic, visible).with_context(named)?);
        }
        let spotter = Spotter::new(&options, translator)?;
        let now = Instant::now();
        let mut source = KafkaSource {
            group: reading.job.as_ref().map(|job| Group::open(&cluster, &topic, job)).transpose()?,
            cursors: Cursors::new(Poller::reader(&cluster, sees_uncommitted)?, spotter.clone()),
            conflates_empty: address.format.conflates_empty(),
            options,
            zone: settings.zone.clone(),
            skip_expired: address.skip_expired,
            // A table takes a column that an Avro schema lacks as NULL.
            reads_headers: headers::are_wanted(server).with_context(named)?
                && !address.format.avro.is_of_table,
            chunk_bytes: settings.chunk_bytes(),
            closes: reading.follows && bounds.has_end(),
            first: Places::new(),
            saved: Places::new(),
            held: Vec::new(),
            in_sink: Offsets::new(),
            committed: Places::new(),
            verified: Places::new(),
            truncate_ends: None,
            origins: BTreeMap::new(),
            last_heard: now,
            turn_started: now,
            surveyed: now,
            cluster,
            topic,
            bounds,
            ends,
            spotter,
            run,
        };
        let saved = reading.resume.as_ref().and_then(|positions| positions.get(&id));
        match saved.map(Position::deserialize).transpose()? {
            // All of the new topic is unread, wherever the job began in the old one.
            Some(saved) if saved.topic != source.topic.identity => source.lose(REMADE)?,
            Some(saved) if !source.is_member() => {
                source.saved = saved.offsets;
                source.run.seen = saved.seen;
            }
            // A copy may yet be dealt partitions that no copy has read.
            saved => {
                if saved.is_none() && reading.needs_since.is_some() {
                    let has_gap =
                        may_have_lost(&source.cluster, &source.topic, &Places::new(), reading.needs_since)?;
                    ensure!(!has_gap, expired_since(address));
                }
                source.saved = saved.map(|saved| saved.offsets).unwrap_or_default();
                let job_dir = reading.job.as_ref().map(|job| job.dir.as_path());
                source.first = source
                    .bounds
                    .first_offsets(&source.cluster, &source.topic, job_dir)
                    .with_context(named)?;
            }
        }
        if !source.is_member() {
            source.hold_all(source.saved.clone())?;
            let sign = |group: &Group| group.sign(&source.cluster, &source.topic, &source.cursors.places());
            source.group.iter().try_for_each(sign)?;
        }
        Ok((id, source))
    }

    fn is_member(&self) -> bool {
        self.group.as_ref().is_some_and(Group::is_member)
    }

    fn is_joining(&self) -> bool {
        self.group.as_ref().is_some_and(|group| group.is_member() && !group.is_dealt())
    }

    fn partition_name(&self, partition: i32) -> String {
        format!("{}/{partition}", self.topic.identity)
    }

    fn lose(&self, loss: &str) -> Result<()> {
        let server = &self.cluster.server;
        ensure!(
            self.skip_expired,
            "{server}: {loss}; to accept the loss and go on, run once with the option expired=skip on this input"
        );
        notice::warn(format_args!("{server}: {loss}; going on, as expired=skip asks"));
        Ok(())
    }

    /// Reads every partition. One that was added since `known` is owed from its very start.
    fn hold_all(&mut self, mut known: Places) -> Result<()> {
        self.held = self.topic.all_partitions();
        if !known.is_empty() {
            for &partition in &self.held {
                _ = known.entry(partition).or_insert(0);
            }
        }
        self.place(&known)
    }

    /// Starts the held partitions at their `known` offsets.
    fn place(&mut self, known: &Places) -> Result<()> {
        let ends = self.cluster.offsets(&self.topic, &self.held, Point::End)?;
        let oldest = self.cluster.offsets(&self.topic, &self.held, Point::Oldest)?;
        let mut places = Places::new();
        for &partition in &self.held {
            let oldest = oldest[&partition];
            let end = ends[&partition];
            let next = match known.get(&partition).or(self.first.get(&partition)) {
                Some(&next) if next < oldest => {
                    let last = oldest - 1;
                    self.lose(&format!(
                        "messages that this job had not read have expired from partition {partition} (offsets {next} to {last})"
                    ))?;
                    oldest
                }
                Some(&next) if next > end => {
                    self.lose(&cut_back(partition, next, end))?;
                    end
                }
                Some(&next) => next,
                None => oldest,
            };
            places.insert(partition, next);
        }
        self.truncate_ends = self.ends_before_next_truncate(&places)?;
        self.last_heard = Instant::now();
        self.cursors.start(&self.topic, &places, end_in(self.truncate_ends.as_ref().or(self.ends.as_ref())))
    }

    /// The topic as it is now. Fails if it is no longer the one that has been read.
    fn look_again(&mut self) -> Result<Topic> {
        let topic = self.cluster.refreshed(&[&self.topic])?.remove(0);
        self.verified = self.cursors.places();
        Ok(topic)
    }

    /// Makes sure that what has been read came from the job's topic.
    fn verify(&mut self) -> Result<()> {
        if self.cursors.places() != self.verified {
            self.look_again()?;
        }
        Ok(())
    }

    /// Takes in partitions that were added. Returns whether that has started the cursors again.
    fn survey(&mut self) -> Result<bool> {
        let topic = self.look_again()?;
        self.surveyed = Instant::now();
        if topic.partitions <= self.topic.partitions || self.ends.is_some() {
            return Ok(false);
        }
        self.topic = topic;
        if self.is_member() {
            return Ok(false);
        }
        self.hold_all(self.cursors.places())?;
        Ok(true)
    }

    /// Moves the run into `chunk`.
    fn give(&mut self, partition: i32, first: i64, chunk: &mut Chunk) -> Result<()> {
        if !self.origins.contains_key(&partition) {
            let name = format!("{}[{partition}]", self.cluster.server);
            let mut splitter = Splitter::new(Box::new(std::io::empty()), name, Vec::new(), true);
            splitter.read_header(&self.options)?;
            self.origins.insert(partition, splitter.origin().clone());
        }
        chunk.refill(&self.origins[&partition], first as u64, |bytes| {
            std::mem::swap(bytes, &mut self.run.bytes)
        });
        chunk.is_reread = self.run.was_seen(partition, first);
        chunk.partition = Some(Partition {
            name: self.partition_name(partition),
            end: self.run.end() as u64,
            number: partition,
            times: std::mem::take(&mut self.run.times),
            topic: self.topic.name.clone(),
            details: std::mem::take(&mut self.run.details),
        });
        let schemas = self.run.headers.take_schemas();
        let schemas = schemas.with_context(|| {
            format!(
                "{}: cannot read the header {SCHEMA_HEADER}; ?headers=none passes over it",
                chunk.origin.name
            )
        });
        if self.reads_headers && !schemas.as_ref().is_ok_and(|schemas| schemas.is_empty()) {
            chunk.source_schemas = schemas?;
        }
        self.last_heard = Instant::now();
        Ok(())
    }
}

fn end_in(ends: Option<&Places>) -> impl Fn(i32) -> i64 {
    move |partition| ends.map_or(ENDLESS, |ends| ends.get(&partition).copied().unwrap_or(0))
}

fn find_topic(cluster: &Cluster, waits: bool) -> Result<Topic> {
    let server = &cluster.server;
    let mut has_warned = false;
    loop {
        if let Some(topic) = cluster.topic(&server.path())? {
            return Ok(topic);
        }
        ensure!(
            waits,
            "{server} does not exist; check the topic's name, or run the job that writes it first"
        );
        if !std::mem::replace(&mut has_warned, true) {
            notice::warn(format_args!("{server} does not exist; waiting for it"));
        }
        std::thread::sleep(Duration::from_millis(200));
    }
}

/// A job's next run reads what an open transaction hides. A single run has no next, so it waits.
fn visible_ends(
    cluster: &Cluster,
    topic: &Topic,
    reading: &Reading,
    sees_uncommitted: bool,
) -> Result<Places> {
    let partitions = topic.all_partitions();
    if sees_uncommitted {
        return cluster.offsets(topic, &partitions, Point::End);
    }
    let patience = if reading.job.is_some() { SETTLING } else { 5 * SETTLING };
    let (ends, is_settled) = cluster.settled_ends(topic, &partitions, patience)?;
    if !is_settled && reading.job.is_none() {
        notice::warn(format_args!(
            "{}: a writer's transaction is open, so what lies behind it is not read",
            cluster.server
        ));
    }
    Ok(ends)
}

impl Source for KafkaSource {
    fn fill(&mut self, chunk: &mut Chunk) -> Result<Step> {
        let wait = Duration::from_millis(if self.is_joining() { 20 } else { 0 });
        if let Some(group) = &mut self.group {
            group.listen(&self.cluster, wait)?;
            if group.is_rebalancing() {
                return Ok(Step::CaughtUp);
            }
        }
        if self.surveyed.elapsed() >= SURVEY {
            self.survey()?;
        }
        if self.is_joining() {
            return Ok(Step::Idle);
        }
        if self.turn_started.elapsed() >= TURN {
            self.turn_started = Instant::now();
            return Ok(Step::Idle);
        }
        self.run.clear();
        let stop = self.cursors.read(&self.cluster, &self.topic, &mut self.run, self.chunk_bytes)?;
        let is_bounded = self.ends.is_some() || self.truncate_ends.is_some();
        let mut step = Step::Idle;
        match stop {
            Stop::Cut => {}
            Stop::Truncate => self.meet_truncate()?,
            Stop::OutOfRange => {
                self.survey()?;
                self.place(&self.cursors.places())?;
            }
            _ if self.run.start.is_some() => {}
            Stop::Ended if self.truncate_ends.is_some() => self.pass_truncate()?,
            Stop::Ended if self.ends.is_some() => {
                // A tool that reads all its input first has no commit that would check this.
                self.verify()?;
                step = if self.closes { Step::Closed } else { Step::CaughtUp };
                self.last_heard = Instant::now();
            }
            Stop::Quiet if is_bounded => {
                let server = &self.cluster.server;
                ensure!(
                    self.last_heard.elapsed() < server.retry + server.timeout,
                    "{server} sends no more messages; check that every partition has a leader that this machine can reach"
                );
            }
            Stop::Quiet | Stop::Ended => {
                step = Step::CaughtUp;
                self.last_heard = Instant::now();
            }
        }
        match self.run.start {
            Some((partition, first)) => self.give(partition, first, chunk).map(|()| Step::Chunk),
            None => Ok(step),
        }
    }

    fn position(&self) -> Result<Option<serde_json::Value>> {
        let offsets: Places = self.saved.clone().into_iter().chain(self.cursors.places()).collect();
        let mut seen = self.run.seen.clone();
        seen.retain(|partition, seen| offsets.get(partition).is_none_or(|next| next < seen));
        Ok(Some(serde_json::to_value(Position { topic: self.topic.identity.clone(), offsets, seen })?))
    }

    fn conflates_empty(&self) -> bool {
        self.conflates_empty
    }

    fn before_commit(&mut self) -> Result<()> {
        self.verify()?;
        match &self.group {
            Some(group) if !group.is_member() => group.check(&self.cluster, &self.topic),
            _ => Ok(()),
        }
    }

    fn committed(&mut self) -> Result<()> {
        self.committed = self.cursors.places();
        self.in_sink =
            self.committed.iter().map(|(&partition, &next)| (self.partition_name(partition), next)).collect();
        self.last_heard = Instant::now();
        self.group.iter().try_for_each(|group| group.report(&self.topic, &self.committed))
    }

    fn shared(&mut self) -> Option<&mut dyn Shared> {
        if self.is_member() { Some(self) } else { None }
    }
}
