//! Runs plans over changes.
//!
//! The script's `queries` are matched with the job's `manifest`, and get their operators from `build`.
//! Threads `decode` the chunks of the `sources` into weighted `rows`. The `engine` lets those pass a `screen`, and
//! pushes them through a `graph` of `operators`, which keep their `state` by key, and end in a sink.
//! An operator with many keys leaves rows in its `inbox`, for `shards` that work side by side.
//!
//! Invariant: an operator takes back only rows that it has given, so every state is that of real rows.

mod bare;
mod build;
mod decode;
mod engine;
mod feed;
mod forget;
mod format_1;
mod graph;
mod inbox;
mod layout;
mod manifest;
mod matches;
mod migration;
mod mode;
mod occasion;
mod operators;
mod passage;
mod pushdown;
mod queries;
mod reads;
mod reload;
mod rows;
mod screen;
mod shards;
mod sources;
mod state;
mod subtotals;
mod workers;

pub use decode::Decoder;
pub use engine::Engine;
pub use forget::{Erased, forget};
pub use format_1::fingerprint as fingerprint_of_format_1;
pub use manifest::Manifest;
pub use migration::inputs::{count_truncates, has_start};
pub use migration::{Migration, Saved};
pub use mode::Mode;
pub use occasion::Occasion;
pub use queries::{Query, is_edited, of as queries_of};
pub use reads::{check, decoders};
pub use reload::Reloaded;
pub use sources::Sources;
