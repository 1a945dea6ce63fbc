//! ORC as Java and Arrow write it. The programs beside the files in `testdata/columnar` made them.

use jiff::{SignedDuration, civil};
use serde_json::{Value, json};

use crate::support::Dir;

fn path(name: &str) -> String {
    format!("{}/testdata/columnar/{name}", env!("CARGO_MANIFEST_DIR"))
}

/// The records of a file that reads without a warning.
fn read(name: &str) -> Vec<Value> {
    let ran = Dir::new().run(&format!("stream-copy '{}'", path(name)));
    assert_eq!(ran.stderr, "");
    ran.records()
}

#[test]
fn times_are_what_a_java_writer_was_given() {
    let times = [
        "0001-01-01 00:00:00",
        "1000-03-01 12:00:00",
        "1582-10-04 23:59:59",
        "1582-10-15 00:00:00",
        "1890-06-01 13:00:00",
        "1960-01-01 00:00:00.123",
        "1969-12-31 20:00:00.5",
        "1988-07-01 13:00:00",
        "2026-07-01 13:00:00.123456789",
        "2100-07-01 13:00:00",
        "9999-12-31 23:59:59",
    ];
    for name in ["java-fixed-offset.orc", "java-short-zone.orc", "java-shanghai.orc"] {
        assert_eq!(read(name), times.map(|time| json!({"t": time, "d": time[..10]})), "{name}");
    }
    assert_eq!(read("java-shanghai.orc?calendar=gregorian")[0]["d"], "0000-12-30");
}

#[test]
fn fractions_survive_each_kind_of_run() {
    let time = |row: i64| {
        let scattered = row * row * 7919 % 999_983;
        let outlier = if row % 97 == 0 { 999_999 } else { 1 + scattered % 61 };
        let micros = [row / 5 * 1000, row * 101 + row % 3, scattered, outlier][row as usize / 600 % 4];
        let day = if row < 2400 { civil::date(2026, 12, 25) } else { civil::date(1960, 1, 1) };
        let time = day.at(0, 0, 0, 0).checked_add(SignedDuration::from_micros(micros)).unwrap();
        time.strftime("%Y-%m-%d %H:%M:%S%.f").to_string()
    };
    let rows = read("arrow-fractions.orc");
    assert_eq!(rows.len(), 4800);
    for (row, record) in (0..).zip(rows) {
        assert_eq!(record["t"], json!((row % 11 != 0).then(|| time(row))), "row {row}");
    }
}

#[test]
fn times_inside_lists_and_structs_keep_their_own_fractions() {
    let old = "1960-01-01 00:00:00.123";
    let wanted = [
        json!({"l": [old, null, "1970-01-01 00:00:00"], "s": null, "z": "1960-01-01T00:00:00.123Z"}),
        json!({"l": null, "s": {"d": "0001-01-01", "t": old}, "z": null}),
        json!({"l": [old], "s": {"d": null, "t": null}, "z": null}),
    ];
    assert_eq!(read("arrow-nested.orc"), wanted);
}

#[test]
fn unnamed_columns_are_named_by_position() {
    assert_eq!(read("arrow-unnamed.orc?columns=id,title,added"), [json!({"id": 1, "title": "lamp"})]);
    assert_eq!(read("arrow-unnamed.orc?columns=id"), [json!({"id": 1, "_col1": "lamp"})]);
    assert_eq!(read("java-union.orc?columns=other")[0], json!({"u": 7}));
    Dir::new().run(&format!("stream-copy '{}'", path("arrow-unnamed.orc"))).says("add ?columns=");
}

#[test]
fn a_sound_file_is_read_or_called_unsupported() {
    assert_eq!(read("java-union.orc"), [json!({"u": 7}), json!({"u": "seven"})]);
    assert_eq!(read("arrow-brotli.parquet"), [json!({"id": 1, "took": 1500})]);
    assert_eq!(read("arrow-brotli.parquet?format=orc").len(), 1);

    let dir = Dir::new();
    let bytes = |name| std::fs::read(path(name)).unwrap();
    dir.write("bare.orc", bytes("java-bare-values.orc"));
    dir.write("packed.orc.zst", zstd::encode_all(&bytes("java-union.orc")[..], 1).unwrap());
    let mut elsewhere = bytes("java-short-zone.orc");
    let zone = memchr::memmem::find(&elsewhere, b"PST").unwrap();
    elsewhere[zone] = b'Q';
    dir.write("zone.orc", elsewhere);
    dir.write("secret.parquet", b"PARE\0\0\0\0PARE");
    dir.write("avro", b"Obj\x01\x02\x14avro.codec\x04xz");
    for (name, what) in [
        ("bare.orc", "bare values"),
        ("packed.orc.zst", "unpack it"),
        ("zone.orc", "\"QST\""),
        ("secret.parquet", "encryption"),
        ("avro", "Avro"),
    ] {
        let ran = dir.fail(&format!("stream-copy {name}"), 2, "not supported").says(what);
        assert!(!ran.stderr.contains("damaged"), "{ran}");
    }
}

#[test]
fn a_cut_file_is_called_damaged() {
    let dir = Dir::new();
    for name in ["java-shanghai.orc", "arrow-brotli.parquet"] {
        let bytes = std::fs::read(path(name)).unwrap();
        for len in [3, bytes.len() / 2, bytes.len() - 1] {
            dir.write(name, &bytes[..len]);
            dir.fail(&format!("stream-copy {name}"), 2, "is cut short, damaged or not");
        }
    }
}
