//! Our tables in other engines, and theirs in ours: real Flink with Paimon, and four readers of Iceberg.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Stdio};

use serde_json::{Value, json};

use super::model::{LAYOUTS, changes, model};
use super::replay;
use crate::support::samples::lines;
use crate::support::servers::server;
use crate::support::{Dir, for_seeds, records};
use crate::tables::{plain, rows, sync};

const HERE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/lake");
const EAGER: &str = "num-sorted-run.compaction-trigger=3&manifest.merge-min-count=4&snapshot.num-retained.min=3&snapshot.num-retained.max=3";

/// A session whose catalog is the folder `lake`. Its JVM ends with its input.
struct Flink(Child);

impl Flink {
    fn start(dir: &Dir) -> Flink {
        let mut command = std::process::Command::new(server("flink"));
        command.args(["-B", &format!("{HERE}/flink.py"), &server("lake_jars")]).current_dir(dir.path(""));
        Flink(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap())
    }

    #[track_caller]
    fn ask(&mut self, sql: &[&str], streams: Option<usize>) -> Vec<Value> {
        writeln!(self.0.stdin.as_mut().unwrap(), "{}", json!({"sql": sql, "streams": streams})).unwrap();
        let mut printed = BufReader::new(self.0.stdout.as_mut().unwrap()).lines().map(Result::unwrap);
        let answer = printed.find_map(|line| serde_json::from_str(line.strip_prefix("rows ")?).ok());
        answer.unwrap_or_else(|| panic!("Flink failed at {sql:?}"))
    }

    /// The rows of the tables `t0`, `t1` and so on, in one job.
    #[track_caller]
    fn rows_of_all(&mut self, start: &str, numbers: &[usize]) -> Vec<Vec<Value>> {
        let select = |number| format!("SELECT {number} AS _n, id, part, seq, v FROM {start}t{number}");
        let all = self.ask(&[&numbers.iter().map(select).collect::<Vec<_>>().join(" UNION ALL ")], None);
        numbers.iter().map(|&number| plain(all.iter().filter(|row| row["_n"] == number).cloned())).collect()
    }
}

impl Drop for Flink {
    fn drop(&mut self) {
        drop(self.0.stdin.take());
        drop(self.0.wait());
    }
}

fn address(number: usize) -> String {
    format!("paimon:lake/default.db/t{number}")
}

fn take_turns_with_flink(numbers: &[usize]) {
    let dir = Dir::new();
    let mut flink = Flink::start(&dir);
    let mut rng = fastrand::Rng::with_seed(1);
    let mut log = changes(240, &mut rng);
    let write = |part: &[Value]| {
        for (part, &number) in
            part.chunks(30).flat_map(|part| numbers.iter().map(move |number| (part, number)))
        {
            sync(&dir, part, &format!("--key id --to {}?{}&{EAGER}", address(number), LAYOUTS[number]));
        }
    };
    let require_agreement = |flink: &mut Flink, log: &[Value]| {
        for (theirs, &number) in flink.rows_of_all("", numbers).into_iter().zip(numbers) {
            let expected = model(log, LAYOUTS[number]);
            assert_eq!(theirs, expected, "in Flink, {}", LAYOUTS[number]);
            assert_eq!(rows(&dir, &address(number)), expected, "{}", LAYOUTS[number]);
            dir.run(&format!("stream-copy {} --job f{number} --to {number}.jsonl", address(number)));
            assert_eq!(
                replay(records(&dir.read(&format!("{number}.jsonl")))),
                expected,
                "followed, {}",
                LAYOUTS[number]
            );
        }
    };
    write(&log[..120]);
    require_agreement(&mut flink, &log[..120]);

    // Flink writes old keys and new ones, and then we write both.
    let theirs: Vec<_> =
        (-25..25).step_by(2).map(|id| json!({"id": id, "part": "a", "seq": 1000, "v": 1})).collect();
    let values: Vec<_> = theirs.iter().map(|row| format!("({}, 'a', 1000, 1)", row["id"])).collect();
    let inserts = numbers
        .iter()
        .map(|number| format!("INSERT INTO t{number} (id, part, seq, v) VALUES {};", values.join(",")));
    flink.ask(&[&format!("EXECUTE STATEMENT SET BEGIN {} END", inserts.collect::<String>())], None);
    flink.ask(&[&format!("CALL sys.compact(`table` => 'default.t{}')", numbers[0])], None);
    write(&log[120..]);
    log.splice(120..120, theirs);
    require_agreement(&mut flink, &log);
}

#[test]
#[ignore = "needs Flink"]
fn flink_takes_turns_with_us_in_tables_that_merge_on_reading() {
    take_turns_with_flink(&[1, 0, 3, 7]);
}

#[test]
#[ignore = "needs Flink"]
fn flink_takes_turns_with_us_in_tables_that_look_rows_up() {
    take_turns_with_flink(&[5, 2, 4, 6]);
}

#[test]
#[ignore = "needs Flink"]
fn flink_merges_as_the_flags_that_created_a_table_say() {
    let dir = Dir::new();
    let mut flink = Flink::start(&dir);
    let writers = [
        ("table-sync --key id --merge aggregation --agg v=sum", "iceberg=true"),
        ("table-sync --key id --merge partial-update", "changelog-producer=lookup"),
        ("table-sync --key id --merge first-row", "bucket=2"),
        ("table-sync --key id --sequence seq", "iceberg=true"),
        ("table-sync --key id", LAYOUTS[8]),
        ("stream-copy", "partitioned-by=part"),
    ];
    let log = changes(160, &mut fastrand::Rng::with_seed(3));
    let numbers: Vec<_> = (0..writers.len()).collect();
    for (round, half) in log.chunks(80).enumerate() {
        for (part, number) in
            half.chunks(20).flat_map(|part| numbers.iter().map(move |&number| (part, number)))
        {
            let (tool, options) = writers[number];
            let is_taken = |change: &&Value| tool != "stream-copy" || change["_op"] == "+I";
            let line = format!("{tool} --to {}?{options}&{EAGER}", address(number));
            dir.command(&line).stdin(lines(part.iter().filter(is_taken))).run().exits(0);
        }
        if round == 0 {
            let values = "(1, 'a', 70, 1), (2, 'b', 70, 2), (99, 'a', 70, 3)";
            let inserts = numbers
                .iter()
                .map(|number| format!("INSERT INTO t{number} (id, part, seq, v) VALUES {values};"));
            flink.ask(&[&format!("EXECUTE STATEMENT SET BEGIN {} END", inserts.collect::<String>())], None);
        }
    }
    for (theirs, number) in flink.rows_of_all("", &numbers).into_iter().zip(numbers) {
        assert!(theirs.iter().any(|row| row["id"] == 99), "{:?}", writers[number]);
        assert_eq!(theirs, rows(&dir, &address(number)), "{:?}", writers[number]);
    }
}

#[test]
#[ignore = "needs Flink"]
fn flink_streams_our_changelogs_and_reads_every_type() {
    let dir = Dir::new();
    let mut flink = Flink::start(&dir);
    let log = changes(200, &mut fastrand::Rng::with_seed(2));
    for (number, part) in [4, 3].into_iter().flat_map(|number| log.chunks(25).map(move |part| (number, part)))
    {
        sync(&dir, part, &format!("--key id --to {}?{}", address(number), LAYOUTS[number]));
    }
    let stream = |number| format!("SELECT * FROM t{number} /*+ OPTIONS('scan.snapshot-id' = '1') */");
    let ours = dir.run(&format!("stream-copy {}?snapshot=1 --job j", address(4))).records();
    assert_eq!(replay(flink.ask(&[&stream(4)], Some(ours.len()))), model(&log, ""));
    let input = flink.ask(&[&stream(3)], Some(log.len()));
    assert_eq!(model(&input, ""), model(&log, ""));

    // Without a changelog, Flink takes the deletes from the data files, where a deletion vector hides them.
    let written = [
        json!({"id": 1, "v": 1}),
        json!({"id": 1, "v": 2}),
        json!({"_op": "-D", "id": 1}),
        json!({"id": 2, "v": 3}),
    ];
    for change in &written {
        sync(&dir, std::slice::from_ref(change), &format!("--key id --to {}?iceberg=true", address(5)));
    }
    assert_eq!(replay(flink.ask(&[&stream(5)], Some(5))), [json!({"id": 2, "v": 3})]);

    let types = "c:DECIMAL(38,10),d:DATE,e:TIME(0),f:TIMESTAMP(9),g:TIMESTAMP_LTZ(3),i:ARRAY<INT>,j:MAP<STRING,DOUBLE>,k:ROW<x%20INT,y%20STRING>";
    let row = r#"{"c":-1234567890123456789012345678.0123456789,"d":"1969-12-31","e":"23:59:59","f":"1969-12-31 23:59:59.999999999","g":"2026-12-25T05:00:00.001Z","i":[1,null],"j":{"k":0.25},"k":{"x":null,"y":"😀"}}"#;
    dir.command(&format!("stream-copy --to paimon:lake/default.db/typed?partitioned-by=d&types={types}"))
        .stdin(row)
        .run()
        .exits(0);
    let texts =
        "cdefgijk".chars().map(|name| format!("CAST({name} AS STRING)")).collect::<Vec<_>>().join(", ");
    let read = flink.ask(&[&format!("SELECT CONCAT_WS('|', {texts}) AS line FROM typed")], None);
    assert_eq!(
        read[0]["line"],
        "-1234567890123456789012345678.0123456789|1969-12-31|23:59:59|1969-12-31 23:59:59.999999999|2026-12-25 05:00:00.001|[1, NULL]|{k=0.25}|(NULL, 😀)"
    );
}

#[test]
#[ignore = "needs Flink"]
fn carriers_with_flink_on_both_ends() {
    let dir = Dir::new();
    let mut flink = Flink::start(&dir);
    flink.ask(
        &["CREATE TABLE tms_source (order_id STRING PRIMARY KEY NOT ENFORCED, tms_company STRING NOT NULL)"],
        None,
    );
    dir.write(
        "job.sql",
        "CREATE CATALOG lake WITH ('type' = 'paimon', 'warehouse' = 'lake'); USE CATALOG lake;
         CREATE MATERIALIZED TABLE continuous_tms_res (CONSTRAINT pk PRIMARY KEY (tms_company) NOT ENFORCED)
         WITH ('changelog-producer' = 'lookup') FRESHNESS = INTERVAL '1' MINUTE
         AS SELECT tms_company, COUNT(*) AS order_cnt FROM tms_source GROUP BY tms_company",
    );
    for upsert in ["'001', 'ZhongTong'", "'002', 'ZhongTong'", "'001', 'YuanTong'"] {
        flink.ask(&[&format!("INSERT INTO tms_source VALUES ({upsert})")], None);
        dir.run("view-refresh job.sql --job carriers --lake");
    }
    let changes =
        flink.ask(&["SELECT * FROM continuous_tms_res /*+ OPTIONS('scan.snapshot-id' = '1') */"], Some(6));
    let changes: Vec<_> = changes
        .iter()
        .map(|it| format!("{} {} {}", it["_op"], it["tms_company"], it["order_cnt"]).replace('"', ""))
        .collect();
    assert_eq!(
        changes,
        [
            "+I ZhongTong 1",
            "-U ZhongTong 1",
            "+U ZhongTong 2",
            "+I YuanTong 1",
            "-U ZhongTong 2",
            "+U ZhongTong 1"
        ]
    );
}

#[test]
#[ignore = "needs Flink, and a Python with DuckDB, pyiceberg and ClickHouse"]
fn iceberg_readers_get_the_rows_through_compaction_and_expiry() {
    for_seeds(1, |rng| {
        let dir = Dir::new();
        let numbers = [5, 8, 9];
        let log = changes(240, rng);
        let folders = numbers.map(|number| format!("lake/default.db/t{number}")).join(" ");
        for end in (20..=log.len()).step_by(20) {
            for number in numbers {
                sync(
                    &dir,
                    &log[end - 20..end],
                    &format!("--key id --to {}?{}&{EAGER}", address(number), LAYOUTS[number]),
                );
            }
            if [40, 140, 240].contains(&end) {
                let read = dir
                    .run(&format!("{} -B {HERE}/iceberg_readers.py {folders}", server("iceberg")))
                    .records();
                assert_eq!(read.len(), 3 * numbers.len());
                for (at, found) in read.into_iter().enumerate() {
                    let layout = LAYOUTS[numbers[at / 3]];
                    assert_eq!(
                        plain(found.as_array().unwrap().clone()),
                        model(&log[..end], layout),
                        "reader {}, {layout}",
                        at % 3
                    );
                }
            }
        }
        let expected = numbers.map(|number| model(&log, LAYOUTS[number]));
        // Iceberg's catalog takes a dot in a database's name for two levels.
        dir.run("ln -s default.db lake/db");
        assert_eq!(Flink::start(&dir).rows_of_all("ice.db.", &numbers), expected);
    });
}
