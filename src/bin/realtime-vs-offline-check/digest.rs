//! What the first pass keeps of a row: enough to prove that it has an equal on the other side.
//!
//! Which columns are compared, and how, is known only once both sides have been read. So fingerprints follow a
//! [`Guess`] from the first rows. A guess may tell more values apart than the comparison does, since the rows that
//! it cannot pair are fetched and compared in full. If it turns out to tell fewer apart, that is done with all.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use rtdw::format::Decoder;
use rtdw::io::{Address, Inputs};
use rtdw::record::{BlockWriter, Kind, Op, Record, fold_name, simd};
use rtdw::state::frame;
use xxhash_rust::xxh3::{xxh3_64_with_seed, xxh3_128};

use crate::meaning::Meaning;
use crate::read_as::{Evidence, ReadAs, marks_strings};
use crate::row::{Field, Row};

const FIRST_ROWS: usize = 500;
/// Among a billion keys, two share such a hash once in 100 billion checks.
const KEY_BYTES: usize = 12;

/// How each column goes into the fingerprints, by its folded name.
pub struct Guess(HashMap<String, Option<ReadAs>>);

/// What one side's first rows show of a column.
#[derive(Default)]
struct Glimpse {
    evidence: Evidence,
    has_value: bool,
    /// A time folder does not count.
    is_there: bool,
    shapes: HashSet<Vec<u8>>,
}

/// How a value that may be a number, a time or a truth value is spelt, whichever one it is.
fn shape_of(text: &str) -> Option<Vec<u8>> {
    let text = text.strip_prefix('-').unwrap_or(text);
    if ["true", "false"].iter().any(|word| text.eq_ignore_ascii_case(word)) {
        return Some(
            text.bytes().take(2).map(|byte| if byte.is_ascii_uppercase() { b'A' } else { b'a' }).collect(),
        );
    }
    let rest = text.trim_start_matches(|c: char| c.is_ascii_digit());
    let shape = rest.bytes().map(|byte| if byte.is_ascii_digit() { b'0' } else { byte });
    (rest.len() < text.len()).then(|| shape.collect())
}

fn glimpse(inputs: &mut Inputs, address: &Address) -> Result<HashMap<String, Glimpse>> {
    let mut columns = HashMap::<_, Glimpse>::new();
    let Some(chunk) = inputs.peek()? else { return Ok(columns) };
    let mut decoder = Decoder::default();
    for piece in chunk.pieces().take(FIRST_ROWS) {
        // A bad record is reported when the side is read.
        let Ok(Some(record)) = decoder.decode(chunk, None, &piece) else { continue };
        for (name, place, is_own) in record.places().filter(|_| Op::of(&record).is_ok_and(Op::is_row)) {
            let value = record.at(place);
            let column = columns.entry(fold_name(name)).or_default();
            column.is_there |= is_own || !address.partitions.has_folder(name);
            column.has_value |= !value.is_null();
            column.shapes.extend(value.text().and_then(|text| shape_of(&text)));
            column.evidence.has_numbers |= value.kind() == Kind::Number;
            column.evidence.has_strings |= is_own && marks_strings(chunk) && value.kind() != Kind::Number;
        }
    }
    let schema = chunk.schemas().merged().unwrap_or_default();
    for field in &schema.fields {
        columns.entry(fold_name(&field.name)).or_default().evidence.ty.clone_from(&field.ty);
    }
    Ok(columns)
}

impl Guess {
    pub fn new(sides: &mut [Inputs; 2], addresses: &[Address; 2]) -> Result<Guess> {
        let mut glimpses = [glimpse(&mut sides[0], &addresses[0])?, glimpse(&mut sides[1], &addresses[1])?];
        let names: Vec<_> = glimpses.iter().flat_map(HashMap::keys).cloned().collect();
        let mut columns = HashMap::new();
        for name in names {
            let both = glimpses.each_mut().map(|side| side.remove(&name).unwrap_or_default());
            // A column that is NULL so far may only be left out of the other side's JSON.
            let is_one_sided =
                both.iter().any(|side| side.has_value) && both.iter().any(|side| !side.is_there);
            // Where both sides spell all values in one way, working out what those mean would pair no more rows.
            let is_spelt_alike = both[0].shapes == both[1].shapes && both[0].shapes.len() == 1;
            let read_as =
                if is_spelt_alike { ReadAs::Text } else { ReadAs::by(&both.map(|side| side.evidence)) };
            let read_as = (!is_one_sided).then_some(read_as);
            columns.entry(name).or_insert(read_as);
        }
        Ok(Guess(columns))
    }

    /// Overrules the guess with what a flag says.
    pub fn set(&mut self, name: &str, read_as: Option<ReadAs>) {
        self.0.insert(fold_name(name), read_as);
    }

    /// `None` if the column is left out.
    pub fn of(&self, name: &str) -> Option<ReadAs> {
        self.0.get(&fold_name(name)).copied().unwrap_or(Some(ReadAs::Text))
    }

    /// Whether equal fingerprints prove that a column which is compared as `read_as` is equal.
    pub fn holds_for(&self, name: &str, read_as: ReadAs) -> bool {
        match self.of(name) {
            None => false,
            Some(ReadAs::Text) => true,
            Some(ReadAs::Strings) => matches!(read_as, ReadAs::Strings | ReadAs::Anything),
            Some(guessed) => guessed == read_as,
        }
    }
}

/// Whether a value may be a number, a time or a truth value that has other usual spellings. Any other is taken as
/// it is spelt, which is quicker, and at worst leaves its row to the second pass.
#[inline(always)]
fn may_be_respelt(text: &[u8], onward: &[u8], read_as: ReadAs) -> bool {
    match (read_as, text) {
        (ReadAs::Text, _) => false,
        (ReadAs::Time, _) => true,
        (_, [b'0'..=b'9' | b'-', ..]) => simd::find_non_digit(onward, 0) < text.len(),
        (_, [b't' | b'T', _, _, _] | [b'f' | b'F', _, _, _, _]) => true,
        _ => false,
    }
}

/// The values of `fields`, each behind its column's number and a byte that no text has. NULLs are left out.
#[inline(never)]
pub fn spell<'p>(
    record: &Record,
    fields: &[(Field, ReadAs)],
    meaning: &Meaning,
    page: &'p mut Vec<u8>,
) -> &'p [u8] {
    BlockWriter::write(page, |writer| {
        for &(Field { place, column }, read_as) in fields {
            let (kind, raw) = record.raw_at(place);
            if kind == Kind::Null || (raw.len == 0 && meaning.empty_is_null) {
                continue;
            }
            writer.bytes(&[0xff, (column >> 7) as u8, column as u8 & 0x7f]);
            if may_be_respelt(raw.bytes(), raw.onward, read_as) {
                writer.bytes(meaning.canonical(record.at(place), read_as).unwrap_or_default().as_bytes());
            } else if kind == Kind::Escaped {
                writer.bytes(record.at(place).text().unwrap_or_default().as_bytes());
            } else {
                writer.padded(raw);
            }
        }
    })
}

/// A frame's value: the row's place and kind of change, its fingerprint, and a [`Row`] with its time and the
/// values to be summed, if it has any. The frame's key is a hash of the row's key, or without one of the row.
#[derive(Clone, Copy)]
pub struct Digest<'a>(pub &'a [u8]);

const HEAD_BYTES: usize = 16;
const OP_SHIFT: u32 = 56;

/// `index` is the row's in its chunk, and `values` is what [`spell`] gives.
#[inline]
pub fn write(key: Option<&[u8]>, values: &[u8], op: Op, index: u64, totals: &[u8], frames: &mut Vec<u8>) {
    let hash = xxh3_128(key.unwrap_or(values));
    let fingerprint = if key.is_some() { xxh3_64_with_seed(values, hash as u64) } else { 0 };
    frame::write(frames, &hash.to_be_bytes()[..KEY_BYTES], |value| {
        value.extend(((op as u64) << OP_SHIFT | index).to_le_bytes());
        value.extend(fingerprint.to_le_bytes());
        value.extend_from_slice(totals);
    });
}

/// Turns the index in a whole frame into a place.
#[inline]
pub fn add_to_place(frame: &mut [u8], first_place: u64) {
    let place = frame[frame::HEADER_BYTES + KEY_BYTES..].first_chunk_mut().expect("a digest has a head");
    *place = (u64::from_le_bytes(*place) + first_place).to_le_bytes();
}

impl<'a> Digest<'a> {
    #[inline]
    fn word(self, at: usize) -> u64 {
        u64::from_le_bytes(self.0.as_chunks().0[at])
    }

    #[inline]
    pub fn place(self) -> u64 {
        self.word(0) & ((1 << OP_SHIFT) - 1)
    }

    #[inline]
    pub fn op(self) -> Op {
        Op::ALL[(self.word(0) >> OP_SHIFT) as usize]
    }

    #[inline]
    pub fn fingerprint(self) -> u64 {
        self.word(1)
    }

    #[inline]
    pub fn totals(self) -> Row<'a> {
        if self.0.len() > HEAD_BYTES { Row(&self.0[HEAD_BYTES..]) } else { Row::BARE }
    }
}
