//! Writes a record as a datum of a schema. A value that the schema would change makes a bad record.

use anyhow::Result;
use bigdecimal::num_bigint::BigInt;
use serde_json::Value as Json;

use super::binary::{write_bytes, write_items, write_long};
use super::schema::{Field, Kind, Logical, Node, NodeId, Schema};
use super::types::scalar_type;
use crate::bad;
use crate::record::schema::exact::Scalar;
use crate::record::time::Zone;
use crate::record::{self, MAX_DEPTH, Record, Value, excerpt};

impl Schema {
    /// Appends `record`, whose fields are found by name. A time without an offset is one of `zone`.
    pub(crate) fn encode(&self, record: &Record, zone: &Zone, out: &mut Vec<u8>) -> Result<()> {
        let Some(fields) = self.fields(self.root) else {
            // The key of a message is often a bare string or number.
            let mut own = record.fields();
            let (Some((name, value)), None) = (own.next(), own.next()) else {
                return Err(bad!("the Avro schema is not a record, so it takes just one column"));
            };
            return Encoder { schema: self, zone }.column(name, self.root, value, out);
        };
        if let Kind::Union(branches) = &self.node(self.root).kind {
            let record = self.without_null(self.root);
            write_long(branches.iter().position(|&branch| branch == record).unwrap_or(0) as i64, out);
        }
        let encoder = Encoder { schema: self, zone };
        for field in fields {
            match value_for(field, fields, record) {
                Some(value) => encoder.column(&field.name, field.node, value, out)?,
                None => encoder.missing(field, 0, out)?,
            }
        }
        Ok(())
    }

    /// Refuses a record with a value or a kind of change that the schema has no field for.
    pub(crate) fn require_room_for(&self, record: &Record) -> Result<()> {
        let Some(fields) = self.fields(self.root) else { return Ok(()) };
        for (at, (name, value)) in record.fields().enumerate() {
            let is_own = |field: &Field| {
                field.name == name
                    || (record::same_name(&field.name, name) && record.exact(&field.name).is_none())
            };
            if value.is_null() || fields.get(at).is_some_and(is_own) || fields.iter().any(is_own) {
                continue;
            }
            if name == record::field::OP && !matches!(value.raw(), "+I" | "+U") {
                return Err(bad!(
                    "the Avro schema has no field _op, so it cannot hold a {}; add one, or write debezium-avro-confluent",
                    excerpt(value.raw())
                ));
            }
            if !record::field::is_metadata(name) {
                return Err(bad!(
                    "the Avro schema has no field \"{}\"; add it there, or choose the columns with ?columns=a,b",
                    excerpt(name)
                ));
            }
        }
        Ok(())
    }
}

/// Another spelling of a field's name stands in for it, unless that is a field of its own.
#[inline]
fn value_for<'a>(field: &Field, fields: &[Field], record: &Record<'a>) -> Option<Value<'a>> {
    if let Some(value) = record.exact(&field.name) {
        return Some(value);
    }
    let (name, value) = record.fields().find(|(name, _)| record::same_name(name, &field.name))?;
    let has_own_field = name != field.name && fields.iter().any(|other| other.name == name);
    if has_own_field { None } else { Some(value) }
}

struct Encoder<'a> {
    schema: &'a Schema,
    zone: &'a Zone,
}

impl Encoder<'_> {
    fn column(&self, name: &str, id: NodeId, value: Value, out: &mut Vec<u8>) -> Result<()> {
        let written = match value.text() {
            None => self.json(id, &Json::Null, 0, out),
            Some(text) => self.text(id, &text, value.is_text(), out),
        };
        written.map_err(|cause| bad!("\"{}\" cannot be written as Avro: {cause}", excerpt(name)))
    }

    /// Most values are scalars, and need not be parsed as JSON.
    fn text(&self, id: NodeId, text: &str, is_text: bool, out: &mut Vec<u8>) -> Result<()> {
        let inner = self.schema.without_null(id);
        let node = self.schema.node(inner);
        match node.kind {
            Kind::Array(_) | Kind::Map(_) | Kind::Record(_) => {
                let json = serde_json::from_str(text).map_err(|_| misfit(text, node))?;
                self.json(id, &json, 0, out)
            }
            Kind::Union(_) if is_text => self.json(id, &Json::from(text), 0, out),
            Kind::Union(_) => self.json(id, &serde_json::from_str(text)?, 0, out),
            _ => {
                if let Kind::Union(branches) = &self.schema.node(id).kind {
                    write_long(i64::from(branches[0] != inner), out);
                }
                self.scalar(node, text, out).ok_or_else(|| misfit(text, node))
            }
        }
    }

    fn missing(&self, field: &Field, depth: usize, out: &mut Vec<u8>) -> Result<()> {
        let node = self.schema.node(self.schema.without_null(field.node));
        // The default of any other type is not spelt as its values are here.
        let is_plain = node.logical.is_none() && !matches!(node.kind, Kind::Bytes | Kind::Fixed(_));
        let default = field.default.as_ref().filter(|default| is_plain || default.is_null());
        let written = match (default, &field.default) {
            (None, Some(_)) => Err(bad!("its default is not supported")),
            _ => self.json(field.node, default.unwrap_or(&Json::Null), depth + 1, out),
        };
        written.map_err(|_| bad!("the Avro schema needs a value for \"{}\"", excerpt(&field.name)))
    }

    fn json(&self, id: NodeId, json: &Json, depth: usize, out: &mut Vec<u8>) -> Result<()> {
        if depth > 2 * MAX_DEPTH {
            return Err(bad!("it is nested deeper than the limit of {MAX_DEPTH}"));
        }
        let node = self.schema.node(id);
        match (&node.kind, json) {
            (Kind::Union(branches), _) => self.union(branches, json, depth, out),
            (Kind::Null, Json::Null) => Ok(()),
            (_, Json::Null) => Err(bad!("the schema allows no NULL there")),
            (&Kind::Array(item), Json::Array(items)) => {
                write_items(items.iter(), out, |json, out| self.json(item, json, depth + 1, out))
            }
            (&Kind::Map(item), Json::Object(entries)) => {
                write_items(entries.iter(), out, |(key, json), out| {
                    write_bytes(key.as_bytes(), out);
                    self.json(item, json, depth + 1, out)
                })
            }
            (Kind::Record(fields), Json::Object(entries)) => {
                for (name, json) in entries {
                    if !json.is_null() && !fields.iter().any(|field| field.name == *name) {
                        return Err(bad!("the schema has no field \"{}\" there", excerpt(name)));
                    }
                }
                for field in fields {
                    match entries.get(&field.name) {
                        Some(json) => self.json(field.node, json, depth + 1, out)?,
                        None => self.missing(field, depth, out)?,
                    }
                }
                Ok(())
            }
            (_, Json::String(text)) => self.scalar(node, text, out).ok_or_else(|| misfit(text, node)),
            _ => {
                let text = json.to_string();
                self.scalar(node, &text, out).ok_or_else(|| misfit(&text, node))
            }
        }
    }

    /// Takes the first branch that holds the value. Those of the value's own sort come first, so that the text
    /// `"7"` stays text and the number 7 a number.
    fn union(&self, branches: &[NodeId], json: &Json, depth: usize, out: &mut Vec<u8>) -> Result<()> {
        let is_own_sort = |kind: &Kind| match json {
            Json::Null => matches!(kind, Kind::Null),
            Json::String(_) => matches!(kind, Kind::String | Kind::Enum(_)),
            Json::Bool(_) => matches!(kind, Kind::Boolean),
            _ => !matches!(kind, Kind::String | Kind::Boolean),
        };
        let start = out.len();
        let mut failure = None;
        for takes_own_sort in [true, false] {
            for (index, &branch) in branches.iter().enumerate() {
                let kind = &self.schema.node(branch).kind;
                if is_own_sort(kind) != takes_own_sort || (matches!(kind, Kind::Null) && !json.is_null()) {
                    continue;
                }
                write_long(index as i64, out);
                match self.json(branch, json, depth + 1, out) {
                    Ok(()) => return Ok(()),
                    Err(error) => failure = failure.or(Some(error)),
                }
                out.truncate(start);
            }
        }
        Err(failure.unwrap_or_else(|| bad!("the schema allows no such value there")))
    }

    /// `None` if the text is no value of that type.
    #[inline]
    fn scalar(&self, node: &Node, text: &str, out: &mut Vec<u8>) -> Option<()> {
        match (&node.kind, node.logical) {
            (Kind::Enum(symbols), _) => write_long(symbols.iter().position(|own| own == text)? as i64, out),
            (_, Some(Logical::Uuid)) => {
                let digits = Some(text.replace('-', "")).filter(|digits| digits.len() == 32)?;
                out.extend_from_slice(&u128::from_str_radix(&digits, 16).ok()?.to_be_bytes());
            }
            _ => return write_scalar(scalar_type(node)?.scalar(text, self.zone)?, node, out),
        }
        Some(())
    }
}

#[inline]
fn write_scalar(scalar: Scalar, node: &Node, out: &mut Vec<u8>) -> Option<()> {
    match (scalar, &node.kind) {
        (Scalar::Null, _) => return None,
        (Scalar::Boolean(truth), _) => out.push(truth.into()),
        (Scalar::Float(number), Kind::Float) => out.extend_from_slice(&(number as f32).to_le_bytes()),
        (Scalar::Float(number), _) => out.extend_from_slice(&number.to_le_bytes()),
        (Scalar::Text(text), _) => write_bytes(text.as_bytes(), out),
        (Scalar::Bytes(bytes), &Kind::Fixed(len)) if bytes.len() == len => out.extend_from_slice(&bytes),
        (Scalar::Bytes(_), Kind::Fixed(_)) => return None,
        (Scalar::Bytes(bytes), _) => write_bytes(&bytes, out),
        (Scalar::Count(count), Kind::Int | Kind::Long) => {
            let count = match node.logical {
                Some(Logical::Time(digits) | Logical::Timestamp(digits) | Logical::Instant(digits)) => {
                    count / 10_i128.pow(9 - u32::from(digits))
                }
                _ => count,
            };
            write_long(count.try_into().ok()?, out);
        }
        (Scalar::Count(digits), kind) => write_decimal(&BigInt::from(digits), kind, out)?,
        (Scalar::Digits(text), kind) => write_decimal(&text.replace('.', "").parse().ok()?, kind, out)?,
    }
    Some(())
}

fn write_decimal(digits: &BigInt, kind: &Kind, out: &mut Vec<u8>) -> Option<()> {
    let bytes = digits.to_signed_bytes_be();
    match *kind {
        Kind::Fixed(len) if len <= record::MAX_RECORD_BYTES => {
            let sign = if *bytes.first()? < 0x80 { 0 } else { 0xff };
            out.extend(std::iter::repeat_n(sign, len.checked_sub(bytes.len())?));
            out.extend_from_slice(&bytes);
        }
        Kind::Fixed(_) => return None,
        _ => write_bytes(&bytes, out),
    }
    Some(())
}

#[cold]
fn misfit(text: &str, node: &Node) -> anyhow::Error {
    let ty = match (&node.kind, scalar_type(node)) {
        (Kind::Enum(symbols), _) => format!("an enum of {}", excerpt(symbols.join(", "))),
        (Kind::Fixed(len), _) if node.logical.is_none() => format!("exactly {len} bytes"),
        (_, Some(ty)) => ty.to_string(),
        (Kind::Array(_), _) => "an array".to_owned(),
        (Kind::Map(_) | Kind::Record(_), _) => "an object".to_owned(),
        _ => "its type".to_owned(),
    };
    bad!("\"{}\" does not fit {ty}", excerpt(text))
}
