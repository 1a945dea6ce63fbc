//! A table's rows, and its changes.
//!
//! A `reader` turns parts of files into `pages`, skipping what it can `prune`. `runs` merges those by key, and
//! `scan` gives the rows that result. `find` looks up some keys alone, which is how `changes` tells what a snapshot
//! did and how a `dimension` answers. The `source` gives a tool the `chosen` snapshot, and then keeps a `position`.

mod changes;
mod chosen;
mod dimension;
mod find;
mod pages;
mod position;
mod prune;
mod reader;
mod runs;
mod scan;
mod source;

pub use changes::followed_level;
pub use dimension::Dimension;
pub use find::{Found, find};
pub use pages::{Pages, Purpose};
pub use position::standing;
pub use reader::{Kept, Part, Reader};
pub use runs::{for_each_key, sections};
pub use scan::scan_bucket;
pub use source::TableSource;
