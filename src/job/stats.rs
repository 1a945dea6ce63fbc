//! One run's counts, for `--stats` and for the summary on a terminal.

use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::record::time::Millis;
use crate::state::durable::At;

#[derive(Clone, Default)]
pub struct Stats {
    pub read: u64,
    pub written: u64,
    pub rejected: u64,
    /// What a view has dropped for coming behind its watermark, and the least of its watermarks.
    pub(crate) late: u64,
    pub(crate) watermark_ms: Option<Millis>,
    own: Map<String, Value>,
}

/// A job's counts over all its runs, as of its last commit.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Totals {
    pub rejected: u64,
    pub late: u64,
    pub watermark_ms: Option<Millis>,
}

impl Totals {
    pub(super) fn with(&self, run: &Stats) -> Totals {
        Totals {
            rejected: self.rejected + run.rejected,
            late: self.late + run.late,
            watermark_ms: run.watermark_ms,
        }
    }
}

impl Stats {
    /// Sets one of the tool's own figures.
    pub fn set(&mut self, name: &str, value: impl Into<Value>) {
        self.own.insert(name.to_owned(), value.into());
    }

    fn all(&self) -> Map<String, Value> {
        let shared = [("read", self.read), ("written", self.written), ("rejected", self.rejected)];
        shared
            .into_iter()
            .map(|(name, count)| (name.to_owned(), count.into()))
            .chain(self.own.clone())
            .collect()
    }

    pub(super) fn write(&self, path: &Path) -> Result<()> {
        std::fs::write(path, format!("{}\n", Value::Object(self.all()))).at("write", path)
    }

    pub(super) fn summary(&self) -> String {
        let figure = |(name, value): (String, Value)| {
            let shown = value.as_u64().map_or(value.to_string(), grouped);
            match name.strip_suffix("_percent") {
                Some(name) => format!("{} {shown}%", name.replace('_', " ")),
                None => format!("{} {shown}", name.replace('_', " ")),
            }
        };
        self.all().into_iter().map(figure).collect::<Vec<_>>().join(", ")
    }
}

/// `1,234,567`.
pub fn grouped(count: u64) -> String {
    indicatif::HumanCount(count).to_string()
}
