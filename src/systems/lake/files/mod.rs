//! The data files of a table, between Arrow's arrays and typed rows.
//!
//! The `reader` opens a file as a `blob`, and gives batches of `columns`. `arrays` go the other way. Work that can
//! run beside its caller is started `ahead`.

mod ahead;
pub mod arrays;
mod blob;
mod columns;
mod reader;

pub use ahead::Ahead;
pub use reader::{Batch, Batches, DataFile, Pick, Rows};
