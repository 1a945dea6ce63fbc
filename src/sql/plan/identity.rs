//! Names a query, and each operator's state, by its structure.
//!
//! Invariant: two operators have one identity only if the same input leaves the same bytes in their state, with
//! the same meaning. So it covers their tables, expressions and types, and the layout of the rows that they store.
//! It leaves out what has no bearing on those: aliases, views, the text of the script and that of `--explain`.
//!
//! A column is known by where its value comes from, not by its name or place. In
//! `SELECT SUM(x) FROM (SELECT a + 1 AS x, b FROM t)` the aggregate is "the sum of t's `a` plus 1, over the rows
//! of t", whatever `x` is called and whichever other columns there are.
//!
//! Jobs store identities. The tags here and the order in which parts are added must never change, and a new
//! property may be added only where it differs from what plans had before.

use std::collections::HashMap;
use std::fmt;

use xxhash_rust::xxh3::xxh3_128;

use super::catalog::Table;
use super::expr::{Expr, Kind};
use super::over::{Analytic, Numbering, Over};
use super::recognize::{Navigated, Pick, Recognize, Slot};
use super::refresh::Refresh;
use super::{
    Aggregate, Aggregation, Function, Join, Joining, Op, Plan, Rank, Role, Shape, SortKey, Timing, Window,
};
use crate::sql::connect::Flow;
use crate::sql::syntax::ast::{ColumnSource, JoinKind, Quantifier, Skip};
use crate::sql::value::{Datum, Type, codec};

/// A digest of a tag and the parts that were added to it, in order.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Identity(u128);

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

pub(super) fn tag(text: &str) -> Identity {
    Identity(xxh3_128(text.as_bytes()))
}

impl Identity {
    pub(super) fn and(self, part: Identity) -> Identity {
        Identity(xxh3_128([self.0.to_be_bytes(), part.0.to_be_bytes()].as_flattened()))
    }

    fn text(self, text: &str) -> Identity {
        self.and(tag(text))
    }

    pub(super) fn number(self, number: impl Into<i128>) -> Identity {
        self.and(Identity(number.into() as u128))
    }

    pub(super) fn place(self, at: usize) -> Identity {
        self.number(at as u64)
    }

    pub(super) fn list(self, parts: impl IntoIterator<Item = Identity>) -> Identity {
        self.and(parts.into_iter().fold(tag("list"), Identity::and))
    }
}

/// Which rows a plan gives, and what each of their columns holds.
#[derive(Clone)]
pub struct Lineage {
    pub rows: Identity,
    pub columns: Vec<Identity>,
}

/// The identities of one query and of its operators.
pub struct Identities {
    pub query: Identity,
    operators: HashMap<*const Plan, Identity>,
}

impl Identities {
    pub fn of(refresh: &Refresh, is_final: bool) -> Identities {
        let mut operators = HashMap::new();
        let result = trace(&refresh.plan, &mut operators);
        let named = refresh.plan.fields.iter().zip(&result.columns);
        let written = tag("query").text(&refresh.name).and(result.rows);
        let query = if refresh.is_one_off() && !is_final {
            // An INSERT of constants has run even if its table has gained a column since.
            let given = named.filter(|(_, value)| **value != tag("null"));
            written.list(given.map(|(field, value)| value.text(&field.name)))
        } else {
            written
                .list(named.map(|(field, value)| value.text(&field.name).and(of_type(&field.ty))))
                .list(refresh.key.iter().flatten().map(|&at| tag("key").place(at)))
                .text(&refresh.settings.zone.describe())
                .number(is_final)
        };
        Identities { query, operators }
    }

    /// `plan` is a part of the query's own plan.
    pub fn of_operator(&self, plan: &Plan) -> Identity {
        self.operators[&std::ptr::from_ref(plan)]
    }
}

fn trace(plan: &Plan, operators: &mut HashMap<*const Plan, Identity>) -> Lineage {
    let inputs: Vec<_> = plan.inputs.iter().map(|input| trace(input, operators)).collect();
    let mut lineage = of_plan(plan, &inputs);
    if plan.remembers() {
        lineage.rows = tag("remembered").and(layout(&plan.inputs[0], &inputs[0])).and(layout(plan, &lineage));
    }
    operators.insert(plan, lineage.rows);
    lineage
}

/// For an operator that stores whole rows, to which every column's place matters.
fn layout(plan: &Plan, lineage: &Lineage) -> Identity {
    let columns = lineage.columns.iter().zip(&plan.fields);
    lineage.rows.list(columns.map(|(column, field)| column.and(of_type(&field.ty))))
}

pub(super) fn of_plan(plan: &Plan, inputs: &[Lineage]) -> Lineage {
    let (input_rows, columns) = match inputs.first() {
        Some(input) => (input.rows, &input.columns[..]),
        None => (tag("no input"), &[][..]),
    };
    // The columns behind those that pass through are known by their place.
    let keeping = |passed: &[Identity], rows: Identity| {
        let own = (0..plan.fields.len() - passed.len()).map(|at| rows.place(at));
        Lineage { rows, columns: passed.iter().copied().chain(own).collect() }
    };
    // State is laid out otherwise where rows may be taken back.
    let may_retract = || plan.inputs[0].flow() != Flow::Inserts;
    let stored = |side: usize| layout(&plan.inputs[side], &inputs[side]);
    match &plan.op {
        Op::Scan(table, _) => of_table(table),
        Op::Values(rows) | Op::Project(rows) => of_projection(rows, input_rows, columns),
        Op::Union => {
            let column = |at: usize| tag("union").list(inputs.iter().map(|input| input.columns[at]));
            Lineage {
                rows: tag("union").list(inputs.iter().map(|input| input.rows)),
                columns: (0..plan.fields.len()).map(column).collect(),
            }
        }
        Op::Filter(condition) => {
            keeping(columns, tag("filter").and(input_rows).and(typed(condition, columns)))
        }
        Op::Unnest { list, is_outer, is_numbered } => {
            let rows = tag("unnest").and(input_rows).and(typed(list, columns)).number(*is_outer);
            keeping(columns, if *is_numbered { rows.text("numbered") } else { rows })
        }
        Op::Watermark => keeping(columns, tag("watermark").and(input_rows)),
        Op::Over(over) => keeping(columns, of_over(over, columns).and(stored(0)).number(may_retract())),
        Op::Recognize(recognize) => keeping(&[], of_recognize(recognize, columns).and(stored(0))),
        Op::Sort(order) => keeping(columns, tag("sort").and(stored(0)).list(of_order(order, columns))),
        Op::SortByTime(order) => {
            keeping(columns, tag("sort by time").and(stored(0)).list(of_order(order, columns)))
        }
        Op::Window { time, window, is_sliced } => {
            let rows = of_window(window).and(input_rows).and(typed(time, columns)).number(*is_sliced);
            keeping(columns, rows)
        }
        Op::Aggregate(aggregation) => {
            keeping(&[], of_aggregation(aggregation, columns).and(input_rows).number(may_retract()))
        }
        Op::Otherwise(row) => keeping(&[], tag("otherwise").and(stored(0)).list(all_typed(row, &[]))),
        Op::Join(join) => {
            // A regular join stores every row in any case.
            let may_retract = join.timing != Timing::Always && may_retract();
            let width = plan.inputs[0].fields.len() + plan.inputs[1].fields.len();
            keeping(&[], of_join(join, width).and(stored(0)).and(stored(1)).number(may_retract))
        }
        Op::Lookup(lookup) => {
            let table = of_table(&lookup.table);
            let found: Vec<_> = table.columns.iter().map(|&column| tag("found").and(column)).collect();
            let rows = tag("lookup")
                .and(input_rows)
                .and(table.rows)
                .list(all_typed(&lookup.conditions, &[columns, &found].concat()))
                .number(lookup.is_outer);
            let added = found.iter().map(|&column| rows.and(column));
            Lineage { rows, columns: columns.iter().copied().chain(added).collect() }
        }
        Op::Rank(rank) => keeping(columns, of_rank(rank, columns).and(stored(0)).number(may_retract())),
        Op::Normalize(key) => {
            keeping(columns, tag("normalize").and(stored(0)).list(key.iter().map(|&at| columns[at])))
        }
    }
}

/// A table is known by its name, under which the job keeps its position. Its options are not part of it: a new
/// password or a moved folder gives the same rows.
pub(super) fn of_table(table: &Table) -> Lineage {
    let stored = |(column, field): (&crate::sql::syntax::ast::Column, &super::Field)| match &column.source {
        ColumnSource::Physical(_) => tag("field").text(&column.name).and(of_type(&field.ty)),
        ColumnSource::Metadata(_, key, _) => tag("metadata").text(key).and(of_type(&field.ty)),
        ColumnSource::Computed(_) => tag("computed"),
    };
    let stored: Vec<_> = table.declared.columns.iter().zip(&table.fields).map(stored).collect();
    let column = |(at, computed): (usize, &Option<Expr>)| match computed {
        Some(value) => of_column(value, at, &stored),
        None => stored[at],
    };
    let columns: Vec<_> = table.computed.iter().enumerate().map(column).collect();
    let times = table.fields.iter().zip(&columns).filter(|(field, _)| field.role == Role::Event);
    let rows = tag("table")
        .text(&table.name)
        .list(times.map(|(_, column)| *column))
        .list(all_typed(table.watermark.as_slice(), &columns));
    Lineage { rows, columns }
}

/// Two columns that are both `RAND()` differ.
fn of_column(value: &Expr, at: usize, columns: &[Identity]) -> Identity {
    let identity = of_value(value, columns);
    if value.is_volatile() { identity.place(at) } else { identity }
}

/// One list of values gives its input's rows as they are. Several give each row so many times.
fn of_projection(lists: &[Vec<Expr>], input_rows: Identity, columns: &[Identity]) -> Lineage {
    if let [values] = lists {
        let columns = values.iter().enumerate().map(|(at, value)| of_column(value, at, columns)).collect();
        return Lineage { rows: input_rows, columns };
    }
    let column = |at: usize| {
        let values = lists.iter().map(|values| of_column(&values[at], at, columns));
        let is_null = values.clone().all(|value| value == tag("null"));
        if is_null { tag("null") } else { tag("in turn").list(values) }
    };
    Lineage {
        rows: tag("repeated").and(input_rows).place(lists.len()),
        columns: (0..lists.first().map_or(0, Vec::len)).map(column).collect(),
    }
}

fn of_window(window: &Window) -> Identity {
    let shape = match window.shape {
        Shape::Hop { slide, size } => tag("hop").number(slide).number(size),
        Shape::Cumulate { step, size } => tag("cumulate").number(step).number(size),
        Shape::Session { gap } => tag("session").number(gap),
    };
    shape.number(window.offset).number(window.is_zoned).number(window.is_processing)
}

pub(super) fn of_aggregation(aggregation: &Aggregation, columns: &[Identity]) -> Identity {
    let closing = aggregation.closing.iter().map(|closing| {
        let bounds = closing.keys.map(|key| key.map_or(tag("none"), |at| tag("key").place(at)));
        let window = of_window(&closing.window).list(bounds).number(closing.is_sliced);
        if closing.fires_early { window.text("early") } else { window }
    });
    tag("aggregate")
        .list(all_typed(&aggregation.keys, columns))
        .list(aggregation.calls.iter().map(|call| of_aggregate(call, columns)))
        .list(closing)
}

pub(super) fn of_aggregate(call: &Aggregate, columns: &[Identity]) -> Identity {
    let function = match &call.function {
        Function::Count => tag("count"),
        Function::Sum => tag("sum"),
        Function::Avg => tag("avg"),
        Function::Min => tag("min"),
        Function::Max => tag("max"),
        Function::FirstValue => tag("first value"),
        Function::LastValue => tag("last value"),
        Function::Listagg(separator) => tag("listagg").text(separator),
        Function::ExactSum { is_average } => tag("exact sum").number(*is_average),
        Function::Gather => tag("gather"),
        Function::Tally => tag("tally"),
        Function::Variance { is_sample, takes_root } => {
            tag("variance").number(*is_sample).number(*takes_root)
        }
    };
    function
        .and(typed(&call.value, columns))
        .list(all_typed(call.filter.as_slice(), columns))
        .number(call.is_distinct)
        .and(of_type(&call.ty))
}

/// Both sides may have the same lineage, so their `width` columns go by place.
pub(super) fn of_join(join: &Join, width: usize) -> Identity {
    let columns: Vec<_> = (0..width).map(|at| tag("column").place(at)).collect();
    let kind = match join.kind {
        Joining::Pairs(JoinKind::Inner) => "inner join",
        Joining::Pairs(JoinKind::Left) => "left join",
        Joining::Pairs(JoinKind::Right) => "right join",
        Joining::Pairs(JoinKind::Full) => "full join",
        Joining::Semi => "semi join",
        Joining::Mark => "mark join",
    };
    let timing = match join.timing {
        Timing::Always => tag("always"),
        Timing::Interval([left, right], [least, most]) => {
            tag("interval").place(left).place(right).number(least).number(most)
        }
        Timing::Versioned([left, right]) => tag("versioned").place(left).place(right),
    };
    let keys = join
        .keys
        .iter()
        .map(|(sides, matches_null)| tag("key").list(all_typed(sides, &columns)).number(*matches_null));
    tag(kind).and(timing).list(keys).list(all_typed(&join.conditions, &columns))
}

fn of_order(order: &[SortKey], columns: &[Identity]) -> impl Iterator<Item = Identity> {
    order.iter().map(|(value, descends, has_nulls_first)| {
        typed(value, columns).number(*descends).number(*has_nulls_first)
    })
}

fn of_numbering(numbering: Numbering) -> Identity {
    tag(match numbering {
        Numbering::Row => "rank",
        Numbering::Rank => "rank with gaps",
        Numbering::Dense => "dense rank",
    })
}

pub(super) fn of_rank(rank: &Rank, columns: &[Identity]) -> Identity {
    of_numbering(rank.numbering)
        .list(all_typed(&rank.partition, columns))
        .list(of_order(&rank.order, columns))
        .number(rank.prefers_later)
        .number(rank.offset)
        .number(rank.limit.unwrap_or(u64::MAX))
}

fn of_over(over: &Over, columns: &[Identity]) -> Identity {
    let of_call = |call: &Analytic| match call {
        Analytic::Aggregate(aggregate, frame) => {
            let ends =
                [frame.start, frame.end].map(|end| end.map_or(tag("none"), |end| tag("at").number(end)));
            of_aggregate(aggregate, columns).number(frame.counts_rows).list(ends)
        }
        Analytic::Number(numbering) => of_numbering(*numbering),
        Analytic::Shifted { value, otherwise, offset } => {
            tag("shifted").and(typed(value, columns)).and(typed(otherwise, columns)).number(*offset)
        }
        Analytic::Ntile(buckets) => tag("ntile").number(*buckets),
        Analytic::PercentRank => tag("percent rank"),
        Analytic::CumeDist => tag("cume dist"),
    };
    tag("over")
        .list(all_typed(&over.partition, columns))
        .list(of_order(&over.order, columns))
        .number(over.prefers_later)
        .number(over.is_by_arrival)
        .number(over.is_running)
        .list(over.calls.iter().map(of_call))
}

fn of_recognize(recognize: &Recognize, columns: &[Identity]) -> Identity {
    let of_slot = |slot: &Slot| {
        let pick = match &slot.pick {
            Pick::First(value, offset) => tag("first").and(typed(value, columns)).place(*offset),
            Pick::Last(value, offset) => tag("last").and(typed(value, columns)).place(*offset),
            Pick::Aggregate(call) => of_aggregate(call, columns),
        };
        pick.place(slot.variable.map_or(0, |variable| variable + 1))
    };
    let of_values = |navigated: &Navigated| {
        let slots: Vec<_> = navigated.slots.iter().map(of_slot).collect();
        tag("values").list(all_typed(&navigated.values, &slots))
    };
    let variables = recognize.variables.iter().map(|variable| {
        let Quantifier { least, most, is_greedy } = variable.quantifier;
        of_values(&variable.condition).place(least).place(most).number(is_greedy)
    });
    let skip = match recognize.skip {
        Skip::ToNextRow => tag("next row"),
        Skip::PastLastRow => tag("past last row"),
        Skip::ToFirst(variable) => tag("first").place(variable),
        Skip::ToLast(variable) => tag("last").place(variable),
    };
    tag("recognize")
        .list(all_typed(&recognize.partition, columns))
        .list(of_order(&recognize.order, columns))
        .number(recognize.within.as_ref().map_or(0, |within| within.0))
        .list(variables)
        .and(of_values(&recognize.measures))
        .and(skip)
        .number(recognize.is_running)
}

pub(super) fn all_typed(values: &[Expr], columns: &[Identity]) -> impl Iterator<Item = Identity> {
    values.iter().map(|value| typed(value, columns))
}

fn typed(value: &Expr, columns: &[Identity]) -> Identity {
    of_value(value, columns).and(of_type(&value.ty))
}

/// A cast to a wider type leaves a value as it is. So the type is added by whatever uses the value.
fn of_value(value: &Expr, columns: &[Identity]) -> Identity {
    let operation = match &value.kind {
        Kind::Column(at) | Kind::Outer(at) => return columns[*at],
        Kind::Literal(constant) => return of_literal(constant, &value.ty),
        Kind::Logic(is_or) => tag("logic").number(*is_or),
        Kind::Case => tag("case"),
        Kind::Choice => tag("choice"),
        Kind::Coalesce => tag("coalesce"),
        Kind::Compare([less, equal, greater]) => tag("compare").number(*less).number(*equal).number(*greater),
        Kind::Call(callee) => tag("call").text(&callee.name).and(of_type(&value.ty)),
    };
    operation.list(all_typed(&value.args, columns))
}

fn of_literal(constant: &Datum, ty: &Type) -> Identity {
    if constant.is_null() {
        return tag("null");
    }
    let widest = match *ty {
        Type::Int(_) => Type::BIGINT,
        Type::Decimal(_, scale) => Type::Decimal(38, scale),
        Type::Time(_) => Type::Time(6),
        Type::Timestamp(_) => Type::Timestamp(6),
        Type::Instant(_) => Type::Instant(6),
        _ => ty.clone(),
    };
    let mut encoded = Vec::new();
    codec::encode(constant, &mut encoded);
    tag("literal").and(of_type(&widest)).and(Identity(xxh3_128(&encoded)))
}

fn of_type(ty: &Type) -> Identity {
    match ty {
        Type::Null => tag("no type"),
        Type::Boolean => tag("boolean"),
        Type::Int(bits) => tag("int").number(*bits),
        Type::Float => tag("float"),
        Type::Double => tag("double"),
        Type::Decimal(precision, scale) => tag("decimal").number(*precision).number(*scale),
        Type::Text => tag("text"),
        Type::Binary => tag("binary"),
        Type::Date => tag("date"),
        Type::Time(digits) => tag("time").number(*digits),
        Type::Timestamp(digits) => tag("timestamp").number(*digits),
        Type::Instant(digits) => tag("instant").number(*digits),
        Type::Months => tag("months"),
        Type::Interval => tag("span"),
        Type::Array(element) => tag("array").and(of_type(element)),
        Type::Map(pair) => tag("map").and(of_type(&pair.0)).and(of_type(&pair.1)),
        Type::Row(fields) => tag("row").list(fields.iter().map(|(name, ty)| of_type(ty).text(name))),
    }
}
