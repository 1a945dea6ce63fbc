//! Oracle GoldenGate's message: whole rows before and after, and the table's name in one field.

use anyhow::Result;
use jiff::civil::DateTime;
use jiff::tz::Offset;

use super::encoding::Encodings;
use super::read::{Context, Source, nested, not_of_format, text};
use super::write::{Action, Change, write_rows};
use crate::bad;
use crate::record::time::Millis;
use crate::record::{Object, Op, Record, Value, excerpt};

pub(super) fn read(message: &Record, context: &mut Context, out: &mut Vec<u8>) -> Result<()> {
    let op = match &*text(message, "op_type") {
        "I" => Op::Insert,
        "U" => Op::UpdateAfter,
        "D" => Op::Delete,
        "T" => Op::Truncate,
        _ => return Err(not_of_format("ogg-json", message)),
    };
    let name = text(message, "table");
    let (db, table) = name.rsplit_once('.').unwrap_or(("", &name));
    let names = [db, table].map(|name| Value::from_text(Some(name)));
    let ingested = if context.options.needs_ingestion_time { time(message, "current_ts")? } else { None };
    let source = Source::new(message, names, time(message, "op_ts")?, out)
        .ingested_at(|| ingested, context.options)
        .keyed_by(nested(message, "primary_keys")?)?;
    if !source.is_wanted(context.options) {
        return Ok(());
    }
    let types = context.types("", || Ok(Encodings::default()))?;
    let [before, after] = &mut context.rows;
    let before = nested(message, "before")?.map(|json| before.scan(json)).transpose()?;
    let after = nested(message, "after")?.map(|json| after.scan(json)).transpose()?;
    // Unless the source logs all columns, an update has only those that changed, and an empty `before`.
    if op == Op::UpdateAfter && before.is_none_or(|before| before.fields().next().is_none()) {
        return Err(bad!("the update has no \"before\" row; have GoldenGate log all columns of the table"));
    }
    source.rows(op, before, after, &types, out)
}

/// The message names no zone, and Flink takes its times as UTC.
fn time(message: &Record, name: &str) -> Result<Option<Millis>> {
    let text = text(message, name);
    if text.is_empty() {
        return Ok(None);
    }
    match text.parse().and_then(|time: DateTime| Offset::UTC.to_timestamp(time)) {
        Ok(time) => Ok(Some(time.as_millisecond())),
        Err(_) => {
            Err(bad!("\"{name}\" holds {}, and not a time such as 2026-12-25 13:00:00", excerpt(&*text)))
        }
    }
}

pub(super) fn write(change: &Change, message: &mut Object) {
    write_rows(change, message);
    let op = match change.action {
        Action::Insert => "I",
        Action::Update(_) => "U",
        Action::Delete => "D",
        Action::Truncate | Action::Ddl => "T",
    };
    message.text("op_type", op);
    if change.db.is_empty() {
        message.text("table", &change.table);
    } else {
        message.text("table", &format!("{}.{}", change.db, change.table));
    }
    if let Ok(time) = jiff::Timestamp::from_millisecond(change.time) {
        message.text("op_ts", &time.strftime("%Y-%m-%d %H:%M:%S%.6f").to_string());
    }
    if let Some(key) = &change.key {
        message.json("primary_keys", key);
    }
}
