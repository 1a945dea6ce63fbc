//! `report`: one page with the marts' charts, the jobs by layer, their freshness and the last checks.

mod chart;
mod flow;
mod mart;

use std::path::PathBuf;

use anyhow::Result;
use rtdw::cli::{CommonFlags, Outcome};
use rtdw::format::html::{self, escape};
use rtdw::io::{Address, Place};
use rtdw::job::{Verdict, Verdicts, grouped};
use rtdw::notice;
use rtdw::state::durable::{self, At};

use crate::graph::Graph;
use crate::status::{Status, text};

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
    let mut marts = String::new();
    let mut unread = 0;
    // One server that is down must not take the whole page with it.
    for address in if named.is_empty() { marts_of(&graph)? } else { named } {
        marts += &mart::section(&address, settings).unwrap_or_else(|error| {
            notice::warn(format_args!("{error:#}"));
            unread += 1;
            format!("<h3>{}</h3>\n{}", escape(&address.to_string()), trouble(&format!("{error:#}")))
        });
    }
    let mut errors: Vec<_> = status.problems.iter().map(|problem| problem.error.clone()).collect();
    let reconciliations = reconciliations(&graph, &mut errors)?;
    let mut troubles = String::new();
    for line in errors.iter().chain(&status.warnings) {
        notice::warn(line);
        troubles += &trouble(line);
    }
    let now = settings.zone.show(status.now_ms / 1000 * 1000);
    let zone = settings.zone.describe();
    let failing = status.jobs.iter().filter(|job| job.state == "failing").count();
    let body = format!(
        "<h1 class=\"{}\">Warehouse</h1>\n<p>{} jobs, {failing} failing. As of {now} ({}).</p>\n\
         {troubles}<h2>Jobs by layer</h2>\n{}<h2>Freshness</h2>\n{}<h2>Reconciliations</h2>\n{reconciliations}<h2>Marts</h2>\n{marts}",
        if failing == 0 && errors.is_empty() { "match" } else { "differ" },
        status.jobs.len(),
        escape(&zone),
        flow::diagram(&graph, &status),
        freshness(&status),
    );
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
    let is_mart =
        |address: &Address| matches!(flow::layer_named(&mart::name_of(address)), Some("DM" | "APP"));
    let mut marts: Vec<_> = embedded.chain(on_servers).filter(is_mart).collect();
    marts.sort_by_key(|address| (mart::name_of(address), address.id()));
    marts.dedup_by_key(|address| address.id());
    Ok(marts)
}

fn trouble(text: &str) -> String {
    format!("<p class=\"trouble\">{}</p>\n", escape(text))
}

fn freshness(status: &Status) -> String {
    let rows: Vec<_> = status.jobs.iter().map(|job| job.cells(status.now_ms)).collect();
    let troubles =
        status.jobs.iter().filter(|job| job.state != "ok").flat_map(|job| job.troubles(status.now_ms));
    let paces: Vec<_> = status.jobs.iter().map(|job| job.pace_cells()).collect();
    let slowest: String =
        status.slowest_lines().map(|line| format!("<p>{}</p>\n", html::escape(&line))).collect();
    html::table(&text::JOB_HEADER, &rows, 3)
        + &html::table(&text::PACE_HEADER, &paces, 1)
        + &slowest
        + &troubles.map(|line| trouble(&line)).collect::<String>()
}

/// A check that cannot be read is left out, and added to `errors`.
fn reconciliations(graph: &Graph, errors: &mut Vec<String>) -> Result<String> {
    let mut rows = Vec::new();
    for name in Verdicts::names(&graph.settings)? {
        let verdicts = match Verdicts::named(&name, &graph.settings).and_then(|check| check.read()) {
            Ok(verdicts) => verdicts,
            Err(error) => {
                errors.push(format!("{error:#}"));
                continue;
            }
        };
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
