//! Where a new job starts in a topic, and where a run ends: `?start=`, `?end=`, `?group=` and `?reset=`.
//!
//! Invariant: a job finds its start once. The topic's end and another group's offsets move on, so a start that
//! depends on them is saved before anything is read. A first run that fails, or `--full`, then starts there again.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::position::{Position, input_id};
use crate::io::{Reading, Server, is_day};
use crate::notice;
use crate::record::time::{self, Millis, Zone};
use crate::state::durable::{self, At};
use crate::systems::kafka::client::admin::Point;
use crate::systems::kafka::client::cluster::{Cluster, Places, Topic};
use crate::systems::kafka::client::poller::Poller;

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct SavedStart {
    format: u32,
    start: Position,
}

#[derive(Debug, PartialEq)]
enum Bound {
    Earliest,
    Latest,
    Time(Millis),
    Group,
    Offsets(Places),
}

impl Bound {
    fn parse(option: &str, text: &str, zone: &Zone) -> Result<Bound> {
        if let Some(list) = text.strip_prefix("offsets:") {
            let pair = |pair: &str| {
                let (partition, offset) = pair.split_once(':')?;
                let pair = (partition.parse().ok()?, offset.parse().ok()?);
                (pair.0 >= 0 && pair.1 >= 0).then_some(pair)
            };
            let offsets = list.split(',').map(pair).collect::<Option<_>>();
            let expected = || format!("{option}offsets: takes PARTITION:OFFSET[,PARTITION:OFFSET]");
            return Ok(Bound::Offsets(offsets.with_context(expected)?));
        }
        Ok(match text {
            "earliest" => Bound::Earliest,
            "latest" => Bound::Latest,
            "group" => Bound::Group,
            _ => {
                let option = format!("{option} takes earliest, latest, group, offsets:0:42,1:300 or a time");
                zone.flag(&option, Some(text))?.map_or(Bound::Earliest, Bound::Time)
            }
        })
    }
}

/// Where a partition starts for which the group has no offset that the topic still holds.
#[derive(Clone, Copy, PartialEq)]
enum Reset {
    /// At its oldest message, with a warning.
    Unset,
    Earliest,
    Latest,
    Nowhere,
}

pub struct Bounds {
    start: Bound,
    end: Option<Bound>,
    /// Another consumer's group. It is only read.
    group: Option<String>,
    reset: Reset,
    /// The time of `--from`.
    seek: Option<Millis>,
    began_at_oldest: bool,
    /// Whether the topic came after the job had begun, so that all of it lies behind a start that moves.
    is_new: bool,
}

impl Bounds {
    pub fn new(server: &Server, reading: &Reading, is_new: bool, zone: &Zone) -> Result<Bounds> {
        let start = Bound::parse("?start=", server.option("start").unwrap_or("earliest"), zone)?;
        let end = server.option("end").map(|text| Bound::parse("?end=", text, zone)).transpose()?;
        if let Bound::Time(start) = start {
            ensure!(start <= time::now(), "?start= is in the future");
        }
        // Such a reader goes by event time, and an event may have been sent before its own time.
        let start = match start {
            Bound::Time(day) if server.option("start").is_some_and(is_day) => {
                Bound::Time(day - time::CLOCK_SKEW)
            }
            start => start,
        };
        ensure!(end != Some(Bound::Earliest), "?end=earliest would read nothing");
        let group = server.option("group").map(str::to_owned);
        let needs_group = start == Bound::Group || end == Some(Bound::Group);
        let starts_by_group =
            start == Bound::Group || (matches!(start, Bound::Offsets(_)) && group.is_some());
        ensure!(group.is_some() || !needs_group, "name the consumer group with ?group=NAME");
        ensure!(
            group.is_none() || needs_group || starts_by_group,
            "?group= needs ?start=group or ?end=group"
        );
        let reset = match server.option("reset") {
            None => Reset::Unset,
            Some(_) if !starts_by_group => bail!("?reset= needs ?start=group"),
            Some("earliest") => Reset::Earliest,
            Some("latest") => Reset::Latest,
            Some("none") => Reset::Nowhere,
            Some(_) => bail!("?reset= takes earliest, latest or none"),
        };
        // A message is stamped after its event, unless the event lies in the future.
        let seek = reading.window.from.max(reading.seek).filter(|&from| from <= time::now());
        let began_at_oldest = reading.began_at_oldest && matches!(start, Bound::Latest | Bound::Group);
        Ok(Bounds { start, end, group, reset, seek, began_at_oldest, is_new })
    }

    pub fn starts_at_oldest(&self) -> bool {
        self.start == Bound::Earliest
    }

    /// Whether the start depends on when it is asked for.
    pub fn start_moves(&self) -> bool {
        match self.start {
            Bound::Earliest | Bound::Time(_) => false,
            Bound::Latest | Bound::Group => true,
            Bound::Offsets(_) => self.group.is_some(),
        }
    }

    pub fn has_end(&self) -> bool {
        self.end.is_some()
    }

    /// Where a reader begins that has read nothing yet. A partition that is left out begins at its oldest message.
    pub fn first_offsets(&self, cluster: &Cluster, topic: &Topic, job_dir: Option<&Path>) -> Result<Places> {
        let mut first = match job_dir {
            Some(dir) if self.start_moves() => self.saved_start(cluster, topic, dir)?,
            _ => self.find_start(cluster, topic)?,
        };
        if let Some(seek) = self.seek {
            let ends = cluster.offsets(topic, &topic.all_partitions(), Point::End)?;
            for (partition, sought) in cluster.offsets_at(topic, seek, &ends)? {
                let offset = first.entry(partition).or_insert(sought);
                *offset = sought.max(*offset);
            }
        }
        Ok(first)
    }

    /// Where a job began that has a position. Only the first release saved no start, and it began at the oldest message.
    pub fn past_first_offsets(&self, cluster: &Cluster, topic: &Topic, job_dir: &Path) -> Result<Places> {
        if self.start_moves() && !durable::exists(&start_path(cluster, job_dir))? {
            return Ok(Places::new());
        }
        self.first_offsets(cluster, topic, Some(job_dir))
    }

    fn saved_start(&self, cluster: &Cluster, topic: &Topic, dir: &Path) -> Result<Places> {
        let path = start_path(cluster, dir);
        if path.try_exists().at("look for", &path)? {
            let text = std::fs::read(&path).at("read", &path)?;
            let damaged =
                || format!("{} is damaged; restore it, or remove it to find the start anew", path.display());
            let saved: SavedStart = serde_json::from_slice(&text).with_context(damaged)?;
            ensure!(saved.format == FORMAT, "{} is from a newer rtdw; upgrade this one", path.display());
            // All of a topic that was created since then lies behind the start.
            let is_same_topic = saved.start.topic == topic.identity;
            return Ok(if is_same_topic { saved.start.offsets } else { Places::new() });
        }
        let offsets = if self.began_at_oldest {
            notice::warn(format_args!(
                "the first release began this job at the oldest message of {}, so it begins there again; to start where its options say, use a new --job",
                topic.name
            ));
            // With offsets, the job stops if any of those messages has expired.
            topic.all_partitions().into_iter().map(|partition| (partition, 0)).collect()
        } else {
            self.find_start(cluster, topic)?
        };
        let start = Position { topic: topic.identity.clone(), offsets, seen: Places::new() };
        let saved = SavedStart { format: FORMAT, start };
        let unfinished = path.with_extension("tmp");
        let mut file = std::fs::File::create(&unfinished).at("create", &unfinished)?;
        file.write_all(&serde_json::to_vec(&saved)?).at("write", &unfinished)?;
        file.sync_all().at("sync", &unfinished)?;
        durable::rename(&unfinished, &path)?;
        Ok(saved.start.offsets)
    }

    fn find_start(&self, cluster: &Cluster, topic: &Topic) -> Result<Places> {
        let ends = || cluster.offsets(topic, &topic.all_partitions(), Point::End);
        match &self.start {
            Bound::Earliest => Ok(Places::new()),
            Bound::Latest | Bound::Group if self.is_new => Ok(Places::new()),
            Bound::Latest => ends(),
            Bound::Time(time) => cluster.offsets_at(topic, *time, &ends()?),
            Bound::Group => self.start_of_group(cluster, topic, &topic.all_partitions()),
            Bound::Offsets(given) => {
                let ends = ends()?;
                for (partition, offset) in given {
                    let end = ends
                        .get(partition)
                        .with_context(|| format!("there is no partition {partition} to start in"))?;
                    ensure!(
                        offset <= end,
                        "partition {partition} ends at offset {end}, so it cannot start at {offset}"
                    );
                }
                let others: Vec<_> =
                    ends.into_keys().filter(|partition| !given.contains_key(partition)).collect();
                let mut start = self.start_of_group(cluster, topic, &others)?;
                start.extend(given);
                Ok(start)
            }
        }
    }

    fn start_of_group(&self, cluster: &Cluster, topic: &Topic, partitions: &[i32]) -> Result<Places> {
        let Some(group) = self.group.as_ref().filter(|_| !partitions.is_empty()) else {
            return Ok(Places::new());
        };
        let committed = Poller::member(cluster, group, None)?.committed(cluster, &topic.name, partitions)?;
        let oldest = cluster.offsets(topic, partitions, Point::Oldest)?;
        let ends = cluster.offsets(topic, partitions, Point::End)?;
        let mut start = if self.reset == Reset::Latest { ends.clone() } else { oldest.clone() };
        let mut problems = Vec::new();
        for partition in partitions {
            let held = oldest[partition]..=ends[partition];
            match committed.get(partition).map(|committed| committed.offset) {
                Some(offset) if held.contains(&offset) => {
                    start.insert(*partition, offset);
                }
                Some(offset) => problems.push(format!(
                    "stands at offset {offset} of partition {partition}, which runs from {} to {}",
                    held.start(),
                    held.end()
                )),
                // In an empty partition every start is the same.
                None if held.start() == held.end() => {}
                None if matches!(self.reset, Reset::Earliest | Reset::Latest) => {}
                None => problems.push(format!("has no offset for partition {partition}")),
            }
        }
        if let Some(first) = problems.first() {
            let problem =
                format!("the group {group} {first} ({} of {} partitions)", problems.len(), partitions.len());
            let cure =
                "check the group's name, or choose a start with ?reset= or 'properties.auto.offset.reset'";
            ensure!(self.reset != Reset::Nowhere, "{problem}, so its group-offsets give no start; {cure}");
            let instead = if self.reset == Reset::Latest { "end" } else { "oldest message" };
            notice::warn(format_args!(
                "{}: {problem}, so reading starts at the {instead} there, and not at its group-offsets; {cure}",
                cluster.server
            ));
        }
        Ok(start)
    }

    /// Where this run stops, if the topic now ends at `ends`.
    pub fn last_offsets(&self, cluster: &Cluster, topic: &Topic, ends: Places) -> Result<Places> {
        let mut last = match &self.end {
            None | Some(Bound::Earliest | Bound::Latest) => return Ok(ends),
            Some(Bound::Time(time)) => cluster.offsets_at(topic, *time, &ends)?,
            Some(Bound::Offsets(given)) => given.clone(),
            Some(Bound::Group) => self.end_of_group(cluster, topic, &ends)?,
        };
        for (partition, offset) in &mut last {
            let end = *ends
                .get(partition)
                .with_context(|| format!("there is no partition {partition} to end in"))?;
            if *offset > end && matches!(self.end, Some(Bound::Offsets(_))) {
                notice::warn(format_args!(
                    "{}: partition {partition} has not reached offset {offset}, so this run ends at {end}; run again for the rest",
                    cluster.server
                ));
            }
            *offset = end.min(*offset);
        }
        Ok(last)
    }

    fn end_of_group(&self, cluster: &Cluster, topic: &Topic, ends: &Places) -> Result<Places> {
        let group = self.group.as_deref().unwrap_or_default();
        let all = topic.all_partitions();
        let committed = Poller::member(cluster, group, None)?.committed(cluster, &topic.name, &all)?;
        for (partition, oldest) in cluster.offsets(topic, &all, Point::Oldest)? {
            ensure!(
                committed.contains_key(&partition) || oldest >= ends[&partition],
                "the group {group} has no offset for partition {partition}, so its group-offsets give no end; check the group's name"
            );
        }
        Ok(committed.into_iter().map(|(partition, committed)| (partition, committed.offset)).collect())
    }
}

fn start_path(cluster: &Cluster, job_dir: &Path) -> PathBuf {
    let options = ["start", "group"].map(|name| cluster.server.option(name).unwrap_or_default());
    let name = format!("{} {}", input_id(cluster), options.join(" "));
    job_dir.join(format!("start-{:016x}.json", xxh3_64(name.as_bytes())))
}
