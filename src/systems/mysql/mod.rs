//! MySQL, MariaDB and TiDB: all that rtdw knows of them.
//!
//! `mysql://` is a `table` to read, write and look up. `binlog://` is a server's changes, which the `capture`
//! follows by decoding its `binlog`. Both talk through a `session`, which sorts each `fault` by what can be
//! done about it. Other programs' change `messages` carry statements in the same dialect.

pub mod binlog;
pub mod capture;
mod fault;
mod messages;
mod session;
mod statement;
mod table;

use anyhow::Result;
use fault::{NO_SUCH_TABLE, code};
use session::Session;
use statement::quote;

use crate::format::cdc::DdlParser;
use crate::io::backend::{Access, Backend};
use crate::io::table::remote;
use crate::io::{
    Abilities, Address, Holds, NamedSource, Reading, Scheme, Settings, Sink, System, Target, Writer,
};

pub static SCHEME: Scheme = Scheme {
    names: &["mysql"],
    mistaken_names: &["jdbc", "mariadb", "tidb"],
    listed: "mysql:// (MariaDB and TiDB too)",
    form: "mysql://USER@HOST:PORT/DB/TABLE",
    port: 3306,
    has_many_hosts: false,
    has_local_form: false,
    options: &["ssl-mode", "ssl-ca", "emptied"],
    variables: &["RTDW_MYSQL_PASSWORD", "MYSQL_PWD"],
    abilities: Abilities { gives_local_times: true, ..Abilities::of(Holds::Table) },
};

pub struct Mysql;

impl System for Mysql {
    fn scheme(&self) -> Option<&'static Scheme> {
        Some(&SCHEME)
    }

    fn open_backend(
        &self,
        address: &Address,
        access: Access,
        settings: &Settings,
    ) -> Result<Box<dyn Backend>> {
        let server = address.server().expect("it owns no other address");
        Ok(Box::new(table::MysqlTable::open(server, access, &settings.zone)?))
    }

    fn open_source(&self, addresses: &[Address], _: &Reading, settings: &Settings) -> Result<NamedSource> {
        remote::open_source(&addresses[0], settings)
    }

    fn open_sink(&self, target: &Target, writer: &Writer, settings: &Settings) -> Result<Box<dyn Sink>> {
        remote::open_sink(target, writer, settings)
    }

    fn ddl_parser(&self) -> Option<DdlParser> {
        Some(messages::parse_ddl)
    }
}
