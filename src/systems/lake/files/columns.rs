//! One column of a batch, from which the cell of any row can be taken.
//!
//! It is first what the file holds. Conforming then makes it what the table's column is now.

use anyhow::{Context, Result, bail};
use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type};
use arrow_array::{Array, ArrayRef};
use arrow_buffer::{Buffer, NullBuffer, OffsetBuffer, ScalarBuffer};
use arrow_schema::{DataType, TimeUnit};

use crate::record::schema::Type;
use crate::systems::lake::rows::cast::Cast;
use crate::systems::lake::rows::{Cell, Field, cell};

/// A clone shares its buffers.
#[derive(Clone)]
pub struct Column {
    len: usize,
    nulls: Option<NullBuffer>,
    values: Values,
}

#[derive(Clone)]
enum Values {
    /// The same cell in every row.
    Constant(Vec<u8>),
    /// These two with what one of them counts.
    Ints(ScalarBuffer<i32>, i64),
    Longs(ScalarBuffer<i64>, i64),
    Wide(ScalarBuffer<i128>),
    Floats(ScalarBuffer<f64>),
    Bytes(OffsetBuffer<i32>, Buffer),
    /// An array's elements, or a map's keys and values.
    Items(OffsetBuffer<i32>, Vec<Column>),
    Fields(Vec<(String, Column)>),
    /// Cells, and where each starts.
    Cast(Vec<u8>, Vec<usize>),
}

/// Is asked about each innermost array in turn, and gives its true counts if they are not what it holds.
pub type Correct<'c> = dyn FnMut(&dyn Array) -> Result<Option<Vec<i128>>> + 'c;

fn nanos_in(unit: &TimeUnit) -> i64 {
    10_i64.pow(9 - 3 * *unit as u32)
}

/// The numbers of an array, whatever they mean.
pub fn numbers_of<T: arrow_buffer::ArrowNativeType>(array: &dyn Array) -> ScalarBuffer<T> {
    let data = array.to_data();
    ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), data.len())
}

/// Adds the innermost arrays, in the order in which [`Column::of`] asks about them.
pub fn add_leaves(array: &ArrayRef, leaves: &mut Vec<ArrayRef>) {
    let children = match array.data_type() {
        DataType::Struct(_) => array.as_struct().columns(),
        DataType::List(_) => std::slice::from_ref(array.as_list::<i32>().values()),
        DataType::Map(..) => array.as_map().entries().columns(),
        _ => return leaves.push(array.clone()),
    };
    for child in children {
        add_leaves(child, leaves);
    }
}

impl Column {
    pub fn constant(cell: Vec<u8>) -> Column {
        Column { len: 0, nulls: None, values: Values::Constant(cell) }
    }

    pub fn of(array: &dyn Array, correct: &mut Correct) -> Result<Column> {
        let mut all = |arrays: &[ArrayRef]| -> Result<Vec<Column>> {
            arrays.iter().map(|array| Column::of(array, correct)).collect()
        };
        let values = match array.data_type() {
            DataType::Struct(fields) => {
                let names = fields.iter().map(|field| field.name().clone());
                Values::Fields(names.zip(all(array.as_struct().columns())?).collect())
            }
            DataType::List(_) => {
                let lists = array.as_list::<i32>();
                Values::Items(lists.offsets().clone(), all(std::slice::from_ref(lists.values()))?)
            }
            DataType::Map(..) => {
                let maps = array.as_map();
                Values::Items(maps.offsets().clone(), all(maps.entries().columns())?)
            }
            _ => match correct(array)? {
                Some(counts) => Values::Wide(counts.into()),
                None => Values::of_leaf(array)?,
            },
        };
        Ok(Column { len: array.len(), nulls: array.logical_nulls(), values })
    }

    /// Makes a column that was written as `stored` one of `wanted`. A row's fields are matched by their ids.
    pub fn conform(self, stored: &Field, wanted: &Field) -> Result<Column> {
        let values = match (self.values, &stored.ty, &wanted.ty) {
            (Values::Items(offsets, items), Type::Array(_), Type::Array(_))
            | (Values::Items(offsets, items), Type::Map(_), Type::Map(_))
                if items.len() == wanted.children.len() =>
            {
                let fields = stored.children.iter().zip(&wanted.children);
                let items = items.into_iter().zip(fields).map(|(item, (old, new))| item.conform(old, new));
                Values::Items(offsets, items.collect::<Result<_>>()?)
            }
            (Values::Fields(mut named), Type::Row(_), Type::Row(_)) => {
                let mut conformed = Vec::new();
                for new in &wanted.children {
                    let column = match stored.children.iter().find(|old| old.id == new.id) {
                        Some(old) => {
                            let at = named.iter().position(|(name, _)| *name == old.name);
                            let at = at.with_context(|| format!("it lacks the field {}", old.name))?;
                            named.swap_remove(at).1.conform(old, new)?
                        }
                        None => Column::constant(cell::row_of([Cell::Null])),
                    };
                    conformed.push((String::new(), column));
                }
                Values::Fields(conformed)
            }
            (values, old, _) if !values.can_be(old) => bail!("its column {} is no {old}", stored.name),
            // ORC has no type for a time of day, and holds its milliseconds.
            (Values::Ints(millis, 1), Type::Time(_), _) => {
                return Column { values: Values::Ints(millis, 1_000_000), ..self }.cast(stored, wanted);
            }
            (values, ..) => return Column { values, ..self }.cast(stored, wanted),
        };
        Ok(Column { values, ..self })
    }

    fn cast(self, stored: &Field, wanted: &Field) -> Result<Column> {
        let Some(cast) = Cast::between(stored, wanted)? else { return Ok(self) };
        let mut cells = Vec::new();
        let mut starts = Vec::new();
        for row in 0..self.len {
            starts.push(cells.len());
            cast.apply(self.cell(row), &mut cells);
        }
        Ok(Column { values: Values::Cast(cells, starts), ..self })
    }

    /// For a column without children.
    #[inline(always)]
    pub fn cell(&self, row: usize) -> Cell<'_> {
        if self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            return Cell::Null;
        }
        match &self.values {
            Values::Longs(numbers, unit) => Cell::Count(i128::from(numbers[row]) * i128::from(*unit)),
            Values::Ints(numbers, unit) => Cell::Count((i64::from(numbers[row]) * unit).into()),
            Values::Bytes(offsets, bytes) => {
                Cell::Bytes(&bytes[offsets[row] as usize..offsets[row + 1] as usize])
            }
            Values::Wide(counts) => Cell::Count(counts[row]),
            Values::Floats(numbers) => Cell::Float(numbers[row]),
            Values::Constant(bytes) => cell::all(bytes).next().unwrap_or(Cell::Null),
            Values::Cast(cells, starts) => cell::at(&cells[starts[row]..], 0),
            Values::Items(..) | Values::Fields(_) => Cell::Null,
        }
    }

    #[inline(always)]
    pub fn write(&self, row: usize, out: &mut Vec<u8>) {
        match self.values {
            Values::Items(..) | Values::Fields(_) => self.write_list(row, out),
            _ => self.cell(row).write(out),
        }
    }

    fn write_list(&self, row: usize, out: &mut Vec<u8>) {
        if self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            return Cell::Null.write(out);
        }
        cell::write_list(out, |out| {
            if let Values::Items(offsets, items) = &self.values {
                for at in offsets[row] as usize..offsets[row + 1] as usize {
                    for item in items {
                        item.write(at, out);
                    }
                }
            } else if let Values::Fields(fields) = &self.values {
                for (_, field) in fields {
                    field.write(row, out);
                }
            }
        });
    }
}

impl Values {
    fn of_leaf(array: &dyn Array) -> Result<Values> {
        Ok(match array.data_type() {
            DataType::Null => Values::Constant(cell::row_of([Cell::Null])),
            DataType::Boolean => Values::Ints(array.as_boolean().values().iter().map(i32::from).collect(), 1),
            DataType::Int8 => Values::Ints(widened::<Int8Type, _>(array), 1),
            DataType::Int16 => Values::Ints(widened::<Int16Type, _>(array), 1),
            DataType::Int32 | DataType::Date32 => Values::Ints(numbers_of(array), 1),
            DataType::Time32(unit) => Values::Ints(numbers_of(array), nanos_in(unit)),
            DataType::Int64 => Values::Longs(numbers_of(array), 1),
            DataType::Time64(unit) | DataType::Timestamp(unit, _) => {
                Values::Longs(numbers_of(array), nanos_in(unit))
            }
            DataType::Decimal128(..) => Values::Wide(array.as_primitive::<Decimal128Type>().values().clone()),
            DataType::Float32 => Values::Floats(widened::<Float32Type, _>(array)),
            DataType::Float64 => Values::Floats(array.as_primitive::<Float64Type>().values().clone()),
            DataType::Utf8 => {
                let texts = array.as_string::<i32>();
                Values::Bytes(texts.offsets().clone(), texts.values().clone())
            }
            DataType::Binary => {
                let values = array.as_binary::<i32>();
                Values::Bytes(values.offsets().clone(), values.values().clone())
            }
            &DataType::FixedSizeBinary(len) => {
                let offsets = OffsetBuffer::from_lengths(std::iter::repeat_n(len as usize, array.len()));
                Values::Bytes(offsets, array.as_fixed_size_binary().values().clone())
            }
            other => bail!("it has a column of type {other}, which is not supported"),
        })
    }

    fn can_be(&self, ty: &Type) -> bool {
        match self {
            Values::Constant(_) => !ty.has_items(),
            Values::Floats(_) => matches!(ty, Type::Float | Type::Double),
            Values::Bytes(..) => matches!(ty, Type::Text | Type::Binary),
            Values::Items(..) | Values::Fields(_) | Values::Cast(..) => false,
            _ => !ty.has_items() && !matches!(ty, Type::Float | Type::Double | Type::Text | Type::Binary),
        }
    }
}

fn widened<T: arrow_array::ArrowPrimitiveType, W: arrow_buffer::ArrowNativeType + From<T::Native>>(
    array: &dyn Array,
) -> ScalarBuffer<W> {
    array.as_primitive::<T>().values().iter().map(|&narrow| W::from(narrow)).collect()
}
