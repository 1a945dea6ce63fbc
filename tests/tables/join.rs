//! `dim-join` against a slow join, with the dimension in each kind of place.

use serde_json::{Value, json};

use super::{sync, table_on};
use crate::support::samples::{lines, resources};
use crate::support::servers::for_backends;
use crate::support::{Dir, for_seeds, kill_at_every_point, records, wait_until};

for_backends!(embedded, mysql, mariadb, redis, hbase, paimon, paimon_s3; [
    it_agrees_with_a_nested_loop,
    a_follower_sees_the_dimension_change,
]);

fn it_agrees_with_a_nested_loop(backend: &str) {
    for_seeds(1, |rng| {
        let dir = Dir::new();
        let table = table_on(backend);
        let dimension = (0..900).map(
            |n| json!({"shop": n % 30, "sku": format!("s{}", n / 30), "n": n, "name": format!("item {n}")}),
        );
        let dimension: Vec<_> = dimension.collect();
        dir.write("dim.jsonl", lines(&dimension));
        sync(&dir, &dimension, &format!("--key shop,sku --to {table}"));
        let fact = |_| {
            let store = [json!(rng.u8(..33)), json!(rng.u8(..33).to_string()), json!("07"), Value::Null];
            json!({"store": rng.choice(store), "sku": format!("{}{}", rng.choice(["s", "s", "S"]).unwrap(), rng.u8(..32)), "n": rng.u16(..999)})
        };
        let facts: Vec<_> = (0..1500).map(fact).collect();
        dir.write("facts.jsonl", lines(&facts));
        let text = |value: &Value| value.to_string().replace('"', "");
        let joins = [("sku,store=shop", vec![("sku", "sku"), ("store", "shop")]), ("n", vec![("n", "n")])];
        for (on, pairs) in joins {
            let slow = facts.iter().map(|fact| {
                let row =
                    dimension.iter().find(|row| pairs.iter().all(|(a, b)| text(&fact[a]) == text(&row[b])));
                let mut joined = fact.clone();
                joined["label"] = row.map_or(Value::Null, |row| row["name"].clone());
                joined
            });
            let slow: Vec<_> = slow.collect();
            let inner: Vec<_> = slow.iter().filter(|row| !row["label"].is_null()).cloned().collect();
            for (dim, flags, wanted) in
                [(&*table, "", &slow), (&table, "--inner --cache-rows 50", &inner), ("dim.jsonl", "", &slow)]
            {
                let line = format!(
                    "dim-join facts.jsonl --dim {dim} --on {on} --select label=name {flags} --stats s.json"
                );
                assert_eq!(&dir.run(&format!("{line} {}", resources(rng))).records(), wanted, "{line}");
                assert_eq!(dir.json("s.json")["missed"], slow.len() - inner.len());
            }
        }
        dir.fail(&format!("dim-join facts.jsonl --dim {table} --on sku,store=shop --select nmae"), 2, "name");
    });
}

fn a_follower_sees_the_dimension_change(backend: &str) {
    let dir = Dir::new();
    let table = table_on(backend);
    sync(&dir, &[json!({"id": 1, "v": "old"})], &format!("--key id --to {table}"));
    dir.write("facts.jsonl", "");
    let follow = |flags: &str, to: &str| {
        dir.write(to, "");
        dir.command(&format!(
            "dim-join facts.jsonl --dim {table} --on id --follow --checkpoint-interval 20ms {flags} --to {to}"
        ))
        .spawn()
    };
    let _running = [follow("", "fresh.jsonl"), follow("--cache-ttl 1h", "cached.jsonl")];
    let values_after = |name: &str, count: usize| {
        wait_until("the facts are joined", || dir.read(name).matches('\n').count() == count);
        records(&dir.read(name)).iter().map(|row| row["v"].clone()).collect::<Value>()
    };
    for count in [2, 4] {
        dir.append("facts.jsonl", "{\"id\":1}\n{\"id\":2}\n");
        for name in ["fresh.jsonl", "cached.jsonl"].iter() {
            _ = values_after(name, count);
        }
        sync(&dir, &[json!({"id": 1, "v": "new"}), json!({"id": 2, "v": "late"})], &format!("--to {table}"));
    }
    assert_eq!(values_after("fresh.jsonl", 4), json!(["old", null, "new", "late"]));
    // An embedded table needs no cache, and a miss is never cached.
    assert_eq!(
        values_after("cached.jsonl", 4),
        json!(["old", null, if backend == "embedded" { "new" } else { "old" }, "late"])
    );
}

#[test]
fn without_select_it_adds_what_the_record_lacks() {
    let dir = Dir::new();
    dir.write("dim.csv", "ID,name,price\n1,pen,2\n");
    let joined = dir
        .command("dim-join --dim dim.csv --on id")
        .stdin("{\"id\":1,\"price\":9}\n{\"id\":2}\n")
        .run()
        .exits(0);
    assert_eq!(
        joined.stdout,
        "{\"id\":1,\"price\":9,\"name\":\"pen\"}\n{\"id\":2,\"name\":null,\"price\":null}\n"
    );
}

#[test]
fn a_dimension_with_two_rows_for_a_key_is_refused() {
    let dir = Dir::new();
    dir.write("dim.csv", "id,name\n1,pen\n1,ink\n");
    dir.write("facts.csv", "id\n1\n");
    dir.fail("dim-join facts.csv --dim dim.csv --on id", 2, "two rows have the same key");
}

#[test]
fn a_killed_job_joins_each_fact_once() {
    for_seeds(2, |rng| {
        let dir = Dir::new();
        sync(&dir, &[json!({"k": 0, "v": "even"})], "--key k --to table:dim");
        let facts: Vec<_> = (0..100).map(|id| json!({"id": id, "k": id % 2})).collect();
        let line = "dim-join in.jsonl --dim table:dim --on k --job j --to stream:out";
        kill_at_every_point(&dir, line, &[], &facts, rng, |part| dir.append("in.jsonl", lines(part)));
        let wanted = (0..100).map(|id| json!({"id": id, "k": id % 2, "v": (id % 2 == 0).then_some("even")}));
        assert_eq!(dir.run("stream-copy stream:out").records(), wanted.collect::<Vec<_>>());
    });
}
