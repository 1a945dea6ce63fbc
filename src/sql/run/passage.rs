//! Takes a chunk's inserts all the way to a sink on the thread that has decoded them, where no operator between keeps
//! any state. The thread that folds then only stages what was written.
//!
//! A passage is a copy of those operators. Whatever goes wrong in it is forgotten, and the rows take the usual way,
//! where it shows again.

use anyhow::Result;

use super::graph::{Flow, Mapper, Port};
use super::operators::{Drafter, Sink};
use super::rows::Rows;
use crate::sql::value::Datum;

/// The copy of one operator.
struct Step {
    node: usize,
    mapper: Box<dyn Mapper>,
    results: Rows,
}

pub struct Passage {
    steps: Vec<Step>,
    sink: usize,
    drafter: Drafter,
    /// Whether it holds a chunk's rows, which are yet to be staged.
    pub is_written: bool,
}

impl Passage {
    /// `None` if the rows that go to `reader` cannot take one.
    pub fn from(reader: Port, flow: &mut Flow) -> Option<Passage> {
        let mut steps = Vec::new();
        let mut node = reader.node;
        while let [parent] = flow.nodes[node].parents[..] {
            steps.push(Step {
                node,
                mapper: flow.nodes[node].operator.for_passage()?,
                results: Rows::default(),
            });
            node += 1 + parent.node;
        }
        let drafter = Sink::of(&mut flow.nodes[node])?.drafter(flow.output)?;
        Some(Passage { steps, sink: node, drafter, is_written: false })
    }

    /// After an error, it is of no more use.
    pub fn write(&mut self, rows: &Rows) -> Result<()> {
        rows.all().iter().try_for_each(|(row, _)| pass(&mut self.steps, row, &mut self.drafter))?;
        self.is_written = true;
        Ok(())
    }

    pub fn stage(&mut self, flow: &mut Flow) -> Result<()> {
        self.is_written = false;
        for step in &mut self.steps {
            flow.nodes[step.node].operator.learn_from(&mut *step.mapper)?;
        }
        Sink::of(&mut flow.nodes[self.sink]).expect("it was one before").stage(&mut self.drafter, flow.output)
    }
}

fn pass(steps: &mut [Step], row: &[Datum], drafter: &mut Drafter) -> Result<()> {
    let Some((step, later)) = steps.split_first_mut() else { return drafter.write(row) };
    step.results.clear();
    step.mapper.map(row, 1, &mut step.results)?;
    step.results.all().iter().try_for_each(|(row, _)| pass(later, row, drafter))
}
