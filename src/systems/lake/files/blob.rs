//! A file that is read out of order. Of one on a server, only the parts that are asked for are fetched.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};

use crate::io::volume::Volume;
use crate::state::durable::{self, At};
use crate::systems::lake::folder::Gone;

pub const BLOCK_BYTES: u64 = 64 << 10;
/// The most blocks in one request, since its answer is held in memory.
const MOST_BLOCKS: usize = 128;

#[derive(Clone)]
pub struct Blob(Arc<Shared>);

struct Shared {
    /// For a file on a server this is a copy in `$TMPDIR`, with holes.
    file: File,
    len: u64,
    remote: Option<Remote>,
}

struct Remote {
    volume: Arc<dyn Volume>,
    path: PathBuf,
    is_fetched: Mutex<Vec<bool>>,
}

impl Blob {
    /// `len` is what the table's manifest says.
    pub fn open(volume: &Arc<dyn Volume>, path: &Path, len: u64) -> Result<Blob> {
        if !volume.is_remote() {
            let file =
                durable::if_found(File::open(path)).at("open", path)?.ok_or_else(|| Gone(path.to_owned()))?;
            ensure!(file.metadata()?.len() == len, wrong_length(path));
            return Ok(Blob(Arc::new(Shared { file, len, remote: None })));
        }
        let file = durable::spill_file()?;
        file.set_len(len).with_context(durable::spill_advice)?;
        let is_fetched = Mutex::new(vec![false; len.div_ceil(BLOCK_BYTES) as usize]);
        let remote = Some(Remote { volume: volume.clone(), path: path.to_owned(), is_fetched });
        Ok(Blob(Arc::new(Shared { file, len, remote })))
    }

    pub fn fetch(&self, range: Range<u64>) -> Result<()> {
        let Shared { file, len, remote: Some(remote) } = &*self.0 else { return Ok(()) };
        let mut is_fetched = remote.is_fetched.lock().expect("a panic ends the process");
        let end = (range.end.div_ceil(BLOCK_BYTES) as usize).min(is_fetched.len());
        while let Some(first) = ((range.start / BLOCK_BYTES) as usize..end).find(|&block| !is_fetched[block])
        {
            let count =
                is_fetched[first..end].iter().take(MOST_BLOCKS).take_while(|&&is_there| !is_there).count();
            let part = first as u64 * BLOCK_BYTES..(*len).min((first + count) as u64 * BLOCK_BYTES);
            let bytes = remote.volume.read(&remote.path, Some(part.clone()))?;
            let bytes = bytes.ok_or_else(|| Gone(remote.path.clone()))?;
            ensure!(bytes.len() as u64 == part.end - part.start, wrong_length(&remote.path));
            file.write_all_at(&bytes, part.start).with_context(durable::spill_advice)?;
            is_fetched[first..][..count].fill(true);
        }
        Ok(())
    }

    pub fn whole(&self) -> Result<File> {
        self.fetch(0..self.0.len)?;
        Ok(self.0.file.try_clone()?)
    }
}

fn wrong_length(path: &Path) -> String {
    format!("{} has not the length that the table's manifest gives; restore it", path.display())
}

impl Length for Blob {
    fn len(&self) -> u64 {
        self.0.len
    }
}

/// Reads on from an offset, and leaves the file's own alone for other threads.
pub struct Onward(Blob, u64);

impl Read for Onward {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Onward(blob, offset) = self;
        blob.fetch(*offset..*offset + buffer.len() as u64)
            .map_err(|error| io::Error::other(format!("{error:#}")))?;
        let len = blob.0.file.read_at(buffer, *offset)?;
        *offset += len as u64;
        Ok(len)
    }
}

impl ChunkReader for Blob {
    type T = BufReader<Onward>;

    fn get_read(&self, offset: u64) -> Result<Self::T, ParquetError> {
        // This is for a page's header, which is small.
        Ok(BufReader::with_capacity(1024, Onward(self.clone(), offset)))
    }

    fn get_bytes(&self, start: u64, len: usize) -> Result<Bytes, ParquetError> {
        if start.saturating_add(len as u64) > self.0.len {
            return Err(io::Error::other("a part of it lies past its end").into());
        }
        let mut bytes = vec![0; len];
        Onward(self.clone(), start).read_exact(&mut bytes)?;
        Ok(bytes.into())
    }
}
