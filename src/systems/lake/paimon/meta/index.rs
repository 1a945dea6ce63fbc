//! A bucket's index files: the hashes of a dynamic bucket's keys, and the vectors of its files' deleted rows.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use anyhow::Result;
use roaring::{RoaringBitmap, RoaringTreemap};

use super::manifest::{require_own_folder, require_version, schema_of, write_records};
use super::{Definition, Partition, Place, file_name};
use crate::systems::lake::avro::{Record, Schema, Value, optional, record};
use crate::systems::lake::vector;

pub const HASHES: &str = "HASH";
pub const VECTORS: &str = "DELETION_VECTORS";

const VERSION: i32 = 1;

/// The deleted rows of each data file that has any, by the file's name.
pub type Vectors = BTreeMap<String, Arc<RoaringTreemap>>;

#[derive(Clone, Debug, PartialEq)]
pub struct IndexFile {
    pub place: Place,
    pub stored_partition: Vec<u8>,
    pub kind: String,
    pub name: String,
    pub size: i64,
    /// Its hashes, or its vectors.
    pub count: i64,
    pub ranges: Vec<VectorRange>,
}

/// Where one data file's vector lies.
#[derive(Clone, Debug, PartialEq)]
pub struct VectorRange {
    pub data_file: String,
    pub offset: i32,
    pub length: i32,
    pub deleted_rows: Option<i64>,
}

static ENTRY: LazyLock<Schema> = LazyLock::new(|| {
    schema_of(
        r#"{"name": "_VERSION", "type": "int"},
        {"name": "_KIND", "type": "int"},
        {"name": "_PARTITION", "type": "bytes"},
        {"name": "_BUCKET", "type": "int"},
        {"name": "_INDEX_TYPE", "type": "string"},
        {"name": "_FILE_NAME", "type": "string"},
        {"name": "_FILE_SIZE", "type": "long"},
        {"name": "_ROW_COUNT", "type": "long"},
        {"name": "_DELETIONS_VECTORS_RANGES", "default": null, "type": ["null", {"type": "array", "items": ["null",
            {"type": "record", "name": "record__DELETIONS_VECTORS_RANGES", "fields": [
                {"name": "f0", "type": "string"},
                {"name": "f1", "type": "int"},
                {"name": "f2", "type": "int"},
                {"name": "_CARDINALITY", "type": ["null", "long"], "default": null}
            ]}
        ]}]}"#,
    )
});

impl IndexFile {
    /// An index manifest lists every file that is in use, so all its entries are additions.
    pub fn read(entry: Record, definition: &Definition) -> Result<Arc<IndexFile>> {
        require_version(entry, VERSION)?;
        require_own_folder(entry)?;
        let stored_partition = entry.bytes("_PARTITION")?.to_vec();
        let mut ranges = Vec::new();
        for range in
            entry.find_list("_DELETIONS_VECTORS_RANGES").unwrap_or_default().iter().filter_map(Record::of)
        {
            ranges.push(VectorRange {
                data_file: range.text("f0")?.to_owned(),
                offset: range.number("f1")?,
                length: range.number("f2")?,
                deleted_rows: range.find_number("_CARDINALITY"),
            });
        }
        Ok(Arc::new(IndexFile {
            place: Place {
                partition: Partition::read(&stored_partition, definition)?,
                bucket: entry.number("_BUCKET")?,
            },
            stored_partition,
            kind: entry.text("_INDEX_TYPE")?.to_owned(),
            name: file_name(entry.text("_FILE_NAME")?)?,
            size: entry.number("_FILE_SIZE")?,
            count: entry.number("_ROW_COUNT")?,
            ranges,
        }))
    }

    fn to_avro(&self) -> Value {
        let range = |range: &VectorRange| {
            optional(Some(record([
                ("f0", Value::String(range.data_file.clone())),
                ("f1", Value::Int(range.offset)),
                ("f2", Value::Int(range.length)),
                ("_CARDINALITY", optional(range.deleted_rows.map(Value::Long))),
            ])))
        };
        let ranges = (self.kind == VECTORS).then(|| Value::Array(self.ranges.iter().map(range).collect()));
        record([
            ("_VERSION", Value::Int(VERSION)),
            ("_KIND", Value::Int(0)),
            ("_PARTITION", Value::Bytes(self.stored_partition.clone())),
            ("_BUCKET", Value::Int(self.place.bucket)),
            ("_INDEX_TYPE", Value::String(self.kind.clone())),
            ("_FILE_NAME", Value::String(self.name.clone())),
            ("_FILE_SIZE", Value::Long(self.size)),
            ("_ROW_COUNT", Value::Long(self.count)),
            ("_DELETIONS_VECTORS_RANGES", optional(ranges)),
        ])
    }

    /// Adds the vectors of this file, whose content is `bytes`. `None` if it is damaged.
    pub fn read_vectors(&self, bytes: &[u8], vectors: &mut Vectors) -> Option<()> {
        for range in &self.ranges {
            let vector = vector::read(bytes.get(usize::try_from(range.offset).ok()?..)?)?;
            vectors.insert(range.data_file.clone(), Arc::new(vector));
        }
        Some(())
    }
}

pub fn write_manifest<'a>(files: impl Iterator<Item = &'a Arc<IndexFile>>) -> Result<Vec<u8>> {
    write_records(&ENTRY, files.map(|file| file.to_avro()))
}

/// An index file of vectors, and where each is in it.
pub fn write_vectors(vectors: &Vectors, is_wide: bool) -> Result<(Vec<u8>, Vec<VectorRange>)> {
    let mut bytes = vec![VERSION as u8];
    let mut ranges = Vec::new();
    for (data_file, deleted) in vectors {
        let offset = bytes.len();
        if is_wide {
            vector::write_wide(deleted, &mut bytes)?;
        } else {
            let narrow = deleted.iter().map(u32::try_from).collect::<Result<RoaringBitmap, _>>()?;
            vector::write_narrow(&narrow, &mut bytes)?;
        }
        // Only a wide vector's length counts its frame.
        let length = bytes.len() - offset - if is_wide { 0 } else { vector::FRAME_BYTES };
        ranges.push(VectorRange {
            data_file: data_file.clone(),
            offset: offset.try_into()?,
            length: length.try_into()?,
            deleted_rows: Some(deleted.len() as i64),
        });
    }
    Ok((bytes, ranges))
}
