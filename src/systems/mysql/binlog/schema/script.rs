//! A file of DDL from the user.

use anyhow::{Result, bail};

use super::token::{Lexer, Parser, Token};
use super::{Catalog, Entry, Name, Session};

/// Definitions that the user gave, for tables whose own are unknown.
#[derive(Clone)]
pub struct Script {
    pub(super) id: String,
    /// Under an empty database are those that the script does not place.
    pub(super) catalog: Catalog,
}

impl Script {
    /// Reads the output of `mysqldump --no-data` or of SHOW CREATE TABLE, or any script of DDL.
    pub fn parse(script: &str) -> Result<Script> {
        // The statements inside a routine, which stands under another delimiter, are not run.
        let mut is_routine = false;
        let runs = |line: &&str| match line.trim().to_uppercase().strip_prefix("DELIMITER ") {
            Some(delimiter) => {
                is_routine = delimiter.trim() != ";";
                false
            }
            None => !is_routine,
        };
        let sql = &script.split_inclusive('\n').filter(runs).collect::<String>();
        let session = Session::default();
        let mut catalog = Catalog::default();
        let mut db = String::new();
        catalog.has_all_databases = true;
        // mysqldump says USE only when it dumps several databases.
        if let Some((_, rest)) =
            sql.lines().take(9).find_map(|line| line.strip_prefix("-- Host: ")?.split_once("Database: "))
        {
            rest.trim().clone_into(&mut db);
        }
        let mut ends = Lexer::new(sql, &session).filter(|(token, _)| *token == Token::Symbol(';'));
        let mut start = 0;
        while start < sql.len() {
            let end = ends.next().map_or(sql.len(), |(_, end)| end);
            let session = Session { db: db.clone(), ..Session::default() };
            let mut parser = Parser::new(&sql[start..end], &session);
            if parser.eat("USE") {
                db = parser.word()?;
            } else if let Ok(statement) = parser.statement() {
                catalog.apply(&statement, &session);
            }
            start = end;
        }
        if catalog.tables.is_empty() {
            bail!("it has no CREATE TABLE statement; make it with mysqldump --no-data --databases DB");
        }
        Ok(Script { id: format!("{:016x}", xxhash_rust::xxh3::xxh3_64(sql.as_bytes())), catalog })
    }

    pub(super) fn entry(&self, name: &Name) -> Option<&Entry> {
        let tables = &self.catalog.tables;
        let is_alike = |(other, _): &(&Name, _)| {
            (other.db.is_empty() || other.db.eq_ignore_ascii_case(&name.db))
                && other.table.eq_ignore_ascii_case(&name.table)
        };
        tables.get(name).or_else(|| Some(tables.iter().find(is_alike)?.1))
    }
}
