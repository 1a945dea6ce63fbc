//! Opens one of a table's files, and finds the table's columns in it by their ids.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use arrow_schema::{DataType, Fields};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use serde_json::Value as Json;

use super::manifest::File;
use super::metadata::Metadata;
use crate::format::Format;
use crate::record::schema::Type;
use crate::record::time::Zone;
use crate::systems::lake::avro::{Logical, Value};
use crate::systems::lake::files::{Batch, DataFile, Pick, Rows};
use crate::systems::lake::folder::damaged;
use crate::systems::lake::rows::{Cell, Field, Length, cell, parse};

pub struct OpenFile {
    pub data: Arc<DataFile>,
    /// One for each of the fields that it was opened for.
    pub picks: Arc<[Pick]>,
}

impl OpenFile {
    /// A field that is `None` is read as NULL.
    pub fn new(metadata: &Metadata, file: &File, fields: &[Option<&Field>]) -> Result<OpenFile> {
        ensure!(
            file.format == "parquet",
            "it has files in the format {}, which is not supported; it takes parquet",
            file.format
        );
        let path = metadata.path_of(&file.path)?;
        let data = DataFile::open(&metadata.folder.volume, &path, file.size, Format::Parquet)?;
        ensure!(data.groups.last().map_or(0, |last| last.end) == file.rows, damaged(&path));
        let columns = data.arrow_fields();
        // Files that were there before the table have no ids, and the table says which names stand for each.
        let mapping = metadata.json["properties"]["schema.name-mapping.default"].as_str();
        let mapping: Json = mapping.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
        ensure!(
            mapping.is_array() || columns.iter().any(|column| id_of(column).is_some()),
            "{} has no field ids, and the table has no schema.name-mapping.default",
            path.display()
        );
        let pick = |field: &Option<&Field>| {
            let Some(wanted) = *field else { return Ok(Pick::Constant(cell::row_of([Cell::Null]))) };
            match stored_among(&columns, wanted, &mapping) {
                Some(stored) => Ok(Pick::Stored { stored, wanted: wanted.clone() }),
                None => absent_value(metadata, file, wanted).map(Pick::Constant),
            }
        };
        Ok(OpenFile { picks: fields.iter().map(pick).collect::<Result<_>>()?, data })
    }

    /// Gives `each` the batches of the row groups that it `keeps`.
    pub fn for_each(
        &self,
        keeps: impl Fn(usize) -> bool,
        mut each: impl FnMut(&Batch) -> Result<()>,
    ) -> Result<()> {
        for group in (0..self.data.groups.len()).filter(|&group| keeps(group)) {
            let mut batches = self.data.read(group, &self.picks, Rows::All)?;
            while let Some(batch) = batches.next()? {
                each(&batch)?;
            }
        }
        Ok(())
    }
}

fn id_of(column: &arrow_schema::Field) -> Option<i32> {
    column.metadata().get(PARQUET_FIELD_ID_META_KEY)?.parse().ok()
}

fn mapped<'a>(mapping: &'a Json, wanted: &Field) -> &'a Json {
    let mut entries = mapping.as_array().into_iter().flatten();
    entries.find(|entry| entry["field-id"] == wanted.id).unwrap_or(&Json::Null)
}

/// The field as the file has it, if it is among `columns`.
fn stored_among(columns: &Fields, wanted: &Field, mapping: &Json) -> Option<Field> {
    let mapped = mapped(mapping, wanted);
    let is_it = |column: &&Arc<arrow_schema::Field>| match id_of(column) {
        Some(id) => id == wanted.id,
        None => {
            mapped["names"].as_array().is_some_and(|names| names.iter().any(|name| name == column.name()))
        }
    };
    Some(stored_as(columns.iter().find(is_it)?, wanted, &mapped["fields"]))
}

fn stored_as(column: &arrow_schema::Field, wanted: &Field, mapping: &Json) -> Field {
    let item = |(column, wanted): (&Arc<arrow_schema::Field>, &Field)| {
        stored_as(column, wanted, &mapped(mapping, wanted)["fields"])
    };
    let mut stored = Field { name: column.name().clone(), length: Length::Any, ..wanted.clone() };
    match column.data_type() {
        DataType::Struct(columns) => {
            stored.children =
                wanted.children.iter().filter_map(|child| stored_among(columns, child, mapping)).collect();
        }
        DataType::List(element) => {
            stored.children = [element].into_iter().zip(&wanted.children).map(item).collect()
        }
        DataType::Map(entry, _) => {
            if let DataType::Struct(pair) = entry.data_type() {
                stored.children = pair.iter().zip(&wanted.children).map(item).collect();
            }
        }
        // Of the other promotions, none changes a cell.
        DataType::Date32 => stored.ty = Type::Date,
        &DataType::Decimal128(precision, scale @ 0..) => stored.ty = Type::Decimal(precision, scale as u8),
        _ => {}
    }
    stored
}

/// The cell of a column that the file lacks: its partition's value, or its default, or NULL.
fn absent_value(metadata: &Metadata, file: &File, field: &Field) -> Result<Vec<u8>> {
    let is_own = |part: &Json| part["transform"] == "identity" && part["source-id"] == field.id;
    if let Some(value) =
        metadata.spec(file.spec).iter().position(is_own).and_then(|at| file.partition.get(at))
    {
        let cell = match value {
            Value::Null => Cell::Null,
            &Value::Boolean(truth) => Cell::Count(truth.into()),
            &Value::Long(number) => Cell::Count(number.into()),
            &Value::Time(Logical::Date, days) => Cell::Count(days.into()),
            &Value::Time(Logical::Instant(6) | Logical::Timestamp(6), micros) => {
                Cell::Count(i128::from(micros) * 1000)
            }
            Value::String(text) => Cell::Bytes(text.as_bytes()),
            _ => bail!(
                "a file lacks its partition's column {}, which is not supported for {}",
                field.name,
                field.ty
            ),
        };
        return Ok(cell::row_of([cell]));
    }
    let mut fields = metadata.schema["fields"].as_array().into_iter().flatten();
    let default = fields.find(|own| own["id"] == field.id).map_or(&Json::Null, |own| &own["initial-default"]);
    if default.is_null() {
        return Ok(cell::row_of([Cell::Null]));
    }
    let text = default.as_str().map_or_else(|| default.to_string(), str::to_owned);
    let mut cell = Vec::new();
    // Iceberg spells bytes and nested values otherwise than records do.
    let is_spelt_alike = field.ty != Type::Binary && !field.ty.has_items();
    let parsed =
        parse::write(&text, field, &Zone::new(Some("+00:00"), None)?, &mut cell).filter(|()| is_spelt_alike);
    parsed.with_context(|| format!("the initial-default of the column {} is not supported", field.name))?;
    Ok(cell)
}
