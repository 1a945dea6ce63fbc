//! Functions of arrays, maps and rows.

use super::{Bound, Site, cast, unify};
use crate::sql::syntax::refuse;
use crate::sql::value::{Datum, Type};

pub fn bind(site: &mut Site) -> Bound {
    let ty = site.ty(0);
    let list = |args: &[Datum]| Datum::List(args.into());
    match (site.name, &ty) {
        ("ARRAY", _) => {
            site.unify().and_then(|element| site.lenient().gives(Type::Array(element.into()), list))
        }
        ("MAP", _) if site.args.len().is_multiple_of(2) => {
            let [key, value] = [0, 1]
                .map(|first| unify(site.args.iter_mut().skip(first).step_by(2), site.at, site.settings));
            site.lenient().gives(Type::Map((key?, value?).into()), Datum::of_map)
        }
        ("ROW", _) => {
            let fields = site
                .args
                .iter()
                .enumerate()
                .map(|(at, arg)| (format!("EXPR${at}"), arg.ty.clone()))
                .collect();
            site.lenient().gives(Type::Row(fields), list)
        }
        (".", Type::Row(fields)) => {
            let name = site.constant(1)?;
            let Some(at) = fields.iter().position(|field| field.0.eq_ignore_ascii_case(name.text())) else {
                refuse!(site.at, "{ty} has no field {}", name.text())
            };
            site.gives(fields[at].1.clone(), move |args| args[0].list().get(at).cloned())
        }
        ("]", Type::Array(element)) if matches!(site.ty(1), Type::Int(_)) => site
            .gives((**element).clone(), |args| {
                args[0].list().get(usize::try_from(args[1].int()).ok()?.checked_sub(1)?).cloned()
            }),
        ("]", Type::Map(_)) | ("ARRAY_CONTAINS", Type::Array(_)) => {
            site.args[1] =
                cast(site.count(2..=2)?.args[1].clone(), ty.item(0), false, site.at, site.settings)?;
            match site.name {
                "]" => site.gives(ty.item(1).clone(), |args| {
                    args[0].list().chunks(2).rfind(|pair| pair[0] == args[1]).map(|pair| pair[1].clone())
                }),
                _ => site.lenient().gives(Type::Boolean, |args| {
                    (!args[0].is_null()).then(|| args[0].list().contains(&args[1]))
                }),
            }
        }
        ("CARDINALITY", Type::Array(_) | Type::Map(_)) => {
            let width = 1 + i64::from(matches!(ty, Type::Map(_)));
            site.gives(Type::INT, move |args| args[0].list().len() as i64 / width)
        }
        ("MAP_KEYS" | "MAP_VALUES", Type::Map(_)) => {
            let first = usize::from(site.name == "MAP_VALUES");
            site.gives(Type::Array(ty.item(first).clone().into()), move |args| {
                Datum::List(args[0].list().iter().skip(first).step_by(2).cloned().collect())
            })
        }
        ("ARRAY_JOIN", Type::Array(element)) if **element == Type::Text && site.ty(1) == Type::Text => site
            .gives(Type::Text, |args| {
                let parts = args[0]
                    .list()
                    .iter()
                    .filter_map(|item| if item.is_null() { args.get(2) } else { Some(item) });
                parts.map(Datum::text).collect::<Vec<_>>().join(args[1].text())
            }),
        (
            "MAP" | "." | "]" | "ARRAY_CONTAINS" | "CARDINALITY" | "MAP_KEYS" | "MAP_VALUES" | "ARRAY_JOIN",
            _,
        ) => site.mismatch(),
        _ => Ok(None),
    }
}
