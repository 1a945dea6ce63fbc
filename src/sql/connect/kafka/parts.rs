//! Which columns stand in a message's key, and which in its headers, its time and its topic.

use anyhow::Result;

use super::Query;
use crate::format::MessageParts;
use crate::record::time::Zone;
use crate::sql::connect::options::Options;
use crate::sql::syntax::ast::ColumnSource;
use crate::sql::syntax::refuse;
use crate::sql::value::Type;

/// The columns of the key, as the table spells them. `parts` hears whether the value has them too.
pub fn key_columns(
    options: &mut Options,
    is_upsert: bool,
    query: &mut Query,
    parts: &mut MessageParts,
) -> Result<Vec<String>> {
    let at = options.table.name.at;
    let declared = |name: &str| {
        let exact = options.columns().find(|(column, _)| *column == name);
        let found = exact.or_else(|| options.columns().find(|(column, _)| column.eq_ignore_ascii_case(name)));
        found.map(|(column, _)| column.to_owned())
    };
    let primary_key: Vec<_> = options.table.key.iter().filter_map(|name| declared(name)).collect();
    let mut columns = if is_upsert { primary_key.clone() } else { Vec::new() };
    if let Some(fields) = options.table.options.iter().rfind(|option| option.key == "key.fields") {
        let names: Vec<_> = fields.value.split(';').map(str::trim).collect();
        columns.clear();
        for name in &names {
            let Some(column) = declared(name) else {
                refuse!(
                    fields.at,
                    "'key.fields' names \"{name}\", which is no stored column; part the names with ';'"
                );
            };
            columns.push(column);
        }
        let is_primary_key =
            columns.len() == primary_key.len() && primary_key.iter().all(|key| columns.contains(key));
        if is_upsert && !is_primary_key {
            refuse!(fields.at, "upsert-kafka is keyed by its PRIMARY KEY; remove 'key.fields'");
        }
        query.push(("key", names.join(",")));
    }
    options.take("key.fields");

    let is_apart = options.choice("value.fields-include", "ALL EXCEPT_KEY")? == 1;
    if is_apart {
        parts.omitted.clone_from(&columns);
    }
    if let Some(prefix) = options.take("key.fields-prefix").filter(|prefix| !prefix.value.is_empty()) {
        if !is_apart {
            refuse!(
                prefix.at,
                "'key.fields-prefix' needs 'value.fields-include' = 'EXCEPT_KEY', here and in Flink"
            );
        }
        if let Some(column) = columns.iter().find(|column| !column.starts_with(&prefix.value)) {
            refuse!(prefix.at, "the key's column {column} does not start with its 'key.fields-prefix'");
        }
        parts.key_prefix = prefix.value;
    }
    if is_apart && columns.is_empty() {
        refuse!(at, "'EXCEPT_KEY' needs 'key.fields'");
    }
    Ok(columns)
}

/// Notes the metadata columns that are read from a message's details, and those that are written. `zone` is the
/// session's. Returns the column that chooses a message's topic.
pub fn metadata(options: &Options, zone: &Zone, parts: &mut MessageParts) -> Result<Option<String>> {
    let mut topic_column = None;
    parts.needs_details = !parts.omitted.is_empty();
    for column in &options.table.columns {
        let ColumnSource::Metadata(ty, key, is_virtual) = &column.source else { continue };
        parts.needs_details |= matches!(key.as_str(), "headers" | "leader-epoch" | "timestamp-type");
        let holds_bytes = match (key.as_str(), ty) {
            ("headers", Type::Map(pair))
                if pair.0 == Type::Text && matches!(pair.1, Type::Binary | Type::Text) =>
            {
                pair.1 == Type::Binary
            }
            ("headers", _) => refuse!(column.at, "declare the metadata 'headers' as MAP<STRING, BYTES>"),
            _ => false,
        };
        let name = column.name.clone();
        match key.as_str() {
            _ if *is_virtual => continue,
            "headers" => parts.headers_column = Some((name.clone(), holds_bytes)),
            "timestamp" if ty.is_moment() => parts.time_column = Some((name.clone(), zone.clone())),
            "topic" => topic_column = Some(name.clone()),
            _ => continue,
        }
        parts.omitted.push(name);
    }
    Ok(topic_column)
}
