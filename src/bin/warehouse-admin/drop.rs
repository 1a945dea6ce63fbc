//! `drop`: removes jobs, streams and tables from the home, unless a job that stays still reads one.
//!
//! Each is first moved out of its place, so a kill leaves it whole or gone.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use indicatif::HumanBytes;
use rtdw::cli::{CommonFlags, Outcome};
use rtdw::io::{Address, Place, Refusal};
use rtdw::job::Undo;
use rtdw::state::durable::{self, At};
use rtdw::state::{crash, random_id};

use crate::folders;
use crate::graph::{Graph, Node};

#[derive(clap::Args)]
pub struct Args {
    /// A job's name, stream:NAME or table:NAME
    #[arg(value_name = "WHAT", required = true)]
    names: Vec<String>,
    /// Only say what it would touch
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    common: CommonFlags,
}

/// A stream or a table.
struct Holder {
    address: Address,
    /// Its folder comes last, so that an interrupted command still finds it.
    paths: Vec<PathBuf>,
    /// Where its readers read: for a table, also its own changelog.
    read_as: Vec<Address>,
}

pub fn run(args: Args) -> Result<Outcome> {
    let settings = args.common.plan()?.settings;
    let graph = Graph::load(&settings)?;
    let mut jobs: Vec<&Node> = Vec::new();
    let mut holders: Vec<Holder> = Vec::new();
    for name in &args.names {
        let name = name.strip_prefix("job:").unwrap_or(name);
        if name.contains(':') {
            let holder = Holder::find(name, &graph)?;
            if holders.iter().all(|other| other.address.id() != holder.address.id()) {
                holders.push(holder);
            }
        } else if jobs.iter().all(|job| job.name() != name) {
            jobs.push(
                &graph.jobs
                    [graph.find(name).context("name a stream or table as stream:NAME or table:NAME")?],
            );
        }
    }
    let others: Vec<_> =
        graph.jobs.iter().filter(|other| jobs.iter().all(|job| job.name() != other.name())).collect();

    let mut text = String::new();
    for job in &jobs {
        text += &format!(
            "job {} goes, with its positions and state ({})\n",
            job.name(),
            HumanBytes(folders::bytes_in(&job.saved.dir)?)
        );
        let outputs =
            job.outputs.iter().map(|(_, address)| address).filter(|address| address.place != Place::Stdio);
        for output in outputs.filter(|output| holders.iter().all(|holder| holder.address.id() != output.id()))
        {
            let offsets = if job.saved.is_shared {
                ", with the offsets that a new job of this name would go on from"
            } else {
                ""
            };
            text += &format!("  {output} stays{offsets}\n");
        }
    }
    let mut writers = Vec::new();
    for holder in &holders {
        holder.require_unread(&others)?;
        let bytes = holder
            .paths
            .iter()
            .filter(|path| path.is_dir())
            .map(|dir| folders::bytes_in(dir))
            .sum::<Result<u64>>()?;
        text += &format!("{} goes, with all that it holds ({})\n", holder.address, HumanBytes(bytes));
        for writer in others.iter().filter(|job| job.writes(&holder.address)) {
            text += &format!("  job {} begins it anew, with only what changes from then on\n", writer.name());
            writers.push((writer, &holder.address));
        }
    }
    crate::print(text)?;
    if args.dry_run {
        return Ok(Outcome::Done);
    }

    let mut held = Vec::new();
    for job in graph.jobs.iter().filter(|job| writers.iter().any(|(writer, _)| writer.name() == job.name())) {
        held.push((
            job.name(),
            job.saved.hold(&settings).context("nothing was changed; stop the job, and try again")?,
        ));
    }
    let locks = jobs.iter().map(|job| job.saved.lock(&settings)).collect::<Result<Vec<_>>>();
    let _locks = locks.context("nothing was changed; stop the job, and try again")?;
    for (name, job) in &mut held {
        for (_, output) in writers.iter().filter(|(writer, _)| writer.name() == *name) {
            job.disown(output)?;
        }
    }
    let trash = settings.home.join(".dropped");
    durable::create_dir(&trash)?;
    for path in jobs.iter().map(|job| &job.saved.dir).chain(holders.iter().flat_map(|holder| &holder.paths)) {
        if durable::exists(path)? {
            durable::rename(path, &trash.join(random_id()))?;
            durable::sync_dir(durable::parent(path))?;
            crash::point("dropped");
        }
    }
    fs::remove_dir_all(&trash).at("remove", &trash)?;
    Ok(Outcome::Done)
}

impl Holder {
    fn find(text: &str, graph: &Graph) -> Result<Holder> {
        let address = Address::parse(text)?;
        let home = &graph.settings.home;
        let stream = |name: &str| home.join("streams").join(name);
        let mut read_as = vec![address.clone()];
        let paths = match &address.place {
            Place::Stream(name) => {
                if let Some(table) =
                    name.strip_suffix(".changelog").filter(|table| home.join("tables").join(table).exists())
                {
                    bail!(Refusal(format!(
                        "{address} is the changelog of table:{table}, and goes with that"
                    )));
                }
                vec![stream(name)]
            }
            Place::Table(name) => {
                let changelog = format!("{name}.changelog");
                let paths = vec![
                    stream(&changelog),
                    home.join("catalog").join(format!("{name}.sql")),
                    home.join("tables").join(name),
                ];
                read_as.push(Address::of(Place::Stream(changelog)));
                paths
            }
            _ => {
                bail!("{address} is not a stream or table of the home; remove it with its own system's tools")
            }
        };
        ensure!(
            paths.last().is_some_and(|dir| dir.is_dir()),
            "{address} does not exist in {}",
            home.display()
        );
        Ok(Holder { address, paths, read_as })
    }

    fn require_unread(&self, jobs: &[&Node]) -> Result<()> {
        let address = &self.address;
        for job in jobs {
            let name = job.name();
            let why = if job.is_unknown() {
                format!("job {name} is damaged, and may read {address}")
            } else if self.read_as.iter().any(|read| job.reads(read) || job.looks_up(read)) {
                format!("job {name} reads {address}")
            } else if job.writes(address) && job.recipe.undo == Undo::Rebuild {
                format!("the view {name} writes {address}, and would take it to have its rows still")
            } else if job.changelogs.iter().any(|changelog| changelog.id() == address.id()) {
                format!("job {name} writes its table's changelog to {address}")
            } else {
                continue;
            };
            bail!(Refusal(format!("{why}; drop that job with it, or change the job first")));
        }
        Ok(())
    }
}
