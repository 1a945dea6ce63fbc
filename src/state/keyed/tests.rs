//! Keyed state holds what a map of maps does, through any evictions, commits and kills.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::Result;
use fastrand::Rng;

use super::*;
use crate::record::Padded;
use crate::state::Store;

#[derive(Default)]
struct Value {
    changes: u32,
    bag: Bag,
    counts: Counts,
    members: Members,
    member_count: u32,
}

impl Value {
    fn settle(&mut self, region: Region) -> u32 {
        self.member_count += self.members.settle(region.part(3)).unwrap() as u32;
        self.member_count
    }
}

impl Stored for Value {
    fn load(head: &[u8]) -> Result<Value> {
        let number = |at: usize| u32::from_le_bytes(head.as_chunks().0[at]);
        Ok(Value { changes: number(0), member_count: number(1), ..Value::default() })
    }

    fn save(&mut self, to: &mut Saving) -> Result<()> {
        to.head.extend(self.changes.to_le_bytes());
        to.head.extend(self.settle(to.region).to_le_bytes());
        self.bag.save_as(1, to)?;
        self.counts.save_as(2, to)?;
        self.members.save_as(3, to)
    }

    fn is_empty(&self) -> bool {
        self.changes == 0
    }

    fn heap_bytes(&self) -> usize {
        self.members.heap_bytes()
    }
}

#[derive(Clone, Default)]
struct Model {
    changes: u32,
    bag: BTreeMap<Vec<u8>, i64>,
    counts: BTreeMap<Vec<u8>, i64>,
    members: BTreeSet<Vec<u8>>,
}

/// Two keys get half of all changes, so that their parts need trees. Some are too long to be stored whole.
fn key(rng: &mut Rng) -> Vec<u8> {
    let number = if rng.bool() { rng.u32(..2) } else { rng.u32(..1500) };
    format!("{}{number}", "k".repeat(if number % 50 == 1 { 200 } else { 1 })).into_bytes()
}

fn item(rng: &mut Rng) -> Vec<u8> {
    let number = rng.usize(..4000);
    let padding = if number.is_multiple_of(500) { 5000 } else { [0, 0, 11, 12, 13, 60][number % 6] };
    format!("{}{number}", "\0".repeat(padding)).into_bytes()
}

fn change(table: &mut Keyed<Value>, models: &mut BTreeMap<Vec<u8>, Model>, rng: &mut Rng) {
    let key = key(rng);
    let item = item(rng);
    let (value, region) = table.entry(&key).unwrap();
    let model = models.entry(key.clone()).or_default();
    assert_eq!(value.changes, model.changes);
    value.changes += 1;
    model.changes += 1;
    match rng.u8(..20) {
        0..6 => {
            value.bag.add(region.part(1), &item, 2);
            *model.bag.entry(item).or_default() += 2;
        }
        6..8 => {
            let had = model.bag.remove(&item).unwrap_or(0);
            assert_eq!(value.bag.remove(region.part(1), &item, 3).unwrap(), had.min(3));
            model.bag.extend((had > 3).then_some((item, had - 3)));
        }
        8 => {
            let mut left = if rng.u8(..20) == 0 { 0..40 } else { 0..1 };
            let expected: Vec<_> = left.clone().map_while(|_| model.bag.pop_first()).collect();
            let taken = value.bag.take_while(region.part(1), b"", |_| Ok(left.next().is_some())).unwrap();
            assert!(taken.iter().map(|(item, count)| (item.to_vec(), *count)).eq(expected));
        }
        9 => {
            let first = value.bag.first(region.part(1), &item).unwrap();
            assert_eq!(first.as_deref(), model.bag.range(item..).next().map(|(item, _)| &item[..]));
        }
        10..14 => {
            let weight = if rng.u8(..3) == 0 { -1 } else { 1 };
            let count = model.counts.entry(item.clone()).or_default();
            let before = std::mem::replace(count, (*count + weight).max(0));
            assert_eq!(
                value.counts.add(region.part(2), &item, weight).unwrap(),
                1.min(*count) - before.min(1)
            );
        }
        14..18 => {
            value.members.add(region.part(3), &item);
            model.members.insert(item);
        }
        18 => {
            assert_eq!(value.settle(region) as usize, model.members.len());
            let is_new = value.members.insert(region.part(3), Member::of(&item), &item).unwrap();
            value.member_count += u32::from(is_new);
            assert_eq!(is_new, model.members.insert(item));
        }
        _ if model.changes < 20 || rng.u16(..1000) == 0 => {
            let model = models.remove(&key).unwrap();
            table.take(&key, |_, mut value, region| Ok(require_same(&mut value, region, &model))).unwrap();
        }
        _ => {}
    }
}

fn require_same(value: &mut Value, region: Region, model: &Model) -> u32 {
    let mut bag = Vec::new();
    let each = |item: &[u8], count| {
        bag.push((item.to_vec(), count));
        Ok(true)
    };
    value.bag.scan(region.part(1), b"", each).unwrap();
    assert!(bag.into_iter().eq(model.bag.clone()));
    let mut members = Vec::new();
    let each = |member: &[u8]| {
        members.push(member.to_vec());
        Ok(())
    };
    value.members.for_each(region.part(3), each).unwrap();
    members.sort();
    assert!(members.iter().eq(&model.members));
    value.changes
}

fn open(dir: &Path, memory_bytes: usize) -> Result<(Store, Spaces, Keyed<Value>)> {
    let store = Store::create(dir)?;
    let spaces = Spaces::open(&store, memory_bytes)?;
    let table = Keyed::new(spaces.space(7, None));
    Ok((store, spaces, table))
}

fn commit(store: &Store, spaces: &Spaces, table: &mut Keyed<Value>) {
    table.save().unwrap();
    store.update(|txn| spaces.commit(txn)).unwrap();
    spaces.committed();
}

#[test]
fn it_holds_what_a_map_does() {
    for (seed, memory_bytes) in [(1, 40 << 10), (2, 600 << 10), (3, 1 << 30)] {
        let rng = &mut Rng::with_seed(seed);
        let dir = tempfile::tempdir().unwrap();
        let mut committed = BTreeMap::new();
        for _ in 0..5 {
            let (store, spaces, mut table) = open(dir.path(), memory_bytes).unwrap();
            let mut models = committed.clone();
            for round in 0..6 {
                // What follows the last commit is lost, as in a kill.
                if round > 0 {
                    commit(&store, &spaces, &mut table);
                    committed.clone_from(&models);
                }
                for _ in 0..rng.usize(..2500) {
                    change(&mut table, &mut models, rng);
                }
            }
        }
        let (_, _, mut table) = open(dir.path(), memory_bytes).unwrap();
        assert!(table.space().runs().len() < 12, "runs are merged");
        for (key, model) in &committed {
            let (value, region) = table.entry(key).unwrap();
            assert_eq!(require_same(value, region, model), model.changes, "seed {seed}");
        }
        let mut keys = 0..;
        table.for_each(|_, _| Ok(_ = keys.next())).unwrap();
        assert_eq!(keys.start, committed.len());
    }
}

#[test]
fn a_large_set_counts_each_member_once() {
    let dir = tempfile::tempdir().unwrap();
    let (store, spaces, mut table) = open(dir.path(), 4 << 20).unwrap();
    let mut rng = Rng::with_seed(4);
    let mut model = BTreeSet::new();
    for _ in 0..3 {
        for _ in 0..80_000 {
            let member = rng.u32(..200_000).to_string();
            let (value, region) = table.entry(b"day").unwrap();
            value.changes = 1;
            value.members.add(region.part(3), member.as_bytes());
            model.insert(member);
        }
        let (value, region) = table.entry(b"day").unwrap();
        assert_eq!(value.settle(region) as usize, model.len());
        commit(&store, &spaces, &mut table);
    }
}

#[test]
fn shards_of_a_set_count_each_member_once() {
    let count = || {
        let dir = tempfile::tempdir().unwrap();
        let (store, spaces, mut table) = open(dir.path(), 1 << 20).unwrap();
        let mut rng = Rng::with_seed(5);
        let mut model = BTreeSet::new();
        for round in 1..=60 {
            let mut texts = Vec::new();
            let mut members = Vec::new();
            for _ in 0..rng.usize(..2000) {
                // A few are too long to lie in their slot.
                let text = rng.u32(..40_000).to_string().repeat(if rng.u8(..50) == 0 { 16 } else { 1 });
                members.push(Member::new(Padded::exactly(text.as_bytes()), &mut texts));
                model.insert(text);
            }
            let (value, region) = table.entry(b"day").unwrap();
            value.changes = 1;
            value.members.add_all(region.part(3), &members, &texts);
            if round % 20 == 0 {
                assert_eq!(value.settle(region) as usize, model.len());
                commit(&store, &spaces, &mut table);
            }
        }
    };
    rayon::ThreadPoolBuilder::new().num_threads(4).build().unwrap().install(count);
}

#[test]
fn a_damaged_run_is_never_read_as_state() {
    type Damage = fn(&Path);
    let damages: [(Damage, &str); 3] = [
        (|path| std::fs::remove_file(path).unwrap(), "it is missing"),
        (|path| std::fs::write(path, b"rtdw").unwrap(), "it has not the length"),
        (
            |path| {
                let mut bytes = std::fs::read(path).unwrap();
                bytes[100] ^= 1;
                std::fs::write(path, bytes).unwrap();
            },
            "does not match its checksum",
        ),
    ];
    for (damage, message) in damages {
        let dir = tempfile::tempdir().unwrap();
        let (store, spaces, mut table) = open(dir.path(), 20 << 10).unwrap();
        for number in 0..2000_u32 {
            table.entry(&number.to_le_bytes()).unwrap().0.changes = 1;
        }
        commit(&store, &spaces, &mut table);
        let file = std::fs::read_dir(dir.path().join("state")).unwrap().next().unwrap().unwrap().path();
        damage(&file);
        let read = open(dir.path(), 20 << 10).and_then(|(.., mut table)| table.for_each(|_, _| Ok(())));
        let error = format!("{:#}", read.unwrap_err());
        assert!(error.contains(message) && error.contains(file.to_str().unwrap()), "{error}");
    }
}
