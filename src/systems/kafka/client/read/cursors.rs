//! Reads partitions, each from its next offset to its end, and brings them together at a TRUNCATE.
//!
//! Invariant: a cursor's `next` is past exactly the messages that have gone into a run.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result};
use rdkafka::Message;
use rdkafka::consumer::Consumer;
use rdkafka::message::{BorrowedMessage, OwnedMessage};

use super::run::Run;
use super::truncate::{Spotter, Truncate};
use crate::systems::kafka::client::Barrier;
use crate::systems::kafka::client::cluster::{Cluster, Places, Topic};
use crate::systems::kafka::client::poller::{Polled, Poller};

/// How long an empty run waits for its first message.
const WAIT: Duration = Duration::from_millis(20);

pub const ENDLESS: i64 = i64::MAX;

enum State {
    Open,
    Done,
    /// It stands before this copy of a TRUNCATE.
    Waiting(Box<Truncate>),
}

struct Cursor {
    next: i64,
    end: i64,
    state: State,
    /// A `-U`, which goes into the same run as the message behind it, so that no commit parts them.
    before: Option<OwnedMessage>,
}

/// What was polled and belongs in the next run.
enum Carried {
    Message(OwnedMessage),
    End(i32),
}

/// Why [`Cursors::read`] returned.
#[derive(Clone, Copy, PartialEq)]
pub enum Stop {
    /// The run is full, or the next message belongs in another.
    Cut,
    Quiet,
    /// A cursor has met one.
    Truncate,
    /// No cursor is open.
    Ended,
    OutOfRange,
}

pub struct Cursors {
    poller: Poller,
    table: Table,
    carried: Option<Carried>,
}

struct Table {
    spotter: Spotter,
    cursors: BTreeMap<i32, Cursor>,
    open: usize,
    /// Whether the topic has several partitions, so that a TRUNCATE is not in order by itself.
    is_partitioned: bool,
}

impl Cursors {
    pub fn new(poller: Poller, spotter: Spotter) -> Cursors {
        Cursors {
            poller,
            table: Table { spotter, cursors: BTreeMap::new(), open: 0, is_partitioned: false },
            carried: None,
        }
    }

    /// Reads just these partitions from now on. Any end must have been found out before this call.
    pub fn start(&mut self, topic: &Topic, places: &Places, end_of: impl Fn(i32) -> i64) -> Result<()> {
        let cursor = |(&partition, &next): (&i32, &i64)| {
            (partition, Cursor { next, end: end_of(partition), state: State::Open, before: None })
        };
        self.table.is_partitioned = topic.partitions > 1;
        self.table.cursors = places.iter().map(cursor).collect();
        self.fetch_afresh(topic)
    }

    /// Gives new ends to the cursors that do not stand at a TRUNCATE, and stops fetching the others.
    pub fn extend(&mut self, topic: &Topic, end_of: impl Fn(i32) -> i64) -> Result<()> {
        for (&partition, cursor) in &mut self.table.cursors {
            cursor.end = end_of(partition);
        }
        self.fetch_afresh(topic)
    }

    /// Drops whatever was fetched ahead. So a partition's end, when it is next reported, is at or past the cursor's.
    fn fetch_afresh(&mut self, topic: &Topic) -> Result<()> {
        let mut places = Places::new();
        for (&partition, cursor) in &mut self.table.cursors {
            cursor.before = None;
            if !matches!(cursor.state, State::Waiting(..)) {
                cursor.state = if cursor.next < cursor.end { State::Open } else { State::Done };
                places.extend((cursor.next < cursor.end).then_some((partition, cursor.next)));
            }
        }
        self.table.open = places.len();
        self.carried = None;
        self.poller.read(topic, &places)
    }

    pub fn places(&self) -> Places {
        self.table.cursors.iter().map(|(&partition, cursor)| (partition, cursor.next)).collect()
    }

    /// Adds messages to `run` until it has about `wanted` bytes.
    pub fn read(&mut self, cluster: &Cluster, topic: &Topic, run: &mut Run, wanted: usize) -> Result<Stop> {
        while run.bytes.len() < wanted && !run.is_closed {
            let stop = match self.carried.take() {
                Some(Carried::Message(message)) => self.table.take(&message, || message.clone(), run),
                Some(Carried::End(partition)) => self.end(topic, partition, run)?,
                None if self.table.open == 0 => Some(Stop::Ended),
                None => {
                    let wait = if run.start.is_none() { WAIT } else { Duration::ZERO };
                    let polled = self.poller.poll(cluster, wait);
                    let partition = match polled.with_context(|| format!("cannot read {}", topic.name))? {
                        Polled::Message(message) => match self.table.take_polled(&message, run)? {
                            None => continue,
                            Some((stop, left)) => {
                                self.carried = left.map(Carried::Message);
                                return Ok(stop);
                            }
                        },
                        Polled::End(partition) => partition,
                        Polled::OutOfRange => return Ok(Stop::OutOfRange),
                        Polled::Nothing => return Ok(Stop::Quiet),
                    };
                    self.end(topic, partition, run)?
                }
            };
            if let Some(stop) = stop {
                return Ok(stop);
            }
        }
        Ok(Stop::Cut)
    }

    /// A partition has no more for now. Its cursor moves past the transaction markers at its end.
    fn end(&mut self, topic: &Topic, partition: i32, run: &mut Run) -> Result<Option<Stop>> {
        let Table { cursors, open, .. } = &mut self.table;
        let Some(cursor) = cursors.get_mut(&partition).filter(|cursor| matches!(cursor.state, State::Open))
        else {
            return Ok(None);
        };
        if let Some(before) = &cursor.before {
            if !run.can_take(partition, before.offset()) {
                self.carried = Some(Carried::End(partition));
                return Ok(Some(Stop::Cut));
            }
            cursor.release(run);
        }
        let positions = self.poller.consumer.position()?;
        let position =
            positions.find_partition(&topic.name, partition).and_then(|found| found.offset().to_raw());
        cursor.next = cursor.next.max(position.unwrap_or(0));
        if cursor.end != ENDLESS {
            cursor.state = State::Done;
            *open -= 1;
        }
        Ok(None)
    }

    /// The earliest TRUNCATE that a cursor stands at.
    pub fn truncate(&self) -> Option<&Truncate> {
        let waiting = self.table.cursors.values().filter_map(Cursor::truncate);
        waiting.min_by_key(|truncate| truncate.time())
    }

    pub fn is_waiting(&self, partition: i32) -> bool {
        self.table.cursors.get(&partition).and_then(Cursor::truncate).is_some()
    }

    /// Whether this partition's cursor stands at a copy of `truncate`.
    pub fn stands_at(&self, partition: i32, truncate: &Truncate) -> bool {
        let own = self.table.cursors.get(&partition).and_then(Cursor::truncate);
        own.is_some_and(|own| truncate.is_copy(&own.message))
    }

    /// Puts `truncate` in `run`, once, and moves every cursor past its copy.
    pub fn pass(&mut self, truncate: &Truncate, run: &mut Run) {
        run.push(&truncate.message);
        for cursor in self.table.cursors.values_mut() {
            if cursor.truncate().is_some_and(|own| truncate.is_copy(&own.message)) {
                cursor.next += 1;
                cursor.state = State::Done;
            }
        }
    }
}

impl Cursor {
    fn truncate(&self) -> Option<&Truncate> {
        match &self.state {
            State::Waiting(truncate) => Some(truncate),
            _ => None,
        }
    }

    fn release(&mut self, run: &mut Run) {
        if let Some(before) = self.before.take() {
            run.push(&before);
            self.next = before.offset() + 1;
        }
    }
}

impl Table {
    /// With [`Stop::Cut`] it returns the message, which is left for the next run.
    #[inline]
    fn take_polled(
        &mut self,
        message: &BorrowedMessage,
        run: &mut Run,
    ) -> Result<Option<(Stop, Option<OwnedMessage>)>> {
        run.note_epoch(message);
        if let Some(translated) = self.spotter.translated(message)? {
            let stop = self.take(&translated, || translated.clone(), run);
            return Ok(stop.map(|stop| (stop, (stop == Stop::Cut).then_some(translated))));
        }
        let stop = self.take(message, || message.detach(), run);
        Ok(stop.map(|stop| (stop, (stop == Stop::Cut).then(|| message.detach()))))
    }

    /// With [`Stop::Cut`], `message` was not taken.
    #[inline]
    fn take(
        &mut self,
        message: &impl Message,
        own: impl FnOnce() -> OwnedMessage,
        run: &mut Run,
    ) -> Option<Stop> {
        let partition = message.partition();
        let offset = message.offset();
        let cursor = self.cursors.get_mut(&partition).filter(|cursor| matches!(cursor.state, State::Open))?;
        let first = cursor.before.as_ref().map_or(offset, Message::offset);
        if offset >= cursor.end {
            cursor.next = first;
            cursor.state = State::Done;
            self.open -= 1;
            return None;
        }
        if !run.can_take(partition, first) {
            return Some(Stop::Cut);
        }
        cursor.release(run);
        let barrier = Barrier::of(message.key());
        if barrier.is_some() || (self.is_partitioned && self.spotter.is_truncate(message)) {
            cursor.next = offset;
            cursor.state = State::Waiting(Box::new(Truncate { message: own(), barrier }));
            self.open -= 1;
            return Some(Stop::Truncate);
        }
        if run.is_before(message) {
            cursor.before = Some(own());
            return None;
        }
        run.push(message);
        cursor.next = offset + 1;
        if cursor.next >= cursor.end {
            cursor.state = State::Done;
            self.open -= 1;
        }
        None
    }
}
