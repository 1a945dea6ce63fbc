//! What the product needs from a local disk: durable files, an ordered store, and room to sort.
//!
//! `durable` writes files that outlast a loss of power. The `store` holds all that a job commits, and lists
//! the runs of its `keyed` state. What outgrows memory goes to disk as `frame`s, which the `sorter` puts in order.

mod batch;
mod buckets;
mod budget;
pub mod clock;
pub mod crash;
pub mod durable;
mod format;
pub mod frame;
pub mod keyed;
pub mod memory;
mod merge;
mod pages;
mod pieces;
mod sorter;
mod store;
mod tape;
mod turns;
mod upkeep;

pub use batch::FrameBatch;
pub use buckets::{Buckets, HashSorter};
pub use budget::Budget;
pub use format::Format;
pub use pieces::{Piece, Pieces};
pub use sorter::{Sorted, Sorter};
pub use store::{Snapshot, Store, Txn, View, shorten_key};
pub use tape::{Player, Tape};
pub use turns::{Turn, take_turns};
pub(crate) use upkeep::Upkeep;

/// A random name that no other job, stream or file shares.
pub fn random_id() -> String {
    use std::hash::{BuildHasher, RandomState};
    // `RandomState` is seeded by the operating system.
    format!("{:016x}", RandomState::new().hash_one(std::process::id()))
}
