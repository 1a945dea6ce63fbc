//! Sums up a chunk's rows by group on the thread that has decoded them, so that few are left for the one that folds.
//!
//! It serves a batch query that groups one table of inserts, perhaps behind a WHERE. A subtotal's row has the group's
//! keys and then each aggregate's state, and its weight is the number of rows that it stands for.

mod columns;

use std::borrow::Cow;

use hashbrown::HashTable;
use smallvec::SmallVec;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::operators::Subtotal;
use super::rows::Rows;
use crate::sql::connect::Flow;
use crate::sql::plan::catalog::Table;
use crate::sql::plan::expr::Expr;
use crate::sql::plan::{Aggregation, Op, Plan};
use crate::sql::value::Datum;

/// If nearly all of this many rows have a group of their own, it is not worth going on.
const SAMPLE_ROWS: usize = 256;

#[derive(Clone)]
pub struct Subtotals {
    conditions: Vec<Expr>,
    aggregation: Aggregation,
}

impl Subtotals {
    /// With the table that it reads, if `plan` is such a GROUP BY.
    pub fn of(plan: &Plan) -> Option<(Subtotals, &Table)> {
        let Op::Aggregate(aggregation) = &plan.op else { return None };
        let is_steady = |plan: &&Plan| plan.op.expressions().iter().all(|(_, value)| !value.is_volatile());
        if aggregation.closing.is_some()
            || !aggregation.calls.iter().all(Subtotal::serves)
            || !plan.nodes().iter().all(is_steady)
        {
            return None;
        }
        let mut conditions = Vec::new();
        let mut input = &plan.inputs[0];
        loop {
            match &input.op {
                Op::Scan(table, _) if input.flow() == Flow::Inserts && table.watermark.is_none() => {
                    return Some((Subtotals { conditions, aggregation: aggregation.clone() }, table));
                }
                Op::Filter(condition) => conditions.insert(0, condition.clone()),
                _ if input.changes_nothing() => {}
                _ => return None,
            }
            input = &input.inputs[0];
        }
    }

    /// `None` if the rows had better go on as they are. Any error then shows again.
    pub fn sum_up(&self, rows: &Rows) -> Option<Rows> {
        let Aggregation { keys, calls, .. } = &self.aggregation;
        let mut numbers: HashTable<(u64, usize)> = HashTable::with_capacity(4 * SAMPLE_ROWS);
        let mut group_keys: Vec<Datum> = Vec::new();
        let mut subtotals: Vec<Subtotal> = Vec::new();
        let mut weights: Vec<i64> = Vec::new();
        let mut key: SmallVec<[Cow<Datum>; 4]> = SmallVec::new();
        let mut passed = 0;
        'rows: for (row, _) in rows.all().iter() {
            for condition in &self.conditions {
                if !condition.holds(row).ok()? {
                    continue 'rows;
                }
            }
            passed += 1;
            key.clear();
            let mut hash = 0;
            for part in keys {
                let value = value_of(part, row)?;
                hash = mix(hash, &value)?;
                key.push(value);
            }
            let is_same = |&(own_hash, number): &(u64, usize)| {
                own_hash == hash
                    && key.iter().zip(&group_keys[number * keys.len()..]).all(|(a, b)| are_same(a, b))
            };
            let number = match numbers.find(hash, is_same) {
                Some(&(_, number)) => number,
                None => {
                    let number = weights.len();
                    if are_too_many(number, passed, rows.weights.len()) {
                        return None;
                    }
                    numbers.insert_unique(hash, (hash, number), |entry| entry.0);
                    group_keys.extend(key.drain(..).map(Cow::into_owned));
                    subtotals.resize_with((number + 1) * calls.len(), Subtotal::default);
                    weights.push(0);
                    number
                }
            };
            weights[number] += 1;
            for (call, subtotal) in calls.iter().zip(&mut subtotals[number * calls.len()..]) {
                if call.filter.as_ref().map_or(Some(true), |filter| filter.holds(row).ok())? {
                    subtotal.add(call, &*value_of(&call.value, row)?).ok()?;
                }
            }
        }

        let mut values = Vec::with_capacity(group_keys.len() + 2 * subtotals.len());
        let mut group_keys = group_keys.into_iter();
        let mut subtotals = subtotals.into_iter();
        for _ in &weights {
            values.extend(group_keys.by_ref().take(keys.len()));
            values.extend(subtotals.by_ref().take(calls.len()).flat_map(Subtotal::into_values));
        }
        Some(Rows { values, weights })
    }
}

#[inline(always)]
fn value_of<'a>(expr: &'a Expr, row: &'a [Datum]) -> Option<Cow<'a, Datum>> {
    match expr.at_hand(row) {
        Some(value) => Some(Cow::Borrowed(value)),
        None => expr.value(row).ok(),
    }
}

/// `None` for a kind of key that is left to the operator.
#[inline(always)]
fn mix(hash: u64, value: &Datum) -> Option<u64> {
    let number = match value {
        Datum::Text(text) => return Some(xxh3_64_with_seed(text.as_bytes(), hash)),
        Datum::Null | Datum::Unknown => u64::MAX,
        Datum::Bool(truth) => (*truth).into(),
        Datum::Int(number) => *number as u64,
        Datum::Decimal(number) => *number as u64,
        Datum::Float(_) | Datum::List(_) => return None,
    };
    Some(scatter(hash ^ number))
}

#[inline(always)]
fn scatter(number: u64) -> u64 {
    let product = u128::from(number) * 0x9e37_79b9_7f4a_7c15;
    product as u64 ^ (product >> 64) as u64
}

/// Whether summing up would save too little, when `rows` of a chunk's `all_rows` have had so many groups.
fn are_too_many(groups: usize, rows: usize, all_rows: usize) -> bool {
    2 * groups > all_rows || (groups == SAMPLE_ROWS && rows < SAMPLE_ROWS + 8)
}

#[inline(always)]
fn are_same(a: &Datum, b: &Datum) -> bool {
    match (a, b) {
        (Datum::Int(a), Datum::Int(b)) => a == b,
        (Datum::Text(a), Datum::Text(b)) => a == b,
        _ => a == b,
    }
}
