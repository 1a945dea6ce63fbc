//! Gives each operator its spaces of state: those that it had, or under `--migrate` what it takes over.

use std::collections::BTreeSet;

use anyhow::Result;

use super::Builder;
use crate::sql::plan::expr::Expr;
use crate::sql::plan::{Aggregate, Aggregation, Function, Op, Plan};
use crate::sql::run::layout::{Column, OperatorLayout};
use crate::sql::run::migration::seeds::Seed;
use crate::sql::run::migration::{Action, Take};
use crate::sql::run::queries::{Query, RECOMPUTE};
use crate::sql::run::state::{Space, space_id};
use crate::sql::syntax::refuse;
use crate::sql::value::Type;

impl<'a> Builder<'a> {
    /// The name of the next space that an operator with the identity of `plan` asks for.
    fn next_name(&self, plan: &Plan, query: &Query) -> String {
        let identity = query.identities.of_operator(plan);
        format!("{identity}-{}", self.space_counts.get(&identity).unwrap_or(&0))
    }

    /// An operator gets the spaces that its identity had. New ones are numbered in the order in which they are asked
    /// for, which for plans of version 1 must stay as it is: format 1 stored no numbers.
    pub(super) fn number_space(&mut self, plan: &Plan, query: &Query) -> Result<u32> {
        let has_saved_numbers = query.has_run
            && self.manifest.fingerprint_of_format_1().is_none()
            && self.occasion.migration.is_none();
        let name = self.next_name(plan, query);
        *self.space_counts.entry(query.identities.of_operator(plan)).or_default() += 1;
        let number = match self.manifest.spaces.get(&name) {
            Some(&number) => number,
            None if has_saved_numbers => refuse!(
                plan.at,
                "the script has been edited since the job's last run, so that this part needs state of its own; {RECOMPUTE}"
            ),
            None => self.manifest.spaces.len().max(self.spaces.len()) as u32 + 1,
        };
        self.spaces.insert(name, number);
        Ok(number)
    }

    /// `kept` is the number of the space whose state it takes over in a migration.
    pub(super) fn open_space(&self, number: u32, kept: Option<u32>, ttl: Option<i64>) -> Space {
        let space = self.state.space(space_id(self.manifest.generation, number), ttl);
        if let Some(kept) = kept.and_then(|kept| self.old_space(kept)) {
            space.copy_from(&kept);
        }
        space
    }

    fn old_space(&self, number: u32) -> Option<Space> {
        Some(self.state.space(space_id(self.occasion.migration.as_ref()?.generation, number), None))
    }

    pub(super) fn spaces<const N: usize>(&mut self, plan: &Plan, query: &Query) -> Result<[Space; N]> {
        let name = self.next_name(plan, query);
        let mut layout = self.layout_of(plan, query);
        for _ in 0..N {
            layout.spaces.push(self.number_space(plan, query)?);
        }
        let kept = self.kept(plan, query);
        let ttl = query.refresh.settings.state_ttl;
        let spaces =
            std::array::from_fn(|at| self.open_space(layout.spaces[at], kept.map(|old| old.spaces[at]), ttl));
        self.layout.operators.insert(name, layout);
        Ok(spaces)
    }

    pub(super) fn space(&mut self, plan: &Plan, query: &Query) -> Result<Space> {
        self.spaces(plan, query).map(|[space]| space)
    }

    /// The old operator whose state a migration leaves to this one as it is.
    fn kept(&self, plan: &Plan, query: &Query) -> Option<&'a OperatorLayout> {
        let decisions = &self.occasion.migration.as_ref()?.decisions;
        match decisions.action(plan)? {
            Action::Keep(old) => Some(old),
            // Its result comes out as it is filled, so one that is asked for that is filled in any case.
            Action::Fill { old, takes } => old.as_ref().filter(|old| {
                let is_same = old.stored == OperatorLayout::of(plan, query.refresh, &query.lineages).stored;
                is_same && !takes.contains(&None) && !decisions.is_asked(plan, query)
            }),
        }
    }

    /// That of the operator that is about to ask for its spaces.
    fn layout_of(&self, plan: &Plan, query: &Query) -> OperatorLayout {
        let mut layout = OperatorLayout::of(plan, query.refresh, &query.lineages);
        let name = self.next_name(plan, query);
        let earlier = match &self.manifest.layout {
            Some(saved) if self.manifest.spaces.contains_key(&name) => saved.operators.get(&name),
            _ => self.kept(plan, query),
        };
        if let Some(earlier) = earlier {
            layout.slots = layout.slots_behind(&earlier.slots);
        }
        layout
    }

    /// A GROUP BY with its aggregates in the order in which its groups store them. If that is not the plan's, it
    /// also gives the projection that puts them back.
    pub(super) fn as_stored(
        &self,
        plan: &Plan,
        aggregation: &Aggregation,
        query: &Query,
    ) -> (Aggregation, Option<Vec<Expr>>) {
        let own = OperatorLayout::of(plan, query.refresh, &query.lineages).slots;
        let slots = self.layout_of(plan, query).slots;
        let mut stored =
            Aggregation { meets_unknowns: !self.layout.doubts.is_empty(), ..aggregation.clone() };
        if slots == own {
            return (stored, None);
        }
        let place =
            |all: &[Option<Column>], slot: &Option<Column>| all.iter().position(|other| other == slot);
        let idle = Aggregate {
            function: Function::Count,
            value: Expr::null(Type::BIGINT),
            filter: None,
            is_distinct: false,
            ty: Type::BIGINT,
        };
        stored.calls = slots
            .iter()
            .map(|slot| place(&own, slot).map_or(&idle, |at| &aggregation.calls[at]).clone())
            .collect();
        let mut columns = plan.columns();
        let keys = aggregation.keys.len();
        for (column, slot) in columns[keys..].iter_mut().zip(&own) {
            *column = Expr::column(keys + place(&slots, slot).expect("each has a slot"), column.ty.clone());
        }
        (stored, Some(columns))
    }

    /// Notes how a migration fills the node that is added next.
    pub(super) fn plant(&mut self, plan: &Plan, query: &Query) {
        let Some(migration) = &self.occasion.migration else { return };
        let Some(action) = migration.decisions.action(plan) else { return };
        let mut seeds = Vec::new();
        let mut open = BTreeSet::new();
        match action {
            Action::Keep(_) if migration.decisions.is_asked(plan, query) => seeds.push(Seed::Result),
            Action::Fill { old, takes } if self.kept(plan, query).is_none() => {
                for (side, takes) in takes.iter().enumerate() {
                    match old.as_ref().zip(takes.as_ref()) {
                        Some((old, takes)) => seeds.extend(self.stored_rows(plan, old, side, takes)),
                        None => open.extend([side]),
                    }
                }
            }
            _ => {}
        }
        self.seeds.seeds.insert(self.built.nodes.len(), seeds);
        self.seeds.open_ports.insert(self.built.nodes.len(), open);
    }

    fn stored_rows(&self, plan: &Plan, old: &OperatorLayout, side: usize, takes: &[Take]) -> Option<Seed> {
        let prefers_later = matches!(&plan.op, Op::Rank(rank) if rank.prefers_later);
        Some(Seed::Rows {
            kind: old.kind,
            space: self.old_space(old.spaces[0])?,
            side,
            prefers_later,
            takes: takes.to_vec(),
        })
    }
}
