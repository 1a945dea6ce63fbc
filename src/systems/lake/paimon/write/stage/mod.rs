//! What happens to records before their job commits them.
//!
//! A writer's `terms` are what its flags and its address ask of the table. The `design` is the table as it will be,
//! with each `column`'s type. Threads check records against copies of it in their `shape`, and note the `needs` that
//! it does not meet yet. At the commit it becomes a new `version` of the schema, if it has changed.

mod column;
mod design;
mod needs;
mod shape;
mod terms;
mod version;

pub use design::{Design, FormerNames};
pub use shape::{Head, Shared, TableShape};
pub use terms::Terms;
pub use version::settle;
