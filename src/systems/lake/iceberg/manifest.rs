//! The data files and delete files of a snapshot.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};

use super::metadata::Metadata;
use crate::systems::lake::avro::{self, Record, Value};
use crate::systems::lake::folder::damaged;

const DELETED: i32 = 2;

#[derive(Clone, Copy, PartialEq)]
pub enum Content {
    Data,
    Positions,
    Equality,
}

pub struct File {
    pub content: Content,
    /// As the metadata spells it, which is also how deletes name it.
    pub path: String,
    pub format: String,
    pub size: u64,
    pub rows: u64,
    /// A delete applies to the data that is older by this number.
    pub sequence: i64,
    pub spec: i64,
    pub partition: Vec<Value>,
    pub equality_ids: Vec<i32>,
    /// For a deletion vector: its data file, and where it is in its own.
    pub referenced: Option<String>,
    pub vector: Option<std::ops::Range<u64>>,
    /// These three are by the column's id.
    pub least: HashMap<i32, Value>,
    pub greatest: HashMap<i32, Value>,
    pub null_counts: HashMap<i32, Value>,
}

struct Manifest {
    path: String,
    /// How many entries it has.
    count: Option<i64>,
    spec: i64,
    sequence: i64,
}

pub fn files_of(metadata: &Metadata) -> Result<Vec<File>> {
    if metadata.snapshot.is_null() {
        return Ok(Vec::new());
    }
    let list = metadata.snapshot["manifest-list"].as_str();
    let list =
        metadata.path_of(list.context("its snapshot has no manifest list, which is not supported")?)?;
    let manifests = avro::read(&metadata.folder.read_at(&list)?, &list, |entry| {
        Ok(Manifest {
            path: entry.text("manifest_path")?.to_owned(),
            count: ["added", "existing", "deleted"]
                .iter()
                .map(|status| entry.find_number(&format!("{status}_files_count")))
                .sum(),
            spec: entry.number("partition_spec_id")?,
            sequence: entry.find_number("sequence_number").unwrap_or(0),
        })
    })?;
    let mut files = Vec::new();
    for manifest in manifests {
        let path = metadata.path_of(&manifest.path)?;
        let bytes = metadata.folder.read_at(&path)?;
        let entries = avro::read(&bytes, &path, |entry| File::read(entry, &manifest))?;
        // A file that is cut at the end of a block is still Avro.
        ensure!(manifest.count.is_none_or(|count| count == entries.len() as i64), damaged(&path));
        files.extend(entries.into_iter().flatten());
    }
    Ok(files)
}

fn by_column(file: Record, name: &str) -> HashMap<i32, Value> {
    let pair = |pair: &Value| {
        let Record([(_, id), (_, value)]) = Record::of(pair)? else { return None };
        Some((avro::number_of(id)? as i32, value.clone()))
    };
    file.find_list(name).unwrap_or_default().iter().filter_map(pair).collect()
}

impl File {
    /// `None` for a file that the snapshot no longer has.
    fn read(entry: Record, manifest: &Manifest) -> Result<Option<File>> {
        if entry.number::<i32>("status")? == DELETED {
            return Ok(None);
        }
        let file = entry.record("data_file")?;
        ensure!(file.find_bytes("key_metadata").is_none(), "its files are encrypted, which is not supported");
        let content = match file.find_number("content").unwrap_or(0) {
            0 => Content::Data,
            1 => Content::Positions,
            2 => Content::Equality,
            other => bail!("a file has the content {other}, which is not supported"),
        };
        let vector =
            file.number::<u64>("content_offset").ok().zip(file.number::<u64>("content_size_in_bytes").ok());
        let ids = file.find_list("equality_ids").unwrap_or_default().iter().filter_map(avro::number_of);
        let partition = file.record("partition")?.0.iter().map(|(_, value)| value);
        Ok(Some(File {
            content,
            path: file.text("file_path")?.to_owned(),
            format: file.text("file_format")?.to_lowercase(),
            size: file.number("file_size_in_bytes")?,
            rows: file.number("record_count")?,
            sequence: entry.find_number("sequence_number").unwrap_or(manifest.sequence),
            spec: manifest.spec,
            // A column may have been widened between two files of one partition.
            partition: partition
                .map(
                    |value| {
                        if let &Value::Int(narrow) = value {
                            Value::Long(narrow.into())
                        } else {
                            value.clone()
                        }
                    },
                )
                .collect(),
            equality_ids: ids.map(|id| id as i32).collect(),
            referenced: file.find_text("referenced_data_file").map(str::to_owned),
            vector: vector.map(|(offset, len)| offset..offset.saturating_add(len)),
            least: by_column(file, "lower_bounds"),
            greatest: by_column(file, "upper_bounds"),
            null_counts: by_column(file, "null_value_counts"),
        }))
    }

    /// Equal for the files of one partition.
    pub fn partition_id(&self) -> String {
        format!("{} {:?}", self.spec, self.partition)
    }
}
