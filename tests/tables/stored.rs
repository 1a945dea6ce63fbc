//! What the first release stored still opens, and its jobs go on from where they were.
//!
//! No archive is ever changed. Each in `testdata/stored/format-1` lies beside the script that made it.

use serde_json::{Value, json};

use super::rows;
use crate::support::samples::lines;
use crate::support::{Dir, records};

const KEEP: &str = "?keep=36500d";

fn feed(dir: &Dir, day: u8) {
    let users = ["a0".to_owned(), format!("b{day}"), format!("b{day}")];
    let visits = users.map(|user| json!({"stat_date": "2026-01-01", "user": user, "item": day + 1}));
    dir.command(&format!("stream-copy --to stream:ods{KEEP}")).stdin(lines(&visits)).run().exits(0);
    dir.write("items.csv", format!("id,name\n0,same\n{day},night {day}\n"));
    dir.run(&format!("dim-sync-diff items.csv --key id --job night --effective-from 2026-01-0{day} --to table:items{KEEP} --stats night.json"));
    dir.run("uv-dedupe stream:ods --user user --job uv --to table:uv");
    dir.run(
        "table-sync stream:ods --key stat_date --merge aggregation --agg item=sum --job sums --to table:sums",
    );
    dir.run(&format!(
        "dim-join stream:ods --dim table:items --on item=id --wait 36500d --job late --to stream:late{KEEP}"
    ));
}

/// The archive is the home that [`feed`] left for day 1.
#[test]
fn a_home_carries_on_as_a_fresh_one_does() {
    let fresh = Dir::new();
    feed(&fresh, 1);
    for dir in [Dir::from_fixture("format-1.tar.gz"), fresh] {
        feed(&dir, 2);
        assert_eq!(dir.json("night.json")["unchanged"], 1);
        assert_eq!(rows(&dir, "uv --select pv,uv"), [json!({"pv": 6, "uv": 3})]);
        assert_eq!(rows(&dir, "sums --select item"), [json!({"item": 15})]);
        assert_eq!(
            rows(&dir, "items --as-of 2026-01-01 --select name"),
            [json!({"name": "night 1"}), json!({"name": "same"})]
        );
        assert_eq!(rows(&dir, "stream:late --select name"), vec![json!({"name": "night 2"}); 3]);
    }
}

/// The named fields of each record of a stream, in order.
fn fields_of(dir: &Dir, stream: &str, names: &[&str]) -> Value {
    let records = dir.run(&format!("stream-copy {stream}")).records();
    records.iter().map(|record| names.iter().map(|name| record[name].clone()).collect::<Value>()).collect()
}

#[test]
fn held_facts_come_out_in_order() {
    let dir = Dir::from_fixture("format-1/held-facts.tar.gz");
    let join = "dim-join facts.jsonl --dim table:items --on item=id --job late --to stream:joined";
    dir.write("facts.jsonl", "");
    dir.fail(join, 2, "still holds 3 records");
    super::sync(&dir, &[json!({"id": 2, "name": "two"})], "--to table:items");
    dir.run(&format!("{join} --wait 36500d"));
    let released = json!([[10, "one"], [11, "two"], [11, "one"]]);
    assert_eq!(fields_of(&dir, "stream:joined", &["order", "name"]), released);
    dir.run(&format!("{join} --wait 0s"));
    let all = json!([[10, "one"], [11, "two"], [11, "one"], [12, null]]);
    assert_eq!(fields_of(&dir, "stream:joined", &["order", "name"]), all);
}

#[test]
fn fingerprints_know_each_row_again() {
    let dir = Dir::from_fixture("format-1/fingerprints.tar.gz");
    let load =
        "dim-sync-diff night.csv --key shop,id --ignore seen --job night --to table:items --stats s.json";
    dir.write("night.csv", "shop,id,name,seen\nb,3,来,3\nb,007,,3\na,2,newer,3\nc,1,added,3\n");
    dir.fail(&format!("{load} --effective-from 2024-01-01"), 2, "last load takes effect at 2024-01-02");
    dir.run(&format!("{load} --effective-from 2024-01-03"));
    let counts = ["new", "changed", "deleted", "unchanged"].map(|name| dir.json("s.json")[name].clone());
    assert_eq!(counts, [1, 1, 1, 2].map(Value::from));
    let names_on = |day: &str| -> Value {
        let rows = dir.run(&format!("table-query items --as-of {day}")).records();
        rows.iter().map(|row| row["name"].clone()).collect()
    };
    assert_eq!(names_on("2024-01-01"), json!(["same", "old", "gone", null]));
    assert_eq!(names_on("2024-01-02"), json!(["same", "new", "来", null]));
    assert_eq!(names_on("2024-01-03"), json!(["newer", "来", null, "added"]));
}

#[test]
fn every_kind_of_merge_goes_on() {
    let dir = Dir::from_fixture("format-1/merges.tar.gz");
    let sync = |name: &str, flags: &str, changes: &[Value]| {
        dir.write(&format!("{name}.jsonl"), lines(changes));
        dir.run(&format!("table-sync {name}.jsonl --key id {flags} --job {name} --to table:{name}"));
    };

    sync("versions", "--history at", &[json!({"id": 1, "region": "south", "at": "2024-02-01"})]);
    let regions_on = |day: &str| rows(&dir, &format!("versions --as-of {day} --select region"));
    assert_eq!(regions_on("2024-01-15"), [json!({"region": "east"}), json!({"region": "north"})]);
    assert_eq!(regions_on("2024-02-15"), [json!({"region": "south"})]);
    assert_eq!(regions_on("2024-03-15"), [json!({"region": "west"})]);

    let functions = "--merge aggregation --agg amount=sum,n=count,low=min,first=first_value,tags=listagg";
    sync("sums", functions, &[json!({"id": 1, "amount": 4, "n": 1, "low": 4, "first": "y", "tags": "c"})]);
    assert_eq!(rows(&dir, "sums"), [json!({"id": 1, "amount": 7.35, "n": 3, "low": 3, "tags": "a,b,c"})]);

    let late = [1, 2].map(|id| json!({"id": id, "a": "a3", "b": "b3", "at": "2024-01-03"}));
    sync("parts", "--merge partial-update --sequence at", &late);
    assert_eq!(rows(&dir, "parts"), [json!({"id": 1, "a": "a5", "b": "b3", "at": "2024-01-05"})]);

    let changes = [json!({"_op": "+U", "id": 2, "v": "two", "n": 2}), json!({"id": 1, "v": "four", "n": 4})];
    sync("latest", "--sequence n --changelog-to stream:latest", &changes);
    let changelog = json!([["+I", "five"], ["+I", "one"], ["-U", "one"], ["+U", "two"]]);
    assert_eq!(fields_of(&dir, "stream:latest", &["_op", "v"]), changelog);
}

#[test]
fn visitors_in_the_journal_are_not_counted_again() {
    let dir = Dir::from_fixture("format-1/visitors.tar.gz");
    let visit = |user: u8| json!({"stat_date": "2024-01-10", "path": format!("/{}", user % 2), "user": format!("visitor-with-a-long-name-{user}")});
    let mut visits: Vec<_> = (1..=41).rev().map(visit).collect();
    visits.push(json!({"stat_date": "2024-01-07", "path": "/0", "user": "expired"}));
    dir.write("visits.jsonl", lines(&visits));
    let line = "uv-dedupe visits.jsonl --user user --by stat_date --by stat_date,path --keep 2d --job uv --rejects stream:rejects --to table:uv";
    for point in ["run-written", "saving", "committed"] {
        dir.command(line).crash_at(point);
    }
    dir.run(line);
    let totals = [
        json!({"path": "/0", "pv": 40, "uv": 20}),
        json!({"path": "/1", "pv": 41, "uv": 21}),
        json!({"pv": 81, "uv": 41}),
    ];
    assert_eq!(rows(&dir, "uv --select path,pv,uv"), totals);
    assert_eq!(fields_of(&dir, "stream:rejects", &["line"]), json!([[42], [41], [42]]));
}

#[test]
fn saved_rejects_are_added_to() {
    let dir = Dir::from_fixture("format-1/visitors.tar.gz");
    let visits = [("2024-01-02", "c"), ("2024-01-10", "a"), ("2024-01-10", "d")];
    dir.write("visits.jsonl", lines(&visits.map(|(day, user)| json!({"stat_date": day, "user": user}))));
    dir.run("uv-dedupe visits.jsonl --user user --keep 2d --emit first-seen --job first --to stream:first");
    assert_eq!(fields_of(&dir, "stream:first", &["user"]), json!([["a"], ["d"]]));
    let kept = records(&dir.read("warehouse/jobs/first/rejects.jsonl"));
    let users: Value =
        kept.iter().map(|reject| records(reject["text"].as_str().unwrap())[0]["user"].clone()).collect();
    assert_eq!(users, json!(["b", "c"]));
}
