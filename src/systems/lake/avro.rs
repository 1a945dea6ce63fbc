//! Manifests are Avro files. Their records are read by the names of their fields, since releases add new ones.

use std::path::Path;

use anyhow::{Context, Result};
pub use apache_avro::Schema;
pub use apache_avro::types::Value;
use apache_avro::{Codec, Reader, Writer};

use super::folder::damaged;

#[derive(Clone, Copy)]
pub struct Record<'a>(pub &'a [(String, Value)]);

/// Gives `parse` each record of the file `bytes`, which is at `path`.
pub fn read<T>(bytes: &[u8], path: &Path, mut parse: impl FnMut(Record) -> Result<T>) -> Result<Vec<T>> {
    let mut parsed = Vec::new();
    for value in Reader::new(bytes).with_context(|| damaged(path))? {
        let value = value.with_context(|| damaged(path))?;
        let record = Record::of(&value).with_context(|| damaged(path))?;
        parsed.push(parse(record).with_context(|| format!("cannot read {}", path.display()))?);
    }
    Ok(parsed)
}

pub fn write(
    schema: &Schema,
    codec: Codec,
    metadata: &[(&str, String)],
    records: impl IntoIterator<Item = Value>,
) -> Result<Vec<u8>> {
    let mut writer = Writer::with_codec(schema, Vec::new(), codec)?;
    for (key, value) in metadata {
        writer.add_user_metadata((*key).to_owned(), value)?;
    }
    for record in records {
        writer.append_value_ref(&record)?;
    }
    Ok(writer.into_inner()?)
}

/// `None` for a null.
pub fn present(value: &Value) -> Option<&Value> {
    match value {
        Value::Null => None,
        Value::Union(_, inner) => present(inner),
        value => Some(value),
    }
}

pub fn number_of(value: &Value) -> Option<i64> {
    match *present(value)? {
        Value::Int(number) => Some(number.into()),
        Value::Long(number) | Value::TimestampMillis(number) | Value::LocalTimestampMillis(number) => {
            Some(number)
        }
        _ => None,
    }
}

pub fn text_of(value: &Value) -> Option<&str> {
    if let Value::String(text) = present(value)? { Some(text) } else { None }
}

impl<'a> Record<'a> {
    pub fn of(value: &'a Value) -> Option<Record<'a>> {
        if let Value::Record(fields) = present(value)? { Some(Record(fields)) } else { None }
    }

    fn find(self, name: &str) -> Option<&'a Value> {
        present(&self.0.iter().find(|(own, _)| own == name)?.1)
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
    Value::Union(u32::from(value.is_some()), Box::new(value.unwrap_or(Value::Null)))
}

pub fn texts(texts: &[String]) -> Value {
    Value::Array(texts.iter().cloned().map(Value::String).collect())
}
