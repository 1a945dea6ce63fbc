//! Reads a record's value as a cell of its column, exactly.

use serde_json::Value as Json;

use super::{Cell, Field, cell};
use crate::record::schema::Type;
use crate::record::schema::exact::Scalar;
use crate::record::time::Zone;
use crate::record::{Kind, Value};

/// Whether a column of this type keeps `value` as it is.
#[inline]
pub fn fits(value: Value, ty: &Type, zone: &Zone) -> bool {
    match ty {
        // Most values are one of these two.
        Type::Text => true,
        Type::Int(64) if value.kind() == Kind::Number && value.raw().parse::<i64>().is_ok() => true,
        Type::Timestamp(7..) | Type::Instant(7..) => {
            let text = value.text().unwrap_or_default();
            ty.holds(value, zone) && write_scalar(&text, ty, zone, &mut Vec::new()).is_some()
        }
        _ => ty.holds(value, zone),
    }
}

/// Appends the cell. `None` if the text is no value of the field's type.
#[inline]
pub fn write(text: &str, field: &Field, zone: &Zone, out: &mut Vec<u8>) -> Option<()> {
    match (&field.ty, text.parse::<i64>()) {
        (Type::Text, _) => Cell::Bytes(text.as_bytes()).write(out),
        (Type::Int(64), Ok(whole)) => Cell::Count(whole.into()).write(out),
        (ty, _) if ty.has_items() => write_json(&serde_json::from_str(text).ok()?, field, zone, out)?,
        (ty, _) => write_scalar(text, ty, zone, out)?,
    }
    Some(())
}

#[inline]
fn write_scalar(text: &str, ty: &Type, zone: &Zone, out: &mut Vec<u8>) -> Option<()> {
    match ty.scalar(text, zone)? {
        Scalar::Null => Cell::Null.write(out),
        Scalar::Boolean(truth) => Cell::Count(truth.into()).write(out),
        // Files hold these in 64 bits of nanoseconds, which reach from 1677 to 2262.
        Scalar::Count(nanos) if matches!(ty, Type::Timestamp(7..) | Type::Instant(7..)) => {
            Cell::Count(i64::try_from(nanos).ok()?.into()).write(out);
        }
        Scalar::Count(count) => Cell::Count(count).write(out),
        Scalar::Float(number) => Cell::Float(number).write(out),
        Scalar::Text(text) => Cell::Bytes(text.as_bytes()).write(out),
        Scalar::Bytes(bytes) => Cell::Bytes(&bytes).write(out),
        Scalar::Digits(_) => return None,
    }
    Some(())
}

fn write_json(json: &Json, field: &Field, zone: &Zone, out: &mut Vec<u8>) -> Option<()> {
    let start = out.len();
    match (json, &field.ty) {
        (Json::Null, _) => Cell::Null.write(out),
        (Json::Array(elements), Type::Array(_)) => cell::write_list(out, |out| {
            elements.iter().try_for_each(|element| write_json(element, &field.children[0], zone, out))
        })?,
        (Json::Object(entries), Type::Map(_)) => cell::write_list(out, |out| {
            entries.iter().try_for_each(|(key, value)| {
                write_json(&key.as_str().into(), &field.children[0], zone, out)?;
                write_json(value, &field.children[1], zone, out)
            })
        })?,
        (Json::Object(entries), Type::Row(_)) => cell::write_list(out, |out| {
            let value = |child: &Field| entries.get(&child.name).unwrap_or(&Json::Null);
            field.children.iter().try_for_each(|child| write_json(value(child), child, zone, out))
        })?,
        (Json::String(text), ty) => write_scalar(text, ty, zone, out)?,
        (json, ty) => write_scalar(&json.to_string(), ty, zone, out)?,
    }
    (!field.is_required || !cell::at(&out[start..], 0).is_null()).then_some(())
}

/// Appends a value for a column that may not be NULL, where a row's values do not count.
pub fn write_zero(field: &Field, out: &mut Vec<u8>) {
    match field.ty {
        Type::Float | Type::Double => Cell::Float(0.0).write(out),
        Type::Text | Type::Binary => Cell::Bytes(b"").write(out),
        Type::Array(_) | Type::Map(_) => Cell::List(b"").write(out),
        Type::Row(_) => cell::write_list(out, |out| {
            for child in &field.children {
                write_zero(child, out);
            }
        }),
        _ => Cell::Count(0).write(out),
    }
}
