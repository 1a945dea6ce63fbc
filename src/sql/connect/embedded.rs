//! Embedded tables under Paimon's options, and the `rtdw` connector, which takes any address.

use anyhow::Result;

use super::options::Options;
use super::{Connector, Flow, Input, Sink, Source, Style, inert};
use crate::format::choice;
use crate::io::rules::{Engine, Rules};
use crate::io::{Address, Place};
use crate::record::Column;
use crate::sql::syntax::refuse;

fn rules(options: &mut Options) -> Result<Rules> {
    const ENGINES: [Engine; 4] =
        [Engine::Deduplicate, Engine::FirstRow, Engine::PartialUpdate, Engine::Aggregation];
    let engine =
        ENGINES[options.choice("merge-engine", "deduplicate first-row partial-update aggregation")?];
    let mut rules = Rules {
        engine,
        sequence: options.text("sequence.field").map(|name| Column::new("'sequence.field'", &name)),
        ..Rules::default()
    };
    let default = options.take("fields.default-aggregate-function");
    for (name, _) in options.columns().filter(|(name, _)| !options.table.key.iter().any(|key| key == name)) {
        let Some(function) = options.take(&format!("fields.{name}.aggregate-function")).or(default.clone())
        else {
            continue;
        };
        if engine != Engine::Aggregation {
            refuse!(function.at, "an aggregate function needs 'merge-engine' = 'aggregation'");
        }
        rules.aggregates.push((
            Column::new("'fields'", name),
            choice(&function.value).map_err(|error| error.context(function.at))?,
        ));
    }
    if engine != Engine::Deduplicate && options.table.key.is_empty() {
        refuse!(options.table.name.at, "this merge engine needs a PRIMARY KEY");
    }
    Ok(rules)
}

fn table(options: &mut Options, name: &str, address: Address) -> Result<Connector> {
    let mut sink = Sink::new(address.clone(), Style::Changes);
    let rules = rules(options)?;
    sink.keeps_changelog = options.choice("changelog-producer", "none input lookup full-compaction")? > 0;
    if let Some(target) = &mut sink.target {
        target.rules = rules.clone();
    }
    let flow = if options.table.key.is_empty() { Flow::Unknown } else { Flow::Updates };
    Ok(Connector {
        source: Ok(Source::new(Input::Table(name.to_owned()), flow)),
        sink: Ok(sink),
        lookup: Ok((address, options.caching()?)),
        ..Connector::NONE
    })
}

pub fn paimon(options: &mut Options, name: &str, warning: Option<&str>) -> Result<Connector> {
    options.choice("scan.mode", "default latest-full")?;
    options.accept(&["path"]);
    options.accept(inert::PAIMON);
    options.accept(inert::ROLLING);
    options.accept_partition_formats();
    if let Some(warning) = warning {
        options.warn_reader(warning);
        options.warn_writer(warning);
    }
    table(options, name, Address::of(Place::Table(name.to_owned())))
}

pub fn address(options: &mut Options) -> Result<Connector> {
    let text = options.require("address")?.value;
    let address = options.address(&text)?;
    if let Place::Table(name) = &address.place {
        return table(options, name, address.clone());
    }
    let mut sink = Sink::new(address.clone(), Style::Changes);
    if address.is_table() {
        let rules = rules(options)?;
        if let Some(target) = &mut sink.target {
            target.rules = rules.clone();
        }
        let source = Ok(Source::new(Input::Address(address.clone()), Flow::Inserts));
        return Ok(Connector {
            source,
            sink: Ok(sink),
            lookup: Ok((address, options.caching()?)),
            ..Connector::NONE
        });
    }
    let usual = if options.table.key.is_empty() { usize::from(options.table.watermark.is_none()) } else { 3 };
    let mode = options
        .take("changelog-mode")
        .map_or(Ok(usual), |mode| mode.choice("insert-only unknown retract upsert"))?;
    if mode == 3 && options.table.key.is_empty() {
        refuse!(options.table.name.at, "upserts need a PRIMARY KEY");
    }
    let source = Source {
        is_upsert: mode == 3,
        ..Source::new(
            Input::Address(address),
            [Flow::Inserts, Flow::Unknown, Flow::Updates, Flow::Updates][mode],
        )
    };
    Ok(Connector { source: Ok(source), sink: Ok(sink), ..Connector::NONE })
}
