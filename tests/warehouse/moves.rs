//! A job that gets a new output, comes back from a backup, or is replayed from a topic.

use serde_json::{Value, json};

use super::{DAY, START, events, ids, job_status, sorted};
use crate::support::samples::lines;
use crate::support::servers::address_on;
use crate::support::{DRIVER_POINTS, Dir};
use crate::tables::rows;

fn fill(line: &str, old: &str, new: &str) {
    for point in DRIVER_POINTS {
        let dir = Dir::new();
        let new = if new.contains(':') { new.to_owned() } else { address_on(new) };
        dir.write("in.jsonl", events(0..5));
        dir.run(&format!("{line} --job j --to {old}"));
        dir.append("in.jsonl", events(5..8));
        let line = format!("{line} --job j --to {new} --fill");
        dir.command(&line).crash_at(point);
        dir.run(&line);
        dir.run(&line);
        let mut found: Vec<_> =
            rows(&dir, &new).iter().map(|row| row["id"].to_string().replace('"', "")).collect();
        found.sort();
        assert_eq!(found.concat(), "01234567", "{point}");
    }
}

#[test]
fn a_new_output_is_filled_once_wherever_the_run_is_killed() {
    fill("stream-copy in.jsonl", "stream:old", "stream:new");
    fill("table-sync in.jsonl --key id", "table:old", "paimon:lake/new");
}

#[test]
#[ignore = "needs servers"]
fn a_new_output_on_a_server_is_filled_once() {
    fill("stream-copy in.jsonl", "stream:old", "kafka");
    fill("table-sync in.jsonl --key id", "table:old", "mysql");
}

#[test]
#[ignore = "needs a server"]
fn a_restored_job_goes_on_with_a_table_that_is_ahead_by_the_cure_that_it_names() {
    let view = "CREATE TEMPORARY TABLE t (id INT) WITH ('connector' = 'rtdw', 'address' = 'in.jsonl');
        SELECT MOD(id, 4) id, COUNT(*) n FROM t GROUP BY MOD(id, 4)";
    for tool in ["table-sync in.jsonl --key id", "view-refresh view.sql"] {
        let dir = Dir::new();
        let table = address_on("mysql");
        let line = format!("{tool} --job j --to {table}");
        dir.write("view.sql", view);
        for round in 0..3 {
            dir.append("in.jsonl", events(2 * round..2 * round + 2));
            dir.run(&line);
            if round == 0 {
                dir.run("cp -a warehouse backup");
            }
        }
        dir.run("sh -c 'rm -r warehouse && mv backup warehouse'");
        dir.append("in.jsonl", events(6..9));
        let stopped = dir.command(&line).run().exits(2).says("is ahead of job j");
        let cure = stopped.stderr.split_once("run once with ").unwrap().1.split(',').next().unwrap();
        dir.run(&format!("{line} {cure}"));
        dir.append("in.jsonl", events(9..10));
        dir.run(&line);
        dir.run(&format!("{tool} --to table:clean"));
        assert_eq!(rows(&dir, &table), rows(&dir, "table:clean"));
    }
}

/// Each arrives after one of the next day, and all are written to their stream or topic today.
fn late_events() -> String {
    let event =
        |(id, day): (u64, i64)| json!({"id": id, "nginx_ts": START + day * DAY + 1000, "user": id % 2});
    lines(&[(0, 0), (1, 1), (2, 0), (3, 2), (4, 1), (5, 2)].map(event))
}

#[test]
fn files_and_a_stream_that_meet_at_a_time_have_no_gap_and_no_overlap() {
    let dir = Dir::new();
    dir.write("history.jsonl", late_events());
    dir.run("stream-copy history.jsonl --to stream:ods");
    assert_eq!(ids(&dir, "history.jsonl?until=2026-01-02"), [0, 2]);
    assert_eq!(ids(&dir, "stream:ods?from=2026-01-02"), [1, 3, 4, 5]);
    dir.fail("stream-copy 'stream:ods?from=2026-01-02&time=none'", 2, "none");
    dir.fail("stream-copy 'stream:ods?from=2026-01-02&until=2026-01-01'", 2, "before");
}

#[test]
#[ignore = "needs servers"]
fn a_topic_is_replayed_by_event_time_and_the_day_before_stays() {
    let dir = Dir::new();
    let topic = address_on("kafka");
    let table = address_on("mysql");
    dir.write("in.jsonl", late_events());
    dir.run(&format!("stream-copy in.jsonl --to {topic}"));
    let mut from_the_day = ids(&dir, &format!("{topic}?start=2026-01-02"));
    from_the_day.sort_unstable();
    assert_eq!(from_the_day, [1, 3, 4, 5]);

    let run = |mark: u32| {
        dir.run(&format!("stream-copy {topic} --set mark={mark} --job dwd --to stream:dwd"));
        dir.run(&format!("table-sync stream:dwd --key id --job dm --to {table}"));
    };
    run(1);
    dir.run("warehouse-admin rewind dwd --from 2026-01-02");
    run(2);
    let marks: Vec<Value> = rows(&dir, &table).iter().map(|row| row["mark"].clone()).collect();
    assert_eq!(json!(marks).to_string().replace('"', ""), "[1,2,1,2,2,2]");
    assert_eq!(sorted(&dir, "stream:dwd").len(), 6);
}

#[test]
fn shards_that_are_merged_in_a_table_lose_only_their_own_rows() {
    let dir = Dir::new();
    let row = |table: &str, id: u64| json!({"_db": "shop", "_table": table, "id": id});
    let emptied = json!({"_op": "TRUNCATE", "_db": "shop", "_table": "t_0"});
    dir.write("in.jsonl", lines(&[row("t_0", 1), row("t_1", 2), emptied, row("t_0", 3)]));
    dir.run("table-sync in.jsonl --key id --job j --to table:t");
    assert_eq!(ids(&dir, "table:t"), [2, 3]);
    dir.fail("table-sync in.jsonl --key id --job lake --to paimon:lake/t", 2, "--route");
}

#[test]
fn status_gives_the_pace_of_each_job_and_the_slowest_of_a_chain() {
    let dir = Dir::new();
    let view = "CREATE TEMPORARY TABLE t (id INT, nginx_ts BIGINT, ts AS TO_TIMESTAMP_LTZ(nginx_ts, 3), WATERMARK FOR ts AS ts)
        WITH ('connector' = 'rtdw', 'address' = 'stream:ods');
        SELECT window_start, COUNT(*) n FROM TABLE(TUMBLE(TABLE t, DESCRIPTOR(ts), INTERVAL '1' DAY)) GROUP BY window_start, window_end";
    let ods = "stream-copy in.jsonl --job ods --to stream:ods --rejects bad.jsonl";
    dir.write("view.sql", view);
    for _ in 0..2 {
        dir.append("in.jsonl", late_events() + "{broken\n");
        dir.run(ods);
        dir.run("view-refresh view.sql --job dm --to stream:dm");
    }
    dir.append("in.jsonl", late_events());
    dir.run(ods);

    let dm = job_status(&dir, "dm");
    assert_eq!(
        (&dm["watermark_ms"], &dm["inputs"][0]["table"]),
        (&json!(START + 2 * DAY + 1000), &json!("t"))
    );
    assert!(dm["late_rows"].as_u64() >= Some(4) && dm["bytes"].as_u64() > Some(0), "{dm}");
    assert!(dm["rows_per_second"].as_u64() > Some(0) && dm["run_seconds"].is_number(), "{dm}");
    assert_eq!(job_status(&dir, "ods")["rejected_rows"], 2);
    for (format, text) in [
        ("table", "the slowest is dm"),
        ("prometheus", "rtdw_job_slowest{name=\"dm\"} 1"),
        ("json", "\"slowest\":[{\"job\":\"dm\""),
    ] {
        let said = dir.run(&format!("warehouse-admin status --format {format}")).stdout;
        assert!(said.contains(text), "{said}");
    }
}

#[test]
fn a_job_that_was_rewound_before_its_first_commit_still_runs() {
    let dir = Dir::new();
    dir.write("in.jsonl", late_events());
    dir.fail("table-sync in.jsonl --key none --job j --to table:t", 2, "none");
    dir.run("warehouse-admin rewind j --from start");
    dir.run("table-sync in.jsonl --key id --job j --to table:t");
    assert_eq!(ids(&dir, "table:t").len(), 6);
}
