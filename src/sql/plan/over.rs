//! Plans calls with OVER.
//!
//! The calls of one partition and order share an [`Over`], so that they agree on the order of rows that tie. A rank
//! that stands alone starts out as a [`Rank`], since a WHERE further up may yet bound it, and then it keeps far less.

use anyhow::Result;

use super::aggregate_names::can_aggregate;
use super::aggregates::Finish;
use super::bind::Binder;
use super::expr::Expr;
use super::grouping::place_in;
use super::{Aggregate, Field, Function, Op, Plan, Rank, Role, SortKey};
use crate::sql::connect::Flow;
use crate::sql::syntax::ast::{self, Ast, Bound, Call};
use crate::sql::syntax::{At, refuse};
use crate::sql::value::{Type, decimal};

/// Adds a column for each call.
#[derive(Clone, PartialEq)]
pub struct Over {
    pub partition: Vec<Expr>,
    pub order: Vec<SortKey>,
    /// Of rows that tie, whether the later to arrive comes first.
    pub prefers_later: bool,
    /// Whether the order ends in processing time, so that no two rows are peers.
    pub is_by_arrival: bool,
    /// The exact number or the time along which RANGE measures, if any frame needs one.
    pub measure: Option<Expr>,
    pub calls: Vec<Analytic>,
    /// Whether rows come in their order and for good, and all calls look back over one frame.
    pub is_running: bool,
}

#[derive(Clone, PartialEq)]
pub enum Analytic {
    Aggregate(Aggregate, Frame),
    Number(Numbering),
    /// LEAD, or with a negative offset LAG.
    Shifted {
        value: Expr,
        otherwise: Expr,
        offset: i64,
    },
    Ntile(i64),
    PercentRank,
    CumeDist,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Numbering {
    Row,
    Rank,
    Dense,
}

/// Its ends are offsets from the current row, in rows or along the measure. `None` is the partition's end.
#[derive(Clone, Copy, PartialEq)]
pub struct Frame {
    pub counts_rows: bool,
    pub start: Option<i128>,
    pub end: Option<i128>,
}

impl Frame {
    pub const fn rows(start: Option<i128>, end: Option<i128>) -> Frame {
        Frame { counts_rows: true, start, end }
    }
}

impl Analytic {
    /// The rows that its value depends on.
    pub fn frame(&self) -> Frame {
        match *self {
            Analytic::Aggregate(_, frame) => frame,
            Analytic::Number(_) => Frame::rows(None, Some(0)),
            Analytic::Shifted { offset, .. } => {
                Frame::rows(Some(offset.min(0).into()), Some(offset.max(0).into()))
            }
            Analytic::Ntile(_) | Analytic::PercentRank | Analytic::CumeDist => Frame::rows(None, None),
        }
    }

    pub fn ty(&self) -> Type {
        match self {
            Analytic::Aggregate(aggregate, _) => aggregate.ty.clone(),
            Analytic::Shifted { value, .. } => value.ty.clone(),
            Analytic::Number(_) | Analytic::Ntile(_) => Type::BIGINT,
            Analytic::PercentRank | Analytic::CumeDist => Type::Double,
        }
    }

    pub fn expressions(&self) -> Vec<&Expr> {
        match self {
            Analytic::Aggregate(aggregate, _) => {
                [&aggregate.value].into_iter().chain(&aggregate.filter).collect()
            }
            Analytic::Shifted { value, otherwise, .. } => vec![value, otherwise],
            _ => Vec::new(),
        }
    }
}

impl Over {
    pub fn of_rank(rank: &Rank, calls: Vec<Analytic>) -> Over {
        Over {
            partition: rank.partition.clone(),
            order: rank.order.clone(),
            prefers_later: rank.prefers_later,
            is_by_arrival: rank.order.is_empty(),
            measure: None,
            calls,
            is_running: false,
        }
    }

    pub fn on(self, input: Plan, at: At) -> Plan {
        let added: Vec<_> = self.calls.iter().map(|call| Field::new("", call.ty())).collect();
        input.then(Op::Over(self), added, at)
    }

    /// The plan that runs it. As in Flink, rows that come in order of time get their results once, and are forgotten.
    pub fn settled(self, mut input: Plan, is_batch: bool, at: At) -> Result<Plan> {
        let looks_back = self.calls.iter().all(|call| call.frame().end == Some(0));
        let is_by_clock = self.is_by_arrival && self.order.is_empty() && !self.prefers_later;
        let is_by_time = !is_batch && input.comes_in_order(&self.order);
        if !looks_back || input.flow() != Flow::Inserts || !(is_by_clock || is_by_time) {
            if self.measure.as_ref().is_some_and(Expr::is_volatile) {
                refuse!(
                    at,
                    "a RANGE of processing time must end at the current row, over rows that are only added"
                );
            }
            return Ok(self.on(input, at));
        }
        if is_by_time {
            input = input.then(Op::SortByTime(self.order.clone()), [], at);
        }
        for calls in self.calls.chunk_by(|a, b| a.frame() == b.frame()) {
            input = Over { calls: calls.to_vec(), is_running: true, ..self.clone() }.on(input, at);
        }
        Ok(input)
    }
}

fn numbering(call: &Call) -> Option<Numbering> {
    match &*call.name {
        "ROW_NUMBER" => Some(Numbering::Row),
        "RANK" => Some(Numbering::Rank),
        "DENSE_RANK" => Some(Numbering::Dense),
        _ => None,
    }
}

impl<'a> Binder<'a> {
    /// Processing time orders by arrival. Of two rows with the latest time, the later to arrive wins.
    ///
    /// It also tells whether the order has processing time.
    pub fn rank(&mut self, partition: &[Ast], order: &[ast::SortKey]) -> Result<(Rank, bool)> {
        let mut partition: Vec<_> = partition.iter().map(|key| self.value(key)).collect::<Result<_>>()?;
        partition.extend(self.domain.iter().cloned());
        let mut rank = Rank {
            partition,
            order: Vec::new(),
            numbering: Numbering::Row,
            prefers_later: false,
            offset: 0,
            limit: None,
            is_numbered: true,
        };
        for key in order {
            let value = self.attribute(&key.value)?;
            rank.prefers_later = key.is_descending && self.role(&value) != Role::Plain;
            if self.role(&value) == Role::Processing {
                return Ok((rank, true));
            }
            rank.order.push((value, key.is_descending, key.has_nulls_first));
        }
        Ok((rank, false))
    }

    /// Binds a call with OVER that [`Binder::plan_windowed`] has left.
    pub fn numbered(&mut self, call: &Call, over: &ast::Over, at: At) -> Result<Expr> {
        let Some(numbering) = numbering(call).filter(|_| over.base.is_none()) else {
            refuse!(at, "{} with this OVER may stand only in SELECT and QUALIFY", call.name)
        };
        let (mut rank, is_by_arrival) = self.rank(&over.partition, &over.order)?;
        rank.numbering = self.checked_numbering(numbering, call, is_by_arrival, at)?;
        if let Some((_, column)) = self.ranks.iter().find(|(own, _)| *own == rank) {
            return Ok(self.plan.column(*column));
        }
        let column = self.plan.fields.len();
        self.ranks.push((rank.clone(), column));
        self.plan = self.plan.take().ranked(rank, at);
        Ok(self.plan.column(column))
    }

    fn checked_numbering(
        &self,
        numbering: Numbering,
        call: &Call,
        is_by_arrival: bool,
        at: At,
    ) -> Result<Numbering> {
        if !call.args.is_empty() {
            refuse!(at, "{} takes no argument", call.name);
        }
        if numbering != Numbering::Row && call.over.as_ref().is_some_and(|over| over.order.is_empty()) {
            refuse!(at, "{} needs an ORDER BY", call.name);
        }
        Ok(if is_by_arrival { Numbering::Row } else { numbering })
    }

    /// Plans the calls with OVER in `uses`, apart from the ranks that have a partition and order to themselves.
    pub fn plan_windowed(&mut self, uses: &[&'a Ast]) -> Result<()> {
        let mut found = Vec::new();
        for ast in uses {
            ast.visit(&mut |part| {
                let call = part.as_call();
                found.extend(call.and_then(|call| Some((part, call, call.over.as_deref()?))));
            });
        }
        if found.iter().all(|(_, call, _)| numbering(call).is_some()) {
            return Ok(());
        }
        let mut windows = Vec::new();
        let mut calls = Vec::new();
        for (ast, call, over) in found {
            if over.base.is_some() {
                refuse!(ast.at, "a window's name may stand only in SELECT and QUALIFY");
            }
            calls.push((place_in(&mut windows, self.rank(&over.partition, &over.order)?), ast, call, over));
        }
        for (number, (rank, is_by_arrival)) in windows.into_iter().enumerate() {
            let own: Vec<_> = calls.iter().filter(|call| call.0 == number).collect();
            if own.iter().all(|(_, _, call, _)| numbering(call).is_some()) {
                continue;
            }
            let mut window = Over { is_by_arrival, ..Over::of_rank(&rank, Vec::new()) };
            let mut places = Vec::new();
            for &&(_, ast, call, over) in &own {
                let (analytic, finish) = self.analytic(call, over, &mut window, ast.at)?;
                places.push((ast, place_in(&mut window.calls, analytic), finish));
            }
            let width = self.plan.fields.len();
            self.plan = window.on(self.plan.take(), own[0].1.at);
            for (ast, place, finish) in places {
                let column = self.plan.column(width + place);
                let value = match finish {
                    Some(finish) => self.finish(column, finish)?,
                    None => column,
                };
                self.windowed.push((ast, value));
            }
        }
        Ok(())
    }

    fn analytic(
        &mut self,
        call: &Call,
        over: &ast::Over,
        window: &mut Over,
        at: At,
    ) -> Result<(Analytic, Option<Finish>)> {
        if can_aggregate(call) {
            let (mut aggregate, finish) = self.aggregate(call, at)?;
            let frame = self.frame(over, window, at)?;
            let adds_floats = matches!(aggregate.function, Function::Sum | Function::Avg)
                && matches!(aggregate.ty, Type::Float | Type::Double);
            if adds_floats && frame.start.is_some() {
                aggregate.function = Function::ExactSum { is_average: aggregate.function == Function::Avg };
            }
            return Ok((Analytic::Aggregate(aggregate, frame), Some(finish)));
        }
        if call.is_distinct || call.filter.is_some() || call.ignores_nulls == Some(true) {
            refuse!(at, "{} takes no DISTINCT, FILTER or IGNORE NULLS", call.name);
        }
        if let Some(numbering) = numbering(call) {
            let numbering = self.checked_numbering(numbering, call, window.is_by_arrival, at)?;
            return Ok((Analytic::Number(numbering), None));
        }
        let analytic = match (&*call.name, &call.args[..]) {
            ("LAG" | "LEAD", [value, rest @ ..]) if rest.len() <= 2 => {
                let value = self.value(value)?;
                let offset = rest.first().map_or(Ok(1), |offset| self.count(offset))?;
                let otherwise = rest.get(1).map_or(Ok(Expr::null(Type::Null)), |it| self.value(it))?;
                let otherwise = self.cast(otherwise, &value.ty, at)?;
                Analytic::Shifted {
                    value,
                    otherwise,
                    offset: if call.name == "LAG" { -offset } else { offset },
                }
            }
            ("NTILE", [buckets]) => match self.count(buckets)? {
                0 => refuse!(at, "NTILE needs at least one bucket"),
                buckets => Analytic::Ntile(buckets),
            },
            ("PERCENT_RANK", []) => Analytic::PercentRank,
            ("CUME_DIST", []) => Analytic::CumeDist,
            (name, _) => refuse!(at, "{name} with these arguments is not supported with OVER"),
        };
        Ok((analytic, None))
    }

    pub fn count(&mut self, ast: &Ast) -> Result<i64> {
        let value = self.value(ast)?;
        match value.as_literal().filter(|count| matches!(value.ty, Type::Int(_)) && !count.is_null()) {
            Some(count) if (0..=i32::MAX.into()).contains(&count.int()) => Ok(count.int()),
            _ => refuse!(ast.at, "expected a constant whole number that is not negative"),
        }
    }

    fn frame(&mut self, over: &ast::Over, window: &mut Over, at: At) -> Result<Frame> {
        let usual = ast::Frame { counts_rows: false, bounds: [Bound::Unbounded, Bound::Current] };
        let ast::Frame { counts_rows, bounds } = over.frame.as_ref().unwrap_or(&usual);
        let mut ends = [None; 2];
        let mut has_distance = false;
        for (end, bound) in ends.iter_mut().zip(bounds) {
            let (sign, distance) = match bound {
                Bound::Unbounded => continue,
                Bound::Current => {
                    *end = Some(0);
                    continue;
                }
                Bound::Preceding(distance) => (-1, distance),
                Bound::Following(distance) => (1, distance),
            };
            has_distance = true;
            let distance =
                if *counts_rows { self.count(distance)?.into() } else { self.distance(distance, window)? };
            *end = Some(sign * distance);
        }
        let [start, end] = ends;
        if start.zip(end).is_some_and(|(start, end)| start > end) {
            refuse!(at, "the frame ends before it starts");
        }
        // Without peers, a RANGE that names no distance is one of rows.
        Ok(Frame { counts_rows: *counts_rows || (window.is_by_arrival && !has_distance), start, end })
    }

    /// A RANGE's distance in the unit of the window's measure, which it sets.
    fn distance(&mut self, ast: &Ast, window: &mut Over) -> Result<i128> {
        let key = match (&window.order[..], window.is_by_arrival) {
            ([(key, ..)], false) => key.clone(),
            ([], true) => self.call("PROCTIME", Vec::new(), ast.at)?,
            _ => refuse!(ast.at, "a RANGE with a distance needs an ORDER BY of one value"),
        };
        let distance = self.value(ast)?;
        let count = distance.as_literal().filter(|count| !count.is_null()).map(|count| count.exact());
        let count = match (&key.ty, &distance.ty) {
            (Type::Timestamp(_) | Type::Instant(_) | Type::Date | Type::Time(_), Type::Interval) => count,
            (Type::Int(_) | Type::Decimal(..), Type::Int(_) | Type::Decimal(..))
                if distance.ty.scale() <= key.ty.scale() =>
            {
                count.and_then(|count| decimal::shifted(count, key.ty.scale() - distance.ty.scale()))
            }
            _ => refuse!(
                ast.at,
                "a RANGE measures a time in days or less, or an exact number in its own digits, and this is {} in {}",
                key.ty,
                distance.ty
            ),
        };
        window.measure =
            Some(if key.ty == Type::Date { self.cast(key, &Type::Timestamp(0), ast.at)? } else { key });
        match count {
            Some(count @ 0..) => Ok(count),
            _ => refuse!(ast.at, "expected a constant that is not negative"),
        }
    }
}
