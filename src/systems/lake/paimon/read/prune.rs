//! Tells from partitions and statistics that no row of a file or a row group passes a reader's filters.
//!
//! Invariant: a filter on a column outside the key skips only rows that need no merge. Otherwise an older row of
//! the same key would take the place of the one that was skipped.

use anyhow::Result;

use super::reader::Reader;
use crate::format::Test;
use crate::format::columnar::{Bounds, Range, rules_out};
use crate::systems::lake::files::DataFile;
use crate::systems::lake::paimon::meta::{FileMeta, binary_row};
use crate::systems::lake::rows::{Cell, Field, cell};

fn bounds_of(least: Cell, greatest: Cell, may_have_nulls: bool) -> Option<Bounds> {
    let range = match (least, greatest) {
        (Cell::Count(least), Cell::Count(greatest)) => Range::Counts(least, greatest),
        (Cell::Bytes(least), Cell::Bytes(greatest)) => Range::Texts(least.to_vec(), greatest.to_vec()),
        _ => return None,
    };
    Some(Bounds { range, may_have_nulls })
}

impl Reader {
    /// The filters that may skip rows, each with its column as `file` has it. Statistics speak of that type.
    fn usable_filters(&self, file: &FileMeta, is_merged: bool) -> Result<Vec<(usize, Field, &Test)>> {
        let definition = &self.definition;
        let mut usable = Vec::new();
        for (column, test) in self.filters.iter() {
            let is_shared = definition.primary_key.contains(column) || definition.partition.contains(column);
            let wanted = &definition.fields[*column];
            let stored = self.stored_field(file, *column)?;
            let stored = stored.filter(|stored| stored.ty == wanted.ty && stored.length == wanted.length);
            usable.extend(stored.filter(|_| is_shared || !is_merged).map(|stored| (*column, stored, test)));
        }
        Ok(usable)
    }

    pub(super) fn rules_out_file(&self, file: &FileMeta, is_merged: bool) -> Result<bool> {
        for (column, stored, test) in self.usable_filters(file, is_merged)? {
            if self
                .bounds_in_manifest(file, column, &stored)?
                .is_some_and(|bounds| rules_out(&bounds, &stored.ty, test))
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub(super) fn rules_out_group(
        &self,
        file: &FileMeta,
        open: &DataFile,
        group: usize,
        is_merged: bool,
    ) -> Result<bool> {
        let fails = |(_, stored, test): &(usize, Field, &Test)| {
            open.bounds(group, &stored.name).is_some_and(|bounds| rules_out(&bounds, &stored.ty, test))
        };
        Ok(self.usable_filters(file, is_merged)?.iter().any(fails))
    }

    fn bounds_in_manifest(&self, file: &FileMeta, column: usize, stored: &Field) -> Result<Option<Bounds>> {
        let definition = &self.definition;
        if let Some(at) = definition.partition.iter().position(|&own| own == column) {
            let value = cell::at(&file.place.partition.values, at);
            return Ok(bounds_of(value, value, false));
        }
        let (statistics, at) =
            match (definition.key.iter().position(|&own| own == column), &file.described_columns) {
                (Some(at), _) => (&file.key_statistics, Some(at)),
                (None, Some(names)) => {
                    (&file.value_statistics, names.iter().position(|name| *name == stored.name))
                }
                (None, None) => {
                    let written_with = self.table.definition(file.schema_id)?;
                    (
                        &file.value_statistics,
                        written_with.fields.iter().position(|field| field.id == stored.id),
                    )
                }
            };
        let read = |at: usize| {
            let least = binary_row::read_one(&statistics.least, at, &stored.ty)?;
            let greatest = binary_row::read_one(&statistics.greatest, at, &stored.ty)?;
            let nulls = statistics.null_counts.as_ref().and_then(|counts| *counts.get(at)?);
            bounds_of(least, greatest, nulls != Some(0))
        };
        Ok(at.and_then(read))
    }
}
