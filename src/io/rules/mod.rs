//! How one writer's records are keyed and merged.
//!
//! The rules come from flags such as `--merge aggregation --agg amount=sum`, or from a table's SQL options. They
//! mean the same for an embedded table and for one on a server.

mod aggregate;
mod first_load;

pub use aggregate::{Aggregate, Arrival, Owned};
pub use first_load::FirstLoad;
use jiff::civil;
use serde::{Deserialize, Serialize};

use crate::io::Address;
use crate::record::Column;
use crate::record::schema::{Field, Schema, Schemas, Type};
use crate::record::time::{Millis, Zone};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Engine {
    /// The latest row replaces the stored one
    #[default]
    Deduplicate,
    /// The first row stays; later rows and deletes are ignored
    FirstRow,
    /// Each column takes its latest value that is not NULL
    PartialUpdate,
    /// Each column is combined by its --agg function
    Aggregation,
    /// Like `Deduplicate`, but two different inserts of one key are an error.
    #[value(skip)]
    Unique,
    /// Like `Deduplicate`, but a change counts only if the stored row is the one that it takes back, or none for an insert.
    #[value(skip)]
    Mend,
}

/// What publishing needs. It is saved with the staged changes, so that they merge as they were meant to.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Merging {
    pub engine: Engine,
    pub aggregates: Vec<(String, Aggregate)>,
    /// Whether the changes' times come from a column of their rows.
    #[serde(default)]
    pub has_history: bool,
    /// The time of the latest version that belongs to the table's first load, while that lasts.
    #[serde(default)]
    pub first_load_until: Option<Millis>,
    /// A stored sequence that is a time beyond this one came from a wrong clock.
    #[serde(default)]
    pub latest_time: Option<Millis>,
    #[serde(default)]
    pub sequence_is_epoch_time: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Rules {
    /// Overrides the records' `_key`.
    pub key: Vec<Column>,
    /// Whether a table must have a key, though its system has tables without one.
    pub needs_key: bool,
    pub rowkey_separator: Option<String>,
    pub engine: Engine,
    pub aggregates: Vec<(Column, Aggregate)>,
    /// Orders the changes to one key, in place of their arrival.
    pub sequence: Option<Column>,
    /// The time at which each change takes effect.
    pub history: Option<Column>,
    pub changelog: Option<Address>,
    /// The driver sets these two.
    pub first_load: FirstLoad,
    pub zone: Option<Zone>,
}

impl Rules {
    /// Whether each record is a whole row, and not a part to be merged into one.
    pub fn replaces_rows(&self) -> bool {
        matches!(self.engine, Engine::Deduplicate | Engine::FirstRow | Engine::Unique | Engine::Mend)
    }

    /// The schemas of the rows that records of `schemas` are merged into.
    pub fn merged_schemas(&self, schemas: &Schemas) -> Schemas {
        if self.aggregates.is_empty() {
            schemas.clone()
        } else {
            schemas.map(|schema| self.merged_schema(schema))
        }
    }

    fn merged_schema(&self, schema: &Schema) -> Schema {
        let mut merged = schema.clone();
        for (column, function) in &self.aggregates {
            let Some(field) = schema.field(column.name()) else { continue };
            let ty = field.ty.as_ref().map(|ty| &ty.ty);
            let ty = match function {
                Aggregate::Count => Some(Type::BIGINT),
                Aggregate::Listagg => Some(Type::Text),
                Aggregate::BoolAnd | Aggregate::BoolOr => None,
                // A total outgrows the type of its parts, and is exact even where they are floats.
                Aggregate::Sum => match ty {
                    Some(Type::Int(_)) => Some(Type::BIGINT),
                    Some(&Type::Decimal(precision, scale)) => Some(Type::Decimal(precision.max(38), scale)),
                    _ => None,
                },
                _ => continue,
            };
            merged.set(Field { name: field.name.clone(), ty: ty.map(Into::into) });
        }
        merged
    }

    /// The columns that flags name.
    pub fn columns(&self) -> Vec<Column> {
        let aggregated = self.aggregates.iter().map(|(column, _)| column);
        self.key.iter().chain(aggregated).chain(&self.sequence).chain(&self.history).cloned().collect()
    }

    /// The changelog that was asked for when changes were sealed. Today's address also has its password.
    pub fn changelog_saved_as(&self, saved: Option<&str>) -> anyhow::Result<Option<Address>> {
        match &self.changelog {
            Some(current) if Some(current.saved().as_str()) == saved => Ok(Some(current.clone())),
            _ => saved.map(Address::parse).transpose(),
        }
    }

    pub fn merging(&self) -> Merging {
        let aggregates =
            self.aggregates.iter().map(|(column, function)| (column.name().to_owned(), *function));
        Merging {
            engine: self.engine,
            aggregates: aggregates.collect(),
            has_history: self.history.is_some(),
            first_load_until: self.first_load.until(),
            latest_time: self.zone.as_ref().map(Zone::latest_time),
            sequence_is_epoch_time: self.sequence_is_epoch_time(),
        }
    }

    /// A number may as well be a counter, so it is taken for a time only if its column is named like one.
    pub fn sequence_is_epoch_time(&self) -> bool {
        let Some(column) = &self.sequence else { return false };
        let name = column.name().to_lowercase();
        let last_word = name.rsplit('_').next().unwrap_or_default();
        matches!(last_word, "ts" | "at" | "ms") || name.ends_with("time") || name.ends_with("timestamp")
    }
}

/// The time that a sequence of digits stands for, as far as it matters whether that is in the future.
///
/// `2026122510` is an hour of a day in 2026, and as epoch seconds it would be in 2034.
pub fn time_of_number(sequence: &str, zone: &Zone) -> Option<Millis> {
    let time = zone.parse(sequence).ok()?;
    if !zone.is_far_ahead(time) {
        return Some(time);
    }
    let day = sequence.get(..8).and_then(|digits| civil::Date::strptime("%Y%m%d", digits).ok());
    match day.filter(|day| day.year() >= 1970) {
        Some(day) => zone.parse(&day.to_string()).ok(),
        None => Some(time),
    }
}
