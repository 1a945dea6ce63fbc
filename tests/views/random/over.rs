//! Random calls with OVER, each with the loop over a whole partition that computes it.

use fastrand::Rng;

use super::query::{AGGREGATES, Cell, Row, groups};

/// Takes a partition's values in their order, and a row's place among them.
type Compute = Box<dyn Fn(&[Cell], usize) -> Cell>;

/// The partitions go by `k` and the order by `v`. So rows that tie are equal, and their order changes no result.
pub struct Over {
    pub sql: String,
    is_descending: bool,
    compute: Compute,
}

impl Over {
    pub fn random(rng: &mut Rng) -> Over {
        let is_descending = rng.bool();
        let (call, frame, compute) = if rng.bool() { framed(is_descending, rng) } else { placed(rng) };
        let order = if is_descending { "DESC" } else { "ASC" };
        Over {
            sql: format!("{call} OVER (PARTITION BY k ORDER BY v {order} {frame})"),
            is_descending,
            compute,
        }
    }

    /// Each row with its result. NULL is the least value.
    pub fn results(&self, rows: Vec<Row>) -> Vec<(Row, Cell)> {
        let mut results = Vec::new();
        for (k, mut values) in groups(rows) {
            values.sort_unstable();
            if self.is_descending {
                values.reverse();
            }
            results.extend((0..values.len()).map(|at| ((k, values[at]), (self.compute)(&values, at))));
        }
        results
    }
}

fn first_peer(values: &[Cell], at: usize) -> usize {
    values.iter().position(|value| *value == values[at]).unwrap()
}

fn placed(rng: &mut Rng) -> (String, String, Compute) {
    let n = rng.usize(1..4);
    let (call, compute): (String, Compute) = match rng.u8(..6) {
        0 => ("ROW_NUMBER()".into(), Box::new(|_, at| Some(at as i64 + 1))),
        1 => ("RANK()".into(), Box::new(|values, at| Some(first_peer(values, at) as i64 + 1))),
        2 => (
            "DENSE_RANK()".into(),
            Box::new(|values, at| Some(values[..=at].chunk_by(|a, b| a == b).count() as i64)),
        ),
        3 => (
            format!("NTILE({n})"),
            Box::new(move |values, at| {
                // Dealt like cards, the rows give each tile its size.
                let mut tiles: Vec<_> = (0..values.len()).map(|place| place % n).collect();
                tiles.sort_unstable();
                Some(tiles[at] as i64 + 1)
            }),
        ),
        4 => (
            format!("LAG(v, {n}, 9)"),
            Box::new(move |values, at| at.checked_sub(n).map_or(Some(9), |at| values[at])),
        ),
        _ => (format!("LEAD(v, {n})"), Box::new(move |values, at| values.get(at + n).copied().flatten())),
    };
    (call, String::new(), compute)
}

/// A bound is a distance from the row, or none for the partition's end.
fn spell(bound: Option<i64>, end: &str) -> String {
    match bound {
        None => format!("UNBOUNDED {end}"),
        Some(0) => "CURRENT ROW".into(),
        Some(distance @ ..0) => format!("{} PRECEDING", -distance),
        Some(distance) => format!("{distance} FOLLOWING"),
    }
}

fn framed(is_descending: bool, rng: &mut Rng) -> (String, String, Compute) {
    let (call, aggregate) = rng.choice(AGGREGATES).unwrap();
    let mut distances = [rng.i64(-3..3), rng.i64(-2..4)];
    distances.sort_unstable();
    let [from, to] = distances.map(|distance| (rng.u8(..3) > 0).then_some(distance));
    let is_by_rows = rng.bool();
    let unit = if is_by_rows { "ROWS" } else { "RANGE" };
    let frame = format!("{unit} BETWEEN {} AND {}", spell(from, "PRECEDING"), spell(to, "FOLLOWING"));
    let compute = move |values: &[Cell], at: usize| {
        let is_within = |other: &usize| {
            let distance = match (values[*other], values[at]) {
                _ if is_by_rows => *other as i64 - at as i64,
                // Whatever is added to NULL, it stays among its like.
                (None, None) => return true,
                (Some(theirs), Some(own)) if is_descending => own - theirs,
                (Some(theirs), Some(own)) => theirs - own,
                _ if *other < at => i64::MIN,
                _ => i64::MAX,
            };
            from.is_none_or(|from| from <= distance) && to.is_none_or(|to| distance <= to)
        };
        aggregate(&Vec::from_iter((0..values.len()).filter(is_within).map(|other| values[other])))
    };
    (call.into(), frame, Box::new(compute))
}
