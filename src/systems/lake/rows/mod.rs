//! Typed rows, as they are sorted, merged and compared between a table's files and a tool's records.
//!
//! A row is the bytes of one `cell` for each `field` of its table, and a `page` holds many. A record's values
//! become cells in `parse`, and cells become a record's values in `spell`. A `cast` brings an old file's cells to
//! the type that their column has now.

pub mod cast;
pub mod cell;
mod field;
mod page;
pub mod parse;
mod spell;

pub use cell::Cell;
pub use field::{Field, Length};
pub use page::{Entry, Page};
pub use spell::Spelling;
