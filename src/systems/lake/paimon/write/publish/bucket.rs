//! Writes one bucket's changes as a new sorted run.
//!
//! Mostly the run goes to level 0, and readers merge it with the older ones. A table that looks rows up gets whole
//! rows instead, on the level just above its newest, with their changelog and with the rows that they hide.

use std::sync::Arc;

use anyhow::Result;

use crate::format::Wanted;
use crate::io::{Epoch, refusals};
use crate::record::{Bad, Object, Op, field};
use crate::systems::lake::paimon::merge::Merger;
use crate::systems::lake::paimon::meta::index::{VECTORS, Vectors};
use crate::systems::lake::paimon::meta::{Bucket, Definition, Engine, Place, Producer};
use crate::systems::lake::paimon::read::{Found, Kept, Pages, Part, Purpose, find};
use crate::systems::lake::paimon::write::commit::Edit;
use crate::systems::lake::paimon::write::files::{Attempt, FileWriter, Use};
use crate::systems::lake::rows::{Entry, Page};

/// How many changes are looked up at once. Each look-up reads the keys of a row group.
const LOOKUP_BYTES: usize = 4 << 20;
const BLIND_BYTES: usize = 256 << 10;

/// The committed records that only the stored rows show to be bad.
pub struct Refusals {
    pub output: String,
    pub epoch: Epoch,
    pub count: u64,
}

impl Refusals {
    pub fn add(&mut self, op: Op, json: &[u8], cause: &str) -> Result<()> {
        let mut record = Vec::new();
        Object::write(&mut record, |object| {
            object.text(field::OP, op.as_str());
            object.splice(json);
        });
        self.count += 1;
        refusals::after_commit(&self.output, [self.epoch, self.count], &record, cause)
    }

    fn add_entry(&mut self, entry: Entry, definition: &Definition, cause: &str) -> Result<()> {
        let mut page = Page::default();
        page.push(entry);
        self.add(entry.op, &definition.spelling(&Wanted::default(), false).lines(&page)?[0], cause)
    }
}

pub struct BucketWriter<'a> {
    attempt: &'a Arc<Attempt>,
    place: Place,
    refusals: &'a mut Refusals,
    merger: Merger,
    /// Whether a `-U` says nothing that its `+U` does not.
    replaces_rows: bool,
    /// The changes that have not been written, and what came of the first key's earlier ones.
    changes: Page,
    carried: Page,
    /// The changes as they came, for `changelog-producer=input`.
    input: Option<FileWriter>,
    run: Run,
}

struct Run {
    data: FileWriter,
    lookup: Option<Lookup>,
}

struct Lookup {
    parts: Vec<Part>,
    changelog: Option<FileWriter>,
    /// With whether they have changed.
    vectors: Option<(Vectors, bool)>,
    keeps_tombstones: bool,
    skips_equal_rows: bool,
}

/// A table with a sequence remembers each delete, so that a late older row does not come back. With deletion vectors
/// its tombstones are hidden from readers like any deleted row. This shows them again.
pub fn with_tombstones(attempt: &Attempt, mut parts: Vec<Part>) -> Result<Vec<Part>> {
    if !attempt.reader.merger()?.has_sequence() {
        return Ok(parts);
    }
    for part in parts.iter_mut().filter(|part| part.file.deletes != Some(0)) {
        let Kept::Except(hidden) = &mut part.kept else { continue };
        let only_hidden = Part { file: part.file.clone(), kept: Kept::Only(hidden.clone()) };
        Pages::start(&attempt.reader.of_keys()?, vec![only_hidden], Purpose::Copy).for_each(|entry| {
            if entry.op.is_retraction() {
                Arc::make_mut(hidden).remove(entry.position);
            }
            Ok(())
        })?;
    }
    Ok(parts)
}

impl<'a> BucketWriter<'a> {
    /// For a commit's changes. If the table looks rows up, its levels 0 and 1 must be free.
    pub fn appending(
        attempt: &'a Arc<Attempt>,
        place: &Place,
        bucket: &Bucket,
        refusals: &'a mut Refusals,
    ) -> Result<Self> {
        let mut writer = BucketWriter::new(attempt, place, bucket, refusals, Use::Appended)?;
        let keeps_input = attempt.definition.producer == Producer::Input && attempt.definition.is_keyed();
        writer.input = keeps_input.then(|| FileWriter::new(attempt, place, Use::Changelog));
        Ok(writer)
    }

    /// For the entries that another writer has left on level 0.
    pub fn lifting(
        attempt: &'a Arc<Attempt>,
        place: &Place,
        bucket: &Bucket,
        refusals: &'a mut Refusals,
    ) -> Result<Self> {
        BucketWriter::new(attempt, place, bucket, refusals, Use::Compacted)
    }

    fn new(
        attempt: &'a Arc<Attempt>,
        place: &Place,
        bucket: &Bucket,
        refusals: &'a mut Refusals,
        used_as: fn(i32) -> Use,
    ) -> Result<Self> {
        let Attempt { definition, reader, table, tuning, .. } = &**attempt;
        let merger = reader.merger()?;
        let mut level = 0;
        let mut lookup = None;
        if attempt.looks_up() {
            let parts = with_tombstones(attempt, reader.parts(bucket, 1)?)?;
            level = parts.iter().map(|part| part.file.level - 1).min().unwrap_or(tuning.highest_level);
            let has_changelog = definition.producer == Producer::Lookup;
            lookup = Some(Lookup {
                parts,
                changelog: has_changelog.then(|| FileWriter::new(attempt, place, Use::Changelog)),
                vectors: definition
                    .has_vectors()
                    .then(|| anyhow::Ok((table.vectors(bucket, definition)?, false)))
                    .transpose()?,
                keeps_tombstones: merger.has_sequence(),
                skips_equal_rows: !has_changelog || tuning.skips_equal_rows,
            });
        }
        let removes_rows = definition.options.is_on("partial-update.remove-record-on-delete");
        Ok(BucketWriter {
            attempt,
            place: place.clone(),
            refusals,
            merger,
            replaces_rows: definition.engine == Engine::Deduplicate
                || (definition.engine == Engine::PartialUpdate && removes_rows),
            changes: Page::default(),
            carried: Page::default(),
            input: None,
            run: Run { data: FileWriter::new(attempt, place, used_as(level)), lookup },
        })
    }

    /// The changes come in the order of their keys, and then of their sequence numbers.
    #[inline]
    pub fn push(&mut self, change: Entry) -> Result<()> {
        if !self.attempt.definition.is_keyed() {
            return self.run.data.push(change);
        }
        if let Some(input) = &mut self.input {
            input.push(change)?;
        }
        let most_bytes = if self.run.lookup.is_some() { LOOKUP_BYTES } else { BLIND_BYTES };
        let last = self.changes.last().filter(|last| last.key == change.key).map(|last| last.op);
        if self.replaces_rows && last == Some(Op::UpdateBefore) && change.op == Op::UpdateAfter {
            self.changes.pop();
        } else if self.changes.memory_bytes() >= most_bytes {
            self.write_changes(last.is_some())?;
        }
        self.changes.push(change);
        Ok(())
    }

    /// `goes_on` says that the last key has more changes to come.
    fn write_changes(&mut self, goes_on: bool) -> Result<()> {
        let BucketWriter { attempt, merger, changes, refusals, run, .. } = self;
        let definition = &attempt.definition;
        let groups: Vec<_> = changes.groups().collect();
        let found = match &run.lookup {
            Some(lookup) => find(
                &attempt.reader,
                &lookup.parts,
                &groups.iter().map(|group| changes.key(group.start)).collect::<Vec<_>>(),
            )?,
            None => Found::default(),
        };
        let carried = std::mem::take(&mut self.carried);
        let is_partial = definition.engine == Engine::PartialUpdate;
        let mut stored_merger = attempt.reader.merger()?;
        for (number, group) in groups.iter().enumerate() {
            let stored = found.merged(number, &mut stored_merger)?;
            let stored = stored
                .filter(|stored| !stored.op.is_retraction() || definition.engine == Engine::Deduplicate);
            let start = carried.last().filter(|_| number == 0).or(stored);
            // A `-U` that is left has no `+U`.
            let own = group.clone().map(|at| match changes.get(at) {
                lone if lone.op == Op::UpdateBefore && is_partial && self.replaces_rows => {
                    Entry { op: Op::Delete, ..lone }
                }
                change => change,
            });
            let singly;
            let result = if start.is_none()
                && group.len() == 1
                && (run.lookup.is_none() || definition.engine == Engine::Deduplicate)
            {
                own.clone().next()
            } else {
                match merger.combine(start.into_iter().chain(own.clone())) {
                    Err(error) if error.is::<Bad>() => {
                        singly = combine_singly(attempt, start, own, refusals)?;
                        singly.last()
                    }
                    combined => combined?,
                }
            };
            let Some(result) = result else { continue };
            if goes_on && number + 1 == groups.len() {
                self.carried.push(result);
            } else {
                run.write(stored, result, &found, number)?;
            }
        }
        self.changes.clear();
        Ok(())
    }

    pub fn finish(mut self, edit: &mut Edit) -> Result<()> {
        self.write_changes(false)?;
        let written = self.run.data.finish()?;
        edit.added.extend(written.iter().map(|written| written.file.clone()));
        let (changelog, vectors) =
            self.run.lookup.map_or((None, None), |lookup| (lookup.changelog, lookup.vectors));
        for mut changelog in self.input.into_iter().chain(changelog) {
            edit.changelog.extend(changelog.finish_files()?);
        }
        let Some((mut vectors, mut is_changed)) = vectors else { return Ok(()) };
        // A reader of the files alone must not see the tombstones. One that follows each new file needs them.
        for written in written.into_iter().filter(|written| !written.retractions.is_empty()) {
            vectors.insert(written.file.name.clone(), Arc::new(written.retractions));
            is_changed = true;
        }
        if is_changed {
            edit.indexes.insert(VECTORS, self.attempt.write_vectors(&self.place, &vectors)?);
        }
        Ok(())
    }
}

/// Applies one change after another, and sets aside those that make no row, such as a sum that overflows.
fn combine_singly<'e>(
    attempt: &Attempt,
    start: Option<Entry>,
    changes: impl Iterator<Item = Entry<'e>>,
    refusals: &mut Refusals,
) -> Result<Page> {
    let page_of = |entry: Option<Entry>| {
        let mut page = Page::default();
        if let Some(entry) = entry {
            page.push(entry);
        }
        page
    };
    let mut merger = attempt.reader.merger()?;
    let mut result = page_of(start);
    for change in changes {
        match merger.combine(result.entries().chain([change])).map(page_of) {
            Ok(combined) => result = combined,
            Err(error) => refusals.add_entry(change, &attempt.definition, &error.downcast::<Bad>()?.0)?,
        }
    }
    Ok(result)
}

impl Run {
    /// `stored` is what the older runs have for the key with this `number` among those `found`.
    #[inline]
    fn write(&mut self, stored: Option<Entry>, new: Entry, found: &Found, number: usize) -> Result<()> {
        let Some(lookup) = &mut self.lookup else { return self.data.push(new) };
        let old = stored.filter(|stored| !stored.op.is_retraction());
        let is_gone = new.op.is_retraction();
        let is_equal = !is_gone && old.is_some_and(|old| old.row == new.row);
        let has_lost = stored.is_some_and(|stored| stored.sequence == new.sequence && stored.row == new.row);
        if has_lost
            || (is_equal && lookup.skips_equal_rows)
            || (is_gone && old.is_none() && !lookup.keeps_tombstones)
        {
            return Ok(());
        }
        let op = match (old, is_gone) {
            (_, true) => Op::Delete,
            (Some(_), false) => Op::UpdateAfter,
            (None, false) => Op::Insert,
        };
        self.data.push(Entry { op, ..new })?;
        if let Some(changelog) = &mut lookup.changelog {
            if let Some(old) = old {
                changelog.push(Entry { op: if is_gone { Op::Delete } else { Op::UpdateBefore }, ..old })?;
            }
            if !is_gone {
                changelog.push(Entry { op, ..new })?;
            }
        }
        if let Some((vectors, is_changed)) = &mut lookup.vectors {
            for (part, hidden) in found.of(number) {
                let name = &lookup.parts[part].file.name;
                let vector = match vectors.get_mut(name) {
                    Some(vector) => vector,
                    None => vectors.entry(name.clone()).or_default(),
                };
                *is_changed |= Arc::make_mut(vector).insert(hidden.position);
            }
        }
        Ok(())
    }
}
