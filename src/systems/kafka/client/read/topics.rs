//! Reads the topics of a list or a pattern in turn, each through a source of its own.
//!
//! Invariant: each topic's position is filed under the id that it has when it is read alone. So a job goes on where
//! it was when its list or pattern changes. The position of a topic that is out of sight is kept, since reading it
//! from its start when it comes back would double its records.
//!
//! The address's `?start=` is for the topics that are there at a job's first run. All of a later one is unread.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::position::input_id;
use super::source::KafkaSource;
use crate::format::Chunk;
use crate::io::{Address, Positions, Reading, Server, Settings, Source, Step};
use crate::notice;
use crate::systems::kafka::client::cluster::Cluster;
use crate::systems::kafka::selection::{self, Selection};

/// Of what is saved under the id of the whole list or pattern, which only says that the job has read it.
const FORMAT: u64 = 1;

/// Each topic takes a few clients, with their threads and connections.
const MAX_TOPICS: usize = 200;
/// How often a follower looks for new topics.
const DISCOVERY: Duration = Duration::from_secs(5);
/// Asking a quiet topic takes some 20 ms. While others are busy, it waits so long for each topic that there is.
const REST: Duration = Duration::from_millis(100);

pub struct TopicsSource {
    cluster: Cluster,
    selection: Selection,
    address: Address,
    reading: Reading,
    settings: Settings,
    /// By name.
    topics: BTreeMap<String, Member>,
    /// The topic that last had its turn.
    last: String,
    discovered: Instant,
}

struct Member {
    id: String,
    source: KafkaSource,
    /// Whether it has caught up in this round, though more may have come since.
    has_caught_up: bool,
    /// Since when it has had nothing.
    quiet: Option<Instant>,
}

impl TopicsSource {
    /// Returns the source with its id.
    pub fn open(
        address: &Address,
        server: &Server,
        reading: &Reading,
        settings: &Settings,
    ) -> Result<(String, TopicsSource)> {
        for option in ["start", "end"] {
            ensure!(
                !server.option(option).is_some_and(|bound| bound.starts_with("offsets:")),
                "{server}: ?{option}=offsets: is for one topic; name a time or a group"
            );
        }
        let cluster = Cluster::reach(server, settings)?;
        let id = format!("{} topics", input_id(&cluster));
        let saved = reading.saved(&id);
        ensure!(
            saved.is_none_or(|saved| saved["format"] == FORMAT),
            "the job's position in {server} is from a newer rtdw; upgrade this one"
        );
        let mut source = TopicsSource {
            selection: Selection::of(server)?,
            address: address.clone(),
            reading: reading.clone(),
            settings: settings.clone(),
            topics: BTreeMap::new(),
            last: String::new(),
            discovered: Instant::now(),
            cluster,
        };
        source.discover(saved.is_some())?;
        source.report_missing()?;
        Ok((id, source))
    }

    /// Opens the topics that it does not read yet. `are_new` says that they came after the job's start.
    fn discover(&mut self, are_new: bool) -> Result<()> {
        let names = self.cluster.selected(&self.selection)?;
        let server = &self.cluster.server;
        ensure!(
            names.len() <= MAX_TOPICS,
            "{server} has {} topics, past the limit of {MAX_TOPICS}; split them over several jobs",
            names.len()
        );
        // Each topic fetches ahead, and all together keep to the memory of one.
        let settings = Settings {
            memory_bytes: self.settings.memory_bytes / names.len().max(1),
            ..self.settings.clone()
        };
        for name in names {
            if !self.topics.contains_key(&name) {
                let one = selection::one_of(server, &name);
                let (id, source) = KafkaSource::open(&self.address, &one, &self.reading, are_new, &settings)?;
                self.topics.insert(name, Member { id, source, has_caught_up: false, quiet: None });
            }
        }
        self.discovered = Instant::now();
        Ok(())
    }

    fn report_missing(&self) -> Result<()> {
        let server = &self.cluster.server;
        let Selection::Listed(names) = &self.selection else {
            if self.topics.is_empty() {
                notice::warn(format_args!("no topic matches {server} yet"));
            }
            for name in self.unseen().filter_map(|(id, _)| self.topic_of(id)) {
                notice::warn(format_args!(
                    "{server}: the topic {name} is gone, with any messages that this job had not read"
                ));
            }
            return Ok(());
        };
        for name in names.iter().filter(|name| !self.topics.contains_key(*name)) {
            let one = selection::one_of(server, name);
            ensure!(
                self.reading.follows,
                "{one} does not exist; check the topic's name, or run the job that writes it first"
            );
            notice::warn(format_args!("{one} does not exist; it is read once it does"));
        }
        Ok(())
    }

    /// The topic that a position's id names, if that is one of this address's.
    fn topic_of<'a>(&self, id: &'a str) -> Option<&'a str> {
        let (name, cluster) = id.strip_prefix("kafka:")?.split_once('@')?;
        (cluster == self.cluster.id && self.selection.has(name)).then_some(name)
    }

    /// The saved positions in those of its topics that it has not found.
    fn unseen(&self) -> impl Iterator<Item = (&String, &serde_json::Value)> {
        let saved = self.reading.resume.iter().flatten();
        saved.filter(|(id, _)| self.topic_of(id).is_some_and(|name| !self.topics.contains_key(name)))
    }

    /// Whether topics may come that are still to be read in this run.
    fn is_open_ended(&self) -> bool {
        self.reading.follows && self.cluster.server.option("end").is_none()
    }

    /// The next topic that has more, or has rested for long enough. `None` once all have caught up.
    fn next_turn(&self) -> Option<String> {
        if self.topics.values().all(|member| member.has_caught_up) {
            return None;
        }
        let pause = REST * self.topics.len() as u32;
        let is_due = |member: &Member| {
            member.quiet.is_none_or(|since| self.is_open_ended() && since.elapsed() >= pause)
        };
        let due = || self.topics.iter().filter(|(_, member)| is_due(member)).map(|(name, _)| name);
        due().find(|name| **name > self.last).or_else(|| due().next()).cloned()
    }
}

impl Source for TopicsSource {
    fn refresh(&mut self) -> Result<()> {
        for member in self.topics.values_mut() {
            member.has_caught_up = false;
            member.quiet = None;
            member.source.refresh()?;
        }
        Ok(())
    }

    fn fill(&mut self, chunk: &mut Chunk) -> Result<Step> {
        if self.is_open_ended() && self.discovered.elapsed() >= DISCOVERY {
            self.discover(true)?;
        }
        while let Some(name) = self.next_turn() {
            let member = self.topics.get_mut(&name).context("a topic is never dropped")?;
            self.last = name;
            match member.source.fill(chunk)? {
                Step::CaughtUp | Step::Closed => {
                    member.has_caught_up = true;
                    member.quiet = Some(Instant::now());
                }
                step => {
                    member.quiet = None;
                    return Ok(step);
                }
            }
        }
        let closes = self.reading.follows && !self.is_open_ended();
        Ok(if closes { Step::Closed } else { Step::CaughtUp })
    }

    fn position(&self) -> Result<Option<serde_json::Value>> {
        Ok(Some(json!({"format": FORMAT})))
    }

    fn positions_of_parts(&self) -> Result<Positions> {
        let mut positions: Positions = self.unseen().map(|(id, saved)| (id.clone(), saved.clone())).collect();
        for member in self.topics.values() {
            positions.extend(member.source.position()?.map(|position| (member.id.clone(), position)));
        }
        Ok(positions)
    }

    fn conflates_empty(&self) -> bool {
        self.address.format.conflates_empty()
    }

    fn before_commit(&mut self) -> Result<()> {
        self.topics.values_mut().try_for_each(|member| member.source.before_commit())
    }

    fn committed(&mut self) -> Result<()> {
        self.topics.values_mut().try_for_each(|member| member.source.committed())
    }
}
