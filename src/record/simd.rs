//! Searches over short runs of bytes, sixteen or more at a time.
//!
//! Fields are too short to repay a call to `memchr`, so these are inlined. They use only the vector
//! instructions that every processor of the target has.

use wide::u8x16;

/// One bit for each byte of `block`, set where `matches` marks it.
#[inline(always)]
fn mask_of<const N: usize>(block: &[u8; N], matches: impl Fn(u8x16) -> u8x16) -> u64 {
    let mut mask = 0;
    for (i, part) in block.as_chunks::<16>().0.iter().enumerate() {
        mask |= u64::from(matches(u8x16::new(*part)).to_bitmask()) << (16 * i);
    }
    mask
}

/// The index of the first byte at or after `from` that `matches` marks, or the length of `bytes`.
#[inline(always)]
fn find(
    bytes: &[u8],
    mut from: usize,
    matches: impl Fn(u8x16) -> u8x16,
    is_match: impl Fn(u8) -> bool,
) -> usize {
    while let Some(block) = bytes[from..].first_chunk::<32>() {
        let mask = mask_of(block, &matches);
        if mask != 0 {
            return from + mask.trailing_zeros() as usize;
        }
        from += 32;
    }
    if let Some(block) = bytes[from..].first_chunk::<16>() {
        let mask = mask_of(block, &matches);
        if mask != 0 {
            return from + mask.trailing_zeros() as usize;
        }
        from += 16;
    }
    let rest = bytes.len() - from;
    match bytes.last_chunk::<16>() {
        // The last block overlaps bytes that were already searched, or lie before `from`.
        Some(block) => {
            let mask = matches(u8x16::new(*block)).to_bitmask() >> (16 - rest);
            from + (mask | 1 << rest).trailing_zeros() as usize
        }
        None => from + bytes[from..].iter().position(|&byte| is_match(byte)).unwrap_or(rest),
    }
}

/// Finds a byte that JSON must escape: a quote, a backslash or a control character.
#[inline(always)]
pub fn find_special(bytes: &[u8], from: usize) -> usize {
    let matches = |block: u8x16| {
        block.simd_eq(u8x16::splat(b'"'))
            | block.simd_eq(u8x16::splat(b'\\'))
            | block.simd_eq(block.min(u8x16::splat(0x1f)))
    };
    find(bytes, from, matches, |byte| byte == b'"' || byte == b'\\' || byte < 0x20)
}

#[inline(always)]
pub fn find_byte(bytes: &[u8], from: usize, wanted: u8) -> usize {
    find(bytes, from, |block| block.simd_eq(u8x16::splat(wanted)), |byte| byte == wanted)
}

/// Finds `wanted`, or else a byte that JSON must escape, whichever comes first.
#[inline(always)]
pub fn find_byte_or_special(bytes: &[u8], from: usize, wanted: u8) -> usize {
    let matches = |block: u8x16| {
        block.simd_eq(u8x16::splat(wanted))
            | block.simd_eq(u8x16::splat(b'"'))
            | block.simd_eq(u8x16::splat(b'\\'))
            | block.simd_eq(block.min(u8x16::splat(0x1f)))
    };
    find(bytes, from, matches, |byte| byte == wanted || byte == b'"' || byte == b'\\' || byte < 0x20)
}

/// Finds one of `wanted`, or else a space, a control character or a byte outside ASCII.
#[inline(always)]
pub fn find_any_or_non_graphic<const N: usize>(bytes: &[u8], from: usize, wanted: [u8; N]) -> usize {
    let matches = |block: u8x16| {
        let rank = block - u8x16::splat(b'!');
        let mut found = rank.simd_eq(rank.max(u8x16::splat(b'~' - b'!' + 1)));
        for byte in wanted {
            found |= block.simd_eq(u8x16::splat(byte));
        }
        found
    };
    find(bytes, from, matches, |byte| wanted.contains(&byte) || !byte.is_ascii_graphic())
}

#[inline(always)]
pub fn find_non_digit(bytes: &[u8], from: usize) -> usize {
    let is_other = |block: u8x16| {
        let value = block - u8x16::splat(b'0');
        value.simd_eq(value.max(u8x16::splat(10)))
    };
    find(bytes, from, is_other, |byte| !byte.is_ascii_digit())
}

/// Up to eight bytes as a little-endian number. Two loads that overlap cover any length, with no loop to mispredict.
#[inline(always)]
pub fn word_of(bytes: &[u8]) -> u64 {
    match bytes.first_chunk().zip(bytes.last_chunk()) {
        Some((first, last)) => {
            u64::from(u32::from_le_bytes(*first))
                | u64::from(u32::from_le_bytes(*last)) << (8 * (bytes.len() - 4))
        }
        None => bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)),
    }
}

/// The number that the first `len` bytes of `block` spell, if they are one to eight digits.
#[inline(always)]
pub fn digits_in(block: &[u8; 8], len: usize) -> Option<u64> {
    const EACH: u64 = 0x0101_0101_0101_0101;
    if !(1..=8).contains(&len) {
        return None;
    }
    // The shift drops what follows the digits, and puts zeros before them.
    let digits = (u64::from_le_bytes(*block) ^ (0x30 * EACH)) << (64 - 8 * len);
    if (digits | digits.wrapping_add(6 * EACH)) & (0xf0 * EACH) != 0 {
        return None;
    }
    let pairs = (digits * 10 + (digits >> 8)) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_ffff_0000_ffff;
    Some((fours.wrapping_mul(10_000) + (fours >> 32)) & 0xffff_ffff)
}

/// How many bytes two blocks start with in common.
#[inline(always)]
pub fn common_start(a: &[u8; 32], b: &[u8; 32]) -> usize {
    let half = |at: usize| {
        let [a, b] = [a, b].map(|block| u8x16::new(block.as_chunks::<16>().0[at]));
        a.simd_eq(b).to_bitmask()
    };
    (half(0) | half(1) << 16).trailing_ones() as usize
}

/// Every place of one byte, in order. Unlike a new search from each place, the next does not wait for the last.
pub struct Places<'a> {
    bytes: &'a [u8],
    wanted: u8,
    /// Where the current block starts, and its places that are still to come.
    block: usize,
    mask: u64,
}

impl<'a> Places<'a> {
    #[inline(always)]
    pub fn new(bytes: &'a [u8], wanted: u8) -> Places<'a> {
        Places { bytes, wanted, block: 0_usize.wrapping_sub(64), mask: 0 }
    }

    /// The next place if it is before `end`, or else `end`.
    #[inline(always)]
    pub fn next_before(&mut self, end: usize) -> usize {
        while self.mask == 0 {
            self.block = self.block.wrapping_add(64);
            if self.block >= end {
                return end;
            }
            let rest = &self.bytes[self.block..];
            self.mask = match rest.first_chunk::<64>() {
                Some(block) => mask_of(block, |part| part.simd_eq(u8x16::splat(self.wanted))),
                None => rest.iter().rfold(0, |mask, &byte| mask << 1 | u64::from(byte == self.wanted)),
            };
        }
        let place = self.block + self.mask.trailing_zeros() as usize;
        self.mask &= self.mask - 1;
        place.min(end)
    }
}

/// `a == b` for names and other short text, where the call to `memcmp` would cost more than the work.
#[inline(always)]
pub fn same_bytes(a: &[u8], b: &[u8]) -> bool {
    fn ends<const N: usize>(bytes: &[u8]) -> Option<(&[u8; N], &[u8; N])> {
        bytes.first_chunk().zip(bytes.last_chunk())
    }
    a.len() == b.len()
        && match a.len() {
            0..4 => a.iter().zip(b).all(|(a, b)| a == b),
            4..8 => ends::<4>(a) == ends(b),
            8..16 => ends::<8>(a) == ends(b),
            16..=32 => ends::<16>(a) == ends(b),
            _ => a == b,
        }
}

/// Asks for `value` to be brought into the cache, so that a later read does not wait for memory.
#[inline(always)]
pub fn prefetch<T>(value: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has SSE, and a prefetch of any address has no visible effect.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(value.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = value;
}
