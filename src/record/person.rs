//! Somebody whose rows are to be forgotten, known by the values that some columns have.

use anyhow::{Context, Result};
use regex::bytes::{Regex, RegexBuilder};

use super::{Record, same_name, write_string};

/// A shorter value may well stand in other people's rows, with another meaning.
const TELLING_LEN: usize = 6;

pub struct Person {
    /// Each column and value. A row is the person's if it has any of them.
    marks: Vec<(String, String)>,
    /// Any of them, as JSON spells a field.
    as_field: Regex,
    /// Any of them in other text: a value that is long enough to tell, or one behind its column's name.
    in_text: Regex,
}

fn any_of(patterns: impl Iterator<Item = String>, ignores_case: bool) -> Result<Regex> {
    Ok(RegexBuilder::new(&Vec::from_iter(patterns).join("|")).case_insensitive(ignores_case).build()?)
}

impl Person {
    /// Each condition is `COLUMN=VALUE`.
    pub fn new(conditions: &[String]) -> Result<Person> {
        let mut marks = Vec::new();
        for condition in conditions {
            let parts = condition.split_once('=').map(|(column, value)| (column.trim(), value.trim()));
            let unquoted = |value: &str| {
                ['\'', '"']
                    .iter()
                    .find_map(|&quote| value.strip_prefix(quote)?.strip_suffix(quote))
                    .unwrap_or(value)
                    .to_owned()
            };
            let mark = parts.map(|(column, value)| (column.to_owned(), unquoted(value)));
            let mark = mark.filter(|(column, value)| !column.is_empty() && !value.is_empty());
            marks.push(mark.context("--where takes COLUMN=VALUE, as in email=ann@example.com")?);
        }
        let as_field = |(column, value): &(String, String)| {
            let mut spelt = Vec::new();
            write_string(value, &mut spelt);
            let spelt = regex::escape(&String::from_utf8_lossy(&spelt));
            format!(r#""(?i:{})"\s*:\s*({spelt}|{}\s*[,}}])"#, regex::escape(column), regex::escape(value))
        };
        let in_text = |(column, value): &(String, String)| {
            // In a URL, any sign but a letter or a digit may be escaped.
            let sign = |c: char| match c {
                _ if c.is_ascii_alphanumeric() || !c.is_ascii() => c.to_string(),
                _ => format!("({}|%{:02x})", regex::escape(&c.to_string()), u32::from(c)),
            };
            let name = if value.len() >= TELLING_LEN {
                String::new()
            } else {
                format!(r#"{}[\\"\s]*[=:][\\"\s]*"#, regex::escape(column))
            };
            format!(
                r"(?-u:^|[^a-z0-9._+-]){name}{}(?-u:$|[^a-z0-9])",
                value.chars().map(sign).collect::<String>()
            )
        };
        Ok(Person {
            as_field: any_of(marks.iter().map(as_field), false)?,
            in_text: any_of(marks.iter().map(in_text), true)?,
            marks,
        })
    }

    pub fn values(&self) -> impl Iterator<Item = &str> {
        self.marks.iter().map(|(_, value)| &**value)
    }

    pub fn values_of<'a>(&'a self, column: &'a str) -> impl Iterator<Item = &'a str> {
        self.marks.iter().filter(move |(own, _)| same_name(own, column)).map(|(_, value)| &**value)
    }

    pub fn names(&self, column: &str) -> bool {
        self.values_of(column).next().is_some()
    }

    pub fn has(&self, column: &str, value: &str) -> bool {
        self.values_of(column).any(|own| own == value)
    }

    pub fn owns(&self, record: &Record) -> bool {
        let has = |(column, value): &(String, String)| {
            record.get(column).and_then(|own| own.text()).is_some_and(|own| own == **value)
        };
        self.marks.iter().any(has)
    }

    /// For bytes that have a row somewhere in them, as JSON.
    pub fn has_row_in(&self, bytes: &[u8]) -> bool {
        self.as_field.is_match(bytes)
    }

    /// For text that has no columns, such as a raw line.
    pub fn shows_in(&self, text: &[u8]) -> bool {
        self.in_text.is_match(text) || self.has_row_in(text)
    }
}
