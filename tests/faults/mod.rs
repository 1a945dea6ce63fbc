//! Checks across all tools. The seeded fault run beside this file is a program of its own: see `run.py`.

use std::collections::BTreeSet;
use std::path::Path;

use regex::Regex;

use crate::support::servers::server;
use crate::support::{Dir, shared};

fn sources(pattern: &str) -> Vec<String> {
    let root = glob::Pattern::escape(env!("CARGO_MANIFEST_DIR"));
    let paths = glob::glob(&format!("{root}/{pattern}")).unwrap();
    paths.map(|path| std::fs::read_to_string(path.unwrap()).unwrap()).collect()
}

/// `crash_at` fails unless the kill happens, so a point that a test names is a point that is reached.
#[test]
fn every_crash_point_has_a_name_of_its_own_that_a_test_uses() {
    let call = Regex::new(r#"crash::point\("([^"]+)"\)"#).unwrap();
    let tests = [sources("tests/**/*.rs"), sources("src/**/tests.rs")].concat().concat();
    let mut names = BTreeSet::new();
    for source in sources("src/**/*.rs") {
        for found in call.captures_iter(&source) {
            let name = found[1].to_owned();
            let is_used = tests.contains(&format!("\"{name}\"")) || tests.contains(&format!("\"{name}:"));
            assert!(is_used, "no test kills a process at {name}");
            assert!(names.insert(name.clone()), "{name} stands at two places, so one may never be reached");
        }
    }
    assert!(names.contains("committed"), "the search found no crash points");
}

/// Each check is a situation in which a wrong result could come with exit 0.
#[test]
#[ignore = "needs ../shared, servers, and a Python with DuckDB and PyMySQL"]
fn needs_shared_every_check_of_a_silent_fault_passes() {
    pass_shared_checks("faults/silent");
}

#[test]
#[ignore = "needs ../shared, servers, and a Python with DuckDB and PyMySQL"]
fn needs_shared_every_check_of_types_passes() {
    pass_shared_checks("faults/types");
}

#[test]
#[ignore = "needs ../shared, servers, and a Python with DuckDB and PyMySQL"]
fn needs_shared_every_check_of_change_passes() {
    pass_shared_checks("faults/change");
}

fn pass_shared_checks(folder: &str) {
    let python = server("duckdb");
    let python_folder = Path::new(&python).parent().unwrap().display();
    let pattern = format!("{}/*/check", glob::Pattern::escape(&shared(folder)));
    let checks: Vec<_> = glob::glob(&pattern).unwrap().map(Result::unwrap).collect();
    assert!(!checks.is_empty(), "nothing matches {pattern}");

    let mut failures = Vec::new();
    for check in checks {
        let line = format!("bash -c 'PATH=$0:$PATH bash \"$1\"' '{python_folder}' '{}'", check.display());
        let ran = Dir::new().command(&line).run();
        if !ran.status.success() {
            failures.push(ran.to_string());
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
