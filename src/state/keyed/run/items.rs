//! Reads the items of one key's part, in order.

use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;
use xxhash_rust::xxh3::xxh3_64;

use super::Run;
use super::file::Place;
use super::record::{Items, split_item};
use super::tree::{Spot, Tree};

/// What a tree's filters know an item by.
#[inline]
pub fn hash_of_item(item: &[u8]) -> u32 {
    xxh3_64(item) as u32
}

/// The blocks of a part that has a tree.
struct Blocks {
    tree: Arc<Tree>,
    spot: Option<Spot>,
    /// The one that has been read, and its offset.
    loaded: Option<(u64, Arc<Vec<u8>>)>,
}

/// A place among the items that one run has for a part. It only moves forward.
pub struct Cursor<'a> {
    here: &'a [u8],
    blocks: Option<Box<Blocks>>,
    /// Where the current item is in the block, if there is one, and where the next begins.
    item: Option<Range<usize>>,
    count: i64,
    next: usize,
}

impl<'a> Cursor<'a> {
    #[inline]
    pub(super) fn new(run: &Run, items: Items<'a>) -> Result<Cursor<'a>> {
        let (here, blocks) = match items {
            Items::Here(items) => (items, None),
            Items::Tree(root) => {
                (&[][..], Some(Box::new(Blocks { tree: run.tree(root)?, spot: None, loaded: None })))
            }
        };
        Ok(Cursor { here, blocks, item: None, count: 0, next: 0 })
    }

    #[inline]
    fn block(&self) -> &[u8] {
        match self.blocks.as_ref().and_then(|blocks| blocks.loaded.as_ref()) {
            Some((_, block)) => block,
            None => self.here,
        }
    }

    #[inline]
    fn current(&self) -> Option<&[u8]> {
        self.item.clone().map(|item| &self.block()[item])
    }

    /// Moves within the block to the first later item that is not below `from`. Tells whether there is one.
    #[inline]
    fn step_to(&mut self, from: &[u8]) -> bool {
        let block = self.block();
        let mut rest = &block[self.next..];
        while let Some((item, count, after)) = split_item(rest) {
            if item >= from {
                let start = item.as_ptr().addr() - block.as_ptr().addr();
                (self.item, self.count, self.next) =
                    (Some(start..start + item.len()), count, block.len() - after.len());
                return true;
            }
            rest = after;
        }
        self.next = block.len();
        self.item = None;
        false
    }

    fn load(&mut self, place: Place) -> Result<()> {
        if let Some(blocks) = &mut self.blocks
            && blocks.loaded.as_ref().is_none_or(|(offset, _)| *offset != place.offset)
        {
            blocks.loaded = Some((place.offset, blocks.tree.block(place)?));
            self.next = 0;
        }
        Ok(())
    }

    /// Moves to the first later item that is not below `from`, through one block after another.
    #[inline]
    fn advance_to(&mut self, from: &[u8]) -> Result<()> {
        while !self.step_to(from) {
            let Some(blocks) = &mut self.blocks else { break };
            let Some(place) = blocks.tree.advance(&mut blocks.spot)? else { break };
            self.load(place)?;
        }
        Ok(())
    }

    #[inline]
    fn seek(&mut self, from: &[u8]) -> Result<()> {
        if let Some(blocks) = &mut self.blocks {
            let place = blocks.tree.locate(from, &mut blocks.spot)?.place();
            self.load(place)?;
        }
        self.advance_to(from)
    }

    /// The count of `item`, which must be above all that it was asked for before.
    #[inline]
    pub fn count_of(&mut self, item: &[u8]) -> Result<i64> {
        if self.current().is_none_or(|current| current < item) {
            if let Some(blocks) = &mut self.blocks {
                let spot = blocks.tree.locate(item, &mut blocks.spot)?;
                if !spot.may_have(hash_of_item(item)) {
                    return Ok(0);
                }
                let place = spot.place();
                self.load(place)?;
            }
            self.step_to(item);
        }
        Ok(if self.current() == Some(item) { self.count } else { 0 })
    }
}

/// Gives each item from `from` on, with the sum of its counts, until `each` returns false. That sum may be zero.
/// Tells whether it got to their end.
#[inline]
pub fn for_each_item(
    cursors: &mut [Cursor],
    from: &[u8],
    mut each: impl FnMut(&[u8], i64) -> Result<bool>,
) -> Result<bool> {
    for cursor in cursors.iter_mut() {
        cursor.seek(from)?;
    }
    let mut least_cursors = smallvec::SmallVec::<[usize; 8]>::new();
    loop {
        let mut least: Option<&[u8]> = None;
        let mut count = 0;
        for (number, cursor) in cursors.iter().enumerate() {
            let Some(item) = cursor.current() else { continue };
            let order = least.map_or(std::cmp::Ordering::Less, |least| item.cmp(least));
            if order.is_lt() {
                least = Some(item);
                count = 0;
                least_cursors.clear();
            }
            if order.is_le() {
                count += cursor.count;
                least_cursors.push(number);
            }
        }
        let Some(item) = least else { return Ok(true) };
        if !each(item, count)? {
            return Ok(false);
        }
        for &number in &least_cursors {
            cursors[number].advance_to(b"")?;
        }
    }
}
