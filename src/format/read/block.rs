//! Rows of a columnar file on their way to a worker, which spells their values. No JSON comes in between.

use std::sync::OnceLock;

use anyhow::Result;

use crate::record::{Cell, Record, field, same_name};

/// Some rows whose columns are decoded.
pub trait Columns: Send + Sync {
    fn row_count(&self) -> usize;

    fn spell(&self) -> Result<Cells>;

    /// The names of the columns that were decoded. `None` if the rows can only be spelt.
    fn names(&self) -> Option<Vec<&str>> {
        None
    }

    /// `None` if the column's values mean anything but what is stored.
    fn stored(&self, _place: usize) -> Option<StoredColumn<'_>> {
        None
    }

    /// The same rows as JSON Lines, with the columns that were left out too.
    fn whole_rows(&self) -> Result<Vec<Vec<u8>>>;
}

/// A column for a reader that has types of its own.
pub struct StoredColumn<'a> {
    pub values: Stored<'a>,
    /// It is empty if no value is NULL.
    pub nulls: Vec<bool>,
}

#[cfg_attr(not(feature = "columnar"), expect(dead_code))]
pub enum Stored<'a> {
    Int32(&'a [i32]),
    Int64(&'a [i64]),
    Double(&'a [f64]),
    /// With their scale.
    Decimal(&'a [i128], u8),
    /// A value ends where the next starts.
    Text {
        text: &'a str,
        offsets: &'a [i32],
    },
    Days(&'a [i32]),
    Times {
        ticks: &'a [i64],
        micros_each: i64,
        is_utc: bool,
    },
}

/// The values of some rows as text.
#[derive(Default)]
pub struct Cells {
    pub text: String,
    /// The columns' names, one after another.
    pub header: String,
    /// Row after row.
    pub cells: Vec<Cell>,
    pub width: usize,
    pub has_metadata: bool,
}

pub struct Block {
    columns: Box<dyn Columns>,
    cells: OnceLock<Result<Cells, String>>,
    whole_rows: OnceLock<Vec<Vec<u8>>>,
}

impl Block {
    #[cfg(feature = "columnar")]
    pub fn new(columns: Box<dyn Columns>) -> Block {
        Block { columns, cells: OnceLock::new(), whole_rows: OnceLock::new() }
    }

    pub fn row_count(&self) -> usize {
        self.columns.row_count()
    }

    /// Whether its columns are at hand, and none is a field that the tools add, which may make a row a change.
    pub fn is_plain(&self) -> bool {
        self.columns.names().is_some_and(|names| !names.into_iter().any(field::is_metadata))
    }

    /// In any letter case.
    pub fn has_column(&self, name: &str) -> bool {
        self.columns.names().iter().flatten().any(|own| same_name(own, name))
    }

    /// The column of just this name.
    pub fn stored(&self, name: &str) -> Option<StoredColumn<'_>> {
        self.columns.stored(self.columns.names()?.iter().position(|own| *own == name)?)
    }

    #[inline]
    pub fn cells(&self) -> Result<&Cells> {
        let cells = self.cells.get_or_init(|| self.columns.spell().map_err(|error| format!("{error:#}")));
        cells.as_ref().map_err(|cause| anyhow::anyhow!("{cause}"))
    }

    #[inline(always)]
    pub fn record(&self, row: usize) -> Result<Record<'_>> {
        let Cells { text, header, cells, width, has_metadata } = self.cells()?;
        Ok(Record::from_row(text, header, &cells[row * width..][..*width], *has_metadata))
    }

    /// A rejected record is kept whole, so the columns that the tool did not want are read after all.
    pub fn whole_row(&self, row: usize) -> Result<&[u8]> {
        if self.whole_rows.get().is_none() {
            let rows = self.columns.whole_rows()?;
            self.whole_rows.get_or_init(|| rows);
        }
        Ok(self.whole_rows.get().and_then(|rows| rows.get(row)).map_or(&[], Vec::as_slice))
    }
}
