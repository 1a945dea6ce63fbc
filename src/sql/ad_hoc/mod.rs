//! Answers one SELECT over tables that nothing declares.
//!
//! Each name or address in it gets the declaration that its `survey` finds. From there on it is a script in batch mode.

mod survey;

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use anyhow::{Result, anyhow, bail, ensure};
use regex::Regex;

use super::connect::Style;
use super::plan::catalog::Catalog;
use super::plan::script::Script;
use super::settings::Settings;
use super::syntax::ast::{self, Column, ColumnSource, Name, Setting, Statement};
use super::value::Length;
use super::{refresh, syntax};
use crate::io::{Address, Place, Stock, alias, check_name};
use crate::job;

/// Writes the rows that `query` gives to `to`. Errors give their place in it under `name`.
pub fn answer(name: &str, query: &str, to: Address, plan: job::Plan) -> Result<()> {
    let zone = plan.settings.zone.clone();
    let settings =
        Settings { is_bounded: true, is_batch: true, has_guessed_types: true, ..Settings::new(zone) };
    let parse = || syntax::parse(name, query, settings.most_copied());
    let is_question = matches!(&parse()?[..], [Statement::Insert(insert)] if insert.table.is_none());
    ensure!(is_question, "{name} takes one SELECT; view-refresh runs other statements");

    let style = if to.is_table() { Style::Changes } else { Style::Inserts };
    let found = Rc::new(RefCell::new(HashMap::new()));
    let plan_with = |mentions: Option<String>| {
        let mut catalog = Catalog::new(&plan.settings.home, false);
        let plan = plan.clone();
        let found = found.clone();
        catalog.finder = Some(Box::new(move |name| {
            let key = (name.parts.clone(), name.is_address);
            if !found.borrow().contains_key(&key) {
                found.borrow_mut().insert(key.clone(), declaration(name, &plan)?);
            }
            Ok(narrowed(found.borrow()[&key].0.clone(), mentions.as_deref()))
        }));
        Script::plan(parse()?, catalog, settings.clone(), Some(to.clone()), false)
    };
    // An error names all the columns that there are.
    let mut script = plan_with(None).map_err(|error| {
        let found = found.borrow();
        let spoilt = found.values().flat_map(|(_, spoilt)| spoilt);
        let named = spoilt.filter(|(column, _)| query.to_lowercase().contains(&column.to_lowercase()));
        match named.min().filter(|_| format!("{error:#}").contains("STRING")) {
            Some((column, cause)) => {
                anyhow!("{error:#}; {column} is STRING because {cause}, which TRY_CAST makes NULL")
            }
            None => error,
        }
    })?;
    if !Regex::new(r"(?i)\*\s*(,|from\b|--|/\*)|natural|``|u&")?.is_match(query) {
        script = plan_with(Some(query.to_lowercase()))?;
    }
    script.last()?.sink.style = style;
    let plan_by = |_| unreachable!("only a job has an earlier plan");
    refresh::Run {
        plan,
        is_full: false,
        is_final: false,
        is_unedited: false,
        is_migrating: false,
        plan_by: &plan_by,
    }
    .all(&mut script)
}

/// Even a column that nothing uses takes room in every row. So a plain file keeps only those that `mentions` names.
fn narrowed(mut table: ast::Table, mentions: Option<&str>) -> ast::Table {
    let is_plain =
        table.options.iter().any(|option| option.key == "changelog-mode" && option.value == "insert-only");
    if let Some(mentions) = mentions.filter(|_| is_plain) {
        let is_mentioned = |column: &Column| mentions.contains(&column.name.to_lowercase());
        let first = table.columns[0].clone();
        table.columns.retain(is_mentioned);
        if table.columns.is_empty() {
            table.columns.push(first);
        }
    }
    table
}

/// The address that a name stands for, as it would be typed.
fn address_of(name: &Name, plan: &job::Plan) -> Result<String> {
    if name.is_address {
        return Ok(name.last().to_owned());
    }
    let name = name.parts.join(".");
    let home = &plan.settings.home;
    if check_name("table", &name).is_ok() {
        if alias::is_embedded(home, &name)? || alias::load(home, &name)?.is_some() {
            return Ok(format!("table:{name}"));
        }
        if Stock::open(&name, &plan.settings)?.is_some() {
            return Ok(format!("stream:{name}"));
        }
    }
    bail!("{} has no table or stream {name}; a file or any other address goes in 'quotes'", home.display())
}

/// With the columns that only a few values make text.
fn declaration(name: &Name, plan: &job::Plan) -> Result<(ast::Table, Vec<(String, String)>)> {
    let text = address_of(name, plan)?;
    let address = Address::parse(&text)?;
    ensure!(
        address.place != Place::Stdio,
        "an input is read once for its types and again for its rows, so it cannot be a pipe; save it as a file"
    );
    let found = survey::of(&address, plan)?;
    ensure!(!found.columns.is_empty(), "{address} has no rows and no schema, so its columns are not known");

    let at = name.at;
    let option = |key: &str, value: &str| Setting { key: key.into(), value: value.into(), at };
    let mut options = vec![option("connector", "rtdw"), option("address", &text)];
    if !address.is_table() && found.key.is_empty() {
        options.push(option("changelog-mode", if found.has_changes { "retract" } else { "insert-only" }));
    }
    let column = |(name, ty)| Column {
        name,
        source: ColumnSource::Physical(ty),
        length: Length::Any,
        is_required: false,
        at,
    };
    // Two addresses may differ only in what a message must not show.
    let own_name = if text == address.to_string() { text } else { format!("{address} at {at}") };
    let columns = found.columns.into_iter().map(column).collect();
    let table = ast::Table {
        columns,
        key: found.key,
        options,
        is_temporary: true,
        ..ast::Table::named(Name::of_address(&own_name, at))
    };
    Ok((table, found.spoilt))
}
