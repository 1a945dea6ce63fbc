//! Random queries over the tables `a` and `b`, each with the nested loops that compute it.
//!
//! Every relation has the same two columns of integers that may be NULL, so any query can feed any other.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use super::over::Over;

pub type Cell = Option<i64>;
/// The columns `k` and `v`.
pub type Row = (Cell, Cell);
pub type Tables = [Vec<Row>; 2];

/// A piece of SQL, and what it means.
type Spelt<F> = (&'static str, F);

type Filter = fn(Row) -> bool;

const FILTERS: [Spelt<Filter>; 4] = [
    ("v > 1", |(_, v)| v > Some(1)),
    ("k IS NULL OR v <> 2", |(k, v)| k.is_none() || v.is_some_and(|v| v != 2)),
    ("NOT (MOD(k, 3) = 0)", |(k, _)| k.is_some_and(|k| k % 3 != 0)),
    ("v IS NOT NULL", |(_, v)| v.is_some()),
];

type Projection = fn(Row) -> Row;

const PROJECTIONS: [Spelt<Projection>; 3] = [
    ("k + v AS k, v", |(k, v)| (k.zip(v).map(|(k, v)| k + v), v)),
    ("MOD(k, 40) AS k, COALESCE(v, 0) AS v", |(k, v)| (k.map(|k| k % 40), v.or(Some(0)))),
    ("k, NULLIF(v, 1) AS v", |(k, v)| (k, v.filter(|&v| v != 1))),
];

type Aggregate = fn(&[Cell]) -> Cell;

pub const AGGREGATES: [Spelt<Aggregate>; 7] = [
    ("COUNT(*)", |values| Some(values.len() as i64)),
    ("COUNT(v)", |values| Some(values.iter().flatten().count() as i64)),
    ("COUNT(DISTINCT v)", |values| Some(BTreeSet::from_iter(values.iter().flatten()).len() as i64)),
    ("SUM(v)", |values| values.iter().flatten().copied().reduce(|a, b| a + b)),
    ("SUM(v) FILTER (WHERE v > 1)", |values| {
        values.iter().flatten().copied().filter(|&v| v > 1).reduce(|a, b| a + b)
    }),
    ("MIN(v)", |values| values.iter().flatten().copied().min()),
    ("MAX(v)", |values| values.iter().flatten().copied().max()),
];

type Condition = fn(Row, Row) -> bool;

const CONDITIONS: [Spelt<Condition>; 4] = [
    ("((x.k = y.k AND x.v = 1) OR (y.v = 2 AND x.k = y.k))", |x, y| {
        are_equal(x.0, y.0) && (x.1 == Some(1) || y.1 == Some(2))
    }),
    ("x.k = y.k", |x, y| are_equal(x.0, y.0)),
    ("x.k = y.k AND x.v < y.v", |x, y| are_equal(x.0, y.0) && x.1.is_some() && x.1 < y.1),
    ("x.k = y.k + 1 AND y.v <> 3", |x, y| are_equal(x.0, y.0.map(|k| k + 1)) && y.1.is_some_and(|v| v != 3)),
];

/// Whether each keeps the rows of its left and of its right side that meet none.
const JOINS: [Spelt<[bool; 2]>; 4] =
    [("", [false, false]), ("LEFT", [true, false]), ("RIGHT", [false, true]), ("FULL", [true, true])];

type SetOperation = fn(BTreeSet<Row>, BTreeSet<Row>) -> BTreeSet<Row>;

const SET_OPERATIONS: [Spelt<SetOperation>; 3] =
    [("UNION", |x, y| &x | &y), ("INTERSECT", |x, y| &x & &y), ("EXCEPT", |x, y| &x - &y)];

fn are_equal(a: Cell, b: Cell) -> bool {
    a.is_some() && a == b
}

pub fn groups(rows: Vec<Row>) -> BTreeMap<Cell, Vec<Cell>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (k, v) in rows {
        groups.entry(k).or_default().push(v);
    }
    groups
}

type Compute = Box<dyn Fn(&Tables) -> Vec<Row>>;

pub struct Query {
    pub sql: String,
    compute: Compute,
}

impl Query {
    pub fn random(depth: u32, rng: &mut Rng) -> Query {
        if depth == 0 {
            let table = rng.usize(..2);
            let sql = format!("SELECT k, v FROM {}", ["a", "b"][table]);
            return Query { sql, compute: Box::new(move |tables| tables[table].clone()) };
        }
        let input = Query::random(depth - 1, rng);
        if rng.bool() {
            return input.under_one(rng);
        }
        let other = Query::random(rng.u32(..depth), rng);
        if rng.bool() { input.beside(other, rng) } else { other.beside(input, rng) }
    }

    pub fn rows(&self, tables: &Tables) -> Vec<Row> {
        (self.compute)(tables)
    }

    fn then(self, sql: String, compute: impl Fn(Vec<Row>) -> Vec<Row> + 'static) -> Query {
        Query { sql, compute: Box::new(move |tables| compute(self.rows(tables))) }
    }

    fn with(
        self,
        other: Query,
        sql: String,
        compute: impl Fn(Vec<Row>, Vec<Row>) -> Vec<Row> + 'static,
    ) -> Query {
        Query { sql, compute: Box::new(move |tables| compute(self.rows(tables), other.rows(tables))) }
    }

    /// Makes it the only input of some operator.
    fn under_one(self, rng: &mut Rng) -> Query {
        let from = format!("FROM ({})", self.sql);
        match rng.u8(..14) {
            0 => {
                let (filter, holds) = rng.choice(FILTERS).unwrap();
                self.then(format!("SELECT k, v {from} WHERE {filter}"), move |rows| {
                    rows.into_iter().filter(|&row| holds(row)).collect()
                })
            }
            1 => {
                let (columns, project) = rng.choice(PROJECTIONS).unwrap();
                self.then(format!("SELECT {columns} {from}"), move |rows| {
                    rows.into_iter().map(project).collect()
                })
            }
            2 => self.then(format!("SELECT DISTINCT k, v {from}"), |rows| {
                BTreeSet::from_iter(rows).into_iter().collect()
            }),
            5..10 => {
                let over = Over::random(rng);
                self.then(format!("SELECT k, 10 * {} + COALESCE(v, 7) AS v {from}", over.sql), move |rows| {
                    let joined =
                        |((k, v), result): (Row, Cell)| (k, result.map(|it| 10 * it + v.unwrap_or(7)));
                    over.results(rows).into_iter().map(joined).collect()
                })
            }
            10 => {
                let over = Over::random(rng);
                self.then(format!("SELECT k, v {from} QUALIFY {} <= 2", over.sql), move |rows| {
                    let results = over.results(rows).into_iter();
                    results
                        .filter(|(_, result)| result.is_some_and(|it| it <= 2))
                        .map(|(row, _)| row)
                        .collect()
                })
            }
            3 | 4 => self.top(&from, rng.usize(1..4), rng.bool()),
            _ => {
                let (call, aggregate) = rng.choice(AGGREGATES).unwrap();
                self.then(format!("SELECT k, {call} AS v {from} GROUP BY k"), move |rows| {
                    groups(rows).into_iter().map(|(k, values)| (k, aggregate(&values))).collect()
                })
            }
        }
    }

    /// Rows that tie are equal, so it does not matter which are kept. NULL is the least value.
    fn top(self, from: &str, count: usize, is_descending: bool) -> Query {
        let order = if is_descending { "DESC" } else { "ASC" };
        let numbered =
            format!("SELECT k, v, ROW_NUMBER() OVER (PARTITION BY k ORDER BY v {order}) AS n {from}");
        self.then(format!("SELECT k, v FROM ({numbered}) WHERE n <= {count}"), move |rows| {
            let mut kept = Vec::new();
            for (k, mut values) in groups(rows) {
                values.sort_unstable();
                if is_descending {
                    values.reverse();
                }
                kept.extend(values.into_iter().take(count).map(|v| (k, v)));
            }
            kept
        })
    }

    /// Makes it and `other` the two inputs of some operator.
    fn beside(self, other: Query, rng: &mut Rng) -> Query {
        let [x, y] = [&self, &other].map(|query| format!("({})", query.sql));
        let (condition, meet) = rng.choice(CONDITIONS).unwrap();
        let is_wanted = rng.bool();
        let not = if is_wanted { "" } else { "NOT" };
        match rng.u8(..15) {
            0 => self.with(other, format!("{x} UNION ALL {y}"), |x, y| [x, y].concat()),
            1 | 2 => {
                let (name, operation) = rng.choice(SET_OPERATIONS).unwrap();
                self.with(other, format!("{x} {name} {y}"), move |x, y| {
                    operation(BTreeSet::from_iter(x), BTreeSet::from_iter(y)).into_iter().collect()
                })
            }
            3 => {
                let sql = format!(
                    "SELECT k, v FROM {x} x WHERE {not} EXISTS (SELECT 1 FROM {y} y WHERE {condition})"
                );
                self.with(other, sql, move |x, y| {
                    x.into_iter().filter(|&x| y.iter().any(|&y| meet(x, y)) == is_wanted).collect()
                })
            }
            4 => {
                let sql =
                    format!("SELECT k, v FROM {x} x WHERE k {not} IN (SELECT k FROM {y} y WHERE v = 2)");
                self.with(other, sql, move |x, y| {
                    let keys: Vec<_> = y.into_iter().filter(|y| y.1 == Some(2)).map(|y| y.0).collect();
                    let is_in = |k: Cell| keys.iter().any(|&key| are_equal(k, key));
                    let is_not_in =
                        |k: Cell| keys.iter().all(|&key| k.is_some() && key.is_some() && k != key);
                    x.into_iter().filter(|x| if is_wanted { is_in(x.0) } else { is_not_in(x.0) }).collect()
                })
            }
            5 | 6 => {
                let (call, aggregate) = rng.choice(AGGREGATES).unwrap();
                let subquery = format!("(SELECT {call} AS r FROM {y} y WHERE {condition})");
                let sql = if rng.bool() {
                    format!("SELECT k, {subquery} AS v FROM {x} x")
                } else {
                    format!("SELECT k, r AS v FROM {x} x, LATERAL {subquery}")
                };
                self.with(other, sql, move |x, y| {
                    let values = |x: Row| Vec::from_iter(y.iter().filter(|&&y| meet(x, y)).map(|y| y.1));
                    x.into_iter().map(|x| (x.0, aggregate(&values(x)))).collect()
                })
            }
            7 => {
                let subquery = format!("(SELECT v FROM {y} y WHERE {condition} ORDER BY v DESC LIMIT 2)");
                let sql = format!("SELECT x.k, z.v FROM {x} x, LATERAL {subquery} z");
                self.with(other, sql, move |x, mut y| {
                    y.sort_by_key(|y| std::cmp::Reverse(y.1));
                    let greatest =
                        |x: Row| y.iter().filter(move |&&y| meet(x, y)).take(2).map(move |y| (x.0, y.1));
                    x.into_iter().flat_map(greatest).collect()
                })
            }
            8 | 9 => {
                let name = if is_wanted { "INTERSECT" } else { "EXCEPT" };
                self.with(other, format!("{x} {name} ALL {y}"), move |x, mut y| {
                    let mut take = |x: &Row| y.iter().position(|y| y == x).map(|at| y.swap_remove(at));
                    x.into_iter().filter(|x| take(x).is_some() == is_wanted).collect()
                })
            }
            // In the order of FROM, the first two would make a cross product.
            10 => {
                let from = format!("{x} x, (SELECT DISTINCT k FROM {x}) z, {y} y");
                let sql = format!("SELECT z.k, x.v FROM {from} WHERE {condition} AND z.k = y.k");
                self.with(other, sql, move |x, y| {
                    let keys = BTreeSet::from_iter(x.iter().filter_map(|x| x.0));
                    let y: Vec<_> = y.iter().filter(|y| y.0.is_some_and(|k| keys.contains(&k))).collect();
                    x.iter()
                        .flat_map(|&x| y.iter().filter(move |y| meet(x, ***y)).map(move |y| (y.0, x.1)))
                        .collect()
                })
            }
            _ => {
                let (kind, keeps) = rng.choice(JOINS).unwrap();
                let columns = "COALESCE(x.k, y.k) AS k, COALESCE(x.v + y.v, y.v) AS v";
                let sql = format!("SELECT {columns} FROM {x} x {kind} JOIN {y} y ON {condition}");
                self.with(other, sql, move |x, y| join(&x, &y, meet, keeps))
            }
        }
    }
}

fn join(left: &[Row], right: &[Row], meet: Condition, [keeps_left, keeps_right]: [bool; 2]) -> Vec<Row> {
    const PADDING: Row = (None, None);
    let mut pairs = Vec::new();
    let mut has_met = vec![false; right.len()];
    for &x in left {
        let before = pairs.len();
        for (at, &y) in right.iter().enumerate().filter(|&(_, &y)| meet(x, y)) {
            has_met[at] = true;
            pairs.push((x, y));
        }
        if keeps_left && pairs.len() == before {
            pairs.push((x, PADDING));
        }
    }
    if keeps_right {
        pairs.extend(right.iter().zip(has_met).filter(|(_, has_met)| !has_met).map(|(&y, _)| (PADDING, y)));
    }
    pairs.into_iter().map(|(x, y)| (x.0.or(y.0), x.1.zip(y.1).map(|(a, b)| a + b).or(y.1))).collect()
}
