//! Stands before an operator that calls a program, and gets a whole batch's answers for it in one request.

use std::sync::Arc;

use anyhow::Result;

use crate::sql::external::{self, External};
use crate::sql::plan::expr::Expr;
use crate::sql::run::graph::{Operator, Out};
use crate::sql::run::rows::Slice;

pub struct Ask {
    values: Vec<Expr>,
    programs: Vec<Arc<External>>,
}

impl Ask {
    /// `None` if none of the `values` calls a program.
    pub fn of<'a>(values: impl IntoIterator<Item = &'a Expr>) -> Option<Ask> {
        let mut ask = Ask { values: Vec::new(), programs: Vec::new() };
        for value in values {
            let count = ask.programs.len();
            value.add_programs(&mut ask.programs);
            if ask.programs.len() > count {
                ask.values.push(value.clone());
            }
        }
        Some(ask).filter(|ask| !ask.values.is_empty())
    }
}

impl Operator for Ask {
    fn push(&mut self, _: usize, rows: Slice, out: &mut Out) -> Result<()> {
        external::prefetch(&self.programs, || {
            for (row, _) in rows.iter() {
                for value in &self.values {
                    // The operator itself will come upon any real error.
                    _ = value.value(row);
                }
            }
        })?;
        rows.iter().try_for_each(|(row, weight)| out.push(&[row], weight))
    }

    fn minds_order(&self) -> bool {
        false
    }
}
