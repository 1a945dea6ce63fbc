//! SQL that others wrote: Nexmark, the Flink SQL Cookbook and TPC-DS, and the shared cases of functions, formats and DDL.

use serde_json::Value;

use super::functions::program;
use crate::support::servers::server;
use crate::support::{Dir, shared};

/// The cases that do not give the recorded rows, each with its reason.
const DIFFERENT: [(&str, &str); 5] = [
    ("tpcds-incremental q13", "it aggregates no rows, of which a stream gives no row"),
    ("cookbook agg_04", "Flink rounds the squares of a FLOAT, and our STDDEV is exact"),
    ("cookbook join_06", "two rows tie for a LIMIT 1"),
    ("functions REGEXP_REPLACE(s, 'b*'", "Java's empty match splits an emoji in two"),
    ("functions JSON_QUOTE(s)", "Flink writes an emoji's halves wrongly"),
];

/// The cases that are refused.
const REFUSED: [(&str, &str); 12] = [
    ("nexmark q06", "Flink refuses it too"),
    ("nexmark-incremental q06", "Flink refuses it too"),
    ("cookbook fn_05", "Flink refuses it too"),
    ("shapes pivot", "Flink refuses it too"),
    ("nexmark q14", "it needs a program"),
    ("nexmark-incremental q14", "it needs a program"),
    ("cookbook udf_01", "it needs a program"),
    ("cookbook agg_09", "it needs PostgreSQL"),
    ("ddl jdbc_postgres", "it needs PostgreSQL"),
    ("ddl kafka_protobuf", "Protobuf is not supported"),
    ("ddl kafka_source_watermark", "no connector has a watermark of its own"),
    ("ddl kafka_meta_debezium", "without a key, a delete could not find the time of its row"),
];

fn score(suite: &str) {
    let dir = Dir::new();
    let script = shared("conformance/sql-suites/score.py");
    dir.run(&format!("{} '{script}' --timeout 60 --report report.json {suite}", server("duckdb")));
    // Some of Flink's answers hold half of a surrogate pair, which is no text to Rust.
    let report: Value = dir.read("report.json").replace(r"\ud", r"\td").parse().unwrap();
    let cases = report.as_array().unwrap();
    let is_known = |case: &&Value| {
        let known: &[_] = match case["status"].as_str().unwrap() {
            "right" | "accepted" => return true,
            "wrong" => &DIFFERENT,
            "refused" => &REFUSED,
            _ => &[],
        };
        let own_name = [&case["suite"], &case["name"]].map(|part| part.as_str().unwrap()).join(" ");
        known.iter().any(|(name, _)| own_name.starts_with(name))
    };
    let faults = cases.iter().filter(|case| !is_known(case));
    let faults: Vec<_> =
        faults.map(|case| format!("{} {}: {}", case["suite"], case["name"], case["note"])).collect();
    assert!(faults.is_empty() && cases.len() > 20, "{}", faults.join("\n"));
}

#[test]
#[ignore = "needs ../shared"]
fn needs_shared_tpc_ds_gives_duckdbs_rows_at_once_and_from_changes() {
    for suite in ["tpcds", "tpcds-unordered", "tpcds-incremental"] {
        score(suite);
    }
}

#[test]
#[ignore = "needs ../shared"]
fn needs_shared_the_other_suites_give_flinks_rows() {
    for suite in ["nexmark", "nexmark-incremental", "cookbook", "functions", "shapes", "formats", "ddl"] {
        score(suite);
    }
}

#[test]
#[ignore = "needs ../shared"]
fn needs_shared_the_scripts_with_a_function_of_their_own_run_with_a_program() {
    let read =
        |name: &str| std::fs::read_to_string(shared(&format!("conformance/sql-suites/{name}"))).unwrap();
    let rows = |suite: &str, script: String, function: &str, answer: &str| {
        let dir = Dir::new();
        std::os::unix::fs::symlink(shared(&format!("conformance/sql-suites/{suite}/data")), dir.path("data"))
            .unwrap();
        dir.write("job.sql", script);
        dir.write("f.py", program(answer));
        let rows = dir
            .run(&format!("view-refresh job.sql --final --to - --function '{function}=python3 f.py'"))
            .records();
        assert!(!rows.is_empty());
        rows
    };
    let q14 = read("nexmark/prelude.sql") + &read("nexmark/queries/q14.sql");
    for row in rows("nexmark", q14, "count_char BIGINT", "a[0].count(a[1])") {
        assert_eq!(row["c_counts"], row["extra"].as_str().unwrap().matches('c').count());
    }
    let recipe = read("cookbook/queries/udf_01_python_udfs.sql");
    for row in rows("cookbook", recipe, "to_fahr FLOAT", "a[1] * 9 / 5 + 32") {
        assert!((row["tmp"].as_f64().unwrap() * 1.8 + 32.0 - row["tmp_conv"].as_f64().unwrap()).abs() < 1e-3);
    }
}
