//! A set that is only ever added to, as one part of a key: the visitors of a day, or what COUNT(DISTINCT) has seen.
//!
//! Members are compared whole, never by hash alone. A short one, such as an id or an IPv4 address, lies in the
//! table itself, so a search touches no second place in memory.
//!
//! Mostly nobody needs to know which members are new, only how many. So those that memory lacks are not looked up
//! in the runs one by one. They wait until the count is asked for, and are then sought together, in order.
//!
//! A large set is sharded: members wait in a batch, and each thread then puts in those of its own range of hashes.

use std::hash::BuildHasher;
use std::sync::LazyLock;

use anyhow::Result;
use hashbrown::DefaultHashBuilder;
use rayon::prelude::*;

use super::region::{Region, Saving};
use super::run::for_each_item;
use crate::record::{Padded, simd};
use crate::state::memory::reserve_huge;

/// How many members ahead a slot is fetched from memory.
const LOOK_AHEAD: usize = 32;
/// A table of this size does not stay in the processor's cache.
const LARGE_SLOTS: usize = 1 << 15;
/// One of this size is about to fill a huge page.
const HUGE_SLOTS: usize = 1 << 16;
/// From this size on, a batch is worth waking other threads for.
const SHARDED_SLOTS: usize = if cfg!(test) { 1 << 8 } else { 1 << 19 };
/// A batch is small beside its table, which grows only once the batch is in.
const BATCH_MEMBERS: usize = SHARDED_SLOTS / 8;
const INLINE_BYTES: usize = 15;
const LONG: u8 = u8::MAX;

/// Its seed is random, so that visitors cannot choose ids that collide.
static HASHER: LazyLock<DefaultHashBuilder> = LazyLock::new(DefaultHashBuilder::default);

/// A short text and, in the last byte, one more than its length. A long text is in a buffer: the first word
/// then has its length and hash, and the second its offset and [`LONG`].
#[derive(Clone, Copy, PartialEq)]
#[repr(align(16))]
pub struct Member([u8; 16]);

const EMPTY: Member = Member([0; 16]);

impl Member {
    /// Appends a long text to `texts`.
    #[inline(always)]
    pub fn new(padded: Padded, texts: &mut Vec<u8>) -> Member {
        match padded.onward.first_chunk().filter(|_| padded.len <= INLINE_BYTES) {
            Some(block) => {
                let text = u128::from_le_bytes(*block) & ((1 << (8 * padded.len)) - 1);
                Member((text | (padded.len as u128 + 1) << 120).to_le_bytes())
            }
            None => Member::of(padded.bytes()).moved(padded.bytes(), texts),
        }
    }

    /// `text` itself is its buffer.
    #[inline]
    pub fn of(text: &[u8]) -> Member {
        if text.len() > INLINE_BYTES {
            let hash = HASHER.hash_one(text) >> 32 << 32;
            return Member((u128::from(LONG) << 120 | u128::from(hash | text.len() as u64)).to_le_bytes());
        }
        let (low, high) = text.split_at(text.len().min(8));
        let bits = u128::from(simd::word_of(low)) | u128::from(simd::word_of(high)) << 64;
        Member((bits | (text.len() as u128 + 1) << 120).to_le_bytes())
    }

    #[inline(always)]
    fn words(self) -> [u64; 2] {
        let bits = u128::from_le_bytes(self.0);
        [bits as u64, (bits >> 64) as u64]
    }

    #[inline(always)]
    fn is_long(&self) -> bool {
        self.0[INLINE_BYTES] == LONG
    }

    #[inline]
    pub fn text<'a>(&'a self, texts: &'a [u8]) -> &'a [u8] {
        if !self.is_long() {
            return &self.0[..usize::from(self.0[INLINE_BYTES]) - 1];
        }
        let [first, second] = self.words();
        &texts[(second << 8 >> 8) as usize..][..first as u32 as usize]
    }

    /// The same member, with a long text appended to the buffer `to`.
    #[inline]
    fn moved(mut self, from: &[u8], to: &mut Vec<u8>) -> Member {
        if self.is_long() {
            let offset = (to.len() as u64).to_le_bytes();
            to.extend_from_slice(self.text(from));
            self.0[8..INLINE_BYTES].copy_from_slice(&offset[..7]);
        }
        self
    }

    #[inline(always)]
    fn hash(self, hasher: &DefaultHashBuilder) -> u64 {
        let [first, second] = self.words();
        hasher.hash_one((first, if self.is_long() { 0 } else { second })).wrapping_mul(0x9e37_79b9_7f4a_7c15)
    }
}

fn sort(members: &mut [Member], texts: &[u8]) {
    let by_text = |a: &Member, b: &Member| {
        if texts.is_empty() {
            u128::from_be_bytes(a.0).cmp(&u128::from_be_bytes(b.0))
        } else {
            a.text(texts).cmp(b.text(texts))
        }
    };
    if members.len() < LARGE_SLOTS {
        members.sort_unstable_by(by_text)
    } else {
        members.par_sort_unstable_by(by_text)
    }
}

#[derive(Default)]
struct ShardOutcome {
    added: Vec<Member>,
    overflow: Vec<(u64, Member)>,
}

/// Puts those of a `batch` of short members into `slots` whose home is there. They start at `first` in the table.
fn fill_shard(slots: &mut [Member], first: usize, shift: u32, batch: &[(u64, Member)]) -> ShardOutcome {
    let home = |hash: u64| ((hash >> shift) as usize).wrapping_sub(first);
    // Written so that no branch depends on a hash.
    let mut own = vec![0_u32; batch.len()];
    let mut count = 0;
    for (at, (hash, _)) in batch.iter().enumerate() {
        own[count] = at as u32;
        count += usize::from(home(*hash) < slots.len());
    }
    own.truncate(count);
    let mut outcome = ShardOutcome::default();
    for (step, &at) in own.iter().enumerate() {
        if let Some(&ahead) = own.get(step + LOOK_AHEAD) {
            let slot = slots.as_ptr().wrapping_add(home(batch[ahead as usize].0));
            simd::prefetch(slot);
            simd::prefetch(slot.wrapping_add(3));
        }
        let (hash, member) = batch[at as usize];
        match slots[home(hash)..].iter_mut().find(|slot| **slot == EMPTY || **slot == member) {
            Some(slot) if *slot == EMPTY => {
                *slot = member;
                outcome.added.push(member);
            }
            Some(_) => {}
            None => outcome.overflow.push((hash, member)),
        }
    }
    outcome
}

/// How the members in memory stand to those in the runs.
#[derive(Clone, Copy, Default, PartialEq)]
enum Coverage {
    /// No member has been added yet.
    #[default]
    Unknown,
    /// The runs have none, so all are unsaved, and need no list.
    OnlyHere,
    /// Memory has all that the runs have.
    Whole,
    Partial,
}

/// A table with linear probing. It may be far larger than the cache, and unlike a library's table it can
/// fetch a slot ahead of its use, which makes counting several times faster.
#[derive(Default)]
pub struct Members {
    /// Their number is a power of two, or zero.
    slots: Vec<Member>,
    len: usize,
    texts: Vec<u8>,
    coverage: Coverage,
    /// Short members that are not in the table yet, with their hashes.
    waiting: Vec<(u64, Member)>,
    /// Those that memory lacked when they came. The runs are known to lack all but the last `unsettled`.
    unsaved: Vec<Member>,
    unsettled: usize,
}

impl Members {
    /// A table that is about to double counts double, so that it is evicted before that, if it must be.
    #[inline]
    pub fn heap_bytes(&self) -> usize {
        let doubling = if self.len > self.slots.len() / 16 * 9 { 2 } else { 1 };
        let members = doubling * self.slots.len() + self.unsaved.capacity() + 2 * self.waiting.capacity();
        members * size_of::<Member>() + self.texts.capacity()
    }

    /// Lets `change` add members, and counts the memory that they take.
    #[inline(always)]
    fn changing<T>(&mut self, region: Region, change: impl FnOnce(&mut Members) -> T) -> T {
        let before = self.heap_bytes();
        if self.coverage == Coverage::Unknown {
            self.coverage = if region.stored.is_some() { Coverage::Partial } else { Coverage::OnlyHere };
            self.slots = vec![EMPTY; 4];
        }
        let result = change(self);
        region.resize(before, self.heap_bytes());
        result
    }

    /// The slot where a search starts. It is the hash's high bits, so growing keeps the order.
    #[inline(always)]
    fn home(&self, hash: u64) -> usize {
        (hash >> (64 - self.slots.len().trailing_zeros())) as usize
    }

    #[inline(always)]
    fn prefetch(&self, hash: u64) {
        let home = self.slots.as_ptr().wrapping_add(self.home(hash));
        simd::prefetch(home);
        simd::prefetch(home.wrapping_add(3));
    }

    /// The member's slot, or else the empty one where it belongs.
    #[inline(always)]
    fn probe(&self, hash: u64, member: Member, texts: &[u8]) -> usize {
        let is_it = |own: &Member| {
            if member.is_long() {
                own.words()[0] == member.words()[0] && own.text(&self.texts) == member.text(texts)
            } else {
                *own == member
            }
        };
        let mut at = self.home(hash);
        while self.slots[at] != EMPTY && !is_it(&self.slots[at]) {
            at = (at + 1) & (self.slots.len() - 1);
        }
        at
    }

    #[inline(always)]
    fn put(&mut self, hash: u64, member: Member, texts: &[u8]) {
        let at = self.probe(hash, member, texts);
        if self.slots[at] != EMPTY {
            return;
        }
        self.slots[at] = member.moved(texts, &mut self.texts);
        self.len += 1;
        self.unsettled += 1;
        if self.coverage != Coverage::OnlyHere {
            self.unsaved.push(self.slots[at]);
        }
        if self.len > self.slots.len() * 5 / 8 {
            self.grow();
        }
    }

    fn put_waiting(&mut self) {
        if self.waiting.len() >= BATCH_MEMBERS {
            self.put_waiting_in_shards();
        }
        for at in 0..self.waiting.len() {
            let (hash, member) = self.waiting[at];
            self.put(hash, member, b"");
        }
        self.waiting.clear();
    }

    /// Leaves waiting only those whose search ran past the end of their shard.
    fn put_waiting_in_shards(&mut self) {
        let shard_slots = self.slots.len() / rayon::current_num_threads().next_power_of_two();
        let shift = 64 - self.slots.len().trailing_zeros();
        let shards = self.slots.par_chunks_mut(shard_slots).enumerate();
        let outcomes: Vec<ShardOutcome> = shards
            .map(|(number, slots)| fill_shard(slots, number * shard_slots, shift, &self.waiting))
            .collect();
        self.waiting.clear();
        for outcome in outcomes {
            self.len += outcome.added.len();
            self.unsettled += outcome.added.len();
            if self.coverage != Coverage::OnlyHere {
                self.unsaved.extend(outcome.added);
            }
            self.waiting.extend(outcome.overflow);
        }
        if self.len > self.slots.len() * 5 / 8 {
            self.grow();
        }
    }

    /// Adds a member. [`Members::settle`] later counts it if it is new.
    #[inline]
    pub fn add(&mut self, region: Region, text: &[u8]) {
        self.add_member(region, Member::of(text), text);
    }

    /// The same, for a member whose long text is in `texts`.
    #[inline(always)]
    pub fn add_member(&mut self, region: Region, member: Member, texts: &[u8]) {
        let hash = member.hash(&HASHER);
        if self.slots.len() < LARGE_SLOTS || member.is_long() {
            return self.changing(region, |members| members.put(hash, member, texts));
        }
        self.prefetch(hash);
        let before = self.waiting.capacity();
        self.waiting.push((hash, member));
        if self.waiting.capacity() != before {
            region
                .resize(before * 2 * size_of::<Member>(), self.waiting.capacity() * 2 * size_of::<Member>());
        }
        if self.waiting.len() >= LOOK_AHEAD {
            self.changing(region, Members::put_waiting);
        }
    }

    /// As [`Members::add`], for members whose long texts are in `texts`.
    pub fn add_all(&mut self, region: Region, members: &[Member], texts: &[u8]) {
        let hasher = &*HASHER;
        self.changing(region, |own| {
            // Of two threads, the other is busy with the next chunk anyway, and shards then cost a twentieth more.
            if own.slots.len() >= SHARDED_SLOTS && rayon::current_num_threads() > 2 {
                return own.add_to_batch(members, texts);
            }
            let mut hashes = [0; LOOK_AHEAD];
            for (hash, member) in hashes.iter_mut().zip(members) {
                *hash = member.hash(hasher);
                own.prefetch(*hash);
            }
            for (at, &member) in members.iter().enumerate() {
                let hash = &mut hashes[at % LOOK_AHEAD];
                own.put(*hash, member, texts);
                if let Some(ahead) = members.get(at + LOOK_AHEAD) {
                    *hash = ahead.hash(hasher);
                    own.prefetch(*hash);
                }
            }
        });
    }

    fn add_to_batch(&mut self, members: &[Member], texts: &[u8]) {
        let hasher = &*HASHER;
        for &member in members {
            if member.is_long() {
                self.put(member.hash(hasher), member, texts);
                continue;
            }
            self.waiting.push((member.hash(hasher), member));
            if self.waiting.len() == BATCH_MEMBERS {
                self.put_waiting();
            }
        }
    }

    /// Adds a member, and tells at once whether it is new. All earlier ones must have been settled.
    #[inline]
    pub fn insert(&mut self, region: Region, member: Member, texts: &[u8]) -> Result<bool> {
        self.changing(region, |members| members.put(member.hash(&HASHER), member, texts));
        Ok(self.settle(region)? > 0)
    }

    /// How many of the members that were added since it was last asked are new.
    #[inline]
    pub fn settle(&mut self, region: Region) -> Result<u64> {
        if !self.waiting.is_empty() {
            self.changing(region, Members::put_waiting);
        }
        let count = std::mem::take(&mut self.unsettled);
        if count == 0 || self.coverage != Coverage::Partial {
            return Ok(count as u64);
        }
        let first = self.unsaved.len() - count;
        sort(&mut self.unsaved[first..], &self.texts);
        let mut cursors = region.cursors()?;
        let mut end = first;
        for at in first..self.unsaved.len() {
            let member = self.unsaved[at];
            let mut is_stored = false;
            // The oldest run is the largest, and so the likeliest to have it.
            for cursor in cursors.iter_mut().rev() {
                is_stored = is_stored || cursor.count_of(member.text(&self.texts))? > 0;
            }
            if !is_stored {
                self.unsaved[end] = member;
                end += 1;
            }
        }
        self.unsaved.truncate(end);
        Ok((end - first) as u64)
    }

    /// Gives each member once, in no useful order.
    pub fn for_each(&mut self, region: Region, mut each: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        self.changing(region, Members::put_waiting);
        if self.coverage == Coverage::Partial {
            for_each_item(&mut region.cursors()?, b"", |text, _| {
                let member = Member::of(text);
                if self.slots[self.probe(member.hash(&HASHER), member, text)] == EMPTY {
                    each(text)?;
                }
                Ok(true)
            })?;
        }
        self.slots
            .iter()
            .filter(|member| **member != EMPTY)
            .try_for_each(|member| each(member.text(&self.texts)))
    }

    /// All members must have been settled.
    pub fn save_as(&mut self, part: usize, to: &mut Saving) -> Result<()> {
        let before = self.heap_bytes();
        let mut unsaved = std::mem::take(&mut self.unsaved);
        to.region.resize(before, self.heap_bytes());
        if self.coverage == Coverage::OnlyHere {
            self.coverage = Coverage::Whole;
            unsaved.reserve_exact(self.len);
            unsaved.extend(self.slots.iter().filter(|member| **member != EMPTY));
        }
        sort(&mut unsaved, &self.texts);
        to.items(part, unsaved.iter().map(|member| (member.text(&self.texts), 1)))
    }

    /// Doubles the table in place, since fresh memory costs more than moving the members does. A member's new home
    /// is about twice its old one. So going from the last to the first, each lands among those that have moved.
    #[inline(never)]
    fn grow(&mut self) {
        let hasher = &*HASHER;
        let old_len = self.slots.len();
        if self.slots.capacity() < 2 * old_len && old_len >= HUGE_SLOTS {
            // Moving huge pages breaks them up, and room that is never touched costs nothing.
            reserve_huge(&mut self.slots, 16 * old_len);
        }
        self.slots.resize(2 * old_len, EMPTY);
        // The few at either end whose search would pass members that have not moved yet.
        let mut waiting = Vec::new();
        for old in (0..old_len).rev() {
            let member = std::mem::replace(&mut self.slots[old], EMPTY);
            if member == EMPTY {
                continue;
            }
            let home = self.home(member.hash(hasher));
            match self.slots[home..].iter().position(|slot| *slot == EMPTY) {
                Some(steps) if home >= old => self.slots[home + steps] = member,
                _ => waiting.push(member),
            }
        }
        for member in waiting {
            let at = self.probe(member.hash(hasher), member, &self.texts);
            self.slots[at] = member;
        }
    }
}
