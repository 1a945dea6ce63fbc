//! A job's input as its checkpoint records it, so that others can tell how far the job has read.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::{Address, Inputs, Positions, Reading, Settings, Standing, systems};

/// The input that holds the positions of a view's tables.
pub const TABLES: &str = "tables";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Link {
    /// Several only if all are files, which share one position.
    pub addresses: Vec<String>,
    /// The name of the view's table that reads it.
    pub table: Option<String>,
    /// Whether it is a database's log. Its addresses are then only names for people.
    #[serde(rename = "is_capture")]
    pub is_log: bool,
    /// For a log: how to reach it, to ask how long it is.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reached_by: Vec<String>,
}

impl Link {
    pub fn all_of(addresses: &[Address]) -> Vec<Link> {
        let (files, others): (Vec<_>, Vec<_>) = addresses.iter().partition(|address| address.is_files());
        let groups = [files].into_iter().chain(others.into_iter().map(|address| vec![address]));
        groups.filter(|group| !group.is_empty()).map(|group| Link::of(&group)).collect()
    }

    fn of(group: &[&Address]) -> Link {
        group[0].system().log_link(group[0]).unwrap_or_else(|| Link {
            addresses: group.iter().map(|address| address.saved()).collect(),
            table: None,
            is_log: false,
            reached_by: Vec::new(),
        })
    }

    pub fn of_log(names: Vec<String>, reached_by: Vec<String>) -> Link {
        Link { addresses: names, table: None, is_log: true, reached_by }
    }

    /// None for a log.
    pub fn parsed(&self) -> Result<Vec<Address>> {
        self.addresses.iter().filter(|_| !self.is_log).map(|text| Address::parse(text)).collect()
    }

    /// Of a job's `positions`, those among which this input's is.
    pub fn positions_in(&self, positions: &Positions) -> Result<Positions> {
        let Some(table) = &self.table else { return Ok(positions.clone()) };
        let own = positions.get(TABLES).and_then(|tables| tables.get(table));
        Ok(own.map(BTreeMap::deserialize).transpose()?.unwrap_or_default())
    }

    /// Puts `own` among a job's `positions`, where [`Link::positions_in`] finds them.
    pub fn set_positions(&self, own: Positions, positions: &mut Positions) -> Result<()> {
        match &self.table {
            Some(table) => {
                positions.entry(TABLES.to_owned()).or_default()[table] = serde_json::to_value(own)?
            }
            None => positions.extend(own),
        }
        Ok(())
    }

    /// The input, as the job's next run would open it. For streams and files only.
    pub fn open(&self, positions: &Positions, settings: &Settings) -> Result<Inputs> {
        let reading = Reading { resume: Some(self.positions_in(positions)?), ..Reading::default() };
        Inputs::open(&self.parsed()?, &reading, settings)
    }

    pub fn standing(&self, positions: &Positions, settings: &Settings) -> Result<Standing> {
        let own = self.positions_in(positions)?;
        if self.is_log {
            let standing = systems().iter().find_map(|system| system.log_standing(self, &own).transpose());
            return Ok(standing.transpose()?.unwrap_or_default());
        }
        let address = self.parsed()?.into_iter().next().context("the stored state is damaged")?;
        if let Some(standing) = address.system().standing(&address, &own, settings)? {
            return Ok(standing);
        }
        if !address.is_stream() && !address.is_files() {
            return Ok(Standing::default());
        }
        let inputs = self.open(positions, settings)?;
        Ok(Standing {
            position: inputs.describe_position(),
            unread_bytes: inputs.backlog_bytes(),
            ..Standing::default()
        })
    }
}
