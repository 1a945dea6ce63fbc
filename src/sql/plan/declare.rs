//! Turns a CREATE TABLE into a table of the catalog, with its computed columns and watermark bound.

use std::sync::Arc;

use anyhow::Result;

use super::bind::{Binder, find};
use super::catalog::Table;
use super::expr::Expr;
use super::planner::Planner;
use super::{Field, Role};
use crate::sql::connect::{Connector, Flow, Placement};
use crate::sql::syntax::ast::{self, ColumnSource, Name, Setting, TableUse};
use crate::sql::syntax::refuse;
use crate::sql::value::Type;

impl Planner {
    /// The table as a query uses it, with the options of its hint.
    pub fn use_table(&self, used: &TableUse) -> Result<Arc<Table>> {
        let table = self.find_table(&used.name)?;
        if used.options.is_empty() {
            return Ok(table);
        }
        let options = [&table.declared.options[..], &used.options].concat();
        let pairs =
            |options: &[Setting]| Vec::from_iter(options.iter().map(|it| (it.key.clone(), it.value.clone())));
        let mut hinted = self.catalog.hinted.borrow_mut();
        let of_table = || hinted.iter().filter(|(own, _)| own.own_name == table.name);
        if let Some((alike, _)) =
            of_table().find(|it| it.1 == table && pairs(&it.0.declared.options) == pairs(&options))
        {
            return Ok(alike.clone());
        }
        let declared = ast::Table { options, like: None, ..table.declared.clone() };
        let name = format!("{} with hint {}", table.name, of_table().count() + 1);
        let made = Arc::new(Table {
            name,
            ..self.bind_table(table.name.clone(), declared, Some(table.placement.clone()))?
        });
        hinted.push((made.clone(), table));
        Ok(made)
    }

    /// Declares a table by looking at it, where that is done.
    fn discover(&self, name: &Name) -> Result<Option<Arc<Table>>> {
        let Some(finder) = &self.catalog.finder else { return Ok(None) };
        let declared = finder(name).map_err(|error| error.context(name.at))?;
        let own_name = declared.name.last().to_owned();
        let known = self.catalog.tables.borrow().get(&own_name).cloned();
        known.map_or_else(|| self.declare(own_name, declared, None), Ok).map(Some)
    }

    pub fn find_table(&self, name: &Name) -> Result<Arc<Table>> {
        if name.is_address {
            let Some(table) = self.discover(name)? else {
                refuse!(name.at, "in a script, an address needs a table; declare one with the connector rtdw")
            };
            return Ok(table);
        }
        let catalog = &self.catalog;
        let most_copied = self.settings.most_copied();
        let full = catalog.full_name(name);
        let tables = &catalog.tables;
        let known = |full: &str| {
            let tables = tables.borrow();
            tables.get(full).or(tables.values().find(|table| table.name.eq_ignore_ascii_case(full))).cloned()
        };
        let declared = known(&full);
        // Another catalog may have a table of the same name.
        if let Some(table) =
            declared.as_ref().filter(|table| name.parts.len() < 3 && !table.declared.text.is_empty())
        {
            return Ok(table.clone());
        }
        let Some(lake) = catalog.placer(name).find(&full).map_err(|error| error.context(name.at))? else {
            return match (declared, catalog.load(&full, most_copied)?) {
                (Some(table), _) => Ok(table),
                (None, Some(saved)) => self.declare(full, saved, None),
                (None, None) => match self.discover(name)? {
                    Some(table) => Ok(table),
                    None => refuse!(
                        name.at,
                        "there is no table {full} (declared: {})",
                        tables.borrow().keys().cloned().collect::<Vec<_>>().join(", ")
                    ),
                },
            };
        };
        let is_there = |table: &&Arc<Table>| matches!(&table.placement, Placement::Lake(own) if own.address.id() == lake.address.id());
        if let Some(table) = declared.iter().chain(tables.borrow().values()).find(is_there) {
            return Ok(table.clone());
        }
        // A saved definition also has the table's watermark and its computed columns.
        let saved =
            if catalog.has_saved(&full, &lake.address)? { catalog.load(&full, most_copied)? } else { None };
        let definition =
            saved.map_or_else(|| lake.declaration(name), |saved| ast::Table { may_exist: true, ..saved });
        let own_name = if declared.is_some() { lake.address.to_string() } else { full };
        self.declare(own_name, definition, Some(Placement::Lake(Box::new(lake))))
    }

    /// Takes from the model what LIKE does not exclude. Its plain columns always come.
    fn inherit(&self, table: &mut ast::Table) -> Result<()> {
        let Some((model, rules)) = &table.like else { return Ok(()) };
        let model = self.find_table(model)?.declared.clone();
        let rule = |part: &str| {
            rules.iter().rfind(|rule| rule.1 == part).or(rules.iter().rfind(|rule| rule.1 == "ALL"))
        };
        let has = |part: &str| rule(part).is_none_or(|rule| rule.0 != "EXCLUDING");
        let is_kept = |column: &ast::Column| match column.source {
            _ if table.columns.iter().any(|own| own.name == column.name) => false,
            ColumnSource::Physical(_) => true,
            ColumnSource::Metadata(..) => has("METADATA"),
            ColumnSource::Computed(_) => has("GENERATED"),
        };
        let columns: Vec<_> = model.columns.into_iter().filter(is_kept).collect();
        table.columns.splice(..0, columns);
        table.options.splice(..0, model.options.into_iter().filter(|_| has("OPTIONS")));
        table.watermark = table.watermark.take().or(model.watermark.filter(|_| has("WATERMARKS")));
        for (own, theirs, part) in [
            (&mut table.key, model.key, "CONSTRAINTS"),
            (&mut table.partitions, model.partitions, "PARTITIONS"),
        ] {
            if own.is_empty() && has(part) {
                *own = theirs;
            }
        }
        Ok(())
    }

    /// Without a `placement`, the declaration and its catalog decide it.
    pub fn declare(
        &self,
        name: String,
        declared: ast::Table,
        placement: Option<Placement>,
    ) -> Result<Arc<Table>> {
        let table = Arc::new(self.bind_table(name.clone(), declared, placement)?);
        self.catalog.tables.borrow_mut().insert(name, table.clone());
        Ok(table)
    }

    fn bind_table(
        &self,
        name: String,
        mut declared: ast::Table,
        placement: Option<Placement>,
    ) -> Result<Table> {
        self.inherit(&mut declared)?;
        crate::sql::connect::rename_legacy_options(&mut declared);
        let placement =
            placement.map_or_else(|| self.catalog.placer(&declared.name).place(&declared, &name), Ok)?;
        if let Placement::Lake(lake) = &placement {
            lake.imply_key(&mut declared);
        }
        crate::sql::connect::imply_key(&mut declared);
        let columns = &declared.columns;
        let at = declared.name.at;
        if let Some((_, column)) = columns
            .iter()
            .enumerate()
            .find(|(number, column)| columns[..*number].iter().any(|other| other.name == column.name))
        {
            refuse!(column.at, "the table has two columns {}; give one another name with AS", column.name);
        }
        let stored = |column: &ast::Column| match &column.source {
            ColumnSource::Physical(ty) | ColumnSource::Metadata(ty, ..) => {
                Field { length: column.length.clone(), ..Field::new(&column.name, ty.clone()) }
            }
            ColumnSource::Computed(_) => Field::new("", Type::Null),
        };
        let mut fields: Vec<_> = columns.iter().map(stored).collect();
        let mut computed = vec![None; columns.len()];
        let mut binder = Binder::over(self, &fields, &[], at);
        for (number, column) in columns.iter().enumerate() {
            let ColumnSource::Computed(ast) = &column.source else { continue };
            let value = binder.attribute(ast)?;
            fields[number] =
                Field { role: binder.role(&value), ..Field::new(&column.name, value.ty.clone()) };
            computed[number] =
                Some(if fields[number].role == Role::Processing { Expr::null(value.ty) } else { value });
        }
        let place = |fields: &[Field], name: &String, at| {
            find(fields, std::slice::from_ref(name), at)?
                .map_or_else(|| refuse!(at, "the table has no column {name}"), |found| Ok(found.0))
        };
        let key = declared.key.iter().map(|name| place(&fields, name, at)).collect::<Result<_>>()?;
        let mut watermark = None;
        if let Some((column, ast)) = &declared.watermark {
            let time = place(&fields, &column.parts[0], column.at)?;
            if ast.as_call().is_some_and(|call| call.name == "SOURCE_WATERMARK") {
                refuse!(
                    ast.at,
                    "no connector has a SOURCE_WATERMARK; give a delay, as in ts - INTERVAL '5' SECOND"
                );
            }
            let value = Binder::over(self, &fields, &[], at).value(ast)?;
            if !fields[time].ty.is_moment() || !value.ty.is_moment() {
                refuse!(
                    column.at,
                    "a WATERMARK needs a TIMESTAMP or a TIMESTAMP_LTZ; compute one, as with TO_TIMESTAMP_LTZ(millis, 3)"
                );
            }
            fields[time].role = Role::Event;
            watermark = Some(value);
        }
        let flow = Connector::of(&declared, &name, &placement, &self.settings)?
            .source
            .map_or(Flow::Inserts, |source| source.flow);
        if let Some((_, column)) = computed
            .iter()
            .zip(columns)
            .find(|(value, _)| flow == Flow::Updates && value.as_ref().is_some_and(Expr::is_volatile))
        {
            refuse!(
                column.at,
                "on a table of changes, a column such as NOW() is not supported; compute it in the query"
            );
        }
        Ok(Table {
            own_name: name.clone(),
            name,
            declared,
            fields,
            computed,
            key,
            watermark,
            flow,
            placement,
        })
    }
}
