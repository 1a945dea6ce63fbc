//! Merges sorted files by key.

use anyhow::{Result, ensure};
use smallvec::SmallVec;

use super::pages::{Pages, Purpose};
use super::reader::{Part, Reader};
use crate::systems::lake::rows::{Entry, Page};

/// Puts files together whose keys may overlap, in the order of the keys. No key is in two sections.
pub fn sections(mut parts: Vec<Part>) -> Vec<Vec<Part>> {
    parts.sort_by(|a, b| a.file.keys.cmp(&b.file.keys));
    let mut sections: Vec<Vec<Part>> = Vec::new();
    let mut last_key = Vec::new();
    for part in parts {
        let [first, last] = part.file.keys.clone();
        match sections.last_mut().filter(|_| first <= last_key) {
            Some(section) => section.push(part),
            None => sections.push(vec![part]),
        }
        last_key = last_key.max(last);
    }
    sections
}

/// Lines files up in as few runs as their keys allow, since each run holds a file open.
fn runs_of(mut parts: Vec<Part>) -> Vec<Vec<Part>> {
    parts.sort_by(|a, b| a.file.keys.cmp(&b.file.keys));
    let mut runs: Vec<Vec<Part>> = Vec::new();
    for part in parts {
        match runs.iter_mut().find(|run| run[run.len() - 1].file.keys[1] < part.file.keys[0]) {
            Some(run) => run.push(part),
            None => runs.push(vec![part]),
        }
    }
    runs
}

struct Cursor {
    pages: Pages,
    page: Page,
    at: usize,
}

impl Cursor {
    #[inline(always)]
    fn key(&self) -> &[u8] {
        self.page.key(self.at)
    }

    /// False at the end of the run.
    #[inline]
    fn advance(&mut self, table: &str) -> Result<bool> {
        self.at += 1;
        if self.at < self.page.len() {
            return Ok(true);
        }
        let Some(page) = self.pages.next()? else { return Ok(false) };
        let keys = self.page.last().into_iter().chain(page.entries()).map(|entry| entry.key);
        // A merge would give such a key twice.
        ensure!(
            keys.is_sorted_by(|a, b| a < b),
            "a file of {table} is not sorted by key, or has a key twice; restore it"
        );
        self.page = page;
        self.at = 0;
        Ok(true)
    }
}

/// Gives `each` all entries of one key after another, in the order of the keys.
pub fn for_each_key(
    reader: &Reader,
    parts: Vec<Part>,
    mut each: impl FnMut(&[Entry]) -> Result<()>,
) -> Result<()> {
    let start =
        |run| Cursor { pages: Pages::start(reader, run, Purpose::Merge), page: Page::default(), at: 0 };
    let mut cursors: Vec<_> = runs_of(parts).into_iter().map(start).collect();
    // The cursors that have an entry, with the least key last, and those that are to move on.
    let mut order: Vec<usize> = Vec::new();
    let mut taken: Vec<usize> = (0..cursors.len()).collect();
    loop {
        for number in taken.drain(..) {
            if cursors[number].advance(&reader.table.name)? {
                let key = cursors[number].key();
                order.insert(order.partition_point(|&other| cursors[other].key() > key), number);
            }
        }
        let Some(least) = order.pop() else { return Ok(()) };
        taken.push(least);
        while let Some(same) = order.pop_if(|&mut other| cursors[other].key() == cursors[least].key()) {
            taken.push(same);
        }
        let mut entries = SmallVec::<[Entry; 8]>::new();
        for &number in &taken {
            entries.push(cursors[number].page.get(cursors[number].at));
        }
        each(&entries)?;
    }
}
