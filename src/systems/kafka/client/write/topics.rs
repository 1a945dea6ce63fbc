//! The topics that one address writes to, and the sending of a spool's frames to them.
//!
//! Invariant: a transaction commits only if each topic that it wrote to is still the one that the job began with.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use hashbrown::HashMap;
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::producer::BaseRecord;

use super::extras::Extras;
use super::flag;
use super::marks::Marks;
use super::message::{self};
use super::placement::Placement;
use super::transaction::Transactor;
use crate::io::retry::Passing;
use crate::io::{Epoch, refusals};
use crate::notice;
use crate::state::{frame, random_id};
use crate::systems::kafka::client::Barrier;
use crate::systems::kafka::client::cluster::{Cluster, Topic};
use crate::systems::kafka::client::fault::{Oversize, code_of};
use crate::systems::kafka::client::headers::{self, SchemaId};

/// A commit that is larger or slower than this takes several transactions, so that none times out.
const TRANSACTION_BYTES: u64 = 64 << 20;
const TRANSACTION_TIME: Duration = Duration::from_secs(5);

/// The part of a commit that is still to be sent.
pub struct Unsent<'a> {
    pub epoch: Epoch,
    /// Where `frames` start in the commit's file.
    pub from: u64,
    pub frames: frame::Reader,
    /// In the order of their ids.
    pub headers: &'a [(SchemaId, String)],
    /// Whether a transaction may end before they do.
    pub may_split: bool,
}

struct Destination {
    topic: Topic,
    /// Whether the open transaction has written to it.
    is_used: bool,
    /// Whether the job's marks lack its identity. That of the address's own topic is in each mark's key.
    needs_mark: bool,
    /// The size from which the broker has refused a lone message of this commit.
    refused_bytes: usize,
}

pub struct Topics {
    /// By name. The address's own topic, unless it is a template, has the empty name.
    known: HashMap<Vec<u8>, Destination>,
    job_id: Option<String>,
    accepts_loss: bool,
}

fn mark_name(job_id: &str, topic: &str) -> String {
    format!("topic {job_id} {topic}")
}

impl Destination {
    fn new(topic: Topic, needs_mark: bool) -> Destination {
        Destination { topic, is_used: false, needs_mark, refused_bytes: usize::MAX }
    }
}

impl Topics {
    pub fn new(own: &Topic, job_id: Option<&str>, accepts_loss: bool) -> Topics {
        let mut known = HashMap::new();
        known.insert(Vec::new(), Destination::new(own.clone(), false));
        Topics { known, job_id: job_id.map(str::to_owned), accepts_loss }
    }

    /// Looks up a topic of a template, and compares it with the one that the job wrote to before.
    #[cold]
    fn add(&mut self, cluster: &Cluster, marks: Option<&Marks>, name: &[u8]) -> Result<&mut Destination> {
        let text = String::from_utf8_lossy(name);
        let topic =
            cluster.topic(&text)?.with_context(|| format!("the topic {text} is gone; create it again"))?;
        let mut needs_mark = false;
        if let Some((marks, job_id)) = marks.zip(self.job_id.as_deref()) {
            let before: Option<String> = marks.get(&mark_name(job_id, &text))?;
            needs_mark = before.as_ref() != Some(&topic.identity);
            if needs_mark && before.is_some() {
                let loss = format!("the topic {text} was deleted with what this job had written to it");
                ensure!(
                    self.accepts_loss,
                    "{loss}; to accept the loss and go on, run once with the option expired=skip on this output"
                );
                notice::warn(format_args!("{loss}; going on, as expired=skip asks"));
            }
        }
        Ok(self.known.entry(name.to_vec()).or_insert(Destination::new(topic, needs_mark)))
    }

    /// Sends frames. If it stops before their end, it says where the rest begins.
    pub fn send(
        &mut self,
        cluster: &Cluster,
        transactor: &Transactor,
        marks: Option<&Marks>,
        Unsent { epoch, from, mut frames, headers, may_split }: Unsent,
    ) -> Result<Option<u64>> {
        let started = Instant::now();
        let mut sent = 0;
        let mut next_look = 0;
        while frames.advance()? {
            let (flags, value) = message::split(frames.value());
            let placement = Placement::of(frames.key(), flags);
            let destination = match self.known.get_mut(placement.topic) {
                Some(destination) => destination,
                None => self.add(cluster, marks, placement.topic)?,
            };
            destination.is_used = true;
            let bytes = placement.key.len() + value.len();
            let header =
                placement.schema.and_then(|id| headers.binary_search_by_key(&id, |(own, _)| *own).ok());
            let header = header.map(|at| headers[at].1.as_str());
            // A message that has no room for its schema goes without, rather than not at all.
            let header = header.filter(|text| bytes + text.len() < destination.refused_bytes);
            let send = |header| send_one(transactor, &destination.topic, &placement, flags, value, header);
            let is_sent =
                bytes < destination.refused_bytes && (send(header)? || (header.is_some() && send(None)?));
            if !is_sent {
                let cause = format!(
                    "the topic {} does not take a message of {bytes} bytes; raise its max.message.bytes, and -X message.max.bytes to match",
                    destination.topic.name
                );
                refusals::after_commit(&cluster.server.to_string(), [epoch, from + sent], value, &cause)?;
            }
            sent += (frame::HEADER_BYTES + frames.key().len() + frames.value().len()) as u64;
            if may_split && sent >= next_look && flags & flag::BEFORE == 0 {
                if sent >= TRANSACTION_BYTES || started.elapsed() >= TRANSACTION_TIME {
                    return Ok(Some(from + sent));
                }
                next_look = sent + (64 << 10);
            }
        }
        Ok(None)
    }

    /// Comes last in a transaction, while its messages are on their way. Fails if a topic that it used is gone.
    pub fn verify(
        &mut self,
        cluster: &Cluster,
        transactor: &Transactor,
        marks: Option<&Marks>,
    ) -> Result<()> {
        let mut used: Vec<_> = self.known.values_mut().filter(|destination| destination.is_used).collect();
        let mut topics: Vec<_> = used.iter().map(|destination| &destination.topic).collect();
        topics.extend(marks.map(|marks| &marks.topic));
        if topics.is_empty() {
            return Ok(());
        }
        let mut has_grown = false;
        for (topic, destination) in cluster.refreshed(&topics)?.into_iter().zip(&mut used) {
            if let Some((marks, job_id)) =
                marks.zip(self.job_id.as_deref()).filter(|_| destination.needs_mark)
            {
                marks.send(transactor, &mark_name(job_id, &topic.name), &topic.identity)?;
            }
            if topic.partitions > destination.topic.partitions {
                destination.topic = topic;
                has_grown = true;
            }
        }
        if has_grown {
            // A TRUNCATE must reach the new partitions too, and the producer may not know of them yet.
            return Err(anyhow!("partitions were added").context(Passing));
        }
        Ok(())
    }

    /// Hears that the transaction has committed.
    pub fn committed(&mut self) {
        for destination in self.known.values_mut().filter(|destination| destination.is_used) {
            destination.is_used = false;
            destination.needs_mark = false;
            // The limit may be raised at any time.
            destination.refused_bytes = usize::MAX;
        }
    }

    /// Hears that the broker has refused a lone message for its size.
    pub fn refuse(&mut self, oversize: &Oversize) -> Result<()> {
        let destination =
            self.known.values_mut().find(|destination| destination.topic.name == oversize.topic);
        let destination = destination.filter(|destination| oversize.bytes < destination.refused_bytes);
        let too_small = || {
            format!(
                "the topic {} takes no message of {} bytes; raise its max.message.bytes",
                oversize.topic, oversize.bytes
            )
        };
        destination.with_context(too_small)?.refused_bytes = oversize.bytes;
        Ok(())
    }
}

/// False if the message is larger than this producer allows.
#[inline]
fn send_one(
    transactor: &Transactor,
    topic: &Topic,
    placement: &Placement,
    flags: u8,
    value: &[u8],
    header: Option<&str>,
) -> Result<bool> {
    let extras = Extras::read(placement.extras)?;
    let message = || BaseRecord {
        partition: placement.partition(topic.partitions),
        payload: Some(value).filter(|_| flags & flag::TOMBSTONE == 0),
        headers: extras.headers(header.map(headers::for_message)),
        timestamp: extras.time,
        ..BaseRecord::to(&topic.name)
    };
    let sent = if flags & flag::BARRIER != 0 {
        let key = serde_json::to_vec(&Barrier { id: random_id(), partitions: topic.partitions })?;
        (0..topic.partitions).try_for_each(|to| transactor.send(message().key(&key[..]).partition(to)))
    } else if !placement.key.is_empty() || extras.has_empty_key {
        transactor.send(message().key(placement.key))
    } else if flags & flag::ORDERED != 0 && placement.partition(topic.partitions).is_none() {
        transactor.send(message().partition(0))
    } else {
        transactor.send(message())
    };
    match sent {
        Ok(()) => Ok(true),
        Err(error)
            if code_of(&error) == Some(Code::MessageSizeTooLarge) && transactor.oversize().is_none() =>
        {
            Ok(false)
        }
        Err(error) => Err(error),
    }
}
