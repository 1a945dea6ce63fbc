//! What writers have settled about a table on a server. It only ever grows.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use crate::record::key::{self, DeclaredKey, Rowkey};
use crate::record::schema::{Class, DataType, Guess, Schema, Type, exact};
use crate::record::time::{DAY, Millis, Zone};
use crate::record::{Kind, Names, Record, Value, field, number, same_name};

/// How long a table keeps old versions and tombstones, unless its address says.
pub const DEFAULT_KEEP: Millis = 30 * DAY;

/// The name of the mark that holds a [`Meta`].
pub const META: &str = "meta";

/// Covers the meta mark, and every other mark and history of the table.
pub const FORMAT: u32 = 1;

/// The widest number that SQL's DECIMAL is sure to hold.
const MAX_WHOLE_DIGITS: i64 = 35;
const MAX_SCALE: i64 = 30;

/// The kinds of value that a column has held. Servers store text, and this tells how to read it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Kinds(u8);

impl Kinds {
    pub const NONE: Kinds = Kinds(0);
    pub const BOOL: Kinds = Kinds(1);
    /// A number that fits 64 bits.
    pub const INTEGER: Kinds = Kinds(2);
    pub const DECIMAL: Kinds = Kinds(4);
    /// A number too wide for SQL's DECIMAL.
    pub const HUGE: Kinds = Kinds(8);
    pub const NESTED: Kinds = Kinds(16);
    pub const TEXT: Kinds = Kinds(32);
    pub const NUMBERS: Kinds = Kinds(2 | 4 | 8);

    pub fn has(self, any: Kinds) -> bool {
        self.0 & any.0 != 0
    }

    pub fn and(self, other: Kinds) -> Kinds {
        Kinds(self.0 | other.0)
    }

    pub fn read(self, text: &str) -> Value<'_> {
        let is_nested = || {
            text.starts_with(['[', '{'])
                && !text.contains('\n')
                && serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok()
        };
        let kind = if self.has(Kinds::NUMBERS) && number::is_number(text) {
            Kind::Number
        } else if self.has(Kinds::BOOL) && matches!(text, "true" | "false") {
            Kind::Bool
        } else if self.has(Kinds::NESTED) && is_nested() {
            Kind::Nested
        } else {
            Kind::Text
        };
        Value::new(kind, text)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    pub name: String,
    pub kinds: Kinds,
    /// The most digits behind a decimal point.
    pub scale: u8,
    /// The most digits before it, rounded up so that it seldom changes.
    #[serde(default)]
    pub whole_digits: u8,
    /// Its type, if a schema gave one when the column was first written. It only ever widens.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ty: Option<DataType>,
}

impl Profile {
    #[inline]
    fn admit(&mut self, value: Value) {
        let kinds = match value.kind() {
            Kind::Null => return,
            Kind::Bool => Kinds::BOOL,
            Kind::Nested => Kinds::NESTED,
            Kind::Number => self.admit_number(&value.text().unwrap_or_default()),
            Kind::Text | Kind::Quoted | Kind::Escaped => Kinds::TEXT,
        };
        self.kinds = self.kinds.and(kinds);
    }

    fn admit_number(&mut self, text: &str) -> Kinds {
        let sign = usize::from(text.starts_with('-'));
        let whole_digits =
            if text.contains(['e', 'E']) { usize::MAX } else { text.find('.').unwrap_or(text.len()) - sign };
        let rounded = [4, 9, 18]
            .into_iter()
            .find(|&most| whole_digits <= most.into())
            .unwrap_or(MAX_WHOLE_DIGITS as u8);
        self.whole_digits = self.whole_digits.max(rounded);
        if text != "-0" && text.parse::<i64>().is_ok() {
            return Kinds::INTEGER;
        }
        let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
        let widths = if text.contains(['e', 'E']) {
            number::parse(text).map(|number| {
                (number.digits() as i64 - number.fractional_digit_count(), number.fractional_digit_count())
            })
        } else {
            Some((whole.len() as i64, fraction.len() as i64))
        };
        match widths {
            Some((whole, scale)) if whole <= MAX_WHOLE_DIGITS && scale <= MAX_SCALE => {
                self.scale = self.scale.max(scale.max(0) as u8);
                Kinds::DECIMAL
            }
            _ => Kinds::HUGE,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Meta {
    pub format: u32,
    pub id: String,
    pub key: Option<Vec<String>>,
    pub separator: Option<String>,
    /// Every field that a row has had, the tools' own included.
    pub columns: Vec<Profile>,
    pub has_null_key: bool,
    /// The length of the longest key part, rounded up so that it seldom changes.
    pub key_bytes: usize,
    /// Some writer reads before it writes, so all must.
    pub is_merged: bool,
    /// The same, but only while a repair is under way.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_mending: bool,
    pub versioned: bool,
    pub keep_ms: Millis,
}

impl Default for Meta {
    fn default() -> Meta {
        Meta {
            format: FORMAT,
            id: String::new(),
            key: None,
            separator: None,
            columns: Vec::new(),
            has_null_key: false,
            key_bytes: 0,
            is_merged: false,
            is_mending: false,
            versioned: false,
            keep_ms: DEFAULT_KEEP,
        }
    }
}

impl Meta {
    pub fn decode(bytes: &[u8]) -> Result<Meta> {
        let json: serde_json::Value = serde_json::from_slice(bytes)?;
        let format = &json["format"];
        ensure!(
            *format == FORMAT,
            "it has format version {format}, and this rtdw reads {FORMAT}; upgrade rtdw"
        );
        Ok(serde_json::from_value(json)?)
    }

    pub fn rowkey(&self, encoded_key: &[u8]) -> String {
        let parts = key::decode(encoded_key);
        let parts = parts.iter().map(|part| Value::from_text(part.as_deref()));
        Rowkey::of(parts, self.separator.as_deref().unwrap_or(key::SEPARATOR)).as_str().to_owned()
    }

    /// Whether each row names its own key columns, as the groupings of `_by` do.
    pub fn has_many_keys(&self) -> bool {
        self.key.as_ref().is_some_and(|key| key[0] == field::BY)
    }

    /// The `_key` that all rows share, and that is therefore not stored with them.
    pub fn shared_key_json(&self) -> Option<String> {
        self.key.as_ref().filter(|_| !self.has_many_keys()).map(key::names_json)
    }

    /// The encoded key of a row that was read from the table.
    pub fn key_of(&self, row: &Record) -> Result<Vec<u8>> {
        let mut declared = DeclaredKey::default();
        let mut encoded = Vec::new();
        for name in declared.of(row)?.or(self.key.as_deref()).unwrap_or_default() {
            key::encode(row.get(name).unwrap_or(Value::NULL), &mut encoded);
        }
        Ok(encoded)
    }

    pub fn admit(&mut self, seen: &Seen) {
        let mut names: Names = self.columns.iter().map(|column| &column.name).collect();
        for new in &seen.columns {
            let at = names.add_similar(&new.name, 0);
            let Some(old) = self.columns.get_mut(at) else {
                self.columns.push(new.clone());
                continue;
            };
            old.kinds = old.kinds.and(new.kinds);
            old.scale = old.scale.max(new.scale);
            old.whole_digits = old.whole_digits.max(new.whole_digits);
            // A column that began without a type keeps to what its values are.
            if let (Some(own), Some(other)) = (&mut old.ty, &new.ty) {
                *own = own.widened(other);
            }
        }
    }
}

/// The columns of some rows, on their way into a [`Meta`].
#[derive(Default)]
pub struct Seen {
    names: Names,
    columns: Vec<Profile>,
    /// The schema of the rows that come now.
    schema: Schema,
}

impl Seen {
    /// Hears the schema of the rows that come from now on.
    pub fn expect(&mut self, schema: Schema) {
        for field in &schema.fields {
            let known = self.names.find(&field.name, 0).and_then(|at| self.columns[at].ty.as_mut());
            if let (Some(own), Some(other)) = (known, &field.ty) {
                *own = own.widened(other);
            }
        }
        self.schema = schema;
    }

    /// A value that does not fit its column's type widens it. That is the schema's, or else the one in `meta`.
    #[inline]
    pub fn note<'a>(&mut self, fields: impl Iterator<Item = (&'a str, Value<'a>)>, meta: &Meta, zone: &Zone) {
        let mut guess = 0;
        for (name, value) in fields {
            let at = self.names.add_similar(name, guess);
            if at == self.columns.len() {
                let stored = || meta.columns.iter().find(|column| same_name(&column.name, name))?.ty.as_ref();
                let ty = self.schema.type_of(name).or_else(stored).cloned();
                self.columns.push(Profile { name: name.to_owned(), ty, ..Profile::default() });
            }
            let column = &mut self.columns[at];
            column.admit(value);
            if let Some(ty) = &mut column.ty {
                widen_for(value, ty, zone);
            }
            guess = at + 1;
        }
    }
}

/// Widens `ty` until a database's column of that type holds `value`.
#[inline]
fn widen_for(value: Value, ty: &mut DataType, zone: &Zone) {
    let Some(text) = value.text() else { return };
    match ty.ty {
        // A database keeps microseconds.
        Type::Time(7..) => *ty = Type::Time(6).into(),
        Type::Timestamp(7..) => *ty = Type::Timestamp(6).into(),
        Type::Instant(7..) => *ty = Type::Instant(6).into(),
        _ => {}
    }
    let is_past_database = match ty.ty {
        Type::Float | Type::Double => !number::is_number(&text),
        Type::Text => ty.is_declared_as(Class::Json) && has_long_number(&text),
        // Of the dates that no calendar has, a database is sure to take only this one.
        Type::Date | Type::Timestamp(_) if ty.declared.is_some() && !text.starts_with("0000-00-00") => {
            if ty.ty.holds(value, zone) {
                return;
            }
            zone.clock_time(&text).is_none()
        }
        _ => false,
    };
    if is_past_database {
        *ty = Type::Text.into();
    }
    if let (Type::Instant(digits), None) = (&ty.ty, &ty.declared)
        && zone.parse(&text).is_ok_and(|time| !(1000..=i64::from(i32::MAX) * 1000).contains(&time))
    {
        // A database's own instants end in 2038, and its clock times in 9999.
        *ty = Type::Timestamp(*digits).into();
    }
    if ty.holds(value, zone) {
        return;
    }
    let mut guess = Guess::default();
    guess.note(value);
    let wider = match ty.ty {
        Type::Date | Type::Timestamp(_) => Type::Timestamp(6),
        Type::Time(_) => Type::Time(6),
        Type::Instant(_) => Type::Instant(6),
        Type::Float => Type::Double,
        Type::Binary => Type::Binary,
        _ => guess.ty(),
    };
    *ty = if wider.holds(value, zone) { ty.ty.widened(&wider) } else { Type::Text }.into();
}

/// Whether some JSON has a number that a database would round, since it keeps only 64 bits of one.
fn has_long_number(json: &str) -> bool {
    fn is_rounded(json: &Json) -> bool {
        match json {
            Json::Number(number) if number.is_i64() || number.is_u64() => false,
            Json::Number(number) => !exact::is_double(number.as_str()),
            Json::Array(items) => items.iter().any(is_rounded),
            Json::Object(fields) => fields.values().any(is_rounded),
            _ => false,
        }
    }
    // A double keeps 15 digits, so most JSON need not be parsed.
    let has_many_digits =
        json.split(|letter: char| !letter.is_ascii_digit() && letter != '.').any(|run| run.len() > 15);
    has_many_digits && serde_json::from_str(json).is_ok_and(|json| is_rounded(&json))
}
