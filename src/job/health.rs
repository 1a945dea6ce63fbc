//! When a job last made progress, and what last stopped it.
//!
//! It lies in a file beside the job's store, so that a run which commits nothing can still write it.
//! The file is not synced: after a loss of power, the next run writes it again.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Once, OnceLock};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Recipe;
use super::checkpoint::Checkpoint;
use crate::notice;
use crate::record::time::{self, Millis};
use crate::state::clock::{Clock, is_ahead};
use crate::state::durable::{self, At};
use crate::state::{Format, Store};

const FILE: &str = "health.json";
const FORMAT: Format<fn(&mut Value)> = Format { name: "job's health", steps: &[] };

/// The folder of the job that this process runs.
static OWN: OnceLock<PathBuf> = OnceLock::new();

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Health {
    format: u32,
    pub tool: String,
    /// When a run last ended well, or a follower last committed or found nothing new.
    pub success_ms: Option<Millis>,
    /// When it last had read all that its inputs held.
    pub caught_up_ms: Option<Millis>,
    pub error: Option<String>,
    pub error_ms: Option<Millis>,
    /// How long its last run that ended well took, or a follower has run so far.
    #[serde(default)]
    pub run_ms: Option<u64>,
    #[serde(default)]
    pub follows: bool,
    /// In the last run that read any, or in a follower's last seconds.
    #[serde(default)]
    pub rows_per_second: Option<u64>,
    #[serde(default)]
    pub clock: Clock,
    /// A copy of the checkpoint's, which tells what the job needs even if its store is damaged.
    #[serde(default)]
    pub(super) recipe: Option<Recipe>,
}

/// Why a file says nothing.
pub(super) enum Unreadable {
    /// The next run writes it anew.
    Damaged(anyhow::Error),
    /// A later release wrote it, and it is left alone.
    Newer(anyhow::Error),
}

impl Health {
    /// A file that is missing or cannot be read says nothing.
    pub(super) fn of(dir: &Path) -> Health {
        Health::read(dir).unwrap_or_default()
    }

    pub(super) fn read(dir: &Path) -> Result<Health, Unreadable> {
        let path = dir.join(FILE);
        let Some(text) = durable::if_found(fs::read(&path)).at("read", &path).map_err(Unreadable::Damaged)?
        else {
            return Ok(Health::default());
        };
        let damaged = || format!("{} is damaged, and the job's next run writes it anew", path.display());
        let mut json: Value =
            serde_json::from_slice(&text).with_context(damaged).map_err(Unreadable::Damaged)?;
        let found = u32::deserialize(&json["format"]).unwrap_or_default().max(1);
        for step in FORMAT.steps_from(found, &path).map_err(Unreadable::Newer)? {
            step(&mut json);
        }
        let mut health = Health::deserialize(json).with_context(damaged).map_err(Unreadable::Damaged)?;
        health.clock = health.clock.or_used_at(health.success_ms);
        Ok(health)
    }

    /// Whether the last error came after the last success.
    pub fn is_failing(&self) -> bool {
        self.error_ms.is_some() && self.error_ms >= self.success_ms
    }

    /// Forgets the times that a clock which was ahead has given, since they prove nothing. Returns the latest.
    pub(super) fn forget_times_ahead(&mut self, now: Millis) -> Option<Millis> {
        let was_failing = self.is_failing();
        let success = self.success_ms.take_if(|then| is_ahead(*then, now));
        let caught_up = self.caught_up_ms.take_if(|then| is_ahead(*then, now));
        let error = self.error_ms.take_if(|then| is_ahead(*then, now));
        if !was_failing {
            self.error_ms = self.error_ms.filter(|_| self.success_ms.is_some());
        } else if error.is_some() {
            self.error_ms = Some(now);
        }
        success.max(caught_up).max(error)
    }
}

/// From now on, this process's successes and errors are those of the job in `dir`.
pub(super) fn watch(dir: PathBuf) {
    OWN.get_or_init(|| dir);
}

/// The recipe of this process's job, which is settled by its first success.
fn own_recipe() -> Option<&'static Recipe> {
    static RECIPE: OnceLock<Option<Recipe>> = OnceLock::new();
    let saved = || Checkpoint::load(&Store::open(OWN.get()?).ok()??).ok()??.recipe;
    RECIPE.get_or_init(saved).as_ref()
}

/// How fast a run reads.
pub(super) struct Pace {
    follows: bool,
    started: Instant,
    /// When the stretch in hand began, and how many records had been read by then.
    stretch: (Instant, u64),
}

impl Pace {
    pub(super) fn new(follows: bool) -> Pace {
        Pace { follows, started: Instant::now(), stretch: (Instant::now(), 0) }
    }
}

/// `read` counts the run's records so far.
pub(super) fn note_success(has_caught_up: bool, pace: &mut Pace, read: u64) {
    const STRETCH: Duration = Duration::from_secs(10);
    let (since, earlier) = pace.stretch;
    let rate =
        (read > earlier).then(|| ((read - earlier) as f64 / since.elapsed().as_secs_f64()).ceil() as u64);
    let is_whole_stretch = since.elapsed() >= STRETCH;
    if is_whole_stretch {
        pace.stretch = (Instant::now(), read);
    }
    update(|health, now| {
        health.follows = pace.follows;
        health.run_ms = Some(pace.started.elapsed().as_millis() as u64);
        health.rows_per_second = rate.or(is_whole_stretch.then_some(0)).or(health.rows_per_second);
        // The clock may have stood still, or gone back, since the error.
        health.error_ms = health.error_ms.map(|then| then.min(now - 1));
        health.success_ms = Some(now);
        health.recipe = own_recipe().cloned();
        if has_caught_up {
            health.caught_up_ms = Some(now);
        }
    });
}

pub fn note_error(message: &str) {
    update(|health, now| {
        health.success_ms = health.success_ms.map(|then| then.min(now));
        health.error = Some(message.to_owned());
        health.error_ms = Some(now);
    });
}

/// A failure to write changes no run's outcome. It shows as a success that grows old.
fn update(change: impl FnOnce(&mut Health, Millis)) {
    let Some(dir) = OWN.get() else { return };
    let mut health = match Health::read(dir) {
        Ok(health) => health,
        Err(Unreadable::Damaged(_)) => Health::default(),
        Err(Unreadable::Newer(error)) => {
            static WARNING: Once = Once::new();
            return WARNING.call_once(|| notice::warn(format_args!("{error:#}")));
        }
    };
    let now = time::now();
    if let Some(then) = health.forget_times_ahead(now) {
        notice::warn(format_args!(
            "the clock was {} minutes later than now when this job last ran, so it was or is wrong",
            (then - now) / 60_000
        ));
    }
    health.format = FORMAT.version();
    health.clock = health.clock.after(now);
    if health.tool.is_empty() {
        notice::tool().clone_into(&mut health.tool);
    }
    change(&mut health, now);
    drop(write(dir, &(serde_json::json!(health).to_string() + "\n")));
}

fn write(dir: &Path, text: &str) -> io::Result<()> {
    let staged = dir.join(".health");
    if fs::write(&staged, text).is_ok() {
        return fs::rename(&staged, dir.join(FILE));
    }
    // A full disk has no room for another file, but the old one's block can still tell of the failure.
    drop(fs::remove_file(&staged));
    let mut file = File::options().write(true).open(dir.join(FILE))?;
    file.write_all(text.as_bytes())?;
    file.set_len(text.len() as u64)
}

/// Puts `replacement` in place of the last error of the job in `dir`, which may have shown a row.
pub fn withhold_error(dir: &Path, replacement: &str) -> Result<()> {
    let health = Health { error: Some(replacement.to_owned()), ..Health::of(dir) };
    write(dir, &(serde_json::json!(health).to_string() + "\n")).at("write in", dir)
}
