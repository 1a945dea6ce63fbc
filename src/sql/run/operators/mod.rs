//! One operator for each kind of plan.
//!
//! An operator takes rows with weights, and gives the changes that they make to its result. When a sum goes from 10
//! to 15, it gives the old row with weight -1 and the new one with weight 1. So inserts, updates and deletes all
//! take one path.

mod accumulators;
mod aggregate;
mod interval;
mod join;
mod lookup;
mod mapping;
mod otherwise;
mod rank;
mod sink;
mod temporal;
mod windows;

pub use aggregate::Grouping;
use anyhow::Result;
pub use interval::IntervalJoin;
pub use join::RegularJoin;
pub use lookup::LookUp;
pub use mapping::{Mapper, Mapping, Remembering};
pub use otherwise::Otherwise;
pub use rank::{Latest, TopN};
pub use sink::{Sink, SinkTasks};
pub use temporal::TemporalJoin;
pub use windows::Windows;

use super::graph::Out;
use super::rows::Slice;
use super::state::{Keyed, Stored};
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
