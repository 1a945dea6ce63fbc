//! Times in the spellings that people and databases write, and the zone that decides days and hours.
//!
//! An instant is epoch milliseconds. Text such as `2026-12-25 13:00` becomes one only through a [`Zone`], so the
//! whole run agrees on which day it falls in. A date that can be read in two ways is refused, never guessed.

mod future;
mod period;
mod written;

use anyhow::{Context, Result, anyhow};
pub use future::{DEFAULT_MAX_FUTURE, FarAhead};
use jiff::Timestamp;
use jiff::civil::{self, DateTime};
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};
pub use period::{CLOCK_SKEW, EVENT_TIME_FIELDS, Period};

use super::{Padded, Value, excerpt};
use crate::bad;

/// Milliseconds since 1970-01-01 00:00 UTC.
pub type Millis = i64;

pub const HOUR: Millis = 3_600_000;
pub const DAY: Millis = 24 * HOUR;

/// An epoch time's unit follows from its size. These are the sizes at which each unit gives way to the next.
const SECONDS_END: u64 = 100_000_000_000;
const MILLIS_END: u64 = 300_000_000_000_000;
const MICROS_END: u64 = 300_000_000_000_000_000;

pub fn now() -> Millis {
    Timestamp::now().as_millisecond()
}

/// How to read a date such as `01/02/2026`.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum DateOrder {
    Dmy,
    Mdy,
}

#[derive(Clone, Debug)]
pub struct Zone {
    zone: TimeZone,
    date_order: Option<DateOrder>,
    future: future::Limit,
}

/// Why a text is no time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NotATime {
    Unknown,
    DayOrMonthFirst,
    SpreadsheetSerial,
}

impl Zone {
    /// An IANA name or an offset such as `+08:00`; without one, the system's zone.
    pub fn new(name: Option<&str>, date_order: Option<DateOrder>) -> Result<Zone> {
        let zone = match name {
            None => TimeZone::system(),
            Some(name) => match written::offset(name) {
                Some(offset) => TimeZone::fixed(offset),
                None => TimeZone::get(name)
                    .map_err(|_| anyhow!("unknown time zone \"{name}\"; try Asia/Shanghai, UTC or +08:00"))?,
            },
        };
        Ok(Zone { zone, date_order, future: future::Limit::new(DEFAULT_MAX_FUTURE) })
    }

    /// Identifies the zone by its offsets over some years, so that `UTC` and `Etc/UTC` are alike.
    pub fn describe(&self) -> String {
        let mut offsets: Vec<_> =
            (0..24).map(|quarter| self.offset_at(1_578_000_000_000 + quarter * 91 * DAY)).collect();
        offsets.sort();
        offsets.dedup();
        offsets.iter().map(|offset| format!("UTC{offset}")).collect::<Vec<_>>().join("/")
    }

    /// Such as `America/New_York` and `EST`. A zone that is only an offset has none.
    pub(crate) fn names_at(&self, time: Millis) -> Option<(&str, String)> {
        Some((self.zone.iana_name()?, self.zone.to_offset_info(timestamp(time)).abbreviation().to_owned()))
    }

    pub fn offset_at(&self, time: Millis) -> Offset {
        self.zone.to_offset(timestamp(time))
    }

    pub fn local(&self, time: Millis) -> DateTime {
        self.zone.to_datetime(timestamp(time))
    }

    /// The first and last moment that the clock shows `local`. They differ when clocks are put back.
    pub fn moments(&self, local: DateTime) -> Option<(Millis, Millis)> {
        let moment = self.zone.to_ambiguous_timestamp(local);
        Some((moment.earlier().ok()?.as_millisecond(), moment.later().ok()?.as_millisecond()))
    }

    /// What the clock in this zone showed. A time in SQL's spelling is taken as it is, though the clock skipped it.
    pub fn clock_time(&self, text: &str) -> Option<DateTime> {
        let is_plain = text.len() >= 10
            && text.as_bytes()[4] == b'-'
            && !text.get(10..)?.contains(['+', '-', 'Z', 'z', '[']);
        if let Some(time) = text.parse().ok().filter(|_| is_plain) {
            return Some(time);
        }
        // Counted from the epoch, since a `Timestamp` ends before the last day of 9999.
        let nanos = self.nanos(text).ok()?;
        let seconds = i64::try_from(nanos.div_euclid(1_000_000_000)).ok()?;
        let offset = self.offset_at(seconds.checked_mul(1000)?);
        let since_epoch = jiff::SignedDuration::new(
            seconds + i64::from(offset.seconds()),
            nanos.rem_euclid(1_000_000_000) as i32,
        );
        DateTime::constant(1970, 1, 1, 0, 0, 0, 0).checked_add(since_epoch).ok()
    }

    /// `2026-12-25 13:00:00`, for messages and reports.
    pub fn show(&self, time: Millis) -> String {
        if time > Timestamp::MAX.as_millisecond() {
            return "the end of 9999 or later".to_owned();
        }
        self.local(time).strftime("%Y-%m-%d %H:%M:%S%.f").to_string()
    }

    /// The time in a column that must hold one.
    #[inline]
    pub fn time_in(&self, column: &str, value: Value) -> Result<Millis> {
        let text =
            value.text().ok_or_else(|| bad!("\"{column}\" is NULL or absent, and must hold a time"))?;
        self.parse(&text).map_err(|why| bad!("\"{column}\" holds {}", why.explain(&text)))
    }

    /// The time that a flag was given, if it was.
    pub fn flag(&self, flag: &str, text: Option<&str>) -> Result<Option<Millis>> {
        let parse =
            |text| self.parse(text).map_err(|why| anyhow!(why.explain(text))).context(flag.to_owned());
        text.map(parse).transpose()
    }

    /// Reads an epoch number or a written date and time.
    #[inline]
    pub fn parse(&self, text: &str) -> Result<Millis, NotATime> {
        // Epoch milliseconds of our time are what most events bring.
        if text.len() == 13
            && let Some(time) = Padded::exactly(text.as_bytes()).small_number()
            && (SECONDS_END..MILLIS_END).contains(&time.unsigned_abs())
        {
            return Ok(time);
        }
        let text = text.trim_ascii();
        match self.number(text) {
            Some(time) => time,
            None => self.written_nanos(text).map(|nanos| nanos.div_euclid(1_000_000) as Millis),
        }
    }

    /// Reads a written date, with or without a time of day and an offset. A bare number is not one.
    pub fn written(&self, text: &str) -> Result<Timestamp, NotATime> {
        let (local, offset) = written::read(text, self.date_order)?;
        let time = offset.map_or_else(|| self.zone.to_timestamp(local), |offset| offset.to_timestamp(local));
        time.map_err(|_| NotATime::Unknown)
    }

    /// Like [`Zone::written`], in epoch nanoseconds. These reach `9999-12-31`, which stands for "never".
    pub fn written_nanos(&self, text: &str) -> Result<i128, NotATime> {
        let (local, offset) = written::read(text, self.date_order)?;
        let offset = offset.unwrap_or_else(|| match self.zone.to_ambiguous_timestamp(local).offset() {
            AmbiguousOffset::Unambiguous { offset } => offset,
            AmbiguousOffset::Gap { before, .. } | AmbiguousOffset::Fold { before, .. } => before,
        });
        let on_the_clock = local.duration_since(civil::date(1970, 1, 1).at(0, 0, 0, 0));
        Ok(on_the_clock.as_nanos() - i128::from(offset.seconds()) * 1_000_000_000)
    }

    /// Like [`Zone::parse`], in epoch nanoseconds.
    pub fn nanos(&self, text: &str) -> Result<i128, NotATime> {
        let text = text.trim_ascii();
        let Some(millis) = self.number(text).transpose()? else { return self.written_nanos(text) };
        let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
        let number: i64 = whole.parse().map_err(|_| NotATime::Unknown)?;
        let sign = if whole.starts_with('-') { -1 } else { 1 };
        let finer = match number.unsigned_abs() {
            0..SECONDS_END => sign * (places(fraction, 9) % 1_000_000),
            SECONDS_END..MILLIS_END => sign * places(fraction, 6),
            MILLIS_END..MICROS_END => number.rem_euclid(1000) * 1000 + sign * places(fraction, 3),
            _ => number.rem_euclid(1_000_000),
        };
        Ok(i128::from(millis) * 1_000_000 + i128::from(finer))
    }

    /// An epoch time, whose size tells its unit, or a compact date such as `20261225`.
    fn number(&self, text: &str) -> Option<Result<Millis, NotATime>> {
        let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
        let number: i64 =
            whole.parse().ok().filter(|_| fraction.bytes().all(|byte| byte.is_ascii_digit()))?;
        if matches!(whole.len(), 8 | 14) && matches!(&whole[..2], "19" | "20") && fraction.is_empty() {
            let compact = DateTime::strptime("%Y%m%d%H%M%S", format!("{whole:0<14}")).ok();
            if let Some(time) = compact.and_then(|local| self.zone.to_timestamp(local).ok()) {
                return Some(Ok(time.as_millisecond()));
            }
        }
        Some(Ok(match number.unsigned_abs() {
            20_000..80_000 if !fraction.is_empty() => return Some(Err(NotATime::SpreadsheetSerial)),
            0..SECONDS_END => {
                number * 1000 + places(fraction, 3) * if whole.starts_with('-') { -1 } else { 1 }
            }
            SECONDS_END..MILLIS_END => number,
            MILLIS_END..MICROS_END => number.div_euclid(1000),
            _ => number.div_euclid(1_000_000),
        }))
    }
}

/// The first `count` decimal places of a fraction, as a whole number.
#[inline]
fn places(fraction: &str, count: usize) -> i64 {
    let digits = fraction.bytes().chain(std::iter::repeat(b'0')).take(count);
    digits.fold(0, |sum, digit| sum * 10 + i64::from(digit - b'0'))
}

fn timestamp(time: Millis) -> Timestamp {
    Timestamp::from_millisecond(time).unwrap_or(if time < 0 { Timestamp::MIN } else { Timestamp::MAX })
}

impl NotATime {
    pub fn explain(self, text: &str) -> String {
        let why = match self {
            NotATime::Unknown => {
                "which is not a time; use epoch seconds or milliseconds, ISO 8601 or 2026-12-25 13:00:00"
            }
            NotATime::DayOrMonthFirst => {
                "an ambiguous date, with the day or the month first; add --date-order dmy or mdy"
            }
            NotATime::SpreadsheetSerial => {
                "which looks like a spreadsheet's day number; save the column as dates"
            }
        };
        format!("\"{}\", {why}", excerpt(text))
    }
}

/// The times in `[from, until)`. Either end may be open.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Window {
    pub from: Option<Millis>,
    pub until: Option<Millis>,
}

impl Window {
    #[inline]
    pub fn is_unbounded(self) -> bool {
        self == Window::default()
    }

    pub fn contains(self, time: Millis) -> bool {
        self.overlaps(time, time.saturating_add(1))
    }

    /// Whether any time in `[start, end)` is inside.
    pub fn overlaps(self, start: Millis, end: Millis) -> bool {
        self.from.is_none_or(|from| from < end) && self.until.is_none_or(|until| start < until)
    }

    pub fn widened(self, slack: Millis) -> Window {
        Window {
            from: self.from.map(|from| from.saturating_sub(slack)),
            until: self.until.map(|until| until.saturating_add(slack)),
        }
    }
}

/// Reads `500ms`, `30s`, `5m`, `2h` or `3d`.
pub fn parse_duration(text: &str) -> Result<Millis> {
    let text = text.trim().to_lowercase();
    let (count, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let unit = match unit.trim() {
        "ms" => Some(1),
        "s" => Some(1000),
        "m" | "min" => Some(60_000),
        "h" => Some(HOUR),
        "d" => Some(DAY),
        "" if count == "0" => Some(0),
        _ => None,
    };
    let millis = unit.zip(count.parse::<u32>().ok()).map(|(unit, count)| unit * Millis::from(count));
    millis.with_context(|| format!("\"{text}\" is not a duration; try 500ms, 30s, 5m, 2h or 3d"))
}
