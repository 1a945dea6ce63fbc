//! Makes rows straight from the arrays of a columnar file, where no value need be spelt and read again.
//!
//! It takes only what is sure to give the rows that the records would. Anything else is left to those.

use super::origin::Origin;
use super::{Decoded, Decoder};
use crate::format::{Block, Chunk, Stored, StoredColumn};
use crate::record::{Op, Value};
use crate::sql::connect::Flow;
use crate::sql::value::time::{self, DAY};
use crate::sql::value::{Datum, Type, decimal, wrap};

/// The years 1 to 9999.
const USUAL_DAYS: std::ops::Range<i64> = -719_162..2_932_897;

impl Decoder {
    pub fn plain_block<'c>(&self, chunk: &'c Chunk) -> Option<&'c Block> {
        // Only a record tells a column that it has been seen.
        chunk
            .plain_block()
            .filter(|_| self.tables.is_none() && self.columns.iter().all(|column| column.was_seen()))
    }

    /// The array of the table's column `at`.
    pub fn stored_column<'c>(&self, chunk: &'c Chunk, at: usize) -> Option<StoredColumn<'c>> {
        let Origin::Field(name) = &self.origins[at] else { return None };
        self.plain_block(chunk)?.stored(name)
    }

    /// Fills an empty `part`. After `None`, it may hold anything.
    pub(super) fn stored_rows(&self, chunk: &Chunk, part: &mut Decoded) -> Option<()> {
        let block = self.plain_block(chunk)?;
        let count = block.row_count();
        let width = self.origins.len();
        let values = &mut part.rows.values;
        values.resize_with(count * width, || Datum::Null);
        for (at, (origin, field)) in self.origins.iter().zip(&self.table.fields).enumerate() {
            let places = values.iter_mut().skip(at).step_by(width);
            match origin {
                Origin::Unneeded => {}
                Origin::Field(name) => self.fill_column(chunk, block, name, &field.ty, places)?,
                _ => return None,
            }
        }
        part.rows.weights.resize(count, 1);
        let watermark = self.table.watermark.as_ref().zip(self.time);
        if watermark.is_some() || !self.computed.is_empty() {
            for row in values.chunks_mut(width) {
                self.compute(row).ok()?;
                if let Some((watermark, time)) = watermark {
                    let value = watermark.value(row).ok().filter(|_| !row[time].is_null())?;
                    part.watermarks.push(if value.is_null() { i64::MIN } else { value.int() });
                }
            }
        }
        // The screen has nothing to check in inserts without a time.
        if watermark.is_some() || self.flow != Flow::Inserts {
            part.origins.extend(chunk.pieces().map(|piece| (Op::Insert, piece)));
        }
        Some(())
    }

    fn fill_column<'a>(
        &self,
        chunk: &Chunk,
        block: &Block,
        name: &str,
        ty: &Type,
        places: impl Iterator<Item = &'a mut Datum>,
    ) -> Option<()> {
        if block.has_column(name) {
            let column = block.stored(name)?;
            for (row, place) in places.enumerate() {
                *place = stored_value(&column, ty, row)?;
            }
            return Some(());
        }
        let folder = chunk.origin.folders.iter().find(|folder| folder.name == name)?;
        let value = self.reader.read(Value::from_text(folder.value.as_deref()), ty)?;
        places.for_each(|place| place.clone_from(&value));
        Some(())
    }
}

/// `None` if it is not plainly a value of `ty`.
#[inline(always)]
pub fn stored_value(column: &StoredColumn, ty: &Type, row: usize) -> Option<Datum> {
    let int = |number: i64, bits| (wrap(number, bits) == number).then_some(Datum::Int(number));
    if column.nulls.get(row) == Some(&true) {
        return Some(Datum::Null);
    }
    match (&column.values, ty) {
        (Stored::Int32(numbers), &Type::Int(bits)) => int(numbers[row].into(), bits),
        (Stored::Int64(numbers), &Type::Int(bits)) => int(numbers[row], bits),
        (Stored::Double(numbers), Type::Double) => {
            numbers[row].is_finite().then(|| Datum::Float(numbers[row]))
        }
        (Stored::Decimal(numbers, own_scale), &Type::Decimal(precision, scale)) if *own_scale == scale => {
            decimal::fit(numbers[row], precision).map(Datum::Decimal)
        }
        (Stored::Text { text, offsets }, Type::Text) => {
            text.get(offsets[row] as usize..offsets[row + 1] as usize).map(Datum::of_text)
        }
        (Stored::Days(days), Type::Date) => {
            Some(days[row].into()).filter(|day| USUAL_DAYS.contains(day)).map(Datum::Int)
        }
        (&Stored::Times { ticks, micros_each, is_utc: false }, &Type::Timestamp(digits))
        | (&Stored::Times { ticks, micros_each, is_utc: true }, &Type::Instant(digits)) => {
            let micros = ticks[row].checked_mul(micros_each)?;
            USUAL_DAYS.contains(&(micros / DAY)).then(|| Datum::Int(time::truncate(micros, digits)))
        }
        _ => None,
    }
}
