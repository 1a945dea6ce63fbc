//! Moves chunks through a tool: read in turn, map side by side, then fold and stage in input order.
//!
//! Invariant: when the pump returns, every chunk that was read has been staged. The inputs' positions
//! then match the state and the output exactly, which is what lets the driver commit.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use anyhow::Result;

use super::{Emitted, Map, signals};
use crate::format::Chunk;
use crate::io::{Inputs, Step};
use crate::record::schema::Schemas;
use crate::record::time::Period;
use crate::state::take_turns;

/// One thread's buffers, kept from one pumping to the next. Two must never share a cache line.
#[repr(align(128))]
pub struct Worker<Part> {
    pub chunk: Chunk,
    pub part: Part,
    pub out: Emitted,
    /// Those of what the tool makes of the chunk.
    pub schemas: Schemas,
    /// Which of the records that a replay reads a second time count.
    pub replayed: Option<Arc<Period>>,
}

impl<Part> Worker<Part> {
    pub fn map(&mut self, map: &impl Map<Part = Part>) -> Result<()> {
        self.out.clear();
        self.schemas = map.schemas(self.chunk.schemas())?;
        self.out.batch.begin(&self.schemas);
        map.map(&self.chunk, &mut self.part, &mut self.out)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pause {
    /// The deadline passed, or the tool asked for a pause.
    Due,
    Signalled,
    CaughtUp,
    Closed,
}

struct Reading<'a> {
    inputs: &'a mut Inputs,
    deadline: Option<Instant>,
    pause: Option<Pause>,
    /// Whether the last chunk was one behind which no commit may come.
    is_midway: bool,
}

/// `settle` gets each mapped chunk in input order, and returns true to ask for a pause.
pub fn pump<M: Map>(
    inputs: &mut Inputs,
    workers: &mut [Worker<M::Part>],
    map: &M,
    deadline: Option<Instant>,
    settle: impl FnMut(&mut Worker<M::Part>) -> Result<bool> + Send,
) -> Result<Pause> {
    let mut reading = Reading { inputs, deadline, pause: None, is_midway: false };
    let wants_pause = AtomicBool::new(false);
    let next = |worker: &mut Worker<M::Part>| reading.next(&mut worker.chunk, &wants_pause);
    take_turns(workers, next, settle, |worker, (), turn| {
        if worker.chunk.is_reread {
            worker.chunk.periods.extend(worker.replayed.clone());
        }
        worker.map(map)?;
        let settle = turn.wait()?;
        wants_pause.fetch_or(settle(worker)?, Relaxed);
        Ok(())
    })?;
    Ok(reading.pause.unwrap_or(Pause::Due))
}

impl Reading<'_> {
    /// Fills `chunk`, unless it is time to pause.
    fn next(&mut self, chunk: &mut Chunk, wants_pause: &AtomicBool) -> Result<Option<()>> {
        while self.pause.is_none() && (self.is_midway || !wants_pause.load(Relaxed)) {
            if signals::stop_requested() && !self.is_midway {
                self.pause = Some(Pause::Signalled);
                break;
            }
            let step = self.inputs.fill(chunk)?;
            self.is_midway = step == Step::Part;
            self.pause = match step {
                Step::Part => None,
                Step::CaughtUp => Some(Pause::CaughtUp),
                Step::Closed => Some(Pause::Closed),
                _ => self.deadline.filter(|&deadline| Instant::now() >= deadline).map(|_| Pause::Due),
            };
            if matches!(step, Step::Chunk | Step::Part) {
                return Ok(Some(()));
            }
        }
        Ok(None)
    }
}
