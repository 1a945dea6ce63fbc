//! The new files of one snapshot.
//!
//! An `attempt` names them, and removes them unless they are committed. For a job it keeps a journal of its
//! `litter`. The `writer` makes data and changelog files with their `statistics`.

mod attempt;
pub mod litter;
mod statistics;
mod writer;

pub use attempt::Attempt;
pub use writer::{FileWriter, KEY_IDS, Use, Written};
