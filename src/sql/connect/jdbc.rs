//! The `jdbc` connector, for MySQL and MariaDB.

use anyhow::Result;
use percent_encoding::percent_decode_str;

use super::driver::Driver;
use super::options::Options;
use super::{Connector, Flow, Input, Sink, Source, Style, inert};
use crate::io::Server;
use crate::record::time::Zone;
use crate::sql::syntax::ast::{Setting, Table};
use crate::sql::syntax::refuse;
use crate::sql::value::time;

const RANGE_OPTIONS: [&str; 4] = [
    "scan.partition.column",
    "scan.partition.lower-bound",
    "scan.partition.upper-bound",
    "scan.partition.num",
];

/// The column by which Flink would part its scan, and its bounds. It reads no row outside of them.
pub fn scan_range(table: &Table) -> Result<Option<(Setting, [i64; 2])>> {
    let mut options = Options::new(table);
    if !table.options.iter().any(|option| RANGE_OPTIONS.contains(&&*option.key)) {
        return Ok(None);
    }
    let [column, lower, upper, count] = RANGE_OPTIONS.map(|key| options.require(key));
    count?.number::<u32>()?;
    Ok(Some((column?, [lower?.number()?, upper?.number()?])))
}

/// `run_zone` is `--tz`, which stands where Flink has the zone of its JVM.
pub fn table(options: &mut Options, run_zone: &Zone) -> Result<Connector> {
    let url = options.require("url")?;
    let name = options.require("table-name")?.value;
    let Some(rest) =
        ["jdbc:mysql://", "jdbc:mariadb://"].iter().find_map(|start| url.value.strip_prefix(start))
    else {
        refuse!(url.at, "only jdbc:mysql:// and jdbc:mariadb:// are supported")
    };
    let (place, parameters) = rest.split_once('?').unwrap_or((rest, ""));
    let (host, db) = place.split_once('/').unwrap_or((place, ""));
    let (db, name) = name.split_once('.').unwrap_or((db, &name));

    let property = |(key, value): (&str, &str)| Setting {
        key: key.to_owned(),
        value: percent_decode_str(value).decode_utf8_lossy().into_owned(),
        at: url.at,
    };
    let properties = parameters.split('&').filter_map(|pair| pair.split_once('=')).map(property).collect();
    let driver = Driver::new(options, properties)?;
    if let Some(given) = &driver.zone {
        check_zone(options, given, run_zone);
    }
    options.accept(inert::JDBC);
    // The planner honours these.
    options.accept(&RANGE_OPTIONS);
    scan_range(options.table)?;

    let [db, name] = [db, name].map(|part| Server::escape_path(part.trim_matches('`')));
    let address = options.address(&format!("mysql://{}{host}/{db}/{name}{}", driver.login, driver.query))?;
    let mut source = Source::new(Input::Address(address.clone()), Flow::Inserts);
    source.rules.has_zero_dates = driver.has_zero_dates;
    Ok(Connector {
        source: Ok(source),
        sink: Ok(Sink::new(address.clone(), Style::Changes)),
        lookup: Ok((address, options.caching()?)),
        ..Connector::NONE
    })
}

/// Java's driver moves each time that it writes from the JVM's zone to the one that it is given.
fn check_zone(options: &mut Options, given: &Setting, run_zone: &Zone) {
    let is_alike = time::zone_named(&given.value).is_ok_and(|zone| zone.describe() == run_zone.describe());
    if !is_alike && given.value != "LOCAL" && options.columns().any(|(_, ty)| ty.is_moment()) {
        options.warn_writer(format_args!(
            "times are written by the clock of --tz, and not moved to the URL's {}; give --tz that zone, or remove it",
            given.key
        ));
    }
}
