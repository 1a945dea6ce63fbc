//! File sinks with partitions.

use serde_json::json;

use super::{replayed, sorted};
use crate::support::samples::{lines, pick};
use crate::support::{DRIVER_POINTS, Dir, Kills, for_seeds};

const SOURCE: &str = "CREATE TABLE a (id INT, ts TIMESTAMP(3), WATERMARK FOR ts AS ts)
    WITH ('connector' = 'filesystem', 'path' = 'a.jsonl', 'format' = 'json');";

fn sink(format: &str, options: &str) -> String {
    format!(
        "CREATE TABLE o (id INT, dt STRING, hr STRING) PARTITIONED BY (dt, hr)
         WITH ('connector' = 'filesystem', 'path' = 'out', 'format' = '{format}'{options});"
    )
}

fn event(id: u8, time: &str) -> String {
    lines(&[json!({"id": id, "ts": format!("2026-01-01 {time}:00")})])
}

fn read_back(dir: &Dir, format: &str) -> Vec<String> {
    dir.write("read.sql", format!("{} SELECT * FROM o", sink(format, "")));
    sorted(dir.run("view-refresh read.sql --final").records())
}

#[test]
fn a_folder_is_marked_once_the_watermark_has_passed_it() {
    let options = ", 'sink.partition-commit.policy.kind' = 'success-file', 'sink.partition-commit.trigger' = 'partition-time',
        'sink.partition-commit.delay' = '1 h', 'partition.time-extractor.timestamp-pattern' = '$dt $hr:00:00'";
    let insert = "INSERT INTO o SELECT id, DATE_FORMAT(ts, 'yyyy-MM-dd'), DATE_FORMAT(ts, 'HH') FROM a";
    for (format, point) in ["csv", "json", "parquet"].into_iter().cycle().zip(DRIVER_POINTS) {
        let dir = Dir::new();
        let line = "view-refresh job.sql --job j --tz UTC";
        let is_marked = |hour| dir.path(&format!("out/dt=2026-01-01/hr={hour}/_SUCCESS")).exists();
        dir.write("job.sql", format!("{SOURCE}{}{insert}", sink(format, options)));
        dir.append("a.jsonl", event(1, "10:05") + &event(2, "10:59"));
        dir.run(line);
        assert!(!is_marked(10));
        dir.append("a.jsonl", event(3, "11:01"));
        dir.command(line).crash_at(point);
        dir.run(line);
        assert!(is_marked(10) && !is_marked(11), "{point}");
        let row = |id, hour| json!({"id": id, "dt": "2026-01-01", "hr": hour});
        assert_eq!(read_back(&dir, format), sorted([row(1, "10"), row(2, "10"), row(3, "11")]), "{format}");
    }
}

#[test]
fn overwrite_replaces_only_the_partitions_that_it_writes() {
    let script =
        |insert: &str| format!("SET 'execution.runtime-mode' = 'batch'; {} {insert}", sink("csv", ""));
    let row = |id, dt: &str, hr: Option<&str>| json!({"id": id, "dt": dt, "hr": hr});
    let dir = Dir::new();
    dir.write(
        "fill.sql",
        script("INSERT OVERWRITE o VALUES (1, 'a/../b', '1'), (2, 'c', '1'), (3, 'c', NULL)"),
    );
    dir.run("view-refresh fill.sql");
    dir.run("view-refresh fill.sql");
    assert_eq!(
        read_back(&dir, "csv"),
        sorted([row(1, "a/../b", Some("1")), row(2, "c", Some("1")), row(3, "c", None)])
    );
    dir.write("job.sql", script("INSERT OVERWRITE o PARTITION (dt = 'c') VALUES (4, '1')"));
    dir.run("view-refresh job.sql");
    assert_eq!(
        read_back(&dir, "csv"),
        sorted([row(1, "a/../b", Some("1")), row(4, "c", Some("1")), row(3, "c", None)])
    );
}

/// After a thread's first chunk, it takes rows to their sink by itself, unless one of them needs the sink's own care.
#[test]
fn rows_that_need_no_state_keep_their_order_on_any_number_of_threads() {
    let script = "SET 'table.exec.sink.not-null-enforcer' = 'DROP';
        CREATE TABLE a (id INT, tags ARRAY<INT>) WITH ('connector' = 'filesystem', 'path' = 'a.jsonl', 'format' = 'json');
        CREATE TABLE tags (id INT, tag INT NOT NULL) WITH ('connector' = 'rtdw', 'address' = 'stream:tags');
        CREATE TABLE total (n BIGINT) WITH ('connector' = 'rtdw', 'address' = 'stream:total');
        CREATE TABLE o (id INT, p INT) PARTITIONED BY (p) WITH ('connector' = 'filesystem', 'path' = 'out', 'format' = 'json',
          'sink.partition-commit.policy.kind' = 'success-file');
        INSERT INTO tags SELECT id, tag FROM a, UNNEST(tags) AS t (tag) WHERE id % 3 > 0;
        INSERT INTO total SELECT COUNT(*) FROM a;
        INSERT INTO o SELECT id, id / 7000 FROM a";
    let mut kills = Kills::default();
    for_seeds(3, |rng| {
        let dir = Dir::new();
        dir.write("job.sql", script);
        let mut wanted = Vec::new();
        for start in [0, 20_000] {
            let mut rows = Vec::new();
            for id in start..start + 20_000 {
                let tags =
                    Vec::from_iter((0..rng.u8(..3)).map(|_| (rng.u16(..9000) > 0).then(|| rng.u8(..))));
                wanted.extend(
                    tags.iter().flatten().filter(|_| id % 3 > 0).map(|tag| json!({"id": id, "tag": tag})),
                );
                rows.push(json!({"id": id, "tags": tags}));
            }
            dir.append("a.jsonl", lines(&rows));
            let line = format!("view-refresh job.sql --job j --memory 1M --threads {}", rng.u8(1..=4));
            kills.attempt(dir.command(&line), pick(&DRIVER_POINTS, rng));
            dir.run(&line);
        }
        assert!(dir.run("stream-copy stream:tags").records() == wanted);
        assert_eq!(replayed(dir.run("stream-copy stream:total").records()), [r#"{"n":40000}"#]);
        assert_eq!(dir.run("table-query out --count").stdout, "40000\n");
        assert!((0..6).all(|p| dir.path(&format!("out/p={p}/_SUCCESS")).exists()));
    });
}
