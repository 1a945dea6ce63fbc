//! Shows a table's latest snapshot to Iceberg's readers, over the same data files.

use anyhow::{Context, Result};

use crate::state::crash;
use crate::systems::lake::iceberg::export::{self, Deleted, Exported, Version};
use crate::systems::lake::paimon::meta::index::{VECTORS, VectorRange};
use crate::systems::lake::paimon::meta::{Bucket, FileMeta, IndexFile, binary_row};
use crate::systems::lake::paimon::write::files::{Attempt, KEY_IDS};
use crate::systems::lake::rows::{Cell, Field};

fn vector_of<'b>(bucket: &'b Bucket, file: &FileMeta) -> Option<(&'b IndexFile, usize, &'b VectorRange)> {
    bucket.indexes_of(VECTORS).find_map(|index| {
        let number = index.ranges.iter().position(|range| range.data_file == file.name)?;
        Some((&**index, number, &index.ranges[number]))
    })
}

/// Whether the table keeps Iceberg's metadata, and a reader of that would get this file's rows wrong.
pub fn is_unreadable(attempt: &Attempt, bucket: &Bucket, file: &FileMeta) -> Result<bool> {
    let Attempt { definition, table, reader, .. } = attempt;
    if !definition.keeps_iceberg() || file.level < reader.lowest_level() {
        return Ok(false);
    }
    let hidden = vector_of(bucket, file).map_or(Some(0), |(.., range)| range.deleted_rows);
    let shows_deletes = file.deletes.zip(hidden).is_some_and(|(deletes, hidden)| deletes > hidden);
    let written_with = table.definition(file.schema_id)?;
    Ok(!file.name.ends_with(".parquet")
        || shows_deletes
        || !export::are_promotions(&written_with.fields, &definition.fields))
}

/// Tells whether Iceberg's readers now have the attempt's base. They stay behind while a file is unreadable.
pub fn export(attempt: &Attempt) -> Result<bool> {
    let Attempt { definition, table, base, .. } = attempt;
    let Some(snapshot) = &base.snapshot else { return Ok(true) };
    if export::exported(&table.folder)? == Some(snapshot.id) {
        return Ok(true);
    }
    let mut shown = Vec::new();
    let mut files = Vec::new();
    for (place, bucket) in base.buckets.iter().filter(|(place, _)| place.bucket >= 0) {
        for file in bucket.files.iter().filter(|file| file.level >= attempt.reader.lowest_level()) {
            if is_unreadable(attempt, bucket, file)? {
                return Ok(false);
            }
            let mut deleted = None;
            if let Some((index, number, range)) = vector_of(bucket, file) {
                let rows = match range.deleted_rows {
                    Some(rows) => rows as u64,
                    None => table.vectors(bucket, definition)?[&file.name].len(),
                };
                deleted = (rows > 0).then(|| Deleted { index_file: index.name.clone(), number, rows });
            }
            let path = format!("{}/{}", place.folder(definition)?, file.name);
            files.push(Exported {
                path,
                size: file.size,
                rows: file.rows,
                bounds: bounds_of(attempt, file)?,
                deleted,
            });
            shown.push((bucket, file));
        }
    }
    let highest_id = definition.json["highestFieldId"].as_i64().unwrap_or_default() as i32;
    let version = Version {
        number: snapshot.id,
        time: snapshot.time_millis,
        schema_id: definition.id,
        fields: &definition.fields,
        highest_id: KEY_IDS + highest_id,
        files,
    };
    let mut last_read = None;
    export::write(&table.folder, &version, |at| {
        let (bucket, file) = shown[at];
        if last_read.as_ref().is_none_or(|(place, _)| *place != &file.place) {
            last_read = Some((&file.place, table.vectors(bucket, definition)?));
        }
        last_read
            .as_ref()
            .and_then(|(_, vectors)| vectors.get(&file.name).cloned())
            .context("a deletion vector is missing")
    })?;
    crash::point("lake-exported");
    Ok(true)
}

fn bounds_of<'a>(attempt: &'a Attempt, file: &'a FileMeta) -> Result<Vec<(&'a Field, Cell<'a>, Cell<'a>)>> {
    let written_with = attempt.table.definition(file.schema_id)?;
    let statistics = &file.value_statistics;
    let mut bounds = Vec::new();
    for (column, stored) in written_with.fields.iter().enumerate() {
        let at = file
            .described_columns
            .as_ref()
            .map_or(Some(column), |names| names.iter().position(|name| *name == stored.name));
        let field =
            attempt.definition.fields.iter().find(|field| field.id == stored.id && field.ty == stored.ty);
        let read = |row: &'a [u8]| binary_row::read_one(row, at?, &stored.ty);
        if let (Some(field), Some(least), Some(greatest)) =
            (field, read(&statistics.least), read(&statistics.greatest))
        {
            bounds.push((field, least, greatest));
        }
    }
    Ok(bounds)
}
