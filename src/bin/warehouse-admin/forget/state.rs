//! Takes a person out of a job's folder. A view's state has a layout, and the SQL engine edits that. The other tools
//! keep rows as JSON, and `uv-dedupe` its visitors as text.

use std::borrow::Cow;

use anyhow::Result;
use rtdw::io::Settings;
use rtdw::job::health;
use rtdw::record::Person;
use rtdw::sql::{self, Erased};
use rtdw::state::keyed::{Eraser, Spaces};
use rtdw::state::{Store, View, durable};

use crate::graph::Node;

/// Starts the key of a record that `dim-join --wait` holds.
const WAITING: u8 = b'w';

struct RowEraser<'a> {
    person: &'a Person,
    /// The column whose values are the items.
    item_column: Option<&'a str>,
    count: u64,
}

impl Eraser for RowEraser<'_> {
    fn keeps_key(&mut self, _: &[u8], head: &[u8]) -> Result<bool> {
        let is_own = self.person.has_row_in(head);
        self.count += u64::from(is_own);
        Ok(!is_own)
    }

    /// A visitor stays counted.
    fn keeps_item(&mut self, _: usize, item: &[u8], _: i64) -> Result<bool> {
        let is_own = self
            .item_column
            .is_some_and(|column| self.person.values_of(column).any(|value| value.as_bytes() == item));
        self.count += u64::from(is_own);
        Ok(!is_own)
    }
}

pub fn forget(job: &Node, person: &Person, is_dry_run: bool, settings: &Settings) -> Result<Erased> {
    let Some(store) = Store::open(&job.saved.dir)? else { return Ok(Erased::default()) };
    let mut erased = match sql::forget(&store, person, is_dry_run, settings)? {
        Some(erased) => erased,
        None => {
            let memory_bytes = settings.budget().keyed_state();
            let spaces = if is_dry_run {
                Spaces::look_at(&store, memory_bytes)?
            } else {
                Spaces::open(&store, memory_bytes)?
            };
            let mut eraser = RowEraser { person, item_column: job.saved.signature.get("--user"), count: 0 };
            for id in spaces.ids() {
                spaces.space(id, None).erase(&mut eraser)?;
            }
            if !is_dry_run {
                store.update(|txn| spaces.commit(txn))?;
                spaces.committed();
            }
            Erased { count: eraser.count, has_traces: false }
        }
    };
    let is_waiting = |key: &[u8], value: &[u8]| {
        job.saved.health.tool == "dim-join" && key[0] == WAITING && person.has_row_in(value)
    };
    for pair in store.read()?.scan(&[WAITING], b"")? {
        let (key, value) = pair?;
        erased.count += u64::from(is_waiting(key, value));
    }
    if is_dry_run {
        return Ok(erased);
    }
    if job.saved.health.error.as_ref().is_some_and(|error| person.shows_in(error.as_bytes())) {
        health::withhold_error(&job.saved.dir, "the message showed a row that has been forgotten")?;
    }
    store.rewrite(&mut |key, value| Ok((!is_waiting(key, value)).then_some(Cow::Borrowed(value))))?;
    Ok(erased)
}

/// The changes of a table on a server pass through a store of the home on their way to its changelog.
pub fn forget_in_queues(person: &Person, settings: &Settings) -> Result<()> {
    let queues = settings.home.join("changelogs");
    for name in durable::folders_in(&queues)? {
        if let Some(store) = Store::open(&queues.join(name))? {
            store.rewrite(&mut |_, value| Ok((!person.has_row_in(value)).then_some(Cow::Borrowed(value))))?;
        }
    }
    Ok(())
}
