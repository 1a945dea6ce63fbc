//! Plans UNION, INTERSECT and EXCEPT.

use anyhow::Result;

use super::expr::Expr;
use super::over::{Analytic, Numbering, Over};
use super::planner::Planner;
use super::query::{Planned, Scope};
use super::{Joining, Op, Plan, Rank, Role, functions};
use crate::sql::syntax::ast::{Query, SetOperator};
use crate::sql::syntax::{At, refuse};
use crate::sql::value::Length;

impl Plan {
    /// Numbers the copies of each row, so that no two rows are equal.
    fn with_copies_numbered(self) -> Plan {
        let columns: Vec<_> = (0..self.fields.len()).collect();
        let by_arrival = Rank { prefers_later: false, ..Rank::latest(&self, &columns) };
        let at = self.at;
        Over::of_rank(&by_arrival, vec![Analytic::Number(Numbering::Row)]).on(self, at)
    }
}

impl Planner {
    /// Each input has the columns of any `domain` last, and so has the result.
    pub fn set(
        &self,
        operator: SetOperator,
        keeps_all: bool,
        inputs: &[Query],
        domain: Option<&Plan>,
        at: At,
    ) -> Result<Planned> {
        let scope = domain.map_or(Scope::Outer(&[]), Scope::Domain);
        let plans = inputs.iter().map(|input| Ok(self.correlated(input, scope)?.plan));
        let union = self.union(plans.collect::<Result<_>>()?, at)?;
        let plan = match operator {
            SetOperator::Union if keeps_all => union,
            SetOperator::Union => union.distinct(),
            _ => self.by_presence(union.inputs, operator == SetOperator::Intersect, keeps_all, at)?,
        };
        let width = plan.fields.len() - domain.map_or(0, |domain| domain.fields.len());
        Ok(Planned { width, ..plan.into() })
    }

    fn union(&self, plans: Vec<Plan>, at: At) -> Result<Plan> {
        let mut fields = plans[0].fields.clone();
        if plans.iter().any(|plan| plan.fields.len() != fields.len()) {
            refuse!(at, "the queries have different numbers of columns");
        }
        let mut columns: Vec<_> = plans.iter().map(Plan::columns).collect();
        for (column, field) in fields.iter_mut().enumerate() {
            field.ty =
                functions::unify(columns.iter_mut().map(|values| &mut values[column]), at, &self.settings)?;
            if plans.iter().any(|plan| plan.fields[column].role != field.role) {
                field.role = Role::Plain;
            }
            if plans.iter().any(|plan| plan.fields[column].length != field.length) {
                field.length = Length::Any;
            }
        }
        let named = |values: Vec<Expr>| {
            values.into_iter().zip(&fields).map(|(value, field)| (value, field.name.clone())).collect()
        };
        let inputs =
            plans.into_iter().zip(columns).map(|(plan, values)| plan.project(named(values))).collect();
        Ok(Plan { op: Op::Union, inputs, fields, at })
    }

    /// The rows of the first of `sides` that are in the second, or those that are not.
    fn by_presence(
        &self,
        mut sides: Vec<Plan>,
        keeps_present: bool,
        keeps_all: bool,
        at: At,
    ) -> Result<Plan> {
        let mut right = sides.remove(1);
        let mut left = sides.remove(0);
        let width = left.fields.len();
        if keeps_all {
            // A row's third copy is present if the other side has a third copy too.
            left = left.with_copies_numbered();
            right = right.with_copies_numbered();
        } else {
            left = left.distinct();
        }
        let compared = left.fields.len();
        let same = |value: Expr| {
            let other = value.moved(compared as isize);
            functions::call("IS NOT DISTINCT FROM", vec![value, other], at, &self.settings)
        };
        let conditions = left.columns().into_iter().map(same).collect::<Result<_>>()?;
        let marked = left.join(right, Joining::Mark, conditions, at);
        let test = if keeps_present { "IS TRUE" } else { "NOT" };
        let is_kept = functions::call(test, vec![marked.column(compared)], at, &self.settings)?;
        Ok(marked.filter(is_kept).keep(0..width))
    }
}
