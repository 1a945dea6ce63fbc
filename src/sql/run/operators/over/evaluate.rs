//! Works out the calls of an OVER for some of the rows of a stretch.

use std::ops::Range;

use anyhow::Result;

use super::item::Item;
use crate::record::time::Zone;
use crate::sql::plan::over::{Analytic, Frame, Numbering, Over};
use crate::sql::run::operators::accumulators::{Aggregates, Group};
use crate::sql::run::state::Scratch;
use crate::sql::value::Datum;

/// The numbers of the last row so far.
#[derive(Clone, Copy, Default)]
pub struct Numbers {
    pub row: i64,
    pub rank: i64,
    pub dense: i64,
}

impl Numbers {
    /// Goes on to the next row.
    pub fn count(&mut self, is_peer: bool) {
        self.row += 1;
        if !is_peer || self.row == 1 {
            self.rank = self.row;
            self.dense += 1;
        }
    }

    pub fn get(&self, numbering: Numbering) -> i64 {
        match numbering {
            Numbering::Row => self.row,
            Numbering::Rank => self.rank,
            Numbering::Dense => self.dense,
        }
    }
}

/// Whether each row keeps the call's state, for the next to go on from.
pub fn carries(call: &Analytic) -> bool {
    match call {
        Analytic::Aggregate(aggregate, frame) => {
            frame.start.is_none() && frame.end.is_some() && Group::can_carry(aggregate)
        }
        other => matches!(other, Analytic::Number(_)),
    }
}

#[derive(Clone)]
pub struct Evaluator {
    /// Each with its aggregate, if it is one.
    calls: Vec<(Analytic, Option<Aggregates>)>,
    has_measure: bool,
    is_by_arrival: bool,
    width: usize,
}

/// The rows of a stretch. Where a frame is cut off by its ends, those are the partition's.
struct Rows<'a> {
    items: &'a [Item],
    /// They ascend, and peers have the same.
    keys: Vec<i128>,
    width: usize,
}

impl Rows<'_> {
    fn row(&self, at: usize) -> &[Datum] {
        &self.items[at].values[..self.width]
    }

    fn frame(&self, at: usize, frame: Frame) -> Range<usize> {
        let len = self.items.len();
        let key = self.keys[at];
        let bound = |offset: i128, is_end: bool| {
            if frame.counts_rows {
                return (at as i128 + offset + i128::from(is_end)).clamp(0, len as i128) as usize;
            }
            // Nothing is at any distance from NULL, but its peers.
            let bound = if key == i128::MIN || key == i128::MAX { key } else { key.saturating_add(offset) };
            self.keys.partition_point(|&other| other < bound || (is_end && other == bound))
        };
        let end = frame.end.map_or(len, |end| bound(end, true));
        frame.start.map_or(0, |start| bound(start, false).min(end))..end
    }
}

impl Evaluator {
    pub fn new(over: &Over, width: usize, zone: &Zone) -> Evaluator {
        let aggregates = |call: &Analytic| match call {
            Analytic::Aggregate(aggregate, frame) => {
                Some(Aggregates::of_frame(std::slice::from_ref(aggregate), frame.start.is_some(), zone))
            }
            _ => None,
        };
        let calls = over.calls.iter().map(|call| (call.clone(), aggregates(call))).collect();
        Evaluator { calls, has_measure: over.measure.is_some(), is_by_arrival: over.is_by_arrival, width }
    }

    /// For each of the `affected` items in turn, each call's result and then each call's carry.
    pub fn evaluate(&mut self, items: &[Item], affected: Range<usize>) -> Result<Vec<Datum>> {
        let mut keys = Vec::with_capacity(items.len());
        for (at, item) in items.iter().enumerate() {
            keys.push(match keys.last() {
                _ if self.has_measure => item.measure,
                Some(&last) if !self.is_by_arrival && item.is_peer_of(&items[at - 1]) => last,
                _ => at as i128,
            });
        }
        let rows = Rows { items, keys, width: self.width };
        let count = self.calls.len();
        let mut revised = vec![Datum::Null; 2 * count * affected.len()];
        for (number, (call, aggregates)) in self.calls.iter_mut().enumerate() {
            let before = affected.start.checked_sub(1).filter(|_| carries(call));
            let carry = before.and_then(|before| items[before].values.get(self.width + count + number));
            let mut places = revised.chunks_mut(2 * count);
            let mut give = |result: Datum, carry: Datum| {
                let place = places.next().expect("each affected row has one");
                place[number] = result;
                place[count + number] = carry;
            };
            match (&*call, aggregates) {
                (_, Some(aggregates)) => {
                    aggregate(call, aggregates, &rows, affected.clone(), carry, &mut give)?
                }
                (&Analytic::Number(numbering), _) => {
                    number_rows(numbering, &rows, affected.clone(), carry, &mut give)
                }
                _ => {
                    for at in affected.clone() {
                        give(by_place(call, &rows, at)?, Datum::Null);
                    }
                }
            }
        }
        Ok(revised)
    }
}

fn aggregate(
    call: &Analytic,
    aggregates: &mut Aggregates,
    rows: &Rows,
    affected: Range<usize>,
    carry: Option<&Datum>,
    give: &mut dyn FnMut(Datum, Datum),
) -> Result<()> {
    let scratch = Scratch::default();
    let region = scratch.region();
    let mut group = carry.map_or_else(Group::default, Group::of_carry);
    // The rows that the group has.
    let mut held = if carry.is_some() { rows.frame(affected.start - 1, call.frame()) } else { 0..0 };
    let mut results = Vec::new();
    for at in affected {
        let frame = rows.frame(at, call.frame());
        if frame != held || results.is_empty() {
            for leaving in held.start..frame.start.min(held.end) {
                aggregates.update(&mut group, region, rows.row(leaving), -1)?;
            }
            for entering in held.end.max(frame.start)..frame.end {
                aggregates.update(&mut group, region, rows.row(entering), 1)?;
            }
            held = frame;
            results.clear();
            aggregates.results(&mut group, region, &mut results)?;
        }
        give(results[0].clone(), if carries(call) { group.carry(&aggregates.calls[0]) } else { Datum::Null });
    }
    Ok(())
}

fn number_rows(
    numbering: Numbering,
    rows: &Rows,
    affected: Range<usize>,
    carry: Option<&Datum>,
    give: &mut dyn FnMut(Datum, Datum),
) {
    let mut numbers = Numbers::default();
    if let Some([row, number]) = carry.map(Datum::list) {
        numbers = Numbers { row: row.int(), rank: number.int(), dense: number.int() };
    }
    for at in affected {
        numbers.count(at > 0 && rows.keys[at] == rows.keys[at - 1]);
        let number = numbers.get(numbering);
        // To a dense rank it is nothing how many rows there have been.
        let row = if numbering == Numbering::Dense { 1 } else { numbers.row };
        give(number.into(), Datum::List([row.into(), number.into()].into()));
    }
}

/// The calls that need only the row's place. For all but LAG and LEAD, `rows` is the whole partition.
fn by_place(call: &Analytic, rows: &Rows, at: usize) -> Result<Datum> {
    let len = rows.items.len();
    let peers = || rows.frame(at, Frame { counts_rows: false, start: Some(0), end: Some(0) });
    Ok(match call {
        Analytic::Shifted { value, otherwise, offset } => {
            match at.checked_add_signed(*offset as isize).filter(|&other| other < len) {
                Some(other) => value.value(rows.row(other))?.into_owned(),
                None => otherwise.value(rows.row(at))?.into_owned(),
            }
        }
        // The first buckets have one row more.
        &Analytic::Ntile(buckets) => {
            let size = len as i64 / buckets;
            let in_larger = len as i64 % buckets * (size + 1);
            let at = at as i64;
            Datum::Int(
                1 + if at < in_larger {
                    at / (size + 1)
                } else {
                    len as i64 % buckets + (at - in_larger) / size
                },
            )
        }
        Analytic::PercentRank => Datum::Float(peers().start as f64 / (len - 1).max(1) as f64),
        _ => Datum::Float(peers().end as f64 / len as f64),
    })
}
