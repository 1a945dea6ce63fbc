//! The changelog that makes the real-time side equal the offline side.
//!
//! It waits on disk until the whole comparison is known, because the guards need the totals.

use anyhow::{Result, bail};
use rtdw::cli::{Limit, Refusal};
use rtdw::io::{Settings, StdoutClosed};
use rtdw::job::{Job, grouped};
use rtdw::record::time::Zone;
use rtdw::record::{Kind, Names, Object, Op, Value, field, key, number};
use rtdw::state::Sorter;

use crate::compare::Comparer;
use crate::group::Group;
use crate::read::Usage;
use crate::report::Report;
use crate::row::Row;
use crate::side::Side;

pub struct Repair {
    names: Names,
    /// The columns of a repaired row, with how the real-time side uses each.
    columns: Vec<(usize, Usage)>,
    key: Vec<usize>,
    key_json: Option<String>,
    rowkey_separator: Option<String>,
    offline_has_rejects: bool,
    zone: Zone,
    changes: Sorter,
    count: u64,
    line: Vec<u8>,
}

impl Repair {
    pub fn new(
        comparer: &Comparer,
        [realtime, offline]: [&Side; 2],
        rowkey_separator: Option<String>,
        settings: &Settings,
    ) -> Repair {
        let model = if realtime.has_columns() { realtime } else { offline };
        let is_kept = |&column: &usize| {
            model.usage(column).in_rows
                || (model.usage(column).in_folders
                    && !model.address.partitions.has_folder(&comparer.names[column]))
        };
        Repair {
            names: comparer.names.clone(),
            columns: model
                .columns
                .iter()
                .copied()
                .filter(is_kept)
                .map(|column| (column, realtime.usage(column)))
                .collect(),
            key: comparer.key.clone(),
            rowkey_separator,
            offline_has_rejects: offline.has_rejects,
            key_json: (!comparer.key.is_empty())
                .then(|| key::names_json(comparer.key.iter().map(|&column| &comparer.names[column]))),
            zone: settings.zone.clone(),
            changes: Sorter::new(settings.budget().side_list()),
            count: 0,
            line: Vec::new(),
        }
    }

    /// Mends one key. `closest` is its pair of rows and the columns where they differ.
    pub fn mend(
        &mut self,
        realtime: &Group,
        offline: &Group,
        closest: Option<(Row, Row, Vec<usize>)>,
    ) -> Result<()> {
        let is_replaced = closest.is_none() || realtime.count() > 1;
        if is_replaced {
            for (row, copies) in realtime.rows() {
                for _ in 0..copies {
                    self.delete(row)?;
                }
            }
        }
        match closest {
            None => offline.rows().take(1).try_for_each(|(row, _)| self.insert(row)),
            Some((_, _, differing)) if differing.is_empty() && !is_replaced => Ok(()),
            Some((ours, theirs, differing)) => {
                let op = if is_replaced { Op::Insert } else { Op::UpdateAfter };
                self.push(op, Some(ours), Some(theirs), |column| differing.contains(&column))
            }
        }
    }

    pub fn delete(&mut self, realtime: Row) -> Result<()> {
        self.push(Op::Delete, Some(realtime), None, |_| false)
    }

    pub fn insert(&mut self, offline: Row) -> Result<()> {
        self.push(Op::Insert, None, Some(offline), |_| true)
    }

    fn push(
        &mut self,
        op: Op,
        realtime: Option<Row>,
        offline: Option<Row>,
        takes_offline: impl Fn(usize) -> bool,
    ) -> Result<()> {
        let [ours, theirs] =
            [realtime, offline].map(|row| row.map(|row| row.spread(self.names.len())).unwrap_or_default());
        self.line.clear();
        Object::write(&mut self.line, |object| {
            object.text(field::OP, op.as_str());
            let mut key = vec![None; self.key.len()];
            for &(column, usage) in &self.columns {
                let value = if takes_offline(column) { theirs[column] } else { ours[column] };
                let number = takes_offline(column).then(|| as_number(value, usage, &self.zone)).flatten();
                let value = number.as_deref().map_or(value, |number| Value::new(Kind::Number, number));
                object.value(&self.names[column], value);
                if let Some(part) = self.key.iter().position(|&own| own == column) {
                    key[part] = value.text().map(String::from);
                }
            }
            if let Some(separator) = &self.rowkey_separator {
                let parts = key.iter().map(|part| Value::from_text(part.as_deref()));
                object.text(field::ROWKEY, key::Rowkey::of(parts, separator).as_str());
            }
            if let Some(key) = &self.key_json {
                object.json(field::KEY, key);
            }
        });
        // Deletes come first. Without --key, a changed row is a delete and an insert that may share a table's key.
        self.count += 1;
        self.changes.push(&(self.count | u64::from(op != Op::Delete) << 63).to_be_bytes(), &self.line)
    }

    pub fn write(self, job: &mut Job, report: &Report, max_deletes: Limit) -> Result<()> {
        let extra = report.counts.extra;
        let rows = report.counts.realtime_rows;
        let refusal = if report.is_match {
            None
        } else if report.counts.offline_rows == 0 {
            Some("the offline side is empty here, and may not be loaded yet".to_owned())
        } else if report.offline_duplicates > 0 {
            Some("the offline side has duplicate keys, so it is not clear which row is right".to_owned())
        } else if self.offline_has_rejects && extra > 0 {
            Some("the rows to delete may be among the offline side's rejected records".to_owned())
        } else {
            let deletes = format!(
                "{} of {} rows would be deleted, which is past --max-deletes {max_deletes}; if the offline side is whole, raise it",
                grouped(extra),
                grouped(rows)
            );
            max_deletes.is_exceeded(extra, rows).then_some(deletes)
        };
        if let Some(why) = refusal {
            bail!(Refusal(format!("no repair: {why}")));
        }
        let mut changes = self.changes.finish()?;
        let written = job.write(0, |out| {
            while let Some((_, line)) = changes.advance()? {
                out.push_line(line)?;
            }
            Ok(())
        });
        written.or_else(|error| if error.is::<StdoutClosed>() { Ok(()) } else { Err(error) })
    }
}

/// An offline value as a number, where the real-time column holds only numbers.
fn as_number(value: Value, usage: Usage, zone: &Zone) -> Option<String> {
    let text = value.text().filter(|_| usage.has_numbers && !usage.has_others)?;
    match zone.written_nanos(&text) {
        Ok(nanos) if usage.has_millis && nanos % 1_000_000 == 0 => Some((nanos / 1_000_000).to_string()),
        // Epoch seconds are told from other units, and from dates such as 20261225, only by their size.
        Ok(nanos) => {
            Some((nanos / 1_000_000_000).to_string()).filter(|seconds| zone.nanos(seconds) == Ok(nanos))
        }
        _ if number::is_number(&text) => Some(text.into_owned()),
        _ => text.to_lowercase().parse().ok().map(|truth: bool| u8::from(truth).to_string()),
    }
}
