//! The functions that combine one column's values.

use anyhow::{Result, bail};

use super::held::{op_of, set, set_all};
use crate::bad;
use crate::record::Op;
use crate::record::schema::Type;
use crate::systems::lake::paimon::meta::{Definition, Options};
use crate::systems::lake::rows::{Cell, Entry, Field, cast, cell};

#[derive(Clone, Copy, PartialEq)]
enum Function {
    Key,
    Sum,
    Product,
    Min,
    Max,
    First,
    FirstNonNull,
    Last,
    LastNonNull,
    Listagg,
    Collect,
    MergeMap,
}

pub struct Aggregate {
    function: Function,
    name: String,
    column: String,
    ty: Type,
    ignores_retractions: bool,
    is_distinct: bool,
    delimiter: Vec<u8>,
    /// Whether this merge has seen its first value.
    has_first: bool,
}

impl Function {
    fn named(name: &str) -> Option<Function> {
        Some(match name {
            "primary-key" => Function::Key,
            "sum" => Function::Sum,
            "product" => Function::Product,
            // False is the lesser truth.
            "min" | "bool_and" => Function::Min,
            "max" | "bool_or" => Function::Max,
            "first_value" => Function::First,
            "first_non_null_value" | "first_not_null_value" => Function::FirstNonNull,
            "last_value" => Function::Last,
            "last_non_null_value" => Function::LastNonNull,
            "listagg" => Function::Listagg,
            "collect" => Function::Collect,
            "merge_map" => Function::MergeMap,
            _ => return None,
        })
    }

    fn can_retract(self) -> bool {
        !matches!(
            self,
            Function::Min | Function::Max | Function::First | Function::FirstNonNull | Function::Listagg
        )
    }
}

pub fn function_of(definition: &Definition, column: usize) -> Option<&str> {
    let options = &definition.options;
    let own = options.of_column(&definition.fields[column].name, "aggregate-function");
    own.map(str::trim).or(options.text("fields.default-aggregate-function"))
}

/// A column whose function cannot take a row back, and that function.
pub fn first_without_retraction(options: &Options) -> Option<(&str, &str)> {
    options.columns_with("aggregate-function").find(|(column, function)| {
        !options.is_on(&format!("fields.{column}.ignore-retract"))
            && Function::named(function).is_some_and(|function| !function.can_retract())
    })
}

/// The aggregation engine.
pub fn merge(
    entries: &[Entry],
    columns: &mut [Aggregate],
    deletes_rows: bool,
    held: &mut [Vec<u8>],
) -> Result<Op> {
    set_all(held, b"");
    for column in columns.iter_mut() {
        column.reset();
    }
    let mut is_deleted = false;
    for entry in entries {
        is_deleted = deletes_rows && entry.op == Op::Delete;
        if is_deleted {
            set_all(held, entry.row);
            continue;
        }
        for ((cell, column), held) in cell::all(entry.row).zip(&mut *columns).zip(&mut *held) {
            if entry.op.is_retraction() { column.retract(held, cell)? } else { column.add(held, cell)? }
        }
    }
    Ok(op_of(is_deleted))
}

impl Aggregate {
    pub fn new(name: &str, field: &Field, options: &Options) -> Result<Aggregate> {
        let column = &field.name;
        let Some(function) = Function::named(name) else {
            bail!("the aggregate function {name}, of the column {column}, is not supported");
        };
        let is_suited = match function {
            Function::Sum | Function::Product => field.ty.is_numeric(),
            Function::Min | Function::Max if name.starts_with("bool") => field.ty == Type::Boolean,
            Function::Min | Function::Max => !field.ty.has_items(),
            Function::Listagg => field.ty == Type::Text,
            Function::Collect => matches!(field.ty, Type::Array(_)),
            Function::MergeMap => matches!(field.ty, Type::Map(_)),
            _ => true,
        };
        if !is_suited {
            bail!("the aggregate function {name} does not suit {column}, of type {}; see ?types=", field.ty);
        }
        let is_on = |setting| options.is_on(&format!("fields.{column}.{setting}"));
        Ok(Aggregate {
            function,
            name: name.to_owned(),
            column: column.clone(),
            ty: field.ty.clone(),
            ignores_retractions: is_on("ignore-retract") && function != Function::Key,
            is_distinct: is_on("distinct"),
            delimiter: options.of_column(column, "list-agg-delimiter").unwrap_or(",").into(),
            has_first: false,
        })
    }

    pub fn reset(&mut self) {
        self.has_first = false;
    }

    pub fn add(&mut self, held: &mut Vec<u8>, value: Cell) -> Result<()> {
        let old = cell::at(held, 0);
        let takes_value = match self.function {
            Function::Key | Function::Last => true,
            Function::First => !std::mem::replace(&mut self.has_first, true),
            Function::FirstNonNull => !value.is_null() && !std::mem::replace(&mut self.has_first, true),
            Function::Collect if self.is_distinct && !(old.is_null() && value.is_null()) => {
                *held = self.joined(old, value);
                false
            }
            Function::Listagg if value.bytes().trim_ascii().is_empty() => false,
            Function::Listagg if old.bytes().trim_ascii().is_empty() => true,
            _ if value.is_null() => false,
            _ if old.is_null() => true,
            Function::LastNonNull => true,
            Function::Min => value.compare(old).is_lt(),
            Function::Max => value.compare(old).is_gt(),
            Function::Sum | Function::Product => {
                let result = self.compute(old, value, false)?;
                set(held, result);
                false
            }
            Function::Listagg | Function::Collect | Function::MergeMap => {
                *held = self.joined(old, value);
                false
            }
        };
        if takes_value {
            set(held, value);
        }
        Ok(())
    }

    /// Adds a value that belongs before the one that is held.
    pub fn add_earlier(&mut self, held: &mut Vec<u8>, value: Cell) -> Result<()> {
        if self.function == Function::Collect {
            return self.add(held, value);
        }
        let later = std::mem::replace(held, cell::row_of([value]));
        self.add(held, cell::at(&later, 0))
    }

    pub fn retract(&mut self, held: &mut Vec<u8>, value: Cell) -> Result<()> {
        let old = cell::at(held, 0);
        match self.function {
            _ if self.ignores_retractions => {}
            function if !function.can_retract() => {
                return Err(bad!("the function {} of \"{}\" cannot take a row back", self.name, self.column));
            }
            Function::Key => set(held, value),
            Function::Last => set(held, Cell::Null),
            _ if value.is_null() => {}
            Function::LastNonNull => set(held, Cell::Null),
            Function::Sum => {
                let zero = if let Cell::Float(_) = value { Cell::Float(-0.0) } else { Cell::Count(0) };
                let result = self.compute(if old.is_null() { zero } else { old }, value, true)?;
                set(held, result);
            }
            _ if old.is_null() => {}
            Function::Product => {
                let result = self.compute(old, value, true)?;
                set(held, result);
            }
            _ => *held = self.without(old, value),
        }
        Ok(())
    }

    /// Java lets a result wrap around or turn NULL here. That would be a wrong number, so we stop.
    fn compute(&self, a: Cell, b: Cell, is_retraction: bool) -> Result<Cell<'static>> {
        if let (Cell::Float(a), Cell::Float(b)) = (a, b) {
            let result = match (self.function, is_retraction) {
                (Function::Sum, false) => a + b,
                (Function::Sum, true) => a - b,
                (_, false) => a * b,
                (_, true) => a / b,
            };
            return Ok(Cell::Float(if self.ty == Type::Float { (result as f32).into() } else { result }));
        }
        let a = a.count();
        let b = b.count();
        let scale = self.ty.scale();
        let result = match (self.function, is_retraction) {
            (Function::Sum, false) => a.checked_add(b),
            (Function::Sum, true) => a.checked_sub(b),
            (_, false) => a.checked_mul(b).and_then(|product| cast::rescaled(product, -scale)),
            (_, true) if matches!(self.ty, Type::Int(_)) => a.checked_div(b),
            // One more digit is worked out, to be rounded.
            (_, true) => {
                cast::rescaled(a, scale + 1).and_then(|wide| cast::rescaled(wide.checked_div(b)?, -1))
            }
        };
        let fits = |count: &i128| match self.ty {
            Type::Int(bits) => (-1 << (bits - 1)..1 << (bits - 1)).contains(count),
            _ => count.unsigned_abs() < 10_u128.pow(self.ty.digits().map_or(38, |digits| digits.0) as u32),
        };
        let result = result.filter(fits).map(Cell::Count);
        result
            .ok_or_else(|| bad!("the {} of \"{}\" does not fit its type {}", self.name, self.column, self.ty))
    }

    /// The cell of two texts, arrays or maps together.
    fn joined(&self, old: Cell, value: Cell) -> Vec<u8> {
        if self.function == Function::Listagg {
            return cell::row_of([Cell::Bytes(&self.joined_text(old.bytes(), value.bytes()))]);
        }
        let mut items: Vec<Cell> = Vec::new();
        if self.function == Function::MergeMap {
            items.extend(cell::all(old.bytes()));
            for pair in cell::all(value.bytes()).collect::<Vec<_>>().chunks_exact(2) {
                match items.chunks_exact_mut(2).find(|known| known[0] == pair[0]) {
                    Some(known) => known[1] = pair[1],
                    None => items.extend(pair),
                }
            }
        } else {
            let mut seen = hashbrown::HashSet::new();
            let all = cell::all(old.bytes()).chain(cell::all(value.bytes()));
            items.extend(all.filter(|&item| !self.is_distinct || seen.insert(cell::row_of([item]))));
        }
        cell::row_of([Cell::List(&cell::row_of(items))])
    }

    fn joined_text(&self, old: &[u8], value: &[u8]) -> Vec<u8> {
        if !self.is_distinct {
            return [old, &self.delimiter, value].concat();
        }
        let [old, value, delimiter] = [old, value, &self.delimiter].map(String::from_utf8_lossy);
        let mut parts: Vec<_> = old.split(&*delimiter).collect();
        for part in value.split(&*delimiter) {
            if !part.trim().is_empty() && !parts.contains(&part) {
                parts.push(part);
            }
        }
        parts.join(&delimiter).into()
    }

    /// The cell of an array without some elements, or of a map without some keys.
    fn without(&self, old: Cell, value: Cell) -> Vec<u8> {
        let width = if self.function == Function::MergeMap { 2 } else { 1 };
        let mut items: Vec<_> = cell::all(old.bytes()).collect();
        for gone in cell::all(value.bytes()).step_by(width) {
            if let Some(at) = items.iter().step_by(width).position(|item| *item == gone) {
                items.drain(width * at..width * (at + 1));
            }
        }
        cell::row_of([Cell::List(&cell::row_of(items))])
    }
}
