//! How a kind of place plugs in. The core knows pipes, files, streams, tables and servers only as [`System`]s.
//!
//! A system says which addresses are its own, and opens them. What its addresses can do is in their
//! [`Abilities`](super::Abilities), and callers ask those, never which system it is. `docs/design/systems.md` follows
//! one from its scheme to its tests.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::OnceLock;

use anyhow::{Context, Result, bail, ensure};

use super::address::register_schemes;
use super::backend::{Access, Backend};
use super::volume::Location;
use super::{
    Address, Link, NamedSource, Place, Positions, Reading, Reread, Scheme, Settings, Sink, Standing, Target,
    Writer,
};
use crate::format::Batch;
use crate::format::cdc::DdlParser;
use crate::record::schema::Schema;
use crate::record::time::{Millis, Zone};

pub trait System: Sync {
    /// How its addresses are spelt, unless they are paths or names under `--home`.
    fn scheme(&self) -> Option<&'static Scheme> {
        None
    }

    fn owns(&self, address: &Address) -> bool {
        let of_server = address.server().map(|server| server.scheme);
        let scheme = of_server.or(address.folder().map(|folder| folder.scheme));
        scheme.is_some() && scheme == self.scheme()
    }

    /// Refuses shared flags that it could not honour, before anything is opened.
    fn check_settings(&self, _settings: &Settings) -> Result<()> {
        Ok(())
    }

    /// There are several `addresses` only if all are files.
    fn open_source(
        &self,
        addresses: &[Address],
        reading: &Reading,
        settings: &Settings,
    ) -> Result<NamedSource>;

    fn open_sink(&self, target: &Target, writer: &Writer, settings: &Settings) -> Result<Box<dyn Sink>>;

    /// For a system of tables on a server: the little that `table::remote` needs to do the rest.
    fn open_backend(
        &self,
        _address: &Address,
        _access: Access,
        _settings: &Settings,
    ) -> Result<Box<dyn Backend>> {
        bail!("it is not a table")
    }

    /// For a system of tables in folders: the table that is at `address`, if there is one.
    fn stored_table(&self, address: &Address) -> Result<Option<StoredTable>> {
        bail!("{address} is not a table in a folder")
    }

    /// For the same: refuses options that it does not know, without looking at the table.
    fn check_options(&self, _address: &Address) -> Result<()> {
        Ok(())
    }

    /// Whether the machine has what it takes to ask that server at all, such as credentials.
    fn can_ask(&self, _address: &Address) -> bool {
        true
    }

    /// For a system of files: the volume that `files` reads and writes.
    fn locate(&self, address: &Address) -> Result<Location> {
        bail!("{address} is not a file or directory")
    }

    /// How far a job has read, if that can be told without opening the input as the job would.
    fn standing(
        &self,
        _address: &Address,
        _positions: &Positions,
        _settings: &Settings,
    ) -> Result<Option<Standing>> {
        Ok(None)
    }

    /// For a system of topics: moves a job's `positions` back to its start, so that all that it has read comes
    /// again, in chunks that say so. It needs what was written `since` a time, or else everything.
    fn reread(
        &self,
        _address: &Address,
        _job_dir: &Path,
        _positions: &mut Positions,
        _since: Option<Millis>,
        _settings: &Settings,
    ) -> Result<Option<Reread>> {
        Ok(None)
    }

    /// For a database's log: what a job lists it under.
    fn log_link(&self, _address: &Address) -> Option<Link> {
        None
    }

    /// For a database's log: a job's place there, if `positions` has one in a log of this system.
    fn log_standing(&self, _link: &Link, _positions: &Positions) -> Result<Option<Standing>> {
        Ok(None)
    }

    /// Whether one transaction of `output` can also move a job's offsets in `input`.
    fn can_keep_offsets_of(&self, _input: &Address, _output: &Address, _settings: &Settings) -> Result<bool> {
        Ok(true)
    }

    /// For a database whose statements stand in change messages.
    fn ddl_parser(&self) -> Option<DdlParser> {
        None
    }
}

/// What a table in a folder says of itself.
#[derive(Clone)]
pub struct StoredTable {
    pub schema: Schema,
    pub options: BTreeMap<String, String>,
}

static SYSTEMS: OnceLock<&[&dyn System]> = OnceLock::new();

/// Must come before the first address is parsed. Only the first call counts.
pub fn register(systems: &'static [&'static dyn System]) {
    SYSTEMS.get_or_init(|| {
        register_schemes(systems.iter().filter_map(|system| system.scheme()).collect());
        systems
    });
}

pub fn systems() -> &'static [&'static dyn System] {
    SYSTEMS.get().expect("systems are registered when a program starts")
}

impl Address {
    pub fn system(&self) -> &'static dyn System {
        *systems().iter().find(|system| system.owns(self)).expect("only a registered system's address parses")
    }
}

impl Target {
    pub fn open(&self, writer: &Writer, settings: &Settings) -> Result<Box<dyn Sink>> {
        let address = &self.address;
        address.format.check_writable()?;
        ensure!(
            address.period == Default::default(),
            "{address}: ?from=, ?until= and ?time= are for reading"
        );
        address
            .format
            .types
            .for_output(address.format.format, &settings.zone)
            .with_context(|| address.to_string())?;
        ensure!(
            !address.is_template() || address.abilities().routes_tables,
            "{address}: only --to takes {{db}} and {{table}}"
        );
        let is_path = matches!(address.place, Place::Path(_)) || address.is_files();
        ensure!(
            is_path || self.partition_by.is_none(),
            "--partition-by needs a directory as --to, not {address}"
        );
        let mut target = self.clone();
        target.address.format.zone = Some(settings.zone.clone());
        target.address.format.avro.load()?;
        let mut sink = address.system().open_sink(&target, writer, settings)?;
        sink.expect(&self.schemas);
        Ok(sink)
    }

    /// An empty batch for its open `sink`, which honours the address's `?types=`.
    pub fn batch(&self, sink: &dyn Sink, writer: &Writer, zone: &Zone) -> Batch {
        let format = &self.address.format;
        let retyping =
            format.types.for_output(format.format, zone).expect("it was checked when the sink was opened");
        let origin = if let Writer::Job { name, .. } = writer { name } else { "" };
        let mut batch = sink.batch().for_output(retyping, format.columns.clone(), origin);
        batch.begin(&self.schemas);
        batch
    }
}
