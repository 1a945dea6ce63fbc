//! An open table on a server: its backend, and its meta mark as last read.

use anyhow::{Context, Result, ensure};

use super::history::{History, id_of};
use super::witness::{EMPTIED, WAS_EMPTIED, WITNESSES, Watch, Witnesses};
use super::{Access, Backend, Commit, Layout, META, Mark, Meta};
use crate::io::{Address, Settings};
use crate::notice;
use crate::record::Scanner;
use crate::record::schema::{Field, Schema};
use crate::record::time::Zone;
use crate::state::random_id;

pub struct Remote {
    pub name: String,
    pub backend: Box<dyn Backend>,
    pub layout: Layout,
    pub meta: Meta,
    pub watch: Watch,
    pub zone: Zone,
    saved: Mark,
    /// Whether the backend was made ready for `meta`.
    is_prepared: bool,
}

/// What a server holds for one key: its history, then its row.
pub type Held = (Option<Vec<u8>>, Option<Vec<u8>>);

pub fn open_backend(address: &Address, access: Access, settings: &Settings) -> Result<Box<dyn Backend>> {
    address.system().open_backend(address, access, settings)
}

impl Remote {
    pub fn open(address: &Address, access: Access, settings: &Settings) -> Result<Remote> {
        let option = |name| address.server().and_then(|server| server.option(name));
        ensure!(
            address.format.format.unwrap_or_default() == Default::default() || access == Access::Read,
            "{address} holds whole rows and takes no format"
        );
        let open = || -> Result<Remote> {
            let mut backend = open_backend(address, access, settings)?;
            let layout = backend.inspect()?;
            let mut remote = Remote {
                name: address.to_string(),
                backend,
                layout,
                meta: Meta::default(),
                watch: Watch::default(),
                zone: settings.zone.clone(),
                saved: None,
                is_prepared: false,
            };
            if let Some(choice) = option("emptied") {
                ensure!(choice == "accept", "expected emptied=accept");
                remote.watch.accepts_loss = true;
            }
            remote.load(&[])?;
            if let Some(key) = option("key") {
                remote.layout.key = Some(key.split(',').map(|name| name.trim().to_owned()).collect());
            }
            Ok(remote)
        };
        open().with_context(|| format!("cannot open {address}"))
    }

    /// What the server and the writers know of its columns.
    pub fn schema(&self) -> Schema {
        let written = self
            .meta
            .columns
            .iter()
            .map(|profile| Field { name: profile.name.clone(), ty: profile.ty.clone() });
        let written = Schema::complete(written);
        let mut schema = Schema::complete(self.layout.columns.iter().cloned());
        if self.layout.is_hashed {
            // Anyone may add a cell to a row.
            schema = Schema { is_complete: false, ..written };
        } else if !self.layout.is_foreign {
            for field in &mut schema.fields {
                field.ty = written.type_of(&field.name).cloned().or(field.ty.take());
            }
        }
        schema.key = self.meta.key.clone().filter(|_| !self.meta.has_many_keys()).unwrap_or_default();
        schema.origin.clone_from(&self.name);
        schema
    }

    /// Whether some writer has left a meta mark.
    pub fn has_marks(&self) -> bool {
        self.saved.is_some()
    }

    /// Reads the named marks, and with them the table's own.
    pub fn load(&mut self, names: &[String]) -> Result<Vec<Mark>> {
        let own = [EMPTIED, WITNESSES, META].map(str::to_owned);
        let mut marks = self.backend.marks(&[names, &own].concat())?;
        let saved = marks.pop().flatten();
        let witnesses = marks.pop().flatten();
        let emptied = marks.pop().flatten();
        self.watch.update(witnesses, emptied)?;
        if saved != self.saved {
            let bytes = saved.as_deref().context(
                "the server has lost the table since this run began; restore it, or write it afresh under a new --job name",
            )?;
            self.meta = Meta::decode(bytes)?;
            self.saved = saved;
            self.is_prepared = false;
            if !self.layout.is_hashed {
                self.layout = self.backend.inspect()?;
            }
        }
        Ok(marks)
    }

    /// Changes the meta mark, after making the server ready for what it will say.
    pub fn amend(&mut self, needs_marks: bool, change: impl Fn(&mut Meta) -> Result<()>) -> Result<()> {
        loop {
            let mut meta = self.meta.clone();
            change(&mut meta)?;
            let with_marks = needs_marks || meta.is_merged || self.has_marks() || !self.layout.is_foreign;
            if meta != self.meta || !self.is_prepared {
                self.backend.prepare(&meta, with_marks)?;
            }
            if with_marks && (meta != self.meta || !self.has_marks()) {
                if meta.id.is_empty() {
                    meta.id = random_id();
                }
                let saved = Some(serde_json::to_vec(&meta)?);
                let expected = (META.to_owned(), self.saved.clone());
                let marks = (META.to_owned(), saved.clone());
                let commit = Commit { expected: vec![expected], marks: vec![marks], ..Commit::default() };
                if !self.backend.commit(&meta, &commit)? {
                    self.load(&[])?;
                    continue;
                }
                self.saved = saved;
            }
            self.meta = meta;
            self.is_prepared = true;
            return Ok(());
        }
    }

    /// What makes a commit depend on the meta mark as it was read.
    pub fn expected_meta(&self) -> Option<(String, Mark)> {
        self.has_marks().then(|| (META.to_owned(), self.saved.clone()))
    }

    /// Commits, if the meta mark too is as it was read and the table still has its rows.
    pub fn commit(&mut self, mut commit: Commit) -> Result<bool> {
        commit.expected.extend(self.expected_meta());
        if self.has_marks() && !commit.rows.is_empty() {
            self.watch.attach(&mut commit)?;
        }
        let is_in = self.backend.commit(&self.meta, &commit)?;
        if !is_in && !commit.witnesses.is_empty() {
            self.require_rows()?;
        }
        if is_in && !commit.is_trial {
            self.watch.note(&commit);
        }
        Ok(is_in)
    }

    /// The row is read first: a history that appears in between then overrules it.
    pub fn held(&mut self, keys: &[&[u8]], with_histories: bool) -> Result<Vec<Held>> {
        let rows = self.backend.rows(&self.meta, keys)?;
        let histories = if with_histories { self.histories(keys)? } else { vec![None; keys.len()] };
        Ok(histories.into_iter().zip(rows).collect())
    }

    pub fn histories(&mut self, keys: &[&[u8]]) -> Result<Vec<Option<Vec<u8>>>> {
        self.backend.histories(&keys.iter().map(|key| id_of(key)).collect::<Vec<_>>())
    }

    pub fn keys_of_rows(&self, rows: &[Vec<u8>]) -> Result<Vec<Vec<u8>>> {
        let mut scanner = crate::record::Scanner::default();
        rows.iter().map(|row| self.meta.key_of(&scanner.scan_bytes(row)?)).collect()
    }

    pub fn keys_of_histories(histories: &[Vec<u8>]) -> Result<Vec<Vec<u8>>> {
        histories.iter().map(|bytes| Ok(History::decode(bytes)?.key)).collect()
    }
}

impl Remote {
    /// Fails if the table was emptied since this writer wrote to it.
    pub fn require_rows(&mut self) -> Result<()> {
        loop {
            self.load(&[])?;
            if !self.has_marks() || self.meta.columns.is_empty() || self.call_witnesses()? {
                return Ok(());
            }
        }
    }

    /// Looks for new witnesses, if the last commits left none that is sure: they only deleted.
    pub fn renew_witnesses(&mut self) -> Result<()> {
        if Witnesses::decode(&self.watch.witnesses)?.is_sure { Ok(()) } else { self.require_rows() }
    }

    /// False if another commit came in between.
    fn call_witnesses(&mut self) -> Result<bool> {
        let seen = self.watch.witnesses.clone();
        let witnesses = Witnesses::decode(&seen)?;
        let mut keys = self.keys_with_rows(witnesses.keys.clone())?;
        if witnesses.is_sure && (witnesses.keys.is_empty() || !keys.is_empty()) {
            return Ok(true);
        }
        let mut is_empty = false;
        if keys.is_empty() {
            match self.backend.any_row(&self.meta)? {
                Some(row) => {
                    let key = self.meta.key_of(&Scanner::default().scan_bytes(&row)?)?;
                    keys = self.keys_with_rows(vec![key])?;
                }
                None => is_empty = true,
            }
        }
        let mut commit = Commit { expected: vec![(WITNESSES.to_owned(), seen.clone())], ..Commit::default() };
        if witnesses.is_sure && is_empty {
            if self.watch.relied_on.is_some() {
                // Nothing is written, so restoring the rows is enough for the job to go on.
                self.load(&[])?;
                ensure!(self.watch.witnesses != seen, WAS_EMPTIED);
                return Ok(false);
            }
            commit.marks.push((EMPTIED.to_owned(), Some(random_id().into_bytes())));
        }
        // If even a row that is there cannot be found by its key, as under a FLOAT, the witnesses prove nothing.
        let has_lost_rows = witnesses.is_sure && !keys.is_empty();
        commit.marks.push(Witnesses { keys, is_sure: true }.into_mark());
        if !self.commit(commit)? {
            return Ok(false);
        }
        if has_lost_rows && !self.watch.accepts_loss {
            notice::warn(format_args!(
                "{} lacks rows that rtdw wrote last, so something else has deleted them or replaced the table; unless that was meant, restore it or write it afresh under a new --job name",
                self.name
            ));
        }
        self.load(&[]).map(|_| true)
    }

    fn keys_with_rows(&mut self, keys: Vec<Vec<u8>>) -> Result<Vec<Vec<u8>>> {
        let rows = self.backend.rows(&self.meta, &keys.iter().map(Vec::as_slice).collect::<Vec<_>>())?;
        Ok(keys.into_iter().zip(rows).filter(|(_, row)| row.is_some()).map(|(key, _)| key).collect())
    }
}
