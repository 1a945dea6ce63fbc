//! Looks up keys in a bucket's files.
//!
//! It reads the key columns of each row group that may have one, and then only the pages of the rows that it found.

use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;
use rayon::prelude::*;
use smallvec::SmallVec;

use super::pages::page_of;
use super::reader::{Part, Reader};
use crate::format::columnar;
use crate::systems::lake::files::{Batch, DataFile, Pick, Rows};
use crate::systems::lake::paimon::merge::Merger;
use crate::systems::lake::rows::{Cell, Entry, Page, cell};

/// The entries of some keys.
#[derive(Default)]
pub struct Found {
    /// Each with the number of its part.
    pages: Vec<(usize, Page)>,
    /// The number of a key, and the page and the place of one of its entries, in that order.
    hits: Vec<(u32, u32, u32)>,
    /// Where each key's hits start.
    starts: Vec<u32>,
}

impl Found {
    /// The entries of the key with this number, each with the number of its part.
    pub fn of(&self, key: usize) -> impl Iterator<Item = (usize, Entry<'_>)> {
        let hits = self
            .starts
            .get(key..key + 2)
            .map_or(&[][..], |ends| &self.hits[ends[0] as usize..ends[1] as usize]);
        hits.iter().map(|&(_, page, at)| {
            let (part, page) = &self.pages[page as usize];
            (*part, page.get(at as usize))
        })
    }

    /// What they come to, which may be a delete.
    pub fn merged<'a>(&'a self, key: usize, merger: &'a mut Merger) -> Result<Option<Entry<'a>>> {
        let entries: SmallVec<[Entry; 4]> = self.of(key).map(|(_, entry)| entry).collect();
        merger.merge(&entries)
    }

    pub fn row<'a>(&'a self, key: usize, merger: &'a mut Merger) -> Result<Option<&'a [u8]>> {
        Ok(self.merged(key, merger)?.filter(|entry| !entry.op.is_retraction()).map(|entry| entry.row))
    }
}

/// One row group, and the keys that it may have.
struct Search {
    part: usize,
    file: Arc<DataFile>,
    group: usize,
    keys: Range<usize>,
}

/// `keys` are distinct and in order.
pub fn find(reader: &Reader, parts: &[Part], keys: &[&[u8]]) -> Result<Found> {
    let mut searches = Vec::new();
    for (number, part) in parts.iter().enumerate() {
        let [first, last] = &part.file.keys;
        let inside = between(keys, 0..keys.len(), first, last);
        if inside.is_empty() {
            continue;
        }
        let file = reader.table.open_for_search(&part.file, &reader.definition)?;
        let leading = reader.stored_field(&part.file, reader.definition.key[0])?;
        for group in 0..file.groups.len() {
            let bounds = leading.as_ref().and_then(|field| file.bounds(group, &field.name));
            let keys = match bounds.map(|bounds| key_range(&bounds.range)) {
                Some([first, last]) => between(keys, inside.clone(), &first, &last),
                None => inside.clone(),
            };
            if !keys.is_empty() {
                searches.push(Search { part: number, file: file.clone(), group, keys });
            }
        }
    }
    let results = searches.par_iter().map(|search| search.run(reader, &parts[search.part], keys));
    let results: Vec<_> = results.collect::<Result<_>>()?;

    let mut found = Found::default();
    for (search, (numbers, pages)) in searches.iter().zip(results) {
        let mut numbers = numbers.into_iter();
        for page in pages {
            let page_number = found.pages.len() as u32;
            found
                .hits
                .extend((0..page.len() as u32).zip(&mut numbers).map(|(at, key)| (key, page_number, at)));
            found.pages.push((search.part, page));
        }
    }
    if !found.hits.is_empty() {
        found.hits.sort();
        let mut start = 0;
        for key in 0..=keys.len() as u32 {
            start += found.hits[start..].iter().take_while(|hit| hit.0 < key).count();
            found.starts.push(start as u32);
        }
    }
    Ok(found)
}

/// Those of the `keys` within `range` that lie from `first` to `last`.
fn between(keys: &[&[u8]], range: Range<usize>, first: &[u8], last: &[u8]) -> Range<usize> {
    let keys = &keys[range.clone()];
    range.start + keys.partition_point(|key| *key < first)
        ..range.start + keys.partition_point(|key| *key <= last)
}

/// The keys whose first column lies in `range`.
fn key_range(range: &columnar::Range) -> [Vec<u8>; 2] {
    let ends = match range {
        columnar::Range::Counts(least, greatest) => [Cell::Count(*least), Cell::Count(*greatest)],
        columnar::Range::Texts(least, greatest) => [Cell::Bytes(least), Cell::Bytes(greatest)],
    };
    let [first, mut last] = ends.map(|end| cell::key_of([end]));
    last.push(cell::PAST_KEYS);
    [first, last]
}

impl Search {
    /// The numbers of the keys that it has, and their entries.
    fn run(&self, reader: &Reader, part: &Part, keys: &[&[u8]]) -> Result<(Vec<u32>, Vec<Page>)> {
        let key_picks = reader.definition.key.iter().map(|&column| reader.pick(&part.file, column));
        let key_picks: Arc<[Pick]> = key_picks.collect::<Result<_>>()?;
        let mut batches = self.file.read(self.group, &key_picks, Rows::All)?;
        let mut sought = self.keys.clone();
        let mut numbers = Vec::new();
        let mut positions = Vec::new();
        let mut scratch = Vec::new();
        while !sought.is_empty()
            && let Some(batch) = batches.next()?
        {
            let mut row = 0;
            while !sought.is_empty() {
                let key = keys[sought.start];
                row = first_from(&batch, row, key, &mut scratch);
                if row == batch.len {
                    break;
                }
                let position = batch.at(row).1;
                if key_at(&batch, row, &mut scratch) == key && !part.hides(position) {
                    numbers.push(sought.start as u32);
                    positions.push(position);
                }
                sought.start += 1;
            }
        }
        let mut pages = Vec::new();
        if !positions.is_empty() {
            let mut batches =
                self.file.read(self.group, &reader.picks(&part.file, true)?, Rows::Only(positions))?;
            while let Some(batch) = batches.next()? {
                pages.push(page_of(&batch, part, &[])?);
            }
        }
        Ok((numbers, pages))
    }
}

#[inline]
fn key_at<'s>(batch: &Batch, row: usize, scratch: &'s mut Vec<u8>) -> &'s [u8] {
    scratch.clear();
    for column in &batch.columns {
        column.cell(row).write_key(scratch);
    }
    scratch
}

/// The first row from `start` on whose key is not below `key`. Its steps double, so near and far are both quick.
fn first_from(batch: &Batch, start: usize, key: &[u8], scratch: &mut Vec<u8>) -> usize {
    let mut low = start;
    let mut step = 1;
    while low + step <= batch.len && key_at(batch, low + step - 1, scratch) < key {
        low += step;
        step *= 2;
    }
    let mut high = (low + step - 1).min(batch.len);
    while low < high {
        let middle = low.midpoint(high);
        if key_at(batch, middle, scratch) < key { low = middle + 1 } else { high = middle }
    }
    low
}
