//! How far a job has read a table.

use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};

use crate::io::{Address, Positions, Standing};
use crate::record::time::Millis;
use crate::systems::lake::paimon::meta::Snapshot;
use crate::systems::lake::paimon::table::Table;

const FORMAT: u32 = 1;

const AFRESH: &str = "start a new --job with a new output, or give a view --full";

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Position {
    format: u32,
    /// The last one that has been given whole, or 0 if the table had none.
    pub snapshot: i64,
    /// Tells it from another of the same number, after a rollback or in a new table.
    time: Millis,
}

impl Position {
    pub fn behind(snapshot: Option<&Snapshot>) -> Position {
        let (snapshot, time) = snapshot.map_or((0, 0), |snapshot| (snapshot.id, snapshot.time_millis));
        Position { format: FORMAT, snapshot, time }
    }

    pub fn parse(saved: &serde_json::Value) -> Result<Position> {
        ensure!(saved["format"] == FORMAT, "the job's position is from a newer rtdw; upgrade this one");
        Ok(Position::deserialize(saved)?)
    }

    /// The snapshot at this position. Its files are needed to tell what the next one changed.
    pub fn require_snapshot(&self, table: &Table) -> Result<Option<Snapshot>> {
        let id = self.snapshot;
        let snapshot = table.snapshot(id)?;
        if Position::behind(snapshot.as_ref()) == *self {
            return Ok(snapshot);
        }
        if snapshot.is_none() && table.earliest_id()? > Some(id) {
            return Err(self.expired());
        }
        bail!(
            "its snapshot {id} is not the one that the job read, so it was rolled back or made anew; {AFRESH}"
        )
    }

    pub fn expired(&self) -> anyhow::Error {
        anyhow::anyhow!(
            "the job has read up to snapshot {}, and the snapshots that it needs to go on have expired; {AFRESH}",
            self.snapshot
        )
    }
}

pub fn standing(address: &Address, positions: &Positions) -> Result<Standing> {
    let Some(saved) = positions.get(&address.id()) else { return Ok(Standing::default()) };
    let position = Position::parse(saved)?;
    let table = Table::open(address)?;
    let latest = table.latest_id()?;
    if latest != position.snapshot {
        position.require_snapshot(&table)?;
    }
    Ok(Standing {
        position: Some(format!("snapshot {} of {latest}", position.snapshot)),
        ..Standing::default()
    })
}
