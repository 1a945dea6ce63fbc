//! The conformance cases, whose answers are real servers' own, and other projects' test files.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::capture::row;
use crate::support::{Dir, records, shared};

/// Whether `ours` is the value that the server printed as `theirs`. It prints six digits of a FLOAT.
fn is_same(column: &str, ours: &Value, theirs: &Value) -> bool {
    match (ours, theirs.as_str()) {
        (Value::Number(number), Some(text)) if column == "c_float" => {
            format!("{:.5e}", number.as_f64().unwrap()) == format!("{:.5e}", text.parse::<f64>().unwrap())
        }
        (Value::Number(number), Some(text)) if column == "c_double" || column == "c_year" => {
            number.as_f64() == text.parse().ok()
        }
        (Value::Number(number), Some(text)) => number.to_string() == text,
        _ => ours == theirs,
    }
}

/// The rows that are left, by table and key. The workloads rename tables in these ways only.
fn final_rows(records: &[Value]) -> BTreeMap<String, BTreeMap<String, Value>> {
    let mut tables: BTreeMap<String, BTreeMap<String, Value>> = BTreeMap::new();
    for record in records {
        let table = record["_table"].as_str().unwrap_or_default();
        let sql = record["_sql"].as_str().unwrap_or_default();
        let key = || {
            record["_key"]
                .as_array()
                .unwrap()
                .iter()
                .map(|name| record[name.as_str().unwrap()].to_string())
                .collect::<Vec<_>>()
                .join(",")
        };
        let rows = tables.entry(table.to_owned()).or_default();
        match record["_op"].as_str().unwrap() {
            "+I" | "+U" => assert_eq!(rows.insert(key(), row(record)), None),
            "-U" | "-D" => assert!(rows.remove(&key()).is_some()),
            "TRUNCATE" => rows.clear(),
            _ if sql.to_lowercase().starts_with("rename") => {
                let (from, to) =
                    if table == "items" { ("items", "products") } else { ("_orders_gho", "orders") };
                let moved = tables.remove(from).unwrap();
                tables.insert(to.to_owned(), moved);
            }
            _ => {}
        }
    }
    tables.retain(|_, rows| !rows.is_empty());
    tables
}

#[test]
#[ignore = "needs ../shared"]
fn needs_shared_every_conformance_case_ends_as_its_server_did() {
    let cases: Vec<_> = std::fs::read_dir(shared("conformance/binlog"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.is_dir())
        .collect();
    assert!(cases.len() >= 8);
    for case in cases {
        let ran = Dir::new()
            .command(&format!("binlog-to-kafka '{}/binlog.0*' --tz UTC --ddl", case.display()))
            .env("TZ", "America/New_York")
            .run()
            .exits(0);
        let tables = final_rows(&ran.records());
        let read = |name: &str| std::fs::read_to_string(case.join(name)).unwrap();
        let keys =
            serde_json::from_str::<Value>(&read("case.json")).unwrap()["keys"].as_object().unwrap().clone();
        assert_eq!((tables.len(), &*ran.stderr), (keys.len(), ""), "{case:?}");
        for (table, key) in keys {
            let expected = records(&read(&format!("expected/{table}.jsonl")));
            assert_eq!(tables[&table].len(), expected.len(), "{case:?} {table}");
            for theirs in expected {
                let has_key = |ours: &&Value| {
                    key.as_array()
                        .unwrap()
                        .iter()
                        .map(|name| name.as_str().unwrap())
                        .all(|name| is_same(name, &ours[name], &theirs[name]))
                };
                let ours = tables[&table].values().find(has_key).unwrap();
                // This row takes a default and a column's new name from DDL alone.
                if (&*table, &theirs["id"]) == ("ddl_only", &json!("1")) {
                    assert_eq!(*ours, json!({"id": 1, "old_name": "before"}));
                    continue;
                }
                for (column, value) in theirs.as_object().unwrap() {
                    assert!(
                        is_same(column, &ours[column], value),
                        "{case:?} {table} {}: {column} is {}, not {value}",
                        theirs["id"],
                        ours[column]
                    );
                }
            }
        }
    }
}

fn public(name: &str, flags: &str) -> Vec<Value> {
    let ran =
        Dir::new().run(&format!("binlog-to-kafka {} {flags}", shared(&format!("public/binlog/{name}"))));
    assert!(
        !["GRANT ", "ALTER USER", "IDENTIFIED"].iter().any(|secret| ran.stdout.contains(secret)),
        "{ran}"
    );
    ran.records()
}

fn values(name: &str, flags: &str) -> Vec<String> {
    let values =
        |record: &Value| json!(row(record).as_object().unwrap().values().collect::<Vec<_>>()).to_string();
    public(name, flags).iter().map(values).collect()
}

#[test]
#[ignore = "needs ../shared"]
fn needs_shared_public_files_give_the_values_that_their_projects_expect() {
    assert_eq!(values("mysql_type_bit.000001", ""), [r#"[4,"foo",32]"#]);
    assert_eq!(values("time_issue.000001", "--as-logged"), [r#"["-507:48:27"]"#]);
    assert_eq!(
        public("minimal_row_metadata.000001", "--as-logged").iter().map(row).collect::<Vec<_>>(),
        [json!({"@1": 1, "@3": "a", "@5": 3_230_202_323_u32})]
    );
    assert_eq!(values("vector.binlog", "")[..2], [r#"[1,"zcyMP83MDEAzM1NA"]"#, r#"[2,"AACAPwAAgL8AAAAA"]"#]);
    let documents: Vec<_> = public("json-opaque.binlog", "")
        .iter()
        .map(|record| record["a"].as_str().unwrap().split_once(": ").unwrap().1.to_owned())
        .collect();
    let expected = [
        r#""base64:type15:VQ=="}"#,
        r#""2012-03-18"}"#,
        r#""2012-03-18 11:30:45.000000"}"#,
        r#""87:31:46.654321"}"#,
        "123.456}",
        "9.00}",
        "[0, 1, true, false]}",
        "null}",
    ];
    assert_eq!(documents, expected);
    let labels = values("mysql-enum-string-set.000001", "");
    assert!(
        labels[0].contains(r#""var1","one,three""#)
            && labels[2].starts_with(r#"["field1","field_2","variant2","two,four""#),
        "{labels:?}"
    );
    let outbox = row(&public("mariadb-bin.000001", "")[0]);
    assert_eq!(
        outbox.as_object().unwrap().keys().collect::<Vec<_>>(),
        ["id", "topic", "event_type", "event", "created"]
    );
    let sakila = public("mysql-bin.sakila.gz", "");
    let count = |table: &str| sakila.iter().filter(|record| record["_table"] == table).count();
    assert_eq!(["actor", "film", "rental", "payment"].map(count), [200, 1000, 16_044, 16_049]);
    let film = sakila.iter().find(|record| record["_table"] == "film").unwrap();
    assert_eq!(
        json!([film["release_year"], film["rating"], film["special_features"]]),
        json!([2006, "PG", "Deleted Scenes,Behind the Scenes"])
    );
}

#[test]
#[ignore = "needs ../shared"]
fn needs_shared_every_public_file_is_read_to_its_end() {
    for file in std::fs::read_dir(shared("public/binlog")).unwrap() {
        let name = file.unwrap().file_name().into_string().unwrap();
        let has_rows = public(&name, "--as-logged --ddl")
            .iter()
            .any(|record| record["_op"].as_str().unwrap().len() == 2);
        assert_eq!(has_rows, name != "mysql-bin.aurora-padding", "{name}");
    }
    let dir = Dir::new();
    dir.fail(&format!("binlog-to-kafka {}", shared("public/binlog/mysql-bin.checksum-crc32")), 2, "--schema");
    dir.write("t1.sql", "CREATE TABLE t1 (a int, b blob, c char(2), d int, e int)");
    dir.fail(
        &format!("binlog-to-kafka {} --schema t1.sql", shared("public/binlog/minimal_row_metadata.000001")),
        2,
        "binlog_row_image = 'FULL'",
    );
}
