//! Fills the new operators of a migration, before any row of the input comes.
//!
//! Meanwhile each node passes its rows only to those who are being filled. The others have had them already.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::operators::Take;
use crate::sql::run::graph::{self, Flow, Port};
use crate::sql::run::layout::Kind;
use crate::sql::run::operators::{joined_rows, latest_rows, ranked_rows};
use crate::sql::run::rows::Rows;
use crate::sql::run::shards;
use crate::sql::run::state::Space;
use crate::sql::value::{Datum, codec};

const BATCH_ROWS: usize = 1024;

pub enum Seed {
    /// The node gives its own result again.
    Result,
    /// One of its inputs gets the rows that an old operator has stored.
    Rows { kind: Kind, space: Space, side: usize, prefers_later: bool, takes: Vec<Take> },
}

#[derive(Default)]
pub struct Seeds {
    /// By node.
    pub seeds: BTreeMap<usize, Vec<Seed>>,
    /// For each node that has state or writes, the inputs whose rows it takes meanwhile.
    pub open_ports: BTreeMap<usize, BTreeSet<usize>>,
}

impl Seeds {
    pub fn sow(mut self, flow: &mut Flow) -> Result<()> {
        let mut all_parents = vec![Vec::new(); flow.nodes.len()];
        for at in (0..flow.nodes.len()).rev() {
            all_parents[at] = flow.nodes[at].parents.clone();
            let is_open = |port: &&Port| match self.open_ports.get(&(at + 1 + port.node)) {
                Some(open) => open.contains(&port.number),
                None => !flow.nodes[at + 1 + port.node].parents.is_empty(),
            };
            flow.nodes[at].parents = all_parents[at].iter().filter(is_open).copied().collect();
        }
        for at in 0..flow.nodes.len() {
            let seeds = self.seeds.remove(&at).unwrap_or_default();
            if seeds.is_empty() && self.open_ports.get(&at).is_none_or(BTreeSet::is_empty) {
                continue;
            }
            for seed in seeds {
                seed.sow(at, flow)?;
            }
            shards::empty_inbox(&mut flow.nodes[at..], flow.context, flow.output)?;
            graph::run(&mut flow.nodes[at..], flow.context, flow.output, |operator, out| {
                operator.flush(out)
            })?;
        }
        for (node, parents) in flow.nodes.iter_mut().zip(all_parents) {
            node.parents = parents;
        }
        Ok(())
    }
}

impl Seed {
    fn sow(self, node: usize, flow: &mut Flow) -> Result<()> {
        let Seed::Rows { kind, space, side, prefers_later, takes } = self else {
            return graph::run(&mut flow.nodes[node..], flow.context, flow.output, |operator, out| {
                operator.give_all(out)
            });
        };
        let mut push = |rows: &mut Rows| {
            let pushed =
                graph::push(flow.nodes, Port { node, number: side }, rows.all(), flow.context, flow.output);
            rows.clear();
            pushed
        };
        let mut rows = Rows::default();
        let mut old = Vec::new();
        let mut each = |encoded: &[u8], count: i64| {
            old.clear();
            codec::decode_all(encoded, &mut old)?;
            rows.values.extend(takes.iter().map(|take| match take {
                Take::Column(at) => old[*at].clone(),
                Take::Null => Datum::Null,
                Take::Unknown => Datum::Unknown,
            }));
            rows.weights.push(count);
            if rows.weights.len() < BATCH_ROWS { Ok(()) } else { push(&mut rows) }
        };
        match kind {
            Kind::Latest => latest_rows(space, &mut each)?,
            Kind::TopN => ranked_rows(space, prefers_later, &mut each)?,
            _ => joined_rows(space, side, &mut each)?,
        }
        push(&mut rows)
    }
}
