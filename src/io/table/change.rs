//! A record as a table stages it: a frame of its encoded key and what it does to that key.
//!
//! Whatever could make a merge fail is checked here, before anything is committed.

use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result};

use super::rules::time_of_number;
use super::{Engine, Rules, timing};
use crate::bad;
use crate::format::Shape;
use crate::record::key::{self, DeclaredKey, Rowkey};
use crate::record::number::Decimal;
use crate::record::time::{Millis, NotATime, Zone};
use crate::record::{Column, Kind, Object, Op, Record, Scanner, Value, excerpt, field, same_name};
use crate::state::frame;

/// The effective time of a change that names none.
pub const ALWAYS: Millis = Millis::MIN;

#[derive(Clone, Copy)]
pub struct Change<'a> {
    pub op: Op,
    pub effective: Millis,
    pub sequence: Option<&'a str>,
    /// The row as it would be stored.
    pub row: &'a [u8],
}

impl<'a> Change<'a> {
    fn write_head(op: Op, effective: Millis, sequence: Option<&str>, out: &mut Vec<u8>) {
        out.push(op as u8);
        out.extend_from_slice(&effective.to_le_bytes());
        frame::push(out, sequence.unwrap_or_default().as_bytes(), b"");
    }

    pub fn decode(bytes: &'a [u8]) -> Result<Change<'a>> {
        let decode = || {
            let (&op, rest) = bytes.split_first()?;
            let (effective, rest) = rest.split_first_chunk()?;
            let (sequence, _, row) = frame::split(rest)?;
            let sequence = Some(std::str::from_utf8(sequence).ok()?).filter(|text| !text.is_empty());
            Some(Change {
                op: *Op::ALL.get(usize::from(op))?,
                effective: Millis::from_le_bytes(*effective),
                sequence,
                row,
            })
        };
        decode().context("a staged change is damaged")
    }

    /// The change as a record again, for the rejects.
    pub fn to_record(self) -> Vec<u8> {
        let mut record = Vec::new();
        Object::write(&mut record, |object| {
            object.text(field::OP, self.op.as_str());
            if !self.row.is_empty() {
                object.splice(self.row);
            }
        });
        record
    }
}

/// The `_db` and `_table` of a stored row, or of a TRUNCATE. Both are empty if it names none.
pub fn source_of(row: &[u8], scanner: &mut Scanner) -> Result<[String; 2]> {
    if row.is_empty() {
        return Ok(Default::default());
    }
    let record = scanner.scan_bytes(row)?;
    Ok([field::DB, field::TABLE]
        .map(|name| record.metadata(name).and_then(Value::text).unwrap_or_default().into_owned()))
}

/// A captured record has its source's key, so there is a way to follow that.
fn other_key(error: &anyhow::Error, record: &Record) -> anyhow::Error {
    if record.metadata(field::TABLE).is_none() {
        return bad!("{error}");
    }
    bad!(
        "{error}. If the source's primary key has changed, read the table again with binlog-to-kafka --resnapshot: into a mirror after warehouse-admin drop, or else into a new table, under a new --job and the new --key"
    )
}

/// The key columns of a table. All rows share them, except that `_by` lets each grouping have its own.
pub type TableKey = Arc<OnceLock<Vec<String>>>;

pub fn table_key_of(columns: &[String]) -> &[String] {
    if columns[0] == field::BY { &columns[..1] } else { columns }
}

fn same_key(a: &[String], b: &[String]) -> bool {
    a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same_name(a, b))
}

/// Refuses key columns, if any are given, that are not the table's.
pub fn require_key(table_name: &str, stored: &[String], wanted: &[String]) -> Result<()> {
    anyhow::ensure!(
        wanted.is_empty() || same_key(stored, table_key_of(wanted)),
        "{table_name} is keyed by {}, not by {}; use that key, or another table",
        stored.join(","),
        wanted.join(",")
    );
    Ok(())
}

pub struct Changes {
    rules: Rules,
    zone: Zone,
    table_name: String,
    table_key: TableKey,
    flagged: Vec<String>,
    sequence_is_epoch_time: bool,
    declared: DeclaredKey,
    /// The key columns that were last checked against the table's, and their `_key`.
    checked: (Vec<String>, String),
    key: Vec<u8>,
}

impl Changes {
    pub fn new(rules: &Rules, zone: &Zone, table_name: &str, table_key: &TableKey) -> Changes {
        Changes {
            flagged: rules.key.iter().map(|column| column.name().to_owned()).collect(),
            sequence_is_epoch_time: rules.sequence_is_epoch_time(),
            rules: rules.clone(),
            zone: zone.clone(),
            table_name: table_name.to_owned(),
            table_key: table_key.clone(),
            declared: DeclaredKey::default(),
            checked: Default::default(),
            key: Vec::new(),
        }
    }

    /// The key columns of the last record.
    pub fn key_columns(&self) -> &[String] {
        &self.checked.0
    }

    /// Makes every `_rowkey` from now on with this separator, whatever the record brings.
    pub fn use_separator(&mut self, separator: &str) {
        if self.rules.rowkey_separator.as_deref() != Some(separator) {
            self.rules.rowkey_separator = Some(separator.to_owned());
        }
    }

    /// Makes `checked` the key of `record`. Tells whether that is the key the record itself names.
    pub fn choose_key(&mut self, record: &Record) -> Result<bool> {
        let declared = self.declared.of(record)?;
        let stored = self.table_key.get().map(Vec::as_slice).filter(|key| key[0] != field::BY);
        let Some(columns) =
            Some(&self.flagged[..]).filter(|flagged| !flagged.is_empty()).or(declared).or(stored)
        else {
            return Err(bad!(
                "the record has no _key, so {} cannot tell its row; write it with table-sync --key",
                self.table_name
            ));
        };
        if self.checked.0 != columns {
            let table_key = self.table_key.get_or_init(|| table_key_of(columns).to_vec());
            require_key(&self.table_name, table_key, columns).map_err(|error| other_key(&error, record))?;
            self.checked = (columns.to_vec(), key::names_json(columns));
        }
        Ok(declared.is_some_and(|declared| declared == columns))
    }

    fn effective(&self, record: &Record, op: Op) -> Result<Millis> {
        if let Some(column) = &self.rules.history {
            let (name, time) = Self::history_time(column, record, op, &self.zone)?;
            self.zone.require_near(name, time)?;
            return Ok(time);
        }
        // Somebody has typed this time for a whole load, so no clock is behind it, and it may lie far ahead.
        let Some(text) = record.metadata(field::EFFECTIVE_FROM).and_then(Value::text) else {
            return Ok(ALWAYS);
        };
        let Ok(time) = text.parse() else {
            return Err(bad!("_effective_from must be epoch milliseconds, not {}", excerpt(&*text)));
        };
        self.rules.first_load.end_at(time);
        Ok(time)
    }

    /// The time of a change under `--history`, and the field that holds it. A change that takes rows away
    /// has their old times, so it goes by when it happened.
    fn history_time<'c>(
        column: &'c Column,
        record: &Record,
        op: Op,
        zone: &Zone,
    ) -> Result<(&'c str, Millis)> {
        let value = column.of(record);
        let happened = match op {
            Op::Truncate => timing::captured_time(record).map(timing::end_of_second),
            _ if op.is_retraction() => timing::captured_time(record),
            _ => None,
        };
        match (zone.time_in(column.name(), value), happened) {
            (Ok(own), Some(happened)) if own < happened => Ok(("_ts", happened)),
            (Ok(own), _) => Ok((column.name(), own)),
            (Err(_), Some(happened)) => Ok(("_ts", happened)),
            (Err(error), None) => Err(error),
        }
    }

    /// The record's sequence. A written time becomes a number, so that any two spellings compare.
    fn sequence(&self, record: &Record) -> Result<Option<String>> {
        let Some(column) = &self.rules.sequence else { return Ok(None) };
        let Some(text) = column.of(record).text().filter(|text| !text.is_empty()) else {
            return Err(bad!(
                "\"{}\" is NULL or absent, so --sequence cannot place the change",
                column.name()
            ));
        };
        match self.zone.written(&text) {
            Ok(time) => {
                self.zone.require_near(column.name(), time.as_millisecond())?;
                Ok(Some(Decimal::new(time.as_nanosecond().into(), 6).to_plain_string()))
            }
            Err(NotATime::Unknown) => {
                // The last hours of 9999 are a time too, though beyond what `written` gives.
                let is_time = self.sequence_is_epoch_time || text.starts_with("9999-");
                if is_time && let Some(time) = time_of_number(&text, &self.zone) {
                    self.zone.require_near(column.name(), time)?;
                }
                Ok(Some(text.into_owned()))
            }
            Err(why) => Err(bad!("\"{}\" holds {}", column.name(), why.explain(&text))),
        }
    }
}

impl Shape for Changes {
    fn shape(&mut self, record: &Record, out: &mut Vec<u8>) -> Result<()> {
        let op = Op::of(record)?;
        if !op.is_row() {
            // Such a TRUNCATE only says that the source's rows come again.
            match (record.metadata(field::CAUSE).and_then(Value::text), self.rules.engine) {
                (Some(_), Engine::FirstRow) => return Ok(()),
                (Some(cause), Engine::PartialUpdate) => {
                    return Err(bad!(
                        "the source is read again, since {}, and its TRUNCATE would also remove the columns that other sources gave; set it aside to keep those",
                        crate::record::excerpt(&*cause)
                    ));
                }
                _ => {}
            }
            if op == Op::Truncate {
                let effective = self.effective(record, op).unwrap_or(ALWAYS);
                frame::write(out, b"", |out| {
                    Change::write_head(op, effective, None, out);
                    if record.metadata(field::TABLE).is_some() {
                        Object::write(out, |row| {
                            row.record_where(record, |name| matches!(name, field::DB | field::TABLE))
                        });
                    }
                });
            }
            return Ok(());
        }
        let has_own_key = self.choose_key(record)?;
        let (columns, key_json) = &self.checked;
        let parts = || columns.iter().map(|name| record.get(name).unwrap_or(Value::NULL));
        for column in self.rules.key.iter().filter(|column| !column.was_seen()) {
            _ = column.of(record);
        }
        if self.flagged.is_empty() && columns.iter().all(|name| record.get(name).is_none()) {
            return Err(bad!("the record has no column of the key {}", columns.join(",")));
        }
        self.key.clear();
        for part in parts() {
            key::encode(part, &mut self.key);
        }
        for (column, function) in &self.rules.aggregates {
            function.check(column.name(), column.of(record), op.is_retraction())?;
        }
        let effective = self.effective(record, op)?;
        let sequence = self.sequence(record)?;
        if effective != ALWAYS
            && !matches!(self.rules.engine, Engine::Deduplicate | Engine::Unique | Engine::Mend)
        {
            return Err(bad!(
                "the record is a version, with _effective_from, and versions need --merge deduplicate"
            ));
        }
        let separator = self.rules.rowkey_separator.as_deref();
        let own_rowkey = record.metadata(field::ROWKEY).filter(|_| has_own_key && separator.is_none());
        frame::write(out, &self.key, |out| {
            Change::write_head(op, effective, sequence.as_deref(), out);
            Object::write(out, |row| {
                row.record_where(record, |name| {
                    !matches!(name, field::OP | field::KEY | field::ROWKEY | field::EFFECTIVE_FROM)
                });
                if effective != ALWAYS {
                    row.integer(field::EFFECTIVE_FROM, effective);
                }
                row.json(field::KEY, key_json);
                match own_rowkey {
                    Some(rowkey) => row.value(field::ROWKEY, rowkey),
                    None => row.value(
                        field::ROWKEY,
                        Value::new(
                            Kind::Quoted,
                            Rowkey::of(parts(), separator.unwrap_or(key::SEPARATOR)).as_str(),
                        ),
                    ),
                }
            });
        });
        Ok(())
    }
}
