//! `warehouse-admin`, and the scripts that make a warehouse of the tools.

mod alerts;
mod changelogs;
mod clock;
mod cron;
mod damage;
mod expire;
mod full_disk;
mod init;
mod links;
mod manual;
mod many_outputs;
mod marts;
mod moves;
mod power;
mod recipes;
mod refusals;
mod removal;
mod report;
mod rewind;
mod scripts;
mod sharing;
mod status;
mod stored;
mod tutorial;

use serde_json::Value;

use crate::support::{Command, Dir};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const DAY: i64 = 86_400_000;
/// 2026-01-01 in UTC.
const START: i64 = 1_767_225_600_000;

/// Records as sorted lines, so that two sets of them compare.
fn sorted(dir: &Dir, address: &str) -> Vec<String> {
    let mut lines: Vec<_> =
        dir.run(&format!("stream-copy '{address}'")).stdout.lines().map(str::to_owned).collect();
    lines.sort();
    lines
}

/// A line for each of `ids`.
fn events(ids: impl IntoIterator<Item = u64>) -> String {
    ids.into_iter().map(|id| format!("{{\"id\":{id}}}\n")).collect()
}

/// The `id` of each record, in order.
fn ids(dir: &Dir, address: &str) -> Vec<u64> {
    let records = dir.run(&format!("stream-copy '{address}'")).records();
    records.iter().map(|record| record["id"].as_u64().unwrap()).collect()
}

fn status(dir: &Dir) -> Value {
    dir.run("warehouse-admin status --json").records().remove(0)
}

fn job_status(dir: &Dir, name: &str) -> Value {
    dir.run(&format!("warehouse-admin status {name} --json")).records()[0]["jobs"][0].clone()
}

/// The sources of the shop in `testdata/demo`, and the settings that lead the scripts to them.
struct Shop(Dir);

impl Shop {
    const MARTS: [&str; 7] = ["traffic", "last_hour", "orders", "trade_daily", "gmv", "coupons", "campaigns"];
    const SIZE: &str = "--users 400 --items 200 --campaigns 4";

    /// With the log of its first day.
    fn new() -> Shop {
        let shop = Shop(Dir::new());
        shop.add_traffic("2026-01-01");
        shop.add_snapshot("2025-12-31", 0);
        shop
    }

    fn add_traffic(&self, day: &str) {
        let line = format!("data-gen traffic {} --rows 300 --start {day} --seed {}", Shop::SIZE, &day[8..]);
        self.0.append("access.log", self.0.run(&line).stdout);
    }

    fn add_snapshot(&self, day: &str, night: u32) {
        self.0.write(&format!("items/dt={day}/_SUCCESS"), "");
        self.0.run(&format!("data-gen items {} --night {night} --to items/dt={day}/items.csv", Shop::SIZE));
    }

    fn settings(&self) -> [(&str, String); 4] {
        let path = |name| self.0.path(name).display().to_string();
        [
            ("RTDW_HOME", path("warehouse")),
            ("RTDW_ACCESS_LOG", path("access.log*")),
            ("RTDW_ITEMS", path("items")),
            ("RTDW_SHOP", format!("{ROOT}/testdata/demo/binlog")),
        ]
    }

    /// `line` starts with a script's name.
    fn script(&self, line: &str) -> Command {
        let command = self.0.command(&format!("'{ROOT}/scripts/'{line}"));
        self.settings().iter().fold(command, |command, (name, value)| command.env(name, value))
    }

    #[track_caller]
    fn run_quietly(&self, line: &str) {
        let ran = self.script(line).run().exits(0);
        assert_eq!(ran.stdout + &ran.stderr, "", "{line}");
    }

    fn marts(&self) -> Vec<Vec<String>> {
        Shop::MARTS.iter().map(|name| sorted(&self.0, &format!("table:dm_{name}"))).collect()
    }
}
