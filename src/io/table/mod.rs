//! Keyed tables: how changes merge into rows, and the embedded table that stores them.
//!
//! A record becomes a `change` in the thread that made it. The `sink` stages changes in sorted `runs`, and
//! publishes them by applying `merge` to each stored `entry`. The tables on
//! servers, in `remote`, use the same changes, engines and entries.

mod change;
mod changelog;
mod embedded;
mod entry;
mod expiry;
mod first_load;
mod follow;
mod forget;
mod merge;
mod publish;
pub mod remote;
mod runs;
mod schemas;
mod sink;
mod source;
mod timing;

use anyhow::{Result, ensure};
pub use embedded::{Table, TableSnapshot};
pub use forget::Finding;
pub use merge::repair_was_overtaken;
pub use remote::{Answers, Cache, Caching, Entry, Found, Ledger, Lookup, RemoteSource};
pub use sink::TableSink;
pub use source::TableSource;

use super::rules::{self, Engine, Rules};
use super::{Address, NamedSource, Place, Reading, Settings, Sink, System, Target, Writer};
use crate::format::Format;
use crate::record::time;

/// The tables under `--home`.
pub struct Tables;

impl System for Tables {
    fn owns(&self, address: &Address) -> bool {
        matches!(address.place, Place::Table(_))
    }

    fn open_source(&self, addresses: &[Address], _: &Reading, settings: &Settings) -> Result<NamedSource> {
        let table = Table::open(&addresses[0].name(), settings)?;
        let source = TableSource::new(table, vec![Vec::new()], time::now(), settings)?;
        Ok((addresses[0].id(), Box::new(source)))
    }

    fn open_sink(&self, target: &Target, writer: &Writer, settings: &Settings) -> Result<Box<dyn Sink>> {
        let address = &target.address;
        ensure!(
            address.format.format.unwrap_or_default() == Format::Jsonl && address.format.columns.is_none(),
            "{address} holds whole rows and takes no format"
        );
        let table = Table::create(&address.name(), address.keep, settings)?;
        Ok(Box::new(TableSink::open(table, target.rules.clone(), writer, settings)?))
    }
}
