//! Avro with a real schema registry.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};

use serde_json::{Value, json};

use super::broker::{Message, Topic};
use super::tables::{select, table};
use crate::servers::{all, ids_at, numbered, send};
use crate::support::Dir;
use crate::support::samples::lines;
use crate::support::servers::{address_on, server};

fn confluent(topic: &Topic, url: &str) -> String {
    format!("topic={} format=avro-confluent avro-confluent.url={url}", topic.name)
}

fn insert(dir: &Dir, table: &str, rows: &str) -> crate::support::Ran {
    dir.write("job.sql", format!("{table}INSERT INTO t VALUES {rows}"));
    dir.command("view-refresh job.sql --tz UTC").run()
}

/// Asks the registry as an admin would.
fn ask(dir: &Dir, method: &str, path: &str, body: &Value) -> Value {
    dir.write("body.json", body.to_string());
    let flags = "--silent --fail --noproxy '*' -H 'Content-Type: application/vnd.schemaregistry.v1+json' -d @body.json";
    dir.run(&format!("curl {flags} -X {method} {}{path}", server("registry"))).records().remove(0)
}

#[test]
#[ignore = "needs Kafka and a schema registry"]
fn each_message_is_read_by_its_own_schema() {
    let dir = Dir::new();
    let topic = Topic::new(1);
    let options = confluent(&topic, &server("registry"));
    insert(&dir, &table("id INT, old STRING, at BIGINT", &options), "(1, 'a', 86400000)").exits(0);
    let later = table("added DECIMAL(5, 2), id BIGINT, at TIMESTAMP(3)", &options);
    insert(&dir, &later, "(1.5, 2, NULL)").exits(0);
    assert_eq!(
        select(&dir, &later, "id, CAST(added AS STRING) AS added, at"),
        [
            json!({"id": 1, "added": null, "at": "1970-01-02 00:00:00.000"}),
            json!({"id": 2, "added": "1.50", "at": null})
        ]
    );

    let schema = json!({"type": "record", "name": "r", "fields": [
        {"name": "id", "type": "long"}, {"name": "renamed", "aliases": ["old"], "type": "string", "default": "none"}]});
    let with_schema =
        table("id BIGINT, renamed STRING", &format!("{options} avro-confluent.schema={schema}"));
    assert_eq!(
        select(&dir, &with_schema, "*"),
        [json!({"id": 1, "renamed": "a"}), json!({"id": 2, "renamed": "none"})]
    );

    let cautious = format!("{options} avro-confluent.properties.auto.register.schemas=false");
    insert(&dir, &table("other INT", &cautious), "(3)").exits(2).says("lacks this schema");
    insert(&dir, &table("id INT, old STRING, at BIGINT", &cautious), "(3, 'c', 0)").exits(0);
    ask(&dir, "PUT", &format!("/config/{}-value", topic.name), &json!({"compatibility": "BACKWARD"}));
    insert(&dir, &table("id STRING", &options), "('x')").exits(2).says("does not agree with the subject");
    assert_eq!(select(&dir, &later, "id").len(), 3);
}

#[test]
#[ignore = "needs Kafka and a schema registry"]
fn tools_keep_types_and_changes_through_a_topic() {
    let dir = Dir::new();
    let change = |op: &str, id: u8, price: &str| json!({"_op": op, "id": id, "price": price, "day": "2026-12-25", "note": "007", "_key": ["id"], "_db": "d", "_table": "t"});
    let log = [
        change("+I", 7, "9"),
        json!({"_op": "TRUNCATE", "_db": "d", "_table": "t"}),
        change("+I", 1, "1.5"),
        change("+I", 2, "2"),
        change("-U", 1, "1.5"),
        change("+U", 1, "3.25"),
        change("-D", 2, "2"),
    ];
    dir.write("in.jsonl", lines(&log));
    for format in ["avro-confluent", "debezium-avro-confluent", "avro-confluent&key-format=avro-confluent"] {
        let name = format.replace(['&', '='], "-");
        let topic = format!("{}?format={format}&registry={}", address_on("kafka"), server("registry"));
        dir.fail(&format!("stream-copy in.jsonl --to '{topic}'"), 2, "Avro needs a type for \"id\"");
        let line = format!(
            "stream-copy in.jsonl --job {name} --to '{topic}&types=id:INT,price:DECIMAL(6,2),day:DATE'"
        );
        dir.command(&line).crash_at("kafka-sent");
        dir.run(&line);
        dir.run(&format!("table-sync '{topic}' --key id --to table:{name}"));
        let rows = dir.run(&format!("table-query {name} --select id,price,day,note")).stdout;
        assert_eq!(rows, "{\"id\":1,\"price\":3.25,\"day\":\"2026-12-25\",\"note\":\"007\"}\n", "{format}");
    }
}

#[test]
#[ignore = "needs Kafka and a schema registry"]
fn a_foreign_message_gives_its_types_and_a_bad_one_is_kept() {
    let dir = Dir::new();
    let topic = Topic::new(1);
    let address = format!("{topic}?format=avro-confluent&registry={}", server("registry"));
    send(&dir, &numbered(0..2), &format!("{address}&types=id:BIGINT&headers=none"));
    // Without the schema's type, this number would be refused.
    dir.run(&format!(
        "stream-copy '{address}' --to '{}?format=avro-confluent&registry={}'",
        address_on("kafka"),
        server("registry")
    ));

    topic.produce([Message::new(0, "{}"), Message::new(0, "\0\x7f\0\0\0\x02")]);
    dir.fail(&format!("stream-copy '{address}'"), 2, "this is not Confluent's Avro");
    assert_eq!(dir.run(&format!("stream-copy '{address}' --rejects bad.jsonl")).records().len(), 2);
    let rejects = dir.read("bad.jsonl");
    assert!(rejects.contains("has no schema 2130706432") && rejects.contains("AH8AAAAC"), "{rejects}");

    // These say nothing of the messages, so none is set aside.
    for (url, message) in
        [("http://127.0.0.1:1".to_owned(), "cannot reach"), (server("registry") + "/x", "404")]
    {
        dir.fail(
            &format!("stream-copy '{topic}?format=avro-confluent&registry={url}' --rejects none.jsonl"),
            2,
            message,
        );
        assert!(!dir.path("none.jsonl").exists() || dir.read("none.jsonl").is_empty());
    }
}

#[test]
#[ignore = "needs a server"]
fn messages_without_a_registry_need_their_schema() {
    let dir = Dir::new();
    let topic = Topic::new(1);
    dir.write("id.avsc", r#"{"type": "record", "name": "r", "fields": [{"name": "id", "type": "int"}]}"#);
    let address = format!("{topic}?format=avro&avro-schema=id.avsc");
    send(&dir, &numbered(0..3), &address);
    assert_eq!(ids_at(&dir, &address), all(0..3));
    dir.fail(&format!("stream-copy '{topic}?format=avro'"), 2, "?avro-schema=FILE");
    let options = format!("topic={} format=avro", topic.name);
    assert_eq!(select(&dir, &table("id INT NOT NULL", &options), "*").len(), 3);
    dir.write("job.sql", table("id INT NOT NULL, more STRING", &options) + "SELECT * FROM t");
    dir.fail("view-refresh job.sql", 2, "the columns must be the writer's");
}

/// Stands before the registry, which has no logins of its own, and lets through one request a connection if that
/// has this header. Returns its URL.
fn gateway(authorization: &'static str) -> String {
    let url = server("registry");
    let registry = url.split('/').nth(2).unwrap().to_owned();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let own_url = url.replace(&registry, &listener.local_addr().unwrap().to_string());
    std::thread::spawn(move || {
        for client in listener.incoming() {
            let mut client = client.unwrap();
            let mut request = BufReader::new(client.try_clone().unwrap());
            let mut head = String::new();
            while request.read_line(&mut head).unwrap() > 2 {}
            if !head.contains(authorization) {
                client
                    .write_all(b"HTTP/1.1 401 No\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")
                    .unwrap();
                _ = std::io::copy(&mut request, &mut std::io::sink());
                continue;
            }
            let mut server = TcpStream::connect(&registry).unwrap();
            server.write_all(head.replacen("\r\n", "\r\nConnection: close\r\n", 1).as_bytes()).unwrap();
            let mut onward = server.try_clone().unwrap();
            std::thread::spawn(move || std::io::copy(&mut request, &mut onward));
            _ = std::io::copy(&mut server, &mut client);
        }
    });
    own_url
}

#[test]
#[ignore = "needs Kafka and a schema registry"]
fn a_registry_gets_its_login_and_no_one_else_does() {
    let dir = Dir::new();
    let topic = Topic::new(1);
    let url = gateway("Basic ZXRsOmhpZGRlbg==");
    let with = |login: &str| {
        let source = "avro-confluent.basic-auth.credentials-source=USER_INFO";
        table(
            "id INT",
            &format!("{} {source} avro-confluent.basic-auth.user-info={login}", confluent(&topic, &url)),
        )
    };
    let refused = insert(&dir, &with("etl:hidden2"), "(1)").exits(2).says("refuses this login");
    assert!(!refused.stderr.contains("hidden"), "{refused}");
    dir.write("job.sql", with("etl:hidden") + "INSERT INTO t VALUES (1)");
    dir.run("view-refresh job.sql --job j");
    dir.command("grep -r -e hidden -e ZXRsOmhpZGRlbg warehouse").run().exits(1);

    let in_url = table("id INT", &confluent(&topic, &url.replace("://", "://etl:hidden@")));
    assert_eq!(select(&dir, &in_url, "*"), [json!({"id": 1})]);
    let read = dir.command(&format!("stream-copy '{topic}?format=avro-confluent&registry={url}'"));
    assert_eq!(read.env("RTDW_REGISTRY_LOGIN", "etl:hidden").run().exits(0).records().len(), 1);
}

#[test]
#[ignore = "needs Kafka and a schema registry"]
fn a_registry_is_trusted_by_a_truststore() {
    let dir = Dir::new();
    let topic = Topic::new(1);
    let options = confluent(&topic, &server("registry_tls"));
    insert(&dir, &table("id INT", &options), "(1)").exits(2).says("certificate");
    let store = server("registry_store");
    let trusting = format!(
        "{options} avro-confluent.ssl.truststore.location={store} avro-confluent.ssl.truststore.password=rtdw-secret"
    );
    insert(&dir, &table("id INT", &trusting), "(2)").exits(0);
    assert_eq!(select(&dir, &table("id INT", &trusting), "*"), [json!({"id": 2})]);
}
