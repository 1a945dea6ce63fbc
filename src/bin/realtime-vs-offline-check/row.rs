//! A row as it is sorted: what it does, when it happened, and its values by column number.

use std::sync::Mutex;

use rtdw::record::time::{Millis, Window};
use rtdw::record::{BlockWriter, Kind, Names, Op, Padded, Record, Value};
use smallvec::SmallVec;

/// The columns of both sides. Names that differ only in letter case or spaces share a number.
pub type Columns = Mutex<Names>;

pub const NO_TIME: Millis = Millis::MIN;

const KINDS: [Kind; 4] = [Kind::Text, Kind::Number, Kind::Bool, Kind::Nested];

/// The op, whether a key folds it, how many values it has, its time, and its place in the input.
const FOOT_BYTES: usize = 20;

/// Each value's column and text, then each value's kind, then the foot. Kinds stand apart so that a row of JSON
/// and a row of CSV that say the same start with the same bytes.
#[derive(Clone, Copy)]
pub struct Row<'a>(pub &'a [u8]);

/// What a row has besides its values.
pub struct Foot {
    pub op: Op,
    pub is_keyed: bool,
    pub time: Millis,
    pub place: u64,
}

/// A field of a record, by its place there, and the number of its column.
#[derive(Clone, Copy)]
pub struct Field {
    pub place: usize,
    pub column: usize,
}

/// Writes the row of some of a record's `fields`. NULLs are left out.
#[inline(never)]
pub fn write<'p>(record: &Record, fields: &[Field], foot: Foot, page: &'p mut Vec<u8>) -> &'p [u8] {
    BlockWriter::write(page, |writer| {
        for &Field { place, column } in fields {
            match record.raw_at(place) {
                (Kind::Null, _) => {}
                (Kind::Escaped, _) => {
                    let text = record.at(place).text().unwrap_or_default();
                    write_value(column, Padded::exactly(text.as_bytes()), writer);
                }
                (_, raw) => write_value(column, raw, writer),
            }
        }
        let mut count = 0_u16;
        for kind in fields.iter().map(|field| record.raw_at(field.place).0).filter(|&kind| kind != Kind::Null)
        {
            writer.bytes(&[KINDS.iter().position(|&known| known == kind).unwrap_or(0) as u8]);
            count += 1;
        }
        writer.bytes(&[foot.op as u8, foot.is_keyed.into()]);
        writer.bytes(&count.to_le_bytes());
        writer.bytes(&foot.time.to_le_bytes());
        writer.bytes(&foot.place.to_le_bytes());
    })
}

#[inline(always)]
fn write_value(column: usize, text: Padded, writer: &mut BlockWriter) {
    write_count(column, writer);
    write_count(text.len, writer);
    writer.padded(text);
}

/// `bytes` ends with a row.
pub fn set_place(bytes: &mut [u8], place: u64) {
    *bytes.last_chunk_mut().expect("a row has a foot") = place.to_le_bytes();
}

/// Six bits to a byte, so that every byte is ASCII and a row's values are valid text as a whole.
#[inline(always)]
fn write_count(mut count: usize, writer: &mut BlockWriter) {
    while count >= 64 {
        writer.bytes(&[64 | (count % 64) as u8]);
        count /= 64;
    }
    writer.bytes(&[count as u8]);
}

#[inline]
fn read_count(text: &mut &str) -> usize {
    let len = 1 + text.bytes().take_while(|&byte| byte >= 64).count();
    let count =
        text.as_bytes()[..len].iter().rev().fold(0, |count, &byte| count * 64 + usize::from(byte % 64));
    *text = &text[len..];
    count
}

impl<'a> Row<'a> {
    /// A row with no value and no time.
    pub const BARE: Row<'static> = Row(&{
        let mut foot = [0; FOOT_BYTES];
        foot[11] = NO_TIME.to_le_bytes()[7];
        foot
    });

    /// Some bytes of the foot.
    #[inline]
    fn foot<const N: usize>(self, at: usize) -> [u8; N] {
        *self.0[self.0.len() - FOOT_BYTES + at..].first_chunk().expect("a row has a foot")
    }

    #[inline]
    pub fn op(self) -> Op {
        Op::ALL[usize::from(self.foot::<1>(0)[0])]
    }

    #[inline]
    pub fn is_keyed(self) -> bool {
        self.foot(1) == [1]
    }

    #[inline]
    pub fn time(self) -> Option<Millis> {
        Some(Millis::from_le_bytes(self.foot(4))).filter(|&time| time != NO_TIME)
    }

    #[inline]
    pub fn is_within(self, window: Window) -> bool {
        window.is_unbounded() || self.time().is_some_and(|time| window.contains(time))
    }

    #[inline]
    pub fn place(self) -> u64 {
        u64::from_le_bytes(self.foot(12))
    }

    #[inline]
    fn texts_and_kinds(self) -> (&'a [u8], &'a [u8]) {
        let body = &self.0[..self.0.len() - FOOT_BYTES];
        body.split_at(body.len() - usize::from(u16::from_le_bytes(self.foot(2))))
    }

    /// Whether both have the same columns in the same order, spelt alike.
    #[inline]
    pub fn is_spelt_as(self, other: Row) -> bool {
        self.texts_and_kinds().0 == other.texts_and_kinds().0
    }

    #[inline]
    pub fn values(self) -> impl Iterator<Item = (usize, Value<'a>)> {
        let (texts, kinds) = self.texts_and_kinds();
        let mut text = simdutf8::basic::from_utf8(texts).expect("rows are written as text");
        kinds.iter().map(move |&kind| {
            let column = read_count(&mut text);
            let len = read_count(&mut text);
            let value;
            (value, text) = text.split_at(len);
            (column, Value::new(KINDS[usize::from(kind)], value))
        })
    }

    /// The value of each of `width` columns.
    #[inline]
    pub fn spread(self, width: usize) -> SmallVec<[Value<'a>; 24]> {
        let mut values = SmallVec::from_elem(Value::NULL, width);
        for (column, value) in self.values() {
            values[column] = value;
        }
        values
    }
}
