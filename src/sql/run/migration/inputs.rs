//! Tells whether a table can still be read from its start, or from behind a TRUNCATE, which is as good.

use std::path::Path;

use anyhow::Result;

use crate::format::{self, Layout};
use crate::io::{Address, Inputs, Link, Place, Positions, Settings, Stock};
use crate::job::{MergedTables, Sightings};
use crate::record::Op;
use crate::record::time::CLOCK_SKEW;
use crate::sql::connect::{Flow, Input};
use crate::sql::run::decode::Decoder;

/// `positions` are those of the job in `job_dir`.
pub fn has_start(
    decoder: &Decoder,
    positions: &Positions,
    job_dir: &Path,
    settings: &Settings,
) -> Result<bool> {
    let Input::Address(address) = decoder.table.source(&decoder.settings)?.input else { return Ok(true) };
    let since =
        address.period(&settings.zone)?.and_then(|period| period.window.from).map(|from| from - CLOCK_SKEW);
    let link = Link {
        table: Some(decoder.table.name.clone()),
        ..Link::all_of(std::slice::from_ref(&address)).remove(0)
    };
    let lost_until = match &address.place {
        Place::Stream(name) => Stock::open(name, settings)?.map_or(Ok(None), |stock| stock.lost_until())?,
        Place::Stdio => return Ok(false),
        _ if address.is_files() => link.open(positions, settings)?.reread()?,
        _ => {
            let reread = address.system().reread(
                &address,
                job_dir,
                &mut link.positions_in(positions)?,
                since,
                settings,
            )?;
            return Ok(reread.is_none_or(|reread| !reread.is_cut_short));
        }
    };
    Ok(lost_until.is_none() || lost_until < since)
}

/// How many TRUNCATEs a table's input has, up to the last that empties the whole table.
pub fn count_truncates(decoder: &Decoder, settings: &Settings) -> Result<u64> {
    let address = match decoder.table.source(&decoder.settings)?.input {
        Input::Address(address) if decoder.flow != Flow::Inserts && can_be_read_twice(&address) => address,
        _ => return Ok(0),
    };
    // Nearly always there is none, which shows without decoding a record.
    let mut may_have_one = false;
    Inputs::for_each_chunk(&address, settings, |chunk| {
        let has = |word: &[u8]| memchr::memmem::find(chunk.bytes(), word).is_some();
        may_have_one =
            matches!(chunk.origin.layout, Layout::Messages(..)) || has(b"RUNCATE") || has(b"runcate");
        Ok(!may_have_one)
    })?;
    let mut tables = MergedTables::none();
    let mut sightings = Sightings::default();
    let mut records = format::Decoder::default();
    let mut count = 0;
    let mut emptying = 0;
    Inputs::for_each_chunk(&address, settings, |chunk| {
        for piece in chunk.pieces().filter(|_| may_have_one) {
            // The run itself reports what is wrong with a record.
            let Ok(Some(record)) = records.decode(chunk, None, &piece) else { continue };
            let Ok(Some(op)) = decoder.op_in_table(&record) else { continue };
            if op == Op::Ddl {
                continue;
            }
            sightings.clear();
            sightings.note(&record, (op == Op::Truncate).then_some(piece.index));
            let is_accepted = tables.judge(&sightings).is_empty();
            count += u64::from(op == Op::Truncate);
            if op == Op::Truncate && is_accepted {
                emptying = count;
            }
        }
        Ok(may_have_one)
    })?;
    Ok(emptying)
}

/// A reader without a job must begin where the job does.
fn can_be_read_twice(address: &Address) -> bool {
    let start = address.server().and_then(|server| server.option("start"));
    (address.is_stream() && !matches!(start, Some("latest" | "group")))
        || (address.is_files() && address.can_be_reread())
}
