//! Compaction and expiry.

use serde_json::json;

use super::files;
use crate::support::Dir;
use crate::support::samples::lines;
use crate::tables::{rows, sync};

const KEEP_TWO: &str = "snapshot.num-retained.min=2&snapshot.num-retained.max=2";

#[test]
fn many_commits_leave_few_files() {
    for layout in ["primary-key=id", "primary-key=id&iceberg=true&changelog-producer=lookup", "primary-key="]
    {
        let dir = Dir::new();
        dir.write(
            "in.jsonl",
            lines(&(0..100).map(|id| json!({"id": id, "pad": "x".repeat(1100)})).collect::<Vec<_>>()),
        );
        dir.run(&format!("stream-copy in.jsonl --job j --memory 16K --threads 1 --checkpoint-interval 0s --to paimon:t?{layout}&{KEEP_TWO}"));
        assert!(dir.read("t/snapshot/LATEST").parse::<u32>().unwrap() > 60, "{layout}");
        assert_eq!(rows(&dir, "paimon:t").len(), 100);
        for (folder, most) in
            [("bucket-0", 16), ("manifest", 45), ("index", 2), ("snapshot", 4), ("metadata", 8)]
        {
            let found = files(&dir, &format!("t/{folder}/*"));
            assert!(found.len() <= most, "{layout}: {found:?}");
        }
    }
}

#[test]
fn appended_rows_keep_their_order() {
    let dir = Dir::new();
    for id in 0..12 {
        dir.command("stream-copy --to paimon:t").stdin(lines([&json!({"id": id})])).run().exits(0);
    }
    assert_eq!(
        dir.run("stream-copy paimon:t").records(),
        (0..12).map(|id| json!({"id": id})).collect::<Vec<_>>()
    );
}

#[test]
fn a_table_without_a_key_can_get_icebergs_metadata_later() {
    let dir = Dir::new();
    dir.command("stream-copy --to paimon:t").stdin("{\"id\":1}\n").run().exits(0);
    dir.fail("table-query iceberg:t", 2, "no Iceberg table");
    dir.run("stream-copy /dev/null --to paimon:t?iceberg=true");
    assert_eq!(rows(&dir, "iceberg:t"), [json!({"id": 1})]);
}

#[test]
fn a_tag_keeps_its_files() {
    let dir = Dir::new();
    for v in 0..9 {
        sync(&dir, &[json!({"id": 1, "v": v})], &format!("--key id --to paimon:t?{KEEP_TWO}"));
        if v == 1 {
            dir.write("t/tag/tag-kept", dir.read("t/snapshot/snapshot-2"));
        }
    }
    assert!(!dir.path("t/snapshot/snapshot-2").exists());
    assert_eq!(rows(&dir, "paimon:t?scan.tag-name=kept"), [json!({"id": 1, "v": 1})]);
}

#[test]
fn what_a_write_only_writer_leaves_is_looked_up_by_the_next() {
    let dir = Dir::new();
    let to = "--key id --to paimon:t?deletion-vectors.enabled=true&changelog-producer=lookup";
    sync(&dir, &[json!({"id": 1, "v": 0}), json!({"id": 2, "v": 0})], to);
    dir.run("stream-copy paimon:t --job j");
    for v in 1..3 {
        sync(&dir, &[json!({"id": 1, "v": v})], &format!("{to}&write-only=true"));
    }
    sync(&dir, &[json!({"_op": "-D", "id": 2})], to);
    let changes = dir.run("stream-copy paimon:t --job j").records();
    let changes: Vec<_> =
        changes.iter().map(|change| format!("{} {} {}", change["_op"], change["id"], change["v"])).collect();
    assert_eq!(changes, ["\"-U\" 1 0", "\"+U\" 1 2", "\"-D\" 2 0"]);
    assert_eq!(rows(&dir, "paimon:t"), [json!({"id": 1, "v": 2})]);
}

#[test]
fn a_killed_job_removes_the_files_that_it_did_not_commit() {
    let dir = Dir::new();
    let job = "table-sync in.jsonl --key id --job j --to paimon:t";
    dir.write("in.jsonl", "{\"id\":1}\n");
    dir.command(job).crash_at("lake-manifests");
    let orphans = files(&dir, "t/bucket-0/*");
    assert_eq!(orphans.len(), 1);
    dir.run(job);
    assert!(!orphans[0].exists());
    assert_eq!(files(&dir, "t/manifest/*").len(), 4);
}
