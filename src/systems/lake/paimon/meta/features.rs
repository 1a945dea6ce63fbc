//! Which of Paimon's options we honour, and which ask for something that we do not do.
//!
//! Invariant: an option that could change a row is honoured or refused by its name. A table may also carry options
//! that only tune a Java writer, or that are its owner's own notes. In the lists, `*` stands for any text.

use anyhow::{Result, bail, ensure};

use super::Options;
use crate::record::excerpt;

/// Each with the values that do no harm.
type Refusals = &'static [(&'static str, &'static [&'static str])];

const OFF: &[&str] = &["false"];

const UNREADABLE: Refusals = &[
    ("type", &["table", "materialized-table"]),
    ("branch", &["main"]),
    ("scan.fallback-*", &[]),
    ("scan.primary-branch", &[]),
    ("scan.snapshot-id", &[]),
    ("scan.tag-name", &[]),
    ("scan.timestamp*", &[]),
    ("scan.version", &[]),
    ("scan.watermark", &[]),
    ("scan.bucket", &[]),
    ("incremental-*", &[]),
    ("chain-table.enabled", OFF),
    ("data-evolution.enabled", OFF),
    ("sequence.snapshot-ordering", OFF),
    ("pk-clustering-override", OFF),
    ("postpone.merge-on-read", OFF),
    ("query-auth.enabled", OFF),
    ("manifest.format", &["avro"]),
    ("fields.*.default-value", &[]),
];

const UNWRITABLE: Refusals = &[
    ("bucket-function.type", &["default"]),
    ("changelog-producer", &["none", "input", "lookup"]),
    ("changelog-producer.ignore-*", OFF),
    ("changelog-producer.row-deduplicate-ignore-fields", &[]),
    ("changelog.*-retained*", &[]),
    ("clustering.columns", &[]),
    ("commit.callbacks", &[""]),
    ("cross-partition-upsert.index-ttl", &[]),
    ("data-file.external-paths", &[]),
    ("file-index.*.columns", &[]),
    ("full-compaction.delta-commits", &[]),
    ("manifest.sidecar.enabled", OFF),
    ("metadata.iceberg.storage", &["disabled"]),
    ("metastore.partitioned-table", OFF),
    ("partition.expiration-time", &[]),
    ("partition.idle-time-to-done", &[]),
    ("pk-*.index.columns", &[]),
    ("primary-key.nullable", OFF),
    ("record-level.expire-time", &[]),
    ("row-tracking.enabled", OFF),
    ("sequence.auto-padding", &["none"]),
    ("tag.automatic-creation", &["none"]),
    ("write-mode", &["auto", "change-log", "append-only"]),
];

/// An address's options that say what a table is, each with its default. An existing table must agree.
const STRUCTURAL: &[(&str, &str)] = &[
    ("bucket", "-1"),
    ("bucket-key", ""),
    ("merge-engine", "deduplicate"),
    ("changelog-producer", "none"),
    ("deletion-vectors.enabled", "false"),
    ("deletion-vectors.bitmap64", "false"),
    ("force-lookup", "false"),
    ("sequence.field", ""),
    ("sequence.field.sort-order", "ascending"),
    ("rowkind.field", ""),
    ("ignore-delete", "false"),
    ("ignore-update-before", "false"),
    ("aggregation.remove-record-on-delete", "false"),
    ("partial-update.remove-record-on-delete", "false"),
    ("partial-update.remove-record-on-sequence-group", ""),
    ("fields.default-aggregate-function", ""),
    ("fields.*.aggregate-function", ""),
    ("fields.*.sequence-group", ""),
    ("fields.*.ignore-retract", "false"),
    ("fields.*.distinct", "false"),
    ("fields.*.list-agg-delimiter", ","),
    ("file.format", "parquet"),
    ("data-file.thin-mode", "false"),
    ("partition.default-name", "__DEFAULT_PARTITION__"),
    ("partition.legacy-name", "true"),
];

/// A new table keeps these. On an existing one they hold for this run.
const TUNING: &[&str] = &[
    "changelog-producer.row-deduplicate",
    "compaction.max-size-amplification-percent",
    "compaction.min.file-num",
    "compaction.size-ratio",
    "consumer.expiration-time",
    "dynamic-bucket.max-buckets",
    "dynamic-bucket.target-row-num",
    "file.compression",
    "file.compression.zstd-level",
    "manifest.merge-min-count",
    "num-levels",
    "num-sorted-run.compaction-trigger",
    "snapshot.expire.limit",
    "snapshot.num-retained.max",
    "snapshot.num-retained.min",
    "snapshot.time-retained",
    "target-file-size",
    "write-only",
];

/// A new table keeps these for Java's writers and readers, whose memory and threads they tune.
const FOR_JAVA: &[&str] = &[
    "compaction.max.file-num",
    "compaction.optimization-interval",
    "continuous.discovery-interval",
    "dynamic-bucket.assigner-parallelism",
    "dynamic-bucket.initial-buckets",
    "file.block-size",
    "manifest.target-file-size",
    "num-sorted-run.stop-trigger",
    "sink.parallelism",
    "snapshot.expire.execution-mode",
    "sort-spill-threshold",
    "write-buffer-for-append",
    "write-buffer-size",
    "write-buffer-spill.max-disk-size",
    "write-buffer-spillable",
    "write-manifest-cache",
    "write-max-writers-to-spill",
];

/// These choose what a run reads.
pub const FOR_READING: &[&str] =
    &["snapshot", "scan.snapshot-id", "scan.timestamp-millis", "scan.tag-name", "consumer-id"];

/// These are about a new table, and are not kept as options.
const FOR_CREATING: &[&str] = &["primary-key", "partitioned-by", "partition", "iceberg"];

fn is_match(pattern: &str, key: &str) -> bool {
    glob::Pattern::new(pattern).is_ok_and(|pattern| pattern.matches(key))
}

fn refuse(options: &Options, refusals: Refusals, doing: &str) -> Result<()> {
    for (key, value) in &options.0 {
        let is_harmful = |&(pattern, harmless): &(&str, &[&str])| {
            is_match(pattern, key) && !harmless.iter().any(|own| own.eq_ignore_ascii_case(value.trim()))
        };
        ensure!(
            !refusals.iter().any(is_harmful),
            "{doing} a table with the option {key}={} is not supported",
            excerpt(value)
        );
    }
    Ok(())
}

pub fn require_readable(options: &Options) -> Result<()> {
    refuse(options, UNREADABLE, "reading")
}

pub fn require_writable(options: &Options) -> Result<()> {
    ensure!(!options.is_set_to("bucket", "-2"), "writing a table with the option bucket=-2 is not supported");
    refuse(options, UNWRITABLE, "writing")
}

/// The value that a structural option has where a table does not set it.
pub fn default_of(key: &str) -> Option<&'static str> {
    STRUCTURAL.iter().find(|(pattern, _)| is_match(pattern, key)).map(|(_, default)| *default)
}

pub fn is_tuning(key: &str) -> bool {
    TUNING.contains(&key)
}

/// Whether a new table keeps the option.
pub fn is_stored(key: &str) -> bool {
    default_of(key).is_some() || is_tuning(key) || FOR_JAVA.contains(&key)
}

/// Refuses an address's options that are unknown. No value is quoted, since it may be a secret.
pub fn require_known(given: &Options) -> Result<()> {
    for key in given.0.keys().map(String::as_str) {
        if !is_stored(key) && !FOR_READING.contains(&key) && !FOR_CREATING.contains(&key) {
            let is_plain = key.chars().all(|c| c.is_alphanumeric() || "_-.,".contains(c));
            bail!(
                "the option {} is not supported; check its spelling, or remove it (docs/reference/paimon.md lists the options)",
                if is_plain { key } else { "with a name that is not plain" }
            );
        }
        let is_truth = matches!(default_of(key), Some("true" | "false"))
            || ["iceberg", "write-only", "changelog-producer.row-deduplicate"].contains(&key);
        ensure!(
            !is_truth || given.is_on(key) || given.is_set_to(key, "false"),
            "the option {key} takes true or false"
        );
    }
    Ok(())
}

/// Refuses structural options that the table does not have.
pub fn require_agreement(given: &Options, stored: &Options) -> Result<()> {
    let plain = |value: &str| value.replace(' ', "").to_lowercase();
    for (key, value) in &given.0 {
        let Some(default) = default_of(key) else { continue };
        let own = stored.0.get(key).map_or(default, String::as_str);
        ensure!(
            plain(own) == plain(value),
            "the table has {key}={own}, not {}; leave that out, or use another table",
            excerpt(value)
        );
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_lists_every_option() {
        let manual = include_str!("../../../../../docs/reference/paimon.md");
        let refused = UNREADABLE.iter().chain(UNWRITABLE).map(|(key, _)| *key);
        let others = [TUNING, FOR_JAVA, FOR_READING, FOR_CREATING].concat();
        for key in refused.chain(STRUCTURAL.iter().map(|(key, _)| *key)).chain(others) {
            assert!(manual.contains(&format!("`{key}")), "docs/reference/paimon.md lacks {key}");
        }
    }
}
