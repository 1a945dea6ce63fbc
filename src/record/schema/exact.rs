//! Reads a value as one of a type, exactly. What would have to be rounded or cut does not fit.

use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use bigdecimal::ToPrimitive;
use jiff::civil::{self, DateTime};
use serde_json::Value as Json;

use super::{Class, DataType, Declared, Type};
use crate::record::time::Zone;
use crate::record::{Kind, Value, number, spell, write_string};

pub const NANOS_PER_SECOND: i128 = 1_000_000_000;
pub const NANOS_PER_DAY: i128 = 86_400 * NANOS_PER_SECOND;

const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);

/// A value of a type that has no items.
pub enum Scalar<'a> {
    Null,
    Boolean(bool),
    /// An integer, a decimal without its point, days since 1970, or nanoseconds since 1970 or midnight.
    Count(i128),
    Float(f64),
    /// A decimal with more digits than 128 bits hold, in plain text.
    Digits(String),
    Text(&'a str),
    Bytes(Vec<u8>),
}

impl Type {
    /// `None` if the text is no value of this type, or the type has items. A time without an offset is
    /// one of `zone`.
    pub fn scalar<'a>(&self, text: &'a str, zone: &Zone) -> Option<Scalar<'a>> {
        let trimmed = text.trim_ascii();
        Some(match *self {
            Type::Text => Scalar::Text(text),
            Type::Binary => Scalar::Bytes(BASE64_STANDARD.decode(text).ok()?),
            _ if trimmed.is_empty() => Scalar::Null,
            Type::Boolean => Scalar::Boolean(boolean(trimmed)?),
            Type::Int(bits) => {
                let limit = 1 << (bits - 1);
                Scalar::Count(integer(trimmed).filter(|whole| (-limit..limit).contains(whole))?)
            }
            Type::Float | Type::Double => Scalar::Float(float(trimmed, *self == Type::Float)?),
            Type::Decimal(precision, scale) => match short_decimal(trimmed, precision, scale) {
                Some(count) => Scalar::Count(count),
                None => decimal(trimmed, precision, scale)?,
            },
            Type::Date => {
                let nanos = on_the_clock(trimmed, zone).filter(|nanos| nanos % NANOS_PER_DAY == 0)?;
                Scalar::Count(nanos / NANOS_PER_DAY)
            }
            Type::Time(digits) => Scalar::Count(with_digits(time_of_day(trimmed)?, digits)?),
            Type::Timestamp(digits) => Scalar::Count(with_digits(on_the_clock(trimmed, zone)?, digits)?),
            Type::Instant(digits) => Scalar::Count(with_digits(zone.nanos(trimmed).ok()?, digits)?),
            _ => return None,
        })
    }

    /// Whether a column of this type keeps `value` as it is. Only a user's own `?types=` may turn the text `007`
    /// into 7, or an epoch time into a date.
    #[inline]
    pub fn holds(&self, value: Value, zone: &Zone) -> bool {
        if *self == Type::Text {
            return true;
        }
        let Some(text) = value.text() else { return true };
        if self.has_items() {
            return serde_json::from_str(&text).is_ok_and(|json| self.holds_json(&json, zone));
        }
        self.scalar_as_it_is(value, &text, zone).is_some()
    }

    #[inline]
    fn scalar_as_it_is<'a>(&self, value: Value, text: &'a str, zone: &Zone) -> Option<Scalar<'a>> {
        let is_spelt_so = match self {
            Type::Text => true,
            Type::Boolean => matches!(text, "true" | "false"),
            Type::Float | Type::Double if matches!(text, "NaN" | "Infinity" | "-Infinity") => true,
            _ if self.is_numeric() => value.kind() == Kind::Number || number::is_number(text),
            Type::Binary => value.is_text(),
            _ => value.is_text() && !text.trim_ascii().is_empty() && !number::is_number(text),
        };
        if is_spelt_so { self.scalar(text, zone) } else { None }
    }

    pub fn has_items(&self) -> bool {
        matches!(self, Type::Array(_) | Type::Map(_) | Type::Row(_))
    }

    /// `json`, which this type holds, with each item spelt as its own type has it. `None` if two keys of a map
    /// turn out to be one.
    fn respelt(&self, json: &Json, zone: &Zone) -> Option<Json> {
        let of_text = |ty: &Type, text: &str| {
            let mut spelt = Vec::new();
            write_scalar(&ty.scalar(text, zone)?, ty, &mut spelt);
            serde_json::from_slice::<Json>(&spelt).ok()
        };
        match (self, json) {
            (_, Json::Null) => Some(Json::Null),
            (Type::Array(element), Json::Array(items)) => {
                items.iter().map(|item| element.respelt(item, zone)).collect()
            }
            (Type::Map(types), Json::Object(entries)) => {
                let mut map = serde_json::Map::new();
                for (key, value) in entries {
                    let key = of_text(&types.0, key)?;
                    map.insert(
                        key.as_str().map_or_else(|| key.to_string(), str::to_owned),
                        types.1.respelt(value, zone)?,
                    );
                }
                (map.len() == entries.len()).then_some(Json::Object(map))
            }
            (Type::Row(fields), Json::Object(entries)) => {
                let field = |(name, value): (&String, &Json)| {
                    let (_, ty) = fields.iter().find(|(own, _)| own == name)?;
                    Some((name.clone(), ty.respelt(value, zone)?))
                };
                entries.iter().map(field).collect()
            }
            (_, Json::String(text)) => of_text(self, text),
            _ => of_text(self, &json.to_string()),
        }
    }

    /// Whether `json` is a value of this type, with nothing left over.
    pub fn holds_json(&self, json: &Json, zone: &Zone) -> bool {
        match (self, json) {
            (_, Json::Null) => true,
            (Type::Array(element), Json::Array(items)) => {
                items.iter().all(|item| element.holds_json(item, zone))
            }
            (Type::Map(types), Json::Object(entries)) => entries.iter().all(|(key, value)| {
                let is_key = !matches!(types.0.scalar(key, zone), None | Some(Scalar::Null));
                is_key && types.1.holds_json(value, zone)
            }),
            (Type::Row(fields), Json::Object(entries)) => entries.iter().all(|(name, value)| {
                fields.iter().any(|(own, ty)| own == name && ty.holds_json(value, zone))
            }),
            _ if self.has_items() => false,
            (_, Json::String(text)) => self.scalar(text, zone).is_some(),
            _ => self.scalar(&json.to_string(), zone).is_some(),
        }
    }
}

impl DataType {
    /// Appends `value` as JSON, spelt as this type's values are. `None` if it does not fit.
    pub fn write(&self, value: Value, zone: &Zone, out: &mut Vec<u8>) -> Option<()> {
        let Some(text) = value.text() else {
            value.write_json(out);
            return Some(());
        };
        if self.ty.has_items() {
            let json: Json =
                serde_json::from_str(&text).ok().filter(|json| self.ty.holds_json(json, zone))?;
            return serde_json::to_writer(out, &self.ty.respelt(&json, zone)?).ok();
        }
        let Some(declared) = &self.declared else {
            write_scalar(&self.ty.scalar(&text, zone)?, &self.ty, out);
            return Some(());
        };
        if declared.class() == Class::Set && value.kind() == Kind::Nested {
            // Maxwell spells a SET as an array of its labels.
            let labels = serde_json::from_str::<Vec<String>>(&text).ok()?.join(",");
            return self.write(Value::from_text(Some(&labels)), zone, out);
        }
        match self.ty.scalar(&text, zone) {
            Some(scalar) if is_within(&scalar, declared) => write_scalar(&scalar, &self.ty, out),
            None if is_beyond_calendar(&text, declared) => write_string(&text, out),
            _ => return None,
        }
        Some(())
    }

    /// Like [`Type::holds`], and within what its declaration says.
    pub fn holds(&self, value: Value, zone: &Zone) -> bool {
        let (Some(declared), Some(text)) = (&self.declared, value.text()) else {
            return self.ty.holds(value, zone);
        };
        if declared.class() == Class::Set && value.kind() == Kind::Nested {
            return self.write(value, zone, &mut Vec::new()).is_some();
        }
        match self.ty.scalar_as_it_is(value, &text, zone) {
            Some(scalar) => is_within(&scalar, declared),
            None => is_beyond_calendar(&text, declared),
        }
    }
}

/// Whether a value keeps to what its declaration says beyond its type.
fn is_within(scalar: &Scalar, declared: &Declared) -> bool {
    let is_label = |label: &str| declared.labels.iter().any(|own| own == label);
    match (scalar, declared.class()) {
        (Scalar::Count(count), _) if declared.integer_range().is_some() => {
            declared.integer_range().is_some_and(|(least, greatest)| (least..=greatest).contains(count))
        }
        (Scalar::Count(count), Class::Decimal) => !declared.is_unsigned || *count >= 0,
        // The server would drop these spaces, and pad these bytes.
        (Scalar::Text(text), _) if declared.name == "char" && text.ends_with(' ') => false,
        (Scalar::Bytes(bytes), _) if declared.name == "binary" => bytes.len() as u64 == declared.capacity(),
        (Scalar::Text(text), Class::Text) if declared.name.ends_with("char") => {
            text.len() as u64 <= declared.capacity() || text.chars().count() as u64 <= declared.capacity()
        }
        (Scalar::Text(text), Class::Text) => text.len() as u64 <= declared.capacity(),
        (Scalar::Text(text), Class::Enum) => is_label(text),
        (Scalar::Text(text), Class::Set) => text.split_terminator(',').all(is_label),
        (Scalar::Text(text), Class::Json) => serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok(),
        (Scalar::Bytes(bytes), _) => bytes.len() as u64 <= declared.capacity(),
        _ => true,
    }
}

/// A database may hold the date `0000-00-00` and the time `-838:59:59`, which no calendar or clock has.
fn is_beyond_calendar(text: &str, declared: &Declared) -> bool {
    let is_made_of = |marks: &[u8]| text.bytes().all(|byte| byte.is_ascii_digit() || marks.contains(&byte));
    let fraction_digits = text.split_once('.').map_or(0, |(_, fraction)| fraction.len() as u64);
    let is_spelt_so = match declared.class() {
        Class::Date => text.len() == 10 && text.matches('-').count() == 2 && is_made_of(b"-"),
        Class::DateTime | Class::Timestamp => {
            text.len() >= 19 && text.as_bytes()[4] == b'-' && is_made_of(b"-: .")
        }
        Class::Time => text.matches(':').count() == 2 && is_made_of(b"-:."),
        _ => false,
    };
    is_spelt_so && fraction_digits <= declared.size(0, 0)
}

fn boolean(text: &str) -> Option<bool> {
    if text == "1" || text.eq_ignore_ascii_case("true") {
        Some(true)
    } else if text == "0" || text.eq_ignore_ascii_case("false") {
        Some(false)
    } else {
        None
    }
}

#[inline]
fn integer(text: &str) -> Option<i128> {
    if let Ok(whole) = text.parse::<i64>() {
        return Some(whole.into());
    }
    match boolean(text) {
        Some(truth) => Some(truth.into()),
        None => number::parse(text).filter(number::Decimal::is_integer)?.to_i128(),
    }
}

pub fn is_double(text: &str) -> bool {
    float(text, false).is_some()
}

/// A float fits if it still has every digit that the text has.
fn float(text: &str, is_single: bool) -> Option<f64> {
    let number = if is_single { text.parse::<f32>().ok()?.into() } else { text.parse::<f64>().ok()? };
    if !text.bytes().any(|byte| byte.is_ascii_digit()) {
        // NaN or an infinity, by name.
        return Some(number);
    }
    let sure_digits = if is_single { 6 } else { 15 };
    if text.len() <= sure_digits && !text.contains(['e', 'E']) {
        return Some(number);
    }
    let written = text.parse::<number::Decimal>().ok().filter(|_| number.is_finite())?.normalized();
    let digits = usize::try_from(written.digits()).ok().filter(|&digits| digits <= 60)?;
    let kept: number::Decimal = format!("{number:.*e}", digits - 1).parse().ok()?;
    // At a power of two, the shortest spelling is not always the nearest one with so many digits.
    let shortest = if is_single { format!("{:e}", number as f32) } else { format!("{number:e}") };
    (kept.normalized() == written || shortest.parse::<number::Decimal>().ok()?.normalized() == written)
        .then_some(number)
}

/// The digits of a decimal as most are written, in one pass. `None` leaves it to the general way.
#[inline]
fn short_decimal(text: &str, precision: u8, scale: u8) -> Option<i128> {
    let unsigned = text.strip_prefix('-').unwrap_or(text).as_bytes();
    if !(1..=18).contains(&unsigned.len()) || precision > 38 || !unsigned[0].is_ascii_digit() {
        return None;
    }
    let mut digits = 0_u64;
    let mut point = None;
    for (at, &byte) in unsigned.iter().enumerate() {
        match byte {
            b'0'..=b'9' => digits = 10 * digits + u64::from(byte - b'0'),
            b'.' if point.is_none() => point = Some(at),
            _ => return None,
        }
    }
    let whole_digits = point.unwrap_or(unsigned.len());
    let missing = usize::from(scale).checked_sub(point.map_or(0, |point| unsigned.len() - point - 1))?;
    if whole_digits + usize::from(scale) > usize::from(precision) {
        return None;
    }
    let count = i128::from(digits) * 10_i128.pow(missing as u32);
    Some(if unsigned.len() < text.len() { -count } else { count })
}

fn decimal(text: &str, precision: u8, scale: u8) -> Option<Scalar<'static>> {
    let expanded;
    let mut plain = text;
    if text.contains(['e', 'E']) {
        expanded = number::parse(text)?.to_plain_string();
        plain = &expanded;
    }
    let sign = if plain.starts_with('-') { "-" } else { "" };
    let unsigned = plain.strip_prefix(['-', '+']).unwrap_or(plain);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    if whole.len() + fraction.len() == 0
        || !whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit())
    {
        return None;
    }
    let whole = whole.trim_start_matches('0');
    let fraction = fraction.trim_end_matches('0');
    let scale = usize::from(scale);
    if fraction.len() > scale || whole.len() + scale > usize::from(precision) {
        return None;
    }
    if precision > 38 {
        let point = if scale > 0 { "." } else { "" };
        return Some(Scalar::Digits(format!("{sign}{whole:0>1}{point}{fraction:0<scale$}")));
    }
    let digits =
        whole.bytes().chain(fraction.bytes()).fold(0, |count, digit| 10 * count + i128::from(digit - b'0'));
    let count = digits * 10_i128.pow((scale - fraction.len()) as u32);
    Some(Scalar::Count(if sign.is_empty() { count } else { -count }))
}

/// What the clock in `zone` showed, in nanoseconds since it showed 1970.
fn on_the_clock(text: &str, zone: &Zone) -> Option<i128> {
    Some(zone.clock_time(text)?.duration_since(EPOCH).as_nanos())
}

fn time_of_day(text: &str) -> Option<i128> {
    // The parser would also take a date before the time, and drop it.
    let time: civil::Time = text.parse().ok().filter(|_| text.as_bytes().get(2) == Some(&b':'))?;
    Some(time.duration_since(civil::Time::midnight()).as_nanos())
}

fn with_digits(nanos: i128, digits: u8) -> Option<i128> {
    (nanos % 10_i128.pow(9 - u32::from(digits)) == 0).then_some(nanos)
}

fn write_scalar(scalar: &Scalar, ty: &Type, out: &mut Vec<u8>) {
    match (scalar, ty) {
        (Scalar::Null, _) => out.extend_from_slice(b"null"),
        (Scalar::Boolean(truth), _) => out.extend_from_slice(if *truth { b"true" } else { b"false" }),
        (&Scalar::Float(number), Type::Float) => write_float(number as f32, out),
        (&Scalar::Float(number), _) => write_float(number, out),
        (Scalar::Digits(digits), _) => out.extend_from_slice(digits.as_bytes()),
        (Scalar::Text(text), _) => write_string(text, out),
        (Scalar::Bytes(bytes), _) => write_string(&BASE64_STANDARD.encode(bytes), out),
        (&Scalar::Count(count), Type::Int(_) | Type::Decimal(..)) => {
            spell::decimal(count, ty.scale() as u8, out)
        }
        (&Scalar::Count(count), _) => {
            out.push(b'"');
            write_time(count, ty, out);
            out.push(b'"');
        }
    }
}

/// The shortest digits that give the same float. JSON has no NaN or infinity, so those are text.
pub fn write_float<F: std::fmt::Debug + Into<f64> + Copy>(value: F, out: &mut Vec<u8>) {
    match value.into() {
        number if number.is_finite() => write!(out, "{value:?}").expect("writing to memory cannot fail"),
        number if number.is_nan() => write_string("NaN", out),
        number => write_string(if number > 0.0 { "Infinity" } else { "-Infinity" }, out),
    }
}

/// A time with all the digits of its type. An instant is written in UTC.
fn write_time(count: i128, ty: &Type, out: &mut Vec<u8>) {
    match *ty {
        Type::Time(digits) => spell::clock(count, digits, out),
        Type::Timestamp(digits) | Type::Instant(digits) => {
            let is_instant = matches!(ty, Type::Instant(_));
            spell::day(count.div_euclid(NANOS_PER_DAY) as i64, out);
            out.push(if is_instant { b'T' } else { b' ' });
            spell::clock(count, digits, out);
            if is_instant {
                out.push(b'Z');
            }
        }
        _ => spell::day(count as i64, out),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn respelt(ty: &str, text: &str) -> Option<String> {
        let zone = Zone::new(Some("Asia/Shanghai"), None).unwrap();
        let mut out = Vec::new();
        DataType::parse(ty).unwrap().write(Value::from_text(Some(text)), &zone, &mut out)?;
        Some(String::from_utf8(out).unwrap())
    }

    #[test]
    fn a_value_gets_its_types_spelling() {
        for [ty, text, json] in [
            ["DECIMAL(10,2)", "2.5", "2.50"],
            ["DECIMAL(10,2)", "-0.5e1", "-5.00"],
            ["DECIMAL(2,2)", "-0.050", "-0.05"],
            ["DECIMAL(50,1)", "-12", "-12.0"],
            ["INT", " 007 ", "7"],
            ["INT", "1e3", "1000"],
            ["INT", "", "null"],
            ["FLOAT", "3.4028235e38", "3.4028235e38"],
            ["DOUBLE", "0.10000000000000001", "0.1"],
            ["DOUBLE", "NaN", "\"NaN\""],
            ["BOOLEAN", "TRUE", "true"],
            ["STRING", "2.10", "\"2.10\""],
            ["DATE", "2026/12/25", "\"2026-12-25\""],
            ["DATE", "0001-01-01", "\"0001-01-01\""],
            ["TIME(3)", "13:00:01.5", "\"13:00:01.500\""],
            ["TIMESTAMP(3)", "2026-12-25T05:00:00Z", "\"2026-12-25 13:00:00.000\""],
            ["TIMESTAMP(0)", "9999-12-31 23:59:59", "\"9999-12-31 23:59:59\""],
            ["TIMESTAMP_LTZ(0)", "2026-12-25 13:00:00", "\"2026-12-25T05:00:00Z\""],
            ["datetime", "0000-00-00 00:00:00", "\"0000-00-00 00:00:00\""],
            ["ARRAY<INT>", "[1, null]", "[1,null]"],
        ] {
            assert_eq!(respelt(ty, text).as_deref(), Some(json), "{ty} {text}");
        }
    }

    #[test]
    fn the_short_way_to_a_decimal_agrees_with_the_general_one() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut agreed = 0;
        for _ in 0..50_000 {
            let text: String = (0..rng.usize(..21))
                .filter_map(|_| rng.choice("0001234567899999.-".as_bytes()))
                .map(|&byte| byte as char)
                .collect();
            let precision = rng.u8(1..=40);
            let scale = rng.u8(..=precision);
            if let Some(count) = short_decimal(&text, precision, scale) {
                assert!(
                    matches!(decimal(&text, precision, scale), Some(Scalar::Count(own)) if own == count),
                    "{text}"
                );
                agreed += 1;
            }
        }
        assert!(agreed > 1000);
    }

    #[test]
    fn nothing_is_rounded_or_cut() {
        for [ty, text] in [
            ["DECIMAL(10,2)", "2.505"],
            ["DECIMAL(3,2)", "10"],
            ["DECIMAL(3,2)", "."],
            ["INT", "1.5"],
            ["TINYINT", "128"],
            ["int unsigned", "-1"],
            ["DOUBLE", "9007199254740993"],
            ["DOUBLE", "1e999"],
            ["FLOAT", "1.23456789"],
            ["DATE", "2026-12-25 13:00:00"],
            ["DATE", "2026-02-30"],
            ["TIME", "2026-12-25 13:00:00"],
            ["TIMESTAMP(0)", "2026-12-25 13:00:00.5"],
            ["VARCHAR(2)", "abc"],
            ["ENUM('a')", "b"],
            ["ROW<a INT>", "{\"b\":1}"],
        ] {
            assert_eq!(respelt(ty, text), None, "{ty} {text}");
        }
    }
}
