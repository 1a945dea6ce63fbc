//! The groups of each day that this run has touched.

use std::collections::BTreeMap;

use anyhow::Result;
use rtdw::state::keyed::{self, Keyed, Spaces, State};

use crate::group::Group;
use crate::state::Day;

pub struct Days {
    pub spaces: Spaces,
    tables: BTreeMap<Day, Keyed<Group>>,
}

impl Days {
    pub fn new(spaces: Spaces) -> Days {
        Days { spaces, tables: BTreeMap::new() }
    }

    #[inline]
    pub fn table(&mut self, day: Day) -> &mut Keyed<Group> {
        self.tables.entry(day).or_insert_with(|| Keyed::new(self.spaces.space(day.into(), None)))
    }

    pub fn relieve(&mut self) -> Result<()> {
        if self.spaces.is_nearly_full() {
            keyed::relieve(
                &self.spaces,
                self.tables.values_mut().map(|table| table as &mut dyn State).collect(),
            )?;
        }
        Ok(())
    }

    /// Forgets each day that it does not `keep`.
    pub fn retain(&mut self, keep: impl Fn(Day) -> bool) {
        self.tables.retain(|&day, _| keep(day));
        self.spaces.retain(|day| keep(day as Day));
    }

    pub fn save(&mut self) -> Result<()> {
        self.tables.values_mut().try_for_each(|table| table.save().map(drop))
    }
}
