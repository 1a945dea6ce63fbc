//! Reads binlog files in the order of their numbers, and refuses a gap or a cut.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::{Entry, EventReader, Log, file_number};
use crate::format::Compression;
use crate::notice;
use crate::state::durable::At;
use crate::systems::mysql::binlog::log::{Event, HEADER_BYTES};

const BUFFER_BYTES: usize = 256 << 10;

#[derive(Clone, PartialEq)]
struct Listed {
    number: u32,
    /// As the server called it.
    name: String,
    path: PathBuf,
    len: u64,
}

enum Content {
    Plain(BufReader<File>),
    Packed(BufReader<Box<dyn Read + Send>>),
}

pub struct FileLog {
    reader: EventReader,
    patterns: Vec<String>,
    /// Whether a later look may find the rest of a file that the server is writing.
    resumes: bool,
    listing: Vec<Listed>,
    unread: VecDeque<Listed>,
    content: Option<Content>,
    event: Vec<u8>,
}

fn paths(pattern: &str) -> Result<Vec<PathBuf>> {
    let path = Path::new(pattern);
    if path.is_dir() {
        let entries = std::fs::read_dir(path)
            .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>());
        return Ok(entries
            .at("list", path)?
            .into_iter()
            .filter(|path| file_number(&server_name(path)).is_some())
            .collect());
    }
    if path.exists() {
        return Ok(vec![path.to_owned()]);
    }
    let found: Vec<_> = glob::glob(pattern).ok().into_iter().flatten().collect::<Result<_, _>>()?;
    ensure!(
        !found.is_empty(),
        "{pattern}: no such file; name binlog files, or a server as mysql://USER@HOST:PORT"
    );
    Ok(found)
}

fn server_name(path: &Path) -> String {
    let name =
        if Compression::of_path(path) == Compression::None { path.file_name() } else { path.file_stem() };
    name.unwrap_or_default().to_string_lossy().into_owned()
}

/// Files that have been renamed, and so have no numbers, keep the order in which they are named.
fn list(patterns: &[String]) -> Result<Vec<Listed>> {
    let mut files = Vec::new();
    for path in patterns.iter().map(|pattern| paths(pattern)).collect::<Result<Vec<_>>>()?.concat() {
        if path
            .extension()
            .is_none_or(|extension| extension != "index" && extension != "idx" && extension != "state")
        {
            let len = path.metadata().at("open", &path)?.len();
            files.push(Listed { number: files.len() as u32 + 1, name: server_name(&path), path, len });
        }
    }
    ensure!(!files.is_empty(), "{} holds no binlog file", patterns.join(" "));
    if let Some(numbers) = files.iter().map(|file| file_number(&file.name)).collect::<Option<Vec<_>>>() {
        for (file, number) in files.iter_mut().zip(numbers) {
            file.number = number;
        }
        files.sort_by_key(|file| file.number);
    }
    if let Some([a, b]) = files.windows(2).find(|pair| pair[0].number == pair[1].number) {
        bail!(
            "{} and {} have the same number; read one server's files at a time",
            a.path.display(),
            b.path.display()
        );
    }
    Ok(files)
}

impl Content {
    fn open(path: &Path) -> io::Result<Content> {
        let file = File::open(path)?;
        let packed =
            |bytes: Box<dyn Read + Send>| Content::Packed(BufReader::with_capacity(BUFFER_BYTES, bytes));
        Ok(match Compression::of_path(path) {
            Compression::None => Content::Plain(BufReader::with_capacity(BUFFER_BYTES, file)),
            Compression::Gz => packed(Box::new(flate2::read::MultiGzDecoder::new(file))),
            Compression::Zst => packed(Box::new(zstd::Decoder::new(file)?)),
        })
    }

    /// Appends `len` bytes, or as many as there are.
    #[inline]
    fn read(&mut self, len: usize, out: &mut Vec<u8>) -> io::Result<bool> {
        let bytes: &mut dyn BufRead = match self {
            Content::Plain(bytes) => bytes,
            Content::Packed(bytes) => bytes,
        };
        let mut left = len;
        while left > 0 {
            let block = bytes.fill_buf()?;
            let taken = block.len().min(left);
            if taken == 0 {
                break;
            }
            out.extend_from_slice(&block[..taken]);
            bytes.consume(taken);
            left -= taken;
        }
        Ok(left == 0)
    }

    /// Tells whether there was that much.
    fn skip(&mut self, len: u64) -> io::Result<bool> {
        match self {
            Content::Plain(bytes) => {
                Ok(bytes.seek(io::SeekFrom::Current(len as i64))? <= bytes.get_ref().metadata()?.len())
            }
            Content::Packed(bytes) => Ok(io::copy(&mut bytes.take(len), &mut io::sink())? == len),
        }
    }
}

impl FileLog {
    /// Each file's number and size, unless one is compressed.
    pub fn sizes(patterns: &[String]) -> Result<Option<Vec<(u32, u64)>>> {
        let size = |file: &Listed| {
            (Compression::of_path(&file.path) == Compression::None).then_some((file.number, file.len))
        };
        Ok(list(patterns)?.iter().map(size).collect())
    }

    pub fn open(patterns: &[String], reader: EventReader, resumes: bool) -> Result<FileLog> {
        let (listing, unread, content, event) = Default::default();
        let mut log =
            FileLog { reader, patterns: patterns.to_vec(), resumes, listing, unread, content, event };
        log.refresh().map(|()| log)
    }

    /// Reads the next whole event. After a failure, `event` has what there was of it.
    #[inline]
    fn read_event(&mut self) -> Result<bool> {
        let Some(content) = &mut self.content else { return Ok(false) };
        self.event.clear();
        if !content.read(HEADER_BYTES, &mut self.event)? {
            return Ok(false);
        }
        let len = Event::len(self.event[..].try_into()?)?;
        Ok(content.read(len - HEADER_BYTES, &mut self.event)?)
    }

    /// Opens a file, and moves to the position if that is in it.
    fn enter(&mut self, file: &Listed) -> Result<()> {
        let before = self.reader.position.clone();
        let is_next = !before.file.is_empty() && file.number != before.number;
        ensure!(
            !is_next || file.number == before.number + 1,
            "the files between {} and {} are missing",
            before.file,
            file.name
        );
        let content = self.content.insert(Content::open(&file.path).at("open", &file.path)?);
        let mut magic = Vec::new();
        content.read(4, &mut magic).at("read", &file.path)?;
        let path = file.path.display();
        ensure!(
            magic != b"\xfdbin",
            "{path} is encrypted; read it from the server, as mysql://USER@HOST:PORT"
        );
        ensure!(
            magic == b"\xfebin",
            "{path} is not a binlog file; for the text that mysqlbinlog prints, use its --raw instead"
        );
        self.reader.announce(file.name.clone(), file.number, 4);
        ensure!(
            self.read_event().with_context(|| self.reader.here())?,
            "{}: the file is cut short",
            self.reader.here()
        );
        self.reader.take(&self.event)?;
        ensure!(
            !is_next || before.is_at_file_end || self.reader.description.follows_start,
            "{before}: the file is cut short, or its rest is not among the files; {} does not follow from there",
            file.name
        );
        let writer = self.reader.description.server_id;
        if let Some(earlier) = before.writer.filter(|earlier| *earlier != writer) {
            notice::warn(format_args!(
                "{path} is from the server with the id {writer}, and {} from that with the id {earlier}; unless the id was changed, these are two servers' files, and each needs a job of its own",
                before.file
            ));
        }
        let skipped = self.reader.position.offset - self.reader.offset;
        let content = self.content.as_mut().expect("it is open");
        ensure!(
            skipped == 0 || content.skip(skipped).at("read", &file.path)?,
            "{path} ends before {before}, where the job stopped"
        );
        self.reader.offset += skipped;
        Ok(())
    }

    /// A server that crashed may have left half a transaction, which it never committed.
    fn leave(&mut self) -> Result<()> {
        let reader = &self.reader;
        let is_last = self.unread.is_empty();
        self.content = None;
        if reader.description.is_in_use && (self.resumes || !is_last) {
            return Ok(());
        }
        ensure!(self.event.is_empty(), "{}: the file is cut short, in the middle of an event", reader.here());
        if is_last {
            ensure!(
                !reader.assembler.has_work(),
                "{}: the file is cut short, in the middle of a transaction",
                reader.here()
            );
            if !reader.description.is_in_use && !reader.position.is_at_file_end {
                notice::warn(format_args!(
                    "{}: the file has no closing event, so its end may be missing",
                    reader.here()
                ));
            }
        }
        Ok(())
    }
}

impl Log for FileLog {
    fn next(&mut self) -> Result<Entry> {
        loop {
            if self.read_event().with_context(|| self.reader.here())? {
                if let Some(entry) = self.reader.take(&self.event)? {
                    return Ok(entry);
                }
            } else if self.content.is_some() {
                self.leave()?;
            } else {
                let Some(file) = self.unread.pop_front() else { return Ok(Entry::End) };
                return self.enter(&file).map(|()| Entry::Moved);
            }
        }
    }

    fn reader(&self) -> &EventReader {
        &self.reader
    }

    /// If the files have changed, reading starts again at the position.
    fn refresh(&mut self) -> Result<()> {
        let listing = list(&self.patterns)?;
        if listing != self.listing {
            let position = &self.reader.position;
            let is_unread = |file: &&Listed| position.file.is_empty() || file.number >= position.number;
            self.unread = listing.iter().filter(is_unread).cloned().collect();
            if self.unread.is_empty() {
                notice::warn(format_args!(
                    "the job stopped at {position}, and all these files come before that, so none is read; another server's files need a job of their own"
                ));
            }
            self.listing = listing;
            self.content = None;
            self.reader.assembler.abandon();
        }
        Ok(())
    }
}
