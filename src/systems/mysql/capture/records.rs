//! Writes records: a row, and the fields that say where it comes from.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::hiding::{Cover, Hidden, MASK_LEN};
use super::log::Position;
use super::{Options, fields};
use crate::format::cdc;
use crate::record::schema::{Field, Schema, Schemas};
use crate::record::time::Millis;
use crate::record::{Object, Op, field, key};
use crate::systems::mysql::binlog::row::spell;
use crate::systems::mysql::binlog::schema::{Column, Name, Table};

/// What all records of one table share.
pub struct Envelope {
    /// Each behind a comma.
    fields: Vec<u8>,
    /// Unless they speak of the whole table.
    pub schema: Option<Arc<Schema>>,
}

/// The table that the records describe: without its excluded columns, and with text in its masked ones.
fn as_written(table: &Table, hidden: Option<&Hidden>) -> Table {
    let cover = |name: &str| hidden?.cover(&cdc::column_field(name));
    let mut written = table.clone();
    written.columns.retain(|column| cover(&column.name) != Some(Cover::Excluded));
    written.unique_keys.retain(|key| key.columns.iter().all(|name| cover(name) != Some(Cover::Excluded)));
    for column in written.columns.iter_mut().filter(|column| cover(&column.name).is_some()) {
        *column = Column {
            name: column.name.clone(),
            type_name: "varchar".to_owned(),
            sizes: vec![MASK_LEN as u64],
            charset: Some("utf8mb4".to_owned()),
            is_not_null: column.is_not_null,
            ..Column::default()
        };
    }
    written
}

impl Envelope {
    /// For the records about a whole table.
    pub fn of_table(name: &Name) -> Envelope {
        Envelope::new(name, &[], None)
    }

    pub fn of_rows(name: &Name, table: &Table, hidden: Option<&Hidden>, options: &Options) -> Envelope {
        let table = &as_written(table, hidden);
        // A mirror cannot do without a key. In a topic, one would move the table's rows to other partitions.
        let key = if options.destination.is_table() { table.identity() } else { &table.key };

        let field = |column: &Column| Field {
            name: cdc::column_field(&column.name).into_owned(),
            ty: column.data_type(),
        };
        let schema = Schema {
            db: name.db.clone(),
            table: name.table.clone(),
            key: key.iter().map(|name| cdc::column_field(name).into_owned()).collect(),
            ..Schema::complete(table.columns.iter().map(field))
        };
        Envelope {
            schema: Some(Arc::new(schema)),
            ..Envelope::new(name, key, options.writes_messages().then_some(table))
        }
    }

    /// `described` is the table whose columns' types the records bring, for change messages to spell out.
    fn new(name: &Name, key: &[String], described: Option<&Table>) -> Envelope {
        let mut fields = Vec::new();
        Object::write(&mut fields, |object| {
            if !key.is_empty() {
                object.json(field::KEY, key::names_json(key.iter().map(|name| cdc::column_field(name))));
            }
            object.text("_db", &name.db);
            if !name.table.is_empty() {
                object.text("_table", &name.table);
            }
            if let Some(table) = described {
                Object::write(object.named(cdc::TYPES), |types| {
                    for column in &table.columns {
                        types.text(&cdc::column_field(&column.name), &column.declared().to_string());
                    }
                });
            }
        });
        fields[0] = b',';
        fields.pop();
        Envelope { fields, schema: None }
    }
}

/// Makes each record's `_pos`: the era, file and offset behind its transaction, and its number there.
/// The parts have fixed widths, so the text sorts as the records were written.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Stamp {
    place: (u32, u32, u64),
    count: u64,
    #[serde(skip)]
    start: Vec<u8>,
    /// The schemas of the records since they were last taken.
    #[serde(skip)]
    schemas: Vec<Arc<Schema>>,
}

impl Stamp {
    #[inline]
    pub fn move_to(&mut self, position: &Position) {
        let place = (position.era, position.number, position.offset);
        if place != self.place {
            self.place = place;
            self.count = 0;
        }
        self.start.clear();
    }

    /// Numbers the records from here on as a snapshot's rows. They all follow the transaction's own.
    pub fn begin_snapshot_rows(&mut self) {
        self.count = self.count.max(field::FIRST_SNAPSHOT_NUMBER);
    }

    /// Starts a record. Its row's fields follow, each behind a comma.
    #[inline]
    pub fn open(op: Op, out: &mut Vec<u8>) {
        out.extend_from_slice(b"{\"_op\":\"");
        out.extend_from_slice(op.as_str().as_bytes());
        out.push(b'"');
    }

    #[inline]
    pub fn close(&mut self, envelope: &Envelope, time: Millis, out: &mut Vec<u8>) {
        if let Some(schema) = &envelope.schema
            && !self.schemas.iter().rev().any(|known| Arc::ptr_eq(known, schema))
        {
            self.schemas.push(schema.clone());
        }
        if self.start.is_empty() {
            self.start.extend_from_slice(b",\"_pos\":\"");
            for (part, width) in [(self.place.0.into(), 3), (self.place.1.into(), 7), (self.place.2, 10)] {
                spell::padded(part, width, &mut self.start);
                self.start.push(b':');
            }
        }
        out.extend_from_slice(&envelope.fields);
        out.extend_from_slice(b",\"_ts\":");
        spell::signed(time, out);
        out.extend_from_slice(&self.start);
        spell::padded(self.count, 10, out);
        out.extend_from_slice(b"\"}\n");
        self.count += 1;
    }

    pub fn take_schemas(&mut self) -> Schemas {
        self.schemas.drain(..).collect()
    }

    /// Writes a record about a whole table. `note` is one more field, and its text.
    pub fn write_notice(
        &mut self,
        op: Op,
        name: &Name,
        note: Option<(&str, &str)>,
        time: Millis,
        out: &mut Vec<u8>,
    ) {
        Stamp::open(op, out);
        if let Some((field, text)) = note {
            fields::begin(field, out);
            crate::record::write_string(text, out);
        }
        self.close(&Envelope::of_table(name), time, out);
    }
}
