//! Dates in days and times in microseconds, both since 1970. Only an instant has to do with a zone.
//!
//! Warehouses write `9999-12-31` for "never", and add a day to it or show it in another zone. The calendar
//! library ends there, so a date is moved by whole cycles of 400 years, after which the calendar repeats.

use anyhow::Result;
use jiff::civil;

use crate::record::time::Zone;
use crate::record::{simd, spell};

pub const MILLI: i64 = 1000;
pub const SECOND: i64 = 1_000_000;
pub const MINUTE: i64 = 60 * SECOND;
pub const HOUR: i64 = 60 * MINUTE;
pub const DAY: i64 = 24 * HOUR;

const CYCLE_YEARS: i64 = 400;
const CYCLE_DAYS: i64 = 146_097;
const CYCLE_START: civil::Date = civil::date(2000, 1, 1);
const CYCLE_START_DAYS: i64 = 10_957;

/// The microseconds of later years, or as much earlier ones, would not fit in 64 bits.
const MAX_YEAR: i64 = 290_000;

pub fn now() -> i64 {
    crate::record::time::now() * MILLI
}

pub struct Date {
    pub year: i64,
    /// The same day of the year and of the week, in a year from 2000 to 2399.
    pub in_cycle: civil::Date,
}

impl Date {
    /// The year that its ISO week belongs to.
    pub fn week_year(&self) -> i64 {
        self.year + i64::from(self.in_cycle.iso_week_date().year() - self.in_cycle.year())
    }
}

#[inline]
pub fn date(days: i64) -> Date {
    let days = days.saturating_sub(CYCLE_START_DAYS);
    let into_cycle = jiff::SignedDuration::from_hours(24 * days.rem_euclid(CYCLE_DAYS));
    let in_cycle = CYCLE_START.saturating_add(into_cycle);
    Date { year: i64::from(in_cycle.year()) + days.div_euclid(CYCLE_DAYS) * CYCLE_YEARS, in_cycle }
}

/// `None` if there is no such date.
#[inline]
pub fn days(year: i64, month: i64, day: i64) -> Option<i64> {
    if year.abs() > MAX_YEAR {
        return None;
    }
    let is_leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
    let month_days = match month {
        1 | 3 | 5 | 7 | 8 | 10 | 12 => 31,
        4 | 6 | 9 | 11 => 30,
        2 => 28 + i64::from(is_leap),
        _ => return None,
    };
    if !(1..=month_days).contains(&day) {
        return None;
    }
    // In years that start in March, the leap day comes last, and each five months have 153 days.
    let march_year = year - i64::from(month <= 2);
    let days_since_march = (153 * ((month + 9) % 12) + 2) / 5 + day - 1;
    let leap_days = march_year.div_euclid(4) - march_year.div_euclid(100) + march_year.div_euclid(400);
    const MARCH_OF_YEAR_0: i64 = -719_468;
    Some(MARCH_OF_YEAR_0 + 365 * march_year + leap_days + days_since_march)
}

/// A zone by one of Java's names, such as `Asia/Shanghai` or `GMT+8`.
pub fn zone_named(name: &str) -> Result<Zone> {
    // Java keeps these for old programs. `CST` is Chicago's, and China's is `CTT`.
    const SHORT_NAMES: &str = "ACT=Australia/Darwin AET=Australia/Sydney AGT=America/Argentina/Buenos_Aires \
        ART=Africa/Cairo AST=America/Anchorage BET=America/Sao_Paulo BST=Asia/Dhaka CAT=Africa/Harare \
        CNT=America/St_Johns CST=America/Chicago CTT=Asia/Shanghai EAT=Africa/Addis_Ababa ECT=Europe/Paris \
        IET=America/Indiana/Indianapolis IST=Asia/Kolkata JST=Asia/Tokyo MIT=Pacific/Apia NET=Asia/Yerevan \
        NST=Pacific/Auckland PLT=Asia/Karachi PNT=America/Phoenix PRT=America/Puerto_Rico PST=America/Los_Angeles \
        SST=Pacific/Guadalcanal VST=Asia/Ho_Chi_Minh";
    let name = name.trim().trim_start_matches("GMT");
    let mut pairs = SHORT_NAMES.split_whitespace().filter_map(|pair| pair.split_once('='));
    let name = pairs.find(|(short, _)| *short == name).map_or(name, |(_, long)| long);
    Zone::new(Some(if name.is_empty() { "UTC" } else { name }), None)
}

/// How far the clock in `zone` is ahead of UTC at `instant`.
#[inline]
pub fn offset(instant: i64, zone: &Zone) -> i64 {
    // By then a zone has only its yearly rule of summer time, which repeats with the calendar.
    const YEAR_4000: i64 = (CYCLE_START_DAYS + 5 * CYCLE_DAYS) * DAY;
    let alike =
        if instant > YEAR_4000 { YEAR_4000 + (instant - YEAR_4000) % (CYCLE_DAYS * DAY) } else { instant };
    i64::from(zone.offset_at(alike.div_euclid(MILLI)).seconds()) * SECOND
}

/// What the clock in `zone` shows at `instant`.
#[inline]
pub fn to_local(instant: i64, zone: &Zone) -> i64 {
    instant.saturating_add(offset(instant, zone))
}

/// Of a time that the clock shows twice, the first. One that it skips is moved on.
pub fn to_instant(local: i64, zone: &Zone) -> i64 {
    // No offset reaches a day, so the instant lies between these two.
    let by_earlier_offset = local.saturating_sub(offset(local.saturating_sub(DAY), zone));
    if to_local(by_earlier_offset, zone) == local {
        return by_earlier_offset;
    }
    let by_later_offset = local.saturating_sub(offset(local.saturating_add(DAY), zone));
    if to_local(by_later_offset, zone) == local { by_later_offset } else { by_earlier_offset }
}

/// Whether the clock will show the same again, because it is about to be put back.
pub fn is_shown_again(instant: i64, zone: &Zone) -> bool {
    let put_back = offset(instant, zone) - offset(instant.saturating_add(DAY), zone);
    put_back > 0 && to_local(instant + put_back, zone) == to_local(instant, zone)
}

/// The months from the start of year 0 to those of `time`.
fn month_number(time: i64) -> i64 {
    let date = date(time.div_euclid(DAY));
    12 * date.year + i64::from(date.in_cycle.month() - 1)
}

/// A month that is too short gives its last day.
pub fn add_months(time: i64, months: i64) -> Option<i64> {
    let month = month_number(time).checked_add(months)?;
    let first_day = days(month.div_euclid(12), month.rem_euclid(12) + 1, 1)?;
    let day = date(time.div_euclid(DAY)).in_cycle.day().min(date(first_day).in_cycle.days_in_month());
    Some((first_day + i64::from(day - 1)) * DAY + time.rem_euclid(DAY))
}

/// The whole months from `from` to `to`.
pub fn months_between(from: i64, to: i64) -> Option<i64> {
    if to < from {
        return months_between(to, from).map(|months| -months);
    }
    let months = month_number(to) - month_number(from);
    Some(months - i64::from(add_months(from, months)? > to))
}

#[inline]
pub fn truncate(time: i64, digits: u8) -> i64 {
    // Dividing by a constant is several times faster.
    let excess = match digits {
        0 => time.rem_euclid(SECOND),
        3 => time.rem_euclid(MILLI),
        6.. => 0,
        _ => time.rem_euclid(10_i64.pow(6 - u32::from(digits))),
    };
    time.saturating_sub(excess)
}

/// How many digits of a second it takes to write `time`.
pub fn digits_needed(time: i64) -> u8 {
    (0..6).find(|&digits| truncate(time, digits) == time).unwrap_or(6)
}

/// Takes one to `most` digits.
#[inline]
fn digits(text: &mut &[u8], most: usize) -> Option<i64> {
    let len = text.iter().take(most).take_while(|byte| byte.is_ascii_digit()).count();
    let taken = text.split_off(..len).filter(|taken| !taken.is_empty())?;
    Some(taken.iter().fold(0, |number, digit| 10 * number + i64::from(digit - b'0')))
}

#[inline]
fn behind(separator: u8, text: &mut &[u8]) -> Option<i64> {
    *text = text.strip_prefix(&[separator])?;
    digits(text, 2)
}

/// In microseconds.
#[inline]
fn take_fraction(text: &mut &[u8]) -> Option<i64> {
    let Some(fraction) = text.strip_prefix(b".") else { return Some(0) };
    *text = fraction;
    let micros = digits(text, 6)? * 10_i64.pow(6 - (fraction.len() - text.len()) as u32);
    digits(text, 3);
    Some(micros)
}

#[inline]
fn take_clock(text: &mut &[u8]) -> Option<i64> {
    let hour = digits(text, 2)?;
    let minute = behind(b':', text)?;
    let second = if text.starts_with(b":") { behind(b':', text)? } else { 0 };
    let micros = take_fraction(text)?;
    (hour < 24 && minute < 60 && second < 60)
        .then_some(hour * HOUR + minute * MINUTE + second * SECOND + micros)
}

pub fn parse_clock(text: &str) -> Option<i64> {
    let mut text = text.trim().as_bytes();
    take_clock(&mut text).filter(|_| text.is_empty())
}

/// As in ISO 8601, a year outside 0 to 9999 has a sign.
#[inline]
fn take_year(text: &mut &[u8]) -> Option<i64> {
    let sign = match text.first()? {
        b'+' => 1,
        b'-' => -1,
        _ => return digits(text, 4),
    };
    *text = &text[1..];
    Some(sign * digits(text, 6)?)
}

/// `2026-12-25 13:00:00`, with up to six digits behind a point. Nearly all times are spelt so.
#[inline(always)]
pub(super) fn parse_usual(text: &[u8]) -> Option<i64> {
    let (
        &[y1, y2, y3, y4, b'-', m1, m2, b'-', d1, d2, b' ' | b'T', h1, h2, b':', i1, i2, b':', s1, s2],
        rest,
    ) = text.split_first_chunk::<19>()?
    else {
        return None;
    };
    let date = simd::digits_in(&[y1, y2, y3, y4, m1, m2, d1, d2], 8)? as i64;
    let clock = simd::digits_in(&[b'0', b'0', h1, h2, i1, i2, s1, s2], 8)? as i64;
    let micros = match rest {
        [] => 0,
        [b'.', fraction @ ..] if (1..=6).contains(&fraction.len()) => {
            let last_bytes = u64::from_le_bytes(*text.last_chunk()?) >> (64 - 8 * fraction.len());
            let digits = simd::digits_in(&last_bytes.to_le_bytes(), fraction.len())? as i64;
            digits * [SECOND, 100_000, 10_000, MILLI, 100, 10, 1][fraction.len()]
        }
        _ => return None,
    };
    let [hour, minute, second] = [clock / 10_000, clock / 100 % 100, clock % 100];
    let day = days(date / 10_000, date / 100 % 100, date % 100)?;
    (hour < 24 && minute < 60 && second < 60)
        .then_some(day * DAY + hour * HOUR + minute * MINUTE + second * SECOND + micros)
}

/// `2026-12-25`, perhaps with a time of day.
#[inline]
pub fn parse(text: &str) -> Option<i64> {
    parse_usual(text.as_bytes()).or_else(|| parse_any(text))
}

/// As `java.sql.Timestamp` reads it: a date, perhaps with a whole time of day. What is past a month's or a
/// minute's end counts on into the next.
pub fn parse_as_jdbc(text: &str) -> Option<i64> {
    let mut text = text.trim_ascii().as_bytes();
    let year = digits(&mut text.split_off(..4).filter(|year| year.iter().all(u8::is_ascii_digit))?, 4)?;
    let first_day = days(year, behind(b'-', &mut text)?, 1)?;
    let day = behind(b'-', &mut text).filter(|day| (1..=31).contains(day))?;
    let mut time = (first_day + day - 1) * DAY;
    if !text.is_empty() {
        time += behind(b' ', &mut text)? * HOUR
            + behind(b':', &mut text)? * MINUTE
            + behind(b':', &mut text)? * SECOND;
        time += take_fraction(&mut text)?;
    }
    text.is_empty().then_some(time)
}

fn parse_any(text: &str) -> Option<i64> {
    let mut text = text.trim_ascii().as_bytes();
    let day = days(take_year(&mut text)?, behind(b'-', &mut text)?, behind(b'-', &mut text)?)? * DAY;
    let Some((b' ' | b'T', mut clock)) = text.split_first() else { return text.is_empty().then_some(day) };
    Some(day + take_clock(&mut clock).filter(|_| clock.is_empty())?)
}

#[inline]
pub fn write_clock(time: i64, digits: u8, out: &mut Vec<u8>) {
    let time = time.rem_euclid(DAY);
    spell::span(false, [time / HOUR, time / MINUTE % 60, time / SECOND % 60].map(|part| part as u64), out);
    spell::fraction(time as u64, digits.min(6), out);
    if digits > 6 {
        out.resize(out.len() + usize::from(digits - 6), b'0');
    }
}

#[inline]
pub fn write(time: i64, digits: u8, out: &mut Vec<u8>) {
    spell::day(time.div_euclid(DAY), out);
    out.push(b' ');
    write_clock(time, digits, out);
}

#[cfg(test)]
mod tests {
    use super::*;

    const EPOCH: civil::DateTime = civil::datetime(1970, 1, 1, 0, 0, 0, 0);

    #[test]
    fn dates_are_those_of_the_calendar_library() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let day = random.i64(-4_000_000..2_932_897);
            let expected = EPOCH.date() + jiff::Span::new().days(day);
            let found = date(day);
            assert_eq!(found.year, i64::from(expected.year()), "{expected}");
            assert_eq!(found.in_cycle.strftime("%j %a").to_string(), expected.strftime("%j %a").to_string());
            assert_eq!(days(found.year, expected.month().into(), expected.day().into()), Some(day));

            let months = random.i64(-600..0);
            let moved = (expected + jiff::Span::new().months(months)).duration_since(EPOCH.date());
            assert_eq!(add_months(day * DAY, months), Some(moved.as_hours() * HOUR), "{expected} {months}");
        }
    }

    #[test]
    fn the_usual_spelling_is_read_as_any_other() {
        let mut random = fastrand::Rng::with_seed(2);
        let mut read = 0;
        for _ in 0..100_000 {
            let mut text = Vec::new();
            write(random.i64(0..40_000 * DAY), random.u8(0..=6), &mut text);
            for _ in 0..random.usize(0..3) {
                let at = random.usize(..text.len());
                text[at] = random.choice(*b"01239:/-. T").unwrap();
            }
            if let Some(time) = parse_usual(&text) {
                assert_eq!(Some(time), parse_any(str::from_utf8(&text).unwrap()));
                read += 1;
            }
        }
        assert!(read > 30_000, "{read}");
        assert_eq!([days(2100, 2, 29), days(2026, 4, 31), days(2026, 13, 1), days(2026, 1, 0)], [None; 4]);
    }

    #[test]
    fn instants_are_those_of_the_calendar_library() {
        // Samoa skipped a whole day in 2011, and Lord Howe moves its clocks by half an hour.
        for name in ["America/New_York", "Pacific/Apia", "Australia/Lord_Howe"] {
            let zone = Zone::new(Some(name), None).unwrap();
            let rules = jiff::tz::TimeZone::get(name).unwrap();
            for year in [2011, 9998] {
                for half_hour in 0..365 * 48 {
                    let local = days(year, 1, 1).unwrap() * DAY + half_hour * 30 * MINUTE;
                    let clock = EPOCH + jiff::SignedDuration::from_micros(local);
                    let expected = rules.to_timestamp(clock).unwrap().as_microsecond();
                    assert_eq!(to_instant(local, &zone), expected, "{clock} in {name}");
                }
            }
        }
    }
}
