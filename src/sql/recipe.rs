//! What a script's queries read, for `warehouse-admin`.

use anyhow::Result;

use crate::io::{Address, Link, Place};
use crate::job::{Recipe, Undo};
use crate::sql::connect::{Input, Style};
use crate::sql::plan::Op;
use crate::sql::plan::refresh::Refresh;
use crate::sql::settings::Settings;

pub fn of<'a>(refreshes: impl Iterator<Item = &'a Refresh>, sql: &Settings) -> Result<Recipe> {
    let mut recipe = Recipe::of(Undo::Rebuild);
    for refresh in refreshes.filter(|refresh| !refresh.is_one_off()) {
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
