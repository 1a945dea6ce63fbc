//! `--fill`: gives a job's new output what its old one has, before the job goes on.
//!
//! The copy is a commit of the job, and the one that makes the new output the job's own. So it happens once, wherever
//! a run is killed, and no later change can come before it.

use anyhow::{Context, Result, bail, ensure};

use super::checkpoint::{Checkpoint, JobFolder};
use super::outbox::{MAIN, Outbox};
use super::{Output, Plan, Product};
use crate::format::{Decoder, Format};
use crate::io::rules::{Engine, Rules};
use crate::io::{Address, Inputs, Place, Settings, Stock, Target};
use crate::notice;
use crate::record::{Record, field, key};

pub fn new_outputs(
    folder: &JobFolder,
    mut checkpoint: Checkpoint,
    plan: &Plan,
    targets: &[Target],
) -> Result<Checkpoint> {
    if !plan.cures.is_some_and(|cures| cures.fills) {
        return Ok(checkpoint);
    }
    let name = &folder.name;
    let last = checkpoint.recipe.clone().unwrap_or_default();
    let mut old = Vec::new();
    for product in &last.outputs {
        old.push((Address::parse(&product.address)?, product));
    }
    let is_new = |target: &&Target| old.iter().all(|(address, _)| address.id() != target.address.id());
    let new: Vec<_> = targets.iter().filter(is_new).collect();
    old.retain(|(address, _)| targets.iter().all(|target| target.address.id() != address.id()));
    if new.is_empty() && targets.iter().any(|target| checkpoint.moves.contains_key(&target.address.id())) {
        return Ok(checkpoint);
    }
    ensure!(
        !new.is_empty() && new.len() == old.len(),
        "--fill needs a new output in place of each old one, and since its last run job {name} has gained {} and given up {}",
        new.len(),
        old.len()
    );
    ensure!(
        !last.writes_versions,
        "--fill would lose the versions of job {name}; load the new table from their source"
    );
    for (target, (address, product)) in new.into_iter().zip(old) {
        let filled = fill(folder, checkpoint, (&address, product), target, &plan.settings);
        checkpoint = filled.with_context(|| format!("cannot fill {} from {address}", target.address))?;
    }
    Ok(checkpoint)
}

fn fill(
    folder: &JobFolder,
    checkpoint: Checkpoint,
    (old, product): (&Address, &Product),
    target: &Target,
    settings: &Settings,
) -> Result<Checkpoint> {
    let id = target.address.id();
    ensure!(old.place != Place::Stdio, "what went to stdout cannot be read");
    ensure!(!old.is_template() || !old.abilities().routes_tables, "copy each topic with stream-copy instead");
    ensure!(
        checkpoint.outputs.get(&id).is_none_or(|written| written.epoch == 0),
        "the job has written there before"
    );
    // The old rows are totals already, and their changes have been told.
    let rules = match target.rules.engine {
        Engine::Aggregation => Rules {
            key: target.rules.key.clone(),
            rowkey_separator: target.rules.rowkey_separator.clone(),
            ..Rules::default()
        },
        _ => Rules { changelog: None, ..target.rules.clone() },
    };
    let mut outbox = Outbox::of_job(folder, checkpoint);
    outbox.open(&[Target { rules, ..target.clone() }], settings)?;
    let written = outbox.checkpoint.outputs.values().filter(|written| written.epoch > 0);
    let written: Vec<_> = written.map(|written| Address::parse(&written.address)).collect::<Result<_>>()?;
    for mut source in written.into_iter().filter(|source| old.covers(source)) {
        if let Place::Stream(name) = &source.place
            && Stock::open(name, settings)?.map_or(Ok(None), |stock| stock.lost_until())?.is_some()
        {
            notice::warn(format_args!(
                "the start of {source} has expired, so {} gets what is left",
                target.address
            ));
        }
        let is_raw = target.address.format.format == Some(Format::Raw);
        if is_raw {
            source.format.format = Some(Format::Raw);
        }
        let copier =
            Copier { table: old.table_in(&source), has_time_folders: product.partition_by.is_some(), is_raw };
        copier.run(&source, &mut outbox, target.schemas.is_empty(), settings)?;
    }
    let checkpoint = &mut outbox.checkpoint;
    let first = checkpoint.moves.get(&old.id()).cloned().unwrap_or(old.id());
    checkpoint.moves.insert(id, first);
    for own in
        checkpoint.recipe.iter_mut().flat_map(|recipe| &mut recipe.outputs).filter(|own| *own == product)
    {
        own.address = target.address.saved();
    }
    outbox.commit(&|_| true, true, |_| Ok(()))?;
    outbox.close()?;
    Ok(outbox.checkpoint)
}

struct Copier {
    /// The `_db` and `_table` that the old output's name tells, where it is one of a template's.
    table: Vec<(&'static str, String)>,
    /// Whether the records get columns from their folders that they did not have.
    has_time_folders: bool,
    is_raw: bool,
}

impl Copier {
    fn run(
        &self,
        source: &Address,
        outbox: &mut Outbox,
        takes_schemas: bool,
        settings: &Settings,
    ) -> Result<()> {
        let mut decoder = Decoder::default();
        Inputs::for_each_chunk(source, settings, |chunk| {
            let schemas = chunk.schemas();
            if takes_schemas {
                outbox.expect(&schemas);
            }
            let key = schemas.first().filter(|schema| source.is_table() && !schema.key.is_empty());
            let key = key.map(|schema| key::names_json(&schema.key));
            Output::with(outbox, MAIN, settings.chunk_bytes(), |out| {
                for piece in chunk.pieces() {
                    if self.is_raw {
                        out.push_line(&chunk.bytes()[piece.range])?;
                    } else if let Some(record) = decoder.decode(chunk, None, &piece)? {
                        self.write(&record, key.as_deref(), out)?;
                    }
                }
                Ok(())
            })?;
            Ok(true)
        })
    }

    fn write(&self, record: &Record, key: Option<&str>, out: &mut Output) -> Result<()> {
        if record.metadata(field::EFFECTIVE_FROM).is_some() {
            bail!("it has versions, which a copy of its rows would lose");
        }
        out.push(|copy| {
            copy.record(&if self.has_time_folders { record.below(&[]) } else { *record });
            if let Some(key) = key.filter(|_| record.metadata(field::KEY).is_none()) {
                copy.json(field::KEY, key);
            }
            for (name, value) in self.table.iter().filter(|(name, _)| record.metadata(name).is_none()) {
                copy.text(name, value);
            }
            Ok(())
        })
    }
}
