//! `uv-dedupe` against sets in memory, with its visitors under `--home` or on a server.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use serde_json::{Value, json};

use super::{plain, rows};
use crate::support::samples::{lines, resources};
use crate::support::servers::{address_on, for_backends};
use crate::support::{Dir, for_seeds, kill_at_every_point, wait_until};

for_backends!(embedded, mysql, redis, hbase; [
    totals_are_exact_through_kills,
    each_visitor_is_first_seen_once,
    old_days_expire_and_late_events_are_set_aside,
]);

pub const COUNT: &str = "--user user --by stat_date --by stat_date,page";

pub fn visits(count: usize, rng: &mut Rng) -> Vec<Value> {
    let visit = |id| {
        let user = (rng.u8(..9) > 0)
            .then(|| format!("{}{}", "u".repeat(rng.usize(1..3).pow(5)), rng.usize(..count / 8)));
        json!({"id": id, "stat_date": format!("2026-01-0{}", rng.u8(1..4)), "page": rng.choice([json!("/"), json!("/a"), json!("/a page whose name is too long to be remembered"), Value::Null]), "user": user})
    };
    (0..count).map(visit).collect()
}

/// What [`COUNT`] should give.
pub fn totals(visits: &[Value]) -> Vec<Value> {
    let mut groups = BTreeMap::<String, (u64, BTreeSet<&str>)>::new();
    for visit in visits {
        let by_day = json!({"_by": "stat_date", "stat_date": visit["stat_date"]});
        let by_page =
            json!({"_by": "stat_date,page", "stat_date": visit["stat_date"], "page": visit["page"]});
        for group in [by_day, by_page] {
            let (pv, users) = groups.entry(group.to_string()).or_default();
            *pv += 1;
            users.extend(visit["user"].as_str());
        }
    }
    plain(groups.into_iter().map(|(group, (pv, users))| {
        let mut row: Value = group.parse().unwrap();
        row["pv"] = pv.into();
        row["uv"] = users.len().into();
        row
    }))
}

fn store_on(backend: &str) -> (String, &'static [&'static str]) {
    if backend == "embedded" {
        (String::new(), &[])
    } else {
        (format!("--store {}", address_on(backend)), &["store-journal-applied"])
    }
}

fn totals_are_exact_through_kills(backend: &str) {
    for_seeds(1, |rng| {
        let dir = Dir::new();
        let visits = visits(1000, rng);
        let (store, points) = store_on(backend);
        let table = super::table_on(backend);
        let line = format!("uv-dedupe in.jsonl {COUNT} {store} --job j --to {table} {}", resources(rng));
        kill_at_every_point(&dir, &line, points, &visits, rng, |part| dir.append("in.jsonl", lines(part)));

        assert_eq!(rows(&dir, &table), totals(&visits));
    });
}

/// Each commit of a follower adds a small run, and many merge some. If a visitor were lost, it would count twice.
#[test]
fn a_killed_follower_forgets_no_visitor() {
    for_seeds(2, |rng| {
        let dir = Dir::new();
        let visits = visits(1500, rng);
        let memory = rng.choice(["1G", "1G", "600K"]).unwrap();
        let line = format!("uv-dedupe in.jsonl {COUNT} --job j --to table:uv --memory {memory}");
        let mut fed = 1;
        dir.write("in.jsonl", lines(&visits[..fed]));
        dir.run(&line);
        while fed < visits.len() {
            let follower = dir.command(&format!("{line} --follow --checkpoint-interval 1ms")).spawn();
            for part in visits[fed..].chunks(15).take(rng.usize(1..40)) {
                dir.append("in.jsonl", lines(part));
                fed += part.len();
                wait_until("the totals are right", || rows(&dir, "uv") == totals(&visits[..fed]));
            }
            follower.stop(libc::SIGKILL);
        }
        dir.append("in.jsonl", lines(&visits));
        dir.run(&line);
        assert_eq!(rows(&dir, "uv"), totals(&[&visits[..], &visits].concat()));
    });
}

fn each_visitor_is_first_seen_once(backend: &str) {
    for_seeds(1, |rng| {
        let dir = Dir::new();
        let visits = visits(600, rng);
        let (store, points) = store_on(backend);
        let line =
            format!("uv-dedupe in.jsonl --user user --emit first-seen {store} --job j --to stream:first");
        let mut fed = Vec::new();
        kill_at_every_point(&dir, &line, points, &visits, rng, |part| {
            // A visitor who is sure to be new gives each run something to write.
            let part = [part, &[json!({"stat_date": "2026-01-01", "user": fed.len()})]].concat();
            dir.append("in.jsonl", lines(&part));
            fed.extend(part);
        });
        let mut seen = BTreeSet::new();
        fed.retain(|visit| {
            !visit["user"].is_null() && seen.insert(format!("{}{}", visit["stat_date"], visit["user"]))
        });
        assert_eq!(dir.run("stream-copy stream:first").records(), fed);
    });
}

fn old_days_expire_and_late_events_are_set_aside(backend: &str) {
    let dir = Dir::new();
    let (store, _) = store_on(backend);
    let line =
        format!("uv-dedupe in.jsonl --user user --keep 2d {store} --job j --to table:uv --stats s.json");
    for days in [[1, 3, 1], [4, 1, 2]] {
        dir.append(
            "in.jsonl",
            lines(&days.map(|day| json!({"stat_date": format!("2026-01-0{day}"), "user": "a"}))),
        );
        dir.run(&line);
    }
    assert_eq!(dir.json("s.json")["expired"], 1);
    assert!(dir.read("warehouse/jobs/j/rejects.jsonl").contains("2026-01-01 has expired"));
    assert_eq!(rows(&dir, "table:uv --select pv,uv"), [1, 1, 1, 2].map(|pv| json!({"pv": pv, "uv": 1})));
}

#[test]
fn a_single_run_is_exact_in_any_memory() {
    for_seeds(3, |rng| {
        let dir = Dir::new();
        let visits = visits(30_000, rng);
        dir.write("in.jsonl", lines(&visits));
        for flags in ["--memory 1M", "--threads 1"] {
            assert_eq!(
                plain(dir.run(&format!("uv-dedupe in.jsonl {COUNT} {flags}")).records()),
                totals(&visits)
            );
        }
    });
}

#[test]
fn it_refuses_what_would_change_its_counts() {
    let dir = Dir::new();
    dir.write("in.jsonl", "{\"stat_date\":\"2026-01-01\",\"a\":1,\"b\":2}\n");
    dir.run("uv-dedupe in.jsonl --user a --job j");
    dir.fail("uv-dedupe in.jsonl --user b --job j", 2, "--user");
    dir.fail("uv-dedupe in.jsonl --user c", 2, "stat_date, a, b");
    dir.append("in.jsonl", "{\"_op\":\"-D\",\"stat_date\":\"2026-01-01\",\"a\":1}\n");
    dir.fail("uv-dedupe in.jsonl --user a --job j", 2, "in.jsonl:2");
}

#[test]
#[ignore = "needs a server"]
fn a_store_counts_for_one_job_only() {
    let dir = Dir::new();
    let store = address_on("redis");
    dir.write("in.jsonl", "{\"stat_date\":\"2026-01-01\",\"a\":1}\n");
    let line = format!("uv-dedupe in.jsonl --user a --store {store}");
    dir.fail(&line, 2, "--job");
    dir.run(&format!("{line} --job j"));
    dir.fail(&format!("{line} --job other"), 2, "--job j");
    dir.fail(&format!("{line} --job j --home elsewhere"), 2, "another --home");
    dir.fail("uv-dedupe in.jsonl --user a --job j", 2, "--store");
}

/// Each day's visitors are a run of their own.
#[test]
fn a_job_may_have_more_days_than_open_files() {
    let dir = Dir::new();
    let day_of = |number: i64| (jiff::civil::date(2024, 1, 1) + jiff::Span::new().days(number)).to_string();
    let line =
        "sh -c 'ulimit -n 260; exec uv-dedupe in.jsonl --user user --memory 64K --job j --to table:uv'";
    for users in [0..4, 2..6] {
        let visit = |day| {
            users.clone().map(move |user| json!({"stat_date": day_of(day), "user": format!("{user:02000}")}))
        };
        dir.append("in.jsonl", lines(&(0..300).flat_map(visit).collect::<Vec<_>>()));
        dir.run(line);
    }
    let expected = (0..300).map(|day| json!({"stat_date": day_of(day), "pv": 8, "uv": 6}));
    assert_eq!(rows(&dir, "uv"), plain(expected));
}
