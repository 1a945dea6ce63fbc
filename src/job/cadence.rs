//! When a run commits, and how long a follower waits in between.
//!
//! A run with a backlog commits after each interval of reading. A follower that has caught up commits one
//! interval after the newest input of its last commit *arrived*. So the first job of a chain sets the beat, and
//! each later one passes a batch on as it comes, rather than add a wait of its own.

use std::time::{Duration, Instant};

use crate::io::Watcher;

/// However busy its folders are, a follower looks at them no more often than this, or ten times in an interval.
const LONGEST_GAP: Duration = Duration::from_millis(50);

/// The most work that a kill may cost a large load.
const LONGEST_INTERVAL: Duration = Duration::from_secs(120);

pub struct Cadence {
    interval: Duration,
    /// By how much the next commit has been put off.
    delay: Duration,
    /// When the inputs were last asked for more.
    round_began: Instant,
    /// When the first and the last round began that brought records which are not yet committed.
    uncommitted: Option<(Instant, Instant)>,
    /// When such records may be committed.
    records_due: Instant,
    /// When a commit is next tried without any, since time alone may have made something due.
    idle_due: Instant,
}

impl Cadence {
    pub fn new(interval: Duration) -> Cadence {
        let now = Instant::now();
        let due = now + interval;
        Cadence {
            interval,
            delay: Duration::ZERO,
            round_began: now,
            uncommitted: None,
            records_due: due,
            idle_due: due,
        }
    }

    /// Begins a round of reading. Returns when it must pause for a commit, even with a backlog.
    pub fn begin_round(&mut self) -> Instant {
        self.round_began = Instant::now();
        self.uncommitted.map_or(self.round_began, |(first, _)| first) + self.interval + self.delay
    }

    /// Notes that the round has brought records.
    pub fn note_records(&mut self) {
        let first = self.uncommitted.map_or(self.round_began, |(first, _)| first);
        self.uncommitted = Some((first, self.round_began));
    }

    fn due(&self) -> Instant {
        if self.uncommitted.is_some() { self.records_due } else { self.idle_due }
    }

    pub fn is_due(&self) -> bool {
        Instant::now() >= self.due()
    }

    /// Lets a backlog be read for one more interval before the commit, unless it has waited long enough.
    pub fn put_off(&mut self) -> bool {
        self.delay += self.interval;
        self.delay < LONGEST_INTERVAL
    }

    pub fn note_commit(&mut self) {
        self.delay = Duration::ZERO;
        if let Some((_, last)) = self.uncommitted.take() {
            self.records_due = last + self.interval;
        }
        self.idle_due = Instant::now() + self.interval;
    }

    /// Sleeps until an input may have more, or a commit is due.
    pub fn wait(&self, watcher: &mut Watcher) {
        // An interval of zero must not make it spin.
        watcher.wake_by(self.due().max(self.round_began + Duration::from_millis(1)));
        watcher.wait(self.round_began + LONGEST_GAP.min(self.interval / 10));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_load_puts_its_commit_off_only_so_long() {
        let interval = LONGEST_INTERVAL / 4;
        let mut cadence = Cadence::new(interval);
        cadence.begin_round();
        cadence.note_records();
        let first = cadence.begin_round();
        assert_eq!([(); 4].map(|()| cadence.put_off()), [true, true, true, false]);
        assert_eq!(cadence.begin_round(), first + 4 * interval);
        cadence.note_commit();
        assert!(cadence.begin_round() <= Instant::now() + interval);
        assert!(cadence.put_off());
    }
}
