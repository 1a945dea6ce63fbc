//! Adds snapshots to a table.
//!
//! The `sink` takes records through the `stage`, where they are checked and the schema is made ready for them. Once
//! the job has committed them, its `author` has them `publish`ed as one snapshot, keeps a `receipt`, and sees to the
//! table's `upkeep`. Both of those write `files`, as their `tuning` says, and then `commit` them.
//!
//! Invariant: a record that was staged fits the table, so that publishing never stops at one.

mod author;
mod commit;
mod files;
mod publish;
mod receipt;
mod sink;
mod stage;
mod tuning;
mod upkeep;

pub use sink::TableSink;
