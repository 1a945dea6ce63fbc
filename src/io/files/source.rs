//! Reads files, each from its bookmark.
//!
//! Whenever a file is moved or truncated under it, the source throws away what it has not yet
//! given, lists the files again, and finds by the bookmarks where to go on.

use std::collections::{HashSet, VecDeque};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use serde::Deserialize;

use super::bookmark::{Bookmark, Fit};
use super::content::{Content, HEAD_BYTES};
use super::generations;
use super::listing::Listed;
use super::position::{self, Position};
use super::reader::{FileReader, Start};
use super::rotation::Role;
use super::survey::{MAX_ATTEMPTS, Memory, Surveyor};
use super::vanished::{self, Volumes};
use crate::format::{Chunk, Compression, Format};
use crate::io::volume::file_name;
use crate::io::{Address, Reading, Settings, Source, Step, Watcher};
use crate::record::time::{self, Millis};
use crate::state::durable::WRITEBACK_BYTES;

/// After this long without a write, nobody is in the middle of a line.
const QUIET_AFTER: Millis = 300_000;
/// A run that follows spends at most one part in this many on listing files.
const LISTING_SHARE: u32 = 5;
/// A NameNode serves a whole cluster.
const REMOTE_POLL: Duration = Duration::from_secs(1);

pub struct FileSource {
    surveyor: Surveyor,
    /// Whether a later run goes on from here, so that half a line can wait for it.
    resumes: bool,
    settings: Settings,
    bookmarks: Vec<Bookmark>,
    /// When the newest of the files whose bookmarks were dropped was written.
    forgotten_ms: Option<Millis>,
    queue: VecDeque<Task>,
    open: Option<Open>,
    /// When a run that follows may list the files again.
    next_listing: Option<Instant>,
    /// Whether the last `refresh` came before that.
    owes_listing: bool,
    /// What a follower has read since it last asked for a file to be written to disk.
    unflushed_bytes: u64,
}

struct Task {
    file: Listed,
    bookmark: Option<usize>,
    /// Whether its writer has moved on to another file.
    is_retired: bool,
    /// Whether it gives the text before the bookmark, and not that behind it.
    is_reread: bool,
}

struct Open {
    task: Task,
    reader: FileReader,
}

impl FileSource {
    pub fn open(
        addresses: &[Address],
        saved: Option<&serde_json::Value>,
        reading: &Reading,
        settings: &Settings,
    ) -> Result<FileSource> {
        let Position { bookmarks, forgotten_ms } =
            saved.map(Position::deserialize).transpose()?.unwrap_or_default();
        let memory = saved.map(Memory::deserialize).transpose()?.unwrap_or_default();
        Ok(FileSource {
            surveyor: Surveyor::new(addresses, memory, reading, settings)?,
            resumes: reading.resume.is_some(),
            settings: settings.clone(),
            bookmarks,
            forgotten_ms,
            queue: VecDeque::new(),
            open: None,
            next_listing: reading.follows.then(Instant::now),
            owes_listing: false,
            unflushed_bytes: 0,
        })
    }

    /// Lists the files, and queues those that have something to read.
    fn plan(&mut self) -> Result<()> {
        let open = self.open.take();
        if let Some(open) = &open {
            self.note_last_row(open)?;
        }
        let open = open.map(|open| open.task);
        let unbegun = open.into_iter().chain(self.queue.drain(..)).filter(|task| task.bookmark.is_none());
        let unbegun: Vec<_> = unbegun.map(|task| task.file).collect();
        let forgotten_ms = Volumes::of(self.surveyor.locations()).forget(&mut self.bookmarks);
        self.forgotten_ms = self.forgotten_ms.max(forgotten_ms);
        let (files, roles) = self.surveyor.survey(&self.bookmarks)?;
        self.report_vanished(&unbegun, &files, &roles)?;
        let now = time::now();
        for bookmark in &mut self.bookmarks {
            bookmark.missing_since_ms.get_or_insert(now);
        }
        let written: HashSet<_> = files
            .iter()
            .filter(|file| file.stamp.size > 0)
            .map(|file| (file.log_dir(), file.name.as_str()))
            .collect();
        for (file, &role) in files.iter().zip(&roles) {
            if let Some(at) = role.bookmark() {
                self.bookmarks[at].move_to(file);
                self.bookmarks[at].drained = matches!(role, Role::Done(_)).then_some(file.stamp);
                if self.bookmarks[at].reread.is_some() && holds_all(file, &self.bookmarks[at])? {
                    self.queue.push_back(Task {
                        file: file.clone(),
                        bookmark: Some(at),
                        is_retired: true,
                        is_reread: true,
                    });
                }
            }
            match role {
                Role::CopyOf(original) if !self.resumes && has_text(file)? => {
                    let copy = file.path.display();
                    let original = files[original].path.display();
                    self.surveyor.warn_once(format!("{copy} is a copy of {original}, so it is not read"));
                }
                Role::New if file.may_begin && !self.resumes && is_cut_to_nothing(file) => {
                    bail!(
                        "{} is damaged: it is empty, which no file of its kind is; fetch it again, or remove it",
                        file.path.display()
                    )
                }
                Role::New if !file.may_begin || file.stamp.size == 0 => {}
                Role::New | Role::Continues(_) => {
                    let is_written = |live: &str| written.contains(&(file.log_dir(), live));
                    let first_name = role.bookmark().map(|at| self.bookmarks[at].first_name.as_str());
                    let live = generations::numbered_from(&file.name)
                        .or(first_name.filter(|first_name| *first_name != file.name));
                    let is_retired = live.is_some_and(|live| is_written(live) || is_quiet(file));
                    self.queue.push_back(Task {
                        file: file.clone(),
                        bookmark: role.bookmark(),
                        is_retired,
                        is_reread: false,
                    });
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Speaks up if a file has gone since the last listing, with text that was not read.
    fn report_vanished(&mut self, unbegun: &[Listed], files: &[Listed], roles: &[Role]) -> Result<()> {
        let found: HashSet<_> = roles.iter().filter_map(|role| role.bookmark()).collect();
        let volumes = Volumes::of(self.surveyor.locations());
        let mut paths = vanished::unbegun(unbegun, files);
        let mut out_of_sight = Vec::new();
        for (at, bookmark) in self.bookmarks.iter().enumerate() {
            if found.contains(&at) || bookmark.missing_since_ms.is_some() {
                continue;
            }
            if bookmark.drained.is_none() && !(self.resumes && volumes.may_hold(bookmark)) {
                paths.push(bookmark.path.clone());
            } else if self.resumes {
                out_of_sight.push(bookmark);
            }
        }
        for path in vanished::replaced_logs(&out_of_sight, files) {
            self.surveyor.warn_once(format!(
                "{path} is a new file, and the old one is not found, so any lines that it got since it was last read are missing; if it was rotated elsewhere, add that place to the inputs"
            ));
        }
        for path in paths {
            ensure!(self.resumes, "{path} was removed or rewritten while the input was read; run again");
            self.surveyor.warn_once(format!(
                "{path} has vanished before it was read to its end; if it was moved, add its new place to the inputs"
            ));
        }
        Ok(())
    }

    /// Opens a file at its bookmark. `None` if it is no longer the file that was planned for.
    fn start(&mut self, task: Task) -> Result<Option<Open>> {
        let Some(content) = Content::open(&task.file)? else {
            // The next listing tells whether it was moved or is lost.
            self.queue.push_front(task);
            return Ok(None);
        };
        content.check_compression()?;
        let head = content.sample(0, HEAD_BYTES)?;
        let bookmark = task.bookmark.map(|at| &self.bookmarks[at]);
        if let Some(bookmark) = bookmark
            && !content.is_sealed()
            && bookmark.fit(&content, &head)? != Fit::Continues
        {
            return Ok(None);
        }
        let finished =
            !self.resumes || content.is_sealed() || task.is_retired || task.file.is_marked_whole()?;
        let start = match bookmark {
            None => Start::Beginning,
            Some(bookmark) if task.is_reread => Start::Before(bookmark),
            Some(bookmark) => Start::Behind(bookmark),
        };
        let reader = FileReader::new(&task.file, content, head, start, finished, &self.settings)?;
        Ok(Some(Open { task, reader }))
    }

    /// Left to Linux, a busy log reaches the disk in one burst each half minute, and every commit waits behind
    /// that. So a follower has what it reads written out as it goes.
    fn keep_disk_clear(&mut self, open: &Open, chunk: &Chunk) {
        if self.next_listing.is_none() || open.task.file.volume.is_remote() {
            return;
        }
        self.unflushed_bytes += chunk.bytes().len() as u64;
        if self.unflushed_bytes >= WRITEBACK_BYTES {
            self.unflushed_bytes = 0;
            open.reader.content.start_writeback();
        }
    }

    fn note_last_row(&mut self, open: &Open) -> Result<()> {
        match open.task.bookmark.filter(|_| self.resumes) {
            Some(at) => self.bookmarks[at].note_last_row(&open.reader.content),
            None => Ok(()),
        }
    }

    fn finish(&mut self, open: &Open) {
        let file = &open.task.file;
        if let Some(at) = open.task.bookmark.filter(|_| open.task.is_reread) {
            self.bookmarks[at].reread = None;
            return;
        }
        let Some((line, why)) = open.reader.waiting_record(self.resumes) else {
            if let Some(at) = open.task.bookmark {
                self.bookmarks[at].drained = Some(file.stamp);
            }
            return;
        };
        if is_quiet(file) {
            self.surveyor.warn_once(format!("{}:{line}: {why}", open.reader.content.name));
        }
    }
}

/// Hive does write empty files for buckets without rows, but gives them no extension.
fn is_cut_to_nothing(file: &Listed) -> bool {
    let is_framed = Compression::of_path(&file.path) != Compression::None
        || Format::of_path(&file.path).is_some_and(Format::is_binary_file);
    file.stamp.size == 0 && is_framed
}

fn is_quiet(file: &Listed) -> bool {
    file.stamp.modified_ns / 1_000_000 < time::now() - QUIET_AFTER
}

/// Whether `file` has all the text that was read under `bookmark`, and is not a shorter copy.
fn holds_all(file: &Listed, bookmark: &Bookmark) -> Result<bool> {
    let Some(content) = Content::open(file)? else { return Ok(false) };
    Ok(bookmark.fit(&content, &content.sample(0, HEAD_BYTES)?)? == Fit::Continues)
}

fn has_text(file: &Listed) -> Result<bool> {
    Content::open(file)?.map_or(Ok(false), |content| Ok(!content.sample(0, 1)?.is_empty()))
}

impl Source for FileSource {
    fn refresh(&mut self) -> Result<()> {
        let started = Instant::now();
        self.owes_listing = self.next_listing.is_some_and(|next| started < next);
        if self.owes_listing {
            return Ok(());
        }
        self.plan()?;
        let is_remote = self.surveyor.locations().any(|at| at.volume.is_remote());
        let pause =
            (started.elapsed() * LISTING_SHARE).max(if is_remote { REMOTE_POLL } else { Duration::ZERO });
        // A listing that had to read files says nothing about what the next one costs.
        let pause = if self.queue.is_empty() { pause } else { pause.min(REMOTE_POLL) };
        self.next_listing = self.next_listing.map(|_| started + pause);
        Ok(())
    }

    fn fill(&mut self, chunk: &mut Chunk) -> Result<Step> {
        let mut attempts = 0;
        while attempts < MAX_ATTEMPTS {
            let open = match self.open.take() {
                Some(open) => Some(open),
                None => match self.queue.pop_front() {
                    Some(task) => self.start(task)?,
                    None => match self.bookmarks.iter().find(|bookmark| bookmark.reread.is_some()) {
                        None => {
                            self.surveyor.memory.tables.finish_reading();
                            return Ok(Step::CaughtUp);
                        }
                        Some(Bookmark { path, missing_since_ms: Some(_), .. }) => bail!(
                            "{path} has vanished, and the replay needs it; bring it back, or rewind again with --accept-expired"
                        ),
                        Some(_) => None,
                    },
                },
            };
            if let Some(mut open) = open {
                let filled = open.reader.next(chunk)?;
                if open.reader.content.is_intact()? {
                    if !filled {
                        self.note_last_row(&open)?;
                        self.finish(&open);
                        continue;
                    }
                    let at = *open.task.bookmark.get_or_insert_with(|| {
                        self.bookmarks.push(Bookmark::new(&open.task.file));
                        self.bookmarks.len() - 1
                    });
                    self.keep_disk_clear(&open, chunk);
                    chunk.is_reread = open.task.is_reread;
                    open.reader.advance(&mut self.bookmarks[at], chunk);
                    self.open = Some(open);
                    return Ok(Step::Chunk);
                }
            }
            attempts += 1;
            self.plan()?;
        }
        self.surveyor.give_up()
    }

    fn watch(&self, watcher: &mut Watcher) {
        self.surveyor.watch(watcher);
        if let Some(next_listing) = self.next_listing.filter(|_| self.owes_listing) {
            watcher.wake_by(next_listing);
        }
    }

    fn position(&self) -> Result<Option<serde_json::Value>> {
        let mut bookmarks: Vec<_> = self.bookmarks.iter().collect();
        let mut of_open_file;
        if let Some(Open { task: Task { bookmark: Some(at), .. }, reader }) =
            self.open.as_ref().filter(|_| self.resumes)
        {
            of_open_file = self.bookmarks[*at].clone();
            of_open_file.note_last_row(&reader.content)?;
            bookmarks[*at] = &of_open_file;
        }
        let mut position = serde_json::to_value(&self.surveyor.memory)?;
        position["bookmarks"] = position::pack(&bookmarks)?;
        position["forgotten_ms"] = self.forgotten_ms.into();
        Ok(Some(position))
    }

    fn describe_position(&self) -> Option<String> {
        self.bookmarks
            .last()
            .map(|bookmark| format!("{}:{}", file_name(Path::new(&bookmark.path)), bookmark.line))
    }

    fn reread(&mut self) -> Result<Option<Millis>> {
        for bookmark in &mut self.bookmarks {
            bookmark.reread = bookmark.missing_since_ms.is_none().then_some((0, 1));
            bookmark.rereads_long_line = false;
        }
        Ok(self.bookmarks.iter().map(Bookmark::lost_until).max().flatten().max(self.forgotten_ms))
    }

    fn conflates_empty(&self) -> bool {
        self.queue.iter().any(|task| task.file.options.conflates_empty())
    }

    fn backlog_bytes(&self) -> Option<u64> {
        let unread = |Task { file, bookmark, is_reread, .. }: &Task| {
            let is_text =
                !file.options.is_compressed() && !file.options.format.is_some_and(Format::is_binary_file);
            match bookmark.map(|at| &self.bookmarks[at]) {
                Some(Bookmark { offset, reread: Some((done, _)), .. }) if *is_reread => Some(offset - done),
                bookmark => {
                    is_text.then(|| file.stamp.size.saturating_sub(bookmark.map_or(0, |at| at.offset)))
                }
            }
        };
        self.queue.iter().map(unread).sum()
    }
}
