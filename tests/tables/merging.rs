//! The merge engines against a slow model, however runs are split, killed or run side by side.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::{Value, json};

use super::{plain, rows, sync, table_on};
use crate::support::samples::{lines, resources};
use crate::support::servers::for_backends;
use crate::support::{Dir, for_seeds, kill_at_every_point, split_at_random};

for_backends!(embedded, mysql, mariadb, redis, hbase, paimon, paimon_s3; [
    each_engine_agrees_with_the_model,
    writers_side_by_side_lose_nothing,
    a_job_notices_a_table_that_is_ahead_of_it,
]);

/// A Paimon table has a changelog of its own, and its kills are in `lake`.
mod with_changelog {
    use super::{a_killed_job_adds_each_change_once, for_backends};
    for_backends!(embedded, mysql, mariadb, redis, hbase; [a_killed_job_adds_each_change_once]);
}

const SUM: &str = "--key id --merge aggregation --agg a=sum";

fn changes(count: usize, ops: &[&str], rng: &mut Rng) -> Vec<Value> {
    let mut sequences: Vec<_> = (0..count).collect();
    rng.shuffle(&mut sequences);
    let change = |seq| {
        let a = rng.i32(-9..99);
        let b = rng.bool().then(|| rng.alphabetic().to_string());
        json!({"_op": rng.choice(ops), "id": rng.u8(..25), "seq": seq, "a": a, "b": b})
    };
    sequences.into_iter().map(change).collect()
}

/// Folds each key's changes, in order of sequence or of arrival.
fn model(log: &[Value], flags: &str) -> Vec<Value> {
    let mut log = log.to_vec();
    let mut table = BTreeMap::<String, Value>::new();
    if flags.contains("--sequence") {
        log.sort_by_key(|change| change["seq"].as_u64());
    }
    for mut change in log {
        let id = change["id"].to_string();
        let is_delete = change["_op"] == "-D";
        let old = table.remove(&id);
        if let Some(old) = old.as_ref().filter(|_| flags.contains("partial") || flags.contains("aggregation"))
        {
            change["b"] = if change["b"].is_null() { old["b"].clone() } else { change["b"].clone() };
            if flags.contains("sum") {
                change["a"] = (old["a"].as_i64().unwrap() + change["a"].as_i64().unwrap()).into();
            }
        }
        let new = (!is_delete).then_some(change);
        table.extend(if flags.contains("first-row") { old.or(new) } else { new }.map(|row| (id, row)));
    }
    plain(table.into_values())
}

fn each_engine_agrees_with_the_model(backend: &str) {
    let inserts = &["+I", "+U"][..];
    let all = &["+I", "+U", "-D"][..];
    let engines = [
        ("--key id", all),
        ("--key id --sequence seq", all),
        ("--key id --merge first-row", all),
        ("--key id --merge partial-update", all),
        ("--key id --merge partial-update --sequence seq", inserts),
        (SUM, inserts),
    ];
    for_seeds(1, |rng| {
        // Paimon orders a partial update by groups of columns instead.
        let is_refused =
            |flags: &str| backend.starts_with("paimon") && flags.contains("partial-update --sequence");
        for (flags, ops) in engines.into_iter().filter(|(flags, _)| !is_refused(flags)) {
            let dir = Dir::new();
            let table = table_on(backend);
            let log = changes(150, ops, rng);
            for part in split_at_random(&log, 3, rng) {
                sync(&dir, part, &format!("{flags} --to {table} {}", resources(rng)));
            }
            assert_eq!(rows(&dir, &table), model(&log, flags), "{flags}");
        }
    });
}

/// Applies a complete changelog, in which each retraction must repeat the row that it takes back.
fn replay(changelog: Vec<Value>) -> Vec<Value> {
    let mut table = BTreeMap::new();
    for change in changelog {
        let id = change["id"].to_string();
        let row = plain([change.clone()]).remove(0);
        match change["_op"].as_str().unwrap() {
            "+I" | "+U" => assert_eq!(table.insert(id, row), None, "{change}"),
            _ => assert_eq!(table.remove(&id), Some(row), "{change}"),
        }
    }
    plain(table.into_values())
}

fn a_killed_job_adds_each_change_once(backend: &str) {
    for_seeds(1, |rng| {
        let dir = Dir::new();
        let table = table_on(backend);
        let log = changes(300, &["+I"], rng);
        let line = format!("table-sync in.jsonl {SUM} --job j --to {table} --changelog-to stream:changes");
        let points: &[_] = match backend {
            "embedded" => &["table-merged"],
            "hbase" => &["remote-merged", "hbase-journaled"],
            _ => &["remote-merged"],
        };
        kill_at_every_point(&dir, &line, points, &log, rng, |part| dir.append("in.jsonl", lines(part)));
        assert_eq!(rows(&dir, &table), model(&log, SUM));
        assert_eq!(replay(dir.run("stream-copy stream:changes").records()), model(&log, SUM));
    });
}

fn writers_side_by_side_lose_nothing(backend: &str) {
    let dir = Dir::new();
    let table = table_on(backend);
    dir.write("in.jsonl", lines(&(0..1500).map(|n| json!({"id": n % 5, "a": 1})).collect::<Vec<_>>()));
    let writer =
        |job| dir.command(&format!("table-sync in.jsonl {SUM} {job} --memory 1M --to {table}")).spawn();
    for running in ["--job a", "--job b", ""].map(writer) {
        running.wait().exits(0);
    }
    assert_eq!(rows(&dir, &table), plain((0..5).map(|id| json!({"id": id, "a": 900}))));
}

fn a_job_notices_a_table_that_is_ahead_of_it(backend: &str) {
    let dir = Dir::new();
    let table = table_on(backend);
    let line = format!("table-sync in.jsonl {SUM} --job j --to {table}");
    for step in ["cp -r warehouse/jobs/j backup", "rm -r warehouse/jobs/j"] {
        dir.append("in.jsonl", "{\"id\":1,\"a\":1}\n");
        dir.run(&line);
        dir.run(step);
    }
    dir.run("mv backup warehouse/jobs/j");
    dir.fail(&line, 2, "ahead");
    assert_eq!(rows(&dir, &table), [json!({"id": 1, "a": 2})]);
}

#[test]
fn a_total_warns_of_an_update_without_its_earlier_row() {
    let dir = Dir::new();
    let sum = "table-sync in.jsonl --key id --merge aggregation --agg n=sum --job j --to table:t";
    let run_with = |op: &str, id: u8| {
        dir.append(
            "in.jsonl",
            format!("{}\n", json!({"_op": op, "id": id, "n": 1, "stat_date": "2024-01-01"})),
        );
        dir.run(sum)
    };
    for (op, id) in [("+I", 1), ("-U", 1), ("+U", 2)] {
        assert_eq!(run_with(op, id).stderr, "");
    }
    run_with("+U", 2).says("a +U has no -U before it");
    dir.run("uv-dedupe in.jsonl --user id --rejects rejects.jsonl").says("counted as one more event");
}

#[test]
fn a_delete_with_only_its_primary_key_warns_where_more_is_needed() {
    let whole = json!({"id": 1, "sku": "a", "version": 5});
    let key_only = json!({"id": 1, "sku": "", "version": 0});
    for (flags, needs_more) in [
        ("--key id", false),
        ("--key sku", true),
        ("--key id --sequence version", true),
        ("--key id --merge aggregation --agg version=sum", true),
    ] {
        for before in [&whole, &key_only] {
            let dir = Dir::new();
            let insert = json!({"op": "c", "after": whole, "ts_ms": 1000});
            let delete = json!({"op": "d", "before": before, "ts_ms": 2000});
            dir.write("in.jsonl", format!("{insert}\n{delete}\n"));
            let ran = dir.run(&format!("table-sync in.jsonl?format=debezium-json {flags} --to table:t"));
            assert_eq!(
                ran.stderr.contains("REPLICA IDENTITY FULL"),
                needs_more && *before == key_only,
                "{ran}"
            );
        }
    }
}
