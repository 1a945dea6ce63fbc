//! Takes over the state of format 1, which lay in the job's store itself.
//!
//! There each group had an id, and each of its visitors a key of the day, that id and the visitor. The old keys are
//! deleted by the commit that lists the new runs, so a kill leaves one or the other.

use anyhow::Result;
use rtdw::state::keyed::Stored;
use rtdw::state::{Store, Txn, View, frame};

use crate::days::Days;
use crate::group::Group;
use crate::state::{Day, GROUP, MEMBER, start_of_members};

/// Visitors that were committed, but not yet under their own keys.
const JOURNAL: u8 = b'j';

pub fn import(store: &Store, days: &mut Days) -> Result<()> {
    if store.read()?.first(&[JOURNAL], b"")?.is_some() {
        store.update(replay_journal)?;
    }
    let snapshot = store.read()?;
    for pair in snapshot.scan(&[GROUP], b"")? {
        let (key, value) = pair?;
        let day = key[1..].first_chunk().ok_or_else(|| snapshot.damaged(&"a group's key is cut short"))?;
        let day = Day::from_be_bytes(*day);
        let old = Group::load(value)?;
        let (group, region) = days.table(day).entry(key)?;
        group.pv = old.pv;
        group.old_id = old.old_id;
        group.set_label(&old.label, region);
        let start = start_of_members(day, old.old_id);
        for pair in snapshot.scan(&start, b"")? {
            let (group, region) = days.table(day).entry(key)?;
            group.users.add(Group::region_of_users(region), &pair?.0[start.len()..]);
        }
        let (group, region) = days.table(day).entry(key)?;
        // Counted now, they cannot be taken for the next event's doing.
        group.uv(region)?;
        days.relieve()?;
    }
    Ok(())
}

fn replay_journal(txn: &mut Txn) -> Result<()> {
    while let Some((key, entry)) = txn.first(&[JOURNAL], b"")? {
        for (member, _) in frame::iter(&entry) {
            txn.put(member, b"")?;
        }
        txn.delete(&key)?;
    }
    Ok(())
}

pub fn delete_imported(txn: &mut Txn) -> Result<()> {
    [GROUP, MEMBER].into_iter().try_for_each(|kind| txn.delete_range(&[kind], &[kind + 1]))
}
