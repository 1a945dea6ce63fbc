//! What a table or a record cannot be, and what is then said.

use serde_json::json;

use super::files;
use crate::support::{Dir, records};
use crate::tables::{rows, sync};

#[test]
fn a_wrong_address_or_flag_is_refused_before_anything_is_written() {
    let dir = Dir::new();
    dir.write("in.jsonl", "{\"id\":1,\"dt\":\"a\",\"n\":1}\n");
    for (flags, message) in [
        ("--to paimon:t?buckets=2", "buckets is not supported"),
        ("--to paimon:t?changelog-producer=full-compaction", "changelog-producer=full-compaction"),
        ("--to paimon:t?partitioned-by=day", "no column \"day\" (found: id, dt, n)"),
        ("--to paimon:t?bucket=2&bucket-key=n", "part of the primary key"),
        ("--to paimon:t?file.format=orc", "Parquet"),
        ("--to paimon:t?snapshot=1", "chooses what is read"),
        ("--to paimon:t?iceberg=yes", "true or false"),
        ("--to paimon:t?iceberg=true&types=dt:TIMESTAMP(9)", "dt"),
        ("--to paimon:t --history n", "--history"),
        ("--to paimon:t --changelog-to stream:c", "--changelog-to"),
        ("--to paimon:t --merge aggregation --agg n=count", "no function count"),
        ("--to paimon:t --merge partial-update --sequence n", "--sequence needs"),
        ("--to iceberg:t", "iceberg=true"),
        ("--to paimon:.", "the folder holds"),
    ] {
        dir.fail(&format!("table-sync in.jsonl --key id {flags}"), 2, message);
        assert_eq!(files(&dir, "t/**/*"), [] as [std::path::PathBuf; 0], "{flags}");
    }
}

#[test]
fn an_existing_table_must_be_what_is_asked_for() {
    let dir = Dir::new();
    dir.write("in.jsonl", "{\"id\":1,\"dt\":\"a\"}\n");
    dir.run("table-sync in.jsonl --key id --to paimon:t?bucket=2");
    for (flags, message) in [
        ("--to paimon:t?bucket=3", "has bucket=2"),
        ("--to paimon:t?partitioned-by=dt", "partitioned by nothing"),
        ("--to paimon:t?iceberg=true", "deletion-vectors.enabled"),
        ("--to paimon:t --merge first-row", "merge-engine=deduplicate"),
    ] {
        dir.fail(&format!("table-sync in.jsonl {flags}"), 2, message);
    }
}

#[test]
fn a_feature_that_we_lack_is_refused_by_its_name() {
    let dir = Dir::new();
    sync(&dir, &[json!({"id": 1, "n": 1})], "--key id --to paimon:t");
    let original = dir.json("t/schema/schema-0");
    let with = |key: &str, value: &str| {
        let mut schema = original.clone();
        schema["options"][key] = value.into();
        dir.write("t/schema/schema-0", schema.to_string());
    };
    with("data-evolution.enabled", "true");
    dir.fail("table-query paimon:t", 2, "data-evolution.enabled");
    with("partition.expiration-time", "7d");
    assert_eq!(rows(&dir, "paimon:t").len(), 1);
    dir.fail("table-sync /dev/null --to paimon:t", 2, "partition.expiration-time");
    with("bucket", "4");
    dir.fail("table-sync /dev/null --to paimon:t", 2, "rescale");
}

#[test]
fn a_record_that_the_table_cannot_hold_is_bad() {
    let dir = Dir::new();
    let sum = "table-sync in.jsonl --key id --merge aggregation --agg n=sum,most=max --job j --to paimon:t";
    dir.write("in.jsonl", "{\"id\":1,\"n\":9223372036854775806,\"most\":1}\n");
    dir.run(sum);
    dir.append(
        "in.jsonl",
        r#"{"id":null,"n":1}
{"id":"one","n":1}
{"id":1,"n":"many"}
{"id":1,"a":1,"A":2}
{"id":1,"_VALUE_KIND":1}
{"_op":"-D","id":1,"most":1}
{"id":1,"n":2}
{"id":1,"n":1}
"#,
    );
    dir.fail(sum, 2, "in.jsonl:2").says("NOT NULL");
    dir.run(&format!("{sum} --rejects rejects.jsonl"));
    assert_eq!(records(&dir.read("rejects.jsonl")).len(), 7);
    assert_eq!(rows(&dir, "paimon:t"), [json!({"id": 1, "most": 1, "n": i64::MAX})]);

    dir.write("log.jsonl", "{\"id\":1}\n{\"_op\":\"-D\",\"id\":1}\n");
    dir.fail("stream-copy log.jsonl --to paimon:log", 2, "takes only inserts");
}

#[test]
fn a_damaged_file_is_an_error_and_never_fewer_rows() {
    let dir = Dir::new();
    let written: Vec<_> = (0..50).map(|id| json!({"id": id})).collect();
    sync(&dir, &written, "--key id --to paimon:t?deletion-vectors.enabled=true");
    sync(&dir, &written[..5], "--to paimon:t");
    sync(&dir, &[json!({"_op": "-D", "id": 9})], "--to paimon:t");
    let expected = rows(&dir, "paimon:t");
    let mut errors = 0;
    for path in files(&dir, "t/**/*") {
        let whole = std::fs::read(&path).unwrap();
        std::fs::write(&path, &whole[..whole.len() / 2]).unwrap();
        let ran = dir.command("table-query paimon:t").run();
        if ran.status.success() {
            assert_eq!(crate::tables::plain(ran.records()), expected, "{path:?}");
        } else {
            ran.exits(2).says(path.file_name().unwrap().to_str().unwrap());
            errors += 1;
        }
        std::fs::write(&path, whole).unwrap();
    }
    assert!(errors >= 8, "only {errors} files are needed");
}
