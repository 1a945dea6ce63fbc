//! Functions that make JSON text.

use std::collections::BTreeMap;

use anyhow::Context;

use super::{Bound, Site, json_path};
use crate::sql::plan::expr::{self, Expr};
use crate::sql::value::{Datum, Type, json};

const TEXT: Type = Type::Text;

/// Unlike the format `json`, these functions write times with a `T`.
pub fn text_of(value: &Datum, ty: &Type) -> String {
    let mut bytes = Vec::new();
    json::Style { has_iso_times: true, ..json::Style::PLAIN }.write(value, ty, &mut bytes);
    String::from_utf8_lossy(&bytes).into_owned()
}

fn is_constructor(name: &str) -> bool {
    matches!(name.split(' ').next(), Some("JSON_OBJECT" | "JSON_ARRAY"))
}

/// Whether its text goes into other JSON as it is, and not as a string.
pub fn is_json(value: &Expr) -> bool {
    is_constructor(value.callee()) || matches!(value.callee(), "JSON" | "JSON ARRAY" | "JSON OBJECT")
}

/// A call of constants would become one itself, and an outer call could no longer tell that it is JSON.
fn keep_unfolded(site: &mut Site) {
    site.args.push(Expr::test(expr::Kind::Coalesce, Vec::new()));
}

/// With only ASCII in it.
fn quoted(text: &str) -> String {
    let mut quoted = String::new();
    for c in text_of(&text.into(), &TEXT).chars() {
        match c {
            '/' => quoted += "\\/",
            _ if c.is_ascii() => quoted.push(c),
            _ => quoted.extend(c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}"))),
        }
    }
    quoted
}

/// JSON_ARRAY and JSON_OBJECT, whose names may end in a clause about NULL.
fn construct(site: &mut Site) -> Bound {
    let is_array = site.name.starts_with("JSON_ARRAY");
    let keeps_nulls = matches!(site.name, "JSON_ARRAY NULL ON NULL" | "JSON_OBJECT");
    if !is_array && site.args.len() % 2 == 1 {
        return site.mismatch();
    }
    let kinds: Vec<_> = site.args.iter().map(|arg| (arg.ty.clone(), is_json(arg))).collect();
    keep_unfolded(site);
    site.lenient().gives(TEXT, move |args| {
        let json_of = |at: usize| match &kinds[at] {
            (_, true) if !args[at].is_null() => args[at].text().to_owned(),
            (ty, _) => text_of(&args[at], ty),
        };
        let is_kept = |at: &usize| keeps_nulls || !args[*at].is_null();
        if is_array {
            let items: Vec<_> = (0..kinds.len()).filter(is_kept).map(json_of).collect();
            return format!("[{}]", items.join(","));
        }
        // Flink sorts the members, and keeps the last of those that share a name.
        let values = (1..kinds.len()).step_by(2).filter(is_kept);
        let mut members = BTreeMap::new();
        members.extend(values.map(|at| (json_of(at - 1), json_of(at))));
        let members: Vec<_> = members.iter().map(|(name, value)| format!("{name}:{value}")).collect();
        format!("{{{}}}", members.join(","))
    })
}

pub fn bind(site: &mut Site) -> Bound {
    let name = site.name;
    match name {
        "JSON_QUOTE" => site.takes(&[TEXT], 0)?.gives(TEXT, |args| quoted(args[0].text())),
        "JSON_UNQUOTE" => site.takes(&[TEXT], 0)?.gives(TEXT, |args| {
            let text = args[0].text();
            let unquoted = serde_json::from_str::<String>(text)
                .ok()
                .filter(|_| text.starts_with('"') && text.ends_with('"'));
            unquoted.map_or(args[0].clone(), Datum::from)
        }),
        "JSON" => {
            site.takes(&[TEXT], 0)?;
            keep_unfolded(site);
            site.lenient().tries(TEXT, |args| {
                if args[0].text().trim().is_empty() {
                    return Ok(None);
                }
                let parsed = serde_json::from_str(args[0].text()).context("JSON takes text that is JSON")?;
                Ok(Some(json_path::spelt(parsed)))
            })
        }
        "JSON_STRING" => {
            let ty = site.count(1..=1)?.ty(0);
            site.gives(TEXT, move |args| text_of(&args[0], &ty))
        }
        _ if is_constructor(name) => construct(site),
        _ => Ok(None),
    }
}
