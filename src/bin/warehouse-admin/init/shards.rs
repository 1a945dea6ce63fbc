//! Finds the tables that are shards of one: those that are alike, and whose names differ only in a last `_NUMBER`.

use std::collections::BTreeMap;

use glob::Pattern;
use rtdw::record::schema::Schema;
use rtdw::systems::mysql::binlog::schema::Name;
use rtdw::systems::mysql::capture::Routes;

/// A name without its number, and a pattern for it with any number.
fn stem(name: &str) -> (&str, String) {
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    match name.rsplit_once('_') {
        Some((stem, number)) if is_number(number) => (stem, format!("{}_[0-9]*", Pattern::escape(stem))),
        _ => (name, Pattern::escape(name)),
    }
}

/// As `--route` takes them.
pub fn find(schemas: &[Schema]) -> Vec<String> {
    let mut groups = BTreeMap::<_, Vec<&Schema>>::new();
    for schema in schemas {
        let (db, db_pattern) = stem(&schema.db);
        let (table, table_pattern) = stem(&schema.table);
        groups.entry(format!("{db_pattern}.{table_pattern}={db}.{table}")).or_default().push(schema);
    }
    groups.retain(|route, shards| {
        let is_alike = |shard: &&Schema| shard.fields == shards[0].fields && shard.key == shards[0].key;
        shards.len() > 1 && shards.iter().all(is_alike) && takes_just(route, shards, schemas)
    });
    groups.into_keys().collect()
}

/// The pattern would also take `orders_1_backup`, and a route takes a table that has its own name.
fn takes_just(route: &str, shards: &[&Schema], all: &[Schema]) -> bool {
    let Ok(routes) = Routes::parse(&[route.to_owned()]) else { return false };
    let taken = all.iter().filter(|schema| routes.target(&Name::new(&schema.db, &schema.table)).is_some());
    taken.eq(shards.iter().copied())
}
