//! Decides for each operator where its state comes from.
//!
//! Invariant: whatever an operator holds afterwards is what a later retraction will bring, unknown values included.

use std::collections::{BTreeSet, HashMap, HashSet};

use anyhow::Result;

use super::past::{self, Known, Past, Supply, require_known};
use crate::sql::connect::Flow;
use crate::sql::plan::identity::Identity;
use crate::sql::plan::{Aggregate, Aggregation, Function, Joining, Op, Plan, lineage};
use crate::sql::run::layout::{Column, Kind, Layout, OperatorLayout, doubt};
use crate::sql::run::queries::Query;
use crate::sql::syntax::ast::JoinKind;
use crate::sql::syntax::refuse;

/// How much is computed again for the sake of a value that would be unknown otherwise.
#[derive(Clone, Copy, PartialEq)]
pub enum Effort {
    Least,
    FromState,
    FromInput,
    /// All that the stored rows allow, needed or not.
    Everything,
}

/// Where a column of a stored row has its value from.
#[derive(Clone, Copy, PartialEq)]
pub enum Take {
    Column(usize),
    Null,
    Unknown,
}

pub enum Action {
    /// It goes on with the state of this operator.
    Keep(OperatorLayout),
    /// It starts empty. Each input brings all its rows, or else they are taken from what `old` has stored of it.
    Fill { old: Option<OperatorLayout>, takes: Vec<Option<Vec<Take>>> },
}

#[derive(Default)]
pub struct Decisions {
    actions: HashMap<*const Plan, Action>,
    /// The operators whose whole result is asked for. Equal ones may run as one, so it goes by their identities.
    asked: HashSet<Identity>,
    /// See [`Layout::doubts`].
    pub doubts: BTreeSet<String>,
    pub notes: Vec<String>,
    /// How many things the results will lack.
    pub losses: usize,
}

impl Decisions {
    pub fn is_asked(&self, plan: &Plan, query: &Query) -> bool {
        self.asked.contains(&query.identities.of_operator(plan))
    }

    pub fn action(&self, plan: &Plan) -> Option<&Action> {
        self.actions.get(&std::ptr::from_ref(plan))
    }

    /// Has `plan` give all its rows.
    pub(super) fn ask(&mut self, plan: &Plan, query: &Query) {
        if plan.has_state() {
            self.asked.insert(query.identities.of_operator(plan));
        } else {
            plan.inputs.iter().for_each(|input| self.ask(input, query));
        }
    }
}

pub struct Planner<'a> {
    pub layout: &'a Layout,
    pub reread: &'a BTreeSet<String>,
    pub effort: Effort,
    pub has_long_key: &'a dyn Fn(u32) -> Result<bool>,
    pub decisions: Decisions,
}

fn label(plan: &Plan) -> &'static str {
    match (&plan.op, Kind::of(plan)) {
        (_, Kind::Groups) => "GROUP BY",
        (_, Kind::Windows) => "open windows",
        (Op::Normalize(_), _) => "rows by key",
        (Op::Rank(_), _) => "ranking",
        (Op::Join(_), _) => "join",
        (Op::Over(_), _) => "OVER",
        (Op::Recognize(_), _) => "MATCH_RECOGNIZE",
        (Op::Lookup(_), _) => "lookup",
        _ => "operator",
    }
}

/// Stored rows come again in no order.
fn minds_arrival(call: &Aggregate) -> bool {
    matches!(
        call.function,
        Function::FirstValue | Function::LastValue | Function::Listagg(_) | Function::Gather
    )
}

impl Planner<'_> {
    pub fn walk(&mut self, plan: &Plan, query: &Query) -> Result<Past> {
        let supply = |is_renewed| if is_renewed { Supply::Renewed } else { Supply::Gone };
        match &plan.op {
            Op::Scan(table, _) => return Ok(Past::known(supply(self.reread.contains(&table.name)), plan)),
            Op::Values(_) => return Ok(Past::known(supply(query.starts_afresh(self.reread)), plan)),
            _ => {}
        }
        let inputs = plan.inputs.iter().map(|input| self.walk(input, query)).collect::<Result<Vec<_>>>()?;
        if !plan.has_state() {
            return past::of_mapping(plan, &inputs);
        }
        let new = OperatorLayout::of(plan, query.refresh, &query.lineages);
        let old = self.old_operator(&new);
        let (action, mut past) = match (&plan.op, new.kind) {
            (Op::Aggregate(aggregation), _) => self.groups(plan, aggregation, &inputs[0], &new, old)?,
            (_, Kind::Other) => Planner::other(plan, &inputs, &new, old)?,
            _ => self.rows(plan, &inputs, &new, old)?,
        };
        // Rows that have outlived their time are still in the sink.
        if past.supply == Supply::Stored && query.refresh.settings.state_ttl.is_some() {
            past.supply = Supply::Gone;
        }
        let mut verb = "keeps";
        if let Action::Fill { takes, .. } = &action {
            for (input, _) in plan.inputs.iter().zip(takes).filter(|(_, takes)| takes.is_none()) {
                self.decisions.ask(input, query);
                verb = "rebuilds";
            }
        }
        self.decisions.notes.push(format!("{verb} the {} at {}", label(plan), plan.at));
        self.decisions.actions.insert(plan, action);
        Ok(past)
    }

    /// Of those that gave the same rows, the one that has the most of what is needed now.
    fn old_operator(&self, new: &OperatorLayout) -> Option<OperatorLayout> {
        let ids = |layout: &OperatorLayout| -> HashSet<String> {
            layout
                .stored
                .iter()
                .flatten()
                .chain(layout.slots.iter().flatten())
                .map(|column| column.id.clone())
                .collect()
        };
        let needed = ids(new);
        let alike = self.layout.operators.values().filter(|old| old.rows == new.rows && old.kind == new.kind);
        alike.max_by_key(|old| (ids(old).intersection(&needed).count(), old.stored == new.stored)).cloned()
    }

    /// How well a column is known that stays as it is stored.
    fn as_stored(&self, operator: &OperatorLayout, column: &Column) -> Known {
        if self.layout.doubts.contains(&doubt(&operator.rows, &column.id)) { Known::Some } else { Known::All }
    }

    fn note_doubts<'c>(
        &mut self,
        operator: &OperatorLayout,
        columns: impl Iterator<Item = &'c Column>,
        known: &[Known],
    ) {
        for (column, _) in columns.zip(known).filter(|(_, known)| **known != Known::All) {
            self.decisions.doubts.insert(doubt(&operator.rows, &column.id));
        }
    }

    fn groups(
        &mut self,
        plan: &Plan,
        aggregation: &Aggregation,
        input: &Past,
        new: &OperatorLayout,
        old: Option<OperatorLayout>,
    ) -> Result<(Action, Past)> {
        require_known(plan, &aggregation.keys, input)?;
        let of_call = |call: &Aggregate| {
            call.filter.iter().chain([&call.value]).map(|value| input.of_value(value)).max()
        };
        let computed: Vec<_> = aggregation
            .calls
            .iter()
            .map(|call| of_call(call).unwrap_or(Known::All).min(Known::Some))
            .collect();
        let had = old.as_ref().map_or(0, |old| old.slots.len());
        let slots = new.slots_behind(old.as_ref().map_or(&[], |old| &old.slots));
        let is_new = |slot: &Option<Column>| slots[had..].contains(slot);
        let gains = new.slots.iter().zip(&computed).any(|(slot, known)| is_new(slot) && *known == Known::All);
        let can_rebuild = input.supply == Supply::Stored
            && new.kind == Kind::Groups
            && !aggregation.calls.iter().any(minds_arrival);
        let is_worth_it = self.effort == Effort::Everything || (gains && self.effort != Effort::Least);
        let (action, supply, calls) = match old {
            _ if input.supply == Supply::Renewed => (None, Supply::Renewed, computed),
            None if can_rebuild => (None, Supply::Renewed, computed),
            Some(_) if can_rebuild && is_worth_it => (None, Supply::Renewed, computed),
            None => refuse!(
                plan.at,
                "the keys of this GROUP BY are new, or the rows that go into it, so its old state is of no use"
            ),
            Some(old) => {
                let known = |slot: &Option<Column>| match slot {
                    Some(call) if !is_new(slot) => self.as_stored(&old, call),
                    _ => Known::None,
                };
                let calls: Vec<_> = new.slots.iter().map(known).collect();
                // Of a long key only a digest is stored.
                let can_give = new.kind == Kind::Groups && !(self.has_long_key)(old.spaces[0])?;
                (Some(Action::Keep(old)), if can_give { Supply::Stored } else { Supply::Gone }, calls)
            }
        };
        self.note_doubts(new, new.slots.iter().flatten(), &calls);
        let columns = [vec![Known::All; aggregation.keys.len()], calls].concat();
        Ok((action.unwrap_or(Action::Fill { old: None, takes: vec![None] }), Past { supply, columns }))
    }

    /// For a join, a rank or a table's rows by key, which store their inputs' rows.
    fn rows(
        &mut self,
        plan: &Plan,
        inputs: &[Past],
        new: &OperatorLayout,
        old: Option<OperatorLayout>,
    ) -> Result<(Action, Past)> {
        let mut takes = Vec::new();
        let mut sides = Vec::new();
        for (side, input) in inputs.iter().enumerate() {
            let own = self.takes(plan, side, input, new, old.as_ref())?;
            let known = |(take, column): (&Take, &Column)| match take {
                Take::Column(_) => self.as_stored(new, column),
                Take::Null => Known::All,
                Take::Unknown => Known::None,
            };
            let columns = own
                .as_ref()
                .map_or(input.columns.clone(), |own| own.iter().zip(&new.stored[side]).map(known).collect());
            self.note_doubts(new, new.stored[side].iter(), &columns);
            sides.push(columns);
            takes.push(own);
        }
        let width = sides[0].len();
        let mut past = Past { supply: Supply::Stored, columns: sides.concat() };
        for (side, value) in plan.op.expressions() {
            require_known(plan, [&value.moved((side * width) as isize)], &past)?;
        }
        if takes.contains(&None) {
            past.supply = Supply::Renewed;
        }
        let mut is_whole =
            !matches!(&plan.op, Op::Rank(rank) if plan.is_by_window(&rank.partition)) || takes[0].is_none();
        if let Op::Join(join) = &plan.op {
            let keeps_unmatched = match join.kind {
                Joining::Pairs(JoinKind::Inner) | Joining::Semi => [false, false],
                Joining::Pairs(JoinKind::Left) | Joining::Mark => [true, false],
                Joining::Pairs(JoinKind::Right) => [false, true],
                Joining::Pairs(JoinKind::Full) => [true, true],
            };
            // Such a side's rows with a NULL key have been given, and not stored.
            is_whole = (0..2).all(|side| !keeps_unmatched[side] || takes[side].is_none());
            for (at, known) in past.columns.iter_mut().enumerate() {
                // Beside a row without a match, this side's columns are NULL, and not unknown.
                if keeps_unmatched[usize::from(at < width)] {
                    *known = Known::Some.min(*known);
                }
            }
            if !matches!(join.kind, Joining::Pairs(_)) {
                past.columns.truncate(width);
            }
        }
        past.columns.resize(plan.fields.len(), Known::All);
        if !is_whole {
            if inputs.iter().any(|input| input.supply == Supply::Renewed) {
                refuse!(plan.at, "this outer join cannot give its earlier rows again");
            }
            past.supply = Supply::Gone;
        }
        Ok((Action::Fill { old, takes }, past))
    }

    /// How the rows of one input are made of those that were stored. `None` if the input is to bring them.
    fn takes(
        &self,
        plan: &Plan,
        side: usize,
        input: &Past,
        new: &OperatorLayout,
        old: Option<&OperatorLayout>,
    ) -> Result<Option<Vec<Take>>> {
        let is_stored = input.supply == Supply::Stored;
        if input.supply == Supply::Renewed
            || (is_stored && (old.is_none() || self.effort == Effort::Everything))
        {
            return Ok(None);
        }
        let Some(old) = old else {
            refuse!(
                plan.at,
                "this {} is new, or its conditions, or the rows that go into it, so its old state is of no use",
                label(plan)
            )
        };
        let blank = lineage::blank().to_string();
        let take = |column: &Column| match old.stored[side].iter().position(|own| own.id == column.id) {
            _ if column.id == blank => Take::Null,
            Some(at) => Take::Column(at),
            None => Take::Unknown,
        };
        let takes: Vec<_> = new.stored[side].iter().map(take).collect();
        let lost = takes
            .iter()
            .zip(&input.columns)
            .position(|(take, known)| *take == Take::Unknown && *known != Known::None);
        let Some(lost) = lost else { return Ok(Some(takes)) };
        // An upsert finds its row by the key alone.
        let must_match = plan.inputs[side].flow() != Flow::Inserts && !matches!(plan.op, Op::Normalize(_));
        if is_stored && (must_match || self.effort != Effort::Least) {
            return Ok(None);
        }
        if must_match {
            refuse!(
                plan.at,
                "this {} has not stored {}, so a later retraction would not find its row",
                label(plan),
                plan.inputs[side].fields[lost].name
            );
        }
        Ok(Some(takes))
    }

    /// Any other keeps its state as it is, or gets all its rows again.
    fn other(
        plan: &Plan,
        inputs: &[Past],
        new: &OperatorLayout,
        old: Option<OperatorLayout>,
    ) -> Result<(Action, Past)> {
        let is_known = inputs.iter().flat_map(|input| &input.columns).all(|known| *known == Known::All);
        let count = |supply| inputs.iter().filter(|input| input.supply == supply).count();
        match old.filter(|old| old.stored == new.stored) {
            _ if is_known && count(Supply::Renewed) == inputs.len() => Ok((
                Action::Fill { old: None, takes: vec![None; inputs.len()] },
                Past::known(Supply::Renewed, plan),
            )),
            Some(old) if is_known && count(Supply::Renewed) == 0 => {
                Ok((Action::Keep(old), Past::known(Supply::Gone, plan)))
            }
            _ => refuse!(
                plan.at,
                "the state of this {} cannot be carried over to other rows or columns",
                label(plan)
            ),
        }
    }
}
