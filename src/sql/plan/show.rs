//! Answers SHOW and DESCRIBE, as text for people.

use std::collections::BTreeSet;

use anyhow::Result;

use super::bind::Binder;
use super::expr::Expr;
use super::planner::Planner;
use super::{Role, functions};
use crate::sql::syntax::ast::{Ast, ColumnSource, Name, Shown};
use crate::sql::value::Type;

impl Planner {
    /// A line for each thing whose name is `like` that pattern.
    pub fn show(&self, shown: &Shown, like: Option<&Ast>) -> Result<String> {
        let catalog = &self.catalog;
        let views = || Vec::from_iter(self.views.borrow().iter().map(|view| view.0.clone()));
        let programs = self.settings.programs.iter().map(|program| program.name.to_uppercase());
        let user_functions = programs.chain(self.functions.iter().cloned());
        let sorted = |names: &mut dyn Iterator<Item = String>| Vec::from_iter(BTreeSet::from_iter(names));
        let lines = match shown {
            Shown::Tables => sorted(
                &mut catalog.tables.borrow().keys().cloned().chain(catalog.saved_names()?).chain(views()),
            ),
            Shown::Views => sorted(&mut views().into_iter()),
            Shown::Catalogs => {
                sorted(&mut catalog.warehouses.keys().cloned().chain(["default_catalog".into()]))
            }
            Shown::Databases => {
                sorted(&mut catalog.databases.iter().cloned().chain(["default_database".into()]))
            }
            Shown::CurrentCatalog => vec![catalog.in_use.clone().unwrap_or("default_catalog".into())],
            Shown::CurrentDatabase => vec![catalog.current_database().to_owned()],
            Shown::Functions => {
                sorted(&mut functions::names().into_iter().map(str::to_owned).chain(user_functions))
            }
            Shown::UserFunctions => sorted(&mut { user_functions }),
            Shown::Columns(name) => self.describe(name)?,
        };
        let mut text = String::new();
        for line in lines {
            if let Some(pattern) = like {
                let mut binder = Binder::over(self, &[], &[], pattern.at);
                let args = vec![Expr::literal(line.split('\t').next(), Type::Text), binder.value(pattern)?];
                if !binder.call("LIKE", args, pattern.at)?.holds(&[])? {
                    continue;
                }
            }
            text += &line;
            text.push('\n');
        }
        Ok(text)
    }

    /// Each column's name, its type and what else is declared of it, with tabs between them.
    fn describe(&self, name: &Name) -> Result<Vec<String>> {
        if let Some(view) = self.view(name) {
            return Ok(view.fields.iter().map(|field| format!("{}\t{}", field.name, field.ty)).collect());
        }
        let table = self.find_table(name)?;
        let mut lines = Vec::new();
        for (at, (field, column)) in table.fields.iter().zip(&table.declared.columns).enumerate() {
            let notes = [
                (column.is_required, "NOT NULL"),
                (table.key.contains(&at), "PRIMARY KEY"),
                (matches!(column.source, ColumnSource::Metadata(..)), "METADATA"),
                (matches!(column.source, ColumnSource::Computed(_)), "COMPUTED"),
                (field.role == Role::Event, "WATERMARK"),
            ];
            let notes: String =
                notes.iter().filter(|note| note.0).map(|note| format!("\t{}", note.1)).collect();
            lines.push(format!("{}\t{}{notes}", field.name, field.ty));
        }
        Ok(lines)
    }
}
