//! Reads chosen columns and rows of a Parquet or ORC file.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use arrow_array::Array;
use arrow_schema::{DataType, Fields, Schema, TimeUnit};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder,
    RowSelection, RowSelectionPolicy,
};
use parquet::basic::Type as Physical;
use parquet::file::metadata::PageIndexPolicy;

use super::blob::{BLOCK_BYTES, Blob};
use super::columns::{Column, add_leaves, numbers_of};
use crate::format::columnar::{self, Bounds, ColumnarFile, Corrected, decoding};
use crate::format::{Calendar, Format, Options};
use crate::io::volume::Volume;
use crate::systems::lake::rows::Field;

/// What a batch's arrays should take, about.
const BATCH_BYTES: u64 = 256 << 10;

pub struct DataFile {
    name: String,
    kind: Kind,
    names: Vec<String>,
    /// The numbers of each row group's rows in the file.
    pub groups: Vec<Range<u64>>,
}

enum Kind {
    /// With a second view of the file, in which times are milliseconds, if it has any of the type INT96.
    Parquet {
        blob: Blob,
        metadata: ArrowReaderMetadata,
        coarse: Option<ArrowReaderMetadata>,
    },
    Orc(Arc<ColumnarFile>),
}

/// Where a column of a batch comes from.
pub enum Pick {
    Stored {
        stored: Field,
        wanted: Field,
    },
    /// A cell.
    Constant(Vec<u8>),
}

/// Which of a group's rows are read.
pub enum Rows {
    All,
    /// By their numbers in the file, in order.
    Only(Vec<u64>),
}

pub struct Batch {
    /// One for each pick.
    pub columns: Vec<Column>,
    pub len: usize,
    first_position: u64,
    /// Unless it has every row: each one's place in the columns, and its number in the file.
    chosen: Option<Vec<(usize, u64)>>,
}

impl Batch {
    /// A row's place in the columns, and its number in the file.
    #[inline(always)]
    pub fn at(&self, row: usize) -> (usize, u64) {
        self.chosen.as_ref().map_or((row, self.first_position + row as u64), |chosen| chosen[row])
    }
}

impl DataFile {
    pub fn open(volume: &Arc<dyn Volume>, path: &Path, len: u64, format: Format) -> Result<Arc<DataFile>> {
        let name = path.display().to_string();
        let blob = Blob::open(volume, path, len)?;
        if format == Format::Orc {
            // Whatever the footer says, Paimon counts days as it was given them.
            let options = Options { calendar: Some(Calendar::Gregorian), ..Options::default() };
            let file = ColumnarFile::open(blob.whole()?, format, &name, &options)?;
            let names = file.stored_schema().names().map(str::to_owned).collect();
            return Ok(Arc::new(DataFile {
                name,
                names,
                groups: file.row_groups().to_vec(),
                kind: Kind::Orc(file),
            }));
        }
        blob.fetch(len.saturating_sub(BLOCK_BYTES)..len)?;
        let options = ArrowReaderOptions::new()
            .with_skip_arrow_metadata(true)
            .with_offset_index_policy(PageIndexPolicy::Optional);
        let metadata = decoding(&name, || Ok(ArrowReaderMetadata::load(&blob, options)?))?;
        let coarse = decoding(&name, || coarse_view(&metadata))?;
        let names = metadata.schema().fields().iter().map(|field| field.name().clone()).collect();
        let mut groups: Vec<Range<u64>> = Vec::new();
        for group in metadata.metadata().row_groups() {
            let start = groups.last().map_or(0, |last| last.end);
            groups.push(start..start + group.num_rows().max(0) as u64);
        }
        Ok(Arc::new(DataFile { name, names, groups, kind: Kind::Parquet { blob, metadata, coarse } }))
    }

    /// A Parquet file's columns, which carry their ids.
    pub fn arrow_fields(&self) -> Fields {
        match &self.kind {
            Kind::Parquet { metadata, .. } => metadata.schema().fields().clone(),
            Kind::Orc(_) => Fields::empty(),
        }
    }

    fn number_of(&self, name: &str) -> Option<usize> {
        self.names.iter().position(|own| own == name)
    }

    /// What the statistics say of a column without children.
    pub fn bounds(&self, group: usize, name: &str) -> Option<Bounds> {
        let column = self.number_of(name)?;
        let metadata = match &self.kind {
            Kind::Orc(file) => return file.bounds(group, column),
            Kind::Parquet { metadata, .. } => metadata,
        };
        let schema = metadata.parquet_schema();
        let leaf = (0..schema.num_columns()).find(|&leaf| schema.get_column_root_idx(leaf) == column)?;
        let statistics = metadata.metadata().row_group(group).columns().get(leaf)?.statistics()?;
        columnar::parquet_bounds(statistics, metadata.schema().field(column).data_type())
    }

    pub fn read(self: &Arc<Self>, group: usize, picks: &Arc<[Pick]>, rows: Rows) -> Result<Batches> {
        let mut numbers = Vec::new();
        for pick in picks.iter() {
            if let Pick::Stored { stored, .. } = pick {
                let lack = || format!("{} lacks the column {}, which its schema has", self.name, stored.name);
                numbers.push(self.number_of(&stored.name).with_context(lack)?);
            }
        }
        // A batch's rows are counted by a column.
        if numbers.is_empty() {
            numbers.push(0);
        }
        numbers.sort_unstable();
        numbers.dedup();
        let decoder = match &self.kind {
            Kind::Orc(file) => Decoder::Orc(decoding(&self.name, || file.arrays(group, &numbers, 1024))?),
            Kind::Parquet { blob, metadata, coarse } => {
                let open = |metadata| self.open_group(blob, metadata, group, &numbers, &rows);
                Decoder::Parquet(open(metadata)?, coarse.as_ref().map(open).transpose()?)
            }
        };
        let unread = self.groups[group].clone();
        Ok(Batches { file: self.clone(), picks: picks.clone(), numbers, decoder, unread, rows, given: 0 })
    }

    fn open_group(
        &self,
        blob: &Blob,
        metadata: &ArrowReaderMetadata,
        group: usize,
        columns: &[usize],
        rows: &Rows,
    ) -> Result<ParquetRecordBatchReader> {
        let mask = ProjectionMask::roots(metadata.parquet_schema(), columns.iter().copied());
        let chunks = metadata.metadata().row_group(group).columns();
        let mut ranges: Vec<Range<u64>> = Vec::new();
        let mut bytes = 0;
        for (_, chunk) in chunks.iter().enumerate().filter(|&(leaf, _)| mask.leaf_included(leaf)) {
            let (start, len) = decoding(&self.name, || Ok(chunk.byte_range()))?;
            bytes += chunk.uncompressed_size().max(0) as u64;
            match ranges.last_mut().filter(|last| last.end == start) {
                Some(last) => last.end += len,
                None => ranges.push(start..start + len),
            }
        }
        ranges.into_iter().try_for_each(|range| blob.fetch(range))?;
        let Range { start, end } = self.groups[group];
        let batch_rows = (BATCH_BYTES * (end - start) / bytes.max(1)).clamp(16, 4096);
        let mut builder = ParquetRecordBatchReaderBuilder::new_with_metadata(blob.clone(), metadata.clone())
            .with_row_groups(vec![group])
            .with_projection(mask)
            .with_batch_size(batch_rows as usize);
        if let Rows::Only(positions) = rows {
            let ranges = positions.iter().map(|position| (position - start) as usize).map(|row| row..row + 1);
            let selection = RowSelection::from_consecutive_ranges(ranges, (end - start) as usize);
            builder = builder
                .with_row_selection(selection)
                .with_row_selection_policy(RowSelectionPolicy::Selectors);
        }
        decoding(&self.name, || Ok(builder.build()?))
    }
}

/// Arrow reads INT96 into 64 bits, which hold either its nanoseconds or its far years. So it is read twice.
fn coarse_view(metadata: &ArrowReaderMetadata) -> Result<Option<ArrowReaderMetadata>> {
    let leaves = metadata.parquet_schema().columns();
    if leaves.iter().all(|leaf| leaf.physical_type() != Physical::INT96) {
        return Ok(None);
    }
    let mut physical = leaves.iter().map(|leaf| leaf.physical_type());
    let schema: Arc<Schema> = columnar::map_leaves(metadata.schema(), &mut |leaf| match physical.next() {
        Some(Physical::INT96) => {
            leaf.clone().with_data_type(DataType::Timestamp(TimeUnit::Millisecond, None))
        }
        _ => leaf.clone(),
    });
    let options = ArrowReaderOptions::new().with_schema(schema);
    Ok(Some(ArrowReaderMetadata::try_new(metadata.metadata().clone(), options)?))
}

/// The true nanoseconds, from those that may have wrapped around and the same times in milliseconds.
fn unwrapped(nanos: &dyn Array, millis: &dyn Array) -> Vec<i128> {
    let join = |(&nanos, &millis): (&i64, &i64)| {
        i128::from(millis) * 1_000_000 + i128::from(nanos.wrapping_sub(millis.wrapping_mul(1_000_000)))
    };
    numbers_of(nanos).iter().zip(numbers_of(millis).iter()).map(join).collect()
}

enum Decoder {
    Parquet(ParquetRecordBatchReader, Option<ParquetRecordBatchReader>),
    Orc(Box<dyn columnar::Batches>),
}

/// The batches of one row group.
pub struct Batches {
    file: Arc<DataFile>,
    picks: Arc<[Pick]>,
    /// The file's columns that are decoded.
    numbers: Vec<usize>,
    decoder: Decoder,
    unread: Range<u64>,
    rows: Rows,
    /// How many of the chosen rows have been given.
    given: usize,
}

impl Batches {
    pub fn next(&mut self) -> Result<Option<Batch>> {
        let is_done = match &self.rows {
            Rows::All => self.unread.is_empty(),
            Rows::Only(positions) => self.given >= positions.len(),
        };
        if is_done {
            return Ok(None);
        }
        let (decoded_rows, decoded) = decoding(&self.file.name, || self.decoder.next())?;
        let mut columns = Vec::new();
        for pick in self.picks.iter() {
            columns.push(match pick {
                Pick::Constant(cell) => Column::constant(cell.clone()),
                Pick::Stored { stored, wanted } => {
                    let at = self.numbers.iter().position(|&number| self.file.names[number] == stored.name);
                    let column =
                        decoded[at.expect("each pick's column is decoded")].clone().conform(stored, wanted);
                    column.with_context(|| format!("cannot read {}", self.file.name))?
                }
            });
        }
        let first_position = self.unread.start;
        self.unread.start += decoded_rows as u64;
        let chosen = self.choose(first_position, decoded_rows);
        Ok(Some(Batch {
            columns,
            len: chosen.as_ref().map_or(decoded_rows, Vec::len),
            first_position,
            chosen,
        }))
    }

    fn choose(&mut self, first_position: u64, decoded_rows: usize) -> Option<Vec<(usize, u64)>> {
        let Rows::Only(positions) = &self.rows else { return None };
        let left = positions[self.given..].iter().copied();
        let chosen: Vec<_> = match self.decoder {
            Decoder::Parquet(..) => left.take(decoded_rows).enumerate().collect(),
            // It decodes every row.
            Decoder::Orc(_) => {
                let inside = left.take_while(|&position| position < self.unread.start);
                inside.map(|position| ((position - first_position) as usize, position)).collect()
            }
        };
        self.given += chosen.len();
        Some(chosen)
    }
}

impl Decoder {
    /// How many rows, and their columns as the file has them.
    fn next(&mut self) -> Result<(usize, Vec<Column>)> {
        let mut coarse_leaves = Vec::new();
        let batch = match self {
            Decoder::Orc(batches) => batches.next_batch()?,
            Decoder::Parquet(batches, coarse) => {
                if let Some(coarse) = coarse.as_mut().and_then(Iterator::next) {
                    for array in coarse?.columns() {
                        add_leaves(array, &mut coarse_leaves);
                    }
                }
                batches.next().transpose()?
            }
        };
        let Some(batch) = batch else { bail!("a row group has fewer rows than its footer says") };
        let mut leaves = 0..;
        let mut correct = |array: &dyn Array| {
            let leaf = leaves.next().expect("the range has no end");
            let Decoder::Orc(batches) = self else {
                let coarse = coarse_leaves.get(leaf).filter(|coarse| coarse.data_type() != array.data_type());
                return Ok(coarse.map(|coarse| unwrapped(array, coarse)));
            };
            Ok(batches
                .correct(leaf, array)?
                .map(|(Corrected::Days(counts) | Corrected::Times { nanos: counts, .. })| counts))
        };
        let columns = batch.columns().iter().map(|array| Column::of(array, &mut correct));
        Ok((batch.num_rows(), columns.collect::<Result<_>>()?))
    }
}
