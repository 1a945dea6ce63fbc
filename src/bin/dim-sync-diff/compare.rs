//! Merges the sorted fingerprints of two snapshots, and marks what differs.

use std::cmp::Ordering;

use anyhow::Result;
use rtdw::io::Settings;
use rtdw::job::two_passes::Marks;
use rtdw::job::{Stats, grouped};
use rtdw::record::{key, simd};
use rtdw::state::{Sorted, Sorter, Turn, frame, take_turns};

use crate::earlier::{Cursor, Earlier};
use crate::fingerprint::{FINGERPRINT_BYTES, HASH_BYTES, PLACE_BYTES};
use crate::saved;
use crate::snapshot::Snapshot;

const EXAMPLES: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    /// An empty row, a repeated header, a rejected record, or without `--all` an unchanged row.
    Unwritten,
    Unchanged,
    New,
    Changed,
}

impl Verdict {
    pub const ALL: [Verdict; 4] = [Verdict::Unwritten, Verdict::Unchanged, Verdict::New, Verdict::Changed];
}

/// Finds repeated keys among sorted ones.
#[derive(Default)]
struct Repeats {
    last: Vec<u8>,
    count: u64,
    examples: Vec<String>,
}

impl Repeats {
    #[inline]
    fn is_repeat(&mut self, sort_key: &[u8]) -> bool {
        if !simd::same_bytes(&self.last, sort_key) {
            sort_key.clone_into(&mut self.last);
            return false;
        }
        self.count += 1;
        self.add_example(|| format!("({})", key::describe(&sort_key[HASH_BYTES..])));
        true
    }

    fn add_example(&mut self, example: impl FnOnce() -> String) {
        if self.examples.len() < EXAMPLES {
            self.examples.push(example());
            self.examples.dedup();
        }
    }

    fn take_from(&mut self, later: &mut Repeats) {
        self.count += std::mem::take(&mut later.count);
        for example in later.examples.drain(..) {
            self.add_example(|| example);
        }
    }
}

#[derive(Default)]
pub struct Counts {
    new: u64,
    changed: u64,
    unchanged: u64,
    pub deleted: u64,
    /// Rows that would be deleted, had the snapshot no rejected records.
    pub spared: u64,
    pub earlier_rows: u64,
}

impl Counts {
    fn add(&mut self, other: &Counts) {
        self.new += other.new;
        self.changed += other.changed;
        self.unchanged += other.unchanged;
        self.deleted += other.deleted;
        self.spared += other.spared;
        self.earlier_rows += other.earlier_rows;
    }
}

/// Compares one bucket at a time. Two must never share a cache line.
#[derive(Default)]
#[repr(align(128))]
struct Worker {
    now: Sorted,
    then: Cursor,
    counts: Counts,
    /// What waits for its turn: the repeats, and the frames of deleted keys and of fingerprints to keep.
    repeats: [Repeats; 2],
    deletes: Vec<u8>,
    kept: Vec<u8>,
    kept_rows: u64,
}

/// What the workers take turns at.
struct Shared<'a> {
    repeats: &'a mut [Repeats; 2],
    deletes: &'a mut Sorter,
    kept: Option<&'a mut saved::Writer>,
}

/// What they all go by.
struct Rules<'a> {
    verdicts: &'a Marks,
    marks_unchanged: bool,
    keeps: bool,
    has_rejects: bool,
    memory_bytes: usize,
}

impl Worker {
    fn compare(&mut self, rules: &Rules, turn: &mut Turn<Shared>) -> Result<()> {
        loop {
            let now = self.now.current();
            let then = self.then.current();
            let order = match (now, then) {
                (None, None) => return self.hand_on(turn),
                (Some(now), Some(then)) if simd::same_bytes(now.0, then.0) => Ordering::Equal,
                (Some(now), Some(then)) => now.0.cmp(then.0),
                (Some(_), None) => Ordering::Less,
                (None, Some(_)) => Ordering::Greater,
            };
            let now = now.filter(|_| order.is_le());
            let then = then.filter(|_| order.is_ge());
            let mut to_keep = None;
            if let Some((key, value)) = now.filter(|(key, _)| !self.repeats[0].is_repeat(key)) {
                let (stored, place) = value.split_last_chunk::<PLACE_BYTES>().expect("the place comes last");
                let verdict = judge(stored, then.map(|(_, stored)| stored), &mut self.counts);
                if verdict != Verdict::Unchanged || rules.marks_unchanged {
                    rules.verdicts.set(u64::from_le_bytes(*place), verdict as u8);
                }
                to_keep = Some((key, stored));
            }
            self.counts.earlier_rows += u64::from(then.is_some());
            if let Some((key, stored)) =
                then.filter(|(key, _)| !self.repeats[1].is_repeat(key) && now.is_none())
            {
                if rules.has_rejects {
                    self.counts.spared += 1;
                    to_keep = then;
                } else {
                    self.counts.deleted += 1;
                    frame::push(&mut self.deletes, &key[HASH_BYTES..], &stored[FINGERPRINT_BYTES..]);
                }
            }
            if let Some((key, stored)) = to_keep.filter(|_| rules.keeps) {
                frame::push(&mut self.kept, key, stored);
                self.kept_rows += 1;
            }
            if order.is_ge() {
                self.then.advance()?;
            }
            if order.is_le() {
                self.now.advance()?;
            }
            if self.kept.len() + self.deletes.len() > rules.memory_bytes / 2 {
                self.hand_on(turn)?;
            }
        }
    }

    fn hand_on(&mut self, turn: &mut Turn<Shared>) -> Result<()> {
        let shared = turn.wait()?;
        for (all, own) in shared.repeats.iter_mut().zip(&mut self.repeats) {
            all.take_from(own);
        }
        shared.deletes.extend(&self.deletes)?;
        if let Some(kept) = &mut shared.kept {
            kept.extend(&self.kept, std::mem::take(&mut self.kept_rows))?;
        }
        self.deletes.clear();
        self.kept.clear();
        Ok(())
    }
}

#[inline]
fn judge(now: &[u8], then: Option<&[u8]>, counts: &mut Counts) -> Verdict {
    let (verdict, count) = match then {
        None => (Verdict::New, &mut counts.new),
        Some(then) if then[..FINGERPRINT_BYTES] == now[..FINGERPRINT_BYTES] => {
            (Verdict::Unchanged, &mut counts.unchanged)
        }
        Some(_) => (Verdict::Changed, &mut counts.changed),
    };
    *count += 1;
    verdict
}

pub struct Comparison {
    /// Each place's [`Verdict`].
    pub verdicts: Marks,
    /// The deleted rows' encoded keys and their types.
    pub deletes: Sorter,
    pub counts: Counts,
    repeats: [Repeats; 2],
}

impl Comparison {
    /// Writes the fingerprints that the next run compares against to `kept`.
    pub fn run(
        snapshot: &Snapshot,
        earlier: Earlier,
        kept: Option<&mut saved::Writer>,
        marks_unchanged: bool,
        settings: &Settings,
    ) -> Result<Comparison> {
        let verdicts = Marks::new(&snapshot.chunks);
        let mut deletes = Sorter::new(settings.budget().side_list());
        let mut repeats = Default::default();
        let rules = Rules {
            verdicts: &verdicts,
            marks_unchanged,
            keeps: kept.is_some(),
            has_rejects: snapshot.has_rejects,
            memory_bytes: settings.budget().bucket(settings.threads),
        };
        let mut workers: Vec<_> = (0..settings.threads).map(|_| Worker::default()).collect();
        let mut numbers = 0..snapshot.keys.count();
        let mut scout = earlier.scout()?;
        let next = |_: &mut Worker| match numbers.next() {
            Some(number) => Ok(Some((number, scout.find(number, &snapshot.keys)?))),
            None => Ok(None),
        };
        let shared = Shared { repeats: &mut repeats, deletes: &mut deletes, kept };
        take_turns(&mut workers, next, shared, |worker, (number, frames), turn| {
            snapshot.keys.open(number, rules.memory_bytes, &mut worker.now)?;
            earlier.open(number, frames, rules.memory_bytes, &mut worker.then)?;
            worker.compare(&rules, turn)
        })?;
        let mut counts = Counts::default();
        for worker in &workers {
            counts.add(&worker.counts);
        }
        Ok(Comparison { verdicts, deletes, counts, repeats })
    }

    pub fn duplicates(&self) -> Option<String> {
        let (repeats, which) = self
            .repeats
            .iter()
            .zip(["the snapshot", "the previous snapshot"])
            .find(|(repeats, _)| repeats.count > 0)?;
        Some(format!(
            "{which} has duplicate keys, such as {} (surplus rows: {})",
            repeats.examples.join(", "),
            grouped(repeats.count)
        ))
    }

    /// The share of writes that is saved against loading every row and deleting the same ones.
    fn saved_percent(&self) -> f64 {
        let all = self.counts.new + self.counts.changed + self.counts.unchanged + self.counts.deleted;
        (self.counts.unchanged as f64 * 10_000.0 / all.max(1) as f64).floor() / 100.0
    }

    pub fn report(&self, stats: &mut Stats) {
        for (name, count) in [
            ("new", self.counts.new),
            ("changed", self.counts.changed),
            ("deleted", self.counts.deleted),
            ("unchanged", self.counts.unchanged),
        ] {
            stats.set(name, count);
        }
        stats.set("writes_saved_percent", self.saved_percent());
    }

    pub fn describe(&self) -> String {
        let [new, changed, deleted, unchanged] =
            [self.counts.new, self.counts.changed, self.counts.deleted, self.counts.unchanged].map(grouped);
        format!(
            "new {new}, changed {changed}, deleted {deleted}, unchanged {unchanged}, writes saved {}%",
            self.saved_percent()
        )
    }
}
