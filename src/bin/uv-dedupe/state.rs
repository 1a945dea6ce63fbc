//! Days and their expiry, the keys of groups, and what a job keeps beside its groups.

use anyhow::{Result, ensure};
use rtdw::notice;
use rtdw::record::time::{DAY, Millis, Zone};
use rtdw::state::{Store, Txn, View, shorten_key};
use serde::{Deserialize, Serialize};

/// Days since 1970, offset so that every date is positive.
pub type Day = u32;
/// The day of a group that never expires.
pub const NO_DAY: Day = Day::MAX;
const DAY_OF_1970: i64 = 1 << 30;

pub const GROUP: u8 = b'g';
/// Starts the key of a visitor in format 1.
pub const MEMBER: u8 = b'u';
const META: &[u8] = b"meta";
const FORMAT: u32 = 2;

pub fn day_of(time: Millis, zone: &Zone) -> Day {
    ((time + i64::from(zone.offset_at(time).seconds()) * 1000).div_euclid(DAY) + DAY_OF_1970) as Day
}

/// The start of the day in UTC, unless it never expires.
pub fn time_of(day: Day) -> Option<Millis> {
    (day != NO_DAY).then(|| (i64::from(day) - DAY_OF_1970) * DAY)
}

/// `--keep`, in whole days.
#[derive(Clone, Copy)]
pub struct Expiry(Option<Day>);

impl Expiry {
    pub fn new(keep: Option<Millis>) -> Expiry {
        Expiry(keep.map(|keep| Day::try_from((keep + DAY - 1) / DAY).unwrap_or(Day::MAX)))
    }

    /// Whether an event of `day` is counted. If so it moves the horizon, though never as a future day would.
    #[inline]
    pub fn admits(self, day: Day, today: Day, horizon: &mut Day) -> bool {
        // Only a clock that was ahead expires days that are still to come. This event says that ours is right.
        if *horizon > today + 1 && day.abs_diff(today) <= 1 {
            take_back(horizon, today);
        }
        if let Some(keep) = self.0.filter(|_| day != NO_DAY) {
            *horizon = (*horizon).max(day.min(today).saturating_sub(keep));
        }
        day >= *horizon
    }
}

/// Lets counting begin again tomorrow. Today's visitors are gone, so today's totals cannot go on.
#[cold]
fn take_back(horizon: &mut Day, today: Day) {
    notice::warn(format_args!(
        "a clock that was far ahead has expired the days before {}; counting goes on with {}, and warehouse-admin rewind counts the earlier days again",
        show_day(*horizon),
        show_day(today + 1)
    ));
    *horizon = today + 1;
}

/// Why an event is set aside.
pub fn expired(day: Day, horizon: Day) -> String {
    format!("the day {} has expired; --keep holds {} and later", show_day(day), show_day(horizon))
}

fn show_day(day: Day) -> String {
    let time = jiff::Timestamp::from_millisecond((i64::from(day) - DAY_OF_1970) * DAY);
    time.map_or_else(|_| "a distant day".to_owned(), |time| time.strftime("%Y-%m-%d").to_string())
}

/// Format 1 had a field that this lacks, so its release refuses the state rather than find it empty.
#[derive(Serialize, Deserialize)]
pub struct Meta {
    /// Format 1 has none.
    format: Option<u32>,
    /// Days before this one have expired. A rewind moves it back, and a longer `--keep` does not.
    pub horizon: Day,
}

impl Meta {
    pub fn load(store: &Store) -> Result<Meta> {
        let meta = store.read()?.json(META)?.unwrap_or(Meta { format: Some(FORMAT), horizon: 0 });
        let format = meta.format.unwrap_or(1);
        ensure!(
            format <= FORMAT,
            "the job's state has format {format}, and this rtdw reads up to {FORMAT}; upgrade rtdw"
        );
        Ok(meta)
    }

    pub fn needs_import(&self) -> bool {
        self.format.is_none()
    }

    pub fn save(&mut self, txn: &mut Txn) -> Result<()> {
        self.format = Some(FORMAT);
        txn.put_json(META, self)
    }
}

/// `key` is the grouping's number, then the encoded values.
pub fn group_key(day: Day, key: &[u8], out: &mut Vec<u8>) {
    start(GROUP, day, out);
    out.extend_from_slice(key);
    shorten_key(out);
}

/// A group's day, and the number of its grouping.
pub fn place_of(group_key: &[u8]) -> (Day, usize) {
    let [_, day @ .., grouping] = *group_key.first_chunk::<6>().expect("every group's key starts so");
    (Day::from_be_bytes(day), grouping.into())
}

/// What the keys of a group's visitors started with in format 1.
pub fn start_of_members(day: Day, group_id: u64) -> Vec<u8> {
    let mut key = Vec::new();
    start(MEMBER, day, &mut key);
    key.extend_from_slice(&group_id.to_be_bytes());
    key
}

/// What format 1 had in such a key in place of `user`, if that was too long for it.
#[inline]
pub fn shortened_user(day: Day, group_id: u64, user: &[u8]) -> Option<Vec<u8>> {
    const SURELY_SHORT_BYTES: usize = 256;
    if user.len() <= SURELY_SHORT_BYTES {
        return None;
    }
    let start = start_of_members(day, group_id);
    let mut key = [&start, user].concat();
    shorten_key(&mut key);
    Some(key.split_off(start.len()))
}

fn start(kind: u8, day: Day, out: &mut Vec<u8>) {
    out.clear();
    out.push(kind);
    out.extend_from_slice(&day.to_be_bytes());
}
