//! GROUP BY a window that fires early. An open group changes like any other, and a closed one is forgotten.

use anyhow::Result;

use super::aggregate::Grouping;
use super::encode;
use super::windows::closed_by;
use crate::record::time::Zone;
use crate::sql::plan::expr::Expr;
use crate::sql::plan::{Aggregation, Closing};
use crate::sql::run::graph::{Operator, Out};
use crate::sql::run::rows::{Rows, Slice};
use crate::sql::run::state::{Space, State, Timers};
use crate::sql::value::time::{self, MILLI};

pub struct EarlyWindows {
    closing: Closing,
    keys: Vec<Expr>,
    grouping: Grouping,
    /// Each is for a window's end, with a group's key.
    timers: Timers,
    /// The windows that end by this time are closed.
    closed: i64,
    zone: Zone,
}

impl EarlyWindows {
    pub fn new(
        aggregation: &Aggregation,
        closing: &Closing,
        may_retract: bool,
        zone: &Zone,
        [groups, timers]: [Space; 2],
    ) -> EarlyWindows {
        EarlyWindows {
            closing: closing.clone(),
            keys: aggregation.keys.clone(),
            grouping: Grouping::new(aggregation, may_retract, zone, groups.without_ttl()),
            timers: Timers::new(timers),
            closed: i64::MIN,
            zone: zone.clone(),
        }
    }
}

impl Operator for EarlyWindows {
    fn push(&mut self, port: usize, rows: Slice, out: &mut Out) -> Result<()> {
        let end = &self.keys[self.closing.keys[1].expect("a window has both bounds")];
        let mut in_time = Rows::default();
        let mut key = Vec::new();
        for (row, weight) in rows.iter() {
            let end = end.value(row)?.int();
            if end <= self.closed {
                out.context.count_late();
                continue;
            }
            encode(&self.keys, row, &mut key)?;
            if !self.grouping.has_rows(&key)? {
                self.timers.set(end, &key)?;
            }
            in_time.push(&[row], weight);
        }
        self.grouping.push(port, in_time.all(), out)
    }

    fn advance(&mut self, watermark: i64, _: &mut Out) -> Result<i64> {
        if !self.closing.window.is_processing {
            self.closed = self.closed.max(closed_by(watermark, &self.closing.window, &self.zone));
        }
        Ok(watermark)
    }

    fn flush(&mut self, out: &mut Out) -> Result<()> {
        self.grouping.flush(out)?;
        if self.closing.window.is_processing {
            self.closed = closed_by(time::now() - MILLI, &self.closing.window, &self.zone);
        }
        while let Some((_, keys)) = self.timers.take_due(self.closed)? {
            keys.iter().try_for_each(|key| self.grouping.forget(key))?;
        }
        self.timers.flush()
    }

    fn tables(&mut self) -> Vec<&mut dyn State> {
        let mut tables = self.grouping.tables();
        tables.push(self.timers.table());
        tables
    }
}
