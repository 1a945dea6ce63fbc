//! Operators joined by their inputs, each listed before those that it feeds.

use std::any::Any;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Result, bail};

use super::inbox::Inbox;
use super::matches::Matches;
use super::rows::{Rows, Slice};
use super::state::{Keyed, State, Stored};
use crate::job::Output;
use crate::sql::value::Datum;

/// An operator's rows are passed on once there are this many, so no result has to fit in memory.
const BATCH_ROWS: usize = 1024;

pub trait Operator: Any + Send {
    /// Takes rows from its input `port`.
    fn push(&mut self, port: usize, rows: Slice, out: &mut Out) -> Result<()>;

    /// Hears that no input has rows at or before `watermark` to come. Gives the same promise for its own.
    fn advance(&mut self, watermark: i64, _out: &mut Out) -> Result<i64> {
        Ok(watermark)
    }

    /// Gives the changes that it has been gathering. That happens before each commit, and at the input's end.
    fn flush(&mut self, _out: &mut Out) -> Result<()> {
        Ok(())
    }

    /// Gives its whole result once more, if it is a GROUP BY. `--migrate` asks no other.
    fn give_all(&mut self, _out: &mut Out) -> Result<()> {
        bail!("internal error: this operator cannot give its result again")
    }

    /// All its state.
    fn tables(&mut self) -> Vec<&mut dyn State> {
        Vec::new()
    }

    /// Whether its result hangs on watermarks, or on the order of rows that do not take each other back.
    fn minds_order(&self) -> bool {
        true
    }

    /// A copy for another thread, if it has one table and each row concerns one key there.
    fn shard(&self) -> Option<Box<dyn Operator>> {
        None
    }

    /// A copy for another thread, if what it makes of an insert hangs on nothing else.
    fn for_passage(&self) -> Option<Box<dyn Mapper>> {
        None
    }

    /// Takes over what such a copy has noted of its rows.
    fn learn_from(&mut self, _copy: &mut dyn Mapper) -> Result<()> {
        Ok(())
    }

    /// How it has fared, if it looks rows up.
    fn matches(&mut self) -> Option<&mut Matches> {
        None
    }
}

/// An operator that makes rows of one row alone.
pub trait Mapper: Any + Send {
    /// Sees a batch before its rows are mapped.
    fn prepare(&mut self, _rows: Slice) -> Result<()> {
        Ok(())
    }

    fn map(&mut self, row: &[Datum], weight: i64, out: &mut Rows) -> Result<()>;

    /// Hears that the batch has been mapped.
    fn release(&mut self) {}

    fn hear(&mut self, _watermark: i64) {}

    /// See [`Operator::for_passage`].
    fn copy(&self) -> Option<Box<dyn Mapper>> {
        None
    }

    fn matches(&mut self) -> Option<&mut Matches> {
        None
    }
}

/// What all operators of a run share.
pub struct Context {
    pub threads: usize,
    /// The memory in which an inbox is sorted and worked through. One is at a time.
    pub sort_bytes: usize,
    /// Whether there is only one flush, after which no state is needed.
    pub is_bounded: bool,
    pub late: AtomicU64,
    /// Retractions of rows that are not there.
    pub unmatched: AtomicU64,
}

impl Context {
    pub fn count_late(&self) {
        self.late.fetch_add(1, Relaxed);
    }

    pub fn count_unmatched(&self) {
        self.unmatched.fetch_add(1, Relaxed);
    }
}

/// An operator's input.
#[derive(Clone, Copy)]
pub struct Port {
    pub node: usize,
    pub number: usize,
}

pub struct Node {
    pub operator: Box<dyn Operator>,
    /// Their nodes are counted from the next one.
    pub parents: Vec<Port>,
    /// It has one if it has shards, and nothing after it minds the order of its rows.
    pub inbox: Option<Inbox>,
    /// One for each input.
    watermarks: Vec<i64>,
    buffer: Rows,
}

impl Node {
    pub fn new(operator: Box<dyn Operator>, inputs: usize) -> Node {
        Node {
            operator,
            parents: Vec::new(),
            inbox: None,
            watermarks: vec![i64::MIN; inputs],
            buffer: Rows::default(),
        }
    }

    /// Adds an input for which no watermark waits, and gives its number.
    pub fn add_port(&mut self) -> usize {
        self.watermarks.push(i64::MAX);
        self.watermarks.len() - 1
    }

    pub fn ports(&self) -> usize {
        self.watermarks.len()
    }
}

/// Where rows and watermarks go.
pub struct Flow<'a, 'o> {
    pub nodes: &'a mut [Node],
    pub context: &'a Context,
    pub output: &'a mut Output<'o>,
}

impl Flow<'_, '_> {
    /// Passes on rows that the first node has given.
    pub fn pass_on(&mut self, rows: &Rows) -> Result<()> {
        let (node, later) = self.nodes.split_first_mut().expect("a port names a node");
        node.parents.iter().try_for_each(|&parent| push(later, parent, rows.all(), self.context, self.output))
    }
}

enum Next<'a, 'o> {
    Nodes {
        parents: &'a [Port],
        later: &'a mut [Node],
        output: &'a mut Output<'o>,
    },
    /// A shard has to wait for its turn, so it first gathers this many values.
    Turn(&'a mut dyn FnMut(&Rows) -> Result<()>, usize),
}

/// Where an operator's rows go.
pub struct Out<'a, 'o> {
    pub rows: Rows,
    pub context: &'a Context,
    pub inbox: Option<&'a mut Inbox>,
    next: Next<'a, 'o>,
}

impl<'a, 'o> Out<'a, 'o> {
    pub fn of_shard(
        rows: Rows,
        context: &'a Context,
        hand_on: &'a mut dyn FnMut(&Rows) -> Result<()>,
    ) -> Self {
        // A value may also have text on the heap.
        let most_values = (context.sort_bytes / context.threads / (8 * size_of::<Datum>())).min(1 << 18);
        Out { rows, context, inbox: None, next: Next::Turn(hand_on, most_values) }
    }

    /// The job's outputs.
    pub fn output(&mut self) -> &mut Output<'o> {
        match &mut self.next {
            Next::Nodes { output, .. } => output,
            Next::Turn(..) => unreachable!("a shard only gives rows"),
        }
    }

    /// Whether rows of keys that are not in memory wait in the inbox, so that no run is read now.
    pub fn is_putting_off(&self) -> bool {
        self.inbox.as_ref().is_some_and(|inbox| !inbox.is_empty())
    }

    /// Puts a row in the operator's inbox, if that is where it belongs. Tells whether it has.
    #[inline]
    pub fn puts_off(
        &mut self,
        table: &mut Keyed<impl Stored>,
        key: &[u8],
        port: usize,
        (row, weight): (&[Datum], i64),
    ) -> Result<bool> {
        let Some(inbox) = &mut self.inbox else { return Ok(false) };
        let is_put_off = inbox.takes(table, key)?;
        if is_put_off {
            inbox.push_row(key, port, row, weight)?;
        }
        Ok(is_put_off)
    }

    #[inline]
    pub fn push(&mut self, parts: &[&[Datum]], weight: i64) -> Result<()> {
        self.rows.push(parts, weight);
        self.pass_if_many()
    }

    /// A retraction waits for the row that may replace it.
    #[inline]
    pub fn pass_if_many(&mut self) -> Result<()> {
        let weights = &self.rows.weights;
        let has_many = weights.len() >= BATCH_ROWS
            && (weights[weights.len() - 1] > 0 || weights.len() >= 2 * BATCH_ROWS);
        match self.next {
            Next::Turn(_, most_values) if self.rows.values.len() + weights.len() < most_values => Ok(()),
            _ if has_many => self.pass(),
            _ => Ok(()),
        }
    }

    pub fn pass(&mut self) -> Result<()> {
        if self.rows.weights.is_empty() {
            return Ok(());
        }
        match &mut self.next {
            Next::Nodes { parents, later, output } => {
                for &parent in *parents {
                    push(later, parent, self.rows.all(), self.context, output)?;
                }
            }
            Next::Turn(hand_on, _) => hand_on(&self.rows)?,
        }
        self.rows.clear();
        Ok(())
    }
}

/// Lets the first of `nodes` work, and passes on all that it gives.
pub fn run<T>(
    nodes: &mut [Node],
    context: &Context,
    output: &mut Output,
    work: impl FnOnce(&mut dyn Operator, &mut Out) -> Result<T>,
) -> Result<T> {
    let (node, later) = nodes.split_first_mut().expect("a port names a node");
    let next = Next::Nodes { parents: &node.parents, later, output };
    let mut out = Out { rows: std::mem::take(&mut node.buffer), context, inbox: node.inbox.as_mut(), next };
    let result = work(&mut *node.operator, &mut out)?;
    out.pass()?;
    node.buffer = out.rows;
    Ok(result)
}

pub fn push(
    nodes: &mut [Node],
    port: Port,
    rows: Slice,
    context: &Context,
    output: &mut Output,
) -> Result<()> {
    run(&mut nodes[port.node..], context, output, |operator, out| operator.push(port.number, rows, out))
}

pub fn advance(
    nodes: &mut [Node],
    port: Port,
    watermark: i64,
    context: &Context,
    output: &mut Output,
) -> Result<()> {
    let nodes = &mut nodes[port.node..];
    let least = |node: &Node| node.watermarks.iter().copied().min().unwrap_or(i64::MIN);
    let before = least(&nodes[0]);
    let own = &mut nodes[0].watermarks[port.number];
    *own = watermark.max(*own);
    let now = least(&nodes[0]);
    if now == before {
        return Ok(());
    }
    let promised = run(nodes, context, output, |operator, out| operator.advance(now, out))?;
    let (node, later) = nodes.split_first_mut().expect("a port names a node");
    node.parents.iter().try_for_each(|&parent| advance(later, parent, promised, context, output))
}
