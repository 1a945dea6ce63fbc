//! Writes a sink's net changes, and keeps its result up to date with them.

use anyhow::Result;

use super::buffer::Buffer;
use super::result::Kept;
use super::writer::{Outlet, Writer};
use crate::record::Op;
use crate::sql::value::Datum;

pub struct Emitter {
    pub writer: Writer,
    pub result: Option<Kept>,
    /// The number of the sink's columns. A row may have one more, with its place in the result.
    pub width: usize,
    pub is_keyed: bool,
}

impl Emitter {
    /// A copy for another thread.
    pub fn shard(&self) -> Emitter {
        Emitter { writer: self.writer.clone(), result: self.result.as_ref().map(Kept::shard), ..*self }
    }

    #[inline]
    pub fn write(&mut self, op: Op, row: &[Datum], outlet: Option<&mut Outlet>) -> Result<()> {
        if outlet.is_none() && self.result.is_none() {
            return Ok(());
        }
        self.writer.spell(&row[..self.width]);
        let mut copy = None;
        if let Some(result) = &mut self.result {
            copy = Some(result.change(row, &self.writer.fields, !op.is_retraction())?);
        }
        match outlet {
            Some(outlet) => self.writer.write(op, row, copy, outlet),
            None => Ok(()),
        }
    }

    /// Empties `buffer`. Each key's retractions come before its new row.
    pub fn write_buffer(&mut self, buffer: &mut Buffer, mut outlet: Option<&mut Outlet>) -> Result<()> {
        let mut row = Vec::new();
        buffer.for_each_key(|buffer, same| {
            let is_update = self.is_keyed && matches!(same, [a, b] if a.weight * b.weight == -1);
            let ops = if is_update { [Op::UpdateBefore, Op::UpdateAfter] } else { [Op::Delete, Op::Insert] };
            let retractions = same.iter().filter(|change| change.weight < 0);
            for change in retractions.chain(same.iter().filter(|change| change.weight > 0)) {
                buffer.row(change, &mut row)?;
                for _ in 0..change.weight.abs() {
                    self.write(ops[usize::from(change.weight > 0)], &row, outlet.as_deref_mut())?;
                }
            }
            Ok(())
        })?;
        buffer.clear();
        Ok(())
    }
}
