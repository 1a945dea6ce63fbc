//! Writes records to an output outside the pump, as a fold does with its results.

use anyhow::Result;

use super::outbox::Outbox;
use crate::format::Batch;
use crate::io::refusals;
use crate::record::{Bad, Object};

/// Records for one output that are not staged yet. Any thread may make them.
pub struct Draft {
    number: usize,
    batch: Batch,
    /// The records that the output cannot hold, with the causes.
    refused: Vec<(Vec<u8>, String)>,
}

impl Draft {
    fn new(outbox: &Outbox, number: usize) -> Draft {
        Draft { number, batch: outbox.batch(number), refused: Vec::new() }
    }

    #[inline]
    pub fn push(&mut self, fill: impl FnOnce(&mut Object) -> Result<()>) -> Result<()> {
        let savepoint = self.batch.savepoint();
        if let Err(error) = self.batch.push(fill) {
            let Bad(cause) = error.downcast()?;
            self.refused.push((self.batch.failed_record(savepoint).to_vec(), cause));
            self.batch.rewind(savepoint);
        }
        Ok(())
    }

    /// Adds one line of JSON that is known to be valid, or for a raw output any line.
    pub fn push_line(&mut self, line: &[u8]) -> Result<()> {
        let savepoint = self.batch.savepoint();
        if let Err(error) = self.batch.push_line(line) {
            let Bad(cause) = error.downcast()?;
            self.refused.push((line.to_vec(), cause));
            self.batch.rewind(savepoint);
        }
        Ok(())
    }

    /// Whether it should be staged now. A refusal may have to stop the run.
    #[inline]
    pub fn is_due(&self, most_bytes: usize) -> bool {
        self.batch.bytes().len() >= most_bytes || !self.refused.is_empty()
    }

    /// Empties it, and sets aside what was refused if `--rejects` allows that. Says how many records it had.
    fn stage(&mut self, outbox: &mut Outbox) -> Result<u64> {
        let count = self.batch.rows() + self.refused.len() as u64;
        for (record, cause) in self.refused.drain(..) {
            refusals::before_commit(&outbox.address(self.number).to_string(), &record, &cause)?;
        }
        outbox.stage(self.number, &self.batch)?;
        self.batch.clear();
        Ok(count)
    }
}

pub struct Output<'a> {
    outbox: &'a mut Outbox,
    draft: Draft,
    /// How much is best staged at once.
    pub batch_bytes: usize,
    written: u64,
}

impl Output<'_> {
    /// Returns how many records `write` wrote.
    pub(super) fn with(
        outbox: &mut Outbox,
        number: usize,
        batch_bytes: usize,
        write: impl FnOnce(&mut Output) -> Result<()>,
    ) -> Result<u64> {
        let mut output = Output { draft: Draft::new(outbox, number), outbox, batch_bytes, written: 0 };
        write(&mut output)?;
        Ok(output.written + output.draft.stage(output.outbox)?)
    }

    pub fn push(&mut self, fill: impl FnOnce(&mut Object) -> Result<()>) -> Result<()> {
        self.draft.push(fill)?;
        self.stage_if_due()
    }

    /// Adds one line of JSON that is known to be valid, or for a raw output any line.
    pub fn push_line(&mut self, line: &[u8]) -> Result<()> {
        self.draft.push_line(line)?;
        self.stage_if_due()
    }

    fn stage_if_due(&mut self) -> Result<()> {
        if self.draft.is_due(self.batch_bytes) {
            self.written += self.draft.stage(self.outbox)?;
        }
        Ok(())
    }

    /// An empty draft for the job's output `number`, which need not be this one.
    pub fn draft(&self, number: usize) -> Draft {
        Draft::new(self.outbox, number)
    }

    pub(crate) fn mark(&mut self, number: usize, folder: &str, name: &str) {
        self.outbox.sink_mut(number).mark(folder, name);
    }

    /// Empties a draft into its output.
    pub fn stage(&mut self, draft: &mut Draft) -> Result<()> {
        self.written += draft.stage(self.outbox)?;
        Ok(())
    }
}
