//! An expression over a record's fields, which no declaration gives types.
//!
//! A column has the type of its schema, and otherwise that which its value shows. The expression is bound once for each
//! combination of types that occurs. So a record's result owes nothing to any other record.

use anyhow::Result;

use crate::bad;
use crate::format::Chunk;
use crate::record::schema::Schema;
use crate::record::time::Zone;
use crate::record::{Column, Kind, Record, excerpt, same_name};
use crate::sql::plan::expr::Expr;
use crate::sql::plan::{Field, standalone};
use crate::sql::settings::Settings;
use crate::sql::syntax::ast::{Ast, Node};
use crate::sql::value::read::ValueReader;
use crate::sql::value::{Datum, Type, guess};
use crate::sql::{syntax, value};

/// How many ways to read one record's values are tried.
const MOST_TRIES: usize = 1024;

pub struct Formula {
    ast: Ast,
    is_condition: bool,
    pub columns: Vec<Column>,
    settings: Settings,
    reader: ValueReader,
}

/// What a value may be taken for.
#[derive(Clone, PartialEq)]
enum Reading {
    Only(Type),
    /// A cell of CSV that looks like a number is text where only text will do.
    OrText(Type),
    /// Text that looks like a time is one where only a time will do.
    TextOr(Type),
    Null,
}

impl Reading {
    fn types(&self) -> Vec<Type> {
        match self.clone() {
            Reading::Only(ty) => vec![ty],
            Reading::OrText(ty) => vec![ty, Type::Text],
            Reading::TextOr(ty) => vec![Type::Text, ty],
            Reading::Null => vec![Type::Null, Type::Text, Type::BIGINT, Type::Timestamp(3)],
        }
    }
}

struct Binding {
    readings: Vec<Reading>,
    types: Vec<Type>,
    /// Or why there is none.
    expr: Result<Expr, String>,
}

/// What one thread keeps for a formula.
#[derive(Default)]
pub struct Bindings {
    /// Each column's type in the schema of the chunk at hand.
    declared: Vec<Option<Type>>,
    bindings: Vec<Binding>,
    readings: Vec<Reading>,
    row: Vec<Datum>,
}

impl Formula {
    pub fn new(flag: &'static str, text: &str, is_condition: bool, settings: &Settings) -> Result<Formula> {
        let ast = syntax::parse_expression(flag, text, settings.most_copied())?;
        standalone::check(&ast)?;
        let mut columns: Vec<Column> = Vec::new();
        ast.visit(&mut |part| {
            if let Node::Name(parts) = &part.node
                && columns.iter().all(|known| !same_name(known.name(), &parts[0]))
            {
                columns.push(Column::new(flag, &parts[0]));
            }
        });
        let reader = ValueReader::new(value::read::Rules::default(), &settings.zone)?;
        Ok(Formula { ast, is_condition, columns, settings: settings.clone(), reader })
    }

    fn declared(&self, schema: Option<&Schema>) -> Vec<Option<Type>> {
        let type_of = |column: &Column| Some(guess::usable(schema?.type_of(column.name())?.ty.clone()));
        self.columns.iter().map(type_of).collect()
    }

    /// Must come before the records of each chunk.
    pub fn begin(&self, schema: Option<&Schema>, bindings: &mut Bindings) {
        bindings.declared = self.declared(schema);
    }

    /// Its type, if the schema has those of all its columns.
    pub fn ty(&self, schema: &Schema) -> Option<Type> {
        let types: Vec<_> = self.declared(Some(schema)).into_iter().collect::<Option<_>>()?;
        Some(self.bind(&types).ok()?.ty)
            .filter(|ty| !matches!(ty, Type::Null | Type::Months | Type::Interval))
    }

    fn bind(&self, types: &[Type]) -> Result<Expr> {
        let fields = self.columns.iter().zip(types).map(|(column, ty)| Field::new(column.name(), ty.clone()));
        standalone::bind(&self.ast, &Vec::from_iter(fields), self.is_condition, &self.settings)
    }

    /// The first combination of types with which it binds.
    fn binding(&self, readings: &[Reading]) -> Binding {
        let choices: Vec<_> = readings.iter().map(Reading::types).collect();
        let count = choices.iter().fold(1, |count: usize, types| count.saturating_mul(types.len()));
        let mut first = None;
        for mut number in 0..count.min(MOST_TRIES) {
            let mut types = Vec::new();
            for choice in &choices {
                types.push(choice[number % choice.len()].clone());
                number /= choice.len();
            }
            let expr = self.bind(&types).map_err(|error| format!("{error:#}"));
            let binding = Binding { readings: readings.to_vec(), types, expr };
            if binding.expr.is_ok() {
                return binding;
            }
            first.get_or_insert(binding);
        }
        first.expect("there is at least one combination")
    }

    /// Its value, and the bound expression that gave it. Any error is the record's.
    pub fn value<'b>(&self, record: &Record, bindings: &'b mut Bindings) -> Result<(Datum, &'b Expr)> {
        let Bindings { declared, bindings, readings, row } = bindings;
        readings.clear();
        for (column, declared) in self.columns.iter().zip(declared) {
            let value = column.of(record);
            readings.push(match declared.clone().unwrap_or_else(|| guess::type_of(value)) {
                ty if declared.is_some() => Reading::Only(ty),
                Type::Null => Reading::Null,
                ty @ (Type::Date | Type::Timestamp(_) | Type::Instant(_)) => Reading::TextOr(ty),
                ty if value.kind() == Kind::Text && ty != Type::Text => Reading::OrText(ty),
                ty => Reading::Only(ty),
            });
        }
        let place = bindings.iter().position(|binding| binding.readings == *readings).unwrap_or_else(|| {
            bindings.push(self.binding(readings));
            bindings.len() - 1
        });
        let Binding { types, expr, .. } = &bindings[place];
        let expr = expr.as_ref().map_err(|cause| {
            let show =
                |column: &Column| format!("{} is \"{}\"", column.name(), excerpt(column.of(record).raw()));
            bad!("{cause}; here {}", Vec::from_iter(self.columns.iter().take(5).map(show)).join(", "))
        })?;
        row.clear();
        for (column, ty) in self.columns.iter().zip(types) {
            let value = column.of(record);
            let misfit =
                || bad!("\"{}\" holds \"{}\", which does not fit {ty}", column.name(), excerpt(value.raw()));
            row.push(self.reader.read(value, ty).ok_or_else(misfit)?);
        }
        Ok((expr.value(row).map_err(|error| bad!("{error:#}"))?.into_owned(), expr))
    }
}

/// A SQL condition on single records, for a tool that does not write them.
pub struct Condition(Formula);

/// What one thread keeps for a condition.
#[derive(Default)]
pub struct ConditionState(Bindings);

impl Condition {
    pub fn new(flag: &'static str, text: &str, zone: &Zone) -> Result<Condition> {
        Formula::new(flag, text, true, &Settings::new(zone.clone())).map(Condition)
    }

    pub fn columns(&self) -> &[Column] {
        &self.0.columns
    }

    /// Must come before the records of each chunk.
    pub fn begin(&self, chunk: &Chunk, state: &mut ConditionState) {
        self.0.begin(chunk.schemas().merged().as_ref(), &mut state.0);
    }

    pub fn holds(&self, record: &Record, state: &mut ConditionState) -> Result<bool> {
        Ok(self.0.value(record, &mut state.0)?.0.is_true())
    }
}
