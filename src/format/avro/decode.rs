//! Spells a datum as JSON: decimals with all their digits, times as text, bytes as Base64.
//!
//! The writer's schema says what the bytes are. A reader's schema, if there is one, says what is made of them: it
//! renames a field by its aliases, gives a missing one its default, and tells a time from a plain number.

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use bigdecimal::num_bigint::BigInt;

use super::binary::{Input, utf8};
use super::schema::{Field, Kind, Logical, Node, NodeId, Schema};
use crate::bad;
use crate::format::times;
use crate::record::number::Decimal;
use crate::record::schema::exact::{NANOS_PER_DAY, write_float};
use crate::record::{MAX_DEPTH, MAX_RECORD_BYTES, spell, write_string};

const MAX_DECIMAL_BYTES: usize = 512;

impl Schema {
    /// Appends the datum that `bytes` starts with, and returns the bytes behind it.
    pub(crate) fn decode<'b>(
        &self,
        bytes: &'b [u8],
        reader: Option<&Schema>,
        out: &mut Vec<u8>,
    ) -> Result<&'b [u8]> {
        let start = out.len();
        let mut decoder =
            Decoder { writer: self, reader: reader.unwrap_or(self), input: Input(bytes), start, out };
        decoder.value(self.root, reader.map(|reader| reader.root), 0)?;
        Ok(decoder.input.0)
    }
}

struct Decoder<'s, 'b, 'o> {
    writer: &'s Schema,
    reader: &'s Schema,
    input: Input<'b>,
    /// Where this datum starts in `out`.
    start: usize,
    out: &'o mut Vec<u8>,
}

impl<'s> Decoder<'s, '_, '_> {
    /// `wanted` is the reader's type for this value.
    fn value(&mut self, id: NodeId, wanted: Option<NodeId>, depth: usize) -> Result<()> {
        // A null takes no bytes, so a few can stand for any number of them.
        if self.out.len() - self.start > MAX_RECORD_BYTES {
            return Err(bad!("the record is longer than the limit of {} MiB", MAX_RECORD_BYTES >> 20));
        }
        if depth > MAX_DEPTH {
            return Err(bad!("the record is nested deeper than the limit of {MAX_DEPTH}"));
        }
        let mut node = self.writer.node(id);
        while let Kind::Union(branches) = &node.kind {
            node = self.writer.node(*self.input.choice(branches)?);
        }
        let wanted = wanted.map(|id| self.reader.node(self.reader.without_null(id)));
        match &node.kind {
            Kind::Null | Kind::Union(_) => self.out.extend_from_slice(b"null"),
            Kind::Boolean => {
                self.out.extend_from_slice(if self.input.boolean()? { b"true" } else { b"false" })
            }
            Kind::Int => write_number(self.input.int()?.into(), meaning(node, wanted), self.out),
            Kind::Long => write_number(self.input.long()?, meaning(node, wanted), self.out),
            Kind::Float => {
                let number = f32::from_le_bytes(self.input.array()?);
                match wanted {
                    Some(Node { kind: Kind::Double, .. }) => write_float(f64::from(number), self.out),
                    _ => write_float(number, self.out),
                }
            }
            Kind::Double => write_float(f64::from_le_bytes(self.input.array()?), self.out),
            Kind::Bytes | Kind::String => write_bytes(self.input.bytes()?, node, wanted, self.out)?,
            &Kind::Fixed(len) => write_bytes(self.input.take(len)?, node, wanted, self.out)?,
            Kind::Enum(symbols) => write_string(self.input.choice(symbols)?, self.out),
            &Kind::Array(item) => self.items(item, false, wanted, depth)?,
            &Kind::Map(item) => self.items(item, true, wanted, depth)?,
            Kind::Record(fields) => match wanted {
                Some(Node { kind: Kind::Record(wanted), .. }) => self.record(fields, wanted, depth)?,
                _ => self.record(fields, &[], depth)?,
            },
        }
        Ok(())
    }

    fn items(&mut self, item: NodeId, is_map: bool, wanted: Option<&Node>, depth: usize) -> Result<()> {
        let wanted = match wanted {
            Some(&Node { kind: Kind::Array(item) | Kind::Map(item), .. }) => Some(item),
            _ => None,
        };
        self.out.push(if is_map { b'{' } else { b'[' });
        let first = self.out.len();
        loop {
            let len = self.input.block_len()?;
            if len == 0 {
                break;
            }
            for _ in 0..len {
                if is_map {
                    let key = self.input.text()?;
                    self.label(key, first);
                } else if self.out.len() > first {
                    self.out.push(b',');
                }
                self.value(item, wanted, depth + 1)?;
            }
        }
        self.out.push(if is_map { b'}' } else { b']' });
        Ok(())
    }

    fn record(&mut self, fields: &[Field], wanted: &'s [Field], depth: usize) -> Result<()> {
        self.out.push(b'{');
        let first = self.out.len();
        let is_written = |name: &String| fields.iter().any(|field| field.name == *name);
        for (at, field) in fields.iter().enumerate() {
            let has_name = |own: &&Field| own.name == field.name;
            let has_alias = |own: &&Field| own.aliases.contains(&field.name) && !is_written(&own.name);
            let own = wanted.get(at).filter(has_name).or_else(|| wanted.iter().find(has_name));
            let own = own.or_else(|| wanted.iter().find(has_alias));
            self.label(&own.unwrap_or(field).name, first);
            self.value(field.node, own.map(|own| own.node), depth + 1)?;
        }
        for own in wanted {
            let Some(default) = own.default.as_ref().filter(|default| !default.is_null()) else { continue };
            if !is_written(&own.name) && !own.aliases.iter().any(is_written) {
                self.label(&own.name, first);
                self.default(own, default)?;
            }
        }
        self.out.push(b'}');
        Ok(())
    }

    /// A schema spells a default time as its number, and bytes with one character for each.
    fn default(&mut self, field: &Field, default: &serde_json::Value) -> Result<()> {
        let node = self.reader.node(self.reader.without_null(field.node));
        match (&node.kind, default.as_i64(), default.as_str()) {
            (Kind::Int | Kind::Long, Some(number), _) => write_number(number, node.logical, self.out),
            (Kind::Bytes | Kind::Fixed(_), _, Some(text)) => {
                let bytes: Vec<_> = text.chars().map(|c| c as u8).collect();
                write_bytes(&bytes, node, None, self.out)?;
            }
            _ => serde_json::to_writer(&mut *self.out, default)?,
        }
        Ok(())
    }

    /// `first` is where the object's first field starts.
    #[inline]
    fn label(&mut self, name: &str, first: usize) {
        if self.out.len() > first {
            self.out.push(b',');
        }
        write_string(name, self.out);
        self.out.push(b':');
    }
}

/// What a number is taken for. Where both schemas have a time, the writer knows its unit, and the reader says
/// whether it is an instant.
#[inline]
fn meaning(written: &Node, wanted: Option<&Node>) -> Option<Logical> {
    let Some(wanted @ Node { kind: Kind::Int | Kind::Long, .. }) = wanted else { return written.logical };
    match (written.logical, wanted.logical) {
        (Some(Logical::Timestamp(digits)), Some(Logical::Instant(_))) => Some(Logical::Instant(digits)),
        (Some(written), Some(_)) => Some(written),
        (_, wanted) => wanted,
    }
}

#[inline]
fn write_number(number: i64, logical: Option<Logical>, out: &mut Vec<u8>) {
    let nanos = |digits: u8| i128::from(number) * 10_i128.pow(9 - u32::from(digits));
    match logical {
        Some(Logical::Date) => times::date(number.into(), out),
        Some(Logical::Timestamp(digits)) => times::time(nanos(digits), false, out),
        Some(Logical::Instant(digits)) => times::time(nanos(digits), true, out),
        Some(Logical::Time(digits)) if (0..NANOS_PER_DAY).contains(&nanos(digits)) => {
            out.push(b'"');
            times::clock(nanos(digits), out);
            out.push(b'"');
        }
        _ => spell::signed(number, out),
    }
}

#[inline]
fn write_bytes(bytes: &[u8], written: &Node, wanted: Option<&Node>, out: &mut Vec<u8>) -> Result<()> {
    let is_text = match (&written.kind, wanted) {
        (_, Some(Node { kind: Kind::String, .. })) => true,
        (_, Some(Node { kind: Kind::Bytes, logical: None })) => false,
        (kind, _) => matches!(kind, Kind::String),
    };
    let wanted_logical = wanted.and_then(|wanted| wanted.logical).filter(|_| !is_text);
    match (written.logical.or(wanted_logical), <&[u8; 16]>::try_from(bytes)) {
        (Some(Logical::Decimal { scale, .. }), _) => write_decimal(bytes, scale, out)?,
        (Some(Logical::Uuid), Ok(bytes)) => write_string(&spell::uuid(bytes), out),
        _ if is_text => write_string(utf8(bytes)?, out),
        _ => write_string(&BASE64_STANDARD.encode(bytes), out),
    }
    Ok(())
}

/// The bytes are the digits without their point, big-endian in two's complement.
fn write_decimal(bytes: &[u8], scale: u16, out: &mut Vec<u8>) -> Result<()> {
    if bytes.is_empty() || bytes.len() > MAX_DECIMAL_BYTES {
        return Err(bad!("a decimal has {} bytes", bytes.len()));
    }
    if bytes.len() < 16 && scale <= 38 {
        let sign = if bytes[0] < 0x80 { 0 } else { -1 };
        let digits = bytes.iter().fold(sign, |digits: i128, &byte| digits << 8 | i128::from(byte));
        spell::decimal(digits, scale as u8, out);
    } else {
        let decimal = Decimal::new(BigInt::from_signed_bytes_be(bytes), scale.into());
        out.extend_from_slice(decimal.to_plain_string().as_bytes());
    }
    Ok(())
}
