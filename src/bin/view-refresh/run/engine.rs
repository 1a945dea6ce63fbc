//! The fold that the driver runs: it feeds the operators, and saves their state with each commit.

use anyhow::Result;
use rtdw::connector::Settings;
use rtdw::disk::{Store, Txn};
use rtdw::format::Chunk;
use rtdw::job::{Emitted, Fold, Output, Stats};

use super::build::{Builder, Constants, Mode};
use super::decode::{Decoded, Decoder, Decoders};
use super::feed::{Feed, Flow};
use super::graph::{self, Node};
use super::memo::Memo;
use super::operators::Sink;
use super::overflow::Overflow;
use super::state::{Counters, Disk, Pen};
use crate::plan::Op;
use crate::plan::script::Refresh;

const PAGE_BYTES: usize = 4096;

pub struct Engine {
    nodes: Vec<Node>,
    feeds: Vec<Feed>,
    /// Those that have not been passed on yet.
    constants: Vec<Constants>,
    /// The sinks of queries, in the order of their nodes.
    sinks: Vec<u32>,
    memo: Memo,
    store: Store,
    mode: Mode,
    counters: Counters,
    /// What state may take.
    memory_bytes: usize,
    overflow: Option<Overflow>,
    has_started: bool,
    /// Whether the first commit has something to do although no row comes, and whether time alone gives any one.
    is_due: bool,
    follows_clock: bool,
    expired: u64,
}

/// Stands for all that the state depends on.
fn fingerprint(refreshes: &[&Refresh], mode: Mode) -> String {
    let describe = |refresh: &&Refresh| format!("{} {}", refresh.explain(), refresh.settings.zone.describe());
    let queries: String = refreshes.iter().filter(|refresh| !refresh.is_one_off()).map(describe).collect();
    format!("{:032x} {}", xxhash_rust::xxh3::xxh3_128(queries.as_bytes()), mode.final_query.is_some())
}

impl Engine {
    pub fn new(
        refreshes: &[&Refresh],
        sql: &crate::settings::Settings,
        store: Store,
        mode: Mode,
        settings: &Settings,
    ) -> Result<(Engine, Decoders)> {
        let mut memo = Memo::load(&store, fingerprint(refreshes, mode), mode.restarts)?;
        let (nodes, reads, constants, sinks, truncated, shared) = Default::default();
        let mut builder = Builder {
            mode,
            settings,
            memo: &mut memo,
            nodes,
            reads,
            constants,
            spaces: 0,
            sinks,
            truncated,
            shared,
        };
        builder.build(refreshes)?;
        let Builder { nodes, reads, constants, sinks, .. } = builder;
        let (mut feeds, mut decoders) = (Vec::new(), Vec::new());
        for read in reads {
            let (decoder, name) = (Decoder::new(&read.table, read.needed, sql)?, read.table.name.clone());
            let progress = memo.tables.get(&name).cloned().unwrap_or_default();
            feeds.push(Feed {
                name,
                readers: read.readers,
                time: decoder.time,
                is_upsert: decoder.is_upsert,
                idle_timeout: sql.idle_timeout,
                progress,
            });
            decoders.push(decoder);
        }
        let is_by_clock =
            |plan: &&crate::plan::Plan| matches!(&plan.op, Op::Window { window, .. } if window.is_processing);
        let (memory_bytes, plans) =
            (settings.memory_bytes / 2, refreshes.iter().flat_map(|refresh| refresh.plan.nodes()));
        let spills = plans.filter(|plan| plan.has_state()).count() + sinks.len();
        let engine = Engine {
            is_due: mode.restarts
                || memo.replaced.is_some()
                || constants.iter().any(|constants| !memo.given.contains(&constants.name)),
            follows_clock: sql.idle_timeout.is_some()
                || refreshes.iter().any(|refresh| refresh.plan.nodes().iter().any(is_by_clock)),
            counters: Counters::default(),
            memory_bytes,
            overflow: mode.is_bounded.then(|| Overflow::new(&nodes, memory_bytes, spills)),
            has_started: false,
            expired: 0,
            nodes,
            feeds,
            constants,
            sinks,
            memo,
            store,
            mode,
        };
        Ok((engine, Decoders(decoders)))
    }

    /// Does some work, once the operators know where an earlier run left the watermarks.
    fn work(
        &mut self,
        output: &mut Output,
        work: impl FnOnce(&mut [Feed], &mut Flow) -> Result<()>,
    ) -> Result<()> {
        let disk = Disk::new(&self.store, &self.counters)?;
        let flow = &mut Flow { nodes: &mut self.nodes, disk: &disk, output };
        if !std::mem::replace(&mut self.has_started, true) {
            self.feeds.iter_mut().try_for_each(|feed| {
                feed.watermark().map_or(Ok(()), |watermark| feed.advance(watermark, flow))
            })?;
            for Constants { name, rows, reader } in self.constants.drain(..) {
                self.memo
                    .given
                    .insert(name)
                    .then(|| graph::push(flow.nodes, reader, rows.all(), flow.disk, flow.output))
                    .transpose()?;
                graph::advance(flow.nodes, reader, i64::MAX, flow.disk, flow.output)?;
            }
        }
        work(&mut self.feeds, flow)
    }

    fn flush(&mut self, output: &mut Output) -> Result<()> {
        self.work(output, |_, flow| {
            (0..flow.nodes.len()).try_for_each(|at| {
                graph::run(&mut flow.nodes[at..], flow.disk, flow.output, |operator, out| operator.flush(out))
            })
        })
    }

    fn write_state(&mut self, txn: &mut Txn, is_ahead: bool) -> Result<()> {
        let batch = (!self.mode.is_job).then_some((self.memory_bytes / 4 / PAGE_BYTES).max(256));
        let mut pen = Pen::new(txn, is_ahead, batch);
        self.nodes.iter_mut().try_for_each(|node| node.operator.save(&mut pen))?;
        self.expired += pen.expire(self.memo.generation)?;
        self.nodes.iter_mut().for_each(|node| node.bytes = 0);
        Ok(())
    }

    fn store_state(&mut self, output: &mut Output) -> Result<()> {
        self.flush(output)?;
        self.store.clone().update(|txn| self.write_state(txn, self.mode.is_job))
    }

    /// Brings a run with an end back within its memory. The nodes before `first` have had all their rows.
    fn relieve(&mut self, first: usize, output: &mut Output) -> Result<()> {
        let is_over =
            |overflow: &Overflow, nodes: &[Node], share| graph::bytes(nodes) > overflow.limit(nodes) / share;
        let Some(overflow) = self.overflow.take_if(|overflow| is_over(overflow, &self.nodes, 1)) else {
            return Ok(());
        };
        let large = overflow.large(&self.nodes, first);
        overflow.shed(&mut self.nodes, first, &Disk::new(&self.store, &self.counters)?)?;
        overflow.park(&mut self.nodes, &large);
        if is_over(&overflow, &self.nodes, 2) {
            self.store_state(output)?;
            overflow.park(&mut self.nodes, &large);
        }
        self.overflow = Some(overflow);
        Ok(())
    }

    /// Has each node in turn do what it left for the input's end.
    fn resume(&mut self, output: &mut Output) -> Result<()> {
        for at in 0..self.nodes.len() {
            let mut has_more = true;
            while has_more {
                self.work(output, |_, flow| {
                    graph::run(&mut flow.nodes[at..], flow.disk, flow.output, |operator, out| {
                        has_more = operator.resume(out)?;
                        if has_more { Ok(()) } else { operator.flush(out) }
                    })
                })?;
                self.relieve(at + 1, output)?;
            }
        }
        Ok(())
    }

    fn sinks(nodes: &mut [Node]) -> impl Iterator<Item = &mut Sink> {
        nodes.iter_mut().filter_map(|node| node.operator.as_sink())
    }

    /// Writes the result that `--final` asks for.
    pub fn write_result(&mut self, output: &mut Output) -> Result<()> {
        let disk = Disk::new(&self.store, &self.counters)?;
        Engine::sinks(&mut self.nodes)
            .filter(|sink| sink.is_final())
            .try_for_each(|sink| sink.write_result(&disk, output))
    }

    pub fn late_rows(&self) -> u64 {
        self.counters.late.get()
    }
}

impl Fold<Decoded> for Engine {
    fn fold(&mut self, _: &Chunk, _: &mut Decoded, _: &mut Emitted) -> Result<()> {
        Ok(())
    }

    fn pours(&self) -> bool {
        true
    }

    /// A job that is full commits. Where it cannot, state is written ahead.
    fn pour(&mut self, chunk: &Chunk, part: &mut Decoded, output: &mut Output) -> Result<()> {
        let is_bounded = self.mode.is_bounded;
        self.work(output, |feeds, flow| match chunk.tag.checked_sub(feeds.len()) {
            None => feeds[chunk.tag].take(part, chunk.lane.as_ref().map(|lane| &*lane.name), flow),
            Some(ended) if is_bounded => feeds[ended].end(flow),
            Some(waiting) => feeds[waiting].catch_up(flow),
        })?;
        let room = if self.mode.is_job { self.memory_bytes / 4 + (4 << 20) } else { 0 };
        if is_bounded {
            self.relieve(0, output)?;
        } else if graph::bytes(&self.nodes) > self.memory_bytes + room {
            self.store_state(output)?;
        }
        Ok(())
    }

    fn is_full(&self) -> bool {
        self.mode.is_job && graph::bytes(&self.nodes) > self.memory_bytes
    }

    fn is_due(&self) -> bool {
        self.is_due || self.follows_clock
    }

    fn drain(&mut self, output: &mut Output) -> Result<()> {
        self.work(output, |feeds, flow| feeds.iter_mut().try_for_each(|feed| feed.end(flow)))?;
        self.is_due = true;
        if self.mode.is_bounded { self.resume(output) } else { Ok(()) }
    }

    /// An idle table's time moves on with the others'.
    fn emit(&mut self, output: &mut Output) -> Result<()> {
        self.work(output, |feeds, flow| {
            feeds
                .iter_mut()
                .filter(|feed| feed.progress.has_caught_up)
                .try_for_each(|feed| feed.catch_up(flow))?;
            let busy = feeds
                .iter()
                .filter(|feed| feed.time.is_some() && !feed.is_idle(flow.disk.now))
                .map(Feed::watermark)
                .min()
                .flatten();
            let idle = feeds.iter_mut().filter(|feed| feed.is_idle(flow.disk.now));
            idle.collect::<Vec<_>>()
                .into_iter()
                .try_for_each(|feed| busy.map_or(Ok(()), |watermark| feed.advance(watermark, flow)))
        })?;
        self.flush(output)?;
        if self.feeds.iter().all(|feed| feed.progress.has_caught_up) && self.memo.replaced.take().is_some() {
            let disk = Disk::new(&self.store, &self.counters)?;
            for (sink, number) in Engine::sinks(&mut self.nodes).zip(&self.sinks) {
                sink.replace(&disk, output)?;
                self.memo
                    .sinks
                    .entry(*number)
                    .and_modify(|key| *key = key.as_ref().map(|_| sink.key_json().to_owned()));
            }
            self.memo.sinks.retain(|number, _| self.sinks.contains(number));
        }
        self.is_due = self.memo.replaced.is_some();
        Ok(())
    }

    fn save(&mut self, txn: &mut Txn) -> Result<()> {
        self.write_state(txn, false)?;
        self.memo.tables = self.feeds.iter().map(|feed| (feed.name.clone(), feed.progress.clone())).collect();
        self.memo.save(txn)
    }

    fn report(&self, stats: &mut Stats) {
        stats.set("late", self.late_rows());
        stats.set("unmatched_retractions", self.counters.unmatched.get());
        stats.set("expired_keys", self.expired);
    }
}
