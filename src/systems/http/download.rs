//! Reads one file of a server, and goes on where it was when a connection is lost.
//!
//! Invariant: every byte comes from the file that was listed.

use std::cell::OnceCell;
use std::fs::File;
use std::io::{self, Cursor, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, anyhow, ensure};

use crate::io::retry::Passing;
use crate::io::volume::Opened;
use crate::state::durable::{self, At};

/// A file's start is looked at many times, so this much of it is fetched once and kept.
const KEPT_BYTES: u64 = 256 << 10;

/// The file that was listed has been moved, removed or replaced.
#[derive(Debug)]
pub struct Replaced;

impl std::fmt::Display for Replaced {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("it was moved or replaced while it was read; run again")
    }
}

/// A file on a server, as it was listed.
pub trait Listed: Send + Sync {
    /// One attempt to start reading a part. It fails with [`Replaced`] if the name has come to mean another file.
    fn connect(&self, range: &Range<u64>) -> Result<Box<dyn Read + Send>>;

    /// Repeats `attempt` while it fails in a way that may pass.
    fn retry(&self, attempt: &mut dyn FnMut() -> Result<usize>) -> Result<usize>;
}

struct Remote {
    file: Box<dyn Listed>,
    path: PathBuf,
    failure: Mutex<Option<anyhow::Error>>,
}

pub struct Download {
    remote: Arc<Remote>,
    size: u64,
    start: Arc<[u8]>,
    copy: OnceCell<File>,
}

impl Download {
    pub fn start(file: impl Listed + 'static, path: &Path, size: u64) -> Result<Option<Download>> {
        let remote =
            Arc::new(Remote { file: Box::new(file), path: path.to_owned(), failure: Mutex::new(None) });
        let mut start = Vec::new();
        let read = BodyReader::new(&remote, 0..size.min(KEPT_BYTES)).read_to_end(&mut start);
        match remote.take_failure() {
            Some(failure) if failure.is::<Replaced>() => Ok(None),
            Some(failure) => Err(failure),
            None => {
                Ok(read
                    .map(|_| Some(Download { remote, size, start: start.into(), copy: OnceCell::new() }))?)
            }
        }
    }
}

impl Opened for Download {
    fn bytes(&self, range: Range<u64>) -> Box<dyn Read + Send> {
        let mut kept = Cursor::new(self.start.clone());
        kept.set_position(range.start);
        let rest = BodyReader::new(&self.remote, range.start.max(self.start.len() as u64)..range.end);
        Box::new(kept.take(range.end.saturating_sub(range.start)).chain(rest))
    }

    fn local(&self) -> Result<File> {
        if let Some(copy) = self.copy.get() {
            return Ok(copy.try_clone()?);
        }
        let mut copy = durable::spill_file()?;
        io::copy(&mut self.bytes(0..self.size), &mut copy).with_context(durable::spill_advice)?;
        Ok(self.copy.get_or_init(|| copy).try_clone()?)
    }

    fn take_failure(&self) -> Option<anyhow::Error> {
        self.remote.take_failure()
    }
}

impl Remote {
    fn take_failure(&self) -> Option<anyhow::Error> {
        self.failure.lock().expect("a panic ends the process").take()
    }
}

/// Connects only once it is read.
struct BodyReader {
    remote: Arc<Remote>,
    unread: Range<u64>,
    body: Option<Box<dyn Read + Send>>,
}

impl BodyReader {
    fn new(remote: &Arc<Remote>, unread: Range<u64>) -> BodyReader {
        BodyReader { remote: remote.clone(), unread, body: None }
    }

    fn attempt(&mut self, buffer: &mut [u8]) -> Result<usize> {
        let mut body = match self.body.take() {
            Some(body) => body,
            None => self.remote.file.connect(&self.unread)?,
        };
        let count = body.read(buffer).context(Passing)?;
        ensure!(count > 0, anyhow!("the server stopped sending").context(Passing));
        self.body = Some(body);
        self.unread.start += count as u64;
        Ok(count)
    }
}

impl Read for BodyReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let wanted = self.unread.end.saturating_sub(self.unread.start).min(buffer.len() as u64) as usize;
        if wanted == 0 {
            return Ok(0);
        }
        let remote = self.remote.clone();
        let read = remote.file.retry(&mut || self.attempt(&mut buffer[..wanted]));
        read.at("read", &remote.path).map_err(|failure| {
            let error = io::Error::other(failure.to_string());
            *remote.failure.lock().expect("a panic ends the process") = Some(failure);
            error
        })
    }
}
