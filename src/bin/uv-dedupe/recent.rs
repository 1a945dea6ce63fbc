//! Finds an event's group by how an earlier event of the chunk spelt the same values.
//!
//! A chunk has few groups, so this nearly always spares encoding and hashing a key.

use rtdw::record::{Kind, Padded};

const SLOTS: usize = 256;
const MOST_BYTES: usize = 30;

/// A short value's bytes, with its length and kind in the last two.
type Spelling = [u128; 2];

#[inline(always)]
fn spelling_of((kind, raw): (Kind, Padded)) -> Option<Spelling> {
    if raw.len > MOST_BYTES {
        return None;
    }
    let mut padded = [0; 32];
    let block = raw.onward.first_chunk::<32>().unwrap_or_else(|| {
        padded[..raw.len].copy_from_slice(raw.bytes());
        &padded
    });
    let half = |at: usize| {
        let kept = raw.len.saturating_sub(16 * at).min(16) as u32;
        u128::from_le_bytes(block.as_chunks().0[at]) & u128::MAX.unbounded_shr(128 - 8 * kept)
    };
    Some([half(0), half(1) | (raw.len as u128) << 112 | (kind as u128) << 120])
}

/// One grouping's. A later group may take an earlier one's slot.
#[derive(Default)]
pub struct RecentGroups {
    numbers: Vec<Option<u32>>,
    /// For each slot, one for each of the grouping's columns.
    spellings: Vec<Spelling>,
    /// Those that were last sought, and their slot, if they are short enough.
    sought: Vec<Spelling>,
    slot: Option<usize>,
}

impl RecentGroups {
    /// Comes before each chunk.
    pub fn reset(&mut self, width: usize) {
        self.numbers.clear();
        self.numbers.resize(SLOTS, None);
        self.spellings.resize(SLOTS * width, [0; 2]);
        self.sought.resize(width, [0; 2]);
    }

    #[inline(always)]
    pub fn find<'a>(&mut self, values: impl Iterator<Item = (Kind, Padded<'a>)>) -> Option<u32> {
        self.slot = None;
        let mut hash = 0_u64;
        for (value, sought) in values.zip(&mut self.sought) {
            let [first, second] = spelling_of(value)?;
            *sought = [first, second];
            let mixed = first ^ second;
            hash = (hash.rotate_left(29) ^ mixed as u64 ^ ((mixed >> 64) as u64).rotate_left(17))
                .wrapping_mul(0x9e37_79b9_7f4a_7c15);
        }
        let slot = (hash >> 56) as usize % SLOTS;
        self.slot = Some(slot);
        let known = &self.spellings[slot * self.sought.len()..];
        let is_same = |(a, b): (&Spelling, &Spelling)| a[0] == b[0] && a[1] == b[1];
        self.numbers[slot].filter(|_| self.sought.iter().zip(known).all(is_same))
    }

    /// Notes the group of the values that were just sought in vain.
    pub fn note(&mut self, number: u32) {
        if let Some(slot) = self.slot {
            self.numbers[slot] = Some(number);
            self.spellings[slot * self.sought.len()..][..self.sought.len()].copy_from_slice(&self.sought);
        }
    }
}
