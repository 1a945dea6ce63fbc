//! All the inputs of a run, read one after another as one.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};

use super::{Address, NamedSource, Positions, Reading, Settings, Shared, Source, Step, Watcher, systems};
use crate::format::{Chunk, Retyping};
use crate::record::Renaming;
use crate::record::time::{CLOCK_SKEW, Millis, Period};

pub struct Inputs {
    sources: Vec<NamedSource>,
    /// One for each source: its address, if that has `?types=`.
    retyped: Vec<Option<(Address, Arc<Retyping>)>>,
    /// One for each source, too.
    periods: Vec<Option<Arc<Period>>>,
    renaming: Option<Arc<Renaming>>,
    /// What [`Inputs::peek`] has read ahead.
    peeked: Option<(Step, Chunk)>,
    /// The sources before this one have caught up.
    current: usize,
    all_closed: bool,
    /// Following gives every source a turn, rather than wait for an idle one.
    follows: bool,
}

impl Inputs {
    pub fn open(addresses: &[Address], reading: &Reading, settings: &Settings) -> Result<Inputs> {
        let mut addresses = addresses.to_vec();
        if reading.resume.is_some() {
            addresses.sort_by_key(|address| !address.is_files());
        }
        for address in &mut addresses {
            address.format.changes.ddl_parser = systems().iter().find_map(|system| system.ddl_parser());
        }
        let mut sources: Vec<NamedSource> = Vec::new();
        let mut firsts = Vec::new();
        let mut periods = Vec::new();
        for group in addresses.chunk_by(|a, b| a.is_files() && b.is_files()) {
            let address = &group[0];
            ensure!(
                !address.is_table() || address.abilities().has_changelog || reading.resume.is_none(),
                "{address} has rows but no position for --job or --follow; read the stream that table-sync --changelog-to writes"
            );
            if let Some(other) = group.iter().find(|other| other.format.types != address.format.types) {
                bail!("{address} and {other} are read as one input, so give both the same ?types=");
            }
            if let Some(other) = group.iter().find(|other| other.period != address.period) {
                bail!(
                    "{address} and {other} are read as one input, so give both the same ?from=, ?until= and ?time="
                );
            }
            firsts.push(address);
            let period = address.period(&settings.zone)?;
            let from = period
                .as_ref()
                .and_then(|period| period.window.from)
                .filter(|_| address.period.from.is_some());
            let since = from.map(|from| from - CLOCK_SKEW);
            periods.push(period.map(Arc::new));
            let reading = Reading {
                seek: reading.seek.max(since),
                needs_since: since.filter(|_| !address.skip_expired),
                needs_start: reading.needs_start && since.is_none(),
                ..reading.clone()
            };
            let (id, source) = address.system().open_source(group, &reading, settings)?;
            ensure!(
                address.is_files() || sources.iter().all(|(other, _)| *other != id),
                "{address} is named twice as an input"
            );
            sources.push((id, source));
        }
        let mut inputs = Inputs::new(sources, reading.follows)?;
        inputs.periods = periods;
        inputs.retyped_by(&firsts, settings)
    }

    /// Reads `address` from its start, without a job, until it ends or `each` returns false.
    pub fn for_each_chunk(
        address: &Address,
        settings: &Settings,
        mut each: impl FnMut(&Chunk) -> Result<bool>,
    ) -> Result<()> {
        let mut inputs = Inputs::open(std::slice::from_ref(address), &Reading::default(), settings)?;
        let mut chunk = Chunk::default();
        loop {
            match inputs.fill(&mut chunk)? {
                Step::CaughtUp | Step::Closed => return Ok(()),
                Step::Idle => continue,
                Step::Chunk | Step::Part => {}
            }
            if !each(&chunk)? {
                return Ok(());
            }
        }
    }

    /// Gives some of the records' fields other names, from the next chunk on.
    pub fn rename(&mut self, renaming: &Renaming) {
        self.renaming = (!renaming.0.is_empty()).then(|| Arc::new(renaming.clone()));
        if let Some((_, chunk)) = &mut self.peeked {
            chunk.renaming.clone_from(&self.renaming);
        }
    }

    /// Honours the `?types=` of `addresses`, one for each source.
    pub fn retyped_by(mut self, addresses: &[&Address], settings: &Settings) -> Result<Inputs> {
        for (slot, &address) in self.retyped.iter_mut().zip(addresses) {
            let retyping = address.format.types.for_input(address.format.format, &settings.zone);
            *slot =
                retyping.with_context(|| address.to_string())?.map(|retyping| (address.clone(), retyping));
        }
        Ok(self)
    }

    /// Reads a source that no address names.
    pub fn of(id: &str, source: impl Source + 'static) -> Result<Inputs> {
        Inputs::new(vec![(id.to_owned(), Box::new(source))], false)
    }

    fn new(sources: Vec<NamedSource>, follows: bool) -> Result<Inputs> {
        let mut inputs = Inputs {
            retyped: vec![None; sources.len()],
            periods: vec![None; sources.len()],
            renaming: None,
            peeked: None,
            sources,
            current: 0,
            all_closed: true,
            follows,
        };
        inputs.refresh()?;
        Ok(inputs)
    }

    /// Starts another round over whatever has come since the last.
    pub fn refresh(&mut self) -> Result<()> {
        self.current = 0;
        self.all_closed = true;
        self.sources.iter_mut().try_for_each(|(_, source)| source.refresh())
    }

    /// See [`Source::watch`].
    pub fn watch(&self, watcher: &mut Watcher) {
        for (_, source) in &self.sources {
            source.watch(watcher);
        }
    }

    /// The chunk that `fill` will give next, unless the input ends first. Only for a run that keeps no position.
    pub fn peek(&mut self) -> Result<Option<&Chunk>> {
        while matches!(self.peeked, None | Some((Step::Idle, _))) {
            let mut chunk = Chunk::default();
            self.peeked = None;
            self.peeked = Some((self.fill(&mut chunk)?, chunk));
        }
        Ok(self
            .peeked
            .as_ref()
            .filter(|(step, _)| matches!(step, Step::Chunk | Step::Part))
            .map(|(_, chunk)| chunk))
    }

    pub fn fill(&mut self, chunk: &mut Chunk) -> Result<Step> {
        if let Some((step, peeked)) = self.peeked.take() {
            *chunk = peeked;
            return Ok(step);
        }
        chunk.is_reread = false;
        let takes_turns = self.follows && self.sources.len() > 1;
        while let Some((_, source)) = self.sources.get_mut(self.current) {
            match source.fill(chunk)? {
                Step::Closed => {}
                Step::CaughtUp => self.all_closed = false,
                Step::Idle if takes_turns => self.all_closed = false,
                step => {
                    if let Some((_, retyping)) = &self.retyped[self.current] {
                        chunk.retyping = Some(retyping.clone());
                    }
                    if let Some(period) = &self.periods[self.current] {
                        chunk.periods = vec![period.clone()];
                    }
                    if self.renaming.is_some() {
                        chunk.renaming.clone_from(&self.renaming);
                    }
                    return Ok(step);
                }
            }
            self.current += 1;
        }
        Ok(if self.all_closed { Step::Closed } else { Step::CaughtUp })
    }

    /// The positions of the inputs that have one.
    pub fn positions(&self) -> Result<Positions> {
        let mut positions = Positions::new();
        for (id, source) in &self.sources {
            positions.extend(source.position()?.map(|position| (id.clone(), position)));
        }
        for (_, source) in &self.sources {
            for (id, position) in source.positions_of_parts()? {
                // With one position for both readers, the one that is behind would lose records.
                ensure!(!positions.contains_key(&id), "{id} is part of two inputs; name it in only one");
                positions.insert(id, position);
            }
        }
        Ok(positions)
    }

    pub fn describe_position(&self) -> Option<String> {
        self.sources.iter().find_map(|(_, source)| source.describe_position())
    }

    /// See [`Source::reread`].
    pub fn reread(&mut self) -> Result<Option<Millis>> {
        self.sources.iter_mut().try_fold(None, |lost, (_, source)| Ok(source.reread()?.max(lost)))
    }

    pub fn before_commit(&mut self) -> Result<()> {
        self.sources.iter_mut().try_for_each(|(_, source)| source.before_commit())
    }

    pub fn committed(&mut self) -> Result<()> {
        self.sources.iter_mut().try_for_each(|(_, source)| source.committed())
    }

    /// The only input, if copies of the job split it.
    pub fn shared(&mut self) -> Option<&mut dyn Shared> {
        self.sources.first_mut()?.1.shared()
    }

    pub fn conflates_empty(&self) -> bool {
        self.sources.iter().any(|(_, source)| source.conflates_empty())
    }

    pub fn backlog_bytes(&self) -> Option<u64> {
        self.sources.iter().map(|(_, source)| source.backlog_bytes()).sum()
    }
}

impl Drop for Inputs {
    /// Only now is it known that no record had a column that `?types=` names.
    fn drop(&mut self) {
        for (address, _) in self.retyped.iter().flatten() {
            address.format.types.warn_of_unused(address);
        }
    }
}
