//! Runs plans over changes.
//!
//! Threads `decode` the chunks of the `sources` into weighted `rows`. The `engine` pushes those through a
//! `graph` of `operators`, which keep their `state` in the job's store, and end in a sink. A run with an end has
//! quicker ways for an `overflow` of state.
//!
//! Invariant: an operator takes back only rows that it has given, so every state is that of real rows.

mod build;
mod decode;
mod engine;
mod feed;
mod graph;
mod memo;
mod operators;
mod overflow;
mod rows;
mod sources;
mod state;

pub use build::Mode;
pub use decode::Decoders;
pub use engine::Engine;
pub use sources::Sources;
