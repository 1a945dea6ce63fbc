//! The options that are accepted and have no effect, each by its whole name.
//!
//! An option belongs here only if no value of it can change a row: it tunes a part of Flink or of a Java
//! client that rtdw does not have. `docs/guides/flink.md` lists them all.

/// Of every connector.
pub const COMMON: &[&str] = &[
    "sink.parallelism",
    "scan.parallelism",
    "scan.remove-normalize",
    "scan.watermark.alignment.group",
    "scan.watermark.alignment.max-drift",
    "scan.watermark.alignment.update-interval",
    "scan.watermark.emit.strategy",
];

/// Of every table that can be looked up. A key that is missing is never cached.
pub const LOOKUP: &[&str] = &[
    "lookup.async",
    "lookup.async-thread-number",
    "lookup.max-retries",
    "lookup.cache.caching-missing-key",
    "lookup.partial-cache.cache-missing-key",
];

/// Each commit writes a file of its own.
pub const ROLLING: &[&str] = &[
    "sink.rolling-policy.file-size",
    "sink.rolling-policy.rollover-interval",
    "sink.rolling-policy.inactivity-interval",
    "sink.rolling-policy.check-interval",
];

pub const FILESYSTEM: &[&str] = &[
    "source.monitor-interval",
    "source.report-statistics",
    "auto-compaction",
    "compaction.file-size",
    "compaction.parallelism",
    "sink.shuffle-by-partition.enable",
];

/// Of the JSON formats, behind the format's name. A decimal is always written without an exponent.
pub const JSON: &[&str] = &["decode.json-parser.enabled", "encode.decimal-as-plain-number"];

pub const CSV: &[&str] = &["write-bigdecimal-in-scientific-notation"];

pub const PARQUET: &[&str] =
    &["batch-size", "block.size", "page.size", "dictionary.page.size", "enable.dictionary"];

/// These are about writing, and ORC is only read.
pub const ORC: &[&str] =
    &["compress", "compress.size", "stripe.size", "row.index.stride", "bloom.filter.columns"];

/// Of Kafka's Java client, behind `properties.`. They tune what librdkafka lacks, or ask for no more than rtdw always
/// does: it waits for all replicas, creates no topic by reading it, and keeps its offsets itself. Flink needs a long
/// transaction timeout for its checkpoints, which here would only hold up readers after a kill.
pub const KAFKA_CLIENT: &[&str] = &[
    "acks",
    "allow.auto.create.topics",
    "auto.commit.interval.ms",
    "buffer.memory",
    "client.id.prefix",
    "commit.offsets.on.checkpoint",
    "default.api.timeout.ms",
    "delivery.timeout.ms",
    "enable.auto.commit",
    "enable.idempotence",
    "fetch.max.bytes",
    "flink.partition-discovery.interval-millis",
    "heartbeat.interval.ms",
    "key.deserializer",
    "max.block.ms",
    "max.in.flight.requests.per.connection",
    "max.poll.interval.ms",
    "max.poll.records",
    "partition.assignment.strategy",
    "partition.discovery.interval.ms",
    "reconnect.backoff.max.ms",
    "reconnect.backoff.ms",
    "register.consumer.metrics",
    "register.producer.metrics",
    "retries",
    "retry.backoff.max.ms",
    "retry.backoff.ms",
    "session.timeout.ms",
    "socket.connection.setup.timeout.max.ms",
    "ssl.enabled.protocols",
    "ssl.protocol",
    "transaction.timeout.ms",
    "value.deserializer",
];

pub const JDBC: &[&str] = &[
    "driver",
    "compatible-mode",
    "connection.max-retry-timeout",
    "filter.handling.policy",
    "scan.fetch-size",
    "scan.auto-commit",
    "sink.buffer-flush.max-rows",
    "sink.buffer-flush.interval",
    "sink.max-retries",
];

/// Of MySQL's Java driver, in a URL or behind `jdbc.properties.`.
pub const DRIVER: &[&str] = &[
    "allowMultiQueries",
    "allowPublicKeyRetrieval",
    "autoReconnect",
    "cachePrepStmts",
    "characterEncoding",
    "characterSetResults",
    "connectTimeout",
    "defaultFetchSize",
    "failOverReadOnly",
    "maxReconnects",
    "nullCatalogMeansCurrent",
    "prepStmtCacheSize",
    "prepStmtCacheSqlLimit",
    "rewriteBatchedStatements",
    "socketTimeout",
    "tcpKeepAlive",
    "tinyInt1isBit",
    "useAffectedRows",
    "useCompression",
    "useCursorFetch",
    "useLegacyDatetimeCode",
    "useServerPrepStmts",
    "useUnicode",
];

/// A capture chooses its own id, so that it can run beside the Flink job that has `server-id`.
pub const MYSQL_CDC: &[&str] = &[
    "server-id",
    "connect.timeout",
    "connect.max-retries",
    "connection.pool.size",
    "heartbeat.interval",
    "chunk-meta.group.size",
    "chunk-key.even-distribution.factor.lower-bound",
    "chunk-key.even-distribution.factor.upper-bound",
    "debezium.snapshot.locking.mode",
    "scan.snapshot.fetch.size",
    "scan.newly-added-table.enabled",
    "scan.incremental.close-idle-reader.enabled",
    "scan.incremental.snapshot.enabled",
    "scan.incremental.snapshot.backfill.skip",
    "scan.incremental.snapshot.chunk.size",
    "scan.incremental.snapshot.chunk.key-column",
    "scan.incremental.snapshot.metadata.release.enabled",
    "scan.incremental.snapshot.unbounded-chunk-first.enabled",
];

pub const HBASE: &[&str] = &[
    "zookeeper.znode.parent",
    "sink.buffer-flush.max-size",
    "sink.buffer-flush.max-rows",
    "sink.buffer-flush.interval",
    "properties.zookeeper.znode.parent",
    "properties.zookeeper.session.timeout",
    "properties.zookeeper.recovery.retry",
    "properties.hbase.zookeeper.property.clientPort",
    "properties.hbase.client.ipc.pool.size",
    "properties.hbase.client.keyvalue.maxsize",
    "properties.hbase.client.meta.operation.timeout",
    "properties.hbase.client.operation.timeout",
    "properties.hbase.client.pause",
    "properties.hbase.client.retries.number",
    "properties.hbase.client.scanner.caching",
    "properties.hbase.client.scanner.max.result.size",
    "properties.hbase.client.scanner.timeout.period",
    "properties.hbase.client.write.buffer",
    "properties.hbase.rpc.timeout",
    "properties.hbase.rpc.read.timeout",
    "properties.hbase.rpc.write.timeout",
];

/// These are about Paimon's files, or about those that a materialized table would have in another catalog.
pub const PAIMON: &[&str] = &[
    "auto-create",
    "bucket",
    "bucket-key",
    "bucket-append-ordered",
    "bucket-function.type",
    "changelog-producer.row-deduplicate",
    "changelog-producer.row-deduplicate-ignore-fields",
    "compaction.delete-ratio-threshold",
    "compaction.file-num-limit",
    "compaction.force-rewrite-all-files",
    "compaction.force-up-level-0",
    "compaction.incremental-size-threshold",
    "compaction.max-size-amplification-percent",
    "compaction.max.file-num",
    "compaction.min.file-num",
    "compaction.offpeak-ratio",
    "compaction.offpeak.start.hour",
    "compaction.offpeak.end.hour",
    "compaction.optimization-interval",
    "compaction.size-ratio",
    "compaction.skip-expired-partitions",
    "compaction.small-file-ratio",
    "compaction.total-size-threshold",
    "consumer-id",
    "continuous.discovery-interval",
    "deletion-vectors.enabled",
    "deletion-vectors.bitmap64",
    "deletion-vectors.merge-on-read",
    "deletion-vectors.modifiable",
    "file.block-size",
    "file.compression",
    "file.compression.per.level",
    "file.compression.zstd-level",
    "file.format",
    "file.format.per.level",
    "file.suffix.include.compression",
    "format",
    "full-compaction.delta-commits",
    "manifest.compression",
    "manifest.delete-file-drop-stats",
    "manifest.format",
    "manifest.full-compaction-threshold-size",
    "manifest.merge-min-count",
    "manifest.merge-optimize.enabled",
    "manifest.merge.skip-on-write-only",
    "manifest.sidecar.enabled",
    "manifest.target-file-size",
    "num-sorted-run.compaction-trigger",
    "num-sorted-run.stop-trigger",
    "snapshot.clean-empty-directories",
    "snapshot.expire.clean-empty-directories",
    "snapshot.expire.execution-mode",
    "snapshot.expire.limit",
    "snapshot.ignore-empty-commit",
    "snapshot.num-retained.min",
    "snapshot.num-retained.max",
    "snapshot.time-retained",
    "snapshot.watermark-idle-timeout",
    "target-file-size",
    "write-buffer-for-append",
    "write-buffer-size",
    "write-buffer-spill.max-disk-size",
    "write-buffer-spillable",
    "write-manifest-cache",
    "write-max-writers-to-spill",
    "write-mode",
    "write-only",
];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_lists_every_one() {
        let manual = include_str!("../../../docs/guides/flink.md");
        let all = [
            COMMON,
            LOOKUP,
            ROLLING,
            FILESYSTEM,
            JSON,
            CSV,
            PARQUET,
            ORC,
            KAFKA_CLIENT,
            JDBC,
            DRIVER,
            MYSQL_CDC,
            HBASE,
            PAIMON,
        ];
        for key in all.concat() {
            assert!(manual.contains(&format!("`{key}`")), "docs/guides/flink.md lacks {key}");
        }
    }
}
