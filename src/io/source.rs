//! What an input must do: give chunks of records, and say where a later run goes on.

use std::collections::BTreeMap;

use anyhow::{Result, bail};

use super::{Address, Offsets, ReadingJob, Shared, Watcher};
use crate::format::Chunk;
use crate::record::time::{Millis, Window};

pub trait Source: Send {
    /// Looks at what is there now. `fill` gives that much, so a run ends though its input grows.
    fn refresh(&mut self) -> Result<()> {
        Ok(())
    }

    fn fill(&mut self, chunk: &mut Chunk) -> Result<Step>;

    /// Says what a follower that has caught up waits for.
    fn watch(&self, watcher: &mut Watcher) {
        watcher.poll();
    }

    /// Where a later run starts, after every chunk given so far. A pipe has no such place.
    fn position(&self) -> Result<Option<serde_json::Value>> {
        Ok(None)
    }

    /// For a source that is made of several inputs, their own positions. A job keeps them beside this one's.
    fn positions_of_parts(&self) -> Result<Positions> {
        Ok(Positions::new())
    }

    /// That place, for people.
    fn describe_position(&self) -> Option<String> {
        None
    }

    /// Moves the position so that all it has given and still holds comes again, in chunks that say so.
    /// Returns when the newest of what it no longer holds was written.
    fn reread(&mut self) -> Result<Option<Millis>> {
        bail!("it cannot be read again")
    }

    /// Whether it is in a format that writes NULL and empty text alike.
    fn conflates_empty(&self) -> bool {
        false
    }

    /// How much `fill` has still to give, if that is known.
    fn backlog_bytes(&self) -> Option<u64> {
        None
    }

    /// Refuses a commit that another job's reading would make wrong.
    fn before_commit(&mut self) -> Result<()> {
        Ok(())
    }

    /// Hears that all it has given is committed.
    fn committed(&mut self) -> Result<()> {
        Ok(())
    }

    /// Itself, if copies of the job split it between them.
    fn shared(&mut self) -> Option<&mut dyn Shared> {
        None
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Chunk,
    /// A chunk behind which no commit may come, such as the start of a transaction.
    Part,
    /// More is to come, but not yet.
    Idle,
    /// Everything that `refresh` saw has been given.
    CaughtUp,
    /// Nothing more can ever come.
    Closed,
}

/// Each input's position, by the input's id.
pub type Positions = BTreeMap<String, serde_json::Value>;

/// How inputs are to be read.
#[derive(Clone, Debug, Default)]
pub struct Reading {
    /// Where an earlier run stopped. `None` reads everything once, to its very end.
    pub resume: Option<Positions>,
    /// Whether the run waits for an input that does not exist yet.
    pub follows: bool,
    /// Time folders outside it are not opened.
    pub window: Window,
    /// A topic starts at its first message from this time on.
    pub seek: Option<Millis>,
    pub job: Option<ReadingJob>,
    /// The output, if the tool copies its records there. A source may have more to say to a table than to a stream.
    pub copied_to: Option<Address>,
    /// Whether that output makes more of a change than to keep it as the last row of its own key.
    pub is_merged: bool,
    /// Whether a stream must still have its very first record.
    pub needs_start: bool,
    /// From `?from=`: a reader that begins now must find all that was written since this time.
    pub needs_since: Option<Millis>,
    /// Whether the job once began at a topic's oldest message, although its address names a start that moves.
    pub began_at_oldest: bool,
}

impl Reading {
    /// Where an earlier run stopped in the input with this id.
    pub fn saved(&self, id: &str) -> Option<&serde_json::Value> {
        self.resume.as_ref()?.get(id)
    }
}

/// A source, with the id that a job files its position under.
pub type NamedSource = (String, Box<dyn Source>);

/// Where a job stands in one input.
#[derive(Default)]
pub struct Standing {
    pub position: Option<String>,
    pub unread_bytes: Option<u64>,
    pub unread_messages: Option<u64>,
    /// Why the backlog is not known, although the position is.
    pub doubt: Option<String>,
}

/// What [`System::reread`](super::System::reread) has found.
#[derive(Default)]
pub struct Reread {
    /// Whether some of what is needed may have expired.
    pub is_cut_short: bool,
    /// Where reading begins again, for an output that keeps the job's offsets.
    pub offsets: Offsets,
}

pub fn expired_since(address: &Address) -> String {
    format!(
        "records from its ?from= on may have expired from {address}, which would leave a gap; choose a later time, or accept that with expired=skip on this input"
    )
}

pub fn expired_start(address: &Address) -> String {
    format!(
        "the start of {address} has expired, so the result cannot be computed again; --migrate carries an edit over without it, or start a new --job on what is left, with a new output"
    )
}
