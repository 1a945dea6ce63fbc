//! Reads the rows that a partition's first mark affects, and those around them that their frames hold.

use std::collections::VecDeque;
use std::ops::Range;

use anyhow::Result;

use super::evaluate::carries;
use super::item::Item;
use super::{BACKWARDS, MARKS, MOST_AT_ONCE, Partition, ROWS};
use crate::sql::plan::over::Over;
use crate::sql::run::state::{Bag, Region};
use crate::sql::value::codec;

/// How far frames reach in one direction.
#[derive(Clone, Copy, Default)]
pub struct Reach {
    rows: u64,
    /// Along the measure. Even none at all takes in the peers.
    range: Option<u128>,
}

impl Reach {
    /// That behind a row, and that ahead of it.
    pub fn of(over: &Over) -> [Reach; 2] {
        let mut reaches = [Reach::default(); 2];
        for call in &over.calls {
            let frame = call.frame();
            // What is before its end is in the carry of the row before.
            let start = if carries(call) { frame.end } else { frame.start };
            for (reach, distance) in reaches.iter_mut().zip([start.map(|start| -start), frame.end]) {
                match distance.map(|distance| distance.max(0) as u128) {
                    None => reach.rows = u64::MAX,
                    Some(rows) if frame.counts_rows => reach.rows = reach.rows.max(rows as u64),
                    range => reach.range = reach.range.max(range),
                }
            }
        }
        reaches
    }

    /// Whether it gets from one place to another, which is so many `rows` away.
    fn covers(&self, from: &Item, to: &Item, rows: u64) -> bool {
        let is_near =
            |range: u128| from.is_peer_of(to) || (range > 0 && from.measure.abs_diff(to.measure) <= range);
        rows <= self.rows || self.range.is_some_and(is_near)
    }
}

pub struct Stretch {
    pub items: Vec<Item>,
    /// The bytes of each, as the bag has them.
    pub stored: Vec<Vec<u8>>,
    /// Unless these start or end the partition, there is at least one more item on each side.
    pub affected: Range<usize>,
}

/// Reads a partition's marks in order, and lists those that are dealt with.
struct Marks<'a> {
    bag: &'a Bag,
    region: Region<'a>,
    ahead: VecDeque<(Item, i64)>,
    /// Where the marks go on behind those, unless there are no more.
    rest: Option<Vec<u8>>,
    taken: Vec<(Item, i64)>,
}

impl Marks<'_> {
    fn next(&mut self) -> Result<Option<&Item>> {
        if let Some(from) = self.rest.take_if(|_| self.ahead.is_empty()) {
            // Most stretches have one mark, and a first load has nothing else.
            let most = 2 + self.taken.len();
            self.bag.scan(self.region, &from, |mark, count| {
                if self.ahead.len() == most {
                    self.rest = Some(mark.to_vec());
                    return Ok(false);
                }
                self.ahead.push_back((Item::decode(mark)?, count));
                Ok(true)
            })?;
        }
        Ok(self.ahead.front().map(|mark| &mark.0))
    }

    fn has_one_by(&mut self, row: &Item) -> Result<bool> {
        Ok(self.next()?.is_some_and(|mark| mark.position <= row.position))
    }

    fn take(&mut self) {
        self.taken.extend(self.ahead.pop_front());
    }

    fn last_taken(&self) -> &Item {
        &self.taken[self.taken.len() - 1].0
    }
}

impl Stretch {
    /// Removes the marks that it deals with. At least `least` rows from each of them on are affected.
    pub fn take(
        partition: &mut Partition,
        region: Region,
        reaches: &[Reach; 2],
        least: u64,
    ) -> Result<Option<Stretch>> {
        let mut marks = Marks {
            bag: &partition.marks,
            region: region.part(MARKS),
            ahead: VecDeque::new(),
            rest: Some(Vec::new()),
            taken: Vec::new(),
        };
        if marks.next()?.is_none() {
            return Ok(None);
        }
        marks.take();
        let (start, before) = look_back(partition, region, marks.last_taken(), reaches)?;
        let stretch = read(partition, region, (&start, before), &mut marks, reaches, least)?;
        for (mark, count) in marks.taken {
            partition.marks.add(region.part(MARKS), &mark.place(), -count);
        }
        Ok(Some(stretch))
    }
}

/// The position at which the stretch starts, and the numbers of its affected rows before the mark.
fn look_back(
    partition: &Partition,
    region: Region,
    mark: &Item,
    [behind, ahead]: &[Reach; 2],
) -> Result<(Vec<u8>, Range<usize>)> {
    let mut start = mark.position.clone();
    let mut from = start.clone();
    codec::invert(&mut from);
    let mut affected = 0;
    let mut unaffected = 0;
    let mut last_unaffected = None;
    partition.backwards.scan(region.part(BACKWARDS), &from, |place, _| {
        let place = Item::decode_backwards(place)?;
        if place.position == mark.position {
            return Ok(true);
        }
        if last_unaffected.as_ref().is_some_and(|last| !behind.covers(last, &place, unaffected)) {
            return Ok(false);
        }
        start.clone_from(&place.position);
        if last_unaffected.is_none() && ahead.covers(&place, mark, affected + 1) {
            affected += 1;
        } else {
            unaffected += 1;
            last_unaffected.get_or_insert(place);
        }
        Ok(true)
    })?;
    Ok((start, unaffected as usize..(unaffected + affected) as usize))
}

fn read(
    partition: &Partition,
    region: Region,
    (start, mut affected): (&[u8], Range<usize>),
    marks: &mut Marks,
    [behind, ahead]: &[Reach; 2],
    least: u64,
) -> Result<Stretch> {
    let mut items: Vec<Item> = Vec::new();
    let mut stored = Vec::new();
    let first_marked = affected.end;
    let mut since_mark = 0;
    partition.rows.scan(region.part(ROWS), start, |bytes, _| {
        let at = items.len();
        let item = Item::decode(bytes)?;
        if at == affected.end {
            let is_marked = marks.has_one_by(&item)?;
            let len = (at - first_marked) as u64;
            // A long stretch may end at a mark, unless the next would have to go over it all again.
            let is_long =
                len >= MOST_AT_ONCE.max(first_marked as u64) && !ahead.covers(&marks.taken[0].0, &item, len);
            if is_marked && !is_long {
                while marks.has_one_by(&item)? {
                    marks.take();
                }
                since_mark = 0;
            }
            let is_reached = since_mark < least || behind.covers(marks.last_taken(), &item, since_mark);
            if is_reached && !(is_marked && is_long) {
                affected.end += 1;
                since_mark += 1;
            }
        }
        let is_needed = at <= affected.end
            || ahead.covers(&items[affected.end - 1], &item, (at + 1 - affected.end) as u64);
        if is_needed {
            items.push(item);
            stored.push(bytes.to_vec());
        }
        Ok(is_needed)
    })?;
    // Any marks behind the last row are those of rows that have gone.
    while affected.end == items.len() && marks.next()?.is_some() {
        marks.take();
    }
    Ok(Stretch { items, stored, affected })
}
