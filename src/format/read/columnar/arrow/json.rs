//! Spells Arrow's values as JSON: decimals with all their digits, times as text, bytes as base64.

use std::collections::HashMap;

use anyhow::{Result, bail};
use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array, ArrowPrimitiveType, RecordBatch, StructArray};
use arrow_schema::{DataType, Field, TimeUnit};
use base64::prelude::{BASE64_STANDARD, Engine};

use super::Fault;
use crate::format::times::{clock, date, time};
use crate::record::schema::exact::write_float;
pub use crate::record::schema::exact::{NANOS_PER_DAY, NANOS_PER_SECOND};
use crate::record::{Object, excerpt, spell, write_string};

#[derive(Clone, Copy)]
pub enum Binary {
    Base64,
    TextIfValid,
}

/// Appends the value in one row of a column. It shares the column's buffers, so any thread can call it later.
pub type Speller = Box<dyn Fn(usize, &mut Vec<u8>) + Send + Sync>;

/// What a column really holds, where that is not what was stored. Both count from 1970.
pub enum Corrected {
    Days(Vec<i128>),
    Times { nanos: Vec<i128>, is_utc: bool },
}

/// Is asked about each innermost column, with its number among those.
pub type Correct<'c> = dyn FnMut(usize, &dyn Array) -> Result<Option<Corrected>> + 'c;

struct Spelling<'c> {
    binary: Binary,
    correct: &'c mut Correct<'c>,
    leaves_seen: usize,
}

/// One for each column of `batch`.
pub fn spellers<'c>(
    batch: &RecordBatch,
    binary: Binary,
    correct: &'c mut Correct<'c>,
) -> Result<Vec<Speller>> {
    let mut spelling = Spelling { binary, correct, leaves_seen: 0 };
    let columns = batch.schema_ref().fields().iter().zip(batch.columns());
    columns.map(|(field, column)| nullable(field, column, &mut spelling)).collect()
}

fn object(array: &StructArray, spelling: &mut Spelling) -> Result<Speller> {
    let mut columns = Vec::new();
    for (field, column) in array.fields().iter().zip(array.columns()) {
        columns.push((field.name().clone(), nullable(field, column, spelling)?));
    }
    Ok(Box::new(move |row, out| {
        Object::write(out, |object| {
            for (name, write) in &columns {
                write(row, object.named(name));
            }
        })
    }))
}

fn nullable(field: &Field, array: &dyn Array, spelling: &mut Spelling) -> Result<Speller> {
    let write = speller(field, array, spelling)?;
    let Some(nulls) = array.logical_nulls() else { return Ok(write) };
    Ok(Box::new(
        move |row, out| if nulls.is_null(row) { out.extend_from_slice(b"null") } else { write(row, out) },
    ))
}

fn speller(field: &Field, array: &dyn Array, spelling: &mut Spelling) -> Result<Speller> {
    Ok(match array.data_type() {
        DataType::Struct(_) => object(array.as_struct(), spelling)?,
        DataType::List(item) => {
            let lists = array.as_list::<i32>();
            let offsets = lists.offsets().clone();
            list(nullable(item, lists.values(), spelling)?, b"[]", move |row| offsets[row] as usize)
        }
        DataType::LargeList(item) => {
            let lists = array.as_list::<i64>();
            let offsets = lists.offsets().clone();
            list(nullable(item, lists.values(), spelling)?, b"[]", move |row| offsets[row] as usize)
        }
        &DataType::FixedSizeList(ref item, len) => {
            list(nullable(item, array.as_fixed_size_list().values(), spelling)?, b"[]", move |row| {
                row * len as usize
            })
        }
        DataType::Map(..) => {
            let maps = array.as_map();
            let offsets = maps.offsets().clone();
            list(map_entry(maps.entries(), spelling)?, b"{}", move |row| offsets[row] as usize)
        }
        DataType::Dictionary(..) => {
            let dictionary = array.as_any_dictionary();
            let keys = if dictionary.values().is_empty() { Vec::new() } else { dictionary.normalized_keys() };
            let write = nullable(field, dictionary.values(), spelling)?;
            Box::new(move |row, out| write(keys[row], out))
        }
        DataType::Union(fields, _) => {
            let union = array.as_union().clone();
            let mut variants = HashMap::new();
            for (tag, variant) in fields.iter() {
                variants.insert(tag, nullable(variant, union.child(tag), spelling)?);
            }
            Box::new(move |row, out| variants[&union.type_id(row)](union.value_offset(row), out))
        }
        _ => {
            let corrected = (spelling.correct)(spelling.leaves_seen, array)?;
            spelling.leaves_seen += 1;
            match corrected {
                Some(Corrected::Days(days)) => Box::new(move |row, out| date(days[row], out)),
                Some(Corrected::Times { nanos, is_utc }) => {
                    Box::new(move |row, out| time(nanos[row], is_utc, out))
                }
                None => leaf(field, array, spelling.binary)?,
            }
        }
    })
}

fn leaf(field: &Field, array: &dyn Array, binary: Binary) -> Result<Speller> {
    let bytes = move |value: &[u8], out: &mut Vec<u8>| match (binary, std::str::from_utf8(value)) {
        (Binary::TextIfValid, Ok(text)) => write_string(text, out),
        _ => write_string(&BASE64_STANDARD.encode(value), out),
    };
    Ok(match array.data_type() {
        DataType::Null => Box::new(|_, _| {}),
        DataType::Boolean => with(array.as_boolean(), |truths, row, out| {
            out.extend_from_slice(if truths.value(row) { b"true" } else { b"false" })
        }),
        DataType::Int8 => each::<Int8Type>(array, integer),
        DataType::Int16 => each::<Int16Type>(array, integer),
        DataType::Int32 => each::<Int32Type>(array, integer),
        DataType::Int64 => each::<Int64Type>(array, integer),
        DataType::UInt8 => each::<UInt8Type>(array, integer),
        DataType::UInt16 => each::<UInt16Type>(array, integer),
        DataType::UInt32 => each::<UInt32Type>(array, integer),
        DataType::UInt64 => each::<UInt64Type>(array, integer),
        DataType::Float16 => each::<Float16Type>(array, |value, out| write_float(value.to_f32(), out)),
        DataType::Float32 => each::<Float32Type>(array, write_float),
        DataType::Float64 => each::<Float64Type>(array, write_float),
        &DataType::Decimal128(_, scale @ 0..) => {
            each::<Decimal128Type>(array, move |digits, out| spell::decimal(digits, scale as u8, out))
        }
        DataType::Decimal32(..) => decimal::<Decimal32Type>(array),
        DataType::Decimal64(..) => decimal::<Decimal64Type>(array),
        DataType::Decimal128(..) => decimal::<Decimal128Type>(array),
        DataType::Decimal256(..) => decimal::<Decimal256Type>(array),
        DataType::Date32 => each::<Date32Type>(array, |days, out| date(days.into(), out)),
        DataType::Date64 => {
            each::<Date64Type>(array, |millis, out| date(millis.div_euclid(86_400_000).into(), out))
        }
        DataType::Time32(unit) | DataType::Time64(unit) => {
            let nanos = nanos(array, unit);
            Box::new(move |row, out| {
                out.push(b'"');
                clock(nanos[row], out);
                out.push(b'"');
            })
        }
        DataType::Timestamp(unit, zone) => {
            let nanos = nanos(array, unit);
            let is_utc = zone.is_some();
            Box::new(move |row, out| time(nanos[row], is_utc, out))
        }
        // Parquet has no such type, so to other readers too it is the bare number.
        DataType::Duration(_) => {
            let ticks = ticks(array);
            Box::new(move |row, out| integer(ticks[row], out))
        }
        DataType::Utf8 => {
            with(array.as_string::<i32>(), |texts, row, out| write_string(texts.value(row), out))
        }
        DataType::LargeUtf8 => {
            with(array.as_string::<i64>(), |texts, row, out| write_string(texts.value(row), out))
        }
        DataType::Utf8View => {
            with(array.as_string_view(), |texts, row, out| write_string(texts.value(row), out))
        }
        DataType::Binary => {
            with(array.as_binary::<i32>(), move |values, row, out| bytes(values.value(row), out))
        }
        DataType::LargeBinary => {
            with(array.as_binary::<i64>(), move |values, row, out| bytes(values.value(row), out))
        }
        DataType::BinaryView => {
            with(array.as_binary_view(), move |values, row, out| bytes(values.value(row), out))
        }
        DataType::FixedSizeBinary(_) => {
            with(array.as_fixed_size_binary(), move |values, row, out| bytes(values.value(row), out))
        }
        other => {
            let what = format!("the column \"{}\" of type {other}", excerpt(field.name()));
            bail!(Fault::Unsupported(what, "write that column as text or numbers"))
        }
    })
}

fn with<A: Clone + Send + Sync + 'static>(
    array: &A,
    write: impl Fn(&A, usize, &mut Vec<u8>) + Send + Sync + 'static,
) -> Speller {
    let array = array.clone();
    Box::new(move |row, out| write(&array, row, out))
}

fn each<T: ArrowPrimitiveType>(
    array: &dyn Array,
    write: impl Fn(T::Native, &mut Vec<u8>) + Send + Sync + 'static,
) -> Speller {
    with(array.as_primitive::<T>(), move |values, row, out| write(values.value(row), out))
}

/// A column of times in nanoseconds.
pub fn nanos(array: &dyn Array, unit: &TimeUnit) -> Vec<i128> {
    let scale = 10_i128.pow(9 - 3 * *unit as u32);
    ticks(array).into_iter().map(|ticks| ticks * scale).collect()
}

/// The numbers in a column of times, whatever their unit.
fn ticks(array: &dyn Array) -> Vec<i128> {
    let data = array.to_data();
    match array.data_type() {
        DataType::Time32(_) => data.buffer::<i32>(0).iter().map(|&ticks| ticks.into()).collect(),
        _ => data.buffer::<i64>(0).iter().map(|&ticks| ticks.into()).collect(),
    }
}

fn list(
    item: Speller,
    brackets: &'static [u8; 2],
    start: impl Fn(usize) -> usize + Send + Sync + 'static,
) -> Speller {
    Box::new(move |row, out| {
        out.push(brackets[0]);
        for index in start(row)..start(row + 1) {
            if index > start(row) {
                out.push(b',');
            }
            item(index, out);
        }
        out.push(brackets[1]);
    })
}

fn map_entry(entries: &StructArray, spelling: &mut Spelling) -> Result<Speller> {
    let key = nullable(&entries.fields()[0], entries.column(0), spelling)?;
    let value = nullable(&entries.fields()[1], entries.column(1), spelling)?;
    Ok(Box::new(move |index, out| {
        let start = out.len();
        key(index, out);
        if out[start] != b'"' {
            let unquoted = out.split_off(start);
            write_string(&String::from_utf8_lossy(&unquoted), out);
        }
        out.push(b':');
        value(index, out);
    }))
}

fn integer(value: impl itoa::Integer, out: &mut Vec<u8>) {
    out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
}

fn decimal<T: DecimalType>(array: &dyn Array) -> Speller {
    with(array.as_primitive::<T>(), |values, row, out| {
        out.extend_from_slice(values.value_as_string(row).as_bytes())
    })
}
