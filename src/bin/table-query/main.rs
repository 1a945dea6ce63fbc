//! `table-query`: prints the rows of a table, or answers a query in SQL.
//!
//! A table is read by its `keys` or scanned, like any other input. The `query` then filters and sorts its rows,
//! unless `describe` reports on their columns.

mod describe;
mod keys;
mod query;

use std::io::IsTerminal;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use describe::{Description, Survey};
use query::{Condition, OrderBy, Query, Results};
use rtdw::cli::{self, CommonFlags, FormatFlags, Outcome, OutputFlags};
use rtdw::format::{Format, Wanted};
use rtdw::io::table::{Lookup, RemoteSource, Table, TableSource};
use rtdw::io::{Address, Inputs, Place, Settings, check_name};
use rtdw::job::Job;
use rtdw::record::schema::Schema;
use rtdw::record::{Selection, time};

/// Prints the rows of a table, or answers a query in SQL
#[derive(clap::Parser)]
#[command(name = "table-query", mut_args = cli::hide("max_future allow_truncate"))]
struct Args {
    /// table:NAME, a table on a server or in a lake, or a file or directory of rows
    #[arg(value_name = "TABLE", required_unless_present = "sql")]
    table: Option<String>,

    /// Answer this SELECT, in which a name is a table or a stream, and text in quotes is any address
    #[arg(long, value_name = "QUERY", conflicts_with_all = [
        "table", "key", "conditions", "as_of", "select", "order_by", "limit", "count", "describe", "rowkey_separator",
        "FormatFlags",
    ])]
    sql: Option<String>,

    /// Look up this key, without a scan; give a composite key's values in order, or as a,b
    #[arg(long, value_name = "VALUE", allow_hyphen_values = true)]
    key: Vec<String>,

    /// Only rows with this value; \N is NULL, and all conditions must hold
    #[arg(long = "where", value_name = "COL=VALUE")]
    conditions: Vec<Condition>,

    /// The versions that were in force at this time [default: now]
    #[arg(long, value_name = "TIME")]
    as_of: Option<String>,

    /// Print only these columns; NEW=OLD renames one
    #[arg(long, value_name = "a,b=c", value_delimiter = ',')]
    select: Vec<Selection>,

    /// Sort by these columns: NULL first, then numbers by value, then text [default: the table's order]
    #[arg(long, value_name = "COL[:desc]", value_delimiter = ',')]
    order_by: Vec<OrderBy>,

    /// Print at most this many rows
    #[arg(long, value_name = "N")]
    limit: Option<u64>,

    /// Print only the number of rows
    #[arg(long, conflicts_with_all = ["select", "order_by"])]
    count: bool,

    /// Print the columns, their types and the key, in place of the rows
    #[arg(long, conflicts_with_all = ["key", "conditions", "as_of", "select", "order_by", "limit", "count"])]
    describe: bool,

    /// What joins the key's values in a Redis or HBase table that rtdw did not write [default: 0x01]
    #[arg(long, value_name = "TEXT")]
    rowkey_separator: Option<String>,

    #[command(flatten)]
    format: FormatFlags,
    #[command(flatten)]
    output: OutputFlags,
    #[command(flatten)]
    common: CommonFlags,
}

const EXAMPLES: &str = "\
Examples:
  One row by its key:
    table-query table:items --key 7
  The ten dearest items of a category, for people:
    table-query table:items --where category=books --order-by price:desc --limit 10 --output-format table
  Any other question:
    table-query --sql \"SELECT category, COUNT(*) AS n, MAX(price) AS dearest FROM items GROUP BY 1 ORDER BY n DESC\"
  Its columns, their types and its key:
    table-query table:items --describe --output-format table

A query sees one commit of the table, and never holds up the jobs that write it.
";

fn main() -> ExitCode {
    cli::main(EXAMPLES, run)
}

fn run(args: Args) -> Result<Outcome> {
    Selection::check_distinct(&args.select)?;
    let plan = args.common.plan()?;
    if let Some(query) = &args.sql {
        let mut address = args.output.address()?;
        if !args.output.is_given() && std::io::stdout().is_terminal() {
            address.format.format = Some(Format::Table);
        }
        rtdw::sql::answer("--sql", query, address, plan)?;
        return Ok(Outcome::Done);
    }
    let query = Query::new(&args.conditions, &args.select, &args.order_by, args.count);
    let table = table_address(&args, &query)?;
    let (mut inputs, stored_schema) = open(&table, &args, &query, &plan.settings)?;
    let mut address = args.output.address()?;
    if args.count {
        address.format.format = Some(Format::Raw);
    }

    let mut job = Job::open(plan, vec![address.into()])?;
    if args.describe {
        let mut description = Description::new(stored_schema, !table.is_files());
        job.scan(&mut inputs, &Survey, &mut description)?;
        job.write(0, |out| description.write(out))?;
    } else {
        let mut results = Results::new(&query, args.limit, job.settings());
        job.scan(&mut inputs, &query, &mut results)?;
        job.write(0, |out| results.finish(out))?;
    }
    job.commit(|_| Ok(()))?;
    job.finish()?;
    Ok(Outcome::Done)
}

fn table_address(args: &Args, query: &Query) -> Result<Address> {
    let table = args.table.as_deref().expect("it is required without --sql");
    let is_bare_name = !table.contains('.')
        && table != "-"
        && check_name("table", table).is_ok()
        && !std::path::Path::new(table).exists();
    let mut address =
        if is_bare_name { Address::parse(&format!("table:{table}"))? } else { args.format.address(table)? };
    address.format.wanted = Wanted { schema_alone: args.describe, ..query.wanted() };
    Ok(address)
}

/// The rows, and the schema that a table has even without any.
fn open(
    address: &Address,
    args: &Args,
    query: &Query,
    settings: &Settings,
) -> Result<(Inputs, Option<Schema>)> {
    let as_of = settings.zone.flag("--as-of", args.as_of.as_deref())?;
    if address.server().is_some() && address.is_table() {
        return open_by_lookup(address, as_of, args, query, settings);
    }
    if address.folder().is_some() {
        return open_in_folder(address, as_of, args, query, settings);
    }
    let Place::Table(name) = &address.place else {
        ensure!(
            args.key.is_empty() && args.as_of.is_none(),
            "{address} has no key or versions; use --where, or load it with table-sync"
        );
        return Ok((Inputs::open(std::slice::from_ref(address), &Default::default(), settings)?, None));
    };
    let table = Table::open(name, settings)?;
    let reader = table.read()?;
    if as_of.is_some() {
        reader.require_versions()?;
    }
    query.check_columns(&reader.meta.columns)?;
    let starts = keys::encode(&args.key, reader.meta.key.as_deref().unwrap_or_default())?;
    let rows = TableSource::new(table, starts, as_of.unwrap_or_else(time::now), settings)?;
    Ok((Inputs::of(&address.id(), rows)?.retyped_by(&[address], settings)?, reader.schema()?))
}

/// Such a table has snapshots in place of each row's versions.
fn open_in_folder(
    address: &Address,
    as_of: Option<time::Millis>,
    args: &Args,
    query: &Query,
    settings: &Settings,
) -> Result<(Inputs, Option<Schema>)> {
    let mut address = address.clone();
    if let Some(time) = as_of {
        address = address.with_option("scan.timestamp-millis", &time.to_string())?;
    }
    if !args.key.is_empty() {
        ensure!(address.abilities().has_lookups, "{address} has no primary key; use --where");
        return open_by_lookup(&address, None, args, query, settings);
    }
    Ok((Inputs::open(&[address], &Default::default(), settings)?, None))
}

fn open_by_lookup(
    address: &Address,
    as_of: Option<time::Millis>,
    args: &Args,
    query: &Query,
    settings: &Settings,
) -> Result<(Inputs, Option<Schema>)> {
    let lookup = Lookup::open(address, args.rowkey_separator.as_deref(), settings)?;
    if as_of.is_some() {
        lookup.require_versions()?;
    }
    ensure!(
        args.key.is_empty() || lookup.key().is_some() || lookup.is_hashed(),
        "{address} has no primary key; use --where"
    );
    query.check_columns(&lookup.columns())?;
    let starts = keys::encode(&args.key, lookup.key().unwrap_or_default())?;
    let schema = lookup.schema();
    let rows = RemoteSource::new(lookup, starts, as_of.unwrap_or_else(time::now))?;
    Ok((Inputs::of(&address.id(), rows)?.retyped_by(&[address], settings)?, Some(schema)))
}
