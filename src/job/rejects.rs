//! Sets bad records aside, whole and with their cause, in the same commit as the good ones.

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};

use super::grouped;
use super::outbox::{Outbox, Refused};
use super::output::Output;
use super::transform::Reject;
use crate::format::Chunk;
use crate::io::{Address, Settings};
use crate::notice;
use crate::record::{MAX_RECORD_BYTES, Scanner, Value, excerpt};

/// How many are shown on stderr.
const SHOWN: u64 = 5;

pub struct Rejects {
    pub address: Option<Address>,
    /// Its number in the outbox. A job's own file is opened only once there is something to keep.
    pub output: Option<usize>,
    pub count: u64,
}

pub struct Rejected<'a> {
    pub line: Option<u64>,
    pub bytes: &'a [u8],
    pub cause: &'a str,
    pub stops_run: bool,
}

impl<'a> Rejected<'a> {
    pub fn of(Reject { piece, cause, stops_run }: &'a Reject, chunk: &'a Chunk) -> Result<Rejected<'a>> {
        let line = (!chunk.origin.is_unnumbered).then_some(piece.line);
        Ok(Rejected { line, bytes: chunk.rejected_bytes(piece)?, cause, stops_run: *stops_run })
    }

    pub fn refused((bytes, cause): &'a Refused, stops_run: bool) -> Rejected<'a> {
        Rejected { line: None, bytes, cause, stops_run }
    }

    /// The record itself, with its `table` in the tool's words, or else in its own.
    pub fn show(&self, table: Option<&str>) -> String {
        let mut scanner = Scanner::default();
        let own = scanner.scan_bytes(self.bytes).ok().and_then(|record| record.metadata("_table")?.text());
        match table.or(own.as_deref()) {
            Some(table) => format!("the row of {} is {}", excerpt(table), excerpt(self.bytes)),
            None => format!("the record is {}", excerpt(self.bytes)),
        }
    }

    /// A record without a line is named by its table and `_pos`, or else by its start.
    pub fn place(&self, input: &str) -> String {
        let source = || {
            let mut scanner = Scanner::default();
            let record = scanner.scan_bytes(self.bytes).ok()?;
            let [db, table, position] =
                ["_db", "_table", "_pos"].map(|name| record.metadata(name).and_then(Value::text));
            Some(format!("{}.{} at {}", db?, table?, position?))
        };
        match self.line {
            Some(line) => format!("{input}:{line}"),
            None => format!("{input}: {}", source().map_or_else(|| excerpt(self.bytes), excerpt)),
        }
    }
}

impl Rejects {
    pub fn keep(
        &mut self,
        input: &str,
        rejects: &[Rejected],
        outbox: &mut Outbox,
        settings: &Settings,
    ) -> Result<()> {
        for reject in rejects {
            self.count += 1;
            if self.count <= SHOWN {
                notice::warn(format_args!("{}: {}", reject.place(input), reject.cause));
            }
        }
        self.write(input, rejects, outbox, settings)
    }

    /// Keeps more of a line that was too long for one chunk. It was counted and shown with its start.
    pub fn keep_rest(&mut self, chunk: &Chunk, outbox: &mut Outbox, settings: &Settings) -> Result<()> {
        let Some((bytes, cause)) = chunk.rest_of_rejected() else { return Ok(()) };
        let rest = Rejected { line: Some(chunk.first_line), bytes, cause: &cause, stops_run: false };
        self.write(&chunk.origin.name, &[rest], outbox, settings)
    }

    fn write(
        &mut self,
        input: &str,
        rejects: &[Rejected],
        outbox: &mut Outbox,
        settings: &Settings,
    ) -> Result<()> {
        let Some(address) = &self.address else { return Ok(()) };
        let output = match self.output {
            Some(output) => output,
            None => *self.output.insert(outbox.open_another(&address.clone().into(), settings)?),
        };
        let write = |out: &mut Output| {
            for Rejected { line, bytes, cause, .. } in rejects {
                // Escaping can make text six times as long, so a huge record is kept in several parts.
                for bytes in bytes.chunks(MAX_RECORD_BYTES / 8) {
                    out.push(|reject| {
                        reject.text("file", input);
                        if let Some(line) = line {
                            reject.integer("line", *line);
                        }
                        reject.text("cause", cause);
                        match std::str::from_utf8(bytes) {
                            Ok(text) => reject.text("text", text),
                            Err(_) => reject.text("base64", &BASE64_STANDARD.encode(bytes)),
                        }
                        Ok(())
                    })?;
                }
            }
            Ok(())
        };
        Output::with(outbox, output, settings.chunk_bytes(), write).map(drop)
    }

    pub fn report(&self, read: u64) {
        if self.count > 0 {
            let kept = self.address.as_ref().map_or("; --rejects FILE keeps them".to_owned(), |address| {
                format!(" and kept in {address}")
            });
            notice::warn(format_args!(
                "{} of {} records were rejected{kept}",
                grouped(self.count),
                grouped(read)
            ));
        }
    }
}
