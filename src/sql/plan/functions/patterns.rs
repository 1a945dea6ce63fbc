//! LIKE, SIMILAR TO, and the functions that take a regular expression.

use std::sync::Once;

use anyhow::Result;

use super::{Bound, Prepared, Site};
use crate::notice;
use crate::sql::plan::expr::Expr;
use crate::sql::value::regex::Regex;
use crate::sql::value::{Datum, Type};

const TEXT: Type = Type::Text;
const INT: Type = Type::BIGINT;

pub fn bind(site: &mut Site) -> Bound {
    match site.name {
        "LIKE" => like(site),
        "SIMILAR TO" => similar(site),
        // Flink finds nothing with an empty pattern.
        "REGEXP" if site.is_current() => {
            with_regex(site.takes(&[TEXT, TEXT], 0)?, Type::Boolean, |regex, args| {
                Ok((!args[1].text().is_empty() && regex.is_found_in(args[0].text())?).into())
            })
        }
        "REGEXP" => with_regex(site.takes(&[TEXT, TEXT], 0)?, Type::Boolean, |regex, args| {
            Ok(regex.is_found_in(args[0].text())?.into())
        }),
        "REGEXP_EXTRACT" | "REGEXP_SUBSTR" => {
            let most = if site.name == "REGEXP_EXTRACT" { 3 } else { 2 };
            site.count(2..=most)?.takes(&[TEXT, TEXT, INT], 1)?.default(2, 0_i64, INT);
            with_regex(site, TEXT, |regex, args| {
                let text = args[0].text();
                let group = args[2].int().try_into().unwrap_or(usize::MAX);
                Ok(regex.group(text, group)?.map(|found| &text[found]).into())
            })
        }
        "REGEXP_EXTRACT_ALL" => {
            site.takes(&[TEXT, TEXT, INT], 1)?.default(2, 1_i64, INT);
            with_regex(site, Type::Array(TEXT.into()), |regex, args| {
                let text = args[0].text();
                let group = usize::try_from(args[2].int()).ok().filter(|&group| group < regex.groups());
                let Some(group) = group else { return Ok(Datum::Null) };
                let groups = regex.matches(text, group, usize::MAX)?.into_iter();
                Ok(Datum::List(groups.map(|(_, found)| found.map(|found| &text[found]).into()).collect()))
            })
        }
        "REGEXP_COUNT" => with_regex(site.takes(&[TEXT, TEXT], 0)?, Type::INT, |regex, args| {
            Ok(Datum::Int(regex.matches(args[0].text(), 0, usize::MAX)?.len() as i64))
        }),
        // As in Flink, an emoji before the match counts as two.
        "REGEXP_INSTR" => with_regex(site.takes(&[TEXT, TEXT], 0)?, Type::INT, |regex, args| {
            let text = args[0].text();
            let place =
                regex.group(text, 0)?.map_or(0, |found| text[..found.start].encode_utf16().count() + 1);
            Ok(Datum::Int(place as i64))
        }),
        // Flink takes the replacement as it stands, so `$1` is plain text.
        "REGEXP_REPLACE" => with_regex(site.takes(&[TEXT, TEXT, TEXT], 0)?, TEXT, |regex, args| {
            Ok(regex.replace_all(args[0].text(), args[2].text())?.into())
        }),
        "STR_TO_MAP" => str_to_map(site),
        _ => Ok(None),
    }
}

/// The second argument is the pattern. One from a row that is not valid must not stop a job for good, so it
/// finds nothing, as in Flink.
fn with_regex(site: &mut Site, ty: Type, work: fn(&Regex, &[Datum]) -> Result<Datum>) -> Bound {
    let pattern = site.prepare(1, Regex::new)?;
    let nothing = if ty == Type::Boolean { false.into() } else { Datum::Null };
    let at = site.at;
    let has_warned = Once::new();
    site.tries(ty, move |args| {
        pattern.with(args, |regex| work(regex, args)).unwrap_or_else(|error| {
            has_warned
                .call_once(|| notice::warn(format_args!("{at}: a row's pattern finds nothing: {error:#}")));
            Ok(nothing.clone())
        })
    })
}

fn similar(site: &mut Site) -> Bound {
    let pattern = if site.takes(&[TEXT, TEXT, TEXT], 1)?.args.len() == 3 {
        let regex = similar_as_regex(site.constant(1)?.text(), site.constant(2)?.text().chars().next());
        Prepared::Constant(regex.map_err(|error| error.context(site.at))?)
    } else {
        site.prepare(1, |text| similar_as_regex(text, None))?
    };
    site.tries(Type::Boolean, move |args| {
        pattern.try_with(args, |pattern| pattern.is_found_in(args[0].text()))
    })
}

/// SQL's patterns are regular expressions with LIKE's `%` and `_`. As in Flink, a `.` is any character too.
fn similar_as_regex(pattern: &str, escape: Option<char>) -> Result<Regex> {
    let mut pattern = pattern.replace("[:WHITESPACE:]", "[:Space:]");
    for class in ["Alpha", "Upper", "Lower", "Digit", "Space", "Alnum"] {
        for spelling in [class.to_owned(), class.to_uppercase(), class.to_lowercase()] {
            pattern = pattern.replace(&format!("[:{spelling}:]"), &format!("\0p{{{class}}}"));
        }
    }
    let mut translated = String::new();
    let mut is_in_class = false;
    let mut chars = pattern.chars();
    while let Some(c) = chars.next() {
        match c {
            _ if Some(c) == escape => translated += &regex::escape(&chars.next().unwrap_or(c).to_string()),
            '\0' => translated.push('\\'),
            '%' if !is_in_class => translated += "(?s:.*)",
            '_' if !is_in_class => translated.push('.'),
            '\\' | '$' => translated.extend(['\\', c]),
            _ => {
                is_in_class = c == '[' || (is_in_class && c != ']');
                translated.push(c);
            }
        }
    }
    Regex::of_whole(&translated)
}

fn like(site: &mut Site) -> Bound {
    if site.takes(&[TEXT, TEXT, TEXT], 1)?.args.len() == 3 {
        let pattern = like_as_regex(site.constant(1)?.text(), site.constant(2)?.text().chars().next())?;
        return site.gives(Type::Boolean, move |args| pattern.is_match(args[0].text()));
    }
    // MySQL, Hive and older Flink take the backslash for an escape, so this may not be what was meant.
    let constant = site.args.get(1).and_then(Expr::as_literal).map_or("", Datum::text);
    if ["\\_", "\\%", "\\\\"].iter().any(|pair| constant.contains(pair)) {
        notice::warn_once(format_args!(
            "{}: as in Flink 2.3, a backslash in LIKE is an ordinary character; to escape with it, add ESCAPE '\\'",
            site.at
        ));
    }
    let pattern = site.prepare(1, |text| like_as_regex(text, None))?;
    site.tries(Type::Boolean, move |args| pattern.with(args, |pattern| pattern.is_match(args[0].text())))
}

fn like_as_regex(pattern: &str, escape: Option<char>) -> Result<regex::Regex> {
    let mut translated = "(?s)^".to_owned();
    let mut chars = pattern.chars();
    while let Some(c) = chars.next() {
        match c {
            _ if Some(c) == escape => translated += &regex::escape(&chars.next().unwrap_or(c).to_string()),
            '%' => translated += ".*",
            '_' => translated += ".",
            _ => translated += &regex::escape(&c.to_string()),
        }
    }
    Ok(regex::Regex::new(&(translated + "$"))?)
}

fn str_to_map(site: &mut Site) -> Bound {
    site.takes(&[TEXT, TEXT, TEXT], 2)?.default(1, ",", TEXT).default(2, "=", TEXT);
    let between_entries = Regex::new(site.constant(1)?.text())?;
    let behind_key = Regex::new(site.constant(2)?.text())?;
    site.tries(Type::Map((TEXT, TEXT).into()), move |args| {
        let mut entries = between_entries.split(args[0].text(), usize::MAX)?;
        // Java leaves out the empty parts at the end.
        while entries.last() == Some(&"") {
            entries.pop();
        }
        let mut keys_and_values = Vec::with_capacity(2 * entries.len());
        for entry in entries {
            let parts = behind_key.split(entry, 2)?;
            keys_and_values.extend([parts.first(), parts.get(1)].map(|part| Datum::from(part.copied())));
        }
        Ok(Datum::of_map(&keys_and_values))
    })
}
