//! Gives some of a record's fields other names, and leaves their values as they were read.

use super::schema::Schema;
use super::{Cell, Folder, Record, Span, same_name};

/// Each name, and what it becomes.
#[derive(Clone, Debug, Default)]
pub struct Renaming(pub Vec<(String, String)>);

/// Reusable space for one renamed record at a time.
#[derive(Default)]
pub struct Renamer {
    names: String,
    cells: Vec<Cell>,
    folders: Vec<Folder>,
}

impl Renaming {
    pub fn of<'n>(&'n self, name: &'n str) -> &'n str {
        self.0.iter().find(|(old, _)| same_name(old, name)).map_or(name, |(_, new)| new)
    }

    pub fn apply_to(&self, schema: &Schema) -> Schema {
        let mut renamed = schema.clone();
        for name in renamed.fields.iter_mut().map(|field| &mut field.name).chain(&mut renamed.key) {
            *name = self.of(name).to_owned();
        }
        renamed
    }
}

impl Renamer {
    #[inline(never)]
    pub fn rename<'a>(&'a mut self, record: Record<'a>, renaming: &Renaming) -> Record<'a> {
        self.names.clear();
        self.cells.clear();
        for (cell, (name, _)) in record.cells.iter().zip(record.own_fields()) {
            let start = self.names.len();
            self.names.push_str(renaming.of(name));
            self.cells.push(Cell { name: Span::new(start, self.names.len()), named_apart: true, ..*cell });
        }
        let folder =
            |own: &Folder| Folder { name: renaming.of(&own.name).to_owned(), value: own.value.clone() };
        self.folders = record.folders.iter().map(folder).collect();
        Record {
            names: &self.names,
            cells: &self.cells,
            folders: &self.folders,
            json_len: None,
            may_be_marked: true,
            ..record
        }
    }
}
