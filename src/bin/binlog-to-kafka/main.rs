//! `binlog-to-kafka`: captures a MySQL server's changes. The capture itself is in `systems::mysql`.

mod shards;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail};
use rtdw::cli::{self, CommonFlags, JobFlags, Outcome, OutputFlags};
use rtdw::format::Chunk;
use rtdw::io::{Server, Target};
use rtdw::job::{Emitted, Job, Map, Plan, Recipe, Stateless};
use rtdw::notice;
use rtdw::record::schema::Schemas;
use rtdw::systems::kafka::Partitioner;
use rtdw::systems::mysql;
use rtdw::systems::mysql::capture::{
    Capture, Hiding, OnDdl, Options, Origin, Routes, Selection, SnapshotMode, Start,
};
use shards::{Renamer, Shards};

/// Captures the rows and changes of MySQL or MariaDB, from a server or from binlog files
#[derive(clap::Parser)]
#[command(name = "binlog-to-kafka", mut_args = cli::hide("date_order allow_missing"))]
struct Args {
    /// A server, as mysql://USER@HOST:PORT, or binlog files
    #[arg(value_name = "SOURCE", required = true)]
    sources: Vec<String>,

    /// The tables to capture; ! leaves some out [default: all but the server's own]
    #[arg(long, value_name = "DB.TABLE,...", value_parser = Selection::parse)]
    tables: Option<Selection>,

    /// Write these shards as one table, as in 'shop_*.orders_*=shop.orders'
    #[arg(long, value_name = "SHARDS=DB.TABLE")]
    route: Vec<String>,
    /// Never write these columns
    #[arg(long, value_name = "[[DB.]TABLE.]COLUMN,...", value_delimiter = ',')]
    exclude_columns: Vec<String>,
    /// Write a keyed hash in place of these columns' values. Its key is RTDW_MASK_KEY, or else the home's own
    #[arg(long, value_name = "[[DB.]TABLE.]COLUMN,...", value_delimiter = ',')]
    mask: Vec<String>,
    /// Write a TRUNCATE for these tables and read them again, while the others stream
    #[arg(long, value_name = "DB.TABLE,...", value_parser = Selection::parse, requires = "job")]
    resnapshot: Option<Selection>,
    /// Only say what --resnapshot would touch
    #[arg(long, requires = "resnapshot")]
    dry_run: bool,
    /// Whether to read the rows that are already there [default: initial, or never with --start-at]
    #[arg(long, value_name = "MODE", ignore_case = true)]
    snapshot: Option<SnapshotMode>,

    /// Begin a new job where another tool stopped
    #[arg(long, value_name = "FILE:POS|GTID_SET")]
    start_at: Option<Start>,

    /// The id to connect with, which no other replica may have [default: a random one]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    server_id: Option<u32>,

    /// CREATE TABLE statements for tables whose definitions neither the binlog nor the server can tell
    #[arg(long, value_name = "DUMP.sql")]
    schema: Vec<PathBuf>,

    /// Also write a record for each DDL statement
    #[arg(long)]
    ddl: bool,

    /// What to do when DDL changes or moves rows [default: reload, or stop where change messages would need a TRUNCATE]
    #[arg(long, value_name = "ACTION", ignore_case = true)]
    on_ddl: Option<OnDdl>,

    /// Take rows as the binlog has them: columns as @1, @2 if no definition is known, and partial rows
    #[arg(long)]
    as_logged: bool,

    /// Choose partitions as Canal does, so that each key stays on its partition
    #[arg(long, value_name = "RULE", ignore_case = true)]
    partitioner: Option<Partitioner>,

    #[command(flatten)]
    output: OutputFlags,
    #[command(flatten)]
    job: JobFlags,
    #[command(flatten)]
    common: CommonFlags,
}

const EXAMPLES: &str = "\
Examples:
  Send a database to Kafka, one topic for each table:
    binlog-to-kafka mysql://cdc@db:3306 --tables 'shop.*' --job shop --follow --to 'kafka://broker/{db}.{table}'
  Keep mirrors of two dimensions, from cron:
    binlog-to-kafka mysql://cdc@db:3306 --tables shop.items,crm.users --job dims --to 'table:{table}'
  Merge the shards of a table, and keep its personal data out:
    binlog-to-kafka mysql://cdc@db:3306 --tables 'shop_*.orders_*' --route 'shop_*.orders_*=shop.orders' --exclude-columns address --mask phone --job orders --to stream:orders
  Print the changes in binlog files:
    binlog-to-kafka binlog.0* --schema shop.sql

With --job, each row and each change is written exactly once, wherever a run is killed.
";

fn main() -> ExitCode {
    cli::main(EXAMPLES, run)
}

fn run(args: Args) -> Result<Outcome> {
    let origin = origin(&args.sources)?;
    let mut destination = args.output.address()?;
    if let Some(partitioner) = args.partitioner {
        partitioner.apply_to(&mut destination)?;
    }
    let plan = args.job.plan(&args.common)?;
    let routes = Routes::parse(&args.route)?;
    let hiding = Hiding::new(&args.exclude_columns, &args.mask, &plan.settings.home)?;
    let tables = args.tables.map_or_else(|| Selection::parse("*.*"), Ok)?;
    let options = Options {
        origin,
        tables: tables.with_routes(routes.clone()).with_hiding(hiding),
        snapshot: args.snapshot,
        start: args.start_at,
        server_id: args.server_id,
        schemas: args.schema,
        emits_ddl: args.ddl,
        on_ddl: args.on_ddl,
        takes_as_logged: args.as_logged,
        destination: destination.clone(),
    };
    options.check()?;

    let recipe = Recipe {
        inputs: vec![options.origin.link()],
        ..Recipe::never("it writes what the binlog held; rewind the jobs that read its output")
    };

    let mut job = Job::open(Plan { recipe, ..plan }, vec![Target::from(destination.clone())])?;
    let reading = job.reading(&[])?;
    let (capture, reread) =
        Capture::open_to_resnapshot(options, args.resnapshot.as_ref(), &reading, job.settings())?;
    for name in &reread {
        let written = routes.target(name).unwrap_or(name);
        let output = destination.for_table(&written.db, &written.table);
        let line = format!("--resnapshot takes back the rows of {name} in {output}, and reads them again");
        // In a real run, stdout may be the output.
        if args.dry_run {
            _ = writeln!(std::io::stdout(), "{line}");
        } else {
            notice::warn(line);
        }
    }
    if args.dry_run {
        return Ok(Outcome::Done);
    }
    let report = capture.reported.clone();
    let mut inputs = capture.into_inputs()?;
    let result = if args.route.is_empty() {
        job.run(&mut inputs, &Pass, &mut Stateless)
    } else {
        let mut shards = Shards::open(&mut job)?;
        job.run(&mut inputs, &Renamer(routes), &mut shards).map(|()| shards.warn_of_total())
    };
    let report = report.lock().expect("a panic ends the process");
    job.stats.set("snapshot_rows", report.snapshot_rows);
    job.stats.set("transactions", report.transactions);
    job.stats.set("position", report.position.as_str());
    result.and_then(|()| job.finish())?;
    Ok(Outcome::Done)
}

fn origin(sources: &[String]) -> Result<Origin> {
    // A mistyped address may hold a password, so it must not be reported as a missing file.
    let is_server =
        |source: &String| source.contains("://") || (source.contains(':') && source.contains('@'));
    match sources {
        [source] if is_server(source) => {
            Ok(Origin::Server(Server::parse_whole(source, &mysql::SCHEME)?.into()))
        }
        sources if sources.iter().any(is_server) => bail!("name one server, or binlog files"),
        sources => Ok(Origin::Files(sources.to_vec())),
    }
}

struct Pass;

impl Map for Pass {
    type Part = ();

    fn map(&self, chunk: &Chunk, (): &mut (), out: &mut Emitted) -> Result<()> {
        out.for_lines(chunk, |piece, batch| batch.push_line(&chunk.bytes()[piece.range.clone()]))
    }

    fn schemas(&self, input: Schemas) -> Result<Schemas> {
        Ok(input)
    }
}
