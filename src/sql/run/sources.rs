//! Reads all the tables of a script in turn, as one source.
//!
//! A chunk's tag is its table's number. When a table has given all that it has for now, an empty chunk follows,
//! whose tag is higher by the number of tables.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde::Deserialize;

use super::occasion::Occasion;
use super::workers::Workers;
use crate::format::Chunk;
use crate::io::table::Table;
use crate::io::{
    Address, Holds, Inputs, Place, Positions, Reading, ReadingJob, Settings, Source, Step, TABLES, Watcher,
};
use crate::sql::connect::Input;

const GENERATOR: &str = "rows";

/// How long a follower leaves a table that has caught up, while others are busy.
const REST: Duration = Duration::from_millis(100);

struct Part {
    name: String,
    /// Rows that have no position, so no commit may come before their end.
    rows: Option<Inputs>,
    changes: Option<Inputs>,
    /// How it last ended, and when.
    rest: Option<(Step, Instant)>,
    owes_notice: bool,
}

pub struct Sources {
    parts: Vec<Part>,
    next: usize,
    follows: bool,
}

impl Part {
    /// `saved` is its position, unless it starts afresh.
    fn open(
        name: &str,
        input: Input,
        saved: Option<Positions>,
        reading: &Reading,
        settings: &Settings,
    ) -> Result<Part> {
        let folder = |job: &ReadingJob| ReadingJob {
            dir: job.dir.join("tables").join(format!("{:016x}", xxhash_rust::xxh3::xxh3_64(name.as_bytes()))),
            ..job.clone()
        };
        let from = |positions: Option<Positions>| Reading {
            resume: reading.resume.as_ref().map(|_| positions.unwrap_or_default()),
            ..reading.clone()
        };
        let once = |address: Address| Inputs::open(&[address], &Reading::default(), settings);
        let (rows, changes) = match input {
            Input::Table(name) if reading.resume.is_none() => {
                (Some(once(Address::of(Place::Table(name)))?), None)
            }
            Input::Table(name) => {
                let table = Table::open(&name, settings)?;
                let (rows, start) = if saved.is_none() {
                    table.follow(settings).map(|(rows, start)| (Some(rows), Some(start)))?
                } else {
                    (None, saved)
                };
                let changes = Inputs::open(
                    &[table.changelog_address()],
                    &Reading { needs_start: false, ..from(start) },
                    settings,
                )?;
                (rows.map(|rows| Inputs::of(&name, rows)).transpose()?, Some(changes))
            }
            Input::Address(address) if address.is_table() && !address.abilities().has_changelog => {
                (saved.is_none().then(|| once(address)).transpose()?, None)
            }
            Input::Address(address) => {
                let mut reading = from(saved);
                // A log keeps files of its own and a table a consumer, and a script may read several.
                if address.abilities().holds == Holds::Log || address.is_table() {
                    reading.job = reading.job.as_ref().map(folder);
                }
                (None, Some(Inputs::open(&[address], &reading, settings)?))
            }
            Input::Generated(mut generator) => {
                generator.made = saved.and_then(|saved| saved.get(GENERATOR)?.as_u64()).unwrap_or(0);
                (None, Some(Inputs::of(GENERATOR, generator)?))
            }
        };
        Ok(Part { name: name.to_owned(), rows, changes, rest: None, owes_notice: true })
    }

    fn fill(&mut self, chunk: &mut Chunk) -> Result<Step> {
        if let Some(rows) = &mut self.rows {
            match rows.fill(chunk)? {
                Step::Closed | Step::CaughtUp => self.rows = None,
                Step::Idle => chunk.refill(&Arc::default(), 1, |_| ()),
                _ => {}
            }
            if self.rows.is_none() {
                chunk.refill(&Arc::default(), 1, |_| ());
            }
            return Ok(if self.rows.is_some() { Step::Part } else { Step::Chunk });
        }
        self.changes.as_mut().map_or(Ok(Step::Closed), |changes| changes.fill(chunk))
    }
}

impl Sources {
    /// `restarts` reads every table from its start.
    pub fn open(
        workers: &Workers,
        reading: Reading,
        restarts: bool,
        occasion: &Occasion,
        settings: &Settings,
    ) -> Result<Inputs> {
        let saved = reading.resume.as_ref().and_then(|positions| positions.get(TABLES));
        let mut saved: BTreeMap<String, Positions> =
            saved.map(BTreeMap::deserialize).transpose()?.unwrap_or_default();
        let reading = Reading {
            needs_start: reading.needs_start
                && reading.resume.as_ref().is_some_and(|positions| positions.contains_key(TABLES)),
            ..reading
        };
        let mut parts = Vec::new();
        for decoder in &workers.decoders {
            let name = &decoder.table.name;
            let mut source = decoder.table.source(&decoder.settings)?;
            if let Input::Address(address) = &mut source.input {
                address.format.wanted = decoder.wanted();
            }
            // The input has to spell its instants in the zone that the decoder reads them in.
            let zone = source.rules.zone.unwrap_or_else(|| settings.zone.clone());
            let settings = Settings { zone, ..settings.clone() };
            let position = saved.remove(name);
            // A table that is new to the job starts where its options say.
            let began_at_oldest = reading.began_at_oldest && position.is_some();
            // What came before a TRUNCATE is not needed.
            let needs_start = reading.needs_start && !occasion.truncates.contains_key(name);
            let reading = Reading { began_at_oldest, needs_start, ..reading.clone() };
            let part = Part::open(
                name,
                source.input,
                position.filter(|_| !restarts && !occasion.rereads(name)),
                &reading,
                &settings,
            );
            parts.push(part.with_context(|| format!("cannot read {name}"))?);
        }
        Inputs::of(TABLES, Sources { parts, next: 0, follows: reading.follows })
    }
}

impl Source for Sources {
    fn refresh(&mut self) -> Result<()> {
        let resting = self.parts.iter_mut().filter_map(|part| part.rest.take().and(part.changes.as_mut()));
        resting.into_iter().try_for_each(Inputs::refresh)
    }

    fn fill(&mut self, chunk: &mut Chunk) -> Result<Step> {
        let count = self.parts.len();
        // Rows without a position come first. They may be a dimension's, and they hold a snapshot open.
        self.next = self.parts.iter().position(|part| part.rows.is_some()).unwrap_or(self.next);
        for at in (self.next..count).chain(0..self.next) {
            let part = &mut self.parts[at];
            if part
                .rest
                .take_if(|(step, since)| self.follows && *step == Step::CaughtUp && since.elapsed() >= REST)
                .is_some()
            {
                part.changes.iter_mut().try_for_each(Inputs::refresh)?;
            }
            let step = if part.rest.is_some() {
                continue;
            } else {
                part.fill(chunk).with_context(|| format!("cannot read {}", part.name))?
            };
            match step {
                Step::Idle => continue,
                Step::Chunk | Step::Part => {
                    chunk.tag = at;
                    part.owes_notice = true;
                }
                Step::CaughtUp | Step::Closed => {
                    part.rest = Some((step, Instant::now()));
                    if !std::mem::take(&mut part.owes_notice) {
                        continue;
                    }
                    chunk.refill(&Arc::default(), 1, |_| ());
                    chunk.tag = count + at;
                }
            }
            self.next = if step == Step::Part { at } else { (at + 1) % count };
            return Ok(if step == Step::Part || self.parts.iter().any(|part| part.rows.is_some()) {
                Step::Part
            } else {
                Step::Chunk
            });
        }
        let ends: Option<Vec<_>> = self.parts.iter().map(|part| Some(part.rest?.0)).collect();
        Ok(ends.map_or(Step::Idle, |ends| {
            if ends.contains(&Step::CaughtUp) { Step::CaughtUp } else { Step::Closed }
        }))
    }

    fn watch(&self, watcher: &mut Watcher) {
        for changes in self.parts.iter().flat_map(|part| &part.changes) {
            changes.watch(watcher);
        }
    }

    fn position(&self) -> Result<Option<serde_json::Value>> {
        let of_part = |part: &Part| {
            Ok((part.name.clone(), part.changes.as_ref().map_or(Ok(Positions::new()), Inputs::positions)?))
        };
        let read = self.parts.iter().filter(|part| part.rows.is_none());
        Ok(Some(serde_json::to_value(read.map(of_part).collect::<Result<BTreeMap<_, _>>>()?)?))
    }

    fn backlog_bytes(&self) -> Option<u64> {
        self.parts.iter().map(|part| part.changes.as_ref()?.backlog_bytes()).sum()
    }

    fn before_commit(&mut self) -> Result<()> {
        self.parts.iter_mut().flat_map(|part| &mut part.changes).try_for_each(Inputs::before_commit)
    }

    fn committed(&mut self) -> Result<()> {
        self.parts.iter_mut().flat_map(|part| &mut part.changes).try_for_each(Inputs::committed)
    }
}
