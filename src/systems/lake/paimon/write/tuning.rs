//! The options that decide how a table's files are written, compacted and expired.

use anyhow::{Result, bail, ensure};
use parquet::basic::{Compression, ZstdLevel};

use crate::record::time::{HOUR, Millis};
use crate::systems::lake::paimon::meta::{Definition, Options, features};

/// The defaults are Paimon's.
pub struct Tuning {
    pub file_bytes: u64,
    pub compression: Compression,
    pub is_write_only: bool,
    pub skips_equal_rows: bool,
    pub bucket_rows: i64,
    pub most_buckets: Option<i32>,
    pub most_runs: usize,
    pub highest_level: i32,
    pub amplification_percent: u64,
    pub size_ratio_percent: u64,
    pub least_small_files: usize,
    pub most_manifests: usize,
    pub least_snapshots: i64,
    pub most_snapshots: i64,
    pub snapshot_lifetime: Millis,
    pub most_expired_at_once: i64,
    pub consumer_lifetime: Option<Millis>,
}

impl Tuning {
    /// The address's options win over the table's.
    pub fn new(given: &Options, definition: Option<&Definition>) -> Result<Tuning> {
        let mut options = given.clone();
        options.0.retain(|key, _| features::is_tuning(key));
        if let Some(definition) = definition {
            options = options.under(&definition.options);
        }
        let at_least = |key: &str, least: i64, default: i64| {
            let number = options.number(key)?.unwrap_or(default);
            ensure!(number >= least, "the option {key} takes a number from {least}");
            Ok(number)
        };
        let default_file_bytes =
            if definition.is_none_or(Definition::is_keyed) { 128 << 20 } else { 256 << 20 };
        let most_runs = at_least("num-sorted-run.compaction-trigger", 1, 5)?.min(1000);
        let least_snapshots = at_least("snapshot.num-retained.min", 1, 10)?;
        let most_snapshots = at_least("snapshot.num-retained.max", 1, i64::MAX)?;
        ensure!(
            most_snapshots >= least_snapshots,
            "snapshot.num-retained.max is below snapshot.num-retained.min, which is {least_snapshots}; lower that too"
        );
        Ok(Tuning {
            file_bytes: options.bytes("target-file-size")?.unwrap_or(default_file_bytes).max(1) as u64,
            compression: compression(&options, given)?,
            is_write_only: options.is_on("write-only"),
            skips_equal_rows: options.is_on("changelog-producer.row-deduplicate"),
            bucket_rows: at_least("dynamic-bucket.target-row-num", 1, 2_000_000)?,
            most_buckets: options.number("dynamic-bucket.max-buckets")?.filter(|&most| most > 0),
            most_runs: most_runs as usize,
            // One level is for the next commit, and one for what is compacted.
            highest_level: (at_least("num-levels", 2, most_runs + 1)?.min(1000) as i32 - 1).max(2),
            amplification_percent: at_least("compaction.max-size-amplification-percent", 0, 200)? as u64,
            size_ratio_percent: at_least("compaction.size-ratio", 0, 1)? as u64,
            least_small_files: at_least("compaction.min.file-num", 1, 5)?.max(2) as usize,
            most_manifests: at_least("manifest.merge-min-count", 1, 30)? as usize,
            least_snapshots,
            most_snapshots,
            snapshot_lifetime: options.millis("snapshot.time-retained")?.unwrap_or(HOUR),
            most_expired_at_once: at_least("snapshot.expire.limit", 1, 50)?,
            consumer_lifetime: options.millis("consumer.expiration-time")?,
        })
    }
}

fn compression(options: &Options, given: &Options) -> Result<Compression> {
    let zstd =
        Compression::ZSTD(ZstdLevel::try_new(options.number("file.compression.zstd-level")?.unwrap_or(1))?);
    Ok(match options.text("file.compression").unwrap_or("zstd").to_lowercase().as_str() {
        "zstd" => zstd,
        "snappy" => Compression::SNAPPY,
        "gzip" => Compression::GZIP(Default::default()),
        "none" | "uncompressed" => Compression::UNCOMPRESSED,
        _ if given.text("file.compression").is_some() => {
            bail!("file.compression takes zstd, snappy, gzip or none")
        }
        // Each file says how it is compressed, so a table may have several kinds.
        _ => zstd,
    })
}
