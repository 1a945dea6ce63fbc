//! The codec against the specification's own examples, and against bytes that no writer would make.

use super::Schema;
use super::binary::{Input, write_long};
use crate::record::Scanner;
use crate::record::time::Zone;

fn decoded(schema: &str, bytes: &[u8]) -> anyhow::Result<String> {
    let mut out = Vec::new();
    Schema::parse(schema)?.decode(bytes, None, &mut out)?;
    Ok(String::from_utf8(out)?)
}

#[test]
fn numbers_are_coded_as_the_specification_shows() {
    for (number, bytes) in [(0, &[0][..]), (-1, &[1]), (1, &[2]), (-64, &[0x7f]), (64, &[0x80, 1])] {
        let mut out = Vec::new();
        write_long(number, &mut out);
        assert_eq!(out, bytes);
    }
    for number in [i64::MIN, i64::MAX, i64::from(i32::MIN)] {
        let mut out = Vec::new();
        write_long(number, &mut out);
        assert_eq!(Input(&out).long().unwrap(), number);
    }
    assert!(Input(&[0xff; 11]).long().is_err());
}

#[test]
fn a_block_may_give_its_size() {
    assert_eq!(
        decoded(r#"{"type":"array","items":"long"}"#, &[3, 4, 6, 0x36, 2, 1, 0]).unwrap(),
        "[3,27,-1]"
    );
}

#[test]
fn debeziums_own_names_of_times_are_known() {
    let schema = r#"{"type":"long","connect.name":"io.debezium.time.MicroTimestamp"}"#;
    assert_eq!(decoded(schema, &[2]).unwrap(), r#""1970-01-01 00:00:00.000001""#);
}

#[test]
fn a_few_bytes_cannot_take_all_memory_or_stack() {
    let mut huge = Vec::new();
    write_long(i64::MAX, &mut huge);
    let error = |schema, bytes| decoded(schema, bytes).unwrap_err().to_string();
    assert!(error(r#"{"type":"array","items":"null"}"#, &huge).contains("limit of 64 MiB"));
    assert!(error(r#""bytes""#, &huge).contains("ends in the middle"));
    assert!(
        error(r#"{"type":"record","name":"r","fields":[{"name":"a","type":"r"}]}"#, &[])
            .contains("nested deeper")
    );
}

#[test]
fn whatever_is_decoded_is_json_that_encodes_to_the_same_values() {
    let schema = Schema::parse(
        r#"{"type":"record","name":"r","fields":[
            {"name":"a","type":["null","boolean",{"type":"array","items":"int"}]},
            {"name":"b","type":{"type":"bytes","logicalType":"decimal","precision":30,"scale":2}},
            {"name":"c","type":{"type":"int","logicalType":"date"}},
            {"name":"d","type":["null","r"]}]}"#,
    )
    .unwrap();
    let zone = Zone::new(Some("+08:00"), None).unwrap();
    let mut rng = fastrand::Rng::with_seed(1);
    let mut sound = 0;
    for _ in 0..100_000 {
        let bytes: Vec<_> =
            (0..16).map(|_| if rng.u8(..8) == 0 { rng.u8(..) } else { 2 * rng.u8(..3) }).collect();
        let mut json = Vec::new();
        if schema.decode(&bytes, None, &mut json).is_err() {
            continue;
        }
        let mut encoded = Vec::new();
        if schema.encode(&Scanner::default().scan_bytes(&json).unwrap(), &zone, &mut encoded).is_ok() {
            let mut again = Vec::new();
            assert_eq!(schema.decode(&encoded, None, &mut again).unwrap(), b"");
            assert_eq!(str::from_utf8(&again), str::from_utf8(&json));
            sound += 1;
        }
    }
    assert!(sound > 1000, "{sound}");
}
