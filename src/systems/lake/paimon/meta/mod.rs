//! What a table stores about itself.
//!
//! Its `definition` has the columns' `types` and the `options`, of which some ask for `features` that we lack. A
//! `snapshot` names the `manifest` files that list its data files, and those of its `index`. Together they are its
//! `contents`. Keys and `partition` values stand in them as a `binary_row`. `consumers` hold back expiry.

pub mod binary_row;
pub mod consumers;
mod contents;
mod definition;
pub mod features;
pub mod index;
pub mod manifest;
pub mod options;
mod partition;
mod snapshot;
pub mod types;

pub use contents::{Bucket, Contents};
pub use definition::{Buckets, Definition};
pub use index::IndexFile;
pub use manifest::{FileMeta, Listed, ManifestMeta, Statistics};
pub use options::{Engine, Options, Producer};
pub use partition::{Partition, Place};
pub use snapshot::{CommitKind, Snapshot};

/// A name from a manifest becomes a part of a path, and expiry removes that file.
fn file_name(name: &str) -> anyhow::Result<String> {
    anyhow::ensure!(!name.contains('/') && !name.starts_with('.'), "a file's name leads out of its folder");
    Ok(name.to_owned())
}
