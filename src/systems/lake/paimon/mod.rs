//! Apache Paimon's tables, read and written with no JVM.
//!
//! A `table` is a folder. Its `meta` says what it holds: each commit is a *snapshot*, whose *manifests* list the
//! data files of every *bucket* of every partition. A bucket with a primary key is a stack of sorted *runs*, and a
//! key's row is the `merge` of its entries in them. `read` gives the rows and their changes, and `write` adds a
//! snapshot.
//!
//! Invariant: no file of a table ever changes, apart from hints. A commit is the creation of one file,
//! `snapshot/snapshot-N`, which only one writer can win.

mod merge;
mod meta;
mod read;
mod table;
mod write;

use anyhow::{Context, Result};
use table::Table;

use super::{PAIMON, Paimon, folder};
use crate::io::backend::{Access, Backend};
use crate::io::{
    Address, NamedSource, Positions, Reading, Scheme, Settings, Sink, Standing, StoredTable, System, Target,
    Writer,
};

impl System for Paimon {
    fn scheme(&self) -> Option<&'static Scheme> {
        Some(&PAIMON)
    }

    fn open_source(
        &self,
        addresses: &[Address],
        reading: &Reading,
        settings: &Settings,
    ) -> Result<NamedSource> {
        let address = &addresses[0];
        let source = read::TableSource::open(address, reading, settings);
        Ok((address.id(), Box::new(source.with_context(|| format!("cannot read {address}"))?)))
    }

    fn open_sink(&self, target: &Target, writer: &Writer, settings: &Settings) -> Result<Box<dyn Sink>> {
        let sink = write::TableSink::open(target, writer, settings);
        Ok(Box::new(sink.with_context(|| format!("cannot write to {}", target.address))?))
    }

    fn open_backend(&self, address: &Address, _: Access, settings: &Settings) -> Result<Box<dyn Backend>> {
        Ok(Box::new(read::Dimension::open(address, settings)?))
    }

    fn check_options(&self, address: &Address) -> Result<()> {
        meta::features::require_known(&meta::Options(folder::options_of(address).clone()))
    }

    fn stored_table(&self, address: &Address) -> Result<Option<StoredTable>> {
        let Some(definition) = Table::open(address)?.find_definition()? else { return Ok(None) };
        Ok(Some(StoredTable { schema: definition.declared_schema(), options: definition.options.0.clone() }))
    }

    fn standing(&self, address: &Address, positions: &Positions, _: &Settings) -> Result<Option<Standing>> {
        read::standing(address, positions).map(Some)
    }
}
