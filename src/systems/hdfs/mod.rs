//! HDFS, through WebHDFS. It is a `volume`, so files there are listed, read and written as local ones are.
//!
//! The `client` talks to the NameNode and sorts each `fault`.

mod client;
mod fault;
mod volume;

use anyhow::Result;

use crate::io::volume::Location;
use crate::io::{
    Abilities, Address, Holds, NamedSource, Reading, Scheme, Settings, Sink, System, Target, Writer, files,
};

pub static SCHEME: Scheme = Scheme {
    names: &["webhdfs", "swebhdfs"],
    mistaken_names: &[],
    listed: "webhdfs://",
    form: "webhdfs://[USER@]HOST:PORT/PATH",
    port: 9870,
    has_many_hosts: true,
    has_local_form: false,
    options: &["token-file", "gateway-path"],
    variables: &["RTDW_HDFS_PASSWORD"],
    abilities: Abilities::of(Holds::Files),
};

pub struct Hdfs;

impl System for Hdfs {
    fn scheme(&self) -> Option<&'static Scheme> {
        Some(&SCHEME)
    }

    fn locate(&self, address: &Address) -> Result<Location> {
        Ok(volume::locate(address.server().expect("it owns no other address")))
    }

    fn open_source(
        &self,
        addresses: &[Address],
        reading: &Reading,
        settings: &Settings,
    ) -> Result<NamedSource> {
        files::open_source(addresses, reading, settings)
    }

    fn open_sink(&self, target: &Target, writer: &Writer, settings: &Settings) -> Result<Box<dyn Sink>> {
        files::open_sink(target, writer, settings)
    }
}
