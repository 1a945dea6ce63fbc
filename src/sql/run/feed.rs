//! Passes one table's rows to the operators that read it, and keeps its watermark.
//!
//! The watermark moves with every row, so whether a row is late depends only on the rows before it, and not on
//! how they fell into chunks or runs.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::decode::{Decoded, Decoder};
use super::graph::{self, Flow, Port};
use super::passage::Passage;
use super::reads::{Read, TimeUse};
use super::rows::Slice;
use super::screen::{Screen, Seen};
use super::workers::Part;
use crate::notice;
use crate::record::time::{self, Millis, Zone};
use crate::sql::connect;
use crate::sql::value::{self, Type, codec};

/// What a job keeps of a table.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Progress {
    watermark: Option<i64>,
    /// Each partition's own, and when it last had a row. Files and streams are one.
    #[serde(rename = "lanes")]
    partitions: BTreeMap<String, (i64, Millis)>,
    pub has_caught_up: bool,
    has_rows: bool,
    /// A `-U` whose `+U` has not come yet.
    held: Option<Vec<u8>>,
    #[serde(default)]
    seen: Seen,
}

impl Progress {
    /// For a table that is read from its start, and counts only behind so many TRUNCATEs.
    pub fn behind(truncates: u64) -> Progress {
        let mut progress = Progress::default();
        progress.seen.begin();
        progress.seen.truncates_ahead = truncates;
        progress
    }

    /// Whether the last row was a `-U`, which waits as it was decoded.
    pub fn is_within_update(&self) -> bool {
        self.held.is_some()
    }

    /// Hears that the rows have columns now which nobody has watched so far, or that some were taken away.
    pub fn doubt_what_was_seen(&mut self) {
        self.seen.is_complete = false;
    }
}

pub struct Feed {
    pub name: String,
    pub readers: Vec<Port>,
    subtotal_reader: Option<Port>,
    /// The column of event time, unless no row is ever to be late.
    pub time: Option<usize>,
    is_upsert: bool,
    /// Whether its event time is an instant, and not a clock's.
    is_zoned: bool,
    /// Whether every row is an insert that the screen lets through.
    may_have_passages: bool,
    /// Whether a query reads the watermark, and so must hear of each move.
    tells_each_move: bool,
    pub idle_timeout: Option<Millis>,
    pub progress: Progress,
    pub screen: Screen,
}

impl Feed {
    pub fn new(read: &Read, decoder: &Decoder, progress: Progress, is_bounded: bool) -> Result<Feed> {
        let mut seen = progress.seen.clone();
        if !progress.has_rows && seen.truncates_ahead == 0 {
            seen.begin();
        }
        // Format 1 knew of an open update only by the row that it held.
        seen.open_updates = seen.open_updates.max(progress.held.is_some().into());
        Ok(Feed {
            name: read.table.name.clone(),
            readers: read.readers.clone(),
            subtotal_reader: read.subtotals.as_ref().map(|(_, port)| *port),
            time: decoder.time.filter(|_| !(is_bounded && read.settings.is_batch)),
            is_upsert: decoder.is_upsert,
            may_have_passages: decoder.flow == connect::Flow::Inserts
                && !decoder.is_upsert
                && read.time_uses.contains(&TimeUse::None),
            tells_each_move: read.time_uses.contains(&TimeUse::Value),
            idle_timeout: decoder.idle_timeout,
            is_zoned: decoder.time.is_some_and(|at| matches!(read.table.fields[at].ty, Type::Instant(_))),
            screen: Screen::new(read, decoder, seen, progress.has_rows, is_bounded)?,
            progress,
        })
    }

    pub fn saved(&self) -> Progress {
        Progress { seen: self.screen.seen(), ..self.progress.clone() }
    }

    /// Forgets a saved watermark that is far in the future, behind which every row would be late. Tells whether it
    /// had one. Nothing says where it stood before, so it starts again from the next row.
    pub fn recover_watermark(&mut self, read: &Read) -> bool {
        let progress = &mut self.progress;
        progress.partitions.retain(|_, (watermark, _)| !self.screen.is_far_ahead(*watermark));
        let was_ahead =
            progress.watermark.take_if(|watermark| self.screen.is_far_ahead(*watermark)).is_some();
        if was_ahead && read.time_uses.iter().any(|&time_use| time_use != TimeUse::None) {
            notice::warn(format_args!(
                "the watermark of {} was further in the future than --max-future, and starts again from the next row. The rows that came late meanwhile are missing, and a window that closed early may be written a second time; --full computes the result again",
                self.name
            ));
        }
        was_ahead
    }

    /// Stages what the passages have written, and gives the readers that are left. Those get a passage if they can.
    fn other_readers(&self, passages: &mut Vec<Option<Passage>>, to: &mut Flow) -> Result<Vec<Port>> {
        passages.resize_with(self.readers.len(), || None);
        let mut others = Vec::new();
        for (&reader, passage) in self.readers.iter().zip(passages) {
            match passage {
                Some(passage) if passage.is_written => {
                    passage.stage(to)?;
                    continue;
                }
                None if self.may_have_passages => *passage = Passage::from(reader, to),
                _ => {}
            }
            others.push(reader);
        }
        Ok(others)
    }

    pub fn watermark(&self) -> Option<i64> {
        self.progress.watermark
    }

    /// The watermark as an instant, for people.
    pub fn watermark_ms(&self, zone: &Zone) -> Option<Millis> {
        let watermark = self.watermark().filter(|&time| self.time.is_some() && time < i64::MAX)?;
        Some(
            if self.is_zoned { watermark } else { value::time::to_instant(watermark, zone) }
                / value::time::MILLI,
        )
    }

    pub fn advance(&mut self, watermark: i64, to: &mut Flow) -> Result<()> {
        self.progress.watermark =
            self.progress.watermark.max(Some(watermark).filter(|&time| time > i64::MIN));
        self.readers
            .iter()
            .try_for_each(|&port| graph::advance(to.nodes, port, watermark, to.context, to.output))
    }

    /// The least watermark of the partitions that are not idle, apart from `partition`.
    fn least(&self, partition: Option<&str>, now: Millis) -> Option<i64> {
        let counts = |(name, (_, heard)): &(&String, &(i64, Millis))| {
            Some(name.as_str()) != partition && self.idle_timeout.is_none_or(|timeout| now - heard < timeout)
        };
        self.progress.partitions.iter().filter(counts).map(|(_, partition)| partition.0).min()
    }

    /// Whether it has had no row for so long that it is not to be waited for.
    pub fn is_idle(&self, now: Millis) -> bool {
        self.time.is_some()
            && self.progress.has_caught_up
            && self.idle_timeout.is_some()
            && self.least(None, now).is_none()
    }

    /// Hears that there are no more rows for now. Only then are all of a topic's partitions known.
    pub fn catch_up(&mut self, to: &mut Flow) -> Result<()> {
        self.screen.catch_up()?;
        self.progress.has_caught_up = true;
        self.least(None, time::now()).map_or(Ok(()), |watermark| self.advance(watermark, to))
    }

    /// Hears that no row will come again. That takes back a row whose replacement was still awaited.
    pub fn end(&mut self, to: &mut Flow) -> Result<()> {
        self.take(&mut Part::default(), 0, None, to)?;
        self.advance(i64::MAX, to)
    }

    /// The two halves of an update go on together.
    fn pair_updates(&mut self, part: &mut Decoded) -> Result<()> {
        let rows = &mut part.rows;
        if let Some(held) = self.progress.held.take() {
            let mut row = Vec::new();
            codec::decode_all(&held, &mut row)?;
            rows.values.splice(..0, row);
            rows.weights.insert(0, -1);
            part.watermarks.insert(0, i64::MIN);
        }
        if part.ends_midway {
            let start = rows.values.len() - rows.values.len() / rows.weights.len();
            codec::encode_all(&rows.values.split_off(start), self.progress.held.insert(Vec::new()));
            rows.weights.pop();
        }
        Ok(())
    }

    /// `tag` is that of its chunks.
    pub fn take(
        &mut self,
        part: &mut Part,
        tag: usize,
        partition: Option<&str>,
        to: &mut Flow,
    ) -> Result<()> {
        if let Some((port, subtotals)) = self.subtotal_reader.zip(part.subtotals.as_ref()) {
            self.progress.has_rows = true;
            return graph::push(to.nodes, port, subtotals.all(), to.context, to.output);
        }
        let readers = self.other_readers(part.passages.entry(tag).or_default(), to)?;
        let part = &mut part.decoded;
        self.pair_updates(part)?;
        let push = |rows: Slice, to: &mut Flow| {
            readers.iter().try_for_each(|&port| graph::push(to.nodes, port, rows, to.context, to.output))
        };
        let name = partition.unwrap_or_default();
        let rows = &part.rows;
        let mut start = 0;
        let others = if partition.is_some() && !self.progress.has_caught_up {
            i64::MIN
        } else {
            self.least(Some(name), time::now()).unwrap_or(i64::MAX)
        };
        let mut own = self.progress.partitions.get(name).map_or(i64::MIN, |partition| partition.0);
        for (at, (row, weight)) in rows.all().iter().enumerate() {
            if weight == 0 && !self.is_upsert {
                start = at + 1;
            }
            self.progress.has_rows |= weight > 0;
            let Some(time) = self.time else { continue };
            // Operators need hear of the watermark before a row only if the row is behind it.
            if weight > 0
                && (row[time].int() <= own.min(others) || self.tells_each_move)
                && Some(own.min(others)) > self.progress.watermark
            {
                let cut = if at > start && rows.weights[at - 1] < 0 { at - 1 } else { at };
                push(rows.slice(std::mem::replace(&mut start, cut)..cut), to)?;
                self.advance(own.min(others), to)?;
            }
            own = own.max(part.watermarks[at]);
        }
        push(rows.slice(start..rows.weights.len()), to)?;
        if self.time.is_some() && own > i64::MIN {
            self.progress.partitions.insert(name.to_owned(), (own, time::now()));
            self.advance(own.min(others), to)?;
        }
        Ok(())
    }
}
