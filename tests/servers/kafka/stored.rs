//! Jobs of the first release carry on, with the topics that they had written.
//!
//! A broker gives each topic a random id, which positions and marks name. So the dump goes into new topics, and
//! their ids take the place of the old ones, byte for byte, in the marks and in the jobs' stores.

use rdkafka::Offset;
use serde_json::json;

use super::broker::{Message, Topic, broker};
use super::{QUICK, replace_bytes};
use crate::servers::{all, ids_at};
use crate::support::Dir;
use crate::support::servers::{server, unique};

/// Makes the topic anew, with an id as long as the fixture's.
fn remade(name: &str) -> Topic {
    let topic = Topic::named(&format!("format-1-{name}"));
    loop {
        topic.remake(2);
        if topic.id().unwrap().len() == 32 {
            return topic;
        }
    }
}

fn messages(dump: &str) -> impl Iterator<Item = Message> {
    dump.lines().map(|line| {
        let [partition, key, value] = line.split('\t').collect::<Vec<_>>()[..] else { panic!("{line}") };
        let key = Some(key.to_owned()).filter(|key| !key.is_empty());
        Message { key, ..Message::new(partition.parse().unwrap(), value) }
    })
}

#[test]
#[ignore = "needs a server"]
fn positions_marks_and_unpublished_commits_of_format_1_carry_on() {
    let dir = Dir::from_fixture("format-1/kafka.tar.gz");
    let [input, copies, unsent, sent, member] = ["in", "copies", "unsent", "sent", "t"].map(remade);
    let mut marks = dir.read("dump/_rtdw_commits");
    for topic in [&input, &copies, &unsent, &sent] {
        let start = marks.find(&format!("{}@", topic.name)).unwrap() + topic.name.len() + 1;
        let old = marks[start..start + 32].to_owned();
        let new = topic.id().unwrap();
        marks = marks.replace(&old, &new);
        for job in ["format-1-local", "format-1-view", "format-1-copies"] {
            let path = format!("warehouse/jobs/{job}/data.mdb");
            let mut store = std::fs::read(dir.path(&path)).unwrap();
            replace_bytes(&mut store, old.as_bytes(), new.as_bytes());
            dir.write(&path, store);
        }
    }
    for topic in [&copies, &unsent, &sent, &member] {
        topic.produce(messages(&dir.read(&format!("dump/{}", topic.name))));
    }
    // Any job creates the topic of the marks. A template's marks name no topic's id, so they get one of their own:
    // those of an earlier run of this test would otherwise still count.
    dir.write("one.jsonl", "{}\n");
    dir.run(&format!("stream-copy one.jsonl --job first --to {}", Topic::new(1)));
    let own_commits = Topic::named(&unique()).create(8, &[("cleanup.policy", "compact")]);
    own_commits.produce(messages(&marks));
    Topic::named("_rtdw_commits").produce(messages(&marks));
    for partition in [0, 1] {
        input.produce_ids(partition, 100..103);
    }
    input.expire(&[Offset::End; 2]);
    input.produce_ids(0, 6..8);
    input.produce_ids(1, 8..9);

    dir.run(&format!("stream-copy {input} --job format-1-local --to stream:local"));
    assert_eq!(ids_at(&dir, "stream:local"), all(0..9));

    let view = dir.read("view.sql").replace("127.0.0.1:23600", &broker());
    dir.write("view.sql", view);
    dir.run("view-refresh view.sql --job format-1-view --to stream:view");
    let last = dir.run("stream-copy stream:view").records().pop().unwrap();
    assert_eq!((&last["n"], &last["total"]), (&json!(9), &json!(36)));
    dir.fail("warehouse-admin rewind format-1-view --from start", 1, "expired");
    // That job began at the oldest message, not at its group's offsets, so it cannot be computed again.
    dir.fail("view-refresh view.sql --job format-1-view --to stream:view --full", 2, "expired")
        .says("began this job at the oldest message");
    dir.run("view-refresh view.sql --job format-1-view --to stream:view");
    assert_eq!(dir.run("stream-copy stream:view").records().pop().unwrap(), last);

    // A new copy has only the marks to go by. The old one must then find that it has nothing left to do.
    for home in ["other", "warehouse"] {
        dir.run(&format!("stream-copy {input} --job format-1-copies --home {home} --to {copies} {QUICK}"));
        assert_eq!(ids_at(&dir, &copies.to_string()), all(0..9));
    }

    dir.write("in.jsonl", "{\"id\":3,\"_table\":\"t\"}\n");
    let template = format!("{}/format-1-{{table}}?commits={}&", server("kafka"), own_commits.name);
    for (job, to, topic) in [
        ("unsent", format!("{unsent}?"), &unsent),
        ("sent", format!("{sent}?"), &sent),
        ("template", template, &member),
    ] {
        dir.run(&format!("stream-copy /proc/self/cwd/in.jsonl --job {job} --to '{to}key=id'"));
        assert_eq!(ids_at(&dir, &topic.to_string()), all(0..4), "{job}");
    }
}
