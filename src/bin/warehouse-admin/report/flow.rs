//! What the diagram shows: a card for each job with its outputs below it, and a line to each of their readers.
//!
//! An output stands in its writer's card and not in a column of its own, which halves the diagram's width.
//! What is read and no job writes is a source, and has a card to itself.

use rtdw::io::{Address, Place};

use super::layout::Line;
use crate::graph::{Graph, Node, leads_to};

/// A capture may write hundreds of tables. Of those that no job reads, only so many are named.
const MAX_UNREAD_OUTPUTS: usize = 6;

pub struct Flow {
    /// The jobs, in the graph's order, and then the sources.
    pub cards: Vec<Card>,
    pub lines: Vec<Line>,
    /// For each line, whether its reader only looks rows up.
    pub is_lookup: Vec<bool>,
}

pub struct Card {
    /// Its place among the graph's jobs. A source has none.
    pub job: Option<usize>,
    pub stores: Vec<Store>,
}

pub struct Store {
    /// `stream`, `table`, `files`, `binlog`, or `more` for those that are left out.
    pub kind: &'static str,
    pub name: String,
    pub address: String,
}

impl Store {
    fn at(address: &Address) -> Store {
        let kind = if address.is_stream() {
            "stream"
        } else if address.is_table() {
            "table"
        } else {
            "files"
        };
        let path = address.name();
        let name = match path.rsplit('/').find(|part| !part.is_empty() && !is_partition(part)) {
            Some(last) => last.to_owned(),
            None => address.to_string(),
        };
        Store { kind, name, address: address.to_string() }
    }
}

/// A folder such as `dt=2026-01-01` says less than the one that it is in.
fn is_partition(name: &str) -> bool {
    let Some((column, _)) = name.split_once('=') else { return false };
    column.chars().all(|letter| letter.is_alphanumeric() || letter == '_')
}

/// Something that a job reads.
struct Reading<'a> {
    job: usize,
    /// Several files may be one input. A binlog has none.
    addresses: &'a [Address],
    /// How it is shown if no job writes it.
    source: Store,
    is_lookup: bool,
}

impl Reading<'_> {
    /// A table's changelog is drawn as the table.
    fn is_from(&self, output: &Address) -> bool {
        let changelog = match &output.place {
            Place::Table(name) => Some(Address::of(Place::Stream(format!("{name}.changelog")))),
            _ => None,
        };
        let mut written = changelog.iter().chain([output]);
        written.any(|written| self.addresses.iter().any(|input| leads_to(written, input)))
    }
}

fn readings_of(graph: &Graph) -> Vec<Reading<'_>> {
    let mut readings = Vec::new();
    for (job, node) in graph.jobs.iter().enumerate() {
        for (link, addresses) in &node.inputs {
            let mut source = match (addresses.first(), link.addresses.first()) {
                (Some(address), _) => Store::at(address),
                (None, Some(log)) => {
                    let name = log.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
                    Store { kind: "binlog", name: name.to_owned(), address: log.clone() }
                }
                (None, None) => continue,
            };
            if link.addresses.len() > 1 {
                source.name += &format!(" and {} more", link.addresses.len() - 1);
                source.address = link.addresses.join(", ");
            }
            readings.push(Reading { job, addresses, source, is_lookup: false });
        }
        for address in &node.lookups {
            let addresses = std::slice::from_ref(address);
            readings.push(Reading { job, addresses, source: Store::at(address), is_lookup: true });
        }
    }
    readings
}

/// With the streams that `--changelog-to` names.
fn outputs_of(node: &Node) -> Vec<Address> {
    let mut outputs: Vec<_> = node.outputs.iter().map(|(_, address)| address.clone()).collect();
    let changelogs = node.recipe.outputs.iter().filter_map(|product| product.changelog.as_ref());
    outputs.extend(changelogs.filter_map(|text| Address::parse(text).ok()));
    outputs.sort_by_cached_key(Address::id);
    outputs.dedup_by_key(|address| address.id());
    outputs
}

impl Flow {
    pub fn of(graph: &Graph) -> Flow {
        let mut flow = Flow { cards: Vec::new(), lines: Vec::new(), is_lookup: Vec::new() };
        let readings = readings_of(graph);
        let mut has_writer = vec![false; readings.len()];
        for (job, node) in graph.jobs.iter().enumerate() {
            let mut stores = Vec::new();
            let mut unread = Vec::new();
            for output in outputs_of(node) {
                let mut is_read = false;
                for (at, reading) in readings.iter().enumerate() {
                    if reading.is_from(&output) {
                        flow.connect(
                            Line { from: job, output: stores.len(), to: reading.job },
                            reading.is_lookup,
                        );
                        has_writer[at] = true;
                        is_read = true;
                    }
                }
                if is_read {
                    stores.push(Store::at(&output));
                } else {
                    unread.push(Store::at(&output));
                }
            }
            if unread.len() > MAX_UNREAD_OUTPUTS {
                let rest: Vec<_> =
                    unread.drain(MAX_UNREAD_OUTPUTS - 1..).map(|store| store.address).collect();
                unread.push(Store {
                    kind: "more",
                    name: format!("and {} more", rest.len()),
                    address: rest.join(", "),
                });
            }
            stores.append(&mut unread);
            flow.cards.push(Card { job: Some(job), stores });
        }
        for (reading, has_writer) in readings.into_iter().zip(has_writer) {
            if !has_writer {
                let from = flow.source(reading.source);
                flow.connect(Line { from, output: 0, to: reading.job }, reading.is_lookup);
            }
        }
        flow
    }

    /// The card of a source, which its readers share.
    fn source(&mut self, store: Store) -> usize {
        let is_same = |card: &Card| card.job.is_none() && card.stores[0].address == store.address;
        if let Some(known) = self.cards.iter().position(is_same) {
            return known;
        }
        self.cards.push(Card { job: None, stores: vec![store] });
        self.cards.len() - 1
    }

    /// A view may read one stream under two names, which is still one line.
    fn connect(&mut self, line: Line, is_lookup: bool) {
        if !self.lines.contains(&line) {
            self.lines.push(line);
            self.is_lookup.push(is_lookup);
        }
    }
}
