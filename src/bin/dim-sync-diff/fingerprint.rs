//! Reduces each row to its key and a 128-bit fingerprint.
//!
//! The fingerprint is the XXH3-128 of each compared value that is not NULL, behind its column's tag, in order of
//! tags. A tag is the XXH3-64 of the folded name, with 0xFF, which no text has, for its first byte.
//! So reordered columns change no row, and nor does a new column where it is NULL. Jobs store these bytes, so the
//! formula must never change.

use anyhow::{Result, bail, ensure};
use rtdw::bad;
use rtdw::format::Chunk;
use rtdw::job::two_passes::checksum;
use rtdw::job::{Emitted, Map};
use rtdw::record::{
    BlockWriter, Column, Finder, Kind, Names, Op, Record, Value, excerpt, field, fold_name, key, same_name,
};
use rtdw::state::frame;
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

/// A sort key is a hash of the encoded key, then that key. The hash settles nearly every comparison.
pub const HASH_BYTES: usize = 8;
pub const FINGERPRINT_BYTES: usize = 16;
pub const PLACE_BYTES: usize = 8;

/// Which columns count.
pub struct Scope {
    pub key: Vec<Column>,
    select: Vec<Column>,
    ignore: Vec<Column>,
}

#[derive(Clone, Copy)]
pub struct Role {
    pub is_written: bool,
    pub is_compared: bool,
}

impl Scope {
    pub fn new(key: &[String], select: &[String], ignore: &[String]) -> Result<Scope> {
        ensure!(
            !ignore.iter().any(|name| key.iter().any(|part| same_name(part, name))),
            "--ignore names a column of --key"
        );
        let written = [field::OP, field::KEY, field::ROWKEY, field::MD5, field::FLAG, field::EFFECTIVE_FROM];
        if let Some(name) = key.iter().find(|name| written.iter().any(|mark| same_name(mark, name))) {
            bail!("--key names {name}, which is written anew for each change; name the row's own columns");
        }
        Ok(Scope {
            key: Column::list("--key", key),
            select: Column::list("--select", select),
            ignore: Column::list("--ignore", ignore),
        })
    }

    pub fn role(&self, name: &str) -> Role {
        let is_in = |columns: &[Column]| columns.iter().any(|column| same_name(column.name(), name));
        let is_written = is_in(&self.key)
            || (!field::is_metadata(name) && (self.select.is_empty() || is_in(&self.select)));
        Role { is_written, is_compared: is_written && !is_in(&self.ignore) }
    }
}

/// The codes by which a key's values keep their JSON types, for the day that their row is deleted.
const TYPES: [Kind; 4] = [Kind::Text, Kind::Number, Kind::Bool, Kind::Nested];

pub fn typed<'a>(text: Option<&'a str>, code: u8) -> Value<'a> {
    text.map_or(Value::NULL, |text| Value::new(TYPES[usize::from(code) % TYPES.len()], text))
}

pub struct Fingerprinter<'a> {
    scope: &'a Scope,
    /// The key, then any other column that this snapshot must have.
    required: Vec<Column>,
    /// Only the current snapshot is read again, and needs its chunks' checksums.
    is_current: bool,
}

/// One chunk's frames. A value is the fingerprint, the key's types, then the row's index in its chunk.
#[derive(Default)]
pub struct Fingerprints {
    pub frames: Vec<u8>,
    pub places: u64,
    pub checksum: u32,
    /// Every name that this thread has met, and for the compared ones their tag.
    names: Names,
    tags: Vec<Option<u64>>,
    finder: Finder,
    /// The tags and places of the last record's compared fields, in order.
    compared: Vec<(u64, usize)>,
    page: Vec<u8>,
    /// The numbers of the names that this chunk brought, without marks.
    new_names: Vec<usize>,
    /// Pairs of names that differ only in letter case or spaces.
    twins: Vec<(usize, usize)>,
    sort_key: Vec<u8>,
    types: Vec<u8>,
}

impl Fingerprints {
    pub fn new_names(&self) -> impl Iterator<Item = &String> {
        self.new_names.iter().map(|&number| &self.names[number])
    }

    fn line_up(&mut self, record: &Record, scope: &Scope) {
        self.compared.clear();
        let mut guess = 0;
        for (name, place, _) in record.places() {
            let number = self.names.add(name, guess);
            if number == self.tags.len() {
                self.meet(number, scope);
            }
            self.compared.extend(self.tags[number].map(|tag| (tag, place)));
            guess = number + 1;
        }
        self.compared.sort_unstable();
    }

    #[cold]
    fn meet(&mut self, number: usize, scope: &Scope) {
        let name = &self.names[number];
        let role = scope.role(name);
        let folded = fold_name(name);
        let tag = role.is_compared.then(|| xxh3_64(folded.as_bytes()) | 0xff);
        let twins = self.tags.iter().enumerate().filter(|(_, other)| tag.is_some() && **other == tag);
        self.twins.extend(twins.map(|(twin, _)| (twin, number)));
        self.tags.push(tag);
        if role.is_written || !field::is_metadata(name) {
            self.new_names.push(number);
        }
    }

    /// Twins are one column, so values that moved between them would pass for unchanged.
    #[inline]
    fn check_twins(&self, record: &Record) -> Result<()> {
        let has = |number: usize| record.exact(&self.names[number]).is_some();
        let Some(&(a, b)) = self.twins.iter().find(|&&(a, b)| has(a) && has(b)) else { return Ok(()) };
        let [a, b] = [a, b].map(|number| excerpt(&self.names[number]));
        let [a, b] = if a < b { [a, b] } else { [b, a] };
        Err(bad!("the row has both \"{a}\" and \"{b}\", which name one column; rename one"))
    }
}

#[inline(never)]
fn fingerprint(record: &Record, compared: &[(u64, usize)], page: &mut Vec<u8>) -> u128 {
    xxh3_128(BlockWriter::write(page, |writer| {
        for &(tag, place) in compared {
            let (kind, raw) = record.raw_at(place);
            if kind != Kind::Null {
                writer.bytes(&tag.to_le_bytes());
                match kind {
                    Kind::Escaped => writer.bytes(record.at(place).text().unwrap_or_default().as_bytes()),
                    _ => writer.padded(raw),
                }
            }
        }
    }))
}

impl<'a> Fingerprinter<'a> {
    /// The previous snapshot may lack a column that was added since.
    pub fn new(scope: &'a Scope, is_current: bool) -> Fingerprinter<'a> {
        let others = scope.select.iter().chain(&scope.ignore).filter(|_| is_current).cloned();
        let key = scope.key.iter().map(|column| Column::new("--key", column.name()));
        Fingerprinter { scope, required: key.chain(others).collect(), is_current }
    }

    #[inline]
    fn add(&self, record: &Record, index: u64, part: &mut Fingerprints) -> Result<()> {
        let op = Op::of(record)?;
        if !matches!(op, Op::Insert | Op::UpdateAfter) {
            return Err(bad!(
                "a snapshot holds rows, and this is a {} change; merge the changelog with table-sync, and name that table",
                op.as_str()
            ));
        }
        if part.finder.follow(record, || self.required.iter().map(|column| column.place_in(record))) {
            part.line_up(record, self.scope);
        }
        part.check_twins(record)?;
        part.sort_key.clear();
        part.sort_key.extend_from_slice(&[0; HASH_BYTES]);
        part.types.clear();
        for number in 0..self.scope.key.len() {
            let value = part.finder.value(number, record);
            key::encode(value, &mut part.sort_key);
            part.types.push(TYPES.iter().position(|&kind| kind == value.kind()).unwrap_or(0) as u8);
        }
        let fingerprint = fingerprint(record, &part.compared, &mut part.page);
        let hash = xxh3_64(&part.sort_key[HASH_BYTES..]);
        part.sort_key[..HASH_BYTES].copy_from_slice(&hash.to_be_bytes());
        frame::write(&mut part.frames, &part.sort_key, |value| {
            value.extend_from_slice(&fingerprint.to_le_bytes());
            value.extend_from_slice(&part.types);
            value.extend_from_slice(&index.to_le_bytes());
        });
        part.places = index + 1;
        Ok(())
    }
}

impl Map for Fingerprinter<'_> {
    type Part = Fingerprints;

    fn map(&self, chunk: &Chunk, part: &mut Fingerprints, out: &mut Emitted) -> Result<()> {
        part.frames.clear();
        part.new_names.clear();
        part.finder.reset();
        part.places = 0;
        part.checksum = if self.is_current { checksum(chunk)? } else { 0 };
        out.for_records(chunk, |record, piece, _| self.add(record, piece.index as u64, part))
    }

    fn columns(&self) -> Vec<Column> {
        self.required.clone()
    }
}
