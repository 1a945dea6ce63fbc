//! What reading the formats shares: one message in, whole records out.

use std::borrow::Cow;
use std::rc::Rc;

use anyhow::Result;
use hashbrown::HashMap;

use super::described::Described;
use super::encoding::Encodings;
use super::{DB, INGESTED, Namespaces, Options, POS, TABLE, TS, canal, column_field, debezium, maxwell, ogg};
use crate::bad;
use crate::format::Format;
use crate::record::schema::Schemas;
use crate::record::time::Millis;
use crate::record::{Kind, MAX_RECORD_BYTES, Object, Op, Record, Scanner, Value, excerpt, field};

/// Each row repeats its table's name and key, so a message's records may be longer than it is.
const MAX_RECORDS_BYTES: usize = 4 * MAX_RECORD_BYTES;

pub struct MessageReader<'a> {
    format: Format,
    message: Scanner,
    context: Context<'a>,
}

/// What a format's reader works with.
pub(super) struct Context<'a> {
    pub options: &'a Options,
    /// By the text that declares them, which a table's messages all repeat.
    types: HashMap<String, Rc<Encodings>>,
    pub envelope: [Scanner; 2],
    pub rows: [Scanner; 2],
    pub namespaces: Namespaces,
    pub described: Described,
}

impl<'a> MessageReader<'a> {
    pub fn new(format: Format, options: &'a Options) -> MessageReader<'a> {
        let context = Context {
            options,
            types: HashMap::new(),
            envelope: Default::default(),
            rows: Default::default(),
            namespaces: Namespaces::default(),
            described: Described::default(),
        };
        MessageReader { format, message: Scanner::default(), context }
    }

    /// The schemas that the messages have declared, and the namespaces that their tables were in.
    pub fn finish(self) -> (Schemas, Namespaces) {
        (self.context.described.into_schemas(), self.context.namespaces)
    }

    /// Appends the records of one message as JSON Lines: all of them, or after an error none.
    pub fn read(&mut self, message: &str, out: &mut Vec<u8>) -> Result<()> {
        // A tombstone, as console consumers print it.
        if message.trim_ascii() == "null" {
            return Ok(());
        }
        let start = out.len();
        let message = self.message.scan(message)?;
        let read = match self.format {
            Format::CanalJson => canal::read,
            Format::DebeziumJson => debezium::read,
            Format::OggJson => ogg::read,
            _ => maxwell::read,
        };
        read(&message, &mut self.context, out).inspect_err(|_| out.truncate(start))
    }
}

impl Context<'_> {
    /// The types that `declaration` gives by way of `parse`, and over them those of the address.
    pub fn types(
        &mut self,
        declaration: &str,
        parse: impl FnOnce() -> Result<Encodings>,
    ) -> Result<Rc<Encodings>> {
        if let Some(types) = self.types.get(declaration) {
            return Ok(types.clone());
        }
        let mut types = parse()?;
        for (name, of_type) in &self.options.encodings {
            types.set(name, of_type.clone());
        }
        Ok(self.types.entry(declaration.to_owned()).or_insert(Rc::new(types)).clone())
    }
}

/// A field of a message. One that is absent is NULL.
pub(super) fn value<'a>(message: &Record<'a>, name: &str) -> Value<'a> {
    message.exact(name).unwrap_or(Value::NULL)
}

pub(super) fn text<'a>(message: &Record<'a>, name: &str) -> Cow<'a, str> {
    value(message, name).text().unwrap_or_default()
}

/// A time since 1970. A message that has passed through pandas or the like may spell it `1000.0`.
pub(super) fn epoch_time(message: &Record, name: &str) -> Option<Millis> {
    let time = text(message, name);
    time.strip_suffix(".0").unwrap_or(&time).parse().ok()
}

/// The JSON of a field that must be an object or an array, unless it is NULL.
pub(super) fn nested<'a>(message: &Record<'a>, name: &str) -> Result<Option<&'a str>> {
    let value = value(message, name);
    match value.text() {
        None => Ok(None),
        Some(Cow::Borrowed(json)) if value.kind() == Kind::Nested => Ok(Some(json)),
        Some(other) => Err(bad!("\"{name}\" must be an object or an array, not {}", excerpt(&*other))),
    }
}

pub(super) fn not_of_format(format: &str, message: &Record) -> anyhow::Error {
    let found = message.fields().map(|(name, _)| name).collect::<Vec<_>>().join(", ");
    bad!("not a {format} message (its fields: {}); check the format", excerpt(found))
}

/// What all records of one message share.
pub(super) struct Source<'a> {
    db: Value<'a>,
    table: Value<'a>,
    time: Option<Millis>,
    position: Value<'a>,
    is_upsert: bool,
    marks_snapshot: bool,
    ingested: Option<Millis>,
    key: Vec<String>,
    key_json: &'a str,
    /// Where this message's records start in the output.
    start: usize,
}

impl<'a> Source<'a> {
    pub fn new(message: &Record<'a>, [db, table]: [Value<'a>; 2], time: Option<Millis>, out: &[u8]) -> Self {
        Source {
            db,
            table,
            time,
            position: value(message, POS),
            is_upsert: text(message, field::OP) == "+U",
            marks_snapshot: false,
            ingested: None,
            key: Vec::new(),
            key_json: "",
            start: out.len(),
        }
    }

    /// Says whether the rows were there before their producer began, which is marked only on request.
    pub fn in_snapshot(self, is_so: bool, options: &Options) -> Self {
        Source { marks_snapshot: is_so && options.marks_snapshots(), ..self }
    }

    /// Says when the producer made the message, which is written only on request.
    pub fn ingested_at(self, time: impl FnOnce() -> Option<Millis>, options: &Options) -> Self {
        Source { ingested: if options.needs_ingestion_time { time() } else { None }, ..self }
    }

    pub fn keyed_by(mut self, names: Option<&'a str>) -> Result<Self> {
        if let Some(json) = names {
            self.key = serde_json::from_str(json)
                .map_err(|_| bad!("the key must be a list of column names, not {}", excerpt(json)))?;
            self.key_json = json;
        }
        Ok(self)
    }

    /// Notes what `encodings` say of its table.
    pub fn describe(&self, encodings: &Rc<Encodings>, described: &mut Described) {
        let [db, table] = [self.db, self.table].map(|name| name.text().unwrap_or_default());
        described.note(&db, &table, &self.key, encodings);
    }

    pub fn is_wanted(&self, options: &Options) -> bool {
        let [db, table] = [self.db, self.table].map(|name| name.text().unwrap_or_default());
        options.wants(&db, "", &table)
    }

    pub fn truncate(&self, out: &mut Vec<u8>) -> Result<()> {
        self.write(Op::Truncate, std::iter::empty(), &Encodings::default(), out)
    }

    pub fn row(&self, op: Op, row: &Record, types: &Encodings, out: &mut Vec<u8>) -> Result<()> {
        self.write(op, row.own_fields(), types, out)
    }

    /// For a message that has whole rows before and after its change.
    pub fn rows(
        &self,
        op: Op,
        before: Option<Record>,
        after: Option<Record>,
        types: &Encodings,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        match (op, before, after) {
            (Op::Truncate, ..) => self.truncate(out),
            (Op::Insert, _, Some(row)) | (Op::Delete, Some(row), _) => self.row(op, &row, types, out),
            (Op::UpdateAfter, before, Some(after)) => self.replace(before.as_ref(), &after, types, out),
            (Op::Delete, ..) => Err(bad!("the delete has no \"before\" row")),
            _ => Err(bad!("the change has no \"after\" row")),
        }
    }

    /// `old` is all that is known of the earlier row. Without it, this is an upsert.
    pub fn replace(
        &self,
        old: Option<&Record>,
        new: &Record,
        types: &Encodings,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        if let Some(old) = old.filter(|_| !self.is_upsert) {
            self.row(Op::UpdateBefore, old, types, out)?;
        }
        self.row(Op::UpdateAfter, new, types, out)
    }

    /// `old` has the earlier values of at least the columns that changed. Without it, this is an upsert.
    pub fn update(
        &self,
        old: Option<&Record>,
        new: &Record,
        types: &Encodings,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        let Some(old) = old.filter(|_| !self.is_upsert) else {
            return self.row(Op::UpdateAfter, new, types, out);
        };
        let moves =
            |name: &String| old.get(name).zip(new.get(name)).is_some_and(|(a, b)| a.text() != b.text());
        let (retraction, addition) = if self.key.iter().any(moves) {
            (Op::Delete, Op::Insert)
        } else {
            (Op::UpdateBefore, Op::UpdateAfter)
        };
        let kept = new.own_fields().map(|(name, value)| (name, old.exact(name).unwrap_or(value)));
        let dropped = old.own_fields().filter(|(name, _)| new.exact(name).is_none());
        self.write(retraction, kept.chain(dropped), types, out)?;
        self.row(addition, new, types, out)
    }

    fn write<'r>(
        &self,
        op: Op,
        columns: impl Iterator<Item = (&'r str, Value<'r>)>,
        types: &Encodings,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        Object::write(out, |record| {
            record.text(field::OP, op.as_str());
            for (at, (name, value)) in columns.enumerate() {
                types.write(name, at, value, record.named(&column_field(name)))?;
            }
            if op.is_row() && !self.key.is_empty() {
                record.json(field::KEY, self.key_json);
            }
            for (name, value) in [(DB, self.db), (TABLE, self.table), (POS, self.position)] {
                if value.text().is_some_and(|text| !text.is_empty()) {
                    record.value(name, value);
                }
            }
            if let Some(time) = self.time {
                record.integer(TS, time);
            }
            if let Some(time) = self.ingested {
                record.integer(INGESTED, time);
            }
            if self.marks_snapshot && op == Op::Insert {
                record.json(field::SNAPSHOT, "true");
            }
            anyhow::Ok(())
        })?;
        out.push(b'\n');
        if out.len() - self.start > MAX_RECORDS_BYTES {
            return Err(bad!(
                "the message's rows are longer than the limit of {} MiB",
                MAX_RECORDS_BYTES >> 20
            ));
        }
        Ok(())
    }
}
