//! Older snapshots, and jobs that follow a table.

use serde_json::json;

use super::{files, replay};
use crate::support::samples::lines;
use crate::support::servers::follow_until;
use crate::support::{Dir, records};
use crate::tables::{rows, sync};

const KEEP_ONE: &str = "paimon:t?snapshot.num-retained.min=1&snapshot.num-retained.max=1";

fn write(dir: &Dir, v: u32, to: &str) {
    sync(dir, &[json!({"id": 1, "v": v})], &format!("--key id --to {to}"));
}

#[test]
fn an_older_snapshot_is_read_by_its_number_or_its_time() {
    let dir = Dir::new();
    write(&dir, 1, "paimon:t");
    write(&dir, 2, "paimon:t");
    let time = dir.json("t/snapshot/snapshot-1")["timeMillis"].as_i64().unwrap();
    for older in [
        "paimon:t?snapshot=1".to_owned(),
        format!("paimon:t --as-of {time}"),
        format!("paimon:t --as-of {time} --key 1"),
    ] {
        assert_eq!(rows(&dir, &older), [json!({"id": 1, "v": 1})], "{older}");
    }
    dir.fail("table-query paimon:t --as-of 2020-01-01", 2, "no snapshot from");
    write(&dir, 3, KEEP_ONE);
    dir.fail("table-query paimon:t?snapshot=1", 2, "expired");
}

#[test]
fn a_job_holds_back_expiry_and_stops_if_it_could_not() {
    let dir = Dir::new();
    let follow = "stream-copy paimon:t --job j --to changes.jsonl";
    write(&dir, 0, KEEP_ONE);
    dir.run(follow);
    (1..4).for_each(|v| write(&dir, v, KEEP_ONE));
    dir.run(follow);
    let changes = records(&dir.read("changes.jsonl"));
    assert_eq!(changes.len(), 7);
    assert_eq!(replay(changes), [json!({"id": 1, "v": 3})]);

    dir.run("rm -r t/consumer");
    (4..6).for_each(|v| write(&dir, v, KEEP_ONE));
    assert_eq!(files(&dir, "t/snapshot/snapshot-*").len(), 1);
    dir.fail(follow, 2, "expired");
}

#[test]
fn a_follower_waits_for_the_table_and_keeps_up() {
    let dir = Dir::new();
    let mut job = dir.command("table-sync paimon:t --job j --follow --to table:copy").spawn();
    for v in 0..3 {
        write(&dir, v, "paimon:t");
        let copy = || dir.command("table-query table:copy").run().records();
        follow_until(&mut job, "the copy has the row", || copy().first().is_some_and(|row| row["v"] == v));
    }
    job.stop(libc::SIGTERM).exits(0);
}

#[test]
fn a_table_that_was_made_anew_or_rolled_back_stops_its_jobs() {
    let dir = Dir::new();
    let writer = "table-sync in.jsonl --key id --job writer --to paimon:t";
    let follower = "stream-copy paimon:t --job follower";
    for id in 0..2 {
        dir.append("in.jsonl", lines([&json!({"id": id})]));
        dir.run(writer);
    }
    dir.run(follower);
    dir.run("rm t/snapshot/snapshot-2");
    dir.fail(writer, 2, "lacks what job writer wrote");
    dir.fail(follower, 2, "rolled back");
    dir.run("rm -r t");
    dir.fail(writer, 2, "lacks what job writer wrote");
}

#[test]
fn a_table_serves_as_a_nightly_snapshot_and_is_repaired() {
    let dir = Dir::new();
    for v in 0..2 {
        write(&dir, v, "paimon:t?iceberg=true");
        for format in ["paimon", "iceberg"] {
            let changes = dir.run(&format!("dim-sync-diff {format}:t --key id --job {format}")).records();
            assert_eq!(crate::tables::plain(changes), [json!({"id": 1, "v": v})]);
        }
    }
    dir.write("offline.csv", "id,v\n2,5\n");
    let check = "realtime-vs-offline-check --realtime paimon:t --offline offline.csv";
    dir.command(&format!("{check} --repair paimon:t")).run().exits(1);
    dir.run(check);
    assert_eq!(rows(&dir, "paimon:t"), [json!({"id": 2, "v": 5})]);
}

#[test]
fn a_filter_reads_no_file_that_it_rules_out() {
    let dir = Dir::new();
    for day in 0..3 {
        let written: Vec<_> = (0..5).map(|n| json!({"dt": format!("d{day}"), "id": 10 * day + n})).collect();
        sync(&dir, &written, "--key dt,id --to paimon:t?partitioned-by=dt");
    }
    dir.run("rm -r t/dt=d0");
    assert_eq!(rows(&dir, "paimon:t --where dt=d1").len(), 5);
    assert_eq!(rows(&dir, "paimon:t --where id=22"), [json!({"dt": "d2", "id": 22})]);
    dir.fail("table-query paimon:t", 2, "is missing");
}
