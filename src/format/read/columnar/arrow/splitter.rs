//! Cuts a columnar file into chunks, decoding several row groups side by side.
//!
//! Chunks must come in the file's order, and a row group may hold a million rows. So each of the next few groups
//! gets a thread, which decodes ahead until its share of the memory is full.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};

use anyhow::Result;

use super::batch::{Batch, GroupReader};
use super::decoding;
use super::file::{ColumnarFile, Stretch};
use crate::format::read::block::{Cells, Columns, StoredColumn};
use crate::format::{Chunk, Layout, Options, Origin};
use crate::record::schema::{Field, Schema};
use crate::record::{Folder, field};

/// What a value takes once it is spelt, with its cell, as a rule of thumb.
const VALUE_BYTES: usize = 32;
/// How many chunks' worth of arrays one thread may decode ahead.
const CHUNKS_AHEAD: usize = 64;

pub struct RowSplitter {
    file: Arc<ColumnarFile>,
    origin: Arc<Origin>,
    columns: Arc<[usize]>,
    batch_rows: usize,
    ahead_bytes: usize,
    threads: usize,
    waiting: VecDeque<Stretch>,
    begun: VecDeque<Group>,
    next_row: u64,
    /// Whether a chunk is to be given although there may be no row.
    owes_chunk: bool,
}

enum Group {
    /// Decoded by whoever asks for its next batch.
    Inline(GroupReader),
    Ahead {
        batches: Receiver<Result<Option<Batch>>>,
        /// Tells the thread how much memory it has got back. When this is dropped, the thread ends.
        freed: Sender<usize>,
    },
}

impl RowSplitter {
    /// Gives those of `rows`, counting from 0, that `options` may want.
    pub fn new(
        file: Arc<ColumnarFile>,
        rows: Range<u64>,
        options: &Options,
        folders: &[Folder],
        chunk_bytes: usize,
        threads: usize,
    ) -> RowSplitter {
        let stored = file.stored_schema();
        let mut columns = file.all_columns();
        if file.decoder.can_project() {
            columns.retain(|&column| options.wanted.has_column(&stored.fields[column].name));
            // ORC's decoder counts its rows by a column.
            if columns.is_empty() && !stored.fields.is_empty() {
                columns.push(0);
            }
        }
        // Statistics speak of the stored types.
        let filters = if options.types.is_empty() { &options.wanted.filters[..] } else { &[] };
        let may_pass =
            |stretch: &Stretch| !filters.iter().any(|filter| file.rules_out(stretch.group, filter));
        let is_told = |field: &Field| field.ty.is_some() && !field::is_metadata(&field.name);
        let mut end = rows.end;
        if options.wanted.types_alone && stored.fields.iter().all(is_told) {
            // One row shows what the folders hold.
            end = end.min(rows.start + 1);
        }
        let waiting = file.stretches(rows.start..end).filter(may_pass).collect();

        let from_folders = folders.iter().filter(|folder| stored.field(&folder.name).is_none());
        let fields =
            stored.fields.iter().cloned().chain(from_folders.map(|folder| Field::untyped(&folder.name)));
        let mut schema = Schema { key: stored.key.clone(), ..Schema::complete(fields) };
        if file.is_part_of_folder() {
            // A backfill sorts before files that are older, so no such schema is taken to follow another.
            let names: Vec<_> = schema.names().collect();
            schema.origin = format!("{:016x}", xxhash_rust::xxh3::xxh3_64(names.join("\0").as_bytes()));
        }
        let origin = Origin {
            name: file.name.clone(),
            layout: Layout::Columns,
            folders: folders.to_vec(),
            schemas: schema.into(),
            is_unnumbered: false,
        };
        RowSplitter {
            origin: Arc::new(origin),
            batch_rows: (chunk_bytes / VALUE_BYTES / columns.len().max(1)).clamp(16, 4096),
            columns: columns.into(),
            ahead_bytes: CHUNKS_AHEAD * chunk_bytes,
            threads,
            waiting,
            begun: VecDeque::new(),
            next_row: rows.start,
            owes_chunk: options.wanted.schema_alone,
            file,
        }
    }

    /// The number of the first row behind those that it has given.
    pub fn next_row(&self) -> u64 {
        self.next_row
    }

    /// False if there is no more.
    pub fn next(&mut self, chunk: &mut Chunk) -> Result<bool> {
        let owes_chunk = std::mem::take(&mut self.owes_chunk);
        let Some(batch) = self.next_batch()? else {
            chunk.refill(&self.origin, 1, |_| ());
            return Ok(owes_chunk);
        };
        self.next_row = batch.first_row + batch.row_count() as u64;
        chunk.refill_with_rows(
            &self.origin,
            batch.first_row + 1,
            Box::new(Rows { file: self.file.clone(), batch }),
        );
        Ok(true)
    }

    fn next_batch(&mut self) -> Result<Option<Batch>> {
        loop {
            self.begin_groups()?;
            let batch = match self.begun.front_mut() {
                None => return Ok(None),
                Some(Group::Inline(reader)) => reader.next(&self.file)?,
                Some(Group::Ahead { batches, freed }) => {
                    let batch = batches.recv()??;
                    // The thread may have ended already.
                    _ = freed.send(batch.as_ref().map_or(0, |batch| batch.memory_bytes));
                    batch
                }
            };
            if batch.is_some() {
                return Ok(batch);
            }
            self.begun.pop_front();
        }
    }

    fn begin_groups(&mut self) -> Result<()> {
        while self.begun.len() < self.threads
            && let Some(stretch) = self.waiting.pop_front()
        {
            let is_alone = self.threads == 1 || (self.begun.is_empty() && self.waiting.is_empty());
            let is_small = stretch.rows.end - stretch.rows.start <= self.batch_rows as u64;
            let group = if is_alone || is_small {
                Group::Inline(GroupReader::open(&self.file, &stretch, &self.columns, self.batch_rows)?)
            } else {
                self.decode_ahead(stretch)
            };
            self.begun.push_back(group);
        }
        Ok(())
    }

    fn decode_ahead(&self, stretch: Stretch) -> Group {
        let file = self.file.clone();
        let columns = self.columns.clone();
        let batch_rows = self.batch_rows;
        let ahead_bytes = self.ahead_bytes;
        let (decoded, batches) = mpsc::channel();
        let (freed, got_back) = mpsc::channel();
        std::thread::spawn(move || {
            let decode = || {
                let mut reader = GroupReader::open(&file, &stretch, &columns, batch_rows)?;
                let mut held_bytes = 0;
                while let Some(batch) = reader.next(&file)? {
                    held_bytes += batch.memory_bytes;
                    if decoded.send(Ok(Some(batch))).is_err() {
                        break;
                    }
                    while held_bytes > ahead_bytes {
                        held_bytes -= got_back.recv()?;
                    }
                }
                Ok(None)
            };
            // Nobody may be left to hear how it ended.
            _ = decoded.send(decode());
        });
        Group::Ahead { batches, freed }
    }
}

/// A batch as a chunk holds it.
struct Rows {
    file: Arc<ColumnarFile>,
    batch: Batch,
}

impl Columns for Rows {
    fn row_count(&self) -> usize {
        self.batch.row_count()
    }

    fn spell(&self) -> Result<Cells> {
        decoding(&self.file.name, || self.batch.cells(self.file.stored_schema()))
    }

    fn names(&self) -> Option<Vec<&str>> {
        Some(self.batch.names(self.file.stored_schema()))
    }

    fn stored(&self, place: usize) -> Option<StoredColumn<'_>> {
        self.batch.stored(place)
    }

    fn whole_rows(&self) -> Result<Vec<Vec<u8>>> {
        let schema = self.file.stored_schema();
        if self.batch.width() == schema.fields.len() {
            return Ok(self.batch.json_rows(schema));
        }
        self.file.whole_rows(self.batch.first_row..self.batch.first_row + self.row_count() as u64)
    }
}
