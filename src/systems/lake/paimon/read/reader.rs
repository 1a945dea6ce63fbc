//! What is read of a table: which columns, as which version of its schema has them, and which rows of which files.

use std::sync::Arc;

use anyhow::Result;
use roaring::RoaringTreemap;

use crate::format::{Test, Wanted};
use crate::record::same_name;
use crate::record::schema::Type;
use crate::systems::lake::files::Pick;
use crate::systems::lake::paimon::merge::{self, Merger};
use crate::systems::lake::paimon::meta::{Bucket, Definition, FileMeta};
use crate::systems::lake::paimon::table::Table;
use crate::systems::lake::rows::{Cell, Field, cell};

#[derive(Clone)]
pub struct Reader {
    pub table: Arc<Table>,
    pub definition: Arc<Definition>,
    /// For each column. The others are read as NULL.
    needed: Arc<[bool]>,
    /// Each with the number of its column. Rows that fail one may be left out.
    pub(super) filters: Arc<[(usize, Test)]>,
}

/// Some rows of one file.
#[derive(Clone)]
pub struct Part {
    pub file: Arc<FileMeta>,
    pub kept: Kept,
}

/// By the rows' numbers in their file.
#[derive(Clone, PartialEq)]
pub enum Kept {
    All,
    Except(Arc<RoaringTreemap>),
    Only(Arc<RoaringTreemap>),
}

impl Part {
    pub fn whole(file: &Arc<FileMeta>) -> Part {
        Part { file: file.clone(), kept: Kept::All }
    }

    #[inline]
    pub(super) fn hides(&self, position: u64) -> bool {
        matches!(&self.kept, Kept::Except(deleted) if deleted.contains(position))
    }
}

impl Reader {
    pub fn new(table: &Arc<Table>, definition: &Arc<Definition>, wanted: &Wanted) -> Result<Reader> {
        let fields = &definition.fields;
        let mut needed: Vec<_> = fields.iter().map(|field| wanted.has_column(&field.name)).collect();
        for column in merge::ordering_columns(definition)?.iter().chain(&definition.primary_key) {
            needed[*column] = true;
        }
        let mut filters = Vec::new();
        for filter in wanted.filters.iter() {
            let mut named =
                (0..fields.len()).filter(|&column| same_name(&fields[column].name, &filter.column));
            if let (Some(column), None) = (named.next(), named.next()) {
                filters.push((column, filter.test.clone()));
            }
        }
        let reader = Reader {
            table: table.clone(),
            definition: definition.clone(),
            needed: needed.into(),
            filters: filters.into(),
        };
        // An engine that we lack is refused even where nothing has to be merged yet.
        reader.merger().map(|_| reader)
    }

    pub fn of_all_columns(table: &Arc<Table>, definition: &Arc<Definition>) -> Result<Reader> {
        Reader::new(table, definition, &Wanted::default())
    }

    /// One that reads just enough to tell which keys have a row.
    pub fn of_keys(&self) -> Result<Reader> {
        Reader::new(&self.table, &self.definition, &Wanted::columns([""; 0]))
    }

    pub fn merger(&self) -> Result<Merger> {
        Merger::new(&self.definition, &self.needed)
    }

    /// The bucket's files from `lowest_level` on, without their deleted rows.
    pub fn parts(&self, bucket: &Bucket, lowest_level: i32) -> Result<Vec<Part>> {
        let mut vectors = self.table.vectors(bucket, &self.definition)?;
        // Rows in a bucket below 0 are postponed: no reader sees them before they are sorted into real ones.
        let shown = bucket.files.iter().filter(|file| file.level >= lowest_level && file.place.bucket >= 0);
        let part = |file: &Arc<FileMeta>| Part {
            file: file.clone(),
            kept: vectors.remove(&file.name).map_or(Kept::All, Kept::Except),
        };
        Ok(shown.map(part).collect())
    }

    /// The lowest level that a query sees.
    pub fn lowest_level(&self) -> i32 {
        self.definition.has_unique_keys().into()
    }

    /// The column as `file` has it. `None` if it was added later.
    pub(super) fn stored_field(&self, file: &FileMeta, column: usize) -> Result<Option<Field>> {
        let id = self.definition.fields[column].id;
        Ok(self.table.definition(file.schema_id)?.fields.iter().find(|field| field.id == id).cloned())
    }

    pub(super) fn pick(&self, file: &FileMeta, column: usize) -> Result<Pick> {
        let definition = &self.definition;
        let constant = |cell| Pick::Constant(cell::row_of([cell]));
        if !self.needed[column] {
            return Ok(constant(Cell::Null));
        }
        if let Some(at) = definition.partition.iter().position(|&own| own == column) {
            return Ok(constant(cell::at(&file.place.partition.values, at)));
        }
        let wanted = definition.fields[column].clone();
        Ok(self
            .stored_field(file, column)?
            .map_or(constant(Cell::Null), |stored| Pick::Stored { stored, wanted }))
    }

    /// One for each column, and then for the entries' sequence numbers and their kinds.
    pub(super) fn picks(&self, file: &FileMeta, needs_sequence: bool) -> Result<Arc<[Pick]>> {
        let own = |name, ty, is_read: bool| {
            let field = Field::plain(0, name, ty);
            if is_read && self.definition.is_keyed() {
                Pick::Stored { stored: field.clone(), wanted: field }
            } else {
                Pick::Constant(cell::row_of([Cell::Count(0)]))
            }
        };
        let mut picks =
            (0..self.needed.len()).map(|column| self.pick(file, column)).collect::<Result<Vec<_>>>()?;
        picks.push(own("_SEQUENCE_NUMBER", Type::BIGINT, needs_sequence));
        picks.push(own("_VALUE_KIND", Type::Int(8), true));
        Ok(picks.into())
    }
}
