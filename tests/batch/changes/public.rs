//! Messages that the real tools wrote, against their stated results and the server's own rows.

use std::collections::BTreeMap;

use rtdw::record::number;
use rtdw::record::time::Zone;
use serde_json::{Value, json};

use crate::support::samples::{lines, text_of};
use crate::support::{Dir, records, shared};

fn text(name: &str) -> String {
    std::fs::read_to_string(shared(name)).unwrap()
}

/// Some files open with a licence.
fn messages(name: &str) -> Vec<Value> {
    text(name).lines().filter(|line| line.starts_with('{')).flat_map(records).collect()
}

fn read(messages: &[Value], format: &str) -> Vec<Value> {
    Dir::new()
        .command(&format!("stream-copy --input-format {format}"))
        .stdin(lines(messages))
        .run()
        .exits(0)
        .records()
}

#[track_caller]
fn assert_has(row: &Value, wanted: &str) {
    for (name, value) in wanted.parse::<Value>().unwrap().as_object().unwrap() {
        assert_eq!(&row[name], value, "{name}");
    }
}

#[test]
#[ignore = "needs ../shared"]
fn needs_shared_flinks_samples_fold_to_their_stated_sums() {
    let common = [("hammer", 2625), ("jacket", 600), ("rocks", 5100), ("spare tire", 22200)];
    let from_debezium = [("scooter", 3140), ("car battery", 8100), ("12-pack drill bits", 800)];
    for (name, format, own) in [
        ("canal-data", "canal-json", &[("scooter", 5170)][..]),
        ("maxwell-data", "maxwell-json", &[("scooter", 5170)]),
        ("debezium-data-schema-exclude", "debezium-json", &from_debezium),
    ] {
        let dir = Dir::new();
        let path = shared(&format!("public/cdc-json/flink-{name}.txt"));
        dir.run(&format!("table-sync {path} --input-format {format} --key id --to table:t"));
        let mut sums = BTreeMap::new();
        let rows = dir.run("table-query table:t").records();
        for row in &rows {
            *sums.entry(row["name"].as_str().unwrap()).or_default() +=
                (row["weight"].as_f64().unwrap() * 1000.0).round() as i32;
        }
        assert_eq!(sums, common.iter().chain(own).copied().collect(), "{name}");
    }
}

#[test]
#[ignore = "needs ../shared"]
fn needs_shared_canal_types_and_schema_changes() {
    let row = &read(&messages("public/cdc-json/paimon-canal-alltypes.txt"), "canal-json")[0];
    assert_has(
        row,
        r#"{"_id":1,"_fixed":123456789876543212345678987654321.110,"_enum":"value1","_set":"a,b","_year":2023,
        "_bin":"Ynl0ZXM=","_tinytext":"Apache Paimon MySQL TINYTEXT Test Data","_json":"{\"a\": \"b\"}",
        "_point":"AAAAAAEBAAAAAAAAAAAA8D8AAAAAAADwPw==","_datetime_p2":"2023-03-24 14:30:05.12"}"#,
    );
    let all = [1, 2, 3]
        .map(|part| messages(&format!("public/cdc-json/paimon-canal-evolution-{part}.txt")))
        .concat();
    let rows = read(&all, "canal-json");
    let in_messages: usize = all.iter().filter_map(|message| message["data"].as_array().map(Vec::len)).sum();
    assert_eq!(rows.iter().filter(|row| row["_op"] != "-U").count(), in_messages);
    assert!(rows.iter().any(|row| row["v2"] == 70_000_000_000_i64));
}

#[test]
#[ignore = "needs ../shared"]
fn needs_shared_debezium_types_from_other_producers() {
    let tiflow =
        &read(&[text("public/cdc-json/tiflow-debezium-datatype.json").parse().unwrap()], "debezium-json")[0];
    assert_has(
        tiflow,
        r#"{"col_d_1000":"1000-01-01","col_d_0000":null,"col_t_neg":"-12:34:56.123456","col_bit_60":16,
        "col_dt_fsp_4":"2023-11-30 12:34:56.1235","col_enum_invalid":""}"#,
    );
    let paimon = &read(&messages("public/cdc-json/paimon-debezium-alltypes.txt"), "debezium-json")[0];
    assert_has(
        paimon,
        r#"{"pt":1.1,"_bit":1991,"_date":"2023-03-23","_point":"AAAAAAEBAAAAAAAAAAAA8D8AAAAAAADwPw=="}"#,
    );
    let flink: Value =
        text("public/cdc-json/flinkcdc-debezium-alltypes-schema-include.json").parse().unwrap();
    let rows = read(&[flink["expected_snapshot"].clone(), flink["expected_binlog"].clone()], "debezium-json");
    assert_eq!(rows.iter().map(|row| &row["_op"]).collect::<Vec<_>>(), ["+I", "-U", "+U"]);
    assert_has(&rows[0], r#"{"decimal_c":123.4567,"date_c":"2020-07-17","time_c":"18:00:22"}"#);
}

/// Whether our value is the one that the server printed.
fn is_as_selected(ours: &Value, theirs: &Value) -> bool {
    let ours = ours.as_bool().map_or(text_of(ours), |truth| Some(u8::from(truth).to_string()));
    let zone = Zone::new(Some("UTC"), None).unwrap();
    let theirs = text_of(theirs);
    let Some((a, b)) = ours.as_ref().zip(theirs.as_ref()) else { return ours == theirs };
    number::compare(a, b).is_eq()
        || zone.written_nanos(a).is_ok_and(|time| zone.written_nanos(b) == Ok(time))
        || a.parse::<Value>().is_ok_and(|json| b.parse().ok() == Some(json))
}

#[test]
#[ignore = "needs ../shared"]
fn needs_shared_debezium_with_its_schema_gives_the_rows_of_the_server() {
    let values = |name: &str| -> Vec<_> {
        messages(&format!("conformance/debezium/all_types.{name}.jsonl"))
            .iter()
            .map(|line| line["value"].clone())
            .collect()
    };
    let changes = read(&values("stream.schemas"), "debezium-json");
    assert_eq!(changes.iter().map(|row| &row["_op"]).collect::<Vec<_>>(), ["+I", "+I", "-U", "+U", "-D"]);
    let selected = messages("conformance/binlog/types-mysql-minimal/expected/all_types.jsonl");
    // Debezium itself wraps the largest BIGINT UNSIGNED, and spells out the binary digits of JSON's 1e100.
    for (ours, theirs, wrong) in
        [(&changes[0], &selected[0], vec![]), (&changes[1], &selected[1], vec!["c_ubig", "c_json"])]
    {
        let differing =
            theirs.as_object().unwrap().iter().filter(|(name, value)| !is_as_selected(&ours[name], value));
        assert_eq!(differing.map(|(name, _)| name.as_str()).collect::<Vec<_>>(), wrong);
    }
    for name in ["stream", "snapshot"] {
        let dir = Dir::new();
        dir.write("in.jsonl", lines(&values(name)));
        dir.run("table-sync 'in.jsonl?format=debezium-json&types=c_dec:decimal(2)' --key id --to table:t");
        let pairs = |rows: &[Value]| -> Value {
            rows.iter().map(|row| json!([text_of(&row["id"]), text_of(&row["c_dec"])])).collect()
        };
        assert_eq!(pairs(&dir.run("table-query table:t").records()), pairs(&selected), "{name}");
    }
}
