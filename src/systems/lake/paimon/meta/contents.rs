//! The files that a table has at one snapshot.

use std::collections::BTreeMap;
use std::sync::Arc;

use hashbrown::HashMap;

use super::{FileMeta, IndexFile, Listed, ManifestMeta, Partition, Place, Snapshot};

#[derive(Clone, Default)]
pub struct Contents {
    /// `None` before the first commit.
    pub snapshot: Option<Snapshot>,
    /// Those of its base, and then those of its delta.
    pub manifests: Vec<ManifestMeta>,
    pub buckets: BTreeMap<Place, Bucket>,
}

#[derive(Clone, Default, PartialEq)]
pub struct Bucket {
    /// In the order in which they were added.
    pub files: Vec<Arc<FileMeta>>,
    pub indexes: Vec<Arc<IndexFile>>,
}

static EMPTY: Bucket = Bucket { files: Vec::new(), indexes: Vec::new() };

impl Contents {
    pub fn new<'a>(
        snapshot: Snapshot,
        manifests: Vec<ManifestMeta>,
        entries: impl Iterator<Item = &'a Listed>,
        indexes: &[Arc<IndexFile>],
    ) -> Contents {
        // A file moves to another level by a removal and an addition, so its level is part of its identity.
        let mut live = HashMap::new();
        for (order, Listed { is_added, file }) in entries.enumerate() {
            if *is_added {
                live.insert((&file.name, file.level), (order, file));
            } else {
                live.remove(&(&file.name, file.level));
            }
        }
        let mut live: Vec<_> = live.into_values().collect();
        live.sort_unstable_by_key(|(order, _)| *order);
        let mut buckets: BTreeMap<Place, Bucket> = BTreeMap::new();
        for (_, file) in live {
            buckets.entry(file.place.clone()).or_default().files.push(file.clone());
        }
        for index in indexes {
            buckets.entry(index.place.clone()).or_default().indexes.push(index.clone());
        }
        Contents { snapshot: Some(snapshot), manifests, buckets }
    }

    /// 0 before the first commit.
    pub fn id(&self) -> i64 {
        self.snapshot.as_ref().map_or(0, |snapshot| snapshot.id)
    }

    pub fn bucket(&self, place: &Place) -> &Bucket {
        self.buckets.get(place).unwrap_or(&EMPTY)
    }

    pub fn buckets_of(&self, partition: &Partition) -> impl Iterator<Item = (&Place, &Bucket)> {
        let place = |bucket| Place { partition: partition.clone(), bucket };
        self.buckets.range(place(i32::MIN)..=place(i32::MAX))
    }

    pub fn files(&self) -> impl Iterator<Item = &Arc<FileMeta>> {
        self.buckets.values().flat_map(|bucket| &bucket.files)
    }

    pub fn indexes(&self) -> impl Iterator<Item = &Arc<IndexFile>> {
        self.buckets.values().flat_map(|bucket| &bucket.indexes)
    }
}

impl Bucket {
    pub fn indexes_of(&self, kind: &str) -> impl Iterator<Item = &Arc<IndexFile>> {
        self.indexes.iter().filter(move |index| index.kind == kind)
    }

    /// Sequence numbers count within a bucket.
    pub fn next_sequence(&self) -> i64 {
        self.files.iter().map(|file| file.sequences[1].saturating_add(1)).max().unwrap_or(0)
    }
}
