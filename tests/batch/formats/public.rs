//! Files from other projects' test suites, against the answers that come with them.

use std::fs::File;

use base64::prelude::{BASE64_STANDARD, Engine};
use rtdw::record::number;
use rtdw::record::time::Zone;
use serde_json::{Value, json};

use crate::support::samples::text_of;
use crate::support::{Dir, records, shared};

fn read(name: &str) -> Vec<Value> {
    Dir::new().run(&format!("stream-copy {}", shared(&format!("public/{name}")))).records()
}

fn column(name: &str, column: &str) -> Vec<Value> {
    read(&format!("parquet/{name}.parquet")).iter().map(|row| row[column].clone()).collect()
}

#[test]
#[ignore = "needs ../shared"]
fn needs_shared_csv_spectrum() {
    let names = "comma_in_quotes empty empty_crlf escaped_quotes json newlines newlines_crlf \
        quotes_and_newlines simple simple_crlf utf8";
    for name in names.split(' ') {
        let answer =
            std::fs::read_to_string(shared(&format!("public/csv-spectrum/json/{name}.json"))).unwrap();
        let wanted: Vec<Value> = serde_json::from_str(&answer.replace(": \"\"", ": null")).unwrap();
        // These copies of the files have lost their carriage returns.
        let text = std::fs::read_to_string(shared(&format!("public/csv-spectrum/csvs/{name}.csv"))).unwrap();
        let text =
            if name.ends_with("_crlf") { text.replace("\r\n", "\n").replace('\n', "\r\n") } else { text };
        let read = Dir::new().command("stream-copy --input-format csv").stdin(text).run();
        assert_eq!(read.exits(0).records(), wanted, "{name}");
    }
    let with_bare_quotes = &read("csv-spectrum/csvs/location_coordinates.csv")[0];
    assert_eq!(with_bare_quotes["Location Coordinates"].as_str().unwrap().matches('"').count(), 2);
}

#[test]
#[ignore = "needs ../shared"]
fn needs_shared_parquet_times() {
    for (name, rows, first) in [
        ("alltypes_plain", 8, "2009-03-01T00:00:00Z"),
        ("alltypes_plain.snappy", 2, "2009-04-01T00:00:00Z"),
        ("alltypes_dictionary", 2, "2009-01-01T00:00:00Z"),
    ] {
        let times = column(name, "timestamp_col");
        assert_eq!((times.len(), &times[0]), (rows, &json!(first)));
    }
    assert_eq!(column("alltypes_plain", "date_string_col")[0], "03/01/09");
    let times = column("int96_from_spark", "a");
    let zone = Zone::new(Some("+08:00"), None).unwrap();
    let micros: Vec<_> =
        times[..5].iter().map(|time| Some(zone.nanos(time.as_str()?).unwrap() / 1000)).collect();
    let wanted = [1704141296123456, 1704070800000000, 253402225200000000, 1735599600000000].map(Some);
    assert_eq!(micros, [&wanted[..], &[None]].concat());
    assert_eq!(times[5], 9089380393200000000_i64);
}

#[test]
#[ignore = "needs ../shared"]
fn needs_shared_parquet_decimals_nulls_and_encodings() {
    let wanted: Vec<Value> = (1..=24).map(|number| format!("{number}.00").parse().unwrap()).collect();
    for name in
        "int32_decimal int64_decimal byte_array_decimal fixed_length_decimal fixed_length_decimal_legacy"
            .split(' ')
    {
        assert_eq!(column(name, "value"), wanted, "{name}");
    }
    assert_eq!(column("nulls.snappy", "b_struct"), vec![json!({"b_c_int": null}); 8]);
    let sparse = column("int32_with_null_pages", "int32_field");
    assert_eq!((sparse.len(), sparse.iter().filter(|value| value.is_null()).count()), (1000, 275));
    assert_eq!(
        Value::from(column("datapage_v2.snappy", "e")),
        json!([[1, 2, 3], null, null, [1, 2, 3], [1, 2]])
    );
    assert_eq!(read("parquet/hadoop_lz4_compressed.parquet").len(), 4);
    let texts = |name| -> Vec<Vec<_>> {
        read(name).iter().map(|row| row.as_object().unwrap().values().map(text_of).collect()).collect()
    };
    let delta = texts("parquet/delta_encoding_optional_column.parquet");
    assert_eq!(delta.len(), 100);
    assert_eq!(delta, texts("parquet/delta_encoding_optional_column_expect.csv"));
}

/// Whether our value is the one that ORC's own tools print.
fn is_as_printed(ours: &Value, theirs: &Value) -> bool {
    match (ours, theirs) {
        (Value::Number(a), Value::Number(b)) => number::compare(a.as_str(), b.as_str()).is_eq(),
        (Value::String(ours), Value::String(theirs)) => ours == theirs.strip_suffix(".0").unwrap_or(theirs),
        (Value::String(ours), Value::Array(_)) => json!(BASE64_STANDARD.decode(ours).unwrap()) == *theirs,
        (Value::Object(map), Value::Array(_)) => is_as_printed(
            &map.iter().map(|(key, value)| json!({"key": key, "value": value})).collect(),
            theirs,
        ),
        (Value::Object(a), Value::Object(b)) => {
            a.keys().eq(b.keys()) && a.values().zip(b.values()).all(|(a, b)| is_as_printed(a, b))
        }
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| is_as_printed(a, b))
        }
        _ => ours == theirs,
    }
}

#[test]
#[ignore = "needs ../shared"]
fn needs_shared_orc_files() {
    for (name, count) in [
        ("TestOrcFile.test1", 2),
        ("TestOrcFile.emptyFile", 0),
        ("TestOrcFile.testSnappy", 10_000),
        ("decimal", 6000),
        ("orc_split_elim_new", 25_000),
    ] {
        let answer = File::open(shared(&format!("public/orc/{name}.jsn.gz"))).unwrap();
        let wanted = records(&std::io::read_to_string(flate2::read::GzDecoder::new(answer)).unwrap());
        let rows = read(&format!("orc/{name}.orc"));
        assert_eq!((rows.len(), wanted.len()), (count, count), "{name}");
        for (ours, theirs) in rows.iter().zip(&wanted) {
            assert!(is_as_printed(ours, theirs), "{name}: {ours} is not {theirs}");
        }
    }
}

#[test]
#[ignore = "needs ../shared"]
fn needs_shared_a_cut_orc_file_is_trouble() {
    let dir = Dir::new();
    for name in ["TestOrcFile.testSnappy", "decimal", "TestOrcFile.test1"] {
        let bytes = std::fs::read(shared(&format!("public/orc/{name}.orc"))).unwrap();
        for len in (0..8).map(|eighth| bytes.len() * eighth / 8).chain([3, bytes.len() - 1]) {
            dir.write("cut.orc", &bytes[..len]);
            dir.fail("dim-sync-diff cut.orc --key int1 --job j", 2, "cut.orc").says("damaged");
        }
    }
}
