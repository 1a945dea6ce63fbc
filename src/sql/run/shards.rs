//! Works through an operator's inbox on all threads.
//!
//! Each thread has a shard: a copy of the operator with an empty table over the same runs. It takes a piece of the
//! inbox, which has all rows of some keys, and then hands on its results and its part of the next run. Pieces are
//! handed on in the order of their hashes, so nothing depends on the number of threads.

use anyhow::Result;

use super::graph::{self, Flow, Node, Operator, Out};
use super::inbox::for_each_batch;
use super::rows::Rows;
use super::state::State;
use crate::job::Output;
use crate::state::keyed::RunWriter;
use crate::state::{Piece, Turn, take_turns};

/// Two must never share a cache line.
#[repr(align(128))]
struct Shard {
    operator: Box<dyn Operator>,
    input: Rows,
    results: Rows,
    records: Vec<u8>,
}

/// What the shards take turns at.
struct Shared<'a, 'f, 'o> {
    flow: &'a mut Flow<'f, 'o>,
    run: &'a mut RunWriter,
}

fn table(operator: &mut dyn Operator) -> &mut dyn State {
    operator.tables().pop().expect("an operator with shards has one table")
}

/// Lets the first of the nodes take all the rows that it has put off.
pub fn empty_inbox(nodes: &mut [Node], context: &graph::Context, output: &mut Output) -> Result<()> {
    let node = &mut nodes[0];
    let Some(mut pieces) = node.inbox.as_mut().and_then(|inbox| inbox.take(context.sort_bytes)) else {
        return Ok(());
    };
    // Meanwhile the operator itself must take whatever it is given.
    let inbox = node.inbox.take();
    let ports = node.ports();
    let mut shards = Vec::new();
    for _ in 0..context.threads {
        let operator = node.operator.shard().expect("only an operator with shards has an inbox");
        shards.push(Shard {
            operator,
            input: Rows::default(),
            results: Rows::default(),
            records: Vec::new(),
        });
    }
    let own_table = table(&mut *node.operator);
    // After an eviction, the operator's own flush reads again the keys that it changed before.
    let keeps_state = !context.is_bounded || own_table.has_evicted();
    let mut run = own_table.space().writer();

    let shared = Shared { flow: &mut Flow { nodes, context, output }, run: &mut run };
    take_turns(
        &mut shards,
        |_| pieces.take(),
        shared,
        |shard, piece, turn| {
            if piece.is_whole() {
                return shard.take(&piece, ports, keeps_state, context, turn);
            }
            // One key has more rows than a piece holds. Only the operator's own table can be evicted midway.
            let Flow { nodes, output, .. } = turn.wait()?.flow;
            for_each_batch(&piece, ports, &mut shard.input, |port, rows| {
                graph::run(nodes, context, output, |operator, out| operator.push(port, rows.all(), out))
            })
        },
    )?;
    drop((pieces, shards));
    nodes[0].inbox = inbox;
    table(&mut *nodes[0].operator).add_run(run)
}

impl Shard {
    fn take(
        &mut self,
        piece: &Piece,
        ports: usize,
        keeps_state: bool,
        context: &graph::Context,
        turn: &mut Turn<Shared>,
    ) -> Result<()> {
        let mut hand_on = |rows: &Rows| turn.wait()?.flow.pass_on(rows);
        let mut out = Out::of_shard(std::mem::take(&mut self.results), context, &mut hand_on);
        for_each_batch(piece, ports, &mut self.input, |port, rows| {
            self.operator.push(port, rows.all(), &mut out)
        })?;
        self.operator.flush(&mut out)?;
        self.records.clear();
        table(&mut *self.operator).finish_piece(keeps_state.then_some(&mut self.records))?;
        out.pass()?;
        self.results = out.rows;
        turn.wait()?.run.extend(&self.records)
    }
}
