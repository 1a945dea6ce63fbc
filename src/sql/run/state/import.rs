//! Takes over the state of formats 1 and 2, which lay in the job's store itself.
//!
//! There a key's head was stored under its space, the key and part 0. Each item followed under a key of its own,
//! with its count. The old keys are deleted by the commit that lists the new runs, so a kill leaves one or the other.

use std::collections::BTreeMap;

use anyhow::Result;

use super::{Bag, Keyed, Saving, Spaces, State, Stored, space_id};
use crate::record::time::Millis;
use crate::sql::value::codec;
use crate::state::{Store, Txn, View};

const STATE: u8 = b's';
const EXPIRY: u8 = b'x';
/// What a run had replaced in the store ahead of a commit that it never reached.
const UNDO: u8 = b'u';
/// The kind of key, the generation, and the number of the space.
const SPACE_BYTES: usize = 6;
const PART_BYTES: usize = 2;

/// Any operator's value, as bytes.
#[derive(Default)]
struct Imported {
    head: Vec<u8>,
    expires: Millis,
    parts: BTreeMap<usize, Bag>,
}

impl Stored for Imported {
    /// The head is set again with each item.
    fn load(_: &[u8]) -> Result<Imported> {
        Ok(Imported::default())
    }

    fn save(&mut self, to: &mut Saving) -> Result<()> {
        to.expires = self.expires;
        to.head.extend_from_slice(&self.head);
        self.parts.iter_mut().try_for_each(|(part, bag)| bag.save_as(*part, to))
    }

    fn is_empty(&self) -> bool {
        false
    }
}

pub fn import(store: &Store, spaces: &Spaces) -> Result<()> {
    if store.read()?.first(&[UNDO], b"")?.is_some() {
        store.update(undo)?;
    }
    let snapshot = store.read()?;
    let mut from = vec![STATE];
    while let Some((first, _)) = snapshot.first(&[STATE], &from)? {
        let unreadable = || snapshot.damaged(&"a key of the view's state is cut short");
        let [_, generation, number @ ..] = *first.first_chunk::<SPACE_BYTES>().ok_or_else(unreadable)?;
        let mut table = Keyed::new(spaces.space(space_id(generation, u32::from_be_bytes(number)), None));
        import_space(&snapshot, &first[..SPACE_BYTES], &mut table)?;
        table.evict()?;
        // No stored key is this long.
        from = [&first[..SPACE_BYTES], &[0xff; 500]].concat();
    }
    Ok(())
}

fn import_space(snapshot: &impl View, space: &[u8], table: &mut Keyed<Imported>) -> Result<()> {
    // The key at hand, its head, and its expiry. No key of a space is the start of another.
    let mut current: Option<(&[u8], &[u8], Millis)> = None;
    for pair in snapshot.scan(space, b"")? {
        let (whole, mut value) = pair?;
        let whole = &whole[SPACE_BYTES..];
        let number = codec::decode_int(&mut value)?;
        let (key, head, expires) = match current {
            Some(current) if whole.starts_with(current.0) => current,
            _ => *current.insert((&whole[..whole.len().saturating_sub(PART_BYTES)], value, number)),
        };
        let (imported, region) = table.entry(key)?;
        if imported.head.is_empty() {
            region.resize(0, head.len() + 512);
            imported.head = head.to_vec();
            imported.expires = expires;
        }
        if let Some((part, item)) = whole[key.len()..].split_first_chunk::<PART_BYTES>()
            && let part @ 1.. = usize::from(u16::from_be_bytes(*part))
        {
            // A long item's key has only its start.
            let item = if value.is_empty() { item } else { value };
            imported.parts.entry(part).or_default().add(region.part(part), item, number);
        }
    }
    Ok(())
}

fn undo(txn: &mut Txn) -> Result<()> {
    while let Some((key, old)) = txn.first(&[UNDO], b"")? {
        match old.get(1..) {
            Some(old) => txn.put(&key[1..], old)?,
            None => txn.delete(&key[1..])?,
        }
        txn.delete(&key)?;
    }
    Ok(())
}

pub fn delete_imported(txn: &mut Txn) -> Result<()> {
    [STATE, EXPIRY].into_iter().try_for_each(|kind| txn.delete_range(&[kind], &[kind + 1]))
}
