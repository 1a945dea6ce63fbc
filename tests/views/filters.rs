//! `stream-copy --filter`, `--set` and `--drop`.

use serde_json::{Value, json};

use super::{replayed, sorted};
use crate::support::samples::{lines, pick};
use crate::support::{DRIVER_POINTS, Dir, Kills, for_seeds};

#[test]
fn rows_are_filtered_derived_and_masked() {
    let dir = Dir::new();
    dir.write("t.csv", "id,Agent,bytes,email\n1,Googlebot/2.1,10,a@x\n2,Firefox,2048,b@x\n3,,512,\n");
    let line = "stream-copy t.csv --filter \"agent IS NULL OR LOWER(agent) NOT LIKE '%bot%'\" \
        --set 'kb=bytes / 1024' --set \"email=REGEXP_REPLACE(email, '.*@', '?@')\" --drop agent,bytes --output-format csv";
    assert_eq!(dir.run(line).stdout, "id,email,kb\n2,?@x,2\n3,,0\n");
    dir.fail("stream-copy t.csv --filter 'byte > 1'", 2, "byte");
    dir.fail("stream-copy t.csv --filter 'email > 1'", 2, "here email is \"a@x\"");
    dir.fail("stream-copy t.csv --drop mail", 2, "mail");
    dir.fail("stream-copy t.csv --filter 'SUM(bytes) > 1'", 2, "--filter:1:1");
    dir.fail("stream-copy t.csv --filter 'RAND() > 0.5 AND'", 2, "--filter:1:");
}

/// A row that an update moves into the filter or out of it must be inserted or deleted, also for a reader by key.
#[test]
fn a_changelog_stays_true_under_splits_and_kills() {
    let mut kills = Kills::default();
    for_seeds(6, |rng| {
        let dir = Dir::new();
        let mut values: [Option<i64>; 40] = [None; 40];
        let has_old_rows = rng.bool();
        let line = "stream-copy t.jsonl --job j --to stream:out --filter 'v > 4' --set 'w=v * 2' --drop v";
        for _ in 0..4 {
            let mut changes = Vec::new();
            for _ in 0..rng.usize(1..4000) {
                let id = rng.usize(..values.len());
                let new = (rng.u8(..5) > 0).then(|| rng.i64(0..10));
                let old = std::mem::replace(&mut values[id], new);
                let ops = if old.is_some() && new.is_some() { ["-U", "+U"] } else { ["-D", "+I"] };
                for (op, v) in ops.into_iter().zip([old, new]).filter(|(op, _)| has_old_rows || *op != "-U") {
                    changes.extend(v.map(|v| json!({"_op": op, "_key": ["id"], "id": id, "v": v})));
                }
            }
            dir.append("t.jsonl", lines(&changes));
            kills.attempt(dir.command(line), pick(&DRIVER_POINTS, rng));
            dir.run(&format!("{line} --threads {}", rng.u8(1..4)));
            let row =
                |(id, v): (usize, &Option<i64>)| v.filter(|v| *v > 4).map(|v| json!({"id": id, "w": v * 2}));
            let wanted = sorted(values.iter().enumerate().filter_map(row));
            if has_old_rows {
                assert_eq!(replayed(dir.run("stream-copy stream:out").records()), wanted);
            }
            dir.run("table-sync stream:out --job m --to table:m --key id");
            assert_eq!(sorted(dir.run("table-query table:m --select id,w").records()), wanted);
        }
    });
}

#[test]
fn a_job_keeps_its_filter_unless_it_is_replayed() {
    let dir = Dir::new();
    let row = |day: u8, v: u8| json!({"nginx_ts": format!("2026-01-0{day} 10:00:00"), "v": v});
    dir.write("t.jsonl", lines(&[row(1, 1), row(1, 2), row(2, 1), row(2, 2)]));
    dir.run("stream-copy t.jsonl --job load --to stream:in");
    let line = |least: u8| format!("stream-copy stream:in --job j --to stream:out --filter 'v >= {least}'");
    dir.run(&line(2));
    dir.fail(&line(1), 2, "--filter");
    dir.run("warehouse-admin rewind j --from 2026-01-02");
    dir.run(&line(1));
    let rows: Vec<Value> = dir.run("stream-copy stream:out").records();
    assert_eq!(replayed(rows), sorted([row(1, 2), row(2, 1), row(2, 2)]));
}
