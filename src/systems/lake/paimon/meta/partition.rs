//! A partition's values, and the folder of each of its buckets.

use std::fmt::Write;

use anyhow::{Result, bail, ensure};

use super::{Definition, binary_row};
use crate::record::schema::Type;
use crate::record::schema::exact::{NANOS_PER_DAY, NANOS_PER_SECOND};
use crate::record::spell;
use crate::systems::lake::rows::{Cell, cast, cell};

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Partition {
    /// The values as a key, so that partitions sort by them.
    order: Vec<u8>,
    /// One cell for each of the partition's columns.
    pub values: Vec<u8>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub partition: Partition,
    pub bucket: i32,
}

impl Partition {
    pub fn of(values: Vec<u8>) -> Partition {
        Partition { order: cell::key_of(cell::all(&values)), values }
    }

    pub fn read(stored: &[u8], definition: &Definition) -> Result<Partition> {
        Ok(Partition::of(cell::row_of(binary_row::read(
            stored,
            &definition.types_of(&definition.partition),
        )?)))
    }

    pub fn stored(&self, definition: &Definition) -> Vec<u8> {
        binary_row::stored(cell::all(&self.values), &definition.types_of(&definition.partition))
    }

    /// As in `dt=19857/`.
    pub fn folder(&self, definition: &Definition) -> Result<String> {
        let options = &definition.options;
        let mut folder = String::new();
        for (cell, &column) in cell::all(&self.values).zip(&definition.partition) {
            let field = &definition.fields[column];
            let is_legacy = !options.is_set_to("partition.legacy-name", "false");
            let text = match (cell, &field.ty) {
                (Cell::Null, _) => Vec::new(),
                (_, Type::Binary) => bail!("a partition by {}, of type BYTES, is not supported", field.name),
                (_, Type::Date) if is_legacy => cell.count().to_string().into(),
                (_, Type::Time(_)) if is_legacy => (cell.count() / 1_000_000).to_string().into(),
                (_, Type::Timestamp(_) | Type::Instant(_)) if is_legacy => as_java_prints(cell.count()),
                (_, ty) => cast::text_of(cell, ty),
            };
            let text = String::from_utf8_lossy(&text);
            let unnamed = options.text("partition.default-name").unwrap_or("__DEFAULT_PARTITION__");
            let value = if text.chars().all(is_space_to_java) { unnamed } else { &text };
            _ = write!(folder, "{}={}/", escaped(&field.name), escaped(value));
        }
        Ok(folder)
    }
}

impl Place {
    pub fn folder(&self, definition: &Definition) -> Result<String> {
        let above = match definition.options.text("data-file.path-directory") {
            Some(directory) => format!("{}/", directory.trim_matches('/')),
            None => String::new(),
        };
        ensure!(
            !above.contains("..") && !above.contains(':'),
            "data-file.path-directory leads out of the table"
        );
        let bucket = if self.bucket < 0 { "postpone".to_owned() } else { self.bucket.to_string() };
        Ok(format!("{above}{}bucket-{bucket}", self.partition.folder(definition)?))
    }
}

fn is_space_to_java(c: char) -> bool {
    matches!(c, '\u{1c}'..='\u{1f}') || (c.is_whitespace() && !"\u{85}\u{a0}\u{2007}\u{202f}".contains(c))
}

fn escaped(name: &str) -> String {
    let mut escaped = String::new();
    for c in name.chars() {
        if c.is_ascii_control() || "\"#%'*/:=?\\{}[]^".contains(c) {
            _ = write!(escaped, "%{:02X}", c as u8);
        } else {
            escaped.push(c);
        }
    }
    escaped
}

/// A `LocalDateTime` leaves out seconds that are zero, and has its digits of a second in threes.
fn as_java_prints(nanos: i128) -> Vec<u8> {
    let mut text = Vec::new();
    spell::day(nanos.div_euclid(NANOS_PER_DAY) as i64, &mut text);
    text.push(b'T');
    let digits = [0, 3, 6].into_iter().find(|digits| nanos % 10_i128.pow(9 - digits) == 0).unwrap_or(9);
    spell::clock(nanos, digits as u8, &mut text);
    if nanos % (60 * NANOS_PER_SECOND) == 0 {
        text.truncate(text.len() - ":00".len());
    }
    text
}
