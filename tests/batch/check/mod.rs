//! `realtime-vs-offline-check`.

mod live;
mod meaning;
mod model;
mod page;
mod passes;
mod repair;
mod report;

use serde_json::Value;

use crate::support::Dir;

const CHECK: &str = "realtime-vs-offline-check";

/// Writes the two sides, as JSON Lines if they start with a brace and else as CSV. Returns the command.
fn sides(dir: &Dir, realtime: &str, offline: &str) -> String {
    let [realtime, offline] = [("realtime", realtime), ("offline", offline)].map(|(name, text)| {
        let name = format!("{name}.{}", if text.starts_with('{') { "jsonl" } else { "csv" });
        dir.write(&name, text);
        name
    });
    format!("{CHECK} --realtime {realtime} --offline {offline}")
}

/// The `--json` report of a command, whose exit code must agree with it.
#[track_caller]
fn report(dir: &Dir, line: &str) -> Value {
    let ran = dir.command(&format!("{line} --json")).run();
    let report = ran.records().pop().unwrap_or_else(|| panic!("no report from\n{ran}"));
    ran.exits(if report["match"] == true { 0 } else { 1 });
    report
}

/// Matched, missing, extra, changed and duplicates.
fn findings(report: &Value) -> [u64; 5] {
    ["matched", "missing", "extra", "changed", "duplicates"].map(|name| report[name].as_u64().unwrap())
}
