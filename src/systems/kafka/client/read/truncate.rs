//! Finds the place of a TRUNCATE in each partition of a topic.
//!
//! Ours is sent to every partition, and so marks its own places. Canal and others send theirs to one partition,
//! and spread the table's rows over all. In the rest, each of the table's rows is then put before or behind it by two
//! clocks: the time of the change and the time of the message. One may be tied, but they must not disagree.
//! The same serves for a partition that was added after our own TRUNCATE was sent.

use std::cmp::Ordering;
use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use anyhow::Result;
use rdkafka::Message;
use rdkafka::message::OwnedMessage;
use regex::bytes::Regex;

use super::translate::Translator;
use crate::format::{Format, Options, cdc};
use crate::record::time::Millis;
use crate::record::{Op, Scanner, Value};
use crate::systems::kafka::client::Barrier;
use crate::systems::kafka::client::cluster::{Cluster, Places, Topic};
use crate::systems::kafka::client::poller::Poller;

/// A message that is stamped this long before or after a TRUNCATE is placed by that alone, without being read.
const CLOCK_SLACK: Millis = 60_000;

#[derive(Clone)]
pub struct Truncate {
    pub message: OwnedMessage,
    /// Another producer's has none.
    pub barrier: Option<Barrier>,
}

impl Truncate {
    pub fn time(&self) -> Millis {
        message_time(&self.message)
    }

    /// The partitions that were sent a copy.
    pub fn partitions(&self) -> Range<i32> {
        match &self.barrier {
            Some(barrier) => 0..barrier.partitions.min(1 << 20),
            None => self.message.partition()..self.message.partition() + 1,
        }
    }

    pub fn is_copy(&self, other: &impl Message) -> bool {
        if self.barrier.is_some() {
            return self.message.key() == other.key();
        }
        self.message.payload() == other.payload() && self.time() == message_time(other)
    }

    pub fn place(&self) -> String {
        format!("partition {}, offset {}", self.message.partition(), self.message.offset())
    }
}

fn message_time(message: &impl Message) -> Millis {
    message.timestamp().to_millis().unwrap_or(0)
}

/// What ordering needs to know of one message.
#[derive(Default)]
struct Change {
    db: Option<String>,
    table: Option<String>,
    time: Option<Millis>,
    is_truncate: bool,
}

impl Change {
    /// A name that is missing may be any.
    fn may_share_table(&self, other: &Change) -> bool {
        let may_match = |a: &Option<String>, b: &Option<String>| match (a, b) {
            (Some(a), Some(b)) => a.eq_ignore_ascii_case(b),
            _ => true,
        };
        may_match(&self.db, &other.db) && may_match(&self.table, &other.table)
    }
}

/// Whether a row comes before a TRUNCATE, given how it compares by each clock. `None` if that cannot be told.
fn comes_first(by_change: Ordering, by_message: Ordering) -> Option<bool> {
    let is_earlier = by_change.is_lt() || by_message.is_lt();
    let is_later = by_change.is_gt() || by_message.is_gt();
    (is_earlier != is_later).then_some(is_earlier)
}

/// Where a TRUNCATE falls in the partitions that have no copy of it.
#[derive(Default)]
pub struct Cuts {
    /// The rows before these offsets must be read first.
    pub offsets: Places,
    /// Why it cannot be put in order, if so.
    pub obstacle: Option<String>,
}

/// Tells TRUNCATEs from other messages, in one format.
#[derive(Clone)]
pub struct Spotter {
    options: Options,
    /// Every TRUNCATE matches it, and few other messages do, so that the rest need not be decoded here.
    hint: Option<Regex>,
    translator: Option<Arc<Translator>>,
}

impl Spotter {
    /// `options` are those that hold behind `translator`.
    pub fn new(options: &Options, translator: Option<Translator>) -> Result<Spotter> {
        let hint = match options.format {
            Some(Format::CanalJson) => Some(r#"(?-u)"isDdl"\s*:\s*"?true|"TRUNCATE"|"ERASE""#),
            Some(Format::DebeziumJson) => Some(r#"(?-u)"op"\s*:\s*"t""#),
            Some(Format::MaxwellJson) => Some(r#""table-drop""#),
            Some(Format::OggJson) => Some(r#"(?-u)"op_type"\s*:\s*"T""#),
            None | Some(Format::Jsonl) => Some("(?i-u)truncate"),
            Some(_) => None,
        };
        Ok(Spotter {
            options: options.clone(),
            hint: hint.map(Regex::new).transpose()?,
            translator: translator.map(Arc::new),
        })
    }

    /// A message that has just been polled, as it is to be read. `None` if that is as it stands.
    #[inline]
    pub fn translated(&self, message: &impl Message) -> Result<Option<OwnedMessage>> {
        let translator = self.translator.as_ref().filter(|translator| translator.changes(message));
        translator.map(|translator| translator.translate(message)).transpose()
    }

    #[inline]
    pub fn is_truncate(&self, message: &impl Message) -> bool {
        let (Some(hint), Some(value)) = (&self.hint, message.payload()) else { return false };
        hint.is_match(value) && self.change(message).is_some_and(|change| change.is_truncate)
    }

    /// `None` if the message gives no record. A bad one is reported when it is read in its turn.
    #[cold]
    fn change(&self, message: &impl Message) -> Option<Change> {
        let format = self.options.format.filter(|format| format.is_changes());
        let Some(mut json) = message.payload() else {
            // Among plain records a tombstone is a delete.
            return format.is_none().then(Change::default);
        };
        let mut records = Vec::new();
        if let Some(format) = format {
            let mut reader = cdc::MessageReader::new(format, &self.options.changes);
            reader.read(&String::from_utf8_lossy(json), &mut records).ok()?;
            json = records.split(|&byte| byte == b'\n').next()?;
        }
        let mut scanner = Scanner::default();
        let record = scanner.scan_bytes(json).ok()?;
        let text = |name| record.metadata(name).and_then(Value::text).map(String::from);
        Some(Change {
            db: text("_db"),
            table: text("_table"),
            time: text("_ts").and_then(|time| time.parse().ok()),
            is_truncate: Op::of(&record).ok()? == Op::Truncate,
        })
    }

    /// The first TRUNCATE at these offsets of partition 0.
    pub fn look_ahead(
        &self,
        cluster: &Cluster,
        topic: &Topic,
        offsets: Range<i64>,
    ) -> Result<Option<Truncate>> {
        let mut found = None;
        Poller::scanner(cluster)?.scan(cluster, topic, 0, offsets, |message| {
            if !self.is_truncate(message) {
                return Ok(ControlFlow::Continue(()));
            }
            found = Some(Truncate { message: message.detach(), barrier: Barrier::of(message.key()) });
            Ok(ControlFlow::Break(()))
        })?;
        Ok(found)
    }

    /// Places `truncate` in the partitions of `ends` that have no copy. They have been read up to `next`.
    pub fn cuts(
        &self,
        cluster: &Cluster,
        topic: &Topic,
        truncate: &Truncate,
        next: &Places,
        ends: &Places,
    ) -> Result<Cuts> {
        let mut cuts = Cuts::default();
        let mut ends = ends.clone();
        ends.retain(|partition, _| !truncate.partitions().contains(partition));
        if ends.is_empty() {
            return Ok(cuts);
        }
        let own = self.change(&truncate.message).unwrap_or_default();
        let earliest = own.time.map_or(truncate.time(), |time| time.min(truncate.time()));
        let from = cluster.offsets_at(topic, earliest.saturating_sub(CLOCK_SLACK), &ends)?;
        let until = cluster.offsets_at(topic, truncate.time().saturating_add(CLOCK_SLACK), &ends)?;
        let scanner = Poller::scanner(cluster)?;
        for (&partition, &end) in &ends {
            let mut cut = from[&partition];
            let offsets = cut..until[&partition].max(next[&partition]).min(end);
            scanner.scan(cluster, topic, partition, offsets, |message| {
                let message = &self.translated(message)?.unwrap_or_else(|| message.detach());
                let offset = message.offset();
                // Some producers send theirs to every partition too.
                if offset >= next[&partition] && truncate.is_copy(message) {
                    cut = offset + 1;
                    return Ok(ControlFlow::Break(()));
                }
                let Some(change) = self.change(message).filter(|change| change.may_share_table(&own)) else {
                    return Ok(ControlFlow::Continue(()));
                };
                let by_change = change.time.zip(own.time).map_or(Ordering::Equal, |(row, own)| row.cmp(&own));
                let obstacle = match comes_first(by_change, message_time(message).cmp(&truncate.time())) {
                    Some(true) => {
                        cut = offset + 1;
                        return Ok(ControlFlow::Continue(()));
                    }
                    Some(false) if offset >= next[&partition] => return Ok(ControlFlow::Break(())),
                    Some(false) => "is newer, and has already been read",
                    None => "may be older or newer, for all that their times tell",
                };
                cuts.obstacle =
                    Some(format!("the change at partition {partition}, offset {offset} {obstacle}"));
                Ok(ControlFlow::Break(()))
            })?;
            cuts.offsets.insert(partition, cut);
        }
        Ok(cuts)
    }
}
