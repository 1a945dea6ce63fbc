//! `warehouse-admin drop` and `forget`.

use serde_json::json;

use super::{events, ids, sorted, status};
use crate::support::Dir;
use crate::support::samples::lines;

fn chain() -> Dir {
    let dir = Dir::new();
    dir.write("in.jsonl", events(0..3));
    dir.run("stream-copy in.jsonl --job ods --to stream:ods");
    dir.run("table-sync stream:ods --key id --job dim --to table:dim");
    dir
}

#[test]
fn drop_refuses_while_something_reads_and_a_dry_run_removes_nothing() {
    let dir = chain();
    dir.fail("warehouse-admin drop stream:ods", 1, "dim");
    dir.fail("warehouse-admin drop table:none", 2, "none");
    dir.fail("warehouse-admin drop 'table:../jobs'", 2, "../jobs");
    let said = dir.run("warehouse-admin drop dim table:dim stream:ods --dry-run").stdout;
    assert!(
        ["job dim goes", "table:dim goes", "stream:ods goes"].iter().all(|line| said.contains(line)),
        "{said}"
    );
    assert_eq!(ids(&dir, "table:dim"), [0, 1, 2]);

    dir.command("warehouse-admin drop table:dim dim").crash_at("dropped");
    dir.run("warehouse-admin drop table:dim stream:ods");
    let left = status(&dir);
    assert_eq!(
        (left["jobs"].as_array().unwrap().len(), &left["streams"], &left["tables"]),
        (1, &json!([]), &json!([]))
    );
    dir.append("in.jsonl", events(3..4));
    dir.run("stream-copy in.jsonl --job ods --to stream:ods");
    assert_eq!(ids(&dir, "stream:ods"), [3]);
}

const VIEWS: &str = "
CREATE TEMPORARY TABLE o (id INT, email STRING, city STRING, amount INT) WITH ('connector' = 'rtdw', 'address' = 'stream:ods');
CREATE TABLE by_person (email STRING PRIMARY KEY NOT ENFORCED, total INT);
CREATE TABLE pairs (a INT, b INT, email STRING, PRIMARY KEY (a, b) NOT ENFORCED);
INSERT INTO by_person SELECT email, SUM(amount) FROM o GROUP BY email;
INSERT INTO pairs SELECT x.id, y.id, x.email FROM o x JOIN o y ON x.email = y.email AND x.id < y.id;";

const JOBS: [&str; 5] = [
    "stream-copy in.jsonl --job ods --to stream:ods --rejects warehouse/bad.jsonl",
    "table-sync stream:ods --key id --job orders --to table:orders --changelog-to stream:changes",
    "table-sync stream:ods --key email --history _ts --job people --to table:people",
    "uv-dedupe stream:ods --user email --by city --job uv --to table:uv",
    "view-refresh views.sql --job views",
];

fn add_orders(dir: &Dir, ids: std::ops::Range<i64>, emails: &[&str]) {
    let order = |id: i64| {
        let email = emails[id as usize % emails.len()];
        json!({"id": id, "email": email, "city": "x", "amount": id, "_ts": super::START + 1000 * id})
    };
    dir.append("in.jsonl", lines(&ids.map(order).collect::<Vec<_>>()));
    for line in JOBS {
        dir.run(line);
    }
}

#[test]
fn forget_leaves_no_trace_and_all_else_goes_on_as_if_the_person_had_never_come() {
    const FORGET: &str = "warehouse-admin forget --where email=ann@example.com";
    let dir = Dir::new();
    dir.write("views.sql", VIEWS);
    dir.write("in.jsonl", "{\"email\":\"ann@example.com\",broken\n{\"email\":\"bo@example.com\",broken\n");
    for night in 0..3 {
        add_orders(&dir, 6 * night..6 * night + 6, &["ann@example.com", "bo@example.com", "cy@example.com"]);
    }
    let tables =
        ["table:orders", "table:people", "table:by_person", "table:pairs", "stream:ods", "stream:changes"];
    let of_others = |address| {
        let mut rows = sorted(&dir, address);
        rows.retain(|row| !row.contains("ann@"));
        rows
    };
    let others = tables.map(of_others);
    let said = dir.run(&format!("{FORGET} --dry-run")).stdout;
    assert!(said.contains("stream:ods loses 6 records") && said.contains("in.jsonl"), "{said}");
    assert_eq!(sorted(&dir, "stream:ods").len(), 18);

    dir.command(FORGET).crash_at("store-rewritten");
    assert_eq!(dir.run(FORGET).stderr, "");
    dir.command("grep -r ann@example warehouse").run().exits(1);
    assert!(dir.read("warehouse/bad.jsonl").contains("bo@example.com"));
    assert_eq!(tables.map(|address| sorted(&dir, address)), others);

    add_orders(&dir, 20..22, &["bo@example.com", "ann@example.com"]);
    let rows = dir.run("table-query table:by_person").records();
    let totals: Vec<_> = rows.iter().map(|row| &row["total"]).collect();
    assert_eq!(json!(totals), json!([21, 51 + 20, 57]));
    assert_eq!(sorted(&dir, "table:pairs").len(), 21 + 15);
}

#[test]
fn forget_says_where_the_value_still_is() {
    let dir = Dir::new();
    dir.write(
        "in.jsonl",
        lines(&[
            json!({"id": 1, "email": "ann@example.com"}),
            json!({"id": 2, "note": "ask ann@example.com"}),
        ]),
    );
    dir.run("stream-copy in.jsonl --job ods --to stream:ods");
    dir.fail("warehouse-admin forget --where email=ann@example.com", 1, "streams/ods");
    assert_eq!(ids(&dir, "stream:ods"), [2]);
}
