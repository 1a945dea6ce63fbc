//! Plans GROUP BY, and binds what comes behind it.

use anyhow::Result;

use super::aggregate_names::aggregates;
use super::bind::{Binder, Grouped, has_subquery};
use super::expr::{EQUAL, Expr, Kind};
use super::planner::NeedsDomain;
use super::{Aggregate, Aggregation, Closing, Field, Function, Op, Plan, Role, Shape};
use crate::sql::connect::Flow;
use crate::sql::syntax::ast::Ast;
use crate::sql::syntax::{At, refuse};
use crate::sql::value::Type;

impl<'a> Binder<'a> {
    /// The distinct keys, and for each set which of them it has.
    fn grouping_sets(&mut self, groups: &[Vec<Ast>]) -> Result<(Vec<Expr>, Vec<Vec<usize>>)> {
        let mut keys = Vec::new();
        let mut sets = Vec::new();
        for group in groups {
            let mut values = Vec::new();
            for ast in group {
                match ast.as_call().filter(|call| matches!(&*call.name, "TUMBLE" | "HOP" | "SESSION")) {
                    Some(_) if groups.len() > 1 => {
                        refuse!(ast.at, "a window among grouping sets needs the TABLE(...) form")
                    }
                    Some(call) => values.extend(
                        self.window(call, None, ast.at)
                            .map(|()| self.plan.columns().split_off(self.plan.fields.len() - 3))?,
                    ),
                    None => values.push(self.value(ast)?),
                }
            }
            sets.push(values.into_iter().map(|value| place_in(&mut keys, value)).collect());
        }
        Ok((keys, if sets.is_empty() { vec![Vec::new()] } else { sets }))
    }

    /// For a query that does not group by a window. Only such a grouping joins rows into sessions.
    pub fn refuse_open_session(&self, at: At) -> Result<()> {
        let is_session =
            |field: &Field| matches!(&field.role, Role::Window(window, _) if window.partition.is_some());
        if self.plan.fields.iter().any(is_session) {
            refuse!(at, "SESSION is supported only with GROUP BY window_start, window_end");
        }
        Ok(())
    }

    /// The keys that are a window's bounds, if every set has them.
    fn closing(&self, keys: &[Expr], sets: &[Vec<usize>], at: At) -> Result<Option<Closing>> {
        let bound = |part| {
            let window = |(at, key)| {
                if let Role::Window(window, own) = self.role(key) {
                    (own == part).then_some((at, window))
                } else {
                    None
                }
            };
            keys.iter().enumerate().find_map(window).filter(|(at, _)| sets.iter().all(|set| set.contains(at)))
        };
        let Some(((start, window), (end, _))) =
            bound(0).zip(bound(1)).filter(|(start, end)| start.1 == end.1)
        else {
            return self.refuse_open_session(at).map(|()| None);
        };
        if matches!(window.shape, Shape::Session { .. }) && self.plan.flow() != Flow::Inserts {
            refuse!(at, "SESSION over rows that may be taken back is not supported");
        }
        let fires_early = self.planner.settings.fires_early && !self.planner.settings.plans_batch();
        if fires_early && matches!(window.shape, Shape::Session { .. }) {
            refuse!(
                at,
                "a SESSION cannot fire early; SET 'table.exec.emit.early-fire.enabled' = 'false' before it"
            );
        }
        let mut others: Vec<_> = keys
            .iter()
            .filter(|key| !matches!(self.role(key), Role::Window(..)))
            .map(Expr::as_column)
            .collect();
        others.sort();
        if let Some(mut partition) = window.partition.clone() {
            partition.sort();
            if sets.len() > 1 || !partition.into_iter().map(Some).eq(others) {
                refuse!(
                    at,
                    "beside its window, a SESSION's GROUP BY must have just the columns of its PARTITION BY"
                );
            }
        }
        Ok(Some(Closing {
            window,
            keys: [Some(start), Some(end), bound(2).map(|found| found.0)],
            is_sliced: false,
            fires_early,
        }))
    }

    /// Has a row counted once, in a slice of time that overlapping windows share, unless something but the
    /// grouping needs the bounds in which they differ.
    fn slice(&mut self, closing: &mut Closing, keys: &[Expr], calls: &[Aggregate]) {
        let width = self.plan.fields.len();
        let only_inserts = self.plan.flow() == Flow::Inserts;
        let Op::Window { is_sliced, window, .. } = &mut self.plan.op else { return };
        let minds_arrival = |call: &Aggregate| {
            matches!(
                call.function,
                Function::FirstValue | Function::LastValue | Function::Listagg(_) | Function::Gather
            )
        };
        let shared = match window.shape {
            Shape::Cumulate { .. } => width - 2,
            Shape::Hop { slide, size }
                if size > slide && size % slide == 0 && !calls.iter().any(minds_arrival) =>
            {
                width - 3
            }
            _ => return,
        };
        let others = (0..keys.len()).filter(|at| !closing.keys.contains(&Some(*at))).map(|at| &keys[at]);
        let mut used =
            calls.iter().flat_map(|call| [&call.value].into_iter().chain(&call.filter)).chain(others);
        if only_inserts && !closing.fires_early && used.all(|value| value.is_within(..shared)) {
            *is_sliced = true;
            closing.is_sliced = true;
        }
    }

    /// Puts an aggregate on the plan. `uses` are the expressions that are bound behind it. Each of `links` must
    /// equate something of the outer query's with a value of this one's, which becomes one more key.
    pub fn group(&mut self, groups: &[Vec<Ast>], uses: &[&'a Ast], links: &mut [Expr], at: At) -> Result<()> {
        let (mut keys, mut sets) = self.grouping_sets(groups)?;
        for link in links {
            let is_outer = |side: &Expr| side.is_within(..0);
            let Some(side) = (0..2).find(|&side| {
                link.kind == EQUAL && !link.args[side].is_correlated() && is_outer(&link.args[1 - side])
            }) else {
                return Err(NeedsDomain(at).into());
            };
            let key = place_in(&mut keys, link.args[side].clone());
            for set in &mut sets {
                set.push(key);
            }
            link.args[side] = Expr::column(key, keys[key].ty.clone());
        }
        for value in &mut self.domain {
            let key = place_in(&mut keys, value.clone());
            for set in &mut sets {
                set.push(key);
            }
            *value = Expr::column(key, value.ty.clone());
        }
        let mut calls = Vec::new();
        let mut columns = Vec::new();
        let width = keys.len() + usize::from(sets.len() > 1);
        for ast in aggregates(uses) {
            let (call, finish) = self.aggregate(ast.as_call().expect("it is a call"), ast.at)?;
            let ty = call.ty.clone();
            columns.push((ast, self.finish(Expr::column(width + place_in(&mut calls, call), ty), finish)?));
        }
        let mut closing = self.closing(&keys, &sets, at)?;
        let input = self.plan.fields.clone();
        if let Some(closing) = &mut closing {
            self.slice(closing, &keys, &calls);
        }
        let is_given_once = closing.as_ref().is_some_and(|closing| !closing.fires_early);
        let role = |key: &Expr| match self.role(key) {
            Role::Window(_, 2) if is_given_once => Role::Event,
            Role::Window(window, part) if is_given_once && !matches!(window.shape, Shape::Session { .. }) => {
                Role::Window(window, part)
            }
            _ => Role::Plain,
        };
        let mut fields: Vec<_> =
            keys.iter().map(|key| Field { role: role(key), ..Field::new("", key.ty.clone()) }).collect();
        let sets: Vec<Vec<_>> =
            sets.iter().map(|set| (0..keys.len()).map(|key| set.contains(&key)).collect()).collect();
        let mut plan = self.plan.take();
        let mut grouped_by = keys.clone();
        if sets.len() > 1 {
            fields.push(Field::new("", Type::BIGINT));
            let row = |(number, set): (usize, &Vec<bool>)| {
                let own = keys
                    .iter()
                    .zip(set)
                    .map(|(key, &is_in)| if is_in { key.clone() } else { Expr::null(key.ty.clone()) });
                plan.columns()
                    .into_iter()
                    .chain(own)
                    .chain([Expr::literal(number as i64, Type::BIGINT)])
                    .collect()
            };
            let rows = sets.iter().enumerate().map(row).collect();
            plan = plan.then(Op::Project(rows), fields.clone(), at);
            grouped_by = plan.columns().split_off(input.len());
        }
        fields.extend(calls.iter().map(|call| Field::new("", call.ty.clone())));
        let row_of_none = calls.iter().map(Aggregate::of_no_rows).collect();
        self.plan = Plan {
            op: Op::Aggregate(Aggregation {
                keys: grouped_by,
                calls,
                closing: closing.clone(),
                meets_unknowns: false,
            }),
            inputs: vec![plan],
            fields,
            at,
        };
        if width == 0 && self.planner.settings.plans_batch() {
            self.plan = self.plan.take().then(Op::Otherwise(row_of_none), [], at);
        }
        self.grouped = Some(Grouped { input, keys, sets, calls: columns, closing });
        Ok(())
    }

    /// Behind GROUP BY, the column that `ast` stands for, if it is a key or an aggregate.
    pub fn grouped_value(&mut self, ast: &Ast) -> Result<Option<Expr>> {
        let Some(grouped) = &self.grouped else { return Ok(None) };
        if let Some((_, value)) = grouped.calls.iter().find(|(own, _)| std::ptr::eq(*own, ast)) {
            return Ok(Some(value.clone()));
        }
        let mut before = Binder::over(self.planner, &grouped.input, self.outer, ast.at);
        let mut key_of = |ast: &Ast| {
            before.value(ast).ok().and_then(|value| grouped.keys.iter().position(|key| *key == value))
        };
        match ast.as_call().map(|call| (call, call.name.split_once('_').unwrap_or((&call.name, "")))) {
            Some((_, ("TUMBLE" | "HOP" | "SESSION", "PROCTIME"))) if grouped.closing.is_some() => {
                self.call("PROCTIME", Vec::new(), ast.at).map(Some)
            }
            Some((_, ("TUMBLE" | "HOP" | "SESSION", part))) => {
                let bound = ["START", "END", "ROWTIME"]
                    .iter()
                    .position(|own| *own == part)
                    .zip(grouped.closing.as_ref());
                match bound.and_then(|(part, closing)| closing.keys[part]) {
                    Some(key) => Ok(Some(self.plan.column(key))),
                    None => refuse!(
                        ast.at,
                        "this needs the same window in GROUP BY, and ends in _START, _END, _ROWTIME or _PROCTIME"
                    ),
                }
            }
            // How many of the sets before a row's own are equal to it.
            Some((_, ("GROUP", "ID"))) => {
                let sets = &grouped.sets;
                let repeats = |at: usize| sets[..at].iter().filter(|set| **set == sets[at]).count() as i64;
                Ok(Some(self.by_set(&(0..sets.len()).map(repeats).collect::<Vec<_>>(), grouped.keys.len())))
            }
            Some((call, ("GROUPING", "" | "ID"))) => {
                let Some(keys) = call.args.iter().map(key_of).collect::<Option<Vec<_>>>() else {
                    refuse!(ast.at, "GROUPING takes columns of GROUP BY")
                };
                let masks: Vec<i64> = grouped
                    .sets
                    .iter()
                    .map(|set| keys.iter().fold(0, |mask, &key| mask << 1 | i64::from(!set[key])))
                    .collect();
                Ok(Some(self.by_set(&masks, grouped.keys.len())))
            }
            _ if has_subquery(ast) => Ok(None),
            _ => Ok(key_of(ast).map(|key| self.plan.column(key))),
        }
    }

    /// The one of `values` that belongs to a row's grouping set, whose number is in `column`.
    fn by_set(&self, values: &[i64], column: usize) -> Expr {
        let mut branches = Vec::new();
        for (number, value) in values.iter().enumerate().skip(1) {
            let is_set =
                Expr::test(EQUAL, vec![self.plan.column(column), Expr::literal(number as i64, Type::BIGINT)]);
            branches.extend([is_set, Expr::literal(*value, Type::BIGINT)]);
        }
        branches.push(Expr::literal(values[0], Type::BIGINT));
        Expr { kind: Kind::Case, args: branches, ty: Type::BIGINT }
    }
}

/// The place of `item`, which is added if it is new.
pub fn place_in<T: PartialEq>(items: &mut Vec<T>, item: T) -> usize {
    items.iter().position(|own| *own == item).unwrap_or_else(|| {
        items.push(item);
        items.len() - 1
    })
}
