//! Plans MATCH_RECOGNIZE.
//!
//! In `DEFINE B AS B.price < LAST(A.price)`, each of the two prices is a [`Slot`]: a value that the operator fetches
//! from the rows matched so far. The condition is then an ordinary expression over its slots.

use anyhow::Result;

use super::aggregate_names::is_aggregate;
use super::bind::Binder;
use super::expr::Expr;
use super::planner::Planner;
use super::{Aggregate, Field, Op, Plan, Role, SortKey};
use crate::sql::connect::Flow;
use crate::sql::syntax::ast::{Ast, Match, Node, Quantifier, Skip};
use crate::sql::syntax::{At, refuse};
use crate::sql::value::Type;

/// Gives a row for each match: the partition's keys, and then the measures.
#[derive(Clone, PartialEq)]
pub struct Recognize {
    pub partition: Vec<Expr>,
    pub order: Vec<SortKey>,
    /// How long a match may take, in microseconds, and each row's time.
    pub within: Option<(i64, Expr)>,
    pub variables: Vec<Variable>,
    pub measures: Navigated,
    pub skip: Skip<usize>,
    /// Whether rows come in their order and for good, so that a match is final.
    pub is_running: bool,
}

#[derive(Clone, PartialEq)]
pub struct Variable {
    pub name: String,
    pub quantifier: Quantifier,
    /// It has one value, or none if any row will do.
    pub condition: Navigated,
}

/// Values over the columns that the slots fill.
#[derive(Clone, Default, PartialEq)]
pub struct Navigated {
    pub slots: Vec<Slot>,
    pub values: Vec<Expr>,
}

#[derive(Clone, PartialEq)]
pub struct Slot {
    /// Whose rows it picks from. Without one, it is all of the match's.
    pub variable: Option<usize>,
    pub pick: Pick,
}

#[derive(Clone, PartialEq)]
pub enum Pick {
    /// The value in the row that is so many from the first.
    First(Expr, usize),
    Last(Expr, usize),
    Aggregate(Aggregate),
}

impl Recognize {
    /// Those over its input's columns.
    pub fn expressions(&self) -> Vec<&Expr> {
        let mut values: Vec<_> = self.partition.iter().chain(self.order.iter().map(|key| &key.0)).collect();
        values.extend(self.within.as_ref().map(|(_, time)| time));
        let all = self.variables.iter().map(|variable| &variable.condition).chain([&self.measures]);
        for slot in all.flat_map(|navigated| &navigated.slots) {
            match &slot.pick {
                Pick::First(value, _) | Pick::Last(value, _) => values.push(value),
                Pick::Aggregate(call) => values.extend([&call.value].into_iter().chain(&call.filter)),
            }
        }
        values
    }

    /// Says whether it runs, and puts its input in order for that.
    pub fn settle(&mut self, input: &mut Plan, is_batch: bool, at: At) -> Result<()> {
        let is_by_time = !is_batch && input.comes_in_order(&self.order);
        self.is_running = input.flow() == Flow::Inserts && (is_by_time || self.order.is_empty());
        if is_by_time {
            *input = input.take().then(Op::SortByTime(self.order.clone()), [], at);
        }
        if !self.is_running && self.within.as_ref().is_some_and(|(_, time)| time.is_volatile()) {
            refuse!(at, "WITHIN by processing time needs rows that are only added");
        }
        Ok(())
    }
}

/// Binds the expressions of one MATCH_RECOGNIZE.
struct Navigator<'a> {
    /// Over the input's columns.
    binder: Binder<'a>,
    clause: &'a Match,
}

impl Planner {
    pub fn recognize(&self, input: Plan, clause: &Match, at: At) -> Result<Plan> {
        let mut binder = Binder::over(self, &input.fields, &[], at);
        let (rank, _) = binder.rank(&clause.partition, &clause.order)?;
        let Some(first_key) = clause.order.first().filter(|_| !rank.prefers_later) else {
            refuse!(at, "MATCH_RECOGNIZE needs an ORDER BY, in which any time ascends")
        };
        let mut within = None;
        if let Some(span) = &clause.within {
            let time = binder.value(&first_key.value)?;
            let length = binder.value(span)?;
            let micros = length.as_literal().filter(|_| length.ty == Type::Interval).map_or(0, |it| it.int());
            if micros <= 0 || !time.ty.is_moment() || first_key.is_descending {
                refuse!(span.at, "WITHIN takes an interval of days or less, and needs an ORDER BY a time");
            }
            within = Some((micros, time));
        }
        let mut navigator = Navigator { binder, clause };
        let variables = navigator.variables(at)?;
        let skip = match &clause.skip {
            Skip::ToNextRow => Skip::ToNextRow,
            Skip::PastLastRow => Skip::PastLastRow,
            Skip::ToFirst(name) => Skip::ToFirst(navigator.require_variable(name, at)?),
            Skip::ToLast(name) => Skip::ToLast(navigator.require_variable(name, at)?),
        };

        let mut fields = Vec::new();
        for key in &rank.partition {
            let Some(column) = key.as_column() else { refuse!(at, "PARTITION BY takes columns here") };
            fields.push(Field::new(&input.fields[column].name, key.ty.clone()));
        }
        let mut measures = navigator.bind(clause.measures.iter().map(|measure| &measure.0))?;
        for ((ast, name), value) in clause.measures.iter().zip(&mut measures.values) {
            let role = match ast.as_call().map(|call| &*call.name) {
                Some("MATCH_ROWTIME") if input.is_event_time(&rank.order) => Role::Event,
                Some("MATCH_PROCTIME") => Role::Processing,
                _ => Role::Plain,
            };
            if role == Role::Processing {
                *value = Expr::null(value.ty.clone());
            }
            fields.push(Field { role, ..Field::new(name, value.ty.clone()) });
        }
        let recognize = Recognize {
            partition: rank.partition,
            order: rank.order,
            within,
            variables,
            measures,
            skip,
            is_running: false,
        };
        Ok(Plan { op: Op::Recognize(recognize), inputs: vec![input], fields, at })
    }
}

impl Navigator<'_> {
    fn variable(&self, name: &str) -> Option<usize> {
        self.clause.pattern.iter().position(|(own, _)| own.eq_ignore_ascii_case(name))
    }

    fn require_variable(&self, name: &str, at: At) -> Result<usize> {
        self.variable(name).map_or_else(|| refuse!(at, "the PATTERN has no variable {name}"), Ok)
    }

    fn variables(&mut self, at: At) -> Result<Vec<Variable>> {
        let Match { pattern, definitions, .. } = self.clause;
        if pattern.iter().all(|(_, quantifier)| quantifier.least == 0) {
            refuse!(at, "the PATTERN would match without any row; let a variable need one");
        }
        let mut variables = Vec::new();
        for (number, (name, quantifier)) in pattern.iter().enumerate() {
            if self.variable(name) != Some(number) {
                refuse!(at, "the PATTERN has {name} twice; define another variable alike");
            }
            variables.push(Variable {
                name: name.clone(),
                quantifier: *quantifier,
                condition: Navigated::default(),
            });
        }
        for (name, ast) in definitions {
            let variable = &mut variables[self.require_variable(name.last(), name.at)?];
            if !variable.condition.values.is_empty() {
                refuse!(name.at, "{} is defined twice", variable.name);
            }
            variable.condition = self.bind([ast])?;
            if !matches!(variable.condition.values[0].ty, Type::Boolean | Type::Null) {
                refuse!(
                    ast.at,
                    "a condition must be BOOLEAN, and this is {}",
                    variable.condition.values[0].ty
                );
            }
        }
        Ok(variables)
    }

    fn bind<'e>(&mut self, asts: impl IntoIterator<Item = &'e Ast>) -> Result<Navigated> {
        let mut navigated = Navigated::default();
        for ast in asts {
            // What stands for each name `0`, `1` and so on that is put into the tree.
            let mut fetched = Vec::new();
            let mut ast = ast.clone();
            ast.rewrite(&mut |part| {
                let Some(value) = self.fetch(part, &mut navigated.slots)? else { return Ok(false) };
                part.node = Node::Name(vec![fetched.len().to_string()]);
                fetched.push(value);
                Ok(true)
            })?;
            let field = |(number, value): (usize, &Expr)| Field::new(&number.to_string(), value.ty.clone());
            let fields: Vec<_> = fetched.iter().enumerate().map(field).collect();
            let value = Binder::over(self.binder.planner, &fields, &[], ast.at).value(&ast)?;
            navigated.values.push(value.rewrite(&mut |part| {
                Some(Expr { ty: part.ty.clone(), ..fetched[part.as_column()?].clone() })
            }));
        }
        Ok(navigated)
    }

    /// If `ast` is taken from the match's rows, this adds its slot, and gives its value.
    fn fetch(&mut self, ast: &Ast, slots: &mut Vec<Slot>) -> Result<Option<Expr>> {
        let at = ast.at;
        let name = ast.as_call().map_or("", |call| &call.name);
        let args = ast.as_call().map_or(&[][..], |call| &call.args);
        let (picked, offset) = match (name, args) {
            _ if matches!(ast.node, Node::Name(_)) => (ast, 0),
            ("FIRST" | "LAST", [value]) => (value, 0),
            ("FIRST" | "LAST", [value, offset]) => (value, self.binder.count(offset)? as usize),
            ("MATCH_ROWTIME", [] | [_]) => (&self.clause.order[0].value, 0),
            ("MATCH_PROCTIME", []) => return self.binder.call("PROCTIME", Vec::new(), at).map(Some),
            ("PREV" | "NEXT", _) => {
                refuse!(at, "as in Flink, {name} is not supported; use LAST(A.x, 1), or LAG in a view")
            }
            _ if ast.as_call().is_some_and(is_aggregate) => (ast, 0),
            _ => return Ok(None),
        };
        let (plain, variable) = self.without_variable(picked)?;
        let column = slots.len();
        if let Some(call) = plain.as_call().filter(|call| is_aggregate(call)) {
            let (aggregate, finish) = self.binder.aggregate(call, at)?;
            let state = Expr::column(column, aggregate.ty.clone());
            slots.push(Slot { variable, pick: Pick::Aggregate(aggregate) });
            return self.binder.finish(state, finish).map(Some);
        }
        let value = self.binder.value(&plain)?;
        let ty = value.ty.clone();
        let pick = if name == "FIRST" { Pick::First(value, offset) } else { Pick::Last(value, offset) };
        slots.push(Slot { variable, pick });
        Ok(Some(Expr::column(column, ty)))
    }

    /// `A.price * A.count` as `price * count`, and `A`.
    fn without_variable(&self, ast: &Ast) -> Result<(Ast, Option<usize>)> {
        let mut plain = ast.clone();
        let mut variables = Vec::new();
        plain.rewrite(&mut |part| {
            let is_star = matches!(part.node, Node::Star(_));
            if let Node::Name(parts) | Node::Star(parts) = &mut part.node {
                let is_qualified = parts.len() > usize::from(!is_star);
                let variable = parts.first().filter(|_| is_qualified).and_then(|first| self.variable(first));
                if variable.is_some() {
                    parts.remove(0);
                }
                variables.push(variable);
            }
            Ok(false)
        })?;
        variables.dedup();
        if variables.len() > 1 {
            refuse!(ast.at, "the columns here must all be of one variable of the PATTERN");
        }
        Ok((plain, variables.pop().flatten()))
    }
}
