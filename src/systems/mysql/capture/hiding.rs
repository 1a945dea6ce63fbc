//! Keeps columns out of the records, or their values: `--exclude-columns` and `--mask`.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use glob::Pattern;
use hmac::{Hmac, Mac};
use serde::{Deserialize, Serialize};
use sha2::Sha256;

use super::fields::{self, Respeller};
use crate::format::cdc::column_field;
use crate::record::{spell, write_string};
use crate::state::durable::{self, At};
use crate::state::random_id;
use crate::systems::mysql::binlog::schema::{Name, Table};

const KEY_VARIABLE: &str = "RTDW_MASK_KEY";
const KEY_FILE: &str = "mask.key";
const KEY_FORMAT: &str = "rtdw mask key 1 ";

/// How many letters a mask has.
pub const MASK_LEN: usize = 32;

#[derive(Clone, Copy, PartialEq)]
pub enum Cover {
    Excluded,
    /// Equal values get equal masks, so joins and distinct counts still work.
    Masked,
}

#[derive(Clone)]
struct Rule {
    text: String,
    /// For the database, the table and the column.
    patterns: [Pattern; 3],
    cover: Cover,
}

#[derive(Clone, Default)]
pub struct Hiding {
    rules: Vec<Rule>,
    key: Option<Hmac<Sha256>>,
}

/// The flags, as a job keeps them.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Saved {
    excluded: Vec<String>,
    masked: Vec<String>,
    /// A mask, which tells one key from another and does not give it away.
    key_mark: Option<String>,
}

/// As names in `--tables` do, in any letter case.
pub(super) fn matches(pattern: &Pattern, name: &str) -> bool {
    pattern.matches_with(name, glob::MatchOptions { case_sensitive: false, ..glob::MatchOptions::new() })
}

impl Rule {
    fn parse(text: &str, cover: Cover) -> Result<Rule> {
        let parts: Vec<_> = text.trim().split('.').map(|part| part.trim_matches('`')).collect();
        let [db, table, column] = match parts[..] {
            [column] => ["*", "*", column],
            [table, column] => ["*", table, column],
            [db, table, column] => [db, table, column],
            _ => bail!("\"{text}\" is not COLUMN, TABLE.COLUMN or DB.TABLE.COLUMN"),
        };
        ensure!(!column.is_empty(), "\"{text}\" names no column");
        let patterns = [Pattern::new(db)?, Pattern::new(table)?, Pattern::new(column)?];
        Ok(Rule { text: text.trim().to_owned(), patterns, cover })
    }

    /// `names` are those that the table goes by.
    fn has(&self, names: [&Name; 2], column: &str) -> bool {
        let [db, table, own] = &self.patterns;
        matches(own, column) && names.iter().any(|name| matches(db, &name.db) && matches(table, &name.table))
    }
}

fn rules(excluded: &[String], masked: &[String]) -> Result<Vec<Rule>> {
    let excluded =
        excluded.iter().map(|text| Rule::parse(text, Cover::Excluded).context("--exclude-columns"));
    excluded.chain(masked.iter().map(|text| Rule::parse(text, Cover::Masked).context("--mask"))).collect()
}

/// Without a secret, anyone could try a list of phone numbers against the masks.
fn secret(home: &Path) -> Result<String> {
    if let Some(given) = std::env::var(KEY_VARIABLE).ok().filter(|given| !given.is_empty()) {
        return Ok(given);
    }
    let path = home.join(KEY_FILE);
    if !durable::exists(&path)? {
        durable::create(&path, format!("{KEY_FORMAT}{}{}\n", random_id(), random_id()).as_bytes())?;
    }
    let text = std::fs::read_to_string(&path).at("read", &path)?;
    let secret = text.trim_end().strip_prefix(KEY_FORMAT).map(str::to_owned);
    secret.with_context(|| format!("{} is damaged or from a newer rtdw; restore it", path.display()))
}

fn mask(key: &Hmac<Sha256>, text: &str) -> String {
    spell::hex(&key.clone().chain_update(text).finalize().into_bytes()[..MASK_LEN / 2])
}

impl Hiding {
    pub fn new(excluded: &[String], masked: &[String], home: &Path) -> Result<Hiding> {
        let mut hiding = Hiding { rules: rules(excluded, masked)?, key: None };
        if !masked.is_empty() {
            hiding.key = Some(Hmac::new_from_slice(secret(home)?.as_bytes()).expect("HMAC takes any key"));
        }
        Ok(hiding)
    }

    pub(super) fn cover(&self, names: [&Name; 2], column: &str) -> Option<Cover> {
        self.rules.iter().find(|rule| rule.has(names, column)).map(|rule| rule.cover)
    }

    /// What becomes of a table's columns. `None` if all stay as they are.
    pub(super) fn of_table(&self, names: [&Name; 2], table: &Table) -> Result<Option<Hidden>> {
        let mut columns = Vec::new();
        for column in &table.columns {
            let Some(cover) = self.cover(names, &column.name) else { continue };
            ensure!(
                cover == Cover::Masked || !table.key.contains(&column.name),
                "--exclude-columns names {}, which is in the key of {}; use --mask for it",
                column.name,
                names[0]
            );
            columns.push((column_field(&column.name).into_owned(), cover));
        }
        Ok((!columns.is_empty()).then(|| Hidden { columns, key: self.key.clone() }))
    }

    /// The first rule that fits no column of `tables`.
    pub(super) fn unmatched(&self, tables: &[([&Name; 2], &Table)]) -> Option<&str> {
        let is_used = |rule: &Rule| {
            tables
                .iter()
                .any(|(names, table)| table.columns.iter().any(|column| rule.has(*names, &column.name)))
        };
        self.rules.iter().find(|rule| !is_used(rule)).map(|rule| &*rule.text)
    }

    pub(super) fn saved(&self) -> Saved {
        let texts = |cover| {
            self.rules.iter().filter(|rule| rule.cover == cover).map(|rule| rule.text.clone()).collect()
        };
        let key_mark = self.key.as_ref().map(|key| mask(key, KEY_FORMAT));
        Saved { excluded: texts(Cover::Excluded), masked: texts(Cover::Masked), key_mark }
    }

    /// Whether a table's rows would come out otherwise than under the flags of `before`.
    pub(super) fn differs_from(&self, before: &Saved, names: [&Name; 2], table: &Table) -> Result<bool> {
        let earlier = Hiding { rules: rules(&before.excluded, &before.masked)?, key: None };
        let has_new_key = self.saved().key_mark != before.key_mark;
        Ok(table.columns.iter().any(|column| {
            let now = self.cover(names, &column.name);
            now != earlier.cover(names, &column.name) || (now == Some(Cover::Masked) && has_new_key)
        }))
    }
}

/// The hidden columns of one table, by their fields' names.
pub struct Hidden {
    columns: Vec<(String, Cover)>,
    key: Option<Hmac<Sha256>>,
}

impl Hidden {
    pub fn cover(&self, field: &str) -> Option<Cover> {
        self.columns.iter().find(|(own, _)| own == field).map(|(_, cover)| *cover)
    }

    /// Rewrites the fields that stand in `out` from `start` on.
    pub fn apply(&self, start: usize, respeller: &mut Respeller, out: &mut Vec<u8>) -> Result<()> {
        let row = respeller.read(&out[start..])?;
        out.truncate(start);
        for (name, value) in row.fields() {
            let cover = self.cover(name);
            if cover == Some(Cover::Excluded) {
                continue;
            }
            fields::begin(name, out);
            match (cover, &self.key, value.text()) {
                (Some(_), Some(key), Some(text)) => write_string(&mask(key, &text), out),
                _ => value.write_json(out),
            }
        }
        Ok(())
    }
}
