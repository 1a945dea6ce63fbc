//! Which jobs a rewind takes in, and how far back each must go.

use anyhow::{Result, bail};
use rtdw::io::{Address, Place};
use rtdw::job::{Replay, Since, Stage, Undo};
use rtdw::record::same_name;
use rtdw::record::time::{EVENT_TIME_FIELDS, Zone};

use super::refusal;
use crate::graph::{Graph, Node};

pub struct Scope<'a> {
    pub graph: &'a Graph,
    /// The job that was named comes first.
    pub members: Vec<Member<'a>>,
    /// The jobs that get the outcome as changes, and need no rewind.
    pub followers: Vec<&'a Node>,
}

pub struct Member<'a> {
    pub job: &'a Node,
    /// What is taken back of its outputs. `None` is everything.
    pub since: Option<Since>,
    /// Whether it is a view that computes its whole result again, and takes back by itself what differs.
    pub rebuilds: bool,
}

/// The field by which the records of a view that only filters and projects can be taken back.
fn passed_time(passed: &[String], since: &Since) -> Option<String> {
    let named = since.field.as_deref();
    let mut wanted = named.into_iter().chain(EVENT_TIME_FIELDS.into_iter().filter(|_| named.is_none()));
    wanted.find_map(|name| passed.iter().find(|own| same_name(own, name))).cloned()
}

impl<'a> Member<'a> {
    /// `follows_changes` says that its input loses no records, but gets changes that it cannot follow.
    fn new(job: &'a Node, since: Option<&Since>, follows_changes: bool) -> Member<'a> {
        if job.recipe.undo == Undo::Rebuild {
            let passed = job.recipe.passed_columns.as_ref().filter(|_| !follows_changes);
            let field = passed.zip(since).and_then(|(passed, since)| passed_time(passed, since));
            let rebuilds = passed.is_none() || (since.is_some() && field.is_none());
            let since = since.filter(|_| !rebuilds).map(|since| Since { from: since.from, field });
            return Member { job, since, rebuilds };
        }
        let own_field = match &job.recipe.undo {
            Undo::Days(day) => Some(day),
            _ => job.outputs.iter().find_map(|(product, _)| product.partition_by.as_ref()),
        };
        let since = since.filter(|_| matches!(job.recipe.undo, Undo::Records | Undo::Days(_)));
        let since =
            since.map(|since| Since { from: since.from, field: own_field.cloned().or(since.field.clone()) });
        Member { job, since, rebuilds: false }
    }

    /// Whether it writes each key's latest row. A row that is taken back may then have had an older one
    /// before it, so all is read again, which does no harm.
    pub fn keeps_latest(&self) -> bool {
        matches!(self.job.recipe.undo, Undo::Records | Undo::Rebuild)
            && self.job.outputs.iter().all(|(_, address)| address.is_table())
    }

    pub fn replay(&self) -> Replay {
        let only = self.since.clone().filter(|_| !self.keeps_latest());
        let is_by_records = self.job.recipe.undo == Undo::Rebuild && !self.rebuilds;
        Replay {
            from: self.since.as_ref().map(|since| since.from),
            only,
            is_by_records,
            cut: self.since.clone(),
            stage: Stage::Fresh,
        }
    }

    pub fn describe(&self, zone: &Zone) -> String {
        let from = self
            .since
            .as_ref()
            .map_or("the start".to_owned(), |since| zone.local(since.from).date().to_string());
        let what = match self.job.recipe.undo {
            Undo::Rebuild if self.rebuilds => "computes its views again, as --full does".to_owned(),
            Undo::Days(_) => format!("drops its counts and replays from {from}"),
            _ => format!("replays from {from}"),
        };
        format!("{} ({}) {what}", self.job.name(), self.job.saved.health.tool)
    }

    fn check(&self) -> Result<()> {
        let job = self.job;
        let name = self.job.name();
        if let Some(error) = &job.saved.store_error {
            bail!("job {name} cannot be rewound: {error}");
        }
        if let Some((_, topic)) =
            job.outputs.iter().find(|(_, address)| !address.abilities().takes_records_back)
            && !self.rebuilds
        {
            return Err(refusal(format!(
                "job {name} appends to {topic}, and a topic cannot take records back. Replay into a new topic instead: \
                 run the mended command under a new --job, with the new topic as --to and ?start=DAY on a topic that it \
                 reads, which goes by event time. Then start the jobs behind it on the new topic, also under new names, and drop the old jobs"
            )));
        }
        let unfinished = job.saved.replay.as_ref().map(|replay| replay.from);
        let why = match &job.recipe.undo {
            _ if job.saved.recipe.is_none() => {
                "it has not yet said what it reads and writes; run it once".to_owned()
            }
            Undo::Never(why) => why.clone(),
            _ if unfinished.is_some_and(|from| from < self.replay().from) => {
                "it has yet to finish a replay from an earlier day; run it first, or rewind from that day"
                    .to_owned()
            }
            _ => return Ok(()),
        };
        Err(refusal(format!("job {name} cannot be rewound: {why}")))
    }
}

impl<'a> Scope<'a> {
    pub fn of(graph: &'a Graph, name: &str, since: Option<&Since>) -> Result<Scope<'a>> {
        let root = &graph.jobs[graph.find(name)?];
        if let Some(job) = graph.jobs.iter().find(|job| job.is_unknown()) {
            let error = job.saved.store_error.as_deref().unwrap_or_default();
            bail!("what job {} reads is not known: {error}", job.name());
        }
        if let Some(job) =
            graph.jobs.iter().find(|job| job.saved.recipe.is_none() && !job.saved.positions.is_empty())
        {
            return Err(refusal(format!(
                "what job {} reads is not known; run it once, or drop it",
                job.name()
            )));
        }
        let mut scope = Scope { graph, members: Vec::new(), followers: Vec::new() };
        scope.take_in(Member::new(root, since, false), since, since)?;
        let members = &scope.members;
        scope.followers.retain(|follower| members.iter().all(|member| member.job.name() != follower.name()));
        Ok(scope)
    }

    pub fn names(&self) -> Vec<String> {
        self.members.iter().map(|member| member.job.name().to_owned()).collect()
    }

    pub fn member(&self, job: &Node) -> Option<&Member<'a>> {
        self.members.iter().find(|member| member.job.name() == job.name())
    }

    /// `since` is what was taken back of the job's input, and `asked` what the user named.
    fn take_in(&mut self, member: Member<'a>, since: Option<&Since>, asked: Option<&Since>) -> Result<()> {
        let Member { job, rebuilds, .. } = member;
        member.check()?;
        let since = since.filter(|_| member.since.is_some());
        match self.members.iter().position(|known| known.job.name() == job.name()) {
            Some(at) if rebuilds && !self.members[at].rebuilds => {
                return Err(refusal(format!(
                    "job {} would have both to lose records and to compute its result again; rewind its inputs' writers one at a time",
                    job.name()
                )));
            }
            Some(at) if self.members[at].since.is_none() || since.is_some() => return Ok(()),
            Some(at) => self.members[at] = member,
            None => self.members.push(member),
        }
        if rebuilds {
            return self.follow_outputs(job, true, asked);
        }
        for (_, output) in &job.outputs {
            // Only a stream knows who wrote each record. Elsewhere, all writers' records go together.
            let is_stream = matches!(output.place, Place::Stream(_));
            for other in &self.graph.jobs {
                if other.reads(output) || (other.writes(output) && !is_stream) {
                    self.take_in(Member::new(other, since, false), since, asked)?;
                } else if other.looks_up(output) {
                    self.take_in(Member::new(other, asked, false), asked, asked)?;
                }
                let is_other_view = other.name() != job.name() && other.recipe.undo == Undo::Rebuild;
                if other.writes(output) && !is_stream && is_other_view {
                    let names = (job.name(), other.name());
                    return Err(refusal(format!(
                        "{output} has rows of job {} and of the view {}; give each its own",
                        names.0, names.1
                    )));
                }
            }
        }
        job.changelogs.iter().try_for_each(|changelog| self.follow(changelog, since.is_none(), asked))
    }

    fn follow_outputs(&mut self, job: &'a Node, may_truncate: bool, asked: Option<&Since>) -> Result<()> {
        let outputs = job.outputs.iter().map(|(_, address)| address);
        outputs.chain(&job.changelogs).try_for_each(|output| self.follow(output, may_truncate, asked))
    }

    /// Finds those who get the changes that will be written to `output`. A view cannot follow a TRUNCATE.
    fn follow(&mut self, output: &Address, may_truncate: bool, asked: Option<&Since>) -> Result<()> {
        for job in &self.graph.jobs {
            if job.looks_up(output) || (may_truncate && job.recipe.undo == Undo::Rebuild && job.reads(output))
            {
                self.take_in(Member::new(job, asked, job.reads(output)), asked, asked)?;
            } else if job.reads(output) && self.followers.iter().all(|known| known.name() != job.name()) {
                if job.recipe.needs_inserts {
                    let name = job.name();
                    return Err(refusal(format!(
                        "job {name} reads {output}, and cannot follow the rows that will be taken back there; drop it, and start it afresh afterwards"
                    )));
                }
                self.followers.push(job);
                self.follow_outputs(job, may_truncate, asked)?;
            }
        }
        Ok(())
    }
}
