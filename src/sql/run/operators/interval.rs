//! Joins rows that are close in time, and forgets each once the watermark has passed all that it could match.
//!
//! An item is a row's time, the row, and a byte that says whether it has had a match.

use anyhow::Result;

use super::join::{Pairing, Sides};
use crate::sql::plan::{Join, Plan};
use crate::sql::run::graph::{Operator, Out};
use crate::sql::run::rows::Slice;
use crate::sql::run::state::{Key, Keyed, Space, State, Stored, Timers};
use crate::sql::value::codec;

/// So that one key's rows need not fit in memory.
const AT_ONCE: usize = 1024;

pub struct IntervalJoin {
    pairing: Pairing,
    times: [usize; 2],
    /// For each side, the least and the most by which a match is later than its row.
    reach: [[i64; 2]; 2],
    rows: Keyed<Sides>,
    timers: Timers,
    watermark: i64,
}

fn split(mut item: &[u8]) -> Result<(i64, &[u8], bool)> {
    let time = codec::decode_int(&mut item)?;
    Ok(item.split_last().map_or((time, item, false), |(has_match, row)| (time, row, *has_match == 1)))
}

impl IntervalJoin {
    pub fn new(
        join: &Join,
        plan: &Plan,
        times: [usize; 2],
        [least, most]: [i64; 2],
        [rows, timers]: [Space; 2],
    ) -> IntervalJoin {
        let rows = Keyed::new(rows.without_ttl());
        let timers = Timers::new(timers);
        IntervalJoin {
            pairing: Pairing::new(join, plan),
            times,
            reach: [[least, most], [-most, -least]],
            rows,
            timers,
            watermark: i64::MIN,
        }
    }

    /// Forgets some of a key's rows that no row to come can match. Tells whether there may be more.
    fn forget_passed(&mut self, key: &[u8], side: usize, out: &mut Out) -> Result<bool> {
        let (sides, region) = self.rows.entry(key)?;
        let mut room = 0..AT_ONCE;
        let is_passed =
            |item: &[u8]| Ok(split(item)?.0 + self.reach[side][1] < self.watermark && room.next().is_some());
        let passed = sides.bags[side].take_while(region.part(side + 1), b"", is_passed)?;
        let mut row = Vec::new();
        for (item, count) in &passed {
            sides.counts[side] -= count;
            if let (_, values, false) = split(item)?
                && self.pairing.minds_matches(side)
            {
                row.clear();
                codec::decode_all(values, &mut row)?;
                self.pairing.alone(side, &row, *count, false, out)?;
            }
        }
        if sides.is_empty() {
            self.rows.remove_last();
        }
        Ok(passed.len() == AT_ONCE)
    }
}

impl Operator for IntervalJoin {
    fn push(&mut self, side: usize, rows: Slice, out: &mut Out) -> Result<()> {
        let pairing = &self.pairing;
        let other = 1 - side;
        let [least, most] = self.reach[side];
        let [mut key, mut item] = [Vec::new(), Vec::new()];
        let mut pair = Vec::new();
        for (row, weight) in rows.iter() {
            if !pairing.key(side, row, &mut key)? {
                pairing.alone(side, row, weight, false, out)?;
                continue;
            }
            let time = row[self.times[side]].int();
            let (sides, region) = self.rows.entry(&key)?;
            let mut has_match = false;
            let mut first_matched = Vec::new();
            item.clear();
            codec::encode_int(time + least, &mut item);
            sides.bags[other].scan(region.part(other + 1), &item, |stored, count| {
                let (their_time, theirs, had_match) = split(stored)?;
                if their_time <= time + most && pairing.pair(side, row, theirs, &mut pair)? {
                    has_match = true;
                    first_matched.extend(
                        (!had_match && pairing.minds_matches(other))
                            .then(|| (Key::from_slice(stored), count)),
                    );
                    out.push(&[&pair], weight * count)?;
                }
                Ok(their_time <= time + most)
            })?;
            for (mut stored, count) in first_matched {
                sides.change(other, region, &stored, -count)?;
                if let Some(flag) = stored.last_mut() {
                    *flag = 1;
                }
                sides.change(other, region, &stored, count)?;
            }
            if time < self.watermark {
                out.context.count_late();
            }
            if time + most < self.watermark {
                if sides.is_empty() {
                    self.rows.remove_last();
                }
                pairing.alone(side, row, weight, has_match, out)?;
                continue;
            }
            item.clear();
            codec::encode_int(time, &mut item);
            codec::encode_all(row, &mut item);
            item.push(has_match.into());
            sides.change(side, region, &item, weight)?;
            self.timers.set(time + most + 1, &key)?;
        }
        Ok(())
    }

    /// A row that is still held may be given later, so the promise lags by the interval.
    fn advance(&mut self, watermark: i64, out: &mut Out) -> Result<i64> {
        self.watermark = watermark;
        while let Some((_, keys)) = self.timers.take_due(watermark)? {
            for (key, side) in keys.iter().flat_map(|key| [(key, 0), (key, 1)]) {
                while self.forget_passed(key, side, out)? {}
            }
        }
        Ok(if watermark == i64::MAX {
            watermark
        } else {
            watermark.saturating_sub(self.reach[0][1].max(self.reach[1][1]).max(0) + 1)
        })
    }

    fn flush(&mut self, _: &mut Out) -> Result<()> {
        self.timers.flush()
    }

    fn tables(&mut self) -> Vec<&mut dyn State> {
        vec![&mut self.rows, self.timers.table()]
    }
}
