//! Manifests, which list the data files that commits added and removed, and the lists of those manifests.

use std::sync::{Arc, LazyLock};

use anyhow::{Result, ensure};

use super::{Definition, Partition, Place, binary_row, file_name};
use crate::record::schema::Type;
use crate::record::time::Millis;
use crate::systems::lake::avro::{self, Codec, Record, Schema, Value, optional, record};
use crate::systems::lake::rows::{Cell, cell};

const VERSION: i32 = 2;

/// Each column's least and greatest value, as two stored rows.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Statistics {
    pub least: Vec<u8>,
    pub greatest: Vec<u8>,
    pub null_counts: Option<Vec<Option<i64>>>,
}

/// A data file or a changelog file.
#[derive(Clone, Debug, PartialEq)]
pub struct FileMeta {
    pub place: Place,
    /// The partition as its writer spelt it. Paimon matches a removal with its file by these bytes.
    pub stored_partition: Vec<u8>,
    pub total_buckets: i32,
    pub name: String,
    pub size: u64,
    pub rows: u64,
    /// How many of the rows are deletes. Old writers do not say.
    pub deletes: Option<i64>,
    /// The first and the last key, as keys and as stored rows.
    pub keys: [Vec<u8>; 2],
    pub stored_keys: [Vec<u8>; 2],
    pub key_statistics: Statistics,
    pub value_statistics: Statistics,
    /// The columns that those are of, if not all.
    pub described_columns: Option<Vec<String>>,
    pub sequences: [i64; 2],
    pub schema_id: i64,
    pub level: i32,
    pub extra_files: Vec<String>,
    pub created: Option<Millis>,
    pub embedded_index: Option<Vec<u8>>,
    /// 0 if it was appended, and 1 if a compaction wrote it.
    pub source: Option<i32>,
}

/// One entry of a manifest.
#[derive(Clone)]
pub struct Listed {
    pub is_added: bool,
    pub file: Arc<FileMeta>,
}

/// One entry of a manifest list.
#[derive(Clone, Debug)]
pub struct ManifestMeta {
    pub name: String,
    pub size: i64,
    pub added: i64,
    pub removed: i64,
    pub partitions: Statistics,
    pub schema_id: i64,
}

/// Avro lets no two records have one name, and old readers know no references.
fn statistics_schema(name: &str) -> String {
    format!(
        r#"{{"type": "record", "name": "record_{name}", "fields": [
            {{"name": "_MIN_VALUES", "type": "bytes"}},
            {{"name": "_MAX_VALUES", "type": "bytes"}},
            {{"name": "_NULL_COUNTS", "type": ["null", {{"type": "array", "items": ["null", "long"]}}], "default": null}}
        ]}}"#
    )
}

pub(super) fn schema_of(fields: &str) -> Schema {
    let json = format!(
        r#"{{"type": "record", "name": "record", "namespace": "org.apache.paimon.avro.generated", "fields": [{fields}]}}"#
    );
    Schema::parse(&json).expect("the schema is a constant")
}

pub(super) fn write_records(schema: &Schema, records: impl IntoIterator<Item = Value>) -> Result<Vec<u8>> {
    avro::write(schema, Codec::Zstandard, &[], records)
}

static ENTRY: LazyLock<Schema> = LazyLock::new(|| {
    let keys = statistics_schema("_FILE__KEY_STATS");
    let values = statistics_schema("_FILE__VALUE_STATS");
    schema_of(&format!(
        r#"{{"name": "_VERSION", "type": "int"}},
        {{"name": "_KIND", "type": "int"}},
        {{"name": "_PARTITION", "type": "bytes"}},
        {{"name": "_BUCKET", "type": "int"}},
        {{"name": "_TOTAL_BUCKETS", "type": "int"}},
        {{"name": "_FILE", "type": {{"type": "record", "name": "record__FILE", "fields": [
            {{"name": "_FILE_NAME", "type": "string"}},
            {{"name": "_FILE_SIZE", "type": "long"}},
            {{"name": "_ROW_COUNT", "type": "long"}},
            {{"name": "_MIN_KEY", "type": "bytes"}},
            {{"name": "_MAX_KEY", "type": "bytes"}},
            {{"name": "_KEY_STATS", "type": {keys}}},
            {{"name": "_VALUE_STATS", "type": {values}}},
            {{"name": "_MIN_SEQUENCE_NUMBER", "type": "long"}},
            {{"name": "_MAX_SEQUENCE_NUMBER", "type": "long"}},
            {{"name": "_SCHEMA_ID", "type": "long"}},
            {{"name": "_LEVEL", "type": "int"}},
            {{"name": "_EXTRA_FILES", "type": {{"type": "array", "items": "string"}}}},
            {{"name": "_CREATION_TIME", "type": ["null", {{"type": "long", "logicalType": "timestamp-millis"}}], "default": null}},
            {{"name": "_DELETE_ROW_COUNT", "type": ["null", "long"], "default": null}},
            {{"name": "_EMBEDDED_FILE_INDEX", "type": ["null", "bytes"], "default": null}},
            {{"name": "_FILE_SOURCE", "type": ["null", "int"], "default": null}},
            {{"name": "_VALUE_STATS_COLS", "type": ["null", {{"type": "array", "items": "string"}}], "default": null}},
            {{"name": "_EXTERNAL_PATH", "type": ["null", "string"], "default": null}}
        ]}}}}"#
    ))
});

static LIST_ENTRY: LazyLock<Schema> = LazyLock::new(|| {
    let partitions = statistics_schema("_PARTITION_STATS");
    schema_of(&format!(
        r#"{{"name": "_VERSION", "type": "int"}},
        {{"name": "_FILE_NAME", "type": "string"}},
        {{"name": "_FILE_SIZE", "type": "long"}},
        {{"name": "_NUM_ADDED_FILES", "type": "long"}},
        {{"name": "_NUM_DELETED_FILES", "type": "long"}},
        {{"name": "_PARTITION_STATS", "type": {partitions}}},
        {{"name": "_SCHEMA_ID", "type": "long"}}"#
    ))
});

pub(super) fn require_version(entry: Record, known: i32) -> Result<()> {
    let version: i32 = entry.number("_VERSION")?;
    ensure!(version == known, "it has version {version}, and this rtdw reads {known}");
    Ok(())
}

pub(super) fn require_own_folder(entry: Record) -> Result<()> {
    ensure!(
        entry.find_text("_EXTERNAL_PATH").is_none(),
        "a file lies outside the table's folder, by data-file.external-paths, which is not supported"
    );
    Ok(())
}

impl Statistics {
    /// For each column: its type, its least and greatest value, and how many NULLs it has.
    pub fn of(columns: &[(&Type, Cell, Cell, i64)]) -> Statistics {
        let types: Vec<_> = columns.iter().map(|column| column.0).collect();
        Statistics {
            least: binary_row::stored(columns.iter().map(|column| column.1), &types),
            greatest: binary_row::stored(columns.iter().map(|column| column.2), &types),
            null_counts: Some(columns.iter().map(|column| Some(column.3)).collect()),
        }
    }

    fn read(entry: Record) -> Result<Statistics> {
        Ok(Statistics {
            least: entry.bytes("_MIN_VALUES")?.to_vec(),
            greatest: entry.bytes("_MAX_VALUES")?.to_vec(),
            null_counts: entry
                .find_list("_NULL_COUNTS")
                .map(|counts| counts.iter().map(avro::number_of).collect()),
        })
    }

    fn to_avro(&self) -> Value {
        let counts = |counts: &Vec<Option<i64>>| {
            Value::Array(counts.iter().map(|count| optional(count.map(Value::Long))).collect())
        };
        record([
            ("_MIN_VALUES", Value::Bytes(self.least.clone())),
            ("_MAX_VALUES", Value::Bytes(self.greatest.clone())),
            ("_NULL_COUNTS", optional(self.null_counts.as_ref().map(counts))),
        ])
    }
}

impl Listed {
    pub fn read(entry: Record, definition: &Definition) -> Result<Listed> {
        require_version(entry, VERSION)?;
        let file = entry.record("_FILE")?;
        require_own_folder(file)?;
        let stored_partition = entry.bytes("_PARTITION")?.to_vec();
        let stored_keys = [file.bytes("_MIN_KEY")?.to_vec(), file.bytes("_MAX_KEY")?.to_vec()];
        let key_types = definition.types_of(&definition.key);
        let key = |stored: &[u8]| anyhow::Ok(cell::key_of(binary_row::read(stored, &key_types)?));
        let extra_files = file.find_texts("_EXTRA_FILES").unwrap_or_default();
        let file = FileMeta {
            place: Place {
                partition: Partition::read(&stored_partition, definition)?,
                bucket: entry.number("_BUCKET")?,
            },
            stored_partition,
            total_buckets: entry.number("_TOTAL_BUCKETS")?,
            name: file_name(file.text("_FILE_NAME")?)?,
            size: file.number("_FILE_SIZE")?,
            rows: file.number("_ROW_COUNT")?,
            deletes: file.find_number("_DELETE_ROW_COUNT"),
            keys: [key(&stored_keys[0])?, key(&stored_keys[1])?],
            stored_keys,
            key_statistics: Statistics::read(file.record("_KEY_STATS")?)?,
            value_statistics: Statistics::read(file.record("_VALUE_STATS")?)?,
            described_columns: file.find_texts("_VALUE_STATS_COLS"),
            sequences: [file.number("_MIN_SEQUENCE_NUMBER")?, file.number("_MAX_SEQUENCE_NUMBER")?],
            schema_id: file.number("_SCHEMA_ID")?,
            level: file.number("_LEVEL")?,
            extra_files: extra_files.iter().map(|name| file_name(name)).collect::<Result<_>>()?,
            created: file.find_number("_CREATION_TIME"),
            embedded_index: file.find_bytes("_EMBEDDED_FILE_INDEX").map(<[u8]>::to_vec),
            source: file.number("_FILE_SOURCE").ok(),
        };
        Ok(Listed { is_added: entry.number::<i32>("_KIND")? == 0, file: Arc::new(file) })
    }

    fn to_avro(&self) -> Value {
        let file = &*self.file;
        let described = record([
            ("_FILE_NAME", Value::String(file.name.clone())),
            ("_FILE_SIZE", Value::Long(file.size as i64)),
            ("_ROW_COUNT", Value::Long(file.rows as i64)),
            ("_MIN_KEY", Value::Bytes(file.stored_keys[0].clone())),
            ("_MAX_KEY", Value::Bytes(file.stored_keys[1].clone())),
            ("_KEY_STATS", file.key_statistics.to_avro()),
            ("_VALUE_STATS", file.value_statistics.to_avro()),
            ("_MIN_SEQUENCE_NUMBER", Value::Long(file.sequences[0])),
            ("_MAX_SEQUENCE_NUMBER", Value::Long(file.sequences[1])),
            ("_SCHEMA_ID", Value::Long(file.schema_id)),
            ("_LEVEL", Value::Int(file.level)),
            ("_EXTRA_FILES", avro::texts(&file.extra_files)),
            ("_CREATION_TIME", optional(file.created.map(Value::Long))),
            ("_DELETE_ROW_COUNT", optional(file.deletes.map(Value::Long))),
            ("_EMBEDDED_FILE_INDEX", optional(file.embedded_index.clone().map(Value::Bytes))),
            ("_FILE_SOURCE", optional(file.source.map(Value::Int))),
            ("_VALUE_STATS_COLS", optional(file.described_columns.as_deref().map(avro::texts))),
            ("_EXTERNAL_PATH", optional(None)),
        ]);
        record([
            ("_VERSION", Value::Int(VERSION)),
            ("_KIND", Value::Int((!self.is_added).into())),
            ("_PARTITION", Value::Bytes(file.stored_partition.clone())),
            ("_BUCKET", Value::Int(file.place.bucket)),
            ("_TOTAL_BUCKETS", Value::Int(file.total_buckets)),
            ("_FILE", described),
        ])
    }
}

impl ManifestMeta {
    pub fn read(entry: Record) -> Result<ManifestMeta> {
        require_version(entry, VERSION)?;
        Ok(ManifestMeta {
            name: file_name(entry.text("_FILE_NAME")?)?,
            size: entry.number("_FILE_SIZE")?,
            added: entry.number("_NUM_ADDED_FILES")?,
            removed: entry.number("_NUM_DELETED_FILES")?,
            partitions: Statistics::read(entry.record("_PARTITION_STATS")?)?,
            schema_id: entry.number("_SCHEMA_ID")?,
        })
    }

    fn to_avro(&self) -> Value {
        record([
            ("_VERSION", Value::Int(VERSION)),
            ("_FILE_NAME", Value::String(self.name.clone())),
            ("_FILE_SIZE", Value::Long(self.size)),
            ("_NUM_ADDED_FILES", Value::Long(self.added)),
            ("_NUM_DELETED_FILES", Value::Long(self.removed)),
            ("_PARTITION_STATS", self.partitions.to_avro()),
            ("_SCHEMA_ID", Value::Long(self.schema_id)),
        ])
    }
}

/// A manifest's bytes, and its entry for a list. Readers skip a manifest by its partitions' statistics.
pub fn write(name: &str, entries: &[Listed], definition: &Definition) -> Result<(Vec<u8>, ManifestMeta)> {
    let bytes = write_records(&ENTRY, entries.iter().map(Listed::to_avro))?;
    let mut columns = Vec::new();
    for (at, ty) in definition.types_of(&definition.partition).into_iter().enumerate() {
        let all = entries.iter().map(|entry| cell::at(&entry.file.place.partition.values, at));
        let values = all.filter(|cell| !cell.is_null());
        let least = values.clone().min_by(|a, b| a.compare(*b)).unwrap_or(Cell::Null);
        let greatest = values.clone().max_by(|a, b| a.compare(*b)).unwrap_or(Cell::Null);
        columns.push((ty, least, greatest, (entries.len() - values.count()) as i64));
    }
    let added = entries.iter().filter(|entry| entry.is_added).count() as i64;
    let meta = ManifestMeta {
        name: name.to_owned(),
        size: bytes.len() as i64,
        added,
        removed: entries.len() as i64 - added,
        partitions: Statistics::of(&columns),
        schema_id: definition.id,
    };
    Ok((bytes, meta))
}

pub fn write_list(manifests: &[ManifestMeta]) -> Result<Vec<u8>> {
    write_records(&LIST_ENTRY, manifests.iter().map(ManifestMeta::to_avro))
}
