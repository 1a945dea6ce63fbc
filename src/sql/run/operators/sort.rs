//! Holds rows back and gives them in order: by time as the watermark passes them, or else all at the input's end.
//!
//! An item is a row's order, its arrival if it is sorted by time, the row, and the row's length. Other rows that tie
//! go by their values, so their order owes nothing to the number of threads.

use anyhow::{Context, Result};

use super::order_of;
use crate::sql::plan::SortKey;
use crate::sql::run::graph::{Operator, Out};
use crate::sql::run::rows::Slice;
use crate::sql::run::state::{Bag, Keyed, Saving, Space, State, Stored};
use crate::sql::value::{Datum, codec};

const AT_ONCE: usize = 4096;

#[derive(Default)]
struct Held {
    rows: Bag,
    len: i64,
    arrived: i64,
}

impl Stored for Held {
    fn load(mut head: &[u8]) -> Result<Held> {
        Ok(Held {
            len: codec::decode_int(&mut head)?,
            arrived: codec::decode_int(&mut head)?,
            rows: Bag::default(),
        })
    }

    fn save(&mut self, to: &mut Saving) -> Result<()> {
        codec::encode_ints(&[self.len, self.arrived], to.head);
        self.rows.save_as(1, to)
    }

    fn is_empty(&self) -> bool {
        self.len == 0
    }
}

pub struct Sorting {
    order: Vec<SortKey>,
    is_by_time: bool,
    held: Keyed<Held>,
    watermark: i64,
}

fn row_of(item: &[u8]) -> Result<&[u8]> {
    let (rest, len) = item.split_last_chunk().context("the stored state is damaged")?;
    Ok(&rest[rest.len().saturating_sub(u32::from_le_bytes(*len) as usize)..])
}

impl Sorting {
    pub fn new(order: &[SortKey], is_by_time: bool, space: Space) -> Sorting {
        Sorting {
            order: order.to_vec(),
            is_by_time,
            held: Keyed::new(space.without_ttl()),
            watermark: i64::MIN,
        }
    }
}

impl Operator for Sorting {
    fn push(&mut self, _: usize, rows: Slice, out: &mut Out) -> Result<()> {
        let mut item = Vec::new();
        for (row, weight) in rows.iter() {
            let (held, region) = self.held.entry(b"")?;
            order_of(&self.order, row, &mut item)?;
            if self.is_by_time {
                if !matches!(*self.order[0].0.value(row)?, Datum::Int(time) if time >= self.watermark) {
                    out.context.count_late();
                    continue;
                }
                held.arrived += 1;
                codec::encode_int(held.arrived, &mut item);
            }
            let start = item.len();
            codec::encode_all(row, &mut item);
            item.extend_from_slice(&((item.len() - start) as u32).to_le_bytes());
            if weight > 0 {
                held.rows.add(region.part(1), &item, weight);
                held.len += weight;
                continue;
            }
            let removed = held.rows.remove(region.part(1), &item, -weight)?;
            held.len -= removed;
            if removed < -weight {
                out.context.count_unmatched();
            }
        }
        Ok(())
    }

    /// A row of the watermark's own time may still come, as it does where a table declares no delay.
    fn advance(&mut self, watermark: i64, out: &mut Out) -> Result<i64> {
        if !self.is_by_time {
            return Ok(i64::MIN);
        }
        self.watermark = watermark;
        loop {
            let (held, region) = self.held.entry(b"")?;
            let mut room = 0..AT_ONCE;
            let is_due =
                |mut item: &[u8]| Ok(codec::decode_int(&mut item)? < watermark && room.next().is_some());
            let due = held.rows.take_while(region.part(1), b"", is_due)?;
            for (item, count) in &due {
                held.len -= count;
                codec::decode_all(row_of(item)?, &mut out.rows.values)?;
                out.push(&[], *count)?;
            }
            if due.len() < AT_ONCE {
                return Ok(if watermark == i64::MAX { watermark } else { watermark - 1 });
            }
        }
    }

    /// Only a run with an end sorts by anything but time, and it has just one flush.
    fn flush(&mut self, out: &mut Out) -> Result<()> {
        if self.is_by_time {
            return Ok(());
        }
        let (held, region) = self.held.entry(b"")?;
        let mut place = 0_i64;
        held.rows.scan(region.part(1), b"", |item, count| {
            for _ in 0..count {
                place += 1;
                codec::decode_all(row_of(item)?, &mut out.rows.values)?;
                out.push(&[&[place.into()]], 1)?;
            }
            Ok(true)
        })?;
        self.held.remove_last();
        Ok(())
    }

    fn tables(&mut self) -> Vec<&mut dyn State> {
        vec![&mut self.held]
    }

    fn minds_order(&self) -> bool {
        self.is_by_time
    }
}
