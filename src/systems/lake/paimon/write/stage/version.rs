//! Stores a design as the next version of its table's schema, or as the first.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use serde_json::{Value as Json, json};

use super::design::Design;
use super::terms::{Terms, has, require_key};
use crate::io::staging::Staging;
use crate::record::schema::Type;
use crate::record::time;
use crate::state::crash;
use crate::systems::lake::iceberg::export;
use crate::systems::lake::paimon::meta::{Buckets, Definition, Engine, Options, Producer, options, types};
use crate::systems::lake::paimon::read::Reader;
use crate::systems::lake::paimon::table::Table;

/// Makes the table's latest schema hold `design`, which may become one over another writer's version.
pub fn settle(
    table: &Arc<Table>,
    design: &mut Design,
    terms: &Terms,
    key: &[String],
) -> Result<Arc<Definition>> {
    loop {
        let latest = table.find_definition()?;
        match (&latest, &design.stored) {
            (Some(latest), Some(known)) if latest.json == known.json => {}
            (Some(latest), _) => {
                terms.require_met_by(latest)?;
                let stored_key = latest.names_of(&latest.primary_key);
                require_key(&stored_key, &latest.names_of(&latest.partition), key)?;
                *design = design.rebased(latest.clone(), terms, &stored_key)?;
            }
            (None, Some(_)) => anyhow::bail!("the table was removed while it was being written; restore it"),
            (None, None) => {
                require_empty_folder(table)?;
                add_named_columns(design, key)?;
            }
        }
        let mut json = spelt(design, terms, key)?;
        if let Some(latest) = latest.as_ref().filter(|latest| latest.json == json) {
            return Ok(latest.clone());
        }
        let id = latest.as_ref().map_or(0, |latest| latest.id + 1);
        json["id"] = id.into();
        json["timeMillis"] = time::now().into();
        let definition = Arc::new(Definition::parse(json)?);
        if latest.is_none() {
            require_sound(&definition)?;
        }
        terms.require_met_by(&definition)?;
        Reader::of_all_columns(table, &definition)?;
        if definition.keeps_iceberg() {
            export::check(&definition.fields)?;
        }
        if table
            .folder
            .create(&format!("schema/schema-{id}"), &serde_json::to_vec_pretty(&definition.json)?)?
        {
            crash::point("lake-schema");
            return Ok(definition);
        }
    }
}

/// A table's files would be mixed up with those of a warehouse, a database or another format.
fn require_empty_folder(table: &Table) -> Result<()> {
    let is_own = |name: &String| Staging::is_staged(name) || name.starts_with('.') || name == "schema";
    let names = table.folder.names_in("")?;
    // Another writer may just have created the table.
    let Some(name) = names.iter().find(|name| !is_own(name)) else { return Ok(()) };
    ensure!(
        table.find_definition()?.is_some(),
        "the folder holds {name} and no Paimon table; name a table's own folder, as in WAREHOUSE/DB.db/TABLE, or a new one"
    );
    Ok(())
}

/// The columns that the key, the partition and the options name must exist from the start.
fn add_named_columns(design: &mut Design, key: &[String]) -> Result<()> {
    let mut named = [key, &design.partition].concat();
    for (option, value) in &design.options.0 {
        named.extend(
            options::split_column_key(option).into_iter().flat_map(|(list, _)| options::split_names(list)),
        );
        if options::names_columns(option) {
            named.extend(options::split_names(value));
        }
    }
    for name in named {
        let found =
            || design.order.iter().map(|&at| &*design.columns[at].name).collect::<Vec<_>>().join(", ");
        let missing =
            || format!("no column \"{name}\" (found: {}); check the flags and the address", found());
        let number = design.names.find(&name, 0).with_context(missing)?;
        let column = &mut design.columns[number];
        if column.ty == Type::Null {
            column.ty = column.type_without_values();
        }
    }
    Ok(())
}

/// The schema's file. All that the stored one has beyond what we know stays.
fn spelt(design: &Design, terms: &Terms, key: &[String]) -> Result<Json> {
    // A column that has only been NULL waits for a value to show its type.
    let kept = || design.order.iter().map(|&at| &design.columns[at]).filter(|column| column.ty != Type::Null);
    let own_names = |names: &[String]| -> Json {
        names
            .iter()
            .filter_map(|name| Some(design.columns[design.names.find(name, 0)?].name.clone()))
            .collect()
    };
    let (mut json, mut options) = match &design.stored {
        Some(stored) => (stored.json.clone(), stored.options.clone()),
        None => {
            let json = json!({
                "version": 3, "id": 0, "fields": [], "highestFieldId": -1,
                "partitionKeys": own_names(&design.partition), "primaryKeys": own_names(key),
            });
            (
                json,
                terms.options_for(&kept().map(|column| &*column.name).collect::<Vec<_>>(), !key.is_empty()),
            )
        }
    };
    let mut highest_id = json["highestFieldId"].as_i64().context("its schema has no highestFieldId")? as i32;
    let stored_fields = json["fields"].as_array().into_iter().flatten();
    let stored_fields: BTreeMap<_, _> = stored_fields.map(|field| (field["id"].as_i64(), field)).collect();
    let mut fields = Vec::new();
    for column in kept() {
        let Some(stored) = &column.stored else {
            let is_key = has(key, &column.name);
            fields.push(types::write_field(&column.name, &column.ty, is_key, &mut highest_id));
            if !is_key && terms.ignores_retractions_of(&column.name) {
                options
                    .0
                    .entry(format!("fields.{}.ignore-retract", column.name))
                    .or_insert("true".to_owned());
            }
            continue;
        };
        let mut field = stored_fields[&Some(stored.id.into())].clone();
        field["name"] = column.name.clone().into();
        if stored.ty != column.ty {
            field["type"] = types::write_type(&column.ty, stored.is_required, &mut highest_id);
        }
        fields.push(field);
    }
    ensure!(
        !fields.is_empty(),
        "no column has had a value yet, so their types are unknown; give them with ?types="
    );

    let guessed: BTreeMap<_, _> = kept().filter_map(|column| Some((&column.name, column.kinds?))).collect();
    let guessed = (!guessed.is_empty()).then(|| json!(guessed).to_string());
    let iceberg = (terms.wants_iceberg() || options.is_on(options::ICEBERG)).then(|| "true".to_owned());
    for (key, value) in
        [(options::GUESSED, guessed), (options::MIRROR, design.mirror.clone()), (options::ICEBERG, iceberg)]
    {
        options.0.remove(key);
        if let Some(value) = value {
            options.set(key, value);
            options.set(options::FORMAT, 1);
        }
    }
    json["fields"] = fields.into();
    json["highestFieldId"] = highest_id.into();
    json["options"] = json!(options.0);
    Ok(json)
}

/// Refuses a new table that Paimon itself would not open, or whose options would have no effect.
fn require_sound(definition: &Definition) -> Result<()> {
    let options = &definition.options;
    let is_set = |key: &str| options.text(key).is_some_and(|value| !value.is_empty());
    ensure!(
        options.text("file.format").is_none_or(|format| format.eq_ignore_ascii_case("parquet")),
        "a new table's files are Parquet; leave file.format out"
    );
    let is_fixed = matches!(definition.buckets, Buckets::Fixed(_));
    ensure!(is_fixed || !is_set("bucket-key"), "bucket-key needs a number of buckets, as in bucket=4");
    if !definition.is_keyed() {
        ensure!(!is_fixed || is_set("bucket-key"), "without a primary key, bucket needs a bucket-key");
        return require_no_merging(options);
    }
    ensure!(
        definition.bucket_key.iter().all(|column| definition.key.contains(column)),
        "bucket-key must be a part of the primary key, and none of the partition"
    );
    if definition.engine == Engine::FirstRow {
        ensure!(
            !is_set("sequence.field") && !definition.has_vectors() && definition.producer != Producer::Input,
            "merge-engine=first-row goes with none of a sequence, deletion vectors, iceberg=true and changelog-producer=input"
        );
    }
    ensure!(
        definition.buckets != Buckets::AcrossPartitions || !is_set("sequence.field"),
        "with a sequence, the key must have the partition's columns; add them to it"
    );
    for (setting, engines) in [
        ("sequence-group", &[Engine::PartialUpdate][..]),
        ("aggregate-function", &[Engine::PartialUpdate, Engine::Aggregation]),
    ] {
        ensure!(
            options.columns_with(setting).next().is_none() || engines.contains(&definition.engine),
            "fields.COLUMN.{setting} has no effect with this merge-engine"
        );
    }
    ensure!(
        definition
            .columns_of("rowkind.field")?
            .iter()
            .all(|&column| definition.fields[column].ty == Type::Text),
        "rowkind.field must name a column of text"
    );
    Ok(())
}

fn require_no_merging(options: &Options) -> Result<()> {
    let merging = ["merge-engine", "sequence.field", "rowkind.field", "force-lookup", "fields."];
    let is_merging = |key: &&String| {
        merging.iter().any(|start| key.starts_with(start))
            || (*key == "changelog-producer" && !options.is_set_to(key, "none"))
    };
    match options.0.keys().find(is_merging) {
        Some(key) => {
            anyhow::bail!("{key} needs a primary key; give ?primary-key=, or write with table-sync --key")
        }
        None => Ok(()),
    }
}
