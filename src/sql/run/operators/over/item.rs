//! A row of a partition, or only its place, as a bag has it.
//!
//! Jobs store these bytes: the position, the measure and the values, and then two lengths.

use anyhow::{Context, Result};

use crate::sql::value::{Datum, codec};

pub struct Item {
    /// Its order and then its arrival, as bytes that sort.
    pub position: Vec<u8>,
    order_len: usize,
    pub measure: i128,
    /// The row, and once it has been given, each call's result and then each call's carry.
    pub values: Vec<Datum>,
}

impl Item {
    pub fn new(order: &[u8], arrival: i64, measure: i128, row: &[Datum]) -> Item {
        let mut position = order.to_vec();
        codec::encode_int(arrival, &mut position);
        Item { position, order_len: order.len(), measure, values: row.to_vec() }
    }

    pub fn is_peer_of(&self, other: &Item) -> bool {
        self.position[..self.order_len] == other.position[..other.order_len]
    }

    fn encode_with(&self, values: &[Datum]) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(self.position.len() + 16 * (values.len() + 2));
        bytes.extend_from_slice(&self.position);
        codec::encode(&Datum::Decimal(self.measure), &mut bytes);
        codec::encode_all(values, &mut bytes);
        for len in [self.order_len, self.position.len()] {
            bytes.extend_from_slice(&(len as u32).to_le_bytes());
        }
        bytes
    }

    pub fn encode(&self) -> Vec<u8> {
        self.encode_with(&self.values)
    }

    pub fn place(&self) -> Vec<u8> {
        self.encode_with(&[])
    }

    /// Its place as bytes that sort the other way round.
    pub fn place_backwards(&self) -> Vec<u8> {
        let mut bytes = self.place();
        codec::invert(&mut bytes[..self.position.len()]);
        bytes
    }

    pub fn decode(bytes: &[u8]) -> Result<Item> {
        let parts = || {
            let (rest, position_len) = bytes.split_last_chunk()?;
            let (rest, order_len) = rest.split_last_chunk()?;
            let (position, values) = rest.split_at_checked(u32::from_le_bytes(*position_len) as usize)?;
            Some((position, position.len().min(u32::from_le_bytes(*order_len) as usize), values))
        };
        let (position, order_len, mut encoded) = parts().context("the stored state is damaged")?;
        let measure = codec::decode(&mut encoded)?.decimal();
        let mut values = Vec::new();
        codec::decode_all(encoded, &mut values)?;
        Ok(Item { position: position.to_vec(), order_len, measure, values })
    }

    pub fn decode_backwards(bytes: &[u8]) -> Result<Item> {
        let mut item = Item::decode(bytes)?;
        codec::invert(&mut item.position);
        Ok(item)
    }
}
