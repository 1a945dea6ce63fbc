//! Records: named values borrowed from the bytes that they were read from.
//!
//! Every input format is viewed as a [`Record`], and every tool writes one as a JSON [`Object`].
//! Numbers keep their digits: nothing here passes through a float. What is known of the columns' types is not
//! in the record, but in the `schema` that travels beside it.

mod bad;
mod block_writer;
mod builder;
mod change;
mod column;
mod json;
pub mod key;
mod names;
pub mod number;
mod object;
mod person;
mod renaming;
pub mod schema;
pub mod simd;
pub mod spell;
pub mod time;
mod value;

pub use bad::{Bad, excerpt};
pub use block_writer::{BlockWriter, Padded, Snippet};
pub use builder::{RecordBuilder, value_at};
pub use change::{Op, field};
pub use column::{Column, Finder, Selection};
pub use json::Scanner;
pub use names::{Names, fold_name, same_name};
pub use object::{FieldStart, Object, SpeltFields, write_string};
pub use person::Person;
pub use renaming::{Renamer, Renaming};
pub use time::FarAhead;
pub use value::{Kind, Value};

/// The longest record that is read or written.
pub const MAX_RECORD_BYTES: usize = 64 << 20;
/// The most fields in one record.
pub const MAX_FIELDS: usize = 10_000;
/// The deepest nesting of JSON arrays and objects.
pub const MAX_DEPTH: usize = 128;

/// A byte range of a record's text. `MAX_RECORD_BYTES` keeps it within 32 bits.
#[derive(Clone, Copy, Debug, Default)]
pub struct Span(u32, u32);

impl Span {
    #[inline]
    pub fn new(start: usize, end: usize) -> Span {
        Span(start as u32, end as u32)
    }

    #[inline]
    pub fn range(self) -> std::ops::Range<usize> {
        self.0 as usize..self.1 as usize
    }
}

/// Where one field lies.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cell {
    pub name: Span,
    pub value: Span,
    pub kind: Kind,
    /// The name is in `Record::names`: it is from a header, or had escapes.
    pub named_apart: bool,
}

/// A column that a file takes from the `name=value` folder above it.
#[derive(Clone, Debug, PartialEq)]
pub struct Folder {
    pub name: String,
    pub value: Option<String>,
}

#[derive(Clone, Copy)]
pub struct Record<'a> {
    /// It may go on past the record.
    text: &'a str,
    names: &'a str,
    cells: &'a [Cell],
    folders: &'a [Folder],
    /// Its length, if it is JSON.
    json_len: Option<u32>,
    layout_id: u64,
    /// False when no name starts with `_`, which spares plain records the search for `_op`.
    may_be_marked: bool,
}

impl<'a> Record<'a> {
    /// A row of delimited text, whose names are in `header`.
    #[inline]
    pub fn from_row(text: &'a str, header: &'a str, cells: &'a [Cell], may_be_marked: bool) -> Record<'a> {
        Record { text, names: header, cells, folders: &[], json_len: None, layout_id: 0, may_be_marked }
    }

    /// Adds partition columns. The record's own field wins over a folder of the same name.
    #[inline]
    pub fn below(self, folders: &'a [Folder]) -> Record<'a> {
        Record { folders, ..self }
    }

    /// Makes it stand in for `original`, whose fields it has in the same order.
    #[inline]
    pub fn in_place_of(self, original: &Record<'a>) -> Record<'a> {
        Record { folders: original.folders, layout_id: original.layout_id, ..self }
    }

    /// The record as one JSON object, if it was read that way and nothing was added.
    #[inline]
    pub fn as_json(&self) -> Option<&'a str> {
        self.json_len.filter(|_| self.folders.is_empty()).map(|len| &self.text[..len as usize])
    }

    /// The same, if writing its fields one by one would give those very bytes.
    #[inline]
    fn as_compact_json(&self) -> Option<&'a str> {
        let spelt_bytes = |cell: &Cell| {
            let quotes = 2 * usize::from(matches!(cell.kind, Kind::Quoted | Kind::Escaped));
            (!cell.named_apart)
                .then(|| r#","":"#.len() + cell.name.range().len() + cell.value.range().len() + quotes)
        };
        self.as_json()
            .filter(|json| self.cells.iter().map(spelt_bytes).sum::<Option<usize>>() == Some(json.len() - 1))
    }

    /// The fields that stand in the record's own text, in order.
    #[inline]
    pub fn own_fields(&self) -> impl Iterator<Item = (&'a str, Value<'a>)> + use<'a> {
        let record = *self;
        self.cells.iter().map(move |cell| (&record.names_of(cell)[cell.name.range()], record.value(cell)))
    }

    /// The partition columns that no field of the record's own hides.
    pub fn folder_fields(&self) -> impl Iterator<Item = (&'a str, Value<'a>)> + use<'a> {
        let own = Record { folders: &[], ..*self };
        let shown = self.folders.iter().filter(move |folder| own.get(&folder.name).is_none());
        shown.map(|folder| (folder.name.as_str(), Value::from_text(folder.value.as_deref())))
    }

    /// Every field in order, partition columns last.
    #[inline]
    pub fn fields(&self) -> impl Iterator<Item = (&'a str, Value<'a>)> + use<'a> {
        self.own_fields().chain(self.folder_fields())
    }

    /// Records of one chunk that have the same layout id have the same names in the same order.
    #[inline(always)]
    pub fn layout_id(&self) -> u64 {
        self.layout_id
    }

    /// Each field's name and place, as [`Record::fields`] lists them, and whether it is the record's own.
    pub fn places(&self) -> impl Iterator<Item = (&'a str, usize, bool)> + use<'a> {
        let record = *self;
        let own = Record { folders: &[], ..*self };
        let names = self.cells.iter().map(move |cell| &record.names_of(cell)[cell.name.range()]);
        let folders = self.folders.iter().map(|folder| folder.name.as_str()).zip(self.cells.len()..);
        let shown =
            folders.filter(move |(name, _)| own.place(name).is_none()).map(|(name, at)| (name, at, false));
        names.enumerate().map(|(at, name)| (name, at, true)).chain(shown)
    }

    /// The value at one of the [`Record::places`].
    #[inline(always)]
    pub fn at(&self, place: usize) -> Value<'a> {
        match self.cells.get(place) {
            Some(cell) => self.value(cell),
            None => Value::from_text(self.folders[place - self.cells.len()].value.as_deref()),
        }
    }

    /// The same, as the bytes that stand in the record.
    #[inline(always)]
    pub fn raw_at(&self, place: usize) -> (Kind, Padded<'a>) {
        let Some(cell) = self.cells.get(place) else {
            let text = self.folders[place - self.cells.len()].value.as_deref();
            return (Value::from_text(text).kind(), Padded::exactly(text.unwrap_or_default().as_bytes()));
        };
        let Span(start, end) = cell.value;
        (cell.kind, Padded { onward: &self.text.as_bytes()[start as usize..], len: (end - start) as usize })
    }

    /// The field of that name, or else one that differs only in letter case or surrounding spaces.
    #[inline]
    pub fn get(&self, name: &str) -> Option<Value<'a>> {
        self.place(name).map(|place| self.at(place))
    }

    /// Where [`Record::get`] finds it.
    #[inline]
    pub fn place(&self, name: &str) -> Option<usize> {
        self.exact_place(name).or_else(|| self.similar_place(name))
    }

    /// The field of exactly that name. Of two, the last counts, as in other JSON readers.
    #[inline(always)]
    pub fn exact(&self, name: &str) -> Option<Value<'a>> {
        self.exact_place(name).map(|place| self.value(&self.cells[place]))
    }

    #[inline(always)]
    fn exact_place(&self, name: &str) -> Option<usize> {
        for (place, cell) in self.cells.iter().enumerate().rev() {
            if (cell.name.1 - cell.name.0) as usize == name.len()
                && simd::same_bytes(&self.names_of(cell).as_bytes()[cell.name.range()], name.as_bytes())
            {
                return Some(place);
            }
        }
        None
    }

    /// One of the `_` fields that the tools add, unless it is absent or NULL.
    #[inline(always)]
    pub fn metadata(&self, name: &str) -> Option<Value<'a>> {
        if self.may_be_marked { self.exact(name).filter(|value| !value.is_null()) } else { None }
    }

    fn similar_place(&self, name: &str) -> Option<usize> {
        let own = self.cells.iter().map(|cell| &self.names_of(cell)[cell.name.range()]);
        own.chain(self.folders.iter().map(|folder| &*folder.name)).position(|own| same_name(own, name))
    }

    #[inline]
    fn names_of(&self, cell: &Cell) -> &'a str {
        if cell.named_apart { self.names } else { self.text }
    }

    #[inline(always)]
    fn value(&self, cell: &Cell) -> Value<'a> {
        Value::new(cell.kind, &self.text[cell.value.range()])
    }
}
