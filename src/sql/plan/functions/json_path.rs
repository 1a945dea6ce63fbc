//! Functions that look into JSON text.
//!
//! A path that finds nothing is an error if it is `strict`, which is the default, and "empty" if it is `lax`. Both
//! give NULL, unless a clause says otherwise.

use anyhow::{Context, Result, bail};
use bigdecimal::BigDecimal;
use serde_json::Value as Json;

use super::{Bound, Site};
use crate::record::{Kind, Scanner, Value, excerpt};
use crate::sql::value::{Datum, Type};

const TEXT: Type = Type::Text;

enum Step {
    Member(String),
    /// A negative place counts from the end.
    Element(isize),
    All,
}

struct Path {
    is_lax: bool,
    steps: Vec<Step>,
}

enum Found {
    Nothing,
    /// Its text, and whether that is a string's.
    Scalar(Datum, bool),
    Nested(String),
}

fn path(text: &str) -> Result<Path> {
    let (mode, rest) = text.trim().split_once('$').unwrap_or(("none", ""));
    let mode = mode.trim().to_lowercase();
    let steps = steps_of(rest).filter(|_| matches!(&*mode, "" | "lax" | "strict")).with_context(|| {
        format!("the JSON path {text} is not supported; a path has members, indexes and *, as in $.a[0].b[*]")
    })?;
    Ok(Path { is_lax: mode == "lax", steps })
}

fn steps_of(mut rest: &str) -> Option<Vec<Step>> {
    let mut steps = Vec::new();
    while !rest.is_empty() {
        let bracketed = rest.trim_start_matches('.').strip_prefix('[');
        let start = bracketed.or(rest.strip_prefix('.'))?;
        let len = if bracketed.is_some() {
            start.find(']')?
        } else {
            start.find(['.', '[']).unwrap_or(start.len())
        };
        let name = &start[..len];
        let is_quoted = name.starts_with(['\'', '"']);
        steps.push(match name.parse() {
            _ if name == "*" => Step::All,
            Ok(index) if bracketed.is_some() => Step::Element(index),
            _ if !is_quoted && (bracketed.is_some() || name.is_empty() || name.contains(['*', '?', '('])) => {
                return None;
            }
            _ => Step::Member(name.trim_matches(['\'', '"']).to_owned()),
        });
        rest = &start[len + usize::from(bracketed.is_some())..];
    }
    Some(steps)
}

/// Like Flink, it passes over whatever follows the first value.
fn first_value(document: &str) -> Option<Json> {
    serde_json::Deserializer::from_str(document).into_iter().next()?.ok()
}

/// As Java's `BigDecimal` spells it: `1e3` is `1E+3`.
fn java_number(text: &str) -> String {
    let is_plain = !text.contains(['e', 'E']) && !text.starts_with("-0") && !text.contains("0.000000");
    let Some(number) = text.parse::<BigDecimal>().ok().filter(|_| !is_plain) else { return text.to_owned() };
    let (digits, scale) = number.as_bigint_and_exponent();
    let unsigned = digits.magnitude().to_string();
    let exponent = (unsigned.len() as i64 - 1).saturating_sub(scale);
    if scale >= 0 && exponent >= -6 {
        return number.to_plain_string();
    }
    let sign = if digits < 0.into() { "-" } else { "" };
    let point = if unsigned.len() > 1 { "." } else { "" };
    format!("{sign}{}{point}{}E{exponent:+}", &unsigned[..1], &unsigned[1..])
}

/// As Flink writes it, with the members in order.
pub fn spelt(json: Json) -> String {
    match json {
        Json::Number(number) => java_number(number.as_str()),
        Json::Array(items) => format!("[{}]", Vec::from_iter(items.into_iter().map(spelt)).join(",")),
        Json::Object(mut members) => {
            members.sort_keys();
            let member = |(name, value)| format!("{}:{}", Json::String(name), spelt(value));
            format!("{{{}}}", Vec::from_iter(members.into_iter().map(member)).join(","))
        }
        other => other.to_string(),
    }
}

fn place(index: isize, len: usize) -> usize {
    if index < 0 { len.wrapping_add_signed(index) } else { index as usize }
}

/// The quick way, for a path without `*`. `None` if the document is not of the shape that the first step needs.
fn scan(document: &str, steps: &[Step]) -> Option<Found> {
    let found = |value: Value| match value.text() {
        None => Found::Nothing,
        Some(text) if value.kind() == Kind::Nested => Found::Nested(text.into_owned()),
        Some(text) => Found::Scalar(Datum::of_text(text), !matches!(value.kind(), Kind::Number | Kind::Bool)),
    };
    let below = |document: &str, rest| scan(document, rest).unwrap_or(Found::Nothing);
    let mut scanner = Scanner::default();
    Some(match steps {
        [Step::Member(name), rest @ ..] => match scanner.scan(document).ok()?.exact(name).map(found) {
            Some(Found::Nested(nested)) if !rest.is_empty() => below(&nested, rest),
            found => found.filter(|_| rest.is_empty()).unwrap_or(Found::Nothing),
        },
        [Step::Element(at), rest @ ..] => {
            let elements = Scanner::elements(document).ok()?;
            elements.get(place(*at, elements.len())).map_or(Found::Nothing, |element| below(element, rest))
        }
        [Step::All, ..] => return None,
        [] => {
            let wrapped = format!("{{\"\":{document}}}");
            found(scanner.scan(&wrapped).ok().filter(|wrapper| wrapper.fields().count() == 1)?.exact("")?)
        }
    })
}

impl Path {
    /// Plans before version 3 are not `is_current`. To them a document has one value, and a number its own spelling.
    fn find(&self, document: &str, is_current: bool) -> Found {
        let gives_list = self.steps.iter().any(|step| matches!(step, Step::All));
        match if gives_list { None } else { scan(document, &self.steps) } {
            Some(Found::Scalar(number, false)) if is_current => {
                Found::Scalar(java_number(number.text()).into(), false)
            }
            Some(found) => found,
            None if is_current => self.walk(document, gives_list).unwrap_or(Found::Nothing),
            None => Found::Nothing,
        }
    }

    fn walk(&self, document: &str, gives_list: bool) -> Option<Found> {
        let mut values = vec![first_value(document).filter(|json| !json.is_null())?];
        let mut has_branched = false;
        for step in &self.steps {
            let below = |value: Json| match (step, value) {
                (Step::Member(name), Json::Object(mut members)) => Vec::from_iter(members.remove(name)),
                (Step::Element(at), Json::Array(items)) => {
                    let at = place(*at, items.len());
                    Vec::from_iter(items.into_iter().nth(at))
                }
                (Step::All, Json::Object(members)) => members.into_values().collect(),
                (Step::All, Json::Array(items)) => items,
                _ => Vec::new(),
            };
            values = values.into_iter().flat_map(below).collect();
            has_branched |= matches!(step, Step::All);
            if values.is_empty() && !has_branched && !(gives_list && self.is_lax) {
                return None;
            }
        }
        Some(match if gives_list { Json::Array(values) } else { values.pop()? } {
            Json::Null => Found::Nothing,
            Json::String(text) => Found::Scalar(text.into(), true),
            nested @ (Json::Array(_) | Json::Object(_)) => Found::Nested(nested.to_string()),
            other => Found::Scalar(spelt(other).into(), false),
        })
    }

    /// What the clauses say where the path has found nothing of the right kind. They are `args[2..6]`.
    fn otherwise(&self, args: &[Datum]) -> Result<Datum> {
        let is_empty = self.is_lax && args[0].text().trim() != "null";
        let clause = if is_empty { 2 } else { 4 };
        Ok(match args.get(clause).map_or("NULL", Datum::text) {
            "ERROR" => {
                bail!("the path {} finds nothing that fits in {}", args[1].text(), excerpt(args[0].text()))
            }
            "DEFAULT" => args[clause + 1].clone(),
            "EMPTY ARRAY" => "[]".into(),
            "EMPTY OBJECT" => "{}".into(),
            "TRUE" if !is_empty => true.into(),
            "FALSE" => false.into(),
            _ => Datum::Null,
        })
    }
}

pub fn bind(site: &mut Site) -> Bound {
    let is_current = site.is_current();
    let name = site.name;
    if name == "IS JSON" {
        return site
            .takes(&[TEXT, TEXT], 1)?
            .lenient()
            .gives(Type::Boolean, move |args| is_json(args, is_current));
    }
    // The parser has put the clauses behind the path.
    let types = [TEXT, TEXT, TEXT, TEXT, TEXT, TEXT, TEXT, Type::Boolean];
    let with_clauses = if name == "JSON_QUERY" { 8 } else { 6 };
    let has_clauses = site.args.len() == with_clauses;
    let path = site.takes(&types[..if has_clauses { with_clauses } else { 2 }], 0)?.prepare(1, path)?;
    let gives_array = has_clauses && name == "JSON_QUERY" && site.constant(7)?.is_true();
    let (ty, answer): (_, Answer) = match name {
        "JSON_EXISTS" => (Type::Boolean, exists),
        "JSON_VALUE" => (TEXT, value),
        _ if gives_array => (Type::Array(TEXT.into()), query),
        _ => (TEXT, query),
    };
    site.lenient().tries(ty, move |args| {
        if args[0].is_null() || args[1].is_null() {
            return Ok(Datum::Null);
        }
        path.try_with(args, |path| answer(path.find(args[0].text(), is_current), path, args, is_current))
    })
}

type Answer = fn(Found, &Path, &[Datum], bool) -> Result<Datum>;

fn is_json(args: &[Datum], is_current: bool) -> bool {
    let document = args[0].text();
    let is_valid = scan(document, &[]).is_some() || (is_current && first_value(document).is_some());
    let kind = match document.trim_start().as_bytes().first() {
        Some(b'{') => "OBJECT",
        Some(b'[') => "ARRAY",
        _ => "SCALAR",
    };
    is_valid && args.get(1).is_none_or(|wanted| wanted.text() == kind)
}

fn exists(found: Found, path: &Path, args: &[Datum], _: bool) -> Result<Datum> {
    match found {
        Found::Nothing if args.len() == 2 => Ok(false.into()),
        Found::Nothing => path.otherwise(args),
        _ => Ok(true.into()),
    }
}

fn value(found: Found, path: &Path, args: &[Datum], _: bool) -> Result<Datum> {
    if let Found::Scalar(text, _) = found { Ok(text) } else { path.otherwise(args) }
}

fn query(found: Found, path: &Path, args: &[Datum], is_current: bool) -> Result<Datum> {
    let wrapper = args.get(6).map_or("WITHOUT", Datum::text);
    let parsed = match found {
        Found::Nested(json) => serde_json::from_str(&json).ok(),
        Found::Scalar(text, true) if wrapper != "WITHOUT" => Some(Json::from(text.text())),
        Found::Scalar(json, false) if wrapper != "WITHOUT" => serde_json::from_str(json.text()).ok(),
        _ => None,
    };
    let gives_array = args.get(7).is_some_and(Datum::is_true);
    let is_wrapped =
        |json: &Json| wrapper == "UNCONDITIONAL" || (wrapper == "CONDITIONAL" && !json.is_array());
    match parsed.map(|json| if is_wrapped(&json) { Json::Array(vec![json]) } else { json }) {
        Some(Json::Array(items)) if gives_array => {
            let item = |item| match item {
                Json::Null => Datum::Null,
                Json::String(text) => text.into(),
                other => spelt(other).into(),
            };
            Ok(Datum::List(items.into_iter().map(item).collect()))
        }
        Some(json) if !gives_array => Ok(if is_current { spelt(json) } else { json.to_string() }.into()),
        _ => match path.otherwise(args)? {
            Datum::Text(_) if gives_array => Ok(Datum::List([].into())),
            other => Ok(other),
        },
    }
}
