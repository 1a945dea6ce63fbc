//! `?from=`, `?until=` and `?time=`: the stretch of event time that is read of files, a stream or a topic.
//!
//! Two inputs that meet at one time have no gap and no overlap, however late their records were written.

use anyhow::{Context, Result, ensure};

use super::Address;
use crate::record::time::{Period, Window, Zone};

/// As they were typed, since their zone is not known yet.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PeriodOptions {
    pub from: Option<String>,
    pub until: Option<String>,
    pub time: Option<String>,
}

/// Whether a time is spelt as a whole day, and not as a clock's time or a count of seconds.
pub fn is_day(text: &str) -> bool {
    let is_count = text.len() != 8 && text.bytes().all(|byte| byte.is_ascii_digit());
    text.starts_with(|c: char| c.is_ascii_digit()) && text.len() <= 10 && !text.contains(':') && !is_count
}

impl Address {
    /// A topic that starts at a day is read from that day's events on, like one with `?from=`.
    pub fn period(&self, zone: &Zone) -> Result<Option<Period>> {
        let PeriodOptions { from, until, time } = &self.period;
        let start =
            self.server().filter(|_| self.abilities().seeks_by_time).and_then(|topic| topic.option("start"));
        let from = from.as_deref().or(start.filter(|start| is_day(start)));
        let read = || {
            let window =
                Window { from: zone.flag("?from=", from)?, until: zone.flag("?until=", until.as_deref())? };
            ensure!(
                window.from.zip(window.until).is_none_or(|(from, until)| from < until),
                "?from= must be before ?until="
            );
            ensure!(time.is_none() || !window.is_unbounded(), "?time= needs ?from= or ?until=");
            let cure = "name its field with ?time=FIELD on the address";
            Ok((!window.is_unbounded()).then(|| Period {
                window,
                field: time.clone(),
                zone: zone.clone(),
                has_timeless_notices: true,
                cure,
            }))
        };
        read().with_context(|| self.to_string())
    }
}
