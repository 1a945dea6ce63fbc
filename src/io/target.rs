//! An output before it is opened.

use super::Address;
use super::rules::Rules;
use crate::record::Column;
use crate::record::schema::Schemas;

/// An output's address, and what a tool's flags say about writing there.
#[derive(Clone, Debug)]
pub struct Target {
    pub address: Address,
    pub rules: Rules,
    /// The time column that decides a record's folder.
    pub partition_by: Option<Column>,
    pub layout: Layout,
    /// What its records are like, if that is known before any is read.
    pub schemas: Schemas,
}

/// What a SQL sink says of its directory.
#[derive(Clone, Debug, Default)]
pub struct Layout {
    /// The columns that name a record's folders, and are left out of its file.
    pub columns: Vec<String>,
    /// Whether a folder that gets records loses the files that it had.
    pub overwrites: bool,
    /// A folder that loses them even if it gets none.
    pub emptied: Option<String>,
}

impl From<Address> for Target {
    fn from(address: Address) -> Target {
        let mut rules = Rules::default();
        if address.is_stream()
            && let Some(names) = address.server().and_then(|server| server.option("key"))
        {
            rules.key = names.split(',').map(|name| Column::new("?key=", name)).collect();
        }
        Target { address, rules, partition_by: None, layout: Layout::default(), schemas: Schemas::default() }
    }
}

impl Target {
    /// The columns that flags name for this output.
    pub fn columns(&self) -> Vec<Column> {
        self.rules.columns().into_iter().chain(self.partition_by.clone()).collect()
    }
}
