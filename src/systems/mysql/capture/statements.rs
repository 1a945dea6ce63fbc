//! What a logged statement means for the captured tables: DDL is followed, and DML has hidden its rows.

use std::collections::BTreeSet;

use anyhow::{Result, bail};

use super::follow::Gap;
use super::ledger::Stage;
use super::log::Position;
use super::translator::Translator;
use super::{Lost, OnDdl, SnapshotMode, programs, selection};
use crate::notice;
use crate::record::time::Millis;
use crate::record::{Op, excerpt};
use crate::systems::mysql::binlog::schema::{Effect, Name, Program, Session, Statement, without_secrets};

const CURE: &str = "was logged as a statement, without its rows; writers must use binlog_format = 'ROW'";

const SQL: &str = "_sql";

/// `--on-ddl stop` has met a statement, and the ledger is as it was before that.
#[derive(Debug)]
pub struct Halt(String);

impl std::fmt::Display for Halt {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Halt {}

/// A statement's values may be secrets.
fn up_to_first_value(sql: &str) -> String {
    excerpt(sql.split(['\'', '"']).next().unwrap_or_default())
}

impl Translator {
    pub(super) fn statement(
        &mut self,
        sql: &str,
        session: &Session,
        time: Millis,
        position: &Position,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        let statement = Statement::parse(sql, session);
        match &statement {
            Statement::Inert => return Ok(()),
            Statement::Opaque => {
                let start = up_to_first_value(sql);
                bail!(Lost(format!("a change that may touch any table {CURE}. It starts: {start}")))
            }
            Statement::Write(names) => return self.unlogged_rows(names, sql, session, out),
            _ => self.settle(out)?,
        }
        let before = (self.options.on_ddl == Some(OnDdl::Stop)).then(|| self.ledger.clone());
        let effects = self.ledger.catalog.apply(&statement, session);
        let shown = without_secrets(sql, session);
        self.require_definitions(&effects, &shown)?;
        self.require_still_hidden(&effects)?;
        let mut captured: Vec<_> = effects.iter().flat_map(Effect::names).collect();
        captured.retain(|name| self.options.tables.has(name));
        if self.ledger.progress.as_ref().is_some_and(|progress| captured.contains(&&progress.name)) {
            self.snapshot.discard();
        }

        let followed = self.ledger.follow(&effects, &self.options);
        if let Some(cause) = &followed.refusal {
            let refusal = self.explain_refusal(cause, &shown);
            let Some(before) = before else { bail!(refusal) };
            self.ledger = before;
            bail!(Halt(refusal));
        }
        for (name, gap) in &followed.gaps {
            self.warn_of(*gap, name, position, &shown);
        }
        if self.options.emits_ddl && !matches!(statement, Statement::Drop(_) | Statement::Truncate(_)) {
            self.write_ddl(&statement, &captured, &shown, time, out);
        }
        for name in &followed.emptied {
            let shown = Some(&*shown).filter(|_| self.options.emits_ddl);
            self.stamp.write_notice(Op::Truncate, name, shown.map(|sql| (SQL, sql)), time, out);
        }
        self.note_change();
        self.ledger.check_destinations(&self.options)?;

        match &statement {
            // This is known to empty its table, but it also runs triggers, and may name a view.
            Statement::Truncate(name) if Program::of_code(sql, session).writes_something() => {
                let indirect = self.tables_changed_through(std::slice::from_ref(name), sql, session)?;
                self.give_up_on(&indirect, sql, out)
            }
            _ => match statement.filled_table() {
                Some(name) => self.unlogged_rows(std::slice::from_ref(name), sql, session, out),
                None => Ok(()),
            },
        }
    }

    fn explain_refusal(&self, cause: &str, sql: &str) -> String {
        let carry = match self.options.on_ddl {
            _ if !self.options.snapshots() => "",
            None => {
                "--on-ddl reload, which writes a TRUNCATE and all rows again, if every reader follows that, or with "
            }
            Some(_) => "--on-ddl reload, which carries the change through, or with ",
        };
        format!(
            "{cause}, and the binlog has no rows for that; run once with {carry}--on-ddl ignore, which leaves the earlier records as they are. The statement: {}",
            excerpt(sql)
        )
    }

    /// Stops at DDL that has left a captured table without a definition.
    fn require_definitions(&mut self, effects: &[Effect], sql: &str) -> Result<()> {
        let catalog = &mut self.ledger.catalog;
        for effect in effects {
            if let Effect::Obscured(name, cause) = effect
                && self.options.tables.has(name)
            {
                catalog.consult_scripts(name);
                if catalog.known(name).is_none() && !self.options.takes_as_logged {
                    bail!(
                        "cannot follow this statement on {name}: {cause}; give the table's CREATE TABLE as it is afterwards in --schema DUMP.sql. The statement: {}",
                        excerpt(sql)
                    );
                }
            }
        }
        Ok(())
    }

    /// Writes one record for each destination that the statement concerns.
    fn write_ddl(
        &mut self,
        statement: &Statement,
        tables: &[&Name],
        sql: &str,
        time: Millis,
        out: &mut Vec<u8>,
    ) {
        let destination = &self.options.destination;
        let database =
            statement.database().filter(|db| self.options.tables.has_db(db) && !destination.names_table());
        let database = database.map(|db| Name::new(db, ""));
        let mut written = BTreeSet::new();
        for name in database.iter().chain(tables.iter().copied()) {
            if written.insert(destination.for_table(&name.db, &name.table).id()) {
                self.stamp.write_notice(Op::Ddl, name, Some((SQL, sql)), time, out);
            }
        }
    }

    fn warn_of(&self, gap: Gap, name: &Name, position: &Position, sql: &str) {
        let options = &self.options;
        let is_mirror = options.destination.is_table();
        // Whoever reads files by eye, or gets the DDL as records, sees the statement itself.
        let is_unseen = is_mirror || (options.is_live() && !options.emits_ddl);
        let cure = if options.snapshots() {
            format!("--resnapshot {name} reads it again, as --on-ddl reload would have")
        } else {
            "realtime-vs-offline-check --repair mends a mirror".to_owned()
        };
        let sql = excerpt(sql);
        match gap {
            Gap::MovedRows if is_unseen => notice::warn(format_args!(
                "{position}: the output lacks the rows that this moved into or out of {name}; {cure}: {sql}"
            )),
            Gap::ChangedValues if is_unseen => notice::warn(format_args!(
                "{position}: this may have changed values in {name}, and the binlog has no rows for that; {cure}: {sql}"
            )),
            Gap::LostKey if is_mirror => notice::warn(format_args!(
                "{position}: {name} has lost its key, so its mirror keeps only one of the rows that now share it; add a primary key: {sql}"
            )),
            Gap::Cascade if is_mirror || options.is_live() => self.warn_of_cascade(name),
            _ => {}
        }
    }

    /// Before 9.6, the server applies such a key's changes without logging them.
    pub(super) fn warn_of_cascade(&self, name: &Name) {
        let primary = self.primary.as_ref();
        if primary.is_none_or(|primary| primary.facts.variable("innodb_native_foreign_keys") != "OFF") {
            notice::warn(format_args!(
                "{name} has a foreign key with CASCADE or SET NULL, and the binlog lacks the changes that this makes; reconcile the table with realtime-vs-offline-check --repair"
            ));
        }
    }

    /// Deals with DML on `targets` that was logged as a statement.
    fn unlogged_rows(
        &mut self,
        targets: &[Name],
        sql: &str,
        session: &Session,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        let catalog = &self.ledger.catalog;
        let real = targets.iter().filter(|name| !catalog.is_temporary(name, session));
        let mut changed: Vec<_> = real.map(|name| catalog.spelt(name)).collect();
        let indirect = self.tables_changed_through(&changed, sql, session)?;
        changed.retain(|name| self.options.tables.has(name) && !self.ledger.catalog.programs.is_view(name));
        changed.extend(indirect);
        self.give_up_on(&changed, sql, out)
    }

    /// The captured tables that a statement on `targets` may change by way of views, triggers and functions.
    fn tables_changed_through(
        &mut self,
        targets: &[Name],
        sql: &str,
        session: &Session,
    ) -> Result<Vec<Name>> {
        // Managed servers log the heartbeats in their own tables as statements.
        if !targets.is_empty() && targets.iter().all(|name| selection::is_system_db(&name.db)) {
            return Ok(Vec::new());
        }
        if let Some(primary) = &mut self.primary
            && self.sees_programs.is_none()
        {
            let known = &mut self.ledger.catalog.programs;
            self.sees_programs =
                Some(primary.session.run(|connection| programs::look_up(connection, known))?);
        }
        self.warn_of_unseen_programs(targets, sql);
        let program = Program::of_statement(targets, sql, session);
        let reached = self.ledger.catalog.programs.tables_reached_by(&program);
        if reached.is_empty() {
            return Ok(Vec::new());
        }
        let captured = self.ledger.stages.keys().filter(|name| self.options.tables.has(name));
        Ok(captured.filter(|name| reached.contains(&name.folded())).cloned().collect())
    }

    /// Says once for each table that the triggers which a statement on it has run are unknown.
    fn warn_of_unseen_programs(&mut self, targets: &[Name], sql: &str) {
        for name in targets {
            let cause = match self.sees_programs {
                Some(true) => return,
                Some(false) => "the user lacks SELECT, SHOW VIEW or TRIGGER on *.*",
                None if !self.options.destination.is_table() => return,
                // The files have all the DDL of a database that they create.
                None if self.ledger.catalog.databases.get(&name.db).is_some_and(|db| db.is_listed) => {
                    continue;
                }
                None => "its database is older than the files",
            };
            if !self.options.tables.has(name) && self.ledger.written_unseen.insert(name.clone()) {
                notice::warn(format_args!(
                    "a change to {name} {CURE}. It may have reached a captured table through a view, a trigger or a function, which cannot be seen, since {cause}. It starts: {}",
                    up_to_first_value(sql)
                ));
                self.note_change();
            }
        }
    }

    /// The binlog cannot tell how `tables` have changed. Reads them again if that is allowed, or else stops.
    fn give_up_on(&mut self, tables: &[Name], sql: &str, out: &mut Vec<u8>) -> Result<()> {
        for name in tables {
            let is_unread = self.ledger.stages.get(name) == Some(&Stage::Load);
            if self.options.snapshot != Some(SnapshotMode::WhenNeeded) && !is_unread {
                bail!(Lost(format!("a change to {name} {CURE}. It starts: {}", up_to_first_value(sql))));
            }
            self.settle(out)?;
            self.snapshot.discard();
            self.ledger.reload(name);
            self.note_change();
        }
        Ok(())
    }
}
