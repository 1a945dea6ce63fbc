//! Makes the operators of a script's plans.

use std::sync::Arc;

use anyhow::{Result, bail};
use rtdw::connector::Settings;
use xxhash_rust::xxh3::xxh3_64;

use super::graph::{Node, Operator, Port};
use super::memo::Memo;
use super::operators::*;
use super::rows::Rows;
use super::state::Space;
use crate::connect::{Flow, Style};
use crate::plan::catalog::Table;
use crate::plan::script::Refresh;
use crate::plan::{Op, Plan, Rank, Timing};

/// What kind of run it is.
#[derive(Clone, Copy)]
pub struct Mode {
    pub is_job: bool,
    /// Whether the input's end is the end of time.
    pub is_bounded: bool,
    /// `--full`.
    pub restarts: bool,
    /// The query whose result `--final` is to write.
    pub final_query: Option<usize>,
}

/// A table, with the columns that are needed of it and the operators that read it.
pub struct Read {
    pub table: Arc<Table>,
    pub needed: Vec<bool>,
    pub readers: Vec<Port>,
}

/// The rows of VALUES, and the name under which a job remembers having given them.
pub struct Constants {
    pub name: String,
    pub rows: Rows,
    pub reader: Port,
}

pub struct Builder<'a> {
    pub mode: Mode,
    pub settings: &'a Settings,
    pub memo: &'a mut Memo,
    pub nodes: Vec<Node>,
    pub reads: Vec<Read>,
    pub constants: Vec<Constants>,
    pub spaces: u32,
    /// The sinks so far, and those among them that start with a TRUNCATE.
    pub sinks: Vec<u32>,
    pub truncated: Vec<usize>,
    /// The plans whose nodes an equal plan may share.
    pub shared: Vec<(&'a Plan, &'a Refresh, usize)>,
}

/// What gives a plan's rows.
enum Giver {
    Node(usize),
    Read(usize),
    Constants(usize),
}

/// A parked row's key is computed twice, so it must come out the same.
fn by_key(operator: impl ByKey + 'static, plan: &Plan) -> Box<dyn Operator> {
    let is_volatile = plan.op.expressions().iter().any(|(_, value)| value.is_volatile());
    if is_volatile { Box::new(operator) } else { Box::new(Parking::new(operator)) }
}

impl<'a> Builder<'a> {
    fn spaces<const N: usize>(&mut self, refresh: &Refresh) -> [Space; N] {
        [(); N].map(|()| {
            self.spaces += 1;
            Space { generation: self.memo.generation, number: self.spaces, ttl: refresh.settings.state_ttl }
        })
    }

    fn add(&mut self, operator: Box<dyn Operator>, inputs: Vec<Giver>) -> Giver {
        let node = self.nodes.len();
        self.nodes.push(Node::new(operator, inputs.len()));
        for (number, giver) in inputs.into_iter().enumerate() {
            match giver {
                Giver::Node(child) => self.nodes[child].parents.push(Port { node: node - child - 1, number }),
                Giver::Read(read) => self.reads[read].readers.push(Port { node, number }),
                Giver::Constants(constants) => self.constants[constants].reader = Port { node, number },
            }
        }
        Giver::Node(node)
    }

    fn read(&mut self, table: &Arc<Table>, needed: &[bool]) -> Result<Giver> {
        let at = self.reads.iter().position(|read| read.table.name == table.name).unwrap_or_else(|| {
            self.reads.push(Read { table: table.clone(), needed: needed.to_vec(), readers: Vec::new() });
            self.reads.len() - 1
        });
        if !Arc::ptr_eq(&self.reads[at].table, table) {
            bail!(
                "{}: two tables named {} are read; give one another name",
                table.declared.name.at,
                table.name
            );
        }
        self.reads[at].needed.iter_mut().zip(needed).for_each(|(own, needed)| *own |= needed);
        Ok(Giver::Read(at))
    }

    fn constants(&mut self, plan: &[Vec<crate::plan::expr::Expr>], refresh: &Refresh) -> Result<Giver> {
        let mut rows = Rows::default();
        for row in plan {
            row.iter()
                .try_for_each(|value| value.value(&[]).map(|value| rows.values.push(value.into_owned())))?;
            rows.weights.push(1);
        }
        // A query's own are given again whenever its state starts afresh.
        let text = if refresh.is_one_off() {
            format!("{:016x}", xxh3_64(refresh.explain().as_bytes()))
        } else {
            "query".into()
        };
        let name = format!(
            "{text}-{}",
            self.constants.iter().filter(|earlier| earlier.name.starts_with(&text)).count()
        );
        let is_wiped = refresh.output.is_some_and(|output| self.truncated.contains(&output));
        if self.mode.restarts && (is_wiped || !refresh.is_one_off()) {
            self.memo.given.remove(&name);
        }
        self.constants.push(Constants { name, rows, reader: Port { node: 0, number: 0 } });
        Ok(Giver::Constants(self.constants.len() - 1))
    }

    /// A part that stands in the script twice, as a view may, runs once and keeps its state once.
    fn plan(&mut self, plan: &'a Plan, refresh: &'a Refresh) -> Result<Giver> {
        if plan.changes_nothing() {
            return self.plan(&plan.inputs[0], refresh);
        }
        let terms = |refresh: &Refresh| (refresh.settings.state_ttl, refresh.settings.zone.describe());
        let twin = self.shared.iter().find(|(own, owner, _)| *own == plan && terms(owner) == terms(refresh));
        if let Some(&(.., node)) = twin {
            return Ok(Giver::Node(node));
        }
        let giver = self.operator(plan, refresh)?;
        if let (Giver::Node(node), true) = (&giver, plan.has_state() && plan.is_repeatable()) {
            self.shared.push((plan, refresh, *node));
        }
        Ok(giver)
    }

    fn operator(&mut self, plan: &'a Plan, refresh: &'a Refresh) -> Result<Giver> {
        let inputs = plan.inputs.iter().map(|input| self.plan(input, refresh)).collect::<Result<_>>()?;
        let (may_retract, zone) =
            (plan.inputs.first().is_some_and(|input| input.flow() != Flow::Inserts), &refresh.settings.zone);
        let operator: Box<dyn Operator> = match &plan.op {
            Op::Scan(table, needed) => return self.read(table, needed),
            Op::Values(rows) => return self.constants(rows, refresh),
            Op::Aggregate(aggregation) => match &aggregation.closing {
                Some(closing) => {
                    Box::new(Windows::new(aggregation, closing, may_retract, zone, self.spaces(refresh)))
                }
                None => {
                    by_key(Grouping::new(aggregation, may_retract, zone, self.spaces::<1>(refresh)[0]), plan)
                }
            },
            Op::Join(join) => match join.timing {
                Timing::Always => by_key(RegularJoin::new(join, plan, self.spaces::<1>(refresh)[0]), plan),
                Timing::Interval(times, bounds) => {
                    Box::new(IntervalJoin::new(join, plan, times, bounds, self.spaces(refresh)))
                }
                Timing::Versioned(times) => {
                    Box::new(TemporalJoin::new(join, plan, times, may_retract, self.spaces(refresh)))
                }
            },
            Op::Rank(rank) => match (plan.is_by_window(&rank.partition), self.spaces(refresh)) {
                (false, [space]) if !may_retract && (rank.offset, rank.limit) == (0, Some(1)) => {
                    by_key(Latest::new(rank, true, space), plan)
                }
                (is_by_window, [space]) => by_key(TopN::new(rank, may_retract, is_by_window, space), plan),
            },
            Op::Normalize(key) => {
                by_key(Latest::new(&Rank::latest(plan, key), false, self.spaces::<1>(refresh)[0]), plan)
            }
            Op::Lookup(lookup) => {
                self.mapper(LookUp::open(lookup, plan, &refresh.settings, self.settings)?, plan, refresh)
            }
            _ => self.mapper(Mapping::new(plan, zone), plan, refresh),
        };
        Ok(self.add(operator, inputs))
    }

    fn mapper(&mut self, mapper: impl Mapper + 'static, plan: &Plan, refresh: &Refresh) -> Box<dyn Operator> {
        if plan.remembers() {
            Box::new(Remembering::new(Box::new(mapper), self.spaces::<1>(refresh)[0]))
        } else {
            Box::new(mapper)
        }
    }

    /// A job keeps a result that can change, so that `--full` can take back just what the new query lacks. Any
    /// other output it has to empty.
    fn duty(&mut self, refresh: &Refresh, is_final: bool) -> Result<(u32, Duty)> {
        let place = refresh.sink.target.as_ref().map_or(String::new(), |target| target.address.id());
        let numbers = (0..).map(|occurrence| {
            xxh3_64(format!("{occurrence} {place} {is_final}").as_bytes()) as u32 | 1 << 31
        });
        let number =
            numbers.into_iter().find(|number| !self.sinks.contains(number)).expect("there are enough");
        let space = |generation| Space { generation, number, ttl: None };
        let (known, changes) = (self.memo.sinks.get(&number), refresh.plan.flow() != Flow::Inserts);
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
        let replaced = self.memo.replaced.map(space).zip(known.cloned().flatten());
        Ok((
            number,
            Duty {
                output: refresh.output,
                result: is_kept.then(|| space(self.memo.generation)),
                replaced,
                truncates: is_first,
            },
        ))
    }

    /// The sinks of VALUES come last, so that adding one leaves the queries' state where it is.
    pub fn build(&mut self, refreshes: &[&'a Refresh]) -> Result<()> {
        let (one_offs, queries): (Vec<_>, Vec<_>) =
            refreshes.iter().enumerate().partition(|(_, refresh)| refresh.is_one_off());
        for (at, refresh) in queries.into_iter().chain(one_offs) {
            let is_final = self.mode.final_query == Some(at);
            let sink = if refresh.is_one_off() && !is_final {
                Sink::new(
                    refresh,
                    Duty { output: refresh.output, result: None, replaced: None, truncates: false },
                )
            } else {
                let (number, duty) = self.duty(refresh, is_final)?;
                let (is_kept, is_replacing, sink) =
                    (duty.result.is_some(), duty.replaced.is_some(), Sink::new(refresh, duty));
                self.sinks.push(number);
                // The old key is needed until the old result has been taken back.
                (!is_replacing)
                    .then(|| self.memo.sinks.insert(number, is_kept.then(|| sink.key_json().to_owned())));
                sink
            };
            let input = self.plan(&refresh.plan, refresh)?;
            self.add(Box::new(sink), vec![input]);
        }
        Ok(())
    }
}
