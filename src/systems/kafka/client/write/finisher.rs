//! The last step of a batch, for change messages and raw lines.

use anyhow::Result;

use super::flag;
use super::message::{SizeLimit, push, split};
use super::placement::Placement;
use crate::format::{Batch, Format, cdc};
use crate::io::{Address, refusals};
use crate::record::Scanner;
use crate::state::frame;

/// Does what needs the messages in order, or cannot be a `Shape`.
pub struct Finisher {
    output: String,
    work: Work,
}

enum Work {
    Done,
    Lines,
    /// With the key and flags of the `-U` that it may hold.
    Changes(Box<cdc::Writer>, Vec<u8>, u8),
}

impl Finisher {
    pub fn new(address: &Address) -> Finisher {
        let format = address.format.format.unwrap_or_default();
        let work = match cdc::Writer::new(format) {
            Some(writer) => Work::Changes(writer.into(), Vec::new(), 0),
            None if format == Format::Raw => Work::Lines,
            None => Work::Done,
        };
        Finisher { output: address.to_string(), work }
    }

    /// The frames of `batch`, which may be put in `out`.
    pub fn frames<'a>(
        &mut self,
        batch: &'a Batch,
        limit: SizeLimit,
        out: &'a mut Vec<u8>,
    ) -> Result<&'a [u8]> {
        let mut add = |key: &[u8], flags: u8, value: &[u8]| {
            if let Err(cause) = limit.check(key, value) {
                return refusals::before_commit(&self.output, value, &cause.to_string());
            }
            push(out, key, flags, value);
            Ok(())
        };
        match &mut self.work {
            Work::Done => return Ok(batch.bytes()),
            Work::Lines => {
                let mut lines = batch.bytes();
                while let Some(end) = memchr::memchr(b'\n', lines) {
                    add(b"", flag::NOT_COMPACTABLE, &lines[..end])?;
                    lines = &lines[end + 1..];
                }
            }
            Work::Changes(writer, held_key, held_flags) => {
                let mut scanner = Scanner::default();
                for (key, value) in frame::iter(batch.bytes()) {
                    let (flags, value) = split(value);
                    // Readers of these formats need every message, and each of their keyless ones is a change.
                    let flags = (flags & !flag::BEFORE)
                        | flag::NOT_COMPACTABLE
                        | (flag::ORDERED * u8::from(Placement::of(key, flags).key.is_empty()));
                    writer.write(value, &mut scanner, |message, origin| match origin {
                        cdc::Origin::Held => add(held_key, *held_flags, message),
                        cdc::Origin::Line => add(key, flags, message),
                    })?;
                    if writer.is_holding() {
                        *held_key = key.to_vec();
                        *held_flags = flags;
                    }
                }
            }
        }
        Ok(out)
    }

    /// Adds the frame of a `-U` whose `+U` has not come.
    pub fn flush(&mut self, out: &mut Vec<u8>) -> Result<()> {
        let Work::Changes(writer, key, flags) = &mut self.work else { return Ok(()) };
        writer.flush(|message| {
            push(out, key, *flags, message);
            Ok(())
        })
    }
}
