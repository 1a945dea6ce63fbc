//! The rows that a table has at one snapshot.

use anyhow::Result;

use super::pages::{Pages, Purpose};
use super::reader::{Part, Reader};
use super::runs::{for_each_key, sections};
use crate::record::Op;
use crate::systems::lake::feed::Outlet;
use crate::systems::lake::paimon::meta::{Bucket, Contents};
use crate::systems::lake::rows::Entry;

pub fn scan(reader: &Reader, contents: &Contents, lowest_level: i32, out: &mut Outlet) -> Result<()> {
    for bucket in contents.buckets.values() {
        scan_bucket(reader, bucket, lowest_level, |entry| out.push(Op::Insert, entry.row))?;
    }
    Ok(())
}

/// Gives `each` the bucket's rows. Their entries may lack keys.
pub fn scan_bucket(
    reader: &Reader,
    bucket: &Bucket,
    lowest_level: i32,
    mut each: impl FnMut(Entry) -> Result<()>,
) -> Result<()> {
    let mut bucket = bucket.clone();
    let mut kept = Vec::new();
    for file in bucket.files {
        if !reader.rules_out_file(&file, true)? {
            kept.push(file);
        }
    }
    if kept.is_empty() {
        return Ok(());
    }
    bucket.files = kept;
    let parts = reader.parts(&bucket, lowest_level)?;
    let mut live = |entry: Entry| if entry.op.is_retraction() { Ok(()) } else { each(entry) };
    if !reader.definition.is_keyed() || reader.definition.has_unique_keys() {
        return copy(reader, parts, &mut live);
    }
    let mut merger = reader.merger()?;
    let mut alone = Vec::new();
    for section in sections(parts) {
        if section.len() == 1 {
            alone.extend(section);
            continue;
        }
        copy(reader, std::mem::take(&mut alone), &mut live)?;
        for_each_key(reader, section, |entries| merger.merge(entries)?.map_or(Ok(()), &mut live))?;
    }
    copy(reader, alone, &mut live)
}

/// For files that share no key with any other.
fn copy(reader: &Reader, parts: Vec<Part>, each: impl FnMut(Entry) -> Result<()>) -> Result<()> {
    let mut kept = Vec::new();
    for part in parts {
        if !reader.rules_out_file(&part.file, false)? {
            kept.push(part);
        }
    }
    Pages::start(reader, kept, Purpose::Copy).for_each(each)
}
