//! Which tables are captured, under which names, and without which columns.

use anyhow::{Context, Result, ensure};
use glob::Pattern;

use super::hiding::{Hiding, matches};
use crate::systems::mysql::binlog::schema::Name;

/// No wildcard matches these. `mysql` holds the hashes of passwords.
const SYSTEM_DATABASES: [&str; 4] = ["mysql", "sys", "information_schema", "performance_schema"];

/// Each of the server's own tables in `mysql` has one of these words in its name.
const SYSTEM_WORDS: &str = "user db host priv grants roles role password proc func event plugin component servers help zone \
    log stats cost slave replication gtid ndb registry rds health heartbeat audit firewall backup wsrep spider";

#[derive(Clone)]
struct Rule {
    db: Pattern,
    table: Pattern,
    excludes: bool,
    /// Whether a wildcard matches the tables that users have put in `mysql`.
    takes_strays: bool,
}

#[derive(Clone)]
pub struct Selection {
    rules: Vec<Rule>,
    pub text: String,
    pub(super) routes: Routes,
    pub(super) hiding: Hiding,
}

/// Which tables are shards, and of what.
#[derive(Clone, Default)]
pub struct Routes {
    rules: Vec<(Selection, Name)>,
    pub(super) texts: Vec<String>,
}

impl Routes {
    /// Reads each `shop_*.orders_*=shop.orders`.
    pub fn parse(texts: &[String]) -> Result<Routes> {
        let mut rules = Vec::new();
        for text in texts {
            let (shards, target) = text.rsplit_once('=').unwrap_or((text, ""));
            let parts = target
                .trim()
                .split_once('.')
                .map(|(db, table)| [db, table].map(|part| part.trim_matches('`')));
            let parts =
                parts.filter(|parts| parts.iter().all(|part| !part.is_empty() && !part.contains('*')));
            let [db, table] = parts.with_context(|| {
                format!("--route takes SHARDS=DB.TABLE, as in 'shop_*.orders_*=shop.orders', not \"{text}\"")
            })?;
            rules.push((Selection::parse(shards).context("--route")?, Name::new(db, table)));
        }
        Ok(Routes { rules, texts: texts.to_vec() })
    }

    /// A table that has the very name of a route's target is one more of its shards.
    pub fn target(&self, name: &Name) -> Option<&Name> {
        self.rules
            .iter()
            .find(|(shards, target)| shards.has(name) || target == name)
            .map(|(_, target)| target)
    }
}

pub fn is_system_db(db: &str) -> bool {
    SYSTEM_DATABASES.contains(&db)
}

fn literal(pattern: &Pattern) -> Option<&str> {
    Some(pattern.as_str()).filter(|text| !text.contains(['*', '?', '[']))
}

impl Rule {
    fn has_db(&self, db: &str) -> bool {
        matches(&self.db, db) && (literal(&self.db).is_some() || !is_system_db(db))
    }

    fn has(&self, db: &str, table: &str) -> bool {
        let is_system = || table.split('_').any(|word| SYSTEM_WORDS.split(' ').any(|known| known == word));
        let is_stray = self.takes_strays && db == "mysql" && matches(&self.db, db) && !is_system();
        (self.has_db(db) || is_stray) && matches(&self.table, table)
    }
}

impl Selection {
    /// Reads `shop.*,crm.users,!shop.secret`.
    pub fn parse(text: &str) -> Result<Selection> {
        let rule = |item: &str| {
            let (name, excludes) = item.strip_prefix('!').map_or((item, false), |name| (name, true));
            ensure!(
                !name.contains('\\'),
                "\"{item}\" looks like a regular expression; write shop.* for shop\\..*"
            );
            let (db, table) = name
                .split_once('.')
                .with_context(|| format!("\"{item}\" is not DB.TABLE; try {name}.* or *.{name}"))?;
            let [db, table] = [db, table].map(|part| Pattern::new(part.trim_matches('`')));
            Ok(Rule { db: db?, table: table?, excludes, takes_strays: false })
        };
        let mut rules: Vec<_> = text
            .split(',')
            .map(str::trim)
            .filter(|item| !item.is_empty())
            .map(rule)
            .collect::<Result<_>>()?;
        ensure!(!rules.is_empty(), "the list of tables is empty; try 'shop.*'");
        if rules.iter().all(|rule| rule.excludes) {
            rules.push(rule("*.*")?);
        }
        Ok(Selection { rules, text: text.to_owned(), routes: Routes::default(), hiding: Hiding::default() })
    }

    /// The capture's records still name their shard. Whoever takes them merges the shards.
    pub fn with_routes(self, routes: Routes) -> Selection {
        Selection { routes, ..self }
    }

    pub fn with_hiding(self, hiding: Hiding) -> Selection {
        Selection { hiding, ..self }
    }

    /// A table's own name, and the one that it is written under.
    pub(super) fn names_of<'a>(&'a self, name: &'a Name) -> [&'a Name; 2] {
        [name, self.routes.target(name).unwrap_or(name)]
    }

    /// A file gives all users' rows that it has. On a server, `mysql` is not even looked at.
    pub(super) fn take_strays(&mut self) {
        for rule in &mut self.rules {
            rule.takes_strays = true;
        }
    }

    pub fn has_db(&self, db: &str) -> bool {
        self.rules.iter().any(|rule| !rule.excludes && rule.has_db(db))
    }

    /// The tables in which rtdw keeps its own marks are never captured.
    pub fn has(&self, name: &Name) -> bool {
        let matching = || self.rules.iter().filter(|rule| rule.has(&name.db, &name.table));
        !name.table.starts_with("_rtdw_")
            && matching().next().is_some()
            && matching().all(|rule| !rule.excludes)
    }

    /// The patterns with a wildcard, each with a name that it covers and that no real table has.
    pub(super) fn wildcards(&self) -> Vec<(String, Name)> {
        let sample = |pattern: &Pattern| pattern.as_str().replace('*', "rtdw_any");
        let is_open = |rule: &&Rule| literal(&rule.db).is_none() || literal(&rule.table).is_none();
        let open = self.rules.iter().filter(|rule| !rule.excludes).filter(is_open);
        open.map(|Rule { db, table, .. }| (format!("{db}.{table}"), Name::new(&sample(db), &sample(table))))
            .collect()
    }

    /// The patterns that match none of `names`, each with its database and table where they have no wildcard.
    pub(super) fn unmatched<'a>(
        &self,
        names: impl Iterator<Item = &'a Name> + Clone,
    ) -> Vec<(String, Option<&str>, Option<&str>)> {
        let is_idle =
            |rule: &&Rule| !rule.excludes && !names.clone().any(|name| rule.has(&name.db, &name.table));
        let idle = self.rules.iter().filter(is_idle);
        idle.map(|Rule { db, table, .. }| (format!("{db}.{table}"), literal(db), literal(table))).collect()
    }
}
