//! What a rewind leaves for a job to do, and which records that concerns.

use serde::{Deserialize, Serialize};

use crate::record::time::{Millis, Period, Window, Zone};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Replay {
    /// The event time from which the outputs were taken back. `None` is all of them.
    pub from: Option<Millis>,
    /// Of the records that are read a second time, only these count. `None` is all.
    pub only: Option<Since>,
    /// For a view: whether its records were taken back, so that it has no result to compute again.
    #[serde(default)]
    pub is_by_records: bool,
    /// Which of its records those were, unless all.
    #[serde(default)]
    pub cut: Option<Since>,
    pub stage: Stage,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Stage {
    /// Outputs are being taken back, so the job must not run.
    Cutting,
    /// The job has not committed since. Its state is still the old one, and its flags may change.
    Fresh,
    /// It has yet to reach the end of its input.
    Begun,
}

/// The records from an event time on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Since {
    pub from: Millis,
    /// The field with the time, if it is not one of the usual ones.
    pub field: Option<String>,
}

impl Since {
    pub fn period(&self, zone: &Zone) -> Period {
        Period {
            window: Window { from: Some(self.from), until: None },
            field: self.field.clone(),
            zone: zone.clone(),
            // It stands where it did, and a second one would take the earlier days with it.
            has_timeless_notices: false,
            cure: "rewind with --time FIELD, or --from start",
        }
    }
}
