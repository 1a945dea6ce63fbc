//! Addresses with `{db}` or `{table}` in them, which stand for one place for each table.

use std::fmt::Write;

use anyhow::Result;

use super::{Address, Place};
use crate::bad;
use crate::record::{Record, Value, field};

const DB: &str = "{db}";
const TABLE: &str = "{table}";

/// Puts the names in. A character that could mean something in a path or a topic is written as `_x2e`, byte
/// by byte, so a table's name can lead nowhere else.
pub fn fill(template: &str, db: &str, table: &str, is_ascii: bool) -> String {
    let spell = |name: &str| {
        name.chars().fold(String::new(), |mut text, c| {
            if c.is_ascii_alphanumeric()
                || "_-".contains(c)
                || (!is_ascii && (c.is_alphanumeric() || c == '$'))
            {
                text.push(c)
            } else {
                for byte in c.to_string().bytes() {
                    _ = write!(text, "_x{byte:02x}");
                }
            }
            text
        })
    };
    template.replace(DB, &spell(db)).replace(TABLE, &spell(table))
}

impl Address {
    /// The path, or the name of the stream or table, without any server.
    pub fn name(&self) -> String {
        match &self.place {
            Place::Stdio => String::new(),
            Place::Path(path) => path.display().to_string(),
            Place::Stream(name) | Place::Table(name) => name.clone(),
            Place::Server(server) => server.path(),
            Place::Folder(folder) => folder.address().name(),
        }
    }

    pub fn is_template(&self) -> bool {
        self.name().contains(DB) || self.names_table()
    }

    pub fn names_table(&self) -> bool {
        self.name().contains(TABLE)
    }

    /// Whether `other` is this address, or one that this template may stand for.
    pub fn covers(&self, other: &Address) -> bool {
        let pattern = glob::Pattern::escape(&self.id()).replace(DB, "?*").replace(TABLE, "?*");
        glob::Pattern::new(&pattern).is_ok_and(|pattern| pattern.matches(&other.id()))
    }

    /// The `_db` and `_table` for which this template gives `route`, as far as it has them.
    pub fn table_in(&self, route: &Address) -> Vec<(&'static str, String)> {
        let pattern = regex::escape(&self.name()).replacen(&regex::escape(DB), "(?<_db>.+?)", 1).replacen(
            &regex::escape(TABLE),
            "(?<_table>.+)",
            1,
        );
        let name = route.name();
        let found =
            regex::Regex::new(&format!("^{pattern}$")).ok().and_then(|pattern| pattern.captures(&name));
        let part = |field| Some((field, found.as_ref()?.name(field)?.as_str().to_owned()));
        [field::DB, field::TABLE].into_iter().filter_map(part).collect()
    }

    pub fn for_table(&self, db: &str, table: &str) -> Address {
        let is_ascii = self.abilities().needs_ascii_names;
        let name = fill(&self.name(), db, table, is_ascii);
        let mut address = self.clone();
        match address.inner_place() {
            _ if !self.is_template() => {}
            Place::Stdio | Place::Folder(_) => {}
            Place::Path(path) => *path = name.into(),
            Place::Stream(own) | Place::Table(own) => *own = name,
            Place::Server(server) => server.set_path(&name),
        }
        address
    }
}

/// Remembers what was made for each table.
pub struct PerTable<T> {
    template: Address,
    made: hashbrown::HashMap<String, T>,
    key: String,
}

impl<T> PerTable<T> {
    pub fn new(template: &Address) -> PerTable<T> {
        PerTable { template: template.clone(), made: Default::default(), key: String::new() }
    }

    /// What `make` made of the address for the table of `record`.
    #[inline]
    pub fn of(&mut self, record: &Record, make: impl FnOnce(Address) -> Result<T>) -> Result<&T> {
        let [db, table] = [field::DB, field::TABLE]
            .map(|name| record.metadata(name).and_then(Value::text).unwrap_or_default());
        self.key.clear();
        self.key.extend([&*db, "\0", &*table]);
        if !self.made.contains_key(&self.key) {
            let name = self.template.name();
            if let Some((field, _)) = [(DB, &db), (TABLE, &table)]
                .iter()
                .find(|(field, value)| name.contains(field) && value.is_empty())
            {
                return Err(bad!(
                    "the record has no _{}, so {} has no place for it",
                    field.trim_matches(['{', '}']),
                    self.template
                ));
            }
            self.made.insert(self.key.clone(), make(self.template.for_table(&db, &table))?);
        }
        Ok(&self.made[&self.key])
    }
}
