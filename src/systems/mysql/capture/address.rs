//! The capture as an address: `binlog://USER@HOST:PORT?tables=shop.*` for a server, and `binlog:GLOB` for files.
//!
//! Its options are the flags of `binlog-to-kafka`, under the same names.

use anyhow::{Context, Result, bail, ensure};

use super::{Capture, Hiding, OnDdl, Options, Origin, Selection, Start, backlog};
use crate::format::{Format, choice};
use crate::io::{
    Abilities, Address, Holds, Link, NamedSource, Place, Positions, Reading, Scheme, Server, Settings, Sink,
    Standing, System, Target, Writer,
};
use crate::systems::mysql;

static SCHEME: Scheme = Scheme {
    names: &["binlog"],
    mistaken_names: &[],
    listed: "binlog://",
    form: "binlog://USER@HOST:PORT?tables=DB.TABLE",
    port: 3306,
    has_many_hosts: false,
    has_local_form: true,
    options: &[
        "tables",
        "snapshot",
        "start-at",
        "start-time",
        "server-id",
        "schema",
        "ddl",
        "on-ddl",
        "as-logged",
        "exclude-columns",
        "mask",
        "ssl-mode",
        "ssl-ca",
    ],
    variables: &["RTDW_MYSQL_PASSWORD", "MYSQL_PWD"],
    abilities: Abilities::of(Holds::Log),
};

pub struct Binlog;

impl System for Binlog {
    fn scheme(&self) -> Option<&'static Scheme> {
        Some(&SCHEME)
    }

    fn open_source(
        &self,
        addresses: &[Address],
        reading: &Reading,
        settings: &Settings,
    ) -> Result<NamedSource> {
        let address = &addresses[0];
        let format = &address.format;
        ensure!(
            matches!(format.format, None | Some(Format::Jsonl | Format::Raw))
                && format.columns.is_none()
                && !format.is_compressed(),
            "{address} gives records and takes no format"
        );
        let server = address.server().expect("it owns no other address");
        let destination = reading.copied_to.clone().unwrap_or_else(|| Address::of(Place::Stdio));
        let options = options(server, destination, settings).with_context(|| address.to_string())?;
        Ok((Capture::ID.to_owned(), Box::new(Capture::open(options, reading, settings)?)))
    }

    fn open_sink(&self, target: &Target, _: &Writer, _: &Settings) -> Result<Box<dyn Sink>> {
        bail!(
            "{} can only be read; to write a table, name it as mysql://USER@HOST:PORT/DB/TABLE",
            target.address
        )
    }

    fn log_link(&self, address: &Address) -> Option<Link> {
        Some(origin(address.server()?).link())
    }

    fn log_standing(&self, link: &Link, positions: &Positions) -> Result<Option<Standing>> {
        positions.get(Capture::ID).map(|saved| backlog::standing(link, saved)).transpose()
    }
}

fn origin(server: &Server) -> Origin {
    if server.hosts.is_empty() {
        Origin::Files(vec![server.path()])
    } else {
        Origin::Server(server.under(&mysql::SCHEME).into())
    }
}

fn options(server: &Server, destination: Address, settings: &Settings) -> Result<Options> {
    let is_on = |name: &str| match server.option(name) {
        None | Some("false") => Ok(false),
        Some("true") => Ok(true),
        Some(_) => bail!("?{name}= takes true or false"),
    };
    let start = match (server.option("start-at"), server.number("start-time")?) {
        (Some(_), Some(_)) => bail!("give ?start-at= or ?start-time=, not both"),
        (Some(place), None) => Some(place.parse().context("?start-at=")?),
        (None, millis) => millis.map(Start::Time),
    };
    let on_ddl: Option<OnDdl> = server.option("on-ddl").map(choice).transpose().context("?on-ddl=")?;
    let list = |name| {
        Vec::from_iter(server.option(name).into_iter().flat_map(|list| list.split(',')).map(str::to_owned))
    };
    let hiding = Hiding::new(&list("exclude-columns"), &list("mask"), &settings.home)?;
    let options = Options {
        origin: origin(server),
        tables: Selection::parse(server.option("tables").unwrap_or("*.*"))
            .context("?tables=")?
            .with_hiding(hiding),
        snapshot: server.option("snapshot").map(choice).transpose().context("?snapshot=")?,
        start,
        server_id: server.number("server-id")?.map(std::num::NonZeroU32::get),
        schemas: server.option("schema").into_iter().map(Into::into).collect(),
        emits_ddl: is_on("ddl")?,
        on_ddl,
        takes_as_logged: is_on("as-logged")?,
        destination,
    };
    options.check()?;
    Ok(options)
}
