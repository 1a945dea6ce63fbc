//! Runs each recipe of `docs/guides/changes.md` as it stands there, on real servers.

use super::ROOT;
use crate::support::Dir;
use crate::support::servers::{server, sql, unique};

/// The blocks of a section as one script, and the lines that it is said to print.
pub fn script_of(section: &str) -> (String, Vec<&str>) {
    let mut script = String::new();
    let mut printed = Vec::new();
    for block in section.split("```").skip(1).step_by(2) {
        let (language, text) = block.split_once('\n').unwrap();
        let first_line = text.lines().next().unwrap();
        match (language, first_line.strip_prefix("-- ")) {
            ("sh", _) => script += text,
            ("text", _) => printed.extend(text.lines()),
            ("sql", Some("In MySQL")) => {
                script += &format!("'{ROOT}/scripts/dev/services.sh' tool mysql <<'SQL'\n{text}SQL\n");
            }
            ("sql", Some(file)) => script += &format!("cat >{file} <<'SQL'\n{text}SQL\n"),
            _ => panic!("cannot run {block}"),
        }
    }
    (script, printed)
}

#[test]
#[ignore = "needs servers"]
fn every_recipe_prints_what_the_page_says() {
    let page = std::fs::read_to_string(format!("{ROOT}/docs/guides/changes.md")).unwrap();
    let (start, recipes) = page.split_once("\n## ").unwrap();
    let mut failures = Vec::new();
    for recipe in recipes.split("\n## ") {
        let db = unique();
        let (script, printed) = script_of(recipe);
        let script = (script_of(start).0 + &script)
            .replace("shop", &db)
            .replace("mysql://cdc@db", server("mysql").trim_end_matches("/test"))
            .replace("kafka://broker/", &format!("{}/{db}_", server("kafka")));
        let dir = Dir::new();
        dir.write("recipe.sh", script);
        sql("mysql", &format!("CREATE DATABASE {db}"));
        let ran = dir.command("bash -e -o pipefail recipe.sh").run();
        sql("mysql", &format!("DROP DATABASE {db}"));
        assert!(!printed.is_empty(), "nothing is checked of {recipe}");
        if !ran.status.success() || !printed.iter().all(|line| ran.stdout.contains(line)) {
            failures.push(format!("{}\n{ran}", recipe.lines().next().unwrap()));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
