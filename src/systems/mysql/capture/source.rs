//! Gives a capture's records as chunks, and allows a commit only between transactions.

use std::io::Read;
use std::path::Path;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Error, Result, bail, ensure};
use serde::Deserialize;

use super::log::{Entry, EventReader, FileLog, Log, Position, Replica};
use super::primary::Primary;
use super::queries::{self};
use super::records::Envelope;
use super::saved::{Folder, Prepared, Saved};
use super::snapshot::Rows;
use super::statements::Halt;
use super::translator::Translator;
use super::{Lost, OnDdl, Options, Origin, Selection, SnapshotMode};
use crate::format::{self, Chunk};
use crate::io::{Inputs, Reading, Settings, Source, Step};
use crate::record::schema::Schema;
use crate::state::durable::At;
use crate::state::{Player, Tape};
use crate::systems::mysql::binlog::log::{Ending, Item, Transaction};
use crate::systems::mysql::binlog::schema::{self, Name, Script};

/// What a run has done, beyond the driver's counts.
#[derive(Clone, Default)]
pub struct Report {
    pub transactions: u64,
    pub snapshot_rows: u64,
    pub position: String,
}

/// What is being written, and must end before a commit.
enum Work {
    Transaction(Player),
    Piece(Box<Rows>),
}

pub struct Capture {
    translator: Translator,
    log: Box<dyn Log>,
    prepared: Prepared,
    work: Option<Work>,
    /// Whether some table's rows are still to be read, as of a version of the ledger.
    is_loading: (bool, String),
    /// It follows the records that came before it.
    failure: Option<Error>,
    /// Under `--on-ddl stop`, the position before the transaction in hand.
    before: Option<Position>,
    /// Why it goes no further. The run ends with this once all that came before is committed.
    halt: Option<Error>,
    has_uncommitted: bool,
    folder: Option<Folder>,
    follows: bool,
    resumes: bool,
    chunk_bytes: usize,
    origin: Arc<format::Origin>,
    report: Report,
    pub reported: Arc<Mutex<Report>>,
}

/// A transaction, or a piece of a table, beyond this many chunks waits in `$TMPDIR`.
const CHUNKS_IN_MEMORY: usize = 32;

fn behind(position: &Position) -> String {
    format!("in the transaction that ends at {position}")
}

fn script(path: &Path) -> Result<Script> {
    let file = std::fs::File::open(path).at("open", path)?;
    let mut sql = Vec::new();
    format::decode_text(file, &format::Options::default().for_path(path))?
        .read_to_end(&mut sql)
        .at("read", path)?;
    Script::parse(&String::from_utf8_lossy(&sql)).at("use", path)
}

fn open_log(
    translator: &Translator,
    position: Position,
    chunk_bytes: usize,
    resumes: bool,
) -> Result<Box<dyn Log>> {
    let options = &translator.options;
    let reader =
        EventReader::new(position, Some(&options.tables), CHUNKS_IN_MEMORY * chunk_bytes, options.is_live());
    Ok(match (&options.origin, &translator.primary) {
        (Origin::Files(patterns), _) => Box::new(FileLog::open(patterns, reader, resumes)?),
        (_, primary) => {
            let session = primary.as_ref().expect("a server has one").another_session();
            Box::new(Replica::open(session, reader, options.server_id)?)
        }
    })
}

impl Capture {
    /// The name under which a job keeps the position.
    pub const ID: &str = "binlog";

    pub fn open(options: Options, reading: &Reading, settings: &Settings) -> Result<Capture> {
        Ok(Capture::open_to_resnapshot(options, None, reading, settings)?.0)
    }

    /// The tables that it captures, as their records will describe them.
    pub fn tables(&self) -> Result<Vec<Schema>> {
        let Translator { ledger, options, .. } = &self.translator;
        let mut schemas = Vec::new();
        for name in ledger.stages.keys() {
            match ledger.catalog.tables.get(name) {
                Some(schema::Entry::Known(table)) => {
                    schemas.extend(Envelope::of_rows(name, table, None, options).schema.as_deref().cloned());
                }
                Some(schema::Entry::Unknown(Some(cause))) => bail!("{name}: {cause}"),
                _ => {}
            }
        }
        Ok(schemas)
    }

    /// The captured tables among `again` get a TRUNCATE and a new snapshot. Also gives their names.
    pub fn open_to_resnapshot(
        mut options: Options,
        again: Option<&Selection>,
        reading: &Reading,
        settings: &Settings,
    ) -> Result<(Capture, Vec<Name>)> {
        ensure!(
            again.is_none() || options.snapshots(),
            "--resnapshot reads rows, so it needs a server, and a --snapshot other than never"
        );
        let chunk_bytes = settings.chunk_bytes();
        let resumes = reading.resume.is_some();
        let (name, primary) = match &options.origin {
            Origin::Server(server) => {
                let name = format!("mysql://{}", server.authority());
                (name.clone(), Some(Primary::connect(server, CHUNKS_IN_MEMORY * chunk_bytes).context(name)?))
            }
            Origin::Files(_) => {
                options.tables.take_strays();
                ("binlog".to_owned(), None)
            }
        };
        let mut translator = Translator::new(options, primary, settings)?;
        let folder = reading.job.as_ref().map(|job| Folder(job.dir.join(Capture::ID)));
        let saved = reading
            .resume
            .as_ref()
            .and_then(|positions| positions.get(Capture::ID))
            .map(Saved::deserialize)
            .transpose()?;
        let mut prepared = Prepared::default();
        if let Some((saved, folder)) = saved.as_ref().zip(folder.as_ref()) {
            (translator.ledger, prepared) = folder.load(saved)?;
            translator.ledger_file = saved.ledger.clone();
            translator.stamp = saved.stamp.clone();
        }
        let is_new = saved.is_none();
        translator.ledger.is_for_mirror = translator.options.destination.is_table() && !reading.is_merged;
        translator.ledger.catalog.scripts =
            translator.options.schemas.iter().map(|path| script(path)).collect::<Result<_>>()?;
        let open = |translator: &Translator, position| open_log(translator, position, chunk_bytes, resumes);
        let log = match saved {
            None => translator.begin_capture(&mut prepared, &open)?,
            Some(Saved { position, .. }) => {
                match open(&translator, position.clone()).and_then(|log| translator.resume(log)) {
                    Err(error) => translator.begin_again(error, &position, &mut prepared, &open)?,
                    Ok(log) => log,
                }
            }
        };
        let reread = again.map_or(Ok(Vec::new()), |again| translator.read_again(again))?;
        translator.settle_terms(is_new)?;
        let origin = Arc::new(format::Origin { name, is_unnumbered: true, ..Default::default() });
        let follows = reading.follows;
        let (work, is_loading, failure, report, reported) = Default::default();
        let capture = Capture {
            translator,
            log,
            prepared,
            work,
            is_loading,
            failure,
            before: None,
            halt: None,
            has_uncommitted: false,
            folder,
            follows,
            resumes,
            chunk_bytes,
            origin,
            report,
            reported,
        };
        Ok((capture, reread))
    }

    pub fn into_inputs(self) -> Result<Inputs> {
        Inputs::of(Capture::ID, self)
    }

    fn is_loading(&mut self) -> bool {
        let Translator { ledger, ledger_file, options, .. } = &self.translator;
        if self.is_loading.1 != *ledger_file {
            self.is_loading = (options.snapshots() && ledger.waiting().is_some(), ledger_file.clone());
        }
        self.is_loading.0
    }

    /// Appends records until it is time to hand them over, and says why.
    fn produce(&mut self, out: &mut Vec<u8>) -> Result<Step> {
        let mut should_pause = self.work.is_some();
        let ledger_file = self.translator.ledger_file.clone();
        // Transactions that give no records count too, so that commits and signals get their turn.
        for _ in 0..self.chunk_bytes / 32 {
            if !self.work_on(out)? {
                return Ok(Step::Part);
            }
            // A chunk ends at a change of definitions, so that its readers can tell which records have which.
            let is_redefined = !out.is_empty() && self.translator.ledger_file != ledger_file;
            if should_pause || is_redefined || out.len() >= self.chunk_bytes / 2 {
                break;
            }
            let is_loading = self.is_loading();
            if is_loading && self.translator.snapshot.is_due(&*self.log) {
                self.work =
                    self.translator.step_snapshot(&*self.log, out)?.map(|rows| Work::Piece(rows.into()));
                should_pause = true;
                continue;
            }
            let position = self.log.position();
            let is_at_end =
                self.log.end().is_some_and(|end| position.place() >= end && position.created.is_some());
            match self.translator.options.snapshot {
                Some(SnapshotMode::Only) if !is_loading && position.created.is_some() => {
                    return Ok(Step::Closed);
                }
                _ if !is_loading && is_at_end && !self.follows => return Ok(Step::CaughtUp),
                _ => {}
            }
            if self.translator.options.on_ddl == Some(OnDdl::Stop) {
                self.before = Some(self.log.position().clone());
            }
            match self.log.next()? {
                Entry::Transaction(transaction) => {
                    self.take(transaction, is_loading).with_context(|| behind(self.log.position()))?
                }
                Entry::Moved => {}
                Entry::Reconnected => {
                    self.translator.settle(out)?;
                    self.translator.snapshot.discard();
                }
                Entry::Idle if is_loading || !is_at_end => return Ok(Step::Idle),
                Entry::Idle | Entry::End => return Ok(Step::CaughtUp),
            }
        }
        Ok(if self.work.is_some() { Step::Part } else { Step::Idle })
    }

    /// Tells whether the work in hand is done.
    #[inline]
    fn work_on(&mut self, out: &mut Vec<u8>) -> Result<bool> {
        match &mut self.work {
            None => {}
            Some(Work::Piece(rows)) => {
                if !rows.write(&mut self.translator.stamp, self.chunk_bytes, out)? {
                    return Ok(false);
                }
                self.report.snapshot_rows += rows.count;
            }
            Some(Work::Transaction(items)) => {
                let EventReader { position, description, .. } = self.log.reader();
                while let Some(item) = items.advance()? {
                    self.translator
                        .translate(&Item::of(item)?, position, description.is_mariadb, out)
                        .with_context(|| behind(position))?;
                    if out.len() >= self.chunk_bytes {
                        return Ok(false);
                    }
                }
            }
        }
        self.work = None;
        Ok(true)
    }

    fn take(&mut self, transaction: Transaction, is_loading: bool) -> Result<()> {
        let items = match transaction.ending {
            Ending::Commit => Some(transaction.items),
            Ending::Rollback => None,
            Ending::Incident => bail!(Lost("the server says that it failed to log some changes".into())),
            Ending::Prepare(xid) => {
                self.prepared.hold(xid, transaction.items);
                None
            }
            Ending::RollbackPrepared(xid) => self.prepared.release(&xid).and(None),
            Ending::CommitPrepared(xid) => {
                let items = self.prepared.release(&xid).map_or_else(|| self.find_prepared(&xid), Ok)?;
                self.translator.snapshot.decided.extend(is_loading.then_some(xid));
                Some(items)
            }
        };
        self.report.transactions += u64::from(items.is_some());
        self.translator.begin(self.log.position());
        self.work = items.map(|items| Work::Transaction(items.play()));
        Ok(())
    }

    /// Looks back for an XA transaction that was prepared before the capture began.
    fn find_prepared(&mut self, xid: &str) -> Result<Tape> {
        let position = self.log.position();
        if let Some(primary) = &mut self.translator.primary {
            for (file, len) in primary.session.run(queries::files)?.iter().rev() {
                let start = Position { server: position.server.clone(), ..Position::at(file, 4) };
                let mut found = None;
                let until = position.place().min((start.number, *len));
                if start.place() < until {
                    primary.replica_at(start)?.scan(Some(until), |transaction, _| {
                        if transaction.ending == Ending::Prepare(xid.to_owned()) {
                            found = Some(transaction.items);
                        }
                        Ok(())
                    })?;
                }
                if let Some(items) = found {
                    return Ok(items);
                }
            }
        }
        bail!(Lost(format!(
            "the XA transaction {xid} is committed, and its rows are in an earlier file that is not there"
        )))
    }
}

impl Source for Capture {
    fn refresh(&mut self) -> Result<()> {
        self.log.refresh()
    }

    fn fill(&mut self, chunk: &mut Chunk) -> Result<Step> {
        if let Some(halt) = self.halt.take_if(|_| !self.has_uncommitted) {
            return Err(halt);
        }
        if self.halt.is_some() {
            return Ok(Step::Closed);
        }
        if let Some(error) = self.failure.take() {
            let chunk_bytes = self.chunk_bytes;
            let resumes = self.resumes;
            let open =
                |translator: &Translator, position| open_log(translator, position, chunk_bytes, resumes);
            self.log = self.translator.begin_again(error, self.log.position(), &mut self.prepared, &open)?;
            self.work = None;
        }
        let step = chunk.refill(&self.origin.clone(), 1, |out| {
            let step = self.produce(out).unwrap_or_else(|error| {
                out.truncate(memchr::memrchr(b'\n', out).map_or(0, |end| end + 1));
                if error.is::<Halt>() {
                    self.halt = Some(error);
                    return Step::Idle;
                }
                self.failure = Some(error);
                Step::Part
            });
            self.translator.settle(out).map(|()| step)
        })?;
        self.has_uncommitted |= !chunk.bytes().is_empty();
        chunk.source_schemas = self.translator.stamp.take_schemas();
        self.report.position = self.log.position().to_string();
        self.reported.lock().expect("a panic ends the process").clone_from(&self.report);
        Ok(if step == Step::Part || chunk.bytes().is_empty() { step } else { Step::Chunk })
    }

    fn position(&self) -> Result<Option<serde_json::Value>> {
        let Translator { ledger, ledger_file, stamp, .. } = &self.translator;
        Ok(Some(serde_json::to_value(Saved {
            position: self
                .before
                .as_ref()
                .filter(|_| self.halt.is_some())
                .unwrap_or(self.log.position())
                .clone(),
            stamp: stamp.clone(),
            progress: ledger.progress.clone(),
            ledger: ledger_file.clone(),
            prepared: self.prepared.files(),
        })?))
    }

    fn before_commit(&mut self) -> Result<()> {
        self.folder.iter().try_for_each(|folder| {
            folder.save(&self.translator.ledger_file, &self.translator.ledger, &self.prepared)
        })
    }

    fn committed(&mut self) -> Result<()> {
        if let Some(folder) = &self.folder {
            folder.remove_all_but(&self.translator.ledger_file, &self.prepared)?;
        }
        self.has_uncommitted = false;
        self.halt.take().map_or(Ok(()), Err)
    }
}
