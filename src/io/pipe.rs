//! Stdin, stdout, named pipes and devices.
//!
//! A pipe has no position and cannot confirm delivery, so a job that writes to one is at-least-once.

use std::fs::File;
use std::io::{self, Cursor, ErrorKind, IsTerminal, Read, Write};
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::{
    Address, Epoch, Holds, NamedSource, Pending, Place, Reading, Settings, Sink, Source, Step, System,
    Target, Writer,
};
use crate::format::{self, Batch, Chunk, Encoder, Format, Options, Splitter};
use crate::notice;
use crate::record::Names;
use crate::record::schema::Schemas;
use crate::state::durable::At;

/// How long a slow pipe may hold up its records, a commit or a signal.
const PATIENCE: Duration = Duration::from_millis(50);

pub struct Pipes;

impl System for Pipes {
    fn owns(&self, address: &Address) -> bool {
        address.abilities().holds == Holds::Nothing
    }

    fn open_source(&self, addresses: &[Address], _: &Reading, settings: &Settings) -> Result<NamedSource> {
        Ok((addresses[0].id(), Box::new(PipeSource::new(&addresses[0], settings))))
    }

    fn open_sink(&self, target: &Target, writer: &Writer, _: &Settings) -> Result<Box<dyn Sink>> {
        let address = &target.address;
        let Place::Path(path) = &address.place else {
            return Ok(Box::new(PipeSink::stdout(&address.format, writer)?));
        };
        ensure!(target.partition_by.is_none(), "--partition-by needs a directory as --to, not {address}");
        let options = address.format.for_path(path);
        options.check_writable()?;
        Ok(Box::new(PipeSink::named(path, &options, writer)?))
    }
}

struct PipeSource {
    address: Address,
    chunk_bytes: usize,
    splitter: Option<Splitter>,
    has_header: bool,
}

impl PipeSource {
    pub fn new(address: &Address, settings: &Settings) -> PipeSource {
        PipeSource {
            address: address.clone(),
            chunk_bytes: settings.chunk_bytes(),
            splitter: None,
            has_header: false,
        }
    }

    fn start(&mut self) -> Result<Splitter> {
        let (name, file) = match &self.address.place {
            Place::Path(path) => {
                self.address.format = self.address.format.for_path(path);
                (path.display().to_string(), File::open(path).at("open", path)?)
            }
            _ => ("stdin".to_owned(), File::from(io::stdin().as_fd().try_clone_to_owned()?)),
        };
        let options = &self.address.format;
        ensure!(
            !matches!(options.format, Some(Format::Parquet | Format::Orc)),
            "{name}: Parquet and ORC are read from their end, so name a file"
        );
        let is_file = file.metadata()?.is_file();
        let text = if options.format == Some(Format::Avro) {
            Box::new(format::avro::file::Lines::new(Box::new(file), &name))
        } else {
            format::decode_text(file, options)?
        };
        let text = if is_file { text } else { Box::new(Impatient::new(text, self.chunk_bytes)) };
        Ok(Splitter::new(text, name, Vec::new(), true))
    }
}

impl Source for PipeSource {
    fn fill(&mut self, chunk: &mut Chunk) -> Result<Step> {
        if self.splitter.is_none() {
            self.splitter = Some(self.start()?);
        }
        let splitter = self.splitter.as_mut().expect("it was just started");
        self.has_header = self.has_header || splitter.read_header(&self.address.format)?;
        if self.has_header && splitter.next(chunk, self.chunk_bytes)? {
            return Ok(Step::Chunk);
        }
        Ok(if splitter.at_end() { Step::Closed } else { Step::Idle })
    }

    fn conflates_empty(&self) -> bool {
        self.address.format.conflates_empty()
    }
}

/// Reads in a thread of its own, and fails with `WouldBlock` every `PATIENCE` instead of blocking.
struct Impatient {
    blocks: Receiver<io::Result<Vec<u8>>>,
    block: Cursor<Vec<u8>>,
    deadline: Option<Instant>,
}

impl Impatient {
    fn new(text: Box<dyn Read + Send>, block_bytes: usize) -> Impatient {
        let (sender, blocks) = sync_channel(4);
        std::thread::spawn(move || Impatient::pump(text, block_bytes, &sender));
        Impatient { blocks, block: Cursor::default(), deadline: None }
    }

    fn pump(mut text: Box<dyn Read + Send>, block_bytes: usize, sender: &SyncSender<io::Result<Vec<u8>>>) {
        let mut buffer = vec![0; block_bytes];
        loop {
            let block = match text.read(&mut buffer) {
                Ok(0) => return,
                read => read.map(|len| buffer[..len].to_vec()),
            };
            if sender.send(block).is_err() {
                return;
            }
        }
    }
}

impl Read for Impatient {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.block.position() == self.block.get_ref().len() as u64 {
            let deadline = *self.deadline.get_or_insert_with(|| Instant::now() + PATIENCE);
            match self.blocks.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
                Ok(block) => self.block = Cursor::new(block?),
                Err(RecvTimeoutError::Disconnected) => return Ok(0),
                Err(RecvTimeoutError::Timeout) => {
                    self.deadline = None;
                    return Err(ErrorKind::WouldBlock.into());
                }
            }
        }
        self.block.read(buffer)
    }
}

/// Whoever read stdout has stopped, as `head` does. The run ends quietly and commits nothing more.
#[derive(Debug)]
pub struct StdoutClosed;

impl std::fmt::Display for StdoutClosed {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("stdout was closed")
    }
}

impl std::error::Error for StdoutClosed {}

/// Remembers a broken pipe, whose error the encoders may wrap beyond recognition.
#[derive(Clone)]
struct Outlet(Arc<(File, AtomicBool)>);

impl Write for Outlet {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let (file, broken) = &*self.0;
        { file }
            .write(bytes)
            .inspect_err(|error| broken.store(error.kind() == ErrorKind::BrokenPipe, Relaxed))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub struct PipeSink {
    /// `None` for stdout.
    name: Option<String>,
    outlet: Outlet,
    is_terminal: bool,
    options: Options,
    encoder: Option<Encoder<Outlet>>,
    header: Option<Names>,
}

impl PipeSink {
    pub fn stdout(options: &Options, writer: &Writer) -> Result<PipeSink> {
        PipeSink::new(None, File::from(io::stdout().as_fd().try_clone_to_owned()?), options, writer)
    }

    pub fn named(path: &Path, options: &Options, writer: &Writer) -> Result<PipeSink> {
        let file = File::options().append(true).open(path).at("open", path)?;
        PipeSink::new(Some(path.display().to_string()), file, options, writer)
    }

    fn new(name: Option<String>, file: File, options: &Options, writer: &Writer) -> Result<PipeSink> {
        let is_once = *writer == Writer::Once;
        ensure!(
            is_once || !options.format.is_some_and(Format::is_binary_file),
            "{:?} cannot be appended to; with --job or --follow, write to a directory",
            options.format.unwrap_or_default()
        );
        options.check_writable_as_file()?;
        let is_terminal = file.is_terminal();
        let outlet = Outlet(Arc::new((file, AtomicBool::new(false))));
        // A single run writes its header or footer even when it has no records.
        let encoder = is_once.then(|| Encoder::new(outlet.clone(), options, None)).transpose()?;
        Ok(PipeSink { name, outlet, is_terminal, options: options.clone(), encoder, header: None })
    }

    fn explain(&self, error: anyhow::Error) -> anyhow::Error {
        match &self.name {
            None if self.outlet.0.1.load(Relaxed) => StdoutClosed.into(),
            name => error.context(format!("cannot write to {}", name.as_deref().unwrap_or("stdout"))),
        }
    }

    fn clear_terminal(&self) {
        if self.is_terminal {
            notice::hide_progress();
        }
    }
}

impl Sink for PipeSink {
    fn batch(&self) -> Batch {
        self.options.batch()
    }

    fn expect(&mut self, schemas: &Schemas) {
        if let Some(encoder) = &mut self.encoder {
            encoder.describe(schemas);
        }
    }

    fn stage(&mut self, batch: &Batch) -> Result<()> {
        self.clear_terminal();
        let encoder = match &mut self.encoder {
            Some(encoder) => encoder,
            None => {
                self.encoder.insert(Encoder::new(self.outlet.clone(), &self.options, self.header.take())?)
            }
        };
        encoder.describe(batch.schemas());
        encoder.write(batch.bytes()).and_then(|()| encoder.flush()).map_err(|error| self.explain(error))
    }

    fn seal(&mut self) -> Result<Option<Pending>> {
        if let Some(encoder) = self.encoder.take() {
            self.clear_terminal();
            self.header = encoder.finish().map_err(|error| self.explain(error))?.1;
        }
        Ok(None)
    }

    fn publish(&mut self, _: Epoch, _: &Pending) -> Result<()> {
        unreachable!("a pipe seals nothing")
    }
}
