//! Sends each record to the output of its table, for a `--to` with `{db}` or `{table}` in it.
//!
//! Those outputs are opened as their first records come, and commit together like any others.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;

use super::Outbox;
use crate::format::Batch;
use crate::io::template::PerTable;
use crate::io::{Epoch, Pending, Settings, Sink, Target};
use crate::record::schema::Schemas;
use crate::record::{Bad, Scanner};

/// A record that its output refused, and the cause.
pub type Refused = (Vec<u8>, String);

pub struct Router {
    template: Target,
    settings: Settings,
    /// Each table's output, by its number in the outbox.
    tables: PerTable<usize>,
    /// The same by the address's id, since several tables may share one.
    outputs: HashMap<String, usize>,
    /// What is on its way to each output that had a record in this chunk or the last.
    batches: BTreeMap<usize, Batch>,
    scanner: Scanner,
}

impl Router {
    pub fn new(template: &Target, settings: &Settings) -> Router {
        Router {
            template: template.clone(),
            settings: settings.clone(),
            tables: PerTable::new(&template.address),
            outputs: HashMap::new(),
            batches: BTreeMap::new(),
            scanner: Scanner::default(),
        }
    }

    /// Stages a batch of JSON Lines.
    pub fn route(&mut self, mixed: &Batch, outbox: &mut Outbox) -> Result<Vec<Refused>> {
        let mut lines = mixed.bytes();
        let mut refused = Vec::new();
        while let Some(end) = memchr::memchr(b'\n', lines) {
            if let Err(error) = self.push(&lines[..end], mixed.schemas(), outbox) {
                refused.push((lines[..end].to_vec(), error.downcast::<Bad>()?.0));
            }
            lines = &lines[end + 1..];
        }
        // With thousands of tables, buffers that were kept for all would outgrow any `--memory`.
        self.batches.retain(|_, batch| batch.rows() > 0);
        for (output, batch) in &mut self.batches {
            outbox.stage(*output, batch)?;
            batch.clear();
        }
        Ok(refused)
    }

    fn push(&mut self, line: &[u8], schemas: &Schemas, outbox: &mut Outbox) -> Result<()> {
        let record = self.scanner.scan_bytes(line)?;
        let output = *self.tables.of(&record, |address| {
            let id = address.id();
            if let Some(&known) = self.outputs.get(&id) {
                return Ok(known);
            }
            let output = outbox.open_route(&Target { address, ..self.template.clone() }, &self.settings)?;
            self.outputs.insert(id, output);
            Ok(output)
        })?;
        let batch = self.batches.entry(output).or_insert_with(|| outbox.batch(output));
        if batch.rows() == 0 {
            // An output that is not one table's own gets the rows of several.
            let is_own = self.template.address.names_table();
            batch.begin(&if is_own {
                schemas.of_record(&record).iter().cloned().collect()
            } else {
                schemas.clone()
            });
        }
        let savepoint = batch.savepoint();
        batch.push_record(&record).inspect_err(|_| batch.rewind(savepoint))
    }
}

/// Stands for the template among the outputs. Nothing is staged here.
pub struct Placeholder;

impl Sink for Placeholder {
    fn batch(&self) -> Batch {
        Batch::default()
    }

    fn stage(&mut self, _: &Batch) -> Result<()> {
        unreachable!("the router takes every batch")
    }

    fn seal(&mut self) -> Result<Option<Pending>> {
        Ok(None)
    }

    fn publish(&mut self, _: Epoch, _: &Pending) -> Result<()> {
        unreachable!("it seals nothing")
    }

    fn last_epoch(&self) -> Result<Option<Epoch>> {
        Ok(Some(0))
    }
}
