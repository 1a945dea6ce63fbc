//! Walks both sides' unpaired rows in sort order, and judges each key.

use anyhow::{Context, Result, bail};
use rtdw::io::Settings;
use rtdw::record::number::{self, Decimal};
use rtdw::record::time::{HOUR, Millis};
use rtdw::record::{Column, Names, Value, excerpt, same_name};

use crate::group::{Group, Groups};
use crate::meaning::{Tolerance, likely_cause};
use crate::read::Scope;
use crate::read_as::ReadAs;
use crate::recheck::{Difference, Round};
use crate::repair::Repair;
use crate::report::{self, ColumnChanges, Counts, Finding, Hour, Report, Sample, Sum};
use crate::row::Row;
use crate::side::Side;
use crate::tally::Tally;

pub struct Comparer<'a> {
    pub scope: &'a Scope,
    pub names: Names,
    pub key: Vec<usize>,
    /// The columns that both sides have, without the key and the ignored ones, in order of name.
    compared: Vec<Compared>,
    sums: Vec<Option<usize>>,
    max_samples: usize,
    only: [Vec<String>; 2],
}

/// A row of each side, and the columns where they differ.
type Pair<'g> = (Row<'g>, Row<'g>, Vec<usize>);

struct Compared {
    column: usize,
    read_as: ReadAs,
    tolerance: Option<Tolerance>,
}

impl<'a> Comparer<'a> {
    pub fn new(
        scope: &'a Scope,
        sides: [&Side; 2],
        ignore: &[String],
        tolerances: &[Tolerance],
        max_samples: usize,
    ) -> Result<Comparer<'a>> {
        let names = scope.names();
        let both_have_rows = sides.iter().all(|side| side.has_columns());
        let number = |flag, name: &String| match names.find(name, 0) {
            None if both_have_rows => Err(Column::new(flag, name).missing(names.iter())),
            found => Ok(found),
        };
        let ignored = ignore
            .iter()
            .filter_map(|name| number("--ignore", name).transpose())
            .collect::<Result<Vec<_>>>()?;
        let tolerated = tolerances
            .iter()
            .map(|tolerance| number("--tolerance", &tolerance.column))
            .collect::<Result<Vec<_>>>()?;
        let key: Vec<_> = scope.key.iter().filter_map(|name| names.find(name, 0)).collect();

        let mut columns: Vec<_> =
            (0..names.len()).filter(|column| !ignored.contains(column) && !key.contains(column)).collect();
        columns.sort_by_key(|&column| &names[column]);
        // A time folder may stand for the time of loading, which says nothing about the row.
        let is_time_folder = |side: &Side, column: usize| {
            !side.usage(column).in_rows && side.address.partitions.has_folder(&names[column])
        };
        let has = |side: usize, column: usize| {
            sides[side].usage(column).is_present() && !is_time_folder(sides[side], column)
        };
        let only = [0, 1].map(|side| {
            let alone = columns
                .iter()
                .filter(|&&column| both_have_rows && has(side, column) && !has(1 - side, column));
            alone.map(|&column| names[column].clone()).collect::<Vec<_>>()
        });
        columns.retain(|&column| [0, 1].iter().all(|&side| has(side, column) || !sides[side].has_columns()));
        if both_have_rows
            && columns.is_empty()
            && (key.is_empty() || only.iter().all(|names| !names.is_empty()))
        {
            let [realtime, offline] = only.map(|names| excerpt(names.join(", ")));
            let besides = if key.is_empty() { "" } else { " besides the key" };
            bail!(
                "the sides have no column in common{besides}, so there is nothing to compare (real-time: {realtime}; offline: {offline}); check their headers, or --ignore them to compare keys alone"
            );
        }
        let time = names.find(&scope.time, 0);
        let mut compared = Vec::new();
        for column in columns {
            let tolerance =
                tolerated.iter().position(|&own| own == Some(column)).map(|at| tolerances[at].clone());
            let is_summed = scope.sums.iter().any(|name| same_name(name, &names[column]));
            let read_as = if Some(column) == time {
                ReadAs::Time
            } else if tolerance.is_some() || is_summed {
                // Both flags say that the column holds numbers.
                ReadAs::Anything
            } else {
                ReadAs::by(&sides.map(|side| side.evidence(column, &names[column])))
            };
            compared.push(Compared { column, read_as, tolerance });
        }
        let sums = scope.sums.iter().map(|name| names.find(name, 0)).collect();
        Ok(Comparer { scope, names, key, compared, sums, max_samples, only })
    }

    /// Whether rows with equal digests are sure to match, and to count as they would if they were fetched.
    pub fn may_go_by_digests(&self) -> bool {
        let is_as_guessed =
            |compared: &Compared| self.scope.guess.holds_for(&self.names[compared.column], compared.read_as);
        // Without a key, equal rows all count under the hour of the first.
        let has_loose_time = self.scope.key.is_empty()
            && self
                .names
                .find(&self.scope.time, 0)
                .is_some_and(|time| self.compared.iter().all(|own| own.column != time));
        self.compared.iter().all(is_as_guessed) && !has_loose_time
    }

    pub fn tally(&self) -> Tally {
        Tally { sums: vec![Default::default(); self.sums.len()], ..Tally::default() }
    }

    /// Counts a row that has an equal on the other side.
    #[inline]
    pub fn count_match(&self, side: usize, row: Row, tally: &mut Tally) {
        self.add_to_sums(side, row, 1, &mut tally.sums);
        self.count_row(side, row, 1, false, tally).matched += u64::from(side == 1);
    }

    pub fn run(
        &self,
        mut sides: [Groups; 2],
        tally: &mut Tally,
        mut repair: Option<&mut Repair>,
        round: &mut Round,
        settings: &Settings,
    ) -> Result<()> {
        if self.scope.key.is_empty() {
            let [realtime, offline] = sides.map(|side| {
                side.into_multiset(settings.budget().unpaired_rows(), |row, out| self.encode_whole(row, out))
            });
            sides = [realtime?, offline?];
        }
        let mut groups: [Group; 2] = Default::default();
        let mut key = Vec::new();
        loop {
            let takes = match [sides[0].next_key(), sides[1].next_key()] {
                [None, None] => return Ok(()),
                [Some(realtime), Some(offline)] => [realtime <= offline, offline <= realtime],
                keys => keys.map(|key| key.is_some()),
            };
            sides[usize::from(!takes[0])].next_key().unwrap_or_default().clone_into(&mut key);
            for side in [0, 1] {
                let mut sums = vec![Default::default(); self.sums.len()];
                if takes[side] {
                    sides[side].take_group(&mut groups[side], |row, copies| {
                        self.add_to_sums(side, row, copies, &mut sums)
                    })?
                } else {
                    groups[side].clear()
                }
                if groups[side].count() > 0 {
                    for (total, sum) in tally.sums.iter_mut().zip(&sums) {
                        total[side] += &sum[side];
                    }
                }
                self.count_rows(side, &mut groups[side], tally)?;
            }
            let closest = if self.scope.key.is_empty() { None } else { self.closest(&groups)? };
            let [realtime, offline] = [groups[0].count(), groups[1].count()];
            let differs =
                realtime != offline || closest.as_ref().is_some_and(|(.., differing)| !differing.is_empty());
            let difference =
                if differs { round.note(&key, &groups, &self.names)? } else { Difference::Settled };
            if round.forgives(difference) {
                tally.changing += 1;
                continue;
            }
            tally.unrepaired += u64::from(difference != Difference::Settled);
            let repair = repair.as_deref_mut().filter(|_| difference == Difference::Settled);
            if self.scope.key.is_empty() {
                self.judge_copies(&groups, tally, repair)?;
            } else {
                self.judge_key(&groups, closest, tally, repair)?;
            }
        }
    }

    fn encode_whole(&self, row: Row, out: &mut Vec<u8>) {
        let values = row.spread(self.names.len());
        for &Compared { column, read_as, .. } in &self.compared {
            // Text is compared letter by letter, even where JSON has not quoted it.
            let text = values[column].text().filter(|_| read_as == ReadAs::Text);
            let value = text.as_deref().map_or(values[column], |text| Value::from_text(Some(text)));
            self.scope.meaning.encode(value, read_as, out);
        }
    }

    fn counts<'t>(&self, row: Row, tally: &'t mut Tally) -> &'t mut Counts {
        let start = |time: Millis| {
            time - (time + i64::from(self.scope.meaning.zone.offset_at(time).seconds()) * 1000)
                .rem_euclid(HOUR)
        };
        tally.hours.entry(row.time().map(start)).or_default()
    }

    #[inline]
    fn count_rows(&self, side: usize, group: &mut Group, tally: &mut Tally) -> Result<()> {
        for (i, (row, copies)) in group.rows().enumerate() {
            // Only a group without a key has several copies of a row, and only one with a key several rows.
            self.count_row(side, row, copies, i > 0, tally);
            if !self.scope.key.is_empty() {
                self.add_to_sums(side, row, 1, &mut tally.sums);
            }
            if i == 1 {
                self.sample(Finding::Duplicate, [0, 1].map(|own| (own == side).then_some(row)), &[], tally);
            }
        }
        group.drain_surplus(|row| {
            self.count_row(side, row, 1, true, tally);
            self.add_to_sums(side, row, 1, &mut tally.sums);
            Ok(())
        })
    }

    /// `sign` is -1 for a row that is taken back.
    #[inline]
    fn add_to_sums(&self, side: usize, row: Row, sign: i64, sums: &mut [[Decimal; 2]]) {
        for (sum, &column) in sums.iter_mut().zip(&self.sums) {
            let text = row.values().find(|(own, _)| Some(*own) == column).and_then(|(_, value)| value.text());
            if let Some(number) = text.and_then(|text| number::parse(text.trim())) {
                sum[side] += if sign < 0 { -number } else { number };
            }
        }
    }

    #[inline]
    fn count_row<'t>(
        &self,
        side: usize,
        row: Row,
        copies: u64,
        is_duplicate: bool,
        tally: &'t mut Tally,
    ) -> &'t mut Counts {
        tally.offline_duplicates += u64::from(is_duplicate && side == 1);
        let counts = self.counts(row, tally);
        *[&mut counts.realtime_rows, &mut counts.offline_rows][side] += copies;
        counts.duplicates += u64::from(is_duplicate);
        counts
    }

    /// Without a key, both groups hold copies of one and the same row.
    fn judge_copies(
        &self,
        groups: &[Group; 2],
        tally: &mut Tally,
        repair: Option<&mut Repair>,
    ) -> Result<()> {
        let [realtime, offline] = [groups[0].count(), groups[1].count()];
        let side = usize::from(offline >= realtime);
        let Some((row, _)) = groups[side].rows().next() else { return Ok(()) };
        let counts = self.counts(row, tally);
        let surplus = realtime.abs_diff(offline);
        counts.matched += realtime.min(offline);
        *[&mut counts.extra, &mut counts.missing][side] += surplus;
        if surplus > 0 {
            self.sample(
                [Finding::Extra, Finding::Missing][side],
                [0, 1].map(|own| (own == side).then_some(row)),
                &[],
                tally,
            );
        }
        let Some(repair) = repair else { return Ok(()) };
        // Retractions that found no row in the real-time changelog would take back as many inserts.
        let owed: u64 = groups[0].signed_rows().map(|(_, copies)| copies.min(0).unsigned_abs()).sum();
        (0..surplus + owed).try_for_each(|_| if side == 0 { repair.delete(row) } else { repair.insert(row) })
    }

    /// Among duplicates the closest pair counts, so that their order in the input does not.
    #[inline]
    fn closest<'g>(&self, [realtime, offline]: &'g [Group; 2]) -> Result<Option<Pair<'g>>> {
        let mut closest: Option<Pair> = None;
        for (ours, theirs) in
            realtime.rows().flat_map(|ours| offline.rows().map(move |theirs| (ours.0, theirs.0)))
        {
            let differing = self.differing(ours, theirs)?;
            let name = |column: &usize| &self.names[*column];
            let is_closer = |least: &[usize]| {
                let by_name = || differing.iter().map(name).cmp(least.iter().map(name));
                differing.len().cmp(&least.len()).then_with(by_name).is_lt()
            };
            if closest.as_ref().is_none_or(|(_, _, least)| is_closer(least)) {
                closest = Some((ours, theirs, differing));
            }
        }
        Ok(closest)
    }

    #[inline]
    fn judge_key(
        &self,
        [realtime, offline]: &[Group; 2],
        closest: Option<Pair>,
        tally: &mut Tally,
        repair: Option<&mut Repair>,
    ) -> Result<()> {
        match (&closest, realtime.rows().next(), offline.rows().next()) {
            (Some((_, theirs, differing)), ..) if differing.is_empty() => {
                self.counts(*theirs, tally).matched += 1
            }
            (Some((ours, theirs, differing)), ..) => {
                self.counts(*theirs, tally).changed += 1;
                self.count_columns(*ours, *theirs, differing, tally);
                self.sample(Finding::Changed, [Some(*ours), Some(*theirs)], differing, tally);
            }
            (None, Some((ours, _)), _) => {
                self.counts(ours, tally).extra += 1;
                self.sample(Finding::Extra, [Some(ours), None], &[], tally);
            }
            (None, None, Some((theirs, _))) => {
                self.counts(theirs, tally).missing += 1;
                self.sample(Finding::Missing, [None, Some(theirs)], &[], tally);
            }
            (None, None, None) => {}
        }
        repair.map_or(Ok(()), |repair| repair.mend(realtime, offline, closest))
    }

    #[inline]
    fn differing(&self, realtime: Row, offline: Row) -> Result<Vec<usize>> {
        if realtime.is_spelt_as(offline) {
            return Ok(Vec::new());
        }
        let ours = realtime.spread(self.names.len());
        let theirs = offline.spread(self.names.len());
        let mut differing = Vec::new();
        for &Compared { column, read_as, ref tolerance } in &self.compared {
            let is_same =
                self.scope.meaning.is_same(ours[column], theirs[column], read_as, tolerance.as_ref());
            if !is_same.with_context(|| format!("cannot compare \"{}\"", self.names[column]))? {
                differing.push(column);
            }
        }
        Ok(differing)
    }

    fn count_columns(&self, realtime: Row, offline: Row, differing: &[usize], tally: &mut Tally) {
        const ROWS_EXPLAINED: u64 = 100;
        let ours = realtime.spread(self.names.len());
        let theirs = offline.spread(self.names.len());
        for &column in differing {
            let (count, cause) = tally.columns.entry(column).or_default();
            *count += 1;
            if cause.is_none() && *count <= ROWS_EXPLAINED {
                *cause = likely_cause(ours[column], theirs[column], &self.scope.meaning.zone);
            }
        }
    }

    fn sample(&self, finding: Finding, rows: [Option<Row>; 2], differing: &[usize], tally: &mut Tally) {
        if tally.sampled[finding as usize] == self.max_samples {
            return;
        }
        tally.sampled[finding as usize] += 1;
        let object = |values: &mut dyn Iterator<Item = (usize, Value)>| {
            values.map(|(column, value)| (self.names[column].clone(), report::json(value))).collect()
        };
        let spread =
            rows.into_iter().flatten().next().map(|row| row.spread(self.names.len())).unwrap_or_default();
        let key = object(&mut self.key.iter().map(|&column| (column, spread[column])));
        let [realtime, offline] = rows.map(|row| row.map(|row| object(&mut row.values())));
        let columns = differing.iter().map(|&column| self.names[column].clone()).collect();
        tally.samples.push(Sample { kind: finding, key, columns, realtime, offline });
    }

    pub fn report(&self, mut tally: Tally, sides: [&Side; 2]) -> Report {
        let zone = &self.scope.meaning.zone;
        let window = self.scope.window;
        let hour = |(start, counts): (&Option<Millis>, &Counts)| {
            let start_ms = (*start)?;
            Some(Hour {
                hour: zone.local(start_ms).strftime("%Y-%m-%d %H:%M").to_string(),
                start_ms,
                counts: *counts,
            })
        };
        let mut columns: Vec<_> = tally
            .columns
            .iter()
            .map(|(&column, &(changed, likely_cause))| ColumnChanges {
                column: self.names[column].clone(),
                changed,
                likely_cause,
            })
            .collect();
        columns.sort_by(|a, b| (b.changed, &a.column).cmp(&(a.changed, &b.column)));
        tally.samples.sort_by_key(|sample| sample.kind);
        let [only_realtime, only_offline] = self.only.clone();
        Report {
            is_match: false,
            counts: tally.hours.values().copied().sum(),
            hours: tally.hours.iter().filter_map(hour).collect(),
            columns,
            sums: self
                .scope
                .sums
                .iter()
                .zip(&tally.sums)
                .map(|(column, [realtime, offline])| Sum::new(column, realtime, offline))
                .collect(),
            samples: tally.samples,
            compared_columns: self
                .compared
                .iter()
                .map(|compared| self.names[compared.column].clone())
                .collect(),
            only_realtime,
            only_offline,
            realtime: sides[0].address.to_string(),
            offline: sides[1].address.to_string(),
            key: self.scope.key.clone(),
            from: window.from.map(|time| zone.show(time)),
            until: window.until.map(|time| zone.show(time)),
            note: None,
            changing: tally.changing,
            unrepaired: tally.unrepaired,
            offline_duplicates: tally.offline_duplicates,
        }
    }
}
