//! Finds a person's records in a stream, and blanks them so that what is left is still a true changelog.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail};
use rtdw::io::{Address, Line, Place, Refusal, Stock};
use rtdw::record::key::{self, DeclaredKey};
use rtdw::record::{Op, Person, Record, Scanner, Value, field};

use crate::graph::Graph;

/// The number of a line's segment, and its own there.
type At = (u64, u64);

pub struct Finding {
    stock: Stock,
    gone: BTreeSet<At>,
    /// The halves of updates whose other half goes, with what they become.
    halves: BTreeMap<At, Op>,
}

/// What a line is, as far as forgetting goes.
struct Seen {
    is_own: bool,
    op: Op,
    /// Its table and its key's values, if it has a key.
    key: Option<Vec<u8>>,
}

#[derive(Default)]
struct Reader {
    scanner: Scanner,
    declared: DeclaredKey,
}

impl Reader {
    fn read(&mut self, line: &[u8], person: &Person) -> Seen {
        let Ok(record) = self.scanner.scan_bytes(line) else {
            return Seen { is_own: person.shows_in(line), op: Op::Insert, key: None };
        };
        let key = self.declared.of(&record).ok().flatten().map(|columns| key_of(&record, columns));
        // A message of Canal's or Debezium's has its rows further in.
        let is_own = person.owns(&record) || person.has_row_in(line);
        Seen { is_own, op: Op::of(&record).unwrap_or(Op::Insert), key }
    }
}

fn key_of(record: &Record, columns: &[String]) -> Vec<u8> {
    let mut encoded = Vec::new();
    for name in [field::DB, field::TABLE].into_iter().chain(columns.iter().map(String::as_str)) {
        key::encode(record.get(name).unwrap_or(Value::NULL), &mut encoded);
    }
    encoded
}

impl Finding {
    pub fn in_stream(name: &str, person: &Person, graph: &Graph) -> Result<Option<Finding>> {
        let Some(stock) = Stock::open(name, &graph.settings)? else { return Ok(None) };
        let mut reader = Reader::default();
        // A key whose last row is the person's was theirs before too, perhaps under an earlier address.
        let mut keys = BTreeSet::new();
        let count = stock.count(&mut |line| {
            let Seen { is_own, key, .. } = reader.read(line.bytes, person);
            match key {
                Some(key) if is_own => keys.insert(key),
                Some(key) => keys.remove(&key),
                None => false,
            };
            Ok(is_own)
        })?;
        if count == 0 {
            return Ok(None);
        }
        let mut gone = BTreeSet::new();
        let mut halves = BTreeMap::new();
        let mut last_retraction = None;
        let mut earlier_half = None;
        stock.count(&mut |Line { place, bytes, .. }| {
            let Seen { is_own, op, key } = reader.read(bytes, person);
            let goes = is_own || key.is_some_and(|key| keys.contains(&key));
            if goes {
                gone.insert(place);
                last_retraction = last_retraction.max(op.is_retraction().then_some(place.0));
            }
            match earlier_half.take().filter(|_| op == Op::UpdateAfter) {
                Some((_, true)) if !goes => halves.insert(place, Op::Insert),
                Some((before, false)) if goes => halves.insert(before, Op::Delete),
                _ => None,
            };
            earlier_half = (op == Op::UpdateBefore).then_some((place, goes));
            Ok(goes)
        })?;
        let finding = Finding { stock, gone, halves };
        finding.require_read(name, last_retraction, graph)?;
        Ok(Some(finding))
    }

    /// A job that has added a row must not miss the record that takes it back.
    fn require_read(&self, name: &str, last_retraction: Option<u64>, graph: &Graph) -> Result<()> {
        let address = Address::of(Place::Stream(name.to_owned()));
        let last_half = self.halves.keys().next_back().map(|(segment, _)| *segment);
        for job in &graph.jobs {
            for link in job.links_from(&address) {
                let unread = self.stock.first_unread(&link.positions_in(&job.saved.positions)?)?;
                if unread > 0 && last_retraction.max(last_half) >= Some(unread) {
                    bail!(Refusal(format!(
                        "job {} has yet to read changes to the person's rows in {address}, and would keep what they take back; run it first",
                        job.name()
                    )));
                }
            }
        }
        Ok(())
    }

    pub fn count(&self) -> u64 {
        self.gone.len() as u64
    }

    pub fn forget(&self) -> Result<()> {
        self.stock.blank(&mut |Line { place, bytes, .. }| {
            if let Some(op) = self.halves.get(&place) {
                let name = memchr::memmem::find(bytes, b"\"_op\"").map_or(0, |at| at + 5);
                if let Some(at) = bytes[name..].iter().position(|byte| b"+-".contains(byte)) {
                    bytes[name + at..][..2].copy_from_slice(op.as_str().as_bytes());
                }
            }
            Ok(self.gone.contains(&place))
        })
    }
}
