//! The definitions of all tables, and how a statement changes them. Jobs store it.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, anyhow};
use serde::{Deserialize, Serialize};

use super::alter::Alteration;
use super::create::Body;
use super::{Name, Outcome, ProgramKind, Programs, Script, Session, Statement, Table};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Entry {
    Known(Table),
    /// With the reason, if there is one beyond never having seen its definition.
    Unknown(Option<String>),
    /// A view or a temporary table. Rows under its name are those of a table that was not known.
    Rowless,
    /// MariaDB logs its counter as rows.
    Sequence,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Database {
    pub charset: Option<String>,
    /// Whether each of its tables has an entry.
    pub is_listed: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Catalog {
    pub tables: BTreeMap<Name, Entry>,
    pub databases: BTreeMap<String, Database>,
    /// Whether a database without an entry does not exist.
    pub has_all_databases: bool,
    /// Whether the server keeps names in lower case, however statements spell them.
    folds_names: bool,
    /// Each script's definition of a table serves once. It would be out of date a second time.
    used: BTreeSet<(String, Name)>,
    #[serde(default)]
    pub programs: Programs,
    /// The temporary tables of sessions that log statements, each with its connection's id.
    #[serde(default)]
    temporary: BTreeSet<(u32, Name)>,
    #[serde(skip)]
    pub scripts: Vec<Script>,
}

/// What a statement did to one table.
pub enum Effect {
    Created(Name),
    Dropped(Name),
    Emptied(Name),
    Altered(Name, Outcome),
    /// Rows came or went, and the binlog does not have them.
    Replaced(Name),
    Renamed(Name, Name),
    /// The definition is now unknown, for this reason.
    Obscured(Name, String),
}

impl Effect {
    pub fn name(&self) -> &Name {
        let (Effect::Created(name)
        | Effect::Dropped(name)
        | Effect::Emptied(name)
        | Effect::Replaced(name)
        | Effect::Altered(name, _)
        | Effect::Obscured(name, _)
        | Effect::Renamed(name, _)) = self;
        name
    }

    /// With a new name too.
    pub fn names(&self) -> impl Iterator<Item = &Name> {
        [self.name()].into_iter().chain(if let Effect::Renamed(_, to) = self { Some(to) } else { None })
    }
}

impl Entry {
    pub fn is_table(&self) -> bool {
        matches!(self, Entry::Known(_) | Entry::Unknown(_))
    }

    /// From the answer to SHOW CREATE TABLE.
    pub fn shown(sql: &str, session: &Session) -> Entry {
        let table = match Statement::parse(sql, session) {
            Statement::Create { body: Ok(Body::Elements(elements, charset)), .. } => {
                Table::of(&elements, charset)
            }
            Statement::Create { body: Err(cause), .. } => Err(cause),
            Statement::CreateSequence(_) => return Entry::Sequence,
            _ => return Entry::Rowless,
        };
        table.map_or_else(|cause| Entry::Unknown(Some(cause.to_string())), Entry::Known)
    }
}

impl Catalog {
    pub fn fold_names(&mut self) {
        if !std::mem::replace(&mut self.folds_names, true) {
            self.tables = std::mem::take(&mut self.tables)
                .into_iter()
                .map(|(name, entry)| (self.spelt(&name), entry))
                .collect();
            self.databases = std::mem::take(&mut self.databases)
                .into_iter()
                .map(|(db, it)| (db.to_lowercase(), it))
                .collect();
        }
    }

    /// A name as the server keeps it.
    pub fn spelt(&self, name: &Name) -> Name {
        if self.folds_names { name.folded() } else { name.clone() }
    }

    /// Notes a name in a table map. If DDL spelt it with capitals, the server must be folding names.
    pub fn meet(&mut self, name: &Name) {
        let is_folded =
            |other: &Name| other.db.to_lowercase() == name.db && other.table.to_lowercase() == name.table;
        if !self.tables.contains_key(name) && self.tables.keys().any(is_folded) {
            self.fold_names();
        }
        if self.tables.get(name).is_none_or(|entry| *entry == Entry::Rowless) {
            self.tables.insert(name.clone(), Entry::Unknown(None));
        }
    }

    pub fn known(&self, name: &Name) -> Option<&Table> {
        match self.tables.get(name)? {
            Entry::Known(table) => Some(table),
            _ => None,
        }
    }

    /// The definition, if it tells the character set of all the table's text.
    pub fn complete(&self, name: &Name) -> Option<&Table> {
        self.known(name).filter(|table| table.is_complete())
    }

    /// Takes an unknown table's definition from the first script that has not yet given it.
    pub fn consult_scripts(&mut self, name: &Name) {
        if self.known(name).is_none() {
            self.replace_from_scripts(name);
        }
    }

    /// Tells whether some script had a definition to give.
    pub fn replace_from_scripts(&mut self, name: &Name) -> bool {
        for script in &self.scripts {
            if let Some(entry) = script.entry(name)
                && self.used.insert((script.id.clone(), name.clone()))
            {
                self.tables.insert(name.clone(), entry.clone());
                return true;
            }
        }
        false
    }

    /// Forgets all definitions, which may have changed in any way.
    pub fn forget(&mut self) {
        self.tables.clear();
        self.databases.clear();
        self.has_all_databases = false;
        self.programs = Programs::default();
        self.temporary.clear();
    }

    /// Takes the constraints of each table from `other`, if it has the same columns there.
    pub fn adopt_constraints(&mut self, other: &Catalog) {
        for (name, entry) in &mut self.tables {
            let (Entry::Known(table), Some(model)) = (entry, other.known(name)) else { continue };
            let names = table.columns.iter().map(|column| &column.name);
            if !names.eq(model.columns.iter().map(|column| &column.name)) {
                continue;
            }
            table.unique_keys.clone_from(&model.unique_keys);
            for (column, model) in table.columns.iter_mut().zip(&model.columns) {
                column.is_not_null = model.is_not_null;
                column.is_auto_increment = model.is_auto_increment;
                column.is_generated = model.is_generated;
            }
        }
    }

    /// Lets the first script overrule what the server has said.
    pub fn adopt_first_script(&mut self) {
        let later = self.scripts.split_off(self.scripts.len().min(1));
        for name in &self.tables.keys().cloned().collect::<Vec<_>>() {
            _ = self.replace_from_scripts(name);
        }
        self.scripts.extend(later);
    }

    fn database(&mut self, db: &str) -> &mut Database {
        let db = self.spelt(&Name::new(db, "")).db;
        let given = self.scripts.iter().find_map(|script| script.catalog.databases.get(&db)?.charset.clone());
        self.databases.entry(db).or_insert(Database { charset: given, is_listed: false })
    }

    /// Whether a table that has no entry may exist all the same.
    fn may_exist(&mut self, name: &Name) -> bool {
        match self.tables.get(name) {
            Some(entry) => entry.is_table(),
            None => !self.database(&name.db).is_listed,
        }
    }

    /// Whether `name` stands for a temporary table in the statement of `session`. It then hides a real one.
    pub fn is_temporary(&self, name: &Name, session: &Session) -> bool {
        session.thread.is_some_and(|thread| self.temporary.contains(&(thread, self.spelt(name))))
    }

    /// Follows a statement on temporary tables. False if it is about real ones.
    fn apply_to_temporary(&mut self, statement: &Statement, session: &Session) -> bool {
        let Some(thread) = session.thread else { return false };
        let mut renames = Vec::new();
        match statement {
            Statement::CreateTemporary(name) => {
                self.temporary.insert((thread, self.spelt(name)));
                return false;
            }
            Statement::DropTemporary(names) => {
                for name in names {
                    self.temporary.remove(&(thread, self.spelt(name)));
                }
            }
            Statement::Truncate(name) if self.is_temporary(name, session) => {}
            Statement::Alter(name, alteration) if self.is_temporary(name, session) => {
                let new_name = alteration.as_ref().ok().and_then(|it| it.new_name.clone());
                renames.extend(new_name.map(|to| (name.clone(), to)));
            }
            Statement::Rename(pairs) if self.is_temporary(&pairs[0].0, session) => renames.clone_from(pairs),
            _ => return false,
        }
        for (from, to) in renames {
            self.temporary.remove(&(thread, self.spelt(&from)));
            self.temporary.insert((thread, self.spelt(&to)));
        }
        true
    }

    pub fn apply(&mut self, statement: &Statement, session: &Session) -> Vec<Effect> {
        let mut effects = Vec::new();
        if self.apply_to_temporary(statement, session) {
            return effects;
        }
        self.programs.apply(statement);
        match statement {
            Statement::CreateDatabase { db, charset, may_exist, replaces } => {
                if *replaces {
                    self.drop_database(db, &mut effects);
                }
                let db = self.spelt(&Name::new(db, "")).db;
                let is_dropped = |database: &Database| database.is_listed && database.charset.is_none();
                if !may_exist || self.databases.get(&db).map_or(self.has_all_databases, is_dropped) {
                    self.databases.insert(db, Database { charset: charset.clone(), is_listed: true });
                }
            }
            Statement::AlterDatabase { db, charset: charset @ Some(_) } => {
                self.database(db).charset = charset.clone()
            }
            Statement::DropDatabase(db) => self.drop_database(db, &mut effects),
            Statement::Create { name, may_exist, replaces, body } => {
                let name = self.spelt(name);
                if *replaces {
                    self.drop(name.clone(), &mut effects);
                }
                self.create(name, *may_exist, body, &mut effects);
            }
            Statement::CreateSequence(name) => {
                self.tables.entry(self.spelt(name)).or_insert(Entry::Sequence);
            }
            Statement::CreateTemporary(name) | Statement::Define { kind: ProgramKind::View, name, .. } => {
                self.tables.entry(self.spelt(name)).or_insert(Entry::Rowless);
            }
            Statement::Alter(name, alteration) => self.alter(self.spelt(name), alteration, &mut effects),
            Statement::Rename(pairs) => {
                for (from, to) in pairs {
                    self.rename(self.spelt(from), to, &mut effects);
                }
            }
            Statement::Drop(names) => {
                for name in names {
                    self.drop(self.spelt(name), &mut effects);
                }
            }
            Statement::Truncate(name) if self.tables.get(&self.spelt(name)).is_none_or(Entry::is_table) => {
                effects.push(Effect::Emptied(self.spelt(name)));
            }
            _ => {}
        }
        effects
    }

    fn drop_database(&mut self, db: &str, effects: &mut Vec<Effect>) {
        let db = self.spelt(&Name::new(db, "")).db;
        let names: Vec<_> = self.tables.keys().filter(|name| name.db == db).cloned().collect();
        for name in names {
            self.drop(name, effects);
        }
        *self.database(&db) = Database { charset: None, is_listed: true };
    }

    fn drop(&mut self, name: Name, effects: &mut Vec<Effect>) {
        let existed = self.may_exist(&name);
        self.tables.remove(&name);
        effects.extend(existed.then_some(Effect::Dropped(name)));
    }

    fn obscure(&mut self, name: Name, cause: &anyhow::Error, effects: &mut Vec<Effect>) {
        self.tables.insert(name.clone(), Entry::Unknown(Some(cause.to_string())));
        effects.push(Effect::Obscured(name, cause.to_string()));
    }

    /// The server logs CREATE TABLE IF NOT EXISTS even when it does nothing.
    fn create(&mut self, name: Name, is_conditional: bool, body: &Result<Body>, effects: &mut Vec<Effect>) {
        if is_conditional && self.may_exist(&name) {
            self.consult_scripts(&name);
            if self.tables.get(&name).is_some_and(Entry::is_table) {
                return;
            }
        }
        effects.push(Effect::Created(name.clone()));
        let entry = match body {
            Ok(Body::Elements(elements, charset)) => {
                Table::of(elements, charset.clone().or(self.database(&name.db).charset.clone()))
                    .map(Entry::Known)
            }
            Ok(Body::Like(model)) => {
                let model = self.spelt(model);
                self.consult_scripts(&model);
                let copy = |table: &Table| Entry::Known(Table { has_cascade: false, ..table.clone() });
                Ok(self.known(&model).map_or(Entry::Unknown(None), copy))
            }
            Ok(Body::Select) => Ok(Entry::Unknown(None)),
            Err(cause) => Err(anyhow!("{cause}")),
        };
        match entry {
            Ok(entry) => _ = self.tables.insert(name, entry),
            Err(cause) => self.obscure(name, &cause, effects),
        }
    }

    fn alter(&mut self, name: Name, alteration: &Result<Alteration>, effects: &mut Vec<Effect>) {
        if !self.tables.get(&name).is_none_or(Entry::is_table) {
            return;
        }
        let alteration = match alteration {
            Ok(alteration) => alteration,
            Err(cause) => return self.obscure(name, cause, effects),
        };
        if !alteration.is_inert() {
            self.consult_scripts(&name);
        }
        let db_charset = self.database(&name.db).charset.clone();
        match self.known(&name).map(|old| alteration.apply(old, db_charset)) {
            Some(Ok((table, outcome))) => {
                self.tables.insert(name.clone(), Entry::Known(table));
                effects.push(Effect::Altered(name.clone(), outcome));
            }
            Some(Err(cause)) => self.obscure(name.clone(), &cause, effects),
            None => {
                let outcome = if alteration.is_inert() { Outcome::default() } else { Outcome::UNKNOWN };
                let gains_cascade = alteration.adds_cascade();
                effects.push(Effect::Altered(name.clone(), Outcome { gains_cascade, ..outcome }));
            }
        }
        if alteration.replaces_rows {
            let partner = alteration.partner.iter().map(|partner| self.spelt(partner));
            effects.extend(partner.chain([name.clone()]).map(Effect::Replaced));
        }
        if let Some(to) = &alteration.new_name {
            self.rename(name.clone(), to, effects);
        }
    }

    fn rename(&mut self, from: Name, to: &Name, effects: &mut Vec<Effect>) {
        let to = self.spelt(to);
        // A table that is missing from the server's list may be one that the user cannot see.
        let is_unlisted = !self.tables.contains_key(&from) && !self.tables.contains_key(&to);
        let existed = is_unlisted || self.may_exist(&from);
        self.programs.rename(&from, &to);
        self.consult_scripts(&from);
        if let Some(entry) = self.tables.remove(&from).or(existed.then_some(Entry::Unknown(None))) {
            self.tables.insert(to.clone(), entry);
        }
        effects.extend(existed.then_some(Effect::Renamed(from, to)));
    }
}
