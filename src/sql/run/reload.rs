//! A table whose source has been read again, as after DDL, starts with a TRUNCATE that a view cannot take back.

use crate::sql::plan::Op;
use crate::sql::plan::refresh::Refresh;

/// A view has met such a TRUNCATE.
#[derive(Clone, Debug, PartialEq)]
pub struct Reloaded {
    pub table: String,
    /// What its writer has given as the reason.
    pub cause: Option<String>,
    /// Where it stands in the input.
    pub place: String,
}

impl Reloaded {
    /// Whether computing `refreshes` again changes nothing but what the new rows change. Somebody's own TRUNCATE has no
    /// cause, and may be a mistake that should not reach the marts unasked.
    pub fn can_be_followed_by(&self, refreshes: &[Refresh]) -> bool {
        let hangs_on_time = |op: &Op| {
            matches!(op, Op::Lookup(_) | Op::Watermark)
                || op.expressions().iter().any(|(_, value)| value.is_volatile())
        };
        let mut plans = refreshes.iter().flat_map(|refresh| refresh.plan.nodes());
        self.cause.is_some() && !plans.any(|plan| hangs_on_time(&plan.op))
    }

    pub fn describe(&self) -> String {
        let since = self.cause.as_ref().map_or(String::new(), |cause| format!(", since {cause}"));
        format!("{} was truncated{since}", self.table)
    }
}

impl std::fmt::Display for Reloaded {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(
            f,
            "{}, and its rows cannot be taken back; run with --full, which begins behind that, or read it by a PRIMARY KEY as upserts",
            self.describe()
        )
    }
}

impl std::error::Error for Reloaded {}
