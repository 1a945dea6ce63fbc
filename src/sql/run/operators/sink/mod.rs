//! Ends a tree. It nets a commit's changes in its `buffer`, and its `emitter` has the `writer` spell them.
//!
//! Where it has to, it also keeps the whole `result`. Changes that outgrow the buffer wait in an inbox, by the
//! hash of their key, and `shards` net and write them side by side.

mod buffer;
mod drafter;
mod emitter;
mod result;
mod shards;
mod writer;

use std::any::Any;

use anyhow::{Result, bail, ensure};
use buffer::Buffer;
pub use drafter::Drafter;
use emitter::Emitter;
use result::Kept;
use writer::{Outlet, Writer};

use crate::io::Place;
use crate::job::Output;
use crate::record::Op;
use crate::record::time::Period;
use crate::sql::connect::{Flow, Style};
use crate::sql::plan::refresh::Refresh;
use crate::sql::run::graph::{Node, Operator, Out};
use crate::sql::run::inbox::Inbox;
use crate::sql::run::rows::Slice;
use crate::sql::run::state::{Space, State};
use crate::sql::syntax::At;
use crate::sql::value::Datum;

/// More than these are worth other threads.
const MANY_CHANGES: usize = 1 << 16;

/// How much a chunk may grow on its way through a passage.
const DRAFTED_BATCHES: usize = 8;

/// What a sink does besides writing changes.
#[derive(Default)]
pub struct SinkTasks {
    /// The job's output, unless nothing is written as it comes.
    pub output: Option<usize>,
    /// Where it keeps the result, if it does.
    pub result: Option<Space>,
    /// While a result is computed anew: where the old one is, and that's `_key`.
    pub replaced: Option<(Space, String)>,
    /// Whether what was written before has first to be emptied.
    pub truncates: bool,
    /// Whether it must write nothing before the input's end.
    pub waits: bool,
    pub start: Option<Start>,
}

/// What a sink does with its result before any row comes.
pub enum Start {
    /// It takes the rows of the result that it replaces. Each column has the name that it had there, if any.
    Reshape(Vec<Option<String>>),
    /// A rewind has taken the rows of this period out of its output, or all.
    Forget(Option<Period>),
    /// Its output has rows that the job has forgotten, so it gets them all again.
    WriteAgain,
}

pub struct Sink {
    emitter: Emitter,
    output: Option<usize>,
    key: Option<Vec<usize>>,
    /// Whether rows go out as they come.
    is_direct: bool,
    waits: bool,
    minds_order: bool,
    required: Vec<(usize, String)>,
    drops_null_rows: bool,
    at: At,
    name: String,
    buffer: Buffer,
    /// With the memory that the buffer may take before that. An ordered result has none, since its rows would lose
    /// their order there, and it has a limit anyway.
    inbox: Option<(Inbox, usize)>,
    is_ordered: bool,
    replaced: Option<(Kept, String)>,
    truncates: bool,
    start: Option<Start>,
}

/// A later row may replace an earlier one, and whoever reads a stream of inserts may count on their order.
fn minds_order(refresh: &Refresh, is_direct: bool) -> bool {
    let address = refresh.sink.target.as_ref().map(|target| &target.address);
    let is_batch = address.is_none_or(|address| address.is_files() || address.place == Place::Stdio);
    refresh.merges()
        || refresh.key.as_ref().is_some_and(|key| !refresh.plan.is_unique_by(key))
        || (is_direct && !is_batch)
}

impl Sink {
    pub fn new(refresh: &Refresh, tasks: SinkTasks) -> Sink {
        let width = refresh.fields().len();
        // A result is kept in the order of its keys.
        let key = if refresh.is_ordered { Some(vec![width]) } else { refresh.key.clone() };
        let kept =
            |space| Kept::new(space, key.clone().filter(|_| refresh.is_ordered || !refresh.needs_ids()));
        let only_adds = refresh.plan.flow() == Flow::Inserts || refresh.sink.style == Style::Inserts;
        let is_direct = (only_adds && !tasks.waits) || refresh.plan.is_sorted();
        Sink {
            emitter: Emitter {
                writer: Writer::new(refresh),
                result: tasks.result.map(kept),
                width,
                is_keyed: key.is_some(),
            },
            output: tasks.output,
            is_direct,
            waits: tasks.waits,
            minds_order: minds_order(refresh, is_direct),
            required: refresh.required.iter().map(|&at| (at, refresh.plan.fields[at].name.clone())).collect(),
            drops_null_rows: refresh.settings.drops_null_rows,
            at: refresh.plan.at,
            name: refresh.name.clone(),
            buffer: Buffer::default(),
            inbox: None,
            is_ordered: refresh.is_ordered,
            replaced: tasks.replaced.map(|(space, key)| (kept(space), key)),
            truncates: tasks.truncates,
            start: tasks.start,
            key,
        }
    }

    pub fn of(node: &mut Node) -> Option<&mut Sink> {
        (&mut *node.operator as &mut dyn Any).downcast_mut()
    }

    pub fn needs_inbox(&self) -> bool {
        !self.is_direct && !self.is_ordered
    }

    pub fn set_inbox(&mut self, memory_bytes: usize) {
        self.inbox = Some((Inbox::new(memory_bytes), memory_bytes / 2));
    }

    pub fn is_final(&self) -> bool {
        self.output.is_none()
    }

    pub fn key_json(&self) -> &str {
        &self.emitter.writer.key_json
    }

    fn accepts(&self, row: &[Datum]) -> Result<bool> {
        match self.required.iter().find(|(at, _)| row[*at].is_null()) {
            Some((_, name)) if !self.drops_null_rows => {
                bail!(
                    "{}: a row has NULL in {name}, which is NOT NULL or in the key; filter it, or SET 'table.exec.sink.not-null-enforcer' = 'DROP'; the row for {} is {}",
                    self.at,
                    self.name,
                    self.emitter.writer.show(row)
                )
            }
            found => Ok(found.is_none()),
        }
    }

    /// The output to write to now, if there is one. It first gets any TRUNCATE that it is owed.
    fn begin_writing(&mut self, output: &mut Output) -> Result<Option<usize>> {
        let number = self.output.filter(|_| self.replaced.is_none());
        if number.is_some() && std::mem::take(&mut self.truncates) {
            Outlet::with(output, number, |outlet| {
                outlet.map_or(Ok(()), |outlet| self.emitter.writer.truncate(outlet))
            })?;
        }
        Ok(number)
    }

    fn write_directly(&mut self, rows: Slice, output: &mut Output) -> Result<()> {
        let number = self.begin_writing(output)?;
        Outlet::with(output, number, |mut outlet| {
            for (row, weight) in rows.iter() {
                ensure!(
                    weight > 0,
                    "{}: the query has taken a row back, and its sink can only be added to",
                    self.at
                );
                for _ in 0..weight * i64::from(self.accepts(row)?) {
                    self.emitter.write(Op::Insert, row, outlet.as_deref_mut())?;
                }
            }
            Ok(())
        })
    }

    /// `None` unless it writes each row as it comes, and keeps nothing of it.
    pub fn drafter(&self, output: &Output) -> Option<Drafter> {
        let Emitter { writer, result, .. } = &self.emitter;
        if !self.is_direct
            || self.is_ordered
            || result.is_some()
            || self.replaced.is_some()
            || writer.numbers_rows()
        {
            return None;
        }
        Some(Drafter {
            writer: writer.clone(),
            required: self.required.iter().map(|(at, _)| *at).collect(),
            draft: output.draft(self.output?),
            most_bytes: DRAFTED_BATCHES * output.batch_bytes,
        })
    }

    pub fn stage(&mut self, drafter: &mut Drafter, output: &mut Output) -> Result<()> {
        self.begin_writing(output)?;
        output.stage(&mut drafter.draft)
    }

    pub fn start(&mut self, output: &mut Output) -> Result<()> {
        let Some(start) = self.start.take() else { return Ok(()) };
        let number = self.begin_writing(output)?;
        let Emitter { writer, result: Some(result), .. } = &mut self.emitter else { return Ok(()) };
        match (start, &mut self.replaced) {
            (Start::Reshape(sources), Some((old, _))) => {
                result.take_over(old, |row, fields| writer.respell(row, &sources, fields))
            }
            (Start::Reshape(_), None) => Ok(()),
            (Start::Forget(period), _) => result.forget(period.as_ref()),
            (Start::WriteAgain, _) => Outlet::with(output, number, |outlet| {
                outlet.map_or(Ok(()), |outlet| result.write_again(writer, outlet))
            }),
        }
    }

    /// Writes how the new result differs from the one that it replaces.
    pub fn replace(&mut self, output: &mut Output) -> Result<()> {
        let Emitter { writer, result, .. } = &mut self.emitter;
        let (Some((mut old, old_key)), Some(new)) = (self.replaced.take(), result) else { return Ok(()) };
        Outlet::with(output, self.output, |outlet| match outlet {
            Some(outlet) => new.write_difference((&mut old, &old_key), writer, outlet),
            None => Ok(()),
        })
    }

    /// Writes the result's rows, with nothing but their columns.
    pub fn write_result(&mut self, output: &mut Output) -> Result<()> {
        self.emitter.result.iter_mut().try_for_each(|result| result.write_rows(output))
    }
}

impl Operator for Sink {
    fn push(&mut self, _: usize, rows: Slice, out: &mut Out) -> Result<()> {
        if self.is_direct {
            return self.write_directly(rows, out.output());
        }
        for (row, weight) in rows.iter() {
            if self.accepts(row)? {
                self.buffer.push(self.key.as_deref().unwrap_or_default(), row, weight);
            }
        }
        if let Some((inbox, most_bytes)) = &mut self.inbox
            && (!inbox.is_empty()
                || self.buffer.len() > MANY_CHANGES
                || self.buffer.memory_bytes() > *most_bytes)
        {
            let is_first = inbox.is_empty();
            self.buffer.move_to(inbox, self.key.is_some())?;
            if is_first {
                self.buffer = Buffer::default();
            }
        }
        Ok(())
    }

    fn flush(&mut self, out: &mut Out) -> Result<()> {
        let context = out.context;
        let number = self.begin_writing(out.output())?;
        if let Some(pieces) = self.inbox.as_mut().and_then(|(inbox, _)| inbox.take(context.sort_bytes)) {
            return shards::write(pieces, &mut self.emitter, number, context, out.output());
        }
        if self.buffer.len() == 0 {
            return Ok(());
        }
        let mut buffer = std::mem::take(&mut self.buffer);
        buffer.needs_sorting |= self.waits;
        Outlet::with(out.output(), number, |outlet| self.emitter.write_buffer(&mut buffer, outlet))
    }

    fn tables(&mut self) -> Vec<&mut dyn State> {
        self.emitter.result.iter_mut().map(Kept::table).collect()
    }

    fn minds_order(&self) -> bool {
        self.minds_order
    }
}
