//! Rows in some order, and within that in the order of their arrival.

use anyhow::{Context, Result};

use super::{Bag, Region, Saving};
use crate::sql::value::codec;

/// It takes two parts: that of its region, and the next.
#[derive(Default)]
pub struct Sequence {
    /// Each item is the order, the arrival, the row, and the row's length.
    ordered: Bag,
    arrivals: Arrivals,
    pub arrived: i64,
}

/// Which of several equal rows a retraction takes out.
#[derive(Clone, Copy, PartialEq)]
pub enum Removal {
    Never,
    Latest,
    /// As when a frame slides on.
    Earliest,
}

/// Lets a retraction find its row. Each item is a row's hash and its arrival, the next to go first.
#[derive(Default)]
pub struct Arrivals(pub Bag);

impl Arrivals {
    pub fn add(&mut self, region: Region, row: &[u8], arrival: i64, removal: Removal) {
        if removal != Removal::Never {
            let mut item = hash_of_row(row);
            codec::encode_int(if removal == Removal::Latest { -arrival } else { arrival }, &mut item);
            self.0.add(region, &item, 1);
        }
    }

    /// The arrival of such a row, which is then forgotten.
    pub fn take(&mut self, region: Region, row: &[u8]) -> Result<Option<i64>> {
        let hash = hash_of_row(row);
        let Some(item) = self.0.first(region, &hash)?.filter(|item| item.starts_with(&hash)) else {
            return Ok(None);
        };
        self.0.add(region, &item, -1);
        Ok(Some(codec::decode_int(&mut &item[hash.len()..])?.abs()))
    }
}

fn item(order: &[u8], arrival: i64, row: &[u8]) -> Vec<u8> {
    let mut item = Vec::with_capacity(order.len() + row.len() + 24);
    item.extend_from_slice(order);
    codec::encode_int(arrival, &mut item);
    item.extend(row.iter().chain(&(row.len() as u32).to_le_bytes()));
    item
}

pub fn row_in_item(item: &[u8]) -> Result<&[u8]> {
    let (rest, len) = item.split_last_chunk().context("the stored state is damaged")?;
    Ok(&rest[rest.len().saturating_sub(u32::from_le_bytes(*len) as usize)..])
}

pub fn hash_of_row(row: &[u8]) -> Vec<u8> {
    xxhash_rust::xxh3::xxh3_128(row).to_le_bytes()[..12].to_vec()
}

impl Sequence {
    /// Says how many rows have come or gone. Only with a `removal` can the weight be negative.
    pub fn change(
        &mut self,
        region: Region,
        (order, row): (&[u8], &[u8]),
        weight: i64,
        prefers_later: bool,
        removal: Removal,
    ) -> Result<i64> {
        let index = region.next_part();
        let sign = if prefers_later { -1 } else { 1 };
        for _ in 0..weight {
            self.arrived += 1;
            self.ordered.add(region, &item(order, sign * self.arrived, row), 1);
            self.arrivals.add(index, row, self.arrived, removal);
        }
        for removed in 0..-weight {
            let Some(arrival) = self.arrivals.take(index, row)? else { return Ok(-removed) };
            self.ordered.add(region, &item(order, sign * arrival, row), -1);
        }
        Ok(weight)
    }

    /// Gives the rows in order, until `each` returns false.
    pub fn scan(&self, region: Region, mut each: impl FnMut(&[u8]) -> Result<bool>) -> Result<()> {
        self.ordered.scan(region, b"", |item, _| each(row_in_item(item)?))
    }

    /// The first rows.
    pub fn first(&self, region: Region, count: usize) -> Result<Vec<Vec<u8>>> {
        let mut rows = Vec::new();
        self.scan(region, |row| {
            if rows.len() < count {
                rows.push(row.to_vec());
            }
            Ok(rows.len() < count)
        })?;
        Ok(rows)
    }

    /// Keeps only the first rows, of a sequence from which none is ever removed. Says how many have gone.
    pub fn cut(&mut self, region: Region, count: usize) -> Result<i64> {
        let mut seen = 0;
        let mut from = Vec::new();
        self.ordered.scan(region, b"", |item, _| {
            seen += 1;
            item.clone_into(&mut from);
            Ok(seen <= count)
        })?;
        Ok(if seen > count { self.ordered.take_while(region, &from, |_| Ok(true))?.len() as i64 } else { 0 })
    }

    pub fn save_as(&mut self, part: usize, to: &mut Saving) -> Result<()> {
        self.ordered.save_as(part, to)?;
        self.arrivals.0.save_as(part + 1, to)
    }
}
