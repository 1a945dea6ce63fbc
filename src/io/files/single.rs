//! Writes one file: a single run replaces it atomically, and a job appends to it.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::append;
use super::receipt::Receipt;
use super::trace::Trace;
use crate::format::{self, Batch, Encoder, Format, Layout, Options, Splitter};
use crate::io::staging::{Staged, Staging};
use crate::io::volume::{Location, Volume};
use crate::io::{Epoch, Pending, Sink, Writer};
use crate::notice;
use crate::record::Names;
use crate::record::schema::Schemas;
use crate::state::durable::{self, At};

pub struct FileSink {
    volume: Arc<dyn Volume>,
    path: PathBuf,
    options: Options,
    staging: Staging,
    receipt: Receipt,
    /// What the next commit replaces the file with. Every commit after that appends.
    replacement: Option<Encoder<Staged>>,
    replaces: bool,
    /// The batches that the next commit appends.
    batches: Option<Staged>,
}

/// What a commit has to append. A replacement is saved as its name alone, as appends were in format 1.
#[derive(Serialize, Deserialize)]
struct Appended {
    name: String,
    trace: Trace,
}

/// The file behind any symbolic links, since that is what is replaced or appended to.
fn behind_links(path: PathBuf) -> Result<PathBuf> {
    if path.try_exists().at("open", &path)? {
        return path.canonicalize().at("open", &path);
    }
    let Ok(target) = fs::read_link(&path) else { return Ok(path) };
    let target = durable::parent(&path).join(target);
    if !durable::parent(&target).try_exists().at("open", &target)? {
        bail!(
            "{} is a link to {}, whose folder is missing; is its disk mounted?",
            path.display(),
            target.display()
        );
    }
    behind_links(target)
}

impl FileSink {
    pub fn open(
        Location { volume, path }: Location,
        options: Options,
        receipt: Receipt,
        writer: &Writer,
    ) -> Result<FileSink> {
        options.check_writable_as_file()?;
        if *writer != Writer::Once {
            let format = options.format;
            let path = path.display();
            ensure!(
                !format.is_some_and(Format::is_binary_file),
                "{path}: {:?} cannot be appended to; with --job or --follow, write to a directory",
                format.unwrap_or_default()
            );
            ensure!(
                format != Some(Format::Hive) || options.columns.is_some(),
                "{path}: Hive text has no header, so to append to it add ?columns=a,b"
            );
        }
        let path = if volume.is_remote() { path } else { behind_links(path)? };
        let staging = volume.staging(durable::parent(&path), writer)?;
        let replaces = writer.job_id().is_none();
        let replacement = if replaces {
            Some(Encoder::new(staging.create()?, &options, None)?)
        } else {
            durable::open_or_create(&path).map(|_| None)?
        };
        Ok(FileSink { volume, path, options, staging, receipt, replacement, replaces, batches: None })
    }

    /// The header that appended rows must keep to. A file that has none gets that of `batches` at once:
    /// if it went with the rows, two jobs that share the file might each write one.
    fn header(&self, batches: &Staged) -> Result<Option<Names>> {
        if self.options.headerless
            || !matches!(self.options.format, Some(Format::Csv | Format::Tsv | Format::Excel))
        {
            return Ok(None);
        }
        let mut file = append::lock(&self.path)?;
        if let Some(header) = self.read_header()? {
            return Ok(Some(header));
        }
        let (_, header) = batches.encode(Encoder::new(std::io::sink(), &self.options, None)?)?;
        if let Some(header) = &header {
            let options = Options { columns: Some(header.to_vec()), ..self.options.clone() };
            file.write_all(&Encoder::new(Vec::new(), &options, None)?.finish()?.0)?;
            file.sync_data()?;
        }
        Ok(header)
    }

    fn read_header(&self) -> Result<Option<Names>> {
        let file = File::open(&self.path)?;
        if file.metadata()?.len() == 0 {
            return Ok(None);
        }
        let options = Options { columns: None, ..self.options.clone() };
        let name = self.path.display().to_string();
        let mut splitter = Splitter::new(format::decode_text(file, &options)?, name, Vec::new(), true);
        splitter.read_header(&options)?;
        let Layout::Delimited(dialect) = &splitter.origin().layout else { return Ok(None) };
        let found = dialect.delimiter;
        ensure!(
            found == options.written_delimiter(),
            "it is separated by {:?}; add ?delimiter= to append in kind",
            found as char
        );
        Ok(Some(dialect.columns().collect()))
    }

    fn seal_appended(&self, batches: Staged) -> Result<Appended> {
        let mut staged = batches;
        if !self.options.is_verbatim() {
            let header = self.header(&staged)?;
            staged = staged.encode(Encoder::new(self.create_appended()?, &self.options, header)?)?.0;
        }
        let from = self.volume.status(&self.path)?.map_or(0, |status| status.stamp.size);
        let trace = Trace::new(&File::open(staged.path())?, append::PREAMBLE.len() as u64, from)?;
        let [name] = self.staging.seal([staged])?;
        Ok(Appended { name, trace })
    }

    fn append(&self, epoch: Epoch, sealed: &Path, trace: Option<&Trace>) -> Result<()> {
        match self.volume.status(sealed)? {
            Some(status)
                if trace
                    .is_some_and(|trace| status.stamp.size != append::PREAMBLE.len() as u64 + trace.len) =>
            {
                self.receipt.report_loss(epoch, sealed, "is cut short")?;
            }
            Some(_) => append::append(sealed, &self.path, !self.options.is_compressed())?,
            None => self.account_for(epoch, sealed, trace)?,
        }
        self.receipt.write(epoch)
    }

    /// Makes sure that a staged file which is gone has been appended.
    fn account_for(&self, epoch: Epoch, sealed: &Path, trace: Option<&Trace>) -> Result<()> {
        // This finishes an append that was begun.
        let target = append::lock(&self.path)?;
        if self.receipt.covers(epoch)? {
            return Ok(());
        }
        match trace {
            Some(trace) if trace.is_in(&target).at("read", &self.path)? => Ok(()),
            None if target.metadata().at("read", &self.path)?.len() > 0 => {
                notice::warn(format_args!(
                    "an earlier release was stopped while it wrote to {}; its last commit is taken as appended, which it is unless {} was removed",
                    self.path.display(),
                    sealed.display()
                ));
                Ok(())
            }
            _ => self.receipt.report_loss(epoch, sealed, "is gone"),
        }
    }

    fn replace(&self, sealed: &Path) -> Result<()> {
        if self.volume.is_remote() {
            return self.volume.publish(sealed, &self.path);
        }
        if self.volume.status(&self.path)?.is_some() {
            let replaced = self.path.metadata().at("open", &self.path)?;
            fs::set_permissions(sealed, replaced.permissions()).at("write", &self.path)?;
        }
        fs::rename(sealed, &self.path).at("write", &self.path)
    }

    fn create_appended(&self) -> Result<Staged> {
        let mut staged = self.staging.create()?;
        staged.append(append::PREAMBLE).map(|()| staged)
    }
}

impl Sink for FileSink {
    fn batch(&self) -> Batch {
        self.options.batch()
    }

    fn expect(&mut self, schemas: &Schemas) {
        if let Some(encoder) = &mut self.replacement {
            encoder.describe(schemas);
        }
    }

    fn stage(&mut self, batch: &Batch) -> Result<()> {
        if let Some(encoder) = &mut self.replacement {
            encoder.describe(batch.schemas());
            return encoder.write(batch.bytes()).at("write", &self.path);
        }
        if self.batches.is_none() && self.options.is_verbatim() {
            self.batches = Some(self.create_appended()?);
        }
        self.staging.in_slot(&mut self.batches)?.append(batch.bytes())
    }

    fn seal(&mut self) -> Result<Option<Pending>> {
        if let Some(encoder) = self.replacement.take() {
            let (staged, _) = encoder.finish().at("write", &self.path)?;
            let name = if self.volume.is_remote() {
                self.volume.seal(&self.staging, durable::parent(&self.path), vec![staged])?.remove(0)
            } else {
                // Like any Unix filter, a run without a job leaves syncing to the system.
                staged.keep()
            };
            return Ok(Some(name.into()));
        }
        let Some(batches) = self.batches.take() else { return Ok(None) };
        let appended = self.seal_appended(batches).at("append to", &self.path)?;
        Ok(Some(serde_json::to_value(appended)?))
    }

    fn publish(&mut self, epoch: Epoch, pending: &Pending) -> Result<()> {
        let dir = durable::parent(&self.path);
        let Some(name) = pending.as_str() else {
            let Appended { name, trace } =
                Appended::deserialize(pending).context("the checkpoint is damaged")?;
            return self.append(epoch, &dir.join(name), Some(&trace));
        };
        if std::mem::take(&mut self.replaces) {
            self.replace(&dir.join(name))
        } else {
            self.append(epoch, &dir.join(name), None)
        }
    }

    fn is_unwritten(&self) -> Result<bool> {
        Ok(self.volume.status(&self.path)?.is_none_or(|status| status.stamp.size == 0))
    }

    fn sweep(&mut self) -> Result<()> {
        self.volume.sweep(&self.staging, durable::parent(&self.path))
    }
}
