//! Counts matches and misses, and under `--wait` holds a miss until its row comes or its time is up.
//!
//! Records pass those that are held, unless that could change what a changelog means: changes to one
//! `_key` stay in order, and a change that names no key stays in order with everything.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use hashbrown::HashSet;
use rtdw::format::{Batch, Chunk, Decoder};
use rtdw::job::{Emitted, Fold, Output, Plan, Stats};
use rtdw::record::time::{self, Millis};
use rtdw::record::{Object, Op, Record};
use rtdw::state::{Store, Txn, View};

use crate::join::{Join, Joiner, refuse_held};
use crate::joined::{Counts, Joined, Match, Order};
use crate::unmatched::Unmatched;

/// Starts a held record's key in the job's store. Its number follows.
const HELD: u8 = b'w';
const LOOK_AGAIN: Duration = Duration::from_millis(200);

struct Held {
    number: u64,
    since: Millis,
    json: Vec<u8>,
}

pub struct Waiting<'a> {
    join: &'a Join,
    wait: Millis,
    follows: bool,
    max_bytes: usize,
    held: Vec<Held>,
    held_bytes: usize,
    orders: HashSet<Order>,
    /// Records from this number on are not saved yet.
    saved_until: u64,
    next_number: u64,
    released: Vec<u64>,
    /// Whether saved records have been given a new time, and must be saved again.
    is_restamped: bool,
    next_look: Instant,
    counts: Counts,
    late: u64,
    unmatched: Unmatched<'a>,
}

fn key_of(number: u64) -> Vec<u8> {
    [&[HELD][..], &number.to_be_bytes()].concat()
}

impl<'a> Waiting<'a> {
    pub fn new(
        join: &'a Join,
        wait: Option<Millis>,
        unmatched: Unmatched<'a>,
        state: Option<Store>,
        plan: &Plan,
    ) -> Result<Waiting<'a>> {
        let mut held = Vec::new();
        let snapshot = state.as_ref().map(Store::read).transpose()?;
        for pair in snapshot
            .iter()
            .map(|saved| saved.scan(&[HELD], b""))
            .collect::<Result<Vec<_>>>()?
            .into_iter()
            .flatten()
        {
            let (key, value) = pair?;
            let (since, json) = value.split_first_chunk().context("the job's state is damaged")?;
            let number = u64::from_be_bytes(key[1..].try_into()?);
            held.push(Held { number, since: Millis::from_be_bytes(*since), json: json.to_vec() });
        }
        ensure!(
            wait.is_some() || held.is_empty(),
            "the job still holds {} records from --wait; run it once with --wait 0s to let them go",
            held.len()
        );
        let next_number = held.last().map_or(0, |last| last.number + 1);
        Ok(Waiting {
            join,
            wait: wait.unwrap_or(0),
            follows: plan.follow,
            max_bytes: plan.settings.budget().dimension_rows(),
            held_bytes: held.iter().map(|held| held.json.len()).sum(),
            held,
            orders: HashSet::new(),
            saved_until: next_number,
            next_number,
            released: Vec::new(),
            next_look: Instant::now(),
            counts: Counts::default(),
            is_restamped: false,
            late: 0,
            unmatched,
        })
    }

    /// Which of some records, in order, are held. A `-U` stays with its `+U`, or the row would vanish.
    fn choose(&mut self, joined: &[Joined], may_wait: impl Fn(usize) -> bool) -> Vec<bool> {
        let waits =
            |at: usize| joined.get(at).is_some_and(|next| next.found == Match::Missing && may_wait(at));
        let is_held = |(at, one): (usize, &Joined)| {
            if one.found == Match::SetAside {
                return false;
            }
            let is_held = waits(at)
                || (one.op == Op::UpdateBefore && waits(at + 1))
                || one.order.is_behind(&self.orders);
            if is_held {
                self.orders.insert(one.order);
            }
            is_held
        };
        joined.iter().enumerate().map(is_held).collect()
    }

    /// Joins the held records again, and gives `write` the lines of those that need wait no longer.
    fn release(&mut self, wait: Millis, mut write: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let started = Instant::now();
        let now = time::now();
        let mut lines = Batch::default();
        let mut held = std::mem::take(&mut self.held);
        // A record that came under a clock that was ahead would otherwise wait until that time.
        for held in held.iter_mut().filter(|held| held.since > now) {
            held.since = now;
            self.is_restamped = true;
        }
        let joined = self.join.again(held.iter().map(|held| held.json.as_slice()), &mut lines)?;
        self.orders.clear();
        let stays = self.choose(&joined, |at| now - held[at].since < wait);
        for ((held, joined), stays) in held.into_iter().zip(joined).zip(stays) {
            if stays {
                self.held.push(held);
                continue;
            }
            self.counts.count(joined.found);
            self.late += u64::from(joined.found == Match::Found);
            self.held_bytes -= held.json.len();
            self.released.extend(Some(held.number).filter(|&number| number < self.saved_until));
            lines.bytes()[joined.bytes].strip_suffix(b"\n").map_or(Ok(()), &mut write)?;
        }
        // Looking again takes at most a fifth of the time.
        self.next_look = Instant::now() + LOOK_AGAIN.max(4 * started.elapsed());
        Ok(())
    }

    fn hold(&mut self, record: &Record) -> Result<()> {
        let mut json = Vec::new();
        Object::write(&mut json, |object| object.record(record));
        self.held_bytes += json.len();
        self.held.push(Held { number: self.next_number, since: time::now(), json });
        self.next_number += 1;
        ensure!(
            self.held_bytes <= self.max_bytes,
            "{} records wait for the dimension, and fill a quarter of --memory; load the dimension, raise --memory or shorten --wait",
            self.held.len()
        );
        Ok(())
    }
}

impl Fold<Joiner> for Waiting<'_> {
    fn fold(&mut self, chunk: &Chunk, joiner: &mut Joiner, out: &mut Emitted) -> Result<()> {
        self.counts.add(std::mem::take(&mut joiner.counts));
        self.unmatched.note_missed_keys(std::mem::take(&mut joiner.missed_keys));
        if joiner.joined.is_empty() {
            return self.unmatched.check(self.counts);
        }
        let results = out.batch.bytes().to_vec();
        let mut decoder = Decoder::default();
        let wait = self.wait;
        out.batch.clear();
        if self.is_due() {
            self.release(wait, |line| {
                let savepoint = out.batch.savepoint();
                out.batch.push_line(line).or_else(|error| {
                    out.batch.rewind(savepoint);
                    refuse_held(line, error)
                })
            })?;
        }
        let stays = self.choose(&joiner.joined, |_| wait > 0);
        for ((joined, piece), stays) in joiner.joined.drain(..).zip(joiner.pieces.drain(..)).zip(stays) {
            if stays {
                decoder.decode(chunk, None, &piece)?.map_or(Ok(()), |record| self.hold(&record))?;
                continue;
            }
            self.counts.count(joined.found);
            if !joined.bytes.is_empty() {
                out.batch.push_shaped(&results[joined.bytes]);
            }
        }
        Ok(())
    }

    fn is_due(&self) -> bool {
        !self.held.is_empty() && Instant::now() >= self.next_look
    }

    /// A run that is told to stop gives up at once. One whose input has ended waits.
    fn drain(&mut self, out: &mut Output) -> Result<()> {
        while !self.held.is_empty() {
            std::thread::sleep(self.next_look.saturating_duration_since(Instant::now()));
            self.release(if self.follows { 0 } else { self.wait }, |line| out.push_line(line))?;
        }
        Ok(())
    }

    fn emit(&mut self, out: &mut Output) -> Result<()> {
        if self.is_due() {
            self.release(self.wait, |line| out.push_line(line))?;
        }
        self.unmatched.check(self.counts)?;
        self.unmatched.report();
        Ok(())
    }

    fn save(&mut self, txn: &mut Txn) -> Result<()> {
        for number in self.released.drain(..) {
            txn.delete(&key_of(number))?;
        }
        let first_unsaved = if std::mem::take(&mut self.is_restamped) { 0 } else { self.saved_until };
        for held in self.held.iter().rev().take_while(|held| held.number >= first_unsaved) {
            txn.put(&key_of(held.number), &[&held.since.to_be_bytes()[..], &held.json].concat())?;
        }
        self.saved_until = self.next_number;
        self.unmatched.save(txn)
    }

    fn report(&self, stats: &mut Stats) {
        stats.set("matched", self.counts.matched);
        stats.set("missed", self.counts.missed);
        if self.join.waits {
            stats.set("released", self.late);
            stats.set("held", self.held.len());
        }
    }
}
