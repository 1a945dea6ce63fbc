//! What is in scope while a script is planned. The other modules each add their part of the planning to it.

use std::cell::RefCell;
use std::collections::BTreeSet;

use super::catalog::Catalog;
use super::{Field, Plan};
use crate::sql::settings::Settings;
use crate::sql::syntax::At;

pub struct Planner {
    pub catalog: Catalog,
    pub settings: Settings,
    /// Views, and behind them the WITH queries that are in scope.
    pub views: RefCell<Vec<(String, Plan)>>,
    /// The columns of each query around the one that is being planned.
    pub enclosing: RefCell<Vec<Vec<Field>>>,
    /// The names that CREATE FUNCTION has declared, in upper case.
    pub functions: BTreeSet<String>,
}

impl Planner {
    pub fn new(catalog: Catalog, settings: Settings) -> Planner {
        Planner {
            catalog,
            settings,
            views: RefCell::default(),
            enclosing: RefCell::default(),
            functions: BTreeSet::new(),
        }
    }
}

/// Says that a reference to an outer query cannot move up. It reaches the user only if a domain does not help.
#[derive(Debug)]
pub struct NeedsDomain(pub At);

impl std::fmt::Display for NeedsDomain {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}: a subquery cannot refer to the outer query here; use a join", self.0)
    }
}

impl std::error::Error for NeedsDomain {}
