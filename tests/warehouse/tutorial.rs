//! Follows the tutorial and the README's first run, word for word.

use super::ROOT;
use super::recipes::script_of;
use crate::support::Dir;
use crate::support::servers::{server, sql, unique};

const DATABASE_STEP: &str = "## 7. Add your database";

fn page(path: &str) -> String {
    std::fs::read_to_string(format!("{ROOT}/{path}")).unwrap()
}

/// In a shell that has none of rtdw's variables.
fn follow(text: &str) {
    let (script, printed) = script_of(text);
    let dir = Dir::new();
    dir.write("page.sh", script);
    let ran = dir.run("env -u RTDW_HOME -u RTDW_TZ bash -e -o pipefail page.sh");
    assert!(ran.stderr.is_empty() && !printed.is_empty(), "{ran}");
    for line in printed {
        assert!(ran.stdout.contains(line), "{line} is not printed by\n{ran}");
    }
}

#[test]
fn the_readme_s_first_run_prints_what_it_shows() {
    let readme = page("README.md");
    follow(readme.split("\n## ").find(|section| section.starts_with("A first run")).unwrap());
}

#[test]
fn the_tutorial_leads_to_a_mart_without_a_server() {
    follow(page("docs/guides/tutorial.md").split_once(DATABASE_STEP).unwrap().0);
}

#[test]
#[ignore = "needs a server"]
fn the_tutorial_goes_on_to_a_mirror() {
    let db = unique();
    sql("mysql", &format!("CREATE DATABASE {db}"));
    let text = page("docs/guides/tutorial.md").replace("shop", &db);
    follow(&text.replace("mysql://cdc@db", server("mysql").trim_end_matches("/test")));
    sql("mysql", &format!("DROP DATABASE {db}"));
}
