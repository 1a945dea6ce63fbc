//! The three kinds of delete: positions in a file of their own, deletion vectors, and rows that equal given values.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use hashbrown::HashMap;
use roaring::RoaringTreemap;

use super::columns::OpenFile;
use super::manifest::{Content, File};
use super::metadata::Metadata;
use super::types;
use crate::record::schema::Type;
use crate::systems::lake::files::Batch;
use crate::systems::lake::folder::{Gone, damaged};
use crate::systems::lake::rows::Field;
use crate::systems::lake::vector;

/// The columns of a file of positions.
pub fn position_fields() -> [Field; 2] {
    let required = |id, name, ty| Field { is_required: true, ..Field::plain(id, name, ty) };
    [required(2_147_483_546, "file_path", Type::Text), required(2_147_483_545, "pos", Type::BIGINT)]
}

/// Those that bear on one partition, or on all.
#[derive(Default)]
pub struct Deletes {
    /// By the data file's path.
    positions: HashMap<Vec<u8>, RoaringTreemap>,
    /// By the ids of the columns that are compared.
    pub equalities: BTreeMap<Vec<i32>, Equality>,
}

pub struct Equality {
    pub fields: Vec<Field>,
    /// The key of each deleted row, with the latest sequence number at which it was deleted.
    keys: HashMap<Vec<u8>, i64>,
    pub latest: i64,
}

impl Deletes {
    /// `data` are the files that they may apply to.
    pub fn read(metadata: &Metadata, files: &[&File], data: &[&File]) -> Result<Deletes> {
        let sequences: HashMap<_, _> =
            data.iter().map(|file| (file.path.as_bytes(), file.sequence)).collect();
        let mut deletes = Deletes::default();
        for file in files {
            if file.content == Content::Equality {
                deletes.read_equality(metadata, file)?;
                continue;
            }
            let applies =
                |path: &[u8]| sequences.get(path).is_some_and(|&sequence| sequence <= file.sequence);
            if file.referenced.as_ref().is_some_and(|path| !applies(path.as_bytes())) {
                continue;
            }
            if let (Some(referenced), "puffin") = (&file.referenced, file.format.as_str()) {
                let path = metadata.path_of(&file.path)?;
                let bytes = metadata
                    .folder
                    .volume
                    .read(&path, file.vector.clone())?
                    .ok_or_else(|| Gone(path.clone()))?;
                let vector = vector::read(&bytes).with_context(|| damaged(&path))?;
                *deletes.positions.entry_ref(referenced.as_bytes()).or_default() |= vector;
                continue;
            }
            let [path, position] = position_fields();
            OpenFile::new(metadata, file, &[Some(&path), Some(&position)])?.for_each(
                |_| true,
                |batch| {
                    for row in 0..batch.len {
                        let path = batch.columns[0].cell(row).bytes();
                        if applies(path) {
                            deletes
                                .positions
                                .entry_ref(path)
                                .or_default()
                                .insert(batch.columns[1].cell(row).count() as u64);
                        }
                    }
                    Ok(())
                },
            )?;
        }
        Ok(deletes)
    }

    fn read_equality(&mut self, metadata: &Metadata, file: &File) -> Result<()> {
        let fields =
            file.equality_ids.iter().map(|&id| compared_field(metadata, id)).collect::<Result<Vec<_>>>()?;
        let open = OpenFile::new(metadata, file, &fields.iter().map(Some).collect::<Vec<_>>())?;
        let new = Equality { fields, keys: HashMap::new(), latest: i64::MIN };
        let equality = self.equalities.entry(file.equality_ids.clone()).or_insert(new);
        equality.latest = equality.latest.max(file.sequence);
        let mut key = Vec::new();
        open.for_each(
            |_| true,
            |batch| {
                for row in 0..batch.len {
                    write_key(batch, 0..batch.columns.len(), row, &mut key);
                    let latest = equality.keys.entry_ref(&key[..]).or_insert(file.sequence);
                    *latest = file.sequence.max(*latest);
                }
                Ok(())
            },
        )
    }

    pub fn positions_in(&self, file: &File) -> Option<&RoaringTreemap> {
        self.positions.get(file.path.as_bytes())
    }
}

impl Equality {
    /// Whether a row of `file` is deleted. Its compared values are in the batch's columns from `first` on.
    pub fn deletes(&self, file: &File, batch: &Batch, first: usize, row: usize, key: &mut Vec<u8>) -> bool {
        write_key(batch, first..first + self.fields.len(), row, key);
        self.keys.get(key).is_some_and(|&deleted_at| deleted_at > file.sequence)
    }
}

fn write_key(batch: &Batch, columns: std::ops::Range<usize>, row: usize, key: &mut Vec<u8>) {
    key.clear();
    for column in &batch.columns[columns] {
        column.write(row, key);
    }
}

/// A delete still compares a column that has since been dropped.
fn compared_field(metadata: &Metadata, id: i32) -> Result<Field> {
    let older = metadata.json["schemas"].as_array().into_iter().flatten().rev();
    for schema in [&metadata.schema].into_iter().chain(older) {
        if let Some(field) = types::read_fields(schema)?.into_iter().find(|field| field.id == id) {
            return Ok(field);
        }
    }
    anyhow::bail!("an equality delete compares a field inside a struct, which is not supported")
}
