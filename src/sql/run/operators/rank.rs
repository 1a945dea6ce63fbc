//! Top-N, and keeping one row for each key.

use anyhow::Result;

use super::over::Numbers;
use super::{encode, order_of, prefetch};
use crate::sql::plan::Rank;
use crate::sql::plan::over::Numbering;
use crate::sql::run::graph::{Operator, Out};
use crate::sql::run::rows::Slice;
use crate::sql::run::state::{
    Keyed, Region, Removal, Saving, Sequence, Space, State, Stored, flagged, unflagged,
};
use crate::sql::value::{Datum, codec};
use crate::state::{Tape, frame};

/// Whether a row that sorts by `later` ranks above one that came before it.
fn displaces(rank: &Rank, later: &[u8], earlier: &[u8]) -> bool {
    later < earlier || (later == earlier && rank.prefers_later)
}

fn give(row: &[u8], number: &[Datum], weight: i64, out: &mut Out) -> Result<()> {
    codec::decode_all(row, &mut out.rows.values)?;
    out.push(&[number], weight)
}

#[derive(Default)]
struct Partition {
    rows: Sequence,
    len: i64,
    /// Whether it has changed since it was last given.
    has_changed: bool,
}

impl Stored for Partition {
    fn load(mut head: &[u8]) -> Result<Partition> {
        let (len, has_changed) = unflagged(codec::decode_int(&mut head)?);
        let mut partition = Partition { len, has_changed, rows: Sequence::default() };
        partition.rows.arrived = codec::decode_int(&mut head)?;
        Ok(partition)
    }

    fn save(&mut self, to: &mut Saving) -> Result<()> {
        codec::encode_ints(&[flagged(self.len, self.has_changed), self.rows.arrived], to.head);
        self.rows.save_as(1, to)
    }

    fn is_empty(&self) -> bool {
        self.len == 0 && !self.has_changed
    }
}

impl Partition {
    /// The rows whose numbers are within the limit, each with its number.
    fn leaders(&self, rank: &Rank, region: Region) -> Result<Vec<(Vec<u8>, i64)>> {
        let limit = rank.limit.unwrap_or(0);
        if rank.numbering == Numbering::Row {
            return Ok(self.rows.first(region.part(1), limit as usize)?.into_iter().zip(1..).collect());
        }
        let mut leaders = Vec::new();
        let mut numbers = Numbers::default();
        let mut row = Vec::new();
        let [mut order, mut last_order] = [Vec::new(), Vec::new()];
        self.rows.scan(region.part(1), |encoded| {
            row.clear();
            codec::decode_all(encoded, &mut row)?;
            order_of(&rank.order, &row, &mut order)?;
            numbers.count(order == last_order);
            std::mem::swap(&mut order, &mut last_order);
            let number = numbers.get(rank.numbering);
            if number as u64 <= limit {
                leaders.push((encoded.to_vec(), number));
            }
            Ok(number as u64 <= limit)
        })?;
        Ok(leaders)
    }
}

pub struct TopN {
    rank: Rank,
    limit: usize,
    may_retract: bool,
    /// Whether a partition's rows all come at once, as a closed window's do.
    is_by_window: bool,
    partitions: Keyed<Partition>,
    /// The keys of the partitions that have changed, each with a frame for each row that was among its first, and its number.
    changed: Tape,
}

impl TopN {
    pub fn new(rank: &Rank, may_retract: bool, is_by_window: bool, space: Space) -> TopN {
        let limit = rank.limit.unwrap_or(0) as usize;
        let changed = Tape::new(space.spare_bytes());
        TopN { rank: rank.clone(), limit, may_retract, is_by_window, partitions: Keyed::new(space), changed }
    }

    fn empty_tape(&self) -> Tape {
        Tape::new(self.partitions.space().spare_bytes())
    }

    /// All that leave come before all that enter, so that no two rows ever share a number.
    fn give_change(&mut self, key: &[u8], earlier: &[u8], out: &mut Out) -> Result<()> {
        let (partition, region) = self.partitions.entry(key)?;
        partition.has_changed = false;
        let old =
            frame::iter(earlier).map(|(row, mut number)| Ok((row.to_vec(), codec::decode_int(&mut number)?)));
        let old: Vec<_> = old.collect::<Result<_>>()?;
        let new = partition.leaders(&self.rank, region)?;
        if self.is_by_window || partition.len == 0 {
            self.partitions.remove_last();
        }
        // A first result goes out in its order, which shows where a run writes no other.
        if old.is_empty() {
            for (row, number) in new.iter().skip(self.rank.offset as usize) {
                give(row, &[self.rank.is_numbered.then_some(*number).into()], 1, out)?;
            }
            return Ok(());
        }
        let mut changes = Vec::new();
        for (rows, weight) in [(&old[..], -1), (&new[..], 1)] {
            let numbered = rows.iter().skip(self.rank.offset as usize);
            changes.extend(
                numbered.map(|(row, number)| ((self.rank.is_numbered.then_some(*number), row), weight)),
            );
        }
        changes.sort_unstable();
        let net = changes
            .chunk_by(|a, b| a.0 == b.0)
            .map(|same| (same[0].0, same.iter().map(|change| change.1).sum::<i64>()));
        let mut ordered = net.clone().filter(|change| change.1 < 0).chain(net.filter(|change| change.1 > 0));
        ordered.try_for_each(|((number, row), weight)| {
            give(row, &[Datum::from(number.map(Datum::Int))], weight, out)
        })
    }
}

impl Operator for TopN {
    fn push(&mut self, port: usize, rows: Slice, out: &mut Out) -> Result<()> {
        let [mut key, mut order, mut encoded] = [Vec::new(), Vec::new(), Vec::new()];
        prefetch(&mut self.partitions, &self.rank.partition, rows, out)?;
        for (row, weight) in rows.iter() {
            encode(&self.rank.partition, row, &mut key)?;
            if out.puts_off(&mut self.partitions, &key, port, (row, weight))? {
                continue;
            }
            let (partition, region) = self.partitions.entry(&key)?;
            if !partition.has_changed {
                partition.has_changed = true;
                let leaders = partition.leaders(&self.rank, region)?;
                self.changed.write(&key, |rows| {
                    for (row, number) in &leaders {
                        frame::write(rows, row, |value| codec::encode_int(*number, value));
                    }
                })?;
            }
            order_of(&self.rank.order, row, &mut order)?;
            encoded.clear();
            codec::encode_all(row, &mut encoded);
            let changed = partition.rows.change(
                region.part(1),
                (&order, &encoded),
                weight,
                self.rank.prefers_later,
                if self.may_retract { Removal::Latest } else { Removal::Never },
            )?;
            if changed != weight {
                out.context.count_unmatched();
            }
            partition.len += changed;
            let len = partition.len as usize;
            if self.may_retract || len <= self.limit.saturating_mul(2).saturating_add(8) {
                continue;
            }
            if self.rank.numbering == Numbering::Row {
                partition.len -= partition.rows.cut(region.part(1), self.limit)?;
            } else if len.is_power_of_two() {
                // Any number of rows may tie, so it is not worth looking each time.
                let kept = partition.leaders(&self.rank, region)?.len();
                partition.len -= partition.rows.cut(region.part(1), kept)?;
            }
        }
        Ok(())
    }

    fn advance(&mut self, watermark: i64, out: &mut Out) -> Result<i64> {
        // While rows wait in its inbox, no partition is known to be whole. Nothing after it then minds.
        if out.inbox.as_ref().is_none_or(|inbox| inbox.is_empty()) {
            self.flush(out)?;
        }
        Ok(watermark)
    }

    fn flush(&mut self, out: &mut Out) -> Result<()> {
        let empty = self.empty_tape();
        let mut changed = std::mem::replace(&mut self.changed, empty).play();
        while let Some((key, earlier)) = changed.advance()? {
            self.give_change(key, earlier, out)?;
        }
        Ok(())
    }

    fn tables(&mut self) -> Vec<&mut dyn State> {
        vec![&mut self.partitions]
    }

    /// By window, it needs none: it frees a window's rows as soon as the watermark moves.
    fn shard(&self) -> Option<Box<dyn Operator>> {
        if self.is_by_window {
            return None;
        }
        let partitions = self.partitions.shard();
        Some(Box::new(TopN { rank: self.rank.clone(), partitions, changed: self.empty_tape(), ..*self }))
    }
}

/// A key's row, behind the bytes that it sorts by.
#[derive(Default)]
struct Kept {
    bytes: Vec<u8>,
    order_len: usize,
    is_there: bool,
}

impl Stored for Kept {
    fn load(mut head: &[u8]) -> Result<Kept> {
        Ok(Kept { order_len: codec::decode_int(&mut head)? as usize, bytes: head.to_vec(), is_there: true })
    }

    fn save(&mut self, to: &mut Saving) -> Result<()> {
        codec::encode_int(self.order_len as i64, to.head);
        to.head.extend_from_slice(&self.bytes);
        Ok(())
    }

    fn is_empty(&self) -> bool {
        !self.is_there
    }

    fn heap_bytes(&self) -> usize {
        self.bytes.capacity()
    }
}

/// Keeps each key's first row by some order, and gives every change at once, so each version is seen.
///
/// Its input takes no row back, unless it is of upserts. Then a negative weight deletes a key, and a
/// weight of zero all keys.
pub struct Latest {
    rank: Rank,
    /// The column that it adds, if any.
    number: Vec<Datum>,
    rows: Keyed<Kept>,
}

impl Latest {
    pub fn new(rank: &Rank, adds_number: bool, space: Space) -> Latest {
        Latest {
            rank: rank.clone(),
            number: adds_number.then_some(Datum::Int(1)).into_iter().collect(),
            rows: Keyed::new(space),
        }
    }

    fn replace(&mut self, key: &[u8], new: Option<(&[u8], &[Datum])>, out: &mut Out) -> Result<()> {
        let (kept, region) = self.rows.entry(key)?;
        let (order, old) = kept.bytes.split_at(kept.order_len);
        if kept.is_there && new.is_some_and(|(own, _)| !displaces(&self.rank, own, order)) {
            return Ok(());
        }
        if kept.is_there {
            give(old, &self.number, -1, out)?;
        }
        let Some((order, row)) = new else {
            self.rows.remove_last();
            return Ok(());
        };
        let capacity = kept.bytes.capacity();
        order.clone_into(&mut kept.bytes);
        codec::encode_all(row, &mut kept.bytes);
        kept.order_len = order.len();
        kept.is_there = true;
        region.resize(capacity, kept.bytes.capacity());
        out.push(&[row, &self.number], 1)
    }

    /// It also takes back all rows that were put off.
    fn truncate(&mut self, out: &mut Out) -> Result<()> {
        if let Some(inbox) = &mut out.inbox {
            inbox.clear();
        }
        self.rows.for_each(|_, kept| give(&kept.bytes[kept.order_len..], &self.number, -1, out))?;
        self.rows.clear();
        Ok(())
    }

    /// Nothing after a shard needs the versions between a key's first and its last. So of the rows that it gets
    /// together, only the winner counts.
    fn push_winners(&mut self, rows: Slice, out: &mut Out) -> Result<()> {
        let mut winner = None;
        let mut winner_key = Vec::new();
        let mut winner_order = Vec::new();
        let mut key = Vec::new();
        let mut order = Vec::new();
        for (row, weight) in rows.iter() {
            encode(&self.rank.partition, row, &mut key)?;
            order_of(&self.rank.order, row, &mut order)?;
            if let Some(winner) = winner {
                if weight < 0 || key != winner_key {
                    self.replace(&winner_key, Some((&winner_order, winner)), out)?;
                } else if !displaces(&self.rank, &order, &winner_order) {
                    continue;
                }
            }
            if weight < 0 {
                self.replace(&key, None, out)?;
            }
            winner = (weight > 0).then_some(row);
            std::mem::swap(&mut key, &mut winner_key);
            std::mem::swap(&mut order, &mut winner_order);
        }
        match winner {
            Some(winner) => self.replace(&winner_key, Some((&winner_order, winner)), out),
            None => Ok(()),
        }
    }
}

impl Operator for Latest {
    fn push(&mut self, port: usize, rows: Slice, out: &mut Out) -> Result<()> {
        if self.rows.is_shard() {
            return self.push_winners(rows, out);
        }
        let mut key = Vec::new();
        let mut order = Vec::new();
        prefetch(&mut self.rows, &self.rank.partition, rows, out)?;
        for (row, weight) in rows.iter() {
            encode(&self.rank.partition, row, &mut key)?;
            if weight == 0 {
                self.truncate(out)?;
            } else if !out.puts_off(&mut self.rows, &key, port, (row, weight))? {
                order_of(&self.rank.order, row, &mut order)?;
                self.replace(&key, (weight > 0).then_some((&order, row)), out)?;
            }
        }
        Ok(())
    }

    fn tables(&mut self) -> Vec<&mut dyn State> {
        vec![&mut self.rows]
    }

    fn shard(&self) -> Option<Box<dyn Operator>> {
        Some(Box::new(Latest {
            rank: self.rank.clone(),
            number: self.number.clone(),
            rows: self.rows.shard(),
        }))
    }
}

/// Gives the encoded rows that a [`Latest`] has left in `space`.
pub fn latest_rows(space: Space, each: &mut dyn FnMut(&[u8], i64) -> Result<()>) -> Result<()> {
    Keyed::<Kept>::new(space).for_each(|_, kept| each(&kept.bytes[kept.order_len..], 1))
}

/// The same for a [`TopN`]. Rows that tie come in the order of their arrival.
pub fn ranked_rows(
    space: Space,
    prefers_later: bool,
    each: &mut dyn FnMut(&[u8], i64) -> Result<()>,
) -> Result<()> {
    let mut partitions = Keyed::<Partition>::new(space);
    let mut keys = partitions.keys()?;
    while let Some((key, _)) = keys.advance()? {
        let (partition, region) = partitions.entry(key)?;
        if prefers_later {
            partition
                .rows
                .first(region.part(1), usize::MAX)?
                .iter()
                .rev()
                .try_for_each(|row| each(row, 1))?;
        } else {
            partition.rows.scan(region.part(1), |row| each(row, 1).map(|()| true))?;
        }
    }
    Ok(())
}
