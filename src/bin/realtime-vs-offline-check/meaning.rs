//! When two values mean the same.
//!
//! `1.50` is `1.5`, and an instant is itself in any spelling. `007` is not `7`, NULL is not 0, and no
//! number passes through a float.

use std::borrow::Cow;
use std::str::FromStr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::{Context, Result, bail};
use rtdw::record::number::{self, Decimal};
use rtdw::record::time::{HOUR, NotATime, Zone};
use rtdw::record::{Value, key, simd};
use serde_json::Value as Json;

use crate::read_as::ReadAs;

#[derive(Clone, Debug)]
pub struct Tolerance {
    pub column: String,
    amount: Decimal,
    is_percent: bool,
}

impl FromStr for Tolerance {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Tolerance> {
        let parse = || {
            let (column, amount) = text.split_once('=')?;
            let number = amount.trim().trim_end_matches('%');
            let number = number::parse(&if number.starts_with('.') {
                format!("0{number}")
            } else {
                number.to_owned()
            })?;
            (number >= 0).then(|| Tolerance {
                column: column.trim().to_owned(),
                amount: number,
                is_percent: amount.ends_with('%'),
            })
        };
        parse().context("expected COLUMN=0.01 or COLUMN=1%")
    }
}

impl Tolerance {
    fn allows(&self, realtime: &Decimal, offline: &Decimal) -> bool {
        let gap = (realtime - offline).abs();
        if self.is_percent {
            gap * Decimal::from(100) <= &self.amount * offline.abs()
        } else {
            gap <= self.amount
        }
    }
}

pub struct Meaning {
    pub zone: Zone,
    /// Set where a side is CSV, which cannot tell empty text from NULL.
    pub empty_is_null: bool,
    /// Set once a value that rows are matched by was a date such as `01/02/2026`, or a number such as `1,5`.
    met_ambiguous_date: AtomicBool,
    met_comma_number: AtomicBool,
}

impl Meaning {
    pub fn new(zone: Zone, empty_is_null: bool) -> Meaning {
        Meaning { zone, empty_is_null, met_ambiguous_date: false.into(), met_comma_number: false.into() }
    }

    /// The one spelling that all values of the same meaning share. An instant is its epoch milliseconds,
    /// and a truth value is 1 or 0, as in MySQL.
    #[inline]
    pub fn canonical<'a>(&self, value: Value<'a>, read_as: ReadAs) -> Option<Cow<'a, str>> {
        let text = value.text().filter(|text| !(self.empty_is_null && text.is_empty()))?;
        if let (Cow::Borrowed(text), ReadAs::Anything) = (&text, read_as)
            && let Some(trimmed) = without_zeros(text)
        {
            return Some(trimmed.into());
        }
        let instant = || self.zone.written_nanos(&text).ok().map(in_millis);
        let respelt = match text.as_bytes() {
            _ if read_as == ReadAs::Text && value.is_text() => None,
            _ if read_as == ReadAs::Strings && value.is_text() && number::is_number(&text) => None,
            _ if read_as == ReadAs::Time => {
                self.zone.nanos(&text).ok().map(in_millis).or_else(|| plain_number(&text))
            }
            [b'1'..=b'9', rest @ ..] if rest.iter().all(u8::is_ascii_digit) => None,
            [b'0'..=b'9' | b'-', ..] => plain_number(&text).or_else(instant),
            [b'{' | b'[', ..] => {
                serde_json::from_str(&text).ok().map(|json| canonical_json(json, &self.zone).to_string())
            }
            _ if text.eq_ignore_ascii_case("true") => return Some("1".into()),
            _ if text.eq_ignore_ascii_case("false") => return Some("0".into()),
            [b'A'..=b'Z', .., b'0'..=b'9' | b'M'] => instant(),
            _ => None,
        };
        Some(respelt.map_or(text, Cow::Owned))
    }

    /// Appends a value that rows are matched by.
    #[inline]
    pub fn encode(&self, value: Value, read_as: ReadAs, out: &mut Vec<u8>) {
        let is_id = |text: Cow<str>| {
            !text.is_empty()
                && simd::find_non_digit(text.as_bytes(), 0) == text.len()
                && !text.starts_with('0')
        };
        if read_as != ReadAs::Time && value.text().is_some_and(is_id) {
            return key::encode(value, out);
        }
        let text = self.canonical(value, read_as);
        if let Some(text) = text.as_deref().filter(|text| text.len() <= 32)
            && text.bytes().find(|byte| !byte.is_ascii_digit()).is_some_and(|byte| b"/-,.".contains(&byte))
        {
            self.note_doubt(text);
        }
        key::encode(Value::from_text(text.as_deref()), out);
    }

    fn note_doubt(&self, text: &str) {
        let has_comma = text.contains(',') && text.bytes().all(|byte| b"0123456789,.-".contains(&byte));
        let doubt = match self.zone.written_nanos(text) {
            Err(NotATime::DayOrMonthFirst) => &self.met_ambiguous_date,
            _ if has_comma => &self.met_comma_number,
            _ => return,
        };
        if !doubt.load(Relaxed) {
            doubt.store(true, Relaxed);
        }
    }

    /// Why rows may have failed to find their partners.
    pub fn doubt(&self) -> Option<&'static str> {
        if self.met_ambiguous_date.load(Relaxed) {
            return Some(
                "ambiguous dates such as 01/02/2026 were matched as text; add --date-order dmy or mdy",
            );
        }
        self.met_comma_number.load(Relaxed).then_some(
            "numbers with a comma were matched as text; for a decimal comma, add ?decimal=comma to that side's address",
        )
    }

    /// Fails where the answer hangs on a date that can be read in two ways.
    #[inline]
    pub fn is_same(
        &self,
        realtime: Value,
        offline: Value,
        read_as: ReadAs,
        tolerance: Option<&Tolerance>,
    ) -> Result<bool> {
        Ok(realtime.text() == offline.text()
            || self.is_same_respelt(realtime, offline, read_as, tolerance)?)
    }

    fn is_same_respelt(
        &self,
        realtime: Value,
        offline: Value,
        read_as: ReadAs,
        tolerance: Option<&Tolerance>,
    ) -> Result<bool> {
        if self.canonical(realtime, read_as) == self.canonical(offline, read_as) {
            return Ok(true);
        }
        let (Some(a), Some(b)) = (realtime.text(), offline.text()) else { return Ok(false) };
        if read_as == ReadAs::Text {
            return Ok(false);
        }
        if let (Some(a), Some(b)) = (number::parse(&a), number::parse(&b)) {
            return Ok(tolerance.is_some_and(|tolerance| tolerance.allows(&a, &b)));
        }
        for (one, other) in [(&a, &b), (&b, &a)] {
            match self.zone.written_nanos(one) {
                Ok(time) if number::is_number(other) => return Ok(self.zone.nanos(other) == Ok(time)),
                Err(why @ NotATime::DayOrMonthFirst) if self.zone.parse(other).is_ok() => {
                    bail!("it holds {}", why.explain(one))
                }
                _ => {}
            }
        }
        Ok(false)
    }
}

fn in_millis(nanos: i128) -> String {
    // Wider numbers are slow to divide, and these reach into the 23rd century.
    if let Ok(nanos) = i64::try_from(nanos)
        && nanos % 1_000_000 == 0
    {
        itoa::Buffer::new().format(nanos / 1_000_000).to_owned()
    } else if nanos % 1_000_000 == 0 {
        (nanos / 1_000_000).to_string()
    } else {
        Decimal::new(nanos.into(), 6).normalized().to_plain_string()
    }
}

/// A number that has no exponent, without its trailing zeros.
#[inline]
fn without_zeros(text: &str) -> Option<&str> {
    if !number::is_number(text) || text.bytes().any(|byte| byte | 0x20 == b'e') {
        return None;
    }
    let has_point = text.bytes().any(|byte| byte == b'.');
    let trimmed = if has_point { text.trim_end_matches('0').trim_end_matches('.') } else { text };
    Some(if trimmed == "-0" { "0" } else { trimmed })
}

/// A number without its exponent and trailing zeros.
fn plain_number(text: &str) -> Option<String> {
    match without_zeros(text) {
        Some(trimmed) => Some(trimmed.to_owned()),
        None if number::is_number(text) => Some(number::parse(text)?.normalized().to_plain_string()),
        None => None,
    }
}

fn canonical_json(json: Json, zone: &Zone) -> Json {
    match json {
        Json::String(text) => zone.written_nanos(&text).map_or(text, |nanos| format!("{nanos} ns")).into(),
        Json::Number(number) => {
            plain_number(number.as_str()).and_then(|plain| plain.parse().ok()).unwrap_or(Json::Number(number))
        }
        Json::Array(items) => items.into_iter().map(|item| canonical_json(item, zone)).collect(),
        Json::Object(mut fields) => {
            fields.sort_keys();
            fields.into_iter().map(|(name, value)| (name, canonical_json(value, zone))).collect()
        }
        other => other,
    }
}

/// What likely explains two values that differ, if something does.
pub fn likely_cause(realtime: Value, offline: Value, zone: &Zone) -> Option<&'static str> {
    let (a, b) = match (realtime.text(), offline.text()) {
        (Some(a), Some(b)) => (a, b),
        (one, other) => {
            let text = one.or(other)?.trim().to_lowercase();
            let stands_for_null = ["", "null", "none", "nan", "na", "n/a", "#n/a", "-"].contains(&&*text);
            return stands_for_null
                .then_some("NULL on one side, and empty text or a word for it on the other");
        }
    };
    let is_written = zone.written_nanos(&a).is_ok() || zone.written_nanos(&b).is_ok();
    let gap = zone.parse(&a).ok().zip(zone.parse(&b).ok()).map(|(a, b)| a.abs_diff(b)).filter(|_| is_written);
    let is_day_number =
        |text: &str| text.parse::<f64>().is_ok_and(|days| (20_000.0..80_000.0).contains(&days));
    let as_number = |text: &str| number::parse(text.trim_start_matches(['$', '€', '£', '¥']));
    let is_number_after = |respell: fn(&str) -> String| {
        as_number(&respell(&a)).is_some_and(|a| Some(a) == as_number(&respell(&b)))
    };
    let has_comma = a.contains(',') != b.contains(',');
    if a.trim() == b.trim() {
        Some("spaces around the value")
    } else if a.to_lowercase() == b.to_lowercase() {
        Some("letter case")
    } else if gap == Some(0) || number::parse(&a).is_some_and(|a| Some(a) == number::parse(&b)) {
        Some(
            "text that spells one number or time in two ways; if it is no text, say so with ?types= on either address",
        )
    } else if gap.is_some_and(|gap| gap % (30 * 60_000) == 0 && gap <= 14 * HOUR as u64) {
        Some("another time zone; a time without an offset is read in --tz")
    } else if is_written && (is_day_number(&a) || is_day_number(&b)) {
        Some("a spreadsheet's day numbers; save the column as dates")
    } else if has_comma
        && is_number_after(|text| {
            if text.contains(',') { text.replace('.', "").replace(',', ".") } else { text.to_owned() }
        })
    {
        Some("a decimal comma; add ?decimal=comma to that side's address")
    } else if is_number_after(|text| text.replace([',', ' ', '\u{a0}', '\''], "")) {
        Some("a thousands separator or a currency sign; save the numbers without them")
    } else if a.trim_start_matches('0') == b.trim_start_matches('0') {
        Some("leading zeros, which a spreadsheet drops")
    } else {
        None
    }
}
