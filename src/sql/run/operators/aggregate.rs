//! GROUP BY without a window. However often a group changes between two flushes, it is given once.
//!
//! A second input, if it has one, brings `subtotals` in place of some rows.

use anyhow::Result;

use super::accumulators::{Aggregates, Group};
use super::{encode, prefetch};
use crate::record::time::Zone;
use crate::sql::plan::Aggregation;
use crate::sql::plan::expr::Expr;
use crate::sql::run::graph::{Operator, Out};
use crate::sql::run::rows::Slice;
use crate::sql::run::state::{Keyed, Space, State};
use crate::sql::value::{Datum, codec};
use crate::state::Tape;

pub struct Grouping {
    keys: Vec<Expr>,
    aggregates: Aggregates,
    groups: Keyed<Group>,
    /// The keys of the groups that have changed. If one was there before, a byte and its aggregates follow.
    changed: Tape,
    key: Vec<u8>,
    /// A group's aggregates, and those that it had.
    results: Vec<Datum>,
    earlier: Vec<Datum>,
}

impl Grouping {
    pub fn new(aggregation: &Aggregation, may_retract: bool, zone: &Zone, space: Space) -> Grouping {
        let aggregates = Aggregates::of_groups(aggregation, may_retract, zone);
        Grouping::with(aggregation.keys.clone(), aggregates, Keyed::new(space))
    }

    fn with(keys: Vec<Expr>, aggregates: Aggregates, groups: Keyed<Group>) -> Grouping {
        let changed = Tape::new(groups.space().spare_bytes());
        Grouping {
            keys,
            aggregates,
            groups,
            changed,
            key: Vec::new(),
            results: Vec::new(),
            earlier: Vec::new(),
        }
    }

    pub fn has_rows(&mut self, key: &[u8]) -> Result<bool> {
        Ok(self.groups.entry(key)?.0.rows > 0)
    }

    /// Drops a group, and does not take its row back.
    pub fn forget(&mut self, key: &[u8]) -> Result<()> {
        self.groups.entry(key)?;
        self.groups.remove_last();
        Ok(())
    }

    /// Gives a group's change, if it has one.
    #[inline]
    fn give(&mut self, key: &[u8], earlier: &[u8], out: &mut Out) -> Result<()> {
        let (group, region) = self.groups.entry(key)?;
        group.has_changed = false;
        let is_there = group.rows > 0;
        self.results.clear();
        if is_there {
            self.aggregates.results(group, region, &mut self.results)?;
        } else {
            self.groups.remove_last();
        }
        if let Some(earlier) = earlier.get(1..) {
            self.earlier.clear();
            codec::decode_all(earlier, &mut self.earlier)?;
            if is_there && self.earlier == self.results {
                return Ok(());
            }
            give_row(key, &mut self.earlier, -1, out)?;
        }
        if is_there { give_row(key, &mut self.results, 1, out) } else { Ok(()) }
    }
}

#[inline]
fn give_row(key: &[u8], aggregates: &mut Vec<Datum>, weight: i64, out: &mut Out) -> Result<()> {
    codec::decode_all(key, &mut out.rows.values)?;
    out.rows.values.append(aggregates);
    out.push(&[], weight)
}

impl Operator for Grouping {
    fn push(&mut self, port: usize, rows: Slice, out: &mut Out) -> Result<()> {
        let are_subtotals = port == 1;
        if !are_subtotals {
            prefetch(&mut self.groups, &self.keys, rows, out)?;
        }
        for (row, weight) in rows.iter() {
            if are_subtotals {
                self.key.clear();
                codec::encode_all(&row[..self.keys.len()], &mut self.key);
            } else {
                encode(&self.keys, row, &mut self.key)?;
            }
            if out.puts_off(&mut self.groups, &self.key, port, (row, weight))? {
                continue;
            }
            let (group, region) = self.groups.entry(&self.key)?;
            if group.rows + weight < 0 {
                out.context.count_unmatched();
                continue;
            }
            if !group.has_changed {
                group.has_changed = true;
                self.earlier.clear();
                if group.rows > 0 {
                    self.earlier.push(Datum::Null);
                    self.aggregates.results(group, region, &mut self.earlier)?;
                }
                self.changed.write(&self.key, |value| codec::encode_all(&self.earlier, value))?;
            }
            if are_subtotals {
                self.aggregates.add_subtotals(group, region, &row[self.keys.len()..], weight)?;
            } else {
                self.aggregates.update(group, region, row, weight)?;
            }
        }
        Ok(())
    }

    fn flush(&mut self, out: &mut Out) -> Result<()> {
        let mut changed =
            std::mem::replace(&mut self.changed, Tape::new(self.groups.space().spare_bytes())).play();
        while let Some((key, earlier)) = changed.advance()? {
            self.give(key, earlier, out)?;
        }
        Ok(())
    }

    fn give_all(&mut self, out: &mut Out) -> Result<()> {
        let mut keys = self.groups.keys()?;
        while let Some((key, _)) = keys.advance()? {
            self.give(key, b"", out)?;
        }
        Ok(())
    }

    fn tables(&mut self) -> Vec<&mut dyn State> {
        vec![&mut self.groups]
    }

    fn minds_order(&self) -> bool {
        self.aggregates.mind_order()
    }

    fn shard(&self) -> Option<Box<dyn Operator>> {
        Some(Box::new(Grouping::with(self.keys.clone(), self.aggregates.clone(), self.groups.shard())))
    }
}
