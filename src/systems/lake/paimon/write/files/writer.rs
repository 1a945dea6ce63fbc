//! Writes one bucket's entries to Parquet files of the target size. The pool encodes a page while the next is filled.

use std::fs::File;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use arrow_array::{ArrayRef, Int8Array, Int64Array, RecordBatch};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use roaring::RoaringTreemap;

use super::attempt::Attempt;
use super::statistics::{Extremes, Gathered};
use crate::record::schema::Type;
use crate::record::time;
use crate::state::{crash, durable};
use crate::systems::lake::files::Ahead;
use crate::systems::lake::files::arrays::{ArrayBuilder, arrow_field};
use crate::systems::lake::paimon::meta::{Buckets, Definition, FileMeta, Place, binary_row};
use crate::systems::lake::rows::{Entry, Field, Page, cell};

const PAGE_BYTES: usize = 512 << 10;
/// A look-up reads the keys of a row group, and then one page of each column for each row that it found.
const GROUP_ROWS: usize = 128 << 10;
const GROUP_BYTES: usize = 32 << 20;
const PARQUET_PAGE_ROWS: usize = 2048;
const DICTIONARY_BYTES: usize = 32 << 10;

/// Paimon's ids for the columns that it adds.
pub const KEY_IDS: i32 = i32::MAX / 2;
const SEQUENCE_ID: i32 = i32::MAX - 1;
const KIND_ID: i32 = i32::MAX - 2;

#[derive(Clone, Copy, PartialEq)]
pub enum Use {
    /// These two with their level.
    Appended(i32),
    Compacted(i32),
    Changelog,
}

pub struct Written {
    pub file: Arc<FileMeta>,
    /// The numbers of its rows that take a row back.
    pub retractions: RoaringTreemap,
}

pub struct FileWriter {
    page: Page,
    /// One of these two has the encoder.
    idle: Option<Encoder>,
    busy: Option<Ahead<(Encoder, Result<()>)>>,
}

impl FileWriter {
    pub fn new(attempt: &Arc<Attempt>, place: &Place, used_as: Use) -> FileWriter {
        let encoder = Encoder {
            attempt: attempt.clone(),
            place: place.clone(),
            used_as,
            open: None,
            written: Vec::new(),
        };
        FileWriter { page: Page::default(), idle: Some(encoder), busy: None }
    }

    /// A keyed table's entries come in the order of their keys.
    #[inline]
    pub fn push(&mut self, entry: Entry) -> Result<()> {
        self.page.push(Entry { key: &[], ..entry });
        if self.page.memory_bytes() >= PAGE_BYTES {
            let mut encoder = self.take_encoder()?;
            let next = Page::like(&self.page);
            let page = std::mem::replace(&mut self.page, next);
            self.busy = Some(Ahead::start(move || {
                let result = encoder.write(&page);
                (encoder, result)
            }));
        }
        Ok(())
    }

    fn take_encoder(&mut self) -> Result<Encoder> {
        let Some((encoder, result)) = self.busy.take().map(Ahead::wait) else {
            return self.idle.take().context("an earlier write has failed");
        };
        result.map(|()| encoder)
    }

    /// Ends the current file. Gives all since the last call.
    pub fn finish(&mut self) -> Result<Vec<Written>> {
        let mut encoder = self.take_encoder()?;
        encoder.write(&self.page)?;
        encoder.close()?;
        self.page.clear();
        Ok(std::mem::take(&mut self.idle.insert(encoder).written))
    }

    pub fn finish_files(&mut self) -> Result<Vec<Arc<FileMeta>>> {
        Ok(self.finish()?.into_iter().map(|written| written.file).collect())
    }
}

impl Drop for FileWriter {
    /// The attempt must know of every file before it removes them.
    fn drop(&mut self) {
        drop(self.take_encoder());
    }
}

struct Encoder {
    attempt: Arc<Attempt>,
    place: Place,
    used_as: Use,
    open: Option<OpenFile>,
    written: Vec<Written>,
}

struct OpenFile {
    writer: ArrowWriter<File>,
    schema: arrow_schema::SchemaRef,
    rows: u64,
    /// The first and the last row.
    ends: [Vec<u8>; 2],
    sequences: [i64; 2],
    retractions: RoaringTreemap,
    gathered: Gathered,
}

/// The columns of the key that a file has a second time, in front.
fn repeated_key(definition: &Definition) -> &[usize] {
    if definition.options.is_on("data-file.thin-mode") { &[] } else { &definition.key }
}

fn own_fields(definition: &Definition) -> Vec<Field> {
    let required = |id, name: &str, ty| Field { is_required: true, ..Field::plain(id, name, ty) };
    let mut fields = Vec::new();
    for field in repeated_key(definition).iter().map(|&column| &definition.fields[column]) {
        fields.push(Field { id: KEY_IDS + field.id, name: format!("_KEY_{}", field.name), ..field.clone() });
    }
    if definition.is_keyed() {
        fields.push(required(SEQUENCE_ID, "_SEQUENCE_NUMBER", Type::BIGINT));
        fields.push(required(KIND_ID, "_VALUE_KIND", Type::Int(8)));
    }
    fields
}

impl OpenFile {
    fn new(attempt: &Attempt, first: Entry) -> Result<OpenFile> {
        let definition = &attempt.definition;
        let own = own_fields(definition);
        let schema = Arc::new(arrow_schema::Schema::new(
            own.iter().chain(&definition.fields).map(arrow_field).collect::<Vec<_>>(),
        ));
        let mut properties = WriterProperties::builder()
            .set_compression(attempt.tuning.compression)
            .set_max_row_group_row_count(Some(GROUP_ROWS))
            .set_data_page_row_count_limit(PARQUET_PAGE_ROWS)
            .set_dictionary_page_size_limit(DICTIONARY_BYTES)
            .set_statistics_enabled(EnabledStatistics::Chunk);
        // Their values never repeat.
        let last_key = definition.key.last().map(|&column| &definition.fields[column].name);
        let distinct = last_key
            .into_iter()
            .flat_map(|name| [name.clone(), format!("_KEY_{name}"), "_SEQUENCE_NUMBER".to_owned()]);
        for name in distinct {
            properties = properties.set_column_dictionary_enabled(vec![name].into(), false);
        }
        let options =
            ArrowWriterOptions::new().with_properties(properties.build()).with_skip_arrow_metadata(true);
        Ok(OpenFile {
            writer: ArrowWriter::try_new_with_options(durable::spill_file()?, schema.clone(), options)?,
            schema,
            rows: 0,
            ends: [first.row.to_vec(), Vec::new()],
            sequences: [first.sequence; 2],
            retractions: RoaringTreemap::new(),
            gathered: Gathered::new(definition.fields.len()),
        })
    }

    fn write(&mut self, page: &Page, definition: &Definition) -> Result<()> {
        let mut builders: Vec<_> =
            definition.fields.iter().map(|field| ArrayBuilder::new(field, page.len())).collect();
        let mut extremes = vec![Extremes::NONE; builders.len()];
        for entry in page.entries() {
            for ((cell, builder), extremes) in cell::all(entry.row).zip(&mut builders).zip(&mut extremes) {
                ensure!(
                    builder.append(cell),
                    "a time in it lies before 1677 or after 2262, and has nanoseconds"
                );
                extremes.note(cell);
            }
            if entry.op.is_retraction() {
                self.retractions.insert(self.rows);
            }
            self.sequences = [self.sequences[0].min(entry.sequence), self.sequences[1].max(entry.sequence)];
            self.rows += 1;
        }
        self.gathered.add(&extremes);
        self.ends[1] = page.last().map(|last| last.row.to_vec()).unwrap_or_default();
        let values = builders.into_iter().map(ArrayBuilder::finish).collect::<Result<Vec<_>>>()?;
        let mut arrays: Vec<ArrayRef> =
            repeated_key(definition).iter().map(|&column| values[column].clone()).collect();
        if definition.is_keyed() {
            arrays.push(Arc::new(Int64Array::from_iter_values(
                page.entries().map(|entry| entry.sequence).collect::<Vec<_>>(),
            )));
            arrays.push(Arc::new(Int8Array::from_iter_values(
                page.entries().map(|entry| entry.op as i8).collect::<Vec<_>>(),
            )));
        }
        arrays.extend(values);
        self.writer
            .write(&RecordBatch::try_new(self.schema.clone(), arrays)?)
            .with_context(durable::spill_advice)?;
        if self.writer.in_progress_size() >= GROUP_BYTES {
            self.writer.flush().with_context(durable::spill_advice)?;
        }
        Ok(())
    }
}

impl Encoder {
    fn write(&mut self, page: &Page) -> Result<()> {
        let Some(first) = page.entries().next() else { return Ok(()) };
        let open = match &mut self.open {
            Some(open) => open,
            None => self.open.insert(OpenFile::new(&self.attempt, first)?),
        };
        open.write(page, &self.attempt.definition)?;
        let bytes = open.writer.bytes_written() + open.writer.in_progress_size();
        if bytes as u64 >= self.attempt.tuning.file_bytes { self.close() } else { Ok(()) }
    }

    fn close(&mut self) -> Result<()> {
        let Some(open) = self.open.take() else { return Ok(()) };
        let attempt = &self.attempt;
        let definition = &attempt.definition;
        let content = open.writer.into_inner().with_context(durable::spill_advice)?;
        let name = attempt.upload(
            &self.place,
            if self.used_as == Use::Changelog { "changelog-" } else { "data-" },
            &content,
        )?;
        crash::point("lake-file");
        let key_of = |row| definition.key.iter().map(move |&column| cell::at(row, column));
        let [first, last] = &open.ends;
        let (value_statistics, described_columns) = open.gathered.of_values(definition);
        let file = FileMeta {
            place: self.place.clone(),
            stored_partition: attempt.stored_partition(&self.place),
            total_buckets: if let Buckets::Fixed(count) = definition.buckets { count } else { -1 },
            name,
            size: content.metadata()?.len(),
            rows: open.rows,
            deletes: Some(open.retractions.len() as i64),
            keys: [first, last].map(|row| cell::key_of(key_of(row))),
            stored_keys: [first, last]
                .map(|row| binary_row::stored(key_of(row), &definition.types_of(&definition.key))),
            key_statistics: open.gathered.of_key(definition),
            value_statistics,
            described_columns,
            sequences: open.sequences,
            schema_id: definition.id,
            level: if let Use::Appended(level) | Use::Compacted(level) = self.used_as { level } else { 0 },
            extra_files: Vec::new(),
            created: Some(time::now()),
            embedded_index: None,
            source: Some(matches!(self.used_as, Use::Compacted(_)).into()),
        };
        self.written.push(Written { file: Arc::new(file), retractions: open.retractions });
        Ok(())
    }
}
