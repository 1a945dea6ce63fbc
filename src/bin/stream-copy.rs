//! `stream-copy`: moves and converts records, and archives them by hour.

use std::process::ExitCode;

use anyhow::{Result, ensure};
use rtdw::cli::{self, Outcome, StreamingFlags, WindowFlags};
use rtdw::format::{Chunk, Format, Wanted};
use rtdw::io::Target;
use rtdw::job::{Emitted, Job, Map, Plan, Recipe, Stateless, Undo};
use rtdw::record::schema::Schemas;
use rtdw::record::time::{Window, Zone};
use rtdw::record::{Column, Op, Record};
use rtdw::sql::Editor;
use xxhash_rust::xxh3::xxh3_64;

/// Moves and converts records, and archives them by hour
#[derive(clap::Parser)]
#[command(name = "stream-copy")]
struct Args {
    /// Copy lines as they are, without reading them as records
    #[arg(long, conflicts_with_all = ["partition_by", "until", "time", "input_format", "output_format"])]
    raw: bool,

    /// Write dt=2026-12-25/hr=13/ folders by the time in this field
    #[arg(long, value_name = "FIELD", value_parser = cli::column_name)]
    partition_by: Option<String>,

    /// Copy only the records for which this SQL condition holds
    #[arg(long, value_name = "EXPR", conflicts_with = "raw", allow_hyphen_values = true)]
    filter: Option<String>,

    /// Add or replace a column, by a SQL expression of the record as it comes
    #[arg(long = "set", value_name = "NAME=EXPR", conflicts_with = "raw")]
    sets: Vec<String>,

    /// Leave out these columns
    #[arg(long = "drop", value_name = "a,b", value_delimiter = ',', value_parser = cli::column_name, conflicts_with = "raw")]
    drops: Vec<String>,

    #[command(flatten)]
    window: WindowFlags,

    /// The field that --from and --until apply to [default: --partition-by, or else nginx_ts]
    #[arg(long, value_name = "FIELD", value_parser = cli::column_name)]
    time: Option<String>,

    #[command(flatten)]
    flags: StreamingFlags,
}

const EXAMPLES: &str = "\
Examples:
  Archive a stream by hour, from cron:
    stream-copy stream:ods --partition-by nginx_ts --job archive --to archive/ods
  Drop the books, and add a column:
    stream-copy items.csv --filter \"category <> 'books'\" --set 'gross=price * 1.19' --to others.csv
  Convert a file:
    stream-copy items.csv --to items.parquet

With --job, a run copies only what is new, and a run that is killed neither loses nor repeats a record.
";

fn main() -> ExitCode {
    cli::main(EXAMPLES, run)
}

fn run(args: Args) -> Result<Outcome> {
    let plan = args.flags.plan()?;
    let zone = plan.settings.zone.clone();
    let input = &args.flags.input;
    let mut addresses = if args.raw { input.raw_addresses()? } else { input.addresses()? };
    let window = args.window.window(&zone)?;
    let seeks = window.until.is_none() && addresses.iter().all(|address| address.abilities().seeks_by_time);
    ensure!(
        !args.raw || seeks || window.is_unbounded(),
        "--raw reads no field, so --from works with it only on a Kafka topic"
    );
    let time = args.time.as_deref().or(args.partition_by.as_deref());
    let copy = Copy {
        raw: args.raw,
        window,
        time: Column::new("--time", time.unwrap_or("nginx_ts")),
        expects_time: !window.is_unbounded() && (!seeks || time.is_some()),
        seeks,
        zone,
    };
    if !args.raw {
        for address in &mut addresses {
            address.format.wanted = Wanted::window(copy.time.name(), window, &copy.zone);
        }
    }
    let partition_by = args.partition_by.as_deref().map(|name| Column::new("--partition-by", name));
    let mut target = Target { partition_by, ..args.flags.output.address()?.into() };
    if args.raw {
        target.address.format.format = Some(Format::Raw);
    }

    let edits = args.filter.is_some() || !args.sets.is_empty() || !args.drops.is_empty();
    let wanted = copy.clone();
    let is_wanted = move |record: &Record| wanted.is_wanted(record);
    let editor =
        Editor::new(args.filter.as_deref(), &args.sets, &args.drops, &copy.zone, copy.columns(), is_wanted)?;

    let recipe = Recipe::of(if args.raw { Undo::Whole } else { Undo::Records });
    let mut job = Job::open(
        Plan {
            recipe,
            signature: copy.flags().into_iter().chain(edits_of(&args)).collect(),
            free_in_replay: &["--filter", "--set", "--drop"],
            is_shareable: true,
            copies_records: true,
            seek: window.from,
            ..plan
        },
        vec![target],
    )?;
    let mut inputs = job.inputs(&addresses)?;
    if edits {
        job.run(&mut inputs, &editor, &mut editor.fold())?;
    } else {
        job.run(&mut inputs, &copy, &mut Stateless)?;
    }
    job.finish()?;
    Ok(Outcome::Done)
}

/// A retraction must be edited as its row was. An expression may hold the salt of a mask, so only its digest is saved.
fn edits_of(args: &Args) -> [(&'static str, String); 3] {
    let digest = |text: String| {
        if text.is_empty() { text } else { format!("(digest {:04x})", xxh3_64(text.as_bytes()) as u32) }
    };
    [
        ("--filter", digest(args.filter.clone().unwrap_or_default())),
        ("--set", digest(args.sets.join("\n"))),
        ("--drop", args.drops.join(",")),
    ]
}

#[derive(Clone)]
struct Copy {
    raw: bool,
    window: Window,
    time: Column,
    /// Whether it is an error if no record has the time.
    expects_time: bool,
    /// Whether the inputs start at `--from` by themselves, so that a record without a time is in the window.
    seeks: bool,
    zone: Zone,
}

impl Copy {
    #[inline]
    fn is_wanted(&self, record: &Record) -> Result<bool> {
        if self.window.is_unbounded() {
            return Ok(true);
        }
        let time = self.time.of(record);
        Ok((self.seeks && time.is_null()) || self.window.contains(self.zone.time_in(self.time.name(), time)?))
    }

    /// A job moves past the records outside its window, so a wider one would not bring them back.
    fn flags(&self) -> [(&'static str, String); 3] {
        let Window { from, until } = self.window;
        let show = |time: Option<_>| time.map_or(String::new(), |time| self.zone.show(time));
        let time = if self.window.is_unbounded() { "" } else { self.time.name() };
        [("--from", show(from)), ("--until", show(until)), ("--time", time.to_owned())]
    }
}

impl Map for Copy {
    type Part = ();

    fn map(&self, chunk: &Chunk, (): &mut (), out: &mut Emitted) -> Result<()> {
        if self.raw {
            return out.for_lines(chunk, |piece, batch| batch.push_line(&chunk.bytes()[piece.range.clone()]));
        }
        out.for_records(chunk, |record, _, batch| {
            let is_wanted = !Op::of(record)?.is_row() || self.is_wanted(record)?;
            if is_wanted { batch.push_record(record) } else { Ok(()) }
        })
    }

    fn columns(&self) -> Vec<Column> {
        if self.expects_time { vec![self.time.clone()] } else { Vec::new() }
    }

    fn schemas(&self, input: Schemas) -> Result<Schemas> {
        Ok(input)
    }
}
