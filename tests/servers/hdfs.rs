//! HDFS, wherever a directory works.

use serde_json::json;

use super::{all, ids_at, numbered, send};
use crate::support::samples::lines;
use crate::support::servers::{address_on, server};
use crate::support::{Dir, for_seeds, kill_at_every_point};

/// 2026-12-25 00:00 UTC.
const MIDNIGHT: u64 = 1_798_156_800_000;

#[test]
#[ignore = "needs a server"]
fn a_killed_archive_job_matches_its_stream() {
    for_seeds(1, |rng| {
        let dir = Dir::new();
        let archive = address_on("hdfs");
        let events: Vec<_> =
            (0..200).map(|id| json!({"id": id, "nginx_ts": MIDNIGHT + id * 60_000})).collect();
        let line = format!("stream-copy in.jsonl --partition-by nginx_ts --job j --to {archive}");
        kill_at_every_point(&dir, &line, &[], &events, rng, |part| dir.append("in.jsonl", lines(part)));
        assert_eq!(ids_at(&dir, &archive), all(0..200));
        assert_eq!(ids_at(&dir, &format!("{archive}/dt=2026-12-25/hr=01")), all(60..120));
        let check = format!(
            "realtime-vs-offline-check --realtime in.jsonl --offline {archive} --key id --from '2026-12-25 01:00' --until '2026-12-25 03:00'"
        );
        dir.run(&check);
        dir.append("in.jsonl", lines(&[json!({"id": 999, "nginx_ts": MIDNIGHT + 3_700_000})]));
        dir.fail(&check, 1, "");
    });
}

#[test]
#[ignore = "needs a server"]
fn a_snapshot_is_read_in_any_format() {
    let dir = Dir::new();
    let folder = address_on("hdfs");
    for (night, name) in ["a.jsonl.gz", "a b%2B.parquet", "a.jsonl.zst", "a.avro"].into_iter().enumerate() {
        send(&dir, &numbered(0..20_000 + night as u64), &format!("{folder}/{night}/{name}"));
        let line = format!("dim-sync-diff {folder}/{night} --key id --job j --to stream:changes");
        dir.fail(&format!("{line} --require-success"), 1, "_SUCCESS");
        dir.run(&line);
    }
    assert_eq!(ids_at(&dir, "stream:changes"), all(0..20_003));
    dir.fail(&format!("stream-copy {folder}/none"), 2, "none");
}

#[test]
#[ignore = "needs a server"]
fn a_job_reads_each_new_file_once() {
    let dir = Dir::new();
    let folder = address_on("hdfs");
    for part in 0..3 {
        send(&dir, &numbered(part * 5..part * 5 + 5), &format!("{folder}/{part}.jsonl"));
        dir.run(&format!("stream-copy {folder} --job j --to out.jsonl"));
    }
    assert_eq!(ids_at(&dir, "out.jsonl"), all(0..15));
}

#[test]
#[ignore = "needs a server"]
fn a_staged_file_that_is_gone_is_not_taken_as_published() {
    let dir = Dir::new();
    let folder = address_on("hdfs");
    let (host, path) =
        folder.rsplit(['@']).next().unwrap().trim_start_matches("webhdfs://").split_once('/').unwrap();
    let folder = format!("webhdfs://etl@{host}/{path}");
    let rename = |from: &str, to: &str| {
        let url = format!("http://{host}/webhdfs/v1/{path}/{from}?op=RENAME&destination=/{path}/{to}");
        let answer = dir.run(&format!("curl -sSf --noproxy '*' -X PUT '{url}&user.name=etl'"));
        assert!(answer.stdout.contains("true"), "{answer}");
    };
    let job = format!("stream-copy in.jsonl --job j --to {folder}/out");
    dir.write("in.jsonl", numbered(0..3));
    dir.command(&job).crash_at("committed");
    rename("out", "away");
    dir.fail(&job, 2, "is gone, and its records are not in the output");
    rename("out", "empty");
    rename("away", "out");
    dir.run(&job);
    assert_eq!(ids_at(&dir, &format!("{folder}/out")), all(0..3));
}

#[test]
#[ignore = "needs a server"]
fn a_job_passes_over_a_compaction() {
    let dir = Dir::new();
    let folder = address_on("hdfs");
    for (name, ids) in [
        ("delta_0000001_0000001_0000", 0..2),
        ("base_0000001_v0000007", 0..2),
        ("delta_0000002_0000002_0000", 2..3),
    ] {
        send(&dir, &numbered(ids), &format!("{folder}/{name}/0.jsonl"));
        dir.run(&format!("stream-copy {folder} --job j --to out.jsonl"));
    }
    assert_eq!([ids_at(&dir, "out.jsonl"), ids_at(&dir, &folder)], [all(0..3), all(0..3)]);
}

#[test]
#[ignore = "needs a server"]
fn a_standby_namenode_is_passed_over() {
    let dir = Dir::new();
    let folder = address_on("hdfs");
    let both = folder.replace("//", &format!("//{},", server("hdfs_standby")));
    send(&dir, &numbered(0..3), &format!("{both}/a.jsonl"));
    assert_eq!([ids_at(&dir, &folder), ids_at(&dir, &both)], [all(0..3), all(0..3)]);
}

#[test]
#[ignore = "needs a server"]
fn a_missing_permission_is_one_line() {
    let dir = Dir::new();
    let folder = address_on("hdfs");
    send(&dir, &numbered(0..1), &format!("{folder}/a.jsonl"));
    let stranger = format!(
        "webhdfs://stranger@{}/b.jsonl",
        folder.rsplit(['@']).next().unwrap().trim_start_matches("webhdfs://")
    );
    let ran = dir
        .command(&format!("stream-copy --to {stranger}"))
        .stdin(numbered(0..1))
        .run()
        .exits(2)
        .says("Permission denied");
    assert_eq!(ran.stderr.lines().count(), 1, "{ran}");
}
