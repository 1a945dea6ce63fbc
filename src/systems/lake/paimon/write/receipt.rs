//! A job's last commit to a table, as the file `rtdw/job-NAME.ID` in the table's folder has it.
//!
//! A snapshot names its job and its commit, but it expires. So a job holds expiry back from before each snapshot
//! until it has written this receipt. Invariant: one of the two always shows whether a commit was published.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use crate::io::Epoch;
use crate::record::time::Millis;
use crate::systems::lake::paimon::meta::{Snapshot, consumers};
use crate::systems::lake::paimon::table::Table;

const FORMAT: u32 = 1;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Receipt {
    format: u32,
    pub epoch: Epoch,
    /// The number and the time of the table's snapshot after that commit.
    snapshot: i64,
    time: Millis,
    /// The `-U` that the commit ended with. Applied without its `+U`, it would show a missing row.
    pub held: Option<String>,
}

/// One job's receipts in one table.
pub struct Receipts {
    name: String,
    id: String,
}

impl Receipt {
    pub fn new(epoch: Epoch, snapshot: Option<&Snapshot>, held: Option<String>) -> Receipt {
        let (snapshot, time) = snapshot.map_or((0, 0), |snapshot| (snapshot.id, snapshot.time_millis));
        Receipt { format: FORMAT, epoch, snapshot, time, held }
    }

    /// False if the table was rolled back to before it.
    pub fn stands(&self, table: &Table) -> Result<bool> {
        Ok(match table.snapshot(self.snapshot)? {
            Some(snapshot) => snapshot.time_millis == self.time,
            None => self.snapshot == 0 || table.earliest_id()? > Some(self.snapshot),
        })
    }
}

impl Receipts {
    pub fn new(name: &str, id: &str) -> Receipts {
        Receipts { name: name.to_owned(), id: id.to_owned() }
    }

    /// What its snapshots give as their writer.
    pub fn user(&self) -> String {
        format!("rtdw-{}-{}", self.name, self.id)
    }

    fn path(&self) -> String {
        format!("rtdw/job-{}.{}", self.name, self.id)
    }

    fn consumer(&self) -> String {
        format!("{}{}", consumers::OF_WRITER, self.id)
    }

    pub fn read(&self, table: &Table) -> Result<Receipt> {
        let Some(json) = table.folder.find_json::<serde_json::Value>(&self.path())? else {
            return Ok(Receipt::default());
        };
        ensure!(json["format"] == FORMAT, "{} is from a newer rtdw; upgrade this one", self.path());
        Ok(serde_json::from_value(json)?)
    }

    /// Comes before a commit. Gives the first snapshot that may be that commit's, from this run or an earlier one.
    pub fn begin(&self, table: &Table) -> Result<i64> {
        if let Some(held) = consumers::held_by(&table.folder, &self.consumer())? {
            return Ok(held);
        }
        let next = table.latest_id()? + 1;
        consumers::hold(&table.folder, &self.consumer(), next).map(|()| next)
    }

    pub fn write(&self, table: &Table, receipt: &Receipt) -> Result<()> {
        table.folder.replace(&self.path(), &serde_json::to_vec(receipt)?)
    }

    /// Comes once the receipt is written.
    pub fn end(&self, table: &Table) -> Result<()> {
        consumers::release(&table.folder, &self.consumer())
    }

    pub fn has_namesakes(&self, table: &Table) -> Result<bool> {
        let is_namesake = |file: &String| {
            let parts = file.strip_prefix("job-").and_then(|rest| rest.rsplit_once('.'));
            parts.is_some_and(|(name, id)| name == self.name && id != self.id)
        };
        Ok(table.folder.names_in("rtdw")?.iter().any(is_namesake))
    }
}
