//! Answers for rows by key, as a table on a server would, so that joins and `table-query --key` can use a table.
//!
//! A few keys are looked up in the files. Once that has taken as long as reading every row would, the rows are
//! copied into a scratch store, which serves until the table's next snapshot.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};

use super::chosen::{chosen, is_pinned};
use super::find::find;
use super::reader::Reader;
use super::scan::{scan, scan_bucket};
use crate::format::Wanted;
use crate::io::backend::{Backend, Check, Commit, Layout, Mark, Meta, Pages};
use crate::io::{Address, Settings};
use crate::record::time::Millis;
use crate::record::{Op, Value, key};
use crate::state::{Store, View, shorten_key};
use crate::systems::lake::feed::Feed;
use crate::systems::lake::paimon::meta::{Buckets, Contents, Definition, Place, binary_row};
use crate::systems::lake::paimon::table::Table;
use crate::systems::lake::rows::{Cell, Page, cell, parse};

/// About what it takes to copy one row.
const COPY_TIME: Duration = Duration::from_micros(1);
const ROWS_PER_TRANSACTION: usize = 1 << 16;

pub struct Dimension {
    table: Arc<Table>,
    settings: Settings,
    /// `None` while the table does not exist.
    version: Option<Version>,
}

/// The table at one snapshot.
struct Version {
    reader: Reader,
    contents: Arc<Contents>,
    searched_for: Duration,
    copy: Option<Store>,
}

impl Dimension {
    pub fn open(address: &Address, settings: &Settings) -> Result<Dimension> {
        let mut dimension =
            Dimension { table: Table::open(address)?, settings: settings.clone(), version: None };
        if dimension.table.find_definition()?.is_some() {
            dimension.current()?;
        }
        Ok(dimension)
    }

    fn current(&mut self) -> Result<&mut Version> {
        let table = &self.table;
        let version = match self.version.take() {
            Some(known) if is_pinned(table) || table.latest()? == known.contents.snapshot => known,
            _ => {
                let (snapshot, definition) = chosen(table, &self.settings.zone)?;
                let contents = Arc::new(table.contents(snapshot, &definition)?);
                let reader = Reader::of_all_columns(table, &definition)?;
                Version { reader, contents, searched_for: Duration::ZERO, copy: None }
            }
        };
        Ok(self.version.insert(version))
    }
}

/// A row with nothing but the key whose parts are `encoded`. `None` if no row can have that key.
fn probe_of(encoded: &[u8], definition: &Definition, settings: &Settings) -> Option<Vec<u8>> {
    let parts = key::decode(encoded);
    let mut row = Vec::new();
    for (column, field) in definition.fields.iter().enumerate() {
        let Some(at) = definition.primary_key.iter().position(|&own| own == column) else {
            Cell::Null.write(&mut row);
            continue;
        };
        let text = parts.get(at)?.as_deref()?;
        parse::fits(Value::from_text(Some(text)), &field.ty, &settings.zone).then_some(())?;
        parse::write(text, field, &settings.zone, &mut row)?;
    }
    Some(row)
}

fn key_in(row: &[u8], columns: &[usize]) -> Vec<u8> {
    cell::key_of(columns.iter().map(|&column| cell::at(row, column)))
}

/// Whether the bucket at `place`, one of `total`, is where the row `probe` would be.
fn may_hold(place: &Place, total: i32, probe: &[u8], definition: &Definition) -> bool {
    let mut partition = cell::all(&place.partition.values).zip(&definition.partition);
    if !partition
        .all(|(value, column)| !definition.primary_key.contains(column) || cell::at(probe, *column) == value)
    {
        return false;
    }
    let is_usual =
        definition.options.text("bucket-function.type").is_none_or(|function| function == "default");
    if !matches!(definition.buckets, Buckets::Fixed(_)) || total < 1 || !is_usual {
        return true;
    }
    let mut key = Vec::new();
    let values =
        definition.bucket_key.iter().map(|&column| (cell::at(probe, column), &definition.fields[column].ty));
    binary_row::write(values, &mut key);
    binary_row::bucket_of(binary_row::hash(&key), total) == place.bucket
}

impl Version {
    /// The row of each probe, if it has one.
    fn rows(&mut self, probes: &[Option<Vec<u8>>]) -> Result<Vec<Option<Vec<u8>>>> {
        let rows: u64 = self.contents.files().map(|file| file.rows).sum();
        if self.copy.is_none() && self.searched_for > COPY_TIME.mul_f64(rows as f64) {
            self.copy = Some(self.copy_rows()?);
        }
        let Some(copy) = &self.copy else {
            let started = Instant::now();
            return self.search(probes).inspect(|_| self.searched_for += started.elapsed());
        };
        let copy = copy.read()?;
        let get = |probe: &Option<Vec<u8>>| match probe {
            Some(probe) => Ok(copy.get(&self.stored_key(probe))?.map(<[u8]>::to_vec)),
            None => Ok(None),
        };
        probes.iter().map(get).collect()
    }

    fn search(&self, probes: &[Option<Vec<u8>>]) -> Result<Vec<Option<Vec<u8>>>> {
        let reader = &self.reader;
        let definition = &reader.definition;
        let mut rows = vec![None; probes.len()];
        let mut merger = reader.merger()?;
        for (place, bucket) in &self.contents.buckets {
            let total = bucket.files.first().map_or(0, |file| file.total_buckets);
            // Two spellings of one key are two probes.
            let mut sought: BTreeMap<Vec<u8>, Vec<usize>> = BTreeMap::new();
            for (number, probe) in probes.iter().enumerate() {
                if let Some(probe) = probe.as_ref().filter(|probe| may_hold(place, total, probe, definition))
                {
                    sought.entry(key_in(probe, &definition.key)).or_default().push(number);
                }
            }
            if sought.is_empty() {
                continue;
            }
            let keys: Vec<_> = sought.keys().map(Vec::as_slice).collect();
            let found = find(reader, &reader.parts(bucket, reader.lowest_level())?, &keys)?;
            for (key, numbers) in sought.values().enumerate() {
                if let Some(row) = found.row(key, &mut merger)? {
                    for &number in numbers {
                        rows[number] = Some(row.to_vec());
                    }
                }
            }
        }
        Ok(rows)
    }

    /// The partition comes first, so that the rows of a bucket are stored in order.
    fn stored_key(&self, row: &[u8]) -> Vec<u8> {
        let definition = &self.reader.definition;
        let mut columns = definition.partition.clone();
        columns.retain(|column| definition.primary_key.contains(column));
        columns.extend(&definition.key);
        let mut key = key_in(row, &columns);
        shorten_key(&mut key);
        key
    }

    fn copy_rows(&self) -> Result<Store> {
        let store = Store::scratch()?;
        let save = |page: &Page| {
            store.update(|txn| {
                page.entries().try_for_each(|entry| txn.put(&self.stored_key(entry.row), entry.row))
            })
        };
        let mut page = Page::default();
        for bucket in self.contents.buckets.values() {
            scan_bucket(&self.reader, bucket, self.reader.lowest_level(), |entry| {
                page.push_row(Op::Insert, entry.row);
                if page.len() == ROWS_PER_TRANSACTION { save(&std::mem::take(&mut page)) } else { Ok(()) }
            })?;
        }
        save(&page).map(|()| store)
    }
}

const READ_ONLY: &str = "a Paimon table takes rows only as a job's output";

/// It has no marks and no histories, like a table that somebody else has defined on a server.
impl Backend for Dimension {
    fn inspect(&mut self) -> Result<Layout> {
        let Some(version) = &self.version else {
            return Ok(Layout { is_missing: true, ..Layout::default() });
        };
        let schema = version.reader.definition.schema("");
        let key = Some(schema.key).filter(|key| !key.is_empty());
        Ok(Layout { is_foreign: true, key, columns: schema.fields, ..Layout::default() })
    }

    fn rows(&mut self, _: &Meta, keys: &[&[u8]]) -> Result<Vec<Option<Vec<u8>>>> {
        let settings = self.settings.clone();
        let version = self.current()?;
        let definition = version.reader.definition.clone();
        ensure!(definition.is_keyed(), "it has no primary key to look rows up by; use a regular join");
        let probes: Vec<_> = keys.iter().map(|key| probe_of(key, &definition, &settings)).collect();
        let rows = version.rows(&probes)?;
        let mut page = Page::default();
        for row in rows.iter().flatten() {
            page.push_row(Op::Insert, row);
        }
        let mut lines = definition.spelling(&Wanted::default(), false).lines(&page)?.into_iter();
        Ok(rows.iter().map(|row| row.as_ref().and_then(|_| lines.next())).collect())
    }

    fn scan_rows(&mut self, _: &Meta) -> Result<Pages> {
        let chunk_bytes = self.settings.chunk_bytes();
        let version = self.current()?;
        let reader = version.reader.clone();
        let contents = version.contents.clone();
        let spelling = reader.definition.spelling(&Wanted::default(), false);
        let produce = move |out: &mut _| scan(&reader, &contents, reader.lowest_level(), out);
        let mut feed = Feed::start(String::new(), Default::default(), spelling, chunk_bytes, produce);
        Ok(Box::new(std::iter::from_fn(move || feed.next_lines().transpose()).fuse()))
    }

    fn any_row(&mut self, meta: &Meta) -> Result<Option<Vec<u8>>> {
        Ok(self.scan_rows(meta)?.next().transpose()?.and_then(|rows| rows.into_iter().next()))
    }

    fn marks(&mut self, names: &[String]) -> Result<Vec<Mark>> {
        Ok(vec![None; names.len()])
    }

    fn histories(&mut self, ids: &[String]) -> Result<Vec<Option<Vec<u8>>>> {
        Ok(vec![None; ids.len()])
    }

    fn scan_histories(&mut self) -> Result<Pages> {
        Ok(Box::new(std::iter::empty()))
    }

    fn due(&mut self, _: Millis, _: usize) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    fn check(&self, _: bool) -> Check {
        Arc::new(|_, _, _| bail!(READ_ONLY))
    }

    fn commit(&mut self, _: &Meta, _: &Commit) -> Result<bool> {
        bail!(READ_ONLY)
    }

    fn clear(&mut self, _: &Meta, _: &dyn Fn() -> Commit<'static>) -> Result<bool> {
        bail!(READ_ONLY)
    }
}
