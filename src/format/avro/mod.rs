//! Apache Avro, for files, for messages and for the manifests of a lake.
//!
//! Avro's `binary` encoding has no names and no types, so nothing can be read without the `schema` that it was
//! written with. A `container` file has that in its header, and a message has it in a registry or nowhere. With
//! the schema, `decode` turns one datum into JSON and `encode` turns a record into one. `types` maps schemas to
//! ours and back, `file` joins all of these into the lines of a file, and manifests use `value` instead of JSON.
//!
//! Invariant: no value is rounded or cut to fit a schema, and a datum is taken only if all its bytes are used.

mod binary;
pub(crate) mod container;
mod decode;
mod encode;
pub(crate) mod file;
mod schema;
pub(crate) mod types;
#[cfg(feature = "columnar")]
pub(crate) mod value;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
pub use container::Codec;
#[cfg(feature = "columnar")]
pub use schema::Logical;
pub use schema::Schema;

use super::Format;
use crate::state::durable::At;

/// What an address or a table says about Avro.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The schema to write with. A message is also read as this, whichever schema it was written with.
    pub schema: Option<Arc<Schema>>,
    /// The file that `schema` is still to be read from.
    pub schema_path: Option<PathBuf>,
    /// Whether `schema` is that of an SQL table. As in Flink, its times that have no zone are then in UTC.
    pub is_of_table: bool,
    /// The URL of a schema registry.
    pub registry: Option<String>,
    pub login: Login,
    /// What schemas are registered under, in place of the topic's name.
    pub subject: Option<String>,
    /// Whether a schema must be in the registry already.
    pub never_registers: bool,
}

/// How a client shows a registry who it is, and tells that it is the right one. No message may hold any of it.
#[derive(Clone, Default)]
pub struct Login {
    /// The value of HTTP's `Authorization` header.
    pub authorization: Option<String>,
    /// Properties of Kafka's Java client, such as `ssl.truststore.location`.
    pub tls: Vec<(String, String)>,
}

impl std::fmt::Debug for Login {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("(hidden)")
    }
}

impl Options {
    /// Takes one `name=value` of an address. False if the name is not one of these options.
    pub(super) fn set(&mut self, name: &str, value: &str) -> Result<bool> {
        match name {
            "avro-schema" => self.schema_path = Some(value.into()),
            "subject" => self.subject = Some(value.to_owned()),
            "registry" => {
                ensure!(
                    !value.contains('@'),
                    "an address may be saved, so it cannot hold a login; put USER:PASSWORD in RTDW_REGISTRY_LOGIN"
                );
                ensure!(
                    value.starts_with("http://") || value.starts_with("https://"),
                    "expected a URL, as in registry=http://registry:8081"
                );
                self.registry = Some(value.to_owned());
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Reads the file of `?avro-schema=`. Parsing an address does not, since it may be parsed in any folder.
    pub(crate) fn load(&mut self) -> Result<()> {
        let Some(path) = &self.schema_path else { return Ok(()) };
        let text = std::fs::read_to_string(path).at("read", path)?;
        let schema = Schema::parse(text.trim_start_matches('\u{feff}'));
        self.schema = Some(Arc::new(schema.with_context(|| path.display().to_string())?));
        Ok(())
    }

    /// Refuses the options that a file of `format` would ignore.
    pub(crate) fn check_for_file(&self, format: Option<Format>, is_written: bool) -> Result<()> {
        ensure!(
            !format.is_some_and(Format::has_registry) && self.registry.is_none() && self.subject.is_none(),
            "a schema registry is for the messages of a topic; a file has the format avro, and holds its own schema"
        );
        ensure!(
            self.schema_path.is_none() || (is_written && format == Some(Format::Avro)),
            "here ?avro-schema= is for writing Avro; a file that is read has its own"
        );
        Ok(())
    }
}

#[cfg(test)]
mod tests;
