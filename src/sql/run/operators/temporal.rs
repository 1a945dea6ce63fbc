//! Joins each row with the version of its key that was in force at the row's time.
//!
//! A row waits until the watermark has passed that time. A waiting item is its time and the row. A version is
//! its time, negated so that the latest comes first, and the row unless that is deleted.

use anyhow::Result;

use super::join::{Pairing, Sides};
use crate::sql::plan::{Join, Plan};
use crate::sql::run::graph::{Operator, Out};
use crate::sql::run::matches::Matches;
use crate::sql::run::rows::Slice;
use crate::sql::run::state::{Counted, Key, Keyed, Space, State, Stored, Timers};
use crate::sql::value::{Datum, codec};

const DELETED: &[u8] = &[0];

pub struct TemporalJoin {
    pairing: Pairing,
    times: [usize; 2],
    keys: Keyed<Sides>,
    /// If rows may be taken back, the versions that each was joined with.
    given: Option<Keyed<Counted>>,
    timers: Timers,
    watermark: i64,
    matches: Matches,
}

fn item(time: i64, row: &[Datum]) -> Vec<u8> {
    let mut item = Vec::new();
    codec::encode_int(time, &mut item);
    codec::encode_all(row, &mut item);
    item
}

fn row_of(mut item: &[u8]) -> Result<&[u8]> {
    codec::decode_int(&mut item).map(|_| item)
}

impl TemporalJoin {
    pub fn new(
        join: &Join,
        plan: &Plan,
        times: [usize; 2],
        may_retract: bool,
        [keys, given, timers]: [Space; 3],
    ) -> TemporalJoin {
        let keys = Keyed::new(keys.without_ttl());
        let given = may_retract.then(|| Keyed::new(given));
        let versioned: Vec<_> = plan.inputs[1].sources().iter().map(|table| table.name.as_str()).collect();
        TemporalJoin {
            pairing: Pairing::new(join, plan),
            times,
            keys,
            given,
            timers: Timers::new(timers),
            watermark: i64::MIN,
            matches: Matches::new(plan.at, &versioned.join(", "), None),
        }
    }

    fn give(&self, row: &[Datum], version: &[u8], weight: i64, out: &mut Out) -> Result<()> {
        let mut pair = Vec::new();
        if version != DELETED && self.pairing.pair(0, row, version, &mut pair)? {
            out.push(&[&pair], weight)
        } else {
            self.pairing.alone(0, row, weight, false, out)
        }
    }

    fn join(&mut self, key: &[u8], row: &[Datum], weight: i64, out: &mut Out) -> Result<()> {
        let (sides, region) = self.keys.entry(key)?;
        let found = sides.bags[1].first(region.part(2), &item(-row[self.times[0]].int(), &[]))?;
        let version = found.as_deref().map_or(Ok(DELETED), row_of)?;
        self.matches.count(version != DELETED);
        if let Some(given) = &mut self.given {
            let (Counted { bag: versions, count }, region) = given.entry(&item(0, row))?;
            versions.add(region.part(1), version, weight);
            *count += weight;
        }
        self.give(row, version, weight, out)
    }

    fn take_back(&mut self, row: &[Datum], out: &mut Out) -> Result<()> {
        let mut taken: Option<Key> = None;
        if let Some(given) = &mut self.given {
            let (Counted { bag: versions, count }, region) = given.entry(&item(0, row))?;
            taken = versions.first(region.part(1), b"")?;
            if let Some(version) = &taken {
                versions.add(region.part(1), version, -1);
            }
            *count -= i64::from(taken.is_some());
        }
        if taken.is_none() {
            out.context.count_unmatched();
        }
        taken.map_or(Ok(()), |version| self.give(row, &version, -1, out))
    }

    /// It replaces a version of the same time.
    fn add_version(&mut self, key: &[u8], row: &[Datum], is_deleted: bool) -> Result<()> {
        let time = row[self.times[1]].int();
        let (sides, region) = self.keys.entry(key)?;
        let start = item(-time, &[]);
        sides.counts[1] -= sides.bags[1]
            .take_while(region.part(2), &start, |version| Ok(version.starts_with(&start)))?
            .len() as i64;
        sides.change(
            1,
            region,
            &if is_deleted { [&start, DELETED].concat() } else { item(-time, row) },
            1,
        )?;
        self.timers.set(time + 1, key)
    }
}

impl Operator for TemporalJoin {
    fn push(&mut self, side: usize, rows: Slice, out: &mut Out) -> Result<()> {
        let mut rows = rows.iter().peekable();
        let [mut key, mut next_key] = [Vec::new(), Vec::new()];
        while let Some((row, weight)) = rows.next() {
            let time = row[self.times[side]].int();
            if !self.pairing.key(side, row, &mut key)? {
                if side == 0 {
                    self.matches.count(false);
                }
                self.pairing.alone(side, row, weight, false, out)?;
            } else if side == 1 {
                // The old row of an update stays in force until the new one's time.
                let replacement = rows.peek().filter(|next| weight < 0 && next.1 > 0);
                if !(replacement.map_or(Ok(false), |next| self.pairing.key(1, next.0, &mut next_key))?
                    && next_key == key)
                {
                    self.add_version(&key, row, weight < 0)?;
                }
            } else if weight > 0 && time < self.watermark {
                out.context.count_late();
                self.join(&key, row, weight, out)?;
            } else {
                let (sides, region) = self.keys.entry(&key)?;
                let waiting = sides.change(0, region, &item(time, row), weight)?;
                for _ in weight..waiting {
                    self.take_back(row, out)?;
                }
                self.timers.set(time + 1, &key)?;
            }
        }
        Ok(())
    }

    fn advance(&mut self, watermark: i64, out: &mut Out) -> Result<i64> {
        let mut row = Vec::new();
        self.watermark = watermark;
        while let Some((_, keys)) = self.timers.take_due(watermark)? {
            for key in keys {
                let (sides, region) = self.keys.entry(&key)?;
                let due = sides.bags[0].take_while(region.part(1), b"", |mut item| {
                    Ok(codec::decode_int(&mut item)? < watermark)
                })?;
                sides.counts[0] -= due.iter().map(|item| item.1).sum::<i64>();
                for (item, count) in due {
                    row.clear();
                    codec::decode_all(row_of(&item)?, &mut row)?;
                    self.join(&key, &row, count, out)?;
                }
                // No row to come is before the watermark, so it needs no version before the one in force there.
                let (sides, region) = self.keys.entry(&key)?;
                if let Some(in_force) = sides.bags[1].first(region.part(2), &item(1 - watermark, &[]))? {
                    sides.counts[1] -= sides.bags[1]
                        .take_while(region.part(2), &[&in_force[..], &[0]].concat(), |_| Ok(true))?
                        .len() as i64;
                }
                if sides.is_empty() {
                    self.keys.remove_last();
                }
            }
        }
        Ok(if watermark == i64::MAX { watermark } else { watermark - 1 })
    }

    fn flush(&mut self, _: &mut Out) -> Result<()> {
        self.timers.flush()
    }

    fn matches(&mut self) -> Option<&mut Matches> {
        Some(&mut self.matches)
    }

    fn tables(&mut self) -> Vec<&mut dyn State> {
        let mut tables = vec![&mut self.keys, self.timers.table()];
        if let Some(given) = &mut self.given {
            tables.push(given);
        }
        tables
    }
}
