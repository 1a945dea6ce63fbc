//! Makes the operators of a script's plans.

use std::any::Any;
use std::collections::{BTreeMap, HashMap};

use anyhow::{Result, bail};
use xxhash_rust::xxh3::xxh3_64;

use super::graph::{Node, Operator, Port};
use super::inbox::Inbox;
use super::manifest::Manifest;
use super::mode::Mode;
use super::operators::*;
use super::queries::{Query, RECOMPUTE};
use super::reads::{self, Read};
use super::rows::Rows;
use super::state::{Space, Spaces, space_id};
use super::subtotals::Subtotals;
use crate::io::Settings;
use crate::sql::connect::{Flow, Style};
use crate::sql::plan::expr::Expr;
use crate::sql::plan::identity::Identity;
use crate::sql::plan::over::Numbering;
use crate::sql::plan::refresh::Refresh;
use crate::sql::plan::{Op, Plan, Rank, Timing};
use crate::sql::syntax::refuse;

/// The rows of VALUES, or none if an earlier run has given them.
pub struct Constants {
    pub rows: Rows,
    pub reader: Port,
}

/// The operators of a script, and what feeds them.
#[derive(Default)]
pub struct Built {
    pub nodes: Vec<Node>,
    pub reads: Vec<Read>,
    pub constants: Vec<Constants>,
    /// The numbers of the queries' sinks, in the order of their nodes.
    pub sinks: Vec<u32>,
}

struct Builder<'a> {
    mode: Mode,
    settings: &'a Settings,
    manifest: &'a mut Manifest,
    state: &'a Spaces,
    built: Built,
    /// The spaces that have been given out, as in the manifest, and how many of them each identity has.
    spaces: BTreeMap<String, u32>,
    space_counts: HashMap<Identity, usize>,
    /// The outputs that start with a TRUNCATE.
    truncated: Vec<usize>,
    /// The plans whose nodes an equal plan may share.
    shared: Vec<(&'a Plan, &'a Refresh, usize)>,
    /// The nodes that cannot put a row off: they may compute another key for it each time, or ask a program.
    volatile: Vec<usize>,
}

/// What gives a plan's rows.
enum Producer {
    Node(usize),
    Read(usize),
    Constants(usize),
}

pub fn build(
    queries: &[Query],
    mode: Mode,
    manifest: &mut Manifest,
    state: &Spaces,
    settings: &Settings,
) -> Result<Built> {
    let reads = reads::of(queries.iter().map(|query| query.refresh))?;
    let mut builder = Builder {
        mode,
        settings,
        manifest,
        state,
        built: Built { reads, ..Built::default() },
        spaces: BTreeMap::new(),
        space_counts: HashMap::new(),
        truncated: Vec::new(),
        shared: Vec::new(),
        volatile: Vec::new(),
    };
    for query in queries {
        builder.query(query)?;
    }
    if builder.manifest.spaces.keys().any(|name| !builder.spaces.contains_key(name)) {
        bail!(
            "the script has been edited since the job's last run, so that queries share other parts; {RECOMPUTE}"
        );
    }
    builder.manifest.spaces = builder.spaces;
    add_inboxes(&mut builder.built.nodes, &builder.volatile, settings.budget().inboxes());
    Ok(builder.built)
}

/// An inbox changes the order of an operator's rows, so it has one only if nothing after it minds.
fn add_inboxes(nodes: &mut [Node], volatile: &[usize], memory_bytes: usize) {
    fn sink_of(node: &mut Node) -> Option<&mut Sink> {
        (&mut *node.operator as &mut dyn Any).downcast_mut::<Sink>().filter(|sink| sink.needs_inbox())
    }
    let mut is_free = vec![true; nodes.len()];
    let mut with_inbox = Vec::new();
    for at in (0..nodes.len()).rev() {
        let mut parents = nodes[at].parents.iter().map(|port| at + 1 + port.node);
        is_free[at] = parents.all(|parent| is_free[parent] && !nodes[parent].operator.minds_order());
        let has_shards = is_free[at] && !volatile.contains(&at) && nodes[at].operator.shard().is_some();
        if has_shards || sink_of(&mut nodes[at]).is_some() {
            with_inbox.push(at);
        }
    }
    for &at in &with_inbox {
        let share = memory_bytes / with_inbox.len();
        match sink_of(&mut nodes[at]) {
            Some(sink) => sink.set_inbox(share),
            None => nodes[at].inbox = Some(Inbox::new(share)),
        }
    }
}

impl<'a> Builder<'a> {
    /// An operator gets the spaces that its identity had. New ones are numbered in the order in which they are asked
    /// for, which for plans of version 1 must stay as it is: format 1 stored no numbers.
    fn spaces<const N: usize>(&mut self, plan: &Plan, query: &Query) -> Result<[Space; N]> {
        let identity = query.identities.of_operator(plan);
        let has_saved_numbers = query.has_run && self.manifest.fingerprint_of_format_1().is_none();
        let ttl = query.refresh.settings.state_ttl;
        let mut numbers = [0; N];
        for number in &mut numbers {
            let count = self.space_counts.entry(identity).or_default();
            let name = format!("{identity}-{count}");
            *count += 1;
            *number = match self.manifest.spaces.get(&name) {
                Some(&number) => number,
                None if has_saved_numbers => refuse!(
                    plan.at,
                    "the script has been edited since the job's last run, so that this part needs state of its own; {RECOMPUTE}"
                ),
                None => self.manifest.spaces.len().max(self.spaces.len()) as u32 + 1,
            };
            self.spaces.insert(name, *number);
        }
        Ok(numbers.map(|number| self.state.space(space_id(self.manifest.generation, number), ttl)))
    }

    fn space(&mut self, plan: &Plan, query: &Query) -> Result<Space> {
        self.spaces(plan, query).map(|[space]| space)
    }

    fn add(&mut self, operator: Box<dyn Operator>, inputs: Vec<Producer>) -> Producer {
        let Built { nodes, reads, constants, .. } = &mut self.built;
        let node = nodes.len();
        nodes.push(Node::new(operator, inputs.len()));
        for (number, producer) in inputs.into_iter().enumerate() {
            match producer {
                Producer::Node(child) => nodes[child].parents.push(Port { node: node - child - 1, number }),
                Producer::Read(read) => reads[read].readers.push(Port { node, number }),
                Producer::Constants(at) => constants[at].reader = Port { node, number },
            }
        }
        Producer::Node(node)
    }

    fn constants(&mut self, values: &[Vec<Expr>], query: &Query) -> Result<Producer> {
        let is_wiped = query.refresh.output.is_some_and(|output| self.truncated.contains(&output));
        let mut rows = Rows::default();
        if !query.has_run || is_wiped {
            for row in values {
                for value in row {
                    rows.values.push(value.value(&[])?.into_owned());
                }
                rows.weights.push(1);
            }
        }
        self.built.constants.push(Constants { rows, reader: Port { node: 0, number: 0 } });
        Ok(Producer::Constants(self.built.constants.len() - 1))
    }

    /// A part that stands in the script twice, as a view may, runs once and keeps its state once.
    fn plan(&mut self, plan: &'a Plan, query: &Query<'a>) -> Result<Producer> {
        if plan.changes_nothing() {
            return self.plan(&plan.inputs[0], query);
        }
        let terms = |refresh: &Refresh| (refresh.settings.state_ttl, refresh.settings.zone.describe());
        let twin =
            self.shared.iter().find(|(own, owner, _)| *own == plan && terms(owner) == terms(query.refresh));
        if let Some(&(.., node)) = twin {
            return Ok(Producer::Node(node));
        }
        let producer = self.operator(plan, query)?;
        if let (Producer::Node(node), true) = (&producer, plan.has_state() && plan.is_repeatable()) {
            self.shared.push((plan, query.refresh, *node));
        }
        Ok(producer)
    }

    fn operator(&mut self, plan: &'a Plan, query: &Query<'a>) -> Result<Producer> {
        let mut inputs = Vec::new();
        let mut asks = false;
        for (side, input) in plan.inputs.iter().enumerate() {
            let mut producer = self.plan(input, query)?;
            let own = plan.op.expressions().into_iter();
            let own = own.filter(|(at, value)| *at == side && value.is_within(..input.fields.len()));
            if let Some(ask) = Ask::of(own.map(|(_, value)| value)) {
                producer = self.add(Box::new(ask), vec![producer]);
                asks = true;
            }
            inputs.push(producer);
        }
        let may_retract = plan.inputs.first().is_some_and(|input| input.flow() != Flow::Inserts);
        let sql = &query.refresh.settings;
        let operator: Box<dyn Operator> = match &plan.op {
            Op::Scan(table, _) => {
                let read = self.built.reads.iter().position(|read| read.table == *table);
                return Ok(Producer::Read(read.expect("every table is listed")));
            }
            Op::Values(rows) => return self.constants(rows, query),
            Op::Aggregate(aggregation) => match &aggregation.closing {
                Some(closing) if closing.fires_early => {
                    let spaces = self.spaces(plan, query)?;
                    Box::new(EarlyWindows::new(aggregation, closing, may_retract, &sql.zone, spaces))
                }
                Some(closing) => {
                    let spaces = self.spaces(plan, query)?;
                    Box::new(Windows::new(aggregation, closing, may_retract, &sql.zone, spaces))
                }
                None => {
                    Box::new(Grouping::new(aggregation, may_retract, &sql.zone, self.space(plan, query)?))
                }
            },
            Op::Otherwise(row) => Box::new(Otherwise::new(row, self.space(plan, query)?)?),
            Op::Join(join) => match join.timing {
                Timing::Always => Box::new(RegularJoin::new(join, plan, self.space(plan, query)?)),
                Timing::Interval(times, bounds) => {
                    Box::new(IntervalJoin::new(join, plan, times, bounds, self.spaces(plan, query)?))
                }
                Timing::Versioned(times) => {
                    Box::new(TemporalJoin::new(join, plan, times, may_retract, self.spaces(plan, query)?))
                }
            },
            Op::Rank(rank) => {
                let space = self.space(plan, query)?;
                let is_by_window = plan.is_by_window(&rank.partition);
                let keeps_one = (rank.numbering, rank.offset, rank.limit) == (Numbering::Row, 0, Some(1));
                if keeps_one && !is_by_window && !may_retract {
                    Box::new(Latest::new(rank, true, space))
                } else {
                    Box::new(TopN::new(rank, may_retract, is_by_window, space))
                }
            }
            Op::Over(over) if over.is_running => {
                Box::new(Running::new(over, &sql.zone, self.spaces(plan, query)?))
            }
            Op::Over(over) => {
                let width = plan.inputs[0].fields.len();
                Box::new(Revising::new(over, width, may_retract, &sql.zone, self.space(plan, query)?))
            }
            Op::Recognize(recognize) => {
                Box::new(Recognizing::new(recognize, &sql.zone, plan.at, self.spaces(plan, query)?))
            }
            Op::Sort(order) => Box::new(Sorting::new(order, false, self.space(plan, query)?)),
            Op::SortByTime(order) => Box::new(Sorting::new(order, true, self.space(plan, query)?)),
            Op::Lookup(lookup) if lookup.table.lookup(sql)?.0.is_files() => {
                self.mapper(FileLookUp::open(lookup, plan, sql, self.settings)?, plan, query)?
            }
            Op::Normalize(key) => {
                Box::new(Latest::new(&Rank::latest(plan, key), false, self.space(plan, query)?))
            }
            Op::Lookup(lookup) => {
                self.mapper(LookUp::open(lookup, plan, sql, self.settings)?, plan, query)?
            }
            _ => self.mapper(Mapping::new(plan, &sql.zone), plan, query)?,
        };
        if asks || plan.op.expressions().iter().any(|(_, value)| value.is_volatile()) {
            self.volatile.push(self.built.nodes.len());
        }
        let producer = self.add(operator, inputs);
        // Subtotals change the order in which floats are added, as Flink's do in batch mode.
        if self.mode.is_bounded && sql.is_batch && sql.programs.is_empty() {
            self.offer_subtotals(plan);
        }
        Ok(producer)
    }

    /// Gives the last node a second input, if `plan` can take subtotals from a table that nothing else reads.
    fn offer_subtotals(&mut self, plan: &Plan) {
        let Some((subtotals, table)) = Subtotals::of(plan) else { return };
        let Built { nodes, reads, .. } = &mut self.built;
        if let Some(read) =
            reads.iter_mut().find(|read| read.table.name == table.name && read.time_uses.len() == 1)
        {
            let node = nodes.len() - 1;
            read.subtotals = Some((subtotals, Port { node, number: nodes[node].add_port() }));
        }
    }

    fn mapper(
        &mut self,
        mapper: impl Mapper + 'static,
        plan: &Plan,
        query: &Query,
    ) -> Result<Box<dyn Operator>> {
        if plan.remembers() {
            Ok(Box::new(Remembering::new(Box::new(mapper), self.space(plan, query)?)))
        } else {
            Ok(Box::new(mapper))
        }
    }

    /// A job keeps a result that can change, so that `--full` can take back just what the new query lacks. Any
    /// other output it has to empty.
    fn tasks(&mut self, refresh: &Refresh, is_final: bool) -> Result<(u32, SinkTasks)> {
        let place = refresh.sink.target.as_ref().map_or(String::new(), |target| target.address.id());
        let numbers = (0..).map(|occurrence| {
            xxh3_64(format!("{occurrence} {place} {is_final}").as_bytes()) as u32 | 1 << 31
        });
        let number =
            numbers.into_iter().find(|number| !self.built.sinks.contains(number)).expect("there are enough");
        let space = |generation| self.state.space(space_id(generation, number), None);
        let known = self.manifest.sinks.get(&number);
        let changes = refresh.plan.flow() != Flow::Inserts;
        let is_replaceable = self.mode.is_job
            && refresh.output.is_some()
            && (changes || refresh.is_key_declared)
            && !refresh.merges()
            && refresh.sink.style != Style::Inserts;
        let is_kept = is_final
            || is_replaceable
            || known.is_some_and(Option::is_some)
            || (changes && refresh.needs_ids());
        let truncates = self.mode.restarts && known.is_some_and(Option::is_none) && refresh.output.is_some();
        if truncates && refresh.sink.style == Style::Inserts {
            bail!("--full cannot take back what was added to {place}; write the new result elsewhere");
        }
        let is_first = truncates && refresh.output.is_some_and(|output| !self.truncated.contains(&output));
        self.truncated.extend(refresh.output.filter(|_| is_first));
        let replaced = self.manifest.replaced.map(space).zip(known.cloned().flatten());
        Ok((
            number,
            SinkTasks {
                output: refresh.output,
                result: is_kept.then(|| space(self.manifest.generation)),
                replaced,
                truncates: is_first || refresh.sink.truncates,
                waits: self.mode.is_bounded && refresh.writes_at_end(),
            },
        ))
    }

    fn query(&mut self, query: &Query<'a>) -> Result<()> {
        let refresh = query.refresh;
        let sink = if query.is_insert() {
            Sink::new(
                refresh,
                SinkTasks {
                    output: refresh.output,
                    truncates: refresh.sink.truncates,
                    ..SinkTasks::default()
                },
            )
        } else {
            let (number, tasks) = self.tasks(refresh, query.is_final)?;
            let is_kept = tasks.result.is_some();
            let is_replacing = tasks.replaced.is_some();
            let sink = Sink::new(refresh, tasks);
            self.built.sinks.push(number);
            // The old key is needed until the old result has been taken back.
            if !is_replacing {
                self.manifest.sinks.insert(number, is_kept.then(|| sink.key_json().to_owned()));
            }
            sink
        };
        let mut input = self.plan(&refresh.plan, query)?;
        if let Some((commit, output)) = refresh.sink.commit.as_ref().zip(refresh.output) {
            let markers = Markers::new(refresh, commit, output, self.space(&refresh.plan, query)?);
            input = self.add(Box::new(markers), vec![input]);
        }
        self.add(Box::new(sink), vec![input]);
        Ok(())
    }
}
