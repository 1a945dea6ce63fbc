//! An option is honoured, listed as having no effect, or refused by name.

use serde_json::json;

use super::{attempt, rows};
use crate::support::{Dir, Ran};

const FILES: &str = "'connector' = 'filesystem', 'path' = 'in', 'format' = 'json'";
const CSV: &str = "'connector' = 'filesystem', 'path' = 'in', 'format' = 'csv'";
const JDBC: &str = "'connector' = 'jdbc', 'url' = 'jdbc:mysql://127.0.0.1/shop', 'table-name' = 't'";
const CDC: &str =
    "'connector' = 'mysql-cdc', 'hostname' = '127.0.0.1', 'database-name' = 'shop', 'table-name' = 't'";
const HBASE: &str = "'connector' = 'hbase-2.2', 'zookeeper.quorum' = '127.0.0.1', 'table-name' = 't'";
const PAIMON: &str = "'connector' = 'paimon'";
const DATAGEN: &str = "'connector' = 'datagen'";

/// No server is asked for a plan.
fn explain(options: &str, statement: &str) -> Ran {
    let dir = Dir::new();
    let columns = if options.starts_with(HBASE) { "id INT, f ROW<n INT>" } else { "id INT, ts TIMESTAMP(3)" };
    dir.write("job.sql", format!("CREATE TABLE t ({columns}) WITH ({options}); {statement}"));
    dir.command("view-refresh job.sql --explain").run()
}

#[test]
fn an_option_is_known_only_by_its_whole_name() {
    for (connector, key) in [
        (FILES, "sink.parallelism"),
        (FILES, "scan.watermark.alignment.group"),
        (FILES, "sink.rolling-policy.file-size"),
        (FILES, "compaction.file-size"),
        (FILES, "json.encode.decimal-as-plain-number"),
        (JDBC, "sink.buffer-flush.interval"),
        (JDBC, "lookup.max-retries"),
        (CDC, "scan.incremental.snapshot.enabled"),
        (CDC, "connect.timeout"),
        (HBASE, "properties.hbase.client.pause"),
        (HBASE, "zookeeper.znode.parent"),
        (PAIMON, "bucket"),
        (PAIMON, "snapshot.time-retained"),
        (PAIMON, "write-only"),
    ] {
        let ran = explain(&format!("{connector}, '{key}' = 'true'"), "SELECT * FROM t").exits(0);
        assert_eq!(ran.stderr, "");
        explain(&format!("{connector}, '{key}s' = 'true'"), "SELECT * FROM t")
            .exits(2)
            .says(&format!("'{key}s'"));
    }
}

#[test]
fn what_is_not_honoured_is_refused_by_name() {
    for (connector, key, value) in [
        (FILES, "json.timestamp-format.standard", "RFC-1123"),
        (FILES, "json.schema-include", "true"),
        (FILES, "csv.null-literal", "NA"),
        (CSV, "csv.escape-character", ","),
        (CSV, "csv.allow-trailing-comma", "false"),
        (CSV, "csv.field-delimiter", "||"),
        (JDBC, "scan.partition.step", "1"),
        (CDC, "server-time-zone", "Mars/Olympus"),
        (CDC, "table-name", "orders?"),
        (CDC, "scan.startup.specific-offset.gtid-set", "x"),
        (DATAGEN, "fields.id.length", "3"),
        (DATAGEN, "fields.ts.max", "3"),
    ] {
        explain(&format!("{connector}, '{key}' = '{value}'"), "SELECT * FROM t")
            .exits(2)
            .says(&format!("'{key}'"));
    }
}

#[test]
fn what_is_not_done_as_it_says_is_warned_of_where_it_matters() {
    let insert = "INSERT INTO t VALUES (1, NULL)";
    let debezium = FILES.replace("'json'", "'debezium-json', 'debezium-json.schema-include' = 'true'");
    let zoned = JDBC.replace("/shop", "/shop?useSSL=false&useUnicode=true&serverTimezone=GMT%2B8");
    for (options, warning) in [(debezium, "without their schema"), (zoned, "serverTimezone")] {
        assert_eq!(explain(&options, "SELECT * FROM t").exits(0).stderr, "");
        assert_eq!(explain(&options, insert).exits(0).says(warning).stderr.lines().count(), 1);
    }
    let ran = explain(&JDBC.replace("/shop", "/shop?trustCertificateKeyStorePassword=hush"), insert).exits(0);
    assert!(!ran.says("trustCertificateKeyStorePassword is not supported").stderr.contains("hush"));
    explain(&format!("{PAIMON}, 'path' = 'hdfs:///lake/t'"), "SELECT * FROM t")
        .exits(0)
        .says("Paimon's files");
}

#[test]
fn a_definition_that_format_1_saved_opens_with_an_option_that_is_now_refused() {
    let dir = Dir::new();
    dir.write("write.sql", "CREATE TABLE t (id INT PRIMARY KEY NOT ENFORCED); INSERT INTO t VALUES (1)");
    dir.run("view-refresh write.sql");
    let saved = "CREATE TABLE t (id INT PRIMARY KEY NOT ENFORCED) WITH ('snapshot.time-retaned' = '1 h')";
    dir.write("warehouse/catalog/t.sql", format!("-- rtdw catalog, format 1\n{saved}\n;\n"));
    dir.write("read.sql", "SELECT * FROM t");
    assert_eq!(rows(&dir.run("view-refresh read.sql --final")), json!([[1]]));
}

#[test]
fn datagen_keeps_to_its_bounds() {
    let script = "CREATE TABLE t (b BIGINT, i INT) WITH ('connector' = 'datagen', 'number-of-rows' = '200',
        'fields.b.min' = '9007199254740993', 'fields.b.max' = '9007199254740995', 'fields.i.min' = '2147483646');
        SELECT MIN(b), MAX(b), MIN(i), MAX(i) FROM t";
    let expected = json!([[9_007_199_254_740_993_i64, 9_007_199_254_740_995_i64, i32::MAX - 1, i32::MAX]]);
    assert_eq!(rows(&attempt(script, "").exits(0)), expected);
}
