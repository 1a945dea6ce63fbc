//! A table's WITH options. Each is honoured by whoever takes it, or accepted by its whole name as having no
//! effect. What is left is refused.

use std::time::Duration;

use anyhow::Result;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::inert;
use crate::io::Address;
use crate::io::table::Caching;
use crate::record::time::Millis;
use crate::sql::syntax::ast::{ColumnSource, Setting, Table};
use crate::sql::syntax::refuse;
use crate::sql::value::Type;

pub struct Options<'a> {
    pub table: &'a Table,
    left: Vec<Setting>,
    pub warnings: Warnings,
}

/// The options of one format.
pub struct FormatOptions<'o, 'a> {
    pub options: &'o mut Options<'a>,
    /// What may stand before an option's own name, such as `json.` and `value.json.`.
    pub starts: [String; 2],
}

impl FormatOptions<'_, '_> {
    fn keys(&self, key: &str) -> String {
        format!("{}{key} {}{key}", self.starts[0], self.starts[1])
    }

    pub fn take(&mut self, key: &str) -> Option<Setting> {
        self.options.take(&self.keys(key))
    }

    pub fn truth(&mut self, key: &str) -> Result<bool> {
        self.options.truth(&self.keys(key))
    }

    pub fn choice(&mut self, key: &str, choices: &str) -> Result<usize> {
        self.options.choice(&self.keys(key), choices)
    }
}

/// Where rtdw does not do just what an option says. Each is told only if the table is used that way.
#[derive(Default)]
pub struct Warnings {
    pub for_reader: Vec<String>,
    pub for_writer: Vec<String>,
}

/// Text as a part of an address.
pub fn escaped(text: &str) -> String {
    utf8_percent_encode(text, NON_ALPHANUMERIC).to_string()
}

impl<'a> Options<'a> {
    pub fn new(table: &'a Table) -> Options<'a> {
        Options { table, left: table.options.clone(), warnings: Warnings::default() }
    }

    /// The columns that are in the data.
    pub fn columns(&self) -> impl Iterator<Item = (&'a str, &'a Type)> + use<'a> {
        self.table.columns.iter().filter_map(|column| {
            if let ColumnSource::Physical(ty) = &column.source { Some((&*column.name, ty)) } else { None }
        })
    }

    /// Spaces part the keys that it may have.
    pub fn take(&mut self, keys: &str) -> Option<Setting> {
        self.left
            .extract_if(.., |option| option.key == keys || keys.split(' ').any(|key| key == option.key))
            .last()
    }

    /// Each with the rest of its key.
    pub fn take_all(&mut self, start: &str) -> Vec<(String, Setting)> {
        self.left
            .extract_if(.., |option| option.key.starts_with(start))
            .map(|option| (option.key[start.len()..].to_owned(), option))
            .collect()
    }

    pub fn text(&mut self, keys: &str) -> Option<String> {
        self.take(keys).map(|option| option.value)
    }

    pub fn require(&mut self, key: &str) -> Result<Setting> {
        self.take(key).map_or_else(
            || refuse!(self.table.name.at, "the table needs the option '{}'", key.replace(' ', "' or '")),
            Ok,
        )
    }

    pub fn truth(&mut self, keys: &str) -> Result<bool> {
        self.take(keys).map_or(Ok(false), |option| option.truth())
    }

    /// The first choice is the default.
    pub fn choice(&mut self, key: &str, choices: &str) -> Result<usize> {
        self.take(key).map_or(Ok(0), |option| option.choice(choices))
    }

    pub fn number<T: std::str::FromStr>(&mut self, keys: &str) -> Result<Option<T>> {
        self.take(keys).map(|option| option.number()).transpose()
    }

    /// In milliseconds. Zero is none.
    pub fn duration(&mut self, keys: &str) -> Result<Option<Millis>> {
        self.take(keys).map_or(Ok(None), |option| option.duration())
    }

    /// Passes over options that cannot change a result.
    pub fn accept(&mut self, keys: &[&str]) {
        self.left.retain(|option| !keys.contains(&&*option.key));
    }

    /// A refresh keeps every partition of a materialized table up to date, so none has to be picked by its date.
    pub fn accept_partition_formats(&mut self) {
        for column in &self.table.partitions {
            self.accept(&[&format!("partition.fields.{column}.date-formatter")]);
        }
    }

    pub fn warn_reader(&mut self, warning: impl std::fmt::Display) {
        self.warnings.for_reader.push(format!("{}: {warning}", self.table.name.at));
    }

    pub fn warn_writer(&mut self, warning: impl std::fmt::Display) {
        self.warnings.for_writer.push(format!("{}: {warning}", self.table.name.at));
    }

    pub fn address(&self, text: &str) -> Result<Address> {
        Address::parse(text).map_err(|error| error.context(self.table.name.at))
    }

    /// A row leaves the cache no later than Flink would drop it, so a lookup is at least as fresh.
    pub fn caching(&mut self) -> Result<Option<Caching>> {
        self.accept(inert::LOOKUP);
        let is_off = match self.take("lookup.cache") {
            Some(kind) => kind.choice("NONE PARTIAL")? == 0,
            None => false,
        };
        let rows = self.number::<i64>("lookup.cache.max-rows lookup.partial-cache.max-rows")?;
        let rows = rows.and_then(|rows| usize::try_from(rows).ok());
        let mut ttls = Vec::new();
        for key in [
            "lookup.cache.ttl",
            "lookup.partial-cache.expire-after-write",
            "lookup.partial-cache.expire-after-access",
        ] {
            if let Some(ttl) = self.take(key) {
                ttls.push(Duration::from_millis(ttl.duration()?.unwrap_or(0).unsigned_abs()));
            }
        }
        if is_off || rows == Some(0) || (rows.is_none() && ttls.is_empty()) {
            return Ok(None);
        }
        let ttl = ttls.into_iter().min().unwrap_or(Duration::from_secs(10));
        Ok(Some(Caching { rows: rows.unwrap_or(usize::MAX), ttl, bytes: 64 << 20 }))
    }

    pub fn finish(self, connector: &str) -> Result<Warnings> {
        if let Some(option) = self.left.first() {
            refuse!(
                option.at,
                "the option '{}' of {connector} is not supported, and might change results; check its spelling, or remove it (docs/guides/flink.md lists the options)",
                option.key
            );
        }
        Ok(self.warnings)
    }
}
