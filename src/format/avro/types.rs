//! Avro's types as ours, and ours as Avro's.
//!
//! A schema that is made here is the one that Flink makes for the same columns, names included. Messages without
//! a registry have nothing else in common, and a registry gives both the same id.

use anyhow::{Result, bail, ensure};
use serde_json::{Value as Json, json};

use super::schema::{Kind, Logical, Node, NodeId, Schema};
use crate::record::schema::{self, MAX_PRECISION, Type};
use crate::record::{MAX_FIELDS, excerpt};

const NAMESPACE: &str = "org.apache.flink.avro.generated";
/// A type that is nested deeper has no name of ours. So has one that contains itself.
const MAX_TYPE_DEPTH: usize = 32;

pub struct Column {
    pub name: String,
    pub ty: Type,
    pub is_required: bool,
}

impl Column {
    pub fn nullable(name: &str, ty: Type) -> Column {
        Column { name: name.to_owned(), ty, is_required: false }
    }
}

/// What a TIMESTAMP is in Avro.
#[derive(Clone, Copy, PartialEq)]
pub enum Timestamps {
    Local,
    /// An instant, whose clock in UTC shows that time. This is Flink's default.
    Legacy,
}

/// The type of a node that has no items.
#[inline]
pub(super) fn scalar_type(node: &Node) -> Option<Type> {
    Some(match (&node.kind, node.logical) {
        (_, Some(Logical::Decimal { precision, scale })) => {
            let precision = u8::try_from(precision).ok().filter(|&precision| precision <= MAX_PRECISION)?;
            Type::Decimal(precision, scale as u8)
        }
        (_, Some(Logical::Date)) => Type::Date,
        (_, Some(Logical::Time(digits))) => Type::Time(digits),
        (_, Some(Logical::Timestamp(digits))) => Type::Timestamp(digits),
        (_, Some(Logical::Instant(digits))) => Type::Instant(digits),
        (Kind::String | Kind::Enum(_), _) | (_, Some(Logical::Uuid)) => Type::Text,
        (Kind::Bytes | Kind::Fixed(_), _) => Type::Binary,
        (Kind::Boolean, _) => Type::Boolean,
        (Kind::Int, _) => Type::INT,
        (Kind::Long, _) => Type::BIGINT,
        (Kind::Float, _) => Type::Float,
        (Kind::Double, _) => Type::Double,
        _ => return None,
    })
}

impl Schema {
    pub(crate) fn is_record(&self) -> bool {
        self.fields(self.root).is_some()
    }

    #[cfg(feature = "kafka")]
    pub(crate) fn field_names(&self) -> impl Iterator<Item = &str> {
        self.fields(self.root).unwrap_or_default().iter().map(|field| field.name.as_str())
    }

    /// The columns of its records, or else those of the record in their field `inner`.
    pub(crate) fn columns(&self, inner: Option<&str>) -> Option<schema::Schema> {
        let mut fields = self.fields(self.root)?;
        if let Some(inner) = inner {
            fields = self.fields(fields.iter().find(|field| field.name == inner)?.node)?;
        }
        // A type that is used by its name in many places could take very long to spell out.
        let mut nodes_left = 10 * MAX_FIELDS;
        let mut columns = Vec::new();
        for field in fields {
            let ty = self.type_of(field.node, 0, &mut nodes_left);
            columns.push(schema::Field { name: field.name.clone(), ty: ty.map(Into::into) });
        }
        Some(schema::Schema::complete(columns))
    }

    /// `None` where the values are spelt in no one type's way, as those of a union are.
    fn type_of(&self, id: NodeId, depth: usize, nodes_left: &mut usize) -> Option<Type> {
        *nodes_left = nodes_left.checked_sub(1)?;
        if depth > MAX_TYPE_DEPTH {
            return None;
        }
        let node = self.node(self.without_null(id));
        let mut type_of = |id| self.type_of(id, depth + 1, nodes_left);
        match &node.kind {
            &Kind::Array(item) => Some(Type::Array(type_of(item)?.into())),
            &Kind::Map(item) => Some(Type::Map((Type::Text, type_of(item)?).into())),
            Kind::Record(fields) if !fields.is_empty() => {
                let named = fields.iter().map(|field| Some((field.name.clone(), type_of(field.node)?)));
                Some(Type::Row(named.collect::<Option<_>>()?))
            }
            _ => scalar_type(node),
        }
    }

    /// The schema of rows with these columns.
    pub(crate) fn of_rows(columns: &[Column], timestamps: Timestamps) -> Result<Schema> {
        Schema::parse(&outermost(fields("record", columns, timestamps)?).to_string())
    }

    /// The schema of Debezium's messages about such rows. `others` stand behind the fields that Flink has.
    pub(crate) fn of_changes(
        columns: &[Column],
        others: &[Column],
        timestamps: Timestamps,
    ) -> Result<Schema> {
        let mut fields = vec![
            nullable_field("before", record("record_before", columns, timestamps)?),
            nullable_field("after", record("record_after", columns, timestamps)?),
            nullable_field("op", json!("string")),
        ];
        for column in others {
            fields.push(field("record", column, timestamps)?);
        }
        Schema::parse(&json!(["null", outermost(fields)]).to_string())
    }
}

fn outermost(fields: Vec<Json>) -> Json {
    json!({"type": "record", "name": "record", "namespace": NAMESPACE, "fields": fields})
}

fn record(name: &str, columns: &[Column], timestamps: Timestamps) -> Result<Json> {
    Ok(json!({"type": "record", "name": name, "fields": fields(name, columns, timestamps)?}))
}

fn fields(record_name: &str, columns: &[Column], timestamps: Timestamps) -> Result<Vec<Json>> {
    columns.iter().map(|column| field(record_name, column, timestamps)).collect()
}

fn field(record_name: &str, column: &Column, timestamps: Timestamps) -> Result<Json> {
    let name = &column.name;
    ensure!(
        name.starts_with(|c: char| c.is_alphabetic() || c == '_')
            && name.chars().all(|c| c.is_alphanumeric() || c == '_'),
        "\"{}\" cannot name a field in Avro, which takes letters, digits and _, with no digit first; rename the column",
        excerpt(name)
    );
    let ty = avro_type(&format!("{record_name}_{name}"), &column.ty, timestamps)?;
    Ok(if column.is_required { json!({"name": name, "type": ty}) } else { nullable_field(name, ty) })
}

fn nullable_field(name: &str, ty: Json) -> Json {
    json!({"name": name, "type": ["null", ty], "default": null})
}

/// `name` is for the record that it may be or hold.
fn avro_type(name: &str, ty: &Type, timestamps: Timestamps) -> Result<Json> {
    let time = |class: &str, digits: u8| {
        let unit = match digits {
            ..=3 => "millis",
            4..=6 => "micros",
            _ => "nanos",
        };
        json!({"type": "long", "logicalType": format!("{class}-{unit}")})
    };
    Ok(match ty {
        Type::Boolean => json!("boolean"),
        Type::Int(..=32) => json!("int"),
        Type::Int(_) => json!("long"),
        Type::Float => json!("float"),
        Type::Double => json!("double"),
        Type::Decimal(precision, scale) => {
            json!({"type": "bytes", "logicalType": "decimal", "precision": precision, "scale": scale})
        }
        // Avro has no time of day in nanoseconds.
        Type::Null | Type::Text | Type::Time(7..) => json!("string"),
        Type::Binary => json!("bytes"),
        Type::Date => json!({"type": "int", "logicalType": "date"}),
        Type::Time(..=3) => json!({"type": "int", "logicalType": "time-millis"}),
        &Type::Time(digits) => time("time", digits),
        &Type::Timestamp(digits) if timestamps == Timestamps::Local => time("local-timestamp", digits),
        &(Type::Timestamp(digits) | Type::Instant(digits)) => time("timestamp", digits),
        Type::Array(item) => json!({"type": "array", "items": ["null", avro_type(name, item, timestamps)?]}),
        // Any key is written as its text.
        Type::Map(pair) => json!({"type": "map", "values": ["null", avro_type(name, &pair.1, timestamps)?]}),
        Type::Row(fields) => {
            let columns: Vec<_> =
                fields.iter().map(|(name, ty)| Column::nullable(name, ty.clone())).collect();
            record(name, &columns, timestamps)?
        }
        other => bail!("Avro has no type for {other}; cast the column to STRING"),
    })
}
