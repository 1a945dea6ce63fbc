//! The keys of one space that are in memory. Each is read from the runs on first use, and stays until it is evicted.

use std::cell::OnceCell;
use std::hash::BuildHasher;

use anyhow::Result;
use hashbrown::{DefaultHashBuilder, HashTable};
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use super::region::{Common, Key, Layers, Region, Saving, StoredKey, heap_bytes};
use super::run::{self, Lookup, Record, RecordBuilder, RunWriter};
use super::share::Share;
use super::spaces::{Space, Spaces};
use crate::record::simd;
use crate::record::time::{self, Millis};
use crate::state::{Player, Sorter, Tape};

const MAX_KEY_BYTES: usize = 120;

/// A key as the runs have it: a long one is its start and a hash of all of it, behind a byte that starts no other.
#[inline]
pub fn short<'a>(key: &'a [u8], buffer: &'a mut Vec<u8>) -> &'a [u8] {
    if key.len() <= MAX_KEY_BYTES {
        return key;
    }
    *buffer = [&[0xff], &key[..MAX_KEY_BYTES - 17], &xxh3_128(key).to_be_bytes()[..]].concat();
    buffer
}

/// What runs are in the order of. Jobs store it: it must never change.
#[inline]
pub fn hash_of(key: &[u8]) -> u32 {
    (xxh3_64(short(key, &mut Vec::new())) >> 32) as u32
}

/// A key's value. The default is that of a key which is not there.
pub trait Stored: Default + Send {
    fn load(head: &[u8]) -> Result<Self>;

    /// Writes the head, and the changes to its parts.
    fn save(&mut self, to: &mut Saving) -> Result<()>;

    fn is_empty(&self) -> bool;

    /// The memory that it keeps across a save. Whoever changes that tells [`Region::resize`].
    fn heap_bytes(&self) -> usize {
        0
    }
}

#[derive(Default)]
struct Slot<T> {
    key: Key,
    value: T,
    layers: OnceCell<Box<Layers>>,
    /// That of its newest record, or 0.
    expires: Millis,
    hash: u32,
    is_used: bool,
    /// Whether it is among the table's `changed`, which it stays even if it is freed.
    is_listed: bool,
    /// Whether a run may have the key, so that its removal must be written.
    has_record: bool,
    /// Whether a run has items of the key that still count.
    has_items: bool,
}

impl<T: Stored> Slot<T> {
    /// Also its place in the index, and the room that a growing vector leaves.
    #[inline]
    fn bytes(&self) -> usize {
        size_of::<Slot<T>>() * 3 / 2 + 24 + heap_bytes(&self.key) + self.value.heap_bytes()
    }

    #[inline]
    fn split<'a>(&'a mut self, common: &'a Common) -> (&'a mut T, Region<'a>) {
        let stored =
            self.has_items.then_some(StoredKey { hash: self.hash, key: &self.key, layers: &self.layers });
        (&mut self.value, Region { common, stored, part: 0 })
    }

    fn take_value(&mut self, common: &Common) -> T {
        common.held_bytes.set(common.held_bytes.get().saturating_sub(self.value.heap_bytes()));
        self.has_items = false;
        self.layers.take();
        std::mem::take(&mut self.value)
    }
}

/// Where changed keys are written.
enum Destination<'a> {
    Run(&'a mut RunWriter),
    Records(&'a mut Vec<u8>),
}

pub struct Keyed<T> {
    space: Space,
    slots: Vec<Slot<T>>,
    index: HashTable<u32>,
    /// Its seed is random, so that visitors cannot choose keys that collide.
    hasher: DefaultHashBuilder,
    free: Vec<u32>,
    /// The slots that have been given out since the last save.
    changed: Vec<u32>,
    /// The slot that was found last. Rows of one key often come together.
    last: usize,
    common: Common,
    /// A shard has none. It is emptied after each piece of work, and so needs no eviction.
    share: Option<Share>,
    has_evicted: bool,
    /// Whether a key was not in memory since the last [`Keyed::prefetch`].
    has_missed: bool,
}

impl<T: Stored> Keyed<T> {
    pub fn new(space: Space) -> Keyed<T> {
        let share = Share::new(&space.spaces.pool);
        Keyed::with(space, Some(share))
    }

    /// An empty table over the same runs, for another thread. It must get only keys that this one does not hold.
    pub fn shard(&self) -> Keyed<T> {
        Keyed::with(self.space.clone(), None)
    }

    fn with(space: Space, share: Option<Share>) -> Keyed<T> {
        Keyed {
            common: Common { lookup: Lookup::new(space.runs()).into(), ..Common::default() },
            space,
            slots: Vec::new(),
            index: HashTable::new(),
            hasher: DefaultHashBuilder::default(),
            free: Vec::new(),
            changed: Vec::new(),
            last: 0,
            share,
            has_evicted: false,
            has_missed: true,
        }
    }

    pub fn is_shard(&self) -> bool {
        self.share.is_none()
    }

    /// How many keys have changed since the last save or eviction.
    #[inline]
    pub fn changed_keys(&self) -> usize {
        self.changed.len() - self.free.len().min(self.changed.len())
    }

    /// The memory of the changes to their parts.
    #[inline]
    pub fn changed_bytes(&self) -> usize {
        self.common.changed_bytes.get()
    }

    /// The slot of a short key, or else the key's hash in the index.
    #[inline]
    fn find(&mut self, key: &[u8]) -> Result<usize, u64> {
        let is_it = |slot: &Slot<T>| simd::same_bytes(&slot.key, key);
        if !self.slots.get(self.last).is_some_and(|slot| slot.is_used && is_it(slot)) {
            let hash = self.hasher.hash_one(key);
            self.last = *self.index.find(hash, |&at| is_it(&self.slots[at as usize])).ok_or(hash)? as usize;
        }
        Ok(self.last)
    }

    #[inline]
    pub fn holds(&mut self, key: &[u8]) -> bool {
        self.find(short(key, &mut Vec::new())).is_ok()
    }

    /// Has the runs fetch the keys of some `items`, before they are looked up one by one. `key_of` replaces its
    /// second argument with an item's key. It is not called while memory has had all keys.
    pub fn prefetch<I>(
        &mut self,
        items: impl Iterator<Item = I>,
        mut key_of: impl FnMut(I, &mut Vec<u8>) -> Result<bool>,
    ) -> Result<()> {
        // A shard reads the runs in order, which the system foresees by itself.
        if self.is_shard()
            || !std::mem::take(&mut self.has_missed)
            || !self.common.lookup.borrow().has_large_run()
        {
            return Ok(());
        }
        let mut key = Vec::new();
        let mut hashes = Vec::new();
        for item in items {
            if key_of(item, &mut key)? && !self.holds(&key) {
                hashes.push(hash_of(&key));
            }
        }
        hashes.sort_unstable();
        hashes.dedup();
        self.common.lookup.borrow().prefetch(&hashes)
    }

    #[inline]
    fn load(&self, key: &[u8], reads_value: bool) -> Result<Slot<T>> {
        let mut slot =
            Slot { key: Key::from_slice(key), hash: hash_of(key), is_used: true, ..Slot::default() };
        let mut lookup = self.common.lookup.borrow_mut();
        if lookup.is_empty() || !reads_value {
            slot.has_record = !lookup.is_empty();
            return Ok(slot);
        }
        lookup.newest(slot.hash, key, |record| {
            slot.has_record = true;
            if !record.has_expired(|| self.space.spaces.expiry_time()) {
                slot.value = T::load(record.head)?;
                slot.has_items = !record.is_fresh || !record.parts.is_empty();
                slot.expires = record.expires;
            }
            Ok(())
        })?;
        Ok(slot)
    }

    #[inline]
    fn insert(&mut self, mut slot: Slot<T>, hash: u64) -> usize {
        self.common.held_bytes.set(self.common.held_bytes.get() + slot.bytes());
        self.last = self.free.pop().map_or(self.slots.len(), |at| at as usize);
        match self.slots.get_mut(self.last) {
            Some(free) => {
                slot.is_listed = free.is_listed;
                *free = slot;
            }
            None => self.slots.push(slot),
        }
        let rehash = |&at: &u32| self.hasher.hash_one(&self.slots[at as usize].key[..]);
        self.index.insert_unique(hash, self.last as u32, rehash);
        self.last
    }

    /// The key's slot, listed as changed.
    #[inline]
    fn slot(&mut self, key: &[u8], reads_value: bool) -> Result<usize> {
        let bytes = self.bytes();
        if self.share.as_mut().is_some_and(|share| share.is_exceeded_by(bytes)) {
            self.evict()?;
        }
        let mut buffer = Vec::new();
        let key = short(key, &mut buffer);
        let at = match self.find(key) {
            Ok(at) => at,
            Err(hash) => {
                self.has_missed = true;
                self.insert(self.load(key, reads_value)?, hash)
            }
        };
        let slot = &mut self.slots[at];
        if !slot.is_listed {
            slot.is_listed = true;
            self.changed.push(at as u32);
            if slot.expires > 0 && slot.expires <= self.space.spaces.expiry_time() {
                slot.take_value(&self.common);
            }
        }
        Ok(at)
    }

    /// The value, to be changed, and the place of its parts. Any call may evict the table.
    #[inline]
    pub fn entry(&mut self, key: &[u8]) -> Result<(&mut T, Region<'_>)> {
        let at = self.slot(key, true)?;
        Ok(self.slots[at].split(&self.common))
    }

    /// As [`Keyed::entry`], for a value that has no parts and is about to be replaced. It reads no run.
    #[inline]
    pub fn entry_to_replace(&mut self, key: &[u8]) -> Result<(&mut T, Region<'_>)> {
        let at = self.slot(key, false)?;
        Ok(self.slots[at].split(&self.common))
    }

    /// Forgets the key that `entry` has just given, and gives its value.
    #[inline]
    pub fn remove_last(&mut self) -> T {
        let value = self.slots[self.last].take_value(&self.common);
        if !self.slots[self.last].has_record {
            self.free_slot(self.last);
        }
        value
    }

    fn free_slot(&mut self, at: usize) {
        let slot = &mut self.slots[at];
        if let Ok(entry) =
            self.index.find_entry(self.hasher.hash_one(&slot.key[..]), |&own| own as usize == at)
        {
            entry.remove();
        }
        self.common.held_bytes.set(self.common.held_bytes.get().saturating_sub(slot.bytes()));
        *slot = Slot { is_listed: slot.is_listed, ..Slot::default() };
        self.free.push(at as u32);
    }

    /// Forgets a key, and lets `last` see its value, beside the others.
    #[inline]
    pub fn take<R>(&mut self, key: &[u8], last: impl FnOnce(&mut Self, T, Region) -> Result<R>) -> Result<R> {
        self.entry(key)?.1.layers()?;
        let layers = std::mem::take(&mut self.slots[self.last].layers);
        let value = self.remove_last();
        // Its layers have been read, so nothing more is looked up.
        let stored = layers.get().map(|_| StoredKey { hash: 0, key, layers: &layers });
        last(self, value, Region { common: &Common::default(), stored, part: 0 })
    }

    /// Looks at a value without keeping it in memory.
    pub fn peek<R>(&mut self, key: &[u8], look: impl FnOnce(&T) -> R) -> Result<R> {
        let mut buffer = Vec::new();
        let key = short(key, &mut buffer);
        Ok(match self.find(key) {
            Ok(at) => look(&self.slots[at].value),
            Err(_) => look(&self.load(key, true)?.value),
        })
    }

    /// Gives each value in the order of the [`short`] keys. The values must have no parts.
    pub fn for_each(&mut self, mut each: impl FnMut(&[u8], &T) -> Result<()>) -> Result<()> {
        self.evict()?;
        let mut sorter = Sorter::new(self.space.spaces.pool.limit_bytes() / 2);
        run::for_each_key(&self.space.runs(), |records| {
            let (newest, _) = records[0];
            if newest.is_gone || newest.has_expired(|| self.space.spaces.expiry_time()) {
                Ok(())
            } else {
                sorter.push(newest.key, newest.head)
            }
        })?;
        let mut sorted = sorter.finish()?;
        while let Some((key, head)) = sorted.advance()? {
            each(key, &T::load(head)?)?;
        }
        Ok(())
    }

    /// All its [`short`] keys, which find their values as the whole keys do.
    pub fn keys(&mut self) -> Result<Player> {
        self.evict()?;
        let mut keys = Tape::new(self.space.spare_bytes());
        run::for_each_key(&self.space.runs(), |records| {
            let (newest, _) = records[0];
            let is_there = !newest.is_gone && !newest.has_expired(|| self.space.spaces.expiry_time());
            if is_there { keys.write(newest.key, |_| ()) } else { Ok(()) }
        })?;
        Ok(keys.play())
    }

    /// Forgets all keys.
    pub fn clear(&mut self) {
        self.space.set_runs(Vec::new());
        self.empty();
        self.follow_runs();
    }

    /// A shard keeps its memory for the next piece.
    fn empty(&mut self) {
        self.slots.clear();
        self.index.clear();
        self.free.clear();
        self.changed.clear();
        self.common.held_bytes.set(0);
        self.common.changed_bytes.set(0);
        if !self.is_shard() {
            self.slots.shrink_to_fit();
            self.index = HashTable::new();
        }
    }

    fn follow_runs(&mut self) {
        self.common.lookup.replace(Lookup::new(self.space.runs()));
        let bytes = self.bytes();
        if let Some(share) = &mut self.share {
            share.report(bytes);
        }
    }

    /// The numbers of the changed slots in the order of a run, each below its key's hash.
    fn take_changed(&mut self) -> Vec<u64> {
        let mut order = Vec::with_capacity(self.changed.len());
        for at in self.changed.drain(..) {
            let slot = &mut self.slots[at as usize];
            slot.is_listed = false;
            if slot.is_used {
                order.push(u64::from(slot.hash) << 32 | u64::from(at));
            }
        }
        order.sort_unstable();
        for ties in order.chunk_by_mut(|a, b| a >> 32 == b >> 32).filter(|ties| ties.len() > 1) {
            ties.sort_unstable_by_key(|&entry| &self.slots[entry as u32 as usize].key);
        }
        order
    }

    fn write_changes(&mut self, now: Millis, mut to: Destination) -> Result<()> {
        let expires =
            self.space.ttl.map_or(0, |ttl| now.max(self.space.spaces.expiry_time()).saturating_add(ttl));
        let mut builder = RecordBuilder::default();
        let mut head = Vec::new();
        let order = self.take_changed();
        for (turn, &entry) in order.iter().enumerate() {
            if let Some(&ahead) = order.get(turn + 8) {
                simd::prefetch(self.slots.as_ptr().wrapping_add(ahead as u32 as usize));
            }
            let at = entry as u32 as usize;
            let slot = &mut self.slots[at];
            let is_gone = slot.value.is_empty();
            head.clear();
            builder.parts.clear();
            slot.expires = 0;
            if !is_gone {
                let (value, region) = slot.split(&self.common);
                let run = if let Destination::Run(run) = &mut to { Some(&mut **run) } else { None };
                let mut saving = Saving { head: &mut head, region, expires, builder: &mut builder, run };
                value.save(&mut saving)?;
                slot.expires = saving.expires;
            }
            let record = Record {
                hash: slot.hash,
                key: &slot.key,
                is_fresh: is_gone || !slot.has_items,
                is_gone,
                expires: slot.expires,
                head: &head,
                parts: &builder.parts,
            };
            match &mut to {
                _ if is_gone && !slot.has_record => {}
                Destination::Run(run) => run.push(&record)?,
                Destination::Records(records) => record.write(records),
            }
            slot.has_record = true;
            slot.has_items |= !builder.parts.is_empty();
            slot.layers.take();
            if is_gone {
                self.free_slot(at);
            }
        }
        self.common.changed_bytes.set(0);
        Ok(())
    }
}

/// A table, whatever its values are.
pub trait State: Send {
    fn space(&self) -> &Space;

    fn bytes(&self) -> usize;

    /// Whether it has been evicted since the last save.
    fn has_evicted(&self) -> bool;

    /// Writes what has changed to a run, and frees all its memory.
    fn evict(&mut self) -> Result<()>;

    /// Writes what has changed to a run, for the commit that comes next. Says how many keys have expired.
    fn save(&mut self) -> Result<u64>;

    /// Empties a shard, and appends what has changed in it to `records`, if that is to be kept.
    fn finish_piece(&mut self, records: Option<&mut Vec<u8>>) -> Result<()>;

    /// Takes on the run that has its shards' records.
    fn add_run(&mut self, run: RunWriter) -> Result<()>;
}

impl<T: Stored> State for Keyed<T> {
    fn space(&self) -> &Space {
        &self.space
    }

    #[inline]
    fn bytes(&self) -> usize {
        self.common.held_bytes.get() + self.common.changed_bytes.get()
    }

    #[inline]
    fn has_evicted(&self) -> bool {
        self.has_evicted
    }

    #[cold]
    fn evict(&mut self) -> Result<()> {
        let mut run = self.space.writer();
        self.has_evicted |= !self.changed.is_empty();
        self.write_changes(time::now(), Destination::Run(&mut run))?;
        self.empty();
        self.add_run(run)
    }

    fn save(&mut self) -> Result<u64> {
        let now = time::now();
        let mut run = self.space.writer();
        self.write_changes(now, Destination::Run(&mut run))?;
        self.has_evicted = false;
        self.space.add(run)?;
        let expired = self.space.expire(now)?;
        // A head in memory must not outlast its items, even if the clock goes back.
        if expired > 0 {
            self.empty();
        }
        self.follow_runs();
        Ok(expired)
    }

    fn finish_piece(&mut self, records: Option<&mut Vec<u8>>) -> Result<()> {
        if let Some(records) = records {
            self.write_changes(time::now(), Destination::Records(records))?;
        }
        self.empty();
        Ok(())
    }

    fn add_run(&mut self, run: RunWriter) -> Result<()> {
        self.space.add(run)?;
        self.follow_runs();
        Ok(())
    }
}

/// Evicts the largest of all `tables` until half the pool is free. A table evicts itself only while it grows,
/// so without this an idle one could leave the others no room.
pub fn relieve(spaces: &Spaces, mut tables: Vec<&mut dyn State>) -> Result<()> {
    let mut bytes: usize = tables.iter().map(|table| table.bytes()).sum();
    tables.sort_by_key(|table| table.bytes());
    while bytes > spaces.pool.limit_bytes() / 2
        && let Some(largest) = tables.pop()
    {
        bytes -= largest.bytes();
        largest.evict()?;
    }
    Ok(())
}
