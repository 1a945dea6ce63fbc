//! Gives the names in an expression their columns, and each part its type.

use anyhow::Result;

use super::Closing;
use super::aggregate_names::is_aggregate;
use super::expr::{Expr, Kind};
use super::planner::{NeedsDomain, Planner};
use super::{Field, Op, Plan, Rank, Role, functions};
use crate::sql::settings::PLAN_VERSION_WITHOUT_LENGTHS;
use crate::sql::syntax::ast::{Ast, Call, Node};
use crate::sql::syntax::{At, refuse};
use crate::sql::value::{Datum, Type, decimal};

/// Subqueries and ranks add columns to `plan` as they are met.
pub struct Binder<'a> {
    pub planner: &'a Planner,
    pub plan: Plan,
    pub outer: &'a [Field],
    /// Set behind GROUP BY, where `plan` has the keys and the aggregates.
    pub grouped: Option<Grouped<'a>>,
    /// Whether `plan` is only a shape, to which nothing can be added.
    pub is_fixed: bool,
    /// The columns of `plan` that are from the outer query. Each of their values has a result of its own.
    pub domain: Vec<Expr>,
    /// Each call with OVER that has been planned ahead, and its value.
    pub windowed: Vec<(&'a Ast, Expr)>,
    /// The ranks that have been put on `plan`, and their columns.
    pub ranks: Vec<(Rank, usize)>,
}

pub struct Grouped<'a> {
    /// The columns before grouping.
    pub input: Vec<Field>,
    pub keys: Vec<Expr>,
    /// For each grouping set, which keys it has. With several, the set's number follows the keys.
    pub sets: Vec<Vec<bool>>,
    /// Each aggregate in the query, and its value.
    pub calls: Vec<(&'a Ast, Expr)>,
    pub closing: Option<Closing>,
}

pub fn has_subquery(ast: &Ast) -> bool {
    ast.has(|part| matches!(part.node, Node::Subquery(..)))
}

/// The column that the start of `parts` names, and how many parts that takes.
pub fn find(fields: &[Field], parts: &[String], at: At) -> Result<Option<(usize, usize)>> {
    for depth in 0..=fields.iter().map(|field| field.depth).max().unwrap_or(0) {
        if let Some(found) = find_at_depth(fields, depth, parts, at)? {
            return Ok(Some(found));
        }
    }
    Ok(None)
}

fn find_at_depth(fields: &[Field], depth: usize, parts: &[String], at: At) -> Result<Option<(usize, usize)>> {
    let alike: [fn(&str, &str) -> bool; 2] = [|a, b| a == b, |a, b| a.to_lowercase() == b.to_lowercase()];
    for (used, is_alike) in [2, 1]
        .into_iter()
        .filter(|&used| used <= parts.len())
        .flat_map(|used| alike.map(|alike| (used, alike)))
    {
        let is_named = |field: &Field| {
            field.depth == depth
                && is_alike(&field.name, &parts[used - 1])
                && (used == 1 || field.table.as_ref().is_some_and(|table| is_alike(table, &parts[0])))
        };
        let found: Vec<_> = (0..fields.len()).filter(|&at| is_named(&fields[at])).collect();
        // A column of USING stands first, and belongs to no table.
        match found[..] {
            [] => {}
            [only] => return Ok(Some((only, used))),
            [first, second, ..] if fields[first].table.is_none() && fields[second].table.is_some() => {
                return Ok(Some((first, used)));
            }
            _ => refuse!(at, "{} is ambiguous; put its table's name in front", parts[..used].join(".")),
        }
    }
    Ok(None)
}

fn number(text: &str, at: At) -> Result<Expr> {
    if let Ok(whole) = text.parse::<i64>() {
        return Ok(Expr::literal(whole, if i32::try_from(whole).is_ok() { Type::INT } else { Type::BIGINT }));
    }
    if text.contains(['e', 'E']) {
        return Ok(Expr::literal(text.parse::<f64>()?, Type::Double));
    }
    let scale = text.split_once('.').map_or(0, |(_, fraction)| fraction.len());
    let precision = text.trim_start_matches(['-', '0']).replace('.', "").len().max(scale).max(1);
    match decimal::parse(text, scale as i32).filter(|_| precision <= 38) {
        Some(exact) => Ok(Expr::literal(
            exact,
            Type::Decimal((precision + usize::from(precision == scale && precision < 38)) as u8, scale as u8),
        )),
        None => refuse!(at, "the number has more than 38 digits"),
    }
}

impl<'a> Binder<'a> {
    pub fn new(planner: &'a Planner, plan: Plan, outer: &'a [Field]) -> Binder<'a> {
        let domain = plan.domain_columns().into_iter().map(|at| plan.column(at)).collect();
        Binder {
            planner,
            plan,
            outer,
            grouped: None,
            is_fixed: false,
            domain,
            windowed: Vec::new(),
            ranks: Vec::new(),
        }
    }

    pub fn over(planner: &'a Planner, fields: &[Field], outer: &'a [Field], at: At) -> Binder<'a> {
        Binder { is_fixed: true, ..Binder::new(planner, Plan::shape(fields.to_vec(), at), outer) }
    }

    pub fn call(&self, name: &str, args: Vec<Expr>, at: At) -> Result<Expr> {
        functions::call(name, args, at, &self.planner.settings)
    }

    pub fn cast(&self, value: Expr, to: &Type, at: At) -> Result<Expr> {
        functions::cast(value, to, false, at, &self.planner.settings)
    }

    pub fn role(&self, value: &Expr) -> Role {
        match value.as_column() {
            Some(at) => self.plan.fields[at].role.clone(),
            None if value.callee() == "PROCTIME" => Role::Processing,
            None => Role::Plain,
        }
    }

    /// Binds a value. A column of processing time becomes the time now.
    pub fn value(&mut self, ast: &Ast) -> Result<Expr> {
        let bound = self.attribute(ast)?;
        self.materialized(bound, ast.at)
    }

    pub fn materialized(&self, value: Expr, at: At) -> Result<Expr> {
        if self.role(&value) == Role::Processing { self.call("PROCTIME", Vec::new(), at) } else { Ok(value) }
    }

    pub fn condition(&mut self, ast: &Ast) -> Result<Expr> {
        match self.value(ast)? {
            condition @ Expr { ty: Type::Boolean | Type::Null, .. } => Ok(condition),
            other => refuse!(ast.at, "a condition must be BOOLEAN, and this is {}", other.ty),
        }
    }

    /// Binds a value whose role in time still matters.
    pub fn attribute(&mut self, ast: &Ast) -> Result<Expr> {
        if let Some((_, value)) = self.windowed.iter().find(|(own, _)| std::ptr::eq(*own, ast)) {
            return Ok(value.clone());
        }
        if let Some(bound) = self.grouped_value(ast)? {
            return Ok(bound);
        }
        match &ast.node {
            Node::Name(parts) => self.name(parts, ast.at),
            Node::Star(_) => refuse!(ast.at, "* stands only for columns in SELECT, or in COUNT(*)"),
            Node::Null => Ok(Expr::null(Type::Null)),
            Node::Bool(truth) => Ok(Expr::literal(*truth, Type::Boolean)),
            Node::Number(text) => number(text, ast.at),
            Node::Text(text) => Ok(Expr::literal(Datum::of_text(text), Type::Text)),
            Node::Bytes(base64) => Ok(Expr::literal(Datum::of_text(base64), Type::Binary)),
            Node::Interval(ty, count) => Ok(Expr::literal(*count, ty.clone())),
            Node::Cast { value, to, is_try } => {
                functions::cast(self.value(value)?, to, *is_try, ast.at, &self.planner.settings)
            }
            Node::Fit(value, _) if self.planner.settings.plan_version == PLAN_VERSION_WITHOUT_LENGTHS => {
                self.value(value)
            }
            Node::Fit(value, length) => {
                Ok(functions::fit(self.value(value)?, length, ast.at, &self.planner.settings))
            }
            Node::Subquery(..) | Node::Call(Call { over: Some(_), .. }) if self.is_fixed => {
                refuse!(ast.at, "a subquery or OVER is not supported here; move it into a view")
            }
            Node::Subquery(test, query) => self.subquery(test, query, false, ast.at),
            Node::Call(call) => match &call.over {
                Some(over) => self.numbered(call, over, ast.at),
                None => self.function(call, ast.at),
            },
        }
    }

    fn function(&mut self, call: &Call, at: At) -> Result<Expr> {
        let name = &*call.name;
        if is_aggregate(call) {
            refuse!(at, "{name} aggregates, which is not allowed here");
        }
        if call.is_distinct || call.filter.is_some() || call.ignores_nulls.is_some() {
            refuse!(at, "the aggregate {name} is not supported");
        }
        let catalog = &self.planner.catalog;
        match (name, &call.args[..]) {
            ("CURRENT_WATERMARK", [time]) => return self.watermark(time),
            ("CURRENT_DATABASE", []) => return Ok(Expr::literal(catalog.current_database(), Type::Text)),
            _ => {}
        }
        let args = call.args.iter().map(|arg| self.value(arg)).collect::<Result<_>>()?;
        match self.planner.settings.programs.iter().find(|program| program.name.eq_ignore_ascii_case(name)) {
            Some(program) => functions::external(program, args, at, &self.planner.settings),
            None if self.planner.functions.contains(name) => {
                let name = name.to_lowercase();
                refuse!(
                    at,
                    "the function {name} needs a program; give it one, as in --function '{name} BIGINT=./{name}.py'"
                )
            }
            None => self.call(name, args, at),
        }
    }

    fn watermark(&mut self, time: &Ast) -> Result<Expr> {
        let column = self.attribute(time)?;
        if self.role(&column) != Role::Event || self.is_fixed {
            refuse!(time.at, "CURRENT_WATERMARK needs a column with a WATERMARK, in SELECT or WHERE");
        }
        if self.plan.op != Op::Watermark {
            self.plan = self.plan.take().then(Op::Watermark, [Field::new("", column.ty)], time.at);
        }
        Ok(self.plan.column(self.plan.fields.len() - 1))
    }

    fn name(&self, parts: &[String], at: At) -> Result<Expr> {
        let fields = self.grouped.as_ref().map_or(&self.plan.fields, |grouped| &grouped.input);
        let (column, used) = match (find(fields, parts, at)?, find(self.outer, parts, at)) {
            (Some(_), _) if self.grouped.is_some() => {
                refuse!(at, "{} is neither in GROUP BY nor inside an aggregate", parts.join("."))
            }
            (Some((column, used)), _) => (self.plan.column(column), used),
            (_, outer) => match outer? {
                Some((column, used)) => (
                    Expr { kind: Kind::Outer(column), args: Vec::new(), ty: self.outer[column].ty.clone() },
                    used,
                ),
                None if self.planner.is_in_enclosing(parts, at) => return Err(NeedsDomain(at).into()),
                None if matches!(parts, [only] if only.eq_ignore_ascii_case("PI")) => {
                    return self.call("PI", Vec::new(), at);
                }
                None => {
                    let found: Vec<_> =
                        fields.iter().map(|field| &*field.name).filter(|name| !name.is_empty()).collect();
                    refuse!(at, "there is no column {} (found: {})", parts.join("."), found.join(", "))
                }
            },
        };
        parts[used..].iter().try_fold(column, |row, field| {
            self.call(".", vec![row, Expr::literal(Datum::of_text(field), Type::Text)], at)
        })
    }
}
