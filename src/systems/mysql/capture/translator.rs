//! Turns a committed transaction into records, and passes its statements on.

use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};
use hashbrown::{HashMap, HashSet};

use super::fields::Respeller;
use super::hiding::Hidden;
use super::ledger::{self, Ledger, Stage};
use super::log::{Log, Position};
use super::primary::Primary;
use super::records::{Envelope, Stamp};
use super::shapes::{self, Shape, Shapes};
use super::snapshot::{Noted, Rows, Sieve, Snapshot};
use super::{Lost, Options};
use crate::io::Settings;
use crate::notice;
use crate::record::time::Zone;
use crate::state::random_id;
use crate::systems::mysql::binlog::log::{Item, kind};
use crate::systems::mysql::binlog::row::{Layout, PartialRow, TableMap};
use crate::systems::mysql::binlog::schema::{Entry, Name};

/// How the rows of one table map are written.
struct Target {
    name: Name,
    layout: Layout,
    envelope: Envelope,
    hidden: Option<Hidden>,
    shapes: Shapes,
    is_being_read: bool,
}

pub struct Translator {
    pub options: Options,
    pub ledger: Ledger,
    /// The name of the ledger's file, which is new whenever the ledger has changed.
    pub ledger_file: String,
    pub stamp: Stamp,
    pub snapshot: Snapshot,
    pub primary: Option<Primary>,
    /// Whether the user can see all views, triggers and routines, once this run has asked for them.
    pub sees_programs: Option<bool>,
    /// The tables whose last column has been taken for RDS's row id.
    with_row_id: HashSet<Name>,
    sieve: Sieve,
    respeller: Respeller,
    spans: Vec<Range<usize>>,
    /// The user's, and UTC.
    zones: [Zone; 2],
    /// By the map's bytes. A table whose changes are dropped has none.
    targets: HashMap<Vec<u8>, Option<Arc<Target>>>,
    /// By the ids of the transaction in hand.
    mapped: HashMap<u64, Option<Arc<Target>>>,
}

impl Translator {
    pub fn new(options: Options, primary: Option<Primary>, settings: &Settings) -> Result<Translator> {
        Ok(Translator {
            options,
            ledger: Ledger { version: ledger::VERSION, ..Ledger::default() },
            ledger_file: random_id(),
            stamp: Stamp::default(),
            snapshot: Snapshot::new(settings),
            primary,
            sees_programs: None,
            with_row_id: HashSet::new(),
            sieve: Sieve::default(),
            respeller: Respeller::default(),
            spans: Vec::new(),
            zones: [settings.zone.clone(), Zone::new(Some("+00:00"), None)?],
            targets: HashMap::new(),
            mapped: HashMap::new(),
        })
    }

    /// Must follow any change to the ledger.
    pub fn note_change(&mut self) {
        self.ledger_file = random_id();
        self.targets.clear();
    }

    /// Gives the rows of a piece, if one is ready.
    pub fn step_snapshot(&mut self, log: &dyn Log, out: &mut Vec<u8>) -> Result<Option<Rows>> {
        self.settle(out)?;
        let was_reading = self.ledger.progress.is_some();
        let primary = self.primary.as_mut().context("only a server has rows")?;
        let rows = self.snapshot.step(&mut self.ledger, primary, log, &self.options)?;
        if !was_reading || self.ledger.progress.is_none() {
            self.note_change();
        }
        self.stamp.move_to(log.position());
        Ok(rows)
    }

    pub fn begin(&mut self, position: &Position) {
        self.stamp.move_to(position);
        self.mapped.clear();
    }

    /// Must come before `out` is given away, and before the snapshot moves on.
    pub fn settle(&mut self, out: &mut Vec<u8>) -> Result<()> {
        self.sieve.settle(out, &self.ledger, &mut self.snapshot, self.primary.as_mut())
    }

    /// `position` is behind the item's transaction.
    #[inline]
    pub fn translate(
        &mut self,
        item: &Item,
        position: &Position,
        is_mariadb: bool,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        if item.is_statement() {
            let (sql, session) = item.query()?.decode(is_mariadb);
            return self.statement(&sql, &session, item.millis(), position, out);
        }
        let (id, body) = TableMap::split_id(item.body)?;
        if item.kind == kind::TABLE_MAP {
            let target = match self.targets.get(body) {
                Some(target) => target.clone(),
                None => {
                    let name = TableMap::name(body)?;
                    let target =
                        self.target(&name, body, position, is_mariadb).with_context(|| name.to_string())?;
                    self.targets.entry(body.to_vec()).or_insert(target.map(Arc::new)).clone()
                }
            };
            self.mapped.insert(id, target);
            return Ok(());
        }
        let Some(target) =
            self.mapped.get(&id).context("rows come without their table map, so the binlog is damaged")?
        else {
            return Ok(());
        };
        let [zone, utc] = &self.zones;
        let layout = &target.layout;
        let is_respelt = target.hidden.is_some() || target.is_being_read || target.shapes.unsent.is_some();
        let written =
            layout.for_changes(item.kind, body, self.options.takes_as_logged, |op, row, earlier| {
                let start = out.len();
                Stamp::open(op, out);
                let fields = out.len();
                // A row that is spelt anew has moved, so its update can copy nothing from it.
                let earlier = if is_respelt { &[] } else { earlier };
                layout.write_fields(row, earlier, &mut self.spans, zone, out)?;
                if let Some(hidden) = &target.hidden {
                    hidden.apply(fields, &mut self.respeller, out)?;
                }
                let Shapes { sent, unsent } = &target.shapes;
                if !target.is_being_read && unsent.is_none() {
                    self.stamp.close(&target.envelope, item.millis(), out);
                    return Ok(());
                }
                let fields = out[fields..].to_vec();
                out.truncate(start);
                let mut write = |shape: Option<&Shape>| {
                    let start = out.len();
                    Stamp::open(op, out);
                    shapes::write(shape, &fields, &mut self.respeller, out)?;
                    self.stamp.close(&target.envelope, item.millis(), out);
                    anyhow::Ok(start..out.len())
                };
                if !target.is_being_read {
                    return write(unsent.as_ref()).map(drop);
                }
                // Only the sieve knows which of the two is right for this key.
                let if_sent = write(sent.as_ref())?;
                let if_unsent = unsent.as_ref().map(|shape| write(Some(shape))).transpose()?;
                let mut key = Vec::new();
                layout.write_key(row, utc, &mut key)?;
                let fields = Some(fields).filter(|_| !op.is_retraction());
                self.sieve.note(Noted { if_sent, if_unsent, fields, key, place: position.place() });
                Ok(())
            });
        let written = written
            .map_err(|error| if error.is::<PartialRow>() { Lost(error.to_string()).into() } else { error });
        written.with_context(|| target.name.to_string())
    }

    fn target(
        &mut self,
        name: &Name,
        map: &[u8],
        position: &Position,
        is_mariadb: bool,
    ) -> Result<Option<Target>> {
        if !self.options.tables.has(name) || self.ledger.catalog.tables.get(name) == Some(&Entry::Sequence) {
            return Ok(None);
        }
        if self.ledger.stages.get(name).is_none_or(|stage| *stage == Stage::Left) {
            self.discover(name)?;
        }
        let is_being_read = self.ledger.is_being_read(name);
        if !is_being_read && matches!(self.ledger.stages[name], Stage::Load | Stage::Reload) {
            return Ok(None);
        }
        let map = TableMap::read(map, is_mariadb)?;
        let catalog = &mut self.ledger.catalog;
        if catalog.complete(name).is_none() {
            catalog.consult_scripts(name);
            if let Some(primary) = self.primary.as_mut().filter(|_| catalog.complete(name).is_none()) {
                primary.look_up(catalog, &self.options.tables, Some(name), position)?;
            }
            self.ledger_file = random_id();
        }
        let defined = match &catalog.tables[name] {
            Entry::Known(table) => Some(table),
            Entry::Sequence => return Ok(None),
            _ if map.has_names() || self.options.takes_as_logged => None,
            Entry::Unknown(Some(cause)) => {
                bail!("its definition is unknown, unless --schema DUMP.sql gives it: {cause}")
            }
            Entry::Unknown(None) | Entry::Rowless => bail!(
                "its definition at this point is unknown, and the binlog has no column names; give the CREATE TABLE of that time in --schema DUMP.sql, or number the columns with --as-logged"
            ),
        };
        let layout = Layout::new(&map, defined, is_mariadb)
            .map_err(|error| anyhow!("{error:#}; give the CREATE TABLE of that time in --schema DUMP.sql"));
        let layout = match layout {
            Err(_) if catalog.replace_from_scripts(name) => {
                Layout::new(&map, catalog.known(name), is_mariadb).inspect(|_| self.ledger_file = random_id())
            }
            layout => layout,
        };
        let layout = layout.or_else(|error| self.rds_layout(name, &map)?.ok_or(error))?;
        let tables = &self.options.tables;
        let hidden = tables.hiding.of_table(tables.names_of(name), &layout.table)?;
        let envelope = Envelope::of_rows(name, &layout.table, hidden.as_ref(), &self.options);
        let shapes = self.ledger.shapes.get(name).cloned().unwrap_or_default();
        Ok(Some(Target { name: name.clone(), layout, envelope, hidden, shapes, is_being_read }))
    }

    /// Alibaba's RDS logs a hidden column for a table without a key. A server tells whether it is one of those.
    /// Files do not, and there the column may also be one that the definition has missed.
    fn rds_layout(&mut self, name: &Name, map: &TableMap) -> Result<Option<Layout>> {
        let table = self.ledger.catalog.known(name).filter(|table| map.may_end_with_row_id(table));
        let Some(table) = table else { return Ok(None) };
        if self.primary.as_ref().is_some_and(|primary| !primary.facts.is_alibaba_rds) {
            return Ok(None);
        }
        if self.primary.is_none() && self.with_row_id.insert(name.clone()) {
            notice::warn(format_args!(
                "{name} has no primary key, and one more BIGINT column in the binlog than in its definition. It is left out, as the row id that Alibaba's RDS hides; if it is a real column, give the table's CREATE TABLE in --schema DUMP.sql"
            ));
        }
        Layout::without_row_id(map, table).map(Some)
    }

    /// Takes on a table that only its rows have made known. If the server's list should have had it, the
    /// user could not see it then, and it may have rows already.
    fn discover(&mut self, name: &Name) -> Result<()> {
        let ledger = &mut self.ledger;
        let was_hidden = !ledger.catalog.tables.contains_key(name)
            && ledger.catalog.databases.get(&name.db).is_none_or(|db| db.is_listed);
        ledger.catalog.meet(name);
        if was_hidden && self.options.snapshots() && self.options.start.is_none() {
            ledger.reload(name)
        } else {
            ledger.set(name, Some(Stage::Streaming))
        }
        self.note_change();
        self.ledger.check_destinations(&self.options)
    }
}
