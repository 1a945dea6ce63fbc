//! The rows of one snapshot, partition by partition, so that only one's deletes are in memory.

use std::collections::BTreeMap;

use anyhow::{Context, Result};

use super::columns::OpenFile;
use super::deletes::Deletes;
use super::manifest::{self, Content, File};
use super::metadata::Metadata;
use super::types;
use crate::format::columnar::{Bounds, Range, rules_out};
use crate::format::{Chunk, Wanted};
use crate::io::{Address, Settings, Source, Step};
use crate::record::schema::{self, Schema, Type};
use crate::record::{Op, same_name};
use crate::systems::lake::avro::{self, Value};
use crate::systems::lake::feed::{Feed, Outlet};
use crate::systems::lake::files::Pick;
use crate::systems::lake::rows::{Field, Length, Spelling};

pub struct TableSource {
    name: String,
    feed: Option<Feed>,
}

struct Scan {
    metadata: Metadata,
    fields: Vec<Field>,
    key: Vec<usize>,
    wanted: Wanted,
}

impl TableSource {
    pub fn open(address: &Address, settings: &Settings) -> Result<TableSource> {
        let metadata = Metadata::open(address, &settings.zone)?;
        let fields = types::read_fields(&metadata.schema)?;
        let ids = metadata.schema["identifier-field-ids"].as_array().into_iter().flatten();
        let key: Option<Vec<_>> = ids.map(|id| fields.iter().position(|field| *id == field.id)).collect();
        let key = key.unwrap_or_default();
        let mut wanted = address.format.wanted.clone();
        // Statistics speak of the stored types.
        if !address.format.types.is_empty() {
            wanted.filters = Default::default();
        }
        let name = address.to_string();
        let schema = Schema {
            origin: name.clone(),
            key: key.iter().map(|&column| fields[column].name.clone()).collect(),
            ..Schema::complete(fields.iter().map(|field| schema::Field::new(&field.name, field.ty.clone())))
        };
        let spelling = Spelling::new(&fields, &key, &wanted, false);
        let scan = Scan { metadata, fields, key, wanted };
        let feed =
            Feed::start(name.clone(), schema, spelling, settings.chunk_bytes(), move |out| scan.run(out));
        Ok(TableSource { name, feed: Some(feed) })
    }
}

impl Source for TableSource {
    fn fill(&mut self, chunk: &mut Chunk) -> Result<Step> {
        let Some(feed) = &mut self.feed else { return Ok(Step::Closed) };
        if !feed.fill(chunk).with_context(|| format!("cannot read {}", self.name))? {
            self.feed = None;
        }
        Ok(Step::Chunk)
    }
}

impl Scan {
    fn run(&self, out: &mut Outlet) -> Result<()> {
        let metadata = &self.metadata;
        let files = manifest::files_of(metadata)?;
        // Equality deletes that were written without a partition apply to every one.
        let is_global = |file: &&File| {
            file.content == Content::Equality
                && metadata.spec(file.spec).iter().all(|part| part["transform"] == "void")
        };
        let global = Deletes::read(metadata, &files.iter().filter(is_global).collect::<Vec<_>>(), &[])?;
        let mut partitions: BTreeMap<String, Vec<&File>> = BTreeMap::new();
        for file in files.iter().filter(|file| !is_global(file)) {
            partitions.entry(file.partition_id()).or_default().push(file);
        }
        for files in partitions.into_values() {
            let (mut data, deletes): (Vec<_>, Vec<_>) =
                files.into_iter().partition(|file| file.content == Content::Data);
            data.retain(|file| !self.is_ruled_out(|column| bounds_in_manifest(file, &self.fields[column])));
            if data.is_empty() {
                continue;
            }
            data.sort_by_key(|file| file.sequence);
            let own = Deletes::read(metadata, &deletes, &data)?;
            for file in data {
                self.read(file, [&own, &global], out)?;
            }
        }
        Ok(())
    }

    /// Whether no row can pass the filters, by the `bounds` of each column.
    fn is_ruled_out(&self, bounds: impl Fn(usize) -> Option<Bounds>) -> bool {
        self.wanted.filters.iter().any(|filter| {
            let mut named =
                (0..self.fields.len()).filter(|&at| same_name(&self.fields[at].name, &filter.column));
            let (Some(column), None) = (named.next(), named.next()) else { return false };
            let field = &self.fields[column];
            field.length != Length::Uuid
                && bounds(column).is_some_and(|bounds| rules_out(&bounds, &field.ty, &filter.test))
        })
    }

    fn read(&self, file: &File, deletes: [&Deletes; 2], out: &mut Outlet) -> Result<()> {
        let is_needed =
            |column: usize| self.key.contains(&column) || self.wanted.has_column(&self.fields[column].name);
        let mut fields: Vec<_> = self
            .fields
            .iter()
            .enumerate()
            .map(|(column, field)| is_needed(column).then_some(field))
            .collect();
        let mut equalities = Vec::new();
        for equality in deletes.iter().flat_map(|deletes| deletes.equalities.values()) {
            if equality.latest > file.sequence {
                equalities.push((equality, fields.len()));
                fields.extend(equality.fields.iter().map(Some));
            }
        }
        let open = OpenFile::new(&self.metadata, file, &fields)?;
        let keeps = |group: usize| {
            !self.is_ruled_out(|column| match &open.picks[column] {
                Pick::Stored { stored, wanted } if stored.ty == wanted.ty => {
                    open.data.bounds(group, &stored.name)
                }
                _ => None,
            })
        };
        let positions = deletes[0].positions_in(file);
        let mut scratch = Vec::new();
        open.for_each(keeps, |batch| {
            for row in 0..batch.len {
                let is_deleted = positions.is_some_and(|deleted| deleted.contains(batch.at(row).1))
                    || equalities
                        .iter()
                        .any(|(equality, first)| equality.deletes(file, batch, *first, row, &mut scratch));
                if is_deleted {
                    continue;
                }
                scratch.clear();
                for column in &batch.columns[..self.fields.len()] {
                    column.write(row, &mut scratch);
                }
                out.push(Op::Insert, &scratch)?;
            }
            Ok(())
        })
    }
}

fn bounds_in_manifest(file: &File, field: &Field) -> Option<Bounds> {
    let (Value::Bytes(least), Value::Bytes(greatest)) =
        (file.least.get(&field.id)?, file.greatest.get(&field.id)?)
    else {
        return None;
    };
    let count = |bytes: &[u8]| match (&field.ty, bytes.len()) {
        (Type::Int(_) | Type::Date, 4) => Some(i32::from_le_bytes(bytes.try_into().ok()?).into()),
        (Type::Int(_), 8) => Some(i64::from_le_bytes(bytes.try_into().ok()?).into()),
        (Type::Timestamp(6) | Type::Instant(6), 8) => {
            Some(i128::from(i64::from_le_bytes(bytes.try_into().ok()?)) * 1000)
        }
        _ => None,
    };
    let range = match field.ty {
        Type::Text => Range::Texts(least.clone(), greatest.clone()),
        _ => Range::Counts(count(least)?, count(greatest)?),
    };
    Some(Bounds {
        range,
        may_have_nulls: file.null_counts.get(&field.id).and_then(avro::number_of) != Some(0),
    })
}
