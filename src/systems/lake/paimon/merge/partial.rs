//! The partial-update engine. A NULL leaves a column as it is, except in a *sequence group*, whose columns are all
//! set by the entry with the greater values in the group's ordering columns.

use anyhow::{Result, ensure};

use super::aggregate::{self, Aggregate};
use super::held::{op_of, set, set_all};
use crate::bad;
use crate::record::Op;
use crate::systems::lake::paimon::meta::Definition;
use crate::systems::lake::rows::{Cell, Entry, cell};

pub struct PartialUpdate {
    groups: Vec<Group>,
    /// For each column: whether a group has it, and its function.
    is_grouped: Vec<bool>,
    aggregates: Vec<Option<Aggregate>>,
    /// Whether a delete removes the whole row, in a table without groups.
    deletes_rows: bool,
}

struct Group {
    ordering: Vec<usize>,
    members: Vec<usize>,
    /// Whether a delete in this group removes the whole row.
    deletes_rows: bool,
}

impl PartialUpdate {
    pub fn new(definition: &Definition, needed: &[bool]) -> Result<PartialUpdate> {
        let options = &definition.options;
        let deleting = definition.columns_of("partial-update.remove-record-on-sequence-group")?;
        let mut groups = Vec::new();
        let mut is_grouped = vec![false; needed.len()];
        for (ordering, members) in options.columns_with("sequence-group") {
            let ordering = definition.columns_in(ordering, "a sequence group")?;
            let members = definition.columns_in(members, "a sequence group")?;
            for &column in ordering.iter().chain(&members) {
                ensure!(
                    !definition.primary_key.contains(&column),
                    "a sequence group has a column of the key"
                );
                is_grouped[column] = true;
            }
            let deletes_rows = ordering.iter().any(|column| deleting.contains(column));
            groups.push(Group { ordering, members, deletes_rows });
        }
        let mut aggregates = Vec::new();
        for (column, field) in definition.fields.iter().enumerate() {
            let is_member = groups.iter().any(|group| group.members.contains(&column));
            let is_plain = !is_grouped[column] && !definition.primary_key.contains(&column);
            let function = aggregate::function_of(definition, column);
            ensure!(
                !is_plain || function.is_none_or(|function| function == "last_non_null_value"),
                "under partial-update, the aggregate function of {} needs a sequence group",
                field.name
            );
            let function = function.filter(|_| is_member && needed[column]);
            aggregates.push(function.map(|function| Aggregate::new(function, field, options)).transpose()?);
        }
        let deletes_rows = options.is_on("partial-update.remove-record-on-delete");
        ensure!(
            !deletes_rows || (groups.is_empty() && !options.ignores_deletes()),
            "partial-update.remove-record-on-delete goes with neither sequence groups nor ignore-delete"
        );
        Ok(PartialUpdate { groups, is_grouped, aggregates, deletes_rows })
    }

    pub fn merge(&mut self, entries: &[Entry], held: &mut [Vec<u8>]) -> Result<Op> {
        // A first entry that takes a row back still gives the columns their values.
        set_all(held, if entries[0].op.is_retraction() { entries[0].row } else { b"" });
        for aggregate in self.aggregates.iter_mut().flatten() {
            aggregate.reset();
        }
        let mut is_deleted = false;
        let mut has_insert = false;
        for entry in entries {
            if !entry.op.is_retraction() {
                has_insert = true;
                is_deleted &= !self.update(entry, held)?;
            } else if self.retract(entry, held)? {
                is_deleted = true;
                set_all(held, entry.row);
            }
        }
        Ok(op_of(is_deleted || !has_insert))
    }

    /// Tells whether that brings a deleted row back.
    fn update(&mut self, entry: &Entry, held: &mut [Vec<u8>]) -> Result<bool> {
        let cells: smallvec::SmallVec<[Cell; 16]> = cell::all(entry.row).collect();
        for (column, &cell) in cells.iter().enumerate() {
            if !self.is_grouped[column] && !cell.is_null() {
                set(&mut held[column], cell);
            }
        }
        let mut revives = self.groups.is_empty();
        for group in &self.groups {
            let Some(is_newer) = group.is_newer(&cells, held) else { continue };
            for &column in &group.members {
                match &mut self.aggregates[column] {
                    Some(aggregate) if is_newer => aggregate.add(&mut held[column], cells[column])?,
                    Some(aggregate) => aggregate.add_earlier(&mut held[column], cells[column])?,
                    None if is_newer => set(&mut held[column], cells[column]),
                    None => {}
                }
            }
            if is_newer {
                group.advance(&cells, held);
                revives |= group.deletes_rows;
            }
        }
        Ok(revives)
    }

    /// Tells whether that deletes the whole row.
    fn retract(&mut self, entry: &Entry, held: &mut [Vec<u8>]) -> Result<bool> {
        let is_delete = entry.op == Op::Delete;
        if self.groups.is_empty() {
            if !self.deletes_rows {
                return Err(bad!(
                    "a partial-update table takes no {}, unless its options say how",
                    entry.op.as_str()
                ));
            }
            return Ok(is_delete);
        }
        let cells: Vec<_> = cell::all(entry.row).collect();
        for group in &self.groups {
            let Some(is_newer) = group.is_newer(&cells, held) else { continue };
            if is_newer && is_delete && group.deletes_rows {
                return Ok(true);
            }
            for &column in &group.members {
                match &mut self.aggregates[column] {
                    Some(aggregate) => aggregate.retract(&mut held[column], cells[column])?,
                    None if is_newer => set(&mut held[column], Cell::Null),
                    None => {}
                }
            }
            if is_newer {
                group.advance(&cells, held);
            }
        }
        Ok(false)
    }
}

impl Group {
    /// Whether an entry is at least as new as what is held. `None` if it says nothing about this group.
    fn is_newer(&self, cells: &[Cell], held: &[Vec<u8>]) -> Option<bool> {
        if self.ordering.iter().all(|&column| cells[column].is_null()) {
            return None;
        }
        let mut orders =
            self.ordering.iter().map(|&column| cells[column].compare(cell::at(&held[column], 0)));
        Some(orders.find(|order| order.is_ne()).is_none_or(|order| order.is_gt()))
    }

    fn advance(&self, cells: &[Cell], held: &mut [Vec<u8>]) {
        for &column in &self.ordering {
            set(&mut held[column], cells[column]);
        }
    }
}
