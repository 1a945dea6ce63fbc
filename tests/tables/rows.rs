//! What goes into a table comes out of it.

use serde_json::{Value, json};

use super::{plain, rows, sync, table_on};
use crate::support::samples::{awkward_text, lines};
use crate::support::servers::for_backends;
use crate::support::{Dir, for_seeds, records, wait_until};

for_backends!(embedded, mysql, mariadb, redis, hbase, paimon, paimon_s3; [
    values_and_names_stay_as_they_are,
    a_column_may_come_late_or_change_its_kind,
    a_new_row_replaces_the_whole_old_one,
    a_table_keeps_its_key,
    an_update_never_shows_as_a_missing_row,
    a_truncate_empties_it_only_with_leave,
    a_nightly_diff_keeps_it_equal_to_the_snapshot,
]);

/// Paimon's keys have one type, and no NULLs.
mod untyped_keys {
    use super::{for_backends, keys_that_differ_stay_apart};
    for_backends!(embedded, mysql, mariadb, redis, hbase; [keys_that_differ_stay_apart]);
}

fn values_and_names_stay_as_they_are(backend: &str) {
    for_seeds(1, |rng| {
        let dir = Dir::new();
        let table = table_on(backend);
        let fixed = records(
            r#"{"id":1,"n":-9223372036854775808,"wide":1234567890123456789012345678901234,"yes":true,"doc":{"a":[1,null]},"code":"007"}
{"id":2,"n":0,"wide":1,"yes":false,"doc":[],"code":"","a`b'; DROP":"'); DROP TABLE t; --","名 前":"😀 "}"#,
        );
        let random = (3..200).map(|id| json!({"id": id, "code": format!("x{}", awkward_text(rng))}));
        let written: Vec<_> = fixed.into_iter().chain(random).collect();
        sync(&dir, &written, &format!("--key id --to {table}"));
        assert_eq!(rows(&dir, &table), plain(written));
        let row = &dir.run(&format!("table-query {table} --key 1")).records()[0];
        assert_eq!(
            (&row["_key"], &row["_rowkey"]),
            (&json!(["id"]), &json!("c4ca4238a0b923820dcc509a6f75849b"))
        );
    });
}

fn keys_that_differ_stay_apart(backend: &str) {
    let dir = Dir::new();
    let table = table_on(backend);
    let mut all = Vec::new();
    let batches = [
        vec![json!(7), json!(8)],
        ["007", "a", "A", "a ", "á", ""].map(Value::from).to_vec(),
        vec![Value::Null, json!("k".repeat(2000)), json!("k".repeat(2001))],
    ];
    for keys in batches {
        let batch: Vec<_> =
            keys.iter().enumerate().map(|(n, key)| json!({"a": 1, "b": key, "n": all.len() + n})).collect();
        sync(&dir, &batch, &format!("--key a,b --to {table}"));
        all.extend(batch);
        assert_eq!(rows(&dir, &table), plain(all.clone()));
    }
    for (key, n) in [("7", 0), ("007", 2), ("A", 4), ("'a '", 5), ("'\\N'", 8)] {
        assert_eq!(
            rows(&dir, &format!("{table} --key 1 --key {key} --select n")),
            [json!({"n": n})],
            "{key}"
        );
    }
    sync(
        &dir,
        &[json!({"_op": "-D", "a": 1, "b": null}), json!({"_op": "-D", "a": 1, "b": 7})],
        &format!("--to {table}"),
    );
    assert_eq!(dir.run(&format!("table-query {table} --key 1 --count")).stdout, "9\n");
}

fn a_column_may_come_late_or_change_its_kind(backend: &str) {
    let dir = Dir::new();
    let table = table_on(backend);
    let written = records(
        r#"{"id":1,"empty":null,"n":5,"flag":true}
{"id":2,"empty":3,"n":6,"flag":false,"late":"x"}
{"id":3,"empty":"three","n":"many","flag":"perhaps"}"#,
    );
    for count in 1..=written.len() {
        sync(&dir, &written[count - 1..count], &format!("--key id --to {table}"));
        assert_eq!(rows(&dir, &table), plain(written[..count].to_vec()));
    }
}

fn a_new_row_replaces_the_whole_old_one(backend: &str) {
    let dir = Dir::new();
    let table = table_on(backend);
    sync(&dir, &[json!({"id": 1, "a": 1, "b": 2, "c": 3})], &format!("--key id --to {table}"));
    sync(&dir, &[json!({"id": 1, "a": 4, "b": null})], &format!("--to {table}"));
    assert_eq!(rows(&dir, &table), [json!({"id": 1, "a": 4})]);
}

fn a_table_keeps_its_key(backend: &str) {
    let dir = Dir::new();
    let table = table_on(backend);
    dir.fail(&format!("table-query {table}"), 2, "exist");
    dir.write("in.jsonl", "{\"id\":1,\"v\":2}\n");
    dir.fail(&format!("table-sync in.jsonl --to {table}"), 2, "--key");
    dir.run(&format!("table-sync in.jsonl --key id --to {table}"));
    dir.fail(&format!("table-sync in.jsonl --key v --to {table}"), 2, "id");
    assert_eq!(rows(&dir, &table), [json!({"id": 1, "v": 2})]);
}

fn an_update_never_shows_as_a_missing_row(backend: &str) {
    let dir = Dir::new();
    let table = table_on(backend);
    let change = |op: &str, v: u32| lines(&[json!({"_op": op, "id": 1, "v": v})]);
    dir.write("in.jsonl", change("+I", 0));
    let line = format!("table-sync in.jsonl --key id --job j --to {table}");
    dir.run(&line);
    let following = dir.command(&format!("{line} --follow --checkpoint-interval 10ms")).spawn();
    for v in 0..4 {
        dir.append("in.jsonl", change("-U", v));
        for _ in 0..3 {
            assert_eq!(rows(&dir, &table), [json!({"id": 1, "v": v})]);
        }
        dir.append("in.jsonl", change("+U", v + 1));
        wait_until("the update shows", || rows(&dir, &table)[0]["v"] == v + 1);
    }
    following.stop(libc::SIGTERM).exits(0);
}

fn a_truncate_empties_it_only_with_leave(backend: &str) {
    let dir = Dir::new();
    let table = table_on(backend);
    sync(&dir, &[json!({"id": 1}), json!({"id": 2})], &format!("--key id --to {table}"));
    dir.write("in.jsonl", lines(&[json!({"id": 3}), json!({"_op": "TRUNCATE"}), json!({"id": 2})]));
    if !["embedded", "paimon"].contains(&backend) {
        dir.fail(&format!("table-sync in.jsonl --to {table}"), 1, "--allow-truncate");
        assert_eq!(rows(&dir, &table).len(), 2);
    }
    dir.run(&format!("table-sync in.jsonl --allow-truncate --to {table}"));
    assert_eq!(rows(&dir, &table), [json!({"id": 2})]);
}

fn a_nightly_diff_keeps_it_equal_to_the_snapshot(backend: &str) {
    for_seeds(1, |rng| {
        let dir = Dir::new();
        let table = table_on(backend);
        for _ in 0..3 {
            let mut night: Vec<_> =
                (0..2500).map(|id| json!({"id": id, "price": rng.u8(..40).min(1)})).collect();
            night.retain(|_| rng.u8(..50) > 0);
            dir.write("night.jsonl", lines(&night));
            dir.run(&format!("dim-sync-diff night.jsonl --key id --job night --to {table}"));
            assert_eq!(rows(&dir, &table), plain(night));
        }
        dir.run(&format!("realtime-vs-offline-check --realtime {table} --offline night.jsonl --key id"));
    });
}
