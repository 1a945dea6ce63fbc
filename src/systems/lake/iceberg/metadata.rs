//! Finds a table's current metadata file, and in it the snapshot to read.

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value as Json;

use crate::io::Address;
use crate::notice;
use crate::record::excerpt;
use crate::record::time::Zone;
use crate::systems::lake::folder::{self, Folder, damaged};

const VERSION: u64 = 3;
pub const HINT: &str = "metadata/version-hint.text";

pub struct Metadata {
    pub folder: Folder,
    pub json: Json,
    /// `Null` for a table that never had a commit.
    pub snapshot: Json,
    pub schema: Json,
}

/// The number in a name such as `v12.metadata.json` or `00012-UUID.gz.metadata.json`.
pub fn version_of(name: &str) -> Option<i64> {
    let is_metadata = name.ends_with(".metadata.json") || name.ends_with(".metadata.json.gz");
    name.trim_start_matches('v').split(['-', '.']).next()?.parse().ok().filter(|_| is_metadata)
}

/// A writer creates its file before it changes the hint, so the highest version counts.
fn current_file(folder: &Folder) -> Result<String> {
    let names = folder.names_in("metadata")?;
    let highest = names.iter().filter_map(|name| version_of(name)).max().context(
        "no Iceberg table exists there, since it has no metadata/*.metadata.json; name the table's own folder",
    )?;
    let latest: Vec<_> = names.iter().filter(|name| version_of(name) == Some(highest)).collect();
    let cure = "name the metadata file that its catalog has, as iceberg:DIRECTORY/metadata/FILE";
    ensure!(latest.len() == 1, "it has several metadata files of version {highest}; {cure}");
    if !latest[0].starts_with('v') {
        notice::warn(format_args!(
            "{} belongs to a catalog, and {} is taken to be its current version; to be sure, {cure}",
            folder.path.display(),
            latest[0]
        ));
    }
    Ok(format!("metadata/{}", latest[0]))
}

fn with<'a>(list: &'a Json, key: &str, value: &Json) -> Option<&'a Json> {
    list.as_array()?.iter().find(|item| item[key] == *value)
}

impl Metadata {
    pub fn open(address: &Address, zone: &Zone) -> Result<Metadata> {
        let mut folder = Folder::of(address)?;
        let file_name = crate::io::volume::file_name(&folder.path).into_owned();
        let name = if file_name.contains(".metadata.json") {
            let path = if folder.volume.is_remote() {
                folder.path.clone()
            } else {
                std::path::absolute(&folder.path)?
            };
            let mut above = path.ancestors().skip(1);
            let dir =
                above.next().and_then(Path::file_name).unwrap_or_default().to_string_lossy().into_owned();
            folder.path =
                above.next().context("a metadata file lies in its table's folder metadata")?.to_owned();
            format!("{dir}/{file_name}")
        } else {
            current_file(&folder)?
        };
        let mut bytes = folder.read(&name)?;
        if bytes.starts_with(&[0x1f, 0x8b]) {
            let packed = std::mem::take(&mut bytes);
            let unpacked = flate2::read::GzDecoder::new(&packed[..]).read_to_end(&mut bytes);
            unpacked.with_context(|| damaged(&folder.path_of(&name)))?;
        }
        let json: Json = serde_json::from_slice(&bytes).with_context(|| damaged(&folder.path_of(&name)))?;
        let version = json["format-version"].as_u64().with_context(|| damaged(&folder.path_of(&name)))?;
        ensure!(version <= VERSION, "it has format-version {version}, and this rtdw reads up to {VERSION}");

        let chosen = chosen_id(&json, address, zone)?;
        let id = chosen.as_ref().unwrap_or(&json["current-snapshot-id"]);
        let snapshot = match with(&json["snapshots"], "snapshot-id", id) {
            Some(snapshot) => snapshot.clone(),
            None if chosen.is_none() && (id.is_null() || *id == -1) => Json::Null,
            None => bail!("it has no snapshot {id}; that may have expired"),
        };
        ensure!(snapshot["key-id"].is_null(), "it is encrypted, which is not supported");
        let of_snapshot = Some(&snapshot["schema-id"]).filter(|id| chosen.is_some() && !id.is_null());
        let schema = with(&json["schemas"], "schema-id", of_snapshot.unwrap_or(&json["current-schema-id"]));
        let schema = schema.unwrap_or(&json["schema"]).clone();
        Ok(Metadata { folder, json, snapshot, schema })
    }

    /// The fields of a partition spec.
    pub fn spec(&self, id: i64) -> &[Json] {
        let spec = with(&self.json["partition-specs"], "spec-id", &id.into());
        spec.map_or(&self.json["partition-spec"], |spec| &spec["fields"])
            .as_array()
            .map_or(&[], Vec::as_slice)
    }

    /// Where a file is that the metadata names. A table that was moved or copied still names its first place.
    pub fn path_of(&self, named: &str) -> Result<PathBuf> {
        let location = without_scheme(self.json["location"].as_str().unwrap_or_default());
        let path = without_scheme(named);
        if let Some(inside) =
            path.strip_prefix(location.trim_end_matches('/')).and_then(|rest| rest.strip_prefix('/'))
        {
            return Ok(self.folder.path_of(inside.trim_start_matches('/')));
        }
        let own = self.folder.path.to_string_lossy();
        let is_local = named.starts_with(['/']) || named.starts_with("file:");
        match own.split_once("://") {
            None if is_local => Ok(format!("/{path}").into()),
            Some((scheme, own)) if !is_local && own.split('/').next() == path.split('/').next() => {
                Ok(format!("{scheme}://{path}").into())
            }
            _ => bail!(
                "its file {} is on another file system than the table, which is not supported",
                excerpt(named)
            ),
        }
    }
}

fn without_scheme(path: &str) -> &str {
    path.split_once(":/").map_or(path, |(_, rest)| rest).trim_start_matches('/')
}

/// The id of the snapshot that the address asks for, if it asks for one.
fn chosen_id(json: &Json, address: &Address, zone: &Zone) -> Result<Option<Json>> {
    let options = folder::options_of(address);
    ensure!(options.len() <= 1, "it takes one option: snapshot=ID, or the time of --as-of");
    let Some((key, value)) = options.first_key_value() else { return Ok(None) };
    let number = || value.trim().parse::<i64>().ok().with_context(|| format!("?{key}= takes a number"));
    match key.as_str() {
        "snapshot" => Ok(Some(number()?.into())),
        "scan.timestamp-millis" => {
            let time = number()?;
            let mut log = json["snapshot-log"].as_array().into_iter().flatten();
            let entry = log.rfind(|entry| entry["timestamp-ms"].as_i64().is_some_and(|own| own <= time));
            let entry =
                entry.with_context(|| format!("it has no snapshot from {} or before", zone.show(time)))?;
            Ok(Some(entry["snapshot-id"].clone()))
        }
        _ => bail!("its address has an unknown option; it takes snapshot and types"),
    }
}
