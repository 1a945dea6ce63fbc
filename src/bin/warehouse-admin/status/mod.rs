//! `status`: what is known of each job, stream and table. This is the object that `--json` prints.

mod chains;
mod prometheus;
pub mod text;

use anyhow::Result;
use rtdw::cli::{CommonFlags, Outcome};
use rtdw::io::table::Table;
use rtdw::io::{Address, Link, Place, Standing, Stock};
use rtdw::job::Stage;
use rtdw::notice;
use rtdw::record::time::{self, Millis};
use serde::Serialize;

use crate::graph::{Graph, Node};

/// Counting a table's rows reads them all, which a monitor that asks every minute must not do to a huge one.
const MAX_COUNTED_BYTES: u64 = 256 << 20;

#[derive(clap::Args)]
pub struct Args {
    /// Only these jobs, and no streams or tables
    #[arg(value_name = "JOB")]
    jobs: Vec<String>,

    #[arg(long, default_value = "table", ignore_case = true)]
    format: Format,

    /// The same as --format json
    #[arg(long, conflicts_with = "format")]
    json: bool,

    /// Exit 1 if a job's last success is older than this
    #[arg(long, value_name = "D", value_parser = time::parse_duration)]
    max_age: Option<Millis>,

    #[command(flatten)]
    common: CommonFlags,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Table,
    Json,
    Prometheus,
}

#[derive(Serialize)]
pub struct Status {
    pub now_ms: Millis,
    pub jobs: Vec<Job>,
    pub streams: Vec<StreamSize>,
    pub tables: Vec<TableSize>,
    /// For each chain of jobs, the one that holds it back most.
    pub slowest: Vec<chains::Slowest>,
    /// What cannot be read. All else is still shown.
    pub problems: Vec<Problem>,
    /// What makes some of the above less sure, such as a wrong clock.
    pub warnings: Vec<String>,
}

#[derive(Serialize)]
pub struct Problem {
    /// `job`, `stream` or `table`.
    pub kind: &'static str,
    pub name: String,
    pub error: String,
}

#[derive(Serialize)]
pub struct Job {
    pub name: String,
    pub tool: String,
    pub state: &'static str,
    pub inputs: Vec<Input>,
    pub outputs: Vec<String>,
    /// How long ago it last had read all its input. 0 if nothing has come since.
    pub lag_seconds: Option<u64>,
    pub last_success_ms: Option<Millis>,
    pub last_error: Option<String>,
    pub last_error_ms: Option<Millis>,
    pub rows_per_second: Option<u64>,
    /// How long its last good run took, or a follower has run.
    pub run_seconds: Option<f64>,
    /// The least of a view's watermarks.
    pub watermark_ms: Option<Millis>,
    /// Over all its runs.
    pub late_rows: u64,
    pub rejected_rows: u64,
    /// What its folder takes on disk.
    pub bytes: Option<u64>,
    #[serde(skip)]
    follows: bool,
    #[serde(skip)]
    watermark: Option<String>,
    /// Whether its last run saw a time that is still to come.
    #[serde(skip)]
    ran_ahead: bool,
}

#[derive(Serialize)]
pub struct Input {
    pub address: String,
    /// The name that a view has for it.
    pub table: Option<String>,
    pub position: Option<String>,
    pub unread_bytes: Option<u64>,
    pub unread_messages: Option<u64>,
    /// Why the above are not known.
    pub error: Option<String>,
    /// Whether the job may well be able to read on, and only its backlog is not known.
    #[serde(skip)]
    pub has_position: bool,
}

#[derive(Serialize)]
pub struct StreamSize {
    pub name: String,
    pub rows: u64,
    pub bytes: u64,
    pub oldest_ms: Option<Millis>,
    pub newest_ms: Option<Millis>,
}

#[derive(Serialize)]
pub struct TableSize {
    pub name: String,
    pub rows: Option<u64>,
    pub bytes: u64,
}

pub fn run(args: Args) -> Result<Outcome> {
    let plan = args.common.plan()?;
    let status = Status::of(&Graph::load(&plan.settings)?, &args.jobs)?;
    match if args.json { Format::Json } else { args.format } {
        Format::Table => crate::unless_closed(text::print(&status, &plan))?,
        Format::Json => crate::print(serde_json::to_string(&status)? + "\n")?,
        Format::Prometheus => crate::print(prometheus::render(&status))?,
    }
    for warning in &status.warnings {
        notice::warn(warning);
    }
    let mut complaints: Vec<_> = status.problems.iter().map(|problem| problem.error.clone()).collect();
    if let Some(max_age) = args.max_age {
        complaints.extend(status.stale(max_age));
    }
    for warning in &complaints {
        notice::warn(warning);
    }
    Ok(if complaints.is_empty() { Outcome::Done } else { Outcome::Differences })
}

impl Status {
    /// Of the named jobs, or else of everything.
    pub fn of(graph: &Graph, names: &[String]) -> Result<Status> {
        let mut status = Status {
            now_ms: time::now(),
            jobs: Vec::new(),
            streams: Vec::new(),
            tables: Vec::new(),
            slowest: Vec::new(),
            problems: Vec::new(),
            warnings: Vec::new(),
        };
        let named = names.iter().map(|name| graph.find(name)).collect::<Result<Vec<_>>>()?;
        for (at, node) in graph.jobs.iter().enumerate() {
            if named.is_empty() || named.contains(&at) {
                status.add_job(node, graph);
            }
        }
        status.slowest = chains::slowest(&status.jobs, graph)?;
        if !named.is_empty() {
            return Ok(status);
        }
        for name in graph.stream_names()? {
            if let Err(error) = status.add_stream(&name, graph) {
                status.problems.push(Problem { kind: "stream", name, error: format!("{error:#}") });
            }
        }
        for name in graph.table_names()? {
            if let Err(error) = status.add_table(&name, graph) {
                status.problems.push(Problem { kind: "table", name, error: format!("{error:#}") });
            }
        }
        Ok(status)
    }

    fn add_job(&mut self, node: &Node, graph: &Graph) {
        let name = node.name();
        self.jobs.push(Job::of(node, graph, self.now_ms));
        if let Some(error) = node.saved.store_error.clone() {
            self.problems.push(Problem { kind: "job", name: name.to_owned(), error });
        }
        self.warnings.extend(node.saved.health_error.clone());
        if let Some(then) = node.saved.ahead_ms {
            self.warnings.push(format!(
                "the clock was {} later than now when job {name} last ran, so it was or is wrong; that run does not count as a success",
                text::span(then - self.now_ms)
            ));
        }
    }

    fn add_stream(&mut self, name: &str, graph: &Graph) -> Result<()> {
        let Some(stock) = Stock::open(name, &graph.settings)? else { return Ok(()) };
        stock.verify()?;
        let all = stock.holding_before(Millis::MAX, &[])?;
        if all.is_ahead {
            self.warnings.push(format!(
                "stream:{name} has records from a time that is still to come, so the clock was or is wrong"
            ));
        }
        self.streams.push(StreamSize {
            name: name.to_owned(),
            rows: all.rows,
            bytes: all.bytes,
            oldest_ms: all.oldest_ms,
            newest_ms: all.newest_ms,
        });
        Ok(())
    }

    fn add_table(&mut self, name: &str, graph: &Graph) -> Result<()> {
        let Some(table) = Table::find(name, &graph.settings)? else { return Ok(()) };
        let bytes = table.size_bytes()?;
        let mut rows = (bytes <= MAX_COUNTED_BYTES).then_some(0);
        if let Some(rows) = &mut rows {
            table.verify()?;
            crate::rows::for_each(&Address::of(Place::Table(name.to_owned())), &graph.settings, |_| {
                *rows += 1;
                Ok(())
            })?;
        }
        self.tables.push(TableSize { name: name.to_owned(), rows, bytes });
        Ok(())
    }

    fn stale(&self, max_age: Millis) -> Vec<String> {
        let complaint = |job: &Job| {
            let cause = job.last_error.as_ref().filter(|_| job.state == "failing");
            let cause = cause.map_or(String::new(), |error| format!(": {error}"));
            match job.last_success_ms.map(|then| self.now_ms - then) {
                Some(age) if age <= max_age => None,
                Some(age) => Some(format!("job {} last succeeded {} ago{cause}", job.name, text::span(age))),
                None if job.ran_ahead => {
                    Some(format!("when job {} last succeeded is not known{cause}", job.name))
                }
                None => Some(format!("job {} has never succeeded{cause}", job.name)),
            }
        };
        let none = self.jobs.is_empty().then(|| "no job has run here; check --home".to_owned());
        self.jobs.iter().filter_map(complaint).chain(none).collect()
    }
}

impl Job {
    fn unread(&self, count: fn(&Input) -> Option<u64>) -> Option<u64> {
        self.inputs.iter().filter_map(count).reduce(|a, b| a + b)
    }

    fn of(node: &Node, graph: &Graph, now: Millis) -> Job {
        let inputs: Vec<_> =
            node.inputs.iter().map(|(link, addresses)| Input::of(link, addresses, node, graph)).collect();
        let is_read = |input: &Input| input.unread_bytes.or(input.unread_messages) == Some(0);
        let health = &node.saved.health;
        let totals = &node.saved.totals;
        let has_read_all = !inputs.is_empty() && inputs.iter().all(is_read);
        let since_caught_up = health.caught_up_ms.map(|then| (now - then).max(0).unsigned_abs() / 1000);
        Job {
            name: node.name().to_owned(),
            tool: health.tool.clone(),
            state: match node.saved.replay.as_ref().map(|replay| replay.stage) {
                _ if node.saved.store_error.is_some() => "failing",
                Some(Stage::Cutting) => "rewinding",
                _ if health.is_failing() => "failing",
                Some(_) => "replaying",
                None if health.success_ms.is_none() && node.saved.ahead_ms.is_none() => "new",
                None => "ok",
            },
            inputs,
            outputs: node.outputs.iter().map(|(_, address)| address.to_string()).collect(),
            lag_seconds: if has_read_all { Some(0) } else { since_caught_up },
            last_success_ms: health.success_ms,
            last_error: health.error.clone(),
            last_error_ms: health.error_ms,
            rows_per_second: health.rows_per_second,
            run_seconds: health.run_ms.map(|millis| millis as f64 / 1000.0),
            watermark_ms: totals.watermark_ms,
            late_rows: totals.late,
            rejected_rows: totals.rejected,
            bytes: crate::folders::bytes_in(&node.saved.dir).ok(),
            follows: health.follows,
            watermark: totals.watermark_ms.map(|time| graph.settings.zone.show(time)),
            ran_ahead: node.saved.ahead_ms.is_some(),
        }
    }
}

impl Input {
    fn of(link: &Link, addresses: &[Address], node: &Node, graph: &Graph) -> Input {
        let first = addresses.first().map_or_else(|| link.addresses[0].clone(), Address::to_string);
        let address = match link.addresses.len() - 1 {
            0 => first,
            more => format!("{first} and {more} more"),
        };
        let standing = match node.saved.store_error {
            Some(_) => Ok(Standing::default()),
            None => link.standing(&node.saved.positions, &graph.settings),
        };
        let has_position = standing.is_ok();
        let Standing { position, unread_bytes, unread_messages, doubt } = standing
            .unwrap_or_else(|error| Standing { doubt: Some(format!("{error:#}")), ..Standing::default() });
        Input {
            address,
            table: link.table.clone(),
            position,
            unread_bytes,
            unread_messages,
            error: doubt,
            has_position,
        }
    }
}
