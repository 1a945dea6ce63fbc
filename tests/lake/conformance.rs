//! Tables that Flink wrote, with the rows that Flink read back.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::replay;
use crate::support::{Dir, records, shared};
use crate::tables::{plain, rows, sync};

fn cases(format: &str) -> Vec<PathBuf> {
    let pattern =
        format!("{}/*/expected.jsonl", glob::Pattern::escape(&shared(&format!("conformance/{format}"))));
    let cases: Vec<_> =
        glob::glob(&pattern).unwrap().map(|path| path.unwrap().parent().unwrap().to_owned()).collect();
    assert!(!cases.is_empty(), "nothing matches {pattern}");
    cases
}

/// Flink spells a float's exponent and an instant in its own way.
fn expected(case: &Path) -> Vec<Value> {
    let text = std::fs::read_to_string(case.join("expected.jsonl")).unwrap();
    let text = regex::Regex::new(r"(\d)(?:\.0)?E(-?\d)").unwrap().replace_all(&text, "${1}e$2");
    let text = regex::Regex::new(r" ([\d:.]+Z)").unwrap().replace_all(&text, "T$1");
    plain(records(&text))
}

fn copy_of(case: &Path) -> Dir {
    let dir = Dir::new();
    dir.run(&format!("cp -r --no-preserve=mode '{}' t", case.join("table").display()));
    dir
}

#[test]
#[ignore = "needs ../shared"]
fn needs_shared_every_table_reads_as_in_flink() {
    for format in ["paimon", "iceberg"] {
        for case in cases(format) {
            let dir = copy_of(&case);
            assert_eq!(rows(&dir, &format!("{format}:t")), expected(&case), "{case:?}");
        }
    }
}

#[test]
#[ignore = "needs ../shared"]
fn needs_shared_following_a_table_from_any_snapshot_ends_at_its_rows() {
    for case in cases("paimon") {
        let dir = copy_of(&case);
        let first = dir.read("t/snapshot/EARLIEST");
        // An older snapshot has older columns.
        if !case.ends_with("schema_evolution") {
            let changes = dir.run(&format!("stream-copy paimon:t?snapshot={first} --job j")).records();
            assert_eq!(replay(changes), expected(&case), "{case:?}");
        }
    }
}

#[test]
#[ignore = "needs ../shared"]
fn needs_shared_a_stored_lookup_changelog_is_given_as_it_is() {
    let case = PathBuf::from(shared("conformance/paimon/changelog_lookup"));
    let dir = copy_of(&case);
    let spell = |change: &Value, op: &str| format!("{} {}", change[op], plain([change.clone()])[0]);
    let mut stored = records(&std::fs::read_to_string(case.join("changelog.jsonl")).unwrap());
    for change in &mut stored {
        change["_op"] = change.as_object_mut().unwrap().remove("rowkind").unwrap();
    }
    let given = dir.run("stream-copy paimon:t?snapshot=1 --job j").records();
    let [given, stored] =
        [given, stored].map(|changes| changes.iter().map(|change| spell(change, "_op")).collect::<Vec<_>>());
    assert_eq!(given, stored);
}

/// Each row then lands in the bucket that Flink chose for its key, or it would be there twice.
#[test]
#[ignore = "needs ../shared"]
fn needs_shared_writing_a_tables_rows_again_changes_none() {
    for name in [
        "fixed_buckets",
        "dynamic_bucket",
        "key_types",
        "all_types",
        "deletion_vectors",
        "sequence_field_orc",
        "compacted",
    ] {
        let case = PathBuf::from(shared(&format!("conformance/paimon/{name}")));
        let dir = copy_of(&case);
        dir.run("stream-copy paimon:t --to rows.jsonl");
        let is_keyed = dir.json("t/schema/schema-0")["primaryKeys"] != json!([]);
        if !is_keyed {
            sync_nothing_but_a_truncate(&dir);
        }
        for _ in 0..if is_keyed { 6 } else { 1 } {
            dir.run("stream-copy rows.jsonl --to paimon:t");
            assert_eq!(rows(&dir, "paimon:t"), expected(&case), "{name}");
        }
        if is_keyed {
            let mut deletes = records(&dir.read("rows.jsonl"));
            for delete in &mut deletes {
                delete["_op"] = "-D".into();
            }
            sync(&dir, &deletes, "--to paimon:t");
            assert_eq!(rows(&dir, "paimon:t"), [] as [Value; 0], "{name}");
        }
    }
}

fn sync_nothing_but_a_truncate(dir: &Dir) {
    dir.command("stream-copy --to paimon:t").stdin("{\"_op\":\"TRUNCATE\"}\n").run().exits(0);
}
