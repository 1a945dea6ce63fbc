//! Counts events, a chunk at a time, in the job's keyed state.
//!
//! A chunk's visitors are first put together by group. So each group is looked up once, and its set of visitors
//! can fetch its slots ahead of their use.

use anyhow::Result;
use rtdw::format::{Chunk, Decoder};
use rtdw::job::{Emitted, Fold, Job, Output, Stats, expired_before};
use rtdw::record::time::{self, Zone};
use rtdw::record::{Padded, Scanner};
use rtdw::state::keyed::{Member, Spaces};
use rtdw::state::{Sorter, Txn};

use crate::days::Days;
use crate::events::{ChunkGroup, Events, Visits};
use crate::group::Group;
use crate::grouping::Grouping;
use crate::state::{self, Day, Expiry, Meta, NO_DAY};
use crate::{Emit, import};

pub struct Counter<'a> {
    groupings: &'a [Grouping],
    emit: Emit,
    expiry: Expiry,
    zone: Zone,
    /// Whether anything comes after the first commit.
    keeps_state: bool,
    meta: Meta,
    days: Days,
    /// The keys of the groups that have changed, each with the UV that it then had. One that was evicted is
    /// listed again.
    changed: Sorter,
    list_bytes: usize,
    key: Vec<u8>,
    decoder: Decoder,
    new_users: u64,
    expired: u64,
}

impl<'a> Counter<'a> {
    pub fn new(groupings: &'a [Grouping], emit: Emit, expiry: Expiry, job: &mut Job) -> Result<Counter<'a>> {
        let store = job.state()?;
        let settings = job.settings();
        let mut meta = Meta::load(&store)?;
        let mut days = Days::new(Spaces::open(&store, settings.budget().sole_state())?);
        if meta.needs_import() {
            import::import(&store, &mut days)?;
        }
        // A replay counts the days from its start again.
        if let Some(replay) = job.fresh_replay() {
            let first = replay.from.map_or(0, |from| state::day_of(from, &settings.zone));
            days.retain(|day| day < first);
            meta.horizon = meta.horizon.min(first);
        }
        let list_bytes = settings.budget().side_list();
        Ok(Counter {
            groupings,
            emit,
            expiry,
            zone: settings.zone.clone(),
            keeps_state: job.commits_as_it_goes(),
            meta,
            days,
            changed: Sorter::new(list_bytes),
            list_bytes,
            key: Vec::new(),
            decoder: Decoder::default(),
            new_users: 0,
            expired: 0,
        })
    }

    /// The horizon that a chunk leaves, if even that admits all its days. The order of its events is then no matter.
    fn horizon_if_all_are_admitted(&self, events: &Events, today: Day) -> Option<Day> {
        let mut horizon = self.meta.horizon;
        if horizon > today || !events.are_all_groups_used() {
            return None;
        }
        for group in &events.groups {
            self.expiry.admits(group.day, today, &mut horizon);
        }
        events.groups.iter().all(|group| group.day >= horizon).then_some(horizon)
    }

    /// Sets aside the events of days that have expired, and leaves them out of `events.visits`.
    fn drop_expired(&mut self, events: &mut Events, out: &mut Emitted) {
        let today = state::day_of(time::now(), &self.zone);
        if let Some(horizon) = self.horizon_if_all_are_admitted(events, today) {
            self.meta.horizon = horizon;
            return;
        }
        let horizon = &mut self.meta.horizon;
        let dated = self.groupings.iter().position(Grouping::has_day);
        let mut is_kept = Vec::new();
        for (event, groups) in events.event_groups.chunks_exact(self.groupings.len()).enumerate() {
            let day = dated.map_or(NO_DAY, |grouping| events.groups[groups[grouping] as usize].day);
            is_kept.push(self.expiry.admits(day, today, horizon));
            if !is_kept[event] {
                out.set_aside(events.pieces[event].clone(), state::expired(day, *horizon));
                self.expired += 1;
            }
        }
        events.gather_visits(self.groupings.len(), |event| is_kept[event]);
    }

    /// Counts one of a chunk's groups. With `--emit first-seen`, it adds the places of new visitors to `first_seen`.
    fn count(
        &mut self,
        chunk_group: &ChunkGroup,
        visits: &Visits,
        bytes: &[u8],
        first_seen: &mut Vec<u32>,
    ) -> Result<()> {
        state::group_key(chunk_group.day, &bytes[chunk_group.key.clone()], &mut self.key);
        let (group, region) = self.days.table(chunk_group.day).entry(&self.key)?;
        if group.pv == 0 {
            group.set_label(&bytes[chunk_group.label.clone()], region);
        }
        if !group.is_listed && self.emit == Emit::Counts {
            group.is_listed = true;
            self.changed.push(&self.key, &group.uv(region)?.to_le_bytes())?;
        }
        group.pv += chunk_group.pv;
        let region = Group::region_of_users(region);
        let users = &visits.users[chunk_group.visits.clone()];
        let renamed = as_in_format_1(group, chunk_group.day, users, bytes);
        let (users, texts) = renamed.as_ref().map_or((users, bytes), |(users, texts)| (users, texts));
        if self.emit == Emit::Counts {
            group.users.add_all(region, users, texts);
            return Ok(());
        }
        for (&user, &place) in users.iter().zip(&visits.places[chunk_group.visits.clone()]) {
            if group.users.insert(region, user, texts)? {
                group.count_visitor();
                self.new_users += 1;
                first_seen.push(place);
            }
        }
        Ok(())
    }

    /// Writes the totals of the groups that have changed, in the order of their keys.
    fn write_totals(&mut self, out: &mut Output) -> Result<()> {
        let mut changed = std::mem::replace(&mut self.changed, Sorter::new(self.list_bytes)).finish()?;
        let mut scanner = Scanner::default();
        self.key.clear();
        while let Some((key, earlier_uv)) = changed.advance()? {
            if *key == self.key {
                continue;
            }
            key.clone_into(&mut self.key);
            let (day, grouping) = state::place_of(key);
            let (group, region) = self.days.table(day).entry(key)?;
            group.is_listed = false;
            let uv = group.uv(region)?;
            self.new_users += uv - u64::from_le_bytes(earlier_uv.try_into()?);
            out.push(|object| {
                self.groupings[grouping].write_totals(&group.label, group.pv, uv, &mut scanner, object)
            })?;
            self.days.relieve()?;
        }
        Ok(())
    }
}

/// The visitors as a group from format 1 knows them, with their texts, if that differs for any.
fn as_in_format_1(group: &Group, day: Day, users: &[Member], texts: &[u8]) -> Option<(Vec<Member>, Vec<u8>)> {
    let shortened = |user: &Member| group.as_in_format_1(day, user.text(texts));
    if group.old_id == 0 || users.iter().all(|user| shortened(user).is_none()) {
        return None;
    }
    let mut new_texts = Vec::new();
    let mut new_users = Vec::new();
    for user in users {
        let text = shortened(user).unwrap_or_else(|| user.text(texts).to_vec());
        new_users.push(Member::new(Padded::exactly(&text), &mut new_texts));
    }
    Some((new_users, new_texts))
}

impl Fold<Events> for Counter<'_> {
    fn fold(&mut self, chunk: &Chunk, events: &mut Events, out: &mut Emitted) -> Result<()> {
        self.drop_expired(events, out);
        let mut first_seen = Vec::new();
        for group in events.groups.iter().filter(|group| group.pv > 0) {
            self.count(group, &events.visits, &events.bytes, &mut first_seen)?;
        }
        first_seen.sort_unstable();
        for place in first_seen {
            let piece = &events.pieces[place as usize / self.groupings.len()];
            let grouping = &self.groupings[place as usize % self.groupings.len()];
            if let Some(record) = self.decoder.decode(chunk, None, piece)? {
                out.write_for(piece, |batch| grouping.write_first_seen(&record, batch))?;
            }
        }
        self.days.relieve()
    }

    fn is_due(&self) -> bool {
        self.meta.needs_import()
    }

    fn emit(&mut self, out: &mut Output) -> Result<()> {
        self.write_totals(out)?;
        let horizon = self.meta.horizon;
        self.days.retain(|day| day >= horizon);
        if self.keeps_state { self.days.save() } else { Ok(()) }
    }

    fn save(&mut self, txn: &mut Txn) -> Result<()> {
        if let Some(time) = expired_before(txn)? {
            self.meta.horizon = self.meta.horizon.max(state::day_of(time, &self.zone));
        }
        if self.meta.needs_import() {
            import::delete_imported(txn)?;
        }
        let horizon = self.meta.horizon;
        self.days.retain(|day| day >= horizon);
        self.days.spaces.commit(txn)?;
        self.meta.save(txn)
    }

    fn committed(&mut self) -> Result<()> {
        self.days.spaces.committed();
        Ok(())
    }

    fn report(&self, stats: &mut Stats) {
        stats.set("new_users", self.new_users);
        stats.set("expired", self.expired);
    }
}
