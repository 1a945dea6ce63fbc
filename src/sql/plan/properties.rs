//! What can be told of a plan's rows.

use super::expr::Expr;
use super::over::{Numbering, Over};
use super::recognize::Recognize;
use super::{Aggregation, Joining, Op, Plan, Timing};
use crate::sql::connect::Flow;
use crate::sql::syntax::ast::JoinKind;

impl Aggregation {
    /// Whether a window's end gives each group, for good.
    pub fn is_given_once(&self) -> bool {
        self.closing.as_ref().is_some_and(|closing| !closing.fires_early)
    }
}

impl Plan {
    /// Whether it takes rows back.
    pub fn flow(&self) -> Flow {
        let of_inputs = self.inputs.iter().map(Plan::flow).max().unwrap_or(Flow::Inserts);
        match &self.op {
            Op::Scan(table, _) => table.flow,
            Op::Normalize(_) | Op::Otherwise(_) => Flow::Updates,
            Op::Aggregate(aggregation) if aggregation.is_given_once() => Flow::Inserts,
            Op::Over(Over { is_running: false, .. }) | Op::Recognize(Recognize { is_running: false, .. }) => {
                Flow::Updates
            }
            Op::Aggregate(aggregation) if !aggregation.calls.is_empty() => Flow::Updates,
            Op::Join(join) => match (join.timing, join.kind) {
                (Timing::Versioned(_), _) => self.inputs[0].flow(),
                (Timing::Interval(..), _) | (_, Joining::Pairs(JoinKind::Inner) | Joining::Semi) => of_inputs,
                _ => Flow::Updates,
            },
            Op::Rank(rank) if !rank.order.is_empty() || rank.prefers_later => {
                if self.is_by_window(&rank.partition) { of_inputs } else { Flow::Updates }
            }
            _ => of_inputs,
        }
    }

    /// Whether these keys hold the end of a window whose rows all come at once.
    pub fn is_by_window(&self, keys: &[Expr]) -> bool {
        let input = &self.inputs[0];
        let is_end = |at: usize| matches!(input.fields[at].role, super::Role::Window(_, 1));
        let is_closed =
            |plan: &&Plan| matches!(&plan.op, Op::Aggregate(aggregation) if aggregation.is_given_once());
        let first_stateful =
            input.nodes().into_iter().find(|plan| !matches!(plan.op, Op::Project(_) | Op::Filter(_)));
        keys.iter().filter_map(Expr::as_column).any(is_end) && first_stateful.as_ref().is_some_and(is_closed)
    }

    /// Whether its rows still come in step with the watermark.
    pub fn is_timely(&self) -> bool {
        match &self.op {
            Op::Scan(table, _) => table.watermark.is_some(),
            Op::Join(join) if join.timing == Timing::Always => false,
            Op::Aggregate(aggregation) if !aggregation.is_given_once() => false,
            Op::Over(Over { is_running: false, .. }) | Op::Recognize(Recognize { is_running: false, .. }) => {
                false
            }
            _ => self.inputs.iter().all(Plan::is_timely),
        }
    }

    /// Columns whose values no two of its rows share, if it is known to have such.
    pub fn key(&self) -> Option<Vec<usize>> {
        let of_input = |at: usize| self.inputs[at].key();
        match &self.op {
            Op::Scan(table, _) => {
                Some(table.key.clone()).filter(|key| !key.is_empty() && table.flow != Flow::Inserts)
            }
            Op::Normalize(key) => Some(key.clone()),
            Op::Aggregate(aggregation) => Some((0..aggregation.keys.len()).collect()),
            Op::Project(rows) if rows.len() == 1 => of_input(0)?
                .iter()
                .map(|&at| rows[0].iter().position(|value| value.as_column() == Some(at)))
                .collect(),
            Op::Filter(_) | Op::Lookup(_) | Op::Otherwise(_) | Op::Watermark => of_input(0),
            Op::Over(_) | Op::Sort(_) | Op::SortByTime(_) => of_input(0),
            Op::Rank(rank) if rank.numbering != Numbering::Row => of_input(0),
            Op::Rank(rank) => {
                let number = (rank.limit != Some(rank.offset + 1)).then_some(self.fields.len() - 1);
                rank.partition.iter().map(Expr::as_column).chain(number.map(Some)).collect()
            }
            Op::Join(join) => {
                // Asking an input twice would double the work with each join.
                let [left, right] = [0, 1].map(of_input);
                let is_matched_once = |side: usize, key: &Option<Vec<usize>>| {
                    let is_equated =
                        |at: &usize| join.keys.iter().any(|own| own.0[side].as_column() == Some(*at));
                    key.as_ref().is_some_and(|key| key.iter().all(is_equated))
                };
                let width = self.inputs[0].fields.len();
                let moved = right.as_ref().map(|key| key.iter().map(|at| at + width).collect::<Vec<_>>());
                match join.kind {
                    Joining::Semi | Joining::Mark => left,
                    Joining::Pairs(JoinKind::Inner | JoinKind::Left) if is_matched_once(1, &right) => left,
                    Joining::Pairs(JoinKind::Inner | JoinKind::Right) if is_matched_once(0, &left) => moved,
                    Joining::Pairs(_) => Some([left?, moved?].concat()),
                }
            }
            _ => None,
        }
    }

    pub fn is_unique_by(&self, columns: &[usize]) -> bool {
        self.key().is_some_and(|key| key.iter().all(|at| columns.contains(at)))
    }

    /// Whether it must remember what it made of each row, since it could not make the same again to take it back.
    pub fn remembers(&self) -> bool {
        let is_volatile = match &self.op {
            Op::Project(rows) => rows.iter().flatten().any(Expr::is_volatile),
            Op::Filter(value) | Op::Unnest { list: value, .. } | Op::Window { time: value, .. } => {
                value.is_volatile()
            }
            other => matches!(other, Op::Lookup(_) | Op::Watermark),
        };
        is_volatile && self.flow() != Flow::Inserts
    }

    /// Whether its rows follow from its tables' rows alone, so that a copy of it would give the same.
    pub fn is_repeatable(&self) -> bool {
        self.nodes().iter().all(|plan| {
            !matches!(plan.op, Op::Values(_) | Op::Lookup(_))
                && !plan.op.expressions().iter().any(|(_, value)| value.is_volatile())
        })
    }

    /// Whether it only gives its input's columns other names.
    pub fn changes_nothing(&self) -> bool {
        let Op::Project(rows) = &self.op else { return false };
        let columns = (0..self.inputs[0].fields.len()).map(Some);
        matches!(&rows[..], [row] if row.iter().map(Expr::as_column).eq(columns))
    }

    pub fn has_state(&self) -> bool {
        matches!(self.op, Op::Aggregate(_) | Op::Otherwise(_) | Op::Join(_) | Op::Rank(_) | Op::Normalize(_))
            || matches!(self.op, Op::Over(_) | Op::Recognize(_) | Op::Sort(_) | Op::SortByTime(_))
            || self.remembers()
    }
}
