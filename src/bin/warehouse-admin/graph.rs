//! The jobs under `--home`, and the addresses that join them.

use anyhow::{Context, Result, ensure};
use rtdw::io::{Address, Link, Place, Settings};
use rtdw::job::{Product, Recipe, SavedJob};
use rtdw::state::durable;

pub struct Graph {
    pub jobs: Vec<Node>,
    pub settings: Settings,
}

pub struct Node {
    pub saved: SavedJob,
    pub recipe: Recipe,
    /// Each of its inputs, with the addresses in it.
    pub inputs: Vec<(Link, Vec<Address>)>,
    pub lookups: Vec<Address>,
    pub outputs: Vec<(Product, Address)>,
    /// Where the changes that it makes to tables show.
    pub changelogs: Vec<Address>,
    /// The outputs that have had a commit: also those of earlier runs, and its rejects.
    pub written: Vec<Address>,
}

fn parse_all(texts: &[String]) -> Result<Vec<Address>> {
    texts.iter().map(|text| Address::parse(text)).collect()
}

impl Node {
    /// A job that makes no sense is kept, with the reason, so that it does not take the others with it.
    fn new(saved: SavedJob) -> Node {
        let mut node = Node {
            recipe: saved.recipe.clone().unwrap_or_default(),
            saved,
            inputs: Vec::new(),
            lookups: Vec::new(),
            outputs: Vec::new(),
            changelogs: Vec::new(),
            written: Vec::new(),
        };
        if let Err(error) = node.parse_addresses() {
            node.saved.store_error = Some(format!("cannot read job {}: {error:#}", node.name()));
            node.saved.recipe = None;
        }
        node
    }

    fn parse_addresses(&mut self) -> Result<()> {
        let written = parse_all(&self.saved.written)?;
        self.written.clone_from(&written);
        for product in &self.recipe.outputs {
            let named = Address::parse(&product.address)?;
            let routes: Vec<_> = written.iter().filter(|route| named.covers(route)).cloned().collect();
            for address in if named.is_template() && !routes.is_empty() { routes } else { vec![named] } {
                if let Place::Table(name) = &address.place {
                    self.changelogs.push(Address::of(Place::Stream(format!("{name}.changelog"))));
                }
                self.outputs.push((product.clone(), address));
            }
            self.changelogs.extend(parse_all(product.changelog.as_slice())?);
        }
        for link in &self.recipe.inputs {
            self.inputs.push((link.clone(), link.parsed()?));
        }
        self.lookups = parse_all(&self.recipe.lookups)?;
        Ok(())
    }

    /// Whether damage hides what it reads, so that it may need anything.
    pub fn is_unknown(&self) -> bool {
        self.saved.store_error.is_some() && self.saved.recipe.is_none()
    }

    pub fn name(&self) -> &str {
        &self.saved.name
    }

    pub fn has_written(&self, address: &Address) -> bool {
        let id = address.id();
        self.written.iter().any(|own| own.id() == id)
    }

    pub fn writes(&self, address: &Address) -> bool {
        self.outputs.iter().any(|(_, own)| leads_to(own, address))
    }

    /// Those of its inputs that read what is written to `output`.
    pub fn links_from<'a>(&'a self, output: &'a Address) -> impl Iterator<Item = &'a Link> {
        let reads = move |addresses: &[Address]| addresses.iter().any(|input| leads_to(output, input));
        self.inputs.iter().filter(move |(_, addresses)| reads(addresses)).map(|(link, _)| link)
    }

    pub fn reads(&self, output: &Address) -> bool {
        self.links_from(output).next().is_some()
    }

    pub fn looks_up(&self, output: &Address) -> bool {
        self.lookups.iter().any(|lookup| leads_to(output, lookup))
    }

    pub fn feeds(&self, other: &Node) -> bool {
        let mut written = self.outputs.iter().map(|(_, address)| address).chain(&self.changelogs);
        written.any(|address| other.reads(address) || other.looks_up(address))
    }
}

/// Whether what is written to `output` shows in `input`. Paths may name a part of a directory, or a glob.
pub fn leads_to(output: &Address, input: &Address) -> bool {
    if !output.is_files() || !input.is_files() {
        return output.place != Place::Stdio && output.covers(input);
    }
    let from = output.id();
    let to = input.id();
    let from_path = std::path::Path::new(&from);
    let to_path = std::path::Path::new(&to);
    let matches = glob::Pattern::new(&to).is_ok_and(|pattern| pattern.matches(from.trim_end_matches('/')));
    to_path.starts_with(from_path) || from_path.starts_with(to_path) || matches
}

impl Graph {
    pub fn load(settings: &Settings) -> Result<Graph> {
        ensure!(
            settings.home.is_dir(),
            "there is no warehouse in {}; name its folder with --home or RTDW_HOME",
            settings.home.display()
        );
        let jobs = SavedJob::all(settings)?.into_iter().map(Node::new).collect();
        Ok(Graph { jobs, settings: settings.clone() })
    }

    /// The job's place in `jobs`.
    pub fn find(&self, name: &str) -> Result<usize> {
        self.jobs.iter().position(|job| job.name() == name).with_context(|| {
            let names: Vec<_> = self.jobs.iter().map(Node::name).collect();
            let known = if names.is_empty() {
                "it has none".to_owned()
            } else {
                format!("it has {}", names.join(", "))
            };
            format!("there is no job {name} in {}; {known}", self.settings.home.display())
        })
    }

    pub fn stream_names(&self) -> Result<Vec<String>> {
        durable::folders_in(&self.settings.home.join("streams"))
    }

    pub fn table_names(&self) -> Result<Vec<String>> {
        durable::folders_in(&self.settings.home.join("tables"))
    }
}
