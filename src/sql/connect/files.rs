//! The `filesystem` connector.

use anyhow::Result;

pub use super::formats::formatted;
use super::options::Options;
use super::{Connector, inert};
use crate::format::Format;
use crate::io::{Address, Place};
use crate::sql::syntax::refuse;

pub fn filesystem(options: &mut Options) -> Result<Connector> {
    let path = options.require("path")?;
    let text = path.value.strip_prefix("file://").or(path.value.strip_prefix("file:")).unwrap_or(&path.value);
    let address =
        if text.contains("://") { options.address(text)? } else { Address::of(Place::Path(text.into())) };
    if !address.is_files() && address.server().is_some() {
        refuse!(path.at, "'path' is a local path, or a webhdfs:// or s3:// address");
    }
    options.accept(inert::FILESYSTEM);
    options.accept(inert::ROLLING);
    let (source, mut sink) = formatted(options, "", address)?;
    // Flink always writes a folder.
    if let Some(Place::Path(path)) = sink.target.as_mut().map(|target| &mut target.address.place)
        && Format::of_path(path).is_none()
    {
        path.push("");
    }
    let is_partitioned = !options.table.partitions.is_empty();
    let sink = if is_partitioned {
        Err("writing PARTITIONED BY folders is not supported; use stream-copy --partition-by")
    } else {
        Ok(sink)
    };
    Ok(Connector { source: Ok(source), sink, ..Connector::NONE })
}
