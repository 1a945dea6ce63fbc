//! How a capture begins: afresh, where its job stopped, or again after the binlog has failed it.

use anyhow::{Context, Error, Result, anyhow, ensure};

use super::ledger::{self, Stage};
use super::log::{Log, Position};
use super::queries::{self, Facts};
use super::saved::Prepared;
use super::translator::Translator;
use super::{Lost, SnapshotMode, Start, preflight};
use crate::notice;
use crate::systems::mysql::binlog::schema::Catalog;

type Open<'a> = &'a dyn Fn(&Translator, Position) -> Result<Box<dyn Log>>;

/// How often a start is moved on because DDL has come while definitions were read.
const TRIES: usize = 5;

impl Translator {
    pub fn begin_capture(&mut self, prepared: &mut Prepared, open: Open) -> Result<Box<dyn Log>> {
        self.check_server()?;
        let log = match self.options.start.clone() {
            Some(start) => self.begin_at(&start, prepared, open)?,
            None => self.begin_now(0, open)?,
        };
        let loads =
            self.options.snapshots() && (self.options.start.is_none() || self.options.snapshot.is_some());
        self.select(loads).map(|()| log)
    }

    fn check_server(&mut self) -> Result<()> {
        let Some(primary) = &mut self.primary else { return Ok(()) };
        primary.session.run(|connection| {
            primary.facts = Facts::read(connection)?;
            preflight::check_server(connection, &primary.facts)
        })?;
        if primary.facts.variable("lower_case_table_names") != "0" {
            self.ledger.catalog.fold_names();
        }
        Ok(())
    }

    fn begin_now(&mut self, era: u32, open: Open) -> Result<Box<dyn Log>> {
        let mut position = Position::default();
        for _ in 0..TRIES {
            let Some(primary) = &mut self.primary else { break };
            position = Position { era, ..primary.now()? };
            self.ledger.catalog.forget();
            self.sees_programs = None;
            if primary.look_up(&mut self.ledger.catalog, &self.options.tables, None, &position)? {
                break;
            }
        }
        open(self, position)
    }

    /// With `--schema`, that describes the start. Otherwise the DDL before it does, and then the server.
    fn begin_at(&mut self, start: &Start, prepared: &mut Prepared, open: Open) -> Result<Box<dyn Log>> {
        let position = match (start, &mut self.primary) {
            (Start::After(gtids), Some(primary)) => {
                ensure!(primary.facts.has_gtids, "the server has gtid_mode off; give --start-at FILE:POS");
                Position { gtids: Some(gtids.clone()), seeks_gtids: true, ..Position::default() }
            }
            (Start::Offset(file, _), Some(_)) => self.find(start, Position::at(file, 0), prepared, open)?,
            (Start::Time(_), Some(primary)) => {
                let files = primary.session.run(queries::files)?;
                let (oldest, _) = files.first().context("the server has no binlog")?;
                self.find(start, Position::at(oldest, 0), prepared, open)?
            }
            (_, None) => self.find(start, Position::default(), prepared, open)?,
        };
        let log = open(self, position)?;
        let catalog = &mut self.ledger.catalog;
        if let Some(primary) = &mut self.primary {
            primary.look_up(catalog, &self.options.tables, None, log.position())?;
        }
        catalog.adopt_first_script();
        Ok(log)
    }

    fn find(
        &mut self,
        start: &Start,
        from: Position,
        prepared: &mut Prepared,
        open: Open,
    ) -> Result<Position> {
        let found = open(self, from).and_then(|mut log| {
            let catalog =
                Some(&mut self.ledger.catalog).filter(|catalog: &&mut Catalog| catalog.scripts.is_empty());
            start.find(&mut *log, catalog, prepared)
        });
        found.map_err(|error| anyhow!("cannot start at --start-at: {error:#}"))
    }

    /// Follows `--tables`, which may have changed since the last run.
    pub fn resume(&mut self, log: Box<dyn Log>) -> Result<Box<dyn Log>> {
        if self.ledger.version < 2 {
            self.migrate_from_version_1(log.position())?;
        } else {
            // It is saved with the next change, and until then says nothing that version 2 could not.
            self.ledger.version = ledger::VERSION;
        }
        let needs_listing =
            self.ledger.listed_for != self.options.tables.text || self.has_new_privileges()?;
        let ledger = &mut self.ledger;
        let options = &self.options;
        if needs_listing {
            if let Some(primary) = &mut self.primary {
                primary.look_up(&mut ledger.catalog, &options.tables, None, log.position())?;
            }
            self.select(self.options.snapshots())?;
        } else if options.is_live() && !options.snapshots() && ledger.waiting().is_some() {
            self.select(false)?;
        } else {
            ledger.check_destinations(options)?;
        }
        Ok(log)
    }

    /// Takes the constraints that version 1 did not keep from the server. Files cannot tell them, and there
    /// an ALTER TABLE that only repeats a constraint counts as one that adds it.
    fn migrate_from_version_1(&mut self, position: &Position) -> Result<()> {
        let Some(primary) = &mut self.primary else { return Ok(()) };
        let mut current = Catalog::default();
        primary.look_up(&mut current, &self.options.tables, None, position)?;
        self.ledger.catalog.adopt_constraints(&current);
        self.ledger.may_miss_tables = primary
            .session
            .run(|connection| preflight::warn_of_hidden_tables(connection, &self.options.tables, &current))?;
        self.ledger.version = ledger::VERSION;
        self.note_change();
        Ok(())
    }

    /// Whether a table has come into view that privileges may have hidden before.
    fn has_new_privileges(&mut self) -> Result<bool> {
        match &mut self.primary {
            Some(primary) if self.ledger.may_miss_tables => primary.session.run(|connection| {
                preflight::sees_new_table(connection, &self.options.tables, &self.ledger.catalog)
            }),
            _ => Ok(false),
        }
    }

    fn select(&mut self, loads: bool) -> Result<()> {
        let ledger = &mut self.ledger;
        let options = &self.options;
        let before = ledger.stages.clone();
        ledger.select(options, loads)?;
        if let Some(primary) = &mut self.primary {
            ledger.may_miss_tables = primary.session.run(|connection| {
                preflight::check_tables(connection, &options.tables, &ledger.catalog)?;
                preflight::warn_of_hidden_tables(connection, &options.tables, &ledger.catalog)
            })?;
            options.tables.text.clone_into(&mut ledger.listed_for);
            for name in self.ledger.stages.keys() {
                if !before.contains_key(name) && self.ledger.has_cascade(name) {
                    self.warn_of_cascade(name);
                }
            }
        }
        if self.primary.is_some() || self.ledger.stages != before {
            self.note_change();
        }
        Ok(())
    }

    /// Passes `error` on, unless a new snapshot is both its cure and allowed.
    pub fn begin_again(
        &mut self,
        error: Error,
        position: &Position,
        prepared: &mut Prepared,
        open: Open,
    ) -> Result<Box<dyn Log>> {
        let Some(lost) = error.downcast_ref::<Lost>().filter(|_| self.options.is_live()) else {
            return Err(error);
        };
        let cause =
            if error.is::<crate::io::retry::Passing>() { lost.to_string() } else { format!("{error:#}") };
        ensure!(
            self.options.snapshot == Some(SnapshotMode::WhenNeeded),
            "{cause}; to go on with a new snapshot, which starts each table with a TRUNCATE, add --snapshot when-needed"
        );
        notice::warn(format_args!("{cause}; taking a new snapshot"));
        self.check_server()?;
        let log = self.begin_now(position.era + 1, open)?;
        *prepared = Prepared::default();
        self.snapshot.discard();
        for name in self
            .ledger
            .stages
            .keys()
            .filter(|name| self.options.tables.has(name))
            .cloned()
            .collect::<Vec<_>>()
        {
            if self.ledger.stages[&name] != Stage::Left {
                self.ledger.reload(&name);
            }
        }
        self.select(true).map(|()| log)
    }
}
