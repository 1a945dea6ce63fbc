//! The `filesystem` connector.

use anyhow::Result;

use super::formats::formatted;
use super::options::Options;
use super::{Connector, Input, Style, inert};
use crate::format::Format;
use crate::io::{Address, Place};
use crate::record::time::{Millis, Zone};
use crate::sql::syntax::ast::{Setting, Table};
use crate::sql::syntax::refuse;
use crate::sql::value::time;

/// When a partition's folder gets the file that marks it as complete.
#[derive(Clone)]
pub struct Commit {
    pub marker: String,
    pub trigger: Trigger,
    pub delay: Millis,
}

#[derive(Clone)]
pub enum Trigger {
    /// The delay counts from a folder's first row.
    ProcessTime,
    /// It counts, by the watermark, from the time that `pattern` makes of the folder's values.
    PartitionTime { pattern: String, format: Option<String>, zone: Zone },
}

/// Gives the options of Flink's first connector for CSV files the names that they have now.
pub fn rename_legacy_options(table: &mut Table) {
    if !table.options.iter().any(|option| option.key == "connector.type" && option.value == "filesystem") {
        return;
    }
    for Setting { key, .. } in &mut table.options {
        let new = match key.as_str() {
            "connector.type" => "connector",
            "connector.path" => "path",
            "format.type" => "format",
            "format.field-delimiter" => "csv.field-delimiter",
            "format.ignore-parse-errors" => "csv.ignore-parse-errors",
            _ => continue,
        };
        new.clone_into(key);
    }
}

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
    options.choice("partition.default-name", "__HIVE_DEFAULT_PARTITION__")?;
    let (source, mut sink) = formatted(options, "", address)?;
    let partitions = &options.table.partitions;
    if let Some(name) = partitions.iter().find(|name| options.columns().all(|(own, _)| own != *name)) {
        refuse!(options.table.name.at, "PARTITIONED BY names {name}, which is no stored column");
    }
    if let Some(target) = &mut sink.target {
        target.layout.columns.clone_from(partitions);
        // Flink always writes a folder.
        if let Place::Path(path) = &mut target.address.place
            && Format::of_path(path).is_none()
        {
            path.push("");
        }
    }
    sink.commit = commit(options)?;
    let lookup = match &source.input {
        Input::Address(address) if sink.style == Style::Inserts => Ok((address.clone(), None)),
        _ => Err("a lookup needs rows, not their changes; use a temporal join"),
    };
    Ok(Connector { source: Ok(source), sink: Ok(sink), lookup, ..Connector::NONE })
}

fn commit(options: &mut Options) -> Result<Option<Commit>> {
    let key = |name: &str| format!("sink.partition-commit.{name}");
    let goes_by_partition = options.choice(&key("trigger"), "process-time partition-time")? == 1;
    let delay = options.duration(&key("delay"))?.unwrap_or(0);
    let zone = time::zone_named(&options.text(&key("watermark-time-zone")).unwrap_or("UTC".into()))?;
    options.choice("partition.time-extractor.kind", "default")?;
    let pattern = options.text("partition.time-extractor.timestamp-pattern");
    let format = options.text("partition.time-extractor.timestamp-formatter");
    let marker = options.take(&key("success-file.name"));
    if let Some(marker) = marker
        .as_ref()
        .filter(|it| !it.value.starts_with(['_', '.']) || it.value.contains(['/']) || it.value.ends_with('.'))
    {
        refuse!(
            marker.at,
            "'{}' must be a name that starts with _ or a dot, or readers take it for data",
            marker.key
        );
    }
    // As in Flink, nothing is committed without a policy.
    let Some(policy) = options.take(&key("policy.kind")) else { return Ok(None) };
    policy.choice("success-file")?;
    let Some(first) = options.table.partitions.first() else {
        refuse!(policy.at, "'{}' needs PARTITIONED BY", policy.key)
    };
    let trigger = if goes_by_partition {
        Trigger::PartitionTime { pattern: pattern.unwrap_or(format!("${first}")), format, zone }
    } else {
        Trigger::ProcessTime
    };
    Ok(Some(Commit { marker: marker.map_or("_SUCCESS".into(), |marker| marker.value), trigger, delay }))
}
