//! `init`: looks at the user's own sources, and writes a small warehouse for them.
//!
//! It first tries the `database`, the `log` and each `dimension` as the steps will, and gathers every fault. Only then
//! does it fill in the `steps` and the `schedule`, with the users' names kept as `text`, and put them into the `folder`.

mod database;
mod dimension;
mod folder;
mod log;
mod schedule;
mod shards;
mod sibling;
mod steps;
mod text;
mod views;

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use database::Database;
use dimension::Dimension;
use log::Log;
use rtdw::cli::{CommonFlags, Outcome};
use rtdw::io::Refusal;
use sibling::Siblings;

#[derive(clap::Args)]
pub struct Args {
    /// The folder for the scripts. The data goes into its folder `warehouse`, unless --home is given
    #[arg(value_name = "DIR")]
    dir: PathBuf,
    #[command(flatten)]
    database: database::Flags,
    #[command(flatten)]
    log: log::Flags,
    #[command(flatten)]
    dimensions: dimension::Flags,
    #[command(flatten)]
    common: CommonFlags,
}

/// What was found.
struct Sources {
    database: Option<Database>,
    log: Option<Log>,
    dimensions: Vec<Dimension>,
}

/// Where the warehouse is, in full, since cron has another working folder.
struct Places {
    dir: String,
    home: String,
    binaries: String,
}

pub fn run(args: Args) -> Result<Outcome> {
    ensure!(
        args.database.is_given() || args.log.is_given(),
        "name a source: --mysql with --tables, or --log, or both"
    );
    let plan = args.common.plan()?;
    let mut settings = plan.settings;
    if !plan.has_home {
        settings.home = args.dir.join("warehouse");
    }
    let zone = args.common.zone_name().unwrap_or_default();
    let siblings = Siblings::new(zone)?;
    let places = Places {
        dir: text::full_path(&args.dir)?,
        home: text::full_path(&settings.home)?,
        binaries: text::full_path(&siblings.folder)?,
    };

    let mut faults = Vec::new();
    let sources = Sources {
        database: noting(Database::survey(&args.database, &settings), &mut faults).flatten(),
        log: noting(Log::survey(&args.log, &siblings), &mut faults).flatten(),
        dimensions: args
            .dimensions
            .pairs()?
            .filter_map(|(given, key)| noting(Dimension::survey(given, key, &siblings), &mut faults))
            .collect(),
    };
    if !faults.is_empty() {
        bail!(Refusal(format!("mend this, and give the command again:\n- {}", faults.join("\n- "))));
    }

    let mut files = steps::files(&sources, &places, zone);
    files.extend(schedule::files(&sources, &places));
    let mut notes = folder::write(&args.dir, &files)?;
    // The variable may be left over from another warehouse.
    if plan.has_home {
        notes.push(format!("The data goes into {}, as --home or RTDW_HOME says.", places.home));
    }
    if let Some(database) = &sources.database {
        database.create_streams(&siblings, &places.home)?;
    }
    crate::print(summary(&sources, &notes, &args.dir.display().to_string()))?;
    Ok(Outcome::Done)
}

fn noting<T>(result: Result<T>, faults: &mut Vec<String>) -> Option<T> {
    result.inspect_err(|error| faults.push(format!("{error:#}"))).ok()
}

fn summary(sources: &Sources, notes: &[String], dir: &str) -> String {
    let mut lines = Vec::new();
    lines.extend(sources.database.iter().flat_map(Database::describe));
    lines.extend(sources.log.iter().map(Log::describe));
    lines.extend(sources.dimensions.iter().map(Dimension::describe));
    lines.push("table:dm_example comes from dm-example.sql, a view to copy from.".to_owned());
    lines.extend_from_slice(notes);
    let schedules = if sources.dimensions.is_empty() { "minutely" } else { "nightly minutely" };
    let run = text::shell(&format!("{}/run.sh", dir.trim_end_matches('/')));
    lines.push(format!("Run it once, and then add its crontab to yours: {run} {schedules}"));
    lines.iter().map(|line| format!("{line}\n")).collect()
}
