//! The type that a value shows of itself, for a column that nothing declares.

use super::{Type, time};
use crate::record::{Kind, Value};

/// A number with more digits behind its point has most likely been a float.
const MAX_SCALE: usize = 12;

/// A cell of CSV may be a number or a truth, if it is spelt as JSON has them. So `007` is text.
pub fn type_of(value: Value) -> Type {
    let text = value.raw();
    let plain = match value.kind() {
        Kind::Null => Some(Type::Null),
        Kind::Bool => Some(Type::Boolean),
        Kind::Number => Some(of_number(text).unwrap_or(Type::Double)),
        Kind::Text if matches!(text, "true" | "false") => Some(Type::Boolean),
        Kind::Text => of_number(text).or_else(|| of_exponent(text)).or_else(|| of_time(text)),
        Kind::Quoted => of_time(text),
        Kind::Nested | Kind::Escaped => None,
    };
    plain.unwrap_or(Type::Text)
}

fn of_number(text: &str) -> Option<Type> {
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, "0"));
    let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    if !is_digits(whole) || !is_digits(fraction) || (whole.len() > 1 && whole.starts_with('0')) {
        return None;
    }
    let scale = if whole.len() == unsigned.len() { 0 } else { fraction.len() };
    match whole.len() {
        _ if scale > MAX_SCALE => Some(Type::Double),
        _ if scale == 0 && text.parse::<i64>().is_ok() => Some(Type::BIGINT),
        ..=19 => Some(Type::Decimal((19 + scale) as u8, scale as u8)),
        len if len + scale <= 38 => Some(Type::Decimal((len + scale) as u8, scale as u8)),
        _ => None,
    }
}

/// `1.5E+03` is a number, and `12e345` more likely an id.
fn of_exponent(text: &str) -> Option<Type> {
    let (digits, exponent) = text.split_once(['e', 'E'])?;
    of_number(digits)?;
    let is_plain =
        (digits.contains('.') || exponent.starts_with(['+', '-'])) && exponent.parse::<i8>().is_ok();
    is_plain.then_some(Type::Double)
}

/// Only the spellings of ISO 8601 count, with a space or a `T`.
fn of_time(text: &str) -> Option<Type> {
    if text.as_bytes().get(4) != Some(&b'-') || text.as_bytes().get(7) != Some(&b'-') {
        return None;
    }
    if text.len() == 10 {
        return time::parse(text).map(|_| Type::Date);
    }
    let zone_at = text.get(19..)?.find(['Z', '+', '-']).map_or(text.len(), |at| 19 + at);
    let (local, zone) = text.split_at(zone_at);
    time::parse_usual(local.as_bytes())?;
    let digits = local.len().saturating_sub(20) as u8;
    match zone.as_bytes() {
        [] => Some(Type::Timestamp(digits)),
        [b'Z'] | [_, b'0'..=b'1', b'0'..=b'9', b':', b'0'..=b'5', b'0'..=b'9'] => Some(Type::Instant(digits)),
        _ => None,
    }
}

/// The type that holds the values of both.
pub fn widened(a: &Type, b: &Type) -> Type {
    if a.is_numeric() && b.is_numeric() && (*a == Type::Double || *b == Type::Double) {
        return Type::Double;
    }
    usable(a.widened(b))
}

/// A database may declare more digits than SQL computes with. Such a column keeps them all as text.
pub fn usable(ty: Type) -> Type {
    if matches!(ty, Type::Decimal(39.., _)) { Type::Text } else { ty }
}
