//! Spells the dates and times of columnar and Avro files as JSON.

use crate::record::schema::exact::{NANOS_PER_DAY, NANOS_PER_SECOND};
use crate::record::spell;

/// The days since 1970 of the years -9999 to 9999. A time outside them is written as epoch microseconds.
const CALENDAR: std::ops::Range<i128> = -4_371_587..2_932_897;

#[inline]
pub fn date(days: i128, out: &mut Vec<u8>) {
    if !CALENDAR.contains(&days) {
        return spell::decimal(days * (NANOS_PER_DAY / 1000), 0, out);
    }
    out.push(b'"');
    spell::day(days as i64, out);
    out.push(b'"');
}

pub fn time(nanos: i128, is_utc: bool, out: &mut Vec<u8>) {
    // Dividing 128 bits is slow, and 64 reach from 1677 to 2262.
    let (days, nanos_of_day) = match i64::try_from(nanos) {
        Ok(nanos) => (nanos.div_euclid(NANOS_PER_DAY as i64).into(), nanos.rem_euclid(NANOS_PER_DAY as i64)),
        Err(_) => (nanos.div_euclid(NANOS_PER_DAY), nanos.rem_euclid(NANOS_PER_DAY) as i64),
    };
    if !CALENDAR.contains(&days) {
        return spell::decimal(nanos / 1000, 0, out);
    }
    out.push(b'"');
    spell::day(days as i64, out);
    out.push(if is_utc { b'T' } else { b' ' });
    clock(nanos_of_day.into(), out);
    out.extend_from_slice(if is_utc { b"Z\"" } else { b"\"" });
}

/// The time of day, with as few digits of a second as it needs.
pub fn clock(nanos: i128, out: &mut Vec<u8>) {
    let fraction = nanos.rem_euclid(NANOS_PER_SECOND) as u32;
    let digits = (0..9).find(|digits| fraction.is_multiple_of(10_u32.pow(9 - digits))).unwrap_or(9);
    spell::clock(nanos, digits as u8, out);
}
