//! Names rows and columns by what they mean, so that `--migrate` can tell what an edit has left as it was.
//!
//! An `identity` changes with the layout of any state below it, and with each aggregate beside it. Here a GROUP BY
//! with one more aggregate still gives the same rows, and its other columns the same values. So does a join whose
//! rows are wider.
//!
//! Jobs store these names too, so they must never change.

use std::collections::{BTreeMap, HashMap};

use super::identity::{
    Identities, Identity, Lineage, all_typed, of_aggregate, of_aggregation, of_join, of_plan, of_rank,
    of_table, tag,
};
use super::{Aggregation, Join, Joining, Op, Plan, Timing};
use crate::sql::connect::Flow;

/// For each table, whether each column is read. The others are NULL in its rows.
pub type ReadColumns = BTreeMap<String, Vec<bool>>;

/// Those of each part of one query's plan.
pub struct Lineages {
    by_plan: HashMap<*const Plan, Lineage>,
    /// The name of the table's column that a column has its values from.
    sources: HashMap<Identity, String>,
}

/// The name of a column that is NULL in every row.
pub fn blank() -> Identity {
    tag("null")
}

impl Lineages {
    pub fn of(plan: &Plan, identities: &Identities, read: &ReadColumns) -> Lineages {
        let mut lineages = Lineages { by_plan: HashMap::new(), sources: HashMap::new() };
        for part in plan.nodes().into_iter().rev() {
            let lineage = lineages.trace(part, identities, read);
            lineages.by_plan.insert(part, lineage);
        }
        lineages
    }

    pub fn of_plan(&self, plan: &Plan) -> &Lineage {
        &self.by_plan[&std::ptr::from_ref(plan)]
    }

    pub fn source(&self, column: Identity) -> Option<String> {
        self.sources.get(&column).cloned()
    }

    /// `new` is the name of a column that has the values of `old`.
    fn passed_as(&mut self, new: Identity, old: Option<Identity>) -> Identity {
        if let Some(source) = old.and_then(|old| self.source(old)) {
            self.sources.insert(new, source);
        }
        new
    }

    fn trace(&mut self, plan: &Plan, identities: &Identities, read: &ReadColumns) -> Lineage {
        let inputs: Vec<_> = plan.inputs.iter().map(|input| self.of_plan(input).clone()).collect();
        let may_retract = || plan.inputs[0].flow() != Flow::Inserts;
        match &plan.op {
            Op::Scan(table, _) => {
                let mut lineage = of_table(table);
                for ((column, field), is_read) in
                    lineage.columns.iter_mut().zip(&table.fields).zip(&read[&table.name])
                {
                    self.sources.insert(*column, field.name.clone());
                    if !is_read {
                        *column = blank();
                    }
                }
                lineage
            }
            Op::Aggregate(aggregation) => self.of_groups(aggregation, &inputs[0], may_retract()),
            Op::Join(join) if join.timing == Timing::Always => self.of_pairs(join, &inputs),
            Op::Rank(rank) => {
                let rows = of_rank(rank, &inputs[0].columns).and(inputs[0].rows).number(may_retract());
                let number = if rank.is_numbered { rows.place(0) } else { blank() };
                Lineage { rows, columns: [&inputs[0].columns[..], &[number]].concat() }
            }
            Op::Normalize(key) => {
                let Lineage { rows, columns } = inputs[0].clone();
                Lineage { rows: tag("normalize").and(rows).list(key.iter().map(|&at| columns[at])), columns }
            }
            op => {
                let mut lineage = of_plan(plan, &inputs);
                if plan.has_state() {
                    lineage.rows = identities.of_operator(plan);
                }
                if let Op::Lookup(lookup) = op {
                    let found = &mut lineage.columns[inputs[0].columns.len()..];
                    for (at, (column, field)) in found.iter_mut().zip(&lookup.table.fields).enumerate() {
                        self.sources.insert(*column, field.name.clone());
                        if lookup.used.0.get(at) == Some(&false) {
                            *column = blank();
                        }
                    }
                }
                lineage
            }
        }
    }

    fn of_groups(&mut self, aggregation: &Aggregation, input: &Lineage, may_retract: bool) -> Lineage {
        let groups = Aggregation { calls: Vec::new(), ..aggregation.clone() };
        let rows = of_aggregation(&groups, &input.columns).and(input.rows).number(may_retract);
        let mut columns = Vec::new();
        for (at, key) in aggregation.keys.iter().enumerate() {
            columns.push(self.passed_as(rows.place(at), key.as_column().map(|at| input.columns[at])));
        }
        for call in &aggregation.calls {
            let own = rows.and(of_aggregate(call, &input.columns));
            columns.push(self.passed_as(own, call.value.as_column().map(|at| input.columns[at])));
        }
        Lineage { rows, columns }
    }

    fn of_pairs(&mut self, join: &Join, inputs: &[Lineage]) -> Lineage {
        let mut columns = Vec::new();
        for (side, input) in inputs.iter().enumerate() {
            for &column in &input.columns {
                let own = if column == blank() { column } else { tag("side").place(side).and(column) };
                columns.push(self.passed_as(own, Some(column)));
            }
        }
        let keys = join.keys.iter().map(|(sides, matches_null)| {
            let [left, right] = [0, 1].map(|side| all_typed(&sides[side..=side], &inputs[side].columns));
            tag("key").list(left).list(right).number(*matches_null)
        });
        let kind = of_join(&Join { keys: Vec::new(), conditions: Vec::new(), ..join.clone() }, 0);
        let rows = kind
            .and(inputs[0].rows)
            .and(inputs[1].rows)
            .list(keys)
            .list(all_typed(&join.conditions, &columns));
        if !matches!(join.kind, Joining::Pairs(_)) {
            columns.truncate(inputs[0].columns.len());
            columns.extend((join.kind == Joining::Mark).then(|| rows.place(0)));
        }
        Lineage { rows, columns }
    }
}
