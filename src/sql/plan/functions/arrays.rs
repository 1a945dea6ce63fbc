//! Functions that make an array or a map of others. Two NULL items count as equal.

use anyhow::{Result, ensure};
use hashbrown::HashSet;

use super::{Bound, Site};
use crate::sql::value::codec::encoded;
use crate::sql::value::{Datum, Type};

fn list<'a>(items: impl IntoIterator<Item = &'a Datum>) -> Datum {
    Datum::List(items.into_iter().cloned().collect())
}

fn distinct<'a>(items: impl IntoIterator<Item = &'a Datum>) -> Datum {
    let mut seen = HashSet::new();
    list(items.into_iter().filter(|item| seen.insert(encoded(item))))
}

pub fn bind(site: &mut Site) -> Bound {
    let ty = site.ty(0);
    match (site.name, &ty) {
        ("MAP_ENTRIES", Type::Map(pair)) => {
            let entry = Type::Row([("key".into(), pair.0.clone()), ("value".into(), pair.1.clone())].into());
            site.count(1..=1)?.gives(Type::Array(entry.into()), |args| {
                Datum::List(args[0].list().chunks(2).map(list).collect())
            })
        }
        ("MAP_UNION", Type::Map(_)) => {
            let ty = site.unify()?;
            site.gives(ty, |args| Datum::of_map(&Vec::from_iter(args.iter().flat_map(Datum::list).cloned())))
        }
        (_, Type::Array(element)) => of_array(site, element),
        _ => Ok(None),
    }
}

/// Gives the array and the second argument one type of item, and returns the array's.
fn with_item(site: &mut Site) -> Result<Type> {
    let Some(item) = site.count(2..=2)?.ty(0).item(0).common(&site.ty(1)) else { return site.mismatch() };
    let ty = Type::Array(item.clone().into());
    site.cast(0, &ty)?.cast(1, &item)?;
    Ok(ty)
}

fn of_array(site: &mut Site, element: &Type) -> Bound {
    let name = site.name;
    let ty = site.ty(0);
    match name {
        "ELEMENT" => site.count(1..=1)?.tries(element.clone(), |args| {
            ensure!(args[0].list().len() <= 1, "ELEMENT takes an array of at most one item; use array[1]");
            Ok(args[0].list().first().cloned())
        }),
        "ARRAY_APPEND" | "ARRAY_PREPEND" => {
            let ty = with_item(site)?;
            let appends = name == "ARRAY_APPEND";
            site.lenient().gives(ty, move |args| {
                let mut items = args[0].list().to_vec();
                items.insert(if appends { items.len() } else { 0 }, args[1].clone());
                (!args[0].is_null()).then(|| Datum::List(items.into()))
            })
        }
        "ARRAY_REMOVE" => {
            let ty = with_item(site)?;
            site.lenient().gives(ty, |args| {
                (!args[0].is_null()).then(|| list(args[0].list().iter().filter(|item| **item != args[1])))
            })
        }
        "ARRAY_POSITION" => {
            with_item(site)?;
            site.gives(Type::INT, |args| {
                args[0].list().iter().position(|item| *item == args[1]).map_or(0, |at| at as i64 + 1)
            })
        }
        "ARRAY_DISTINCT" => site.count(1..=1)?.gives(ty, |args| distinct(args[0].list())),
        "ARRAY_REVERSE" => site.count(1..=1)?.gives(ty, |args| list(args[0].list().iter().rev())),
        "ARRAY_MIN" | "ARRAY_MAX" => {
            let is_least = name == "ARRAY_MIN";
            site.count(1..=1)?.gives(element.clone(), move |args| {
                let items = args[0].list().iter().filter(|item| !item.is_null());
                items.max_by(|a, b| if is_least { b.compare(a) } else { a.compare(b) }).cloned()
            })
        }
        "ARRAY_SORT" => {
            site.count(1..=3)?;
            site.require(site.args[1..].iter().all(|arg| arg.ty == Type::Boolean))?;
            site.gives(ty, sorted)
        }
        "ARRAY_SLICE" => {
            site.count(2..=3)?;
            site.require(site.args[1..].iter().all(|arg| matches!(arg.ty, Type::Int(_))))?;
            site.gives(ty, |args| {
                let items = args[0].list();
                let len = items.len() as i64;
                // A place counts from 1, and a negative one from the end.
                let place = |place: i64| if place < 0 { len + place + 1 } else { place.max(1) };
                let first = place(args[1].int()).max(1);
                let last = args.get(2).map_or(len, |last| place(last.int())).min(len);
                list(if first <= last { &items[first as usize - 1..last as usize] } else { &[] })
            })
        }
        "ARRAY_CONCAT" => {
            let ty = site.unify()?;
            site.gives(ty, |args| list(args.iter().flat_map(Datum::list)))
        }
        "ARRAY_UNION" => {
            let ty = site.count(2..=2)?.unify()?;
            site.gives(ty, |args| distinct(args.iter().flat_map(Datum::list)))
        }
        "ARRAY_EXCEPT" | "ARRAY_INTERSECT" => {
            let ty = site.count(2..=2)?.unify()?;
            let keeps_shared = name == "ARRAY_INTERSECT";
            site.gives(ty, move |args| {
                let others: HashSet<_> = args[1].list().iter().map(encoded).collect();
                distinct(args[0].list().iter().filter(|item| others.contains(&encoded(item)) == keeps_shared))
            })
        }
        "MAP_FROM_ARRAYS" => {
            let Type::Array(value) = site.count(2..=2)?.ty(1) else { return site.mismatch() };
            site.tries(Type::Map((element.clone(), (*value).clone()).into()), |args| {
                let keys = args[0].list();
                let values = args[1].list();
                ensure!(
                    keys.len() == values.len(),
                    "MAP_FROM_ARRAYS has {} keys and {} values",
                    keys.len(),
                    values.len()
                );
                let entries = keys.iter().zip(values).flat_map(|(key, value)| [key.clone(), value.clone()]);
                Ok(Datum::of_map(&Vec::from_iter(entries)))
            })
        }
        _ => Ok(None),
    }
}

fn sorted(args: &[Datum]) -> Datum {
    let ascends = args.get(1).is_none_or(Datum::is_true);
    let has_nulls_first = args.get(2).map_or(ascends, Datum::is_true);
    let mut items = args[0].list().to_vec();
    items.sort_by(|a, b| {
        let is_as_usual = if a.is_null() || b.is_null() { has_nulls_first } else { ascends };
        if is_as_usual { a.compare(b) } else { b.compare(a) }
    });
    Datum::List(items.into())
}
