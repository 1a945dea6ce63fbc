//! The options of Flink's `kafka` and `upsert-kafka` connectors.

use rdkafka::Offset;

use super::broker::{Message, Topic, broker, now};
use crate::servers::{all, ids_at, numbered};
use crate::support::servers::unique;
use crate::support::{Dir, Ran};

/// `options` is `KEY=VALUE KEY=VALUE`. A later one overrides an earlier one.
pub fn table(broker: &str, topic: &str, options: &str) -> String {
    let options =
        format!("connector=kafka topic={topic} properties.bootstrap.servers={broker} format=json {options}");
    let mut pairs = std::collections::BTreeMap::new();
    for option in options.split_whitespace() {
        let (key, value) = option.split_once('=').unwrap();
        pairs.insert(key, format!("'{key}' = '{value}'"));
    }
    let key = if options.contains("upsert-kafka") { ", PRIMARY KEY (id) NOT ENFORCED" } else { "" };
    format!("CREATE TABLE t (id INT, v INT{key}) WITH ({});", Vec::from_iter(pairs.into_values()).join(", "))
}

fn select(dir: &Dir, topic: &Topic, options: &str, flags: &str) -> Ran {
    dir.write("job.sql", table(&broker(), &topic.name, options) + "SELECT id FROM t");
    dir.command(&format!("view-refresh job.sql {flags}")).run()
}

#[track_caller]
fn ids(ran: Ran) -> Vec<u64> {
    let mut ids: Vec<_> = ran.exits(0).records().iter().map(|row| row["id"].as_u64().unwrap()).collect();
    ids.sort_unstable();
    ids
}

/// Partition 0 has the ids 0 to 4, and partition 1 has 10 to 14. An id's last digit is its offset, and how many
/// seconds it is stamped behind the time that is returned.
fn two_partitions() -> (Topic, i64) {
    let topic = Topic::new(2);
    let start = now() - 60_000;
    let message =
        |id: i64| Message::new(id as i32 / 10, format!(r#"{{"id":{id}}}"#)).at(start + id % 10 * 1000);
    topic.produce((0..5).chain(10..15).map(message));
    (topic, start)
}

#[test]
#[ignore = "needs a server"]
fn a_table_starts_and_ends_where_flinks_would() {
    let dir = Dir::new();
    let (topic, start) = two_partitions();
    let [both, one] = [&[3, 4][..], &[3]].map(|offsets| {
        let group = unique();
        topic.commit(&group, offsets);
        format!("properties.group.id={group}")
    });
    let everything = [0, 1, 2, 3, 4, 10, 11, 12, 13, 14];
    let specific = "scan.startup.mode=specific-offsets scan.startup.specific-offsets=partition:0,offset:4";
    let cases: &[(String, &[u64])] = &[
        (String::new(), &everything),
        (both.clone(), &[3, 4, 14]),
        (format!("{both} scan.startup.mode=group-offsets properties.auto.offset.reset=none"), &[3, 4, 14]),
        (
            format!("{both} scan.startup.mode=earliest-offset properties.auto.offset.reset=latest"),
            &everything,
        ),
        (format!("{both} connector=upsert-kafka key.format=json"), &everything),
        (format!("{one} properties.auto.offset.reset=latest"), &[3, 4]),
        (format!("{one} properties.auto.offset.reset=earliest"), &[3, 4, 10, 11, 12, 13, 14]),
        (format!("scan.startup.mode=timestamp scan.startup.timestamp-millis={}", start + 4000), &[4, 14]),
        (format!("{specific};partition:1,offset:3"), &[4, 13, 14]),
        (format!("{specific} {both}"), &[4, 14]),
        (format!("scan.bounded.mode=timestamp scan.bounded.timestamp-millis={}", start + 1000), &[0, 10]),
        (
            "scan.bounded.mode=specific-offsets scan.bounded.specific-offsets=partition:1,offset:2".into(),
            &[10, 11],
        ),
        (
            format!("{both} scan.startup.mode=earliest-offset scan.bounded.mode=group-offsets"),
            &[0, 1, 2, 10, 11, 12, 13],
        ),
    ];
    for (options, wanted) in cases {
        let ran = select(&dir, &topic, options, "");
        assert_eq!(ran.stderr, "", "{options}");
        assert_eq!(ids(ran), *wanted, "{options}");
    }
    assert_eq!(ids(select(&dir, &topic, "scan.bounded.mode=latest-offset", "--follow")), everything);
    assert_eq!(
        ids(select(&dir, &topic, &one, "").says("no offset for partition 1")),
        [3, 4, 10, 11, 12, 13, 14]
    );
    select(&dir, &topic, &format!("{one} properties.auto.offset.reset=none"), "")
        .exits(2)
        .says("group-offsets");
    select(&dir, &topic, &format!("{specific}0"), "").exits(2).says("cannot start at 40");
    topic.expire(&[Offset::Offset(4)]);
    assert_eq!(ids(select(&dir, &topic, &both, "").says("stands at offset 3 of partition 0")), [4, 14]);
}

#[test]
#[ignore = "needs a server"]
fn a_job_takes_over_from_a_group_once_and_leaves_it_alone() {
    let dir = Dir::new();
    let (topic, _) = two_partitions();
    let group = unique();
    let options = format!("properties.group.id={group}");
    let job = format!("--job {}", unique());
    topic.commit(&group, &[4, 5]);
    assert_eq!(ids(select(&dir, &topic, &options, &job)), [4]);
    assert_eq!(ids(select(&dir, &topic, &options, "")), [4]);
    topic.produce_ids(0, 5..7);
    topic.commit(&group, &[7, 5]);
    assert_eq!(ids(select(&dir, &topic, &options, &job)), [5, 6]);
}

#[test]
#[ignore = "needs a server"]
fn the_latest_offset_is_that_of_the_first_run_even_if_it_is_killed() {
    let dir = Dir::new();
    let topic = Topic::new(1);
    topic.produce([Message::new(0, r#"{"id":0}"#).at(now() + 1_800_000)]);
    dir.write(
        "job.sql",
        table(&broker(), &topic.name, "scan.startup.mode=latest-offset") + "SELECT id FROM t",
    );
    let [ended, killed] =
        ["ended", "killed"].map(|to| format!("view-refresh job.sql --job {} --to stream:{to}", unique()));
    dir.run(&ended);
    dir.command(&killed).crash_at("sealed");
    topic.produce([Message::new(0, r#"{"id":1}"#).at(now() - 1_800_000)]);
    for (line, to) in [(ended, "stream:ended"), (killed, "stream:killed")] {
        dir.run(&line);
        assert_eq!(ids_at(&dir, to), [1]);
    }
}

#[test]
#[ignore = "needs a server"]
fn only_upsert_kafka_takes_a_tombstone_as_a_delete() {
    let dir = Dir::new();
    let topic = Topic::new(1);
    let tombstone = |key: Option<&str>| Message { key: key.map(str::to_owned), ..Message::default() };
    topic.produce_ids(0, 1..3);
    topic.produce([tombstone(Some(r#"{"id":1}"#))]);
    assert_eq!(ids(select(&dir, &topic, "connector=upsert-kafka key.format=json", "--final")), [2]);
    topic.produce([tombstone(Some("text")), tombstone(None)]);
    assert_eq!(ids(select(&dir, &topic, "", "")), [1, 2]);
}

#[test]
#[ignore = "needs a server"]
fn a_job_can_be_told_to_go_on_past_expired_messages() {
    let dir = Dir::new();
    let topic = Topic::new(1);
    let job = format!("--job {}", unique());
    select(&dir, &topic, "", &job).exits(0);
    topic.produce_ids(0, 0..3);
    topic.expire(&[Offset::Offset(2)]);
    select(&dir, &topic, "", &job).exits(2).says("expired=skip");
    assert_eq!(ids(select(&dir, &topic, "expired=skip", &job)), [2]);
}

#[test]
#[ignore = "needs a server"]
fn uncommitted_messages_are_read_only_on_request() {
    let dir = Dir::new();
    let topic = Topic::new(1);
    dir.write("in.jsonl", numbered(0..2));
    let line = format!("stream-copy in.jsonl --job j --to {topic}");
    dir.command(&line).crash_at("kafka-sent");
    dir.run(&line);
    assert_eq!(ids(select(&dir, &topic, "", "")), [0, 1]);
    assert_eq!(ids(select(&dir, &topic, "properties.isolation.level=read_uncommitted", "")), [0, 0, 1, 1]);
}

#[test]
#[ignore = "needs a server"]
fn a_sink_places_and_limits_its_messages_as_told() {
    let dir = Dir::new();
    let insert = |options: &str| {
        let topic = Topic::new(3);
        let rows: Vec<_> = (0..30).map(|id| format!("({id}, 0)")).collect();
        let sql =
            format!("{}INSERT INTO t VALUES {}", table(&broker(), &topic.name, options), rows.join(","));
        dir.write("job.sql", sql);
        dir.run("view-refresh job.sql");
        assert_eq!(ids_at(&dir, &topic.to_string()), all(0..30));
        topic.ends(3).iter().filter(|&&end| end > 0).count()
    };
    assert_eq!(insert("key.format=json key.fields=id properties.compression.type=zstd"), 3);
    assert_eq!(insert("key.format=json key.fields=id sink.partitioner=fixed"), 1);

    let small = table(&broker(), &unique(), "properties.max.request.size=1000").replace("v INT", "v STRING");
    dir.write("job.sql", small + "INSERT INTO t VALUES (1, REPEAT('x', 2000))");
    dir.fail("view-refresh job.sql", 2, "past the limit of 1000");
}

#[test]
fn what_is_not_honoured_is_refused() {
    let dir = Dir::new();
    for (options, message) in [
        ("topic-pattern=t.*", "cannot both be set"),
        (
            "topic=a;b scan.startup.mode=specific-offsets scan.startup.specific-offsets=partition:0,offset:4",
            "for one topic",
        ),
        ("format=protobuf", "'protobuf' is not supported"),
        ("format=avro-confluent", "'avro-confluent.url'"),
        ("format=avro-confluent avro-confluent.url=etl:hidden@registry", "takes a URL"),
        ("format=avro avro.encoding=json", "avro.encoding"),
        ("format=avro avro.schema=[]", "no field for the column id"),
        ("properties.ssl.truststore.type=BKS", "JKS, PKCS12, PEM"),
        ("scan.startup.mode=timestamp", "scan.startup.timestamp-millis"),
        ("scan.startup.timestamp-millis=1", "no effect"),
        ("scan.startup.mode=timestamp scan.startup.timestamp-millis=1700000000000000", "epoch milliseconds"),
        ("scan.startup.mode=specific-offsets scan.startup.specific-offsets=0:42", "partition:0,offset:42"),
        ("scan.bounded.mode=group-offsets", "properties.group.id"),
        ("properties.auto.offset.reset=none", "properties.group.id"),
        ("key.format=raw key.fields=id;v", "just one column"),
        ("key.format=raw", "needs 'key.fields'"),
        ("key.format=json key.fields=id,v", "no stored column"),
        ("key.format=json key.fields=id key.fields-prefix=k_", "key.fields-prefix"),
        ("key.format=json value.fields-include=EXCEPT_KEY", "needs 'key.fields'"),
        ("connector=upsert-kafka key.format=json key.fields=v", "PRIMARY KEY"),
        ("key.format=json key.fields=id sink.partitioner=round-robin", "without a key"),
        ("sink.partitioner=com.example.Mine", "sink.partitioner"),
        ("sink.delivery-guarantee=twice", "sink.delivery-guarantee"),
        ("sink.buffer-flush.max-row=1", "sink.buffer-flush.max-row"),
        ("properties.partitioner.class=com.example.Mine", "Java client"),
        ("properties.sasl.jaas.config=Krb5LoginModule;password=hidden", "ScramLoginModule"),
    ] {
        dir.write("job.sql", table("127.0.0.1:1", "t", options) + "SELECT id FROM t");
        let ran = dir.fail("view-refresh job.sql --explain", 2, message);
        assert!(!ran.stderr.contains("hidden"), "{ran}");
    }
}

#[test]
fn an_avro_message_is_not_read_by_a_schema_that_may_be_wrong() {
    let dir = Dir::new();
    let explain = |column: &str| {
        dir.write(
            "job.sql",
            table("127.0.0.1:1", "t", "format=avro").replace("v INT", column) + "SELECT id FROM t",
        );
        dir.command("view-refresh job.sql --explain").run()
    };
    explain("v ARRAY<DECIMAL(5, 2)> NOT NULL, w AS id > 0, x INT NOT NULL").exits(0);
    explain("v ARRAY<DECIMAL(5, 2) NOT NULL>").exits(2).says("'avro.schema'");
    explain("v ARRAY<TIMESTAMP(6)>").exits(2).says("only milliseconds");
    explain("v ROW(a INT NOT NULL)").exits(2).says("'avro.schema'");
}
