//! Comparisons, conditions and NULL.

use hashbrown::HashSet;

use super::{Bound, Site, call, cast, unify};
use crate::sql::plan::expr::{Expr, Kind, compare_rows};
use crate::sql::value::codec::encoded;
use crate::sql::value::{Datum, Type};

pub fn bind(site: &mut Site) -> Bound {
    let name = site.name;
    match name {
        "=" | "<>" | "<" | "<=" | ">" | ">=" => {
            if matches!(name, "=" | "<>") {
                site.spell_id()?;
            }
            site.unify()?;
            site.special(Kind::Compare(['<', '=', '>'].map(|symbol| name.contains(symbol))), Type::Boolean)
        }
        "AND" | "OR" | "NOT" | "IS TRUE" | "IS FALSE"
            if site.args.iter().any(|arg| !matches!(arg.ty, Type::Boolean | Type::Null)) =>
        {
            site.mismatch()
        }
        "AND" | "OR" => site.special(Kind::Logic(name == "OR"), Type::Boolean),
        "NOT" => site.gives(Type::Boolean, |args| !args[0].is_true()),
        "IS TRUE" => site.lenient().gives(Type::Boolean, |args| args[0].is_true()),
        "IS FALSE" => site.lenient().gives(Type::Boolean, |args| args[0] == false.into()),
        "IS NULL" => site.lenient().gives(Type::Boolean, |args| args[0].is_null()),
        "IS NOT DISTINCT FROM" => {
            site.unify().and_then(|_| site.lenient().gives(Type::Boolean, |args| args[0] == args[1]))
        }
        "IN" if site.ty(0) == Type::Float => among_floats(site),
        "IN" | "WHEN" => among(site),
        "CASE" | "IF" => {
            let last = site.count(3..=if name == "IF" { 3 } else { usize::MAX })?.args.len() - 1;
            if site.args[..last]
                .iter()
                .step_by(2)
                .any(|condition| !matches!(condition.ty, Type::Boolean | Type::Null))
            {
                return site.mismatch();
            }
            let results = site.args.iter_mut().enumerate().filter(|(at, _)| at % 2 == 1 || *at == last);
            let ty = unify(results.map(|(_, result)| result), site.at, site.settings)?;
            site.special(Kind::Case, ty)
        }
        "COALESCE" | "IFNULL" => {
            site.spell_id()?;
            site.count(1..=usize::MAX)?.unify().and_then(|ty| site.special(Kind::Coalesce, ty))
        }
        "NULLIF" if is_large(site) => {
            let ty = site.count(2..=2)?.ty(0);
            site.cast(1, &ty)?.lenient().gives(ty, |args| (args[0] != args[1]).then(|| args[0].clone()))
        }
        "NULLIF" => {
            let value = site.count(2..=2)?.args[0].clone();
            let ty = site.ty(0);
            site.args =
                vec![call("=", site.args.clone(), site.at, site.settings)?, Expr::null(ty.clone()), value];
            site.special(Kind::Case, ty)
        }
        "BETWEEN" | "BETWEEN SYMMETRIC" => between(site),
        "CASE OF" => case_of(site),
        "ELT" => {
            site.require(site.args.len() >= 2 && matches!(site.ty(0), Type::Int(_) | Type::Null))?;
            let ty = unify(&mut site.args[1..], site.at, site.settings)?;
            site.special(Kind::Choice, ty)
        }
        "TYPEOF" => Ok(Some(Expr::literal(site.count(1..=2)?.ty(0).to_string(), Type::Text))),
        "GREATEST" | "LEAST" => {
            let ty = site.count(1..=usize::MAX)?.unify()?;
            let is_least = name == "LEAST";
            site.gives(ty, move |args| {
                args.iter().max_by(|a, b| if is_least { b.compare(a) } else { a.compare(b) }).cloned()
            })
        }
        _ => Ok(None),
    }
}

/// Whether the first argument is too large to be copied, as the plainer way to bind the call would do.
fn is_large(site: &Site) -> bool {
    site.args.first().is_some_and(|first| first.size() > site.settings.most_copied())
}

fn between(site: &mut Site) -> Bound {
    let is_symmetric = site.name != "BETWEEN";
    site.unify()?;
    site.lenient().gives(Type::Boolean, move |args| {
        let is_at_most = |a: &Datum, b: &Datum| (!a.is_null() && !b.is_null()).then(|| a.compare(b).is_le());
        let within = |low: &Datum, high: &Datum| match (is_at_most(low, &args[0]), is_at_most(&args[0], high))
        {
            (Some(false), _) | (_, Some(false)) => Some(false),
            (a, b) => a.and(b),
        };
        let other_way = if is_symmetric { within(&args[2], &args[1]) } else { Some(false) };
        match (within(&args[1], &args[2]), other_way) {
            (Some(true), _) | (_, Some(true)) => Some(true),
            (a, b) => a.and(b),
        }
    })
}

/// The arguments are the subject, then values and results in turn, and the result for none.
fn case_of(site: &mut Site) -> Bound {
    let otherwise = site.args.pop();
    let mut compared = vec![site.args.remove(0)];
    let mut results = Vec::new();
    for (at, arg) in site.args.drain(..).enumerate() {
        if at % 2 == 0 { compared.push(arg) } else { results.push(arg) }
    }
    results.extend(otherwise);
    let ty = unify(&mut results, site.at, site.settings)?;
    site.args = compared;
    site.unify()?;
    let place = site.lenient().make(Type::INT, |args| {
        let found = args[1..].iter().position(|value| !value.is_null() && *value == args[0]);
        Ok(Datum::Int(found.map_or(args.len(), |at| at + 1) as i64))
    });
    site.args = [place].into_iter().chain(results).collect();
    site.special(Kind::Choice, ty)
}

/// Flink rounds the constants of IN to a FLOAT's digits, so 0.1 is found. It does not do so for `=`.
fn among_floats(site: &mut Site) -> Bound {
    let common = site.count(2..=usize::MAX)?.unify()?;
    for constant in site.args[1..].iter_mut().filter(|arg| arg.as_literal().is_some()) {
        let rounded = cast(constant.clone(), &Type::Float, false, site.at, site.settings)?;
        *constant = cast(rounded, &common, false, site.at, site.settings)?;
    }
    among(site)
}

/// A NULL field is equal to nothing, so here the list has to be walked.
fn among_rows(row: &Datum, others: &[Datum]) -> Option<bool> {
    let mut is_found = Some(false);
    for other in others {
        match compare_rows(row.list(), other.list(), &[false, true, false]).filter(|_| !other.is_null()) {
            Some(true) => return Some(true),
            Some(false) => {}
            None => is_found = None,
        }
    }
    is_found
}

/// A long list of constants is looked up, not walked.
fn among(site: &mut Site) -> Bound {
    site.count(2..=usize::MAX)?.unify()?;
    let constants: Option<HashSet<_>> =
        site.args[1..].iter().map(|arg| arg.as_literal().map(encoded)).collect();
    let Some(constants) = constants.filter(|constants| constants.len() > 8) else {
        if is_large(site) && !site.args[0].is_row_of_values() {
            return site.lenient().gives(Type::Boolean, |args| {
                let is_found = !args[0].is_null() && args[1..].contains(&args[0]);
                (is_found || !args.iter().any(Datum::is_null)).then_some(is_found)
            });
        }
        let equal = |other: &Expr| {
            Expr::test(crate::sql::plan::expr::EQUAL, vec![site.args[0].clone(), other.clone()])
        };
        let mut choices: Vec<_> = site.args[1..].iter().map(equal).collect();
        return Ok(Some(if choices.len() == 1 {
            choices.remove(0)
        } else {
            Expr::test(Kind::Logic(true), choices)
        }));
    };
    let mut sorted: Vec<_> = constants.iter().collect();
    sorted.sort();
    let name = format!(
        "IN {} constants #{:x}",
        sorted.len(),
        xxhash_rust::xxh3::xxh3_64(&sorted.into_iter().flatten().copied().collect::<Vec<_>>())
    );
    let has_null = constants.contains(&encoded(&Datum::Null));
    let rows: Vec<_> = site.args[1..].iter().filter_map(Expr::as_literal).cloned().collect();
    let mut site = Site::new(&name, vec![site.args[0].clone()], site.at, site.settings);
    let rows = if site.args[0].is_row_of_values() { rows } else { Vec::new() };
    let has_null_field = |row: &Datum| row.list().iter().any(Datum::is_null);
    let rows_have_null_field = rows.iter().any(has_null_field);
    site.gives(Type::Boolean, move |args| {
        if !rows.is_empty() && (rows_have_null_field || has_null_field(&args[0])) {
            return among_rows(&args[0], &rows);
        }
        Some(constants.contains(&encoded(&args[0]))).filter(|&is_found| is_found || !has_null)
    })
}

impl Site<'_> {
    /// Where types are guessed, an id may be text in one input and a number in another. Both are then text.
    fn spell_id(&mut self) -> anyhow::Result<()> {
        if self.settings.has_guessed_types && self.args.len() == 2 {
            match (self.ty(0), self.ty(1)) {
                (Type::Int(_), Type::Text) => _ = self.cast(0, &Type::Text)?,
                (Type::Text, Type::Int(_)) => _ = self.cast(1, &Type::Text)?,
                _ => {}
            }
        }
        Ok(())
    }
}
