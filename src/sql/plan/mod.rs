//! Turns statements into trees of relational operators, whose expressions are typed and ready to run.
//!
//! The `script` is walked with a `catalog`. Each `query` is planned from its `from` clause outwards, with its
//! expressions going through `bind`. Then `optimize` settles how joins run, and which columns are needed.
//! A job knows a plan and its state by their `identity`.

mod aggregate_names;
mod aggregates;
mod aliases;
mod alter;
mod bind;
pub mod catalog;
mod condition;
mod declare;
mod dependent;
mod explain;
pub mod expr;
mod from;
pub mod functions;
mod grouping;
pub mod identity;
mod insert;
mod join_order;
pub mod lineage;
mod optimize;
mod order;
pub mod over;
mod planner;
mod properties;
mod query;
pub mod recognize;
pub mod refresh;
mod schema;
pub mod script;
mod set;
mod show;
pub mod standalone;
mod subquery;
mod whole_key;
mod window;

use std::sync::Arc;

use catalog::Table;
use expr::Expr;
use over::{Numbering, Over};
use recognize::Recognize;

use crate::sql::syntax::At;
use crate::sql::syntax::ast::JoinKind;
use crate::sql::value::{Length, Type};

#[derive(Clone)]
pub struct Plan {
    pub op: Op,
    pub inputs: Vec<Plan>,
    pub fields: Vec<Field>,
    pub at: At,
}

#[derive(Clone)]
pub struct Field {
    pub table: Option<String>,
    /// Empty for one that no name refers to.
    pub name: String,
    pub ty: Type,
    pub role: Role,
    /// That of the table's column which it comes from unchanged.
    pub length: Length,
    /// In a subquery that has outer columns among its own, how many queries out this one is from. Nearer ones hide it.
    pub depth: usize,
}

#[derive(Clone, PartialEq)]
pub enum Role {
    Plain,
    /// A time that the watermark speaks of.
    Event,
    /// It stands for the time of processing, and holds NULL so that a retraction equals its row.
    Processing,
    /// A window's start (0), end (1) or last moment (2).
    Window(Arc<Window>, usize),
}

/// All in microseconds.
#[derive(Clone, Debug, PartialEq)]
pub struct Window {
    pub shape: Shape,
    pub offset: i64,
    /// Whether its time is an instant, which it takes by the local clock.
    pub is_zoned: bool,
    pub is_processing: bool,
    /// Whether a watermark or the clock closes it. In batch mode, any time can have windows that are plain columns.
    pub closes: bool,
    pub partition: Option<Vec<usize>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    /// A tumbling window slides by its size.
    Hop {
        slide: i64,
        size: i64,
    },
    Cumulate {
        step: i64,
        size: i64,
    },
    Session {
        gap: i64,
    },
}

#[derive(Clone, PartialEq)]
pub enum Op {
    /// With the columns that are needed.
    Scan(Arc<Table>, Vec<bool>),
    Values(Vec<Vec<Expr>>),
    /// One row for each list.
    Project(Vec<Vec<Expr>>),
    Filter(Expr),
    Union,
    /// Adds a row's elements. An outer one keeps a row that has none.
    Unnest {
        list: Expr,
        is_outer: bool,
        /// Whether each element's number follows it.
        is_numbered: bool,
    },
    /// Adds the watermark as it stands before each row.
    Watermark,
    /// Adds the bounds of each window that the time is in, or only those of its slice.
    Window {
        time: Expr,
        window: Arc<Window>,
        is_sliced: bool,
    },
    Aggregate(Aggregation),
    /// Its input's rows, or these constants for as long as that has none.
    Otherwise(Vec<Expr>),
    Join(Join),
    Lookup(Lookup),
    Rank(Rank),
    Over(Over),
    Recognize(Recognize),
    /// Holds each row back until the watermark has passed its first key, which is its time.
    SortByTime(Vec<SortKey>),
    /// Gives all rows at the end of the input, and adds their places.
    Sort(Vec<SortKey>),
    /// Turns upserts and deletes by these columns into a complete changelog.
    Normalize(Vec<usize>),
}

/// A value, whether it descends, and whether NULL comes first.
pub type SortKey = (Expr, bool, bool);

#[derive(Clone, PartialEq)]
pub struct Aggregation {
    pub keys: Vec<Expr>,
    pub calls: Vec<Aggregate>,
    pub closing: Option<Closing>,
    /// Whether `--migrate` has left unknown values in the job. Only a run sets it.
    pub meets_unknowns: bool,
}

/// Groups that a window's end closes.
#[derive(Clone, PartialEq)]
pub struct Closing {
    pub window: Arc<Window>,
    /// Which keys are the window's start, end and last moment.
    pub keys: [Option<usize>; 3],
    /// Whether a row comes once, with the bounds of its slide or of the first of its cumulating windows.
    pub is_sliced: bool,
    /// Whether a group is given with each commit while it is open, like one of no window.
    pub fires_early: bool,
}

#[derive(Clone, PartialEq)]
pub struct Aggregate {
    pub function: Function,
    pub value: Expr,
    pub filter: Option<Expr>,
    pub is_distinct: bool,
    pub ty: Type,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Function {
    Count,
    Sum,
    Avg,
    Min,
    Max,
    FirstValue,
    LastValue,
    Listagg(String),
    Variance {
        is_sample: bool,
        takes_root: bool,
    },
    /// SUM or AVG of floats, in which a value that has left leaves no rounding behind.
    ExactSum {
        is_average: bool,
    },
    /// An array of the values, in the order of their arrival.
    Gather,
    /// A map from each value to its count, in the order of the values.
    Tally,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Joining {
    Pairs(JoinKind),
    /// The left rows that have a match.
    Semi,
    /// Every left row, and whether it has a match.
    Mark,
}

#[derive(Clone, PartialEq)]
pub struct Join {
    pub kind: Joining,
    /// Each side's expression, and whether NULL equals NULL.
    pub keys: Vec<([Expr; 2], bool)>,
    /// Over both sides' columns.
    pub conditions: Vec<Expr>,
    pub timing: Timing,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Timing {
    Always,
    /// Each side's time column, and the least and most by which the right's may be later.
    Interval([usize; 2], [i64; 2]),
    /// The right's version in force at the left's time.
    Versioned([usize; 2]),
}

#[derive(Clone, PartialEq)]
pub struct Lookup {
    pub table: Arc<Table>,
    /// The table's columns that must equal an expression of the input.
    pub keys: Vec<(usize, Expr)>,
    pub conditions: Vec<Expr>,
    pub is_outer: bool,
    pub used: UsedColumns,
}

/// For each of a looked-up table's columns, whether the query uses it.
#[derive(Clone, Default)]
pub struct UsedColumns(pub Vec<bool>);

/// Two lookups that differ only in this give the same rows, and share their state.
impl PartialEq for UsedColumns {
    fn eq(&self, _: &UsedColumns) -> bool {
        true
    }
}

/// Keeps each partition's first rows, and adds their numbers.
#[derive(Clone, PartialEq)]
pub struct Rank {
    pub partition: Vec<Expr>,
    pub order: Vec<SortKey>,
    pub numbering: Numbering,
    /// Of rows that tie, whether the later to arrive comes first.
    pub prefers_later: bool,
    pub offset: u64,
    pub limit: Option<u64>,
    pub is_numbered: bool,
}

impl Rank {
    /// Keeps the last row to arrive for each value of these columns of `plan`.
    pub fn latest(plan: &Plan, key: &[usize]) -> Rank {
        let partition = key.iter().map(|&at| plan.column(at)).collect();
        Rank {
            partition,
            order: Vec::new(),
            numbering: Numbering::Row,
            prefers_later: true,
            offset: 0,
            limit: Some(1),
            is_numbered: false,
        }
    }
}

impl Field {
    pub fn new(name: &str, ty: Type) -> Field {
        Field { table: None, name: name.to_owned(), ty, role: Role::Plain, length: Length::Any, depth: 0 }
    }
}

/// Equal plans give the same rows, whatever their columns are named.
impl PartialEq for Plan {
    fn eq(&self, other: &Plan) -> bool {
        let is_alike = |(a, b): (&Field, &Field)| a.ty == b.ty && a.role == b.role;
        self.op == other.op
            && self.fields.iter().zip(&other.fields).all(is_alike)
            && self.inputs == other.inputs
    }
}

impl Plan {
    /// It stands for rows that are bound against but not planned.
    pub fn shape(fields: Vec<Field>, at: At) -> Plan {
        Plan { op: Op::Values(Vec::new()), inputs: Vec::new(), fields, at }
    }

    /// One row without columns.
    pub fn one_row(at: At) -> Plan {
        Plan { op: Op::Values(vec![Vec::new()]), ..Plan::shape(Vec::new(), at) }
    }

    pub fn take(&mut self) -> Plan {
        std::mem::replace(self, Plan::shape(Vec::new(), self.at))
    }

    /// Puts `op` on top, which keeps the fields and adds some.
    pub fn then(self, op: Op, added: impl IntoIterator<Item = Field>, at: At) -> Plan {
        Plan { op, fields: self.fields.iter().cloned().chain(added).collect(), inputs: vec![self], at }
    }

    /// Adds the rows' numbers as the last column.
    pub fn ranked(self, rank: Rank, at: At) -> Plan {
        self.then(Op::Rank(rank), [Field::new("", Type::BIGINT)], at)
    }

    pub fn column(&self, at: usize) -> Expr {
        Expr::column(at, self.fields[at].ty.clone())
    }

    pub fn columns(&self) -> Vec<Expr> {
        (0..self.fields.len()).map(|at| self.column(at)).collect()
    }

    /// A column that passes through keeps its role.
    pub fn project(self, items: Vec<(Expr, String)>) -> Plan {
        let field = |(value, name): &(Expr, String)| {
            let plain = Field::new(name, value.ty.clone());
            match value.as_column().map(|at| &self.fields[at]) {
                Some(passed) => Field { role: passed.role.clone(), length: passed.length.clone(), ..plain },
                None => plain,
            }
        };
        let fields = items.iter().map(field).collect();
        let at = self.at;
        Plan {
            op: Op::Project(vec![items.into_iter().map(|item| item.0).collect()]),
            inputs: vec![self],
            fields,
            at,
        }
    }

    /// Keeps these of its columns.
    pub fn keep(self, columns: impl IntoIterator<Item = usize>) -> Plan {
        let items = columns.into_iter().map(|at| (self.column(at), self.fields[at].name.clone())).collect();
        self.project(items)
    }

    /// The tables that it reads, apart from those that it looks up.
    pub fn sources(&self) -> Vec<&Arc<Table>> {
        self.nodes()
            .into_iter()
            .filter_map(|plan| if let Op::Scan(table, _) = &plan.op { Some(table) } else { None })
            .collect()
    }

    /// Itself and all below it.
    pub fn nodes(&self) -> Vec<&Plan> {
        let mut nodes = Vec::new();
        let mut waiting = vec![self];
        while let Some(plan) = waiting.pop() {
            nodes.push(plan);
            waiting.extend(plan.inputs.iter().rev());
        }
        nodes
    }
}
