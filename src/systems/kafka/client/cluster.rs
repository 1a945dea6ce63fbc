//! The brokers that one address leads to, and what they know of topics.

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use rdkafka::ClientConfig;
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::producer::{BaseProducer, Producer};

use super::admin::{self, Point};
use super::config::client_config;
use super::fault::{Watch, code_of, convert};
use crate::io::retry::{Passing, retry, waiting_for};
use crate::io::{Server, Settings};
use crate::record::time::Millis;
use crate::systems::kafka::selection::Selection;

/// An offset for each of some partitions.
pub type Places = BTreeMap<i32, i64>;

/// How long a broker may take to hear of a topic that another broker already knows.
const NEWS_DELAY: Duration = Duration::from_millis(500);

pub struct Cluster {
    pub server: Server,
    pub config: ClientConfig,
    pub id: String,
    client: BaseProducer<Watch>,
}

#[derive(Clone)]
pub struct Topic {
    pub name: String,
    /// Differs for a topic that was deleted and created again, and for one of that name elsewhere.
    pub identity: String,
    pub partitions: i32,
    pub replicas: usize,
}

impl Topic {
    pub fn all_partitions(&self) -> Vec<i32> {
        (0..self.partitions).collect()
    }
}

impl Cluster {
    /// Fails within seconds if no broker answers, since nothing has been done yet.
    pub fn reach(server: &Server, settings: &Settings) -> Result<Cluster> {
        let selection = Selection::of(server)?;
        let config = client_config(server, settings)?;
        let client: BaseProducer<Watch> = config.create_with_context(Watch::default()).map_err(convert)?;
        let reached = match &selection {
            Selection::Listed(names) => admin::describe(&client, &[&names[0]]).map(drop),
            // A pattern names no topic, and any answer about one shows that the cluster is there.
            Selection::Matching(_) => match admin::describe(&client, &["rtdw"]) {
                Err(error) if code_of(&error) == Some(Code::TopicAuthorizationFailed) => Ok(()),
                answer => answer.map(drop),
            },
        };
        reached.with_context(|| format!("cannot reach {server}"))?;
        let id = client.client().fetch_cluster_id(server.timeout);
        let id = id.with_context(|| format!("{server} gives no cluster id; Kafka 2.5 or later is needed"))?;
        Ok(Cluster { server: server.clone(), config, id, client })
    }

    pub fn renamed(self, server: &Server) -> Cluster {
        Cluster { server: server.clone(), ..self }
    }

    /// Stands for all the topics of a template. One transaction and one mark cover them all.
    pub fn family(&self, template: &str) -> Topic {
        let identity = format!("{template}@{}", self.id);
        Topic { name: template.to_owned(), identity, partitions: 0, replicas: 0 }
    }

    pub fn topic(&self, name: &str) -> Result<Option<Topic>> {
        Ok(self.topics(&[name])?.remove(name))
    }

    /// The names of the topics of `selection` that exist. A pattern sees only those that ACLs let it describe.
    pub fn selected(&self, selection: &Selection) -> Result<Vec<String>> {
        if let Selection::Listed(names) = selection {
            let names: Vec<_> = names.iter().map(String::as_str).collect();
            return Ok(self.topics(&names)?.into_keys().collect());
        }
        let ask = || self.client.client().fetch_metadata(None, self.server.timeout).map_err(convert);
        let metadata = retry(&self.server, ask).context("cannot list the topics")?;
        let names = metadata.topics().iter().map(|topic| topic.name());
        Ok(names.filter(|name| selection.has(name)).map(str::to_owned).collect())
    }

    /// Those of `names` that exist.
    fn topics(&self, names: &[&str]) -> Result<BTreeMap<String, Topic>> {
        let found =
            retry(&self.server, || admin::describe(&self.client, names)).context("cannot look up a topic")?;
        let mut topics = BTreeMap::new();
        for (name, admin::Description { id, partitions, replicas }) in found {
            let identity = if id == 0 { format!("{name}@{}", self.id) } else { format!("{name}@{id:x}") };
            topics.insert(name.clone(), Topic { name, identity, partitions, replicas });
        }
        Ok(topics)
    }

    /// Each of `known` as it is now. Fails if one is gone, even if another topic has taken its name:
    /// librdkafka goes by names alone, and would carry on in that one at the old offsets.
    pub fn refreshed(&self, known: &[&Topic]) -> Result<Vec<Topic>> {
        let names: Vec<_> = known.iter().map(|topic| topic.name.as_str()).collect();
        let mut found = self.topics(&names)?;
        if found.len() < names.len() {
            std::thread::sleep(NEWS_DELAY);
            found = self.topics(&names)?;
        }
        let refresh = |old: &&Topic| {
            let topic = found.remove(&old.name).filter(|topic| topic.identity == old.identity);
            topic.with_context(|| {
                format!("the topic {} was deleted during this run; the next run says how to go on", old.name)
            })
        };
        known.iter().map(refresh).collect()
    }

    pub fn settings(&self, topic: &Topic) -> Result<BTreeMap<String, String>> {
        retry(&self.server, || admin::settings(&self.client, &topic.name))
            .with_context(|| format!("cannot get the settings of {}", topic.name))
    }

    /// How many brokers are up.
    pub fn brokers(&self, topic: &str) -> Result<usize> {
        let ask = || self.client.client().fetch_metadata(Some(topic), self.server.timeout).map_err(convert);
        Ok(retry(&self.server, ask)?.brokers().len())
    }

    /// Creates a topic unless it exists, and waits until it is known. A count of `None` is the broker's default.
    pub fn create(
        &self,
        name: &str,
        partitions: Option<i32>,
        replicas: Option<i32>,
        config: &[(&CStr, &CStr)],
    ) -> Result<Topic> {
        let counts = [partitions.unwrap_or(-1), replicas.unwrap_or(-1)];
        retry(&self.server, || admin::create(&self.client, name, counts, config))
            .with_context(|| format!("cannot create the topic {name}"))?;
        retry(&self.server, || {
            self.topic(name)?.ok_or_else(|| anyhow!("{name} is not ready").context(Passing))
        })
    }

    /// `partitions` are in rising order.
    pub fn offsets(&self, topic: &Topic, partitions: &[i32], point: Point) -> Result<Places> {
        if partitions.is_empty() {
            return Ok(Places::new());
        }
        // librdkafka would go on asking with the leaders that it has cached, until they expire.
        let refresh =
            |_: &_| drop(self.client.client().fetch_metadata(Some(&topic.name), Duration::from_secs(2)));
        retry(&self.server, || {
            admin::offsets(&self.client, &topic.name, partitions, point).inspect_err(refresh)
        })
        .with_context(|| format!("cannot get the offsets of {}", topic.name))
    }

    /// In each partition, the first message stamped at or after `time`, or else its place in `ends`.
    /// Those must be known first: a message that arrives in between is then found by its time.
    pub fn offsets_at(&self, topic: &Topic, time: Millis, ends: &Places) -> Result<Places> {
        let partitions: Vec<_> = ends.keys().copied().collect();
        let mut offsets = self.offsets(topic, &partitions, Point::Time(time))?;
        for (partition, offset) in &mut offsets {
            if *offset < 0 {
                *offset = ends[partition];
            }
        }
        Ok(offsets)
    }

    /// The offsets below which every transaction is decided, and whether they cover all that is written now.
    /// Waits up to `patience` for that: a commit reaches the partitions only after its writer has heard of it.
    pub fn settled_ends(
        &self,
        topic: &Topic,
        partitions: &[i32],
        patience: Duration,
    ) -> Result<(Places, bool)> {
        let _waiting = waiting_for(&self.server);
        let ends = self.offsets(topic, partitions, Point::End)?;
        let started = Instant::now();
        loop {
            let stable = self.offsets(topic, partitions, Point::Stable)?;
            let is_settled = stable.values().zip(ends.values()).all(|(stable, end)| stable >= end);
            if is_settled || started.elapsed() >= patience {
                return Ok((stable, is_settled));
            }
            std::thread::sleep((started.elapsed() / 4).min(Duration::from_millis(200)));
        }
    }

    /// Ends that cover all that is written now.
    pub fn full_ends(&self, topic: &Topic, partitions: &[i32]) -> Result<Places> {
        let (ends, is_settled) =
            self.settled_ends(topic, partitions, self.server.retry + self.server.timeout)?;
        ensure!(
            is_settled,
            "another writer's transaction on {} stays open; kafka-transactions find-hanging names it",
            topic.name
        );
        Ok(ends)
    }
}
