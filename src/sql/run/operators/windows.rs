//! GROUP BY a window. A group is given once, when the watermark reaches its last moment, and then forgotten.
//!
//! A group's key is two numbers and then its other keys. The numbers are the start and end of a window or a
//! slice; for the total of a cumulating window, its start twice; and for a session, the time of its first row twice.

use anyhow::Result;

use super::accumulators::{Aggregates, Group};
use super::encode;
use super::mapping::last_moment;
use crate::record::time::Zone;
use crate::sql::plan::expr::Expr;
use crate::sql::plan::{Aggregation, Closing, Shape, Window};
use crate::sql::run::graph::{Context, Operator, Out};
use crate::sql::run::rows::Slice;
use crate::sql::run::state::{Key, Keyed, Saving, Space, State, Stored, Timers};
use crate::sql::value::time::{self, MILLI};
use crate::sql::value::{Datum, codec};

/// One key's open sessions in order: each one's start, end, and the time that names its group.
#[derive(Default)]
struct Sessions(Vec<[i64; 3]>);

impl Stored for Sessions {
    fn load(head: &[u8]) -> Result<Sessions> {
        let mut numbers = Vec::new();
        codec::decode_all(head, &mut numbers)?;
        Ok(Sessions(numbers.chunks_exact(3).map(|session| [0, 1, 2].map(|at| session[at].int())).collect()))
    }

    fn save(&mut self, to: &mut Saving) -> Result<()> {
        codec::encode_ints(self.0.as_flattened(), to.head);
        Ok(())
    }

    fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn heap_bytes(&self) -> usize {
        size_of_val(&self.0[..])
    }
}

pub struct Windows {
    closing: Closing,
    bounds: [Expr; 2],
    others: Vec<Expr>,
    aggregates: Aggregates,
    groups: Keyed<Group>,
    sessions: Keyed<Sessions>,
    /// Each is for a window's end, with its start and its other keys.
    timers: Timers,
    /// The windows that end by this time are closed.
    closed: i64,
    key: Vec<u8>,
}

fn key_of(numbers: &[i64], others: &[u8], key: &mut Vec<u8>) {
    key.clear();
    for &number in numbers {
        codec::encode_int(number, key);
    }
    key.extend_from_slice(others);
}

/// The latest end, by the window's own clock, that `watermark` closes.
pub fn closed_by(watermark: i64, window: &Window, zone: &Zone) -> i64 {
    let is_zoned = window.is_zoned && watermark < i64::MAX / 2;
    (if is_zoned { time::to_local(watermark, zone) } else { watermark }).saturating_add(MILLI)
}

/// The hopping windows that hold the slice which ends at `end`.
fn hops(end: i64, slide: i64, size: i64) -> impl Iterator<Item = [i64; 2]> {
    (0..size / slide).map(move |later| end + later * slide).map(move |end| [end - size, end])
}

impl Windows {
    pub fn new(
        aggregation: &Aggregation,
        closing: &Closing,
        may_retract: bool,
        zone: &Zone,
        spaces: [Space; 3],
    ) -> Windows {
        let keys = &aggregation.keys;
        let [groups, sessions, timers] = spaces.map(Space::without_ttl);
        Windows {
            closing: closing.clone(),
            bounds: [0, 1].map(|part| keys[closing.keys[part].expect("a window has both bounds")].clone()),
            others: (0..keys.len())
                .filter(|at| !closing.keys.contains(&Some(*at)))
                .map(|at| keys[at].clone())
                .collect(),
            aggregates: Aggregates::of_groups(aggregation, may_retract, zone),
            groups: Keyed::new(groups),
            sessions: Keyed::new(sessions),
            timers: Timers::new(timers),
            closed: i64::MIN,
            key: Vec::new(),
        }
    }

    fn set_timer(&mut self, [start, end]: [i64; 2], others: &[u8]) -> Result<()> {
        key_of(&[start], others, &mut self.key);
        self.timers.set(end, &self.key)
    }

    fn merge(&mut self, into: [i64; 2], from: [i64; 2], others: &[u8]) -> Result<()> {
        let mut into_key = Vec::new();
        let mut from_key = Vec::new();
        key_of(&into, others, &mut into_key);
        key_of(&from, others, &mut from_key);
        self.groups.take(&from_key, |groups, mut from, region| {
            self.aggregates.merge(groups.entry(&into_key)?, (&mut from, region))
        })
    }

    /// Adds the slice that ends at `end` to each hopping window that it is in, of which the first is closing.
    fn spread(&mut self, end: i64, [slide, size]: [i64; 2], others: &[u8]) -> Result<()> {
        key_of(&[end - slide, end], others, &mut self.key);
        self.groups.take(&Key::from_slice(&self.key), |groups, mut slice, slice_region| {
            for window in hops(end, slide, size).take(if slice.rows > 0 { usize::MAX } else { 0 }) {
                key_of(&window, others, &mut self.key);
                let (group, region) = groups.entry(&self.key)?;
                if group.rows == 0 && window[1] > end {
                    key_of(&window[..1], others, &mut self.key);
                    self.timers.set(window[1], &self.key)?;
                }
                self.aggregates.merge((group, region), (&mut slice, slice_region))?;
            }
            Ok(())
        })
    }

    /// Counts a row in the group that has these numbers. Without any, it is late.
    #[inline]
    fn add(
        &mut self,
        numbers: Option<[i64; 2]>,
        others: &[u8],
        (row, weight): (&[Datum], i64),
        context: &Context,
    ) -> Result<()> {
        let Some([start, end]) = numbers else {
            context.count_late();
            return Ok(());
        };
        key_of(&[start, end], others, &mut self.key);
        let (group, region) = self.groups.entry(&self.key)?;
        let is_new = group.rows == 0;
        if group.rows + weight < 0 {
            context.count_unmatched();
            return Ok(());
        }
        self.aggregates.update(group, region, row, weight)?;
        match self.closing.window.shape {
            _ if !is_new || start == end => {}
            // A slice shares the timer of the window that ends with it.
            Shape::Hop { size, .. } => self.set_timer([end - size, end], others)?,
            _ => self.set_timer([start, end], others)?,
        }
        Ok(())
    }

    /// Joins the row's own session with those that it touches. Gives the numbers of the group, unless that is closed.
    fn join_session(&mut self, [start, end]: [i64; 2], others: &[u8]) -> Result<Option<[i64; 2]>> {
        let (Sessions(sessions), region) = self.sessions.entry(others)?;
        let first = sessions.partition_point(|session| session[1] < start);
        let last = sessions.partition_point(|session| session[0] <= end);
        let joined = sessions[first..last]
            .iter()
            .rev()
            .fold([start, end, start], |all, one| [all[0].min(one[0]), all[1].max(one[1]), one[2]]);
        if joined[1] <= self.closed {
            return Ok(None);
        }
        let replaced: Vec<_> = sessions.splice(first..last, [joined]).collect();
        region.resize(size_of_val(&replaced[..]), size_of_val(&joined));
        if replaced.is_empty() {
            self.set_timer([start, end], others)?;
        }
        for later in replaced.iter().skip(1) {
            self.merge([joined[2]; 2], [later[2]; 2], others)?;
        }
        Ok(Some([joined[2]; 2]))
    }

    fn give(
        &mut self,
        numbers: [i64; 2],
        [start, end]: [i64; 2],
        others: &[u8],
        is_last: bool,
        out: &mut Out,
    ) -> Result<()> {
        let first = out.rows.values.len();
        key_of(&numbers, others, &mut self.key);
        let (group, region) = self.groups.entry(&self.key)?;
        if group.rows > 0 {
            codec::decode_all(others, &mut out.rows.values)?;
            let values = [start, end, last_moment(end, self.closing.window.is_zoned, &self.aggregates.zone)];
            let mut bounds: smallvec::SmallVec<[_; 3]> = self
                .closing
                .keys
                .iter()
                .zip(values)
                .filter_map(|(at, value)| Some(((*at)?, value)))
                .collect();
            bounds.sort_unstable();
            for (at, value) in bounds {
                out.rows.values.insert(first + at, Datum::Int(value));
            }
            self.aggregates.results(group, region, &mut out.rows.values)?;
            out.push(&[], 1)?;
        }
        if is_last {
            self.groups.remove_last();
        }
        Ok(())
    }

    fn fire(&mut self, [start, end]: [i64; 2], others: &[u8], out: &mut Out) -> Result<()> {
        match self.closing.window.shape {
            Shape::Session { .. } => {
                let (Sessions(sessions), region) = self.sessions.entry(others)?;
                let Some(at) = sessions.iter().position(|session| session[2] == start) else { return Ok(()) };
                let [first, last, name] = sessions[at];
                if last > end {
                    return self.set_timer([name, last], others);
                }
                region.resize(size_of_val(&sessions.remove(at)), 0);
                if sessions.is_empty() {
                    self.sessions.remove_last();
                }
                self.give([name; 2], [first, last], others, true, out)
            }
            Shape::Cumulate { step, size } if self.closing.is_sliced => {
                self.merge([start; 2], [start, end], others)?;
                if end < start + size {
                    self.set_timer([start, end + step], others)?;
                }
                self.give([start; 2], [start, end], others, end >= start + size, out)
            }
            Shape::Hop { slide, size } if self.closing.is_sliced => {
                self.spread(end, [slide, size], others)?;
                self.give([start, end], [start, end], others, true, out)
            }
            _ => self.give([start, end], [start, end], others, true, out),
        }
    }

    fn close(&mut self, watermark: i64, out: &mut Out) -> Result<()> {
        self.closed = self.closed.max(closed_by(watermark, &self.closing.window, &self.aggregates.zone));
        while let Some((end, keys)) = self.timers.take_due(self.closed)? {
            for key in keys {
                let mut others = &key[..];
                self.fire([codec::decode_int(&mut others)?, end], others, out)?;
            }
        }
        Ok(())
    }
}

impl Operator for Windows {
    fn push(&mut self, _: usize, rows: Slice, out: &mut Out) -> Result<()> {
        let mut others = Vec::new();
        for (row, weight) in rows.iter() {
            let start = self.bounds[0].value(row)?.int();
            let end = self.bounds[1].value(row)?.int();
            encode(&self.others, row, &mut others)?;
            let numbers = match self.closing.window.shape {
                Shape::Session { .. } => self.join_session([start, end], &others)?,
                _ if end > self.closed => Some([start, end]),
                // It still counts in the steps that are open.
                Shape::Cumulate { step, size } if self.closing.is_sliced && self.closed < start + size => {
                    Some([start, self.closed - (self.closed - start) % step + step])
                }
                // Its slice has been spread, so it goes straight to the windows that are open.
                Shape::Hop { slide, size } if self.closing.is_sliced => {
                    for window in hops(end, slide, size) {
                        self.add(
                            Some(window).filter(|_| window[1] > self.closed),
                            &others,
                            (row, weight),
                            out.context,
                        )?;
                    }
                    continue;
                }
                _ => None,
            };
            self.add(numbers, &others, (row, weight), out.context)?;
        }
        Ok(())
    }

    fn advance(&mut self, watermark: i64, out: &mut Out) -> Result<i64> {
        if !self.closing.window.is_processing || watermark == i64::MAX {
            self.close(watermark, out)?;
        }
        Ok(watermark)
    }

    /// A row of this very millisecond may still come.
    fn flush(&mut self, out: &mut Out) -> Result<()> {
        if self.closing.window.is_processing {
            self.close(time::now() - MILLI, out)?;
        }
        self.timers.flush()
    }

    fn tables(&mut self) -> Vec<&mut dyn State> {
        vec![&mut self.groups, &mut self.sessions, self.timers.table()]
    }
}
