//! Keys: their ordered encoding, their `_rowkey`, and the `_key` field that names their columns.
//!
//! A key is its values as text, so `7` from JSON and `7` from CSV are one key, and `007` is another.
//! The encoding is stored in tables and job state: it must never change.

use anyhow::Result;
use md5::{Digest, Md5};

use super::{Record, Value, excerpt, field};
use crate::bad;

const NULL: u8 = 1;
const WHOLE_NUMBER: u8 = 2;
const TEXT: u8 = 3;

/// Appends one part of a key. Encodings sort as NULL, whole numbers by value, then text by bytes,
/// and none is the start of another.
#[inline]
pub fn encode(value: Value, out: &mut Vec<u8>) {
    let Some(text) = value.text() else { return out.push(NULL) };
    let bytes = text.as_bytes();
    if matches!(bytes, [b'0'] | [b'1'..=b'9', ..])
        && bytes.len() < 256
        && bytes.iter().all(u8::is_ascii_digit)
    {
        out.extend_from_slice(&[WHOLE_NUMBER, bytes.len() as u8]);
        return out.extend_from_slice(bytes);
    }
    out.push(TEXT);
    if bytes.iter().fold(false, |found, &byte| found | (byte < 2)) {
        for &byte in bytes {
            if byte < 2 { out.extend_from_slice(&[1, byte + 1]) } else { out.push(byte) }
        }
    } else {
        out.extend_from_slice(bytes);
    }
    out.push(0);
}

/// The parts of an encoded key.
pub fn decode(mut key: &[u8]) -> Vec<Option<String>> {
    let mut parts = Vec::new();
    while let [tag, rest @ ..] = key {
        let (text, used) = match *tag {
            WHOLE_NUMBER => (Some(rest[1..=rest[0] as usize].to_vec()), 1 + rest[0] as usize),
            TEXT => {
                let end = memchr::memchr(0, rest).unwrap_or(rest.len());
                let mut bytes = rest[..end].iter().copied();
                let unescaped = std::iter::from_fn(|| match bytes.next()? {
                    1 => bytes.next().map(|escaped| escaped - 1),
                    byte => Some(byte),
                });
                (Some(unescaped.collect()), end + 1)
            }
            _ => (None, 0),
        };
        parts.push(text.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()));
        key = rest.get(used..).unwrap_or_default();
    }
    parts
}

/// An encoded key as people would write it, for messages.
pub fn describe(key: &[u8]) -> String {
    let parts: Vec<_> = decode(key).into_iter().map(|part| part.map_or("NULL".into(), excerpt)).collect();
    parts.join(", ")
}

/// The separator of a rowkey's values, unless `--rowkey-separator` gives another.
pub const SEPARATOR: &str = "\u{1}";

/// Lower-case hex MD5 of values as text: the formula of `_rowkey` and `_md5`.
pub struct Rowkey([u8; 32]);

impl Rowkey {
    pub fn of<'a>(values: impl IntoIterator<Item = Value<'a>>, separator: &str) -> Rowkey {
        let mut md5 = Md5::new();
        for (i, value) in values.into_iter().enumerate() {
            if i > 0 {
                md5.update(separator);
            }
            md5.update(value.text().as_deref().unwrap_or("\\N"));
        }
        let digest = md5.finalize();
        Rowkey(std::array::from_fn(|i| {
            b"0123456789abcdef"[usize::from(digest[i / 2] >> (4 - i % 2 * 4) & 15)]
        }))
    }

    pub fn as_str(&self) -> &str {
        std::str::from_utf8(&self.0).expect("hex digits are ASCII")
    }
}

/// The value of `_key` for these columns.
pub fn names_json<S: AsRef<str>>(columns: impl IntoIterator<Item = S>) -> String {
    serde_json::Value::from_iter(columns.into_iter().map(|name| name.as_ref().to_owned())).to_string()
}

/// Reads `_key` from records, decoding it only when it differs from the previous record's.
#[derive(Default)]
pub struct DeclaredKey {
    text: String,
    columns: Vec<String>,
}

impl DeclaredKey {
    /// The key columns that `record` names: a JSON array, or `a,b` as one would type it in CSV.
    pub fn of(&mut self, record: &Record) -> Result<Option<&[String]>> {
        let Some(text) = record.metadata(field::KEY).and_then(Value::text) else { return Ok(None) };
        if text != self.text {
            self.columns = if text.starts_with('[') {
                serde_json::from_str(&text)
                    .map_err(|_| bad!("_key must be a list of column names, not {}", excerpt(&*text)))?
            } else {
                text.split(',').map(|name| name.trim().to_owned()).collect()
            };
            self.text = text.into_owned();
        }
        Ok((!self.columns.is_empty()).then_some(&self.columns))
    }
}
