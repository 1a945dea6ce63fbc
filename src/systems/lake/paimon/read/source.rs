//! Gives a tool one snapshot's rows. A job then gets the changes of each later snapshot.
//!
//! Invariant: a job commits only between snapshots, and its consumer holds the snapshot of its last commit.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use xxhash_rust::xxh3::xxh3_64;

use super::changes::{changes, followed_level};
use super::chosen::chosen;
use super::position::Position;
use super::reader::Reader;
use super::scan::scan;
use crate::format::{Chunk, Wanted};
use crate::io::{Address, Reading, Settings, Sign, Source, Step, Watcher};
use crate::notice;
use crate::record::time::Zone;
use crate::systems::lake::feed::{Feed, Outlet};
use crate::systems::lake::paimon::meta::{Definition, consumers};
use crate::systems::lake::paimon::table::Table;

/// How often a consumer that has not moved is written again, since a table may drop those that seem dead.
const RENEWAL: Duration = Duration::from_secs(60);
/// Each look at a table on a server is a request or two.
const REMOTE_POLL: Duration = Duration::from_millis(250);

pub struct TableSource {
    table: Arc<Table>,
    wanted: Wanted,
    zone: Zone,
    chunk_bytes: usize,
    /// Whether it gives changes too, and whether it waits for a table that does not exist yet.
    resumes: bool,
    waits: bool,
    /// `None` until the first rows have been given.
    position: Option<Position>,
    /// The rows or changes that are being given, and the position behind them.
    feed: Option<(Feed, Position)>,
    /// The latest snapshot's number and the latest definition, as `refresh` saw them.
    goal: Option<(i64, Arc<Definition>)>,
    refreshed: Option<Instant>,
    consumer: Option<Consumer>,
}

struct Consumer {
    id: String,
    /// What it was last set to, and when.
    held: Option<(i64, Instant)>,
}

impl TableSource {
    pub fn open(address: &Address, reading: &Reading, settings: &Settings) -> Result<TableSource> {
        let table = Table::open(address)?;
        let resumes = reading.resume.is_some();
        let mut wanted = address.format.wanted.clone();
        // Statistics speak of the stored types, and a change may take back a row that fails a filter.
        if resumes || !address.format.types.is_empty() {
            wanted.filters = Arc::new([]);
        }
        let named = table.given.text("consumer-id");
        ensure!(
            named.is_none_or(|id| !id.is_empty() && !id.contains('/')),
            "a consumer-id is a name without /"
        );
        if named.is_some() && reading.job.is_none() {
            notice::warn_once(format_args!("{address}: consumer-id has no effect without --job"));
        }
        let consumer = reading.job.as_ref().map(|job| {
            // A job that is started afresh takes over its old consumer, and one in another home has its own.
            let dir = std::path::absolute(&job.dir).unwrap_or_else(|_| job.dir.clone());
            let own = format!("rtdw-{}-{:08x}", job.name, xxh3_64(dir.as_os_str().as_encoded_bytes()) as u32);
            Consumer { id: named.map_or(own, str::to_owned), held: None }
        });
        let mut source = TableSource {
            table,
            wanted,
            zone: settings.zone.clone(),
            chunk_bytes: settings.chunk_bytes(),
            resumes,
            waits: reading.follows,
            position: reading.saved(&address.id()).map(Position::parse).transpose()?,
            feed: None,
            goal: None,
            refreshed: None,
            consumer,
        };
        source.look()?;
        if let Some(position) = source.position {
            position.require_snapshot(&source.table)?;
            source.hold(position.snapshot);
        }
        Ok(source)
    }

    fn look(&mut self) -> Result<()> {
        self.refreshed = Some(Instant::now());
        let latest = self.table.latest()?;
        let id = latest.as_ref().map_or(0, |latest| latest.id);
        if let Some(position) = self.position.filter(|position| position.snapshot >= id)
            && position != Position::behind(latest.as_ref())
        {
            position.require_snapshot(&self.table)?;
        }
        if self.goal.as_ref().is_none_or(|(known, _)| *known != id) {
            let may_wait = self.waits && self.position.is_none();
            let definition =
                if may_wait { self.table.find_definition()? } else { Some(self.table.latest_definition()?) };
            self.goal = definition.map(|definition| (id, definition));
        }
        Ok(())
    }

    /// A reader that may not write can still follow. It stops if it falls too far behind.
    fn hold(&mut self, snapshot: i64) {
        let Some(Consumer { id, held }) = &mut self.consumer else { return };
        if held.is_some_and(|(old, since)| old == snapshot && since.elapsed() < RENEWAL) {
            return;
        }
        *held = Some((snapshot, Instant::now()));
        if let Err(error) = consumers::hold(&self.table.folder, id, snapshot.max(1)) {
            notice::warn_once(format_args!(
                "{} may expire snapshots that this job has not read, since it cannot register as a consumer: {}",
                self.table.name,
                error.root_cause()
            ));
        }
    }

    fn start(
        &self,
        definition: &Arc<Definition>,
        produce: impl FnOnce(&Reader, &mut Outlet) -> Result<()> + Send + 'static,
    ) -> Result<Feed> {
        let reader = Reader::new(&self.table, definition, &self.wanted)?;
        let name = self.table.name.clone();
        let schema = definition.schema(&name);
        // The rows that a job begins with are inserts, as their later changes say.
        let spelling = definition.spelling(&self.wanted, self.resumes);
        Ok(Feed::start(name, schema, spelling, self.chunk_bytes, move |out| produce(&reader, out)))
    }

    /// The first rows, or the next snapshot's changes, if there are any.
    fn next_feed(&mut self) -> Result<Option<(Feed, Position)>> {
        let Some((goal, latest_definition)) = self.goal.clone() else { return Ok(None) };
        let Some(position) = self.position else {
            let (snapshot, definition) = chosen(&self.table, &self.zone)?;
            let behind = Position::behind(snapshot.as_ref());
            self.hold(behind.snapshot);
            let resumes = self.resumes;
            let is_older = resumes && definition.id < latest_definition.id;
            let feed =
                self.start(if is_older { &latest_definition } else { &definition }, move |reader, out| {
                    let contents = reader.table.contents(snapshot, &reader.definition)?;
                    scan(
                        reader,
                        &contents,
                        if resumes { followed_level(reader) } else { reader.lowest_level() },
                        out,
                    )
                })?;
            return Ok(Some((feed, behind)));
        };
        if !self.resumes || position.snapshot >= goal {
            return Ok(None);
        }
        let after = self.table.snapshot(position.snapshot + 1)?.ok_or_else(|| position.expired())?;
        let before = position.require_snapshot(&self.table)?;
        let behind = Position::behind(Some(&after));
        let feed = self.start(&latest_definition, move |reader, out| changes(reader, before, after, out))?;
        Ok(Some((feed, behind)))
    }

    fn advance(&mut self, chunk: &mut Chunk) -> Result<Step> {
        if self.feed.is_none() {
            self.feed = self.next_feed()?;
        }
        let Some((feed, behind)) = &mut self.feed else {
            return Ok(if self.resumes { Step::CaughtUp } else { Step::Closed });
        };
        if feed.fill(chunk)? {
            return Ok(if self.resumes { Step::Part } else { Step::Chunk });
        }
        self.position = Some(*behind);
        self.feed = None;
        Ok(Step::Chunk)
    }
}

impl Source for TableSource {
    fn refresh(&mut self) -> Result<()> {
        let is_recent = self.refreshed.is_some_and(|time| time.elapsed() < REMOTE_POLL);
        if !self.resumes || (self.waits && is_recent && self.table.folder.volume.is_remote()) {
            return Ok(());
        }
        if let Some((held, _)) = self.consumer.as_ref().and_then(|consumer| consumer.held) {
            self.hold(held);
        }
        self.look().with_context(|| format!("cannot read {}", self.table.name))
    }

    fn fill(&mut self, chunk: &mut Chunk) -> Result<Step> {
        self.advance(chunk).with_context(|| format!("cannot read {}", self.table.name))
    }

    fn watch(&self, watcher: &mut Watcher) {
        let folder = &self.table.folder;
        if folder.volume.is_remote() {
            watcher.poll()
        } else {
            watcher.watch(&folder.path_of("snapshot"), Sign::Write)
        }
    }

    fn position(&self) -> Result<Option<serde_json::Value>> {
        Ok(self.position.map(serde_json::to_value).transpose()?)
    }

    fn describe_position(&self) -> Option<String> {
        Some(format!("snapshot {}", self.position?.snapshot))
    }

    fn committed(&mut self) -> Result<()> {
        if let Some(position) = self.position {
            self.hold(position.snapshot);
        }
        Ok(())
    }
}
