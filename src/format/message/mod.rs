//! The key and the value of one message of a topic, in the formats that are not lines of text.
//!
//! A `decoder` turns either part into a JSON object, so that the rest of a reader sees only JSON Lines. An `encoder`
//! goes the other way. Both ask a [`Registry`] about the schemas of Confluent's Avro, whose messages start with a
//! zero byte and the four bytes of a schema's id.

mod decoder;
mod encoder;

use std::sync::Arc;

use anyhow::{Result, ensure};
pub use decoder::{PartDecoder, unreadable_cause, write_unreadable};
pub use encoder::PartEncoder;

use super::{Format, avro};

/// Where the schemas of Confluent's Avro are kept.
pub trait Registry: Send + Sync {
    /// An id that the registry does not know makes a bad record. Any other failure stops the run.
    fn schema(&self, id: u32) -> Result<Arc<avro::Schema>>;

    /// The id of `schema`, which is added to `subject` if it is new there.
    fn register(&self, subject: &str, schema: &avro::Schema) -> Result<u32>;
}

/// Refuses the options that one part of a message would lack or ignore.
fn check(options: &super::Options) -> Result<()> {
    let has_registry = options.format.is_some_and(Format::has_registry);
    let avro = &options.avro;
    ensure!(options.codec.is_none(), "?codec= is for files; -X compression.type compresses a topic");
    ensure!(
        !has_registry || avro.registry.is_some(),
        "this format needs a schema registry; add ?registry=http://HOST:8081 to the address"
    );
    ensure!(
        options.format != Some(Format::Avro) || avro.schema.is_some(),
        "a message in avro does not name its schema; add ?avro-schema=FILE to the address, or use avro-confluent"
    );
    ensure!(
        avro.schema.is_none() || has_registry || options.format == Some(Format::Avro),
        "?avro-schema= needs one of the Avro formats"
    );
    Ok(())
}
