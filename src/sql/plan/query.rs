//! Plans a query: its WITH, and then its SELECT or VALUES.

use anyhow::Result;

use super::aggregate_names::has_aggregate;
use super::aliases::Items;
use super::bind::{Binder, has_subquery};
use super::expr::Expr;
use super::planner::{NeedsDomain, Planner};
use super::{Aggregation, Field, Join, Joining, Op, Plan, Role, Timing, functions};
use crate::sql::syntax::ast::{Ast, Body, Node, Query, Select, SortKey, Test, View};
use crate::sql::syntax::{At, refuse};
use crate::sql::value::Type;

/// Views that use each other twice grow a plan beyond all proportion to their text.
const MAX_OPERATORS: usize = 2000;

/// A planned query. In a subquery, `links` are conditions on its columns and those of the outer query.
pub struct Planned {
    pub plan: Plan,
    /// How many of its columns were asked for. The rest are for the links.
    pub width: usize,
    pub links: Vec<Expr>,
    /// Whether it aggregates all its rows into one, which it has even if they are none.
    pub is_total: bool,
}

/// How a subquery sees the query around it.
#[derive(Clone, Copy)]
pub enum Scope<'a> {
    /// Its WHERE may refer to these columns, which gives links.
    Outer(&'a [Field]),
    /// It is planned for each row of this plan, whose columns come last in its result.
    Domain(&'a Plan),
}

impl<'a> Scope<'a> {
    fn domain(self) -> Option<&'a Plan> {
        if let Scope::Domain(domain) = self { Some(domain) } else { None }
    }
}

impl From<Plan> for Planned {
    fn from(plan: Plan) -> Planned {
        Planned { width: plan.fields.len(), plan, links: Vec::new(), is_total: false }
    }
}

impl Plan {
    pub fn distinct(self) -> Plan {
        let keys = self.columns();
        let at = self.at;
        let fields = self.fields.iter().map(|field| Field { role: Role::Plain, ..field.clone() }).collect();
        Plan {
            op: Op::Aggregate(Aggregation { keys, calls: Vec::new(), closing: None, meets_unknowns: false }),
            inputs: vec![self],
            fields,
            at,
        }
    }

    pub fn join(self, right: Plan, kind: Joining, conditions: Vec<Expr>, at: At) -> Plan {
        let added = match kind {
            Joining::Pairs(_) => right.fields.clone(),
            Joining::Semi => Vec::new(),
            Joining::Mark => vec![Field::new("", Type::Boolean)],
        };
        let mut joined = self.then(
            Op::Join(Join { kind, keys: Vec::new(), conditions, timing: Timing::Always }),
            added,
            at,
        );
        joined.inputs.push(right);
        joined
    }

    pub fn rename(&mut self, names: &[String], at: At) -> Result<()> {
        if !names.is_empty() && names.len() != self.fields.len() {
            refuse!(at, "{} columns are named, and there are {}", names.len(), self.fields.len());
        }
        for (field, name) in self.fields.iter_mut().zip(names) {
            name.clone_into(&mut field.name);
        }
        Ok(())
    }
}

impl Planner {
    pub fn query(&self, query: &Query) -> Result<Plan> {
        Ok(self.correlated(query, Scope::Outer(&[]))?.plan)
    }

    pub fn define(&self, name: String, view: &View) -> Result<()> {
        let mut plan = self.query(&view.query)?;
        plan.rename(&view.columns, view.name.at)?;
        self.views.borrow_mut().push((name, plan));
        Ok(())
    }

    pub fn correlated(&self, query: &Query, scope: Scope) -> Result<Planned> {
        let mut planned = self.body(query, scope, if query.is_limited() { &query.order } else { &[] })?;
        if query.is_limited() {
            if !planned.links.is_empty() {
                return Err(NeedsDomain(query.at).into());
            }
            let width = planned.width;
            let domain = scope.domain().map_or(0, |domain| domain.fields.len());
            planned = Planned { width, ..self.limit(planned, query, domain)?.into() };
        }
        Ok(planned)
    }

    /// A SELECT gives the values of `order` behind those that were asked for.
    pub fn body(&self, query: &Query, scope: Scope, order: &[SortKey]) -> Result<Planned> {
        let in_scope = self.views.borrow().len();
        let planned = self.with_views(query, scope, order);
        self.views.borrow_mut().truncate(in_scope);
        if planned.as_ref().is_ok_and(|planned| planned.plan.nodes().len() > MAX_OPERATORS) {
            refuse!(query.at, "the query has more than the limit of {MAX_OPERATORS} operators");
        }
        planned
    }

    fn with_views(&self, query: &Query, scope: Scope, order: &[SortKey]) -> Result<Planned> {
        for view in &query.with {
            self.define(view.name.last().to_owned(), view)?;
        }
        match &query.body {
            Body::Select(select) => self.select(select, scope, order, query.at),
            Body::Values(_) if scope.domain().is_some() => Err(NeedsDomain(query.at).into()),
            Body::Values(rows) => Ok(self.values(rows, query.at)?.into()),
            Body::Nested(inner) => self.correlated(inner, scope),
            Body::Set { operator, keeps_all, inputs } => {
                self.set(*operator, *keeps_all, inputs, scope.domain(), query.at)
            }
        }
    }

    fn values(&self, rows: &[Vec<Ast>], at: At) -> Result<Plan> {
        let mut binder = Binder::over(self, &[], &[], at);
        let width = rows[0].len();
        if let Some(odd) = rows.iter().find(|row| row.len() != width) {
            refuse!(
                odd.first().map_or(at, |value| value.at),
                "this row has {} values, and the first {width}",
                odd.len()
            );
        }
        let mut rows: Vec<Vec<_>> = rows
            .iter()
            .map(|row| row.iter().map(|value| binder.value(value)).collect())
            .collect::<Result<_>>()?;
        let field = |column| {
            functions::unify(rows.iter_mut().map(|row| &mut row[column]), at, &self.settings)
                .map(|ty| Field::new(&format!("EXPR${column}"), ty))
        };
        let fields = (0..width).map(field).collect::<Result<_>>()?;
        Ok(Plan { op: Op::Values(rows), inputs: Vec::new(), fields, at })
    }

    fn select(&self, select: &Select, scope: Scope, order: &[SortKey], at: At) -> Result<Planned> {
        let plan = match (&select.from, scope.domain()) {
            (Some(from), domain) => self.from(from, domain)?,
            (None, Some(domain)) => domain.clone(),
            (None, None) => Plan::one_row(at),
        };
        let is_current = self.settings.plan_version >= 3;
        let items = Items::of(select, &plan.fields)?;
        let groups =
            select.groups.iter().map(|set| set.iter().map(|key| items.group_key(key, is_current)).collect());
        let groups: Vec<Vec<_>> = groups.collect::<Result<_>>()?;
        let having = select.having.as_ref().map(|ast| items.applied(ast, false)).transpose()?;
        let qualify = select.qualify.as_ref().map(|ast| items.applied(ast, false)).transpose()?;
        let mut ordered_by = Vec::new();
        for (number, key) in order.iter().enumerate() {
            ordered_by.push((items.order_key(&key.value, is_current)?, format!("order${number}")));
        }
        let width = items.all.len();
        let items = [items.all, ordered_by].concat();

        let outer = if let Scope::Outer(outer) = scope { outer } else { &[] };
        let mut binder = Binder::new(self, plan, outer);
        let mut links = binder.restrict(select.filter.as_ref())?;
        let windowed: Vec<_> = items.iter().map(|item| &item.0).chain(&qualify).collect();
        let uses: Vec<_> = windowed.iter().copied().chain(&having).collect();
        let is_grouped = !groups.is_empty() || has_aggregate(&uses);
        let is_total = is_grouped && groups.is_empty();
        if is_grouped {
            binder.group(&groups, &uses, &mut links, at)?;
        } else {
            binder.refuse_open_session(at)?;
        }
        if let Some(domain) = scope.domain().filter(|_| is_total) {
            binder.fill_domain(domain, at)?;
        }
        // A link is applied last of all, which is too late for these.
        let has_over =
            uses.iter().any(|ast| ast.has(|part| part.as_call().is_some_and(|call| call.over.is_some())));
        let is_linked_late = !links.is_empty() && (has_over || (is_total && having.is_some() && is_current));
        if is_linked_late || !binder.restrict(having.as_ref())?.is_empty() {
            return Err(NeedsDomain(at).into());
        }
        binder.plan_windowed(&windowed)?;
        let mut values: Vec<_> = items
            .iter()
            .map(|(ast, name)| Ok((binder.attribute(ast)?, name.clone())))
            .collect::<Result<_>>()?;
        if let Some(qualify) = &qualify {
            // Every rank must be in place before any row is dropped.
            for condition in self.parts(binder.condition(qualify)?) {
                binder.plan = binder.plan.take().filter(condition);
            }
        }
        if values.iter().any(|(value, _)| value.is_correlated())
            || (!outer.is_empty() && binder.plan.is_correlated())
        {
            return Err(NeedsDomain(at).into());
        }

        let mut pass = |part: &Expr| {
            values.push((part.as_column().map(|_| part.clone())?, String::new()));
            Some(Expr::column(values.len() - 1, part.ty.clone()))
        };
        let links = links.iter().map(|link| link.rewrite(&mut pass)).collect();
        values.extend(binder.domain.into_iter().map(|column| (column, String::new())));
        let plan = project_with_clocks(binder.plan, values);
        Ok(Planned { plan: if select.is_distinct { plan.distinct() } else { plan }, width, links, is_total })
    }
}

/// `PROCTIME()` stays a column of processing time.
fn project_with_clocks(input: Plan, mut values: Vec<(Expr, String)>) -> Plan {
    let clocks: Vec<_> = (0..values.len()).filter(|&at| values[at].0.callee() == "PROCTIME").collect();
    for &at in &clocks {
        values[at].0 = Expr::null(values[at].0.ty.clone());
    }
    let mut plan = input.project(values);
    for at in clocks {
        plan.fields[at].role = Role::Processing;
    }
    plan
}

impl Binder<'_> {
    /// Filters the plan, and gives back the conditions that refer to the outer query. Subqueries come last,
    /// so that they see few rows.
    fn restrict(&mut self, condition: Option<&Ast>) -> Result<Vec<Expr>> {
        let mut parts = condition.map_or(Vec::new(), Ast::conjuncts);
        let mut links = Vec::new();
        parts.sort_by_key(|part| has_subquery(part));
        for part in parts {
            let condition = match &part.node {
                Node::Subquery(test @ (Test::Exists | Test::Any(..)), query) => {
                    self.subquery(test, query, true, part.at)?
                }
                _ => self.condition(part)?,
            };
            for condition in self.planner.parts(condition) {
                if condition.is_correlated() {
                    links.push(condition)
                } else {
                    self.plan = self.plan.take().filter(condition)
                }
            }
        }
        Ok(links)
    }
}
