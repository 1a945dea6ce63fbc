//! Binds the call of an aggregate function.
//!
//! An operator knows few kinds of state. `ARRAY_AGG`, `PERCENTILE` and the like gather or tally their values, and a
//! scalar function makes the result of that.

use anyhow::Result;

use super::aggregate_names::function;
use super::bind::Binder;
use super::expr::{Expr, Kind};
use super::{Aggregate, Function, functions};
use crate::sql::syntax::ast::{Call, Node};
use crate::sql::syntax::{At, multiset_of, refuse};
use crate::sql::value::{Datum, Type};

impl Aggregate {
    pub fn of(function: Function, value: Expr, ty: Type) -> Aggregate {
        Aggregate { function, value, filter: None, is_distinct: false, ty }
    }

    pub fn count_of_rows() -> Aggregate {
        Aggregate::of(Function::Count, Expr::literal(true, Type::Boolean), Type::BIGINT)
    }

    pub fn of_no_rows(&self) -> Expr {
        if self.function == Function::Count {
            Expr::literal(0_i64, Type::BIGINT)
        } else {
            Expr::null(self.ty.clone())
        }
    }
}

/// What makes a call's result of its operator's.
pub struct Finish {
    /// A name of [`functions::finish`], and that function's further arguments.
    step: Option<(&'static str, Vec<Expr>)>,
    at: At,
}

impl Binder<'_> {
    pub fn aggregate(&mut self, call: &Call, at: At) -> Result<(Aggregate, Finish)> {
        let mut args = Vec::new();
        for arg in &call.args {
            let is_star = matches!(&arg.node, Node::Star(names) if names.is_empty());
            args.push(if is_star { Expr::literal(true, Type::Boolean) } else { self.value(arg)? });
        }
        let mut function = function(&call.name).expect("it is an aggregate");
        let may_keep_nulls = ["ARRAY_AGG", "FIRST_VALUE", "LAST_VALUE"].contains(&&*call.name);
        if call.ignores_nulls == Some(false) && !may_keep_nulls {
            refuse!(at, "{} does not take RESPECT NULLS", call.name);
        }
        // An operator passes over NULL, but not over a row that holds one.
        let row = |values: &[Expr]| self.call("ROW", values.to_vec(), at);
        let truth = |truth: bool| Expr::literal(truth, Type::Boolean);
        let (value, step) = match (&*call.name, &args[..]) {
            ("ARRAY_AGG", [_]) if call.ignores_nulls != Some(true) => (row(&args)?, Some(("ITEMS", vec![]))),
            (_, [_]) if call.ignores_nulls == Some(false) => (row(&args)?, Some(("FIELD", vec![]))),
            ("JSON_ARRAYAGG" | "JSON_ARRAYAGG NULL ON NULL", [value]) => {
                let flags = [call.name != "JSON_ARRAYAGG", functions::is_json(value)];
                (row(&args)?, Some(("JSON ARRAY", flags.map(truth).into())))
            }
            ("JSON_OBJECTAGG" | "JSON_OBJECTAGG ABSENT ON NULL", [key, value]) if key.ty == Type::Text => {
                let flags = [call.name == "JSON_OBJECTAGG", functions::is_json(value)];
                (row(&args)?, Some(("JSON OBJECT", flags.map(truth).into())))
            }
            ("PERCENTILE", [value, share, frequency @ ..]) if frequency.len() < 2 => {
                if !value.ty.is_numeric() || frequency.iter().any(|it| !matches!(it.ty, Type::Int(_))) {
                    refuse!(at, "PERCENTILE takes a number, its shares, and perhaps a whole frequency");
                }
                let value = self.cast(value.clone(), &Type::Double, at)?;
                (row(&[&[value], frequency].concat())?, Some(("PERCENTILE", vec![share.clone()])))
            }
            ("COLLECT", [value]) => (value.clone(), Some(("OR EMPTY", vec![]))),
            ("SUM0", [value]) => (value.clone(), Some(("OR ZERO", vec![]))),
            _ if function == Function::Tally => refuse!(at, "{} does not take these arguments", call.name),
            (_, [value]) => (value.clone(), None),
            ("LISTAGG", [value, Expr { kind: Kind::Literal(Datum::Text(text)), .. }]) => {
                function = Function::Listagg(text.to_string());
                (value.clone(), None)
            }
            // A row with a NULL in it is not counted.
            ("COUNT", [_, _, ..]) => {
                let nulls = args.iter().map(|arg| self.call("IS NULL", vec![arg.clone()], at));
                let has_null = self.call("OR", nulls.collect::<Result<_>>()?, at)?;
                (self.call("IF", vec![has_null, Expr::null(Type::Null), row(&args)?], at)?, None)
            }
            _ => refuse!(at, "{} takes one argument", call.name),
        };
        let ty = result_type(&function, &value.ty, &call.name, at)?;
        let filter = call.filter.as_ref().map(|filter| self.condition(filter)).transpose()?;
        let is_distinct = call.is_distinct || call.name == "APPROX_COUNT_DISTINCT";
        let is_distinct = is_distinct && !matches!(function, Function::Min | Function::Max);
        Ok((Aggregate { function, value, filter, is_distinct, ty }, Finish { step, at }))
    }

    /// `state` is the value that the operator gives.
    pub fn finish(&self, state: Expr, finish: Finish) -> Result<Expr> {
        let Some((name, further)) = finish.step else { return Ok(state) };
        functions::finish(name, [vec![state], further].concat(), finish.at, &self.planner.settings)
    }
}

fn result_type(function: &Function, ty: &Type, name: &str, at: At) -> Result<Type> {
    Ok(match (function, ty) {
        (Function::Count, _) => Type::BIGINT,
        (Function::Sum, &Type::Decimal(_, scale)) => Type::Decimal(38, scale),
        (Function::Avg | Function::Variance { .. }, &Type::Decimal(_, scale)) => {
            Type::Decimal(38, scale.max(6))
        }
        (Function::Sum | Function::Avg | Function::Variance { .. }, _) if !ty.is_numeric() => {
            refuse!(at, "{name} takes a number, not {ty}")
        }
        (Function::Listagg(_), _) if *ty != Type::Text => refuse!(at, "LISTAGG takes a STRING, not {ty}"),
        (Function::Gather, _) => Type::Array(ty.clone().into()),
        (Function::Tally, _) => multiset_of(ty.clone()),
        _ => ty.clone(),
    })
}
