//! Scripts that are wrong, edited, or given rows that are.

use serde_json::json;

use super::{replayed, sorted};
use crate::support::Dir;
use crate::support::servers::follow_until;

const TABLE: &str = "CREATE TABLE t (k STRING, v INT) WITH ('connector' = 'filesystem', 'path' = 't.jsonl', 'format' = 'json');";

fn with(query: &str) -> Dir {
    let dir = Dir::new();
    dir.write("t.jsonl", "{\"k\":\"a\",\"v\":1}\n{\"k\":\"b\",\"v\":2}\n");
    dir.write("job.sql", format!("{TABLE}\n{query}"));
    dir
}

#[test]
fn an_error_names_its_place_and_its_cause() {
    for (query, place, cause) in [
        ("SELECT k, w FROM t", "job.sql:2:11", "w"),
        ("SELECT k FROM u", "job.sql:2:15", "u"),
        ("SELECT SOUNDEX(k) FROM t", "job.sql:2:8", "SOUNDEX"),
        ("SET 'table.exec.other' = 'x'; SELECT 1", "job.sql:2:", "table.exec.other"),
        ("CREATE TABLE h (k STRING) WITH ('connector' = 'pulsar'); SELECT * FROM h", "job.sql:2:", "pulsar"),
    ] {
        let ran = with(query).fail("view-refresh job.sql", 2, place).says(cause);
        assert_eq!(ran.stdout, "");
    }
}

#[test]
fn nesting_past_the_limit_is_refused() {
    for query in
        [format!("SELECT {}1", "(".repeat(100_000)), format!("SELECT v{} FROM t", "+v".repeat(100_000))]
    {
        with(&query).fail("view-refresh job.sql", 2, "job.sql:2:");
    }
}

#[test]
fn an_edited_query_needs_full_which_takes_back_the_old_rows() {
    let dir = with("SELECT k, SUM(v) s FROM t GROUP BY k");
    let line = "view-refresh job.sql --job j --to stream:out";
    dir.run(line);
    dir.write("job.sql", format!("{TABLE} SELECT k, SUM(v * 10) s FROM t WHERE k = 'b' GROUP BY k"));
    dir.fail(line, 2, "--full");
    dir.run(&format!("{line} --full"));
    assert_eq!(replayed(dir.run("stream-copy stream:out").records()), sorted([json!({"k": "b", "s": 20})]));
}

#[test]
fn full_is_refused_once_the_start_of_the_input_has_expired() {
    let dir = with("");
    let line = "view-refresh job.sql --job j --to table:out";
    dir.write(
        "job.sql",
        "CREATE TABLE s (v INT) WITH ('connector' = 'rtdw', 'address' = 'stream:s'); SELECT SUM(v) s FROM s",
    );
    dir.run("stream-copy t.jsonl --to stream:s");
    dir.run(line);
    dir.run("stream-copy --to stream:s?keep=1ms");
    dir.fail(&format!("{line} --full"), 2, "the start of stream:s has expired");
    dir.run(line);
    assert_eq!(dir.run("table-query table:out --select s").stdout, "{\"s\":3}\n");
}

#[test]
fn state_is_forgotten_after_its_time_to_live() {
    for (ttl, sum) in [("1 ms", 5), ("1 h", 6)] {
        let dir =
            with(&format!("SET 'table.exec.state.ttl' = '{ttl}'; SELECT k, SUM(v) s FROM t GROUP BY k"));
        dir.run("view-refresh job.sql --job j");
        dir.append("t.jsonl", "{\"k\":\"a\",\"v\":5}\n");
        let changes = dir.run("view-refresh job.sql --job j --stats stats.json").records();
        assert_eq!(changes.last().unwrap()["s"], sum);
        assert_eq!(dir.json("stats.json")["expired_keys"], u8::from(sum == 5));
    }
}

#[test]
fn changes_that_cancel_are_not_written() {
    let dir = with("SELECT k, SUM(v) s FROM t GROUP BY k");
    let line = "view-refresh job.sql --job j";
    assert_eq!(dir.run(line).records().len(), 2);
    dir.append("t.jsonl", "{\"k\":\"a\",\"v\":5}\n{\"k\":\"a\",\"v\":-5}\n");
    assert_eq!(dir.run(line).stdout, "");
}

#[test]
fn a_window_closes_in_a_later_refresh_and_a_late_row_is_counted() {
    let dir = Dir::new();
    let line = "view-refresh job.sql --job j";
    dir.write(
        "job.sql",
        "CREATE TABLE t (ts TIMESTAMP(3), WATERMARK FOR ts AS ts)
         WITH ('connector' = 'filesystem', 'path' = 't.jsonl', 'format' = 'json');
         SELECT MINUTE(window_start) m, COUNT(*) n
         FROM TABLE(TUMBLE(TABLE t, DESCRIPTOR(ts), INTERVAL '1' MINUTE)) GROUP BY window_start, window_end",
    );
    let after = |time| {
        dir.append("t.jsonl", format!("{{\"ts\":\"2026-01-01 12:{time}\"}}\n"));
        dir.run(line)
    };
    assert_eq!([after("00:10").stdout, after("00:50").stdout], ["", ""]);
    assert_eq!(replayed(after("01:00").records()), sorted([json!({"m": 0, "n": 2})]));
    assert_eq!(after("00:59").says("behind the watermark").stdout, "");
    assert_eq!(replayed(after("02:00").records()), sorted([json!({"m": 1, "n": 1})]));
}

#[test]
fn a_followed_view_keeps_up() {
    let dir = with("SELECT SUM(v) s FROM t");
    let mut job = dir.command("view-refresh job.sql --job j --follow --to stream:out").spawn();
    for sum in [3, 4] {
        follow_until(&mut job, "the sum is written", || {
            replayed(dir.command("stream-copy stream:out").run().records()) == sorted([json!({"s": sum})])
        });
        dir.append("t.jsonl", "{\"k\":\"a\",\"v\":1}\n");
    }
    job.stop(libc::SIGTERM).exits(0);
}

#[test]
fn a_defined_value_stays_text_and_a_slip_is_refused() {
    let dir = Dir::new();
    dir.write("job.sql", "-- one\nSELECT '${word}' AS word, '${n}' AS n");
    let rows = dir.run("view-refresh job.sql --define \"word=it's '\\${n}'\" --define n=a=b").records();
    assert_eq!(rows, [serde_json::json!({"word": "it's '${n}'", "n": "a=b"})]);
    dir.fail("view-refresh job.sql --define word=a", 2, "job.sql:2: '${n}' has no value");
    dir.fail("view-refresh job.sql --define word=a --define n=1 --define m=2", 2, "--define m");
    let explained =
        dir.run("view-refresh job.sql --define word=a --define n=mysql://u:sesame@h/d/t --explain").stdout;
    assert!(explained.split_once("Crontab:").unwrap().1.contains("'n=mysql://u@h"), "{explained}");
}
