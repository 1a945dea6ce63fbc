//! One version of a table's schema: its columns, its keys, and what its options make of it.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde_json::Value as Json;

use super::options::{self, Engine, Options, Producer};
use super::types;
use crate::format::Wanted;
use crate::io::backend::Kinds;
use crate::record::schema::{self, Schema, Type};
use crate::systems::lake::rows::{Field, Spelling};

const VERSION: u32 = 3;

pub struct Definition {
    pub id: i64,
    /// The file as it is, so that a later version keeps what we do not read.
    pub json: Json,
    pub fields: Vec<Field>,
    /// These four number columns. The key of the files is the primary key without the partition's columns.
    pub primary_key: Vec<usize>,
    pub key: Vec<usize>,
    pub partition: Vec<usize>,
    pub bucket_key: Vec<usize>,
    pub options: Options,
    pub buckets: Buckets,
    pub engine: Engine,
    pub producer: Producer,
    /// By the column's name.
    pub guessed: BTreeMap<String, Kinds>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Buckets {
    /// So many in each partition, by the hash of the bucket key.
    Fixed(i32),
    /// An index says which bucket has each key's hash.
    Dynamic,
    /// The primary key lacks a column of the partition, so a row may move from one to another.
    AcrossPartitions,
    /// A table without a key, whose rows all go to bucket 0.
    Unaware,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Stored {
    version: Option<u32>,
    id: i64,
    fields: Vec<Json>,
    partition_keys: Vec<String>,
    primary_keys: Vec<String>,
    options: BTreeMap<String, String>,
}

impl Definition {
    pub fn parse(json: Json) -> Result<Definition> {
        let stored = Stored::deserialize(&json)?;
        let version = stored.version.unwrap_or(1);
        ensure!(
            version <= VERSION,
            "it has version {version}, and this rtdw reads up to {VERSION}; upgrade rtdw"
        );
        let options = Options(stored.options);
        ensure!(
            options.number(options::FORMAT)?.unwrap_or(1) == 1,
            "it is from a newer rtdw; upgrade this one"
        );
        let fields: Vec<_> = stored.fields.iter().map(types::read_field).collect::<Result<_>>()?;
        let primary_key = numbers_of(&stored.primary_keys, &fields, "the primary key")?;
        let partition = numbers_of(&stored.partition_keys, &fields, "the partition")?;
        let key: Vec<_> = primary_key.iter().copied().filter(|column| !partition.contains(column)).collect();
        ensure!(
            primary_key.is_empty() || !key.is_empty(),
            "the primary key must have a column that the partition has not"
        );
        for &column in primary_key.iter().chain(&partition) {
            let Field { name, ty, .. } = &fields[column];
            ensure!(
                !ty.has_items(),
                "{name} is of type {ty}, which is not supported in a key or a partition"
            );
        }
        let named_key = numbers_of(&options.names("bucket-key"), &fields, "bucket-key")?;
        let buckets = match options.number("bucket")?.unwrap_or(if version == 1 { 1 } else { -1 }) {
            count @ 1.. => Buckets::Fixed(count),
            0 | ..-2 => bail!("the option bucket takes -1 or a number from 1"),
            _ if primary_key.is_empty() => Buckets::Unaware,
            _ if partition.iter().all(|column| primary_key.contains(column)) => Buckets::Dynamic,
            _ => Buckets::AcrossPartitions,
        };
        Ok(Definition {
            id: stored.id,
            json,
            bucket_key: if named_key.is_empty() { key.clone() } else { named_key },
            fields,
            primary_key,
            key,
            partition,
            buckets,
            engine: options.engine()?,
            producer: options.producer()?,
            guessed: serde_json::from_str(options.text(options::GUESSED).unwrap_or("{}"))?,
            options,
        })
    }

    pub fn is_keyed(&self) -> bool {
        !self.primary_key.is_empty()
    }

    pub fn has_vectors(&self) -> bool {
        self.options.is_on("deletion-vectors.enabled")
    }

    /// Whether writers look up each key's row. A file above level 0 then holds whole rows, which hide older ones.
    pub fn uses_lookup(&self) -> bool {
        let is_asked_for = self.producer == Producer::Lookup || self.options.is_on("force-lookup");
        self.is_keyed() && (is_asked_for || self.has_vectors() || self.engine == Engine::FirstRow)
    }

    /// Whether no key has a row in two files above level 0. Readers then pass over level 0, and merge nothing.
    pub fn has_unique_keys(&self) -> bool {
        if self.has_vectors() {
            return self.is_keyed() && !self.options.is_on("deletion-vectors.merge-on-read");
        }
        self.is_keyed() && self.engine == Engine::FirstRow
    }

    pub fn keeps_iceberg(&self) -> bool {
        self.options.is_on(options::ICEBERG)
    }

    /// The numbers of the columns that `list` names, for the option `key`.
    pub fn columns_in(&self, list: &str, key: &str) -> Result<Vec<usize>> {
        numbers_of(&options::split_names(list), &self.fields, key)
    }

    pub fn columns_of(&self, key: &str) -> Result<Vec<usize>> {
        self.columns_in(self.options.text(key).unwrap_or_default(), key)
    }

    /// What a writer puts in place of a NULL, without the quotes that SQL has around text.
    pub fn default_of(&self, column: usize) -> Option<&str> {
        let spelt = self.json["fields"][column]["defaultValue"]
            .as_str()
            .filter(|spelt| !spelt.eq_ignore_ascii_case("null"))?;
        Some(spelt.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\'')).unwrap_or(spelt))
    }

    pub fn names_of(&self, columns: &[usize]) -> Vec<String> {
        columns.iter().map(|&column| self.fields[column].name.clone()).collect()
    }

    pub fn types_of(&self, columns: &[usize]) -> Vec<&Type> {
        columns.iter().map(|&column| &self.fields[column].ty).collect()
    }

    /// What a column that was guessed to be text has held, if that was more than text.
    fn mixed_kinds(&self, field: &Field) -> Option<Kinds> {
        self.guessed.get(&field.name).copied().filter(|&kinds| field.ty == Type::Text && kinds != Kinds::TEXT)
    }

    /// The columns as other engines see them.
    pub fn declared_schema(&self) -> Schema {
        let fields = self.fields.iter().map(|field| schema::Field::new(&field.name, field.ty.clone()));
        Schema { key: self.names_of(&self.primary_key), ..Schema::complete(fields) }
    }

    /// The schema of its records.
    pub fn schema(&self, origin: &str) -> Schema {
        let mut schema = Schema { origin: origin.to_owned(), ..self.declared_schema() };
        for field in self.fields.iter().filter(|field| self.mixed_kinds(field).is_some()) {
            schema.set(schema::Field::untyped(&field.name));
        }
        schema
    }

    pub fn spelling(&self, wanted: &Wanted, are_changes: bool) -> Spelling {
        let mut spelling = Spelling::new(&self.fields, &self.primary_key, wanted, are_changes);
        for (column, field) in self.fields.iter().enumerate() {
            if let Some(kinds) = self.mixed_kinds(field) {
                spelling.restore_kinds(column, kinds);
            }
        }
        spelling
    }

    /// The path of an index file, which lies with the data files of `bucket_folder` if the table says so.
    pub fn index_path(&self, bucket_folder: &str, name: &str) -> String {
        let folder = if self.options.is_on("index-file-in-data-file-dir") { bucket_folder } else { "index" };
        format!("{folder}/{name}")
    }
}

fn numbers_of(names: &[String], fields: &[Field], what: &str) -> Result<Vec<usize>> {
    let number = |name: &String| {
        let found = || fields.iter().map(|field| &*field.name).collect::<Vec<_>>().join(", ");
        let number = fields.iter().position(|field| field.name == *name);
        number.with_context(|| format!("{what} names \"{name}\", which is no column (found: {})", found()))
    };
    names.iter().map(number).collect()
}
