//! One operator for each kind of plan.
//!
//! An operator takes rows with weights, and gives the changes that they make to its result. When a sum goes from 10
//! to 15, it gives the old row with weight -1 and the new one with weight 1. So inserts, updates and deletes all
//! take one path.

mod accumulators;
mod aggregate;
mod ask;
mod early;
mod file_lookup;
mod interval;
mod join;
mod lookup;
mod mapping;
mod markers;
mod otherwise;
mod over;
mod rank;
mod recognize;
mod running;
mod sink;
mod sort;
mod temporal;
mod windows;

pub use accumulators::Subtotal;
pub use aggregate::Grouping;
use anyhow::Result;
pub use ask::Ask;
pub use early::EarlyWindows;
pub use file_lookup::FileLookUp;
pub use interval::IntervalJoin;
pub use join::{RegularJoin, joined_rows};
pub use lookup::LookUp;
pub use mapping::{Guarded, Mapping, Remembering};
pub use markers::Markers;
pub use otherwise::Otherwise;
pub use over::Revising;
pub use rank::{Latest, TopN, latest_rows, ranked_rows};
pub use recognize::Recognizing;
pub use running::Running;
pub use sink::{Drafter, Sink, SinkTasks, Start};
pub use sort::Sorting;
pub use temporal::TemporalJoin;
pub use windows::Windows;

pub use super::graph::Mapper;
use super::graph::Out;
use super::rows::Slice;
use super::state::{Keyed, Stored};
use crate::sql::plan::SortKey;
use crate::sql::plan::expr::Expr;
use crate::sql::value::{Datum, codec};

/// Replaces `key` with the encoded values of `parts`.
#[inline]
fn encode<'e>(parts: impl IntoIterator<Item = &'e Expr>, row: &[Datum], key: &mut Vec<u8>) -> Result<()> {
    key.clear();
    for part in parts {
        match part.at_hand(row) {
            Some(value) => codec::encode(value, key),
            None => codec::encode(&*part.value(row)?, key),
        }
    }
    Ok(())
}

/// Replaces `order` with bytes that sort as the row does.
fn order_of(keys: &[SortKey], row: &[Datum], order: &mut Vec<u8>) -> Result<()> {
    order.clear();
    for (value, descends, has_nulls_first) in keys {
        let value = value.value(row)?;
        let start = order.len();
        match *value {
            Datum::Null => order.push(if *has_nulls_first { 0 } else { 0xff }),
            _ => {
                codec::encode(&value, order);
                if *descends {
                    codec::invert(&mut order[start..]);
                }
            }
        }
    }
    Ok(())
}

/// Has `table` fetch the keys that `parts` make of `rows`, unless those are to wait in an inbox.
fn prefetch(table: &mut Keyed<impl Stored>, parts: &[Expr], rows: Slice, out: &Out) -> Result<()> {
    if out.is_putting_off() {
        return Ok(());
    }
    table.prefetch(rows.iter(), |(row, _), key| encode(parts, row, key).map(|()| true))
}

#[inline]
fn all_hold(conditions: &[Expr], row: &[Datum]) -> Result<bool> {
    for condition in conditions {
        if !condition.holds(row)? {
            return Ok(false);
        }
    }
    Ok(true)
}
