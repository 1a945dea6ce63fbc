//! Reduces a chunk to what counting needs: its distinct groups, and each event's groups and user.

use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::Once;

use anyhow::Result;
use hashbrown::{DefaultHashBuilder, HashTable};
use rtdw::format::{Chunk, Piece};
use rtdw::job::{Emitted, Map};
use rtdw::record::schema::{Field, Schema, Schemas, Type};
use rtdw::record::time::{Millis, Zone};
use rtdw::record::{Column, Finder, Kind, Op, Padded, Record, field, key, simd};
use rtdw::state::keyed::Member;
use rtdw::{bad, notice};

use crate::Emit;
use crate::grouping::{Grouping, totals_schema};
use crate::recent::RecentGroups;
use crate::state::{Day, NO_DAY, day_of};

pub struct Extractor<'a> {
    /// Each grouping's in turn, and then the user's.
    columns: Vec<Column>,
    groupings: &'a [Grouping],
    emit: Emit,
    /// Whether a day that is no date is a bad record.
    needs_days: bool,
    zone: Zone,
    hasher: DefaultHashBuilder,
}

/// A group that occurs in the chunk. The ranges are in `Events::bytes`.
pub struct ChunkGroup {
    /// The grouping's number, then the encoded values.
    pub key: Range<usize>,
    pub label: Range<usize>,
    pub day: Day,
    /// How many events it has, and where those with a user are among the `visits`.
    pub pv: u64,
    pub visits: Range<usize>,
}

/// A chunk's users, group by group.
#[derive(Default)]
pub struct Visits {
    pub users: Vec<Member>,
    /// Where each is in `Events::event_groups`.
    pub places: Vec<u32>,
}

#[derive(Default)]
pub struct Events {
    pub groups: Vec<ChunkGroup>,
    /// For each event, its group under each grouping.
    pub event_groups: Vec<u32>,
    pub users: Vec<Option<Member>>,
    pub pieces: Vec<Piece>,
    pub visits: Visits,
    pub bytes: Vec<u8>,
    index: HashTable<u32>,
    key: Vec<u8>,
    finder: Finder,
    /// One for each grouping.
    recent: Vec<RecentGroups>,
}

impl Events {
    /// As [`Events::gather_visits`] for all events. They mostly come in order of time, so a chunk often has one group.
    fn gather_all_visits(&mut self, width: usize, needs_places: bool) {
        let ([group], false) = (&mut self.groups[..], needs_places) else {
            return self.gather_visits(width, |_| true);
        };
        self.event_groups.truncate(self.users.len() * width);
        self.visits.users.clear();
        self.visits.users.extend(self.users.iter().flatten());
        group.pv = self.users.len() as u64;
        group.visits = 0..self.visits.users.len();
    }

    /// Puts the users of the events that it `keeps` together by group. Each event has `width` groups.
    pub fn gather_visits(&mut self, width: usize, keeps: impl Fn(usize) -> bool) {
        let Events { groups, event_groups, users, visits, .. } = self;
        event_groups.truncate(users.len() * width);
        let kept =
            || event_groups.chunks_exact(width).zip(&*users).enumerate().filter(|(event, _)| keeps(*event));
        for group in groups.iter_mut() {
            group.pv = 0;
        }
        for (_, (numbers, _)) in kept() {
            for &number in numbers {
                groups[number as usize].pv += 1;
            }
        }
        let mut end = 0;
        for group in groups.iter_mut() {
            group.visits = end..end;
            end += group.pv as usize;
        }
        visits.users.resize(end, Member::of(b""));
        visits.places.resize(end, 0);
        for (event, (numbers, user)) in kept() {
            let Some(user) = user else { continue };
            for (grouping, &number) in numbers.iter().enumerate() {
                let end = &mut groups[number as usize].visits.end;
                visits.users[*end] = *user;
                visits.places[*end] = (event * width + grouping) as u32;
                *end += 1;
            }
        }
    }

    /// A bad record may have left a group that has no event.
    pub fn are_all_groups_used(&self) -> bool {
        self.groups.iter().all(|group| group.pv > 0)
    }
}

impl<'a> Extractor<'a> {
    pub fn new(
        user: Column,
        groupings: &'a [Grouping],
        emit: Emit,
        needs_days: bool,
        zone: &Zone,
    ) -> Extractor<'a> {
        let columns =
            groupings.iter().flat_map(|grouping| &grouping.columns).chain([&user]).cloned().collect();
        Extractor {
            columns,
            groupings,
            emit,
            needs_days,
            zone: zone.clone(),
            hasher: DefaultHashBuilder::default(),
        }
    }

    #[inline]
    fn add(&self, record: &Record, piece: &Piece, events: &mut Events) -> Result<()> {
        match Op::of(record)? {
            Op::Insert => {}
            Op::UpdateAfter => warn_of_update(),
            Op::Ddl => return Ok(()),
            op => {
                return Err(bad!(
                    "{} takes records back, and uv-dedupe only counts events; for counts over a changelog, use view-refresh",
                    op.as_str()
                ));
            }
        }
        // A bad record may have left some of its groups.
        events.event_groups.truncate(events.users.len() * self.groupings.len());
        events.finder.follow(record, || self.columns.iter().map(|column| column.place_in(record)));
        let mut columns = 0..0;
        for (number, grouping) in self.groupings.iter().enumerate() {
            columns = columns.end..columns.end + grouping.columns.len();
            let values = columns.clone().map(|column| events.finder.raw(column, record));
            let group = match events.recent[number].find(values) {
                Some(group) => group,
                None => self.group(number, columns.clone(), record, events)?,
            };
            events.event_groups.push(group);
        }
        let user = match events.finder.raw(columns.end, record) {
            (Kind::Null, _) => None,
            (Kind::Escaped, _) => {
                let text = events.finder.value(columns.end, record).text().unwrap_or_default();
                Some(Member::new(Padded::exactly(text.as_bytes()), &mut events.bytes))
            }
            (_, raw) => Some(Member::new(raw, &mut events.bytes)),
        };
        events.users.push(user);
        events.pieces.push(piece.clone());
        Ok(())
    }

    /// The record's group under the grouping `number`, which has these of the `columns`.
    fn group(
        &self,
        number: usize,
        columns: Range<usize>,
        record: &Record,
        events: &mut Events,
    ) -> Result<u32> {
        events.key.clear();
        events.key.push(number as u8);
        for column in columns {
            key::encode(events.finder.value(column, record), &mut events.key);
        }
        let group = self.find_or_add(&self.groupings[number], record, events)?;
        events.recent[number].note(group);
        Ok(group)
    }

    fn find_or_add(&self, grouping: &Grouping, record: &Record, events: &mut Events) -> Result<u32> {
        let Events { groups, bytes, index, key, .. } = events;
        let is_it = |&group: &u32| simd::same_bytes(&bytes[groups[group as usize].key.clone()], key);
        if let Some(&group) = index.find(self.hasher.hash_one(&key[..]), is_it) {
            return Ok(group);
        }
        let day = self.day(grouping, record)?;
        let start = bytes.len();
        bytes.extend_from_slice(key);
        grouping.write_label(record, bytes);
        let group = groups.len() as u32;
        let label = start + key.len()..bytes.len();
        groups.push(ChunkGroup { key: start..label.start, label, day, pv: 0, visits: 0..0 });
        index.insert_unique(self.hasher.hash_one(&key[..]), group, |&group| {
            self.hasher.hash_one(&bytes[groups[group as usize].key.clone()])
        });
        Ok(group)
    }

    fn day(&self, grouping: &Grouping, record: &Record) -> Result<Day> {
        let Some(column) = grouping.day.map(|at| &grouping.columns[at]) else { return Ok(NO_DAY) };
        let value = column.of(record);
        match self.zone.time_in(column.name(), value) {
            Ok(time) => {
                self.check_near(column, time)?;
                Ok(day_of(time, &self.zone))
            }
            Err(error) if self.needs_days && !value.is_null() => Err(error),
            Err(_) => Ok(NO_DAY),
        }
    }

    /// Under `--keep`, a day far ahead would expire others and never expire itself. Otherwise it harms no count.
    fn check_near(&self, column: &Column, time: Millis) -> Result<()> {
        if self.needs_days {
            return self.zone.require_near(column.name(), time);
        }
        if self.zone.is_far_ahead(time) {
            static WARNED: Once = Once::new();
            WARNED.call_once(|| {
                let cause = self.zone.far_ahead_cause(column.name(), time);
                notice::warn(format_args!("an event is counted under its own day, though {cause}"));
            });
        }
        Ok(())
    }
}

#[cold]
fn warn_of_update() {
    static WARNED: Once = Once::new();
    WARNED.call_once(|| {
        notice::warn(
            "a +U record is an update with no earlier row, and is counted as one more event; for counts over a changelog, use view-refresh",
        );
    });
}

impl Map for Extractor<'_> {
    type Part = Events;

    fn map(&self, chunk: &Chunk, events: &mut Events, out: &mut Emitted) -> Result<()> {
        events.groups.clear();
        events.event_groups.clear();
        events.users.clear();
        events.pieces.clear();
        events.bytes.clear();
        events.index.clear();
        events.finder.reset();
        events.recent.resize_with(self.groupings.len(), RecentGroups::default);
        for (recent, grouping) in events.recent.iter_mut().zip(self.groupings) {
            recent.reset(grouping.columns.len());
        }
        out.for_records(chunk, |record, piece, _| self.add(record, piece, events))?;
        events.gather_all_visits(self.groupings.len(), self.emit == Emit::FirstSeen);
        Ok(())
    }

    fn columns(&self) -> Vec<Column> {
        self.columns.clone()
    }

    fn schemas(&self, events: Schemas) -> Result<Schemas> {
        let with_grouping = |event: &Schema| {
            let mut first_seen = event.clone();
            first_seen.set(Field::new(field::BY, Type::Text));
            first_seen
        };
        Ok(match self.emit {
            Emit::Counts => totals_schema(self.groupings, &events.merged().unwrap_or_default()).into(),
            Emit::FirstSeen if self.groupings.len() > 1 => events.map(with_grouping),
            Emit::FirstSeen => events,
        })
    }
}
