//! Moves filters towards the tables, settles how each join runs, and blanks the columns that nothing uses.

use anyhow::Result;

use super::expr::{EQUAL, Expr, Kind};
use super::over::{Analytic, Over};
use super::{Field, Join, Joining, Op, Plan, Role, Timing};
use crate::sql::connect::Flow;
use crate::sql::settings::Settings;
use crate::sql::syntax::ast::JoinKind;
use crate::sql::syntax::refuse;
use crate::sql::value::Type;

/// A condition takes in the expression of each column that it passes, and so may double with each view.
const MAX_PUSHED_PARTS: usize = 20_000;

/// The highest row number that `condition` lets through, if it bounds the column `at`.
fn highest(condition: &Expr, at: usize) -> Option<u64> {
    let (Kind::Compare(outcomes), [a, b]) = (&condition.kind, &condition.args[..]) else { return None };
    let (bound, [_, equal, beyond]) = match (a.as_column(), b.as_column()) {
        (Some(column), _) if column == at => (b, *outcomes),
        (_, Some(column)) if column == at => (a, [outcomes[2], outcomes[1], outcomes[0]]),
        _ => return None,
    };
    let bound = bound.as_literal().filter(|_| matches!(bound.ty, Type::Int(_)) && !beyond)?.int();
    Some((bound - i64::from(!equal)).max(0) as u64)
}

impl Plan {
    /// Applies one condition, as far down as it can go.
    pub fn filter(mut self, condition: Expr) -> Plan {
        let width = self.inputs.first().map_or(0, |input| input.fields.len());
        let last = self.fields.len().wrapping_sub(1);
        let push = |input: &mut Plan, condition| *input = input.take().filter(condition);
        let is_left = condition.is_within(..width);
        let is_right = condition.is_within(width..);
        match &mut self.op {
            _ if condition.as_literal() == Some(&true.into()) => {}
            _ if condition.is_volatile() => return self.stop(condition),
            Op::Project(rows) if rows.len() == 1 && !rows[0].iter().any(Expr::is_volatile) => {
                let spelt_out = condition.rewrite(&mut |part| {
                    Some(Expr { ty: part.ty.clone(), ..rows[0][part.as_column()?].clone() })
                });
                if spelt_out.size() > MAX_PUSHED_PARTS.max(condition.size()) {
                    return self.stop(condition);
                }
                push(&mut self.inputs[0], spelt_out);
            }
            Op::Filter(own) if !own.is_volatile() && self.inputs[0].takes_filters() => {
                push(&mut self.inputs[0], condition)
            }
            Op::Window { .. } | Op::Unnest { .. } | Op::Lookup(_) if is_left => {
                push(&mut self.inputs[0], condition)
            }
            Op::Rank(rank) => {
                rank.limit = [rank.limit, highest(&condition, last)].into_iter().flatten().min();
                let is_implied =
                    highest(&condition, last).is_some_and(|most| most == 1 || condition.kind != EQUAL);
                return if is_implied { self } else { self.stop(condition) };
            }
            Op::Join(join) => match join.kind {
                Joining::Pairs(JoinKind::Inner) if join.timing == Timing::Always && !is_left && !is_right => {
                    join.conditions.push(condition)
                }
                Joining::Pairs(JoinKind::Inner | JoinKind::Right)
                    if is_right && join.timing == Timing::Always =>
                {
                    push(&mut self.inputs[1], condition.moved(-(width as isize)))
                }
                Joining::Pairs(JoinKind::Right | JoinKind::Full) => return self.stop(condition),
                _ if is_left => push(&mut self.inputs[0], condition),
                _ => return self.stop(condition),
            },
            _ => return self.stop(condition),
        }
        self
    }

    /// Otherwise a later condition stays above an earlier one, which may be guarding it.
    fn takes_filters(&self) -> bool {
        matches!(self.op, Op::Rank(_) | Op::Join(_))
            || (matches!(self.op, Op::Filter(_)) && self.inputs[0].takes_filters())
    }

    fn stop(self, condition: Expr) -> Plan {
        let at = self.at;
        self.then(Op::Filter(condition), [], at)
    }

    /// Makes the plan ready to run, or refuses it.
    pub fn settle(&mut self, settings: &Settings) -> Result<()> {
        if settings.plan_version >= 3
            && let Some(reordered) = self.with_joins_reordered()
        {
            *self = reordered;
        }
        if let Op::Join(join) = &mut self.op {
            join.move_conditions(&mut self.inputs);
        }
        self.inputs.iter_mut().try_for_each(|input| input.settle(settings))?;
        self.settle_order(settings.plans_batch())?;
        let is_volatile = self.op.expressions().iter().any(|(_, value)| value.is_volatile());
        if is_volatile
            && self.has_state()
            && !self.remembers()
            && self.inputs.iter().any(|input| input.flow() != Flow::Inserts)
        {
            refuse!(
                self.at,
                "a function such as NOW() would give a retraction another value here; compute it in a subquery first"
            );
        }
        match &mut self.op {
            Op::SortByTime(order) if !self.inputs[0].comes_in_order(order) => refuse!(
                self.at,
                "these rows may be taken back or no longer follow the watermark, so they have no order in time; use --final"
            ),
            Op::Window { window, .. }
                if window.closes && !window.is_processing && !self.inputs[0].is_timely() =>
            {
                refuse!(
                    self.at,
                    "behind a regular join, or an OVER whose results may change, rows no longer follow the watermark; use an interval or a temporal join"
                )
            }
            Op::Join(join) => {
                join.find_keys(&self.inputs);
                if matches!(join.timing, Timing::Versioned(_))
                    && !(join.keep_version_key(&self.inputs) && self.inputs.iter().all(Plan::is_timely))
                {
                    refuse!(
                        self.at,
                        "a temporal join needs watermarks on both sides, and ON to equate the whole key of the versioned table"
                    );
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Chooses how an operator runs that takes its rows in some order.
    fn settle_order(&mut self, is_batch: bool) -> Result<()> {
        let over = match &mut self.op {
            Op::Recognize(recognize) => return recognize.settle(&mut self.inputs[0], is_batch, self.at),
            Op::Rank(rank) if rank.limit.is_none() => {
                Over::of_rank(rank, vec![Analytic::Number(rank.numbering)])
            }
            Op::Over(over) => over.clone(),
            _ => return Ok(()),
        };
        let settled = over.settled(self.inputs.remove(0), is_batch, self.at)?;
        *self = Plan { fields: std::mem::take(&mut self.fields), ..settled };
        Ok(())
    }

    /// `needed` says which of its columns are used above.
    pub fn prune(&mut self, needed: &[bool]) {
        match &mut self.op {
            Op::Scan(_, own) => *own = needed.to_vec(),
            Op::Project(rows) => {
                let unneeded = rows
                    .iter_mut()
                    .flat_map(|row| row.iter_mut().zip(needed))
                    .filter(|(_, is_needed)| !**is_needed);
                for (value, _) in unneeded {
                    *value = Expr::null(value.ty.clone());
                }
            }
            Op::Rank(rank) => rank.is_numbered = needed[needed.len() - 1],
            _ => {}
        }
        let Some(width) = self.inputs.first().map(|input| input.fields.len()) else { return };
        let all = self.inputs.iter().map(|input| input.fields.len()).sum::<usize>().max(self.fields.len());
        let mut used = vec![false; all];
        let passed = match &self.op {
            Op::Project(_) | Op::Aggregate(_) | Op::Recognize(_) => 0,
            Op::Join(Join { kind: Joining::Pairs(_), .. }) => needed.len(),
            _ => width,
        };
        used[..passed].copy_from_slice(&needed[..passed]);
        for (side, value) in self.op.expressions() {
            value.mark_columns(&mut used[side * width..]);
        }
        match self.op {
            Op::Lookup(ref mut lookup) => {
                let is_used = |at: usize| used[at] || needed[at];
                lookup.used.0 = (width..needed.len()).map(is_used).collect();
            }
            Op::Normalize(ref key) => {
                for &at in key {
                    used[at] = true;
                }
            }
            Op::Join(Join {
                timing: Timing::Interval([left, right], _) | Timing::Versioned([left, right]),
                ..
            }) => {
                used[left] = true;
                used[width + right] = true;
            }
            _ => {}
        }
        let is_union = matches!(self.op, Op::Union);
        for (side, input) in self.inputs.iter_mut().enumerate() {
            input.prune(&used[if is_union { 0 } else { side * width }..][..input.fields.len()]);
        }
    }
}

impl Op {
    /// Each with the input at whose first column its own columns start.
    pub fn expressions(&self) -> Vec<(usize, &Expr)> {
        let of_first: Vec<&Expr> = match self {
            Op::Scan(..) | Op::Union | Op::Normalize(_) | Op::Otherwise(_) | Op::Watermark => Vec::new(),
            Op::Values(rows) | Op::Project(rows) => rows.iter().flatten().collect(),
            Op::Filter(value) | Op::Unnest { list: value, .. } | Op::Window { time: value, .. } => {
                vec![value]
            }
            Op::Aggregate(it) => it
                .calls
                .iter()
                .flat_map(|call| [&call.value].into_iter().chain(&call.filter))
                .chain(&it.keys)
                .collect(),
            Op::Lookup(lookup) => lookup.conditions.iter().collect(),
            Op::Rank(rank) => rank.partition.iter().chain(rank.order.iter().map(|key| &key.0)).collect(),
            Op::Over(over) => {
                let keys =
                    over.partition.iter().chain(over.order.iter().map(|key| &key.0)).chain(&over.measure);
                keys.chain(over.calls.iter().flat_map(Analytic::expressions)).collect()
            }
            Op::Recognize(recognize) => recognize.expressions(),
            Op::Sort(order) | Op::SortByTime(order) => order.iter().map(|key| &key.0).collect(),
            Op::Join(join) => {
                let keys = join.keys.iter().flat_map(|(sides, _)| sides.iter().enumerate());
                return join.conditions.iter().map(|condition| (0, condition)).chain(keys).collect();
            }
        };
        of_first.into_iter().map(|value| (0, value)).collect()
    }
}

/// The column and the offset of `time + INTERVAL ...`, if the column has a watermark.
fn shifted_time(value: &Expr, fields: &[Field]) -> Option<(usize, i64)> {
    match (value.callee(), &value.args[..]) {
        (sign @ ("+" | "-"), [time, span]) if span.ty == Type::Interval => {
            let (column, offset) = shifted_time(time, fields)?;
            let span = span.as_literal()?.int();
            Some((column, if sign == "+" { offset + span } else { offset - span }))
        }
        _ => Some((value.as_column().filter(|&at| fields[at].role == Role::Event)?, 0)),
    }
}

impl Join {
    /// A condition on one side filters that side, unless its unmatched rows are kept.
    fn move_conditions(&mut self, inputs: &mut [Plan]) {
        let width = inputs[0].fields.len();
        let filters = [
            matches!(self.kind, Joining::Pairs(JoinKind::Inner | JoinKind::Right) | Joining::Semi),
            !matches!(self.kind, Joining::Pairs(JoinKind::Right | JoinKind::Full))
                && self.timing == Timing::Always,
        ];
        for condition in std::mem::take(&mut self.conditions) {
            if filters[0] && condition.is_within(..width) {
                inputs[0] = inputs[0].take().filter(condition)
            } else if filters[1] && condition.is_within(width..) {
                inputs[1] = inputs[1].take().filter(condition.moved(-(width as isize)))
            } else {
                self.conditions.push(condition)
            }
        }
    }

    fn find_keys(&mut self, inputs: &[Plan]) {
        let width = inputs[0].fields.len();
        let fields = [&inputs[0].fields[..], &inputs[1].fields].concat();
        let is_timed = self.timing == Timing::Always
            && matches!(self.kind, Joining::Pairs(_))
            && inputs.iter().all(|it| it.is_timely() && it.flow() == Flow::Inserts);
        if let Some(timing) = self.interval(&fields, width).filter(|_| is_timed) {
            self.timing = timing;
        }
        self.conditions.retain(|condition| {
            let matches_null = condition.callee() == "IS NOT DISTINCT FROM";
            let ([a, b], true) = (&condition.args[..], condition.kind == EQUAL || matches_null) else {
                return true;
            };
            let Some([left, right]) = [[a, b], [b, a]]
                .into_iter()
                .find(|[left, right]| left.is_within(..width) && right.is_within(width..))
            else {
                return true;
            };
            self.keys.push(([left.clone(), right.moved(-(width as isize))], matches_null));
            false
        });
    }

    /// The conditions stay, so the bounds need not tell `<` from `<=`.
    pub fn interval(&self, fields: &[Field], width: usize) -> Option<Timing> {
        let mut columns = None;
        let mut least = None;
        let mut most = None;
        for condition in &self.conditions {
            let (Kind::Compare(outcomes), [a, b]) = (&condition.kind, &condition.args[..]) else { continue };
            let Some((a, b)) = shifted_time(a, fields)
                .zip(shifted_time(b, fields))
                .filter(|(a, b)| (a.0 < width) != (b.0 < width))
            else {
                continue;
            };
            // Whether the right may be earlier, and whether it may be later.
            let (left, right, earlier, later) =
                if a.0 < width { (a, b, outcomes[2], outcomes[0]) } else { (b, a, outcomes[0], outcomes[2]) };
            if *columns.get_or_insert([left.0, right.0 - width]) == [left.0, right.0 - width] {
                least = least.max((!earlier).then_some(left.1 - right.1));
                most = [most, (!later).then_some(left.1 - right.1)].into_iter().flatten().min();
            }
        }
        Some(Timing::Interval(columns?, [least?, most?]))
    }

    /// Leaves as keys just the versioned table's own. Tells whether it has all of them.
    fn keep_version_key(&mut self, inputs: &[Plan]) -> bool {
        let scanned = |plan: &Plan| {
            if let Op::Scan(table, _) = &plan.op {
                Some(table.key.clone()).filter(|key| !key.is_empty())
            } else {
                None
            }
        };
        let Some(key) = inputs[1].key().or(scanned(&inputs[1])) else { return false };
        for ([left, right], _) in
            self.keys.extract_if(.., |([_, right], _)| right.as_column().is_none_or(|at| !key.contains(&at)))
        {
            self.conditions.push(Expr::test(EQUAL, vec![left, right.moved(inputs[0].fields.len() as isize)]));
        }
        key.iter().all(|at| self.keys.iter().any(|own| own.0[1].as_column() == Some(*at)))
    }
}
