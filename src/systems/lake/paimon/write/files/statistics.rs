//! The least and the greatest value of a file's columns, by which readers skip it.

use crate::record::schema::Type;
use crate::systems::lake::paimon::meta::{Definition, Statistics};
use crate::systems::lake::rows::{Cell, cell};

/// Each described column makes every manifest longer.
const MOST_COLUMNS: usize = 100;
/// Paimon's default.
const TEXT_LETTERS: usize = 16;

/// What some values of one column come to.
#[derive(Clone, Copy)]
pub struct Extremes<'a> {
    least: Cell<'a>,
    greatest: Cell<'a>,
    nulls: i64,
}

impl<'a> Extremes<'a> {
    pub const NONE: Extremes<'static> = Extremes { least: Cell::Null, greatest: Cell::Null, nulls: 0 };

    #[inline(always)]
    pub fn note(&mut self, cell: Cell<'a>) {
        if cell.is_null() {
            self.nulls += 1;
        } else if cell.compare(self.greatest).is_gt() {
            self.greatest = cell;
            if self.least.is_null() {
                self.least = cell;
            }
        } else if cell.compare(self.least).is_lt() {
            self.least = cell;
        }
    }
}

/// For each column, a row of its two extremes, and its count of NULLs.
pub struct Gathered(Vec<(Vec<u8>, i64)>);

impl Gathered {
    pub fn new(columns: usize) -> Gathered {
        Gathered(vec![(cell::row_of([Cell::Null; 2]), 0); columns])
    }

    pub fn add(&mut self, page: &[Extremes]) {
        for ((ends, nulls), new) in self.0.iter_mut().zip(page) {
            let mut both = *new;
            for end in cell::all(ends).filter(|end| !end.is_null()) {
                both.note(end);
            }
            *ends = cell::row_of([both.least, both.greatest]);
            *nulls += new.nulls;
        }
    }

    pub fn of_key(&self, definition: &Definition) -> Statistics {
        let column = |&column: &usize| {
            let (ends, nulls) = &self.0[column];
            (&definition.fields[column].ty, cell::at(ends, 0), cell::at(ends, 1), *nulls)
        };
        Statistics::of(&definition.key.iter().map(column).collect::<Vec<_>>())
    }

    /// With the names of the columns that it describes, unless those are all.
    pub fn of_values(&self, definition: &Definition) -> (Statistics, Option<Vec<String>>) {
        let mut described = Vec::new();
        for (field, (ends, nulls)) in definition.fields.iter().zip(&self.0).take(MOST_COLUMNS) {
            let ends = match (&field.ty, cell::at(ends, 0), cell::at(ends, 1)) {
                (Type::Text, Cell::Bytes(least), Cell::Bytes(greatest)) => shortened(least, greatest),
                (ty, ..) if ty.has_items() || *ty == Type::Binary => None,
                (_, _, Cell::Float(number)) if number.is_nan() => None,
                _ => Some(ends.clone()),
            };
            described.extend(ends.map(|ends| (field, ends, *nulls)));
        }
        let columns = described
            .iter()
            .map(|(field, ends, nulls)| (&field.ty, cell::at(ends, 0), cell::at(ends, 1), *nulls));
        let names = || described.iter().map(|(field, ..)| field.name.clone()).collect();
        (
            Statistics::of(&columns.collect::<Vec<_>>()),
            (described.len() < definition.fields.len()).then(names),
        )
    }
}

/// A row of two short texts that still enclose both. `None` if there are none.
fn shortened(least: &[u8], greatest: &[u8]) -> Option<Vec<u8>> {
    let least: String = str::from_utf8(least).ok()?.chars().take(TEXT_LETTERS).collect();
    let whole = str::from_utf8(greatest).ok()?;
    let mut greatest: String = whole.chars().take(TEXT_LETTERS).collect();
    if greatest.len() < whole.len() {
        let next = char::from_u32(u32::from(greatest.pop()?) + 1)?;
        greatest.push(next);
    }
    Some(cell::row_of([Cell::Bytes(least.as_bytes()), Cell::Bytes(greatest.as_bytes())]))
}
