//! A stretch of event time, and which records fall into it.

use anyhow::Result;

use super::{HOUR, Millis, Window, Zone};
use crate::bad;
use crate::record::{Op, Record};

/// The fields that may hold a record's event time. The first that it has counts.
pub const EVENT_TIME_FIELDS: [&str; 3] = ["nginx_ts", "_ts", "stat_date"];

/// An event is taken to be stamped at most this long after it was written to a file, a stream or a topic.
pub const CLOCK_SKEW: Millis = HOUR;

#[derive(Clone, Debug)]
pub struct Period {
    pub window: Window,
    /// The field with the time, if it is not one of the usual ones.
    pub field: Option<String>,
    pub zone: Zone,
    /// Whether a TRUNCATE that has no time falls into it.
    pub has_timeless_notices: bool,
    /// What to try for a record that has no time.
    pub cure: &'static str,
}

impl Period {
    /// `message_time` stands in for a time that the record lacks.
    pub fn holds(&self, record: &Record, message_time: impl FnOnce() -> Option<Millis>) -> Result<bool> {
        let named = self.field.as_deref();
        let usual = EVENT_TIME_FIELDS.into_iter().filter(|_| named.is_none());
        let found = |name| Some((name, record.get(name).filter(|value| !value.is_null())?));
        if let Some((name, value)) = named.into_iter().chain(usual).find_map(found) {
            return Ok(self.window.contains(self.zone.time_in(name, value)?));
        }
        match message_time() {
            Some(time) => Ok(self.window.contains(time)),
            None if !Op::of(record)?.is_row() => Ok(self.has_timeless_notices),
            None => Err(bad!(
                "the record has no time in {}; {}",
                named.map_or_else(|| EVENT_TIME_FIELDS.join(", "), str::to_owned),
                self.cure
            )),
        }
    }
}
