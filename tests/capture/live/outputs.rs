//! Topics, mirrors on servers, and Flink as a reader.

use serde_json::{Value, json};

use super::Db;
use crate::capture::files::with_files;
use crate::capture::{fold, row};
use crate::support::servers::{address_on, for_backends, name_in, server, services, unique};
use crate::support::{Dir, for_seeds, kill_at_every_point, records};

fn sorted_by_position(dir: &Dir, topics: &[String]) -> Vec<Value> {
    let mut records = dir.run(&format!("stream-copy {}", topics.join(" "))).records();
    records.sort_by_key(|record| record["_pos"].to_string());
    records
}

#[test]
#[ignore = "needs a server"]
fn each_table_has_its_topic_exactly_once_and_a_truncate_erases_no_newer_row() {
    for_seeds(1, |rng| {
        let mut db = Db::on("mysql");
        let kafka = server("kafka");
        db.sql("CREATE TABLE a (id INT PRIMARY KEY, n INT); CREATE TABLE `b 表` LIKE a");
        db.fill("a", 50, "n, 0");
        let line = db.line(&format!("--job j --to '{kafka}/{{db}}.{{table}}?partitions=5'"));
        let dir = Dir::new();
        let steps: Vec<_> = (1..=30).collect();
        kill_at_every_point(&dir, &line, &["kafka-sent", "kafka-committed"], &steps, rng, |steps| {
            for step in steps {
                db.sql(&format!(
                    "UPDATE a SET n = {step} WHERE id % 5 = {step} % 5; INSERT INTO `b 表` VALUES ({step}, 0)"
                ));
                if step % 12 == 0 {
                    db.sql("TRUNCATE a");
                    db.fill("a", 40, "n, 0");
                }
            }
        });
        let topics = ["a", "b_x20_xe8_xa1_xa8"].map(|table| format!("{kafka}/{}.{table}", db.name));
        assert_eq!(fold(&sorted_by_position(&dir, &topics), row), fold(&db.run("").records(), row));
        db.dir.run(&format!("table-sync {} --to table:a", topics[0]));
        db.check("table:a", "a", "id");
        let keys = services(&format!("tool kcat -q -C -e -t {} -f '%k\\n'", name_in(&topics[1]))).records();
        assert!(keys.len() == 30 && keys.contains(&json!({"id": 7})), "{keys:?}");
    });
}

#[test]
#[ignore = "needs a server"]
fn canals_partitioner_gives_canals_partitions() {
    let mut db = Db::on("mysql");
    db.sql("DROP DATABASE IF EXISTS inventory; CREATE DATABASE inventory; CREATE TABLE inventory.products (id INT PRIMARY KEY); INSERT INTO inventory.products VALUES (101)");
    // The hashes of inventory, 101 and products are -2020599460, 48626 and -1003761308.
    for (rule, partition) in [("canal", "2"), ("canal-key", "2"), ("canal-table", "8")] {
        let topic = address_on("kafka");
        db.run(&format!(
            "--tables inventory.products --partitioner {rule} --to '{topic}?partitions=12&format=canal-json'"
        ));
        assert_eq!(
            services(&format!("tool kcat -q -C -e -t {} -f %p", name_in(&topic))).stdout,
            partition,
            "{rule}"
        );
    }
    db.sql("UPDATE inventory.products SET id = 102");
    let topic = address_on("kafka");
    db.run(&format!("--tables inventory.products --partitioner canal --to '{topic}?partitions=7'"));
    assert_eq!(
        services(&format!("tool kcat -q -C -e -t {} -f %p", name_in(&topic))).stdout,
        ((-2_020_599_460_i32 ^ 48_627) % 7).abs().to_string()
    );
}

#[test]
#[ignore = "needs a server"]
fn a_row_too_large_for_kafka_stops_the_job_or_is_kept_whole() {
    let mut db = Db::on("mysql");
    let topic = address_on("kafka");
    db.sql("CREATE TABLE t (id INT PRIMARY KEY, pad LONGTEXT); INSERT INTO t VALUES (1, 'a')");
    let flags = format!("--job j --to {topic}");
    db.run(&flags);
    db.sql("INSERT INTO t VALUES (2, REPEAT('x', 2000000)); INSERT INTO t VALUES (3, 'c')");
    db.dir.fail(&db.line(&flags), 2, "max.message.bytes").says(".t at 000:");
    db.run(&format!("{flags} --rejects rejects.jsonl"));
    let kept = records(records(&db.dir.read("rejects.jsonl"))[0]["text"].as_str().unwrap());
    assert_eq!(kept[0]["pad"].as_str().unwrap().len(), 2_000_000);
    assert_eq!(crate::capture::outline(&sorted_by_position(&db.dir, &[topic])), ["+I t 1", "+I t 3"]);
}

fn one_command_keeps_mirrors_on_a_server(backend: &str) {
    let mut db = Db::on("mariadb");
    let mirror = crate::tables::table_on(backend);
    db.sql("CREATE TABLE a (id INT PRIMARY KEY, price DECIMAL(8,2), seen DATETIME); CREATE TABLE b (x INT, y VARCHAR(9), PRIMARY KEY (y, x))");
    db.fill("a", 30, "n, n / 4, NOW()");
    db.fill("b", 30, "n, CONCAT('k', n % 4)");
    let line = db.line(&format!("--job j --to '{mirror}_{{table}}'"));
    db.dir.command(&line).crash_at("published");
    db.sql("UPDATE a SET id = id + 100, seen = NULL WHERE id % 3 = 0; DELETE FROM b WHERE x < 9; ALTER TABLE a ADD stock INT DEFAULT 4");
    db.dir.run(&line);
    db.check(&format!("{mirror}_a"), "a", "id");
    db.sql("TRUNCATE a; INSERT INTO a (id) VALUES (7)");
    db.dir.fail(&line, 1, "--allow-truncate");
    db.dir.run(&format!("{line} --allow-truncate"));
    for (table, key) in [("a", "id"), ("b", "y,x")].iter() {
        db.check(&format!("{mirror}_{table}"), table, key);
    }
}

#[test]
#[ignore = "needs a server"]
fn a_mirror_in_a_lake_follows_its_tables_columns() {
    let mut db = Db::on("mariadb");
    db.sql("CREATE TABLE a (id INT PRIMARY KEY, n SMALLINT, price DECIMAL(8,2), note VARCHAR(9), gone INT)");
    db.fill("a", 30, "n, n, n / 4, CONCAT('k', n), n");
    // With the rows left as they are, a renamed column must keep its values.
    let line = db.line("--job j --on-ddl ignore --to 'paimon:lake/{table}?iceberg=true'");
    db.dir.run(&line);
    for (id, alter) in (100..).zip([
        "MODIFY n BIGINT, MODIFY price DECIMAL(12,3)",
        "CHANGE note remark VARCHAR(9)",
        "DROP gone",
        "ADD seen DATETIME(3) AFTER id",
        "MODIFY n VARCHAR(30)",
    ]) {
        db.sql(&format!(
            "UPDATE a SET n = n + 1 WHERE id < 5; ALTER TABLE a {alter}; INSERT INTO a (id) VALUES ({id})"
        ));
        db.dir.run(&line);
        for format in ["paimon", "iceberg"] {
            db.check(&format!("{format}:lake/a"), "a", "id");
        }
    }
    let columns = db.dir.run("table-query paimon:lake/a --describe").records();
    let columns: Vec<_> =
        columns.iter().map(|it| format!("{} {}", it["column"], it["type"]).replace('"', "")).collect();
    assert_eq!(columns, ["id INT", "seen TIMESTAMP(3)", "n STRING", "price DECIMAL(12,3)", "remark STRING"]);
}

for_backends!(mysql, redis, hbase, paimon_s3; [one_command_keeps_mirrors_on_a_server]);

#[test]
#[ignore = "needs Flink"]
fn flink_reads_each_format_and_gets_the_tables_contents() {
    let dir = with_files("mysql");
    let python = server("flink");
    let orders = "id DECIMAL(20,0), coupon STRING, amount DECIMAL(10,2)";
    let items = "id BIGINT, title STRING, price DECIMAL(10,2), weight DOUBLE, note STRING, `day` DATE, seen TIMESTAMP(3)";
    let mut arguments = Vec::new();
    for format in ["canal-json", "debezium-json", "maxwell-json"] {
        for (table, columns) in [("orders", orders), ("items", items)] {
            let file = unique();
            dir.run(&format!("binlog-to-kafka . --tables shop.{table} --to '{file}?format={format}'"));
            arguments.push(format!("{format} {file} '{columns}'"));
        }
    }
    let ran = dir.run(&format!(
        "{python} {}/tests/capture/live/flink_reader.py {}",
        env!("CARGO_MANIFEST_DIR"),
        arguments.join(" ")
    ));
    let orders = json!(["18446744073709551615|SALE|10.50", "3|SALE|3.50", "4|SALE|1.00", "7|XA|2.00"]);
    let items = json!([
        "1|tea 🍵|4.00|0.25|绿茶|2026-12-25|2026-12-25 13:00:00.120000",
        "4294967295|say \"hi\"|-0.05|10000000000.0||None|None"
    ]);
    assert_eq!(ran.records(), [orders, items].iter().cycle().take(6).cloned().collect::<Vec<_>>());
}
