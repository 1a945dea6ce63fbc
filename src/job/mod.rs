//! The driver that every tool runs under.
//!
//! A tool supplies a [`Map`], which threads apply to chunks side by side, and a [`Fold`], which sees
//! their results in input order. Neither knows when a commit happens. The `pump` moves chunks through
//! both, the `driver` pauses it at its `cadence`, and a `commit` takes the `outbox` through its steps in
//! the one safe order.

mod cadence;
mod checkpoint;
mod columns;
mod commit;
mod continuity;
mod driver;
mod fill;
pub mod health;
mod losses;
mod merged;
mod needs;
mod open;
mod outbox;
mod output;
mod pipeline;
mod pump;
mod recipe;
mod rejects;
mod replay;
mod saved;
pub mod signals;
mod stats;
mod transform;
pub mod two_passes;
mod verdicts;

use std::path::PathBuf;
use std::time::Duration;

pub use checkpoint::{AlreadyRunning, Signature};
pub use health::Health;
pub(crate) use merged::{MergedTables, Ruling, Sightings};
pub use needs::{Needs, require_column};
pub use open::Job;
pub use output::{Draft, Output};
pub use recipe::{Product, Recipe, Undo};
pub use replay::{Replay, Since, Stage};
pub use saved::{HeldJob, SavedJob, expired_before};
pub use stats::{Stats, Totals, grouped};
pub use transform::{Emitted, Fold, Map, Stateless};
pub use verdicts::{Verdict, Verdicts};

use crate::io::{Address, Settings};
use crate::record::time::Millis;

/// How a run is to go, as the shared flags say.
#[derive(Clone, Debug)]
pub struct Plan {
    pub settings: Settings,
    /// Whether `--home` was given, and so does not move with the working directory.
    pub has_home: bool,
    pub job: Option<String>,
    /// Whether the tool passes its input's records on as they are.
    pub copies_records: bool,
    /// Whether the tool keeps no state of its own under `--home`, so that its job may have copies.
    pub is_shareable: bool,
    /// The time at which a topic starts.
    pub seek: Option<Millis>,
    pub follow: bool,
    /// `--fill` and `--restored`, unless the tool has no such flags.
    pub cures: Option<Cures>,
    pub checkpoint_interval: Duration,
    /// Whether nobody has asked for that interval, so that a large load may take a longer one.
    pub may_put_off_commits: bool,
    pub rejects: Option<Address>,
    /// Whether a bad record is set aside even without `--rejects`.
    pub tolerates_bad_records: bool,
    pub stats: Option<PathBuf>,
    pub signature: Signature,
    /// The flags of the signature that may change when only some days are replayed.
    pub free_in_replay: &'static [&'static str],
    /// The driver adds the outputs, and the inputs that it opens.
    pub recipe: Recipe,
}

/// What a run may do about outputs that are not in step with its job.
#[derive(Clone, Copy, Debug)]
pub struct Cures {
    /// A new output first gets what the old one has.
    pub fills: bool,
    /// The job has been restored from a backup, and its outputs have not.
    pub is_restored: bool,
}

impl Plan {
    /// Makes this the plan of the job `name`, if there is one. Whatever then stops the run counts against it.
    pub fn of_job(self, name: Option<&str>) -> anyhow::Result<Plan> {
        if let Some(name) = name {
            health::watch(checkpoint::JobFolder::path(name, &self.settings)?);
        }
        Ok(Plan { job: name.map(str::to_owned), ..self })
    }

    /// Stops a job that would write to `address` from a `--home` that cron may not find again.
    pub fn require_home_for(&self, address: &Address) -> anyhow::Result<()> {
        anyhow::ensure!(
            self.has_home || self.job.is_none() || address.host().is_none(),
            "a job that writes to {address} needs --home or RTDW_HOME: the default moves with the working directory, and the job would start again"
        );
        Ok(())
    }
}
