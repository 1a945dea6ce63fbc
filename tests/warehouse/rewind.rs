//! A replay gives what a clean run of the mended jobs gives.

use fastrand::Rng;
use serde_json::json;

use super::{DAY, START, job_status, sorted};
use crate::support::servers::for_backends;
use crate::support::{DRIVER_POINTS, Dir, Kills, for_seeds, split_at_random};

/// The third of four days.
const FROM: &str = "2026-01-03";

struct Visit {
    time: i64,
    user: u8,
    item: u8,
}

/// Some come a day or two late.
fn visits(count: i64, rng: &mut Rng) -> Vec<Visit> {
    let visit = |at: i64| {
        let late = if rng.u8(..6) == 0 { rng.i64(0..2 * DAY) } else { 0 };
        Visit { time: START + (at * 4 * DAY / count - late).max(0), user: rng.u8(..9), item: rng.u8(..3) }
    };
    (0..count).map(visit).collect()
}

/// `old` is a parameter that held the user until `FROM`, and no longer does.
fn log(visits: &[Visit]) -> String {
    let line = |Visit { time, user, item }: &Visit| {
        let old = if *time < START + 2 * DAY { *user } else { 0 };
        let time = jiff::Timestamp::from_millisecond(*time).unwrap().strftime("%d/%b/%Y:%H:%M:%S +0000");
        format!(
            "10.0.0.1 - - [{time}] \"GET /?old={old}&new={user}&item={item} HTTP/1.1\" 200 1 \"-\" \"-\"\n"
        )
    };
    visits.iter().map(line).collect()
}

const OUTPUTS: [&str; 9] = [
    "stream:ods",
    "stream:dwd",
    "table:daily",
    "table:ever",
    "table:latest",
    "table:sums",
    "table:view",
    "table:of_table",
    "archive",
];

/// Every kind of job, behind a parser that takes the user from `parameter`.
fn jobs(parameter: &str) -> Vec<String> {
    let parse = format!(
        "log-parse 'access.log*' --params --select nginx_ts,stat_date,item,uid={parameter} --job ods --to stream:ods"
    );
    let rest = [
        "dim-join stream:ods --dim table:items --on item --as-of nginx_ts --job dwd --to stream:dwd",
        "uv-dedupe stream:dwd --user uid --by stat_date --by stat_date,kind --job daily --to table:daily",
        "uv-dedupe stream:dwd --user uid --by kind --job ever --to table:ever",
        "table-sync stream:dwd --key uid,nginx_ts --job latest --to table:latest",
        "table-sync stream:dwd --key uid --merge aggregation --agg item=sum,nginx_ts=max,stat_date=max,kind=max --job sums --to table:sums",
        "view-refresh view.sql --job view",
        "view-refresh of_table.sql --job of_table",
        "stream-copy stream:dwd --partition-by nginx_ts --job archive --to 'archive?partitions=dt=yyyy-MM-dd'",
    ];
    [&*parse]
        .into_iter()
        .chain(rest)
        .map(|line| format!("{line} --memory 64K --checkpoint-interval 0ms"))
        .collect()
}

fn prepared() -> Dir {
    let dir = Dir::new();
    for (name, source) in [("view", "stream:dwd"), ("of_table", "table:latest")] {
        let sql = format!(
            "CREATE TEMPORARY TABLE visits (uid STRING) WITH ('connector' = 'rtdw', 'address' = '{source}');
             CREATE TEMPORARY TABLE counts (uid STRING PRIMARY KEY NOT ENFORCED, n BIGINT)
                 WITH ('connector' = 'rtdw', 'address' = 'table:{name}');
             INSERT INTO counts SELECT uid, COUNT(*) FROM visits GROUP BY uid;"
        );
        dir.write(&format!("{name}.sql"), sql);
    }
    for (day, kinds) in [("2025-01-01", "0,a\n1,a\n2,b"), ("2026-01-04", "0,a\n1,c\n2,b")] {
        dir.write("items.csv", format!("item,kind\n{kinds}\n"));
        dir.run(&format!(
            "dim-sync-diff items.csv --key item --effective-from {day} --job dim --to table:items"
        ));
    }
    dir
}

fn run_all(dir: &Dir, parameter: &str) {
    for line in jobs(parameter).iter() {
        drop(dir.run(line));
    }
}

#[test]
fn a_replay_equals_a_clean_run_wherever_anything_is_killed() {
    let mut kills = Kills::default();
    for_seeds(2, |rng| {
        let visits = visits(160, rng);
        let dir = prepared();
        let parts = split_at_random(&visits, 5, rng);
        for (at, part) in parts[..4].iter().enumerate() {
            dir.append("access.log", log(part));
            // At the end, jobs stand anywhere: behind, in the middle of a segment, or with a commit to publish.
            for line in jobs("old") {
                match if at == 0 { 0 } else { rng.u8(..4) } {
                    0 | 1 => drop(dir.run(&line)),
                    2 => _ = kills.attempt(dir.command(&line), &format!("committed:{}", rng.u8(1..4))),
                    _ => {}
                }
            }
            if at == 1 {
                dir.run("sh -c 'mv access.log access.log.1 && gzip access.log.1'");
            }
        }
        let from = if rng.u8(..4) == 0 { "start" } else { FROM };
        let rewind = format!("warehouse-admin rewind ods --from {from}");
        let point =
            rng.choice(["rewind-marked:3", "stream-blanked", "rewind-cut:3", "rewind-released:2"]).unwrap();
        if kills.attempt(dir.command(&rewind), point) && point != "rewind-released:2" {
            dir.fail(&jobs("new")[0], 2, "was interrupted");
        }
        dir.run(&rewind);
        dir.append("access.log", log(parts[4]));
        for line in jobs("new") {
            kills.attempt(
                dir.command(&line),
                &format!("{}:{}", rng.choice(DRIVER_POINTS).unwrap(), rng.u8(1..5)),
            );
        }
        if rng.bool() {
            dir.run(&rewind);
        }
        run_all(&dir, "new");

        let clean = prepared();
        clean.write("access.log", log(&visits));
        run_all(&clean, "new");
        for output in OUTPUTS {
            assert_eq!(sorted(&dir, output), sorted(&clean, output), "{output}");
        }
        assert_eq!(job_status(&dir, "ods")["state"], "ok");
    });
}

#[test]
fn it_says_what_it_will_touch_and_leaves_earlier_days_as_they_are() {
    let dir = prepared();
    let visits: Vec<_> =
        (0..8).map(|at| Visit { time: START + at * DAY / 2, user: at as u8, item: 1 }).collect();
    dir.write("access.log", log(&visits));
    run_all(&dir, "item");
    let before = OUTPUTS.map(|output| sorted(&dir, output));

    let plan = dir.run(&format!("warehouse-admin rewind ods --from {FROM} --dry-run")).stdout;
    for line in [
        "ods (log-parse) replays from 2026-01-03\n  stream:ods loses 4 records",
        "daily (uv-dedupe) drops its counts and replays from 2026-01-03\n  table:daily loses 4 rows",
        "ever (uv-dedupe) replays from the start\n  table:ever loses 2 rows",
        "archive loses 2 folders",
        "view (view-refresh) computes its views again",
        "of_table is not rewound",
    ] {
        assert!(plan.contains(line), "{line} is not in\n{plan}");
    }
    assert!(!plan.contains("dim-sync-diff"), "{plan}");
    run_all(&dir, "new");
    assert_eq!(OUTPUTS.map(|output| sorted(&dir, output)), before, "a dry run changes nothing");

    assert!(dir.run(&format!("warehouse-admin rewind ods --from {FROM}")).stdout.starts_with(&plan));
    assert_eq!(job_status(&dir, "daily")["state"], "replaying");
    run_all(&dir, "new");
    let uv = dir.run("table-query table:daily --where _by=stat_date --select uv").records();
    assert_eq!(uv, [1, 1, 2, 2].map(|uv| json!({ "uv": uv })));
}

#[test]
fn a_rewind_that_is_killed_at_any_step_is_finished_by_the_same_command() {
    let copy = "stream-copy in.jsonl --job ods --to stream:ods";
    let rewind = format!("warehouse-admin rewind ods --from {FROM}");
    let records = [json!({"stat_date": "2026-01-02"}), json!({"stat_date": FROM})];
    for point in ["rewind-marked", "stream-blanked", "rewind-cut", "rewind-released"] {
        let dir = Dir::new();
        dir.write("in.jsonl", format!("{}\n{}\n", records[0], records[1]));
        dir.run(copy);
        dir.command(&rewind).crash_at(point);
        dir.run(&rewind);
        assert_eq!(dir.run("stream-copy stream:ods").records(), records[..1], "{point}");
        dir.run(copy);
        assert_eq!(dir.run("stream-copy stream:ods").records(), records, "{point}");
    }
}

#[test]
fn the_other_writers_of_a_stream_keep_their_records() {
    let dir = Dir::new();
    let count = "uv-dedupe stream:all --user id --job count --to table:count";
    for name in ["a", "b"] {
        dir.write(name, format!("{}\n", json!({"stat_date": FROM, "id": name})));
        dir.run(&format!("stream-copy {name} --job {name} --to stream:all"));
    }
    dir.run(count);
    dir.run(&format!("warehouse-admin rewind a --from {FROM}"));
    assert_eq!(dir.run("stream-copy stream:all").records(), [json!({"stat_date": FROM, "id": "b"})]);
    dir.run(count);
    dir.run("stream-copy a --job a --to stream:all");
    dir.run(count);
    assert_eq!(dir.run("table-query table:count --select pv,uv").records(), [json!({"pv": 2, "uv": 2})]);
}

#[test]
fn a_row_whose_later_change_is_gone_has_its_earlier_one_again() {
    let dir = Dir::new();
    dir.write(
        "in.csv",
        "id,_ts,state\n1,2026-01-01,new\n2,2026-01-02,new\n1,2026-01-03,wrong\n3,2026-01-03,wrong\n",
    );
    dir.write("states.csv", "state\nnew\n");
    let join = "dim-join in.csv --dim states.csv --on state --job dwd --to stream:dwd";
    let sync = "table-sync stream:dwd --key id --job latest --to table:latest --changelog-to stream:changes";
    dir.run(join);
    dir.run(sync);
    dir.run(&format!("warehouse-admin rewind dwd --from {FROM}"));
    dir.run(&format!("{join} --inner"));
    dir.run(sync);
    assert_eq!(
        dir.run("table-query table:latest --select id,state --output-format csv").stdout,
        "id,state\n1,new\n2,new\n"
    );
    dir.run("realtime-vs-offline-check --realtime stream:changes --offline table:latest --key id");
}

/// The counts of one day are mended by another `--user`, and all of them by another `--by`.
fn counts_take_mended_flags(backend: &str) {
    let dir = Dir::new();
    let to = crate::tables::table_on(backend);
    dir.write(
        "in.csv",
        "stat_date,page,ip,uid\n2026-01-02,x,1,a\n2026-01-02,x,1,b\n2026-01-03,x,1,a\n2026-01-03,y,1,b\n",
    );
    let count = |flags: &str| format!("uv-dedupe in.csv {flags} --job dm --to {to}");
    let uv = || {
        dir.run(&format!("table-query {to} --select uv --order-by stat_date,uv --output-format csv")).stdout
    };
    dir.run(&count("--user ip --by stat_date --by stat_date,page"));
    dir.fail(&count("--user uid --by stat_date --by stat_date,page"), 2, "warehouse-admin rewind dm");

    dir.run(&format!("warehouse-admin rewind dm --from {FROM}"));
    assert_eq!(uv(), "uv\n1\n1\n");
    dir.fail(&count("--user uid --by stat_date --by stat_date,ip"), 2, "--from start");
    dir.run(&count("--user uid --by stat_date --by stat_date,page"));
    assert_eq!(uv(), "uv\n1\n1\n1\n1\n2\n");

    if !["embedded", "paimon"].contains(&backend) {
        dir.fail("warehouse-admin rewind dm --from start", 1, "--allow-truncate");
    }
    dir.run("warehouse-admin rewind dm --from start --allow-truncate");
    dir.run(&count("--user uid --by stat_date --by stat_date,ip"));
    assert_eq!(uv(), "uv\n2\n2\n2\n2\n");
}

for_backends!(embedded, mysql, redis, hbase, paimon; [counts_take_mended_flags]);
