//! A script from its text to its run. This is all of the SQL engine that other code calls.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::external::External;
use super::plan::catalog::Catalog;
use super::plan::script::Script;
use super::settings::{PLAN_VERSION, Settings};
use super::{caveats, refresh, syntax, value};
use crate::io::Address;
use crate::job;
use crate::record::time::Millis;

/// What a caller may ask for beyond the script's own words.
#[derive(Clone, Default)]
pub struct Options {
    /// Where the last query's result goes, in place of its sink.
    pub to: Option<Address>,
    /// Whether that result is written as rows, in place of its changes.
    pub is_final: bool,
    /// Whether a job's state is discarded first.
    pub is_full: bool,
    /// Whether the script is vouched to be the one that an older release last ran the job with.
    pub is_unedited: bool,
    /// Whether a job's state is carried over to the edited script.
    pub is_migrating: bool,
    /// Whether a new `paimon` table is made of Paimon's own files.
    pub creates_in_lake: bool,
}

/// The programs that stand for a script's own functions.
#[derive(Clone, Default)]
pub struct Functions(Vec<Arc<External>>);

impl Functions {
    /// Each binding is `NAME TYPE=COMMAND`. No program is started before it is called.
    pub fn new(bindings: &[String], timeout: Duration) -> Result<Functions> {
        let mut programs: Vec<Arc<External>> = Vec::new();
        for binding in bindings {
            let program = External::new(binding, timeout)?;
            let is_new = programs.iter().all(|other| !other.name.eq_ignore_ascii_case(&program.name));
            ensure!(is_new, "--function binds {} twice", program.name);
            programs.push(program.into());
        }
        Ok(Functions(programs))
    }
}

/// A planned script.
pub struct Program {
    source: Source,
    script: Script,
    plan: job::Plan,
}

/// All that is needed to plan the script again, as a job whose state an earlier planner laid out needs.
struct Source {
    name: String,
    text: String,
    options: Options,
    home: std::path::PathBuf,
    settings: Settings,
}

impl Source {
    fn plan(&self, plan_version: u32) -> Result<Script> {
        let settings = Settings { plan_version, ..self.settings.clone() };
        let statements = syntax::parse(&self.name, &self.text, settings.most_copied())?;
        Script::plan(
            statements,
            Catalog::new(&self.home, self.options.creates_in_lake),
            settings,
            self.options.to.clone(),
            self.options.is_final,
        )
    }
}

impl Program {
    /// Parses and plans `text`, and opens nothing. Errors give their place under `name`.
    pub fn plan(name: &str, text: &str, options: Options, plan: job::Plan) -> Result<Program> {
        Program::with_functions(name, text, options, &Functions::default(), plan)
    }

    /// The same, for a script that has functions of its own.
    pub fn with_functions(
        name: &str,
        text: &str,
        options: Options,
        functions: &Functions,
        mut plan: job::Plan,
    ) -> Result<Program> {
        ensure!(!(options.is_final && plan.follow), "--final needs an end, and --follow has none");
        let is_bounded = plan.job.is_none() && !plan.follow;
        let source = Source {
            name: name.to_owned(),
            text: text.to_owned(),
            options,
            home: plan.settings.home.clone(),
            settings: Settings {
                is_bounded,
                programs: functions.0.clone(),
                ..Settings::new(plan.settings.zone.clone())
            },
        };
        let script = source.plan(PLAN_VERSION)?;
        for program in &functions.0 {
            let name = &program.name;
            ensure!(
                script.planner.functions.contains(&name.to_uppercase()),
                "--function binds {name}, and the script has no CREATE FUNCTION {name}"
            );
        }
        plan.follow |= refresh::is_endless(&script) && !source.options.is_final;
        Ok(Program { source, script, plan })
    }

    /// Where the script does not do just what it says, or will grow without bound.
    pub fn warnings(&self) -> Vec<String> {
        let is_bounded = self.plan.job.is_none() && !self.plan.follow;
        [self.script.warnings.clone(), caveats::of(&self.script.refreshes, is_bounded)].concat()
    }

    /// The plans that the script's own EXPLAIN statements ask for, behind what its SHOW and DESCRIBE give.
    pub fn explained(&self) -> String {
        let plans: String = self.script.explained.iter().map(|refresh| format!("{refresh}\n")).collect();
        self.script.shown.clone() + &plans
    }

    /// The plan of every query. It fails where a run would before it opens anything.
    pub fn explain(&self) -> Result<String> {
        refresh::check(&self.script)?;
        let plans: String = self.script.refreshes.iter().map(|refresh| format!("{refresh}\n")).collect();
        Ok(plans + &self.script.planner.catalog.describe_places())
    }

    /// How fresh its materialized tables are declared to be.
    pub fn freshness(&self) -> Option<Millis> {
        self.script.freshness.map(|micros| micros / value::time::MILLI)
    }

    /// How often a run that follows should commit, unless a flag says otherwise.
    pub fn usual_interval(&self) -> Option<Millis> {
        let settings = &self.script.planner.settings;
        let early_fire_delay = settings.early_fire_delay.filter(|_| settings.fires_early);
        let declared =
            self.freshness().or(settings.checkpoint_interval).into_iter().chain(early_fire_delay).min();
        self.plan.follow.then(|| declared.unwrap_or(500))
    }

    pub fn run(mut self, checkpoint_interval: Duration) -> Result<()> {
        self.plan.checkpoint_interval = checkpoint_interval;
        self.with_run(|run, script| run.all(script))
    }

    /// What a run would keep of the job's state, rebuild, and not know. It fails where that run would refuse.
    pub fn explain_migration(self) -> Result<String> {
        self.with_run(|run, script| run.describe_migration(script))
    }

    fn with_run<T>(mut self, work: impl FnOnce(&refresh::Run, &mut Script) -> Result<T>) -> Result<T> {
        self.plan.settings.zone = self.script.planner.settings.zone.clone();
        let Options { is_full, is_final, is_unedited, is_migrating, .. } = self.source.options;
        let plan_by = |version| self.source.plan(version);
        work(
            &refresh::Run {
                plan: self.plan,
                is_full,
                is_final,
                is_unedited,
                is_migrating,
                plan_by: &plan_by,
            },
            &mut self.script,
        )
    }
}
