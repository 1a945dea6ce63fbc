//! The SQL that names the user's own columns: the mirror of a table without a key, and the view to copy from.

use rtdw::record::schema::{Field, Type};

use super::Sources;
use super::database::Mirror;
use super::log::Log;
use super::text::{fill, identifier};

const NEXT_COLUMN: &str = ",\n    ";

/// A type that takes every value which MySQL may have in the column.
fn sql_type(field: &Field) -> String {
    match field.type_or_text() {
        ty @ (Type::Int(_) | Type::Float | Type::Double | Type::Decimal(..=38, _)) => ty.to_string(),
        _ => "STRING".to_owned(),
    }
}

fn declaration(field: &Field) -> String {
    format!("{} {}", identifier(&field.name), sql_type(field))
}

pub fn keyless_mirror(mirror: &Mirror) -> String {
    let columns: Vec<_> = mirror.schema.fields.iter().map(declaration).collect();
    fill(
        include_str!("templates/keyless.sql"),
        &[("NAME", &mirror.name), ("COLUMNS", &columns.join(NEXT_COLUMN))],
    )
}

/// Counts a stream's rows by one column, and perhaps sums another.
struct Example {
    input: String,
    mode: &'static str,
    by: Field,
    sum: Option<Field>,
}

fn is_dated(field: &Field) -> bool {
    matches!(field.type_or_text(), Type::Date | Type::Timestamp(_) | Type::Instant(_))
}

impl Example {
    fn of_table(mirror: &Mirror) -> Example {
        let schema = &mirror.schema;
        let others = || schema.fields.iter().filter(|field| !schema.key.contains(&field.name));
        let day = schema.fields.iter().find(|field| is_dated(field));
        let by =
            day.or(others().find(|field| *field.type_or_text() == Type::Text)).unwrap_or(&schema.fields[0]);
        // A whole number is more often an id than an amount.
        let sum =
            others().find(|field| matches!(field.type_or_text(), Type::Decimal(..=28, 1..)) && *field != by);
        Example {
            input: format!("stream:cdc_{}", mirror.name),
            mode: "retract",
            by: by.clone(),
            sum: sum.cloned(),
        }
    }

    fn of_log(log: &Log) -> Example {
        let by = if log.fields.iter().any(|field| field == "status") { "status" } else { "stat_date" };
        Example {
            input: "stream:ods_traffic".to_owned(),
            mode: "insert-only",
            by: Field::untyped(by),
            sum: None,
        }
    }

    fn sql(&self) -> String {
        let by = identifier(&self.by.name);
        let (key, value) =
            if is_dated(&self.by) { ("stat_date", format!("LEFT({by}, 10)")) } else { ("label", by.clone()) };
        // A key cannot be NULL.
        let group = format!("COALESCE({value}, 'unknown')");
        let mut columns = vec![format!("{by} STRING")];
        let mut result =
            vec![format!("{key} STRING PRIMARY KEY NOT ENFORCED"), "row_count BIGINT".to_owned()];
        let mut select = format!("{group}, COUNT(*)");
        if let Some((sum, Type::Decimal(_, scale))) = self.sum.as_ref().map(|sum| (sum, sum.type_or_text())) {
            columns.push(declaration(sum));
            result.push(format!("total DECIMAL(38, {scale})"));
            select += &format!(", SUM({})", identifier(&sum.name));
        }
        fill(
            include_str!("templates/dm-example.sql"),
            &[
                ("INPUT", &self.input),
                ("MODE", self.mode),
                ("COLUMNS", &columns.join(NEXT_COLUMN)),
                ("RESULT", &result.join(NEXT_COLUMN)),
                ("SELECT", &select),
                ("GROUP", &group),
            ],
        )
    }
}

/// Over the first table that has a day and an amount, or else the next best.
pub fn example(sources: &Sources) -> String {
    let mirrors = sources.database.iter().flat_map(|database| &database.mirrors);
    let best =
        mirrors.map(Example::of_table).min_by_key(|example| (!is_dated(&example.by), example.sum.is_none()));
    best.or(sources.log.as_ref().map(Example::of_log)).expect("there is a source").sql()
}
