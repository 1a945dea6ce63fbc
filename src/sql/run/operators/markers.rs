//! Stands before a sink that writes folders, and has it mark each as complete once that folder is due.
//!
//! A row that comes later still is written there, and its folder is marked again.

use std::any::Any;

use anyhow::{Context, Result};
use hashbrown::HashSet;

use crate::io::partitions::column_folder;
use crate::record::time::Zone;
use crate::sql::connect::{Commit, Trigger};
use crate::sql::plan::refresh::Refresh;
use crate::sql::run::graph::{Mapper, Operator, Out};
use crate::sql::run::rows::{Rows, Slice};
use crate::sql::run::state::{Space, State, Timers};
use crate::sql::syntax::At;
use crate::sql::value::time::{self, MILLI};
use crate::sql::value::{Datum, Type, codec, json};

pub struct Markers {
    commit: Commit,
    /// Each partition column's name, place and type.
    columns: Vec<(String, usize, Type)>,
    output: usize,
    /// Each is for a folder.
    timers: Timers,
    /// The values of those that have had a row since the last flush.
    seen: HashSet<Vec<u8>>,
    watermark: i64,
    at: At,
}

impl Markers {
    pub fn new(refresh: &Refresh, commit: &Commit, output: usize, space: Space) -> Markers {
        let names = refresh.sink.target.iter().flat_map(|target| &target.layout.columns);
        let column = |name: &String| {
            let at = refresh.fields().iter().position(|field| field.name == *name)?;
            Some((name.clone(), at, refresh.fields()[at].ty.clone()))
        };
        Markers {
            commit: commit.clone(),
            columns: names.filter_map(column).collect(),
            output,
            timers: Timers::new(space),
            seen: HashSet::new(),
            watermark: i64::MIN,
            at: refresh.plan.at,
        }
    }

    /// `key` is room for the row's folder.
    fn see(&mut self, row: &[Datum], key: &mut Vec<u8>) -> Result<()> {
        key.clear();
        for (_, at, _) in &self.columns {
            codec::encode(&row[*at], key);
        }
        if !self.seen.contains(key) {
            self.seen.insert(key.clone());
            self.note(row)?;
        }
        Ok(())
    }

    fn note(&mut self, row: &[Datum]) -> Result<()> {
        let values: Vec<_> =
            self.columns.iter().map(|(name, at, ty)| (&**name, json::plain_text(&row[*at], ty))).collect();
        let start = match &self.commit.trigger {
            Trigger::ProcessTime => time::now(),
            Trigger::PartitionTime { pattern, format, zone } => {
                partition_time(&values, pattern, format.as_deref(), zone).with_context(|| self.at)?
            }
        };
        let folders: Vec<_> =
            values.iter().map(|(name, text)| column_folder(name, text.as_deref())).collect();
        self.timers.set(start + self.commit.delay * MILLI, folders.join("/").as_bytes())
    }
}

/// `pattern` is like `$dt $hour:00:00`.
fn partition_time(
    values: &[(&str, Option<String>)],
    pattern: &str,
    format: Option<&str>,
    zone: &Zone,
) -> Result<i64> {
    let mut values = values.to_vec();
    // Or `$d` would take the start of `$dt`.
    values.sort_by_key(|(name, _)| std::cmp::Reverse(name.len()));
    let mut text = pattern.to_owned();
    for (name, value) in values {
        text = text.replace(&format!("${name}"), value.as_deref().unwrap_or("NULL"));
    }
    let local = match format {
        Some(format) => {
            crate::sql::value::pattern::Pattern::new(format)?.parse(&text).map(|found| found.time)
        }
        None => time::parse(&text),
    };
    let local = local.with_context(|| {
        format!("a partition's time is '{text}', which is no time; check 'partition.time-extractor.timestamp-pattern' and '.timestamp-formatter'")
    })?;
    Ok(time::to_instant(local, zone))
}

/// Stands for [`Markers`] in a passage. It keeps each row whose folder is not that of the row before.
struct Sampler {
    places: Vec<usize>,
    samples: Vec<Vec<Datum>>,
}

impl Mapper for Sampler {
    fn map(&mut self, row: &[Datum], weight: i64, out: &mut Rows) -> Result<()> {
        if self.samples.last().is_none_or(|last| self.places.iter().any(|&at| last[at] != row[at])) {
            self.samples.push(row.to_vec());
        }
        out.push(&[row], weight);
        Ok(())
    }
}

impl Operator for Markers {
    fn push(&mut self, _: usize, rows: Slice, out: &mut Out) -> Result<()> {
        let mut key = Vec::new();
        for (row, weight) in rows.iter() {
            self.see(row, &mut key)?;
            out.push(&[row], weight)?;
        }
        Ok(())
    }

    fn for_passage(&self) -> Option<Box<dyn Mapper>> {
        Some(Box::new(Sampler {
            places: self.columns.iter().map(|column| column.1).collect(),
            samples: Vec::new(),
        }))
    }

    fn learn_from(&mut self, copy: &mut dyn Mapper) -> Result<()> {
        let sampler: &mut Sampler = (copy as &mut dyn Any).downcast_mut().expect("it has made the copy");
        let mut key = Vec::new();
        sampler.samples.drain(..).try_for_each(|row| self.see(&row, &mut key))
    }

    fn advance(&mut self, watermark: i64, _: &mut Out) -> Result<i64> {
        self.watermark = watermark;
        Ok(watermark)
    }

    fn flush(&mut self, out: &mut Out) -> Result<()> {
        let now = match self.commit.trigger {
            _ if out.context.is_bounded => i64::MAX,
            Trigger::ProcessTime => time::now(),
            Trigger::PartitionTime { .. } => self.watermark.saturating_sub(1),
        };
        while let Some((_, folders)) = self.timers.take_due(now)? {
            for folder in folders {
                out.output().mark(self.output, &String::from_utf8_lossy(&folder), &self.commit.marker);
            }
        }
        self.seen.clear();
        self.timers.flush()
    }

    fn tables(&mut self) -> Vec<&mut dyn State> {
        vec![self.timers.table()]
    }

    fn minds_order(&self) -> bool {
        false
    }
}
