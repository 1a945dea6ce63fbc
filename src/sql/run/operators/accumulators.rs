//! A group's aggregates, as rows come and go.

use anyhow::{Context, Result};
use smallvec::SmallVec;

use crate::record::Padded;
use crate::record::time::Zone;
use crate::sql::plan::expr::Expr;
use crate::sql::plan::{Aggregate, Aggregation, Function};
use crate::sql::run::state::{
    Bag, Counts, Members, Region, Removal, Saving, Sequence, Stored, flagged, unflagged,
};
use crate::sql::value::variance::Sums;
use crate::sql::value::{Datum, Type, cast, codec, decimal, wrap};
use crate::state::keyed::Member;

/// Each aggregate has so many parts: distinct values, values in order, and two for values by arrival.
const PARTS: usize = 4;

#[derive(Default)]
struct Accumulator {
    count: i64,
    /// A sum, or the result. The least or greatest value is NULL while it has to be looked up.
    value: Datum,
    values: Option<Box<Values>>,
}

#[derive(Default)]
struct Values {
    /// The distinct values are in one of these two, by whether any may be taken back.
    members: Members,
    counts: Counts,
    ordered: Bag,
    arrived: Sequence,
}

#[derive(Default)]
pub struct Group {
    pub rows: i64,
    /// Whether it has changed since it was last given.
    pub has_changed: bool,
    /// Many groups have just one, which then costs no second place in memory.
    accumulators: SmallVec<[Accumulator; 1]>,
}

impl Group {
    #[inline]
    fn spilled_bytes(&self) -> usize {
        if self.accumulators.spilled() { self.accumulators.capacity() * size_of::<Accumulator>() } else { 0 }
    }
}

impl Group {
    /// Whether [`Group::carry`] tells all of a group of this one call, from which no row is taken back.
    pub fn can_carry(call: &Aggregate) -> bool {
        !call.is_distinct && !matches!(call.function, Function::Gather | Function::Tally)
    }

    /// Its state as one value. Two are equal if any further rows would give both the same results.
    pub fn carry(&self, call: &Aggregate) -> Datum {
        let Some(Accumulator { count, value, .. }) = self.accumulators.first() else { return Datum::Null };
        let minds_count =
            matches!(call.function, Function::Count | Function::Avg | Function::Variance { .. });
        Datum::List([Datum::Int(if minds_count { *count } else { (*count).min(1) }), value.clone()].into())
    }

    pub fn of_carry(carry: &Datum) -> Group {
        let [count, value] = carry.list() else { return Group::default() };
        let accumulator = Accumulator { count: count.int(), value: value.clone(), values: None };
        Group { accumulators: [accumulator].into(), ..Group::default() }
    }
}

impl Stored for Group {
    fn load(mut head: &[u8]) -> Result<Group> {
        let (rows, has_changed) = unflagged(codec::decode_int(&mut head)?);
        let mut group = Group { rows, has_changed, accumulators: SmallVec::new() };
        while !head.is_empty() {
            let count = codec::decode_int(&mut head)?;
            let arrived = codec::decode_int(&mut head)?;
            let value = codec::decode(&mut head)?;
            let mut accumulator = Accumulator { count, value, values: None };
            if arrived > 0 {
                accumulator.values.get_or_insert_default().arrived.arrived = arrived;
            }
            group.accumulators.push(accumulator);
        }
        Ok(group)
    }

    fn save(&mut self, to: &mut Saving) -> Result<()> {
        codec::encode_int(flagged(self.rows, self.has_changed), to.head);
        for (at, accumulator) in self.accumulators.iter_mut().enumerate() {
            accumulator.settle(to.region.part(PARTS * at + 1))?;
            let Accumulator { count, value, values } = accumulator;
            codec::encode_ints(
                &[*count, values.as_ref().map_or(0, |values| values.arrived.arrived)],
                to.head,
            );
            codec::encode(value, to.head);
            if let Some(values) = values {
                values.members.save_as(PARTS * at + 1, to)?;
                values.counts.save_as(PARTS * at + 1, to)?;
                values.ordered.save_as(PARTS * at + 2, to)?;
                values.arrived.save_as(PARTS * at + 3, to)?;
            }
        }
        Ok(())
    }

    fn is_empty(&self) -> bool {
        self.rows == 0 && !self.has_changed
    }

    #[inline]
    fn heap_bytes(&self) -> usize {
        let of_values = |values: &Values| size_of::<Values>() + values.members.heap_bytes();
        let of_one = |one: &Accumulator| one.value.text().len() + one.values.as_deref().map_or(0, of_values);
        self.spilled_bytes() + self.accumulators.iter().map(of_one).sum::<usize>()
    }
}

#[derive(Clone)]
pub struct Aggregates {
    pub calls: Vec<Aggregate>,
    /// Only if rows may be taken back are the values of MIN, MAX and the like kept.
    removal: Removal,
    pub zone: Zone,
    /// For each call, the first that has the same filter, and whether the row at hand has passed that.
    filters: Vec<(usize, bool)>,
    /// For each call, the columns that it reads, if any of the job's values may be unknown.
    guards: Option<Vec<Vec<usize>>>,
    encoded: Vec<u8>,
}

impl Accumulator {
    #[inline]
    fn values(&mut self, region: Region) -> &mut Values {
        self.values.get_or_insert_with(|| {
            region.resize(0, size_of::<Values>());
            Box::default()
        })
    }

    /// Brings a COUNT(DISTINCT) up to date with the values that it has been given.
    #[inline]
    fn settle(&mut self, region: Region) -> Result<()> {
        if let Some(values) = &mut self.values {
            self.count += values.members.settle(region)? as i64;
        }
        Ok(())
    }

    /// The values that it has gathered or tallied, each with its count.
    fn listed(&mut self, function: &Function, region: Region, part: usize) -> Result<Vec<(Datum, i64)>> {
        let mut listed = Vec::new();
        let mut add = |mut item: &[u8], count| {
            listed.push((codec::decode(&mut item)?, count));
            Ok(true)
        };
        let values = self.values(region);
        if *function == Function::Gather {
            values.arrived.scan(region.part(part + 3), |item| add(item, 1))?;
        } else {
            values.ordered.scan(region.part(part + 2), b"", add)?;
        }
        Ok(listed)
    }

    /// For a variance, to which `change` adds `count` values.
    fn change_sums(&mut self, call: &Aggregate, count: i64, change: impl FnOnce(&mut Sums)) {
        let mut sums = Sums::load(&self.value, self.count, call.value.ty.scale());
        change(&mut sums);
        self.count += count;
        self.value = if self.count == 0 { Datum::Null } else { sums.save() };
    }

    /// Does what [`add`] would in the commonest cases, where only numbers change. Tells whether it has.
    #[inline(always)]
    fn add_if_plain(&mut self, call: &Aggregate, value: &Datum, weight: i64, may_retract: bool) -> bool {
        if call.is_distinct || self.count + weight == 0 {
            return false;
        }
        match (&call.function, &mut self.value, value) {
            (Function::Count, ..) => {}
            (Function::Sum | Function::Avg, Datum::Decimal(sum), &Datum::Int(term)) => {
                let Some(new_sum) = sum.checked_add(i128::from(term) * i128::from(weight)) else {
                    return false;
                };
                *sum = new_sum;
            }
            (Function::Sum | Function::Avg, Datum::Decimal(sum), &Datum::Decimal(term))
                if weight.abs() == 1 =>
            {
                let Some(new_sum) = sum.checked_add(if weight > 0 { term } else { -term }) else {
                    return false;
                };
                *sum = new_sum;
            }
            _ if may_retract || weight != 1 => return false,
            (Function::Min, Datum::Int(least), &Datum::Int(value)) => *least = value.min(*least),
            (Function::Max, Datum::Int(greatest), &Datum::Int(value)) => *greatest = value.max(*greatest),
            _ => return false,
        }
        self.count += weight;
        true
    }

    /// Does what [`add`] would for a COUNT(DISTINCT) from which nothing is taken back.
    #[inline(always)]
    fn add_distinct_number(&mut self, region: Region, part: usize, number: i64) {
        let (block, len) = codec::int_block(number);
        let member = Member::new(Padded { onward: &block, len }, &mut Vec::new());
        self.values(region).members.add_member(region.part(part + 1), member, b"");
    }

    /// Adds what stands for `count` values, of which none is taken back.
    #[inline]
    fn combine(&mut self, function: &Function, value: &Datum, count: i64) -> Result<()> {
        let own = &mut self.value;
        match (function, value) {
            (Function::Count, _) => {}
            (Function::Sum | Function::Avg, Datum::Float(sum)) => *own = Datum::Float(own.float() + sum),
            (Function::Sum | Function::Avg, sum) => {
                *own =
                    own.decimal().checked_add(sum.decimal()).context("a SUM has more than 38 digits")?.into()
            }
            _ if self.count == 0 => own.clone_from(value),
            (Function::Min, _) if !own.is_null() && value.compare(own).is_lt() => own.clone_from(value),
            (Function::Max, _) if !own.is_null() && value.compare(own).is_gt() => own.clone_from(value),
            (Function::LastValue, _) => own.clone_from(value),
            (Function::Listagg(separator), _) => *own = [own.text(), separator, value.text()].concat().into(),
            _ => {}
        }
        self.count += count;
        if self.count == 0 {
            self.value = Datum::Null;
        }
        Ok(())
    }
}

/// One aggregate of a few rows, which are yet to be added to their group.
#[derive(Default)]
pub struct Subtotal(Accumulator);

impl Subtotal {
    pub fn serves(call: &Aggregate) -> bool {
        use Function::{Avg, Count, Max, Min, Sum};
        !call.is_distinct && matches!(call.function, Count | Sum | Avg | Min | Max)
    }

    #[inline(always)]
    pub fn add(&mut self, call: &Aggregate, value: &Datum) -> Result<()> {
        if value.is_null() || self.0.add_if_plain(call, value, 1, false) {
            return Ok(());
        }
        match (&call.function, value) {
            (Function::Sum | Function::Avg, Datum::Int(_)) => {
                self.0.combine(&call.function, &value.exact().into(), 1)
            }
            _ => self.0.combine(&call.function, value, 1),
        }
    }

    pub fn into_values(self) -> [Datum; 2] {
        [self.0.value, self.0.count.into()]
    }
}

impl Aggregates {
    /// `subtotals` has the values of one for each aggregate.
    pub fn add_subtotals(
        &self,
        group: &mut Group,
        region: Region,
        subtotals: &[Datum],
        rows: i64,
    ) -> Result<()> {
        self.prepare(group, region);
        group.rows += rows;
        for ((call, own), [value, count]) in
            self.calls.iter().zip(&mut group.accumulators).zip(subtotals.as_chunks().0)
        {
            if count.int() > 0 {
                let text_bytes = own.value.text().len();
                own.combine(&call.function, value, count.int())?;
                region.resize(text_bytes, own.value.text().len());
            }
        }
        Ok(())
    }

    pub fn new(calls: &[Aggregate], may_retract: bool, zone: &Zone) -> Aggregates {
        Aggregates::with(calls, if may_retract { Removal::Latest } else { Removal::Never }, zone)
    }

    /// For a frame, which rows leave in the order in which they came if it `slides`.
    pub fn of_frame(calls: &[Aggregate], slides: bool, zone: &Zone) -> Aggregates {
        Aggregates::with(calls, if slides { Removal::Earliest } else { Removal::Never }, zone)
    }

    fn with(calls: &[Aggregate], removal: Removal, zone: &Zone) -> Aggregates {
        let first_alike = |(at, call): (usize, &Aggregate)| {
            let is_steady = !call.filter.as_ref().is_some_and(Expr::is_volatile);
            (calls.iter().position(|other| is_steady && other.filter == call.filter).unwrap_or(at), true)
        };
        let filters = calls.iter().enumerate().map(first_alike).collect();
        Aggregates {
            calls: calls.to_vec(),
            removal,
            zone: zone.clone(),
            filters,
            guards: None,
            encoded: Vec::new(),
        }
    }

    /// For a GROUP BY.
    pub fn of_groups(aggregation: &Aggregation, may_retract: bool, zone: &Zone) -> Aggregates {
        let mut aggregates = Aggregates::new(&aggregation.calls, may_retract, zone);
        if aggregation.meets_unknowns {
            let read =
                |call: &Aggregate| call.filter.iter().chain([&call.value]).flat_map(Expr::columns).collect();
            aggregates.guards = Some(aggregation.calls.iter().map(read).collect());
            // A call that is passed over cannot work its filter out for the others.
            aggregates.filters = (0..aggregation.calls.len()).map(|at| (at, true)).collect();
        }
        aggregates
    }

    /// Even a sum of floats hangs on the order of its terms.
    pub fn mind_order(&self) -> bool {
        self.calls.iter().any(|call| match call.function {
            Function::Count | Function::Min | Function::Max | Function::Tally => false,
            Function::Sum | Function::Avg => !matches!(call.ty, Type::Int(_) | Type::Decimal(..)),
            _ => true,
        })
    }

    #[inline]
    fn prepare(&self, group: &mut Group, region: Region) {
        if group.accumulators.len() < self.calls.len() {
            // A group that has rows is older than these calls, which would only ever give a part of its total.
            let value = if group.rows > 0 { Datum::Unknown } else { Datum::Null };
            let bytes = group.spilled_bytes();
            group.accumulators.reserve_exact(self.calls.len() - group.accumulators.len());
            group.accumulators.resize_with(self.calls.len(), || Accumulator {
                value: value.clone(),
                ..Accumulator::default()
            });
            region.resize(bytes, group.spilled_bytes());
        }
    }

    #[inline]
    pub fn update(&mut self, group: &mut Group, region: Region, row: &[Datum], weight: i64) -> Result<()> {
        self.prepare(group, region);
        group.rows += weight;
        let may_retract = self.removal != Removal::Never;
        for (at, (call, accumulator)) in self.calls.iter().zip(&mut group.accumulators).enumerate() {
            if let Some(guards) = &self.guards
                && (accumulator.value.is_unknown()
                    || guards[at].iter().any(|&column| row[column].is_unknown()))
            {
                accumulator.value = Datum::Unknown;
                continue;
            }
            let first = self.filters[at].0;
            if let Some(filter) = call.filter.as_ref().filter(|_| first == at) {
                self.filters[at].1 = filter.holds(row)?;
            }
            if !self.filters[first].1 {
                continue;
            }
            let computed;
            let value = match call.value.at_hand(row) {
                Some(value) => value,
                None => {
                    computed = call.value.value(row)?;
                    &*computed
                }
            };
            if let (Function::Count, &Datum::Int(number), true, false) =
                (&call.function, value, call.is_distinct, may_retract)
            {
                accumulator.add_distinct_number(region, PARTS * at, number);
            } else if !value.is_null() && !accumulator.add_if_plain(call, value, weight, may_retract) {
                let part = (region, PARTS * at);
                add(call, accumulator, part, (value, weight), self.removal, &mut self.encoded)?;
            }
        }
        Ok(())
    }

    /// Adds a later group's rows to `into`. No row of either is ever taken back.
    pub fn merge(
        &mut self,
        (into, region): (&mut Group, Region),
        (from, from_region): (&mut Group, Region),
    ) -> Result<()> {
        self.prepare(into, region);
        self.prepare(from, from_region);
        into.rows += from.rows;
        for (at, ((call, own), other)) in
            self.calls.iter().zip(&mut into.accumulators).zip(&mut from.accumulators).enumerate()
        {
            if own.value.is_unknown() || other.value.is_unknown() {
                own.value = Datum::Unknown;
            } else if call.is_distinct {
                let each = |mut item: &[u8]| {
                    add(
                        call,
                        own,
                        (region, PARTS * at),
                        (&codec::decode(&mut item)?, 1),
                        Removal::Never,
                        &mut self.encoded,
                    )
                };
                other.values(from_region).members.for_each(from_region.part(PARTS * at + 1), each)?;
            } else if let Function::Gather | Function::Tally = call.function {
                for (value, count) in other.listed(&call.function, from_region, PARTS * at)? {
                    add(call, own, (region, PARTS * at), (&value, count), Removal::Never, &mut self.encoded)?;
                }
            } else if let Function::Variance { .. } = call.function {
                let added = Sums::load(&other.value, other.count, call.value.ty.scale());
                own.change_sums(call, other.count, |sums| sums.merge(&added));
            } else if other.count > 0 {
                own.combine(&call.function, &other.value, other.count)?;
            }
        }
        Ok(())
    }

    /// Appends the aggregates' values.
    pub fn results(&self, group: &mut Group, region: Region, out: &mut Vec<Datum>) -> Result<()> {
        self.prepare(group, region);
        for (at, (call, accumulator)) in self.calls.iter().zip(&mut group.accumulators).enumerate() {
            accumulator.settle(region.part(PARTS * at + 1))?;
            out.push(match (&call.function, accumulator.count) {
                _ if accumulator.value.is_unknown() => Datum::Unknown,
                (Function::Count, count) => count.into(),
                (_, ..=0) => Datum::Null,
                _ => self.result(call, accumulator, region, PARTS * at)?,
            });
        }
        Ok(())
    }

    fn result(
        &self,
        call: &Aggregate,
        accumulator: &mut Accumulator,
        region: Region,
        part: usize,
    ) -> Result<Datum> {
        let count = accumulator.count;
        let of_float = |number: f64| cast(&number.into(), &Type::Double, &call.ty, &self.zone);
        let divisor = if call.function == Function::Avg { count } else { 1 };
        Ok(match (&call.function, &accumulator.value, &call.ty) {
            (Function::Sum | Function::Avg, Datum::Float(sum), _) => of_float(sum / divisor as f64)?,
            (Function::Sum | Function::Avg, sum, &Type::Int(bits)) => {
                wrap((sum.decimal() / i128::from(divisor)) as i64, bits).into()
            }
            (Function::Sum, sum, _) => decimal::fit(sum.decimal(), 38).into(),
            (Function::Avg, sum, ty) => {
                decimal::divide((sum.decimal(), call.value.ty.scale()), (count.into(), 0), ty.scale()).into()
            }
            (Function::Variance { is_sample: true, .. }, ..) if count == 1 => Datum::Null,
            (&Function::Variance { is_sample, takes_root }, sums, _) => {
                let scale = call.value.ty.scale();
                let variance = Sums::load(sums, count, scale).variance(count, is_sample, scale);
                of_float(if takes_root { variance.sqrt() } else { variance })?
            }
            (&Function::ExactSum { is_average }, sums, _) => {
                of_float(Sums::load(sums, count, 0).sum() / if is_average { count as f64 } else { 1.0 })?
            }
            (Function::Gather, ..) => Datum::List(
                accumulator.listed(&call.function, region, part)?.into_iter().map(|it| it.0).collect(),
            ),
            (Function::Tally, ..) => {
                let tally = accumulator.listed(&call.function, region, part)?.into_iter();
                Datum::List(tally.flat_map(|(value, count)| [value, count.into()]).collect())
            }
            (Function::Min | Function::Max, Datum::Null, _) => {
                let mut first = accumulator
                    .values(region)
                    .ordered
                    .first(region.part(part + 2), b"")?
                    .context("the stored state is damaged")?;
                if call.function == Function::Max {
                    codec::invert(&mut first);
                }
                accumulator.value = codec::decode(&mut &first[..])?;
                accumulator.value.clone()
            }
            (function @ (Function::FirstValue | Function::LastValue | Function::Listagg(_)), ..)
                if self.removal != Removal::Never =>
            {
                let most = if let Function::Listagg(_) = function { usize::MAX } else { 1 };
                let mut values = Vec::new();
                for value in &accumulator.values(region).arrived.first(region.part(part + 3), most)? {
                    codec::decode_all(value, &mut values)?;
                }
                match function {
                    Function::Listagg(separator) => {
                        values.iter().map(Datum::text).collect::<Vec<_>>().join(separator).into()
                    }
                    _ => values.pop().unwrap_or_default(),
                }
            }
            (_, value, _) => value.clone(),
        })
    }
}

/// Adds a value that is not NULL, or takes it back.
#[inline(never)]
fn add(
    call: &Aggregate,
    accumulator: &mut Accumulator,
    (region, part): (Region, usize),
    (value, mut weight): (&Datum, i64),
    removal: Removal,
    encoded: &mut Vec<u8>,
) -> Result<()> {
    let function = &call.function;
    let may_retract = removal != Removal::Never;
    let is_list = matches!(function, Function::Gather | Function::Tally);
    if call.is_distinct
        || is_list
        || (may_retract && !matches!(function, Function::Count | Function::Sum | Function::Avg))
    {
        encoded.clear();
        codec::encode(value, encoded);
    }
    if call.is_distinct {
        let values = accumulator.values(region);
        let region = region.part(part + 1);
        if may_retract {
            weight = values.counts.add(region, encoded, weight)?;
        } else if *function == Function::Count {
            values.members.add(region, encoded);
            return Ok(());
        } else {
            weight = values.members.insert(region, Member::of(encoded), encoded)?.into();
        }
    }
    match function {
        _ if weight == 0 => Ok(()),
        Function::Count => accumulator.combine(function, value, weight),
        Function::Sum | Function::Avg => {
            let exact = || value.exact().saturating_mul(weight.into()).into();
            accumulator.combine(
                function,
                &if let Datum::Float(number) = value {
                    Datum::Float(number * weight as f64)
                } else {
                    exact()
                },
                weight,
            )
        }
        Function::Variance { .. } | Function::ExactSum { .. } => {
            accumulator.change_sums(call, weight, |sums| sums.add(value, weight));
            Ok(())
        }
        Function::Tally => {
            let tally = &mut accumulator.values(region).ordered;
            if weight > 0 {
                tally.add(region.part(part + 2), encoded, weight);
            } else {
                weight = -tally.remove(region.part(part + 2), encoded, -weight)?;
            }
            accumulator.count += weight;
            Ok(())
        }
        _ if !may_retract && !is_list => {
            let text_bytes = accumulator.value.text().len();
            for _ in 0..weight {
                accumulator.combine(function, value, 1)?;
            }
            region.resize(text_bytes, accumulator.value.text().len());
            Ok(())
        }
        Function::Min | Function::Max => {
            if *function == Function::Max {
                codec::invert(encoded);
            }
            let ordered = &mut accumulator.values(region).ordered;
            let region = region.part(part + 2);
            if weight > 0 {
                ordered.add(region, encoded, weight);
                return accumulator.combine(function, value, weight);
            }
            accumulator.count -= ordered.remove(region, encoded, -weight)?;
            if accumulator.value == *value {
                accumulator.value = Datum::Null;
            }
            Ok(())
        }
        _ => {
            accumulator.count += accumulator.values(region).arrived.change(
                region.part(part + 3),
                (b"", encoded),
                weight,
                *function == Function::LastValue,
                removal,
            )?;
            Ok(())
        }
    }
}
