//! Sums up a columnar file's arrays as they are, where the keys and the aggregates' values are plain columns.
//!
//! Each loop does one kind of work on one column, and no row is made.

use hashbrown::HashTable;
use xxhash_rust::xxh3::xxh3_128;

use super::{Subtotals, are_too_many, scatter};
use crate::format::{Chunk, Stored, StoredColumn};
use crate::sql::plan::expr::Expr;
use crate::sql::plan::{Aggregate, Function};
use crate::sql::run::decode::{Decoder, stored_value};
use crate::sql::run::rows::Rows;
use crate::sql::value::{Datum, Type};

/// No value has this code.
const NULL: u128 = i128::MAX as u128;

/// Each row's group, and each group's first row.
struct Groups {
    numbers: Vec<u32>,
    first_rows: Vec<usize>,
}

impl Subtotals {
    /// `None` if it takes rows.
    pub fn sum_up_columns(&self, chunk: &Chunk, decoder: &Decoder) -> Option<Rows> {
        let count = decoder.plain_block(chunk).filter(|_| self.conditions.is_empty())?.row_count();
        let column = |value: &Expr| decoder.stored_column(chunk, value.as_column()?);
        let mut groups = Groups { numbers: vec![0; count], first_rows: Vec::from_iter(0..count.min(1)) };
        let mut keys = Vec::new();
        for key in &self.aggregation.keys {
            let column = column(key)?;
            let own = Groups::by(&column, count)?;
            let pair = |row: usize| u128::from(groups.numbers[row]) << 32 | u128::from(own.numbers[row]);
            groups = if keys.is_empty() { own } else { Groups::of_codes(count, &[], pair)? };
            keys.push((column, &key.ty));
        }
        let weights = groups.counts(&[]);
        let mut states = Vec::new();
        for call in &self.aggregation.calls {
            states.push(match (&call.function, call.value.as_literal()) {
                _ if call.filter.is_some() => return None,
                (Function::Count, Some(value)) if !value.is_null() => {
                    (vec![Datum::Null; weights.len()], weights.clone())
                }
                _ => {
                    let column = column(&call.value)?;
                    (groups.values(call, &column)?, groups.counts(&column.nulls))
                }
            });
        }

        let mut values = Vec::with_capacity(weights.len() * (keys.len() + 2 * states.len()));
        for (group, &row) in groups.first_rows.iter().enumerate() {
            for (column, ty) in &keys {
                values.push(stored_value(column, ty, row)?);
            }
            for (own_values, counts) in &mut states {
                values.extend([std::mem::take(&mut own_values[group]), counts[group].into()]);
            }
        }
        Some(Rows { values, weights })
    }
}

/// Up to 15 bytes stand for themselves, beside their number. Longer text has a digest.
#[inline(always)]
fn code_of_text(bytes: &[u8], start: usize, end: usize) -> u128 {
    let len = end - start;
    if len > 15 {
        return xxh3_128(&bytes[start..end]) | 0xff << 120;
    }
    let padded = || std::array::from_fn(|at| bytes.get(start + at).copied().unwrap_or(0));
    let block = u128::from_le_bytes(bytes[start..].first_chunk().copied().unwrap_or_else(padded));
    block & ((1 << (8 * len)) - 1) | (len as u128) << 120
}

impl Groups {
    fn by(column: &StoredColumn, count: usize) -> Option<Groups> {
        let nulls = &column.nulls;
        match column.values {
            Stored::Int32(numbers) | Stored::Days(numbers) => {
                Groups::of_codes(count, nulls, |row| numbers[row] as u128)
            }
            Stored::Int64(numbers) | Stored::Times { ticks: numbers, .. } => {
                Groups::of_codes(count, nulls, |row| numbers[row] as u128)
            }
            Stored::Decimal(numbers, _) => Groups::of_codes(count, nulls, |row| numbers[row] as u128),
            Stored::Text { text, offsets } => Groups::of_codes(count, nulls, |row| {
                code_of_text(text.as_bytes(), offsets[row] as usize, offsets[row + 1] as usize)
            }),
            Stored::Double(_) => None,
        }
    }

    #[inline]
    fn of_codes(count: usize, nulls: &[bool], code_of: impl Fn(usize) -> u128) -> Option<Groups> {
        let hash_of = |code: u128| scatter(code as u64 ^ scatter((code >> 64) as u64));
        let mut known: HashTable<(u128, u32)> = HashTable::with_capacity(1024);
        let mut numbers = vec![0; count];
        let mut first_rows = Vec::new();
        for (row, own) in numbers.iter_mut().enumerate() {
            let code = if nulls.get(row) == Some(&true) { NULL } else { code_of(row) };
            let hash = hash_of(code);
            if let Some(&(_, number)) = known.find(hash, |entry| entry.0 == code) {
                *own = number;
                continue;
            }
            if are_too_many(first_rows.len(), row, count) {
                return None;
            }
            *own = first_rows.len() as u32;
            known.insert_unique(hash, (code, *own), |entry| hash_of(entry.0));
            first_rows.push(row);
        }
        Some(Groups { numbers, first_rows })
    }

    /// Folds each group's rows that are not NULL.
    #[inline]
    fn fold<T: Copy>(
        &self,
        nulls: &[bool],
        start: T,
        step: impl Fn(T, usize) -> Option<T>,
    ) -> Option<Vec<T>> {
        let mut states = vec![start; self.first_rows.len()];
        for (row, &number) in self.numbers.iter().enumerate() {
            if nulls.get(row) != Some(&true) {
                states[number as usize] = step(states[number as usize], row)?;
            }
        }
        Some(states)
    }

    fn counts(&self, nulls: &[bool]) -> Vec<i64> {
        self.fold(nulls, 0, |count, _| Some(count + 1)).unwrap_or_default()
    }

    /// Each group's sum or extreme. That of a group without a value means nothing.
    fn values(&self, call: &Aggregate, column: &StoredColumn) -> Option<Vec<Datum>> {
        let nulls = &column.nulls;
        let ty = &call.value.ty;
        let exact = match (&column.values, ty) {
            (Stored::Int32(numbers), Type::Int(32..)) => {
                self.exact(call, nulls, |row| numbers[row].into())?
            }
            (Stored::Int64(numbers), Type::Int(64)) => self.exact(call, nulls, |row| numbers[row].into())?,
            (&Stored::Decimal(numbers, own_scale), &Type::Decimal(precision, scale))
                if own_scale == scale =>
            {
                let limit = 10_u128.pow(precision.into());
                numbers.iter().all(|number| number.unsigned_abs() < limit).then_some(())?;
                self.exact(call, nulls, |row| numbers[row])?
            }
            (Stored::Double(numbers), Type::Double)
                if matches!(call.function, Function::Sum | Function::Avg) =>
            {
                let sums = self.fold(nulls, 0.0, |sum, row| Some(sum + numbers[row]))?;
                return Some(sums.into_iter().map(Datum::Float).collect());
            }
            (Stored::Text { .. }, Type::Text) if call.function == Function::Count => {
                vec![0; self.first_rows.len()]
            }
            _ => return None,
        };
        let is_int = matches!((&call.function, ty), (Function::Min | Function::Max, Type::Int(_)));
        Some(
            exact
                .into_iter()
                .map(|value| if is_int { Datum::Int(value as i64) } else { Datum::Decimal(value) })
                .collect(),
        )
    }

    #[inline]
    fn exact(&self, call: &Aggregate, nulls: &[bool], value: impl Fn(usize) -> i128) -> Option<Vec<i128>> {
        match call.function {
            Function::Min => self.fold(nulls, i128::MAX, |least, row| Some(least.min(value(row)))),
            Function::Max => self.fold(nulls, i128::MIN, |greatest, row| Some(greatest.max(value(row)))),
            _ => self.fold(nulls, 0_i128, |sum, row| sum.checked_add(value(row))),
        }
    }
}
