//! OVER for rows that come in their order and for good. Each is given once, with what its frame held by then.
//!
//! A partition keeps its aggregates, and only the rows that will leave the frame again.

use anyhow::{Context, Result};

use super::accumulators::{Aggregates, Group};
use super::over::Numbers;
use super::{encode, order_of};
use crate::record::time::Zone;
use crate::sql::plan::over::{Analytic, Frame, Over};
use crate::sql::run::graph::{Operator, Out};
use crate::sql::run::rows::{Rows, Slice};
use crate::sql::run::state::{Bag, Keyed, Saving, Space, State, Stored, Timers};
use crate::sql::value::{Datum, codec, time};

/// The part behind all those of the aggregates.
const FRAME: usize = u16::MAX as usize;

#[derive(Default)]
struct Partition {
    numbers: Numbers,
    /// The last row's number or time, whichever the frame goes by.
    last_place: i64,
    last_order: Vec<u8>,
    group: Group,
    /// Each item is a row's place, its number, and the row.
    frame: Bag,
}

impl Stored for Partition {
    fn load(mut head: &[u8]) -> Result<Partition> {
        let mut next = || codec::decode_int(&mut head);
        let numbers = Numbers { row: next()?, rank: next()?, dense: next()? };
        let last_place = next()?;
        let order_len = next()? as usize;
        let (last_order, group) = head.split_at_checked(order_len).context("the stored state is damaged")?;
        let group = Group::load(group)?;
        Ok(Partition { numbers, last_place, last_order: last_order.to_vec(), group, frame: Bag::default() })
    }

    fn save(&mut self, to: &mut Saving) -> Result<()> {
        let Numbers { row, rank, dense } = self.numbers;
        codec::encode_ints(&[row, rank, dense, self.last_place, self.last_order.len() as i64], to.head);
        to.head.extend_from_slice(&self.last_order);
        self.group.save(to)?;
        self.frame.save_as(FRAME, to)
    }

    fn is_empty(&self) -> bool {
        self.numbers.row == 0
    }

    fn heap_bytes(&self) -> usize {
        self.group.heap_bytes()
    }
}

pub struct Running {
    over: Over,
    frame: Frame,
    aggregates: Aggregates,
    partitions: Keyed<Partition>,
    /// For a frame that is a span of time: when a partition may have nothing left in it.
    timers: Timers,
    /// Under RANGE, the last rows, which wait for their peers.
    waiting: Rows,
    /// That of the last row.
    order: Vec<u8>,
    key: Vec<u8>,
}

impl Running {
    pub fn new(over: &Over, zone: &Zone, [partitions, timers]: [Space; 2]) -> Running {
        let frame = over.calls[0].frame();
        let mut calls = Vec::new();
        for call in &over.calls {
            if let Analytic::Aggregate(aggregate, _) = call {
                calls.push(aggregate.clone());
            }
        }
        let is_span = !frame.counts_rows && frame.start.is_some();
        Running {
            over: over.clone(),
            frame,
            aggregates: Aggregates::of_frame(&calls, frame.start.is_some(), zone),
            partitions: Keyed::new(if is_span { partitions.without_ttl() } else { partitions }),
            timers: Timers::new(timers),
            waiting: Rows::default(),
            order: Vec::new(),
            key: Vec::new(),
        }
    }

    /// How far back the frame reaches, in rows or in time.
    fn length(&self) -> Option<i64> {
        self.frame.start.map(|start| -start as i64)
    }

    fn add(&mut self, row: &[Datum]) -> Result<()> {
        let length = self.length();
        encode(&self.over.partition, row, &mut self.key)?;
        let (partition, region) = self.partitions.entry(&self.key)?;
        let is_peer = !self.over.is_by_arrival && partition.last_order == self.order;
        partition.numbers.count(is_peer);
        partition.last_order.clone_from(&self.order);
        self.aggregates.update(&mut partition.group, region, row, 1)?;
        let Some(length) = length else { return Ok(()) };

        let place = match &self.over.measure {
            Some(time) if !self.frame.counts_rows => time.value(row)?.int(),
            _ if self.frame.counts_rows => partition.numbers.row,
            // The frame is just the peers.
            _ => partition.numbers.dense,
        };
        partition.last_place = place;
        let mut item = Vec::new();
        codec::encode_ints(&[place, partition.numbers.row], &mut item);
        codec::encode_all(row, &mut item);
        partition.frame.add(region.part(FRAME), &item, 1);
        let has_left = |mut item: &[u8]| Ok(codec::decode_int(&mut item)? < place - length);
        for (item, _) in partition.frame.take_while(region.part(FRAME), b"", has_left)? {
            self.aggregates.update(&mut partition.group, region, &values_of(&item)?[2..], -1)?;
        }
        if partition.numbers.row == 1 && !self.frame.counts_rows && self.over.measure.is_some() {
            self.timers.set(place + length + 1, &self.key)?;
        }
        Ok(())
    }

    fn give(&mut self, row: &[Datum], out: &mut Out) -> Result<()> {
        encode(&self.over.partition, row, &mut self.key)?;
        let (partition, region) = self.partitions.entry(&self.key)?;
        let mut results = Vec::new();
        self.aggregates.results(&mut partition.group, region, &mut results)?;
        let mut results = results.into_iter();
        out.rows.values.extend_from_slice(row);
        for call in &self.over.calls {
            out.rows.values.push(match call {
                Analytic::Number(numbering) => partition.numbers.get(*numbering).into(),
                Analytic::Shifted { otherwise, offset, .. } if partition.numbers.row <= -offset => {
                    otherwise.value(row)?.into_owned()
                }
                Analytic::Shifted { value, .. } => {
                    let first = partition.frame.first(region.part(FRAME), b"")?;
                    value
                        .value(&values_of(&first.context("the stored state is damaged")?)?[2..])?
                        .into_owned()
                }
                _ => results.next().unwrap_or_default(),
            });
        }
        out.push(&[], 1)
    }

    fn give_waiting(&mut self, out: &mut Out) -> Result<()> {
        let mut waiting = std::mem::take(&mut self.waiting);
        for (row, _) in waiting.all().iter() {
            self.give(row, out)?;
        }
        waiting.clear();
        self.waiting = waiting;
        Ok(())
    }

    /// Forgets the partitions whose rows have all left the frame by `now`.
    fn forget(&mut self, now: i64) -> Result<()> {
        let length = self.length().unwrap_or(0);
        while let Some((_, keys)) = self.timers.take_due(now)? {
            for key in keys {
                let end = self.partitions.entry(&key)?.0.last_place + length + 1;
                if end > now {
                    self.timers.set(end, &key)?;
                } else {
                    self.partitions.remove_last();
                }
            }
        }
        Ok(())
    }
}

fn values_of(item: &[u8]) -> Result<Vec<Datum>> {
    let mut values = Vec::new();
    codec::decode_all(item, &mut values).map(|()| values)
}

impl Operator for Running {
    fn push(&mut self, _: usize, rows: Slice, out: &mut Out) -> Result<()> {
        let waits = !self.frame.counts_rows && !self.over.is_by_arrival;
        let mut order = Vec::new();
        for (row, weight) in rows.iter() {
            order_of(&self.over.order, row, &mut order)?;
            if order != self.order {
                self.give_waiting(out)?;
                std::mem::swap(&mut order, &mut self.order);
            }
            for _ in 0..weight {
                self.add(row)?;
                if waits {
                    self.waiting.push(&[row], 1);
                } else {
                    self.give(row, out)?;
                }
            }
        }
        Ok(())
    }

    /// Peers have one time, so they all come before the watermark moves.
    fn advance(&mut self, watermark: i64, out: &mut Out) -> Result<i64> {
        self.give_waiting(out)?;
        if !self.over.order.is_empty() {
            self.forget(watermark)?;
        }
        Ok(watermark)
    }

    fn flush(&mut self, out: &mut Out) -> Result<()> {
        self.give_waiting(out)?;
        if self.over.order.is_empty() {
            self.forget(time::now())?;
        }
        self.timers.flush()
    }

    fn tables(&mut self) -> Vec<&mut dyn State> {
        vec![&mut self.partitions, self.timers.table()]
    }
}
