//! The one list of the systems that addresses can name.

use crate::io::{self, Pipes, Streams, System, files::LocalFiles, table::Tables};
use crate::systems::lake::{Iceberg, Paimon};
use crate::systems::mysql::capture::Binlog;
use crate::systems::{hbase::Hbase, hdfs::Hdfs, kafka::Kafka, mysql::Mysql, redis::Redis, s3::S3};

/// An address belongs to the first that owns it.
static SYSTEMS: &[&dyn System] = &[
    &Pipes,
    &LocalFiles,
    &Streams,
    &Tables,
    &Kafka,
    &Mysql,
    &Binlog,
    &Redis,
    &Hbase,
    &Hdfs,
    &S3,
    &Paimon,
    &Iceberg,
];

/// Every binary does this first. A test that calls the library in process must too.
pub fn register_systems() {
    io::register(SYSTEMS);
}
