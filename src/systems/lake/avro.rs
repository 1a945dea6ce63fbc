//! Manifests are Avro files. Their records are read by the names of their fields, since releases add new ones.

use std::path::Path;

use anyhow::{Context, Result};

use super::folder::damaged;
use crate::format::avro::value::read_file;
pub use crate::format::avro::value::{Value, write_file as write};
pub use crate::format::avro::{Codec, Logical, Schema};

#[derive(Clone, Copy)]
pub struct Record<'a>(pub &'a [(String, Value)]);

/// Gives `parse` each record of the file `bytes`, which is at `path`.
pub fn read<T>(bytes: &[u8], path: &Path, mut parse: impl FnMut(Record) -> Result<T>) -> Result<Vec<T>> {
    let mut parsed = Vec::new();
    let each = |value| {
        let record = Record::of(&value).with_context(|| damaged(path));
        parsed.push(
            record
                .and_then(|record| parse(record).with_context(|| format!("cannot read {}", path.display()))),
        );
    };
    read_file(bytes, each).with_context(|| damaged(path))?;
    parsed.into_iter().collect()
}

pub fn number_of(value: &Value) -> Option<i64> {
    match *value {
        Value::Int(number) => Some(number.into()),
        Value::Long(number) | Value::Time(Logical::Instant(3) | Logical::Timestamp(3), number) => {
            Some(number)
        }
        _ => None,
    }
}

pub fn text_of(value: &Value) -> Option<&str> {
    if let Value::String(text) = value { Some(text) } else { None }
}

impl<'a> Record<'a> {
    pub fn of(value: &'a Value) -> Option<Record<'a>> {
        if let Value::Record(fields) = value { Some(Record(fields)) } else { None }
    }

    fn find(self, name: &str) -> Option<&'a Value> {
        Some(&self.0.iter().find(|(own, _)| own == name)?.1)
    }

    pub fn find_number(self, name: &str) -> Option<i64> {
        number_of(self.find(name)?)
    }

    pub fn find_text(self, name: &str) -> Option<&'a str> {
        text_of(self.find(name)?)
    }

    pub fn find_bytes(self, name: &str) -> Option<&'a [u8]> {
        if let Value::Bytes(bytes) = self.find(name)? { Some(bytes) } else { None }
    }

    pub fn find_list(self, name: &str) -> Option<&'a [Value]> {
        if let Value::Array(items) = self.find(name)? { Some(items) } else { None }
    }

    pub fn find_texts(self, name: &str) -> Option<Vec<String>> {
        Some(self.find_list(name)?.iter().filter_map(text_of).map(str::to_owned).collect())
    }

    pub fn number<T: TryFrom<i64>>(self, name: &str) -> Result<T> {
        required(self.find_number(name).and_then(|number| number.try_into().ok()), name)
    }

    pub fn text(self, name: &str) -> Result<&'a str> {
        required(self.find_text(name), name)
    }

    pub fn bytes(self, name: &str) -> Result<&'a [u8]> {
        required(self.find_bytes(name), name)
    }

    pub fn record(self, name: &str) -> Result<Record<'a>> {
        required(self.find(name).and_then(Record::of), name)
    }
}

fn required<T>(value: Option<T>, name: &str) -> Result<T> {
    value.with_context(|| format!("a record lacks its field {name}"))
}

pub fn record<const N: usize>(fields: [(&str, Value); N]) -> Value {
    Value::Record(fields.into_iter().map(|(name, value)| (name.to_owned(), value)).collect())
}

/// For a union of null and one type.
pub fn optional(value: Option<Value>) -> Value {
    value.unwrap_or(Value::Null)
}

pub fn texts(texts: &[String]) -> Value {
    Value::Array(texts.iter().cloned().map(Value::String).collect())
}
