//! Runs a planned script under the driver.

use anyhow::Result;

use super::occasion::{self, Standing};
use super::run::Occasion;
use crate::io::table::Table;
use crate::io::{Place, Reading, Settings, Target, Writer};
use crate::job::{self, Job, SavedJob};
use crate::notice;
use crate::record::schema::Schemas;
use crate::sql::connect::{Input, Placement, Sink};
use crate::sql::plan::refresh::Refresh;
use crate::sql::plan::script::Script;
use crate::sql::run::{self, Engine, Manifest, Mode, Reloaded, Sources};
use crate::sql::settings::{PLAN_VERSION, PLAN_VERSION_WITHOUT_LENGTHS};
use crate::sql::{recipe, stages};
use crate::state::Store;

/// Whether it reads rows that are generated without end.
pub fn is_endless(script: &Script) -> bool {
    let mut sources = script
        .refreshes
        .iter()
        .flat_map(|refresh| refresh.sources().into_iter().map(|table| table.source(&refresh.settings)));
    sources.any(|source| matches!(source.map(|source| source.input), Ok(Input::Generated(generator)) if generator.rows.is_none()))
}

/// Every table that is declared or written exists before any query runs, so that each can be read.
fn create_tables(script: &Script, settings: &Settings) -> Result<()> {
    for refresh in &script.refreshes {
        if let Some(target) = refresh.sink.target.as_ref().filter(|_| is_new_in_lake(&refresh.sink)) {
            create_in_lake(Target { schemas: refresh.schemas(), ..target.clone() }, settings)?;
        }
    }
    for declared in &script.created {
        let sink = || declared.sink(&script.planner.settings);
        match &declared.placement {
            Placement::Lake(lake) if lake.address.system().stored_table(&lake.address)?.is_some() => {}
            Placement::Lake(_) => {
                let mut target = sink()?.target.expect("a table in a lake can be written");
                target.address =
                    target.address.with_option("primary-key", &declared.declared.key.join(","))?;
                create_in_lake(Target { schemas: declared.stored_schema().into(), ..target }, settings)?;
            }
            _ => {
                let table = Table::create(&declared.name, None, settings)?;
                if sink()?.keeps_changelog {
                    table.keep_changelog()?;
                }
            }
        }
        script.planner.catalog.save(declared)?;
    }
    let written = script.refreshes.iter().filter_map(|refresh| refresh.sink.embedded());
    written.into_iter().try_for_each(|name| Table::create(name, None, settings).map(drop))
}

fn is_new_in_lake(sink: &Sink) -> bool {
    sink.lake.as_ref().is_some_and(|lake| lake.stored_key.is_none())
}

/// An output that is sealed without a record creates its table from the schema that it expects.
fn create_in_lake(target: Target, settings: &Settings) -> Result<()> {
    target.open(&Writer::Once, settings)?.seal().map(drop)
}

/// The outputs of some queries, each of which learns the number of its own.
fn targets(refreshes: &mut [&mut Refresh], final_query: Option<usize>) -> Vec<Target> {
    let mut targets: Vec<Target> = Vec::new();
    for (_, refresh) in refreshes.iter_mut().enumerate().filter(|(at, _)| final_query != Some(*at)) {
        let Some(target) = &refresh.sink.target else { continue };
        let cells = |target: &Target| Some(target.address.server()?.option("cells")?.to_owned());
        let is_same = |known: &Target| {
            known.address.id() == target.address.id()
                && cells(known) == cells(target)
                && (known.address.place != Place::Stdio
                    || known.address.format.format == target.address.format.format)
        };
        let number = targets.iter().position(is_same).unwrap_or(targets.len());
        if number == targets.len() {
            targets.push(target.clone());
        }
        // To its readers, an output that several queries write has one schema.
        let schemas: Schemas =
            targets[number].schemas.iter().chain(refresh.schemas().iter()).cloned().collect();
        targets[number].schemas = schemas.merged().into_iter().collect();
        refresh.output = Some(number);
    }
    targets
}

/// Refuses what a run would refuse before it opens anything.
pub fn check(script: &Script) -> Result<()> {
    let is_bounded = script.planner.settings.is_bounded;
    stages::depths(&script.refreshes, is_bounded)?;
    run::check(&Vec::from_iter(&script.refreshes))?;
    script.explained.iter().try_for_each(|refresh| run::check(&[refresh]))
}

/// How to run a script.
pub struct Run<'a> {
    pub plan: job::Plan,
    pub is_full: bool,
    pub is_final: bool,
    pub is_unedited: bool,
    pub is_migrating: bool,
    /// Plans the script again, by an earlier version.
    pub plan_by: &'a dyn Fn(u32) -> Result<Script>,
}

impl Run<'_> {
    /// Runs the script, and computes a job's result again whenever a source has been read again.
    pub fn all(&self, script: &mut Script) -> Result<()> {
        let mut outcome = self.stages(script, self.is_full);
        let mut followed: Option<Reloaded> = None;
        while let Some(reloaded) = outcome.as_ref().err().and_then(|error| error.downcast_ref::<Reloaded>()) {
            if followed.as_ref() == Some(reloaded)
                || !reloaded.can_be_followed_by(&script.refreshes)
                || self.plan.job.is_none()
            {
                break;
            }
            let what = reloaded.describe();
            notice::warn(format_args!("{what}, so the result is computed again"));
            followed = Some(reloaded.clone());
            // The run that stopped may have taken up a job's earlier plans.
            *script = (self.plan_by)(PLAN_VERSION)?;
            outcome = self.stages(script, true);
        }
        outcome
    }

    /// A run that commits as it goes has all queries at work together, and goes round until the last has its input.
    /// Any other commits once, so it is one run for each depth.
    fn stages(&self, script: &mut Script, restarts: bool) -> Result<()> {
        let is_bounded = self.plan.job.is_none() && !self.plan.follow;
        let depths = stages::depths(&script.refreshes, is_bounded)?;
        let deepest = depths.iter().copied().max().unwrap_or(0);
        let last = if self.is_final { Some(std::ptr::from_ref(script.last()?)) } else { None };
        create_tables(script, &self.plan.settings)?;
        let (stages, rounds) = if is_bounded { (deepest + 1, 1) } else { (1, deepest + 1) };
        for stage in 0..stages {
            let queries = script.refreshes.iter_mut().zip(&depths);
            let refreshes: Vec<_> = queries
                .filter(|(_, depth)| !is_bounded || **depth == stage)
                .map(|(refresh, _)| refresh)
                .collect();
            let mode = Mode {
                is_job: self.plan.job.is_some(),
                is_bounded,
                follows: self.plan.follow,
                restarts,
                is_unedited: self.is_unedited,
                final_query: refreshes
                    .iter()
                    .position(|refresh| Some(std::ptr::from_ref(&**refresh)) == last),
            };
            self.stage(refreshes, &script.planner.settings, mode, if mode.follows { 1 } else { rounds })?;
        }
        Ok(())
    }

    /// What `--migrate` would do. It takes no lock, so the job may be running.
    pub fn describe_migration(&self, script: &mut Script) -> Result<String> {
        const NOTHING: &str =
            "--migrate has nothing to do: the job has no state for other queries than these\n";
        let settings = &self.plan.settings;
        let job = SavedJob::named(self.plan.job.as_deref().unwrap_or_default(), settings)?;
        let Some(store) = Store::open(&job.dir)? else { return Ok(NOTHING.to_owned()) };
        let manifest = Manifest::load(&store)?;
        let final_query = script.refreshes.len().checked_sub(1).filter(|_| self.is_final);
        let mode = Mode {
            is_job: true,
            is_bounded: false,
            follows: false,
            restarts: false,
            is_unedited: false,
            final_query,
        };
        let mut refreshes = Vec::from_iter(&mut script.refreshes);
        targets(&mut refreshes, final_query);
        self.take_earlier_plans(&mut refreshes, &manifest)?;
        let refreshes: Vec<_> = refreshes.into_iter().map(|refresh| &*refresh).collect();
        let standing = Standing { job, store: &store, manifest: &manifest };
        let migration = standing.migration(&run::queries_of(&refreshes, mode)?, true, settings)?;
        Ok(migration.map_or(NOTHING.to_owned(), |migration| migration.describe()))
    }

    /// A job keeps the planner that has laid its state out.
    fn take_earlier_plans(&self, refreshes: &mut [&mut Refresh], manifest: &Manifest) -> Result<()> {
        if let Some(version) = manifest.plan_version.filter(|&version| version != PLAN_VERSION) {
            for (refresh, earlier) in refreshes.iter_mut().zip(self.earlier_plans(version, manifest)?) {
                **refresh = Refresh { output: refresh.output, ..earlier };
            }
        }
        Ok(())
    }

    /// The plans for which a job has its state.
    fn earlier_plans(&self, version: u32, manifest: &Manifest) -> Result<Vec<Refresh>> {
        let plans = (self.plan_by)(version)?.refreshes;
        let Some(stored) = manifest.fingerprint_of_format_1() else { return Ok(plans) };
        let fingerprint =
            |plans: &[Refresh]| run::fingerprint_of_format_1(&Vec::from_iter(plans), self.is_final);
        if fingerprint(&plans) == stored {
            return Ok(plans);
        }
        // Even if these do not match either, they are the ones whose state `--unedited` would read rightly.
        let without_lengths = (self.plan_by)(PLAN_VERSION_WITHOUT_LENGTHS)?.refreshes;
        Ok(if fingerprint(&without_lengths) == fingerprint(&plans) { plans } else { without_lengths })
    }

    fn stage(
        &self,
        mut refreshes: Vec<&mut Refresh>,
        sql: &crate::sql::settings::Settings,
        mut mode: Mode,
        rounds: usize,
    ) -> Result<()> {
        let recipe = recipe::of(refreshes.iter().map(|refresh| &**refresh), sql)?;
        let targets = targets(&mut refreshes, mode.final_query);
        let mut job = Job::open(job::Plan { recipe, ..self.plan.clone() }, targets.clone())?;
        let store = job.state()?;
        let manifest = Manifest::load(&store)?;
        let reading = Reading {
            // A rewind has looked at what has expired, and may have been told to accept it.
            needs_start: mode.restarts,
            // The first release passed over `group-offsets` and `latest-offset`.
            began_at_oldest: manifest.plan_version.is_some_and(|version| version < 2),
            ..job.reading(&[])?
        };
        let settings = job.settings().clone();
        let mut occasion = Occasion { moves: job.moves().clone(), ..Occasion::default() };
        occasion.ahead = (0..targets.len()).filter(|&output| job.is_ahead(output)).collect();
        match job.fresh_replay() {
            Some(replay) if replay.is_by_records && !mode.restarts => {
                occasion.rewound = Some(replay.cut.as_ref().map(|since| since.period(&settings.zone)));
            }
            Some(_) => mode.restarts = true,
            None => {
                if let Some(name) = self.plan.job.as_deref().filter(|_| mode.restarts || self.is_migrating) {
                    occasion.other_writers = occasion::other_writers(&targets, name, &settings)?;
                }
            }
        }
        if !mode.restarts {
            self.take_earlier_plans(&mut refreshes, &manifest)?;
        }
        let refreshes: Vec<_> = refreshes.into_iter().map(|refresh| &*refresh).collect();
        let queries = run::queries_of(&refreshes, mode)?;
        let may_differ = self.is_migrating || manifest.has_forgotten || run::is_edited(&queries, &manifest);
        let goes_on = !mode.restarts && occasion.rewound.is_none();
        if let Some(name) = self.plan.job.as_deref().filter(|_| may_differ && goes_on) {
            let standing =
                Standing { job: SavedJob::named(name, &settings)?, store: &store, manifest: &manifest };
            occasion.migration = standing.migration(&queries, self.is_migrating, &settings)?;
            occasion.is_cut_short =
                occasion.migration.is_none() && standing.is_cut_short(&refreshes, &settings);
        }
        if let Some(migration) = occasion.migration.as_ref().filter(|_| self.is_migrating) {
            migration.describe().lines().for_each(notice::warn);
        }
        occasion.truncates = occasion::truncates(&refreshes, mode, &manifest, &occasion, &settings)?;
        let (mut engine, workers) = Engine::new(queries, &store, manifest, mode, &occasion, &settings)?;
        let mut inputs = Sources::open(&workers, reading, mode.restarts, &occasion, &settings)?;
        for round in 0..rounds {
            if round > 0 {
                inputs.refresh()?;
            }
            job.run(&mut inputs, &workers, &mut engine)?;
        }
        if let Some(last) = mode.final_query.map(|at| refreshes[at])
            && let Some(target) = &last.sink.target
        {
            let target = Target { schemas: last.schemas(), ..target.clone() };
            let plan = job::Plan { job: None, stats: None, rejects: None, ..self.plan.clone() };
            let mut result = Job::open(plan, vec![target])?;
            result.write(0, |output| engine.write_result(output))?;
            result.commit(|_| Ok(()))?;
            job.stats.written += result.stats.written;
        }
        engine.warn_of_dropped_rows();
        workers.report();
        job.finish()
    }
}
