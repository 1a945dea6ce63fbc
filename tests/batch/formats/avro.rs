//! Avro files, against those of fastavro.

use serde_json::json;

use crate::support::samples::{awkward_text, lines};
use crate::support::servers::server;
use crate::support::{Dir, for_seeds, records};

const TYPES: &str = "id:BIGINT,price:DECIMAL(40,2),day:DATE,at:TIMESTAMP(6),tags:ARRAY<STRING>";

fn numbered(count: u64) -> String {
    lines(&(0..count).map(|id| json!({"id": id, "s": format!("row {id}")})).collect::<Vec<_>>())
}

#[test]
fn records_come_back_from_a_file_in_every_codec() {
    for_seeds(8, |rng| {
        let dir = Dir::new();
        let mut text = String::new();
        for _ in 0..rng.usize(1..300) {
            let digits = rng.u32(1..38);
            let price =
                format!("{}.{:02}", rng.i128(-10_i128.pow(digits)..10_i128.pow(digits)), rng.u8(1..100));
            let tags: Vec<_> = (0..rng.u8(..3)).map(|_| rng.bool().then(|| awkward_text(rng))).collect();
            text += &format!(
                "{{\"id\":{},\"price\":{price},\"day\":\"{:04}-02-28\",\"at\":\"1969-12-31 23:59:59.{}1\",\"tags\":{},\"s\":{}}}\n",
                rng.i64(..) >> rng.u8(..64),
                rng.u16(1..9999),
                rng.u32(10_000..99_999),
                json!(tags),
                json!(rng.bool().then(|| format!("x{}", awkward_text(rng)))),
            );
        }
        dir.write("in.jsonl", &text);
        let codec = ["null", "deflate", "snappy", "zstd"][rng.usize(..4)];
        dir.run(&format!("stream-copy in.jsonl --to 'out.avro?codec={codec}&types={TYPES}'"));
        // The copy gets its types from the file alone, and has no extension.
        dir.run("stream-copy out.avro --to 'copy?format=avro'");
        assert_eq!(dir.run("stream-copy copy").records(), records(&text));
        let piped =
            dir.command("stream-copy --input-format avro").stdin(std::fs::read(dir.path("copy")).unwrap());
        assert_eq!(piped.run().exits(0).records(), records(&text));
    });
}

#[test]
fn a_job_writes_and_reads_a_folder_of_files_once() {
    let dir = Dir::new();
    let write = "stream-copy in.jsonl --job write --to 'files/?format=avro'";
    let read = "stream-copy files --job read --to stream:out";
    dir.write("in.jsonl", "");
    for (round, point) in crate::support::DRIVER_POINTS.into_iter().enumerate() {
        dir.write("in.jsonl", numbered(2000 * (round as u64 + 1)));
        dir.command(write).crash_at(point);
        dir.run(write);
        dir.command(&format!("{read} --memory 16M")).crash_at(point);
    }
    dir.run(read);
    assert_eq!(dir.run("stream-copy stream:out").stdout, numbered(10_000));
    dir.fail("stream-copy in.jsonl --job one --to one.avro", 2, "Avro cannot be appended to");
}

#[test]
fn a_damaged_file_is_refused_and_never_misread() {
    let dir = Dir::new();
    dir.write("in.jsonl", numbered(20));
    dir.run("stream-copy in.jsonl --to good.avro");
    let good = std::fs::read(dir.path("good.avro")).unwrap();
    let block = good.windows(16).position(|window| *window == good[good.len() - 16..]).unwrap() + 16;
    for at in (1..good.len()).step_by(17).filter(|&at| at != block) {
        dir.write("cut.avro", &good[..at]);
        dir.fail("stream-copy cut.avro", 2, "cut.avro");
    }
    for at in (block..good.len()).step_by(5) {
        let mut changed = good.clone();
        changed[at] ^= 0x04;
        dir.write("changed.avro", changed);
        let ran = dir.command("stream-copy changed.avro").run();
        assert!(ran.stdout == numbered(20) || ran.status.code() == Some(2), "byte {at}: {ran}");
    }
}

#[test]
fn a_given_schema_takes_only_what_it_holds() {
    let dir = Dir::new();
    let schema = json!({"type": "record", "name": "r", "fields": [
        {"name": "id", "type": "int"},
        {"name": "size", "type": {"type": "enum", "name": "size", "symbols": ["S", "M"]}, "default": "M"},
        {"name": "any", "type": ["null", "string", "long"]}]});
    dir.write("r.avsc", schema.to_string());
    let good = [json!({"id": 1, "size": "S", "any": "7"}), json!({"id": 2, "any": 7})];
    let bad = [
        json!({"id": 1.5}),
        json!({"size": "S"}),
        json!({"id": 3, "size": "XL"}),
        json!({"id": 4, "other": 1}),
        json!({"_op": "-D", "id": 1}),
    ];
    dir.write("in.jsonl", lines(good.iter().chain(&bad)));
    dir.run("stream-copy in.jsonl --to 'out.avro?avro-schema=r.avsc' --rejects bad.jsonl");
    assert_eq!(
        dir.run("stream-copy out.avro").records(),
        [good[0].clone(), json!({"id": 2, "size": "M", "any": 7})]
    );
    assert_eq!(records(&dir.read("bad.jsonl")).len(), bad.len());

    dir.write("odd.csv", "a b\n1\n");
    dir.fail("stream-copy odd.csv --to odd.avro", 2, "cannot name a field in Avro");
    dir.fail("stream-copy 'out.avro?codec=snappy'", 2, "is for writing");
    dir.fail("stream-copy in.jsonl --to 'x?format=avro-confluent'", 2, "for the messages of a topic");
}

#[test]
fn names_that_differ_only_in_case_are_two_fields() {
    let dir = Dir::new();
    dir.write("in.jsonl", lines(&[json!({"id": 1, "ID": 2}), json!({"ID": 3})]));
    dir.run("stream-copy in.jsonl --to out.avro");
    assert_eq!(
        dir.run("stream-copy out.avro").records(),
        [json!({"id": 1, "ID": 2}), json!({"id": null, "ID": 3})]
    );
}

#[test]
fn a_view_takes_a_column_that_an_older_file_lacks_as_null() {
    let dir = Dir::new();
    dir.command("stream-copy --to files/dt=1/old.avro").stdin("{\"id\":1}\n").run().exits(0);
    dir.command("stream-copy --to files/dt=2/new.avro").stdin("{\"id\":2,\"s\":\"a\"}\n").run().exits(0);
    dir.write(
        "job.sql",
        "CREATE TABLE t (id INT, s STRING, dt INT) PARTITIONED BY (dt) WITH ('connector' = 'filesystem', 'path' = 'files', 'format' = 'avro');
        SELECT * FROM t",
    );
    assert_eq!(
        dir.run("view-refresh job.sql").records(),
        [json!({"id": 1, "s": null, "dt": 1}), json!({"id": 2, "s": "a", "dt": 2})]
    );
}

#[test]
fn a_view_writes_partitions_that_a_query_reads() {
    let dir = Dir::new();
    dir.write(
        "job.sql",
        "CREATE TABLE t (dt STRING, price DECIMAL(5, 2) NOT NULL) PARTITIONED BY (dt)
        WITH ('connector' = 'filesystem', 'path' = 'files', 'format' = 'avro');
        INSERT INTO t VALUES ('a', 1.25), ('b', 2), ('a', 0.5)",
    );
    dir.run("view-refresh job.sql");
    let sums =
        dir.run(r#"table-query --sql "SELECT dt, SUM(price) AS total FROM 'files' GROUP BY 1 ORDER BY 1""#);
    assert_eq!(sums.stdout, "{\"dt\":\"a\",\"total\":1.75}\n{\"dt\":\"b\",\"total\":2.00}\n");
}

#[test]
#[ignore = "needs Flink's Python, which has fastavro"]
fn fastavro_and_rtdw_read_each_others_files() {
    let dir = Dir::new();
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/batch/formats/avro_files.py");
    let python = format!("{} {script}", server("flink"));
    dir.run(&format!("{python} write"));
    let wanted = concat!(
        r#"{"suit":"HEARTS","id":"00000000-0000-0000-0000-0000000000ff","price":-1.25,"wide":12345678901234567890123456789012345678901.5,"#,
        r#""day":"0001-01-01","clock":"23:59:59.000001","at":"2026-12-25T05:00:00.5Z","local":"2026-12-25 13:00:00","#,
        r#""ratio":"NaN","bytes":"AP8=","any":{"k":[1,-1]},"next":{"value":1,"next":{"value":2,"next":null}}}"#,
        "\n"
    );
    for codec in ["null", "deflate"] {
        assert_eq!(dir.run(&format!("stream-copy {codec}.avro")).stdout, wanted.repeat(500));
    }
    dir.fail("stream-copy bzip2.avro", 2, "its codec bzip2 is not supported");
    dir.run("stream-copy null.avro --to 'ours.avro?avro-schema=schema.avsc&codec=deflate'");
    assert_eq!(dir.run(&format!("{python} compare")).stdout, "500 alike\n");
}
