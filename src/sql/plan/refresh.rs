//! One query of a script, with its sink.

use std::sync::Arc;

use anyhow::Result;

use super::catalog::Table;
use super::{Field, Op, Plan, Rank};
use crate::format::Format;
use crate::io::rules::Engine;
use crate::sql::connect::{Flow, ID, Input, Sink, Style};
use crate::sql::settings::Settings;
use crate::sql::syntax::refuse;
use crate::sql::value::Length;

/// One query, whose plan gives exactly its sink's columns.
pub struct Refresh {
    pub name: String,
    pub plan: Plan,
    pub sink: Sink,
    /// The sink's key, or else the query's.
    pub key: Option<Vec<usize>>,
    pub is_key_declared: bool,
    /// The lengths that the sink declares, by column.
    pub lengths: Vec<(String, Length)>,
    /// The columns that must not be NULL.
    pub required: Vec<usize>,
    pub settings: Settings,
    /// The number of its output in the run, once that is known.
    pub output: Option<usize>,
    /// Whether the plan has one more column, with each row's place in the result.
    pub is_ordered: bool,
}

impl Refresh {
    /// The sink's columns.
    pub fn fields(&self) -> &[Field] {
        &self.plan.fields[..self.plan.fields.len() - usize::from(self.is_ordered)]
    }

    pub fn sources(&self) -> Vec<&Arc<Table>> {
        self.plan.sources()
    }

    pub fn looked_up(&self) -> Vec<&Arc<Table>> {
        self.plan
            .nodes()
            .into_iter()
            .filter_map(|plan| if let Op::Lookup(lookup) = &plan.op { Some(&lookup.table) } else { None })
            .collect()
    }

    /// Whether its sink can only be added to, and so gets just the rows that are left at the input's end.
    pub fn writes_at_end(&self) -> bool {
        self.settings.is_batch
            && self.settings.is_bounded
            && self.sink.style == Style::Inserts
            && self.plan.flow() == Flow::Updates
    }

    /// Whether it only writes constants, once.
    pub fn is_one_off(&self) -> bool {
        self.sources().is_empty() && !self.plan.nodes().iter().any(|plan| plan.has_state())
    }

    /// Whether it makes its rows of one row at a time, and so keeps no state of its own.
    pub fn only_maps(&self) -> bool {
        let is_timed = |plan: &Plan| matches!(plan.op, Op::Watermark | Op::Window { .. });
        !self.is_one_off() && self.plan.nodes().into_iter().all(|plan| !plan.has_state() && !is_timed(plan))
    }

    /// Whether it passes a stream's changes on to another stream. To keep those would be to keep the whole stream.
    pub fn only_passes_on(&self) -> bool {
        let is_own_stream = self.sink.target.as_ref().is_some_and(|target| {
            target.address.is_stream() && target.address.format.format.unwrap_or_default() == Format::Jsonl
        });
        is_own_stream && self.only_maps() && self.sink.style == Style::Changes
    }

    /// Whether its sink must have a key, and neither it nor the query gives one.
    pub fn needs_ids(&self) -> bool {
        let Some(lake) = &self.sink.lake else {
            return self.sink.embedded().is_some() && self.key.as_ref().is_none_or(Vec::is_empty);
        };
        !self.is_key_declared
            && lake.stored_key.as_ref().map_or(self.plan.flow() == Flow::Updates, |key| key == &[ID])
    }

    /// Whether its sink combines rows, rather than keep the last of each key.
    pub fn merges(&self) -> bool {
        let has_rules = self.sink.target.as_ref().is_some_and(|target| {
            target.rules.engine != Engine::Deduplicate || target.rules.sequence.is_some()
        });
        has_rules || self.sink.lake.as_ref().is_some_and(|lake| lake.merges)
    }

    /// Whether it reads what `other` writes.
    pub fn follows(&self, other: &Refresh) -> bool {
        let id = |table: &Arc<Table>| match table.source(&self.settings).ok()?.input {
            Input::Address(address) => Some(address.id()),
            Input::Table(name) => Some(format!("table:{name}")),
            _ => None,
        };
        let written = other.sink.target.as_ref().map(|target| target.address.id()).filter(|id| id != "-");
        written.is_some()
            && self.sources().into_iter().chain(self.looked_up()).any(|table| {
                id(table).as_deref().map(|id| id.trim_end_matches('/'))
                    == written.as_deref().map(|id| id.trim_end_matches('/'))
            })
    }

    /// In a lake, a table that declares no key only has rows added, unless it is created for a query that takes
    /// some back. The query's own key would not do, since Paimon's keys have no NULLs.
    fn settle_key_in_lake(&mut self) -> Result<()> {
        let needs_ids = self.needs_ids();
        let (Some(lake), Some(target)) = (&self.sink.lake, &mut self.sink.target) else { return Ok(()) };
        let is_keyed = lake.stored_key.as_ref().is_some_and(|key| !key.is_empty());
        if is_keyed && !needs_ids {
            refuse!(self.plan.at, "{} lacks a column of its table's key; declare them all", self.name);
        }
        if !needs_ids && self.plan.flow() == Flow::Updates {
            self.sink.style = Style::Inserts;
        }
        self.key = None;
        target.address =
            target.address.clone().with_option("primary-key", if needs_ids { ID } else { "" })?;
        Ok(())
    }

    /// Of several rows with the sink's key, the latest that is left counts. That needs them all.
    pub(super) fn finish(&mut self) -> Result<()> {
        let is_table = self.sink.target.as_ref().is_some_and(|target| target.address.is_table());
        if self.sink.lake.is_some() && !self.is_key_declared {
            self.settle_key_in_lake()?;
        } else if self.key.is_none()
            && is_table
            && !self.is_ordered
            && self.settings.plan_version >= 2
            && let Some(plan) = self.plan.with_whole_key(&self.settings)
        {
            self.key = plan.key();
            self.plan = plan;
        }
        let key = self
            .key
            .clone()
            .filter(|_| self.is_key_declared && self.plan.flow() != Flow::Inserts && !self.merges());
        if let Some(key) =
            key.filter(|key| self.settings.materializes.unwrap_or(!self.plan.is_unique_by(key)))
        {
            let width = self.plan.fields.len();
            let at = self.plan.at;
            let latest = Rank::latest(&self.plan, &key);
            self.plan = self.plan.take().ranked(latest, at).keep(0..width);
        }
        if self.sink.style == Style::Inserts && self.plan.flow() == Flow::Updates && !self.writes_at_end() {
            refuse!(
                self.plan.at,
                "the query takes rows back, and {} can only be added to; use upsert-kafka, a format such as debezium-json, or a keyed table",
                self.name
            );
        }
        self.plan.prune(&vec![true; self.plan.fields.len()]);
        Ok(())
    }
}
