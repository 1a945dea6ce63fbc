//! A file's rows as JSON with all their columns, for a rejected row and for a tool that wants lines.

use std::io::{self, Cursor, Read};
use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;

use super::batch::{Batch, GroupReader};
use super::decoding;
use super::file::{ColumnarFile, Stretch};
use crate::format::explained::Explained;

/// Text is mostly asked for to know a file again, by its first few rows.
const TEXT_BATCH_ROWS: usize = 64;

impl ColumnarFile {
    /// Those of `rows` that the file has, each as a JSON object with every column.
    pub fn whole_rows(&self, rows: Range<u64>) -> Result<Vec<Vec<u8>>> {
        let mut lines = Vec::new();
        for stretch in self.stretches(rows) {
            let mut reader = GroupReader::open(self, &stretch, &self.all_columns(), TEXT_BATCH_ROWS * 16)?;
            while let Some(batch) = reader.next(self)? {
                lines.extend(self.json_rows(&batch)?);
            }
        }
        Ok(lines)
    }

    fn json_rows(&self, batch: &Batch) -> Result<Vec<Vec<u8>>> {
        decoding(&self.name, || Ok(batch.json_rows(&self.schema)))
    }

    /// All rows as JSON Lines.
    pub fn text(self: &Arc<Self>) -> Box<dyn Read + Send> {
        let stretches: Vec<_> = self.stretches(0..u64::MAX).collect();
        Box::new(Text {
            file: self.clone(),
            stretches: stretches.into_iter(),
            group: None,
            lines: Cursor::default(),
        })
    }
}

struct Text {
    file: Arc<ColumnarFile>,
    stretches: std::vec::IntoIter<Stretch>,
    group: Option<GroupReader>,
    lines: Cursor<Vec<u8>>,
}

impl Text {
    /// Replaces `lines` with the next batch. False at the end of the file.
    fn refill(&mut self) -> Result<bool> {
        let file = &self.file;
        loop {
            if let Some(group) = &mut self.group
                && let Some(batch) = group.next(file)?
            {
                let mut lines = file.json_rows(&batch)?.join(&b'\n');
                lines.push(b'\n');
                self.lines = Cursor::new(lines);
                return Ok(true);
            }
            let Some(stretch) = self.stretches.next() else { return Ok(false) };
            self.group = Some(GroupReader::open(file, &stretch, &file.all_columns(), TEXT_BATCH_ROWS)?);
        }
    }
}

impl Read for Text {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.lines.position() == self.lines.get_ref().len() as u64 {
            if !self.refill().map_err(|error| io::Error::other(Explained(error.to_string())))? {
                return Ok(0);
            }
        }
        self.lines.read(buffer)
    }
}
