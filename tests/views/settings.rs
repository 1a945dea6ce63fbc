//! SET, batch mode among it.

use serde_json::{Value, json};

use super::{replayed, sorted};
use crate::support::Dir;
use crate::support::samples::lines;

const TABLE: &str = "CREATE TABLE t (k STRING, v INT, ts TIMESTAMP(3), WATERMARK FOR ts AS ts)
    WITH ('connector' = 'filesystem', 'path' = 't.jsonl', 'format' = 'json');";
const BATCH: &str = "SET 'execution.runtime-mode' = 'batch';";

/// The second row is behind the watermark.
fn with(script: &str) -> Dir {
    let dir = Dir::new();
    let rows = [("a", 1, 5), ("b", 2, 1), ("c", 4, 5), ("a", 2, 6)]
        .map(|(k, v, minute)| json!({"k": k, "v": v, "ts": format!("2024-01-01 00:0{minute}:00")}));
    dir.write("t.jsonl", lines(&rows));
    dir.write("job.sql", script);
    dir
}

#[track_caller]
fn result(script: &str) -> Vec<Value> {
    let ran = with(script).run("view-refresh job.sql --final");
    assert_eq!(ran.stderr, "");
    ran.records()
}

#[test]
fn a_setting_that_would_change_the_result_is_refused() {
    for (key, value) in [
        ("execution.state-recovery.path", "hdfs:///savepoint-1"),
        ("execution.savepoint.path", "hdfs:///savepoint-1"),
        ("execution.runtime-mode", "micro-batch"),
        ("pipeline.auto-watermark-interval", "0 ms"),
        ("pipeline.time-characteristic", "ProcessingTime"),
        ("fs.default-scheme", "hdfs://namenode"),
        ("env.java.opts.all", "-Xss4m -Duser.timezone=GMT+8"),
        ("materialized-table.default-start-mode", "FROM_NOW"),
        ("table.exec.emit.late-fire.enabled", "true"),
        ("table.exec.state.ttl", "1 month"),
    ] {
        with(&format!("SET '{key}' = '{value}'; SELECT 1"))
            .fail("view-refresh job.sql", 2, key)
            .says("job.sql:1:5");
    }
    let catalog = "CREATE CATALOG c WITH ('type' = 'paimon', 'table-default.merge-engine' = 'first-row')";
    with(&format!("{catalog}; USE CATALOG c; CREATE TABLE t (id INT)")).fail(
        "view-refresh job.sql",
        2,
        "give each table its own 'merge-engine'",
    );
}

#[test]
fn one_that_only_tunes_flink_is_passed_over_and_a_misspelt_one_is_warned_of() {
    let tuning = "SET 'state.backend.type' = 'rocksdb'; SET 'pipeline.auto-watermark-interval' = '1 s';
        SET 'execution.checkpointing.mode' = 'EXACTLY_ONCE'; SET 'fs.default-scheme' = 'file:///'; SELECT 1 AS one";
    assert_eq!(result(tuning), [json!({"one": 1})]);
    with("SET 'execution.runtime_mode' = 'batch'; SELECT 1")
        .run("view-refresh job.sql")
        .says("has no effect");
}

#[test]
fn microseconds_are_not_minutes() {
    let dir = with(&format!("SET 'table.exec.state.ttl' = '5 micros'; {TABLE} SELECT SUM(v) s FROM t"));
    dir.run("view-refresh job.sql --job j");
    crate::support::wait_for_clock(std::time::Duration::from_millis(2));
    dir.append("t.jsonl", "{\"v\":1,\"ts\":\"2024-01-01 00:07:00\"}\n");
    assert_eq!(dir.run("view-refresh job.sql --job j").records()[0]["s"], 1);
}

#[test]
fn a_zone_applies_to_the_tables_and_views_before_it_and_to_no_earlier_query() {
    let declared = "CREATE TABLE t (v INT, day_start AS FROM_UNIXTIME(v * 0, 'HH')) WITH ('connector' = 'rtdw', 'address' = 't.jsonl');
        CREATE VIEW hours AS SELECT DISTINCT day_start AS a, FROM_UNIXTIME(3600, 'HH') AS b FROM t;";
    let shanghai = "SET 'table.local-time-zone' = 'Asia/Shanghai';";
    let query = "SELECT * FROM hours;";
    assert_eq!(result(&format!("{declared} {shanghai} {query}")), [json!({"a": "08", "b": "09"})]);
    assert_eq!(result(&format!("{declared} {query} {shanghai}")), [json!({"a": "00", "b": "01"})]);
    let reset = "SET 'table.local-time-zone' = 'default';";
    assert_eq!(result(&format!("{shanghai} {declared} {reset} {query}")), [json!({"a": "00", "b": "01"})]);
    with(&format!("{declared} {query} {shanghai} {query}"))
        .run("view-refresh job.sql")
        .says("t is read once");
}

#[test]
fn in_batch_mode_an_aggregate_of_no_rows_gives_a_row() {
    let none = "SELECT COUNT(*) AS n, SUM(v) AS s FROM t WHERE v > 5";
    assert_eq!(result(&format!("{BATCH} {TABLE} {none}")), [json!({"n": 0, "s": null})]);
    assert!(result(&format!("{TABLE} {none}")).is_empty());
    assert!(result(&format!("{BATCH} {TABLE} {none} GROUP BY k")).is_empty());
    let shares = "SELECT 100 / COUNT(*) AS share, (SELECT COUNT(*) FROM t WHERE v > 5) AS n FROM t";
    assert_eq!(result(&format!("{BATCH} {TABLE} {shares}")), [json!({"share": 25, "n": 0})]);

    let dir = with(&format!("{BATCH} {TABLE} {none}"));
    for expected in [json!({"n": 0, "s": null}), json!({"n": 1, "s": 9}), json!({"n": 2, "s": 18})] {
        dir.run("view-refresh job.sql --job j --to stream:out");
        assert_eq!(replayed(dir.run("stream-copy stream:out").records()), sorted([expected]));
        dir.append("t.jsonl", "{\"v\":9,\"ts\":\"2024-01-01 00:07:00\"}\n");
    }
}

#[test]
fn in_batch_mode_no_row_is_late_and_a_window_needs_no_watermark() {
    let query = "SELECT MINUTE(window_start) m, COUNT(*) n
        FROM TABLE(TUMBLE(TABLE t, DESCRIPTOR(ts), INTERVAL '1' MINUTE)) GROUP BY window_start, window_end";
    let expected = sorted([(1, 1), (5, 2), (6, 1)].map(|(m, n)| json!({"m": m, "n": n})));
    for table in [TABLE, &TABLE.replace(", WATERMARK FOR ts AS ts", "")] {
        assert_eq!(sorted(result(&format!("{BATCH} {table} {query}"))), expected);
    }
    with(&format!("{BATCH} {TABLE} {query}"))
        .run("view-refresh job.sql --job j")
        .says("in spite of 'execution.runtime-mode'");
}

#[test]
fn in_batch_mode_a_sink_of_inserts_gets_the_final_rows() {
    let sink = "CREATE TABLE sums (k STRING, s INT) WITH ('connector' = 'filesystem', 'path' = 'sums', 'format' = 'json');
        INSERT INTO sums SELECT k, SUM(v) FROM t GROUP BY k";
    with(&format!("{TABLE} {sink}")).fail("view-refresh job.sql", 2, "can only be added to");
    // The state outgrows the memory, so that its changes are flushed before the end.
    let dir = with(&format!("{BATCH} {TABLE} {}", sink.replace("SUM(v)", "LAST_VALUE(v)")));
    let row = |n: u32| json!({"k": (n % 20_000).to_string(), "v": n / 20_000, "ts": "2024-01-01 00:00:00"});
    dir.write("t.jsonl", lines(&(0..60_000).map(row).collect::<Vec<_>>()));
    dir.run("view-refresh job.sql --memory 4M");
    let expected = (0..20_000).map(|k| json!({"k": k.to_string(), "s": 2}));
    assert_eq!(sorted(dir.run("stream-copy sums").records()), sorted(expected));
}

#[test]
fn with_dml_sync_a_query_does_not_see_a_later_insert() {
    let script =
        "CREATE TABLE a (n INT PRIMARY KEY NOT ENFORCED); CREATE TABLE b (n INT PRIMARY KEY NOT ENFORCED);
        INSERT INTO a VALUES (1); INSERT INTO b SELECT n FROM a; INSERT INTO a VALUES (2);";
    for (is_sync, count) in [(true, 1), (false, 2)] {
        let dir = with(&format!("SET 'table.dml-sync' = '{is_sync}'; {script}"));
        dir.run("view-refresh job.sql");
        assert_eq!(dir.run("table-query table:b").records().len(), count);
        assert_eq!(dir.run("table-query table:a").records().len(), 2);
        assert_eq!(
            dir.run("view-refresh job.sql --job j").stderr.contains("in spite of 'table.dml-sync'"),
            is_sync
        );
    }
}

#[test]
fn duplicates_cannot_be_found_without_a_key() {
    let script = "SET 'table.exec.source.cdc-events-duplicate' = 'true';
        CREATE TABLE c (v INT) WITH ('connector' = 'rtdw', 'address' = 't.jsonl', 'changelog-mode' = 'retract'); SELECT * FROM c";
    with(script).run("view-refresh job.sql").says("give it a PRIMARY KEY");
}
