//! Sorts the changes to the table that is being read by where their keys lie.
//!
//! They are written as records like any others, and taken out again a chunk at a time, so that the server
//! is asked to compare many keys at once.

use std::ops::Range;

use anyhow::{Result, bail};

use super::Snapshot;
use crate::systems::mysql::capture::ledger::{Ledger, Stage};
use crate::systems::mysql::capture::log::Place;
use crate::systems::mysql::capture::primary::Primary;

pub struct Noted {
    /// The record for a key that is out.
    pub if_sent: Range<usize>,
    /// The record for any other, if the output has those in an earlier shape.
    pub if_unsent: Option<Range<usize>>,
    /// The row's fields, unless the change takes the row away.
    pub fields: Option<Vec<u8>>,
    pub key: Vec<u8>,
    pub place: Place,
}

#[derive(Default)]
pub struct Sieve(Vec<Noted>);

impl Sieve {
    pub fn note(&mut self, noted: Noted) {
        self.0.push(noted);
    }

    /// Leaves in `out` only the noted records whose keys are out. It must run before the table's progress changes.
    pub fn settle(
        &mut self,
        out: &mut Vec<u8>,
        ledger: &Ledger,
        snapshot: &mut Snapshot,
        primary: Option<&mut Primary>,
    ) -> Result<()> {
        let noted = std::mem::take(&mut self.0);
        let Some(progress) = ledger.progress.as_ref().filter(|_| !noted.is_empty()) else { return Ok(()) };
        let Some(Primary { session, .. }) = primary else {
            bail!("the job's snapshot of {} is not finished, so it must read from the server", progress.name)
        };
        let keys: Vec<_> = noted.iter().map(|noted| &noted.key[..]).collect();
        let mut are_behind = |bound: Option<&Vec<u8>>, otherwise| match progress.order.as_ref().zip(bound) {
            Some((order, bound)) => order.are_behind(&keys, bound, session),
            None => Ok(vec![otherwise; keys.len()]),
        };
        let are_unsent = are_behind(progress.after.as_ref(), true)?;
        let most_bytes = 4 * snapshot.piece_bytes();
        if let Some(piece) = &mut snapshot.piece {
            let are_beyond = are_behind(piece.bound.as_ref(), false)?;
            let within = noted
                .iter()
                .enumerate()
                .filter(|&(at, _)| are_unsent[at] && !are_beyond[at] && progress.order.is_some());
            for (_, Noted { fields, key, if_sent, .. }) in within {
                piece.change_bytes += if_sent.len();
                piece.changes.insert(key.clone(), fields.clone());
            }
            let is_blurred = progress.order.is_none() && noted.iter().any(|noted| noted.place > piece.low);
            if let Some(advice) = piece.advice.as_ref().filter(|_| is_blurred) {
                bail!(
                    "{} changed while it was read, and has no key to read it by, so it needs a brief lock; run {advice}",
                    progress.name
                );
            }
            if is_blurred || piece.change_bytes > most_bytes {
                snapshot.not_before.1 = piece.high;
                snapshot.piece = None;
            }
        }
        // A mirror that is being refreshed has every key, and takes a row in any shape.
        let takes_all = ledger.stages.get(&progress.name) == Some(&Stage::Refresh);
        let wrong =
            noted.into_iter().zip(are_unsent).filter_map(|(noted, is_unsent)| match noted.if_unsent {
                Some(if_unsent) if !is_unsent => Some(if_unsent),
                None if !is_unsent || takes_all => None,
                _ => Some(noted.if_sent),
            });
        remove(out, wrong);
        Ok(())
    }
}

/// `ranges` are in rising order.
fn remove(bytes: &mut Vec<u8>, ranges: impl Iterator<Item = Range<usize>>) {
    let mut kept = 0;
    let mut from = 0;
    for range in ranges.chain(std::iter::once(bytes.len()..bytes.len())) {
        bytes.copy_within(from..range.start, kept);
        kept = kept + range.start - from;
        from = range.end;
    }
    bytes.truncate(kept);
}
