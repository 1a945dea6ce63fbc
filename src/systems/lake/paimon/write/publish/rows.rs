//! Turns staged records into typed rows, block by block on the pool, and gives them in their order.

use std::collections::VecDeque;
use std::sync::Arc;

use anyhow::{Context, Result};
use hashbrown::HashMap;

use super::bucket::Refusals;
use super::places::{PartitionNumber, Places};
use crate::record::time::Zone;
use crate::record::{Names, Op, Scanner, Value, excerpt, field};
use crate::state::frame;
use crate::systems::lake::files::Ahead;
use crate::systems::lake::paimon::meta::{Definition, Engine, binary_row};
use crate::systems::lake::paimon::write::stage::Head;
use crate::systems::lake::rows::{Cell, Entry, Page, cell, parse};

const BLOCK_BYTES: usize = 256 << 10;

/// The frames of one commit.
pub struct Records {
    /// Those that come before the file's.
    pub first: Vec<u8>,
    pub file: frame::Reader,
    /// Where they end in the file.
    pub end: u64,
}

pub struct Conversion {
    definition: Arc<Definition>,
    zone: Zone,
    /// The names that the records know columns by, and for each its column, unless that has been dropped.
    names: Names,
    columns: Vec<Option<usize>>,
    /// For each column, the cell that stands for a NULL.
    defaults: Vec<Vec<u8>>,
    /// For each column, whether a delete keeps its value. An engine that combines rows would start the next from it.
    outlasts_deletes: Vec<bool>,
}

/// Refuses a column's default that is an expression.
pub fn require_defaults(definition: &Definition, zone: &Zone) -> Result<Vec<Vec<u8>>> {
    let mut defaults = Vec::new();
    for (column, field) in definition.fields.iter().enumerate() {
        let mut cell = Vec::new();
        match definition.default_of(column) {
            Some(text) => parse::write(text, field, zone, &mut cell).with_context(|| {
                format!("the default {} of its column {} is not supported", excerpt(text), field.name)
            })?,
            None => Cell::Null.write(&mut cell),
        }
        defaults.push(cell);
    }
    Ok(defaults)
}

impl Conversion {
    /// The records were checked against `sealed`, and may have the `former_names` of its columns.
    pub fn new(
        definition: &Arc<Definition>,
        sealed: &Definition,
        former_names: &[(String, String)],
        zone: &Zone,
    ) -> Result<Conversion> {
        let mut names = Names::default();
        let mut columns = Vec::new();
        let by_id: HashMap<_, _> =
            definition.fields.iter().enumerate().map(|(column, field)| (field.id, column)).collect();
        for field in &sealed.fields {
            names.add(&field.name, 0);
            columns.push(by_id.get(&field.id).copied());
        }
        for (former, present) in former_names {
            if let (None, Some(at)) = (names.find(former, 0), names.find(present, 0)) {
                names.add(former, 0);
                columns.push(columns[at]);
            }
        }
        let options = &definition.options;
        let removes_rows = match definition.engine {
            Engine::PartialUpdate => options.is_on("partial-update.remove-record-on-delete"),
            Engine::Aggregation => options.is_on("aggregation.remove-record-on-delete"),
            Engine::Deduplicate | Engine::FirstRow => false,
        };
        let kept = [
            definition.primary_key.clone(),
            definition.partition.clone(),
            definition.columns_of("sequence.field")?,
        ]
        .concat();
        Ok(Conversion {
            definition: definition.clone(),
            zone: zone.clone(),
            names,
            columns,
            defaults: require_defaults(definition, zone)?,
            outlasts_deletes: (0..definition.fields.len())
                .map(|column| !removes_rows || kept.contains(&column))
                .collect(),
        })
    }

    fn convert(&self, frames: &[u8]) -> Result<Block> {
        let definition = &*self.definition;
        let mut block = Block { page: Page::with_room(frames.len() / 64, frames.len()), ..Block::default() };
        let mut partitions: HashMap<Vec<u8>, usize> = HashMap::new();
        let mut scanner = Scanner::default();
        let mut row = Vec::new();
        let mut starts = Vec::new();
        let mut scratch = Vec::new();
        for (head, json) in frame::iter(frames) {
            let op = Head::decode(head)?.op;
            let record = scanner.scan_bytes(json).ok().context("a staged change is damaged")?;
            if let Err(cause) = self.write_row(record.own_fields(), op, &mut row, &mut starts) {
                block.refused.push((op, json.to_vec(), cause));
                continue;
            }
            let cell_at = |column: usize| cell::at(&row[starts[column]..], 0);
            binary_row::write(
                definition.bucket_key.iter().map(|&at| (cell_at(at), &definition.fields[at].ty)),
                &mut scratch,
            );
            let hash = binary_row::hash(&scratch);
            scratch.clear();
            for &column in &definition.partition {
                cell_at(column).write(&mut scratch);
            }
            let count = partitions.len();
            let partition = *partitions.entry_ref(&scratch[..]).or_insert(count);
            if partition == count {
                block.partitions.push(scratch.clone());
            }
            block.spots.push((partition, hash));
            let write_key = |out: &mut Vec<u8>| {
                for &column in &definition.key {
                    cell_at(column).write_key(out);
                }
            };
            block
                .page
                .push_written(Entry { op, ..Entry::BLANK }, write_key, |out| out.extend_from_slice(&row));
        }
        Ok(block)
    }

    /// Fails only if another writer has changed the table's columns since the record was checked.
    #[inline]
    fn write_row<'a>(
        &self,
        fields: impl Iterator<Item = (&'a str, Value<'a>)>,
        op: Op,
        row: &mut Vec<u8>,
        starts: &mut Vec<usize>,
    ) -> Result<(), String> {
        let columns = &self.definition.fields;
        let mut values = smallvec::SmallVec::<[Value; 32]>::from_elem(Value::NULL, columns.len());
        let mut guess = 0;
        for (name, value) in fields {
            let at = if field::is_metadata(name) {
                self.names.find_exact(name, guess)
            } else {
                self.names.find(name, guess)
            };
            if let Some(at) = at {
                guess = at + 1;
                if let Some(column) = self.columns[at] {
                    values[column] = value;
                }
            }
        }
        // To a partial update, a `-U` that no `+U` follows is a delete.
        let is_delete =
            op == Op::Delete || (op == Op::UpdateBefore && self.definition.engine == Engine::PartialUpdate);
        row.clear();
        starts.clear();
        for (column, field) in columns.iter().enumerate() {
            let start = row.len();
            starts.push(start);
            match values[column].text().filter(|_| !is_delete || self.outlasts_deletes[column]) {
                Some(text) => parse::write(&text, field, &self.zone, row)
                    .ok_or_else(|| format!("\"{}\" no longer fits the table's {}", field.name, field.ty))?,
                None if op.is_retraction()
                    && field.is_required
                    && self.definition.default_of(column).is_none() =>
                {
                    parse::write_zero(field, row);
                }
                None if is_delete && !field.is_required => Cell::Null.write(row),
                None => row.extend_from_slice(&self.defaults[column]),
            }
            if field.is_required && cell::at(&row[start..], 0).is_null() {
                return Err(format!("\"{}\" is NULL, and the table's column is now NOT NULL", field.name));
            }
        }
        Ok(())
    }
}

#[derive(Default)]
pub struct Block {
    page: Page,
    /// For each row, its place among the `partitions`, and the hash of its bucket key.
    spots: Vec<(usize, i32)>,
    partitions: Vec<Vec<u8>>,
    refused: Vec<(Op, Vec<u8>, String)>,
}

impl Block {
    #[inline]
    pub fn for_each(
        self,
        places: &mut Places,
        mut each: impl FnMut(&mut Places, PartitionNumber, i32, Entry) -> Result<()>,
    ) -> Result<()> {
        let numbers: Vec<_> =
            self.partitions.into_iter().map(|values| places.partition_number(values)).collect();
        let mut rows = self.page.entries().zip(&self.spots);
        rows.try_for_each(|(entry, &(partition, hash))| each(places, numbers[partition], hash, entry))
    }
}

pub struct Reader {
    conversion: Arc<Conversion>,
    records: Records,
    started: VecDeque<Ahead<Result<Block>>>,
}

impl Reader {
    pub fn new(conversion: Conversion, records: Records) -> Reader {
        Reader { conversion: Arc::new(conversion), records, started: VecDeque::new() }
    }

    pub fn next(&mut self, refusals: &mut Refusals) -> Result<Option<Block>> {
        while self.started.len() <= 2 * rayon::current_num_threads() {
            let Records { first, file, end } = &mut self.records;
            let mut frames = std::mem::take(first);
            while frames.len() < BLOCK_BYTES && file.offset(false) < *end && file.advance()? {
                frame::push(&mut frames, file.key(), file.value());
            }
            if frames.is_empty() {
                break;
            }
            let conversion = self.conversion.clone();
            self.started.push_back(Ahead::start(move || conversion.convert(&frames)));
        }
        let Some(block) = self.started.pop_front().map(Ahead::wait).transpose()? else { return Ok(None) };
        for (op, json, cause) in &block.refused {
            refusals.add(*op, json, cause)?;
        }
        Ok(Some(block))
    }
}
