//! Leads from a key to its block, in two steps.
//!
//! The root lists pages, and each page lists some blocks, with a Bloom filter of all their keys. Either is an
//! *index*: a count, an entry for each child, their separators, and the filter's words. No key in a child is
//! below its separator. So a look-up reads one page, and nearly always a block only if the key is there.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};

use anyhow::Result;

use super::file::{FileWriter, Place, RunFile};
use crate::state::merge::prefix;

pub const BLOCK_BYTES: usize = 4096;
const PAGE_BLOCKS: usize = 32;
const PAGE_KEYS: usize = 2048;
/// With four bits set for each, about one look-up in a hundred reads a block in vain.
const FILTER_BITS_A_KEY: usize = 12;
/// The first 8 bytes of the separator, the child's offset and length, and where the separator ends.
const ENTRY_BYTES: usize = 24;

/// A key's word in a filter of `words`, and its bits there.
#[inline]
fn filter_bits(hash: u32, words: usize) -> (usize, u64) {
    let mixed = u64::from(hash).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let mixed = (mixed ^ (mixed >> 29)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let bits = [8, 14, 20, 26].map(|shift| 1 << (mixed >> shift & 63));
    ((((mixed >> 32) * words as u64) >> 32) as usize, bits[0] | bits[1] | bits[2] | bits[3])
}

#[inline]
fn field<const N: usize>(bytes: &[u8], at: usize) -> [u8; N] {
    *bytes[at..].first_chunk().expect("the checksum vouches for the layout")
}

struct Index {
    bytes: Vec<u8>,
    count: usize,
    filter_start: usize,
}

impl Index {
    fn read(file: &RunFile, place: Place) -> Result<Index> {
        let mut bytes = Vec::new();
        file.read(place, &mut bytes)?;
        let count = u32::from_le_bytes(field(&bytes, 0)) as usize;
        let mut index = Index { bytes, count, filter_start: 0 };
        index.filter_start = index.separator_start(count);
        Ok(index)
    }

    #[inline]
    fn entry(&self, at: usize) -> [u8; ENTRY_BYTES] {
        field(&self.bytes, 4 + ENTRY_BYTES * at)
    }

    fn separator_start(&self, at: usize) -> usize {
        let before = if at == 0 { 0 } else { u32::from_le_bytes(field(&self.entry(at - 1), 20)) };
        4 + ENTRY_BYTES * self.count + before as usize
    }

    #[inline]
    fn place(&self, at: usize) -> Place {
        let entry = self.entry(at);
        Place { offset: u64::from_le_bytes(field(&entry, 8)), len: u32::from_le_bytes(field(&entry, 16)) }
    }

    /// Whether the child `at` starts at or before `key`, whose first 8 bytes are `start`.
    #[inline]
    fn starts_by(&self, at: usize, key: &[u8], start: u64) -> bool {
        let own = u64::from_le_bytes(field(&self.entry(at), 0));
        if own != start {
            return own < start;
        }
        self.bytes[self.separator_start(at)..self.separator_start(at + 1)] <= *key
    }

    /// The only child that may have `key`.
    #[inline]
    fn find(&self, key: &[u8], start: u64) -> usize {
        let mut found = 0;
        let mut left = self.count;
        while left > 1 {
            let half = left / 2;
            if self.starts_by(found + half, key, start) {
                found += half;
            }
            left -= half;
        }
        found
    }
}

/// One block of a tree.
pub struct Spot {
    page: Arc<Index>,
    page_number: usize,
    at: usize,
}

impl Spot {
    #[inline]
    pub fn place(&self) -> Place {
        self.page.place(self.at)
    }

    /// False only if no key with this hash is there.
    #[inline]
    pub fn may_have(&self, hash: u32) -> bool {
        let filter = &self.page.bytes[self.page.filter_start..];
        let (word, bits) = filter_bits(hash, filter.len() / 8);
        u64::from_le_bytes(field(filter, 8 * word)) & bits == bits
    }

    #[inline]
    fn covers(&self, key: &[u8], start: u64) -> bool {
        self.at + 1 < self.page.count
            && self.page.starts_by(self.at, key, start)
            && !self.page.starts_by(self.at + 1, key, start)
    }
}

pub struct Tree {
    pub file: Arc<RunFile>,
    root: Index,
    /// Kept for as long as there is room. Look-ups fall evenly on them, so none is better to keep than another.
    pages: Vec<OnceLock<Arc<Index>>>,
    /// The block that was read last, and its offset. A part is often read from the same item again and again.
    last_block: Mutex<Option<(u64, Arc<Vec<u8>>)>>,
    counted_bytes: AtomicUsize,
}

impl Tree {
    pub fn open(file: &Arc<RunFile>, root: Place) -> Result<Tree> {
        let root = Index::read(file, root)?;
        let pages = (0..root.count).map(|_| OnceLock::new()).collect();
        let counted_bytes = AtomicUsize::new(0);
        let tree = Tree { file: file.clone(), root, pages, last_block: Mutex::default(), counted_bytes };
        tree.count(2 * tree.root.bytes.len() + BLOCK_BYTES);
        Ok(tree)
    }

    pub fn may_be_kept(&self) -> bool {
        self.file.home.indexes.has_room()
    }

    fn count(&self, bytes: usize) {
        self.counted_bytes.fetch_add(bytes, Relaxed);
        self.file.home.indexes.take(bytes);
    }

    fn page(&self, number: usize) -> Result<Arc<Index>> {
        match self.pages[number].get() {
            Some(page) => Ok(page.clone()),
            None => Ok(Arc::new(Index::read(&self.file, self.root.place(number))?)),
        }
    }

    /// Has the page fetched that [`Tree::locate`] will need.
    pub fn prefetch_page(&self, key: &[u8]) {
        let number = self.root.find(key, prefix(key)[0]);
        if self.pages[number].get().is_none() {
            self.file.prefetch(self.root.place(number));
        }
    }

    /// Moves `spot` to the only block that may have `key`. That is quickest if keys come in order.
    #[inline]
    pub fn locate<'s>(&self, key: &[u8], spot: &'s mut Option<Spot>) -> Result<&'s Spot> {
        let start = prefix(key)[0];
        let (page, page_number) = match spot.take() {
            Some(known) if known.covers(key, start) => return Ok(spot.insert(known)),
            known => {
                let number = self.root.find(key, start);
                match known {
                    Some(known) if known.page_number == number => (known.page, number),
                    _ => (self.page(number)?, number),
                }
            }
        };
        if self.pages[page_number].get().is_none()
            && self.may_be_kept()
            && self.pages[page_number].set(page.clone()).is_ok()
        {
            self.count(page.bytes.len() + 128);
        }
        Ok(spot.insert(Spot { at: page.find(key, start), page, page_number }))
    }

    /// Moves `spot` to the next block, or from nowhere to the first. Gives its place, unless there is none.
    pub fn advance(&self, spot: &mut Option<Spot>) -> Result<Option<Place>> {
        if let Some(spot) = spot.as_mut().filter(|spot| spot.at + 1 < spot.page.count) {
            spot.at += 1;
            return Ok(Some(spot.place()));
        }
        let page_number = spot.as_ref().map_or(0, |spot| spot.page_number + 1);
        if page_number == self.root.count {
            return Ok(None);
        }
        Ok(Some(spot.insert(Spot { page: self.page(page_number)?, page_number, at: 0 }).place()))
    }

    pub fn block(&self, place: Place) -> Result<Arc<Vec<u8>>> {
        let mut last = self.last_block.lock().expect("a panic ends the process");
        if let Some((_, block)) = last.as_ref().filter(|(offset, _)| *offset == place.offset) {
            return Ok(block.clone());
        }
        let mut block = Vec::new();
        self.file.read(place, &mut block)?;
        Ok(last.insert((place.offset, Arc::new(block))).1.clone())
    }
}

impl Drop for Tree {
    fn drop(&mut self) {
        self.file.home.indexes.give_back(*self.counted_bytes.get_mut());
    }
}

#[derive(Default)]
struct IndexWriter {
    entries: Vec<u8>,
    separators: Vec<u8>,
    first_separator: Vec<u8>,
}

impl IndexWriter {
    fn count(&self) -> usize {
        self.entries.len() / ENTRY_BYTES
    }

    fn add(&mut self, separator: &[u8], child: Place) {
        if self.entries.is_empty() {
            separator.clone_into(&mut self.first_separator);
        }
        self.separators.extend_from_slice(separator);
        self.entries.extend(prefix(separator)[0].to_le_bytes());
        self.entries.extend(child.offset.to_le_bytes());
        self.entries.extend(child.len.to_le_bytes());
        self.entries.extend((self.separators.len() as u32).to_le_bytes());
    }

    fn write(&mut self, hashes: &[u32], file: &mut FileWriter) -> Result<Place> {
        let mut filter = vec![0_u64; (hashes.len() * FILTER_BITS_A_KEY).div_ceil(64)];
        for &hash in hashes {
            let (word, bits) = filter_bits(hash, filter.len());
            filter[word] |= bits;
        }
        let mut bytes = (self.count() as u32).to_le_bytes().to_vec();
        bytes.append(&mut self.entries);
        bytes.append(&mut self.separators);
        bytes.extend(filter.iter().flat_map(|word| word.to_le_bytes()));
        file.append(&bytes)
    }
}

/// Its user fills `block` and `hashes`, and says where to cut. After `finish` it can write another tree.
#[derive(Default)]
pub struct TreeWriter {
    pub block: Vec<u8>,
    /// Those of the keys since the last page.
    pub hashes: Vec<u32>,
    separator: Vec<u8>,
    page: IndexWriter,
    root: IndexWriter,
}

impl TreeWriter {
    pub fn has_cut(&self) -> bool {
        self.page.count() + self.root.count() > 0
    }

    /// Ends the block. `separator` is above all of its keys, and no later key is below it.
    pub fn cut(&mut self, separator: &[u8], file: &mut FileWriter) -> Result<()> {
        self.page.add(&self.separator, file.append(&self.block)?);
        self.block.clear();
        separator.clone_into(&mut self.separator);
        if self.page.count() >= PAGE_BLOCKS || self.hashes.len() >= PAGE_KEYS {
            self.end_page(file)?;
        }
        Ok(())
    }

    fn end_page(&mut self, file: &mut FileWriter) -> Result<()> {
        let place = self.page.write(&self.hashes, file)?;
        self.hashes.clear();
        self.root.add(&self.page.first_separator, place);
        Ok(())
    }

    /// Gives the place of the root. The last block must not be empty.
    pub fn finish(&mut self, file: &mut FileWriter) -> Result<Place> {
        self.cut(b"", file)?;
        if self.page.count() > 0 {
            self.end_page(file)?;
        }
        self.root.write(&[], file)
    }
}
