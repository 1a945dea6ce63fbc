//! Random changes into tables of every layout, against a map in memory.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::{Value, json};

use super::{files, replay};
use crate::support::samples::{lines, resources};
use crate::support::servers::for_backends;
use crate::support::{Dir, for_seeds, kill_at_every_point, records, split_at_random};
use crate::tables::{plain, rows, table_on};

for_backends!(paimon, paimon_s3; [
    a_killed_writer_and_its_follower_repeat_nothing,
    writers_that_race_lose_nothing,
]);

/// So few of each that a short test compacts, merges manifests and expires.
const EAGER: &str = "num-sorted-run.compaction-trigger=3&manifest.merge-min-count=4&snapshot.num-retained.min=2&snapshot.num-retained.max=2";

pub const LAYOUTS: [&str; 10] = [
    "bucket=1",
    "dynamic-bucket.target-row-num=7",
    "dynamic-bucket.target-row-num=5&dynamic-bucket.max-buckets=3&changelog-producer=lookup",
    "bucket=3&changelog-producer=input&target-file-size=1kb",
    "bucket=2&changelog-producer=lookup&data-file.thin-mode=true",
    "iceberg=true&dynamic-bucket.target-row-num=20",
    "bucket=2&deletion-vectors.enabled=true&deletion-vectors.bitmap64=true&changelog-producer=lookup",
    "partitioned-by=part&dynamic-bucket.target-row-num=6",
    "partitioned-by=part&changelog-producer=lookup&iceberg=true",
    "bucket=2&sequence.field=seq&iceberg=true",
];

/// Inserts, updates and deletes of a few keys, whose rows move between partitions.
pub fn changes(count: usize, rng: &mut Rng) -> Vec<Value> {
    let mut sequences: Vec<_> = (0..count).collect();
    rng.shuffle(&mut sequences);
    let change = |seq: usize| {
        let part = rng.choice([json!("a"), json!("b/c=d"), json!("中"), Value::Null]);
        let op = rng.choice(["+I", "+I", "+U", "-D"]);
        json!({"_op": op, "id": rng.i64(-20..20), "part": part, "seq": seq, "v": rng.bool().then(|| rng.u8(..))})
    };
    sequences.into_iter().map(change).collect()
}

pub fn model(log: &[Value], options: &str) -> Vec<Value> {
    let start = log.iter().rposition(|change| change["_op"] == "TRUNCATE").map_or(0, |at| at + 1);
    let mut log = log[start..].to_vec();
    if options.contains("sequence.field") {
        log.sort_by_key(|change| change["seq"].as_u64());
    }
    let latest: BTreeMap<_, _> = log.into_iter().map(|change| (change["id"].as_i64(), change)).collect();
    plain(latest.into_values().filter(|change| change["_op"] != "-D"))
}

fn agree_with_the_model(layouts: &[&str]) {
    for_seeds(1, |rng| {
        for layout in layouts {
            let dir = Dir::new();
            let mut log = changes(300, rng);
            log[rng.usize(60..140)] = json!({"_op": "TRUNCATE"});
            let mut count = 0;
            for part in split_at_random(&log[20..], 9, rng) {
                dir.append("in.jsonl", lines(&log[count..count.max(20) + part.len()]));
                count = count.max(20) + part.len();
                dir.run(&format!(
                    "table-sync in.jsonl --key id --job j --to paimon:t?{layout}&{EAGER} {}",
                    resources(rng)
                ));
                let expected = model(&log[..count], layout);
                assert_eq!(rows(&dir, "paimon:t"), expected, "{layout}");
                if count == log.len() || rng.bool() {
                    dir.run("stream-copy paimon:t --job follower --to changes.jsonl");
                    let followed = std::fs::read_to_string(dir.path("changes.jsonl")).unwrap_or_default();
                    assert_eq!(replay(records(&followed)), expected, "{layout}");
                }
            }
            if layout.contains("iceberg") {
                assert_eq!(rows(&dir, "iceberg:t"), model(&log, layout), "{layout}");
            }
            let row = &model(&log, layout)[0];
            assert_eq!(
                rows(&dir, &format!("paimon:t --key {}", row["id"])),
                std::slice::from_ref(row),
                "{layout}"
            );
        }
    });
}

#[test]
fn tables_that_merge_on_reading_agree_with_the_model() {
    agree_with_the_model(&[LAYOUTS[0], LAYOUTS[1], LAYOUTS[3], LAYOUTS[7], "bucket=1&sequence.field=seq"]);
}

#[test]
fn tables_that_look_rows_up_agree_with_the_model() {
    agree_with_the_model(&[LAYOUTS[2], LAYOUTS[4], LAYOUTS[5], LAYOUTS[6], LAYOUTS[8], LAYOUTS[9]]);
}

/// One key has more changes than are merged at once, and the others fill several files and row groups.
#[test]
fn a_large_commit_agrees_with_the_model() {
    let dir = Dir::new();
    let log: Vec<_> = (0..90_000)
        .map(|n| json!({"id": if n % 3 == 0 { n } else { 7 }, "n": 1, "pad": "x".repeat(60)}))
        .collect();
    dir.write("in.jsonl", lines(&log));
    let to = "paimon:t?changelog-producer=lookup&target-file-size=20kb&dynamic-bucket.target-row-num=20000";
    for _ in 0..2 {
        dir.run(&format!(
            "table-sync in.jsonl --key id --merge aggregation --agg n=sum --memory 2M --to {to}"
        ));
    }
    assert_eq!(rows(&dir, "paimon:t --key 7 --select n"), [json!({"n": 120_000})]);
    assert_eq!(dir.run("table-query paimon:t --where n=2 --count").stdout, "30000\n");
    assert_eq!(dir.run("table-query paimon:t --count").stdout, "30001\n");
}

fn a_killed_writer_and_its_follower_repeat_nothing(backend: &str) {
    for_seeds(1, |rng| {
        let dir = Dir::new();
        let table = table_on(backend);
        let log: Vec<_> = (0..300).map(|_| json!({"id": rng.u8(..25), "n": 1})).collect();
        let to = format!("{table}?iceberg=true&changelog-producer=lookup&{EAGER}");
        let write = format!("table-sync in.jsonl --key id --merge aggregation --agg n=sum --job j --to {to}");
        let follow = format!("stream-copy {table} --job follower --to stream:changes");
        dir.write("in.jsonl", lines(&log[..1]));
        dir.command(&write).crash_at("lake-schema");
        for change in &log[1..4] {
            dir.append("in.jsonl", lines([change]));
            dir.run(&write);
        }
        let points = [
            "lake-file",
            "lake-manifests",
            "lake-snapshot",
            "lake-receipt",
            "lake-exported",
            "lake-expiring",
        ];
        kill_at_every_point(&dir, &write, &points, &log[4..200], rng, |part| {
            dir.append("in.jsonl", lines(part))
        });
        kill_at_every_point(&dir, &follow, &[], &log[200..], rng, |part| {
            dir.append("in.jsonl", lines(part));
            dir.run(&write);
        });

        let mut counts = BTreeMap::<_, u32>::new();
        for change in &log {
            *counts.entry(change["id"].as_u64()).or_default() += 1;
        }
        let expected = plain(counts.into_iter().map(|(id, n)| json!({"id": id, "n": n})));
        assert_eq!(rows(&dir, &table), expected);
        assert_eq!(rows(&dir, &table.replacen("paimon:", "iceberg:", 1)), expected);
        assert_eq!(replay(dir.run("stream-copy stream:changes").records()), expected);
        assert_eq!(files(&dir, "warehouse/jobs/j/litter-*"), [] as [std::path::PathBuf; 0]);
    });
}

fn writers_that_race_lose_nothing(backend: &str) {
    for layout in ["bucket=2", "dynamic-bucket.target-row-num=9&iceberg=true", "primary-key="] {
        let dir = Dir::new();
        let table = table_on(backend);
        let writer = |number: u32| {
            // All four also write the same few keys, each with the same row.
            let ids =
                (0..60).map(|n| if n % 4 == 0 && layout != "primary-key=" { n } else { 1000 * number + n });
            let written: Vec<_> =
                ids.map(|id| json!({"id": id, "pad": "x".repeat(150), "_key": ["id"]})).collect();
            dir.write(&format!("{number}.jsonl"), lines(&written));
            let flags = format!("--job j{number} --memory 16K --checkpoint-interval 0s");
            (
                dir.command(&format!("stream-copy {number}.jsonl {flags} --to {table}?{layout}&{EAGER}"))
                    .spawn(),
                written,
            )
        };
        let mut expected = Vec::new();
        for (running, written) in [1, 2, 3, 4].map(writer) {
            assert_eq!(running.wait().exits(0).stderr, "", "{layout}");
            expected.extend(written);
        }
        let mut expected = plain(expected);
        expected.dedup();
        assert_eq!(rows(&dir, &table), expected, "{layout}");
    }
}

/// HDFS takes long to close a file, so this has few commits.
#[test]
#[ignore = "needs a server"]
fn writers_on_hdfs_race_and_are_killed() {
    let dir = Dir::new();
    let table = table_on("paimon_hdfs");
    dir.write("in.jsonl", "{\"id\":1,\"n\":1}\n");
    let line = |job: &str| {
        format!(
            "table-sync in.jsonl --key id --merge aggregation --agg n=sum --job {job} --to {table}?iceberg=true&{EAGER}"
        )
    };
    dir.command(&line("a")).crash_at("lake-snapshot");
    for running in ["a", "b", "c"].map(|job| dir.command(&line(job)).spawn()) {
        running.wait().exits(0);
    }
    for address in [table.clone(), table.replacen("paimon:", "iceberg:", 1)] {
        assert_eq!(rows(&dir, &address), [json!({"id": 1, "n": 3})]);
    }
}
