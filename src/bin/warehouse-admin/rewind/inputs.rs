//! Checks that a job can read again all that it must, and finds the positions at which it does.

use anyhow::{Context, Result};
use rtdw::io::{Address, Line, Offsets, Place, Positions, Stock};
use rtdw::record::time::{CLOCK_SKEW, Millis};

use super::refusal;
use super::scope::{Member, Scope};

/// Where a job reads on after its rewind.
pub struct Rewound {
    pub positions: Positions,
    /// The same, for an output that keeps the job's offsets.
    pub offsets: Offsets,
}

pub fn rewound(member: &Member, scope: &Scope, accepts_expired: bool) -> Result<Rewound> {
    let job = member.job;
    let settings = &scope.graph.settings;
    let needed_from = member.since.as_ref().map(|since| since.from - CLOCK_SKEW);
    let mut rewound = Rewound { positions: job.saved.positions.clone(), offsets: Offsets::new() };
    for (link, addresses) in &job.inputs {
        let Some(address) = addresses.first() else { continue };
        let mut own = link.positions_in(&rewound.positions)?;
        let in_job = || format!("job {}", job.name());
        let lost_until = match &address.place {
            // A view reads a table's rows again, and so needs none of its old changes.
            Place::Stream(name) if member.rebuilds && name.ends_with(".changelog") => None,
            Place::Stream(name) if member.rebuilds => {
                Stock::open(name, settings)?.map_or(Ok(None), |stock| stock.lost_until())?
            }
            place if address.is_files() || matches!(place, Place::Stream(_)) => {
                let mut inputs = link.open(&rewound.positions, settings).with_context(in_job)?;
                let lost_until = inputs.reread()?;
                own.extend(inputs.positions()?);
                lost_until
            }
            _ => match address
                .system()
                .reread(address, &job.saved.dir, &mut own, needed_from, settings)
                .with_context(in_job)?
            {
                Some(reread) => {
                    rewound.offsets.extend(reread.offsets);
                    reread.is_cut_short.then_some(Millis::MAX)
                }
                None if member.rebuilds => None,
                None => {
                    return Err(refusal(format!(
                        "{} reads {address}, where it cannot go back; chain jobs through stream:NAME",
                        in_job()
                    )));
                }
            },
        };
        // A view that rebuilds starts afresh by itself.
        if !member.rebuilds {
            link.set_positions(own, &mut rewound.positions)?;
        }
        if lost_until.is_some()
            && lost_until >= needed_from
            && !accepts_expired
            && !is_written_again(address, member, scope)?
        {
            let name = job.name();
            let until = lost_until.filter(|&until| until < Millis::MAX);
            let until = until.map_or("the start".to_owned(), |time| {
                format!("what came until {}", settings.zone.show(time))
            });
            let later = if needed_from.is_some() { "choose a later day, or " } else { "" };
            return Err(refusal(format!(
                "job {name} needs {address}, and {until} has expired from there; {later}give --accept-expired {name} to lose that part of its output"
            )));
        }
    }
    Ok(rewound)
}

/// Whether all that `member` needs of `address` comes from jobs that will write it again.
fn is_written_again(address: &Address, member: &Member, scope: &Scope) -> Result<bool> {
    let writers: Vec<_> = scope.graph.jobs.iter().filter(|job| job.writes(address)).collect();
    let replays_enough =
        |writer: &Member| !writer.rebuilds && (writer.since.is_none() || member.since.is_some());
    if writers.is_empty() || !writers.iter().all(|job| scope.member(job).is_some_and(replays_enough)) {
        return Ok(false);
    }
    let Place::Stream(name) = &address.place else { return Ok(true) };
    let mut is_foreign = |line: Line| Ok(writers.iter().all(|job| Some(&*job.saved.id) != line.writer));
    Stock::open(name, &scope.graph.settings)?.map_or(Ok(true), |stock| Ok(stock.count(&mut is_foreign)? == 0))
}
