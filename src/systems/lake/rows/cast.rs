//! Reads the values of an older file as their column's present type, as Paimon's own readers do.

use anyhow::{Result, bail};

use super::{Cell, Field, Length};
use crate::record::schema::Type;
use crate::record::schema::exact::NANOS_PER_DAY;
use crate::record::spell;

pub enum Cast {
    /// Moves a number's point by so many digits, and rounds it half up. What does not fit becomes NULL.
    Rescale {
        by: i32,
        precision: u8,
    },
    /// Drops the digits behind the point, and the high bits.
    ToInteger {
        scale: i32,
        bits: u8,
    },
    ToFloat {
        scale: i32,
        is_single: bool,
    },
    /// Rounds down to a multiple of `unit`, and then counts in `per`.
    Floor {
        unit: i128,
        per: i128,
    },
    DateToTime,
    ToText {
        from: Type,
        length: Length,
    },
    Resize {
        length: Length,
        is_text: bool,
    },
    Uuid,
}

/// Whether a writer may change a column so: no value is altered, and every reader agrees on the result.
pub fn is_safe(from: &Type, to: &Type) -> bool {
    match to {
        Type::Text => !from.has_items() && !matches!(from, Type::Binary | Type::Instant(_)),
        // Finer times are stored in another way.
        Type::Timestamp(7..) | Type::Instant(7..) => from == to,
        _ => from.widened(to) == *to,
    }
}

impl Cast {
    /// `None` if the cells stay as they are. Neither field has children.
    pub fn between(from: &Field, to: &Field) -> Result<Option<Cast>> {
        let scale = from.ty.scale();
        let unit_of = |digits: u8| 10_i128.pow(9 - u32::from(digits));
        Ok(Some(match (&from.ty, &to.ty) {
            (Type::Text, Type::Text) if to.length == Length::Uuid => Cast::Uuid,
            (Type::Text | Type::Binary, Type::Text | Type::Binary) => {
                let is_wider = match (from.length, to.length) {
                    (Length::AtMost(old) | Length::Exactly(old), Length::AtMost(new)) => old <= new,
                    (old, new) => old == new || new == Length::Any,
                };
                if is_wider {
                    return Ok(None);
                }
                Cast::Resize { length: to.length, is_text: to.ty == Type::Text }
            }
            (old, new) if old == new => return Ok(None),
            (Type::Int(old), Type::Int(new)) if old < new => return Ok(None),
            (Type::Boolean, Type::Int(_)) | (Type::Float, Type::Double) | (Type::Time(_), Type::Time(_)) => {
                return Ok(None);
            }
            (Type::Int(_) | Type::Decimal(..), &Type::Int(bits)) => Cast::ToInteger { scale, bits },
            (Type::Int(_) | Type::Decimal(..), &Type::Decimal(precision, new_scale)) => {
                Cast::Rescale { by: i32::from(new_scale) - scale, precision }
            }
            (old, Type::Float | Type::Double) if old.is_numeric() => {
                Cast::ToFloat { scale, is_single: to.ty == Type::Float }
            }
            (Type::Timestamp(_), &Type::Timestamp(digits)) | (Type::Instant(_), &Type::Instant(digits)) => {
                Cast::Floor { unit: unit_of(digits), per: 1 }
            }
            (Type::Timestamp(_), Type::Date) => Cast::Floor { unit: NANOS_PER_DAY, per: NANOS_PER_DAY },
            (Type::Date, Type::Timestamp(_)) => Cast::DateToTime,
            (old, Type::Text) if is_safe(old, &Type::Text) => {
                Cast::ToText { from: old.clone(), length: to.length }
            }
            (old, new) => bail!(
                "the column {} was changed from {old} to {new}, and reading its older files so is not supported; have the engine that changed it rewrite the table",
                to.name
            ),
        }))
    }

    pub fn apply(&self, cell: Cell, out: &mut Vec<u8>) {
        if cell.is_null() {
            return cell.write(out);
        }
        let count = cell.count();
        match self {
            &Cast::Rescale { by, precision } => {
                let fits = |count: &i128| count.unsigned_abs() < 10_u128.pow(precision.into());
                rescaled(count, by).filter(fits).map_or(Cell::Null, Cell::Count).write(out);
            }
            &Cast::ToInteger { scale, bits } => {
                let unused = 128 - u32::from(bits);
                Cell::Count((count / 10_i128.pow(scale as u32)) << unused >> unused).write(out);
            }
            &Cast::ToFloat { scale, is_single } => {
                let number = match cell {
                    Cell::Float(number) => number,
                    _ => format!("{count}e-{scale}").parse().expect("it is spelt as a float"),
                };
                Cell::Float(if is_single { (number as f32).into() } else { number }).write(out);
            }
            Cast::Floor { unit, per } => Cell::Count(count.div_euclid(*unit) * unit / per).write(out),
            Cast::DateToTime => Cell::Count(count * NANOS_PER_DAY).write(out),
            Cast::ToText { from, length } => resize(&text_of(cell, from), *length, true, out),
            Cast::Resize { length, is_text } => resize(cell.bytes(), *length, *is_text, out),
            Cast::Uuid => match cell.bytes().try_into() {
                Ok(bytes) => Cell::Bytes(spell::uuid(bytes).as_bytes()).write(out),
                Err(_) => cell.write(out),
            },
        }
    }
}

/// `count` times ten to the power `by`, rounded half up.
pub fn rescaled(count: i128, by: i32) -> Option<i128> {
    let factor = 10_i128.checked_pow(by.unsigned_abs())?;
    if by >= 0 {
        count.checked_mul(factor)
    } else {
        Some(count.checked_add(count.signum() * factor / 2)? / factor)
    }
}

fn resize(bytes: &[u8], length: Length, is_text: bool, out: &mut Vec<u8>) {
    let (Length::AtMost(most) | Length::Exactly(most)) = length else { return Cell::Bytes(bytes).write(out) };
    let starts = || (0..bytes.len()).filter(|&at| !is_text || bytes[at] & 0xc0 != 0x80);
    let mut kept = bytes[..starts().nth(most).unwrap_or(bytes.len())].to_vec();
    if matches!(length, Length::Exactly(_)) {
        kept.resize(kept.len() + most.saturating_sub(starts().count()), if is_text { b' ' } else { 0 });
    }
    Cell::Bytes(&kept).write(out);
}

/// A value as Java casts it to a string.
pub fn text_of(cell: Cell, ty: &Type) -> Vec<u8> {
    let count = cell.count();
    let mut text = Vec::new();
    match (cell, ty) {
        (Cell::Float(number), Type::Float) => {
            text = float_text(number, format!("{:e}", number as f32)).into()
        }
        (Cell::Float(number), _) => text = float_text(number, format!("{number:e}")).into(),
        (Cell::Bytes(bytes), _) => text = bytes.to_vec(),
        (_, Type::Boolean) => text = (count != 0).to_string().into(),
        (_, Type::Date) => spell::day(count as i64, &mut text),
        (_, &Type::Time(digits)) => spell::clock(count, digits, &mut text),
        (_, &(Type::Timestamp(digits) | Type::Instant(digits))) => {
            spell::day(count.div_euclid(NANOS_PER_DAY) as i64, &mut text);
            text.push(b' ');
            spell::clock(count, digits, &mut text);
        }
        _ => spell::decimal(count, ty.scale() as u8, &mut text),
    }
    text
}

/// `scientific` has the shortest digits that give the number.
fn float_text(number: f64, scientific: String) -> String {
    let with_point =
        |digits: &str| if digits.contains('.') { digits.to_owned() } else { format!("{digits}.0") };
    match scientific.split_once('e') {
        None => scientific.replace("inf", "Infinity"),
        Some(_) if number == 0.0 || (1e-3..1e7).contains(&number.abs()) => {
            with_point(&scientific.parse::<f64>().unwrap_or(number).to_string())
        }
        Some((digits, exponent)) => format!("{}E{exponent}", with_point(digits)),
    }
}
