//! Walks a script's statements, and gives each query its sink.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Result, bail};

use super::Field;
use super::catalog::{Catalog, Table};
use super::planner::Planner;
use super::refresh::Refresh;
use crate::io::Address;
use crate::notice;
use crate::sql::connect::{Placement, Sink, Style, Warehouse};
use crate::sql::settings::Settings;
use crate::sql::syntax::ast::{
    self, Alter, Change, ColumnSource, Insert, Setting, Statement, TableUse, View,
};
use crate::sql::syntax::refuse;
use crate::sql::value::Length;

pub struct Script {
    pub planner: Planner,
    pub refreshes: Vec<Refresh>,
    pub explained: Vec<Refresh>,
    /// What SHOW and DESCRIBE have given.
    pub shown: String,
    /// The `paimon` tables that it declares.
    pub created: Vec<Arc<Table>>,
    /// The shortest FRESHNESS, in microseconds.
    pub freshness: Option<i64>,
    pub warnings: Vec<String>,
    /// For each of the planner's views, its statement and the database that was in use.
    views: Vec<(View, Option<String>)>,
    /// The statement of each table that a query of its own fills, by the table's name.
    materialized: BTreeMap<String, ast::Table>,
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
        let planner = Planner::new(catalog, Settings { is_final, ..settings });
        let mut script = Script {
            planner,
            refreshes: Vec::new(),
            explained: Vec::new(),
            created: Vec::new(),
            freshness: None,
            warnings: Vec::new(),
            views: Vec::new(),
            shown: String::new(),
            materialized: BTreeMap::new(),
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
            Statement::Reset(key, at) => {
                Settings::defaults(key.as_deref(), at).iter().try_for_each(|setting| self.set(setting))?;
            }
            Statement::CreateDatabase(name) => _ = planner.catalog.databases.insert(name.last().to_owned()),
            Statement::CreateFunction(name) => _ = planner.functions.insert(name.last().to_uppercase()),
            Statement::DropFunction(name) => _ = planner.functions.remove(&name.last().to_uppercase()),
            Statement::Show(shown, like) => self.shown += &planner.show(&shown, like.as_ref())?,
            Statement::Alter(alter) => self.alter(&alter)?,
            Statement::DropMaterialized(name) => {
                let name = planner.catalog.full_name(&name);
                self.drop_materialized(&name);
            }
            Statement::UseCatalog(name) => planner.catalog.in_use = Some(name.last().to_owned()),
            Statement::UseDatabase(name) => planner.catalog.database = Some(name.last().to_owned()),
            Statement::CreateView(view) => {
                planner.define(planner.catalog.full_name(&view.name), &view)?;
                self.views.push((*view, planner.catalog.database.clone()));
            }
            Statement::Drop(name) => {
                let at = name.at;
                let name = planner.catalog.full_name(&name);
                while let Some(at) = planner.views.get_mut().iter().position(|view| view.0 == name) {
                    planner.views.get_mut().remove(at);
                    self.views.remove(at);
                }
                planner.catalog.tables.get_mut().remove(&name);
                // A job's script runs again and again, so there it can only be meant to make room for a CREATE.
                if planner.settings.is_bounded && planner.catalog.saved_names()?.contains(&name) {
                    notice::warn_once(format_args!(
                        "{at}: {name} is stored, and DROP deletes neither it nor its rows; to start afresh, give the table another name"
                    ));
                }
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
        let bears_on_plans = [
            "table.local-time-zone",
            "execution.runtime-mode",
            "table.exec.source.cdc-events-duplicate",
            "table.exec.emit.early-fire.enabled",
        ];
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

    /// It deletes no row, since the next run of the script would do so again.
    fn drop_materialized(&mut self, name: &str) -> Option<ast::Table> {
        self.planner.catalog.tables.get_mut().remove(name);
        self.created.retain(|table| table.name != name);
        self.refreshes.retain(|refresh| refresh.name != name);
        self.materialized.remove(name)
    }

    fn alter(&mut self, alter: &Alter) -> Result<()> {
        let at = alter.name.at;
        let name = self.planner.catalog.full_name(&alter.name);
        match &alter.change {
            Change::Query(_) | Change::Refresh if !self.materialized.contains_key(&name) => {
                refuse!(
                    at,
                    "a materialized table is refreshed by the script that creates it, and this one does not"
                )
            }
            Change::Refresh => return Ok(()),
            Change::Query(query) => {
                let old = self.drop_materialized(&name).expect("it was just found");
                return self.create(ast::Table { query: Some((**query).clone()), ..old });
            }
            _ => {}
        }
        let old = match self.planner.find_table(&alter.name) {
            Err(_) if alter.may_lack => return Ok(()),
            found => found?,
        };
        let is_stored = !matches!(old.placement, Placement::Elsewhere);
        if is_stored && (alter.change.rewrites_rows() || old.declared.text.is_empty()) {
            refuse!(
                at,
                "this ALTER of a paimon table is not supported; create another table, and fill it from this one"
            );
        }
        let mut declared = old.declared.clone();
        declared.alter(alter)?;
        if self.materialized.contains_key(&name) {
            let written = self.drop_materialized(&name).expect("it was just found");
            return self.create(ast::Table {
                options: declared.options,
                watermark: declared.watermark,
                ..written
            });
        }
        let like = declared.like.take();
        self.planner.catalog.tables.get_mut().remove(&old.name);
        let new_name = if let Change::Rename(new) = &alter.change {
            self.planner.catalog.full_name(new)
        } else {
            old.name.clone()
        };
        // What it has from its model is now in it, and only its fields tell all of that.
        if like.is_some() {
            declared.text.clear();
        }
        let table = self.planner.declare(new_name, declared, Some(old.placement.clone()))?;
        if is_stored && !table.declared.is_temporary {
            self.created.retain(|created| *created != old);
            self.created.push(table);
        }
        self.plan_declarations_again()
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
            self.materialized.insert(name.clone(), table.clone());
            let mut plan = self.planner.query(query)?;
            plan.settle(&self.planner.settings)?;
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
        let sink = Some(TableUse { name: table.name.clone(), options: Vec::new() });
        let insert =
            table.query.clone().map(|query| Insert { table: sink, columns, ..Insert::of_result(query) });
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
    let is_paimon = kind.choice("paimon generic_in_memory test-filesystem hive")? == 0;
    if kind.value.eq_ignore_ascii_case("hive") {
        notice::warn_once(format_args!(
            "{}: no Hive metastore is read or written, so the script must declare each table; use 'type' = 'generic_in_memory'",
            kind.at
        ));
    }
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
