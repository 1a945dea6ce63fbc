//! The schema of an embedded table.
//!
//! The table keeps the latest schema of each origin and source table that writes to it, and its own is all of
//! those together. Rows outlive the schema that they came with, so a type only widens until the table is emptied.
//! A column that its writer no longer has does leave, which is how a reader learns of a rename.

use std::collections::BTreeMap;

use anyhow::Result;

use super::embedded::{Meta, prefix};
use super::{Table, TableSnapshot};
use crate::record::field;
use crate::record::schema::{Schema, Schemas};
use crate::state::View;

/// What a writer has staged since its last commit.
#[derive(Default)]
pub struct StagedSchemas {
    by_key: BTreeMap<Vec<u8>, Schema>,
    /// Those of the last batch, which the next mostly has too.
    last: Schemas,
    /// The sources that it has a TRUNCATE of. One without a name stands for all.
    truncated: Vec<[String; 2]>,
}

fn is_truncated(schema: &Schema, truncated: &[[String; 2]]) -> bool {
    truncated.iter().any(|[db, table]| {
        table.is_empty() || schema.table.is_empty() || (schema.db == *db && schema.table == *table)
    })
}

fn key_of(schema: &Schema) -> Vec<u8> {
    let name = [&schema.origin, &schema.db, &schema.table].map(String::as_str).join("\0");
    [&[prefix::SCHEMA][..], &xxhash_rust::xxh3::xxh3_128(name.as_bytes()).to_be_bytes()].concat()
}

/// `new`, made to hold for the rows that were written under `old` too.
fn succeeding(old: &Schema, new: &Schema, replaces_rows: bool) -> Schema {
    let mut both = new.clone();
    both.widen(old);
    if replaces_rows {
        both.fields.truncate(new.fields.len());
        both.is_complete = new.is_complete;
    }
    both
}

impl StagedSchemas {
    /// `replaces_rows` says that a record is a whole row, and not a part to be merged into one.
    pub fn note(&mut self, schemas: &Schemas, truncated: &[[String; 2]], replaces_rows: bool) {
        if truncated.is_empty() && *schemas == self.last {
            return;
        }
        self.by_key.retain(|_, schema| !is_truncated(schema, truncated));
        self.truncated.extend_from_slice(truncated);
        self.last = schemas.clone();
        for schema in schemas.iter() {
            let earlier = self.by_key.get(&key_of(schema)).filter(|_| !is_truncated(schema, truncated));
            let schema =
                earlier.map_or_else(|| Schema::clone(schema), |old| succeeding(old, schema, replaces_rows));
            self.by_key.insert(key_of(&schema), schema);
        }
    }

    /// Comes before the rows do, which is safe to repeat: the schema then holds for the old rows and the new.
    pub fn save(self, table: &Table, replaces_rows: bool) -> Result<()> {
        let changed = |view: &dyn Fn(&[u8]) -> Result<Option<Schema>>| {
            let mut changed = Vec::new();
            for (key, new) in &self.by_key {
                let old = view(key)?.filter(|old| !is_truncated(old, &self.truncated));
                let schema =
                    old.as_ref().map_or_else(|| new.clone(), |old| succeeding(old, new, replaces_rows));
                if old.as_ref() != Some(&schema) {
                    changed.push((key, schema));
                }
            }
            anyhow::Ok(changed)
        };
        let snapshot = table.store.read()?;
        let clears = !self.truncated.is_empty() && snapshot.first(&[prefix::SCHEMA], b"")?.is_some();
        if !clears && changed(&|key| snapshot.json(key))?.is_empty() {
            return Ok(());
        }
        drop(snapshot);
        table.store.update(|txn| {
            for old in all_stored(txn)?.iter().filter(|old| is_truncated(old, &self.truncated)) {
                txn.delete(&key_of(old))?;
            }
            for (key, schema) in changed(&|key| txn.json(key))? {
                txn.put_json(key, &schema)?;
            }
            Ok(())
        })
    }
}

impl TableSnapshot {
    /// `None` if no writer has had one.
    pub fn schema(&self) -> Result<Option<Schema>> {
        stored_schema(&self.snapshot, &self.name, &self.meta)
    }
}

/// One for each origin and source table.
pub(super) fn all_stored(view: &impl View) -> Result<Vec<Schema>> {
    let mut all = Vec::new();
    for pair in view.scan(&[prefix::SCHEMA], b"")? {
        all.push(serde_json::from_slice::<Schema>(pair?.1).map_err(|error| view.damaged(&error))?);
    }
    Ok(all)
}

pub(super) fn stored_schema(view: &impl View, table_name: &str, meta: &Meta) -> Result<Option<Schema>> {
    let all = all_stored(view)?;
    let key = meta.key.clone().filter(|key| key[0] != field::BY).unwrap_or_default();
    Ok(all.into_iter().collect::<Schemas>().merged().map(|schema| Schema {
        origin: table_name.to_owned(),
        key,
        ..schema
    }))
}
