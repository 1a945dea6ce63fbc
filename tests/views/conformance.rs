//! The results are those of real Flink.

use serde_json::Value;

use super::sorted;
use crate::support::{Dir, records, shared};

/// Numbers are compared by value.
pub fn by_value(value: Value) -> Value {
    match value {
        Value::Number(number) if number.is_f64() => match number.as_f64().unwrap() {
            whole if whole.fract() == 0.0 && whole.abs() < 1e15 => (whole as i64).into(),
            other => other.into(),
        },
        Value::Array(items) => items.into_iter().map(by_value).collect(),
        Value::Object(fields) => fields.into_iter().map(|(name, value)| (name, by_value(value))).collect(),
        other => other,
    }
}

#[track_caller]
fn assert_gives(dir: &Dir, script: &str, flinks: &str) {
    let rows = [dir.run(&format!("view-refresh '{script}' --final")).records(), records(flinks)];
    let [got, expected] = rows.map(|rows| sorted(rows.into_iter().map(by_value)));
    assert_eq!(got, expected, "{}", std::fs::read_to_string(dir.path(script)).unwrap());
}

/// Each `NAME.flink.jsonl` is what Flink 2.3 left in the sink of `NAME.sql`.
#[test]
fn our_own_cases_give_flinks_rows() {
    let dir = Dir::new();
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/testdata/sql/cases");
    std::fs::copy(format!("{folder}/rows.jsonl"), dir.path("rows.jsonl")).unwrap();
    let scripts: Vec<_> = glob::glob(&format!("{folder}/*.sql")).unwrap().map(Result::unwrap).collect();
    assert!(!scripts.is_empty());
    for script in scripts {
        let flinks = std::fs::read_to_string(script.with_extension("flink.jsonl")).unwrap();
        assert_gives(&dir, script.to_str().unwrap(), &flinks);
    }
}

#[test]
#[ignore = "needs ../shared"]
fn needs_shared_every_case_gives_flinks_rows() {
    let cases: Vec<_> = std::fs::read_dir(shared("conformance/sql")).unwrap().map(Result::unwrap).collect();
    assert!(cases.len() >= 39);
    for case in cases {
        let dir = Dir::new();
        for file in std::fs::read_dir(case.path()).unwrap().map(Result::unwrap) {
            std::os::unix::fs::symlink(file.path(), dir.path("").join(file.file_name())).unwrap();
        }
        assert_gives(&dir, "job.sql", &dir.read("expected.jsonl"));
    }
}
