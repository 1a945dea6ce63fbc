//! Lets a follower sleep until one of its inputs may have changed.
//!
//! It only ever shortens a wait. A change that it misses, as on NFS, is found when the wait has run out.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use system::Events;

/// How often a follower asks an input that cannot be watched, such as a server.
const POLL: Duration = Duration::from_millis(50);
/// How often it looks at one that is watched, to be safe.
const RECHECK: Duration = Duration::from_millis(250);
/// Folders come and go, so all watches are set anew this often.
const LIFE: Duration = Duration::from_secs(60);
/// Linux limits the watches of each user, and other programs need some too.
const MAX_FOLDERS: usize = 256;

/// What happens in a folder when there is more to read.
#[derive(Clone, Copy)]
pub enum Sign {
    /// A file is made, written or renamed.
    Write,
    Removal,
}

#[derive(Default)]
pub struct Watcher {
    events: Option<Events>,
    watched: HashSet<PathBuf>,
    began: Option<Instant>,
    /// When the next wait ends at the latest.
    limit: Option<Instant>,
}

impl Watcher {
    /// Ends the next wait at a `sign` in `dir`.
    pub fn watch(&mut self, dir: &Path, sign: Sign) {
        if self.watched.contains(dir) {
            return;
        }
        if self.events.is_none() {
            self.events = Events::new();
        }
        let has_room = self.watched.len() < MAX_FOLDERS;
        if has_room && self.events.as_ref().is_some_and(|events| events.add(dir, sign)) {
            self.watched.insert(dir.to_owned());
            // What happened there since the input was last read has left no event.
            self.wake_by(Instant::now());
        } else {
            self.poll();
        }
    }

    /// Ends the next wait soon, for an input that gives no sign.
    pub fn poll(&mut self) {
        self.wake_by(Instant::now() + POLL);
    }

    pub fn wake_by(&mut self, time: Instant) {
        self.limit = Some(self.limit.map_or(time, |limit| limit.min(time)));
    }

    /// Sleeps until there is a sign, but at least until `earliest`.
    pub fn wait(&mut self, earliest: Instant) {
        self.wake_by(Instant::now() + RECHECK);
        let limit = self.limit.take().expect("it was just set");
        let left = |until: Instant| until.saturating_duration_since(Instant::now());
        match &self.events {
            Some(events) => {
                std::thread::sleep(left(earliest.min(limit)));
                events.wait(left(limit));
            }
            None => std::thread::sleep(left(limit)),
        }
        if self.began.get_or_insert_with(Instant::now).elapsed() > LIFE {
            *self = Watcher::default();
        }
    }
}

#[cfg(target_os = "linux")]
mod system {
    use std::ffi::CString;
    use std::fs::File;
    use std::io::Read;
    use std::os::fd::{AsRawFd, FromRawFd};
    use std::os::unix::ffi::OsStrExt;
    use std::path::Path;
    use std::time::Duration;

    use super::Sign;

    /// An inotify queue. Which event came does not matter, since the inputs are then asked anyway.
    pub struct Events(File);

    impl Events {
        pub fn new() -> Option<Events> {
            // SAFETY: the call takes no pointer.
            let descriptor = unsafe { libc::inotify_init1(libc::IN_NONBLOCK | libc::IN_CLOEXEC) };
            // SAFETY: the descriptor is new, so nothing else owns it.
            (descriptor >= 0).then(|| Events(unsafe { File::from_raw_fd(descriptor) }))
        }

        pub fn add(&self, dir: &Path, sign: Sign) -> bool {
            let Ok(dir) = CString::new(dir.as_os_str().as_bytes()) else { return false };
            let mask = match sign {
                Sign::Write => libc::IN_MODIFY | libc::IN_CREATE | libc::IN_MOVED_TO,
                Sign::Removal => libc::IN_DELETE,
            };
            // SAFETY: the descriptor is open, and the path ends in a zero byte.
            unsafe {
                libc::inotify_add_watch(self.0.as_raw_fd(), dir.as_ptr(), mask | libc::IN_MASK_ADD) >= 0
            }
        }

        /// Waits for an event, and empties the queue. Tells whether one came.
        pub fn wait(&self, at_most: Duration) -> bool {
            let mut queue = libc::pollfd { fd: self.0.as_raw_fd(), events: libc::POLLIN, revents: 0 };
            // SAFETY: the pointer is to one entry, which outlives the call.
            let ready = unsafe { libc::poll(&mut queue, 1, at_most.as_micros().div_ceil(1000) as i32) };
            let mut events = [0; 16 << 10];
            while (&self.0).read(&mut events).is_ok_and(|bytes| bytes > events.len() / 2) {}
            ready > 0
        }
    }
}

/// Other systems poll.
#[cfg(not(target_os = "linux"))]
mod system {
    pub enum Events {}

    impl Events {
        pub fn new() -> Option<Events> {
            None
        }

        pub fn add(&self, _dir: &std::path::Path, _sign: super::Sign) -> bool {
            match *self {}
        }

        pub fn wait(&self, _at_most: std::time::Duration) -> bool {
            match *self {}
        }
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn only_the_sign_that_is_watched_for_leaves_an_event() {
        let [log, staging] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let mut watcher = Watcher::default();
        watcher.watch(log.path(), Sign::Write);
        watcher.watch(staging.path(), Sign::Removal);
        let has_event = || watcher.events.as_ref().unwrap().wait(Duration::ZERO);
        std::fs::write(staging.path().join("staged"), "row").unwrap();
        assert!(!has_event());
        std::fs::remove_file(staging.path().join("staged")).unwrap();
        assert!(has_event());
        assert!(!has_event());
        std::fs::write(log.path().join("access.log"), "line").unwrap();
        assert!(has_event());
    }
}
