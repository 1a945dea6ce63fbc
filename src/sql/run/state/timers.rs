//! Keys that have something to do once the watermark reaches a time.

use std::collections::BTreeMap;

use anyhow::Result;

use super::{Counted, Key, Keyed, Space, State};
use crate::sql::value::codec;

const AT_ONCE: usize = 4096;
/// The memory of a time in the map, with its first keys.
const TIME_BYTES: usize = 160;

pub struct Timers {
    /// Those set since the last flush. Most are due before the next, and are put in order only then.
    fresh: BTreeMap<i64, Vec<Key>>,
    fresh_bytes: usize,
    saved: Saved,
}

fn key_bytes(key: &[u8]) -> usize {
    2 * size_of::<Key>() + key.len()
}

impl Timers {
    pub fn new(space: Space) -> Timers {
        let items = Keyed::new(space.without_ttl());
        Timers {
            fresh: BTreeMap::new(),
            fresh_bytes: 0,
            saved: Saved { items, floor: Vec::new(), next: i64::MIN },
        }
    }

    #[inline]
    pub fn set(&mut self, time: i64, key: &[u8]) -> Result<()> {
        let keys = self.fresh.entry(time).or_default();
        if keys.last().is_none_or(|last| **last != *key) {
            self.fresh_bytes += key_bytes(key) + TIME_BYTES * usize::from(keys.is_empty());
            keys.push(Key::from_slice(key));
        }
        // Their table has little else, so they may have most of its share.
        if self.fresh_bytes > 4 * self.saved.items.space().spare_bytes() { self.flush() } else { Ok(()) }
    }

    /// Takes some of the earliest timers, all of one time and in order, if that is due.
    pub fn take_due(&mut self, watermark: i64) -> Result<Option<(i64, Vec<Key>)>> {
        let saved = self.saved.next_time(watermark)?;
        if let Some(first) =
            self.fresh.first_entry().filter(|first| *first.key() <= saved.unwrap_or(watermark))
        {
            let (time, mut keys) = first.remove_entry();
            self.fresh_bytes -= TIME_BYTES + keys.iter().map(|key| key_bytes(key)).sum::<usize>();
            if saved != Some(time) {
                keys.sort();
                keys.dedup();
                return Ok(Some((time, keys)));
            }
            self.saved.add(time, &keys)?;
        }
        saved.map(|time| Ok((time, self.saved.take(time)?))).transpose()
    }

    /// Moves all timers to the table. It must come before that is saved, with no timer set in between.
    pub fn flush(&mut self) -> Result<()> {
        self.fresh_bytes = 0;
        std::mem::take(&mut self.fresh).into_iter().try_for_each(|(time, keys)| self.saved.add(time, &keys))
    }

    pub fn table(&mut self) -> &mut dyn State {
        &mut self.saved.items
    }
}

struct Saved {
    /// Each item is a time and a key.
    items: Keyed<Counted>,
    /// No item is before this, which spares the search what has been taken.
    floor: Vec<u8>,
    /// No timer is due before this.
    next: i64,
}

impl Saved {
    fn add(&mut self, time: i64, keys: &[Key]) -> Result<()> {
        let (Counted { bag, count }, region) = self.items.entry(b"")?;
        let mut item = Vec::new();
        for key in keys {
            item.clear();
            codec::encode_int(time, &mut item);
            item.extend_from_slice(key);
            bag.add(region.part(1), &item, 1);
            if item < self.floor {
                self.floor.clone_from(&item);
            }
        }
        *count += keys.len() as i64;
        self.next = self.next.min(time);
        Ok(())
    }

    /// The earliest time, if it is due.
    fn next_time(&mut self, watermark: i64) -> Result<Option<i64>> {
        if watermark < self.next {
            return Ok(None);
        }
        let (Counted { bag, .. }, region) = self.items.entry(b"")?;
        let first = bag.first(region.part(1), &self.floor)?;
        let time = first.map(|first| codec::decode_int(&mut &first[..])).transpose()?;
        self.next = time.unwrap_or(i64::MAX);
        Ok(time.filter(|&time| time <= watermark))
    }

    /// Takes some keys of the earliest time.
    fn take(&mut self, time: i64) -> Result<Vec<Key>> {
        let (Counted { bag, count }, region) = self.items.entry(b"")?;
        let mut start = Vec::new();
        let mut room = 0..AT_ONCE;
        codec::encode_int(time, &mut start);
        let is_taken = |item: &[u8]| Ok(item.starts_with(&start) && room.next().is_some());
        let taken = bag.take_while(region.part(1), &self.floor, is_taken)?;
        *count -= taken.iter().map(|timer| timer.1).sum::<i64>();
        if let Some(last) = &taken.last() {
            last.0[..].clone_into(&mut self.floor);
        }
        Ok(taken.iter().map(|(item, _)| Key::from_slice(&item[start.len()..])).collect())
    }
}
