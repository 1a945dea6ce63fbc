//! HBase as a table, through its REST gateway: one cell for each column, laid out `flat` or as `declared`.
//!
//! Marks, histories and the journal that makes a commit whole live in a second table, `TABLE__rtdw`.

mod cell;
mod codec;
mod declared;
mod flat;
mod journal;
mod rest;
mod table;
mod types;

use anyhow::Result;

use crate::io::backend::{Access, Backend};
use crate::io::table::remote;
use crate::io::{
    Abilities, Address, Holds, NamedSource, Reading, Scheme, Settings, Sink, System, Target, Writer,
};

pub static SCHEME: Scheme = Scheme {
    names: &["hbase", "hbases"],
    mistaken_names: &[],
    listed: "hbase://",
    form: "hbase://HOST:PORT/[NS:]TABLE",
    port: 8080,
    has_many_hosts: false,
    has_local_form: false,
    options: &["family", "types", "key", "rowkey", "cells", "null", "emptied"],
    variables: &["RTDW_HBASE_PASSWORD"],
    abilities: Abilities {
        finds_rows_by_rowkey: true,
        needs_ascii_names: true,
        ..Abilities::of(Holds::Table)
    },
};

pub struct Hbase;

impl System for Hbase {
    fn scheme(&self) -> Option<&'static Scheme> {
        Some(&SCHEME)
    }

    fn open_backend(&self, address: &Address, access: Access, _: &Settings) -> Result<Box<dyn Backend>> {
        let server = address.server().expect("it owns no other address");
        Ok(Box::new(table::HbaseTable::open(server, access)?))
    }

    fn open_source(&self, addresses: &[Address], _: &Reading, settings: &Settings) -> Result<NamedSource> {
        remote::open_source(&addresses[0], settings)
    }

    fn open_sink(&self, target: &Target, writer: &Writer, settings: &Settings) -> Result<Box<dyn Sink>> {
        remote::open_sink(target, writer, settings)
    }
}
