//! Where a job stands in its files, as the checkpoint holds it.

use anyhow::{Context, Result};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};

use super::bookmark::Bookmark;
use crate::record::time::Millis;

/// More bookmarks than this are packed. As a tree of JSON values each takes 3 KB, and a commit copies that tree.
const MAX_PLAIN_BOOKMARKS: usize = 200;

#[derive(Default, Deserialize)]
pub struct Position {
    #[serde(deserialize_with = "unpack")]
    pub bookmarks: Vec<Bookmark>,
    pub forgotten_ms: Option<Millis>,
}

/// The value of `bookmarks`: an array, or the array's JSON compressed with zstd, in Base64.
pub fn pack(bookmarks: &[&Bookmark]) -> Result<serde_json::Value> {
    if bookmarks.len() <= MAX_PLAIN_BOOKMARKS {
        return Ok(serde_json::to_value(bookmarks)?);
    }
    let mut json = std::io::BufWriter::new(zstd::Encoder::new(Vec::new(), 1)?);
    bookmarks.serialize(&mut serde_json::Serializer::new(&mut json))?;
    let packed = json.into_inner().map_err(|error| error.into_error())?.finish()?;
    Ok(BASE64_STANDARD.encode(packed).into())
}

fn unpack<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Vec<Bookmark>, D::Error> {
    let bookmarks = match serde_json::Value::deserialize(deserializer)? {
        serde_json::Value::String(packed) => unpack_text(&packed).context("the saved bookmarks are damaged"),
        plain => serde_json::from_value(plain).map_err(anyhow::Error::from),
    };
    bookmarks.map_err(serde::de::Error::custom)
}

fn unpack_text(packed: &str) -> Result<Vec<Bookmark>> {
    let json = zstd::decode_all(&*BASE64_STANDARD.decode(packed)?)?;
    Ok(serde_json::from_slice(&json)?)
}
