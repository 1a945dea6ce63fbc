//! Turns messages in Avro and other such formats into the JSON that the rest of the reader knows.
//!
//! It happens as soon as a message is polled. So a tombstone, a `-U` and a TRUNCATE are found in one way, whatever
//! the format. A message that cannot be decoded becomes a line that is a bad record, and holds its bytes.

use std::sync::Mutex;

use anyhow::Result;
use rdkafka::Message;
use rdkafka::message::{Headers, OwnedHeaders, OwnedMessage};

use crate::format::message::{PartDecoder, write_unreadable};
use crate::format::{Format, Options};
use crate::io::Server;
use crate::record::Bad;
use crate::systems::kafka::client::headers::{self, SCHEMA_HEADER};
use crate::systems::kafka::client::{Barrier, key, registry};

pub struct Translator {
    value: Option<Mutex<PartDecoder>>,
    key: Option<Mutex<PartDecoder>>,
    encoding: Option<&'static encoding_rs::Encoding>,
    /// Whether every key is needed, and not only that of a tombstone.
    needs_all_keys: bool,
    /// Whether a message without a value is a delete, rather than whatever its format makes of it.
    has_deletes: bool,
}

impl Translator {
    /// Returns the options that hold once messages are translated, and the translator unless none need be.
    pub fn new(options: &Options, server: &Server) -> Result<(Options, Option<Translator>)> {
        let mut options = options.clone();
        let format = options.format.unwrap_or_default();
        if format == Format::Raw {
            return Ok((Options { avro: Default::default(), ..options }, None));
        }
        options.avro.load()?;
        let decoder = |options: &Options| {
            anyhow::Ok(Mutex::new(PartDecoder::new(options, registry::open(options, server)?)?))
        };
        let key = key::format_of(server, &options)?.as_ref().map(decoder).transpose()?;
        // A row of CSV has no way to say that it is a delete.
        let has_csv_upserts =
            format.is_delimited() && options.columns.is_some() && server.option("changes").is_some();
        let mut value = None;
        let mut encoding = None;
        if matches!(format, Format::Avro | Format::RawValue) || format.has_registry() || has_csv_upserts {
            value = Some(decoder(&options)?);
            encoding = options.encoding.take().filter(|_| has_csv_upserts);
            options.format = Some(if format.is_changes() { Format::DebeziumJson } else { Format::Jsonl });
            options.columns = None;
            options.raw = None;
            options.avro = Default::default();
        }
        // It may have been for the key.
        options.avro.registry = None;
        let translator = (value.is_some() || key.is_some()).then_some(Translator {
            value,
            key,
            encoding,
            needs_all_keys: options.parts.needs_details,
            has_deletes: server.option("tombstones").is_none(),
        });
        Ok((options, translator))
    }

    #[inline]
    pub fn changes(&self, message: &impl Message) -> bool {
        self.value.is_some() || self.needs_key(message)
    }

    fn needs_key(&self, message: &impl Message) -> bool {
        let is_delete = self.has_deletes && message.payload().is_none();
        (self.needs_all_keys || is_delete) && Barrier::of(message.key()).is_none()
    }

    pub fn translate(&self, message: &impl Message) -> Result<OwnedMessage> {
        let mut headers = message.headers().map(copy_of);
        let value = match (&self.value, message.payload()) {
            (None, value) => value.map(<[u8]>::to_vec),
            (Some(decoder), Some(bytes)) => {
                let text = self.encoding.map(|encoding| encoding.decode(bytes).0);
                let (json, schema) = decode(decoder, text.as_ref().map_or(bytes, |text| text.as_bytes()))?;
                // Our own header knows more than an Avro schema, such as the key and the length of a text.
                let has_own =
                    headers.iter().flat_map(Headers::iter).any(|header| header.key == SCHEMA_HEADER);
                if let Some(schema) = schema.filter(|_| !has_own) {
                    headers = Some(headers::for_message(&schema));
                }
                Some(json)
            }
            (Some(_), None) if self.has_deletes => None,
            (Some(decoder), None) => {
                let mut json = Vec::new();
                decoder.lock().expect("a panic ends the process").decode_absent(&mut json)?;
                Some(json)
            }
        };
        let key = match (&self.key, message.key()) {
            (Some(decoder), Some(bytes)) if self.needs_key(message) => Some(decode(decoder, bytes)?.0),
            (_, key) => key.map(<[u8]>::to_vec),
        };
        let time = message.timestamp();
        Ok(OwnedMessage::new(value, key, String::new(), time, message.partition(), message.offset(), headers))
    }
}

fn copy_of(headers: &impl Headers) -> OwnedHeaders {
    headers.iter().fold(OwnedHeaders::new_with_capacity(headers.count()), OwnedHeaders::insert)
}

/// One part as JSON, with the encoded schema of its columns if it tells that.
fn decode(decoder: &Mutex<PartDecoder>, bytes: &[u8]) -> Result<(Vec<u8>, Option<String>)> {
    let mut json = Vec::with_capacity(4 * bytes.len() + 64);
    match decoder.lock().expect("a panic ends the process").decode(bytes, &mut json) {
        Ok(schema) => Ok((json, schema.map(str::to_owned))),
        Err(cause) if cause.is::<Bad>() => {
            json.clear();
            write_unreadable(&cause, bytes, &mut json);
            Ok((json, None))
        }
        Err(error) => Err(error),
    }
}
