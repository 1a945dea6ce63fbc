//! Some decoded rows of a row group, and how their values become the cells of records.

use std::ops::Range;

use anyhow::{Result, ensure};
use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array, ArrayRef};
use arrow_schema::{DataType, TimeUnit};

use super::file::{ColumnarFile, Stretch};
use super::json::{self, Speller};
use super::{Batches, decoding};
use crate::format::read::block::{Cells, Stored, StoredColumn};
use crate::record::schema::{Schema, Type};
use crate::record::{Cell, Kind, Object, Span, number, value_at};

pub struct Batch {
    /// The number of its first row in the file.
    pub first_row: u64,
    /// The rows of the arrays that count.
    rows: Range<usize>,
    columns: Vec<Column>,
    /// Whether some dates or times mean other ones than are stored.
    is_corrected: bool,
    pub memory_bytes: usize,
}

struct Column {
    /// Its number in the file.
    number: usize,
    spell: Speller,
    array: ArrayRef,
}

/// Decodes a stretch of a row group, one batch at a time.
pub struct GroupReader {
    batches: Box<dyn Batches>,
    columns: Vec<usize>,
    /// The number in the file of the next row that `batches` gives.
    next_row: u64,
    wanted: Range<u64>,
}

impl GroupReader {
    pub fn open(
        file: &ColumnarFile,
        stretch: &Stretch,
        columns: &[usize],
        batch_rows: usize,
    ) -> Result<GroupReader> {
        let group_start = file.groups[stretch.group].start;
        let skip = (stretch.rows.start - group_start) as usize;
        let (batches, skipped) =
            decoding(&file.name, || file.decoder.open_group(stretch.group, columns, skip, batch_rows))?;
        Ok(GroupReader {
            batches,
            columns: columns.to_vec(),
            next_row: group_start + skipped as u64,
            wanted: stretch.rows.clone(),
        })
    }

    pub fn next(&mut self, file: &ColumnarFile) -> Result<Option<Batch>> {
        decoding(&file.name, || {
            while self.next_row < self.wanted.end {
                let Some(arrays) = self.batches.next_batch()? else {
                    anyhow::bail!("a row group has fewer rows than its footer says");
                };
                let start = self.next_row;
                self.next_row += arrays.num_rows() as u64;
                // Even rows that are passed over must be corrected, since ORC's times go on from those before.
                let mut is_corrected = false;
                let mut correct = |leaf, stored: &dyn Array| {
                    self.batches
                        .correct(leaf, stored)
                        .inspect(|corrected| is_corrected |= corrected.is_some())
                };
                let spellers = json::spellers(&arrays, file.decoder.binary(), &mut correct)?;
                let first_row = start.max(self.wanted.start);
                let end = self.next_row.min(self.wanted.end);
                if first_row >= end {
                    continue;
                }
                let mut columns = Vec::new();
                for ((&number, spell), array) in self.columns.iter().zip(spellers).zip(arrays.columns()) {
                    columns.push(Column { number, spell, array: array.clone() });
                }
                let rows = (first_row - start) as usize..(end - start) as usize;
                return Ok(Some(Batch {
                    first_row,
                    rows,
                    columns,
                    is_corrected,
                    memory_bytes: arrays.get_array_memory_size(),
                }));
            }
            Ok(None)
        })
    }
}

impl Batch {
    pub fn row_count(&self) -> usize {
        self.rows.len()
    }

    pub fn width(&self) -> usize {
        self.columns.len()
    }

    pub fn names<'s>(&self, schema: &'s Schema) -> Vec<&'s str> {
        self.columns.iter().map(|column| &*schema.fields[column.number].name).collect()
    }

    pub fn stored(&self, place: usize) -> Option<StoredColumn<'_>> {
        fn slice<'a, T: ArrowPrimitiveType>(array: &'a ArrayRef, rows: &Range<usize>) -> &'a [T::Native] {
            &array.as_primitive::<T>().values()[rows.clone()]
        }
        let array = &self.columns[place].array;
        let rows = &self.rows;
        let values = match array.data_type() {
            DataType::Int32 => Stored::Int32(slice::<Int32Type>(array, rows)),
            DataType::Int64 => Stored::Int64(slice::<Int64Type>(array, rows)),
            DataType::Float64 => Stored::Double(slice::<Float64Type>(array, rows)),
            &DataType::Decimal128(_, scale @ 0..) => {
                Stored::Decimal(slice::<Decimal128Type>(array, rows), scale as u8)
            }
            DataType::Utf8 => {
                let texts = array.as_string::<i32>();
                let text = simdutf8::basic::from_utf8(texts.value_data()).ok()?;
                Stored::Text { text, offsets: &texts.value_offsets()[rows.start..=rows.end] }
            }
            _ if self.is_corrected => return None,
            DataType::Date32 => Stored::Days(slice::<Date32Type>(array, rows)),
            DataType::Timestamp(unit, zone) => {
                let (ticks, micros_each) = match unit {
                    TimeUnit::Millisecond => (slice::<TimestampMillisecondType>(array, rows), 1000),
                    TimeUnit::Microsecond => (slice::<TimestampMicrosecondType>(array, rows), 1),
                    _ => return None,
                };
                Stored::Times { ticks, micros_each, is_utc: zone.is_some() }
            }
            _ => return None,
        };
        let nulls = array.nulls().filter(|nulls| nulls.null_count() > 0);
        let nulls = nulls.map_or(Vec::new(), |nulls| rows.clone().map(|row| nulls.is_null(row)).collect());
        Some(StoredColumn { values, nulls })
    }

    /// Each row as a JSON object.
    pub fn json_rows(&self, schema: &Schema) -> Vec<Vec<u8>> {
        let json = |row| {
            let mut line = Vec::new();
            Object::write(&mut line, |object| {
                for column in &self.columns {
                    (column.spell)(row, object.named(&schema.fields[column.number].name));
                }
            });
            line
        };
        self.rows.clone().map(json).collect()
    }

    /// Spells one column after another, so that each loop does one kind of work.
    pub fn cells(&self, schema: &Schema) -> Result<Cells> {
        let width = self.columns.len();
        let mut cells = vec![Cell::default(); width * self.rows.len()];
        let mut text = Vec::with_capacity(self.memory_bytes + 8 * cells.len());
        let mut header = String::new();
        let mut has_metadata = false;
        for (place, column) in self.columns.iter().enumerate() {
            let field = &schema.fields[column.number];
            let name = Span::new(header.len(), header.len() + field.name.len());
            header.push_str(&field.name);
            has_metadata |= field.name.starts_with('_');
            let own_cells = cells.iter_mut().skip(place).step_by(width).zip(self.rows.clone());
            // Plain text is copied as a whole.
            let Some(texts) = column.array.as_string_opt::<i32>() else {
                // Dates mostly repeat the row before, and are then spelt once.
                let days = column.array.as_primitive_opt::<Date32Type>();
                let mut last = (None, Cell::default());
                for (cell, row) in own_cells {
                    let day = days.filter(|days| days.is_valid(row)).map(|days| days.value(row));
                    if day.is_none() || day != last.0 {
                        let start = text.len();
                        (column.spell)(row, &mut text);
                        let (kind, value) = value_at(&text, start..text.len(), true);
                        last = (day, Cell { name, value, kind, named_apart: true });
                    }
                    *cell = last.1;
                }
                continue;
            };
            // We store a decimal as text where Parquet's readers would round it.
            let holds_numbers = field.ty.as_ref().is_some_and(|ty| matches!(ty.ty, Type::Decimal(..)));
            let offsets = texts.value_offsets();
            let first = offsets[self.rows.start] as usize;
            let base = text.len();
            text.extend_from_slice(&texts.value_data()[first..offsets[self.rows.end] as usize]);
            for (cell, row) in own_cells {
                let value =
                    Span::new(base + offsets[row] as usize - first, base + offsets[row + 1] as usize - first);
                *cell = if texts.is_null(row) {
                    Cell { name, named_apart: true, ..Cell::default() }
                } else if holds_numbers && number::is_number(texts.value(row)) {
                    Cell { name, value, kind: Kind::Number, named_apart: true }
                } else {
                    Cell { name, value, kind: Kind::Text, named_apart: true }
                };
            }
        }
        ensure!(
            u32::try_from(text.len()).is_ok(),
            "{} of its rows hold more than 4 GiB; lower --memory",
            self.rows.len()
        );
        Ok(Cells { text: String::from_utf8(text)?, header, cells, width, has_metadata })
    }
}
