//! What is kept of one group: its totals, and the visitors that it has had.
//!
//! Each day's groups are a space of their own, so a day expires as a whole.

use anyhow::{Context, Result};
use rtdw::state::keyed::{Members, Region, Saving, Stored};

use crate::state::{self, Day};

const USERS: usize = 1;

#[derive(Default)]
pub struct Group {
    pub pv: u64,
    uv: u64,
    /// The JSON object of its key.
    pub label: Vec<u8>,
    /// The id that it had in format 1, or 0.
    pub old_id: u64,
    pub users: Members,
    /// Whether it is listed to be written out.
    pub is_listed: bool,
}

impl Group {
    pub fn region_of_users(region: Region) -> Region {
        region.part(USERS)
    }

    /// Counts the visitors that have been added since it was last asked.
    pub fn uv(&mut self, region: Region) -> Result<u64> {
        self.uv += self.users.settle(region.part(USERS))?;
        Ok(self.uv)
    }

    pub fn count_visitor(&mut self) {
        self.uv += 1;
    }

    pub fn set_label(&mut self, label: &[u8], region: Region) {
        region.resize(self.label.len(), label.len());
        self.label = label.to_vec();
    }

    /// Format 1 kept only the start of a very long visitor, with a digest. A group from then goes on that way.
    pub fn as_in_format_1(&self, day: Day, user: &[u8]) -> Option<Vec<u8>> {
        if self.old_id == 0 { None } else { state::shortened_user(day, self.old_id, user) }
    }
}

impl Stored for Group {
    fn load(head: &[u8]) -> Result<Group> {
        let (numbers, label) = head.split_first_chunk::<24>().context("the job's state is damaged")?;
        let number = |at: usize| u64::from_le_bytes(numbers.as_chunks().0[at]);
        Ok(Group {
            old_id: number(0),
            pv: number(1),
            uv: number(2),
            label: label.to_vec(),
            ..Group::default()
        })
    }

    fn save(&mut self, to: &mut Saving) -> Result<()> {
        let numbers = [self.old_id, self.pv, self.uv(to.region)?];
        to.head.extend(numbers.map(u64::to_le_bytes).as_flattened());
        to.head.extend_from_slice(&self.label);
        self.users.save_as(USERS, to)
    }

    fn is_empty(&self) -> bool {
        self.pv == 0
    }

    fn heap_bytes(&self) -> usize {
        self.label.len() + self.users.heap_bytes()
    }
}
