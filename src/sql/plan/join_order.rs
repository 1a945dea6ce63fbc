//! Orders inner joins so that none is a cross product without need.
//!
//! `FROM a, b, c WHERE a.x = c.x AND b.y = c.y` would pair every row of `a` with every row of `b`. Joining `c` second
//! gives each join a key. Nothing is known of the tables' sizes, so an order that has keys stays as it is written.

use super::expr::{EQUAL, Expr};
use super::{Join, Joining, Op, Plan, Timing};
use crate::sql::syntax::ast::JoinKind;

const INNER: Joining = Joining::Pairs(JoinKind::Inner);

/// Inner joins as one list of inputs, and conditions over all their columns in that order.
#[derive(Default)]
struct Joined<'a> {
    inputs: Vec<&'a Plan>,
    /// For each column, the number of its input.
    owners: Vec<usize>,
    conditions: Vec<Expr>,
    /// The joins that have no key, as they are written.
    products: usize,
}

fn inner_join(plan: &Plan) -> Option<&Join> {
    match &plan.op {
        Op::Join(join) if join.kind == INNER && join.timing == Timing::Always => Some(join),
        _ => None,
    }
}

fn sides(condition: &Expr) -> Option<[&Expr; 2]> {
    let is_equality = condition.kind == EQUAL || condition.callee() == "IS NOT DISTINCT FROM";
    is_equality.then(|| [&condition.args[0], &condition.args[1]])
}

impl<'a> Joined<'a> {
    fn add(&mut self, plan: &'a Plan) {
        let start = self.owners.len();
        let Some(join) = inner_join(plan) else {
            self.owners.resize(start + plan.fields.len(), self.inputs.len());
            self.inputs.push(plan);
            return;
        };
        self.add(&plan.inputs[0]);
        let middle = self.owners.len();
        self.add(&plan.inputs[1]);
        let conditions: Vec<_> =
            join.conditions.iter().map(|condition| condition.moved(start as isize)).collect();
        let crosses = |[a, b]: [&Expr; 2]| {
            let is_left = |value: &Expr| !value.is_within(middle..) && value.is_within(..middle);
            let is_right = |value: &Expr| !value.is_within(..middle) && value.is_within(middle..);
            (is_left(a) && is_right(b)) || (is_left(b) && is_right(a))
        };
        // A bound in time keeps a join small too, and would be lost behind a regular join.
        let is_bounded = join.interval(&plan.fields, plan.inputs[0].fields.len()).is_some();
        self.products += usize::from(!is_bounded && !conditions.iter().filter_map(sides).any(crosses));
        self.conditions.extend(conditions);
    }

    fn inputs_of(&self, value: &Expr) -> Vec<usize> {
        let mut used = vec![false; self.owners.len()];
        value.mark_columns(&mut used);
        let mut inputs: Vec<_> = (0..used.len()).filter(|&at| used[at]).map(|at| self.owners[at]).collect();
        inputs.dedup();
        inputs
    }

    /// Each time, the first input that a key ties to those before it. Also gives the number of joins without one.
    fn order(&self) -> (Vec<usize>, usize) {
        let keys: Vec<_> = self
            .conditions
            .iter()
            .filter_map(sides)
            .map(|sides| sides.map(|side| self.inputs_of(side)))
            .collect();
        let mut order = vec![0];
        let mut is_joined = vec![false; self.inputs.len()];
        is_joined[0] = true;
        let mut products = 0;
        while let Some(first) = is_joined.iter().position(|is_joined| !is_joined) {
            let tied = |known: &[usize], new: &[usize]| match new {
                &[new] if !is_joined[new] && !known.is_empty() && known.iter().all(|&at| is_joined[at]) => {
                    Some(new)
                }
                _ => None,
            };
            let next = keys.iter().filter_map(|[a, b]| tied(a, b).or(tied(b, a))).min();
            products += usize::from(next.is_none());
            is_joined[next.unwrap_or(first)] = true;
            order.push(next.unwrap_or(first));
        }
        (order, products)
    }
}

impl Plan {
    /// The same rows from its joins in another order, if that has fewer cross products.
    pub fn with_joins_reordered(&self) -> Option<Plan> {
        inner_join(self)?;
        let mut joined = Joined::default();
        joined.add(self);
        if joined.products == 0 {
            return None;
        }
        let (order, products) = joined.order();
        if products >= joined.products {
            return None;
        }

        let mut places = vec![0; joined.owners.len()];
        let mut columns: Vec<_> = (0..places.len()).collect();
        columns.sort_by_key(|&column| order.iter().position(|&input| input == joined.owners[column]));
        for (place, &column) in columns.iter().enumerate() {
            places[column] = place;
        }
        let mut plan = joined.inputs[order[0]].clone();
        for &input in &order[1..] {
            plan = plan.join(joined.inputs[input].clone(), INNER, Vec::new(), self.at);
        }
        for condition in &joined.conditions {
            plan = plan.filter(
                condition.rewrite(&mut |part| Some(Expr::column(places[part.as_column()?], part.ty.clone()))),
            );
        }
        Some(Plan { fields: self.fields.clone(), ..plan.keep(places) })
    }
}
