//! What a record does to the table that its stream describes.

use anyhow::Result;

use super::{Record, Value, excerpt};
use crate::bad;

/// The names of the fields that the tools add.
pub mod field {
    pub const OP: &str = "_op";
    pub const KEY: &str = "_key";
    pub const ROWKEY: &str = "_rowkey";
    /// The table that a captured change belongs to.
    pub const DB: &str = "_db";
    pub const TABLE: &str = "_table";
    pub const MD5: &str = "_md5";
    pub const FLAG: &str = "_flag";
    /// When a version takes effect, in epoch milliseconds.
    pub const EFFECTIVE_FROM: &str = "_effective_from";
    /// The grouping that a total belongs to. It is part of the row's key, so it counts as data.
    pub const BY: &str = "_by";

    /// Marks a row of another tool's snapshot, where a reader asks for that.
    pub const SNAPSHOT: &str = "_snapshot";
    /// Why a TRUNCATE comes that no statement has asked for.
    pub const CAUSE: &str = "_cause";

    /// The last part of `_pos` counts from here in the rows of our own snapshots.
    pub(crate) const FIRST_SNAPSHOT_NUMBER: u64 = 5_000_000_000;

    /// Whether a field is about the record rather than in it. A user's own `_id` is data.
    #[inline]
    pub fn is_metadata(name: &str) -> bool {
        name.starts_with('_')
            && matches!(
                name,
                OP | KEY | ROWKEY | MD5 | FLAG | EFFECTIVE_FROM | SNAPSHOT | DB | TABLE | "_ts" | "_pos"
            )
    }
}

impl Record<'_> {
    /// Whether the row was read from its table rather than from a log, so that it may be far older than its `_ts`.
    pub fn is_snapshot_row(&self) -> bool {
        let number = || {
            let position = self.metadata("_pos")?.text()?;
            position.split(':').nth(3)?.parse::<u64>().ok()
        };
        self.metadata(field::SNAPSHOT).is_some() || number() >= Some(field::FIRST_SNAPSHOT_NUMBER)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Op {
    Insert,
    UpdateBefore,
    UpdateAfter,
    Delete,
    Truncate,
    Ddl,
}

impl Op {
    /// In the order of the codes that `op as u8` gives.
    pub const ALL: [Op; 6] =
        [Op::Insert, Op::UpdateBefore, Op::UpdateAfter, Op::Delete, Op::Truncate, Op::Ddl];

    #[inline(always)]
    pub fn of(record: &Record) -> Result<Op> {
        record.metadata(field::OP).map_or(Ok(Op::Insert), Op::named)
    }

    fn named(value: Value) -> Result<Op> {
        let text = value.text().unwrap_or_default();
        let op = Op::ALL.into_iter().find(|op| op.as_str().eq_ignore_ascii_case(text.trim()));
        op.ok_or_else(|| bad!("unknown _op \"{}\"; expected +I, -U, +U, -D or TRUNCATE", excerpt(&*text)))
    }

    pub fn as_str(self) -> &'static str {
        ["+I", "-U", "+U", "-D", "TRUNCATE", "DDL"][self as usize]
    }

    #[inline]
    pub fn is_retraction(self) -> bool {
        matches!(self, Op::UpdateBefore | Op::Delete)
    }

    /// False for records that speak of the whole table.
    #[inline]
    pub fn is_row(self) -> bool {
        !matches!(self, Op::Truncate | Op::Ddl)
    }
}
