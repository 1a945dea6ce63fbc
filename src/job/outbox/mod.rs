//! A job's outputs and its checkpoint, with the steps that every `commit` is made of: seal, save and publish.
//!
//! Invariant: whatever the saved checkpoint lists as pending is published before a run stages anything new.

mod router;
use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
pub use router::Refused;
use router::{Placeholder, Router};

use super::Recipe;
use super::checkpoint::{Checkpoint, JobFolder, Written};
use crate::bad;
use crate::format::Batch;
use crate::io::rules::FirstLoad;
use crate::io::{Address, Claim, Offsets, Pending, Place, Settings, Sink, Target, Writer, refusals};
use crate::record::schema::Schemas;
use crate::state::{Store, Txn, crash};

/// Whether a job may go on over outputs that are ahead of it, and how.
#[derive(Clone, Copy, Default)]
pub(super) struct Restore {
    /// Whether the tool has `--restored`.
    pub is_offered: bool,
    pub is_asked_for: bool,
    /// Whether the job writes only how its result has changed, so that to run again is not enough.
    pub needs_rewrite: bool,
}

/// The output that a map or fold writes to.
pub const MAIN: usize = 0;

pub struct Outbox {
    sinks: Vec<(Target, Box<dyn Sink>)>,
    /// Each output's number, by its address's id. A capture may have thousands.
    numbers: HashMap<String, usize>,
    pub writer: Writer,
    pub checkpoint: Checkpoint,
    /// Where the checkpoint is saved. A run without a job keeps it in memory only.
    store: Option<Store>,
    /// Whether the saved checkpoint is behind this one, as when it lists something that has since been published.
    pub(super) is_stale: bool,
    /// A job's name, and the advice to start it afresh.
    pub(super) job: Option<(String, String)>,
    /// Whether the job began this run without a commit, and has not yet said that an output holds older ones.
    pub(super) may_have_lost_state: bool,
    pub(super) restore: Restore,
    /// Whether the main output is a template, whose records go through the `router`.
    is_routed: bool,
    router: Option<Router>,
}

impl Outbox {
    pub fn without_job(writer: Writer) -> Outbox {
        Outbox {
            sinks: Vec::new(),
            numbers: HashMap::new(),
            writer,
            checkpoint: Checkpoint::default(),
            store: None,
            is_stale: false,
            job: None,
            may_have_lost_state: false,
            restore: Restore::default(),
            is_routed: false,
            router: None,
        }
    }

    pub fn of_job(folder: &JobFolder, checkpoint: Checkpoint) -> Outbox {
        let writer =
            Writer::Job { name: folder.name.clone(), id: checkpoint.id.clone(), dir: folder.dir.clone() };
        let job = Some((folder.name.clone(), folder.restart_advice()));
        Outbox {
            may_have_lost_state: checkpoint.epoch == 0,
            checkpoint,
            store: Some(folder.store.clone()),
            job,
            ..Outbox::without_job(writer)
        }
    }

    /// Opens the outputs, and finishes what an earlier run committed and did not publish.
    pub fn open(&mut self, targets: &[Target], settings: &Settings) -> Result<()> {
        for target in targets {
            self.add(target, settings)?;
        }
        self.settle_doubt(settings)?;
        for number in 0..self.sinks.len() {
            self.follow_moved_server(number)?;
        }
        for id in self.checkpoint.outputs.keys().cloned().collect::<Vec<_>>() {
            let written = self.checkpoint.outputs.get_mut(&id).expect("it was just listed");
            let (epoch, Some(pending)) = (written.epoch, written.pending.take()) else { continue };
            let is_restored = self.restore.is_asked_for;
            self.with_saved_sink(&id, settings, |sink| {
                // The backup was taken before that commit was known to be published.
                if is_restored && sink.last_epoch()? > Some(epoch) {
                    Ok(())
                } else {
                    sink.publish(epoch, &pending)
                }
            })?;
            self.is_stale = true;
        }
        for (_, sink) in &mut self.sinks {
            sink.sweep()?;
        }
        for number in 0..self.sinks.len() {
            self.check_epoch(number)?;
        }
        let mut has_new_load = false;
        for number in 0..self.sinks.len() {
            has_new_load |= self.resume_first_load(number)?;
        }
        if has_new_load {
            // Sealing leaves its traces in a table, so after a crash the table alone could not tell.
            self.save()?;
        }
        if let Some((Target { address, .. }, _)) = self.sinks.first().filter(|_| self.router.is_some()) {
            // Listed, so that the next run can tell whether the template has changed.
            self.checkpoint
                .outputs
                .insert(address.id(), Written { address: address.saved(), ..Written::default() });
        }
        Ok(())
    }

    /// Reaches an output that the checkpoint lists, even if this run no longer names it.
    fn with_saved_sink<T>(
        &mut self,
        id: &str,
        settings: &Settings,
        finish: impl FnOnce(&mut dyn Sink) -> Result<T>,
    ) -> Result<T> {
        let mut saved = Address::parse(&self.checkpoint.outputs[id].address)?;
        if let (Some(server), Some((Target { address, .. }, _))) = (saved.host_mut(), self.sinks.first())
            && let Some(main) = address.host()
        {
            server.borrow_password(main);
        }
        let result = match self.numbers.get(id) {
            Some(&number) => finish(&mut *self.sinks[number].1),
            None => Target::from(saved).open(&self.writer, settings).and_then(|mut sink| finish(&mut *sink)),
        };
        result.with_context(|| format!("cannot finish the last commit to {id}"))
    }

    /// Asks the output that keeps the offsets whether the last commit happened.
    fn settle_doubt(&mut self, settings: &Settings) -> Result<()> {
        let Some((id, before)) = self.checkpoint.in_doubt.take() else { return Ok(()) };
        if self.with_saved_sink(&id, settings, |sink| sink.last_epoch())? < Some(self.checkpoint.epoch) {
            self.checkpoint = *before;
        }
        self.is_stale = true;
        Ok(())
    }

    /// A topic or table that knows this job is the one that it wrote to, whichever hosts lead there now.
    fn follow_moved_server(&mut self, number: usize) -> Result<()> {
        let outputs = &mut self.checkpoint.outputs;
        let (Target { address, .. }, sink) = &self.sinks[number];
        if let Some(server) = address.server().filter(|_| !outputs.contains_key(&address.id()))
            && sink.last_epoch()? > Some(0)
        {
            let is_alike = |old: Address| old.server().is_some_and(|old| old.hostless() == server.hostless());
            let old = outputs.keys().find(|id| Address::parse(id).is_ok_and(is_alike)).cloned();
            if let Some(written) = old.and_then(|id| outputs.remove(&id)) {
                outputs.insert(address.id(), Written { address: address.saved(), ..written });
            }
        }
        Ok(())
    }

    /// Opens one more output in the middle of a run. Returns its number.
    pub fn open_another(&mut self, target: &Target, settings: &Settings) -> Result<usize> {
        let number = self.add(target, settings)?;
        self.sinks[number].1.sweep().map(|()| number)
    }

    /// Opens the output of one more table.
    pub fn open_route(&mut self, target: &Target, settings: &Settings) -> Result<usize> {
        require_short_name(&target.address)?;
        let number = self.open_another(target, settings)?;
        self.follow_moved_server(number)?;
        self.check_epoch(number)?;
        self.warn_if_emptied(number)?;
        self.warn_if_starting_again(number)?;
        self.resume_first_load(number)?;
        Ok(number)
    }

    /// Tells a table whether what it gets is its first load. True if that load begins now.
    fn resume_first_load(&mut self, number: usize) -> Result<bool> {
        let (target, sink) = &self.sinks[number];
        let id = target.address.id();
        let loads = &mut self.checkpoint.first_loads;
        let begins = target.address.is_table() && !loads.contains_key(&id) && sink.is_unwritten()?;
        if begins {
            loads.insert(id.clone(), FirstLoad::EVERY_VERSION);
        }
        target.rules.first_load.set(loads.get(&id).copied());
        Ok(begins)
    }

    /// Ends the first load of each table that has had a commit, since the input has been read to its end.
    pub fn end_first_loads(&mut self) -> bool {
        let Checkpoint { first_loads, outputs, .. } = &mut self.checkpoint;
        let count = first_loads.len();
        first_loads.retain(|id, _| !outputs.contains_key(id));
        if first_loads.len() == count {
            return false;
        }
        for (target, _) in &self.sinks {
            if !first_loads.contains_key(&target.address.id()) {
                target.rules.first_load.set(None);
            }
        }
        true
    }

    fn add(&mut self, target: &Target, settings: &Settings) -> Result<usize> {
        let address = &target.address;
        let is_new = address.place == Place::Stdio || !self.numbers.contains_key(&address.id());
        ensure!(is_new, "{address} is named for two outputs; give each its own");
        // A topic's sink routes by itself, so that one transaction covers all tables.
        let is_routed = self.sinks.is_empty() && address.is_template() && !address.abilities().routes_tables;
        if is_routed {
            self.is_routed = true;
            self.router = Some(Router::new(target, settings));
        }
        // The tables of one template share their rules, but each has a first load of its own.
        let mut target = target.clone();
        target.rules.first_load = FirstLoad::default();
        target.rules.zone = Some(settings.zone.clone());
        let sink = if is_routed { Box::new(Placeholder) } else { target.open(&self.writer, settings)? };
        self.numbers.entry(address.id()).or_insert(self.sinks.len());
        self.sinks.push((target, sink));
        Ok(self.sinks.len() - 1)
    }

    pub fn sink(&self, output: usize) -> &dyn Sink {
        &*self.sinks[output].1
    }

    pub fn sink_mut(&mut self, output: usize) -> &mut dyn Sink {
        &mut *self.sinks[output].1
    }

    pub fn address(&self, output: usize) -> &Address {
        &self.sinks[output].0.address
    }

    pub(super) fn target(&self, output: usize) -> &Target {
        &self.sinks[output].0
    }

    pub fn is_loading(&self) -> bool {
        self.sinks.iter().any(|(_, sink)| sink.is_loading())
    }

    pub fn has_output(&self, name: &str) -> bool {
        self.sinks.iter().any(|(target, _)| target.address.to_string() == name)
    }

    pub fn batch(&self, output: usize) -> Batch {
        let Some((target, sink)) = self.sinks.get(output) else { return Batch::default() };
        match &target.rules.zone {
            // Each table's own output honours the template's options.
            Some(zone) if output != MAIN || !self.is_routed => target.batch(&**sink, &self.writer, zone),
            _ => {
                let mut batch = sink.batch();
                batch.begin(&target.schemas);
                batch
            }
        }
    }

    /// Hears the schemas of the main output's latest records. They hold for the results that a fold writes later.
    pub fn expect(&mut self, schemas: &Schemas) {
        if let Some((target, sink)) =
            self.sinks.first_mut().filter(|(target, _)| !schemas.is_empty() && target.schemas != *schemas)
        {
            target.schemas = schemas.clone();
            sink.expect(schemas);
        }
    }

    pub fn stage(&mut self, output: usize, batch: &Batch) -> Result<()> {
        for (record, cause) in self.stage_accepted(output, batch)? {
            refusals::before_commit(&self.address(output).to_string(), &record, &cause)?;
        }
        Ok(())
    }

    /// Gives back the records that the output of their table refuses.
    pub fn stage_accepted(&mut self, output: usize, batch: &Batch) -> Result<Vec<Refused>> {
        if let Some(mut router) = self.router.take_if(|_| output == MAIN) {
            let refused = router.route(batch, self);
            self.router = Some(router);
            return refused;
        }
        if batch.rows() > 0 {
            self.sinks[output].1.stage(batch)?;
            crash::point("staged");
        }
        Ok(Vec::new())
    }

    /// Begins a commit. The outputs whose numbers it `includes` make what they have staged durable.
    pub(super) fn seal(&mut self, includes: &dyn Fn(usize) -> bool) -> Result<()> {
        self.checkpoint.epoch += 1;
        for number in (0..self.sinks.len()).filter(|&number| includes(number)) {
            if let Some(pending) = self.sink_mut(number).seal()? {
                self.note_sealed(number, Some(pending));
            }
        }
        Ok(())
    }

    /// Lists an output as part of this commit.
    pub(super) fn note_sealed(&mut self, number: usize, pending: Option<Pending>) {
        let Target { address, rules, .. } = &self.sinks[number].0;
        let written =
            Written { address: address.saved(), epoch: self.checkpoint.epoch, pending, ..Written::default() };
        self.checkpoint.outputs.insert(address.id(), written);
        if let Some(until) = rules.first_load.until() {
            self.checkpoint.first_loads.insert(address.id(), until);
        }
    }

    /// Saves the checkpoint in one transaction with the tool's state, which `save` adds.
    pub(super) fn save_commit(
        &mut self,
        has_caught_up: bool,
        save: impl FnOnce(&mut Txn) -> Result<()>,
    ) -> Result<()> {
        if has_caught_up {
            self.end_first_loads();
        }
        crash::point("sealed");
        if let Some(store) = &self.store {
            store.update(|txn| {
                save(txn)?;
                refusals::save(txn)?;
                self.checkpoint.save(txn).inspect(|()| crash::point("saving"))
            })?;
        }
        self.is_stale = false;
        crash::point("committed");
        Ok(())
    }

    /// Shows readers all that the checkpoint lists as pending.
    pub(super) fn publish(&mut self) -> Result<()> {
        let epoch = self.checkpoint.epoch;
        for number in 0..self.sinks.len() {
            let written = self.checkpoint.outputs.get_mut(&self.sinks[number].0.address.id());
            if let Some(pending) = written.and_then(|written| written.pending.take()) {
                self.publish_with(number, |sink| sink.publish(epoch, &pending))?;
            }
        }
        Ok(())
    }

    pub(super) fn publish_with(
        &mut self,
        number: usize,
        publish: impl FnOnce(&mut dyn Sink) -> Result<()>,
    ) -> Result<()> {
        let (Target { address, .. }, sink) = &mut self.sinks[number];
        publish(&mut **sink).with_context(|| format!("cannot write to {address}"))?;
        self.is_stale = true;
        crash::point("published");
        Ok(())
    }

    /// Moves the offsets that the main output keeps for the copies of a job, in a commit without records.
    pub(super) fn move_offsets(&mut self, group: &str, to: Offsets) -> Result<()> {
        let from = self.sink_mut(MAIN).offsets(group, &Vec::from_iter(to.keys().cloned()))?;
        let claim = Claim { group: group.to_owned(), from, to, membership: Box::new(()) };
        self.checkpoint.epoch += 1;
        let epoch = self.checkpoint.epoch;
        self.publish_with(MAIN, |sink| sink.publish_claimed(epoch, None, &claim))?;
        self.note_sealed(MAIN, None);
        self.save()
    }

    /// Drops all that was staged or sealed since the checkpoint `before`.
    pub fn take_back(&mut self, before: Checkpoint, settings: &Settings) -> Result<()> {
        self.checkpoint = before;
        self.save()?;
        self.sinks[MAIN].1.seal()?;
        for (target, sink) in &mut self.sinks[MAIN + 1..] {
            *sink = target.open(&self.writer, settings)?;
        }
        self.sinks.iter_mut().try_for_each(|(_, sink)| sink.sweep())
    }

    /// Saves what the job reads and writes at once, since a run that finds nothing new commits nothing.
    pub fn declare(&mut self, recipe: &Recipe) -> Result<()> {
        if self.checkpoint.recipe.as_ref() == Some(recipe) {
            return Ok(());
        }
        self.checkpoint.recipe = Some(recipe.clone());
        self.save()
    }

    /// Saves the checkpoint without a commit. Its positions must still be those of the last one.
    pub fn save(&self) -> Result<()> {
        match &self.store {
            Some(store) => store.update(|txn| self.checkpoint.save(txn)),
            None => Ok(()),
        }
    }

    pub fn maintain(&mut self) -> Result<()> {
        let maintain = |(Target { address, .. }, sink): &mut (Target, Box<dyn Sink>)| {
            sink.maintain().with_context(|| format!("cannot write to {address}"))
        };
        self.sinks.iter_mut().try_for_each(maintain)
    }

    /// Records that nothing is left to publish, so that the next run need not reach for old outputs.
    pub fn close(&mut self) -> Result<()> {
        for (Target { address, .. }, _) in &self.sinks {
            address.format.types.warn_of_unused(address);
        }
        if self.is_stale { self.save() } else { Ok(()) }
    }
}

/// Makes a bad record of one whose table's name is too long for the place that it is routed to.
fn require_short_name(address: &Address) -> Result<()> {
    let Some(limit) = address.abilities().longest_name else { return Ok(()) };
    let name = if address.is_files() { address.id() } else { address.name() };
    if name.split('/').any(|part| part.len() > limit) {
        return Err(bad!("its table's name makes a file name of more than {limit} bytes"));
    }
    Ok(())
}
