//! Debezium's message: whole rows before and after, with or without the schema that types them.

use anyhow::Result;
use serde_json::Value as Json;

use super::encoding::{Encoding, Encodings, MICROSECOND, MILLISECOND};
use super::options::SchemaUse;
use super::read::{Context, Source, epoch_time, nested, not_of_format, text, value};
use super::write::{Action, Change, write_rows};
use super::{column_field, ddl, placeholder};
use crate::bad;
use crate::record::schema::{DataType, Field, MAX_PRECISION, Schema, Type};
use crate::record::{Object, Op, Record, field};

pub(super) fn read(wrapper: &Record, context: &mut Context, out: &mut Vec<u8>) -> Result<()> {
    let schema = nested(wrapper, "schema")?.unwrap_or("{}");
    let types = context.types(schema, || types(schema))?;
    let [payload, origin] = &mut context.envelope;
    let message = match nested(wrapper, "payload")? {
        Some(json) => payload.scan(json)?,
        // A tombstone.
        None if wrapper.exact("payload").is_some() => return Ok(()),
        None => *wrapper,
    };
    let origin = origin.scan(nested(&message, "source")?.unwrap_or("{}"))?;
    // Some versions give a snapshot's rows the time 0.
    let time = [&origin, &message].iter().find_map(|of| epoch_time(of, "ts_ms").filter(|&time| time > 0));
    let op = match &*text(&message, "op") {
        // This is how an update ends in Avro.
        "c" if text(&message, field::OP) == "+U" => Op::UpdateAfter,
        "c" | "r" => Op::Insert,
        "u" => Op::UpdateAfter,
        "d" => Op::Delete,
        "t" => Op::Truncate,
        "m" => return Ok(()),
        _ if message.exact("ddl").is_some() => {
            // A snapshot begins with a DROP and a CREATE of every table, which nobody has run.
            if matches!(&*text(&origin, "snapshot"), "" | "false") {
                let db = text(&message, "databaseName");
                ddl::read_schema_change(
                    &text(&message, "ddl"),
                    &db,
                    &text(&origin, "table"),
                    context.options,
                );
            }
            return Ok(());
        }
        _ => return Err(not_of_format("debezium-json", &message)),
    };
    let options = context.options;
    let [db, schema, table] = ["db", "schema", "table"].map(|name| text(&origin, name));
    if !options.wants(&db, &schema, &table) {
        return Ok(());
    }
    let db_field = match options.schema {
        Some(SchemaUse::Db) if !schema.is_empty() => "schema",
        None if !schema.is_empty() => {
            context.namespaces.note(&db, &schema, &table);
            "db"
        }
        _ => "db",
    };
    // Old versions call a snapshot's row an insert, and say so only in `source`.
    let is_snapshot = text(&message, "op") == "r" || matches!(&*text(&origin, "snapshot"), "true" | "last");
    let source = Source::new(&message, [db_field, "table"].map(|name| value(&origin, name)), time, out)
        .in_snapshot(is_snapshot, options)
        .ingested_at(|| epoch_time(&message, "ts_ms"), options);
    source.describe(&types, &mut context.described);
    let [before_scanner, after_scanner] = &mut context.rows;
    let before = nested(&message, "before")?.map(|json| before_scanner.scan(json)).transpose()?;
    let after = nested(&message, "after")?.map(|json| after_scanner.scan(json)).transpose()?;
    if !before.iter().chain(&after).any(|row| options.placeholder().is_in(row)) {
        return source.rows(op, before, after, &types, out);
    }
    let (before, after) = placeholder::resolve(before.as_ref(), after.as_ref(), options)?;
    let before = before.as_ref().map(|json| before_scanner.scan_bytes(json)).transpose()?;
    let after = after.as_ref().map(|json| after_scanner.scan_bytes(json)).transpose()?;
    source.rows(op, before, after, &types, out)
}

fn types(schema: &str) -> Result<Encodings> {
    let schema: Json =
        serde_json::from_str(schema).map_err(|error| bad!("the schema is not valid: {error}"))?;
    let fields = |of: &'_ Json| of["fields"].as_array().cloned().unwrap_or_default();
    let row =
        fields(&schema).into_iter().find(|field| field["field"] == "after" || field["field"] == "before");
    let mut types = Encodings::default();
    let mut described = Vec::new();
    for column in fields(&row.unwrap_or_default()) {
        let name = column["name"].as_str().unwrap_or_default();
        let is_known = name.starts_with("io.debezium.") || name.starts_with("org.apache.kafka.connect.");
        let scale = &column["parameters"]["scale"];
        let of_type = match name.rsplit('.').next().filter(|_| is_known).unwrap_or_default() {
            "Decimal" => {
                Encoding::Decimal(scale.as_str().and_then(|scale| scale.parse().ok()).or(scale.as_i64()))
            }
            "VariableScaleDecimal" => Encoding::Decimal(None),
            "Bits" => Encoding::Bits,
            "Date" => Encoding::Date,
            "Timestamp" => Encoding::DateTime(MILLISECOND),
            "MicroTimestamp" => Encoding::DateTime(MICROSECOND),
            "NanoTimestamp" => Encoding::DateTime(1),
            "Time" => Encoding::Time(MILLISECOND),
            "MicroTime" => Encoding::Time(MICROSECOND),
            "NanoTime" => Encoding::Time(1),
            "Geometry" | "Point" => Encoding::Geometry,
            _ => Encoding::AsIs,
        };
        let field = column["field"].as_str().unwrap_or_default();
        described.push(Field { name: column_field(field).into_owned(), ty: data_type(&column, &of_type) });
        types.set(field, of_type);
    }
    let has_schema = !described.is_empty();
    types.schema = Some(Schema {
        is_complete: has_schema,
        has_encoded_values: !has_schema,
        ..Schema::complete(described)
    });
    Ok(types)
}

/// The type of one field of Kafka Connect's schema, once its values are decoded.
fn data_type(column: &Json, encoding: &Encoding) -> Option<DataType> {
    let precision =
        column["parameters"]["connect.decimal.precision"].as_str().and_then(|digits| digits.parse().ok());
    if let (Encoding::Decimal(Some(scale)), Some(precision @ 1..=MAX_PRECISION)) = (encoding, precision) {
        return u8::try_from(*scale)
            .ok()
            .filter(|&scale| scale <= precision)
            .map(|scale| Type::Decimal(precision, scale).into());
    }
    if !matches!(encoding, Encoding::AsIs) {
        return encoding.data_type();
    }
    let ty = match column["type"].as_str()? {
        "string" if column["name"] == "io.debezium.time.ZonedTimestamp" => Type::Instant(6),
        "string" => Type::Text,
        "boolean" => Type::Boolean,
        "int8" => Type::Int(8),
        "int16" => Type::Int(16),
        "int32" => Type::INT,
        "int64" => Type::BIGINT,
        "float" | "float32" => Type::Float,
        "double" | "float64" => Type::Double,
        "bytes" => Type::Binary,
        _ => return None,
    };
    Some(ty.into())
}

pub(super) fn write(change: &Change, message: &mut Object) {
    let is_snapshot = matches!(change.action, Action::Insert) && change.row.is_snapshot_row();
    let op = match change.action {
        Action::Insert if is_snapshot => "r",
        Action::Insert => "c",
        Action::Update(_) => "u",
        Action::Delete => "d",
        Action::Truncate | Action::Ddl => "t",
    };
    write_rows(change, message);
    Object::write(message.named("source"), |source| {
        source.text("connector", "rtdw");
        source.integer("ts_ms", change.time);
        source.text("snapshot", if is_snapshot { "true" } else { "false" });
        source.text("db", &change.db);
        source.text("table", &change.table);
    });
    message.text("op", op);
    message.integer("ts_ms", change.time);
}
