//! Values as JSON.

use std::borrow::Cow;
use std::io::Write;

use super::{Datum, Type, time};
use crate::record::{Object, write_string};

/// What a sink's format options say about its JSON.
#[derive(Clone)]
pub struct Style {
    /// `2026-12-25T13:00:00.5`, in place of `2026-12-25 13:00:00.500`.
    pub has_iso_times: bool,
    /// Whether a row's NULL fields are left out. A map's entries never are.
    pub omits_null_fields: bool,
    pub null_key: NullKey,
}

/// What becomes of a map's entry whose key is NULL.
#[derive(Clone, PartialEq)]
pub enum NullKey {
    /// Its key is `"null"`.
    Plain,
    Literal(String),
    Drop,
    /// The sink takes no such row.
    Fail,
}

/// An instant is written in UTC, as Flink writes it.
#[inline]
pub fn write(value: &Datum, ty: &Type, out: &mut Vec<u8>) {
    let mut quoted = |write: &dyn Fn(&mut Vec<u8>)| {
        out.push(b'"');
        write(out);
        out.push(b'"');
    };
    match (value, ty) {
        (&Datum::Int(days), Type::Date) => quoted(&|out| crate::record::spell::day(days, out)),
        (&Datum::Int(micros), &Type::Time(digits)) => quoted(&|out| time::write_clock(micros, digits, out)),
        (&Datum::Int(micros), &Type::Timestamp(digits)) => quoted(&|out| time::write(micros, digits, out)),
        (&Datum::Int(micros), Type::Instant(_)) => quoted(&|out| {
            time::write(micros, time::digits_needed(micros), out);
            out.push(b'Z');
        }),
        (&Datum::Float(number), _) if !number.is_finite() => quoted(&|out| {
            out.extend_from_slice(if number.is_nan() {
                b"NaN"
            } else {
                &b"-Infinity"[usize::from(number > 0.0)..]
            })
        }),
        (Datum::Null | Datum::Unknown, _) => out.extend_from_slice(b"null"),
        (Datum::Bool(truth), _) => out.extend_from_slice(if *truth { b"true" } else { b"false" }),
        (Datum::Int(number), _) => crate::record::spell::signed(*number, out),
        (&Datum::Float(number), Type::Float) => _ = write!(out, "{:?}", number as f32),
        (Datum::Float(number), _) => _ = write!(out, "{number:?}"),
        (&Datum::Decimal(number), _) => crate::record::spell::decimal(number, ty.scale() as u8, out),
        (Datum::Text(text), _) => write_string(text, out),
        (Datum::List(items), _) => Style::PLAIN.write_list(items, ty, out),
    }
}

/// The text that a record's field has for the value. NULL has none.
pub fn plain_text(value: &Datum, ty: &Type) -> Option<String> {
    match value {
        Datum::Null => None,
        Datum::Text(text) => Some(text.to_string()),
        _ => {
            let mut json = Vec::new();
            write(value, ty, &mut json);
            Some(String::from_utf8_lossy(&json).trim_matches('"').to_owned())
        }
    }
}

pub fn has_null_key(value: &Datum, ty: &Type) -> bool {
    let is_key = |at: usize| matches!(ty, Type::Map(_)) && at.is_multiple_of(2);
    let mut items = value.list().iter().enumerate();
    items.any(|(at, item)| (is_key(at) && item.is_null()) || has_null_key(item, ty.item(at)))
}

impl Style {
    pub const PLAIN: Style =
        Style { has_iso_times: false, omits_null_fields: false, null_key: NullKey::Plain };

    #[inline]
    pub fn write(&self, value: &Datum, ty: &Type, out: &mut Vec<u8>) {
        match value {
            &Datum::Int(micros) if self.has_iso_times && ty.is_moment() => {
                out.push(b'"');
                crate::record::spell::day(micros.div_euclid(time::DAY), out);
                out.push(b'T');
                time::write_clock(micros, time::digits_needed(micros), out);
                out.extend_from_slice(if let Type::Instant(_) = ty { b"Z\"" } else { b"\"" });
            }
            Datum::List(items) => self.write_list(items, ty, out),
            _ => write(value, ty, out),
        }
    }

    fn write_list(&self, items: &[Datum], ty: &Type, out: &mut Vec<u8>) {
        match ty {
            Type::Row(fields) => Object::write(out, |object| {
                for (item, (name, ty)) in items.iter().zip(fields.iter()) {
                    if !(self.omits_null_fields && item.is_null()) {
                        self.write(item, ty, object.named(name));
                    }
                }
            }),
            Type::Map(types) => Object::write(out, |object| {
                for entry in items.chunks(2) {
                    if let Some(key) = self.key(&entry[0], &types.0) {
                        self.write(&entry[1], &types.1, object.named(&key));
                    }
                }
            }),
            _ => {
                out.push(b'[');
                for (at, item) in items.iter().enumerate() {
                    if at > 0 {
                        out.push(b',');
                    }
                    self.write(item, ty.item(at), out);
                }
                out.push(b']');
            }
        }
    }

    /// The name of a map's entry, unless that is dropped.
    fn key<'a>(&'a self, key: &'a Datum, ty: &Type) -> Option<Cow<'a, str>> {
        match (key, &self.null_key) {
            (Datum::Text(text), _) => Some(text.as_str().into()),
            (Datum::Null, NullKey::Literal(literal)) => Some(literal.into()),
            (Datum::Null, NullKey::Drop) => None,
            _ => {
                let mut json = Vec::new();
                self.write(key, ty, &mut json);
                Some(String::from_utf8_lossy(&json).trim_matches('"').to_owned().into())
            }
        }
    }
}
