//! Flink's formats and metadata columns, as far as files can show them.

use parquet::file::reader::{FileReader, SerializedFileReader};
use serde_json::{Value, json};

use crate::support::samples::{awkward_text, lines};
use crate::support::{Dir, for_seeds};

fn table(name: &str, columns: &str, options: &str) -> String {
    format!(
        "CREATE TABLE {name} ({columns}) WITH ('connector' = 'filesystem', 'path' = '{name}', {options});\n"
    )
}

#[track_caller]
fn select(dir: &Dir, columns: &str, options: &str) -> Vec<Value> {
    dir.write("job.sql", table("t", columns, options) + "SELECT * FROM t");
    let mut rows = dir.run("view-refresh job.sql --tz UTC --memory 16M").records();
    for row in &mut rows {
        row.as_object_mut().unwrap().shift_remove("_key");
    }
    rows
}

#[test]
fn a_raw_line_is_one_value_even_if_it_is_empty() {
    let dir = Dir::new();
    dir.write("t", b"\0{\"a\r\r\n\n \n\x80");
    let latin = select(&dir, "s STRING", "'format' = 'raw', 'raw.charset' = 'ISO-8859-1'");
    assert_eq!(latin, ["\0{\"a\r", "", " ", "\u{80}"].map(|s| json!({"s": s})));
    assert_eq!(select(&dir, "b BYTES", "'format' = 'raw'")[3], json!({"b": "gA=="}));
    for (columns, message) in [
        ("s STRING", "t:4: the text is not in its charset"),
        ("a INT, b INT", "just one column"),
        ("d DATE", "cannot hold d"),
    ] {
        dir.write("job.sql", table("t", columns, "'format' = 'raw'") + "SELECT * FROM t");
        dir.fail("view-refresh job.sql", 2, message);
    }
    dir.write(
        "job.sql",
        table("o", "s STRING", "'format' = 'raw', 'raw.charset' = 'US-ASCII'") + "INSERT INTO o VALUES ('ü')",
    );
    dir.fail("view-refresh job.sql", 2, "choose another 'raw.charset'");
}

#[test]
fn csv_takes_another_quote_and_an_escape() {
    const OPTIONS: &str = r"'format' = 'csv', 'csv.quote-character' = '|', 'csv.escape-character' = '\'";
    let dir = Dir::new();
    dir.write("t", "a\\,b,\"c\"\n|d\\|,e||f|,g\\\nh\nx\\,|y,\\t\\\\\n");
    assert_eq!(
        select(&dir, "a STRING, b STRING", OPTIONS),
        [
            json!({"a": "a,b", "b": "\"c\""}),
            json!({"a": "d|,e|f", "b": "g\nh"}),
            json!({"a": "x,|y", "b": "\t\\"})
        ]
    );
    for_seeds(5, |rng| {
        let dir = Dir::new();
        let mut text = || {
            format!(
                "{}{}{}",
                ["\\", "|", "x"][rng.usize(..3)],
                awkward_text(rng),
                ["\\", "|", "x"][rng.usize(..3)]
            )
        };
        let rows: Vec<_> = (0..3000).map(|_| json!({"a": text(), "b": text()})).collect();
        dir.write("j", lines(&rows));
        let tables = table("j", "a STRING, b STRING", "'format' = 'json'")
            + &table("t", "a STRING, b STRING", OPTIONS);
        dir.write("job.sql", tables + "INSERT INTO t SELECT * FROM j");
        dir.run("view-refresh job.sql");
        assert!(select(&dir, "a STRING, b STRING", OPTIONS) == rows);
    });
}

#[test]
fn csv_is_as_lenient_as_its_options_say() {
    let dir = Dir::new();
    for (option, text, [a, b]) in [
        ("trim-spaces", " \" q \" ,\t x y\t\n", [json!(" q "), json!("x y")]),
        ("empty-string-as-null", ",\"\"\n", [json!(null), json!(null)]),
        ("ignore-trailing-unmappable", "a,b,c\n", [json!("a"), json!("b")]),
    ] {
        dir.write("t", text);
        let options = format!("'format' = 'csv', 'csv.{option}' = 'true'");
        assert_eq!(select(&dir, "a STRING, b STRING", &options), [json!({"a": a, "b": b})], "{option}");
    }
}

#[test]
fn parquet_is_compressed_as_told() {
    for (name, codec) in [("GZIP", "GZIP"), ("zstd", "ZSTD"), ("UNCOMPRESSED", "UNCOMPRESSED")] {
        let dir = Dir::new();
        let options = format!("'format' = 'parquet', 'parquet.compression' = '{name}'");
        dir.write("job.sql", table("t", "id INT", &options) + "INSERT INTO t VALUES (1)");
        for _ in 0..2 {
            dir.run("view-refresh job.sql");
        }
        assert_eq!(select(&dir, "id INT", &options).len(), 2);
        for path in glob::glob(dir.path("t/*.parquet").to_str().unwrap()).unwrap() {
            let file = SerializedFileReader::new(std::fs::File::open(path.unwrap()).unwrap()).unwrap();
            assert!(file.metadata().row_group(0).column(0).compression().to_string().starts_with(codec));
        }
    }
}

#[test]
fn a_file_tells_its_name_size_and_time() {
    let dir = Dir::new();
    dir.write("t/a.json", "{\"id\":1}\n");
    dir.run("touch -d 2026-12-25T05:00:00.25Z t/a.json");
    let columns = "`file.name` STRING METADATA, size BIGINT METADATA FROM 'file.size', at TIMESTAMP_LTZ(3) METADATA FROM 'file.modification-time'";
    assert_eq!(
        select(&dir, &format!("id INT, {columns}"), "'format' = 'json'"),
        [json!({"id": 1, "file.name": "a.json", "size": 9, "at": "2026-12-25 05:00:00.25Z"})]
    );
}

#[test]
fn change_messages_tell_the_metadata_that_flink_documents() {
    let debezium = json!({"schema": {"type": "struct"}, "payload": {"op": "c", "after": {"id": 1}, "source": {"schema": "s", "lsn": 7}}});
    let canal = json!({"type": "INSERT", "data": [{"id": "1"}], "sqlType": {"id": 4}, "pkNames": ["id"]});
    let maxwell = json!({"type": "insert", "data": {"id": 1}, "primary_key_columns": ["id"]});
    let ogg = json!({"op_type": "I", "after": {"id": 1}, "table": "C.S.T", "primary_keys": ["id"],
        "op_ts": "2020-05-13 15:40:06.000000", "current_ts": "2020-05-13T15:40:07.5"});
    for (format, message, key, ty, wanted) in [
        ("debezium", &debezium, "schema", "STRING", json!(r#"{"type":"struct"}"#)),
        ("debezium", &debezium, "source.schema", "STRING", json!("s")),
        (
            "debezium",
            &debezium,
            "source.properties",
            "MAP<STRING, STRING>",
            json!({"schema": "s", "lsn": "7"}),
        ),
        ("canal", &canal, "sql-type", "MAP<STRING, INT>", json!({"id": 4})),
        ("canal", &canal, "pk-names", "ARRAY<STRING>", json!(["id"])),
        ("canal", &canal, "row_kind", "STRING", json!("+I")),
        ("maxwell", &maxwell, "primary-key-columns", "ARRAY<STRING>", json!(["id"])),
        ("ogg", &ogg, "table", "STRING", json!("C.S.T")),
        ("ogg", &ogg, "primary-keys", "ARRAY<STRING>", json!(["id"])),
        ("ogg", &ogg, "event-timestamp", "TIMESTAMP(3)", json!("2020-05-13 15:40:06.000")),
        ("ogg", &ogg, "ingestion-timestamp", "TIMESTAMP(3)", json!("2020-05-13 15:40:07.500")),
    ] {
        let dir = Dir::new();
        dir.write("t", lines([message]));
        let columns = format!("id INT, m {ty} METADATA FROM '{key}' VIRTUAL, PRIMARY KEY (id) NOT ENFORCED");
        assert_eq!(select(&dir, &columns, &format!("'format' = '{format}-json'"))[0]["m"], wanted, "{key}");
    }
}

#[test]
fn goldengates_messages_need_their_earlier_row_and_a_sound_time() {
    let dir = Dir::new();
    dir.write("t", lines([&json!({"op_type": "U", "before": {}, "after": {"id": 1}})]));
    dir.fail("stream-copy 't?format=ogg-json'", 2, "log all columns");
    dir.write("t", lines([&json!({"op_type": "I", "op_ts": "01/02/2026", "after": {"id": 1}})]));
    dir.fail("stream-copy 't?format=ogg-json'", 2, "not a time");
}
