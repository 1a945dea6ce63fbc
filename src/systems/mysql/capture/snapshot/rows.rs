//! Writes the records of a piece that the log has caught up with.

use anyhow::Result;

use super::piece::{Changes, Piece};
use crate::record::time::{self, Millis};
use crate::record::{Op, field};
use crate::state::{Player, Tape};
use crate::systems::mysql::binlog::schema::{Name, Table};
use crate::systems::mysql::capture::Options;
use crate::systems::mysql::capture::fields::Respeller;
use crate::systems::mysql::capture::hiding::Hidden;
use crate::systems::mysql::capture::ledger::{Ledger, Stage};
use crate::systems::mysql::capture::records::{Envelope, Stamp};
use crate::systems::mysql::capture::shapes::{self, Shapes};

pub struct Rows {
    /// The table, if a TRUNCATE comes first, and why.
    truncated: Option<(Name, Option<String>)>,
    op: Op,
    envelope: Envelope,
    hidden: Option<Hidden>,
    shapes: Shapes,
    time: Millis,
    read: Player,
    changes: Changes,
    pub count: u64,
}

impl Rows {
    pub(super) fn new(
        piece: Piece,
        name: &Name,
        table: &Table,
        hidden: Option<Hidden>,
        ledger: &Ledger,
        options: &Options,
    ) -> Result<Rows> {
        let (read, changes) = piece.into_rows()?;
        let stage = ledger.stages[name];
        let truncates = stage == Stage::Reload && !ledger.is_begun(name);
        Ok(Rows {
            truncated: truncates.then(|| (name.clone(), ledger.causes.get(name).cloned())),
            op: if stage == Stage::Refresh { Op::UpdateAfter } else { Op::Insert },
            envelope: Envelope::of_rows(name, table, hidden.as_ref(), options),
            hidden,
            shapes: ledger.shapes.get(name).cloned().unwrap_or_default(),
            time: time::now(),
            read,
            changes,
            count: 0,
        })
    }

    /// Only a TRUNCATE.
    pub fn of_dropped(name: &Name) -> Rows {
        Rows {
            truncated: Some((name.clone(), None)),
            op: Op::Insert,
            envelope: Envelope::of_table(name),
            hidden: None,
            shapes: Shapes::default(),
            time: time::now(),
            read: Tape::new(0).play(),
            changes: Changes::new(),
            count: 0,
        }
    }

    /// Writes records until `out` has `full` bytes. Tells whether all are written.
    pub fn write(&mut self, stamp: &mut Stamp, full: usize, out: &mut Vec<u8>) -> Result<bool> {
        if let Some((name, cause)) = self.truncated.take() {
            let note = cause.as_deref().map(|cause| (field::CAUSE, cause));
            stamp.write_notice(Op::Truncate, &name, note, self.time, out);
        }
        stamp.begin_snapshot_rows();
        let mut respeller = Respeller::default();
        let mut own = Vec::new();
        while out.len() < full {
            let fields = match (self.read.advance()?, &self.hidden) {
                (Some((key, _)), _) if self.changes.contains_key(key) => continue,
                (Some((_, fields)), None) => fields,
                (Some((_, fields)), Some(hidden)) => {
                    fields.clone_into(&mut own);
                    hidden.apply(0, &mut respeller, &mut own)?;
                    &own
                }
                (None, _) => {
                    let Some((_, changed)) = self.changes.pop_first() else { return Ok(true) };
                    let Some(changed) = changed else { continue };
                    own = changed;
                    &own
                }
            };
            if let Some(earlier) = &self.shapes.unsent {
                Stamp::open(Op::UpdateBefore, out);
                shapes::write(Some(earlier), fields, &mut respeller, out)?;
                stamp.close(&self.envelope, self.time, out);
            }
            Stamp::open(self.op, out);
            shapes::write(self.shapes.sent.as_ref(), fields, &mut respeller, out)?;
            stamp.close(&self.envelope, self.time, out);
            self.count += 1;
        }
        Ok(false)
    }
}
