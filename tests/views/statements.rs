//! Statements that change or show the catalog, and what a plan says of itself.

use serde_json::{Value, json};

use super::sorted;
use crate::support::{Dir, Ran};

const FILE: &str = "WITH ('connector' = 'filesystem', 'path' = 't.csv', 'format' = 'csv')";

fn run(dir: &Dir, script: &str) -> Ran {
    dir.write("job.sql", script);
    dir.command("view-refresh job.sql").run()
}

fn rows(dir: &Dir, script: &str) -> Value {
    run(dir, script).exits(0).records().into()
}

#[test]
fn a_table_can_be_altered_shown_and_dropped() {
    let dir = Dir::new();
    dir.write("t.csv", "1,a\n");
    dir.write("u.csv", "2;b;3\n");
    let altered = format!(
        "CREATE TABLE t (id INT, s STRING) {FILE};
         ALTER TABLE t ADD (n INT, twice AS id * 2); ALTER TABLE t RENAME s TO name;
         ALTER TABLE t SET ('path' = 'u.csv', 'csv.field-delimiter' = ';'); ALTER TABLE t RENAME TO u;"
    );
    let then = |statement: &str| format!("{altered} {statement}");
    assert_eq!(rows(&dir, &then("SELECT * FROM u")), json!([{"id": 2, "name": "b", "n": 3, "twice": 4}]));
    assert_eq!(run(&dir, &then("SHOW TABLES")).stdout, "u\n");
    assert_eq!(
        run(&dir, &then("DESCRIBE u")).stdout,
        "id\tINT\nname\tSTRING\nn\tINT\ntwice\tINT\tCOMPUTED\n"
    );
    let hinted = "ALTER TABLE u DROP (n); SELECT id FROM u /*+ OPTIONS('path' = 't.csv', 'csv.field-delimiter' = ',') */";
    assert_eq!(rows(&dir, &then(hinted)), json!([{"id": 1}]));
    run(&dir, &then("ALTER TABLE u DROP (id)")).exits(2).says("id");
    run(&dir, &then("DROP TABLE u; SELECT * FROM u")).exits(2).says("there is no table u");
}

#[test]
fn a_stored_table_keeps_its_change_for_later_scripts() {
    let dir = Dir::new();
    rows(&dir, "CREATE TABLE t (id INT PRIMARY KEY NOT ENFORCED); INSERT INTO t VALUES (1)");
    for _ in 0..2 {
        rows(&dir, "ALTER TABLE t ADD (n INT); INSERT INTO t VALUES (2, 5)");
    }
    assert_eq!(rows(&dir, "SELECT COUNT(*) AS c, SUM(n) AS n FROM t")[0]["n"], 5);
    run(&dir, "ALTER TABLE t RENAME n TO m").exits(2).says("job.sql:1:");
    run(&dir, "DROP TABLE t").exits(0).says("DROP deletes neither it nor its rows");
    assert_eq!(dir.run("table-query table:t --count").stdout, "2\n");
}

#[test]
fn reset_takes_a_setting_back() {
    let dir = Dir::new();
    let query = "SELECT FROM_UNIXTIME(0, 'HH:mm z') AS t";
    let set = "SET 'table.local-time-zone' = 'America/New_York';";
    assert_eq!(rows(&dir, &format!("{set} {query}")), json!([{"t": "19:00 EST"}]));
    assert_eq!(rows(&dir, &format!("{set} RESET 'table.local-time-zone'; {query}")), rows(&dir, query));
}

#[test]
fn a_final_result_comes_in_its_order_also_beyond_the_memory() {
    let dir = Dir::new();
    dir.write("t.csv", String::from_iter((0..30_000).map(|n| format!("{},x\n", n * 7919 % 30_000))));
    dir.write(
        "job.sql",
        format!(
            "CREATE TABLE t (id INT, s STRING) {FILE}; SELECT id, COUNT(*) n FROM t GROUP BY id ORDER BY -id"
        ),
    );
    let got = dir.run("view-refresh job.sql --final --memory 64K").records();
    assert!(got.iter().map(|row| row["id"].as_i64().unwrap()).eq((0..30_000).rev()));
}

#[test]
fn a_file_can_be_looked_up() {
    let dir = Dir::new();
    dir.write("t.csv", "1,a\n1,b\n");
    let script = format!(
        "CREATE TABLE t (id INT, s STRING) {FILE};
         CREATE TABLE e (id INT, now AS PROCTIME()) WITH ('connector' = 'datagen', 'fields.id.kind' = 'sequence', 'fields.id.start' = '1', 'fields.id.end' = '2');
         SELECT e.id, s FROM e LEFT JOIN t FOR SYSTEM_TIME AS OF e.now ON e.id = t.id"
    );
    let wanted = [json!({"id": 1, "s": "a"}), json!({"id": 1, "s": "b"}), json!({"id": 2, "s": null})];
    assert_eq!(sorted(run(&dir, &script).exits(0).records()), sorted(wanted));
}

#[test]
fn a_plan_has_a_cross_product_only_where_it_must_and_names_it() {
    let dir = Dir::new();
    dir.write("t.csv", "1,a\n");
    let explain = |query: &str| {
        dir.write("job.sql", format!("CREATE TABLE t (id INT, s STRING) {FILE}; SELECT t0.s FROM {query}"));
        dir.run("view-refresh job.sql --explain").stdout.to_lowercase()
    };
    assert!(explain("t t0, t t1 WHERE t0.id < t1.id").contains("cross product"));
    let tables = Vec::from_iter((0..50).map(|n| format!("t t{n}"))).join(", ");
    let star = Vec::from_iter((0..49).map(|n| format!("t{n}.id = t49.id"))).join(" AND ");
    assert!(!explain(&format!("{tables} WHERE {star}")).contains("cross product"));
    assert_eq!(dir.run("view-refresh job.sql --final").records(), [json!({"s": "a"})]);
    let branches = "(t0.id = t1.id AND t0.s = 'a') OR (t1.s = 'b' AND t0.id = t1.id)";
    assert!(!explain(&format!("t t0, t t1 WHERE {branches}")).contains("cross product"));
}
