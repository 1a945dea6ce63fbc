//! The operators that make rows of one row alone.

use std::collections::BTreeSet;

use anyhow::{Context, Result, anyhow};

use crate::record::excerpt;
use crate::record::time::Zone;
use crate::sql::plan::expr::Expr;
use crate::sql::plan::{Field, Op, Plan, Shape};
use crate::sql::run::graph::{Mapper, Operator, Out};
use crate::sql::run::matches::Matches;
use crate::sql::run::rows::{Rows, Slice};
use crate::sql::run::state::{Counted, Keyed, Space, State};
use crate::sql::value::time::{self, MILLI};
use crate::sql::value::{Datum, Type, codec, text_of};

/// A projection, a filter, a union, UNNEST, a window's bounds or the watermark.
#[derive(Clone)]
pub struct Mapping {
    op: Op,
    /// A NULL for each column that it adds.
    nulls: Vec<Datum>,
    zone: Zone,
    watermark: Datum,
    /// For messages: the tables that its rows come from, and their columns.
    tables: String,
    fields: Vec<Field>,
}

impl Mapping {
    pub fn new(plan: &Plan, zone: &Zone) -> Mapping {
        let tables: BTreeSet<_> = plan.sources().into_iter().map(|table| &*table.name).collect();
        Mapping {
            tables: Vec::from_iter(tables).join(" and "),
            fields: plan.inputs[0].fields.clone(),
            op: plan.op.clone(),
            nulls: vec![Datum::Null; plan.fields.len().saturating_sub(plan.inputs[0].fields.len())],
            zone: zone.clone(),
            watermark: Datum::Null,
        }
    }

    /// Adds the row to an error. A column that no query reads is NULL here, so the NULLs are left out.
    #[cold]
    fn blame(&self, error: anyhow::Error, row: &[Datum]) -> anyhow::Error {
        let known = self.fields.iter().zip(row).filter(|(_, value)| !value.is_null() && !value.is_unknown());
        let show =
            |(field, value): (&Field, _)| format!("{}={}", field.name, text_of(value, &field.ty, &self.zone));
        let values: Vec<_> = known.map(show).collect();
        if self.tables.is_empty() || values.is_empty() {
            return error;
        }
        anyhow!("{error:#}; the row of {} has {}", self.tables, excerpt(values.join(", ")))
    }
}

/// A window's last moment, by the kind of its time.
pub fn last_moment(end: i64, is_zoned: bool, zone: &Zone) -> i64 {
    (if is_zoned { time::to_instant(end, zone) } else { end }) - MILLI
}

impl Mapper for Mapping {
    fn copy(&self) -> Option<Box<dyn Mapper>> {
        if matches!(self.op, Op::Watermark) { None } else { Some(Box::new(self.clone())) }
    }

    fn hear(&mut self, watermark: i64) {
        if watermark < i64::MAX {
            self.watermark = Datum::Int(watermark);
        }
    }

    #[inline]
    fn map(&mut self, row: &[Datum], weight: i64, out: &mut Rows) -> Result<()> {
        match &self.op {
            Op::Project(rows) => {
                for values in rows {
                    for value in values {
                        match value.at_hand(row) {
                            Some(value) => out.values.push(value.clone()),
                            None => out
                                .values
                                .push(value.value(row).map_err(|error| self.blame(error, row))?.into_owned()),
                        }
                    }
                    out.weights.push(weight);
                }
            }
            Op::Filter(condition) if !condition.holds(row).map_err(|error| self.blame(error, row))? => {}
            Op::Watermark => out.push(&[row, std::slice::from_ref(&self.watermark)], weight),
            Op::Unnest { list, is_outer, is_numbered } => {
                let items = list.value(row)?;
                let nulls = &self.nulls[..];
                let width = nulls.len() - usize::from(*is_numbered);
                let is_of_rows = matches!((&list.ty, list.ty.item(0)), (Type::Array(_), Type::Row(_)));
                for (item, number) in items.list().chunks(if is_of_rows { 1 } else { width }).zip(1..) {
                    let values = match item {
                        [Datum::List(fields)] if is_of_rows => fields,
                        _ if is_of_rows => &nulls[..width],
                        _ => item,
                    };
                    out.push(&[row, values, &[Datum::Int(number)][..usize::from(*is_numbered)]], weight);
                }
                if *is_outer && items.list().is_empty() {
                    out.push(&[row, nulls], weight);
                }
            }
            Op::Window { time, window, is_sliced } => {
                let Datum::Int(time) = *time.value(row)? else { return Ok(()) };
                let floor = |step: i64| time - (time - window.offset).rem_euclid(step);
                let mut push = |start: i64, end: i64| {
                    out.push(
                        &[row, &[start, end, last_moment(end, window.is_zoned, &self.zone)].map(Datum::Int)],
                        weight,
                    )
                };
                match window.shape {
                    Shape::Hop { slide, .. } if *is_sliced => push(floor(slide), floor(slide) + slide),
                    Shape::Hop { slide, size } => (0..)
                        .map(|back| floor(slide) - back * slide)
                        .take_while(|start| time < start + size)
                        .for_each(|start| push(start, start + size)),
                    Shape::Cumulate { step, size } if *is_sliced => push(floor(size), floor(step) + step),
                    Shape::Cumulate { step, size } => (floor(step) + step..=floor(size) + size)
                        .step_by(step as usize)
                        .for_each(|end| push(floor(size), end)),
                    Shape::Session { gap } => push(time, time + gap),
                }
            }
            _ => out.push(&[row], weight),
        }
        Ok(())
    }
}

impl<M: Mapper + 'static> Operator for M {
    fn push(&mut self, _: usize, rows: Slice, out: &mut Out) -> Result<()> {
        self.prepare(rows)?;
        for (row, weight) in rows.iter() {
            self.map(row, weight, &mut out.rows)?;
            out.pass_if_many()?;
        }
        self.release();
        Ok(())
    }

    fn advance(&mut self, watermark: i64, _: &mut Out) -> Result<i64> {
        self.hear(watermark);
        Ok(watermark)
    }

    fn for_passage(&self) -> Option<Box<dyn Mapper>> {
        self.copy()
    }

    fn learn_from(&mut self, copy: &mut dyn Mapper) -> Result<()> {
        if let Some((own, other)) = Mapper::matches(self).zip(copy.matches()) {
            own.take_over(other);
        }
        Ok(())
    }

    fn matches(&mut self) -> Option<&mut Matches> {
        Mapper::matches(self)
    }

    fn minds_order(&self) -> bool {
        false
    }
}

/// A projection in a job that has unknown values.
pub struct Guarded {
    /// Each value with the columns that it reads.
    rows: Vec<Vec<(Expr, Vec<usize>)>>,
}

impl Guarded {
    pub fn new(rows: &[Vec<Expr>]) -> Guarded {
        let guarded =
            |values: &Vec<Expr>| values.iter().map(|value| (value.clone(), value.columns())).collect();
        Guarded { rows: rows.iter().map(guarded).collect() }
    }
}

impl Mapper for Guarded {
    fn map(&mut self, row: &[Datum], weight: i64, out: &mut Rows) -> Result<()> {
        for values in &self.rows {
            for (value, columns) in values {
                let is_unknown = columns.iter().any(|&at| row[at].is_unknown());
                out.values.push(if is_unknown { Datum::Unknown } else { value.value(row)?.into_owned() });
            }
            out.weights.push(weight);
        }
        Ok(())
    }
}

/// Takes back what a row gave when it came, for a mapper that might give something else now.
pub struct Remembering {
    mapper: Box<dyn Mapper>,
    /// For each row, a bag of its results: their number, and then their values.
    results: Keyed<Counted>,
}

impl Remembering {
    pub fn new(mapper: Box<dyn Mapper>, space: Space) -> Remembering {
        Remembering { mapper, results: Keyed::new(space) }
    }
}

impl Operator for Remembering {
    fn push(&mut self, _: usize, rows: Slice, out: &mut Out) -> Result<()> {
        self.mapper.prepare(rows)?;
        let mut key = Vec::new();
        let mut result = Vec::new();
        for (row, weight) in rows.iter() {
            key.clear();
            codec::encode_all(row, &mut key);
            let (Counted { bag: results, count }, region) = self.results.entry(&key)?;
            for _ in 0..weight {
                let values = out.rows.values.len();
                let weights = out.rows.weights.len();
                self.mapper.map(row, 1, &mut out.rows)?;
                result.clear();
                codec::encode_int((out.rows.weights.len() - weights) as i64, &mut result);
                codec::encode_all(&out.rows.values[values..], &mut result);
                results.add(region.part(1), &result, 1);
            }
            for _ in 0..(-weight).min(*count) {
                let result = results.first(region.part(1), b"")?.context("the stored state is damaged")?;
                results.add(region.part(1), &result, -1);
                let mut values = &result[..];
                out.rows.weights.extend(std::iter::repeat_n(-1, codec::decode_int(&mut values)? as usize));
                codec::decode_all(values, &mut out.rows.values)?;
            }
            if *count + weight < 0 {
                out.context.count_unmatched();
            }
            *count = (*count + weight).max(0);
            out.pass_if_many()?;
        }
        self.mapper.release();
        Ok(())
    }

    fn advance(&mut self, watermark: i64, _: &mut Out) -> Result<i64> {
        self.mapper.hear(watermark);
        Ok(watermark)
    }

    fn matches(&mut self) -> Option<&mut Matches> {
        self.mapper.matches()
    }

    fn tables(&mut self) -> Vec<&mut dyn State> {
        vec![&mut self.results]
    }
}
