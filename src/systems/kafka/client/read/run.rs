//! Writes one partition's messages as lines, so that each line's number is its message's offset.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use rdkafka::message::{BorrowedMessage, Headers};
use rdkafka::{Message, Timestamp};

use crate::format::message::unreadable_cause;
use crate::format::{Details, Format, Options};
use crate::record::time::Millis;
use crate::record::{Object, Op, Scanner, field, key};
use crate::systems::kafka::client::headers::{ReadHeaders, SCHEMA_HEADER};

/// Offsets that hold no message, such as transaction markers, become blank lines up to this many.
const MAX_GAP: i64 = 64;

#[derive(Clone, Copy, PartialEq)]
enum Content {
    Records,
    Changes,
    Rows,
    Lines,
}

pub struct Run {
    content: Content,
    encoding: Option<&'static encoding_rs::Encoding>,
    /// Whether a tombstone is a `-D`, and not passed over.
    has_deletes: bool,
    pub bytes: Vec<u8>,
    /// The partition and the first offset, unless the run is empty.
    pub start: Option<(i32, i64)>,
    /// Each message's offset and time.
    pub times: Vec<(u64, Millis)>,
    /// One for each of those, if they are needed.
    pub details: Vec<Details>,
    needs_details: bool,
    /// By partition and offset, the leader's epoch from there on. A message that has been copied no longer tells it.
    epochs: BTreeMap<(i32, i64), i32>,
    /// What the names of a key's fields get in front.
    key_prefix: String,
    pub headers: ReadHeaders,
    /// The offset of the next line.
    next: i64,
    /// Whether a further line would get a wrong number, or be taken for part of the last one.
    pub is_closed: bool,
    /// After a rewind: the offsets up to which the job had read. No run reaches across one.
    pub seen: BTreeMap<i32, i64>,
}

impl Run {
    pub fn new(options: &Options, tombstones: Option<&str>) -> Result<Run> {
        ensure!(matches!(tombstones, None | Some("skip")), "expected tombstones=skip");
        let content = match options.format {
            Some(Format::Raw) => Content::Lines,
            Some(format) if format.is_changes() => Content::Changes,
            Some(format) if format.is_delimited() => Content::Rows,
            None if options.columns.is_some() => Content::Rows,
            _ => Content::Records,
        };
        ensure!(
            !matches!(options.format, Some(Format::Parquet | Format::Orc)) && !options.is_compressed(),
            "a topic is read as jsonl, csv, tsv, hive, Avro or a change format, and its own compression needs no option"
        );
        ensure!(
            content != Content::Rows || options.columns.is_some(),
            "a topic has no header, so add ?columns=a,b to its address"
        );
        Ok(Run {
            content,
            encoding: options.encoding,
            has_deletes: content == Content::Records && tombstones.is_none(),
            bytes: Vec::new(),
            start: None,
            times: Vec::new(),
            details: Vec::new(),
            needs_details: options.parts.needs_details,
            epochs: BTreeMap::new(),
            key_prefix: options.parts.key_prefix.clone(),
            headers: ReadHeaders::default(),
            next: 0,
            is_closed: false,
            seen: BTreeMap::new(),
        })
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.times.clear();
        self.details.clear();
        self.headers.clear();
        self.start = None;
        self.is_closed = false;
    }

    /// The offset behind the last message.
    pub fn end(&self) -> i64 {
        self.next
    }

    #[inline]
    pub fn can_take(&self, partition: i32, offset: i64) -> bool {
        self.start.is_none_or(|(own, first)| {
            own == partition
                && offset - self.next <= MAX_GAP
                && self.was_seen(own, first) == self.was_seen(own, offset)
        })
    }

    #[inline]
    pub fn was_seen(&self, partition: i32, offset: i64) -> bool {
        self.seen.get(&partition).is_some_and(|&seen| offset < seen)
    }

    /// Whether `message` looks like a `-U`. A wrong guess only moves the place where a chunk may end.
    #[inline]
    pub fn is_before(&self, message: &impl Message) -> bool {
        let has_mark =
            |value: &[u8]| memchr::memchr_iter(b'U', value).any(|at| value[..at].ends_with(b"\"-"));
        self.content == Content::Records && message.payload().is_some_and(has_mark)
    }

    /// Hears of each message as it is polled.
    #[inline]
    pub fn note_epoch(&mut self, message: &BorrowedMessage) {
        if !self.needs_details {
            return;
        }
        // SAFETY: the message outlives the call.
        let epoch = unsafe { rdkafka::bindings::rd_kafka_message_leader_epoch(message.ptr()) };
        if self.epoch_of(message) != Some(epoch) {
            self.epochs.insert((message.partition(), message.offset()), epoch);
        }
    }

    fn epoch_of(&self, message: &impl Message) -> Option<i32> {
        let partition = message.partition();
        self.epochs.range((partition, 0)..=(partition, message.offset())).next_back().map(|(_, epoch)| *epoch)
    }

    fn details_of(&self, message: &impl Message) -> Details {
        let key = message.key().map(|key| match unreadable_cause(key) {
            Some(cause) => Err(cause),
            None => Ok(String::from_utf8_lossy(key).into_owned()),
        });
        let mut headers = Vec::new();
        for header in message.headers().into_iter().flat_map(Headers::iter) {
            if header.key != SCHEMA_HEADER {
                headers.push((header.key.to_owned(), header.value.map(<[u8]>::to_vec)));
            }
        }
        let time_type = match message.timestamp() {
            Timestamp::NotAvailable => "NoTimestampType",
            Timestamp::CreateTime(_) => "CreateTime",
            Timestamp::LogAppendTime(_) => "LogAppendTime",
        };
        Details { key, headers, time_type, leader_epoch: self.epoch_of(message).filter(|&epoch| epoch >= 0) }
    }

    #[inline]
    pub fn push(&mut self, message: &impl Message) {
        let offset = message.offset();
        if self.start.is_none() {
            self.start = Some((message.partition(), offset));
            self.next = offset;
        }
        self.times.push((offset as u64, message.timestamp().to_millis().unwrap_or(0)));
        if self.needs_details {
            self.details.push(self.details_of(message));
        }
        self.headers.note(message);
        let gap = offset - self.next;
        self.is_closed |= gap > MAX_GAP;
        self.bytes.extend(std::iter::repeat_n(b'\n', gap.clamp(0, MAX_GAP) as usize));
        match (message.payload(), self.encoding) {
            (Some(value), Some(encoding)) => self.push_value(encoding.decode(value).0.as_bytes()),
            (Some(value), None) => {
                self.push_value(value.strip_prefix("\u{feff}".as_bytes()).unwrap_or(value))
            }
            (None, _) if self.has_deletes => self.push_delete(message.key().unwrap_or_default()),
            // Debezium sends a tombstone behind each delete.
            (None, _) => {}
        }
        self.bytes.push(b'\n');
        self.next = offset + 1;
    }

    #[inline]
    fn push_value(&mut self, value: &[u8]) {
        let value = value.strip_suffix(b"\n").unwrap_or(value);
        let start = self.bytes.len();
        self.bytes.extend_from_slice(value);
        for at in memchr::memchr_iter(b'\n', value) {
            // In one JSON value, however it is laid out, no object follows another without a comma.
            let parts_records = matches!(self.content, Content::Rows | Content::Lines)
                || value[..at].trim_ascii_end().ends_with(b"}")
                    && value[at..].trim_ascii_start().starts_with(b"{");
            if parts_records {
                self.is_closed = true;
            } else {
                self.bytes[start + at] = b' ';
            }
        }
        self.is_closed |= self.content == Content::Rows && value.contains(&b'"');
    }

    /// A tombstone deletes its key. One whose key names no columns becomes a bad record.
    #[cold]
    fn push_delete(&mut self, message_key: &[u8]) {
        if unreadable_cause(message_key).is_some() {
            return self.bytes.extend_from_slice(message_key);
        }
        let mut scanner = Scanner::default();
        let column = |name: &str| format!("{}{name}", self.key_prefix);
        Object::write(&mut self.bytes, |delete| match scanner.scan_bytes(message_key) {
            Ok(columns) => {
                delete.text(field::OP, Op::Delete.as_str());
                for (name, value) in columns.fields() {
                    delete.value(&column(name), value);
                }
                let names: Vec<_> = columns.fields().map(|(name, _)| column(name)).collect();
                delete.json(field::KEY, key::names_json(&names));
            }
            Err(_) => {
                delete.text(field::OP, "a tombstone whose key is not a JSON object");
                delete.text("key", &String::from_utf8_lossy(message_key));
            }
        });
    }
}
