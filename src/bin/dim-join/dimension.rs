//! Gives the dimension as a table that is keyed by the join's columns.
//!
//! A table with that key, embedded or on a server, is read in place. Anything else is first copied into a scratch
//! table, so a dimension of any size fits, and a changelog is folded on the way.

use std::ops::Range;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use hashbrown::HashSet;
use rtdw::format::{Batch, Chunk, Decoder};
use rtdw::io::rules::{Engine, Rules};
use rtdw::io::table::{
    self, Answers, Cache, Caching, RemoteSource, Table, TableSink, TableSnapshot, TableSource,
};
use rtdw::io::{
    Address, Inputs, Place, Reading, Settings, Sink, Source, Step, Stock, Writer, files, refusals,
};
use rtdw::job::Plan;
use rtdw::notice;
use rtdw::record::schema::Schema;
use rtdw::record::time::{self, Millis};
use rtdw::record::{Bad, Column, Names, Op, Record, Selection, Value, same_name};

use crate::unmatched::Key;

/// How often `--follow` looks whether a copied dimension has changed.
const RECHECK_AFTER: Duration = Duration::from_secs(1);

/// How often it copies a table on a server again, unless `--cache-ttl` says.
pub const DEFAULT_TTL: Duration = Duration::from_secs(60);

pub struct Dimension {
    address: Address,
    columns: Vec<String>,
    needs_versions: bool,
    follows: bool,
    settings: Settings,
    table: Option<Table>,
    /// A table on a server that has the join's key, with the order of its key's columns.
    remote: Option<(Mutex<Cache>, Vec<usize>)>,
    ttl: Duration,
    copy: Mutex<Option<Copy>>,
}

struct Copy {
    table: Table,
    /// What the source looked like when it was copied.
    source_version: u64,
    checked: Instant,
}

/// The dimension at one moment.
pub struct Lookup {
    rows: Snapshot,
    pub columns: Vec<String>,
    /// Equal versions give equal answers for a time. Without one, answers may change at any time.
    pub version: Option<(String, usize)>,
    /// For each of the table's key columns, its place in `--on`.
    pub key_order: Vec<usize>,
}

enum Snapshot {
    Embedded(TableSnapshot),
    Fetched(Answers),
}

impl Lookup {
    #[inline]
    pub fn get<'a>(&'a self, key: &[u8], time: Millis, scratch: &mut Vec<u8>) -> Result<Option<&'a [u8]>> {
        match &self.rows {
            Snapshot::Embedded(reader) => reader.get(key, time, scratch),
            Snapshot::Fetched(rows) => rows.get(key).map_or(Ok(None), |found| found.at(time)),
        }
    }

    /// Like [`Lookup::get`] for a record's own time, which a table's first load covers however early it is.
    #[inline]
    pub fn get_as_of<'a>(
        &'a self,
        key: &[u8],
        time: Millis,
        scratch: &mut Vec<u8>,
    ) -> Result<Option<&'a [u8]>> {
        match &self.rows {
            Snapshot::Embedded(reader) => reader.get_for_fact(key, time, scratch),
            Snapshot::Fetched(rows) => rows.get(key).map_or(Ok(None), |found| found.for_fact(time)),
        }
    }

    /// The times for which `key` is sure to have the answer that it has at `time`. Finding the next version takes
    /// another search, which only repays for a key that `recurs`.
    pub fn steady_times(
        &self,
        key: &[u8],
        time: Millis,
        recurs: bool,
        scratch: &mut Vec<u8>,
    ) -> Result<Range<Millis>> {
        Ok(match &self.rows {
            Snapshot::Embedded(reader) if !reader.meta.versioned => Millis::MIN..Millis::MAX,
            Snapshot::Embedded(reader) if recurs => time..reader.next_change(key, time, scratch)?,
            _ => time..time.saturating_add(1),
        })
    }
}

/// For each of `key`'s columns its place in `on`, if they are the same columns.
fn key_order(key: Option<&[String]>, on: &[String]) -> Option<Vec<usize>> {
    let places = key.unwrap_or(on).iter().map(|column| on.iter().position(|own| same_name(own, column)));
    places.collect::<Option<Vec<_>>>().filter(|places| places.len() == on.len())
}

impl Dimension {
    /// Only checks that the dimension is there, so that a run with nothing new does not load it.
    pub fn open(
        address: Address,
        on: &[Selection],
        needs_versions: bool,
        separator: Option<&str>,
        caching: Option<Caching>,
        plan: &Plan,
    ) -> Result<Dimension> {
        // Its rows are retyped while they are copied.
        let is_retyped = !address.format.types.is_empty();
        let table = match &address.place {
            Place::Table(name) if !is_retyped => Some(Table::open(name, &plan.settings)?),
            _ if address.is_stream() && plan.follow => {
                bail!("with --follow, --dim cannot be a stream; keep a table from it with table-sync")
            }
            _ => None,
        };
        let columns: Vec<_> = on.iter().map(|item| item.source.clone()).collect();
        let settings = plan.settings.clone();
        let mut remote = None;
        if table.is_none() && address.abilities().has_lookups && !is_retyped {
            let lookup = table::Lookup::open(&address, separator, &settings)?;
            if needs_versions {
                lookup.require_versions()?;
            }
            let order =
                key_order(lookup.key(), &columns).filter(|_| lookup.key().is_some() || lookup.is_hashed());
            remote = order.map(|order| (Mutex::new(Cache::new(lookup, caching)), order));
        }
        let dimension = Dimension {
            address,
            columns,
            needs_versions,
            follows: plan.follow,
            settings,
            table,
            remote,
            ttl: caching.map_or(DEFAULT_TTL, |caching| caching.ttl),
            copy: Mutex::default(),
        };
        dimension.source_version().map(|_| dimension)
    }

    /// A server is asked for the encoded `keys`, which are worked out from the order of its key's columns.
    pub fn lookup(&self, keys: impl FnOnce(&[usize]) -> HashSet<Vec<u8>>) -> Result<Lookup> {
        if let Some((remote, key_order)) = &self.remote {
            let keys = keys(key_order);
            let mut remote = remote.lock().expect("a panic ends the process");
            let rows = Snapshot::Fetched(remote.fetch(keys)?);
            return Ok(Lookup {
                rows,
                columns: remote.lookup.columns(),
                version: None,
                key_order: key_order.clone(),
            });
        }
        let keyed =
            |reader: TableSnapshot| Some((key_order(reader.meta.key.as_deref(), &self.columns)?, reader));
        let (key_order, reader) = match self.table.as_ref().map(Table::read).transpose()?.and_then(keyed) {
            Some(direct) => direct,
            None => keyed(self.copied()?.read()?).expect("the copy is keyed by the join's columns"),
        };
        if self.needs_versions {
            reader.require_versions()?;
        }
        let version = Some((reader.meta.id.clone(), reader.version()));
        Ok(Lookup {
            columns: reader.meta.columns.clone(),
            version,
            rows: Snapshot::Embedded(reader),
            key_order,
        })
    }

    /// `None` until a writer has told it.
    pub fn schema(&self) -> Result<Option<Schema>> {
        let schema = match (&self.remote, &self.table) {
            (Some((remote, _)), _) => Some(remote.lock().expect("a panic ends the process").lookup.schema()),
            (None, Some(table)) => table.read()?.schema()?,
            (None, None) => self.copied()?.read()?.schema()?,
        };
        Ok(schema.filter(|schema| !schema.fields.is_empty()))
    }

    pub fn address(&self) -> &Address {
        &self.address
    }

    pub fn is_on_server(&self) -> bool {
        self.remote.is_some()
    }

    /// The keys of up to `limit` rows: of those in force now, or else of those that are still to come.
    pub fn some_keys(&self, limit: usize) -> Result<Vec<Key>> {
        let keys = self.keys_at(time::now(), limit)?;
        if keys.is_empty() { self.keys_at(Millis::MAX, limit) } else { Ok(keys) }
    }

    fn keys_at(&self, time: Millis, limit: usize) -> Result<Vec<Key>> {
        let mut rows: Box<dyn Source> = if self.remote.is_some() {
            let lookup = table::Lookup::open(&self.address, None, &self.settings)?;
            Box::new(RemoteSource::new(lookup, Vec::new(), time)?)
        } else {
            let table = self.table.clone().map_or_else(|| self.copied(), Ok)?;
            // Little memory makes small chunks, so that a look for one row reads few.
            let settings = Settings { memory_bytes: 0, ..self.settings.clone() };
            Box::new(TableSource::new(table, vec![Vec::new()], time, &settings)?)
        };
        let mut chunk = Chunk::default();
        let mut decoder = Decoder::default();
        let mut keys = Vec::new();
        while keys.len() < limit && rows.fill(&mut chunk)? == Step::Chunk {
            for piece in chunk.pieces() {
                let Some(row) = decoder.decode(&chunk, None, &piece)? else { continue };
                let text =
                    |name: &String| row.get(name).and_then(Value::text).unwrap_or_default().into_owned();
                keys.push(self.columns.iter().map(text).collect());
            }
        }
        Ok(keys)
    }

    fn source_version(&self) -> Result<u64> {
        match (&self.table, &self.address.place) {
            (Some(table), _) => Ok(table.read()?.version() as u64),
            _ if self.address.is_table() => Ok(time::now() as u64 / (self.ttl.as_millis() as u64).max(1)),
            (None, place) if matches!(place, Place::Path(_)) || self.address.is_files() => {
                files::fingerprint(&self.address, &self.settings.zone)
            }
            _ => Ok(0),
        }
    }

    fn copied(&self) -> Result<Table> {
        let mut copy = self.copy.lock().expect("a panic ends the process");
        if copy.as_ref().is_none_or(|copy| self.follows && copy.checked.elapsed() > RECHECK_AFTER) {
            let source_version = self.source_version()?;
            let table = match copy.take().filter(|copy| copy.source_version == source_version) {
                Some(unchanged) => unchanged.table,
                None => self.load().with_context(|| {
                    format!("cannot load --dim {} by {}", self.address, self.columns.join(","))
                })?,
            };
            *copy = Some(Copy { table, source_version, checked: Instant::now() });
        }
        Ok(copy.as_ref().expect("it was just loaded").table.clone())
    }

    fn load(&self) -> Result<Table> {
        ensure!(
            !self.address.is_table() || !self.needs_versions,
            "with --as-of, --on must name the table's key, and its address can have no ?types="
        );
        if let Place::Stream(name) = &self.address.place
            && let Some(stock) = Stock::open(name, &self.settings)?
            && stock.lost_until()?.is_some()
        {
            notice::warn(format_args!(
                "the start of {} has expired, so the dimension may lack rows; keep a table from it with table-sync",
                self.address
            ));
        }
        let key = Column::list("--on", &self.columns);
        let table = Table::scratch(self.address.to_string())?;
        let rules = Rules { key: key.clone(), engine: Engine::Unique, ..Rules::default() };
        let mut sink = TableSink::open(table.clone(), rules, &Writer::Once, &self.settings)?;
        let mut inputs =
            Inputs::open(std::slice::from_ref(&self.address), &Reading::default(), &self.settings)?;
        let mut chunk = Chunk::default();
        let mut decoder = Decoder::default();
        let mut batch = sink.batch();
        let mut found = Names::default();
        while let step @ (Step::Chunk | Step::Idle) = inputs.fill(&mut chunk)? {
            let text = chunk.text();
            batch.begin(&chunk.schemas());
            for piece in chunk.pieces().filter(|_| step == Step::Chunk) {
                let savepoint = batch.savepoint();
                let added = chunk.check_length().and_then(|()| decoder.decode(&chunk, text, &piece));
                let added = added.and_then(|record| {
                    record.map_or(Ok(()), |record| add(&record, &key, &mut found, &mut batch))
                });
                if let Err(error) = added {
                    batch.rewind(savepoint);
                    let place = format!("{}:{}", chunk.origin.name, piece.line);
                    let set_aside =
                        |Bad(cause)| refusals::before_commit(&place, chunk.rejected_bytes(&piece)?, &cause);
                    error.downcast().and_then(set_aside).with_context(|| place.clone())?;
                }
            }
            sink.stage(&batch)?;
            batch.clear();
        }
        if let Some(column) = key.iter().find(|column| !column.was_seen() && !found.is_empty()) {
            return Err(column.missing(found.iter()));
        }
        sink.seal()?.map_or(Ok(()), |pending| sink.publish(1, &pending))?;
        Ok(table)
    }
}

fn add(record: &Record, key: &[Column], found: &mut Names, batch: &mut Batch) -> Result<()> {
    let op = Op::of(record)?;
    if op.is_row() && found.is_empty() {
        *found = record.fields().map(|(name, _)| name).collect();
    }
    if op.is_row() && key.iter().filter(|column| column.of(record).is_null()).count() > 0 {
        // As in SQL, NULL matches nothing.
        let lacks_key = op.is_retraction() && key.iter().any(|column| record.get(column.name()).is_none());
        ensure!(
            !lacks_key,
            "a delete lacks the columns of --on; apply the changelog to a table with table-sync first"
        );
        return Ok(());
    }
    batch.push_record(record)
}
