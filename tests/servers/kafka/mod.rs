//! Kafka as its own tools see it.

mod broker;
mod commits;
mod delivery;
mod flink;
mod interop;
mod proxy;
mod reading;
mod registry;
mod security;
mod stored;
mod tables;
mod truncates;

use serde_json::{Value, json};

use self::broker::{Message, Topic, now};
use super::{all, ids_at, numbered, send};
use crate::support::samples::lines;
use crate::support::servers::{address_on, follow_until, name_in, services, unique};
use crate::support::{Dir, records};

/// So that the group soon gives up on a killed copy.
pub const QUICK: &str = "-X session.timeout.ms=2000 -X heartbeat.interval.ms=300";

const FOLLOW: &str = "--follow --checkpoint-interval 20ms";

/// `old` and `new` are equally long.
fn replace_bytes(bytes: &mut [u8], old: &[u8], new: &[u8]) {
    for start in Vec::from_iter(memchr::memmem::find_iter(bytes, old)) {
        bytes[start..start + old.len()].copy_from_slice(new);
    }
}

fn kcat(arguments: &str) -> String {
    services(&format!("tool kcat -q {arguments}")).stdout
}

fn kcat_produce(dir: &Dir, topic: &str, flags: &str, text: &str) {
    dir.write("produce.txt", text);
    kcat(&format!("-P -t {} {flags} -l {}", name_in(topic), dir.path("produce.txt").display()));
}

fn keyed(ids: std::ops::Range<u64>) -> String {
    lines(&ids.map(|id| json!({"_op": "+U", "id": id, "_key": ["id"]})).collect::<Vec<_>>())
}

#[test]
#[ignore = "needs a server"]
fn kafkas_own_tools_read_what_was_committed() {
    let dir = Dir::new();
    let topic = address_on("kafka");
    let line = format!("stream-copy in.jsonl --job j --to {topic}");
    let name = name_in(&topic);
    dir.write("in.jsonl", numbered(0..50));
    dir.command(&line).crash_at("kafka-sent");
    dir.run(&line);
    let console = format!(
        "tool kafka-console-consumer --topic {name} --from-beginning --isolation-level read_committed --max-messages 50"
    );
    for text in [kcat(&format!("-C -e -t {name}")), services(&console).stdout] {
        let mut read = records(&text);
        read.sort_by_key(|record| record["id"].as_u64());
        assert_eq!(read, records(&numbered(0..50)));
    }
    assert_eq!(Topic::named(name).setting("retention.ms"), "259200000");
}

#[test]
#[ignore = "needs a server"]
fn upserts_are_keyed_compacted_and_placed_as_java_places_them() {
    let dir = Dir::new();
    let ours = address_on("kafka");
    let theirs = address_on("kafka");
    send(&dir, &keyed(0..40), &format!("{ours}?partitions=7"));
    assert_eq!(Topic::named(name_in(&ours)).setting("cleanup.policy"), "compact");
    Topic::named(name_in(&theirs)).create(7, &[]);
    let messages: String = (0..40).map(|id| format!("{{\"id\":{id}}}|x\n")).collect();
    kcat_produce(&dir, &theirs, "-K '|' -X partitioner=murmur2", &messages);
    let [ours, theirs] = [ours, theirs].map(|topic| {
        let text = kcat(&format!("-C -e -t {} -f '%k %p\\n'", name_in(&topic)));
        text.lines().map(str::to_owned).collect::<std::collections::BTreeSet<_>>()
    });
    assert_eq!((ours.len(), ours), (40, theirs));
}

#[test]
#[ignore = "needs a server"]
fn a_zombie_is_fenced() {
    let dir = Dir::new();
    let topic = address_on("kafka");
    let line = format!("stream-copy in.jsonl --job j --to {topic}");
    dir.write("in.jsonl", numbered(0..5));
    let mut zombie = dir.command(&format!("{line} --follow --checkpoint-interval 20ms")).spawn();
    follow_until(&mut zombie, "it has written", || ids_at(&dir, &topic).len() == 5);
    zombie.signal(libc::SIGSTOP);
    dir.run("cp -r --sparse=always warehouse restored");
    for ids in [5..7, 7..9] {
        dir.append("in.jsonl", numbered(ids));
        dir.run(&format!("{line} --home restored"));
    }
    zombie.stop(libc::SIGCONT).exits(2).says("copy of this job's folder");
    assert_eq!(ids_at(&dir, &topic), all(0..9));
}

#[test]
#[ignore = "needs a server"]
fn a_tombstone_deletes_and_a_bad_message_is_named() {
    let dir = Dir::new();
    let topic = address_on("kafka");
    send(&dir, &keyed(1..3), &format!("{topic}?partitions=1"));
    kcat_produce(&dir, &topic, "-Z -K '|'", "{\"id\":1}|\n");
    dir.run(&format!("table-sync {topic} --to table:t"));
    assert_eq!(ids_at(&dir, "table:t"), [2]);
    kcat_produce(&dir, &topic, "-K '|'", "k|not json\n");
    dir.fail(&format!("stream-copy {topic}"), 2, &format!("{}[0]:4", name_in(&topic)));
}

#[test]
#[ignore = "needs a server"]
fn a_jobs_lag_shows_in_its_group() {
    let dir = Dir::new();
    let topic = address_on("kafka");
    send(&dir, &keyed(0..10), &format!("{topic}?partitions=1"));
    let jobs = ["out.jsonl".to_owned(), address_on("kafka"), address_on("redis")].map(|to| {
        let job = unique();
        dir.run(&format!("stream-copy {topic} --job {job} --to {to}"));
        job
    });
    kcat_produce(&dir, &topic, "-K '|'", "k|{}\nk|{}\nk|{}\n");
    let described =
        services(&format!("tool kafka-consumer-groups --describe --group {}", jobs.join(" --group "))).stdout;
    let rows = described.lines().filter(|line| line.contains(name_in(&topic)));
    let lags: Vec<_> = rows.map(|line| line.split_whitespace().nth(5)).collect();
    assert_eq!(lags, [Some("3"); 3], "{described}");
}

#[test]
#[ignore = "needs a server"]
fn from_seeks_by_the_time_of_the_message() {
    let dir = Dir::new();
    let topic = Topic::new(3);
    let between = now() - 60_000;
    topic.produce((0..9).map(|id| Message::new(id % 3, json!({"id": id})).at(between + i64::from(id) - 5)));
    assert_eq!(dir.run(&format!("stream-copy --raw {topic} --from {between}")).records().len(), 4);
    assert_eq!(ids_at(&dir, &format!("{topic}?start={between}")), all(5..9));
}

#[test]
#[ignore = "needs a server"]
fn change_formats_travel_through_a_topic() {
    let dir = Dir::new();
    let change = |op: &str, id: u8, v: u8| json!({"_op": op, "id": id, "v": v, "_key": ["id"], "_db": "d", "_table": "t"});
    let log =
        [change("+I", 1, 1), change("+I", 2, 2), change("-U", 1, 1), change("+U", 1, 3), change("-D", 2, 2)];
    for format in ["canal-json", "debezium-json", "maxwell-json"] {
        let topic = format!("{}?format={format}", address_on("kafka"));
        send(&dir, &lines(&log), &topic);
        dir.run(&format!("table-sync '{topic}' --key id --to table:{format}"));
        assert_eq!(
            dir.run(&format!("table-query {format} --select id,v")).records(),
            [json!({"id": 1, "v": 3})]
        );
        assert_eq!(
            records(&kcat(&format!("-C -e -t {}", name_in(&topic))))
                .iter()
                .filter(|message: &&Value| message.is_object())
                .count(),
            4
        );
    }
}
