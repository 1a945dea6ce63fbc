//! Parses ALTER.

use anyhow::Result;

use super::ast::{Alter, Change, Name, Table};
use super::parser::Parser;
use super::refuse;

impl Parser<'_> {
    /// `start` is the statement's first token.
    pub fn alter(&mut self, start: usize) -> Result<Alter> {
        let at = self.at();
        let Some(kind) = self.choose("TABLE|MATERIALIZED TABLE") else {
            refuse!(at, "ALTER {} is not supported", self.take().to_uppercase())
        };
        let may_lack = self.eat("IF EXISTS");
        let name = self.name()?;
        let change = if kind == "TABLE" { self.table_change(&name)? } else { self.query_change(&name)? };
        Ok(Alter { name, may_lack, change, text: self.text_since(start) })
    }

    fn table_change(&mut self, name: &Name) -> Result<Change> {
        self.refuse_unsupported(
            "ADD PARTITION|ADD IF NOT EXISTS PARTITION|DROP PARTITION|DROP IF EXISTS PARTITION",
        )?;
        Ok(match self.expect("SET|RESET|RENAME TO|RENAME|ADD|MODIFY|DROP")? {
            "SET" => Change::Set(self.bracketed(Parser::setting)?),
            "RESET" => Change::Reset(self.bracketed(Parser::string)?),
            "RENAME TO" => Change::Rename(self.name()?),
            "RENAME" => {
                let old = self.identifier()?;
                self.expect("TO")?;
                Change::RenameColumn(old, self.identifier()?)
            }
            "ADD" => Change::Add(self.elements(name)?.into()),
            "MODIFY" => Change::Modify(self.elements(name)?.into()),
            _ if self.eat("WATERMARK") => Change::DropWatermark,
            _ if self.eat("PRIMARY KEY") || self.after("CONSTRAINT", Parser::identifier)?.is_some() => {
                Change::DropKey
            }
            _ if self.is("(") => Change::DropColumns(self.bracketed(Parser::identifier)?),
            _ => Change::DropColumns(vec![self.identifier()?]),
        })
    }

    fn elements(&mut self, name: &Name) -> Result<Table> {
        let mut table = Table::named(name.clone());
        let mut element = |parser: &mut Self| {
            parser.table_element(&mut table)?;
            parser.refuse_unsupported("FIRST|AFTER")
        };
        if self.is("(") {
            self.bracketed(element)?;
        } else {
            element(self)?;
        }
        Ok(table)
    }

    fn query_change(&mut self, name: &Name) -> Result<Change> {
        if self.is("SUSPEND") {
            refuse!(self.at(), "SUSPEND is not supported; stop running the table's job instead");
        }
        match self.choose("AS|REFRESH|RESUME") {
            Some("AS") => Ok(Change::Query(self.query()?.into())),
            // Each run brings all partitions up to date.
            Some(_) => {
                self.after("PARTITION", |parser| parser.bracketed(Parser::setting))?;
                Ok(Change::Refresh)
            }
            None => self.table_change(name),
        }
    }
}
