//! Columns and their types, as a table's schema file spells them in JSON.

use anyhow::{Context, Result, bail};
use serde_json::{Value as Json, json};

use crate::record::schema::Type;
use crate::systems::lake::rows::{Field, Length};

/// Paimon works out the ids of elements, keys and values from that of their column, around this one.
const NESTED_IDS: i32 = i32::MAX / 4;
const IDS_PER_COLUMN: i32 = 1 << 10;

pub fn read_field(json: &Json) -> Result<Field> {
    let id = json["id"].as_i64().and_then(|id| i32::try_from(id).ok()).context("a column has no id")?;
    let name = json["name"].as_str().context("a column has no name")?;
    read_type(&json["type"], (id, name), id, 0).with_context(|| format!("the column {name}"))
}

fn read_type(json: &Json, (id, name): (i32, &str), column_id: i32, depth: i32) -> Result<Field> {
    let spelt = json.as_str().or(json["type"].as_str()).context("it has no type")?.to_uppercase();
    let is_required = spelt.ends_with(" NOT NULL");
    let spelt = spelt.trim_end_matches(" NOT NULL");
    let offset = column_id.wrapping_mul(IDS_PER_COLUMN).wrapping_add(depth + 1);
    let child = |part: &str, own: (i32, &str)| read_type(&json[part], own, column_id, depth + 1);
    let key = (NESTED_IDS.wrapping_sub(offset), "key");
    let inner_id = NESTED_IDS.wrapping_add(offset);
    let field = match spelt {
        "ARRAY" => Field::array(id, name, child("element", (inner_id, "element"))?),
        "MAP" => Field::map(id, name, child("key", key)?, child("value", (inner_id, "value"))?),
        "MULTISET" => {
            let count = Field { is_required: true, ..Field::plain(inner_id, "value", Type::INT) };
            Field::map(id, name, child("element", key)?, count)
        }
        "ROW" => {
            let fields =
                json["fields"].as_array().filter(|fields| !fields.is_empty()).context("it has no fields")?;
            Field::row(id, name, fields.iter().map(read_field).collect::<Result<_>>()?)
        }
        _ => {
            let (ty, length) = read_plain_type(spelt)?;
            Field { length, ..Field::plain(id, name, ty) }
        }
    };
    Ok(Field { is_required, ..field })
}

fn read_plain_type(spelt: &str) -> Result<(Type, Length)> {
    let word = spelt.split(['(', ' ']).next().unwrap_or_default();
    let inside =
        spelt.split_once('(').and_then(|(_, rest)| rest.split_once(')')).map_or("", |(inside, _)| inside);
    let sizes: Vec<usize> = inside.split(',').filter_map(|size| size.trim().parse().ok()).collect();
    let size = |at: usize, default: usize| sizes.get(at).copied().unwrap_or(default);
    let at_most = if size(0, 1) >= i32::MAX as usize { Length::Any } else { Length::AtMost(size(0, 1)) };
    let digits = size(0, 6).min(9) as u8;
    let ty = match word {
        "CHAR" => return Ok((Type::Text, Length::Exactly(size(0, 1)))),
        "VARCHAR" => return Ok((Type::Text, at_most)),
        "BINARY" => return Ok((Type::Binary, Length::Exactly(size(0, 1)))),
        "VARBINARY" => return Ok((Type::Binary, at_most)),
        "STRING" => Type::Text,
        "BYTES" => Type::Binary,
        "BOOLEAN" => Type::Boolean,
        "TINYINT" => Type::Int(8),
        "SMALLINT" => Type::Int(16),
        "INT" | "INTEGER" => Type::INT,
        "BIGINT" => Type::BIGINT,
        "FLOAT" => Type::Float,
        "DOUBLE" => Type::Double,
        "DECIMAL" if (1..=38).contains(&size(0, 10)) && size(1, 0) <= size(0, 10) => {
            Type::Decimal(size(0, 10) as u8, size(1, 0) as u8)
        }
        "DATE" => Type::Date,
        // Whatever it declares, a time is stored in milliseconds.
        "TIME" => Type::Time(size(0, 0).min(3) as u8),
        "TIMESTAMP" if !spelt.contains("LOCAL") => Type::Timestamp(digits),
        "TIMESTAMP" | "TIMESTAMP_LTZ" => Type::Instant(digits),
        _ => bail!("its type {spelt} is not supported"),
    };
    Ok((ty, Length::Any))
}

/// The type that a new column gets for values of `ty`. `None` if those must be looked at.
pub fn storable(ty: &Type) -> Option<Type> {
    fn is_storable(ty: &Type) -> bool {
        match ty {
            Type::Null | Type::Months | Type::Interval | Type::Decimal(39.., _) | Type::Time(4..) => false,
            Type::Array(element) => is_storable(element),
            Type::Map(pair) => is_storable(&pair.0) && is_storable(&pair.1),
            Type::Row(fields) => !fields.is_empty() && fields.iter().all(|(_, ty)| is_storable(ty)),
            _ => true,
        }
    }

    match ty {
        Type::Null => None,
        _ if is_storable(ty) => Some(ty.clone()),
        _ => Some(Type::Text),
    }
}

/// A new column. It and the fields of its rows take the ids behind `highest_id`.
pub fn write_field(name: &str, ty: &Type, is_required: bool, highest_id: &mut i32) -> Json {
    *highest_id += 1;
    let id = *highest_id;
    json!({"id": id, "name": name, "type": write_type(ty, is_required, highest_id)})
}

pub fn write_type(ty: &Type, is_required: bool, highest_id: &mut i32) -> Json {
    let suffix = if is_required { " NOT NULL" } else { "" };
    let word = |word: &str| format!("{word}{suffix}");
    let mut child = |ty| write_type(ty, false, highest_id);
    match ty {
        Type::Array(element) => json!({"type": word("ARRAY"), "element": child(element)}),
        Type::Map(pair) => json!({"type": word("MAP"), "key": child(&pair.0), "value": child(&pair.1)}),
        Type::Row(fields) => {
            let fields: Json =
                fields.iter().map(|(name, ty)| write_field(name, ty, false, highest_id)).collect();
            json!({"type": word("ROW"), "fields": fields})
        }
        Type::Instant(digits) => word(&format!("TIMESTAMP({digits}) WITH LOCAL TIME ZONE")).into(),
        _ => word(&ty.to_string()).into(),
    }
}
