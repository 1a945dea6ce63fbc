//! Carries what records need of their table, from the threads that check them to the sink.
//!
//! Each thread's needs form a chain, and a staged record names the last link so far. So the sink meets the needs in
//! the order of the records, whichever thread came first, and even if the record that raised one was dropped.

use std::sync::{Mutex, MutexGuard};

use super::column::Need;

/// Numbers a link, from 1.
pub type LinkNumber = u32;

pub const NO_LINK: LinkNumber = 0;

#[derive(Default)]
pub struct Needs(Mutex<Vec<Link>>);

struct Link {
    previous: LinkNumber,
    /// A column's name and its need, until the sink has taken them.
    need: Option<(String, Need)>,
}

impl Needs {
    fn links(&self) -> MutexGuard<'_, Vec<Link>> {
        self.0.lock().expect("a panic ends the process")
    }

    pub fn add(&self, previous: LinkNumber, column: &str, need: Need) -> LinkNumber {
        let mut links = self.links();
        links.push(Link { previous, need: Some((column.to_owned(), need)) });
        links.len() as LinkNumber
    }

    /// Those up to `last` that have not been taken yet, the oldest first.
    pub fn take(&self, mut last: LinkNumber) -> Vec<(String, Need)> {
        let mut links = self.links();
        let mut taken = Vec::new();
        while last != NO_LINK
            && let Some(need) = links[last as usize - 1].need.take()
        {
            taken.push(need);
            last = links[last as usize - 1].previous;
        }
        taken.reverse();
        taken
    }
}
