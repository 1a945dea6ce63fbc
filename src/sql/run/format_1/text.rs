//! A plan as the text that format 1 made its digests of. Not a byte of what this gives may change.

use std::fmt::Write;

use crate::sql::connect::Flow;
use crate::sql::plan::expr::{Expr, Kind};
use crate::sql::plan::refresh::Refresh;
use crate::sql::plan::{Aggregation, Join, Joining, Op, Plan, Rank, Timing, catalog::Table};
use crate::sql::syntax::ast::ColumnSource;
use crate::sql::value::json;

fn list(items: impl IntoIterator<Item = String>) -> String {
    items.into_iter().collect::<Vec<_>>().join(", ")
}

fn show(value: &Expr, names: &[String]) -> String {
    let args: Vec<_> = value.args.iter().map(|arg| show(arg, names)).collect();
    let name = match &value.kind {
        Kind::Column(at) | Kind::Outer(at) => return names[*at].clone(),
        Kind::Literal(constant) => {
            let mut text = Vec::new();
            json::write(constant, &value.ty, &mut text);
            return String::from_utf8_lossy(&text).into_owned();
        }
        Kind::Logic(is_or) => return format!("({})", args.join(if *is_or { " OR " } else { " AND " })),
        Kind::Compare(outcomes) => outcomes
            .iter()
            .zip("<=>".chars())
            .filter(|(holds, _)| **holds)
            .map(|(_, symbol)| symbol)
            .collect::<String>()
            .replace("=>", ">="),
        Kind::Case => "CASE".into(),
        Kind::Choice => "ELT".into(),
        Kind::Coalesce => "COALESCE".into(),
        Kind::Call(callee) => match callee.name_in_format_1() {
            Some(name) => name.to_owned(),
            None => return args[0].clone(),
        },
    };
    match &args[..] {
        [a, b] if !name.starts_with(char::is_alphabetic) => format!("({a} {name} {b})"),
        _ => format!("{name}({})", args.join(", ")),
    }
}

fn show_all(values: &[Expr], names: &[String]) -> String {
    list(values.iter().map(|value| show(value, names)))
}

fn scan(table: &Table, needed: &[bool], names: &[String]) -> String {
    let mut items = Vec::new();
    for (at, column) in table.declared.columns.iter().enumerate().filter(|(at, _)| needed[*at]) {
        items.push(match (&column.source, &table.computed[at]) {
            (_, Some(value)) => format!("{} AS {}", column.name, show(value, names)),
            (ColumnSource::Metadata(ty, key, _), _) => format!("{} {ty} FROM {key}", column.name),
            _ => format!("{} {}", column.name, table.fields[at].ty),
        });
    }
    items.extend(table.watermark.iter().map(|value| format!("WATERMARK {}", show(value, names))));
    format!("Read {}: {}", table.name, list(items))
}

fn aggregate(aggregation: &Aggregation, names: &[String]) -> String {
    let calls = aggregation.calls.iter().map(|call| {
        let distinct = if call.is_distinct { "distinct " } else { "" };
        let filter =
            call.filter.as_ref().map_or(String::new(), |filter| format!(" if {}", show(filter, names)));
        format!("{:?}({distinct}{}){filter}", call.function, show(&call.value, names))
    });
    format!("Aggregate {} by ({})", list(calls), show_all(&aggregation.keys, names))
}

fn join(join: &Join, width: usize, names: &[String]) -> String {
    let keys = join.keys.iter().map(|([left, right], matches_null)| {
        let sign = if *matches_null { "is" } else { "=" };
        format!("{} {sign} {}", show(left, names), show(right, &names[width..]))
    });
    let kind = match join.kind {
        Joining::Pairs(kind) => format!("{kind:?}"),
        other => format!("{other:?}"),
    };
    let timing = match join.timing {
        Timing::Always => "",
        Timing::Interval(..) => " interval",
        Timing::Versioned(_) => " temporal",
    };
    let conditions = join.conditions.iter().map(|condition| show(condition, names));
    format!("{kind}{timing} join on {}", list(keys.chain(conditions)))
}

fn rank(rank: &Rank, names: &[String]) -> String {
    let order = rank.order.iter().map(|(value, descends, nulls_first)| {
        let direction = if *descends { " desc" } else { "" };
        let nulls = if descends == nulls_first { " nulls reversed" } else { "" };
        format!("{}{direction}{nulls}", show(value, names))
    });
    let arrival = if rank.prefers_later { "arrival desc" } else { "arrival" };
    format!(
        "Rows {} to {} of each ({}) by {}",
        rank.offset + 1,
        rank.limit.unwrap_or(0),
        show_all(&rank.partition, names),
        list(order.chain([arrival.to_owned()]))
    )
}

fn operator(plan: &Plan) -> String {
    let width = plan.inputs.first().map_or(0, |input| input.fields.len());
    let fields = plan.inputs.iter().flat_map(|input| &input.fields).chain(plan.fields.iter().skip(width));
    let names: &Vec<_> = &fields
        .enumerate()
        .map(|(at, field)| if field.name.is_empty() { format!("${at}") } else { field.name.clone() })
        .collect();
    match &plan.op {
        Op::Scan(table, needed) => scan(table, needed, names),
        Op::Values(rows) => {
            format!("Values {}", list(rows.iter().map(|row| format!("({})", show_all(row, names)))))
        }
        Op::Project(rows) => {
            format!("Select {}", rows.iter().map(|row| show_all(row, names)).collect::<Vec<_>>().join("; "))
        }
        Op::Filter(condition) => format!("Filter {}", show(condition, names)),
        Op::Union => "Union".into(),
        Op::Unnest { list, is_outer: true, .. } => format!("Left unnest {}", show(list, names)),
        Op::Unnest { list, .. } => format!("Unnest {}", show(list, names)),
        Op::Window { time, window, .. } => {
            format!("Window {:?} µs, offset {}, of {}", window.shape, window.offset, show(time, names))
        }
        Op::Aggregate(aggregation) => aggregate(aggregation, names),
        Op::Join(own) => join(own, width, names),
        Op::Lookup(lookup) => {
            let kind = if lookup.is_outer { "Left look-up" } else { "Look-up" };
            format!("{kind} {} on {}", lookup.table.name, show_all(&lookup.conditions, names))
        }
        Op::Rank(own) => rank(own, names),
        Op::Normalize(key) => format!("Normalize by ({})", list(key.iter().map(|&at| names[at].clone()))),
        _ => "An operator that format 1 lacks".into(),
    }
}

fn state(plan: &Plan) -> &'static str {
    let only_inserts = plan.inputs.iter().all(|input| input.flow() == Flow::Inserts);
    match &plan.op {
        Op::Aggregate(aggregation) if aggregation.closing.is_some() => {
            "aggregates, until the watermark closes their window"
        }
        Op::Aggregate(_) if only_inserts => "each group's aggregates and distinct values",
        Op::Aggregate(_) => "each group's aggregates, and the values of DISTINCT, MIN and MAX",
        Op::Join(join) if join.timing == Timing::Always => "all rows of both sides",
        Op::Join(_) => "rows, until the watermark passes them",
        Op::Rank(_) if only_inserts => "each partition's first rows",
        Op::Rank(_) => "all rows",
        Op::Normalize(_) => "each key's row",
        _ => "what each row gave, to take that back",
    }
}

fn write_tree(plan: &Plan, depth: usize, text: &mut String) {
    let state = if plan.has_state() { format!("  [state: {}]", state(plan)) } else { String::new() };
    _ = writeln!(text, "{}{}{state}", "  ".repeat(depth), operator(plan));
    for input in &plan.inputs {
        write_tree(input, depth + 1, text);
    }
}

pub fn of(refresh: &Refresh) -> String {
    let fields = &refresh.plan.fields;
    let key = match refresh.key.as_deref() {
        None | Some([]) => String::new(),
        Some(key) => format!(" by ({})", list(key.iter().map(|&at| fields[at].name.clone()))),
    };
    let columns = list(fields.iter().map(|field| format!("{} {}", field.name, field.ty)));
    let mut text = format!("Write {}{key}: {columns}\n", refresh.name);
    write_tree(&refresh.plan, 1, &mut text);
    text
}
