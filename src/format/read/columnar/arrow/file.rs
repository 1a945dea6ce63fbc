//! An open Parquet or ORC file: its schema, its row groups, and its rows as text.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, Once};

use anyhow::{Context, Result};

use super::{Batches, Bounds, Decoder, Fault, decoding, orc, parquet, statistics, types};
use crate::format::read::columnar::{GROWS_KEY, SCHEMA_KEY, UNSET_KEY, format_of};
use crate::format::{Filter, Format, Options};
use crate::notice;
use crate::record::schema::{Field, Schema, Type};
use crate::record::{field, same_name};

pub struct ColumnarFile {
    pub(super) name: String,
    pub(super) decoder: Box<dyn Decoder>,
    /// One field for each of the decoder's.
    pub(super) schema: Schema,
    /// The numbers of each row group's rows in the file, counting from 0.
    pub(super) groups: Vec<Range<u64>>,
}

/// The part of a row group that is to be read.
pub(super) struct Stretch {
    pub group: usize,
    pub rows: Range<u64>,
}

impl ColumnarFile {
    pub fn open(file: File, format: Format, name: &str, options: &Options) -> Result<Arc<ColumnarFile>> {
        let decoder = decoding(name, || open_decoder(file, format, name, options))?;
        let stored = decoder.property(SCHEMA_KEY).map(|json| Schema::decode(json.as_bytes()));
        let stored = stored.transpose().with_context(|| name.to_owned())?;
        let mut schema = Schema { is_complete: true, ..Schema::default() };
        for (name, column) in column_names(&*decoder, name, options).into_iter().zip(decoder.fields()) {
            let physical = types::type_of(column.data_type(), decoder.binary());
            // Other programs copy a footer's metadata along with rows that they have changed.
            let own = stored.as_ref().and_then(|stored| stored.field(&name));
            let own = own.filter(|own| physical.as_ref().is_some_and(|ty| own.is_stored_as(ty)));
            let ty = match own {
                Some(own) => own.ty.clone(),
                // The first release wrote as text whatever it could not tell.
                None if physical == Some(Type::Text) && is_of_first_release(&*decoder) => None,
                None => types::unsigned(column.data_type()).map(Into::into).or(physical.map(Into::into)),
            };
            schema.fields.push(Field { ty, name });
        }
        schema.key = stored.map(|stored| stored.key).unwrap_or_default();
        let mut groups: Vec<Range<u64>> = Vec::new();
        for rows in decoder.group_rows() {
            let start = groups.last().map_or(0, |last| last.end);
            groups.push(start..start.saturating_add(rows));
        }
        Ok(Arc::new(ColumnarFile { name: name.to_owned(), decoder, schema, groups }))
    }

    /// Every column, the tools' own included.
    pub fn stored_schema(&self) -> &Schema {
        &self.schema
    }

    pub fn has_own_schema(&self) -> bool {
        self.decoder.property(SCHEMA_KEY).is_some()
    }

    /// Whether a job added it to a folder. Such a file lacks a column only if that had no value yet.
    pub(super) fn is_part_of_folder(&self) -> bool {
        let is_ours = self.has_own_schema() || is_of_first_release(&*self.decoder);
        is_ours && self.name.rsplit('/').next().is_some_and(|name| name.starts_with("part-"))
    }

    /// The columns that are text only for want of any value.
    pub fn unset_columns(&self) -> Vec<String> {
        if !is_of_first_release(&*self.decoder) {
            return serde_json::from_str(self.decoder.property(UNSET_KEY).unwrap_or("[]"))
                .unwrap_or_default();
        }
        let has_no_value =
            |column: usize| (0..self.groups.len()).all(|group| self.decoder.bounds(group, column).is_none());
        let fields = self.schema.fields.iter().enumerate();
        fields
            .filter(|&(column, field)| field.ty.is_none() && has_no_value(column))
            .map(|(_, field)| field.name.clone())
            .collect()
    }

    pub fn is_of_growing_folder(&self) -> bool {
        !self.has_own_schema() || self.decoder.property(GROWS_KEY).is_some()
    }

    /// The numbers of each row group's rows in the file, counting from 0.
    pub(crate) fn row_groups(&self) -> &[Range<u64>] {
        &self.groups
    }

    pub(crate) fn bounds(&self, group: usize, column: usize) -> Option<Bounds> {
        self.decoder.bounds(group, column)
    }

    /// Some `columns` of one row group as Arrow's arrays, for a reader that works on values rather than records.
    pub(crate) fn arrays(
        &self,
        group: usize,
        columns: &[usize],
        batch_rows: usize,
    ) -> Result<Box<dyn Batches>> {
        Ok(self.decoder.open_group(group, columns, 0, batch_rows)?.0)
    }

    pub(super) fn all_columns(&self) -> Vec<usize> {
        (0..self.schema.fields.len()).collect()
    }

    /// The parts of the row groups that hold `rows`.
    pub(super) fn stretches(&self, rows: Range<u64>) -> impl Iterator<Item = Stretch> {
        let clipped =
            self.groups.iter().map(move |group| group.start.max(rows.start)..group.end.min(rows.end));
        clipped
            .enumerate()
            .map(|(group, rows)| Stretch { group, rows })
            .filter(|stretch| !stretch.rows.is_empty())
    }

    /// Whether the statistics show that no row of the group passes `filter`.
    pub(super) fn rules_out(&self, group: usize, filter: &Filter) -> bool {
        // A change may bear on rows outside the filter.
        if self.schema.field(field::OP).is_some() {
            return false;
        }
        let mut named = self.schema.names().enumerate().filter(|(_, name)| same_name(name, &filter.column));
        let (Some((column, _)), None) = (named.next(), named.next()) else { return false };
        // One without a type has bounds only if it is text.
        let ty = self.schema.fields[column].type_or_text();
        self.decoder
            .bounds(group, column)
            .is_some_and(|bounds| statistics::rules_out(&bounds, ty, &filter.test))
    }
}

/// It left no mark of its own, so this also holds for other programs that write with the same library.
fn is_of_first_release(decoder: &dyn Decoder) -> bool {
    decoder.property(SCHEMA_KEY).is_none()
        && decoder.writer().is_some_and(|writer| writer.starts_with("parquet-rs"))
}

fn open_decoder(file: File, named: Format, name: &str, options: &Options) -> Result<Box<dyn Decoder>> {
    let mut head = [0; 64];
    let len = file.read_at(&mut head, 0)?;
    if let [0x1f, 0x8b, ..] | [0x28, 0xb5, 0x2f, 0xfd, ..] = head {
        return Err(Fault::Unsupported("a compression around the whole of it".to_owned(), "unpack it").into());
    }
    Ok(match format_of(&head[..len]).unwrap_or(named) {
        Format::Orc => Box::new(orc::Orc::open(file, name, options)?),
        _ => Box::new(parquet::Parquet::open(file, name, options)?),
    })
}

/// Hive before 2.0 kept a table's column names only in its metastore. Its files call them `_col0`,
/// `_col1` and so on, and are read by position.
fn column_names(decoder: &dyn Decoder, file: &str, options: &Options) -> Vec<String> {
    static HAS_WARNED: Once = Once::new();
    let mut names: Vec<_> = decoder.fields().iter().map(|field| field.name().clone()).collect();
    let is_placeholder = |name: &String| name.strip_prefix("_col").is_some_and(|n| n.parse::<u32>().is_ok());
    if names.is_empty() || !names.iter().all(is_placeholder) {
        return names;
    }
    match &options.columns {
        Some(columns) => {
            for (name, column) in names.iter_mut().zip(columns) {
                name.clone_from(column);
            }
        }
        None => HAS_WARNED.call_once(|| {
            notice::warn(format_args!(
                "the columns of {file} have no names but _col0, _col1 and so on; add ?columns=a,b to the address"
            ));
        }),
    }
    names
}
