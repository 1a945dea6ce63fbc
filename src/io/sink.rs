//! What an output must do: stage records unseen, seal them durably, and publish them once.

use anyhow::{Result, bail};

use super::{Claim, Offsets};
use crate::format::Batch;
use crate::record::schema::Schemas;

/// Counts a writer's commits, from 1.
pub type Epoch = u64;

/// What a sink needs to publish the records that it sealed. It is saved in the job's checkpoint.
pub type Pending = serde_json::Value;

pub trait Sink: Send {
    /// An empty batch in the form that `stage` takes.
    fn batch(&self) -> Batch;

    /// Hears what its records will be like, in case none comes and a file must still name its columns.
    fn expect(&mut self, _schemas: &Schemas) {}

    /// Takes records, and their schemas with them. No reader sees them yet, unless the sink is a pipe.
    fn stage(&mut self, batch: &Batch) -> Result<()>;

    /// Has the next commit put an empty file in one of its folders, behind that commit's records.
    fn mark(&mut self, _folder: &str, _name: &str) {}

    /// Makes what was staged durable. `None` if there is nothing to publish.
    fn seal(&mut self) -> Result<Option<Pending>>;

    /// Shows sealed records to readers. After a crash it runs again, and must then repeat nothing.
    fn publish(&mut self, epoch: Epoch, pending: &Pending) -> Result<()>;

    /// The writer's last epoch that reached this sink, 0 for none, if the sink keeps count.
    fn last_epoch(&self) -> Result<Option<Epoch>> {
        Ok(None)
    }

    /// Why it may lack commits that the job made, and what to do, if restoring it is no cure.
    fn advice_on_lost_commits(&self) -> Option<&'static str> {
        None
    }

    /// Whether it holds commits of a job with the writer's name and another id, whose folder must be gone.
    fn has_namesake_commits(&mut self) -> Result<bool> {
        Ok(false)
    }

    /// Whether it is a table that never had a row, or a file or folder that holds no record.
    fn is_unwritten(&self) -> Result<bool> {
        Ok(false)
    }

    /// Whether a TRUNCATE takes only the rows of the table that it names.
    fn truncates_by_table(&self) -> bool {
        false
    }

    /// The tables, as `DB.TABLE`, that any writer has brought rows of, as far as it knows.
    fn source_tables(&self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// Removes what the writer staged in an earlier run and never committed.
    fn sweep(&mut self) -> Result<()> {
        Ok(())
    }

    /// Does what time alone has made due. Called at the end of each run, and every second of `--follow`.
    fn maintain(&mut self) -> Result<()> {
        Ok(())
    }

    /// Whether publishing what is staged rewrites much of the output, and would cost little more if it came later.
    fn is_loading(&self) -> bool {
        false
    }

    /// Whether copies of a job can write here, through the three methods below.
    fn keeps_offsets(&self) -> bool {
        false
    }

    /// Whether what is staged is as much as one transaction should hold.
    fn is_full(&self) -> bool {
        false
    }

    /// The committed offsets of those of `partitions` that the job named `group` has any for.
    fn offsets(&mut self, _group: &str, _partitions: &[String]) -> Result<Offsets> {
        Ok(Offsets::new())
    }

    /// In one transaction: shows the sealed records, if any, moves the offsets, and records `epoch`.
    /// Fails with [`Overtaken`], having changed nothing, unless the offsets stand as `claim.from` says.
    /// A later run never repeats it.
    fn publish_claimed(&mut self, _epoch: Epoch, _pending: Option<&Pending>, _claim: &Claim) -> Result<()> {
        bail!("this output keeps no offsets")
    }
}

/// Who writes to a sink.
#[derive(Clone, Debug, PartialEq)]
pub enum Writer {
    /// A run without `--job`, which commits once, at its end.
    Once,
    /// A run with `--follow` and without `--job`, which commits many times and leaves no state.
    Following,
    /// The id is random, so a job that is started afresh under an old name is a new writer.
    /// A table that delivers its changelog counts as a job. `dir` is the job's or the table's own folder.
    Job { name: String, id: String, dir: std::path::PathBuf },
}

impl Writer {
    pub fn job_id(&self) -> Option<&str> {
        match self {
            Writer::Job { id, .. } => Some(id),
            _ => None,
        }
    }
}
