//! What each letter of a time's pattern writes, as Java does it in the United States.

use std::fmt::{self, Write};

use super::time::{self, DAY, HOUR, MILLI, MINUTE, SECOND};
use crate::record::time::Zone;

pub const OF_ZONES: &str = "XxZzVO";

/// Flink's functions use two of Java's classes, which differ a little.
#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    /// `yy` is a year from 2000 on, `u` is the year, and square brackets mark what is optional.
    DateTimeFormatter,
    /// `yy` is a year from 80 years ago to 20 years ahead, `u` is the weekday, and square brackets are plain text.
    SimpleDateFormat,
}

impl Dialect {
    pub fn letters(self) -> &'static str {
        match self {
            Dialect::DateTimeFormatter => "GyuYQqMLwWdDFEecahHkKmsSAnNXxZzVO",
            Dialect::SimpleDateFormat => "GyYQMLwWdDFEuahHkKmsSXZz",
        }
    }
}

pub struct Moment<'z> {
    /// Since 1970.
    days: i64,
    date: time::Date,
    clock: i64,
    /// The instant that it is in this zone. Otherwise it is in UTC.
    zone: Option<(i64, &'z Zone)>,
}

/// As `{number:0width$}` does it, in a fraction of the time.
#[inline]
fn write_padded(number: i64, width: usize, text: &mut String) -> fmt::Result {
    let Ok(number) = u32::try_from(number) else { return write!(text, "{number:0width$}") };
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(number);
    for _ in digits.len()..width {
        text.push('0');
    }
    text.write_str(digits)
}

impl<'z> Moment<'z> {
    pub fn new(local: i64, zone: Option<(i64, &'z Zone)>) -> Moment<'z> {
        let days = local.div_euclid(DAY);
        Moment { days, date: time::date(days), clock: local.rem_euclid(DAY), zone }
    }

    /// Writes a letter that stands `count` times.
    pub fn write(&self, letter: char, count: usize, dialect: Dialect, text: &mut String) -> fmt::Result {
        let day = self.date.in_cycle;
        let quarter = self.number('Q', count, dialect);
        let name = |short: &'static str, long: &'static str| {
            let name = day.strftime(if count < 4 { short } else { long }).to_string();
            if count == 5 && dialect == Dialect::DateTimeFormatter { name[..1].to_owned() } else { name }
        };
        match (letter, count) {
            ('M' | 'L', 3..) => text.write_str(&name("%b", "%B")),
            ('E', _) | ('e' | 'c', 3..) => text.write_str(&name("%a", "%A")),
            ('Q' | 'q', 3) => write!(text, "Q{quarter}"),
            ('Q' | 'q', 4) => write!(text, "{} quarter", ["1st", "2nd", "3rd", "4th"][quarter as usize - 1]),
            ('G', _) => text.write_str(if self.date.year > 0 { "AD" } else { "BC" }),
            ('a', _) => text.write_str(if self.clock < 12 * HOUR { "AM" } else { "PM" }),
            ('S', _) => write!(text, "{:0<count$.count$}", format!("{:06}", self.clock % SECOND)),
            _ if OF_ZONES.contains(letter) => self.write_zone(letter, count, dialect, text),
            _ => write_padded(self.number(letter, count, dialect), count, text),
        }
    }

    fn number(&self, letter: char, count: usize, dialect: Dialect) -> i64 {
        let day = self.date.in_cycle;
        let day_of_month = i64::from(day.day());
        let clock = self.clock;
        // A week starts on Sunday, and belongs to the year that it ends in.
        let weekday = i64::from(day.weekday().to_sunday_zero_offset());
        let saturday = || time::date(self.days + 6 - weekday);
        let shortened = |year: i64| if count == 2 { year % 100 } else { year };
        match letter {
            'u' if dialect == Dialect::SimpleDateFormat => day.weekday().to_monday_one_offset().into(),
            'y' | 'u' => shortened(self.date.year),
            'Y' => shortened(saturday().year),
            'w' => i64::from(saturday().in_cycle.day_of_year() + 6) / 7,
            'W' => (day_of_month + 12 - weekday) / 7,
            'F' => (day_of_month + 6) / 7,
            'e' | 'c' => weekday + 1,
            'Q' | 'q' => i64::from(day.month() + 2) / 3,
            'M' | 'L' => day.month().into(),
            'd' => day_of_month,
            'D' => day.day_of_year().into(),
            'H' => clock / HOUR,
            'k' => (clock / HOUR + 23) % 24 + 1,
            'K' => clock / HOUR % 12,
            'h' => (clock / HOUR + 11) % 12 + 1,
            'm' => clock / MINUTE % 60,
            'A' => clock / MILLI,
            'n' => clock % SECOND * 1000,
            'N' => clock * 1000,
            _ => clock / SECOND % 60,
        }
    }

    fn write_zone(&self, letter: char, count: usize, dialect: Dialect, text: &mut String) -> fmt::Result {
        let offset = self.zone.map_or(0, |(instant, zone)| time::offset(instant, zone));
        let sign = if offset < 0 { '-' } else { '+' };
        let hours = offset.abs() / HOUR;
        let minutes = offset.abs() / MINUTE % 60;
        let (letter, count) = match (letter, count) {
            ('Z', 4) if dialect == Dialect::DateTimeFormatter => ('O', 4),
            ('Z', 5) if dialect == Dialect::DateTimeFormatter => ('X', 3),
            ('Z', _) => ('x', 2),
            other => other,
        };
        match (letter, count) {
            ('V' | 'z', _) => {
                let Some((instant, zone)) = self.zone else { return text.write_str("UTC") };
                match zone.names_at(instant.div_euclid(MILLI)) {
                    Some((name, _)) if letter == 'V' => text.write_str(name),
                    Some((_, abbreviation)) => text.write_str(&abbreviation),
                    None => self.write_zone('O', 4, dialect, text),
                }
            }
            ('O', _) if offset == 0 => text.write_str("GMT"),
            ('O', 1) if minutes == 0 => write!(text, "GMT{sign}{hours}"),
            ('O', 1) => write!(text, "GMT{sign}{hours}:{minutes:02}"),
            ('O', _) => write!(text, "GMT{sign}{hours:02}:{minutes:02}"),
            ('X', _) if offset == 0 => text.write_char('Z'),
            (_, 1) if minutes == 0 || dialect == Dialect::SimpleDateFormat => {
                write!(text, "{sign}{hours:02}")
            }
            (_, 1 | 2 | 4) => write!(text, "{sign}{hours:02}{minutes:02}"),
            _ => write!(text, "{sign}{hours:02}:{minutes:02}"),
        }
    }
}

/// Takes `Z`, `UTC`, `+08`, `+0800` or `GMT+08:00` off the start of `text`.
pub fn parse_offset(text: &str) -> Option<(i64, &str)> {
    let named = ["Z", "UTC", "GMT"].iter().find_map(|name| text.strip_prefix(name));
    let signed = named.unwrap_or(text);
    let Some(rest) = signed.strip_prefix(['+', '-']) else { return Some((0, named?)) };
    let two_digits = |text: &str| {
        text.get(..2).filter(|digits| digits.bytes().all(|byte| byte.is_ascii_digit()))?.parse::<i64>().ok()
    };
    let mut offset = two_digits(rest).filter(|&hours| hours < 24)? * HOUR;
    let mut rest = &rest[2..];
    let behind_colon = rest.strip_prefix(':').unwrap_or(rest);
    if let Some(minutes) = two_digits(behind_colon) {
        offset += minutes * MINUTE;
        rest = &behind_colon[2..];
    }
    Some((if signed.starts_with('-') { -offset } else { offset }, rest))
}
