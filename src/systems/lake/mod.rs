//! Tables that are files in a folder, which other engines share: `paimon` and `iceberg`.
//!
//! Both keep their rows in Parquet `files`, and list those in `avro` manifests. A `vector` hides a
//! file's deleted rows. The rows are worked on as typed
//! `rows`, and reach a tool through a `feed`. A table's `folder` may be on any volume.

#[cfg(feature = "columnar")]
mod avro;
#[cfg(feature = "columnar")]
mod feed;
#[cfg(feature = "columnar")]
mod files;
#[cfg(feature = "columnar")]
mod folder;
#[cfg(feature = "columnar")]
mod iceberg;
#[cfg(not(feature = "columnar"))]
mod missing;
#[cfg(feature = "columnar")]
mod paimon;
#[cfg(feature = "columnar")]
mod rows;
#[cfg(feature = "columnar")]
mod vector;

use crate::io::{Abilities, Holds, Scheme};

const IN_FOLDER: Abilities =
    Abilities { lies_in_folder: true, longest_name: Some(255), ..Abilities::of(Holds::Table) };

const fn scheme(names: &'static [&'static str], form: &'static str, abilities: Abilities) -> Scheme {
    Scheme {
        names,
        mistaken_names: &[],
        listed: form,
        form,
        port: 0,
        has_many_hosts: false,
        has_local_form: false,
        options: &[],
        variables: &[],
        abilities,
    }
}

static PAIMON: Scheme = scheme(
    &["paimon"],
    "paimon:DIRECTORY, which is local, webhdfs:// or s3://",
    Abilities { has_changelog: true, ..IN_FOLDER },
);

static ICEBERG: Scheme = scheme(
    &["iceberg"],
    "iceberg:DIRECTORY, which is local, webhdfs:// or s3://",
    Abilities { has_lookups: false, ..IN_FOLDER },
);

pub struct Paimon;

pub struct Iceberg;
