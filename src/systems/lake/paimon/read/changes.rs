//! What one snapshot did to a table's rows, as a true changelog: each retraction repeats a row that was given.
//!
//! Only a `lookup` table stores such a changelog. Otherwise the keys in the files that the snapshot added or removed
//! are looked up before and after it.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use anyhow::Result;

use super::find::find;
use super::pages::{Pages, Purpose};
use super::reader::{Kept, Part, Reader};
use super::runs::for_each_key;
use crate::record::Op;
use crate::systems::lake::feed::Outlet;
use crate::systems::lake::paimon::meta::{
    Bucket, Buckets, CommitKind, Contents, Definition, Engine, Place, Producer, Snapshot,
};
use crate::systems::lake::rows::{Entry, Page};

/// The keys that are looked up at once.
const KEYS: usize = 1 << 15;

/// The lowest level that a follower sees. In a `lookup` table, the changelog of level 0 is still to come.
pub fn followed_level(reader: &Reader) -> i32 {
    reader.lowest_level().max((reader.definition.producer == Producer::Lookup).into())
}

fn drops_rows_by_age(definition: &Definition) -> bool {
    definition.options.text("record-level.expire-time").is_some()
}

fn has_true_changelog(definition: &Definition) -> bool {
    let options = &definition.options;
    let is_thinned = options.is_on("changelog-producer.ignore-update-before")
        || options.is_on("changelog-producer.ignore-delete")
        || options.text("changelog-producer.row-deduplicate-ignore-fields").is_some();
    // A row that moves has its delete and its insert in two buckets, in no order.
    let has_moves = definition.buckets == Buckets::AcrossPartitions;
    definition.producer == Producer::Lookup && !is_thinned && !has_moves && !drops_rows_by_age(definition)
}

/// A merge of only some runs can end otherwise than one of all.
fn may_compaction_change_rows(definition: &Definition) -> bool {
    let combines = matches!(definition.engine, Engine::PartialUpdate | Engine::Aggregation);
    drops_rows_by_age(definition) || (combines && !definition.uses_lookup())
}

/// `before` is the snapshot just before `after`, unless that is the first.
pub fn changes(reader: &Reader, before: Option<Snapshot>, after: Snapshot, out: &mut Outlet) -> Result<()> {
    let Reader { table, definition, .. } = reader;
    let kind = after.commit_kind;
    let stored = after.changelog_manifest_list.as_ref().filter(|_| has_true_changelog(definition));
    if let Some(list) = stored.filter(|_| kind != CommitKind::Overwrite) {
        let parts = table.entries(list, definition)?.iter().map(|entry| Part::whole(&entry.file)).collect();
        return Pages::start(reader, parts, Purpose::Copy).for_each(|entry| out.push(entry.op, entry.row));
    }
    let only_rearranges = kind == CommitKind::Compact && !may_compaction_change_rows(definition);
    if only_rearranges && definition.is_keyed() {
        let takes_level_0 =
            |list| anyhow::Ok(table.entries(list, definition)?.iter().any(|entry| entry.file.level == 0));
        if followed_level(reader) == 0 || !takes_level_0(&after.delta_manifest_list)? {
            return Ok(());
        }
    }
    let before = table.contents(before, definition)?;
    let after = table.contents(Some(after), definition)?;
    let places: BTreeSet<&Place> = before.buckets.keys().chain(after.buckets.keys()).collect();
    let places: Vec<_> =
        places.into_iter().filter(|place| before.bucket(place) != after.bucket(place)).collect();
    let step = Step { reader, before: &before, after: &after, only_rearranges };
    if !definition.is_keyed() {
        return places.into_iter().try_for_each(|place| step.of_appended(place, out));
    }
    // Where a key may move to another bucket, its delete must come before its insert.
    let has_moves = kind == CommitKind::Overwrite || definition.buckets == Buckets::AcrossPartitions;
    for pass in if has_moves { &[Pass::Deletes, Pass::Others][..] } else { &[Pass::All] } {
        for place in &places {
            step.of_keyed(place, *pass, out)?;
        }
    }
    Ok(())
}

#[derive(Clone, Copy, PartialEq)]
enum Pass {
    All,
    Deletes,
    Others,
}

struct Step<'a> {
    reader: &'a Reader,
    before: &'a Contents,
    after: &'a Contents,
    only_rearranges: bool,
}

/// The rows that `parts` have and `others` have not.
fn beyond(parts: &[Part], others: &[Part]) -> Vec<Part> {
    let others: HashMap<_, _> = others.iter().map(|other| (&other.file.name, &other.kept)).collect();
    let mut beyond = Vec::new();
    for part in parts {
        let rows = match (&part.kept, others.get(&part.file.name)) {
            (_, None) => {
                beyond.push(part.clone());
                continue;
            }
            (Kept::Except(own), Some(Kept::Except(deleted))) => &**deleted - &**own,
            (_, Some(Kept::Except(deleted))) => (**deleted).clone(),
            _ => continue,
        };
        if !rows.is_empty() {
            beyond.push(Part { file: part.file.clone(), kept: Kept::Only(Arc::new(rows)) });
        }
    }
    beyond
}

fn live_rows(parts: &[Part]) -> u64 {
    let deleted = |part: &Part| if let Kept::Except(deleted) = &part.kept { deleted.len() } else { 0 };
    parts.iter().map(|part| part.file.rows.saturating_sub(deleted(part))).sum()
}

impl Step<'_> {
    fn parts(&self, place: &Place) -> Result<(Vec<Part>, Vec<Part>)> {
        let parts =
            |contents: &Contents| self.reader.parts(contents.bucket(place), followed_level(self.reader));
        Ok((parts(self.before)?, parts(self.after)?))
    }

    fn of_appended(&self, place: &Place, out: &mut Outlet) -> Result<()> {
        let (old, new) = self.parts(place)?;
        // Spark once committed its deletes as compactions.
        if self.only_rearranges && live_rows(&old) == live_rows(&new) {
            return Ok(());
        }
        for (op, parts) in [(Op::Delete, beyond(&old, &new)), (Op::Insert, beyond(&new, &old))] {
            Pages::start(self.reader, parts, Purpose::Copy).for_each(|entry| out.push(op, entry.row))?;
        }
        Ok(())
    }

    fn of_keyed(&self, place: &Place, pass: Pass, out: &mut Outlet) -> Result<()> {
        let (old, new) = self.parts(place)?;
        let touched = if self.only_rearranges {
            lifted(self.before.bucket(place), self.after.bucket(place))
        } else {
            [beyond(&old, &new), beyond(&new, &old)].concat()
        };
        let mut keys = Page::default();
        for_each_key(&self.reader.of_keys()?, touched, |entries| {
            keys.push(Entry { key: entries[0].key, ..Entry::BLANK });
            if keys.len() == KEYS {
                self.compare(&std::mem::take(&mut keys), [&old, &new], pass, out)?;
            }
            Ok(())
        })?;
        self.compare(&keys, [&old, &new], pass, out)
    }

    fn compare(&self, keys: &Page, [old, new]: [&[Part]; 2], pass: Pass, out: &mut Outlet) -> Result<()> {
        let keys: Vec<_> = keys.entries().map(|entry| entry.key).collect();
        let old = find(self.reader, old, &keys)?;
        let new = find(self.reader, new, &keys)?;
        let mut old_merger = self.reader.merger()?;
        let mut new_merger = self.reader.merger()?;
        for key in 0..keys.len() {
            match (old.row(key, &mut old_merger)?, new.row(key, &mut new_merger)?) {
                (Some(old), None) if pass != Pass::Others => out.push(Op::Delete, old)?,
                _ if pass == Pass::Deletes => {}
                (None, Some(new)) => out.push(Op::Insert, new)?,
                (Some(old), Some(new)) if old != new => {
                    out.push(Op::UpdateBefore, old)?;
                    out.push(Op::UpdateAfter, new)?;
                }
                _ => {}
            }
        }
        Ok(())
    }
}

/// The files that a compaction took out of level 0.
fn lifted(before: &Bucket, after: &Bucket) -> Vec<Part> {
    let gone = before.files.iter().filter(|file| file.level == 0 && !after.files.contains(file));
    gone.map(Part::whole).collect()
}
