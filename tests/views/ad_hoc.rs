//! `table-query --sql`.

use serde_json::{Value, json};

use super::sorted;
use crate::support::samples::{lines, pick};
use crate::support::{Dir, for_seeds};

fn ask(dir: &Dir, query: &str) -> Value {
    dir.run(&format!("table-query --sql \"{query}\"")).records().into()
}

#[test]
fn a_table_joins_a_file_and_the_rows_come_in_order() {
    let dir = Dir::new();
    dir.write("orders.csv", "id,shop,amount\n1,7,10.50\n2,7,0.25\n3,8,100.00\n4,,1.00\n");
    dir.write("my shops.csv", "Shops in 2026\n\nid;name;zip\n7;East;01234\n8;West;99999\n");
    dir.run("table-sync orders.csv --to table:orders --key id");
    let query = "SELECT name, zip, SUM(amount) AS total, COUNT(*) n FROM orders o LEFT JOIN 'my shops.csv' s ON o.shop = s.id
        GROUP BY 1, zip HAVING total > 0 ORDER BY total DESC";
    let wanted = json!([
        {"name": "West", "zip": "99999", "total": "100.00".parse::<Value>().unwrap(), "n": 1},
        {"name": "East", "zip": "01234", "total": 10.75, "n": 2},
        {"name": null, "zip": null, "total": "1.00".parse::<Value>().unwrap(), "n": 1},
    ]);
    assert_eq!(ask(&dir, query), wanted);
    dir.write("codes.csv", "id\n2\nx\n");
    assert_eq!(
        ask(&dir, "SELECT id, shop FROM orders JOIN 'codes.csv' USING (id)"),
        json!([{"id": "2", "shop": 7}])
    );
    assert_eq!(
        ask(&dir, "SELECT COUNT(*) n, MAX(id) m FROM orders WHERE id = 9"),
        json!([{"n": 0, "m": null}])
    );
}

#[test]
fn a_type_fits_every_value_of_its_column() {
    let dir = Dir::new();
    let mut rows = vec![json!({"a": 1, "b": 1, "at": "2026-01-01 10:00:00"}); 50_000];
    rows.push(json!({"a": 0.5, "b": "n/a", "late": true, "at": "2026-01-02 11:30:00.250"}));
    dir.write("t.jsonl", lines(&rows));
    dir.run("stream-copy t.jsonl --to t.parquet");
    for file in ["t.jsonl", "t.parquet"] {
        let query = format!("SELECT SUM(a) a, MAX(b) b, COUNT(late) late, MAX(HOUR(at)) h FROM '{file}'");
        assert_eq!(ask(&dir, &query), json!([{"a": 50000.5, "b": "n/a", "late": 1, "h": 11}]), "{file}");
    }
}

#[test]
fn a_stream_of_changes_stands_for_the_rows_that_they_leave() {
    let dir = Dir::new();
    let change = |op, id, v| json!({"_op": op, "id": id, "v": v});
    dir.write(
        "t.jsonl",
        lines(&[
            change("+I", 1, 5),
            change("+I", 2, 6),
            change("-U", 1, 5),
            change("+U", 1, 7),
            change("-D", 2, 6),
        ]),
    );
    dir.run("stream-copy t.jsonl --to stream:changes");
    assert_eq!(ask(&dir, "SELECT * FROM changes"), json!([{"id": 1, "v": 7}]));
}

#[test]
fn what_cannot_be_answered_is_named() {
    let dir = Dir::new();
    dir.write("t.csv", "a,b\n1,2\n1.5E+01,n/a\n");
    assert_eq!(ask(&dir, "SELECT SUM(a) AS a FROM 't.csv'"), json!([{"a": 16.0}]));
    for (query, cause) in [
        ("SELECT * FROM nothing", "has no table or stream nothing"),
        ("SELECT * FROM 'none.csv'", "none.csv"),
        ("SELECT c FROM 't.csv'", "--sql:1:8"),
        ("SELECT SUM(b) FROM 't.csv'", "t.csv:3 has \"n/a\""),
        ("DROP TABLE t", "takes one SELECT"),
        ("SELECT * FROM '-'", "cannot be a pipe"),
    ] {
        dir.fail(&format!("table-query --sql \"{query}\""), 2, cause);
    }
    dir.fail("table-query --sql 'SELECT 1' --limit 3", 2, "cannot be used with");
}

/// A columnar file's arrays become rows without being spelt. Text is read the plain way.
#[test]
fn parquet_gives_the_rows_of_its_text() {
    let columns =
        "i INT, n BIGINT, x DOUBLE, m DECIMAL(12, 2), s STRING, d DATE, t TIMESTAMP(3), z TIMESTAMP_LTZ(6)";
    for_seeds(3, |rng| {
        let dir = Dir::new();
        let row = |_| {
            let time = format!("{:04}-02-28 23:59:59.{:03}", rng.u16(1600..2100), rng.u16(..1000));
            let mut row = json!({
                "i": rng.i32(..), "n": rng.i64(..), "x": rng.f64() - 0.5, "m": format!("{}.25", rng.i32(..)),
                "s": pick(&["", "null", "笔", "a text that is too long to be kept in place"], rng),
                "d": time[..10], "t": time, "z": format!("{time}456Z"),
            });
            row.as_object_mut().unwrap().retain(|_, _| rng.u8(..9) > 0);
            row
        };
        dir.write("text/p=7/t.jsonl", lines(&Vec::from_iter((0..20_000).map(row))));
        let declare = |name: &str, format: &str, extra: &str| {
            format!(
                "CREATE TEMPORARY TABLE {name} ({columns}, p INT{extra}) PARTITIONED BY (p)
                 WITH ('connector' = 'filesystem', 'path' = '{name}', 'format' = '{format}');"
            )
        };
        let copy = declare("text", "json", "") + &declare("stored", "parquet", "");
        dir.write("job.sql", copy + "INSERT INTO stored SELECT * FROM text");
        dir.run("view-refresh job.sql --tz Asia/Shanghai");
        let extra = ", ts AS COALESCE(t, TIMESTAMP '2000-01-01 00:00:00.000'), WATERMARK FOR ts AS ts";
        let [text, stored] = [("text", "json"), ("stored", "parquet")].map(|(name, format)| {
            dir.write("job.sql", format!("{} SELECT * FROM {name}", declare(name, format, extra)));
            dir.run("view-refresh job.sql --tz Asia/Shanghai").stdout
        });
        assert!(text == stored && text.lines().count() == 20_000);
    });
}

/// In batch mode a chunk is first summed up by group, as rows or as columns, unless too many have a group of their own.
#[test]
fn subtotals_give_what_single_rows_do() {
    let table = |name: &str, file: &str| {
        format!(
            "CREATE TEMPORARY TABLE {name} (k INT, s STRING, n BIGINT, m DECIMAL(12, 2), x DOUBLE)
             WITH ('connector' = 'rtdw', 'address' = '{file}');"
        )
    };
    let queries = [
        "SELECT k, s IS NULL AS lacks, COUNT(*) a, COUNT(n) b, SUM(n) c, AVG(n) d, AVG(m) e, MIN(s) f, MAX(m) g,
           SUM(m) FILTER (WHERE n > 0) h FROM t WHERE n IS NULL OR n <> 3 GROUP BY k, s IS NULL",
        "SELECT s, k, COUNT(*) a, COUNT(s) b, SUM(n) c, AVG(m) d, MIN(n) e, MAX(m) f, SUM(x) g, MAX(k) h FROM t GROUP BY s, k",
        "SELECT COUNT(*) a, SUM(k) b, MIN(m) c FROM t",
    ];
    for_seeds(2, |rng| {
        let dir = Dir::new();
        let row = |at: usize| {
            let keys = if at / 6000 % 3 == 1 { 40_000 } else { 4 };
            let mut row = json!({
                "k": rng.i32(-1..keys), "s": pick(&["", "a", "a\0", "fifteen letters", "sixteen letters!", "笔"], rng),
                "n": rng.i64(-9..9), "m": format!("{}.05", rng.i16(..)), "x": f64::from(rng.i8(..)) / 4.0,
            });
            row.as_object_mut().unwrap().retain(|_, _| rng.u8(..9) > 0);
            row
        };
        dir.write("t.jsonl", lines(&Vec::from_iter((0..30_000).map(row))));
        dir.write(
            "job.sql",
            table("t", "t.jsonl") + &table("p", "t.parquet") + "INSERT INTO p SELECT * FROM t",
        );
        dir.run("view-refresh job.sql");
        for query in queries {
            let [single, rows, columns] =
                [("streaming", "t.jsonl"), ("batch", "t.jsonl"), ("batch", "t.parquet")].map(
                    |(mode, file)| {
                        dir.write(
                            "job.sql",
                            format!("SET 'execution.runtime-mode' = '{mode}'; {} {query}", table("t", file)),
                        );
                        let memory = pick(&["300K", "4M", "1G"], rng);
                        sorted(dir.run(&format!("view-refresh job.sql --final --memory {memory}")).records())
                    },
                );
            assert!(!single.is_empty() && single == rows && single == columns, "{query}");
        }
    });
}
