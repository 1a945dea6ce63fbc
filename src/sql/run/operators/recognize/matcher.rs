//! Finds the match that starts at a partition's first row, as Flink's automaton does.
//!
//! A pattern is a plain sequence, so a way to match is just how many rows each variable has. All ways go on side by
//! side, row by row, and the first to be complete wins. A greedy variable never gives a row back: in `A+ B`, a row
//! that fits `A` is no `B`.

use std::ops::Range;

use anyhow::{Result, bail, ensure};

use crate::record::time::Zone;
use crate::sql::plan::recognize::{Navigated, Pick, Recognize};
use crate::sql::run::operators::accumulators::{Aggregates, Group};
use crate::sql::run::state::Scratch;
use crate::sql::syntax::At;
use crate::sql::syntax::ast::Skip;
use crate::sql::value::Datum;

const MAX_WAYS: usize = 10_000;

/// A row's last value is its time, if WITHIN needs one.
pub type Row = Vec<Datum>;

/// The rows of each variable, up to the one that it is at.
type Way = Vec<usize>;

/// How far the search from the first row has come.
#[derive(Default)]
pub struct Search {
    rows_seen: usize,
    /// The preferred ones first.
    ways: Vec<Way>,
}

enum Outcome {
    Match(Way),
    Failure,
    NeedsRows,
}

#[derive(Clone)]
pub struct Matcher {
    pub recognize: Recognize,
    pub zone: Zone,
    pub at: At,
}

fn rows_of(way: &[usize], variable: Option<usize>) -> Range<usize> {
    let start = |variable: usize| way.iter().take(variable).sum();
    variable.map_or(0..start(way.len()), |variable| start(variable)..start(variable + 1))
}

impl Matcher {
    /// The time by which a match from the first of `rows` must be complete.
    pub fn deadline(&self, rows: &[Row]) -> Option<i64> {
        let (within, _) = self.recognize.within.as_ref()?;
        Some(rows.first()?.last()?.int().saturating_add(*within))
    }

    /// Gives each match that is decided, and says how many of the `rows` no later match can have. No row is to come
    /// whose time is before `now`.
    pub fn run(
        &self,
        search: &mut Search,
        rows: &[Row],
        now: i64,
        give: &mut dyn FnMut(Row) -> Result<()>,
    ) -> Result<usize> {
        let mut start = 0;
        while start < rows.len() {
            let rest = &rows[start..];
            start += match self.go_on(search, rest, now)? {
                Outcome::NeedsRows => break,
                Outcome::Failure => 1,
                Outcome::Match(way) => {
                    let keys =
                        self.recognize.partition.iter().map(|key| Ok(key.value(&rest[0])?.into_owned()));
                    let mut result = keys.collect::<Result<Row>>()?;
                    result.extend(self.values(&self.recognize.measures, &way, rest)?);
                    give(result)?;
                    self.skipped(&way)?
                }
            };
            *search = Search::default();
        }
        Ok(start)
    }

    fn go_on(&self, search: &mut Search, rows: &[Row], now: i64) -> Result<Outcome> {
        if search.rows_seen == 0 {
            search.ways = vec![vec![0]];
        }
        let deadline = self.deadline(rows).unwrap_or(i64::MAX);
        let mut is_over = now >= deadline;
        for row in &rows[search.rows_seen..] {
            if self.recognize.within.is_some() && row[row.len() - 1].int() >= deadline {
                is_over = true;
                break;
            }
            search.rows_seen += 1;
            let mut next = Vec::new();
            for way in std::mem::take(&mut search.ways) {
                if let Some(complete) = self.step(way, rows, &mut next)? {
                    return Ok(Outcome::Match(complete));
                }
            }
            if next.is_empty() {
                return Ok(Outcome::Failure);
            }
            ensure!(
                next.len() <= MAX_WAYS,
                "{}: the PATTERN fits some rows in more than the limit of {MAX_WAYS} ways; narrow it, or add WITHIN",
                self.at
            );
            search.ways = next;
        }
        if !is_over {
            return Ok(Outcome::NeedsRows);
        }
        let variables = self.recognize.variables.iter().enumerate();
        let has_enough = |way: &&Way| {
            variables.clone().all(|(at, it)| way.get(at).copied().unwrap_or(0) >= it.quantifier.least)
        };
        Ok(search.ways.iter().find(has_enough).cloned().map_or(Outcome::Failure, Outcome::Match))
    }

    /// Adds to `next` each way to go on with the row behind those of `way`, unless one is complete.
    fn step(&self, mut way: Way, rows: &[Row], next: &mut Vec<Way>) -> Result<Option<Way>> {
        let at = way.len() - 1;
        let Some(variable) = self.recognize.variables.get(at) else { return Ok(Some(way)) };
        let quantifier = variable.quantifier;
        let may_leave = way[at] >= quantifier.least;
        let left = [&way[..], &[0]].concat();
        if may_leave
            && !quantifier.is_greedy
            && let Some(complete) = self.step(left.clone(), rows, next)?
        {
            return Ok(Some(complete));
        }
        way[at] += 1;
        let fits = way[at] <= quantifier.most
            && self.values(&variable.condition, &way, rows)?.iter().all(Datum::is_true);
        if fits {
            let is_full =
                way[at] == quantifier.most || (!quantifier.is_greedy && way[at] >= quantifier.least);
            if is_full && at + 1 == self.recognize.variables.len() {
                return Ok(Some(way));
            }
            next.push(way);
        }
        // Flink tries `A?` both ways.
        let insists = fits && quantifier.most > 1;
        if may_leave && quantifier.is_greedy && !insists { self.step(left, rows, next) } else { Ok(None) }
    }

    fn values(&self, navigated: &Navigated, way: &[usize], rows: &[Row]) -> Result<Row> {
        let mut slots = Vec::with_capacity(navigated.slots.len());
        for slot in &navigated.slots {
            let own = &rows[rows_of(way, slot.variable)];
            let (value, row) = match &slot.pick {
                Pick::First(value, offset) => (value, own.get(*offset)),
                Pick::Last(value, offset) => (value, own.iter().nth_back(*offset)),
                Pick::Aggregate(call) => {
                    let mut aggregates = Aggregates::new(std::slice::from_ref(call), false, &self.zone);
                    let mut group = Group::default();
                    let scratch = Scratch::default();
                    own.iter().try_for_each(|row| aggregates.update(&mut group, scratch.region(), row, 1))?;
                    aggregates.results(&mut group, scratch.region(), &mut slots)?;
                    continue;
                }
            };
            slots.push(match row {
                Some(row) => value.value(row)?.into_owned(),
                None => Datum::Null,
            });
        }
        navigated.values.iter().map(|value| Ok(value.value(&slots)?.into_owned())).collect()
    }

    /// How many rows on the next match may start.
    fn skipped(&self, way: &[usize]) -> Result<usize> {
        let (variable, row) = match self.recognize.skip {
            Skip::ToNextRow => return Ok(1),
            Skip::PastLastRow => return Ok(rows_of(way, None).end),
            Skip::ToFirst(variable) => (variable, rows_of(way, Some(variable)).next()),
            Skip::ToLast(variable) => (variable, rows_of(way, Some(variable)).next_back()),
        };
        match row {
            Some(row @ 1..) => Ok(row),
            _ => bail!(
                "{}: AFTER MATCH cannot skip to {}, which in one match has no row or the first; skip TO NEXT ROW",
                self.at,
                self.recognize.variables[variable].name
            ),
        }
    }
}
