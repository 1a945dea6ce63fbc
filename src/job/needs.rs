//! Stops a job when a column that it needs leaves its input's schema, or was never in it.
//!
//! A record without a column gives NULL. After `ALTER TABLE orders RENAME COLUMN amount TO total`, a sum over
//! `amount` would go on with exit 0 and count nothing. So the checkpoint remembers which of the needed columns
//! each table has had, and the first schema that lacks one stops the job before its records are folded.
//!
//! A column that only comes later is no fault: it is NULL in the older records, as in the database.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, anyhow};
use serde::{Deserialize, Serialize};

use super::Map;
use crate::format::Chunk;
use crate::notice;
use crate::record::schema::{Schema, Schemas};
use crate::record::{Column, excerpt, fold_name, same_name};

/// The needed columns that each table has had, by the tool's name for the input, and then by the table.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct HadColumns(BTreeMap<String, BTreeMap<String, BTreeSet<String>>>);

/// What a tool needs of the records of one chunk.
pub struct Needs {
    /// Tells apart the inputs of a tool that reads several in different ways.
    pub input: String,
    pub columns: Vec<Column>,
}

pub struct NeededColumns {
    /// Those that the outputs need of every record.
    of_outputs: Vec<Column>,
    /// The key that a flag gives an output which keeps one row for each.
    output_key: Vec<String>,
    /// From `--allow-missing`.
    allowed: Vec<String>,
    /// The schemas whose keys were last looked at.
    keyed: Schemas,
    /// By the chunk's tag: its partition and schemas, when they were last looked at.
    checked: BTreeMap<usize, (Option<i32>, Schemas)>,
    /// By input and name: the columns that some schema lacks, with the error for the case that all do.
    absent: BTreeMap<(String, String), (Column, String)>,
}

impl NeededColumns {
    pub fn new(of_outputs: Vec<Column>, output_key: Vec<String>, allowed: &[String]) -> NeededColumns {
        NeededColumns {
            of_outputs,
            output_key,
            keyed: Schemas::default(),
            allowed: allowed.to_vec(),
            checked: BTreeMap::new(),
            absent: BTreeMap::new(),
        }
    }

    pub fn inspect(&mut self, chunk: &Chunk, map: &impl Map, had: &mut HadColumns) -> Result<()> {
        let now = (chunk.partition.as_ref().map(|partition| partition.number), chunk.schemas());
        if now.1.is_empty() || self.checked.get(&chunk.tag) == Some(&now) {
            return Ok(());
        }
        for versions in now.1.by_table() {
            for (at, schema) in versions.iter().enumerate().filter(|(_, schema)| schema.is_complete) {
                let Some(Needs { input, columns }) = map.needs(chunk, schema) else { continue };
                // Partitions are read side by side, so one may still be at the schema that another has left.
                let partition = chunk.partition.as_ref().map_or("", |partition| &partition.name);
                let table = [&schema.origin, partition, &schema.db, &schema.table].join(" ");
                let is_own = |other: &&std::sync::Arc<Schema>| other.origin == schema.origin;
                let is_latest = !versions[at + 1..].iter().any(|later| is_own(&later));
                for column in columns.iter().chain(&self.of_outputs) {
                    let name = fold_name(column.name());
                    if self.allowed.iter().any(|allowed| same_name(allowed, &name)) {
                        continue;
                    }
                    if !schema.lacks(&name) {
                        had.0
                            .entry(input.clone())
                            .or_default()
                            .entry(table.clone())
                            .or_default()
                            .insert(name);
                        continue;
                    }
                    // A change within a chunk may be read again, so an older schema counts only against those before it.
                    let has_left = if is_latest {
                        had.0
                            .get(&input)
                            .and_then(|tables| tables.get(&table))
                            .is_some_and(|had| had.contains(&name))
                    } else {
                        versions[..at].iter().filter(is_own).any(|earlier| earlier.field(&name).is_some())
                    };
                    if has_left {
                        return Err(left(column, schema).context(chunk.origin.name.clone()));
                    }
                    let never = || format!("{}: {:#}", chunk.origin.name, never(column, schema));
                    self.absent.entry((input.clone(), name)).or_insert_with(|| (column.clone(), never()));
                }
            }
        }
        self.checked.insert(chunk.tag, now);
        Ok(())
    }

    /// Warns where the job keeps one row for each value of a key that its table has just given up. That key may
    /// well be unique still, as when a date joins it for the sake of partitions.
    pub fn warn_of_new_keys(
        &mut self,
        chunk: &Chunk,
        map: &impl Map,
        had: &mut BTreeMap<String, Vec<String>>,
    ) {
        let own = [map.key_of(chunk), self.output_key.clone()].concat();
        if own.is_empty() || chunk.schemas() == self.keyed {
            return;
        }
        self.keyed = chunk.schemas();
        let covers = |key: &[String]| {
            !key.is_empty() && key.iter().all(|name| own.iter().any(|own| same_name(own, name)))
        };
        for schema in
            self.keyed.iter().filter(|schema| !schema.table.is_empty() && map.needs(chunk, schema).is_some())
        {
            let table = format!("{}.{}", schema.db, schema.table);
            let partition = chunk.partition.as_ref().map_or("", |partition| &partition.name);
            let before = had
                .insert([&schema.origin, partition, &table].join(" "), schema.key.clone())
                .unwrap_or_default();
            if covers(&before) && !covers(&schema.key) {
                notice::warn(format_args!(
                    "the primary key of {} has changed from ({}) to ({}), and this job still keeps one row for each {}; if rows can now share that, give the job the new key, and a new table",
                    excerpt(table),
                    before.join(","),
                    schema.key.join(","),
                    own.join(",")
                ));
            }
        }
    }

    /// Fails if no schema and no record so far has had a column that is needed.
    pub fn verify(&self, had: &HadColumns) -> Result<()> {
        for ((input, name), (column, error)) in &self.absent {
            let was_had =
                had.0.get(input).is_some_and(|tables| tables.values().any(|had| had.contains(name)));
            // What an output needs, the tool itself may add.
            let is_outputs = self.of_outputs.iter().any(|own| own.name() == column.name());
            if !was_had && !is_outputs && !column.was_seen() {
                return Err(anyhow!("{error}"));
            }
        }
        Ok(())
    }
}

/// For a table that is looked up rather than read. `allowed` is from `--allow-missing`.
pub fn require_column(schema: &Schema, column: &Column, allowed: &[String]) -> Result<()> {
    if schema.lacks(column.name()) && !allowed.iter().any(|name| same_name(name, column.name())) {
        return Err(never(column, schema));
    }
    Ok(())
}

fn never(column: &Column, schema: &Schema) -> anyhow::Error {
    anyhow!(
        "{}, or give --allow-missing {} to take it as NULL",
        column.missing(schema.names()),
        column.name()
    )
}

fn left(column: &Column, schema: &Schema) -> anyhow::Error {
    let table = if schema.table.is_empty() {
        "the input".to_owned()
    } else {
        excerpt(format!("{}.{}", schema.db, schema.table))
    };
    let names: Vec<_> = schema.names().take(100).map(excerpt).collect();
    anyhow!(
        "the column \"{name}\" has left {table} (which now has: {}), and this job needs it; change the job to follow, or give --allow-missing {name} to take it as NULL from here on",
        names.join(", "),
        name = column.name()
    )
}
