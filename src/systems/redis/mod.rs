//! Redis as a table: one hash for each row, named `NAME:ROWKEY`.
//!
//! Marks and histories live under `_rtdw:NAME:`. A commit watches the marks that it expects, and
//! changes everything in one `MULTI`.

mod client;
mod cursor;
mod table;

use anyhow::Result;

use crate::io::backend::{Access, Backend};
use crate::io::table::remote;
use crate::io::{
    Abilities, Address, Holds, NamedSource, Reading, Scheme, Settings, Sink, System, Target, Writer,
};

pub static SCHEME: Scheme = Scheme {
    names: &["redis", "rediss"],
    mistaken_names: &[],
    listed: "redis://",
    form: "redis://HOST:PORT/NAME",
    port: 6379,
    has_many_hosts: false,
    has_local_form: false,
    options: &["db", "key", "emptied"],
    variables: &["RTDW_REDIS_PASSWORD", "REDISCLI_AUTH"],
    abilities: Abilities { finds_rows_by_rowkey: true, ..Abilities::of(Holds::Table) },
};

pub struct Redis;

impl System for Redis {
    fn scheme(&self) -> Option<&'static Scheme> {
        Some(&SCHEME)
    }

    fn open_backend(&self, address: &Address, access: Access, _: &Settings) -> Result<Box<dyn Backend>> {
        let server = address.server().expect("it owns no other address");
        Ok(Box::new(table::RedisTable::open(server, access)?))
    }

    fn open_source(&self, addresses: &[Address], _: &Reading, settings: &Settings) -> Result<NamedSource> {
        remote::open_source(&addresses[0], settings)
    }

    fn open_sink(&self, target: &Target, writer: &Writer, settings: &Settings) -> Result<Box<dyn Sink>> {
        remote::open_sink(target, writer, settings)
    }
}
