//! The alert rules in `scripts/prometheus`, under the real `promtool`.

use std::collections::BTreeSet;

use regex::Regex;

use super::{ROOT, events};
use crate::support::Dir;
use crate::support::servers::address_on;

fn read(path: &str) -> String {
    std::fs::read_to_string(format!("{ROOT}/{path}")).unwrap()
}

/// What the pattern's first group matches, anywhere in `text`.
fn all_of(pattern: &str, text: &str) -> BTreeSet<String> {
    Regex::new(pattern).unwrap().captures_iter(text).map(|found| found[1].to_owned()).collect()
}

#[test]
#[ignore = "needs promtool"]
fn the_rules_are_valid_and_fire_when_their_cases_say() {
    let promtool = std::env::var("RTDW_TEST_PROMTOOL").expect("RTDW_TEST_PROMTOOL names promtool");
    let dir = Dir::new();
    dir.run(&format!("'{promtool}' check rules --lint-fatal '{ROOT}/scripts/prometheus/alerts.yml'"));
    dir.run(&format!("'{promtool}' test rules '{ROOT}/scripts/prometheus/alerts-test.yml'"));
}

#[test]
fn each_alert_has_a_case_that_fires_a_case_that_does_not_and_a_row_in_the_guide() {
    let alerts = all_of(r"alert: (\w+)", &read("scripts/prometheus/alerts.yml"));
    assert!(!alerts.is_empty());
    let cases = read("scripts/prometheus/alerts-test.yml");
    assert_eq!(all_of(r"alertname: (\w+)\s+eval_time: \w+\s+exp_alerts:", &cases), alerts);
    assert_eq!(all_of(r"\{alertname: (\w+), eval_time: \w+\}", &cases), alerts);
    assert_eq!(all_of(r"\| `(Rtdw\w+)` \|", &read("docs/guides/marts.md")), alerts);
}

#[test]
#[ignore = "needs servers"]
fn status_gives_every_metric_that_a_rule_uses() {
    let dir = Dir::new();
    // Only a job that reads a topic has unread messages.
    let topic = address_on("kafka");
    dir.write("in.jsonl", events(0..3));
    dir.run(&format!("stream-copy in.jsonl --job in --to {topic}"));
    dir.run(&format!("stream-copy {topic} --job out --to stream:out"));
    let status = dir.run("warehouse-admin status --format prometheus").stdout;

    let given = all_of(r"(?m)^(rtdw_\w+)(\{name=.*\})? \d+$", &status);
    let used = all_of(r"\b(rtdw_\w+)", &read("scripts/prometheus/alerts.yml"));
    assert!(!used.is_empty() && used.is_subset(&given), "{used:?} are not all in\n{status}");
}
