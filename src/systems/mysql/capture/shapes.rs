//! Keeps a changelog true across DDL that adds or renames columns.
//!
//! After `ALTER TABLE orders ADD channel varchar(9) DEFAULT 'web'` the binlog's rows have a channel, and those in the
//! output do not. So the table is read again, and each row goes out as a `-U` in its earlier shape and a `+U` in
//! its new one. Until a key has had its turn, its changes are written in the earlier shape too.
//!
//! Invariant: all records of one key have one shape, up to the update that gives it the next.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::fields::{self, Respeller};
use crate::format::cdc::column_field;
use crate::systems::mysql::binlog::schema::{Fate, Outcome};

/// The fields that rows had, each with the field that holds its value now.
#[derive(Clone, Serialize, Deserialize)]
pub struct Shape(Vec<(String, String)>);

/// How the output has a table's rows, where that is not as the table has them now.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Shapes {
    /// Of the keys that the reading has yet to reach.
    pub unsent: Option<Shape>,
    /// Of those that it has sent, if more DDL has come since it began. Another reading then follows.
    pub sent: Option<Shape>,
}

/// Appends the fields of a `row` of today, in `shape` if there is one.
pub fn write(shape: Option<&Shape>, row: &[u8], respeller: &mut Respeller, out: &mut Vec<u8>) -> Result<()> {
    let Some(shape) = shape else {
        out.extend_from_slice(row);
        return Ok(());
    };
    let row = respeller.read(row)?;
    for (then, now) in &shape.0 {
        if let Some(value) = row.exact(now) {
            fields::begin(then, out);
            value.write_json(out);
        }
    }
    Ok(())
}

impl Shapes {
    /// Follows a change that can be reversed. `is_begun` says that a reading has sent some keys.
    pub fn follow(&mut self, outcome: &Outcome, is_begun: bool) {
        let same = |name: &String| (column_field(name).into_owned(), column_field(name).into_owned());
        let shape = if is_begun { &mut self.sent } else { &mut self.unsent };
        shape.get_or_insert_with(|| Shape(outcome.old_columns.iter().map(same).collect()));
        for (_, now) in self.unsent.iter_mut().chain(&mut self.sent).flat_map(|shape| &mut shape.0) {
            let renamed = outcome.fates.iter().find_map(|(column, fate)| match fate {
                Fate::Renamed(name) if column_field(column) == **now => Some(name),
                _ => None,
            });
            if let Some(name) = renamed {
                *now = column_field(name).into_owned();
            }
        }
    }
}
