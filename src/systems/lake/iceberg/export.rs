//! Writes Iceberg 2 metadata over data files that another format has written.
//!
//! Each version lists all files afresh, and has one snapshot. The table is not partitioned to Iceberg, whose readers
//! skip files by their columns' bounds instead. Deleted rows are position deletes, which every reader knows.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, LazyLock};

use anyhow::Result;
use arrow_array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use roaring::RoaringTreemap;
use serde_json::{Value as Json, json};
use xxhash_rust::xxh3::xxh3_128;

use super::deletes::position_fields;
use super::metadata::{HINT, version_of};
pub use super::types::are_promotions;
use super::types::write_fields;
use crate::io::volume::{file_name, whole_path};
use crate::record::schema::Type;
use crate::record::spell;
use crate::record::time::Millis;
use crate::state::random_id;
use crate::systems::lake::avro::{self, Codec, Schema, Value, optional, record};
use crate::systems::lake::files::arrays::arrow_field;
use crate::systems::lake::folder::Folder;
use crate::systems::lake::rows::{Cell, Field};

const DELETES: &str = "deletes-";

/// One state of a table.
pub struct Version<'a> {
    pub number: i64,
    pub time: Millis,
    pub schema_id: i64,
    pub fields: &'a [Field],
    /// The highest id of any column in the files, those that Iceberg does not show included.
    pub highest_id: i32,
    pub files: Vec<Exported<'a>>,
}

pub struct Exported<'a> {
    /// Its path in the table's folder.
    pub path: String,
    pub size: u64,
    pub rows: u64,
    /// Some columns, each with its least and its greatest value.
    pub bounds: Vec<(&'a Field, Cell<'a>, Cell<'a>)>,
    pub deleted: Option<Deleted>,
}

/// Names a file's deleted rows. The same names always stand for the same rows.
pub struct Deleted {
    pub index_file: String,
    pub number: usize,
    pub rows: u64,
}

/// A file as a manifest lists it.
struct Listed {
    path: String,
    size: u64,
    rows: u64,
    bounds: Vec<(i32, [Vec<u8>; 2])>,
}

fn bounds_schema(name: &str, id: i32) -> String {
    let key = id + 1;
    let value = id + 2;
    format!(
        r#"{{"name": "{name}", "field-id": {id}, "default": null, "type": ["null", {{"type": "array", "logicalType": "map",
            "items": {{"type": "record", "name": "k{key}_v{value}", "fields": [
                {{"name": "key", "type": "int", "field-id": {key}}}, {{"name": "value", "type": "bytes", "field-id": {value}}}
            ]}}
        }}]}}"#
    )
}

static ENTRY: LazyLock<Schema> = LazyLock::new(|| {
    let least = bounds_schema("lower_bounds", 125);
    let greatest = bounds_schema("upper_bounds", 128);
    let json = format!(
        r#"{{"type": "record", "name": "manifest_entry", "fields": [
            {{"name": "status", "type": "int", "field-id": 0}},
            {{"name": "snapshot_id", "type": ["null", "long"], "default": null, "field-id": 1}},
            {{"name": "sequence_number", "type": ["null", "long"], "default": null, "field-id": 3}},
            {{"name": "file_sequence_number", "type": ["null", "long"], "default": null, "field-id": 4}},
            {{"name": "data_file", "field-id": 2, "type": {{"type": "record", "name": "r2", "fields": [
                {{"name": "content", "type": "int", "field-id": 134}},
                {{"name": "file_path", "type": "string", "field-id": 100}},
                {{"name": "file_format", "type": "string", "field-id": 101}},
                {{"name": "partition", "type": {{"type": "record", "name": "r102", "fields": []}}, "field-id": 102}},
                {{"name": "record_count", "type": "long", "field-id": 103}},
                {{"name": "file_size_in_bytes", "type": "long", "field-id": 104}},
                {least},
                {greatest}
            ]}}}}
        ]}}"#
    );
    Schema::parse(&json).expect("the schema is a constant")
});

static LIST_ENTRY: LazyLock<Schema> = LazyLock::new(|| {
    let json = r#"{"type": "record", "name": "manifest_file", "fields": [
        {"name": "manifest_path", "type": "string", "field-id": 500},
        {"name": "manifest_length", "type": "long", "field-id": 501},
        {"name": "partition_spec_id", "type": "int", "field-id": 502},
        {"name": "content", "type": "int", "field-id": 517},
        {"name": "sequence_number", "type": "long", "field-id": 515},
        {"name": "min_sequence_number", "type": "long", "field-id": 516},
        {"name": "added_snapshot_id", "type": "long", "field-id": 503},
        {"name": "added_files_count", "type": "int", "field-id": 504},
        {"name": "existing_files_count", "type": "int", "field-id": 505},
        {"name": "deleted_files_count", "type": "int", "field-id": 506},
        {"name": "added_rows_count", "type": "long", "field-id": 512},
        {"name": "existing_rows_count", "type": "long", "field-id": 513},
        {"name": "deleted_rows_count", "type": "long", "field-id": 514}
    ]}"#;
    Schema::parse(json).expect("the schema is a constant")
});

/// Refuses columns that Iceberg has no type for.
pub fn check(fields: &[Field]) -> Result<()> {
    write_fields(fields).map(drop)
}

/// The number of the latest version.
pub fn exported(folder: &Folder) -> Result<Option<i64>> {
    Ok(folder.find(HINT)?.and_then(|hint| String::from_utf8_lossy(&hint).trim().parse().ok()))
}

/// `deleted_rows` is asked only for those of a file that no earlier version has written out.
pub fn write(
    folder: &Folder,
    version: &Version,
    mut deleted_rows: impl FnMut(usize) -> Result<Arc<RoaringTreemap>>,
) -> Result<()> {
    let location = whole_path(&*folder.volume, &folder.path);
    // Position deletes name their data file by its whole path, so a table that was moved needs new ones.
    let place = xxh3_128(location.as_bytes());
    let there = folder.volume.children(&folder.path_of("metadata"), &|name| name.starts_with(DELETES))?;
    let sizes: HashMap<_, _> =
        there.iter().map(|(path, status)| (file_name(path), status.stamp.size)).collect();
    let mut data = Vec::new();
    let mut deletes = Vec::new();
    for (at, file) in version.files.iter().enumerate() {
        let path = format!("{location}/{}", file.path);
        if let Some(Deleted { index_file, number, rows }) = &file.deleted {
            let name = format!("{DELETES}{index_file}.{number}.{:08x}.parquet", place as u32);
            let size = match sizes.get(name.as_str()) {
                Some(&size) => size,
                None => {
                    let bytes = positions_file(&path, &*deleted_rows(at)?)?;
                    folder.replace(&format!("metadata/{name}"), &bytes)?;
                    bytes.len() as u64
                }
            };
            // Equal bounds tell a reader that the deletes are of this one file.
            let bounds = vec![(position_fields()[0].id, [path.clone().into(), path.clone().into()])];
            deletes.push(Listed { path: format!("{location}/metadata/{name}"), size, rows: *rows, bounds });
        }
        let bounds = file.bounds.iter().filter_map(|&(field, least, greatest)| {
            Some((field.id, [bound(least, &field.ty)?, bound(greatest, &field.ty)?]))
        });
        data.push(Listed { path, size: file.size, rows: file.rows, bounds: bounds.collect() });
    }

    let number = version.number;
    let schema =
        json!({"type": "struct", "schema-id": version.schema_id, "fields": write_fields(version.fields)?});
    // Two writers may export one version side by side.
    let start = format!("metadata/{number}-{}", random_id());
    let mut manifests = Vec::new();
    for (content, kind, files) in [(0, "data", &data), (1, "deletes", &deletes)] {
        if !files.is_empty() {
            let bytes = manifest(version, &schema, (content, kind), files)?;
            folder.replace(&format!("{start}-{kind}.avro"), &bytes)?;
            manifests.push(list_entry(
                format!("{location}/{start}-{kind}.avro"),
                bytes.len(),
                number,
                content,
                files,
            ));
        }
    }
    let about = ["snapshot-id", "sequence-number"].map(|key| (key, number.to_string()));
    let about = [&about[..], &[("format-version", "2".to_owned())]].concat();
    folder.replace(
        &format!("{start}-list.avro"),
        &avro::write(&LIST_ENTRY, Codec::Deflate, &about, manifests)?,
    )?;

    let total = |files: &[Listed], part: fn(&Listed) -> u64| files.iter().map(part).sum::<u64>().to_string();
    let snapshot = json!({
        "snapshot-id": number,
        "sequence-number": number,
        "timestamp-ms": version.time,
        "schema-id": version.schema_id,
        "manifest-list": format!("{location}/{start}-list.avro"),
        "summary": {
            "operation": "overwrite",
            "total-records": total(&data, |file| file.rows),
            "total-files-size": total(&data, |file| file.size),
            "total-data-files": data.len().to_string(),
            "total-delete-files": deletes.len().to_string(),
            "total-position-deletes": total(&deletes, |file| file.rows),
            "total-equality-deletes": "0",
        },
    });
    let metadata = table_metadata(version, &location, place, schema, snapshot);
    folder.volume.create(
        &folder.path_of(&format!("metadata/v{number}.metadata.json")),
        &serde_json::to_vec(&metadata)?,
    )?;
    point_at_latest(folder, number)
}

fn table_metadata(version: &Version, location: &str, id: u128, schema: Json, snapshot: Json) -> Json {
    json!({
        "format-version": 2,
        "table-uuid": spell::uuid(&id.to_be_bytes()),
        "location": location,
        "last-sequence-number": version.number,
        "last-updated-ms": version.time,
        "last-column-id": version.highest_id,
        "current-schema-id": version.schema_id,
        "schemas": [schema],
        "default-spec-id": 0,
        "partition-specs": [{"spec-id": 0, "fields": []}],
        "last-partition-id": 999,
        "default-sort-order-id": 0,
        "sort-orders": [{"order-id": 0, "fields": []}],
        // The files are Paimon's, so no Iceberg tool may remove one.
        "properties": {"gc.enabled": "false"},
        "current-snapshot-id": version.number,
        "refs": {"main": {"snapshot-id": version.number, "type": "branch"}},
        "snapshots": [snapshot],
        "snapshot-log": [{"timestamp-ms": version.time, "snapshot-id": version.number}],
        "metadata-log": [],
    })
}

/// Writers may overtake each other, so each looks again after it has changed the hint.
fn point_at_latest(folder: &Folder, written: i64) -> Result<()> {
    let mut hinted = None;
    let mut latest = Some(written);
    while latest > hinted {
        hinted = latest;
        folder.replace(HINT, latest.unwrap_or(written).to_string().as_bytes())?;
        latest = folder.names_in("metadata")?.iter().filter_map(|name| version_of(name)).max();
    }
    Ok(())
}

/// Removes the versions before `first_kept`, and the deletes whose index file is gone.
pub fn expire(
    folder: &Folder,
    first_kept: i64,
    index_files: impl FnOnce() -> Result<Vec<String>>,
) -> Result<()> {
    // In this order, deletes that another writer exports meanwhile are not taken for those of a missing file.
    let names = folder.names_in("metadata")?;
    let index_files: HashSet<_> = index_files()?.into_iter().collect();
    for name in names {
        let has_expired = match name.strip_prefix(DELETES) {
            Some(rest) => !index_files.contains(rest.split('.').next().unwrap_or_default()),
            None => {
                let of_manifest = name.split_once('-').and_then(|(number, _)| number.parse().ok());
                version_of(&name).or(of_manifest).is_some_and(|number: i64| number < first_kept)
            }
        };
        if has_expired {
            folder.remove(&format!("metadata/{name}"))?;
        }
    }
    Ok(())
}

fn bound(cell: Cell, ty: &Type) -> Option<Vec<u8>> {
    Some(match (cell, ty) {
        (Cell::Count(count), Type::Int(64)) => (count as i64).to_le_bytes().into(),
        (Cell::Count(count), Type::Int(_) | Type::Date) => (count as i32).to_le_bytes().into(),
        (Cell::Count(nanos), Type::Timestamp(_) | Type::Instant(_)) => {
            i64::try_from(nanos.div_euclid(1000)).ok()?.to_le_bytes().into()
        }
        (Cell::Bytes(text), Type::Text) => text.to_vec(),
        _ => return None,
    })
}

fn positions_file(data_file: &str, deleted: &RoaringTreemap) -> Result<Vec<u8>> {
    let schema =
        Arc::new(arrow_schema::Schema::new(position_fields().iter().map(arrow_field).collect::<Vec<_>>()));
    let properties =
        WriterProperties::builder().set_compression(Compression::ZSTD(Default::default())).build();
    let options = ArrowWriterOptions::new().with_properties(properties).with_skip_arrow_metadata(true);
    let mut writer = ArrowWriter::try_new_with_options(Vec::new(), schema.clone(), options)?;
    let mut positions = deleted.iter().map(|position| position as i64).peekable();
    while positions.peek().is_some() {
        let some = Int64Array::from_iter_values(positions.by_ref().take(8192).collect::<Vec<_>>());
        let paths = StringArray::from_iter_values(std::iter::repeat_n(data_file, some.len()));
        let columns: Vec<ArrayRef> = vec![Arc::new(paths), Arc::new(some)];
        writer.write(&RecordBatch::try_new(schema.clone(), columns)?)?;
    }
    Ok(writer.into_inner()?)
}

fn manifest(
    version: &Version,
    schema: &Json,
    (content, kind): (i32, &str),
    files: &[Listed],
) -> Result<Vec<u8>> {
    let entry = |file: &Listed| {
        let bounds = |end: usize| {
            let pair = |(id, ends): &(i32, [Vec<u8>; 2])| {
                record([("key", Value::Int(*id)), ("value", Value::Bytes(ends[end].clone()))])
            };
            optional(Some(Value::Array(file.bounds.iter().map(pair).collect())))
        };
        let number = || optional(Some(Value::Long(version.number)));
        let described = record([
            ("content", Value::Int(content)),
            ("file_path", Value::String(file.path.clone())),
            ("file_format", Value::String("PARQUET".to_owned())),
            ("partition", record([])),
            ("record_count", Value::Long(file.rows as i64)),
            ("file_size_in_bytes", Value::Long(file.size as i64)),
            ("lower_bounds", bounds(0)),
            ("upper_bounds", bounds(1)),
        ]);
        record([
            ("status", Value::Int(1)),
            ("snapshot_id", number()),
            ("sequence_number", number()),
            ("file_sequence_number", number()),
            ("data_file", described),
        ])
    };
    let about = [
        ("schema", schema.to_string()),
        ("schema-id", version.schema_id.to_string()),
        ("partition-spec", "[]".to_owned()),
        ("partition-spec-id", "0".to_owned()),
        ("format-version", "2".to_owned()),
        ("content", kind.to_owned()),
    ];
    avro::write(&ENTRY, Codec::Deflate, &about, files.iter().map(entry))
}

fn list_entry(path: String, size: usize, number: i64, content: i32, files: &[Listed]) -> Value {
    record([
        ("manifest_path", Value::String(path)),
        ("manifest_length", Value::Long(size as i64)),
        ("partition_spec_id", Value::Int(0)),
        ("content", Value::Int(content)),
        ("sequence_number", Value::Long(number)),
        ("min_sequence_number", Value::Long(number)),
        ("added_snapshot_id", Value::Long(number)),
        ("added_files_count", Value::Int(files.len() as i32)),
        ("existing_files_count", Value::Int(0)),
        ("deleted_files_count", Value::Int(0)),
        ("added_rows_count", Value::Long(files.iter().map(|file| file.rows as i64).sum())),
        ("existing_rows_count", Value::Long(0)),
        ("deleted_rows_count", Value::Long(0)),
    ])
}
