//! What a script's queries read, for `warehouse-admin`.

use std::sync::Arc;

use anyhow::Result;

use super::plan::Plan;
use super::plan::catalog::Table;
use crate::io::{Address, Link, Place};
use crate::job::{Recipe, Undo};
use crate::record::same_name;
use crate::sql::connect::{Input, Style};
use crate::sql::plan::Op;
use crate::sql::plan::refresh::Refresh;
use crate::sql::settings::Settings;

pub fn of<'a>(refreshes: impl Iterator<Item = &'a Refresh>, sql: &Settings) -> Result<Recipe> {
    let refreshes: Vec<_> = refreshes.collect();
    let mut recipe = Recipe { passed_columns: passed_columns(&refreshes, sql), ..Recipe::of(Undo::Rebuild) };
    for refresh in refreshes.into_iter().filter(|refresh| !refresh.is_one_off()) {
        if let Some(target) = refresh.sink.target.as_ref().filter(|_| refresh.sink.style == Style::Inserts) {
            recipe.undo =
                Undo::Never(format!("it only adds to {}; write the new result elsewhere", target.address));
        }
        for table in refresh.sources() {
            let links = match table.source(sql)?.input {
                Input::Table(name) => {
                    Link::all_of(&[Address::of(Place::Stream(format!("{name}.changelog")))])
                }
                Input::Address(address) => Link::all_of(&[address]),
                Input::Generated(_) => Vec::new(),
            };
            let links = links.into_iter().map(|link| Link { table: Some(table.name.clone()), ..link });
            recipe.inputs.extend(links.filter(|link| !recipe.inputs.contains(link)).collect::<Vec<_>>());
        }
        for node in refresh.plan.nodes() {
            if let Op::Lookup(lookup) = &node.op {
                recipe = recipe.with_lookup(&lookup.table.lookup(sql)?.0);
            }
        }
    }
    Ok(recipe)
}

/// The columns that all the queries write as they read them, if a rewind can take their records back one by one.
fn passed_columns(refreshes: &[&Refresh], sql: &Settings) -> Option<Vec<String>> {
    let is_stream = |refresh: &&Refresh| {
        refresh.sink.target.as_ref().is_some_and(|to| matches!(to.address.place, Place::Stream(_)))
    };
    let is_keyed_table = |refresh: &&Refresh| {
        refresh.sink.target.as_ref().is_some_and(|to| to.address.is_table())
            && refresh.is_key_declared
            && !refresh.merges()
    };
    let has_position = |table: &&Arc<Table>| matches!(table.source(sql).map(|source| source.input), Ok(Input::Address(from)) if from.is_stream() || from.is_files());
    let only_maps = |refresh: &&Refresh| {
        refresh.only_maps()
            && refresh.sink.style == Style::Changes
            && refresh.sources().iter().all(has_position)
    };
    if !refreshes.iter().all(only_maps)
        || !(refreshes.iter().all(is_stream) || refreshes.iter().all(is_keyed_table))
    {
        return None;
    }
    let passes = |refresh: &&Refresh, name: &str| {
        let at = refresh.fields().iter().position(|field| field.name == name);
        at.is_some_and(|at| is_read_as(&refresh.plan, at, name))
    };
    let names = refreshes.first()?.fields().iter().map(|field| field.name.clone());
    Some(names.filter(|name| refreshes.iter().all(|refresh| passes(refresh, name))).collect())
}

/// Whether the column `at` of `plan` is the field `name` of its tables' records.
fn is_read_as(plan: &Plan, at: usize, name: &str) -> bool {
    match &plan.op {
        Op::Scan(table, _) => table.computed[at].is_none() && same_name(&table.fields[at].name, name),
        Op::Project(rows) => {
            rows.iter().all(|row| row[at].as_column().is_some_and(|at| is_read_as(&plan.inputs[0], at, name)))
        }
        Op::Values(_) => false,
        _ => plan.inputs.iter().all(|input| at < input.fields.len() && is_read_as(input, at, name)),
    }
}
