//! The columns that a table is created with, and how they change.

use serde_json::json;

use super::{columns_of, schema};
use crate::support::{Dir, records};
use crate::tables::{plain, rows, sync};

#[test]
fn every_type_comes_back_as_it_was_written() {
    let dir = Dir::new();
    let types = "a:TINYINT,b:FLOAT,c:DECIMAL(38,10),d:DATE,e:TIME(3),f:TIMESTAMP(9),g:TIMESTAMP_LTZ(3),h:BYTES,i:ARRAY<INT>,j:MAP<STRING,DOUBLE>,k:ROW<x%20INT,y%20ARRAY<STRING>>";
    let written = records(
        r#"{"id":1,"a":-128,"b":1.5,"c":-1234567890123456789012345678.0123456789,"d":"0001-01-01","e":"23:59:59.999","f":"1969-12-31 23:59:59.999999999","g":"2026-12-25T05:00:00.001Z","h":"AP8Q","i":[1,null],"j":{"k":0.25},"k":{"x":null,"y":["😀"]}}
{"id":2}"#,
    );
    for _ in 0..6 {
        sync(&dir, &written, &format!("--key id --to paimon:t?types={types}"));
        assert_eq!(rows(&dir, "paimon:t"), plain(written.clone()));
    }
    assert_eq!(
        columns_of(&dir, "t")[..4],
        ["id BIGINT NOT NULL", "a TINYINT", "b FLOAT", "c DECIMAL(38, 10)"]
    );
}

#[test]
fn a_guessed_type_widens_and_iceberg_readers_keep_up() {
    let dir = Dir::new();
    for (record, ty) in [(json!(5), "BIGINT"), (json!(2.25), "DECIMAL(21, 2)"), (json!("many"), "STRING")] {
        sync(&dir, &[json!({"id": ty, "n": record})], "--key id --to paimon:t?iceberg=true");
        assert_eq!(columns_of(&dir, "t")[1], format!("n {ty}"));
    }
    // An Iceberg reader knows nothing of what a column of text has held.
    assert_eq!(rows(&dir, "iceberg:t --select n"), ["2.25", "5.00", "many"].map(|n| json!({"n": n})));
    assert_eq!(rows(&dir, "paimon:t --select n"), records("{\"n\":\"many\"}\n{\"n\":2.25}\n{\"n\":5.00}"));
}

#[test]
fn a_chosen_type_widens_only_for_another_that_was_chosen() {
    let dir = Dir::new();
    sync(&dir, &[json!({"id": 1, "n": 1})], "--key id --to paimon:t?types=n:INT");
    dir.write("in.jsonl", "{\"id\":2,\"n\":3000000000}\n{\"id\":3,\"n\":\"4\"}\n");
    dir.fail("table-sync in.jsonl --to paimon:t", 2, "in.jsonl:1").says("does not fit the table's INT");
    dir.run("table-sync in.jsonl --to paimon:t --rejects rejects.jsonl");
    assert_eq!(rows(&dir, "paimon:t --select n"), [json!({"n": 1}), json!({"n": 4})]);
    dir.run("table-sync in.jsonl?types=n:BIGINT --to paimon:t");
    assert_eq!(columns_of(&dir, "t"), ["id BIGINT NOT NULL", "n BIGINT"]);
    assert_eq!(rows(&dir, "paimon:t --key 2"), [json!({"id": 2, "n": 3_000_000_000_u64})]);
}

#[test]
fn numbers_in_csv_are_summed_and_compared_as_numbers() {
    let dir = Dir::new();
    dir.write("in.csv", "ID;Total;Most\na;1;9\na;0.5;10\n");
    dir.run("table-sync in.csv --key id --merge aggregation --agg total=sum,most=max --to paimon:t");
    assert_eq!(rows(&dir, "paimon:t"), records(r#"{"ID":"a","Most":10,"Total":1.5}"#));
    assert_eq!(schema(&dir, "t")["options"]["fields.Total.aggregate-function"], "sum");
}

#[test]
fn the_columns_do_not_depend_on_the_threads() {
    let dir = Dir::new();
    let row = |id: usize| json!({"id": id, format!("c{}", id / 100): if id.is_multiple_of(700) { json!("x") } else { json!(id) }});
    let written: Vec<_> = (0..2000).map(row).collect();
    sync(&dir, &written, "--key id --threads 1 --to paimon:one");
    sync(&dir, &written, "--key id --threads 4 --memory 64K --to paimon:four");
    assert_eq!(columns_of(&dir, "four"), columns_of(&dir, "one"));
    assert_eq!(rows(&dir, "paimon:four"), plain(written));
}

#[test]
fn a_binlog_becomes_a_table_for_each_of_its_own() {
    let dir = Dir::new();
    let binlog = format!("'{}/testdata/demo/binlog'", env!("CARGO_MANIFEST_DIR"));
    dir.run(&format!("binlog-to-kafka {binlog} --job lake --to 'paimon:lake/{{db}}.db/{{table}}'"));
    dir.run(&format!("binlog-to-kafka {binlog} --job embedded --to 'table:{{table}}'"));
    for table in ["orders", "users", "coupons"] {
        dir.run(&format!(
            "realtime-vs-offline-check --realtime paimon:lake/shop.db/{table} --offline table:{table}"
        ));
    }
    assert!(
        columns_of(&dir, "lake/shop.db/orders").iter().any(|column| column.starts_with("amount DECIMAL("))
    );
}
