//! Plans ORDER BY and LIMIT.
//!
//! A result that changes has no order. So ORDER BY counts only with a LIMIT, or at the top of a query whose rows are
//! final or come in order of time.

use anyhow::Result;

use super::bind::Binder;
use super::planner::Planner;
use super::query::{Planned, Scope};
use super::{Field, Op, Plan, Rank, Role, SortKey};
use crate::notice;
use crate::sql::connect::Flow;
use crate::sql::syntax::ast::{Body, Node, Query};
use crate::sql::syntax::refuse;
use crate::sql::value::Type;

/// The limit of a rank that keeps every row.
pub const NO_LIMIT: u64 = i64::MAX as u64;

impl Query {
    pub fn is_limited(&self) -> bool {
        self.limit.is_some() || self.offset > 0
    }
}

impl Plan {
    pub fn is_event_time(&self, order: &[SortKey]) -> bool {
        let Some((first, false, _)) = order.first() else { return false };
        first.as_column().is_some_and(|at| self.fields[at].role == Role::Event)
    }

    /// Whether the watermark tells when its rows can be given in this order, once and for all.
    pub fn comes_in_order(&self, order: &[SortKey]) -> bool {
        self.is_event_time(order) && self.is_timely() && self.flow() == Flow::Inserts
    }

    /// Adds each row's place in the order of a final ORDER BY as the last column. Tells whether it has such an order.
    pub fn add_places(&mut self) -> bool {
        match &mut self.op {
            Op::Sort(_) => true,
            Op::Rank(rank) => rank.partition.is_empty() && !rank.order.is_empty(),
            Op::Project(rows) if rows.len() == 1 => {
                let input = &mut self.inputs[0];
                let is_ordered = input.add_places();
                if is_ordered {
                    rows[0].push(input.column(input.fields.len() - 1));
                    self.fields.push(Field::new("", Type::BIGINT));
                }
                is_ordered
            }
            _ => false,
        }
    }

    /// Whether it gives its rows in order, at the input's end. It then takes none back.
    pub fn is_sorted(&self) -> bool {
        match self.op {
            Op::Project(_) | Op::Filter(_) => self.inputs[0].is_sorted(),
            _ => matches!(self.op, Op::Sort(_)),
        }
    }

    fn sorted(self, order: Vec<SortKey>) -> Plan {
        let at = self.at;
        self.then(Op::Sort(order), [Field::new("", Type::BIGINT)], at)
    }
}

impl Planner {
    /// Plans a query whose rows go to a sink.
    pub fn result(&self, query: &Query) -> Result<Plan> {
        if let (Body::Nested(inner), []) = (&query.body, &query.order[..])
            && !query.is_limited()
            && query.with.is_empty()
        {
            return self.result(inner);
        }
        let settings = &self.settings;
        let sorts_at_end = settings.is_bounded && (settings.is_batch || settings.is_final);
        if query.order.is_empty() || query.is_limited() {
            let mut plan = self.query(query)?;
            let width = plan.fields.len();
            if sorts_at_end && !settings.is_final && !query.order.is_empty() && plan.add_places() {
                let place = plan.column(width);
                plan = plan.sorted(vec![(place, false, true)]).keep(0..width);
            }
            return Ok(plan);
        }

        let planned = self.body(query, Scope::Outer(&[]), &query.order)?;
        let width = planned.width;
        let (mut plan, rank) = self.order(planned, query, 0)?;
        let at = query.at;
        if rank.order.is_empty() && !rank.prefers_later {
            // Processing time is the order in which they come.
        } else if sorts_at_end {
            plan = plan.sorted(rank.order);
        } else if settings.is_final {
            plan = plan.ranked(Rank { limit: Some(NO_LIMIT), ..rank }, at);
        } else if plan.is_event_time(&rank.order) {
            plan = plan.then(Op::SortByTime(rank.order), [], at);
        } else if settings.is_batch {
            notice::warn_once(format_args!(
                "{at}: the changes that --job or --follow writes have no order, so ORDER BY has no effect; add --final, or remove it"
            ));
        } else {
            refuse!(
                at,
                "a result that changes has no order; ORDER BY needs a LIMIT, --final, batch mode, or a column with a WATERMARK first"
            );
        }
        Ok(plan.keep(0..width))
    }

    /// The last `domain` columns part the rows, and stay.
    pub fn limit(&self, planned: Planned, query: &Query, domain: usize) -> Result<Plan> {
        let kept = (0..planned.width).chain(planned.plan.fields.len() - domain..planned.plan.fields.len());
        let (plan, rank) = self.order(planned, query, domain)?;
        let limit = query.limit.map_or(NO_LIMIT, |limit| limit + query.offset);
        Ok(plan.ranked(Rank { limit: Some(limit), offset: query.offset, ..rank }, query.at).keep(kept))
    }

    /// Behind the columns that were asked for, a SELECT has put those to order by.
    fn order(
        &self,
        Planned { plan, width, .. }: Planned,
        query: &Query,
        domain: usize,
    ) -> Result<(Plan, Rank)> {
        let mut order = query.order.clone();
        let own_width = plan.fields.len() - domain;
        for (at, key) in order.iter_mut().enumerate() {
            let column = match &key.value.node {
                _ if matches!(query.body, Body::Select(_)) => width + at,
                Node::Number(ordinal) => match ordinal.parse::<usize>() {
                    Ok(ordinal @ 1..) if ordinal <= width => ordinal - 1,
                    _ => continue,
                },
                _ => continue,
            };
            key.value.node = Node::Name(vec![plan.fields[column].name.clone()]);
        }
        let domain = plan.columns().split_off(own_width);
        let mut binder = Binder { domain, ..Binder::new(self, plan, &[]) };
        let (rank, _) = binder.rank(&[], &order)?;
        Ok((binder.plan, rank))
    }
}
