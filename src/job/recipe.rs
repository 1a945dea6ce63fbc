//! What a job reads and writes, and how its work can be taken back. `warehouse-admin` goes by this.

use serde::{Deserialize, Serialize};

use crate::io::rules::Engine;
use crate::io::{Address, Link, Place, Target};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Recipe {
    pub inputs: Vec<Link>,
    /// The addresses that it reads without a position: dimensions and snapshots.
    pub lookups: Vec<String>,
    pub outputs: Vec<Product>,
    pub undo: Undo,
    /// Whether it cannot follow an input that takes records back.
    pub needs_inserts: bool,
    /// Whether it stores versions in its outputs.
    pub writes_versions: bool,
    /// For a view that only filters and projects: the columns that it passes on as they are. If the event time is
    /// among them, its records can be taken back like those of any job without state.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub passed_columns: Option<Vec<String>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Product {
    pub address: String,
    pub partition_by: Option<String>,
    pub changelog: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Undo {
    /// It keeps no state, and each record that it writes has the time of the one that it read.
    #[default]
    Records,
    /// Its state and its results are apart by the day in this column.
    Days(String),
    /// Any result may depend on any record, so all must be taken back.
    Whole,
    /// It computes its results again, and by itself takes back those that are gone.
    Rebuild,
    /// It cannot be rewound, for this reason.
    Never(String),
}

impl Recipe {
    pub fn of(undo: Undo) -> Recipe {
        Recipe { undo, ..Recipe::default() }
    }

    pub fn never(reason: &str) -> Recipe {
        Recipe::of(Undo::Never(reason.to_owned()))
    }

    /// Whether its outputs and its inputs are of the kinds that a rewind can work with.
    pub(super) fn may_be_rewound(&self) -> bool {
        let can_lose_records = |product: &Product| {
            Address::parse(&product.address).is_ok_and(|address| {
                matches!(address.place, Place::Stream(_))
                    || address.is_table()
                    || product.partition_by.is_some()
            })
        };
        let can_go_back = |link: &Link| {
            let is_kept = |address: &Address| address.is_files() || address.is_stream();
            !link.is_log && link.parsed().is_ok_and(|addresses| addresses.iter().all(is_kept))
        };
        match self.undo {
            Undo::Never(_) => false,
            Undo::Rebuild => true,
            _ => self.outputs.iter().all(can_lose_records) && self.inputs.iter().all(can_go_back),
        }
    }

    pub fn with_lookup(mut self, address: &Address) -> Recipe {
        self.lookups.push(address.saved());
        self
    }

    pub(super) fn add_outputs(&mut self, targets: &[Target]) {
        for Target { address, rules, partition_by, .. } in targets {
            self.outputs.push(Product {
                address: address.saved(),
                partition_by: partition_by.as_ref().map(|column| column.name().to_owned()),
                changelog: rules.changelog.as_ref().map(Address::saved),
            });
            self.needs_inserts |= rules.engine == Engine::FirstRow;
            self.writes_versions |= rules.history.is_some();
        }
    }
}
