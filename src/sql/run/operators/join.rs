//! Joins without bounds in time, and what all joins share.
//!
//! Each change is joined with the other side as that is by then, and stored. Over a batch, that adds up to
//! ΔR⋈S + R⋈ΔS + ΔR⋈ΔS.

use anyhow::Result;

use super::all_hold;
use crate::sql::plan::{Join, Joining, Plan};
use crate::sql::run::graph::{Operator, Out};
use crate::sql::run::rows::Slice;
use crate::sql::run::state::{Bag, Keyed, Region, Saving, Space, State, Stored};
use crate::sql::syntax::ast::JoinKind;
use crate::sql::value::{Datum, codec};

/// One key's items on each side, as parts 1 and 2, and how many they are.
#[derive(Default)]
pub struct Sides {
    pub bags: [Bag; 2],
    pub counts: [i64; 2],
}

impl Stored for Sides {
    fn load(mut head: &[u8]) -> Result<Sides> {
        Ok(Sides {
            counts: [codec::decode_int(&mut head)?, codec::decode_int(&mut head)?],
            ..Sides::default()
        })
    }

    fn save(&mut self, to: &mut Saving) -> Result<()> {
        codec::encode_ints(&self.counts, to.head);
        (0..2).try_for_each(|side| self.bags[side].save_as(side + 1, to))
    }

    fn is_empty(&self) -> bool {
        self.counts == [0, 0]
    }
}

impl Sides {
    /// Gives the weight that there was to take back, if it is negative.
    #[inline]
    pub fn change(&mut self, side: usize, region: Region, item: &[u8], weight: i64) -> Result<i64> {
        let bag = &mut self.bags[side];
        let region = region.part(side + 1);
        let weight = if weight < 0 { -bag.remove(region, item, -weight)? } else { weight };
        if weight > 0 {
            bag.add(region, item, weight);
        }
        self.counts[side] += weight;
        Ok(weight)
    }
}

#[derive(Clone)]
pub struct Pairing {
    pub join: Join,
    /// A row of NULLs for each side.
    nulls: [Vec<Datum>; 2],
}

impl Pairing {
    pub fn new(join: &Join, plan: &Plan) -> Pairing {
        Pairing {
            join: join.clone(),
            nulls: [0, 1].map(|side| vec![Datum::Null; plan.inputs[side].fields.len()]),
        }
    }

    /// Replaces `key`. False if the row has a NULL that matches nothing.
    #[inline]
    pub fn key(&self, side: usize, row: &[Datum], key: &mut Vec<u8>) -> Result<bool> {
        key.clear();
        for (parts, matches_null) in &self.join.keys {
            match parts[side].value(row)? {
                value if value.is_null() && !matches_null => return Ok(false),
                value => codec::encode(&value, key),
            }
        }
        Ok(true)
    }

    /// Replaces `pair` with a row of `side` and an encoded row of the other. Tells whether they match.
    #[inline]
    pub fn pair(&self, side: usize, row: &[Datum], other: &[u8], pair: &mut Vec<Datum>) -> Result<bool> {
        pair.clear();
        if side == 0 {
            pair.extend_from_slice(row);
        }
        codec::decode_all(other, pair)?;
        if side == 1 {
            pair.extend_from_slice(row);
        }
        all_hold(&self.join.conditions, pair)
    }

    /// Whether a row of `side` is given for having a match or for lacking one.
    #[inline]
    pub fn minds_matches(&self, side: usize) -> bool {
        match self.join.kind {
            Joining::Pairs(JoinKind::Inner) => false,
            Joining::Pairs(JoinKind::Full) => true,
            Joining::Pairs(JoinKind::Right) => side == 1,
            _ => side == 0,
        }
    }

    /// Gives what a row amounts to apart from its pairs.
    #[inline]
    pub fn alone(
        &self,
        side: usize,
        row: &[Datum],
        weight: i64,
        has_match: bool,
        out: &mut Out,
    ) -> Result<()> {
        match (self.join.kind, has_match) {
            _ if !self.minds_matches(side) => Ok(()),
            (Joining::Mark, _) => out.push(&[row, &[has_match.into()]], weight),
            (Joining::Semi, true) => out.push(&[row], weight),
            (Joining::Pairs(_), false) if side == 0 => out.push(&[row, &self.nulls[1]], weight),
            (Joining::Pairs(_), false) => out.push(&[&self.nulls[0], row], weight),
            _ => Ok(()),
        }
    }
}

pub struct RegularJoin {
    pairing: Pairing,
    rows: Keyed<Sides>,
}

impl RegularJoin {
    pub fn new(join: &Join, plan: &Plan, space: Space) -> RegularJoin {
        RegularJoin { pairing: Pairing::new(join, plan), rows: Keyed::new(space) }
    }
}

/// Whether `row`, of `side`, has more than `known` matches.
fn has_more_matches(
    pairing: &Pairing,
    (sides, region): (&Sides, Region),
    side: usize,
    row: &[Datum],
    known: i64,
) -> Result<bool> {
    let other = 1 - side;
    let mut pair = Vec::new();
    let mut found = 0;
    if pairing.join.conditions.is_empty() {
        return Ok(sides.counts[other] > known);
    }
    sides.bags[other].scan(region.part(other + 1), b"", |item, count| {
        found += count * i64::from(pairing.pair(side, row, item, &mut pair)?);
        Ok(found <= known)
    })?;
    Ok(found > known)
}

impl Operator for RegularJoin {
    fn push(&mut self, side: usize, rows: Slice, out: &mut Out) -> Result<()> {
        let pairing = &self.pairing;
        let other = 1 - side;
        let gives_pairs = matches!(pairing.join.kind, Joining::Pairs(_));
        let [mut key, mut item] = [Vec::new(), Vec::new()];
        let mut pair = Vec::new();
        if !out.is_putting_off() {
            self.rows.prefetch(rows.iter(), |(row, _), key| pairing.key(side, row, key))?;
        }
        for (row, weight) in rows.iter() {
            if !pairing.key(side, row, &mut key)? {
                pairing.alone(side, row, weight, false, out)?;
                continue;
            }
            if out.puts_off(&mut self.rows, &key, side, (row, weight))? {
                continue;
            }
            item.clear();
            codec::encode_all(row, &mut item);
            let (sides, region) = self.rows.entry(&key)?;
            let weight = sides.change(side, region, &item, weight)?;
            if weight == 0 {
                out.context.count_unmatched();
                continue;
            }
            let may_flip = pairing.minds_matches(other)
                && (!pairing.join.conditions.is_empty() || sides.counts[side] == weight.max(0));
            if sides.counts[other] > 0 && (gives_pairs || may_flip) {
                sides.bags[other].scan(region.part(other + 1), b"", |item, count| {
                    if !pairing.pair(side, row, item, &mut pair)? {
                        return Ok(true);
                    }
                    let theirs = if side == 0 { &pair[row.len()..] } else { &pair[..pair.len() - row.len()] };
                    if may_flip && !has_more_matches(pairing, (sides, region), other, theirs, weight.max(0))?
                    {
                        pairing.alone(other, theirs, -count, weight < 0, out)?;
                        pairing.alone(other, theirs, count, weight > 0, out)?;
                    }
                    if gives_pairs {
                        out.rows.values.append(&mut pair);
                        out.push(&[], weight * count)?;
                    }
                    Ok(true)
                })?;
            }
            if pairing.minds_matches(side) {
                pairing.alone(
                    side,
                    row,
                    weight,
                    has_more_matches(pairing, (sides, region), side, row, 0)?,
                    out,
                )?;
            }
            if sides.is_empty() {
                self.rows.remove_last();
            }
        }
        Ok(())
    }

    fn tables(&mut self) -> Vec<&mut dyn State> {
        vec![&mut self.rows]
    }

    fn minds_order(&self) -> bool {
        false
    }

    fn shard(&self) -> Option<Box<dyn Operator>> {
        Some(Box::new(RegularJoin { pairing: self.pairing.clone(), rows: self.rows.shard() }))
    }
}

/// Gives the encoded rows of one side that a [`RegularJoin`] has left in `space`. It stores none with a NULL key.
pub fn joined_rows(space: Space, side: usize, each: &mut dyn FnMut(&[u8], i64) -> Result<()>) -> Result<()> {
    let mut rows = Keyed::<Sides>::new(space);
    let mut keys = rows.keys()?;
    while let Some((key, _)) = keys.advance()? {
        let (sides, region) = rows.entry(key)?;
        sides.bags[side].scan(region.part(side + 1), b"", |row, count| each(row, count).map(|()| true))?;
    }
    Ok(())
}
