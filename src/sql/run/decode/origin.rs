//! Where a column's value comes from: a field of the record, its message's key, or what is known about the record.

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};

use crate::bad;
use crate::format::{Chunk, Details, Format, Partition, Piece, cdc};
use crate::record::time::Millis;
use crate::record::{Object, Op, Record, Scanner, Value, excerpt};
use crate::sql::connect::{Input, Source};
use crate::sql::syntax::ast::{Column, ColumnSource};
use crate::sql::syntax::refuse;
use crate::sql::value::read::ValueReader;
use crate::sql::value::time::MILLI;
use crate::sql::value::{Datum, Type, cast};

pub enum Origin {
    Unneeded,
    Field(String),
    /// A field of the message's key.
    Key(String),
    Metadata(Metadata),
}

pub enum Metadata {
    /// A field of ours that holds epoch milliseconds.
    ChangeTime(&'static str),
    RowKind,
    /// A field of the change message that the record is from, by the names that lead to it.
    Envelope(&'static [&'static str]),
    MessageTime,
    TimeType,
    Offset,
    Partition,
    Topic,
    Headers,
    LeaderEpoch,
    FilePath,
    FileName,
    FileSize,
    FileTime,
    Constant(Datum),
}

impl Origin {
    pub fn of(column: &Column, source: &Source) -> Result<Origin> {
        let input = &source.input;
        let address = if let Input::Address(address) = input { Some(address) } else { None };
        let key = match &column.source {
            ColumnSource::Physical(_) => {
                let parts = address.map(|address| &address.format.parts);
                return Ok(match parts.filter(|parts| parts.omitted.contains(&column.name)) {
                    Some(parts) => Origin::Key(column.name[parts.key_prefix.len()..].to_owned()),
                    None => Origin::Field(column.name.clone()),
                });
            }
            ColumnSource::Computed(_) => return Ok(Origin::Unneeded),
            ColumnSource::Metadata(_, key, _) => key,
        };
        let of_format = key.trim_start_matches("value.");
        if let Some(path) = source.format.and_then(|format| envelope_field(format, of_format)) {
            return Ok(Origin::Metadata(Metadata::Envelope(path)));
        }
        let is_topic = address.is_some_and(|address| address.format.parts.needs_details);
        let is_files = address.is_some_and(|address| address.is_files());
        let metadata = match of_format.trim_start_matches("source.") {
            "table" | "table_name" => return Ok(Origin::Field("_table".into())),
            "database" | "database_name" => return Ok(Origin::Field("_db".into())),
            "timestamp" if key == "timestamp" => Metadata::MessageTime,
            "ingestion-timestamp" if input.has_messages() => Metadata::ChangeTime(cdc::INGESTED),
            // Our own records tell no other time than that of the change.
            "timestamp" | "op_ts" | "event-timestamp" | "ingestion-timestamp" => Metadata::ChangeTime("_ts"),
            "row_kind" => Metadata::RowKind,
            "offset" => Metadata::Offset,
            "partition" => Metadata::Partition,
            "topic" if address.is_some_and(|address| address.abilities().has_partitions) => Metadata::Topic,
            "topic" => Metadata::Constant(address.and_then(|address| Some(address.server()?.path())).into()),
            "timestamp-type" if is_topic => Metadata::TimeType,
            "headers" if is_topic => Metadata::Headers,
            "leader-epoch" if is_topic => Metadata::LeaderEpoch,
            "file.path" => Metadata::FilePath,
            "file.name" if is_files => Metadata::FileName,
            "file.size" if is_files => Metadata::FileSize,
            "file.modification-time" if is_files => Metadata::FileTime,
            _ => refuse!(column.at, "the metadata '{key}' is not supported"),
        };
        Ok(Origin::Metadata(metadata))
    }
}

/// Where a format's messages have the metadata that records do not carry.
fn envelope_field(format: Format, key: &str) -> Option<&'static [&'static str]> {
    let is_debezium = matches!(format, Format::DebeziumJson | Format::DebeziumAvroConfluent);
    Some(match (format, key) {
        (Format::DebeziumJson, "schema") => &["schema"],
        (_, "source.schema") if is_debezium => &["source", "schema"],
        (_, "source.properties") if is_debezium => &["source"],
        (Format::CanalJson, "sql-type") => &["sqlType"],
        (Format::CanalJson, "pk-names") => &["pkNames"],
        (Format::MaxwellJson, "primary-key-columns") => &["primary_key_columns"],
        (Format::OggJson, "table") => &["table"],
        (Format::OggJson, "primary-keys") => &["primary_keys"],
        _ => return None,
    })
}

/// The JSON at the end of `path`. Debezium may have put the whole message inside `payload`.
fn find(json: &str, path: &[&str]) -> Option<Vec<u8>> {
    let mut scanner = Scanner::default();
    let object = scanner.scan(json).ok()?;
    let Some(value) = object.exact(path[0]) else {
        return find(&object.exact("payload")?.text()?, path);
    };
    if path.len() > 1 {
        return find(&value.text()?, &path[1..]);
    }
    let mut found = Vec::new();
    value.write_json(&mut found);
    Some(found)
}

/// The partition that a record is from, and the number of its message among those of the chunk.
fn message_of<'a>(place: Option<(&'a Chunk, &Piece)>) -> Option<(&'a Partition, usize)> {
    let (chunk, piece) = place?;
    let partition = chunk.partition.as_ref()?;
    Some((partition, partition.times.partition_point(|time| time.0 <= piece.line).max(1) - 1))
}

pub fn details_of<'a>(place: Option<(&'a Chunk, &Piece)>) -> Option<&'a Details> {
    let (partition, number) = message_of(place)?;
    partition.details.get(number)
}

/// Of several headers with one name, the last counts, as in Flink.
fn headers_json(details: &Details, ty: &Type) -> Vec<u8> {
    let mut json = Vec::new();
    Object::write(&mut json, |map| {
        for (at, (name, value)) in details.headers.iter().enumerate() {
            match value {
                _ if details.headers[at + 1..].iter().any(|(later, _)| later == name) => {}
                Some(bytes) if *ty.item(1) == Type::Binary => map.text(name, &BASE64_STANDARD.encode(bytes)),
                Some(bytes) => map.text(name, &String::from_utf8_lossy(bytes)),
                None => map.value(name, Value::NULL),
            }
        }
    });
    json
}

impl Metadata {
    /// `place` is where the record is, unless it is a lookup's.
    pub fn value(
        &self,
        record: &Record,
        place: Option<(&Chunk, &Piece)>,
        ty: &Type,
        reader: &ValueReader,
    ) -> Result<Datum> {
        let zone = &reader.zone;
        let of_millis = |millis: Option<Millis>| {
            if matches!(ty, Type::Int(_)) {
                return Ok(millis.into());
            }
            cast(&millis.and_then(|millis| millis.checked_mul(MILLI)).into(), &Type::Instant(3), ty, zone)
        };
        let of_number = |number: Option<i64>| cast(&number.into(), &Type::BIGINT, ty, zone);
        let of_text = |text: Option<&str>| cast(&text.into(), &Type::Text, ty, zone);
        let of_json = |json: Option<Vec<u8>>| {
            let Some(json) = json else { return Ok(Datum::Null) };
            let value = reader.read(Value::of_json(str::from_utf8(&json)?), ty);
            value.ok_or_else(|| bad!("the metadata {} does not fit {ty}", excerpt(&json)))
        };
        let message = message_of(place);
        let path = place.map(|(chunk, _)| chunk.origin.name.as_str());
        let file = place.and_then(|(chunk, _)| chunk.file);
        match self {
            Metadata::ChangeTime(field) => {
                of_millis(record.metadata(field).and_then(Value::text).and_then(|millis| millis.parse().ok()))
            }
            Metadata::RowKind => of_text(Some(Op::of(record)?.as_str())),
            Metadata::Envelope(path) => of_json(place.and_then(|(chunk, piece)| {
                find(str::from_utf8(&chunk.bytes()[piece.range.clone()]).ok()?, path)
            })),
            Metadata::MessageTime => of_millis(message.map(|(partition, number)| partition.times[number].1)),
            Metadata::TimeType => of_text(details_of(place).map(|details| details.time_type)),
            Metadata::Offset => {
                of_number(message.map(|(partition, number)| partition.times[number].0 as i64))
            }
            Metadata::Partition => of_number(message.map(|(partition, _)| partition.number.into())),
            Metadata::Topic => of_text(message.map(|(partition, _)| partition.topic.as_str())),
            Metadata::Headers => of_json(details_of(place).map(|details| headers_json(details, ty))),
            Metadata::LeaderEpoch => {
                of_number(details_of(place).and_then(|details| details.leader_epoch).map(i64::from))
            }
            Metadata::FilePath => of_text(path),
            Metadata::FileName => of_text(path.and_then(|path| path.rsplit('/').next())),
            Metadata::FileSize => of_number(file.map(|(size, _)| size as i64)),
            Metadata::FileTime => of_millis(file.map(|(_, modified)| modified)),
            Metadata::Constant(value) => Ok(value.clone()),
        }
    }
}
