//! Makes an aggregate's result of the values that its operator has gathered or tallied. No script can name these.

use anyhow::{Result, bail, ensure};

use super::json::text_of;
use super::{Bound, Site, call};
use crate::notice;
use crate::record::{MAX_RECORD_BYTES, excerpt};
use crate::sql::plan::expr::Expr;
use crate::sql::settings::Settings;
use crate::sql::syntax::{At, refuse};
use crate::sql::value::{Datum, Type};

/// The first argument is the operator's value.
pub fn finish(name: &str, args: Vec<Expr>, at: At, settings: &Settings) -> Result<Expr> {
    let finished = bind(&mut Site::new(name, args, at, settings))?;
    Ok(finished.expect("the planner asks only for these"))
}

fn first_field(row: &Datum) -> Datum {
    row.list().first().cloned().unwrap_or_default()
}

fn bind(site: &mut Site) -> Bound {
    let ty = site.ty(0);
    match site.name {
        "FIELD" => site.gives(ty.item(0).clone(), |args| first_field(&args[0])),
        "ITEMS" => site.gives(Type::Array(ty.item(0).item(0).clone().into()), |args| {
            Datum::List(args[0].list().iter().map(first_field).collect())
        }),
        "OR EMPTY" => site.lenient().gives(ty, |args| Datum::List(args[0].list().into())),
        "OR ZERO" => {
            let zero = super::cast(Expr::literal(0_i64, Type::INT), &ty, false, site.at, site.settings)?;
            call("COALESCE", vec![site.args.remove(0), zero], site.at, site.settings).map(Some)
        }
        "ELEMENTS" => site.tries(Type::Array(ty.item(0).clone().into()), |args| {
            let mut elements = Vec::new();
            for entry in args[0].list().chunks(2) {
                let len = elements.len() + entry[1].int().max(0) as usize;
                ensure!(
                    len <= MAX_RECORD_BYTES,
                    "a MULTISET has more than the limit of {MAX_RECORD_BYTES} elements"
                );
                elements.resize(len, entry[0].clone());
            }
            Ok(Datum::List(elements.into()))
        }),
        "JSON ARRAY" | "JSON OBJECT" => json(site),
        "PERCENTILE" => percentile(site),
        "ONLY VALUE" => only_value(site),
        _ => Ok(None),
    }
}

/// The further arguments say whether NULL is kept, and whether the values are JSON already.
fn json(site: &mut Site) -> Bound {
    let is_array = site.name == "JSON ARRAY";
    let place = usize::from(!is_array);
    let ty = site.ty(0).item(0).item(place).clone();
    site.lenient().tries(Type::Text, move |args| {
        let spell = |row: &Datum| match &row.list()[place] {
            Datum::Null if !args[1].is_true() => None,
            Datum::Text(json) if args[2].is_true() => Some(json.to_string()),
            value => Some(text_of(value, &ty)),
        };
        if is_array {
            return Ok(format!("[{}]", Vec::from_iter(args[0].list().iter().filter_map(spell)).join(",")));
        }
        let mut members = Vec::new();
        let mut last_key = None;
        for entry in args[0].list().chunks(2) {
            let key = &entry[0].list()[0];
            ensure!(!key.is_null(), "JSON_OBJECTAGG has a key that is NULL; filter it out");
            ensure!(
                entry[1].int() == 1 && last_key.replace(key) != Some(key),
                "JSON_OBJECTAGG has the key '{}' twice; GROUP BY it first",
                excerpt(key.text())
            );
            members.extend(spell(&entry[0]).map(|value| format!("{}:{value}", text_of(key, &Type::Text))));
        }
        Ok(format!("{{{}}}", members.join(",")))
    })
}

/// Each key of the tally is a value, perhaps with its frequency.
fn percentile(site: &mut Site) -> Bound {
    let is_list = matches!(site.ty(1), Type::Array(_));
    let ty = if is_list { Type::Array(Type::Double.into()) } else { Type::Double };
    site.require(site.ty(1).item(0).is_numeric())?.cast(1, &ty)?;
    let shares = site.constant(1)?;
    let shares = if is_list { shares.list().to_vec() } else { vec![shares] };
    if shares.iter().any(|share| share.is_null() || !(0.0..=1.0).contains(&share.float())) {
        refuse!(site.at, "PERCENTILE takes shares from 0.0 to 1.0");
    }
    site.gives(ty, move |args| {
        // Each value, and how many there are up to it.
        let mut counted = Vec::new();
        let mut total = 0_i64;
        for entry in args[0].list().chunks(2) {
            let frequency = entry[0].list().get(1).map_or(1, Datum::int);
            if let (&Datum::Float(value), 1..) = (&entry[0].list()[0], frequency) {
                total = total.saturating_add(frequency.saturating_mul(entry[1].int()));
                counted.push((value, total));
            }
        }
        let at_share = |share: &Datum| {
            // Counted from 1, so that it is rounded as in Flink.
            let place = share.float() * (total - 1) as f64 + 1.0;
            let [lower, higher] = [place.floor(), place.ceil()].map(|place| {
                counted[counted.partition_point(|value| value.1 < place as i64).min(counted.len() - 1)].0
            });
            let between = (place.ceil() - place) * lower + (place - place.floor()) * higher;
            Datum::Float(if lower == higher { lower } else { between })
        };
        match &shares[..] {
            _ if total == 0 => Datum::Null,
            [share] if !is_list => at_share(share),
            all => Datum::List(all.iter().map(at_share).collect()),
        }
    })
}

/// Takes one of a subquery's values, and their count. A job may see several rows only until its next changes come,
/// and it could never get past an error.
fn only_value(site: &mut Site) -> Bound {
    const CAUSE: &str = "a subquery that stands for a value has several rows";
    const CURE: &str = "aggregate it, as with MAX, or give it a LIMIT 1";
    let is_bounded = site.settings.is_bounded;
    let at = site.at;
    let ty = site.ty(0);
    site.lenient().tries(ty, move |args| {
        if args[1].int() <= 1 {
            return Ok(args[0].clone());
        }
        if is_bounded {
            bail!("{CAUSE}; {CURE}");
        }
        notice::warn_once(format_args!("{at}: {CAUSE}, and is NULL for as long as it has; {CURE}"));
        Ok(Datum::Null)
    })
}
