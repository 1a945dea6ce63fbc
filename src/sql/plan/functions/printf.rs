//! PRINTF, with the common conversions of Java's `Formatter`. As in Flink, a format that does not fit gives NULL.

use std::sync::LazyLock;

use anyhow::{Result, bail};
use bigdecimal::{BigDecimal, RoundingMode};
use regex::Regex;

use super::text::checked_len;
use super::{Bound, Site};
use crate::record::time::Zone;
use crate::sql::value::{Datum, Type, text_of};

enum Part {
    Text(String),
    Conversion(Conversion),
}

struct Conversion {
    argument: usize,
    flags: String,
    width: usize,
    precision: Option<usize>,
    letter: char,
}

pub fn bind(site: &mut Site) -> Bound {
    if site.name != "PRINTF" {
        return Ok(None);
    }
    let format = site.require(site.ty(0) == Type::Text)?.prepare(0, parts_of)?;
    let types: Vec<_> = site.args.iter().map(|arg| arg.ty.clone()).collect();
    let zone = site.zone.clone();
    site.lenient().tries(Type::Text, move |args| {
        let spell = |part: &Part| match part {
            Part::Text(text) => Some(text.clone()),
            Part::Conversion(it) => it.apply(args.get(it.argument)?, &types[it.argument], &zone),
        };
        format.with(args, |parts| {
            parts.as_ref().filter(|_| !args[0].is_null())?.iter().map(spell).collect::<Option<String>>()
        })
    })
}

/// `None` if Java would not take it either.
fn parts_of(format: &str) -> Result<Option<Vec<Part>>> {
    static PART: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"[^%]+|%(?:([1-9][0-9]*)\$)?([-+ 0,#(<]*)([0-9]*)(?:\.([0-9]+))?(.?)")
            .expect("it is valid")
    });
    let mut parts = Vec::new();
    let mut last_argument = 0;
    for found in PART.captures_iter(format) {
        let group = |number| found.get(number).map_or("", |group| group.as_str());
        let size = |number| group(number).parse().ok().map(checked_len).transpose();
        parts.push(match group(5).chars().next() {
            None if found.get(5).is_none() => Part::Text(group(0).to_owned()),
            Some('%') => Part::Text("%".into()),
            Some('n') => Part::Text("\n".into()),
            Some(letter) if "gGaAhHtT".contains(letter) || group(2).contains(['#', '(', '<']) => {
                bail!("{} is not supported in PRINTF", group(0))
            }
            Some(letter) if "sSdxXofeEbBc".contains(letter) => {
                last_argument += usize::from(group(1).is_empty());
                Part::Conversion(Conversion {
                    argument: size(1)?.unwrap_or(last_argument),
                    flags: group(2).to_owned(),
                    width: size(3)?.unwrap_or(0),
                    precision: size(4)?,
                    letter,
                })
            }
            _ => return Ok(None),
        });
    }
    Ok(Some(parts))
}

impl Conversion {
    fn apply(&self, value: &Datum, ty: &Type, zone: &Zone) -> Option<String> {
        let text = match (self.letter.to_ascii_lowercase(), value, ty) {
            ('b', ..) => (!matches!(value, Datum::Null | Datum::Bool(false))).to_string(),
            (_, Datum::Null, _) => "null".chars().take(self.precision.unwrap_or(usize::MAX)).collect(),
            ('s', Datum::Bool(truth), _) => truth.to_string(),
            ('s', ..) => {
                text_of(value, ty, zone).chars().take(self.precision.unwrap_or(usize::MAX)).collect()
            }
            ('c', &Datum::Int(code), Type::Int(..=32)) => char::from_u32(code.try_into().ok()?)?.to_string(),
            ('d', Datum::Int(number), Type::Int(_)) => self.signed(&number.to_string()),
            (letter @ ('x' | 'o'), &Datum::Int(number), &Type::Int(bits)) => {
                let unsigned = number as u64 & (u64::MAX >> (64 - bits));
                self.signed(&if letter == 'x' { format!("{unsigned:x}") } else { format!("{unsigned:o}") })
            }
            ('f' | 'e', Datum::Float(number), _) if !number.is_finite() => text_of(value, ty, zone),
            (letter @ ('f' | 'e'), Datum::Float(number), _) => {
                let sign = if number.is_sign_negative() { "-" } else { "" };
                self.signed(&format!("{sign}{}", self.rounded(number.abs(), letter)?))
            }
            _ => return None,
        };
        let text = if self.letter.is_ascii_uppercase() { text.to_uppercase() } else { text };
        let padding = " ".repeat(self.width.saturating_sub(text.chars().count()));
        Some(if self.flags.contains('-') { text + &padding } else { padding + &text })
    }

    /// Java rounds a float's shortest decimal spelling, and a half up.
    fn rounded(&self, number: f64, letter: char) -> Option<String> {
        let digits = self.precision.unwrap_or(6) as i64;
        let shortest = format!("{number:e}");
        let round = |text: &str| {
            Some(text.parse::<BigDecimal>().ok()?.with_scale_round(digits, RoundingMode::HalfUp))
        };
        if letter == 'f' {
            return Some(round(&shortest)?.to_plain_string());
        }
        let (mantissa, exponent) = shortest.split_once('e')?;
        let mut exponent: i32 = exponent.parse().ok()?;
        let mut mantissa = round(mantissa)?;
        if mantissa >= 10 {
            mantissa = round(&(mantissa / BigDecimal::from(10)).to_plain_string())?;
            exponent += 1;
        }
        Some(format!("{}e{exponent:+03}", mantissa.to_plain_string()))
    }

    /// Applies the flags of a number: its sign, groups of three and leading zeros.
    fn signed(&self, number: &str) -> String {
        let (sign, digits) = match number.strip_prefix('-') {
            Some(digits) => ("-", digits),
            None => (["+", " "].into_iter().find(|sign| self.flags.contains(sign)).unwrap_or(""), number),
        };
        let mut digits = digits.to_owned();
        if self.flags.contains(',') {
            let whole = digits.find('.').unwrap_or(digits.len());
            for at in (1..whole).rev().filter(|at| (whole - at) % 3 == 0) {
                digits.insert(at, ',');
            }
        }
        let zeros =
            if self.flags.contains('0') { self.width.saturating_sub(sign.len() + digits.len()) } else { 0 };
        [sign, &"0".repeat(zeros), &digits].concat()
    }
}
