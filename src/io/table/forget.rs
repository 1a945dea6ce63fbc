//! Takes a person's rows out of an embedded table, with their versions and all that the table has noted of them.
//!
//! No changelog tells of it, since that would name the person once more.

use std::borrow::Cow;
use std::collections::BTreeSet;

use anyhow::Result;

use super::embedded::{Table, decode, prefix, split_version_key};
use super::entry::{Entry, Order, State, Stored};
use crate::record::{Person, Scanner, Value, key};
use crate::state::View;

/// The rows of one person in one table.
#[derive(Default)]
pub struct Finding {
    /// The keys whose last row is the person's. They go with all their versions.
    keys: BTreeSet<Vec<u8>>,
    /// The other versions that are. Each becomes a tombstone, so that the version before it does not take its place.
    versions: BTreeSet<Vec<u8>>,
    pub rows: u64,
}

impl Table {
    pub fn find_rows_of(&self, person: &Person) -> Result<Finding> {
        let reader = self.read()?;
        let view = &reader.snapshot;
        let mut finding = Finding::default();
        // A tombstone has nothing but its key.
        if let Some([column]) = reader.meta.key.as_deref() {
            for value in person.values_of(column) {
                let mut row_key = vec![prefix::ROW];
                key::encode(Value::from_text(Some(value)), &mut row_key);
                finding.keys.insert(row_key);
            }
        }
        let mut scanner = Scanner::default();
        for pair in view.scan(&[prefix::ROW], b"")? {
            let (version, entry) = pair?;
            let stored = decode(view, entry)?;
            if stored.state != State::Live {
                continue;
            }
            let row_key = split_version_key(version).0;
            if person.owns(&scanner.scan_bytes(stored.row)?) {
                finding.keys.insert(row_key.to_vec());
                finding.versions.insert(version.to_vec());
                finding.rows += 1;
            } else {
                finding.keys.remove(row_key);
            }
        }
        Ok(finding)
    }

    /// Writes the table anew. Nothing may use it meanwhile.
    pub fn forget(self, finding: &Finding, person: &Person) -> Result<()> {
        let is_gone = |version: &[u8]| finding.keys.contains(split_version_key(version).0);
        self.store.rewrite(&mut |key, value| match key[0] {
            prefix::ROW if is_gone(key) => Ok(None),
            prefix::ROW if finding.versions.contains(key) => {
                let mut tombstone = Vec::new();
                Entry::without_row(State::Deleted, Order::default())
                    .encode(Stored::decode(value)?.written, &mut tombstone)?;
                Ok(Some(Cow::Owned(tombstone)))
            }
            prefix::EXPIRY if is_gone(&key[super::expiry::VERSION_AT..]) => Ok(None),
            prefix::CHANGELOG | prefix::HELD if person.has_row_in(value) => Ok(None),
            _ => Ok(Some(Cow::Borrowed(value))),
        })
    }
}
