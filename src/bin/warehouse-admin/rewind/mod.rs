//! `rewind`: takes back what jobs wrote from a day on, and has their next runs write it again.
//!
//! `scope` finds the jobs, `inputs` checks that they can read it all again, and `cut` takes their outputs back.
//!
//! The jobs are marked before the first cut, and will not run until the last is done. Every step is safe
//! to repeat, so a rewind that was interrupted is finished by giving it again.

mod cut;
mod inputs;
mod scope;

use anyhow::{Context, Result, anyhow, ensure};
use cut::Cut;
use inputs::Rewound;
use rtdw::cli::{self, CommonFlags, Outcome, Refusal};
use rtdw::job::{Replay, Since, Stage};
use rtdw::record::time::{Millis, Zone};
use rtdw::state::crash;
use scope::Scope;

use crate::graph::Graph;

#[derive(clap::Args)]
pub struct Args {
    /// The job that had the bug
    job: String,

    /// The first day to replay, by event time, or start for everything
    #[arg(long, value_name = "DAY")]
    from: String,

    /// The field that holds a record's event time [default: nginx_ts, _ts or stat_date]
    #[arg(long, value_name = "FIELD", value_parser = cli::column_name)]
    time: Option<String>,

    /// Let this job replay what is left of an input that has partly expired, and lose the rest
    #[arg(long, value_name = "JOB", value_delimiter = ',')]
    accept_expired: Vec<String>,

    /// Only say what it would touch
    #[arg(long)]
    dry_run: bool,

    #[command(flatten)]
    common: CommonFlags,
}

pub fn run(args: Args) -> Result<Outcome> {
    let plan = args.common.plan()?;
    let settings = &plan.settings;
    let since =
        start_of_day(&args.from, &settings.zone)?.map(|from| Since { from, field: args.time.clone() });
    let mut graph = Graph::load(settings)?;
    for name in &args.accept_expired {
        graph.find(name).map(drop)?;
    }

    let names = Scope::of(&graph, &args.job, since.as_ref())?.names();
    let mut held = Vec::new();
    if !args.dry_run {
        for name in &names {
            let job = graph.jobs[graph.find(name)?].saved.hold(settings);
            held.push(job.context("nothing was changed; stop the jobs that follow, and try again")?);
        }
        // They may have committed in between.
        graph = Graph::load(settings)?;
    }
    let scope = Scope::of(&graph, &args.job, since.as_ref())?;
    ensure!(scope.names() == names, "the jobs have just changed; try again");

    let mut text = String::new();
    let mut positions = Vec::new();
    let mut cuts = Vec::new();
    for member in &scope.members {
        text += &format!("{}\n", member.describe(&settings.zone));
        positions.push(inputs::rewound(
            member,
            &scope,
            args.accept_expired.iter().any(|name| name == member.job.name()),
        )?);
        for cut in Cut::all_of(member, &scope)? {
            text += &format!("  {}\n", cut.survey(&scope)?);
            cuts.push(cut);
        }
    }
    for follower in &scope.followers {
        text += &format!("{} is not rewound: it gets the changes through its input\n", follower.name());
    }
    crate::print(text)?;
    if args.dry_run {
        return Ok(Outcome::Done);
    }

    for (job, member) in held.iter_mut().zip(&scope.members) {
        job.rewind(Replay { stage: Stage::Cutting, ..member.replay() }, &member.job.saved.positions)?;
        crash::point("rewind-marked");
    }
    for cut in &cuts {
        cut.make(&plan)
            .context("the rewind is half done, and its jobs will not run; give the same command again")?;
        crash::point("rewind-cut");
    }
    for ((job, member), Rewound { positions, offsets }) in held.iter_mut().zip(&scope.members).zip(positions)
    {
        if let Some((_, output)) = member.job.outputs.first().filter(|_| member.job.saved.is_shared) {
            job.move_offsets(output, offsets, settings)?;
        }
        job.rewind(member.replay(), &positions)?;
        crash::point("rewind-released");
    }
    crate::print("Rewound. The next run of each job replays, with the flags that it is then given.\n")?;
    Ok(Outcome::Done)
}

/// `None` is the start of everything.
fn start_of_day(text: &str, zone: &Zone) -> Result<Option<Millis>> {
    if text.trim().eq_ignore_ascii_case("start") {
        return Ok(None);
    }
    let time = zone.flag("--from", Some(text))?.context("--from needs a day")?;
    let midnight = zone.moments(zone.local(time).date().into()).context("--from is out of range")?;
    ensure!(
        (midnight.0..=midnight.1).contains(&time),
        "--from takes a whole day, since counts are kept by day; try --from {}",
        zone.local(time).date()
    );
    Ok(Some(time))
}

fn refusal(why: String) -> anyhow::Error {
    anyhow!(Refusal(why))
}
