//! The servers and table formats that rtdw speaks, one folder each.
//!
//! A folder holds all that is known of its system, and plugs into the core as an [`io::System`](crate::io::System).
//! Nothing imports it but the list in `cli` that registers it, and a tool that is made for it.

pub mod hbase;
pub mod hdfs;
mod http;
pub mod kafka;
pub mod lake;
pub mod mysql;
pub mod redis;
pub mod s3;
