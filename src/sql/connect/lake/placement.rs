//! Decides where a `paimon` table is: embedded in the home, or in a folder as Paimon's own files.
//!
//! Invariant: a table stays where it is. So the order is the home's embedded table, then Paimon's table at the
//! script's place, and only then a new one.

use std::path::Path;

use anyhow::Result;

use crate::io::{Address, Server, StoredTable, alias, check_name};
use crate::sql::connect::options::escaped;
use crate::sql::syntax::ast::{Setting, Table};
use crate::sql::syntax::refuse;

/// A catalog's options.
#[derive(Clone, Default)]
pub struct Warehouse(pub Vec<Setting>);

#[derive(Clone)]
pub enum Placement {
    /// It is no `paimon` table.
    Elsewhere,
    /// With a warning, if the script names a place that is not used.
    Embedded(Option<String>),
    Lake(Box<Lake>),
}

#[derive(Clone)]
pub struct Lake {
    /// Without the table's own options.
    pub address: Address,
    /// `None` if the run is to create it.
    pub stored: Option<StoredTable>,
    /// The catalog's options for its new tables.
    pub defaults: Vec<Setting>,
}

/// What the place of a table depends on, beside its declaration.
pub struct Placer<'a> {
    pub home: &'a Path,
    pub warehouse: &'a Warehouse,
    /// Whether new tables are Paimon's.
    pub creates_in_lake: bool,
}

/// A place that a script names.
enum Named {
    Address(Box<Address>),
    /// With the path, and why we cannot look there.
    Unseen(Setting, &'static str),
}

fn option<'o>(options: &'o [Setting], key: &str) -> Option<&'o Setting> {
    options.iter().rfind(|option| option.key == key)
}

/// As in `default.db/orders`.
fn folder_of(name: &str) -> [String; 2] {
    let (database, table) = name.split_once('.').unwrap_or(("default", name));
    [format!("{database}.db"), table.to_owned()]
}

impl Lake {
    fn at(address: Address, defaults: Vec<Setting>) -> Result<Lake> {
        Ok(Lake { stored: address.system().stored_table(&address)?, address, defaults })
    }
}

impl Warehouse {
    pub fn defaults(&self) -> Vec<Setting> {
        let unprefixed = |option: &Setting| {
            Some(Setting { key: option.key.strip_prefix("table-default.")?.to_owned(), ..option.clone() })
        };
        self.0.iter().filter_map(unprefixed).collect()
    }

    /// The folder `below` the one that `path` names. `own` are a table's options.
    fn named(&self, path: &Setting, below: &[String], own: &[Setting]) -> Result<Named> {
        let Some((scheme, rest)) = path.value.split_once("://").filter(|(scheme, _)| *scheme != "file")
        else {
            let local = path.value.trim_start_matches("file://").trim_start_matches("file:");
            return Ok(Named::Address(Box::new(Address::of_table_folder(
                "paimon",
                &Path::new(local).join(below.join("/")),
            ))));
        };
        let (place, mut query) =
            rest.split_once('?').map_or((rest, String::new()), |(place, query)| (place, format!("{query}&")));
        let setting = |key: &str| option(own, key).or(option(&self.0, key)).map(|option| &option.value);
        let mut start = format!("{scheme}://");
        match scheme {
            "s3" | "s3a" | "s3n" => {
                start = "s3://".to_owned();
                if let Some((id, secret)) = setting("s3.access-key").zip(setting("s3.secret-key")) {
                    start += &format!("{}:{}@", escaped(id), escaped(secret));
                }
                for (key, name) in [
                    ("s3.endpoint", "endpoint"),
                    ("s3.region", "region"),
                    ("s3.path.style.access", "path-style"),
                ] {
                    let Some(value) = setting(key) else { continue };
                    let scheme = if name == "endpoint" && !value.contains("://") { "https://" } else { "" };
                    query += &format!("{name}={scheme}{}&", escaped(value));
                }
            }
            "webhdfs" | "swebhdfs" => {}
            _ => {
                return Ok(Named::Unseen(
                    path.clone(),
                    "only local paths, webhdfs:// and s3:// can be reached",
                ));
            }
        }
        let below: String = below.iter().map(|name| format!("/{}", Server::escape_path(name))).collect();
        let text = format!("paimon:{start}{}{below}?{query}", place.trim_end_matches('/'));
        let address = Address::parse(&text).map_err(|error| error.context(path.at))?;
        let folder = address.folder().expect("it was spelt as one").address();
        if !folder.system().can_ask(&folder) {
            return Ok(Named::Unseen(path.clone(), "no credentials for it were found"));
        }
        Ok(Named::Address(Box::new(address)))
    }
}

impl Placer<'_> {
    /// The place that the table's own options or its catalog's name.
    fn named(&self, name: &str, own: &[Setting]) -> Result<Option<Named>> {
        match (option(own, "path"), option(&self.warehouse.0, "warehouse")) {
            (Some(path), _) => self.warehouse.named(path, &[], own).map(Some),
            (None, Some(path)) => self.warehouse.named(path, &folder_of(name), own).map(Some),
            (None, None) => Ok(None),
        }
    }

    /// The table that an earlier run has put in a lake under this name.
    pub fn remembered(&self, name: &str) -> Result<Option<Lake>> {
        let saved = alias::load(self.home, name)?;
        saved.map(|saved| Lake::at(Address::parse(&saved)?, Vec::new())).transpose()
    }

    /// Paimon's table of this name, if the script has not declared it and the home has no embedded one.
    pub fn find(&self, name: &str) -> Result<Option<Lake>> {
        if check_name("table", name).is_err() || alias::is_embedded(self.home, name)? {
            return Ok(None);
        }
        if let Some(Named::Address(address)) = self.named(name, &[])? {
            let lake = Lake::at(*address, Vec::new())?;
            if lake.stored.is_some() {
                return Ok(Some(lake));
            }
        }
        Ok(self.remembered(name)?.filter(|lake| lake.stored.is_some()))
    }

    pub fn place(&self, table: &Table, name: &str) -> Result<Placement> {
        let at = table.name.at;
        match option(&table.options, "connector").map(|connector| connector.value.to_lowercase()).as_deref() {
            None | Some("paimon") => {}
            Some("rtdw") => {
                // The connector reports an address that is missing or wrong.
                let address =
                    option(&table.options, "address").and_then(|address| Address::parse(&address.value).ok());
                let Some(address) = address.filter(|address| address.abilities().has_changelog) else {
                    return Ok(Placement::Elsewhere);
                };
                return Ok(Placement::Lake(Box::new(
                    Lake::at(address, Vec::new()).map_err(|error| error.context(at))?,
                )));
            }
            Some(_) => return Ok(Placement::Elsewhere),
        }
        check_name("table", name).map_err(|error| error.context(at))?;
        let is_embedded = alias::is_embedded(self.home, name)?;
        let untouched = |path: &str, why: &str| {
            let path = path.rsplit('@').next().unwrap_or_default().split('?').next().unwrap_or_default();
            Placement::Embedded(Some(format!(
                "{name} is an embedded table, and Paimon's files at {path} are not touched, since {why}"
            )))
        };
        let lake = match self.named(name, &table.options)? {
            Some(Named::Unseen(path, why)) if self.creates_in_lake && !is_embedded => {
                refuse!(path.at, "{name} cannot be in the lake that '{}' names: {why}", path.key)
            }
            Some(Named::Unseen(path, why)) => return Ok(untouched(&path.value, why)),
            // A job that has run without its server must not need it now.
            Some(Named::Address(address)) if is_embedded && address.host().is_some() => {
                return Ok(untouched(&address.to_string(), "the home already has the table"));
            }
            Some(Named::Address(address)) => {
                let doing = format!("{at}: cannot look for {name} at {address}");
                Lake::at(*address, self.warehouse.defaults()).map_err(|error| error.context(doing))?
            }
            None if is_embedded => return Ok(Placement::Embedded(None)),
            None => match self.remembered(name)? {
                Some(lake) => return Ok(Placement::Lake(Box::new(lake))),
                None => {
                    let folder = self.home.join("lake").join(folder_of(name).join("/"));
                    Lake::at(Address::of_table_folder("paimon", &folder), self.warehouse.defaults())?
                }
            },
        };
        // A table that was in the lake and is gone must not start again as an embedded one.
        let was_there = alias::load(self.home, name)?.is_some_and(|saved| saved == lake.address.saved());
        Ok(match (is_embedded, &lake.stored) {
            (true, Some(_)) => untouched(&lake.address.to_string(), "the home already has the table"),
            (true, None) => Placement::Embedded(None),
            (false, None) if !self.creates_in_lake && !was_there => Placement::Embedded(None),
            (false, _) => Placement::Lake(Box::new(lake)),
        })
    }
}
