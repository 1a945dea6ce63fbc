//! Makes a misspelt column an error rather than a NULL in every row.
//!
//! A header must have every column that a flag names. A JSON record may omit one, so there it is an
//! error only if no record that the job has ever read had it.

use std::collections::BTreeSet;

use anyhow::{Context, Result};

use super::Map;
use crate::format::{Chunk, Layout};
use crate::record::{Column, Names, same_name};

pub struct NamedColumns {
    columns: Vec<Column>,
    found: Names,
}

impl NamedColumns {
    pub fn new(columns: Vec<Column>, seen_before: &BTreeSet<String>) -> NamedColumns {
        for column in columns.iter().filter(|column| seen_before.contains(column.name())) {
            column.mark_seen();
        }
        NamedColumns { columns, found: Names::default() }
    }

    pub fn inspect(&mut self, chunk: &Chunk, map: &impl Map) -> Result<()> {
        if let Layout::Delimited(dialect) = &chunk.origin.layout {
            let header = || {
                let names =
                    dialect.columns().chain(chunk.origin.folders.iter().map(|folder| folder.name.as_str()));
                names.map(|name| chunk.renaming.as_ref().map_or(name, |renaming| renaming.of(name)))
            };
            if let Some(column) =
                self.columns.iter().find(|column| !header().any(|name| same_name(name, column.name())))
            {
                return Err(column.missing(header())).context(chunk.origin.name.clone());
            }
            for column in &self.columns {
                column.mark_seen();
            }
        }
        if self.found.is_empty() && self.unseen().next().is_some() {
            self.found = map.columns_found(chunk).iter().collect();
        }
        Ok(())
    }

    fn unseen(&self) -> impl Iterator<Item = &Column> {
        self.columns.iter().filter(|column| !column.was_seen())
    }

    pub fn verify(&self) -> Result<()> {
        self.unseen()
            .next()
            .filter(|_| !self.found.is_empty())
            .map_or(Ok(()), |column| Err(column.missing(self.found.iter())))
    }

    /// The likelier cause of a bad record, if it complains of a column that no record has had.
    pub fn explain(&self, cause: &str) -> Option<anyhow::Error> {
        let column = self.unseen().find(|column| cause.starts_with(&format!("\"{}\"", column.name())))?;
        Some(column.missing(self.found.iter()))
    }

    pub fn seen(&self) -> impl Iterator<Item = String> {
        self.columns.iter().filter(|column| column.was_seen()).map(|column| column.name().to_owned())
    }
}
