//! A random query over random changelogs holds what nested loops give, after every refresh. Each run has its own
//! `--threads` and `--memory`, and some are killed.

mod over;
mod query;

use fastrand::Rng;
use query::{Query, Row, Tables};
use serde_json::{Value, json};

use super::{replayed, sorted};
use crate::support::samples::{lines, pick};
use crate::support::{DRIVER_POINTS, Dir, Kills, for_seeds};

const KEYS: i64 = 600;

fn record(&(k, v): &Row) -> Value {
    json!({"k": k, "v": v})
}

/// One key is hot, and a few rows have none.
fn row(rng: &mut Rng) -> Row {
    let k = match rng.u16(..300) {
        0 => None,
        1..6 => Some(7),
        _ => Some(rng.i64(0..KEYS)),
    };
    (k, Some(rng.i64(-1..5)).filter(|&v| v >= 0))
}

/// Inserts, updates and deletes `count` rows in all. The table tends to about one row for each key.
fn change(rows: &mut Vec<Row>, count: usize, rng: &mut Rng) -> Vec<Value> {
    let mut changes = Vec::new();
    for _ in 0..count {
        let old =
            (rng.usize(..2 * KEYS as usize) < rows.len()).then(|| rows.swap_remove(rng.usize(..rows.len())));
        let new = (old.is_none() || rng.u8(..3) == 0).then(|| row(rng));
        rows.extend(new);
        let ops = if old.is_some() && new.is_some() { ["-U", "+U"] } else { ["-D", "+I"] };
        for (op, row) in ops.into_iter().zip([old, new]) {
            changes.extend(row.map(|(k, v)| json!({"_op": op, "k": k, "v": v})));
        }
    }
    changes
}

fn declare(table: &str) -> String {
    format!(
        "CREATE TABLE {table} (k BIGINT, v BIGINT)
         WITH ('connector' = 'rtdw', 'address' = '{table}.jsonl', 'changelog-mode' = 'retract');"
    )
}

fn limits(rng: &mut Rng) -> String {
    format!("--threads {} --memory {}", rng.u8(1..=4), pick(&["64K", "64K", "300K", "1G"], rng))
}

#[test]
fn random_queries_equal_nested_loops() {
    let mut kills = Kills::default();
    let mut rows_seen = 0;
    for_seeds(60, |rng| {
        let dir = Dir::new();
        let query = Query::random(rng.u32(1..=3), rng);
        dir.write("job.sql", format!("{}\n{}\n{};", declare("a"), declare("b"), query.sql));
        let mut tables = Tables::default();
        let mut expected = Vec::new();
        for most_changes in [1200, 30, 600, 3] {
            for (name, rows) in ["a.jsonl", "b.jsonl"].into_iter().zip(&mut tables) {
                dir.append(name, lines(&change(rows, rng.usize(most_changes / 3..most_changes), rng)));
            }
            let line = "view-refresh job.sql --job view --to stream:out";
            if rng.bool() {
                let point = if rng.u8(..3) == 0 { "run-written" } else { pick(&DRIVER_POINTS, rng) };
                kills.attempt(dir.command(&format!("{line} {}", limits(rng))), point);
            }
            let line = format!("{line} {}", limits(rng));
            dir.run(&line);
            expected = sorted(query.rows(&tables).iter().map(record));
            assert!(
                replayed(dir.run("stream-copy stream:out").records()) == expected,
                "{line}: {}",
                query.sql
            );
        }
        let line = format!("view-refresh job.sql --final {}", limits(rng));
        assert!(sorted(dir.run(&line).records()) == expected, "{line}: {}", query.sql);
        rows_seen += expected.len();
    });
    assert!(rows_seen > 0, "no query had a result");
}
