//! What a table's metadata columns give a message: its time and its headers.
//!
//! They are staged with the message's placement: a format version, a byte that is 1 if the key is empty rather
//! than absent, the time or 0, and a frame for each header. A header's value starts with 1, unless it is NULL.

use anyhow::{Result, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use rdkafka::message::{Header, OwnedHeaders};

use crate::bad;
use crate::format::MessageParts;
use crate::record::time::Millis;
use crate::record::{Record, Scanner, Value, excerpt};
use crate::state::frame;

const FORMAT: u8 = 1;

#[derive(Default)]
pub struct Extras<'a> {
    pub has_empty_key: bool,
    pub time: Option<Millis>,
    headers: &'a [u8],
}

impl<'a> Extras<'a> {
    pub fn write(
        parts: &MessageParts,
        record: &Record,
        has_empty_key: bool,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        out.extend_from_slice(&[FORMAT, has_empty_key.into()]);
        out.extend_from_slice(&time_of(parts, record)?.unwrap_or(0).to_le_bytes());
        let Some((column, holds_bytes)) = &parts.headers_column else { return Ok(()) };
        let Some(json) = record.get(column).and_then(Value::text) else { return Ok(()) };
        for (name, value) in Scanner::default().scan(&json)?.fields() {
            frame::write(out, name.as_bytes(), |out| {
                let Some(text) = value.text() else { return Ok(()) };
                out.push(1);
                if *holds_bytes {
                    return BASE64_STANDARD.decode_vec(&*text, out);
                }
                out.extend_from_slice(text.as_bytes());
                Ok(())
            })?;
        }
        Ok(())
    }

    #[inline]
    pub fn read(bytes: &'a [u8]) -> Result<Extras<'a>> {
        if bytes.is_empty() {
            return Ok(Extras::default());
        }
        let Some(([FORMAT, has_empty_key, time @ ..], headers)) = bytes.split_first_chunk::<10>() else {
            bail!("the job's last commit was staged by a newer rtdw; upgrade this one");
        };
        let time = Some(Millis::from_le_bytes(*time)).filter(|&time| time != 0);
        Ok(Extras { has_empty_key: *has_empty_key == 1, time, headers })
    }

    /// `others` with these headers behind them.
    #[inline]
    pub fn headers(&self, mut others: Option<OwnedHeaders>) -> Option<OwnedHeaders> {
        for (name, value) in frame::iter(self.headers) {
            let header = Header { key: &String::from_utf8_lossy(name), value: value.get(1..) };
            others = Some(others.unwrap_or_default().insert(header));
        }
        others
    }
}

fn time_of(parts: &MessageParts, record: &Record) -> Result<Option<Millis>> {
    let Some((column, zone)) = &parts.time_column else { return Ok(None) };
    let Some(text) = record.get(column).and_then(Value::text) else { return Ok(None) };
    // To librdkafka, 0 means the time of sending.
    match zone.parse(&text) {
        Ok(time @ 1..) => Ok(Some(time)),
        _ => {
            Err(bad!("\"{column}\" holds \"{}\", and a message's time must lie after 1970", excerpt(&*text)))
        }
    }
}
