//! Walks a script's statements, and gives each query its sink.

use std::sync::Arc;

use anyhow::{Result, bail};

use super::catalog::{Catalog, Table};
use super::planner::Planner;
use super::{Field, Op, Plan, Rank};
use crate::io::Address;
use crate::io::rules::Engine;
use crate::sql::connect::{Flow, ID, Input, Placement, Sink, Style, Warehouse};
use crate::sql::settings::Settings;
use crate::sql::syntax::ast::{self, ColumnSource, Insert, Setting, Statement, View};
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

pub struct Script {
    pub planner: Planner,
    pub refreshes: Vec<Refresh>,
    pub explained: Vec<Refresh>,
    /// The `paimon` tables that it declares.
    pub created: Vec<Arc<Table>>,
    /// The shortest FRESHNESS, in microseconds.
    pub freshness: Option<i64>,
    pub warnings: Vec<String>,
    /// For each of the planner's views, its statement and the database that was in use.
    views: Vec<(View, Option<String>)>,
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
    fn finish(&mut self) -> Result<()> {
        let is_table = self.sink.target.as_ref().is_some_and(|target| target.address.is_table());
        if self.sink.lake.is_some() && !self.is_key_declared {
            self.settle_key_in_lake()?;
        } else if self.key.is_none()
            && is_table
            && !self.is_ordered
            && self.settings.plan_version >= 2
            && let Some(plan) = self.plan.with_whole_key(&self.settings.zone)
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
            self.plan = self.plan.take().ranked(latest, at).first_columns(width);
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

impl Script {
    /// `to` replaces the sink of the query that no other reads, and `is_final` asks for that query's rows.
    pub fn plan(
        statements: Vec<Statement>,
        catalog: Catalog,
        settings: Settings,
        to: Option<Address>,
        is_final: bool,
    ) -> Result<Script> {
        let planner = Planner { catalog, settings, views: Default::default() };
        let mut script = Script {
            planner,
            refreshes: Vec::new(),
            explained: Vec::new(),
            created: Vec::new(),
            freshness: None,
            warnings: Vec::new(),
            views: Vec::new(),
        };
        for statement in statements {
            script.take(statement)?;
        }
        if let Some(address) = to {
            let last = script.last()?;
            let mut sink = Sink::new(address, Style::Changes);
            if last.sink.lake.as_ref().is_some_and(|lake| lake.merges) {
                refuse!(
                    last.plan.at,
                    "{} merges its rows by itself, so it takes no --to; table-query reads it",
                    last.name
                );
            } else if let Some((new, old)) =
                sink.target.as_mut().filter(|new| new.address.is_table()).zip(last.sink.target.as_ref())
            {
                new.rules = old.rules.clone();
            } else if last.merges() {
                refuse!(
                    last.plan.at,
                    "{} merges its rows by itself, so --to must be a table too; table-query reads it",
                    last.name
                );
            }
            last.sink = sink;
            if is_final && !last.is_key_declared && last.settings.plan_version >= 2 {
                last.is_ordered = last.plan.add_places();
            }
        }
        script.refreshes.iter_mut().chain(&mut script.explained).try_for_each(Refresh::finish)?;
        Ok(script)
    }

    /// The query whose result is the script's.
    pub fn last(&mut self) -> Result<&mut Refresh> {
        let all = &self.refreshes;
        let mut ends: Vec<_> =
            (0..all.len()).filter(|&at| !all.iter().any(|other| other.follows(&all[at]))).collect();
        if ends.len() > 1 {
            ends.retain(|&at| !all[at].is_one_off());
        }
        match ends[..] {
            [only] => Ok(&mut self.refreshes[only]),
            _ => bail!("--to and --final need a script with one result, and this has {}", ends.len()),
        }
    }

    fn take(&mut self, statement: Statement) -> Result<()> {
        let planner = &mut self.planner;
        match statement {
            Statement::Set(setting) => self.set(&setting)?,
            Statement::CreateCatalog(name, options) => {
                planner.catalog.warehouses.insert(name.last().to_owned(), warehouse_of(&name, options)?);
            }
            Statement::UseCatalog(name) => planner.catalog.in_use = Some(name.last().to_owned()),
            Statement::UseDatabase(name) => planner.catalog.database = Some(name.last().to_owned()),
            Statement::CreateView(view) => {
                planner.define(planner.catalog.full_name(&view.name), &view)?;
                self.views.push((*view, planner.catalog.database.clone()));
            }
            Statement::Drop(name) => {
                let name = planner.catalog.full_name(&name);
                while let Some(at) = planner.views.get_mut().iter().position(|view| view.0 == name) {
                    planner.views.get_mut().remove(at);
                    self.views.remove(at);
                }
                planner.catalog.tables.get_mut().remove(&name);
            }
            Statement::CreateTable(table) => self.create(*table)?,
            Statement::Insert(insert) => self.refreshes.push(planner.insert(&insert)?),
            Statement::Explain(statements) => {
                let before = self.refreshes.len();
                for statement in statements {
                    self.take(statement)?;
                }
                self.explained.extend(self.refreshes.drain(before..));
            }
        }
        Ok(())
    }

    fn set(&mut self, setting: &Setting) -> Result<()> {
        let settings = &mut self.planner.settings;
        let earlier_zone = settings.zone.describe();
        self.warnings.extend(settings.set(setting)?);
        if settings.plan_version < 2 && settings.zone.describe() != earlier_zone {
            let tables = self.planner.catalog.tables.get_mut();
            let mut computed = tables.values().flat_map(|table| table.computed.iter().flatten());
            settings.has_late_zone |=
                !self.views.is_empty() || computed.any(|value| value.as_literal().is_none());
        }
        let bears_on_plans =
            ["table.local-time-zone", "execution.runtime-mode", "table.exec.source.cdc-events-duplicate"];
        if settings.plan_version >= 2 && bears_on_plans.contains(&setting.key.as_str()) {
            self.plan_declarations_again()?;
        }
        Ok(())
    }

    /// Flink plans a view or a computed column where a query uses it, with the settings of that query.
    fn plan_declarations_again(&mut self) -> Result<()> {
        let planner = &mut self.planner;
        let tables: Vec<_> = planner.catalog.tables.get_mut().values().cloned().collect();
        for table in tables {
            // A table is read once, for all of its queries.
            if !self.refreshes.iter().any(|refresh| refresh.sources().contains(&&table)) {
                let declared = ast::Table { like: None, ..table.declared.clone() };
                planner.declare(table.name.clone(), declared, Some(table.placement.clone()))?;
            }
        }
        let database_in_use = planner.catalog.database.take();
        for ((name, plan), (view, database)) in planner.views.take().into_iter().zip(&self.views) {
            planner.catalog.database.clone_from(database);
            let in_scope = planner.views.get_mut().len();
            // A view whose table has been dropped is no fault until it is used.
            if planner.define(name.clone(), view).is_err() {
                planner.views.get_mut().truncate(in_scope);
                planner.views.get_mut().push((name, plan));
            }
        }
        planner.catalog.database = database_in_use;
        Ok(())
    }

    fn create(&mut self, mut table: ast::Table) -> Result<()> {
        let name = self.planner.catalog.full_name(&table.name);
        match self.planner.catalog.tables.get_mut().contains_key(&name) {
            true if table.may_exist => return Ok(()),
            true => refuse!(table.name.at, "the table {name} is declared twice"),
            false => {}
        }
        let mut columns = Vec::new();
        if let Some(query) = &table.query {
            let mut plan = self.planner.query(query)?;
            plan.settle()?;
            columns = plan.fields.iter().map(|field| field.name.clone()).collect();
            let is_new = |field: &&Field| table.columns.iter().all(|column| column.name != field.name);
            let column = |field: &Field| ast::Column {
                name: field.name.clone(),
                source: ColumnSource::Physical(field.ty.clone()),
                length: Length::Any,
                is_required: false,
                at: query.at,
            };
            table.columns.extend(plan.fields.iter().filter(is_new).map(column).collect::<Vec<_>>());
        }
        let insert =
            table.query.clone().map(|query| Insert { table: Some(table.name.clone()), columns, query });
        let is_kept = !table.is_temporary;
        self.freshness = self.freshness.into_iter().chain(table.freshness).min();
        let defaults = self.planner.catalog.placer(&table.name).warehouse.defaults();
        let table = self.planner.declare(name, table, None)?;
        if matches!(table.placement, Placement::Embedded(_)) {
            require_no_effect(&defaults)?;
        }
        let is_paimon = table
            .declared
            .options
            .iter()
            .rfind(|option| option.key == "connector")
            .is_none_or(|option| option.value.eq_ignore_ascii_case("paimon"));
        self.created.extend((is_paimon && is_kept).then_some(table));
        if let Some(insert) = insert {
            self.refreshes.push(self.planner.insert(&insert)?);
        }
        Ok(())
    }
}

/// Only a Paimon catalog has tables of its own. Those of any other are the home's.
fn warehouse_of(name: &ast::Name, options: Vec<Setting>) -> Result<Warehouse> {
    let Some(kind) = options.iter().find(|option| option.key == "type") else {
        refuse!(name.at, "a catalog needs the option 'type'")
    };
    let is_paimon = kind.choice("paimon generic_in_memory test-filesystem")? == 0;
    let warehouse = Warehouse(options);
    if !is_paimon {
        return require_no_effect(&warehouse.defaults()).map(|()| Warehouse::default());
    }
    Ok(warehouse)
}

/// An embedded table takes none of a catalog's `defaults`, so they may only be about Paimon's files.
fn require_no_effect(defaults: &[Setting]) -> Result<()> {
    let tuning = ["bucket", "file.", "write-", "target-file-size", "snapshot.", "manifest.", "compaction."];
    match defaults.iter().find(|option| !tuning.iter().any(|start| option.key.starts_with(start))) {
        Some(Setting { key, at, .. }) => {
            refuse!(
                at,
                "the option 'table-default.{key}' is not supported; give each table its own '{key}', or use --lake"
            )
        }
        None => Ok(()),
    }
}
