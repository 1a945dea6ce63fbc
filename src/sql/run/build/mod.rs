//! Makes the operators of a script's plans, with their `spaces` of state and their `sinks`.

mod sinks;
mod spaces;

use std::collections::{BTreeMap, HashMap};

use anyhow::{Result, bail};

use crate::io::Settings;
use crate::sql::connect::Flow;
use crate::sql::plan::expr::Expr;
use crate::sql::plan::identity::Identity;
use crate::sql::plan::refresh::Refresh;
use crate::sql::plan::{Op, Plan, Rank, Timing};
use crate::sql::run::graph::{Node, Operator, Port};
use crate::sql::run::inbox::Inbox;
use crate::sql::run::layout::{Kind, Layout};
use crate::sql::run::manifest::Manifest;
use crate::sql::run::migration::seeds::Seeds;
use crate::sql::run::mode::Mode;
use crate::sql::run::occasion::Occasion;
use crate::sql::run::operators::{Guarded, *};
use crate::sql::run::queries;
use crate::sql::run::queries::{Query, RECOMPUTE};
use crate::sql::run::reads::{self, Read};
use crate::sql::run::rows::Rows;
use crate::sql::run::state::Spaces;
use crate::sql::run::subtotals::Subtotals;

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
    /// Under `--migrate`, what its operators are filled with.
    pub seeds: Option<Seeds>,
}

struct Builder<'a> {
    mode: Mode,
    settings: &'a Settings,
    occasion: &'a Occasion,
    manifest: &'a mut Manifest,
    /// That of the state that is being built. The manifest still has the last run's.
    layout: Layout,
    seeds: Seeds,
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
    occasion: &Occasion,
    manifest: &mut Manifest,
    state: &Spaces,
    settings: &Settings,
) -> Result<Built> {
    let reads = reads::of(queries.iter().map(|query| query.refresh))?;
    let doubts = match (&occasion.migration, &manifest.layout) {
        (Some(migration), _) => migration.decisions.doubts.clone(),
        (None, Some(layout)) if !mode.restarts => layout.doubts.clone(),
        _ => Default::default(),
    };
    let with_sinks: Vec<_> = queries.iter().filter(|query| !query.is_insert()).collect();
    let mut numbers = queries::sink_numbers(&with_sinks, manifest, &occasion.moves).into_iter();
    let mut builder = Builder {
        mode,
        settings,
        occasion,
        layout: Layout { doubts, ..Layout::default() },
        seeds: Seeds::default(),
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
        builder.query(query, if query.is_insert() { None } else { numbers.next() })?;
    }
    if builder.manifest.spaces.keys().any(|name| !builder.spaces.contains_key(name)) {
        bail!(
            "the script has been edited since the job's last run, so that queries share other parts; {RECOMPUTE}"
        );
    }
    builder.manifest.spaces = builder.spaces;
    builder.manifest.layout = Some(builder.layout);
    builder.built.seeds = occasion.migration.is_some().then_some(builder.seeds);
    add_inboxes(&mut builder.built.nodes, &builder.volatile, settings.budget().inboxes());
    Ok(builder.built)
}

/// An inbox changes the order of an operator's rows, so it has one only if nothing after it minds.
fn add_inboxes(nodes: &mut [Node], volatile: &[usize], memory_bytes: usize) {
    fn sink_of(node: &mut Node) -> Option<&mut Sink> {
        Sink::of(node).filter(|sink| sink.needs_inbox())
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
        // Set if the operator gives its columns in another order than the plan.
        let mut columns = None;
        let operator: Box<dyn Operator> = match &plan.op {
            Op::Scan(table, _) => {
                let read = self.built.reads.iter().position(|read| read.table == *table);
                return Ok(Producer::Read(read.expect("every table is listed")));
            }
            Op::Values(rows) => return self.constants(rows, query),
            Op::Aggregate(aggregation) => {
                let (stored, order) = self.as_stored(plan, aggregation, query);
                columns = order;
                match &stored.closing {
                    Some(closing) if closing.fires_early => Box::new(EarlyWindows::new(
                        &stored,
                        closing,
                        may_retract,
                        &sql.zone,
                        self.spaces(plan, query)?,
                    )),
                    Some(closing) => Box::new(Windows::new(
                        &stored,
                        closing,
                        may_retract,
                        &sql.zone,
                        self.spaces(plan, query)?,
                    )),
                    None => {
                        Box::new(Grouping::new(&stored, may_retract, &sql.zone, self.space(plan, query)?))
                    }
                }
            }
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
                if Kind::of(plan) == Kind::Latest {
                    Box::new(Latest::new(rank, true, space))
                } else {
                    Box::new(TopN::new(rank, may_retract, plan.is_by_window(&rank.partition), space))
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
            Op::Project(rows)
                if !self.layout.doubts.is_empty() && plan.nodes().iter().any(|plan| plan.has_state()) =>
            {
                self.mapper(Guarded::new(rows), plan, query)?
            }
            _ => self.mapper(Mapping::new(plan, &sql.zone), plan, query)?,
        };
        if asks || plan.op.expressions().iter().any(|(_, value)| value.is_volatile()) {
            self.volatile.push(self.built.nodes.len());
        }
        self.plant(plan, query);
        let mut producer = self.add(operator, inputs);
        // Subtotals change the order in which floats are added, as Flink's do in batch mode.
        if self.mode.is_bounded && sql.is_batch && sql.programs.is_empty() {
            self.offer_subtotals(plan);
        }
        if let Some(columns) = columns {
            producer = self.add(Box::new(Guarded::new(&[columns])), vec![producer]);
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
}
