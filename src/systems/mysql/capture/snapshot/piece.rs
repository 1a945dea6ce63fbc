//! One reading of a range of a table's keys, or of a whole table.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Error, Result, anyhow};
use mysql::prelude::Queryable;
use mysql::{Conn, Value};

use crate::record::time::Zone;
use crate::state::{Player, Tape, frame};
use crate::systems::mysql::binlog::row::Selected;
use crate::systems::mysql::binlog::schema::Table;
use crate::systems::mysql::capture::ledger::Progress;
use crate::systems::mysql::capture::log::Place;
use crate::systems::mysql::capture::preflight::{grant, is_denied};
use crate::systems::mysql::capture::primary::{self};
use crate::systems::mysql::capture::queries::{bytes, literal, quoted, texts};
use crate::systems::mysql::{Session, code, quote};

const LOCK_WAIT_TIMEOUT: u16 = 1205;

/// Each changed key's row, unless it was deleted.
pub type Changes = BTreeMap<Vec<u8>, Option<Vec<u8>>>;

pub struct Piece {
    /// Frames of a key and a row's fields.
    rows: Tape,
    count: usize,
    /// Its last key, unless it reaches the table's end.
    pub bound: Option<Vec<u8>>,
    /// No transaction behind this place is in it.
    pub high: Place,
    /// For a whole table, the place behind which a change may or may not be in it.
    pub low: Place,
    /// The cure for such a change, if reading again is none.
    pub advice: Option<String>,
    pub changes: Changes,
    pub change_bytes: usize,
    /// It counts only if no DDL before `high` explains it.
    failure: Option<Error>,
}

pub struct Query<'a> {
    pub progress: &'a Progress,
    pub table: &'a Table,
    pub zone: &'a Zone,
    pub memory_bytes: usize,
}

/// What the server says when the table is no longer as the position has it, or may not be read.
fn is_about_table(error: &Error) -> bool {
    matches!(code(error), Some(1044 | 1049 | 1054 | 1142 | 1143 | 1146 | 1253 | 1267 | 1412 | 1814))
        || !error.is::<mysql::Error>()
}

impl Query<'_> {
    /// `place` is visible to readers.
    pub fn read(&self, connection: &mut Conn, locker: &Session, limit: usize, place: Place) -> Result<Piece> {
        let rows = Tape::new(2 * self.memory_bytes);
        let (bound, advice, changes, failure) = Default::default();
        let mut piece = Piece {
            rows,
            count: 0,
            bound,
            high: (0, 0),
            low: place,
            advice,
            changes,
            change_bytes: 0,
            failure,
        };
        let result = match self.progress.order {
            Some(_) => self.select(connection, Some(limit), &mut piece),
            None => self.select_whole(connection, locker, &mut piece),
        };
        if is_denied(&result) {
            let grant = grant(connection, "SELECT", &format!("{}.*", quote(&self.progress.name.db)))?;
            piece.failure = Some(anyhow!("the user may not read it; run {grant}"));
        } else if let Err(error) = result {
            piece.failure = Some(if is_about_table(&error) { error } else { return Err(error) });
        }
        connection.query_drop("ROLLBACK")?;
        if piece.high == (0, 0) {
            piece.high = primary::end(connection)?.place();
        }
        Ok(piece)
    }

    /// Without a key, changes cannot be folded in, so the reading must be of one known place. A lock keeps
    /// writers out while that is noted, and to the end for an engine that has no snapshots.
    fn select_whole(&self, connection: &mut Conn, locker: &Session, piece: &mut Piece) -> Result<()> {
        let name = &self.progress.name;
        let mut lock = locker.dial()?;
        let engine = format!(
            "SELECT engine FROM information_schema.tables WHERE table_schema = {} AND table_name = {}",
            literal(&name.db),
            literal(&name.table)
        );
        let has_snapshots = texts(connection, &engine)?.concat() == ["InnoDB"];
        lock.query_drop("SET lock_wait_timeout = 1")?;
        let locked = texts(&mut lock, &format!("LOCK TABLES {} READ", quoted(name)));
        if is_denied(&locked) {
            piece.advice = Some(grant(connection, "LOCK TABLES", &format!("{}.*", quote(&name.db)))?);
            return self.select(connection, None, piece);
        }
        let pinned = locked.and_then(|_| {
            piece.low = primary::end(connection)?.place();
            // The empty reading keeps DDL away until the transaction ends.
            let pin = [
                "SET lock_wait_timeout = 1",
                "START TRANSACTION WITH CONSISTENT SNAPSHOT",
                &format!("SELECT 1 FROM {} LIMIT 0", quoted(name)),
            ];
            for statement in &pin {
                connection.query_drop(statement)?;
            }
            primary::end(connection)
        });
        let _kept = (!has_snapshots && pinned.is_ok()).then_some(lock);
        if pinned.as_ref().is_err_and(|error| code(error) == Some(LOCK_WAIT_TIMEOUT)) {
            // Writers have queued behind the lock, and get a turn before the next try.
            std::thread::sleep(Duration::from_secs(2));
        }
        let high = pinned?.place();
        self.select(connection, None, piece).map(|()| piece.high = high)
    }

    fn select(&self, connection: &mut Conn, limit: Option<usize>, piece: &mut Piece) -> Result<()> {
        let Progress { name, order, after } = self.progress;
        let table = self.table;
        let selected = table.columns.iter().map(Selected::new).collect::<Vec<_>>();
        let labels = table.labels();
        let positions = table.key_positions();
        let expressions: Vec<_> = table
            .columns
            .iter()
            .zip(&selected)
            .map(|(column, it)| it.expression(&quote(&column.name)))
            .collect();
        let mut query = format!("SELECT {} FROM {}", expressions.join(","), quoted(name));
        if let Some((order, limit)) = order.as_ref().zip(limit) {
            let key: Vec<_> = table.key.iter().map(|name| quote(name)).collect();
            let range = after.as_ref().map_or(Ok("TRUE".to_owned()), |after| order.behind(&key, after))?;
            query +=
                &format!(" FORCE INDEX (PRIMARY) WHERE {range} ORDER BY {} LIMIT {limit}", key.join(","));
        }
        let mut key = Vec::new();
        let mut is_cut = false;
        for row in connection.query_iter(query)? {
            let row = row?;
            is_cut = limit.is_some() && piece.rows.len() > self.memory_bytes as u64;
            if is_cut {
                continue;
            }
            key.clear();
            for &at in &positions {
                frame::push(&mut key, b"", bytes(&row, at));
            }
            piece.rows.write(&key, |out| {
                labels.iter().zip(&selected).enumerate().try_for_each(|(at, (label, selected))| {
                    out.extend_from_slice(label);
                    let value = Some(bytes(&row, at)).filter(|_| row.as_ref(at) != Some(&Value::NULL));
                    selected
                        .write(value, self.zone, out)
                        .with_context(|| format!("column {}", table.columns[at].name))
                })
            })??;
            piece.count += 1;
        }
        piece.bound = (is_cut || Some(piece.count) == limit).then_some(key);
        Ok(())
    }
}

impl Piece {
    pub fn row_bytes(&self) -> usize {
        (self.rows.len() as usize / self.count.max(1)).max(1)
    }

    /// Its rows as they were read, and the changes to them since.
    pub fn into_rows(self) -> Result<(Player, Changes)> {
        match self.failure {
            Some(failure) => Err(failure),
            None => Ok((self.rows.play(), self.changes)),
        }
    }
}
