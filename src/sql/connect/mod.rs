//! Flink's connectors, by their own option names, as rtdw's addresses.
//!
//! `'connector' = 'kafka', 'topic' = 'orders'` becomes `kafka://…/orders`, and from there on the engine treats it
//! like any address. A [`Connector`] says whether its table can be read, written or looked up.
//!
//! Invariant: each of a table's `options` is honoured, known to be `inert`, or refused.

mod avro;
mod driver;
mod embedded;
mod files;
mod filter;
mod formats;
mod generator;
mod hbase;
mod inert;
mod jdbc;
mod kafka;
mod lake;
mod mysql_cdc;
mod options;

use anyhow::Result;
pub use files::{Commit, Trigger, rename_legacy_options};
pub use filter::TableFilter;
pub use generator::Generator;
pub use hbase::imply_key;
pub use jdbc::scan_range;
pub use lake::{ID, LakeSink, Placement, Placer, Warehouse};
use options::{Options, Warnings};

use crate::format::{Format, cdc};
use crate::io::table::Caching;
use crate::io::{Address, Place, Target};
use crate::record::time::Millis;
use crate::sql::settings::Settings;
use crate::sql::syntax::ast::{ColumnSource, Table};
use crate::sql::syntax::refuse;
use crate::sql::value::{csv, json, read};

/// Whether rows are taken back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Flow {
    Inserts,
    /// Nothing has said that they are not.
    Unknown,
    Updates,
}

#[expect(clippy::large_enum_variant, reason = "a script has only a few of these")]
pub enum Input {
    /// Files, a stream, a log, or a table outside the home. One without a changelog is read once.
    Address(Address),
    /// An embedded table's rows, and then its changes.
    Table(String),
    Generated(Generator),
}

impl Input {
    /// Whether its records are messages of Canal, Debezium and the like.
    pub fn has_messages(&self) -> bool {
        matches!(self, Input::Address(address) if address.format.format.is_some_and(Format::is_changes))
    }
}

pub struct Source {
    pub input: Input,
    pub flow: Flow,
    /// Whether a row replaces that of its key, without a retraction of it.
    pub is_upsert: bool,
    /// Set for a table that has one of Flink's formats.
    pub format: Option<Format>,
    pub rules: read::Rules,
    /// Whether lines that start with `#` are passed over.
    pub has_comments: bool,
    pub tables: Option<TableFilter>,
    /// How the columns are read that stand in a message's key alone.
    pub key_rules: read::Rules,
    /// After how long without a row a partition is not waited for. The table's own option overrides the session's.
    pub idle_timeout: Option<Millis>,
}

#[derive(Clone, PartialEq)]
pub enum Style {
    /// Records with `_op` and `_key`.
    Changes,
    /// Bare rows, so none can be taken back.
    Inserts,
    /// `+I(1,bj)`, behind this.
    Print(String),
}

#[derive(Clone)]
pub struct Sink {
    /// `blackhole` has none.
    pub target: Option<Target>,
    pub style: Style,
    /// Whether the table's own changelog is kept from the start.
    pub keeps_changelog: bool,
    pub lake: Option<LakeSink>,
    pub commit: Option<Commit>,
    /// Whether its table is emptied first.
    pub truncates: bool,
    pub json: json::Style,
    /// Without it, CSV has an array or a row as JSON.
    pub csv_lists: Option<csv::Lists>,
}

/// What a table can serve as. Each role has the reason if it cannot.
pub struct Connector {
    pub source: Result<Source, &'static str>,
    pub sink: Result<Sink, &'static str>,
    pub lookup: Result<(Address, Option<Caching>), &'static str>,
    pub warnings: Warnings,
}

impl Source {
    fn new(input: Input, flow: Flow) -> Source {
        Source {
            input,
            flow,
            is_upsert: false,
            format: None,
            rules: read::Rules::default(),
            has_comments: false,
            tables: None,
            key_rules: read::Rules::default(),
            idle_timeout: None,
        }
    }
}

impl Sink {
    const BLACKHOLE: Sink = Sink {
        target: None,
        style: Style::Changes,
        keeps_changelog: false,
        lake: None,
        commit: None,
        truncates: false,
        json: json::Style::PLAIN,
        csv_lists: None,
    };

    pub fn new(address: Address, style: Style) -> Sink {
        Sink { target: Some(address.into()), style, ..Sink::BLACKHOLE }
    }

    /// Whether it has a place for this metadata column, such as a message's headers.
    pub fn writes_metadata(&self, column: &str) -> bool {
        let omitted = self.target.iter().flat_map(|target| &target.address.format.parts.omitted);
        omitted.into_iter().any(|name| name == column)
    }

    /// The name of the embedded table that it writes.
    pub fn embedded(&self) -> Option<&str> {
        if let Place::Table(name) = &self.target.as_ref()?.address.place { Some(name) } else { None }
    }
}

impl Connector {
    const NONE: Connector = Connector {
        source: Err("its connector cannot be read"),
        sink: Err("its connector cannot be written"),
        lookup: Err("a lookup needs a table in jdbc, hbase-2.2, paimon or filesystem, or at an rtdw address"),
        warnings: Warnings { for_reader: Vec::new(), for_writer: Vec::new() },
    };

    /// `name` is the table's, with its database. Every option must be one that is honoured or has no bearing.
    pub fn of(table: &Table, name: &str, placement: &Placement, settings: &Settings) -> Result<Connector> {
        let mut options = Options::new(table);
        let kind =
            options.take("connector").map_or("paimon".into(), |connector| connector.value.to_lowercase());
        options.accept(inert::COMMON);
        let mut connector = match &*kind {
            "filesystem" => files::filesystem(&mut options)?,
            "kafka" | "upsert-kafka" => kafka::topic(&mut options, kind == "upsert-kafka", &settings.zone)?,
            "mysql-cdc" => mysql_cdc::table(&mut options, &settings.run_zone)?,
            "jdbc" => jdbc::table(&mut options, &settings.run_zone)?,
            hbase::NAME => hbase::table(&mut options)?,
            "paimon" | "rtdw" => match placement {
                Placement::Lake(lake) => lake::table(&mut options, lake)?,
                Placement::Embedded(warning) => embedded::paimon(&mut options, name, warning.as_deref())?,
                Placement::Elsewhere => embedded::address(&mut options)?,
            },
            "datagen" => Connector {
                source: Ok(Source::new(Input::Generated(Generator::new(&mut options)?), Flow::Inserts)),
                ..Connector::NONE
            },
            "blackhole" => Connector { sink: Ok(Sink::BLACKHOLE), ..Connector::NONE },
            "print" => {
                let prefix = options
                    .text("print-identifier")
                    .map_or(String::new(), |identifier| format!("{identifier}> "));
                let mut address =
                    Address::parse(if options.truth("standard-error")? { "/dev/stderr" } else { "-" })?;
                address.format.format = Some(Format::Raw);
                Connector { sink: Ok(Sink::new(address, Style::Print(prefix))), ..Connector::NONE }
            }
            _ => refuse!(table.name.at, "the connector '{kind}' is not supported"),
        };
        let idle_timeout = match options.take("scan.watermark.idle-timeout") {
            Some(timeout) => timeout.duration()?,
            None => settings.idle_timeout,
        };
        connector.warnings = options.finish(&kind)?;
        if let Ok(source) = &mut connector.source {
            source.idle_timeout = idle_timeout;
            if matches!(&source.input, Input::Address(address) if address.abilities().gives_local_times) {
                source.rules.zone = Some(settings.run_zone.clone());
            }
            if let Input::Address(address) = &mut source.input {
                ask_for_columns(&mut address.format.changes, table);
            }
            // A job of the first release has to read a row that is taken back as it read the one that was added.
            if settings.plan_version < 2 {
                source.rules.zone = None;
                source.rules.minds_case = false;
            }
            source.is_upsert |=
                settings.has_duplicate_changes && source.flow != Flow::Inserts && !table.key.is_empty();
        }
        Ok(connector)
    }
}

/// Tells a reader of change messages what the table takes from them.
fn ask_for_columns(changes: &mut cdc::Options, table: &Table) {
    let mut physical = Vec::new();
    for column in &table.columns {
        match &column.source {
            ColumnSource::Physical(_) => physical.push(&column.name),
            ColumnSource::Metadata(_, key, _) if key.ends_with("ingestion-timestamp") => {
                changes.need_ingestion_time();
            }
            _ => {}
        }
    }
    changes.need_only(physical);
}
