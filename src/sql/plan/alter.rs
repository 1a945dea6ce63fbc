//! Applies ALTER TABLE to a declaration.
//!
//! Cron runs a script again and again, and a saved table has the change by then. So making it twice is no error.

use anyhow::Result;

use super::catalog::BEFORE_CHANGE;
use crate::sql::syntax::ast::{Alter, Change, ColumnSource, Table};
use crate::sql::syntax::refuse;

impl Table {
    pub fn alter(&mut self, alter: &Alter) -> Result<()> {
        let at = alter.name.at;
        let is_repeated = self.text.contains(&alter.text);
        let place = |table: &Table, name: &str| match table.columns.iter().position(|own| own.name == name) {
            Some(place) => Ok(place),
            None => refuse!(at, "the table has no column {name}"),
        };
        match &alter.change {
            Change::Set(options) => self.options.extend(options.iter().cloned()),
            Change::Reset(keys) => self.options.retain(|option| !keys.contains(&option.key)),
            Change::Rename(name) => self.name = name.clone(),
            Change::RenameColumn(old, new) => {
                let column = place(self, old)?;
                new.clone_into(&mut self.columns[column].name);
                for name in self.key.iter_mut().chain(&mut self.partitions).filter(|name| *name == old) {
                    new.clone_into(name);
                }
            }
            Change::Add(elements) | Change::Modify(elements) => {
                let modifies = is_repeated || matches!(alter.change, Change::Modify(_));
                for column in &elements.columns {
                    match place(self, &column.name) {
                        Ok(old) if modifies => self.columns[old] = column.clone(),
                        Err(error) if matches!(alter.change, Change::Modify(_)) => return Err(error),
                        _ => self.columns.push(column.clone()),
                    }
                }
                if !elements.key.is_empty() {
                    self.key.clone_from(&elements.key);
                }
                self.watermark = elements.watermark.clone().or(self.watermark.take());
            }
            Change::DropColumns(names) => {
                for name in names.iter().filter(|_| !is_repeated) {
                    place(self, name)?;
                }
                self.columns.retain(|column| !names.contains(&column.name));
            }
            Change::DropKey => self.key.clear(),
            Change::DropWatermark => self.watermark = None,
            Change::Query(_) | Change::Refresh => {}
        }
        if !is_repeated {
            self.text = [&self.text, BEFORE_CHANGE, &alter.text].concat();
        }
        Ok(())
    }
}

impl Change {
    /// Whether the rows that a table has stored would have to be written anew.
    pub fn rewrites_rows(&self) -> bool {
        match self {
            Change::Rename(_) | Change::RenameColumn(..) | Change::DropKey => true,
            Change::Add(elements) => !elements.key.is_empty(),
            Change::Modify(elements) => {
                !elements.key.is_empty()
                    || elements.columns.iter().any(|it| matches!(it.source, ColumnSource::Physical(_)))
            }
            _ => false,
        }
    }
}
