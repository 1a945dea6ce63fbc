//! Gives one row of constants for as long as its input has none. So in batch mode the COUNT of no rows is 0.

use anyhow::Result;

use crate::sql::plan::expr::Expr;
use crate::sql::run::graph::{Operator, Out};
use crate::sql::run::rows::Slice;
use crate::sql::run::state::{Keyed, Saving, Space, State, Stored};
use crate::sql::value::{Datum, codec};

#[derive(Default)]
struct Count {
    rows: i64,
    /// Whether the row of constants has been given, and not taken back.
    is_standing_in: bool,
}

impl Stored for Count {
    fn load(mut head: &[u8]) -> Result<Count> {
        Ok(Count { rows: codec::decode_int(&mut head)?, is_standing_in: codec::decode_int(&mut head)? == 1 })
    }

    fn save(&mut self, to: &mut Saving) -> Result<()> {
        codec::encode_ints(&[self.rows, self.is_standing_in.into()], to.head);
        Ok(())
    }

    fn is_empty(&self) -> bool {
        self.rows == 0 && !self.is_standing_in
    }
}

pub struct Otherwise {
    row: Vec<Datum>,
    count: Keyed<Count>,
}

impl Otherwise {
    pub fn new(row: &[Expr], space: Space) -> Result<Otherwise> {
        let row = row.iter().map(|value| Ok(value.value(&[])?.into_owned())).collect::<Result<_>>()?;
        Ok(Otherwise { row, count: Keyed::new(space.without_ttl()) })
    }
}

impl Operator for Otherwise {
    fn push(&mut self, _: usize, rows: Slice, out: &mut Out) -> Result<()> {
        let (count, _) = self.count.entry(b"")?;
        if count.is_standing_in {
            count.is_standing_in = false;
            out.push(&[&self.row], -1)?;
        }
        for (row, weight) in rows.iter() {
            count.rows += weight;
            out.push(&[row], weight)?;
        }
        Ok(())
    }

    fn flush(&mut self, out: &mut Out) -> Result<()> {
        let (count, _) = self.count.entry(b"")?;
        if count.is_empty() {
            count.is_standing_in = true;
            out.push(&[&self.row], 1)?;
        }
        Ok(())
    }

    fn tables(&mut self) -> Vec<&mut dyn State> {
        vec![&mut self.count]
    }

    fn minds_order(&self) -> bool {
        false
    }
}
