//! Reads the rows that a table already has, without a lock, while its changes go on.
//!
//! A table is read in `piece`s, in the `order` of its key. Say that the output has the keys up to some key,
//! as of the position. The next piece is read once that position is visible to readers, and the binlog's
//! end is noted. Until the log gets there, the `sieve` passes changes to the keys that are out, folds those
//! to the piece's keys into it, and drops the rest. The piece is then exact, and goes out.

mod piece;
mod rows;
mod sieve;

use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};
use piece::{Piece, Query};
pub use rows::Rows;
pub use sieve::{Noted, Sieve};

use super::ledger::{Ledger, Progress};
use super::log::{Log, Place};
use super::primary::{self, Primary};
use super::queries::{self};
use super::{Options, Selection};
use crate::io::Settings;
use crate::io::retry::Passing;
use crate::systems::mysql::binlog::schema::{Entry, Name, Table};
use crate::systems::mysql::capture::order::Order;

const FIRST_PIECE_ROWS: usize = 256;
const PAUSE: Duration = Duration::from_millis(5);

pub struct Snapshot {
    settings: Settings,
    piece: Option<Piece>,
    piece_rows: usize,
    /// The next piece waits for both.
    not_before: (Instant, Place),
    /// The XA transactions that were committed since a position was last found to be visible.
    pub decided: Vec<String>,
}

impl Snapshot {
    pub fn new(settings: &Settings) -> Snapshot {
        let not_before = (Instant::now(), (0, 0));
        Snapshot {
            settings: settings.clone(),
            piece: None,
            piece_rows: FIRST_PIECE_ROWS,
            not_before,
            decided: Vec::new(),
        }
    }

    fn piece_bytes(&self) -> usize {
        16 * self.settings.chunk_bytes()
    }

    /// Drops the piece in hand, which is then read again.
    pub fn discard(&mut self) {
        self.piece = None;
        self.not_before.1 = (0, 0);
    }

    pub fn is_due(&self, log: &dyn Log) -> bool {
        let position = log.position();
        match &self.piece {
            Some(piece) => position.place() >= piece.high,
            None => {
                !position.seeks_gtids
                    && position.place() >= self.not_before.1
                    && Instant::now() >= self.not_before.0
            }
        }
    }

    /// Takes the next step: it reads a piece, or gives the rows of one that the log has caught up with.
    pub fn step(
        &mut self,
        ledger: &mut Ledger,
        primary: &mut Primary,
        log: &dyn Log,
        options: &Options,
    ) -> Result<Option<Rows>> {
        let Some(name) = ledger.waiting().map(|(name, _)| name.clone()) else {
            return Ok(None);
        };
        let has_output = ledger.has_output(&name);
        let Some(table) = self.define(&name, ledger, primary, log, &options.tables)? else {
            return Ok((has_output && !ledger.stages.contains_key(&name)).then(|| Rows::of_dropped(&name)));
        };
        let hidden = options.tables.hiding.of_table(options.tables.names_of(&name), &table)?;
        let Some(piece) = self.piece.take().filter(|_| ledger.progress.is_some()) else {
            // A job saves the last key of each piece, which must not be a value that is masked.
            let has_masked_key =
                hidden.is_some_and(|hidden| table.key.iter().any(|name| hidden.cover(name).is_some()));
            return self.read(&name, &table, has_masked_key, ledger, primary, log).map(|()| None);
        };
        let bound = piece.bound.clone();
        let rows = Rows::new(piece, &name, &table, hidden, ledger, options);
        let rows = rows.map_err(|error| error.context(format!("cannot read {name}")))?;
        if let Some(progress) = ledger.progress.as_mut().filter(|_| bound.is_some()) {
            progress.after = bound;
        } else {
            ledger.end_reading(&name);
            self.piece_rows = FIRST_PIECE_ROWS;
        }
        Ok(Some(rows))
    }

    /// The table's definition, unless the log must first pass some DDL on it, or the table is gone.
    fn define(
        &mut self,
        name: &Name,
        ledger: &mut Ledger,
        primary: &mut Primary,
        log: &dyn Log,
        tables: &Selection,
    ) -> Result<Option<Table>> {
        if let Some(table) = ledger.catalog.complete(name) {
            return Ok(Some(table.clone()));
        }
        let end = primary.session.run(primary::end)?.place();
        let earlier = ledger.catalog.tables.remove(name);
        let is_undisturbed = primary.look_up(&mut ledger.catalog, tables, Some(name), log.position())?;
        ledger.catalog.consult_scripts(name);
        match ledger.catalog.tables.get(name) {
            Some(Entry::Known(_)) => return Ok(ledger.catalog.known(name).cloned()),
            Some(Entry::Unknown(Some(cause))) => {
                bail!("cannot read {name}, which !{name} in --tables would leave out: {cause}")
            }
            None | Some(Entry::Rowless | Entry::Sequence)
                if is_undisturbed && log.position().place() >= end =>
            {
                ledger.set(name, None)
            }
            _ => {
                ledger.catalog.tables.insert(name.clone(), earlier.unwrap_or(Entry::Unknown(None)));
                self.not_before = (Instant::now() + 20 * PAUSE, end);
            }
        }
        Ok(None)
    }

    fn read(
        &mut self,
        name: &Name,
        table: &Table,
        is_one_piece: bool,
        ledger: &mut Ledger,
        primary: &mut Primary,
        log: &dyn Log,
    ) -> Result<()> {
        let position = log.position();
        let ahead = log.ahead();
        let Primary { session, facts, .. } = primary;
        let locker = session.another();
        let piece_bytes = self.piece_bytes();
        self.piece = session.run(|connection| {
            if position.server != Some(facts.identify(connection)?) {
                // The log finds out too, unless the address leads to several servers in turn.
                *facts = queries::Facts::read(connection)?;
                return Err(anyhow!("the address leads to another server than the one whose binlog is read")
                    .context(Passing));
            }
            if !primary::is_visible(connection, facts, position, ahead, &self.decided)? {
                return Ok(None);
            }
            let progress = match &ledger.progress {
                Some(progress) if progress.after.is_some() => progress.clone(),
                _ if is_one_piece => Progress { name: name.clone(), order: None, after: None },
                _ => Progress { name: name.clone(), order: Order::of(connection, name, table)?, after: None },
            };
            let query =
                Query { progress: &progress, table, zone: &self.settings.zone, memory_bytes: piece_bytes };
            let piece = query.read(connection, &locker, self.piece_rows, position.place())?;
            ledger.progress = Some(progress);
            Ok(Some(piece))
        })?;
        match &self.piece {
            Some(piece) => {
                self.decided.clear();
                self.piece_rows = (piece_bytes * 7 / 8 / piece.row_bytes()).clamp(1, 8 * self.piece_rows);
            }
            None => self.not_before.0 = Instant::now() + PAUSE,
        }
        Ok(())
    }
}
