//! What each table's columns are, as of the statement that was last applied.
//!
//! Text becomes `token`s, then a `statement`, which holds a `create`'s table or an `alter`'s actions.
//! The `catalog` applies it. The `outcome` of an alteration, by the `conversion` of each column, tells whether
//! rows have changed. Views, triggers and routines are each a `program`.
//!
//! Invariant: a statement is understood whole, or its table becomes unknown.

mod alter;
mod catalog;
mod column;
mod conversion;
mod create;
mod outcome;
mod program;
mod script;
mod statement;
mod table;
mod token;

pub use catalog::{Catalog, Effect, Entry};
pub use outcome::{Fate, Outcome};
pub use program::{Kind as ProgramKind, Program, Programs};
pub use script::Script;
pub use statement::{Statement, without_secrets};
pub use table::{Column, Name, Table};

pub use crate::record::schema::Class;

/// The settings of the session that ran a statement.
#[derive(Clone, Default)]
pub struct Session {
    /// The database of names that give none.
    pub db: String,
    pub server_charset: Option<String>,
    pub has_ansi_quotes: bool,
    pub has_plain_backslashes: bool,
    pub is_mariadb: bool,
    /// Whether the server refuses a value that does not fit its column.
    pub is_strict: bool,
    /// The connection's id, if the statement may be about one of its temporary tables.
    pub thread: Option<u32>,
}
