//! Turns a subquery into a join, whose result stands in for it.

use anyhow::Result;

use super::bind::Binder;
use super::dependent::joined;
use super::expr::{EQUAL, Expr, Kind};
use super::planner::NeedsDomain;
use super::query::Planned;
use super::{Aggregate, Aggregation, Field, Function, Joining, Op, Plan, functions};
use crate::sql::syntax::ast::{JoinKind, Query, Test};
use crate::sql::syntax::{At, refuse};
use crate::sql::value::Type;

/// The value of a query that aggregates all its rows into one, where it has no rows.
fn over_nothing(plan: &Plan, links: usize) -> Option<Expr> {
    let (Op::Project(rows), [Plan { op: Op::Aggregate(aggregation), .. }]) = (&plan.op, &plan.inputs[..])
    else {
        return None;
    };
    let empty = |part: &Expr| {
        let call = aggregation.calls.get(part.as_column()?.checked_sub(aggregation.keys.len())?)?;
        Some(call.of_no_rows())
    };
    (aggregation.keys.len() <= links).then(|| rows[0][0].rewrite(&mut { empty }))
}

/// Which side of a link is the subquery's own value, if it equates that with one of the outer query's.
fn own_side(link: &Expr) -> Option<usize> {
    if link.kind != EQUAL && link.callee() != "IS NOT DISTINCT FROM" {
        return None;
    }
    (0..2).find(|&side| !link.args[side].is_correlated() && link.args[1 - side].is_within(..0))
}

/// Whether each outer row has at most one of its rows.
fn is_single(Planned { plan, links, .. }: &Planned) -> bool {
    let equated = links.iter().filter(|link| link.kind == EQUAL).flat_map(|link| &link.args);
    plan.is_unique_by(&equated.filter_map(Expr::as_column).collect::<Vec<_>>())
}

impl Binder<'_> {
    /// `only_filters` says that rows for which the test is not true are of no use.
    pub fn subquery(&mut self, test: &Test, query: &Query, only_filters: bool, at: At) -> Result<Expr> {
        let (operator, values) = match test {
            Test::Any(operator, values) => (*operator, &values[..]),
            _ => ("=", &[][..]),
        };
        let values: Vec<_> = values.iter().map(|value| self.value(value)).collect::<Result<_>>()?;
        if values.iter().any(Expr::is_correlated) {
            return Err(NeedsDomain(at).into());
        }
        let is_current = self.planner.settings.plan_version >= 3;
        let planned = self.dependent(query, |planned| match test {
            Test::Scalar => is_single(planned) || planned.links.iter().all(|link| own_side(link).is_some()),
            // Links would lose the row that an aggregate has over no rows.
            _ => !(planned.is_total && is_current),
        })?;
        if !matches!(test, Test::Exists) && planned.width != values.len().max(1) {
            refuse!(
                at,
                "the subquery gives {} columns, and must give {}",
                planned.width,
                values.len().max(1)
            );
        }
        if let Test::Scalar = test {
            return self.scalar(planned, at);
        }
        if operator != "=" && values.len() > 1 {
            refuse!(at, "several columns can be compared with a subquery only by IN");
        }

        let Planned { plan: inner, links, .. } = planned;
        let left = self.plan.fields.len();
        let mut conditions = joined(&links, left);
        for (column, value) in values.iter().enumerate() {
            conditions.push(self.call(
                operator,
                vec![value.clone(), inner.column(column).moved(left as isize)],
                at,
            )?);
        }
        if only_filters {
            self.plan = self.plan.take().join(inner, Joining::Semi, conditions, at);
            return Ok(Expr::literal(true, Type::Boolean));
        }
        let is_found = self.mark(inner.clone(), conditions, at);
        if values.is_empty() {
            return Ok(is_found);
        }
        let is_doubtful = self.doubt(inner, &links, &values, at)?;
        let [yes, unknown, no] =
            [Some(true), None, Some(false)].map(|truth| Expr::literal(truth, Type::Boolean));
        Ok(Expr::test(Kind::Case, vec![is_found, yes, is_doubtful, unknown, no]))
    }

    /// Whether a NULL on either side might have been a match. Without a real one, IN is then NULL.
    fn doubt(&mut self, mut inner: Plan, links: &[Expr], values: &[Expr], at: At) -> Result<Expr> {
        let left = self.plan.fields.len();
        let mut conditions = joined(links, left);
        let is_null = |value: &Expr| self.call("IS NULL", vec![value.clone()], at);
        if let [value] = values {
            let mut items: Vec<_> =
                inner.columns().into_iter().map(|column| (column, String::new())).collect();
            items[0].0 = is_null(&inner.column(0))?;
            conditions.push(self.call("OR", vec![is_null(value)?, Expr::column(left, Type::Boolean)], at)?);
            inner = inner.project(items);
        } else {
            for (column, value) in values.iter().enumerate() {
                let other = inner.column(column).moved(left as isize);
                let is_unequal =
                    self.call("IS FALSE", vec![self.call("=", vec![value.clone(), other], at)?], at)?;
                conditions.push(self.call("NOT", vec![is_unequal], at)?);
            }
        }
        Ok(self.mark(inner.distinct(), conditions, at))
    }

    fn mark(&mut self, inner: Plan, conditions: Vec<Expr>, at: At) -> Expr {
        self.plan = self.plan.take().join(inner, Joining::Mark, conditions, at);
        self.plan.column(self.plan.fields.len() - 1)
    }

    fn scalar(&mut self, planned: Planned, at: At) -> Result<Expr> {
        let has_row_over_nothing = planned.is_total || self.planner.settings.plan_version < 3;
        let otherwise = over_nothing(&planned.plan, planned.links.len()).filter(|_| has_row_over_nothing);
        if otherwise.is_none() && !is_single(&planned) {
            return self.counted_scalar(planned, at);
        }
        let left = self.plan.fields.len();
        let Planned { plan: inner, links, .. } = planned;
        let columns = inner.columns().into_iter().chain([Expr::literal(true, Type::Boolean)]);
        let inner = inner.project(columns.map(|value| (value, String::new())).collect());
        self.plan = self.plan.take().join(inner, Joining::Pairs(JoinKind::Left), joined(&links, left), at);
        let value = self.plan.column(left);
        let is_found = self.plan.column(self.plan.fields.len() - 1);
        Ok(match otherwise {
            Some(otherwise) => {
                Expr { ty: value.ty.clone(), kind: Kind::Case, args: vec![is_found, value, otherwise] }
            }
            None => value,
        })
    }

    /// For a subquery that might give several rows. They are counted, so that it is noticed if it does.
    fn counted_scalar(&mut self, Planned { plan: inner, mut links, .. }: Planned, at: At) -> Result<Expr> {
        let mut keys = Vec::new();
        for link in &mut links {
            let side = own_side(link).expect("any other link has been planned over a domain");
            let key = Expr::column(keys.len(), link.args[side].ty.clone());
            keys.push(std::mem::replace(&mut link.args[side], key));
        }
        let value = inner.column(0);
        let ty = value.ty.clone();
        let calls = vec![Aggregate::of(Function::Min, value, ty), Aggregate::count_of_rows()];
        let types = keys.iter().map(|key| &key.ty).chain(calls.iter().map(|call| &call.ty));
        let fields = types.map(|ty| Field::new("", ty.clone())).collect();
        let op = Op::Aggregate(Aggregation { keys, calls, closing: None, meets_unknowns: false });
        let counted = Plan { op, inputs: vec![inner], fields, at };

        let conditions = joined(&links, self.plan.fields.len());
        self.plan = self.plan.take().join(counted, Joining::Pairs(JoinKind::Left), conditions, at);
        let value_and_count = self.plan.columns().split_off(self.plan.fields.len() - 2);
        functions::finish("ONLY VALUE", value_and_count, at, &self.planner.settings)
    }
}
