//! Reads parts of files one after another, a page at a time, with the next page decoded ahead.

use std::collections::VecDeque;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::reader::{Kept, Part, Reader};
use crate::record::Op;
use crate::systems::lake::files::{Ahead, Batch, Batches, DataFile, Pick, Rows};
use crate::systems::lake::rows::{Entry, Page};

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// The entries need their keys and sequence numbers.
    Merge,
    /// Each entry stands for itself.
    Copy,
}

pub struct Pages(Option<Ahead<(Decoder, Result<Option<Page>>)>>);

impl Pages {
    pub fn start(reader: &Reader, parts: Vec<Part>, purpose: Purpose) -> Pages {
        Pages(Some(
            Decoder { reader: reader.clone(), parts: parts.into(), purpose, open: None }.decode_ahead(),
        ))
    }

    /// No page is empty.
    pub fn next(&mut self) -> Result<Option<Page>> {
        let Some((decoder, page)) = self.0.take().map(Ahead::wait) else { return Ok(None) };
        if matches!(page, Ok(Some(_))) {
            self.0 = Some(decoder.decode_ahead());
        }
        page
    }

    pub fn for_each(mut self, mut each: impl FnMut(Entry) -> Result<()>) -> Result<()> {
        while let Some(page) = self.next()? {
            page.entries().try_for_each(&mut each)?;
        }
        Ok(())
    }
}

struct Decoder {
    reader: Reader,
    parts: VecDeque<Part>,
    purpose: Purpose,
    open: Option<OpenPart>,
}

struct OpenPart {
    part: Part,
    file: Arc<DataFile>,
    picks: Arc<[Pick]>,
    groups: std::ops::Range<usize>,
    batches: Option<Batches>,
}

impl Decoder {
    fn decode_ahead(mut self) -> Ahead<(Decoder, Result<Option<Page>>)> {
        Ahead::start(move || {
            let page = self.next();
            (self, page)
        })
    }

    fn next(&mut self) -> Result<Option<Page>> {
        let reader = &self.reader;
        let is_merged = self.purpose == Purpose::Merge;
        loop {
            let Some(open) = &mut self.open else {
                let Some(part) = self.parts.pop_front() else { return Ok(None) };
                let file = reader.table.open_file(&part.file, &reader.definition)?;
                let picks = reader.picks(&part.file, is_merged)?;
                self.open = Some(OpenPart { part, picks, groups: 0..file.groups.len(), file, batches: None });
                continue;
            };
            if let Some(batch) = open.batches.as_mut().map(Batches::next).transpose()?.flatten() {
                let page = page_of(&batch, &open.part, if is_merged { &reader.definition.key } else { &[] })?;
                if !page.is_empty() {
                    return Ok(Some(page));
                }
            } else if let Some(group) = open.groups.next() {
                open.batches = None;
                let range = &open.file.groups[group];
                let rows = match &open.part.kept {
                    Kept::Only(kept) => {
                        let mut onward = kept.iter();
                        onward.advance_to(range.start);
                        Rows::Only(onward.take_while(|position| range.contains(position)).collect())
                    }
                    _ => Rows::All,
                };
                let is_empty = matches!(&rows, Rows::Only(positions) if positions.is_empty());
                if !is_empty && !reader.rules_out_group(&open.part.file, &open.file, group, is_merged)? {
                    open.batches = Some(open.file.read(group, &open.picks, rows)?);
                }
            } else {
                self.open = None;
            }
        }
    }
}

/// `batch` has the columns of [`Reader::picks`]. The entries' keys are made of the columns in `key`.
pub fn page_of(batch: &Batch, part: &Part, key: &[usize]) -> Result<Page> {
    let (columns, [sequences, kinds]) =
        batch.columns.split_last_chunk().expect("two picks follow the columns");
    let mut page = Page::with_room(batch.len, batch.len * 16 * (columns.len() + key.len()));
    for at in 0..batch.len {
        let (row, position) = batch.at(at);
        if part.hides(position) {
            continue;
        }
        let op = Op::ALL[..4].get(kinds.cell(row).count() as usize);
        let op = *op.with_context(|| format!("{} has a row of an unknown kind", part.file.name))?;
        let sequence = sequences.cell(row).count() as i64;
        let write_key = |out: &mut Vec<u8>| {
            for &column in key {
                columns[column].cell(row).write_key(out);
            }
        };
        let write_row = |out: &mut Vec<u8>| {
            for column in columns {
                column.write(row, out);
            }
        };
        page.push_written(
            Entry { op, sequence, level: part.file.level, position, ..Entry::BLANK },
            write_key,
            write_row,
        );
    }
    Ok(page)
}
