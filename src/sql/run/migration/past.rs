//! What can be had of the rows that a part of a plan gave before the edit, and how a mapping passes that on.

use anyhow::Result;

use crate::sql::plan::expr::Expr;
use crate::sql::plan::{Op, Plan};
use crate::sql::syntax::refuse;

#[derive(Clone, Copy, PartialEq)]
pub enum Supply {
    /// They have gone by, and only changes to them will come.
    Gone,
    /// State below can give them again.
    Stored,
    /// They will all come again, perhaps with other values, whether or not anybody asks.
    Renewed,
}

/// In how many of those rows a column has its value.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Known {
    All,
    Some,
    None,
}

#[derive(Clone)]
pub struct Past {
    pub supply: Supply,
    pub columns: Vec<Known>,
}

impl Past {
    pub fn known(supply: Supply, plan: &Plan) -> Past {
        Past { supply, columns: vec![Known::All; plan.fields.len()] }
    }

    /// A value is unknown wherever one of its columns is.
    pub fn of_value(&self, value: &Expr) -> Known {
        value.columns().into_iter().filter_map(|at| self.columns.get(at).copied()).max().unwrap_or(Known::All)
    }
}

/// Refuses an operator that decides by a value which is not known: whether a row passes, or where it goes.
pub fn require_known<'e>(
    plan: &Plan,
    values: impl IntoIterator<Item = &'e Expr>,
    input: &Past,
) -> Result<()> {
    if values.into_iter().any(|value| input.of_value(value) != Known::All) {
        refuse!(
            plan.at,
            "this filters, joins, groups or sorts by a value that is unknown for the earlier rows"
        );
    }
    Ok(())
}

fn asks_program(value: &Expr) -> bool {
    let mut programs = Vec::new();
    value.add_programs(&mut programs);
    !programs.is_empty()
}

/// For a column that has its rows from several others.
fn mixed(mut parts: impl Iterator<Item = Known>) -> Known {
    let first = parts.next().unwrap_or(Known::All);
    if parts.all(|part| part == first) { first } else { Known::Some }
}

/// For an operator without state.
pub fn of_mapping(plan: &Plan, inputs: &[Past]) -> Result<Past> {
    let has = |supply| inputs.iter().any(|input| input.supply == supply);
    if has(Supply::Renewed) && has(Supply::Gone) {
        refuse!(plan.at, "one side of this UNION would give all its rows again, and the other cannot");
    }
    let values = Vec::from_iter(plan.op.expressions().into_iter().map(|(_, value)| value));
    let has_programs = values.iter().any(|value| asks_program(value));
    // A second time, these might make something else of a row.
    let is_fickle = has_programs
        || values.iter().any(|value| value.is_volatile())
        || matches!(plan.op, Op::Lookup(_) | Op::Watermark);
    let supply = if has(Supply::Renewed) {
        Supply::Renewed
    } else if has(Supply::Gone) || is_fickle {
        Supply::Gone
    } else {
        Supply::Stored
    };
    if has_programs || !matches!(plan.op, Op::Project(_)) {
        require_known(plan, values, &inputs[0])?;
    }
    let column = |at: usize| match &plan.op {
        Op::Project(rows) => mixed(rows.iter().map(|values| inputs[0].of_value(&values[at]))),
        _ => mixed(inputs.iter().filter_map(|input| input.columns.get(at).copied())),
    };
    Ok(Past { supply, columns: (0..plan.fields.len()).map(column).collect() })
}
