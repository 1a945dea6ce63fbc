//! What a job notes of its state, for those who come without the script that laid it out: `--migrate` and `forget`.
//!
//! Rows and columns are named as in [`lineage`](crate::sql::plan::lineage). No text of the script is kept, since it
//! may hold passwords.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::sql::connect::Flow;
use crate::sql::plan::identity::Identity;
use crate::sql::plan::lineage::Lineages;
use crate::sql::plan::over::Numbering;
use crate::sql::plan::refresh::Refresh;
use crate::sql::plan::{Op, Plan, Timing};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Layout {
    /// By the name of each one's first space.
    pub operators: BTreeMap<String, OperatorLayout>,
    pub queries: Vec<QueryLayout>,
    /// The stored columns in which some rows have an unknown value, each named by [`doubt`].
    pub doubts: BTreeSet<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Groups,
    Windows,
    /// One row for each key.
    Latest,
    TopN,
    Join,
    Other,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct OperatorLayout {
    pub kind: Kind,
    /// The rows that it gives, under the zone that it computes in.
    pub rows: String,
    pub spaces: Vec<u32>,
    /// The columns of each input. Of groups, their keys.
    pub stored: Vec<Vec<Column>>,
    /// A group's aggregates, in the order in which it stores them. One that the query has lost keeps its place.
    pub slots: Vec<Option<Column>>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Column {
    pub id: String,
    /// The name of the table's column that it has its values from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct QueryLayout {
    pub identity: String,
    pub name: String,
    /// The number of its sink.
    pub sink: u32,
    pub rows: String,
    /// Each one's name in the sink, and what it holds.
    pub columns: Vec<(String, Column)>,
    pub key: Option<Vec<usize>>,
    /// The space of the folders that wait for their mark.
    pub markers: Option<u32>,
}

/// Names a column of the `rows` that an operator gives or stores.
pub fn doubt(rows: &str, column: &str) -> String {
    format!("{rows} {column}")
}

impl Kind {
    pub fn of(plan: &Plan) -> Kind {
        match &plan.op {
            Op::Aggregate(aggregation) if aggregation.closing.is_some() => Kind::Windows,
            Op::Aggregate(_) => Kind::Groups,
            Op::Normalize(_) => Kind::Latest,
            Op::Rank(rank) => {
                let keeps_one = (rank.numbering, rank.offset, rank.limit) == (Numbering::Row, 0, Some(1));
                let only_gains = plan.inputs[0].flow() == Flow::Inserts;
                if keeps_one && only_gains && !plan.is_by_window(&rank.partition) {
                    Kind::Latest
                } else {
                    Kind::TopN
                }
            }
            Op::Join(join) if join.timing == Timing::Always => Kind::Join,
            _ => Kind::Other,
        }
    }
}

fn columns(ids: &[Identity], lineages: &Lineages) -> Vec<Column> {
    ids.iter().map(|&id| Column { id: id.to_string(), source: lineages.source(id) }).collect()
}

fn rows(plan: &Plan, refresh: &Refresh, lineages: &Lineages) -> String {
    format!("{} {}", lineages.of_plan(plan).rows, refresh.settings.zone.describe())
}

impl OperatorLayout {
    /// That of a new operator, which has no spaces yet.
    pub fn of(plan: &Plan, refresh: &Refresh, lineages: &Lineages) -> OperatorLayout {
        let mut stored: Vec<_> =
            plan.inputs.iter().map(|input| columns(&lineages.of_plan(input).columns, lineages)).collect();
        let mut slots = Vec::new();
        if let Op::Aggregate(aggregation) = &plan.op {
            let (keys, calls) = lineages.of_plan(plan).columns.split_at(aggregation.keys.len());
            stored = vec![columns(keys, lineages)];
            slots = columns(calls, lineages).into_iter().map(Some).collect();
        }
        OperatorLayout {
            kind: Kind::of(plan),
            rows: rows(plan, refresh, lineages),
            spaces: Vec::new(),
            stored,
            slots,
        }
    }

    /// The slots of groups that were stored with `earlier` ones, and now have its own aggregates.
    pub fn slots_behind(&self, earlier: &[Option<Column>]) -> Vec<Option<Column>> {
        let mut new = self.slots.clone();
        let mut slots = Vec::new();
        for old in earlier {
            let at =
                new.iter().position(|own| own.as_ref().map(|own| &own.id) == old.as_ref().map(|old| &old.id));
            slots.push(at.and_then(|at| new.remove(at)));
        }
        [slots, new].concat()
    }
}

impl QueryLayout {
    pub fn of(refresh: &Refresh, identity: Identity, sink: u32, lineages: &Lineages) -> QueryLayout {
        let values = columns(&lineages.of_plan(&refresh.plan).columns, lineages);
        let typed = refresh.fields().iter().zip(values).map(|(field, column)| {
            (field.name.clone(), Column { id: format!("{} {}", column.id, field.ty), ..column })
        });
        QueryLayout {
            identity: identity.to_string(),
            name: refresh.name.clone(),
            sink,
            rows: rows(&refresh.plan, refresh, lineages),
            columns: typed.collect(),
            key: refresh.key.clone(),
            markers: None,
        }
    }

    /// What its key's columns hold.
    pub fn key_ids(&self) -> Option<Vec<&str>> {
        self.key.as_ref()?.iter().map(|&at| Some(&*self.columns.get(at)?.1.id)).collect()
    }
}
