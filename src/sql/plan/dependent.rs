//! Plans a query that refers to the one around it.
//!
//! Mostly it does so only in its WHERE, as in `d.k = o.k`, and that condition simply moves up into the join. Any
//! other is planned over a domain: the distinct values of the outer columns that it uses. Those become columns of its
//! own, which part its groups, ranks and limits, and by which its result is joined back.

use std::collections::BTreeSet;

use anyhow::Result;

use super::bind::{Binder, find};
use super::expr::{Expr, Kind};
use super::planner::{NeedsDomain, Planner};
use super::query::{Planned, Scope};
use super::{Field, Joining, Op, Plan, Role};
use crate::sql::syntax::ast::{JoinKind, Query};
use crate::sql::syntax::{At, refuse};

impl Plan {
    pub fn domain_columns(&self) -> Vec<usize> {
        (0..self.fields.len()).filter(|&at| self.fields[at].depth > 0).collect()
    }

    pub fn is_correlated(&self) -> bool {
        self.nodes().iter().any(|plan| plan.op.expressions().iter().any(|(_, value)| value.is_correlated()))
    }
}

impl Planner {
    pub fn is_in_enclosing(&self, parts: &[String], at: At) -> bool {
        self.enclosing.borrow().iter().any(|fields| matches!(find(fields, parts, at), Ok(Some(_))))
    }
}

/// The links as conditions of a join, whose left side has `left` columns.
pub fn joined(links: &[Expr], left: usize) -> Vec<Expr> {
    let mut place = |part: &Expr| match part.kind {
        Kind::Outer(at) => Some(Expr::column(at, part.ty.clone())),
        Kind::Column(_) => Some(part.moved(left as isize)),
        _ => None,
    };
    links.iter().map(|link| link.rewrite(&mut place)).collect()
}

impl Binder<'_> {
    /// Plans a subquery of the one that is being bound. `is_usable` says whether its own links will do.
    pub fn dependent(&self, query: &Query, is_usable: impl Fn(&Planned) -> bool) -> Result<Planned> {
        let outer = self.visible_fields();
        self.planner.enclosing.borrow_mut().push(outer.clone());
        let planned = match self.planner.correlated(query, Scope::Outer(&outer)) {
            Ok(planned) if planned.links.is_empty() || is_usable(&planned) => Ok(planned),
            Err(error) if !error.is::<NeedsDomain>() => Err(error),
            _ => self.over_domain(query, &outer),
        };
        self.planner.enclosing.borrow_mut().pop();
        planned
    }

    /// Behind GROUP BY, only the keys that are plain columns have names.
    fn visible_fields(&self) -> Vec<Field> {
        let mut fields = self.plan.fields.clone();
        if let Some(grouped) = &self.grouped {
            for (field, key) in fields.iter_mut().zip(&grouped.keys) {
                if let Some(column) = key.as_column() {
                    *field = Field { role: field.role.clone(), ..grouped.input[column].clone() };
                }
            }
        }
        fields
    }

    fn over_domain(&self, query: &Query, outer: &[Field]) -> Result<Planned> {
        let at = query.at;
        let is_unsteady = |plan: &&Plan| {
            matches!(plan.op, Op::Lookup(_))
                || plan.op.expressions().iter().any(|(_, value)| value.is_volatile())
        };
        if self.plan.nodes().iter().any(is_unsteady) {
            refuse!(
                at,
                "this subquery needs the outer rows twice, and a lookup or a function such as NOW() may give others each time; move that behind it"
            );
        }
        let found = query.names.as_slice().iter().filter_map(|name| find(outer, name, at).ok().flatten());
        let used: BTreeSet<_> = found.map(|(column, _)| column).collect();
        let mut domain = self.plan.clone().keep(used.iter().copied()).distinct();
        for (field, &column) in domain.fields.iter_mut().zip(&used) {
            *field = Field { role: Role::Plain, depth: outer[column].depth + 1, ..outer[column].clone() };
        }

        let mut planned = self.planner.correlated(query, Scope::Domain(&domain))?;
        planned.is_total = false;
        for (own, &column) in planned.plan.columns().into_iter().skip(planned.width).zip(&used) {
            let outer = Expr { kind: Kind::Outer(column), ..own.clone() };
            planned.links.push(self.call("IS NOT DISTINCT FROM", vec![outer, own], at)?);
        }
        Ok(planned)
    }

    /// Behind an aggregate of all rows, gives its row also to each value of the domain that has none.
    pub fn fill_domain(&mut self, domain: &Plan, at: At) -> Result<()> {
        let width = domain.fields.len();
        let Op::Aggregate(aggregation) = &self.plan.op else { return Ok(()) };
        let mut items: Vec<_> = domain.columns().into_iter().map(|column| (column, String::new())).collect();
        for (number, call) in aggregation.calls.iter().enumerate() {
            let found = Expr::column(2 * width + number, call.ty.clone());
            items.push((self.call("COALESCE", vec![found, call.of_no_rows()], at)?, String::new()));
        }
        let mut conditions = Vec::new();
        for column in domain.columns() {
            let other = column.moved(width as isize);
            conditions.push(self.call("IS NOT DISTINCT FROM", vec![column, other], at)?);
        }
        let left = Joining::Pairs(JoinKind::Left);
        self.plan = domain.clone().join(self.plan.take(), left, conditions, at).project(items);
        Ok(())
    }
}
