//! Holds a job to the flags that its records were written under, and reads tables again on request.
//!
//! A retraction must name the table, and have the columns and masks, of the row that it takes back.

use anyhow::{Result, bail, ensure};

use super::ledger::Stage;
use super::selection::{Routes, Selection};
use super::translator::Translator;
use crate::systems::mysql::binlog::schema::{Effect, Fate, Name};

impl Translator {
    /// Has the captured tables that `wanted` names read again, by their own names or their routes'. Gives them.
    pub fn read_again(&mut self, wanted: &Selection) -> Result<Vec<Name>> {
        let tables = &self.options.tables;
        let is_wanted =
            |name: &&Name| tables.has(name) && tables.names_of(name).iter().any(|name| wanted.has(name));
        let names: Vec<_> = self.ledger.stages.keys().filter(is_wanted).cloned().collect();
        ensure!(!names.is_empty(), "--resnapshot {} names no table that is captured", wanted.text);
        for name in &names {
            self.ledger.reload(name);
            self.ledger.causes.insert(name.clone(), "--resnapshot reads the table again".to_owned());
        }
        self.snapshot.discard();
        self.note_change();
        Ok(names)
    }

    /// Compares `--route`, `--exclude-columns` and `--mask` with those of the last run, and saves them.
    pub fn settle_terms(&mut self, is_new: bool) -> Result<()> {
        let tables = &self.options.tables;
        let hiding = tables.hiding.saved();
        if self.ledger.routes == tables.routes.texts && self.ledger.hiding == hiding {
            return Ok(());
        }
        if self.ledger.hiding != hiding {
            self.require_known_columns(is_new)?;
        }
        let earlier_routes = Routes::parse(&self.ledger.routes)?;
        let mut changed = Vec::new();
        for (name, stage) in &self.ledger.stages {
            if is_new || !tables.has(name) || !self.ledger.has_output(name) {
                continue;
            }
            ensure!(
                earlier_routes.target(name) == tables.routes.target(name),
                "the job has written {name} under another --route; change that back, or start a new --job with a new output"
            );
            let is_unread = *stage == Stage::Reload && !self.ledger.is_begun(name);
            if let Some(table) = self.ledger.catalog.known(name).filter(|_| !is_unread)
                && tables.hiding.differs_from(&self.ledger.hiding, tables.names_of(name), table)?
            {
                changed.push(name.to_string());
            }
        }
        if !changed.is_empty() {
            let names = changed.join(",");
            let cure = if self.options.snapshots() {
                format!("run once with --resnapshot {names}")
            } else {
                "start a new --job with a new output".to_owned()
            };
            bail!(
                "--exclude-columns, --mask or the key of the masks has changed for {names}, so a retraction would not match its row; change that back, or {cure}"
            );
        }
        self.ledger.routes = tables.routes.texts.clone();
        self.ledger.hiding = hiding;
        self.note_change();
        Ok(())
    }

    /// A mistyped name would let the real column through. A job that has run may name one that is yet to come.
    fn require_known_columns(&self, is_new: bool) -> Result<()> {
        let tables = &self.options.tables;
        let known = |name| Some((tables.names_of(name), self.ledger.catalog.known(name)?));
        let known: Vec<_> = self.ledger.stages.keys().filter_map(known).collect();
        let Some(rule) = tables.hiding.unmatched(&known).filter(|_| !known.is_empty()) else { return Ok(()) };
        let doubt = format!("no captured table has a column \"{rule}\" to hide; check its spelling");
        ensure!(!is_new, doubt);
        crate::notice::warn(doubt);
        Ok(())
    }

    /// Stops at DDL after which a hidden column's values would show under another name.
    pub(super) fn require_still_hidden(&self, effects: &[Effect]) -> Result<()> {
        let tables = &self.options.tables;
        let is_hidden = |name: &Name, column: &str| tables.hiding.cover(tables.names_of(name), column);
        for effect in effects {
            match effect {
                Effect::Altered(name, outcome) if tables.has(name) => {
                    for (column, fate) in &outcome.fates {
                        let Fate::Renamed(new) = fate else { continue };
                        ensure!(
                            is_hidden(name, column).is_none()
                                || is_hidden(name, new) == is_hidden(name, column),
                            "the hidden column {column} of {name} was renamed to {new}; add {new} beside it in --exclude-columns or --mask"
                        );
                    }
                }
                Effect::Renamed(from, to) if tables.has(to) => {
                    for column in self.ledger.catalog.known(to).iter().flat_map(|table| &table.columns) {
                        ensure!(
                            is_hidden(from, &column.name).is_none() || is_hidden(to, &column.name).is_some(),
                            "{from} was renamed to {to}, where its hidden column {0} would be written; add {to}.{0} to --exclude-columns or --mask, or leave the table out of --tables",
                            column.name
                        );
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }
}
