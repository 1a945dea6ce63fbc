//! Parquet, with the habits of the programs that write it.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use anyhow::{Result, bail};
use arrow_array::{Array, RecordBatch};
use arrow_schema::{DataType, Field, Fields, Schema, TimeUnit};
use bytes::Bytes;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder,
};
use parquet::basic::{Compression, ConvertedType, Type};
use parquet::file::metadata::{FileMetaData, ParquetMetaData};
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::statistics::Statistics;
use parquet::schema::types::{ColumnDescPtr, ColumnDescriptor};

use super::calendar::Days;
use super::json::{self, Binary, Corrected, NANOS_PER_SECOND};
use super::statistics::{Bounds, Range};
use super::{Batches, Decoder, Fault, java_zone};
use crate::format::read::columnar::SCHEMA_KEY;
use crate::format::{Calendar, Format, Options};
use crate::record::time::{Millis, Zone};

pub struct Parquet {
    file: SharedFile,
    metadata: ArrowReaderMetadata,
    calendars: Calendars,
}

/// Threads decode row groups side by side, so no read may move the file's offset.
#[derive(Clone)]
struct SharedFile {
    file: Arc<File>,
    len: u64,
    offset: u64,
}

impl Read for SharedFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.file.read_at(buffer, self.offset)?;
        self.offset += len as u64;
        Ok(len)
    }
}

impl Length for SharedFile {
    fn len(&self) -> u64 {
        self.len
    }
}

impl ChunkReader for SharedFile {
    type T = BufReader<SharedFile>;

    fn get_read(&self, offset: u64) -> parquet::errors::Result<Self::T> {
        // This is for a page's header, which is small.
        Ok(BufReader::with_capacity(1024, SharedFile { offset, ..self.clone() }))
    }

    fn get_bytes(&self, start: u64, len: usize) -> parquet::errors::Result<Bytes> {
        if start.saturating_add(len as u64) > self.len {
            return Err(io::Error::other("a part of it lies past its end").into());
        }
        let mut bytes = vec![0; len];
        self.file.read_exact_at(&mut bytes, start)?;
        Ok(bytes.into())
    }
}

#[derive(Clone)]
struct Calendars {
    days: Days,
    /// Spark changed the calendar of INT96 one release later than that of the other types.
    int96_days: Days,
    /// The zone that Spark's session was in.
    zone: Zone,
}

impl Parquet {
    pub fn open(file: File, name: &str, options: &Options) -> Result<Parquet> {
        check_end(&file)?;
        let mut metadata = ArrowReaderMetadata::load(&file, ArrowReaderOptions::new())?;
        check_compression(metadata.metadata())?;
        let leaves = metadata.parquet_schema().columns().to_vec();
        if leaves.iter().any(|leaf| better_type(leaf).is_some()) {
            let mut types = leaves.iter().map(|leaf| better_type(leaf));
            let schema = map_leaves(metadata.schema(), &mut |leaf| match types.next().flatten() {
                Some(better) => leaf.clone().with_data_type(better),
                None => leaf.clone(),
            });
            let with_schema = ArrowReaderOptions::new().with_schema(schema);
            metadata = ArrowReaderMetadata::try_new(metadata.metadata().clone(), with_schema)?;
        }
        let footer = metadata.metadata().file_metadata();
        let days = days_of(footer, "3.0.0", "org.apache.spark.legacyDateTime", name, options);
        let int96_days = days_of(footer, "3.1.0", "org.apache.spark.legacyINT96", name, options);
        let zone = match (property(footer, "org.apache.spark.timeZone"), &options.zone) {
            (Some(zone), _) => java_zone::parse(zone)?,
            (None, Some(zone)) => zone.clone(),
            (None, None) => java_zone::parse("UTC")?,
        };
        let file = SharedFile { len: file.metadata()?.len(), file: Arc::new(file), offset: 0 };
        Ok(Parquet { file, metadata, calendars: Calendars { days, int96_days, zone } })
    }

    /// The innermost columns of a column, each with its number among all those.
    fn leaves_of(&self, column: usize) -> impl Iterator<Item = (usize, &ColumnDescPtr)> {
        let schema = self.metadata.parquet_schema();
        schema
            .columns()
            .iter()
            .enumerate()
            .filter(move |&(leaf, _)| schema.get_column_root_idx(leaf) == column)
    }
}

impl Calendars {
    /// The instant at which the clock shows what it showed to the writer.
    fn rebase(&self, stored: i128, days: &Days) -> i128 {
        let millis = |nanos: i128| Millis::try_from(nanos.div_euclid(1_000_000)).unwrap_or(Millis::MIN);
        if stored >= i128::from(java_zone::HISTORY_STARTS) * 1_000_000 || !days.is_hybrid() {
            return days.time(stored);
        }
        let written_offset = java_zone::offset_at(&self.zone, millis(stored));
        let on_the_clock = days.time(stored + i128::from(written_offset) * NANOS_PER_SECOND);
        let true_offset = self.zone.offset_at(millis(stored)).seconds();
        on_the_clock - i128::from(true_offset) * NANOS_PER_SECOND
    }
}

impl Decoder for Parquet {
    fn fields(&self) -> &Fields {
        self.metadata.schema().fields()
    }

    fn binary(&self) -> Binary {
        // Impala and old Hive mark no column as text, so there bytes may well be text.
        let leaves = self.metadata.parquet_schema().columns();
        let marks_text = leaves.iter().any(|leaf| leaf.converted_type() == ConvertedType::UTF8);
        if marks_text || self.property(SCHEMA_KEY).is_some() { Binary::Base64 } else { Binary::TextIfValid }
    }

    fn property(&self, key: &str) -> Option<&str> {
        property(self.metadata.metadata().file_metadata(), key)
    }

    fn writer(&self) -> Option<&str> {
        self.metadata.metadata().file_metadata().created_by()
    }

    fn group_rows(&self) -> Vec<u64> {
        self.metadata.metadata().row_groups().iter().map(|group| group.num_rows().max(0) as u64).collect()
    }

    fn bounds(&self, group: usize, column: usize) -> Option<Bounds> {
        let (leaf, _) = self.leaves_of(column).next()?;
        let statistics = self.metadata.metadata().row_group(group).columns().get(leaf)?.statistics()?;
        let ty = self.fields()[column].data_type();
        let bounds = bounds_of(statistics, ty)?;
        // Old dates may move when they are read.
        let may_move = ty.is_temporal()
            && !self.calendars.days.is_plain()
            && matches!(bounds.range, Range::Counts(..0, _));
        (!may_move).then_some(bounds)
    }

    fn open_group(
        &self,
        group: usize,
        columns: &[usize],
        skip: usize,
        batch_rows: usize,
    ) -> Result<(Box<dyn Batches>, usize)> {
        let schema = self.metadata.parquet_schema();
        let mask = ProjectionMask::roots(schema, columns.iter().copied());
        let leaves = schema.columns().iter().enumerate().filter(|&(leaf, _)| mask.leaf_included(leaf));
        let is_int96 = leaves.map(|(_, leaf)| leaf.physical_type() == Type::INT96).collect();
        let mut builder =
            ParquetRecordBatchReaderBuilder::new_with_metadata(self.file.clone(), self.metadata.clone())
                .with_row_groups(vec![group])
                .with_projection(mask)
                .with_batch_size(batch_rows);
        if skip > 0 {
            builder = builder.with_offset(skip);
        }
        Ok((
            Box::new(RowGroup { batches: builder.build()?, is_int96, calendars: self.calendars.clone() }),
            skip,
        ))
    }
}

/// What the statistics of a column that is read as `ty` say, if they can be trusted.
pub fn bounds_of(statistics: &Statistics, ty: &DataType) -> Option<Bounds> {
    let unit = match ty {
        DataType::Timestamp(unit, _) => 10_i128.pow(9 - 3 * *unit as u32),
        DataType::Int8 | DataType::Int16 | DataType::Int32 | DataType::Int64 => 1,
        DataType::Date32 | DataType::Decimal128(..) | DataType::Utf8 => 1,
        // An old writer orders unsigned numbers as signed ones.
        _ => return None,
    };
    let counts =
        |least: i64, greatest: i64| Range::Counts(i128::from(least) * unit, i128::from(greatest) * unit);
    let range = match statistics {
        Statistics::Int32(values) => counts((*values.min_opt()?).into(), (*values.max_opt()?).into()),
        Statistics::Int64(values) => counts(*values.min_opt()?, *values.max_opt()?),
        // The deprecated ones order bytes as if they had a sign.
        Statistics::ByteArray(values) if *ty == DataType::Utf8 && !statistics.is_min_max_deprecated() => {
            Range::Texts(values.min_opt()?.data().to_vec(), values.max_opt()?.data().to_vec())
        }
        _ => return None,
    };
    Some(Bounds { range, may_have_nulls: statistics.null_count_opt() != Some(0) })
}

struct RowGroup {
    batches: ParquetRecordBatchReader,
    /// One for each innermost column that is read.
    is_int96: Vec<bool>,
    calendars: Calendars,
}

impl Batches for RowGroup {
    fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        Ok(self.batches.next().transpose()?)
    }

    fn correct(&mut self, leaf: usize, stored: &dyn Array) -> Result<Option<Corrected>> {
        let calendars = &self.calendars;
        let days =
            if self.is_int96.get(leaf) == Some(&true) { &calendars.int96_days } else { &calendars.days };
        match stored.data_type() {
            // Times without a zone came to Spark after its change of calendar.
            DataType::Timestamp(unit, Some(_)) if !days.is_plain() => {
                let nanos = json::nanos(stored, unit).into_iter().map(|time| calendars.rebase(time, days));
                Ok(Some(Corrected::Times { nanos: nanos.collect(), is_utc: true }))
            }
            _ => Ok(days.correct_dates(stored)),
        }
    }
}

fn check_end(file: &File) -> Result<()> {
    let mut magic = [0; 4];
    let len = file.metadata()?.len();
    if len >= 12 {
        file.read_exact_at(&mut magic, len - 4)?;
    }
    match &magic {
        b"PAR1" => Ok(()),
        b"PARE" => bail!(Fault::Unsupported("encryption".to_owned(), "write it again without")),
        _ => bail!(Fault::CutShort(Format::Parquet)),
    }
}

fn check_compression(metadata: &ParquetMetaData) -> Result<()> {
    let mut columns = metadata.row_groups().iter().flat_map(|group| group.columns());
    if columns.any(|column| column.compression() == Compression::LZO) {
        bail!(Fault::Unsupported("LZO compression".to_owned(), "write it again with Snappy or zstd"));
    }
    Ok(())
}

fn property<'a>(footer: &'a FileMetaData, key: &str) -> Option<&'a str> {
    let entry = footer.key_value_metadata()?.iter().find(|entry| entry.key == key)?;
    Some(entry.value.as_deref().unwrap_or_default())
}

/// Spark is Gregorian from the release `since` on, unless it sets `legacy_key`.
fn days_of(footer: &FileMetaData, since: &str, legacy_key: &str, name: &str, options: &Options) -> Days {
    let has = |key| property(footer, key).is_some();
    let is_hybrid = if let Some(version) = property(footer, "org.apache.spark.version") {
        version < since || has(legacy_key)
    } else if let Some(is_gregorian) = property(footer, "writer.date.proleptic") {
        is_gregorian == "false"
    } else if has(legacy_key) {
        true
    } else if has("org.apache.spark.sql.parquet.row.metadata") || footer.schema().name() == "hive_schema" {
        // Other programs copy these marks along with the schema.
        return Days::guessed(Calendar::Gregorian, name, options);
    } else {
        false
    };
    Days::known(if is_hybrid { Calendar::Hybrid } else { Calendar::Gregorian }, options)
}

/// The type to read a column as, where Arrow's own choice would lose its meaning.
fn better_type(leaf: &ColumnDescriptor) -> Option<DataType> {
    match (leaf.physical_type(), leaf.converted_type()) {
        // Hive and Spark write INT96 in UTC, and in nanoseconds the year 9999 would overflow.
        (Type::INT96, _) => Some(DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()))),
        (Type::BYTE_ARRAY, ConvertedType::ENUM) => Some(DataType::Utf8),
        _ => None,
    }
}

/// The schema with each innermost field replaced, in order.
pub fn map_leaves(schema: &Schema, replace: &mut dyn FnMut(&Field) -> Field) -> Arc<Schema> {
    fn map(field: &Field, replace: &mut dyn FnMut(&Field) -> Field) -> Field {
        let mapped = match field.data_type() {
            DataType::Struct(fields) => {
                DataType::Struct(fields.iter().map(|field| map(field, replace)).collect())
            }
            DataType::List(item) => DataType::List(map(item, replace).into()),
            DataType::LargeList(item) => DataType::LargeList(map(item, replace).into()),
            DataType::FixedSizeList(item, len) => DataType::FixedSizeList(map(item, replace).into(), *len),
            DataType::Map(entry, sorted) => DataType::Map(map(entry, replace).into(), *sorted),
            _ => return replace(field),
        };
        field.clone().with_data_type(mapped)
    }
    let fields: Vec<_> = schema.fields().iter().map(|field| map(field, replace)).collect();
    Arc::new(Schema::new_with_metadata(fields, schema.metadata().clone()))
}
