//! A run without a job gives the same result in little memory as in plenty, where nothing leaves it.

use fastrand::Rng;
use serde_json::{Value, json};

use super::{replayed, sorted};
use crate::support::samples::lines;
use crate::support::{Dir, for_seeds};

const TABLES: &str = "
CREATE TABLE visits (n INT, day INT, uid INT, page STRING, s BIGINT, ts AS TO_TIMESTAMP_LTZ(s, 0),
  WATERMARK FOR ts AS ts - INTERVAL '500' SECOND)
WITH ('connector' = 'filesystem', 'path' = 'visits.jsonl', 'format' = 'json');
CREATE TABLE orders (id INT PRIMARY KEY, uid INT, amount INT)
WITH ('connector' = 'rtdw', 'address' = 'orders.jsonl', 'changelog-mode' = 'retract');
CREATE TABLE users (uid INT PRIMARY KEY, city INT)
WITH ('connector' = 'rtdw', 'address' = 'users.jsonl', 'changelog-mode' = 'upsert');";

/// Nothing in these minds the order of rows, so all is netted before any is written.
const NETTED: [&str; 12] = [
    "SELECT uid, COUNT(*) n, SUM(amount) s, MAX(amount) hi, COUNT(DISTINCT amount) d FROM orders GROUP BY uid",
    "SELECT n, COUNT(*) users FROM (SELECT uid, COUNT(*) n FROM orders GROUP BY uid) GROUP BY n",
    "SELECT id, city, amount FROM orders o LEFT JOIN users u ON o.uid = u.uid",
    "SELECT city, amount FROM orders o FULL JOIN users u ON o.uid = u.uid",
    "SELECT day, COUNT(*) pv, COUNT(DISTINCT uid) uv, COUNT(DISTINCT page) FILTER (WHERE uid < 900) a,
     COUNT(DISTINCT uid) FILTER (WHERE uid < 900) b FROM visits GROUP BY day",
    "SELECT COUNT(DISTINCT uid) uv, SUM(DISTINCT n) s FROM visits",
    "SELECT day, uid, COUNT(DISTINCT page) pages FROM visits GROUP BY ROLLUP (day, uid)",
    "SELECT uid, LISTAGG(page) path, FIRST_VALUE(n) first_n FROM visits GROUP BY uid",
    "SELECT uid, n FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY uid ORDER BY day DESC) r FROM visits) WHERE r = 1",
    "SELECT uid, id, r FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY uid ORDER BY amount, id) r FROM orders) WHERE r <= 2",
    "SELECT DISTINCT day, uid FROM visits",
    "SELECT * FROM users",
];

/// These hang on the order of rows, or on watermarks.
const ORDERED: [&str; 3] = [
    "SELECT day, LAST_VALUE(n) n, LISTAGG(page) pages
     FROM visits JOIN (VALUES (0), (1), (2), (3), (4), (5), (6)) t(k) ON MOD(n, 7) = k GROUP BY day",
    "SELECT uid, window_end, COUNT(*) n FROM TABLE(HOP(TABLE visits, DESCRIPTOR(ts), INTERVAL '300' SECOND, INTERVAL '900' SECOND))
     GROUP BY uid, window_start, window_end",
    "SELECT a.n x, b.n y FROM visits a LEFT JOIN visits b ON a.uid = b.uid AND a.page <> b.page
     AND b.ts BETWEEN a.ts AND a.ts + INTERVAL '3' SECOND",
];

/// One user has a fifth of all rows, and a few rows have none.
fn user(rng: &mut Rng) -> Option<i64> {
    (rng.u8(..50) > 0).then(|| if rng.u8(..5) == 0 { 7 } else { rng.i64(0..1500) })
}

fn visits(rng: &mut Rng) -> Vec<Value> {
    let visit = |n: i64| {
        let uid = user(rng);
        let page = format!("/{}", rng.u16(..2000));
        json!({"n": n, "day": n / 2000, "uid": uid, "page": page, "s": 1000 + n / 2 + rng.i64(0..600)})
    };
    (0..5000).map(visit).collect()
}

/// Orders move from one user to another.
fn orders(rng: &mut Rng) -> Vec<Value> {
    let mut rows = vec![None; 2500];
    let mut changes = Vec::new();
    for _ in 0..5000 {
        let id = rng.usize(..rows.len());
        let new = (rng.u8(..8) > 0).then(|| (user(rng), rng.u8(..20)));
        let old = std::mem::replace(&mut rows[id], new);
        let ops = if old.is_some() && new.is_some() { ["-U", "+U"] } else { ["-D", "+I"] };
        for (op, row) in ops.into_iter().zip([old, new]) {
            changes
                .extend(row.map(|(uid, amount)| json!({"_op": op, "id": id, "uid": uid, "amount": amount})));
        }
    }
    changes
}

fn users(rng: &mut Rng) -> Vec<Value> {
    let change = |n| match (n, rng.u8(..9)) {
        (3000, _) => json!({"_op": "TRUNCATE"}),
        (_, 0) => json!({"_op": "-D", "uid": rng.i64(0..1500)}),
        _ => json!({"_op": "+U", "uid": rng.i64(0..1500), "city": rng.u8(..9)}),
    };
    (0..4500).map(change).collect()
}

#[test]
fn little_memory_changes_no_row() {
    for_seeds(1, |rng| {
        let dir = Dir::new();
        dir.write("visits.jsonl", lines(&visits(rng)));
        dir.write("orders.jsonl", lines(&orders(rng)));
        dir.write("users.jsonl", lines(&users(rng)));
        for query in NETTED.into_iter().chain(ORDERED) {
            dir.write("job.sql", format!("{TABLES}\n{query};"));
            let run = |flags: &str| dir.run(&format!("view-refresh job.sql {flags}")).records();
            let changes = sorted(run(""));
            let rows = sorted(run("--final"));
            assert!(!rows.is_empty(), "{query}");
            for memory in [64, rng.u32(65..700)].map(|kilobytes| format!("--memory {kilobytes}K")) {
                if NETTED.contains(&query) {
                    assert!(sorted(run(&memory)) == changes, "{memory}: {query}");
                } else {
                    assert!(replayed(run(&memory)) == rows, "{memory}: {query}");
                }
                assert!(sorted(run(&format!("{memory} --final"))) == rows, "{memory} --final: {query}");
            }
        }
    });
}

/// The groups are evicted long before they are written, and their time to live passes in between.
#[test]
fn a_time_to_live_takes_no_group_that_is_still_to_be_written() {
    let dir = Dir::new();
    dir.write("t.jsonl", lines(&(0..6000).map(|n| json!({"k": n % 3000})).collect::<Vec<_>>()));
    dir.write(
        "job.sql",
        "SET 'table.exec.state.ttl' = '1 ms';
         CREATE TABLE t (k INT) WITH ('connector' = 'filesystem', 'path' = 't.jsonl', 'format' = 'json');
         SELECT k, COUNT(*) n FROM t GROUP BY k;",
    );
    let expected = sorted((0..3000).map(|k| json!({"k": k, "n": 2})));
    for flags in ["", "--job j --checkpoint-interval 1h"] {
        assert!(
            replayed(dir.run(&format!("view-refresh job.sql --memory 64K {flags}")).records()) == expected,
            "{flags}"
        );
    }
}
