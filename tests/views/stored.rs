//! A view's state and catalog from an earlier release still open, and its job goes on from them.
//!
//! `testdata/stored/views/format-1.tar.gz` is the `warehouse` folder that [`feed`] left for day 1.
//! `testdata/stored/format-1/views.sh` tells what the other archive holds.

use serde_json::json;

use super::conformance::by_value;
use super::{replayed, sorted};
use crate::support::samples::lines;
use crate::support::{DRIVER_POINTS, Dir, records};

const SCRIPT: &str = "
CREATE TABLE sales (shop STRING, price DECIMAL(6, 2), ts TIMESTAMP(3), WATERMARK FOR ts AS ts)
WITH ('connector' = 'rtdw', 'address' = 'stream:sales');
SELECT * FROM (
  SELECT *, ROW_NUMBER() OVER (ORDER BY total DESC) AS place FROM (
    SELECT city, SUM(price) AS total, MIN(price) AS lowest, COUNT(DISTINCT price) AS prices
    FROM sales JOIN shops ON shop = id GROUP BY city
  )
) WHERE place <= 2";

fn feed(dir: &Dir, day: u8) {
    if day == 1 {
        dir.write(
            "shops.sql",
            "CREATE TABLE shops (id STRING PRIMARY KEY, city STRING) WITH ('connector' = 'paimon');
             INSERT INTO shops VALUES ('a', 'bj'), ('b', 'sh'), ('c', 'gz')",
        );
        dir.run("view-refresh shops.sql");
    }
    let sales = [("a", 3), ("b", 2 * day), ("c", day * day * day)]
        .map(|(shop, price)| json!({"shop": shop, "price": price, "ts": format!("2026-01-0{day} 12:00:00")}));
    dir.command("stream-copy --to stream:sales?keep=36500d").stdin(lines(&sales)).run().exits(0);
    dir.write("job.sql", SCRIPT);
    dir.run("view-refresh job.sql --job top --to stream:top?keep=36500d");
}

#[test]
fn a_view_of_format_1_carries_on_as_a_new_one_does() {
    let new = Dir::new();
    feed(&new, 1);
    for dir in [Dir::from_fixture("views/format-1.tar.gz"), new] {
        feed(&dir, 2);
        feed(&dir, 3);
        let expected = [
            json!({"city": "gz", "total": 36, "lowest": 1, "prices": 3, "place": 1}),
            json!({"city": "sh", "total": 12, "lowest": 2, "prices": 3, "place": 2}),
        ];
        assert_eq!(rows_of(&dir, "top"), sorted(expected));
    }
}

/// The rows that a stream of changes leaves.
fn rows_of(dir: &Dir, stream: &str) -> Vec<String> {
    let changes = dir.run(&format!("stream-copy stream:{stream}")).records();
    replayed(changes.into_iter().map(by_value).collect())
}

/// The jobs of format 1, whose earlier input is gone, with the input that comes next.
fn with_later_input() -> Dir {
    let dir = Dir::from_fixture("format-1/views.tar.gz");
    add_later_input(&dir);
    dir
}

fn add_later_input(dir: &Dir) {
    for table in ["clicks", "rates"] {
        dir.write(&format!("{table}/2.json"), dir.read(&format!("later/{table}.json")));
    }
    for stream in ["orders", "users"] {
        dir.run(&format!("stream-copy later/{stream}.json --to stream:{stream}"));
    }
    dir.command("table-sync --key id --to table:shops").stdin(r#"{"id":"s1","city":"gz"}"#).run().exits(0);
}

/// Every output of `operators.sql` is as the release that stored the job left it.
fn assert_outputs_are_as_expected(dir: &Dir) {
    let script = dir.read("operators.sql");
    let addresses = script.split("'stream:").filter_map(|rest| rest.split('\'').next());
    let outputs: Vec<_> = addresses.filter_map(|address| address.strip_suffix("?keep=36500d")).collect();
    assert_eq!(outputs.len(), 36);
    for output in outputs {
        let expected = records(&dir.read(&format!("expected/{output}.jsonl")));
        assert_eq!(rows_of(dir, output), replayed(expected.into_iter().map(by_value).collect()), "{output}");
    }
}

#[test]
fn every_operator_of_format_1_carries_on() {
    let dir = with_later_input();
    dir.run("view-refresh operators.sql --job operators");
    assert_outputs_are_as_expected(&dir);
}

/// With so little memory, the migration writes many runs before it commits.
#[test]
fn every_operator_outlasts_kills_in_its_migration() {
    let dir = with_later_input();
    let line = "view-refresh operators.sql --job operators --memory 64K";
    for point in ["run-written", "run-written:20", "sealed", "saving", "committed"] {
        dir.command(line).crash_at(point);
    }
    dir.run(line);
    assert_outputs_are_as_expected(&dir);
}

#[test]
fn a_migration_may_be_killed_at_any_step() {
    for point in DRIVER_POINTS {
        let dir = with_later_input();
        let line = "view-refresh sums.sql --job sums --to stream:sums";
        dir.command(line).crash_at(point);
        dir.run(line);
        let sums =
            [("/w", 1), ("/x", 15), ("/y", 16), ("/z", 8)].map(|(page, s)| json!({"page": page, "s": s}));
        assert_eq!(rows_of(&dir, "sums"), sorted(sums), "{point}");

        dir.append("shops.sql", "INSERT INTO totals VALUES ('twice', 1);");
        dir.command("view-refresh shops.sql --job shops").crash_at(point);
        dir.run("view-refresh shops.sql --job shops");
        assert_eq!(
            dir.run("table-query table:totals --select n").stdout,
            "{\"n\":3}\n{\"n\":30}\n",
            "{point}"
        );
    }
}

/// The first run has no input, and still commits the migration. The second finds each state by its identity.
#[test]
fn a_migrated_job_knows_its_queries_by_their_structure() {
    let dir = Dir::from_fixture("format-1/views.tar.gz");
    let line = "view-refresh operators.sql --job operators";
    let script = dir.read("operators.sql");
    let renamed =
        script.replace("clicks c LEFT", "clicks hit LEFT").replace("c.ts", "hit.ts").replace("id0", "number");
    dir.write("operators.sql", &renamed);
    dir.fail(line, 2, "run it once with the script as it was");
    dir.write("operators.sql", &script);
    dir.run(line).says("without the length of a CAST");

    dir.write("operators.sql", script.replace("a.n, b.n later", "b.n, a.n later"));
    dir.fail(line, 2, "has been edited");
    dir.write("operators.sql", &renamed);
    add_later_input(&dir);
    dir.run(line);
    assert_outputs_are_as_expected(&dir);
}

#[test]
fn unedited_vouches_for_a_script_whose_constants_differ() {
    let dir = with_later_input();
    let line = "view-refresh final.sql --job final --final";
    dir.write("final.sql", dir.read("final.sql").replace("'10' SECOND", "'11' SECOND"));
    dir.fail(line, 2, "--unedited");
    assert_eq!(dir.run(&format!("{line} --unedited")).records().len(), 2);
    assert_eq!(sorted(dir.run(line).records()), sorted(records(&dir.read("expected/final.jsonl"))));
}

#[test]
fn values_that_format_1_has_inserted_are_not_inserted_again() {
    let dir = with_later_input();
    dir.append("shops.sql", "INSERT INTO totals VALUES ('twice', 1);");
    dir.run("view-refresh shops.sql --job shops");
    dir.run("view-refresh shops.sql --job shops");
    // The definitions come from the stored catalog.
    dir.write("read.sql", "SELECT k, n FROM totals UNION ALL SELECT city, 0 FROM shops");
    let expected = [("twice", 3), ("union", 30), ("gz", 0), ("sh", 0)].map(|(k, n)| json!({"k": k, "n": n}));
    assert_eq!(sorted(dir.run("view-refresh read.sql --final").records()), sorted(expected));
    assert_eq!(rows_of(&dir, "literals").len(), 1);
}

#[test]
fn a_final_result_of_format_1_is_still_whole() {
    let result = with_later_input().run("view-refresh final.sql --job final --final").records();
    let expected = [json!({"page": "/y", "s": 16, "c": 12}), json!({"page": "/x", "s": 15, "c": 12})];
    assert_eq!(sorted(result), sorted(expected));
}

#[test]
fn full_takes_back_the_rows_that_format_1_wrote() {
    let dir = with_later_input();
    dir.write("sums.sql", dir.read("sums.sql").replace("GROUP BY", "WHERE n > 4 GROUP BY"));
    let line = "view-refresh sums.sql --job sums --to stream:sums?keep=36500d";
    dir.fail(line, 2, "--full");
    dir.run(&format!("{line} --full"));
    assert_eq!(rows_of(&dir, "sums"), sorted([json!({"page": "/y", "s": 9}), json!({"page": "/z", "s": 5})]));
}

/// `testdata/views/mended.sh` has the scripts. Their jobs have counted a row of shop `a`, which is now taken back.
#[test]
fn a_job_of_format_1_carries_on_where_a_mend_has_changed_its_plan_or_its_input() {
    let dir = Dir::from_fixture("format-1/mended.tar.gz");
    let changes = [
        json!({"op": "d", "before": {"id": 1, "shopId": "a"}}),
        json!({"op": "c", "after": {"id": 3, "shopId": "b"}}),
    ];
    dir.write("sales/2.json", lines(&changes));
    for (job, warning, row) in [
        ("key", "does not cut or pad", json!({"shop": "b", "n": 2})),
        ("twice", "does not cut or pad", json!({"cut": "b", "whole": "b"})),
        ("number", "", json!({"cut": "3", "whole": "3"})),
        ("case", "", json!({"shopid": "b", "n": 2})),
        ("duplicates", "", json!({"n": 2})),
        ("zone", "does not apply to the views", json!({"h": "00"})),
    ] {
        let line = format!("view-refresh {job}.sql --job {job} --final");
        let ran = dir.run(&line).says(warning);
        assert_eq!(ran.stderr.is_empty(), warning.is_empty(), "{ran}");
        assert_eq!(ran.records(), std::slice::from_ref(&row), "{job}");
        let ran = dir.run(&line);
        assert_eq!((ran.records(), &*ran.stderr), (vec![row], ""), "{job}");
    }
    assert_eq!(dir.run("view-refresh zone.sql --job zone --final --full").records(), [json!({"h": "08"})]);
}
