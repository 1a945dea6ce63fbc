//! The fold that the driver runs: it feeds the operators, and saves their state with each commit.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use anyhow::Result;
use rayon::prelude::*;

use super::build::{self, Built, Constants};
use super::feed::{Feed, Progress};
use super::graph::{self, Context, Flow, Node};
use super::manifest::Manifest;
use super::migration::seeds::Seeds;
use super::mode::Mode;
use super::occasion::Occasion;
use super::operators::Sink;
use super::queries::{Edit, Query};
use super::state::{self, Spaces, State};
use super::workers::{Part, Workers};
use super::{queries, shards};
use crate::format::Chunk;
use crate::io::Settings;
use crate::job::{Emitted, Fold, Output, Stats, grouped};
use crate::notice;
use crate::record::time;
use crate::sql::connect::{Commit, Trigger};
use crate::sql::plan::refresh::Refresh;
use crate::sql::plan::{Op, Plan};
use crate::state::{Store, Txn, keyed};

/// How often at most a run under `--follow` warns of the rows that it has dropped.
const WARNING_INTERVAL: Duration = Duration::from_secs(60);

pub struct Engine {
    nodes: Vec<Node>,
    feeds: Vec<Feed>,
    /// Those that have not been passed on yet.
    constants: Vec<Constants>,
    /// The sinks of queries, in the order of their nodes.
    sinks: Vec<u32>,
    seeds: Option<Seeds>,
    manifest: Manifest,
    spaces: Spaces,
    mode: Mode,
    context: Context,
    has_started: bool,
    /// Whether the first commit has something to do although no row comes, and whether time alone gives any one.
    is_due: bool,
    follows_clock: bool,
    expired: u64,
    settings: Settings,
    /// Whether state has a time to live, after which its rows are not there to be taken back.
    forgets: bool,
    /// The late rows and unmatched retractions that warnings have counted, and when the last was given.
    warned_counts: [u64; 2],
    warned_at: Option<Instant>,
}

impl Engine {
    pub fn new(
        queries: Vec<Query>,
        store: &Store,
        mut manifest: Manifest,
        mode: Mode,
        occasion: &Occasion,
        settings: &Settings,
    ) -> Result<(Engine, Workers)> {
        let mut is_due = mode.restarts || manifest.replaced.is_some() || manifest.needs_import();
        is_due |= std::mem::take(&mut manifest.has_forgotten)
            || occasion.migration.is_some()
            || !occasion.ahead.is_empty();
        let refreshes: Vec<_> = queries.iter().map(|query| query.refresh).collect();
        let edit = match &occasion.migration {
            Some(migration) => Edit::Migrated(&migration.reread),
            None if occasion.rewound.is_some() => Edit::OfMappings,
            None => Edit::Refused { can_recompute: !occasion.is_cut_short },
        };
        let queries = queries::admit(queries, mode, &edit, &mut manifest)?;
        if matches!(occasion.rewound, Some(None)) {
            manifest.tables.clear();
        }
        if occasion.migration.is_some() {
            manifest.tables.values_mut().for_each(Progress::doubt_what_was_seen);
        }
        for (table, &truncates) in &occasion.truncates {
            manifest.tables.insert(table.clone(), Progress::behind(truncates));
        }
        is_due |= queries.iter().any(|query| !query.has_run);
        is_due |= queries::note_options(&queries, &mut manifest)?;
        let spaces = Spaces::open(store, settings.budget().keyed_state())?;
        if manifest.needs_import() {
            state::import(store, &spaces)?;
        }
        let layout = manifest.layout.clone();
        let Built { nodes, reads, constants, sinks, seeds } =
            build::build(&queries, mode, occasion, &mut manifest, &spaces, settings)?;
        is_due |= manifest.layout != layout;

        let mut feeds = Vec::new();
        let mut workers = Workers::default();
        for read in &reads {
            let decoder = read.decoder()?;
            let progress = manifest.tables.get(&read.table.name).cloned().unwrap_or_default();
            let mut feed = Feed::new(read, &decoder, progress, mode.is_bounded)?;
            is_due |= feed.recover_watermark(read);
            feeds.push(feed);
            workers.decoders.push(decoder);
            workers.subtotals.push(read.subtotals.as_ref().map(|(subtotals, _)| subtotals.clone()));
        }

        let plans: Vec<_> = refreshes.iter().flat_map(|refresh| refresh.plan.nodes()).collect();
        let is_by_clock = |plan: &&Plan| match &plan.op {
            Op::Window { window, .. } => window.is_processing,
            Op::Recognize(recognize) => recognize.order.is_empty() && recognize.within.is_some(),
            _ => false,
        };
        let marks_by_clock = |refresh: &&Refresh| {
            matches!(refresh.sink.commit, Some(Commit { trigger: Trigger::ProcessTime, delay: 1.., .. }))
        };
        let context = Context {
            threads: settings.threads,
            sort_bytes: settings.budget().shards(),
            is_bounded: mode.is_bounded,
            late: 0.into(),
            unmatched: 0.into(),
        };
        let engine = Engine {
            is_due,
            follows_clock: feeds.iter().any(|feed| feed.idle_timeout.is_some())
                || plans.iter().any(is_by_clock)
                || refreshes.iter().any(marks_by_clock),
            context,
            has_started: false,
            expired: 0,
            settings: settings.clone(),
            forgets: refreshes.iter().any(|refresh| refresh.settings.state_ttl.is_some()),
            warned_counts: [0, 0],
            warned_at: None,
            nodes,
            feeds,
            constants,
            sinks,
            seeds,
            manifest,
            spaces,
            mode,
        };
        Ok((engine, workers))
    }

    /// Does some work, once the operators know where an earlier run left the watermarks.
    fn work(
        &mut self,
        output: &mut Output,
        work: impl FnOnce(&mut [Feed], &mut Flow) -> Result<()>,
    ) -> Result<()> {
        let flow = &mut Flow { nodes: &mut self.nodes, context: &self.context, output };
        if !std::mem::replace(&mut self.has_started, true) {
            for sink in Engine::sinks(flow.nodes) {
                sink.start(flow.output)?;
            }
            if let Some(seeds) = self.seeds.take() {
                seeds.sow(flow)?;
            }
            for feed in &mut self.feeds {
                feed.watermark().map_or(Ok(()), |watermark| feed.advance(watermark, flow))?;
            }
            for Constants { rows, reader } in self.constants.drain(..) {
                if !rows.weights.is_empty() {
                    graph::push(flow.nodes, reader, rows.all(), flow.context, flow.output)?;
                }
                graph::advance(flow.nodes, reader, i64::MAX, flow.context, flow.output)?;
            }
        }
        work(&mut self.feeds, flow)
    }

    /// Has each node in turn take the rows that it has put off, and give the changes that it has gathered.
    fn flush(&mut self, output: &mut Output) -> Result<()> {
        for at in 0..self.nodes.len() {
            self.relieve()?;
            shards::empty_inbox(&mut self.nodes[at..], &self.context, output)?;
            graph::run(&mut self.nodes[at..], &self.context, output, |operator, out| operator.flush(out))?;
        }
        Ok(())
    }

    fn tables(nodes: &mut [Node]) -> Vec<&mut dyn State> {
        nodes.iter_mut().flat_map(|node| node.operator.tables()).collect()
    }

    fn relieve(&mut self) -> Result<()> {
        if self.spaces.is_nearly_full() {
            keyed::relieve(&self.spaces, Engine::tables(&mut self.nodes))?;
        }
        Ok(())
    }

    fn sinks(nodes: &mut [Node]) -> impl Iterator<Item = &mut Sink> {
        nodes.iter_mut().filter_map(Sink::of)
    }

    /// Writes the result that `--final` asks for.
    pub fn write_result(&mut self, output: &mut Output) -> Result<()> {
        Engine::sinks(&mut self.nodes)
            .filter(|sink| sink.is_final())
            .try_for_each(|sink| sink.write_result(output))
    }

    /// Warns of the rows that have been dropped since it last did.
    pub fn warn_of_dropped_rows(&mut self) {
        let counts = [self.context.late.load(Relaxed), self.context.unmatched.load(Relaxed)];
        let [late, unmatched] = [0, 1].map(|kind| counts[kind] - self.warned_counts[kind]);
        if late > 0 {
            notice::warn(format_args!(
                "{} rows came behind the watermark, and missed their window or join; a longer WATERMARK delay waits for such rows",
                grouped(late)
            ));
        }
        if unmatched > 0 && !self.forgets {
            notice::warn(format_args!(
                "{} rows were taken back that had not been added; check that the input is read from its start, and that its changes have their whole earlier rows",
                grouped(unmatched)
            ));
        }
        if counts != self.warned_counts {
            self.warned_counts = counts;
            self.warned_at = Some(Instant::now());
        }
    }
}

impl Fold<Part> for Engine {
    fn fold(&mut self, chunk: &Chunk, part: &mut Part, out: &mut Emitted) -> Result<()> {
        match self.feeds.get_mut(chunk.tag) {
            Some(feed) => feed.screen.check(chunk, &mut part.decoded, out),
            None => Ok(()),
        }
    }

    fn has_many_outputs(&self) -> bool {
        true
    }

    fn write_outputs(&mut self, chunk: &Chunk, part: &mut Part, output: &mut Output) -> Result<()> {
        let is_bounded = self.mode.is_bounded;
        self.work(output, |feeds, flow| match chunk.tag.checked_sub(feeds.len()) {
            None => feeds[chunk.tag].take(
                part,
                chunk.tag,
                chunk.partition.as_ref().map(|partition| &*partition.name),
                flow,
            ),
            Some(ended) if is_bounded => feeds[ended].end(flow),
            Some(waiting) => feeds[waiting].catch_up(flow),
        })?;
        self.relieve()
    }

    fn is_loading(&self) -> bool {
        self.nodes.iter().any(|node| node.inbox.as_ref().is_some_and(|inbox| !inbox.is_empty()))
    }

    fn is_due(&self) -> bool {
        self.is_due || self.follows_clock
    }

    fn drain(&mut self, output: &mut Output) -> Result<()> {
        self.work(output, |feeds, flow| feeds.iter_mut().try_for_each(|feed| feed.end(flow)))?;
        self.is_due = true;
        Ok(())
    }

    /// An idle table's time moves on with the others'.
    fn emit(&mut self, output: &mut Output) -> Result<()> {
        self.work(output, |feeds, flow| {
            for feed in feeds.iter_mut().filter(|feed| feed.progress.has_caught_up) {
                feed.catch_up(flow)?;
            }
            let busy = feeds
                .iter()
                .filter(|feed| feed.time.is_some() && !feed.is_idle(time::now()))
                .map(Feed::watermark)
                .min()
                .flatten();
            let idle = feeds.iter_mut().filter(|feed| feed.is_idle(time::now()));
            idle.collect::<Vec<_>>()
                .into_iter()
                .try_for_each(|feed| busy.map_or(Ok(()), |watermark| feed.advance(watermark, flow)))
        })?;
        self.flush(output)?;
        if self.feeds.iter().all(|feed| feed.progress.has_caught_up)
            && self.manifest.replaced.take().is_some()
        {
            for (sink, number) in Engine::sinks(&mut self.nodes).zip(&self.sinks) {
                sink.replace(output)?;
                self.manifest
                    .sinks
                    .entry(*number)
                    .and_modify(|key| *key = key.as_ref().map(|_| sink.key_json().to_owned()));
            }
            self.manifest.sinks.retain(|number, _| self.sinks.contains(number));
        }
        for matches in self.nodes.iter_mut().filter_map(|node| node.operator.matches()) {
            matches.report(&mut self.manifest.matched, &self.settings)?;
        }
        self.is_due = self.manifest.replaced.is_some();
        if !self.mode.is_bounded {
            let tables = Engine::tables(&mut self.nodes).into_par_iter();
            self.expired += tables.map(|table| table.save()).sum::<Result<u64>>()?;
        }
        Ok(())
    }

    fn save(&mut self, txn: &mut Txn) -> Result<()> {
        if self.manifest.needs_import() {
            state::delete_imported(txn)?;
        }
        self.spaces.retain(|id| self.manifest.uses(state::generation_of(id)));
        self.spaces.commit(txn)?;
        self.manifest.tables = self.feeds.iter().map(|feed| (feed.name.clone(), feed.saved())).collect();
        self.manifest.save(txn)
    }

    fn committed(&mut self) -> Result<()> {
        self.spaces.committed();
        if self.mode.follows && self.warned_at.is_none_or(|time| time.elapsed() >= WARNING_INTERVAL) {
            self.warn_of_dropped_rows();
        }
        Ok(())
    }

    fn report(&self, stats: &mut Stats) {
        stats.late = self.context.late.load(Relaxed);
        stats.watermark_ms =
            self.feeds.iter().filter_map(|feed| feed.watermark_ms(&self.settings.zone)).min();
        stats.set("late", stats.late);
        stats.set("unmatched_retractions", self.context.unmatched.load(Relaxed));
        stats.set("expired_keys", self.expired);
    }
}
