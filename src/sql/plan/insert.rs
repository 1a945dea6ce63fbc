//! Plans an INSERT or a bare SELECT, so that it gives exactly its sink's columns.

use std::collections::HashSet;

use anyhow::{Result, anyhow};

use super::bind::{Binder, find};
use super::catalog::Table;
use super::expr::Expr;
use super::planner::Planner;
use super::refresh::Refresh;
use super::{Plan, functions};
use crate::io::Address;
use crate::io::partitions::column_folder;
use crate::record::same_name;
use crate::sql::connect::{Sink, Style};
use crate::sql::syntax::ast::{self, Body, ColumnSource, Insert, Query};
use crate::sql::syntax::{At, refuse};
use crate::sql::value::{Length, Type, json};

impl Planner {
    /// Each row of VALUES is cast to the sink's types by itself, as they need have none in common.
    fn typed(query: &Query, types: &[&Type]) -> Query {
        let mut query = query.clone();
        if let Body::Values(rows) = &mut query.body {
            for (value, &to) in rows.iter_mut().flat_map(|row| row.iter_mut().zip(types)) {
                value.node = ast::Node::Cast { value: value.clone().into(), to: to.clone(), is_try: false };
            }
        }
        query
    }

    pub fn insert(&self, insert: &Insert) -> Result<Refresh> {
        let at = insert.query.at;
        let table = insert.table.as_ref().map(|used| self.use_table(used)).transpose()?;
        let stored = table.iter().flat_map(|table| table.fields.iter().zip(&table.declared.columns));
        let (mut fields, declared): (Vec<_>, Vec<_>) = stored
            .filter(|(_, column)| {
                matches!(column.source, ColumnSource::Physical(_) | ColumnSource::Metadata(.., false))
            })
            .map(|(field, column)| (field.clone(), column))
            .unzip();
        let place = |name: &String| {
            find(&fields, std::slice::from_ref(name), at)?
                .map_or_else(|| refuse!(at, "the sink has no column {name}"), |found| Ok(found.0))
        };
        let mut constants = Vec::new();
        for (name, ast) in &insert.partition {
            if table
                .as_ref()
                .is_none_or(|table| !table.declared.partitions.iter().any(|own| same_name(own, name)))
            {
                refuse!(ast.at, "the sink is not PARTITIONED BY {name}");
            }
            constants.push((place(name)?, Binder::over(self, &[], &[], at).value(ast)?));
        }
        let mut places: Vec<_> = if insert.columns.is_empty() {
            (0..fields.len()).filter(|at| constants.iter().all(|constant| constant.0 != *at)).collect()
        } else {
            insert.columns.iter().map(place).collect::<Result<_>>()?
        };
        let key: Vec<_> =
            table.iter().flat_map(|table| &table.declared.key).map(place).collect::<Result<_>>()?;
        let binder = Binder::new(
            self,
            self.result(&Planner::typed(
                &insert.query,
                &places.iter().map(|&at| &fields[at].ty).collect::<Vec<_>>(),
            ))?,
            &[],
        );
        if table.is_none() {
            fields = binder.plan.fields.clone();
            places = (0..binder.plan.fields.len()).collect();
            let mut names = HashSet::new();
            for field in &mut fields {
                while !names.insert(field.name.clone()) {
                    field.name.push('0');
                }
            }
        } else if places.len() != binder.plan.fields.len() {
            refuse!(
                at,
                "the query gives {} columns, and the sink takes {}",
                binder.plan.fields.len(),
                places.len()
            );
        }
        let mut columns = vec![None; fields.len()];
        for (column, &place) in places.iter().enumerate().rev() {
            columns[place] = Some(column);
        }
        let mut items = Vec::new();
        for (number, (field, column)) in fields.iter().zip(columns).enumerate() {
            let value = match (constants.iter().find(|constant| constant.0 == number), column) {
                (Some((_, constant)), _) => constant.clone(),
                (None, Some(column)) => binder.materialized(binder.plan.column(column), at)?,
                (None, None) => Expr::null(Type::Null),
            };
            let cast = binder.cast(value, &field.ty, at);
            let mut value =
                cast.map_err(|error| anyhow!("{error}, the type of the sink's column {}", field.name))?;
            let own_length = column.map_or(&Length::Any, |column| &binder.plan.fields[column].length);
            // A key that was cut might be that of another row.
            let is_key = || {
                key.contains(&number)
                    || column.is_some_and(|at| binder.plan.key().is_some_and(|key| key.contains(&at)))
            };
            if self.settings.plan_version >= 3
                && table.is_some()
                && !field.length.holds(own_length)
                && !is_key()
            {
                value = functions::fit_for_sink(value, &field.length, &field.name, at, &self.settings);
            }
            items.push((value, field.name.clone()));
        }
        let folder = table.as_ref().and_then(|table| whole_partition(table, &items));
        let mut plan = Plan { at, ..binder.plan.project(items) };
        plan.settle(&self.settings)?;
        let required =
            (0..declared.len()).filter(|&at| declared[at].is_required || key.contains(&at)).collect();
        let mut sink = table.as_ref().map_or_else(
            || Ok(Sink::new(Address::parse("-")?, Style::Changes)),
            |table| table.sink(&self.settings),
        )?;
        if let Some(table) = table.as_ref().filter(|_| insert.overwrites) {
            self.overwrite(&mut sink, table, folder, at)?;
        }
        let name = table.as_ref().map_or("the result".into(), |table| table.own_name.clone());
        let is_key_declared = !key.is_empty();
        let key = if is_key_declared { Some(key) } else { plan.key() };
        let columns = table.iter().flat_map(|table| &table.declared.columns);
        Ok(Refresh {
            lengths: columns.map(|column| (column.name.clone(), column.length.clone())).collect(),
            name,
            plan,
            sink,
            key,
            is_key_declared,
            required,
            settings: self.settings.clone(),
            output: None,
            is_ordered: false,
        })
    }

    /// As in Flink, a directory loses the files of the partitions that get rows, and those of `folder` in any case.
    fn overwrite(&self, sink: &mut Sink, table: &Table, folder: Option<String>, at: At) -> Result<()> {
        if !self.settings.is_bounded {
            refuse!(
                at,
                "INSERT OVERWRITE replaces all that an earlier run wrote, so it takes no --job or --follow"
            );
        }
        let Some(target) = &mut sink.target else { return Ok(()) };
        if target.address.is_files() {
            target.layout.overwrites = true;
            target.layout.emptied = folder;
        } else if target.address.is_table() && table.declared.partitions.is_empty() {
            sink.truncates = true;
        } else {
            refuse!(at, "INSERT OVERWRITE is supported for files, and for tables without partitions");
        }
        Ok(())
    }
}

/// The one folder that all rows go to, if every partition column is a constant.
fn whole_partition(table: &Table, items: &[(Expr, String)]) -> Option<String> {
    let mut folders = Vec::new();
    for name in &table.declared.partitions {
        let (value, _) = items.iter().find(|item| item.1 == *name)?;
        folders.push(column_folder(name, json::plain_text(value.as_literal()?, &value.ty).as_deref()));
    }
    Some(folders.join("/"))
}
