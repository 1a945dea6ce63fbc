//! Tables of several topics, with keys in a format of their own, and with metadata columns.

use serde_json::{Value, json};

use super::FOLLOW;
use super::broker::{Message, Topic, broker, now};
use crate::servers::{all, ids_at};
use crate::support::servers::{follow_until, server, unique};
use crate::support::{DRIVER_POINTS, Dir};

/// `options` is `KEY=VALUE KEY=VALUE`.
pub fn table(columns: &str, options: &str) -> String {
    let connector = if options.contains("connector=") { "" } else { "connector=kafka" };
    let options = format!("{connector} properties.bootstrap.servers={} {options}", broker());
    let pairs = options.split_whitespace().map(|option| format!("'{}'", option.replacen('=', "' = '", 1)));
    format!("CREATE TABLE t ({columns}) WITH ({});\n", pairs.collect::<Vec<_>>().join(", "))
}

/// The rows in the end, sorted, without the fields that the tools add.
#[track_caller]
pub fn select(dir: &Dir, table: &str, columns: &str) -> Vec<Value> {
    dir.write("job.sql", format!("{table}SELECT {columns} FROM t"));
    let mut rows = dir.run("view-refresh job.sql --final --tz UTC").records();
    for row in &mut rows {
        row.as_object_mut().unwrap().retain(|name, _| !name.starts_with('_'));
    }
    rows.sort_by_key(ToString::to_string);
    rows
}

fn keyed(key: &str, value: Option<&str>) -> Message {
    Message { key: Some(key.to_owned()), value: value.map(str::to_owned), ..Message::default() }
}

#[test]
#[ignore = "needs a server"]
fn a_job_keeps_its_place_in_each_topic_when_its_list_changes() {
    let dir = Dir::new();
    let [a, b] = [Topic::new(2), Topic::new(1)];
    let job = unique();
    let run = |topics: &str| {
        dir.write("job.sql", table("id INT", &format!("topic={topics} format=json")) + "SELECT id FROM t");
        dir.run(&format!("view-refresh job.sql --job {job} --to stream:out"));
        ids_at(&dir, "stream:out")
    };
    a.produce_ids(1, 0..3);
    b.produce_ids(0, 3..5);
    assert_eq!(run(&a.name), all(0..3));
    a.produce_ids(0, 5..6);
    let both = format!("{};{}", a.name, b.name);
    assert_eq!(run(&both), all(0..6));
    b.produce_ids(0, 6..8);
    assert_eq!(run(&b.name), all(0..8));

    let named = table("id INT, topic STRING METADATA VIRTUAL", &format!("topic={both} format=json"));
    let rows = select(&dir, &named, "id, topic");
    assert_eq!(rows[2..4], [json!({"id": 2, "topic": a.name}), json!({"id": 3, "topic": b.name})]);
    dir.fail(&format!("stream-copy '{a};{}'", unique()), 2, "does not exist");
    dir.fail(
        &format!("stream-copy '{a};{}' {a} --job {job}-twice --to stream:twice", b.name),
        2,
        "two inputs",
    );
}

#[test]
#[ignore = "needs a server"]
fn a_pattern_gives_each_message_once_through_kills_and_new_topics() {
    let dir = Dir::new();
    let family = unique();
    let first = Topic::named(&format!("{family}-0")).create(2, &[]);
    first.produce_ids(0, 100..103);
    Topic::named(&format!("{family}-0x")).create(1, &[]).produce_ids(0, 200..201);
    let options = format!("topic-pattern={family}-\\d+ format=json scan.startup.mode=latest-offset");
    dir.write("job.sql", table("id INT", &options) + "SELECT id FROM t");
    let line = format!("view-refresh job.sql --job {family} --to stream:out");
    dir.run(&line);
    let mut count = 0;
    for (number, point) in (1..).zip(DRIVER_POINTS) {
        // It comes after the job's start, so none of it lies before "latest".
        Topic::named(&format!("{family}-{number}")).create(1, &[]).produce_ids(0, count..count + 2);
        first.produce_ids(1, count + 2..count + 3);
        count += 3;
        dir.command(&line).crash_at(point);
    }
    dir.run(&line);
    assert_eq!(ids_at(&dir, "stream:out"), all(0..count));

    let mut job = dir.command(&format!("{line} {FOLLOW}")).spawn();
    first.produce_ids(0, count..count + 1);
    follow_until(&mut job, "it follows", || ids_at(&dir, "stream:out") == all(0..count + 1));
    let late = Topic::named(&format!("{family}-77")).create(1, &[]);
    late.produce_ids(0, count + 1..count + 3);
    follow_until(&mut job, "it finds the topic", || ids_at(&dir, "stream:out") == all(0..count + 3));
    job.stop(libc::SIGTERM).exits(0);

    late.delete();
    dir.run(&line).says("is gone");
    late.remake(1);
    dir.fail(&line, 2, "created again");
}

#[test]
#[ignore = "needs a server"]
fn other_tools_take_a_list_or_a_pattern_too() {
    let dir = Dir::new();
    let family = unique();
    let kafka = server("kafka");
    let rows: String = (0..6).map(|id| format!("{{\"id\":{id},\"to\":\"{family}-{}\"}}\n", id % 2)).collect();
    dir.write("in.jsonl", rows + "{\"id\":9,\"to\":\"elsewhere\"}\n");
    let pattern = format!("{kafka}/{family}-[01]?match=regex");
    dir.fail(&format!("stream-copy in.jsonl --to '{pattern}'"), 2, "topic-column");
    dir.run(&format!("stream-copy in.jsonl --job w --to '{pattern}&topic-column=to' --rejects bad.jsonl"));
    assert!(dir.read("bad.jsonl").contains("not one of the output's topics"));
    assert_eq!(ids_at(&dir, &format!("{kafka}/{family}-1")), [1, 3, 5]);

    let copy = format!("{kafka}/{}", unique());
    for _ in 0..2 {
        dir.run(&format!("stream-copy '{pattern}' --job {family} --to {copy}"));
    }
    assert_eq!(ids_at(&dir, &copy), all(0..6));
    let status = dir.run("warehouse-admin status --json").stdout;
    assert!(status.contains(&format!("{family}-1 0:")), "{status}");
}

#[test]
#[ignore = "needs a server"]
fn a_window_waits_for_the_slowest_topic_unless_that_is_idle() {
    let dir = Dir::new();
    let [fast, slow] = [Topic::new(1), Topic::new(1)];
    let at = |minute: u8| Message::new(0, json!({"ts": format!("2026-01-01 00:{minute:02}:00")}));
    fast.produce([at(0), at(30)]);
    slow.produce([at(1)]);
    let script = |more: &str| {
        let options = format!("topic={};{} format=json {more}", fast.name, slow.name);
        table("ts TIMESTAMP(3), WATERMARK FOR ts AS ts", &options)
            + "SELECT COUNT(*) AS id FROM TUMBLE(TABLE t, DESCRIPTOR(ts), INTERVAL '10' MINUTE) GROUP BY window_start, window_end"
    };
    let line = format!("view-refresh job.sql --job {} --to stream:out", unique());
    dir.write("job.sql", script(""));
    dir.run(&line);
    assert!(ids_at(&dir, "stream:out").is_empty());
    dir.write("job.sql", script("scan.watermark.idle-timeout=100ms"));
    crate::support::wait_for_clock(std::time::Duration::from_millis(200));
    fast.produce([at(31)]);
    dir.run(&line);
    assert_eq!(ids_at(&dir, "stream:out"), [2]);
}

#[test]
#[ignore = "needs a server"]
fn a_key_fills_its_columns_and_a_bad_one_is_named() {
    let dir = Dir::new();
    let topic = Topic::new(1);
    topic.produce([
        keyed(r#"{"id":"007"}"#, Some(r#"{"id":1}"#)),
        keyed(r#"{"id":"8"}"#, Some(r#"{"id":2}"#)),
        keyed(r#"{"id":"8"}"#, None),
    ]);
    let options = format!(
        "topic={} key.format=json key.fields-prefix=k_ value.format=json value.fields-include=EXCEPT_KEY",
        topic.name
    );
    let upserts = table(
        "k_id STRING, id INT, PRIMARY KEY (k_id) NOT ENFORCED",
        &format!("{options} connector=upsert-kafka"),
    );
    assert_eq!(select(&dir, &upserts, "*"), [json!({"k_id": "007", "id": 1})]);

    topic.produce([Message::new(0, r#"{"id":3}"#), keyed("not json", Some(r#"{"id":4}"#))]);
    let plain = |more: &str| table("k_id STRING, id INT", &format!("{options} key.fields=k_id {more}"));
    dir.write("job.sql", plain("") + "SELECT * FROM t");
    dir.fail("view-refresh job.sql", 2, "[0]:4: the message's key cannot be read");
    assert_eq!(
        select(&dir, &plain("key.json.ignore-parse-errors=true"), "*"),
        [json!({"k_id": "007", "id": 1}), json!({"k_id": "8", "id": 2}), json!({"k_id": null, "id": 3})]
    );
}

#[test]
#[ignore = "needs a server"]
fn a_raw_key_may_be_empty_and_a_raw_value_absent() {
    let dir = Dir::new();
    let topic = Topic::new(3);
    let options =
        format!("topic={} key.format=raw value.format=raw value.fields-include=EXCEPT_KEY", topic.name);
    let plain = table("k STRING, v STRING", &format!("{options} key.fields=k"));
    dir.write(
        "job.sql",
        format!("{plain}INSERT INTO t VALUES ('', 'two' || CHR(10) || 'lines'), (NULL, ''), ('a', NULL)"),
    );
    dir.run("view-refresh job.sql");
    assert_eq!(
        select(&dir, &plain, "*"),
        [json!({"k": "", "v": "two\nlines"}), json!({"k": "a", "v": null}), json!({"k": null, "v": ""})]
    );
}

#[test]
#[ignore = "needs a server"]
fn a_tombstone_with_a_raw_key_deletes_for_any_tool() {
    let dir = Dir::new();
    let topic = Topic::new(1);
    topic.produce([keyed("a", Some(r#"{"k":"a"}"#)), keyed("b", Some(r#"{"k":"b"}"#)), keyed("a", None)]);
    dir.run(&format!("table-sync '{topic}?key-format=raw&key=k' --key k --to table:t"));
    assert_eq!(dir.run("table-query t --select k").records(), [json!({"k": "b"})]);
}

#[test]
#[ignore = "needs a server"]
fn a_message_tells_all_its_metadata() {
    let dir = Dir::new();
    let [a, b] =
        [Topic::new(1), Topic::named(&unique()).create(1, &[("message.timestamp.type", "LogAppendTime")])];
    let columns = "id INT, topic STRING METADATA, ts TIMESTAMP(3) METADATA FROM 'timestamp', \
        headers MAP<STRING, STRING> METADATA, part BIGINT METADATA FROM 'partition' VIRTUAL, \
        place STRING METADATA FROM 'offset' VIRTUAL, epoch INT METADATA FROM 'leader-epoch' VIRTUAL, \
        kind STRING METADATA FROM 'timestamp-type' VIRTUAL";
    let table = table(columns, &format!("topic={};{} format=json", a.name, b.name));
    let time = jiff::Timestamp::from_millisecond(now() - 5000).unwrap().strftime("%Y-%m-%d %H:%M:%S%.3f");
    let rows = format!(
        "(1, '{}', '{time}', MAP['k', 'ü', 'none', CAST(NULL AS STRING)]), (2, '{}', NULL, NULL)",
        a.name, b.name
    );
    dir.write("job.sql", format!("{table}INSERT INTO t VALUES {rows}"));
    let line = "view-refresh job.sql --tz UTC --job write";
    dir.command(line).crash_at("committed");
    dir.run(line);
    let mut rows = select(&dir, &table, "*");
    assert!(rows[1]["ts"].take().as_str().unwrap() > time.to_string().as_str());
    assert_eq!(
        rows,
        [
            json!({"id": 1, "topic": a.name, "ts": time.to_string(), "headers": {"k": "ü", "none": null}, "part": 0,
                "place": "0", "epoch": 0, "kind": "CreateTime"}),
            json!({"id": 2, "topic": b.name, "ts": null, "headers": {}, "part": 0, "place": "0", "epoch": 0,
                "kind": "LogAppendTime"})
        ]
    );
    assert_eq!(dir.run(&format!("stream-copy {a}")).records(), [json!({"id": 1})]);
}
