//! What a rewind cannot do right, it refuses, and changes nothing.

use serde_json::json;

use super::{job_status, sorted};
use crate::support::Dir;
use crate::support::servers::{address_on, follow_until};

const ODS: &str = "stream-copy 'in*.jsonl' --job ods --to stream:ods";
const DM: &str = "uv-dedupe stream:ods --user id --job dm --to table:dm";

fn warehouse() -> Dir {
    let dir = Dir::new();
    for (name, day) in [("in1.jsonl", "2026-01-01"), ("in2.jsonl", "2026-01-02")] {
        dir.write(name, format!("{}\n", json!({"stat_date": day, "id": name})));
        dir.run(ODS);
    }
    dir.run(DM);
    dir
}

#[track_caller]
fn refuses(dir: &Dir, arguments: &str, code: i32, message: &str) {
    let before = (sorted(dir, "stream:ods"), sorted(dir, "table:dm"));
    dir.fail(&format!("warehouse-admin rewind {arguments}"), code, message);
    assert_eq!((sorted(dir, "stream:ods"), sorted(dir, "table:dm")), before);
    assert_eq!(job_status(dir, "dm")["state"], "ok");
}

#[test]
fn a_mistyped_job_or_day() {
    let dir = warehouse();
    refuses(&dir, "odd --from 2026-01-02", 2, "it has dm, ods");
    refuses(&dir, "ods --from '2026-01-02 13:00'", 2, "try --from 2026-01-02");
    refuses(
        &dir,
        "ods --from 2026-01-02 --time seen_at",
        2,
        "000000000001.jsonl:1: the record has no time in seen_at",
    );
}

#[test]
fn input_that_has_expired_unless_the_replay_writes_it_again() {
    let dir = warehouse();
    let counts = sorted(&dir, "table:dm");
    dir.run("warehouse-admin expire --streams 0s");
    refuses(&dir, "dm --from 2026-01-02", 1, "job dm needs stream:ods");
    dir.run("warehouse-admin rewind ods --from 2026-01-02");
    for line in [ODS, DM].iter() {
        drop(dir.run(line));
    }
    assert_eq!(sorted(&dir, "table:dm"), counts);
}

#[test]
fn a_file_that_is_gone_unless_it_was_finished_before_the_day() {
    let dir = warehouse();
    dir.run("touch -d '2026-01-01 12:00 UTC' in1.jsonl");
    dir.run(ODS);
    dir.run("rm in1.jsonl");
    refuses(&dir, "ods --from 2026-01-01", 1, "--accept-expired ods");
    dir.run("warehouse-admin rewind ods --from 2026-01-02");
    dir.run("mv in2.jsonl elsewhere");
    dir.fail(ODS, 2, "in2.jsonl has vanished");
    dir.run("mv elsewhere in2.jsonl");
    dir.run(ODS);
    assert_eq!(sorted(&dir, "stream:ods").len(), 2);
    dir.run("warehouse-admin rewind ods --from start --accept-expired ods");
    dir.run(ODS);
    assert_eq!(sorted(&dir, "stream:ods").len(), 1);
}

#[test]
fn outputs_that_cannot_be_taken_back() {
    for (job, message) in [
        ("stream-copy stream:ods --to copy.jsonl", "copy.jsonl, which cannot be taken back"),
        ("table-sync stream:ods --key id --history stat_date --to table:versions", "versions stay"),
        ("table-sync stream:ods --key id --to table:t --changelog-to changes.jsonl", "changes.jsonl, which"),
        (
            "stream-copy stream:ods --partition-by stat_date --to 'months?partitions=m=yyyy-MM'",
            "try --from 2026-01-01",
        ),
    ] {
        let dir = warehouse();
        dir.run(&format!("{job} --job other"));
        refuses(&dir, "ods --from 2026-01-02", 1, message);
    }
}

#[test]
fn a_count_that_files_records_under_another_day() {
    let dir = warehouse();
    dir.write("in3.jsonl", "{\"nginx_ts\":\"2026-01-02 01:00\",\"stat_date\":\"2026-01-01\",\"id\":3}\n");
    dir.run(ODS);
    refuses(&dir, "ods --from 2026-01-02", 1, "try --time stat_date");
}

#[test]
fn a_job_that_is_running() {
    let dir = warehouse();
    dir.write("in3.jsonl", "{\"stat_date\":\"2026-01-03\",\"id\":3}\n");
    dir.run(ODS);
    let mut follower = dir.command(&format!("{DM} --follow")).spawn();
    follow_until(&mut follower, "it has counted", || sorted(&dir, "table:dm").len() == 3);
    refuses(&dir, "ods --from 2026-01-02", 75, "job dm is already running");
}

#[test]
fn a_later_day_than_that_of_a_replay_under_way() {
    let dir = warehouse();
    dir.run("warehouse-admin rewind ods --from 2026-01-01");
    dir.fail("warehouse-admin rewind ods --from 2026-01-02", 1, "from an earlier day");
}

#[test]
#[ignore = "needs a server"]
fn appends_to_a_topic_with_advice_that_works() {
    let dir = warehouse();
    let topic = address_on("kafka");
    let new_topic = address_on("kafka");
    dir.run(&format!("stream-copy stream:ods --job ship --to {topic}"));
    refuses(&dir, "ods --from 2026-01-02", 1, "Replay into a new topic");
    dir.run(&format!("stream-copy stream:ods --job ship-2 --to {new_topic}"));
    assert_eq!(sorted(&dir, &new_topic), sorted(&dir, "stream:ods"));

    dir.run(&format!("stream-copy {topic} --job fetch --to stream:fetched"));
    assert_eq!(job_status(&dir, "fetch")["inputs"][0]["unread_messages"], 0);
    dir.run(&format!("stream-copy in1.jsonl --to {topic}"));
    assert!(job_status(&dir, "fetch")["inputs"][0]["unread_messages"].as_u64() >= Some(1));
    dir.run("warehouse-admin rewind fetch --from 2026-01-02");
    dir.run(&format!("stream-copy {topic} --job fetch --to stream:fetched"));
    assert_eq!(sorted(&dir, "stream:fetched"), sorted(&dir, &topic));
}
