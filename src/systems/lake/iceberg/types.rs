//! Columns and their types, as a table's metadata spells them in JSON.

use anyhow::{Context, Result, bail};
use serde_json::{Value as Json, json};

use crate::record::schema::Type;
use crate::systems::lake::rows::{Field, Length};

pub fn read_fields(json: &Json) -> Result<Vec<Field>> {
    let read = |field: &Json| {
        let name = field["name"].as_str().context("a column has no name")?;
        read_type(&field["type"], &field["id"], name).with_context(|| format!("the column {name}"))
    };
    json["fields"].as_array().context("a schema has no fields")?.iter().map(read).collect()
}

fn read_type(json: &Json, id: &Json, name: &str) -> Result<Field> {
    let id = id.as_i64().and_then(|id| i32::try_from(id).ok()).context("it has no id")?;
    let child = |part: &str| read_type(&json[part], &json[format!("{part}-id")], part);
    let spelt = json.as_str().or(json["type"].as_str()).context("it has no type")?;
    let ty = match spelt {
        "struct" => {
            let fields = read_fields(json)?;
            let has_default = |field: &Json| !field["initial-default"].is_null();
            if fields.is_empty() || json["fields"].as_array().into_iter().flatten().any(has_default) {
                bail!("a struct without fields, or with an initial-default inside it, is not supported");
            }
            return Ok(Field::row(id, name, fields));
        }
        "list" => return Ok(Field::array(id, name, child("element")?)),
        "map" => return Ok(Field::map(id, name, child("key")?, child("value")?)),
        "uuid" => return Ok(Field { length: Length::Uuid, ..Field::plain(id, name, Type::Text) }),
        "boolean" => Type::Boolean,
        "int" => Type::INT,
        "long" => Type::BIGINT,
        "float" => Type::Float,
        "double" => Type::Double,
        "date" => Type::Date,
        "time" => Type::Time(6),
        "timestamp" => Type::Timestamp(6),
        "timestamptz" => Type::Instant(6),
        "timestamp_ns" => Type::Timestamp(9),
        "timestamptz_ns" => Type::Instant(9),
        // No file has a column of the type unknown.
        "string" | "unknown" => Type::Text,
        _ if spelt == "binary" || spelt.starts_with("fixed[") => Type::Binary,
        _ => decimal(spelt).with_context(|| format!("its type {spelt} is not supported"))?,
    };
    Ok(Field::plain(id, name, ty))
}

fn decimal(spelt: &str) -> Option<Type> {
    let (precision, scale) = spelt.strip_prefix("decimal(")?.strip_suffix(')')?.split_once(',')?;
    let precision = precision.trim().parse().ok().filter(|precision| (1..=38).contains(precision))?;
    Some(Type::Decimal(precision, scale.trim().parse().ok().filter(|&scale| scale <= precision)?))
}

/// Every column is optional, since a file's deleted rows need not have values.
pub fn write_fields(fields: &[Field]) -> Result<Json> {
    let write = |field: &Field| {
        Ok(json!({"id": field.id, "name": field.name, "required": false, "type": write_type(field)?}))
    };
    fields.iter().map(write).collect()
}

fn write_type(field: &Field) -> Result<Json> {
    let children = &field.children;
    Ok(match field.ty {
        Type::Row(_) => json!({"type": "struct", "fields": write_fields(children)?}),
        Type::Array(_) => json!({
            "type": "list", "element-id": children[0].id, "element": write_type(&children[0])?, "element-required": false,
        }),
        Type::Map(_) => json!({
            "type": "map", "key-id": children[0].id, "key": write_type(&children[0])?,
            "value-id": children[1].id, "value": write_type(&children[1])?, "value-required": false,
        }),
        Type::Boolean => "boolean".into(),
        Type::Int(64) => "long".into(),
        Type::Int(_) => "int".into(),
        Type::Float => "float".into(),
        Type::Double => "double".into(),
        Type::Decimal(precision, scale) => format!("decimal({precision}, {scale})").into(),
        Type::Text => "string".into(),
        Type::Binary => "binary".into(),
        Type::Date => "date".into(),
        Type::Time(_) => "time".into(),
        Type::Timestamp(..=6) => "timestamp".into(),
        Type::Instant(..=6) => "timestamptz".into(),
        _ => bail!(
            "Iceberg 2 has no type for the column {}, which is {}; choose another with ?types=",
            field.name,
            field.ty
        ),
    })
}

/// Whether Iceberg's readers can read a column that was written as `old` as `new`.
pub fn is_promotion(old: &Field, new: &Field) -> bool {
    match (&old.ty, &new.ty) {
        (Type::Row(_), Type::Row(_)) | (Type::Array(_), Type::Array(_)) | (Type::Map(_), Type::Map(_)) => {
            are_promotions(&old.children, &new.children)
        }
        (Type::Int(old), Type::Int(new)) => old <= new,
        (Type::Decimal(old_precision, old_scale), Type::Decimal(precision, scale)) => {
            old_precision <= precision && old_scale == scale
        }
        (Type::Timestamp(old), Type::Timestamp(new)) | (Type::Instant(old), Type::Instant(new)) => old <= new,
        (Type::Float, Type::Double) | (Type::Time(_), Type::Time(_)) => true,
        (old_type, new_type) => {
            old_type == new_type && (old.length == new.length || new.length == Length::Any)
        }
    }
}

pub fn are_promotions(old: &[Field], new: &[Field]) -> bool {
    old.iter().all(|old| new.iter().find(|new| new.id == old.id).is_none_or(|new| is_promotion(old, new)))
}
