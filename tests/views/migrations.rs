//! After `--migrate`, a view holds what its new query gives over all the input, apart from the NULLs that were announced.

use std::collections::BTreeSet;

use fastrand::Rng;
use serde_json::{Value, json};

use super::{replayed, sorted};
use crate::support::samples::{lines, pick};
use crate::support::{DRIVER_POINTS, Dir, Kills, for_seeds};

const REFRESH: &str = "view-refresh job.sql --job j --to stream:result";

/// Queries that one might edit into each other. Each result has the key `k`.
const FAMILIES: [&[&str]; 5] = [
    &[
        "SELECT k, COUNT(*) n FROM a GROUP BY k",
        "SELECT k, SUM(v) s, COUNT(*) n FROM a GROUP BY k",
        "SELECT k, SUM(v) total, MAX(w) hi, COUNT(DISTINCT w) d FROM a GROUP BY k",
        "SELECT k, SUM(v) * 2 twice, SUM(v) + SUM(w) mixed, MIN(v) lo FROM a GROUP BY k",
        "SELECT k, SUM(w) s, COUNT(*) n FROM a GROUP BY k HAVING COUNT(*) > 1",
        "SELECT k, SUM(v) s FROM a WHERE w > 0 GROUP BY k",
        "SELECT w AS k, COUNT(*) n FROM a GROUP BY w",
    ],
    &[
        "SELECT a.k, SUM(b.v) s FROM a JOIN b ON a.k = b.k GROUP BY a.k",
        "SELECT a.k, SUM(b.v) s, COUNT(*) n, MAX(b.v) hi FROM a JOIN b ON a.k = b.k GROUP BY a.k",
        "SELECT a.k, SUM(b.v) s, SUM(a.w) t FROM a JOIN b ON a.k = b.k GROUP BY a.k",
        "SELECT a.k, COUNT(*) n FROM a LEFT JOIN b ON a.k = b.k GROUP BY a.k",
        "SELECT a.k, COUNT(*) n, SUM(b.w) t FROM a LEFT JOIN b ON a.k = b.k GROUP BY a.k",
    ],
    &[
        "SELECT k, COUNT(*) n FROM (SELECT k, w, SUM(v) s FROM a GROUP BY k, w) GROUP BY k",
        "SELECT k, COUNT(*) n, MAX(s) hi FROM (SELECT k, w, SUM(v) s FROM a GROUP BY k, w) GROUP BY k",
        "SELECT k, SUM(m) t, MAX(s) hi FROM (SELECT k, w, SUM(v) s, MAX(v) m FROM a GROUP BY k, w) GROUP BY k",
        "SELECT w AS k, SUM(s) s FROM (SELECT k, w, SUM(v) s FROM a GROUP BY k, w) GROUP BY w",
    ],
    &[
        "SELECT x.k, x.s, y.n FROM (SELECT k, SUM(v) s FROM a GROUP BY k) x JOIN (SELECT k, COUNT(*) n FROM b GROUP BY k) y ON x.k = y.k",
        "SELECT x.k, x.s, x.hi, y.n FROM (SELECT k, SUM(v) s, MAX(w) hi FROM a GROUP BY k) x JOIN (SELECT k, COUNT(*) n FROM b GROUP BY k) y ON x.k = y.k",
        "SELECT x.k, x.s, y.t FROM (SELECT k, SUM(v) s FROM a GROUP BY k) x LEFT JOIN (SELECT k, SUM(w) t FROM b GROUP BY k) y ON x.k = y.k",
        "SELECT k, SUM(v) s FROM a GROUP BY k",
    ],
    &[
        "SELECT k, v FROM (SELECT k, v, ROW_NUMBER() OVER (PARTITION BY k ORDER BY v DESC) r FROM a) WHERE r = 1",
        "SELECT k, v + 1 above FROM (SELECT k, v, ROW_NUMBER() OVER (PARTITION BY k ORDER BY v DESC) r FROM a) WHERE r = 1",
        "SELECT k, v, w FROM (SELECT k, v, w, ROW_NUMBER() OVER (PARTITION BY k ORDER BY v DESC, w) r FROM a) WHERE r = 1",
    ],
];

fn script(query: &str, mode: &str, address_of: impl Fn(&str) -> String) -> String {
    let table = |name: &str| {
        format!(
            "CREATE TEMPORARY TABLE {name} (k INT, v INT, w INT)
             WITH ('connector' = 'rtdw', 'address' = '{}', 'changelog-mode' = '{mode}');\n",
            address_of(name)
        )
    };
    table("a") + &table("b") + query
}

/// The tables `a` and `b`, as streams of changes.
struct Source {
    dir: Dir,
    rows: [Vec<Value>; 2],
    only_inserts: bool,
}

impl Source {
    fn new(only_inserts: bool) -> Source {
        Source { dir: Dir::new(), rows: Default::default(), only_inserts }
    }

    fn change(&mut self, keys: i64, rng: &mut Rng) {
        for (name, rows) in ["a", "b"].into_iter().zip(&mut self.rows) {
            let mut changes = Vec::new();
            for _ in 0..rng.usize(4..14) {
                if !self.only_inserts && !rows.is_empty() && rng.u8(..3) == 0 {
                    let mut row = rows.swap_remove(rng.usize(..rows.len()));
                    row["_op"] = json!("-D");
                    changes.push(row);
                } else {
                    let row = json!({"k": rng.i64(0..keys), "v": rng.i64(0..5), "w": rng.i64(0..3)});
                    changes.push(row.clone());
                    rows.push(row);
                }
            }
            self.dir
                .command(&format!("stream-copy --to stream:{name}"))
                .stdin(lines(&changes))
                .run()
                .exits(0);
        }
    }

    fn set_query(&self, query: &str) {
        let mode = if self.only_inserts { "insert-only" } else { "retract" };
        self.dir.write("job.sql", script(query, mode, |name| format!("stream:{name}")));
    }

    fn recompute(&self, query: &str) -> Vec<String> {
        self.dir.write("a.jsonl", lines(&self.rows[0]));
        self.dir.write("b.jsonl", lines(&self.rows[1]));
        self.dir.write("once.sql", script(query, "insert-only", |name| format!("{name}.jsonl")));
        replayed(self.dir.run("view-refresh once.sql --final").records())
    }

    fn result(&self) -> Vec<String> {
        replayed(self.dir.run("stream-copy stream:result").records())
    }

    fn expire(&self) {
        self.dir.run("warehouse-admin expire --streams 0s stream:a stream:b");
    }
}

/// A NULL may stand for a value only in one of the `unknown` columns, and only for a key below `old_keys`.
#[track_caller]
fn assert_equal_but_for(found: &[String], expected: &[String], unknown: &BTreeSet<String>, old_keys: i64) {
    let parse = |rows: &[String]| -> Vec<Value> { rows.iter().map(|row| row.parse().unwrap()).collect() };
    let found = parse(found);
    let mut expected = parse(expected);
    for row in expected.iter_mut().filter(|row| row["k"].as_i64().unwrap() < old_keys) {
        let Some(own) = found.iter().find(|own| own["k"] == row["k"]) else { continue };
        for column in unknown.iter().filter(|column| own.get(column) == Some(&Value::Null)) {
            row[column] = Value::Null;
        }
    }
    assert_eq!(sorted(found), sorted(expected));
}

#[test]
fn edits_under_kills_give_the_recomputed_result_or_an_announced_null() {
    let mut kills = Kills::default();
    let mut outcomes = BTreeSet::new();
    for_seeds(25, |rng| {
        let family = pick(&FAMILIES, rng);
        let mut query = pick(family, rng);
        let mut source = Source::new(rng.bool());
        let mut keys = 3;
        let mut old_keys = 0;
        let mut unknown = BTreeSet::new();
        let mut has_expired = false;
        source.set_query(query);
        source.change(keys, rng);
        source.dir.run(REFRESH);
        for _ in 0..3 {
            if rng.u8(..3) == 0 {
                source.expire();
                has_expired = true;
            }
            let edited = pick(family, rng);
            println!("expired: {has_expired}, only inserts: {}\n{query}\n{edited}", source.only_inserts);
            source.set_query(edited);
            source.change(keys, rng);
            let said = source.dir.command(&format!("{REFRESH} --migrate --explain")).run();
            println!("{said}");
            let notes: Vec<_> =
                said.stdout.lines().filter_map(|line| line.strip_prefix("--migrate ")).collect();
            let changes_its_meaning = said.stdout.contains("the edit holds from here on");
            if said.status.success() && !changes_its_meaning {
                for note in notes.iter().filter_map(|note| note.strip_prefix("cannot know ")) {
                    assert!(has_expired, "{said}");
                    let place = note.split(',').next().unwrap();
                    unknown.insert(place.rsplit('.').next().unwrap().to_owned());
                    old_keys = keys;
                    outcomes.insert("unknown");
                }
                let line = format!("{REFRESH} --migrate");
                kills.attempt(source.dir.command(&line), pick(&DRIVER_POINTS, rng));
                source.dir.run(&line);
                outcomes.insert(if has_expired { "kept" } else { "whole" });
                query = edited;
            } else {
                assert!(has_expired, "{said}");
                if !changes_its_meaning {
                    said.exits(2).says("cannot migrate");
                    source.dir.fail(&format!("{REFRESH} --migrate"), 2, "cannot migrate");
                }
                outcomes.insert("refused");
                source.set_query(query);
            }
            keys += 2;
            source.change(keys, rng);
            source.dir.run(REFRESH);
            assert_equal_but_for(&source.result(), &source.recompute(query), &unknown, old_keys);
        }
    });
    assert_eq!(Vec::from_iter(outcomes), ["kept", "refused", "unknown", "whole"]);
}

const SALES: &str = "
CREATE TEMPORARY TABLE o (`day` STRING, amount INT) WITH ('connector' = 'rtdw', 'address' = 'stream:o');
CREATE TABLE sales (`day` STRING PRIMARY KEY NOT ENFORCED, total INT);
INSERT INTO sales SELECT `day`, SUM(amount) FROM o GROUP BY `day`;";

fn sell(dir: &Dir, day: &str, amount: i64) {
    dir.command("stream-copy --to stream:o")
        .stdin(lines(&[json!({"day": day, "amount": amount})]))
        .run()
        .exits(0);
}

fn sales(dir: &Dir) -> Vec<String> {
    replayed(dir.run("table-query table:sales").records())
}

#[test]
fn a_table_gains_and_loses_columns_in_place_and_explain_changes_nothing() {
    let dir = Dir::new();
    dir.write("job.sql", SALES);
    sell(&dir, "a", 5);
    dir.run("view-refresh job.sql --job j");
    dir.run("warehouse-admin expire --streams 0s");
    let script =
        SALES.replace("total INT", "total INT, most INT").replace("SUM(amount)", "SUM(amount), MAX(amount)");
    dir.write("job.sql", &script);
    sell(&dir, "a", 2);
    sell(&dir, "b", 3);

    let stopped = dir.command("view-refresh job.sql --job j").run().exits(2).says("--migrate");
    assert!(!stopped.stderr.contains("--full"), "it would be refused: {stopped}");
    let plan = dir.run("view-refresh job.sql --job j --migrate --explain").stdout;
    assert!(plan.contains("keeps the GROUP BY") && plan.contains("cannot know sales.most"), "{plan}");
    assert_eq!(sales(&dir), sorted([json!({"day": "a", "total": 5})]));

    dir.run("view-refresh job.sql --job j --migrate").says("cannot know sales.most");
    let rows = [json!({"day": "a", "total": 7, "most": null}), json!({"day": "b", "total": 3, "most": 3})];
    assert_eq!(sales(&dir), sorted(rows));
    assert_eq!(dir.run("view-refresh job.sql --job j --migrate").stderr, "");

    dir.write("job.sql", script.replace("total INT, ", "").replace("SUM(amount), ", ""));
    dir.run("view-refresh job.sql --job j --migrate").says("drops total from sales");
    assert_eq!(sales(&dir), sorted([json!({"day": "a", "most": null}), json!({"day": "b", "most": 3})]));
}

#[test]
fn closed_windows_stay_and_an_open_one_gets_no_partial_number() {
    let dir = Dir::new();
    let script = "
        CREATE TEMPORARY TABLE o (amount INT, ts TIMESTAMP(3), WATERMARK FOR ts AS ts)
        WITH ('connector' = 'rtdw', 'address' = 'stream:o');
        SELECT HOUR(window_start) h, COUNT(*) n FROM TABLE(TUMBLE(TABLE o, DESCRIPTOR(ts), INTERVAL '1' HOUR))
        GROUP BY window_start, window_end";
    let add = |hours: &[u32]| {
        let row = |hour| json!({"amount": 10, "ts": format!("2026-01-01 {hour:02}:30:00")});
        let rows: Vec<_> = hours.iter().map(row).collect();
        dir.command("stream-copy --to stream:o").stdin(lines(&rows)).run().exits(0);
    };
    dir.write("job.sql", script);
    add(&[1, 2]);
    dir.run(REFRESH);
    dir.run("warehouse-admin expire --streams 0s stream:o");
    dir.write("job.sql", script.replace("COUNT(*) n", "COUNT(*) n, SUM(amount) s"));
    add(&[2, 3, 3, 4]);
    dir.run(&format!("{REFRESH} --migrate")).says("cannot know");
    let rows = replayed(dir.run("stream-copy stream:result").records());
    let rows: Vec<Value> = rows.iter().map(|row| row.parse().unwrap()).collect();
    let cells: Vec<_> = rows.iter().map(|row| json!([row["h"], row["n"], row["s"]])).collect();
    assert_eq!(json!(cells), json!([[1, 1, null], [2, 2, null], [3, 2, 20]]));
}

#[test]
fn an_error_in_a_query_shows_the_row() {
    let dir = Dir::new();
    dir.write("job.sql", SALES);
    dir.command("stream-copy --to stream:o").stdin("{\"day\":\"a\",\"amount\":\"many\"}\n").run().exits(0);
    dir.command("view-refresh job.sql --job j").run().exits(2).says("the row of o is").says("\"many\"");
    dir.write(
        "job.sql",
        SALES.replace("amount INT)", "amount STRING)").replace("SUM(amount)", "SUM(n)").replace(
            "FROM o",
            "FROM (SELECT `day`, CAST(amount AS INT) n FROM o WHERE CAST(amount AS INT) > 0)",
        ),
    );
    dir.command("view-refresh job.sql --job other")
        .run()
        .exits(2)
        .says("the row of o has day=a, amount=many");
}

#[test]
fn a_view_that_only_filters_does_not_empty_a_stream_that_another_job_writes_too() {
    let dir = Dir::new();
    let script = |least: u32| {
        format!(
            "CREATE TEMPORARY TABLE o (amount INT) WITH ('connector' = 'rtdw', 'address' = 'stream:o', 'changelog-mode' = 'retract');
             SELECT amount FROM o WHERE amount >= {least}"
        )
    };
    dir.write("job.sql", script(1));
    dir.write("history.jsonl", "{\"amount\":0}\n");
    dir.run("stream-copy history.jsonl --job history --to stream:result");
    sell(&dir, "a", 1);
    sell(&dir, "a", 2);
    dir.run(REFRESH);
    dir.write("job.sql", script(2));
    for flag in ["--full", "--migrate"] {
        dir.fail(&format!("{REFRESH} {flag}"), 2, "job history writes it too");
    }
    dir.run("warehouse-admin rewind j --from start");
    dir.run(REFRESH);
    let rows = replayed(dir.run("stream-copy stream:result").records());
    assert_eq!(rows, sorted([json!({"amount": 0}), json!({"amount": 2})]));
}

#[test]
fn views_follow_a_source_that_is_read_again_unless_that_would_change_other_results() {
    let dir = Dir::new();
    let table = |name: &str| {
        format!(
            "CREATE TEMPORARY TABLE t (v INT) WITH ('connector' = 'rtdw', 'address' = 'stream:{name}', 'changelog-mode' = 'retract');"
        )
    };
    dir.write("filter.sql", table("ods") + "SELECT v FROM t WHERE v > 1");
    dir.write("job.sql", table("dwd") + "SELECT SUM(v) s FROM t");
    dir.write("now.sql", table("ods") + "SELECT v, NOW() seen FROM t");
    let send = |records: &[Value]| {
        dir.command("stream-copy --to stream:ods").stdin(lines(records)).run().exits(0);
        dir.run("view-refresh filter.sql --job filter --to stream:dwd");
        dir.run(REFRESH)
    };
    send(&[json!({"_op": "+I", "v": 5})]);
    dir.run("view-refresh now.sql --job now --to stream:now");
    dir.run("warehouse-admin expire --streams 0s stream:ods stream:dwd");
    send(&[
        json!({"_op": "+I", "v": 9}),
        json!({"_op": "TRUNCATE", "_cause": "w was dropped"}),
        json!({"_op": "+I", "v": 7}),
    ])
    .says("computed again");
    assert_eq!(replayed(dir.run("stream-copy stream:result").records()), [r#"{"s":7}"#]);
    assert_eq!(dir.run("table-query --sql 'SELECT SUM(v) s FROM ods'").records(), [json!({"s": 7})]);
    dir.fail("view-refresh now.sql --job now --to stream:now", 2, "w was dropped");

    dir.command("stream-copy --to stream:dwd").stdin("{\"_op\":\"TRUNCATE\"}\n").run().exits(0);
    dir.fail(REFRESH, 2, "run with --full");
}
