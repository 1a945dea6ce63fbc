//! The pages for contributors cite the code, and so go stale when it moves. These tests notice that.

use std::fs;
use std::path::Path;

use regex::Regex;

use crate::support::Dir;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const TOUR: &str = "docs/design/tour.md";

fn read(path: &str) -> String {
    fs::read_to_string(Path::new(ROOT).join(path)).unwrap_or_else(|error| panic!("{path}: {error}"))
}

/// A link's text is `Name` or `Type::method`, and its target is the file that defines it.
#[test]
fn each_name_in_the_tour_is_defined_in_the_file_that_it_links_to() {
    let tour = read(TOUR);
    let link = Regex::new(r"\[`([\w:]+)`\]\(\.\./\.\./([^)]+)\)").unwrap();
    let mut missing = Vec::new();
    for found in link.captures_iter(&tour) {
        let (name, file) = (&found[1], &found[2]);
        let definition = match name.split_once("::") {
            // Inside an `impl`, every line is indented or empty.
            Some((owner, method)) => format!(r"(?m)^impl.* {owner}\b.*\n(?:(?: .*)?\n)*? .*\bfn {method}\b"),
            None => format!(r"(?m)^(?:pub\S* )?(?:struct|enum|trait|fn) {name}\b"),
        };
        if !Regex::new(&definition).unwrap().is_match(&read(file)) {
            missing.push(format!("{file} does not define {name}"));
        }
    }
    assert!(link.find_iter(&tour).count() > 30, "the search found too few links");
    assert!(missing.is_empty(), "{TOUR} is out of date:\n{}", missing.join("\n"));
}

#[test]
fn the_commands_of_the_tour_print_what_it_shows() {
    let tour = read(TOUR);
    let mut transcript = String::from("\n");
    for block in tour.split("```text\n").skip(1) {
        transcript += block.split("```").next().unwrap();
    }
    let steps: Vec<_> = transcript.split("\n$ ").skip(1).collect();
    assert!(steps.len() > 10, "the search found too few commands");

    let dir = Dir::new();
    for step in steps {
        let (command, shown) = step.split_once('\n').unwrap_or((step, ""));
        let ran = dir.command("bash").stdin(command).run();
        if shown == "Killed" {
            assert_eq!(ran.status.code(), Some(128 + libc::SIGKILL), "{command}\n{ran}");
        } else {
            let ran = ran.exits(0);
            assert_eq!((ran.stdout + &ran.stderr).trim_end(), shown.trim_end(), "{command}");
        }
    }
}

#[test]
fn the_paths_that_contributors_are_sent_to_exist() {
    let path = Regex::new(r"[`(](?:\.\./\.\./)?((?:src|tests|testdata|scripts|docs|\.ci|\.github)/[\w./-]+)");
    let path = path.unwrap();
    for page in ["CONTRIBUTING.md", TOUR] {
        let text = read(page);
        assert!(path.find_iter(&text).count() > 30, "the search found too few paths in {page}");
        for found in path.captures_iter(&text) {
            assert!(Path::new(ROOT).join(&found[1]).exists(), "{page} names {}, which is gone", &found[1]);
        }
    }
}
