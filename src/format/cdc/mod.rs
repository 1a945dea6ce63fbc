//! The change messages of Canal, Debezium, Maxwell and Oracle GoldenGate.
//!
//! Reading turns each message into any number of ordinary records, and writing turns records back.
//! Two fields of our own ride in a message, where other readers ignore them: `_pos`, and `"_op":"+U"`
//! for an upsert, which none of the formats can spell.

mod canal;
mod connect;
mod ddl;
mod debezium;
mod declared;
mod described;
mod encoding;
mod maxwell;
mod namespaces;
mod ogg;
mod options;
mod placeholder;
mod read;
mod write;

use std::borrow::Cow;

pub use connect::decode_as;
pub use ddl::{Ddl, DdlEffect, DdlParser, TableName};
pub use declared::{Declarations, java_float};
pub use encoding::Encoding;
pub use namespaces::Namespaces;
pub use options::Options;
pub use read::MessageReader;
pub(super) use write::Checked;
pub use write::{Origin, Writer};

use crate::record::field::{self, DB, TABLE};

pub const TS: &str = "_ts";
pub const POS: &str = "_pos";
/// Each column's type as MySQL declares it. A source that knows them adds it for a writer of messages.
pub const TYPES: &str = "_types";
/// When a message's producer handled the change, in epoch milliseconds. A reader adds it only on request.
pub const INGESTED: &str = "_ingested";
pub const SNAPSHOT: &str = field::SNAPSHOT;

/// Whether a record's field stands beside the row in a message, rather than in it.
pub(super) fn is_envelope(name: &str) -> bool {
    matches!(name, field::OP | field::KEY | DB | TABLE | TS | POS | TYPES | SNAPSHOT)
}

/// The field that holds a source's column. One that is named like a field of ours gets a prefix.
pub fn column_field(name: &str) -> Cow<'_, str> {
    if is_envelope(name) { format!("column{name}").into() } else { name.into() }
}
