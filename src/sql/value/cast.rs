//! CAST, as Flink does it.

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};

use super::time::{self, DAY};
use super::{Datum, Type, decimal};
use crate::format::cdc::java_float;
use crate::record::excerpt;
use crate::record::time::Zone;

pub fn is_castable(from: &Type, to: &Type) -> bool {
    use Type::*;
    match (from, to) {
        (Null, _) | (_, Text) => true,
        (Array(_), Array(_)) | (Map(_), Map(_)) => (0..2).all(|at| is_castable(from.item(at), to.item(at))),
        (Row(a), Row(b)) => {
            a.len() == b.len() && (0..a.len()).all(|at| is_castable(from.item(at), to.item(at)))
        }
        (Text, _) => !matches!(to, Array(_) | Map(_) | Row(_) | Months | Interval),
        (Boolean, _) | (_, Boolean) if from.is_numeric() || to.is_numeric() => true,
        (Date, Time(_)) | (Time(_), Date) => false,
        (Date | Time(_) | Timestamp(_) | Instant(_), Date | Time(_) | Timestamp(_) | Instant(_)) => true,
        _ => from == to || (from.is_numeric() && to.is_numeric()),
    }
}

/// Keeps the low bits, as Java does.
#[inline]
pub fn wrap(number: i64, bits: u8) -> i64 {
    number << (64 - bits) >> (64 - bits)
}

fn write(value: &Datum, ty: &Type, zone: &Zone, out: &mut Vec<u8>) {
    match (value, ty) {
        (Datum::Null | Datum::Unknown, _) => out.extend_from_slice(b"NULL"),
        (Datum::Bool(truth), _) => out.extend_from_slice(if *truth { b"TRUE" } else { b"FALSE" }),
        (&Datum::Int(days), Type::Date) => crate::record::spell::day(days, out),
        (&Datum::Int(micros), &Type::Time(digits)) => time::write_clock(micros, digits, out),
        (&Datum::Int(micros), &Type::Timestamp(digits)) => time::write(micros, digits, out),
        (&Datum::Int(micros), &Type::Instant(digits)) => {
            time::write(time::to_local(micros, zone), digits, out)
        }
        (Datum::Int(number), _) => out.extend_from_slice(itoa::Buffer::new().format(*number).as_bytes()),
        (Datum::Float(number), _) if number.is_infinite() => {
            out.extend_from_slice(&b"-Infinity"[usize::from(*number > 0.0)..])
        }
        (&Datum::Float(number), Type::Float) => {
            out.extend(java_float((number as f32).to_string().parse().unwrap_or(number)).bytes())
        }
        (&Datum::Float(number), _) => out.extend(java_float(number).bytes()),
        (&Datum::Decimal(number), _) => crate::record::spell::decimal(number, ty.scale() as u8, out),
        (Datum::Text(text), Type::Binary) => out.extend(BASE64_STANDARD.decode(&**text).unwrap_or_default()),
        (Datum::Text(text), _) => out.extend_from_slice(text.as_bytes()),
        (Datum::List(items), _) => {
            let brackets = if let Type::Array(_) = ty {
                b"[]"
            } else if let Type::Map(_) = ty {
                b"{}"
            } else {
                b"()"
            };
            out.push(brackets[0]);
            for (at, item) in items.iter().enumerate() {
                out.extend_from_slice(if at == 0 {
                    b""
                } else if brackets == b"{}" && at % 2 == 1 {
                    b"="
                } else {
                    b", "
                });
                write(item, ty.item(at), zone, out);
            }
            out.push(brackets[1]);
        }
    }
}

pub fn text_of(value: &Datum, ty: &Type, zone: &Zone) -> String {
    let mut text = Vec::new();
    write(value, ty, zone, &mut text);
    String::from_utf8_lossy(&text).into_owned()
}

fn parse(text: &str, to: &Type, zone: &Zone) -> Option<Datum> {
    let trimmed = text.trim();
    Some(match *to {
        Type::Boolean => match &*trimmed.to_lowercase() {
            "t" | "true" | "y" | "yes" | "1" => true.into(),
            "f" | "false" | "n" | "no" | "0" => false.into(),
            _ => return None,
        },
        Type::Int(bits) => {
            let (whole, fraction) = trimmed.split_once('.').unwrap_or((trimmed, ""));
            let is_sound = |number: &i64| {
                wrap(*number, bits) == *number && fraction.bytes().all(|byte| byte.is_ascii_digit())
            };
            whole.parse().ok().filter(is_sound)?.into()
        }
        Type::Float => f64::from(trimmed.parse::<f32>().ok()?).into(),
        Type::Double => trimmed.parse::<f64>().ok()?.into(),
        Type::Decimal(precision, scale) => {
            decimal::fit(decimal::parse(trimmed, scale.into())?, precision).into()
        }
        Type::Binary => BASE64_STANDARD.encode(text).into(),
        Type::Time(digits) => time::truncate(time::parse_clock(text)?, digits).into(),
        _ => return cast(&time::parse(text)?.into(), &Type::Timestamp(6), to, zone).ok(),
    })
}

/// A number that does not fit a DECIMAL gives NULL, and text that does not fit its type an error.
pub fn cast(value: &Datum, from: &Type, to: &Type, zone: &Zone) -> Result<Datum> {
    let scale = from.scale();
    Ok(match (value, to) {
        (Datum::Null, _) => Datum::Null,
        (_, Type::Text) => text_of(value, from, zone).into(),
        (Datum::Text(text), _) if from != to => parse(text, to, zone).with_context(|| {
            format!("cannot cast '{}' to {to}; TRY_CAST gives NULL instead", excerpt(text))
        })?,
        (Datum::List(items), _) => Datum::of_list(
            items
                .iter()
                .enumerate()
                .map(|(at, item)| cast(item, from.item(at), to.item(at), zone))
                .collect::<Result<_>>()?,
            to,
        ),
        (&Datum::Bool(truth), _) if to.is_numeric() => cast(&i64::from(truth).into(), &Type::INT, to, zone)?,
        (_, Type::Boolean) if from.is_numeric() => {
            (value.int() != 0 || value.float() != 0.0 || value.decimal() != 0).into()
        }
        (_, Type::Float | Type::Double) => {
            let number = value.float() + value.int() as f64 + decimal::to_float(value.decimal(), scale as u8);
            (if *to == Type::Float { (number as f32).into() } else { number }).into()
        }
        (&Datum::Int(number), &Type::Int(bits)) => wrap(number, bits).into(),
        (&Datum::Float(number), &Type::Int(bits)) => {
            wrap(if bits == 64 { number as i64 } else { (number as i32).into() }, bits).into()
        }
        (&Datum::Decimal(number), &Type::Int(bits)) => {
            wrap((number / decimal::power(scale).unwrap_or(1)) as i64, bits).into()
        }
        (_, &Type::Decimal(precision, new_scale)) => {
            let number = match *value {
                Datum::Float(number) => decimal::parse(&format!("{number:e}"), new_scale.into()),
                _ => decimal::shifted(value.exact(), i32::from(new_scale) - scale),
            };
            number.and_then(|number| decimal::fit(number, precision)).into()
        }
        (&Datum::Int(instant), &Type::Instant(digits)) if matches!(from, Type::Instant(_)) => {
            time::truncate(instant, digits).into()
        }
        (&Datum::Int(count), _) => {
            let local = match from {
                Type::Date => count.saturating_mul(DAY),
                Type::Instant(_) => time::to_local(count, zone),
                _ => count,
            };
            Datum::Int(match *to {
                Type::Date => local.div_euclid(DAY),
                Type::Time(digits) => time::truncate(local.rem_euclid(DAY), digits),
                Type::Timestamp(digits) => time::truncate(local, digits),
                Type::Instant(digits) => time::truncate(time::to_instant(local, zone), digits),
                _ => count,
            })
        }
        _ => value.clone(),
    })
}
