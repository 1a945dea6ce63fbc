//! What a writer's flags and address ask of its table, in Paimon's own options.

use anyhow::{Result, bail, ensure};

use crate::io::rules::{self, Aggregate, Rules};
use crate::record::{Column, field, same_name};
use crate::systems::lake::paimon::meta::options::{self, split_names};
use crate::systems::lake::paimon::meta::{Buckets, Definition, Engine, Options, features};

pub struct Terms {
    pub rules: Rules,
    /// Empty if the records are to name it.
    pub key: Vec<String>,
    /// Whether the address says what the key is, or that there is none.
    pub is_key_given: bool,
    partition: Option<Vec<String>>,
    iceberg: Option<bool>,
    /// What an existing table must have, and what a new one gets.
    demanded: Options,
    pub options: Options,
}

impl Terms {
    pub fn new(given: &Options, rules: &Rules) -> Result<Terms> {
        if let Some(key) = features::FOR_READING.iter().find(|key| given.text(key).is_some()) {
            bail!("{key} chooses what is read, so an output does not take it");
        }
        ensure!(
            rules.history.is_none(),
            "it keeps no versions of a row for --history; read its snapshots with --as-of"
        );
        ensure!(
            rules.changelog.is_none(),
            "it has a changelog of its own; drop --changelog-to, and read it under --job"
        );
        ensure!(rules.rowkey_separator.is_none(), "it stores no _rowkey; drop --rowkey-separator");
        let flagged: Vec<_> = rules.key.iter().map(|column| column.name().to_owned()).collect();
        let named = given.names("primary-key");
        ensure!(
            flagged.is_empty() || given.text("primary-key").is_none() || is_same_set(&flagged, &named),
            "--key and ?primary-key= differ; give only one"
        );

        let mut demanded = options_of_flags(rules)?;
        if let Some(key) =
            demanded.0.keys().find(|key| given.text(key).is_some_and(|own| !demanded.is_set_to(key, own)))
        {
            bail!("the flags and the address differ on {key}; give it only once");
        }
        let mut options = companions(rules, given)?;
        demanded.0.extend(given.0.clone().into_iter().filter(|(key, _)| features::is_stored(key)));
        options.0.extend(demanded.0.clone());
        let iceberg = given.text("iceberg").map(|_| given.is_on("iceberg"));
        let partition =
            ["partitioned-by", "partition"].into_iter().find_map(|key| given.text(key)).map(split_names);
        Ok(Terms {
            rules: rules.clone(),
            is_key_given: !flagged.is_empty() || given.text("primary-key").is_some(),
            key: if named.is_empty() { flagged } else { named },
            partition,
            iceberg,
            demanded,
            options,
        })
    }

    pub fn partition(&self) -> &[String] {
        self.partition.as_deref().unwrap_or_default()
    }

    pub fn wants_iceberg(&self) -> bool {
        self.iceberg == Some(true)
    }

    /// Refuses a table that is not what is asked for, or that we cannot write.
    pub fn require_met_by(&self, definition: &Definition) -> Result<()> {
        let names: Vec<_> = definition.fields.iter().map(|field| field.name.as_str()).collect();
        features::require_writable(&definition.options)?;
        features::require_agreement(&respelt(&self.demanded, &names), &definition.options)?;
        let partition = definition.names_of(&definition.partition);
        if self.is_key_given {
            require_key(&definition.names_of(&definition.primary_key), &partition, &self.key)?;
        }
        ensure!(
            definition.is_keyed() || !self.rules.needs_key,
            "the table has no primary key, so no row can be merged into it; append with stream-copy, or use another table"
        );
        if let Some(wanted) = &self.partition {
            ensure!(
                wanted.len() == partition.len()
                    && wanted.iter().zip(&partition).all(|(a, b)| same_name(a, b)),
                "the table is partitioned by {}, not by {}; leave that out, or use another table",
                listed(&partition),
                listed(wanted)
            );
        }
        ensure!(
            self.iceberg != Some(false) || !definition.keeps_iceberg(),
            "the table keeps Iceberg's metadata, and every writer must; leave iceberg=false out"
        );
        if self.wants_iceberg() || definition.keeps_iceberg() {
            ensure!(
                !definition.options.is_on("index-file-in-data-file-dir"),
                "iceberg=true is not supported with index-file-in-data-file-dir=true"
            );
            ensure!(
                !definition.is_keyed() || (definition.has_vectors() && definition.has_unique_keys()),
                "iceberg=true needs deletion-vectors.enabled=true, which only a new table can get; use another table"
            );
            ensure!(
                !self.options.clone().under(&definition.options).is_on("write-only"),
                "iceberg=true needs a writer that compacts; give write-only=false"
            );
        }
        ensure!(
            definition.buckets != Buckets::AcrossPartitions || definition.engine == Engine::Deduplicate,
            "writing a table whose key lacks a column of its partition is supported only with merge-engine=deduplicate"
        );
        Ok(())
    }

    /// The options of a new table with these columns.
    pub fn options_for(&self, columns: &[&str], is_keyed: bool) -> Options {
        let mut options = respelt(&self.options, columns);
        options.set(options::FORMAT, 1);
        let mut add = |key: &str| _ = options.0.entry(key.to_owned()).or_insert("true".to_owned());
        if self.wants_iceberg() && is_keyed {
            add("deletion-vectors.enabled");
        }
        // Each change then meets its whole row at once, so a sum that overflows is noticed by its writer, and a
        // result never depends on when the table was compacted.
        if is_keyed && matches!(self.options.engine(), Ok(Engine::PartialUpdate | Engine::Aggregation)) {
            add("force-lookup");
        }
        options
    }

    /// Under `--merge aggregation`, as in our other tables, a retraction leaves a column of last values as it is.
    pub fn ignores_retractions_of(&self, column: &str) -> bool {
        let function = self.rules.aggregates.iter().find(|(named, _)| same_name(named.name(), column));
        self.rules.engine == rules::Engine::Aggregation
            && function.is_none_or(|(_, function)| {
                matches!(function, Aggregate::LastValue | Aggregate::LastNonNullValue)
            })
    }
}

fn options_of_flags(rules: &Rules) -> Result<Options> {
    let mut options = Options::default();
    match rules.engine {
        rules::Engine::Deduplicate | rules::Engine::Unique | rules::Engine::Mend => {}
        rules::Engine::FirstRow => options.set("merge-engine", "first-row"),
        rules::Engine::PartialUpdate => options.set("merge-engine", "partial-update"),
        rules::Engine::Aggregation => options.set("merge-engine", "aggregation"),
    }
    for (column, function) in &rules.aggregates {
        let name = column.name();
        ensure!(
            *function != Aggregate::Count,
            "Paimon has no function count, for \"{name}\"; sum a column of ones"
        );
        let function = serde_json::to_value(function)?;
        options.set(&format!("fields.{name}.aggregate-function"), function.as_str().unwrap_or_default());
    }
    if let Some(column) = rules.sequence.as_ref().map(Column::name) {
        ensure!(
            rules.engine == rules::Engine::Deduplicate,
            "--sequence needs --merge deduplicate here; for the others, see ?fields.COLUMN.sequence-group="
        );
        ensure!(
            !field::is_metadata(column),
            "the table does not store {column}, so --sequence must name a column"
        );
        options.set("sequence.field", column);
    }
    Ok(options)
}

/// The options that make `--merge` treat deletes as it does in our other tables.
fn companions(rules: &Rules, given: &Options) -> Result<Options> {
    let mut options = Options::default();
    let has_own_rule = given.ignores_deletes() || given.columns_with("sequence-group").next().is_some();
    match rules.engine {
        rules::Engine::FirstRow => options.set("ignore-delete", true),
        rules::Engine::PartialUpdate if !has_own_rule => {
            options.set("partial-update.remove-record-on-delete", true)
        }
        _ => {}
    }
    given.engine().and(given.producer()).map(|_| options)
}

/// `options` with the names of columns in them spelt as `columns` has them.
fn respelt(options: &Options, columns: &[&str]) -> Options {
    let respell = |list: &str| {
        let own = |name: String| {
            columns.iter().find(|own| same_name(own, &name)).map_or(name, |own| own.to_string())
        };
        split_names(list).into_iter().map(own).collect::<Vec<_>>().join(",")
    };
    let mut respelt = Options::default();
    for (key, value) in &options.0 {
        let value = if options::names_columns(key) { respell(value) } else { value.clone() };
        match options::split_column_key(key) {
            Some((list, setting)) => respelt.set(&format!("fields.{}.{setting}", respell(list)), value),
            None => respelt.set(key, value),
        }
    }
    respelt
}

/// Groupings have different columns under `_by`, and NULLs in the others. So their digest is the key.
pub fn stored_key(key: &[String]) -> Vec<String> {
    if key.first().is_some_and(|first| first == field::BY) {
        vec![field::ROWKEY.to_owned()]
    } else {
        key.to_vec()
    }
}

/// A table's key may have its partition's columns beside those that are wanted.
pub fn require_key(stored: &[String], partition: &[String], wanted: &[String]) -> Result<()> {
    let is_within = |names: &[String], others: &[String]| names.iter().all(|name| has(others, name));
    ensure!(
        is_within(wanted, stored)
            && (wanted.is_empty() == stored.is_empty())
            && is_within(stored, &[wanted, partition].concat()),
        "the table is keyed by {}, not by {}; use that key, or another table",
        listed(stored),
        listed(wanted)
    );
    Ok(())
}

pub fn has(names: &[String], name: &str) -> bool {
    names.iter().any(|own| same_name(own, name))
}

fn is_same_set(a: &[String], b: &[String]) -> bool {
    a.len() == b.len() && a.iter().all(|name| has(b, name))
}

fn listed(names: &[String]) -> String {
    if names.is_empty() { "nothing".to_owned() } else { names.join(",") }
}
