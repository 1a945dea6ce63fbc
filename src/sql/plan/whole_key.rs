//! Keeps a result's key where `CAST(name AS VARCHAR(64))` would cost it that.
//!
//! Text that is cut may be the same for two rows, so such a column is no key. But a table needs one, and a length
//! is mostly chosen so that nothing is cut. So the column passes whole, and a value that is too long stops the run.

use super::expr::{Expr, FIT_TO_LENGTH};
use super::{Op, Plan, functions};
use crate::sql::settings::Settings;

fn may_cut(value: &Expr, column: usize) -> bool {
    let length = value.callee().strip_prefix(FIT_TO_LENGTH);
    length.is_some_and(|length| length.starts_with(" AT MOST")) && value.args[0].as_column() == Some(column)
}

impl Plan {
    /// The same plan with a key, if only the lengths of casts in its last projections have cost it one.
    pub fn with_whole_key(&self, settings: &Settings) -> Option<Plan> {
        let mut plan = self.clone();
        plan.pass_key_whole(settings);
        plan.key().is_some().then_some(plan)
    }

    fn pass_key_whole(&mut self, settings: &Settings) {
        if !matches!(self.op, Op::Project(_) | Op::Filter(_)) {
            return;
        }
        let input = &mut self.inputs[0];
        input.pass_key_whole(settings);
        let Op::Project(rows) = &mut self.op else { return };
        let [values] = &mut rows[..] else { return };
        for column in input.key().unwrap_or_default() {
            if values.iter().any(|value| value.as_column() == Some(column)) {
                continue;
            }
            if let Some(value) = values.iter_mut().find(|value| may_cut(value, column)) {
                let cut = std::mem::replace(value, input.column(column));
                let guard = functions::is_uncut(value.clone(), cut, self.at, settings);
                *input = input.take().then(Op::Filter(guard), [], self.at);
            }
        }
    }
}
