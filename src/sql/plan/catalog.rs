//! The tables that a script declares, and those that earlier scripts left under `--home`.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, ensure};

use super::Field;
use super::expr::Expr;
use crate::io::table::Caching;
use crate::io::{Address, alias, check_name};
use crate::notice;
use crate::record::schema::{self, Schema};
use crate::sql::connect::{Connector, Flow, Placement, Placer, Sink, Source, Warehouse};
use crate::sql::settings::Settings;
use crate::sql::syntax::ast::{self, ColumnSource, Name, Statement};
use crate::sql::syntax::{self, refuse};
use crate::state::durable::{self, At};

const HEADER: &str = "-- rtdw catalog, format 1\n";
/// The definition has ALTER statements behind its CREATE.
const HEADER_WITH_CHANGES: &str = "-- rtdw catalog, format 2\n";
/// What stands before each of those.
pub const BEFORE_CHANGE: &str = "\n;\n";

/// A saved definition may have any option that starts like this, since format 1 did not check their whole names.
/// None of them has an effect.
const ONCE_UNCHECKED: &[&str] = &[
    "bucket",
    "path",
    "auto-create",
    "file.",
    "format",
    "snapshot.",
    "manifest.",
    "write-",
    "target-file-size",
    "num-sorted-run.",
    "compaction.",
    "full-compaction.",
    "deletion-vectors.",
    "continuous.discovery-interval",
    "consumer-id",
    "changelog-producer.row-deduplicate",
    "sink.rolling-policy.",
    "partition.fields.",
    "sink.parallelism",
    "scan.parallelism",
    "scan.watermark.alignment.",
    "scan.watermark.emit.",
    "lookup.async",
];

pub struct Table {
    /// With its database, unless that is the default. An OPTIONS hint makes another table, and adds its number.
    pub name: String,
    /// Without that number.
    pub own_name: String,
    pub declared: ast::Table,
    pub fields: Vec<Field>,
    pub computed: Vec<Option<Expr>>,
    pub key: Vec<usize>,
    pub watermark: Option<Expr>,
    pub flow: Flow,
    pub placement: Placement,
}

/// Two declarations are two tables, however alike.
impl PartialEq for Table {
    fn eq(&self, other: &Table) -> bool {
        std::ptr::eq(self, other)
    }
}

/// Declares the table that a name or an address stands for, by looking at it.
pub type Finder = Box<dyn Fn(&Name) -> Result<ast::Table>>;

pub struct Catalog {
    home: PathBuf,
    /// Only a question that is asked by itself has one.
    pub finder: Option<Finder>,
    pub databases: BTreeSet<String>,
    /// The tables that hints have made, each with the one that it is made of.
    pub hinted: RefCell<Vec<(Arc<Table>, Arc<Table>)>>,
    creates_in_lake: bool,
    /// The catalogs that the script has created, and the one in use.
    pub warehouses: BTreeMap<String, Warehouse>,
    pub in_use: Option<String>,
    pub database: Option<String>,
    pub tables: RefCell<BTreeMap<String, Arc<Table>>>,
}

impl Table {
    /// `pick` gives what the table serves as in one role, and the warnings for that role.
    fn role<T>(
        &self,
        settings: &Settings,
        pick: impl FnOnce(Connector) -> (Result<T, &'static str>, Vec<String>),
    ) -> Result<T> {
        let (role, warnings) =
            pick(Connector::of(&self.declared, &self.own_name, &self.placement, settings)?);
        for warning in warnings {
            notice::warn_once(warning);
        }
        role.or_else(|why| refuse!(self.declared.name.at, "{}: {why}", self.name))
    }

    /// Metadata differs between a row and its retraction, so that must come from the stored row.
    pub fn source(&self, settings: &Settings) -> Result<Source> {
        let mut source =
            self.role(settings, |connector| (connector.source, connector.warnings.for_reader))?;
        let varies = |column: &&ast::Column| matches!(&column.source, ColumnSource::Metadata(_, key, _) if !["table", "database", "topic"].iter().any(|word| key.contains(word)));
        if let Some(column) =
            self.declared.columns.iter().find(varies).filter(|_| source.flow == Flow::Updates)
        {
            if self.key.is_empty() {
                refuse!(column.at, "on a table of changes, this metadata needs a PRIMARY KEY");
            }
            source.is_upsert = true;
        }
        Ok(source)
    }

    pub fn sink(&self, settings: &Settings) -> Result<Sink> {
        let sink = self.role(settings, |connector| (connector.sink, connector.warnings.for_writer))?;
        for column in &self.declared.columns {
            if matches!(column.source, ColumnSource::Metadata(.., false))
                && !sink.writes_metadata(&column.name)
            {
                refuse!(column.at, "writing this metadata is not supported; declare the column VIRTUAL");
            }
        }
        Ok(sink)
    }

    pub fn lookup(&self, settings: &Settings) -> Result<(Address, Option<Caching>)> {
        self.role(settings, |connector| (connector.lookup, connector.warnings.for_reader))
    }

    /// The columns that are in its data.
    fn stored_fields(&self) -> impl Iterator<Item = &Field> {
        let columns = self.fields.iter().zip(&self.declared.columns);
        columns
            .filter(|(_, column)| matches!(column.source, ColumnSource::Physical(_)))
            .map(|(field, _)| field)
    }

    pub fn stored_schema(&self) -> Schema {
        Schema::complete(self.stored_fields().map(|field| schema::Field::new(&field.name, field.ty.clone())))
    }

    /// The statement that declares it for a later script.
    fn definition(&self) -> String {
        let quoted =
            |text: &str, quote: &str| format!("{quote}{}{quote}", text.replace(quote, &quote.repeat(2)));
        if self.declared.like.is_none() && self.declared.query.is_none() && !self.declared.text.is_empty() {
            return self.declared.text.clone();
        }
        let mut items: Vec<_> =
            self.stored_fields().map(|field| format!("{} {}", quoted(&field.name, "`"), field.ty)).collect();
        let key: Vec<_> = self.declared.key.iter().map(|name| quoted(name, "`")).collect();
        if !key.is_empty() {
            items.push(format!("PRIMARY KEY ({})", key.join(", ")));
        }
        let options: Vec<_> = self
            .declared
            .options
            .iter()
            .map(|it| format!("{} = {}", quoted(&it.key, "'"), quoted(&it.value, "'")))
            .collect();
        format!(
            "CREATE TABLE {} ({}) WITH ({})",
            quoted(&self.name, "`"),
            items.join(", "),
            options.join(", ")
        )
    }
}

impl Catalog {
    pub fn new(home: &std::path::Path, creates_in_lake: bool) -> Catalog {
        Catalog {
            home: home.to_owned(),
            finder: None,
            databases: BTreeSet::new(),
            hinted: RefCell::default(),
            creates_in_lake,
            warehouses: BTreeMap::new(),
            in_use: None,
            database: None,
            tables: RefCell::default(),
        }
    }

    /// Places the tables of the catalog that `name` is in.
    pub fn placer(&self, name: &Name) -> Placer<'_> {
        static NO_WAREHOUSE: Warehouse = Warehouse(Vec::new());
        let catalog = name.parts.iter().rev().nth(2).or(self.in_use.as_ref());
        let warehouse = catalog.and_then(|catalog| self.warehouses.get(catalog)).unwrap_or(&NO_WAREHOUSE);
        Placer { home: &self.home, warehouse, creates_in_lake: self.creates_in_lake }
    }

    /// A catalog's name is no part of it, since the home has one set of names.
    pub fn full_name(&self, name: &Name) -> String {
        let database = name.parts.iter().rev().nth(1).or(self.database.as_ref());
        match database.filter(|database| !matches!(database.as_str(), "default" | "default_database")) {
            Some(database) => format!("{database}.{}", name.last()),
            None => name.last().to_owned(),
        }
    }

    pub fn current_database(&self) -> &str {
        self.database.as_deref().unwrap_or("default_database")
    }

    /// The names of the tables that earlier scripts have left.
    pub fn saved_names(&self) -> Result<Vec<String>> {
        let folder = self.home.join("catalog");
        let mut names = Vec::new();
        if folder.exists() {
            for entry in std::fs::read_dir(&folder).at("list", &folder)? {
                let name = entry.at("list", &folder)?.file_name();
                names.extend(name.to_string_lossy().strip_suffix(".sql").map(str::to_owned));
            }
        }
        Ok(names)
    }

    /// A line for each `paimon` table, and an empty one behind them.
    pub fn describe_places(&self) -> String {
        let mut lines = String::new();
        for table in self.tables.borrow().values() {
            let name = &table.name;
            match &table.placement {
                Placement::Elsewhere => {}
                Placement::Embedded(_) => lines += &format!("Table {name}: embedded, at table:{name}\n"),
                Placement::Lake(lake) if lake.stored.is_some() => {
                    lines += &format!("Table {name}: Paimon's, at {}\n", lake.address)
                }
                Placement::Lake(lake) => {
                    lines += &format!("Table {name}: Paimon's, to be created at {}\n", lake.address)
                }
            }
        }
        if lines.is_empty() { lines } else { lines + "\n" }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.home.join("catalog").join(format!("{name}.sql"))
    }

    /// Keeps the definition of a `paimon` table, and its place if that is in a lake.
    pub fn save(&self, table: &Table) -> Result<()> {
        if let Placement::Lake(lake) = &table.placement {
            alias::save(&self.home, &table.name, &lake.address)?;
        }
        let path = self.path(&table.name);
        let definition = table.definition();
        let header = if definition.contains(BEFORE_CHANGE) { HEADER_WITH_CHANGES } else { HEADER };
        let text = format!("{header}{definition}\n;\n");
        if std::fs::read_to_string(&path).is_ok_and(|old| old == text) {
            return Ok(());
        }
        durable::replace(&path, text.as_bytes())
    }

    /// Whether the saved definition of `name` is that of the table at `address`.
    pub(super) fn has_saved(&self, name: &str, address: &Address) -> Result<bool> {
        Ok(alias::load(&self.home, name)?.is_some_and(|saved| saved == address.saved()))
    }

    pub(super) fn load(&self, name: &str, most_copied: usize) -> Result<Option<ast::Table>> {
        let path = self.path(name);
        if check_name("table", name).is_err() || !path.exists() {
            return Ok(None);
        }
        let text = std::fs::read_to_string(&path).at("read", &path)?;
        let is_known = text.starts_with(HEADER) || text.starts_with(HEADER_WITH_CHANGES);
        ensure!(is_known, "{} is from a newer rtdw; upgrade this one", path.display());
        let mut statements = syntax::parse(&path.display().to_string(), &text, most_copied)?.into_iter();
        let Some(Statement::CreateTable(mut table)) = statements.next() else { return Ok(None) };
        for statement in statements {
            if let Statement::Alter(alter) = statement {
                table.alter(&alter)?;
            }
        }
        let has_effect = |key: &str| !ONCE_UNCHECKED.iter().any(|start| key.starts_with(start));
        table.options.retain(|option| has_effect(&option.key));
        Ok(Some(*table))
    }
}
