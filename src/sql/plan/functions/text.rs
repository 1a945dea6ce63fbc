//! Functions of text. Places count characters, from 1.

use anyhow::{Result, ensure};

use super::{Bound, Site};
use crate::record::MAX_RECORD_BYTES;
use crate::sql::value::{Datum, Type};

const TEXT: Type = Type::Text;
const INT: Type = Type::BIGINT;

fn of_text<R: Into<Datum> + 'static>(site: &mut Site, ty: Type, function: fn(&str) -> R) -> Bound {
    site.takes(&[TEXT], 0)?.gives(ty, move |args| function(args[0].text()))
}

fn length(text: &str) -> i64 {
    text.chars().count() as i64
}

/// So many characters, behind so many.
fn slice(text: &str, skipped: i64, taken: i64) -> &str {
    let offset = |text: &str, count: i64| {
        text.char_indices().nth(count.max(0) as usize).map_or(text.len(), |(at, _)| at)
    };
    let rest = &text[offset(text, skipped)..];
    &rest[..offset(rest, taken)]
}

fn place(text: &str, needle: &str, from: i64) -> i64 {
    let rest = slice(text, from - 1, i64::MAX);
    rest.find(needle).map_or(0, |at| from.max(1) + length(&rest[..at]))
}

/// Occurrences may overlap. A negative `from` counts from the end, and searches backwards.
fn nth_place(text: &str, needle: &str, from: i64, nth: usize) -> i64 {
    let starts = text.char_indices().zip(1..).filter(|((at, _), _)| text[*at..].starts_with(needle));
    let places: Vec<i64> = starts.map(|(_, place)| place).collect();
    let last = length(text) + from - length(needle) + 2;
    let found = match from {
        0 => None,
        1.. => places.iter().filter(|&&place| place >= from).nth(nth - 1),
        _ => places.iter().rev().filter(|&&place| place <= last).nth(nth - 1),
    };
    found.copied().unwrap_or(0)
}

/// Whether Java would parse it as a whole number or a double.
fn is_java_number(text: &str) -> bool {
    let trimmed = text.trim_matches(|c| c <= ' ');
    let unsigned = trimmed.strip_prefix(['+', '-']).unwrap_or(trimmed);
    let digits = unsigned.strip_suffix(['d', 'D', 'f', 'F']).unwrap_or(unsigned);
    let is_double =
        digits.starts_with(|c: char| c.is_ascii_digit() || c == '.') && digits.parse::<f64>().is_ok();
    is_double
        || matches!(unsigned, "NaN" | "Infinity")
        || (!text.is_empty() && text.chars().all(char::is_numeric))
}

pub fn checked_len(len: i64) -> Result<usize> {
    ensure!(
        len <= MAX_RECORD_BYTES as i64,
        "the text would be longer than the limit of {} MiB",
        MAX_RECORD_BYTES >> 20
    );
    Ok(len.max(0) as usize)
}

pub fn bind(site: &mut Site) -> Bound {
    let name = site.name;
    let all_text = vec![TEXT; site.args.len().max(1)];
    match name {
        "||" | "CONCAT" => {
            site.takes(&all_text, 0)?.gives(TEXT, |args| Datum::Text(args.iter().map(Datum::text).collect()))
        }
        "CONCAT_WS" => site.takes(&all_text, 0)?.lenient().gives(TEXT, |args| {
            let parts = args[1..].iter().filter(|part| !part.is_null()).map(Datum::text);
            (!args[0].is_null()).then(|| parts.collect::<Vec<_>>().join(args[0].text()))
        }),
        "UPPER" => of_text(site, TEXT, str::to_uppercase),
        "LOWER" => of_text(site, TEXT, str::to_lowercase),
        "INITCAP" => of_text(site, TEXT, |text| {
            let cased = |starts: &mut bool, c: char| {
                Some(if std::mem::replace(starts, !c.is_ascii_alphanumeric()) {
                    c.to_ascii_uppercase()
                } else {
                    c.to_ascii_lowercase()
                })
            };
            text.chars().scan(true, cased).collect::<String>()
        }),
        "REVERSE" => of_text(site, TEXT, |text| text.chars().rev().collect::<String>()),
        "CHAR_LENGTH" | "CHARACTER_LENGTH" => of_text(site, Type::INT, length),
        "ASCII" => of_text(site, Type::INT, |text| i64::from(text.bytes().next().unwrap_or(0) as i8)),
        "IS_DIGIT" | "IS_DECIMAL" if site.is_current() && matches!(site.ty(0), Type::Int(_)) => {
            site.count(1..=1)?.lenient().gives(Type::Boolean, |args| !args[0].is_null())
        }
        "IS_DIGIT" => of_text(site.lenient(), Type::Boolean, |text| {
            !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
        }),
        "IS_ALPHA" => of_text(site.lenient(), Type::Boolean, |text| {
            !text.is_empty() && text.chars().all(char::is_alphabetic)
        }),
        "IS_DECIMAL" => of_text(site.lenient(), Type::Boolean, is_java_number),
        "TRANSLATE" => site.takes(&[TEXT, TEXT, TEXT], 0)?.lenient().gives(TEXT, |args| {
            let translated = |c: char| match args[1].text().chars().position(|own| own == c) {
                Some(at) => args[2].text().chars().nth(at),
                None => Some(c),
            };
            (!args[0].is_null()).then(|| Datum::Text(args[0].text().chars().filter_map(translated).collect()))
        }),
        "CHR" => site.takes(&[INT], 0)?.gives(TEXT, |args| {
            (args[0].int() >= 0).then(|| char::from(args[0].int() as u8)).into_iter().collect::<String>()
        }),
        "UUID" => site.takes(&[], 0)?.volatile().gives(TEXT, |_| {
            let digits = format!("{:032x}", fastrand::u128(..));
            format!(
                "{}-{}-4{}-a{}-{}",
                &digits[..8],
                &digits[8..12],
                &digits[13..16],
                &digits[17..20],
                &digits[20..]
            )
        }),
        "TRIM" | "LTRIM" | "RTRIM" | "BTRIM" => trim(site),
        "SUBSTRING" | "SUBSTR" => {
            site.takes(&[TEXT, INT, INT], 1)?.default(2, i64::MAX, INT).gives(TEXT, |args| {
                let text = args[0].text();
                let from = args[1].int();
                let skipped = if from < 0 { length(text) + from } else { (from - 1).max(0) };
                (args[2].int() >= 0).then(|| {
                    Datum::of_text(if skipped < 0 { "" } else { slice(text, skipped, args[2].int()) })
                })
            })
        }
        "LEFT" => site
            .takes(&[TEXT, INT], 0)?
            .gives(TEXT, |args| Datum::of_text(slice(args[0].text(), 0, args[1].int()))),
        "RIGHT" => site.takes(&[TEXT, INT], 0)?.gives(TEXT, |args| {
            Datum::of_text(slice(args[0].text(), length(args[0].text()) - args[1].int().max(0), i64::MAX))
        }),
        "POSITION" | "LOCATE" => site
            .takes(&[TEXT, TEXT, INT], 1)?
            .default(2, 1_i64, INT)
            .gives(Type::INT, |args| place(args[1].text(), args[0].text(), args[2].int().max(1))),
        "INSTR" if site.args.len() > 2 => {
            site.takes(&[TEXT, TEXT, INT, INT], 1)?.default(3, 1_i64, INT).tries(Type::INT, |args| {
                ensure!(args[3].int() > 0, "INSTR counts the occurrences from 1");
                Ok(nth_place(args[0].text(), args[1].text(), args[2].int(), args[3].int() as usize))
            })
        }
        "INSTR" => {
            site.takes(&[TEXT, TEXT], 0)?.gives(Type::INT, |args| place(args[0].text(), args[1].text(), 1))
        }
        "STARTSWITH" => site
            .takes(&[TEXT, TEXT], 0)?
            .gives(Type::Boolean, |args| args[0].text().starts_with(args[1].text())),
        "ENDSWITH" => site
            .takes(&[TEXT, TEXT], 0)?
            .gives(Type::Boolean, |args| args[0].text().ends_with(args[1].text())),
        "REPLACE" => site
            .takes(&[TEXT, TEXT, TEXT], 0)?
            .gives(TEXT, |args| args[0].text().replace(args[1].text(), args[2].text())),
        "OVERLAY" => site.takes(&[TEXT, TEXT, INT, INT], 1)?.gives(TEXT, |args| {
            let text = args[0].text();
            let before = args[2].int().max(1) - 1;
            let replaced = args.get(3).map_or(length(args[1].text()), Datum::int);
            [slice(text, 0, before), args[1].text(), slice(text, before.saturating_add(replaced), i64::MAX)]
                .concat()
        }),
        "REPEAT" => site.takes(&[TEXT, INT], 0)?.tries(TEXT, |args| {
            checked_len(args[1].int().saturating_mul(args[0].text().len() as i64))
                .map(|len| args[0].text().repeat(len / args[0].text().len().max(1)))
        }),
        "LPAD" | "RPAD" => {
            let is_left = name == "LPAD";
            site.takes(&[TEXT, INT, TEXT], 0)?.tries(TEXT, move |args| {
                let text = slice(args[0].text(), 0, args[1].int());
                let len = args[1].int();
                let padding: String = args[2]
                    .text()
                    .chars()
                    .cycle()
                    .take(checked_len(len.saturating_sub(length(text)))?)
                    .collect();
                Ok((len >= 0 && !args[2].text().is_empty())
                    .then(|| if is_left { padding + text } else { text.to_owned() + &padding }))
            })
        }
        "SPLIT_INDEX" => split_index(site),
        "SPLIT" => site.takes(&[TEXT, TEXT], 0)?.gives(Type::Array(TEXT.into()), |args| {
            let text = args[0].text();
            let separator = args[1].text();
            Datum::List(
                text.split(separator)
                    .filter(|part| !(separator.is_empty() && part.is_empty()))
                    .map(Datum::of_text)
                    .collect(),
            )
        }),
        _ => Ok(None),
    }
}

fn trim(site: &mut Site) -> Bound {
    let side = match site.name {
        "TRIM" => site.args.remove(0).as_literal().map_or(b'B', |word| word.text().as_bytes()[0]),
        other => other.replace('R', "T").as_bytes()[0],
    };
    if site.name == "TRIM" {
        site.args.reverse();
        // The side is no longer among the arguments, so the name has to tell these calls apart.
        site.name = match side {
            b'L' => "TRIM LEADING",
            b'T' => "TRIM TRAILING",
            _ => "TRIM",
        };
    }
    site.takes(&[TEXT, TEXT], 1)?.default(1, " ", TEXT).gives(TEXT, move |args| {
        let text = args[0].text();
        let is_trimmed = |c| args[1].text().contains(c);
        let text = if side == b'T' { text } else { text.trim_start_matches(is_trimmed) };
        Datum::of_text(if side == b'L' { text } else { text.trim_end_matches(is_trimmed) })
    })
}

/// The separator is text, or the code of one character.
fn split_index(site: &mut Site) -> Bound {
    let separator_type = if matches!(site.ty(1), Type::Int(_)) { INT } else { TEXT };
    site.takes(&[TEXT, separator_type, INT], 0)?.gives(TEXT, |args| {
        let text = Some(args[0].text()).filter(|text| !text.is_empty())?;
        let index = usize::try_from(args[2].int()).ok()?;
        let part = match &args[1] {
            Datum::Int(code) => {
                let code = u8::try_from(*code).ok().filter(|&code| code > 0)?;
                text.split(char::from(code)).nth(index)
            }
            separator if separator.text().is_empty() => text.split(char::is_whitespace).nth(index),
            separator => text.split(separator.text()).nth(index),
        };
        part.map(Datum::of_text)
    })
}
