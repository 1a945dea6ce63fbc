//! Gathers a column's cells in an Arrow array, of the type that Paimon's own writer would store.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use arrow_array::builder::NullBufferBuilder;
use arrow_array::types::*;
use arrow_array::{
    ArrayRef, BinaryArray, BooleanArray, ListArray, MapArray, PrimitiveArray, StringArray, StructArray,
};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_schema::{DataType, Fields, TimeUnit};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;

use crate::record::schema::Type;
use crate::systems::lake::rows::{Cell, Field, cell, parse};

pub fn arrow_field(field: &Field) -> arrow_schema::Field {
    let children = || field.children.iter().map(arrow_field).collect::<Fields>();
    let zone = matches!(field.ty, Type::Instant(_)).then(|| "UTC".into());
    let ty = match field.ty {
        Type::Boolean => DataType::Boolean,
        Type::Int(8) => DataType::Int8,
        Type::Int(16) => DataType::Int16,
        Type::Int(32) => DataType::Int32,
        Type::Float => DataType::Float32,
        Type::Double => DataType::Float64,
        Type::Decimal(precision, scale) => DataType::Decimal128(precision, scale as i8),
        Type::Text => DataType::Utf8,
        Type::Binary => DataType::Binary,
        Type::Date => DataType::Date32,
        Type::Time(_) => DataType::Time32(TimeUnit::Millisecond),
        Type::Timestamp(..=3) | Type::Instant(..=3) => DataType::Timestamp(TimeUnit::Millisecond, zone),
        Type::Timestamp(..=6) | Type::Instant(..=6) => DataType::Timestamp(TimeUnit::Microsecond, zone),
        Type::Timestamp(_) | Type::Instant(_) => DataType::Timestamp(TimeUnit::Nanosecond, zone),
        Type::Array(_) => DataType::List(children()[0].clone()),
        Type::Map(_) => {
            DataType::Map(arrow_schema::Field::new_struct("key_value", children(), false).into(), false)
        }
        Type::Row(_) => DataType::Struct(children()),
        _ => DataType::Int64,
    };
    let id = HashMap::from([(PARQUET_FIELD_ID_META_KEY.to_owned(), field.id.to_string())]);
    arrow_schema::Field::new(&field.name, ty, !field.is_required).with_metadata(id)
}

pub struct ArrayBuilder<'a> {
    field: &'a Field,
    nulls: NullBufferBuilder,
    values: Values<'a>,
}

enum Values<'a> {
    /// With what one of them counts.
    Counts(Vec<i64>, i64),
    Decimals(Vec<i128>),
    Floats(Vec<f64>),
    /// These two with the end of each value.
    Bytes(Vec<u8>, Vec<i32>),
    Items(Vec<ArrayBuilder<'a>>, Vec<i32>),
}

impl<'a> ArrayBuilder<'a> {
    pub fn new(field: &'a Field, rows: usize) -> ArrayBuilder<'a> {
        let counts = |unit| Values::Counts(Vec::with_capacity(rows), unit);
        let values = match field.ty {
            Type::Decimal(..) => Values::Decimals(Vec::with_capacity(rows)),
            Type::Float | Type::Double => Values::Floats(Vec::with_capacity(rows)),
            Type::Text | Type::Binary => Values::Bytes(Vec::new(), vec![0]),
            Type::Time(_) | Type::Timestamp(..=3) | Type::Instant(..=3) => counts(1_000_000),
            Type::Timestamp(..=6) | Type::Instant(..=6) => counts(1000),
            _ if field.children.is_empty() => counts(1),
            _ => Values::Items(
                field.children.iter().map(|child| ArrayBuilder::new(child, 0)).collect(),
                vec![0],
            ),
        };
        ArrayBuilder { field, nulls: NullBufferBuilder::new(rows), values }
    }

    /// False if the cell is a time that the array's type cannot hold.
    #[inline(always)]
    #[must_use]
    pub fn append(&mut self, cell: Cell) -> bool {
        self.nulls.append(!cell.is_null());
        match &mut self.values {
            Values::Counts(counts, unit) => {
                let count = match i64::try_from(cell.count()) {
                    Ok(count) if *unit == 1 => Ok(count),
                    Ok(count) => Ok(count.div_euclid(*unit)),
                    Err(_) => i64::try_from(cell.count().div_euclid((*unit).into())),
                };
                counts.push(count.unwrap_or_default());
                return count.is_ok();
            }
            Values::Decimals(counts) => counts.push(cell.count()),
            Values::Floats(numbers) => {
                numbers.push(if let Cell::Float(number) = cell { number } else { 0.0 })
            }
            Values::Bytes(bytes, ends) => {
                bytes.extend_from_slice(cell.bytes());
                ends.push(bytes.len() as i32);
            }
            Values::Items(builders, ends) => return append_items(cell, self.field, builders, ends),
        }
        true
    }

    pub fn finish(mut self) -> Result<ArrayRef> {
        let nulls = self.nulls.finish();
        let ty = arrow_field(self.field).data_type().clone();
        Ok(match self.values {
            Values::Counts(counts, _) => counts_array(counts, ty, nulls),
            Values::Decimals(counts) => {
                Arc::new(PrimitiveArray::<Decimal128Type>::new(counts.into(), nulls).with_data_type(ty))
            }
            Values::Floats(numbers) if ty == DataType::Float32 => Arc::new(
                PrimitiveArray::<Float32Type>::new(numbers.iter().map(|&wide| wide as f32).collect(), nulls),
            ),
            Values::Floats(numbers) => Arc::new(PrimitiveArray::<Float64Type>::new(numbers.into(), nulls)),
            Values::Bytes(bytes, ends) if ty == DataType::Utf8 => {
                Arc::new(StringArray::try_new(OffsetBuffer::new(ends.into()), bytes.into(), nulls)?)
            }
            Values::Bytes(bytes, ends) => {
                Arc::new(BinaryArray::try_new(OffsetBuffer::new(ends.into()), bytes.into(), nulls)?)
            }
            Values::Items(builders, ends) => {
                let fields = self.field.children.iter().map(arrow_field).collect();
                let mut items = builders.into_iter().map(ArrayBuilder::finish).collect::<Result<Vec<_>>>()?;
                let offsets = OffsetBuffer::new(ends.into());
                match ty {
                    DataType::List(item) => {
                        Arc::new(ListArray::try_new(item, offsets, items.remove(0), nulls)?)
                    }
                    DataType::Map(entry, _) => {
                        let entries = StructArray::try_new(fields, items, None)?;
                        Arc::new(MapArray::try_new(entry, offsets, entries, nulls, false)?)
                    }
                    _ => Arc::new(StructArray::try_new(fields, items, nulls)?),
                }
            }
        })
    }
}

fn append_items(cell: Cell, field: &Field, builders: &mut [ArrayBuilder], ends: &mut Vec<i32>) -> bool {
    // A row's fields each have a place for a row that is NULL.
    let mut filler = Vec::new();
    if cell.is_null() && matches!(field.ty, Type::Row(_)) {
        parse::write_zero(field, &mut filler);
    }
    let items = if filler.is_empty() { cell } else { cell::at(&filler, 0) };
    let mut fits = true;
    for (at, item) in cell::all(items.bytes()).enumerate() {
        fits &= builders[at % field.children.len()].append(item);
    }
    ends.push(builders[0].nulls.len() as i32);
    fits
}

fn counts_array(counts: Vec<i64>, ty: DataType, nulls: Option<NullBuffer>) -> ArrayRef {
    fn narrow<T: ArrowPrimitiveType>(
        counts: &[i64],
        cut: fn(i64) -> T::Native,
        nulls: Option<NullBuffer>,
    ) -> ArrayRef {
        Arc::new(PrimitiveArray::<T>::new(counts.iter().map(|&count| cut(count)).collect(), nulls))
    }
    fn wide<T: ArrowPrimitiveType<Native = i64>>(
        counts: Vec<i64>,
        ty: DataType,
        nulls: Option<NullBuffer>,
    ) -> ArrayRef {
        Arc::new(PrimitiveArray::<T>::new(counts.into(), nulls).with_data_type(ty))
    }

    match ty {
        DataType::Boolean => {
            Arc::new(BooleanArray::new(counts.iter().map(|&count| count != 0).collect(), nulls))
        }
        DataType::Int8 => narrow::<Int8Type>(&counts, |count| count as i8, nulls),
        DataType::Int16 => narrow::<Int16Type>(&counts, |count| count as i16, nulls),
        DataType::Int32 => narrow::<Int32Type>(&counts, |count| count as i32, nulls),
        DataType::Date32 => narrow::<Date32Type>(&counts, |count| count as i32, nulls),
        DataType::Time32(_) => narrow::<Time32MillisecondType>(&counts, |count| count as i32, nulls),
        DataType::Timestamp(TimeUnit::Millisecond, _) => wide::<TimestampMillisecondType>(counts, ty, nulls),
        DataType::Timestamp(TimeUnit::Microsecond, _) => wide::<TimestampMicrosecondType>(counts, ty, nulls),
        DataType::Timestamp(..) => wide::<TimestampNanosecondType>(counts, ty, nulls),
        _ => wide::<Int64Type>(counts, ty, nulls),
    }
}
