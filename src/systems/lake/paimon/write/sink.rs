//! Writes to a Paimon table. Records wait in a spool until they are published, as one snapshot.
//!
//! Sealing makes the table's schema ready for them, so whatever is wrong with it shows before the job commits.

use std::sync::{Arc, Mutex, OnceLock};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::author::{Author, Publication};
use super::publish::{require_defaults, require_same_buckets};
use super::stage::{Design, FormerNames, Head, Shared, TableShape, Terms, settle};
use super::tuning::Tuning;
use crate::format::Batch;
use crate::io::spool::Spool;
use crate::io::{Epoch, Pending, Settings, Sink, Target, Writer};
use crate::record::Op;
use crate::record::schema::Schemas;
use crate::state::frame;
use crate::systems::lake::paimon::meta::Definition;
use crate::systems::lake::paimon::table::Table;

const FORMAT: u32 = 1;

/// From so much on, a commit rewrites enough of the table that a later one would cost little more.
const LOADING_BYTES: usize = 16 << 20;

pub struct TableSink {
    table: Arc<Table>,
    author: Author,
    /// The job's name, or nothing.
    job: String,
    shared: Arc<Shared>,
    /// With what the staged records need.
    design: Design,
    /// The schemas that it heard last, and those of a table that gets no record.
    declared: Schemas,
    expected: Schemas,
    spool: Spool,
    /// Where the staged records start that follow the last TRUNCATE.
    truncated_at: Option<u64>,
    /// A `-U` that ends the staged records, and where it starts.
    open_update: Option<(u64, Vec<u8>)>,
}

#[derive(Serialize, Deserialize)]
struct Sealed {
    format: u32,
    file: String,
    #[serde(flatten)]
    publication: Publication,
}

impl TableSink {
    pub fn open(target: &Target, writer: &Writer, settings: &Settings) -> Result<TableSink> {
        let address = &target.address;
        let table = Table::open(address)?;
        let terms = Terms::new(&table.given, &target.rules)?;
        let stored = table.find_definition()?;
        Tuning::new(&table.given, stored.as_deref())?;
        let key = OnceLock::new();
        if let Some(stored) = &stored {
            terms.require_met_by(stored)?;
            require_defaults(stored, &settings.zone)?;
            require_same_buckets(stored, table.latest_contents(stored)?.files())?;
            key.get_or_init(|| stored.names_of(&stored.primary_key));
        } else if terms.is_key_given {
            key.get_or_init(|| terms.key.clone());
        }
        let design = Design::new(stored, &terms);
        let shared = Shared {
            table_name: table.name.clone(),
            terms,
            zone: settings.zone.clone(),
            allows_truncate: settings.allows_truncate || !table.folder.volume.is_remote(),
            key,
            needs: Default::default(),
            design: Mutex::new(Arc::new(design.clone())),
        };
        let mut sink = TableSink {
            author: Author::new(&table, writer, settings)?,
            table,
            job: if let Writer::Job { name, .. } = writer { name.clone() } else { String::new() },
            shared: Arc::new(shared),
            design,
            declared: Schemas::default(),
            expected: Schemas::default(),
            spool: Spool::named(&address.id(), writer, settings)?,
            truncated_at: None,
            open_update: None,
        };
        // An existing table gets Iceberg's metadata even from a run that brings no row.
        if let Some(stored) = sink.design.stored.clone().filter(|stored| !stored.keeps_iceberg())
            && sink.shared.terms.wants_iceberg()
        {
            sink.settle(&stored.names_of(&stored.primary_key))?;
        }
        Ok(sink)
    }

    fn declare(&mut self, schemas: &Schemas, key: &[String]) -> Result<()> {
        if *schemas != self.declared {
            self.design.declare(&self.shared.terms.rules.merged_schemas(schemas), &self.job, key)?;
            self.declared = schemas.clone();
        }
        Ok(())
    }

    fn stage_frames(&mut self, batch: &Batch) -> Result<()> {
        let shared = self.shared.clone();
        // Until a row has told the key, there is only a TRUNCATE or a statement.
        let key = shared.key.get().map_or(&[][..], Vec::as_slice);
        if shared.key.get().is_some() {
            self.declare(batch.schemas(), key)?;
        }
        let mut offset = self.spool.staged_bytes() as u64;
        let mut last = None;
        let mut link = 0;
        for (head, json) in frame::iter(batch.bytes()) {
            let start = offset;
            offset += (frame::HEADER_BYTES + head.len() + json.len()) as u64;
            let head = Head::decode(head)?;
            if head.op == Op::Truncate {
                self.truncated_at = Some(offset);
            }
            if head.link != link {
                link = head.link;
                for (name, need) in shared.needs.take(link) {
                    self.design.meet(&name, &need, key)?;
                }
            }
            last = Some((head.op, start, json));
        }
        let Some((op, start, json)) = last else { return Ok(()) };
        self.open_update = (op == Op::UpdateBefore && !self.job.is_empty()).then(|| (start, json.to_vec()));
        self.spool.append(batch.bytes())
    }

    /// Gives the table's schema, and the names that the staged records may have for its columns.
    fn settle(&mut self, key: &[String]) -> Result<(Arc<Definition>, FormerNames)> {
        let terms = &self.shared.terms;
        let definition = settle(&self.table, &mut self.design, terms, key)?;
        let former_names = self.design.former_names();
        let mut shared_design = self.shared.design.lock().expect("a panic ends the process");
        // The threads' own designs hold until the schema changes, so what they have needed must be kept as long.
        if shared_design.stored.as_ref().is_none_or(|known| known.json != definition.json) {
            self.design = Design::new(Some(definition.clone()), terms);
            self.declared = Schemas::default();
            *shared_design = Arc::new(self.design.clone());
        }
        Ok((definition, former_names))
    }

    /// A table that gets no row is created if its columns and its key are known, so that it can be read.
    fn create_empty(&mut self) -> Result<()> {
        let Some(schema) = self.expected.merged().filter(|schema| schema.is_complete) else { return Ok(()) };
        let is_typed = !schema.fields.is_empty() && schema.fields.iter().all(|field| field.ty.is_some());
        let named = Some(schema.key).filter(|key| !key.is_empty());
        let Some(key) = self.shared.key.get().cloned().or(named).filter(|_| is_typed) else { return Ok(()) };
        self.declare(&self.expected.clone(), &key)?;
        let (definition, _) = self.settle(&key)?;
        self.shared.key.get_or_init(|| definition.names_of(&definition.primary_key));
        Ok(())
    }

    fn seal_staged(&mut self) -> Result<Option<Pending>> {
        let staged_bytes = self.spool.staged_bytes() as u64;
        let truncated_at = self.truncated_at.take();
        let open_update = self.open_update.take();
        let has_rows = staged_bytes > truncated_at.unwrap_or(0);
        if !has_rows && self.design.stored.is_none() {
            self.create_empty()?;
        }
        // There is nothing to empty in a table that does not exist.
        let stored = if has_rows || staged_bytes == 0 { None } else { self.table.find_definition()? };
        if !has_rows && stored.is_none() {
            if let Some(file) = self.spool.seal()? {
                self.spool.remove(&file)?;
            }
            return Ok(None);
        }
        let key =
            self.shared.key.get().cloned().or(stored.map(|stored| stored.names_of(&stored.primary_key)));
        let (definition, former_names) = self.settle(&key.unwrap_or_default())?;
        let publication = Publication {
            schema_id: definition.id,
            former_names,
            truncated_at,
            end: open_update.as_ref().map_or(staged_bytes, |(start, _)| *start),
            held: open_update.map(|(_, json)| String::from_utf8(json)).transpose()?,
        };
        let file = self.spool.seal()?.expect("records were staged");
        Ok(Some(serde_json::to_value(Sealed { format: FORMAT, file, publication })?))
    }
}

impl Sink for TableSink {
    fn batch(&self) -> Batch {
        Batch::shaped(TableShape::new(&self.shared))
    }

    fn expect(&mut self, schemas: &Schemas) {
        self.expected = schemas.clone();
    }

    fn stage(&mut self, batch: &Batch) -> Result<()> {
        self.stage_frames(batch).with_context(|| format!("cannot write to {}", self.table.name))
    }

    fn seal(&mut self) -> Result<Option<Pending>> {
        self.seal_staged().with_context(|| format!("cannot write to {}", self.table.name))
    }

    fn publish(&mut self, epoch: Epoch, pending: &Pending) -> Result<()> {
        ensure!(pending["format"] == FORMAT, "the job's last commit is from a newer rtdw; upgrade this one");
        let sealed = Sealed::deserialize(pending)?;
        self.author.publish(epoch, &sealed.publication, |from| self.spool.read(&sealed.file, from))?;
        self.spool.remove(&sealed.file)
    }

    fn last_epoch(&self) -> Result<Option<Epoch>> {
        self.author.last_epoch()
    }

    fn has_namesake_commits(&mut self) -> Result<bool> {
        self.author.has_namesakes()
    }

    fn is_unwritten(&self) -> Result<bool> {
        Ok(self.table.latest()?.is_none())
    }

    fn sweep(&mut self) -> Result<()> {
        self.spool.sweep()
    }

    fn maintain(&mut self) -> Result<()> {
        self.author.maintain()
    }

    fn is_loading(&self) -> bool {
        self.spool.staged_bytes() >= LOADING_BYTES
    }
}
