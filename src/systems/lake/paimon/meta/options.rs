//! A table's options, under Paimon's names and in its spellings.

use std::collections::BTreeMap;
use std::str::FromStr;

use anyhow::{Context, Result, bail};

use crate::record::time::{DAY, HOUR, Millis};

/// These are ours, and Paimon passes over them. Whether Iceberg's metadata is kept too.
pub const ICEBERG: &str = "rtdw.iceberg";
/// The columns whose types were guessed, with the kinds of value that each has held, as JSON.
pub const GUESSED: &str = "rtdw.guessed";
/// The one table of a database whose columns this one follows.
pub const MIRROR: &str = "rtdw.mirror";
/// The format of these options.
pub const FORMAT: &str = "rtdw.format";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Options(pub BTreeMap<String, String>);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Engine {
    Deduplicate,
    FirstRow,
    PartialUpdate,
    Aggregation,
}

/// What writes the table's changelog.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Producer {
    None,
    Input,
    Lookup,
    FullCompaction,
}

impl Options {
    pub fn text(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(|value| value.trim())
    }

    pub fn set(&mut self, key: &str, value: impl ToString) {
        self.0.insert(key.to_owned(), value.to_string());
    }

    /// These, and those of `defaults` that they lack.
    pub fn under(mut self, defaults: &Options) -> Options {
        for (key, value) in &defaults.0 {
            self.0.entry(key.clone()).or_insert_with(|| value.clone());
        }
        self
    }

    pub fn is_set_to(&self, key: &str, value: &str) -> bool {
        self.text(key).is_some_and(|own| own.eq_ignore_ascii_case(value))
    }

    pub fn is_on(&self, key: &str) -> bool {
        self.is_set_to(key, "true")
    }

    pub fn names(&self, key: &str) -> Vec<String> {
        split_names(self.text(key).unwrap_or_default())
    }

    /// `fields.COLUMN.SETTING`.
    pub fn of_column(&self, column: &str, setting: &str) -> Option<&str> {
        self.0.get(&format!("fields.{column}.{setting}")).map(String::as_str)
    }

    /// Each column, or list of them, that has this setting.
    pub fn columns_with<'a>(&'a self, setting: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.0.iter().filter_map(move |(key, value)| {
            Some((key.strip_prefix("fields.")?.strip_suffix(setting)?.strip_suffix('.')?, value.trim()))
        })
    }

    pub fn number<T: FromStr>(&self, key: &str) -> Result<Option<T>> {
        let parse =
            |text: &str| text.parse().ok().with_context(|| format!("the option {key} takes a number"));
        self.text(key).map(parse).transpose()
    }

    /// As in `128 mb`.
    pub fn bytes(&self, key: &str) -> Result<Option<i64>> {
        let units =
            [("b bytes", 1), ("k kb", 1 << 10), ("m mb", 1 << 20), ("g gb", 1 << 30), ("t tb", 1 << 40)];
        self.quantity(key, &units, "a size such as 128mb")
    }

    /// As in `10 min`.
    pub fn millis(&self, key: &str) -> Result<Option<Millis>> {
        let units = [
            ("ms milli millis millisecond milliseconds", 1),
            ("s sec secs second seconds", 1000),
            ("m min minute minutes", 60_000),
            ("h hour hours", HOUR),
            ("d day days", DAY),
        ];
        self.quantity(key, &units, "a duration such as 1h")
    }

    /// A bare number counts the first of the `units`.
    fn quantity(&self, key: &str, units: &[(&str, i64)], expected: &str) -> Result<Option<i64>> {
        let Some(text) = self.text(key).map(str::to_lowercase) else { return Ok(None) };
        let (count, label) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
        let label = label.trim();
        let unit =
            units.iter().find(|(labels, _)| label.is_empty() || labels.split(' ').any(|own| own == label));
        match (count.parse::<i64>(), unit) {
            (Ok(count), Some((_, unit))) => Ok(Some(count.saturating_mul(*unit))),
            _ => bail!("the option {key} takes {expected}"),
        }
    }

    /// The first of the `choices` is the default.
    fn choice<T: Copy>(&self, key: &str, choices: &[(&str, T)]) -> Result<T> {
        let Some(text) = self.text(key) else { return Ok(choices[0].1) };
        let names = || choices.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ");
        let chosen = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text));
        Ok(chosen.with_context(|| format!("{key}={text} is not supported; it takes {}", names()))?.1)
    }

    pub fn engine(&self) -> Result<Engine> {
        let choices = [
            ("deduplicate", Engine::Deduplicate),
            ("first-row", Engine::FirstRow),
            ("partial-update", Engine::PartialUpdate),
            ("aggregation", Engine::Aggregation),
        ];
        self.choice("merge-engine", &choices)
    }

    pub fn producer(&self) -> Result<Producer> {
        let choices = [
            ("none", Producer::None),
            ("input", Producer::Input),
            ("lookup", Producer::Lookup),
            ("full-compaction", Producer::FullCompaction),
        ];
        self.choice("changelog-producer", &choices)
    }

    pub fn ignores_deletes(&self) -> bool {
        let keys = [
            "ignore-delete",
            "first-row.ignore-delete",
            "deduplicate.ignore-delete",
            "partial-update.ignore-delete",
        ];
        keys.into_iter().find(|key| self.0.contains_key(*key)).is_some_and(|key| self.is_on(key))
    }
}

/// The column or columns, and the setting, of `fields.COLUMN.SETTING`.
pub fn split_column_key(key: &str) -> Option<(&str, &str)> {
    key.strip_prefix("fields.")?.rsplit_once('.')
}

/// Whether an option's value is a list of columns.
pub fn names_columns(key: &str) -> bool {
    ["bucket-key", "sequence.field", "rowkind.field"].contains(&key) || key.ends_with("sequence-group")
}

pub fn split_names(list: &str) -> Vec<String> {
    list.split(',').map(str::trim).filter(|name| !name.is_empty()).map(str::to_owned).collect()
}
