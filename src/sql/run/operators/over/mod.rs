//! OVER for rows that come in any order, and may be taken back.
//!
//! A partition keeps its rows in order, each with the results that it was last given with. A change only leaves a
//! mark at its place. At the next flush, the `stretch` of rows around each mark is read, `evaluate` works out their
//! results, and those that differ are given anew.
//!
//! An aggregate from the partition's start needs no more of the rows before a stretch than the last one's carry: its
//! state at that row. The change runs on through the later rows until it leaves a carry as it was.

mod evaluate;
mod item;
mod stretch;

use anyhow::{Context, Result};
use evaluate::Evaluator;
pub use evaluate::Numbers;
use item::Item;
use stretch::{Reach, Stretch};

use super::{encode, order_of, prefetch};
use crate::record::time::Zone;
use crate::sql::plan::over::Over;
use crate::sql::run::graph::{Operator, Out};
use crate::sql::run::rows::Slice;
use crate::sql::run::state::{
    Arrivals, Bag, Keyed, Region, Removal, Saving, Space, State, Stored, flagged, unflagged,
};
use crate::sql::value::{Datum, codec};
use crate::state::Tape;

const ROWS: usize = 1;
const BACKWARDS: usize = 2;
const MARKS: usize = 3;
const ARRIVALS: usize = 4;

/// How many rows a change that runs on takes in at once, at most.
const MOST_AT_ONCE: u64 = 4096;

#[derive(Default)]
struct Partition {
    rows: Bag,
    /// The rows' places in reverse order, since a bag can be read only forwards.
    backwards: Bag,
    marks: Bag,
    arrivals: Arrivals,
    len: i64,
    arrived: i64,
    /// Whether it has marks. No commit has any.
    has_changed: bool,
}

impl Stored for Partition {
    fn load(mut head: &[u8]) -> Result<Partition> {
        let (len, has_changed) = unflagged(codec::decode_int(&mut head)?);
        Ok(Partition { len, has_changed, arrived: codec::decode_int(&mut head)?, ..Partition::default() })
    }

    fn save(&mut self, to: &mut Saving) -> Result<()> {
        codec::encode_ints(&[flagged(self.len, self.has_changed), self.arrived], to.head);
        self.rows.save_as(ROWS, to)?;
        self.backwards.save_as(BACKWARDS, to)?;
        self.marks.save_as(MARKS, to)?;
        self.arrivals.0.save_as(ARRIVALS, to)
    }

    fn is_empty(&self) -> bool {
        self.len == 0 && !self.has_changed
    }
}

impl Partition {
    /// Adds or removes a row's `item`, whose bytes are `stored`.
    fn change(&mut self, region: Region, item: &Item, stored: &[u8], count: i64) {
        self.rows.add(region.part(ROWS), stored, count);
        self.backwards.add(region.part(BACKWARDS), &item.place_backwards(), count);
        self.marks.add(region.part(MARKS), &item.place(), 1);
        self.len += count;
    }
}

pub struct Revising {
    over: Over,
    /// The number of its input's columns.
    width: usize,
    removal: Removal,
    evaluator: Evaluator,
    /// How far a row's frames reach behind it, and ahead of it.
    reaches: [Reach; 2],
    partitions: Keyed<Partition>,
    /// The keys of the partitions that have marks.
    changed: Tape,
}

impl Revising {
    pub fn new(over: &Over, width: usize, may_retract: bool, zone: &Zone, space: Space) -> Revising {
        Revising {
            over: over.clone(),
            width,
            removal: if may_retract { Removal::Latest } else { Removal::Never },
            evaluator: Evaluator::new(over, width, zone),
            reaches: Reach::of(over),
            changed: Tape::new(space.spare_bytes()),
            partitions: Keyed::new(space),
        }
    }

    fn empty_tape(&self) -> Tape {
        Tape::new(self.partitions.space().spare_bytes())
    }

    /// It ascends with the order, NULL included.
    fn measure(&self, row: &[Datum]) -> Result<i128> {
        let (Some(measure), [(_, descends, has_nulls_first)]) = (&self.over.measure, &self.over.order[..])
        else {
            return Ok(0);
        };
        Ok(match &*measure.value(row)? {
            Datum::Null if *has_nulls_first => i128::MIN,
            Datum::Null => i128::MAX,
            value if *descends => -value.exact(),
            value => value.exact(),
        })
    }

    /// Works through one stretch of a partition, with at least `least` rows behind its mark. Gives that number for the
    /// next stretch, unless no mark is left.
    fn revise(&mut self, key: &[u8], least: u64, out: &mut Out) -> Result<Option<u64>> {
        let (partition, region) = self.partitions.entry(key)?;
        let Some(stretch) = Stretch::take(partition, region, &self.reaches, least)? else {
            partition.has_changed = false;
            if partition.len == 0 {
                self.partitions.remove_last();
            }
            return Ok(None);
        };
        let Stretch { mut items, stored, affected } = stretch;
        let revised = self.evaluator.evaluate(&items, affected.clone())?;
        let calls = self.over.calls.len();
        let mut runs_on = false;
        for (at, new) in affected.clone().zip(revised.chunks(2 * calls)) {
            let item = &mut items[at];
            let (row, old) = item.values.split_at(self.width);
            let (results, carries) = new.split_at(calls);
            runs_on = old.get(calls..) != Some(carries) && carries.iter().any(|carry| !carry.is_null());
            if old == new {
                continue;
            }
            if old.get(..calls) != Some(results) {
                if !old.is_empty() {
                    out.push(&[row, &old[..calls]], -1)?;
                }
                out.push(&[row, results], 1)?;
            }
            item.values.truncate(self.width);
            item.values.extend_from_slice(new);
            partition.rows.add(region.part(ROWS), &stored[at], -1);
            partition.rows.add(region.part(ROWS), &item.encode(), 1);
        }
        let Some(next) = items.get(affected.end).filter(|_| runs_on) else { return Ok(Some(1)) };
        partition.marks.add(region.part(MARKS), &next.place(), 1);
        Ok(Some(MOST_AT_ONCE.min(2 * least)))
    }
}

impl Operator for Revising {
    fn push(&mut self, port: usize, rows: Slice, out: &mut Out) -> Result<()> {
        let [mut key, mut order, mut encoded] = [Vec::new(), Vec::new(), Vec::new()];
        let sign = if self.over.prefers_later { -1 } else { 1 };
        prefetch(&mut self.partitions, &self.over.partition, rows, out)?;
        for (row, weight) in rows.iter() {
            encode(&self.over.partition, row, &mut key)?;
            if out.puts_off(&mut self.partitions, &key, port, (row, weight))? {
                continue;
            }
            order_of(&self.over.order, row, &mut order)?;
            let measure = self.measure(row)?;
            encoded.clear();
            if self.removal != Removal::Never {
                codec::encode_all(row, &mut encoded);
            }
            let (partition, region) = self.partitions.entry(&key)?;
            if !partition.has_changed {
                partition.has_changed = true;
                self.changed.write(&key, |_| ())?;
            }
            for _ in 0..weight {
                partition.arrived += 1;
                partition.arrivals.add(region.part(ARRIVALS), &encoded, partition.arrived, self.removal);
                let item = Item::new(&order, sign * partition.arrived, measure, row);
                partition.change(region, &item, &item.encode(), 1);
            }
            for _ in 0..-weight {
                let Some(arrival) = partition.arrivals.take(region.part(ARRIVALS), &encoded)? else {
                    out.context.count_unmatched();
                    continue;
                };
                let position = Item::new(&order, sign * arrival, measure, &[]).position;
                let stored = partition.rows.first(region.part(ROWS), &position)?;
                let stored =
                    stored.filter(|it| it.starts_with(&position)).context("the stored state is damaged")?;
                let item = Item::decode(&stored)?;
                partition.change(region, &item, &stored, -1);
                if let Some(given) = item.values.get(..self.width + self.over.calls.len()) {
                    out.push(&[given], -1)?;
                }
            }
        }
        Ok(())
    }

    fn flush(&mut self, out: &mut Out) -> Result<()> {
        let empty = self.empty_tape();
        let mut changed = std::mem::replace(&mut self.changed, empty).play();
        while let Some((key, _)) = changed.advance()? {
            let mut least = 1;
            while let Some(next) = self.revise(key, least, out)? {
                least = next;
            }
        }
        Ok(())
    }

    fn tables(&mut self) -> Vec<&mut dyn State> {
        vec![&mut self.partitions]
    }

    fn shard(&self) -> Option<Box<dyn Operator>> {
        Some(Box::new(Revising {
            over: self.over.clone(),
            evaluator: self.evaluator.clone(),
            partitions: self.partitions.shard(),
            changed: self.empty_tape(),
            ..*self
        }))
    }
}
