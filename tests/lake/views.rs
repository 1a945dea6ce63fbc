//! SQL over tables in a lake.

use serde_json::json;

use super::{columns_of, schema};
use crate::support::Dir;
use crate::tables::{rows, sync};

const CATALOG: &str = "CREATE CATALOG lake WITH ('type' = 'paimon', 'warehouse' = 'lake', 'table-default.bucket' = '2'); USE CATALOG lake;";
const TOTALS: &str =
    "CREATE TABLE totals (dt STRING, shop STRING, n BIGINT, PRIMARY KEY (dt, shop) NOT ENFORCED)
    PARTITIONED BY (dt) WITH ('changelog-producer' = 'lookup');
    INSERT INTO totals SELECT dt, shop, COUNT(*) FROM orders GROUP BY dt, shop;";

fn order(dir: &Dir, op: &str, id: u32, shop: &str) {
    sync(
        dir,
        &[json!({"_op": op, "id": id, "dt": "d", "shop": shop})],
        "--key id --to paimon:lake/default.db/orders",
    );
}

#[test]
fn a_view_follows_a_table_of_the_warehouse_into_a_new_one() {
    let dir = Dir::new();
    order(&dir, "+I", 1, "a");
    dir.write("job.sql", format!("{CATALOG}{TOTALS}"));
    let explained = dir.run("view-refresh job.sql --lake --explain").stdout;
    assert!(explained.contains("Table orders: Paimon's, at paimon:lake/default.db/orders"), "{explained}");
    assert!(
        explained.contains("Table totals: Paimon's, to be created at paimon:lake/default.db/totals"),
        "{explained}"
    );
    dir.command("view-refresh job.sql --job v").env("RTDW_LAKE", "1").run().exits(0);
    for (op, id, shop) in [("+I", 2, "a"), ("+U", 1, "b"), ("+I", 3, "c"), ("-D", 3, "c")] {
        order(&dir, op, id, shop);
        dir.run("view-refresh job.sql --job v");
    }
    let expected = [json!({"dt": "d", "n": 1, "shop": "a"}), json!({"dt": "d", "n": 1, "shop": "b"})];
    for name in ["paimon:lake/default.db/totals", "table:totals", "totals"] {
        assert_eq!(rows(&dir, name), expected);
    }
    let stored = schema(&dir, "lake/default.db/totals");
    assert_eq!((&stored["partitionKeys"], &stored["options"]["bucket"]), (&json!(["dt"]), &json!("2")));

    dir.write("job.sql", format!("{CATALOG}{}", TOTALS.replace("COUNT(*)", "10 * COUNT(*)")));
    dir.run("view-refresh job.sql --job v --full");
    dir.write("other.sql", "SELECT SUM(n) AS n FROM totals");
    assert_eq!(dir.run("view-refresh other.sql --final").stdout, "{\"n\":20}\n");
}

#[test]
fn a_table_is_embedded_without_the_flag_and_then_stays_so() {
    let dir = Dir::new();
    order(&dir, "+I", 1, "a");
    dir.write("job.sql", format!("{CATALOG}{TOTALS}"));
    dir.run("view-refresh job.sql --job v");
    order(&dir, "+I", 2, "a");
    dir.run("view-refresh job.sql --job v --lake");
    assert!(dir.run("view-refresh job.sql --lake --explain").stdout.contains("Table totals: embedded"));
    assert_eq!(rows(&dir, "table:totals --select n"), [json!({"n": 2})]);
    assert!(!dir.path("lake/default.db/totals").exists());
}

#[test]
fn a_table_without_a_key_takes_inserts_or_gets_ids() {
    let dir = Dir::new();
    order(&dir, "+I", 1, "a");
    dir.write(
        "job.sql",
        "CREATE TEMPORARY TABLE o (id BIGINT, shop STRING) WITH ('connector' = 'paimon', 'path' = 'lake/default.db/orders');
         CREATE TABLE shops AS SELECT NULLIF(shop, 'a') AS shop, COUNT(*) AS n FROM o GROUP BY NULLIF(shop, 'a');
         CREATE TABLE log (n INT); INSERT INTO log VALUES (1), (1);",
    );
    dir.run("view-refresh job.sql --job v --lake");
    order(&dir, "+I", 2, "a");
    dir.run("view-refresh job.sql --job v --lake");
    assert_eq!(rows(&dir, "table:shops"), [json!({"n": 2})]);
    assert_eq!(rows(&dir, "table:log"), [json!({"n": 1}), json!({"n": 1})]);
    assert_eq!(
        columns_of(&dir, "warehouse/lake/default.db/shops"),
        ["shop STRING", "n BIGINT", "_id STRING NOT NULL"]
    );
}

#[test]
fn paimons_own_merge_options_and_lookups_work() {
    let dir = Dir::new();
    order(&dir, "+I", 1, "a");
    dir.write("facts.jsonl", "{\"id\":1,\"v\":5,\"seq\":2}\n{\"id\":1,\"v\":6,\"seq\":1}\n");
    dir.write(
        "job.sql",
        format!(
            "{CATALOG} CREATE TEMPORARY TABLE facts (id BIGINT, v INT, seq INT, t AS PROCTIME())
                WITH ('connector' = 'filesystem', 'path' = 'facts.jsonl', 'format' = 'json');
            CREATE TABLE wide (id BIGINT PRIMARY KEY NOT ENFORCED, shop STRING, v INT, seq INT)
                WITH ('merge-engine' = 'partial-update', 'fields.seq.sequence-group' = 'v');
            INSERT INTO wide SELECT facts.id, shop, v, seq FROM facts
                JOIN orders FOR SYSTEM_TIME AS OF facts.t ON facts.id = orders.id;"
        ),
    );
    dir.run("view-refresh job.sql --lake");
    assert_eq!(rows(&dir, "wide"), [json!({"id": 1, "seq": 2, "shop": "a", "v": 5})]);
}

#[test]
fn two_warehouses_may_have_tables_of_one_name() {
    let dir = Dir::new();
    for (name, count) in [("a", 1), ("b", 2)] {
        sync(
            &dir,
            &(0..count).map(|id| json!({"id": id})).collect::<Vec<_>>(),
            &format!("--key id --to paimon:{name}/db.db/t"),
        );
        dir.append(
            "job.sql",
            format!("CREATE CATALOG {name} WITH ('type' = 'paimon', 'warehouse' = '{name}');"),
        );
    }
    dir.append("job.sql", "SELECT id FROM b.db.t EXCEPT SELECT id FROM a.db.t");
    assert_eq!(dir.run("view-refresh job.sql --final").stdout, "{\"id\":1}\n");
}

#[test]
fn what_cannot_be_honoured_is_refused_with_its_place() {
    let dir = Dir::new();
    order(&dir, "+I", 1, "a");
    for (sql, message) in [
        (
            "CREATE TABLE t (id INT) WITH ('tag.automatic-creation' = 'process-time')",
            "tag.automatic-creation is not supported",
        ),
        ("CREATE TABLE orders (id BIGINT, shop STRING PRIMARY KEY NOT ENFORCED)", "has the key (id)"),
        ("CREATE TABLE t (id INT) WITH ('path' = 'oss://bucket/t')", "only local paths"),
    ] {
        dir.write("job.sql", format!("{CATALOG}\n{sql}"));
        dir.fail("view-refresh job.sql --lake --explain", 2, message).says("job.sql:2");
    }
}
