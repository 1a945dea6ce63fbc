//! Apache Iceberg's tables. Any can be read, and a Paimon table can `export` itself as one.
//!
//! A table's `metadata` has its schemas, with their `types`, and its snapshots. A snapshot's `manifest` files list
//! data files and `deletes`, whose `columns` are found by id. `scan` gives the rows that are left.

mod columns;
mod deletes;
pub mod export;
mod manifest;
mod metadata;
mod scan;
mod types;

use anyhow::{Context, Result, bail};

use super::{ICEBERG, Iceberg};
use crate::io::backend::{Access, Backend};
use crate::io::{Address, NamedSource, Reading, Scheme, Settings, Sink, System, Target, Writer};

impl System for Iceberg {
    fn scheme(&self) -> Option<&'static Scheme> {
        Some(&ICEBERG)
    }

    fn open_source(&self, addresses: &[Address], _: &Reading, settings: &Settings) -> Result<NamedSource> {
        let address = &addresses[0];
        let source =
            scan::TableSource::open(address, settings).with_context(|| format!("cannot read {address}"))?;
        Ok((address.id(), Box::new(source)))
    }

    fn open_sink(&self, target: &Target, _: &Writer, _: &Settings) -> Result<Box<dyn Sink>> {
        bail!(
            "{} can only be read; write 'paimon:DIRECTORY?iceberg=true', which is an Iceberg table too",
            target.address
        )
    }

    fn open_backend(&self, _: &Address, _: Access, _: &Settings) -> Result<Box<dyn Backend>> {
        bail!("an Iceberg table's rows cannot be fetched by key; use a regular join")
    }
}
