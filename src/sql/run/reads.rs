//! The tables that a script's queries read. Each is read once, for all of them.

use std::sync::Arc;

use anyhow::Result;

use super::decode::Decoder;
use super::graph::Port;
use super::pushdown;
use super::subtotals::Subtotals;
use crate::format::Filter;
use crate::sql::plan::catalog::Table;
use crate::sql::plan::refresh::Refresh;
use crate::sql::plan::{Op, Plan, Timing};
use crate::sql::settings::Settings;
use crate::sql::syntax::refuse;

/// What the operators above a table make of its watermark.
#[derive(Clone, Copy, PartialEq)]
pub enum TimeUse {
    None,
    /// A join or a sort waits for it.
    Join,
    /// The query reads it.
    Value,
    /// It closes the windows that the rows fall into.
    Window,
}

pub struct Read {
    pub table: Arc<Table>,
    /// Those of the first query that reads it.
    pub settings: Settings,
    pub needed: Vec<bool>,
    /// What every row must pass, if only one place reads the table.
    filters: Vec<Filter>,
    /// One for each place where a query reads it.
    pub time_uses: Vec<TimeUse>,
    pub readers: Vec<Port>,
    /// Set if its only reader also takes subtotals, with the place where it does.
    pub subtotals: Option<(Subtotals, Port)>,
}

impl Read {
    pub fn decoder(&self) -> Result<Decoder> {
        let mut decoder = Decoder::new(&self.table, self.needed.clone(), &self.settings)?;
        decoder.filters.clone_from(&self.filters);
        Ok(decoder)
    }
}

/// The tables in the order in which the queries name them. They have no readers yet.
pub fn of<'a>(refreshes: impl IntoIterator<Item = &'a Refresh>) -> Result<Vec<Read>> {
    let mut reads = Vec::new();
    for refresh in refreshes {
        collect(&refresh.plan, None, TimeUse::None, &refresh.settings, &mut reads)?;
    }
    Ok(reads)
}

pub fn decoders(refreshes: &[&Refresh]) -> Result<Vec<Decoder>> {
    of(refreshes.iter().copied())?.iter().map(Read::decoder).collect()
}

/// Refuses what a run of these queries would refuse before it opens anything.
pub fn check(refreshes: &[&Refresh]) -> Result<()> {
    decoders(refreshes)?;
    for refresh in refreshes {
        for plan in refresh.plan.nodes() {
            if let Op::Lookup(lookup) = &plan.op {
                Decoder::new(&lookup.table, vec![true; lookup.table.fields.len()], &refresh.settings)?;
            }
        }
    }
    Ok(())
}

fn collect(
    plan: &Plan,
    parent: Option<&Op>,
    time_use: TimeUse,
    settings: &Settings,
    reads: &mut Vec<Read>,
) -> Result<()> {
    let Op::Scan(table, needed) = &plan.op else {
        let time_use = match &plan.op {
            Op::Aggregate(aggregation)
                if aggregation.closing.as_ref().is_some_and(|it| !it.window.is_processing) =>
            {
                TimeUse::Window
            }
            Op::Join(join) if join.timing != Timing::Always => TimeUse::Join,
            Op::SortByTime(_) => TimeUse::Join,
            Op::Watermark => TimeUse::Value,
            _ => time_use,
        };
        return plan
            .inputs
            .iter()
            .try_for_each(|input| collect(input, Some(&plan.op), time_use, settings, reads));
    };
    let at = reads.iter().position(|read| read.table.name == table.name).unwrap_or(reads.len());
    if at == reads.len() {
        reads.push(Read {
            table: table.clone(),
            settings: settings.clone(),
            needed: needed.clone(),
            filters: Vec::new(),
            time_uses: Vec::new(),
            readers: Vec::new(),
            subtotals: None,
        });
    }
    let read = &mut reads[at];
    if !Arc::ptr_eq(&read.table, table) {
        refuse!(table.declared.name.at, "two tables named {} are read; give one another name", table.name);
    }
    let is_normalized = matches!(parent, Some(Op::Normalize(_)));
    // Before version 2, the setting does not reach the views above it.
    if table.source(&read.settings)?.is_upsert != is_normalized && settings.plan_version >= 2 {
        refuse!(
            plan.at,
            "{} is read both with and without 'table.exec.source.cdc-events-duplicate'; put that SET first",
            table.name
        );
    }
    for (own, needed) in read.needed.iter_mut().zip(needed) {
        *own |= needed;
    }
    read.filters = match parent {
        Some(Op::Filter(condition)) if read.time_uses.is_empty() => pushdown::filters(condition, table),
        _ => Vec::new(),
    };
    read.time_uses.push(time_use);
    Ok(())
}
