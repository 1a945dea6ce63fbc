//! The flags that mean the same in every tool.
//!
//! Addresses are parsed after clap has finished, because its errors repeat the value that was typed.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Args;

use super::units;
use crate::format::{self, Format, Options};
use crate::io::{Address, Properties, Settings, systems};
use crate::job::{Cures, Plan};
use crate::notice;
use crate::record::time::{self, DateOrder, Millis, Window, Zone};

#[derive(Args)]
#[command(next_help_heading = "Shared")]
pub struct CommonFlags {
    /// Where streams, tables and job state live [default: ./warehouse]
    #[arg(long, env = "RTDW_HOME", value_name = "DIR")]
    home: Option<PathBuf>,

    /// The zone that decides days and hours, such as Asia/Shanghai or +08:00 [default: the system's]
    #[arg(long, env = "RTDW_TZ", value_name = "ZONE", allow_hyphen_values = true)]
    tz: Option<String>,

    /// How to read a date such as 01/02/2026
    #[arg(long, value_name = "ORDER")]
    date_order: Option<DateOrder>,

    /// Set a record aside if a time that drives state is further ahead than this [default: 7d]
    #[arg(long, env = "RTDW_MAX_FUTURE", value_name = "D", value_parser = time::parse_duration)]
    max_future: Option<Millis>,

    /// The most memory to allocate; beyond it, work spills to $TMPDIR
    #[arg(long, default_value = "1G", value_name = "SIZE", value_parser = units::size)]
    memory: usize,

    /// How many threads work at once; never changes a result [default: one a core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,

    /// Set bad records aside in this file, with their cause, and go on
    #[arg(long, value_name = "FILE")]
    rejects: Option<String>,

    /// Take these columns as NULL where an input lacks them, as after one was dropped
    #[arg(long, value_name = "a,b", value_delimiter = ',', value_parser = units::column_name)]
    allow_missing: Vec<String>,

    /// Write this run's counts to this file, as JSON
    #[arg(long, value_name = "FILE")]
    stats: Option<PathBuf>,

    /// Let a TRUNCATE record empty a table on a server
    #[arg(long, help_heading = "Servers")]
    allow_truncate: bool,

    /// Set a librdkafka property, as in -X security.protocol=ssl
    #[arg(short = 'X', value_name = "NAME=VALUE", help_heading = "Servers")]
    kafka_properties: Vec<String>,

    /// Read librdkafka properties from this file, one NAME=VALUE a line, as kcat does
    #[arg(short = 'F', long, env = "RTDW_KAFKA_CONFIG", value_name = "FILE", help_heading = "Servers")]
    kafka_config: Option<PathBuf>,
}

/// For clap's `mut_args`: keeps the flags that do nothing in a tool out of its help. They are still accepted.
pub fn hide(idle: &'static str) -> impl Fn(clap::Arg) -> clap::Arg {
    move |flag| {
        let is_idle = idle.split(' ').any(|id| flag.get_id() == id);
        if is_idle { flag.hide(true) } else { flag }
    }
}

const DEFAULT_HOME: &str = "./warehouse";

/// `--home`, which is needed before a tool parses its first address.
pub(super) fn home_in(matches: &clap::ArgMatches) -> PathBuf {
    let innermost = matches.subcommand().map_or(matches, |(_, own)| own);
    let given =
        [innermost, matches].into_iter().find_map(|flags| flags.try_get_one::<PathBuf>("home").ok()?);
    given.cloned().unwrap_or_else(|| DEFAULT_HOME.into())
}

impl CommonFlags {
    /// As it was given.
    pub fn zone_name(&self) -> Option<&str> {
        self.tz.as_deref()
    }

    /// The plan of a run without a job.
    pub fn plan(&self) -> Result<Plan> {
        const MAX_THREADS: usize = 256;
        let threads = self
            .threads
            .or(std::thread::available_parallelism().ok())
            .map_or(1, NonZeroUsize::get)
            .min(MAX_THREADS);
        rayon::ThreadPoolBuilder::new().num_threads(threads).build_global()?;
        let zone = Zone::new(self.tz.as_deref().filter(|name| !name.is_empty()), self.date_order)?;
        let zone = zone.with_max_future(self.max_future.unwrap_or(time::DEFAULT_MAX_FUTURE));
        let settings = Settings {
            home: self.home.clone().unwrap_or_else(|| DEFAULT_HOME.into()),
            zone,
            memory_bytes: self.memory,
            threads,
            allows_truncate: self.allow_truncate,
            allows_missing: self.allow_missing.clone(),
            client_properties: Properties::new(self.kafka_config.as_deref(), &self.kafka_properties)?,
        };
        for system in systems() {
            system.check_settings(&settings)?;
        }
        Ok(Plan {
            settings,
            copies_records: false,
            has_home: self.home.is_some(),
            job: None,
            is_shareable: false,
            seek: None,
            follow: false,
            cures: None,
            checkpoint_interval: Duration::ZERO,
            may_put_off_commits: false,
            rejects: self.rejects.as_deref().map(Address::parse).transpose()?,
            tolerates_bad_records: false,
            stats: self.stats.clone(),
            signature: Default::default(),
            free_in_replay: &[],
            recipe: Default::default(),
        })
    }
}

#[derive(Args)]
#[command(next_help_heading = "Job")]
pub struct JobFlags {
    /// Remember under this name where the run stopped, and go on from there next time
    #[arg(long, value_name = "NAME")]
    job: Option<String>,

    /// Keep running, and read input as it comes
    #[arg(long)]
    follow: bool,

    /// How often to commit [default: 1s with --follow, else 10s, or 2m in a large load]
    #[arg(long, value_name = "D", value_parser = time::parse_duration)]
    checkpoint_interval: Option<Millis>,
    /// If the job has a new output, first fill that with what its old one has
    #[arg(long, requires = "job")]
    fill: bool,
    /// The job is from a backup: go on although its tables or topics on servers are ahead of it
    #[arg(long, requires = "job")]
    restored: bool,
}

impl JobFlags {
    /// How often to commit. `usual` overrules the default, but not the flag.
    pub fn interval(&self, usual: Option<Millis>) -> Duration {
        let millis = self.checkpoint_interval.or(usual).unwrap_or(if self.follow { 1000 } else { 10_000 });
        Duration::from_millis(millis.unsigned_abs())
    }

    pub fn plan(&self, common: &CommonFlags) -> Result<Plan> {
        if self.checkpoint_interval.is_some() && self.job.is_none() && !self.follow {
            notice::warn(
                "--checkpoint-interval has no effect without --job or --follow: the run commits once, at its end",
            );
        }
        let checkpoint_interval = self.interval(None);
        let may_put_off_commits = self.checkpoint_interval.is_none() && !self.follow;
        let cures = Some(Cures { fills: self.fill, is_restored: self.restored });
        Plan { follow: self.follow, cures, checkpoint_interval, may_put_off_commits, ..common.plan()? }
            .of_job(self.job.as_deref())
    }
}

#[derive(Args)]
#[command(next_help_heading = "Input")]
pub struct FormatFlags {
    /// jsonl, csv, tsv, hive, parquet, orc, avro, avro-confluent, canal-json, debezium-json,
    /// debezium-avro-confluent, maxwell-json or ogg-json
    /// [default: by extension, else jsonl]
    #[arg(long, value_name = "FORMAT", ignore_case = true, hide_possible_values = true)]
    input_format: Option<Format>,

    /// The columns of input that has no header
    #[arg(long, value_name = "a,b", value_delimiter = ',', value_parser = units::column_name)]
    columns: Option<Vec<String>>,

    /// The encoding of input that is not UTF-8, such as gbk
    #[arg(long, value_name = "NAME", value_parser = format::encoding)]
    encoding: Option<&'static encoding_rs::Encoding>,
}

impl FormatFlags {
    /// Parses an input's address, and gives it these flags as defaults.
    pub fn address(&self, text: &str) -> Result<Address> {
        let defaults = Options {
            format: self.input_format,
            columns: self.columns.clone(),
            encoding: self.encoding,
            ..Options::default()
        };
        let address = Address::parse(text)?.with_defaults(&defaults);
        ensure!(
            !matches!(address.format.format, Some(Format::Print | Format::Table)),
            "{address}: the formats print and table are for output only"
        );
        Ok(address)
    }
}

#[derive(Args)]
pub struct InputFlags {
    /// Files, globs, directories, or any other address
    #[arg(value_name = "INPUT", default_value = "-", help_heading = None)]
    inputs: Vec<String>,

    #[command(flatten)]
    format: FormatFlags,
}

impl InputFlags {
    pub fn addresses(&self) -> Result<Vec<Address>> {
        self.inputs.iter().map(|text| self.format.address(text)).collect()
    }

    /// The inputs of a tool that takes their lines as they are.
    pub fn raw_addresses(&self) -> Result<Vec<Address>> {
        let raw = Options { format: Some(Format::Raw), ..Options::default() };
        Ok(self.addresses()?.into_iter().map(|address| address.with_defaults(&raw)).collect())
    }
}

#[derive(Args)]
#[command(next_help_heading = "Output")]
pub struct OutputFlags {
    /// Where to write: a file, a directory, or any other address [default: -]
    #[arg(long, value_name = "ADDRESS", allow_hyphen_values = true)]
    to: Option<String>,

    /// jsonl, csv, tsv, hive, parquet, avro, avro-confluent, canal-json, debezium-json,
    /// debezium-avro-confluent, maxwell-json, ogg-json, print, table or excel
    /// [default: by extension, else jsonl]
    #[arg(long, value_name = "FORMAT", ignore_case = true, hide_possible_values = true)]
    output_format: Option<Format>,
}

impl OutputFlags {
    /// Whether the flags say anything.
    pub fn is_given(&self) -> bool {
        self.to.is_some() || self.output_format.is_some()
    }

    pub fn address(&self) -> Result<Address> {
        Ok(Address::parse(self.to.as_deref().unwrap_or("-"))?
            .with_defaults(&Options { format: self.output_format, ..Options::default() }))
    }
}

/// The flags of a tool that turns inputs into one output, perhaps as a job.
#[derive(Args)]
pub struct StreamingFlags {
    #[command(flatten)]
    pub input: InputFlags,
    #[command(flatten)]
    pub output: OutputFlags,
    #[command(flatten)]
    job: JobFlags,
    #[command(flatten)]
    common: CommonFlags,
}

impl StreamingFlags {
    pub fn plan(&self) -> Result<Plan> {
        self.job.plan(&self.common)
    }
}

#[derive(Args)]
pub struct WindowFlags {
    /// Only records at or after this time
    #[arg(long, value_name = "TIME")]
    from: Option<String>,

    /// Only records before this time
    #[arg(long, value_name = "TIME")]
    until: Option<String>,
}

impl WindowFlags {
    pub fn window(&self, zone: &Zone) -> Result<Window> {
        let from = zone.flag("--from", self.from.as_deref())?;
        let until = zone.flag("--until", self.until.as_deref())?;
        ensure!(from.zip(until).is_none_or(|(from, until)| from < until), "--from must be before --until");
        Ok(Window { from, until })
    }
}
