//! `report`: one page with what is wrong, the flow of the jobs, their lag, the last checks and the marts' charts.

mod chart;
mod diagram;
mod findings;
mod flow;
mod layout;
mod mart;
mod pace;

use std::path::PathBuf;

use anyhow::Result;
use rtdw::cli::{CommonFlags, Outcome};
use rtdw::format::html;
use rtdw::io::{Address, Place};
use rtdw::job::{Verdict, Verdicts, grouped};
use rtdw::notice;
use rtdw::record::time::Zone;
use rtdw::state::durable::{self, At};

use self::findings::Findings;
use self::flow::Flow;
use crate::graph::Graph;
use crate::status::Status;

const STYLE: &str = include_str!("page.css");
const VERDICTS_SHOWN: usize = 6;

#[derive(clap::Args)]
pub struct Args {
    /// Where to write the page [default: stdout]
    #[arg(long, value_name = "FILE", num_args = 0..=1, default_missing_value = "-")]
    html: Option<PathBuf>,

    /// A table to show; repeat it for several [default: those whose names start with dm or app]
    #[arg(long = "table", value_name = "ADDRESS")]
    tables: Vec<String>,

    #[command(flatten)]
    common: CommonFlags,
}

pub fn run(args: Args) -> Result<Outcome> {
    let graph = Graph::load(&args.common.plan()?.settings)?;
    let status = Status::of(&graph, &[])?;
    let settings = &graph.settings;
    let named = args.tables.iter().map(|text| Address::parse(text)).collect::<Result<Vec<_>>>()?;
    let mut findings = Findings::of(&graph, &status);
    let mut errors: Vec<_> = status.problems.iter().map(|problem| problem.error.clone()).collect();
    let reconciliations = reconciliations(&graph, &mut findings, &mut errors)?;
    let mut marts = String::new();
    let mut unread = 0;
    for address in if named.is_empty() { marts_of(&graph)? } else { named } {
        match mart::section(&address, settings) {
            Ok(section) => marts += &section,
            // One server that is down must not take the whole page with it.
            Err(error) => {
                let error = format!("{error:#}");
                notice::warn(&error);
                unread += 1;
                if !errors.contains(&error) {
                    findings.fault(&format!("The mart {address} cannot be read."), &error);
                }
            }
        }
    }
    for line in errors.iter().chain(&status.warnings) {
        notice::warn(line);
    }
    if marts.is_empty() && unread == 0 {
        marts += "<p>None yet. Tables whose names start with <code>dm_</code> or <code>app_</code> show here.</p>\n";
    }

    let mut body = findings.section(!status.jobs.is_empty(), &summary(&status, &settings.zone));
    if !status.jobs.is_empty() {
        body += &format!("<h2>Flow</h2>\n{}", diagram::draw(&Flow::of(&graph), &status));
        body += &format!("<h2>Lag and throughput</h2>\n{}", pace::section(&status, &settings.zone));
    }
    body += &format!("<h2>Reconciliations</h2>\n{reconciliations}<h2>Marts</h2>\n{marts}");
    write(&html::page("Warehouse", STYLE, &body), args.html.filter(|path| path.as_os_str() != "-"))?;
    anyhow::ensure!(unread == 0, "the page lacks {unread} of its tables");
    anyhow::ensure!(errors.is_empty(), "the page lacks {} stores that cannot be read", errors.len());
    Ok(Outcome::Done)
}

/// A web server never shows half a page.
fn write(page: &str, path: Option<PathBuf>) -> Result<()> {
    let Some(path) = path else { return crate::print(page) };
    let staged = durable::parent(&path).join(format!(".rtdw-run-{}", rtdw::state::random_id()));
    std::fs::write(&staged, page).at("write", &path).inspect_err(|_| _ = durable::remove(&staged))?;
    durable::rename(&staged, &path)
}

fn marts_of(graph: &Graph) -> Result<Vec<Address>> {
    let embedded = graph.table_names()?.into_iter().map(|name| Address::of(Place::Table(name)));
    let written =
        graph.jobs.iter().flat_map(|job| job.outputs.iter().filter(|(_, address)| job.has_written(address)));
    let on_servers = written
        .map(|(_, address)| address.clone())
        .filter(|to| to.is_table() && !matches!(to.place, Place::Table(_)));
    let mut marts: Vec<_> = embedded.chain(on_servers).filter(is_mart).collect();
    marts.sort_by_key(|address| (mart::name_of(address), address.id()));
    marts.dedup_by_key(|address| address.id());
    Ok(marts)
}

/// Its name starts with a mart's layer, as `dm_daily` does.
fn is_mart(address: &Address) -> bool {
    let name = mart::name_of(address).to_lowercase();
    matches!(name.split(['-', '_', '.']).next(), Some("dm" | "dws" | "app"))
}

fn summary(status: &Status, zone: &Zone) -> String {
    let jobs = match status.jobs.len() {
        1 => "1 job".to_owned(),
        count => format!("{count} jobs"),
    };
    let failing = status.jobs.iter().filter(|job| job.state == "failing").count();
    let now = zone.show(status.now_ms / 1000 * 1000);
    format!("The warehouse has {jobs}, {failing} failing. As of {now} ({}).", zone.describe())
}

/// A check that cannot be read is left out, and added to `errors`. One whose last run differed is a finding.
fn reconciliations(graph: &Graph, findings: &mut Findings, errors: &mut Vec<String>) -> Result<String> {
    let mut rows = Vec::new();
    for name in Verdicts::names(&graph.settings)? {
        let verdicts = match Verdicts::named(&name, &graph.settings).and_then(|check| check.read()) {
            Ok(verdicts) => verdicts,
            Err(error) => {
                let error = format!("{error:#}");
                findings.fault(&format!("The check {name} cannot be read."), &error);
                errors.push(error);
                continue;
            }
        };
        if let Some(last) = verdicts.first().filter(|last| !last.is_match) {
            let detail = format!(
                "Differences: {}. Real-time rows: {}. Offline rows: {}.",
                grouped(last.differences),
                grouped(last.realtime_rows),
                grouped(last.offline_rows)
            );
            findings.fault(&format!("The check {name} found differences."), &detail);
        }
        // An older difference stays in sight for as long as it is kept.
        let shown = verdicts
            .into_iter()
            .enumerate()
            .filter(|(at, verdict)| *at < VERDICTS_SHOWN || !verdict.is_match);
        for (_, Verdict { checked_ms, is_match, from, until, realtime_rows, offline_rows, differences }) in
            shown
        {
            let texts = [
                name.clone(),
                if is_match { "match" } else { "DIFFER" }.to_owned(),
                graph.settings.zone.show(checked_ms / 1000 * 1000),
                from.unwrap_or_default(),
                until.unwrap_or_default(),
            ];
            rows.push(
                texts.into_iter().chain([realtime_rows, offline_rows, differences].map(grouped)).collect(),
            );
        }
    }
    Ok(if rows.is_empty() {
        "<p>None yet. <code>realtime-vs-offline-check --record NAME</code> keeps its results for this page.</p>\n".to_owned()
    } else {
        html::table(
            &["check", "result", "checked", "from", "until", "real-time", "offline", "differences"],
            &rows,
            5,
        )
    })
}
