//! Writes a sink's inserts on another thread.

use anyhow::{Result, bail, ensure};

use super::writer::{Outlet, Writer};
use crate::job::Draft;
use crate::record::Op;
use crate::sql::value::Datum;

pub struct Drafter {
    pub(super) writer: Writer,
    /// The places of the columns that must not be NULL.
    pub(super) required: Vec<usize>,
    pub(super) draft: Draft,
    pub(super) most_bytes: usize,
}

impl Drafter {
    /// Fails for a row that only the sink itself can deal with.
    #[inline]
    pub fn write(&mut self, row: &[Datum]) -> Result<()> {
        ensure!(self.required.iter().all(|&at| !row[at].is_null()), "a row has NULL where it must not");
        self.writer.spell(row);
        let mut stage = |_: &mut Draft| bail!("a row was refused, or the rows are too many to hold");
        self.writer.write(
            Op::Insert,
            row,
            None,
            &mut Outlet::new(&mut self.draft, self.most_bytes, &mut stage),
        )
    }
}
