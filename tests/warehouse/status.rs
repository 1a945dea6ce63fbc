//! `warehouse-admin status`.

use serde_json::json;

use super::{job_status, status};
use crate::support::Dir;
use crate::support::servers::follow_until;

const ODS: &str = "stream-copy in.jsonl --job ods --to stream:ods";
const DM: &str = "table-sync stream:ods --key id --job dm --to table:dm";

#[test]
fn it_tells_positions_lag_and_sizes_in_every_format() {
    let dir = Dir::new();
    dir.write("in.jsonl", "{\"id\":1}\n{\"id\":1}\n");
    for line in [ODS, DM].iter() {
        drop(dir.run(line));
    }
    dir.append("in.jsonl", "{\"id\":22}\n");
    dir.run(ODS);
    dir.append("in.jsonl", "{\"id\":333}\n");

    let status = status(&dir);
    let input = |job: usize| {
        (&status["jobs"][job]["inputs"][0]["position"], &status["jobs"][job]["inputs"][0]["unread_bytes"])
    };
    assert_eq!(input(0), (&json!("segment 2, line 1"), &json!(10)));
    assert_eq!(input(1), (&json!("in.jsonl:4"), &json!(11)));
    assert_eq!((&status["streams"][0]["rows"], &status["streams"][0]["bytes"]), (&json!(3), &json!(28)));
    assert_eq!(
        (&status["tables"][0]["rows"], &status["jobs"][0]["outputs"]),
        (&json!(1), &json!(["table:dm"]))
    );

    let metrics = dir.run("warehouse-admin status --format prometheus").stdout;
    for line in [
        "rtdw_job_unread_bytes{name=\"dm\"} 10",
        "rtdw_stream_rows{name=\"ods\"} 3",
        "# TYPE rtdw_job_failing gauge",
    ] {
        assert!(metrics.lines().any(|found| found == line), "{line} is not in\n{metrics}");
    }
    let table = dir.run("warehouse-admin status").stdout;
    let row = table.lines().find(|line| line.starts_with("ods ")).unwrap();
    let input = dir.path("in.jsonl").display().to_string();
    assert_eq!(
        row.split_whitespace().take(7).collect::<Vec<_>>(),
        ["ods", "ok", &input, "at", "in.jsonl:4", "11", "B"]
    );
}

#[test]
fn an_error_is_kept_even_if_it_comes_before_the_job_opens() {
    let dir = Dir::new();
    dir.write("in.jsonl", "{\"id\":1}\n");
    dir.write("dim.csv", "id\n1\n");
    let join = "dim-join in.jsonl --dim dim.csv --on id --job dwd --to stream:dwd";
    dir.run(join);
    dir.run("mv dim.csv away.csv");
    dir.fail(join, 2, "dim.csv");
    assert_eq!(job_status(&dir, "dwd")["state"], "failing");
    assert!(dir.run("warehouse-admin status").stdout.contains("dwd last failed"));
    dir.run("mv away.csv dim.csv");
    dir.run(join);
    let job = job_status(&dir, "dwd");
    assert!(job["state"] == "ok" && job["last_error"].as_str().unwrap().contains("dim.csv"), "{job}");
}

#[test]
fn health_is_recent_progress_and_not_a_live_process() {
    let dir = Dir::new();
    dir.fail("warehouse-admin status", 2, "there is no warehouse");
    dir.fail("warehouse-admin status --home . --max-age 1h", 1, "no job has run");
    dir.fail(ODS, 2, "in.jsonl");
    dir.fail("warehouse-admin status --max-age 1h", 1, "job ods has never succeeded: cannot open in.jsonl");

    dir.write("in.jsonl", "{\"id\":1}\n");
    let mut follower = dir.command(&format!("{ODS} --follow")).spawn();
    let success = || job_status(&dir, "ods")["last_success_ms"].as_i64();
    follow_until(&mut follower, "it succeeds", || success().is_some());
    let first = success();
    follow_until(&mut follower, "it succeeds while idle", || success() > first);
    dir.fail(ODS, 75, "already running");
    assert_eq!(job_status(&dir, "ods")["state"], "ok");
    dir.run("warehouse-admin status --max-age 1h");

    follower.signal(libc::SIGSTOP);
    let is_stale = || dir.command("warehouse-admin status ods --max-age 2s").run().status.code() == Some(1);
    follow_until(&mut follower, "the stopped job is stale", is_stale);
}

#[test]
fn no_password_is_saved_or_shown() {
    let dir = Dir::new();
    dir.write("in.jsonl", "{\"id\":1}\n");
    dir.run(ODS);
    dir.fail(
        "table-sync stream:ods --key id --job dm --to 'redis://u:hunter2@127.0.0.1/t?unknown=1'",
        2,
        "unknown",
    );
    assert!(!dir.run("warehouse-admin status --json").stdout.contains("hunter2"));
    dir.command("grep -r hunter2 warehouse").run().exits(1);
}
