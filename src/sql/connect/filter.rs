//! Chooses changes by their database and table, for which Flink takes regular expressions.

use anyhow::Result;

use crate::notice;
use crate::record::{Record, Value};
use crate::sql::syntax::ast::Setting;
use crate::sql::value::regex::Regex;

/// Each pattern with the field that it has to match.
pub struct TableFilter(Vec<(&'static str, Regex)>);

/// A name is too short for any sound pattern to give up on it.
fn matches(regex: &Regex, name: &str) -> bool {
    regex.is_found_in(name).unwrap_or_else(|error| {
        notice::warn_once(format_args!("{name} is passed over: {error}"));
        false
    })
}

impl TableFilter {
    /// `patterns` are those of the database and of the table. `flags` stands before each.
    pub fn new(patterns: [Option<&Setting>; 2], flags: &str) -> Result<TableFilter> {
        let mut tests = Vec::new();
        for (field, option) in ["_db", "_table"].into_iter().zip(patterns) {
            // The globs that go before this filter are exact for such a name.
            let is_glob = |option: &&Setting| {
                option.value.replace(".*", "").chars().all(|c| c.is_alphanumeric() || "_-*".contains(c))
            };
            let Some(option) = option.filter(|option| !is_glob(option)) else { continue };
            let regex = Regex::of_whole(&format!("{flags}{}", option.value));
            tests.push((
                field,
                regex.map_err(|error| error.context(format!("{}: '{}'", option.at, option.key)))?,
            ));
        }
        Ok(TableFilter(tests))
    }

    pub fn has_table(&self, db: &str, table: &str) -> bool {
        self.0.iter().all(|(field, regex)| matches(regex, if *field == "_db" { db } else { table }))
    }

    pub fn has(&self, record: &Record) -> bool {
        let name = |field| record.metadata(field).and_then(Value::text).unwrap_or_default();
        self.0.iter().all(|(field, regex)| matches(regex, &name(field)))
    }
}
