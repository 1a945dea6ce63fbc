//! Looks at what a job has stored, and at its inputs, to settle how a run takes up from there.

use std::collections::BTreeMap;

use anyhow::{Context, Result};

use super::connect::Input;
use super::plan::refresh::Refresh;
use super::run::{self, Manifest, Migration, Mode, Occasion, Query, Saved};
use crate::io::{Place, Settings, Stock, Target};
use crate::job::SavedJob;
use crate::state::Store;
use crate::state::keyed::Spaces;

/// A job, as of its last commit.
pub struct Standing<'a> {
    pub job: SavedJob,
    pub store: &'a Store,
    pub manifest: &'a Manifest,
}

impl Standing<'_> {
    fn is_whole(&self, decoder: &run::Decoder, settings: &Settings) -> Result<bool> {
        let has_start = run::has_start(decoder, &self.job.positions, &self.job.dir, settings);
        Ok(has_start.with_context(|| format!("cannot read {}", decoder.table.name))?
            || run::count_truncates(decoder, settings)? > 0)
    }

    /// Whether `--full` is known to lack the start of an input.
    pub fn is_cut_short(&self, refreshes: &[&Refresh], settings: &Settings) -> bool {
        let decoders = run::decoders(refreshes).unwrap_or_default();
        decoders.iter().any(|decoder| matches!(self.is_whole(decoder, settings), Ok(false)))
    }

    /// How the state gets to be that of `queries`: after an edit if `is_asked_for`, and in any case after `forget`.
    pub fn migration(
        &self,
        queries: &[Query],
        is_asked_for: bool,
        settings: &Settings,
    ) -> Result<Option<Migration>> {
        let refreshes: Vec<_> = queries.iter().map(|query| query.refresh).collect();
        let decoders = run::decoders(&refreshes)?;
        let is_whole = |name: &str| {
            let decoder =
                decoders.iter().find(|decoder| decoder.table.name == name).expect("every table is listed");
            self.is_whole(decoder, settings)
        };
        let spaces = Spaces::look_at(self.store, settings.budget().keyed_state())?;
        let saved =
            Saved { manifest: self.manifest, spaces: &spaces, moves: &self.job.moves, is_whole: &is_whole };
        if self.manifest.has_forgotten
            && let Some(migration) = Migration::after_forgetting(queries, &saved)
        {
            return Ok(Some(migration));
        }
        if is_asked_for { Migration::of_edit(queries, &saved) } else { Ok(None) }
    }
}

/// For the tables that are read from their start, how many TRUNCATEs come before the rows that count.
pub fn truncates(
    refreshes: &[&Refresh],
    mode: Mode,
    manifest: &Manifest,
    occasion: &Occasion,
    settings: &Settings,
) -> Result<BTreeMap<String, u64>> {
    let mut counts = BTreeMap::new();
    // Nearly every run just goes on from its positions.
    if manifest.has_run() && !mode.restarts && occasion.migration.is_none() {
        return Ok(counts);
    }
    for decoder in run::decoders(refreshes)? {
        let name = &decoder.table.name;
        // A first run looks ahead only where that is cheap, or where nobody could ask for `--full`.
        let input = decoder.table.source(&decoder.settings)?.input;
        let is_at_hand =
            matches!(&input, Input::Address(address) if matches!(address.place, Place::Stream(_)));
        let looks_ahead = !manifest.has_run() && (is_at_hand || decoder.settings.is_batch);
        if mode.restarts || occasion.rereads(name) || looks_ahead {
            // The run itself reports an input that cannot be read, or waits for it.
            let count = run::count_truncates(&decoder, settings).unwrap_or(0);
            if count > 0 {
                counts.insert(name.clone(), count);
            }
        }
    }
    Ok(counts)
}

/// See [`Occasion::other_writers`].
pub fn other_writers(targets: &[Target], job: &str, settings: &Settings) -> Result<BTreeMap<usize, String>> {
    let mut writers = BTreeMap::new();
    for (number, target) in targets.iter().enumerate() {
        if let Place::Stream(name) = &target.address.place
            && let Some(stock) = Stock::open(name, settings)?
            && let Some(other) = stock.other_writer(job)?
        {
            writers.insert(number, other);
        }
    }
    Ok(writers)
}
