//! The changelog that makes the real-time side equal the offline side.
//!
//! It waits on disk until the whole comparison is known, because the guards need the totals.

use anyhow::{Context, Result, bail};
use rtdw::cli::{Limit, Refusal};
use rtdw::io::{Settings, StdoutClosed};
use rtdw::job::{Job, grouped};
use rtdw::notice;
use rtdw::record::time::Zone;
use rtdw::record::{Kind, Names, Object, Op, Value, field, key, number};
use rtdw::state::Sorter;

use crate::compare::Comparer;
use crate::group::Group;
use crate::read::Usage;
use crate::report::Report;
use crate::row::Row;
use crate::side::Side;

/// What the flags say of a repair.
#[derive(Clone)]
pub struct Terms {
    pub rowkey_separator: Option<String>,
    /// Whether an update brings the row that it replaces, for a table that first compares that with its own.
    pub shows_earlier_rows: bool,
    /// The column in which a newer row has the higher value.
    pub sequence: Option<String>,
    /// Whether a row that only the real-time side has may just have left `--filter` on the other.
    pub spares_extra_rows: bool,
}

pub struct Repair {
    names: Names,
    /// The columns of a repaired row, with how the real-time side uses each.
    columns: Vec<(usize, Usage)>,
    key: Vec<usize>,
    key_json: Option<String>,
    terms: Terms,
    sequence: Option<usize>,
    /// The rows that `--sequence` has left alone, and those that were spared.
    newer: u64,
    spared: u64,
    offline_has_rejects: bool,
    zone: Zone,
    changes: Sorter,
    /// By [`Op`].
    counts: [u64; 4],
    line: Vec<u8>,
}

impl Repair {
    pub fn new(
        comparer: &Comparer,
        [realtime, offline]: [&Side; 2],
        terms: Terms,
        settings: &Settings,
    ) -> Result<Repair> {
        let find = |name: &String| {
            let found = comparer
                .names
                .find(name, 0)
                .filter(|&column| realtime.usage(column).is_present() && offline.usage(column).is_present());
            found.with_context(|| format!("--sequence names {name}, which the two sides do not both have"))
        };
        let has_rows = realtime.has_columns() && offline.has_columns();
        let sequence = terms.sequence.as_ref().filter(|_| has_rows).map(find).transpose()?;
        let model = if realtime.has_columns() { realtime } else { offline };
        let is_kept = |&column: &usize| {
            model.usage(column).in_rows
                || (model.usage(column).in_folders
                    && !model.address.partitions.has_folder(&comparer.names[column]))
        };
        Ok(Repair {
            names: comparer.names.clone(),
            columns: model
                .columns
                .iter()
                .copied()
                .filter(is_kept)
                .map(|column| (column, realtime.usage(column)))
                .collect(),
            key: comparer.key.clone(),
            terms,
            sequence,
            newer: 0,
            spared: 0,
            offline_has_rejects: offline.has_rejects,
            key_json: (!comparer.key.is_empty())
                .then(|| key::names_json(comparer.key.iter().map(|&column| &comparer.names[column]))),
            zone: settings.zone.clone(),
            changes: Sorter::new(settings.budget().side_list()),
            counts: [0; 4],
            line: Vec::new(),
        })
    }

    /// Mends one key. `closest` is its pair of rows and the columns where they differ.
    pub fn mend(
        &mut self,
        realtime: &Group,
        offline: &Group,
        closest: Option<(Row, Row, Vec<usize>)>,
    ) -> Result<()> {
        if closest.as_ref().is_some_and(|(ours, theirs, _)| self.is_newer(*ours, *theirs)) {
            self.newer += 1;
            return Ok(());
        }
        if closest.is_none() && realtime.count() > 0 && self.terms.spares_extra_rows {
            self.spared += 1;
            return Ok(());
        }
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
                if op == Op::UpdateAfter && self.terms.shows_earlier_rows {
                    self.push(Op::UpdateBefore, Some(ours), None, |_| false)?;
                }
                self.push(op, Some(ours), Some(theirs), |column| differing.contains(&column))
            }
        }
    }

    fn is_newer(&self, realtime: Row, offline: Row) -> bool {
        let text = |row: Row| Some(row.spread(self.names.len())[self.sequence?].text()?.into_owned());
        let Some((ours, theirs)) = text(realtime).zip(text(offline)) else { return false };
        let are_numbers = number::is_number(&ours) && number::is_number(&theirs);
        match (self.zone.nanos(&ours), self.zone.nanos(&theirs)) {
            (Ok(ours), Ok(theirs)) if !are_numbers => ours > theirs,
            _ => number::compare(&ours, &theirs).is_gt(),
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
            if let Some(separator) = &self.terms.rowkey_separator {
                let parts = key.iter().map(|part| Value::from_text(part.as_deref()));
                object.text(field::ROWKEY, key::Rowkey::of(parts, separator).as_str());
            }
            if let Some(key) = &self.key_json {
                object.json(field::KEY, key);
            }
        });
        // Deletes come first. Without --key, a changed row is a delete and an insert that may share a table's key.
        self.counts[op as usize] += 1;
        let number: u64 = self.counts.iter().sum();
        self.changes.push(&(number | u64::from(op != Op::Delete) << 63).to_be_bytes(), &self.line)
    }

    pub fn write(self, job: &mut Job, report: &Report, max_deletes: Limit, is_dry_run: bool) -> Result<()> {
        let extra = report.counts.extra.saturating_sub(self.spared);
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
        let left = [
            (report.unrepaired + report.changing, "changed during the check; run it again later"),
            (self.newer, "are newer on the real-time side, by --sequence"),
            (
                self.spared,
                "may only have left --filter on the offline side; to delete them, give --max-deletes",
            ),
        ];
        for (count, why) in left.into_iter().filter(|(count, _)| *count > 0) {
            notice::warn(format_args!("the repair leaves {} rows alone, which {why}", grouped(count)));
        }
        if is_dry_run {
            let [inserts, _, updates, deletes] = self.counts.map(grouped);
            notice::warn(format_args!(
                "the repair would insert {inserts} rows, update {updates} and delete {deletes}"
            ));
            return Ok(());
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
