//! SQL's types and values.
//!
//! A [`Datum`] does not know its own type: a date, a time and an integer are all one 64-bit count. The plan knows,
//! and passes the type to whatever must `read`, `cast` or spell the value. Results follow Flink's, rounding and
//! overflow included.

mod cast;
pub mod codec;
pub mod csv;
pub mod decimal;
pub mod guess;
pub mod json;
mod length;
mod letters;
pub mod pattern;
pub mod read;
pub mod regex;
pub mod time;
pub mod variance;

use std::cmp::Ordering;
use std::sync::Arc;

pub use cast::{cast, is_castable, text_of, wrap};
use compact_str::CompactString;
pub use length::Length;

pub use crate::record::schema::Type;

/// A value. Only its [`Type`] tells a decimal's scale, or what an integer counts.
///
/// Its tag is a whole word. With a byte, a move copies the seven after it in overlapping loads, which stall.
#[derive(Clone, Debug, Default)]
#[repr(u64)]
pub enum Datum {
    #[default]
    Null,
    Bool(bool),
    /// Also a date in days, a time or an interval in microseconds, and an interval in months.
    Int(i64),
    Float(f64),
    Decimal(i128),
    /// Also bytes, as Base64.
    Text(CompactString),
    /// An array, a row's fields, or a map's keys and values in turn.
    List(Arc<[Datum]>),
    /// What `--migrate` could not know of a row that was there before. No expression ever gets one: what would be
    /// computed from it is unknown too, and a sink writes NULL.
    Unknown,
}

impl Datum {
    #[inline]
    pub fn is_null(&self) -> bool {
        matches!(self, Datum::Null)
    }

    #[inline]
    pub fn is_unknown(&self) -> bool {
        matches!(self, Datum::Unknown)
    }

    #[inline]
    pub fn is_true(&self) -> bool {
        matches!(self, Datum::Bool(true))
    }

    /// The planner has checked the type, so these give their default only for NULL.
    #[inline]
    pub fn int(&self) -> i64 {
        if let Datum::Int(number) = self { *number } else { 0 }
    }

    #[inline]
    pub fn float(&self) -> f64 {
        if let Datum::Float(number) = self { *number } else { 0.0 }
    }

    #[inline]
    pub fn decimal(&self) -> i128 {
        if let Datum::Decimal(number) = self { *number } else { 0 }
    }

    /// An integer, or a decimal's digits without the point.
    #[inline]
    pub fn exact(&self) -> i128 {
        self.decimal() + i128::from(self.int())
    }

    #[inline]
    pub fn text(&self) -> &str {
        if let Datum::Text(text) = self { text } else { "" }
    }

    pub fn list(&self) -> &[Datum] {
        if let Datum::List(items) = self { items } else { &[] }
    }

    pub fn of_text(text: impl AsRef<str>) -> Datum {
        Datum::Text(CompactString::new(text))
    }

    /// Of a key that comes twice, the last value counts.
    pub fn of_map(keys_and_values: &[Datum]) -> Datum {
        let mut entries: Vec<&[Datum]> = keys_and_values.chunks(2).collect();
        let by_key = |a: &&[Datum], b: &&[Datum]| a[0].compare(&b[0]);
        // A stable sort leaves the last of equal keys last.
        entries.sort_by(by_key);
        if entries.windows(2).all(|pair| pair[0][0] != pair[1][0]) {
            return Datum::List(keys_and_values.into());
        }
        let is_last = |entry: &&[Datum]| {
            let end = entries.partition_point(|other| by_key(other, entry).is_le());
            std::ptr::eq(entries[end - 1], *entry)
        };
        Datum::List(keys_and_values.chunks(2).filter(is_last).flatten().cloned().collect())
    }

    /// An array, a map or a row, as `ty` says.
    pub fn of_list(items: Vec<Datum>, ty: &Type) -> Datum {
        if let Type::Map(_) = ty { Datum::of_map(&items) } else { Datum::List(items.into()) }
    }

    /// Orders two values of one type, with NULL first.
    #[inline]
    pub fn compare(&self, other: &Datum) -> Ordering {
        match (self, other) {
            (Datum::Int(a), Datum::Int(b)) => a.cmp(b),
            (Datum::Text(a), Datum::Text(b)) => a.cmp(b),
            (Datum::Decimal(a), Datum::Decimal(b)) => a.cmp(b),
            (Datum::Bool(a), Datum::Bool(b)) => a.cmp(b),
            (Datum::Float(a), Datum::Float(b)) => {
                a.partial_cmp(b).unwrap_or_else(|| a.is_nan().cmp(&b.is_nan()))
            }
            (Datum::List(a), Datum::List(b)) => a
                .iter()
                .zip(&**b)
                .map(|(a, b)| a.compare(b))
                .find(|order| order.is_ne())
                .unwrap_or(a.len().cmp(&b.len())),
            _ => other.is_null().cmp(&self.is_null()),
        }
    }
}

impl PartialEq for Datum {
    #[inline]
    fn eq(&self, other: &Datum) -> bool {
        std::mem::discriminant(self) == std::mem::discriminant(other) && self.compare(other).is_eq()
    }
}

impl<T: Into<Datum>> From<Option<T>> for Datum {
    fn from(value: Option<T>) -> Datum {
        value.map_or(Datum::Null, Into::into)
    }
}

macro_rules! datum_from {
    ($($source:ty => $make:expr),+) => {
        $(impl From<$source> for Datum {
            #[inline]
            fn from(value: $source) -> Datum {
                $make(value)
            }
        })+
    };
}
datum_from!(bool => Datum::Bool, i64 => Datum::Int, f64 => Datum::Float, i128 => Datum::Decimal, &str => Datum::of_text, String => Datum::of_text, CompactString => Datum::Text);
