//! Removes old versions and tombstones once the table's `keep` has passed.
//!
//! A version's time starts to run when its successor has been both written and put in force. So the
//! version in force never expires, and loading old history does not expire it at once.

use anyhow::Result;

use super::Table;
use super::change::ALWAYS;
use super::embedded::{Meta, decode, ordered_time, prefix, split_version_key};
use super::entry::State;
use super::publish::PAGE_BYTES;
use crate::notice;
use crate::record::time::{self, Millis};
use crate::state::clock::{Clock, is_ahead};
use crate::state::{Txn, View};

/// Notes that from `since` on, the entry at `version_key` may make itself or its forerunners needless.
pub fn schedule(txn: &mut Txn, version_key: &[u8], since: Millis) -> Result<()> {
    txn.put(&[&[prefix::EXPIRY][..], &ordered_time(since), version_key].concat(), b"")
}

/// A key's prefix and time come before the version that it names.
pub(super) const VERSION_AT: usize = 9;

/// The first key of the schedule, and its time.
fn next_scheduled(view: &impl View) -> Result<Option<(Vec<u8>, Millis)>> {
    let Some((key, _)) = view.first(&[prefix::EXPIRY], b"")? else { return Ok(None) };
    let (_, since) = split_version_key(&key[..VERSION_AT]);
    Ok(Some((key, since)))
}

/// Does what is due, in transactions that fit in `memory_bytes`. Returns when more will be.
pub fn run(table: &Table, memory_bytes: usize) -> Result<Millis> {
    review_clock(table)?;
    let batch = (memory_bytes / 2 / PAGE_BYTES).max(1);
    let now = time::now();
    let meta = Meta::of(&table.store.read()?)?;
    let cutoff = clock_of(&table.store.read()?)?.trusted(now) - meta.keep_ms;
    loop {
        let Some((_, since)) = next_scheduled(&table.store.read()?)? else { return Ok(Millis::MAX) };
        if since >= cutoff {
            return Ok(now.saturating_add(since.saturating_sub(cutoff)));
        }
        table.store.update(|txn| {
            for _ in 0..batch {
                let Some((key, _)) = next_scheduled(txn)?.filter(|(_, since)| *since < cutoff) else { break };
                txn.delete(&key)?;
                expire(txn, &key[VERSION_AT..], cutoff)?;
            }
            Ok(())
        })?;
    }
}

fn clock_of(view: &impl View) -> Result<Clock> {
    Ok(view.json(&[prefix::CLOCK])?.unwrap_or_default())
}

/// Saves what is to be remembered of the clock, if that has changed. It comes before each merge and expiry.
pub fn review_clock(table: &Table) -> Result<()> {
    let now = time::now();
    let saved = clock_of(&table.store.read()?)?;
    if saved.after(now) == saved {
        return Ok(());
    }
    table.store.update(|txn| {
        let meta = Meta::of(txn)?;
        let saved = clock_of(txn)?;
        let clock = saved.after(now);
        let is_spared = next_scheduled(txn)?.is_some_and(|(_, since)| since < now - meta.keep_ms);
        if clock.has_leapt() && !saved.has_leapt() && is_spared {
            notice::warn(clock.doubt(&table.name, now));
        }
        if saved.is_back(now) {
            let count = redate(txn, now)?;
            if count > 0 {
                notice::warn(format_args!(
                    "{count} changes to {} were written while the clock was ahead; they now count as written at this time",
                    table.name
                ));
            }
        }
        txn.put_json(&[prefix::CLOCK], &clock)
    })
}

/// Gives the time `now` to the versions and tombstones that a clock that was ahead has stamped. Counts them.
///
/// They would stay for that much longer. Worse, a version that took effect when it was written would be
/// unseen until then, and would then replace all that came after it.
fn redate(txn: &mut Txn, now: Millis) -> Result<usize> {
    let mut keys = Vec::new();
    for pair in txn.scan(&[prefix::ROW], b"")? {
        let (key, entry) = pair?;
        let stored = decode(txn, entry)?;
        let has_age = split_version_key(key).1 != ALWAYS || stored.state == State::Deleted;
        if has_age && is_ahead(stored.written, now) {
            keys.push(key.to_vec());
        }
    }
    for key in &keys {
        let stored = decode(txn, txn.get(key)?.unwrap_or_default())?;
        let (row_key, mut effective) = split_version_key(key);
        if effective == stored.written {
            effective = now;
        }
        let mut entry = Vec::new();
        stored.entry()?.encode(now, &mut entry)?;
        let new_key = [row_key, &ordered_time(effective)].concat();
        txn.delete(key)?;
        txn.put(&new_key, &entry)?;
        schedule(txn, &new_key, now.max(effective))?;
    }
    Ok(keys.len())
}

fn expire(txn: &mut Txn, version_key: &[u8], cutoff: Millis) -> Result<()> {
    let Some(stored) = txn.get(version_key)?.map(|entry| decode(txn, entry)).transpose()? else {
        return Ok(());
    };
    let (row_key, effective) = split_version_key(version_key);
    if effective == ALWAYS {
        let is_spent = stored.state == State::Deleted && stored.written <= cutoff;
        return if is_spent { txn.delete(version_key) } else { Ok(()) };
    }
    let Some((oldest, _)) = txn.first(row_key, b"")?.filter(|(oldest, _)| oldest.as_slice() < version_key)
    else {
        return Ok(());
    };
    let mut marker = Vec::new();
    decode(txn, txn.get(&oldest)?.unwrap_or_default())?.expired()?.encode(cutoff, &mut marker)?;
    txn.delete_range(&oldest, version_key)?;
    txn.put(&oldest, &marker)
}
