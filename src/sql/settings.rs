//! What SET says. A setting is honoured or refused, unless it cannot change a result.

use std::sync::Arc;

use anyhow::Result;

use crate::record::time::{DAY, HOUR, Millis, Zone};
use crate::sql::external::External;
use crate::sql::syntax::ast::Setting;
use crate::sql::syntax::{At, refuse};

/// How queries are planned. A job keeps the version that laid its state out, until `--full`.
///
/// So a change that gives a script another plan must apply only from a new version on. Version 2 takes what
/// the branches of an OR share out of it, plans batch mode, orders `--final`, and lets a SET apply to the
/// tables and views before it. It also reads MySQL's times and JSON's names as Flink does. Version 3 orders
/// joins, copies no large operand, heeds a sink's lengths, and follows Flink in more of its functions' corners.
pub const PLAN_VERSION: u32 = 3;

/// Version 1 without the length of a CAST, which the first release passed over. A length can cost a query its key
/// or part two aggregates, and then only this version has the operators of a job that format 1 stored.
pub const PLAN_VERSION_WITHOUT_LENGTHS: u32 = 0;

/// Each starts the keys of settings that only tune, deploy or display a Flink job. `Settings::set` has the
/// few among them that do more.
const TUNING: &str = "\
    classloader. env. fs. high-availability jobmanager. kubernetes. materialized-table. metrics. parallelism. \
    pipeline. rest. restart-strategy sql-client. sql-gateway. state. taskmanager. workflow-scheduler. yarn. \
    execution.async-state. execution.attached execution.batch execution.buffer-timeout execution.checkpointing. \
    execution.job- execution.program-config. execution.savepoint execution.shutdown-on- execution.sort \
    execution.state-recovery. execution.submit-failed- execution.target execution.terminate-application- \
    table.catalog-store. table.display. table.dynamic-table-options. table.generated-code. table.optimizer. \
    table.plan. table.exec.async-lookup. table.exec.mini-batch. table.exec.resource. table.exec.sink.keyed-shuffle";

/// Each unit's labels, and its nanoseconds.
const UNITS: [(&str, i128); 7] = [
    ("ns nano nanos nanosecond nanoseconds", 1),
    ("µs micro micros microsecond microseconds", 1_000),
    ("ms milli millis millisecond milliseconds", NANOS_PER_MILLI),
    ("s sec secs second seconds", 1000 * NANOS_PER_MILLI),
    ("m min mins minute minutes", 60_000 * NANOS_PER_MILLI),
    ("h hour hours", HOUR as i128 * NANOS_PER_MILLI),
    ("d day days", DAY as i128 * NANOS_PER_MILLI),
];
const NANOS_PER_MILLI: i128 = 1_000_000;

#[derive(Clone)]
pub struct Settings {
    pub plan_version: u32,
    /// Whether the run takes its input to be complete, as it does without `--job` and `--follow`.
    pub is_bounded: bool,
    /// Whether the last query's result is asked for as rows, in place of its changes.
    pub is_final: bool,
    /// Whether the columns' types may be guesses, as in a query over tables that nothing declares.
    pub has_guessed_types: bool,
    /// The functions that the command line binds to programs.
    pub programs: Vec<Arc<External>>,
    /// The zone of `--tz`, which no SET changes.
    pub run_zone: Zone,
    pub zone: Zone,
    /// Whether a view or a computed column was planned before `zone` was set, and has kept the earlier one.
    pub has_late_zone: bool,
    pub is_batch: bool,
    /// Whether an INSERT ends before the next statement starts.
    pub runs_in_turn: bool,
    pub state_ttl: Option<Millis>,
    /// After so long without a row, a source or a partition no longer holds the watermark back.
    pub idle_timeout: Option<Millis>,
    pub checkpoint_interval: Option<Millis>,
    /// Whether a keyed sink keeps the rows that share a key. Without an answer, the plan decides.
    pub materializes: Option<bool>,
    pub drops_null_rows: bool,
    pub has_duplicate_changes: bool,
    /// Whether a window gives its result while it is open, and how often.
    pub fires_early: bool,
    pub early_fire_delay: Option<Millis>,
}

impl Setting {
    /// Flink's spelling: `10 s`, `1min`, or a number of milliseconds. Zero is none.
    pub fn duration(&self) -> Result<Option<Millis>> {
        let text = self.value.replace(' ', "").to_lowercase();
        let (count, label) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
        let label = if label.is_empty() { "ms" } else { label };
        let unit = UNITS.iter().find(|(labels, _)| labels.split(' ').any(|own| own == label));
        match (count.parse::<i64>(), unit) {
            (Ok(-1 | 0), Some(_)) => Ok(None),
            (Ok(count @ 1..), Some((_, nanos))) => {
                let millis = (i128::from(count) * nanos + NANOS_PER_MILLI - 1) / NANOS_PER_MILLI;
                // Flink's scripts say "for ever" with the greatest number, to which no time could be added.
                Ok(Some(millis.min(i128::from(1_000_000 * DAY)) as Millis))
            }
            _ => refuse!(self.at, "'{}' takes a duration such as '30 s'", self.key),
        }
    }

    /// The number of its value among `choices`, which spaces part.
    pub fn choice(&self, choices: &str) -> Result<usize> {
        match choices.split(' ').position(|choice| choice.eq_ignore_ascii_case(self.value.trim())) {
            Some(number) => Ok(number),
            None => refuse!(
                self.at,
                "'{}' = '{}' is not supported; it takes {}",
                self.key,
                self.value,
                choices.replace(' ', ", ")
            ),
        }
    }

    pub fn truth(&self) -> Result<bool> {
        Ok(self.choice("false true")? == 1)
    }

    pub fn number<T: std::str::FromStr>(&self) -> Result<T> {
        self.value.trim().parse().or_else(|_| refuse!(self.at, "'{}' takes a number", self.key))
    }
}

impl Settings {
    pub fn new(zone: Zone) -> Settings {
        Settings {
            plan_version: PLAN_VERSION,
            is_bounded: false,
            is_final: false,
            has_guessed_types: false,
            programs: Vec::new(),
            run_zone: zone.clone(),
            zone,
            has_late_zone: false,
            is_batch: false,
            runs_in_turn: false,
            state_ttl: None,
            idle_timeout: None,
            checkpoint_interval: None,
            materializes: None,
            drops_null_rows: false,
            has_duplicate_changes: false,
            fires_early: false,
            early_fire_delay: None,
        }
    }

    /// The most parts that an operand may have where planning copies it.
    pub fn most_copied(&self) -> usize {
        if self.plan_version >= 3 { 100 } else { usize::MAX }
    }

    /// The SET that undoes any other of `key`. One that is not listed here has had no effect.
    pub fn defaults(key: Option<&str>, at: At) -> Vec<Setting> {
        let all = [
            ("table.local-time-zone", "default"),
            ("execution.runtime-mode", "streaming"),
            ("table.dml-sync", "false"),
            ("table.exec.state.ttl", "0"),
            ("table.exec.source.idle-timeout", "0"),
            ("execution.checkpointing.interval", "0"),
            ("table.exec.sink.upsert-materialize", "AUTO"),
            ("table.exec.sink.not-null-enforcer", "ERROR"),
            ("table.exec.source.cdc-events-duplicate", "false"),
            ("table.exec.emit.early-fire.enabled", "false"),
            ("table.exec.emit.early-fire.delay", "0"),
        ];
        let chosen = all.into_iter().filter(|(own, _)| key.is_none_or(|key| key == *own));
        chosen.map(|(key, value)| Setting { key: key.into(), value: value.into(), at }).collect()
    }

    /// Whether queries get the plans of batch mode. Version 1 has none.
    pub fn plans_batch(&self) -> bool {
        self.is_batch && self.plan_version >= 2
    }

    /// Gives a warning if Flink has no such setting, and would pass over it too.
    pub fn set(&mut self, setting: &Setting) -> Result<Option<String>> {
        let Setting { key, value, at } = setting;
        match key.as_str() {
            "table.local-time-zone" if value == "default" => self.zone = self.run_zone.clone(),
            "table.local-time-zone" => {
                let name = value.strip_prefix("GMT").filter(|offset| !offset.is_empty()).unwrap_or(value);
                self.zone = Zone::new(Some(name), None).map_err(|error| error.context(*at))?;
            }
            "execution.runtime-mode" => {
                self.is_batch =
                    [false, true, self.is_bounded][setting.choice("streaming batch automatic")?];
            }
            "table.dml-sync" => self.runs_in_turn = setting.truth()?,
            "table.exec.state.ttl" => self.state_ttl = setting.duration()?,
            "table.exec.source.idle-timeout" => self.idle_timeout = setting.duration()?,
            "execution.checkpointing.interval" => self.checkpoint_interval = setting.duration()?,
            "table.exec.sink.upsert-materialize" => {
                self.materializes = [None, Some(false), Some(true)][setting.choice("AUTO NONE FORCE")?]
            }
            "table.exec.sink.not-null-enforcer" => self.drops_null_rows = setting.choice("ERROR DROP")? == 1,
            "table.exec.source.cdc-events-duplicate" => self.has_duplicate_changes = setting.truth()?,
            "table.exec.emit.early-fire.enabled" => self.fires_early = setting.truth()?,
            "table.exec.emit.early-fire.delay" => self.early_fire_delay = setting.duration()?,
            _ => return check_unheeded(setting),
        }
        Ok(None)
    }
}

/// Refuses a setting that we do not act on, unless Flink would give the same results without it.
fn check_unheeded(setting: &Setting) -> Result<Option<String>> {
    let Setting { key, value, at } = setting;
    let only = |allowed: &str| setting.choice(allowed).map(|_| None);
    match key.as_str() {
        "table.exec.emit.late-fire.enabled" => only("false"),
        "table.sql-dialect" => only("default"),
        "table.exec.legacy-cast-behaviour" => only("DISABLED"),
        "table.exec.sink.type-length-enforcer" => only("IGNORE"),
        "materialized-table.default-start-mode" => only("FROM_BEGINNING RESUME_OR_FROM_BEGINNING"),
        "pipeline.time-characteristic" => only("EventTime"),
        "pipeline.auto-watermark-interval" if setting.duration()?.is_none() => {
            refuse!(at, "'{key}' = '{value}' turns watermarks off, which is not supported; remove it")
        }
        "execution.state-recovery.path" | "execution.savepoint.path" => refuse!(
            at,
            "the setting '{key}' is not supported, since Flink's savepoints cannot be read; remove it, and have the inputs start where the result needs them to"
        ),
        "fs.default-scheme" if !value.starts_with("file:") => {
            refuse!(at, "'{key}' = '{value}' is not supported; give each 'path' its own webhdfs:// address")
        }
        _ if key.starts_with("env.java.") && value.contains("user.timezone") => {
            refuse!(at, "the zone in '{key}' is not supported; SET 'table.local-time-zone' instead")
        }
        _ if TUNING.split_whitespace().any(|start| key.starts_with(start)) => Ok(None),
        _ if key.starts_with("execution.") => Ok(Some(format!(
            "{at}: Flink 2.3 has no setting '{key}', so it has no effect; check its spelling"
        ))),
        _ => refuse!(at, "the setting '{key}' is not supported, and might change results; remove it"),
    }
}
