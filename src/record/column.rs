//! Columns that a flag names.

use std::str::FromStr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::{Result, anyhow, ensure};

use super::{Kind, Padded, Record, Value, excerpt};

/// A column that remembers whether any record had it, so that a misspelt flag is an error rather
/// than a NULL in every row. Clones share that memory.
#[derive(Clone, Debug)]
pub struct Column {
    name: String,
    flag: &'static str,
    seen: Arc<AtomicBool>,
}

impl Column {
    pub fn new(flag: &'static str, name: &str) -> Column {
        Column { name: name.trim().to_owned(), flag, seen: Arc::default() }
    }

    pub fn list(flag: &'static str, names: &[String]) -> Vec<Column> {
        names.iter().map(|name| Column::new(flag, name)).collect()
    }

    #[inline]
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The column's value. A record that omits it has NULL.
    #[inline]
    pub fn of<'a>(&self, record: &Record<'a>) -> Value<'a> {
        self.place_in(record).map_or(Value::NULL, |place| record.at(place))
    }

    #[inline]
    pub fn place_in(&self, record: &Record) -> Option<usize> {
        let place = record.place(&self.name)?;
        // Reading first keeps the threads from fighting over the cache line.
        if !self.was_seen() {
            self.mark_seen();
        }
        Some(place)
    }

    #[inline]
    pub fn was_seen(&self) -> bool {
        self.seen.load(Relaxed)
    }

    pub fn mark_seen(&self) {
        self.seen.store(true, Relaxed);
    }

    /// The error for an input that has only the columns `found`.
    pub fn missing<S: AsRef<str>>(&self, found: impl IntoIterator<Item = S>) -> anyhow::Error {
        let found: Vec<_> = found.into_iter().take(100).map(|name| excerpt(name.as_ref())).collect();
        anyhow!("no column \"{}\" (found: {}); check {}", self.name, found.join(", "), self.flag)
    }
}

/// Remembers where some columns are, for as long as a chunk's records keep their [`Record::layout_id`].
#[derive(Default)]
pub struct Finder {
    layout_id: Option<u64>,
    places: Vec<Option<usize>>,
}

impl Finder {
    /// Must come before each chunk.
    pub fn reset(&mut self) {
        self.layout_id = None;
    }

    /// Takes the places that `find` gives, if the last ones may not hold for `record`. True if it did.
    #[inline(always)]
    pub fn follow<I: Iterator<Item = Option<usize>>>(
        &mut self,
        record: &Record,
        find: impl FnOnce() -> I,
    ) -> bool {
        let is_new = self.layout_id != Some(record.layout_id());
        if is_new {
            self.layout_id = Some(record.layout_id());
            self.places.clear();
            self.places.extend(find());
        }
        is_new
    }

    #[inline(always)]
    pub fn place(&self, number: usize) -> Option<usize> {
        self.places[number]
    }

    /// The value of the column with this number in the list, if the record has it.
    #[inline(always)]
    pub fn get<'a>(&self, number: usize, record: &Record<'a>) -> Option<Value<'a>> {
        Some(record.at(self.places[number]?))
    }

    #[inline(always)]
    pub fn value<'a>(&self, number: usize, record: &Record<'a>) -> Value<'a> {
        self.get(number, record).unwrap_or(Value::NULL)
    }

    /// As [`Record::raw_at`] gives it.
    #[inline(always)]
    pub fn raw<'a>(&self, number: usize, record: &Record<'a>) -> (Kind, Padded<'a>) {
        match self.places[number] {
            Some(place) => record.raw_at(place),
            None => (Kind::Null, Padded::exactly(b"")),
        }
    }
}

/// One item of `--select`: `name` or `new=old`.
#[derive(Clone, Debug)]
pub struct Selection {
    pub name: String,
    pub source: String,
}

impl FromStr for Selection {
    type Err = anyhow::Error;

    fn from_str(item: &str) -> Result<Selection> {
        let (name, source) = item.split_once('=').unwrap_or((item, item));
        let name = name.trim().to_owned();
        let source = source.trim().to_owned();
        ensure!(!name.is_empty() && !source.is_empty(), "expected NAME or NAME=OTHER_NAME");
        Ok(Selection { name, source })
    }
}

impl Selection {
    /// Refuses a list that would write one name twice.
    pub fn check_distinct(list: &[Selection]) -> Result<()> {
        for (i, item) in list.iter().enumerate() {
            let repeated = list[..i].iter().any(|earlier| earlier.name == item.name);
            ensure!(!repeated, "--select writes \"{}\" twice; rename one with NEW=OLD", item.name);
        }
        Ok(())
    }

    /// The list as it would be typed.
    pub fn describe(list: &[Selection]) -> String {
        let item = |item: &Selection| {
            if item.name == item.source {
                item.name.clone()
            } else {
                format!("{}={}", item.name, item.source)
            }
        };
        list.iter().map(item).collect::<Vec<_>>().join(",")
    }
}
